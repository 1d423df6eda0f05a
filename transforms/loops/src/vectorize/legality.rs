//! Legality, apart from memory dependences: can every instruction that matters be widened?
//!
//! What matters is found by walking the body backwards from its side effects, its early exits, and
//! the values that it carries around the back edge. An instruction that the walk does not reach is
//! left out of the vector loop:
//!
//! - Addresses are not widened. They are computed anew from their recurrences.
//! - The conditions of counted exits are not needed, since the vector loop has its own.
//! - Other values that are used after the loop come from the scalar epilogue.

use gepard_analysis::Loop;
use gepard_edit::expand::Expander;
use gepard_edit::lanes::{is_lane_type, is_lanewise};
use gepard_ir::{Block, Intrinsic, Op, Value};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::accesses::{self, LoopAccess};
use super::division::ConstantDivision;
use super::memory_order::treats_members_alike;
use super::plan::{Blend, HeaderPhi, MAX_START_COST, VectorPlan, WidenRecipe};
use super::predicates::{Predicate, Predicates};
use super::reduction::Reduction;
use super::schedule;
use crate::counted_loop::CountedLoop;
use crate::queries::{is_inside, loop_insts};

/// The most loads and stores in a loop. Every pair is compared, so this bounds compile time.
const MAX_ACCESSES: usize = 64;

/// A quick test that spares most loops their scalar evolution: the only side effects are stores of
/// numbers.
pub fn has_only_widenable_effects(expander: &Expander<'_>, id: Loop) -> bool {
    let func = &*expander.func;
    loop_insts(func, expander.flow, id).all(|inst| match func.op(inst) {
        Op::Store(_) => is_lane_type(func.ty(func.operand(inst, 0))),
        op => op.is_terminator() || !has_essential_effect(expander, inst),
    })
}

/// The plan for a loop; `None` if something in it cannot be widened, or nothing needs to be.
pub fn plan_loop(expander: &mut Expander<'_>, scalar: CountedLoop) -> Option<VectorPlan> {
    let mut header_phis = SmallVec::new();
    for &phi in &scalar.phis {
        header_phis.push(classify_phi(expander, &scalar, phi)?);
    }
    let mut accesses = Vec::new();
    for &inst in &scalar.body {
        accesses.extend(LoopAccess::of(expander, &scalar, inst));
    }
    if accesses.len() > MAX_ACCESSES {
        return None;
    }
    let plan = VectorPlan {
        predicates: Predicates::new(expander.flow, &scalar)?,
        scalar,
        header_phis,
        recipes: Vec::new(),
        accesses: Vec::new(),
        groups: Vec::new(),
        keeps_memory_order: false,
        blends: Vec::new(),
        early_exits: SmallVec::new(),
    };
    let mut planner = Planner { expander, plan, accesses, needed: FxHashSet::default() };
    planner.add_roots()?;
    planner.add_recipes()?;

    let mut plan = planner.plan;
    accesses::form_groups(expander, &mut plan);
    plan.keeps_memory_order = treats_members_alike(expander.func, expander.cx, &plan);
    schedule::put_inputs_first(expander.func, &mut plan)?;
    (!plan.recipes.is_empty()).then_some(plan)
}

fn classify_phi(
    expander: &mut Expander<'_>,
    scalar: &CountedLoop,
    phi: Value,
) -> Option<HeaderPhi> {
    if let Some(affine) = expander.scev().affine(phi, scalar.id) {
        // The step is expanded in the preheader, to compute the resume value.
        let is_affordable = expander.is_affordable(affine.step, MAX_START_COST);
        return is_affordable.then_some(HeaderPhi::Induction { step: affine.step });
    }
    // After an early exit, only an induction variable can be set back to an earlier iteration.
    if !is_lane_type(expander.func.ty(phi)) || !scalar.early_exits.is_empty() {
        return None;
    }
    // Scheduling finds out whether a supposed recurrence depends on itself.
    Some(Reduction::of(expander, scalar, phi).map_or(HeaderPhi::Recurrence, HeaderPhi::Reduction))
}

struct Planner<'p, 'e> {
    expander: &'p mut Expander<'e>,
    plan: VectorPlan,
    /// All the loads and stores that have a constant stride, needed or not.
    accesses: Vec<LoopAccess>,
    /// The values whose vectors are read by something that is already in the plan.
    needed: FxHashSet<Value>,
}

impl Planner<'_, '_> {
    /// Marks what is needed although no instruction of the vector body reads it.
    fn add_roots(&mut self) -> Option<()> {
        let plan = &mut self.plan;
        let func = &*self.expander.func;
        let flow = self.expander.flow;
        for (&phi, kind) in plan.scalar.phis.iter().zip(&plan.header_phis) {
            if !matches!(kind, HeaderPhi::Induction { .. }) {
                self.needed.extend([phi, plan.scalar.backedge_value(func, phi)]);
            }
        }
        for &exiting in &plan.scalar.early_exits {
            let is_outside = |&&target: &&Block| !flow.loops.contains(plan.scalar.id, target);
            let &exit = func.successors(exiting).iter().find(is_outside)?;
            let taken = plan.predicates.of_edge(func, flow, (exiting, exit), plan.scalar.header)?;
            self.needed.extend(plan.predicates.conditions(taken));
            plan.early_exits.push(taken);
        }
        Some(())
    }

