//! Who does not wrap, and so lets an extension pass.
//!
//! There are two sources of such facts, and they never mix. The flags of an instruction are a fact
//! about that *value*, true while it is not poison. A proof from ranges and counts is a fact about
//! an *expression*, true for every value that has it.

use gepard_ir::{Block, CastOp, Flags, IntPredicate, Op, Value};

use super::values::{Arithmetic, MAX_SIZE};
use super::{Affine, Evolution, Expr, ExprKind, MinMax, Sign};
use crate::{Loop, Range};

/// How many instructions one search for flags looks at.
const MAX_VISITS: u32 = 16;

bitflags::bitflags! {
    /// The ends of the integers that a recurrence never steps over.
    ///
    /// The step is always read as signed, so a counter that falls to 0 is `UNSIGNED`, although no
    /// `add nuw` computes it.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct NoWrap: u8 {
        /// It never passes between 0 and all ones.
        const UNSIGNED = 1;
        /// It never passes between the least and the greatest signed integer.
        const SIGNED = 2;
    }
}

impl NoWrap {
    /// Whether the recurrence is monotonic in this reading.
    pub const fn holds(self, sign: Sign) -> bool {
        self.contains(Self::of(sign))
    }

    const fn of(sign: Sign) -> Self {
        [Self::UNSIGNED, Self::SIGNED][sign as usize]
    }
}

/// An instruction that moves a value of a loop by an invariant amount.
struct Move {
    from: Value,
    no_wrap: NoWrap,
}

