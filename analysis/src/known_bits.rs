//! Bits of an integer that are the same on every run, and what operations make of them.

use gepard_ir::{BinOp, CastOp, Flags};

use crate::Range;
use crate::range::{mask, sign_extend};

/// The bits of an integer of 1 to 64 bits that are known to be 0 and those known to be 1, unless it
/// is poison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KnownBits {
    zeros: u64,
    ones: u64,
    bits: u8,
}

/// The number with the low `count` bits set, for any count.
const fn low_bits(count: u32) -> u64 {
    if count == 0 { 0 } else { mask(if count < 64 { count } else { 64 }) }
}

impl KnownBits {
    /// These bits known. One that is claimed for both sides, as can happen with poison, counts
    /// as 0.
    #[inline]
    pub const fn new(bits: u32, zeros: u64, ones: u64) -> Self {
        Self { zeros: zeros & mask(bits), ones: ones & !zeros & mask(bits), bits: bits as u8 }
    }

    /// No bit known.
    #[inline]
    pub const fn unknown(bits: u32) -> Self {
        Self::new(bits, 0, 0)
    }

    /// Every bit known.
    #[inline]
    pub const fn single(bits: u32, value: u64) -> Self {
        Self::new(bits, !value, value)
    }

    /// A multiple of two to the power of `log2`.
    #[inline]
    pub const fn aligned(bits: u32, log2: u32) -> Self {
        Self::new(bits, low_bits(log2), 0)
    }

    /// The leading bits that all integers of a range share.
    #[inline]
    pub const fn of_range(range: Range) -> Self {
        let (low, high) = range.unsigned();
        let shared = !low_bits(64 - (low ^ high).leading_zeros());
        Self::new(range.bits(), !low & shared, low & shared)
    }

    /// The range from the least to the greatest unsigned integer with these bits.
    #[inline]
    pub const fn range(self) -> Range {
        Range::inclusive(self.bits(), self.ones, self.possible_ones())
    }

    /// The width of the integer.
    #[inline]
    pub const fn bits(self) -> u32 {
        self.bits as u32
    }

    /// The bits known to be 0.
    #[inline]
    pub const fn zeros(self) -> u64 {
        self.zeros
    }

    /// The bits known to be 1.
    #[inline]
    pub const fn ones(self) -> u64 {
        self.ones
    }

    /// The bits that may be 1.
    #[inline]
    pub const fn possible_ones(self) -> u64 {
        !self.zeros & mask(self.bits())
    }

    /// Whether no bit is known.
    #[inline]
    pub const fn is_unknown(self) -> bool {
        self.zeros | self.ones == 0
    }

    /// The integer, if every bit is known.
    #[inline]
    pub const fn as_single(self) -> Option<u64> {
        if self.ones == self.possible_ones() { Some(self.ones) } else { None }
    }

    /// How many of the lowest bits are known to be 0.
    #[inline]
    pub const fn trailing_zeros(self) -> u32 {
        self.zeros.trailing_ones()
    }

    /// How many of the highest bits are known to be 0.
    #[inline]
    pub const fn leading_zeros(self) -> u32 {
        (self.zeros << (64 - self.bits())).leading_ones()
    }

    /// Whether the sign bit is known to be 0.
    #[inline]
    pub const fn is_non_negative(self) -> bool {
        self.leading_zeros() > 0
    }

    /// Whether no bit can be 1 in both, so that `or`, `xor` and `add` agree.
    #[inline]
    pub const fn is_disjoint_from(self, other: Self) -> bool {
        self.possible_ones() & other.possible_ones() == 0
    }

    /// What holds of a value that is either of two.
    #[inline]
    pub const fn either(self, other: Self) -> Self {
        Self::new(self.bits(), self.zeros & other.zeros, self.ones & other.ones)
    }

    /// Two facts about one value together.
    #[inline]
    #[must_use]
    pub const fn refined(self, other: Self) -> Self {
        Self::new(self.bits(), self.zeros | other.zeros, self.ones | other.ones)
    }

