//! Legality, apart from memory dependences: can every instruction that matters be widened?
//!
//! What matters is found by walking the body backwards from its side effects and its reductions.
//! An instruction that the walk does not reach is left out of the vector loop:
//!
//! - Addresses are not widened. They are computed anew from their recurrences.
//! - Exit conditions are not needed, since the vector loop has its own.
//! - Other values that are used after the loop come from the scalar epilogue.

use gepard_edit::expand::Expander;
use gepard_ir::{CastOp, Intrinsic, Op, Type, Value};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::division::ConstantDivision;
use super::plan::{HeaderPhi, LoopAccess, VectorPlan, WidenRecipe, widened_operands};
use super::reduction::Reduction;
use crate::counted_loop::CountedLoop;
use crate::queries::{accessed_type, is_inside};

/// The most instructions that the start of one address, or the start or step of one induction, may
/// add to the preheader. They run even when the loop turns out to be short.
const MAX_START_COST: u32 = 16;

/// The plan for a loop; `None` if something in it cannot be widened, or nothing needs to be.
pub fn plan_loop(expander: &mut Expander<'_>, scalar: CountedLoop) -> Option<VectorPlan> {
    // The values of the loop whose vectors are read by something that is already in the plan.
    let mut needed: FxHashSet<Value> = FxHashSet::default();
    let mut header_phis = SmallVec::new();
    for &phi in &scalar.phis {
        let kind = classify_phi(expander, &scalar, phi)?;
        if matches!(kind, HeaderPhi::Reduction(_)) {
            needed.insert(scalar.backedge_value(expander.func, phi));
        }
        header_phis.push(kind);
    }

    let insts: Vec<Value> = scalar.phis.iter().chain(&scalar.body).copied().collect();
    let mut plan = VectorPlan { scalar, header_phis, recipes: Vec::new(), accesses: Vec::new() };
    for &inst in insts.iter().rev() {
        if !needed.contains(&inst) && !has_essential_effect(expander, inst) {
            continue;
        }
        // The phi of a reduction needs no recipe: `widen` makes an accumulator for it.
        if plan.reductions().any(|reduction| reduction.phi == inst) {
            continue;
        }
        let recipe = if matches!(expander.func.op(inst), Op::Load(_) | Op::Store(_)) {
            plan.accesses.push(as_loop_access(expander, &plan.scalar, inst)?);
            WidenRecipe::Memory(plan.accesses.len() - 1)
        } else {
            recipe_for_value(expander, &plan, inst)?
        };
        plan.recipes.push((inst, recipe));
        if matches!(recipe, WidenRecipe::Induction { .. }) {
            continue;
        }
        for operand in widened_operands(expander.func, inst) {
            if !is_lane_type(expander.func.ty(operand)) {
                return None;
            }
            if is_inside(expander.func, expander.flow, plan.scalar.id, operand) {
                needed.insert(operand);
            }
        }
    }
    if plan.recipes.is_empty() {
        return None;
    }
    plan.recipes.reverse();
    Some(plan)
}

fn classify_phi(
    expander: &mut Expander<'_>,
    scalar: &CountedLoop,
    phi: Value,
) -> Option<HeaderPhi> {
    let Some(affine) = expander.scev().affine(phi, scalar.id) else {
        return Reduction::of(expander.func, scalar, phi).map(HeaderPhi::Reduction);
    };
    // The step is expanded in the preheader, to compute the resume value.
    if !expander.is_affordable(affine.step, MAX_START_COST) {
        return None;
    }
    Some(HeaderPhi::Induction { step: affine.step })
}

/// Whether `inst` has a side effect that the vector loop must have too. Hints may be dropped.
fn has_essential_effect(expander: &Expander<'_>, inst: Value) -> bool {
    let is_hint = matches!(
        expander.func.op(inst),
        Op::Intrinsic(Intrinsic::Assume | Intrinsic::NoAliasScopeDecl, ..)
    );
    !is_hint && expander.func.has_side_effects(expander.cx, inst)
}

/// The recipe for an instruction that is neither a load nor a store.
fn recipe_for_value(
    expander: &mut Expander<'_>,
    plan: &VectorPlan,
    inst: Value,
) -> Option<WidenRecipe> {
    if !is_lane_type(expander.func.ty(inst)) {
        return None;
    }
    // These two recipes rely on scalar evolution. A lane of a reduction holds only a partial
    // result, of which those facts are not true.
    if !plan.is_in_reduction(inst) {
        if let Some(division) = ConstantDivision::of(expander, inst) {
            return Some(WidenRecipe::Division(division));
        }
        if let Some(induction) = as_induction(expander, &plan.scalar, inst) {
            return Some(induction);
        }
    }
    is_lanewise(expander.func.op(inst)).then_some(WidenRecipe::Lanewise)
}

/// A value that is an affine recurrence with a constant step.
fn as_induction(
    expander: &mut Expander<'_>,
    scalar: &CountedLoop,
    value: Value,
) -> Option<WidenRecipe> {
    let affine = expander.scev().affine(value, scalar.id)?;
    if !expander.is_affordable(affine.start, MAX_START_COST) {
        return None;
    }
    let step = expander.exprs().as_signed(affine.step)?;
    Some(WidenRecipe::Induction { start: affine.start, step })
}

/// A load or store that is consecutive or reverse, or a load from an invariant address.
fn as_loop_access(
    expander: &mut Expander<'_>,
    scalar: &CountedLoop,
    inst: Value,
) -> Option<LoopAccess> {
    let func = &*expander.func;
    let (access, address_operand) = func.op(inst).access()?;
    let is_store = matches!(func.op(inst), Op::Store(_));
    let element = accessed_type(func, inst);
    // A vector is packed in memory. An array is not, if its elements are `i1` or have padding.
    if !access.is_plain() || !is_lane_type(element) || element == Type::I1 {
        return None;
    }
    let element_size = expander.cx.store_size(element);
    if element_size != expander.cx.size_of(element) {
        return None;
    }

    let pointer = func.operand(inst, address_operand);
    let mut scev = expander.scev();
    let address = scev.seen_from(pointer, scalar.header)?;
    let (start, stride) = if let Some(affine) = scev.affine_in(address, scalar.id) {
        let stride = scev.as_signed(affine.step)?;
        if stride.unsigned_abs() != element_size {
            return None;
        }
        (affine.start, stride)
    } else if !is_store && scev.is_invariant(address, scalar.id) {
        (address, 0)
    } else {
        return None;
    };
    if !expander.is_affordable(start, MAX_START_COST) {
        return None;
    }
    Some(LoopAccess { inst, is_store, element, start, stride })
}

/// Whether the vectorizer makes vectors of this type.
fn is_lane_type(ty: Type) -> bool {
    matches!(ty, Type::I1 | Type::I8 | Type::I16 | Type::I32 | Type::I64 | Type::F32 | Type::F64)
}

/// Whether an operation has a vector form that does the same to each lane.
fn is_lanewise(op: Op) -> bool {
    use Intrinsic::*;
    match op {
        Op::Binary(_) | Op::FNeg | Op::ICmp(_) | Op::FCmp(_) | Op::Select | Op::Freeze => true,
        Op::Cast(op) => !matches!(op, CastOp::PtrToInt | CastOp::PtrToAddr),
        Op::Intrinsic(Abs | SMax | SMin | UMax | UMin | FShl | FShr, ..) => true,
        Op::Intrinsic(SAddSat | UAddSat | SSubSat | USubSat, ..) => true,
        Op::Intrinsic(FAbs | Sqrt | FMulAdd, ..) => true,
        _ => false,
    }
}
