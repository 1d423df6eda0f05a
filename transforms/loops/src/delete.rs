//! Deletion of loops that end, have no effect, and compute nothing that is used afterwards.
//!
//! Needs: loops and their counts. Invalidates: everything. Cost: one sweep, if any loop is free of
//! effects. Gives up on: loops with several exit blocks, and irreducible or very large ones.

use std::iter::successors;

use gepard_analysis::scev::Evolution;
use gepard_analysis::{Analyses, Flow, Loop};
use gepard_edit::Changed;
use gepard_edit::cfg::copy_edge;
use gepard_ir::{Block, Context, EntityRef, Function, Intrinsic, Op, Value};

use crate::Scratch;
use crate::canonicalize::{prepare, settle};
use crate::region::loop_insts;

/// The largest loop that is looked at, which keeps deep nests linear.
const MAX_BLOCKS: usize = 256;

#[derive(Clone, Copy)]
struct Idle {
    id: Loop,
    preheader: Block,
    /// One of the edges out of the loop, which all lead to one block and carry the same values.
    exit: (Block, Block),
}

/// Replaces each useless loop by a jump to its exit.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
) -> Changed {
    prepare(func, cx, analyses);
    let flow = analyses.loops(func);
    scratch.scev.clear();
    let mut scev = scratch.scev.on(func, cx, flow);
    let mut idle: Vec<_> =
        flow.loops.iter().map(|id| as_idle(func, cx, flow, &mut scev, id)).collect();
    if idle.iter().any(Option::is_some) {
        spare_loops_with_users(func, flow, &mut idle);
    }
    let mut deleted = Changed::NO;
    for &idle in idle.iter().flatten() {
        // An inner loop has gone with the one around it.
        if func.has_block(idle.preheader) {
            delete(func, flow, idle);
            deleted.bump();
        }
    }
    settle(analyses, deleted)
}

fn spare_loops_with_users(
    func: &Function,
    Flow { loops, .. }: Flow<'_>,
    idle: &mut [Option<Idle>],
) {
    for &block in loops.order() {
        for operand in func.insts(block).flat_map(|inst| func.operands(inst)) {
            let home = func.block_of(operand).and_then(|home| loops.loop_of(home));
            let left = successors(home, |&id| loops.parent(id))
                .take_while(|&id| !loops.contains(id, block));
            left.for_each(|id| idle[id.index()] = None);
        }
    }
}

fn as_idle(
    func: &Function,
    cx: &Context,
    flow: Flow<'_>,
    scev: &mut Evolution<'_>,
    id: Loop,
) -> Option<Idle> {
    let Flow { cfg, loops, .. } = flow;
    let preheader = loops.preheader(cfg, id).filter(|_| loops.blocks(id).len() <= MAX_BLOCKS)?;
    loop_insts(func, flow, id).all(|inst| is_harmless(func, cx, inst)).then_some(())?;
    let exit = loops.exit_edges(cfg, id).next()?;
    let is_alike = |(from, to)| {
        to == exit.1
            && func
                .phis(to)
                .all(|phi| func.incoming_from(phi, from) == func.incoming_from(phi, exit.0))
    };
    let mut nest = loops.blocks(id).iter().filter_map(|&block| loops.headed_by(block));
    let is_idle = func.op(func.terminator(preheader)) == Op::Jump
        && loops.exit_edges(cfg, id).all(is_alike)
        && nest.all(|id| {
            loops.is_reducible(id) && (scev.is_finite(id) || scev.count(id).max.is_some())
        });
    is_idle.then_some(Idle { id, preheader, exit })
}

fn is_harmless(func: &Function, cx: &Context, inst: Value) -> bool {
    match func.op(inst) {
        Op::Jump
        | Op::Branch
        | Op::Switch
        | Op::Intrinsic(Intrinsic::Assume | Intrinsic::NoAliasScopeDecl, ..) => true,
        _ => !func.has_side_effects(cx, inst),
    }
}

fn delete(
    func: &mut Function,
    flow: Flow<'_>,
    Idle { id, preheader, exit: (exiting, exit) }: Idle,
) {
    copy_edge(func, exiting, preheader, exit);
    func.edit_phis(exit, |func, phi| {
        func.retain_incoming(phi, |_, source| !flow.loops.contains(id, source))
    });
    func.set_terminator(preheader, Op::Jump, &[], &[exit]);
    flow.loops.blocks(id).iter().for_each(|&block| func.remove_block(block));
}
