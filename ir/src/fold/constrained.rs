//! Folding of constrained floating point. An operation folds if no environment could tell: its result
//! is the same in every rounding mode that it allows, and it raises no exception that must be seen.
//!
//! Gives up on: exact operations on vectors, and exact intrinsics such as `sqrt(4)`.

use rustc_apfloat::ieee::Quad;
use rustc_apfloat::{Float, Status};
use smallvec::SmallVec;

use super::float::{is_normal_or_zero, widen};
use super::{fold, fold_in};
use crate::{BinOp, CastOp, Constant, Constrained, Context, Flags, Function, Op, Type};

/// The result, of type `ty`, of a constrained operation in `func`, if it need not run.
pub fn fold_constrained(
    func: &Function,
    cx: &Context,
    operation: &Constrained,
    ty: Type,
) -> Option<Constant> {
    let mut operands = SmallVec::<[Constant; 4]>::new();
    if let Op::Intrinsic(..) = operation.op {
        // Folding does not look at the callee.
        operands.push(Constant::Poison(Type::PTR));
    }
    for &arg in &operation.args {
        operands.push(func.as_constant(arg)?);
    }
    let result = fold_in(func, cx, operation.op, ty, Flags::NONE, &operands)?;
    let is_default = operation.rounds_to_nearest && !operation.must_raise;
    if is_default || is_exact(cx, operation.op, &operands, result) == Some(true) {
        return Some(result);
    }
    None
}

/// Whether `op` gives `result` without rounding and without an exception. `None` if that is unknown.
fn is_exact(cx: &Context, op: Op, operands: &[Constant], result: Constant) -> Option<bool> {
    let number = |constant| ordinary_number(cx, constant);
    // Whether the cast `back` restores the operand.
    let is_undone_by = |back| {
        fold(cx, Op::Cast(back), operands[0].ty(), Flags::NONE, &[result]) == Some(operands[0])
    };
    Some(match op {
        Op::FCmp(_) => number(operands[0]).is_some() && number(operands[1]).is_some(),
        Op::Cast(CastOp::FpExt | CastOp::FpTrunc) => number(operands[0])? == number(result)?,
        Op::Cast(CastOp::SiToFp) => number(result).is_some() && is_undone_by(CastOp::FpToSi),
        Op::Cast(CastOp::UiToFp) => number(result).is_some() && is_undone_by(CastOp::FpToUi),
        Op::Cast(CastOp::FpToSi) => number(operands[0]).is_some() && is_undone_by(CastOp::SiToFp),
        Op::Cast(CastOp::FpToUi) => number(operands[0]).is_some() && is_undone_by(CastOp::UiToFp),
        Op::Binary(op) => {
            let (a, b) = (number(operands[0])?, number(operands[1])?);
            let widest = match op {
                // The sign of a sum that cancels depends on the rounding mode.
                BinOp::FAdd | BinOp::FSub if number(result)?.is_zero() => return None,
                BinOp::FAdd => a + b,
                BinOp::FSub => a - b,
                BinOp::FMul => a * b,
                BinOp::FDiv => a / b,
                _ => return None,
            };
            widest.status == Status::OK && widest.value == number(result)?
        }
        _ => return None,
    })
}

/// The value of a scalar float that is normal or zero. Any other may raise an exception just by being
/// an operand or a result.
fn ordinary_number(cx: &Context, constant: Constant) -> Option<Quad> {
    let bits = cx.as_bits(constant)?;
    if is_normal_or_zero(constant.ty(), &bits) { widen(constant.ty(), &bits) } else { None }
}
