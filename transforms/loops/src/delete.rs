//! Dead loop deletion, like LLVM's `LoopDeletion`. A loop is dead if it terminates, has no side
//! effect, and computes nothing that is used after it.
//!
//! Needs: loops and scalar evolution. Invalidates: everything.
//! Cost: one sweep over the function, if any loop is free of side effects.
//! Gives up on: loops with several exit blocks, and irreducible or very large ones.

use gepard_analysis::scev::Evolution;
use gepard_analysis::{Analyses, Flow, Loop};
use gepard_edit::Changed;
use gepard_edit::cfg::{copy_edge, jump_preheader};
use gepard_ir::{Block, Context, EntityRef, Function, Intrinsic, Op, Value};

use crate::Scratch;
use crate::canonicalize::{invalidate_if_changed, prepare_loops};
use crate::queries::loop_insts;

/// The most blocks in a loop that is considered. Each level of a nest looks at all the blocks
/// inside it, so without a limit a deep nest would take quadratic time.
const MAX_BLOCKS: usize = 256;

/// A loop that is dead unless one of its values is used after it.
#[derive(Clone, Copy)]
struct DeadLoop {
    id: Loop,
    preheader: Block,
    /// The only exit block.
    exit: Block,
    /// One of the blocks that branch to it. They all give its phis the same values.
    exiting: Block,
}

/// Replaces each dead loop by a jump to its exit.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
) -> Changed {
    prepare_loops(func, cx, analyses);
    let flow = analyses.loops(func);
    scratch.scev.clear();
    let mut scev = scratch.scev.on(func, cx, flow);
    // Indexed by loop.
    let mut dead: Vec<Option<DeadLoop>> =
        flow.loops.iter().map(|id| as_dead_loop(func, cx, flow, &mut scev, id)).collect();
    if dead.iter().any(Option::is_some) {
        keep_loops_with_outside_uses(func, flow, &mut dead);
    }
    let mut deleted = Changed::NO;
    for &dead_loop in dead.iter().flatten() {
        // An inner loop may already have gone with the one around it.
        if func.has_block(dead_loop.preheader) {
            delete(func, flow, dead_loop);
            deleted.bump();
        }
    }
    invalidate_if_changed(analyses, deleted)
}

fn as_dead_loop(
    func: &Function,
    cx: &Context,
    flow: Flow<'_>,
    scev: &mut Evolution<'_>,
    id: Loop,
) -> Option<DeadLoop> {
    let Flow { cfg, loops, .. } = flow;
    let preheader = jump_preheader(func, flow, id)?;
    if loops.blocks(id).len() > MAX_BLOCKS
        || !loop_insts(func, flow, id).all(|inst| is_removable(func, cx, inst))
    {
        return None;
    }
    // It must not matter which exit edge is taken.
    let (exiting, exit) = loops.exit_edges(cfg, id).next()?;
    for (from, to) in loops.exit_edges(cfg, id) {
        let is_same = |phi| func.incoming_from(phi, from) == func.incoming_from(phi, exiting);
        if to != exit || !func.phis(exit).all(is_same) {
            return None;
        }
    }
    // The loop and all its inner loops must terminate.
    for nested in loops.blocks(id).iter().filter_map(|&block| loops.headed_by(block)) {
        let terminates = loops.is_reducible(nested)
            && (scev.is_finite(nested) || scev.count(nested).max.is_some());
        if !terminates {
            return None;
        }
    }
    Some(DeadLoop { id, preheader, exit, exiting })
}

fn is_removable(func: &Function, cx: &Context, inst: Value) -> bool {
    match func.op(inst) {
        Op::Jump | Op::Branch | Op::Switch => true,
        Op::Intrinsic(Intrinsic::Assume | Intrinsic::NoAliasScopeDecl, ..) => true,
        _ => !func.has_side_effects(cx, inst),
    }
}

/// Strikes from `dead` every loop that contains a definition but not one of its uses.
fn keep_loops_with_outside_uses(func: &Function, flow: Flow<'_>, dead: &mut [Option<DeadLoop>]) {
    let loops = flow.loops;
    for &block in loops.order() {
        for operand in func.insts(block).flat_map(|inst| func.operands(inst)) {
            let mut defining_loop = func.block_of(operand).and_then(|block| loops.loop_of(block));
            while let Some(id) = defining_loop
                && !loops.contains(id, block)
            {
                dead[id.index()] = None;
                defining_loop = loops.parent(id);
            }
        }
    }
}

fn delete(func: &mut Function, flow: Flow<'_>, dead_loop: DeadLoop) {
    let DeadLoop { id, preheader, exit, exiting } = dead_loop;
    copy_edge(func, exiting, preheader, exit);
    func.edit_phis(exit, |func, phi| {
        func.retain_incoming(phi, |_, source| !flow.loops.contains(id, source));
    });
    func.set_terminator(preheader, Op::Jump, &[], &[exit]);
    func.end_variables_assigned_in(flow.loops.blocks(id), exit);
    for &block in flow.loops.blocks(id) {
        func.remove_dead_block(block);
    }
}
