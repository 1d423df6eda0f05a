//! The [`Streamer`] that writes text for GNU as.
//!
//! The text is either the output itself, or the way to an object whose inline assembly Gepard
//! cannot encode. In the second case most functions are already machine code, and are written as
//! data.
//!
//! GNU as misreads some quoted names in expressions. Such a global gets a *proxy*: a plain label
//! that `.weakref` ties to it, and that expressions use instead.

use cranelift_entity::{EntityRef, EntitySet};
use gepard_ir::{Align, GlobalId, Linkage, Visibility};
use object::elf::*;

use super::compiled::{CodeFormat, CompiledFunction, Fixup, FunctionCode, UnwoundBy};
use super::error::unsupported;
use super::exception_table::ExceptionTable;
use super::names::{SymbolNames, write_name};
use super::reference::{OutputSymbol, Reference, RelocKind};
use super::section::{SHF_RETAIN, Section};
use super::streamer::{AliasDefinition, LineRow, NumberedFile, Streamer, SymbolKind};
use super::text::Text;
use super::unwind::{CALL_SITE_ENCODING, INDIRECT_POINTER, LOCAL_POINTER};
use crate::Error;
use crate::mir::{Cfi, Label, RelocTarget};
use crate::x86::emit::gnu_syntax::print_module_assembly;
use crate::x86::emit::object::{CodeRelocation, SHF_LARGE, relocation_suffix};
use crate::x86::emit::printer::print_cfi;

/// The most bytes of data in one `.ascii` directive, which keeps the lines readable.
const BYTES_PER_LINE: usize = 80;

/// The letter for each flag in a `.section` directive.
const FLAG_LETTERS: [(u32, u8); 8] = [
    (SHF_ALLOC, b'a'),
    (SHF_WRITE, b'w'),
    (SHF_EXECINSTR, b'x'),
    (SHF_MERGE, b'M'),
    (SHF_STRINGS, b'S'),
    (SHF_TLS, b'T'),
    (SHF_RETAIN, b'R'),
    (SHF_LARGE, b'l'),
];

pub(super) struct GasStreamer<'a> {
    names: SymbolNames<'a>,
    text: Vec<u8>,
    section: Option<Section<'a>>,
    used: EntitySet<GlobalId>,
    defined: EntitySet<GlobalId>,
}

/// What must be written at some offset within machine code.
enum Annotation {
    Label(Label),
    Line(LineRow),
    Cfi(Cfi),
    Reference(Reference),
}

