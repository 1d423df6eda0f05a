//! Loads and stores that take more than one move, and the operands of address arithmetic.
//!
//! An access is split until each piece is a scalar of 1, 2, 4 or 8 bytes, or an `fp128`. No piece
//! touches a byte outside the original access.
//!
//! ```text
//! load {i24, half}   =>   load i24, load half   =>   load i16, load i8, load i16
//! ```

use gepard_ir::{Access, BinOp, Intrinsic, Type, Value};

use super::legalizer::Outcome::{Kept, Removed, Replaced};
use super::legalizer::{Legalizer, Outcome, Values};
use super::types::check_fixed_size;
use crate::Cause;
use crate::x86::value_registers::{FP128, is_sse_float, is_word};

/// Address spaces from this one on are relative to a segment register.
const FIRST_SEGMENT_SPACE: u32 = 256;
/// The index of the length among the operands of `memcpy`, `memmove` and `memset`.
const LENGTH_OPERAND: usize = 3;

/// Where a member of a value lies in memory.
struct MemberInMemory {
    /// For the last word of a wide integer, this may be narrower than the word.
    ty: Type,
    offset: u64,
}

impl Legalizer<'_> {
    pub(super) fn load(&mut self, inst: Value, access: Access) -> Outcome {
        let ty = self.ty(inst);
        if self.is_one_move(ty, access) {
            return Kept;
        }
        let pointer = self.func().operand(inst, 0);
        let loaded = if ty.is_float() {
            let bits = self.load_at(self.integer_like(ty), pointer, 0, access);
            self.bitcast_from_integer(bits, ty)
        } else if access.ordering.is_some() {
            self.wide_atomic_load(ty, pointer, access)
        } else if is_word(ty) {
            self.load_in_two(ty, pointer, access)
        } else {
            self.load_members(ty, pointer, access)
        };
        Replaced(loaded)
    }

    pub(super) fn store(&mut self, inst: Value, access: Access) -> Outcome {
        let [value, pointer] = self.func().unpack(inst);
        let ty = self.ty(value);
        if self.is_one_move(ty, access) {
            return Kept;
        }
        if ty.is_float() {
            let bits = self.bitcast_to_integer(value);
            self.store_at(bits, pointer, 0, access);
        } else if access.ordering.is_some() {
            self.wide_atomic_store(value, pointer, access);
        } else if is_word(ty) {
            self.store_in_two(value, pointer, access);
        } else {
            self.store_members(value, pointer, access);
        }
        Removed
    }

    /// Whether one instruction does this access of a scalar or aggregate.
    fn is_one_move(&self, ty: Type, access: Access) -> bool {
        if is_sse_float(ty) || ty == FP128 {
            return access.ordering.is_none();
        }
        ty.is_pointer() || (is_word(ty) && self.cx().store_size(ty).is_power_of_two())
    }

    /// Splits an integer of 3, 5, 6 or 7 bytes after the largest power of two of bytes. Returns the
    /// width of the low piece.
    fn low_piece_bits(&self, ty: Type) -> u32 {
        8 << self.cx().store_size(ty).ilog2()
    }

    fn load_in_two(&mut self, ty: Type, pointer: Value, access: Access) -> Value {
        let low_bits = self.low_piece_bits(ty);
        let high_bits = self.cx().layout().bits(ty) as u32 - low_bits;
        let low = self.load_at(Type::int(low_bits), pointer, 0, access);
        let high = self.load_at(Type::int(high_bits), pointer, (low_bits / 8).into(), access);
        let low = self.zext_or_trunc(low, ty);
        let high = self.zext_or_trunc(high, ty);
        let high = self.binary_imm(BinOp::Shl, high, low_bits.into());
        self.binary(BinOp::Or, low, high)
    }

    fn store_in_two(&mut self, value: Value, pointer: Value, access: Access) {
        let low_bits = self.low_piece_bits(self.ty(value));
        let high = self.binary_imm(BinOp::LShr, value, low_bits.into());
        let high = self.zext_or_trunc(high, Type::int(self.bits(value) - low_bits));
        let low = self.zext_or_trunc(value, Type::int(low_bits));
        self.store_at(low, pointer, 0, access);
        self.store_at(high, pointer, (low_bits / 8).into(), access);
    }

    /// Loads an aggregate member by member, or a wide integer word by word.
    fn load_members(&mut self, ty: Type, pointer: Value, access: Access) -> Value {
        let mut members = Values::new();
        for index in 0..self.member_count(ty) {
            let place = self.member_in_memory(ty, index);
            let mut member = self.load_at(place.ty, pointer, place.offset, access);
            if ty.is_int() {
                member = self.zext_or_trunc(member, Type::I64);
            }
            members.push(member);
        }
        self.join(ty, &members)
    }

    fn store_members(&mut self, value: Value, pointer: Value, access: Access) {
        let ty = self.ty(value);
        for index in 0..self.member_count(ty) {
            let place = self.member_in_memory(ty, index);
            let mut member = self.member(value, index);
            if ty.is_int() {
                member = self.zext_or_trunc(member, place.ty);
            }
            self.store_at(member, pointer, place.offset, access);
        }
    }

    fn member_in_memory(&self, ty: Type, index: u32) -> MemberInMemory {
        if let Some(bits) = ty.int_bits() {
            let word = Type::int((bits - 64 * index).min(64));
            return MemberInMemory { ty: word, offset: 8 * u64::from(index) };
        }
        let (ty, offset) = self.cx().member(ty, index.into()).expect("the member exists");
        MemberInMemory { ty, offset }
    }

    /// `getelementptr` on scalars.
    pub(super) fn gep(&mut self, inst: Value, element: Type) -> Result<Outcome, Cause> {
        check_fixed_size(self.cx(), element)?;
        for index in 1..self.func().operand_count(inst) {
            self.narrow_operand(inst, index);
        }
        Ok(Kept)
    }

    /// `memcpy`, `memmove` and `memset`.
    pub(super) fn memory_intrinsic(
        &mut self,
        inst: Value,
        which: Intrinsic,
    ) -> Result<Outcome, Cause> {
        self.narrow_operand(inst, LENGTH_OPERAND);
        let is_in_segment = |operand| self.ty(operand).address_space() >= Some(FIRST_SEGMENT_SPACE);
        if self.func().operands(inst).any(is_in_segment) {
            return self.segment_memory_intrinsic(inst, which);
        }
        Ok(Kept)
    }
}
