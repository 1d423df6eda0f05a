//! Sums of words that are computed at 128 bits, for the sake of their carry.
//!
//! ```text
//! %two   = add i128 (zext %a), (zext %b)
//! %three = add i128 %two, (lshr %earlier, 64)    =>    link(%a, %b, the carry of %earlier)
//! ```
//!
//! Every sum of two words becomes a link at once. If a third term follows, another link replaces it.

use gepard_ir::{BinOp, CastOp, Op, Type, Value};

use super::bits::Carry;
use super::state::{CarryChains, WideSum};

impl CarryChains<'_, '_> {
    pub(super) fn double_width_sum(&mut self, inst: Value, op: BinOp) -> Option<Value> {
        let [left, right] = self.func().unpack(inst);
        let (terms, carry) = match self.three_terms(op, left, right) {
            Some((terms, carry)) => (terms, Some(carry)),
            None if self.fits_word(left) && self.fits_word(right) => ([left, right], None),
            None => return None,
        };

        self.legalizer.insert_before(inst);
        let only_terms = carry.is_none().then_some(terms);
        let zero = self.legalizer.int(Type::I64, 0);
        // `a + carry` reads the carry from the flags as well.
        let ([a, b], carry) = match carry {
            Some(carry) => (terms, Some(carry)),
            None => match self.split_off_carry(op, [left, right, zero]) {
                Some((terms, carry @ Carry::Bit(_))) => (terms, Some(carry)),
                _ => (terms, None),
            },
        };
        let carry = self.carry_bit(carry.unwrap_or(Carry::Number(zero)));
        let [a, b] = [a, b].map(|term| self.low_word(term));
        let link = self.link(op, a, b, carry);
        let upper_word = match op {
            BinOp::Add => self.legalizer.zext_or_trunc(link.carry, Type::I64),
            _ => self.legalizer.sext_or_trunc(link.carry, Type::I64),
        };
        let sum = self.legalizer.join(Type::I128, &[link.result, upper_word]);
        self.wide_sums.insert(sum, WideSum { op, link, terms: only_terms });
        Some(sum)
    }

    /// `left op right` as two words and a carry.
    fn three_terms(&self, op: BinOp, left: Value, right: Value) -> Option<([Value; 2], Carry)> {
        let terms_of = |value, op| self.wide_sums.get(&value).filter(|sum| sum.op == op)?.terms;
        // `a - (b + c)` is `a - b - c`.
        let terms = match (terms_of(left, op), terms_of(right, BinOp::Add)) {
            (Some([a, b]), _) if self.fits_word(right) => [a, b, right],
            (_, Some([b, c])) if self.fits_word(left) => [left, b, c],
            _ => return None,
        };
        self.split_off_carry(op, terms)
    }

    /// Whether the upper word of an `i128` is zero.
    fn fits_word(&self, value: Value) -> bool {
        let func = self.func();
        let is_word = |number: u128| u64::try_from(number).is_ok();
        let constant = || self.as_number(func.operand(value, 1));
        match func.op(value) {
            Op::Cast(CastOp::ZExt) => self.legalizer.bits(func.operand(value, 0)) <= 64,
            Op::Binary(BinOp::And) => constant().is_some_and(is_word),
            Op::Binary(BinOp::LShr) => constant().is_some_and(|count| count >= 64),
            _ => self.as_number(value).is_some_and(is_word),
        }
    }

    /// The low word of a value that [fits one](Self::fits_word).
    fn low_word(&mut self, value: Value) -> Value {
        if let Some(number) = self.as_number(value) {
            return self.legalizer.int(Type::I64, number as i64);
        }
        let is_extension = self.func().op(value) == Op::Cast(CastOp::ZExt);
        let source = if is_extension { self.func().operand(value, 0) } else { value };
        self.legalizer.zext_or_trunc(source, Type::I64)
    }
}
