//! A shuffle into one chunk, described byte by byte, and the patterns that instructions do.

use super::emit::{UNPACK_HIGH, UNPACK_LOW, shuffle_imm};
use crate::x86::Op as X86;
use crate::x86::vector_layout::CHUNK_BYTES;

/// For each byte of a chunk, where it comes from, or `None` if it is poison. The sources are chunks
/// laid end to end, so `16 * n + i` is byte `i` of source `n`.
#[derive(Clone, Copy)]
pub(super) struct BytePicks(pub [Option<u32>; CHUNK_BYTES as usize]);

/// A byte of the result that is not poison.
#[derive(Clone, Copy)]
pub(super) struct Pick {
    pub to: u32,
    pub from: u32,
}

impl BytePicks {
    pub fn from_fn(pick: impl Fn(u32) -> Option<u32>) -> Self {
        Self(std::array::from_fn(|byte| pick(byte as u32)))
    }

    pub fn get(self, byte: u32) -> Option<u32> {
        self.0[byte as usize]
    }

    pub fn defined(self) -> impl Iterator<Item = Pick> {
        (0..CHUNK_BYTES).filter_map(move |to| Some(Pick { to, from: self.get(to)? }))
    }

    /// Whether each defined byte comes from where `pattern` says.
    pub fn matches(self, pattern: impl Fn(u32) -> u32) -> bool {
        self.defined().all(|pick| pattern(pick.to) == pick.from)
    }

    /// The bytes that come from one source, as picks from it alone.
    pub fn of_source(self, source: u32) -> Self {
        Self::from_fn(|byte| {
            let from = self.get(byte)?;
            if from / CHUNK_BYTES == source { Some(from % CHUNK_BYTES) } else { None }
        })
    }

    /// The same shuffle of two sources, with the sources swapped.
    pub fn commuted(self) -> Self {
        Self::from_fn(|byte| Some(self.get(byte)? ^ CHUNK_BYTES))
    }

    /// The same shuffle in terms of `N` wider lanes, if it moves only whole ones.
    pub fn as_lanes<const N: usize>(self) -> Option<[Option<u32>; N]> {
        let width = CHUNK_BYTES / N as u32;
        let mut lanes = [None; N];
        for Pick { to, from } in self.defined() {
            let lane = &mut lanes[(to / width) as usize];
            if from % width != to % width || lane.is_some_and(|lane| lane != from / width) {
                return None;
            }
            *lane = Some(from / width);
        }
        Some(lanes)
    }

    /// The `punpck` that does this shuffle, if its second operand is source number `second`.
    pub fn as_unpack(self, second: u32) -> Option<X86> {
        for (index, width) in [1, 2, 4, 8].into_iter().enumerate() {
            for (op, half_start) in [(UNPACK_LOW[index], 0), (UNPACK_HIGH[index], 8)] {
                let interleaved = |byte: u32| {
                    let lane = byte / width;
                    let source = if lane.is_multiple_of(2) { 0 } else { second };
                    source * CHUNK_BYTES + half_start + lane / 2 * width + byte % width
                };
                if self.matches(interleaved) {
                    return Some(op);
                }
            }
        }
        None
    }

    /// The distance by which every byte moves towards the start, if all move alike.
    pub fn as_shift(self) -> Option<i32> {
        let distance = |pick: Pick| pick.from as i32 - pick.to as i32;
        let first = distance(self.defined().next()?);
        self.defined().all(|pick| distance(pick) == first).then_some(first)
    }
}

/// The immediate that picks these four lanes, each modulo 4. A poison lane stays in its place.
pub(super) fn immediate_for(lanes: &[Option<u32>]) -> u8 {
    shuffle_imm(std::array::from_fn(|to| (lanes[to].unwrap_or(to as u32) % 4) as u8))
}

/// The lane that all defined `lanes` pick, if there is one.
pub(super) fn splat_source(lanes: &[Option<u32>]) -> Option<u32> {
    let first = *lanes.iter().flatten().next()?;
    lanes.iter().flatten().all(|&lane| lane == first).then_some(first)
}
