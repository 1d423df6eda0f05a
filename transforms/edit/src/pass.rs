//! The input and the result that all passes have in common.

use std::iter::Sum;
use std::ops::{Add, AddAssign};

/// Whether a pass obeys its size and profitability thresholds.
///
/// Forcing only overrides the cost model, so that every legal rewrite counts as profitable.
/// Legality always applies. A forced pass also removes the dead code that it leaves, which at an
/// optimization level may be left to a later pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Eagerness {
    /// Only where it is likely to pay, as in a pipeline.
    Profitable,
    /// Wherever it is legal, as when the user names the pass.
    Force,
}

/// How many rewrites a pass made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Changed(pub u32);

impl Changed {
    /// Nothing was rewritten. A pass may still have put the function into the form that it needs, as
    /// a loop pass adds preheaders.
    pub const NO: Self = Self(0);

    /// Whether anything was rewritten.
    #[inline]
    pub fn any(self) -> bool {
        self.0 > 0
    }

    /// Counts one more rewrite.
    #[inline]
    pub fn bump(&mut self) {
        self.0 += 1;
    }
}

impl From<bool> for Changed {
    #[inline]
    fn from(changed: bool) -> Self {
        Self(changed.into())
    }
}

impl Add for Changed {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for Changed {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Sum for Changed {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::NO, Add::add)
    }
}
