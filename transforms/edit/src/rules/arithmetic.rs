//! Rules for all integer operations, and for sums, products and quotients.

use gepard_analysis::is_non_negative;
use gepard_ir::BinOp::*;
use gepard_ir::{CastOp, Flags, Op, Value};

use super::{
    Binary, Rewriter, WithConstant, address, bitwise, flag_if, mask, select, shift, sign_extend,
};

pub(super) fn simplify(rw: &mut Rewriter<'_>, binary: Binary) -> Option<Value> {
    if rw.func.is_constant(binary.y) {
        return first_of!(rw, binary; poison_operand, neutral_or_absorbing)
            .or_else(|| simplify_with_constant(rw, rw.with_constant(binary)?))
            .or_else(|| select::fold_into_choices(rw));
    }
    if rw.func.is_constant(binary.x) {
        return first_of!(rw, binary; poison_operand, constant_to_right, zero_on_left, constant_minus_sum)
            .or_else(|| select::fold_into_choices(rw));
    }
    first_of!(rw, binary; equal_operands).or_else(|| match binary.op {
        Add => first_of!(rw, binary; add_back, add_negation),
        Sub => first_of!(rw, binary; subtract_term, subtract_difference, subtract_sums, subtract_addresses),
        And | Or | Xor => bitwise::simplify(rw, binary),
        UDiv | URem => first_of!(rw, binary; divide_by_shifted_one),
        _ => None,
    })
}

fn simplify_with_constant(rw: &mut Rewriter<'_>, with: WithConstant) -> Option<Value> {
    match with.op {
        Add => first_of!(rw, with; merge_addends, add_to_difference),
        Sub => first_of!(rw, with; subtract_constant),
        Mul => {
            first_of!(rw, with; merge_factors, undo_exact_division, multiply_by_power_of_two, multiply_by_minus_one)
        }
        UDiv | SDiv | URem | SRem => {
            first_of!(rw, with; divide_by_power_of_two, divide_product, divide_non_negative)
        }
        And | Or | Xor => bitwise::simplify_with_constant(rw, with),
        _ => shift::simplify(rw, with),
    }
}

/// Poison in, poison out. Division by poison is undefined, which poison refines.
fn poison_operand(rw: &mut Rewriter<'_>, Binary { x, y, .. }: Binary) -> Option<Value> {
    [x, y].into_iter().find(|&operand| rw.is_poison(operand))
}

/// `c + x` becomes `x + c`.
fn constant_to_right(
    rw: &mut Rewriter<'_>,
    Binary { op, flags, x, y, .. }: Binary,
) -> Option<Value> {
    op.is_commutative().then(|| rw.becomes(Op::Binary(op), flags, &[y, x]))?
}

/// `x + 0`, `x * 1`, `x & 0`, `x | -1` and the like, at any width and on vectors.
fn neutral_or_absorbing(
    rw: &mut Rewriter<'_>,
    Binary { op, ty, x, y, .. }: Binary,
) -> Option<Value> {
    if rw.is_zero(y) {
        return if matches!(op, Mul | And) { Some(y) } else { (!op.is_division()).then_some(x) };
    }
    let lane = rw.cx.as_splat(rw.func.as_constant(y)?)?;
    match op {
        And if lane == rw.cx.int(ty.scalar(), -1) => Some(x),
        Or if lane == rw.cx.int(ty.scalar(), -1) => Some(y),
        Mul | UDiv | SDiv if lane == rw.cx.int(ty.scalar(), 1) => Some(x),
        URem | SRem if lane == rw.cx.int(ty.scalar(), 1) => Some(rw.int(ty, 0)),
        _ => None,
    }
}

/// `0 << x` and `0 / x` are 0.
fn zero_on_left(rw: &mut Rewriter<'_>, Binary { op, x, .. }: Binary) -> Option<Value> {
    ((op.is_shift() || op.is_division()) && rw.is_zero(x)).then_some(x)
}

/// `x - x`, `x ^ x`, `x & x`, `x / x` and the like.
fn equal_operands(rw: &mut Rewriter<'_>, Binary { op, ty, x, y, .. }: Binary) -> Option<Value> {
    match op {
        _ if x != y => None,
        Sub | Xor | URem | SRem => Some(rw.int(ty, 0)),
        UDiv | SDiv => Some(rw.int(ty, 1)),
        And | Or => Some(x),
        _ => None,
    }
}

/// `x - c` becomes `x + -c`. Only `nsw` survives, and only if `-c` exists.
fn subtract_constant(
    rw: &mut Rewriter<'_>,
    WithConstant { flags, bits, x, c, .. }: WithConstant,
) -> Option<Value> {
    rw.becomes_with_constant(
        Add,
        flags & flag_if(c != 1 << (bits - 1), Flags::NSW),
        x,
        c.wrapping_neg(),
    )
}

