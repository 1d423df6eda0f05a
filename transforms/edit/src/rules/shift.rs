//! Rules for shifts by a constant.

use gepard_ir::BinOp::*;
use gepard_ir::{CastOp, Flags, Op, Value};

use super::{Rewriter, WithConstant, bitwise, mask};

pub(super) fn simplify(rw: &mut Rewriter<'_>, shift: WithConstant) -> Option<Value> {
    first_of!(rw, shift; too_far, merge_shifts).or_else(|| match shift.op {
        Shl => first_of!(rw, shift; right_then_left, field_back_in_place, shift_product),
        LShr => first_of!(rw, shift; left_then_right, all_bits_shifted_out, shift_hides_operand),
        _ => first_of!(rw, shift; left_then_right, shift_without_sign),
    })
}

/// A shift by the width or more is poison.
fn too_far(rw: &mut Rewriter<'_>, shift: WithConstant) -> Option<Value> {
    (shift.c >= shift.bits.into()).then(|| rw.func.poison(shift.ty))
}

/// `(x << a) << b` becomes `x << (a + b)`, and so to the right, with the flags that both had.
fn merge_shifts(rw: &mut Rewriter<'_>, outer: WithConstant) -> Option<Value> {
    let inner = rw.as_shift(outer.x, outer.op)?;
    match inner.c + outer.c {
        sum if sum < outer.bits.into() => {
            rw.becomes_with_constant(outer.op, inner.flags & outer.flags, inner.x, sum)
        }
        _ if outer.op == AShr => {
            rw.becomes_with_constant(AShr, Flags::NONE, inner.x, u64::from(outer.bits) - 1)
        }
        _ => Some(rw.int(outer.ty, 0)),
    }
}

/// `(x << a) >> b` is one shift by the difference if the first loses nothing; otherwise a mask if
/// `a` is `b`.
fn left_then_right(rw: &mut Rewriter<'_>, outer: WithConstant) -> Option<Value> {
    let inner = rw.as_shift(outer.x, Shl)?;
    if inner.flags.contains(if outer.op == LShr { Flags::NUW } else { Flags::NSW }) {
        return match inner.c.checked_sub(outer.c) {
            Some(left) => rw.becomes_with_constant(Shl, inner.flags, inner.x, left),
            None => rw.becomes_with_constant(outer.op, outer.flags, inner.x, outer.c - inner.c),
        };
    }
    let kept = mask(outer.bits) >> outer.c;
    (outer.op == LShr && inner.c == outer.c)
        .then(|| rw.becomes_with_constant(And, Flags::NONE, inner.x, kept))?
}

/// `(x >> a) << b` is one shift by the difference if the first is exact; otherwise a mask if `a` is
/// `b`.
fn right_then_left(rw: &mut Rewriter<'_>, outer: WithConstant) -> Option<Value> {
    let inner = rw.as_shift(outer.x, LShr).or_else(|| rw.as_shift(outer.x, AShr))?;
    if inner.flags.contains(Flags::EXACT) {
        return match outer.c.checked_sub(inner.c) {
            Some(left) => rw.becomes_with_constant(Shl, Flags::NONE, inner.x, left),
            None => rw.becomes_with_constant(inner.op, Flags::EXACT, inner.x, inner.c - outer.c),
        };
    }
    (inner.c == outer.c)
        .then(|| rw.becomes_with_constant(And, Flags::NONE, inner.x, u64::MAX << outer.c))?
}

/// `((x >> c) & m) << c` becomes `x & (m << c)`.
fn field_back_in_place(rw: &mut Rewriter<'_>, outer: WithConstant) -> Option<Value> {
    let field = rw.as_with_constant(outer.x, And)?;
    let inner = rw.as_shift(field.x, LShr).filter(|inner| inner.c == outer.c)?;
    rw.becomes_with_constant(And, Flags::NONE, inner.x, field.c << outer.c)
}

/// `(x * a) << b` becomes `x * (a << b)`, without flags.
fn shift_product(rw: &mut Rewriter<'_>, outer: WithConstant) -> Option<Value> {
    let product = rw.as_with_constant(outer.x, Mul)?;
    rw.becomes_with_constant(Mul, Flags::NONE, product.x, product.c << outer.c)
}

/// `x >> c` is 0 if `x` has no bit from `c` up.
fn all_bits_shifted_out(
    rw: &mut Rewriter<'_>,
    WithConstant { ty, x, c, .. }: WithConstant,
) -> Option<Value> {
    let is_narrow = matches!(rw.func.op(x), Op::Cast(_) | Op::Binary(And))
        && rw.known_bits(x)?.possible_ones() >> c == 0;
    is_narrow.then(|| rw.int(ty, 0))
}

/// `(x | y) >> c` becomes `x >> c` if all of `y` is shifted out. `exact` goes.
fn shift_hides_operand(
    rw: &mut Rewriter<'_>,
    WithConstant { bits, x, c, .. }: WithConstant,
) -> Option<Value> {
    let simpler = bitwise::with_same_bits(rw, x, mask(bits) >> c << c)?;
    rw.becomes_with_constant(LShr, Flags::NONE, simpler, c)
}

/// An arithmetic shift of a zero-extended number is a logical one.
fn shift_without_sign(
    rw: &mut Rewriter<'_>,
    WithConstant { flags, x, c, .. }: WithConstant,
) -> Option<Value> {
    rw.as_cast(x, CastOp::ZExt).and_then(|_| rw.becomes_with_constant(LShr, flags, x, c))
}
