//! Code sinking: an instruction that only one side of a branch needs moves to that side.
//!
//! ```text
//! entry: %x = mul %a, %b             entry: br %c, then, else
//!        br %c, then, else     =>    then:  %x = mul %a, %b
//! then:  use %x                             use %x
//! ```
//!
//! Blocks are visited in postorder and each from its end, so users have moved before their operands
//! are looked at. An instruction only ever moves into a successor that has no other predecessor, so
//! never into a loop.
//!
//! Needs: dominators. Keeps every edge. Cost: linear, with a cap on the distance.
//! Gives up on: loads that a write follows in their block, and functions whose pointers a collector
//! may move.

use cranelift_entity::packed_option::PackedOption;
use gepard_analysis::{Analyses, Cfg, DomTree};
use gepard_edit::Changed;
use gepard_edit::debug::tidy_records;
use gepard_ir::{Block, Context, EntityRef, Function, Op, refill};

/// The most blocks that a computation moves down. With the next limit it keeps the work for each
/// instruction constant.
const MAX_DISTANCE: usize = 8;
/// The most successors of a block that are tried.
const MAX_SUCCESSORS: usize = 8;

/// The memory that [`run`] reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    use_blocks: Vec<UseBlocks>,
}

/// The first and the last block that use a value, in the dominator tree's preorder. A block that
/// dominates these two dominates all the others.
#[derive(Clone, Copy, Default)]
struct UseBlocks {
    first: PackedOption<Block>,
    last: PackedOption<Block>,
}

impl UseBlocks {
    #[inline]
    fn add(&mut self, dom: &DomTree, block: Block) {
        let position = dom.preorder_index(block);
        if self.first.expand().is_none_or(|first| position <= dom.preorder_index(first)) {
            self.first = block.into();
        }
        if self.last.expand().is_none_or(|last| position >= dom.preorder_index(last)) {
            self.last = block.into();
        }
    }
}

/// Moves computations and loads down to where they are needed.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut crate::Scratch,
) -> Changed {
    if func.next_block(func.entry()).is_none() || cx.function(func.symbol()).gc.is_some() {
        return Changed::NO;
    }
    let (cfg, dom) = analyses.dominators(func);
    let use_blocks = refill(&mut scratch.sink.use_blocks, func.value_bound(), UseBlocks::default());
    // A phi uses each operand at the end of its predecessor.
    for &block in cfg.rpo() {
        for phi in func.phis(block) {
            for (value, predecessor) in func.incoming(phi) {
                use_blocks[value.index()].add(dom, predecessor);
            }
        }
    }

    let mut changed = Changed::NO;
    for &block in cfg.rpo().iter().rev() {
        let mut write_follows = false;
        let mut next = func.last_inst(block);
        while let Some(inst) = next
            && func.op(inst) != Op::Phi
        {
            next = func.prev_inst(inst);
            let max_distance = match func.op(inst) {
                // A load can reach the start of a successor, but might pass a write beyond that.
                Op::Load(access) if access.is_plain() && !write_follows => 1,
                op if op.is_computation() => MAX_DISTANCE,
                _ => {
                    write_follows = write_follows || func.may_write(cx, inst);
                    0
                }
            };
            if let Some(target) = target(cfg, dom, block, use_blocks[inst.index()], max_distance)
                && let Some(start) = func.insertion_point(target)
            {
                func.move_before(start, inst);
                changed.bump();
            }
            let home = func.block_of(inst).unwrap_or(block);
            for operand in func.operands(inst) {
                if !func.is_constant(operand) {
                    use_blocks[operand.index()].add(dom, home);
                }
            }
        }
    }
    // A record is now above its value. If a later pass rotated the loop, it would show the value of
    // another iteration.
    if changed.any() {
        tidy_records(func, cx, analyses);
    }
    changed
}

/// The deepest block that dominates all uses, on a chain of single-predecessor blocks below `from`.
#[inline]
fn target(
    cfg: &Cfg,
    dom: &DomTree,
    from: Block,
    uses: UseBlocks,
    max_distance: usize,
) -> Option<Block> {
    let first = uses.first.expand()?;
    let last = uses.last.expand()?;
    if first == from {
        return None;
    }
    let can_enter = |&block: &Block| {
        cfg.predecessors(block).len() == 1
            && dom.dominates(block, first)
            && dom.dominates(block, last)
    };
    let mut target = None;
    for _ in 0..max_distance {
        let successors = cfg.successors(target.unwrap_or(from));
        match successors.iter().copied().take(MAX_SUCCESSORS).find(can_enter) {
            Some(successor) => target = Some(successor),
            None => break,
        }
    }
    target
}
