//! Whether inlining a call pays.
//!
//! A callee is worth as much as the call's [`Heat`] allows. One that is larger as it stands gets a
//! second look with the arguments of this call: what folds, what can no longer run and what touches
//! only the caller's allocas is free. That walk stops as soon as the allowance is spent.

use gepard_edit::size::inst_size;
use gepard_ir::{
    Attr, Block, CallSite, Constant, Context, EntityRef, Function, Intrinsic, Linkage, Op, Value,
    fold, refill,
};
use smallvec::SmallVec;

use crate::live_code::LiveCode;
use crate::schedule::{Callee, Usage};

/// How much larger than an ordinary call its callee may be.
const ORDINARY: u32 = 22;
/// How much more in a loop, and again for a callee that was written to be inlined.
const PREMIUM: u32 = 34;
/// How much more for a callee without loops or calls, whose caller then has no registers to save.
const LEAF_PREMIUM: u32 = 16;
/// Beyond this size, only a sole caller or `alwaysinline` gets a function inlined.
pub(crate) const LARGEST_CANDIDATE: u32 = 300;
/// The largest function that moves into its only caller.
const LARGEST_SOLE_CALLEE: u32 = 1500;
/// How often large code is copied on its way up a chain of sole callers, which keeps long chains
/// linear.
const DEEPEST_SOLE_CALLEE: u32 = 12;
/// The most stack that a callee adds to its caller's frame, which recursion may multiply.
const LARGEST_FRAME: u64 = 1024;

/// How often a call is likely to run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Heat {
    /// On the way to a panic, an abort or an exception.
    Cold,
    Ordinary,
    InLoop,
}

/// A call under consideration.
#[derive(Clone, Copy)]
pub(crate) struct Candidate<'a> {
    pub caller: &'a Function,
    pub caller_size: u32,
    pub caller_usage: Usage,
    pub call: Value,
    pub site: CallSite<'a>,
    pub callee: Callee<'a>,
    pub heat: Heat,
}

#[derive(Clone, Copy, PartialEq)]
enum Known {
    Nothing,
    Constant(Constant),
    /// A fixed place in one of the caller's allocas, which SROA is likely to promote.
    Local,
}

/// Reusable tables for the second look.
#[derive(Default)]
pub(crate) struct CostModel {
    known: Vec<Known>,
    live: LiveCode,
}

impl CostModel {
    pub fn pays(&mut self, cx: &Context, candidate: Candidate<'_>) -> bool {
        let Candidate { caller, call, site, callee, heat, .. } = candidate;
        if callee.summary.frame_bytes > LARGEST_FRAME {
            return false;
        }
        let attrs = cx.function_attrs(caller.symbol());
        // C++ gives templates and members defined in their class no hint but their linkage.
        let is_meant_for_inlining = site.has(Attr::InlineHint)
            || cx.global(callee.body.symbol()).linkage == Linkage::LinkOnceOdr;
        let bonus = match heat {
            Heat::Cold => 0,
            _ if site.has(Attr::Cold) || attrs.has(Attr::MinSize) => 0,
            _ if attrs.has(Attr::OptSize) => ORDINARY / 2,
            _ => {
                let premiums = u32::from(heat == Heat::InLoop) + u32::from(is_meant_for_inlining);
                ORDINARY + PREMIUM * premiums + LEAF_PREMIUM * u32::from(callee.summary.is_leaf)
            }
        };
        let allowance = inst_size(caller, call) + bonus;
        callee.summary.size <= allowance
            || (bonus > 0 && moves_into_sole_caller(cx, candidate))
            || (callee.summary.size <= LARGEST_CANDIDATE
                && self.shrinks_to(cx, candidate, allowance))
    }

