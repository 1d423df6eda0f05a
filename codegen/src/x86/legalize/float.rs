//! Floating-point arithmetic beyond what SSE and the x87 compute.
//!
//! `bfloat`, and `half` without AVX512-FP16, are promoted to `float`. That rounds twice, but `float` has enough spare
//! precision for the basic operations to give the same result. `fp128` goes to the compiler's
//! runtime library, and the elementary functions of every format go to the C library.

use gepard_ir::{
    Align, BinOp, CastOp, Flags, FloatPredicate, IntPredicate, Intrinsic, Type, Value,
};

use super::float_class::SIGNALING_NAN;
use super::float_format::{FloatFormat, is_16_bit_float, libm_suffix, machine_mode};
use super::legalizer::Outcome::{Kept, Replaced};
use super::legalizer::{Legalizer, Outcome, Values};
use super::operations::{SignOp, asks_for_order, rounding_mode};
use crate::x86::Op as X86;
use crate::x86::value_registers::{FP80, FP128, is_sse_float};

/// The sign of an `x86_fp80`, in the second word, where it lies above the exponent.
const FP80_SIGN_BIT: i64 = 0x8000;

impl Legalizer<'_> {
    pub(super) fn float_binary(&mut self, inst: Value, op: BinOp) -> Outcome {
        let ty = self.ty(inst);
        let operands = self.func().unpack::<2>(inst);
        if is_16_bit_float(ty) {
            let native = self.scalar_half_arithmetic(inst);
            return Replaced(native.unwrap_or_else(|| self.promote_to_float(inst)));
        }
        let routine = match op {
            BinOp::FRem => return Replaced(self.call_libm("fmod", ty, &operands)),
            _ if ty != FP128 => return Kept,
            BinOp::FAdd => "__addtf3",
            BinOp::FSub => "__subtf3",
            BinOp::FMul => "__multf3",
            _ => "__divtf3",
        };
        Replaced(self.libcall(routine, ty, &operands))
    }

    /// Repeats `inst` with `float` in place of `half` and `bfloat`, and rounds the result.
    fn promote_to_float(&mut self, inst: Value) -> Value {
        let cx = self.cx();
        let op = self.func().op(inst);
        let ty = self.ty(inst);
        let mut operands: Values = self.func().operands(inst).collect();
        for operand in &mut operands {
            if is_16_bit_float(self.ty(*operand)) {
                *operand = self.b.cast(CastOp::FpExt, *operand, Type::F32);
            }
        }
        let promote = |ty| if is_16_bit_float(ty) { Type::F32 } else { ty };
        let Some(body) = cx.struct_body(ty) else {
            let flags = self.func().flags(inst) & Flags::SIGNALING;
            let result = self.repeat_with(op, promote(ty), flags, &operands);
            return self.b.cast(CastOp::FpTrunc, result, ty);
        };

        // `frexp`, `modf` and `sincos` return a pair.
        let promoted: Vec<Type> = body.fields.iter().copied().map(promote).collect();
        let result = self.repeat_with(op, cx.struct_type(&promoted), Flags::NONE, &operands);
        let mut members = Values::new();
        for (index, &field) in body.fields.iter().enumerate() {
            let member = self.member(result, index as u32);
            members.push(self.b.cast(CastOp::FpTrunc, member, field));
        }
        self.join(ty, &members)
    }

    /// Calls the C library's version of `name` for the format of the first argument.
    fn call_libm(&mut self, name: &str, result: Type, args: &[Value]) -> Value {
        let suffix = libm_suffix(self.ty(args[0]));
        self.libcall(&format!("{name}{suffix}"), result, args)
    }

    pub(super) fn float_compare(&mut self, inst: Value, predicate: FloatPredicate) -> Outcome {
        let [a, b] = self.func().unpack(inst);
        match self.ty(a) {
            ty if is_16_bit_float(ty) => Replaced(self.promote_to_float(inst)),
            FP128 => Replaced(self.compare_fp128(predicate, self.func().flags(inst), a, b)),
            _ => Kept,
        }
    }

    fn compare_fp128(
        &mut self,
        predicate: FloatPredicate,
        flags: Flags,
        a: Value,
        b: Value,
    ) -> Value {
        use FloatPredicate::*;
        // Exactly the routines that tell an order raise an exception for a quiet NaN.
        let is_signaling = flags.contains(Flags::SIGNALING);
        if is_signaling && !asks_for_order(predicate) {
            self.libcall("__letf2", Type::I32, &[a, b]);
        }
        // Each routine returns an integer whose comparison with zero gives the ordered predicate.
        // The unordered predicate of each pair is the inverse of that.
        let (routine, ordered_test) = match predicate {
            Oeq | Une => ("__eqtf2", IntPredicate::Eq),
            Ogt | Ule => ("__gttf2", IntPredicate::Sgt),
            Oge | Ult => ("__getf2", IntPredicate::Sge),
            Olt | Uge => ("__lttf2", IntPredicate::Slt),
            Ole | Ugt => ("__letf2", IntPredicate::Sle),
            Ord | Uno => ("__unordtf2", IntPredicate::Eq),
            One => return self.combine_comparisons(BinOp::And, [Ord, Une], a, b),
            _ => return self.combine_comparisons(BinOp::Or, [Uno, Oeq], a, b),
        };
        let holds_for_nan = predicate.holds(None);
        let test = if holds_for_nan { ordered_test.inverse() } else { ordered_test };
        if is_signaling || !asks_for_order(predicate) || !self.is_strict() {
            let answer = self.libcall(routine, Type::I32, &[a, b]);
            return self.icmp_imm(test, answer, 0);
        }

        // This comparison is quiet, so the routine gets zeros in place of a NaN.
        let is_unordered = self.b.fcmp(Uno, a, b);
        let zero = self.zero(FP128);
        let a = self.b.select(is_unordered, zero, a);
        let b = self.b.select(is_unordered, zero, b);
        let answer = self.libcall(routine, Type::I32, &[a, b]);
        let if_ordered = self.icmp_imm(test, answer, 0);
        let if_unordered = self.bool(holds_for_nan);
        self.b.select(is_unordered, if_unordered, if_ordered)
    }

    /// The `and` or `or` of two comparisons of the same scalars or vectors.
    pub(super) fn combine_comparisons(
        &mut self,
        op: BinOp,
        predicates: [FloatPredicate; 2],
        a: Value,
        b: Value,
    ) -> Value {
        let first = self.b.fcmp(predicates[0], a, b);
        let second = self.b.fcmp(predicates[1], a, b);
        self.binary(op, first, second)
    }

    /// `fneg`, `fabs` or `copysign`. Selection has code for every format in a vector register.
    pub(super) fn float_sign(&mut self, inst: Value, op: SignOp) -> Outcome {
        if self.ty(inst) != FP80 {
            return Kept;
        }
        let value = self.func().operand(inst, op.magnitude_operand());
        let significand = self.member(value, 0);
        let sign_and_exponent = self.member(value, 1);
        let mut high = match op {
            SignOp::Negate => self.binary_imm(BinOp::Xor, sign_and_exponent, FP80_SIGN_BIT),
            _ => self.binary_imm(BinOp::And, sign_and_exponent, FP80_SIGN_BIT - 1),
        };
        if op == SignOp::CopySign {
            let sign_source = self.member(self.func().operand(inst, op.sign_operand()), 1);
            let sign = self.binary_imm(BinOp::And, sign_source, FP80_SIGN_BIT);
            high = self.binary(BinOp::Or, high, sign);
        }
        Replaced(self.join(FP80, &[significand, high]))
    }

    /// An intrinsic whose first argument is a scalar float.
    pub(super) fn float_intrinsic(&mut self, inst: Value, which: Intrinsic) -> Outcome {
        use Intrinsic::*;
        let ty = self.ty(inst);
        let args = self.args(inst);
        let format = self.ty(args[0]);
        let result = match which {
            FAbs => return self.float_sign(inst, SignOp::Abs),
            CopySign => return self.float_sign(inst, SignOp::CopySign),
            _ if self.has_float_instruction(which, format) => return Kept,
            _ if let Some(native) = self.scalar_half_arithmetic(inst) => native,
            IsFpClass => self.is_fp_class(args[0], self.func().as_int(args[1]).unwrap_or(0)),
            FMulAdd => {
                let product = self.binary(BinOp::FMul, args[0], args[1]);
                self.binary(BinOp::FAdd, product, args[2])
            }
            Fma if is_16_bit_float(format) => self.fma_in_double(args),
            _ if is_16_bit_float(format) => self.promote_to_float(inst),
            MinNum | MaxNum | Minimum | Maximum if self.is_strict() => {
                self.strict_min_max(which, args[0], args[1])
            }
            MinNum | MaxNum | Minimum | Maximum | MinimumNum | MaximumNum => {
                self.float_min_max(which, self.func().flags(inst), args[0], args[1])
            }
            Canonicalize => {
                let one = self.float_power_of_two(ty, 0);
                self.binary(BinOp::FMul, args[0], one)
            }
            FpToSiSat => self.float_to_signed_saturating(args[0], ty),
            FpToUiSat => self.float_to_unsigned_saturating(args[0], ty),
            LRound | LLRound | LRint | LLRint => {
                let rounded = self.call_libm(which.keyword(), Type::I64, &args);
                self.sext_or_trunc(rounded, ty)
            }
            PowI => {
                let exponent = self.clamp_to_i32(args[1]);
                self.libcall(&format!("__powi{}2", machine_mode(ty)), ty, &[args[0], exponent])
            }
            LdExp => {
                let exponent = self.clamp_to_i32(args[1]);
                self.call_libm("ldexp", ty, &[args[0], exponent])
            }
            SinCos => {
                let sine = self.call_libm("sin", format, &args);
                let cosine = self.call_libm("cos", format, &args);
                self.join(ty, &[sine, cosine])
            }
            FrExp => {
                let [fraction, exponent] = self.call_with_out_pointer("frexp", args[0], Type::I32);
                let exponent_type = self.regs.member(ty, 1).ty;
                let exponent = self.sext_or_trunc(exponent, exponent_type);
                self.join(ty, &[fraction, exponent])
            }
            ModF => {
                let fraction_and_integer = self.call_with_out_pointer("modf", args[0], format);
                self.join(ty, &fraction_and_integer)
            }
            // The C library has the others under the same names.
            _ => self.call_libm(which.keyword(), ty, &args),
        };
        Replaced(result)
    }

    fn has_float_instruction(&self, which: Intrinsic, format: Type) -> bool {
        match which {
            Intrinsic::Sqrt => is_sse_float(format) || format == FP80,
            // Selection fuses it if it can.
            Intrinsic::FMulAdd => is_sse_float(format),
            Intrinsic::Fma => is_sse_float(format) && self.supports(X86::Vfmadd231sd),
            _ => {
                rounding_mode(which).is_some()
                    && is_sse_float(format)
                    && self.supports(X86::Roundsd)
            }
        }
    }

    /// `fma` of a 16-bit format. A `float` is too narrow for its unrounded sum.
    fn fma_in_double(&mut self, mut args: Values) -> Value {
        let ty = self.ty(args[0]);
        for arg in &mut args {
            *arg = self.b.cast(CastOp::FpExt, *arg, Type::F64);
        }
        let result = self.intrinsic(Intrinsic::Fma, Type::F64, &args);
        self.b.cast(CastOp::FpTrunc, result, ty)
    }

    /// Calls a function of the C library that stores its second result through a pointer.
    fn call_with_out_pointer(&mut self, name: &str, arg: Value, second_type: Type) -> [Value; 2] {
        let slot = self.stack_temporary(second_type);
        let first = self.call_libm(name, self.ty(arg), &[arg, slot]);
        let second = self.b.load(second_type, slot, Align::ONE);
        [first, second]
    }

    /// An exponent of any width as a C `int`.
    fn clamp_to_i32(&mut self, mut exponent: Value) -> Value {
        if self.bits(exponent) > 32 {
            let ty = self.ty(exponent);
            let smallest = self.int(ty, i32::MIN.into());
            exponent = self.intrinsic(Intrinsic::SMax, ty, &[exponent, smallest]);
            let largest = self.int(ty, i32::MAX.into());
            exponent = self.intrinsic(Intrinsic::SMin, ty, &[exponent, largest]);
        }
        self.sext_or_trunc(exponent, Type::I32)
    }

    /// IEEE 754 wants a quiet NaN if either operand is a signalling one. Comparing them has raised
    /// the exception.
    fn strict_min_max(&mut self, which: Intrinsic, a: Value, b: Value) -> Value {
        let chosen = self.float_min_max(which, Flags::NONE, a, b);
        let [a_signals, b_signals] = [a, b].map(|value| self.is_fp_class(value, SIGNALING_NAN));
        let is_invalid = self.binary(BinOp::Or, a_signals, b_signals);
        let format = FloatFormat::of(self.ty(a));
        let quiet_nan = format.constant(self.cx(), format.infinity() | format.quiet_bit());
        let quiet_nan = self.b.constant(quiet_nan);
        self.b.select(is_invalid, quiet_nan, chosen)
    }

    /// The three families of minimum and maximum:
    ///
    /// | Family | If one operand is NaN | `-0.0` against `+0.0` |
    /// |---|---|---|
    /// | `minnum` | the other operand | either |
    /// | `minimumnum` | the other operand | `-0.0` is less |
    /// | `minimum` | NaN | `-0.0` is less |
    fn float_min_max(&mut self, which: Intrinsic, flags: Flags, a: Value, b: Value) -> Value {
        use Intrinsic::*;
        let is_minimum = matches!(which, MinNum | Minimum | MinimumNum);
        let beats = if is_minimum { FloatPredicate::Olt } else { FloatPredicate::Ogt };
        let b_wins = self.b.fcmp(beats, b, a);
        let mut result = self.b.select(b_wins, b, a);

        // Equal operands differ at most in the sign of a zero, which `or` keeps and `and` drops.
        if !matches!(which, MinNum | MaxNum) && !flags.contains(Flags::NSZ) {
            let is_tie = self.b.fcmp(FloatPredicate::Oeq, a, b);
            let a_bits = self.bitcast_to_integer(a);
            let b_bits = self.bitcast_to_integer(b);
            let merge = if is_minimum { BinOp::Or } else { BinOp::And };
            let merged = self.binary(merge, a_bits, b_bits);
            let merged = self.bitcast_from_integer(merged, self.ty(a));
            result = self.b.select(is_tie, merged, result);
        }
        if flags.contains(Flags::NNAN) {
            return result;
        }

        // So far, any NaN gives `a`. It must be `b` if `b` is a NaN that propagates, or if `a` is
        // one that does not.
        let propagates_nan = matches!(which, Minimum | Maximum);
        let tested = if propagates_nan { b } else { a };
        let is_nan = self.b.fcmp(FloatPredicate::Uno, tested, tested);
        self.b.select(is_nan, b, result)
    }
}
