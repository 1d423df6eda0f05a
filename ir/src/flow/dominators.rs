//! The dominator tree, by the Semi-NCA algorithm (Georgiadis, 2005), which LLVM also uses.
//!
//! Blocks are numbered in depth-first preorder. The *semidominator* of `w` is the earliest block
//! with a path to `w` whose inner blocks all come after `w`. Three steps follow:
//!
//! 1. Find the semidominators, from the last block to the first, with the path compression of
//!    Lengauer and Tarjan.
//! 2. From the first block to the last: the immediate dominator of `w` is the nearest common
//!    ancestor, in the dominator tree so far, of its semidominator and its parent in the search.
//! 3. Number the dominator tree in preorder. Each subtree is then an interval, and a query about
//!    dominance is one comparison.
//!
//! ```text
//! graph         dominator tree     preorder   interval
//!   a                 a               a         0..5
//!  / \             /  |  \            b         1..2
//! b   c           b   c   d           c         2..3
//!  \ /                    |           d         3..5
//!   d -> e                e           e         4..5
//! ```
//!
//! Cost, for n blocks and m edges: O(m log n) for step 1. Step 2 is quadratic at worst, but close
//! to linear on real graphs. Step 3 is linear.

use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;

use super::cfg::{Cfg, UNREACHABLE};
use crate::{Block, refill};

/// A block's place in the dominator tree.
#[derive(Clone, Copy)]
struct DomNode {
    /// The immediate dominator.
    parent: PackedOption<Block>,
    /// The position in the tree's preorder.
    position: u32,
    /// How many blocks it dominates, itself included; 0 if it is unreachable.
    size: u32,
    depth: u32,
}

impl DomNode {
    #[inline]
    fn unreachable() -> Self {
        Self { parent: None.into(), position: UNREACHABLE, size: 0, depth: 0 }
    }
}

/// What Semi-NCA keeps for one block. Every field is a block's number in depth-first preorder.
#[derive(Clone, Copy)]
struct SemiNcaState {
    /// An ancestor in the search tree: the parent at first, a higher one after path compression.
    ancestor: u32,
    /// The least semidominator on the path from this block up to, but without, `ancestor`.
    least_semi: u32,
    semi: u32,
    /// The parent in the search tree, until step 2 makes it the immediate dominator.
    idom: u32,
}

/// Which blocks lie on every path from the entry to which others. Unreachable blocks are outside
/// the tree.
#[derive(Clone, Default)]
pub struct DomTree {
    /// By block.
    nodes: Vec<DomNode>,
    preorder: Vec<Block>,
    /// By number in the search. This and `path` are kept only for their memory.
    states: Vec<SemiNcaState>,
    path: Vec<u32>,
}

impl DomTree {
    /// The dominators of a graph.
    pub fn new(cfg: &Cfg) -> Self {
        let mut tree = Self::default();
        tree.compute(cfg);
        tree
    }

    /// Becomes the dominators of a graph, reusing the memory.
    pub fn compute(&mut self, cfg: &Cfg) {
        self.find_semidominators(cfg);
        self.find_immediate_dominators(cfg);
        self.number_subtrees(cfg);
    }

    fn find_semidominators(&mut self, cfg: &Cfg) {
        self.states.clear();
        self.states.extend((0..).zip(cfg.search_tree()).map(|(number, &(_, parent))| {
            SemiNcaState { ancestor: parent, least_semi: number, semi: number, idom: parent }
        }));
        for (number, &(block, parent)) in cfg.search_tree().iter().enumerate().skip(1).rev() {
            let current = number as u32;
            let mut semi = parent;
            for &predecessor in cfg.predecessors(block) {
                let source = cfg.search_index(predecessor);
                // An earlier predecessor is a candidate itself. A later one may be an inner block
                // of the path, so the candidates are the semidominators above it.
                if source <= current {
                    semi = semi.min(source);
                } else if source != UNREACHABLE {
                    semi = semi.min(self.eval(source, current));
                }
            }
            self.states[number].semi = semi;
            self.states[number].least_semi = semi;
        }
    }

    /// The least semidominator among `start` and those of its ancestors that come after `current`.
    /// This is Lengauer and Tarjan's `eval`, with a stack in place of recursion.
    fn eval(&mut self, start: u32, current: u32) -> u32 {
        // Climb to the highest such ancestor.
        let mut top = start;
        while self.states[top as usize].ancestor > current {
            self.path.push(top);
            top = self.states[top as usize].ancestor;
        }
        // On the way back down, compress the path, so that the next climb takes one step.
        let SemiNcaState { ancestor, mut least_semi, .. } = self.states[top as usize];
        while let Some(number) = self.path.pop() {
            let state = &mut self.states[number as usize];
            least_semi = least_semi.min(state.least_semi);
            state.least_semi = least_semi;
            state.ancestor = ancestor;
        }
        least_semi
    }

