//! Lists the symbols of an object file, and its comdat groups, which are named by symbols.
//!
//! ELF wants all local symbols before the others. The order here is: the source file, sections,
//! literals, the signatures of groups, local globals, other globals, and imports.

use std::borrow::Cow;

use cranelift_entity::SecondaryMap;
use gepard_ir::{GlobalId, Linkage, Name, Visibility};
use object::elf::*;
use rustc_hash::FxHashMap;

use super::contents::{
    ObjectContents, RelocationSymbol, SectionId, SectionOffset, SymbolData, SymbolDefinition,
};
use crate::emit::streamer::SymbolKind;

pub(super) struct ComdatGroup {
    pub name: Name,
    pub sections: Vec<SectionId>,
}

/// The groups, in the order of their first sections.
pub(super) fn comdat_groups(object: &ObjectContents<'_>) -> Vec<ComdatGroup> {
    let mut groups = Vec::new();
    let mut indices = FxHashMap::default();
    for (id, section) in &object.sections {
        let Some(name) = section.header.group else { continue };
        let index = *indices.entry(name).or_insert(groups.len());
        if index == groups.len() {
            groups.push(ComdatGroup { name, sections: Vec::new() });
        }
        groups[index].sections.push(id);
    }
    groups
}

/// An entry of the symbol table. The default is an undefined local symbol without a type.
#[derive(Default)]
pub(super) struct ElfSymbol<'a> {
    pub name: Cow<'a, [u8]>,
    pub section: Option<SectionId>,
    /// `SHN_ABS` or `SHN_COMMON`, in place of a section.
    pub special_section: u16,
    /// An `STB_` constant.
    pub binding: u8,
    /// An `STT_` constant.
    pub kind: u8,
    /// An `STV_` constant.
    pub visibility: u8,
    pub value: u64,
    pub size: u64,
}

