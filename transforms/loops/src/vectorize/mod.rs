//! The loop vectorizer: a counted loop without inner branches gets a companion that does an
//! iteration per lane.
//!
//! Each phi must be a counter or a reduction, and each address must be fixed or move by one
//! element, up or down. Accesses that may overlap are compared once, before the loop. Floats are
//! reduced only where `reassoc` allows a new order.
//!
//! Needs: loops, their counts, and aliasing. Invalidates: everything.
//! Cost: linear, and quadratic in the accesses of a loop, which are capped.
//! Gives up on: gathers, strided and masked accesses, vectors of pointers, and calls.

mod cost;
mod dependence;
mod plan;
mod quotient;
mod reduction;
mod widen;

use gepard_analysis::{Aliases, Analyses, Loop, LoopHints};
use gepard_edit::expand::Expander;
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{Attr, Context, Function, Target};

use self::cost::{Costs, Width};
use self::dependence::Dependences;
use self::plan::Plan;
use crate::canonicalize::{prepare, settle};
use crate::fast_path::Straight;
use crate::region::close_loops;
use crate::{Scratch, prefers_small_code};

/// The largest loop that is looked at.
const MAX_SIZE: u32 = 200;

/// Vectorizes the innermost loops where that is legal and pays.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    target: &dyn Target,
    eagerness: Eagerness,
) -> Changed {
    let attrs = cx.function_attrs(func.symbol());
    let is_forbidden = !attrs.processor(cx).allows_implicit_vectors() || attrs.has(Attr::StrictFp);
    if is_forbidden
        || analyses.loops(func).loops.is_empty()
        || eagerness == Eagerness::Profitable && prefers_small_code(func, cx)
    {
        return Changed::NO;
    }
    let costs = Costs { target, processor: attrs.processor(cx), eagerness };
    prepare(func, cx, analyses);
    let (flow, aliases) = (analyses.loops(func), &mut scratch.aliases);
    aliases.begin_editing(func);
    let mut editor = Expander::new(func, cx, flow, &mut scratch.scev);
    let chosen: Vec<Loop> = flow
        .loops
        .iter()
        .filter(|&id| decide(&mut editor, aliases, &costs, id).is_some())
        .collect();
    // Closing renames what one loop takes from another, so the plans are made afresh.
    close_loops(func, flow, chosen.iter().copied());
    let mut editor = Expander::new(func, cx, flow, &mut scratch.scev);
    let decisions: Vec<_> =
        chosen.iter().filter_map(|&id| decide(&mut editor, aliases, &costs, id)).collect();
    let inputs: Vec<_> =
        decisions.iter().map(|decision| widen::Inputs::expand(&mut editor, decision)).collect();
    decisions
        .iter()
        .zip(inputs)
        .for_each(|(decision, inputs)| widen::emit(func, cx, decision, inputs));
    scratch.tidy(func, cx, eagerness, settle(analyses, Changed(decisions.len() as u32)))
}

/// Everything that is settled about a loop before it is edited.
struct Decision {
    plan: Plan,
    dependences: Dependences,
    width: Width,
}

fn decide(
    editor: &mut Expander<'_>,
    aliases: &mut Aliases,
    costs: &Costs<'_>,
    id: Loop,
) -> Option<Decision> {
    let is_wanted = editor.flow.loops.is_innermost(id)
        && !LoopHints::of(editor.func, editor.cx, editor.flow, id)
            .contains(LoopHints::NO_VECTORIZE);
    let old = is_wanted.then(|| Straight::of(editor, id, MAX_SIZE))??;
    let plan = Plan::new(editor, old)?;
    let dependences = Dependences::new(editor, aliases, &plan)?;
    let width = costs.best_width(editor.func, &plan, &dependences)?;
    Some(Decision { plan, dependences, width })
}
