//! Proves that an add recurrence does not wrap, which makes it monotonic.
//!
//! There are two sources of such facts, and they are kept apart:
//!
//! - [`Evolution::no_wrap`] reasons from ranges and counts. Its answer is about an *expression*,
//!   and holds for every value that has that expression.
//! - [`Evolution::promised_no_wrap`] reads `nsw` and `nuw` flags. Its answer is about one *value*,
//!   and holds only while that value is not poison.

use gepard_ir::{CastOp, Flags, IntPredicate, Op, Value};
use smallvec::smallvec;

use super::values::RingOp;
use super::{Affine, Evolution, Expr, ExprKind, MinMax, Sign};
use crate::Loop;

/// How many instructions one search for flags looks at. Induction variables are seldom more than a
/// few steps from their phi, and the cap makes the search constant in time.
pub(super) const MAX_VISITS: u32 = 16;

bitflags::bitflags! {
    /// The ways in which an add recurrence is known not to wrap.
    ///
    /// The step is always read as signed. So a variable that counts down to 0 is `UNSIGNED`,
    /// although no `add nuw` computes it.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct NoWrap: u8 {
        /// It never passes between 0 and all ones.
        const UNSIGNED = 1;
        /// It never passes between the least and the greatest signed integer.
        const SIGNED = 2;
    }
}

impl NoWrap {
    /// Whether the recurrence does not wrap when it is read with this sign.
    pub const fn holds(self, sign: Sign) -> bool {
        self.contains(Self::of(sign))
    }

    const fn of(sign: Sign) -> Self {
        match sign {
            Sign::Unsigned => Self::UNSIGNED,
            Sign::Signed => Self::SIGNED,
        }
    }
}

/// An instruction in a loop that adds a loop-invariant amount to `operand`.
struct Increment {
    operand: Value,
    /// What its flags say.
    no_wrap: NoWrap,
}

