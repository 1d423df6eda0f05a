//! LLVM's bitstream: nested blocks of records, which abbreviations pack.

use std::fmt::Display;

use crate::read::error::{ReadError, ReadErrorKind, Result};

const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const UNABBREVIATED: u64 = 3;
const FIRST_ABBREVIATION: u64 = 4;

/// How many bits one load is sure to give.
const WINDOW: u32 = 57;

/// Blocks with higher ids get no shared abbreviations, and are never read.
const KNOWN_BLOCKS: usize = 32;

#[cold]
pub(super) fn corrupt(cause: impl Display) -> ReadError {
    ReadError::new(ReadErrorKind::Malformed, 0, format_args!("the bitcode is corrupt: {cause}"))
}

#[cold]
pub(super) fn truncated() -> ReadError {
    ReadError::new(ReadErrorKind::Malformed, 0, "the bitcode is truncated")
}

#[cold]
pub(super) fn unsupported(cause: impl Display) -> ReadError {
    ReadError::new(ReadErrorKind::Unsupported, 0, cause)
}

/// How a number is stored. One form covers literals, fixed widths and chunks, so that reading takes
/// no branch on it.
#[derive(Clone, Copy)]
struct Scalar {
    literal: u64,
    width: u32,
    /// The bits of a chunk that are part of the number.
    payload: u64,
    /// The bit that says that another chunk follows, if there is one.
    more: u64,
}

impl Scalar {
    const fn literal(literal: u64) -> Self {
        Self { literal, ..Self::fixed(0) }
    }

    /// At most 32 bits.
    const fn fixed(width: u32) -> Self {
        Self { literal: 0, width, payload: (1 << width) - 1, more: 0 }
    }

    /// Chunks of 2 to 32 bits.
    const fn chunked(width: u32) -> Self {
        Self { width, more: 1 << (width - 1), ..Self::fixed(width - 1) }
    }
}

#[derive(Clone, Copy)]
enum Tail {
    None,
    Array(Scalar),
    /// An array of six-bit characters.
    Characters,
    Blob,
}

#[derive(Clone)]
struct Abbreviation {
    code: Scalar,
    scalars: Box<[Scalar]>,
    tail: Tail,
}

/// The abbreviations that every block of a kind starts with.
#[derive(Default)]
pub(super) struct BlockInfo([Vec<Abbreviation>; KNOWN_BLOCKS]);

