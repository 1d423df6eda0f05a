//! A cursor that scans one line of text eight bytes at a time, without bounds checks.
//!
//! Eight bytes are loaded as one little-endian `u64`, here called a word, and searched with integer
//! arithmetic (SWAR, "SIMD within a register"). A search yields *marks*: a word whose lowest
//! nonzero byte is the first match.
//!
//! The cursor sees a fixed-size window of the text and indexes it modulo the size, so the compiler
//! can prove every access in bounds. In return, a cursor that has run past the window reads the
//! wrong bytes. Its user must call [`Line::check_in_window`] before trusting what it has read.

use crate::ReadError;

/// The longest line that can be scanned, in bytes. A power of two, so that the modulo is a mask.
const WINDOW: usize = 1024;
/// How many bytes may be read beyond the window: enough for the longest text that is compared.
const SLACK: usize = 24;

/// A 1 in every byte. Multiplying by it copies a byte across a word.
const ONES: u64 = u64::from_le_bytes([1; 8]);
/// The top bit of every byte.
const HIGH_BITS: u64 = ONES << 7;

/// The text is not in the expected form. That is no error: the general parser reads it instead.
#[derive(Clone, Copy)]
pub(super) struct NoMatch;

/// The general parser will find the error again, and report it.
impl From<ReadError> for NoMatch {
    #[inline]
    fn from(_: ReadError) -> Self {
        Self
    }
}

/// The result of a scan that may give up.
pub(super) type Scan<T> = Result<T, NoMatch>;

/// Marks the first byte of `word` that is below `limit`, and perhaps later ones.
#[inline(always)]
pub(super) fn below(word: u64, limit: u8) -> u64 {
    // The subtraction sets the top bit of such a byte; `!word` rules out bytes where it was set.
    word.wrapping_sub(ONES * u64::from(limit)) & !word & HIGH_BITS
}

/// Marks the first byte of `word` that equals `byte`, and perhaps later ones.
#[inline(always)]
pub(super) fn equal(word: u64, byte: u8) -> u64 {
    below(other_than(word, byte), 1)
}

/// Marks the bytes of `word` that differ from `byte`.
#[inline(always)]
pub(super) fn other_than(word: u64, byte: u8) -> u64 {
    word ^ (ONES * u64::from(byte))
}

/// How many bytes precede the first mark; 8 if there is none.
#[inline(always)]
pub(super) fn first_mark(marks: u64) -> usize {
    marks.trailing_zeros() as usize / 8
}

/// The number whose eight decimal digits are the bytes of `digits`, the most significant lowest.
///
/// Each multiplication joins neighbouring groups: digits into pairs, then into fours, then into
/// one.
#[inline(always)]
fn decimal_value(digits: u64) -> u32 {
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000 << 32 | 1) >> 32) as u32
}

/// A position in a window of the text. Copy it to look ahead.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    window: &'a [u8; WINDOW + SLACK],
    /// Where the window starts in the whole text.
    start: usize,
    /// The cursor, relative to the window.
    offset: usize,
}

impl<'a> Line<'a> {
    /// A cursor at `start`. It gives up if less than a window of the text is left.
    #[inline(always)]
    pub fn new(text: &'a [u8], start: usize) -> Scan<Self> {
        let window = text.get(start..).and_then(<[u8]>::first_chunk).ok_or(NoMatch)?;
        Ok(Self { window, start, offset: 0 })
    }

    /// Gives up if the cursor has left the window, which voids whatever it has read since.
    #[inline(always)]
    pub fn check_in_window(&self) -> Scan<()> {
        if self.offset < WINDOW { Ok(()) } else { Err(NoMatch) }
    }

    /// The position in the whole text.
    #[inline(always)]
    pub fn pos(&self) -> usize {
        self.start + self.offset
    }

    #[inline(always)]
    pub fn move_to(&mut self, pos: usize) {
        self.offset = pos - self.start;
    }

