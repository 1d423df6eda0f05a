//! Turns an allocated instruction into the hardware instructions that it stands for.
//!
//! ```text
//! rax = Copy.8 rcx                 movl %ecx, %eax
//! rax, rdx = Sdiv.64 rax rsi       cqto
//!                                  idivq %rsi
//! ```

use crate::mir::Reg;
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
        Op::Copy => {
            replacement = register_move(inst);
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
        _ if inst.reg(Slot::A) == Reg::NONE && inst.has(Props::VECTOR) && inst.has(Props::TIED) => {
            replacement = inst.a(merge_source(inst));
            &replacement
        }
        _ => inst,
    };
    emit(last);
}

/// The move for a `Copy`. It writes the whole register, since a partial write would depend on the
/// old value.
#[inline]
fn register_move(copy: &Inst) -> Inst {
    let mut inst = *copy;
    match copy.reg(Slot::Dst).class() {
        RegClass::General => {
            inst.op = Op::Mov;
            inst.size = copy.size.clamp(Size::S32, Size::S64);
        }
        RegClass::Vector => inst.op = Op::Movaps,
    }
    inst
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
