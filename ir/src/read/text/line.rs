//! A cursor that reads eight bytes at a time from a window of the text, without bounds checks.

/// The longest line that a window can take. A power of two, so that masking an index proves it in
/// bounds.
const WINDOW: usize = 1024;
/// The longest text that is compared at once.
const SLACK: usize = 24;

const ONES: u64 = u64::from_le_bytes([1; 8]);
const HIGH_BITS: u64 = ONES << 7;

/// Marks the first byte of `word` that is below `limit`, and maybe later ones.
#[inline(always)]
pub(super) fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word & HIGH_BITS
}

/// Marks the first byte of `word` that equals `byte`, and maybe later ones.
#[inline(always)]
pub(super) fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ (ONES * u64::from(byte)), 1)
}

/// Marks the bytes of `word` that differ from `byte`.
#[inline(always)]
pub(super) fn other_than(word: u64, byte: u8) -> u64 {
    word ^ (ONES * u64::from(byte))
}

/// Past the window the cursor reads nonsense, so whatever it has read counts only if
/// [`Line::fits`].
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    bytes: &'a [u8; WINDOW + SLACK],
    start: usize,
    at: usize,
}

impl<'a> Line<'a> {
    /// `None` near the end of the text.
    #[inline(always)]
    pub fn new(text: &'a [u8], start: usize) -> Option<Self> {
        Some(Self { bytes: text.get(start..)?.first_chunk()?, start, at: 0 })
    }

    #[inline(always)]
    pub fn fits(&self) -> bool {
        self.at < WINDOW
    }

    /// The position in the whole text.
    #[inline(always)]
    pub fn pos(&self) -> usize {
        self.start + self.at
    }

    #[inline(always)]
    pub fn move_to(&mut self, pos: usize) {
        self.at = pos - self.start;
    }

    #[inline(always)]
    pub fn advance(&mut self, count: usize) {
        self.at += count;
    }

    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        &self.bytes[self.at % WINDOW..]
    }

    #[inline(always)]
    pub fn peek(&self) -> u8 {
        self.rest()[0]
    }

    /// The next eight bytes, the first one lowest.
    #[inline(always)]
    pub fn word(&self) -> u64 {
        u64::from_le_bytes(*self.rest().first_chunk().expect("the slack covers a word"))
    }

    #[inline(always)]
    pub fn at(&self, text: &str) -> bool {
        &self.rest()[..text.len()] == text.as_bytes()
    }

    #[inline(always)]
    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.at(text);
        if found {
            self.at += text.len();
        }
        found
    }

    #[inline(always)]
    pub fn expect(&mut self, text: &str) -> Option<()> {
        self.eat(text).then_some(())
    }

    /// A number of one to seven digits, converted without a branch.
    #[inline(always)]
    pub fn number(&mut self) -> Option<u32> {
        let digits = other_than(self.word(), b'0');
        let count =
            ((digits.wrapping_add(ONES * (0x80 - 10)) | digits) & HIGH_BITS).trailing_zeros() / 8;
        if !(1..8).contains(&count) {
            return None;
        }
        self.at += count as usize;
        let digits = digits << (64 - 8 * count);
        let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
        let quads = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
        Some((quads.wrapping_mul(10_000 << 32 | 1) >> 32) as u32)
    }

    /// Takes the bytes before the first one that `stops` marks in its word.
    #[inline(always)]
    pub fn until(&mut self, stops: impl Fn(u64) -> u64) -> Option<&'a [u8]> {
        let from = self.at;
        while self.fits() {
            let marks = stops(self.word());
            if marks != 0 {
                self.at += marks.trailing_zeros() as usize / 8;
                return self.bytes.get(from..self.at);
            }
            self.at += 8;
        }
        None
    }

    /// Moves past the first `close` on the line.
    #[inline(always)]
    pub fn past(&mut self, close: u8) -> Option<()> {
        self.until(|word| equal(word, close) | equal(word, b'\n'))?;
        (self.peek() == close).then(|| self.advance(1))
    }

    /// Moves to the first `%` or `@` on the line.
    #[inline(always)]
    pub fn seek_sigil(&mut self) -> Option<()> {
        self.until(|word| equal(word, b'%') | equal(word, b'@') | equal(word, b'\n'))?;
        (self.peek() != b'\n').then_some(())
    }

    /// What may be a name, as the key of a [`Table`](super::Table). It can hold more than a name's
    /// characters.
    #[inline(always)]
    pub fn name(&mut self) -> Option<&'a [u8]> {
        let from = self.at;
        if !self.eat("\"") {
            return self.until(|word| below(word, b'-'));
        }
        self.until(|word| equal(word, b'"') | equal(word, b'\\'))?;
        let key = self.bytes.get(from..self.at);
        self.expect("\"").and(key)
    }
}
