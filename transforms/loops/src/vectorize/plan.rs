//! The plan of a vector loop: a recipe for each scalar value that is widened, like a much smaller
//! VPlan. It does not depend on the VF.

use gepard_analysis::scev::Expr;
use gepard_edit::lanes::widened_operands;
use gepard_ir::{Function, Value};
use smallvec::SmallVec;

use super::accesses::{InterleaveGroup, LoopAccess, Pattern};
use super::division::ConstantDivision;
use super::predicates::{Predicate, Predicates};
use super::reduction::Reduction;
use crate::counted_loop::CountedLoop;

/// The most instructions that the start of one address, or the start or step of one induction, may
/// add to the preheader. They run even when the loop turns out to be short.
pub const MAX_START_COST: u32 = 16;

/// How each instruction of a scalar loop is vectorized.
pub struct VectorPlan {
    /// The original loop.
    pub scalar: CountedLoop,
    /// What each of `scalar.phis` is.
    pub header_phis: SmallVec<[HeaderPhi; 4]>,
    /// The instructions that are widened, in the order of their vector code. Those that only compute
    /// addresses or counted exits are not among them.
    pub recipes: Vec<(Value, WidenRecipe)>,
    /// The loads and stores among them, in *reverse* program order.
    pub accesses: Vec<LoopAccess>,
    pub groups: Vec<InterleaveGroup>,
    /// Whether each member of a group stands for one vector as it lies in memory, and not for the
    /// lanes of its own field. See [`memory_order`](super::memory_order).
    pub keeps_memory_order: bool,
    pub blends: Vec<Blend>,
    pub predicates: Predicates,
    /// When each early exit is taken.
    pub early_exits: SmallVec<[Predicate; 2]>,
}

/// The kinds of phi that the header may have.
pub enum HeaderPhi {
    /// An induction variable: `{start, +, step}`, with a loop-invariant step.
    Induction { step: Expr },
    /// An accumulator.
    Reduction(Reduction),
    /// A first-order recurrence: what another value, which does not depend on the phi, was in the
    /// iteration before.
    Recurrence,
}

/// How the vector for a scalar instruction is made.
#[derive(Clone, Copy)]
pub enum WidenRecipe {
    /// The same operation, on the vectors of its operands.
    Lanewise,
    /// A vector induction variable, `<start, start + step, start + 2 * step, ...>`. Any integer
    /// that is such a recurrence gets one, whether or not it is a phi, and needs no operands.
    Induction { start: Expr, step: i64 },
    /// The multiplications and shifts that replace a division by a constant.
    Division(ConstantDivision),
    /// A load or store, by its index in [`VectorPlan::accesses`].
    Memory(usize),
    /// A phi where branches of the body join, by its index in [`VectorPlan::blends`].
    Blend(usize),
    /// A first-order recurrence: the vector of `previous`, moved up by one lane. The first lane comes
    /// from the vector before.
    Splice { previous: Value },
}

/// The selects that stand for a phi within the body.
pub struct Blend {
    /// Each operand but one, with the predicate of its edge.
    pub choices: SmallVec<[(Predicate, Value); 1]>,
    pub otherwise: Value,
}

impl VectorPlan {
    /// The reductions, in the order of their phis.
    pub fn reductions(&self) -> impl Iterator<Item = &Reduction> {
        self.header_phis.iter().filter_map(|phi| match phi {
            HeaderPhi::Reduction(reduction) => Some(reduction),
            HeaderPhi::Induction { .. } | HeaderPhi::Recurrence => None,
        })
    }

    /// The reduction of which `inst` computes a partial result.
    pub fn reduction_with(&self, inst: Value) -> Option<&Reduction> {
        self.reductions().find(|reduction| reduction.chain.contains(&inst))
    }

    /// Whether `value` is the same in every iteration: it comes from outside the loop, or is loaded
    /// from an invariant address.
    pub fn is_uniform(&self, value: Value) -> bool {
        let is_in_loop = self.scalar.body.contains(&value) || self.scalar.phis.contains(&value);
        let is_its_load =
            |load: &LoopAccess| load.inst == value && load.pattern == Pattern::Invariant;
        !is_in_loop || self.accesses.iter().any(is_its_load)
    }

    /// Whether the vector of a consecutive access has to be reversed between memory and a register.
    ///
    /// Lane 0 normally holds the earliest iteration, which for a reverse access is at the highest
    /// address. But if nothing else in the loop has a direction, all vectors are simply left as they
    /// are in memory.
    pub fn needs_lane_reversal(&self, access: &LoopAccess) -> bool {
        let has_direction = |&(_, recipe): &(Value, WidenRecipe)| match recipe {
            WidenRecipe::Induction { .. } | WidenRecipe::Splice { .. } => true,
            WidenRecipe::Memory(index) => {
                let other = &self.accesses[index];
                other.stride > 0 || other.pattern == Pattern::Strided
            }
            WidenRecipe::Lanewise | WidenRecipe::Division(_) | WidenRecipe::Blend(_) => false,
        };
        access.is_reverse() && self.recipes.iter().any(has_direction)
    }

    /// The values whose vectors a recipe reads, the conditions of its masks included.
    pub fn inputs(
        &self,
        func: &Function,
        inst: Value,
        recipe: WidenRecipe,
    ) -> SmallVec<[Value; 4]> {
        let mut inputs = SmallVec::new();
        match recipe {
            WidenRecipe::Induction { .. } => {}
            WidenRecipe::Splice { previous } => inputs.push(previous),
            WidenRecipe::Lanewise | WidenRecipe::Division(_) => {
                inputs.extend(widened_operands(func, inst));
            }
            WidenRecipe::Memory(index) => {
                inputs.extend(widened_operands(func, inst));
                if let Some(predicate) = self.accesses[index].predicate() {
                    inputs.extend(self.predicates.conditions(predicate));
                }
            }
            WidenRecipe::Blend(index) => {
                let Blend { choices, otherwise } = &self.blends[index];
                inputs.push(*otherwise);
                for &(predicate, value) in choices {
                    inputs.push(value);
                    inputs.extend(self.predicates.conditions(predicate));
                }
            }
        }
        inputs
    }
}
