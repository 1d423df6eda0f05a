//! Canonical loop form: a preheader, one latch, and exit blocks that only the loop leads to.
//!
//! Needs: loops. Invalidates: everything, if a block is added. Cost: linear in the edges.
//! Gives up on: irreducible loops, and edges that cannot be split.

use gepard_analysis::{Analyses, Flow, Loop, LoopHints};
use gepard_edit::Changed;
use gepard_edit::cfg::{can_split_edge, remove_unreachable_blocks, split_predecessors};
use gepard_ir::{Block, Context, Function, Op};
use smallvec::SmallVec;

use crate::metadata::set_loop_metadata;

/// Brings every loop into canonical form.
pub fn run(func: &mut Function, cx: &Context, analyses: &mut Analyses) -> Changed {
    let ends = edit_loops(func, analyses, |func, flow, id| {
        add_preheader(func, flow, id) + add_latch(func, cx, flow, id)
    });
    let flow = analyses.loops(func);
    let exits = flow.cfg.rpo().iter().map(|&block| dedicate_exit(func, flow, block)).sum();
    ends + settle(analyses, exits)
}

/// The part of the canonical form that the other passes need: a preheader, and a latch outside the
/// inner loops.
///
/// Unreachable blocks go, so that only the preheader leads into a loop and every use is dominated.
/// Several latches stay, since joining them costs a jump and the loops that have them rarely have a
/// count.
pub(crate) fn prepare(func: &mut Function, cx: &Context, analyses: &mut Analyses) {
    let Flow { cfg, loops, .. } = analyses.loops(func);
    if !loops.is_empty() && func.blocks().any(|block| !cfg.is_reachable(block)) {
        remove_unreachable_blocks(func, cfg);
        analyses.invalidate();
    }
    edit_loops(func, analyses, |func, flow, id| {
        let is_borrowed = flow
            .loops
            .latch(flow.cfg, id)
            .is_some_and(|latch| flow.loops.loop_of(latch) != Some(id));
        add_preheader(func, flow, id)
            + if is_borrowed { add_latch(func, cx, flow, id) } else { Changed::NO }
    });
}

/// Invalidates the analyses if a pass that edits edges has changed anything, and passes its count
/// on.
pub(crate) fn settle(analyses: &mut Analyses, changed: Changed) -> Changed {
    if changed.any() {
        analyses.invalidate();
    }
    changed
}

fn edit_loops(
    func: &mut Function,
    analyses: &mut Analyses,
    mut edit: impl FnMut(&mut Function, Flow<'_>, Loop) -> Changed,
) -> Changed {
    let flow = analyses.loops(func);
    let changed = flow
        .loops
        .iter()
        .filter(|&id| flow.loops.is_reducible(id))
        .map(|id| edit(func, flow, id))
        .sum();
    settle(analyses, changed)
}

fn add_preheader(func: &mut Function, flow: Flow<'_>, id: Loop) -> Changed {
    if flow
        .loops
        .preheader(flow.cfg, id)
        .is_some_and(|block| func.op(func.terminator(block)) == Op::Jump)
    {
        return Changed::NO;
    }
    funnel(func, flow, flow.loops.header(id), |source| !flow.loops.contains(id, source))
        .is_some()
        .into()
}

fn add_latch(func: &mut Function, cx: &Context, flow: Flow<'_>, id: Loop) -> Changed {
    if flow.loops.latch(flow.cfg, id).is_some_and(|latch| flow.loops.loop_of(latch) == Some(id)) {
        return Changed::NO;
    }
    let hints = LoopHints::node(func, cx, flow, id);
    let Some(latch) =
        funnel(func, flow, flow.loops.header(id), |source| flow.loops.contains(id, source))
    else {
        return Changed::NO;
    };
    // The branch that ends an inner loop speaks of that one.
    let is_own = |&old: &Block| flow.loops.loop_of(old) == Some(id);
    for old in flow.loops.latches(flow.cfg, id).filter(is_own) {
        set_loop_metadata(func, cx, func.terminator(old), None);
    }
    set_loop_metadata(func, cx, func.terminator(latch), hints);
    Changed(1)
}

/// Separates the edges that reach `block` by leaving a loop from its other edges.
fn dedicate_exit(func: &mut Function, flow: Flow<'_>, block: Block) -> Changed {
    let sources = flow.cfg.predecessors(block);
    let left = |source| flow.loops.loop_of(source).filter(|&id| !flow.loops.contains(id, block));
    let mut exits: SmallVec<[(Loop, Block); 4]> =
        sources.iter().filter_map(|&source| Some((left(source)?, source))).collect();
    exits.sort_unstable();
    let shared = exits.chunk_by(|a, b| a.0 == b.0).filter(|edges| edges.len() < sources.len());
    shared
        .map(|edges| {
            split(func, block, &edges.iter().map(|edge| edge.1).collect::<Vec<_>>())
                .is_some()
                .into()
        })
        .sum()
}

/// Leads the chosen edges into `block` through a new block.
fn funnel(
    func: &mut Function,
    flow: Flow<'_>,
    block: Block,
    choose: impl Fn(Block) -> bool,
) -> Option<Block> {
    let sources: SmallVec<[Block; 4]> =
        flow.cfg.predecessors(block).iter().copied().filter(|&s| choose(s)).collect();
    split(func, block, &sources)
}

fn split(func: &mut Function, block: Block, sources: &[Block]) -> Option<Block> {
    sources
        .iter()
        .all(|&source| can_split_edge(func, source, block))
        .then(|| split_predecessors(func, block, sources))
}
