//! Rules for `and`, `or` and `xor`.

use gepard_analysis::mask;
use gepard_ir::BinOp::{self, *};
use gepard_ir::{CastOp, Flags, Intrinsic, Op, Type, Value};

use super::Rewriter;
use super::compare::{self, Connective};
use super::matchers::{Binary, BinaryConst};

/// For an operation with no constant operand.
pub(super) fn simplify(rw: &mut Rewriter<'_>, binary: Binary) -> Option<Value> {
    try_rules!(
        rw,
        binary,
        [
            repeated_operand,
            with_own_complement,
            merge_masks,
            rotate,
            extended_bools,
            merge_comparisons,
        ]
    );
    None
}

pub(super) fn simplify_with_constant(rw: &mut Rewriter<'_>, binary: BinaryConst) -> Option<Value> {
    try_rules!(rw, binary, [merge_constants]);
    match binary.op {
        And => try_rules!(rw, binary, [mask_known_bits, mask_hides_operand]),
        Xor => try_rules!(rw, binary, [invert_comparison, flip_extended_bool]),
        _ => {}
    }
    None
}

/// `(x & a) & b` becomes `x & (a & b)`, and so for `or` and `xor`, without flags.
fn merge_constants(rw: &mut Rewriter<'_>, outer: BinaryConst) -> Option<Value> {
    let inner = rw.as_binary_const(outer.x, outer.op)?;
    let merged = match outer.op {
        And => inner.c & outer.c,
        Or => inner.c | outer.c,
        _ => inner.c ^ outer.c,
    };
    Some(rw.becomes_binary_const(outer.op, Flags::NONE, inner.x, merged))
}

/// `x & c` is a constant if it keeps only known bits, and is `x` if it clears only zeros.
fn mask_known_bits(rw: &mut Rewriter<'_>, and: BinaryConst) -> Option<Value> {
    let known = rw.known_bits(and.x)?;
    let unknown = !(known.zeros() | known.ones());
    if and.c & unknown == 0 {
        return Some(rw.int(and.ty, known.ones() & and.c));
    }
    let cleared = known.possible_ones() & !and.c;
    (cleared == 0).then_some(and.x)
}

/// `(x | y) & c` becomes `x & c` if `y` has no bit of `c`.
fn mask_hides_operand(rw: &mut Rewriter<'_>, and: BinaryConst) -> Option<Value> {
    let simpler = simplify_demanded_bits(rw, and.x, and.c)?;
    Some(rw.becomes_binary_const(And, Flags::NONE, simpler, and.c))
}

/// An operand of `value` that agrees with it in the `demanded` bits.
pub(super) fn simplify_demanded_bits(
    rw: &Rewriter<'_>,
    value: Value,
    demanded: u64,
) -> Option<Value> {
    let Op::Binary(op @ (And | Or | Xor)) = rw.func.op(value) else { return None };
    let binary = rw.as_binary(value, op)?;
    if op == And {
        let kept = rw.func.as_int(binary.y)?;
        return (kept & demanded == demanded).then_some(binary.x);
    }
    for (operand, other) in binary.both_orders() {
        if let Some(known) = rw.known_bits(other)
            && known.possible_ones() & demanded == 0
        {
            return Some(operand);
        }
    }
    None
}

/// `!(x < y)` becomes `x >= y`. The constant is `true`, since `x ^ 0` has been simplified.
fn invert_comparison(rw: &mut Rewriter<'_>, not: BinaryConst) -> Option<Value> {
    let comparison = not.x;
    let inverse = match rw.func.op(comparison) {
        Op::ICmp(predicate) => Op::ICmp(predicate.inverse()),
        Op::FCmp(predicate) => Op::FCmp(predicate.inverse()),
        _ => return None,
    };
    let [x, y] = rw.func.unpack(comparison);
    Some(rw.becomes(inverse, rw.func.flags(comparison), &[x, y]))
}

/// `zext b ^ 1` becomes `zext !b`.
fn flip_extended_bool(rw: &mut Rewriter<'_>, xor: BinaryConst) -> Option<Value> {
    if xor.c != 1 {
        return None;
    }
    let b = as_extended_bool(rw, xor.x)?;
    let flipped = rw.not(b);
    Some(rw.becomes_cast(CastOp::ZExt, flipped))
}

/// The `b` in `zext i1 b`.
fn as_extended_bool(rw: &Rewriter<'_>, value: Value) -> Option<Value> {
    rw.as_cast(value, CastOp::ZExt).filter(|&b| rw.func.ty(b) == Type::I1)
}

/// `ext a & ext b` becomes `ext (a & b)` for `i1` and vectors of it, if both extend alike.
fn extended_bools(rw: &mut Rewriter<'_>, Binary { op, x, y, .. }: Binary) -> Option<Value> {
    let (extension, a) = rw.as_extension(x)?;
    let b = rw.as_cast(y, extension)?;
    if rw.func.ty(a).scalar() != Type::I1 || rw.func.ty(b) != rw.func.ty(a) {
        return None;
    }
    let narrow = rw.binary(op, Flags::NONE, a, b);
    Some(rw.becomes_cast(extension, narrow))
}

