//! The inliner's cost model, like LLVM's `InlineCost`. All sizes count machine instructions, as
//! `gepard_edit::size` estimates them.
//!
//! Each call has a *threshold*: its own size, which inlining saves, plus the growth that its
//! [`Hotness`] and its callee justify. It is inlined if one of these holds:
//!
//! 1. The callee's size is within the threshold.
//! 2. This is the only use of a local function, so the code moves rather than grows.
//! 3. The callee's size is within the threshold once it is simplified for the arguments of this
//!    call. What folds, what becomes unreachable and what only accesses the caller's allocas is
//!    free. This walk stops as soon as the threshold is exceeded.

use gepard_edit::size::inst_size;
use gepard_ir::{
    Attr, Block, CallSite, Constant, Context, EntityRef, Function, Intrinsic, Linkage, Op, Value,
    fold, refill,
};
use smallvec::SmallVec;

use crate::callees::{Callers, InlinableCallee};
use crate::live_blocks::LiveBlocks;

/// By how many instructions an ordinary call may grow. This and the bonuses trade code size and
/// compile time for the speed of the compiled code.
const BASE_GROWTH: u32 = 22;
/// The same in a caller that is `optsize`, where there are no bonuses.
const OPTSIZE_GROWTH: u32 = BASE_GROWTH / 2;
/// Further growth for a call in a loop, which probably runs many times.
const LOOP_BONUS: u32 = 34;
/// Further growth for a callee that was written to be inlined.
const HINT_BONUS: u32 = 34;
/// Further growth for a callee without loops or calls. The call's overhead is a large part of its
/// time, and the caller may no longer have to save registers.
const LEAF_BONUS: u32 = 16;
/// By how much [`Budget::Small`] divides the growth. What remains takes accessors and wrappers,
/// which bring most of the gain.
const SMALL_BUDGET_DIVISOR: u32 = 3;
/// The largest callee that is simplified for its arguments. A larger one is unlikely to shrink
/// enough to repay the walk.
pub(crate) const MAX_ANALYZED_SIZE: u32 = 300;
/// The largest function that is moved into its only caller. Beyond that, one call's overhead is too
/// small to justify a larger function for the register allocator.
const MAX_SOLE_CALLEE_SIZE: u32 = 1500;
/// How many times code may be copied on its way up a chain of sole callers. It keeps a long chain
/// linear.
const MAX_SOLE_CALLEE_DEPTH: u32 = 12;
/// A function of at most this size is likely to be inlined into its own callers.
const LIKELY_INLINED_SIZE: u32 = BASE_GROWTH + HINT_BONUS;
/// The most bytes of stack that a callee may add to its caller's frame. They stay taken while the
/// caller makes its other calls.
const MAX_FRAME_BYTES: u64 = 16 << 10;
/// The same for a recursive caller, which multiplies them.
const MAX_RECURSIVE_FRAME_BYTES: u64 = 1024;
/// The size of a `memcpy` or `memset` of an alloca, which SROA is likely to turn into moves.
const ALLOCA_COPY_SIZE: u32 = 1;

/// How often a call is likely to run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hotness {
    /// On the way to a panic, an abort or an exception.
    Cold,
    Normal,
    InLoop,
}

/// How much growth, and so compile time, faster code is worth.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Budget {
    Small,
    Full,
}

/// A call under consideration.
pub(crate) struct CallCandidate<'a> {
    pub caller: &'a Function,
    /// The caller's size before any inlining.
    pub caller_size: u32,
    pub callers_of_caller: Callers,
    pub call: Value,
    pub site: CallSite<'a>,
    pub callee: InlinableCallee<'a>,
    pub hotness: Hotness,
    pub budget: Budget,
}

