//! Shifts and rotations of vectors.
//!
//! SSE2 shifts all lanes of 16 bits or more by one count, and AVX2 each lane of 32 bits or more by
//! its own. The other shifts are built from those.

use gepard_ir::{BinOp, Constant, IntPredicate, Intrinsic, Type, Value};

use super::arithmetic::{ADD, SUBTRACT};
use super::byte_picks::{BytePicks, Domain, Pick};
use crate::x86::legalize::legalizer::{Legalizer, Values};
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::vector_layout::{CHUNK_BYTES, VectorLayout, lane_count, vector_of};
use crate::x86::{Op as X86, Size};

/// An instruction that shifts all lanes alike reads this many bytes of its count.
const COUNT_BYTES: usize = 8;

impl Legalizer<'_> {
    pub(super) fn vector_shift(
        &mut self,
        op: BinOp,
        layout: VectorLayout,
        value: Value,
        counts: Value,
    ) -> Value {
        let ty = self.ty(value);
        let known = self.constant_counts(counts);
        if let Some([count, others @ ..]) = known.as_deref()
            && others.iter().all(|other| other == count)
        {
            return self.map_registers(ty, [value], |this, [register]| {
                this.shift_by_constant(op, layout, register, *count)
            });
        }
        let is_uniform = self.vectors.splats.contains(&counts);
        let per_lane = per_lane_shift(op, layout).filter(|&op| self.supports(op));
        match (per_lane, uniform_shift(op, layout), known) {
            (Some(instruction), ..) => self.map_binary(instruction, value, counts),
            (_, Some(instruction), _) if is_uniform => {
                let count = self.count_in_lane(counts, 0);
                self.map_registers(ty, [value], |this, [register]| {
                    this.emit_binary(instruction, register, count)
                })
            }
            (_, None, _) if op == BinOp::AShr && (is_uniform || layout.lane_bits == 64) => {
                // Shift logically, and extend the sign from its new place: `(x ^ sign) - sign`.
                let sign_bits = self.power_of_two(ty, layout.lane_bits - 1);
                let [shifted, signs] =
                    [value, sign_bits].map(|it| self.binary(BinOp::LShr, it, counts));
                let flipped = self.binary(BinOp::Xor, shifted, signs);
                self.binary(BinOp::Sub, flipped, signs)
            }
            _ if is_uniform => self.shift_bytes_alike(op, value, counts),
            (.., Some(known)) if op == BinOp::Shl && layout.lane_bits < 64 => {
                let power = |&count: &u32| Constant::int(ty.scalar(), 1 << count);
                let powers = self.cx().aggregate(ty, &known.iter().map(power).collect::<Vec<_>>());
                let powers = self.b.constant(powers);
                self.binary(BinOp::Mul, value, powers)
            }
            (.., Some(known)) => self.shift_by_constants(op, value, &known),
            (_, Some(instruction), _) if layout.lane_bits >= 32 => {
                self.shift_lane_by_lane(instruction, value, counts)
            }
            _ if layout.lane_bits == 16 && self.supports(X86::Vpsllvd) => {
                self.shift_words_in_pairs(op, value, counts)
            }
            _ => self.barrel_shift(op, value, counts),
        }
    }

    /// The lanes of `counts`, if it is a constant. One that would give poison is replaced.
    fn constant_counts(&self, counts: Value) -> Option<Vec<u32>> {
        let constant = self.func().as_constant(counts)?;
        let largest = u64::from(self.bits(counts)) - 1;
        let mut lanes = Vec::new();
        for lane in 0..lane_count(self.ty(counts)) {
            let count = self.cx().member_of(constant, lane.into())?;
            lanes.push(if count.is_undefined() { 0 } else { count.as_int()?.min(largest) as u32 });
        }
        Some(lanes)
    }

    fn shift_by_constant(
        &mut self,
        op: BinOp,
        layout: VectorLayout,
        register: Value,
        count: u32,
    ) -> Value {
        use X86::*;
        let bits = layout.lane_bits;
        match (op, uniform_shift(op, layout)) {
            _ if count == 0 => register,
            (BinOp::Shl, _) if count == 1 => self.emit_binary(layout.pick(ADD), register, register),
            (_, Some(instruction)) => self.emit_shift(instruction, register, count),
            (BinOp::AShr, _) if count == bits - 1 && self.register_size(register) < Size::S512 => {
                self.emit_is_negative(layout, register)
            }
            (BinOp::AShr, _) => {
                let sign_bit = 1 << (bits - 1 - count);
                let shifted = self.shift_by_constant(BinOp::LShr, layout, register, count);
                let flipped = self.emit_with_splat(Pxor, shifted, bits, sign_bit);
                self.emit_with_splat(layout.pick(SUBTRACT), flipped, bits, sign_bit)
            }
            _ => {
                // Bytes are shifted in pairs, and the bits that came from the neighbour are cleared.
                let (instruction, own_bits) =
                    if op == BinOp::Shl { (Psllw, 0xff << count) } else { (Psrlw, 0xff >> count) };
                let pairs = self.emit_shift(instruction, register, count);
                self.emit_with_splat(Pand, pairs, 8, own_bits)
            }
        }
    }

    /// An `xmm` register that has one lane of `counts` as the count of a shift.
    fn count_in_lane(&mut self, counts: Value, lane: u32) -> Value {
        let registers = self.registers(counts);
        let mut picks = BytePicks::new();
        self.pick_lane(&mut picks, counts, &registers, lane);
        picks.resize(COUNT_BYTES, Pick::Zero);
        self.shuffle_bytes(picks, Size::S128, Domain::Integer)
    }

    /// A logical shift of bytes by one count, in the way of [`Self::shift_by_constant`].
    fn shift_bytes_alike(&mut self, op: BinOp, value: Value, counts: Value) -> Value {
        let instruction = if op == BinOp::Shl { X86::Psllw } else { X86::Psrlw };
        let count = self.count_in_lane(counts, 0);
        let low_bytes = self.constant_register(Size::S128, &[0xff, 0]);
        let own_bits = self.emit_binary(instruction, low_bytes, count);
        let size = self.layout(self.ty(value)).size;
        let everywhere = BytePicks::from_elem(Pick::of(own_bits, 0), size.bytes() as usize);
        let own_bits = self.shuffle_bytes(everywhere, size, Domain::Integer);
        self.map_registers(self.ty(value), [value], |this, [register]| {
            let pairs = this.emit_binary(instruction, register, count);
            this.emit_binary(X86::Pand, pairs, own_bits)
        })
    }

    /// Blends the shifts by each different count. If those are many, shifts by each bit of the counts
    /// in turn.
    fn shift_by_constants(&mut self, op: BinOp, value: Value, counts: &[u32]) -> Value {
        let mut distinct = counts.to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        let count_bits = self.bits(value).ilog2();
        let mut result = value;
        if distinct.len() <= count_bits as usize {
            for wanted in distinct {
                let shifted = self.binary_imm(op, value, wanted.into());
                result = self.replace_lanes(result, shifted, |lane| counts[lane] == wanted);
            }
            return result;
        }
        for bit in 0..count_bits {
            let shifted = self.binary_imm(op, result, 1 << bit);
            result = self.replace_lanes(result, shifted, |lane| counts[lane] >> bit & 1 == 1);
        }
        result
    }

    fn replace_lanes(
        &mut self,
        old: Value,
        new: Value,
        is_replaced: impl Fn(usize) -> bool,
    ) -> Value {
        let lanes = lane_count(self.ty(old));
        let source = |lane: u32| Some(if is_replaced(lane as usize) { lanes + lane } else { lane });
        self.b.shuffle(old, new, &(0..lanes).map(source).collect::<Vec<_>>())
    }

    /// Shifts each chunk once for each of its lanes, and picks that lane from the result.
    fn shift_lane_by_lane(&mut self, instruction: X86, value: Value, counts: Value) -> Value {
        let layout = self.layout(self.ty(value));
        let width = layout.lane_bytes() as usize;
        let per_chunk = CHUNK_BYTES / layout.lane_bytes();
        let mut chunks = self.chunks(value);
        for (first, chunk) in (0..).step_by(per_chunk as usize).zip(&mut chunks) {
            let mut picks = BytePicks::new();
            for lane in first..layout.lanes.min(first + per_chunk) {
                let count = self.count_in_lane(counts, lane);
                let shifted = self.emit_binary(instruction, *chunk, count);
                picks
                    .extend((picks.len()..picks.len() + width).map(|byte| Pick::of(shifted, byte)));
            }
            *chunk = self.shuffle_bytes(picks, Size::S128, Domain::Integer);
        }
        self.join_chunks(self.ty(value), &chunks)
    }

    /// Shifts the even and the odd lanes of 16 bits apart, each in a lane of 32.
    fn shift_words_in_pairs(&mut self, op: BinOp, value: Value, counts: Value) -> Value {
        use X86::*;
        self.map_registers(self.ty(value), [value, counts], |this, [register, counts]| {
            let even_counts = this.emit_with_splat(Pand, counts, 32, 0xffff);
            let odd_counts = this.emit_shift(Psrld, counts, 16);
            // A word must not have its neighbour on the side from which bits come in.
            let (instruction, even, odd) = match op {
                BinOp::Shl => {
                    (Vpsllvd, register, this.emit_with_splat(Pand, register, 32, 0xffff_0000))
                }
                BinOp::LShr => {
                    (Vpsrlvd, this.emit_with_splat(Pand, register, 32, 0xffff), register)
                }
                _ => {
                    let raised = this.emit_shift(Pslld, register, 16);
                    (Vpsravd, this.emit_shift(Psrad, raised, 16), register)
                }
            };
            let even = this.emit_binary(instruction, even, even_counts);
            let odd = this.emit_binary(instruction, odd, odd_counts);
            this.alternate_lanes(even, odd, 16)
        })
    }

    /// Shifts by each power of two, in the lanes whose count has that bit.
    fn barrel_shift(&mut self, op: BinOp, mut value: Value, counts: Value) -> Value {
        let bits = self.bits(value);
        let mut at_sign = self.binary_imm(BinOp::Shl, counts, (bits - bits.ilog2()).into());
        for bit in (0..bits.ilog2()).rev() {
            let has_bit = self.icmp_imm(IntPredicate::Slt, at_sign, 0);
            let shifted = self.binary_imm(op, value, 1 << bit);
            value = self.b.select(has_bit, shifted, value);
            at_sign = self.binary(BinOp::Add, at_sign, at_sign);
        }
        value
    }
}

