//! Backedge-taken counts: finds the exits of a loop, and combines their counts.
//!
//! The backedge-taken count is one less than the trip count, which is the number of times that the
//! header runs. Unlike the trip count, it always fits the unsigned type of the induction variable.
//!
//! An exit gets a count only if its block dominates every latch, so that its test runs in every
//! iteration. `exit_test` solves each comparison, and the count of the loop is the least of them.

use gepard_ir::{Block, IntPredicate, Op};
use smallvec::SmallVec;

use super::{Evolution, Expr, MinMax, Sign};
use crate::conditions::{BoolFact, Decomposition, Fact};
use crate::{Flow, Loop};

/// The most exits of one loop that get a count. Each costs a few proofs, and a loop with more
/// exits seldom has an exact count.
const MAX_COUNTED_EXITS: usize = 16;
/// How many levels of `and`, `or` and `not` are looked through in an exit's condition. Each level
/// can double the number of comparisons to solve.
const MAX_LOGIC_DEPTH: u32 = 3;

/// How many times the back edge of a loop is taken, as an unsigned number.
///
/// The expressions rely on the loop's guards, so they are valid only where the loop is sure to be
/// entered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BackedgeTakenCount {
    /// The number itself.
    pub exact: Option<Expr>,
    /// A symbolic upper bound. It can be poison, but only if the loop ends in its first iteration.
    pub bound: Option<Expr>,
    /// A constant upper bound.
    pub max: Option<u64>,
}

/// An exiting block: one that can leave a loop.
#[derive(Clone, Copy, Debug)]
pub struct Exit {
    /// The block inside the loop.
    pub block: Block,
    /// The count if no other exit is taken first. An exact one is poison only if the block is never
    /// reached.
    pub count: BackedgeTakenCount,
}

/// Where a comparison that can end a loop is made.
#[derive(Clone, Copy)]
pub(super) struct ExitSite {
    pub id: Loop,
    pub block: Block,
    /// Whether no other comparison can end the loop.
    pub is_only_exit: bool,
}

