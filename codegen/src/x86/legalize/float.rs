//! Floating point beyond what SSE and the x87 compute.
//!
//! `half` and `bfloat` are computed in `float`, which rounds twice but gives the same result.
//! `fp128` goes to the compiler's runtime library, and the elementary functions of every format to
//! the C library.

use gepard_ir::{
    Align, ApInt, Attr, BinOp, CastOp, Flags, FloatKind, FloatPredicate, IntPredicate, Intrinsic,
    Op, Type, Value,
};

use super::build::Values;
use super::{Kept, Legalizer, Outcome, Replaced};

use crate::x86::features::Features;
use crate::x86::value_registers::{BFLOAT, FP80, FP128, HALF, is_sse_float};

/// The immediate of `roundsd` that computes an intrinsic.
pub(crate) fn rounding_mode(which: Intrinsic) -> Option<i32> {
    const QUIET: i32 = 8;
    match which {
        Intrinsic::RoundEven => Some(QUIET),
        Intrinsic::Floor => Some(QUIET | 1),
        Intrinsic::Ceil => Some(QUIET | 2),
        Intrinsic::Trunc => Some(QUIET | 3),
        Intrinsic::Rint => Some(4),
        Intrinsic::NearbyInt => Some(QUIET | 4),
        _ => None,
    }
}

/// Whether a comparison tells less from greater. Masks and extrema by SSE then raise an exception
/// for a quiet NaN.
pub(crate) fn asks_for_order(predicate: FloatPredicate) -> bool {
    predicate != predicate.swapped()
}

fn is_short(ty: Type) -> bool {
    ty == HALF || ty == BFLOAT
}

/// What the runtime library calls a type.
fn mode(ty: Type) -> &'static str {
    match (ty.float_kind(), ty.int_bits()) {
        (Some(FloatKind::Half), _) => "hf",
        (Some(FloatKind::BFloat), _) => "bf",
        (Some(FloatKind::Float), _) => "sf",
        (Some(FloatKind::Double), _) => "df",
        (Some(FloatKind::X86Fp80), _) => "xf",
        (Some(_), _) => "tf",
        (_, Some(..=64)) => "di",
        _ => "ti",
    }
}

/// The bits of a format's exponent, and those below them.
fn fields(ty: Type) -> (u32, u32) {
    match ty.scalar() {
        HALF => (5, 10),
        BFLOAT => (8, 7),
        Type::F32 => (8, 23),
        Type::F64 => (11, 52),
        FP80 => (15, 64),
        _ => (15, 112),
    }
}

