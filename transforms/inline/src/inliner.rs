//! Chooses the calls of one function to inline.
//!
//! A forward sweep inlines the callees that are one block, whose results may then be arguments to
//! later calls, and chooses among the rest. Those are inlined backwards, so that splitting a block
//! never moves an instruction twice. Copied calls that have gained a constant callee or argument,
//! or target features, get another round.
//!
//! An `alwaysinline` callee is inlined whatever it costs and whatever attributes differ; where that
//! is impossible, the caller's [`Progress`] says why. Only a recursive call is left without a word.
//! In a deep nest of such functions the inner calls wait for the outermost caller, since filling in
//! each level would take quadratic space.
//!
//! Needs: loops. Invalidates: everything. Cost: linear in what is copied, which a budget bounds.
//! Gives up on: each [`Obstacle`]; and, unless asked, on recursion, dynamic allocas, `musttail`,
//! `returns_twice`, `asm goto`, return addresses, and loops that may be endless where the caller is
//! `mustprogress`.

use gepard_analysis::{Analyses, Loops};
use gepard_edit::size::function_size;
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{Attr, Block, CallSite, Context, Function, Op, Tail, Value};

use crate::compatibility::{Compatibility, Features, check_call, overrule_features};
use crate::copy::Copier;
use crate::cost::{Candidate, CostModel, Heat};
use crate::obstacle::{Obstacle, Refusal};
use crate::schedule::{Callee, Callees, Progress, is_always_inline};
use crate::summary::is_doomed;

/// How often calls that were themselves copied are looked at again.
const MAX_RETRIES: u32 = 3;
/// Callers grow by choice to this size, or to twice their own if that is more.
const CHOSEN_SIZE: u32 = 10_000;
/// On demand they grow by at most this much, since a tower of `alwaysinline` functions doubles at
/// each level.
const DEMANDED_GROWTH: u32 = 1_000_000;
/// How many levels of `alwaysinline` functions are inlined into one that is itself about to be
/// inlined everywhere.
const MAX_DEMANDED_DEPTH: u32 = 12;

/// Buffers that [`inline_calls`] reuses from one function to the next.
#[derive(Default)]
pub struct Scratch {
    compatibility: Compatibility,
    cost: CostModel,
    copier: Copier,
    calls: Vec<Pending>,
}

/// A call that is yet to be looked at.
#[derive(Clone, Copy)]
struct Pending {
    call: Value,
    heat: Heat,
    /// How often it has been copied and found to deserve another look.
    retries: u32,
}

/// Which calls are inlined besides those that ask for it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Policy {
    None,
    Chosen(Eagerness),
}

/// Inlines the calls in `func` that are worth it, and those that ask for it.
pub fn inline_calls(
    func: &mut Function,
    callees: Callees<'_>,
    progress: &mut Progress,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    eagerness: Eagerness,
) -> Changed {
    inline_by_policy(func, callees, progress, analyses, scratch, Policy::Chosen(eagerness))
}

/// Inlines only the calls in `func` that `alwaysinline` asks for.
pub fn inline_demanded_calls(
    func: &mut Function,
    callees: Callees<'_>,
    progress: &mut Progress,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
) -> Changed {
    inline_by_policy(func, callees, progress, analyses, scratch, Policy::None)
}

fn inline_by_policy(
    func: &mut Function,
    callees: Callees<'_>,
    progress: &mut Progress,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    policy: Policy,
) -> Changed {
    let mut calls = std::mem::take(&mut scratch.calls);
    find_calls(func, callees, analyses, policy, &mut calls);
    let mut changed = Changed::NO;
    if !calls.is_empty() {
        scratch.compatibility.clear();
        scratch.copier.start_function();
        let size = function_size(func);
        let mut inliner =
            Inliner { callees, scratch, policy, own_size: size, size, progress, changed };
        while !calls.is_empty() {
            calls = inliner.round(func, calls);
        }
        changed = inliner.changed;
    }
    if changed.any() {
        analyses.invalidate();
    }
    scratch.calls = calls;
    changed
}

