//! The compilation unit under construction: its tree of entries, its strings and its files.

use gepard_ir::{Context, Md};
use gimli::constants::*;
use gimli::write::{
    Address, AttributeValue, DwarfUnit, FileId, LineProgram, LineString, UnitEntryId,
};
use gimli::{Encoding, Format, LineEncoding};
use rustc_hash::FxHashMap;

use super::node::{DebugNode, Keywords};
use crate::emit::compiled::CompiledFunction;
use crate::emit::dwarf_buffer::DwarfSymbols;
use crate::emit::reference::OutputSymbol;
use crate::emit::streamer::{NumberedFile, Streamer};
use crate::mir::Label;

const ENCODING: Encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };

/// The deepest nesting of entries. gimli writes them recursively, so this bounds its stack. It also
/// ends walks along `scope` fields, which bad metadata can make cyclic.
pub(super) const MAX_DEPTH: usize = 256;

/// A file of the line table.
#[derive(Clone, Copy)]
pub(super) struct LineFile {
    /// What gimli calls it.
    pub id: FileId,
    /// What `.file` and `.loc` call it. Numbers start at 1.
    pub number: u32,
}

pub(super) struct UnitBuilder<'a> {
    pub cx: &'a Context,
    pub dwarf: DwarfUnit,
    pub symbols: DwarfSymbols,
    pub keywords: Keywords,
    /// The entry that references to each node lead to.
    pub entries: FxHashMap<Md, UnitEntryId>,
    /// For each inlined subprogram, the entry with what its copies have in common.
    pub abstract_origins: FxHashMap<Md, UnitEntryId>,
    /// Entries that still lack their attributes and children.
    pub unfilled: Vec<(DebugNode<'a>, UnitEntryId)>,
    /// How far below the root each entry is that may get children.
    depths: FxHashMap<UnitEntryId, usize>,
    /// What relative paths start from.
    directory: &'a [u8],
    /// By their `!DIFile`, of which several may name one file.
    files: FxHashMap<Option<Md>, LineFile>,
    file_numbers: FxHashMap<FileId, u32>,
    /// The files that the streamer has not been told of.
    new_files: Vec<NumberedFile>,
}

impl<'a> UnitBuilder<'a> {
    /// A unit with the name, language and producer of the `!DICompileUnit` `source`.
    pub fn new(cx: &'a Context, source: DebugNode<'a>) -> UnitBuilder<'a> {
        let (directory, name) = directory_and_name(source.node("file"));
        let mut dwarf = DwarfUnit::new(ENCODING);
        dwarf.unit.line_program = LineProgram::new(
            ENCODING,
            LineEncoding::default(),
            LineString::String(directory.to_vec()),
            None,
            LineString::String(name.to_vec()),
            None,
        );
        let mut unit = UnitBuilder {
            cx,
            dwarf,
            symbols: DwarfSymbols::default(),
            keywords: Keywords::default(),
            entries: FxHashMap::default(),
            abstract_origins: FxHashMap::default(),
            unfilled: Vec::new(),
            depths: FxHashMap::default(),
            directory,
            files: FxHashMap::default(),
            file_numbers: FxHashMap::default(),
            new_files: Vec::new(),
        };
        let language = unit.keyword(source, "language").map_or(DW_LANG_C99, understood_language);
        let root = unit.root();
        unit.set_string(root, DW_AT_producer, source.string("producer").unwrap_or(b"Gepard"));
        unit.set(root, DW_AT_language, AttributeValue::Data2(language.0));
        unit.set_string(root, DW_AT_name, name);
        unit.set_string(root, DW_AT_comp_dir, directory);
        // This is the base address of range lists.
        unit.set(root, DW_AT_low_pc, AttributeValue::Address(Address::Constant(0)));
        unit
    }

    pub fn root(&self) -> UnitEntryId {
        self.dwarf.unit.root()
    }

    /// A new entry in `parent`, or beside it if that would nest too deeply.
    pub fn add_entry(&mut self, mut parent: UnitEntryId, tag: DwTag) -> UnitEntryId {
        let mut depth = self.depth(parent) + 1;
        if depth > MAX_DEPTH {
            parent = self.dwarf.unit.get(parent).parent().unwrap_or(parent);
            depth = MAX_DEPTH;
        }
        let entry = self.dwarf.unit.add(parent, tag);
        // These are numerous, and never have children.
        let is_leaf = matches!(
            tag,
            DW_TAG_formal_parameter | DW_TAG_enumerator | DW_TAG_unspecified_parameters
        );
        if !is_leaf {
            self.depths.insert(entry, depth);
        }
        entry
    }

    pub fn depth(&self, entry: UnitEntryId) -> usize {
        self.depths.get(&entry).copied().unwrap_or(0)
    }

    pub fn has_attribute(&self, entry: UnitEntryId, name: DwAt) -> bool {
        self.dwarf.unit.get(entry).get(name).is_some()
    }

    pub fn set(&mut self, entry: UnitEntryId, name: DwAt, value: AttributeValue) {
        self.dwarf.unit.get_mut(entry).set(name, value);
    }

    pub fn set_flag(&mut self, entry: UnitEntryId, name: DwAt) {
        self.set(entry, name, AttributeValue::FlagPresent);
    }

    fn set_string(&mut self, entry: UnitEntryId, name: DwAt, text: &[u8]) {
        let string = self.dwarf.strings.add(text);
        self.set(entry, name, AttributeValue::StringRef(string));
    }

    /// The value of a field that holds a `DW_` keyword or a number.
    pub fn keyword(&mut self, node: DebugNode<'_>, label: &str) -> Option<u64> {
        self.keywords.value(self.cx, node.field(label)?)
    }

    pub fn code_address(&mut self, function: &CompiledFunction, label: Label) -> Address {
        self.symbols.address(OutputSymbol::Label(function.symbol, label))
    }

    /// The file that a scope is in.
    pub fn file_of_scope(&mut self, scope: Md) -> LineFile {
        self.file(DebugNode::new(self.cx, scope).and_then(|scope| scope.md("file")))
    }

    /// The line table's entry for a `!DIFile`, or for an unknown file.
    pub fn file(&mut self, md: Option<Md>) -> LineFile {
        if let Some(&file) = self.files.get(&md) {
            return file;
        }
        let (directory, name) = directory_and_name(md.and_then(|md| DebugNode::new(self.cx, md)));
        let program = &mut self.dwarf.unit.line_program;
        let directory_id = program.add_directory(LineString::String(directory.to_vec()));
        let id = program.add_file(LineString::String(name.to_vec()), directory_id, None);

        let next_number = self.file_numbers.len() as u32 + 1;
        let number = *self.file_numbers.entry(id).or_insert(next_number);
        if number == next_number {
            let path = if name.starts_with(b"/") || directory == self.directory {
                name.to_vec()
            } else {
                [directory, name].join(&b'/')
            };
            self.new_files.push(NumberedFile { number, path });
        }
        let file = LineFile { id, number };
        self.files.insert(md, file);
        file
    }

    /// Tells `out` of the files that were added since the last time.
    pub fn declare_new_files(&mut self, out: &mut dyn Streamer<'_>) {
        for file in self.new_files.drain(..) {
            out.source_file(&file);
        }
    }
}

/// The directory and name of a `!DIFile`, neither empty.
fn directory_and_name(file: Option<DebugNode<'_>>) -> (&[u8], &[u8]) {
    let field = |label| file.and_then(|file| file.string(label));
    (field("directory").unwrap_or(b"."), field("filename").unwrap_or(b"<unknown>"))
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
