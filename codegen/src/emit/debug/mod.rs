//! DWARF 4 from debug metadata: lines, inlined calls, variables in the frame, globals and types.
//!
//! All of a module becomes one unit. Entries refer to code by labels, so they are the same in both
//! formats; only the line table differs, which GNU as builds from `.loc` directives when the output
//! is text.
//!
//! The verifier does not judge debug metadata, so whatever makes no sense here is left out rather
//! than reported. Gives up on: variables that live in registers or in pieces.

#![expect(non_upper_case_globals, reason = "gimli spells its constants as the standard does")]

mod entries;
mod expression;
mod node;
mod scopes;

use cranelift_entity::EntityRef;
use gepard_ir::{Context, GlobalId, KnownMd, Md, MdKind};
use gimli::constants::*;
use gimli::write::{
    Address, AttributeValue, DwarfUnit, FileId, LineProgram, LineString, Range, RangeList,
    Sections, UnitEntryId,
};
use gimli::{Encoding, Format, LineEncoding, SectionId};
use object::elf::{SHF_STRINGS, SHT_PROGBITS};
use rustc_hash::FxHashMap;

use self::node::{Keywords, Node, location};
use super::recording::{Places, Recording};
use super::section::Section;
use super::writer::{LineRow, Place, Writer};
use crate::{Cause, CompiledFunction, Error};

const ENCODING: Encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };
/// The deepest nesting of entries. gimli writes them recursively.
const MAX_DEPTH: usize = 256;

/// The debug information of one module, built function by function.
pub(super) struct DebugInfo<'a> {
    cx: &'a Context,
    units: Vec<Node<'a>>,
    /// What relative paths start from.
    directory: &'a [u8],
    dwarf: DwarfUnit,
    places: Places,
    keywords: Keywords,
    /// The files, by their `!DIFile` and in the line table, with their numbers from 1.
    files: FxHashMap<Option<Md>, (FileId, u32)>,
    file_numbers: FxHashMap<FileId, u32>,
    /// The paths that the writer has not been told yet.
    new_files: Vec<(u32, Vec<u8>)>,
    entries: FxHashMap<Md, UnitEntryId>,
    depths: FxHashMap<UnitEntryId, usize>,
    /// What the inlined copies of each subprogram have in common.
    origins: FxHashMap<Md, UnitEntryId>,
    /// Entries that still lack their attributes and children.
    unfilled: Vec<(Node<'a>, UnitEntryId)>,
    code: Vec<Range>,
}