/// Proofs from ranges and counts.
impl Evolution<'_> {
    /// What holds for a recurrence over all iterations of its loop, whichever instruction computes
    /// it.
    pub fn no_wrap(&mut self, recurrence: Expr) -> NoWrap {
        let Some(affine) = self.as_affine(recurrence) else { return NoWrap::empty() };
        if !self.can_count(affine.in_loop) {
            return NoWrap::empty();
        }
        if let Some(cached) = self.cache.no_wraps[recurrence] {
            return cached;
        }
        // The proof may come back to this recurrence, and must then assume nothing.
        self.cache.no_wraps[recurrence] = Some(NoWrap::empty());
        let mut proven = NoWrap::empty();
        for sign in [Sign::Unsigned, Sign::Signed] {
            if self.with_depth_limit(|this| this.proves_no_wrap(affine, sign)) {
                proven |= NoWrap::of(sign);
            }
        }
        self.cache.no_wraps[recurrence] = Some(proven);
        proven
    }

    fn proves_no_wrap(&mut self, affine: Affine, sign: Sign) -> bool {
        let Affine { in_loop, start, step } = affine;
        let Some(max_count) = self.count(in_loop).max else { return false };

        // Try numbers first: any start plus any displacement may fit.
        let (down, up) = self.displacement(step, in_loop, max_count);
        let (low, high) = self.range_on_entry(start, in_loop).bounds(sign);
        if sign.fits(self.bits(step), (low.saturating_add(down), high.saturating_add(up))) {
            return true;
        }
        self.ends_without_wrapping(affine, sign, |_, _| true)
    }

    /// Whether a recurrence moves, without wrapping, towards a final value that it never passes and
    /// for which `accept` holds.
    ///
    /// A recurrence that goes less than once round the integers has wrapped only if it ends on the
    /// wrong side of its start.
    fn ends_without_wrapping(
        &mut self,
        affine: Affine,
        sign: Sign,
        mut accept: impl FnMut(&mut Self, Expr) -> bool,
    ) -> bool {
        let Affine { in_loop, start, step } = affine;
        let bits = self.bits(step);
        let Some(bound) = self.count(in_loop).bound else { return false };

        // Each operand of a minimum bounds the count too, and is simpler to reason about.
        let count_bounds = match self.kind(bound) {
            ExprKind::MinMax(MinMax::UMin, operands) => operands.clone(),
            _ => smallvec![bound],
        };
        for count in count_bounds {
            let (_, max_count) = self.range_on_entry(count, in_loop).unsigned();
            let (start_to_end, max_distance) = match self.displacement(step, in_loop, max_count) {
                (0, up) => (IntPredicate::Ule, up),
                (down, 0) => (IntPredicate::Uge, -down),
                _ => continue,
            };
            let steps = self.extend_on_entry(Sign::Unsigned, count, bits, in_loop);
            let distance = self.mul(step, steps);
            let end = self.add(start, distance);
            if Sign::Unsigned.fits(bits, (0, max_distance))
                && self.is_known_on_entry(sign.order(start_to_end), start, end, in_loop)
                && accept(self, end)
            {
                return true;
            }
        }
        false
    }

    /// Whether an ordering between a recurrence and an invariant holds in every iteration of a
    /// loop.
    pub fn holds_throughout(
        &mut self,
        predicate: IntPredicate,
        left: Expr,
        right: Expr,
        id: Loop,
    ) -> bool {
        let (predicate, varying, invariant) = if self.is_invariant(left, id) {
            (predicate.swapped(), right, left)
        } else {
            (predicate, left, right)
        };
        if predicate.is_equality() || !self.is_invariant(invariant, id) {
            return false;
        }
        let Some(affine) = self.affine_in(varying, id) else { return false };

        // What holds at both ends of a monotonic recurrence holds between them.
        let holds_at = |this: &mut Self, end| this.is_known_on_entry(predicate, end, invariant, id);
        holds_at(self, affine.start)
            && self.ends_without_wrapping(affine, Sign::of(predicate), holds_at)
    }

    /// The least and the greatest sum of up to `count` steps. The first is never positive, and the
    /// second never negative.
    pub(super) fn displacement(&mut self, step: Expr, id: Loop, count: u64) -> (i128, i128) {
        let (least, greatest) = self.range_on_entry(step, id).bounds(Sign::Signed);
        (least.min(0) * i128::from(count), greatest.max(0) * i128::from(count))
    }
}

