//! The tree of debugging information entries, and its encoding as `.debug_info` and
//! `.debug_abbrev`.
//!
//! A large module has hundreds of thousands of entries. So they and their attributes are linked
//! lists in two vectors, and cost no allocation of their own, as they would in gimli's writer.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use gimli::SectionId;
use gimli::constants::*;
use rustc_hash::FxHashMap;

use super::buffer::{ADDRESS_BYTES, Buffer, OFFSET_BYTES, code_address, section_offset};
use crate::debug::Version;
use crate::emit::reference::{OutputSymbol, Reference, RelocKind};
use crate::emit::streamer::Streamer;
use crate::mir::{Label, Span};
use gepard_ir::GlobalId;

/// A debugging information entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Entry(u32);
entity_impl!(Entry);

impl Entry {
    /// That of the compilation unit.
    pub const ROOT: Entry = Entry(0);
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Attribute(u32);
entity_impl!(Attribute);

/// The value of an attribute.
#[derive(Clone, Copy)]
pub(super) enum Value {
    /// The attribute says all by being there.
    Flag,
    Byte(u8),
    Unsigned(u64),
    Signed(i64),
    Entry(Entry),
    /// A part of [`Tree::expressions`].
    Expression(Span),
    /// A label of a function.
    Address(GlobalId, Label),
    /// The distance between two labels of a function, which only the assembler knows.
    Distance(GlobalId, Label, Label),
    /// The address zero.
    Null,
    /// An offset into another section.
    Offset(SectionId, u32),
    /// An index into one of DWARF 5's tables, whose form says which.
    Index(DwForm, u32),
}

impl Value {
    fn form(self) -> DwForm {
        match self {
            Value::Flag => DW_FORM_flag_present,
            Value::Byte(_) => DW_FORM_data1,
            Value::Unsigned(_) => DW_FORM_udata,
            Value::Signed(_) => DW_FORM_sdata,
            Value::Entry(_) => DW_FORM_ref4,
            Value::Expression(_) => DW_FORM_exprloc,
            Value::Address(..) | Value::Null => DW_FORM_addr,
            Value::Distance(..) => DW_FORM_data4,
            Value::Offset(SectionId::DebugStr, _) => DW_FORM_strp,
            Value::Offset(..) => DW_FORM_sec_offset,
            Value::Index(form, _) => form,
        }
    }
}

struct EntryData {
    tag: DwTag,
    parent: Entry,
    first_child: PackedOption<Entry>,
    last_child: PackedOption<Entry>,
    next_sibling: PackedOption<Entry>,
    /// The latest.
    attributes: PackedOption<Attribute>,
}

struct AttributeData {
    name: DwAt,
    value: Value,
    next: PackedOption<Attribute>,
}

pub(super) struct Tree {
    entries: PrimaryMap<Entry, EntryData>,
    attributes: PrimaryMap<Attribute, AttributeData>,
    /// The expressions that attributes hold.
    pub expressions: Buffer,
}

impl Tree {
    pub fn new() -> Tree {
        let mut tree = Tree {
            entries: PrimaryMap::new(),
            attributes: PrimaryMap::new(),
            expressions: Buffer::default(),
        };
        tree.add_unlinked(Entry::ROOT, DW_TAG_compile_unit);
        tree
    }

    #[inline]
    fn add_unlinked(&mut self, parent: Entry, tag: DwTag) -> Entry {
        self.entries.push(EntryData {
            tag,
            parent,
            first_child: None.into(),
            last_child: None.into(),
            next_sibling: None.into(),
            attributes: None.into(),
        })
    }

    /// A new last child of `parent`.
    #[inline]
    pub fn add(&mut self, parent: Entry, tag: DwTag) -> Entry {
        let entry = self.add_unlinked(parent, tag);
        match self.entries[parent].last_child.expand() {
            Some(last) => self.entries[last].next_sibling = entry.into(),
            None => self.entries[parent].first_child = entry.into(),
        }
        self.entries[parent].last_child = entry.into();
        entry
    }

    pub fn tag(&self, entry: Entry) -> DwTag {
        self.entries[entry].tag
    }

    pub fn parent(&self, entry: Entry) -> Entry {
        self.entries[entry].parent
    }

    #[inline]
    fn attributes(&self, entry: Entry) -> impl Iterator<Item = &AttributeData> {
        let data = |attribute: PackedOption<Attribute>| attribute.map(|it| &self.attributes[it]);
        std::iter::successors(data(self.entries[entry].attributes), move |it| data(it.next))
    }

    #[inline]
    pub fn has(&self, entry: Entry, name: DwAt) -> bool {
        self.attributes(entry).any(|attribute| attribute.name == name)
    }

