//! Rules for `select` and `freeze`.

use gepard_analysis::is_never_poison;
use gepard_ir::IntPredicate::{self, *};
use gepard_ir::{BinOp, CastOp, ConstKind, Constant, Flags, Intrinsic, Op, Type, Value, fold};
use smallvec::SmallVec;

use super::{Rewriter, compare, mask, sign_extend};

/// A `select` taken apart.
#[derive(Clone, Copy)]
struct Select {
    condition: Value,
    yes: Value,
    no: Value,
}

pub(super) fn simplify(rw: &mut Rewriter<'_>) -> Option<Value> {
    let select = as_select(rw, rw.current)?;
    first_of!(rw, select; known_condition, one_choice, negated_condition, repeated_condition).or_else(|| {
        match rw.ty().is_int() {
            true => first_of!(rw, select; widened_condition, logical_operation, of_equals, extreme, absolute_value, conditional_step),
            false => None,
        }
    })
}

pub(super) fn simplify_freeze(rw: &mut Rewriter<'_>) -> Option<Value> {
    first_of!(rw, rw.func.operand(rw.current, 0); freeze_defined)
}

/// For an operation whose other operands are constants.
#[inline]
pub(super) fn fold_into_choices(rw: &mut Rewriter<'_>) -> Option<Value> {
    first_of!(rw, rw.current; operation_on_choices)
}

#[inline]
fn as_select(rw: &Rewriter<'_>, value: Value) -> Option<Select> {
    let [condition, yes, no] =
        matches!(rw.func.op(value), Op::Select).then(|| rw.func.unpack(value))?;
    Some(Select { condition, yes, no })
}

/// `select(b, 1, 2) + 3` becomes `select(b, 4, 5)`.
#[inline]
fn operation_on_choices(rw: &mut Rewriter<'_>, inst: Value) -> Option<Value> {
    let func = &*rw.func;
    let chosen = func.operands(inst).find(|&operand| !func.is_constant(operand))?;
    let select = as_select(rw, chosen).filter(|select| func.ty(select.condition) == Type::I1)?;
    let outcome = |choice| {
        let operands =
            func.operands(inst).map(|x| func.as_constant(if x == chosen { choice } else { x }));
        let operands: SmallVec<[Constant; 2]> = operands.collect::<Option<_>>()?;
        fold::fold_in(func, rw.cx, func.op(inst), func.ty(inst), func.flags(inst), &operands)
    };
    let [yes, no] =
        [outcome(select.yes)?, outcome(select.no)?].map(|constant| rw.func.constant(constant));
    rw.becomes(Op::Select, Flags::NONE, &[select.condition, yes, no])
}

/// A constant condition picks its side.
fn known_condition(rw: &mut Rewriter<'_>, Select { condition, yes, no }: Select) -> Option<Value> {
    match rw.cx.as_splat(rw.func.as_constant(condition)?)? {
        Constant::Int(_, 1) => Some(yes),
        Constant::Int(..) | Constant::Undef(_) | Constant::Poison(_) => Some(no),
        _ => None,
    }
}

/// Equal choices are the result. Poison gives way to the other choice, and `undef` does if that is
/// never poison.
fn one_choice(rw: &mut Rewriter<'_>, Select { yes, no, .. }: Select) -> Option<Value> {
    let gives_way = |&(a, b): &(Value, Value)| {
        a == b
            || rw.is_poison(a)
            || rw.func.op(a) == Op::Const(ConstKind::Undef) && is_never_poison(rw.func, rw.cx, b)
    };
    [(yes, no), (no, yes)].into_iter().find(gives_way).map(|order| order.1)
}

/// `select(!b, x, y)` becomes `select(b, y, x)`.
fn negated_condition(
    rw: &mut Rewriter<'_>,
    Select { condition, yes, no }: Select,
) -> Option<Value> {
    rw.becomes(Op::Select, rw.func.flags(rw.current), &[rw.as_not(condition)?, no, yes])
}

/// `select(b, select(b, x, y), z)` becomes `select(b, x, z)`.
fn repeated_condition(
    rw: &mut Rewriter<'_>,
    Select { condition, yes, no }: Select,
) -> Option<Value> {
    let nested = |choice| as_select(rw, choice).filter(|inner| inner.condition == condition);
    let choices =
        (nested(yes).map_or(yes, |inner| inner.yes), nested(no).map_or(no, |inner| inner.no));
    (choices != (yes, no))
        .then(|| rw.becomes(Op::Select, Flags::NONE, &[condition, choices.0, choices.1]))?
}

/// A choice between 0 and 1, or 0 and -1, extends the condition.
fn widened_condition(
    rw: &mut Rewriter<'_>,
    Select { condition, yes, no }: Select,
) -> Option<Value> {
    let (ty, is_inverted) = (rw.ty(), rw.func.as_int(yes)? == 0);
    let (set, clear) = if is_inverted { (no, yes) } else { (yes, no) };
    let extension = match (rw.func.as_int(set)?, rw.func.as_int(clear)?) {
        (1, 0) => CastOp::ZExt,
        (ones, 0) if ones == mask(ty.int_bits()?) => CastOp::SExt,
        _ => return None,
    };
    let truth = if is_inverted { rw.not(condition) } else { condition };
    Some(rw.cast(extension, truth, ty))
}

