//! Dominance frontiers (Cooper, Harvey and Kennedy, 2001).
//!
//! From each predecessor of a join, the walk up the dominator tree to the join's immediate
//! dominator meets exactly the blocks that have the join in their frontier. Cost: the size of the
//! result, which deep nests make quadratic.

use bitvec::prelude::*;
use gepard_ir::{Block, Cfg, DomTree, EntityRef};
use smallvec::SmallVec;

/// For each block, the blocks where its dominance ends.
pub struct Frontiers(Vec<SmallVec<[Block; 4]>>);

impl Frontiers {
    /// The frontiers of a graph.
    pub fn new(cfg: &Cfg, dom: &DomTree) -> Self {
        let mut frontiers = vec![SmallVec::new(); cfg.block_bound()];
        for &join in cfg.rpo() {
            for &source in cfg.predecessors(join) {
                if !cfg.is_reachable(source) {
                    continue;
                }
                let mut runner = Some(source);
                while let Some(block) = runner {
                    let frontier = &mut frontiers[block.index()];
                    // If the join is there already, an earlier walk has gone the rest of the way.
                    if runner == dom.idom(join) || frontier.last() == Some(&join) {
                        break;
                    }
                    frontier.push(join);
                    runner = dom.idom(block);
                }
            }
        }
        Self(frontiers)
    }

    /// The blocks that `block` does not strictly dominate, though it dominates a predecessor; in
    /// reverse postorder.
    pub fn of(&self, block: Block) -> &[Block] {
        &self.0[block.index()]
    }

    /// The iterated frontier: where a variable assigned in `definitions` needs phis.
    pub fn iterated(&self, definitions: &[Block]) -> Vec<Block> {
        let mut joins = Vec::new();
        let mut is_found = bitvec![0; self.0.len()];
        let mut pending = definitions.to_vec();
        while let Some(block) = pending.pop() {
            for &join in self.of(block) {
                if !is_found[join.index()] {
                    is_found.set(join.index(), true);
                    joins.push(join);
                    // A phi is a definition too.
                    pending.push(join);
                }
            }
        }
        joins
    }
}
