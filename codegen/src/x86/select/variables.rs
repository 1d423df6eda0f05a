//! Where debuggers find the variables of the source.
//!
//! Front ends keep most variables in `alloca`s of a fixed size, which have slots. A few lie behind
//! a pointer instead: a result built in the caller's memory, an argument passed by reference, an
//! array of variable length. Without optimization such a pointer is copied into a slot, whether or
//! not there is debug information, since that must not change the code.

use gepard_ir::{Attr, Attributes, DebugArg, DebugKind, TypeAttr, Value};

use super::Selection;
use crate::mir::{DebugVariable, Reg};
use crate::x86::{Address, Inst, Size};

/// Where a variable is in the frame.
#[derive(Clone, Copy)]
pub(super) struct VariableLocation {
    pub address: Address,
    /// Whether `address` holds a pointer to the variable, rather than the variable.
    pub is_indirect: bool,
}

/// Whether a parameter may point to a variable that has no `alloca`. Clang stores its `noundef`
/// pointers itself.
pub(super) fn may_point_to_variable(attrs: &Attributes) -> bool {
    attrs.type_of(TypeAttr::StructRet).is_some()
        || (attrs.align().is_some() && !attrs.has(Attr::NoUndef))
}

impl Selection<'_> {
    /// Keeps a copy of `pointer`, which is in `reg`, for debuggers.
    pub(super) fn keep_pointer(&mut self, pointer: Value, reg: Reg) {
        let slot = Address::slot(self.machine.frame.add_slot(8, 8));
        self.emit(Inst::store(Size::S64, reg, slot));
        let location = VariableLocation { address: slot, is_indirect: true };
        self.variable_locations.insert(pointer, location);
    }

    /// Lists the declared variables, once the whole function is selected.
    pub(super) fn describe_variables(&mut self) {
        let func = self.func;
        if !func.has_debug_records() {
            return;
        }
        for record in func.all_insts().flat_map(|inst| func.debug_records(inst)) {
            if record.kind == DebugKind::Declare
                && let DebugArg::Value(pointer) = record.value
            {
                let found = self.variable_behind(func.resolve(pointer));
                self.machine.variables.push(DebugVariable {
                    address: found.address,
                    is_indirect: found.is_indirect,
                    description: record.variable,
                    expression: record.expression,
                    location: record.location,
                });
            }
        }
    }

    /// An address without a base stands for a variable that was optimized out.
    fn variable_behind(&self, pointer: Value) -> VariableLocation {
        if let Some(slot) = self.info[pointer].slot.expand() {
            return VariableLocation { address: Address::slot(slot), is_indirect: false };
        }
        let nowhere = VariableLocation { address: Address::new(Reg::NONE, 0), is_indirect: false };
        self.variable_locations.get(&pointer).copied().unwrap_or(nowhere)
    }
}