/// A position in bits. Past the end it reads zeros.
#[derive(Clone, Copy)]
pub(super) struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Bits<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    pub fn remaining(&self) -> usize {
        (8 * self.bytes.len()).saturating_sub(self.position)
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
    fn scalar(&mut self, Scalar { literal, width, payload, more }: Scalar) -> u64 {
        let mut chunk = self.peek();
        let (mut value, mut shift) = (literal | chunk & payload, 0);
        self.position += width as usize;
        while chunk & more != 0 && shift + width <= 64 {
            (chunk, shift) = (self.peek(), shift + width - 1);
            value |= (chunk & payload) << shift;
            self.position += width as usize;
        }
        value
    }

    #[inline(always)]
    fn fixed(&mut self, width: u32) -> u64 {
        self.scalar(Scalar::fixed(width))
    }

    #[inline(always)]
    pub fn vbr(&mut self, width: u32) -> u64 {
        self.scalar(Scalar::chunked(width))
    }

    /// Chunks of six bits, the form of all that is not abbreviated. Up to four of them take no
    /// branch.
    #[inline(always)]
    fn vbr6(&mut self) -> u64 {
        let word = self.peek();
        let ends = !word & 0b100000_100000_100000_100000;
        if ends == 0 {
            return self.vbr(6);
        }
        self.position += ends.trailing_zeros() as usize + 1;
        let chunks = word & (ends - 1) & !ends;
        chunks & 31 | chunks >> 1 & 31 << 5 | chunks >> 2 & 31 << 10 | chunks >> 3 & 31 << 15
    }

    /// Appends these numbers. They usually lie within one window, so only afterwards is it asked
    /// whether they did.
    #[inline(always)]
    fn scalars(&mut self, forms: &[Scalar], numbers: &mut Vec<u64>) {
        let (mut word, mut used, first) = (self.peek(), 0, numbers.len());
        for &Scalar { literal, width, payload, more } in forms {
            let (mut value, mut shift) = (literal | word & payload, 0);
            while word & more != 0 {
                (word, used, shift) = (word >> width, used + u64::from(width), shift + width - 1);
                value |= (word & payload) << shift;
            }
            (word, used) = (word >> width, used + u64::from(width));
            numbers.push(value);
        }
        if used <= WINDOW.into() {
            self.position += used as usize;
        } else {
            numbers[first..]
                .iter_mut()
                .zip(forms)
                .for_each(|(number, &form)| *number = self.scalar(form));
        }
    }

    /// A length, and that many numbers, each of which `element` reads.
    #[inline(always)]
    fn array(&mut self, element: impl Fn(&mut Self) -> u64, numbers: &mut Vec<u64>) -> Result<()> {
        for _ in 0..self.count(6)? {
            numbers.push(element(self));
        }
        Ok(())
    }

    /// How many things follow. Each takes a bit, so the count is bounded by the input.
    #[inline(always)]
    fn count(&mut self, width: u32) -> Result<u64> {
        Some(self.vbr(width))
            .filter(|&count| count <= self.remaining() as u64)
            .ok_or_else(|| corrupt("a length is too large"))
    }

    /// The `length` bytes from the next multiple of 32 bits on.
    #[inline(always)]
    fn aligned_bytes(&mut self, length: u64) -> Option<&'a [u8]> {
        let start = self.position.next_multiple_of(32) / 8;
        let bytes = self.bytes.get(start..)?.get(..usize::try_from(length).ok()?)?;
        self.position = (8 * (start + bytes.len())).next_multiple_of(32);
        Some(bytes)
    }
}

#[cold]
fn last_word(bytes: &[u8], start: usize) -> u64 {
    bytes
        .get(start..)
        .unwrap_or_default()
        .iter()
        .rev()
        .fold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// A block that has been found but not entered.
#[derive(Clone, Copy, Default)]
pub(super) struct BlockSpan<'a> {
    pub id: u64,
    pub bytes: &'a [u8],
    width: u32,
}

/// What comes next in a block.
pub(super) enum Item<'a> {
    /// A record with this code, whose operands are in the [`Record`] that was passed.
    Record(u64),
    Block(BlockSpan<'a>),
    End,
}

/// A buffer for the operands of a record.
#[derive(Default)]
pub(super) struct Record<'a> {
    pub operands: Vec<u64>,
    pub blob: &'a [u8],
}

/// Reads the items of one block.
pub(super) struct Cursor<'i, 'a> {
    bits: Bits<'a>,
    width: u32,
    shared: &'i [Abbreviation],
    own: Vec<Abbreviation>,
}

impl<'a> BlockSpan<'a> {
    /// The blocks that follow the magic number.
    pub fn top_level(bytes: &'a [u8]) -> impl Iterator<Item = Result<Self>> {
        let mut bits = Bits::new(bytes);
        // An archive or wrapper may pad the end.
        std::iter::from_fn(move || {
            let is_padding =
                bits.bytes[bits.position / 8..].iter().all(|byte| matches!(byte, 0 | b'\n'));
            (!is_padding).then(|| match bits.fixed(2) {
                ENTER_BLOCK => Self::read(&mut bits).ok_or_else(truncated),
                _ => Err(corrupt("a block is expected")),
            })
        })
    }

    fn read(bits: &mut Bits<'a>) -> Option<Self> {
        let (id, width) = (bits.vbr(8), bits.vbr(4).clamp(2, 32) as u32);
        let words = u32::from_le_bytes(bits.aligned_bytes(4)?.try_into().ok()?);
        Some(Self { id, width, bytes: bits.aligned_bytes(4 * u64::from(words))? })
    }

