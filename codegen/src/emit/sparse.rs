//! Bytes in which long runs of zeros take no memory.
//!
//! A few lines of IR can describe gigabytes of zeros in `.data`. Such a run is kept as a *hole*: a
//! position among the stored bytes, and a length.

use std::io::{self, Write};

use object::write::WritableBuffer;

static ZEROS: [u8; SparseBytes::HOLE] = [0; SparseBytes::HOLE];

/// The contents of a file, in which long runs of zeros take no memory.
#[derive(Default)]
pub struct SparseBytes {
    stored: Vec<u8>,
    holes: Vec<Hole>,
}

#[derive(Clone, Copy)]
struct Hole {
    /// How many stored bytes precede it.
    position: usize,
    /// Its length plus those of all earlier holes, which lets a binary search find an offset.
    total_zeros: usize,
}

/// Stored bytes, and the hole after them.
pub(super) struct Extent<'a> {
    pub bytes: &'a [u8],
    pub zeros: usize,
}

impl SparseBytes {
    /// The shortest run of zeros that is not stored. [`Self::write_to`] writes longer ones in
    /// pieces of this length.
    pub const HOLE: usize = 1 << 16;

    /// Writes every byte, zeros included.
    pub fn write_to(&self, sink: &mut dyn Write) -> io::Result<()> {
        for Extent { bytes, mut zeros } in self.extents() {
            sink.write_all(bytes)?;
            while zeros > 0 {
                let count = zeros.min(ZEROS.len());
                sink.write_all(&ZEROS[..count])?;
                zeros -= count;
            }
        }
        Ok(())
    }

    /// Every byte, zeros included.
    pub fn into_vec(self) -> Vec<u8> {
        if self.holes.is_empty() {
            return self.stored;
        }
        let mut all = vec![0; self.size()];
        let mut offset = 0;
        for Extent { bytes, zeros } in self.extents() {
            all[offset..offset + bytes.len()].copy_from_slice(bytes);
            offset += bytes.len() + zeros;
        }
        all
    }

    /// The contents, in order.
    pub(super) fn extents(&self) -> impl Iterator<Item = Extent<'_>> {
        // Empty holes at both ends put every run of stored bytes between two.
        let start = Hole { position: 0, total_zeros: 0 };
        let end = Hole { position: self.stored.len(), total_zeros: self.zeros_in_holes() };
        let before = [start].into_iter().chain(self.holes.iter().copied());
        let after = self.holes.iter().copied().chain([end]);
        before.zip(after).map(|(before, after)| Extent {
            bytes: &self.stored[before.position..after.position],
            zeros: after.total_zeros - before.total_zeros,
        })
    }

    /// The number of bytes, zeros included.
    pub(super) fn size(&self) -> usize {
        self.stored.len() + self.zeros_in_holes()
    }

    pub(super) fn zeros_in_holes(&self) -> usize {
        self.holes.last().map_or(0, |hole| hole.total_zeros)
    }

    /// The stored bytes, to be appended to.
    #[inline]
    pub(super) fn appender(&mut self) -> &mut Vec<u8> {
        &mut self.stored
    }

    #[inline]
    pub(super) fn push_zeros(&mut self, count: usize) {
        if count < Self::HOLE {
            self.stored.resize(self.stored.len() + count, 0);
        } else {
            let total_zeros = self.zeros_in_holes() + count;
            self.holes.push(Hole { position: self.stored.len(), total_zeros });
        }
    }

    /// Overwrites bytes that are not in a hole.
    pub(super) fn patch(&mut self, offset: usize, bytes: &[u8]) {
        let holes_before =
            self.holes.partition_point(|hole| hole.position + hole.total_zeros <= offset);
        let zeros_before = self.holes[..holes_before].last().map_or(0, |hole| hole.total_zeros);
        let position = offset - zeros_before;
        self.stored[position..position + bytes.len()].copy_from_slice(bytes);
    }
}

impl From<Vec<u8>> for SparseBytes {
    fn from(stored: Vec<u8>) -> Self {
        Self { stored, holes: Vec::new() }
    }
}

/// Lets the `object` crate write a file as [`SparseBytes`].
pub(super) struct SparseBuffer {
    pub bytes: SparseBytes,
    /// How many bytes of the file are going to be in holes, and need no memory reserved.
    pub expected_zeros: usize,
}

impl WritableBuffer for SparseBuffer {
    fn len(&self) -> usize {
        self.bytes.size()
    }

    fn reserve(&mut self, size: usize) -> Result<(), ()> {
        self.bytes.stored.try_reserve(size - self.expected_zeros).map_err(drop)
    }

    fn resize(&mut self, size: usize) {
        self.bytes.push_zeros(size - self.bytes.size());
    }

    fn write_bytes(&mut self, bytes: &[u8]) {
        self.bytes.stored.extend_from_slice(bytes);
    }
}
