//! What operations make of ranges. A result covers every outcome that is neither poison nor
//! undefined behaviour.

use gepard_ir::{BinOp, CastOp, Flags, Intrinsic};

use super::{Range, mask};
use crate::KnownBits;

impl Range {
    /// The result of an integer operation with these flags.
    pub fn binary(self, op: BinOp, flags: Flags, right: Self) -> Self {
        let mut result = self.wrapping_binary(op, right);
        for (flag, signed) in [(Flags::NSW, true), (Flags::NUW, false)] {
            if flags.contains(flag) {
                result = result.refined(self.saturating(op, signed, right));
            }
        }
        result
    }

    fn wrapping_binary(self, op: BinOp, right: Self) -> Self {
        let bits = self.bits();
        let ((a, b), (c, d)) = (self.unsigned(), right.unsigned());
        match op {
            BinOp::Add => Self::spanning(
                bits,
                self.first.wrapping_add(right.first),
                self.span.saturating_add(right.span),
            ),
            BinOp::Sub => Self::spanning(
                bits,
                self.first.wrapping_sub(right.last()),
                self.span.saturating_add(right.span),
            ),
            BinOp::Mul | BinOp::Shl => {
                let [unsigned, signed] =
                    [false, true].map(|signed| self.exact_bounds(op, signed, right));
                let result = Self::covering(bits, unsigned).refined(Self::covering(bits, signed));
                if op == BinOp::Shl && result.is_full() && c < bits.into() {
                    Self::inclusive(bits, 0, u64::MAX << c)
                } else {
                    result
                }
            }
            BinOp::UDiv => Self::inclusive(bits, a / d.max(1), b / c.max(1)),
            BinOp::URem if b < c => self,
            BinOp::URem if c == d && c != 0 && a / c == b / c => {
                Self::inclusive(bits, a % c, b % c)
            }
            BinOp::URem => Self::inclusive(bits, 0, b.min(d.saturating_sub(1))),
            BinOp::SDiv => self.signed_quotient(right),
            BinOp::SRem => self.signed_remainder(right),
            BinOp::LShr => {
                let (least, most) = right.shift_amounts();
                Self::inclusive(bits, a >> most, b >> least)
            }
            BinOp::AShr => {
                let ((low, high), (least, most)) = (self.bounds(true), right.shift_amounts());
                Self::wrapping(
                    bits,
                    (low >> least).min(low >> most),
                    (high >> least).max(high >> most),
                )
            }
            BinOp::And if c == d && c & c.wrapping_add(1) == 0 && a & !c == b & !c => {
                Self::inclusive(bits, a & c, b & c)
            }
            BinOp::And => {
                let not = |value: u64| !value & mask(bits);
                let least = not(greatest_or((not(b), not(a)), (not(d), not(c))));
                self.bitwise(op, right).refined(Self::inclusive(bits, least, b.min(d)))
            }
            BinOp::Or => self.bitwise(op, right).refined(Self::inclusive(
                bits,
                a.max(c),
                greatest_or((a, b), (c, d)),
            )),
            BinOp::Xor if c == mask(bits) => right.wrapping_binary(BinOp::Sub, self),
            BinOp::Xor => self.bitwise(op, right),
            BinOp::FAdd | BinOp::FSub | BinOp::FMul | BinOp::FDiv | BinOp::FRem => Self::full(bits),
        }
    }

    fn covering(bits: u32, (low, high): (i128, i128)) -> Self {
        // A bound that saturated has lost its low bits.
        if high == i128::MAX { Self::full(bits) } else { Self::wrapping(bits, low, high) }
    }

    fn bitwise(self, op: BinOp, right: Self) -> Self {
        KnownBits::of_range(self).binary(op, Flags::NONE, KnownBits::of_range(right)).range()
    }

    /// The least and greatest amount that a shift can have without giving poison.
    fn shift_amounts(self) -> (u32, u32) {
        let ((least, most), limit) = (self.unsigned(), u64::from(self.bits() - 1));
        (least.min(limit) as u32, most.min(limit) as u32)
    }