    pub fn enter<'i>(self, info: &'i BlockInfo) -> Cursor<'i, 'a> {
        let shared = usize::try_from(self.id)
            .ok()
            .and_then(|id| info.0.get(id))
            .map_or(&[][..], Vec::as_slice);
        Cursor { bits: Bits::new(self.bytes), width: self.width, shared, own: Vec::new() }
    }

    /// Calls `visit` with the code and operands of each record, and skips inner blocks.
    #[inline]
    pub fn for_each(
        self,
        info: &BlockInfo,
        mut visit: impl FnMut(u64, Operands<'_, 'a>) -> Result<()>,
    ) -> Result<()> {
        let (mut cursor, mut record) =
            (self.enter(info), Record { operands: Vec::with_capacity(32), blob: &[] });
        loop {
            match cursor.next(&mut record)? {
                Item::Record(code) => visit(code, record.read())?,
                Item::Block(_) => {}
                Item::End => return Ok(()),
            }
        }
    }
}

impl BlockInfo {
    pub fn read(block: BlockSpan<'_>) -> Result<Self> {
        let (mut info, none, mut record) = (Self::default(), Self::default(), Record::default());
        let (mut cursor, mut target) = (block.enter(&none), usize::MAX);
        loop {
            // The abbreviations since the last record belong to the block that it named.
            let item = cursor.next(&mut record)?;
            let defined = std::mem::take(&mut cursor.own);
            if let Some(shared) = info.0.get_mut(target) {
                shared.extend(defined);
            }
            match item {
                Item::Record(1) => target = record.read().index()?,
                Item::End => return Ok(info),
                _ => {}
            }
        }
    }
}

impl<'a> Cursor<'_, 'a> {
    pub fn remaining_bits(&self) -> usize {
        self.bits.remaining()
    }

    #[inline(always)]
    pub fn next(&mut self, record: &mut Record<'a>) -> Result<Item<'a>> {
        let mut bits = self.bits;
        record.operands.clear();
        let item = loop {
            match bits.fixed(self.width) {
                END_BLOCK => break Item::End,
                id @ (ENTER_BLOCK | DEFINE_ABBREVIATION) => {
                    // Through the field, so that the copy can stay in registers.
                    self.bits = bits;
                    if id == ENTER_BLOCK {
                        return BlockSpan::read(&mut self.bits)
                            .map(Item::Block)
                            .ok_or_else(|| corrupt("a block is too long"));
                    }
                    self.own.push(Abbreviation::read(&mut self.bits)?);
                    bits = self.bits;
                }
                UNABBREVIATED => {
                    let code = bits.vbr6();
                    bits.array(Bits::vbr6, &mut record.operands)?;
                    break Item::Record(code);
                }
                id => {
                    let index = (id - FIRST_ABBREVIATION) as usize;
                    let abbreviation =
                        self.shared.get(index).or_else(|| self.own.get(index - self.shared.len()));
                    break Item::Record(
                        abbreviation
                            .ok_or_else(|| corrupt("no such abbreviation"))?
                            .expand(&mut bits, record)?,
                    );
                }
            }
        };
        self.bits = bits;
        if bits.position > 8 * bits.bytes.len() {
            Err(corrupt("a record runs past its block"))
        } else {
            Ok(item)
        }
    }
}

impl Abbreviation {
    #[inline(never)]
    fn read(bits: &mut Bits<'_>) -> Result<Self> {
        let (mut scalars, mut tail, count) = (Vec::new(), Tail::None, bits.count(5)?);
        let mut in_array = false;
        for index in 0..count {
            let encoding = if bits.fixed(1) == 1 { 0 } else { bits.fixed(3) + 1 };
            let scalar = match (encoding, if let 2 | 3 = encoding { bits.vbr(5) } else { 0 }) {
                (0, _) => Scalar::literal(bits.vbr(8)),
                (2 | 3, 0) => Scalar::literal(0),
                (2, width @ ..=32) => Scalar::fixed(width as u32),
                (3, width @ 2..=32) => Scalar::chunked(width as u32),
                (5, _) if in_array => {
                    tail = Tail::Characters;
                    continue;
                }
                (4, _) if index + 2 == count => {
                    in_array = true;
                    continue;
                }
                (6, _) if index + 1 == count => {
                    tail = Tail::Blob;
                    continue;
                }
                _ => return Err(corrupt("an abbreviation is malformed")),
            };
            if in_array { tail = Tail::Array(scalar) } else { scalars.push(scalar) }
        }
        let (&code, scalars) =
            scalars.split_first().ok_or_else(|| corrupt("an abbreviation has no code"))?;
        Ok(Self { code, scalars: scalars.into(), tail })
    }