/// Lists the reachable calls of finished functions, each block's in order.
fn find_calls(
    func: &Function,
    callees: Callees<'_>,
    analyses: &mut Analyses,
    policy: Policy,
    calls: &mut Vec<Pending>,
) {
    let cx = callees.cx();
    let is_candidate = |&inst: &Value| {
        let (Op::Call(sig, _) | Op::Invoke(sig)) = func.op(inst) else { return false };
        let Some(id) = func.as_global(func.operand(inst, 0)) else { return false };
        let may_be_wanted = match policy {
            Policy::None => callees.is_demanded_before(id, usize::MAX),
            Policy::Chosen(Eagerness::Profitable) => callees.may_pay(id),
            Policy::Chosen(Eagerness::Force) => true,
        };
        (may_be_wanted || cx.attrs(cx.signature(sig).function).has(Attr::AlwaysInline))
            && callees.get(id).is_some()
    };
    calls.clear();
    calls.extend(func.all_insts().filter(is_candidate).map(|call| Pending {
        call,
        heat: Heat::Ordinary,
        retries: 0,
    }));
    if !calls.is_empty() && func.next_block(func.entry()).is_some() {
        let flow = analyses.loops(func);
        calls.retain_mut(|pending| {
            let block = func.block_of(pending.call).expect("it was just found in a block");
            pending.heat = heat_of(func, flow.loops, block);
            flow.cfg.is_reachable(block)
        });
    }
}

fn heat_of(func: &Function, loops: &Loops, block: Block) -> Heat {
    if is_doomed(func, block) {
        Heat::Cold
    } else if loops.loop_of(block).is_some() {
        Heat::InLoop
    } else {
        Heat::Ordinary
    }
}

struct Inliner<'a, 'm> {
    callees: Callees<'m>,
    scratch: &'a mut Scratch,
    progress: &'a mut Progress,
    policy: Policy,
    /// The caller's size before any inlining, and with all that has been chosen.
    own_size: u32,
    size: u32,
    changed: Changed,
}

