//! Branch weights: how likely each successor of an IR terminator is.
//!
//! A weight comes from a profile, from `llvm.expect`, or from heuristics on the condition (Ball and
//! Larus, 1993). The heuristics that depend on the shape of the control flow graph are applied
//! later, to machine blocks, in `flow/frequency.rs`.

use gepard_ir::{
    BinOp, Context, FloatPredicate, Function, IntPredicate, Intrinsic, KnownMd, Op, Value,
};

/// The odds, to one, of an outcome that the programmer expects. Clang gives `__builtin_expect` the
/// same.
const EXPECTED_ODDS: f32 = 2000.0;

/// The odds, to one, that two pointers or floats differ, or that an integer is not zero or not
/// negative. They are mild because these heuristics are often wrong.
const HEURISTIC_ODDS: f32 = 5.0 / 3.0;

/// How likely an edge is, relative to the others that leave its block.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Weight {
    /// A guess from the condition, which loops and cold successors overrule.
    Guessed(f32),
    /// From a profile or from the programmer.
    Known(f32),
}

impl Weight {
    /// Nothing is known.
    pub const EVEN: Weight = Weight::Guessed(1.0);

    /// The number, however it was found.
    pub fn value(self) -> f32 {
        let (Weight::Guessed(value) | Weight::Known(value)) = self;
        value
    }

    /// The combined weight of two edges to one block.
    pub(crate) fn plus(self, other: Weight) -> Weight {
        match (self, other) {
            (Weight::Guessed(a), Weight::Guessed(b)) => Weight::Guessed(a + b),
            _ => Weight::Known(self.value() + other.value()),
        }
    }

    /// The weight of the edge to the successor at `index` of a branch or switch.
    pub fn of_successor(func: &Function, cx: &Context, terminator: Value, index: usize) -> Weight {
        if let Some(count) = profile_count(func, cx, terminator, index) {
            return Weight::Known(count);
        }
        if func.op(terminator) != Op::Branch {
            return Weight::EVEN;
        }
        // The first edge carries the odds, against a weight of 1 on the second.
        match Weight::of_condition(func, func.operand(terminator, 0)) {
            odds if index == 0 => odds,
            Weight::Known(_) => Weight::Known(1.0),
            Weight::Guessed(_) => Weight::EVEN,
        }
    }

    /// The odds that an `i1` is true.
    pub fn of_condition(func: &Function, condition: Value) -> Weight {
        use FloatPredicate::{Oeq, One, Ord, Ueq, Une, Uno};
        match (expected_value(func, condition), func.op(condition)) {
            (Some(0), _) => EXPECTED_FALSE,
            (Some(_), _) => EXPECTED_TRUE,
            (None, Op::ICmp(predicate)) => of_comparison(func, predicate, func.unpack(condition)),
            (None, Op::FCmp(Oeq | Ueq)) => PROBABLY_FALSE,
            (None, Op::FCmp(One | Une)) => PROBABLY_TRUE,
            // NaNs are rare.
            (None, Op::FCmp(Uno)) => EXPECTED_FALSE,
            (None, Op::FCmp(Ord)) => EXPECTED_TRUE,
            _ => Weight::EVEN,
        }
    }
}

const EXPECTED_TRUE: Weight = Weight::Known(EXPECTED_ODDS);
const EXPECTED_FALSE: Weight = Weight::Known(1.0 / EXPECTED_ODDS);
const PROBABLY_TRUE: Weight = Weight::Guessed(HEURISTIC_ODDS);
const PROBABLY_FALSE: Weight = Weight::Guessed(1.0 / HEURISTIC_ODDS);

/// The entry of `!{"branch_weights", ...}` for one successor, if there is one for each.
fn profile_count(func: &Function, cx: &Context, terminator: Value, index: usize) -> Option<f32> {
    let profile = cx.attached(func.attachments(terminator), KnownMd::Prof)?;
    // The name may be followed by a second string, `"expected"`.
    let first = if cx.tuple_string(profile, 1).is_some() { 2 } else { 1 };
    let successors = func.successors(func.block_of(terminator)?).len();
    if cx.tuple_string(profile, 0)? != b"branch_weights"
        || cx.tuple(profile).len() != first + successors
    {
        return None;
    }
    Some(cx.tuple_constant(profile, first + index)?.as_int()? as f32)
}

/// The expected constant, if `value` is a call of `llvm.expect`.
fn expected_value(func: &Function, value: Value) -> Option<u64> {
    match func.op(value) {
        Op::Intrinsic(Intrinsic::Expect, ..) => func.as_int(func.operand(value, 2)),
        _ => None,
    }
}

fn of_comparison(func: &Function, predicate: IntPredicate, [left, right]: [Value; 2]) -> Weight {
    use IntPredicate::{Eq, Ne, Sge, Sgt, Sle, Slt};
    if let (Eq | Ne, Some(expected), Some(other)) =
        (predicate, expected_value(func, left), func.as_int(right))
    {
        let holds = (expected == other) == (predicate == Eq);
        return if holds { EXPECTED_TRUE } else { EXPECTED_FALSE };
    }
    let tests_one_bit = func.op(left) == Op::Binary(BinOp::And)
        && func.as_int(func.operand(left, 1)).is_some_and(u64::is_power_of_two);
    let holds = match (predicate, func.as_signed(right)) {
        (Eq | Ne, _) if func.ty(left).is_pointer() => predicate == Ne,
        // A flag is as likely to be set as clear.
        _ if tests_one_bit => return Weight::EVEN,
        // Zero, -1 and negative numbers tend to report errors.
        (Eq | Ne, Some(0 | -1)) => predicate == Ne,
        (Slt | Sle, Some(0)) | (Slt, Some(1)) => false,
        (Sgt | Sge, Some(0)) | (Sgt, Some(-1)) => true,
        _ => return Weight::EVEN,
    };
    if holds { PROBABLY_TRUE } else { PROBABLY_FALSE }
}
