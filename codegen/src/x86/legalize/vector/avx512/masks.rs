//! Masks in `k` registers: their logic, and conversions from and to integers and wide masks.
//!
//! Lane `i` is bit `i` of a register, and the bits above the last lane are unspecified. Comparisons
//! clear those bits, and code that pads a mask with zeros relies on that to cost nothing. So each
//! register may have a known *length*, from which on its bits are clear.

use gepard_ir::{BinOp, CastOp, Constant, Flags, Op, Type, Value};

use super::emit::{MASKED_MOVE, WriteMask};
use crate::x86::legalize::legalizer::{Legalizer, Values};
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::vector_constants::mask_bits;
use crate::x86::vector_layout::{
    integers_like, lane_count, mask_register_lanes, mask_register_type, register_type,
};
use crate::x86::{Op as X86, Size};

/// The variants of an instruction on masks of 8, 16, 32 and 64 bits.
pub(super) type MaskOps = [X86; 4];

pub(super) const KAND: MaskOps = [X86::Kandb, X86::Kandw, X86::Kandd, X86::Kandq];
pub(super) const KANDN: MaskOps = [X86::Kandnb, X86::Kandnw, X86::Kandnd, X86::Kandnq];
pub(super) const KOR: MaskOps = [X86::Korb, X86::Korw, X86::Kord, X86::Korq];
pub(super) const KXOR: MaskOps = [X86::Kxorb, X86::Kxorw, X86::Kxord, X86::Kxorq];
pub(super) const KXNOR: MaskOps = [X86::Kxnorb, X86::Kxnorw, X86::Kxnord, X86::Kxnorq];
pub(super) const KNOT: MaskOps = [X86::Knotb, X86::Knotw, X86::Knotd, X86::Knotq];
pub(super) const KSHIFTL: MaskOps = [X86::Kshiftlb, X86::Kshiftlw, X86::Kshiftld, X86::Kshiftlq];
pub(super) const KSHIFTR: MaskOps = [X86::Kshiftrb, X86::Kshiftrw, X86::Kshiftrd, X86::Kshiftrq];
const TO_MASK: MaskOps = [X86::KmovbToMask, X86::KmovwToMask, X86::KmovdToMask, X86::KmovqToMask];
pub(super) const FROM_MASK: MaskOps =
    [X86::KmovbFromMask, X86::KmovwFromMask, X86::KmovdFromMask, X86::KmovqFromMask];

/// For lanes of 8, 16, 32 and 64 bits, the instruction that collects their sign bits.
pub(super) const SIGNS_TO_MASK: [X86; 4] =
    [X86::Vpmovb2m, X86::Vpmovw2m, X86::Vpmovd2m, X86::Vpmovq2m];
/// Likewise, the one that tells which lanes of two registers have a set bit in common.
pub(super) const TEST: [X86; 4] = [X86::Vptestmb, X86::Vptestmw, X86::Vptestmd, X86::Vptestmq];

/// How deep logic on integers is searched for the masks that they were made from.
const MAX_LOGIC_DEPTH: u32 = 2;

/// The variant for masks of `width` bits.
pub(super) fn for_width(variants: MaskOps, width: u32) -> X86 {
    variants[width.ilog2() as usize - 3]
}