impl CallCandidate<'_> {
    /// By how many instructions inlining may make the caller larger.
    fn allowed_growth(&self, cx: &Context) -> u32 {
        let caller_attrs = cx.function_attrs(self.caller.symbol());
        let is_cold = self.hotness == Hotness::Cold || self.site.has(Attr::Cold);
        if is_cold || caller_attrs.has(Attr::MinSize) {
            return 0;
        }
        if caller_attrs.has(Attr::OptSize) {
            return OPTSIZE_GROWTH;
        }
        let mut growth = BASE_GROWTH;
        if self.hotness == Hotness::InLoop {
            growth += LOOP_BONUS;
        }
        // C++ gives templates, and members defined in their class, no hint but their linkage.
        let linkage = cx.global(self.callee.body.symbol()).linkage;
        if self.site.has(Attr::InlineHint) || linkage == Linkage::LinkOnceOdr {
            growth += HINT_BONUS;
        }
        if self.callee.summary.is_leaf {
            growth += LEAF_BONUS;
        }
        match self.budget {
            Budget::Small => growth / SMALL_BUDGET_DIVISOR,
            Budget::Full => growth,
        }
    }

    /// Whether this call is all that keeps the callee alive, and the callee should move here.
    fn moves_into_sole_caller(&self, cx: &Context) -> bool {
        // A small caller with several callers of its own is worth more inlined into them, with this
        // callee left out of line as its slow path.
        let is_caller_likely_inlined =
            self.caller_size <= LIKELY_INLINED_SIZE && self.callers_of_caller.call_count > 1;
        let callee = self.callee;
        callee.callers.sole_caller() == Some(self.caller.symbol())
            && cx.global(callee.body.symbol()).linkage.is_local()
            && callee.summary.size <= MAX_SOLE_CALLEE_SIZE
            && callee.history.depth.total < MAX_SOLE_CALLEE_DEPTH
            && !is_caller_likely_inlined
    }
}

/// What a value of the callee would be once it is inlined at one call.
#[derive(Clone, Copy, PartialEq)]
enum Simplified {
    Unknown,
    Constant(Constant),
    /// A constant offset into one of the caller's allocas, which SROA is likely to promote.
    CallerAlloca,
}

impl Simplified {
    fn of_argument(caller: &Function, arg: Value) -> Self {
        let is_constant_offset = matches!(caller.op(arg), Op::Gep(_))
            && caller.operands(arg).skip(1).all(|index| caller.is_constant(index));
        let base = if is_constant_offset { caller.operand(arg, 0) } else { arg };
        if let Op::Alloca { .. } = caller.op(base) {
            return Self::CallerAlloca;
        }
        caller.as_constant(arg).map_or(Self::Unknown, Self::Constant)
    }
}

/// Decides calls. Its tables are reused from one to the next.
#[derive(Default)]
pub(crate) struct CostAnalyzer {
    /// For each value of the callee.
    simplified: Vec<Simplified>,
    live: LiveBlocks,
}

impl CostAnalyzer {
    pub fn is_profitable(&mut self, cx: &Context, candidate: &CallCandidate<'_>) -> bool {
        let summary = candidate.callee.summary;
        let is_recursive = candidate.callers_of_caller.is_in_cycle;
        let max_frame = if is_recursive { MAX_RECURSIVE_FRAME_BYTES } else { MAX_FRAME_BYTES };
        if summary.frame_bytes > max_frame {
            return false;
        }
        let allowed_growth = candidate.allowed_growth(cx);
        let threshold = inst_size(candidate.caller, candidate.call) + allowed_growth;
        if summary.size <= threshold {
            return true;
        }
        // Cold code stays out of line even if it has no other caller.
        if allowed_growth > 0 && candidate.moves_into_sole_caller(cx) {
            return true;
        }
        summary.size <= MAX_ANALYZED_SIZE && self.simplifies_within(cx, candidate, threshold)
    }

