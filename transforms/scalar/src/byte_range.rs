//! Ranges of bytes at constant offsets from a pointer.

use gepard_analysis::{Location, split_offset};
use gepard_ir::{Function, Value};

/// The bytes from `start` up to `end`, counted from `base`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ByteRange {
    pub base: Value,
    pub start: i64,
    pub end: i64,
}

impl ByteRange {
    /// `None` if the location has no size.
    #[inline]
    pub fn of(func: &Function, location: &Location) -> Option<Self> {
        let (base, start) = split_offset(func, location.pointer);
        Some(Self { base, start, end: start.checked_add_unsigned(location.size?)? })
    }

    /// Where `inner` starts in this range, if it lies wholly inside.
    #[inline]
    pub fn offset_of(self, inner: Self) -> Option<u64> {
        let is_inside =
            self.base == inner.base && self.start <= inner.start && inner.end <= self.end;
        is_inside.then(|| inner.start.abs_diff(self.start))
    }
}
