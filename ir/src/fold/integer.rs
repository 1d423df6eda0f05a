//! Integer arithmetic with its flags. The `narrow` functions are fast twins of the general ones,
//! for up to 64 bits.

use super::scalar::{Fault, unless};
use crate::{ApInt, BinOp, CastOp, Flags, IntPredicate, Intrinsic};

/// Works on operands moved to the top of a word, where the machine's overflow is that of the narrow
/// type.
#[inline]
pub(super) fn narrow_binary(
    op: BinOp,
    flags: Flags,
    bits: u32,
    a: u64,
    b: u64,
) -> Result<u64, Fault> {
    let unused = 64 - bits;
    let (top_a, top_b) = (a << unused, b << unused);
    let (signed_a, signed_b) = (top_a as i64 >> unused, top_b as i64 >> unused);
    let wrapping = |(top, carried): (u64, bool), overflowed: bool| {
        unless(
            flags.contains(Flags::NUW) & carried | flags.contains(Flags::NSW) & overflowed,
            top >> unused,
        )
    };
    let exact = flags.contains(Flags::EXACT);
    let result = match op {
        BinOp::Add => {
            wrapping(top_a.overflowing_add(top_b), (top_a as i64).overflowing_add(top_b as i64).1)
        }
        BinOp::Sub => {
            wrapping(top_a.overflowing_sub(top_b), (top_a as i64).overflowing_sub(top_b as i64).1)
        }
        BinOp::Mul => {
            wrapping(top_a.overflowing_mul(b), (top_a as i64).overflowing_mul(signed_b).1)
        }
        BinOp::And => Ok(a & b),
        BinOp::Or => unless(flags.contains(Flags::DISJOINT) && a & b != 0, a | b),
        BinOp::Xor => Ok(a ^ b),
        BinOp::Shl | BinOp::LShr | BinOp::AShr if b >= bits.into() => Err(Fault::Poison),
        BinOp::Shl => wrapping(
            (top_a << b, top_a << b >> b != top_a),
            (top_a as i64) << b >> b != top_a as i64,
        ),
        BinOp::LShr => unless(exact && a >> b << b != a, a >> b),
        BinOp::AShr => unless(exact && a >> b << b != a, (signed_a >> b) as u64),
        _ if b == 0 => Err(Fault::Undefined),
        BinOp::UDiv => unless(exact && !a.is_multiple_of(b), a / b),
        BinOp::URem => Ok(a % b),
        _ if signed_b == -1 && top_a == 1 << 63 => Err(Fault::Undefined),
        BinOp::SDiv => unless(exact && signed_a % signed_b != 0, (signed_a / signed_b) as u64),
        BinOp::SRem => Ok((signed_a % signed_b) as u64),
        _ => Err(Fault::Unknown),
    };
    result.map(|value| value & (u64::MAX >> unused))
}

#[inline]
pub(super) fn narrow_compare(
    predicate: IntPredicate,
    flags: Flags,
    bits: u32,
    a: u64,
    b: u64,
) -> Result<u64, Fault> {
    let sign = 1 << (bits - 1);
    let bias = if predicate.is_signed() { sign } else { 0 };
    unless(
        flags.contains(Flags::SAMESIGN) && (a ^ b) & sign != 0,
        predicate.holds((a ^ bias).cmp(&(b ^ bias))).into(),
    )
}

pub(crate) fn binary(op: BinOp, flags: Flags, a: &ApInt, b: &ApInt) -> Result<ApInt, Fault> {
    let wrapping = |operation: &dyn Fn(bool) -> (ApInt, bool)| {
        let (result, carried) = operation(false);
        unless(
            flags.contains(Flags::NUW) && carried
                || flags.contains(Flags::NSW) && operation(true).1,
            result,
        )
    };
    let exact = flags.contains(Flags::EXACT);
    let quotient = |result: Option<ApInt>| {
        let result = result.ok_or(Fault::Undefined)?;
        unless(exact && result.mul(b) != *a, result)
    };
    let amount = if op.is_shift() { shift_amount(b)? } else { 0 };
    match op {
        BinOp::Add => wrapping(&|signed| a.overflowing_add(b, signed)),
        BinOp::Sub => wrapping(&|signed| a.overflowing_sub(b, signed)),
        BinOp::Mul => wrapping(&|signed| a.overflowing_mul(b, signed)),
        BinOp::Shl => wrapping(&|signed| a.overflowing_shl(amount, signed)),
        BinOp::LShr => unless(exact && a.trailing_zeros() < amount, a.lshr(amount)),
        BinOp::AShr => unless(exact && a.trailing_zeros() < amount, a.ashr(amount)),
        BinOp::UDiv => quotient(a.udiv(b)),
        BinOp::SDiv => quotient(a.sdiv(b)),
        BinOp::URem => a.urem(b).ok_or(Fault::Undefined),
        BinOp::SRem => a.srem(b).ok_or(Fault::Undefined),
        BinOp::And => Ok(a.and(b)),
        BinOp::Or => unless(flags.contains(Flags::DISJOINT) && !a.and(b).is_zero(), a.or(b)),
        BinOp::Xor => Ok(a.xor(b)),
        _ => Err(Fault::Unknown),
    }
}

