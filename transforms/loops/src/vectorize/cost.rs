//! The cost model: chooses the VF and the interleave count, and decides whether vectorizing pays.
//!
//! Unlike LLVM it tries only one VF, the largest that is safe and at which the widest element fills
//! one register. Costs count simple instructions. The target gives those of vector operations, and
//! has none for an operation that it would have to scalarize; such a loop stays scalar.
//!
//! The vector loop pays for every block. The scalar loop is taken to run a conditional one half of
//! the time.

use gepard_edit::Eagerness;
use gepard_edit::lanes::{lane_bits, register_bits, scalar_cost, slowness, widened_operands};
use gepard_ir::{BinOp, Function, Op, Processor, Target, Type, Value, VectorAccess, VectorOp};
use smallvec::SmallVec;

use super::accesses::{Guard, LoopAccess, Pattern};
use super::narrowing::{Narrowing, is_resize};
use super::plan::{VectorPlan, WidenRecipe};

/// The cost of a loop's increment, and of its compare and branch, which processors fuse.
const LOOP_OVERHEAD: u32 = 2;
/// The overhead that is charged to the scalar loop. It is halved, because unrolling alone would
/// remove much of it.
const SCALAR_LOOP_OVERHEAD: u32 = LOOP_OVERHEAD / 2;
/// The cost of a branch within the scalar body, with a share of its mispredictions.
const BRANCH_COST: u32 = 2;
/// The cost of testing a mask for an early exit.
const EARLY_EXIT_COST: u32 = 2;
/// The vector loop must cost less than this many eighths of the scalar iterations that it replaces.
/// The margin pays for the larger code, and for errors in the estimate.
const MAX_COST_IN_EIGHTHS: u32 = 7;
/// The interleave count of a small loop. Two parts share the loop overhead and give a reduction two
/// independent accumulators; more would lengthen the scalar remainder.
const SMALL_LOOP_INTERLEAVE: u32 = 2;
/// The highest cost of a vector body that counts as small. In a larger one the overhead is minor.
const MAX_SMALL_LOOP_COST: u32 = 16;
/// A loop is interleaved only if its trip count can reach this many times the VF. Otherwise too
/// much of it would be left to the scalar remainder.
const MIN_VECTORS_TO_INTERLEAVE: u64 = 8;
/// How many scalar iterations a loop must be able to run for each test before the vector loop: the
/// test of the trip count, and each run-time check. Fewer would not repay the tests.
const MIN_ITERATIONS_PER_TEST: u64 = 8;

/// How many scalar iterations one vector iteration does: `vf * interleave`. Both are powers of two.
#[derive(Clone, Copy)]
pub struct Factors {
    /// The vectorization factor: the number of lanes in each vector.
    pub vf: u32,
    /// The interleave count: the number of parts, or copies of the vector body.
    pub interleave: u32,
}

impl Factors {
    /// The number of scalar iterations in one vector iteration.
    pub fn group_size(self) -> u32 {
        self.vf * self.interleave
    }
}

/// What a vector loop has to make do with.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The largest VF that it may have.
    pub vf: u64,
    /// The most scalar iterations that it gets.
    pub trip_count: u64,
    /// How many tests it takes: of the trip count, of addresses, and for early exits.
    pub test_count: u64,
}

pub struct CostModel<'a> {
    pub target: &'a dyn Target,
    pub processor: &'a Processor,
    pub eagerness: Eagerness,
}

