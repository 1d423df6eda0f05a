//! `icmp` and `fcmp` on vectors.
//!
//! SSE compares integers only for "equal" and "signed greater". The other predicates swap the
//! operands, invert the result, or flip the sign bits of the operands.

use gepard_ir::{BinOp, Features, FloatPredicate, IntPredicate, Value};

use super::emit::for_floats;
use super::strict::avx_compare_immediate;
use crate::x86::Op as X86;
use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::vector_layout::{VectorLayout, integers_like, is_mask};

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

        // Reduce the predicate to `eq`, `sgt` or `ugt`.
        let is_inverted = matches!(predicate, Ne | Sge | Sle | Uge | Ule);
        let mut predicate = if is_inverted { predicate.inverse() } else { predicate };
        if matches!(predicate, Slt | Ult) {
            predicate = predicate.swapped();
            std::mem::swap(&mut a, &mut b);
        }

        let ty = integers_like(self.ty(a), layout.lane_bits);
        let wide = self.map_registers(ty, [a, b], |this, [a, b]| {
            let holds = match predicate {
                Eq => this.emit_equal(layout, a, b),
                Sgt => this.emit_signed_greater(layout, a, b),
                _ => this.emit_unsigned_greater(layout, a, b),
            };
            if is_inverted { this.emit_with_splat(X86::Pxor, holds, 8, 0xff) } else { holds }
        });
        Some(self.narrow_mask(wide))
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
        let sign_bit = 1 << (layout.lane_bits - 1);
        let a = self.emit_with_splat(X86::Pxor, a, layout.lane_bits, sign_bit);
        let b = self.emit_with_splat(X86::Pxor, b, layout.lane_bits, sign_bit);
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