    /// Whether what is left of the callee, for the arguments of this call, is within `threshold`.
    fn simplifies_within(
        &mut self,
        cx: &Context,
        candidate: &CallCandidate<'_>,
        threshold: u32,
    ) -> bool {
        let callee = candidate.callee;
        let args: SmallVec<[Simplified; 8]> = candidate
            .site
            .args()
            .map(|arg| Simplified::of_argument(candidate.caller, arg))
            .collect();
        if args.iter().all(|&arg| arg == Simplified::Unknown) {
            return false;
        }
        refill(&mut self.simplified, callee.body.value_bound(), Simplified::Unknown);
        for (param, arg) in callee.body.params().zip(args) {
            self.simplified[param.index()] = arg;
        }
        self.live.start(callee);
        let mut size = 0;
        for &block in &callee.summary.rpo {
            if !self.live.is_live(block) {
                continue;
            }
            for inst in callee.body.insts(block) {
                size += self.visit(cx, callee, block, inst);
                if size > threshold {
                    return false;
                }
            }
        }
        true
    }

    /// Records what `inst` simplifies to, and returns the size that is left of it.
    fn visit(
        &mut self,
        cx: &Context,
        callee: InlinableCallee<'_>,
        block: Block,
        inst: Value,
    ) -> u32 {
        let body = callee.body;
        let op = body.op(inst);
        let is_alloca =
            |index| self.value(body, body.operand(inst, index)) == Simplified::CallerAlloca;
        let result = match op {
            Op::Load(_) if is_alloca(0) => return 0,
            Op::Store(_) if is_alloca(1) => return 0,
            Op::Intrinsic(Intrinsic::MemCpy | Intrinsic::MemSet, ..)
                if is_alloca(1) || is_alloca(2) =>
            {
                return ALLOCA_COPY_SIZE;
            }
            Op::Gep(_) if is_alloca(0) && self.has_constant_indices(body, inst) => {
                Simplified::CallerAlloca
            }
            // What a back edge brings is not known yet.
            Op::Phi if !callee.summary.is_cycle_header[block.index()] => {
                self.simplify_phi(body, block, inst)
            }
            _ if op.is_terminator() => {
                let condition = body.operands(inst).next();
                let condition = condition.and_then(|value| self.constant(body, value));
                let known_successor = self.live.mark_successors(callee, block, condition);
                return if known_successor.is_some() { 0 } else { inst_size(body, inst) };
            }
            _ if op.is_computation() => {
                self.fold(cx, body, inst).map_or(Simplified::Unknown, Simplified::Constant)
            }
            _ => Simplified::Unknown,
        };
        self.simplified[inst.index()] = result;
        if result == Simplified::Unknown { inst_size(body, inst) } else { 0 }
    }

    /// What all the live edges of a phi agree on.
    fn simplify_phi(&self, body: &Function, block: Block, phi: Value) -> Simplified {
        let mut common = None;
        for (value, from) in body.incoming(phi) {
            if !self.live.is_edge_live(from, block) {
                continue;
            }
            let incoming = self.value(body, value);
            if common.is_some_and(|common| common != incoming) {
                return Simplified::Unknown;
            }
            common = Some(incoming);
        }
        common.unwrap_or(Simplified::Unknown)
    }

    fn fold(&self, cx: &Context, body: &Function, inst: Value) -> Option<Constant> {
        let mut operands: SmallVec<[Constant; 4]> = SmallVec::new();
        for operand in body.operands(inst) {
            operands.push(self.constant(body, operand)?);
        }
        fold::fold_wrapping(cx, body.op(inst), body.ty(inst), body.flags(inst), &operands)
    }

    fn has_constant_indices(&self, body: &Function, gep: Value) -> bool {
        body.operands(gep).skip(1).all(|index| self.constant(body, index).is_some())
    }

    fn value(&self, body: &Function, value: Value) -> Simplified {
        body.as_constant(value).map_or(self.simplified[value.index()], Simplified::Constant)
    }

    fn constant(&self, body: &Function, value: Value) -> Option<Constant> {
        match self.value(body, value) {
            Simplified::Constant(constant) => Some(constant),
            _ => None,
        }
    }
}