/// `(x + a) + b` becomes `x + (a + b)`, with the flags that both had; `nsw` also needs `a + b` to
/// fit.
fn merge_addends(rw: &mut Rewriter<'_>, outer: WithConstant) -> Option<Value> {
    let inner = rw.as_with_constant(outer.x, Add)?;
    let (sum, bits) = (inner.c.wrapping_add(outer.c), outer.bits);
    let fits = sign_extend(inner.c, bits).checked_add(sign_extend(outer.c, bits))
        == Some(sign_extend(sum, bits));
    rw.becomes_with_constant(
        Add,
        inner.flags & outer.flags & (Flags::NUW | flag_if(fits, Flags::NSW)),
        inner.x,
        sum,
    )
}

/// `(a - x) + b` becomes `(a + b) - x`, without flags.
fn add_to_difference(rw: &mut Rewriter<'_>, outer: WithConstant) -> Option<Value> {
    let inner = rw.as_binary(outer.x, Sub)?;
    let sum = rw.int(outer.ty, rw.func.as_int(inner.x)?.wrapping_add(outer.c));
    rw.becomes(Op::Binary(Sub), Flags::NONE, &[sum, inner.y])
}

/// `a - (x + b)` becomes `(a - b) - x`, and `a - (b - x)` becomes `x + (a - b)`, without flags.
fn constant_minus_sum(rw: &mut Rewriter<'_>, outer: Binary) -> Option<Value> {
    let a = rw.func.as_int(outer.x).filter(|_| outer.op == Sub)?;
    if let Some(sum) = rw.as_with_constant(outer.y, Add) {
        let difference = rw.int(outer.ty, a.wrapping_sub(sum.c));
        return rw.becomes(Op::Binary(Sub), Flags::NONE, &[difference, sum.x]);
    }
    let inner = rw.as_binary(outer.y, Sub)?;
    rw.becomes_with_constant(Add, Flags::NONE, inner.y, a.wrapping_sub(rw.func.as_int(inner.x)?))
}

/// `(x - y) + y` is `x`.
fn add_back(rw: &mut Rewriter<'_>, sum: Binary) -> Option<Value> {
    sum.orders()
        .into_iter()
        .find_map(|(a, b)| rw.as_binary(a, Sub).filter(|inner| inner.y == b))
        .map(|inner| inner.x)
}

/// `x + (0 - y)` becomes `x - y`, without flags.
fn add_negation(rw: &mut Rewriter<'_>, sum: Binary) -> Option<Value> {
    let negated =
        |(x, b)| rw.as_binary(b, Sub).filter(|inner| rw.is_zero(inner.x)).map(|inner| [x, inner.y]);
    let operands = sum.orders().into_iter().find_map(negated)?;
    rw.becomes(Op::Binary(Sub), Flags::NONE, &operands)
}

/// `(x + y) - y` is `x`, and `x - (x + y)` is `0 - y`.
fn subtract_term(rw: &mut Rewriter<'_>, Binary { ty, x, y, .. }: Binary) -> Option<Value> {
    rw.as_binary(x, Add).and_then(|sum| sum.other(y)).or_else(|| {
        let (rest, zero) = (rw.as_binary(y, Add)?.other(x)?, rw.int(ty, 0));
        rw.becomes(Op::Binary(Sub), Flags::NONE, &[zero, rest])
    })
}

/// `x - (x - y)` is `y`, and `x - (0 - y)` is `x + y`.
fn subtract_difference(rw: &mut Rewriter<'_>, Binary { x, y, .. }: Binary) -> Option<Value> {
    let inner = rw.as_binary(y, Sub)?;
    if rw.is_zero(inner.x) {
        return rw.becomes(Op::Binary(Add), Flags::NONE, &[x, inner.y]);
    }
    (inner.x == x).then_some(inner.y)
}

/// `(x + y) - (x + z)` becomes `y - z`, without flags.
fn subtract_sums(rw: &mut Rewriter<'_>, Binary { x, y, .. }: Binary) -> Option<Value> {
    let (left, right) = (rw.as_binary(x, Add)?, rw.as_binary(y, Add)?);
    let operands =
        left.orders().into_iter().find_map(|(shared, rest)| Some([rest, right.other(shared)?]))?;
    rw.becomes(Op::Binary(Sub), Flags::NONE, &operands)
}

/// `ptrtoint (p + a) - ptrtoint (p + b)` becomes `a - b`.
fn subtract_addresses(rw: &mut Rewriter<'_>, Binary { ty, x, y, .. }: Binary) -> Option<Value> {
    let (p, q) = (rw.as_cast(x, CastOp::PtrToInt)?, rw.as_cast(y, CastOp::PtrToInt)?);
    address::distance(rw, p, q, ty)
}

/// `(x * a) * b` and `(x << a) * b` become one product, without flags.
fn merge_factors(rw: &mut Rewriter<'_>, outer: WithConstant) -> Option<Value> {
    let inner = as_product(rw, outer.x)?;
    rw.becomes_with_constant(Mul, Flags::NONE, inner.x, inner.c.wrapping_mul(outer.c))
}

