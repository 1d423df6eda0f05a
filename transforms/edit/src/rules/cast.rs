//! Rules for conversions.

use std::cmp::Ordering;

use gepard_analysis::{is_non_negative, known_bits, mask};
use gepard_ir::CastOp::{self, *};
use gepard_ir::{BinOp, Flags, FloatKind, IntPredicate, Op, Type, Value};
use smallvec::SmallVec;

use super::{Rewriter, bitwise, select};

/// The conversion `op` of `x` to the type `to`.
#[derive(Clone, Copy)]
struct Cast {
    op: CastOp,
    x: Value,
    to: Type,
}

pub(super) fn simplify(rw: &mut Rewriter<'_>, op: CastOp) -> Option<Value> {
    let cast = Cast { op, x: rw.func.operand(rw.current, 0), to: rw.ty() };
    match op {
        ZExt => try_rules!(rw, cast, [extend_twice, extend_truncated, extend_test_of_bit]),
        SExt => try_rules!(rw, cast, [extend_twice, extend_truncated, extend_field]),
        Trunc => try_rules!(
            rw,
            cast,
            [
                truncate_conversion,
                truncation_hides_operand,
                narrow_operation,
                truncate_to_bool,
                known_low_bit,
                bit_of_extended_bool
            ]
        ),
        BitCast => try_rules!(rw, cast, [bitcast_twice]),
        PtrToInt | IntToPtr => try_rules!(rw, cast, [pointer_round_trip]),
        FpTrunc => try_rules!(rw, cast, [float_round_trip, narrow_float_operation]),
        _ => {}
    }
    select::fold_into_arms(rw)
}

/// Two extensions become the first, unless that is `sext` and the second is `zext`.
fn extend_twice(rw: &mut Rewriter<'_>, outer: Cast) -> Option<Value> {
    let (inner, x) = rw.as_extension(outer.x)?;
    if inner == SExt && outer.op == ZExt {
        return None;
    }
    Some(rw.becomes(Op::Cast(inner), rw.func.flags(outer.x), &[x]))
}

/// `ext (trunc x)` resizes `x` if the truncation lost nothing. Otherwise `zext` back to the old
/// width becomes a mask.
fn extend_truncated(rw: &mut Rewriter<'_>, outer: Cast) -> Option<Value> {
    let x = rw.as_cast(outer.x, Trunc)?;
    let no_wrap = if outer.op == ZExt { Flags::NUW } else { Flags::NSW };
    if rw.func.flags(outer.x).contains(no_wrap) {
        return Some(becomes_resized(rw, outer.op, x, outer.to));
    }
    if outer.op != ZExt || rw.func.ty(x) != outer.to || outer.to.int_bits()? > 64 {
        return None;
    }
    let kept = mask(rw.func.ty(outer.x).int_bits()?);
    Some(rw.becomes_binary_const(BinOp::And, Flags::NONE, x, kept))
}

/// `sext` of a mask or shift that clears the sign becomes `zext nneg`, which is free.
fn extend_field(rw: &mut Rewriter<'_>, Cast { x, .. }: Cast) -> Option<Value> {
    let is_field = matches!(rw.func.op(x), Op::Binary(BinOp::And | BinOp::LShr | BinOp::URem));
    if !is_field || !is_non_negative(rw.func, rw.cx, x) {
        return None;
    }
    Some(rw.becomes(Op::Cast(ZExt), Flags::NNEG, &[x]))
}

/// `zext (x != 0)` resizes `x` if that is 0 or 1.
fn extend_test_of_bit(rw: &mut Rewriter<'_>, Cast { x, to, .. }: Cast) -> Option<Value> {
    let compare = rw.as_compare(x)?;
    if compare.predicate != IntPredicate::Ne || rw.func.as_int(compare.y) != Some(0) {
        return None;
    }
    if rw.known_bits(compare.x)?.possible_ones() > 1 {
        return None;
    }
    Some(becomes_resized(rw, ZExt, compare.x, to))
}

/// Makes the current instruction truncate or extend `x`; `x` itself if it has the right width.
fn becomes_resized(rw: &mut Rewriter<'_>, extension: CastOp, x: Value, to: Type) -> Value {
    match rw.func.ty(x).scalar().int_bits().cmp(&to.scalar().int_bits()) {
        Ordering::Equal => x,
        Ordering::Less => rw.becomes_cast(extension, x),
        Ordering::Greater => rw.becomes_cast(Trunc, x),
    }
}

/// `trunc (ext x)` and `trunc (trunc x)` resize `x`, without flags.
fn truncate_conversion(rw: &mut Rewriter<'_>, outer: Cast) -> Option<Value> {
    let Op::Cast(inner @ (ZExt | SExt | Trunc)) = rw.func.op(outer.x) else { return None };
    let x = rw.func.operand(outer.x, 0);
    Some(becomes_resized(rw, inner, x, outer.to))
}

/// `trunc (x | y)` becomes `trunc x` if all of `y` is cut off. Flags are dropped.
fn truncation_hides_operand(rw: &mut Rewriter<'_>, Cast { x, to, .. }: Cast) -> Option<Value> {
    let bits = to.int_bits().filter(|&bits| bits <= 64)?;
    let simpler = bitwise::simplify_demanded_bits(rw, x, mask(bits))?;
    Some(rw.becomes_cast(Trunc, simpler))
}