/// `a && b` and `a || b` become one test of a range, or `and` and `or` if `b` is never poison.
fn logical_operation(
    rw: &mut Rewriter<'_>,
    Select { condition, yes, no }: Select,
) -> Option<Value> {
    let constant =
        |choice, own| if choice == condition { Some(own) } else { rw.func.as_int(choice) };
    let (both, second, is_inverted) = match (constant(yes, 1), constant(no, 0)) {
        _ if rw.ty() != Type::I1 => return None,
        (_, Some(result)) => (result == 0, yes, result != 0),
        (Some(result), _) => (result == 0, no, result == 0),
        _ => return None,
    };
    if is_inverted {
        let inverse = rw.as_compare(condition).is_some().then(|| rw.not(condition))?;
        let [yes, no] = [no, yes];
        return (rw.as_not(inverse).is_none())
            .then(|| rw.becomes(Op::Select, Flags::NONE, &[inverse, yes, no]))?;
    }
    compare::merge_tests(rw, condition, second, both).or_else(|| {
        let op = Op::Binary(if both { BinOp::And } else { BinOp::Or });
        (second == condition || is_never_poison(rw.func, rw.cx, second))
            .then(|| rw.becomes(op, Flags::NONE, &[condition, second]))?
    })
}

/// `select(x == y, x, y)` is `y`. Not for pointers, which may be equal and differ in provenance.
fn of_equals(rw: &mut Rewriter<'_>, Select { condition, yes, no }: Select) -> Option<Value> {
    let compare =
        rw.as_compare(condition).filter(|c| [(c.x, c.y), (c.y, c.x)].contains(&(yes, no)))?;
    compare.predicate.is_equality().then_some(if compare.predicate == Eq { no } else { yes })
}

/// `select(x < y, x, y)` becomes a minimum, and so for the other orders.
fn extreme(rw: &mut Rewriter<'_>, Select { condition, yes, no }: Select) -> Option<Value> {
    let compare = rw.as_compare(condition)?;
    let (predicate, other) = match compare.x {
        x if x == yes => (compare.predicate, no),
        x if x == no => (compare.predicate.inverse(), yes),
        _ => return None,
    };
    let intrinsic = match predicate {
        _ if other != compare.y && !is_loosened_bound(rw, compare.predicate, compare.y, other) => {
            return None;
        }
        Ult | Ule => Intrinsic::UMin,
        Ugt | Uge => Intrinsic::UMax,
        Slt | Sle => Intrinsic::SMin,
        Sgt | Sge => Intrinsic::SMax,
        Eq | Ne => return None,
    };
    Some(rw.intrinsic(intrinsic, &[compare.x, other]))
}

/// Whether a strict comparison with `bound` is the loose one with `other`.
fn is_loosened_bound(
    rw: &Rewriter<'_>,
    predicate: IntPredicate,
    bound: Value,
    other: Value,
) -> bool {
    let number = |value| match predicate.is_signed() {
        true => rw.func.as_signed(value).map(i128::from),
        false => rw.func.as_int(value).map(i128::from),
    };
    let step = number(other).zip(number(bound)).map(|(other, bound)| other - bound);
    matches!((predicate, step), (Ult | Slt, Some(-1)) | (Ugt | Sgt, Some(1)))
}

/// `select(x < 0, -x, x)` becomes `abs(x)`, which is poison for the least integer if the negation
/// was.
fn absolute_value(rw: &mut Rewriter<'_>, Select { condition, yes, no }: Select) -> Option<Value> {
    let compare = rw.as_compare(condition)?;
    let bits = rw.ty().int_bits().filter(|&bits| bits > 1 && rw.func.ty(compare.x) == rw.ty())?;
    let (negated, plain) =
        match (compare.predicate, sign_extend(rw.func.as_int(compare.y)?, bits.min(64))) {
            (Slt, 0 | 1) => (yes, no),
            (Sgt, -1 | 0) => (no, yes),
            _ => return None,
        };
    let negation = rw
        .as_binary(negated, BinOp::Sub)
        .filter(|n| rw.is_zero(n.x) && n.y == plain && plain == compare.x)?;
    let least_is_poison = rw.int(Type::I1, negation.flags.contains(Flags::NSW).into());
    Some(rw.intrinsic(Intrinsic::Abs, &[plain, least_is_poison]))
}

/// `select(b, x + 1, x)` becomes `x + zext b`, without flags.
fn conditional_step(rw: &mut Rewriter<'_>, Select { condition, yes, no }: Select) -> Option<Value> {
    rw.as_with_constant(yes, BinOp::Add).filter(|sum| sum.x == no && sum.c == 1)?;
    let step = rw.cast(CastOp::ZExt, condition, rw.ty());
    rw.becomes(Op::Binary(BinOp::Add), Flags::NONE, &[no, step])
}

/// Freezing a value that is neither `undef` nor poison changes nothing.
fn freeze_defined(rw: &mut Rewriter<'_>, value: Value) -> Option<Value> {
    is_never_poison(rw.func, rw.cx, value).then_some(value)
}
