//! Rules for floating-point arithmetic. None changes a result unless a fast-math flag allows it.

use std::cmp::Ordering;

use gepard_ir::BinOp::*;
use gepard_ir::{Constant, Flags, FloatPredicate, Intrinsic, Op, Type, Value};

use super::Rewriter;
use super::matchers::Binary;

/// The fraction field of a `double`, which is all zeros in a power of two.
const FRACTION_MASK: u64 = (1 << (f64::MANTISSA_DIGITS - 1)) - 1;

pub(super) fn simplify_binary(rw: &mut Rewriter<'_>, binary: Binary) -> Option<Value> {
    try_rules!(rw, binary, [constant_to_right, identity, exact_reciprocal, negated_operand]);
    None
}

pub(super) fn simplify_negation(rw: &mut Rewriter<'_>) -> Option<Value> {
    try_rules!(rw, rw.func.operand(rw.current, 0), [negate_twice]);
    None
}

pub(super) fn simplify_comparison(
    rw: &mut Rewriter<'_>,
    predicate: FloatPredicate,
) -> Option<Value> {
    try_rules!(rw, predicate, [compare_with_nan, magnitude_below_zero]);
    None
}

/// The `float` or `double` constant that `value` is, in every lane if it is a vector.
pub(super) fn as_number(rw: &Rewriter<'_>, value: Value) -> Option<f64> {
    match rw.cx.as_splat(rw.func.as_constant(value)?)? {
        Constant::Float(Type::F32, bits) => Some(f32::from_bits(bits as u32).into()),
        Constant::Float(Type::F64, bits) => Some(f64::from_bits(bits)),
        _ => None,
    }
}

/// The `x` in `fneg x`.
fn as_negation(rw: &Rewriter<'_>, value: Value) -> Option<Value> {
    let Op::FNeg = rw.func.op(value) else { return None };
    Some(rw.func.operand(value, 0))
}

/// `c + x` becomes `x + c`.
fn constant_to_right(rw: &mut Rewriter<'_>, binary: Binary) -> Option<Value> {
    let Binary { op, flags, x, y, .. } = binary;
    if !op.is_commutative() || !rw.func.is_constant(x) || rw.func.is_constant(y) {
        return None;
    }
    Some(rw.becomes_binary(op, flags, y, x))
}

/// `x * 1`, `x / 1`, `x + -0` and `x - 0` are `x`; with `nsz`, the sign of the zero does not
/// matter.
fn identity(rw: &mut Rewriter<'_>, Binary { op, flags, x, y, .. }: Binary) -> Option<Value> {
    let c = as_number(rw, y)?;
    let ignores_sign = flags.contains(Flags::NSZ);
    let is_identity = match op {
        FMul | FDiv => c == 1.0,
        FAdd => c == 0.0 && (ignores_sign || c.is_sign_negative()),
        FSub => c == 0.0 && (ignores_sign || c.is_sign_positive()),
        _ => false,
    };
    is_identity.then_some(x)
}

/// `x / 2^k` becomes `x * 2^-k` where both constants are normal in either format.
fn exact_reciprocal(rw: &mut Rewriter<'_>, binary: Binary) -> Option<Value> {
    let Binary { op: FDiv, flags, ty, x, y } = binary else { return None };
    let divisor = as_number(rw, y)?;
    if divisor.to_bits() & FRACTION_MASK != 0 {
        return None;
    }
    let reciprocal = divisor.recip();
    if !(divisor as f32).is_normal() || !(reciprocal as f32).is_normal() {
        return None;
    }
    let bits = match ty.scalar() {
        Type::F32 => (reciprocal as f32).to_bits().into(),
        _ => reciprocal.to_bits(),
    };
    let factor = rw.func.constant(rw.cx.splat(ty, Constant::Float(ty.scalar(), bits)));
    Some(rw.becomes_binary(FMul, flags, x, factor))
}

/// `x + -y` becomes `x - y`, and `x - -y` becomes `x + y`.
fn negated_operand(rw: &mut Rewriter<'_>, binary: Binary) -> Option<Value> {
    let opposite = match binary.op {
        FAdd => FSub,
        FSub => FAdd,
        _ => return None,
    };
    let y = as_negation(rw, binary.y)?;
    Some(rw.becomes_binary(opposite, binary.flags, binary.x, y))
}

/// Everything is unordered with a NaN.
fn compare_with_nan(rw: &mut Rewriter<'_>, predicate: FloatPredicate) -> Option<Value> {
    let [x, y] = rw.func.unpack(rw.current);
    let is_nan = |operand| as_number(rw, operand).is_some_and(f64::is_nan);
    if !is_nan(x) && !is_nan(y) {
        return None;
    }
    let holds_if_unordered = predicate.holds(None);
    Some(rw.int(rw.ty(), holds_if_unordered.into()))
}

/// `|x|` is never less than zero.
fn magnitude_below_zero(rw: &mut Rewriter<'_>, predicate: FloatPredicate) -> Option<Value> {
    let [x, y] = rw.func.unpack(rw.current);
    let Op::Intrinsic(Intrinsic::FAbs, ..) = rw.func.op(x) else { return None };
    if as_number(rw, y)? != 0.0 {
        return None;
    }
    let holds = predicate.decide(|order| order != Some(Ordering::Less))?;
    Some(rw.int(rw.ty(), holds.into()))
}

/// `-(-x)` is `x`.
fn negate_twice(rw: &mut Rewriter<'_>, operand: Value) -> Option<Value> {
    as_negation(rw, operand)
}
