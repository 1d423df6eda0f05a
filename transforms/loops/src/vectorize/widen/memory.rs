//! The vector code for loads and stores, in each of the patterns of `accesses`.

use gepard_edit::only_tbaa;
use gepard_ir::{Align, BinOp, CastOp, Flags, Intrinsic, Op, Type, Value};
use smallvec::SmallVec;

use super::Widener;
use crate::vectorize::accesses::{Guard, InterleaveGroup, LoopAccess, Pattern};

impl Widener<'_> {
    /// Emits for one part the access with this index in the plan.
    pub(super) fn widen_access(&mut self, index: usize, part: u32) {
        let access = &self.plan.accesses[index];
        let first_lane = part * self.factors.vf;
        match access.pattern {
            Pattern::Invariant if part == 0 => self.hoist_invariant_load(index),
            Pattern::Invariant => {}
            Pattern::Consecutive => self.widen_consecutive(index, first_lane),
            Pattern::Strided if access.is_store => self.store_lanes(index, first_lane),
            Pattern::Strided => self.load_lanes(index, first_lane),
            // Another member stands for the whole group.
            Pattern::Interleaved(_)
                if self.plan.recipes[self.positions[index]].0 != access.inst => {}
            Pattern::Interleaved(group) if self.plan.keeps_memory_order => {
                self.access_in_memory_order(&self.plan.groups[group], first_lane);
            }
            Pattern::Interleaved(group) if access.is_store => {
                self.store_group(&self.plan.groups[group], first_lane);
            }
            Pattern::Interleaved(group) => self.load_group(&self.plan.groups[group], first_lane),
        }
    }

    /// Loads once, in `vector.ph`. The dependence analysis has made sure that no store of the loop
    /// writes this address.
    fn hoist_invariant_load(&mut self, index: usize) {
        let access = &self.plan.accesses[index];
        let start = self.preheader.start_addresses[index];
        let align = self.alignment(access);
        let scalar = self.in_vector_preheader(|builder| {
            let pointer = builder.offset(Flags::NONE, start.base, start.offset);
            builder.load(access.element, pointer, align)
        });
        self.hoisted_loads.insert(access.inst, scalar);
    }

    /// One wide load or store for the VF iterations of a part.
    fn widen_consecutive(&mut self, index: usize, first_lane: u32) {
        let access = &self.plan.accesses[index];
        // The vector begins at the lowest address, which for a reverse access is the last
        // iteration's.
        let lowest_lane =
            if access.is_reverse() { first_lane + self.factors.vf - 1 } else { first_lane };
        let pointer = self.address(index, lowest_lane);
        let ty = self.vector_type(access.element);
        let align = self.alignment(access);
        let mask = access.predicate().map(|predicate| {
            let mask = self.mask(predicate);
            self.reverse_if_needed(mask, access)
        });
        if !access.is_store {
            let loaded = if let Some(mask) = mask {
                let poison = self.builder.func.poison(ty);
                self.builder.intrinsic(Intrinsic::MaskedLoad, ty, &[pointer, mask, poison])
            } else {
                let load = self.builder.load(ty, pointer, align);
                self.copy_type_tag(access, load);
                load
            };
            let vector = self.reverse_if_needed(loaded, access);
            self.widened.insert(access.inst, vector);
            return;
        }

        let value = self.stored_vector(access);
        let value = self.reverse_if_needed(value, access);
        match (mask, access.guard) {
            (None, _) => {
                let store = self.builder.store(value, pointer, align);
                self.copy_type_tag(access, store);
            }
            (Some(mask), Guard::Blended(_)) => {
                let old = self.builder.load(ty, pointer, align);
                let blended = self.builder.select(mask, value, old);
                self.builder.store(blended, pointer, align);
            }
            (Some(mask), _) => {
                self.builder.intrinsic(Intrinsic::MaskedStore, Type::VOID, &[value, pointer, mask]);
            }
        }
    }

    fn load_lanes(&mut self, index: usize, first_lane: u32) {
        let access = &self.plan.accesses[index];
        let ty = self.vector_type(access.element);
        let mut vector = self.builder.func.poison(ty);
        for lane in 0..self.factors.vf {
            let pointer = self.address(index, first_lane + lane);
            let element = self.builder.load(access.element, pointer, self.alignment(access));
            self.copy_type_tag(access, element);
            vector = self.builder.insert_lane(vector, element, lane);
        }
        self.widened.insert(access.inst, vector);
    }

    fn store_lanes(&mut self, index: usize, first_lane: u32) {
        let access = &self.plan.accesses[index];
        let vector = self.stored_vector(access);
        for lane in 0..self.factors.vf {
            let pointer = self.address(index, first_lane + lane);
            let element = self.builder.extract_lane(vector, lane);
            let store = self.builder.store(element, pointer, self.alignment(access));
            self.copy_type_tag(access, store);
        }
    }

    /// Loads or stores consecutive vectors, one for each member of the group.
    fn access_in_memory_order(&mut self, group: &InterleaveGroup, first_lane: u32) {
        let start = self.address(group.leader(), first_lane);
        for (position, &member) in (0..).zip(group.members.iter().flatten()) {
            let access = &self.plan.accesses[member];
            let offset = position * u64::from(self.factors.vf) * access.size;
            let pointer = self.builder.offset(Flags::NONE, start, offset as i64);
            if access.is_store {
                let vector = self.stored_vector(access);
                self.builder.store(vector, pointer, Align::ONE);
            } else {
                let ty = self.vector_type(access.element);
                self.widened.insert(access.inst, self.builder.load(ty, pointer, Align::ONE));
            }
        }
    }

    /// Loads as many vectors as the group has elements in its stride, and picks each member's lanes
    /// from them. If the last elements of the stride are gaps, the last vector is moved down by as
    /// many, since the object may end there.
    fn load_group(&mut self, group: &InterleaveGroup, first_lane: u32) {
        let vf = self.factors.vf;
        let factor = group.members.len() as u32;
        let leader = group.leader();
        let access = &self.plan.accesses[leader];
        let ty = self.vector_type(access.element);
        let gaps = group.members.iter().rev().take_while(|member| member.is_none()).count() as u32;
        let element_count = factor * vf - gaps;
        let start = self.address(leader, first_lane);
        let mut vectors: SmallVec<[Value; 4]> = SmallVec::new();
        for first_element in (0..element_count).step_by(vf as usize) {
            let offset = u64::from(first_element.min(element_count - vf)) * access.size;
            let pointer = self.builder.offset(Flags::NONE, start, offset as i64);
            vectors.push(self.builder.load(ty, pointer, Align::ONE));
        }

        let last_vector = (vectors.len() as u32 - 1) * vf;
        let overlap = last_vector + vf - element_count;
        let all = self.concatenate(vectors);
        let poison = self.builder.func.poison(self.builder.func.ty(all));
        for (position, member) in (0..).zip(&group.members) {
            let Some(member) = *member else { continue };
            let mut mask: SmallVec<[_; 32]> = SmallVec::new();
            for element in (position..).step_by(factor as usize).take(vf as usize) {
                mask.push(Some(if element < last_vector { element } else { element + overlap }));
            }
            let vector = self.builder.shuffle(all, poison, &mask);
            self.widened.insert(self.plan.accesses[member].inst, vector);
        }
    }

    fn store_group(&mut self, group: &InterleaveGroup, first_lane: u32) {
        let vf = self.factors.vf;
        let factor = group.members.len() as u32;
        let mut vectors: SmallVec<[Value; 4]> = SmallVec::new();
        for &member in group.members.iter().flatten() {
            vectors.push(self.stored_vector(&self.plan.accesses[member]));
        }
        let all = self.concatenate(vectors);
        let poison = self.builder.func.poison(self.builder.func.ty(all));
        let mask: SmallVec<[_; 32]> = (0..factor * vf)
            .map(|element| Some(element % factor * vf + element / factor))
            .collect();
        let interleaved = self.builder.shuffle(all, poison, &mask);
        let pointer = self.address(group.leader(), first_lane);
        self.builder.store(interleaved, pointer, Align::ONE);
    }

    /// Joins vectors of one type in pairs until one is left. Its end may be padding.
    fn concatenate(&mut self, mut vectors: SmallVec<[Value; 4]>) -> Value {
        while vectors.len() > 1 {
            let ty = self.builder.func.ty(vectors[0]);
            let lanes = ty.lanes().expect("they are vectors");
            let mask: SmallVec<[_; 32]> = (0..2 * lanes).map(Some).collect();
            let padding = self.builder.func.poison(ty);
            let mut joined = SmallVec::new();
            for pair in vectors.chunks(2) {
                let second = pair.get(1).copied().unwrap_or(padding);
                joined.push(self.builder.shuffle(pair[0], second, &mask));
            }
            vectors = joined;
        }
        vectors[0]
    }

    fn stored_vector(&mut self, store: &LoopAccess) -> Value {
        self.vector_of(self.builder.func.operand(store.inst, 0))
    }

    /// The scalar alignment, unless the address may be one that the scalar access never has.
    fn alignment(&self, access: &LoopAccess) -> Align {
        match (self.builder.func.op(access.inst), access.guard) {
            (Op::Load(scalar) | Op::Store(scalar), Guard::Unconditional) => scalar.align,
            _ => Align::ONE,
        }
    }

    fn copy_type_tag(&mut self, access: &LoopAccess, copy: Value) {
        if access.guard == Guard::Unconditional {
            let tbaa = only_tbaa(self.builder.cx, self.builder.func.attachments(access.inst));
            self.builder.func.set_attachments(copy, tbaa);
        }
    }

    /// The address of the access with this index in scalar iteration `skeleton.index + lane`.
    fn address(&mut self, index: usize, lane: u32) -> Value {
        let start = self.preheader.start_addresses[index];
        let stride = self.plan.accesses[index].stride;
        let pointer = self.pointer_at_index(start.base, stride);
        self.builder.offset(Flags::NONE, pointer, start.offset + stride * i64::from(lane))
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
}
