//! Transfer functions: the range of an operation's result, from the ranges of its operands.
//!
//! A result covers every outcome that is neither poison nor undefined behaviour. The tests check
//! that against constant folding, for every pair of ranges at a small width.

use gepard_ir::{BinOp, CastOp, Flags, Intrinsic};

use super::{Range, Sign, mask};
use crate::KnownBits;

impl Range {
    /// The result of an integer operation with these flags.
    pub fn binary(self, op: BinOp, flags: Flags, right: Self) -> Self {
        let mut result = self.wrapping_binary(op, right);
        // Overflow would be poison, so what is left equals the saturated result.
        for sign in [Sign::Signed, Sign::Unsigned] {
            if flags.contains(sign.flag()) {
                result = result.refined(self.saturating(op, sign, right));
            }
        }
        result
    }

    fn wrapping_binary(self, op: BinOp, right: Self) -> Self {
        let bits = self.bits();
        let (low, high) = self.unsigned();
        let (right_low, right_high) = right.unsigned();
        match op {
            BinOp::Add => {
                let first = self.first.wrapping_add(right.first);
                Self::spanning(bits, first, self.span.saturating_add(right.span))
            }
            BinOp::Sub => {
                let first = self.first.wrapping_sub(right.last());
                Self::spanning(bits, first, self.span.saturating_add(right.span))
            }
            BinOp::Mul => self.product(op, right),
            BinOp::Shl => {
                let product = self.product(op, right);
                if product.is_full() && right_low < bits.into() {
                    // At least the low bits are zero.
                    Self::inclusive(bits, 0, u64::MAX << right_low)
                } else {
                    product
                }
            }
            // A divisor of zero is undefined behaviour.
            BinOp::UDiv => Self::inclusive(bits, low / right_high.max(1), high / right_low.max(1)),
            BinOp::URem => self.unsigned_remainder(right),
            BinOp::SDiv => self.signed_quotient(right),
            BinOp::SRem => self.signed_remainder(right),
            BinOp::LShr => {
                let (least, most) = right.shift_amounts();
                Self::inclusive(bits, low >> most, high >> least)
            }
            BinOp::AShr => {
                let (low, high) = self.bounds(Sign::Signed);
                let (least, most) = right.shift_amounts();
                let lowest = (low >> least).min(low >> most);
                let highest = (high >> least).max(high >> most);
                Self::wrapping(bits, lowest, highest)
            }
            BinOp::And => self.and(right),
            BinOp::Or => {
                let greatest = greatest_or((low, high), (right_low, right_high));
                let by_order = Self::inclusive(bits, low.max(right_low), greatest);
                self.by_known_bits(op, right).refined(by_order)
            }
            // `x ^ -1` is `-1 - x`.
            BinOp::Xor if right_low == mask(bits) => right.wrapping_binary(BinOp::Sub, self),
            BinOp::Xor => self.by_known_bits(op, right),
            BinOp::FAdd | BinOp::FSub | BinOp::FMul | BinOp::FDiv | BinOp::FRem => Self::full(bits),
        }
    }

    /// `mul` or `shl`. Either interpretation of the operands gives the same bits, so both bound it.
    fn product(self, op: BinOp, right: Self) -> Self {
        let unsigned = Self::covering(self.bits(), self.exact_bounds(op, Sign::Unsigned, right));
        let signed = Self::covering(self.bits(), self.exact_bounds(op, Sign::Signed, right));
        unsigned.refined(signed)
    }

    /// [`Self::wrapping`] for bounds that may have saturated, and so lost their low bits.
    fn covering(bits: u32, (low, high): (i128, i128)) -> Self {
        if high == i128::MAX { Self::full(bits) } else { Self::wrapping(bits, low, high) }
    }

