//! Single lanes: reading them, and scalarizing an operation.

use gepard_ir::{Align, BinOp, Flags, IntPredicate, Intrinsic, Type, Value};

use super::byte_picks::{Domain, Pick};
use crate::x86::legalize::legalizer::{Legalizer, Values};
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::value_registers::{is_sse_float, working_size};
use crate::x86::vector_layout::{CHUNK_BYTES, VectorLayout, is_mask, lane_count, register_type};
use crate::x86::{Op as X86, Size};

/// A copy of a vector in a stack slot, made to reach a lane at a variable index.
pub(super) struct VectorOnStack {
    pub slot: Value,
    pub lane_address: Value,
}

impl Legalizer<'_> {
    /// Does `inst` once for each lane. This is the last resort for any operation whose lanes are
    /// independent.
    pub(super) fn scalarize(&mut self, inst: Value) -> Value {
        let cx = self.cx();
        let ty = self.ty(inst);
        let Some(body) = cx.struct_body(ty) else {
            let results = self.repeat_per_lane(inst, ty.scalar());
            return if ty.is_vector() { self.build_vector(ty, &results) } else { results[0] };
        };

        // The result is a struct of vectors, as for `llvm.sadd.with.overflow`.
        let scalar_fields: Vec<Type> = body.fields.iter().map(|field| field.scalar()).collect();
        let results = self.repeat_per_lane(inst, cx.struct_type(&scalar_fields));
        let mut vectors = Values::new();
        for (index, &field) in body.fields.iter().enumerate() {
            let mut lanes = Values::new();
            for &result in &results {
                lanes.push(self.member(result, index as u32));
            }
            vectors.push(self.build_vector(field, &lanes));
        }
        self.join(ty, &vectors)
    }

    /// Copies of `inst` with a result of type `ty`, each on one lane of its vector operands.
    fn repeat_per_lane(&mut self, inst: Value, ty: Type) -> Values {
        let func = self.func();
        let op = func.op(inst);
        let flags = func.flags(inst);
        let operands: Values = func.operands(inst).collect();
        let lanes = func.operands(inst).chain([inst]).find_map(|value| func.ty(value).lanes());
        let mut results = Values::new();
        for index in 0..lanes.unwrap_or(1) {
            let mut scalars = operands.clone();
            for operand in &mut scalars {
                if self.ty(*operand).is_vector() {
                    *operand = self.lane(*operand, index);
                }
            }
            results.push(self.repeat_with(op, ty, flags, &scalars));
        }
        results
    }
}

