//! Writes a module as text for GNU as.

use cranelift_entity::{EntityRef, EntitySet};
use gepard_ir::{Align, Global, GlobalId, Linkage, Visibility};
use object::elf::*;

use super::assembly::print_module_assembly;
use super::except::{CALL_SITE_ENCODING, ExceptionTable, INDIRECT_POINTER};
use super::function::Body;
use super::names::{Names, write_name};
use super::printer::print_unwind_note;
use super::section::{SHF_LARGE, SHF_RETAIN, Section};
use super::unsupported;
use super::unwind::{LOCAL_POINTER, UnwoundBy};
use super::writer::{LineRow, Place, Reference, Relation, SymbolKind, Writer};
use crate::x86::print::Text;
use crate::x86::{Label, RelocTarget};
use crate::{CompiledFunction, Error};

const BYTES_PER_LINE: usize = 80;

pub(super) struct GasWriter<'a> {
    names: Names<'a>,
    text: Vec<u8>,
    section: Option<Section<'a>>,
    used: EntitySet<GlobalId>,
    defined: EntitySet<GlobalId>,
}

impl<'a> GasWriter<'a> {
    pub fn new(names: Names<'a>, functions: &[CompiledFunction]) -> GasWriter<'a> {
        let cx = names.cx;
        let code_bytes: usize = functions.iter().map(|function| function.body.bytes.len()).sum();
        let mut text = Vec::with_capacity(code_bytes + code_bytes / 2);
        if let Some(name) = cx.source_filename {
            string(text.str("\t.file "), cx.bytes(name)).str("\n");
        }
        if UnwoundBy::of_module(functions) == UnwoundBy::Debugger {
            text.str("\t.cfi_sections .debug_frame\n");
        }
        print_module_assembly(cx, &mut text);
        GasWriter { names, text, section: None, used: EntitySet::new(), defined: EntitySet::new() }
    }

    /// Declares the undefined symbols that are used, and returns the text.
    pub fn finish(mut self) -> Result<Vec<u8>, Error> {
        let cx = self.names.cx;
        for id in cx.globals() {
            let (is_used, is_defined) = (self.used.contains(id), self.defined.contains(id));
            let is_shared = (is_used || is_defined) && !cx.global(id).linkage.is_local();
            if is_shared && self.names.symbol(id).contains(&b'\n') {
                return Err(unsupported(cx, id, "a line break in a name in assembly"));
            }
            if is_used && !is_defined {
                if cx.global(id).linkage == Linkage::ExternWeak {
                    self.directive(".weak", id).str("\n");
                } else if self.names.has_stand_in(id) {
                    self.directive(".globl", id).str("\n");
                }
                self.stand_in(id);
                self.visibility(id);
            }
        }
        Ok(self.text)
    }

    fn place(&mut self, place: Place) -> &mut Vec<u8> {
        self.names.write(&mut self.text, place);
        &mut self.text
    }

    /// Spells a place whose value the assembler itself needs, which a stand-in does not have.
    fn term(&mut self, place: Place) -> &mut Vec<u8> {
        let is_defined = |global: &Global| {
            global.is_defined()
                && !matches!(global.linkage, Linkage::AvailableExternally | Linkage::Common)
        };
        match place {
            Place::Global(id)
                if self.names.has_stand_in(id) && is_defined(self.names.cx.global(id)) =>
            {
                self.place(Place::Definition(id))
            }
            _ => self.place(place),
        }
    }

    /// Starts a line with a directive and a symbol.
    fn directive(&mut self, directive: &str, id: GlobalId) -> &mut Vec<u8> {
        self.text.str("\t").str(directive).str(" ");
        self.symbol(id)
    }

    fn symbol(&mut self, id: GlobalId) -> &mut Vec<u8> {
        self.names.write_symbol(&mut self.text, id);
        &mut self.text
    }

    /// Unlike `.set`, `.weakref` leaves the symbol itself in relocations. It is only weak unless
    /// declared otherwise.
    fn stand_in(&mut self, id: GlobalId) {
        if self.names.has_stand_in(id) {
            self.text.str("\t.weakref ");
            self.place(Place::Global(id)).str(",");
            self.symbol(id).str("\n");
        }
    }

    fn visibility(&mut self, id: GlobalId) {
        match self.names.cx.global(id).visibility {
            Visibility::Default => &mut self.text,
            Visibility::Hidden => self.directive(".hidden", id).str("\n"),
            Visibility::Protected => self.directive(".protected", id).str("\n"),
        };
    }

    fn describe(&mut self, id: GlobalId, kind: SymbolKind) {
        self.defined.insert(id);
        self.stand_in(id);
        match self.names.cx.global(id).linkage {
            Linkage::Private if kind != SymbolKind::IndirectFunction => return,
            Linkage::Private | Linkage::Internal => &mut self.text,
            Linkage::External | Linkage::Appending => self.directive(".globl", id).str("\n"),
            _ => self.directive(".weak", id).str("\n"),
        };
        self.visibility(id);
        self.directive(".type", id).str(match kind {
            SymbolKind::Function => ",@function\n",
            SymbolKind::IndirectFunction => ",@gnu_indirect_function\n",
            SymbolKind::Data | SymbolKind::ThreadData => ",@object\n",
        });
    }

    fn line(&mut self, row: &LineRow) -> &mut Vec<u8> {
        self.text
            .str("\t.loc ")
            .number(row.file)
            .str(" ")
            .number(row.line)
            .str(" ")
            .number(row.column);
        self.text.str(if row.ends_prologue { " prologue_end" } else { "" })
    }

    /// Writes machine code as data, for an object of which some other part needs the assembler.
    fn encoded(&mut self, function: &CompiledFunction, lines: &[LineRow]) {
        enum Event {
            Label(Label),
            Line(LineRow),
            Note(crate::x86::Cfi),
            Reference(Reference),
        }
        let Body { bytes, points, fixups, unwind_notes, .. } = &function.body;
        let labels = points
            .iter()
            .enumerate()
            .map(|(index, &offset)| (offset, Event::Label(Label::new(index))));
        let mut events: Vec<_> = labels.filter(|&(offset, _)| offset != Body::UNBOUND).collect();
        events.extend(lines.iter().map(|&row| (points[row.point.index()], Event::Line(row))));
        events.extend(unwind_notes.iter().map(|&(offset, note)| (offset, Event::Note(note))));
        events.extend(
            fixups
                .iter()
                .map(|fixup| (fixup.offset, Event::Reference(fixup.to(self.names, function)))),
        );
        events.sort_by_key(|event| event.0);
        let mut written = 0;
        for (offset, event) in events {
            let before = &bytes[written..offset as usize];
            written = offset as usize;
            if !matches!(event, Event::Reference(_)) {
                self.bytes(before);
            }
            match event {
                Event::Label(label) => self.label(Place::Point(function.symbol, label)),
                // Without a view, the row would wait for the next instruction.
                Event::Line(row) => _ = self.line(&row).str(" view -0\n"),
                Event::Note(note) => print_unwind_note(&mut self.text, note),
                Event::Reference(reference) => {
                    self.reference_in_code(before, reference);
                    written += 4;
                }
            }
        }
    }

    /// Writes the machine code `before` a reference, and the reference. GNU as handles symbols in
    /// data less carefully than in instructions, so those that it would get wrong are written in
    /// another way.
    fn reference_in_code(&mut self, before: &[u8], reference: Reference) {
        let is_left_to_linker = self.names.needs_plt(reference.target);
        match reference.relation {
            // It would compute `symbol-.` within a section itself, even for a weak symbol or an
            // indirect function.
            Relation::Relative if is_left_to_linker => {
                self.relocation(before, "R_X86_64_PC32", reference)
            }
            // It would take `symbol@PLT` for an absolute address if assembly defines the symbol as
            // a local one.
            Relation::Plt if is_left_to_linker => self.branch(before, reference),
            // It would mark the reference as one that the linker must not rewrite, which a TLS
            // sequence cannot have.
            Relation::GotBranch => self.branch(before, reference),
            _ => {
                self.bytes(before);
                self.reference(reference);
            }
        }
    }

    /// Writes a call or jump to a symbol, whose opcode ends `before`, as an instruction of the same
    /// length.
    fn branch(&mut self, before: &[u8], reference: Reference) {
        let (earlier, mnemonic, suffix) = match before {
            [earlier @ .., 0xe8] => (earlier, "\tcall ", "@PLT\n"),
            [earlier @ .., 0xe9] => (earlier, "\t{disp32} jmp ", "@PLT\n"),
            [earlier @ .., 0xff, 0x15] => (earlier, "\tcall *", "@GOTPCREL(%rip)\n"),
            [earlier @ .., 0xff, 0x25] => (earlier, "\tjmp *", "@GOTPCREL(%rip)\n"),
            // A conditional jump.
            _ => return self.relocation(before, "R_X86_64_PLT32", reference),
        };
        self.bytes(earlier);
        self.note_use(reference.target);
        self.text.str(mnemonic);
        self.place(reference.target).str(suffix);
    }

    /// Writes `before`, and four bytes with a relocation that the assembler passes on as it is.
    ///
    /// GNU as searches all of these once for each section, so they are kept for the cases that need
    /// them.
    fn relocation(&mut self, before: &[u8], kind: &str, reference: Reference) {
        self.bytes(before);
        self.note_use(reference.target);
        self.text.str("\t.reloc .,").str(kind).str(",");
        self.place(reference.target).addend(reference.addend).str("\n\t.long 0\n");
    }

    fn note_use(&mut self, place: Place) {
        if let Place::Global(id) = place {
            self.used.insert(id);
        }
    }

    fn distance(&mut self, function: &CompiledFunction, from: Label, to: Label) -> &mut Vec<u8> {
        self.place(Place::Point(function.symbol, to)).str("-");
        self.place(Place::Point(function.symbol, from))
    }
}

impl<'a> Writer<'a> for GasWriter<'a> {
    fn switch_to(&mut self, section: Section<'a>) {
        const FLAGS: [(u32, u8); 8] = [
            (SHF_ALLOC, b'a'),
            (SHF_WRITE, b'w'),
            (SHF_EXECINSTR, b'x'),
            (SHF_MERGE, b'M'),
            (SHF_STRINGS, b'S'),
            (SHF_TLS, b'T'),
            (SHF_RETAIN, b'R'),
            (SHF_LARGE, b'l'),
        ];
        if self.section.replace(section) == Some(section) {
            return;
        }
        let text = string(self.text.str("\t.section "), &section.name()).str(",\"");
        text.extend(
            FLAGS.iter().filter(|&&(flag, _)| section.flags & flag != 0).map(|&(_, letter)| letter),
        );
        text.str(if section.group.is_some() { "G\",@" } else { "\",@" }).str(match section.kind {
            SHT_NOBITS => "nobits",
            SHT_NOTE => "note",
            SHT_INIT_ARRAY => "init_array",
            SHT_FINI_ARRAY => "fini_array",
            SHT_PREINIT_ARRAY => "preinit_array",
            // GNU as has no name for it.
            SHT_LLVM_DEPENDENT_LIBRARIES => "0x6fff4c04",
            _ => "progbits",
        });
        if section.entry_size != 0 {
            text.str(",").number(section.entry_size);
        }
        if let Some(group) = section.group {
            write_name(text.str(","), self.names.unescaped(group));
            text.str(",comdat");
        }
        text.push(b'\n');
    }