impl<'a> DebugInfo<'a> {
    /// `None` if the module asks for none.
    pub fn new(cx: &'a Context) -> Option<DebugInfo<'a>> {
        let units = cx.named_nodes("llvm.dbg.cu").iter().filter_map(|&unit| Node::new(cx, unit));
        let units: Vec<_> =
            units.filter(|unit| !unit.has_word("emissionKind", "NoDebug")).collect();
        let unit = *units.first()?;
        let (directory, name) = path_of(unit.node("file"));
        let mut dwarf = DwarfUnit::new(ENCODING);
        let [directory_string, name_string] =
            [directory, name].map(|text| LineString::String(text.to_vec()));
        dwarf.unit.line_program = LineProgram::new(
            ENCODING,
            LineEncoding::default(),
            directory_string,
            None,
            name_string,
            None,
        );
        let mut info = DebugInfo {
            cx,
            units,
            directory,
            dwarf,
            places: Places::default(),
            keywords: Keywords::default(),
            files: FxHashMap::default(),
            file_numbers: FxHashMap::default(),
            new_files: Vec::new(),
            entries: FxHashMap::default(),
            depths: FxHashMap::default(),
            origins: FxHashMap::default(),
            unfilled: Vec::new(),
            code: Vec::new(),
        };
        let root = info.dwarf.unit.root();
        info.set_string(root, DW_AT_producer, unit.string("producer").unwrap_or(b"Gepard"));
        let language = unit.field("language").and_then(|field| info.keywords.value(cx, field));
        info.set(
            root,
            DW_AT_language,
            AttributeValue::Data2(language.map_or(DW_LANG_C99.0, understood_language)),
        );
        info.set_string(root, DW_AT_name, name);
        info.set_string(root, DW_AT_comp_dir, directory);
        info.set(root, DW_AT_low_pc, AttributeValue::Address(Address::Constant(0)));
        Some(info)
    }

    /// Describes a function, and returns the rows that `out` must put in its line table, if it
    /// keeps one.
    pub fn function(
        &mut self,
        function: &CompiledFunction,
        out: &mut dyn Writer<'_>,
    ) -> Vec<LineRow> {
        let attached = self.cx.attached(self.cx.global(function.symbol).attachments, KnownMd::Dbg);
        let Some(subprogram) = attached.and_then(|md| Node::new(self.cx, md)) else {
            return Vec::new();
        };
        let [begin, end] = [function.start, function.end]
            .map(|at| self.places.address(Place::Point(function.symbol, at)));
        self.code.push(Range::StartEnd { begin, end });
        scopes::describe(self, function, subprogram);
        let rows = self.rows(function, subprogram);
        if out.source_files(&std::mem::take(&mut self.new_files)) {
            return rows.into_iter().map(|(_, row)| row).collect();
        }
        let (program, offsets) = (&mut self.dwarf.unit.line_program, &function.body.points);
        program.begin_sequence(Some(begin));
        for (file, row) in rows {
            let state = program.row();
            (state.address_offset, state.file) = (offsets[row.point.index()].into(), file);
            (state.line, state.column, state.prologue_end) =
                (row.line.into(), row.column.into(), row.ends_prologue);
            program.generate_row();
        }
        program.end_sequence(offsets[function.end.index()].into());
        Vec::new()
    }

    fn rows(
        &mut self,
        function: &CompiledFunction,
        subprogram: Node<'a>,
    ) -> Vec<(FileId, LineRow)> {
        let (mut scope, (mut id, mut file)) = (subprogram.md, self.file(subprogram.md_of("file")));
        let line = subprogram.int("scopeLine").or(subprogram.int("line")).unwrap_or(0) as u32;
        let mut rows = vec![(
            id,
            LineRow { point: function.start, file, line, column: 0, ends_prologue: false },
        )];
        for &(point, md) in &function.locations {
            // Code without a line stays with the line before it, as GNU as would leave it.
            let Some(at) = location(self.cx, md).filter(|at| at.line != 0) else { continue };
            if std::mem::replace(&mut scope, at.scope) != at.scope {
                (id, file) =
                    self.file(Node::new(self.cx, scope).and_then(|scope| scope.md_of("file")));
            }
            let line = at.line.min(i32::MAX as u32);
            rows.push((
                id,
                LineRow { point, file, line, column: at.column, ends_prologue: rows.len() == 1 },
            ));
        }
        rows
    }

    /// Describes the module's variables, and writes everything. `defined` are the symbols in the
    /// output.
    pub fn finish(mut self, defined: &[GlobalId], out: &mut dyn Writer<'_>) -> Result<(), Error> {
        for &id in defined.iter().filter(|&&id| self.cx.global(id).as_variable().is_some()) {
            let attachments = self.cx.attachments(self.cx.global(id).attachments).iter();
            for &(_, md) in
                attachments.filter(|attachment| attachment.0 == MdKind::Known(KnownMd::Dbg))
            {
                Node::new(self.cx, md).and_then(|pair| self.global(pair, Some(id)));
            }
        }
        for unit in std::mem::take(&mut self.units) {
            unit.list("globals").for_each(|pair| _ = self.global(pair, None));
            let listed = ["enums", "retainedTypes", "imports"]
                .into_iter()
                .flat_map(|label| unit.list(label));
            listed.filter(Node::is_worth_listing).for_each(|node| _ = self.entry(node));
        }
        self.fill_entries();
        if !self.code.is_empty() {
            let code = self.dwarf.unit.ranges.add(RangeList(std::mem::take(&mut self.code)));
            self.set(self.dwarf.unit.root(), DW_AT_ranges, AttributeValue::RangeListRef(code));
        }
        let mut sections = Sections::new(Recording::default());
        let unwritable =
            |error| Error::Module(Cause::unsupported(format!("this debug information ({error})")));
        self.dwarf.write(&mut sections).map_err(unwritable)?;
        let writer_has_lines = out.source_files(&self.new_files);
        sections.for_each_mut(|id, section| {
            if !section.is_empty() {
                out.switch_to(match id {
                    SectionId::DebugStr => Section::merged(id.name(), SHF_STRINGS, 1),
                    _ => Section::new(id.name(), SHT_PROGBITS, 0),
                });
                out.label(Place::DebugSection(id));
                if id != SectionId::DebugLine || !writer_has_lines {
                    section.replay(&self.places, out);
                }
            }
            Ok(())
        })
    }

    /// The line table's entry for a `!DIFile`, and its number.
    fn file(&mut self, md: Option<Md>) -> (FileId, u32) {
        *self.files.entry(md).or_insert_with(|| {
            let (directory, name) = path_of(md.and_then(|md| Node::new(self.cx, md)));
            let path = if name.starts_with(b"/") || directory == self.directory {
                name.to_vec()
            } else {
                [directory, name].join(&b'/')
            };
            let program = &mut self.dwarf.unit.line_program;
            let directory = program.add_directory(LineString::String(directory.to_vec()));
            let id = program.add_file(LineString::String(name.to_vec()), directory, None);
            let next = self.file_numbers.len() as u32 + 1;
            let number = self.file_numbers.entry(id).or_insert_with(|| {
                self.new_files.push((next, path));
                next
            });
            (id, *number)
        })
    }

    fn set(&mut self, entry: UnitEntryId, name: DwAt, value: AttributeValue) {
        self.dwarf.unit.get_mut(entry).set(name, value);
    }

    fn set_string(&mut self, entry: UnitEntryId, name: DwAt, text: &[u8]) {
        let string = self.dwarf.strings.add(text);
        self.set(entry, name, AttributeValue::StringRef(string));
    }

    /// A new entry in `parent`, or beside it if that would nest too deeply.
    fn add_entry(&mut self, mut parent: UnitEntryId, tag: DwTag) -> UnitEntryId {
        let unit = &mut self.dwarf.unit;
        let mut depth = self.depths.get(&parent).copied().unwrap_or(0);
        if depth == MAX_DEPTH {
            (parent, depth) = (unit.get(parent).parent().unwrap_or(parent), depth - 1);
        }
        let entry = unit.add(parent, tag);
        if !matches!(
            tag,
            DW_TAG_formal_parameter | DW_TAG_enumerator | DW_TAG_unspecified_parameters
        ) {
            self.depths.insert(entry, depth + 1);
        }
        entry
    }
}

/// The directory and name of a `!DIFile`, neither empty.
fn path_of(file: Option<Node<'_>>) -> (&[u8], &[u8]) {
    let part = |label| file.and_then(|file| file.string(label));
    (part("directory").unwrap_or(b"."), part("filename").unwrap_or(b"<unknown>"))
}

/// Debuggers take a revision of C or C++ that is newer than they are for an unknown language.
fn understood_language(language: u64) -> u16 {
    match DwLang(language as u16) {
        DW_LANG_C17 => DW_LANG_C11.0,
        DW_LANG_C_plus_plus_17 | DW_LANG_C_plus_plus_20 => DW_LANG_C_plus_plus_14.0,
        other => other.0,
    }
}
