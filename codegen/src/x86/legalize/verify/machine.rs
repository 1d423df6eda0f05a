//! The rules for machine operations: each has the operands of its row, in registers of the right
//! class, and needs no feature that the function lacks.

use gepard_ir::{Type, Value};

use super::{Check, LegalityChecker};
use crate::x86::inst::EvexFields;
use crate::x86::machine_op::{MachineOp, OperandRole, SourceSlots};
use crate::x86::table::RegField;
use crate::x86::value_registers::RegType;
use crate::x86::{Evex, Form, Masking, Op as X86, Props, RegClass, Size, Slot, SseEncoding};

impl LegalityChecker<'_> {
    pub(super) fn machine_operation(&self, inst: Value, machine: MachineOp, evex: Evex) -> Check {
        let name = machine.op.row().mnemonic;
        let roles = machine.operand_roles(evex.masking);
        let count = roles.len();
        require!(self.func.operand_count(inst) == count, "`{name}` takes {count} operands here");

        let mut operands: Vec<_> = roles.into_iter().zip(self.func.operands(inst)).collect();
        if machine.sources.form() == Form::MemReg {
            require!(self.func.ty(inst) == Type::VOID, "`{name}` has no result here");
        } else if machine.sources == SourceSlots::Test {
            require!(self.func.ty(inst) == Type::I32, "`{name}` gives an `i32` here");
        } else {
            operands.insert(0, (OperandRole::Source(Slot::Dst), inst));
        }
        for &(_, value) in &operands {
            let ty = self.func.ty(value);
            require!(self.regs.is_single(ty), "`{name}` works on single registers");
        }
        if machine.op == X86::Copy {
            let class = self.register_class(inst);
            let fits = operands.iter().all(|&(_, value)| self.register_class(value) == class);
            require!(
                fits && class != RegClass::General,
                "`copy` stays within the vector or the mask registers"
            );
            return Ok(());
        }
        self.instruction_exists(machine, evex)?;
        self.operands_fit(machine, &operands)
    }

    /// Checks that the function's processor has the opcode at that size, and with that prefix.
    fn instruction_exists(&self, machine: MachineOp, evex: Evex) -> Check {
        let MachineOp { op, size, sources, .. } = machine;
        let row = op.row();
        let name = row.mnemonic;
        let size = if row.has(Props::SIZED) { size } else { size.max(Size::S128) };
        let has_size = row.sizes(SseEncoding::Vex).contains(&size)
            || (op.evex_features(size).is_some() && row.effective_size(size) == size)
            || row.has(Props::MASK_OP);
        require!(has_size, "`{name}` does not exist at {} bits", 8 * size.bytes());

        let mut needed = op.required_features(size);
        if sources == SourceSlots::Load && matches!(op, X86::Vbroadcastss | X86::Vbroadcastsd) {
            needed = X86::Vbroadcastf128.required_features(size);
        }
        if evex != Evex::NONE || row.has(Props::EVEX) {
            let mut fields = EvexFields::NONE;
            fields.mask_number = (evex.masking != Masking::None).into();
            fields.zeroes = evex.masking == Masking::Zero;
            fields.rounding = evex.rounding;
            require!(
                row.allows_evex(sources.form(), size, fields),
                "`{name}` cannot have {evex:?}"
            );
            needed |= op.evex_features(size).unwrap_or_default();
        }
        // Without vector registers, selection refuses the function if the result is ever needed.
        require!(
            self.has(needed) || !self.regs.processor.has_vector_registers(),
            "`{name}` needs {needed:?}, which the function's processor lacks"
        );
        Ok(())
    }

    /// Checks the result and the operands against the row.
    fn operands_fit(&self, machine: MachineOp, operands: &[(OperandRole, Value)]) -> Check {
        let row = machine.op.row();
        let name = row.mnemonic;
        let form = machine.sources.form();
        let Some(encoding) = row.encoding(form) else {
            return Err(format!("`{name}` has no form with these operands"));
        };
        let mut layout = Vec::new();
        for &(field, slot) in encoding.operands {
            if field == RegField::Rm && form.has_address() {
                layout.push((Slot::Rm, RegClass::General));
            } else {
                layout.push((slot, row.class_of(field, slot)));
            }
        }
        // An accumulator such as that of `vfmadd231ps` has no field: it is the result's register.
        if row.has(Props::TIED) && layout.iter().all(|&(slot, _)| slot != Slot::A) {
            layout.push((Slot::A, RegClass::Vector));
        }
        if row.has(Props::VECTOR_INDEX) {
            layout.push((Slot::Index, RegClass::Vector));
        }
        let in_slots = operands.iter().filter(|(role, _)| matches!(role, OperandRole::Source(_)));
        require!(layout.len() == in_slots.count(), "`{name}` has no form with these operands");

        for &(role, value) in operands {
            let (what, wanted) = match role {
                OperandRole::WriteMask => ("the write mask".to_owned(), RegClass::Mask),
                OperandRole::PassThrough => ("the pass-through".to_owned(), RegClass::Vector),
                OperandRole::Source(slot) => match layout.iter().find(|named| named.0 == slot) {
                    Some(&(_, class)) => (format!("operand {slot:?}"), class),
                    None => return Err(format!("`{name}` has no operand {slot:?}")),
                },
            };
            let RegType { class, size } = self.regs.register(self.func.ty(value));
            require!(class == wanted, "{what} of `{name}` needs a {wanted:?} register");
            // These clear the rest of a larger register.
            let may_be_wider = role == OperandRole::Source(Slot::Dst)
                && matches!(machine.op, X86::MovdToVector | X86::Movq | X86::MovupsZeroing);
            require!(
                may_be_wider || size <= machine.size.max(Size::S128),
                "{what} of `{name}` is too wide"
            );
        }
        Ok(())
    }
}
