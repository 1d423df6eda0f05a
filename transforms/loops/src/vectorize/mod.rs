//! The loop vectorizer, after LLVM's `LoopVectorize`. `docs/passes/loops.md` has a worked example.
//!
//! It puts a vector loop in front of a counted innermost loop. Each instruction of the vector loop
//! does *VF* (the vectorization factor) consecutive iterations of one scalar instruction, one in
//! each lane. The body is emitted *IC* (the interleave count) times, and each copy is called a
//! *part*. So one vector iteration does VF × IC scalar ones. The scalar loop stays: it does the
//! remainder, or everything if the loop is short or a run-time check fails.
//!
//! # Steps
//!
//! | Step | Module | Question or task |
//! |---|---|---|
//! | 1 | `counted_loop` | Is it known on entry how many iterations the loop can do? |
//! | 2 | `legality` | What is each phi, and can each value be widened? |
//! |   | `predicates` | Under which conditions does each block run? |
//! |   | `accesses` | How is each load and store done for a whole vector? |
//! |   | `memory_order` | Can interleaved elements stay as they lie in memory? |
//! |   | `schedule` | In which order? |
//! | 3 | `dependence` | What VF do the accesses allow, and with which run-time checks? |
//! | 4 | `narrowing` | Which integers could be computed in narrower lanes? |
//! |   | `cost` | Which lanes, VF and IC, and is the vector loop cheaper? |
//! | 5 | `preheader` | Emit the checks, the vector trip count and the start addresses. |
//! | 6 | `widen` | Emit the vector loop, inside the control flow that `skeleton` makes. |
//! | 7 | `widen` | Compute the resume values, with which the scalar loop goes on. |
//!
//! Steps 1 to 4 change nothing. Step 2 records what it finds in a `plan`, which all later steps
//! read.
//!
//! # The skeleton
//!
//! The blocks have their names in LLVM here; in the output they are unnamed.
//!
//! ```text
//!          preheader       n.vec = trip count, rounded down to a multiple of VF * IC
//!           |     |        is n.vec != 0, and do the run-time checks pass?
//!        no |     | yes
//!           |     v
//!           |  vector.ph   splats of invariants, and loads from invariant addresses
//!           |     |
//!           |     v
//!           |  vector.body <-+   index = 0, VF * IC, 2 * VF * IC, ... until n.vec
//!           |     |     |    |
//!           |     |     +----+
//!           |     v
//!           |  middle.block ------+   reduces vectors to scalars, computes where the
//!           |     |               |   inductions have got to
//!           v     v               |
//!          scalar.ph              |   n.vec == trip count
//!              |                  |   (no such edge if a scalar epilogue is required)
//!              v                  |
//!          scalar loop            |
//!              |                  |
//!              v                  |
//!             exit <--------------+
//! ```
//!
//! The phis of `scalar.ph` choose where the scalar loop starts: at its original start values, or at
//! the resume values from `middle.block`.
//!
//! If VF × IC is large, the scalar loop goes through all steps once more, with a smaller VF. This
//! *vector epilogue* takes most of the remainder, and the loops that are too short for the first.
//!
//! Needs: loops, scalar evolution and alias analysis. Invalidates: everything.
//! Cost: linear, and quadratic in the accesses of a loop, which are capped.
//! Gives up on: switches, gathers and scatters, strides that are not constant, stores to invariant
//! addresses, vectors of pointers, and calls other than arithmetic intrinsics. A loop with an early
//! exit may only read, and only objects of known size.

mod accesses;
mod cost;
mod dependence;
mod division;
mod legality;
mod memory_order;
mod narrowing;
mod plan;
mod predicates;
mod preheader;
mod reduction;
mod schedule;
mod widen;

use gepard_analysis::{Aliases, Analyses, Loop, LoopHints};
use gepard_edit::expand::Expander;
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{Attr, Block, Context, Function, Target};
use rustc_hash::FxHashMap;

use self::cost::{CostModel, Factors, Limits};
use self::dependence::Dependences;
use self::narrowing::Narrowing;
use self::plan::VectorPlan;
use self::preheader::PreheaderValues;
use crate::canonicalize::{invalidate_if_changed, prepare_loops};
use crate::counted_loop::{CountedLoop, Shape};
use crate::lcssa::form_lcssa;
use crate::skeleton::max_available_iterations;
use crate::{Scratch, prefers_small_code};

/// The largest loop that is considered, in instructions. It bounds compile time and code growth.
const MAX_LOOP_SIZE: u32 = 200;

/// A vector loop that does at least so many scalar iterations at once gets a vector epilogue.
const MIN_GROUP_FOR_EPILOGUE: u32 = 16;
/// The epilogue does that many, divided by this. It then runs up to three times.
const EPILOGUE_DIVISOR: u32 = 4;

/// A loop that is legal and profitable to vectorize, and how.
struct Decision {
    plan: VectorPlan,
    dependences: Dependences,
    narrowing: Narrowing,
    factors: Factors,
    /// Whether enough iterations may remain for a second, narrower vector loop.
    wants_vector_epilogue: bool,
}