impl Evolution<'_> {
    /// The backedge-taken count of a loop, provided that no call in it fails to return.
    pub fn count(&mut self, id: Loop) -> BackedgeTakenCount {
        if let Some(count) = self.cache.loops[id].count {
            return count;
        }
        if !self.can_count(id) {
            return BackedgeTakenCount::default();
        }
        self.cache.loops[id].is_being_counted = true;
        let count = self.with_depth_limit(|this| this.count_exits(id)).unwrap_or_default();
        self.cache.loops[id].is_being_counted = false;
        self.cache.loops[id].count = Some(count);
        count
    }

    /// The exiting blocks of a reducible loop, each after those that dominate it.
    pub fn exits(&mut self, id: Loop) -> &[Exit] {
        self.count(id);
        &self.cache.exits[self.cache.loops[id].exits.clone()]
    }

    /// Counts need ranges and recurrences, which in turn ask for counts. This breaks the cycle.
    pub(super) fn can_count(&self, id: Loop) -> bool {
        !self.cache.loops[id].is_being_counted && !self.cache.loops_of_open_phis.contains(&id)
    }

    fn count_exits(&mut self, id: Loop) -> Option<BackedgeTakenCount> {
        let Flow { cfg, dom, loops } = self.flow;
        if !loops.is_reducible(id) {
            return None;
        }
        let mut exits: SmallVec<[Exit; 4]> = loops
            .exit_edges(cfg, id)
            .map(|(block, _)| Exit { block, count: BackedgeTakenCount::default() })
            .collect();
        exits.dedup_by_key(|exit| exit.block);
        let is_only_exit = exits.len() == 1;

        let latch_dominator = loops.latches(cfg, id).reduce(|a, b| dom.common_dominator(a, b))?;
        let in_every_iteration =
            exits.iter_mut().filter(|exit| dom.dominates(exit.block, latch_dominator));
        for exit in in_every_iteration.take(MAX_COUNTED_EXITS) {
            let site = ExitSite { id, block: exit.block, is_only_exit };
            exit.count = self.count_terminator(site).unwrap_or_default();
        }

        let start = self.cache.exits.len();
        self.cache.exits.extend_from_slice(&exits);
        self.cache.loops[id].exits = start..self.cache.exits.len();

        let (first, later) = exits.split_first()?;
        let mut count = first.count;
        for exit in later {
            count = self.sequential_min(count, exit.count);
        }
        Some(count)
    }

    /// The count of a loop with two tests in a row, like LLVM's `umin_seq`.
    fn sequential_min(
        &mut self,
        first: BackedgeTakenCount,
        second: BackedgeTakenCount,
    ) -> BackedgeTakenCount {
        let mut exact = None;
        if let (Some(first), Some(second)) = (first.exact, second.exact) {
            // If the first test leaves at once, the second is never made and may be poison.
            let second = self.frozen(second);
            exact = Some(self.unsigned_min(first, second));
        }
        let bound = match (first.bound, second.bound) {
            (Some(first), Some(second)) => Some(self.unsigned_min(first, second)),
            (first, second) => first.or(second),
        };
        let max = least_known(first.max, second.max);
        if max == Some(0) { self.zero_count() } else { BackedgeTakenCount { exact, bound, max } }
    }

    /// The lesser of two counts, at the width of the wider one.
    fn unsigned_min(&mut self, a: Expr, b: Expr) -> Expr {
        let bits = self.bits(a).max(self.bits(b));
        let a = self.extend(Sign::Unsigned, a, bits);
        let b = self.extend(Sign::Unsigned, b, bits);
        self.min_max(MinMax::UMin, a, b)
    }

    /// The count of a loop that ends in its first iteration.
    pub(super) fn zero_count(&mut self) -> BackedgeTakenCount {
        let zero = Some(self.constant(1, 0));
        BackedgeTakenCount { exact: zero, bound: zero, max: Some(0) }
    }

    fn count_terminator(&mut self, site: ExitSite) -> Option<BackedgeTakenCount> {
        let func = self.func;
        let terminator = func.terminator(site.block);
        let edge = self.only_exit_edge(site)?;
        match func.op(terminator) {
            Op::Branch => {
                let stays = BoolFact { condition: func.operand(terminator, 0), truth: edge == 1 };
                self.count_while(stays, site, 0)
            }
            // One case leaves, so the loop goes on while the selector differs from it.
            Op::Switch if edge > 0 => {
                let selector = func.operand(terminator, 0);
                let case = func.operand(terminator, edge);
                self.count_comparison(IntPredicate::Ne, selector, case, site)
            }
            _ => None,
        }
    }

    /// The index of the successor that is outside the loop, if there is exactly one.
    fn only_exit_edge(&self, site: ExitSite) -> Option<usize> {
        let successors = self.flow.cfg.successors(site.block);
        let is_outside = |&target: &Block| !self.flow.loops.contains(site.id, target);
        let edge = successors.iter().position(is_outside)?;
        if successors[edge + 1..].iter().any(is_outside) { None } else { Some(edge) }
    }

    /// The count of a loop that goes on while `stays` holds.
    fn count_while(
        &mut self,
        stays: BoolFact,
        site: ExitSite,
        depth: u32,
    ) -> Option<BackedgeTakenCount> {
        if let Some(Fact::ICmp { predicate, left, right }) = stays.as_comparison(self.func) {
            return self.count_comparison(predicate, left, right, site);
        }
        if let Some(constant) = self.func.as_int(stays.condition) {
            let leaves_at_once = constant != u64::from(stays.truth);
            return if leaves_at_once { Some(self.zero_count()) } else { None };
        }
        if depth == MAX_LOGIC_DEPTH {
            return None;
        }
        match stays.decompose(self.func)? {
            Decomposition::Equivalent(inner) => self.count_while(inner, site, depth + 1),
            // Either part can end the loop, as if each were an exit of its own.
            Decomposition::Conjunction([first, second]) => {
                let site = ExitSite { is_only_exit: false, ..site };
                let first = self.count_while(first, site, depth + 1).unwrap_or_default();
                let second = self.count_while(second, site, depth + 1).unwrap_or_default();
                Some(self.sequential_min(first, second))
            }
        }
    }
}

/// The tighter of two upper bounds, either of which may be unknown.
pub(super) fn least_known(first: Option<u64>, second: Option<u64>) -> Option<u64> {
    match (first, second) {
        (Some(first), Some(second)) => Some(first.min(second)),
        _ => first.or(second),
    }
}
