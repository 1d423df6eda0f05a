//! Loop unswitching, like the non-trivial case of LLVM's `SimpleLoopUnswitch`: a loop that branches
//! on an invariant becomes two loops, one for each outcome, and a branch before them.
//!
//! ```text
//! loop { if c { A } else { B } }     =>     if freeze(c) { loop { A } } else { loop { B } }
//! ```
//!
//! The condition is frozen, since the loop might have exited before it branched on poison.
//!
//! A branch that leaves the loop, such as an invariant bounds check, is preferred. The copy in which
//! it leaves is no longer a loop, so the loop may be larger, and several rounds may follow.
//!
//! Needs: loops. Invalidates: everything. Cost: linear, for each of a few rounds.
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
const MAX_LOOP_SIZE: u32 = 48;
/// The same if the branch leaves the loop. Only what comes before the branch is left of the copy.
const MAX_LOOP_SIZE_FOR_EXIT: u32 = 100;
/// How many branches are taken out of one loop. Each round recomputes the analyses.
const MAX_ROUNDS: usize = 4;

/// Which branches a round looks for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Branches {
    Any,
    /// Doubling a loop again and again would take exponential space.
    OnlyExits,
}

struct Unswitching {
    id: Loop,
    preheader: Block,
    /// The block that ends with the invariant branch.
    branching: Block,
}

/// Unswitches the innermost loops.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    eagerness: Eagerness,
) -> Changed {
    let mut changed = Changed::NO;
    let mut branches = Branches::Any;
    for _ in 0..MAX_ROUNDS {
        let in_this_round = run_round(func, cx, analyses, branches, eagerness);
        if !in_this_round.any() {
            break;
        }
        changed += in_this_round;
        branches = Branches::OnlyExits;
    }
    changed
}

/// Unswitches one branch of each innermost loop.
fn run_round(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    branches: Branches,
    eagerness: Eagerness,
) -> Changed {
    prepare_loops(func, cx, analyses);
    let flow = analyses.loops(func);
    let plans: Vec<_> =
        flow.loops.iter().filter_map(|id| plan(func, cx, flow, id, branches, eagerness)).collect();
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
    branches: Branches,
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
    let mut candidates = loops.blocks(id).iter().copied().filter(|&block| {
        has_invariant_branch(func, flow, id, block) && (is_forced || dom.dominates(block, latch))
    });
    let is_exiting =
        |&block: &Block| cfg.successors(block).iter().any(|&next| !loops.contains(id, next));
    let (branching, max_size) = match candidates.clone().find(is_exiting) {
        Some(exiting) => (exiting, MAX_LOOP_SIZE_FOR_EXIT),
        None if branches == Branches::Any => (candidates.next()?, MAX_LOOP_SIZE),
        None => return None,
    };
    let max_size = if is_forced { u32::MAX } else { max_size };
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