impl<'a> GasStreamer<'a> {
    pub fn new(names: SymbolNames<'a>, functions: &[CompiledFunction]) -> GasStreamer<'a> {
        let cx = names.cx;
        // The code is most of the text. Half as much again is a guess at the rest.
        let code_bytes: usize = functions.iter().map(|function| function.code.bytes.len()).sum();
        let mut text = Vec::with_capacity(code_bytes + code_bytes / 2);
        if let Some(name) = cx.source_filename {
            text.str("\t.file ").quoted(cx.bytes(name)).str("\n");
        }
        if UnwoundBy::of_module(functions) == UnwoundBy::Debugger {
            text.str("\t.cfi_sections .debug_frame\n");
        }
        print_module_assembly(cx, &mut text);
        GasStreamer {
            names,
            text,
            section: None,
            used: EntitySet::new(),
            defined: EntitySet::new(),
        }
    }

    /// Declares the undefined symbols that are used, and returns the text.
    pub fn finish(mut self) -> Result<Vec<u8>, Error> {
        let cx = self.names.cx;
        for id in cx.globals() {
            let is_defined = self.defined.contains(id);
            if !is_defined && !self.used.contains(id) {
                continue;
            }
            let linkage = cx.global(id).linkage;
            if !linkage.is_local() && self.names.linker_name(id).contains(&b'\n') {
                return Err(unsupported(cx, id, "a line break in a name in assembly"));
            }
            if is_defined {
                continue;
            }
            if linkage == Linkage::ExternWeak {
                self.directive(".weak", id).str("\n");
            } else if self.names.has_proxy(id) {
                // `.weakref` alone would make the reference weak.
                self.directive(".globl", id).str("\n");
            }
            self.declare_proxy(id);
            self.declare_visibility(id);
        }
        Ok(self.text)
    }

    /// Spells a symbol that a relocation may refer to.
    fn symbol(&mut self, symbol: OutputSymbol) -> &mut Vec<u8> {
        self.names.write(&mut self.text, symbol);
        &mut self.text
    }

    /// Spells a symbol whose value the assembler itself needs. A proxy has none, so the label at
    /// the definition takes its place.
    fn value_of(&mut self, symbol: OutputSymbol) -> &mut Vec<u8> {
        if let OutputSymbol::Global(id) = symbol
            && self.names.has_proxy(id)
        {
            let global = self.names.cx.global(id);
            let is_elsewhere =
                matches!(global.linkage, Linkage::AvailableExternally | Linkage::Common);
            if global.is_defined() && !is_elsewhere {
                return self.symbol(OutputSymbol::Definition(id));
            }
        }
        self.symbol(symbol)
    }

    /// Spells a global by its own name, never by its proxy.
    fn declared_name(&mut self, id: GlobalId) -> &mut Vec<u8> {
        self.names.write_declared(&mut self.text, id);
        &mut self.text
    }

    /// Starts a line with a directive and a global.
    fn directive(&mut self, directive: &str, id: GlobalId) -> &mut Vec<u8> {
        self.text.str("\t").str(directive).str(" ");
        self.declared_name(id)
    }

    /// Whether anything refers to the global's [`OutputSymbol::Definition`].
    fn needs_definition_label(&self, id: GlobalId) -> bool {
        self.names.binds_to_definition(id) || self.names.has_proxy(id)
    }

    fn declare_proxy(&mut self, id: GlobalId) {
        if self.names.has_proxy(id) {
            // Unlike `.set`, `.weakref` leaves the global itself in relocations.
            self.text.str("\t.weakref ");
            self.symbol(OutputSymbol::Global(id)).str(",");
            self.declared_name(id).str("\n");
        }
    }

    fn declare_visibility(&mut self, id: GlobalId) {
        let directive = match self.names.cx.global(id).visibility {
            Visibility::Default => return,
            Visibility::Hidden => ".hidden",
            Visibility::Protected => ".protected",
        };
        self.directive(directive, id).str("\n");
    }

    /// Writes the binding, visibility and type of a global that is defined here.
    fn declare_definition(&mut self, id: GlobalId, kind: SymbolKind) {
        self.defined.insert(id);
        self.declare_proxy(id);
        let binding = match self.names.cx.global(id).linkage {
            // It is a mere label, unless the linker must know that it is an `ifunc`.
            Linkage::Private if kind != SymbolKind::IndirectFunction => return,
            Linkage::Private | Linkage::Internal => None,
            Linkage::External | Linkage::Appending => Some(".globl"),
            _ => Some(".weak"),
        };
        if let Some(binding) = binding {
            self.directive(binding, id).str("\n");
        }
        self.declare_visibility(id);
        self.directive(".type", id).str(match kind {
            SymbolKind::Function => ",@function\n",
            SymbolKind::IndirectFunction => ",@gnu_indirect_function\n",
            SymbolKind::Data | SymbolKind::ThreadData => ",@object\n",
        });
    }

    fn record_use(&mut self, symbol: OutputSymbol) {
        if let OutputSymbol::Global(id) = symbol {
            self.used.insert(id);
        }
    }

    /// Starts a line with the `.loc` directive for `row`.
    fn loc(&mut self, row: &LineRow) -> &mut Vec<u8> {
        self.text.str("\t.loc ").number(row.file);
        self.text.str(" ").number(row.line).str(" ").number(row.column);
        if row.ends_prologue {
            self.text.str(" prologue_end");
        }
        &mut self.text
    }

    /// Spells the distance between two labels of a function.
    fn distance(&mut self, function: GlobalId, from: Label, to: Label) -> &mut Vec<u8> {
        self.symbol(OutputSymbol::Label(function, to)).str("-");
        self.symbol(OutputSymbol::Label(function, from))
    }

    /// Copies a function that is text, and puts a `.loc` after the label of each row.
    fn printed_code(&mut self, code: &FunctionCode, lines: &[LineRow]) {
        for fixup in &code.fixups {
            if let RelocTarget::Symbol(symbol, _) = fixup.target {
                self.used.insert(symbol.into());
            }
        }
        let mut written = 0;
        for row in lines {
            let offset = code.offset_of(row.label) as usize;
            self.text.extend_from_slice(&code.bytes[written..offset]);
            written = offset;
            self.loc(row).str("\n");
        }
        self.text.extend_from_slice(&code.bytes[written..]);
    }

    /// Writes a function that is machine code as data, with labels and directives in between.
    fn encoded_code(&mut self, function: &CompiledFunction, lines: &[LineRow]) {
        // The label at the function's end is among the annotations, so no bytes are left over.
        let mut written = 0;
        for (offset, annotation) in self.annotations(function, lines) {
            let before = &function.code.bytes[written..offset as usize];
            written = offset as usize;
            match annotation {
                Annotation::Label(label) => {
                    self.bytes(before);
                    self.label(OutputSymbol::Label(function.symbol, label));
                }
                Annotation::Line(row) => {
                    self.bytes(before);
                    // Without a view, the row would wait for the next instruction.
                    self.loc(&row).str(" view -0\n");
                }
                Annotation::Cfi(directive) => {
                    self.bytes(before);
                    print_cfi(&mut self.text, directive);
                }
                Annotation::Reference(reference) => {
                    self.reference_in_code(before, reference);
                    written += usize::from(Fixup::BYTES);
                }
            }
        }
    }

    /// The annotations of a function's machine code, sorted by their offsets.
    fn annotations(
        &self,
        function: &CompiledFunction,
        lines: &[LineRow],
    ) -> Vec<(u32, Annotation)> {
        let code = &function.code;
        let mut annotations = Vec::new();
        for (index, &offset) in code.label_offsets.iter().enumerate() {
            if offset != FunctionCode::UNBOUND {
                annotations.push((offset, Annotation::Label(Label::new(index))));
            }
        }
        for &row in lines {
            annotations.push((code.offset_of(row.label), Annotation::Line(row)));
        }
        for cfi in &code.cfi {
            annotations.push((cfi.offset, Annotation::Cfi(cfi.directive)));
        }
        for fixup in &code.fixups {
            let reference = function.reference(fixup, self.names);
            annotations.push((fixup.offset, Annotation::Reference(reference)));
        }
        annotations.sort_by_key(|&(offset, _)| offset);
        annotations
    }

    /// Writes machine code, and the reference that follows it.
    fn reference_in_code(&mut self, code: &[u8], reference: Reference) {
        let spelling = if self.names.needs_plt(reference.target) {
            CodeRelocation::of_preemptible(reference.kind, code)
        } else {
            CodeRelocation::of_local(reference.kind, code)
        };
        self.record_use(reference.target);
        match spelling {
            CodeRelocation::Data => {
                self.bytes(code);
                self.reference(reference);
            }
            // GNU as searches all `.reloc`s once for each section, so they are the last resort.
            CodeRelocation::Explicit(kind) => {
                self.bytes(code);
                self.text.str("\t.reloc .,").str(kind).str(",");
                self.symbol(reference.target).addend(reference.addend).str("\n\t.long 0\n");
            }
            CodeRelocation::Instruction { opcode_bytes, before, after } => {
                self.bytes(&code[..code.len() - opcode_bytes]);
                self.text.str("\t").str(before);
                self.symbol(reference.target).str(after).str("\n");
            }
        }
    }
}

impl<'a> Streamer<'a> for GasStreamer<'a> {
    fn switch_to(&mut self, section: Section<'a>) {
        if self.section == Some(section) {
            return;
        }
        self.section = Some(section);

        // .section "name","flags",@type,entry_size,linked_to,group,comdat
        let text = self.text.str("\t.section ").quoted(&section.name()).str(",\"");
        for (flag, letter) in FLAG_LETTERS {
            if section.flags & flag != 0 {
                text.push(letter);
            }
        }
        if section.linked_to.is_some() {
            text.push(b'o');
        }
        if section.group.is_some() {
            text.push(b'G');
        }
        text.str("\",@").str(match section.kind {
            SHT_NOBITS => "nobits",
            SHT_NOTE => "note",
            SHT_INIT_ARRAY => "init_array",
            SHT_FINI_ARRAY => "fini_array",
            SHT_PREINIT_ARRAY => "preinit_array",
            // GNU as has no name for it.
            SHT_LLVM_DEPENDENT_LIBRARIES => "0x6fff4c04",
            _ => "progbits",
        });
        if section.is_mergeable() {
            text.str(",").number(section.entry_size);
        }
        if let Some(symbol) = section.linked_to {
            self.text.str(",");
            self.declared_name(symbol);
        }
        let text = &mut self.text;
        if let Some(group) = section.group {
            text.str(",");
            write_name(text, self.names.unescaped(group));
            text.str(",comdat");
        }
        text.push(b'\n');
    }

