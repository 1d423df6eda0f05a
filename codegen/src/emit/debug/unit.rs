//! The compilation unit under construction.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntitySet, SecondaryMap};
use gepard_ir::{Context, GlobalId, Md};
use gimli::SectionId;
use gimli::constants::*;
use rustc_hash::FxHashMap;

use super::lines::LineTable;
use super::tables::{Addresses, ListKind, Lists, Strings};
use super::tree::{Entry, Tree, Value};
use crate::debug::Version;
use crate::debug::node::{DebugNode, Keywords};
use crate::emit::streamer::Streamer;

pub(super) struct UnitBuilder<'a> {
    pub cx: &'a Context,
    pub version: Version,
    pub tree: Tree,
    pub strings: Strings,
    pub lines: LineTable<'a>,
    pub addresses: Addresses,
    pub range_lists: Lists,
    pub location_lists: Lists,
    pub keywords: Keywords,
    /// The symbols that the output defines. No others may be referred to.
    pub defined: EntitySet<GlobalId>,
    /// The entry that references to each node lead to.
    pub entries: FxHashMap<Md, Entry>,
    /// For an inlined subprogram and for its blocks and variables, the entry with what their copies
    /// have in common.
    pub abstract_origins: FxHashMap<Md, Entry>,
    /// For each inlined subprogram, its parameters, last first.
    pub abstract_parameters: FxHashMap<Md, Vec<AbstractParameter>>,
    /// The lexical blocks that are known to declare variables. Only these need entries.
    pub blocks_with_variables: EntitySet<Md>,
    /// The entries of the functions that have code.
    pub functions: SecondaryMap<GlobalId, PackedOption<Entry>>,
    /// The call sites that wait for the entries of their callees.
    pub calls: Vec<(Entry, GlobalId)>,
    /// Entries that still lack their attributes and children.
    pub unfilled: Vec<(DebugNode<'a>, Entry)>,
}

impl<'a> UnitBuilder<'a> {
    /// A unit with the name, language and producer of the `!DICompileUnit` `source`.
    pub fn new(cx: &'a Context, source: DebugNode<'a>, defined: &[GlobalId]) -> UnitBuilder<'a> {
        let version = Version::of_module(cx);
        let mut unit = UnitBuilder {
            cx,
            version,
            tree: Tree::new(),
            strings: Strings::new(version),
            lines: LineTable::new(cx, version, source.node("file")),
            addresses: Addresses::default(),
            range_lists: Lists::new(ListKind::Ranges, version),
            location_lists: Lists::new(ListKind::Locations, version),
            keywords: Keywords::default(),
            defined: EntitySet::new(),
            entries: FxHashMap::default(),
            abstract_origins: FxHashMap::default(),
            abstract_parameters: FxHashMap::default(),
            blocks_with_variables: EntitySet::new(),
            functions: SecondaryMap::new(),
            calls: Vec::new(),
            unfilled: Vec::new(),
        };
        for &id in defined {
            unit.defined.insert(id);
        }
        let language = unit.keyword(source, "language").map_or(DW_LANG_C99, understood_language);
        let root = Entry::ROOT;
        unit.set_string(root, DW_AT_producer, source.string("producer").unwrap_or(b"Gepard"));
        unit.tree.set(root, DW_AT_language, Value::Unsigned(language.0.into()));
        unit.set_string(root, DW_AT_name, unit.lines.name);
        unit.set_string(root, DW_AT_comp_dir, unit.lines.directory);
        unit.tree.set(root, DW_AT_stmt_list, Value::Offset(SectionId::DebugLine, 0));
        // This is the base address of lists.
        unit.tree.set(root, DW_AT_low_pc, Value::Null);
        unit.lines.file(source.md("file"));
        unit
    }

    pub fn set_string(&mut self, entry: Entry, name: DwAt, text: &[u8]) {
        let string = self.strings.add(self.cx.name(text), text);
        self.tree.set(entry, name, string);
    }

    /// The value of a field that holds a `DW_` keyword or a number.
    pub fn keyword(&mut self, node: DebugNode<'_>, label: &str) -> Option<u64> {
        self.keywords.value(self.cx, node.field(label)?)
    }

    /// `standard`, or the GNU extension that came before it.
    pub fn by_version<T>(&self, standard: T, extension: T) -> T {
        match self.version {
            Version::Five => standard,
            Version::Four => extension,
        }
    }

    /// Writes all sections.
    pub fn write(mut self, out: &mut dyn Streamer<'_>) {
        self.lines.write(out);
        self.strings.write(&mut self.tree, out);
        if self.version == Version::Five {
            self.addresses.write(&mut self.tree, out);
        }
        self.range_lists.write(&mut self.tree, out);
        self.location_lists.write(&mut self.tree, out);
        self.tree.write(self.version, out);
    }
}

/// A parameter of an inlined function.
#[derive(Clone, Copy)]
pub(super) struct AbstractParameter {
    pub position: u32,
    pub entry: Entry,
}

/// Debuggers take a revision of C or C++ that is newer than they are for an unknown language, so
/// an older one is stated.
fn understood_language(language: u64) -> DwLang {
    match DwLang(language as u16) {
        DW_LANG_C17 => DW_LANG_C11,
        DW_LANG_C_plus_plus_17 | DW_LANG_C_plus_plus_20 => DW_LANG_C_plus_plus_14,
        other => other,
    }
}
