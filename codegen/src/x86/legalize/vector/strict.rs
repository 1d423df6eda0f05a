//! Which operations a strict function may do with vector instructions. The others are scalarized.
//!
//! An instruction qualifies if it rounds as MXCSR says, and raises the exceptions of its lanes and no
//! other. Sequences that compute with magic numbers, or compute two ways and choose, do not.

use gepard_analysis::Sign;
use gepard_ir::{CastOp, Features, Flags, FloatPredicate, Intrinsic, Op, Type, Value};

use super::types_of;
use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::legalize::operations::{SignOp, asks_for_order, rounding_mode, sign_of_cast};
use crate::x86::value_registers::is_sse_float;
use crate::x86::vector_layout::{element_bits, is_mask};

/// In the immediate of `vcmpps`, the bit that gives the opposite result.
const INVERT: u8 = 0x04;
/// Likewise, the bit that changes whether a quiet NaN raises an exception.
const OTHER_SIGNALING: u8 = 0x10;

/// The immediate with which `vcmpps` tests `predicate`, for an `fcmp` with these flags.
pub(super) fn avx_compare_immediate(predicate: FloatPredicate, flags: Flags) -> u8 {
    use FloatPredicate::*;
    let quiet = match predicate {
        Oeq => 0x00,
        Olt => 0x11,
        Ole => 0x12,
        Uno => 0x03,
        Ueq => 0x08,
        Ult => 0x19,
        Ule => 0x1a,
        False => 0x0b,
        _ => return INVERT | avx_compare_immediate(predicate.inverse(), flags),
    };
    if flags.contains(Flags::SIGNALING) { quiet ^ OTHER_SIGNALING } else { quiet }
}

impl Legalizer<'_> {
    /// Whether vector instructions for `inst` could round or raise exceptions otherwise than a
    /// strict function needs.
    pub(super) fn would_break_strictness(&self, inst: Value) -> bool {
        let func = self.func();
        if !types_of(func, inst).any(|ty| ty.scalar().is_float()) || !self.is_strict() {
            return false;
        }
        let op = func.op(inst);
        if op == Op::Select || SignOp::of(op).is_some() {
            // These only move bits.
            return false;
        }
        // An instruction also computes with whatever follows the last lane.
        let is_padded = |ty: Type| !is_mask(ty) && !self.layout(ty).fills_registers();
        let reads_padding = func
            .operands(inst)
            .map(|value| func.ty(value))
            .any(|ty| ty.is_vector() && is_padded(ty));
        reads_padding || !self.has_strict_instruction(inst)
    }

    fn has_strict_instruction(&self, inst: Value) -> bool {
        let func = self.func();
        let result = func.ty(inst);
        let source = func.ty(func.operand(inst, 0));
        let has_sse_floats = |ty: Type| is_sse_float(ty.scalar());
        // Narrow integers go through `i32`. The others need AVX-512, with its first extensions.
        let converts = |integers: Type, sign: Sign| match (element_bits(integers), sign) {
            (..32, _) | (32, Sign::Signed) => true,
            (32 | 64, _) => self.has(Features::AVX512DQ) && self.has(Features::AVX512VL),
            _ => false,
        };
        match func.op(inst) {
            Op::Binary(_) => true,
            Op::Intrinsic(Intrinsic::Sqrt | Intrinsic::Fma | Intrinsic::FMulAdd, ..) => true,
            Op::Intrinsic(which, ..) => rounding_mode(which).is_some(),
            // Before AVX, exactly the comparisons that ask for an order signal.
            Op::FCmp(predicate) => {
                let is_signaling = func.flags(inst).contains(Flags::SIGNALING);
                self.has(Features::AVX) || is_signaling == asks_for_order(predicate)
            }
            Op::Cast(CastOp::FpExt | CastOp::FpTrunc) => {
                has_sse_floats(source) && has_sse_floats(result)
            }
            Op::Cast(op @ (CastOp::SiToFp | CastOp::UiToFp)) => {
                has_sse_floats(result) && converts(source, sign_of_cast(op))
            }
            Op::Cast(op @ (CastOp::FpToSi | CastOp::FpToUi)) => {
                has_sse_floats(source) && converts(result, sign_of_cast(op))
            }
            _ => false,
        }
    }
}