    fn align(&mut self, align: Align) {
        if align != Align::ONE {
            self.text.str("\t.p2align ").number(align.log2()).str("\n");
        }
    }

    fn label(&mut self, label: OutputSymbol) {
        // The assembler defines a symbol for the start of each section by itself.
        if !matches!(label, OutputSymbol::DebugSection(_)) {
            self.symbol(label).str(":\n");
        }
    }

    fn begin_symbol(&mut self, id: GlobalId, kind: SymbolKind) {
        self.declare_definition(id, kind);
        self.declared_name(id).str(":\n");
        if self.needs_definition_label(id) {
            self.label(OutputSymbol::Definition(id));
        }
    }

    fn end_symbol(&mut self, id: GlobalId) {
        if self.names.cx.global(id).linkage != Linkage::Private {
            self.directive(".size", id).str(",.-");
            self.value_of(OutputSymbol::Global(id)).str("\n");
        }
    }

    fn alias(&mut self, id: GlobalId, definition: AliasDefinition) {
        let AliasDefinition { kind, base, offset, size } = definition;
        self.declare_definition(id, kind);
        self.directive(".set", id).str(",");
        self.value_of(OutputSymbol::Global(base)).addend(offset).str("\n");
        if self.needs_definition_label(id) {
            self.text.str("\t.set ");
            self.symbol(OutputSymbol::Definition(id)).str(",");
            self.value_of(OutputSymbol::Global(base)).addend(offset).str("\n");
        }
        if let Some(size) = size {
            self.directive(".size", id).str(",").number(size).str("\n");
        }
    }

