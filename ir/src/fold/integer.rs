//! Integer arithmetic, with its poison-generating flags.
//!
//! The `narrow` functions are fast versions of the general ones, for up to 64 bits. A test compares
//! the two.

use super::scalar::{NoValue, poison_if};
use crate::{ApInt, BinOp, CastOp, Flags, IntPredicate, Intrinsic};

/// `a op b` on integers of `bits` bits. The operands and the result are zero-extended.
#[inline]
pub(super) fn narrow_binary(
    op: BinOp,
    flags: Flags,
    bits: u32,
    a: u64,
    b: u64,
) -> Result<u64, NoValue> {
    // Moved to the top of a word, the operands overflow just when the narrow ones do.
    let unused = 64 - bits;
    let top_a = a << unused;
    let top_b = b << unused;
    let signed_a = top_a as i64 >> unused;
    let signed_b = top_b as i64 >> unused;
    let nuw = flags.contains(Flags::NUW);
    let nsw = flags.contains(Flags::NSW);
    let exact = flags.contains(Flags::EXACT);
    let result = match op {
        BinOp::Add => {
            poison_if!(nuw && top_a.checked_add(top_b).is_none());
            poison_if!(nsw && (top_a as i64).checked_add(top_b as i64).is_none());
            a.wrapping_add(b)
        }
        BinOp::Sub => {
            poison_if!(nuw && a < b);
            poison_if!(nsw && (top_a as i64).checked_sub(top_b as i64).is_none());
            a.wrapping_sub(b)
        }
        BinOp::Mul => {
            poison_if!(nuw && top_a.checked_mul(b).is_none());
            poison_if!(nsw && (top_a as i64).checked_mul(signed_b).is_none());
            a.wrapping_mul(b)
        }
        BinOp::And => a & b,
        BinOp::Or => {
            poison_if!(flags.contains(Flags::DISJOINT) && a & b != 0);
            a | b
        }
        BinOp::Xor => a ^ b,
        BinOp::Shl => {
            poison_if!(b >= bits.into());
            poison_if!(nuw && (top_a << b) >> b != top_a);
            poison_if!(nsw && ((top_a as i64) << b) >> b != top_a as i64);
            a << b
        }
        BinOp::LShr | BinOp::AShr => {
            poison_if!(b >= bits.into());
            poison_if!(exact && (a >> b) << b != a);
            if op == BinOp::LShr { a >> b } else { (signed_a >> b) as u64 }
        }
        _ if b == 0 => return Err(NoValue::Undefined),
        BinOp::UDiv => {
            poison_if!(exact && !a.is_multiple_of(b));
            a / b
        }
        BinOp::URem => a % b,
        // The least number divided by -1 overflows.
        _ if signed_b == -1 && top_a as i64 == i64::MIN => return Err(NoValue::Undefined),
        BinOp::SDiv => {
            poison_if!(exact && signed_a % signed_b != 0);
            (signed_a / signed_b) as u64
        }
        BinOp::SRem => (signed_a % signed_b) as u64,
        _ => return Err(NoValue::Unknown),
    };
    Ok(result & (u64::MAX >> unused))
}

/// `icmp` on zero-extended integers of `bits` bits.
#[inline]
pub(super) fn narrow_compare(
    predicate: IntPredicate,
    flags: Flags,
    bits: u32,
    a: u64,
    b: u64,
) -> Result<u64, NoValue> {
    let sign = 1 << (bits - 1);
    poison_if!(flags.contains(Flags::SAMESIGN) && (a ^ b) & sign != 0);
    // Flipping the sign bit turns the signed order into the unsigned one.
    let bias = if predicate.is_signed() { sign } else { 0 };
    Ok(predicate.holds((a ^ bias).cmp(&(b ^ bias))).into())
}

