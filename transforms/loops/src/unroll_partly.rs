//! Partial unrolling with a remainder loop, like LLVM's runtime unrolling.
//!
//! A short counted loop gets a new loop in front of it that does several iterations for each exit
//! test. The control flow is that of [`vectorize`](crate::vectorize), with copies of the scalar
//! body where the vector body would be.
//!
//! Needs: loops and scalar evolution. Invalidates: everything. Cost: linear in the copies.
//! Gives up on: bodies that branch, other than to leave the loop.

use gepard_analysis::{Analyses, Loop, LoopHints};
use gepard_edit::clone::{CloneMap, clone_inst};
use gepard_edit::expand::{Expander, advance};
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{Builder, Context, Function, Op, Value};
use smallvec::SmallVec;

use crate::canonicalize::{invalidate_if_changed, prepare_loops};
use crate::counted_loop::{CountedLoop, Shape};
use crate::lcssa::form_lcssa;
use crate::metadata::Done;
use crate::queries::loop_insts;
use crate::skeleton::{IterationSplit, Skeleton};
use crate::{Scratch, fold_new_instructions, prefers_small_code};

/// The most instructions in the unrolled body. In a larger one the loop overhead is already minor.
const MAX_UNROLLED_SIZE: u32 = 32;
/// The fewest copies of the body that are unrolling at all.
const MIN_FACTOR: u32 = 2;
/// The most copies. More would save little, and leave more iterations to the remainder loop.
const MAX_FACTOR: u32 = 4;
/// A loop that cannot take its back edge this often would spend too much of its time in the
/// remainder loop.
const MIN_BACKEDGE_TAKEN_COUNT: u64 = 16;
/// The most blocks of a function in which a loop that is in no other is unrolled.
const MAX_BLOCKS_AROUND_LONE_LOOP: usize = 24;

struct PartialUnrolling {
    original: CountedLoop,
    /// The number of copies, a power of two.
    factor: u32,
    /// For each header phi, its step if it is an induction variable with a constant one.
    steps: SmallVec<[Option<i64>; 4]>,
}

/// Unrolls the short innermost loops.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    eagerness: Eagerness,
) -> Changed {
    prepare_loops(func, cx, analyses);
    let flow = analyses.loops(func);

    // Only the loops that will be unrolled are put in LCSSA form. That replaces the values which
    // one of them takes from another, so they are then analysed again.
    let mut expander = Expander::new(func, cx, flow, &mut scratch.scev);
    let chosen: Vec<Loop> =
        flow.loops.iter().filter(|&id| plan(&mut expander, id, eagerness).is_some()).collect();
    form_lcssa(func, flow, chosen.iter().copied());
    let mut expander = Expander::new(func, cx, flow, &mut scratch.scev);
    let plans: Vec<PartialUnrolling> =
        chosen.iter().filter_map(|&id| plan(&mut expander, id, eagerness)).collect();

    let first_new = expander.func.value_bound();
    let mut splits = Vec::new();
    for plan in &plans {
        splits.push(IterationSplit::expand(&mut expander, &plan.original, plan.factor, None));
    }
    for (plan, split) in plans.iter().zip(splits) {
        unroll(func, cx, plan, split);
    }
    if eagerness == Eagerness::Profitable {
        fold_new_instructions(func, cx, first_new);
    }
    let changed = invalidate_if_changed(analyses, Changed(plans.len() as u32));
    scratch.clean_up_if_forced(func, cx, eagerness, changed)
}

fn plan(expander: &mut Expander<'_>, id: Loop, eagerness: Eagerness) -> Option<PartialUnrolling> {
    let hints = LoopHints::of(expander.func, expander.cx, expander.flow, id);
    if hints.contains(LoopHints::NO_UNROLL) {
        return None;
    }
    let is_forced = eagerness == Eagerness::Force || hints.contains(LoopHints::UNROLL);
    let max_size = if is_forced { u32::MAX } else { MAX_UNROLLED_SIZE / MIN_FACTOR };
    if !is_forced && !may_be_hot(expander, id) {
        return None;
    }
    let original = CountedLoop::of(expander, id, Shape::StraightLine, max_size)?;
    if !is_forced && original.max_backedge_taken_count < MIN_BACKEDGE_TAKEN_COUNT {
        return None;
    }
    let mut scev = expander.scev();
    let mut steps = SmallVec::new();
    for &phi in &original.phis {
        let affine = scev.affine(phi, id);
        steps.push(affine.and_then(|affine| scev.as_signed(affine.step)));
    }
    let max_factor = (MAX_UNROLLED_SIZE / original.size.max(1)).clamp(MIN_FACTOR, MAX_FACTOR);
    Some(PartialUnrolling { original, factor: 1 << max_factor.ilog2(), steps })
}

/// A quick test, which needs no scalar evolution. A loop that is in no other is taken to be a minor
/// part of a large function.
fn may_be_hot(expander: &Expander<'_>, id: Loop) -> bool {
    let Expander { ref func, cx, flow, .. } = *expander;
    let is_minor = flow.loops.depth(id) == 1 && flow.cfg.rpo().len() > MAX_BLOCKS_AROUND_LONE_LOOP;
    flow.loops.is_innermost(id)
        && !is_minor
        && !prefers_small_code(func, cx)
        && !loop_insts(func, flow, id).any(|inst| matches!(func.op(inst), Op::Call(..)))
}

fn unroll(func: &mut Function, cx: &Context, plan: &PartialUnrolling, split: IterationSplit) {
    let original = &plan.original;
    let skeleton = Skeleton::create(func, cx, original, split);
    let body = skeleton.vector_body;
    let mut builder = Builder::at_end(func, cx, body);
    let mut new_phis: SmallVec<[Value; 4]> = SmallVec::new();
    for &phi in &original.phis {
        let start = original.start_value(builder.func, phi);
        new_phis.push(builder.phi(builder.func.ty(phi), &[(start, skeleton.vector_preheader)]));
    }

    // What each of the original phis stands for in the next copy.
    let mut phi_values = new_phis.clone();
    let mut map = CloneMap::default();
    for copies_made in 1..=i64::from(plan.factor) {
        for (&phi, &value) in original.phis.iter().zip(&phi_values) {
            map.set_value(phi, value);
        }
        for &inst in &original.body {
            let copy = clone_inst(builder.func, cx, inst, &map);
            builder.func.append(body, copy);
            map.set_value(inst, copy);
        }
        for (index, &phi) in original.phis.iter().enumerate() {
            phi_values[index] = match plan.steps[index] {
                // An induction variable becomes `phi + 1`, `phi + 2` and so on rather than a chain
                // of increments, so that address modes can absorb the constants.
                Some(step) => {
                    add_constant(&mut builder, new_phis[index], step.wrapping_mul(copies_made))
                }
                None => map.value(original.backedge_value(builder.func, phi)),
            };
        }
    }
    for (&phi, &next) in new_phis.iter().zip(&phi_values) {
        func.add_incoming(phi, next, body);
    }
    skeleton.connect(func, cx, original, &phi_values, Done::Unrolled);
}

/// Adds a constant to an integer or a pointer.
fn add_constant(builder: &mut Builder<'_>, value: Value, amount: i64) -> Value {
    let ty = builder.func.ty(value);
    let amount_type = if ty.is_pointer() { builder.cx.layout().index_type(ty) } else { ty };
    let amount = builder.int(amount_type, amount);
    advance(builder, value, amount)
}
