//! Accesses with a constant stride in one loop, and run-time checks on pairs of them.

use std::ops::Range;

use crate::scev::{Evolution, Expr, Exprs};
use crate::{Loop, Sign};

/// An access of `size` bytes whose address in iteration `i` is `start + i * stride`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StridedAccess {
    /// The first address.
    pub start: Expr,
    /// In bytes.
    pub stride: i64,
    /// In bytes.
    pub size: u64,
}

impl StridedAccess {
    /// The addresses from the lowest to just past the highest that it touches, if the back edge of
    /// its loop is taken so many times. Two accesses with disjoint footprints are independent.
    ///
    /// This does not overflow if the access happens in each iteration, because no object wraps around
    /// the address space.
    pub fn footprint(self, scev: &mut Evolution<'_>, id: Loop, backedges: Expr) -> Range<Expr> {
        let bits = scev.bits(self.start);
        let backedges = scev.extend_on_entry(Sign::Unsigned, backedges, bits, id);
        let distance = scev.scale(backedges, self.stride);
        let last = scev.add(self.start, distance);
        let (low, high) = if self.stride < 0 { (last, self.start) } else { (self.start, last) };
        low..scev.offset(high, self.size as i64)
    }
}

/// How far one access is ahead of another with the same stride, in the direction in which both move.
///
/// The one behind *catches up* at distance `d` if it touches what the other touched `d` iterations
/// before. In `a[i + 3] = a[i]` the load catches up with the store at distance 3.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lead {
    bytes: Expr,
    /// Without its sign.
    stride: i64,
    /// Smaller distances do not count.
    least_distance: i64,
    /// It catches up below distance `n` only if `safe_up_to < bytes < (n - 1) * stride + reach`.
    safe_up_to: i64,
    reach: i64,
}

impl Lead {
    /// The lead of `ahead`, for distances of at least `least_distance`. `None` if the strides differ or
    /// are 0, or if the addresses are in different address spaces.
    pub fn between(
        exprs: &mut Exprs,
        behind: StridedAccess,
        ahead: StridedAccess,
        least_distance: u32,
    ) -> Option<Self> {
        let is_comparable = exprs.ty(behind.start) == exprs.ty(ahead.start);
        if !is_comparable || behind.stride != ahead.stride || behind.stride == 0 {
            return None;
        }
        let difference = exprs.sub(ahead.start, behind.start);
        let bytes = exprs.scale(difference, behind.stride.signum());
        // An access extends upwards from its address, whichever way the loop goes.
        let (trail, reach) =
            if behind.stride < 0 { (behind.size, ahead.size) } else { (ahead.size, behind.size) };
        let stride = behind.stride.abs();
        let least_distance = i64::from(least_distance);
        let safe_up_to = least_distance * stride - trail as i64;
        Some(Self { bytes, stride, least_distance, safe_up_to, reach: reach as i64 })
    }

    /// The least distance at which the one behind catches up, or `u64::MAX` if it never does. `None`
    /// if the lead is only known at run time.
    pub fn catching_distance(self, exprs: &Exprs) -> Option<u64> {
        let bytes = exprs.as_signed(self.bytes)?;
        if bytes <= self.safe_up_to {
            return Some(u64::MAX);
        }
        // The least distance at which it reaches the other. With a stride that is larger than both,
        // it may have stepped over it by then.
        let distance = ((bytes - self.reach).div_euclid(self.stride) + 1).max(self.least_distance);
        let advance = i128::from(distance - self.least_distance) * i128::from(self.stride);
        let has_stepped_over = i128::from(bytes) <= i128::from(self.safe_up_to) + advance;
        Some(if has_stepped_over { u64::MAX } else { distance as u64 })
    }

    /// An integer and a limit. If the integer, as unsigned, is no less than the limit, the one behind
    /// does not catch up at any distance below `iterations`.
    pub fn check(self, exprs: &mut Exprs, iterations: u32) -> (Expr, i64) {
        // Being outside an interval is one unsigned comparison.
        let least_unsafe = self.safe_up_to + 1;
        let next_safe = (i64::from(iterations) - 1) * self.stride + self.reach;
        (exprs.offset(self.bytes, -least_unsafe), next_safe - least_unsafe)
    }

    /// A lead whose [check](Self::check) passes only if those of both do. `None` unless they have one
    /// stride, and differ by a constant of at most `max_bytes`.
    pub fn merged(self, exprs: &Exprs, other: Self, max_bytes: u64) -> Option<Self> {
        let offset = exprs.offset_between(other.bytes, self.bytes)?;
        if self.stride != other.stride || offset.unsigned_abs() > max_bytes {
            return None;
        }
        let safe_up_to = self.safe_up_to.min(other.safe_up_to - offset);
        Some(Self { safe_up_to, reach: self.reach.max(other.reach - offset), ..self })
    }
}
