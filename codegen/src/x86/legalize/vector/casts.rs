//! Casts of vectors, other than `bitcast`.
//!
//! Gives up on: most conversions between floats and integers of over 32 bits.

use gepard_analysis::Sign::{self, Signed, Unsigned};
use gepard_ir::fold::fold;
use gepard_ir::{BinOp, CastOp, Flags, IntPredicate, Op, Type, Value};

use super::resize::LaneKind;
use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::legalize::operations::sign_of_cast;
use crate::x86::value_registers::{BFLOAT, is_sse_float};
use crate::x86::vector_layout::{CHUNK_BYTES, element_bits, integers_like, is_mask, register_type};
use crate::x86::{Op as X86, Size};

impl Legalizer<'_> {
    pub(super) fn vector_cast(&mut self, op: CastOp, source: Value, to: Type) -> Option<Value> {
        use CastOp::*;
        let from = self.ty(source);
        // Extension needs every bit of the source's lanes to be defined.
        let is_packed = self.layout(from).is_packed;
        let result = match op {
            Trunc if is_mask(to) => {
                let low_bits = self.binary_imm(BinOp::And, source, 1);
                self.icmp_imm(IntPredicate::Eq, low_bits, 1)
            }
            SExt | ZExt if is_mask(from) => {
                let wide = self.wide_mask_of_width(source, self.layout(to).lane_bits);
                let extended = self.reinterpret(wide, to);
                if op == SExt { extended } else { self.binary_imm(BinOp::And, extended, 1) }
            }
            Trunc | PtrToInt | PtrToAddr | AddrSpaceCast if !is_mask(to) => {
                self.resize_lanes(source, to, LaneKind::Unsigned)
            }
            ZExt | IntToPtr if is_packed => self.resize_lanes(source, to, LaneKind::Unsigned),
            SExt if is_packed => self.resize_lanes(source, to, LaneKind::Signed),
            SiToFp | UiToFp if is_sse_float(to.scalar()) => {
                self.integers_to_floats(source, to, sign_of_cast(op))?
            }
            FpToSi | FpToUi if is_sse_float(from.scalar()) => {
                self.floats_to_integers(source, to, sign_of_cast(op))?
            }
            FpExt if from.scalar() == Type::F32 && to.scalar() == Type::F64 => {
                self.widening_conversion(X86::Cvtps2pd, source, to)
            }
            // A `bfloat` is the upper half of a `float`.
            FpExt if from.scalar() == BFLOAT && to.scalar() == Type::F32 && !self.is_strict() => {
                let extended = self.resize_lanes(source, integers_like(to, 32), LaneKind::Unsigned);
                let shifted = self.binary_imm(BinOp::Shl, extended, 16);
                self.b.cast(BitCast, shifted, to)
            }
            FpTrunc if from.scalar() == Type::F64 && to.scalar() == Type::F32 => {
                self.narrowing_conversion(X86::Cvtpd2ps, source, to)
            }
            FpExt | FpTrunc => self.convert_halves(op, source, to)?,
            _ => return None,
        };
        Some(result)
    }

    /// Applies an instruction that converts a register of doubles into half as many bytes.
    fn narrowing_conversion(&mut self, op: X86, source: Value, to: Type) -> Value {
        let size = self.layout(self.ty(source)).size;
        let piece = register_type(Size::holding(CHUNK_BYTES.max(size.bytes() / 2)));
        let mut pieces = self.registers(source);
        for register in &mut pieces {
            *register = self.emit_conversion(op, size, piece, *register);
        }
        self.join_pieces(to, pieces, size.bytes() / 2)
    }

    fn integers_to_floats(&mut self, source: Value, to: Type, sign: Sign) -> Option<Value> {
        let i32_vector = integers_like(to, 32);
        let result = match (self.bits(source), sign) {
            (32, Signed) if to.scalar() == Type::F64 => {
                self.widening_conversion(X86::Cvtdq2pd, source, to)
            }
            (32, Signed) => self.map_unary(X86::Cvtdq2ps, to, source),
            (32, Unsigned) if to.scalar() == Type::F64 => {
                // `(x - 2^31) + 2^31`, which a double holds exactly.
                let lowered = self.binary_imm(BinOp::Xor, source, i32::MIN.into());
                let floats = self.signed_to_floats(lowered, to);
                let minimum = self.smallest_i32_as(to);
                self.binary(BinOp::FSub, floats, minimum)
            }
            (64, Unsigned) if to.scalar() == Type::F64 => self.u64_to_doubles(source, to),
            (32, Unsigned) => {
                // `high * 2^16 + low`. Every step but the sum is exact, so it rounds only once.
                let high = self.binary_imm(BinOp::LShr, source, 16);
                let low = self.binary_imm(BinOp::And, source, 0xffff);
                let scale = self.int(i32_vector, 1 << 16);
                let high = self.signed_to_floats(high, to);
                let low = self.signed_to_floats(low, to);
                let scale = self.signed_to_floats(scale, to);
                let high = self.binary(BinOp::FMul, high, scale);
                self.binary(BinOp::FAdd, high, low)
            }
            (..32, _) => {
                let extended = self.resize(source, i32_vector, sign);
                self.signed_to_floats(extended, to)
            }
            _ => return None,
        };
        Some(result)
    }

    /// Makes each half of a lane the mantissa of a double, as `2^52 + low` and `2^84 + high * 2^32`.
    /// Taking away the powers is exact, so only the sum rounds.
    fn u64_to_doubles(&mut self, source: Value, to: Type) -> Value {
        const LOW_POWER: f64 = (1u128 << 52) as f64;
        const HIGH_POWER: f64 = (1u128 << 84) as f64;
        let low = self.binary_imm(BinOp::And, source, u32::MAX.into());
        let high = self.binary_imm(BinOp::LShr, source, 32);
        let [low, high] = [(low, LOW_POWER), (high, HIGH_POWER)].map(|(half, power)| {
            let bits = self.binary_imm(BinOp::Or, half, power.to_bits() as i64);
            self.b.cast(CastOp::BitCast, bits, to)
        });
        let powers = self.int(self.ty(source), (HIGH_POWER + LOW_POWER).to_bits() as i64);
        let powers = self.b.cast(CastOp::BitCast, powers, to);
        let high = self.binary(BinOp::FSub, high, powers);
        self.binary(BinOp::FAdd, high, low)
    }

    /// `-2^31` in each lane of a vector of floats.
    fn smallest_i32_as(&mut self, ty: Type) -> Value {
        let integers = self.int(integers_like(ty, 32), i32::MIN.into());
        self.signed_to_floats(integers, ty)
    }

    /// `sitofp`, folded if `integers` is a constant.
    fn signed_to_floats(&mut self, integers: Value, to: Type) -> Value {
        let op = Op::Cast(CastOp::SiToFp);
        if let Some(constant) = self.func().as_constant(integers)
            && let Some(floats) = fold(self.cx(), op, to, Flags::NONE, &[constant])
        {
            return self.b.constant(floats);
        }
        self.b.cast(CastOp::SiToFp, integers, to)
    }

    fn floats_to_integers(&mut self, source: Value, to: Type, sign: Sign) -> Option<Value> {
        let result = match (element_bits(to), sign) {
            (32, Signed) if self.bits(source) == 64 => {
                self.narrowing_conversion(X86::Cvttpd2dq, source, to)
            }
            (32, Signed) => self.map_unary(X86::Cvttps2dq, to, source),
            (32, Unsigned) => {
                // From `2^31` on, the signed conversion gives just the sign bit. The other bits then
                // come from converting `x - 2^31`.
                let minimum = self.smallest_i32_as(self.ty(source));
                let lowered = self.binary(BinOp::FAdd, source, minimum);
                let small = self.floats_to_integers(source, to, Signed)?;
                let large = self.b.cast(CastOp::FpToSi, lowered, to);
                let is_large = self.binary_imm(BinOp::AShr, small, 31);
                let low_bits = self.binary(BinOp::And, large, is_large);
                self.binary(BinOp::Or, small, low_bits)
            }
            // Every result that is not poison fits a signed `i32`.
            (..32, _) => {
                let integers = self.b.cast(CastOp::FpToSi, source, integers_like(to, 32));
                self.resize(integers, to, sign)
            }
            _ => return None,
        };
        Some(result)
    }
}
