//! Integers of any fixed width, with wrapping arithmetic, like LLVM's `APInt`.

use std::cmp::Ordering;
use std::fmt;

use num_bigint::{BigInt, BigUint, Sign};
use smallvec::{SmallVec, smallvec};

use crate::{Compound, Constant, Context, IntPredicate, Type};

/// A string of bits of a fixed width. Each operation says whether it reads them as signed.
///
/// Up to 128 bits nothing is allocated. Operands of one operation have the same width.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ApInt(Repr);

/// The width, and the bits as an unsigned number. The width decides the variant.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Repr {
    Inline(u32, u128),
    Heap(u32, Box<BigUint>),
}

impl ApInt {
    /// `value`, zero-extended or truncated to `bits`, which is at least 1.
    #[inline]
    pub fn new(bits: u32, value: u128) -> Self {
        match bits {
            ..=128 => Self(Repr::Inline(bits, value & (u128::MAX >> (128 - bits)))),
            _ => Self::from_big(bits, value.into()),
        }
    }

    /// `value`, sign-extended or truncated to `bits`.
    #[inline]
    pub fn from_signed(bits: u32, value: i128) -> Self {
        if bits <= 128 {
            Self::new(bits, value as u128)
        } else {
            Self::from_big(bits, value.into())
        }
    }

    /// The low bits of `words`, which start at the least significant.
    pub fn from_words(bits: u32, words: &[u64]) -> Self {
        if bits <= 128 {
            let value = words.iter().rev().fold(0, |high, &word| high << 64 | u128::from(word));
            return Self::new(bits, value);
        }
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        Self::from_le_bytes(bits, &bytes)
    }

    /// The low bits of `bytes`, which start at the least significant.
    pub fn from_le_bytes(bits: u32, bytes: &[u8]) -> Self {
        if bits <= 128 {
            let value = bytes.iter().rev().fold(0, |high, &byte| high << 8 | u128::from(byte));
            return Self::new(bits, value);
        }
        Self::from_big(bits, BigInt::from_bytes_le(Sign::Plus, bytes))
    }

    /// `value` modulo two to the power of `bits`.
    #[cold]
    pub(crate) fn from_big(bits: u32, value: BigInt) -> Self {
        let (_, low) = (value & ((BigInt::from(1) << bits) - 1u32)).into_parts();
        match u128::try_from(&low) {
            Ok(value) if bits <= 128 => Self(Repr::Inline(bits, value)),
            _ => Self(Repr::Heap(bits, Box::new(low))),
        }
    }

    /// One bit.
    #[inline]
    #[expect(clippy::fn_params_excessive_bools, reason = "it is the value")]
    pub fn from_bool(value: bool) -> Self {
        Self(Repr::Inline(1, value.into()))
    }

    /// No bit set.
    #[inline]
    pub fn zero(bits: u32) -> Self {
        Self::new(bits, 0)
    }

    /// The number one.
    #[inline]
    pub fn one(bits: u32) -> Self {
        Self::new(bits, 1)
    }

    /// Every bit set: -1, and the greatest unsigned number.
    #[inline]
    pub fn all_ones(bits: u32) -> Self {
        Self::from_signed(bits, -1)
    }

    /// The lowest `count` bits set.
    #[inline]
    pub fn low_bits(bits: u32, count: u32) -> Self {
        Self::all_ones(bits).shl(count).not()
    }

    /// Only the sign bit set.
    #[inline]
    pub fn signed_min(bits: u32) -> Self {
        Self::one(bits).shl(bits - 1)
    }

    /// Every bit but the sign set.
    #[inline]
    pub fn signed_max(bits: u32) -> Self {
        Self::low_bits(bits, bits - 1)
    }

    /// The width.
    #[inline]
    pub fn bits(&self) -> u32 {
        let (Repr::Inline(bits, _) | Repr::Heap(bits, _)) = self.0;
        bits
    }

    /// The unsigned value, if it fits.
    #[inline]
    pub fn to_u128(&self) -> Option<u128> {
        match &self.0 {
            &Repr::Inline(_, value) => Some(value),
            Repr::Heap(_, value) => u128::try_from(&**value).ok(),
        }
    }

    /// The signed value, if it fits.
    #[inline]
    pub fn to_i128(&self) -> Option<i128> {
        match self.0 {
            Repr::Inline(bits, value) => Some((value as i128) << (128 - bits) >> (128 - bits)),
            Repr::Heap(..) => self.signed_big().try_into().ok(),
        }
    }

    /// The unsigned value, if it fits.
    #[inline]
    pub fn to_u64(&self) -> Option<u64> {
        self.to_u128()?.try_into().ok()
    }

