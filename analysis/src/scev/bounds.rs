//! The ranges and the low zero bits of expressions. Both hold unless the expression is poison.
//!
//! A range is interval arithmetic over the operands. A recurrence is bounded by its start, its step
//! and the greatest count of its loop.

use gepard_ir::{BinOp, CastOp, Flags, Op, Value};

use super::{Affine, Evolution, Expr, ExprKind, NoWrap, Sign};
use crate::{Loop, Range, known_bits, range_of};

impl Evolution<'_> {
    /// Every integer that an expression can be; for a pointer, every address.
    pub fn range(&mut self, expr: Expr) -> Range {
        if let Some(range) = self.cache.ranges[expr] {
            return range;
        }
        let range = self.range_from_operands(expr, None);
        // While its loop is being counted, a recurrence gets a looser range than it will later.
        if self.as_affine(expr).is_none_or(|affine| self.can_count(affine.in_loop)) {
            self.cache.ranges[expr] = Some(range);
        }
        range
    }

    /// [`Self::range`], narrowed by the guards of a loop. It is valid only where the loop is sure
    /// to be entered.
    pub fn range_on_entry(&mut self, expr: Expr, id: Loop) -> Range {
        let range = match self.kind(expr) {
            ExprKind::Constant(_) => return self.range(expr),
            ExprKind::Opaque(_) | ExprKind::Address(_) | ExprKind::Recurrence { .. } => {
                self.range(expr)
            }
            _ => self.range_from_operands(expr, Some(id)),
        };
        self.narrow_by_guards(expr, range, id)
    }

    /// [`Self::range_on_entry`] if there is a loop, and otherwise [`Self::range`].
    pub(super) fn range_in(&mut self, expr: Expr, entered: Option<Loop>) -> Range {
        match entered {
            Some(id) => self.range_on_entry(expr, id),
            None => self.range(expr),
        }
    }

    /// The range of a value at its definition: that of its expression, narrowed by its flags and
    /// by the guards of its loop.
    pub fn range_of_value(&mut self, value: Value) -> Option<Range> {
        let expr = self.of(value)?;
        let in_loop = self.func.block_of(value).and_then(|block| self.flow.loops.loop_of(block));
        let range = self.range_in(expr, in_loop);
        // Only a phi is sure to stay poison once it has wrapped.
        if let Some(affine) = self.as_affine(expr)
            && self.func.op(value) == Op::Phi
        {
            let promised = self.promised_no_wrap(value, affine.in_loop);
            return Some(self.narrow_if_monotonic(range, affine, promised));
        }
        Some(range)
    }

    fn range_from_operands(&mut self, expr: Expr, entered: Option<Loop>) -> Range {
        let bits = self.bits(expr);
        if let Some(constant) = self.as_unsigned(expr) {
            return Range::single(bits, constant);
        }
        let range = self.with_depth_limit(|this| this.range_of_operation(expr, entered));
        range.unwrap_or(Range::full(bits))
    }

    fn range_of_operation(&mut self, expr: Expr, entered: Option<Loop>) -> Option<Range> {
        let bits = self.bits(expr);
        match self.kind(expr).clone() {
            ExprKind::Opaque(value) => range_of(self.func, self.cx, self.func.resolve(value)),
            ExprKind::Constant(_) | ExprKind::Address(_) | ExprKind::Frozen(_) => None,
            ExprKind::Truncate(whole) => {
                Some(self.range_in(whole, entered).cast(CastOp::Trunc, Flags::NONE, bits))
            }
            ExprKind::Extend(sign, narrow) => {
                Some(self.range_in(narrow, entered).cast(sign.extension(), Flags::NONE, bits))
            }
            ExprKind::Sum(constant, terms) => {
                let mut sum = Range::single(bits, constant as u64);
                for term in terms {
                    let magnitude = Range::single(bits, term.factor.unsigned_abs());
                    let range = self.range_in(term.expr, entered);
                    let scaled = range.binary(BinOp::Mul, Flags::NONE, magnitude);
                    let op = if term.factor < 0 { BinOp::Sub } else { BinOp::Add };
                    sum = sum.binary(op, Flags::NONE, scaled);
                }
                Some(sum)
            }
            ExprKind::Product(factors) => {
                let mut product = self.range_in(factors[0], entered);
                for &factor in &factors[1..] {
                    let range = self.range_in(factor, entered);
                    product = product.binary(BinOp::Mul, Flags::NONE, range);
                }
                Some(product)
            }
            // The transfer function of `udiv` also takes a divisor of 0 for 1.
            ExprKind::Quotient(dividend, divisor) => {
                let dividend = self.range_in(dividend, entered);
                let divisor = self.range_in(divisor, entered);
                Some(dividend.binary(BinOp::UDiv, Flags::NONE, divisor))
            }
            ExprKind::MinMax(op, operands) => {
                let mut extreme = self.range_in(operands[0], entered);
                for &operand in &operands[1..] {
                    let range = self.range_in(operand, entered);
                    extreme = Range::intrinsic(op.intrinsic(), bits, &[extreme, range])?;
                }
                Some(extreme)
            }
            ExprKind::Recurrence { .. } => self.range_of_recurrence(expr),
        }
    }

    fn range_of_recurrence(&mut self, expr: Expr) -> Option<Range> {
        let affine = self.as_affine(expr)?;
        let max_count = self.count(affine.in_loop).max?;
        let (down, up) = self.displacement(affine.step, affine.in_loop, max_count);
        let displacement = Range::wrapping(self.bits(expr), down, up);
        let start = self.range_on_entry(affine.start, affine.in_loop);
        let range = start.binary(BinOp::Add, Flags::NONE, displacement);
        let no_wrap = self.no_wrap(expr);
        Some(self.narrow_if_monotonic(range, affine, no_wrap))
    }

    /// A recurrence that does not wrap, and whose step has one sign, stays on that side of its
    /// start.
    fn narrow_if_monotonic(&mut self, mut range: Range, affine: Affine, no_wrap: NoWrap) -> Range {
        let start = self.range_on_entry(affine.start, affine.in_loop);
        let (least_step, greatest_step) = self.range_on_entry(affine.step, affine.in_loop).signed();
        for sign in [Sign::Unsigned, Sign::Signed] {
            if no_wrap.holds(sign) {
                let (min, max) = sign.limits(range.bits());
                let (least_start, greatest_start) = start.bounds(sign);
                let low = if least_step < 0 { min } else { least_start };
                let high = if greatest_step > 0 { max } else { greatest_start };
                range = range.refined(Range::wrapping(range.bits(), low, high));
            }
        }
        range
    }

    /// The least and the greatest mathematical value of a sum, before any wrapping.
    pub(super) fn exact_bounds_of_sum(
        &mut self,
        sum: Expr,
        sign: Sign,
        entered: Option<Loop>,
    ) -> (i128, i128) {
        let (constant, terms) = self.as_sum(sum);
        let mut low = i128::from(constant);
        let mut high = low;
        for term in terms {
            let (least, greatest) = self.range_in(term.expr, entered).bounds(sign);
            let one_end = least * i128::from(term.factor);
            let other_end = greatest * i128::from(term.factor);
            low = low.saturating_add(one_end.min(other_end));
            high = high.saturating_add(one_end.max(other_end));
        }
        (low, high)
    }

    /// How many of the lowest bits are always 0.
    pub fn trailing_zeros(&self, expr: Expr) -> u32 {
        let zeros = match *self.kind(expr) {
            ExprKind::Constant(value) => value.trailing_zeros(),
            ExprKind::Opaque(value) | ExprKind::Address(value) => {
                let known = known_bits(self.func, self.cx, self.func.resolve(value));
                known.map_or(0, |known| known.trailing_zeros())
            }
            ExprKind::Frozen(_) | ExprKind::Quotient(..) => 0,
            ExprKind::Sum(constant, ref terms) => {
                let mut zeros = constant.trailing_zeros();
                for term in terms {
                    zeros =
                        zeros.min(term.factor.trailing_zeros() + self.trailing_zeros(term.expr));
                }
                zeros
            }
            ExprKind::Product(ref factors) => {
                factors.iter().map(|&factor| self.trailing_zeros(factor)).sum()
            }
            // Casts, minima, maxima and recurrences keep the zeros that all their operands have.
            ref kind => {
                let operands = kind.operands().into_iter();
                operands.map(|operand| self.trailing_zeros(operand)).min().unwrap_or(0)
            }
        };
        zeros.min(self.bits(expr))
    }
}