    fn align(&mut self, align: Align) {
        if align != Align::ONE {
            self.text.str("\t.p2align ").number(align.log2()).str("\n");
        }
    }

    fn label(&mut self, place: Place) {
        if !matches!(place, Place::DebugSection(_)) {
            self.place(place).str(":\n");
        }
    }

    fn begin_symbol(&mut self, id: GlobalId, kind: SymbolKind) {
        self.describe(id, kind);
        self.symbol(id).str(":\n");
        if self.names.binds_to_definition(id) || self.names.has_stand_in(id) {
            self.label(Place::Definition(id));
        }
    }

    fn end_symbol(&mut self, id: GlobalId) {
        if self.names.cx.global(id).linkage != Linkage::Private {
            self.directive(".size", id).str(",.-");
            self.term(Place::Global(id)).str("\n");
        }
    }

    fn alias(
        &mut self,
        id: GlobalId,
        kind: SymbolKind,
        base: GlobalId,
        offset: i64,
        size: Option<u64>,
    ) {
        self.describe(id, kind);
        self.directive(".set", id).str(",");
        self.term(Place::Global(base)).addend(offset).str("\n");
        if self.names.binds_to_definition(id) || self.names.has_stand_in(id) {
            self.text.str("\t.set ");
            self.place(Place::Definition(id)).str(",");
            self.term(Place::Global(base)).addend(offset).str("\n");
        }
        if let Some(size) = size {
            self.directive(".size", id).str(",").number(size).str("\n");
        }
    }