    /// The signed value, if it fits.
    #[inline]
    pub fn to_i64(&self) -> Option<i64> {
        self.to_i128()?.try_into().ok()
    }

    /// The lowest 64 bits, zero-extended.
    #[inline]
    pub fn low_u64(&self) -> u64 {
        match &self.0 {
            &Repr::Inline(_, value) => value as u64,
            Repr::Heap(_, value) => value.iter_u64_digits().next().unwrap_or(0),
        }
    }

    /// As many words as the width needs, from the least significant.
    pub fn words(&self) -> SmallVec<[u64; 2]> {
        let mut words = match &self.0 {
            &Repr::Inline(_, value) => smallvec![value as u64, (value >> 64) as u64],
            Repr::Heap(_, value) => SmallVec::from_vec(value.to_u64_digits()),
        };
        words.resize(self.bits().div_ceil(64) as usize, 0);
        words
    }

    /// As many bytes as the width needs, from the least significant.
    pub fn to_le_bytes(&self) -> SmallVec<[u8; 16]> {
        self.words()
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .take(self.bits().div_ceil(8) as usize)
            .collect()
    }

    #[cold]
    pub(crate) fn unsigned_big(&self) -> BigInt {
        match &self.0 {
            &Repr::Inline(_, value) => value.into(),
            Repr::Heap(_, value) => BigInt::from((**value).clone()),
        }
    }

    #[cold]
    pub(crate) fn signed_big(&self) -> BigInt {
        let unsigned = self.unsigned_big();
        if self.is_negative() { unsigned - (BigInt::from(1) << self.bits()) } else { unsigned }
    }

    /// One bit; `false` beyond the width.
    #[inline]
    pub fn bit(&self, index: u32) -> bool {
        match &self.0 {
            &Repr::Inline(_, value) => value.unbounded_shr(index) & 1 != 0,
            Repr::Heap(_, value) => value.bit(index.into()),
        }
    }

    /// Whether no bit is set.
    #[inline]
    pub fn is_zero(&self) -> bool {
        self.to_u128() == Some(0)
    }

    /// Whether only the lowest bit is set.
    #[inline]
    pub fn is_one(&self) -> bool {
        self.to_u128() == Some(1)
    }

    /// Whether every bit is set.
    #[inline]
    pub fn is_all_ones(&self) -> bool {
        self.to_i128() == Some(-1)
    }

    /// Whether the sign bit is set.
    #[inline]
    pub fn is_negative(&self) -> bool {
        self.bit(self.bits() - 1)
    }

    /// Whether only the sign bit is set.
    #[inline]
    pub fn is_signed_min(&self) -> bool {
        self.trailing_zeros() == self.bits() - 1
    }

    /// Whether exactly one bit is set.
    #[inline]
    pub fn is_power_of_two(&self) -> bool {
        self.count_ones() == 1
    }

    /// How many bits are set.
    #[inline]
    pub fn count_ones(&self) -> u32 {
        match &self.0 {
            Repr::Inline(_, value) => value.count_ones(),
            Repr::Heap(_, value) => value.count_ones() as u32,
        }
    }

    /// How many bits lie above the highest set one.
    #[inline]
    pub fn leading_zeros(&self) -> u32 {
        match &self.0 {
            Repr::Inline(bits, value) => value.leading_zeros() - (128 - bits),
            Repr::Heap(bits, value) => bits - value.bits() as u32,
        }
    }

    /// How many bits lie below the lowest set one; the width for zero.
    #[inline]
    pub fn trailing_zeros(&self) -> u32 {
        match &self.0 {
            Repr::Inline(bits, value) => value.trailing_zeros().min(*bits),
            Repr::Heap(bits, value) => value.trailing_zeros().map_or(*bits, |count| count as u32),
        }
    }

    /// How many of the highest bits equal the sign bit, itself included.
    #[inline]
    pub fn sign_bits(&self) -> u32 {
        if self.is_negative() { self.not().leading_zeros() } else { self.leading_zeros() }
    }

    /// Zero-extends or truncates.
    #[inline]
    pub fn zext_or_trunc(&self, bits: u32) -> Self {
        match self.to_u128() {
            Some(value) => Self::new(bits, value),
            None => Self::from_big(bits, self.unsigned_big()),
        }
    }

    /// Sign-extends or truncates.
    #[inline]
    pub fn sext_or_trunc(&self, bits: u32) -> Self {
        match self.to_i128() {
            Some(value) => Self::from_signed(bits, value),
            None => Self::from_big(bits, self.signed_big()),
        }
    }

