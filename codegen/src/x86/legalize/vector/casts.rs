//! Casts of vectors, other than `bitcast`.
//!
//! Gives up on: conversions between floats and integers of over 32 bits, and `fptoui` to 32 bits.

use gepard_analysis::Sign::{self, Signed, Unsigned};
use gepard_ir::fold::fold;
use gepard_ir::{BinOp, CastOp, Flags, IntPredicate, Op, Type, Value};

use super::resize::LaneKind;
use crate::x86::Op as X86;
use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::legalize::operations::sign_of_cast;
use crate::x86::value_registers::{BFLOAT, is_sse_float};
use crate::x86::vector_layout::{element_bits, integers_like, is_mask};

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
            _ => return None,
        };
        Some(result)
    }

    /// Applies an instruction that converts a chunk of doubles into half a chunk of 32-bit lanes.
    fn narrowing_conversion(&mut self, op: X86, source: Value, to: Type) -> Value {
        let mut halves = self.chunks(source);
        for half in &mut halves {
            *half = self.emit_unary(op, *half);
        }
        let chunks = self.unpack_pairs(X86::Unpcklpd, &halves);
        self.join_chunks(to, &chunks)
    }

    fn integers_to_floats(&mut self, source: Value, to: Type, sign: Sign) -> Option<Value> {
        let i32_vector = integers_like(to, 32);
        let result = match (self.bits(source), sign) {
            (32, Signed) if to.scalar() == Type::F64 => {
                self.widening_conversion(X86::Cvtdq2pd, source, to)
            }
            (32, Signed) => self.map_unary(X86::Cvtdq2ps, to, source),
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
