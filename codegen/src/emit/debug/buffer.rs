//! The bytes of a debug section, and the references among them.

use gepard_ir::GlobalId;
use gimli::SectionId;
use object::elf::{SHF_STRINGS, SHT_PROGBITS};

use crate::debug::encode::{push_sleb128, push_uleb128};
use crate::debug::output::CodePoint;
use crate::emit::reference::{OutputSymbol, Reference, RelocKind};
use crate::emit::section::Section;
use crate::emit::streamer::Streamer;
use crate::mir::Span;

pub(super) const ADDRESS_BYTES: u8 = 8;
/// The size of a length, or of an offset into a section.
pub(super) const OFFSET_BYTES: u8 = 4;

#[derive(Default)]
pub(super) struct Buffer {
    /// A reference takes its size in zeros here.
    pub bytes: Vec<u8>,
    /// By rising position.
    references: Vec<(usize, Reference)>,
}

/// The address of a point in a function.
pub(super) fn code_address(function: GlobalId, point: impl Into<CodePoint>) -> Reference {
    let CodePoint { label, offset } = point.into();
    let target = OutputSymbol::Label(function, label);
    Reference { target, kind: RelocKind::Absolute, addend: offset.into(), size: ADDRESS_BYTES }
}

/// An offset into this module's part of a section.
pub(super) fn section_offset(section: SectionId, offset: usize) -> Reference {
    let target = OutputSymbol::DebugSection(section);
    Reference { target, kind: RelocKind::Absolute, addend: offset as i64, size: OFFSET_BYTES }
}

impl Buffer {
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn byte(&mut self, value: u8) -> &mut Self {
        self.bytes.push(value);
        self
    }

    #[inline]
    pub fn slice(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(bytes);
        self
    }

    #[inline]
    pub fn u16(&mut self, value: u16) -> &mut Self {
        self.slice(&value.to_le_bytes())
    }

    #[inline]
    pub fn u32(&mut self, value: u32) -> &mut Self {
        self.slice(&value.to_le_bytes())
    }

    #[inline]
    pub fn u64(&mut self, value: u64) -> &mut Self {
        self.slice(&value.to_le_bytes())
    }

    #[inline]
    pub fn uleb(&mut self, value: impl Into<u64>) -> &mut Self {
        push_uleb128(&mut self.bytes, value.into());
        self
    }

    #[inline]
    pub fn sleb(&mut self, value: i64) -> &mut Self {
        push_sleb128(&mut self.bytes, value);
        self
    }

    pub fn c_string(&mut self, text: &[u8]) -> &mut Self {
        self.slice(text).byte(0)
    }

    #[inline]
    pub fn reference(&mut self, reference: Reference) -> &mut Self {
        self.reference_at(self.len(), reference);
        self.bytes.resize(self.len() + usize::from(reference.size), 0);
        self
    }

    /// Makes a reference of bytes that have been written, after all other references.
    #[inline]
    pub fn reference_at(&mut self, position: usize, reference: Reference) {
        self.references.push((position, reference));
    }

    /// Appends a part of another buffer.
    pub fn append(&mut self, other: &Buffer, part: Span) {
        let part = part.range();
        let first = other.references.partition_point(|&(position, _)| position < part.start);
        for &(position, reference) in &other.references[first..] {
            if position >= part.end {
                break;
            }
            self.reference_at(self.len() + position - part.start, reference);
        }
        self.slice(&other.bytes[part]);
    }

    pub fn set_u32(&mut self, position: usize, value: u32) {
        self.bytes[position..][..OFFSET_BYTES.into()].copy_from_slice(&value.to_le_bytes());
    }

    /// Fills the field at `position` with the length of all that follows it.
    pub fn set_length(&mut self, position: usize) {
        self.set_u32(position, (self.len() - position - usize::from(OFFSET_BYTES)) as u32);
    }

    /// Appends the contents to the current section.
    pub fn write_to(&self, out: &mut dyn Streamer<'_>) {
        let mut written = 0;
        for &(position, reference) in &self.references {
            out.bytes(&self.bytes[written..position]);
            out.reference(reference);
            written = position + usize::from(reference.size);
        }
        out.bytes(&self.bytes[written..]);
    }

    /// Starts the section `id` with the contents.
    pub fn write_section(&self, id: SectionId, out: &mut dyn Streamer<'_>) {
        out.switch_to(match id {
            SectionId::DebugStr => Section::mergeable(id.name(), SHF_STRINGS, 1),
            _ => Section::new(id.name(), SHT_PROGBITS, 0),
        });
        out.label(OutputSymbol::DebugSection(id));
        self.write_to(out);
    }
}
