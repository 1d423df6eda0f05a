//! Loop guards: the comparisons that are known to hold when a loop is entered, and proofs from
//! them.
//!
//! The guards are what [`conditions`] finds on the edges that dominate the
//! header, restated as expressions. They narrow ranges, and they remove the maximum from a count:
//!
//! ```text
//! if (a < n)                             with the guard:     n - a - 1
//!     do { ... } while (++a < n);        without it:         smax(a + 1, n) - a - 1
//! ```
//!
//! Gives up on: `llvm.assume`, which would take a scan of the dominators' instructions, and proofs
//! that need a chain of several guards.

use std::cmp::Ordering;

use gepard_ir::{BinOp, Block, Flags, IntPredicate, Value};
use smallvec::SmallVec;

use super::{Evolution, Expr, ExprKind, MinMax, Sign};
use crate::conditions::{self, Fact, dominating_edge, edge_facts};
use crate::{Flow, Loop, Range};

/// How many dominators of a header are searched for guards. The useful ones are near the loop, and
/// the cap keeps a long sequence of loops linear.
const MAX_DOMINATORS: usize = 32;
/// The most guards of one loop. Every range query and every proof reads them all.
const MAX_GUARDS: usize = 12;

/// A comparison that holds on entry to a loop. A branch on poison is undefined behaviour, so
/// neither operand is poison, and both equal their expressions.
#[derive(Clone, Copy)]
pub(super) struct LoopGuard {
    comparison: ExprComparison,
    /// The compared values, whose flags help in extending the comparison.
    operands: [Value; 2],
}

/// `left predicate right`
#[derive(Clone, Copy)]
struct ExprComparison {
    predicate: IntPredicate,
    left: Expr,
    right: Expr,
}

impl ExprComparison {
    fn swapped(self) -> Self {
        Self { predicate: self.predicate.swapped(), left: self.right, right: self.left }
    }

    /// The same comparison with the smaller side on the left.
    fn ascending(self) -> Self {
        if self.predicate.holds(Ordering::Less) { self } else { self.swapped() }
    }

    /// The least that `right - left` can be in an ascending comparison.
    fn gap(self) -> i128 {
        if self.predicate.holds(Ordering::Equal) { 0 } else { 1 }
    }

    fn has_operands_of(self, other: Self) -> bool {
        self.left == other.left && self.right == other.right
    }
}

