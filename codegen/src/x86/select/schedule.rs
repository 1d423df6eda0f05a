//! The only scheduling that selection does: it sinks the increment of an induction variable.
//!
//! For `*p++ = x`, front ends compute the next `p` before the last use of the old one. The two then
//! need a register each, and the phi that joins them needs a copy. After that use, the increment
//! can update the register in place:
//!
//! ```text
//! %next = getelementptr i8, ptr %p, i64 1        store i8 %x, ptr %p
//! store i8 %x, ptr %p                      =>    %next = getelementptr i8, ptr %p, i64 1
//! ```

use gepard_ir::{BinOp, Block, Cfg, Function, Op, Value};

use super::function_info::FunctionInfo;

/// How many instructions an increment moves past within its block. It keeps the pass linear.
const MAX_DISTANCE: usize = 24;

/// Moves each addition of a constant that feeds a phi down to its first use.
pub(super) fn sink_increments(func: &mut Function, cfg: &Cfg, info: &mut FunctionInfo) {
    for &block in cfg.rpo() {
        func.edit_phis(block, |func, phi| {
            for index in 0..func.operand_count(phi) {
                let increment = func.operand(phi, index);
                let from = func.incoming_block(phi, index);
                if adds_constant(func, increment)
                    && cfg.is_reachable(from)
                    && let Some(next) = sink_point(func, info, increment, phi, from)
                {
                    func.move_before(next, increment);
                    info[increment].color = info[next].color;
                }
            }
        });
    }
}

fn adds_constant(func: &Function, value: Value) -> bool {
    matches!(func.op(value), Op::Gep(_) | Op::Binary(BinOp::Add | BinOp::Sub))
        && func.operand_count(value) == 2
        && func.is_constant(func.operand(value, 1))
}

/// The instruction before which to put `increment`, the value of `phi` on the edge from `from`.
/// `None` if there is nothing to gain.
fn sink_point(
    func: &Function,
    info: &FunctionInfo,
    increment: Value,
    phi: Value,
    from: Block,
) -> Option<Value> {
    let old = func.operand(increment, 0);
    if info[old].use_count == 1 {
        return None;
    }
    // If only the phi uses it, it can go all the way to the latch.
    if info[increment].use_count == 1 && old == phi && func.block_of(increment) != Some(from) {
        let terminator = func.terminator(from);
        return matches!(func.op(terminator), Op::Jump | Op::Branch).then_some(terminator);
    }
    let uses = |user, value| func.operands(user).any(|operand| operand == value);
    let mut next = increment;
    let mut passes_use_of_old = false;
    for _ in 0..MAX_DISTANCE {
        next = func.next_inst(next)?;
        if func.op(next).is_terminator() || uses(next, increment) {
            break;
        }
        passes_use_of_old |= uses(next, old);
    }
    passes_use_of_old.then_some(next)
}
