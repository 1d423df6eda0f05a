//! Casts. Lanes change their width by doubling or halving, one 128-bit chunk at a time.

use gepard_ir::{BinOp, CastOp, IntPredicate, Type, Value};

use crate::x86::features::Features;
use crate::x86::legalize::Legalizer;
use crate::x86::legalize::build::Values;
use crate::x86::value_registers::is_sse_float;
use crate::x86::vector_layout::{
    VectorLayout, element_bits, integers_like, is_mask, lane_count, vector_of,
};
use crate::x86::{Op as X86, Size};

/// What fills the new bits of a wider lane, and what may be assumed of the old bits of a narrower
/// one.
#[derive(Clone, Copy, PartialEq)]
enum Lanes {
    Unsigned,
    Signed,
    /// All ones or all zeros.
    Mask,
}

impl Legalizer<'_> {
    pub(super) fn vector_cast(&mut self, op: CastOp, source: Value, to: Type) -> Option<Value> {
        use CastOp::*;
        let from = self.ty(source);
        let (from_shape, to_shape) = (self.shape(from), self.shape(to));
        Some(match op {
            Trunc if is_mask(to) => {
                let low = self.op_imm(BinOp::And, source, 1);
                self.compare_imm(IntPredicate::Eq, low, 1)
            }
            SExt | ZExt if is_mask(from) => {
                let ones = self.mask_at(source, to_shape.lane_bits);
                let ones = self.relabelled(ones, to);
                if op == SExt { ones } else { self.op_imm(BinOp::And, ones, 1) }
            }
            Trunc | PtrToInt | PtrToAddr | AddrSpaceCast if !is_mask(to) => {
                self.resize_lanes(source, to, Lanes::Unsigned)
            }
            ZExt | IntToPtr if from_shape.is_packed => {
                self.resize_lanes(source, to, Lanes::Unsigned)
            }
            SExt if from_shape.is_packed => self.resize_lanes(source, to, Lanes::Signed),
            SiToFp | UiToFp if is_sse_float(to.scalar()) => {
                self.integers_to_floats(source, to, op == SiToFp)?
            }
            FpToSi | FpToUi if is_sse_float(from.scalar()) => {
                self.floats_to_integers(source, to, op == FpToSi)?
            }
            FpExt if (from.scalar(), to.scalar()) == (Type::F32, Type::F64) => {
                self.widen_registers(X86::Cvtps2pd, source, to)
            }
            FpTrunc if (from.scalar(), to.scalar()) == (Type::F64, Type::F32) => {
                self.halved(X86::Cvtpd2ps, source, to)
            }
            _ => return None,
        })
    }

    pub(super) fn resize_mask(&mut self, wide: Value, to: Type) -> Value {
        self.resize_lanes(wide, to, Lanes::Mask)
    }

    fn resize_lanes(&mut self, source: Value, to: Type, kind: Lanes) -> Value {
        let (from, target) = (self.shape(self.ty(source)), self.shape(to));
        if from.lane_bits == target.lane_bits {
            return self.relabelled(source, to);
        }
        let extends_at_once =
            self.has(if target.size == Size::S256 { Features::AVX2 } else { Features::SSE41 });
        if from.lane_bits < target.lane_bits && extends_at_once {
            return self.extend_at_once(source, to, kind != Lanes::Unsigned);
        }
        let (mut chunks, mut shape) = (self.chunks(source), from);
        while shape.lane_bits < target.lane_bits {
            chunks = chunks
                .into_iter()
                .flat_map(|chunk| self.double_lanes(shape, chunk, kind))
                .collect();
            shape.lane_bits *= 2;
            chunks.truncate(shape.chunk_count() as usize);
        }
        while shape.lane_bits > target.lane_bits {
            chunks = chunks.chunks(2).map(|pair| self.halve_lanes(shape, pair, kind)).collect();
            shape.lane_bits /= 2;
        }
        self.in_chunks(to, &chunks)
    }

    fn extend_at_once(&mut self, source: Value, to: Type, signed: bool) -> Value {
        use X86::*;
        let (from, target) = (self.shape(self.ty(source)), self.shape(to));
        let variants = match (from.lane_bits, target.lane_bits) {
            (8, 16) => [Pmovzxbw, Pmovsxbw],
            (8, 32) => [Pmovzxbd, Pmovsxbd],
            (8, _) => [Pmovzxbq, Pmovsxbq],
            (16, 32) => [Pmovzxwd, Pmovsxwd],
            (16, _) => [Pmovzxwq, Pmovsxwq],
            _ => [Pmovzxdq, Pmovsxdq],
        };
        self.widen_registers(variants[usize::from(signed)], source, to)
    }

    /// Applies an instruction that fills a register of `to` from the first bytes of a chunk of
    /// `source`.
    fn widen_registers(&mut self, op: X86, source: Value, to: Type) -> Value {
        let (from, target) = (self.shape(self.ty(source)), self.shape(to));
        let widen = |index: u32| {
            let start = index * target.size.bytes() * from.lane_bits / target.lane_bits;
            let chunk = self.chunk(source, start / 16);
            let chunk = if start.is_multiple_of(16) {
                chunk
            } else {
                self.shift(X86::Psrldq, chunk, start % 16)
            };
            self.widening(op, target.size, chunk)
        };
        let registers: Values = (0..target.part_count()).map(widen).collect();
        self.in_registers(to, &registers)
    }

    fn double_lanes(&mut self, shape: VectorLayout, chunk: Value, kind: Lanes) -> [Value; 2] {
        use X86::*;
        let zero = self.repeated(Size::S128, &[0]);
        let upper = match kind {
            Lanes::Unsigned => zero,
            Lanes::Signed => {
                self.binary(shape.pick([Pcmpgtb, Pcmpgtw, Pcmpgtd, Pcmpgtq]), zero, chunk)
            }
            Lanes::Mask => chunk,
        };
        shape.pick(super::shuffle::UNPACKS).map(|op| self.binary(op, chunk, upper))
    }

    /// The packing instructions saturate, so each lane is first brought into the range of its low
    /// half.
    fn halve_lanes(&mut self, shape: VectorLayout, pair: &[Value], kind: Lanes) -> Value {
        use X86::*;
        let (op, imm) = match shape.lane_bits {
            64 => (Shufps, 0b10_00_10_00),
            32 => (Packssdw, 0),
            _ => (if kind == Lanes::Mask { Packsswb } else { Packuswb }, 0),
        };
        let in_range = |&chunk: &Value| match op {
            Packssdw if kind != Lanes::Mask => {
                let raised = self.shift(Pslld, chunk, 16);
                self.shift(Psrad, raised, 16)
            }
            Packuswb => self.binary_splat(Pand, chunk, 16, 0xff),
            _ => chunk,
        };
        let pair: Values = pair.iter().map(in_range).collect();
        self.binary_imm(op, pair[0], pair[pair.len() - 1], imm)
    }

    /// A conversion of doubles to 32-bit lanes, which fills half of a register.
    fn halved(&mut self, op: X86, source: Value, to: Type) -> Value {
        let halves: Values =
            self.chunks(source).into_iter().map(|chunk| self.unary(op, chunk, 0)).collect();
        let join = |pair: &[Value]| {
            if let [low, high] = *pair { self.binary(X86::Unpcklpd, low, high) } else { pair[0] }
        };
        let chunks: Values = halves.chunks(2).map(join).collect();
        self.in_chunks(to, &chunks)
    }

    fn integers_to_floats(&mut self, source: Value, to: Type, signed: bool) -> Option<Value> {
        let words = integers_like(to, 32);
        Some(match (self.bits(source), signed) {
            (32, true) if to.scalar() == Type::F64 => {
                self.widen_registers(X86::Cvtdq2pd, source, to)
            }
            (32, true) => self
                .each_register(to, [source], |this, [source]| this.unary(X86::Cvtdq2ps, source, 0)),
            // Both halves convert exactly, and so does scaling one, which leaves the sum as the
            // only rounding.
            (32, false) => {
                let halves = [
                    self.op_imm(BinOp::LShr, source, 16),
                    self.op_imm(BinOp::And, source, 0xffff),
                    self.int(words, 1 << 16),
                ];
                let [high, low, scale] = halves.map(|half| self.converted(half, to));
                let high = self.op(BinOp::FMul, high, scale);
                self.op(BinOp::FAdd, high, low)
            }
            (..32, _) => {
                let extended = self.resize(source, words, signed);
                self.converted(extended, to)
            }
            _ => return None,
        })
    }

    fn converted(&mut self, integers: Value, to: Type) -> Value {
        let (cx, op) = (self.shapes.cx, gepard_ir::Op::Cast(CastOp::SiToFp));
        match self
            .b
            .func
            .as_constant(integers)
            .and_then(|known| gepard_ir::fold::fold(cx, op, to, Default::default(), &[known]))
        {
            Some(floats) => self.b.constant(floats),
            None => self.b.cast(CastOp::SiToFp, integers, to),
        }
    }

    fn floats_to_integers(&mut self, source: Value, to: Type, signed: bool) -> Option<Value> {
        Some(match (element_bits(to), signed) {
            (32, true) if self.bits(source) == 64 => self.halved(X86::Cvttpd2dq, source, to),
            (32, true) => self.each_register(to, [source], |this, [source]| {
                this.unary(X86::Cvttps2dq, source, 0)
            }),
            (..32, _) => {
                let words = self.b.cast(CastOp::FpToSi, source, integers_like(to, 32));
                self.resize(words, to, signed)
            }
            _ => return None,
        })
    }

    /// `bitcast` to or from a vector.
    pub(super) fn bit_cast(&mut self, source: Value, to: Type) -> Value {
        let from = self.ty(source);
        let is_packed = |ty: Type| {
            ty.is_vector()
                && VectorLayout::of(ty, self.shapes.processor).is_some_and(|shape| shape.is_packed)
        };
        match (is_packed(from), is_packed(to)) {
            _ if from == to => source,
            (true, true) => self.relabelled(source, to),
            (true, false) if is_sse_float(to) => {
                let register = self.register(source, 0);
                self.moved(register, to)
            }
            (false, true) if is_sse_float(from) => {
                let register = self.scalar_in_register(source);
                self.in_registers(to, &[register])
            }
            (true, false) if to.is_int() => self.packed_to_integer(source, to),
            (false, true) if from.is_int() => self.integer_to_packed(source, to),
            _ if to.is_int() && is_mask(from) => self.mask_to_integer(source),
            _ if is_mask(to) && matches!(from.int_bits(), Some(2..=64)) => {
                self.integer_to_mask(source)
            }
            _ if to.is_int() => self.gather_bits(source, to),
            _ if from.is_int() => self.spread_bits(source, to),
            _ => {
                let bits = self.b.cast(
                    CastOp::BitCast,
                    source,
                    Type::int(self.shapes.cx.layout().bits(to) as u32),
                );
                self.b.cast(CastOp::BitCast, bits, to)
            }
        }
    }

    fn packed_to_integer(&mut self, source: Value, to: Type) -> Value {
        let words = self.member_count(to);
        let quads = self.relabelled(source, vector_of(Type::I64, words));
        if words == 1 {
            let word = self.lane(quads, 0);
            return self.resize(word, to, false);
        }
        self.assemble(to, |this, index| this.lane(quads, index))
    }

    fn integer_to_packed(&mut self, source: Value, to: Type) -> Value {
        let words =
            if self.bits(source) > 64 { self.words(source) } else { Values::from_slice(&[source]) };
        let quads = self.with_lanes(vector_of(Type::I64, words.len() as u32), &words);
        self.relabelled(quads, to)
    }

    /// The lanes of any vector side by side in an integer.
    fn gather_bits(&mut self, source: Value, to: Type) -> Value {
        let (zero, bits) = (self.int(to, 0), self.bits(source));
        (0..lane_count(self.ty(source))).fold(zero, |whole, index| {
            let lane = self.lane(source, index);
            let lane = self.bits_of(lane);
            let lane = self.resize(lane, to, false);
            let lane = self.op_imm(BinOp::Shl, lane, (index * bits).into());
            self.op(BinOp::Or, whole, lane)
        })
    }

    /// The reverse of [`Self::gather_bits`].
    fn spread_bits(&mut self, source: Value, to: Type) -> Value {
        let bits = element_bits(to);
        let lane = |index: u32| {
            let moved = self.op_imm(BinOp::LShr, source, (index * bits).into());
            let lane = self.resize(moved, Type::int(bits), false);
            self.of_bits(lane, to.scalar())
        };
        let lanes: Values = (0..lane_count(to)).map(lane).collect();
        self.with_lanes(to, &lanes)
    }
}
