//! The loop forest, irreducible flow included (Havlak, 1997, with Ramalingam's correction, 1999).
//!
//! A loop's header is the first of its blocks that a depth-first search meets. Headers are visited
//! innermost first, and each collapses, by union-find, what reaches its back edges without leaving
//! its search subtree. An edge joins that walk only once the nearest common ancestor of its ends is
//! reached, so no edge is looked at twice.
//!
//! Needs: the graph and dominators. Cost: O(m log n).

use std::ops::Range;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, Keys, PrimaryMap, entity_impl};
use gepard_ir::{Block, Cfg, DomTree, refill};

/// A loop of a [`Loops`] forest. A loop's id is below those of the loops inside it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Loop(u32);
entity_impl!(Loop, "loop");

#[derive(Clone)]
struct LoopData {
    parent: PackedOption<Loop>,
    depth: u32,
    /// The loop's stretch of [`Loops::order`].
    span: Range<u32>,
    innermost: bool,
    reducible: bool,
}

/// The loops of a graph and how they nest.
#[derive(Clone, Default)]
pub struct Loops {
    loops: PrimaryMap<Loop, LoopData>,
    /// Each block's innermost loop and its position in `order`.
    places: Vec<(PackedOption<Loop>, u32)>,
    order: Vec<Block>,
    search: Search,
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
        if cfg
            .rpo()
            .iter()
            .any(|&from| cfg.successors(from).iter().any(|&to| cfg.is_retreating(from, to)))
        {
            self.search.sort_edges(cfg);
            self.search.collapse_loops(cfg, dom);
            self.lay_out(cfg, dom);
        }
    }

    /// Numbers the loops and gives each a stretch of the order, at the place of its header in
    /// reverse postorder.
    fn lay_out(&mut self, cfg: &Cfg, dom: &DomTree) {
        refill(&mut self.places, cfg.block_bound(), (None.into(), NONE));
        let mut outside_end = 0;
        for &block in cfg.rpo() {
            let vertex = self.search.vertices[cfg.search_index(block) as usize];
            let enclosing = cfg
                .search_tree()
                .get(vertex.header as usize)
                .and_then(|&(header, _)| self.loop_of(header));
            // Until a loop is complete, the end of its span is where its next block goes.
            let end = enclosing.map_or(&mut outside_end, |outer| &mut self.loops[outer].span.end);
            let position = *end;
            *end += vertex.size;
            let mut innermost = enclosing;
            if vertex.back_edges != NONE {
                let first = dom.preorder_index(block);
                innermost = Some(self.loops.push(LoopData {
                    parent: enclosing.into(),
                    depth: enclosing.map_or(0, |outer| self.depth(outer)) + 1,
                    span: position..position + 1,
                    innermost: true,
                    reducible: vertex.dom_span.0 >= first
                        && vertex.dom_span.1 < first + dom.subtree(block).len() as u32,
                }));
                enclosing.into_iter().for_each(|outer| self.loops[outer].innermost = false);
            }
            self.places[block.index()] = (innermost.into(), position);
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
        self.places.get(block.index())?.0.expand()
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
            .is_some_and(|(_, position)| self.loops[id].span.contains(position))
    }

    /// Whether `inner` is `outer` or lies inside it.
    #[inline]
    pub fn encloses(&self, outer: Loop, inner: Loop) -> bool {
        self.loops[outer].span.contains(&self.loops[inner].span.start)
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

fn only(mut blocks: impl Iterator<Item = Block>) -> Option<Block> {
    blocks.next().filter(|_| blocks.next().is_none())
}

/// No vertex, no position, or the end of a list of edges.
const NONE: u32 = u32::MAX;

/// A block, or the loop collapsed into it. Vertices are numbered in the order of the search.
#[derive(Clone, Copy)]
struct Vertex {
    /// The header of the innermost loop around it, other than its own.
    header: u32,
    /// Its parent in the union-find forest.
    leader: u32,
    /// The list of edges to it from its own subtree.
    back_edges: u32,
    /// The list of other edges whose ends have it as their nearest common ancestor.
    spanned_edges: u32,
    /// The list of edges into it that the walk may follow so far.
    entries: u32,
    size: u32,
    /// The least and greatest dominator-tree position among its blocks.
    dom_span: (u32, u32),
}

#[derive(Clone, Copy)]
struct Edge {
    from: u32,
    to: u32,
    next: u32,
}

#[derive(Clone, Default)]
struct Search {
    vertices: Vec<Vertex>,
    edges: Vec<Edge>,
    stack: Vec<u32>,
}

impl Search {
    /// Files each edge under the nearest common ancestor of its ends.
    fn sort_edges(&mut self, cfg: &Cfg) {
        self.vertices.clear();
        self.edges.clear();
        let ancestors = &mut self.stack;
        for (from, &(block, parent)) in (0..).zip(cfg.search_tree()) {
            self.vertices.push(Vertex {
                header: NONE,
                leader: from,
                back_edges: NONE,
                spanned_edges: NONE,
                entries: NONE,
                size: 1,
                dom_span: (NONE, 0),
            });
            while ancestors.pop_if(|top| *top != parent).is_some() {}
            ancestors.push(from);
            for to in cfg.successors(block).iter().map(|&target| cfg.search_index(target)) {
                let common = if to > from {
                    from
                } else {
                    ancestors[ancestors.partition_point(|&above| above <= to) - 1]
                };
                let vertex = &mut self.vertices[common as usize];
                let list =
                    if common == to { &mut vertex.back_edges } else { &mut vertex.spanned_edges };
                let next = std::mem::replace(list, self.edges.len() as u32);
                self.edges.push(Edge { from, to, next });
            }
        }
        ancestors.clear();
    }

    fn collapse_loops(&mut self, cfg: &Cfg, dom: &DomTree) {
        for (header, &(block, _)) in cfg.search_tree().iter().enumerate().rev() {
            self.vertices[header].dom_span = (dom.preorder_index(block), dom.preorder_index(block));
            let mut spanned = self.vertices[header].spanned_edges;
            while let Some(&Edge { to, next, .. }) = self.edges.get(spanned as usize) {
                let target = self.find(to);
                self.edges[spanned as usize].next =
                    std::mem::replace(&mut self.vertices[target].entries, spanned);
                spanned = next;
            }
            self.stack.push(self.vertices[header].back_edges);
            while let Some(list) = self.stack.pop() {
                if let Some(&Edge { from, next, .. }) = self.edges.get(list as usize) {
                    self.stack.push(next);
                    self.absorb(header, from);
                }
            }
        }
    }

    /// Adds whatever `member` has collapsed into to the loop of `header`, and queues the edges into
    /// it.
    fn absorb(&mut self, header: usize, member: u32) {
        let member = self.find(member);
        if member != header {
            let absorbed = &mut self.vertices[member];
            (absorbed.header, absorbed.leader) = (header as u32, header as u32);
            let Vertex { size, dom_span: (low, high), entries, .. } = *absorbed;
            let whole = &mut self.vertices[header];
            whole.size += size;
            whole.dom_span = (whole.dom_span.0.min(low), whole.dom_span.1.max(high));
            self.stack.push(entries);
        }
    }

    fn find(&mut self, mut vertex: u32) -> usize {
        loop {
            let leader = self.vertices[vertex as usize].leader;
            if leader == vertex {
                return vertex as usize;
            }
            let above = self.vertices[leader as usize].leader;
            self.vertices[vertex as usize].leader = above;
            vertex = above;
        }
    }
}
