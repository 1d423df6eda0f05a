//! Rules for `and`, `or` and `xor`.

use gepard_ir::BinOp::{self, *};
use gepard_ir::{CastOp, Flags, Intrinsic, Op, Type, Value};

use super::{Binary, Rewriter, WithConstant, compare, mask};

pub(super) fn simplify(rw: &mut Rewriter<'_>, binary: Binary) -> Option<Value> {
    first_of!(rw, binary; repeated_operand, with_own_complement, merge_masks, rotate, widened_truths, merge_tests)
}

pub(super) fn simplify_with_constant(rw: &mut Rewriter<'_>, with: WithConstant) -> Option<Value> {
    first_of!(rw, with; merge_constants).or_else(|| match with.op {
        And => first_of!(rw, with; mask_known_bits, mask_hides_operand),
        Xor => first_of!(rw, with; invert_comparison, flip_widened_truth),
        _ => None,
    })
}

/// `(x & a) & b` becomes `x & (a & b)`, and so for `or` and `xor`, without flags.
fn merge_constants(
    rw: &mut Rewriter<'_>,
    WithConstant { op, x, c, .. }: WithConstant,
) -> Option<Value> {
    let inner = rw.as_with_constant(x, op)?;
    let merged = match op {
        And => inner.c & c,
        Or => inner.c | c,
        _ => inner.c ^ c,
    };
    rw.becomes_with_constant(op, Flags::NONE, inner.x, merged)
}

/// A mask that clears only zeros goes, and one that keeps only known bits is a constant.
fn mask_known_bits(
    rw: &mut Rewriter<'_>,
    WithConstant { ty, x, c, .. }: WithConstant,
) -> Option<Value> {
    let known = rw.known_bits(x)?;
    if c & !(known.zeros() | known.ones()) == 0 {
        return Some(rw.int(ty, known.ones() & c));
    }
    (known.possible_ones() & !c == 0).then_some(x)
}

/// `(x | y) & c` becomes `x & c` if `y` has no bit of `c`.
fn mask_hides_operand(
    rw: &mut Rewriter<'_>,
    WithConstant { x, c, .. }: WithConstant,
) -> Option<Value> {
    let simpler = with_same_bits(rw, x, c)?;
    rw.becomes_with_constant(And, Flags::NONE, simpler, c)
}

/// An operand of `value` that agrees with it in the `demanded` bits.
pub(super) fn with_same_bits(rw: &Rewriter<'_>, value: Value, demanded: u64) -> Option<Value> {
    let Op::Binary(op @ (And | Or | Xor)) = rw.func.op(value) else { return None };
    let binary = rw.as_binary(value, op)?;
    if op == And {
        return (rw.func.as_int(binary.y)? & demanded == demanded).then_some(binary.x);
    }
    let is_hidden =
        |operand| rw.known_bits(operand).is_some_and(|known| known.possible_ones() & demanded == 0);
    binary.orders().into_iter().find(|order| is_hidden(order.1)).map(|order| order.0)
}

/// `!(x < y)` becomes `x >= y`.
fn invert_comparison(rw: &mut Rewriter<'_>, with: WithConstant) -> Option<Value> {
    let inverse = match rw.func.op(with.x) {
        Op::ICmp(predicate) => Op::ICmp(predicate.inverse()),
        Op::FCmp(predicate) => Op::FCmp(predicate.inverse()),
        _ => return None,
    };
    rw.becomes(inverse, rw.func.flags(with.x), &rw.func.unpack::<2>(with.x))
}

/// `zext b ^ 1` becomes `zext !b`.
fn flip_widened_truth(rw: &mut Rewriter<'_>, with: WithConstant) -> Option<Value> {
    let truth = as_widened_truth(rw, with.x).filter(|_| with.c == 1)?;
    let flipped = rw.not(truth);
    rw.becomes(Op::Cast(CastOp::ZExt), Flags::NONE, &[flipped])
}

fn as_widened_truth(rw: &Rewriter<'_>, value: Value) -> Option<Value> {
    rw.as_cast(value, CastOp::ZExt).filter(|&truth| rw.func.ty(truth) == Type::I1)
}

