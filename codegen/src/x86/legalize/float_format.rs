//! The floating-point formats: their fields, and their names in the runtime library.

use gepard_ir::{Constant, Context, Type};

use crate::x86::value_registers::{BFLOAT, FP80, FP128, HALF};

/// The fields of a format below its sign bit.
#[derive(Clone, Copy)]
pub(super) struct FloatFormat {
    ty: Type,
    exponent_bits: u32,
    /// All bits below the exponent.
    significand_bits: u32,
}

impl FloatFormat {
    pub fn of(ty: Type) -> Self {
        let (exponent_bits, significand_bits) = match ty {
            HALF => (5, 10),
            BFLOAT => (8, 7),
            Type::F32 => (8, 23),
            Type::F64 => (11, 52),
            FP80 => (15, 64),
            _ => (15, 112),
        };
        Self { ty, exponent_bits, significand_bits }
    }

    pub fn sign_bit(self) -> u128 {
        1 << (self.exponent_bits + self.significand_bits)
    }

    pub fn exponent_mask(self) -> u128 {
        self.sign_bit() - self.lowest_exponent_bit()
    }

    pub fn lowest_exponent_bit(self) -> u128 {
        1 << self.significand_bits
    }

    /// The leading one of a normal number, which only `x86_fp80` stores. Zero for other formats.
    pub fn integer_bit(self) -> u128 {
        if self.ty == FP80 { 1 << 63 } else { 0 }
    }

    /// The bit that makes a NaN quiet: the highest of the fraction.
    pub fn quiet_bit(self) -> u128 {
        if self.ty == FP80 { 1 << 62 } else { 1 << (self.significand_bits - 1) }
    }

    /// The bits of positive infinity.
    pub fn infinity(self) -> u128 {
        self.exponent_mask() | self.integer_bit()
    }

    /// The bits of `2^exponent`, or of infinity if that is too large.
    pub fn power_of_two(self, exponent: u32) -> u128 {
        let bias = (1 << (self.exponent_bits - 1)) - 1;
        let largest = (1 << self.exponent_bits) - 1;
        let biased = (bias + u128::from(exponent)).min(largest);
        biased << self.significand_bits | self.integer_bit()
    }

    /// The number with these bits.
    pub fn constant(self, cx: &Context, bits: u128) -> Constant {
        cx.number(self.ty, &[bits as u64, (bits >> 64) as u64])
    }
}

/// Whether `ty` is `half` or `bfloat`.
pub(super) fn is_16_bit_float(ty: Type) -> bool {
    ty == HALF || ty == BFLOAT
}

/// What the runtime library's routines call a float or an integer: GCC's machine mode.
pub(super) fn machine_mode(ty: Type) -> &'static str {
    match ty {
        HALF => "hf",
        BFLOAT => "bf",
        Type::F32 => "sf",
        Type::F64 => "df",
        FP80 => "xf",
        FP128 => "tf",
        Type::I32 => "si",
        Type::I64 => "di",
        _ => "ti",
    }
}

/// What the C library adds to the name of a mathematical function for this format.
pub(super) fn libm_suffix(ty: Type) -> &'static str {
    match ty {
        Type::F32 => "f",
        Type::F64 => "",
        FP80 => "l",
        _ => "f128",
    }
}
