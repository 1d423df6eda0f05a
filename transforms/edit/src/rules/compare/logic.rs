//! Merges two comparisons that an `and`, an `or` or the equivalent `select` joins.
//!
//! ```text
//! x != y && x <= y     becomes    x < y
//! x > 2 && x < 10      becomes    x - 3 < 7, unsigned
//! ```

use gepard_analysis::{Range, Sign};
use gepard_ir::{BinOp, Flags, IntPredicate, Value};

use super::{becomes_compare_by_order, comparison_for_range, satisfying_range};
use crate::rules::Rewriter;

/// How two conditions are joined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::rules) enum Connective {
    And,
    Or,
}

/// Makes the current instruction, which joins `a` and `b`, one comparison. That is poison only if a
/// value that `a` compares is, and then so is `a`. So it may replace a `select` too.
pub(in crate::rules) fn merge(
    rw: &mut Rewriter<'_>,
    connective: Connective,
    a: Value,
    b: Value,
) -> Option<Value> {
    if let Some(merged) = merge_predicates(rw, connective, a, b) {
        return Some(merged);
    }
    merge_range_checks(rw, connective, a, b)
}

/// Both compare the same two values.
fn merge_predicates(
    rw: &mut Rewriter<'_>,
    connective: Connective,
    a: Value,
    b: Value,
) -> Option<Value> {
    let a = rw.as_compare(a)?;
    let b = rw.as_compare(b)?;
    if !b.has_operands(a.x, a.y) {
        return None;
    }
    let first = a.predicate;
    let second = if b.x == a.x { b.predicate } else { b.predicate.swapped() };
    // An equality goes with either order, but signed and unsigned orders do not mix.
    let sign = if first.is_equality() {
        Sign::of(second)
    } else if second.is_equality() || Sign::of(first) == Sign::of(second) {
        Sign::of(first)
    } else {
        return None;
    };
    let holds = |order| match connective {
        Connective::And => first.holds(order) && second.holds(order),
        Connective::Or => first.holds(order) || second.holds(order),
    };
    Some(becomes_compare_by_order(rw, sign, a.x, a.y, holds))
}

/// A condition that holds exactly if `x` is in `range`.
struct RangeCheck {
    x: Value,
    range: Range,
}

/// `x < c` or `x + a < c`, with any predicate.
fn as_range_check(rw: &Rewriter<'_>, condition: Value) -> Option<RangeCheck> {
    let compare = rw.compare_with_constant(rw.as_compare(condition)?)?;
    let range = satisfying_range(compare)?;
    let Some(sum) = rw.as_binary_const(compare.x, BinOp::Add) else {
        return Some(RangeCheck { x: compare.x, range });
    };
    let first = range.first().wrapping_sub(sum.c);
    let last = range.last().wrapping_sub(sum.c);
    Some(RangeCheck { x: sum.x, range: Range::inclusive(compare.bits, first, last) })
}

/// Both check one value, and together they accept one range.
fn merge_range_checks(
    rw: &mut Rewriter<'_>,
    connective: Connective,
    a: Value,
    b: Value,
) -> Option<Value> {
    let a = as_range_check(rw, a)?;
    let b = as_range_check(rw, b)?;
    if a.x != b.x {
        return None;
    }
    let range = match connective {
        Connective::Or => {
            let accepted = exact_union(a.range, b.range)?;
            if accepted.is_full() {
                return Some(rw.int(rw.ty(), 1));
            }
            accepted
        }
        // `a && b` is `!(!a || !b)`.
        Connective::And => {
            let rejected = exact_union(a.range.complement()?, b.range.complement()?)?;
            let Some(accepted) = rejected.complement() else { return Some(rw.int(rw.ty(), 0)) };
            accepted
        }
    };
    Some(becomes_range_check(rw, RangeCheck { x: a.x, range }))
}

/// The union of two ranges, if there is no gap between them.
fn exact_union(a: Range, b: Range) -> Option<Range> {
    let leads_into = |first: Range, second: Range| second.contains(first.last().wrapping_add(1));
    (a.overlaps(b) || leads_into(a, b) || leads_into(b, a)).then(|| a.union(b))
}

/// One comparison with a constant if that will do, or else `x - first < length`, unsigned.
fn becomes_range_check(rw: &mut Rewriter<'_>, RangeCheck { x, range }: RangeCheck) -> Value {
    if let Some((predicate, c)) = comparison_for_range(range) {
        return rw.becomes_compare_const(predicate, x, c);
    }
    let minus_first = rw.int(rw.func.ty(x), range.first().wrapping_neg());
    let offset = rw.binary(BinOp::Add, Flags::NONE, x, minus_first);
    rw.becomes_compare_const(IntPredicate::Ult, offset, range.span() + 1)
}
