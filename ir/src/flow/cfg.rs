//! A snapshot of a control flow graph: edges both ways and depth-first orders.

use std::ops::Range;

use cranelift_entity::EntityRef;

use crate::{Block, Function, refill};

pub(super) const UNREACHABLE: u32 = u32::MAX;

/// The edges of a graph whose nodes are numbered as [`Block`]s, one entry per edge.
///
/// It describes the graph as it was when computed. Computing it again reuses the memory.
#[derive(Clone, Default)]
pub struct Cfg {
    /// Where each block's edges start in `successors`, with one more entry at the end.
    successor_starts: Vec<u32>,
    successors: Vec<Block>,
    predecessor_starts: Vec<u32>,
    predecessors: Vec<Block>,
    rpo: Vec<Block>,
    rpo_index: Vec<u32>,
    /// Each reachable block in depth-first preorder, with the preorder index of its parent in the
    /// search.
    preorder: Vec<(Block, u32)>,
    pub(super) preorder_index: Vec<u32>,
    /// The search's path: a preorder index and the edges of that block that are left.
    stack: Vec<(u32, Range<u32>)>,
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
        self.successors.clear();
        self.successors.reserve(2 * node_count);
        self.successor_starts.clear();
        self.successor_starts.reserve(node_count + 1);
        self.successor_starts.push(0);
        for index in 0..node_count {
            successors(Block::new(index), &mut self.successors);
            self.successor_starts.push(self.successors.len() as u32);
        }
        self.invert_edges();
        self.search(entry);
    }

    /// A counting sort of the edges by target.
    fn invert_edges(&mut self) {
        let count = self.block_bound();
        let starts = refill(&mut self.predecessor_starts, count + 1, 0);
        self.successors.iter().for_each(|target| starts[target.index()] += 1);
        let mut end = 0;
        for start in starts.iter_mut() {
            end += *start;
            *start = end;
        }
        let predecessors = refill(&mut self.predecessors, self.successors.len(), Block::new(0));
        for (source, range) in self.successor_starts.windows(2).enumerate().rev() {
            for target in &self.successors[range[0] as usize..range[1] as usize] {
                starts[target.index()] -= 1;
                predecessors[starts[target.index()] as usize] = Block::new(source);
            }
        }
    }

    /// Takes each block's last edge first, so that reverse postorder lists first successors first.
    fn search(&mut self, entry: Block) {
        let count = self.block_bound();
        let Self { successor_starts: starts, successors, preorder, rpo, stack, .. } = self;
        let numbers = refill(&mut self.preorder_index, count, UNREACHABLE);
        let edges_of = |block: Block| starts[block.index()]..starts[block.index() + 1];
        preorder.clear();
        preorder.reserve(count);
        preorder.push((entry, 0));
        rpo.clear();
        rpo.reserve(count);
        numbers[entry.index()] = 0;
        let (mut number, mut edges) = (0, edges_of(entry));
        loop {
            let Some(target) = edges.next_back().map(|edge| successors[edge as usize]) else {
                rpo.push(preorder[number as usize].0);
                let Some(parent) = stack.pop() else { break };
                (number, edges) = parent;
                continue;
            };
            if numbers[target.index()] == UNREACHABLE {
                numbers[target.index()] = preorder.len() as u32;
                preorder.push((target, number));
                stack.push((number, edges));
                (number, edges) = (numbers[target.index()], edges_of(target));
            }
        }
        rpo.reverse();
        let positions = refill(&mut self.rpo_index, count, UNREACHABLE);
        rpo.iter()
            .enumerate()
            .for_each(|(position, block)| positions[block.index()] = position as u32);
    }

    /// A number above the index of every block of the graph.
    #[inline]
    pub fn block_bound(&self) -> usize {
        self.successor_starts.len().saturating_sub(1)
    }

    /// The block where execution starts.
    #[inline]
    pub fn entry(&self) -> Block {
        self.rpo[0]
    }

    /// The target of each edge out of a block.
    #[inline]
    pub fn successors(&self, block: Block) -> &[Block] {
        &self.successors[self.successor_starts[block.index()] as usize
            ..self.successor_starts[block.index() + 1] as usize]
    }

    /// The source of each edge into a block, unreachable sources included, in ascending order.
    #[inline]
    pub fn predecessors(&self, block: Block) -> &[Block] {
        let starts = &self.predecessor_starts;
        &self.predecessors[starts[block.index()] as usize..starts[block.index() + 1] as usize]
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

    /// The reachable blocks in depth-first preorder, each with the position here of the block it
    /// was found from.
    #[inline]
    pub fn search_tree(&self) -> &[(Block, u32)] {
        &self.preorder
    }

    /// A reachable block's position in [`Self::search_tree`].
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
