//! Rules for shifts by a constant. All but the first rely on an amount below the width.

use gepard_analysis::mask;
use gepard_ir::BinOp::*;
use gepard_ir::{CastOp, Flags, Op, Value};

use super::matchers::BinaryConst;
use super::{Rewriter, bitwise};

pub(super) fn simplify(rw: &mut Rewriter<'_>, shift: BinaryConst) -> Option<Value> {
    try_rules!(rw, shift, [oversized_amount, merge_shifts]);
    match shift.op {
        Shl => try_rules!(rw, shift, [right_then_left, field_back_in_place, shift_product]),
        LShr => try_rules!(rw, shift, [left_then_right, all_bits_shifted_out, shift_hides_operand]),
        _ => try_rules!(rw, shift, [left_then_right, shift_without_sign]),
    }
    None
}

/// A shift by the width or more is poison.
fn oversized_amount(rw: &mut Rewriter<'_>, shift: BinaryConst) -> Option<Value> {
    if shift.c < u64::from(shift.bits) {
        return None;
    }
    Some(rw.func.poison(shift.ty))
}

/// `(x << a) << b` becomes `x << (a + b)`, and so to the right, with the flags that both had.
fn merge_shifts(rw: &mut Rewriter<'_>, outer: BinaryConst) -> Option<Value> {
    let inner = rw.as_shift(outer.x, outer.op)?;
    let width = u64::from(outer.bits);
    let total = inner.c + outer.c;
    if total < width {
        Some(rw.becomes_binary_const(outer.op, inner.flags & outer.flags, inner.x, total))
    } else if outer.op == AShr {
        // Only copies of the sign are left.
        Some(rw.becomes_binary_const(AShr, Flags::NONE, inner.x, width - 1))
    } else {
        Some(rw.int(outer.ty, 0))
    }
}

/// `(x << a) >> b` becomes one shift by the difference if the first loses nothing; otherwise a mask
/// if `a` is `b`.
fn left_then_right(rw: &mut Rewriter<'_>, right: BinaryConst) -> Option<Value> {
    let left = rw.as_shift(right.x, Shl)?;
    let no_wrap = if right.op == LShr { Flags::NUW } else { Flags::NSW };
    if left.flags.contains(no_wrap) {
        return Some(if left.c >= right.c {
            rw.becomes_binary_const(Shl, left.flags, left.x, left.c - right.c)
        } else {
            rw.becomes_binary_const(right.op, right.flags, left.x, right.c - left.c)
        });
    }
    if right.op != LShr || left.c != right.c {
        return None;
    }
    Some(rw.becomes_binary_const(And, Flags::NONE, left.x, mask(right.bits) >> right.c))
}

/// `(x >> a) << b` becomes one shift by the difference if the first is exact; otherwise a mask if
/// `a` is `b`.
fn right_then_left(rw: &mut Rewriter<'_>, left: BinaryConst) -> Option<Value> {
    let right = rw.as_shift(left.x, LShr).or_else(|| rw.as_shift(left.x, AShr))?;
    if right.flags.contains(Flags::EXACT) {
        return Some(if left.c >= right.c {
            rw.becomes_binary_const(Shl, Flags::NONE, right.x, left.c - right.c)
        } else {
            rw.becomes_binary_const(right.op, Flags::EXACT, right.x, right.c - left.c)
        });
    }
    if left.c != right.c {
        return None;
    }
    Some(rw.becomes_binary_const(And, Flags::NONE, right.x, u64::MAX << left.c))
}

/// `((x >> c) & m) << c` becomes `x & (m << c)`.
fn field_back_in_place(rw: &mut Rewriter<'_>, left: BinaryConst) -> Option<Value> {
    let field = rw.as_binary_const(left.x, And)?;
    let right = rw.as_shift(field.x, LShr)?;
    if left.c != right.c {
        return None;
    }
    Some(rw.becomes_binary_const(And, Flags::NONE, right.x, field.c << left.c))
}

/// `(x * a) << b` becomes `x * (a << b)`, without flags.
fn shift_product(rw: &mut Rewriter<'_>, shift: BinaryConst) -> Option<Value> {
    let product = rw.as_binary_const(shift.x, Mul)?;
    Some(rw.becomes_binary_const(Mul, Flags::NONE, product.x, product.c << shift.c))
}

/// `x >> c` is 0 if `x` has no bit from `c` up.
fn all_bits_shifted_out(rw: &mut Rewriter<'_>, shift: BinaryConst) -> Option<Value> {
    // Known bits are costly, so they are asked for only where high zeros are likely.
    if !matches!(rw.func.op(shift.x), Op::Cast(_) | Op::Binary(And)) {
        return None;
    }
    if rw.known_bits(shift.x)?.possible_ones() >> shift.c != 0 {
        return None;
    }
    Some(rw.int(shift.ty, 0))
}

/// `(x | y) >> c` becomes `x >> c` if all of `y` is shifted out. `exact` is dropped.
fn shift_hides_operand(rw: &mut Rewriter<'_>, shift: BinaryConst) -> Option<Value> {
    let demanded = mask(shift.bits) & (u64::MAX << shift.c);
    let simpler = bitwise::simplify_demanded_bits(rw, shift.x, demanded)?;
    Some(rw.becomes_binary_const(LShr, Flags::NONE, simpler, shift.c))
}

/// An arithmetic shift of a zero-extended number becomes a logical one.
fn shift_without_sign(rw: &mut Rewriter<'_>, shift: BinaryConst) -> Option<Value> {
    let Op::Cast(CastOp::ZExt) = rw.func.op(shift.x) else { return None };
    Some(rw.becomes_binary_const(LShr, shift.flags, shift.x, shift.c))
}
