//! Drops comparisons whose outcome the flags already hold.
//!
//! Every reader of the flags is selected together with an instruction that sets them, so the flags
//! are never live for long. This peephole pass then shares them where it can:
//!
//! ```text
//! v2 = Sub.64 v0 v1
//! Test.64 v2 v2            dropped: the subtraction has set the zero flag
//! v4 = Cmov.64 v2 v3 if e
//! ```

use crate::mir::{Label, MachineFunction, Reg};
use crate::x86::{Cond, Form, Inst, Op as X86, Props, Slot};

/// Runs on `block`, which is the last that was filled.
pub(super) fn drop_redundant_tests(machine: &mut MachineFunction, block: Label) {
    let range = machine.blocks[block].insts.range();
    let mut kept = range.start;
    let mut last_setter = None::<Inst>;
    for position in range {
        let inst = machine.insts[position];
        if inst.has(Props::WRITES_FLAGS) {
            if let Some(setter) = &last_setter {
                if repeats(&inst, setter, machine) {
                    for (slot, reg) in inst.defs() {
                        machine.alias(reg, setter.reg(slot));
                    }
                    continue;
                }
                let rest = &machine.insts[position + 1..];
                if tests_result(&inst, setter, rest) || tests_carry(&inst, setter, rest) {
                    continue;
                }
            }
            last_setter = Some(inst);
        } else if inst.has(Props::EFFECT) && last_setter.is_some_and(|it| it.has(Props::SSE)) {
            // It may have cleared the exception that a comparison of floats must raise again.
            last_setter = None;
        }
        machine.insts[kept] = inst;
        kept += 1;
    }
    machine.insts.truncate(kept);
    machine.blocks[block].insts.end = kept as u32;
}

/// Whether `inst` gives the same flags and results as `earlier`.
fn repeats(inst: &Inst, earlier: &Inst, machine: &MachineFunction) -> bool {
    let same_op = inst.op == earlier.op || (inst.op == X86::Cmp && earlier.op == X86::Sub);
    if !same_op || inst.form().has_address() || inst.has(Props::EFFECT | Props::READS_FLAGS) {
        return false;
    }
    if inst.size != earlier.size || inst.form() != earlier.form() || inst.imm != earlier.imm {
        return false;
    }
    for slot in Slot::ALL {
        let reg = inst.reg(slot);
        let other = earlier.reg(slot);
        let agrees = if reg.is_physical() {
            // The stack pointer may have changed in between.
            false
        } else if !inst.is_def(slot) {
            reg == other
        } else {
            reg == Reg::NONE
                || (other.is_virtual() && machine.size_of(reg) == machine.size_of(other))
        };
        if !agrees {
            return false;
        }
    }
    true
}

/// Whether `inst` is `test r, r` of the result of `earlier`, whose flags will do for the readers in
/// `rest`.
fn tests_result(inst: &Inst, earlier: &Inst, rest: &[Inst]) -> bool {
    let result = earlier.reg(Slot::Dst);
    if inst.op != X86::Test || *inst != Inst::new(X86::Test, earlier.size).a(result).rm(result) {
        return false;
    }
    match earlier.op {
        // These clear the carry and overflow flags, as `test` does.
        X86::And | X86::Or | X86::Xor => true,
        X86::Add | X86::Sub | X86::Neg | X86::Andn | X86::Blsr => reads_only_zero_and_sign(rest),
        // A shift by zero leaves the flags alone.
        X86::Shl | X86::Shr | X86::Sar => {
            earlier.form() == Form::Imm && earlier.imm != 0 && reads_only_zero_and_sign(rest)
        }
        _ => false,
    }
}

/// Whether `inst` compares the sum that `earlier` made with one of its terms, only to learn the
/// carry of that addition.
fn tests_carry(inst: &Inst, earlier: &Inst, rest: &[Inst]) -> bool {
    if inst.op != X86::Cmp || earlier.op != X86::Add || inst.size != earlier.size {
        return false;
    }
    let term = inst.reg(Slot::Rm);
    let is_term = term == earlier.reg(Slot::A)
        || (earlier.form() == Form::Reg && term == earlier.reg(Slot::Rm));
    inst.form() == Form::Reg
        && inst.reg(Slot::A) == earlier.reg(Slot::Dst)
        && is_term
        && conditions_read(rest).all(|cond| matches!(cond, Cond::B | Cond::Ae))
}

fn reads_only_zero_and_sign(insts: &[Inst]) -> bool {
    conditions_read(insts).all(|cond| matches!(cond, Cond::E | Cond::Ne | Cond::S | Cond::Ns))
}

/// What is asked of the flags up to the next instruction that sets them. That one may be dropped in
/// turn, but only if its own readers pass the same check.
fn conditions_read(insts: &[Inst]) -> impl Iterator<Item = Cond> {
    let next_setter = insts.iter().position(|inst| inst.has(Props::WRITES_FLAGS));
    let reached = &insts[..next_setter.map_or(insts.len(), |position| position + 1)];
    reached.iter().filter(|inst| inst.has(Props::READS_FLAGS)).map(|reader| match reader.op {
        X86::Jcc | X86::Setcc | X86::Cmov => reader.cond(),
        X86::Adc | X86::Sbb => Cond::B,
        // It may read any flag, which no caller allows.
        _ => Cond::O,
    })
}