impl<'m> Inliner<'_, 'm> {
    /// Inlines what it can of `calls`, and returns the copied calls that deserve another look.
    fn round(&mut self, func: &mut Function, calls: Vec<Pending>) -> Vec<Pending> {
        let (mut splitting, mut copied) = (Vec::new(), Vec::new());
        for pending in calls {
            let Some(choice) = self.choose(func, pending) else { continue };
            let is_plain_call =
                matches!(func.op(pending.call), Op::Call(_, tail) if tail != Tail::Required);
            if is_plain_call && choice.callee.summary.is_straight(choice.callee.body) {
                self.inline(func, choice, &mut copied);
            } else {
                splitting.push(choice);
            }
        }
        for choice in splitting.into_iter().rev() {
            self.inline(func, choice, &mut copied);
        }
        copied
    }

    fn choose(&mut self, func: &Function, pending: Pending) -> Option<Choice<'m>> {
        let cx = self.callees.cx();
        let site = func.call_site(cx, pending.call)?;
        let target = site.target()?;
        let (demand, callee) = (demand(func, cx, site), self.callees.get(target)?);
        if let Ok(callee) = callee
            && (pending.retries > 0 && callee.summary.is_recursive
                || demand == Demand::Required && self.can_wait(func, callee))
        {
            return None;
        }
        let features = match demand {
            Demand::Never => return None,
            Demand::Required => match callee
                .and_then(|callee| self.check_required(func, pending.call, site, callee))
            {
                Ok(features) => features,
                Err(obstacle) => {
                    // A call that has only become direct demands nothing.
                    if pending.retries == 0 {
                        self.progress.refusal.get_or_insert(Refusal { callee: target, obstacle });
                    }
                    return None;
                }
            },
            Demand::IfPossible | Demand::IfWorthwhile => {
                let callee = callee
                    .ok()
                    .filter(|&callee| self.wants(func, pending, site, callee, demand))?;
                check_call(func, cx, pending.call, site, callee).ok()?;
                self.scratch.compatibility.allows(func, cx, site, callee)?
            }
        };
        let callee = callee.ok()?;
        self.size += callee.summary.size;
        Some(Choice { pending, callee, demand, features })
    }

    /// Whether the call of an `alwaysinline` callee is better left to the callers of `func`, which
    /// all inline it.
    fn can_wait(&self, func: &Function, callee: Callee<'_>) -> bool {
        let (cx, id) = (self.callees.cx(), func.symbol());
        callee.finished.demanded_depth >= MAX_DEMANDED_DEPTH
            && is_always_inline(cx, id)
            && cx.global(id).linkage.is_discardable()
            && !self.callees.usage(id).address_taken
    }

    fn check_required(
        &self,
        func: &Function,
        call: Value,
        site: CallSite<'_>,
        callee: Callee<'_>,
    ) -> Result<Features, Obstacle> {
        check_call(func, self.callees.cx(), call, site, callee)?;
        if !self.has_room_for_demand(callee) {
            return Err(Obstacle::Size);
        }
        overrule_features(func, self.callees.cx(), callee)
    }

    fn has_room_for_demand(&self, callee: Callee<'_>) -> bool {
        self.size - self.own_size + callee.summary.size <= DEMANDED_GROWTH
    }

    /// Whether a call that need not be inlined should be.
    fn wants(
        &mut self,
        func: &Function,
        pending: Pending,
        site: CallSite<'_>,
        callee: Callee<'_>,
        demand: Demand,
    ) -> bool {
        let (cx, Pending { call, heat, .. }) = (self.callees.cx(), pending);
        if demand == Demand::IfPossible {
            return self.has_room_for_demand(callee) && !cx.is_interposable(callee.body.symbol());
        }
        if callee.summary.is_only_for_demands
            || matches!(func.op(call), Op::Call(_, Tail::Required))
            || self.size + callee.summary.size > CHOSEN_SIZE.max(2 * self.own_size)
        {
            return false;
        }
        match self.policy {
            Policy::None => false,
            Policy::Chosen(Eagerness::Force) => true,
            Policy::Chosen(Eagerness::Profitable) => {
                let (caller_size, caller_usage) =
                    (self.own_size, self.callees.usage(func.symbol()));
                self.scratch.cost.pays(
                    cx,
                    Candidate { caller: func, caller_size, caller_usage, call, site, callee, heat },
                )
            }
        }
    }

    fn inline(&mut self, func: &mut Function, choice: Choice<'_>, copied: &mut Vec<Pending>) {
        let Choice { pending, callee, demand, features } = choice;
        for copy in self.scratch.copier.inline(func, self.callees.cx(), pending.call, callee) {
            // Each such callee is of an earlier wave than the last, so this ends.
            let has_waited = |id| self.callees.is_demanded_before(id, callee.finished.wave);
            if demand == Demand::Required
                && !copy.gained_callee
                && func.as_global(func.operand(copy.call, 0)).is_some_and(has_waited)
            {
                copied.push(Pending { call: copy.call, ..pending });
            } else if (copy.gained_constant || features == Features::More)
                && pending.retries < MAX_RETRIES
            {
                copied.push(Pending {
                    call: copy.call,
                    heat: pending.heat,
                    retries: pending.retries + 1,
                });
            }
        }
        self.progress.depth = self.progress.depth.max(callee.finished.depth + 1);
        if demand == Demand::Required {
            self.progress.demanded_depth =
                self.progress.demanded_depth.max(callee.finished.demanded_depth + 1);
        }
        self.changed.bump();
    }
}

/// A call that will be inlined.
struct Choice<'m> {
    pending: Pending,
    callee: Callee<'m>,
    demand: Demand,
    features: Features,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Demand {
    Never,
    IfWorthwhile,
    /// The call is `alwaysinline`, as all are in a function that C marks `flatten`.
    IfPossible,
    /// The callee is `alwaysinline`.
    Required,
}

/// What the attributes ask for. Those on the call overrule those on the callee.
fn demand(caller: &Function, cx: &Context, site: CallSite<'_>) -> Demand {
    let on_call = cx.attrs(site.signature.function);
    if on_call.has(Attr::NoInline) {
        Demand::Never
    } else if site.target().is_some_and(|callee| is_always_inline(cx, callee)) {
        Demand::Required
    } else if on_call.has(Attr::AlwaysInline) {
        Demand::IfPossible
    } else if site.has(Attr::NoInline) || cx.function_attrs(caller.symbol()).has(Attr::OptNone) {
        Demand::Never
    } else {
        Demand::IfWorthwhile
    }
}
