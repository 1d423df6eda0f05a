//! Moves extensions inside sums and recurrences, so that a widened induction variable is still one.
//!
//! ```text
//! sext64({%a,+,1}<%loop>)   becomes   {sext64(%a),+,1}<%loop>   if the recurrence does not wrap
//! ```
//!
//! As in `no_wrap`, there are two ways to know. [`Evolution::extended`] takes a value and reads the
//! flags of its instructions. [`Evolution::resize`] takes an expression and needs a proof.

use gepard_ir::{Block, CastOp, Flags, Op, Value};

use super::no_wrap::{MAX_VISITS, has_no_wrap_flag};
use super::values::{MAX_SIZE, RingOp};
use super::{Evolution, Expr, ExprKind, Sign};
use crate::Loop;

/// Extension of a value, by its flags.
impl Evolution<'_> {
    /// How a `zext` or `sext` reads its operand; `None` for any other value.
    ///
    /// A `zext nneg` is also a `sext`, and counts as one if its operand is computed with `nsw`.
    pub(super) fn sign_of_extension(&self, cast: Value) -> Option<Sign> {
        let func = self.func;
        let has_nsw = |value| func.flags(value).contains(Flags::NSW);
        match func.op(cast) {
            Op::Cast(CastOp::SExt) => Some(Sign::Signed),
            Op::Cast(CastOp::ZExt) if func.flags(cast).contains(Flags::NNEG) => {
                let operand = func.operand(cast, 0);
                let is_signed = match func.op(operand) {
                    Op::Phi => func.operands(operand).take(2).any(has_nsw),
                    _ => has_nsw(operand),
                };
                Some(if is_signed { Sign::Signed } else { Sign::Unsigned })
            }
            Op::Cast(CastOp::ZExt) => Some(Sign::Unsigned),
            _ => None,
        }
    }

    /// The expression that an extension or truncation of `value` to `bits` bits would have, if it
    /// stood in `block`.
    ///
    /// The extension moves inside every operation whose flags allow it: `sext (add nsw a, b)` is
    /// `sext a + sext b`.
    pub fn extended(&mut self, value: Value, sign: Sign, bits: u32, block: Block) -> Option<Expr> {
        let mut visits_left = MAX_VISITS;
        self.extend_value(value, sign, bits, block, &mut visits_left)
    }

    fn extend_value(
        &mut self,
        value: Value,
        sign: Sign,
        bits: u32,
        block: Block,
        visits_left: &mut u32,
    ) -> Option<Expr> {
        let narrow = self.seen_from(value, block)?;
        let is_opaque = matches!(self.kind(narrow), ExprKind::Opaque(_));
        if self.bits(narrow) < bits && *visits_left > 0 && !is_opaque {
            *visits_left -= 1;
            if let Some(wide) = self.extend_by_flags(value, sign, bits, visits_left)
                && self.size(wide) <= MAX_SIZE
            {
                return Some(wide);
            }
        }
        Some(self.resize(sign, narrow, bits))
    }

    fn extend_by_flags(
        &mut self,
        value: Value,
        sign: Sign,
        bits: u32,
        visits_left: &mut u32,
    ) -> Option<Expr> {
        let func = self.func;
        let flags = func.flags(value);
        let block = func.block_of(value)?;
        match func.op(value) {
            Op::Binary(op) if has_no_wrap_flag(flags, sign) => {
                let [left, right] = func.unpack(value);
                let op = RingOp::of(func, op, flags, right)?;
                let left = self.extend_value(left, sign, bits, block, visits_left)?;
                let right = self.extend_value(right, sign, bits, block, visits_left)?;
                Some(self.ring_op(op, left, right))
            }
            // The truncation has lost nothing, so the extension undoes it.
            Op::Cast(CastOp::Trunc) if has_no_wrap_flag(flags, sign) => {
                self.extend_value(func.operand(value, 0), sign, bits, block, visits_left)
            }
            // Two extensions are one of the inner kind, except for a `zext` of a `sext`.
            Op::Cast(op) if op == CastOp::ZExt || op == sign.extension() => {
                let inner_sign = self.sign_of_extension(value)?;
                self.extend_value(func.operand(value, 0), inner_sign, bits, block, visits_left)
            }
            Op::Phi => {
                let id = self.flow.loops.headed_by(block)?;
                let step = self.affine(value, id)?.step;
                if !self.promised_no_wrap(value, id).holds(sign) {
                    return None;
                }
                let (start, _) = self.start_and_next(value, id)?;
                let start = self.extend_value(start, sign, bits, block, visits_left)?;
                let step = self.extend(Sign::Signed, step, bits);
                Some(self.recurrence(id, start, step))
            }
            _ => None,
        }
    }
}

/// Extension of an expression, by proof.
impl Evolution<'_> {
    /// An integer extended or truncated to `bits` bits.
    pub fn resize(&mut self, sign: Sign, expr: Expr, bits: u32) -> Expr {
        self.resize_in(sign, expr, bits, None)
    }

    /// [`Self::resize`] for a width that is no smaller.
    pub(super) fn extend(&mut self, sign: Sign, expr: Expr, bits: u32) -> Expr {
        debug_assert!(self.bits(expr) <= bits);
        self.resize(sign, expr, bits)
    }

    /// [`Self::resize`] with the help of a loop's guards. The result is valid only where the loop
    /// is sure to be entered.
    pub fn extend_on_entry(&mut self, sign: Sign, expr: Expr, bits: u32, id: Loop) -> Expr {
        self.resize_in(sign, expr, bits, Some(id))
    }

    fn resize_in(&mut self, sign: Sign, expr: Expr, bits: u32, entered: Option<Loop>) -> Expr {
        if bits <= self.bits(expr) {
            return self.truncate(expr, bits);
        }
        let proven = self.with_depth_limit(|this| this.extend_by_proof(sign, expr, bits, entered));
        if let Some(wide) = proven {
            return wide;
        }
        // The two extensions of a non-negative number are equal, and `zext` is the canonical one.
        if sign == Sign::Signed && self.range(expr).is_non_negative() {
            return self.plain_extension(Sign::Unsigned, expr, bits);
        }
        self.plain_extension(sign, expr, bits)
    }

    fn extend_by_proof(
        &mut self,
        sign: Sign,
        expr: Expr,
        bits: u32,
        entered: Option<Loop>,
    ) -> Option<Expr> {
        let narrow_bits = self.bits(expr);
        match *self.kind(expr) {
            ExprKind::Recurrence { in_loop, start, step } => {
                if !self.no_wrap(expr).holds(sign) {
                    return None;
                }
                let start = self.extend_on_entry(sign, start, bits, in_loop);
                let step = self.extend(Sign::Signed, step, bits);
                Some(self.recurrence(in_loop, start, step))
            }
            ExprKind::Sum(..) => {
                if !sign.fits(narrow_bits, self.exact_bounds_of_sum(expr, sign, entered)) {
                    return None;
                }
                let (constant, mut terms) = self.as_sum(expr);
                for term in &mut terms {
                    term.expr = self.resize_in(sign, term.expr, bits, entered);
                }
                Some(self.sum(bits, constant, &terms))
            }
            ExprKind::Truncate(whole) => {
                if !sign.fits(narrow_bits, self.range_in(whole, entered).bounds(sign)) {
                    return None;
                }
                Some(self.resize_in(sign, whole, bits, entered))
            }
            _ => None,
        }
    }
}
