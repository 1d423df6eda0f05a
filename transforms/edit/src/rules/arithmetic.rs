//! Rules for integer sums, differences, products and quotients.

use gepard_analysis::{is_non_negative, mask, sign_extend};
use gepard_ir::BinOp::*;
use gepard_ir::{CastOp, Flags, Op, Value};

use super::matchers::{Binary, BinaryConst};
use super::{Rewriter, address};

/// For an operation with no constant operand.
pub(super) fn simplify(rw: &mut Rewriter<'_>, binary: Binary) -> Option<Value> {
    match binary.op {
        Add => try_rules!(rw, binary, [add_back, add_negation]),
        Sub => try_rules!(
            rw,
            binary,
            [subtract_term, subtract_difference, subtract_sums, subtract_addresses]
        ),
        UDiv | URem => try_rules!(rw, binary, [divide_by_shifted_one]),
        _ => {}
    }
    None
}

pub(super) fn simplify_with_constant(rw: &mut Rewriter<'_>, binary: BinaryConst) -> Option<Value> {
    match binary.op {
        Add => try_rules!(rw, binary, [merge_addends, add_to_difference]),
        Sub => try_rules!(rw, binary, [subtract_constant]),
        Mul => try_rules!(
            rw,
            binary,
            [merge_factors, undo_exact_division, multiply_by_power_of_two, multiply_by_minus_one]
        ),
        UDiv | SDiv | URem | SRem => {
            try_rules!(rw, binary, [divide_by_power_of_two, divide_product, divide_non_negative]);
        }
        _ => {}
    }
    None
}

/// `x - c` becomes `x + -c`. Only `nsw` survives, and only if `-c` does not overflow.
fn subtract_constant(rw: &mut Rewriter<'_>, difference: BinaryConst) -> Option<Value> {
    let BinaryConst { flags, bits, x, c, .. } = difference;
    let signed_min = 1 << (bits - 1);
    let flags = if c == signed_min { Flags::NONE } else { flags & Flags::NSW };
    Some(rw.becomes_binary_const(Add, flags, x, c.wrapping_neg()))
}

/// `(x + a) + b` becomes `x + (a + b)`, with the flags that both had; `nsw` also needs `a + b` to
/// fit.
fn merge_addends(rw: &mut Rewriter<'_>, outer: BinaryConst) -> Option<Value> {
    let inner = rw.as_binary_const(outer.x, Add)?;
    let signed = |c| sign_extend(c, outer.bits);
    let sum = inner.c.wrapping_add(outer.c);
    let fits = signed(inner.c).checked_add(signed(outer.c)) == Some(signed(sum));
    let allowed = if fits { Flags::NUW | Flags::NSW } else { Flags::NUW };
    Some(rw.becomes_binary_const(Add, inner.flags & outer.flags & allowed, inner.x, sum))
}

/// `(a - x) + b` becomes `(a + b) - x`, without flags.
fn add_to_difference(rw: &mut Rewriter<'_>, outer: BinaryConst) -> Option<Value> {
    let inner = rw.as_binary(outer.x, Sub)?;
    let a = rw.func.as_int(inner.x)?;
    let sum = rw.int(outer.ty, a.wrapping_add(outer.c));
    Some(rw.becomes_binary(Sub, Flags::NONE, sum, inner.y))
}

/// `a - (x + b)` becomes `(a - b) - x`, and `a - (b - x)` becomes `x + (a - b)`, without flags.
pub(super) fn constant_minus_sum(rw: &mut Rewriter<'_>, outer: Binary) -> Option<Value> {
    if outer.op != Sub {
        return None;
    }
    let a = rw.func.as_int(outer.x)?;
    if let Some(sum) = rw.as_binary_const(outer.y, Add) {
        let difference = rw.int(outer.ty, a.wrapping_sub(sum.c));
        return Some(rw.becomes_binary(Sub, Flags::NONE, difference, sum.x));
    }
    let inner = rw.as_binary(outer.y, Sub)?;
    let b = rw.func.as_int(inner.x)?;
    Some(rw.becomes_binary_const(Add, Flags::NONE, inner.y, a.wrapping_sub(b)))
}

