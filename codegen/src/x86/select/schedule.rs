//! The one change of order that selection makes: a counter steps as late as it can.
//!
//! In `*p++ = x`, front ends compute the next `p` before the last use of the old one, so the two
//! need a register each and the phi that joins them needs a copy. Once the step follows that use,
//! it updates the register in place.

use gepard_ir::{BinOp, Block, Cfg, Function, Op, Value};

use super::survey::Survey;

/// How many instructions a step moves past within its block.
const MAX_DISTANCE: usize = 24;

/// Moves each sum with a constant that feeds a phi down to its first use.
pub(super) fn delay_steps(func: &mut Function, cfg: &Cfg, survey: &mut Survey) {
    for &block in cfg.rpo() {
        func.edit_phis(block, |func, phi| {
            for index in 0..func.operand_count(phi) {
                let (step, from) = (func.operand(phi, index), func.incoming_block(phi, index));
                let is_sum =
                    matches!(func.op(step), Op::Gep(_) | Op::Binary(BinOp::Add | BinOp::Sub));
                if is_sum
                    && func.operand_count(step) == 2
                    && func.is_constant(func.operand(step, 1))
                    && cfg.is_reachable(from)
                    && let Some(next) = later_place(func, survey, step, phi, from)
                {
                    func.move_before(next, step);
                    survey[step].epoch = survey[next].epoch;
                }
            }
        });
    }
}

/// The instruction before which `step`, the value of `phi` on the edge from `from`, is better off.
fn later_place(
    func: &Function,
    survey: &Survey,
    step: Value,
    phi: Value,
    from: Block,
) -> Option<Value> {
    let old = func.operand(step, 0);
    if survey[old].uses == 1 {
        return None;
    }
    if survey[step].uses == 1 && old == phi && func.block_of(step) != Some(from) {
        return Some(func.terminator(from))
            .filter(|&end| matches!(func.op(end), Op::Jump | Op::Branch));
    }
    let (mut next, mut passes_old) = (step, false);
    for _ in 0..MAX_DISTANCE {
        next = func.next_inst(next)?;
        if func.op(next).is_terminator() || func.operands(next).any(|operand| operand == step) {
            break;
        }
        passes_old |= func.operands(next).any(|operand| operand == old);
    }
    passes_old.then_some(next)
}
