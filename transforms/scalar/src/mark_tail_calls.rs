//! Marks a call in tail position `tail` if it cannot reach its caller's `alloca`s, so that the back
//! end may remove the frame and jump to the callee. It is the first half of LLVM's `tailcallelim`.
//!
//! ```text
//! call void @decode(ptr captures(none) %x)        call void @decode(ptr captures(none) %x)
//! %bit = load i32, ptr %x                    =>   %bit = load i32, ptr %x
//! %r = call i64 @next(i32 %bit)                   %r = tail call i64 @next(i32 %bit)
//! ret i64 %r                                      ret i64 %r
//! ```
//!
//! Needs: the CFG. Cost: linear. Gives up on: functions that call `setjmp`. It skips functions with
//! no memory in their frame, where the back end needs no mark.

use gepard_analysis::{Analyses, TailPosition};
use gepard_edit::Changed;
use gepard_ir::{Context, Function, Intrinsic, Op, Tail, Value};
use smallvec::SmallVec;

use crate::frame_escapes::{FrameEscapes, has_locals};

/// Marks the calls that may become jumps.
pub fn run(func: &mut Function, cx: &Context, analyses: &mut Analyses) -> Changed {
    if !has_locals(func, cx) {
        return Changed::NO;
    }
    let mut calls: SmallVec<[Value; 8]> = SmallVec::new();
    for block in func.blocks() {
        if let Some(TailPosition { call, .. }) = TailPosition::in_block(func, block)
            && marked(func.op(call)).is_some()
        {
            calls.push(call);
        }
    }
    if calls.is_empty() {
        return Changed::NO;
    }
    let Some(escapes) = FrameEscapes::new(func, cx, analyses.cfg(func)) else { return Changed::NO };
    calls.retain(|&mut call| !escapes.may_reach_locals(call));
    if calls.is_empty() || func.calls_returns_twice(cx) {
        return Changed::NO;
    }
    for &call in &calls {
        let op = marked(func.op(call)).expect("only such calls were collected");
        func.set_op(call, op);
    }
    Changed(calls.len() as u32)
}

/// `op` with the mark, if it has none yet and may become a call in the machine code.
fn marked(op: Op) -> Option<Op> {
    use Intrinsic::{MemCpy, MemMove, MemSet};
    match op {
        Op::Call(sig, Tail::Unmarked) => Some(Op::Call(sig, Tail::Allowed)),
        Op::Intrinsic(which @ (MemCpy | MemMove | MemSet), sig, Tail::Unmarked) => {
            Some(Op::Intrinsic(which, sig, Tail::Allowed))
        }
        _ => None,
    }
}
