//! An abbreviation lists the encoding of a record's code and of each operand, so that the record
//! itself holds nothing but the numbers.

use super::bits::{BitReader, Encoding, LENGTH_VBR, MAX_WIDTH};
use super::error::corrupt;
use super::record::RecordBuffer;
use crate::read::error::{ReadError, Result};

// The kinds of entry in a definition, other than literals.
const FIXED: u64 = 1;
const VBR: u64 = 2;
const ARRAY: u64 = 3;
const CHAR6: u64 = 4;
const BLOB: u64 = 5;

// The widths of the fields of a definition, in bits.
const ENTRY_COUNT_VBR: u32 = 5;
const LITERAL_VBR: u32 = 8;
const KIND_WIDTH: u32 = 3;
const WIDTH_VBR: u32 = 5;

const CHAR6_ALPHABET: &[u8; 64] =
    b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";

#[derive(Clone)]
pub(super) struct Abbreviation {
    code: Encoding,
    operands: Box<[Encoding]>,
    trailer: Trailer,
}

/// The part of variable length with which a record ends.
#[derive(Clone, Copy)]
enum Trailer {
    None,
    Array(Encoding),
    /// An array of six-bit characters.
    Char6Array,
    Blob,
}

/// One entry in the definition of an abbreviation.
enum DefinitionEntry {
    Number(Encoding),
    /// The next entry, which is the last, describes the elements.
    Array,
    Char6,
    Blob,
}

fn malformed() -> ReadError {
    corrupt("an abbreviation is malformed")
}

impl DefinitionEntry {
    fn read(bits: &mut BitReader<'_>) -> Result<Self> {
        let is_literal = bits.fixed(1) == 1;
        if is_literal {
            return Ok(Self::Number(Encoding::literal(bits.vbr(LITERAL_VBR))));
        }
        match bits.fixed(KIND_WIDTH) {
            kind @ (FIXED | VBR) => match (kind, bits.vbr(WIDTH_VBR)) {
                (_, 0) => Ok(Self::Number(Encoding::literal(0))),
                (FIXED, width @ ..=MAX_WIDTH) => Ok(Self::Number(Encoding::fixed(width as u32))),
                (VBR, width @ 2..=MAX_WIDTH) => Ok(Self::Number(Encoding::vbr(width as u32))),
                _ => Err(malformed()),
            },
            ARRAY => Ok(Self::Array),
            CHAR6 => Ok(Self::Char6),
            BLOB => Ok(Self::Blob),
            _ => Err(malformed()),
        }
    }
}

impl Abbreviation {
    #[inline(never)]
    pub fn read_definition(bits: &mut BitReader<'_>) -> Result<Self> {
        let mut numbers = Vec::new();
        let mut trailer = Trailer::None;
        let mut in_array = false;
        let count = bits.count(ENTRY_COUNT_VBR)?;
        for entries_after in (0..count).rev() {
            match DefinitionEntry::read(bits)? {
                DefinitionEntry::Number(element) if in_array => trailer = Trailer::Array(element),
                DefinitionEntry::Char6 if in_array => trailer = Trailer::Char6Array,
                DefinitionEntry::Number(encoding) => numbers.push(encoding),
                DefinitionEntry::Array if entries_after == 1 => in_array = true,
                DefinitionEntry::Blob if entries_after == 0 => trailer = Trailer::Blob,
                _ => return Err(malformed()),
            }
        }
        let Some((&code, operands)) = numbers.split_first() else {
            return Err(corrupt("an abbreviation has no code"));
        };
        Ok(Self { code, operands: operands.into(), trailer })
    }

    /// Reads a record's operands into an empty buffer, and returns its code.
    #[inline(always)]
    pub fn read_record<'a>(
        &self,
        bits: &mut BitReader<'a>,
        buffer: &mut RecordBuffer<'a>,
    ) -> Result<u64> {
        let code = match self.code.as_literal() {
            Some(code) => code,
            None => bits.number(self.code),
        };
        bits.numbers(&self.operands, &mut buffer.numbers);
        match self.trailer {
            Trailer::None => {}
            Trailer::Array(element) => {
                bits.array(|bits| bits.number(element), &mut buffer.numbers)?;
            }
            Trailer::Char6Array => {
                bits.array(|bits| bits.fixed(6), &mut buffer.numbers)?;
                for character in &mut buffer.numbers[self.operands.len()..] {
                    *character = CHAR6_ALPHABET[*character as usize].into();
                }
            }
            Trailer::Blob => {
                let length = bits.vbr(LENGTH_VBR);
                buffer.blob =
                    bits.aligned_bytes(length).ok_or_else(|| corrupt("a blob is too long"))?;
            }
        }
        Ok(code)
    }
}
