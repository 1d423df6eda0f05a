//! Tail duplication: a short block is copied into the predecessors that would jump to it.
//!
//! For a block that ends in a computed jump this gives each handler of an interpreter its own,
//! which the processor predicts separately. Doing it after allocation keeps the flow graph linear
//! in the number of handlers.

use cranelift_entity::EntityRef;

use crate::mir::{MachineFunction, Span};
use crate::x86::{Inst, Label, Op, Props};

/// The most instructions of a block that ends in a computed jump.
const DISPATCH_SIZE: usize = 12;

/// A block that leads to only one in so many runs of a dispatch is not worth a copy of it.
pub(super) const COLD: f32 = 16384.0;

/// `arrivals` counts the edges into each block. Blocks that none is left to enter are dropped from
/// the layout.
pub(super) fn run(func: &mut MachineFunction, arrivals: &mut [u32]) {
    let dispatches = |block| func.block_insts(block).last().is_some_and(Inst::is_computed_jump);
    if !func.layout.iter().copied().any(dispatches) {
        return;
    }
    // Backwards, so that a block that has just taken in the dispatch is copied whole into the
    // blocks before it.
    for _ in 0..2 {
        for position in (0..func.layout.len()).rev() {
            let block = func.layout[position];
            let Some(tail) = func.only_jump(block) else { continue };
            let is_cold = func.blocks[block].frequency * COLD < func.blocks[tail].frequency;
            if arrivals[block.index()] > 0 && !is_cold && is_short_dispatch(func, tail) {
                append(func, block, tail);
                arrivals[tail.index()] -= 1;
            }
        }
    }
    func.layout.retain(|block| arrivals[block.index()] > 0);
}

fn is_short_dispatch(func: &MachineFunction, block: Label) -> bool {
    let insts = func.block_insts(block);
    let code = insts.iter().filter(|inst| !inst.has(Props::NOTE));
    insts.last().is_some_and(Inst::is_computed_jump)
        && code.clone().nth(DISPATCH_SIZE).is_none()
        && code.clone().all(|inst| !inst.has(Props::OPERAND_LIST) && inst.op != Op::Jcc)
}

/// Replaces the jump at the end of `block` by the instructions of `tail`. No edge of a computed
/// jump can fall through, so the copy gets none.
fn append(func: &mut MachineFunction, block: Label, tail: Label) {
    let (own, start) = (func.blocks[block].insts.range(), func.insts.len());
    func.insts.extend_from_within(own.start..own.end - 1);
    func.insts.extend_from_within(func.blocks[tail].insts.range());
    func.blocks[block].insts = Span::new(start, func.insts.len());
    func.blocks[block].edges = Span::default();
}
