//! A record is a code and a list of numbers, its operands. Decoders take them from the front.

use super::error::{corrupt, no_such};
use crate::read::error::Result;

pub(super) struct Record<'r, 'a> {
    pub code: u64,
    pub operands: Operands<'r, 'a>,
}

/// Holds the operands of one record after another.
pub(super) struct RecordBuffer<'a> {
    pub numbers: Vec<u64>,
    pub blob: &'a [u8],
}

impl<'a> RecordBuffer<'a> {
    /// In operands. Few records but strings and arrays have more.
    const INITIAL_CAPACITY: usize = 32;

    #[inline]
    pub fn new() -> Self {
        Self { numbers: Vec::with_capacity(Self::INITIAL_CAPACITY), blob: &[] }
    }

    #[inline]
    pub fn operands(&self) -> Operands<'_, 'a> {
        Operands { rest: &self.numbers, blob: self.blob }
    }
}

/// The operands of a record that are not taken yet.
#[derive(Clone, Copy)]
pub(super) struct Operands<'r, 'a> {
    pub rest: &'r [u64],
    pub blob: &'a [u8],
}

impl<'r> Operands<'r, '_> {
    pub fn new(operands: &'r [u64]) -> Self {
        Self { rest: operands, blob: &[] }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<u64> {
        self.rest.split_off_first().copied().ok_or_else(|| corrupt("a record is too short"))
    }

    /// An operand that older writers leave out, or 0.
    #[inline(always)]
    pub fn optional(&mut self) -> u64 {
        self.rest.split_off_first().map_or(0, |&operand| operand)
    }

    #[inline(always)]
    pub fn index(&mut self) -> Result<usize> {
        self.next().map(to_index)
    }

    pub fn take(&mut self, count: u64) -> Result<&'r [u64]> {
        self.rest.split_off(..to_index(count)).ok_or_else(|| corrupt("a record is too short"))
    }

    /// The item of `table` that the next operand names.
    #[inline(always)]
    pub fn pick<T: Copy>(&mut self, table: &[T], what: &'static str) -> Result<T> {
        table.get(self.index()?).copied().ok_or_else(|| no_such(what))
    }

    /// Like [`Self::pick`], counting from 1; `None` for 0 and at the end.
    pub fn pick_optional<T: Copy>(&mut self, table: &[T], what: &'static str) -> Result<Option<T>> {
        let Some(index) = self.optional().checked_sub(1) else { return Ok(None) };
        let item = table.get(to_index(index)).ok_or_else(|| no_such(what))?;
        Ok(Some(*item))
    }

    /// All that is left, one byte each.
    pub fn text(self) -> Vec<u8> {
        text(self.rest)
    }
}

/// A signed number is stored as its magnitude, with the sign in the lowest bit. "Minus zero" stands
/// for the least number.
pub(super) fn decode_signed(word: u64) -> i64 {
    let magnitude = (word >> 1) as i64;
    match (magnitude, has_bit(word, 0)) {
        (_, false) => magnitude,
        (0, true) => i64::MIN,
        (_, true) => -magnitude,
    }
}

/// Operands that are one byte each.
pub(super) fn text(operands: &[u64]) -> Vec<u8> {
    operands.iter().map(|&byte| byte as u8).collect()
}

/// An operand as an index. One that is too large for `usize` stays out of every range.
#[inline(always)]
pub(super) fn to_index(operand: u64) -> usize {
    usize::try_from(operand).unwrap_or(usize::MAX)
}

#[inline(always)]
pub(super) fn has_bit(word: u64, position: u32) -> bool {
    (word >> position) & 1 == 1
}

/// The `width` bits of `word` from `position` up.
#[inline(always)]
pub(super) fn bit_field(word: u64, position: u32, width: u32) -> u64 {
    (word >> position) & ((1 << width) - 1)
}
