//! Known bits, like LLVM's `KnownBits`, and their transfer functions.
//!
//! This is the abstract domain alone. [`known_bits`](crate::known_bits()) computes it for a value.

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
    /// The bits in `zeros` are 0 and those in `ones` are 1. A bit that is in both, as can happen
    /// with poison, counts as 0.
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

    /// What is known of a value that may be either of two.
    #[inline]
    pub const fn either(self, other: Self) -> Self {
        Self::new(self.bits(), self.zeros & other.zeros, self.ones & other.ones)
    }

    /// What is known of a value of which both are true.
    #[inline]
    #[must_use]
    pub const fn refined(self, other: Self) -> Self {
        Self::new(self.bits(), self.zeros | other.zeros, self.ones | other.ones)
    }

    /// Applies a function that only moves or drops bits to both masks.
    #[inline]
    pub(crate) fn permuted(self, shuffle: impl Fn(u64) -> u64) -> Self {
        Self::new(self.bits(), shuffle(self.zeros), shuffle(self.ones))
    }

    /// The result of an integer operation with these flags.
    pub fn binary(self, op: BinOp, flags: Flags, right: Self) -> Self {
        let Self { zeros, ones, .. } = self;
        let bits = self.bits();
        let by_range = || Self::of_range(self.range().binary(op, flags, right.range()));
        match op {
            BinOp::And => Self::new(bits, zeros | right.zeros, ones & right.ones),
            BinOp::Or => Self::new(bits, zeros & right.zeros, ones | right.ones),
            BinOp::Xor => {
                let equal = (zeros & right.zeros) | (ones & right.ones);
                let different = (zeros & right.ones) | (ones & right.zeros);
                Self::new(bits, equal, different)
            }
            BinOp::Add | BinOp::Sub => {
                // `a - b` is `a + !b + 1`.
                let sum =
                    if op == BinOp::Add { self.sum(right, 0) } else { self.sum(right.not(), 1) };
                // Only with `nsw` or `nuw` can ranges add to that.
                if flags.is_empty() { sum } else { sum.refined(by_range()) }
            }
            BinOp::Shl | BinOp::LShr | BinOp::AShr
                if let Some(amount) = right.as_single()
                    && amount < bits.into() =>
            {
                self.shifted(op, flags, amount as u32)
            }
            BinOp::Shl => by_range().refined(Self::aligned(bits, self.trailing_zeros())),
            BinOp::Mul => by_range().refined(self.low_bits_of_product(right)),
            // Subtracting multiples of the divisor keeps the bits below its lowest one.
            BinOp::URem | BinOp::SRem => {
                let kept = low_bits(right.trailing_zeros());
                by_range().refined(self.permuted(|known| known & kept))
            }
            _ => by_range(),
        }
    }

    const fn not(self) -> Self {
        Self::new(self.bits(), self.ones, self.zeros)
    }

    /// The bits that are known, as 0 or as 1.
    const fn known(self) -> u64 {
        self.zeros | self.ones
    }

    /// A bit of a sum is known if it is known in both operands and so is the carry into it. The
    /// carry is known where the least and the greatest possible sum agree.
    fn sum(self, right: Self, carry_in: u64) -> Self {
        let least = self.ones.wrapping_add(right.ones).wrapping_add(carry_in);
        let greatest = (!self.zeros).wrapping_add(!right.zeros).wrapping_add(carry_in);
        let known = self.known() & right.known() & !(least ^ greatest);
        Self::new(self.bits(), !least & known, least & known)
    }

    /// A shift by a constant that is less than the width.
    #[inline]
    fn shifted(self, op: BinOp, flags: Flags, amount: u32) -> Self {
        let bits = self.bits();
        match op {
            BinOp::Shl => {
                let mut zeros = (self.zeros << amount) | low_bits(amount);
                // `nsw` keeps the sign.
                if flags.contains(Flags::NSW) {
                    zeros |= self.zeros & (1 << (bits - 1));
                }
                Self::new(bits, zeros, self.ones << amount)
            }
            BinOp::LShr => Self::new(bits, !(self.possible_ones() >> amount), self.ones >> amount),
            _ => self.permuted(|known| (sign_extend(known, bits) >> amount) as u64),
        }
    }

    /// The low bits of a product depend only on the low bits of its factors, and trailing zeros add
    /// up.
    #[inline]
    fn low_bits_of_product(self, right: Self) -> Self {
        let known = low_bits((self.known() & right.known()).trailing_ones());
        let product = self.ones.wrapping_mul(right.ones);
        let trailing_zeros = low_bits(self.trailing_zeros() + right.trailing_zeros());
        Self::new(self.bits(), (!product & known) | trailing_zeros, product & known)
    }

    /// The result of an integer or pointer conversion to a width of up to 64 bits.
    #[inline]
    pub fn cast(self, op: CastOp, flags: Flags, to_bits: u32) -> Self {
        let extend = |known| sign_extend(known, self.bits()) as u64;
        match op {
            CastOp::SExt => Self::new(to_bits, extend(self.zeros), extend(self.ones)),
            CastOp::Trunc | CastOp::ZExt | CastOp::PtrToInt | CastOp::IntToPtr => {
                // The new high bits are 0, and with `nneg` so is the old sign bit.
                let mut may_be_set = mask(self.bits());
                if flags.contains(Flags::NNEG) {
                    may_be_set >>= 1;
                }
                Self::new(to_bits, self.zeros | !may_be_set, self.ones)
            }
            _ => Self::unknown(to_bits),
        }
    }
}
