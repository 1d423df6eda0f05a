//! Operations on `undef` and `poison`.
//!
//! Poison propagates. An `undef` operand may be taken as any value, so the result is `undef` if
//! every result is possible, and otherwise the result for one convenient choice.

use rustc_apfloat::Float;
use rustc_apfloat::ieee::Quad;
use smallvec::SmallVec;

use super::{float, fold_scalar, vector};
use crate::{BinOp, CastOp, Compound, Constant, Context, Flags, Intrinsic, Op, Type};

/// A scalar operation, other than `select`, with an argument that is `undef` or `poison`.
pub(super) fn propagate(
    cx: &Context,
    op: Op,
    ty: Type,
    flags: Flags,
    args: &[Constant],
) -> Option<Constant> {
    use BinOp::*;
    use Constant::{Poison, Undef};
    match (op, args) {
        // This is undefined behaviour, even if the dividend is poison.
        (Op::Binary(op), &[_, divisor])
            if op.is_division() && (divisor.is_undefined() || cx.is_zero(divisor)) =>
        {
            None
        }
        (Op::Intrinsic(Intrinsic::ObjectSize | Intrinsic::EhTypeIdFor, ..), _) => None,
        _ if args.iter().any(|arg| matches!(arg, Poison(_))) => Some(Poison(ty)),
        // As in LLVM, since `x ^ x` is a common way to write zero.
        (Op::Binary(Xor), [Undef(_), Undef(_)]) => Some(cx.zero(ty)),
        // The amount may be the width or more.
        (Op::Binary(Shl | LShr | AShr), [_, Undef(_)]) => Some(Poison(ty)),
        (Op::Binary(Add | Sub | Xor) | Op::FNeg, _) | (Op::Binary(_), [Undef(_), Undef(_)]) => {
            Some(Undef(ty))
        }
        (Op::Binary(Or), _) => Some(cx.int(ty, -1)),
        (Op::Binary(And | Mul), _) => Some(cx.zero(ty)),
        (Op::Binary(op), _) if op.is_float() => Some(cx.apint(ty, &float::narrow(ty, Quad::NAN)?)),
        (Op::ICmp(predicate), _) if predicate.is_equality() => Some(Undef(ty)),
        // Choose the other operand.
        (Op::ICmp(predicate), _) => {
            Some(Constant::bool(predicate.holds(std::cmp::Ordering::Equal)))
        }
        // Choose a NaN.
        (Op::FCmp(predicate), _) => Some(Constant::bool(predicate.holds(None))),
        (Op::Cast(CastOp::Trunc | CastOp::FpToUi | CastOp::FpToSi), _)
        | (Op::Gep(_), [Undef(_), ..]) => Some(Undef(ty)),
        (Op::Cast(_), &[value])
            if cx.layout().bits(ty) <= cx.layout().bits(value.ty()) && !ty.is_float() =>
        {
            Some(Undef(ty))
        }
        _ => {
            let chosen: SmallVec<[Constant; 4]> =
                args.iter().map(|&arg| or_zero(cx, arg)).collect();
            fold_scalar(cx, op, ty, flags, &chosen)
        }
    }
}

/// Zero in place of `undef` or `poison`.
pub(super) fn or_zero(cx: &Context, constant: Constant) -> Constant {
    if constant.is_undefined() { cx.zero(constant.ty()) } else { constant }
}

/// The result of `freeze`; `None` for an expression, which may be poison without showing it.
pub(super) fn freeze(cx: &Context, constant: Constant) -> Option<Constant> {
    match cx.as_compound(constant) {
        Some(Compound::Expr(_) | Compound::Splat(_)) => None,
        Some(Compound::Aggregate(members)) => {
            vector::build(cx, constant.ty(), &|index| freeze(cx, members[index as usize]))
        }
        _ => Some(or_zero(cx, constant)),
    }
}
