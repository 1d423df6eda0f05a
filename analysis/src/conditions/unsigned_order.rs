//! Decides unsigned comparisons of two variables, as in bounds checks, by transitivity.
//!
//! The method is a depth-first search upwards from the smaller side. It steps from a value to one
//! that is at least as great, either by a fact or by the value's own definition:
//!
//! ```text
//! known:  i < n,  n <= length
//! asked:  (i >> 1) < length        true, since (i >> 1) <= i < n <= length
//! ```

use gepard_ir::{BinOp, Context, Flags, Function, IntPredicate, Intrinsic, Op, Value};

use super::facts::Invertible;
use super::table::{Conditions, FiledFact};
use crate::known_bits;

/// How many values one search visits. Most searches fail, and every comparison of two variables
/// pays for two of them.
const MAX_STEPS: u32 = 8;

/// The relation to be proved between a low and a high value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    Less,
    LessOrEqual,
}

/// The result of `icmp asked left, right`, if the predicate is an unsigned order and a proof of it
/// or of its negation is found.
pub(super) fn decide(
    conditions: &Conditions,
    func: &Function,
    cx: &Context,
    asked: IntPredicate,
    left: Value,
    right: Value,
) -> Option<bool> {
    let (low, goal, high) = match asked {
        IntPredicate::Ult => (left, Goal::Less, right),
        IntPredicate::Ule => (left, Goal::LessOrEqual, right),
        IntPredicate::Ugt => (right, Goal::Less, left),
        IntPredicate::Uge => (right, Goal::LessOrEqual, left),
        _ => return None,
    };
    // The answer is one `i1`, which cannot stand for a vector of them.
    if func.ty(left).is_vector() {
        return None;
    }
    let new_search = || OrderSearch { conditions, func, cx, steps_left: MAX_STEPS };
    if new_search().proves(low, goal, high) {
        return Some(true);
    }
    let converse = match goal {
        Goal::Less => Goal::LessOrEqual,
        Goal::LessOrEqual => Goal::Less,
    };
    if new_search().proves(high, converse, low) {
        return Some(false);
    }
    None
}

struct OrderSearch<'a> {
    conditions: &'a Conditions,
    func: &'a Function,
    cx: &'a Context,
    steps_left: u32,
}

impl OrderSearch<'_> {
    fn proves(&mut self, low: Value, goal: Goal, high: Value) -> bool {
        if low == high {
            return goal == Goal::LessOrEqual;
        }
        if self.steps_left == 0 {
            return false;
        }
        self.steps_left -= 1;
        self.proves_by_facts(low, goal, high)
            || self.proves_by_definition_of_low(low, goal, high)
            || self.proves_by_definition_of_high(low, goal, high)
    }

    /// Goes on from each variable that is known to be an upper bound of `low`.
    #[inline]
    fn proves_by_facts(&mut self, low: Value, goal: Goal, high: Value) -> bool {
        for fact in self.conditions.facts_about(low) {
            let (bound, remaining_goal) = match fact {
                // One strict step makes the whole chain strict.
                FiledFact::ICmp(IntPredicate::Ult, bound) => (bound, Goal::LessOrEqual),
                FiledFact::ICmp(IntPredicate::Ule | IntPredicate::Eq, bound) => (bound, goal),
                FiledFact::SourceOf(sum) if self.is_greater_sum(sum, low) => {
                    (sum, Goal::LessOrEqual)
                }
                _ => continue,
            };
            if !self.func.is_constant(bound) && self.proves(bound, remaining_goal, high) {
                return true;
            }
        }
        false
    }

    /// Whether `sum` is `term` plus a positive constant, and does not wrap.
    fn is_greater_sum(&self, sum: Value, term: Value) -> bool {
        let func = self.func;
        let Some(Invertible::Offset { addend, .. }) = Invertible::of(func, sum) else {
            return false;
        };
        let Some(addend @ 1..) = func.as_int(addend) else { return false };
        // An addend that only fills low bits which are zero has no carry.
        func.flags(sum).contains(Flags::NUW)
            || known_bits(func, self.cx, term).is_some_and(|known| addend & !known.zeros() == 0)
    }

    /// Whether the conditions show that `value` is at least `least`.
    fn is_at_least(&self, value: Value, least: u64) -> bool {
        let range = self.conditions.tested_range(self.func, self.cx, value);
        range.is_some_and(|range| range.unsigned().0 >= least)
    }

    /// Goes on from each operand that `low` cannot exceed.
    #[inline]
    fn proves_by_definition_of_low(&mut self, low: Value, goal: Goal, high: Value) -> bool {
        let func = self.func;
        let operand = |index| func.operand(low, index);
        match func.op(low) {
            // `x < high` implies `x + 1 <= high`.
            Op::Binary(BinOp::Add)
                if goal == Goal::LessOrEqual && func.as_int(operand(1)) == Some(1) =>
            {
                self.proves(operand(0), Goal::Less, high)
            }
            // This is how a constant is subtracted.
            Op::Binary(BinOp::Add) if let Some(addend @ ..0) = func.as_signed(operand(1)) => {
                self.is_at_least(operand(0), addend.unsigned_abs())
                    && self.proves(operand(0), Goal::LessOrEqual, high)
            }
            Op::Binary(BinOp::Sub) if func.flags(low).contains(Flags::NUW) => {
                self.proves(operand(0), goal, high)
            }
            Op::Binary(op @ (BinOp::LShr | BinOp::UDiv)) => {
                let neutral = u64::from(op == BinOp::UDiv);
                let shrinks = func.as_int(operand(1)).is_some_and(|by| by > neutral)
                    && self.is_at_least(operand(0), 1);
                self.proves(operand(0), if shrinks { Goal::LessOrEqual } else { goal }, high)
            }
            Op::Binary(BinOp::URem) => {
                self.proves(operand(1), Goal::LessOrEqual, high)
                    || self.proves(operand(0), goal, high)
            }
            Op::Binary(BinOp::And) => {
                self.proves(operand(0), goal, high) || self.proves(operand(1), goal, high)
            }
            // Operand 0 is the callee.
            Op::Intrinsic(Intrinsic::UMin, ..) => {
                self.proves(operand(1), goal, high) || self.proves(operand(2), goal, high)
            }
            _ => false,
        }
    }

    /// A sum that does not wrap is at least as great as each of its terms.
    #[inline]
    fn proves_by_definition_of_high(&mut self, low: Value, goal: Goal, high: Value) -> bool {
        let func = self.func;
        if func.op(high) != Op::Binary(BinOp::Add) || !func.flags(high).contains(Flags::NUW) {
            return false;
        }
        let [first, second] = func.unpack(high);
        self.proves(low, goal, first) || self.proves(low, goal, second)
    }
}