impl Evolution<'_> {
    /// What holds for a recurrence over all the iterations of its loop, whichever instruction
    /// computes it.
    pub fn no_wrap(&mut self, recurrence: Expr) -> NoWrap {
        let Some(affine) =
            self.as_affine(recurrence).filter(|affine| self.can_count(affine.in_loop))
        else {
            return NoWrap::empty();
        };
        if let Some(known) = self.known.wraps[recurrence] {
            return known;
        }
        self.known.wraps[recurrence] = Some(NoWrap::empty());
        let signs = [Sign::Unsigned, Sign::Signed].into_iter();
        let proven =
            signs.filter(|&sign| self.nested(|this| this.stays_monotonic(affine, sign)).is_some());
        let proven = proven.map(NoWrap::of).collect();
        self.known.wraps[recurrence] = Some(proven);
        proven
    }

    fn stays_monotonic(&mut self, affine: Affine, sign: Sign) -> Option<()> {
        let Affine { in_loop, start, step } = affine;
        let max = self.count(in_loop).max?;
        let (back, forth) = self.travel(step, in_loop, max);
        let (low, high) = self.range_on_entry(start, in_loop).bounds(sign);
        let has_room =
            sign.fits(self.bits(step), (low.saturating_add(back), high.saturating_add(forth)));
        (has_room || self.has_far_end(affine, sign, |_, _| true)).then_some(())
    }

    /// Whether a recurrence moves, without wrapping, towards an end that it never passes and that
    /// `accept` likes.
    ///
    /// One that travels less than once around the integers wraps only if it ends before its start.
    fn has_far_end(
        &mut self,
        affine: Affine,
        sign: Sign,
        mut accept: impl FnMut(&mut Self, Expr) -> bool,
    ) -> bool {
        let Affine { in_loop, start, step } = affine;
        let (bits, Some(bound)) = (self.bits(step), self.count(in_loop).bound) else {
            return false;
        };
        let bounds = match self.kind(bound) {
            ExprKind::MinMax(MinMax::UMin, bounds) => bounds.clone(),
            _ => [bound].into_iter().collect(),
        };
        bounds.into_iter().any(|bound| {
            let most = self.range_on_entry(bound, in_loop).unsigned().1;
            let (order, reach) = match self.travel(step, in_loop, most) {
                (0, forth) => (IntPredicate::Ule, forth),
                (back, 0) => (IntPredicate::Uge, -back),
                _ => return false,
            };
            let steps = self.extend_on_entry(Sign::Unsigned, bound, bits, in_loop);
            let distance = self.mul(step, steps);
            let end = self.add(start, distance);
            Sign::Unsigned.fits(bits, (0, reach))
                && self.is_known_on_entry(sign.order(order), start, end, in_loop)
                && accept(self, end)
        })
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
        let (predicate, moving, fixed) = if self.is_invariant(left, id) {
            (predicate.swapped(), right, left)
        } else {
            (predicate, left, right)
        };
        let is_ordered = !predicate.is_equality() && self.is_invariant(fixed, id);
        self.affine_in(moving, id).filter(|_| is_ordered).is_some_and(|affine| {
            let holds_at = |this: &mut Self, end| this.is_known_on_entry(predicate, end, fixed, id);
            holds_at(self, affine.start) && self.has_far_end(affine, Sign::of(predicate), holds_at)
        })
    }

    /// How far down and how far up at most `count` steps can lead.
    pub(super) fn travel(&mut self, step: Expr, id: Loop, count: u64) -> (i128, i128) {
        let (least, greatest) = self.range_on_entry(step, id).bounds(Sign::Signed);
        (least.min(0) * i128::from(count), greatest.max(0) * i128::from(count))
    }

    /// What flags promise of a value that is a recurrence of this loop, for as long as it has not
    /// been poison.
    pub fn promised_no_wrap(&mut self, mut value: Value, id: Loop) -> NoWrap {
        let Some(Affine { start, step, .. }) = self.affine(value, id) else {
            return NoWrap::empty();
        };
        let mut promised = NoWrap::all();
        for _ in 0..MAX_VISITS {
            match self.func.op(value) {
                // Two narrow numbers are never far enough apart to wrap a wider one.
                Op::Cast(CastOp::ZExt) => return promised,
                Op::Cast(CastOp::SExt) => promised &= NoWrap::SIGNED,
                Op::Phi => {
                    promised &= self.promised_by_increments(value, id).unwrap_or(NoWrap::empty())
                }
                _ => {
                    let Some(Move { from, no_wrap }) = self.as_move(value, id) else { break };
                    (value, promised) = (from, promised & no_wrap);
                    continue;
                }
            }
            let rises_from_zero = promised == NoWrap::SIGNED
                && [start, step]
                    .iter()
                    .all(|&part| self.range_on_entry(part, id).is_non_negative());
            return if rises_from_zero { NoWrap::all() } else { promised };
        }
        NoWrap::empty()
    }

    /// What flags promise of the step from the start of its phi to the first value of `value`, if
    /// it is an increment.
    pub(super) fn promised_first_step(&mut self, value: Value, id: Loop) -> Option<NoWrap> {
        let Move { from, no_wrap } = self.as_move(value, id)?;
        let is_header_phi = self.func.op(from) == Op::Phi
            && self.func.block_of(from) == Some(self.flow.loops.header(id));
        (is_header_phi && self.start_and_next(from, id)?.1 == value).then_some(no_wrap)
    }

    /// What all the instructions between a header's phi and its next value promise.
    fn promised_by_increments(&mut self, phi: Value, id: Loop) -> Option<NoWrap> {
        let (_, mut value) = self.start_and_next(phi, id)?;
        let (mut promised, mut total) = (NoWrap::all(), 0i128);
        for visit in 0..MAX_VISITS {
            let Move { from, no_wrap } = self.as_move(value, id)?;
            promised &= no_wrap;
            if visit == 0 && from == phi {
                return Some(promised);
            }
            // Several moves make one step only if their sum does not wrap either.
            let (after, before) = (self.of(value)?, self.of(from)?);
            total += i128::from(self.offset_between(after, before)?);
            if from == phi {
                return Sign::Signed.fits(self.bits(after), (total, total)).then_some(promised);
            }
            value = from;
        }
        None
    }

    fn as_move(&mut self, inst: Value, id: Loop) -> Option<Move> {
        let (func, flags) = (self.func, self.func.flags(inst));
        let block = func.block_of(inst).filter(|&block| self.flow.loops.contains(id, block))?;
        let (op, from) = match func.op(inst) {
            Op::Gep(_) => (Arithmetic::Add, func.operand(inst, 0)),
            Op::Binary(op) => {
                let ([a, b], op) =
                    (func.unpack(inst), Arithmetic::of(func, op, flags, func.operand(inst, 1))?);
                let left = self.seen_from(a, block)?;
                (op, if op == Arithmetic::Add && self.is_invariant(left, id) { b } else { a })
            }
            _ => return None,
        };
        let [after, before] = self.pair([inst, from], block)?;
        let amount =
            if op == Arithmetic::Sub { self.sub(before, after) } else { self.sub(after, before) };
        if !matches!(op, Arithmetic::Add | Arithmetic::Sub) || !self.is_invariant(amount, id) {
            return None;
        }
        let range = self.range_on_entry(amount, id);
        let can_be_negated =
            op == Arithmetic::Add || range.signed().0 > Range::full(range.bits()).signed().0;
        let mut no_wrap = NoWrap::empty();
        no_wrap.set(NoWrap::SIGNED, promises(flags, Sign::Signed) && can_be_negated);
        no_wrap.set(NoWrap::UNSIGNED, promises(flags, Sign::Unsigned) && range.is_non_negative());
        Some(Move {
            from,
            no_wrap: if flags.contains(Flags::NUSW) { NoWrap::UNSIGNED } else { no_wrap },
        })
    }

    /// How to read the operand of a `zext` or `sext`. A `zext nneg` allows either way, and takes
    /// the one with flags.
    pub(super) fn sign_of_extension(&self, cast: Value) -> Option<Sign> {
        let (func, operand) = (self.func, self.func.operand(cast, 0));
        let is_signed_arithmetic = |value| func.flags(value).contains(Flags::NSW);
        let prefers_signed = || match func.op(operand) {
            Op::Phi => func.operands(operand).take(2).any(is_signed_arithmetic),
            _ => is_signed_arithmetic(operand),
        };
        match func.op(cast) {
            Op::Cast(CastOp::SExt) => Some(Sign::Signed),
            Op::Cast(CastOp::ZExt)
                if func.flags(cast).contains(Flags::NNEG) && prefers_signed() =>
            {
                Some(Sign::Signed)
            }
            Op::Cast(CastOp::ZExt) => Some(Sign::Unsigned),
            _ => None,
        }
    }

    /// The expression that an extension or truncation of `value` to `bits` bits would have, placed
    /// in `block`.
    ///
    /// The extension passes through every operation whose flags allow it: `sext (add nsw a, b)` is
    /// `sext a + sext b`.
    pub fn extended(&mut self, value: Value, sign: Sign, bits: u32, block: Block) -> Option<Expr> {
        self.extended_within(value, sign, bits, block, &mut { MAX_VISITS })
    }

    fn extended_within(
        &mut self,
        value: Value,
        sign: Sign,
        bits: u32,
        block: Block,
        visits: &mut u32,
    ) -> Option<Expr> {
        let narrow = self.seen_from(value, block)?;
        if self.bits(narrow) < bits
            && *visits > 0
            && !matches!(self.kind(narrow), ExprKind::Opaque(_))
        {
            *visits -= 1;
            let by_flags = self.extended_by_flags(value, sign, bits, visits);
            if let Some(wide) = by_flags.filter(|&wide| self.size(wide) <= MAX_SIZE) {
                return Some(wide);
            }
        }
        Some(self.resize(sign, narrow, bits))
    }

    fn extended_by_flags(
        &mut self,
        value: Value,
        sign: Sign,
        bits: u32,
        visits: &mut u32,
    ) -> Option<Expr> {
        let (func, flags, block) = (self.func, self.func.flags(value), self.func.block_of(value)?);
        match func.op(value) {
            Op::Binary(op) if promises(flags, sign) => {
                let [a, b] = func.unpack(value);
                let op = Arithmetic::of(func, op, flags, b)?;
                let a = self.extended_within(a, sign, bits, block, visits)?;
                let b = self.extended_within(b, sign, bits, block, visits)?;
                Some(self.arithmetic(op, a, b))
            }
            Op::Cast(CastOp::Trunc) if promises(flags, sign) => {
                self.extended_within(func.operand(value, 0), sign, bits, block, visits)
            }
            Op::Cast(op) if op == CastOp::ZExt || op == sign.extension() => self.extended_within(
                func.operand(value, 0),
                self.sign_of_extension(value)?,
                bits,
                block,
                visits,
            ),
            Op::Phi => {
                let id = self.flow.loops.headed_by(block)?;
                let step = self.affine(value, id)?.step;
                self.promised_no_wrap(value, id).holds(sign).then_some(())?;
                let start = self.extended_within(
                    self.start_and_next(value, id)?.0,
                    sign,
                    bits,
                    block,
                    visits,
                )?;
                let step = self.extend(Sign::Signed, step, bits);
                Some(self.recurrence(id, start, step))
            }
            _ => None,
        }
    }

    /// An integer extended or truncated to `bits` bits.
    pub fn resize(&mut self, sign: Sign, expr: Expr, bits: u32) -> Expr {
        self.resize_in(sign, expr, bits, None)
    }

    /// [`Self::resize`] for a width that is no smaller.
    pub(super) fn extend(&mut self, sign: Sign, expr: Expr, bits: u32) -> Expr {
        debug_assert!(self.bits(expr) <= bits);
        self.resize(sign, expr, bits)
    }

    /// [`Self::resize`] with the help of a loop's guards. The result is right wherever the loop has
    /// been entered.
    pub fn extend_on_entry(&mut self, sign: Sign, expr: Expr, bits: u32, id: Loop) -> Expr {
        self.resize_in(sign, expr, bits, Some(id))
    }

    fn resize_in(&mut self, sign: Sign, expr: Expr, bits: u32, entered: Option<Loop>) -> Expr {
        if bits <= self.bits(expr) {
            return self.truncate(expr, bits);
        }
        self.nested(|this| this.extend_by_proof(sign, expr, bits, entered)).unwrap_or_else(|| {
            // Both extensions of a number without a sign bit get one name.
            let sign = if sign == Sign::Signed && self.range(expr).is_non_negative() {
                Sign::Unsigned
            } else {
                sign
            };
            self.plain_extension(sign, expr, bits)
        })
    }

    fn extend_by_proof(
        &mut self,
        sign: Sign,
        expr: Expr,
        bits: u32,
        entered: Option<Loop>,
    ) -> Option<Expr> {
        let narrow = self.bits(expr);
        match self.kind(expr).clone() {
            ExprKind::Recurrence { in_loop, start, step } if self.no_wrap(expr).holds(sign) => {
                let start = self.extend_on_entry(sign, start, bits, in_loop);
                let step = self.extend(Sign::Signed, step, bits);
                Some(self.recurrence(in_loop, start, step))
            }
            ExprKind::Sum(constant, mut terms)
                if sign.fits(narrow, self.exact_bounds_of_sum(expr, sign, entered)) =>
            {
                terms
                    .iter_mut()
                    .for_each(|term| term.expr = self.resize_in(sign, term.expr, bits, entered));
                Some(self.sum(bits, constant, &terms))
            }
            ExprKind::Truncate(whole)
                if sign.fits(narrow, self.range_in(whole, entered).bounds(sign)) =>
            {
                Some(self.resize_in(sign, whole, bits, entered))
            }
            _ => None,
        }
    }
}

/// Whether the flags of an integer operation say that it does not overflow in this reading.
fn promises(flags: Flags, sign: Sign) -> bool {
    flags.intersects(sign.flag() | Flags::DISJOINT)
}
