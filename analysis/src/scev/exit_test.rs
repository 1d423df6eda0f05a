//! Solves one exit test: for how many iterations does an induction variable pass a comparison?
//!
//! These are LLVM's `howFarToZero` and `howManyLessThans`:
//!
//! ```text
//! the loop goes on while        backedge-taken count
//! {%a,+,1} != %n                %n - %a
//! {0,+,3} != 1, in 8 bits       171, since 3 * 171 = 1 modulo 256
//! {%a,+,1} <s %n                smax(%a, %n) - %a
//! {0,+,4} <u %n                 %n / 4 rounded up, if the variable cannot step over %n and wrap
//! ```
//!
//! A branch on poison is undefined behaviour, so a test that runs in every iteration may rely on
//! the `nsw` and `nuw` flags of what it compares.

use std::cmp::Ordering;

use gepard_ir::{IntPredicate, Value};

use super::exits::{ExitSite, least_known};
use super::{Affine, BackedgeTakenCount, Evolution, Expr, ExprKind, MinMax, NoWrap, Sign};
use crate::{Loop, Range};

/// `induction predicate limit`: the comparison that keeps a loop going.
#[derive(Clone, Copy)]
struct ExitTest {
    predicate: IntPredicate,
    induction: Affine,
    /// The value that is compared, unless that is an extension of the induction variable, whose
    /// flags are about another width.
    induction_value: Option<Value>,
    limit: Expr,
}

impl ExitTest {
    fn id(self) -> Loop {
        self.induction.in_loop
    }

    fn sign(self) -> Sign {
        Sign::of(self.predicate)
    }

    /// Whether the limit itself passes the test, as with `<=`.
    fn is_inclusive(self) -> bool {
        self.predicate.holds(Ordering::Equal)
    }

    /// Whether the induction variable must rise, and not fall, to fail the test.
    fn counts_up(self) -> bool {
        self.predicate.holds(Ordering::Less)
    }

    /// The step of size one towards the limit.
    fn direction(self) -> i64 {
        if self.counts_up() { 1 } else { -1 }
    }

    /// The bounds of a range, negated if the test counts down. The reasoning for a rising variable
    /// then serves a falling one too.
    fn oriented_bounds(self, range: Range) -> (i128, i128) {
        let (low, high) = range.bounds(self.sign());
        if self.counts_up() { (low, high) } else { (-high, -low) }
    }
}

