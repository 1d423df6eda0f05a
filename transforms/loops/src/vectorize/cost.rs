//! The cost model: chooses the VF and the interleave count, and decides whether vectorizing pays.
//!
//! Unlike LLVM it tries only one VF, the largest that is safe and at which the widest element fills
//! one register. Costs count simple instructions. The target gives those of vector operations, and
//! has none for an operation that it would have to scalarize; such a loop stays scalar.

use gepard_edit::Eagerness;
use gepard_edit::size::inst_size;
use gepard_ir::{BinOp, Function, Op, Processor, Target, Type, Value, VectorOp};

use super::dependence::Dependences;
use super::plan::{VectorPlan, WidenRecipe, widened_operands};

/// The cost of a loop's increment, and of its compare and branch, which processors fuse.
const LOOP_OVERHEAD: u32 = 2;
/// The overhead that is charged to the scalar loop. It is halved, because unrolling alone would
/// remove much of it.
const SCALAR_LOOP_OVERHEAD: u32 = LOOP_OVERHEAD / 2;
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
/// The least register width, in bits, that is assumed when vectorizing is forced. It lets the pass
/// be tested on a target without vectors.
const FORCED_REGISTER_BITS: u32 = 128;
/// The narrowest lane of a register, in bits. An `i1` takes as much.
const MIN_LANE_BITS: u32 = 8;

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

pub struct CostModel<'a> {
    pub target: &'a dyn Target,
    pub processor: &'a Processor,
    pub eagerness: Eagerness,
}

impl CostModel<'_> {
    /// The factors for a vector loop that gets at most `max_trip_count` scalar iterations; `None` if
    /// the loop is to stay scalar.
    pub fn choose_factors(
        &self,
        func: &Function,
        plan: &VectorPlan,
        dependences: &Dependences,
        max_trip_count: u64,
    ) -> Option<Factors> {
        let lanes_per_register = self.register_bits() / widest_element_bits(func, plan)?;
        let max_vf = u64::from(lanes_per_register).min(dependences.max_safe_vf).min(max_trip_count);
        if max_vf < 2 {
            return None;
        }
        let vf = 1 << max_vf.ilog2();

        let vector_cost = self.vector_body_cost(func, plan, vf);
        let is_small = vector_cost.is_none_or(|cost| cost <= MAX_SMALL_LOOP_COST);
        let may_run_long = max_trip_count >= MIN_VECTORS_TO_INTERLEAVE * u64::from(vf);
        let interleave = if is_small && may_run_long { SMALL_LOOP_INTERLEAVE } else { 1 };
        let factors = Factors { vf, interleave };
        if self.eagerness == Eagerness::Force {
            return Some(factors);
        }

        let tests = 1 + dependences.check_count() as u64;
        if max_trip_count < MIN_ITERATIONS_PER_TEST * tests {
            return None;
        }
        // Both are the cost of VF scalar iterations.
        let vector_cost = vector_cost? + LOOP_OVERHEAD / interleave;
        let scalar_cost = (scalar_body_cost(func, plan) + SCALAR_LOOP_OVERHEAD) * vf;
        (vector_cost < scalar_cost * MAX_COST_IN_EIGHTHS / 8).then_some(factors)
    }

    fn register_bits(&self) -> u32 {
        let bits = self.target.vector_bits(self.processor);
        match self.eagerness {
            Eagerness::Force => bits.max(FORCED_REGISTER_BITS),
            Eagerness::Profitable => bits,
        }
    }

    /// The cost of one part; `None` if the target lacks one of its operations.
    fn vector_body_cost(&self, func: &Function, plan: &VectorPlan, vf: u32) -> Option<u32> {
        let mut total = 0;
        for &(inst, recipe) in &plan.recipes {
            total += self.recipe_cost(func, plan, inst, recipe, vf)?;
        }
        Some(total)
    }

    fn recipe_cost(
        &self,
        func: &Function,
        plan: &VectorPlan,
        inst: Value,
        recipe: WidenRecipe,
        vf: u32,
    ) -> Option<u32> {
        let cost = |operation| self.target.vector_cost(self.processor, operation);
        let cost_with_constant = |op: BinOp| {
            let ty = Type::vector(func.ty(inst), vf)?;
            cost(VectorOp { op: Op::Binary(op), operand: ty, result: ty, is_uniform: true })
        };
        match recipe {
            WidenRecipe::Lanewise => {
                let last_operand = widened_operands(func, inst).last()?;
                cost(VectorOp {
                    op: func.op(inst),
                    operand: Type::vector(func.ty(last_operand), vf)?,
                    result: Type::vector(func.ty(inst), vf)?,
                    is_uniform: plan.is_uniform(last_operand),
                })
            }
            WidenRecipe::Induction { .. } => cost_with_constant(BinOp::Add),
            WidenRecipe::Division(division) => {
                division.operations().iter().map(|&op| cost_with_constant(op)).sum()
            }
            WidenRecipe::Memory(index) => {
                let access = &plan.accesses[index];
                // It is done once, before the loop.
                if access.is_invariant() {
                    return Some(0);
                }
                let ty = Type::vector(access.element, vf)?;
                let operation = |op| VectorOp { op, operand: ty, result: ty, is_uniform: false };
                let mut total = cost(operation(func.op(inst)))?;
                if plan.needs_lane_reversal(access) {
                    total += cost(operation(Op::ShuffleVector))?;
                }
                Some(total)
            }
        }
    }
}

/// The width of the widest type that the loop reduces, or accesses consecutively; `None` if it does
/// neither. Wider intermediate values take several registers, which their cost reflects.
fn widest_element_bits(func: &Function, plan: &VectorPlan) -> Option<u32> {
    let consecutive = plan.accesses.iter().filter(|access| !access.is_invariant());
    let accessed = consecutive.map(|access| access.element);
    let reduced = plan.reductions().map(|reduction| func.ty(reduction.phi));
    accessed.chain(reduced).map(lane_bits).max()
}

fn lane_bits(ty: Type) -> u32 {
    let bits = match ty.float_kind() {
        Some(kind) => kind.bits(),
        None => ty.int_bits().unwrap_or(0),
    };
    bits.max(MIN_LANE_BITS)
}

/// The cost in one scalar iteration of the instructions that would be widened.
fn scalar_body_cost(func: &Function, plan: &VectorPlan) -> u32 {
    let mut total = 0;
    for &(inst, recipe) in &plan.recipes {
        total += match recipe {
            // The scalar loop mostly gets these from the induction variable that it has anyway.
            WidenRecipe::Induction { .. } => 0,
            // The back end replaces a scalar division by a constant in much the same way.
            WidenRecipe::Division(division) => division.operations().len() as u32,
            WidenRecipe::Lanewise | WidenRecipe::Memory(_) => inst_size(func, inst),
        };
    }
    total
}
