//! Rules for intrinsics that only compute.

use gepard_analysis::range_of;
use gepard_ir::Intrinsic::{self, *};
use gepard_ir::{IntPredicate, Op, Value};

use super::Rewriter;

pub(super) fn simplify(rw: &mut Rewriter<'_>, intrinsic: Intrinsic) -> Option<Value> {
    match intrinsic {
        UMin | UMax | SMin | SMax => first_of!(rw, intrinsic; ordered_operands),
        BSwap | BitReverse => first_of!(rw, intrinsic; reverse_twice),
        FShl | FShr => first_of!(rw, intrinsic; funnel_by_zero),
        UAddSat | SAddSat | USubSat | SSubSat => first_of!(rw, intrinsic; saturate_with_zero),
        _ => None,
    }
}

/// A minimum or maximum of values whose order is known is one of them.
fn ordered_operands(rw: &mut Rewriter<'_>, intrinsic: Intrinsic) -> Option<Value> {
    let [_, x, y] = rw.func.unpack(rw.current);
    let wins = match intrinsic {
        _ if x == y => return Some(x),
        UMin => IntPredicate::Ule,
        UMax => IntPredicate::Uge,
        SMin => IntPredicate::Sle,
        _ => IntPredicate::Sge,
    };
    let (a, b) = (range_of(rw.func, rw.cx, x)?, range_of(rw.func, rw.cx, y)?);
    [(a, b, x), (b, a, y)]
        .into_iter()
        .find(|(a, b, _)| a.compare(wins, *b) == Some(true))
        .map(|found| found.2)
}

/// Reversing bytes or bits twice gives the original.
fn reverse_twice(rw: &mut Rewriter<'_>, intrinsic: Intrinsic) -> Option<Value> {
    let inner = rw.func.operand(rw.current, 1);
    matches!(rw.func.op(inner), Op::Intrinsic(found, ..) if found == intrinsic)
        .then(|| rw.func.operand(inner, 1))
}

/// A funnel shift by a multiple of the width is one of its operands.
fn funnel_by_zero(rw: &mut Rewriter<'_>, intrinsic: Intrinsic) -> Option<Value> {
    let [_, high, low, amount] = rw.func.unpack(rw.current);
    let is_zero = rw.func.as_int(amount)?.is_multiple_of(rw.ty().int_bits()?.into());
    is_zero.then_some(if intrinsic == FShl { high } else { low })
}

/// Adding or subtracting 0 cannot saturate.
fn saturate_with_zero(rw: &mut Rewriter<'_>, _: Intrinsic) -> Option<Value> {
    let [_, x, y] = rw.func.unpack(rw.current);
    rw.is_zero(y).then_some(x)
}
