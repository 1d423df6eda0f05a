//! Constant folding, written once for every pass and for the interpreter's arithmetic.
//!
//! A folded constant refines the instruction: where an operand is `undef`, it is one of the
//! possible results.
//!
//! Gives up on: undefined behaviour such as division by zero, `ppc_fp128`, functions that a C
//! library computes inexactly, and addresses that only the linker can compare.

mod address;
mod constrained;
mod denormal;
pub(crate) mod float;
pub(crate) mod integer;
mod memory;
pub(crate) mod scalar;
mod undef;
pub(crate) mod vector;

use smallvec::SmallVec;

pub use self::address::{is_non_null_constant, offset_address, split_offset, symbol_offset};
pub use self::constrained::fold_constrained;
pub use self::denormal::{fold_in, may_be_denormal, may_flush_denormals};
pub use self::memory::{extract, load};
use self::scalar::NoValue;
use crate::{ApInt, CastOp, Compound, Constant, Context, Flags, Intrinsic, Op, Type};

/// The result, of type `ty`, of an instruction whose operands are all constants.
///
/// The operands are those of the instruction, so an intrinsic's start with the callee.
#[inline]
pub fn fold(
    cx: &Context,
    op: Op,
    ty: Type,
    flags: Flags,
    operands: &[Constant],
) -> Option<Constant> {
    // Integers of up to 64 bits are nearly all that is folded, and need no `ApInt`.
    let narrow = match (op, operands) {
        (Op::Binary(op), &[Constant::Int(_, a), Constant::Int(_, b)]) => {
            integer::narrow_binary(op, flags, ty.int_bits()?, a, b)
        }
        (Op::ICmp(predicate), &[Constant::Int(source, a), Constant::Int(_, b)]) => {
            integer::narrow_compare(predicate, flags, source.int_bits()?, a, b)
        }
        (
            Op::Cast(CastOp::Trunc | CastOp::ZExt | CastOp::SExt),
            &[value @ Constant::Int(_, bits)],
        ) if flags.is_empty() && ty.int_bits()? <= 64 => {
            let extended =
                if op == Op::Cast(CastOp::SExt) { value.as_signed()? as u64 } else { bits };
            return Some(Constant::int(ty, extended));
        }
        (Op::Intrinsic(..), [_callee, args @ ..]) => return fold_general(cx, op, ty, flags, args),
        _ => return fold_general(cx, op, ty, flags, operands),
    };
    to_constant(ty, narrow.map(|bits| Constant::Int(ty, bits)))
}

/// Like [`fold`], but an integer operation that violates a poison-generating flag gives what it
/// would without the flag.
///
/// Passes fold this way. Any value may stand for poison, and old C that overflows a constant
/// expects the wrapped one.
#[inline]
pub fn fold_wrapping(
    cx: &Context,
    op: Op,
    ty: Type,
    flags: Flags,
    operands: &[Constant],
) -> Option<Constant> {
    if let (Op::Intrinsic(Intrinsic::Abs, ..), &[callee, value, _least_is_poison]) = (op, operands)
    {
        return fold(cx, op, ty, flags, &[callee, value, Constant::bool(false)]);
    }
    let is_integer_operation =
        matches!(op, Op::Binary(_) | Op::Cast(_) | Op::ICmp(_)) && ty.scalar().is_int();
    fold(cx, op, ty, if is_integer_operation { Flags::NONE } else { flags }, operands)
}

/// The constant for a result. Undefined behaviour is left for the program to run into.
#[inline]
fn to_constant(ty: Type, result: Result<Constant, NoValue>) -> Option<Constant> {
    match result {
        Ok(constant) => Some(constant),
        Err(NoValue::Poison) => Some(Constant::Poison(ty)),
        Err(NoValue::Undefined | NoValue::Unknown) => None,
    }
}