/// Single registers.
impl Legalizer<'_> {
    /// The number of bits that the type of a mask register has room for: 16, 32 or 64.
    pub(super) fn mask_width(&self, register: Value) -> u32 {
        lane_count(mask_register_type(lane_count(self.ty(register))))
    }

    /// The number of low bits of a mask register that may be set.
    pub(super) fn mask_length(&self, register: Value) -> u32 {
        match self.constant_mask(register) {
            // The instruction that sets all its lanes may set more bits.
            Some(bits) if bits.count_ones() == lane_count(self.ty(register)) => u64::BITS,
            Some(bits) => u64::BITS - bits.leading_zeros(),
            None => self.vectors.mask_lengths.get(&register).copied().unwrap_or(u64::BITS),
        }
    }

    pub(super) fn with_mask_length(&mut self, register: Value, length: u32) -> Value {
        self.vectors.mask_lengths.insert(register, length);
        register
    }

    /// The bits of a mask register that is a constant.
    pub(super) fn constant_mask(&self, register: Value) -> Option<u64> {
        Some(mask_bits(self.cx(), self.func().as_constant(register)?))
    }

    pub(super) fn constant_mask_register(&mut self, width: u32, bits: u64) -> Value {
        let ty = mask_register_type(width);
        let lanes: Vec<_> =
            (0..lane_count(ty)).map(|lane| Constant::bool(bits >> lane & 1 != 0)).collect();
        self.b.constant(self.cx().aggregate(ty, &lanes))
    }

    /// An instruction whose result is a mask of `width` bits.
    pub(super) fn emit_mask_op(
        &mut self,
        op: X86,
        width: u32,
        sources: &[Value],
        imm: u8,
    ) -> Value {
        let slots = if sources.len() == 1 { SourceSlots::Rm } else { SourceSlots::ARm };
        let machine = MachineOp { op, size: Size::S128, sources: slots, imm };
        let result = self.emit(machine, mask_register_type(width), sources);
        self.with_mask_length(result, width)
    }

    /// `and`, `or` or `xor` of two mask registers.
    pub(super) fn emit_mask_logic(&mut self, op: BinOp, width: u32, a: Value, b: Value) -> Value {
        let lengths = [self.mask_length(a), self.mask_length(b)];
        let (variants, length) = match op {
            BinOp::And => (KAND, lengths[0].min(lengths[1])),
            BinOp::Or => (KOR, lengths[0].max(lengths[1])),
            _ => (KXOR, lengths[0].max(lengths[1])),
        };
        let result = self.emit_mask_op(for_width(variants, width), width, &[a, b], 0);
        self.with_mask_length(result, length.min(width))
    }

    /// Moves the bits of a mask register up by `distance`, or down if that is negative.
    pub(super) fn emit_mask_shift(&mut self, width: u32, register: Value, distance: i32) -> Value {
        if distance == 0 {
            return register;
        }
        let op = for_width(if distance > 0 { KSHIFTL } else { KSHIFTR }, width);
        let length = self.mask_length(register).min(width).saturating_add_signed(distance);
        let result = self.emit_mask_op(op, width, &[register], distance.unsigned_abs() as u8);
        self.with_mask_length(result, length.min(width))
    }

    /// `register` with the type of a mask of `width` bits.
    pub(super) fn with_mask_width(&mut self, register: Value, width: u32) -> Value {
        let ty = mask_register_type(width);
        if self.mask_width(register) == lane_count(ty) {
            return register;
        }
        if let Some(bits) = self.constant_mask(register) {
            return self.constant_mask_register(width, bits);
        }
        let length = self.mask_length(register);
        let copy = self.emit_copy(register, ty);
        self.with_mask_length(copy, length)
    }

    /// `register` with its bits cleared from `length` on.
    pub(super) fn truncate_mask(&mut self, register: Value, length: u32) -> Value {
        let width = self.mask_width(register);
        if let Some(bits) = self.constant_mask(register) {
            return self.constant_mask_register(width, bits & u64::MAX >> (u64::BITS - length));
        }
        if self.mask_length(register) <= length {
            return register;
        }
        let distance = (width - length) as i32;
        let raised = self.emit_mask_shift(width, register, distance);
        self.emit_mask_shift(width, raised, -distance)
    }

    /// The bits of a mask register as an integer of type `ty`.
    pub(super) fn mask_register_to_integer(&mut self, register: Value, ty: Type) -> Value {
        if let Some(integer) = self.moved_integer(register).filter(|&it| self.ty(it) == ty) {
            return integer;
        }
        let fits_a_byte = ty.int_bits() <= Some(8) && self.supports(X86::KmovbFromMask);
        let width = if fits_a_byte { 8 } else { self.mask_width(register) };
        let op = for_width(FROM_MASK, width);
        let word = self.emit_conversion(op, Size::S128, Type::int(width.max(32)), register);
        self.zext_or_trunc(word, ty)
    }

    /// The bits of an integer in a mask register.
    pub(super) fn integer_to_mask_register(&mut self, integer: Value) -> Value {
        let width = self.bits(integer).next_power_of_two().max(16);
        if let Some(bits) = self.func().as_int(integer) {
            return self.constant_mask_register(width, bits);
        }
        if self.is_made_from_masks(integer, MAX_LOGIC_DEPTH) {
            return self.redo_on_masks(integer, width);
        }
        self.emit_mask_op(for_width(TO_MASK, width), width, &[integer], 0)
    }

    /// The integer that was moved to `register`.
    fn moved_integer(&self, register: Value) -> Option<Value> {
        let machine = MachineOp::of(self.func(), register)?;
        TO_MASK.contains(&machine.op).then(|| self.func().operand(register, 0))
    }

    /// The mask register from which all bits of `integer` were moved.
    fn moved_mask(&self, integer: Value) -> Option<Value> {
        let func = self.func();
        let is_truncated = func.op(integer) == Op::Cast(CastOp::Trunc);
        let word = if is_truncated { func.operand(integer, 0) } else { integer };
        let machine = MachineOp::of(func, word)?;
        let moved_bits = 8 << FROM_MASK.iter().position(|&op| op == machine.op)?;
        (self.bits(integer) <= moved_bits).then(|| func.operand(word, 0))
    }

    /// Whether `integer` comes from mask registers through at most `depth` levels of logic.
    fn is_made_from_masks(&self, integer: Value, depth: u32) -> bool {
        let func = self.func();
        match func.op(integer) {
            Op::Binary(op @ (BinOp::And | BinOp::Or | BinOp::Xor)) if depth > 0 => {
                let [a, b] = func.unpack(integer);
                let is_not = op == BinOp::Xor && func.as_signed(b) == Some(-1);
                self.is_made_from_masks(a, depth - 1)
                    && (is_not || self.is_made_from_masks(b, depth - 1))
            }
            _ => self.moved_mask(integer).is_some(),
        }
    }

    /// Computes an integer that [`Self::is_made_from_masks`] without leaving the mask registers.
    fn redo_on_masks(&mut self, integer: Value, width: u32) -> Value {
        if let Some(register) = self.moved_mask(integer) {
            return self.with_mask_width(register, width);
        }
        let Op::Binary(op) = self.func().op(integer) else { unreachable!("it is logic") };
        let [a, b] = self.func().unpack(integer);
        let a = self.redo_on_masks(a, width);
        if self.func().is_constant(b) {
            return self.emit_mask_op(for_width(KNOT, width), width, &[a], 0);
        }
        let b = self.redo_on_masks(b, width);
        self.emit_mask_logic(op, width, a, b)
    }
}

