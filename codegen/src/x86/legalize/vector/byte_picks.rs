//! How a rewrite asks for a [shuffle](super::shuffle): by saying where each byte comes from.

use gepard_ir::{Type, Value};
use smallvec::SmallVec;

use crate::x86::vector_layout::VectorLayout;

/// What one byte, or one lane, of a shuffle's result is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::x86::legalize) enum Pick<Source> {
    /// Poison, or beyond the last lane.
    Any,
    Zero,
    /// The byte or lane of the source at this index.
    From(Source, u8),
}

impl<Source> Pick<Source> {
    pub fn of(source: Source, index: usize) -> Self {
        Self::From(source, index as u8)
    }
}

/// The picks for the bytes of one register, from the function's registers.
pub(in crate::x86::legalize) type BytePicks = SmallVec<[Pick<Value>; 32]>;

/// The execution units that a value is likely to come from and go to. Moving between them can take
/// an extra cycle.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Domain {
    Integer,
    Float,
}

impl Domain {
    pub fn of(ty: Type) -> Self {
        if matches!(ty.scalar(), Type::F32 | Type::F64) { Self::Float } else { Self::Integer }
    }
}

/// Appends `pick` for each byte of one lane.
pub(super) fn pad(picks: &mut BytePicks, layout: VectorLayout, pick: Pick<Value>) {
    picks.resize(picks.len() + layout.lane_bytes() as usize, pick);
}
