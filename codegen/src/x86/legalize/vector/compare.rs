//! `icmp` and `fcmp` on vectors.
//!
//! SSE compares integers only for "equal" and "signed greater". The other predicates swap the
//! operands, invert the result, compare with the minimum, or flip the sign bits of the operands.

use gepard_ir::{BinOp, Features, FloatPredicate, IntPredicate, Value};

use super::emit::for_floats;
use super::strict::avx_compare_immediate;
use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::vector_layout::{VectorLayout, integers_like, is_mask};
use crate::x86::{Op as X86, Size};

/// The predicates of `cmpps`, in the order of their immediates.
const SSE_PREDICATES: [FloatPredicate; 8] = {
    use FloatPredicate::*;
    [Oeq, Olt, Ole, Uno, Une, Uge, Ugt, Ord]
};

fn sse_immediate(predicate: FloatPredicate) -> Option<u8> {
    let position = SSE_PREDICATES.iter().position(|&known| known == predicate)?;
    Some(position as u8)
}

impl Legalizer<'_> {
    pub(super) fn compare_integers(
        &mut self,
        inst: Value,
        predicate: IntPredicate,
    ) -> Option<Value> {
        use IntPredicate::*;
        let [mut a, mut b] = self.func().unpack(inst);
        if is_mask(self.ty(a)) {
            [a, b] = self.matching_wide_masks([a, b]);
        }
        let layout = self.packed_layout(self.ty(a))?;

        let ty = integers_like(self.ty(a), layout.lane_bits);
        let number = self.splat_constant(b).and_then(|constant| constant.as_signed());
        if (predicate, number) == (Slt, Some(0)) {
            let wide = self.map_registers(ty, [a], |this, [a]| this.emit_is_negative(layout, a));
            let mask = self.narrow_mask(wide);
            self.vectors.sign_sources.insert(mask, a);
            return Some(mask);
        }
        // Unsigned lanes are cheaper to test for "at most" than for "less".
        let has_minimum = self.at_most_instruction(layout).is_some();
        let (predicate, b) = match (predicate, number) {
            (Ult, Some(bound)) if has_minimum && bound != 0 => {
                (Ule, self.int(self.ty(b), bound - 1))
            }
            (Ugt, Some(bound)) if has_minimum && bound != -1 => {
                (Uge, self.int(self.ty(b), bound + 1))
            }
            _ => (predicate, b),
        };

        // Reduce the predicate to `eq`, `sgt`, and `ule` or `ugt`.
        let is_inverted = match predicate {
            Ugt | Ult => has_minimum,
            Uge | Ule => !has_minimum,
            _ => matches!(predicate, Ne | Sge | Sle),
        };
        let predicate = if is_inverted { predicate.inverse() } else { predicate };
        let (predicate, operands) = if matches!(predicate, Slt | Ult | Uge) {
            (predicate.swapped(), [b, a])
        } else {
            (predicate, [a, b])
        };

        let wide = self.map_registers(ty, operands, |this, [a, b]| {
            let holds = match predicate {
                Eq => this.emit_equal(layout, a, b),
                Sgt => this.emit_signed_greater(layout, a, b),
                Ule => this.emit_unsigned_at_most(layout, a, b),
                _ => this.emit_unsigned_greater(layout, a, b),
            };
            if is_inverted { this.emit_with_splat(X86::Pxor, holds, 8, 0xff) } else { holds }
        });
        Some(self.narrow_mask(wide))
    }

    /// Fills each lane with its sign.
    pub(super) fn emit_is_negative(&mut self, layout: VectorLayout, register: Value) -> Value {
        match layout.lane_bits {
            16 => self.emit_shift(X86::Psraw, register, 15),
            32 => self.emit_shift(X86::Psrad, register, 31),
            64 if !self.supports(X86::Pcmpgtq) => {
                let of_halves = self.emit_shift(X86::Psrad, register, 31);
                self.emit_pshufd(of_halves, [1, 1, 3, 3])
            }
            _ => {
                let zero = self.constant_register(self.register_size(register), &[0]);
                self.emit_signed_greater(layout, zero, register)
            }
        }
    }

    /// The instruction on which [`Self::emit_unsigned_at_most`] builds, if the processor has one.
    fn at_most_instruction(&self, layout: VectorLayout) -> Option<X86> {
        use X86::*;
        let for_words = if self.supports(Pminuw) { Pminuw } else { Psubusw };
        layout
            .pick([Some(Pminub), Some(for_words), Some(Pminud), None])
            .filter(|&op| self.supports(op))
    }

    /// `a <= b` if `a` is their minimum, or if nothing is left of it after subtracting `b`.
    fn emit_unsigned_at_most(&mut self, layout: VectorLayout, a: Value, b: Value) -> Value {
        let op = self.at_most_instruction(layout).expect("the caller has checked");
        let result = self.emit_binary(op, a, b);
        let expected =
            if op == X86::Psubusw { self.constant_register(Size::S128, &[0]) } else { a };
        self.emit_equal(layout, result, expected)
    }

    fn emit_equal(&mut self, layout: VectorLayout, a: Value, b: Value) -> Value {
        use X86::*;
        if layout.lane_bits < 64 || self.supports(Pcmpeqq) {
            return self.emit_binary(layout.pick([Pcmpeqb, Pcmpeqw, Pcmpeqd, Pcmpeqq]), a, b);
        }
        // Both 32-bit halves must be equal.
        let halves_equal = self.emit_binary(Pcmpeqd, a, b);
        let swapped = self.emit_pshufd(halves_equal, [1, 0, 3, 2]);
        self.emit_binary(Pand, halves_equal, swapped)
    }

    fn emit_signed_greater(&mut self, layout: VectorLayout, a: Value, b: Value) -> Value {
        use X86::*;
        if layout.lane_bits < 64 || self.supports(Pcmpgtq) {
            return self.emit_binary(layout.pick([Pcmpgtb, Pcmpgtw, Pcmpgtd, Pcmpgtq]), a, b);
        }
        // The high halves decide, unless they are equal. Then the borrow out of the low halves
        // does, which fills the high half of `b - a`.
        let borrow = self.emit_binary(Psubq, b, a);
        let halves_equal = self.emit_binary(Pcmpeqd, a, b);
        let by_low_half = self.emit_binary(Pand, borrow, halves_equal);
        let by_high_half = self.emit_binary(Pcmpgtd, a, b);
        let in_high_half = self.emit_binary(Por, by_low_half, by_high_half);
        self.emit_pshufd(in_high_half, [1, 1, 3, 3])
    }

    fn emit_unsigned_greater(&mut self, layout: VectorLayout, a: Value, b: Value) -> Value {
        let width = layout.lane_bytes() as usize;
        let [a, b] = [a, b].map(|register| match self.constant_bytes(register) {
            Some(mut bytes) => {
                for lane in bytes.chunks_mut(width) {
                    lane[width - 1] ^= 0x80;
                }
                self.constant_register(self.register_size(register), &bytes)
            }
            None => self.emit_with_splat(
                X86::Pxor,
                register,
                layout.lane_bits,
                1 << (layout.lane_bits - 1),
            ),
        });
        self.emit_signed_greater(layout, a, b)
    }

    pub(super) fn compare_floats(
        &mut self,
        inst: Value,
        predicate: FloatPredicate,
    ) -> Option<Value> {
        use FloatPredicate::*;
        let [a, b] = self.func().unpack(inst);
        let op = for_floats(self.ty(a), X86::Cmpps, X86::Cmppd)?;
        let result = match predicate {
            True => self.int(self.ty(inst), -1),
            False => self.int(self.ty(inst), 0),
            _ if self.has(Features::AVX) => {
                let imm = avx_compare_immediate(predicate, self.func().flags(inst));
                self.compare_with_immediate(op, imm, a, b)
            }
            One => self.combine_comparisons(BinOp::And, [Une, Ord], a, b),
            Ueq => self.combine_comparisons(BinOp::Or, [Oeq, Uno], a, b),
            _ => match sse_immediate(predicate) {
                Some(imm) => self.compare_with_immediate(op, imm, a, b),
                None => self.compare_with_immediate(op, sse_immediate(predicate.swapped())?, b, a),
            },
        };
        Some(result)
    }

    fn compare_with_immediate(&mut self, op: X86, imm: u8, a: Value, b: Value) -> Value {
        let ty = integers_like(self.ty(a), self.bits(a));
        let wide =
            self.map_registers(ty, [a, b], |this, [a, b]| this.emit_binary_imm(op, a, b, imm));
        self.narrow_mask(wide)
    }
}
