//! Floating-point arithmetic in software, so that no result depends on the host.
//!
//! `fp128` holds every value of every other format, so whatever is exact happens there, once for
//! all formats.

use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Category, Float, FloatConvert, Round, Status};

use super::scalar::{NoValue, poison_if};
use crate::{ApInt, BinOp, CastOp, Flags, FloatKind, Intrinsic, Op, Type};

/// An exponent beyond which `ldexp` overflows or underflows in every format.
const EXPONENT_LIMIT: i64 = 1 << 20;

/// Whether the integer in a conversion is signed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Signedness {
    Signed,
    Unsigned,
}

/// Calls a function that is generic over the format.
macro_rules! in_format {
    ($ty:expr, $function:ident($($arg:expr),*)) => {
        match $ty.float_kind() {
            Some(FloatKind::Half) => $function::<Half>($($arg),*),
            Some(FloatKind::BFloat) => $function::<BFloat>($($arg),*),
            Some(FloatKind::Float) => $function::<Single>($($arg),*),
            Some(FloatKind::Double) => $function::<Double>($($arg),*),
            Some(FloatKind::X86Fp80) => $function::<X87DoubleExtended>($($arg),*),
            Some(FloatKind::Fp128) => $function::<Quad>($($arg),*),
            Some(FloatKind::PpcFp128) | None => None,
        }
    };
}

fn decode<F: Float>(bits: &ApInt) -> Option<F> {
    Some(F::from_bits(bits.to_u128()?))
}

fn encode<F: Float>(value: F) -> ApInt {
    ApInt::new(F::BITS as u32, value.to_bits())
}

/// The value of a float of type `ty`.
pub(crate) fn widen(ty: Type, bits: &ApInt) -> Option<Quad> {
    fn convert<F: FloatConvert<Quad>>(bits: &ApInt) -> Option<Quad> {
        Some(decode::<F>(bits)?.convert(&mut false).value)
    }
    in_format!(ty, convert(bits))
}

/// The nearest float of type `ty`.
pub(crate) fn narrow(ty: Type, value: Quad) -> Option<ApInt> {
    fn convert<F: Float>(value: Quad) -> Option<ApInt>
    where
        Quad: FloatConvert<F>,
    {
        Some(encode::<F>(value.convert(&mut false).value))
    }
    in_format!(ty, convert(value))
}

/// Whether a float of type `ty` is finite and not denormal.
pub(super) fn is_normal_or_zero(ty: Type, bits: &ApInt) -> bool {
    fn test<F: Float>(bits: &ApInt) -> Option<bool> {
        decode::<F>(bits).map(|value| value.is_normal() || value.is_zero())
    }
    in_format!(ty, test(bits)) == Some(true)
}

/// As [`super::scalar::compute`], where the result or the first argument is a float.
pub(super) fn compute(
    op: Op,
    ty: Type,
    source: Type,
    flags: Flags,
    args: &[ApInt],
) -> Result<ApInt, NoValue> {
    // The second argument of these two is an integer.
    let float_args = if matches!(op, Op::Intrinsic(Intrinsic::LdExp | Intrinsic::PowI, ..)) {
        &args[..1]
    } else {
        args
    };
    poison_if!(float_args.iter().any(|arg| violates_fast_math(source, flags, arg)));
    let result = match (op, ty.int_bits()) {
        (Op::FNeg, _) => copy_sign(ty, &args[0], &args[0].not()),
        (Op::Intrinsic(Intrinsic::FAbs, ..), _) => {
            copy_sign(ty, &args[0], &ApInt::zero(args[0].bits()))
        }
        (Op::Intrinsic(Intrinsic::CopySign, ..), _) => copy_sign(ty, &args[0], &args[1]),
        (Op::Intrinsic(Intrinsic::IsFpClass, ..), _) => {
            in_format!(source, class(&args[0])).map(|class| ApInt::from_bool(args[1].bit(class)))
        }
        (Op::Cast(CastOp::SiToFp), _) => in_format!(ty, from_integer(&args[0], Signedness::Signed)),
        (Op::Cast(CastOp::UiToFp), _) => {
            poison_if!(flags.contains(Flags::NNEG) && args[0].is_negative());
            in_format!(ty, from_integer(&args[0], Signedness::Unsigned))
        }
        (Op::FCmp(predicate), _) => {
            let a = widen(source, &args[0]).ok_or(NoValue::Unknown)?;
            let b = widen(source, &args[1]).ok_or(NoValue::Unknown)?;
            Some(ApInt::from_bool(predicate.holds(a.partial_cmp(&b))))
        }
        (_, Some(bits)) => {
            return to_integer(op, widen(source, &args[0]).ok_or(NoValue::Unknown)?, bits);
        }
        (Op::Binary(op), _) => in_format!(ty, binary(op, &args[0], &args[1])),
        (Op::Intrinsic(Intrinsic::Fma, ..), _) => in_format!(ty, fused_multiply_add(args)),
        // Either rounding is allowed; this is the one that a machine without FMA gives.
        (Op::Intrinsic(Intrinsic::FMulAdd, ..), _) => {
            in_format!(ty, binary(BinOp::FMul, &args[0], &args[1]))
                .and_then(|product| in_format!(ty, binary(BinOp::FAdd, &product, &args[2])))
        }
        _ => in_widest_format(op, source, args).and_then(|value| narrow(ty, value)),
    };
    let result = result.ok_or(NoValue::Unknown)?;
    poison_if!(violates_fast_math(ty, flags, &result));
    Ok(result)
}

