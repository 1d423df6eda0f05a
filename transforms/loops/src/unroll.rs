//! Full unrolling, like LLVM's `LoopFullUnroll`: a loop with a small constant trip count becomes
//! that many copies of its body.
//!
//! The copies are left for the simplifier to fold. The size estimate anticipates that: it does not
//! count what depends only on induction variables that become constants.
//!
//! Needs: loops and scalar evolution. Invalidates: everything.
//! Cost: linear in the copies, for up to three levels of a nest.

use gepard_analysis::scev::{Evolution, Exit};
use gepard_analysis::{Analyses, Flow, Loop, LoopHints};
use gepard_edit::cfg::{
    fold_to_jump, incoming_value, jump_preheader, redirect_edges, remove_unreachable_blocks,
};
use gepard_edit::clone::{CloneMap, add_exit_edges, clone_blocks};
use gepard_edit::size::inst_size;
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{Block, Context, Function, Op, Value};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::canonicalize::{invalidate_if_changed, prepare_loops};
use crate::lcssa::form_lcssa;
use crate::metadata::set_loop_metadata;
use crate::queries::{copyable_size, loop_insts};
use crate::{Scratch, prefers_small_code};

/// The most instructions in all the copies together, once they are folded. It trades code size and
/// compile time for the removed loop.
const MAX_SIZE: u64 = 160;
/// The same in a function that is optimized for size: about what the loop itself would take.
const MAX_SIZE_IF_SMALL: u64 = 8;
/// The same when unrolling is forced or asked for by a pragma. It only prevents runaway growth.
const MAX_SIZE_IF_FORCED: u64 = 4096;
/// One iteration may be this many times larger than the limit before folding. Anything larger is
/// rejected without an estimate.
const MAX_FOLDING_FACTOR: u32 = 4;
/// What a branch that does not fold counts for beyond its size. Each copy of it is predicted on its
/// own, and brings blocks and edge code along.
const BRANCH_SURCHARGE: u64 = 3;
/// How many levels of a nest are unrolled. Each level recomputes the analyses.
const MAX_ROUNDS: usize = 3;

struct FullUnrolling {
    id: Loop,
    preheader: Block,
    latch: Block,
    /// The number of copies: the most iterations that can begin.
    max_trip_count: u64,
    constant_exits: SmallVec<[ConstantExit; 2]>,
}

/// A branch that leaves the loop in a known iteration, and so can be folded in every copy.
struct ConstantExit {
    block: Block,
    /// Counting from 0.
    taken_in_iteration: u64,
}

/// Unrolls innermost loops, and then those that this has made innermost.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    eagerness: Eagerness,
) -> Changed {
    let mut changed = Changed::NO;
    for _ in 0..MAX_ROUNDS {
        prepare_loops(func, cx, analyses);
        let flow = analyses.loops(func);
        scratch.scev.clear();
        let mut scev = scratch.scev.on(func, cx, flow);
        let innermost = flow.loops.iter().filter(|&id| flow.loops.is_innermost(id));
        let plans: Vec<_> =
            innermost.filter_map(|id| plan(func, cx, flow, &mut scev, id, eagerness)).collect();
        if plans.is_empty() {
            break;
        }
        let mut parents = plans.iter().filter_map(|plan| flow.loops.parent(plan.id));
        let may_unroll_parent = parents.any(|parent| max_trip_count(&mut scev, parent).is_some());

        form_lcssa(func, flow, plans.iter().map(|plan| plan.id));
        for plan in &plans {
            unroll(func, cx, flow.loops.blocks(plan.id), plan);
        }
        changed += invalidate_if_changed(analyses, Changed(plans.len() as u32));
        let removed = remove_unreachable_blocks(func, analyses.cfg(func));
        invalidate_if_changed(analyses, removed);
        if !may_unroll_parent {
            break;
        }
    }
    changed
}

/// A constant bound on the trip count, if it is low enough for any size limit to be met.
fn max_trip_count(scev: &mut Evolution<'_>, id: Loop) -> Option<u64> {
    let max_backedges = scev.count(id).max.filter(|&max| max < MAX_SIZE_IF_FORCED)?;
    Some(max_backedges + 1)
}