    #[inline]
    fn and(self, right: Self) -> Self {
        let bits = self.bits();
        let (low, high) = self.unsigned();
        let (right_low, right_high) = right.unsigned();

        // A mask of low bits keeps the order of numbers that agree in all the other bits.
        if let Some(kept) = right.as_single()
            && kept & kept.wrapping_add(1) == 0
            && low & !kept == high & !kept
        {
            return Self::inclusive(bits, low & kept, high & kept);
        }

        // By De Morgan, the least `and` is the complement of the greatest `or` of complements.
        let not = |value: u64| !value & mask(bits);
        let least = not(greatest_or((not(high), not(low)), (not(right_high), not(right_low))));
        let by_order = Self::inclusive(bits, least, high.min(right_high));
        self.by_known_bits(BinOp::And, right).refined(by_order)
    }

    fn by_known_bits(self, op: BinOp, right: Self) -> Self {
        KnownBits::of_range(self).binary(op, Flags::NONE, KnownBits::of_range(right)).range()
    }

    /// The least and greatest amount that a shift can have without giving poison.
    fn shift_amounts(self) -> (u32, u32) {
        let (least, most) = self.unsigned();
        let limit = u64::from(self.bits() - 1);
        (least.min(limit) as u32, most.min(limit) as u32)
    }

    /// Bounds on the mathematical result of `add`, `sub`, `mul` or `shl`, before any wrapping.
    fn exact_bounds(self, op: BinOp, sign: Sign, right: Self) -> (i128, i128) {
        let (low, high) = self.bounds(sign);
        let (right_low, right_high) = if op == BinOp::Shl {
            let (least, most) = right.shift_amounts();
            (1 << least, 1 << most)
        } else {
            right.bounds(sign)
        };
        match (op, sign) {
            (BinOp::Add, _) => (low + right_low, high + right_high),
            (BinOp::Sub, _) => (low - right_high, high - right_low),
            (BinOp::Mul | BinOp::Shl, Sign::Signed) => {
                extremes([low * right_low, low * right_high, high * right_low, high * right_high])
            }
            // The product of two unsigned 64-bit numbers need not fit an `i128`.
            (BinOp::Mul | BinOp::Shl, Sign::Unsigned) => {
                (low.saturating_mul(right_low), high.saturating_mul(right_high))
            }
            _ => (i128::MIN, i128::MAX),
        }
    }

    /// The result of `add`, `sub`, `mul` or `shl` with saturation in place of wrapping.
    pub fn saturating(self, op: BinOp, sign: Sign, right: Self) -> Self {
        let (low, high) = self.exact_bounds(op, sign, right);
        let (min, max) = sign.limits(self.bits());
        Self::wrapping(self.bits(), low.clamp(min, max), high.clamp(min, max))
    }

    /// Whether `add`, `sub`, `mul` or `shl` overflows, if the answer is the same for every pair of
    /// operands.
    pub fn overflows(self, op: BinOp, sign: Sign, right: Self) -> Option<bool> {
        let (low, high) = self.exact_bounds(op, sign, right);
        let (min, max) = sign.limits(self.bits());
        if min <= low && high <= max {
            Some(false)
        } else if high < min || max < low {
            Some(true)
        } else {
            None
        }
    }

    #[inline]
    fn unsigned_remainder(self, right: Self) -> Self {
        let (low, high) = self.unsigned();
        let (least_divisor, greatest_divisor) = right.unsigned();
        if high < least_divisor {
            return self;
        }
        // Dividends with the same quotient keep their order.
        if let Some(divisor) = right.as_single()
            && divisor != 0
            && low / divisor == high / divisor
        {
            return Self::inclusive(self.bits(), low % divisor, high % divisor);
        }
        Self::inclusive(self.bits(), 0, high.min(greatest_divisor.saturating_sub(1)))
    }

    fn signed_quotient(self, right: Self) -> Self {
        // Division is monotonic while the divisor keeps its sign, so split the divisors at zero.
        let (least, greatest) = right.signed();
        let by_negative = || self.quotient_by_one_sign(least, greatest.min(-1));
        let by_positive = || self.quotient_by_one_sign(least.max(1), greatest);
        match (least < 0, greatest > 0) {
            (true, true) => by_negative().union(by_positive()),
            (true, false) => by_negative(),
            (false, true) => by_positive(),
            (false, false) => Self::full(self.bits()),
        }
    }

