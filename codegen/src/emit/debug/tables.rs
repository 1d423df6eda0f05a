//! The sections that entries point into: strings, addresses, range lists and location lists.
//!
//! In DWARF 5 an entry has an index into a table at the start of each, which spares the linker most
//! relocations. In DWARF 4 it has an offset.

use gepard_ir::Name;
use gimli::SectionId;
use gimli::constants::*;
use rustc_hash::FxHashMap;

use super::buffer::{ADDRESS_BYTES, Buffer, OFFSET_BYTES, code_address, section_offset};
use super::tree::{Entry, Tree, Value};
use crate::debug::Version;
use crate::debug::output::CodePoint;
use crate::emit::compiled::{CodeFormat, CompiledFunction};
use crate::emit::streamer::Streamer;

/// Starts the header of one of DWARF 5's tables. Its length is filled in later.
fn table_header() -> Buffer {
    let mut header = Buffer::default();
    header.u32(0).u16(Version::Five as u16);
    header
}

/// `.debug_str` and `.debug_str_offsets`.
pub(super) struct Strings {
    version: Version,
    known: FxHashMap<Name, Value>,
    text: Buffer,
    offsets: Buffer,
}

impl Strings {
    pub fn new(version: Version) -> Strings {
        const PADDING: u16 = 0;
        let mut offsets = table_header();
        offsets.u16(PADDING);
        Strings { version, known: FxHashMap::default(), text: Buffer::default(), offsets }
    }

    /// The string `text`, for which `name` stands.
    pub fn add(&mut self, name: Name, text: &[u8]) -> Value {
        let index = self.known.len() as u32;
        *self.known.entry(name).or_insert_with(|| {
            let offset = self.text.len();
            self.text.c_string(text);
            if self.version == Version::Four {
                return Value::Offset(SectionId::DebugStr, offset as u32);
            }
            self.offsets.reference(section_offset(SectionId::DebugStr, offset));
            Value::Index(DW_FORM_strx, index)
        })
    }

    pub fn write(mut self, tree: &mut Tree, out: &mut dyn Streamer<'_>) {
        self.text.write_section(SectionId::DebugStr, out);
        if self.version == Version::Five {
            let header_bytes = self.offsets.len() - self.known.len() * usize::from(OFFSET_BYTES);
            let base = Value::Offset(SectionId::DebugStrOffsets, header_bytes as u32);
            tree.set(Entry::ROOT, DW_AT_str_offsets_base, base);
            self.offsets.set_length(0);
            self.offsets.write_section(SectionId::DebugStrOffsets, out);
        }
    }
}

/// `.debug_addr`, which has the start of each function.
#[derive(Default)]
pub(super) struct Addresses(Buffer);

impl Addresses {
    /// Adds the address of a function, and returns its index.
    pub fn add(&mut self, function: &CompiledFunction) -> u32 {
        let index = self.0.len() / usize::from(ADDRESS_BYTES);
        self.0.reference(code_address(function.symbol, function.start));
        index as u32
    }

    pub fn write(self, tree: &mut Tree, out: &mut dyn Streamer<'_>) {
        let mut header = table_header();
        header.slice(&[ADDRESS_BYTES, 0]);
        header.set_u32(0, (header.len() + self.0.len()) as u32 - u32::from(OFFSET_BYTES));
        let base = Value::Offset(SectionId::DebugAddr, header.len() as u32);
        tree.set(Entry::ROOT, DW_AT_addr_base, base);
        header.write_section(SectionId::DebugAddr, out);
        self.0.write_to(out);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ListKind {
    Ranges,
    Locations,
}

/// A function, as lists refer to it.
#[derive(Clone, Copy)]
pub(super) struct ListBase<'a> {
    pub function: &'a CompiledFunction,
    /// Its index among the [`Addresses`].
    pub address: u32,
}

/// The range lists or the location lists. They differ in the expression after each range.
pub(super) struct Lists {
    kind: ListKind,
    version: Version,
    pub contents: Buffer,
    /// Where each list starts in `contents`.
    starts: Vec<u32>,
    /// The function that offsets in the current list count from.
    base: Option<u32>,
}

impl Lists {
    pub fn new(kind: ListKind, version: Version) -> Lists {
        Lists { kind, version, contents: Buffer::default(), starts: Vec::new(), base: None }
    }