    /// A binary operation, given for each representation.
    #[inline]
    fn combine(
        &self,
        other: &Self,
        inline: fn(u128, u128) -> u128,
        heap: fn(BigInt, BigInt) -> BigInt,
    ) -> Self {
        debug_assert_eq!(self.bits(), other.bits());
        match (&self.0, &other.0) {
            (&Repr::Inline(bits, a), &Repr::Inline(_, b)) => Self::new(bits, inline(a, b)),
            _ => Self::from_big(self.bits(), heap(self.unsigned_big(), other.unsigned_big())),
        }
    }

    /// The wrapping sum.
    #[inline]
    pub fn add(&self, other: &Self) -> Self {
        self.combine(other, u128::wrapping_add, |a, b| a + b)
    }

    /// The wrapping difference.
    #[inline]
    pub fn sub(&self, other: &Self) -> Self {
        self.combine(other, u128::wrapping_sub, |a, b| a - b)
    }

    /// The wrapping product.
    #[inline]
    pub fn mul(&self, other: &Self) -> Self {
        self.combine(other, u128::wrapping_mul, |a, b| a * b)
    }

    /// The bits set in both.
    #[inline]
    pub fn and(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a & b, |a, b| a & b)
    }

    /// The bits set in either.
    #[inline]
    pub fn or(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a | b, |a, b| a | b)
    }

    /// The bits that differ.
    #[inline]
    pub fn xor(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a ^ b, |a, b| a ^ b)
    }

    /// Every bit flipped.
    #[inline]
    pub fn not(&self) -> Self {
        self.xor(&Self::all_ones(self.bits()))
    }

    /// The wrapping negation.
    #[inline]
    pub fn neg(&self) -> Self {
        Self::zero(self.bits()).sub(self)
    }

    /// The magnitude of the signed value, to be read as unsigned.
    #[inline]
    pub fn abs(&self) -> Self {
        if self.is_negative() { self.neg() } else { self.clone() }
    }

    /// The unsigned quotient; `None` for a zero divisor.
    pub fn udiv(&self, other: &Self) -> Option<Self> {
        (!other.is_zero()).then(|| self.combine(other, |a, b| a / b, |a, b| a / b))
    }

    /// The unsigned remainder; `None` for a zero divisor.
    pub fn urem(&self, other: &Self) -> Option<Self> {
        (!other.is_zero()).then(|| self.combine(other, |a, b| a % b, |a, b| a % b))
    }

    /// The signed quotient, rounded towards zero; `None` for a zero divisor and on overflow.
    pub fn sdiv(&self, other: &Self) -> Option<Self> {
        if self.is_signed_min() && other.is_all_ones() {
            return None;
        }
        let magnitude = self.abs().udiv(&other.abs())?;
        Some(if self.is_negative() == other.is_negative() { magnitude } else { magnitude.neg() })
    }

    /// The remainder of [`Self::sdiv`].
    pub fn srem(&self, other: &Self) -> Option<Self> {
        Some(self.sub(&self.sdiv(other)?.mul(other)))
    }

    /// Shifts left by any amount.
    #[inline]
    pub fn shl(&self, amount: u32) -> Self {
        match self.0 {
            Repr::Inline(bits, value) => Self::new(bits, value.unbounded_shl(amount)),
            Repr::Heap(bits, _) => Self::from_big(bits, self.unsigned_big() << amount.min(bits)),
        }
    }

    /// Shifts right by any amount, filling with zeros.
    #[inline]
    pub fn lshr(&self, amount: u32) -> Self {
        match self.0 {
            Repr::Inline(bits, value) => Self(Repr::Inline(bits, value.unbounded_shr(amount))),
            Repr::Heap(bits, _) => Self::from_big(bits, self.unsigned_big() >> amount),
        }
    }

    /// Shifts right by any amount, filling with the sign.
    #[inline]
    pub fn ashr(&self, amount: u32) -> Self {
        if self.is_negative() { self.not().lshr(amount).not() } else { self.lshr(amount) }
    }

    /// The bytes in the opposite order. The width is a multiple of 8.
    pub fn swap_bytes(&self) -> Self {
        let mut bytes = self.to_le_bytes();
        bytes.reverse();
        Self::from_le_bytes(self.bits(), &bytes)
    }

    /// The bits in the opposite order.
    pub fn reverse_bits(&self) -> Self {
        let words: SmallVec<[u64; 2]> =
            self.words().iter().rev().map(|word| word.reverse_bits()).collect();
        let padded = 64 * words.len() as u32;
        Self::from_words(padded, &words).lshr(padded - self.bits()).zext_or_trunc(self.bits())
    }

    /// The order as unsigned numbers.
    #[inline]
    pub fn ucmp(&self, other: &Self) -> Ordering {
        match (&self.0, &other.0) {
            (Repr::Inline(_, a), Repr::Inline(_, b)) => a.cmp(b),
            _ => self.unsigned_big().cmp(&other.unsigned_big()),
        }
    }

    /// The order as signed numbers.
    #[inline]
    pub fn scmp(&self, other: &Self) -> Ordering {
        other.is_negative().cmp(&self.is_negative()).then_with(|| self.ucmp(other))
    }

    /// Whether `self predicate other` holds.
    #[inline]
    pub fn compare(&self, predicate: IntPredicate, other: &Self) -> bool {
        predicate.holds(if predicate.is_signed() { self.scmp(other) } else { self.ucmp(other) })
    }

    /// The wrapping sum, and whether it wrapped as unsigned numbers.
    #[inline]
    pub fn uadd_overflow(&self, other: &Self) -> (Self, bool) {
        let sum = self.add(other);
        let wrapped = sum.ucmp(self).is_lt();
        (sum, wrapped)
    }

    /// The wrapping sum, and whether it wrapped as signed numbers.
    #[inline]
    pub fn sadd_overflow(&self, other: &Self) -> (Self, bool) {
        let sum = self.add(other);
        let wrapped = sum.scmp(self).is_lt() != other.is_negative();
        (sum, wrapped)
    }

    /// The wrapping difference, and whether it wrapped as unsigned numbers.
    #[inline]
    pub fn usub_overflow(&self, other: &Self) -> (Self, bool) {
        (self.sub(other), self.ucmp(other).is_lt())
    }

    /// The wrapping difference, and whether it wrapped as signed numbers.
    #[inline]
    pub fn ssub_overflow(&self, other: &Self) -> (Self, bool) {
        let difference = self.sub(other);
        let wrapped = difference.scmp(self).is_gt() != other.is_negative();
        (difference, wrapped)
    }

    /// The wrapping product, and whether it wrapped as unsigned numbers.
    pub fn umul_overflow(&self, other: &Self) -> (Self, bool) {
        self.mul_overflow(other, Self::zext_or_trunc)
    }

    /// The wrapping product, and whether it wrapped as signed numbers.
    pub fn smul_overflow(&self, other: &Self) -> (Self, bool) {
        self.mul_overflow(other, Self::sext_or_trunc)
    }

    /// Compares the product with that at twice the width, which cannot wrap.
    fn mul_overflow(&self, other: &Self, extend: fn(&Self, u32) -> Self) -> (Self, bool) {
        let doubled = 2 * self.bits();
        let product = self.mul(other);
        let exact = extend(self, doubled).mul(&extend(other, doubled));
        let wrapped = extend(&product, doubled) != exact;
        (product, wrapped)
    }

    /// The left shift, and whether it lost bits of the unsigned number.
    #[inline]
    pub fn ushl_overflow(&self, amount: u32) -> (Self, bool) {
        (self.shl(amount), amount > self.leading_zeros())
    }

    /// The left shift, and whether it lost bits of the signed number.
    #[inline]
    pub fn sshl_overflow(&self, amount: u32) -> (Self, bool) {
        (self.shl(amount), amount >= self.sign_bits())
    }
}