    fn quotient_by_one_sign(self, least_divisor: i64, greatest_divisor: i64) -> Self {
        // The one quotient that overflows is undefined behaviour, so it can be clamped.
        let (_, max) = Sign::Signed.limits(self.bits());
        let quotient =
            |dividend: i64, divisor| i128::from(dividend.saturating_div(divisor)).min(max);
        let (low, high) = self.signed();
        let (lowest, highest) = extremes([
            quotient(low, least_divisor),
            quotient(low, greatest_divisor),
            quotient(high, least_divisor),
            quotient(high, greatest_divisor),
        ]);
        Self::wrapping(self.bits(), lowest, highest)
    }

    /// A remainder has the sign of the dividend, and is smaller in magnitude than the divisor.
    fn signed_remainder(self, right: Self) -> Self {
        let (low, high) = self.bounds(Sign::Signed);
        let (least_divisor, greatest_divisor) = right.magnitude().bounds(Sign::Unsigned);
        if -least_divisor < low && high < least_divisor {
            return self;
        }
        let limit = (greatest_divisor - 1).max(0);
        Self::wrapping(self.bits(), low.clamp(-limit, 0), high.clamp(0, limit))
    }

    /// The absolute value, to be read as unsigned.
    fn magnitude(self) -> Self {
        let (low, high) = self.bounds(Sign::Signed);
        Self::wrapping(self.bits(), low.max(-high).max(0), high.max(-low))
    }

    /// Every integer of this width whose sign bit is clear.
    const fn non_negative(bits: u32) -> Self {
        Self::inclusive(bits, 0, mask(bits) >> 1)
    }

    /// The result of `trunc`, `zext` or `sext` to a width of up to 64 bits. Any other conversion
    /// gives the full range.
    pub fn cast(self, op: CastOp, flags: Flags, to_bits: u32) -> Self {
        match op {
            CastOp::ZExt if flags.contains(Flags::NNEG) => {
                self.refined(Self::non_negative(self.bits())).extended(Sign::Unsigned, to_bits)
            }
            CastOp::ZExt => self.extended(Sign::Unsigned, to_bits),
            CastOp::SExt => self.extended(Sign::Signed, to_bits),
            CastOp::Trunc => {
                // With `nuw` or `nsw`, an operand that does not fit gives poison.
                let mut source = self;
                for sign in [Sign::Unsigned, Sign::Signed] {
                    if flags.contains(sign.flag()) {
                        source = source.refined(Self::full(to_bits).extended(sign, self.bits()));
                    }
                }
                Self::spanning(to_bits, source.first, source.span)
            }
            _ => Self::full(to_bits),
        }
    }

    #[inline]
    fn extended(self, sign: Sign, to_bits: u32) -> Self {
        let (low, high) = self.bounds(sign);
        Self::wrapping(to_bits, low, high)
    }

    /// The result of an intrinsic that returns an integer of `bits` bits, from the ranges of its
    /// arguments; `None` for an intrinsic without a transfer function.
    pub fn intrinsic(intrinsic: Intrinsic, bits: u32, args: &[Self]) -> Option<Self> {
        use Intrinsic::*;
        use Sign::{Signed, Unsigned};
        let first = *args.first()?;
        let second = args.get(1).copied().unwrap_or(first);
        // The second argument of `abs`, `ctlz` and `cttz` makes their edge case poison.
        let edge_case_is_poison = second.as_single() == Some(1);
        Some(match intrinsic {
            Expect | ExpectWithProbability => first,
            UMin => first.min_or_max(i128::min, Unsigned, second),
            SMin => first.min_or_max(i128::min, Signed, second),
            UMax => first.min_or_max(i128::max, Unsigned, second),
            SMax => first.min_or_max(i128::max, Signed, second),
            Abs if edge_case_is_poison => first.magnitude().refined(Self::non_negative(bits)),
            Abs => first.magnitude(),
            UAddSat => first.saturating(BinOp::Add, Unsigned, second),
            SAddSat => first.saturating(BinOp::Add, Signed, second),
            USubSat => first.saturating(BinOp::Sub, Unsigned, second),
            SSubSat => first.saturating(BinOp::Sub, Signed, second),
            UShlSat => first.saturating(BinOp::Shl, Unsigned, second),
            SShlSat => first.saturating(BinOp::Shl, Signed, second),
            UCmp => first.three_way_comparison(Unsigned, second, bits),
            SCmp => first.three_way_comparison(Signed, second, bits),
            Ctlz | Cttz if edge_case_is_poison => first.bit_count(intrinsic, 1),
            Ctlz | Cttz | CtPop => first.bit_count(intrinsic, 0),
            _ => return None,
        })
    }

