//! Serializes an object as an ELF file.
//!
//! The `object` crate's writer works in two phases: every part is first reserved, and then written
//! in the same order.
//!
//! ```text
//! header, groups, each section with its relocations, symbols, strings, section headers
//! ```

use cranelift_entity::EntityRef;
use object::Endianness;
use object::elf::*;
use object::write::StringId;
use object::write::elf::{FileHeader, Rel, SectionHeader, SectionIndex, Sym, SymbolIndex, Writer};

use super::contents::{ObjectContents, SectionData};
use super::symbol_table::{ComdatGroup, SymbolTable, comdat_groups};
use crate::emit::reference::OutputSymbol;
use crate::emit::sparse::{Extent, SparseBuffer, SparseBytes};
use crate::x86::emit::object::MACHINE;

/// What the name of a section's relocations has before that of the section.
const RELA_PREFIX: &[u8] = b".rela";
/// The alignment of contents in the file, in bytes. They need no more, whatever they get in memory.
const FILE_ALIGN: usize = 8;
const IS_64_BITS: bool = true;
/// Relocations have their addends in them, rather than in the section's bytes.
const IS_RELA: bool = true;

pub(super) fn write(object: &ObjectContents<'_>) -> SparseBytes {
    let groups = comdat_groups(object);
    let symbols = SymbolTable::new(object, &groups);
    // The writer borrows names. One string serves a section and its relocations.
    let rela_names: Vec<Vec<u8>> = object
        .sections
        .values()
        .map(|section| [RELA_PREFIX, &section.header.name()].concat())
        .collect();
    let expected_zeros = object.sections.values().map(|it| it.bytes.zeros_in_holes()).sum();

    let mut buffer = SparseBuffer { bytes: SparseBytes::default(), expected_zeros };
    let out = Writer::new(Endianness::Little, IS_64_BITS, &mut buffer);
    let mut file = ElfFile { out, object, groups: &groups, symbols: &symbols };
    let layout = file.reserve(&rela_names);
    file.write_header();
    file.write_groups(&layout);
    for section in object.sections.values() {
        file.write_section(section);
    }
    file.write_symbols(&layout);
    file.write_section_headers(&layout);
    buffer.bytes
}

/// What was reserved for one ELF section.
#[derive(Clone, Copy)]
struct Reservation {
    index: SectionIndex,
    name: StringId,
    /// In the file.
    offset: usize,
}

/// What was reserved for a section of the object.
#[derive(Clone, Copy)]
struct SectionReservation {
    contents: Reservation,
    relocations: Option<Reservation>,
}

struct FileLayout {
    groups: Vec<Reservation>,
    /// By the index of their ids.
    sections: Vec<SectionReservation>,
    symbol_names: Vec<Option<StringId>>,
    symbol_table: SectionIndex,
}

struct ElfFile<'a> {
    out: Writer<'a>,
    object: &'a ObjectContents<'a>,
    groups: &'a [ComdatGroup],
    symbols: &'a SymbolTable<'a>,
}

impl<'a> ElfFile<'a> {
    fn reserve(&mut self, rela_names: &'a [Vec<u8>]) -> FileLayout {
        self.out.reserve_file_header();
        let mut groups = Vec::new();
        for group in self.groups {
            let offset = self.out.reserve_comdat(self.member_count(group));
            groups.push(self.reserve_section(b".group", offset));
        }

        let mut sections = Vec::new();
        for (section, rela_name) in self.object.sections.values().zip(rela_names) {
            let offset = self.out.reserve(section.bytes.size(), FILE_ALIGN);
            let contents = self.reserve_section(&rela_name[RELA_PREFIX.len()..], offset);
            let mut relocations = None;
            if !section.relocations.is_empty() {
                let offset = self.out.reserve_relocations(section.relocations.len(), IS_RELA);
                relocations = Some(self.reserve_section(rela_name, offset));
            }
            sections.push(SectionReservation { contents, relocations });
        }

        let out = &mut self.out;
        out.reserve_null_symbol_index();
        let mut symbol_names = Vec::with_capacity(self.symbols.symbols.len());
        for symbol in &self.symbols.symbols {
            out.reserve_symbol_index(symbol.section.map(|id| sections[id.index()].contents.index));
            let name =
                if symbol.name.is_empty() { None } else { Some(out.add_string(&symbol.name)) };
            symbol_names.push(name);
        }
        let symbol_table = out.reserve_symtab_section_index();
        out.reserve_symtab();
        // Section indices that do not fit a symbol's 16 bits go in a table of their own.
        if out.symtab_shndx_needed() {
            out.reserve_symtab_shndx_section_index();
        }
        out.reserve_symtab_shndx();
        out.reserve_strtab_section_index();
        out.reserve_strtab();
        out.reserve_shstrtab_section_index();
        out.reserve_shstrtab();
        out.reserve_section_headers();
        FileLayout { groups, sections, symbol_names, symbol_table }
    }

