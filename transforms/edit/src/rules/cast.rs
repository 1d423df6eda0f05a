//! Rules for conversions.

use gepard_analysis::is_non_negative;
use gepard_ir::CastOp::{self, *};
use gepard_ir::{BinOp, Flags, IntPredicate, Op, Type, Value};

use super::{Rewriter, bitwise, mask, select};

/// A conversion taken apart.
#[derive(Clone, Copy)]
struct Cast {
    op: CastOp,
    x: Value,
    to: Type,
}

pub(super) fn simplify(rw: &mut Rewriter<'_>, op: CastOp) -> Option<Value> {
    let cast = Cast { op, x: rw.func.operand(rw.current, 0), to: rw.ty() };
    let direct = match op {
        ZExt => first_of!(rw, cast; extend_twice, extend_truncated, widen_test_of_bit),
        SExt => first_of!(rw, cast; extend_twice, extend_truncated, extend_field),
        Trunc => {
            first_of!(rw, cast; truncate_conversion, truncation_hides_operand, narrow_operation, test_low_bit)
        }
        BitCast => first_of!(rw, cast; reinterpret_twice),
        PtrToInt | IntToPtr => first_of!(rw, cast; pointer_round_trip),
        FpTrunc => first_of!(rw, cast; float_round_trip),
        _ => None,
    };
    direct.or_else(|| select::fold_into_choices(rw))
}

/// Two extensions become the first, unless that is `sext` and the second is `zext`.
fn extend_twice(rw: &mut Rewriter<'_>, outer: Cast) -> Option<Value> {
    let (inner, x) =
        rw.as_extension(outer.x).filter(|&(inner, _)| inner == ZExt || outer.op == SExt)?;
    rw.becomes(Op::Cast(inner), rw.func.flags(outer.x), &[x])
}

/// Extending what a truncation did not change resizes the original. Otherwise `zext` to the old
/// width is a mask.
fn extend_truncated(rw: &mut Rewriter<'_>, outer: Cast) -> Option<Value> {
    let x = rw.as_cast(outer.x, Trunc)?;
    if rw.func.flags(outer.x).contains(if outer.op == ZExt { Flags::NUW } else { Flags::NSW }) {
        return resize(rw, outer.op, x, outer.to);
    }
    let is_mask = outer.op == ZExt && rw.func.ty(x) == outer.to && outer.to.int_bits()? <= 64;
    let kept = mask(rw.func.ty(outer.x).int_bits().filter(|_| is_mask)?);
    rw.becomes_with_constant(BinOp::And, Flags::NONE, x, kept)
}

/// `sext` of a mask or shift that clears the sign becomes `zext nneg`, which is free.
fn extend_field(rw: &mut Rewriter<'_>, Cast { x, .. }: Cast) -> Option<Value> {
    let is_field = matches!(rw.func.op(x), Op::Binary(BinOp::And | BinOp::LShr | BinOp::URem));
    (is_field && is_non_negative(rw.func, rw.cx, x))
        .then(|| rw.becomes(Op::Cast(ZExt), Flags::NNEG, &[x]))?
}

/// `zext (x != 0)` resizes `x` if that is 0 or 1.
fn widen_test_of_bit(rw: &mut Rewriter<'_>, Cast { x, to, .. }: Cast) -> Option<Value> {
    let test = rw
        .as_compare(x)
        .filter(|test| test.predicate == IntPredicate::Ne && rw.func.as_int(test.y) == Some(0))?;
    (rw.known_bits(test.x)?.possible_ones() <= 1).then(|| resize(rw, ZExt, test.x, to))?
}

/// Makes the current instruction truncate or extend `x`.
fn resize(rw: &mut Rewriter<'_>, extend: CastOp, x: Value, to: Type) -> Option<Value> {
    match rw.func.ty(x).scalar().int_bits().cmp(&to.scalar().int_bits()) {
        std::cmp::Ordering::Equal => Some(x),
        std::cmp::Ordering::Less => rw.becomes(Op::Cast(extend), Flags::NONE, &[x]),
        std::cmp::Ordering::Greater => rw.becomes(Op::Cast(Trunc), Flags::NONE, &[x]),
    }
}

/// Truncating an extension or a truncation resizes the original, without flags.
fn truncate_conversion(rw: &mut Rewriter<'_>, outer: Cast) -> Option<Value> {
    let Op::Cast(inner @ (ZExt | SExt | Trunc)) = rw.func.op(outer.x) else { return None };
    resize(rw, inner, rw.func.operand(outer.x, 0), outer.to)
}

/// `trunc (x | y)` becomes `trunc x` if all of `y` is cut off. Flags go.
fn truncation_hides_operand(rw: &mut Rewriter<'_>, Cast { x, to, .. }: Cast) -> Option<Value> {
    let simpler = bitwise::with_same_bits(rw, x, mask(to.int_bits().filter(|&bits| bits <= 64)?))?;
    rw.becomes(Op::Cast(Trunc), Flags::NONE, &[simpler])
}

/// `trunc (ext x + ext y)` becomes `x + y`, and so for other operations whose low bits ignore the
/// high ones.
fn narrow_operation(rw: &mut Rewriter<'_>, Cast { x, to, .. }: Cast) -> Option<Value> {
    use BinOp::*;
    let Op::Binary(op @ (Add | Sub | Mul | And | Or | Xor)) = rw.func.op(x) else { return None };
    let operands: [Value; 2] = rw.func.unpack(x);
    let is_free = |&operand: &Value| {
        rw.func.as_int(operand).is_some()
            || rw.as_extension(operand).is_some_and(|(_, from)| rw.func.ty(from) == to)
    };
    let narrow = operands
        .iter()
        .all(is_free)
        .then(|| operands.map(|operand| rw.cast(Trunc, operand, to)))?;
    rw.becomes(Op::Binary(op), Flags::NONE, &narrow)
}

/// `trunc nuw x to i1` becomes `x != 0`, the form that the rules for comparisons know.
fn test_low_bit(rw: &mut Rewriter<'_>, Cast { x, to, .. }: Cast) -> Option<Value> {
    let is_truth = to == Type::I1 && rw.func.flags(rw.current).contains(Flags::NUW);
    is_truth.then(|| rw.becomes_compare_with(IntPredicate::Ne, x, 0))?
}

/// A `bitcast` to the same type goes, and two become one.
fn reinterpret_twice(rw: &mut Rewriter<'_>, Cast { x, to, .. }: Cast) -> Option<Value> {
    if rw.func.ty(x) == to {
        return Some(x);
    }
    let original = rw.as_cast(x, BitCast).filter(|_| rw.func.ty(x) != Type::X86_AMX)?;
    rw.becomes(Op::Cast(BitCast), Flags::NONE, &[original])
}

/// A trip through the other of pointer and integer goes if both have the same width.
fn pointer_round_trip(rw: &mut Rewriter<'_>, Cast { op, x, to }: Cast) -> Option<Value> {
    let original = rw.as_cast(x, if op == PtrToInt { IntToPtr } else { PtrToInt })?;
    let (layout, between) = (rw.cx.layout(), rw.func.ty(x));
    let is_integral = !layout.is_non_integral(if op == PtrToInt { between } else { to });
    (rw.func.ty(original) == to && layout.bits(between) == layout.bits(to) && is_integral)
        .then_some(original)
}

/// `fptrunc (fpext x)` is `x`.
fn float_round_trip(rw: &mut Rewriter<'_>, Cast { x, to, .. }: Cast) -> Option<Value> {
    rw.as_cast(x, FpExt).filter(|&original| rw.func.ty(original) == to)
}