/// Whether `nnan` or `ninf` rules this value out.
pub(crate) fn violates_fast_math(ty: Type, flags: Flags, bits: &ApInt) -> bool {
    let is_banned = |value: Quad| {
        flags.contains(Flags::NNAN) && value.is_nan()
            || flags.contains(Flags::NINF) && value.is_infinite()
    };
    flags.intersects(Flags::NNAN | Flags::NINF) && widen(ty, bits).is_some_and(is_banned)
}

/// `magnitude` with the sign bit of `sign`.
fn copy_sign(ty: Type, magnitude: &ApInt, sign: &ApInt) -> Option<ApInt> {
    // This format is a pair of doubles, each with a sign of its own.
    if ty.float_kind() == Some(FloatKind::PpcFp128) {
        return None;
    }
    let sign_bit = ApInt::signed_min(magnitude.bits());
    Some(magnitude.and(&sign_bit.not()).or(&sign.and(&sign_bit)))
}

/// The value's bit in the mask of `llvm.is.fpclass`.
fn class<F: Float>(bits: &ApInt) -> Option<u32> {
    let value = decode::<F>(bits)?;
    let (if_negative, if_positive) = match value.category() {
        Category::NaN if value.is_signaling() => return Some(0),
        Category::NaN => return Some(1),
        Category::Infinity => (2, 9),
        Category::Normal if value.is_denormal() => (4, 7),
        Category::Normal => (3, 8),
        Category::Zero => (5, 6),
    };
    Some(if value.is_negative() { if_negative } else { if_positive })
}

fn binary<F: Float>(op: BinOp, a: &ApInt, b: &ApInt) -> Option<ApInt> {
    let a = decode::<F>(a)?;
    let b = decode::<F>(b)?;
    let result = match op {
        BinOp::FAdd => a + b,
        BinOp::FSub => a - b,
        BinOp::FMul => a * b,
        BinOp::FDiv => a / b,
        _ => a.c_fmod(b),
    };
    Some(encode(result.value))
}

fn fused_multiply_add<F: Float>(args: &[ApInt]) -> Option<ApInt> {
    Some(encode(decode::<F>(&args[0])?.mul_add(decode(&args[1])?, decode(&args[2])?).value))
}

fn from_integer<F: Float>(value: &ApInt, sign: Signedness) -> Option<ApInt> {
    let negative = sign == Signedness::Signed && value.is_negative();
    let magnitude = if negative { value.neg() } else { value.clone() };
    // Bits beyond 128 matter to rounding only in whether any is set.
    let dropped = (magnitude.bits() - magnitude.leading_zeros()).saturating_sub(128);
    let mut top = magnitude.lshr(dropped).to_u128()?;
    if magnitude.trailing_zeros() < dropped {
        top |= 1;
    }
    let rounded = F::from_u128(top).value.scalbn(dropped as i32);
    Some(encode(if negative { -rounded } else { rounded }))
}

