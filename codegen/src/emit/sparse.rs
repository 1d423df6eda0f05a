//! Bytes in which long runs of zeros take no memory.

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
    /// Its length plus that of all earlier holes.
    skipped: usize,
}

impl SparseBytes {
    /// The shortest run of zeros that is not stored. [`Self::write_to`] writes longer ones in
    /// pieces of this length.
    pub const HOLE: usize = 1 << 16;

    /// Writes every byte, zeros included.
    pub fn write_to(&self, sink: &mut dyn Write) -> io::Result<()> {
        for (bytes, zeros) in self.pieces() {
            sink.write_all(bytes)?;
            (0..zeros)
                .step_by(Self::HOLE)
                .try_for_each(|done| sink.write_all(&ZEROS[..Self::HOLE.min(zeros - done)]))?;
        }
        Ok(())
    }

    /// Every byte, zeros included.
    pub fn into_vec(self) -> Vec<u8> {
        if self.holes.is_empty() {
            return self.stored;
        }
        let (mut all, mut end) = (vec![0; self.size()], 0);
        for (bytes, zeros) in self.pieces() {
            all[end..][..bytes.len()].copy_from_slice(bytes);
            end += bytes.len() + zeros;
        }
        all
    }

    /// Each run of stored bytes, and the number of zeros after it.
    pub(super) fn pieces(&self) -> impl Iterator<Item = (&[u8], usize)> {
        let end = Hole { position: self.stored.len(), skipped: self.skipped() };
        self.holes.iter().copied().chain([end]).scan(
            Hole { position: 0, skipped: 0 },
            |previous, hole| {
                let Hole { position, skipped } = std::mem::replace(previous, hole);
                Some((&self.stored[position..hole.position], hole.skipped - skipped))
            },
        )
    }

    pub(super) fn size(&self) -> usize {
        self.stored.len() + self.skipped()
    }

    /// How many zeros are not stored.
    pub(super) fn skipped(&self) -> usize {
        self.holes.last().map_or(0, |hole| hole.skipped)
    }

    /// What is stored, to be appended to.
    #[inline]
    pub(super) fn end(&mut self) -> &mut Vec<u8> {
        &mut self.stored
    }

    #[inline]
    pub(super) fn push_zeros(&mut self, count: usize) {
        if count < Self::HOLE {
            self.stored.resize(self.stored.len() + count, 0);
        } else {
            self.holes.push(Hole { position: self.stored.len(), skipped: self.skipped() + count });
        }
    }

    /// Overwrites bytes that are stored.
    pub(super) fn patch(&mut self, offset: usize, bytes: &[u8]) {
        let earlier = &self.holes
            [..self.holes.partition_point(|hole| hole.position + hole.skipped <= offset)];
        let position = offset - earlier.last().map_or(0, |hole| hole.skipped);
        self.stored[position..][..bytes.len()].copy_from_slice(bytes);
    }
}

impl From<Vec<u8>> for SparseBytes {
    fn from(stored: Vec<u8>) -> Self {
        Self { stored, holes: Vec::new() }
    }
}

/// A file that `object` writes, of which `skipped` bytes are going to be in holes.
pub(super) struct Buffer {
    pub bytes: SparseBytes,
    pub skipped: usize,
}

impl WritableBuffer for Buffer {
    fn len(&self) -> usize {
        self.bytes.size()
    }

    fn reserve(&mut self, size: usize) -> Result<(), ()> {
        self.bytes.stored.try_reserve(size - self.skipped).map_err(drop)
    }

    fn resize(&mut self, size: usize) {
        self.bytes.push_zeros(size - self.bytes.size());
    }

    fn write_bytes(&mut self, bytes: &[u8]) {
        self.bytes.stored.extend_from_slice(bytes);
    }
}
