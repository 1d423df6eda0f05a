//! Rules for `select` and `freeze`.

use gepard_analysis::{is_never_poison, mask};
use gepard_ir::IntPredicate::*;
use gepard_ir::{BinOp, CastOp, ConstKind, Constant, Flags, Intrinsic, Op, Type, Value};
use smallvec::SmallVec;

use super::Rewriter;
use super::compare::{self, Connective};
use super::matchers::{Compare, Select};

pub(super) fn simplify(rw: &mut Rewriter<'_>, select: Select) -> Option<Value> {
    try_rules!(rw, select, [known_condition, one_arm, negated_condition, repeated_condition]);
    if rw.ty().is_int() {
        try_rules!(
            rw,
            select,
            [
                extended_condition,
                logical_operation,
                extended_arm,
                equal_arms_by_condition,
                min_or_max,
                absolute_value,
                conditional_increment,
            ]
        );
    } else if rw.func.ty(select.condition).is_vector() {
        try_rules!(rw, select, [extended_mask]);
    }
    None
}

pub(super) fn simplify_freeze(rw: &mut Rewriter<'_>) -> Option<Value> {
    try_rules!(rw, rw.func.operand(rw.current, 0), [freeze_defined]);
    None
}

/// For any operation that may have a `select` as its only variable operand.
#[inline]
pub(super) fn fold_into_arms(rw: &mut Rewriter<'_>) -> Option<Value> {
    try_rules!(rw, rw.current, [operation_on_constant_arms]);
    None
}

/// `select(b, 1, 2) + 3` becomes `select(b, 4, 5)`.
#[inline]
fn operation_on_constant_arms(rw: &mut Rewriter<'_>, inst: Value) -> Option<Value> {
    let variable = rw.func.operands(inst).find(|&operand| !rw.func.is_constant(operand))?;
    let select = rw.as_select(variable)?;
    if rw.func.ty(select.condition) != Type::I1 {
        return None;
    }
    let if_true = fold_substituted(rw, inst, variable, select.if_true)?;
    let if_false = fold_substituted(rw, inst, variable, select.if_false)?;
    let if_true = rw.func.constant(if_true);
    let if_false = rw.func.constant(if_false);
    Some(rw.becomes_select(select.condition, if_true, if_false))
}

/// The constant that `inst` would compute with `new` in place of its operand `old`.
fn fold_substituted(rw: &Rewriter<'_>, inst: Value, old: Value, new: Value) -> Option<Constant> {
    let mut operands: SmallVec<[Constant; 2]> = SmallVec::new();
    for operand in rw.func.operands(inst) {
        let operand = if operand == old { new } else { operand };
        operands.push(rw.func.as_constant(operand)?);
    }
    rw.fold_with(inst, &operands)
}

/// A constant condition picks its arm.
fn known_condition(rw: &mut Rewriter<'_>, select: Select) -> Option<Value> {
    match rw.cx.as_splat(rw.func.as_constant(select.condition)?)? {
        Constant::Int(_, 1) => Some(select.if_true),
        Constant::Int(..) | Constant::Undef(_) | Constant::Poison(_) => Some(select.if_false),
        _ => None,
    }
}

/// `select(b, x, x)` and `select(b, x, poison)` are `x`. So is `select(b, x, undef)` if `x` is
/// never poison.
fn one_arm(rw: &mut Rewriter<'_>, Select { if_true, if_false, .. }: Select) -> Option<Value> {
    let is_refined_by = |arm, other| {
        let is_undef = rw.func.op(arm) == Op::Const(ConstKind::Undef);
        rw.is_poison(arm) || (is_undef && is_never_poison(rw.func, rw.cx, other))
    };
    if if_true == if_false || is_refined_by(if_true, if_false) {
        Some(if_false)
    } else if is_refined_by(if_false, if_true) {
        Some(if_true)
    } else {
        None
    }
}

/// `select(!b, x, y)` becomes `select(b, y, x)`.
fn negated_condition(rw: &mut Rewriter<'_>, select: Select) -> Option<Value> {
    let condition = rw.as_not(select.condition)?;
    Some(rw.becomes(Op::Select, rw.flags(), &[condition, select.if_false, select.if_true]))
}

