//! The dominator tree, by Semi-NCA (Georgiadis, 2005).
//!
//! Semidominators come from Lengauer and Tarjan's path compression; each immediate dominator is
//! then the nearest ancestor of the search parent that is not below the semidominator. Cost: O(m
//! log n) for the first step, and close to linear in practice for the second. Dominance queries
//! take constant time, through subtree intervals.

use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;

use super::cfg::{Cfg, UNREACHABLE};
use crate::{Block, refill};

#[derive(Clone, Copy)]
struct Node {
    parent: PackedOption<Block>,
    /// The position in the tree's preorder.
    position: u32,
    /// How many blocks it dominates, itself included; 0 if it is unreachable.
    size: u32,
    depth: u32,
}

impl Node {
    #[inline]
    fn outside() -> Self {
        Self { parent: None.into(), position: UNREACHABLE, size: 0, depth: 0 }
    }
}

/// The working state of one block. All fields are indices in depth-first preorder.
#[derive(Clone, Copy)]
struct Vertex {
    ancestor: u32,
    /// The least semidominator on the compressed path up to `ancestor`.
    least: u32,
    semi: u32,
    idom: u32,
}

/// Which blocks lie on every path from the entry to which others. Unreachable blocks are outside
/// the tree.
#[derive(Clone, Default)]
pub struct DomTree {
    nodes: Vec<Node>,
    preorder: Vec<Block>,
    vertices: Vec<Vertex>,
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
        refill(&mut self.nodes, cfg.block_bound(), Node::outside());
        for number in 1..self.vertices.len() {
            let Vertex { mut idom, semi, .. } = self.vertices[number];
            while idom > semi {
                idom = self.vertices[idom as usize].idom;
            }
            self.vertices[number].idom = idom;
            self.nodes[cfg.search_tree()[number].0.index()].parent =
                cfg.search_tree()[idom as usize].0.into();
        }
        self.number_subtrees(cfg);
    }

    fn find_semidominators(&mut self, cfg: &Cfg) {
        self.vertices.clear();
        let start = |(number, &(_, parent))| Vertex {
            ancestor: parent,
            least: number,
            semi: number,
            idom: parent,
        };
        self.vertices.extend((0..).zip(cfg.search_tree()).map(start));
        for (number, &(block, parent)) in cfg.search_tree().iter().enumerate().skip(1).rev() {
            let mut semi = parent;
            for predecessor in cfg.predecessors(block) {
                match cfg.preorder_index[predecessor.index()] {
                    UNREACHABLE => {}
                    source if source as usize <= number => semi = semi.min(source),
                    source => semi = semi.min(self.least_semi(source, number as u32)),
                }
            }
            (self.vertices[number].semi, self.vertices[number].least) = (semi, semi);
        }
    }

    /// The least semidominator among `start` and those of its ancestors that come after `current`.
    fn least_semi(&mut self, start: u32, current: u32) -> u32 {
        let mut top = start;
        while self.vertices[top as usize].ancestor > current {
            self.path.push(top);
            top = self.vertices[top as usize].ancestor;
        }
        let Vertex { ancestor, mut least, .. } = self.vertices[top as usize];
        while let Some(number) = self.path.pop() {
            let vertex = &mut self.vertices[number as usize];
            least = least.min(vertex.least);
            (vertex.ancestor, vertex.least) = (ancestor, least);
        }
        least
    }

    /// A parent precedes its children in reverse postorder, so two sweeps of that order lay out the
    /// tree.
    fn number_subtrees(&mut self, cfg: &Cfg) {
        for block in cfg.rpo().iter().rev() {
            self.nodes[block.index()].size += 1;
            let Node { parent, size, .. } = self.nodes[block.index()];
            if let Some(parent) = parent.expand() {
                // For now the position holds how much of the parent's interval lies from this child
                // on.
                self.nodes[parent.index()].size += size;
                self.nodes[block.index()].position = self.nodes[parent.index()].size;
            }
        }
        let preorder = refill(&mut self.preorder, cfg.rpo().len(), cfg.entry());
        self.nodes[cfg.entry().index()].position = 0;
        for &block in &cfg.rpo()[1..] {
            let parent = self.nodes[self.nodes[block.index()].parent.unwrap().index()];
            let node = &mut self.nodes[block.index()];
            (node.position, node.depth) =
                (parent.position + parent.size - node.position, parent.depth + 1);
            preorder[node.position as usize] = block;
        }
    }

    #[inline]
    fn node(&self, block: Block) -> Node {
        self.nodes.get(block.index()).copied().unwrap_or_else(Node::outside)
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
        let (a, b) = (self.node(a), self.node(b));
        b.position.wrapping_sub(a.position) < a.size
    }

    /// Whether `a` dominates `b` and is another block.
    #[inline]
    pub fn strictly_dominates(&self, a: Block, b: Block) -> bool {
        a != b && self.dominates(a, b)
    }

    /// Whether every path to `block` takes the one edge from `from` to `to`.
    pub fn edge_dominates(&self, cfg: &Cfg, (from, to): (Block, Block), block: Block) -> bool {
        let mut entries =
            cfg.predecessors(to).iter().filter(|&&p| cfg.is_reachable(p) && !self.dominates(to, p));
        self.dominates(to, block) && entries.next() == Some(&from) && entries.next().is_none()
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
        self.preorder.get(node.position as usize..).map_or(&[], |rest| &rest[..node.size as usize])
    }

    /// The blocks whose immediate dominator is `block`.
    pub fn children(&self, block: Block) -> impl Iterator<Item = Block> + '_ {
        let mut rest = self.subtree(block).get(1..).unwrap_or(&[]);
        std::iter::from_fn(move || {
            let child = *rest.first()?;
            rest = &rest[self.node(child).size as usize..];
            Some(child)
        })
    }
}
