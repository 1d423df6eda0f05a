//! Keeps what was live at a `setjmp` in a loop for its second return.
//!
//! A value has one register or spill slot, which each iteration of its loop overwrites. C promises
//! that a variable which has not changed since `setjmp` survives `longjmp`, but in SSA form such a
//! variable may be the very value that the loop goes on changing:
//!
//! ```c
//! for (;; i++) { if (first) { saved = i; if (setjmp(env)) return saved; } work(); }
//! ```
//!
//! So each value of the loop that is live across the call is stored to a slot of its own before it,
//! and loaded after it.
//!
//! Cost: one look at each value; and liveness, only in a function that has such a call in a loop.

use gepard_analysis::{Analyses, Liveness, Loop, Loops, Uses};
use gepard_edit::cfg::{split_block, split_edge};
use gepard_edit::ssa::SsaRepair;
use gepard_ir::{Access, Block, Builder, Context, EntityRef, Flags, Function, Op, Type, Value};

pub(super) fn keep_live_values(func: &mut Function, cx: &Context) {
    let returns_twice = |&inst: &Value| {
        matches!(func.op(inst), Op::Call(..) | Op::Invoke(_))
            && func.call_site(cx, inst).is_some_and(|call| call.returns_twice())
            && func.block_of(inst).is_some()
    };
    let mut calls: Vec<Value> =
        (0..func.value_bound()).map(Value::new).filter(returns_twice).collect();
    if calls.is_empty() {
        return;
    }
    let mut analyses = Analyses::default();
    let loops = analyses.loops(func).loops;
    calls.retain(|&call| outermost_loop(func, loops, call).is_some());
    if calls.is_empty() {
        return;
    }
    for &call in &calls {
        match func.next_inst(call) {
            Some(next) => split_block(func, next),
            None => split_edge(func, home(func, call), return_block(func, call)),
        };
    }
    analyses.invalidate();
    let (flow, uses) = (analyses.loops(func), Uses::new(func));
    let liveness = Liveness::new(func, flow.cfg, &uses);
    let mut crossings: Vec<(Value, Value)> = Vec::new();
    for &call in &calls {
        let around = outermost_loop(func, flow.loops, call);
        for &value in liveness.live_out(return_block(func, call)) {
            if value != call
                && func.ty(value) != Type::TOKEN
                && outermost_loop(func, flow.loops, value) == around
            {
                crossings.push((value, call));
            }
        }
    }
    crossings.sort_unstable();
    for crossings in crossings.chunk_by(|a, b| a.0 == b.0) {
        let value = crossings[0].0;
        let mut users = uses.users(value).to_vec();
        let mut variable = SsaRepair::new(func.ty(value));
        variable.define(home(func, value), value);
        for &(_, call) in crossings {
            let (store, reload) = save_across(func, cx, value, call);
            users.push(store);
            variable.define(return_block(func, call), reload);
        }
        for user in users {
            // In its own block, the value comes before its users and they before the reload.
            if func.op(user) != Op::Phi && home(func, user) == home(func, value) {
                continue;
            }
            for index in 0..func.operand_count(user) {
                if func.operand(user, index) == value {
                    variable.rewrite_use(func, flow.cfg, user, index);
                }
            }
        }
    }
}

/// Returns the store before `call` and the load after it. They are volatile, so that selection
/// leaves them there.
fn save_across(func: &mut Function, cx: &Context, value: Value, call: Value) -> (Value, Value) {
    let (ty, start, end) = (
        func.ty(value),
        func.first_non_phi(func.entry()),
        func.terminator(return_block(func, call)),
    );
    let access = Access { volatile: true, ..Access::plain(cx.align_of(ty)) };
    let slot = Builder::before(func, cx, start).alloca(ty, access.align);
    let store = Builder::before(func, cx, call).inst(
        Op::Store(access),
        Type::VOID,
        Flags::NONE,
        &[value, slot],
    );
    (store, Builder::before(func, cx, end).inst(Op::Load(access), ty, Flags::NONE, &[slot]))
}

/// The block in which `call` returns. Once split, it does nothing more, so what is live out of it
/// is live across the call.
fn return_block(func: &Function, call: Value) -> Block {
    let block = home(func, call);
    if matches!(func.op(call), Op::Invoke(_)) { func.successors(block)[0] } else { block }
}

fn home(func: &Function, inst: Value) -> Block {
    func.block_of(inst).expect("the instruction is in a block")
}

fn outermost_loop(func: &Function, loops: &Loops, value: Value) -> Option<Loop> {
    std::iter::successors(loops.loop_of(func.block_of(value)?), |&id| loops.parent(id)).last()
}