/// `select(b, select(b, x, y), z)` becomes `select(b, x, z)`, and so for the other arm.
fn repeated_condition(rw: &mut Rewriter<'_>, outer: Select) -> Option<Value> {
    let nested = |arm| rw.as_select(arm).filter(|inner| inner.condition == outer.condition);
    let if_true = nested(outer.if_true).map_or(outer.if_true, |inner| inner.if_true);
    let if_false = nested(outer.if_false).map_or(outer.if_false, |inner| inner.if_false);
    if if_true == outer.if_true && if_false == outer.if_false {
        return None;
    }
    Some(rw.becomes_select(outer.condition, if_true, if_false))
}

/// `select(b, 1, 0)` becomes `zext b`, and `select(b, -1, 0)` becomes `sext b`. With the arms
/// exchanged, `!b` is extended.
fn extended_condition(rw: &mut Rewriter<'_>, select: Select) -> Option<Value> {
    let ty = rw.ty();
    let if_true = rw.func.as_int(select.if_true)?;
    let if_false = rw.func.as_int(select.if_false)?;
    let ((0, other) | (other, 0)) = (if_true, if_false) else { return None };
    let extension = if other == 1 {
        CastOp::ZExt
    } else if other == mask(ty.int_bits()?) {
        CastOp::SExt
    } else {
        return None;
    };
    let is_nonzero = if if_true == 0 { rw.not(select.condition) } else { select.condition };
    Some(rw.cast(extension, is_nonzero, ty))
}

/// `select(a, zext b, 0)` becomes `zext (a && b)`, where the two conditions may merge.
fn extended_arm(rw: &mut Rewriter<'_>, select: Select) -> Option<Value> {
    let second = rw.as_cast(select.if_true, CastOp::ZExt)?;
    if rw.func.ty(second) != Type::I1 || !rw.is_zero(select.if_false) {
        return None;
    }
    let never = rw.int(Type::I1, 0);
    let both = rw.select(select.condition, second, never);
    Some(rw.becomes_cast(CastOp::ZExt, both))
}

/// `select(m, -1, 0)` becomes `sext m` for a vector `m`.
fn extended_mask(rw: &mut Rewriter<'_>, select: Select) -> Option<Value> {
    let ones = rw.cx.as_splat(rw.func.as_constant(select.if_true)?)?;
    if ones.as_signed() != Some(-1) || !rw.is_zero(select.if_false) {
        return None;
    }
    Some(rw.cast(CastOp::SExt, select.condition, rw.ty()))
}

/// `select(a, b, false)` is `a && b`, and `select(a, true, b)` is `a || b`: unlike `and` and `or`,
/// they ignore poison in `b` where `a` decides. This rule brings a `select` of `i1` with a constant
/// arm into one of those forms, and simplifies them.
fn logical_operation(rw: &mut Rewriter<'_>, select: Select) -> Option<Value> {
    if rw.ty() != Type::I1 {
        return None;
    }
    let Select { condition, if_true, if_false } = select;
    // An arm that is the condition itself has a known value whenever it is chosen.
    let true_arm = if if_true == condition { Some(1) } else { rw.func.as_int(if_true) };
    let false_arm = if if_false == condition { Some(0) } else { rw.func.as_int(if_false) };
    match (true_arm, false_arm) {
        (_, Some(0)) => simplify_logical(rw, Connective::And, condition, if_true),
        (Some(1), None) => simplify_logical(rw, Connective::Or, condition, if_false),
        (None, None) => None,
        // These are `!a || b` and `!a && b`.
        _ => invert_comparison(rw, select),
    }
}

/// `a && b` becomes one comparison if it can, or else `a & b` if that adds no poison.
fn simplify_logical(
    rw: &mut Rewriter<'_>,
    connective: Connective,
    a: Value,
    b: Value,
) -> Option<Value> {
    if let Some(merged) = compare::merge(rw, connective, a, b) {
        return Some(merged);
    }
    if a != b && !is_never_poison(rw.func, rw.cx, b) {
        return None;
    }
    let op = match connective {
        Connective::And => BinOp::And,
        Connective::Or => BinOp::Or,
    };
    Some(rw.becomes_binary(op, Flags::NONE, a, b))
}