/// `zext a & zext b` becomes `zext (a & b)` for truth values.
fn widened_truths(rw: &mut Rewriter<'_>, Binary { op, x, y, .. }: Binary) -> Option<Value> {
    let (a, b) = (as_widened_truth(rw, x)?, as_widened_truth(rw, y)?);
    let narrow = rw.binary(op, Flags::NONE, a, b);
    rw.becomes(Op::Cast(CastOp::ZExt), Flags::NONE, &[narrow])
}

/// `(x ^ y) ^ y` and `(x | y) & x` are `x`, `(x & y) & y` is `x & y`, and so on.
fn repeated_operand(rw: &mut Rewriter<'_>, outer: Binary) -> Option<Value> {
    outer.orders().into_iter().find_map(|(nested, shared)| {
        let Op::Binary(op) = rw.func.op(nested) else { return None };
        let rest = rw.as_binary(nested, op)?.other(shared)?;
        match (outer.op, op) {
            (Xor, Xor) => Some(rest),
            (And, And) | (Or, Or) => Some(nested),
            (And, Or) | (Or, And) => Some(shared),
            _ => None,
        }
    })
}

/// `x & !x` is 0; `x | !x` and `x ^ !x` are all ones.
fn with_own_complement(rw: &mut Rewriter<'_>, binary: Binary) -> Option<Value> {
    let found = binary.orders().into_iter().any(|(a, b)| rw.as_not(a) == Some(b));
    found.then(|| rw.int(binary.ty, if binary.op == And { 0 } else { u64::MAX }))
}

/// `(x & a) | (x & b)` becomes `x & (a | b)`, which puts a value back together from its pieces.
fn merge_masks(rw: &mut Rewriter<'_>, Binary { op, x, y, .. }: Binary) -> Option<Value> {
    let (a, b) = (rw.as_with_constant(x, And)?, rw.as_with_constant(y, And)?);
    (op == Or && a.x == b.x).then(|| rw.becomes_with_constant(And, Flags::NONE, a.x, a.c | b.c))?
}

/// `x << n | x >> (width - n)` becomes a funnel shift, also with both amounts masked.
fn rotate(rw: &mut Rewriter<'_>, binary: Binary) -> Option<Value> {
    let shifts = |(a, b)| rw.as_binary(a, Shl).zip(rw.as_binary(b, LShr));
    let (left, right) =
        binary.orders().into_iter().find_map(shifts).filter(|(left, right)| left.x == right.x)?;
    let bits = binary.ty.int_bits().filter(|&bits| bits <= 64 && bits.is_power_of_two())?;
    let is_rest = |amount, rest| is_rest_of_width(rw, binary.op, bits.into(), amount, rest);
    let (intrinsic, amount) = match is_rest(left.y, right.y) {
        true => (Intrinsic::FShl, left.y),
        false => is_rest(right.y, left.y).then_some((Intrinsic::FShr, right.y))?,
    };
    Some(rw.intrinsic(intrinsic, &[left.x, left.x, amount]))
}

/// Whether `rest` is `width - amount`. Masked amounts can both be 0, and then only `or` gives the
/// unrotated value.
fn is_rest_of_width(rw: &Rewriter<'_>, op: BinOp, width: u64, amount: Value, rest: Value) -> bool {
    if let (Some(amount), Some(rest)) = (rw.func.as_int(amount), rw.func.as_int(rest)) {
        return op != And && amount.checked_add(rest) == Some(width);
    }
    let unmask =
        |value| rw.as_with_constant(value, And).filter(|and| and.c == width - 1).map(|and| and.x);
    let subtracted = |value, from: &[u64]| {
        let difference = rw.as_binary(value, Sub)?;
        from.contains(&rw.func.as_int(difference.x)?).then_some(difference.y)
    };
    match unmask(rest).and_then(|negated| subtracted(negated, &[0, width & mask(width as u32)])) {
        Some(plain) => op == Or && (plain == amount || Some(plain) == unmask(amount)),
        None => op != And && subtracted(rest, &[width]) == Some(amount),
    }
}

/// Two tests of the same values become one.
fn merge_tests(rw: &mut Rewriter<'_>, Binary { op, ty, x, y, .. }: Binary) -> Option<Value> {
    (ty == Type::I1 && op != Xor).then(|| compare::merge_tests(rw, x, y, op == And))?
}
