//! Conversions to, from and between floats.
//!
//! The hardware converts among `float`, `double`, `x86_fp80` and signed integers of up to 64 bits.
//! Other conversions are built from those, or call the compiler's runtime library, which goes up to
//! 128 bits. Every conversion rounds only once.

use gepard_analysis::Sign::{self, Signed, Unsigned};
use gepard_ir::{
    Align, BinOp, CastOp, Flags, FloatPredicate, IntPredicate, Intrinsic, Op, Type, Value,
};

use super::float_format::{FloatFormat, is_16_bit_float, machine_mode};
use super::legalizer::Outcome::{Kept, Replaced};
use super::legalizer::{Legalizer, Outcome};
use super::operations::{right_shift, sign_of_cast};
use crate::x86::value_registers::{BFLOAT, FP80, FP128, HALF, width};

/// The widest integer that the runtime library converts, in bits.
const MAX_LIBCALL_BITS: u32 = 128;
/// How many leading bits of a wider integer are converted. They fit a signed `i128`, and exceed the
/// 113 bits of an `fp128` by enough to round correctly.
const LEADING_BITS: i64 = 120;
/// The bits of precision of a `float`, and so the widest integer that it always holds exactly.
const FLOAT_PRECISION: u32 = 24;
/// A `bfloat` is a `float` without this many low bits.
const BFLOAT_SHIFT: i64 = 16;

impl Legalizer<'_> {
    /// A cast of a scalar whose source or result is a float.
    pub(super) fn float_cast(&mut self, inst: Value, op: CastOp) -> Outcome {
        let source = self.func().operand(inst, 0);
        let to = self.ty(inst);
        let sign = sign_of_cast(op);
        match op {
            CastOp::BitCast => self.float_bitcast(source, to),
            CastOp::FpExt | CastOp::FpTrunc => self.change_format(op, source, to),
            CastOp::FpToSi | CastOp::FpToUi if is_16_bit_float(self.ty(source)) => {
                let single = self.b.cast(CastOp::FpExt, source, Type::F32);
                Replaced(self.b.cast(op, single, to))
            }
            CastOp::FpToSi | CastOp::FpToUi => self.float_to_integer(source, to, sign),
            _ if is_16_bit_float(to) => {
                // The first step must be exact, or the result would be rounded twice. (An integer
                // that a `float` cannot hold exactly overflows a `half` either way.)
                let fits_float = self.bits(source) <= FLOAT_PRECISION || to == HALF;
                let exact = self.b.cast(op, source, if fits_float { Type::F32 } else { FP128 });
                Replaced(self.b.cast(CastOp::FpTrunc, exact, to))
            }
            _ => self.integer_to_float(source, to, sign, self.func().flags(inst)),
        }
    }

    /// `2^exponent`, or infinity if that is too large.
    pub(super) fn float_power_of_two(&mut self, ty: Type, exponent: u32) -> Value {
        let format = FloatFormat::of(ty);
        self.b.constant(format.constant(self.cx(), format.power_of_two(exponent)))
    }

    fn float_bitcast(&mut self, source: Value, to: Type) -> Outcome {
        match (self.regs.is_single(self.ty(source)), self.regs.is_single(to)) {
            (true, true) => Kept,
            // `x86_fp80` and `i80` are held in the same two words.
            (false, false) => {
                let words = self.members(source, self.member_count(to));
                Replaced(self.join(to, &words))
            }
            // `fp128` is in a vector register, and `i128` in two general ones.
            _ => {
                let slot = self.stack_temporary(Type::I128);
                self.b.store(source, slot, Align::ONE);
                Replaced(self.b.load(to, slot, Align::ONE))
            }
        }
    }

    /// `fpext` or `fptrunc`.
    fn change_format(&mut self, op: CastOp, source: Value, to: Type) -> Outcome {
        let from = self.ty(source);
        let result = match (from, to) {
            (Type::F32 | Type::F64 | FP80, Type::F32 | Type::F64 | FP80) => return Kept,
            (HALF | BFLOAT, Type::F64 | FP80 | FP128) => {
                let single = self.b.cast(op, source, Type::F32);
                self.b.cast(op, single, to)
            }
            _ if let Some(converted) = self.convert_scalar_half(source, to) => converted,
            (BFLOAT, _) => {
                let bits = self.bitcast_to_integer(source);
                let bits = self.zext_or_trunc(bits, Type::I32);
                let raised = self.binary_imm(BinOp::Shl, bits, BFLOAT_SHIFT);
                let single = self.bitcast_from_integer(raised, to);
                if !self.is_strict() {
                    return Replaced(single);
                }
                // A signalling NaN must raise an exception, and become quiet.
                self.intrinsic(Intrinsic::Canonicalize, to, &[single])
            }
            (Type::F32, BFLOAT) if !self.is_strict() => self.round_to_bfloat(source),
            _ => {
                let verb = if op == CastOp::FpExt { "extend" } else { "trunc" };
                let name = format!("__{verb}{}{}2", machine_mode(from), machine_mode(to));
                self.libcall(&name, to, &[source])
            }
        };
        Replaced(result)
    }

    /// Rounds a `float` to nearest even by arithmetic on its bits. Older runtime libraries have no
    /// routine for this.
    fn round_to_bfloat(&mut self, single: Value) -> Value {
        const JUST_BELOW_HALF: i64 = (1 << (BFLOAT_SHIFT - 1)) - 1;
        let bits = self.bitcast_to_integer(single);
        let is_nan = self.b.fcmp(FloatPredicate::Uno, single, single);
        let truncated = self.binary_imm(BinOp::LShr, bits, BFLOAT_SHIFT);

        // Adding the last kept bit makes a tie round up only from an odd number.
        let last_bit = self.binary_imm(BinOp::And, truncated, 1);
        let biased = self.binary_imm(BinOp::Add, bits, JUST_BELOW_HALF);
        let sum = self.binary(BinOp::Add, biased, last_bit);
        let rounded = self.binary_imm(BinOp::LShr, sum, BFLOAT_SHIFT);

        // Truncation alone could turn a NaN into infinity.
        let quiet_bit = FloatFormat::of(BFLOAT).quiet_bit() as i64;
        let quiet_nan = self.binary_imm(BinOp::Or, truncated, quiet_bit);
        let result = self.b.select(is_nan, quiet_nan, rounded);
        let result = self.zext_or_trunc(result, Type::I16);
        self.bitcast_from_integer(result, BFLOAT)
    }
}

