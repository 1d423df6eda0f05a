//! Makes an earlier value safe to reuse, like `canReuseInstruction` in LLVM's `ScalarEvolution`.
//!
//! Two values with the same expression need not be poison in the same cases: `add nsw %a, %c` may
//! overflow although `(%a + %b) + %c` does not. The earlier value may replace a part of the later
//! one only if it is poison no more often. So each instruction that it is computed from must either
//! be one whose poison would already poison the later value, or be free of poison of its own once
//! its flags are dropped.

use gepard_analysis::poisoning_operands;
use gepard_ir::{BinOp, CastOp, Context, EntityRef, Flags, Function, Op, Value};
use smallvec::SmallVec;

use super::associative::AssociativeOp;

/// How many values each of the two searches visits. It keeps the work per instruction constant.
const MAX_VISITS: usize = 24;

/// The instructions that must lose their flags if `earlier` is to be used in computing `replaced`.
/// `None` if that would not be enough.
///
/// Values with an index of at least `first_new_value` were made in this round.
pub fn flags_to_drop(
    func: &Function,
    cx: &Context,
    earlier: Value,
    replaced: Value,
    first_new_value: usize,
) -> Option<SmallVec<[Value; 4]>> {
    let poisons_replaced = values_that_poison(func, replaced, first_new_value);
    let is_safe = |value: Value| {
        poisons_replaced.contains(&value)
            || func.as_int(value).is_some()
            || func.as_global(value).is_some()
    };
    let mut insts: SmallVec<[Value; 4]> = SmallVec::new();
    if !is_safe(earlier) {
        insts.push(earlier);
    }
    for visited in 0..MAX_VISITS {
        let Some(&inst) = insts.get(visited) else { return Some(insts) };
        if !adds_poison_only_by_flags(func, cx, inst) {
            return None;
        }
        for operand in func.operands(inst).filter(|&operand| !is_safe(operand)) {
            // Scalar evolution may have relied on the flags of an operand to move an extension past
            // it. Without them, `earlier` would no longer equal its expression.
            if is_extended_by(func, cx, operand, inst) {
                return None;
            }
            insts.push(operand);
        }
    }
    None
}

/// Some of the values that make `inst` poison if they are.
fn values_that_poison(
    func: &Function,
    inst: Value,
    first_new_value: usize,
) -> SmallVec<[Value; MAX_VISITS]> {
    let mut values: SmallVec<[Value; MAX_VISITS]> = SmallVec::from_slice(&[inst]);
    for visited in 0..MAX_VISITS {
        let Some(&value) = values.get(visited) else { break };
        // The first argument of an instruction made in this round is a reused value. That has lost
        // its flags, so its not being poison no longer proves what they promised.
        let skipped_count = if value.index() < first_new_value {
            0
        } else if func.op(value).sig().is_some() {
            // The callee comes before it.
            2
        } else {
            1
        };
        let skipped: SmallVec<[Value; 2]> = func.operands(value).take(skipped_count).collect();
        values.extend(poisoning_operands(func, value).filter(|operand| !skipped.contains(operand)));
    }
    values
}

/// Whether `inst`, without its flags, is poison only if an operand is.
fn adds_poison_only_by_flags(func: &Function, cx: &Context, inst: Value) -> bool {
    match func.op(inst) {
        Op::Binary(BinOp::Shl) => {
            let amount = func.as_int(func.operand(inst, 1));
            amount.is_some_and(|amount| amount < cx.layout().bits(func.ty(inst)))
        }
        Op::Binary(BinOp::Sub) | Op::Gep(_) | Op::ICmp(_) => true,
        Op::Cast(CastOp::Trunc | CastOp::SExt) => true,
        // Scalar evolution may have read `zext nneg` as a sign extension.
        Op::Cast(CastOp::ZExt) => func.flags(inst) == Flags::NONE,
        _ => AssociativeOp::of(func, inst).is_some(),
    }
}

/// Whether `user` extends the integer `operand`, as a cast or a `getelementptr` may.
fn is_extended_by(func: &Function, cx: &Context, operand: Value, user: Value) -> bool {
    let is_condition = func.op(user) == Op::Select && operand == func.operand(user, 0);
    let bits = |value| cx.layout().bits(func.ty(value));
    !is_condition && func.ty(operand).is_int() && bits(operand) < bits(user)
}