    /// The backward walk. It leaves the recipes in program order.
    fn add_recipes(&mut self) -> Option<()> {
        let scalar = &self.plan.scalar;
        let insts: Vec<Value> = scalar.phis.iter().chain(&scalar.body).copied().collect();
        for &inst in insts.iter().rev() {
            if !self.needed.contains(&inst) && !has_essential_effect(self.expander, inst) {
                continue;
            }
            // The phi of a reduction needs no recipe: `widen` makes an accumulator for it.
            if self.plan.reductions().any(|reduction| reduction.phi == inst) {
                continue;
            }
            let recipe = match self.expander.func.op(inst) {
                Op::Load(_) | Op::Store(_) => self.recipe_for_access(inst)?,
                _ => self.recipe_for_value(inst)?,
            };
            self.plan.recipes.push((inst, recipe));
            let func = &*self.expander.func;
            for input in self.plan.inputs(func, inst, recipe) {
                if !is_lane_type(func.ty(input)) {
                    return None;
                }
                if is_inside(func, self.expander.flow, self.plan.scalar.id, input) {
                    self.needed.insert(input);
                }
            }
        }
        self.plan.recipes.reverse();
        Some(())
    }

    fn recipe_for_access(&mut self, inst: Value) -> Option<WidenRecipe> {
        let access = self.accesses.iter().find(|access| access.inst == inst)?;
        let guard = accesses::choose_guard(self.expander, &mut self.plan, access, &self.accesses)?;
        self.plan.accesses.push(LoopAccess { guard, ..*access });
        Some(WidenRecipe::Memory(self.plan.accesses.len() - 1))
    }

    fn recipe_for_value(&mut self, inst: Value) -> Option<WidenRecipe> {
        if !is_lane_type(self.expander.func.ty(inst)) {
            return None;
        }
        // These two recipes rely on scalar evolution. A lane of a reduction holds only a partial
        // result, of which those facts are not true.
        if self.plan.reduction_with(inst).is_none() {
            if let Some(division) = ConstantDivision::of(self.expander, inst) {
                return Some(WidenRecipe::Division(division));
            }
            if let Some(induction) = self.as_induction(inst) {
                return Some(induction);
            }
        }
        let func = &*self.expander.func;
        let scalar = &self.plan.scalar;
        if let Some(position) = scalar.phis.iter().position(|&phi| phi == inst) {
            let is_recurrence = matches!(self.plan.header_phis[position], HeaderPhi::Recurrence);
            let previous = scalar.backedge_value(func, inst);
            return is_recurrence.then_some(WidenRecipe::Splice { previous });
        }
        if func.op(inst) == Op::Phi {
            return self.as_blend(inst);
        }
        let is_in_every_lane = scalar.early_exits.is_empty()
            && self.plan.predicates.always_passes(scalar.header, func.block_of(inst).into_iter());
        let is_safe = is_in_every_lane || func.is_speculatable(self.expander.cx, inst);
        (is_safe && is_lanewise(func.op(inst))).then_some(WidenRecipe::Lanewise)
    }

    /// A value that is an affine recurrence with a constant step.
    fn as_induction(&mut self, value: Value) -> Option<WidenRecipe> {
        let affine = self.expander.scev().affine(value, self.plan.scalar.id)?;
        if !self.expander.is_affordable(affine.start, MAX_START_COST) {
            return None;
        }
        let step = self.expander.exprs().as_signed(affine.step)?;
        Some(WidenRecipe::Induction { start: affine.start, step })
    }

    fn as_blend(&mut self, phi: Value) -> Option<WidenRecipe> {
        let func = &*self.expander.func;
        let flow = self.expander.flow;
        let block = func.block_of(phi)?;
        // The phi matters only in the lanes that reach its immediate dominator.
        let root = flow.dom.idom(block)?;
        let otherwise = func.operands(phi).last()?;
        let mut choices: SmallVec<[(Predicate, Value); 1]> = SmallVec::new();
        for (value, source) in func.incoming(phi).filter(|&(value, _)| value != otherwise) {
            let taken = self.plan.predicates.of_edge(func, flow, (source, block), root)?;
            choices.push((taken, value));
        }
        self.plan.blends.push(Blend { choices, otherwise });
        Some(WidenRecipe::Blend(self.plan.blends.len() - 1))
    }
}

/// Whether `inst` has a side effect that the vector loop must have too. Hints may be dropped.
fn has_essential_effect(expander: &Expander<'_>, inst: Value) -> bool {
    let is_hint = matches!(
        expander.func.op(inst),
        Op::Intrinsic(Intrinsic::Assume | Intrinsic::NoAliasScopeDecl, ..)
    );
    !is_hint && expander.func.has_side_effects(expander.cx, inst)
}
