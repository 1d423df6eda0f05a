//! The ranges and low zero bits of expressions. Like all such facts, they hold unless the
//! expression is poison.

use gepard_ir::{BinOp, CastOp, Flags, Value};

use super::{Affine, Evolution, Expr, ExprKind, NoWrap, Sign};
use crate::{Loop, Range, known_bits, range_of};

impl Evolution<'_> {
    /// Every integer that an expression can be; for a pointer, every address.
    pub fn range(&mut self, expr: Expr) -> Range {
        if let Some(range) = self.known.ranges[expr] {
            return range;
        }
        let range = self.range_from_parts(expr, None);
        // While a loop is being counted, its recurrences look less bounded than they will.
        if self.as_affine(expr).is_none_or(|affine| self.can_count(affine.in_loop)) {
            self.known.ranges[expr] = Some(range);
        }
        range
    }

    /// [`Self::range`], given that a loop has been entered.
    pub fn range_on_entry(&mut self, expr: Expr, id: Loop) -> Range {
        let range = match self.kind(expr) {
            ExprKind::Constant(_) => return self.range(expr),
            ExprKind::Opaque(_) | ExprKind::Address(_) | ExprKind::Recurrence { .. } => {
                self.range(expr)
            }
            _ => self.range_from_parts(expr, Some(id)),
        };
        self.narrow_by_guards(expr, range, id)
    }

    pub(super) fn range_in(&mut self, expr: Expr, entered: Option<Loop>) -> Range {
        match entered {
            Some(id) => self.range_on_entry(expr, id),
            None => self.range(expr),
        }
    }

    /// The range of a value where it is defined: that of its expression, narrowed by its flags and
    /// its loop's guards.
    pub fn range_of_value(&mut self, value: Value) -> Option<Range> {
        let expr = self.of(value)?;
        let home = self.func.block_of(value).and_then(|block| self.flow.loops.loop_of(block));
        let range = self.range_in(expr, home);
        // Only a phi is sure to stay poison once it has wrapped.
        let Some(affine) =
            self.as_affine(expr).filter(|_| self.func.op(value) == gepard_ir::Op::Phi)
        else {
            return Some(range);
        };
        let promised = self.promised_no_wrap(value, affine.in_loop);
        Some(self.narrow_to_one_side(range, affine, promised))
    }

    fn range_from_parts(&mut self, expr: Expr, entered: Option<Loop>) -> Range {
        let bits = self.bits(expr);
        let found = self.nested(|this| match this.kind(expr).clone() {
            ExprKind::Opaque(value) => range_of(this.func, this.cx, this.func.resolve(value)),
            ExprKind::Constant(_) | ExprKind::Address(_) | ExprKind::Frozen(_) => None,
            ExprKind::Truncate(whole) => {
                Some(this.range_in(whole, entered).cast(CastOp::Trunc, Flags::NONE, bits))
            }
            ExprKind::Extend(sign, narrow) => {
                Some(this.range_in(narrow, entered).cast(sign.extension(), Flags::NONE, bits))
            }
            ExprKind::Sum(constant, terms) => {
                Some(terms.iter().fold(Range::single(bits, constant as u64), |sum, term| {
                    let size = Range::single(bits, term.factor.unsigned_abs());
                    let scaled =
                        this.range_in(term.expr, entered).binary(BinOp::Mul, Flags::NONE, size);
                    sum.binary(
                        if term.factor < 0 { BinOp::Sub } else { BinOp::Add },
                        Flags::NONE,
                        scaled,
                    )
                }))
            }
            ExprKind::Product(factors) => {
                let ranges = factors.iter().map(|&factor| this.range_in(factor, entered));
                ranges.reduce(|a, b| a.binary(BinOp::Mul, Flags::NONE, b))
            }
            ExprKind::Quotient(a, b) => {
                let (a, b) =
                    (this.range_in(a, entered).unsigned(), this.range_in(b, entered).unsigned());
                Some(Range::inclusive(bits, a.0 / b.1.max(1), a.1 / b.0.max(1)))
            }
            ExprKind::MinMax(op, operands) => {
                let mut ranges = operands.iter().map(|&operand| this.range_in(operand, entered));
                let first = ranges.next()?;
                ranges.try_fold(first, |a, b| Range::intrinsic(op.intrinsic(), bits, &[a, b]))
            }
            ExprKind::Recurrence { .. } => this.range_of_recurrence(expr),
        });
        found
            .or(self.as_unsigned(expr).map(|value| Range::single(bits, value)))
            .unwrap_or(Range::full(bits))
    }

    fn range_of_recurrence(&mut self, expr: Expr) -> Option<Range> {
        let affine @ Affine { in_loop, start, step } = self.as_affine(expr)?;
        let max = self.count(in_loop).max?;
        let (back, forth) = self.travel(step, in_loop, max);
        let travelled = Range::wrapping(self.bits(expr), back, forth);
        let range = self.range_on_entry(start, in_loop).binary(BinOp::Add, Flags::NONE, travelled);
        let no_wrap = self.no_wrap(expr);
        Some(self.narrow_to_one_side(range, affine, no_wrap))
    }

    /// A monotonic recurrence stays on one side of its start.
    fn narrow_to_one_side(&mut self, mut range: Range, affine: Affine, no_wrap: NoWrap) -> Range {
        let (start, bits) = (self.range_on_entry(affine.start, affine.in_loop), range.bits());
        let (least_step, greatest_step) = self.range_on_entry(affine.step, affine.in_loop).signed();
        for sign in [Sign::Unsigned, Sign::Signed].into_iter().filter(|&sign| no_wrap.holds(sign)) {
            let ((min, max), (low, high)) = (Range::full(bits).bounds(sign), start.bounds(sign));
            let (low, high) = (
                if least_step < 0 { min } else { low },
                if greatest_step > 0 { max } else { high },
            );
            range = range.refined(Range::wrapping(bits, low, high));
        }
        range
    }

    /// The least and the greatest that a sum can be if it is worked out without wrapping.
    pub(super) fn exact_bounds_of_sum(
        &mut self,
        sum: Expr,
        sign: Sign,
        entered: Option<Loop>,
    ) -> (i128, i128) {
        let (constant, terms) = self.as_sum(sum);
        terms.iter().fold((constant.into(), constant.into()), |(low, high): (i128, i128), term| {
            let ((a, b), factor) =
                (self.range_in(term.expr, entered).bounds(sign), i128::from(term.factor));
            let (a, b) = (a * factor, b * factor);
            (low.saturating_add(a.min(b)), high.saturating_add(a.max(b)))
        })
    }

    /// How many of the lowest bits are always 0.
    pub fn trailing_zeros(&self, expr: Expr) -> u32 {
        let zeros = match *self.kind(expr) {
            ExprKind::Constant(value) => value.trailing_zeros(),
            ExprKind::Opaque(value) | ExprKind::Address(value) => {
                known_bits(self.func, self.cx, self.func.resolve(value))
                    .map_or(0, |known| known.trailing_zeros())
            }
            ExprKind::Frozen(_) | ExprKind::Quotient(..) => 0,
            ExprKind::Sum(constant, ref terms) => {
                let of_terms = terms
                    .iter()
                    .map(|term| term.factor.trailing_zeros() + self.trailing_zeros(term.expr));
                of_terms.fold(constant.trailing_zeros(), u32::min)
            }
            ExprKind::Product(ref factors) => {
                factors.iter().map(|&factor| self.trailing_zeros(factor)).sum()
            }
            ref kind => {
                kind.operands().into_iter().map(|part| self.trailing_zeros(part)).min().unwrap_or(0)
            }
        };
        zeros.min(self.bits(expr))
    }
}