impl Evolution<'_> {
    /// The count of a loop that goes on while `left_value predicate right_value`.
    pub(super) fn count_comparison(
        &mut self,
        predicate: IntPredicate,
        left_value: Value,
        right_value: Value,
        site: ExitSite,
    ) -> Option<BackedgeTakenCount> {
        let left = self.integer(left_value, site.block)?;
        let right = self.integer(right_value, site.block)?;
        if self.fails_in_first_iteration(predicate, left, right, site.id) {
            return Some(self.zero_count());
        }
        let test = match self.as_exit_test(predicate, left_value, left, right, site.id) {
            Some(test) => test,
            None => self.as_exit_test(predicate.swapped(), right_value, right, left, site.id)?,
        };
        match test.predicate {
            IntPredicate::Ne => self.count_until_equal(test, site),
            IntPredicate::Eq => self.count_while_equal(test),
            _ => self.count_until_past_limit(test, site),
        }
    }

    fn fails_in_first_iteration(
        &mut self,
        predicate: IntPredicate,
        left: Expr,
        right: Expr,
        id: Loop,
    ) -> bool {
        let zero = self.constant(1, 0);
        let first_left = self.at_iteration(left, id, zero);
        let first_right = self.at_iteration(right, id, zero);
        let (Some(first_left), Some(first_right)) = (first_left, first_right) else { return false };
        self.is_known_on_entry(predicate.inverse(), first_left, first_right, id)
    }

    /// `left predicate limit` as a test of an induction variable, where `left` is the expression of
    /// `value`.
    fn as_exit_test(
        &mut self,
        predicate: IntPredicate,
        value: Value,
        left: Expr,
        limit: Expr,
        id: Loop,
    ) -> Option<ExitTest> {
        let ExprKind::Extend(sign, narrow) = *self.kind(left) else {
            let induction = self.affine_in(left, id)?;
            return Some(ExitTest { predicate, induction, induction_value: Some(value), limit });
        };

        // An extended variable can be compared at its own width, if the limit fits that.
        let induction = self.affine_in(narrow, id)?;
        let bits = self.bits(narrow);
        if !sign.fits(bits, self.range_on_entry(limit, id).bounds(sign)) {
            return None;
        }
        let predicate = if sign == Sign::Unsigned { predicate.unsigned() } else { predicate };
        let limit = self.truncate(limit, bits);
        Some(ExitTest { predicate, induction, induction_value: None, limit })
    }

    /// What the flags of the compared value say about the induction variable.
    fn no_wrap_by_flags(&mut self, test: ExitTest) -> NoWrap {
        match test.induction_value {
            Some(value) => self.promised_no_wrap(value, test.id()),
            None => NoWrap::empty(),
        }
    }

    /// Whether the loop ends only by this test: it has no other exit, and no call that unwinds or
    /// never returns.
    fn can_only_exit_at(&self, site: ExitSite) -> bool {
        site.is_only_exit && self.always_continues(site.id)
    }

    /// Whether it is undefined behaviour for the test never to fail.
    fn must_eventually_fail(&self, test: ExitTest, site: ExitSite) -> bool {
        self.is_invariant(test.limit, site.id)
            && self.can_only_exit_at(site)
            && self.is_finite(site.id)
    }

    fn exact_count(&mut self, count: Expr, id: Loop) -> BackedgeTakenCount {
        let (_, max) = self.range_on_entry(count, id).unsigned();
        BackedgeTakenCount { exact: Some(count), bound: Some(count), max: Some(max) }
    }

    /// A variable that always moves cannot equal an invariant limit twice in a row.
    fn count_while_equal(&mut self, test: ExitTest) -> Option<BackedgeTakenCount> {
        let may_stand_still = self.range_on_entry(test.induction.step, test.id()).contains(0);
        if may_stand_still || !self.is_invariant(test.limit, test.id()) {
            return None;
        }
        Some(BackedgeTakenCount { max: Some(1), ..BackedgeTakenCount::default() })
    }

    /// Solves `start + step * n = limit` for the least `n`, modulo the width.
    fn count_until_equal(&mut self, test: ExitTest, site: ExitSite) -> Option<BackedgeTakenCount> {
        // The limit may move too, so solve for their difference to reach zero.
        let induction = self.recurrence(site.id, test.induction.start, test.induction.step);
        let difference = self.sub(induction, test.limit);
        let Affine { start, step, .. } = self.affine_in(difference, site.id)?;
        let bits = self.bits(difference);
        let step = self.as_signed(step)?;
        let distance = self.scale(start, -step.signum());
        let stride = step.unsigned_abs();

        // A plain division is the simplest answer, if the stride is sure to divide the distance.
        if stride > 1 && self.as_signed(distance).is_none() && self.cannot_miss(test, stride, site)
        {
            let stride = self.constant(bits, stride as i64);
            let count = self.quotient(distance, stride);
            return Some(self.exact_count(count, site.id));
        }

        // Otherwise write the stride as `odd << shift`. The odd part has a modular inverse, and
        // there is a solution only if the power of two divides the distance.
        let shift = stride.trailing_zeros();
        if self.trailing_zeros(distance) < shift {
            return None;
        }
        let scaled = self.scale(distance, inverse_of_odd(stride >> shift) as i64);
        let power_of_two = self.constant(bits, 1 << shift);
        let count = self.quotient(scaled, power_of_two);
        Some(self.exact_count(count, site.id))
    }

    /// Whether it is undefined behaviour for the variable to step over the limit of a `!=` test.
    fn cannot_miss(&mut self, test: ExitTest, stride: u64, site: ExitSite) -> bool {
        // After a miss, the variable wraps sooner or later. If the stride is a power of two, it
        // then takes the same values again, and so misses for ever.
        let cannot_wrap =
            self.is_invariant(test.limit, site.id) && !self.no_wrap_by_flags(test).is_empty();
        self.can_only_exit_at(site)
            && (cannot_wrap || (stride.is_power_of_two() && self.is_finite(site.id)))
    }

    /// Solves an ordering such as `<` or `>=`. The comments describe a variable that counts up.
    fn count_until_past_limit(
        &mut self,
        test: ExitTest,
        site: ExitSite,
    ) -> Option<BackedgeTakenCount> {
        let id = site.id;
        let bits = self.bits(test.limit);
        let stride = self.scale(test.induction.step, test.direction());
        let (mut least_stride, greatest_stride) =
            self.range_on_entry(stride, id).bounds(Sign::Signed);
        let (_, greatest_integer) = test.oriented_bounds(Range::full(bits));
        let (_, greatest_limit) = test.oriented_bounds(self.range_on_entry(test.limit, id));
        let last_to_pass = if test.is_inclusive() { greatest_limit } else { greatest_limit - 1 };

        // The variable must fail the test before it wraps. There are three ways to know that:
        // 1. The last value to pass leaves room for one more step.
        // 2. Flags make wrapping poison.
        // 3. The stride is a power of two, so that after wrapping the variable would take the same
        //    values again and never fail, and the loop is not allowed to run for ever.
        let has_headroom = least_stride > 0 && last_to_pass + greatest_stride <= greatest_integer;
        let relies_on_flags = !has_headroom && self.no_wrap_by_flags(test).holds(test.sign());
        let is_power_of_two = self.as_signed(stride).is_some_and(|n| n > 0 && n.count_ones() == 1);
        let fails_before_wrapping = has_headroom
            || relies_on_flags
            || (is_power_of_two && self.must_eventually_fail(test, site));
        if !fails_before_wrapping {
            return None;
        }

        // If the stride is not positive, a loop that must end fails its first test. The formulas
        // then give 0 for any stride, so it may be taken as positive.
        if least_stride <= 0 {
            let negation_may_wrap = !test.counts_up() && least_stride <= -(1 << (bits - 1));
            if negation_may_wrap || !self.must_eventually_fail(test, site) {
                return None;
            }
            least_stride = 1;
        }

        let (least_start, _) = test.oriented_bounds(self.range_on_entry(test.induction.start, id));
        let most_steps = (last_to_pass - least_start + least_stride).max(0) / least_stride;
        let max = u64::try_from(most_steps).ok();
        if !self.is_invariant(test.limit, id) {
            return Some(BackedgeTakenCount { max, ..BackedgeTakenCount::default() });
        }

        // The formula for a guarded loop steps back from the start, and that step must not have
        // wrapped either.
        let mut exact = None;
        if !relies_on_flags || self.flags_cover_first_step(test) {
            exact = self.count_from_guard(test, stride);
        }
        if exact.is_none() {
            // `i <= n` is solved as `i < n + 1`. Where `n + 1` can wrap, that needs more bits,
            // unless this is the only exit: then such an `n` would make the loop undefined.
            let limit_may_wrap = test.is_inclusive()
                && last_to_pass >= greatest_integer
                && !self.can_only_exit_at(site);
            exact = if limit_may_wrap {
                self.count_in_wider_type(test, stride)
            } else {
                self.count_from_start(test, stride)
            };
        }
        let count = match exact {
            Some(exact) => self.exact_count(exact, id),
            None => BackedgeTakenCount::default(),
        };
        Some(BackedgeTakenCount { max: least_known(count.max, max), ..count })
    }

    /// Whether the compared value is the increment of a phi, with the flag that the test needs.
    fn flags_cover_first_step(&mut self, test: ExitTest) -> bool {
        let Some(value) = test.induction_value else { return false };
        self.promised_first_step(value, test.id()).holds(test.sign())
    }

    /// The count of a rotated loop, whose guard made the same test one step before the start. It
    /// needs neither a maximum nor rounding up: `(limit - before - 1) / stride` for `<`.
    fn count_from_guard(&mut self, test: ExitTest, stride: Expr) -> Option<Expr> {
        let before = self.sub(test.induction.start, test.induction.step);
        if !self.is_known_on_entry(test.predicate, before, test.limit, test.id()) {
            return None;
        }
        let distance = self.distance(test, before, test.limit);
        let to_last_to_pass = self.offset(distance, if test.is_inclusive() { 0 } else { -1 });
        Some(self.quotient(to_last_to_pass, stride))
    }

    /// [`Self::count_from_start`] in the widest integers, where a narrower limit plus one fits.
    fn count_in_wider_type(&mut self, test: ExitTest, stride: Expr) -> Option<Expr> {
        let bits = Range::MAX_BITS;
        if self.bits(test.limit) >= bits {
            return None;
        }
        let start = self.extend_on_entry(test.sign(), test.induction.start, bits, test.id());
        let limit = self.extend_on_entry(test.sign(), test.limit, bits, test.id());
        let stride = self.extend(Sign::Signed, stride, bits);
        let induction = Affine { start, ..test.induction };
        let wide = ExitTest { predicate: test.predicate.signed(), induction, limit, ..test };
        self.count_from_start(wide, stride)
    }

    /// The general formula: `(max(limit, start) - start) / stride`, rounded up, for `<`.
    fn count_from_start(&mut self, test: ExitTest, stride: Expr) -> Option<Expr> {
        let start = test.induction.start;
        let limit = if test.is_inclusive() {
            self.offset(test.limit, test.direction())
        } else {
            test.limit
        };
        let farther = MinMax::picking(test.predicate.swapped())?;
        let end = if self.is_known_on_entry(farther.predicate(), limit, start, test.id()) {
            limit
        } else {
            self.min_max(farther, limit, start)
        };
        let distance = self.distance(test, start, end);
        Some(self.quotient_rounded_up(distance, stride, test.id()))
    }

    /// How far it is from `from` to `to` in the direction of the test.
    fn distance(&mut self, test: ExitTest, from: Expr, to: Expr) -> Expr {
        if test.counts_up() { self.sub(to, from) } else { self.sub(from, to) }
    }

    fn quotient_rounded_up(&mut self, dividend: Expr, divisor: Expr, id: Loop) -> Expr {
        let bits = self.bits(dividend);
        let (_, greatest) = self.range_on_entry(dividend, id).bounds(Sign::Unsigned);

        // `(a + b - 1) / b`, if the sum cannot wrap.
        if let Some(constant) = self.as_signed(divisor)
            && constant > 0
            && Sign::Unsigned.fits(bits, (0, greatest + i128::from(constant - 1)))
        {
            let padded = self.offset(dividend, constant - 1);
            return self.quotient(padded, divisor);
        }

        // Otherwise `min(a, 1) + (a - min(a, 1)) / b`.
        let one = self.constant(bits, 1);
        let one_unless_zero = self.min_max(MinMax::UMin, dividend, one);
        let rest = self.sub(dividend, one_unless_zero);
        let quotient = self.quotient(rest, divisor);
        self.add(one_unless_zero, quotient)
    }
}

/// The multiplicative inverse of an odd number modulo 2^64, by Newton's iteration.
fn inverse_of_odd(odd: u64) -> u64 {
    // An odd number is its own inverse modulo 8, and each round doubles the bits that are right.
    let mut inverse = odd;
    let mut correct_bits = 3;
    while correct_bits < u64::BITS {
        inverse = inverse.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(inverse)));
        correct_bits *= 2;
    }
    inverse
}
