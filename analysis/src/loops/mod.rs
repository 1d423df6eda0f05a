//! The loop forest of a graph, irreducible loops included.
//!
//! A loop is a maximal set of blocks that all reach one another. Its *header* is the first of them
//! that a depth-first search meets. The loops inside it are those of the same set without the
//! header. For a reducible graph, these are the natural loops.
//!
//! [`havlak`] finds the loops. This module then orders the blocks so that each loop is one slice,
//! which makes "is this block in that loop?" a comparison with its bounds:
//!
//! ```text
//! entry  outer  inner  inner.latch  outer.latch  exit
//!               '---- loop1 -----'
//!        '--------------- loop0 --------------'
//! ```
//!
//! Needs: the graph and dominators. Cost: O(m log n) for n blocks and m edges, and one look at each
//! edge if there is no cycle.

mod havlak;

use std::ops::Range;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, Keys, PrimaryMap, entity_impl};
use gepard_ir::{Block, Cfg, DomTree, refill};

use self::havlak::LoopFinder;

/// A loop of a [`Loops`] forest. A loop's id is below those of the loops inside it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Loop(u32);
entity_impl!(Loop, "loop");

#[derive(Clone)]
struct LoopNode {
    parent: PackedOption<Loop>,
    depth: u32,
    /// The loop's slice of [`Loops::order`].
    span: Range<u32>,
    innermost: bool,
    reducible: bool,
}

/// Where a block is in the forest.
#[derive(Clone, Copy)]
struct BlockPlace {
    innermost: PackedOption<Loop>,
    /// Its index in [`Loops::order`]; outside every loop's span if it is unreachable.
    position: u32,
}

/// The loops of a graph and how they nest.
#[derive(Clone, Default)]
pub struct Loops {
    loops: PrimaryMap<Loop, LoopNode>,
    /// By block. It is empty if there are no loops.
    places: Vec<BlockPlace>,
    order: Vec<Block>,
    finder: LoopFinder,
}

impl Loops {
    /// The loops of a graph.
    pub fn new(cfg: &Cfg, dom: &DomTree) -> Self {
        let mut loops = Self::default();
        loops.compute(cfg, dom);
        loops
    }

    /// Becomes the loops of a graph, reusing the memory.
    pub fn compute(&mut self, cfg: &Cfg, dom: &DomTree) {
        self.loops.clear();
        self.places.clear();
        self.order.clear();
        self.order.extend_from_slice(cfg.rpo());
        if has_cycle(cfg) {
            self.finder.run(cfg, dom);
            self.lay_out(cfg, dom);
        }
    }

    /// Numbers the loops and fills in the order. Each loop goes where its header is in reverse
    /// postorder, and reserves room there for all its blocks.
    fn lay_out(&mut self, cfg: &Cfg, dom: &DomTree) {
        let unreachable = BlockPlace { innermost: None.into(), position: u32::MAX };
        refill(&mut self.places, cfg.block_bound(), unreachable);
        // Where the next block or loop goes that is in no loop.
        let mut top_level_end = 0;
        for &block in cfg.rpo() {
            let found = self.finder.node(cfg, block);
            // A header precedes its blocks in reverse postorder, so its loop has an id by now.
            let enclosing = found.enclosing_header(cfg).and_then(|header| self.loop_of(header));
            // Until a loop is complete, the end of its span is where its next block goes.
            let end = match enclosing {
                Some(outer) => &mut self.loops[outer].span.end,
                None => &mut top_level_end,
            };
            let position = *end;
            *end += found.block_count();
            let mut innermost = enclosing;
            if found.is_header() {
                let reducible = found.is_dominated_by(dom, block);
                let mut depth = 1;
                if let Some(outer) = enclosing {
                    self.loops[outer].innermost = false;
                    depth += self.depth(outer);
                }
                let span = position..position + 1;
                let parent = enclosing.into();
                innermost = Some(self.loops.push(LoopNode {
                    parent,
                    depth,
                    span,
                    innermost: true,
                    reducible,
                }));
            }
            self.places[block.index()] = BlockPlace { innermost: innermost.into(), position };
            self.order[position as usize] = block;
        }
    }

