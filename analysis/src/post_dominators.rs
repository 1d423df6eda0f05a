//! Post-dominators: the dominators of the reversed graph, whose entry is a virtual exit block.
//!
//! Every block without successors has an edge to that exit. So has each endless loop, from its last
//! block in reverse postorder, which puts every reachable block in the tree.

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
        let exit = Block::new(cfg.block_bound());
        let ends = exit_predecessors(cfg);
        let mut reversed = Cfg::default();
        reversed.compute_graph(cfg.block_bound() + 1, exit, |block, edges| {
            if block == exit {
                edges.extend(&ends);
            } else {
                let sources = cfg.predecessors(block).iter();
                edges.extend(sources.filter(|&&source| cfg.is_reachable(source)));
            }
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
fn exit_predecessors(cfg: &Cfg) -> Vec<Block> {
    let mut ends = Vec::new();
    let mut reaches_exit = bitvec![0; cfg.block_bound()];
    let mut pending = Vec::new();
    let leaves = cfg.rpo().iter().filter(|&&block| cfg.successors(block).is_empty());
    for &candidate in leaves.chain(cfg.rpo().iter().rev()) {
        if reaches_exit[candidate.index()] {
            continue;
        }
        ends.push(candidate);
        // Mark all that leads here.
        pending.push(candidate);
        while let Some(block) = pending.pop() {
            if !reaches_exit[block.index()] {
                reaches_exit.set(block.index(), true);
                pending.extend(cfg.predecessors(block));
            }
        }
    }
    ends
}
