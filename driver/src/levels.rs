//! The passes that each optimization level runs.
//!
//! A run of function passes takes one function through all of them while it is in cache. A run that
//! reaches a bottom-up pass visits callees first from there on.

use gepard_analysis::{Analyses, Flow};
use gepard_edit::cfg::never_returns;
use gepard_ir::Function;
use gepard_sccp::sccp::may_find_loop_constants;

/// How hard to optimize.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// No passes, and the quickest code generation.
    O0,
    /// The cheapest passes that give most of the gain.
    O1,
    /// Every pass that earns its compile time.
    O2,
}

/// A cheap look at a function, which says whether a pass may pay.
pub(crate) type Filter = fn(&Function, &mut Analyses) -> bool;

/// A pass in a level's list.
#[derive(Clone, Copy)]
pub(crate) struct ScheduledPass {
    pub name: &'static str,
    /// The passes of which one must have changed the function; empty to run regardless.
    pub triggers: &'static [&'static str],
    pub filter: Option<Filter>,
}

const fn always(name: &'static str) -> ScheduledPass {
    ScheduledPass { name, triggers: &[], filter: None }
}

/// Runs only on a function that passes the filter.
const fn when(filter: Filter, name: &'static str) -> ScheduledPass {
    ScheduledPass { name, triggers: &[], filter: Some(filter) }
}

/// Whether a loop has an exit that never returns, as a failed bounds check does. Once the loop is
/// rotated, its own test no longer dominates the check.
fn has_checks_in_loops(func: &Function, analyses: &mut Analyses) -> bool {
    let Flow { cfg, loops, .. } = analyses.loops(func);
    let is_check = |block| cfg.successors(block).iter().any(|&next| never_returns(func, next));
    loops.order().iter().any(|&block| loops.loop_of(block).is_some() && is_check(block))
}

/// Runs only on a function that one of `triggers` has changed in this stage, since `name` last had
/// its turn there.
const fn after(triggers: &'static [&'static str], name: &'static str) -> ScheduledPass {
    ScheduledPass { name, triggers, filter: None }
}

pub(crate) fn schedule(level: Level) -> Vec<ScheduledPass> {
    match level {
        Level::O0 => Vec::new(),
        Level::O1 => [CLEAN, INLINE_QUICKLY, FINISH_QUICKLY].concat(),
        Level::O2 => [CLEAN, INLINE, FINISH].concat(),
    }
}

/// What runs first if a module that is to be compiled has `alwaysinline`, and its pipeline does not
/// see to that.
pub(crate) const MANDATORY_INLINING: &[ScheduledPass] =
    &[always("always-inline"), always("dead-globals")];

/// On each needed function as it is read: undo the front end's verbosity.
const CLEAN: &[ScheduledPass] =
    &[always("sroa"), always("early-simplify"), always("compact"), always("dead-globals")];

/// Callees first: only what makes a function smaller for its callers, since its code may be copied
/// many times.
const INLINE: &[ScheduledPass] = &[
    always("library-attributes"),
    always("constant-globals"),
    always("inline"),
    after(&["inline"], "sroa"),
    after(&["inline"], "early-simplify"),
    // For the calls that have just become direct.
    after(&["inline"], "inline"),
    after(&["inline"], "sroa"),
    after(&["inline"], "early-simplify"),
    after(&["inline"], "jump-threading"),
    after(&["inline"], "memcpy"),
    after(&["jump-threading"], "simplify-cfg"),
    after(&["inline"], "compact"),
    always("infer-attributes"),
    always("dead-globals"),
];

/// [`INLINE`] with small callees only, and one turn.
const INLINE_QUICKLY: &[ScheduledPass] = &[
    always("library-attributes"),
    always("inline-small"),
    after(&["inline-small"], "sroa"),
    after(&["inline-small"], "early-simplify"),
    after(&["inline-small"], "memcpy"),
    after(&["inline-small"], "compact"),
    always("infer-attributes"),
    always("dead-globals"),
];

/// Once on each function that is left, directly before its code is generated.
///
/// The loop passes stand in two groups, each of which shares its analyses. The `simplify` between them
/// leaves nothing trivial for the vectorizers to stumble over.
const FINISH: &[ScheduledPass] = &[
    always("dead-arguments"),
    always("library-calls"),
    always("tail-recursion"),
    always("jump-threading"),
    after(&["jump-threading"], "sroa"),
    always("switch-to-table"),
    always("if-convert"),
    when(has_checks_in_loops, "early-simplify"),
    when(may_find_loop_constants, "sccp"),
    always("loop-rotate"),
    always("licm"),
    always("loop-unswitch"),
    always("indvars"),
    always("loop-idiom"),
    after(&["indvars", "loop-idiom"], "loop-deletion"),
    always("loop-unroll"),
    after(&["loop-unroll"], "early-simplify"),
    after(&["loop-unroll"], "sroa"),
    always("gvn"),
    always("simplify"),
    always("dse"),
    after(&["loop-unroll", "loop-unswitch"], "licm"),
    always("loop-forward"),
    always("loop-vectorize"),
    always("slp-vectorize"),
    after(&["slp-vectorize"], "dce"),
    after(&["slp-vectorize"], "licm"),
    always("loop-unroll-partial"),
    after(&["loop-vectorize", "loop-unroll-partial"], "simplify"),
    always("loop-reduce"),
    always("lftr"),
    after(&["dse", "loop-forward", "loop-reduce", "lftr"], "dce"),
    always("simplify-cfg"),
    always("load-combine"),
    always("sink"),
    always("reassociate"),
    always("simplify-relocates"),
    always("mark-tail-calls"),
];

/// [`FINISH`] without what needs scalar evolution or a solver.
const FINISH_QUICKLY: &[ScheduledPass] = &[
    always("library-calls"),
    always("jump-threading"),
    always("if-convert"),
    always("licm"),
    always("loop-rotate"),
    always("simplify"),
    always("load-combine"),
    always("mark-tail-calls"),
];
