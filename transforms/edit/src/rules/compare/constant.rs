//! Rules for a comparison of a scalar integer of up to 64 bits with a constant.

use std::cmp::Ordering;

use gepard_analysis::{Range, Sign, mask, range_of, sign_extend, stated_range};
use gepard_ir::IntPredicate::*;
use gepard_ir::{BinOp, CastOp, Flags, Intrinsic, Op, Value};

use super::{as_lossless_cast, becomes_compare_by_order, comparison_for_range, satisfying_range};
use crate::rules::matchers::CompareConst;
use crate::rules::{Rewriter, select};

pub(super) fn simplify(rw: &mut Rewriter<'_>, compare: CompareConst) -> Option<Value> {
    try_rules!(
        rw,
        compare,
        [of_bool, of_extension, decided_by_range, strict_bound, canonical_bound]
    );
    match rw.func.op(compare.x) {
        Op::Binary(_) => try_rules!(
            rw,
            compare,
            [undo_operation, undo_addition, zero_result, sign_of_difference, single_bit]
        ),
        Op::Cast(_) => try_rules!(rw, compare, [null_address, of_truncation]),
        Op::Intrinsic(..) => try_rules!(rw, compare, [of_three_way, of_byte_swap, no_bits_set]),
        Op::Select => try_rules!(rw, compare, [of_constant_arms, of_decided_arms]),
        _ => {}
    }
    None
}

/// `b != 0` is `b`, and `b == 0` becomes `!b`, for a value of type `i1`.
fn of_bool(rw: &mut Rewriter<'_>, compare: CompareConst) -> Option<Value> {
    if compare.bits != 1 {
        return None;
    }
    match (compare.predicate, compare.c) {
        (Ne, 0) | (Eq, 1) => Some(compare.x),
        (Eq, 0) | (Ne, 1) => Some(rw.becomes_binary_const(BinOp::Xor, Flags::NONE, compare.x, 1)),
        _ => None,
    }
}

/// `ext x < c` becomes `x < c` if `c` is the extension of a narrow constant.
fn of_extension(rw: &mut Rewriter<'_>, compare: CompareConst) -> Option<Value> {
    let CompareConst { predicate, bits, x, c } = compare;
    let (extension, narrow) = rw.as_extension(x)?;
    let narrow_bits = rw.func.ty(narrow).int_bits()?;
    match extension {
        CastOp::ZExt if c <= mask(narrow_bits) => {
            Some(rw.becomes_compare_const(predicate.unsigned(), narrow, c))
        }
        CastOp::SExt if sign_extend(c, bits) == sign_extend(c, narrow_bits) => {
            Some(rw.becomes_compare_const(predicate, narrow, c))
        }
        _ => None,
    }
}

/// A comparison that the range of its operand decides is a constant.
fn decided_by_range(rw: &mut Rewriter<'_>, compare: CompareConst) -> Option<Value> {
    let CompareConst { predicate, bits, x, c } = compare;
    let range = match rw.func.op(x) {
        Op::Load(_) => stated_range(rw.func, rw.cx, x).unwrap_or(Range::full(bits)),
        // A phi is costly to look through, and is left to jump threading and range propagation.
        Op::Phi => Range::full(bits),
        _ => range_of(rw.func, rw.cx, x)?,
    };
    let holds = range.compare(predicate, Range::single(bits, c))?;
    Some(rw.int(rw.ty(), holds.into()))
}

/// `x <= c` becomes `x < c + 1`. Where `c + 1` would wrap, [`decided_by_range`] has applied.
fn strict_bound(rw: &mut Rewriter<'_>, compare: CompareConst) -> Option<Value> {
    let (predicate, c) = match compare.predicate {
        Ule => (Ult, compare.c.wrapping_add(1)),
        Sle => (Slt, compare.c.wrapping_add(1)),
        Uge => (Ugt, compare.c.wrapping_sub(1)),
        Sge => (Sgt, compare.c.wrapping_sub(1)),
        _ => return None,
    };
    Some(rw.becomes_compare_const(predicate, compare.x, c))
}

/// A bound that admits or excludes one value becomes an equality, and one at the sign bit a test of
/// the sign.
fn canonical_bound(rw: &mut Rewriter<'_>, compare: CompareConst) -> Option<Value> {
    if compare.predicate.is_equality() {
        return None;
    }
    let (predicate, c) = comparison_for_range(satisfying_range(compare)?)?;
    if predicate == compare.predicate && c == compare.c {
        return None;
    }
    Some(rw.becomes_compare_const(predicate, compare.x, c))
}

