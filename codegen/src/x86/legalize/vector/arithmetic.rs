//! Binary operations on vectors, and changes of a float's sign.
//!
//! Gives up on: `frem`, and most divisions of integers.

use gepard_ir::{BinOp, Constant, Value};

use super::emit::for_floats;
use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::legalize::operations::SignOp;
use crate::x86::vector_layout::{VectorLayout, element_bits};
use crate::x86::{Op as X86, Size};

pub(super) const ADD: [X86; 4] = [X86::Paddb, X86::Paddw, X86::Paddd, X86::Paddq];
pub(super) const SUBTRACT: [X86; 4] = [X86::Psubb, X86::Psubw, X86::Psubd, X86::Psubq];

impl Legalizer<'_> {
    pub(super) fn vector_binary(&mut self, inst: Value, op: BinOp) -> Option<Value> {
        let result = self.binary_instructions(inst, op)?;
        // So a shift still knows that it has one count after that has been masked.
        let is_splat = |it| self.vectors.splats.contains(&it) || self.splat_constant(it).is_some();
        if self.func().operands(inst).all(is_splat) {
            self.vectors.splats.insert(result);
        }
        Some(result)
    }

    fn binary_instructions(&mut self, inst: Value, op: BinOp) -> Option<Value> {
        use X86::*;
        let ty = self.ty(inst);
        let [a, b] = self.func().unpack(inst);
        let layout = self.layout(ty);
        let instruction = match op {
            BinOp::Add => layout.pick(ADD),
            BinOp::Sub => layout.pick(SUBTRACT),
            BinOp::And | BinOp::Or | BinOp::Xor => {
                return Some(
                    self.map_registers(ty, [a, b], |this, [a, b]| this.emit_logic(op, a, b)),
                );
            }
            BinOp::FAdd => for_floats(ty, Addps, Addpd)?,
            BinOp::FSub => for_floats(ty, Subps, Subpd)?,
            BinOp::FMul => for_floats(ty, Mulps, Mulpd)?,
            BinOp::FDiv => for_floats(ty, Divps, Divpd)?,
            BinOp::Mul => return Some(self.vector_multiply(layout, a, b)),
            _ if op.is_shift() && layout.is_packed => {
                return Some(self.vector_shift(op, layout, a, b));
            }
            BinOp::UDiv | BinOp::SDiv | BinOp::URem | BinOp::SRem if layout.is_packed => {
                return self.divide_by_splat(op, a, b);
            }
            _ => return None,
        };
        Some(self.map_binary(instruction, a, b))
    }

    /// `and`, `or` or `xor` of two registers.
    fn emit_logic(&mut self, op: BinOp, a: Value, b: Value) -> Value {
        use X86::*;
        if op == BinOp::And {
            for [inverted, other] in [[a, b], [b, a]] {
                if let Some(source) = self.before_xor(inverted, &[0xff]) {
                    return self.emit_binary(
                        self.bitwise_instruction(Pandn, Andnps),
                        source,
                        other,
                    );
                }
            }
            return self.emit_binary(self.bitwise_instruction(Pand, Andps), a, b);
        }
        if let Some(rotated) = self.as_rotation(a, b) {
            return rotated;
        }
        if op == BinOp::Or {
            return self.emit_binary(self.bitwise_instruction(Por, Orps), a, b);
        }
        match self.before_xor(a, &[0xff]) {
            Some(source) if self.is_filled_with(b, &[0xff]) => source,
            _ => self.emit_binary(self.bitwise_instruction(Pxor, Xorps), a, b),
        }
    }

    /// The integer form of a bitwise instruction, unless only its floating-point form takes a whole
    /// `ymm` register, as with AVX before AVX2.
    fn bitwise_instruction(&self, integer: X86, float: X86) -> X86 {
        let only_float_takes_ymm =
            self.supports_at(float, Size::S256) && !self.supports_at(integer, Size::S256);
        if only_float_takes_ymm { float } else { integer }
    }

    /// The number that is in every lane of `vector`, if it is such a constant.
    pub(super) fn splat_constant(&self, vector: Value) -> Option<Constant> {
        self.cx().as_splat(self.func().as_constant(vector)?)
    }

    /// `fneg`, `fabs` or `copysign`.
    pub(super) fn vector_sign(&mut self, inst: Value, op: SignOp) -> Value {
        let ty = self.ty(inst);
        let bits = element_bits(ty);
        let sign_bit = 1u64 << (bits - 1);
        let value = self.func().operand(inst, op.magnitude_operand());
        let sign_source = self.func().operand(inst, op.sign_operand());
        self.map_registers(ty, [value, sign_source], |this, [value, sign_source]| match op {
            SignOp::Negate => this.emit_with_splat(X86::Xorps, value, bits, sign_bit),
            SignOp::Abs => this.emit_with_splat(X86::Andps, value, bits, sign_bit - 1),
            SignOp::CopySign => {
                let magnitude = this.emit_with_splat(X86::Andps, value, bits, sign_bit - 1);
                let sign = this.emit_with_splat(X86::Andps, sign_source, bits, sign_bit);
                this.emit_binary(X86::Orps, magnitude, sign)
            }
        })
    }
}