/// `(x ^ y) ^ y` and `(x | y) & x` are `x`, `(x & y) & y` is `x & y`, and so on.
fn repeated_operand(rw: &mut Rewriter<'_>, outer: Binary) -> Option<Value> {
    for (inner, shared) in outer.both_orders() {
        let Op::Binary(inner_op) = rw.func.op(inner) else { continue };
        let Some(rest) = rw.as_binary(inner, inner_op)?.other_operand(shared) else { continue };
        match (outer.op, inner_op) {
            (Xor, Xor) => return Some(rest),
            (And, And) | (Or, Or) => return Some(inner),
            (And, Or) | (Or, And) => return Some(shared),
            _ => {}
        }
    }
    None
}

/// `x & !x` is 0; `x | !x` and `x ^ !x` are all ones.
fn with_own_complement(rw: &mut Rewriter<'_>, binary: Binary) -> Option<Value> {
    let Binary { op, ty, x, y, .. } = binary;
    if rw.as_not(x) != Some(y) && rw.as_not(y) != Some(x) {
        return None;
    }
    Some(rw.int(ty, if op == And { 0 } else { u64::MAX }))
}

/// `(x & a) | (x & b)` becomes `x & (a | b)`, which puts a value back together from its pieces.
fn merge_masks(rw: &mut Rewriter<'_>, Binary { op, x, y, .. }: Binary) -> Option<Value> {
    let left = rw.as_binary_const(x, And)?;
    let right = rw.as_binary_const(y, And)?;
    if op != Or || left.x != right.x {
        return None;
    }
    Some(rw.becomes_binary_const(And, Flags::NONE, left.x, left.c | right.c))
}

/// `x << n | x >> (width - n)` becomes a funnel shift, also with both amounts masked.
fn rotate(rw: &mut Rewriter<'_>, binary: Binary) -> Option<Value> {
    let (left, right) = as_opposite_shifts(rw, binary)?;
    let width = binary.ty.int_bits()?;
    if left.x != right.x || width > 64 || !width.is_power_of_two() {
        return None;
    }
    let x = left.x;
    if is_rest_of_width(rw, binary.op, width, left.y, right.y) {
        Some(rw.intrinsic(Intrinsic::FShl, &[x, x, left.y]))
    } else if is_rest_of_width(rw, binary.op, width, right.y, left.y) {
        Some(rw.intrinsic(Intrinsic::FShr, &[x, x, right.y]))
    } else {
        None
    }
}

/// The `shl` and the `lshr` that are the operands of `binary`, in either order.
fn as_opposite_shifts(rw: &Rewriter<'_>, binary: Binary) -> Option<(Binary, Binary)> {
    for (first, second) in binary.both_orders() {
        if let Some(left) = rw.as_binary(first, Shl)
            && let Some(right) = rw.as_binary(second, LShr)
        {
            return Some((left, right));
        }
    }
    None
}

/// Whether `rest` is `width - amount`, so that `op` joins shifts by the two into a rotation.
fn is_rest_of_width(rw: &Rewriter<'_>, op: BinOp, width: u32, amount: Value, rest: Value) -> bool {
    if op == And {
        return false;
    }
    let full = u64::from(width);
    if let (Some(amount), Some(rest)) = (rw.func.as_int(amount), rw.func.as_int(rest)) {
        return amount.checked_add(rest) == Some(full);
    }
    // The `n` in `n & (width - 1)`.
    let unmasked = |value| {
        let and = rw.as_binary_const(value, And)?;
        (and.c == full - 1).then_some(and.x)
    };
    // The `n` in `c - n`, where `c` is one of `minuends`.
    let subtrahend = |value, minuends: &[u64]| {
        let difference = rw.as_binary(value, Sub)?;
        minuends.contains(&rw.func.as_int(difference.x)?).then_some(difference.y)
    };
    if let Some(negated) = unmasked(rest)
        && let Some(n) = subtrahend(negated, &[0, full & mask(width)])
    {
        // Masked amounts can both be 0, and then only `or` gives the unrotated value.
        return op == Or && (amount == n || unmasked(amount) == Some(n));
    }
    subtrahend(rest, &[full]) == Some(amount)
}

/// The `and` or `or` of two comparisons of the same values becomes one comparison.
fn merge_comparisons(rw: &mut Rewriter<'_>, binary: Binary) -> Option<Value> {
    let connective = match (binary.ty, binary.op) {
        (Type::I1, And) => Connective::And,
        (Type::I1, Or) => Connective::Or,
        _ => return None,
    };
    compare::merge(rw, connective, binary.x, binary.y)
}