/// Folds any operation; `args` does not include a callee.
fn fold_general(
    cx: &Context,
    op: Op,
    ty: Type,
    flags: Flags,
    args: &[Constant],
) -> Option<Constant> {
    match (op, args) {
        _ if !op.is_computation() => None,
        (Op::Freeze, &[value]) => undef::freeze(cx, value),
        (Op::Select, &[condition, a, b]) if !condition.ty().is_vector() => select(condition, a, b),
        (Op::ExtractValue, [whole, path @ ..]) => {
            path.iter().try_fold(*whole, |whole, index| cx.member_of(whole, index.as_int()?))
        }
        (Op::InsertValue, [whole, member, path @ ..]) => {
            vector::insert_value(cx, *whole, *member, path)
        }
        (Op::ExtractElement, &[whole, index]) => vector::extract_element(cx, whole, index),
        (Op::InsertElement, &[whole, lane, index]) => {
            vector::insert_element(cx, whole, lane, index)
        }
        (Op::ShuffleVector, &[a, b, mask]) => vector::shuffle(cx, ty, a, b, mask),
        (Op::Cast(CastOp::BitCast), &[value]) => vector::bitcast(cx, value, ty),
        (Op::Intrinsic(Intrinsic::Expect | Intrinsic::ExpectWithProbability, ..), &[value, ..]) => {
            Some(value)
        }
        (Op::Intrinsic(Intrinsic::IsConstant, ..), &[value]) => {
            cx.as_bits(value).map(|_| Constant::bool(true))
        }
        (Op::Intrinsic(intrinsic, ..), &[a, b]) if ty.is_struct() => {
            with_overflow(cx, intrinsic, ty, a, b)
        }
        _ if ty.is_struct() => None,
        _ => match vector::reduction_step(op) {
            Some(step) => vector::reduce(cx, step, ty, flags, args),
            None => vector::map_lanes(cx, ty, args, &|lanes| {
                fold_scalar(cx, op, ty.scalar(), flags, lanes)
            }),
        },
    }
}

/// Folds an operation on scalars, or on one lane of vectors.
fn fold_scalar(
    cx: &Context,
    op: Op,
    ty: Type,
    flags: Flags,
    args: &[Constant],
) -> Option<Constant> {
    match (op, args) {
        (Op::Select, &[condition, a, b]) => return select(condition, a, b),
        _ if args.iter().any(|arg| arg.is_undefined()) => {
            return undef::propagate(cx, op, ty, flags, args);
        }
        (Op::Gep(element), [base, indices @ ..]) => {
            return address::gep(cx, element, flags, *base, indices);
        }
        _ => {}
    }
    let numbers: Option<SmallVec<[ApInt; 3]>> = args.iter().map(|&arg| cx.as_bits(arg)).collect();
    match numbers {
        Some(numbers) if !ty.is_pointer() => {
            let result = scalar::compute(op, ty, args.first()?.ty(), flags, &numbers);
            to_constant(ty, result.map(|bits| cx.apint(ty, &bits)))
        }
        _ => address::symbolic(cx, op, ty, args),
    }
}

fn select(condition: Constant, if_true: Constant, if_false: Constant) -> Option<Constant> {
    match condition {
        Constant::Int(_, bit) => Some(if bit != 0 { if_true } else { if_false }),
        Constant::Poison(_) => Some(Constant::Poison(if_true.ty())),
        Constant::Undef(_) => Some(if if_true.is_undefined() { if_true } else { if_false }),
        _ => (if_true == if_false).then_some(if_true),
    }
}

/// The struct of result and overflow bit that a `with.overflow` intrinsic returns.
fn with_overflow(
    cx: &Context,
    intrinsic: Intrinsic,
    ty: Type,
    a: Constant,
    b: Constant,
) -> Option<Constant> {
    let part = |index: u64| {
        let ty = cx.member_type(ty, index)?;
        vector::map_lanes(cx, ty, &[a, b], &|lanes| {
            if lanes.iter().any(|lane| matches!(lane, Constant::Poison(_))) {
                return Some(Constant::Poison(ty.scalar()));
            }
            let a = cx.as_apint(undef::or_zero(cx, lanes[0]))?;
            let b = cx.as_apint(undef::or_zero(cx, lanes[1]))?;
            let (result, wrapped) = integer::with_overflow(intrinsic, &a, &b)?;
            Some(if index == 0 { cx.apint(ty.scalar(), &result) } else { Constant::bool(wrapped) })
        })
    };
    Some(cx.aggregate(ty, &[part(0)?, part(1)?]))
}

/// The operation and operands of a constant expression.
fn as_expr(cx: &Context, constant: Constant) -> Option<(Op, &[Constant])> {
    if let Compound::Expr(expr) = cx.as_compound(constant)? {
        Some((expr.op, &expr.operands))
    } else {
        None
    }
}
