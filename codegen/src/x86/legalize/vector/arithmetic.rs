//! Binary operations on vectors, and changes of a float's sign.
//!
//! Gives up on: division of integers, `frem`, and shifts by different counts in each lane where the
//! processor has no instruction for them.

use gepard_ir::{BinOp, Constant, Type, Value};

use super::emit::for_floats;
use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::legalize::operations::SignOp;
use crate::x86::machine_op::MachineOp;
use crate::x86::vector_constants::register_image;
use crate::x86::vector_layout::{VectorLayout, element_bits};
use crate::x86::{Op as X86, Size};

const SUBTRACT: [X86; 4] = [X86::Psubb, X86::Psubw, X86::Psubd, X86::Psubq];

impl Legalizer<'_> {
    pub(super) fn vector_binary(&mut self, inst: Value, op: BinOp) -> Option<Value> {
        use X86::*;
        let ty = self.ty(inst);
        let [a, b] = self.func().unpack(inst);
        let layout = self.layout(ty);
        let instruction = match op {
            BinOp::Add => layout.pick([Paddb, Paddw, Paddd, Paddq]),
            BinOp::Sub => layout.pick(SUBTRACT),
            BinOp::And => self.bitwise_instruction(Pand, Andps),
            BinOp::Or => self.bitwise_instruction(Por, Orps),
            BinOp::Xor => self.bitwise_instruction(Pxor, Xorps),
            BinOp::FAdd => for_floats(ty, Addps, Addpd)?,
            BinOp::FSub => for_floats(ty, Subps, Subpd)?,
            BinOp::FMul => for_floats(ty, Mulps, Mulpd)?,
            BinOp::FDiv => for_floats(ty, Divps, Divpd)?,
            BinOp::Mul => return Some(self.vector_multiply(layout, a, b)),
            _ if op.is_shift() && layout.is_packed => return self.vector_shift(op, layout, a, b),
            _ => return None,
        };
        Some(self.map_binary(instruction, a, b))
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

    /// A product with `2^n + 1` or `2^n - 1`, in the wide lanes that have no fast multiplication.
    fn multiply_by_shift(&mut self, layout: VectorLayout, a: Value, b: Value) -> Option<Value> {
        let factor = self.splat_constant(b)?.as_signed()?;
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
        let mut product = self.emit_binary(Pmuludq, a, b);
        for (factor, other) in [(a, b), (b, a)] {
            if !self.high_halves_are_zero(factor) {
                let high = self.emit_shift(Psrlq, factor, 32);
                let cross = self.emit_binary(Pmuludq, high, other);
                let cross = self.emit_shift(Psllq, cross, 32);
                product = self.emit_binary(Paddq, product, cross);
            }
        }
        product
    }

    /// Whether each 64-bit lane of a register is known to fit in 32 bits.
    fn high_halves_are_zero(&self, register: Value) -> bool {
        use X86::*;
        let func = self.func();
        let image = |value| Some(register_image(self.regs, func.as_constant(value)?, 0));
        let is_small_constant = |value| {
            image(value).is_some_and(|bytes| bytes.chunks(8).all(|lane| lane[4..] == [0; 4]))
        };
        let Some(machine) = MachineOp::of(func, register) else {
            return is_small_constant(register);
        };
        match machine.op {
            Pand => func.operands(register).any(is_small_constant),
            Psrlq => machine.imm >= 32,
            Punpckldq | Punpckhdq => image(func.operand(register, 1)) == Some([0; 64]),
            Pmovzxbq | Pmovzxwq | Pmovzxdq => true,
            _ => false,
        }
    }
}

/// Shifts.
impl Legalizer<'_> {
    fn vector_shift(
        &mut self,
        op: BinOp,
        layout: VectorLayout,
        value: Value,
        counts: Value,
    ) -> Option<Value> {
        let ty = self.ty(value);
        if let Some(count) = self.splat_constant(counts).and_then(|count| count.as_int()) {
            // A larger count gives poison.
            let count = count.min(u64::from(layout.lane_bits) - 1) as u32;
            return Some(self.map_registers(ty, [value], |this, [register]| {
                this.shift_by_constant(op, layout, register, count)
            }));
        }
        if let Some(instruction) = per_lane_shift(op, layout)
            && self.supports(instruction)
        {
            return Some(self.map_binary(instruction, value, counts));
        }
        if let Some(instruction) = uniform_shift(op, layout)
            && self.vectors.splats.contains(&counts)
        {
            // The instruction reads its count from the low 64 bits of an `xmm` register.
            let count = self.lane(counts, 0);
            let count = self.zext_or_trunc(count, Type::I64);
            let count = self.scalar_to_register(count);
            return Some(self.map_registers(ty, [value], |this, [register]| {
                this.emit_binary(instruction, register, count)
            }));
        }
        if op == BinOp::Shl { self.shift_by_multiplying(layout, value, counts) } else { None }
    }

    /// A left shift by different constants, as a product with their powers of two.
    fn shift_by_multiplying(
        &mut self,
        layout: VectorLayout,
        value: Value,
        counts: Value,
    ) -> Option<Value> {
        let cx = self.cx();
        let ty = self.ty(value);
        let counts = self.func().as_constant(counts)?;
        let mut powers = Vec::new();
        for lane in 0..layout.lanes {
            let count = cx.member_of(counts, lane.into())?.as_int()?;
            powers.push(Constant::int(ty.scalar(), 1u64.wrapping_shl(count as u32)));
        }
        let powers = self.b.constant(cx.aggregate(ty, &powers));
        Some(self.binary(BinOp::Mul, value, powers))
    }

    fn shift_by_constant(
        &mut self,
        op: BinOp,
        layout: VectorLayout,
        register: Value,
        count: u32,
    ) -> Value {
        use X86::*;
        if let Some(instruction) = uniform_shift(op, layout) {
            return self.emit_shift(instruction, register, count);
        }
        if op == BinOp::AShr {
            // Shift logically, and extend the sign from its new place: `(x ^ sign) - sign`.
            let sign_bit = 1 << (layout.lane_bits - 1 - count);
            let shifted = self.shift_by_constant(BinOp::LShr, layout, register, count);
            let flipped = self.emit_with_splat(Pxor, shifted, layout.lane_bits, sign_bit);
            return self.emit_with_splat(
                layout.pick(SUBTRACT),
                flipped,
                layout.lane_bits,
                sign_bit,
            );
        }
        // Bytes are shifted in pairs, and the bits that came from the neighbour are cleared.
        let (instruction, own_bits) =
            if op == BinOp::Shl { (Psllw, 0xff << count) } else { (Psrlw, 0xff >> count) };
        let pairs = self.emit_shift(instruction, register, count);
        self.emit_with_splat(Pand, pairs, 8, own_bits)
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
