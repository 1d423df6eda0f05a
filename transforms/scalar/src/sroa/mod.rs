//! Scalar replacement of aggregates: turns stack memory into SSA values.
//!
//! A round surveys how each `alloca` is accessed, cuts those that do not escape into pieces along
//! their accesses, and rewrites every access in one walk of the dominator tree, straight to SSA
//! form. Cuts travel along copies between allocas, so a chain of temporaries needs one round.
//! Another follows only if this one freed an address that was held in a promoted variable, or in a
//! phi or select that was only loaded from.
//!
//! Needs: dominators. Removes unreachable blocks and keeps every other edge.
//! Cost: linear, plus the dominance frontiers within the scope of each variable.
//! Gives up on: variable indices, volatile accesses, and allocas outside the entry block. Long runs
//! of bytes that are only ever copied stay in memory, as does a copy of whatever a call may read.
//! Debug records of a promoted alloca are dropped.

mod partition;
mod rewrite;
mod speculate;
mod survey;

use gepard_analysis::{Analyses, Cfg, DomTree};
use gepard_edit::{Changed, cfg};
use gepard_ir::{Context, Function, Op};

use self::partition::Partition;
use self::survey::{Escape, Survey};

const MAX_ROUNDS: usize = 6;

/// The memory that [`run`] reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    survey: Survey,
    partition: Partition,
}

/// Splits allocas and promotes their pieces to SSA values.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut crate::Scratch,
) -> Changed {
    if !func.insts(func.entry()).any(|inst| matches!(func.op(inst), Op::Alloca { .. })) {
        return Changed::NO;
    }
    // A phi would need the edge of each jump back.
    if func.calls_builtin_setjmp(cx) {
        return Changed::NO;
    }
    let mut changed = cfg::remove_unreachable_blocks(func, analyses.cfg(func));
    if changed.any() {
        analyses.invalidate();
    }
    let (cfg, dom) = analyses.dominators(func);
    for _ in 0..MAX_ROUNDS {
        let (progress, may_expose_more) = round(func, cx, cfg, dom, scratch);
        changed += progress;
        if !may_expose_more {
            break;
        }
    }

    changed
}

fn round(
    func: &mut Function,
    cx: &Context,
    cfg: &Cfg,
    dom: &DomTree,
    scratch: &mut crate::Scratch,
) -> (Changed, bool) {
    let crate::Scratch { sroa: Scratch { survey, partition }, variables, .. } = scratch;
    survey.compute(func, cx, dom);
    let mut changed = speculate::load_before_merging(func, cx, survey);
    let has_speculated = changed.any();
    if has_speculated {
        survey.compute(func, cx, dom);
    }
    variables.clear();
    partition.compute(func, cx, survey, variables);
    let split = survey.slots.values().filter(|slot| slot.escape == Escape::No).count();
    if split > 0 {
        variables.place_phis(cfg, dom);
        rewrite::apply(func, cx, dom, survey, partition, variables);
        changed += Changed(split as u32);
    }
    (changed, survey.frees_an_address() || has_speculated && survey.is_blocked_by_merges())
}