/// `(x - y) + y` is `x`.
fn add_back(rw: &mut Rewriter<'_>, sum: Binary) -> Option<Value> {
    for (left, right) in sum.both_orders() {
        if let Some(difference) = rw.as_binary(left, Sub)
            && difference.y == right
        {
            return Some(difference.x);
        }
    }
    None
}

/// `x + (0 - y)` becomes `x - y`, without flags.
fn add_negation(rw: &mut Rewriter<'_>, sum: Binary) -> Option<Value> {
    for (left, right) in sum.both_orders() {
        if let Some(negation) = rw.as_binary(right, Sub)
            && rw.is_zero(negation.x)
        {
            return Some(rw.becomes_binary(Sub, Flags::NONE, left, negation.y));
        }
    }
    None
}

/// `(x + y) - y` is `x`, and `x - (x + y)` becomes `0 - y`, without flags.
fn subtract_term(rw: &mut Rewriter<'_>, Binary { ty, x, y, .. }: Binary) -> Option<Value> {
    if let Some(sum) = rw.as_binary(x, Add)
        && let Some(rest) = sum.other_operand(y)
    {
        return Some(rest);
    }
    let rest = rw.as_binary(y, Add)?.other_operand(x)?;
    let zero = rw.int(ty, 0);
    Some(rw.becomes_binary(Sub, Flags::NONE, zero, rest))
}

/// `x - (x - y)` is `y`, and `x - (0 - y)` becomes `x + y`, without flags.
fn subtract_difference(rw: &mut Rewriter<'_>, Binary { x, y, .. }: Binary) -> Option<Value> {
    let inner = rw.as_binary(y, Sub)?;
    if rw.is_zero(inner.x) {
        return Some(rw.becomes_binary(Add, Flags::NONE, x, inner.y));
    }
    (inner.x == x).then_some(inner.y)
}

/// `(x + y) - (x + z)` becomes `y - z`, without flags.
fn subtract_sums(rw: &mut Rewriter<'_>, Binary { x, y, .. }: Binary) -> Option<Value> {
    let left = rw.as_binary(x, Add)?;
    let right = rw.as_binary(y, Add)?;
    for (shared, left_rest) in left.both_orders() {
        if let Some(right_rest) = right.other_operand(shared) {
            return Some(rw.becomes_binary(Sub, Flags::NONE, left_rest, right_rest));
        }
    }
    None
}

/// `ptrtoint (p + a) - ptrtoint (p + b)` becomes `a - b`.
fn subtract_addresses(rw: &mut Rewriter<'_>, Binary { ty, x, y, .. }: Binary) -> Option<Value> {
    let p = rw.as_cast(x, CastOp::PtrToInt)?;
    let q = rw.as_cast(y, CastOp::PtrToInt)?;
    address::emit_difference(rw, p, q, ty)
}

/// `(x * a) * b` and `(x << a) * b` become one product, without flags.
fn merge_factors(rw: &mut Rewriter<'_>, outer: BinaryConst) -> Option<Value> {
    let inner = as_product(rw, outer.x)?;
    Some(rw.becomes_binary_const(Mul, Flags::NONE, inner.x, inner.c.wrapping_mul(outer.c)))
}

/// A multiplication by a constant, which may be written as a shift. A shift into the sign bit does
/// not count, as its `nsw` means something else than the product's.
fn as_product(rw: &Rewriter<'_>, value: Value) -> Option<BinaryConst> {
    if let Some(product) = rw.as_binary_const(value, Mul) {
        return Some(product);
    }
    let shift = rw.as_shift(value, Shl)?;
    if shift.c + 1 == u64::from(shift.bits) {
        return None;
    }
    Some(BinaryConst { op: Mul, c: 1 << shift.c, ..shift })
}

/// `(x / c) * c` is `x` if the division is exact.
fn undo_exact_division(rw: &mut Rewriter<'_>, product: BinaryConst) -> Option<Value> {
    exact_dividend(rw, product.x, product.c)
}

