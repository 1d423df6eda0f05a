//! Chooses which calls of one function to inline, like LLVM's `InlinerPass`.
//!
//! It works in rounds. A round goes forwards over the calls and decides each. A callee that is a
//! single block is inlined at once, so that its result may be a constant argument of a later call.
//! The others split the caller's block. They are inlined afterwards and backwards, so that no
//! instruction is moved twice.
//!
//! Callees have already had their own calls inlined. So a call that is copied in with a body is
//! considered again, in the next round, only if something has changed for it: its callee or an
//! argument has become a constant, or the caller has more target features.
//!
//! A call through a table or a closure often becomes direct only when the caller is next
//! simplified. So a second turn on the same function, unless it is forced, takes up those calls alone.
//!
//! Inlining an `alwaysinline` callee is *mandatory*: it is done whatever it costs and whatever
//! attributes differ. Where that is impossible, the caller's [`Progress`] says why; only a
//! recursive call is left without a report. In a deep nest of such functions the inner calls are
//! deferred to the outermost caller, since filling in each level would take quadratic space.
//!
//! Needs: loops. Invalidates: everything. Cost: linear in what is copied, which a budget bounds.
//! Gives up on: each [`Obstacle`]; and, unless inlining is asked for, on recursion, dynamic
//! allocas, `musttail`, `returns_twice`, `asm goto`, return addresses, and loops that may be
//! endless where the caller is `mustprogress`.

use gepard_analysis::{Analyses, Loops};
use gepard_edit::size::{function_size, inst_size};
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{Attr, Block, CallSite, Context, EntityRef, Function, Op, Tail, Value};

use crate::callees::{Callees, InlinableCallee, is_always_inline};
use crate::compatibility::{
    CallerFeatures, CompatibilityCache, check_call, features_for_mandatory_call,
};
use crate::copy::Copier;
use crate::cost::{Budget, CallCandidate, CostAnalyzer, Hotness};
use crate::obstacle::{Obstacle, Refusal};
use crate::schedule::Progress;
use crate::summary::{is_cold_block, is_indirect_call};

/// How many times a call that was copied in with another is considered again. It bounds the rounds
/// that a chain of function pointers can cause.
const MAX_RETRIES: u32 = 3;
/// The size, in instructions, to which the cost model may grow any caller. It bounds the compile
/// time of the passes that follow.
const MAX_CALLER_SIZE: u32 = 10_000;
/// A caller that is large to begin with may still grow to this many times its own size.
const MAX_GROWTH_FACTOR: u32 = 2;
/// The most instructions that `alwaysinline` may add to a caller. There has to be a limit, since a
/// tower of such functions can double in size at each level.
const MAX_MANDATORY_GROWTH: u32 = 1_000_000;
/// How many levels of `alwaysinline` functions are inlined into one that is itself going to be
/// inlined everywhere. Deeper calls are deferred, which keeps a long chain linear.
const MAX_MANDATORY_DEPTH: u32 = 12;

/// Buffers that [`inline_calls`] reuses from one function to the next.
#[derive(Default)]
pub struct Scratch {
    compatibility: CompatibilityCache,
    cost: CostAnalyzer,
    copier: Copier,
    calls: Vec<QueuedCall>,
}

/// A call that is yet to be decided.
#[derive(Clone, Copy)]
struct QueuedCall {
    call: Value,
    hotness: Hotness,
    /// How many times it has been queued again after being copied.
    retries: u32,
}

/// A call that will be inlined.
struct AcceptedCall<'m> {
    queued: QueuedCall,
    callee: InlinableCallee<'m>,
    request: InlineRequest,
    features: CallerFeatures,
}

/// Which calls are inlined.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Policy {
    /// Only those that `alwaysinline` asks for.
    OnlyRequested,
    /// Also those that the cost model accepts.
    CostModel(Budget),
    /// All that can be.
    Everything,
}

impl Policy {
    fn new(eagerness: Eagerness, budget: Budget) -> Self {
        match eagerness {
            Eagerness::Profitable => Self::CostModel(budget),
            Eagerness::Force => Self::Everything,
        }
    }
}

/// What the attributes of a call and its callee ask for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum InlineRequest {
    Never,
    /// Nothing: the policy decides.
    Unspecified,
    /// The call is `alwaysinline`, as all are in a function that C marks `flatten`.
    IfPossible,
    /// The callee is `alwaysinline`.
    Mandatory,
}