/// From floats to integers.
impl Legalizer<'_> {
    fn float_to_integer(&mut self, source: Value, to: Type, sign: Sign) -> Outcome {
        let from = self.ty(source);
        let bits = width(to);
        if bits > MAX_LIBCALL_BITS {
            return Replaced(self.float_to_huge_integer(source, to));
        }
        if from == FP128 || bits > 64 {
            // The narrowest routine, since each raises "invalid" beyond its own range.
            let whole = Type::int(bits.next_power_of_two().max(32));
            let verb = if sign == Signed { "fix" } else { "fixuns" };
            let name = format!("__{verb}{}{}", machine_mode(from), machine_mode(whole));
            let result = self.libcall(&name, whole, &[source]);
            return Replaced(self.zext_or_trunc(result, to));
        }
        if sign == Signed || bits < 64 {
            Kept
        } else if let Some(result) = self.avx512_float_to_u64(source) {
            Replaced(result)
        } else if self.is_strict() {
            Replaced(self.float_to_u64_strict(source))
        } else {
            Replaced(self.float_to_u64(source))
        }
    }

    /// Converts both `source` and `source - 2^63` as signed numbers. If the first is out of range,
    /// the processor gives `2^63`, which both supplies the top bit and tells that the second
    /// counts.
    fn float_to_u64(&mut self, source: Value) -> Value {
        let two_to_63 = self.float_power_of_two(self.ty(source), 63);
        let excess = self.binary(BinOp::FSub, source, two_to_63);
        let direct = self.b.cast(CastOp::FpToSi, source, Type::I64);
        let low_bits = self.b.cast(CastOp::FpToSi, excess, Type::I64);
        let ones_if_large = self.binary_imm(BinOp::AShr, direct, 63);
        let low_bits = self.binary(BinOp::And, low_bits, ones_if_large);
        self.binary(BinOp::Or, direct, low_bits)
    }

    /// Like [`Self::float_to_u64`], but with one exact subtraction and one conversion, so that a
    /// number in range raises no exception.
    fn float_to_u64_strict(&mut self, source: Value) -> Value {
        let from = self.ty(source);
        let two_to_63 = self.float_power_of_two(from, 63);
        let zero = self.zero(from);
        // A NaN is invalid anyway, and a signalling comparison can choose without a `cmov`.
        let at_least = Op::FCmp(FloatPredicate::Oge);
        let is_large = self.b.inst(at_least, Type::I1, Flags::SIGNALING, &[source, two_to_63]);
        let excess = self.b.select(is_large, two_to_63, zero);
        let in_range = self.binary(BinOp::FSub, source, excess);
        let low_bits = self.b.cast(CastOp::FpToSi, in_range, Type::I64);
        let is_large = self.zext_or_trunc(is_large, Type::I64);
        let top_bit = self.binary_imm(BinOp::Shl, is_large, 63);
        self.binary(BinOp::Xor, low_bits, top_bit)
    }

    /// Scales the float down to [`LEADING_BITS`], converts it, and shifts the integer back up.
    fn float_to_huge_integer(&mut self, source: Value, to: Type) -> Value {
        let from = self.ty(source);
        let pair_type = self.cx().struct_type(&[from, Type::I32]);
        let fraction_and_exponent = self.intrinsic(Intrinsic::FrExp, pair_type, &[source]);
        let exponent = self.member(fraction_and_exponent, 1);
        let excess = self.binary_imm(BinOp::Sub, exponent, LEADING_BITS);
        let zero = self.int(Type::I32, 0);
        let shift = self.intrinsic(Intrinsic::SMax, Type::I32, &[excess, zero]);

        let negated_shift = self.binary(BinOp::Sub, zero, shift);
        let scaled = self.intrinsic(Intrinsic::LdExp, from, &[source, negated_shift]);
        let leading = self.b.cast(CastOp::FpToSi, scaled, Type::I128);
        let leading = self.sext_or_trunc(leading, to);
        let shift = self.zext_or_trunc(shift, to);
        self.binary(BinOp::Shl, leading, shift)
    }

    /// `llvm.fptosi.sat`: the plain conversion, replaced by a limit if out of range, or by 0 for
    /// NaN.
    pub(super) fn float_to_signed_saturating(&mut self, source: Value, to: Type) -> Value {
        let format = FloatFormat::of(self.ty(source));
        let magnitude_bits = width(to) - 1;
        let mut result = self.b.cast(CastOp::FpToSi, source, to);

        let upper_bound = self.float_power_of_two(self.ty(source), magnitude_bits);
        let largest = self.low_bits_set(to, magnitude_bits);
        let is_too_large = self.b.fcmp(FloatPredicate::Oge, source, upper_bound);
        result = self.b.select(is_too_large, largest, result);

        let lower_bound = format.sign_bit() | format.power_of_two(magnitude_bits);
        let lower_bound = self.b.constant(format.constant(self.cx(), lower_bound));
        let smallest = self.power_of_two(to, magnitude_bits);
        let is_too_small = self.b.fcmp(FloatPredicate::Ole, source, lower_bound);
        result = self.b.select(is_too_small, smallest, result);

        let zero = self.int(to, 0);
        let is_nan = self.b.fcmp(FloatPredicate::Uno, source, source);
        self.b.select(is_nan, zero, result)
    }

    /// `llvm.fptoui.sat`.
    pub(super) fn float_to_unsigned_saturating(&mut self, source: Value, to: Type) -> Value {
        let from = self.ty(source);
        let mut result = self.b.cast(CastOp::FpToUi, source, to);

        let upper_bound = self.float_power_of_two(from, width(to));
        let largest = self.int(to, -1);
        let is_too_large = self.b.fcmp(FloatPredicate::Oge, source, upper_bound);
        result = self.b.select(is_too_large, largest, result);

        let lower_bound = self.zero(from);
        let zero = self.int(to, 0);
        let is_negative_or_nan = self.b.fcmp(FloatPredicate::Ult, source, lower_bound);
        self.b.select(is_negative_or_nan, zero, result)
    }
}

