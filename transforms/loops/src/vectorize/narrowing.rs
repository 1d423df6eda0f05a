//! Narrower lanes for integers that C has promoted, like LLVM's `computeMinimumValueSizes`.
//!
//! ```text
//! bytes[i] = (a[i] + b[i] + 1) >> 1      is computed in 32 bits, but 16 will do
//! ```
//!
//! One width is tried for the whole loop. An instruction is done at that width if
//!
//! - its users demand no higher bits, or its range shows that they are just an extension; and
//! - its low bits follow from the low bits of its operands. That is so for sums, products and logic.
//!   A right shift or a comparison needs operands that fit the width.
//!
//! Bits that nothing demands may then be wrong, so no integer of the loop keeps its poison flags.

use gepard_analysis::{Sign, range_of};
use gepard_edit::lanes::widened_operands;
use gepard_ir::{BinOp, CastOp, Context, Function, Intrinsic, Op, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::plan::{VectorPlan, WidenRecipe};

/// The lane types that are tried.
const NARROW_TYPES: [Type; 3] = [Type::I8, Type::I16, Type::I32];

/// The instructions of a loop that are done in narrower lanes than their type.
#[derive(Default)]
pub struct Narrowing {
    narrowed: FxHashMap<Value, NarrowInst>,
}

#[derive(Clone, Copy)]
struct NarrowInst {
    lane: Type,
    /// Its operation at that width, which may have another signedness.
    op: Op,
    /// How its result is extended for a user that has stayed wide.
    extension: Sign,
}

impl Narrowing {
    /// The choices that the cost model has. The first narrows nothing.
    pub fn candidates(func: &Function, cx: &Context, plan: &VectorPlan) -> SmallVec<[Self; 2]> {
        let mut candidates: SmallVec<[Self; 2]> = smallvec![Self::default()];
        let is_resize = |&(inst, _): &(Value, _)| is_resize(func.op(inst));
        if !plan.recipes.iter().any(is_resize) {
            return candidates;
        }
        let demanded = demanded_bits(func, plan);
        for lane in NARROW_TYPES {
            let narrower = Narrower { func, cx, lane, bits: bits_of(lane), demanded: &demanded };
            let mut narrowed = FxHashMap::default();
            for &(inst, recipe) in &plan.recipes {
                if is_narrowable(plan, inst, recipe)
                    && let Some(narrow) = narrower.narrow(inst)
                {
                    narrowed.insert(inst, narrow);
                }
            }
            if !narrowed.is_empty() {
                candidates.push(Self { narrowed });
            }
        }
        candidates
    }

    pub fn is_empty(&self) -> bool {
        self.narrowed.is_empty()
    }

    /// The operation of the vector code for `inst`.
    pub fn op(&self, func: &Function, inst: Value) -> Op {
        self.narrowed.get(&inst).map_or(func.op(inst), |narrow| narrow.op)
    }

    /// The lane type of the vector for `value`.
    pub fn lane_type(&self, func: &Function, value: Value) -> Type {
        match self.narrowed.get(&value) {
            Some(narrow) if func.ty(value) != Type::I1 => narrow.lane,
            _ => func.ty(value),
        }
    }

    /// The lane type in which `inst` wants `operand`.
    pub fn operand_type(&self, func: &Function, inst: Value, operand: Value) -> Type {
        let widest = match self.narrowed.get(&inst) {
            Some(narrow) => narrow.lane,
            // Truncating to the result's type straight away leaves nothing for the `trunc` to do.
            None if func.op(inst) == Op::Cast(CastOp::Trunc) && func.ty(inst) != Type::I1 => {
                func.ty(inst)
            }
            None => return func.ty(operand),
        };
        if bits_of(func.ty(operand)) > bits_of(widest) { widest } else { func.ty(operand) }
    }

    /// The cast that brings the vector for `value` to lanes of type `to`, if it needs one.
    pub fn conversion(&self, func: &Function, value: Value, to: Type) -> Option<CastOp> {
        let from = self.lane_type(func, value);
        if from == to {
            None
        } else if bits_of(to) < bits_of(from) {
            Some(CastOp::Trunc)
        } else {
            Some(self.narrowed[&value].extension.extension())
        }
    }
}

/// Whether `op` extends or truncates an integer.
pub fn is_resize(op: Op) -> bool {
    matches!(op, Op::Cast(CastOp::ZExt | CastOp::SExt | CastOp::Trunc))
}

fn is_narrowable(plan: &VectorPlan, inst: Value, recipe: WidenRecipe) -> bool {
    matches!(recipe, WidenRecipe::Lanewise | WidenRecipe::Blend(_))
        && plan.reduction_with(inst).is_none()
}

/// 0 for a float.
fn bits_of(ty: Type) -> u32 {
    ty.int_bits().unwrap_or(0)
}

/// For each value that the vector loop reads, how many of its low bits matter.
fn demanded_bits(func: &Function, plan: &VectorPlan) -> FxHashMap<Value, u32> {
    let mut demanded: FxHashMap<Value, u32> = FxHashMap::default();
    for &(inst, recipe) in plan.recipes.iter().rev() {
        let of_result = demanded.get(&inst).copied().unwrap_or(u64::BITS);
        let of_operands = if is_narrowable(plan, inst, recipe) {
            demanded_of_operands(func, inst, of_result)
        } else {
            u64::BITS
        };
        for input in plan.inputs(func, inst, recipe) {
            let entry = demanded.entry(input).or_default();
            *entry = of_operands.max(*entry).min(bits_of(func.ty(input)));
        }
    }
    demanded
}

fn demanded_of_operands(func: &Function, inst: Value, of_result: u32) -> u32 {
    use BinOp::*;
    let constant = || func.as_int(func.operand(inst, 1));
    let of_operands = match func.op(inst) {
        Op::Binary(And) if let Some(mask) = constant() => {
            of_result.min(u64::BITS - mask.leading_zeros())
        }
        Op::Binary(Add | Sub | Mul | And | Or | Xor) | Op::Select | Op::Phi => of_result,
        Op::Binary(Shl) if constant().is_some() => of_result,
        Op::Binary(LShr | AShr) if let Some(amount @ 0..64) = constant() => {
            of_result + amount as u32
        }
        op if is_resize(op) => of_result,
        _ => u64::BITS,
    };
    // The condition of a `select` always matters.
    of_operands.max(1)
}

/// Decides the instructions for one width.
struct Narrower<'a> {
    func: &'a Function,
    cx: &'a Context,
    lane: Type,
    bits: u32,
    demanded: &'a FxHashMap<Value, u32>,
}