/// A conversion from a float to an integer of `bits` bits.
fn to_integer(op: Op, value: Quad, bits: u32) -> Result<ApInt, NoValue> {
    use Intrinsic::{FpToSiSat, FpToUiSat, LLRint, LLRound, LRint, LRound};
    use Signedness::{Signed, Unsigned};
    let exact = |round, sign| integer_value(value.round_to_integral(round).value, bits, sign);
    let saturated = |sign, low, high| match exact(Round::TowardZero, sign) {
        Some(result) => result,
        None if value.is_nan() => ApInt::zero(bits),
        None if value.is_negative() => low,
        None => high,
    };
    match op {
        Op::Cast(CastOp::FpToSi) => exact(Round::TowardZero, Signed).ok_or(NoValue::Poison),
        Op::Cast(_) => exact(Round::TowardZero, Unsigned).ok_or(NoValue::Poison),
        Op::Intrinsic(FpToSiSat, ..) => {
            Ok(saturated(Signed, ApInt::signed_min(bits), ApInt::signed_max(bits)))
        }
        Op::Intrinsic(FpToUiSat, ..) => {
            Ok(saturated(Unsigned, ApInt::zero(bits), ApInt::all_ones(bits)))
        }
        Op::Intrinsic(LRound | LLRound, ..) => {
            exact(Round::NearestTiesToAway, Signed).ok_or(NoValue::Unknown)
        }
        Op::Intrinsic(LRint | LLRint, ..) => {
            exact(Round::NearestTiesToEven, Signed).ok_or(NoValue::Unknown)
        }
        _ => Err(NoValue::Unknown),
    }
}

/// A whole number as an integer, if it fits.
fn integer_value(value: Quad, bits: u32, sign: Signedness) -> Option<ApInt> {
    // The library converts only to `u128`, so a larger number is scaled down and shifted back.
    let shift = if value.is_finite_non_zero() { (value.ilogb() - 127).max(0) } else { 0 };
    let top = value.abs().scalbn(-shift).to_u128(128);
    let magnitude = ApInt::new(bits.max(128 + shift as u32) + 1, top.value).shl(shift as u32);
    let exact = if value.is_negative() { magnitude.neg() } else { magnitude };
    let fits = match sign {
        Signedness::Signed => exact.sign_bits() > exact.bits() - bits,
        Signedness::Unsigned => exact.lshr(bits).is_zero(),
    };
    (fits && !top.status.contains(Status::INVALID_OP)).then(|| exact.zext_or_trunc(bits))
}

/// Operations that `fp128` computes so closely that one more rounding gives the result in any
/// format.
fn in_widest_format(op: Op, source: Type, args: &[ApInt]) -> Option<Quad> {
    let a = widen(source, &args[0])?;
    let Op::Intrinsic(intrinsic, ..) = op else { return Some(a) };
    let b = || widen(source, &args[1]);
    let ignoring_nan = |b: Quad, pick: fn(Quad, Quad) -> Quad| match (a.is_nan(), b.is_nan()) {
        (true, false) => b,
        (false, true) => a,
        _ => pick(a, b),
    };
    Some(match intrinsic {
        Intrinsic::Floor => a.round_to_integral(Round::TowardNegative).value,
        Intrinsic::Ceil => a.round_to_integral(Round::TowardPositive).value,
        Intrinsic::Trunc => a.round_to_integral(Round::TowardZero).value,
        Intrinsic::Round => a.round_to_integral(Round::NearestTiesToAway).value,
        Intrinsic::Rint | Intrinsic::NearbyInt | Intrinsic::RoundEven => {
            a.round_to_integral(Round::NearestTiesToEven).value
        }
        Intrinsic::Minimum => a.minimum(b()?),
        Intrinsic::Maximum => a.maximum(b()?),
        Intrinsic::MinNum | Intrinsic::MinimumNum => ignoring_nan(b()?, Quad::minimum),
        Intrinsic::MaxNum | Intrinsic::MaximumNum => ignoring_nan(b()?, Quad::maximum),
        Intrinsic::LdExp => {
            a.scalbn(args[1].to_i64()?.clamp(-EXPONENT_LIMIT, EXPONENT_LIMIT) as i32)
        }
        // IEEE 754 requires the host's square root to be correctly rounded.
        Intrinsic::Sqrt if args[0].bits() <= 64 => {
            let root = f64::from_bits(narrow(Type::F64, a)?.low_u64()).sqrt();
            if root.is_nan() {
                Quad::NAN
            } else {
                widen(Type::F64, &ApInt::new(64, root.to_bits().into()))?
            }
        }
        _ => return None,
    })
}
