//! Code generation: fills `vector.ph`, `vector.body` and `middle.block` from the plan's recipes.
//!
//! The parts are emitted one after the other, each whole. In part `p`, lane `l` does scalar
//! iteration `index + p * VF + l`.

mod masks;
mod memory;

use gepard_edit::expand::advance;
use gepard_edit::lanes::{emit_lanewise, widened_operands};
use gepard_ir::{
    BinOp, Builder, CastOp, Constant, Context, Flags, Function, Position, Type, Value,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Decision;
use super::cost::Factors;
use super::narrowing::{Narrowing, is_resize};
use super::plan::{Blend, HeaderPhi, VectorPlan, WidenRecipe};
use super::predicates::Predicate;
use super::preheader::PreheaderValues;
use super::reduction::{Reduction, Selection};
use super::schedule::access_positions;
use crate::metadata::Done;
use crate::skeleton::Skeleton;

/// The vectors of partial results that one reduction has at the end of `vector.body`: one for each
/// part.
type PartialResults = SmallVec<[Value; 2]>;

/// Emits the vector loop, and connects it to the scalar loop.
pub fn emit_vector_loop(
    func: &mut Function,
    cx: &Context,
    decision: &Decision,
    preheader: &PreheaderValues,
) {
    let &Decision { ref plan, ref narrowing, factors, .. } = decision;
    let mut skeleton = Skeleton::create(func, cx, &plan.scalar, preheader.split);
    let mut widener = Widener {
        builder: Builder::at_end(func, cx, skeleton.vector_body),
        plan,
        narrowing,
        factors,
        preheader,
        skeleton: &skeleton,
        positions: access_positions(plan),
        widened: FxHashMap::default(),
        converted: FxHashMap::default(),
        splats: FxHashMap::default(),
        masks: FxHashMap::default(),
        last_vectors: FxHashMap::default(),
        hoisted_loads: FxHashMap::default(),
        pointers: FxHashMap::default(),
        exiting_lanes: None,
    };
    let recurrence_phis = widener.add_recurrence_phis();
    let mut partial_results = vec![PartialResults::new(); plan.reductions().count()];
    for part in 0..factors.interleave {
        widener.emit_part(part, &mut partial_results);
    }
    for (phi, vector_phi) in recurrence_phis {
        let last = widener.last_vectors[&phi];
        widener.builder.func.add_incoming(vector_phi, last, skeleton.vector_body);
    }
    let takes_early_exit = widener.any_exiting_lane();
    let resume_values = widener.emit_resume_values(&partial_results, takes_early_exit);
    skeleton.takes_early_exit = takes_early_exit;
    skeleton.connect(func, cx, &plan.scalar, &resume_values, Done::Vectorized);
}

struct Widener<'a> {
    /// Appends to `vector.body`, except where a method says otherwise.
    builder: Builder<'a>,
    plan: &'a VectorPlan,
    narrowing: &'a Narrowing,
    factors: Factors,
    preheader: &'a PreheaderValues,
    skeleton: &'a Skeleton,
    /// For each access, the recipe at which it is emitted.
    positions: Vec<usize>,
    /// The vector of each scalar value of the loop. Each part overwrites the entries of the part
    /// before it.
    widened: FxHashMap<Value, Value>,
    /// The vectors of this part that have been brought to another lane type.
    converted: FxHashMap<(Value, Type), Value>,
    /// The vectors of invariants, by lane type. All parts share them.
    splats: FxHashMap<(Value, Type), Value>,
    /// The masks of this part.
    masks: FxHashMap<Predicate, Value>,
    /// For each first-order recurrence, the latest vector of the value that it carries.
    last_vectors: FxHashMap<Value, Value>,
    /// The copy in `vector.ph` of each load from an invariant address.
    hoisted_loads: FxHashMap<Value, Value>,
    /// `base + index * stride`, by base and stride.
    pointers: FxHashMap<(Value, i64), Value>,
    /// A mask of the lanes that take an early exit in any of the parts so far.
    exiting_lanes: Option<Value>,
}