/// `a op b` at any width.
pub(super) fn binary(op: BinOp, flags: Flags, a: &ApInt, b: &ApInt) -> Result<ApInt, NoValue> {
    let exact = flags.contains(Flags::EXACT);
    match op {
        BinOp::Add => check_wrap(flags, a.uadd_overflow(b), || a.sadd_overflow(b)),
        BinOp::Sub => check_wrap(flags, a.usub_overflow(b), || a.ssub_overflow(b)),
        BinOp::Mul => check_wrap(flags, a.umul_overflow(b), || a.smul_overflow(b)),
        BinOp::Shl => {
            let amount = shift_amount(b)?;
            check_wrap(flags, a.ushl_overflow(amount), || a.sshl_overflow(amount))
        }
        BinOp::LShr | BinOp::AShr => {
            let amount = shift_amount(b)?;
            poison_if!(exact && a.trailing_zeros() < amount);
            Ok(if op == BinOp::LShr { a.lshr(amount) } else { a.ashr(amount) })
        }
        BinOp::UDiv | BinOp::SDiv => {
            let quotient = if op == BinOp::UDiv { a.udiv(b) } else { a.sdiv(b) };
            let quotient = quotient.ok_or(NoValue::Undefined)?;
            poison_if!(exact && quotient.mul(b) != *a);
            Ok(quotient)
        }
        BinOp::URem => a.urem(b).ok_or(NoValue::Undefined),
        BinOp::SRem => a.srem(b).ok_or(NoValue::Undefined),
        BinOp::And => Ok(a.and(b)),
        BinOp::Or => {
            poison_if!(flags.contains(Flags::DISJOINT) && !a.and(b).is_zero());
            Ok(a.or(b))
        }
        BinOp::Xor => Ok(a.xor(b)),
        _ => Err(NoValue::Unknown),
    }
}

/// Applies `nuw` and `nsw` to an operation, given on unsigned and on signed numbers.
fn check_wrap(
    flags: Flags,
    (result, wraps_unsigned): (ApInt, bool),
    signed: impl FnOnce() -> (ApInt, bool),
) -> Result<ApInt, NoValue> {
    poison_if!(flags.contains(Flags::NUW) && wraps_unsigned);
    if flags.contains(Flags::NSW) {
        let (_, wraps_signed) = signed();
        poison_if!(wraps_signed);
    }
    Ok(result)
}

/// A shift by the width or more is poison.
fn shift_amount(amount: &ApInt) -> Result<u32, NoValue> {
    match amount.to_u64() {
        Some(count) if count < amount.bits().into() => Ok(count as u32),
        _ => Err(NoValue::Poison),
    }
}

/// `trunc`, `zext` or `sext` to `bits` bits.
pub(super) fn resize(op: CastOp, flags: Flags, value: &ApInt, bits: u32) -> Result<ApInt, NoValue> {
    let result =
        if op == CastOp::SExt { value.sext_or_trunc(bits) } else { value.zext_or_trunc(bits) };
    poison_if!(flags.contains(Flags::NNEG) && value.is_negative());
    poison_if!(flags.contains(Flags::NUW) && result.zext_or_trunc(value.bits()) != *value);
    poison_if!(flags.contains(Flags::NSW) && result.sext_or_trunc(value.bits()) != *value);
    Ok(result)
}

/// The two results of a `with.overflow` intrinsic; `None` for any other.
pub(crate) fn with_overflow(intrinsic: Intrinsic, a: &ApInt, b: &ApInt) -> Option<(ApInt, bool)> {
    Some(match intrinsic {
        Intrinsic::SAddOverflow => a.sadd_overflow(b),
        Intrinsic::UAddOverflow => a.uadd_overflow(b),
        Intrinsic::SSubOverflow => a.ssub_overflow(b),
        Intrinsic::USubOverflow => a.usub_overflow(b),
        Intrinsic::SMulOverflow => a.smul_overflow(b),
        Intrinsic::UMulOverflow => a.umul_overflow(b),
        _ => return None,
    })
}

