//! Tail duplication of computed jumps: a short *dispatch* block, which ends in one, is copied into
//! the blocks that would jump to it.
//!
//! ```text
//! add:      ...                           add: ...
//!           jump dispatch                      op = load [pc]
//! dispatch: op = load [pc]        =>           jump *[handlers + op]
//!           jump *[handlers + op]
//! ```
//!
//! Each handler of an interpreter thus gets a jump of its own, which the processor predicts
//! separately. Doing this after allocation keeps the number of edges linear in the handlers.

use cranelift_entity::EntityRef;

use crate::mir::{Label, MachineFunction, OperandList, Span};
use crate::x86::target;

/// The most instructions of a dispatch that is copied: enough to fetch and decode a bytecode.
const MAX_DISPATCH_INSTS: usize = 12;

/// A block is too cold for a copy if the dispatch runs more than this many times as often. The
/// ratio is large because each of hundreds of handlers has only a small share.
pub(super) const MAX_DISPATCHES_PER_HANDLER_RUN: f32 = 16384.0;

/// A block that has taken in a dispatch may be a dispatch itself. A second round catches the
/// predecessors that the first had passed by then.
const ROUNDS: usize = 2;

/// Copies the dispatches, and drops the blocks that lose all their predecessors from the layout.
pub(super) fn run(func: &mut MachineFunction, predecessor_counts: &mut [u32]) {
    if !func.layout.iter().any(|&block| func.ends_in_computed_jump(block)) {
        return;
    }
    for _ in 0..ROUNDS {
        for position in (0..func.layout.len()).rev() {
            let block = func.layout[position];
            let Some(tail) = func.only_jump(block) else { continue };
            let is_reachable = predecessor_counts[block.index()] > 0;
            let is_cold = func.blocks[block].frequency * MAX_DISPATCHES_PER_HANDLER_RUN
                < func.blocks[tail].frequency;
            if is_reachable && !is_cold && is_short_dispatch(func, tail) {
                replace_jump_by_copy(func, block, tail);
                predecessor_counts[tail.index()] -= 1;
            }
        }
    }
    func.layout.retain(|block| predecessor_counts[block.index()] > 0);
}

fn is_short_dispatch(func: &MachineFunction, block: Label) -> bool {
    let can_copy = |inst| OperandList::of(inst).is_none() && !target::is_conditional_branch(inst);
    func.ends_in_computed_jump(block)
        && func.block_code(block).nth(MAX_DISPATCH_INSTS).is_none()
        && func.block_code(block).all(can_copy)
}

/// Replaces the jump at the end of `block` by the instructions of `tail`.
fn replace_jump_by_copy(func: &mut MachineFunction, block: Label, tail: Label) {
    let own = func.blocks[block].insts.range();
    let start = func.insts.len();
    func.insts.extend_from_within(own.start..own.end - 1);
    func.insts.extend_from_within(func.blocks[tail].insts.range());
    func.blocks[block].insts = Span::new(start, func.insts.len());
    // No edge of a computed jump can fall through, so placement has no use for them.
    func.blocks[block].edges = Span::default();
}
