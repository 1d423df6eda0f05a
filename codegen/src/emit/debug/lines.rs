//! The line table, which maps addresses to files, lines and columns.
//!
//! It is a program for a state machine. Most rows take one *special* opcode, which advances both
//! the address and the line.

use gepard_ir::{Context, Md};
use gimli::SectionId;
use gimli::constants::*;
use rustc_hash::FxHashMap;

use super::buffer::{ADDRESS_BYTES, Buffer, code_address};
use crate::debug::Version;
use crate::debug::node::DebugNode;
use crate::debug::output::LineChange;
use crate::emit::compiled::CompiledFunction;
use crate::emit::streamer::{LineRow, NumberedFile, Streamer};

/// The highest line number that GNU as takes.
const MAX_LINE: u32 = i32::MAX as u32;

// The special opcodes, as LLVM and GNU as choose them: the least step of the line, the number of
// steps, and the first opcode.
const LINE_BASE: i8 = -5;
const LINE_RANGE: u8 = 14;
const OPCODE_BASE: u8 = 13;
/// How many operands each standard opcode has.
const OPERAND_COUNTS: [u8; OPCODE_BASE as usize - 1] = [0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1];

pub(super) struct LineTable<'a> {
    cx: &'a Context,
    version: Version,
    /// What relative paths start from, and the unit's own file.
    pub directory: &'a [u8],
    pub name: &'a [u8],
    /// The number for each `!DIFile`, of which several may name one file.
    /// The unit's own comes first, as 0 in DWARF 5 and as 1 before.
    numbers: FxHashMap<Option<Md>, u32>,
    numbers_by_path: FxHashMap<Vec<u8>, u32>,
    files: Vec<NumberedFile>,
    /// How many of the files the streamer has been told of.
    declared: usize,
    program: Buffer,
}