    /// Gives an entry an attribute, unless it has one of that name.
    #[inline]
    pub fn set(&mut self, entry: Entry, name: DwAt, value: Value) {
        if !self.has(entry, name) {
            let next = self.entries[entry].attributes;
            let attribute = self.attributes.push(AttributeData { name, value, next });
            self.entries[entry].attributes = attribute.into();
        }
    }

    /// The expression that `write` appends to a buffer.
    #[inline]
    pub fn expression(&mut self, write: impl FnOnce(&mut Buffer)) -> Value {
        let start = self.expressions.len();
        write(&mut self.expressions);
        Value::Expression(Span::new(start, self.expressions.len()))
    }

    /// Writes the unit and its abbreviations.
    pub fn write(&self, version: Version, out: &mut dyn Streamer<'_>) {
        let mut writer = TreeWriter {
            tree: self,
            info: Buffer::default(),
            abbreviations: Buffer::default(),
            codes: FxHashMap::default(),
            shape: Vec::new(),
            offsets: SecondaryMap::with_capacity(self.entries.len()),
            references: Vec::new(),
        };
        let abbreviations = section_offset(SectionId::DebugAbbrev, 0);
        let header = writer.info.u32(0).u16(version as u16);
        match version {
            Version::Four => header.reference(abbreviations).byte(ADDRESS_BYTES),
            Version::Five => {
                header.slice(&[DW_UT_compile.0, ADDRESS_BYTES]).reference(abbreviations)
            }
        };
        writer.entries();
        for &(position, entry) in &writer.references {
            writer.info.set_u32(position as usize, writer.offsets[entry]);
        }
        writer.info.set_length(0);
        writer.abbreviations.byte(0).write_section(SectionId::DebugAbbrev, out);
        writer.info.write_section(SectionId::DebugInfo, out);
    }
}

struct TreeWriter<'a> {
    tree: &'a Tree,
    info: Buffer,
    abbreviations: Buffer,
    /// The code of the abbreviation for each shape.
    codes: FxHashMap<Box<[u16]>, u32>,
    /// Of the current entry: its tag, whether it has children, and each attribute's name and form.
    shape: Vec<u16>,
    offsets: SecondaryMap<Entry, u32>,
    /// The positions that refer to entries. They are filled in when all have their offsets.
    references: Vec<(u32, Entry)>,
}

impl TreeWriter<'_> {
    /// Writes the entries in preorder. A zero ends each list of children.
    fn entries(&mut self) {
        let entries = &self.tree.entries;
        let mut entry = Entry::ROOT;
        loop {
            self.entry(entry);
            let mut next = entries[entry].first_child.expand();
            while next.is_none() {
                if entry == Entry::ROOT {
                    return;
                }
                next = entries[entry].next_sibling.expand();
                if next.is_none() {
                    self.info.byte(0);
                    entry = entries[entry].parent;
                }
            }
            entry = next.expect("the search has ended");
        }
    }

    fn entry(&mut self, entry: Entry) {
        self.offsets[entry] = self.info.len() as u32;
        let code = self.abbreviation(entry);
        self.info.uleb(code);
        for attribute in self.tree.attributes(entry) {
            self.value(attribute.value);
        }
    }

    fn abbreviation(&mut self, entry: Entry) -> u32 {
        let data = &self.tree.entries[entry];
        self.shape.clear();
        self.shape.extend([data.tag.0, data.first_child.is_some().into()]);
        for attribute in self.tree.attributes(entry) {
            self.shape.extend([attribute.name.0, attribute.value.form().0]);
        }
        if let Some(&code) = self.codes.get(&self.shape[..]) {
            return code;
        }
        let code = self.codes.len() as u32 + 1;
        self.codes.insert(self.shape[..].into(), code);
        self.abbreviations.uleb(code);
        for &number in &self.shape {
            self.abbreviations.uleb(number);
        }
        self.abbreviations.slice(&[0, 0]);
        code
    }

    #[inline]
    fn value(&mut self, value: Value) {
        let info = &mut self.info;
        match value {
            Value::Flag => info,
            Value::Byte(byte) => info.byte(byte),
            Value::Unsigned(number) => info.uleb(number),
            Value::Signed(number) => info.sleb(number),
            Value::Index(_, index) => info.uleb(index),
            Value::Entry(entry) => {
                self.references.push((info.len() as u32, entry));
                info.u32(0)
            }
            Value::Expression(part) => {
                info.uleb(part.len() as u64).append(&self.tree.expressions, part);
                info
            }
            Value::Address(function, label) => info.reference(code_address(function, label)),
            Value::Distance(function, from, to) => {
                let kind = RelocKind::Minus(OutputSymbol::Label(function, from));
                info.reference(Reference::new(
                    OutputSymbol::Label(function, to),
                    kind,
                    OFFSET_BYTES,
                ))
            }
            Value::Null => info.u64(0),
            Value::Offset(section, offset) => {
                info.reference(section_offset(section, offset as usize))
            }
        };
    }
}