    fn shrinks_to(
        &mut self,
        cx: &Context,
        Candidate { caller, site, callee, .. }: Candidate<'_>,
        mut allowance: u32,
    ) -> bool {
        let args: SmallVec<[Known; 8]> = site.args().map(|arg| classify(caller, arg)).collect();
        if args.iter().all(|&arg| arg == Known::Nothing) {
            return false;
        }
        let body = callee.body;
        let known = refill(&mut self.known, body.value_bound(), Known::Nothing);
        body.params().zip(args).for_each(|(param, arg)| known[param.index()] = arg);
        self.live.start(callee);
        for &block in &callee.summary.order {
            if !self.live.is_live(block) {
                continue;
            }
            for inst in body.insts(block) {
                let Some(left) =
                    allowance.checked_sub(self.remaining_size(cx, callee, block, inst))
                else {
                    return false;
                };
                allowance = left;
            }
        }
        true
    }

    fn known(&self, body: &Function, value: Value) -> Known {
        body.as_constant(value).map_or(self.known[value.index()], Known::Constant)
    }

    fn constant(&self, body: &Function, value: Value) -> Option<Constant> {
        if let Known::Constant(constant) = self.known(body, value) { Some(constant) } else { None }
    }

    /// What is left of `inst` for these arguments; records what it is known to be.
    fn remaining_size(
        &mut self,
        cx: &Context,
        callee: Callee<'_>,
        block: Block,
        inst: Value,
    ) -> u32 {
        let (body, op) = (callee.body, callee.body.op(inst));
        let is_local = |index| self.known(body, body.operand(inst, index)) == Known::Local;
        let result = match op {
            Op::Phi if !callee.summary.heads_cycle[block.index()] => {
                let edges =
                    body.incoming(inst).filter(|&(_, from)| self.live.is_edge_live(from, block));
                let merge = |a, b| if a == b { a } else { Known::Nothing };
                edges
                    .map(|(value, _)| self.known(body, value))
                    .reduce(merge)
                    .unwrap_or(Known::Nothing)
            }
            Op::Gep(_)
                if is_local(0)
                    && body.operands(inst).skip(1).all(|i| self.constant(body, i).is_some()) =>
            {
                Known::Local
            }
            Op::Load(_) if is_local(0) => return 0,
            Op::Store(_) if is_local(1) => return 0,
            Op::Intrinsic(Intrinsic::MemCpy | Intrinsic::MemSet, ..)
                if is_local(1) || is_local(2) =>
            {
                return 1;
            }
            _ if op.is_terminator() => {
                let condition =
                    body.operands(inst).next().and_then(|operand| self.constant(body, operand));
                return if self.live.leave(callee, block, condition).is_some() {
                    0
                } else {
                    inst_size(body, inst)
                };
            }
            _ if op.is_computation() => {
                let operands: Option<SmallVec<[_; 4]>> =
                    body.operands(inst).map(|value| self.constant(body, value)).collect();
                let folded = operands.and_then(|operands| {
                    fold::fold_wrapping(cx, op, body.ty(inst), body.flags(inst), &operands)
                });
                folded.map_or(Known::Nothing, Known::Constant)
            }
            _ => Known::Nothing,
        };
        self.known[inst.index()] = result;
        if result == Known::Nothing { inst_size(body, inst) } else { 0 }
    }
}

/// Whether this call is all that keeps the callee alive, so that inlining adds no code.
fn moves_into_sole_caller(
    cx: &Context,
    Candidate { caller, caller_size, caller_usage, callee, .. }: Candidate<'_>,
) -> bool {
    // A small function with many callers is worth more inlined into them, with its slow path left
    // out of line.
    let caller_is_candidate = caller_size <= ORDINARY + PREMIUM && caller_usage.calls > 1;
    callee.usage.sole_caller() == Some(caller.symbol())
        && cx.global(callee.body.symbol()).linkage.is_local()
        && callee.summary.size <= LARGEST_SOLE_CALLEE
        && callee.finished.depth < DEEPEST_SOLE_CALLEE
        && !caller_is_candidate
}

fn classify(caller: &Function, arg: Value) -> Known {
    let is_offset = matches!(caller.op(arg), Op::Gep(_))
        && caller.operands(arg).skip(1).all(|index| caller.is_constant(index));
    match caller.op(if is_offset { caller.operand(arg, 0) } else { arg }) {
        Op::Alloca { .. } => Known::Local,
        _ => caller.as_constant(arg).map_or(Known::Nothing, Known::Constant),
    }
}
