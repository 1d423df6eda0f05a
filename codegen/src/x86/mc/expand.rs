//! Turns an allocated instruction into the hardware instructions that it stands for.
//!
//! ```text
//! rax = Copy.8 rcx                 movl %ecx, %eax
//! rax, rdx = Sdiv.64 rax rsi       cqto
//!                                  idivq %rsi
//! ```

use crate::mir::Reg;
use crate::x86::inst::move_for;
use crate::x86::{Form, Inst, Op, Props, RegClass, Size, Slot};

/// Calls `emit` with each hardware instruction that `inst` stands for, which is usually just
/// itself.
#[inline]
pub(in crate::x86) fn expand(inst: &Inst, mut emit: impl FnMut(&Inst)) {
    // All cases share the final call, so that `emit` is inlined once for them.
    let replacement;
    let last = match inst.op {
        Op::Undef => return,
        Op::Copy if inst.reg(Slot::Dst) == inst.reg(Slot::Rm) => return,
        Op::Copy if inst.reg(Slot::Dst).class() == RegClass::General => {
            replacement = general_move(inst);
            &replacement
        }
        Op::Copy => {
            replacement = vector_or_mask_move(inst);
            &replacement
        }
        Op::Udiv | Op::Sdiv => {
            emit(&extend_dividend(inst));
            inst
        }
        Op::Ret if inst.disp != 0 => {
            replacement = Inst::new(Op::RetPop, Size::S16).imm(inst.disp);
            &replacement
        }
        _ if inst.has(Props::VECTOR) => {
            replacement = complete_vector_inst(*inst);
            &replacement
        }
        _ => inst,
    };
    emit(last);
}

/// The move for a `Copy`. It writes the whole register, since a partial write would depend on the
/// old value.
#[inline]
fn general_move(copy: &Inst) -> Inst {
    let mut inst = *copy;
    inst.op = Op::Mov;
    inst.size = copy.size.clamp(Size::S32, Size::S64);
    inst
}

fn vector_or_mask_move(copy: &Inst) -> Inst {
    let mut inst = *copy;
    inst.op = match copy.reg(Slot::Dst).class() {
        RegClass::Mask => move_for(RegClass::Mask, copy.size),
        _ => Op::Movaps,
    };
    complete_vector_inst(inst)
}

/// Supplies a first source that selection left open, and an EVEX prefix if it takes one.
fn complete_vector_inst(mut inst: Inst) -> Inst {
    if inst.reg(Slot::A) == Reg::NONE && inst.has(Props::TIED) {
        inst = inst.a(merge_source(&inst));
    }
    if inst.needs_evex() { inst.lowered_to_evex() } else { inst }
}

/// The instruction that fills `rdx` with the upper half of a dividend.
fn extend_dividend(division: &Inst) -> Inst {
    match (division.op, division.size) {
        (Op::Udiv, _) => Inst::new(Op::Zero, Size::S32).dst(Reg::RDX),
        (_, Size::S16) => Inst::new(Op::Cwtd, Size::S16),
        (_, Size::S32) => Inst::new(Op::Cltd, Size::S32),
        _ => Inst::new(Op::Cqto, Size::S64),
    }
}

/// Where a scalar instruction such as `vsqrtsd` takes the upper elements from when nobody needs
/// them. Its source is best, since that adds no dependency.
fn merge_source(inst: &Inst) -> Reg {
    let rm = inst.reg(Slot::Rm);
    if inst.form() == Form::Reg && rm.class() == RegClass::Vector {
        rm
    } else {
        inst.reg(Slot::Dst)
    }
}
