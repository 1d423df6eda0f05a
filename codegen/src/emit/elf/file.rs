//! Serializes collected sections and symbols as an ELF file. `object` has us reserve everything,
//! then write it in the same order.

use std::borrow::Cow;

use cranelift_entity::{EntityRef, SecondaryMap};
use gepard_ir::{GlobalId, Linkage, Name, Visibility};
use object::Endianness;
use object::elf::*;
use object::write::StringId;
use object::write::elf::{FileHeader, Rel, SectionHeader, SectionIndex, Sym, SymbolIndex, Writer};
use rustc_hash::FxHashMap;

use super::{Definition, ElfWriter, Position, SectionId, SymbolData, Target};
use crate::emit::sparse::{Buffer, SparseBytes};
use crate::emit::writer::SymbolKind;

const RELOCATIONS_PREFIX: &[u8] = b".rela";
/// Contents need no more alignment in the file, whatever they get in memory.
const FILE_ALIGN: usize = 8;

pub(super) fn write(module: &ElfWriter<'_>) -> SparseBytes {
    let groups = groups(module);
    let table = SymbolTable::new(module, &groups);
    let names: Vec<_> =
        module.sections.values().map(|s| [RELOCATIONS_PREFIX, &s.header.name()].concat()).collect();
    let skipped = module.sections.values().map(|section| section.bytes.skipped()).sum();
    let mut buffer = Buffer { bytes: SparseBytes::default(), skipped };
    let mut file = File {
        out: Writer::new(Endianness::Little, true, &mut buffer),
        module,
        groups: &groups,
        table: &table,
    };
    let reserved = file.reserve(&names);
    file.contents(&reserved);
    file.headers(&reserved);
    buffer.bytes
}

/// A comdat group and its sections.
type Group = (Name, Vec<SectionId>);

fn groups(module: &ElfWriter<'_>) -> Vec<Group> {
    let (mut groups, mut positions) = (Vec::<Group>::new(), FxHashMap::default());
    for (id, section) in module.sections.iter() {
        if let Some(name) = section.header.group {
            let position = *positions.entry(name).or_insert_with(|| {
                groups.push((name, Vec::new()));
                groups.len() - 1
            });
            groups[position].1.push(id);
        }
    }
    groups
}

#[derive(Default)]
struct Entry<'a> {
    name: Cow<'a, [u8]>,
    section: Option<SectionId>,
    /// `SHN_ABS` or `SHN_COMMON`.
    special_section: u16,
    binding: u8,
    kind: u8,
    visibility: u8,
    value: u64,
    size: u64,
}