impl<'a> Widener<'a> {
    /// Emits one copy of the vector body, and adds its result for each reduction.
    fn emit_part(&mut self, part: u32, partial_results: &mut [PartialResults]) {
        let plan = self.plan;
        self.converted.clear();
        self.masks.clear();
        let mut accumulators: SmallVec<[Value; 2]> = SmallVec::new();
        for reduction in plan.reductions() {
            accumulators.push(self.add_accumulator(reduction));
        }
        for &(inst, recipe) in &plan.recipes {
            self.widen(inst, recipe, part);
        }
        for &taken in &plan.early_exits {
            self.add_exiting_lanes(taken);
        }
        for (index, reduction) in plan.reductions().enumerate() {
            let scalar_result = plan.scalar.backedge_value(self.builder.func, reduction.phi);
            let result = self.widened[&scalar_result];
            self.builder.func.add_incoming(accumulators[index], result, self.skeleton.vector_body);
            partial_results[index].push(result);
        }
    }

    /// The vector phi in which this part accumulates a reduction. Every lane starts at the
    /// identity; the scalar start value is added in `middle.block`.
    fn add_accumulator(&mut self, reduction: &Reduction) -> Value {
        let identity = reduction.identity(self.builder.func.ty(reduction.phi));
        let identity = self.builder.constant(identity);
        let identities = self.splat(identity);
        let ty = self.builder.func.ty(identities);
        let phi = self.builder.phi(ty, &[(identities, self.skeleton.vector_preheader)]);
        self.widened.insert(reduction.phi, phi);
        phi
    }

    /// Gives each first-order recurrence a vector phi, whose last lane begins as its start value.
    /// Returns the scalar phis with those vector phis.
    fn add_recurrence_phis(&mut self) -> SmallVec<[(Value, Value); 2]> {
        let mut phis = SmallVec::new();
        for &(phi, recipe) in &self.plan.recipes {
            if let WidenRecipe::Splice { .. } = recipe {
                let starts = self.splat(self.plan.scalar.start_value(self.builder.func, phi));
                let ty = self.builder.func.ty(starts);
                let vector_phi = self.builder.phi(ty, &[(starts, self.skeleton.vector_preheader)]);
                self.last_vectors.insert(phi, vector_phi);
                phis.push((phi, vector_phi));
            }
        }
        phis
    }

    /// Emits one recipe for one part.
    fn widen(&mut self, inst: Value, recipe: WidenRecipe, part: u32) {
        self.builder.location = self.builder.func.location(inst);
        let vector = match recipe {
            WidenRecipe::Lanewise => {
                match self.plan.reduction_with(inst).and_then(|reduction| reduction.selection) {
                    Some(selection) => self.widen_selection(inst, selection),
                    None => self.widen_lanewise(inst),
                }
            }
            WidenRecipe::Division(division) => {
                let dividend = self.vector_of(self.builder.func.operand(inst, 0));
                division.emit(&mut self.builder, dividend)
            }
            WidenRecipe::Induction { start, step } if part == 0 => {
                self.add_vector_induction(self.preheader.invariants[&start], step)
            }
            WidenRecipe::Induction { step, .. } => {
                let previous_part = self.widened[&inst];
                self.add_constant(previous_part, step.wrapping_mul(self.factors.vf.into()))
            }
            WidenRecipe::Blend(index) => self.blend(inst, &self.plan.blends[index]),
            WidenRecipe::Splice { previous } => self.splice(inst, previous),
            WidenRecipe::Memory(index) => return self.widen_access(index, part),
        };
        self.widened.insert(inst, vector);
    }

    fn widen_lanewise(&mut self, inst: Value) -> Value {
        let mut operands: SmallVec<[Value; 3]> =
            widened_operands(self.builder.func, inst).collect();
        for operand in &mut operands {
            *operand = self.operand_of(inst, *operand);
        }
        let func = &*self.builder.func;
        let op = self.narrowing.op(func, inst);
        let ty = self.vector_type(self.narrowing.lane_type(func, inst));
        if is_resize(op) && func.ty(operands[0]) == ty {
            return operands[0];
        }
        let mut flags = func.flags(inst);
        // A reduction now runs in another order, in which it may wrap where it did not before.
        if self.plan.reduction_with(inst).is_some() || !self.narrowing.is_empty() {
            flags &= Flags::FAST;
        }
        emit_lanewise(&mut self.builder, op, ty, flags, &operands)
    }

