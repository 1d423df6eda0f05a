//! Which blocks of a callee can run for the arguments of one call.
//!
//! The cost model and the copier both take the callee's blocks in reverse postorder and fold as
//! they go. A block is live if a live predecessor can branch to it.

use gepard_edit::branch::edge_taken;
use gepard_ir::{Block, Constant, EntityRef, Function, Op, refill};

use crate::callees::InlinableCallee;

#[derive(Clone, Copy, PartialEq)]
enum BlockLiveness {
    Dead,
    /// It is reached, and may leave by any edge.
    Live,
    /// It is reached, and its terminator folds to a jump to this block.
    JumpsTo(Block),
}

#[derive(Default)]
pub(crate) struct LiveBlocks(Vec<BlockLiveness>);

impl LiveBlocks {
    /// Begins a walk, with only the entry block live.
    pub fn start(&mut self, callee: InlinableCallee<'_>) {
        refill(&mut self.0, callee.body.block_bound(), BlockLiveness::Dead);
        self.0[callee.body.entry().index()] = BlockLiveness::Live;
    }

    pub fn is_live(&self, block: Block) -> bool {
        self.0[block.index()] != BlockLiveness::Dead
    }

    /// Whether an edge from `from`, which the walk has passed, to `to` can be taken.
    pub fn is_edge_live(&self, from: Block, to: Block) -> bool {
        match self.0[from.index()] {
            BlockLiveness::Dead => false,
            BlockLiveness::Live => true,
            BlockLiveness::JumpsTo(successor) => successor == to,
        }
    }

    /// Whether the terminator of a block that the walk has passed folds to a jump.
    pub fn has_folded_terminator(&self, block: Block) -> bool {
        matches!(self.0[block.index()], BlockLiveness::JumpsTo(_))
    }

    /// Marks where a live block can go if the first operand of its terminator is `condition`.
    /// Returns the successor if the terminator folds.
    pub fn mark_successors(
        &mut self,
        callee: InlinableCallee<'_>,
        block: Block,
        condition: Option<Constant>,
    ) -> Option<Block> {
        // In an irreducible graph, a block that was skipped as dead could be entered from a later
        // one. So nothing is folded there.
        if let Some(condition) = condition
            && callee.summary.is_reducible
            && let Some(successor) = successor_for(callee.body, block, condition)
        {
            self.mark(successor);
            self.0[block.index()] = BlockLiveness::JumpsTo(successor);
            return Some(successor);
        }
        for &successor in callee.body.successors(block) {
            self.mark(successor);
        }
        None
    }

    fn mark(&mut self, block: Block) {
        if !self.is_live(block) {
            self.0[block.index()] = BlockLiveness::Live;
        }
    }
}

/// Where the branch or switch that ends `block` goes for an integer condition.
fn successor_for(func: &Function, block: Block, condition: Constant) -> Option<Block> {
    let terminator = func.terminator(block);
    if !matches!(func.op(terminator), Op::Branch | Op::Switch) || condition.as_int().is_none() {
        return None;
    }
    let edge = edge_taken(func, terminator, condition)?;
    Some(func.successors(block)[edge])
}