    #[inline]
    fn min_or_max(self, pick: fn(i128, i128) -> i128, sign: Sign, right: Self) -> Self {
        let (low, high) = self.bounds(sign);
        let (right_low, right_high) = right.bounds(sign);
        let by_order = Self::wrapping(self.bits(), pick(low, right_low), pick(high, right_high));
        // The result is also one of the operands.
        by_order.refined(self.union(right))
    }

    fn three_way_comparison(self, sign: Sign, right: Self, result_bits: u32) -> Self {
        let (least_difference, greatest_difference) = self.exact_bounds(BinOp::Sub, sign, right);
        Self::wrapping(result_bits, least_difference.signum(), greatest_difference.signum())
    }

    /// `ctlz`, `cttz` or `ctpop`, where an operand below `least_valid` gives poison.
    fn bit_count(self, intrinsic: Intrinsic, least_valid: u64) -> Self {
        let bits = self.bits();
        let known = KnownBits::of_range(self);
        let (low, high) = self.unsigned();
        let low = low.max(least_valid).min(high);
        let leading_zeros = |value: u64| value.leading_zeros() - (64 - bits);
        let (least, most) = match intrinsic {
            Intrinsic::Ctlz => (leading_zeros(high), leading_zeros(low)),
            Intrinsic::Cttz if low == 0 => (known.trailing_zeros(), bits),
            Intrinsic::Cttz => (known.trailing_zeros(), high.ilog2()),
            _ => {
                let known_ones = known.ones().count_ones();
                let least = if low > 0 { known_ones.max(1) } else { known_ones };
                (least, known.possible_ones().count_ones())
            }
        };
        Self::inclusive(bits, least.into(), most.into())
    }
}

/// The operation of an `llvm.*.with.overflow` intrinsic, and the kind of overflow that it reports.
pub fn checked_operation(intrinsic: Intrinsic) -> Option<(BinOp, Sign)> {
    match intrinsic {
        Intrinsic::SAddOverflow => Some((BinOp::Add, Sign::Signed)),
        Intrinsic::UAddOverflow => Some((BinOp::Add, Sign::Unsigned)),
        Intrinsic::SSubOverflow => Some((BinOp::Sub, Sign::Signed)),
        Intrinsic::USubOverflow => Some((BinOp::Sub, Sign::Unsigned)),
        Intrinsic::SMulOverflow => Some((BinOp::Mul, Sign::Signed)),
        Intrinsic::UMulOverflow => Some((BinOp::Mul, Sign::Unsigned)),
        _ => None,
    }
}

/// The least and the greatest of four numbers.
fn extremes([a, b, c, d]: [i128; 4]) -> (i128, i128) {
    (a.min(b).min(c).min(d), a.max(b).max(c).max(d))
}

/// An upper bound on `x | y` for `x` and `y` in two unsigned intervals.
///
/// Where both maxima have a bit, one of them can give it up and set all lower bits instead, unless
/// that would take it below its interval.
fn greatest_or((low, high): (u64, u64), (right_low, right_high): (u64, u64)) -> u64 {
    let fill_below_highest = |value: u64| u64::MAX.checked_shr(value.leading_zeros()).unwrap_or(0);
    let may_vary = fill_below_highest((low ^ high) | (right_low ^ right_high));
    high | right_high | fill_below_highest(high & right_high & may_vary)
}