/// Which loops are considered.
enum Round {
    First,
    /// The scalar remainders with these headers, each after a vector loop with these factors.
    Epilogues(FxHashMap<Block, Factors>),
}

/// Vectorizes the innermost loops where that is legal and profitable.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    target: &dyn Target,
    eagerness: Eagerness,
) -> Changed {
    let attrs = cx.function_attrs(func.symbol());
    let processor = attrs.processor(cx);
    if !processor.allows_implicit_vectors() || attrs.has(Attr::StrictFp) {
        return Changed::NO;
    }
    if analyses.loops(func).loops.is_empty() {
        return Changed::NO;
    }
    if eagerness == Eagerness::Profitable && prefers_small_code(func, cx) {
        return Changed::NO;
    }
    let cost_model = CostModel { target, processor, eagerness };
    let decisions = vectorize_loops(func, cx, analyses, scratch, &cost_model, &Round::First);
    let mut remainders = FxHashMap::default();
    for decision in decisions.iter().filter(|decision| decision.wants_vector_epilogue) {
        remainders.insert(decision.plan.scalar.header, decision.factors);
    }
    if !remainders.is_empty() {
        vectorize_loops(func, cx, analyses, scratch, &cost_model, &Round::Epilogues(remainders));
    }
    scratch.clean_up_if_forced(func, cx, eagerness, Changed(decisions.len() as u32))
}

/// Vectorizes the loops of one round, and returns how.
fn vectorize_loops(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    cost_model: &CostModel<'_>,
    round: &Round,
) -> Vec<Decision> {
    prepare_loops(func, cx, analyses);
    let flow = analyses.loops(func);
    let aliases = &mut scratch.aliases;
    aliases.begin_editing(func);

    // Only the loops that will be vectorized are put in LCSSA form. That replaces the values which
    // one of them takes from another, so they are then analysed again.
    let mut expander = Expander::new(func, cx, flow, &mut scratch.scev);
    let mut chosen = Vec::new();
    for id in flow.loops.iter() {
        if decide(&mut expander, aliases, cost_model, round, id).is_some() {
            chosen.push(id);
        }
    }
    form_lcssa(func, flow, chosen.iter().copied());
    let mut expander = Expander::new(func, cx, flow, &mut scratch.scev);
    let mut decisions = Vec::new();
    for id in chosen {
        decisions.extend(decide(&mut expander, aliases, cost_model, round, id));
    }

    // Scalar evolution needs the original edges, so all preheaders are filled before any changes.
    let mut preheaders = Vec::new();
    for decision in &decisions {
        preheaders.push(PreheaderValues::expand(&mut expander, decision));
    }
    for (decision, preheader) in decisions.iter().zip(&preheaders) {
        widen::emit_vector_loop(func, cx, decision, preheader);
    }
    invalidate_if_changed(analyses, Changed(decisions.len() as u32));
    decisions
}

/// Steps 1 to 4 for one loop.
fn decide(
    expander: &mut Expander<'_>,
    aliases: &mut Aliases,
    cost_model: &CostModel<'_>,
    round: &Round,
    id: Loop,
) -> Option<Decision> {
    if !expander.flow.loops.is_innermost(id) {
        return None;
    }
    let main_factors = match round {
        Round::First => {
            let hints = LoopHints::of(expander.func, expander.cx, expander.flow, id);
            if hints.contains(LoopHints::NO_VECTORIZE) {
                return None;
            }
            None
        }
        // The first round has marked these as vectorized.
        Round::Epilogues(remainders) => Some(*remainders.get(&expander.flow.loops.header(id))?),
    };
    if !legality::has_only_widenable_effects(expander, id) {
        return None;
    }
    let scalar = CountedLoop::of(expander, id, Shape::Branching, MAX_LOOP_SIZE)?;
    let plan = legality::plan_loop(expander, scalar)?;
    let dependences = Dependences::analyze(expander, aliases, &plan)?;
    let mut limits = Limits {
        vf: dependences.max_safe_vf,
        trip_count: max_available_iterations(expander.func, expander.flow, &plan.scalar),
        test_count: 1 + (dependences.check_count() + plan.early_exits.len()) as u64,
    };
    if let Some(main) = main_factors {
        limits.vf = limits.vf.min((main.group_size() / EPILOGUE_DIVISOR).into());
        limits.trip_count = limits.trip_count.min((main.group_size() - 1).into());
    }
    let narrowings = Narrowing::candidates(expander.func, expander.cx, &plan);
    let (narrowing, factors) = cost_model.choose(expander.func, &plan, narrowings, limits)?;
    let constant_count = expander.exprs().as_unsigned(plan.scalar.backedge_taken_count);
    let group_size = u64::from(factors.group_size());
    let leaves_none = constant_count.is_some_and(|count| count % group_size == group_size - 1);
    let wants_vector_epilogue = factors.group_size() >= MIN_GROUP_FOR_EPILOGUE
        && plan.early_exits.is_empty()
        && !leaves_none;
    Some(Decision { plan, dependences, narrowing, factors, wants_vector_epilogue })
}