    fn common(&mut self, id: GlobalId, size: u64, align: Align) {
        self.defined.insert(id);
        self.declare_proxy(id);
        self.declare_visibility(id);
        self.directive(".comm", id).str(",").number(size).str(",").number(align.bytes()).str("\n");
    }

    fn bytes(&mut self, bytes: &[u8]) {
        for line in bytes.chunks(BYTES_PER_LINE) {
            self.text.str("\t.ascii ").quoted(line).str("\n");
        }
    }

    fn zeros(&mut self, count: u64) {
        if count != 0 {
            self.text.str("\t.zero ").number(count).str("\n");
        }
    }

    fn reference(&mut self, reference: Reference) {
        let Reference { target, mut kind, addend, size } = reference;
        // In data, GNU as takes the PLT entry of a local symbol for its absolute address.
        if kind == RelocKind::Plt && !self.names.needs_plt(target) {
            kind = RelocKind::Relative;
        }
        self.record_use(target);
        self.text.str(match size {
            1 => "\t.byte ",
            2 => "\t.short ",
            4 => "\t.long ",
            _ => "\t.quad ",
        });
        if let RelocKind::Minus(origin) = kind {
            self.value_of(target).str(relocation_suffix(kind));
            self.value_of(origin);
        } else {
            self.symbol(target).str(relocation_suffix(kind));
        }
        self.text.addend(addend).str("\n");
    }

    fn code(&mut self, function: &'a CompiledFunction, lines: &[LineRow]) {
        let has_cfi = function.unwound_by != UnwoundBy::Nobody;
        if has_cfi {
            self.text.str("\t.cfi_startproc\n");
        }
        if let Some(table) = &function.exceptions {
            self.text.str("\t.cfi_personality ").number(INDIRECT_POINTER).str(",");
            self.symbol(OutputSymbol::Personality(table.personality)).str("\n");
            self.text.str("\t.cfi_lsda ").number(LOCAL_POINTER).str(",");
            self.symbol(OutputSymbol::ExceptionTable(function.symbol)).str("\n");
        }
        match function.code.format {
            CodeFormat::Text => self.printed_code(&function.code, lines),
            CodeFormat::Binary => self.encoded_code(function, lines),
        }
        if has_cfi {
            self.text.str("\t.cfi_endproc\n");
        }
    }

    fn builds_line_table(&self) -> bool {
        true
    }

    fn primary_source_file(&mut self, directory: &[u8], name: &[u8]) {
        self.text.str("\t.file 0 ").quoted(directory).str(" ").quoted(name).str("\n");
    }

    fn source_file(&mut self, file: &NumberedFile) {
        self.text.str("\t.file ").number(file.number).str(" ").quoted(&file.path).str("\n");
    }

    fn call_sites(&mut self, function: &'a CompiledFunction, table: &ExceptionTable) {
        // Label 1 follows the distance to the end of the types. The call sites lie between 2 and 3.
        if let Some(after_call_sites) = table.bytes_to_types_end() {
            self.text.str("\t.uleb128 3f-1f+").number(after_call_sites).str("\n1:\n");
        }
        self.text.str("\t.byte ").number(CALL_SITE_ENCODING).str("\n");
        self.text.str("\t.uleb128 3f-2f\n2:\n");
        for site in &table.call_sites {
            // An offset of zero means that there is no landing pad.
            let landing_pad = site.landing_pad.unwrap_or(function.start);
            self.text.str("\t.uleb128 ");
            self.distance(function.symbol, function.start, site.start).str(",");
            self.distance(function.symbol, site.start, site.end).str(",");
            self.distance(function.symbol, function.start, landing_pad).str(",");
            self.text.number(site.first_action.0).str("\n");
        }
        self.text.str("3:\n");
    }
}
