//! Canonical loop form, as made by LLVM's `LoopSimplify`: a preheader, one latch, and dedicated
//! exits, which are exit blocks whose predecessors are all in the loop.
//!
//! Needs: loops. Invalidates: everything, if a block is added. Cost: linear in the edges.
//! Gives up on: irreducible loops, and edges that cannot be split.

use gepard_analysis::{Analyses, Flow, Loop, LoopHints};
use gepard_edit::Changed;
use gepard_edit::cfg::{
    can_split_edge, jump_preheader, remove_unreachable_blocks, split_predecessors,
};
use gepard_ir::{Block, Context, Function};
use smallvec::SmallVec;

use crate::metadata::set_loop_metadata;

/// Brings every loop into canonical form.
pub fn run(func: &mut Function, cx: &Context, analyses: &mut Analyses) -> Changed {
    let flow = analyses.loops(func);
    let mut changed = Changed::NO;
    for id in reducible_loops(flow) {
        changed += add_preheader(func, flow, id);
        changed += add_latch(func, cx, flow, id);
    }
    invalidate_if_changed(analyses, changed);

    let flow = analyses.loops(func);
    let mut new_exits = Changed::NO;
    for &block in flow.cfg.rpo() {
        new_exits += dedicate_exit(func, flow, block);
    }
    changed + invalidate_if_changed(analyses, new_exits)
}

/// Establishes the part of the canonical form that the other loop passes need: a preheader, and no
/// single latch that belongs to an inner loop.
///
/// Unreachable blocks are removed, so that only the preheader leads into a loop and every use is
/// dominated by its definition. Several latches are not merged: that costs a jump, and such loops
/// rarely have a backedge-taken count.
pub(crate) fn prepare_loops(func: &mut Function, cx: &Context, analyses: &mut Analyses) {
    let Flow { cfg, loops, .. } = analyses.loops(func);
    if !loops.is_empty() && func.blocks().any(|block| !cfg.is_reachable(block)) {
        remove_unreachable_blocks(func, cfg);
        analyses.invalidate();
    }
    let flow = analyses.loops(func);
    let mut changed = Changed::NO;
    for id in reducible_loops(flow) {
        changed += add_preheader(func, flow, id);
        if let Some(latch) = flow.loops.latch(flow.cfg, id)
            && flow.loops.loop_of(latch) != Some(id)
        {
            changed += add_latch(func, cx, flow, id);
        }
    }
    invalidate_if_changed(analyses, changed);
}

/// For a pass whose every change edits edges. Returns `changed`.
pub(crate) fn invalidate_if_changed(analyses: &mut Analyses, changed: Changed) -> Changed {
    if changed.any() {
        analyses.invalidate();
    }
    changed
}

fn reducible_loops(flow: Flow<'_>) -> impl Iterator<Item = Loop> {
    flow.loops.iter().filter(move |&id| flow.loops.is_reducible(id))
}

fn add_preheader(func: &mut Function, flow: Flow<'_>, id: Loop) -> Changed {
    if jump_preheader(func, flow, id).is_some() {
        return Changed::NO;
    }
    let header = flow.loops.header(id);
    let predecessors = flow.cfg.predecessors(header).iter().copied();
    let entering: SmallVec<[Block; 4]> =
        predecessors.filter(|&block| !flow.loops.contains(id, block)).collect();
    let preheader = try_split_predecessors(func, header, &entering);
    Changed::from(preheader.is_some())
}

/// Gives a loop a single latch that is in none of its inner loops.
fn add_latch(func: &mut Function, cx: &Context, flow: Flow<'_>, id: Loop) -> Changed {
    let Flow { cfg, loops, .. } = flow;
    let is_own_block = |block| loops.loop_of(block) == Some(id);
    if loops.latch(cfg, id).is_some_and(is_own_block) {
        return Changed::NO;
    }
    let metadata = LoopHints::node(func, cx, flow, id);
    let header = loops.header(id);
    let predecessors = cfg.predecessors(header).iter().copied();
    let old_latches: SmallVec<[Block; 4]> =
        predecessors.filter(|&block| loops.contains(id, block)).collect();
    let Some(latch) = try_split_predecessors(func, header, &old_latches) else {
        return Changed::NO;
    };
    // The metadata on a branch in an inner loop describes that loop, and stays.
    for &old_latch in &old_latches {
        if is_own_block(old_latch) {
            set_loop_metadata(func, cx, func.terminator(old_latch), None);
        }
    }
    set_loop_metadata(func, cx, func.terminator(latch), metadata);
    Changed(1)
}

/// Gives each loop that exits to `block` an exit block of its own, unless `block` already is one.
fn dedicate_exit(func: &mut Function, flow: Flow<'_>, block: Block) -> Changed {
    let predecessors = flow.cfg.predecessors(block);
    let mut exit_edges: SmallVec<[(Loop, Block); 4]> = SmallVec::new();
    for &predecessor in predecessors {
        if let Some(id) = flow.loops.loop_of(predecessor)
            && !flow.loops.contains(id, block)
        {
            exit_edges.push((id, predecessor));
        }
    }
    exit_edges.sort_unstable();
    let mut changed = Changed::NO;
    for edges_of_one_loop in exit_edges.chunk_by(|(a, _), (b, _)| a == b) {
        if edges_of_one_loop.len() == predecessors.len() {
            continue;
        }
        let exiting: Vec<Block> = edges_of_one_loop.iter().map(|&(_, from)| from).collect();
        let new_exit = try_split_predecessors(func, block, &exiting);
        changed += Changed::from(new_exit.is_some());
    }
    changed
}

/// Leads the edges from `sources` to `block` through a new block, if they can all be split.
fn try_split_predecessors(func: &mut Function, block: Block, sources: &[Block]) -> Option<Block> {
    if !sources.iter().all(|&source| can_split_edge(func, source, block)) {
        return None;
    }
    Some(split_predecessors(func, block, sources))
}
