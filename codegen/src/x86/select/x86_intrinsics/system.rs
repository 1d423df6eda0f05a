//! Selects a system intrinsic from its [`Signature`].

use gepard_ir::Value;

use super::signatures::{Place, Signature};
use super::{Lowered, NoSuchIntrinsic};
use crate::mir::{Operand, Reg, RegClass, RegSet, Role};
use crate::x86::select::Selection;
use crate::x86::value_registers::is_word;
use crate::x86::{Address, Cond, Form, Inst, Op, Props, Size};

/// An instruction whose operands are being filled in.
struct Draft {
    inst: Inst,
    listed: Vec<Operand>,
    /// The pointer to its memory operand.
    pointer: Option<Value>,
}

impl Draft {
    fn list(&mut self, reg: Reg, role: Role, fixed: Reg) -> Lowered {
        if reg.class() != fixed.class() {
            return Err(NoSuchIntrinsic);
        }
        self.listed.push(Operand { reg, role, allowed: RegSet::of(&[fixed]) });
        Ok(())
    }
}

impl Selection<'_> {
    /// `results` are the registers for the parts of the result of `call`.
    pub(super) fn system_intrinsic(
        &mut self,
        call: Value,
        signature: Signature,
        results: &[Reg],
    ) -> Lowered {
        let func = self.func;
        let arguments = func.operands(call).skip(1);
        if arguments.len() != signature.arguments.len() || results.len() != signature.results.len()
        {
            return Err(NoSuchIntrinsic);
        }
        let inst = Inst::new(signature.op, signature.size);
        let mut draft = Draft { inst, listed: Vec::new(), pointer: None };
        for (argument, &place) in arguments.zip(signature.arguments) {
            self.place_argument(&mut draft, argument, place)?;
        }
        for &slot in signature.zeros {
            draft.inst = draft.inst.with(slot, self.int_reg(0));
        }

        let mut halves = [Reg::NONE; 2];
        for (&result, &place) in results.iter().zip(signature.results) {
            match place {
                Place::Slot(slot) => {
                    if draft.inst.fixed(slot).is_some_and(|fixed| fixed.class() != result.class()) {
                        return Err(NoSuchIntrinsic);
                    }
                    draft.inst = draft.inst.with(slot, result);
                }
                Place::Listed(fixed) => draft.list(result, Role::Def, fixed)?,
                _ if result.class() != RegClass::General => return Err(NoSuchIntrinsic),
                Place::Halves => halves = self.place_halves(&mut draft)?,
                _ => {}
            }
        }
        self.emit_draft(draft)?;

        for (&result, &place) in results.iter().zip(signature.results) {
            let computed = match place {
                Place::Flag(cond) => self.emit_setcc(cond),
                Place::Halves => self.join_halves(halves),
                _ => continue,
            };
            self.machine.alias(result, computed);
        }
        Ok(())
    }

    fn place_argument(&mut self, draft: &mut Draft, argument: Value, place: Place) -> Lowered {
        let constant = self.func.as_int(argument);
        match (place, constant) {
            // `invpcid` reads all 64 bits of the register that holds its `i32`.
            (Place::Slot(slot), _)
                if draft.inst.has(Props::DEFAULT_64) && is_word(self.func.ty(argument)) =>
            {
                draft.inst = draft.inst.with(slot, self.zero_extended(argument));
            }
            (Place::Slot(slot), _) => draft.inst = draft.inst.with(slot, self.reg(argument)),
            (Place::Listed(fixed), _) => draft.list(self.reg(argument), Role::Use, fixed)?,
            (Place::Memory, _) if self.func.ty(argument).is_pointer() => {
                draft.pointer = Some(argument);
            }
            (Place::Immediate, Some(number)) => draft.inst.imm = number as i32,
            (Place::Condition, Some(number)) if number < Cond::ALL.len() as u64 => {
                draft.inst.op = Op::ALL[draft.inst.op as usize + number as usize];
            }
            _ => return Err(NoSuchIntrinsic),
        }
        Ok(())
    }

    /// Gives the instruction results in `eax` and `edx`, and returns them.
    fn place_halves(&mut self, draft: &mut Draft) -> Lowered<[Reg; 2]> {
        let [low, high] = [(); 2].map(|()| self.machine.new_reg(RegClass::General, Size::S64));
        if draft.inst.has(Props::OPERAND_LIST) {
            draft.list(low, Role::Def, Reg::RAX)?;
            draft.list(high, Role::Def, Reg::RDX)?;
        } else {
            draft.inst = draft.inst.dst(low).b(high);
        }
        Ok([low, high])
    }

    /// The 64-bit number with these halves, whose registers are zero above them.
    pub(in crate::x86::select) fn join_halves(&mut self, [low, high]: [Reg; 2]) -> Reg {
        let shifted = self.emit_ri(Op::Shl, Size::S64, high, 32);
        self.emit_rr(Op::Or, Size::S64, shifted, low)
    }

    /// Adds the instruction, unless a false declaration gave it operands that it cannot have.
    fn emit_draft(&mut self, Draft { mut inst, listed, pointer }: Draft) -> Lowered {
        let form = if inst.row().encoding(Form::Mem).is_some() { Form::Mem } else { Form::MemReg };
        // The check wants a base register, which a folded address may lack.
        let checked = pointer.map_or(inst, |_| inst.with_address(form, Address::new(Reg::RSP, 0)));
        if !checked.is_well_formed() {
            return Err(NoSuchIntrinsic);
        }
        if let Some(pointer) = pointer {
            inst = inst.with_address(form, self.address(pointer));
        }
        if inst.has(Props::OPERAND_LIST) {
            self.emit_with_operands(inst, &listed, RegSet::EMPTY);
        } else {
            self.emit(inst);
        }
        Ok(())
    }
}