    /// Bounds on the result of `add`, `sub`, `mul` or `shl` among unlimited integers.
    fn exact_bounds(self, op: BinOp, signed: bool, right: Self) -> (i128, i128) {
        let (a, b) = self.bounds(signed);
        let (c, d) = match op {
            BinOp::Shl => (1 << right.shift_amounts().0, 1 << right.shift_amounts().1),
            _ => right.bounds(signed),
        };
        match op {
            BinOp::Add => (a + c, b + d),
            BinOp::Sub => (a - d, b - c),
            BinOp::Mul | BinOp::Shl if signed => extremes([a * c, a * d, b * c, b * d]),
            BinOp::Mul | BinOp::Shl => (a.saturating_mul(c), b.saturating_mul(d)),
            _ => (i128::MIN, i128::MAX),
        }
    }

    /// The result of `add`, `sub`, `mul` or `shl` if it stops at the ends of the signed or unsigned
    /// integers.
    pub fn saturating(self, op: BinOp, signed: bool, right: Self) -> Self {
        let ((low, high), (min, max)) =
            (self.exact_bounds(op, signed, right), Self::full(self.bits()).bounds(signed));
        Self::wrapping(self.bits(), low.clamp(min, max), high.clamp(min, max))
    }

    /// Whether `add`, `sub`, `mul` or `shl` overflows, if the answer is the same for every pair of
    /// operands.
    pub fn overflows(self, op: BinOp, signed: bool, right: Self) -> Option<bool> {
        let ((low, high), (min, max)) =
            (self.exact_bounds(op, signed, right), Self::full(self.bits()).bounds(signed));
        if min <= low && high <= max {
            Some(false)
        } else {
            (high < min || max < low).then_some(true)
        }
    }

    fn signed_quotient(self, right: Self) -> Self {
        let ((a, b), (c, d)) = (self.signed(), right.signed());
        // The one quotient that overflows is undefined behaviour.
        let max = Self::full(self.bits()).signed().1;
        let quotient =
            |dividend: i64, divisor: i64| i128::from(dividend.saturating_div(divisor).min(max));
        let by = |c, d| extremes([quotient(a, c), quotient(a, d), quotient(b, c), quotient(b, d)]);
        let halves = [(c < 0).then(|| by(c, d.min(-1))), (d > 0).then(|| by(c.max(1), d))];
        let ranges =
            halves.into_iter().flatten().map(|(low, high)| Self::wrapping(self.bits(), low, high));
        ranges.reduce(Self::union).unwrap_or(Self::full(self.bits()))
    }

    fn signed_remainder(self, right: Self) -> Self {
        let ((low, high), (least, greatest)) = (self.bounds(true), right.magnitude().bounds(false));
        if -least < low && high < least {
            return self;
        }
        let limit = (greatest - 1).max(0);
        Self::wrapping(self.bits(), low.clamp(-limit, 0), high.clamp(0, limit))
    }

    /// The absolute value, to be read as unsigned.
    fn magnitude(self) -> Self {
        let (low, high) = self.bounds(true);
        Self::wrapping(self.bits(), low.max(-high).max(0), high.max(-low))
    }

    /// The result of `trunc`, `zext` or `sext` to a width of up to 64 bits.
    pub fn cast(self, op: CastOp, flags: Flags, to_bits: u32) -> Self {
        let extended = |range: Self, signed| Self::covering(to_bits, range.bounds(signed));
        match op {
            CastOp::ZExt if flags.contains(Flags::NNEG) => extended(
                self.refined(Self::inclusive(self.bits(), 0, mask(self.bits()) >> 1)),
                false,
            ),
            CastOp::ZExt => extended(self, false),
            CastOp::SExt => extended(self, true),
            CastOp::Trunc => {
                let kept = [(Flags::NUW, CastOp::ZExt), (Flags::NSW, CastOp::SExt)]
                    .into_iter()
                    .filter(|&(flag, _)| flags.contains(flag))
                    .map(|(_, extend)| Self::full(to_bits).cast(extend, Flags::NONE, self.bits()))
                    .fold(self, Self::refined);
                Self::spanning(to_bits, kept.first, kept.span)
            }
            _ => Self::full(to_bits),
        }
    }

