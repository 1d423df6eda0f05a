//! Where fast-math flags leave no choice but the sign of a zero.
//!
//! Sums and products of small whole numbers never round, however they are regrouped or fused, so
//! `reassoc`, `contract`, `arcp` and `afn` cannot change them. The same operations give a result of
//! the same magnitude for either zero.

use rustc_apfloat::Float;
use rustc_apfloat::ieee::Quad;

use super::arithmetic::Operation;
use super::{Datum, Scalar, State};
use crate::fold::float::{violates_fast_math, widen};
use crate::{ApInt, BinOp, CastOp, Flags, Intrinsic, Op, Type};

/// The flags that allow another rounding.
pub(super) const INEXACT: Flags =
    Flags::REASSOC.union(Flags::ARCP).union(Flags::CONTRACT).union(Flags::AFN);

/// Small numbers fit so many bits with their sign. A `float` holds any product of two, and any sum
/// of thousands.
const SMALL_BITS: usize = 12;

impl Operation {
    /// The result whose bits in this execution are `bits`, if every choice gives the same number.
    pub(super) fn small_result(self, bits: &ApInt, args: &[Scalar]) -> Option<Scalar> {
        use Intrinsic::{
            FAbs, FMulAdd, Fma, MaxNum, Maximum, MaximumNum, MinNum, Minimum, MinimumNum,
        };
        let operands = match self.op {
            Op::Binary(BinOp::FAdd | BinOp::FSub | BinOp::FMul) | Op::FNeg | Op::FCmp(_) => args,
            Op::Cast(CastOp::FpToSi | CastOp::FpToUi) => args,
            Op::Intrinsic(FAbs | Fma | FMulAdd, ..) => args,
            Op::Intrinsic(MinNum | MaxNum | Minimum | Maximum | MinimumNum | MaximumNum, ..) => {
                args
            }
            Op::Binary(BinOp::FDiv) if is_power_of_two(self.operand_ty, &args[1]) => &args[..1],
            _ => return None,
        };
        let is_known = |arg: &Scalar| arg.is_exact() || is_either_zero(arg);
        if !operands.iter().all(|arg| is_known(arg) && is_small(self.operand_ty, &arg.bits)) {
            return None;
        }
        if !self.ty.is_float() {
            return Some(Scalar::new(bits.clone()));
        }
        is_small(self.ty, bits).then(|| with_any_sign_of_zero(Scalar::new(bits.clone())))
    }
}

/// Whether a `float` or `double` is a small whole number.
pub(super) fn is_small(ty: Type, bits: &ApInt) -> bool {
    let fits = |value: Quad| value.is_integer() && value.to_i128(SMALL_BITS).status.is_empty();
    (ty == Type::F32 || ty == Type::F64) && widen(ty, bits).is_some_and(fits)
}

/// Whether a float has an exact reciprocal, and is near enough to one.
fn is_power_of_two(ty: Type, scalar: &Scalar) -> bool {
    let Some(value) = widen(ty, &scalar.bits) else { return false };
    if !scalar.is_exact() || !value.is_finite_non_zero() {
        return false;
    }
    let exponent = value.ilogb();
    exponent.unsigned_abs() as usize <= SMALL_BITS && value.scalbn(-exponent).is_integer()
}

/// Whether a float is zero in every execution, with a chosen sign.
fn is_either_zero(scalar: &Scalar) -> bool {
    scalar.state == State::Defined
        && scalar.bits.shl(1).is_zero()
        && scalar.chosen == ApInt::signed_min(scalar.bits.bits())
}

/// An exact float, of which the sign is chosen if it is zero.
fn with_any_sign_of_zero(mut scalar: Scalar) -> Scalar {
    if scalar.bits.shl(1).is_zero() {
        scalar.chosen = ApInt::signed_min(scalar.bits.bits());
    }
    scalar
}

/// A value that a `select`, phi or call passes on under its fast-math flags.
pub(super) fn with_fast_math(ty: Type, flags: Flags, datum: &Datum) -> Datum {
    if flags.is_empty() {
        return datum.clone();
    }
    datum.map(&|scalar| {
        if violates_fast_math(ty.scalar(), flags, &scalar.bits) {
            Scalar::poison(scalar.width())
        } else if !scalar.is_exact() && !is_either_zero(scalar) {
            scalar.clone().maybe_poison()
        } else if flags.contains(Flags::NSZ) {
            with_any_sign_of_zero(scalar.clone())
        } else {
            scalar.clone()
        }
    })
}