/// Whole masks.
impl Legalizer<'_> {
    /// Whether `mask` is at hand only in `k` registers, and not also as a wide mask or a constant.
    pub(in crate::x86::legalize) fn is_in_mask_registers(&self, mask: Value) -> bool {
        self.has_avx512()
            && !self.func().is_constant(mask)
            && !self.vectors.wide_masks.contains_key(&self.func().resolve(mask))
    }

    /// A register whose low bits are the lanes of `mask` from `first` on, as far as one of its own
    /// registers holds them.
    pub(super) fn mask_from_lane(&mut self, mask: Value, first: u32) -> Value {
        let lanes = mask_register_lanes(self.regs.processor);
        let register = self.register(mask, first / lanes);
        let width = self.mask_width(register);
        match self.constant_mask(register) {
            Some(bits) => self.constant_mask_register(width, bits >> (first % lanes)),
            None => self.emit_mask_shift(width, register, -((first % lanes) as i32)),
        }
    }

    /// The mask of type `ty` whose lanes are in the low `lanes_per_piece` bits of each of `pieces`.
    pub(super) fn join_mask_pieces(
        &mut self,
        ty: Type,
        mut pieces: Values,
        mut lanes_per_piece: u32,
    ) -> Value {
        let parts = self.regs.leaf_parts(ty);
        while pieces.len() > parts.count as usize {
            let mut joined = Values::new();
            for pair in pieces.chunks(2) {
                joined.push(match *pair {
                    [low, high] => self.concatenate_masks(low, high, lanes_per_piece),
                    _ => pair[0],
                });
            }
            pieces = joined;
            lanes_per_piece *= 2;
        }
        for piece in &mut pieces {
            *piece = self.with_mask_width(*piece, lane_count(parts.ty));
        }
        self.join_registers(ty, &pieces)
    }

    /// The low `lanes` bits of `low`, followed by those of `high`. `lanes` is a power of two.
    pub(super) fn concatenate_masks(&mut self, low: Value, high: Value, lanes: u32) -> Value {
        let unpack = match lanes {
            8 => X86::Kunpckbw,
            16 => X86::Kunpckwd,
            32 => X86::Kunpckdq,
            _ => {
                let low = self.truncate_mask(low, lanes);
                let high = self.emit_mask_shift(16, high, lanes as i32);
                return self.emit_mask_logic(BinOp::Or, 16, low, high);
            }
        };
        self.emit_mask_op(unpack, 2 * lanes, &[high, low], 0)
    }

    /// Arithmetic on `i1` is logic.
    pub(super) fn mask_register_logic(&mut self, inst: Value, op: BinOp) -> Option<Value> {
        let op = match op {
            BinOp::And | BinOp::Mul => BinOp::And,
            BinOp::Xor | BinOp::Add | BinOp::Sub => BinOp::Xor,
            BinOp::Or => BinOp::Or,
            _ => return None,
        };
        let [a, b] = self.func().unpack(inst);
        if !self.is_in_mask_registers(a) && !self.is_in_mask_registers(b) {
            return None;
        }
        let is_not = op == BinOp::Xor && self.is_all_true(b);
        Some(self.map_registers(self.ty(inst), [a, b], |this, [a, b]| {
            let width = this.mask_width(a);
            // Masks that come from general registers are combined there.
            let integer = match [a, b].map(|register| this.moved_integer(register)) {
                [Some(a), _] if is_not => this.binary_imm(BinOp::Xor, a, -1),
                [Some(a), Some(b)] if this.ty(a) == this.ty(b) => this.binary(op, a, b),
                _ if is_not => return this.emit_mask_op(for_width(KNOT, width), width, &[a], 0),
                _ => return this.emit_mask_logic(op, width, a, b),
            };
            let register = this.integer_to_mask_register(integer);
            this.with_mask_width(register, width)
        }))
    }

    pub(super) fn is_all_true(&self, mask: Value) -> bool {
        self.splat_constant(mask) == Some(Constant::bool(true))
    }

    /// One lane of a mask, as an `i1`.
    pub(in crate::x86::legalize) fn mask_register_lane(&mut self, mask: Value, lane: u32) -> Value {
        let lanes = mask_register_lanes(self.regs.processor);
        let register = self.register(mask, lane / lanes);
        let bits = match self.moved_integer(register) {
            Some(integer) => integer,
            None => self.mask_register_to_integer(register, Type::int(self.mask_width(register))),
        };
        let shifted = self.binary_imm(BinOp::LShr, bits, (lane % lanes).into());
        self.zext_or_trunc(shifted, Type::I1)
    }

    /// The lanes of a mask as the bits of an integer.
    pub(in crate::x86::legalize) fn mask_registers_to_integer(&mut self, mask: Value) -> Value {
        let ty = Type::int(lane_count(self.ty(mask)));
        let lanes = mask_register_lanes(self.regs.processor);
        let mut result = self.int(ty, 0);
        for (index, register) in self.registers(mask).into_iter().enumerate() {
            let bits = self.mask_register_to_integer(register, ty);
            let bits = self.binary_imm(BinOp::Shl, bits, index as i64 * i64::from(lanes));
            result = self.binary(BinOp::Or, result, bits);
        }
        result
    }

    /// The bits of an integer as the lanes of a mask of type `ty`.
    pub(in crate::x86::legalize) fn integer_to_mask_registers(
        &mut self,
        integer: Value,
        ty: Type,
    ) -> Value {
        let lanes = mask_register_lanes(self.regs.processor).min(lane_count(ty));
        let mut registers = Values::new();
        for index in 0..self.member_count(ty) {
            let shifted = self.binary_imm(BinOp::LShr, integer, (index * lanes).into());
            let bits = self.zext_or_trunc(shifted, Type::int(lanes));
            registers.push(self.integer_to_mask_register(bits));
        }
        self.join_registers(ty, &registers)
    }

    /// The wide mask with lanes of `lane_bits` for a mask in `k` registers.
    pub(in crate::x86::legalize) fn mask_registers_to_wide(
        &mut self,
        mask: Value,
        lane_bits: u32,
    ) -> Value {
        use X86::*;
        let ty = integers_like(self.ty(mask), lane_bits);
        let layout = self.layout(ty);
        let Some(size) = self.evex_size(layout.pick(MASKED_MOVE), layout.size) else {
            let double_words = self.mask_registers_to_wide(mask, 32);
            return self.resize_wide_mask(double_words, ty);
        };
        let spread = layout.pick([Vpmovm2b, Vpmovm2w, Vpmovm2d, Vpmovm2q]);
        let mut registers = Values::new();
        for index in 0..layout.part_count() {
            let bits = self.mask_from_lane(mask, index * layout.lanes_per_register());
            let lanes = if let Some(lanes) = self.compare_again_as_wide(bits, layout) {
                lanes
            } else if self.supports_evex(spread, size) {
                self.emit_conversion(spread, size, register_type(size), bits)
            } else {
                let ones = self.constant_register(size, &[0xff]);
                let op = layout.pick(MASKED_MOVE);
                let machine = MachineOp { op, size, sources: SourceSlots::Rm, imm: 0 };
                self.emit_masked(machine, register_type(size), &[ones], WriteMask::Zero(bits))
            };
            registers.push(self.resize_register(lanes, layout.size));
        }
        self.join_registers(ty, &registers)
    }

    /// The mask in `k` registers that a wide mask stands for.
    pub(in crate::x86::legalize) fn wide_to_mask_registers(&mut self, wide: Value) -> Value {
        let ty = self.ty(wide).comparison();
        let layout = self.layout(self.ty(wide));
        let op = layout.pick(TEST);
        let Some(size) = self.evex_size(op, layout.size) else {
            let double_words = self.resize_wide_mask(wide, integers_like(ty, 32));
            return self.wide_to_mask_registers(double_words);
        };
        let lanes = size.bytes() / layout.lane_bytes();
        let machine = MachineOp { op, size, sources: SourceSlots::ARm, imm: 0 };
        let mut pieces = Values::new();
        for register in self.registers(wide) {
            let register = self.resize_register(register, size);
            let piece =
                self.b.inst(machine.pack(), mask_register_type(lanes), Flags::NONE, &[register; 2]);
            pieces.push(self.with_mask_length(piece, lanes));
        }
        self.join_mask_pieces(ty, pieces, layout.lanes_per_register())
    }
}
