//! How likely each successor of an IR terminator is: from a profile, from `llvm.expect`, or from
//! its condition (Ball and Larus, 1993). What depends on the shape of the flow graph is judged
//! later, on machine blocks.

use gepard_ir::{
    BinOp, Context, FloatPredicate, Function, IntPredicate, Intrinsic, KnownMd, Op, Value,
};

use super::Weight;

/// The odds of what the programmer expects.
const EXPECTED: f32 = 2000.0;

/// The odds that two pointers differ, or that an integer is not zero or not negative.
const USUAL: f32 = 5.0 / 3.0;

impl Weight {
    /// The weight of the edge to the successor at `index` of a branch or switch.
    pub fn of_successor(func: &Function, cx: &Context, terminator: Value, index: usize) -> Weight {
        let count = profile_count(func, cx, terminator, index).map(Weight::Known);
        count.unwrap_or_else(|| match func.op(terminator) {
            Op::Branch => match Weight::of_condition(func, func.operand(terminator, 0)) {
                Weight::Known(_) if index == 1 => Weight::Known(1.0),
                _ if index == 1 => Weight::EVEN,
                odds => odds,
            },
            _ => Weight::EVEN,
        })
    }

    /// The odds that an `i1` is true.
    pub fn of_condition(func: &Function, condition: Value) -> Weight {
        if let Some(expected) = expected_value(func, condition) {
            return Weight::Known(odds(expected != 0, EXPECTED));
        }
        match func.op(condition) {
            Op::ICmp(predicate) => of_comparison(func, predicate, func.unpack(condition)),
            Op::FCmp(FloatPredicate::Oeq | FloatPredicate::Ueq) => Weight::Guessed(1.0 / USUAL),
            Op::FCmp(FloatPredicate::One | FloatPredicate::Une) => Weight::Guessed(USUAL),
            Op::FCmp(FloatPredicate::Uno) => Weight::Known(1.0 / EXPECTED),
            Op::FCmp(FloatPredicate::Ord) => Weight::Known(EXPECTED),
            _ => Weight::EVEN,
        }
    }
}

fn odds(holds: bool, odds: f32) -> f32 {
    if holds { odds } else { 1.0 / odds }
}

/// The entry of `!{"branch_weights", ...}` for one successor, if there is one for each.
fn profile_count(func: &Function, cx: &Context, terminator: Value, index: usize) -> Option<f32> {
    let profile = cx.attached(func.attachments(terminator), KnownMd::Prof)?;
    let first = if cx.tuple_string(profile, 1).is_some() { 2 } else { 1 };
    let fits = cx.tuple(profile).len() == first + func.successors(func.block_of(terminator)?).len();
    let count = cx.tuple_constant(profile, first + index)?.as_int()?;
    (fits && cx.tuple_string(profile, 0)? == b"branch_weights").then_some(count as f32)
}

fn expected_value(func: &Function, value: Value) -> Option<u64> {
    let is_expectation = matches!(func.op(value), Op::Intrinsic(Intrinsic::Expect, ..));
    is_expectation.then(|| func.as_int(func.operand(value, 2))).flatten()
}

fn of_comparison(func: &Function, predicate: IntPredicate, [left, right]: [Value; 2]) -> Weight {
    use IntPredicate::{Eq, Ne, Sge, Sgt, Sle, Slt};
    if let (Eq | Ne, Some(expected), Some(other)) =
        (predicate, expected_value(func, left), func.as_int(right))
    {
        return Weight::Known(odds((expected == other) == (predicate == Eq), EXPECTED));
    }
    // Nothing can be said of a single flag.
    let tests_bit = func.op(left) == Op::Binary(BinOp::And)
        && func.as_int(func.operand(left, 1)).is_some_and(u64::is_power_of_two);
    let holds = match (predicate, func.as_signed(right)) {
        (Eq | Ne, _) if func.ty(left).is_pointer() => predicate == Ne,
        _ if tests_bit => return Weight::EVEN,
        (Eq | Ne, Some(0 | -1)) => predicate == Ne,
        (Slt | Sle, Some(0)) | (Slt, Some(1)) => false,
        (Sgt | Sge, Some(0)) | (Sgt, Some(-1)) => true,
        _ => return Weight::EVEN,
    };
    Weight::Guessed(odds(holds, USUAL))
}