/// `(x ^ a) == b` becomes `x == a ^ b`, and `a - x == b` becomes `x == a - b`.
fn undo_operation(rw: &mut Rewriter<'_>, compare: CompareConst) -> Option<Value> {
    let CompareConst { predicate, x, c, .. } = compare;
    if !predicate.is_equality() {
        return None;
    }
    if let Some(xor) = rw.as_binary_const(x, BinOp::Xor) {
        return Some(rw.becomes_compare_const(predicate, xor.x, xor.c ^ c));
    }
    let difference = rw.as_binary(x, BinOp::Sub)?;
    let a = rw.func.as_int(difference.x)?;
    Some(rw.becomes_compare_const(predicate, difference.y, a.wrapping_sub(c)))
}

/// `x + a < b` becomes `x < b - a` for equalities and where neither side wraps.
fn undo_addition(rw: &mut Rewriter<'_>, compare: CompareConst) -> Option<Value> {
    let CompareConst { predicate, bits, x, c } = compare;
    let sum = rw.as_binary_const(x, BinOp::Add)?;
    // The increment of an induction variable stays: testing the old value would keep it alive
    // beside the new one.
    if rw.func.op(sum.x) == Op::Phi {
        return None;
    }
    let bound = c.wrapping_sub(sum.c);
    let is_equivalent = if predicate.is_equality() {
        true
    } else if predicate.is_signed() {
        let exact_bound = sign_extend(c, bits).checked_sub(sign_extend(sum.c, bits));
        sum.flags.contains(Flags::NSW) && exact_bound == Some(sign_extend(bound, bits))
    } else {
        sum.flags.contains(Flags::NUW) && c >= sum.c
    };
    if !is_equivalent {
        return None;
    }
    Some(rw.becomes_compare_const(predicate, sum.x, bound))
}

/// Whether the comparison is `x == 0` or `x != 0`.
fn is_zero_test(compare: CompareConst) -> bool {
    compare.predicate.is_equality() && compare.c == 0
}

/// `x - y == 0` becomes `x == y`; a shift, product or quotient that loses nothing is 0 only if its
/// operand is.
fn zero_result(rw: &mut Rewriter<'_>, compare: CompareConst) -> Option<Value> {
    use BinOp::*;
    if !is_zero_test(compare) {
        return None;
    }
    let Op::Binary(op) = rw.func.op(compare.x) else { return None };
    let inner = rw.as_binary(compare.x, op)?;
    let is_lossless = inner.flags.intersects(Flags::NUW | Flags::NSW | Flags::EXACT);
    match op {
        Sub | Xor => Some(rw.becomes_compare(compare.predicate, inner.x, inner.y)),
        Shl | LShr | AShr | UDiv | SDiv if is_lossless => {
            Some(rw.becomes_compare_const(compare.predicate, inner.x, 0))
        }
        Mul if is_lossless && rw.func.as_int(inner.y)? != 0 => {
            Some(rw.becomes_compare_const(compare.predicate, inner.x, 0))
        }
        _ => None,
    }
}

/// `x - y < 0` becomes `x < y`, and so for the other tests of the sign, if the difference does not
/// overflow.
fn sign_of_difference(rw: &mut Rewriter<'_>, compare: CompareConst) -> Option<Value> {
    let difference = rw.as_binary(compare.x, BinOp::Sub)?;
    if !difference.flags.contains(Flags::NSW) {
        return None;
    }
    let predicate = match (compare.predicate, sign_extend(compare.c, compare.bits)) {
        (Slt, 0) => Slt,
        (Slt, 1) => Sle,
        (Sgt, 0) => Sgt,
        (Sgt, -1) => Sge,
        _ => return None,
    };
    Some(rw.becomes_compare(predicate, difference.x, difference.y))
}

/// `x & 4 == 4` becomes `x & 4 != 0`.
fn single_bit(rw: &mut Rewriter<'_>, compare: CompareConst) -> Option<Value> {
    let CompareConst { predicate, x, c, .. } = compare;
    let and = rw.as_binary_const(x, BinOp::And)?;
    if !predicate.is_equality() || and.c != c || !c.is_power_of_two() {
        return None;
    }
    Some(rw.becomes_compare_const(predicate.inverse(), x, 0))
}

