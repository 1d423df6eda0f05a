//! Comparisons and selects that stand for something simpler.

use gepard_ir::{BinOp, CastOp, FloatPredicate, IntPredicate, Intrinsic, Op, Type, Value};

use crate::x86::Op as X86;
use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::legalize::vector::emit::for_floats;
use crate::x86::vector_layout::is_mask;

impl Legalizer<'_> {
    /// The mask whose `sext` is `value`.
    fn as_extended_mask(&self, value: Value) -> Option<Value> {
        self.as_cast(value, CastOp::SExt).filter(|&mask| is_mask(self.ty(mask)))
    }

    /// A `trunc` to a mask. Rust's headers take the sign bits of a vector this way.
    pub(super) fn low_bits(&mut self, inst: Value) -> Option<Value> {
        let source = self.func().operand(inst, 0);
        let sign_position = i64::from(self.bits(source)) - 1;
        let Some(signed) = self.with_splat(source, BinOp::LShr, sign_position) else {
            return self.as_extended_mask(source);
        };
        let mask = self.as_extended_mask(signed);
        Some(mask.unwrap_or_else(|| self.icmp_imm(IntPredicate::Slt, signed, 0)))
    }

    pub(super) fn comparison_idiom(
        &mut self,
        inst: Value,
        predicate: IntPredicate,
    ) -> Option<Value> {
        let [a, b] = self.func().unpack(inst);
        if predicate.is_equality() && !self.ty(a).is_vector() {
            return self.test_for_zero(predicate, a, b);
        }
        if !self.cx().is_zero(self.func().as_constant(b)?) {
            return None;
        }
        match predicate {
            IntPredicate::Slt | IntPredicate::Ne if self.ty(a).is_vector() => {
                self.as_extended_mask(a)
            }
            _ => None,
        }
    }

    pub(super) fn select_idiom(&mut self, inst: Value) -> Option<Value> {
        let ty = self.ty(inst);
        let [condition, if_true, if_false] = self.func().unpack(inst);
        if !is_mask(self.ty(condition)) || !self.layout(ty).is_packed {
            return None;
        }
        // Blends test the sign for being set.
        if let Some([signed, bound]) = self.operands_of(condition, Op::ICmp(IntPredicate::Sgt))
            && self.splat_number(bound) == Some(-1)
            && signed != if_true
        {
            let is_negative = self.icmp_imm(IntPredicate::Slt, signed, 0);
            return Some(self.b.select(is_negative, if_false, if_true));
        }
        match self.func().op(condition) {
            Op::ICmp(predicate) if ty.scalar().is_int() => {
                let [a, b] = self.func().unpack(condition);
                self.integer_extreme(predicate, [a, b], [if_true, if_false])
                    .or_else(|| self.absolute_value(predicate, [a, b], [if_true, if_false]))
                    .or_else(|| self.count_of_zero_bits(condition, if_true, if_false))
                    .or_else(|| self.unbounded_shift(condition, if_true, if_false))
            }
            Op::FCmp(predicate) => {
                let compared = self.func().unpack(condition);
                let predicate = match compared {
                    [a, b] if [a, b] == [if_true, if_false] => predicate,
                    [a, b] if [b, a] == [if_true, if_false] => predicate.swapped(),
                    _ => return None,
                };
                // Both instructions give their second operand unless the comparison holds.
                let (op, operands) = match predicate {
                    FloatPredicate::Olt => {
                        (for_floats(ty, X86::Minps, X86::Minpd)?, [if_true, if_false])
                    }
                    FloatPredicate::Ogt => {
                        (for_floats(ty, X86::Maxps, X86::Maxpd)?, [if_true, if_false])
                    }
                    FloatPredicate::Ule => {
                        (for_floats(ty, X86::Minps, X86::Minpd)?, [if_false, if_true])
                    }
                    FloatPredicate::Uge => {
                        (for_floats(ty, X86::Maxps, X86::Maxpd)?, [if_false, if_true])
                    }
                    _ => return None,
                };
                self.on_vectors(op, ty, &operands)
            }
            _ => None,
        }
    }

    /// A choice of the lesser or the greater of two vectors.
    fn integer_extreme(
        &mut self,
        predicate: IntPredicate,
        [a, b]: [Value; 2],
        choices: [Value; 2],
    ) -> Option<Value> {
        use IntPredicate::*;
        let predicate = match choices {
            _ if choices == [a, b] => predicate,
            _ if choices == [b, a] => predicate.swapped(),
            _ => return None,
        };
        let which = match predicate {
            Slt | Sle => Intrinsic::SMin,
            Sgt | Sge => Intrinsic::SMax,
            Ult | Ule => Intrinsic::UMin,
            Ugt | Uge => Intrinsic::UMax,
            Eq | Ne => return None,
        };
        Some(self.intrinsic(which, self.ty(a), &[a, b]))
    }

    /// `x < 0 ? 0 - x : x`
    fn absolute_value(
        &mut self,
        predicate: IntPredicate,
        [x, bound]: [Value; 2],
        [if_true, if_false]: [Value; 2],
    ) -> Option<Value> {
        let [if_negative, if_positive] = match (predicate, self.splat_number(bound)?) {
            (IntPredicate::Slt, 0 | 1) => [if_true, if_false],
            (IntPredicate::Sgt, -1 | 0) => [if_false, if_true],
            _ => return None,
        };
        let [zero, negated] = self.as_binary(if_negative, BinOp::Sub)?;
        if if_positive != x || negated != x || self.splat_number(zero) != Some(0) {
            return None;
        }
        let minimum_is_poison = self.bool(false);
        Some(self.intrinsic(Intrinsic::Abs, self.ty(x), &[x, minimum_is_poison]))
    }

    /// `x == 0 ? width : ctlz(x)`
    fn count_of_zero_bits(
        &mut self,
        condition: Value,
        width: Value,
        count: Value,
    ) -> Option<Value> {
        let [x, zero] = self.operands_of(condition, Op::ICmp(IntPredicate::Eq))?;
        let fits = self.as_intrinsic(count, Intrinsic::Ctlz)?[0] == x
            && self.splat_number(zero) == Some(0)
            && self.splat_number(width) == Some(self.bits(x).into());
        let zero_is_poison = self.bool(false);
        fits.then(|| self.intrinsic(Intrinsic::Ctlz, self.ty(x), &[x, zero_is_poison]))
    }

    /// `count < width ? x << count : 0`, which is what `vpsllv` and `vpsrlv` do.
    fn unbounded_shift(
        &mut self,
        condition: Value,
        shift: Value,
        otherwise: Value,
    ) -> Option<Value> {
        let ty = self.ty(shift);
        let [counts, bound] = self.operands_of(condition, Op::ICmp(IntPredicate::Ult))?;
        let op = match (self.func().op(shift), ty.scalar()) {
            (Op::Binary(BinOp::Shl), Type::I32) => X86::Vpsllvd,
            (Op::Binary(BinOp::Shl), Type::I64) => X86::Vpsllvq,
            (Op::Binary(BinOp::LShr), Type::I32) => X86::Vpsrlvd,
            (Op::Binary(BinOp::LShr), Type::I64) => X86::Vpsrlvq,
            _ => return None,
        };
        let [shifted, mut used_counts] = self.func().unpack(shift);
        // Rust's headers also keep the shift itself from giving poison.
        if self.func().op(used_counts) == Op::Select
            && self.func().operand(used_counts, 0) == condition
        {
            used_counts = self.func().operand(used_counts, 1);
        }
        let fits = used_counts == counts
            && self.splat_number(bound) == Some(self.bits(shift).into())
            && self.splat_number(otherwise) == Some(0);
        if fits { self.on_vectors(op, ty, &[shifted, counts]) } else { None }
    }
}