    fn section(&self) -> SectionId {
        match (self.kind, self.version) {
            (ListKind::Ranges, Version::Four) => SectionId::DebugRanges,
            (ListKind::Ranges, Version::Five) => SectionId::DebugRngLists,
            (ListKind::Locations, Version::Four) => SectionId::DebugLoc,
            (ListKind::Locations, Version::Five) => SectionId::DebugLocLists,
        }
    }

    /// Starts a list, and returns what refers to it.
    pub fn begin(&mut self) -> Value {
        let index = self.starts.len() as u32;
        let offset = self.contents.len() as u32;
        self.starts.push(offset);
        self.base = None;
        match (self.kind, self.version) {
            (_, Version::Four) => Value::Offset(self.section(), offset),
            (ListKind::Ranges, Version::Five) => Value::Index(DW_FORM_rnglistx, index),
            (ListKind::Locations, Version::Five) => Value::Index(DW_FORM_loclistx, index),
        }
    }

    /// Adds a range by its addresses. A list may not have one after a range by its offsets.
    pub fn absolute_range(
        &mut self,
        function: &CompiledFunction,
        start: CodePoint,
        end: CodePoint,
    ) {
        if self.version == Version::Five {
            self.contents.byte(match self.kind {
                ListKind::Ranges => DW_RLE_start_end.0,
                ListKind::Locations => DW_LLE_start_end.0,
            });
        }
        self.contents.reference(code_address(function.symbol, start));
        self.contents.reference(code_address(function.symbol, end));
    }

    /// Adds a range, unless it is known to be empty. Returns whether it did.
    #[inline]
    pub fn range(&mut self, base: ListBase<'_>, start: CodePoint, end: CodePoint) -> bool {
        /// In DWARF 4, marks a pair whose second half is a new base address.
        const SELECTS_BASE: u64 = u64::MAX;
        let function = base.function;
        if function.code.format == CodeFormat::Text {
            self.absolute_range(function, start, end);
            return true;
        }
        let offset = |point: CodePoint| {
            function.code.offset_of(point.label).wrapping_add_signed(point.offset.into())
        };
        let (start, end) = (offset(start), offset(end));
        if start == end {
            return false;
        }
        // Both kinds of list have the same codes for these.
        let out = &mut self.contents;
        if self.base != Some(base.address) {
            self.base = Some(base.address);
            match self.version {
                Version::Four => {
                    out.u64(SELECTS_BASE).reference(code_address(function.symbol, function.start))
                }
                Version::Five => out.byte(DW_LLE_base_addressx.0).uleb(base.address),
            };
        }
        match self.version {
            Version::Four => out.u64(start.into()).u64(end.into()),
            Version::Five => out.byte(DW_LLE_offset_pair.0).uleb(start).uleb(end),
        };
        true
    }

    /// Announces the expression for the latest range of a location list.
    #[inline]
    pub fn expression_length(&mut self, bytes: usize) {
        match self.version {
            Version::Four => self.contents.u16(bytes as u16),
            Version::Five => self.contents.uleb(bytes as u64),
        };
    }

    pub fn end(&mut self) {
        match self.version {
            Version::Four => self.contents.u64(0).u64(0),
            Version::Five => self.contents.byte(DW_LLE_end_of_list.0),
        };
    }

    pub fn write(self, tree: &mut Tree, out: &mut dyn Streamer<'_>) {
        if self.starts.is_empty() {
            return;
        }
        if self.version == Version::Four {
            return self.contents.write_section(self.section(), out);
        }
        let mut header = table_header();
        header.slice(&[ADDRESS_BYTES, 0]).u32(self.starts.len() as u32);
        let name = match self.kind {
            ListKind::Ranges => DW_AT_rnglists_base,
            ListKind::Locations => DW_AT_loclists_base,
        };
        tree.set(Entry::ROOT, name, Value::Offset(self.section(), header.len() as u32));
        // The offsets count from the first of them.
        let table_bytes = self.starts.len() as u32 * u32::from(OFFSET_BYTES);
        for start in &self.starts {
            header.u32(table_bytes + start);
        }
        header.set_u32(0, (header.len() + self.contents.len()) as u32 - u32::from(OFFSET_BYTES));
        header.write_section(self.section(), out);
        self.contents.write_to(out);
    }
}