/// The `x` for which `quotient` is `x / divisor`, as an `exact` division or shift.
pub(super) fn exact_dividend(rw: &Rewriter<'_>, quotient: Value, divisor: u64) -> Option<Value> {
    let Op::Binary(op @ (UDiv | SDiv | LShr | AShr)) = rw.func.op(quotient) else { return None };
    let division = rw.as_binary_const(quotient, op)?;
    if !division.flags.contains(Flags::EXACT) {
        return None;
    }
    let has_divisor =
        if op.is_shift() { exact_log2(divisor) == Some(division.c) } else { divisor == division.c };
    has_divisor.then_some(division.x)
}

/// The `k` for which `c` is `2^k`.
fn exact_log2(c: u64) -> Option<u64> {
    c.is_power_of_two().then(|| c.ilog2().into())
}

/// `x * 2^k` becomes `x << k`. `nsw` is dropped if `2^k` is the sign bit.
fn multiply_by_power_of_two(rw: &mut Rewriter<'_>, product: BinaryConst) -> Option<Value> {
    let BinaryConst { flags, bits, x, c, .. } = product;
    let log2 = exact_log2(c)?;
    let is_sign_bit = log2 + 1 == u64::from(bits);
    let flags = if is_sign_bit { flags - Flags::NSW } else { flags };
    Some(rw.becomes_binary_const(Shl, flags, x, log2))
}

/// `x * -1` becomes `0 - x`, which keeps `nsw`.
fn multiply_by_minus_one(rw: &mut Rewriter<'_>, product: BinaryConst) -> Option<Value> {
    if product.c != mask(product.bits) {
        return None;
    }
    let zero = rw.int(product.ty, 0);
    Some(rw.becomes_binary(Sub, product.flags & Flags::NSW, zero, product.x))
}

/// Unsigned division by `2^k`, and exact signed division, become shifts; the unsigned remainder
/// becomes a mask.
fn divide_by_power_of_two(rw: &mut Rewriter<'_>, division: BinaryConst) -> Option<Value> {
    let BinaryConst { op, flags, bits, x, c, .. } = division;
    let log2 = exact_log2(c)?;
    let is_positive = log2 + 1 < u64::from(bits);
    match op {
        UDiv => Some(rw.becomes_binary_const(LShr, flags, x, log2)),
        URem => Some(rw.becomes_binary_const(And, Flags::NONE, x, c - 1)),
        SDiv if flags.contains(Flags::EXACT) && is_positive => {
            Some(rw.becomes_binary_const(AShr, flags, x, log2))
        }
        _ => None,
    }
}

/// `(x * c) / c` is `x`, and the remainder 0, if the product does not wrap.
fn divide_product(rw: &mut Rewriter<'_>, division: BinaryConst) -> Option<Value> {
    let product = as_product(rw, division.x)?;
    let no_wrap = if matches!(division.op, UDiv | URem) { Flags::NUW } else { Flags::NSW };
    if product.c != division.c || !product.flags.contains(no_wrap) {
        return None;
    }
    match division.op {
        UDiv | SDiv => Some(product.x),
        _ => Some(rw.int(division.ty, 0)),
    }
}

/// A signed division of numbers that are not negative becomes the cheaper unsigned one.
fn divide_non_negative(rw: &mut Rewriter<'_>, division: BinaryConst) -> Option<Value> {
    let BinaryConst { op, flags, bits, x, c, .. } = division;
    let unsigned = match op {
        SDiv => UDiv,
        SRem => URem,
        _ => return None,
    };
    if sign_extend(c, bits) <= 0 || !is_non_negative(rw.func, rw.cx, x) {
        return None;
    }
    Some(rw.becomes_binary_const(unsigned, flags, x, c))
}

/// `x / (1 << y)` becomes `x >> y`, and the remainder `x & ((1 << y) - 1)`.
fn divide_by_shifted_one(rw: &mut Rewriter<'_>, division: Binary) -> Option<Value> {
    let shift = rw.as_binary(division.y, Shl)?;
    if rw.func.as_int(shift.x) != Some(1) {
        return None;
    }
    if division.op == UDiv {
        return Some(rw.becomes_binary(LShr, division.flags, division.x, shift.y));
    }
    let minus_one = rw.int(division.ty, u64::MAX);
    let low_bits = rw.binary(Add, Flags::NONE, division.y, minus_one);
    Some(rw.becomes_binary(And, Flags::NONE, division.x, low_bits))
}