    fn reserve_section(&mut self, name: &'a [u8], offset: usize) -> Reservation {
        let index = self.out.reserve_section_index();
        Reservation { index, name: self.out.add_section_name(name), offset }
    }

    /// The number of ELF sections in a group, which has its members' relocations too.
    fn member_count(&self, group: &ComdatGroup) -> usize {
        let has_relocations = |&&id: &&_| !self.object.sections[id].relocations.is_empty();
        group.sections.len() + group.sections.iter().filter(has_relocations).count()
    }

    fn write_header(&mut self) {
        let header = FileHeader {
            // Retained sections and indirect functions are GNU extensions, which mean nothing under
            // another ABI.
            os_abi: ELFOSABI_GNU,
            abi_version: 0,
            e_type: ET_REL,
            e_machine: MACHINE,
            e_entry: 0,
            e_flags: 0,
        };
        self.out.write_file_header(&header).expect("there is memory for the file");
    }

    fn write_groups(&mut self, layout: &FileLayout) {
        for group in self.groups {
            self.out.write_comdat_header();
            for id in &group.sections {
                let section = layout.sections[id.index()];
                self.out.write_comdat_entry(section.contents.index);
                if let Some(relocations) = section.relocations {
                    self.out.write_comdat_entry(relocations.index);
                }
            }
        }
    }

    /// Writes a section's contents and its relocations.
    fn write_section(&mut self, section: &SectionData<'_>) {
        let out = &mut self.out;
        out.write_align(FILE_ALIGN);
        for Extent { bytes, zeros } in section.bytes.extents() {
            out.write(bytes);
            out.pad_until(out.len() + zeros);
        }
        if !section.relocations.is_empty() {
            out.write_align_relocation();
        }
        for relocation in &section.relocations {
            let entry = Rel {
                r_offset: relocation.offset,
                r_sym: self.symbols.index_of(relocation.symbol),
                r_type: relocation.kind,
                r_addend: relocation.addend,
            };
            out.write_relocation(IS_RELA, &entry);
        }
    }

    /// Writes the symbol table and the string tables.
    fn write_symbols(&mut self, layout: &FileLayout) {
        let out = &mut self.out;
        out.write_null_symbol();
        for (symbol, &name) in self.symbols.symbols.iter().zip(&layout.symbol_names) {
            out.write_symbol(&Sym {
                name,
                section: symbol.section.map(|id| layout.sections[id.index()].contents.index),
                st_info: symbol.binding << 4 | symbol.kind,
                st_other: symbol.visibility,
                st_shndx: symbol.special_section,
                st_value: symbol.value,
                st_size: symbol.size,
            });
        }
        out.write_symtab_shndx();
        out.write_strtab();
        out.write_shstrtab();
    }

    fn write_section_headers(&mut self, layout: &FileLayout) {
        self.out.write_null_section_header();
        for (group, reservation) in self.groups.iter().zip(&layout.groups) {
            self.out.write_comdat_section_header(
                reservation.name,
                layout.symbol_table,
                SymbolIndex(self.symbols.of_group[&group.name]),
                reservation.offset,
                self.member_count(group),
            );
        }

        let out = &mut self.out;
        for (section, reservation) in self.object.sections.values().zip(&layout.sections) {
            let SectionReservation { contents, relocations } = *reservation;
            let group_flag = if section.header.group.is_some() { SHF_GROUP } else { 0 };
            let linked_symbol = section.header.linked_to.map(OutputSymbol::Global);
            let linked = linked_symbol.and_then(|symbol| self.object.position(symbol));
            let link_flag = if linked.is_some() { SHF_LINK_ORDER } else { 0 };
            out.write_section_header(&SectionHeader {
                name: Some(contents.name),
                sh_type: section.header.kind,
                sh_flags: (section.header.flags | group_flag | link_flag).into(),
                sh_addr: 0,
                sh_offset: contents.offset as u64,
                sh_size: section.size,
                sh_link: linked
                    .map_or(0, |at| layout.sections[at.section.index()].contents.index.0),
                sh_info: 0,
                sh_addralign: section.align.bytes(),
                sh_entsize: section.header.entry_size.into(),
            });
            // The writer's own function for this header cannot set `SHF_GROUP`.
            let Some(relocations) = relocations else { continue };
            let entry_size = size_of::<Rela64<Endianness>>() as u64;
            out.write_section_header(&SectionHeader {
                name: Some(relocations.name),
                sh_type: SHT_RELA,
                sh_flags: (SHF_INFO_LINK | group_flag).into(),
                sh_addr: 0,
                sh_offset: relocations.offset as u64,
                sh_size: section.relocations.len() as u64 * entry_size,
                sh_link: layout.symbol_table.0,
                sh_info: contents.index.0,
                sh_addralign: FILE_ALIGN as u64,
                sh_entsize: entry_size,
            });
        }
        out.write_symtab_section_header(self.symbols.first_nonlocal);
        out.write_symtab_shndx_section_header();
        out.write_strtab_section_header();
        out.write_shstrtab_section_header();
    }
}
