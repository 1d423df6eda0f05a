//! The [`Streamer`] that writes a relocatable ELF object.
//!
//! It works in four steps:
//!
//! 1. This file collects sections, symbols and references in an [`ObjectContents`].
//! 2. `resolve.rs` fills in the references that need no linker, and makes relocations of the rest.
//! 3. `symbol_table.rs` lists the symbols that the file needs.
//! 4. `file.rs` serializes it all.

mod contents;
mod file;
mod resolve;
mod symbol_table;

use cranelift_entity::EntityRef;
use gepard_ir::{Align, GlobalId};
use object::elf::{SHF_EXECINSTR, SHT_NOBITS};
use rustc_hash::FxHashMap;

use self::contents::{
    ObjectContents, PlacedFunction, SectionData, SectionId, SectionOffset, SymbolDefinition,
};
use super::compiled::CompiledFunction;
use super::exception_table::ExceptionTable;
use super::names::SymbolNames;
use super::reference::{OutputSymbol, Reference};
use super::section::Section;
use super::sparse::SparseBytes;
use super::streamer::{AliasDefinition, LineRow, NumberedFile, Streamer, SymbolKind};
use super::unwind::{CALL_SITE_ENCODING, write_frame_table};
use crate::Error;
use crate::debug::encode::push_uleb128;
use crate::x86::emit::object::pad_with_nops;

pub(super) struct ElfStreamer<'a> {
    object: ObjectContents<'a>,
    section_ids: FxHashMap<Section<'a>, SectionId>,
    current: SectionId,
    /// The functions so far, for the frame table.
    functions: Vec<&'a CompiledFunction>,
}

impl<'a> ElfStreamer<'a> {
    /// `imports` are undefined symbols that only the module's assembly mentions.
    pub fn new(names: SymbolNames<'a>, imports: Vec<&'a [u8]>) -> ElfStreamer<'a> {
        let mut streamer = ElfStreamer {
            object: ObjectContents::new(names, imports),
            section_ids: FxHashMap::default(),
            current: SectionId::new(0),
            functions: Vec::new(),
        };
        streamer.switch_to(Section::TEXT);
        streamer
    }

    pub fn finish(mut self) -> Result<SparseBytes, Error> {
        let functions = std::mem::take(&mut self.functions);
        write_frame_table(&functions, &mut self);
        resolve::resolve_references(&mut self.object)?;
        Ok(file::write(&self.object))
    }

    fn section(&mut self) -> &mut SectionData<'a> {
        &mut self.object.sections[self.current]
    }

    fn here(&self) -> SectionOffset {
        SectionOffset { section: self.current, offset: self.object.sections[self.current].size }
    }
}

impl<'a> Streamer<'a> for ElfStreamer<'a> {
    fn switch_to(&mut self, header: Section<'a>) {
        // Consecutive symbols mostly share a section, and comparing is cheaper than hashing.
        let sections = &mut self.object.sections;
        if sections.get(self.current).is_some_and(|current| current.header == header) {
            return;
        }
        let known = self.section_ids.entry(header);
        self.current = *known.or_insert_with(|| sections.push(SectionData::new(header)));
    }

    fn align(&mut self, align: Align) {
        let section = self.section();
        section.align = section.align.max(align);
        let padding = align.round_up(section.size) - section.size;
        // No-ops would have to be stored, so huge padding is zeros in code too.
        if section.header.flags & SHF_EXECINSTR != 0 && padding < SparseBytes::HOLE as u64 {
            pad_with_nops(section.bytes.appender(), padding as usize);
            section.size += padding;
        } else {
            self.zeros(padding);
        }
    }

    fn label(&mut self, label: OutputSymbol) {
        self.object.labels.insert(label, self.here());
    }

    fn begin_symbol(&mut self, id: GlobalId, kind: SymbolKind) {
        self.object.symbols[id].definition = SymbolDefinition::At(self.here(), kind);
    }

    fn end_symbol(&mut self, id: GlobalId) {
        let start = self.object.position(OutputSymbol::Global(id)).expect("the symbol was begun");
        self.object.symbols[id].size = self.here().offset - start.offset;
    }

    fn alias(&mut self, id: GlobalId, definition: AliasDefinition) {
        let AliasDefinition { kind, base, offset, size } = definition;
        let start = self.object.position(OutputSymbol::Global(base)).expect("the base is defined");
        let symbols = &mut self.object.symbols;
        symbols[id].definition = SymbolDefinition::At(start.plus(offset), kind);
        symbols[id].size = size.unwrap_or(symbols[base].size);
    }

    fn common(&mut self, id: GlobalId, size: u64, align: Align) {
        let symbol = &mut self.object.symbols[id];
        symbol.definition = SymbolDefinition::Common(align);
        symbol.size = size;
    }

    fn bytes(&mut self, bytes: &[u8]) {
        let section = self.section();
        section.bytes.appender().extend_from_slice(bytes);
        section.size += bytes.len() as u64;
    }

    fn zeros(&mut self, count: u64) {
        let section = self.section();
        section.size += count;
        if section.header.kind != SHT_NOBITS {
            section.bytes.push_zeros(count as usize);
        }
    }

    fn reference(&mut self, reference: Reference) {
        let section = self.section();
        section.references.push((section.size, reference));
        self.zeros(reference.size.into());
    }

    fn code(&mut self, function: &'a CompiledFunction, _: &[LineRow]) {
        let start = self.here();
        let names = self.object.names;
        let references = function.code.fixups.iter().map(|fixup| {
            (start.offset + u64::from(fixup.offset), function.reference(fixup, names))
        });
        self.section().references.extend(references);
        self.bytes(&function.code.bytes);
        self.object.functions[function.symbol] = Some(PlacedFunction { start, function });
        self.functions.push(function);
    }

    fn builds_line_table(&self) -> bool {
        false
    }

    fn primary_source_file(&mut self, _: &[u8], _: &[u8]) {}

    fn source_file(&mut self, _: &NumberedFile) {}

    fn call_sites(&mut self, function: &'a CompiledFunction, table: &ExceptionTable) {
        // The header holds lengths of what follows it, so the parts are encoded last first.
        let code = &function.code;
        let mut sites = Vec::new();
        for site in &table.call_sites {
            let start = code.offset_of(site.start);
            let length = code.offset_of(site.end) - start;
            let landing_pad = site.landing_pad.map_or(0, |pad| code.offset_of(pad));
            for field in [start, length, landing_pad, site.first_action.0] {
                push_uleb128(&mut sites, field.into());
            }
        }
        let mut sites_header = vec![CALL_SITE_ENCODING];
        push_uleb128(&mut sites_header, sites.len() as u64);

        if let Some(after_call_sites) = table.bytes_to_types_end() {
            let distance = sites_header.len() + sites.len() + after_call_sites;
            let mut encoded = Vec::new();
            push_uleb128(&mut encoded, distance as u64);
            self.bytes(&encoded);
        }
        self.bytes(&sites_header);
        self.bytes(&sites);
    }
}
