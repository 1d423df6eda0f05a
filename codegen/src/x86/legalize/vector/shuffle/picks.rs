//! A shuffle into one register, described byte by byte.

use std::ops::{Deref, DerefMut};

use smallvec::SmallVec;

use crate::x86::Size;
use crate::x86::legalize::vector::byte_picks::Pick;
use crate::x86::vector_layout::CHUNK_BYTES;

pub(super) const CHUNK: usize = CHUNK_BYTES as usize;
/// The bytes of the widest register.
const MAX_BYTES: usize = 64;

/// A register in a plan: the index of the step that gives it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Node(pub u16);

impl Node {
    /// A register of zeros, of whatever size is needed.
    pub const ZERO: Self = Self(0);

    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl Pick<Node> {
    /// The register that it reads. A zero can be read from any place in [`Node::ZERO`].
    pub(super) fn source(self) -> Option<Node> {
        match self {
            Self::Any => None,
            Self::Zero => Some(Node::ZERO),
            Self::From(source, _) => Some(source),
        }
    }

    /// The index that it reads, or `default` if any will do.
    pub(super) fn index_or(self, default: usize) -> usize {
        match self {
            Self::From(_, index) => index.into(),
            _ => default,
        }
    }

    /// Narrows this to a pick that is right for `other` too, and tells whether there is one.
    pub(super) fn unify(&mut self, other: Self) -> bool {
        if *self == Self::Any {
            *self = other;
        }
        other == Self::Any || *self == other
    }
}

/// A pick that reads a source, and its place in the result.
#[derive(Clone, Copy)]
pub(super) struct Move {
    pub source: Node,
    pub from: usize,
    pub to: usize,
}

/// The picks for the bytes of a register, or for its lanes.
#[derive(Clone, Copy)]
pub(super) struct Picks {
    picks: [Pick<Node>; MAX_BYTES],
    len: usize,
}

impl Deref for Picks {
    type Target = [Pick<Node>];

    fn deref(&self) -> &Self::Target {
        &self.picks[..self.len]
    }
}

impl DerefMut for Picks {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.picks[..self.len]
    }
}

impl Picks {
    pub fn any(len: usize) -> Self {
        Self { picks: [Pick::Any; MAX_BYTES], len }
    }

    pub fn from_fn(len: usize, mut pick: impl FnMut(usize) -> Pick<Node>) -> Self {
        let mut picks = Self::any(len);
        for to in 0..len {
            picks.picks[to] = pick(to);
        }
        picks
    }

    /// `len` picks from `start` on. Those beyond the end are [`Pick::Any`].
    pub fn part(&self, start: usize, len: usize) -> Self {
        Self::from_fn(len, |to| self.get(start + to).copied().unwrap_or(Pick::Any))
    }

    /// The same picks, with each that reads a source replaced.
    pub fn map_moves(&self, mut replace: impl FnMut(Move) -> Pick<Node>) -> Self {
        let mut picks = *self;
        for step in self.moves() {
            picks[step.to] = replace(step);
        }
        picks
    }

    /// The size of the result, if these are the picks of bytes.
    pub fn size(&self) -> Size {
        vector_size(self.len)
    }

    pub fn moves(&self) -> impl Iterator<Item = Move> {
        self.iter().enumerate().filter_map(|(to, &pick)| match pick {
            Pick::From(source, from) => Some(Move { source, from: from.into(), to }),
            _ => None,
        })
    }

    /// The registers that are read, in the order of their first use. Zeros do not count.
    pub fn sources(&self) -> SmallVec<[Node; 4]> {
        let mut sources = SmallVec::new();
        for Move { source, .. } in self.moves() {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        sources
    }

    pub fn has_zeros(&self) -> bool {
        self.contains(&Pick::Zero)
    }

    pub fn is_undefined(&self) -> bool {
        self.iter().all(|&pick| pick == Pick::Any)
    }

    /// The source, if there is just one and no zero.
    pub fn only_source(&self) -> Option<Node> {
        let source = self.moves().next()?.source;
        self.iter().all(|pick| pick.source().is_none_or(|own| own == source)).then_some(source)
    }

    pub fn crosses_chunks(&self) -> bool {
        self.moves().any(|step| step.from / CHUNK != step.to / CHUNK)
    }

    /// The same shuffle in terms of lanes of `width` bytes, if it moves only whole ones.
    pub fn lanes(&self, width: usize) -> Option<Self> {
        let mut lanes = Self::any(self.len / width);
        for (to, &pick) in self.iter().enumerate() {
            let lane = match pick {
                Pick::From(_, from) if usize::from(from) % width != to % width => return None,
                Pick::From(source, from) => Pick::of(source, usize::from(from) / width),
                other => other,
            };
            if !lanes[to / width].unify(lane) {
                return None;
            }
        }
        Some(lanes)
    }

    /// The reverse of [`Self::lanes`].
    pub fn bytes(&self, width: usize) -> Self {
        Self::from_fn(self.len * width, |to| match self[to / width] {
            Pick::From(source, lane) => Pick::of(source, usize::from(lane) * width + to % width),
            other => other,
        })
    }

    /// The bytes in the widest lanes, up to 8, that move as wholes.
    pub fn lane_width(&self) -> usize {
        [8, 4, 2].into_iter().find(|&width| self.lanes(width).is_some()).unwrap_or(1)
    }

    /// The lanes of one chunk, if every chunk makes the same moves within itself.
    pub fn repeated_lanes(&self, width: usize) -> Option<Self> {
        let count = CHUNK / width;
        let lanes = self.lanes(width)?.map_moves(|step| Pick::of(step.source, step.from % count));
        let mut pattern = Self::any(count);
        for (to, &pick) in lanes.iter().enumerate() {
            if !pattern[to % count].unify(pick) {
                return None;
            }
        }
        Some(pattern)
    }

    /// The reverse of [`Self::repeated_lanes`], for a register of `len` bytes.
    pub fn repeat(&self, len: usize) -> Self {
        let chunk = self.bytes(CHUNK / self.len);
        Self::from_fn(len, |to| chunk[to % CHUNK])
            .map_moves(|step| Pick::of(step.source, chunk_start(step.to) + step.from))
    }
}

/// The first byte of the chunk that holds `byte`.
pub(super) fn chunk_start(byte: usize) -> usize {
    byte - byte % CHUNK
}

/// The smallest vector register that has `bytes`.
pub(super) fn vector_size(bytes: usize) -> Size {
    let fits = |size: &Size| size.bytes() as usize >= bytes.max(CHUNK);
    Size::ALL.iter().copied().find(fits).expect("no shuffle is wider than a register")
}

/// Finds a place for `item` among `slots`: one that holds it already, or else a free one.
pub(super) fn find_slot<T: PartialEq + Copy>(slots: &mut [Option<T>], item: T) -> Option<usize> {
    let index = slots.iter().position(|slot| slot.is_none_or(|held| held == item))?;
    slots[index] = Some(item);
    Some(index)
}
