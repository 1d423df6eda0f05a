//! The plan of a vector loop: a recipe for each scalar value that is widened, like a much smaller
//! VPlan. It does not depend on the VF.

use gepard_analysis::scev::Expr;
use gepard_ir::{Function, Intrinsic, Op, Type, Value};
use smallvec::SmallVec;

use super::division::ConstantDivision;
use super::reduction::Reduction;
use crate::counted_loop::CountedLoop;

/// How each instruction of a scalar loop is vectorized.
pub struct VectorPlan {
    /// The original loop.
    pub scalar: CountedLoop,
    /// What each of `scalar.phis` is.
    pub header_phis: SmallVec<[HeaderPhi; 4]>,
    /// The instructions that are widened, in program order. Those that only compute addresses or
    /// exit conditions are not among them.
    pub recipes: Vec<(Value, WidenRecipe)>,
    /// The loads and stores among them, in *reverse* program order.
    pub accesses: Vec<LoopAccess>,
}

/// The two kinds of phi that the header may have.
pub enum HeaderPhi {
    /// An induction variable: `{start, +, step}`, with a loop-invariant step.
    Induction { step: Expr },
    /// An accumulator.
    Reduction(Reduction),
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
}

/// A load or store whose address in iteration `i` is `start + i * stride`.
#[derive(Clone, Copy)]
pub struct LoopAccess {
    pub inst: Value,
    pub is_store: bool,
    /// The type that is loaded or stored.
    pub element: Type,
    pub start: Expr,
    /// In bytes: the size of the element for a *consecutive* access, its negation for a *reverse*
    /// one, or 0 for a load from an *invariant* address.
    pub stride: i64,
}

impl LoopAccess {
    pub fn is_invariant(&self) -> bool {
        self.stride == 0
    }

    pub fn is_reverse(&self) -> bool {
        self.stride < 0
    }
}

impl VectorPlan {
    /// The reductions, in the order of their phis.
    pub fn reductions(&self) -> impl Iterator<Item = &Reduction> {
        self.header_phis.iter().filter_map(|phi| match phi {
            HeaderPhi::Reduction(reduction) => Some(reduction),
            HeaderPhi::Induction { .. } => None,
        })
    }

    /// Whether `inst` computes a partial result of some reduction.
    pub fn is_in_reduction(&self, inst: Value) -> bool {
        self.reductions().any(|reduction| reduction.chain.contains(&inst))
    }

    /// Whether `value` is the same in every iteration: it comes from outside the loop, or is loaded
    /// from an invariant address.
    pub fn is_uniform(&self, value: Value) -> bool {
        let is_in_loop = self.scalar.body.contains(&value) || self.scalar.phis.contains(&value);
        !is_in_loop || self.accesses.iter().any(|load| load.inst == value && load.is_invariant())
    }

    /// Whether the vector of `access` has to be reversed between memory and a register.
    ///
    /// Lane 0 normally holds the earliest iteration, which for a reverse access is at the highest
    /// address. But if no access goes forwards and there is no vector induction variable, nothing
    /// depends on that order, and all vectors are simply left as they are in memory.
    pub fn needs_lane_reversal(&self, access: &LoopAccess) -> bool {
        let is_induction = |recipe| matches!(recipe, WidenRecipe::Induction { .. });
        access.is_reverse()
            && (self.accesses.iter().any(|other| other.stride > 0)
                || self.recipes.iter().any(|&(_, recipe)| is_induction(recipe)))
    }
}

/// The operands of an instruction that become vectors with it. An address, a callee and the poison
/// flag of `llvm.abs` stay scalar.
pub fn widened_operands(func: &Function, inst: Value) -> impl Iterator<Item = Value> {
    let count = func.operand_count(inst);
    let indices = match func.op(inst) {
        Op::Load(_) => 0..0,
        Op::Store(_) => 0..1,
        Op::Intrinsic(Intrinsic::Abs, ..) => 1..2,
        Op::Intrinsic(..) => 1..count,
        _ => 0..count,
    };
    indices.map(move |index| func.operand(inst, index))
}