    /// The result of an intrinsic that returns an integer of `bits` bits; `None` for one that it
    /// does not know.
    pub fn intrinsic(intrinsic: Intrinsic, bits: u32, args: &[Self]) -> Option<Self> {
        use Intrinsic::*;
        let (&first, &second) = (args.first()?, args.get(1).unwrap_or(args.first()?));
        let excludes_edge = second.as_single() == Some(1);
        let pick = |signed, pick: fn(i128, i128) -> i128| {
            let ((a, b), (c, d)) = (first.bounds(signed), second.bounds(signed));
            Self::wrapping(bits, pick(a, c), pick(b, d)).refined(first.union(second))
        };
        Some(match intrinsic {
            Expect | ExpectWithProbability => first,
            UMin | SMin => pick(intrinsic == SMin, i128::min),
            UMax | SMax => pick(intrinsic == SMax, i128::max),
            Abs if excludes_edge => {
                first.magnitude().refined(Self::inclusive(bits, 0, mask(bits) >> 1))
            }
            Abs => first.magnitude(),
            UAddSat | SAddSat => first.saturating(BinOp::Add, intrinsic == SAddSat, second),
            USubSat | SSubSat => first.saturating(BinOp::Sub, intrinsic == SSubSat, second),
            UShlSat | SShlSat => first.saturating(BinOp::Shl, intrinsic == SShlSat, second),
            UCmp | SCmp => {
                let ((a, b), (c, d)) =
                    (first.bounds(intrinsic == SCmp), second.bounds(intrinsic == SCmp));
                Self::wrapping(bits, (a - d).signum(), (b - c).signum())
            }
            Ctlz | Cttz | CtPop => first.bit_count(intrinsic, excludes_edge && intrinsic != CtPop),
            _ => return None,
        })
    }

    fn bit_count(self, intrinsic: Intrinsic, excludes_zero: bool) -> Self {
        let (bits, known, (low, high)) = (self.bits(), KnownBits::of_range(self), self.unsigned());
        let low = low.max(excludes_zero.into()).min(high);
        let leading_zeros = |value: u64| value.leading_zeros() - (64 - bits);
        let (least, most) = match intrinsic {
            Intrinsic::Ctlz => (leading_zeros(high), leading_zeros(low)),
            Intrinsic::Cttz => (known.trailing_zeros(), if low == 0 { bits } else { high.ilog2() }),
            _ => {
                (known.ones().count_ones().max((low > 0).into()), bits - known.zeros().count_ones())
            }
        };
        Self::inclusive(bits, least.into(), most.into())
    }
}

/// The operation of an `llvm.*.with.overflow` intrinsic, and whether its overflow is signed.
pub fn checked_operation(intrinsic: Intrinsic) -> Option<(BinOp, bool)> {
    use Intrinsic::*;
    let op = match intrinsic {
        SAddOverflow | UAddOverflow => BinOp::Add,
        SSubOverflow | USubOverflow => BinOp::Sub,
        SMulOverflow | UMulOverflow => BinOp::Mul,
        _ => return None,
    };
    Some((op, matches!(intrinsic, SAddOverflow | SSubOverflow | SMulOverflow)))
}

fn extremes([a, b, c, d]: [i128; 4]) -> (i128, i128) {
    (a.min(b).min(c).min(d), a.max(b).max(c).max(d))
}

/// The greatest `or` of two unsigned intervals. Where both maxima have a bit, one may trade it for
/// all bits below.
fn greatest_or((a, b): (u64, u64), (c, d): (u64, u64)) -> u64 {
    let up_to_highest = |value: u64| u64::MAX.checked_shr(value.leading_zeros()).unwrap_or(0);
    b | d | up_to_highest(b & d & up_to_highest((a ^ b) | (c ^ d)))
}
