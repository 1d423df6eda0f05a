//! Rules for `icmp`. All but `constant_to_right` drop `samesign`, which can only remove poison.
//!
//! | Module | Has the rules for |
//! |---|---|
//! | [`constant`] | a comparison of an integer with a constant |
//! | [`general`] | any other comparison |
//! | [`logic`] | the conjunction or disjunction of two comparisons |

mod constant;
mod general;
mod logic;

use std::cmp::Ordering;

use gepard_analysis::{Range, Sign};
use gepard_ir::IntPredicate::{self, *};
use gepard_ir::{CastOp, Value};

pub(super) use self::logic::{Connective, merge};
use super::Rewriter;
use super::matchers::{Compare, CompareConst};

pub(super) fn simplify(rw: &mut Rewriter<'_>, compare: Compare) -> Option<Value> {
    match rw.compare_with_constant(compare) {
        Some(compare) => constant::simplify(rw, compare),
        None => general::simplify(rw, compare),
    }
}

/// The values of `x` for which the comparison holds; `None` if there are none.
fn satisfying_range(compare: CompareConst) -> Option<Range> {
    Range::satisfying(compare.predicate, Range::single(compare.bits, compare.c))
}

/// The canonical comparison with a constant that holds exactly in `range`, if there is one.
fn comparison_for_range(range: Range) -> Option<(IntPredicate, u64)> {
    let outside = range.complement()?;
    let signed_min = 1 << (range.bits() - 1);
    if range.span() == 0 {
        Some((Eq, range.first()))
    } else if outside.span() == 0 {
        Some((Ne, outside.first()))
    } else if range.first() == signed_min {
        Some((Slt, outside.first()))
    } else if outside.first() == signed_min {
        Some((Sgt, outside.last()))
    } else if range.first() == 0 {
        Some((Ult, outside.first()))
    } else if outside.first() == 0 {
        Some((Ugt, outside.last()))
    } else {
        None
    }
}

/// Makes the current instruction compare `x` and `y`, so that it is true for just those orders of
/// the two for which `holds` is. If that is all or none, returns a constant.
fn becomes_compare_by_order(
    rw: &mut Rewriter<'_>,
    sign: Sign,
    x: Value,
    y: Value,
    holds: impl Fn(Ordering) -> bool,
) -> Value {
    let predicate = match [Ordering::Less, Ordering::Equal, Ordering::Greater].map(holds) {
        [false, false, false] => return rw.int(rw.ty(), 0),
        [true, false, false] => Ult,
        [true, true, false] => Ule,
        [false, true, false] => Eq,
        [true, false, true] => Ne,
        [false, true, true] => Uge,
        [false, false, true] => Ugt,
        [true, true, true] => return rw.int(rw.ty(), 1),
    };
    match sign {
        Sign::Unsigned => rw.becomes_compare(predicate, x, y),
        Sign::Signed => rw.becomes_compare(predicate.signed(), x, y),
    }
}

/// The operand of a `ptrtoint` or `inttoptr`, as `op` says, that keeps the width.
fn as_lossless_cast(rw: &Rewriter<'_>, value: Value, op: CastOp) -> Option<Value> {
    let operand = rw.as_cast(value, op)?;
    let layout = rw.cx.layout();
    (layout.bits(rw.func.ty(operand)) == layout.bits(rw.func.ty(value))).then_some(operand)
}