impl InlineRequest {
    /// The attributes of the call take precedence over those of the callee.
    fn of(caller: &Function, cx: &Context, site: CallSite<'_>) -> Self {
        let on_call = cx.attrs(site.signature.function);
        if on_call.has(Attr::NoInline) {
            Self::Never
        } else if site.target().is_some_and(|callee| is_always_inline(cx, callee)) {
            Self::Mandatory
        } else if on_call.has(Attr::AlwaysInline) {
            Self::IfPossible
        } else if site.has(Attr::NoInline) || cx.function_attrs(caller.symbol()).has(Attr::OptNone)
        {
            Self::Never
        } else {
            Self::Unspecified
        }
    }
}

/// Inlines the calls in `func` that are profitable, and those that `alwaysinline` asks for.
pub fn inline_calls(
    func: &mut Function,
    callees: Callees<'_>,
    progress: &mut Progress,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    eagerness: Eagerness,
) -> Changed {
    let policy = Policy::new(eagerness, Budget::Full);
    match progress.indirect_calls.replace(Vec::new()) {
        Some(calls) if eagerness == Eagerness::Profitable => {
            // Had the function been compacted, these would name other values, which does no harm.
            let is_in_function =
                |&call: &Value| call.index() < func.value_bound() && func.block_of(call).is_some();
            let calls = calls.into_iter().filter(is_in_function);
            queue_candidates(func, callees, policy, calls, &mut scratch.calls);
            for queued in &mut scratch.calls {
                queued.retries = 1;
            }
        }
        _ => queue_candidates(func, callees, policy, func.all_insts(), &mut scratch.calls),
    }
    inline_queued_calls(func, callees, progress, analyses, scratch, policy)
}

/// Like a first turn of [`inline_calls`], but allows each call less growth. That leaves less code to
/// compile.
pub fn inline_small_calls(
    func: &mut Function,
    callees: Callees<'_>,
    progress: &mut Progress,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    eagerness: Eagerness,
) -> Changed {
    let policy = Policy::new(eagerness, Budget::Small);
    queue_candidates(func, callees, policy, func.all_insts(), &mut scratch.calls);
    inline_queued_calls(func, callees, progress, analyses, scratch, policy)
}

/// Inlines only the calls in `func` that `alwaysinline` asks for.
pub fn inline_mandatory_calls(
    func: &mut Function,
    callees: Callees<'_>,
    progress: &mut Progress,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
) -> Changed {
    let policy = Policy::OnlyRequested;
    queue_candidates(func, callees, policy, func.all_insts(), &mut scratch.calls);
    inline_queued_calls(func, callees, progress, analyses, scratch, policy)
}

fn inline_queued_calls(
    func: &mut Function,
    callees: Callees<'_>,
    progress: &mut Progress,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    policy: Policy,
) -> Changed {
    rate_calls(func, analyses, &mut scratch.calls);
    if scratch.calls.is_empty() {
        return Changed::NO;
    }
    let mut calls = std::mem::take(&mut scratch.calls);
    scratch.compatibility.clear();
    scratch.copier.start_function();
    let size = function_size(func);
    let mut inliner = Inliner {
        callees,
        scratch,
        progress,
        policy,
        original_size: size,
        size,
        may_have_indirect_calls: false,
        changed: Changed::NO,
    };
    while !calls.is_empty() {
        calls = inliner.run_round(func, calls);
    }
    let changed = inliner.changed;
    if changed.any() && inliner.may_have_indirect_calls {
        let is_indirect = |&inst: &Value| is_indirect_call(func, inst);
        progress.indirect_calls = Some(func.all_insts().filter(is_indirect).collect());
    }
    if changed.any() {
        analyses.invalidate();
    }
    scratch.calls = calls;
    changed
}

/// Lists the calls among `insts` that might be inlined.
fn queue_candidates(
    func: &Function,
    callees: Callees<'_>,
    policy: Policy,
    insts: impl Iterator<Item = Value>,
    calls: &mut Vec<QueuedCall>,
) {
    let cx = callees.cx();
    let is_candidate = |&inst: &Value| {
        let (Op::Call(sig, _) | Op::Invoke(sig)) = func.op(inst) else { return false };
        let Some(id) = func.as_global(func.operand(inst, 0)) else { return false };
        let may_be_wanted = match policy {
            Policy::OnlyRequested => callees.is_always_inline_below(id, usize::MAX),
            Policy::CostModel(_) => callees.may_be_profitable(id),
            Policy::Everything => true,
        };
        (may_be_wanted || cx.attrs(cx.signature(sig).function).has(Attr::AlwaysInline))
            && callees.get(id).is_some()
    };
    let queue = |call| QueuedCall { call, hotness: Hotness::Normal, retries: 0 };
    calls.clear();
    calls.extend(insts.filter(is_candidate).map(queue));
}