/// Facts from flags.
impl Evolution<'_> {
    /// What flags say about a value that is a recurrence of this loop, for as long as it has not
    /// been poison.
    pub fn promised_no_wrap(&mut self, mut value: Value, id: Loop) -> NoWrap {
        let Some(affine) = self.affine(value, id) else { return NoWrap::empty() };

        // Go back through the increments to where the recurrence comes from. All of them must have
        // the flag.
        let mut promised = NoWrap::all();
        for _ in 0..MAX_VISITS {
            match self.func.op(value) {
                // Two narrow numbers are never far enough apart to wrap a wider one.
                Op::Cast(CastOp::ZExt) => return promised,
                Op::Cast(CastOp::SExt) => {
                    return self.infer_unsigned(promised & NoWrap::SIGNED, affine);
                }
                Op::Phi => {
                    let by_phi = self.promised_by_increments(value, id).unwrap_or(NoWrap::empty());
                    return self.infer_unsigned(promised & by_phi, affine);
                }
                _ => {
                    let Some(increment) = self.as_increment(value, id) else { break };
                    promised &= increment.no_wrap;
                    value = increment.operand;
                }
            }
        }
        NoWrap::empty()
    }

    /// A recurrence that counts up from zero or more without signed wrap has no unsigned wrap
    /// either.
    fn infer_unsigned(&mut self, no_wrap: NoWrap, affine: Affine) -> NoWrap {
        let stays_non_negative = no_wrap == NoWrap::SIGNED
            && self.range_on_entry(affine.start, affine.in_loop).is_non_negative()
            && self.range_on_entry(affine.step, affine.in_loop).is_non_negative();
        if stays_non_negative { NoWrap::all() } else { no_wrap }
    }

    /// If `value` is the next value of a header's phi, what its flags say about the step from the
    /// start of that phi to its own first value.
    pub(super) fn promised_first_step(&mut self, value: Value, id: Loop) -> NoWrap {
        let Some(Increment { operand: phi, no_wrap }) = self.as_increment(value, id) else {
            return NoWrap::empty();
        };
        let is_next_value = self.func.op(phi) == Op::Phi
            && self.func.block_of(phi) == Some(self.flow.loops.header(id))
            && self.start_and_next(phi, id).is_some_and(|(_, next)| next == value);
        if is_next_value { no_wrap } else { NoWrap::empty() }
    }

    /// The flags that all the increments between a header's phi and its next value have.
    fn promised_by_increments(&mut self, phi: Value, id: Loop) -> Option<NoWrap> {
        let (_, mut value) = self.start_and_next(phi, id)?;
        let mut promised = NoWrap::all();
        let mut total = 0i128;
        for visit in 0..MAX_VISITS {
            let Increment { operand, no_wrap } = self.as_increment(value, id)?;
            promised &= no_wrap;
            if visit == 0 && operand == phi {
                return Some(promised);
            }
            // Several increments make one step only if their sum does not wrap either.
            let after = self.of(value)?;
            let before = self.of(operand)?;
            total += i128::from(self.offset_between(after, before)?);
            if operand == phi {
                return Sign::Signed.fits(self.bits(after), (total, total)).then_some(promised);
            }
            value = operand;
        }
        None
    }

    fn as_increment(&mut self, inst: Value, id: Loop) -> Option<Increment> {
        let func = self.func;
        let flags = func.flags(inst);
        let block = func.block_of(inst).filter(|&block| self.flow.loops.contains(id, block))?;
        let (op, operand) = match func.op(inst) {
            Op::Gep(_) => (RingOp::Add, func.operand(inst, 0)),
            Op::Binary(op) => {
                let [left, right] = func.unpack(inst);
                let op = RingOp::of(func, op, flags, right)?;
                let left_expr = self.seen_from(left, block)?;
                let is_commuted = op == RingOp::Add && self.is_invariant(left_expr, id);
                (op, if is_commuted { right } else { left })
            }
            _ => return None,
        };
        let after = self.seen_from(inst, block)?;
        let before = self.seen_from(operand, block)?;
        let amount =
            if op == RingOp::Sub { self.sub(before, after) } else { self.sub(after, before) };
        if !matches!(op, RingOp::Add | RingOp::Sub) || !self.is_invariant(amount, id) {
            return None;
        }

        // The step of a recurrence is a signed number to add. So `nuw` carries over only for an
        // amount without a sign bit, and `sub nsw` only for one that can be negated.
        let amounts = self.range_on_entry(amount, id);
        let (least_amount, _) = amounts.bounds(Sign::Signed);
        let (least_integer, _) = Sign::Signed.limits(amounts.bits());
        let step_is_exact = op == RingOp::Add || least_amount > least_integer;
        let mut no_wrap = NoWrap::empty();
        if flags.contains(Flags::NUSW) {
            // A `getelementptr nusw` adds a signed offset to an unsigned address.
            no_wrap = NoWrap::UNSIGNED;
        } else {
            no_wrap.set(NoWrap::SIGNED, has_no_wrap_flag(flags, Sign::Signed) && step_is_exact);
            let is_unsigned = has_no_wrap_flag(flags, Sign::Unsigned) && amounts.is_non_negative();
            no_wrap.set(NoWrap::UNSIGNED, is_unsigned);
        }
        Some(Increment { operand, no_wrap })
    }
}

/// Whether the flags of an integer operation rule out overflow of this sign. An `or disjoint` is an
/// addition without any carry.
pub(super) fn has_no_wrap_flag(flags: Flags, sign: Sign) -> bool {
    flags.intersects(sign.flag() | Flags::DISJOINT)
}