/// A multiplication by a constant, which may be written as a shift.
fn as_product(rw: &Rewriter<'_>, value: Value) -> Option<WithConstant> {
    rw.as_with_constant(value, Mul).or_else(|| {
        let shift = rw.as_shift(value, Shl).filter(|shift| shift.c + 1 < shift.bits.into())?;
        Some(WithConstant { op: Mul, c: 1 << shift.c, ..shift })
    })
}

/// `(x / c) * c` is `x` if the division is exact.
fn undo_exact_division(rw: &mut Rewriter<'_>, product: WithConstant) -> Option<Value> {
    exact_dividend(rw, product.x, product.c)
}

/// The number that gives `quotient` when divided exactly by `divisor`.
pub(super) fn exact_dividend(rw: &Rewriter<'_>, quotient: Value, divisor: u64) -> Option<Value> {
    let Op::Binary(op @ (UDiv | SDiv | LShr | AShr)) = rw.func.op(quotient) else { return None };
    let inner =
        rw.as_with_constant(quotient, op).filter(|inner| inner.flags.contains(Flags::EXACT))?;
    let found = if op.is_shift() { 1u64.checked_shl(inner.c.try_into().ok()?)? } else { inner.c };
    (found == divisor).then_some(inner.x)
}

/// `x * 2^k` becomes `x << k`. `nsw` goes if `2^k` is the sign bit.
fn multiply_by_power_of_two(rw: &mut Rewriter<'_>, with: WithConstant) -> Option<Value> {
    let log2 = with.c.is_power_of_two().then(|| with.c.ilog2())?;
    rw.becomes_with_constant(
        Shl,
        with.flags - flag_if(log2 + 1 == with.bits, Flags::NSW),
        with.x,
        log2.into(),
    )
}

/// `x * -1` becomes `0 - x`, which keeps `nsw`.
fn multiply_by_minus_one(rw: &mut Rewriter<'_>, with: WithConstant) -> Option<Value> {
    let zero = (with.c == mask(with.bits)).then(|| rw.int(with.ty, 0))?;
    rw.becomes(Op::Binary(Sub), with.flags & Flags::NSW, &[zero, with.x])
}

/// Unsigned division by `2^k`, and exact signed division, become shifts; the remainder becomes a
/// mask.
fn divide_by_power_of_two(rw: &mut Rewriter<'_>, with: WithConstant) -> Option<Value> {
    let log2 = with.c.is_power_of_two().then(|| with.c.ilog2())?;
    match with.op {
        UDiv => rw.becomes_with_constant(LShr, with.flags, with.x, log2.into()),
        URem => rw.becomes_with_constant(And, Flags::NONE, with.x, with.c - 1),
        SDiv if with.flags.contains(Flags::EXACT) && log2 + 1 < with.bits => {
            rw.becomes_with_constant(AShr, with.flags, with.x, log2.into())
        }
        _ => None,
    }
}

/// `(x * c) / c` is `x`, and the remainder 0, if the product does not wrap.
fn divide_product(rw: &mut Rewriter<'_>, division: WithConstant) -> Option<Value> {
    let no_wrap = if matches!(division.op, UDiv | URem) { Flags::NUW } else { Flags::NSW };
    let product = as_product(rw, division.x)
        .filter(|inner| inner.c == division.c && inner.flags.contains(no_wrap))?;
    Some(if matches!(division.op, UDiv | SDiv) { product.x } else { rw.int(division.ty, 0) })
}

/// A signed division of numbers that are not negative becomes the cheaper unsigned one.
fn divide_non_negative(
    rw: &mut Rewriter<'_>,
    WithConstant { op, flags, bits, x, c, .. }: WithConstant,
) -> Option<Value> {
    let is_plain =
        matches!(op, SDiv | SRem) && sign_extend(c, bits) > 0 && is_non_negative(rw.func, rw.cx, x);
    is_plain.then(|| rw.becomes_with_constant(if op == SDiv { UDiv } else { URem }, flags, x, c))?
}

/// `x / (1 << y)` becomes `x >> y`, and the remainder `x & ((1 << y) - 1)`.
fn divide_by_shifted_one(
    rw: &mut Rewriter<'_>,
    Binary { op, flags, ty, x, y }: Binary,
) -> Option<Value> {
    let shift = rw.as_binary(y, Shl).filter(|shift| rw.func.as_int(shift.x) == Some(1))?;
    if op == UDiv {
        return rw.becomes(Op::Binary(LShr), flags, &[x, shift.y]);
    }
    let minus_one = rw.int(ty, u64::MAX);
    let low_bits = rw.binary(Add, Flags::NONE, y, minus_one);
    rw.becomes(Op::Binary(And), Flags::NONE, &[x, low_bits])
}