    /// Whether the graph has no cycle.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.loops.is_empty()
    }

    /// How many loops there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.loops.len()
    }

    /// Every loop, each before those inside it; reversed, inner loops come first.
    #[inline]
    pub fn iter(&self) -> Keys<Loop> {
        self.loops.keys()
    }

    /// The reachable blocks in an order like reverse postorder, but with each loop in one piece.
    #[inline]
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// The innermost loop around a block.
    #[inline]
    pub fn loop_of(&self, block: Block) -> Option<Loop> {
        self.places.get(block.index())?.innermost.expand()
    }

    /// The loop whose header is `block`.
    #[inline]
    pub fn headed_by(&self, block: Block) -> Option<Loop> {
        self.loop_of(block).filter(|&innermost| self.header(innermost) == block)
    }

    /// How many loops surround a block.
    #[inline]
    pub fn block_depth(&self, block: Block) -> u32 {
        self.loop_of(block).map_or(0, |innermost| self.depth(innermost))
    }

    /// A loop's first block. It dominates the others if the loop [is
    /// reducible](Self::is_reducible).
    #[inline]
    pub fn header(&self, id: Loop) -> Block {
        self.order[self.loops[id].span.start as usize]
    }

    /// The loop directly around a loop.
    #[inline]
    pub fn parent(&self, id: Loop) -> Option<Loop> {
        self.loops[id].parent.expand()
    }

    /// 1 for an outermost loop, and one more for each loop around it.
    #[inline]
    pub fn depth(&self, id: Loop) -> u32 {
        self.loops[id].depth
    }

    /// Whether no loop lies inside this one.
    #[inline]
    pub fn is_innermost(&self, id: Loop) -> bool {
        self.loops[id].innermost
    }

    /// Whether the loop is entered only at its header.
    #[inline]
    pub fn is_reducible(&self, id: Loop) -> bool {
        self.loops[id].reducible
    }

    /// The blocks of a loop and of those inside it, in [`Self::order`]: the header comes first.
    #[inline]
    pub fn blocks(&self, id: Loop) -> &[Block] {
        let span = &self.loops[id].span;
        &self.order[span.start as usize..span.end as usize]
    }

    /// Whether a block lies in a loop or in one inside it.
    #[inline]
    pub fn contains(&self, id: Loop, block: Block) -> bool {
        self.places
            .get(block.index())
            .is_some_and(|place| self.loops[id].span.contains(&place.position))
    }

    /// The source of each edge from inside a loop to its header.
    pub fn latches<'a>(&'a self, cfg: &'a Cfg, id: Loop) -> impl Iterator<Item = Block> + 'a {
        cfg.predecessors(self.header(id))
            .iter()
            .copied()
            .filter(move |&source| self.contains(id, source))
    }

    /// The source of a loop's only back edge.
    pub fn latch(&self, cfg: &Cfg, id: Loop) -> Option<Block> {
        only(self.latches(cfg, id))
    }

    /// The block that has the only edge into a reducible loop, and no other edge.
    pub fn preheader(&self, cfg: &Cfg, id: Loop) -> Option<Block> {
        let entries = cfg
            .predecessors(self.header(id))
            .iter()
            .copied()
            .filter(|&source| !self.contains(id, source));
        only(entries).filter(|&source| cfg.successors(source).len() == 1 && self.is_reducible(id))
    }

    /// The edges that leave a loop.
    pub fn exit_edges<'a>(
        &'a self,
        cfg: &'a Cfg,
        id: Loop,
    ) -> impl Iterator<Item = (Block, Block)> + 'a {
        let edges = self
            .blocks(id)
            .iter()
            .flat_map(|&from| cfg.successors(from).iter().map(move |&to| (from, to)));
        edges.filter(move |&(_, to)| !self.contains(id, to))
    }
}

/// Every cycle has an edge that goes backwards in reverse postorder.
fn has_cycle(cfg: &Cfg) -> bool {
    cfg.rpo().iter().any(|&from| cfg.successors(from).iter().any(|&to| cfg.is_retreating(from, to)))
}

/// The one block, if there is exactly one.
fn only(mut blocks: impl Iterator<Item = Block>) -> Option<Block> {
    let first = blocks.next()?;
    match blocks.next() {
        None => Some(first),
        Some(_) => None,
    }
}
