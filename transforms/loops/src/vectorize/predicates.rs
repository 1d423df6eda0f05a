//! Predicates: the conditions under which the blocks of a loop's body run.
//!
//! The vector loop has no branches. It runs every block for every lane, and a predicate becomes the
//! mask that says for which lanes that was meant.
//!
//! ```text
//!      header        always
//!      /    \
//!    then    |       %c
//!    /  \    |
//! inner  |   |       %c && %d
//!    \   |  /
//!      latch         always, since it post-dominates the header
//! ```
//!
//! An edge out of the loop does not count as a choice: a lane that takes one is left to the scalar
//! loop.

use gepard_analysis::Flow;
use gepard_ir::{Block, Function, Op, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::counted_loop::CountedLoop;

/// The most blocks in a loop. A set of them is one word, and the recursion over them is shallow.
const MAX_BLOCKS: usize = BlockSet::BITS as usize;

/// A bit for each block of the loop, by its position in program order.
type BlockSet = u32;

/// A node in [`Predicates`]. Where one is optional, `None` stands for "always".
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Predicate(u32);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PredicateKind {
    /// The condition of a branch has this value.
    Condition {
        value: Value,
        truth: bool,
    },
    /// Both hold. Where the first does not, the second may be poison.
    And(Predicate, Predicate),
    Or(Predicate, Predicate),
}

/// The predicates of one loop. Only those that have been asked for exist.
pub struct Predicates {
    blocks: SmallVec<[Block; 2]>,
    /// For each block, its successors within one iteration.
    successors: SmallVec<[BlockSet; 8]>,
    nodes: Vec<PredicateKind>,
    /// The answers of [`Self::of_block`], by block and root.
    known: FxHashMap<(Block, Block), Option<Predicate>>,
}

impl Predicates {
    /// `None` if the loop has too many blocks.
    pub fn new(flow: Flow<'_>, scalar: &CountedLoop) -> Option<Self> {
        if scalar.blocks.len() > MAX_BLOCKS {
            return None;
        }
        let mut predicates = Self {
            blocks: scalar.blocks.clone(),
            successors: SmallVec::new(),
            nodes: Vec::new(),
            known: FxHashMap::default(),
        };
        for &block in &scalar.blocks {
            let successors = flow.cfg.successors(block).iter().copied();
            let forward = predicates.set_of(successors.filter(|&next| next != scalar.header));
            predicates.successors.push(forward);
        }
        Some(predicates)
    }

    pub fn kind(&self, predicate: Predicate) -> PredicateKind {
        self.nodes[predicate.0 as usize]
    }

    /// How many operations on masks all the predicates take.
    pub fn operation_count(&self) -> u32 {
        let is_operation = |kind: &&PredicateKind| !matches!(kind, PredicateKind::Condition { .. });
        self.nodes.iter().filter(is_operation).count() as u32
    }

    /// How many blocks choose between two successors within the loop.
    pub fn branch_count(&self) -> u32 {
        self.successors.iter().filter(|successors| successors.count_ones() > 1).count() as u32
    }

    /// The branch conditions that a predicate is made from.
    pub fn conditions(&self, predicate: Predicate) -> SmallVec<[Value; 4]> {
        let mut conditions = SmallVec::new();
        let mut parts: SmallVec<[Predicate; 8]> = SmallVec::from_slice(&[predicate]);
        let mut visited = 0;
        while let Some(&part) = parts.get(visited) {
            visited += 1;
            match self.kind(part) {
                PredicateKind::Condition { value, .. } => conditions.push(value),
                PredicateKind::And(first, second) | PredicateKind::Or(first, second) => {
                    for operand in [first, second] {
                        if !parts.contains(&operand) {
                            parts.push(operand);
                        }
                    }
                }
            }
        }
        conditions
    }

    /// Whether every way from `start` to the back edge passes one of `blocks`.
    pub fn always_passes(&self, start: Block, blocks: impl Iterator<Item = Block>) -> bool {
        // The blocks of which that is true, found from the latch backwards.
        let mut passing = self.set_of(blocks);
        for (position, &successors) in self.successors.iter().enumerate().rev() {
            if successors != 0 && successors & !passing == 0 {
                passing |= 1 << position;
            }
        }
        passing & self.set_of([start].into_iter()) != 0
    }

    /// When `block` runs, given that its dominator `root` does.
    pub fn of_block(
        &mut self,
        func: &Function,
        flow: Flow<'_>,
        block: Block,
        root: Block,
    ) -> Option<Predicate> {
        if block == root {
            return None;
        }
        if let Some(&predicate) = self.known.get(&(block, root)) {
            return predicate;
        }
        let idom = flow.dom.idom(block).expect("the root dominates it");
        let predicate = if self.always_passes(idom, [block].into_iter()) {
            self.of_block(func, flow, idom, root)
        } else {
            self.of_any_edge_into(func, flow, block, root)
        };
        self.known.insert((block, root), predicate);
        predicate
    }

    fn of_any_edge_into(
        &mut self,
        func: &Function,
        flow: Flow<'_>,
        block: Block,
        root: Block,
    ) -> Option<Predicate> {
        let mut any = None;
        for &predecessor in flow.cfg.predecessors(block) {
            let edge = self.of_edge(func, flow, (predecessor, block), root)?;
            any = Some(any.map_or(edge, |earlier| self.intern(PredicateKind::Or(earlier, edge))));
        }
        any
    }

    /// When an edge is taken, given that `root`, which dominates its source, runs.
    pub fn of_edge(
        &mut self,
        func: &Function,
        flow: Flow<'_>,
        (source, target): (Block, Block),
        root: Block,
    ) -> Option<Predicate> {
        let source_runs = self.of_block(func, flow, source, root);
        let terminator = func.terminator(source);
        let successors = func.successors(source);
        let has_other_choice = func.op(terminator) == Op::Branch
            && successors.iter().any(|other| *other != target && self.blocks.contains(other));
        if !has_other_choice {
            return source_runs;
        }
        let value = func.operand(terminator, 0);
        let chosen =
            self.intern(PredicateKind::Condition { value, truth: successors[0] == target });
        Some(source_runs.map_or(chosen, |runs| self.intern(PredicateKind::And(runs, chosen))))
    }

    fn intern(&mut self, kind: PredicateKind) -> Predicate {
        let position = self.nodes.iter().position(|&node| node == kind).unwrap_or_else(|| {
            self.nodes.push(kind);
            self.nodes.len() - 1
        });
        Predicate(position as u32)
    }

    /// Those of `blocks` that are in the loop.
    fn set_of(&self, blocks: impl Iterator<Item = Block>) -> BlockSet {
        let mut set = 0;
        for block in blocks {
            if let Some(position) = self.blocks.iter().position(|&other| other == block) {
                set |= 1 << position;
            }
        }
        set
    }
}