/// Multiplication of integers.
impl Legalizer<'_> {
    fn vector_multiply(&mut self, layout: VectorLayout, a: Value, b: Value) -> Value {
        if let Some(product) = self.multiply_by_shift(layout, a, b) {
            return product;
        }
        self.map_registers(self.ty(a), [a, b], |this, [a, b]| match layout.lane_bits {
            8 => this.multiply_8_bit(a, b),
            16 => this.emit_binary(X86::Pmullw, a, b),
            32 => this.multiply_32_bit(a, b),
            _ => this.multiply_64_bit(a, b),
        })
    }

    /// A product with `2^n`. Likewise with `2^n + 1` or `2^n - 1`, in the wide lanes that have no
    /// fast multiplication.
    fn multiply_by_shift(&mut self, layout: VectorLayout, a: Value, b: Value) -> Option<Value> {
        let factor = self.splat_constant(b)?.as_signed()?;
        if factor > 0 && factor.count_ones() == 1 && layout.is_packed {
            return Some(self.binary_imm(BinOp::Shl, a, factor.ilog2().into()));
        }
        if factor <= 2 || !layout.is_packed || layout.lane_bits < 32 {
            return None;
        }
        let factor = factor as u64;
        let (op, power) = if (factor - 1).is_power_of_two() {
            (BinOp::Add, factor - 1)
        } else if (factor + 1).is_power_of_two() {
            (BinOp::Sub, factor + 1)
        } else {
            return None;
        };
        let shifted = self.binary_imm(BinOp::Shl, a, power.ilog2().into());
        Some(self.binary(op, shifted, a))
    }

    /// Multiplies the even and the odd bytes separately, in lanes of 16 bits.
    fn multiply_8_bit(&mut self, a: Value, b: Value) -> Value {
        use X86::*;
        let even = self.emit_binary(Pmullw, a, b);
        let even = self.emit_with_splat(Pand, even, 16, 0x00ff);
        let odd_a = self.emit_shift(Psrlw, a, 8);
        let odd_b_in_place = self.emit_with_splat(Pand, b, 16, 0xff00);
        let odd = self.emit_binary(Pmullw, odd_a, odd_b_in_place);
        self.emit_binary(Por, even, odd)
    }

    fn multiply_32_bit(&mut self, a: Value, b: Value) -> Value {
        use X86::*;
        if self.significant_bits(a, 32) < 16 && self.significant_bits(b, 32) < 16 {
            return self.emit_binary(Pmaddwd, a, b);
        }
        if self.supports(Pmulld) {
            return self.emit_binary(Pmulld, a, b);
        }
        // `pmuludq` multiplies the even lanes into products of 64 bits.
        let odd_a = self.emit_pshufd(a, [1, 1, 3, 3]);
        let odd_b = self.emit_pshufd(b, [1, 1, 3, 3]);
        let even = self.emit_binary(Pmuludq, a, b);
        let even = self.emit_pshufd(even, [0, 2, 2, 3]);
        let odd = self.emit_binary(Pmuludq, odd_a, odd_b);
        let odd = self.emit_pshufd(odd, [0, 2, 2, 3]);
        self.emit_binary(Punpckldq, even, odd)
    }

    /// The product of the low halves, plus each cross product that may be nonzero.
    fn multiply_64_bit(&mut self, a: Value, b: Value) -> Value {
        use X86::*;
        let mut crossed = None;
        for (factor, other) in [(a, b), (b, a)] {
            if self.significant_bits(factor, 64) > 32 {
                let high = self.emit_shift(Psrlq, factor, 32);
                let cross = self.emit_binary(Pmuludq, high, other);
                crossed =
                    Some(crossed.map_or(cross, |first| self.emit_binary(Paddq, first, cross)));
            }
        }
        let product = self.emit_binary(Pmuludq, a, b);
        let Some(crossed) = crossed else { return product };
        let raised = self.emit_shift(Psllq, crossed, 32);
        self.emit_binary(Paddq, product, raised)
    }
}