    /// A vector phi that starts at `<start, start + step, start + 2 * step, ...>`.
    fn add_vector_induction(&mut self, start: Value, step: i64) -> Value {
        let cx = self.builder.cx;
        let lane_type = self.builder.func.ty(start);
        let ty = self.vector_type(lane_type);
        let lane_offset = |lane: u32| cx.int(lane_type, step.wrapping_mul(lane.into()));
        let lane_offsets: Vec<Constant> = (0..self.factors.vf).map(lane_offset).collect();
        let starts = self.splat(start);
        let lane_offsets = self.builder.constant(cx.aggregate(ty, &lane_offsets));
        let first = self.in_vector_preheader(|builder| {
            builder.binary(BinOp::Add, Flags::NONE, starts, lane_offsets)
        });
        let phi = self.builder.phi(ty, &[(first, self.skeleton.vector_preheader)]);
        let next = self.add_constant(phi, step.wrapping_mul(self.factors.group_size().into()));
        self.builder.func.add_incoming(phi, next, self.skeleton.vector_body);
        phi
    }

    /// The vector of a first-order recurrence. For a VF of 4 that is `<before[3], previous[0],
    /// previous[1], previous[2]>`, where `before` is the vector that `previous` had last.
    fn splice(&mut self, phi: Value, previous: Value) -> Value {
        let current = self.vector_of(previous);
        let before = self.last_vectors.insert(phi, current).expect("it starts as a vector phi");
        let vf = self.factors.vf;
        let mask: SmallVec<[_; 32]> = (vf - 1..2 * vf - 1).map(Some).collect();
        self.builder.shuffle(before, current, &mask)
    }

    fn blend(&mut self, phi: Value, blend: &Blend) -> Value {
        let mut result = self.operand_of(phi, blend.otherwise);
        for &(predicate, value) in &blend.choices {
            let chosen = self.operand_of(phi, value);
            result = self.select_by(predicate, chosen, result);
        }
        result
    }

    /// The step of an any-of or find-last reduction.
    fn widen_selection(&mut self, select: Value, selection: Selection) -> Value {
        let [condition, if_true, if_false] = self.builder.func.unpack(select);
        let condition = self.vector_of(condition);
        let [if_true, if_false] = [if_true, if_false].map(|choice| {
            if selection == Selection::AnyOf(choice) {
                let ty = self.vector_type(self.builder.func.ty(select));
                self.builder.int(ty, -1)
            } else {
                self.vector_of(choice)
            }
        });
        // In the scalar loop, a later selection would make up for a poison one.
        let condition = self.builder.freeze(condition);
        self.builder.select(condition, if_true, if_false)
    }

    /// Emits in `middle.block` the value that each header phi of the scalar loop has after the
    /// vector loop's iterations.
    fn emit_resume_values(
        mut self,
        partial_results: &[PartialResults],
        takes_early_exit: Option<Value>,
    ) -> SmallVec<[Value; 4]> {
        self.builder.position = Position::End(self.skeleton.middle_block);
        let mut iterations = self.preheader.split.vector_trip_count;
        if let Some(takes_early_exit) = takes_early_exit {
            iterations = self.builder.select(takes_early_exit, self.skeleton.index, iterations);
        }
        let plan = self.plan;
        let mut partial_results = partial_results.iter();
        let mut resume_values = SmallVec::new();
        for (&phi, kind) in plan.scalar.phis.iter().zip(&plan.header_phis) {
            let start = plan.scalar.start_value(self.builder.func, phi);
            let resume_value = match kind {
                HeaderPhi::Induction { step } => {
                    self.induction_after(iterations, start, self.preheader.invariants[step])
                }
                HeaderPhi::Recurrence => {
                    self.builder.extract_lane(self.last_vectors[&phi], self.factors.vf - 1)
                }
                HeaderPhi::Reduction(reduction) => {
                    let parts = partial_results.next().expect("each reduction has its results");
                    reduction.emit_final_value(&mut self.builder, start, parts)
                }
            };
            resume_values.push(resume_value);
        }
        resume_values
    }

