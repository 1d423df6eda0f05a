//! Turns an allocated instruction into the real ones that it stands for.

use super::{Form, Inst, Op, Props, Reg, RegClass, Size, Slot};

/// Calls `emit` with each hardware instruction that `inst` stands for, which is usually just
/// itself.
#[inline]
pub(crate) fn expand(inst: &Inst, mut emit: impl FnMut(&Inst)) {
    let replacement;
    let last = match inst.op {
        Op::Undef => return,
        Op::Copy if inst.reg(Slot::Dst) == inst.reg(Slot::Rm) => return,
        Op::Copy => {
            replacement = copy(inst);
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

/// Copies whole registers, since a partial write would wait for the old value.
#[inline]
fn copy(inst: &Inst) -> Inst {
    let mut copy = *inst;
    (copy.op, copy.size) = match inst.reg(Slot::Dst).class() {
        RegClass::General => (Op::Mov, inst.size.clamp(Size::S32, Size::S64)),
        RegClass::Vector => (Op::Movaps, inst.size),
    };
    copy
}

fn extend_dividend(division: &Inst) -> Inst {
    match (division.op, division.size) {
        (Op::Udiv, _) => Inst::new(Op::Zero, Size::S32).dst(Reg::RDX),
        (_, Size::S16) => Inst::new(Op::Cwtd, Size::S16),
        (_, Size::S32) => Inst::new(Op::Cltd, Size::S32),
        _ => Inst::new(Op::Cqto, Size::S64),
    }
}

/// Where a scalar instruction takes its unwanted upper elements from: its source if possible, which
/// it waits for anyway.
fn merge_source(inst: &Inst) -> Reg {
    let rm = inst.reg(Slot::Rm);
    if inst.form() == Form::Reg && rm.class() == RegClass::Vector {
        rm
    } else {
        inst.reg(Slot::Dst)
    }
}