fn plan(
    func: &Function,
    cx: &Context,
    flow: Flow<'_>,
    scev: &mut Evolution<'_>,
    id: Loop,
    eagerness: Eagerness,
) -> Option<FullUnrolling> {
    let preheader = jump_preheader(func, flow, id)?;
    let latch = flow.loops.latch(flow.cfg, id)?;
    let max_trip_count = max_trip_count(scev, id)?;
    let exits: SmallVec<[Exit; 4]> = SmallVec::from_slice(scev.exits(id));
    let mut constant_exits = SmallVec::new();
    for Exit { block, count } in exits {
        if func.op(func.terminator(block)) == Op::Branch
            && let Some(exact) = count.exact
            && let Some(taken_in_iteration) = scev.as_unsigned(exact)
        {
            constant_exits.push(ConstantExit { block, taken_in_iteration });
        }
    }

    let hints = LoopHints::of(func, cx, flow, id);
    let max_size = if max_trip_count == 1 {
        // The back edge is never taken, so the code does not grow.
        MAX_SIZE_IF_FORCED
    } else if hints.contains(LoopHints::NO_UNROLL) {
        return None;
    } else if eagerness == Eagerness::Force || hints.contains(LoopHints::UNROLL) {
        MAX_SIZE_IF_FORCED
    } else if constant_exits.is_empty() {
        // With only a bound on the trip count, every copy would keep its exit test.
        return None;
    } else if prefers_small_code(func, cx) {
        MAX_SIZE_IF_SMALL
    } else {
        MAX_SIZE
    };
    copyable_size(func, cx, flow.loops.blocks(id), MAX_FOLDING_FACTOR * max_size as u32)?;
    let copy_size = folded_size(func, flow, scev, id).max(1);
    if copy_size * max_trip_count > max_size {
        return None;
    }
    Some(FullUnrolling { id, preheader, latch, max_trip_count, constant_exits })
}

/// The size of one iteration, once its induction variables are constants and have been folded.
fn folded_size(func: &Function, flow: Flow<'_>, scev: &mut Evolution<'_>, id: Loop) -> u64 {
    let mut folded = FxHashSet::default();
    let mut size = 0;
    for inst in loop_insts(func, flow, id) {
        let is_constant = |value: Value| func.is_constant(value) || folded.contains(&value);
        let op = func.op(inst);
        // A variable base with constant indices is not a constant, but an address mode absorbs it.
        if matches!(op, Op::Gep(_))
            && !is_constant(func.operand(inst, 0))
            && func.operands(inst).skip(1).all(is_constant)
        {
            continue;
        }
        let folds = if op == Op::Phi {
            scev.affine(inst, id).is_some_and(|affine| {
                scev.as_signed(affine.start).is_some() && scev.as_signed(affine.step).is_some()
            })
        } else {
            (op.is_computation() || op == Op::Branch) && func.operands(inst).all(is_constant)
        };
        if folds {
            folded.insert(inst);
        } else {
            size += u64::from(inst_size(func, inst));
            size += if op == Op::Branch { BRANCH_SURCHARGE } else { 0 };
        }
    }
    size
}

/// Chains the copies between the preheader and the exits, which leaves the original unreachable.
fn unroll(func: &mut Function, cx: &Context, blocks: &[Block], plan: &FullUnrolling) {
    let header = blocks[0];
    let last_block = blocks[blocks.len() - 1];
    let phis: SmallVec<[Value; 8]> = func.phis(header).collect();
    // Maps the loop to its latest copy. Before the first copy, it maps everything to itself.
    let mut map = CloneMap::default();
    for iteration in 0..plan.max_trip_count {
        // A copy is entered from the preheader, or by the back edge of the copy before it.
        let entered_from = if iteration == 0 { plan.preheader } else { plan.latch };
        let predecessor = map.block(entered_from);
        let previous_header = map.block(header);
        let place_after = if iteration == 0 { plan.preheader } else { map.block(last_block) };

        // The header's phis are not copied, but replaced by the values on that edge.
        let phi_values: SmallVec<[Value; 8]> =
            phis.iter().map(|&phi| map.value(incoming_value(func, phi, entered_from))).collect();
        map.clear();
        for (&phi, value) in phis.iter().zip(phi_values) {
            map.set_value(phi, value);
        }
        clone_blocks(func, cx, blocks, place_after, &mut map);
        add_exit_edges(func, blocks, &map);
        redirect_edges(func, predecessor, previous_header, map.block(header));
        set_loop_metadata(func, cx, func.terminator(map.block(plan.latch)), None);

        for exit in &plan.constant_exits {
            let continues_if_true = blocks.contains(&func.successors(exit.block)[0]);
            let continues = iteration < exit.taken_in_iteration;
            let copy = map.block(exit.block);
            let taken_edge = if continues == continues_if_true { 0 } else { 1 };
            fold_to_jump(func, copy, func.successors(copy)[taken_edge]);
        }
    }

    // If the last copy still has a back edge, the trip count proves that it is never taken.
    let last_latch = map.block(plan.latch);
    let last_header = map.block(header);
    if func.successors(last_latch).contains(&last_header) {
        let unreachable = func.add_block_after(last_latch);
        func.set_terminator(unreachable, Op::Unreachable, &[], &[]);
        redirect_edges(func, last_latch, last_header, unreachable);
    }
}
