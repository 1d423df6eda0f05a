//! The signed and the unsigned interpretation of an integer's bits.

use gepard_ir::{CastOp, Flags, IntPredicate};

use super::Range;

/// The number with the low `bits` bits set, for 1 to 64 bits.
#[inline]
pub const fn mask(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

/// The low `bits` bits of `value` as a signed number, for 1 to 64 bits.
#[inline]
pub const fn sign_extend(value: u64, bits: u32) -> i64 {
    (value as i64) << (64 - bits) >> (64 - bits)
}

/// How the bits of an integer are interpreted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sign {
    /// As a number from 0 upwards.
    Unsigned,
    /// In two's complement.
    Signed,
}

impl Sign {
    /// The interpretation that a comparison uses. `eq` and `ne` count as unsigned.
    #[inline]
    pub const fn of(predicate: IntPredicate) -> Self {
        if predicate.is_signed() { Self::Signed } else { Self::Unsigned }
    }

    /// `zext` or `sext`.
    #[inline]
    pub const fn extension(self) -> CastOp {
        match self {
            Self::Unsigned => CastOp::ZExt,
            Self::Signed => CastOp::SExt,
        }
    }

    /// `nuw` or `nsw`.
    #[inline]
    pub const fn flag(self) -> Flags {
        match self {
            Self::Unsigned => Flags::NUW,
            Self::Signed => Flags::NSW,
        }
    }

    /// The form of `predicate` that has this sign: `ult` or `slt` for either of those two.
    #[inline]
    pub const fn order(self, predicate: IntPredicate) -> IntPredicate {
        match self {
            Self::Unsigned => predicate.unsigned(),
            Self::Signed => predicate.signed(),
        }
    }

    /// The least and the greatest number that `bits` bits can hold.
    #[inline]
    pub const fn limits(self, bits: u32) -> (i128, i128) {
        Range::full(bits).bounds(self)
    }

    /// Whether `bits` bits can hold every number from `low` to `high`.
    #[inline]
    pub const fn fits(self, bits: u32, (low, high): (i128, i128)) -> bool {
        let (min, max) = self.limits(bits);
        min <= low && high <= max
    }
}
