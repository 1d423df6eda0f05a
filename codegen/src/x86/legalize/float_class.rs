//! `llvm.is.fpclass`, as range checks on the bits of the float.
//!
//! Read as integers, the floats of one sign are ordered by class:
//!
//! ```text
//! zero < subnormal < normal < infinity < signalling NaN < quiet NaN
//! ```
//!
//! So each run of neighbouring classes takes one unsigned comparison. If the same classes are asked
//! for with either sign, the sign bit is cleared first and one set of checks serves for both.

use gepard_ir::{ApInt, BinOp, FloatPredicate, IntPredicate, Type, Value};

use super::float_format::FloatFormat;
use super::legalizer::Legalizer;
use crate::x86::value_registers::is_sse_float;

const CLASS_COUNT: usize = 6;

// Masks of the intrinsic.
pub(super) const SIGNALING_NAN: u64 = 0b01;
const ANY_NAN: u64 = 0b11;

// For each class in the order above, its bit in the intrinsic's mask. NaNs have no sign there.
const POSITIVE_BITS: [u32; CLASS_COUNT] = [6, 7, 8, 9, 0, 1];
const NEGATIVE_BITS: [u32; CLASS_COUNT] = [5, 4, 3, 2, 0, 1];

/// The bits of the first positive value of each class, and then the end of the last class.
fn class_starts(format: FloatFormat) -> [u128; CLASS_COUNT + 1] {
    let infinity = format.infinity();
    let quiet_nan = infinity | format.quiet_bit();
    [0, 1, format.lowest_exponent_bit(), infinity, infinity + 1, quiet_nan, format.sign_bit()]
}

impl Legalizer<'_> {
    /// Whether `value` is in one of the classes that `mask` names.
    pub(super) fn is_fp_class(&mut self, value: Value, mask: u64) -> Value {
        // A comparison is shorter, but raises an exception for a signalling NaN.
        if mask == ANY_NAN && is_sse_float(self.ty(value)) && !self.is_strict() {
            return self.b.fcmp(FloatPredicate::Uno, value, value);
        }
        let format = FloatFormat::of(self.ty(value));
        let mut bits = self.bitcast_to_integer(value);
        if format.integer_bit() != 0 {
            bits = self.invalid_x87_as_nan(bits, format);
        }

        let positive = POSITIVE_BITS.map(|bit| mask >> bit & 1 != 0);
        let negative = NEGATIVE_BITS.map(|bit| mask >> bit & 1 != 0);
        let starts = class_starts(format);
        let none = self.bool(false);
        if positive == negative {
            let magnitude_mask = self.int128(self.ty(bits), format.sign_bit() - 1);
            let magnitude = self.binary(BinOp::And, bits, magnitude_mask);
            return self.or_in_classes(none, magnitude, starts, positive);
        }
        let is_positive_match = self.or_in_classes(none, bits, starts, positive);
        let negative_starts = starts.map(|start| start.wrapping_add(format.sign_bit()));
        self.or_in_classes(is_positive_match, bits, negative_starts, negative)
    }

    /// `result`, or whether `bits` is in one of the `wanted` classes.
    fn or_in_classes(
        &mut self,
        mut result: Value,
        bits: Value,
        starts: [u128; CLASS_COUNT + 1],
        wanted: [bool; CLASS_COUNT],
    ) -> Value {
        let mut first = 0;
        for run in wanted.chunk_by(|a, b| a == b) {
            let end = first + run.len();
            if run[0] {
                let is_inside = self.is_in_range(bits, starts[first], starts[end]);
                result = self.binary(BinOp::Or, result, is_inside);
            }
            first = end;
        }
        result
    }

    /// Whether `bits` is at least `start` and below `end`, which may have wrapped around to zero.
    fn is_in_range(&mut self, bits: Value, start: u128, end: u128) -> Value {
        let (ty, length) = (self.ty(bits), end.wrapping_sub(start));
        let start = self.int128(ty, start);
        if length == 1 {
            return self.b.icmp(IntPredicate::Eq, bits, start);
        }
        let length = self.int128(ty, length);
        let offset = self.binary(BinOp::Sub, bits, start);
        self.b.icmp(IntPredicate::Ult, offset, length)
    }

    /// The x87 treats a value that has an exponent but no integer bit as a NaN. This replaces the
    /// bits of such a value by those of a quiet NaN.
    fn invalid_x87_as_nan(&mut self, bits: Value, format: FloatFormat) -> Value {
        let ty = self.ty(bits);
        let exponent_mask = self.int128(ty, format.exponent_mask());
        let exponent = self.binary(BinOp::And, bits, exponent_mask);
        let integer_mask = self.int128(ty, format.integer_bit());
        let integer_bit = self.binary(BinOp::And, bits, integer_mask);
        let has_exponent = self.icmp_imm(IntPredicate::Ne, exponent, 0);
        let lacks_integer_bit = self.icmp_imm(IntPredicate::Eq, integer_bit, 0);
        let is_invalid = self.binary(BinOp::And, has_exponent, lacks_integer_bit);
        let quiet_nan = self.int128(ty, format.infinity() | format.quiet_bit());
        self.b.select(is_invalid, quiet_nan, bits)
    }

    fn int128(&mut self, ty: Type, number: u128) -> Value {
        let bits = self.cx().layout().bits(ty) as u32;
        let number = ApInt::from_words(bits, &[number as u64, (number >> 64) as u64]);
        self.b.constant(self.cx().apint(ty, &number))
    }
}