impl<'a> Entry<'a> {
    fn local(name: &'a [u8], kind: u8, at: Position) -> Entry<'a> {
        Entry {
            name: name.into(),
            section: Some(at.section),
            kind,
            value: at.offset,
            ..Entry::default()
        }
    }

    fn of_global(module: &ElfWriter<'a>, id: GlobalId) -> Entry<'a> {
        let (global, SymbolData { definition, size, .. }) =
            (module.names.cx.global(id), module.symbols[id]);
        let mut entry = Entry { name: module.names.symbol(id), size, ..Entry::default() };
        entry.binding = match (global.linkage, definition) {
            (Linkage::Private | Linkage::Internal, _) => STB_LOCAL,
            (Linkage::External | Linkage::AvailableExternally | Linkage::Appending, _) => {
                STB_GLOBAL
            }
            (_, Definition::Common(_)) => STB_GLOBAL,
            _ => STB_WEAK,
        };
        entry.visibility = match global.visibility {
            Visibility::Default => STV_DEFAULT,
            Visibility::Hidden => STV_HIDDEN,
            Visibility::Protected => STV_PROTECTED,
        };
        if global.linkage == Linkage::Private {
            entry.name = [b".L", &*entry.name].concat().into();
        }
        match definition {
            Definition::Elsewhere if global.thread_local.is_some() => entry.kind = STT_TLS,
            Definition::Elsewhere => {}
            Definition::Common(align) => {
                (entry.special_section, entry.kind, entry.value) =
                    (SHN_COMMON, STT_OBJECT, align.bytes());
            }
            Definition::At(at, kind) => {
                (entry.section, entry.value) = (Some(at.section), at.offset);
                entry.kind = match kind {
                    SymbolKind::Function => STT_FUNC,
                    SymbolKind::IndirectFunction => STT_GNU_IFUNC,
                    SymbolKind::Data => STT_OBJECT,
                    SymbolKind::ThreadData => STT_TLS,
                };
            }
        }
        entry
    }
}

/// The symbols in their final order, locals first. Indices count the null symbol, which `entries`
/// lacks.
#[derive(Default)]
struct SymbolTable<'a> {
    entries: Vec<Entry<'a>>,
    first_global: u32,
    first_literal: u32,
    of_global: SecondaryMap<GlobalId, u32>,
    of_section: SecondaryMap<SectionId, u32>,
    /// The symbols whose names are those of groups.
    of_group: FxHashMap<Name, u32>,
}

impl<'a> SymbolTable<'a> {
    fn new(module: &ElfWriter<'a>, groups: &[Group]) -> SymbolTable<'a> {
        let (cx, mut table) = (module.names.cx, SymbolTable::default());
        if let Some(name) =
            cx.source_filename.map(|name| cx.bytes(name)).filter(|name| !name.contains(&0))
        {
            table.push(Entry {
                name: name.into(),
                special_section: SHN_ABS,
                kind: STT_FILE,
                ..Entry::default()
            });
        }
        for (section, _) in
            module.sections.iter().filter(|(_, section)| section.is_relocation_target)
        {
            table.of_section[section] =
                table.push(Entry::local(b"", STT_SECTION, Position { section, offset: 0 }));
        }
        table.first_literal = table.entries.len() as u32 + 1;
        table
            .entries
            .extend(module.literals.iter().map(|&at| Entry::local(b".LC", STT_NOTYPE, at)));

        let is_private = |id| cx.global(id).linkage == Linkage::Private;
        let is_defined = |id| !matches!(module.symbols[id].definition, Definition::Elsewhere);
        let mut listed = cx.globals();
        listed.retain(|&id| {
            module.symbols[id].is_relocation_target || (is_defined(id) && !is_private(id))
        });
        let in_own_group =
            |&id: &GlobalId| cx.global(id).comdat.is_some_and(|c| c.name == cx.global(id).name());
        let signatures = listed.iter().copied().filter(in_own_group).filter(|&id| !is_private(id));
        let signatures: FxHashMap<Name, GlobalId> =
            signatures.map(|id| (cx.global(id).name(), id)).collect();
        for (name, sections) in groups.iter().filter(|group| !signatures.contains_key(&group.0)) {
            let start = Position { section: sections[0], offset: 0 };
            let index = table.push(Entry::local(module.names.unescaped(*name), STT_NOTYPE, start));
            table.of_group.insert(*name, index);
        }
        for local in [true, false] {
            table.first_global = table.entries.len() as u32 + 1;
            for &id in listed.iter().filter(|&&id| cx.global(id).linkage.is_local() == local) {
                table.of_global[id] = table.push(Entry::of_global(module, id));
            }
        }
        let import =
            |&name: &&'a [u8]| Entry { name: name.into(), binding: STB_GLOBAL, ..Entry::default() };
        table.entries.extend(module.imports.iter().map(import));
        table.of_group.extend(signatures.into_iter().map(|(name, id)| (name, table.of_global[id])));
        table
    }

    fn push(&mut self, entry: Entry<'a>) -> u32 {
        self.entries.push(entry);
        self.entries.len() as u32
    }

    fn index(&self, target: Target) -> u32 {
        match target {
            Target::Global(id) => self.of_global[id],
            Target::Section(section) => self.of_section[section],
            Target::Literal(index) => self.first_literal + index,
        }
    }
}

/// A section's place in the file.
#[derive(Clone, Copy)]
struct Slot {
    index: SectionIndex,
    name: StringId,
    offset: usize,
}

struct Reserved {
    groups: Vec<Slot>,
    /// Each section, and its relocations.
    sections: Vec<(Slot, Option<Slot>)>,
    symbol_names: Vec<Option<StringId>>,
    symbol_table: SectionIndex,
}

struct File<'a> {
    out: Writer<'a>,
    module: &'a ElfWriter<'a>,
    groups: &'a [Group],
    table: &'a SymbolTable<'a>,
}

impl<'a> File<'a> {
    /// `names` are those of the sections' relocations, which end in those of the sections.
    fn reserve(&mut self, names: &'a [Vec<u8>]) -> Reserved {
        let out = &mut self.out;
        let slot = |out: &mut Writer<'a>, name, offset| Slot {
            index: out.reserve_section_index(),
            name: out.add_section_name(name),
            offset,
        };
        out.reserve_file_header();
        let mut groups = Vec::new();
        for (_, members) in self.groups {
            let relocated = members
                .iter()
                .filter(|&&id| !self.module.sections[id].relocations.is_empty())
                .count();
            let offset = out.reserve_comdat(members.len() + relocated);
            groups.push(slot(out, b".group", offset));
        }
        let mut sections = Vec::new();
        for (section, name) in self.module.sections.values().zip(names) {
            let offset = out.reserve(section.bytes.size(), FILE_ALIGN);
            let contents = slot(out, &name[RELOCATIONS_PREFIX.len()..], offset);
            let count = section.relocations.len();
            let relocations = (count != 0).then(|| out.reserve_relocations(count, true));
            sections.push((contents, relocations.map(|offset| slot(out, name, offset))));
        }
        out.reserve_null_symbol_index();
        let mut symbol_names = Vec::with_capacity(self.table.entries.len());
        for entry in &self.table.entries {
            out.reserve_symbol_index(entry.section.map(|id| sections[id.index()].0.index));
            symbol_names.push((!entry.name.is_empty()).then(|| out.add_string(&entry.name)));
        }
        let symbol_table = out.reserve_symtab_section_index();
        out.reserve_symtab();
        if out.symtab_shndx_needed() {
            out.reserve_symtab_shndx_section_index();
        }
        out.reserve_symtab_shndx();
        out.reserve_strtab_section_index();
        out.reserve_strtab();
        out.reserve_shstrtab_section_index();
        out.reserve_shstrtab();
        out.reserve_section_headers();
        Reserved { groups, sections, symbol_names, symbol_table }
    }