    #[inline(always)]
    fn expand<'a>(&self, bits: &mut Bits<'a>, record: &mut Record<'a>) -> Result<u64> {
        let code = if self.code.width == 0 { self.code.literal } else { bits.scalar(self.code) };
        bits.scalars(&self.scalars, &mut record.operands);
        match self.tail {
            Tail::None => {}
            Tail::Array(element) => {
                bits.array(|bits| bits.scalar(element), &mut record.operands)?
            }
            Tail::Characters => {
                const CHARACTERS: &[u8; 64] =
                    b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
                bits.array(|bits| bits.fixed(6), &mut record.operands)?;
                record.operands[self.scalars.len()..]
                    .iter_mut()
                    .for_each(|code| *code = CHARACTERS[*code as usize].into());
            }
            Tail::Blob => {
                let length = bits.vbr(6);
                record.blob =
                    bits.aligned_bytes(length).ok_or_else(|| corrupt("a blob is too long"))?;
            }
        }
        Ok(code)
    }
}

impl<'a> Record<'a> {
    #[inline]
    pub fn read(&self) -> Operands<'_, 'a> {
        Operands { rest: &self.operands, blob: self.blob }
    }
}

/// The operands of a record that are not taken yet.
#[derive(Clone, Copy)]
pub(super) struct Operands<'r, 'a> {
    pub rest: &'r [u64],
    pub blob: &'a [u8],
}

/// Bitcode keeps the sign of a number in its lowest bit.
pub(super) fn unrotate(word: u64) -> u64 {
    match (word >> 1, word & 1) {
        (magnitude, 0) => magnitude,
        (0, _) => 1 << 63,
        (magnitude, _) => magnitude.wrapping_neg(),
    }
}

impl<'r> Operands<'r, '_> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<u64> {
        self.rest.split_off_first().copied().ok_or_else(|| corrupt("a record is too short"))
    }

    /// An operand that older writers leave out, or 0.
    #[inline(always)]
    pub fn optional(&mut self) -> u64 {
        self.rest.split_off_first().map_or(0, |&operand| operand)
    }

    #[inline(always)]
    pub fn index(&mut self) -> Result<usize> {
        self.next().map(|index| usize::try_from(index).unwrap_or(usize::MAX))
    }

    pub fn take(&mut self, count: u64) -> Result<&'r [u64]> {
        let count = usize::try_from(count).unwrap_or(usize::MAX);
        self.rest.split_off(..count).ok_or_else(|| corrupt("a record is too short"))
    }

    /// The item of `table` that the next operand names.
    #[inline(always)]
    pub fn pick<T: Copy>(&mut self, table: &[T], what: &'static str) -> Result<T> {
        table.get(self.index()?).copied().ok_or_else(|| no_such(what))
    }

    /// Like [`Self::pick`], counting from 1; `None` for 0 and at the end.
    pub fn pick_optional<T: Copy>(&mut self, table: &[T], what: &'static str) -> Result<Option<T>> {
        let Some(index) = self.optional().checked_sub(1) else { return Ok(None) };
        usize::try_from(index)
            .ok()
            .and_then(|index| table.get(index))
            .map(|&item| Some(item))
            .ok_or_else(|| no_such(what))
    }

    /// All that is left, one byte each.
    pub fn text(self) -> Vec<u8> {
        text(self.rest)
    }
}

pub(super) fn text(operands: &[u64]) -> Vec<u8> {
    operands.iter().map(|&byte| byte as u8).collect()
}

#[cold]
pub(super) fn no_such(what: &str) -> ReadError {
    corrupt(format_args!("no such {what}"))
}