/// Drops the calls that are unreachable, and finds the hotness of the others.
fn rate_calls(func: &Function, analyses: &mut Analyses, calls: &mut Vec<QueuedCall>) {
    // Most functions end here, without a loop analysis.
    let has_one_block = func.next_block(func.entry()).is_none();
    if calls.is_empty() || has_one_block {
        return;
    }
    let flow = analyses.loops(func);
    let block_of = |call| func.block_of(call).expect("it was just found in a block");
    calls.retain(|queued| flow.cfg.is_reachable(block_of(queued.call)));
    for queued in calls {
        queued.hotness = hotness_of(func, flow.loops, block_of(queued.call));
    }
}

fn hotness_of(func: &Function, loops: &Loops, block: Block) -> Hotness {
    if is_cold_block(func, block) {
        Hotness::Cold
    } else if loops.loop_of(block).is_some() {
        Hotness::InLoop
    } else {
        Hotness::Normal
    }
}

/// By how many instructions inlining makes the caller larger; 0 if the callee is no larger than the
/// call.
fn growth(caller: &Function, call: Value, callee: InlinableCallee<'_>) -> u32 {
    callee.summary.size.saturating_sub(inst_size(caller, call))
}

struct Inliner<'a, 'm> {
    callees: Callees<'m>,
    scratch: &'a mut Scratch,
    progress: &'a mut Progress,
    policy: Policy,
    /// The caller's size before any inlining.
    original_size: u32,
    /// Its size with all the callees that have been accepted.
    size: u32,
    /// Whether a callee has brought any.
    may_have_indirect_calls: bool,
    changed: Changed,
}

