//! Peephole optimization after register allocation: rewrites that need physical registers, or the
//! knowledge that the flags are dead.
//!
//! ```text
//! Where the flags are dead:
//!     mov  eax, edi; add eax, 4       lea eax, [rdi+4]
//!     mov  eax, 0                     xor eax, eax
//!     add  eax, 1                     inc eax
//!     lea  eax, [rax+rcx]             add eax, ecx
//! Where they are live:
//!     cmp  edi, esi; mov eax, 0; jl   xor eax, eax; cmp edi, esi; jl
//! ```
//!
//! Needs: flags that are dead at the end of every block, after its branches.
//! Cost: one backward pass over each block, which it compacts in place.

use crate::mir::{DebugNote, MachineFunction, Reg};
use crate::x86::{Address, Form, Inst, Op, Props, Segment, Size, Slot, target};

/// The most moves that are hoisted above one comparison. Each move of a longer run would scan the
/// others again, so this keeps the pass linear.
const MAX_HOISTED_MOVES: usize = 3;

pub(crate) fn run(func: &mut MachineFunction) {
    for block in func.blocks.values_mut() {
        block.insts.start += optimize_block(&mut func.insts[block.insts.range()]) as u32;
    }
}

/// Rewrites a block into the end of `insts`, and returns where it now starts.
fn optimize_block(insts: &mut [Inst]) -> usize {
    let mut start = insts.len();
    // Whether the flags are live after the instruction at `index`.
    let mut flags_live = false;
    for index in (0..insts.len()).rev() {
        if flags_live && is_move(&insts[index]) {
            hoist_moves_above_comparison(&mut insts[..=index]);
        }
        let mut inst = insts[index];
        if inst.op == Op::Undef {
            continue;
        }
        if !flags_live {
            match inst.op {
                Op::Add | Op::Sub | Op::Inc | Op::Dec | Op::Shl => {
                    inst = merge_with_copy(&mut insts[..index], inst);
                }
                Op::Mov => inst = zero_by_xor(inst),
                Op::Lea => inst = lea_as_add(inst),
                _ => {}
            }
        }
        flags_live = inst.has(Props::READS_FLAGS) || (flags_live && !inst.has(Props::KILLS_FLAGS));
        start -= 1;
        insts[start] = inst;
    }
    start
}

/// Whether this is a copy or loads a constant, and so leaves the flags alone.
#[inline]
fn is_move(inst: &Inst) -> bool {
    inst.op == Op::Copy || (inst.op == Op::Mov && inst.form() == Form::Imm)
}

/// If `insts` ends in a comparison and a few moves, puts the moves first. The comparison can then
/// fuse with its branch, and the flags are dead at the moves, which allows `xor` for a zero.
fn hoist_moves_above_comparison(insts: &mut [Inst]) {
    // Debug locations and CFI do not count, lest `-g` change the code.
    let backwards = (0..insts.len()).rev().filter(|&index| !insts[index].has(Props::NOTE));
    let Some(index) = backwards.take(MAX_HOISTED_MOVES + 1).find(|&index| !is_move(&insts[index]))
    else {
        return;
    };
    let comparison = insts[index];
    if !comparison.has(Props::KILLS_FLAGS) || comparison.has(Props::OPERAND_LIST) {
        return;
    }
    let result = comparison.reg(Slot::Dst);
    for inst in &insts[index + 1..] {
        if inst.has(Props::NOTE) {
            continue;
        }
        let overwrites_operand = comparison.regs.contains(&inst.reg(Slot::Dst));
        let uses_result = result != Reg::NONE && inst.regs.contains(&result);
        if overwrites_operand || uses_result {
            return;
        }
    }
    // The notes that say what the comparison defines must stay behind it.
    let is_definition = |inst: &&Inst| {
        matches!(
            target::as_debug_note(inst),
            Some(DebugNote::InRegister(..) | DebugNote::InSpillSlot(_))
        )
    };
    let definitions = insts[index + 1..].iter().take_while(is_definition).count();
    insts[index..].rotate_left(1 + definitions);
}

/// Merges an addition or shift with the copy at the end of `earlier` into a `lea`, and deletes the
/// copy. Failing that, it tries `inc` and `dec`.
#[inline]
fn merge_with_copy(earlier: &mut [Inst], inst: Inst) -> Inst {
    if let Some(previous) = earlier.iter_mut().rfind(|previous| !previous.has(Props::NOTE))
        && let Some(lea) = as_lea(previous, &inst)
    {
        *previous = Inst::new(Op::Undef, Size::S32);
        return lea;
    }
    step_by_inc_or_dec(inst)
}

/// The `lea` that does the work of `copy` and then `inst`.
#[inline]
fn as_lea(copy: &Inst, inst: &Inst) -> Option<Inst> {
    let result = inst.reg(Slot::Dst);
    if copy.op != Op::Copy || copy.reg(Slot::Dst) != result || result == Reg::RSP {
        return None;
    }
    if inst.size < Size::S32 || copy.size < inst.size {
        return None;
    }
    let source = copy.reg(Slot::Rm);
    let addend = inst.reg(Slot::Rm);
    // `rsp` cannot be an index.
    let address = match (inst.op, inst.form()) {
        (Op::Add, Form::Imm) => Address::new(source, inst.imm),
        (Op::Sub, Form::Imm) => Address::new(source, inst.imm.checked_neg()?),
        (Op::Add, Form::Reg) if addend != result && addend != Reg::RSP => {
            Address::new(source, 0).indexed(addend, 0)
        }
        (Op::Inc, Form::Reg) => Address::new(source, 1),
        (Op::Dec, Form::Reg) => Address::new(source, -1),
        (Op::Shl, Form::Imm) if inst.imm == 1 && source != Reg::RSP => {
            Address::new(source, 0).indexed(source, 0)
        }
        _ => return None,
    };
    Some(Inst::new(Op::Lea, inst.size).dst(result).mem(address))
}

/// `inc` or `dec` in place of adding or subtracting 1 or -1.
#[inline]
fn step_by_inc_or_dec(inst: Inst) -> Inst {
    let step = match (inst.op, inst.imm) {
        (Op::Add, 1) | (Op::Sub, -1) => Inst::new(Op::Inc, inst.size),
        (Op::Add, -1) | (Op::Sub, 1) => Inst::new(Op::Dec, inst.size),
        _ => return inst,
    };
    let result = inst.reg(Slot::Dst);
    match inst.form() {
        Form::Imm => step.dst(result).a(result),
        Form::MemImm => step.to_mem(inst.address()),
        _ => inst,
    }
}

/// `xor` in place of a `mov` that clears a whole register.
#[inline]
fn zero_by_xor(mov: Inst) -> Inst {
    if mov.form() == Form::Imm && mov.imm == 0 && mov.size >= Size::S32 {
        return Inst::new(Op::Zero, Size::S32).dst(mov.reg(Slot::Dst));
    }
    mov
}

/// `add` in place of a `lea` that adds one thing to its own result.
#[inline]
fn lea_as_add(lea: Inst) -> Inst {
    let Address { base, index, shift, segment, disp } = lea.address();
    if segment != Segment::None || shift != 0 {
        return lea;
    }
    let result = lea.reg(Slot::Dst);
    let add = Inst::new(Op::Add, lea.size).dst(result).a(result);
    if base == result && index == Reg::NONE {
        add.imm(disp)
    } else if base == result && disp == 0 {
        add.rm(index)
    } else if index == result && base.is_physical() && disp == 0 {
        add.rm(base)
    } else {
        lea
    }
}
