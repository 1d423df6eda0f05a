//! Rules for floating-point arithmetic. None changes a result unless a fast-math flag allows it.

use gepard_ir::BinOp::*;
use gepard_ir::{Constant, Flags, FloatPredicate, Intrinsic, Op, Type, Value};

use super::{Binary, Rewriter};

pub(super) fn simplify_binary(rw: &mut Rewriter<'_>, binary: Binary) -> Option<Value> {
    first_of!(rw, binary; constant_to_right, neutral_operand, exact_reciprocal, negated_operand)
}

pub(super) fn simplify_negation(rw: &mut Rewriter<'_>) -> Option<Value> {
    first_of!(rw, rw.func.operand(rw.current, 0); negate_twice)
}

pub(super) fn simplify_comparison(
    rw: &mut Rewriter<'_>,
    predicate: FloatPredicate,
) -> Option<Value> {
    first_of!(rw, predicate; compare_with_nan, magnitude_below_zero)
}

/// The `float` or `double` constant that `value` is, in every lane if it is a vector.
fn as_number(rw: &Rewriter<'_>, value: Value) -> Option<f64> {
    match rw.cx.as_splat(rw.func.as_constant(value)?)? {
        Constant::Float(Type::F32, bits) => Some(f32::from_bits(bits as u32).into()),
        Constant::Float(Type::F64, bits) => Some(f64::from_bits(bits)),
        _ => None,
    }
}

/// `c + x` becomes `x + c`.
fn constant_to_right(
    rw: &mut Rewriter<'_>,
    Binary { op, flags, x, y, .. }: Binary,
) -> Option<Value> {
    let is_backwards = op.is_commutative() && rw.func.is_constant(x) && !rw.func.is_constant(y);
    is_backwards.then(|| rw.becomes(Op::Binary(op), flags, &[y, x]))?
}

/// `x * 1`, `x / 1`, `x + -0` and `x - 0` are `x`; with `nsz`, the sign of the zero does not
/// matter.
fn neutral_operand(rw: &mut Rewriter<'_>, Binary { op, flags, x, y, .. }: Binary) -> Option<Value> {
    let c = as_number(rw, y)?;
    let is_neutral = match op {
        FMul | FDiv => c == 1.0,
        FAdd | FSub => {
            c == 0.0 && (flags.contains(Flags::NSZ) || c.is_sign_negative() == (op == FAdd))
        }
        _ => false,
    };
    is_neutral.then_some(x)
}

/// `x / 2^k` becomes `x * 2^-k` where both constants are normal in either format.
fn exact_reciprocal(
    rw: &mut Rewriter<'_>,
    Binary { op, flags, ty, x, y }: Binary,
) -> Option<Value> {
    const FRACTION: u64 = (1 << (f64::MANTISSA_DIGITS - 1)) - 1;
    let inverse = as_number(rw, y)
        .filter(|&c| op == FDiv && c.to_bits() & FRACTION == 0 && (c as f32).is_normal())?
        .recip();
    let bits = if ty.scalar() == Type::F32 {
        (inverse as f32).to_bits().into()
    } else {
        inverse.to_bits()
    };
    let factor = (inverse as f32)
        .is_normal()
        .then(|| rw.cx.splat(ty, Constant::Float(ty.scalar(), bits)))?;
    let factor = rw.func.constant(factor);
    rw.becomes(Op::Binary(FMul), flags, &[x, factor])
}

/// `x + -y` becomes `x - y`, and `x - -y` becomes `x + y`.
fn negated_operand(rw: &mut Rewriter<'_>, Binary { op, flags, x, y, .. }: Binary) -> Option<Value> {
    let plain =
        (matches!(op, FAdd | FSub) && rw.func.op(y) == Op::FNeg).then(|| rw.func.operand(y, 0))?;
    rw.becomes(Op::Binary(if op == FAdd { FSub } else { FAdd }), flags, &[x, plain])
}

/// Everything is unordered with a NaN.
fn compare_with_nan(rw: &mut Rewriter<'_>, predicate: FloatPredicate) -> Option<Value> {
    let has_nan =
        rw.func.operands(rw.current).any(|side| as_number(rw, side).is_some_and(f64::is_nan));
    has_nan.then(|| rw.int(rw.func.ty(rw.current), predicate.holds(None).into()))
}

/// `|x|` is never less than zero.
fn magnitude_below_zero(rw: &mut Rewriter<'_>, predicate: FloatPredicate) -> Option<Value> {
    let [x, y] = rw.func.unpack(rw.current);
    let applies =
        matches!(rw.func.op(x), Op::Intrinsic(Intrinsic::FAbs, ..)) && as_number(rw, y)? == 0.0;
    let truth =
        predicate.decide(|order| order != Some(std::cmp::Ordering::Less)).filter(|_| applies)?;
    Some(rw.int(rw.func.ty(rw.current), truth.into()))
}

/// `-(-x)` is `x`.
fn negate_twice(rw: &mut Rewriter<'_>, operand: Value) -> Option<Value> {
    (rw.func.op(operand) == Op::FNeg).then(|| rw.func.operand(operand, 0))
}