    fn common(&mut self, id: GlobalId, size: u64, align: Align) {
        self.defined.insert(id);
        self.stand_in(id);
        self.visibility(id);
        self.directive(".comm", id).str(",").number(size).str(",").number(align.bytes()).str("\n");
    }

    fn bytes(&mut self, bytes: &[u8]) {
        for line in bytes.chunks(BYTES_PER_LINE) {
            string(self.text.str("\t.ascii "), line).str("\n");
        }
    }

    fn zeros(&mut self, count: u64) {
        if count != 0 {
            self.text.str("\t.zero ").number(count).str("\n");
        }
    }

    fn reference(&mut self, mut reference: Reference) {
        // In data, GNU as takes the PLT entry of a local symbol for its absolute address.
        if reference.relation == Relation::Plt && !self.names.needs_plt(reference.target) {
            reference.relation = Relation::Relative;
        }
        self.note_use(reference.target);
        self.text.str(
            ["\t.byte ", "\t.short ", "\t.long ", "\t.quad "]
                [reference.size.trailing_zeros() as usize],
        );
        let is_difference = matches!(reference.relation, Relation::Minus(_));
        let text =
            if is_difference { self.term(reference.target) } else { self.place(reference.target) };
        text.str(match reference.relation {
            Relation::Absolute => "",
            Relation::Relative => "-.",
            Relation::Minus(_) => "-",
            Relation::Plt => "@PLT",
            Relation::Got | Relation::GotBranch | Relation::GotLoad => "@GOTPCREL",
            Relation::TlsGd => "@tlsgd",
            Relation::TlsLd => "@tlsld",
            Relation::GotTpOff => "@gottpoff",
            Relation::DtpOff => "@dtpoff",
            Relation::TpOff => "@tpoff",
        });
        if let Relation::Minus(origin) = reference.relation {
            self.term(origin);
        }
        self.text.addend(reference.addend).str("\n");
    }