    /// `start + iterations * step`.
    fn induction_after(&mut self, iterations: Value, start: Value, step: Value) -> Value {
        let builder = &mut self.builder;
        let mut distance = builder.resize(CastOp::ZExt, iterations, builder.func.ty(step));
        if builder.func.as_int(step) != Some(1) {
            distance = builder.binary(BinOp::Mul, Flags::NONE, distance, step);
        }
        if builder.func.as_int(start) == Some(0) {
            return distance;
        }
        advance(builder, start, distance)
    }

    /// The vector of a value, in lanes of its own type.
    fn vector_of(&mut self, scalar: Value) -> Value {
        self.vector_in_lanes(scalar, self.builder.func.ty(scalar))
    }

    /// The vector of an operand, in the lanes that its user wants.
    fn operand_of(&mut self, user: Value, operand: Value) -> Value {
        self.vector_in_lanes(operand, self.narrowing.operand_type(self.builder.func, user, operand))
    }

    /// Recipes come after their inputs, so a value that has no vector yet is loop-invariant, and is
    /// splatted.
    fn vector_in_lanes(&mut self, scalar: Value, lane_type: Type) -> Value {
        let Some(&vector) = self.widened.get(&scalar) else {
            return self.invariant_in_lanes(scalar, lane_type);
        };
        let Some(cast) = self.narrowing.conversion(self.builder.func, scalar, lane_type) else {
            return vector;
        };
        let ty = self.vector_type(lane_type);
        let builder = &mut self.builder;
        *self.converted.entry((scalar, lane_type)).or_insert_with(|| builder.cast(cast, vector, ty))
    }

    fn invariant_in_lanes(&mut self, invariant: Value, lane_type: Type) -> Value {
        if let Some(&splat) = self.splats.get(&(invariant, lane_type)) {
            return splat;
        }
        // An invariant load has been replaced by one in `vector.ph`.
        let scalar = self.hoisted_loads.get(&invariant).copied().unwrap_or(invariant);
        let lane = if self.builder.func.ty(scalar) == lane_type {
            scalar
        } else if let Some(number) = self.builder.func.as_signed(scalar) {
            self.builder.int(lane_type, number)
        } else {
            self.in_vector_preheader(|builder| builder.cast(CastOp::Trunc, scalar, lane_type))
        };
        let splat = self.splat(lane);
        self.splats.insert((invariant, lane_type), splat);
        splat
    }

    /// A vector with a loop-invariant value in every lane.
    fn splat(&mut self, scalar: Value) -> Value {
        let ty = self.vector_type(self.builder.func.ty(scalar));
        if let Some(number @ (Constant::Int(..) | Constant::Float(..))) =
            self.builder.func.as_constant(scalar)
        {
            return self.builder.constant(self.builder.cx.splat(ty, number));
        }
        let mask = vec![Some(0); self.factors.vf as usize];
        self.in_vector_preheader(|builder| {
            let poison = builder.func.poison(ty);
            let in_first_lane = builder.insert_lane(poison, scalar, 0);
            builder.shuffle(in_first_lane, poison, &mask)
        })
    }

    fn add_constant(&mut self, vector: Value, amount: i64) -> Value {
        let amount = self.builder.int(self.builder.func.ty(vector), amount);
        self.builder.binary(BinOp::Add, Flags::NONE, vector, amount)
    }

    fn vector_type(&self, lane_type: Type) -> Type {
        Type::vector(lane_type, self.factors.vf).expect("legality has checked the lane types")
    }

    /// Runs `build` with the builder at the end of `vector.ph`.
    fn in_vector_preheader(&mut self, build: impl FnOnce(&mut Builder<'a>) -> Value) -> Value {
        self.builder.position = Position::End(self.skeleton.vector_preheader);
        let built = build(&mut self.builder);
        self.builder.position = Position::End(self.skeleton.vector_body);
        built
    }
}
