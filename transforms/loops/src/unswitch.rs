//! Unswitching: a loop that branches on an invariant becomes two loops, one for each outcome, and a
//! test before them.
//!
//! The condition is frozen, since the loop might have ended before branching on it.
//!
//! Needs: loops. Invalidates: everything. Cost: linear; each innermost loop is copied at most once.
//! Gives up on: large loops, and branches that some iterations do not reach.

use gepard_analysis::{Analyses, Flow, Loop, is_defined_at};
use gepard_edit::cfg::{fold_to_jump, remove_unreachable_blocks, rename_predecessor, split_edge};
use gepard_edit::clone::{CloneMap, add_exit_edges, clone_blocks, clone_inst};
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{Block, Builder, Context, Function, KnownMd, Op};

use crate::canonicalize::{prepare, settle};
use crate::metadata::set_loop_metadata;
use crate::prefers_small_code;
use crate::region::{close_loops, copyable_size, is_inside};

/// The largest loop that is copied: in a larger one, a well-predicted branch is not noticed.
const MAX_SIZE: u32 = 32;

struct Unswitching {
    id: Loop,
    preheader: Block,
    /// The block that ends with the invariant branch.
    fork: Block,
}

/// Unswitches one branch of each innermost loop.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    eagerness: Eagerness,
) -> Changed {
    prepare(func, cx, analyses);
    let flow = analyses.loops(func);
    let plans: Vec<_> =
        flow.loops.iter().filter_map(|id| plan(func, cx, flow, id, eagerness)).collect();
    if plans.is_empty() {
        return Changed::NO;
    }
    close_loops(func, flow, plans.iter().map(|plan| plan.id));
    plans.iter().for_each(|plan| unswitch(func, cx, flow, plan));
    let changed = settle(analyses, Changed(plans.len() as u32));
    let removed = remove_unreachable_blocks(func, analyses.cfg(func));
    settle(analyses, removed);
    changed
}

fn plan(
    func: &Function,
    cx: &Context,
    flow: Flow<'_>,
    id: Loop,
    eagerness: Eagerness,
) -> Option<Unswitching> {
    let Flow { cfg, dom, loops } = Some(flow).filter(|flow| flow.loops.is_innermost(id))?;
    let (preheader, latch, is_eager) =
        (loops.preheader(cfg, id)?, loops.latch(cfg, id)?, eagerness == Eagerness::Force);
    let is_invariant = |value| !is_inside(func, flow, id, value);
    let fork = loops.blocks(id).iter().copied().find(|&block| {
        let branch = func.terminator(block);
        func.op(branch) == Op::Branch && (is_eager || dom.dominates(block, latch)) && {
            let condition = func.operand(branch, 0);
            let is_fixed_test = matches!(func.op(condition), Op::ICmp(_))
                && func.operands(condition).all(is_invariant);
            !func.is_constant(condition) && (is_invariant(condition) || is_fixed_test)
        }
    })?;
    (func.op(func.terminator(preheader)) == Op::Jump
        && (is_eager || !prefers_small_code(func, cx)))
    .then_some(())?;
    copyable_size(func, cx, loops.blocks(id), if is_eager { u32::MAX } else { MAX_SIZE })?;
    Some(Unswitching { id, preheader, fork })
}

fn unswitch(
    func: &mut Function,
    cx: &Context,
    flow: Flow<'_>,
    &Unswitching { id, preheader, fork }: &Unswitching,
) {
    let (blocks, entry, mut map) =
        (flow.loops.blocks(id), func.terminator(preheader), CloneMap::default());
    let mut condition = func.operand(func.terminator(fork), 0);
    if is_inside(func, flow, id, condition) {
        condition = clone_inst(func, cx, condition, &map);
        func.insert_before(entry, condition);
    }
    if !is_defined_at(func, cx, flow, condition, entry) {
        condition = Builder::before(func, cx, entry).freeze(condition);
    }
    let if_true = split_edge(func, preheader, blocks[0]);
    let if_false = func.add_block_after(blocks[blocks.len() - 1]);
    clone_blocks(func, cx, blocks, if_false, &mut map);
    add_exit_edges(func, blocks, &map);
    func.set_terminator(if_false, Op::Jump, &[], &[map.block(blocks[0])]);
    rename_predecessor(func, map.block(blocks[0]), if_true, if_false);
    func.set_terminator(preheader, Op::Branch, &[condition], &[if_true, if_false]);
    for (edge, block) in [fork, map.block(fork)].into_iter().enumerate() {
        let (branch, target) = (func.terminator(block), func.successors(block)[edge]);
        // A latch that now always leaves could come to close an outer loop.
        let stays = target == blocks[0] || target == map.block(blocks[0]);
        let hints = cx.attached(func.attachments(branch), KnownMd::Loop).filter(|_| stays);
        fold_to_jump(func, block, target);
        set_loop_metadata(func, cx, branch, hints);
    }
}