impl<'a> ElfSymbol<'a> {
    fn named(name: impl Into<Cow<'a, [u8]>>) -> ElfSymbol<'a> {
        ElfSymbol { name: name.into(), ..ElfSymbol::default() }
    }

    fn local(name: &'a [u8], kind: u8, at: SectionOffset) -> ElfSymbol<'a> {
        ElfSymbol { section: Some(at.section), value: at.offset, kind, ..ElfSymbol::named(name) }
    }

    fn of_global(object: &ObjectContents<'a>, id: GlobalId) -> ElfSymbol<'a> {
        let global = object.names.cx.global(id);
        let SymbolData { definition, size, .. } = object.symbols[id];
        let mut symbol = ElfSymbol { size, ..ElfSymbol::named(object.names.linker_name(id)) };
        // Linkers drop local symbols with this prefix from their output.
        if global.linkage == Linkage::Private {
            symbol.name = [b".L", &*symbol.name].concat().into();
        }
        symbol.binding = match global.linkage {
            Linkage::Private | Linkage::Internal => STB_LOCAL,
            Linkage::External | Linkage::AvailableExternally | Linkage::Appending => STB_GLOBAL,
            _ if matches!(definition, SymbolDefinition::Common(_)) => STB_GLOBAL,
            _ => STB_WEAK,
        };
        symbol.visibility = match global.visibility {
            Visibility::Default => STV_DEFAULT,
            Visibility::Hidden => STV_HIDDEN,
            Visibility::Protected => STV_PROTECTED,
        };
        match definition {
            SymbolDefinition::Undefined if global.thread_local.is_some() => symbol.kind = STT_TLS,
            SymbolDefinition::Undefined => {}
            SymbolDefinition::Common(align) => {
                symbol.special_section = SHN_COMMON;
                symbol.kind = STT_OBJECT;
                symbol.value = align.bytes();
            }
            SymbolDefinition::At(at, kind) => {
                symbol.section = Some(at.section);
                symbol.value = at.offset;
                symbol.kind = match kind {
                    SymbolKind::Function => STT_FUNC,
                    SymbolKind::IndirectFunction => STT_GNU_IFUNC,
                    SymbolKind::Data => STT_OBJECT,
                    SymbolKind::ThreadData => STT_TLS,
                };
            }
        }
        symbol
    }
}

/// The symbols in their final order. Indices count the null symbol, which `symbols` lacks.
#[derive(Default)]
pub(super) struct SymbolTable<'a> {
    pub symbols: Vec<ElfSymbol<'a>>,
    /// The index of the first symbol that is not local.
    pub first_nonlocal: u32,
    first_literal: u32,
    of_global: SecondaryMap<GlobalId, u32>,
    of_section: SecondaryMap<SectionId, u32>,
    /// Each group's signature: the symbol whose name is that of the group.
    pub of_group: FxHashMap<Name, u32>,
}

impl<'a> SymbolTable<'a> {
    pub fn new(object: &ObjectContents<'a>, groups: &[ComdatGroup]) -> SymbolTable<'a> {
        let cx = object.names.cx;
        let mut table = SymbolTable::default();
        if let Some(name) = cx.source_filename.map(|name| cx.bytes(name))
            && !name.contains(&0)
        {
            table.push(ElfSymbol {
                special_section: SHN_ABS,
                kind: STT_FILE,
                ..ElfSymbol::named(name)
            });
        }
        for (section, data) in &object.sections {
            if data.is_relocation_target {
                let start = SectionOffset { section, offset: 0 };
                table.of_section[section] = table.push(ElfSymbol::local(b"", STT_SECTION, start));
            }
        }
        table.first_literal = table.next_index();
        for &at in &object.literals {
            table.push(ElfSymbol::local(b".LC", STT_NOTYPE, at));
        }

        // A group is usually named after one of its members. Any other needs a symbol for its name.
        let globals = listed_globals(object);
        let signatures = group_signatures(object, &globals);
        for group in groups {
            if !signatures.contains_key(&group.name) {
                let name = object.names.unescaped(group.name);
                let start = SectionOffset { section: group.sections[0], offset: 0 };
                let index = table.push(ElfSymbol::local(name, STT_NOTYPE, start));
                table.of_group.insert(group.name, index);
            }
        }

        for &id in globals.iter().filter(|&&id| cx.global(id).linkage.is_local()) {
            table.of_global[id] = table.push(ElfSymbol::of_global(object, id));
        }
        table.first_nonlocal = table.next_index();
        for &id in globals.iter().filter(|&&id| !cx.global(id).linkage.is_local()) {
            table.of_global[id] = table.push(ElfSymbol::of_global(object, id));
        }
        for &name in &object.imports {
            table.push(ElfSymbol { binding: STB_GLOBAL, ..ElfSymbol::named(name) });
        }
        table.of_group.reserve(signatures.len());
        for (name, id) in signatures {
            table.of_group.insert(name, table.of_global[id]);
        }
        table
    }

    pub fn index_of(&self, symbol: RelocationSymbol) -> u32 {
        match symbol {
            RelocationSymbol::Global(id) => self.of_global[id],
            RelocationSymbol::Section(section) => self.of_section[section],
            RelocationSymbol::Literal(index) => self.first_literal + index,
        }
    }

    fn next_index(&self) -> u32 {
        self.symbols.len() as u32 + 1
    }

    /// Returns the symbol's index.
    fn push(&mut self, symbol: ElfSymbol<'a>) -> u32 {
        let index = self.next_index();
        self.symbols.push(symbol);
        index
    }
}

/// The globals that need a symbol: definitions that are not private, and relocations' targets.
fn listed_globals(object: &ObjectContents<'_>) -> Vec<GlobalId> {
    let cx = object.names.cx;
    let mut globals = cx.globals();
    globals.retain(|&id| {
        let symbol = &object.symbols[id];
        let is_defined = !matches!(symbol.definition, SymbolDefinition::Undefined);
        symbol.is_relocation_target || (is_defined && cx.global(id).linkage != Linkage::Private)
    });
    globals
}

/// Those of `globals` whose symbols have the name of their own comdat.
fn group_signatures(
    object: &ObjectContents<'_>,
    globals: &[GlobalId],
) -> FxHashMap<Name, GlobalId> {
    let mut signatures = FxHashMap::default();
    for &id in globals {
        let global = object.names.cx.global(id);
        let names_its_comdat = global.comdat.is_some_and(|comdat| comdat.name == global.name());
        if names_its_comdat && global.linkage != Linkage::Private {
            signatures.insert(global.name(), id);
        }
    }
    signatures
}