impl CostModel<'_> {
    /// The cheapest of `narrowings`, and the factors; `None` if the loop is to stay scalar.
    pub fn choose(
        &self,
        func: &Function,
        plan: &VectorPlan,
        narrowings: impl IntoIterator<Item = Narrowing>,
        limits: Limits,
    ) -> Option<(Narrowing, Factors)> {
        let lanes_per_register = self.register_bits() / widest_element_bits(func, plan)?;
        let max_vf = u64::from(lanes_per_register).min(limits.vf).min(limits.trip_count);
        if max_vf < 2 {
            return None;
        }
        let vf = 1 << max_vf.ilog2();

        let with_cost = |narrowing| {
            (BodyCost { model: self, func, plan, narrowing: &narrowing, vf }.total(), narrowing)
        };
        let (vector_cost, narrowing) = narrowings
            .into_iter()
            .map(with_cost)
            .min_by_key(|(cost, _)| cost.unwrap_or(u32::MAX))?;
        let is_small = vector_cost.is_none_or(|cost| cost <= MAX_SMALL_LOOP_COST);
        let may_run_long = limits.trip_count >= MIN_VECTORS_TO_INTERLEAVE * u64::from(vf);
        let interleave = if is_small && may_run_long { SMALL_LOOP_INTERLEAVE } else { 1 };
        let factors = Factors { vf, interleave };
        if self.eagerness == Eagerness::Force {
            return Some((narrowing, factors));
        }

        if limits.trip_count < MIN_ITERATIONS_PER_TEST * limits.test_count {
            return None;
        }
        // Both are the cost of VF scalar iterations.
        let vector_cost = vector_cost? + LOOP_OVERHEAD / interleave;
        let replaced_cost = (scalar_body_cost(func, plan) + SCALAR_LOOP_OVERHEAD) * vf;
        (vector_cost < replaced_cost * MAX_COST_IN_EIGHTHS / 8).then_some((narrowing, factors))
    }

    fn register_bits(&self) -> u32 {
        register_bits(self.target, self.processor, self.eagerness)
    }
}

/// Adds up the cost of one part. Each method gives `None` if the target lacks an operation.
struct BodyCost<'a> {
    model: &'a CostModel<'a>,
    func: &'a Function,
    plan: &'a VectorPlan,
    narrowing: &'a Narrowing,
    vf: u32,
}

impl BodyCost<'_> {
    fn total(&self) -> Option<u32> {
        let Self { func, plan, narrowing, .. } = *self;
        let mut total = plan.predicates.operation_count();
        total += EARLY_EXIT_COST * plan.early_exits.len() as u32;
        let mut converted: SmallVec<[(Value, Type); 8]> = SmallVec::new();
        for &(inst, recipe) in &plan.recipes {
            total += self.of_recipe(inst, recipe)?;
            for input in plan.inputs(func, inst, recipe) {
                let wanted = narrowing.operand_type(func, inst, input);
                if let Some(cast) = narrowing.conversion(func, input, wanted)
                    && !plan.is_uniform(input)
                    && !converted.contains(&(input, wanted))
                {
                    converted.push((input, wanted));
                    let from = narrowing.lane_type(func, input);
                    total += self.of(Op::Cast(cast), from, wanted, Last::Varying)?;
                }
            }
        }
        Some(total)
    }

    fn of_recipe(&self, inst: Value, recipe: WidenRecipe) -> Option<u32> {
        let Self { func, plan, narrowing, .. } = *self;
        let lane = narrowing.lane_type(func, inst);
        let with_constant = |op: BinOp| self.of(Op::Binary(op), lane, lane, Last::Uniform);
        match recipe {
            WidenRecipe::Lanewise => {
                let last_operand = widened_operands(func, inst).last()?;
                let operand = narrowing.operand_type(func, inst, last_operand);
                let op = narrowing.op(func, inst);
                if is_resize(op) && operand == lane {
                    return Some(0);
                }
                let last =
                    if plan.is_uniform(last_operand) { Last::Uniform } else { Last::Varying };
                Some(self.of(op, operand, lane, last)? * slowness(op))
            }
            WidenRecipe::Induction { .. } => with_constant(BinOp::Add),
            WidenRecipe::Division(division) => {
                division.operations().iter().map(|&op| with_constant(op)).sum()
            }
            WidenRecipe::Blend(index) => {
                Some(self.within(Op::Select, lane)? * plan.blends[index].choices.len() as u32)
            }
            WidenRecipe::Splice { .. } => Some(self.within(Op::ShuffleVector, lane)? + 1),
            WidenRecipe::Memory(index) => self.of_access(&plan.accesses[index]),
        }
    }

    fn of_access(&self, access: &LoopAccess) -> Option<u32> {
        let CostModel { target, processor, .. } = *self.model;
        let ty = Type::vector(access.element, self.vf)?;
        let plain = self.within(self.func.op(access.inst), access.element)?;
        let of_kind = |kind| target.vector_access_cost(processor, kind, ty);
        let mut total = match (access.pattern, access.guard) {
            // It is done once, before the loop.
            (Pattern::Invariant, _) => return Some(0),
            (Pattern::Strided, _) => return of_kind(VectorAccess::LaneByLane),
            (Pattern::Interleaved(_), _) if self.plan.keeps_memory_order => return Some(plain),
            (Pattern::Interleaved(group), _) => {
                let members = &self.plan.groups[group].members;
                let factor = members.len() as u32;
                // The members share the cost of loading the gaps.
                let moves = factor.div_ceil(members.iter().flatten().count() as u32);
                return Some(moves * plain + of_kind(VectorAccess::Interleaved { factor })?);
            }
            (Pattern::Consecutive, Guard::Unconditional | Guard::Speculated) => plain,
            (Pattern::Consecutive, Guard::Blended(_)) => {
                2 * plain + self.within(Op::Select, access.element)?
            }
            (Pattern::Consecutive, Guard::Masked(_)) if access.is_store => {
                of_kind(VectorAccess::MaskedStore)?
            }
            (Pattern::Consecutive, Guard::Masked(_)) => of_kind(VectorAccess::MaskedLoad)?,
        };
        if self.plan.needs_lane_reversal(access) {
            total += self.within(Op::ShuffleVector, access.element)?;
        }
        Some(total)
    }

    /// An operation whose operands and result all have lanes of this type.
    fn within(&self, op: Op, lane: Type) -> Option<u32> {
        self.of(op, lane, lane, Last::Varying)
    }

    fn of(&self, op: Op, operand: Type, result: Type, last: Last) -> Option<u32> {
        let operation = VectorOp {
            op,
            operand: Type::vector(operand, self.vf)?,
            result: Type::vector(result, self.vf)?,
            is_uniform: last == Last::Uniform,
        };
        self.model.target.vector_cost(self.model.processor, operation)
    }
}