fn shift_amount(amount: &ApInt) -> Result<u32, Fault> {
    amount
        .to_u64()
        .filter(|&count| count < amount.bits().into())
        .map(|count| count as u32)
        .ok_or(Fault::Poison)
}

pub(crate) fn resize(op: CastOp, flags: Flags, value: &ApInt, bits: u32) -> Result<ApInt, Fault> {
    let result =
        if op == CastOp::SExt { value.sext_or_trunc(bits) } else { value.zext_or_trunc(bits) };
    let broken = flags.contains(Flags::NNEG) && value.is_negative()
        || flags.contains(Flags::NUW) && result.zext_or_trunc(value.bits()) != *value
        || flags.contains(Flags::NSW) && result.sext_or_trunc(value.bits()) != *value;
    unless(broken, result)
}

/// The two results of a `with.overflow` intrinsic; `None` for any other.
pub(crate) fn with_overflow(intrinsic: Intrinsic, a: &ApInt, b: &ApInt) -> Option<(ApInt, bool)> {
    use Intrinsic::*;
    match intrinsic {
        SAddOverflow | UAddOverflow => Some(a.overflowing_add(b, intrinsic == SAddOverflow)),
        SSubOverflow | USubOverflow => Some(a.overflowing_sub(b, intrinsic == SSubOverflow)),
        SMulOverflow | UMulOverflow => Some(a.overflowing_mul(b, intrinsic == SMulOverflow)),
        _ => None,
    }
}

/// An intrinsic with a result of `bits` bits.
pub(super) fn intrinsic(intrinsic: Intrinsic, bits: u32, args: &[ApInt]) -> Result<ApInt, Fault> {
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
        (Abs, [a, strict]) => unless(strict.is_one() && a.is_signed_min(), a.abs())?,
        (SMax, [a, b]) => choose(a, IntPredicate::Sgt, b),
        (SMin, [a, b]) => choose(a, IntPredicate::Slt, b),
        (UMax, [a, b]) => choose(a, IntPredicate::Ugt, b),
        (UMin, [a, b]) => choose(a, IntPredicate::Ult, b),
        (SCmp, [a, b]) => ApInt::from_signed(bits, a.scmp(b) as i128),
        (UCmp, [a, b]) => ApInt::from_signed(bits, a.ucmp(b) as i128),
        (BitReverse, [a]) => a.reverse_bits(),
        (BSwap, [a]) => a.swap_bytes(),
        (CtPop, [a]) => count(a.count_ones()),
        (Ctlz, [a, strict]) => unless(strict.is_one() && a.is_zero(), count(a.leading_zeros()))?,
        (Cttz, [a, strict]) => unless(strict.is_one() && a.is_zero(), count(a.trailing_zeros()))?,
        (FShl | FShr, [high, low, amount]) => {
            let amount = amount.urem(&count(bits)).map_or(0, |amount| amount.low_u64() as u32);
            let left = if intrinsic == FShl { amount } else { bits - amount };
            high.shl(left).or(&low.lshr(bits - left))
        }
        (SAddSat, [a, b]) => saturate(a.overflowing_add(b, true), signed_limit(a)),
        (UAddSat, [a, b]) => saturate(a.overflowing_add(b, false), ApInt::all_ones(bits)),
        (SSubSat, [a, b]) => saturate(a.overflowing_sub(b, true), signed_limit(a)),
        (USubSat, [a, b]) => saturate(a.overflowing_sub(b, false), ApInt::zero(bits)),
        (SShlSat, [a, b]) => saturate(a.overflowing_shl(shift_amount(b)?, true), signed_limit(a)),
        (UShlSat, [a, b]) => {
            saturate(a.overflowing_shl(shift_amount(b)?, false), ApInt::all_ones(bits))
        }
        _ => return Err(Fault::Unknown),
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
            let (x, y) = (a.signed_big(), b.signed_big());
            let mut exact =
                vec![(BinOp::Add, &x + &y), (BinOp::Sub, &x - &y), (BinOp::Mul, &x * &y)];
            exact.extend((!b.is_zero()).then(|| (BinOp::SDiv, &x / &y)));
            for (op, expected) in exact {
                let fits = ApInt::from_big(a.bits(), expected.clone()).signed_big() == expected;
                let result = binary(op, Flags::NSW, &a, &b).ok().map(|result| result.signed_big());
                assert_eq!(result, fits.then_some(expected), "{op:?} {a:?}, {b:?}");
            }
        }
    }
}