impl<'m> Inliner<'_, 'm> {
    /// Inlines what it can of `calls`, and returns the calls for the next round.
    fn run_round(&mut self, func: &mut Function, calls: Vec<QueuedCall>) -> Vec<QueuedCall> {
        let mut next_round = Vec::new();
        let mut block_splitting = Vec::new();
        for queued in calls {
            let Some(accepted) = self.decide(func, queued) else { continue };
            self.size += growth(func, queued.call, accepted.callee);
            self.may_have_indirect_calls |= accepted.callee.summary.has_indirect_calls;
            let is_plain_call =
                matches!(func.op(queued.call), Op::Call(_, tail) if tail != Tail::Required);
            if is_plain_call && accepted.callee.summary.is_single_block(accepted.callee.body) {
                self.inline(func, accepted, &mut next_round);
            } else {
                block_splitting.push(accepted);
            }
        }
        for accepted in block_splitting.into_iter().rev() {
            self.inline(func, accepted, &mut next_round);
        }
        next_round
    }

    /// Decides one call, and reports a mandatory one that cannot be inlined.
    fn decide(&mut self, func: &Function, queued: QueuedCall) -> Option<AcceptedCall<'m>> {
        let cx = self.callees.cx();
        let site = func.call_site(cx, queued.call)?;
        let target = site.target()?;
        let request = InlineRequest::of(func, cx, site);
        let callee = self.callees.get(target)?;
        // A recursive function would bring a call of itself along each time.
        if queued.retries > 0 && callee.is_ok_and(|callee| callee.summary.is_recursive) {
            return None;
        }
        let features = match request {
            InlineRequest::Never => return None,
            InlineRequest::Mandatory => {
                if callee.is_ok_and(|callee| self.should_defer(func, callee)) {
                    return None;
                }
                match callee.and_then(|callee| self.check_mandatory(func, queued, site, callee)) {
                    Ok(features) => features,
                    Err(obstacle) => {
                        // It is no error if the call has only become direct through inlining.
                        if queued.retries == 0 && self.progress.refusal.is_none() {
                            self.progress.refusal = Some(Refusal { callee: target, obstacle });
                        }
                        return None;
                    }
                }
            }
            InlineRequest::IfPossible | InlineRequest::Unspecified => {
                let callee = callee.ok()?;
                let is_wanted = if request == InlineRequest::IfPossible {
                    self.has_room_for_request(callee) && !cx.is_interposable(target)
                } else {
                    self.is_wanted_by_policy(func, queued, site, callee)
                };
                if !is_wanted || check_call(func, cx, queued.call, site, callee).is_err() {
                    return None;
                }
                self.scratch.compatibility.check_attributes(func, cx, site, callee)?
            }
        };
        Some(AcceptedCall { queued, callee: callee.ok()?, request, features })
    }

    /// Whether a call of an `alwaysinline` callee is better left to the callers of `func`, because
    /// they all inline `func`, which is then removed.
    fn should_defer(&self, func: &Function, callee: InlinableCallee<'_>) -> bool {
        let cx = self.callees.cx();
        let caller = func.symbol();
        callee.history.depth.mandatory >= MAX_MANDATORY_DEPTH
            && is_always_inline(cx, caller)
            && cx.global(caller).linkage.is_discardable()
            && !self.callees.callers(caller).is_address_taken
    }

    fn check_mandatory(
        &self,
        func: &Function,
        queued: QueuedCall,
        site: CallSite<'_>,
        callee: InlinableCallee<'_>,
    ) -> Result<CallerFeatures, Obstacle> {
        check_call(func, self.callees.cx(), queued.call, site, callee)?;
        if !self.has_room_for_request(callee) {
            return Err(Obstacle::Size);
        }
        features_for_mandatory_call(func, self.callees.cx(), callee)
    }

    fn has_room_for_request(&self, callee: InlinableCallee<'_>) -> bool {
        let growth_so_far = self.size - self.original_size;
        growth_so_far + callee.summary.size <= MAX_MANDATORY_GROWTH
    }

    /// Whether a call for which nothing is requested should be inlined.
    fn is_wanted_by_policy(
        &mut self,
        func: &Function,
        queued: QueuedCall,
        site: CallSite<'_>,
        callee: InlinableCallee<'_>,
    ) -> bool {
        let max_size = MAX_CALLER_SIZE.max(MAX_GROWTH_FACTOR * self.original_size);
        let growth = growth(func, queued.call, callee);
        if callee.summary.is_inlined_only_on_request
            || matches!(func.op(queued.call), Op::Call(_, Tail::Required))
            || (growth > 0 && self.size + growth > max_size)
        {
            return false;
        }
        match self.policy {
            Policy::OnlyRequested => false,
            Policy::Everything => true,
            Policy::CostModel(budget) => {
                let candidate = CallCandidate {
                    caller: func,
                    caller_size: self.original_size,
                    callers_of_caller: self.callees.callers(func.symbol()),
                    call: queued.call,
                    site,
                    callee,
                    hotness: queued.hotness,
                    budget,
                };
                self.scratch.cost.is_profitable(self.callees.cx(), &candidate)
            }
        }
    }

    /// Inlines a call, and queues those of the copied calls that are to be considered again.
    fn inline(
        &mut self,
        func: &mut Function,
        accepted: AcceptedCall<'_>,
        next_round: &mut Vec<QueuedCall>,
    ) {
        let AcceptedCall { queued, callee, request, features } = accepted;
        let is_mandatory = request == InlineRequest::Mandatory;
        for copied in self.scratch.copier.inline(func, self.callees.cx(), queued.call, callee) {
            // A call that the callee has deferred is taken up without counting as a retry. Each
            // such target is in a lower level than the one before, so this ends.
            let is_deferred = |id| self.callees.is_always_inline_below(id, callee.history.level);
            let was_deferred = is_mandatory
                && !copied.has_become_direct
                && func.as_global(func.operand(copied.call, 0)).is_some_and(is_deferred);
            let has_improved = copied.has_new_constant || features == CallerFeatures::More;
            if was_deferred {
                next_round.push(QueuedCall { call: copied.call, ..queued });
            } else if has_improved && queued.retries < MAX_RETRIES {
                let retries = queued.retries + 1;
                next_round.push(QueuedCall { call: copied.call, retries, ..queued });
            }
        }
        let depth = &mut self.progress.depth;
        depth.total = depth.total.max(callee.history.depth.total + 1);
        if is_mandatory {
            depth.mandatory = depth.mandatory.max(callee.history.depth.mandatory + 1);
        }
        self.changed.bump();
    }
}
