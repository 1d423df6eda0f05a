//! A snapshot of a control-flow graph: its edges in both directions, and its depth-first orders.
//!
//! Edges are stored in compressed sparse rows. Cost: linear, and no allocation once a `Cfg` has
//! seen a graph as large.

use std::ops::Range;

use cranelift_entity::EntityRef;

use crate::{Block, Function, refill};

/// The position of an unreachable block in any order. It compares above every real position.
pub(super) const UNREACHABLE: u32 = u32::MAX;

/// The edges of a graph, as one list of neighbours after another.
#[derive(Clone, Default)]
struct Adjacency {
    /// Where each block's list starts, with one more entry for the end of the last.
    starts: Vec<u32>,
    neighbors: Vec<Block>,
}

impl Adjacency {
    /// The positions of a block's neighbours.
    #[inline]
    fn edges(&self, block: Block) -> Range<u32> {
        self.starts[block.index()]..self.starts[block.index() + 1]
    }

    #[inline]
    fn of(&self, block: Block) -> &[Block] {
        let edges = self.edges(block);
        &self.neighbors[edges.start as usize..edges.end as usize]
    }

    /// Becomes `forward` with each edge reversed, by a counting sort of the edges by target.
    fn reverse(&mut self, forward: &Self) {
        // Count the edges into each block, and turn the counts into the ends of the lists.
        let cursors = refill(&mut self.starts, forward.starts.len(), 0);
        for target in &forward.neighbors {
            cursors[target.index()] += 1;
        }
        let mut end = 0;
        for cursor in cursors.iter_mut() {
            end += *cursor;
            *cursor = end;
        }
        // Filling each list from its end leaves its cursor at its start, and its sources ascending.
        let sources = refill(&mut self.neighbors, forward.neighbors.len(), Block::new(0));
        for (source, bounds) in forward.starts.windows(2).enumerate().rev() {
            for target in &forward.neighbors[bounds[0] as usize..bounds[1] as usize] {
                let cursor = &mut cursors[target.index()];
                *cursor -= 1;
                sources[*cursor as usize] = Block::new(source);
            }
        }
    }
}

/// A block on the path of the depth-first search.
#[derive(Clone)]
struct PathEntry {
    /// Its position in preorder.
    number: u32,
    /// The edges out of it that the search has yet to follow.
    edges: Range<u32>,
}

/// The edges of a graph whose nodes are numbered as [`Block`]s, one entry per edge.
///
/// It describes the graph as it was when computed. Computing it again reuses the memory.
#[derive(Clone, Default)]
pub struct Cfg {
    successors: Adjacency,
    predecessors: Adjacency,
    rpo: Vec<Block>,
    rpo_index: Vec<u32>,
    /// See [`Self::search_tree`].
    preorder: Vec<(Block, u32)>,
    preorder_index: Vec<u32>,
    /// The ancestors of the block that the search is at.
    stack: Vec<PathEntry>,
}

impl Cfg {
    /// The graph of a function.
    pub fn new(func: &Function) -> Self {
        let mut cfg = Self::default();
        cfg.compute(func);
        cfg
    }

    /// Becomes the graph of a function.
    pub fn compute(&mut self, func: &Function) {
        self.compute_graph(func.block_bound(), func.entry(), |block, edges| {
            edges.extend(func.successors(block).iter().copied());
        });
    }

    /// Becomes any graph of `node_count` nodes; `successors` appends a node's targets to the list
    /// it is given.
    pub fn compute_graph(
        &mut self,
        node_count: usize,
        entry: Block,
        mut successors: impl FnMut(Block, &mut Vec<Block>),
    ) {
        let Adjacency { starts, neighbors } = &mut self.successors;
        neighbors.clear();
        // Only a switch has more than two successors.
        neighbors.reserve(2 * node_count);
        starts.clear();
        starts.reserve(node_count + 1);
        starts.push(0);
        for index in 0..node_count {
            successors(Block::new(index), neighbors);
            starts.push(neighbors.len() as u32);
        }
        self.predecessors.reverse(&self.successors);
        self.search(entry);
    }

    /// Finds preorder and reverse postorder in one depth-first search.
    fn search(&mut self, entry: Block) {
        let count = self.block_bound();
        let Self { successors, preorder, rpo, stack, .. } = self;
        let numbers = refill(&mut self.preorder_index, count, UNREACHABLE);
        preorder.clear();
        preorder.reserve(count);
        rpo.clear();
        rpo.reserve(count);

        numbers[entry.index()] = 0;
        preorder.push((entry, 0));
        let mut current = PathEntry { number: 0, edges: successors.edges(entry) };
        loop {
            // Taking the last edge first makes reverse postorder list the first successor first.
            if let Some(edge) = current.edges.next_back() {
                let target = successors.neighbors[edge as usize];
                if numbers[target.index()] == UNREACHABLE {
                    let number = preorder.len() as u32;
                    numbers[target.index()] = number;
                    preorder.push((target, current.number));
                    stack.push(current);
                    current = PathEntry { number, edges: successors.edges(target) };
                }
            } else {
                let (finished, _) = preorder[current.number as usize];
                rpo.push(finished);
                let Some(parent) = stack.pop() else { break };
                current = parent;
            }
        }

        rpo.reverse();
        let positions = refill(&mut self.rpo_index, count, UNREACHABLE);
        for (position, block) in rpo.iter().enumerate() {
            positions[block.index()] = position as u32;
        }
    }

    /// A number above the index of every block of the graph.
    #[inline]
    pub fn block_bound(&self) -> usize {
        self.successors.starts.len().saturating_sub(1)
    }

    /// The block where execution starts.
    #[inline]
    pub fn entry(&self) -> Block {
        self.rpo[0]
    }

    /// The target of each edge out of a block.
    #[inline]
    pub fn successors(&self, block: Block) -> &[Block] {
        self.successors.of(block)
    }

    /// The source of each edge into a block, unreachable sources included, in ascending order.
    #[inline]
    pub fn predecessors(&self, block: Block) -> &[Block] {
        self.predecessors.of(block)
    }

    /// The reachable blocks in reverse postorder: each comes before its successors, apart from
    /// edges that close a cycle.
    #[inline]
    pub fn rpo(&self) -> &[Block] {
        &self.rpo
    }

    /// A block's position in [`Self::rpo`]; above every position if it is unreachable or newer than
    /// the graph.
    #[inline]
    pub fn rpo_index(&self, block: Block) -> u32 {
        self.rpo_index.get(block.index()).copied().unwrap_or(UNREACHABLE)
    }

    /// The reachable blocks in depth-first preorder, each with the position in this list of its
    /// parent in the search. The entry is its own parent.
    #[inline]
    pub fn search_tree(&self) -> &[(Block, u32)] {
        &self.preorder
    }

    /// A block's position in [`Self::search_tree`]; above every position if it is unreachable.
    #[inline]
    pub fn search_index(&self, block: Block) -> u32 {
        self.preorder_index[block.index()]
    }

    /// Whether a path leads from the entry to a block.
    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.rpo_index(block) != UNREACHABLE
    }

    /// Whether an edge between reachable blocks goes backwards in [`Self::rpo`]. Every cycle has
    /// such an edge.
    #[inline]
    pub fn is_retreating(&self, from: Block, to: Block) -> bool {
        self.is_reachable(from) && self.rpo_index(to) <= self.rpo_index(from)
    }
}