    fn source_files(&mut self, files: &[(u32, Vec<u8>)]) -> bool {
        for (number, path) in files {
            string(self.text.str("\t.file ").number(*number).str(" "), path).str("\n");
        }
        true
    }

    fn code(&mut self, function: &'a CompiledFunction, lines: &[LineRow]) {
        let is_described = function.unwound_by != UnwoundBy::Nobody;
        if is_described {
            self.text.str("\t.cfi_startproc\n");
        }
        if let Some(table) = &function.exceptions {
            self.text.str("\t.cfi_personality ").number(INDIRECT_POINTER).str(",");
            self.place(Place::Personality(table.personality))
                .str("\n\t.cfi_lsda ")
                .number(LOCAL_POINTER)
                .str(",");
            self.place(Place::ExceptionTable(function.symbol)).str("\n");
        }
        if function.body.is_text {
            for fixup in &function.body.fixups {
                if let RelocTarget::Symbol(symbol, _) = fixup.anchor {
                    self.used.insert(symbol.into());
                }
            }
            let mut written = 0;
            for row in lines {
                let offset = function.body.points[row.point.index()] as usize;
                self.text.extend_from_slice(
                    &function.body.bytes[std::mem::replace(&mut written, offset)..offset],
                );
                self.line(row).str("\n");
            }
            self.text.extend_from_slice(&function.body.bytes[written..]);
        } else {
            self.encoded(function, lines);
        }
        if is_described {
            self.text.str("\t.cfi_endproc\n");
        }
    }

    fn call_sites(&mut self, function: &'a CompiledFunction, table: &ExceptionTable) {
        if let Some(rest) = table.bytes_to_types_end() {
            self.text.str("\t.uleb128 3f-1f+").number(rest).str("\n1:\n");
        }
        self.text.str("\t.byte ").number(CALL_SITE_ENCODING).str("\n\t.uleb128 3f-2f\n2:\n");
        for site in &table.call_sites {
            self.text.str("\t.uleb128 ");
            self.distance(function, function.start, site.start).str(",");
            self.distance(function, site.start, site.end).str(",");
            self.distance(function, function.start, site.pad.unwrap_or(function.start)).str(",");
            self.text.number(site.action).str("\n");
        }
        self.text.str("3:\n");
    }
}

/// Appends `bytes` as a string literal.
pub(super) fn string<'t>(text: &'t mut Vec<u8>, bytes: &[u8]) -> &'t mut Vec<u8> {
    text.push(b'"');
    for &byte in bytes {
        match byte {
            b'"' | b'\\' => text.extend_from_slice(&[b'\\', byte]),
            b' '..=b'~' => text.push(byte),
            _ => text.extend_from_slice(&[
                b'\\',
                b'0' + (byte >> 6),
                b'0' + (byte >> 3 & 7),
                b'0' + (byte & 7),
            ]),
        }
    }
    text.str("\"")
}
