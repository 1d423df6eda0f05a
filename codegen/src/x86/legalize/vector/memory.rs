//! Loads and stores of vectors. None touches a byte beyond its vector.

use gepard_ir::{Access, Align, CastOp, Flags, Ordering, Type, Value};

use crate::x86::Op as X86;
use crate::x86::legalize::legalizer::Outcome::{Kept, Removed, Replaced};
use crate::x86::legalize::legalizer::{Legalizer, Outcome, Values};
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::vector_layout::{VectorLayout, element_bits, lane_count, register_type, vector_of};

/// How a vector gets to or from memory.
enum Strategy {
    OneMove,
    /// As a shorter vector for each register.
    PerRegister(VectorLayout),
    /// As an integer of this type, which has the same bits.
    AsInteger(Type),
}

/// The lanes of a packed vector that one of its registers holds.
struct RegisterInMemory {
    ty: Type,
    offset: u64,
}

impl RegisterInMemory {
    fn of(vector: Type, layout: VectorLayout, index: u32) -> Self {
        let offset = index * layout.size.bytes();
        let bytes = (layout.bytes() - offset).min(layout.size.bytes());
        Self { ty: vector_of(vector.scalar(), bytes / layout.lane_bytes()), offset: offset.into() }
    }
}

impl Legalizer<'_> {
    fn strategy(&self, ty: Type, access: Access) -> Strategy {
        // This is the form that an atomic access of `i128` takes. Any other atomic access of a
        // vector first becomes that of an integer.
        if ty.scalar() == Type::I64
            && self.can_use_atomic_move(ty, access)
            && access.ordering != Some(Ordering::SeqCst)
        {
            return Strategy::OneMove;
        }
        if access.ordering.is_none()
            && let Some(layout) = self.packed_layout(ty)
        {
            if layout.part_count() > 1 {
                return Strategy::PerRegister(layout);
            }
            if matches!(layout.bytes(), 4 | 8 | 16 | 32 | 64) {
                return Strategy::OneMove;
            }
        }
        Strategy::AsInteger(Type::int(lane_count(ty) * element_bits(ty)))
    }

    pub(super) fn load_vector(&mut self, inst: Value, access: Access) -> Outcome {
        let ty = self.ty(inst);
        let pointer = self.func().operand(inst, 0);
        match self.strategy(ty, access) {
            Strategy::OneMove => Kept,
            Strategy::AsInteger(integer) => {
                let bits = self.load_at(integer, pointer, 0, access);
                Replaced(self.b.cast(CastOp::BitCast, bits, ty))
            }
            Strategy::PerRegister(layout) => {
                let mut registers = Values::new();
                for index in 0..layout.part_count() {
                    let place = RegisterInMemory::of(ty, layout, index);
                    let lanes = self.load_at(place.ty, pointer, place.offset, access);
                    // The last lanes may need only a smaller register than the others.
                    registers.push(self.resize_register(lanes, layout.size));
                }
                Replaced(self.join(ty, &registers))
            }
        }
    }

    pub(super) fn store_vector(&mut self, inst: Value, access: Access) -> Outcome {
        let [vector, pointer] = self.func().unpack(inst);
        let ty = self.ty(vector);
        match self.strategy(ty, access) {
            Strategy::OneMove => return Kept,
            Strategy::AsInteger(integer) => {
                let bits = self.b.cast(CastOp::BitCast, vector, integer);
                self.store_at(bits, pointer, 0, access);
            }
            Strategy::PerRegister(layout) => {
                for index in 0..layout.part_count() {
                    let place = RegisterInMemory::of(ty, layout, index);
                    let register = self.register(vector, index);
                    let register = self.resize_register(register, self.layout(place.ty).size);
                    let lanes = self.join(place.ty, &[register]);
                    self.store_at(lanes, pointer, place.offset, access);
                }
            }
        }
        Removed
    }

    /// The `vmaskmov` that moves the registers of `ty` to or from `pointer`, if there is one.
    fn masked_move(&self, ty: Type, pointer: Value, sources: SourceSlots) -> Option<MachineOp> {
        let layout = self.packed_layout(ty).filter(|layout| layout.fills_registers())?;
        let op = layout.pick([None, None, Some(X86::Vmaskmovps), Some(X86::Vmaskmovpd)])?;
        let fits = self.ty(pointer) == Type::PTR && self.may_use(op, layout.size);
        fits.then_some(MachineOp { op, size: layout.size, sources, imm: 0 })
    }

    /// `llvm.masked.load` or `llvm.masked.gather`. Without an instruction it goes lane by lane. To
    /// avoid a branch for each, a lane that is switched off loads from a stack slot instead.
    pub(super) fn masked_load(&mut self, inst: Value) -> Value {
        let [_, pointers, mask, defaults] = self.func().unpack(inst);
        let ty = self.ty(inst);
        if let Some(machine) = self.masked_move(ty, pointers, SourceSlots::MaskedLoad) {
            let signs = self.mask_in_signs_of_width(mask, element_bits(ty));
            let mut registers = Values::new();
            for (offset, signs) in
                (0..).step_by(machine.size.bytes() as usize).zip(self.registers(signs))
            {
                let address = self.b.offset(Flags::NONE, pointers, offset);
                registers.push(self.emit(machine, register_type(machine.size), &[address, signs]));
            }
            let loaded = self.join_registers(ty, &registers);
            return if self.may_be_zero(defaults) {
                loaded
            } else {
                self.b.select(mask, loaded, defaults)
            };
        }
        let element = ty.scalar();
        let dummy = self.stack_temporary(element);
        let mut lanes = Values::new();
        for index in 0..lane_count(ty) {
            let address = self.lane_address(pointers, element, index);
            let is_on = self.lane(mask, index);
            let default = self.lane(defaults, index);
            let address = self.b.select(is_on, address, dummy);
            let loaded = self.b.load(element, address, Align::ONE);
            lanes.push(self.b.select(is_on, loaded, default));
        }
        self.build_vector(ty, &lanes)
    }

    /// `llvm.masked.store` or `llvm.masked.scatter`, in the way of [`Self::masked_load`].
    pub(super) fn masked_store(&mut self, inst: Value) -> Outcome {
        let [_, values, pointers, mask] = self.func().unpack(inst);
        let ty = self.ty(values);
        if let Some(machine) = self.masked_move(ty, pointers, SourceSlots::MaskedStore) {
            let signs = self.mask_in_signs_of_width(mask, element_bits(ty));
            for index in 0..self.member_count(ty) {
                let address =
                    self.b.offset(Flags::NONE, pointers, (index * machine.size.bytes()).into());
                let [lanes, signs] = [values, signs].map(|vector| self.register(vector, index));
                self.emit(machine, Type::VOID, &[lanes, address, signs]);
            }
            return Removed;
        }
        let dummy = self.stack_temporary(ty.scalar());
        for index in 0..lane_count(ty) {
            let address = self.lane_address(pointers, ty.scalar(), index);
            let is_on = self.lane(mask, index);
            let value = self.lane(values, index);
            let address = self.b.select(is_on, address, dummy);
            self.b.store(value, address, Align::ONE);
        }
        Removed
    }

    /// `llvm.masked.expandload`, in the way of [`Self::masked_load`] unless AVX-512 does it. `None`
    /// if the call has the wrong types.
    pub(in crate::x86::legalize) fn expanding_load(&mut self, inst: Value) -> Option<Value> {
        let [mut address, mask, defaults] = self.args(inst)[..] else { return None };
        let ty = self.ty(inst);
        if self.ty(defaults) != ty || !self.are_compressed_operands(defaults, address, mask) {
            return None;
        }
        self.begin_vector_rewrite();
        if let Some(result) = self.avx512_expanding_load([address, mask, defaults]) {
            return Some(result);
        }
        let dummy = self.stack_temporary(ty.scalar());
        let mut lanes = Values::new();
        for index in 0..lane_count(ty) {
            let is_on = self.lane(mask, index);
            let default = self.lane(defaults, index);
            let source = self.b.select(is_on, address, dummy);
            let loaded = self.b.load(ty.scalar(), source, Align::ONE);
            lanes.push(self.b.select(is_on, loaded, default));
            address = self.advance_if(is_on, address, ty.scalar());
        }
        Some(self.build_vector(ty, &lanes))
    }

    /// Likewise for `llvm.masked.compressstore`.
    pub(in crate::x86::legalize) fn compressing_store(&mut self, inst: Value) -> Option<Outcome> {
        let [values, mut address, mask] = self.args(inst)[..] else { return None };
        if self.ty(inst) != Type::VOID || !self.are_compressed_operands(values, address, mask) {
            return None;
        }
        self.begin_vector_rewrite();
        if let Some(outcome) = self.avx512_compressing_store([values, address, mask]) {
            return Some(outcome);
        }
        let ty = self.ty(values);
        let dummy = self.stack_temporary(ty.scalar());
        for index in 0..lane_count(ty) {
            let is_on = self.lane(mask, index);
            let value = self.lane(values, index);
            let target = self.b.select(is_on, address, dummy);
            self.b.store(value, target, Align::ONE);
            address = self.advance_if(is_on, address, ty.scalar());
        }
        Some(Removed)
    }

    fn are_compressed_operands(&self, vector: Value, address: Value, mask: Value) -> bool {
        let ty = self.ty(vector);
        ty.is_vector() && self.ty(address) == Type::PTR && self.ty(mask) == ty.comparison()
    }

    /// `address`, moved past one `element` if `condition` holds.
    fn advance_if(&mut self, condition: Value, address: Value, element: Type) -> Value {
        let count = self.zext_or_trunc(condition, Type::I64);
        self.b.gep(element, Flags::NONE, address, &[count])
    }

    /// Where a lane is in memory, given a vector of pointers or the address of the first lane.
    fn lane_address(&mut self, pointers: Value, element: Type, index: u32) -> Value {
        if self.ty(pointers).is_vector() {
            return self.lane(pointers, index);
        }
        let offset = self.cx().store_size(element) * u64::from(index);
        self.b.offset(Flags::NONE, pointers, offset as i64)
    }
}