/// Reading lanes.
impl Legalizer<'_> {
    pub(super) fn extract_element(&mut self, inst: Value) -> Value {
        let [vector, index] = self.func().unpack(inst);
        let ty = self.ty(vector);
        let lanes = lane_count(ty);
        if let Some(index) = self.func().as_int(index) {
            // An index out of range gives poison, so any lane will do.
            return self.lane(vector, index.min(u64::from(lanes) - 1) as u32);
        }
        if let Some(layout) = self.packed_layout(ty) {
            let copy = self.copy_to_stack(layout, vector, index);
            return self.b.load(ty.scalar(), copy.lane_address, Align::ONE);
        }
        // The lanes have no addresses of their own, so the index is compared with each position.
        let mut chosen = self.lane(vector, 0);
        let index = self.zext_or_trunc(index, Type::I32);
        for position in 1..lanes {
            let lane = self.lane(vector, position);
            let is_this_lane = self.icmp_imm(IntPredicate::Eq, index, position.into());
            chosen = self.b.select(is_this_lane, lane, chosen);
        }
        chosen
    }

    pub(super) fn copy_to_stack(
        &mut self,
        layout: VectorLayout,
        vector: Value,
        index: Value,
    ) -> VectorOnStack {
        let slot = self.stack_temporary(self.cx().array_type(Type::I8, layout.bytes().into()));
        self.b.store(vector, slot, Align::ONE);
        // An index out of range gives poison, but must not reach other memory.
        let index = self.zext_or_trunc(index, Type::I64);
        let last = self.int(Type::I64, i64::from(layout.lanes) - 1);
        let index = if layout.lanes.is_power_of_two() {
            self.binary(BinOp::And, index, last)
        } else {
            self.intrinsic(Intrinsic::UMin, Type::I64, &[index, last])
        };
        let lane_address = self.b.gep(Type::int(layout.lane_bits), Flags::NONE, slot, &[index]);
        VectorOnStack { slot, lane_address }
    }

    /// One lane of any vector.
    pub(super) fn lane(&mut self, vector: Value, index: u32) -> Value {
        if let Some(constant) = self.func().as_constant(vector)
            && let Some(lane) = self.cx().member_of(constant, index.into())
        {
            return self.b.constant(lane);
        }
        if is_mask(self.ty(vector)) && self.has_avx512() {
            return self.mask_register_lane(vector, index);
        }
        let element = self.ty(vector).scalar();
        let Some(layout) = self.try_layout(self.ty(vector)) else {
            return self.wide_lane(vector, index);
        };
        let offset = index * layout.lane_bytes();
        if element.is_float() {
            let register = self.register(vector, offset / layout.size.bytes());
            let first = (offset % layout.size.bytes()) as usize;
            let bytes = first..first + layout.lane_bytes() as usize;
            let picks = bytes.map(|byte| Pick::of(register, byte)).collect();
            let at_front = self.shuffle_bytes(picks, Size::S128, Domain::Float);
            return self.emit_copy(at_front, element);
        }
        let chunk = self.chunk(vector, offset / CHUNK_BYTES);
        let word = self.extract_to_general(layout, chunk, offset % CHUNK_BYTES);
        let bits = self.zext_or_trunc(word, Type::int(self.bits(vector)));
        self.bitcast_from_integer(bits, element)
    }

    /// A lane of over 64 bits, which has register parts of its own.
    fn wide_lane(&mut self, vector: Value, index: u32) -> Value {
        let element = self.ty(vector).scalar();
        let parts_per_lane = self.member_count(element);
        let mut parts = Values::new();
        for part in 0..parts_per_lane {
            parts.push(self.member(vector, index * parts_per_lane + part));
        }
        if let [only] = parts[..] { only } else { self.join(element, &parts) }
    }

    /// Rotates a chunk so that it begins with the byte at `offset`, a multiple of 4.
    fn rotate_to_front(&mut self, chunk: Value, offset: u32) -> Value {
        if offset == 0 {
            return chunk;
        }
        let mut lanes = [0, 1, 2, 3];
        lanes.rotate_left(offset as usize / 4);
        self.emit_pshufd(chunk, lanes)
    }

    /// An `i32` or `i64` whose low bits are the lane at byte `offset` of a chunk.
    fn extract_to_general(&mut self, layout: VectorLayout, chunk: Value, offset: u32) -> Value {
        use X86::*;
        let ty = if layout.lane_bits == 64 { Type::I64 } else { Type::I32 };
        let extract = layout.pick([Pextrb, Pextrw, Pextrd, Pextrq]);
        if offset != 0 && (layout.lane_bits == 16 || self.supports(extract)) {
            return self.emit_extract(extract, ty, chunk, offset / layout.lane_bytes());
        }
        if offset != 0 && layout.lane_bits == 8 {
            // SSE2 can extract only pairs of bytes.
            let pair = self.emit_extract(Pextrw, ty, chunk, offset / 2);
            return self.binary_imm(BinOp::LShr, pair, 8 * i64::from(offset % 2));
        }
        let chunk = self.rotate_to_front(chunk, offset);
        let move_first = if ty == Type::I64 { MovqFromVector } else { MovdFromVector };
        self.emit_extract(move_first, ty, chunk, 0)
    }

    fn emit_extract(&mut self, op: X86, ty: Type, chunk: Value, position: u32) -> Value {
        let size = working_size(ty);
        self.emit(
            MachineOp { op, size, sources: SourceSlots::A, imm: position as u8 },
            ty,
            &[chunk],
        )
    }
}

/// Scalars in vector registers.
impl Legalizer<'_> {
    /// The bits of a scalar, zero-extended to an `i32` or `i64`.
    fn scalar_to_general(&mut self, scalar: Value) -> Value {
        let bits = self.bitcast_to_integer(scalar);
        self.zext_or_trunc(bits, if self.bits(bits) > 32 { Type::I64 } else { Type::I32 })
    }

    /// An `xmm` register whose first lane is a scalar of up to 64 bits. The rest is zero if that is
    /// an integer, and unspecified if it is a `float` or `double`.
    pub(super) fn scalar_to_register(&mut self, scalar: Value) -> Value {
        let xmm = register_type(Size::S128);
        if is_sse_float(self.ty(scalar)) {
            return self.emit_copy(scalar, xmm);
        }
        let word = self.scalar_to_general(scalar);
        let size = working_size(self.ty(word));
        let op = if size == Size::S64 { X86::MovqToVector } else { X86::MovdToVector };
        self.emit_conversion(op, size, xmm, word)
    }
}