/// `ptrtoint p == 0` becomes `p == null`.
fn null_address(rw: &mut Rewriter<'_>, compare: CompareConst) -> Option<Value> {
    if !is_zero_test(compare) {
        return None;
    }
    let pointer = as_lossless_cast(rw, compare.x, CastOp::PtrToInt)?;
    let null = rw.func.constant(rw.cx.zero(rw.func.ty(pointer)));
    Some(rw.becomes_compare(compare.predicate, pointer, null))
}

/// `trunc x == c` becomes `x == c` if only zeros are cut off.
fn of_truncation(rw: &mut Rewriter<'_>, compare: CompareConst) -> Option<Value> {
    let CompareConst { predicate, bits, x, c } = compare;
    let wide = rw.as_cast(x, CastOp::Trunc)?;
    if !predicate.is_equality() || rw.known_bits(wide)?.possible_ones() > mask(bits) {
        return None;
    }
    Some(rw.becomes_compare_const(predicate, wide, c))
}

/// A comparison of `ucmp(x, y)` or `scmp(x, y)`, which are -1, 0 or 1, becomes one of `x` and `y`.
fn of_three_way(rw: &mut Rewriter<'_>, compare: CompareConst) -> Option<Value> {
    let sign = match rw.func.op(compare.x) {
        Op::Intrinsic(Intrinsic::UCmp, ..) => Sign::Unsigned,
        Op::Intrinsic(Intrinsic::SCmp, ..) => Sign::Signed,
        _ => return None,
    };
    let [_, x, y] = rw.func.unpack(compare.x);
    let accepted = satisfying_range(compare)?;
    let holds = |order| match order {
        Ordering::Less => accepted.contains(mask(compare.bits)),
        Ordering::Equal => accepted.contains(0),
        Ordering::Greater => accepted.contains(1),
    };
    Some(becomes_compare_by_order(rw, sign, x, y, holds))
}

/// `bswap x == c` becomes `x == bswap c`.
fn of_byte_swap(rw: &mut Rewriter<'_>, compare: CompareConst) -> Option<Value> {
    if !compare.predicate.is_equality() {
        return None;
    }
    let x = rw.as_intrinsic(compare.x, Intrinsic::BSwap)?;
    let swapped = compare.c.swap_bytes() >> (u64::BITS - compare.bits);
    Some(rw.becomes_compare_const(compare.predicate, x, swapped))
}

/// `ctpop x == 0` becomes `x == 0`.
fn no_bits_set(rw: &mut Rewriter<'_>, compare: CompareConst) -> Option<Value> {
    if !is_zero_test(compare) {
        return None;
    }
    let x = rw.as_intrinsic(compare.x, Intrinsic::CtPop)?;
    Some(rw.becomes_compare_const(compare.predicate, x, 0))
}

/// `select(b, 1, 2) == 1` becomes `select(b, true, false)`.
fn of_constant_arms(rw: &mut Rewriter<'_>, _: CompareConst) -> Option<Value> {
    select::fold_into_arms(rw)
}

/// `select(b, x, y) < c` becomes `select(b, x < c, y < c)` if a range decides the comparison for
/// one arm, and the other is decided too or is another `select`. Three-way comparisons and the
/// niches of enumerations are decoded so.
fn of_decided_arms(rw: &mut Rewriter<'_>, compare: CompareConst) -> Option<Value> {
    let select = rw.as_select(compare.x)?;
    let bound = Range::single(compare.bits, compare.c);
    let decide = |arm| range_of(rw.func, rw.cx, arm)?.compare(compare.predicate, bound);
    let true_outcome = decide(select.if_true);
    let false_outcome = decide(select.if_false);
    let is_profitable = match (true_outcome, false_outcome) {
        (Some(_), Some(_)) => true,
        (Some(_), None) => rw.func.op(select.if_false) == Op::Select,
        (None, Some(_)) => rw.func.op(select.if_true) == Op::Select,
        (None, None) => false,
    };
    if !is_profitable {
        return None;
    }
    let if_true = compare_arm(rw, compare, select.if_true, true_outcome);
    let if_false = compare_arm(rw, compare, select.if_false, false_outcome);
    Some(rw.becomes_select(select.condition, if_true, if_false))
}

/// The current comparison, made with `arm`: its `outcome` if that is known.
fn compare_arm(
    rw: &mut Rewriter<'_>,
    compare: CompareConst,
    arm: Value,
    outcome: Option<bool>,
) -> Value {
    match outcome {
        Some(holds) => rw.int(rw.ty(), holds.into()),
        None => rw.icmp(compare.predicate, arm, rw.func.operand(rw.current, 1)),
    }
}
