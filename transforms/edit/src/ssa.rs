//! SSA repair for one variable that has gained definitions, like LLVM's `SSAUpdater`.
//!
//! The algorithm is that of Aycock and Horspool (2000), run on demand. A query walks backwards from
//! the use to the definitions and assumes a phi in every block on the way. It then eliminates each
//! phi whose operands are all one value or the phi itself. Only the phis that remain are created.
//!
//! ```text
//! left:  %a = ...    right: %b = ...      define(left, %a), define(right, %b)
//!         \            /
//! join:    %v = phi [%a, left], [%b, right]
//!               |
//! next:      use %v                       value_at_start(next): its own phi would be trivial
//! ```
//!
//! Needs: a current graph, but no dominator tree. Cost: linear in the blocks visited, which later
//! queries do not visit again. Gives up on: redundant phis in irreducible or very deep loops, which
//! stay, and are correct.
//!
//! # Which way to place phis
//!
//! | Situation | Use | Algorithm |
//! |---|---|---|
//! | A pass has given one value several definitions | [`SsaRepair`] | Aycock and Horspool |
//! | A front end is still adding blocks | the variables of `gepard_ir::frontend` | Braun et al. |
//! | Many variables at once, in a finished graph | `alloca`s, and then `sroa` | Cytron et al. |
//! | A whole loop is about to be copied | `lcssa` in `gepard-loops`, beforehand | LCSSA |

use std::collections::hash_map::Entry;

use gepard_ir::{Block, Cfg, Flags, Function, Op, Type, Value};
use rustc_hash::FxHashMap;

/// The most sweeps that eliminate trivial phis. Each handles one more level of loop nesting, and
/// the limit keeps a query linear.
const MAX_SWEEPS: usize = 8;

/// The definition that reaches some point.
#[derive(Clone, Copy, PartialEq)]
enum ReachingDef {
    Value(Value),
    /// Whatever the variable holds at the start of this block. Where `at_start` maps a block to its
    /// own start, that stands for a phi which is assumed but not yet created.
    StartOf(Block),
}

/// Finds or creates the value that a variable has at any point.
pub struct SsaRepair {
    ty: Type,
    /// The definitions that the caller has given.
    at_end: FxHashMap<Block, Value>,
    /// The answer for each block that a query has visited.
    at_start: FxHashMap<Block, ReachingDef>,
    /// The blocks that the current query has visited, in reverse postorder.
    visited: Vec<Block>,
}

impl SsaRepair {
    /// A variable without definitions. On paths that pass none, it is poison.
    pub fn new(ty: Type) -> Self {
        Self {
            ty,
            at_end: FxHashMap::default(),
            at_start: FxHashMap::default(),
            visited: Vec::new(),
        }
    }

    /// Records that the variable holds `value` at the end of `block`. All definitions must be given
    /// before the first query.
    pub fn define(&mut self, block: Block, value: Value) {
        self.at_end.insert(block, value);
    }

    /// Makes operand `index` of `user` read the variable. A user that is not a phi must come before
    /// any definition in its block.
    pub fn rewrite_use(&mut self, func: &mut Function, cfg: &Cfg, user: Value, index: usize) {
        let value = if func.op(user) == Op::Phi {
            self.value_at_end(func, cfg, func.incoming_block(user, index))
        } else {
            let block = func.block_of(user).expect("the user is in a block");
            self.value_at_start(func, cfg, block)
        };
        func.set_operand(user, index, value);
    }

    /// The variable's value at the end of `block`, which is what a phi in a successor reads.
    pub fn value_at_end(&mut self, func: &mut Function, cfg: &Cfg, block: Block) -> Value {
        match self.at_end.get(&block) {
            Some(&value) => value,
            None => self.value_at_start(func, cfg, block),
        }
    }

    /// The variable's value at the start of `block`, before any definition in it.
    pub fn value_at_start(&mut self, func: &mut Function, cfg: &Cfg, block: Block) -> Value {
        if !self.at_start.contains_key(&block) {
            self.assume_phis(func, cfg, block);
            for _ in 0..MAX_SWEEPS {
                let eliminated = self.eliminate_trivial_phis(cfg);
                if eliminated == 0 {
                    break;
                }
            }
            self.create_phis(func, cfg);
        }
        self.value_of(ReachingDef::StartOf(block))
    }

