//! Code generation: fills `vector.ph`, `vector.body` and `middle.block` from the plan's recipes.
//!
//! The parts are emitted one after the other, each whole. In part `p`, lane `l` does scalar
//! iteration `index + p * VF + l`.

use gepard_edit::expand::advance;
use gepard_edit::only_tbaa;
use gepard_ir::{
    BinOp, Builder, CastOp, Constant, Context, Flags, Function, Op, Position, Type, Value,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::cost::Factors;
use super::plan::{HeaderPhi, LoopAccess, VectorPlan, WidenRecipe, widened_operands};
use super::preheader::{PreheaderValues, StartAddress};
use super::reduction::Reduction;
use crate::skeleton::Skeleton;

/// The vectors of partial results that one reduction has at the end of `vector.body`: one for each
/// part.
type PartialResults = SmallVec<[Value; 2]>;

/// Emits the vector loop, and connects it to the scalar loop.
pub fn emit_vector_loop(
    func: &mut Function,
    cx: &Context,
    plan: &VectorPlan,
    factors: Factors,
    preheader: &PreheaderValues,
) {
    let skeleton = Skeleton::create(func, cx, &plan.scalar, preheader.split);
    let mut widener = Widener {
        builder: Builder::at_end(func, cx, skeleton.vector_body),
        plan,
        factors,
        preheader,
        skeleton: &skeleton,
        widened: FxHashMap::default(),
        pointers: FxHashMap::default(),
    };
    let mut partial_results = vec![PartialResults::new(); plan.reductions().count()];
    for part in 0..factors.interleave {
        widener.emit_part(part, &mut partial_results);
    }
    let resume_values = widener.emit_resume_values(&partial_results);
    skeleton.connect(func, cx, &plan.scalar, &resume_values);
}

struct Widener<'a> {
    /// Appends to `vector.body`, except where a method says otherwise.
    builder: Builder<'a>,
    plan: &'a VectorPlan,
    factors: Factors,
    preheader: &'a PreheaderValues,
    skeleton: &'a Skeleton,
    /// The vector of each scalar value. Each part overwrites the entries of the part before it,
    /// except for invariants, which all parts share.
    widened: FxHashMap<Value, Value>,
    /// `base + index * stride`, by base and stride.
    pointers: FxHashMap<(Value, i64), Value>,
}