/// `trunc (ext x + ext y)` becomes `x + y`, and so for other operations whose low bits ignore the
/// high ones. Flags are dropped.
fn narrow_operation(rw: &mut Rewriter<'_>, Cast { x: wide, to, .. }: Cast) -> Option<Value> {
    use BinOp::*;
    let Op::Binary(op @ (Add | Sub | Mul | And | Or | Xor)) = rw.func.op(wide) else { return None };
    let [x, y] = rw.func.unpack(wide);
    let is_free_to_truncate = |operand| {
        rw.func.as_int(operand).is_some()
            || rw.as_extension(operand).is_some_and(|(_, narrow)| rw.func.ty(narrow) == to)
    };
    if !is_free_to_truncate(x) || !is_free_to_truncate(y) {
        return None;
    }
    let x = rw.cast(Trunc, x, to);
    let y = rw.cast(Trunc, y, to);
    Some(rw.becomes_binary(op, Flags::NONE, x, y))
}

/// `trunc nuw x to i1` becomes `x != 0`, the form that the rules for comparisons know.
fn truncate_to_bool(rw: &mut Rewriter<'_>, Cast { x, to, .. }: Cast) -> Option<Value> {
    if to != Type::I1 || !rw.flags().contains(Flags::NUW) {
        return None;
    }
    Some(rw.becomes_compare_const(IntPredicate::Ne, x, 0))
}

/// `trunc x to i1` is false if `x` is known to be even.
fn known_low_bit(rw: &mut Rewriter<'_>, Cast { x, to, .. }: Cast) -> Option<Value> {
    if to != Type::I1 || known_bits(rw.func, rw.cx, x)?.trailing_zeros() == 0 {
        return None;
    }
    Some(rw.int(to, 0))
}

/// `trunc (sext b >> n) to i1` is `b`, for vectors too. Rust makes a mask of a comparison this way.
fn bit_of_extended_bool(rw: &mut Rewriter<'_>, Cast { x, to, .. }: Cast) -> Option<Value> {
    let shift = rw.as_binary(x, BinOp::LShr).filter(|_| to.scalar() == Type::I1)?;
    rw.as_cast(shift.x, SExt).filter(|&b| rw.func.ty(b) == to)
}

/// A `bitcast` to the same type is its operand, and two become one unless they pass through
/// `x86_amx`.
fn bitcast_twice(rw: &mut Rewriter<'_>, Cast { x, to, .. }: Cast) -> Option<Value> {
    let from = rw.func.ty(x);
    if from == to {
        return Some(x);
    }
    if from == Type::X86_AMX {
        return None;
    }
    let original = rw.as_cast(x, BitCast)?;
    Some(rw.becomes_cast(BitCast, original))
}

/// `ptrtoint (inttoptr x)` and `inttoptr (ptrtoint x)` are `x` if all widths are the same.
fn pointer_round_trip(rw: &mut Rewriter<'_>, Cast { op, x, to }: Cast) -> Option<Value> {
    let inverse = if op == PtrToInt { IntToPtr } else { PtrToInt };
    let original = rw.as_cast(x, inverse)?;
    let layout = rw.cx.layout();
    let between = rw.func.ty(x);
    let pointer = if op == PtrToInt { between } else { to };
    let is_lossless = layout.bits(between) == layout.bits(to) && !layout.is_non_integral(pointer);
    (rw.func.ty(original) == to && is_lossless).then_some(original)
}

/// `fptrunc (fpext x)` is `x`.
fn float_round_trip(rw: &mut Rewriter<'_>, Cast { x, to, .. }: Cast) -> Option<Value> {
    before_float_extension(rw, x, to)
}

/// The value of type `narrow` that was extended to give `value`.
fn before_float_extension(rw: &Rewriter<'_>, value: Value, narrow: Type) -> Option<Value> {
    rw.as_cast(value, FpExt).filter(|&original| rw.func.ty(original) == narrow)
}

/// `fptrunc (fpext a + fpext b)` becomes `a + b`, and likewise for the other basic operations and
/// `fneg`. Rounding twice does no harm if the wider format has over twice the precision. `ninf` is
/// dropped, since the narrow result may overflow.
fn narrow_float_operation(rw: &mut Rewriter<'_>, Cast { x, to, .. }: Cast) -> Option<Value> {
    use BinOp::{FAdd, FDiv, FMul, FSub};
    const HALF: Type = Type::float(FloatKind::Half);
    const BFLOAT: Type = Type::float(FloatKind::BFloat);
    let op = rw.func.op(x);
    let formats = (to.scalar(), rw.func.ty(x).scalar());
    if !matches!(op, Op::FNeg | Op::Binary(FAdd | FSub | FMul | FDiv))
        || !matches!(formats, (HALF | BFLOAT, Type::F32) | (Type::F32, Type::F64))
    {
        return None;
    }
    let mut operands: SmallVec<[Value; 2]> = SmallVec::new();
    for operand in rw.func.operands(x) {
        operands.push(before_float_extension(rw, operand, to)?);
    }
    Some(rw.becomes(op, rw.func.flags(x) - Flags::NINF, &operands))
}
