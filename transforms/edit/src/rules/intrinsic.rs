//! Rules for intrinsics that only compute. Operand 0 of each call is the callee.

use gepard_analysis::range_of;
use gepard_ir::Intrinsic::{self, *};
use gepard_ir::{BinOp, IntPredicate, Value};

use super::Rewriter;
use super::float::as_number;

pub(super) fn simplify(rw: &mut Rewriter<'_>, intrinsic: Intrinsic) -> Option<Value> {
    match intrinsic {
        UMin | UMax | SMin | SMax => try_rules!(rw, intrinsic, [ordered_operands]),
        BSwap | BitReverse => try_rules!(rw, intrinsic, [reverse_twice]),
        FShl | FShr => try_rules!(rw, intrinsic, [funnel_by_zero]),
        UAddSat | SAddSat | USubSat | SSubSat => try_rules!(rw, intrinsic, [saturate_with_zero]),
        Pow | PowI => try_rules!(rw, intrinsic, [square]),
        _ => {}
    }
    None
}

/// A minimum or maximum of values whose order is known is one of them.
fn ordered_operands(rw: &mut Rewriter<'_>, intrinsic: Intrinsic) -> Option<Value> {
    let [_, x, y] = rw.func.unpack(rw.current);
    if x == y {
        return Some(x);
    }
    let picks_left = match intrinsic {
        UMin => IntPredicate::Ule,
        UMax => IntPredicate::Uge,
        SMin => IntPredicate::Sle,
        _ => IntPredicate::Sge,
    };
    let x_range = range_of(rw.func, rw.cx, x)?;
    let y_range = range_of(rw.func, rw.cx, y)?;
    if x_range.compare(picks_left, y_range) == Some(true) {
        Some(x)
    } else if y_range.compare(picks_left, x_range) == Some(true) {
        Some(y)
    } else {
        None
    }
}

/// Reversing bytes or bits twice gives the original.
fn reverse_twice(rw: &mut Rewriter<'_>, intrinsic: Intrinsic) -> Option<Value> {
    let [_, reversed] = rw.func.unpack(rw.current);
    rw.as_intrinsic(reversed, intrinsic)
}

/// A funnel shift by a multiple of the width is one of its operands.
fn funnel_by_zero(rw: &mut Rewriter<'_>, intrinsic: Intrinsic) -> Option<Value> {
    let [_, high, low, amount] = rw.func.unpack(rw.current);
    let amount = rw.func.as_int(amount)?;
    if !amount.is_multiple_of(rw.ty().int_bits()?.into()) {
        return None;
    }
    Some(if intrinsic == FShl { high } else { low })
}

/// Adding or subtracting 0 cannot saturate.
fn saturate_with_zero(rw: &mut Rewriter<'_>, _: Intrinsic) -> Option<Value> {
    let [_, x, y] = rw.func.unpack(rw.current);
    rw.is_zero(y).then_some(x)
}

/// `pow(x, 2)` is `x * x`.
fn square(rw: &mut Rewriter<'_>, _: Intrinsic) -> Option<Value> {
    let [_, x, exponent] = rw.func.unpack(rw.current);
    let is_two = rw.func.as_int(exponent) == Some(2) || as_number(rw, exponent) == Some(2.0);
    is_two.then(|| rw.binary(BinOp::FMul, rw.flags(), x, x))
}