/// The signed value in decimal, as LLVM's text has it.
impl fmt::Display for ApInt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_i128() {
            Some(value) => value.fmt(f),
            None => self.signed_big().fmt(f),
        }
    }
}

impl fmt::Debug for ApInt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "i{} {self}", self.bits())
    }
}

impl Context {
    /// The bits of a scalar integer or float constant.
    #[inline]
    pub fn as_bits(&self, constant: Constant) -> Option<ApInt> {
        let bits = || self.layout().bits(constant.ty()) as u32;
        match (constant, self.as_compound(constant)) {
            (Constant::Int(_, value) | Constant::Float(_, value), _) => {
                Some(ApInt::new(bits(), value.into()))
            }
            (_, Some(Compound::Wide(words))) => Some(ApInt::from_words(bits(), words)),
            _ => None,
        }
    }

    /// The value of a scalar integer constant of any width.
    #[inline]
    pub fn as_apint(&self, constant: Constant) -> Option<ApInt> {
        if constant.ty().is_int() { self.as_bits(constant) } else { None }
    }

    /// The integer or float with the bits of `value`, which has its width; in each lane, for a
    /// vector type.
    #[inline]
    pub fn apint(&self, ty: Type, value: &ApInt) -> Constant {
        match ty.int_bits() {
            Some(..=64) => Constant::Int(ty, value.low_u64()),
            _ => self.splat(ty, self.number(ty.scalar(), &value.words())),
        }
    }
}
