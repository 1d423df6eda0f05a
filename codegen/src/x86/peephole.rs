//! Rewrites that only physical registers, or the knowledge that the flags are dead, make possible.
//!
//! One backward pass over each block, which it compacts in place.

use crate::mir::MachineFunction;
use crate::x86::{Address, Form, Inst, Op, Props, Reg, Segment, Size, Slot};

/// The most moves that are lifted above a comparison.
const MOVES_PASSED: usize = 3;

pub(crate) fn run(func: &mut MachineFunction) {
    for block in func.blocks.values_mut() {
        block.insts.start += improve(&mut func.insts[block.insts.range()]) as u32;
    }
}

/// Returns where the improved instructions start.
fn improve(insts: &mut [Inst]) -> usize {
    let (mut read, mut write, mut flags_live) = (insts.len(), insts.len(), false);
    while read > 0 {
        if flags_live && is_move(&insts[read - 1]) {
            hoist_over_comparison(&mut insts[..read]);
        }
        read -= 1;
        let mut inst = insts[read];
        if inst.op == Op::Undef {
            continue;
        }
        if !flags_live
            && matches!(
                inst.op,
                Op::Add | Op::Sub | Op::Inc | Op::Dec | Op::Shl | Op::Mov | Op::Lea
            )
        {
            // Notes are no part of the code, so they must not hide the instruction before.
            let is_sum = !matches!(inst.op, Op::Mov | Op::Lea);
            let previous = if is_sum {
                insts[..read].iter().rposition(|previous| !previous.has(Props::NOTE))
            } else {
                None
            };
            if let Some((index, lea)) =
                previous.and_then(|index| Some((index, as_lea(&insts[index], &inst)?)))
            {
                insts[index] = Inst::new(Op::Undef, Size::S32);
                inst = lea;
            } else {
                inst = shorten(inst);
            }
        }
        flags_live = inst.has(Props::READS_FLAGS) || (flags_live && !inst.has(Props::KILLS_FLAGS));
        write -= 1;
        insts[write] = inst;
    }
    write
}

#[inline]
fn clears_register(inst: &Inst) -> bool {
    inst.op == Op::Mov && inst.form() == Form::Imm && inst.imm == 0 && inst.size >= Size::S32
}

#[inline]
fn is_move(inst: &Inst) -> bool {
    inst.op == Op::Copy || (inst.op == Op::Mov && inst.form() == Form::Imm)
}

/// Lifts the moves at the end above the comparison before it, which can then fuse with its branch.
/// A zero becomes a `xor`.
fn hoist_over_comparison(insts: &mut [Inst]) {
    let mut code = insts
        .iter()
        .enumerate()
        .rev()
        .filter(|(_, inst)| !inst.has(Props::NOTE))
        .take(MOVES_PASSED + 1);
    let Some((index, _)) = code.find(|(_, inst)| !is_move(inst)) else { return };
    let setter = insts[index];
    let is_apart = |inst: &Inst| {
        let written = setter.reg(Slot::Dst);
        inst.has(Props::NOTE)
            || !(setter.regs.contains(&inst.reg(Slot::Dst))
                || (written != Reg::NONE && inst.regs.contains(&written)))
    };
    if setter.has(Props::KILLS_FLAGS)
        && !setter.has(Props::OPERAND_LIST)
        && insts[index + 1..].iter().all(is_apart)
    {
        insts[index..].rotate_left(1);
    }
}

/// The `lea` that does the work of a copy and an addition or small shift.
#[inline]
fn as_lea(copy: &Inst, inst: &Inst) -> Option<Inst> {
    let (result, source, rm) = (inst.reg(Slot::Dst), copy.reg(Slot::Rm), inst.reg(Slot::Rm));
    if copy.op != Op::Copy
        || copy.reg(Slot::Dst) != result
        || inst.size < Size::S32
        || result == Reg::RSP
    {
        return None;
    }
    let address = match (inst.op, inst.form()) {
        (Op::Add, Form::Imm) => Address::new(source, inst.imm),
        (Op::Sub, Form::Imm) => Address::new(source, inst.imm.checked_neg()?),
        (Op::Add, Form::Reg) if rm != result && rm != Reg::RSP => {
            Address::new(source, 0).indexed(rm, 0)
        }
        (Op::Inc, Form::Reg) => Address::new(source, 1),
        (Op::Dec, Form::Reg) => Address::new(source, -1),
        (Op::Shl, Form::Imm) if inst.imm == 1 && source != Reg::RSP => {
            Address::new(source, 0).indexed(source, 0)
        }
        _ => return None,
    };
    (copy.size >= inst.size).then(|| Inst::new(Op::Lea, inst.size).dst(result).mem(address))
}

/// A shorter instruction with the same result and other flags.
#[inline]
fn shorten(inst: Inst) -> Inst {
    let result = inst.reg(Slot::Dst);
    match (inst.op, inst.form()) {
        _ if clears_register(&inst) => Inst::new(Op::Zero, Size::S32).dst(result),
        (Op::Add | Op::Sub, Form::Imm | Form::MemImm) if inst.imm.unsigned_abs() == 1 => {
            let step = Inst::new(
                if (inst.imm == 1) == (inst.op == Op::Add) { Op::Inc } else { Op::Dec },
                inst.size,
            );
            if inst.form() == Form::Imm {
                step.dst(result).a(result)
            } else {
                step.to_mem(inst.address())
            }
        }
        (Op::Lea, _) => {
            let Address { base, index, shift, segment, disp } = inst.address();
            let add = Inst::new(Op::Add, inst.size).dst(result).a(result);
            match () {
                () if segment != Segment::None || shift != 0 => inst,
                () if base == result && index == Reg::NONE => add.imm(disp),
                () if base == result && disp == 0 => add.rm(index),
                () if index == result && base.is_physical() && disp == 0 => add.rm(base),
                () => inst,
            }
        }
        _ => inst,
    }
}