impl Evolution<'_> {
    /// The positions of a loop's guards in the cache. They are found on first use.
    fn guards(&mut self, id: Loop) -> std::ops::Range<usize> {
        if let Some(positions) = self.cache.loops[id].guards.clone() {
            return positions;
        }
        // Building the guards' expressions may ask for these same guards, and must then see none.
        self.cache.loops[id].guards = Some(0..0);
        let found = self.find_guards(self.flow.loops.header(id));
        let positions = self.cache.guards.len()..self.cache.guards.len() + found.len();
        self.cache.guards.extend(found);
        self.cache.loops[id].guards = Some(positions.clone());
        positions
    }

    /// The comparisons on the edges that dominate `header`, nearest first.
    fn find_guards(&mut self, header: Block) -> SmallVec<[LoopGuard; MAX_GUARDS]> {
        let Flow { cfg, dom, .. } = self.flow;
        let mut found = SmallVec::new();
        let dominators = std::iter::successors(Some(header), |&block| dom.idom(block));
        for block in dominators.take(MAX_DOMINATORS) {
            let Some((source, successor)) = dominating_edge(cfg, dom, block) else { continue };
            for &fact in &edge_facts(self.func, source, successor) {
                // The other kinds of fact are about booleans and floats, which bound no loop.
                let Fact::ICmp { predicate, left, right } = fact else { continue };
                let operands = [left, right];
                let left = self.integer(left, header);
                let right = self.integer(right, header);
                let (Some(left), Some(right)) = (left, right) else { continue };
                let comparison = ExprComparison { predicate, left, right };
                found.push(LoopGuard { comparison, operands });
                if found.len() == MAX_GUARDS {
                    return found;
                }
            }
        }
        found
    }

    /// Narrows the range of `expr` by each guard that compares it, or it plus a constant.
    pub(super) fn narrow_by_guards(&mut self, expr: Expr, mut range: Range, id: Loop) -> Range {
        for position in self.guards(id) {
            let comparison = self.cache.guards[position].comparison;
            for ExprComparison { predicate, left, right } in [comparison, comparison.swapped()] {
                if let Some(offset) = self.offset_between(expr, left)
                    && let Some(allowed) = Range::satisfying(predicate, self.range(right))
                {
                    let offset = Range::single(range.bits(), offset as u64);
                    range = range.refined(allowed.binary(BinOp::Add, Flags::NONE, offset));
                }
            }
        }
        range
    }

    /// Whether `left predicate right` is sure to hold when a loop is entered.
    pub fn is_known_on_entry(
        &mut self,
        predicate: IntPredicate,
        left: Expr,
        right: Expr,
        id: Loop,
    ) -> bool {
        let left = self.address(left);
        let right = self.address(right);
        self.proves(ExprComparison { predicate, left, right }.ascending(), id)
    }

    /// Tries the proofs of an ascending comparison, cheapest first.
    fn proves(&mut self, goal: ExprComparison, id: Loop) -> bool {
        let ExprComparison { predicate, left, right } = goal;
        if left == right {
            return predicate.holds(Ordering::Equal);
        }
        let left_range = self.range_on_entry(left, id);
        let right_range = self.range_on_entry(right, id);
        if let Some(answer) = left_range.compare(predicate, right_range) {
            return answer;
        }
        if predicate == IntPredicate::Ne && self.offset_between(left, right).is_some() {
            return true;
        }

        // `x < x + 1` follows from `x <= x` just as it would from a guard.
        let at_most = Sign::of(predicate).order(IntPredicate::Ule);
        if self.implies(ExprComparison { predicate: at_most, left, right: left }, goal, id) {
            return true;
        }
        for position in self.guards(id) {
            if let Some(guard) = self.guard_at_width(position, self.bits(left), id)
                && self.implies(guard, goal, id)
            {
                return true;
            }
        }
        self.with_depth_limit(|this| this.proves_from_operands(goal, id))
    }

    /// A guard as an ascending comparison of `bits` bits. A narrower one stays true if both sides
    /// are extended with the sign of its predicate.
    fn guard_at_width(&mut self, position: usize, bits: u32, id: Loop) -> Option<ExprComparison> {
        let LoopGuard { comparison, operands: [left, right] } = self.cache.guards[position];
        let guard_bits = self.bits(comparison.left);
        if guard_bits == bits {
            return Some(comparison.ascending());
        }
        if guard_bits > bits || self.func.ty(left).is_pointer() {
            return None;
        }
        let sign = Sign::of(comparison.predicate);
        let header = self.flow.loops.header(id);
        let left = self.extended(self.func.resolve(left), sign, bits, header)?;
        let right = self.extended(self.func.resolve(right), sign, bits, header)?;
        Some(ExprComparison { left, right, ..comparison }.ascending())
    }

    /// Whether one ascending comparison implies another.
    ///
    /// `x < y` implies `x + a < y + b` for constants `a` and `b` if neither sum wraps and `a <= b`.
    fn implies(&mut self, fact: ExprComparison, goal: ExprComparison, id: Loop) -> bool {
        if goal.predicate.is_equality() || fact.predicate.is_equality() {
            // One of the two is symmetric, so the order of the operands does not matter.
            return conditions::implies(fact.predicate, goal.predicate) == Some(true)
                && (goal.has_operands_of(fact) || goal.has_operands_of(fact.swapped()));
        }
        let Some(a) = self.offset_between(goal.left, fact.left) else { return false };
        let Some(b) = self.offset_between(goal.right, fact.right) else { return false };
        let a = i128::from(a);
        let b = i128::from(b);
        let x = self.range_on_entry(fact.left, id);
        let y = self.range_on_entry(fact.right, id);

        // The signed and the unsigned order agree on non-negative numbers. If the right one of `x`
        // and `y` is such a number, the fact makes the other one too.
        let sign = Sign::of(goal.predicate);
        let holds_with_sign_of_goal = match (Sign::of(fact.predicate), sign) {
            (Sign::Signed, Sign::Unsigned) => x.is_non_negative(),
            (Sign::Unsigned, Sign::Signed) => y.is_non_negative(),
            _ => true,
        };
        if !holds_with_sign_of_goal || fact.gap() + b - a < goal.gap() {
            return false;
        }

        // The fact itself tightens the bounds: `x` is below the greatest `y`, and the reverse.
        let (x_low, x_high) = x.bounds(sign);
        let (y_low, y_high) = y.bounds(sign);
        let x_high = x_high.min(y_high - fact.gap());
        let y_low = y_low.max(x_low + fact.gap());
        let bits = self.bits(goal.left);
        sign.fits(bits, (x_low + a, x_high + a)) && sign.fits(bits, (y_low + b, y_high + b))
    }

    /// Reduces a comparison of extensions, or of a minimum or maximum, to one of their operands.
    fn proves_from_operands(&mut self, goal: ExprComparison, id: Loop) -> bool {
        // Extensions of one kind keep the order. After `zext` both orders are the unsigned one.
        if let ExprKind::Extend(sign, left) = *self.kind(goal.left)
            && let ExprKind::Extend(right_sign, right) = *self.kind(goal.right)
            && sign == right_sign
            && self.bits(left) == self.bits(right)
        {
            let predicate =
                if sign == Sign::Unsigned { goal.predicate.unsigned() } else { goal.predicate };
            return self.proves(ExprComparison { predicate, left, right }, id);
        }

        for goal in [goal, goal.swapped()] {
            let ExprKind::MinMax(op, ref operands) = *self.kind(goal.left) else { continue };
            let mut operands = operands.clone().into_iter();
            let holds_for = |left| self.proves(ExprComparison { left, ..goal }.ascending(), id);
            // `min(a, b) < c` needs only one of `a < c` and `b < c`. Anything else holds if it
            // holds for every operand, since the result is one of them.
            let needs_only_one = MinMax::picking(goal.predicate) == Some(op);
            return if needs_only_one { operands.any(holds_for) } else { operands.all(holds_for) };
        }
        false
    }
}
