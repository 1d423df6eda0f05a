//! LLVM's bitstream: nested blocks of records.
//!
//! Each item of a block starts with an abbreviation id, whose width the block states. The first
//! four ids are built in. The others name an [`Abbreviation`]: first those that [`BlockInfo`] gives
//! to every block of the kind, then those that the block itself has defined.

use super::abbreviation::Abbreviation;
use super::bits::{BitReader, MAX_WIDTH};
use super::error::{corrupt, truncated};
use super::record::{Record, RecordBuffer, to_index};
use crate::read::error::Result;

// Abbreviation ids.
const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const UNABBREVIATED: u64 = 3;
const FIRST_ABBREVIATION: u64 = 4;

/// The bits that the built-in ids need, and the width of an id outside all blocks.
const MIN_ID_WIDTH: u32 = 2;

// The chunk widths of the fields of a block's header.
const BLOCK_ID_VBR: u32 = 8;
const ID_WIDTH_VBR: u32 = 4;

/// Blocks with higher ids get no shared abbreviations, and are never read.
const KNOWN_BLOCKS: usize = 32;

/// A block that has been found but not entered.
#[derive(Clone, Copy, Default)]
pub(super) struct BlockSpan<'a> {
    pub id: u64,
    pub bytes: &'a [u8],
    abbreviation_id_width: u32,
}

impl<'a> BlockSpan<'a> {
    /// The next block outside all others; `None` at the end of the input.
    pub fn read_outermost(bits: &mut BitReader<'a>) -> Result<Option<Self>> {
        // An archive or wrapper may pad the end.
        if bits.remaining_bytes().iter().all(|byte| matches!(byte, 0 | b'\n')) {
            return Ok(None);
        }
        match bits.fixed(MIN_ID_WIDTH) {
            ENTER_BLOCK => Self::read(bits).map(Some).ok_or_else(truncated),
            _ => Err(corrupt("a block is expected")),
        }
    }

    /// Reads a block's header, and skips its content.
    fn read(bits: &mut BitReader<'a>) -> Option<Self> {
        const WORD_BYTES: u64 = 4;
        let id = bits.vbr(BLOCK_ID_VBR);
        let abbreviation_id_width =
            bits.vbr(ID_WIDTH_VBR).clamp(MIN_ID_WIDTH.into(), MAX_WIDTH) as u32;
        let words = u32::from_le_bytes(bits.aligned_bytes(WORD_BYTES)?.try_into().ok()?);
        let bytes = bits.aligned_bytes(WORD_BYTES * u64::from(words))?;
        Some(Self { id, bytes, abbreviation_id_width })
    }

    pub fn enter<'i>(self, info: &'i BlockInfo) -> Cursor<'i, 'a> {
        Cursor {
            bits: BitReader::new(self.bytes),
            abbreviation_id_width: self.abbreviation_id_width,
            shared: info.by_block_id.get(to_index(self.id)).map_or(&[][..], Vec::as_slice),
            own: Vec::new(),
        }
    }

    /// The block's records, without its inner blocks.
    #[inline]
    pub fn records<'i>(self, info: &'i BlockInfo) -> Records<'i, 'a> {
        Records { cursor: self.enter(info), buffer: RecordBuffer::new() }
    }
}

/// The abbreviations that every block of a kind starts with.
#[derive(Default)]
pub(super) struct BlockInfo {
    by_block_id: [Vec<Abbreviation>; KNOWN_BLOCKS],
}

impl BlockInfo {
    pub fn read(block: BlockSpan<'_>) -> Result<Self> {
        /// The record that names the block to which the following abbreviations belong.
        const SET_BLOCK_ID: u64 = 1;
        let no_info = Self::default();
        let mut cursor = block.enter(&no_info);
        let mut buffer = RecordBuffer::new();
        let mut info = Self::default();
        let mut block_id = None;
        loop {
            let item = cursor.next(&mut buffer)?;
            let defined = std::mem::take(&mut cursor.own);
            if let Some(id @ ..KNOWN_BLOCKS) = block_id {
                info.by_block_id[id].extend(defined);
            }
            match item {
                Item::Record(SET_BLOCK_ID) => block_id = Some(buffer.operands().index()?),
                Item::End => return Ok(info),
                _ => {}
            }
        }
    }
}

/// What comes next in a block.
pub(super) enum Item<'a> {
    /// A record with this code, whose operands are in the [`RecordBuffer`] that was passed.
    Record(u64),
    Block(BlockSpan<'a>),
    End,
}

/// Reads the items of one block.
pub(super) struct Cursor<'i, 'a> {
    bits: BitReader<'a>,
    abbreviation_id_width: u32,
    shared: &'i [Abbreviation],
    own: Vec<Abbreviation>,
}

impl<'a> Cursor<'_, 'a> {
    pub fn remaining_bits(&self) -> usize {
        self.bits.remaining()
    }

    /// The next item. Abbreviations that are defined before it are noted on the way.
    #[inline(always)]
    pub fn next(&mut self, buffer: &mut RecordBuffer<'a>) -> Result<Item<'a>> {
        // This copy can stay in registers as long as no function that is not inlined gets its
        // address. So the rare cases go through the field.
        let mut bits = self.bits;
        buffer.numbers.clear();
        let item = loop {
            match bits.fixed(self.abbreviation_id_width) {
                END_BLOCK => break Item::End,
                ENTER_BLOCK => {
                    self.bits = bits;
                    let block = BlockSpan::read(&mut self.bits);
                    return block.map(Item::Block).ok_or_else(|| corrupt("a block is too long"));
                }
                DEFINE_ABBREVIATION => {
                    self.bits = bits;
                    self.own.push(Abbreviation::read_definition(&mut self.bits)?);
                    bits = self.bits;
                }
                UNABBREVIATED => {
                    let code = bits.vbr6();
                    bits.array(BitReader::vbr6, &mut buffer.numbers)?;
                    break Item::Record(code);
                }
                id => break Item::Record(self.abbreviation(id)?.read_record(&mut bits, buffer)?),
            }
        };
        self.bits = bits;
        if bits.has_overrun() {
            return Err(corrupt("a record runs past its block"));
        }
        Ok(item)
    }

    #[inline(always)]
    fn abbreviation(&self, id: u64) -> Result<&Abbreviation> {
        let index = (id - FIRST_ABBREVIATION) as usize;
        let found = self.shared.get(index).or_else(|| self.own.get(index - self.shared.len()));
        found.ok_or_else(|| corrupt("no such abbreviation"))
    }
}

/// The records of one block. It is no `Iterator`, since each record borrows the one buffer.
pub(super) struct Records<'i, 'a> {
    cursor: Cursor<'i, 'a>,
    buffer: RecordBuffer<'a>,
}

impl<'a> Records<'_, 'a> {
    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Record<'_, 'a>>> {
        loop {
            match self.cursor.next(&mut self.buffer)? {
                Item::Record(code) => {
                    return Ok(Some(Record { code, operands: self.buffer.operands() }));
                }
                Item::Block(_) => {}
                Item::End => return Ok(None),
            }
        }
    }
}