/// Rotations and funnel shifts.
impl Legalizer<'_> {
    /// `fshl` or `fshr`.
    pub(super) fn vector_funnel_shift(
        &mut self,
        which: Intrinsic,
        [high, low, counts]: [Value; 3],
    ) -> Value {
        let (ty, bits) = (self.ty(high), self.bits(high));
        let Some(count) = self.splat_constant(counts).and_then(|count| count.as_int()) else {
            return self.expand_integer_intrinsic(which, ty, &[high, low, counts]);
        };
        let left_count = match (which, (count % u64::from(bits)) as u32) {
            (Intrinsic::FShl, 0) => return high,
            (_, 0) => return low,
            (Intrinsic::FShl, count) => count,
            (_, count) => bits - count,
        };
        if high == low && self.rotates_by_shuffle(left_count) {
            let width = bits / 8;
            return self.permute_bytes_of_lanes(high, |to| (to + width - left_count / 8) % width);
        }
        let high = self.binary_imm(BinOp::Shl, high, left_count.into());
        let low = self.binary_imm(BinOp::LShr, low, (bits - left_count).into());
        self.binary(BinOp::Or, high, low)
    }

    fn rotates_by_shuffle(&self, count: u32) -> bool {
        count.is_multiple_of(if self.supports(X86::Pshufb) { 8 } else { 16 })
    }

    /// Makes each byte of each lane the one of that lane which `source` names.
    pub(super) fn permute_bytes_of_lanes(
        &mut self,
        vector: Value,
        source: impl Fn(u32) -> u32,
    ) -> Value {
        let layout = self.layout(self.ty(vector));
        let (width, size) = (layout.lane_bytes(), layout.size);
        let mut registers = Values::new();
        for register in self.registers(vector) {
            let pick =
                |to: u32| Pick::of(register, (to - to % width + source(to % width)) as usize);
            registers.push(self.shuffle_bytes(
                (0..size.bytes()).map(pick).collect(),
                size,
                Domain::Integer,
            ));
        }
        self.join_registers(self.ty(vector), &registers)
    }

    /// If two registers are shifts whose union is a rotation, and that has an instruction: the
    /// rotated register. Code that is written with intrinsics has no other way to rotate.
    pub(super) fn as_rotation(&mut self, a: Value, b: Value) -> Option<Value> {
        use X86::*;
        let by_immediate =
            |value| MachineOp::of(self.func(), value).filter(|it| it.sources == SourceSlots::AImm);
        let [first, second] = [by_immediate(a)?, by_immediate(b)?];
        let [left, right] = if matches!(first.op, Psllw | Pslld | Psllq) {
            [first, second]
        } else {
            [second, first]
        };
        let bits = match (left.op, right.op) {
            (Psllw, Psrlw) => 16,
            (Pslld, Psrld) => 32,
            (Psllq, Psrlq) => 64,
            _ => return None,
        };
        let [source, other] = [a, b].map(|shift| self.unwrapped(self.func().operand(shift, 0)));
        let has_instruction =
            self.rotates_by_shuffle(left.imm.into()) || (bits >= 32 && self.has_avx512());
        if source != other || u32::from(left.imm) + u32::from(right.imm) != bits || !has_instruction
        {
            return None;
        }
        let ty = vector_of(Type::int(bits), 8 * left.size.bytes() / bits);
        if !self.regs.is_single(ty) {
            return None;
        }
        let lanes = self.join(ty, &[source]);
        let count = self.int(ty, left.imm.into());
        Some(self.intrinsic(Intrinsic::FShl, ty, &[lanes, lanes, count]))
    }
}

/// The instruction that shifts every lane by the same count.
fn uniform_shift(op: BinOp, layout: VectorLayout) -> Option<X86> {
    use X86::*;
    layout.pick(match op {
        BinOp::Shl => [None, Some(Psllw), Some(Pslld), Some(Psllq)],
        BinOp::LShr => [None, Some(Psrlw), Some(Psrld), Some(Psrlq)],
        _ => [None, Some(Psraw), Some(Psrad), None],
    })
}

/// The instruction that shifts each lane by its own count.
fn per_lane_shift(op: BinOp, layout: VectorLayout) -> Option<X86> {
    use X86::*;
    layout.pick(match op {
        BinOp::Shl => [None, None, Some(Vpsllvd), Some(Vpsllvq)],
        BinOp::LShr => [None, None, Some(Vpsrlvd), Some(Vpsrlvq)],
        _ => [None, None, Some(Vpsravd), None],
    })
}
