//! Where debuggers find the variables of the source.
//!
//! Front ends keep most variables in `alloca`s of a fixed size, which have slots. A few lie behind
//! a pointer instead: a result built in the caller's memory, an argument passed by reference, an
//! array of variable length. Without optimization such a pointer is copied into a slot, whether or
//! not there is debug information, since that must not change the code.

use gepard_ir::{Attr, Attributes, DebugArg, DebugKind, TypeAttr, Value};

use super::Selection;
use crate::mir::DebugVariable;
use crate::x86::{Address, Inst, Reg, Size};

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
        self.push(Inst::store(Size::S64, reg, slot));
        self.entry.homes.insert(pointer, (slot, true));
    }

    /// Lists the declared variables, once the whole function is selected.
    pub(super) fn describe_variables(&mut self) {
        let func = self.func;
        let insts = func.has_debug_records().then(|| func.all_insts()).into_iter().flatten();
        for record in insts.flat_map(|inst| func.debug_records(inst)) {
            if record.kind == DebugKind::Declare
                && let [
                    DebugArg::Value(home),
                    DebugArg::Node(description),
                    DebugArg::Node(expression),
                ] = record.args[..]
            {
                let home = func.resolve(home);
                let in_slot = self.survey[home].slot.map(|slot| (Address::slot(slot), false));
                let found = in_slot.or_else(|| self.entry.homes.get(&home).copied());
                let (address, is_indirect) = found.unwrap_or((Address::new(Reg::NONE, 0), false));
                let location = record.location;
                self.machine.variables.push(DebugVariable {
                    address,
                    is_indirect,
                    description,
                    expression,
                    location,
                });
            }
        }
    }
}
