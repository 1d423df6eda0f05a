//! `ctpop`, `ctlz`, `cttz` and `bitreverse`, for processors that have no instruction for them.
//!
//! All four come down to a function of each byte. With `pshufb` that is a look-up of each nibble in
//! a register (Muła, Kurz and Lemire, 2018), and without it arithmetic on fields of bits.

use gepard_ir::{BinOp, Intrinsic, Value};

use crate::x86::Op as X86;
use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::vector_layout::VectorLayout;

/// For fields of 1, 2 and 4 bits: the bits of a byte that belong to the even fields.
const EVEN_FIELDS: [(u32, u64); 3] = [(1, 0x55), (2, 0x33), (4, 0x0f)];

impl Legalizer<'_> {
    pub(super) fn count_ones(&mut self, layout: VectorLayout, vector: Value) -> Value {
        use X86::*;
        self.map_registers(self.ty(vector), [vector], |this, [register]| {
            let counts = this.count_ones_in_bytes(register);
            if layout.lane_bits == 8 {
                return counts;
            }
            if layout.lane_bits == 64 {
                return this.emit_with_splat(Psadbw, counts, 8, 0);
            }
            let raised = this.emit_shift(Psllw, counts, 8);
            let sums = this.emit_binary(Paddb, raised, counts);
            let of_words = this.emit_shift(Psrlw, sums, 8);
            if layout.lane_bits == 16 {
                of_words
            } else {
                this.emit_with_splat(Pmaddwd, of_words, 16, 1)
            }
        })
    }

    fn count_ones_in_bytes(&mut self, mut register: Value) -> Value {
        if self.supports(X86::Pshufb) {
            let count = |nibble: u8| nibble.count_ones() as u8;
            return self.sum_over_nibbles(register, count, count);
        }
        for (width, even_bits) in EVEN_FIELDS {
            let [even, odd] = self.split_fields(register, width, even_bits);
            register = self.emit_binary(X86::Paddb, even, odd);
        }
        register
    }

    /// The even and the odd fields of `width` bits, both in the places of the even ones.
    fn split_fields(&mut self, register: Value, width: u32, even_bits: u64) -> [Value; 2] {
        let lowered = self.emit_shift(X86::Psrlw, register, width);
        [register, lowered].map(|fields| self.emit_with_splat(X86::Pand, fields, 8, even_bits))
    }

    /// For each byte, `low` of its low nibble plus `high` of its high nibble.
    fn sum_over_nibbles(
        &mut self,
        register: Value,
        low: fn(u8) -> u8,
        high: fn(u8) -> u8,
    ) -> Value {
        let size = self.register_size(register);
        let [low_nibbles, high_nibbles] = self.split_fields(register, 4, 0x0f);
        let [low, high] = [(low, low_nibbles), (high, high_nibbles)].map(|(entry, nibbles)| {
            let table = self.constant_register(size, &(0..16).map(entry).collect::<Vec<_>>());
            self.emit_binary(X86::Pshufb, table, nibbles)
        });
        self.emit_binary(X86::Paddb, low, high)
    }

    /// Copies the highest one into all bits below it, and counts the zeros that are left.
    pub(super) fn count_leading_zeros(&mut self, layout: VectorLayout, mut vector: Value) -> Value {
        for step in 0..layout.lane_bits.ilog2() {
            let lowered = self.binary_imm(BinOp::LShr, vector, 1 << step);
            vector = self.binary(BinOp::Or, vector, lowered);
        }
        let zeros = self.binary_imm(BinOp::Xor, vector, -1);
        self.intrinsic(Intrinsic::CtPop, self.ty(vector), &[zeros])
    }

    /// `!x & (x - 1)` has a one for each trailing zero.
    pub(super) fn count_zeros_at_end(&mut self, vector: Value) -> Value {
        let inverted = self.binary_imm(BinOp::Xor, vector, -1);
        let borrowed = self.binary_imm(BinOp::Add, vector, -1);
        let trailing = self.binary(BinOp::And, inverted, borrowed);
        self.intrinsic(Intrinsic::CtPop, self.ty(vector), &[trailing])
    }

    pub(super) fn reverse_bits_of_lanes(&mut self, layout: VectorLayout, vector: Value) -> Value {
        let ty = self.ty(vector);
        let in_bytes = self.map_registers(ty, [vector], |this, [mut register]| {
            if this.supports(X86::Pshufb) {
                return this
                    .sum_over_nibbles(register, u8::reverse_bits, |it| it.reverse_bits() >> 4);
            }
            for (width, even_bits) in EVEN_FIELDS {
                let [even, odd] = this.split_fields(register, width, even_bits);
                let raised = this.emit_shift(X86::Psllw, even, width);
                register = this.emit_binary(X86::Por, raised, odd);
            }
            register
        });
        if layout.lane_bits == 8 {
            in_bytes
        } else {
            self.intrinsic(Intrinsic::BSwap, ty, &[in_bytes])
        }
    }
}