    /// Corrects the phis that the last query has created, for a function that has lost edges since
    /// `cfg` was computed. Their values are right as they are: they hold on more paths than remain.
    pub(crate) fn forget_removed_edges(&self, func: &mut Function, cfg: &Cfg) {
        for &block in &self.visited {
            let phi = self.value_of(ReachingDef::StartOf(block));
            for parallel_edges in cfg.predecessors(block).chunk_by(Block::eq) {
                let source = parallel_edges[0];
                let successors = func.successors(source);
                if successors.len() == cfg.successors(source).len() {
                    continue;
                }
                let remaining = successors.iter().filter(|&&target| target == block).count();
                for _ in remaining..parallel_edges.len() {
                    func.remove_incoming(phi, source);
                }
            }
        }
    }

    /// Assumes a phi in every new block between `block` and the definitions that reach it.
    fn assume_phis(&mut self, func: &mut Function, cfg: &Cfg, block: Block) {
        self.visited.clear();
        let mut pending = vec![block];
        while let Some(block) = pending.pop() {
            if block == cfg.entry() || !cfg.is_reachable(block) {
                self.at_start.insert(block, ReachingDef::Value(func.poison(self.ty)));
            } else if let Entry::Vacant(entry) = self.at_start.entry(block) {
                entry.insert(ReachingDef::StartOf(block));
                self.visited.push(block);
                for &predecessor in cfg.predecessors(block) {
                    if !self.at_end.contains_key(&predecessor) {
                        pending.push(predecessor);
                    }
                }
            }
        }
        self.visited.sort_unstable_by_key(|&block| cfg.rpo_index(block));
    }

    /// One sweep over the assumed phis. Returns how many it has eliminated.
    fn eliminate_trivial_phis(&mut self, cfg: &Cfg) -> usize {
        let mut eliminated = 0;
        for &block in &self.visited {
            if self.has_assumed_phi(block)
                && let Some(only) = self.only_incoming(cfg, block)
            {
                self.at_start.insert(block, only);
                eliminated += 1;
            }
        }
        eliminated
    }

    fn has_assumed_phi(&self, block: Block) -> bool {
        self.at_start[&block] == ReachingDef::StartOf(block)
    }

    /// The one definition, other than the block's own phi, that all edges into `block` carry.
    fn only_incoming(&self, cfg: &Cfg, block: Block) -> Option<ReachingDef> {
        let mut only = None;
        for &predecessor in cfg.predecessors(block) {
            if !cfg.is_reachable(predecessor) {
                continue;
            }
            let incoming = self.resolve(self.def_at_end(predecessor));
            if incoming == ReachingDef::StartOf(block) || only == Some(incoming) {
                continue;
            }
            if only.is_some() {
                return None;
            }
            only = Some(incoming);
        }
        only
    }

    /// Creates the phis that are still assumed. All exist before any gets its operands, since they
    /// may refer to each other.
    fn create_phis(&mut self, func: &mut Function, cfg: &Cfg) {
        self.visited.retain(|&block| self.at_start[&block] == ReachingDef::StartOf(block));
        for &block in &self.visited {
            let phi = func.create(Op::Phi, self.ty, Flags::NONE, &[]);
            func.prepend(block, phi);
            self.at_start.insert(block, ReachingDef::Value(phi));
        }
        for &block in &self.visited {
            let phi = self.value_of(ReachingDef::StartOf(block));
            for &predecessor in cfg.predecessors(block) {
                func.add_incoming(phi, self.value_of(self.def_at_end(predecessor)), predecessor);
            }
        }
    }

    fn def_at_end(&self, block: Block) -> ReachingDef {
        match self.at_end.get(&block) {
            Some(&value) => ReachingDef::Value(value),
            None => ReachingDef::StartOf(block),
        }
    }

    /// Follows eliminated phis to a value, or to a phi that is still assumed.
    fn resolve(&self, mut def: ReachingDef) -> ReachingDef {
        while let ReachingDef::StartOf(block) = def
            && !self.has_assumed_phi(block)
        {
            def = self.at_start[&block];
        }
        def
    }

    fn value_of(&self, def: ReachingDef) -> Value {
        match self.resolve(def) {
            ReachingDef::Value(value) => value,
            ReachingDef::StartOf(_) => unreachable!("every assumed phi was eliminated or created"),
        }
    }
}