impl Narrower<'_> {
    fn narrow(&self, inst: Value) -> Option<NarrowInst> {
        let func = self.func;
        let is_comparison = matches!(func.op(inst), Op::ICmp(_));
        let ty = if is_comparison { func.ty(func.operand(inst, 0)) } else { func.ty(inst) };
        if bits_of(ty) <= self.bits {
            return None;
        }
        let op = self.narrow_op(inst)?;
        let extension =
            if is_comparison || self.demanded(inst) <= self.bits || self.fits(inst, Sign::Unsigned)
            {
                Sign::Unsigned
            } else if self.fits(inst, Sign::Signed) {
                Sign::Signed
            } else {
                return None;
            };
        Some(NarrowInst { lane: self.lane, op, extension })
    }

    /// The operation that gives the demanded bits of `inst` from the low bits of its operands.
    fn narrow_op(&self, inst: Value) -> Option<Op> {
        use {BinOp::*, Intrinsic::*};
        let func = self.func;
        let op = func.op(inst);
        let shift = || func.as_int(func.operand(inst, 1)).filter(|&by| by < self.bits.into());
        let operands_fit = |sign| widened_operands(func, inst).all(|value| self.fits(value, sign));
        match op {
            Op::Binary(Add | Sub | Mul | And | Or | Xor) | Op::Select | Op::Phi => Some(op),
            Op::Binary(Shl) => shift().map(|_| op),
            Op::Binary(direction @ (LShr | AShr)) => {
                let shifts_in_nothing_demanded = self.demanded(inst) + shift()? as u32 <= self.bits;
                if shifts_in_nothing_demanded || operands_fit(Sign::Unsigned) {
                    Some(Op::Binary(LShr))
                } else {
                    (direction == AShr && operands_fit(Sign::Signed)).then_some(op)
                }
            }
            // Extending the sign keeps both orders, and extending with zeros the unsigned one.
            Op::ICmp(_) | Op::Intrinsic(SMin | SMax | UMin | UMax, ..)
                if operands_fit(Sign::Signed) =>
            {
                Some(op)
            }
            Op::ICmp(predicate) if operands_fit(Sign::Unsigned) => {
                Some(Op::ICmp(predicate.unsigned()))
            }
            Op::Intrinsic(which @ (SMin | SMax | UMin | UMax), sig, tail)
                if operands_fit(Sign::Unsigned) =>
            {
                let unsigned = if matches!(which, SMin | UMin) { UMin } else { UMax };
                Some(Op::Intrinsic(unsigned, sig, tail))
            }
            Op::Intrinsic(Abs, ..) if operands_fit(Sign::Signed) => Some(op),
            _ => is_resize(op).then_some(op),
        }
    }

    fn demanded(&self, value: Value) -> u32 {
        self.demanded.get(&value).copied().unwrap_or(u64::BITS)
    }

    /// Whether `value` is the extension of its low bits.
    fn fits(&self, value: Value, sign: Sign) -> bool {
        range_of(self.func, self.cx, value)
            .is_some_and(|range| sign.fits(self.bits, range.bounds(sign)))
    }
}
