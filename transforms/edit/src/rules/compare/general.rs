//! Rules for comparisons of two variables, and of pointers, vectors and wide integers.

use std::cmp::Ordering;

use gepard_analysis::conditions::implies;
use gepard_analysis::is_non_null;
use gepard_ir::IntPredicate::{self, *};
use gepard_ir::{BinOp, CastOp, Flags, Intrinsic, Op, Value};

use super::as_lossless_cast;
use crate::rules::matchers::Compare;
use crate::rules::{Rewriter, address, select};

pub(super) fn simplify(rw: &mut Rewriter<'_>, compare: Compare) -> Option<Value> {
    try_rules!(rw, compare, [constant_to_right, equal_operands]);
    if rw.func.ty(compare.x).is_pointer() {
        try_rules!(rw, compare, [with_null, of_offsets]);
        return select::fold_into_arms(rw);
    }
    try_rules!(rw, compare, [of_conversions, of_byte_swaps, with_own_operand]);
    None
}

/// `c < x` becomes `x > c`.
fn constant_to_right(rw: &mut Rewriter<'_>, Compare { predicate, x, y }: Compare) -> Option<Value> {
    if !rw.func.is_constant(x) || rw.func.is_constant(y) {
        return None;
    }
    Some(rw.becomes(Op::ICmp(predicate.swapped()), rw.flags(), &[y, x]))
}

/// `x <= x` is true, and `x < x` is false.
fn equal_operands(rw: &mut Rewriter<'_>, Compare { predicate, x, y }: Compare) -> Option<Value> {
    if x != y {
        return None;
    }
    Some(rw.int(rw.ty(), predicate.holds(Ordering::Equal).into()))
}

/// `p == null` is false if `p` is known not to be null; `inttoptr x == null` becomes `x == 0`.
fn with_null(rw: &mut Rewriter<'_>, Compare { predicate, x, y }: Compare) -> Option<Value> {
    if !predicate.is_equality() || !rw.is_zero(y) {
        return None;
    }
    if let Some(number) = as_lossless_cast(rw, x, CastOp::IntToPtr) {
        return Some(rw.becomes_compare_const(predicate, number, 0));
    }
    if !is_non_null(rw.func, rw.cx, x) {
        return None;
    }
    Some(rw.int(rw.ty(), (predicate == Ne).into()))
}

/// `p + a == p + b` becomes `a - b == 0`.
fn of_offsets(rw: &mut Rewriter<'_>, Compare { predicate, x, y }: Compare) -> Option<Value> {
    if !predicate.is_equality() {
        return None;
    }
    let ty = rw.cx.layout().index_type(rw.func.ty(x));
    let difference = address::emit_difference(rw, x, y, ty)?;
    Some(rw.becomes_compare_const(predicate, difference, 0))
}

/// `ext x < ext y` and `ptrtoint x < ptrtoint y` become `x < y`.
fn of_conversions(rw: &mut Rewriter<'_>, compare: Compare) -> Option<Value> {
    let Op::Cast(op) = rw.func.op(compare.x) else { return None };
    let x = rw.func.operand(compare.x, 0);
    let y = rw.as_cast(compare.y, op)?;
    if rw.func.ty(x) != rw.func.ty(y) {
        return None;
    }
    let predicate = match op {
        CastOp::ZExt => compare.predicate.unsigned(),
        CastOp::SExt => compare.predicate,
        CastOp::PtrToInt if as_lossless_cast(rw, compare.x, op).is_some() => compare.predicate,
        _ => return None,
    };
    Some(rw.becomes_compare(predicate, x, y))
}

/// `bswap x == bswap y` becomes `x == y`.
fn of_byte_swaps(rw: &mut Rewriter<'_>, compare: Compare) -> Option<Value> {
    if !compare.predicate.is_equality() {
        return None;
    }
    let x = rw.as_intrinsic(compare.x, Intrinsic::BSwap)?;
    let y = rw.as_intrinsic(compare.y, Intrinsic::BSwap)?;
    Some(rw.becomes_compare(compare.predicate, x, y))
}

/// `x + y == x` becomes `y == 0`; `x & y <= x`, `x % y < y`, `umin(x, y) <= x` and the like are
/// true.
fn with_own_operand(rw: &mut Rewriter<'_>, compare: Compare) -> Option<Value> {
    for Compare { predicate, x: result, y: operand } in [compare, compare.swapped()] {
        if predicate.is_equality()
            && let Some(sum) = rw.as_binary(result, BinOp::Add)
            && let Some(rest) = sum.other_operand(operand)
        {
            return Some(rw.becomes_compare_const(predicate, rest, 0));
        }
        if let Some(known) = order_to_operand(rw, result, operand)
            && let Some(holds) = implies(known, predicate)
        {
            return Some(rw.int(rw.ty(), holds.into()));
        }
    }
    None
}

/// How an instruction always compares with one of its operands.
fn order_to_operand(rw: &Rewriter<'_>, result: Value, operand: Value) -> Option<IntPredicate> {
    use BinOp::*;
    /// No operation below has more operands than a callee and two arguments, while a phi may have
    /// very many.
    const MAX_OPERANDS: usize = 3;
    let position = rw.func.operands(result).take(MAX_OPERANDS).position(|x| x == operand)?;
    let has_nuw = rw.func.flags(result).contains(Flags::NUW);
    match (rw.func.op(result), position) {
        (Op::Binary(And) | Op::Intrinsic(Intrinsic::UMin, ..), _) => Some(Ule),
        (Op::Binary(Or) | Op::Intrinsic(Intrinsic::UMax, ..), _) => Some(Uge),
        (Op::Binary(Add), _) if has_nuw => Some(Uge),
        (Op::Binary(Sub), 0) if has_nuw => Some(Ule),
        (Op::Binary(LShr | UDiv | URem), 0) => Some(Ule),
        (Op::Binary(URem), 1) => Some(Ult),
        (Op::Intrinsic(Intrinsic::SMin, ..), _) => Some(Sle),
        (Op::Intrinsic(Intrinsic::SMax, ..), _) => Some(Sge),
        _ => None,
    }
}
