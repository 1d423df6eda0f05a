//! How many lanes to use, if any.

use gepard_edit::Eagerness;
use gepard_edit::size::inst_size;
use gepard_ir::{BinOp, Function, Op, Processor, Target, Type, Value, VectorOp};

use super::dependence::Dependences;
use super::plan::{Plan, Recipe, lane_operands};

/// The step, test and branch of a loop.
const OVERHEAD: u32 = 2;
/// A body that costs no more than this is repeated, so that two vectors share the overhead.
const MAX_REPEATED_COST: u32 = 16;
/// How many iterations a loop must be able to run for each test made before it.
const ITERATIONS_PER_CHECK: u64 = 8;
/// The register width that is assumed when vectorizing is forced on a target without vectors.
const FORCED_BITS: u32 = 128;

/// The shape of a vector loop.
#[derive(Clone, Copy)]
pub struct Width {
    pub lanes: u32,
    /// How many times the body is repeated per iteration.
    pub parts: u32,
}

pub struct Costs<'a> {
    pub target: &'a dyn Target,
    pub processor: &'a Processor,
    pub eagerness: Eagerness,
}

impl Costs<'_> {
    pub fn best_width(
        &self,
        func: &Function,
        plan: &Plan,
        dependences: &Dependences,
    ) -> Option<Width> {
        let is_forced = self.eagerness == Eagerness::Force;
        let register_bits =
            self.target.vector_bits(self.processor).max(if is_forced { FORCED_BITS } else { 0 });
        let moving =
            plan.streams.iter().filter(|stream| stream.step != 0).map(|stream| stream.element);
        let elements = moving.chain(plan.reductions().map(|reduction| func.ty(reduction.phi)));
        let widest = elements
            .map(|ty| ty.int_bits().or(ty.float_kind().map(|kind| kind.bits())).unwrap_or(0))
            .max()?;
        let iterations = plan.old.max_count.saturating_add(1);
        let most =
            u64::from(register_bits / widest.max(8)).min(dependences.max_lanes).min(iterations);
        let lanes = 1 << Some(most).filter(|&most| most >= 2)?.ilog2();
        let cost = self.body_cost(func, plan, lanes);
        let is_light =
            cost.is_none_or(|cost| cost <= MAX_REPEATED_COST) && iterations >= 8 * u64::from(lanes);
        let width = Width { lanes, parts: if is_light { 2 } else { 1 } };
        if is_forced {
            return Some(width);
        }
        let scalar: u32 = plan
            .recipes
            .iter()
            .filter(|(_, recipe)| !matches!(recipe, Recipe::Sequence(..)))
            .map(|&(inst, recipe)| match recipe {
                Recipe::Quotient(quotient) => quotient.steps().len() as u32,
                _ => inst_size(func, inst),
            })
            .sum();
        let is_long_enough =
            iterations >= ITERATIONS_PER_CHECK * (1 + dependences.check_count() as u64);
        // Unrolling alone would remove most of the scalar loop's overhead.
        (is_long_enough && cost? + OVERHEAD / width.parts < (scalar + OVERHEAD / 2) * lanes * 7 / 8)
            .then_some(width)
    }

    fn body_cost(&self, func: &Function, plan: &Plan, lanes: u32) -> Option<u32> {
        let cost = |op, operand, result, is_uniform| {
            let (operand, result) = (Type::vector(operand, lanes)?, Type::vector(result, lanes)?);
            self.target.vector_cost(self.processor, VectorOp { op, operand, result, is_uniform })
        };
        let of_recipe = |&(inst, recipe): &(Value, Recipe)| match recipe {
            Recipe::Sequence(..) => {
                cost(Op::Binary(BinOp::Add), func.ty(inst), func.ty(inst), true)
            }
            Recipe::Memory(position) => {
                let stream = plan.streams[position];
                let each = |op| cost(op, stream.element, stream.element, false);
                Some(match stream.step {
                    0 => 0,
                    ..0 if !plan.only_descends() => each(func.op(inst))? + each(Op::ShuffleVector)?,
                    _ => each(func.op(inst))?,
                })
            }
            Recipe::Quotient(quotient) => quotient
                .steps()
                .iter()
                .map(|&op| cost(Op::Binary(op), func.ty(inst), func.ty(inst), true))
                .sum(),
            Recipe::Lanewise => {
                let last = lane_operands(func, inst).last()?;
                let is_uniform = !plan.old.body.contains(&last) && !plan.old.phis.contains(&last);
                cost(func.op(inst), func.ty(last), func.ty(inst), is_uniform)
            }
        };
        plan.recipes.iter().map(of_recipe).sum()
    }
}