impl<'a> LineTable<'a> {
    /// `file` is the `!DIFile` of the unit.
    pub fn new(cx: &'a Context, version: Version, file: Option<DebugNode<'a>>) -> LineTable<'a> {
        let (directory, name) = directory_and_name(file);
        LineTable {
            cx,
            version,
            directory,
            name,
            numbers: FxHashMap::default(),
            numbers_by_path: FxHashMap::default(),
            files: Vec::new(),
            declared: 0,
            program: Buffer::default(),
        }
    }

    /// The number of a `!DIFile`, or of an unknown file.
    pub fn file(&mut self, md: Option<Md>) -> u32 {
        if let Some(&number) = self.numbers.get(&md) {
            return number;
        }
        let (directory, name) = directory_and_name(md.and_then(|md| DebugNode::new(self.cx, md)));
        let path = if name.starts_with(b"/") || directory == self.directory {
            name.to_vec()
        } else {
            [directory, name].join(&b'/')
        };
        let number = *self.numbers_by_path.entry(path).or_insert_with_key(|path| {
            let number = self.files.len() as u32 + u32::from(self.version == Version::Four);
            self.files.push(NumberedFile { number, path: path.clone() });
            number
        });
        self.numbers.insert(md, number);
        number
    }

    /// Tells `out` of the files that were added since the last time.
    pub fn declare_new_files(&mut self, out: &mut dyn Streamer<'_>) {
        for file in &self.files[self.declared..] {
            match file.number {
                0 => out.primary_source_file(self.directory, &file.path),
                _ => out.source_file(file),
            }
        }
        self.declared = self.files.len();
    }

    /// The rows for a function.
    pub fn rows(
        &mut self,
        function: &CompiledFunction,
        subprogram: DebugNode<'_>,
        changes: &[LineChange],
    ) -> Vec<LineRow> {
        // The prologue belongs to the line that opens the function's body.
        let mut md = subprogram.md("file");
        let mut file = self.file(md);
        let line = subprogram.int("scopeLine").or(subprogram.int("line")).unwrap_or(0) as u32;
        let mut rows = Vec::with_capacity(changes.len() + 1);
        rows.push(LineRow { label: function.start, file, line, column: 0, ends_prologue: false });
        for change in changes {
            if change.file != md {
                md = change.file;
                file = self.file(md);
            }
            rows.push(LineRow {
                label: change.label,
                file,
                line: change.line.min(MAX_LINE),
                column: change.column,
                ends_prologue: rows.len() == 1,
            });
        }
        rows
    }

    /// Adds the rows of a function that is machine code to the program.
    pub fn add_sequence(&mut self, function: &CompiledFunction, rows: &[LineRow]) {
        let out = &mut self.program;
        out.slice(&[0, 1 + ADDRESS_BYTES, DW_LNE_set_address.0]);
        out.reference(code_address(function.symbol, function.start));
        let mut address = 0;
        let mut last =
            LineRow { label: function.start, file: 1, line: 1, column: 0, ends_prologue: false };
        for &row in rows {
            if row.file != last.file {
                out.byte(DW_LNS_set_file.0).uleb(row.file);
            }
            if row.column != last.column {
                out.byte(DW_LNS_set_column.0).uleb(row.column);
            }
            if row.ends_prologue {
                out.byte(DW_LNS_set_prologue_end.0);
            }
            let next = function.code.offset_of(row.label);
            add_row(out, next - address, i64::from(row.line) - i64::from(last.line));
            address = next;
            last = row;
        }
        out.byte(DW_LNS_advance_pc.0).uleb(function.code.offset_of(function.end) - address);
        out.slice(&[0, 1, DW_LNE_end_sequence.0]);
    }

    /// Writes the section, or only starts it if `out` builds the table.
    pub fn write(mut self, out: &mut dyn Streamer<'_>) {
        self.declare_new_files(out);
        let mut header = Buffer::default();
        if out.builds_line_table() {
            return header.write_section(SectionId::DebugLine, out);
        }
        header.u32(0).u16(self.version as u16);
        if self.version == Version::Five {
            header.slice(&[ADDRESS_BYTES, 0]);
        }
        let length_of_header = header.len();
        // Instructions are multiples of one byte, and hold one operation. Rows are statements.
        header.u32(0).slice(&[1, 1, 1, LINE_BASE as u8, LINE_RANGE, OPCODE_BASE]);
        header.slice(&OPERAND_COUNTS);
        self.write_files(&mut header);
        header.set_length(length_of_header);
        header.set_u32(0, (header.len() + self.program.len() - size_of::<u32>()) as u32);
        header.write_section(SectionId::DebugLine, out);
        self.program.write_to(out);
    }

    /// Lists the files. All are in directory 0, which is the unit's.
    fn write_files(&self, header: &mut Buffer) {
        if self.version == Version::Four {
            header.byte(0);
            for file in &self.files {
                // The directory, and an unknown time and size.
                header.c_string(&file.path).slice(&[0, 0, 0]);
            }
            header.byte(0);
            return;
        }
        // Each list starts with the number of its columns, what they are, and its length.
        header.byte(1).uleb(DW_LNCT_path.0).uleb(DW_FORM_string.0);
        header.byte(1).c_string(self.directory);
        header.byte(2).uleb(DW_LNCT_path.0).uleb(DW_FORM_string.0);
        header.uleb(DW_LNCT_directory_index.0).uleb(DW_FORM_udata.0);
        header.uleb(self.files.len() as u64);
        for file in &self.files {
            header.c_string(&file.path).byte(0);
        }
    }
}

/// Advances the address and the line, and adds a row.
#[inline]
fn add_row(out: &mut Buffer, bytes: u32, mut lines: i64) {
    if !(0..LINE_RANGE.into()).contains(&(lines - i64::from(LINE_BASE))) {
        out.byte(DW_LNS_advance_line.0).sleb(lines);
        lines = 0;
    }
    let in_place = OPCODE_BASE + (lines - i64::from(LINE_BASE)) as u8;
    match u8::try_from(u64::from(in_place) + u64::from(LINE_RANGE) * u64::from(bytes)) {
        Ok(special) => out.byte(special),
        Err(_) => out.byte(DW_LNS_advance_pc.0).uleb(bytes).byte(in_place),
    };
}

/// The directory and name of a `!DIFile`, neither empty.
fn directory_and_name(file: Option<DebugNode<'_>>) -> (&[u8], &[u8]) {
    let field = |label| file.and_then(|file| file.string(label));
    (field("directory").unwrap_or(b"."), field("filename").unwrap_or(b"<unknown>"))
}
