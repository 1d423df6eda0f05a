//! Integer ranges as wrapped intervals, like LLVM's `ConstantRange`.
//!
//! A range is an arc on the circle of the integers of one width, so the same range serves signed
//! and unsigned code:
//!
//! ```text
//! i8 250..=5    as unsigned: 250 to 255 and 0 to 5    as signed: -6 to 5
//! ```
//!
//! This file has the set operations, and `transfer` has what instructions do to ranges. Every
//! operation takes constant time and allocates nothing.

mod sign;
mod transfer;

use std::fmt;

use gepard_ir::{Constant, IntPredicate, Type};

pub use self::sign::{Sign, mask, sign_extend};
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

impl Range {
    /// The widest integer that has a range.
    pub const MAX_BITS: u32 = 64;

    /// The width of a type, if it is a scalar integer that has ranges.
    #[inline]
    pub fn width_of(ty: Type) -> Option<u32> {
        ty.int_bits().filter(|&bits| bits <= Self::MAX_BITS)
    }

    /// From `first` up to `first + span`; the full range if that goes all the way round.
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
        let bits = Self::width_of(first.ty())?;
        Some(Self::inclusive(bits, first.as_int()?, end.as_int()?.wrapping_sub(1)))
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
        let first = sign_extend(self.first, self.bits());
        let last = sign_extend(self.last(), self.bits());
        let max = (mask(self.bits()) >> 1) as i64;
        if first <= last { (first, last) } else { (-max - 1, max) }
    }

    /// [`Self::signed`] or [`Self::unsigned`], as numbers with room for arithmetic.
    #[inline]
    pub const fn bounds(self, sign: Sign) -> (i128, i128) {
        match sign {
            Sign::Unsigned => {
                let (low, high) = self.unsigned();
                (low as i128, high as i128)
            }
            Sign::Signed => {
                let (low, high) = self.signed();
                (low as i128, high as i128)
            }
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
        // The gap can be closed on either side of the circle. Break a tie by the first integer, so
        // that the order of the operands does not matter.
        let one = self.stretched_over(other);
        let another = other.stretched_over(self);
        if (one.span, one.first) <= (another.span, another.first) { one } else { another }
    }

    /// The range that starts where this one does, and goes on until it has covered `other` too.
    #[inline]
    fn stretched_over(self, other: Self) -> Self {
        let to_end_of_other = self.position(other.first).saturating_add(other.span);
        Self::spanning(self.bits(), self.first, self.span.max(to_end_of_other))
    }

    /// The smallest range that covers what both hold; `None` if that is nothing.
    #[inline]
    pub fn intersection(self, other: Self) -> Option<Self> {
        match (other.contains(self.first), self.contains(other.first)) {
            // Either one lies in the other, or they overlap at both ends and the shorter covers
            // both pieces.
            (true, true) => Some(if self.span <= other.span { self } else { other }),
            (true, false) if other.is_full() => Some(self),
            (false, true) if self.is_full() => Some(other),
            (true, false) => Some(self.cut_at_end_of(other)),
            (false, true) => Some(other.cut_at_end_of(self)),
            (false, false) => None,
        }
    }

    /// This range, which starts inside `outer`, up to where either of them ends.
    #[inline]
    fn cut_at_end_of(self, outer: Self) -> Self {
        let left_in_outer = outer.span - outer.position(self.first);
        Self { span: self.span.min(left_in_outer), ..self }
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
        let sign = Sign::of(predicate);
        let (least, greatest) = right.bounds(sign);
        let (min, max) = sign.limits(right.bits());
        let (low, high) = match predicate {
            Eq => return Some(right),
            Ne if right.span == 0 => return right.complement(),
            Ne => (min, max),
            Ult | Slt => (min, greatest - 1),
            Ule | Sle => (min, greatest),
            Ugt | Sgt => (least + 1, max),
            Uge | Sge => (least, max),
        };
        if low <= high { Some(Self::wrapping(right.bits(), low, high)) } else { None }
    }

    /// The result of `icmp`, if it is the same for every pair of operands.
    #[inline]
    pub fn compare(self, predicate: IntPredicate, right: Self) -> Option<bool> {
        if predicate.is_equality() {
            let is_decided = (self.span == 0 && right.span == 0) || !self.overlaps(right);
            let are_equal = self == right;
            return is_decided.then_some(are_equal == (predicate == IntPredicate::Eq));
        }
        // An order is decided if it comes out the same for the two most extreme pairs.
        let (low, high) = self.bounds(Sign::of(predicate));
        let (right_low, right_high) = right.bounds(Sign::of(predicate));
        let one_extreme = predicate.holds(low.cmp(&right_high));
        let other_extreme = predicate.holds(high.cmp(&right_low));
        (one_extreme == other_extreme).then_some(one_extreme)
    }
}

/// Prints unsigned numbers, unless the range wraps around from the greatest of those to 0.
impl fmt::Debug for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = self.bits();
        if self.first <= self.last() {
            return write!(f, "i{bits} {}..={}", self.first, self.last());
        }
        let first = sign_extend(self.first, bits);
        let last = sign_extend(self.last(), bits);
        write!(f, "i{bits} {first}..={last}")
    }
}

#[cfg(test)]
mod tests;