/// An intrinsic with a result of `bits` bits.
pub(super) fn intrinsic(intrinsic: Intrinsic, bits: u32, args: &[ApInt]) -> Result<ApInt, NoValue> {
    use Intrinsic::*;
    let count = |count: u32| ApInt::new(bits, count.into());
    let saturate =
        |(result, wrapped): (ApInt, bool), limit: ApInt| if wrapped { limit } else { result };
    let signed_limit =
        |a: &ApInt| if a.is_negative() { ApInt::signed_min(bits) } else { ApInt::signed_max(bits) };
    let choose = |a: &ApInt, predicate, b: &ApInt| {
        if a.compare(predicate, b) { a.clone() } else { b.clone() }
    };
    Ok(match (intrinsic, args) {
        (Abs, [a, min_is_poison]) => {
            poison_if!(min_is_poison.is_one() && a.is_signed_min());
            a.abs()
        }
        (SMax, [a, b]) => choose(a, IntPredicate::Sgt, b),
        (SMin, [a, b]) => choose(a, IntPredicate::Slt, b),
        (UMax, [a, b]) => choose(a, IntPredicate::Ugt, b),
        (UMin, [a, b]) => choose(a, IntPredicate::Ult, b),
        (SCmp, [a, b]) => ApInt::from_signed(bits, a.scmp(b) as i128),
        (UCmp, [a, b]) => ApInt::from_signed(bits, a.ucmp(b) as i128),
        (BitReverse, [a]) => a.reverse_bits(),
        (BSwap, [a]) => a.swap_bytes(),
        (CtPop, [a]) => count(a.count_ones()),
        (Ctlz | Cttz, [a, zero_is_poison]) => {
            poison_if!(zero_is_poison.is_one() && a.is_zero());
            count(if intrinsic == Ctlz { a.leading_zeros() } else { a.trailing_zeros() })
        }
        (FShl | FShr, [high, low, amount]) => {
            let amount = amount.urem(&count(bits)).map_or(0, |amount| amount.low_u64() as u32);
            let left = if intrinsic == FShl { amount } else { bits - amount };
            high.shl(left).or(&low.lshr(bits - left))
        }
        (SAddSat, [a, b]) => saturate(a.sadd_overflow(b), signed_limit(a)),
        (UAddSat, [a, b]) => saturate(a.uadd_overflow(b), ApInt::all_ones(bits)),
        (SSubSat, [a, b]) => saturate(a.ssub_overflow(b), signed_limit(a)),
        (USubSat, [a, b]) => saturate(a.usub_overflow(b), ApInt::zero(bits)),
        (SShlSat, [a, b]) => saturate(a.sshl_overflow(shift_amount(b)?), signed_limit(a)),
        (UShlSat, [a, b]) => saturate(a.ushl_overflow(shift_amount(b)?), ApInt::all_ones(bits)),
        _ => return Err(NoValue::Unknown),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every value of a small width; the values around each boundary of a larger one.
    fn samples(bits: u32) -> Vec<ApInt> {
        let centres = [ApInt::zero(bits), ApInt::signed_min(bits), ApInt::one(bits).shl(bits / 2)];
        centres
            .iter()
            .flat_map(|centre| (-4..4).map(|step| centre.add(&ApInt::from_signed(bits, step))))
            .collect()
    }

    fn pairs(bits: u32) -> impl Iterator<Item = (ApInt, ApInt)> {
        samples(bits)
            .into_iter()
            .flat_map(move |a| samples(bits).into_iter().map(move |b| (a.clone(), b)))
    }

    #[test]
    fn narrow_arithmetic_agrees_with_the_general_kind() {
        for (a, b) in [1, 2, 4, 33, 64].into_iter().flat_map(pairs) {
            for &op in BinOp::ALL.iter().filter(|op| !op.is_float()) {
                for flags in [Flags::NONE, Flags::NUW, Flags::NSW, Flags::EXACT, Flags::DISJOINT] {
                    let narrow = narrow_binary(op, flags, a.bits(), a.low_u64(), b.low_u64());
                    let general = binary(op, flags, &a, &b).map(|result| result.low_u64());
                    assert_eq!(narrow, general, "{op:?} {flags:?} {a:?}, {b:?}");
                }
            }
            for &predicate in IntPredicate::ALL {
                let narrow =
                    narrow_compare(predicate, Flags::NONE, a.bits(), a.low_u64(), b.low_u64());
                assert_eq!(narrow, Ok(a.compare(predicate, &b).into()));
            }
        }
    }

    #[test]
    fn signed_arithmetic_agrees_with_unbounded_integers() {
        for (a, b) in [7, 128, 129, 200].into_iter().flat_map(pairs) {
            let x = a.signed_big();
            let y = b.signed_big();
            let mut exact =
                vec![(BinOp::Add, &x + &y), (BinOp::Sub, &x - &y), (BinOp::Mul, &x * &y)];
            if !b.is_zero() {
                exact.push((BinOp::SDiv, &x / &y));
            }
            for (op, expected) in exact {
                let fits = ApInt::from_big(a.bits(), expected.clone()).signed_big() == expected;
                let result = binary(op, Flags::NSW, &a, &b).ok().map(|result| result.signed_big());
                assert_eq!(result, fits.then_some(expected), "{op:?} {a:?}, {b:?}");
            }
        }
    }
}
