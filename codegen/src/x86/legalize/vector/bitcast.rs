//! `bitcast` to or from a vector.
//!
//! Between two packed vectors it costs nothing. Any other goes through an integer, since lanes of
//! odd width, and those of masks, are wider in registers than in memory.

use gepard_ir::{BinOp, CastOp, Type, Value};

use crate::x86::legalize::legalizer::{Legalizer, Values};
use crate::x86::value_registers::{is_sse_float, is_wide};
use crate::x86::vector_layout::{element_bits, is_mask, lane_count, vector_of};

impl Legalizer<'_> {
    pub(super) fn vector_bitcast(&mut self, source: Value, to: Type) -> Value {
        let from = self.ty(source);
        let from_packed = self.packed_layout(from).is_some();
        let to_packed = self.packed_layout(to).is_some();
        if from == to {
            source
        } else if from_packed && to_packed {
            self.reinterpret(source, to)
        } else if from_packed && is_sse_float(to) {
            let register = self.register(source, 0);
            self.emit_copy(register, to)
        } else if to_packed && is_sse_float(from) {
            let register = self.scalar_to_register(source);
            self.join_registers(to, &[register])
        } else if to.is_int() {
            self.vector_to_integer(source, to)
        } else if from.is_int() {
            self.integer_to_vector(source, to)
        } else {
            let bits = self.b.cast(CastOp::BitCast, source, self.integer_like(to));
            self.b.cast(CastOp::BitCast, bits, to)
        }
    }

    fn vector_to_integer(&mut self, source: Value, to: Type) -> Value {
        let from = self.ty(source);
        if self.packed_layout(from).is_some() {
            return self.packed_to_integer(source, to);
        }
        if is_mask(from) {
            return self.mask_to_integer(source);
        }
        let bits = self.bits(source);
        let mut result = self.int(to, 0);
        for index in 0..lane_count(from) {
            let lane = self.lane(source, index);
            let lane = self.bitcast_to_integer(lane);
            let lane = self.zext_or_trunc(lane, to);
            let lane = self.binary_imm(BinOp::Shl, lane, (index * bits).into());
            result = self.binary(BinOp::Or, result, lane);
        }
        result
    }

    fn integer_to_vector(&mut self, source: Value, to: Type) -> Value {
        if self.packed_layout(to).is_some() {
            return self.integer_to_packed(source, to);
        }
        if is_mask(to) && self.has_avx512() {
            return self.integer_to_mask_registers(source, to);
        }
        if is_mask(to) && matches!(self.bits(source), 2..=64) {
            return self.integer_to_mask(source);
        }
        let bits = element_bits(to);
        let mut lanes = Values::new();
        for index in 0..lane_count(to) {
            let shifted = self.binary_imm(BinOp::LShr, source, (index * bits).into());
            let lane = self.zext_or_trunc(shifted, Type::int(bits));
            lanes.push(self.bitcast_from_integer(lane, to.scalar()));
        }
        self.build_vector(to, &lanes)
    }

    /// Reads the vector as one of `i64`, whose lanes are the words of the integer.
    fn packed_to_integer(&mut self, source: Value, to: Type) -> Value {
        let count = self.member_count(to);
        let vector = self.reinterpret(source, vector_of(Type::I64, count));
        let mut words = Values::new();
        for index in 0..count {
            words.push(self.lane(vector, index));
        }
        if is_wide(to) { self.join(to, &words) } else { self.zext_or_trunc(words[0], to) }
    }

    fn integer_to_packed(&mut self, source: Value, to: Type) -> Value {
        // A narrow integer is not extended to a word first: `movd` can take it as it is.
        let words = if is_wide(self.ty(source)) {
            self.words(source)
        } else {
            Values::from_slice(&[source])
        };
        let vector = self.build_vector(vector_of(Type::I64, words.len() as u32), &words);
        self.reinterpret(vector, to)
    }
}
