//! Loop unswitching, like the non-trivial case of LLVM's `SimpleLoopUnswitch`: a loop that branches
//! on an invariant becomes two loops, one for each outcome, and a branch before them.
//!
//! ```text
//! loop { if c { A } else { B } }     =>     if freeze(c) { loop { A } } else { loop { B } }
//! ```
//!
//! The condition is frozen, since the loop might have exited before it branched on poison.
//!
//! Needs: loops. Invalidates: everything. Cost: linear; each innermost loop is copied at most once.
//! Gives up on: large loops, and branches that some iterations do not reach.

use gepard_analysis::{Analyses, Flow, Loop, is_defined_at};
use gepard_edit::cfg::{
    fold_to_jump, jump_preheader, remove_unreachable_blocks, rename_predecessor, split_edge,
};
use gepard_edit::clone::{CloneMap, add_exit_edges, clone_blocks, clone_inst};
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{Block, Builder, Context, Function, KnownMd, Op};

use crate::canonicalize::{invalidate_if_changed, prepare_loops};
use crate::lcssa::form_lcssa;
use crate::metadata::set_loop_metadata;
use crate::prefers_small_code;
use crate::queries::{copyable_size, is_inside};

/// The largest loop that is copied, in instructions. In a larger one, a well-predicted branch costs
/// too little to justify the copy.
const MAX_LOOP_SIZE: u32 = 32;

struct Unswitching {
    id: Loop,
    preheader: Block,
    /// The block that ends with the invariant branch.
    branching: Block,
}

/// Unswitches one branch of each innermost loop.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    eagerness: Eagerness,
) -> Changed {
    prepare_loops(func, cx, analyses);
    let flow = analyses.loops(func);
    let plans: Vec<_> =
        flow.loops.iter().filter_map(|id| plan(func, cx, flow, id, eagerness)).collect();
    if plans.is_empty() {
        return Changed::NO;
    }
    form_lcssa(func, flow, plans.iter().map(|plan| plan.id));
    for plan in &plans {
        unswitch(func, cx, flow, plan);
    }
    let changed = invalidate_if_changed(analyses, Changed(plans.len() as u32));
    // In each copy, the side of the branch that is not taken may have become unreachable.
    let removed = remove_unreachable_blocks(func, analyses.cfg(func));
    invalidate_if_changed(analyses, removed);
    changed
}

fn plan(
    func: &Function,
    cx: &Context,
    flow: Flow<'_>,
    id: Loop,
    eagerness: Eagerness,
) -> Option<Unswitching> {
    let Flow { cfg, dom, loops } = flow;
    let is_forced = eagerness == Eagerness::Force;
    if !loops.is_innermost(id) || (!is_forced && prefers_small_code(func, cx)) {
        return None;
    }
    let preheader = jump_preheader(func, flow, id)?;
    let latch = loops.latch(cfg, id)?;
    // Only a branch that every iteration runs is sure to be worth the copy.
    let branching = loops.blocks(id).iter().copied().find(|&block| {
        has_invariant_branch(func, flow, id, block) && (is_forced || dom.dominates(block, latch))
    })?;
    let max_size = if is_forced { u32::MAX } else { MAX_LOOP_SIZE };
    copyable_size(func, cx, loops.blocks(id), max_size)?;
    Some(Unswitching { id, preheader, branching })
}

/// Whether `block` branches on an invariant, or on a comparison of invariants, which LICM leaves
/// next to its branch.
fn has_invariant_branch(func: &Function, flow: Flow<'_>, id: Loop, block: Block) -> bool {
    let branch = func.terminator(block);
    if func.op(branch) != Op::Branch {
        return false;
    }
    let condition = func.operand(branch, 0);
    let is_invariant = |value| !is_inside(func, flow, id, value);
    let compares_invariants =
        matches!(func.op(condition), Op::ICmp(_)) && func.operands(condition).all(is_invariant);
    !func.is_constant(condition) && (is_invariant(condition) || compares_invariants)
}

/// The original loop becomes the one for `true`, and its copy the one for `false`.
fn unswitch(func: &mut Function, cx: &Context, flow: Flow<'_>, plan: &Unswitching) {
    let &Unswitching { id, preheader, branching } = plan;
    let blocks = flow.loops.blocks(id);
    let header = flow.loops.header(id);
    let mut map = CloneMap::default();

    let preheader_end = func.terminator(preheader);
    let mut condition = func.operand(func.terminator(branching), 0);
    if is_inside(func, flow, id, condition) {
        condition = clone_inst(func, cx, condition, &map);
        func.insert_before(preheader_end, condition);
    }
    if !is_defined_at(func, cx, flow, condition, preheader_end) {
        condition = Builder::before(func, cx, preheader_end).freeze(condition);
    }

    // Each loop gets a preheader of its own, and the old one chooses between them.
    let true_preheader = split_edge(func, preheader, header);
    let false_preheader = func.add_block_after(blocks[blocks.len() - 1]);
    clone_blocks(func, cx, blocks, false_preheader, &mut map);
    add_exit_edges(func, blocks, &map);
    func.set_terminator(false_preheader, Op::Jump, &[], &[map.block(header)]);
    rename_predecessor(func, map.block(header), true_preheader, false_preheader);
    func.set_terminator(preheader, Op::Branch, &[condition], &[true_preheader, false_preheader]);

    let if_true = func.successors(branching)[0];
    let if_false = func.successors(map.block(branching))[1];
    fold_branch(func, cx, branching, if_true, header);
    fold_branch(func, cx, map.block(branching), if_false, map.block(header));
}

/// Makes `block`, in the loop with this header, always go to `target`.
fn fold_branch(func: &mut Function, cx: &Context, block: Block, target: Block, header: Block) {
    let branch = func.terminator(block);
    // A latch that now always exits could become the latch of an outer loop, which its metadata
    // does not describe.
    let metadata =
        if target == header { cx.attached(func.attachments(branch), KnownMd::Loop) } else { None };
    fold_to_jump(func, block, target);
    set_loop_metadata(func, cx, branch, metadata);
}
