//! Post-dominators: the dominators of the reversed graph, from one exit that every way out leads
//! to.
//!
//! A cycle with no way out is tied to that exit at its last block in reverse postorder, so every
//! reachable block is in the tree.

use bitvec::prelude::*;
use gepard_ir::{Block, Cfg, DomTree, EntityRef};

/// Which blocks lie on every path from which others to the end of the function.
pub struct PostDomTree {
    tree: DomTree,
    exit: Block,
}

impl PostDomTree {
    /// The post-dominators of a graph.
    pub fn new(cfg: &Cfg) -> Self {
        let (exit, ends) = (Block::new(cfg.block_bound()), ends(cfg));
        let mut reversed = Cfg::default();
        reversed.compute_graph(cfg.block_bound() + 1, exit, |block, edges| match block == exit {
            true => edges.extend(&ends),
            false => edges
                .extend(cfg.predecessors(block).iter().filter(|&&source| cfg.is_reachable(source))),
        });
        Self { tree: DomTree::new(&reversed), exit }
    }

    /// The immediate post-dominator; `None` if the paths from `block` share no later block.
    pub fn ipdom(&self, block: Block) -> Option<Block> {
        self.tree.idom(block).filter(|&parent| parent != self.exit)
    }

    /// Whether `a` lies on every path from the reachable block `b` to the end. A block
    /// post-dominates itself.
    pub fn post_dominates(&self, a: Block, b: Block) -> bool {
        self.tree.dominates(a, b)
    }
}

/// The blocks without successors, and one block of each cycle that reaches none of them.
fn ends(cfg: &Cfg) -> Vec<Block> {
    let leaves = cfg.rpo().iter().filter(|&&block| cfg.successors(block).is_empty());
    let (mut ends, mut stack, mut reaches_end) =
        (Vec::new(), Vec::new(), bitvec![0; cfg.block_bound()]);
    for &candidate in leaves.chain(cfg.rpo().iter().rev()) {
        if !reaches_end.replace(candidate.index(), true) {
            ends.push(candidate);
            stack.push(candidate);
        }
        while let Some(block) = stack.pop() {
            stack.extend(
                cfg.predecessors(block)
                    .iter()
                    .filter(|source| !reaches_end.replace(source.index(), true)),
            );
        }
    }
    ends
}