impl<'a> Widener<'a> {
    /// Emits one copy of the vector body, and adds its result for each reduction.
    fn emit_part(&mut self, part: u32, partial_results: &mut [PartialResults]) {
        let plan = self.plan;
        let mut accumulators: SmallVec<[Value; 2]> = SmallVec::new();
        for reduction in plan.reductions() {
            accumulators.push(self.add_accumulator(reduction));
        }
        for &(inst, recipe) in &plan.recipes {
            self.widen(inst, recipe, part);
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

    /// Emits one recipe for one part.
    fn widen(&mut self, inst: Value, recipe: WidenRecipe, part: u32) {
        self.builder.location = self.builder.func.location(inst);
        let vector = match recipe {
            WidenRecipe::Lanewise => self.widen_lanewise(inst),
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
            WidenRecipe::Memory(index) => {
                let access = &self.plan.accesses[index];
                let start = self.preheader.start_addresses[index];
                if !access.is_invariant() {
                    self.widen_consecutive_access(access, start, part)
                } else if part == 0 {
                    self.hoist_invariant_load(access, start)
                } else {
                    // All parts share the first one's vector.
                    return;
                }
            }
        };
        self.widened.insert(inst, vector);
    }

    fn widen_lanewise(&mut self, inst: Value) -> Value {
        let mut operands: SmallVec<[Value; 3]> =
            widened_operands(self.builder.func, inst).collect();
        for operand in &mut operands {
            *operand = self.vector_of(*operand);
        }
        let func = &*self.builder.func;
        let ty = self.vector_type(func.ty(inst));
        let mut flags = func.flags(inst);
        // A reduction now runs in another order, in which it may wrap where it did not before.
        if self.plan.is_in_reduction(inst) {
            flags &= Flags::FAST;
        }
        let Op::Intrinsic(intrinsic, ..) = func.op(inst) else {
            return self.builder.inst(func.op(inst), ty, flags, &operands);
        };
        // After the callee and the widened arguments come those that stay scalar.
        operands.extend(func.operands(inst).skip(1 + operands.len()));
        let call = self.builder.intrinsic(intrinsic, ty, &operands);
        self.builder.func.set_flags(call, flags);
        call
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

    /// Loads once, in `vector.ph`. The dependence analysis has made sure that no store of the loop
    /// writes this address.
    fn hoist_invariant_load(&mut self, access: &LoopAccess, start: StartAddress) -> Value {
        let scalar = self.in_vector_preheader(|builder| {
            let pointer = builder.offset(Flags::NONE, start.base, start.offset);
            builder.inst(builder.func.op(access.inst), access.element, Flags::NONE, &[pointer])
        });
        self.splat(scalar)
    }

    /// One wide load or store for the VF iterations of a part. It keeps the scalar alignment.
    fn widen_consecutive_access(
        &mut self,
        access: &LoopAccess,
        start: StartAddress,
        part: u32,
    ) -> Value {
        // The vector begins at the lowest address, which for a reverse access is the last
        // iteration's.
        let vf = self.factors.vf;
        let lowest_iteration = if access.is_reverse() { part * vf + vf - 1 } else { part * vf };
        let offset = start.offset + access.stride * i64::from(lowest_iteration);
        let pointer = self.pointer_at_index(start.base, access.stride);
        let pointer = self.builder.offset(Flags::NONE, pointer, offset);

        let op = self.builder.func.op(access.inst);
        let wide_access = if access.is_store {
            let value = self.vector_of(self.builder.func.operand(access.inst, 0));
            let value = self.reverse_if_needed(value, access);
            self.builder.inst(op, Type::VOID, Flags::NONE, &[value, pointer])
        } else {
            self.builder.inst(op, self.vector_type(access.element), Flags::NONE, &[pointer])
        };
        let tbaa = only_tbaa(self.builder.cx, self.builder.func.attachments(access.inst));
        self.builder.func.set_attachments(wide_access, tbaa);
        if access.is_store { wide_access } else { self.reverse_if_needed(wide_access, access) }
    }

    /// `base + index * stride`, which is computed once in each vector iteration.
    fn pointer_at_index(&mut self, base: Value, stride: i64) -> Value {
        if let Some(&pointer) = self.pointers.get(&(base, stride)) {
            return pointer;
        }
        let builder = &mut self.builder;
        let index_type = builder.cx.layout().index_type(builder.func.ty(base));
        let mut index = builder.resize(CastOp::ZExt, self.skeleton.index, index_type);
        if stride < 0 {
            let zero = builder.int(index_type, 0);
            index = builder.binary(BinOp::Sub, Flags::NONE, zero, index);
        }
        let element = builder.cx.array_type(Type::I8, stride.unsigned_abs());
        let pointer = builder.gep(element, Flags::NONE, base, &[index]);
        self.pointers.insert((base, stride), pointer);
        pointer
    }

    fn reverse_if_needed(&mut self, vector: Value, access: &LoopAccess) -> Value {
        if !self.plan.needs_lane_reversal(access) {
            return vector;
        }
        let mask: SmallVec<[_; 32]> = (0..self.factors.vf).rev().map(Some).collect();
        let poison = self.builder.func.poison(self.builder.func.ty(vector));
        self.builder.shuffle(vector, poison, &mask)
    }

    /// Emits in `middle.block` the value that each header phi of the scalar loop has after the
    /// vector loop's iterations.
    fn emit_resume_values(mut self, partial_results: &[PartialResults]) -> SmallVec<[Value; 4]> {
        self.builder.position = Position::End(self.skeleton.middle_block);
        let plan = self.plan;
        let mut partial_results = partial_results.iter();
        let mut resume_values = SmallVec::new();
        for (&phi, kind) in plan.scalar.phis.iter().zip(&plan.header_phis) {
            let start = plan.scalar.start_value(self.builder.func, phi);
            let resume_value = match kind {
                HeaderPhi::Induction { step } => {
                    self.induction_resume_value(start, self.preheader.invariants[step])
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

    /// `start + vector_trip_count * step`.
    fn induction_resume_value(&mut self, start: Value, step: Value) -> Value {
        let builder = &mut self.builder;
        let iterations = self.preheader.split.vector_trip_count;
        let mut distance = builder.resize(CastOp::ZExt, iterations, builder.func.ty(step));
        if builder.func.as_int(step) != Some(1) {
            distance = builder.binary(BinOp::Mul, Flags::NONE, distance, step);
        }
        if builder.func.as_int(start) == Some(0) {
            return distance;
        }
        advance(builder, start, distance)
    }

    /// The vector of an operand. Recipes are in program order, so an operand that has no vector yet
    /// is loop-invariant, and is splatted.
    fn vector_of(&mut self, scalar: Value) -> Value {
        if let Some(&vector) = self.widened.get(&scalar) {
            return vector;
        }
        let splat = self.splat(scalar);
        self.widened.insert(scalar, splat);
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