impl Legalizer<'_> {
    /// `2^exponent`, or infinity if that is too large.
    fn float_power(&mut self, ty: Type, exponent: u32, negative: bool) -> Value {
        let (exponent_bits, fraction_bits) = fields(ty);
        let biased =
            ((1 << (exponent_bits - 1)) - 1 + u128::from(exponent)).min((1 << exponent_bits) - 1);
        let bits = (u128::from(negative) << exponent_bits | biased) << fraction_bits
            | u128::from(ty == FP80) << 63;
        self.b.constant(self.shapes.cx.number(ty, &[bits as u64, (bits >> 64) as u64]))
    }

    fn float_zero(&mut self, ty: Type) -> Value {
        self.b.constant(self.shapes.cx.zero(ty))
    }

    /// Whether the function may trap on floating-point exceptions or read their flags, so that none
    /// may be added.
    pub(super) fn is_strict(&self) -> bool {
        self.shapes.cx.function_attrs(self.b.func.symbol()).has(Attr::StrictFp)
    }

    /// Does `inst` again with `float` in place of each short format, and rounds the result.
    fn in_float(&mut self, inst: Value) -> Outcome {
        let (op, ty, mut operands) =
            (self.b.func.op(inst), self.ty(inst), self.b.func.operands(inst).collect::<Values>());
        for operand in operands.iter_mut() {
            if is_short(self.ty(*operand)) {
                *operand = self.b.cast(CastOp::FpExt, *operand, Type::F32);
            }
        }
        let promote = |ty| if is_short(ty) { Type::F32 } else { ty };
        let fields = self
            .shapes
            .cx
            .struct_body(ty)
            .map(|body| body.fields.iter().copied().map(promote).collect::<Vec<_>>());
        let wider = fields.map_or(promote(ty), |fields| self.shapes.cx.struct_type(&fields));
        let result = self.b.inst(op, wider, Flags::NONE, &operands);
        Replaced(match ty.is_struct() {
            true => self.assemble(ty, |this, index| {
                let member = this.member(result, index);
                this.b.cast(CastOp::FpTrunc, member, this.shapes.member(ty, index).0)
            }),
            false => self.b.cast(CastOp::FpTrunc, result, ty),
        })
    }

    /// A call of the C library's version of `name` for the format of the first argument.
    fn call_math(&mut self, name: &str, result: Type, args: &[Value]) -> Value {
        let suffix = match self.ty(args[0]) {
            Type::F32 => "f",
            Type::F64 => "",
            FP80 => "l",
            _ => "f128",
        };
        self.call(&format!("{name}{suffix}"), result, args)
    }

    pub(super) fn float_binary(&mut self, inst: Value, op: BinOp) -> Outcome {
        let (ty, operands) = (self.ty(inst), self.b.func.unpack::<2>(inst));
        match ty {
            _ if is_short(ty) => self.in_float(inst),
            _ if op == BinOp::FRem => Replaced(self.call_math("fmod", ty, &operands)),
            FP128 => Replaced(self.call(&format!("__{}tf3", &op.keyword()[1..]), ty, &operands)),
            _ => Kept,
        }
    }

    pub(super) fn float_compare(&mut self, inst: Value, predicate: FloatPredicate) -> Outcome {
        use FloatPredicate::*;
        let operands = self.b.func.unpack::<2>(inst);
        match self.ty(operands[0]) {
            ty if is_short(ty) => return self.in_float(inst),
            FP128 => {}
            _ => return Kept,
        }
        // Each routine answers an unordered pair so that its own test fails.
        let (name, test) = match predicate {
            Oeq | Une => ("__eqtf2", IntPredicate::Eq),
            Ogt | Ule => ("__gttf2", IntPredicate::Sgt),
            Oge | Ult => ("__getf2", IntPredicate::Sge),
            Olt | Uge => ("__lttf2", IntPredicate::Slt),
            Ole | Ugt => ("__letf2", IntPredicate::Sle),
            Ord | Uno => ("__unordtf2", IntPredicate::Eq),
            _ => {
                let (op, halves) = if predicate == One {
                    (BinOp::And, [Ord, Une])
                } else {
                    (BinOp::Or, [Uno, Oeq])
                };
                let [first, second] =
                    halves.map(|half| self.b.fcmp(half, operands[0], operands[1]));
                return Replaced(self.op(op, first, second));
            }
        };
        let test = if predicate.holds(None) { test.inverse() } else { test };
        if !(self.is_strict() && asks_for_order(predicate)) {
            let answer = self.call(name, Type::I32, &operands);
            return Replaced(self.compare_imm(test, answer, 0));
        }
        // These routines raise an exception even for a quiet NaN, so they never get to see one.
        let (is_unordered, zero) =
            (self.b.fcmp(Uno, operands[0], operands[1]), self.float_zero(FP128));
        let numbers = operands.map(|operand| self.b.select(is_unordered, zero, operand));
        let answer = self.call(name, Type::I32, &numbers);
        let if_ordered = self.compare_imm(test, answer, 0);
        let if_unordered = self.int(Type::I1, predicate.holds(None).into());
        Replaced(self.b.select(is_unordered, if_unordered, if_ordered))
    }

    /// `fneg` if `which` is `None`, else `fabs` or `copysign`.
    pub(super) fn float_sign(&mut self, inst: Value, which: Option<Intrinsic>) -> Outcome {
        let ty = self.ty(inst);
        if ty != FP80 {
            return Kept;
        }
        let value = self.b.func.operand(inst, usize::from(which.is_some()));
        let [significand, exponent] = [0, 1].map(|index| self.member(value, index));
        let mut exponent = self.op_imm(
            which.map_or(BinOp::Xor, |_| BinOp::And),
            exponent,
            0x8000 - i64::from(which.is_some()),
        );
        if which == Some(Intrinsic::CopySign) {
            let model = self.member(self.b.func.operand(inst, 2), 1);
            let sign = self.op_imm(BinOp::And, model, 0x8000);
            exponent = self.op(BinOp::Or, exponent, sign);
        }
        Replaced(self.join(ty, &[significand, exponent]))
    }

    pub(super) fn float_cast(&mut self, inst: Value, op: CastOp) -> Outcome {
        let (source, to) = (self.b.func.operand(inst, 0), self.ty(inst));
        let from = self.ty(source);
        match op {
            CastOp::BitCast => self.reinterpret(source, to),
            CastOp::FpExt | CastOp::FpTrunc => self.change_format(op, source, to),
            _ if is_short(from) => self.in_float(inst),
            // Only a format with room for the whole integer avoids rounding twice.
            _ if is_short(to) => {
                let exact = self.b.cast(
                    op,
                    source,
                    if self.bits(source) <= 24 || to == HALF { Type::F32 } else { FP128 },
                );
                Replaced(self.b.cast(CastOp::FpTrunc, exact, to))
            }
            _ if to.int_bits() > Some(128) => Replaced(self.float_to_huge(source, to)),
            _ if from.int_bits() > Some(128) => {
                Replaced(self.huge_to_float(source, to, op == CastOp::SiToFp))
            }
            CastOp::FpToSi | CastOp::FpToUi => {
                self.float_to_integer(source, to, op == CastOp::FpToSi)
            }
            _ => self.integer_to_float(source, to, op == CastOp::SiToFp, self.b.func.flags(inst)),
        }
    }

    fn reinterpret(&mut self, source: Value, to: Type) -> Outcome {
        match (self.shapes.is_single(self.ty(source)), self.shapes.is_single(to)) {
            (true, true) => Kept,
            (false, false) => Replaced(self.assemble(to, |this, index| this.member(source, index))),
            _ => {
                let slot = self.temporary(Type::I128);
                self.b.store(source, slot, Align::ONE);
                Replaced(self.b.load(to, slot, Align::ONE))
            }
        }
    }

    fn change_format(&mut self, op: CastOp, source: Value, to: Type) -> Outcome {
        let from = self.ty(source);
        Replaced(match (from, to) {
            (HALF | BFLOAT, Type::F64 | FP80 | FP128) => {
                let single = self.b.cast(op, source, Type::F32);
                self.b.cast(op, single, to)
            }
            (BFLOAT, _) => {
                let bits = self.bits_of(source);
                let bits = self.resize(bits, Type::I32, false);
                let raised = self.op_imm(BinOp::Shl, bits, 16);
                self.of_bits(raised, to)
            }
            (Type::F32, BFLOAT) => self.round_to_bfloat(source),
            (Type::F32 | Type::F64 | FP80, Type::F32 | Type::F64 | FP80) => return Kept,
            _ => {
                let verb = if op == CastOp::FpExt { "extend" } else { "trunc" };
                self.call(&format!("__{verb}{}{}2", mode(from), mode(to)), to, &[source])
            }
        })
    }

    /// Rounds to nearest even on the bits themselves; older runtime libraries have no routine for
    /// it.
    fn round_to_bfloat(&mut self, single: Value) -> Value {
        let (bits, is_nan) =
            (self.bits_of(single), self.b.fcmp(FloatPredicate::Uno, single, single));
        let kept = self.op_imm(BinOp::LShr, bits, 16);
        let (odd, biased) =
            (self.op_imm(BinOp::And, kept, 1), self.op_imm(BinOp::Add, bits, 0x7fff));
        let sum = self.op(BinOp::Add, biased, odd);
        let (rounded, quiet) =
            (self.op_imm(BinOp::LShr, sum, 16), self.op_imm(BinOp::Or, kept, 0x40));
        let result = self.b.select(is_nan, quiet, rounded);
        let result = self.resize(result, Type::I16, false);
        self.of_bits(result, BFLOAT)
    }

    /// Converts the leading bits, which fit 128, and shifts them into place.
    fn float_to_huge(&mut self, source: Value, to: Type) -> Value {
        let (from, zero) = (self.ty(source), self.int(Type::I32, 0));
        let split =
            self.apply(Intrinsic::FrExp, self.shapes.cx.struct_type(&[from, Type::I32]), &[source]);
        let exponent = self.member(split, 1);
        let excess = self.op_imm(BinOp::Sub, exponent, 120);
        let shift = self.apply(Intrinsic::SMax, Type::I32, &[excess, zero]);
        let back = self.op(BinOp::Sub, zero, shift);
        let scaled = self.apply(Intrinsic::LdExp, from, &[source, back]);
        let leading = self.b.cast(CastOp::FpToSi, scaled, Type::I128);
        let (leading, shift) = (self.resize(leading, to, true), self.resize(shift, to, false));
        self.op(BinOp::Shl, leading, shift)
    }

    /// Converts the leading bits, with a last one that says whether any follow, and scales the
    /// result.
    fn huge_to_float(&mut self, source: Value, to: Type, signed: bool) -> Value {
        let (from, no, zero) = (self.ty(source), self.int(Type::I1, 0), self.int(Type::I32, 0));
        let magnitude =
            if signed { self.apply(Intrinsic::Abs, from, &[source, no]) } else { source };
        let unused = self.apply(Intrinsic::Ctlz, from, &[magnitude, no]);
        let (unused, room) = (
            self.resize(unused, Type::I32, false),
            self.int(Type::I32, i64::from(self.bits(source)) - 120),
        );
        let excess = self.op(BinOp::Sub, room, unused);
        let exponent = self.apply(Intrinsic::SMax, Type::I32, &[excess, zero]);
        let shift = self.resize(exponent, from, false);
        let leading = self.op(if signed { BinOp::AShr } else { BinOp::LShr }, source, shift);
        let restored = self.op(BinOp::Shl, leading, shift);
        let is_inexact = self.b.icmp(IntPredicate::Ne, restored, source);
        let (leading, sticky) =
            (self.resize(leading, Type::I128, false), self.resize(is_inexact, Type::I128, false));
        let leading = self.op(BinOp::Or, leading, sticky);
        let converted = self.b.cast(CastOp::SiToFp, leading, to);
        self.apply(Intrinsic::LdExp, to, &[converted, exponent])
    }

    fn float_to_integer(&mut self, source: Value, to: Type, signed: bool) -> Outcome {
        let (from, bits) = (self.ty(source), crate::x86::value_registers::width(to));
        if from == FP128 || bits > 64 {
            let whole = if bits > 64 { Type::I128 } else { Type::I64 };
            let name =
                format!("__fix{}{}{}", if signed { "" } else { "uns" }, mode(from), mode(whole));
            let result = self.call(&name, whole, &[source]);
            return Replaced(self.resize(result, to, false));
        }
        if signed || bits < 64 {
            return Kept;
        }
        if self.is_strict() {
            return Replaced(self.float_to_unsigned_quietly(source));
        }
        // The processor converts what is too large to `2^63`, which both supplies that bit and says
        // that it is needed.
        let half_range = self.float_power(from, 63, false);
        let excess = self.op(BinOp::FSub, source, half_range);
        let [small, large] = [source, excess].map(|value| self.b.cast(CastOp::FpToSi, value, to));
        let is_large = self.op_imm(BinOp::AShr, small, 63);
        let large = self.op(BinOp::And, large, is_large);
        Replaced(self.op(BinOp::Or, small, large))
    }

    /// `fptoui` to `i64` by an exact subtraction and one conversion, which raise no exception for a
    /// valid number.
    fn float_to_unsigned_quietly(&mut self, source: Value) -> Value {
        let from = self.ty(source);
        let (half_range, zero) = (self.float_power(from, 63, false), self.float_zero(from));
        let is_large = self.b.fcmp(FloatPredicate::Oge, source, half_range);
        let excess = self.b.select(is_large, half_range, zero);
        let fitting = self.op(BinOp::FSub, source, excess);
        let low_bits = self.b.cast(CastOp::FpToSi, fitting, Type::I64);
        let is_large = self.resize(is_large, Type::I64, false);
        let high_bit = self.op_imm(BinOp::Shl, is_large, 63);
        self.op(BinOp::Xor, low_bits, high_bit)
    }

    fn integer_to_float(&mut self, source: Value, to: Type, signed: bool, flags: Flags) -> Outcome {
        let bits = self.bits(source);
        if to == FP128 || bits > 64 {
            let whole = self.resize(source, if bits > 64 { Type::I128 } else { Type::I64 }, signed);
            let name = format!(
                "__float{}{}{}",
                if signed { "" } else { "un" },
                mode(self.ty(whole)),
                mode(to)
            );
            return Replaced(self.call(&name, to, &[whole]));
        }
        if signed || bits < 64 || flags.contains(Flags::NNEG) {
            return Kept;
        }
        let is_large = self.compare_imm(IntPredicate::Slt, source, 0);
        if to == FP80 {
            let (wrapped, range) =
                (self.b.cast(CastOp::SiToFp, source, to), self.float_power(to, 64, false));
            let zero = self.float_zero(to);
            let correction = self.b.select(is_large, range, zero);
            return Replaced(self.op(BinOp::FAdd, wrapped, correction));
        }
        // Halving keeps the lost bit as a sticky one, so that the result is rounded only once.
        let (half, odd) = (self.op_imm(BinOp::LShr, source, 1), self.op_imm(BinOp::And, source, 1));
        let half = self.op(BinOp::Or, half, odd);
        let fitting = self.b.select(is_large, half, source);
        let converted = self.b.cast(CastOp::SiToFp, fitting, to);
        let [one, two] = [0, 1].map(|exponent| self.float_power(to, exponent, false));
        let factor = self.b.select(is_large, two, one);
        Replaced(self.op(BinOp::FMul, converted, factor))
    }

    pub(super) fn float_intrinsic(&mut self, inst: Value, which: Intrinsic) -> Outcome {
        use Intrinsic::*;
        let (ty, mut args) = (self.ty(inst), self.args(inst));
        let (format, has) = (self.ty(args[0]), |features| self.shapes.processor.has(features));
        Replaced(match which {
            FAbs | CopySign => return self.float_sign(inst, Some(which)),
            IsFpClass => self.is_in_classes(args[0], self.b.func.as_int(args[1]).unwrap_or(0)),
            Fma if is_short(format) => {
                let wider: Values =
                    args.iter().map(|&arg| self.b.cast(CastOp::FpExt, arg, Type::F64)).collect();
                let result = self.apply(Fma, Type::F64, &wider);
                self.b.cast(CastOp::FpTrunc, result, ty)
            }
            FMulAdd if !is_sse_float(ty) => {
                let product = self.op(BinOp::FMul, args[0], args[1]);
                self.op(BinOp::FAdd, product, args[2])
            }
            _ if is_short(format) => return self.in_float(inst),
            FMulAdd => return Kept,
            Sqrt if format != FP128 => return Kept,
            Fma if is_sse_float(ty) && has(Features::FMA) => return Kept,
            _ if rounding_mode(which).is_some() && is_sse_float(ty) && has(Features::SSE41) => {
                return Kept;
            }
            MinNum | MaxNum | Minimum | Maximum | MinimumNum | MaximumNum => {
                self.float_extremum(which, self.b.func.flags(inst), args[0], args[1])
            }
            Canonicalize => {
                let one = self.float_power(ty, 0, false);
                self.op(BinOp::FMul, args[0], one)
            }
            FpToSiSat | FpToUiSat => self.saturated_integer(args[0], ty, which == FpToSiSat),
            LRound | LLRound | LRint | LLRint => {
                let rounded = self.call_math(which.keyword(), Type::I64, &args);
                self.resize(rounded, ty, true)
            }
            PowI | LdExp => {
                args[1] = self.as_c_int(args[1]);
                let power = format!("__powi{}2", mode(ty));
                if which == PowI {
                    self.call(&power, ty, &args)
                } else {
                    self.call_math("ldexp", ty, &args)
                }
            }
            SinCos => {
                let pair = ["sin", "cos"].map(|name| self.call_math(name, format, &args));
                self.join(ty, &pair)
            }
            FrExp | ModF => {
                let second = if which == FrExp { Type::I32 } else { format };
                let slot = self.temporary(second);
                let first = self.call_math(which.keyword(), format, &[args[0], slot]);
                let second = self.b.load(second, slot, Align::ONE);
                let second = self.resize(second, self.shapes.member(ty, 1).0, true);
                self.join(ty, &[first, second])
            }
            _ => self.call_math(which.keyword(), ty, &args),
        })
    }

    /// An exponent clamped to 32 bits.
    fn as_c_int(&mut self, mut exponent: Value) -> Value {
        let ty = self.ty(exponent);
        for (which, limit) in [(Intrinsic::SMax, i32::MIN), (Intrinsic::SMin, i32::MAX)] {
            if self.bits(exponent) > 32 {
                let limit = self.int(ty, limit.into());
                exponent = self.apply(which, ty, &[exponent, limit]);
            }
        }
        self.resize(exponent, Type::I32, true)
    }

    /// The three families of minimum and maximum, which differ over NaN and over zeros of opposite
    /// sign.
    pub(super) fn float_extremum(
        &mut self,
        which: Intrinsic,
        flags: Flags,
        a: Value,
        b: Value,
    ) -> Value {
        use Intrinsic::*;
        let is_minimum = matches!(which, MinNum | Minimum | MinimumNum);
        // Where either is NaN, this gives `a`.
        let b_wins =
            self.b.fcmp(if is_minimum { FloatPredicate::Olt } else { FloatPredicate::Ogt }, b, a);
        let mut result = self.b.select(b_wins, b, a);
        if !matches!(which, MinNum | MaxNum) && !flags.contains(Flags::NSZ) {
            let (is_tie, [a_bits, b_bits]) =
                (self.b.fcmp(FloatPredicate::Oeq, a, b), [a, b].map(|value| self.bits_of(value)));
            let merged = self.op(if is_minimum { BinOp::Or } else { BinOp::And }, a_bits, b_bits);
            let merged = self.of_bits(merged, self.ty(a));
            result = self.b.select(is_tie, merged, result);
        }
        if flags.contains(Flags::NNAN) {
            return result;
        }
        let suspect = if matches!(which, Minimum | Maximum) { b } else { a };
        let is_nan = self.b.fcmp(FloatPredicate::Uno, suspect, suspect);
        self.b.select(is_nan, b, result)
    }

    fn saturated_integer(&mut self, value: Value, to: Type, signed: bool) -> Value {
        let (from, magnitude) =
            (self.ty(value), crate::x86::value_registers::width(to) - u32::from(signed));
        let (zero, float_zero) = (self.int(to, 0), self.float_zero(from));
        let largest = if signed { self.power_of_two(to, magnitude, -1) } else { self.int(to, -1) };
        let converted = self.b.inst(
            Op::Cast(if signed { CastOp::FpToSi } else { CastOp::FpToUi }),
            to,
            Flags::NONE,
            &[value],
        );
        let mut cases =
            vec![(FloatPredicate::Oge, self.float_power(from, magnitude, false), largest)];
        if signed {
            cases.push((
                FloatPredicate::Ole,
                self.float_power(from, magnitude, true),
                self.power_of_two(to, magnitude, 0),
            ));
        }
        cases.push(if signed {
            (FloatPredicate::Uno, value, zero)
        } else {
            (FloatPredicate::Ult, float_zero, zero)
        });
        cases.into_iter().fold(converted, |result, (predicate, bound, limit)| {
            let is_beyond = self.b.fcmp(predicate, value, bound);
            self.b.select(is_beyond, limit, result)
        })
    }

    /// `llvm.is.fpclass`. Ordered by their bits, the classes of each sign are neighbouring ranges.
    fn is_in_classes(&mut self, value: Value, classes: u64) -> Value {
        let (bits, (exponent_bits, fraction_bits)) = (self.bits_of(value), fields(self.ty(value)));
        let (ty, width, integer_bit) =
            (self.ty(bits), self.bits(bits), u128::from(self.ty(value) == FP80) << 63);
        let infinity = ((1u128 << exponent_bits) - 1) << fraction_bits | integer_bit;
        let (quiet, end) =
            (infinity | 1 << (fraction_bits - 1 - u32::from(integer_bit != 0)), 1 << (width - 1));
        let starts = [0, 1, 1 << fraction_bits, infinity, infinity + 1, quiet, end];
        // The mask's bit for zero, subnormal, normal, infinite, signalling and quiet values of
        // either sign.
        let (positive, negative) = ([6, 7, 8, 9, 0, 1], [5, 4, 3, 2, 0, 1]);
        let selected = |order: [u32; 6]| order.map(|bit| classes >> bit & 1 != 0);
        let number = |this: &mut Self, number: u128| {
            let number = ApInt::from_words(width, &[number as u64, (number >> 64) as u64]);
            this.b.constant(this.shapes.cx.apint(ty, &number))
        };
        let mut bits = bits;
        // The x87 takes a value with an exponent but no integer bit for a NaN.
        if integer_bit != 0 {
            let (mask, none) = (number(self, infinity - integer_bit), number(self, 0));
            let exponent = self.op(BinOp::And, bits, mask);
            let (integer_bit, quiet) = (number(self, integer_bit), number(self, quiet));
            let own_bit = self.op(BinOp::And, bits, integer_bit);
            let (has_exponent, lacks_bit) = (
                self.b.icmp(IntPredicate::Ne, exponent, none),
                self.b.icmp(IntPredicate::Eq, own_bit, none),
            );
            let is_invalid = self.op(BinOp::And, has_exponent, lacks_bit);
            bits = self.b.select(is_invalid, quiet, bits);
        }
        let (mut subject, mut sides) =
            (bits, &[(0, selected(positive)), (end, selected(negative))][..]);
        if sides[0].1 == sides[1].1 {
            let mask = number(self, end - 1);
            (subject, sides) = (self.op(BinOp::And, bits, mask), &sides[..1]);
        }
        let mut result = self.int(Type::I1, 0);
        for &(sign, selected) in sides {
            for first in
                (0..6).filter(|&class| selected[class] && (class == 0 || !selected[class - 1]))
            {
                let after = (first..6).find(|&class| !selected[class]).unwrap_or(6);
                let (start, length) = (
                    number(self, sign + starts[first]),
                    number(self, starts[after] - starts[first]),
                );
                let offset = self.op(BinOp::Sub, subject, start);
                let is_inside = self.b.icmp(IntPredicate::Ult, offset, length);
                result = self.op(BinOp::Or, result, is_inside);
            }
        }
        result
    }
}
