//! The sections, symbols and relocations of an object file, before it is serialized.

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use gepard_ir::{Align, GlobalId};
use rustc_hash::FxHashMap;

use crate::emit::compiled::CompiledFunction;
use crate::emit::names::SymbolNames;
use crate::emit::reference::{OutputSymbol, Reference};
use crate::emit::section::Section;
use crate::emit::sparse::SparseBytes;
use crate::emit::streamer::SymbolKind;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct SectionId(u32);
entity_impl!(SectionId);

/// A position in the object.
#[derive(Clone, Copy)]
pub(super) struct SectionOffset {
    pub section: SectionId,
    pub offset: u64,
}

impl SectionOffset {
    pub fn plus(self, bytes: i64) -> SectionOffset {
        SectionOffset { offset: self.offset.wrapping_add_signed(bytes), ..self }
    }
}

pub(super) struct SectionData<'a> {
    pub header: Section<'a>,
    pub align: Align,
    /// Empty in a section of zeros, such as `.bss`.
    pub bytes: SparseBytes,
    pub size: u64,
    /// The references that are not resolved yet, with their offsets.
    pub references: Vec<(u64, Reference)>,
    pub relocations: Vec<ElfRelocation>,
    /// Whether a relocation names the section's own symbol.
    pub is_relocation_target: bool,
}

impl<'a> SectionData<'a> {
    pub fn new(header: Section<'a>) -> SectionData<'a> {
        SectionData {
            header,
            align: Align::from_log2(header.entry_size.max(1).trailing_zeros()),
            bytes: SparseBytes::default(),
            size: 0,
            references: Vec::new(),
            relocations: Vec::new(),
            is_relocation_target: false,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) enum SymbolDefinition {
    #[default]
    Undefined,
    At(SectionOffset, SymbolKind),
    /// The linker allocates it.
    Common(Align),
}

#[derive(Clone, Copy, Default)]
pub(super) struct SymbolData {
    pub definition: SymbolDefinition,
    pub size: u64,
    pub is_relocation_target: bool,
}

/// The entry of the symbol table that a relocation names.
#[derive(Clone, Copy)]
pub(super) enum RelocationSymbol {
    Global(GlobalId),
    Section(SectionId),
    /// An index into [`ObjectContents::literals`].
    Literal(u32),
}

pub(super) struct ElfRelocation {
    pub offset: u64,
    /// An `R_` constant.
    pub kind: u32,
    pub symbol: RelocationSymbol,
    pub addend: i64,
}

#[derive(Clone, Copy)]
pub(super) struct PlacedFunction<'a> {
    /// Where its code starts.
    pub start: SectionOffset,
    pub function: &'a CompiledFunction,
}

pub(super) struct ObjectContents<'a> {
    pub names: SymbolNames<'a>,
    /// Undefined symbols that only the module's assembly mentions.
    pub imports: Vec<&'a [u8]>,
    pub sections: PrimaryMap<SectionId, SectionData<'a>>,
    pub symbols: SecondaryMap<GlobalId, SymbolData>,
    pub functions: SecondaryMap<GlobalId, Option<PlacedFunction<'a>>>,
    /// The local labels, apart from those in code, which their functions know.
    pub labels: FxHashMap<OutputSymbol, SectionOffset>,
    /// The constants in mergeable sections that relocations refer to. The linker moves them one by
    /// one, so each needs a symbol of its own.
    pub literals: Vec<SectionOffset>,
}

impl<'a> ObjectContents<'a> {
    pub fn new(names: SymbolNames<'a>, imports: Vec<&'a [u8]>) -> ObjectContents<'a> {
        ObjectContents {
            names,
            imports,
            sections: PrimaryMap::new(),
            symbols: SecondaryMap::with_capacity(names.cx.global_bound()),
            functions: SecondaryMap::new(),
            labels: FxHashMap::default(),
            literals: Vec::new(),
        }
    }

    /// Where this object defines `symbol`, if it does.
    pub fn position(&self, symbol: OutputSymbol) -> Option<SectionOffset> {
        match symbol {
            OutputSymbol::Global(id) | OutputSymbol::Definition(id) => {
                match self.symbols[id].definition {
                    SymbolDefinition::At(position, _) => Some(position),
                    SymbolDefinition::Undefined | SymbolDefinition::Common(_) => None,
                }
            }
            OutputSymbol::Label(function, label) => {
                let PlacedFunction { start, function } = self.functions[function]?;
                Some(start.plus(function.code.offset_of(label).into()))
            }
            _ => self.labels.get(&symbol).copied(),
        }
    }
}
