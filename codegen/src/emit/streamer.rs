//! The interface between the walk over a module and an output format, like LLVM's `MCStreamer`.

use gepard_ir::{Align, GlobalId};

use super::compiled::CompiledFunction;
use super::exception_table::ExceptionTable;
use super::reference::{OutputSymbol, Reference};
use super::section::Section;
use crate::mir::Label;

/// What kind of thing a symbol names.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum SymbolKind {
    Function,
    /// An `ifunc`: the symbol's address is that of its resolver.
    IndirectFunction,
    Data,
    ThreadData,
}

/// A symbol that is defined by its offset from another.
pub(super) struct AliasDefinition {
    pub kind: SymbolKind,
    /// Already defined, and no alias itself.
    pub base: GlobalId,
    pub offset: i64,
    /// `None` if the alias's type has no size.
    pub size: Option<u64>,
}

/// A row of the line table: where the code from `label` on comes from.
#[derive(Clone, Copy)]
pub(super) struct LineRow {
    pub label: Label,
    /// The number of a [`NumberedFile`].
    pub file: u32,
    pub line: u32,
    pub column: u32,
    pub ends_prologue: bool,
}

/// A source file, as [`LineRow`]s refer to it.
pub(super) struct NumberedFile {
    pub number: u32,
    pub path: Vec<u8>,
}

/// An output format. Everything is appended to the current section.
pub(super) trait Streamer<'a> {
    fn switch_to(&mut self, section: Section<'a>);

    /// Pads with zeros, or in code with no-ops.
    fn align(&mut self, align: Align);

    /// Defines a local label here.
    fn label(&mut self, label: OutputSymbol);

    /// Defines a global here, with its linkage and visibility.
    fn begin_symbol(&mut self, id: GlobalId, kind: SymbolKind);

    /// Sets the size of a symbol to what was written since it began.
    fn end_symbol(&mut self, id: GlobalId);

    fn alias(&mut self, id: GlobalId, definition: AliasDefinition);

    /// Leaves it to the linker to allocate a variable.
    fn common(&mut self, id: GlobalId, size: u64, align: Align);

    fn bytes(&mut self, bytes: &[u8]);

    fn zeros(&mut self, count: u64);

    fn reference(&mut self, reference: Reference);

    /// Writes a function's instructions, and records how to unwind it. `lines` is empty unless the
    /// format [builds the line table](Self::builds_line_table).
    fn code(&mut self, function: &'a CompiledFunction, lines: &[LineRow]);

    /// Whether the format makes `.debug_line` itself, from files and [`LineRow`]s. It must if the
    /// offsets in the code are not known yet.
    fn builds_line_table(&self) -> bool;

    /// Asks for a line table of DWARF 5, whose file 0 is the unit's own. It comes before all others.
    fn primary_source_file(&mut self, directory: &[u8], name: &[u8]);

    /// Declares a file for later rows. A format that does not build the line table ignores it.
    fn source_file(&mut self, file: &NumberedFile);

    /// Writes the part of an exception table that depends on offsets in the code: the end of its
    /// header, and its call-site table.
    fn call_sites(&mut self, function: &'a CompiledFunction, table: &ExceptionTable);
}
