//! Sets of integers that are one interval on the circle of their width.

mod transfer;

use std::fmt;

use gepard_ir::{Constant, IntPredicate, Type};

pub use self::transfer::checked_operation;

/// The integers from a first to a last, counting upwards and wrapping around. It is never empty.
///
/// Widths run from 1 to 64 bits. Each set has one representation, so `==` compares sets. A result
/// that cannot be stated exactly is the smallest interval that an operation finds around it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Range {
    first: u64,
    /// The distance from the first to the last.
    span: u64,
    bits: u8,
}

/// The number with the low `bits` bits set, for 1 to 64 bits.
#[inline]
pub(crate) const fn mask(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

/// The low `bits` bits as a signed number.
#[inline]
pub(crate) const fn sign_extend(value: u64, bits: u32) -> i64 {
    (value as i64) << (64 - bits) >> (64 - bits)
}

impl Range {
    /// The widest integer that has a range.
    pub const MAX_BITS: u32 = 64;

    /// The width of a type, if it is a scalar integer that has ranges.
    #[inline]
    pub fn width_of(ty: Type) -> Option<u32> {
        ty.int_bits().filter(|&bits| bits <= Self::MAX_BITS)
    }

    #[inline]
    const fn spanning(bits: u32, first: u64, span: u64) -> Self {
        if span >= mask(bits) {
            Self::full(bits)
        } else {
            Self { first: first & mask(bits), span, bits: bits as u8 }
        }
    }

    /// Every integer of this width.
    #[inline]
    pub const fn full(bits: u32) -> Self {
        Self { first: 0, span: mask(bits), bits: bits as u8 }
    }

    /// One integer, given by its low bits.
    #[inline]
    pub const fn single(bits: u32, value: u64) -> Self {
        Self { first: value & mask(bits), span: 0, bits: bits as u8 }
    }

    /// From `first` up to and including `last`, both given by their low bits.
    #[inline]
    pub const fn inclusive(bits: u32, first: u64, last: u64) -> Self {
        Self::spanning(bits, first, last.wrapping_sub(first) & mask(bits))
    }

    /// What the numbers from `low` to `high` wrap to at this width.
    #[inline]
    pub fn wrapping(bits: u32, low: i128, high: i128) -> Self {
        Self::spanning(bits, low as u64, u64::try_from(high.abs_diff(low)).unwrap_or(u64::MAX))
    }

    /// An integer constant of up to 64 bits.
    #[inline]
    pub fn of_constant(constant: Constant) -> Option<Self> {
        Some(Self::single(Self::width_of(constant.ty())?, constant.as_int()?))
    }

    /// From `first` up to but excluding `end`, as `range` attributes and metadata state it.
    pub fn half_open(first: Constant, end: Constant) -> Option<Self> {
        Some(Self::inclusive(
            Self::width_of(first.ty())?,
            first.as_int()?,
            end.as_int()?.wrapping_sub(1),
        ))
    }

    /// The width of the integers.
    #[inline]
    pub const fn bits(self) -> u32 {
        self.bits as u32
    }

    /// Where the interval starts, zero-extended.
    #[inline]
    pub const fn first(self) -> u64 {
        self.first
    }

    /// Where the interval ends, zero-extended.
    #[inline]
    pub const fn last(self) -> u64 {
        self.first.wrapping_add(self.span) & mask(self.bits())
    }

    /// One less than the number of integers.
    #[inline]
    pub const fn span(self) -> u64 {
        self.span
    }

    /// Whether it holds every integer of its width.
    #[inline]
    pub const fn is_full(self) -> bool {
        self.span == mask(self.bits())
    }

    /// The only integer in it, zero-extended.
    #[inline]
    pub const fn as_single(self) -> Option<u64> {
        if self.span == 0 { Some(self.first) } else { None }
    }

    /// The only integer in it, as a constant.
    #[inline]
    pub fn as_constant(self) -> Option<Constant> {
        self.as_single().map(|value| Constant::Int(Type::int(self.bits()), value))
    }

    /// How far past the first integer `value` lies.
    #[inline]
    const fn position(self, value: u64) -> u64 {
        value.wrapping_sub(self.first) & mask(self.bits())
    }

    /// Whether it holds the integer with these low bits.
    #[inline]
    pub const fn contains(self, value: u64) -> bool {
        self.position(value) <= self.span
    }

    /// Whether it holds all of `other`.
    #[inline]
    pub const fn covers(self, other: Self) -> bool {
        self.is_full()
            || other.span <= self.span && self.position(other.first) <= self.span - other.span
    }

    /// Whether the two have an integer in common.
    #[inline]
    pub const fn overlaps(self, other: Self) -> bool {
        self.contains(other.first) || other.contains(self.first)
    }

    /// The least and the greatest integer, read as unsigned.
    #[inline]
    pub const fn unsigned(self) -> (u64, u64) {
        if self.first <= self.last() { (self.first, self.last()) } else { (0, mask(self.bits())) }
    }

    /// The least and the greatest integer, read as signed.
    #[inline]
    pub const fn signed(self) -> (i64, i64) {
        let (first, last) =
            (sign_extend(self.first, self.bits()), sign_extend(self.last(), self.bits()));
        let max = (mask(self.bits()) >> 1) as i64;
        if first <= last { (first, last) } else { (!max, max) }
    }

    /// [`Self::signed`] or [`Self::unsigned`], as numbers with room for arithmetic.
    #[inline]
    pub const fn bounds(self, signed: bool) -> (i128, i128) {
        if signed {
            (self.signed().0 as i128, self.signed().1 as i128)
        } else {
            (self.unsigned().0 as i128, self.unsigned().1 as i128)
        }
    }

    /// Whether no integer in it has the sign bit.
    #[inline]
    pub const fn is_non_negative(self) -> bool {
        self.unsigned().1 <= mask(self.bits()) >> 1
    }

    /// Whether every integer in it has the sign bit.
    #[inline]
    pub const fn is_negative(self) -> bool {
        self.unsigned().0 > mask(self.bits()) >> 1
    }

    /// The integers that it lacks; `None` if it is full.
    #[inline]
    pub const fn complement(self) -> Option<Self> {
        if self.is_full() {
            return None;
        }
        Some(Self::inclusive(self.bits(), self.last().wrapping_add(1), self.first.wrapping_sub(1)))
    }

    /// The smallest range that covers both.
    #[inline]
    pub fn union(self, other: Self) -> Self {
        let from = |a: Self, b: Self| {
            Self::spanning(
                a.bits(),
                a.first,
                a.span.max(a.position(b.first).saturating_add(b.span)),
            )
        };
        let (one, another) = (from(self, other), from(other, self));
        if (one.span, one.first) <= (another.span, another.first) { one } else { another }
    }

    /// The smallest range that covers what both hold; `None` if that is nothing.
    #[inline]
    pub fn intersection(self, other: Self) -> Option<Self> {
        let from = |inner: Self, outer: Self| Self {
            span: inner.span.min(outer.span - outer.position(inner.first)),
            ..inner
        };
        match (other.contains(self.first), self.contains(other.first)) {
            // Either one lies in the other, or they overlap at both ends and the shorter covers
            // both pieces.
            (true, true) => Some(if self.span <= other.span { self } else { other }),
            (true, false) if other.is_full() => Some(self),
            (false, true) if self.is_full() => Some(other),
            (true, false) => Some(from(self, other)),
            (false, true) => Some(from(other, self)),
            (false, false) => None,
        }
    }

    /// [`Self::intersection`] with another fact about the same value. Facts that contradict each
    /// other describe poison or code that never runs, and leave the range as it is.
    #[inline]
    #[must_use]
    pub fn refined(self, other: Self) -> Self {
        self.intersection(other).unwrap_or(self)
    }

    /// Every `x` for which `x predicate y` holds with some `y` of `right`; `None` if there is no
    /// such `x`.
    #[inline]
    pub fn satisfying(predicate: IntPredicate, right: Self) -> Option<Self> {
        use IntPredicate::*;
        let (bits, signed) = (right.bits(), predicate.is_signed());
        let ((least, greatest), (min, max)) =
            (right.bounds(signed), Self::full(bits).bounds(signed));
        let (low, high) = match predicate {
            Eq => return Some(right),
            Ne if right.span == 0 => return right.complement(),
            Ne => (min, max),
            Ult | Slt => (min, greatest - 1),
            Ule | Sle => (min, greatest),
            Ugt | Sgt => (least + 1, max),
            Uge | Sge => (least, max),
        };
        (low <= high).then(|| Self::wrapping(bits, low, high))
    }

    /// The result of `icmp`, if it is the same for every pair of operands.
    #[inline]
    pub fn compare(self, predicate: IntPredicate, right: Self) -> Option<bool> {
        if predicate.is_equality() {
            let is_decided = self.span | right.span == 0 || !self.overlaps(right);
            return is_decided.then(|| (self == right) == (predicate == IntPredicate::Eq));
        }
        let ((a, b), (c, d)) =
            (self.bounds(predicate.is_signed()), right.bounds(predicate.is_signed()));
        let (one_extreme, other_extreme) = (predicate.holds(a.cmp(&d)), predicate.holds(b.cmp(&c)));
        (one_extreme == other_extreme).then_some(one_extreme)
    }
}

impl fmt::Debug for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.first <= self.last() {
            write!(f, "i{} {}..={}", self.bits, self.first, self.last())
        } else {
            write!(
                f,
                "i{} {}..={}",
                self.bits,
                sign_extend(self.first, self.bits()),
                sign_extend(self.last(), self.bits())
            )
        }
    }
}

#[cfg(test)]
mod tests;
