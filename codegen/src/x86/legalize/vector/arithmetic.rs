//! Binary operations, and changes of a float's sign.

use gepard_ir::{BinOp, Constant, Intrinsic, Type, Value};

use crate::x86::Op as X86;
use crate::x86::features::Features;
use crate::x86::legalize::Legalizer;
use crate::x86::machine_op::MachineOp;
use crate::x86::value_registers::is_sse_float;
use crate::x86::vector_layout::{VectorLayout, element_bits};

/// The instruction for lanes of `ty`, out of one for `float` and one for `double`.
pub(super) fn for_floats(ty: Type, [single, double]: [X86; 2]) -> Option<X86> {
    is_sse_float(ty.scalar()).then_some(if ty.scalar() == Type::F32 { single } else { double })
}

impl Legalizer<'_> {
    pub(super) fn vector_binary(&mut self, inst: Value, op: BinOp) -> Option<Value> {
        use X86::*;
        let (ty, [a, b]) = (self.ty(inst), self.b.func.unpack(inst));
        let shape = self.shape(ty);
        let instruction = match op {
            BinOp::Add => shape.pick([Paddb, Paddw, Paddd, Paddq]),
            BinOp::Sub => shape.pick([Psubb, Psubw, Psubd, Psubq]),
            BinOp::And => self.bitwise([Pand, Andps]),
            BinOp::Or => self.bitwise([Por, Orps]),
            BinOp::Xor => self.bitwise([Pxor, Xorps]),
            BinOp::FAdd => for_floats(ty, [Addps, Addpd])?,
            BinOp::FSub => for_floats(ty, [Subps, Subpd])?,
            BinOp::FMul => for_floats(ty, [Mulps, Mulpd])?,
            BinOp::FDiv => for_floats(ty, [Divps, Divpd])?,
            BinOp::Mul if let Some(product) = self.multiply_by_shift(shape, a, b) => {
                return Some(product);
            }
            BinOp::Mul => {
                return Some(
                    self.each_register(ty, [a, b], |this, [a, b]| this.multiply(shape, a, b)),
                );
            }
            _ if op.is_shift() && shape.is_packed => return self.vector_shift(op, a, b),
            _ => return None,
        };
        Some(self.lanewise(instruction, a, b))
    }

    /// With AVX alone, only the floating-point form of a bitwise instruction takes a whole `ymm`
    /// register.
    fn bitwise(&self, [integer, float]: [X86; 2]) -> X86 {
        if self.has(Features::AVX) && !self.has(Features::AVX2) { float } else { integer }
    }

    /// A product with one more or less than a power of two, in lanes that have no quick
    /// multiplication.
    fn multiply_by_shift(&mut self, shape: VectorLayout, a: Value, b: Value) -> Option<Value> {
        let factor = self
            .b
            .cx
            .as_splat(self.b.func.as_constant(b)?)?
            .as_signed()
            .filter(|&factor| factor > 2)? as u64;
        let (op, power) = if (factor - 1).is_power_of_two() {
            (BinOp::Add, factor - 1)
        } else {
            (BinOp::Sub, factor + 1)
        };
        (power.is_power_of_two() && shape.is_packed && shape.lane_bits >= 32).then(|| {
            let shifted = self.op_imm(BinOp::Shl, a, power.ilog2().into());
            self.op(op, shifted, a)
        })
    }

    fn multiply(&mut self, shape: VectorLayout, a: Value, b: Value) -> Value {
        use X86::*;
        match shape.lane_bits {
            8 => {
                let even = self.binary(Pmullw, a, b);
                let even = self.binary_splat(Pand, even, 16, 0x00ff);
                let (a, b) = (self.shift(Psrlw, a, 8), self.binary_splat(Pand, b, 16, 0xff00));
                let odd = self.binary(Pmullw, a, b);
                self.binary(Por, even, odd)
            }
            16 => self.binary(Pmullw, a, b),
            32 if self.has(Features::SSE41) => self.binary(Pmulld, a, b),
            32 => {
                let [odd_a, odd_b] = [a, b].map(|factor| self.unary(Pshufd, factor, 0b11_11_01_01));
                let [even, odd] = [(a, b), (odd_a, odd_b)].map(|(a, b)| {
                    let products = self.binary(Pmuludq, a, b);
                    self.unary(Pshufd, products, 0b11_10_10_00)
                });
                self.binary(Punpckldq, even, odd)
            }
            _ => self.multiply_quads(a, b),
        }
    }

    /// The product of the low halves, plus each cross product that can be other than zero.
    fn multiply_quads(&mut self, a: Value, b: Value) -> Value {
        use X86::*;
        let mut product = self.binary(Pmuludq, a, b);
        for (factor, other) in [(a, b), (b, a)] {
            if !self.has_only_low_halves(factor) {
                let high = self.shift(Psrlq, factor, 32);
                let cross = self.binary(Pmuludq, high, other);
                let cross = self.shift(Psllq, cross, 32);
                product = self.binary(Paddq, product, cross);
            }
        }
        product
    }

    /// Whether each 64-bit lane of a register is known to fit in 32 bits.
    fn has_only_low_halves(&self, register: Value) -> bool {
        let func = &*self.b.func;
        let image = |value| {
            func.as_constant(value).map(|constant| {
                crate::x86::vector_constants::register_image(self.shapes, constant, 0)
            })
        };
        let is_small = |value| {
            image(value).is_some_and(|bytes| bytes.chunks(8).all(|lane| lane[4..] == [0; 4]))
        };
        match MachineOp::of(func, register) {
            Some(MachineOp { op: X86::Pand, .. }) => func.operands(register).any(is_small),
            Some(MachineOp { op: X86::Psrlq, imm, .. }) => imm >= 32,
            Some(MachineOp { op: X86::Punpckldq | X86::Punpckhdq, .. }) => {
                image(func.operand(register, 1)) == Some([0; 32])
            }
            Some(MachineOp { op, .. }) => {
                matches!(op, X86::Pmovzxbq | X86::Pmovzxwq | X86::Pmovzxdq)
            }
            None => is_small(register),
        }
    }

    fn vector_shift(&mut self, op: BinOp, value: Value, counts: Value) -> Option<Value> {
        use X86::*;
        let (cx, ty, shape) = (self.shapes.cx, self.ty(value), self.shape(self.ty(value)));
        let constant = self.b.func.as_constant(counts);
        if let Some(count) = constant.and_then(|counts| cx.as_splat(counts)?.as_int()) {
            let count = count.min(u64::from(shape.lane_bits) - 1) as u32;
            return Some(self.each_register(ty, [value], |this, [value]| {
                this.shift_by_constant(op, shape, value, count)
            }));
        }
        let each_lane = match op {
            BinOp::Shl => shape.pick([None, None, Some(Vpsllvd), Some(Vpsllvq)]),
            BinOp::LShr => shape.pick([None, None, Some(Vpsrlvd), Some(Vpsrlvq)]),
            _ => shape.pick([None, None, Some(Vpsravd), None]),
        };
        if let Some(instruction) = each_lane.filter(|_| self.has(Features::AVX2)) {
            return Some(self.lanewise(instruction, value, counts));
        }
        if let Some(instruction) =
            uniform_shift(op, shape).filter(|_| self.vectors.splats.contains(&counts))
        {
            let count = self.lane(counts, 0);
            let count = self.resize(count, Type::I64, false);
            let count = self.scalar_in_register(count);
            return Some(self.each_register(ty, [value], |this, [value]| {
                this.binary(instruction, value, count)
            }));
        }
        let power = |lane| {
            let count = cx.member_of(constant.filter(|_| op == BinOp::Shl)?, lane)?.as_int()?;
            Some(Constant::int(ty.scalar(), 1u64.wrapping_shl(count as u32)))
        };
        let powers: Vec<_> = (0..shape.lanes.into()).map(power).collect::<Option<_>>()?;
        let powers = self.b.constant(cx.aggregate(ty, &powers));
        Some(self.op(BinOp::Mul, value, powers))
    }

    fn shift_by_constant(
        &mut self,
        op: BinOp,
        shape: VectorLayout,
        value: Value,
        count: u32,
    ) -> Value {
        use X86::*;
        match (uniform_shift(op, shape), op) {
            (Some(instruction), _) => self.shift(instruction, value, count),
            (None, BinOp::AShr) => {
                // Subtracting the moved sign bit from its own complement spreads it upwards.
                let sign = 1 << (shape.lane_bits - 1 - count);
                let moved = self.shift_by_constant(BinOp::LShr, shape, value, count);
                let flipped = self.binary_splat(Pxor, moved, shape.lane_bits, sign);
                self.binary_splat(
                    shape.pick([Psubb, Psubw, Psubd, Psubq]),
                    flipped,
                    shape.lane_bits,
                    sign,
                )
            }
            (None, _) => {
                let (instruction, kept) =
                    if op == BinOp::Shl { (Psllw, 0xff << count) } else { (Psrlw, 0xff >> count) };
                let words = self.shift(instruction, value, count);
                self.binary_splat(Pand, words, 8, kept)
            }
        }
    }

    /// `fneg` for `None`, or `fabs` or `copysign`.
    pub(super) fn vector_sign(&mut self, inst: Value, which: Option<Intrinsic>) -> Option<Value> {
        let (ty, bits) = (self.ty(inst), element_bits(self.ty(inst)));
        let (sign, last) = (1u64 << (bits - 1), self.b.func.operands(inst).next_back()?);
        let first = self.b.func.operand(inst, usize::from(which.is_some()));
        Some(self.each_register(ty, [first, last], |this, [value, model]| match which {
            None => this.binary_splat(X86::Xorps, value, bits, sign),
            Some(Intrinsic::FAbs) => this.binary_splat(X86::Andps, value, bits, sign - 1),
            Some(_) => {
                let magnitude = this.binary_splat(X86::Andps, value, bits, sign - 1);
                let sign = this.binary_splat(X86::Andps, model, bits, sign);
                this.binary(X86::Orps, magnitude, sign)
            }
        }))
    }
}

/// The instruction that shifts every lane by one count.
fn uniform_shift(op: BinOp, shape: VectorLayout) -> Option<X86> {
    use X86::*;
    shape.pick(match op {
        BinOp::Shl => [None, Some(Psllw), Some(Pslld), Some(Psllq)],
        BinOp::LShr => [None, Some(Psrlw), Some(Psrld), Some(Psrlq)],
        _ => [None, Some(Psraw), Some(Psrad), None],
    })
}