    /// The same knowledge after `shuffle` has moved the bits.
    #[inline]
    pub(crate) fn permuted(self, shuffle: impl Fn(u64) -> u64) -> Self {
        Self::new(self.bits(), shuffle(self.zeros), shuffle(self.ones))
    }

    /// The result of an integer operation with these flags.
    pub fn binary(self, op: BinOp, flags: Flags, right: Self) -> Self {
        let (bits, Self { zeros, ones, .. }) = (self.bits(), self);
        let by_range = || Self::of_range(self.range().binary(op, flags, right.range()));
        let amount =
            right.as_single().filter(|&amount| amount < bits.into()).map(|amount| amount as u32);
        match (op, amount) {
            (BinOp::And, _) => Self::new(bits, zeros | right.zeros, ones & right.ones),
            (BinOp::Or, _) => Self::new(bits, zeros & right.zeros, ones | right.ones),
            (BinOp::Xor, _) => Self::new(
                bits,
                zeros & right.zeros | ones & right.ones,
                zeros & right.ones | ones & right.zeros,
            ),
            (BinOp::Add | BinOp::Sub, _) if flags.is_empty() => self.sum(right, op == BinOp::Sub),
            (BinOp::Add | BinOp::Sub, _) => self.sum(right, op == BinOp::Sub).refined(by_range()),
            (BinOp::Shl, Some(amount)) => {
                let sign = if flags.contains(Flags::NSW) { zeros & 1 << (bits - 1) } else { 0 };
                Self::new(bits, zeros << amount | low_bits(amount) | sign, ones << amount)
            }
            (BinOp::LShr, Some(amount)) => {
                Self::new(bits, !(self.possible_ones() >> amount), ones >> amount)
            }
            (BinOp::AShr, Some(amount)) => {
                self.permuted(|known| (sign_extend(known, bits) >> amount) as u64)
            }
            (BinOp::Shl, None) => by_range().refined(Self::aligned(bits, self.trailing_zeros())),
            (BinOp::Mul, _) => {
                let known = low_bits(
                    (zeros | ones).trailing_ones().min((right.zeros | right.ones).trailing_ones()),
                );
                let (product, aligned) =
                    (ones.wrapping_mul(right.ones), self.trailing_zeros() + right.trailing_zeros());
                by_range().refined(Self::new(
                    bits,
                    !product & known | low_bits(aligned),
                    product & known,
                ))
            }
            (BinOp::URem | BinOp::SRem, _) => {
                let kept = low_bits(right.trailing_zeros());
                by_range().refined(self.permuted(|known| known & kept))
            }
            _ => by_range(),
        }
    }

    /// A bit of a sum is known where both operands are, and the least and greatest sums carry
    /// alike.
    fn sum(self, right: Self, subtract: bool) -> Self {
        let right = if subtract { Self::new(self.bits(), right.ones, right.zeros) } else { right };
        let add = |a: u64, b: u64| a.wrapping_add(b).wrapping_add(subtract.into());
        let (least, greatest) = (add(self.ones, right.ones), add(!self.zeros, !right.zeros));
        let known = (self.zeros | self.ones) & (right.zeros | right.ones) & !(least ^ greatest);
        Self::new(self.bits(), !least & known, least & known)
    }

    /// The result of an integer or pointer conversion to a width of up to 64 bits.
    #[inline]
    pub fn cast(self, op: CastOp, flags: Flags, to_bits: u32) -> Self {
        let extend = |known| sign_extend(known, self.bits()) as u64;
        match op {
            CastOp::SExt => Self::new(to_bits, extend(self.zeros), extend(self.ones)),
            CastOp::Trunc | CastOp::ZExt | CastOp::PtrToInt | CastOp::IntToPtr => {
                let source_bits = mask(self.bits()) >> u32::from(flags.contains(Flags::NNEG));
                Self::new(to_bits, self.zeros | !source_bits, self.ones)
            }
            _ => Self::unknown(to_bits),
        }
    }
}