    #[inline(always)]
    pub fn advance(&mut self, count: usize) {
        self.offset += count;
    }

    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        &self.window[self.offset % WINDOW..]
    }

    /// The next byte.
    #[inline(always)]
    pub fn peek(&self) -> u8 {
        self.rest()[0]
    }

    /// The next eight bytes, the first one lowest.
    #[inline(always)]
    pub fn word(&self) -> u64 {
        u64::from_le_bytes(*self.rest().first_chunk().expect("the slack covers a word"))
    }

    /// Whether `text` comes next.
    #[inline(always)]
    pub fn at(&self, text: &str) -> bool {
        &self.rest()[..text.len()] == text.as_bytes()
    }

    /// Moves past `text` if it comes next.
    #[inline(always)]
    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.at(text);
        if found {
            self.offset += text.len();
        }
        found
    }

    /// Moves past `text`, or gives up.
    #[inline(always)]
    pub fn expect(&mut self, text: &str) -> Scan<()> {
        if self.eat(text) { Ok(()) } else { Err(NoMatch) }
    }

    /// Takes a decimal number of one to seven digits. On giving up, the cursor stays where it is.
    #[inline(always)]
    pub fn number(&mut self) -> Scan<u32> {
        // This turns each digit into its value, and every other byte into 10 or more.
        let values = other_than(self.word(), b'0');
        let non_digits = (values.wrapping_add(ONES * (0x80 - 10)) | values) & HIGH_BITS;
        let count = first_mark(non_digits);
        if !(1..8).contains(&count) {
            return Err(NoMatch);
        }
        self.offset += count;
        // The shift drops what follows the number, and brings in leading zeros.
        Ok(decimal_value(values << (64 - 8 * count)))
    }

    /// Takes the bytes before the first one that `stops` marks.
    #[inline(always)]
    pub fn take_until(&mut self, stops: impl Fn(u64) -> u64) -> Scan<&'a [u8]> {
        let from = self.offset;
        loop {
            self.check_in_window()?;
            let marks = stops(self.word());
            if marks != 0 {
                self.offset += first_mark(marks);
                return self.window.get(from..self.offset).ok_or(NoMatch);
            }
            self.offset += 8;
        }
    }

    /// Takes the bytes before the next control character, which is normally the end of the line.
    #[inline(always)]
    pub fn take_rest(&mut self) -> Scan<&'a [u8]> {
        self.take_until(|word| below(word, b' '))
    }

    /// Takes the bytes before the next space, comma or parenthesis, all of which sort below `-`.
    #[inline(always)]
    pub fn take_token(&mut self) -> Scan<&'a [u8]> {
        self.take_until(|word| below(word, b'-'))
    }

    /// Moves past the first `close` on the line.
    #[inline(always)]
    pub fn skip_past(&mut self, close: u8) -> Scan<()> {
        self.take_until(|word| equal(word, close) | equal(word, b'\n'))?;
        if self.peek() != close {
            return Err(NoMatch);
        }
        self.advance(1);
        Ok(())
    }

    /// Moves to the first `%` or `@` on the line.
    #[inline(always)]
    pub fn skip_to_sigil(&mut self) -> Scan<()> {
        self.take_until(|word| equal(word, b'%') | equal(word, b'@') | equal(word, b'\n'))?;
        if self.peek() == b'\n' { Err(NoMatch) } else { Ok(()) }
    }

    /// Takes a name without escapes, and returns its key in a [`Table`](super::Table).
    ///
    /// It may take more than the name, such as a closing bracket. No table holds such a key.
    #[inline(always)]
    pub fn name(&mut self) -> Scan<&'a [u8]> {
        let from = self.offset;
        if !self.eat("\"") {
            return self.take_token();
        }
        self.take_until(|word| equal(word, b'"') | equal(word, b'\\'))?;
        // The key of a quoted name keeps the opening quote.
        let key = self.window.get(from..self.offset).ok_or(NoMatch)?;
        self.expect("\"")?;
        Ok(key)
    }
}
