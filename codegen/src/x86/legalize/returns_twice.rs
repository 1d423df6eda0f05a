//! Preserves the values that are live across a `setjmp` in a loop, for its second return.
//!
//! A value has one register or spill slot, which each iteration of its loop overwrites. C promises
//! that a variable which has not changed since `setjmp` survives `longjmp`, but in SSA form such a
//! variable may be the very value that the loop goes on changing. Here `saved` is just `i`:
//!
//! ```c
//! for (;; i++) { if (first) { saved = i; if (setjmp(env)) return saved; } work(); }
//! ```
//!
//! So each value of the loop that is live across the call is stored to a stack slot of its own
//! before the call, and loaded again after it.
//!
//! Cost: one look at each edge; one at each value if the function may have a loop; and liveness
//! only if it has such a call in a loop.

use std::ops::RangeInclusive;

use gepard_analysis::{Analyses, Liveness, Loop, Loops, Uses};
use gepard_edit::cfg::{split_block, split_edge};
use gepard_edit::ssa::SsaRepair;
use gepard_ir::{
    Access, Block, Builder, Cfg, Context, EntityRef, Flags, Function, Op, Type, Value,
};

/// A value that is live across a call that returns twice.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Crossing {
    value: Value,
    call: Value,
}

pub(super) fn save_live_values(func: &mut Function, cx: &Context) {
    let Some(blocks) = blocks_that_may_loop(func) else { return };
    let mut calls = calls_that_return_twice(func, cx, blocks);
    if calls.is_empty() {
        return;
    }
    let mut analyses = Analyses::default();
    let loops = analyses.loops(func).loops;
    calls.retain(|&call| outermost_loop(func, loops, call).is_some());
    if calls.is_empty() {
        return;
    }

    // End a block where each call returns: what is live out of it is then live across the call.
    for &call in &calls {
        match func.next_inst(call) {
            Some(next) => split_block(func, next),
            None => split_edge(func, block_of(func, call), return_block(func, call)),
        };
    }

    analyses.invalidate();
    let flow = analyses.loops(func);
    let uses = Uses::new(func);
    let liveness = Liveness::new(func, flow.cfg, &uses);
    let mut crossings = Vec::new();
    for &call in &calls {
        let loop_of_call = outermost_loop(func, flow.loops, call);
        for &value in liveness.live_out(return_block(func, call)) {
            if value != call
                && func.ty(value) != Type::TOKEN
                && outermost_loop(func, flow.loops, value) == loop_of_call
            {
                crossings.push(Crossing { value, call });
            }
        }
    }

    crossings.sort_unstable();
    for of_one_value in crossings.chunk_by(|a, b| a.value == b.value) {
        save_value(func, cx, flow.cfg, &uses, of_one_value);
    }
}

/// A range of block numbers that includes every loop, found without any analysis: in a cycle, the
/// edge into the lowest number and the edge out of the highest both lead backwards.
fn blocks_that_may_loop(func: &Function) -> Option<RangeInclusive<Block>> {
    let mut range: Option<RangeInclusive<Block>> = None;
    for from in func.blocks() {
        for &to in func.successors(from) {
            if to <= from {
                range = Some(match range {
                    Some(range) => to.min(*range.start())..=from.max(*range.end()),
                    None => to..=from,
                });
            }
        }
    }
    range
}

fn calls_that_return_twice(
    func: &Function,
    cx: &Context,
    blocks: RangeInclusive<Block>,
) -> Vec<Value> {
    let mut calls = Vec::new();
    for index in 0..func.value_bound() {
        let value = Value::new(index);
        if matches!(func.op(value), Op::Call(..) | Op::Invoke(_))
            && func.block_of(value).is_some_and(|block| blocks.contains(&block))
            && func.call_site(cx, value).is_some_and(|call| call.returns_twice())
        {
            calls.push(value);
        }
    }
    calls
}

/// Stores and reloads one value around each call that it crosses, and repairs SSA form.
fn save_value(func: &mut Function, cx: &Context, cfg: &Cfg, uses: &Uses, crossings: &[Crossing]) {
    let value = crossings[0].value;
    let ty = func.ty(value);
    let mut users = uses.users(value).to_vec();
    let mut variable = SsaRepair::new(ty);
    variable.define(block_of(func, value), value);

    // The accesses are volatile, so that selection leaves them where they are.
    let access = Access { volatile: true, ..Access::plain(cx.align_of(ty)) };
    for &Crossing { call, .. } in crossings {
        let start = func.first_non_phi(func.entry());
        let slot = Builder::before(func, cx, start).alloca(ty, access.align);
        let mut b = Builder::before(func, cx, call);
        users.push(b.inst(Op::Store(access), Type::VOID, Flags::NONE, &[value, slot]));

        let returned = return_block(func, call);
        let end = func.terminator(returned);
        let mut b = Builder::before(func, cx, end);
        variable.define(returned, b.inst(Op::Load(access), ty, Flags::NONE, &[slot]));
    }

    for user in users {
        // Within its own block the value comes before its users, and they come before any reload.
        if func.op(user) != Op::Phi && block_of(func, user) == block_of(func, value) {
            continue;
        }
        for index in 0..func.operand_count(user) {
            if func.operand(user, index) == value {
                variable.rewrite_use(func, cfg, user, index);
            }
        }
    }
}

/// The block in which `call` returns.
fn return_block(func: &Function, call: Value) -> Block {
    let block = block_of(func, call);
    if matches!(func.op(call), Op::Invoke(_)) { func.successors(block)[0] } else { block }
}

fn block_of(func: &Function, inst: Value) -> Block {
    func.block_of(inst).expect("the instruction is in a block")
}

fn outermost_loop(func: &Function, loops: &Loops, value: Value) -> Option<Loop> {
    let mut outermost = loops.loop_of(func.block_of(value)?)?;
    while let Some(parent) = loops.parent(outermost) {
        outermost = parent;
    }
    Some(outermost)
}