/// From integers to floats.
impl Legalizer<'_> {
    fn integer_to_float(&mut self, source: Value, to: Type, sign: Sign, flags: Flags) -> Outcome {
        let bits = self.bits(source);
        if bits > MAX_LIBCALL_BITS {
            return Replaced(self.huge_integer_to_float(source, to, sign));
        }
        if to == FP128 || bits > 64 {
            let whole = if bits > 64 { Type::I128 } else { Type::I64 };
            let verb = if sign == Signed { "float" } else { "floatun" };
            let name = format!("__{verb}{}{}", machine_mode(whole), machine_mode(to));
            let source = self.resize(source, whole, sign);
            return Replaced(self.libcall(&name, to, &[source]));
        }
        if sign == Signed || bits < 64 || flags.contains(Flags::NNEG) {
            return Kept;
        }
        Replaced(
            self.avx512_u64_to_float(source, to).unwrap_or_else(|| self.u64_to_float(source, to)),
        )
    }

    fn u64_to_float(&mut self, source: Value, to: Type) -> Value {
        let is_large = self.icmp_imm(IntPredicate::Slt, source, 0);
        if to == FP80 {
            // The signed conversion is exact, and a large number comes out too small by `2^64`.
            let wrapped = self.b.cast(CastOp::SiToFp, source, to);
            let two_to_64 = self.float_power_of_two(to, 64);
            let zero = self.zero(to);
            let correction = self.b.select(is_large, two_to_64, zero);
            return self.binary(BinOp::FAdd, wrapped, correction);
        }
        // A large number is halved, converted and doubled. The bit that halving drops is kept as a
        // sticky bit, so that the result is rounded as the whole number would be.
        let half = self.binary_imm(BinOp::LShr, source, 1);
        let sticky = self.binary_imm(BinOp::And, source, 1);
        let half = self.binary(BinOp::Or, half, sticky);
        let in_range = self.b.select(is_large, half, source);
        let converted = self.b.cast(CastOp::SiToFp, in_range, to);
        let one = self.float_power_of_two(to, 0);
        let two = self.float_power_of_two(to, 1);
        let factor = self.b.select(is_large, two, one);
        self.binary(BinOp::FMul, converted, factor)
    }

    /// Shifts the integer down to [`LEADING_BITS`], converts it, and scales the float back up.
    fn huge_integer_to_float(&mut self, source: Value, to: Type, sign: Sign) -> Value {
        let from = self.ty(source);
        let no_poison = self.bool(false);
        let magnitude = match sign {
            Signed => self.intrinsic(Intrinsic::Abs, from, &[source, no_poison]),
            Unsigned => source,
        };
        let leading_zeros = self.intrinsic(Intrinsic::Ctlz, from, &[magnitude, no_poison]);
        let leading_zeros = self.zext_or_trunc(leading_zeros, Type::I32);
        let largest_excess = self.int(Type::I32, i64::from(self.bits(source)) - LEADING_BITS);
        let excess = self.binary(BinOp::Sub, largest_excess, leading_zeros);
        let zero = self.int(Type::I32, 0);
        let exponent = self.intrinsic(Intrinsic::SMax, Type::I32, &[excess, zero]);
        let shift = self.zext_or_trunc(exponent, from);
        let leading = self.binary(right_shift(sign), source, shift);

        // A sticky bit stands for all that the shift has dropped.
        let restored = self.binary(BinOp::Shl, leading, shift);
        let is_inexact = self.b.icmp(IntPredicate::Ne, restored, source);
        let leading = self.zext_or_trunc(leading, Type::I128);
        let sticky = self.zext_or_trunc(is_inexact, Type::I128);
        let leading = self.binary(BinOp::Or, leading, sticky);

        let converted = self.b.cast(CastOp::SiToFp, leading, to);
        self.intrinsic(Intrinsic::LdExp, to, &[converted, exponent])
    }
}