    fn find_immediate_dominators(&mut self, cfg: &Cfg) {
        refill(&mut self.nodes, cfg.block_bound(), DomNode::unreachable());
        let search_tree = cfg.search_tree();
        for (number, &(block, _)) in search_tree.iter().enumerate().skip(1) {
            // Earlier blocks have their final `idom`, so this climbs the dominator tree from the
            // parent, until it is no longer below the semidominator.
            let SemiNcaState { mut idom, semi, .. } = self.states[number];
            while idom > semi {
                idom = self.states[idom as usize].idom;
            }
            self.states[number].idom = idom;
            let (dominator, _) = search_tree[idom as usize];
            self.nodes[block.index()].parent = dominator.into();
        }
    }

    /// Gives each block its interval of the preorder. In reverse postorder a block precedes those
    /// it dominates, so two sweeps of that order do without lists of children.
    fn number_subtrees(&mut self, cfg: &Cfg) {
        // Children before parents: add up the sizes. Later siblings come first here, so the
        // parent's size so far is the child's distance from the end of the parent's interval.
        // `position` holds that distance until the second sweep.
        for block in cfg.rpo().iter().rev() {
            self.nodes[block.index()].size += 1;
            let DomNode { parent, size, .. } = self.nodes[block.index()];
            if let Some(parent) = parent.expand() {
                self.nodes[parent.index()].size += size;
                self.nodes[block.index()].position = self.nodes[parent.index()].size;
            }
        }
        // Parents before children: turn the distances into positions.
        let preorder = refill(&mut self.preorder, cfg.rpo().len(), cfg.entry());
        self.nodes[cfg.entry().index()].position = 0;
        for &block in &cfg.rpo()[1..] {
            let idom = self.nodes[block.index()].parent.expect("only the entry has no parent");
            let parent = self.nodes[idom.index()];
            let node = &mut self.nodes[block.index()];
            let distance_from_end = node.position;
            node.position = parent.position + parent.size - distance_from_end;
            node.depth = parent.depth + 1;
            preorder[node.position as usize] = block;
        }
    }

    /// A block that is newer than the tree counts as unreachable.
    #[inline]
    fn node(&self, block: Block) -> DomNode {
        self.nodes.get(block.index()).copied().unwrap_or_else(DomNode::unreachable)
    }

    /// The immediate dominator; `None` for the entry and for unreachable blocks.
    #[inline]
    pub fn idom(&self, block: Block) -> Option<Block> {
        self.node(block).parent.expand()
    }

    /// Whether `a` lies on every path to the reachable block `b`. A reachable block dominates
    /// itself.
    #[inline]
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        let a = self.node(a);
        let b = self.node(b);
        // If `b` comes before `a`, the difference wraps to a number above every size.
        b.position.wrapping_sub(a.position) < a.size
    }

    /// Whether `a` dominates `b` and is another block.
    #[inline]
    pub fn strictly_dominates(&self, a: Block, b: Block) -> bool {
        a != b && self.dominates(a, b)
    }

    /// Whether every path to `block` takes the one edge from `from` to `to`.
    pub fn edge_dominates(&self, cfg: &Cfg, (from, to): (Block, Block), block: Block) -> bool {
        if !self.dominates(to, block) {
            return false;
        }
        // It must be the only way into `to`, apart from back edges.
        let is_entry = |source: &Block| cfg.is_reachable(*source) && !self.dominates(to, *source);
        cfg.predecessors(to).iter().copied().filter(is_entry).eq([from])
    }

    /// How many strict dominators a block has.
    #[inline]
    pub fn depth(&self, block: Block) -> u32 {
        self.node(block).depth
    }

    /// The deepest block that dominates two reachable blocks.
    pub fn common_dominator(&self, a: Block, b: Block) -> Block {
        let (mut shallow, deep) = if self.depth(a) <= self.depth(b) { (a, b) } else { (b, a) };
        while !self.dominates(shallow, deep) {
            shallow = self.idom(shallow).expect("the entry dominates every reachable block");
        }
        shallow
    }

    /// The reachable blocks, each before those it dominates. Siblings come in reverse postorder, so
    /// in a reducible graph every block also follows its predecessors, apart from back edges.
    #[inline]
    pub fn preorder(&self) -> &[Block] {
        &self.preorder
    }

    /// A block's position in [`Self::preorder`]; above every position if it is unreachable.
    #[inline]
    pub fn preorder_index(&self, block: Block) -> u32 {
        self.node(block).position
    }

    /// The blocks that `block` dominates, in preorder.
    #[inline]
    pub fn subtree(&self, block: Block) -> &[Block] {
        let node = self.node(block);
        match self.preorder.get(node.position as usize..) {
            Some(rest) => &rest[..node.size as usize],
            None => &[],
        }
    }

    /// The blocks whose immediate dominator is `block`.
    pub fn children(&self, block: Block) -> impl Iterator<Item = Block> + '_ {
        // The first child follows its parent, and each other one follows its sibling's subtree.
        let parent = self.node(block);
        let child_at = move |position: u32| {
            let is_in_subtree = position - parent.position < parent.size;
            is_in_subtree.then(|| self.preorder[position as usize])
        };
        let first = if parent.size > 1 { child_at(parent.position + 1) } else { None };
        std::iter::successors(first, move |&child| {
            let child = self.node(child);
            child_at(child.position + child.size)
        })
    }
}