/// Whether the last operand of an operation is the same in every lane.
#[derive(Clone, Copy, PartialEq)]
enum Last {
    Uniform,
    Varying,
}

/// The width of the widest type that the loop carries, or accesses at changing addresses; `None` if
/// it does neither. Wider intermediate values take several registers, which their cost reflects.
fn widest_element_bits(func: &Function, plan: &VectorPlan) -> Option<u32> {
    let moving = plan.accesses.iter().filter(|access| access.pattern != Pattern::Invariant);
    let accessed = moving.map(|access| access.element);
    let reduced = plan.reductions().map(|reduction| func.ty(reduction.phi));
    accessed.chain(reduced).map(lane_bits).max()
}

/// The cost in one scalar iteration of the branches, and of the instructions that would be widened.
fn scalar_body_cost(func: &Function, plan: &VectorPlan) -> u32 {
    let mut always = plan.early_exits.len() as u32;
    let mut sometimes = 0;
    for &(inst, recipe) in &plan.recipes {
        let cost = match recipe {
            // The scalar loop mostly gets these from the induction variable that it has anyway.
            WidenRecipe::Induction { .. } | WidenRecipe::Splice { .. } => 0,
            // The back end replaces a scalar division by a constant in much the same way.
            WidenRecipe::Division(division) => division.operations().len() as u32,
            WidenRecipe::Blend(_) => 1,
            WidenRecipe::Lanewise | WidenRecipe::Memory(_) => scalar_cost(func, inst),
        };
        if plan.predicates.always_passes(plan.scalar.header, func.block_of(inst).into_iter()) {
            always += cost;
        } else {
            sometimes += cost;
        }
    }
    always + sometimes.div_ceil(2) + BRANCH_COST * plan.predicates.branch_count()
}