/// `select(x < y, a, b)` becomes `select(x >= y, b, a)`.
fn invert_comparison(rw: &mut Rewriter<'_>, select: Select) -> Option<Value> {
    let Op::ICmp(_) = rw.func.op(select.condition) else { return None };
    let inverse = rw.not(select.condition);
    // At the depth limit the `xor` stays, and `negated_condition` would undo this rewrite.
    if rw.as_not(inverse).is_some() {
        return None;
    }
    Some(rw.becomes_select(inverse, select.if_false, select.if_true))
}

/// `select(x == y, x, y)` is `y`. Not for pointers, which may be equal and differ in provenance.
fn equal_arms_by_condition(rw: &mut Rewriter<'_>, select: Select) -> Option<Value> {
    let compare = rw.as_compare(select.condition)?;
    if !compare.has_operands(select.if_true, select.if_false) {
        return None;
    }
    match compare.predicate {
        Eq => Some(select.if_false),
        Ne => Some(select.if_true),
        _ => None,
    }
}

/// `select(x < y, x, y)` becomes a minimum, and so for the other orders.
fn min_or_max(rw: &mut Rewriter<'_>, select: Select) -> Option<Value> {
    let compare = rw.as_compare(select.condition)?;
    let (picks_x, other) = if compare.x == select.if_true {
        (compare.predicate, select.if_false)
    } else if compare.x == select.if_false {
        (compare.predicate.inverse(), select.if_true)
    } else {
        return None;
    };
    if other != compare.y && !is_inclusive_bound(rw, compare, other) {
        return None;
    }
    let intrinsic = match picks_x {
        Ult | Ule => Intrinsic::UMin,
        Ugt | Uge => Intrinsic::UMax,
        Slt | Sle => Intrinsic::SMin,
        Sgt | Sge => Intrinsic::SMax,
        Eq | Ne => return None,
    };
    Some(rw.intrinsic(intrinsic, &[compare.x, other]))
}

/// Whether `compare` is the canonical form of `x <= bound` or `x >= bound`, as `x < 8` is of
/// `x <= 7`.
fn is_inclusive_bound(rw: &Rewriter<'_>, compare: Compare, bound: Value) -> bool {
    let number = |value| {
        if compare.predicate.is_signed() {
            rw.func.as_signed(value).map(i128::from)
        } else {
            rw.func.as_int(value).map(i128::from)
        }
    };
    let (Some(inclusive), Some(strict)) = (number(bound), number(compare.y)) else { return false };
    match compare.predicate {
        Ult | Slt => inclusive == strict - 1,
        Ugt | Sgt => inclusive == strict + 1,
        _ => false,
    }
}

/// `select(x < 0, -x, x)` becomes `abs(x)`, which is poison for the least integer if the negation
/// was.
fn absolute_value(rw: &mut Rewriter<'_>, select: Select) -> Option<Value> {
    let Compare { predicate, x, y } = rw.as_compare(select.condition)?;
    if rw.ty() == Type::I1 {
        return None;
    }
    // Zero may take either arm.
    let (if_negative, if_positive) = match (predicate, rw.func.as_signed(y)?) {
        (Slt, 0 | 1) => (select.if_true, select.if_false),
        (Sgt, -1 | 0) => (select.if_false, select.if_true),
        _ => return None,
    };
    let negation = rw.as_binary(if_negative, BinOp::Sub)?;
    if if_positive != x || negation.y != x || !rw.is_zero(negation.x) {
        return None;
    }
    let least_is_poison = rw.int(Type::I1, negation.flags.contains(Flags::NSW).into());
    Some(rw.intrinsic(Intrinsic::Abs, &[x, least_is_poison]))
}

/// `select(b, x + 1, x)` becomes `x + zext b`, without flags.
fn conditional_increment(rw: &mut Rewriter<'_>, select: Select) -> Option<Value> {
    let sum = rw.as_binary_const(select.if_true, BinOp::Add)?;
    if sum.x != select.if_false || sum.c != 1 {
        return None;
    }
    let increment = rw.cast(CastOp::ZExt, select.condition, sum.ty);
    Some(rw.becomes_binary(BinOp::Add, Flags::NONE, sum.x, increment))
}

/// Freezing a value that is neither `undef` nor poison changes nothing.
fn freeze_defined(rw: &mut Rewriter<'_>, value: Value) -> Option<Value> {
    is_never_poison(rw.func, rw.cx, value).then_some(value)
}
