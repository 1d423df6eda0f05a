//! Numbers in a stream of bits, lowest bit first.
//!
//! A number has a fixed width or a variable one (VBR). A VBR number is a series of chunks, lowest
//! first, in which the top bit says that another chunk follows. In VBR4:
//!
//! ```text
//! 27 = 0b011_011    is stored as    1_011, 0_011
//! ```

use super::error::corrupt;
use crate::read::error::Result;

/// How many bits one load is sure to give: 64, less up to 7 of the first byte that are used up.
const WINDOW: u64 = 57;

/// The widest fixed number or chunk, in bits.
pub(super) const MAX_WIDTH: u64 = 32;

/// Blocks and blobs begin and end at multiples of this many bits.
const WORD_BITS: usize = 32;

/// The chunk width of the length of an array or blob.
pub(super) const LENGTH_VBR: u32 = 6;

/// How a number is stored. One form covers literals, fixed widths and VBR, so that reading takes no
/// branch on it.
#[derive(Clone, Copy)]
pub(super) struct Encoding {
    /// The value of a literal, which takes no bits. Otherwise 0.
    literal: u64,
    width: u32,
    /// The bits of a chunk that are part of the number.
    payload: u64,
    /// The bit that says that another chunk follows. 0 unless this is VBR.
    continuation: u64,
}

impl Encoding {
    pub const fn literal(literal: u64) -> Self {
        Self { literal, ..Self::fixed(0) }
    }

    /// At most [`MAX_WIDTH`] bits.
    pub const fn fixed(width: u32) -> Self {
        Self { literal: 0, width, payload: (1 << width) - 1, continuation: 0 }
    }

    /// Chunks of 2 to [`MAX_WIDTH`] bits.
    pub const fn vbr(width: u32) -> Self {
        Self { width, continuation: 1 << (width - 1), ..Self::fixed(width - 1) }
    }

    #[inline(always)]
    pub fn as_literal(self) -> Option<u64> {
        if self.width == 0 { Some(self.literal) } else { None }
    }
}

/// Reads numbers from bytes. Past the end it reads zeros, so that a record needs only one check,
/// [`Self::has_overrun`].
#[derive(Clone, Copy)]
pub(super) struct BitReader<'a> {
    bytes: &'a [u8],
    /// In bits.
    position: usize,
}

impl<'a> BitReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    /// In bits.
    pub fn remaining(&self) -> usize {
        (8 * self.bytes.len()).saturating_sub(self.position)
    }

    pub fn remaining_bytes(&self) -> &'a [u8] {
        self.bytes.get(self.position / 8..).unwrap_or_default()
    }

    #[inline(always)]
    pub fn has_overrun(&self) -> bool {
        self.position > 8 * self.bytes.len()
    }

    /// The next [`WINDOW`] bits, and maybe more.
    #[inline(always)]
    fn peek(&self) -> u64 {
        let start = self.position / 8;
        let word = match self.bytes.get(start..start + 8) {
            Some(bytes) => u64::from_le_bytes(bytes.try_into().expect("eight bytes")),
            None => last_word(self.bytes, start),
        };
        word >> (self.position % 8)
    }

    #[inline(always)]
    pub fn number(&mut self, encoding: Encoding) -> u64 {
        let Encoding { literal, width, payload, continuation } = encoding;
        let mut chunk = self.peek();
        let mut value = literal | (chunk & payload);
        let mut shift = 0;
        self.position += width as usize;
        while chunk & continuation != 0 && shift + width <= u64::BITS {
            chunk = self.peek();
            shift += width - 1;
            value |= (chunk & payload) << shift;
            self.position += width as usize;
        }
        value
    }

    #[inline(always)]
    pub fn fixed(&mut self, width: u32) -> u64 {
        self.number(Encoding::fixed(width))
    }

    #[inline(always)]
    pub fn vbr(&mut self, width: u32) -> u64 {
        self.number(Encoding::vbr(width))
    }

    /// VBR6, the encoding of all that is not abbreviated. Up to four chunks are decoded at once,
    /// without a branch on how many there are.
    #[inline(always)]
    pub fn vbr6(&mut self) -> u64 {
        const CONTINUATIONS: u64 = 0b100000_100000_100000_100000;
        const PAYLOAD: u64 = 0b011111;
        let word = self.peek();
        // The lowest of these bits is the top bit of the last chunk.
        let ends = !word & CONTINUATIONS;
        if ends == 0 {
            return self.vbr(6);
        }
        self.position += ends.trailing_zeros() as usize + 1;
        let below_first_end = (ends - 1) & !ends;
        let chunks = word & below_first_end;
        // Each payload moves down over the continuation bits below it.
        let payload = |index: u32| (chunks >> index) & (PAYLOAD << (5 * index));
        payload(0) | payload(1) | payload(2) | payload(3)
    }

    /// Appends one number for each encoding. They usually lie within one window, so they are taken
    /// from a single load, and read again one by one if that was too short.
    #[inline(always)]
    pub fn numbers(&mut self, encodings: &[Encoding], numbers: &mut Vec<u64>) {
        let first = numbers.len();
        let mut word = self.peek();
        let mut used = 0;
        for &Encoding { literal, width, payload, continuation } in encodings {
            let mut value = literal | (word & payload);
            let mut shift = 0;
            while word & continuation != 0 {
                word >>= width;
                used += u64::from(width);
                shift += width - 1;
                value |= (word & payload) << shift;
            }
            word >>= width;
            used += u64::from(width);
            numbers.push(value);
        }
        if used <= WINDOW {
            self.position += used as usize;
            return;
        }
        for (number, &encoding) in numbers[first..].iter_mut().zip(encodings) {
            *number = self.number(encoding);
        }
    }

    /// A length, and that many numbers, each of which `element` reads.
    #[inline(always)]
    pub fn array(
        &mut self,
        element: impl Fn(&mut Self) -> u64,
        numbers: &mut Vec<u64>,
    ) -> Result<()> {
        for _ in 0..self.count(LENGTH_VBR)? {
            numbers.push(element(self));
        }
        Ok(())
    }

    /// How many things follow. Each takes a bit, so the count is bounded by the input.
    #[inline(always)]
    pub fn count(&mut self, chunk_width: u32) -> Result<u64> {
        let count = self.vbr(chunk_width);
        if count > self.remaining() as u64 {
            return Err(corrupt("a length is too large"));
        }
        Ok(count)
    }

    /// The `length` bytes from the next word on. The rest of their last word is skipped.
    #[inline(always)]
    pub fn aligned_bytes(&mut self, length: u64) -> Option<&'a [u8]> {
        let start = self.position.next_multiple_of(WORD_BITS) / 8;
        let bytes = self.bytes.get(start..)?.get(..usize::try_from(length).ok()?)?;
        self.position = (8 * (start + bytes.len())).next_multiple_of(WORD_BITS);
        Some(bytes)
    }
}

/// The fewer than eight bytes from `start` on, filled up with zeros.
#[cold]
fn last_word(bytes: &[u8], start: usize) -> u64 {
    let rest = bytes.get(start..).unwrap_or_default();
    let mut word = [0; 8];
    word[..rest.len()].copy_from_slice(rest);
    u64::from_le_bytes(word)
}