    fn contents(&mut self, reserved: &Reserved) {
        let out = &mut self.out;
        // Retained sections and indirect functions are GNU extensions, which mean nothing under
        // another ABI.
        let os_abi = ELFOSABI_GNU;
        let header = FileHeader {
            os_abi,
            abi_version: 0,
            e_type: ET_REL,
            e_machine: EM_X86_64,
            e_entry: 0,
            e_flags: 0,
        };
        out.write_file_header(&header).expect("there is memory for the file");
        for (_, members) in self.groups {
            out.write_comdat_header();
            for (contents, relocations) in members.iter().map(|id| reserved.sections[id.index()]) {
                [Some(contents), relocations]
                    .iter()
                    .flatten()
                    .for_each(|slot| out.write_comdat_entry(slot.index));
            }
        }
        for section in self.module.sections.values() {
            out.write_align(FILE_ALIGN);
            for (bytes, zeros) in section.bytes.pieces() {
                out.write(bytes);
                out.pad_until(out.len() + zeros);
            }
            if !section.relocations.is_empty() {
                out.write_align_relocation();
            }
            for relocation in &section.relocations {
                let (r_offset, r_sym) = (relocation.offset, self.table.index(relocation.target));
                out.write_relocation(
                    true,
                    &Rel { r_offset, r_sym, r_type: relocation.kind, r_addend: relocation.addend },
                );
            }
        }
        out.write_null_symbol();
        for (entry, &name) in self.table.entries.iter().zip(&reserved.symbol_names) {
            out.write_symbol(&Sym {
                name,
                section: entry.section.map(|id| reserved.sections[id.index()].0.index),
                st_info: entry.binding << 4 | entry.kind,
                st_other: entry.visibility,
                st_shndx: entry.special_section,
                st_value: entry.value,
                st_size: entry.size,
            });
        }
        out.write_symtab_shndx();
        out.write_strtab();
        out.write_shstrtab();
    }

    fn headers(&mut self, reserved: &Reserved) {
        let (out, symbol_table) = (&mut self.out, reserved.symbol_table);
        out.write_null_section_header();
        for ((name, members), slot) in self.groups.iter().zip(&reserved.groups) {
            let relocated =
                members.iter().filter(|id| reserved.sections[id.index()].1.is_some()).count();
            let signature = SymbolIndex(self.table.of_group[name]);
            out.write_comdat_section_header(
                slot.name,
                symbol_table,
                signature,
                slot.offset,
                members.len() + relocated,
            );
        }
        for (section, (contents, relocations)) in
            self.module.sections.values().zip(&reserved.sections)
        {
            let in_group = if section.header.group.is_some() { SHF_GROUP } else { 0 };
            out.write_section_header(&SectionHeader {
                name: Some(contents.name),
                sh_type: section.header.kind,
                sh_flags: (section.header.flags | in_group).into(),
                sh_addr: 0,
                sh_offset: contents.offset as u64,
                sh_size: section.size,
                sh_link: 0,
                sh_info: 0,
                sh_addralign: section.align.bytes(),
                sh_entsize: section.header.entry_size.into(),
            });
            if let Some(slot) = relocations {
                let entry_size = size_of::<Rela64<Endianness>>() as u64;
                out.write_section_header(&SectionHeader {
                    name: Some(slot.name),
                    sh_type: SHT_RELA,
                    sh_flags: (SHF_INFO_LINK | in_group).into(),
                    sh_addr: 0,
                    sh_offset: slot.offset as u64,
                    sh_size: section.relocations.len() as u64 * entry_size,
                    sh_link: symbol_table.0,
                    sh_info: contents.index.0,
                    sh_addralign: FILE_ALIGN as u64,
                    sh_entsize: entry_size,
                });
            }
        }
        out.write_symtab_section_header(self.table.first_global);
        out.write_symtab_shndx_section_header();
        out.write_strtab_section_header();
        out.write_shstrtab_section_header();
    }
}
