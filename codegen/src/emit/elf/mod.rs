//! Collects a module's sections and symbols, and settles the references that need no linker.

mod file;

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap, entity_impl};
use gepard_ir::{Align, GlobalId, Linkage};
use object::elf::*;
use rustc_hash::FxHashMap;

use super::except::{CALL_SITE_ENCODING, ExceptionTable, push_unsigned};
use super::names::Names;
use super::section::Section;
use super::writer::{LineRow, Place, Reference, Relation, SymbolKind, Writer};
use super::{SparseBytes, unsupported, unwind};
use crate::x86::Label;
use crate::x86::encode::pad_with_nops;
use crate::{Cause, CompiledFunction, Error};

#[derive(Clone, Copy, PartialEq, Eq, Default)]
struct SectionId(u32);
entity_impl!(SectionId);

#[derive(Clone, Copy, Default)]
struct Position {
    section: SectionId,
    offset: u64,
}

struct SectionData<'a> {
    header: Section<'a>,
    align: Align,
    /// Empty in a section of zeros.
    bytes: SparseBytes,
    size: u64,
    references: Vec<(u64, Reference)>,
    relocations: Vec<Relocation>,
    is_relocation_target: bool,
}

#[derive(Clone, Copy, Default)]
enum Definition {
    #[default]
    Elsewhere,
    At(Position, SymbolKind),
    Common(Align),
}

#[derive(Clone, Copy, Default)]
struct SymbolData {
    definition: Definition,
    size: u64,
    is_relocation_target: bool,
}

/// The entry of the symbol table that a relocation names.
#[derive(Clone, Copy)]
enum Target {
    Global(GlobalId),
    Section(SectionId),
    /// An index into [`ElfWriter::literals`].
    Literal(u32),
}

struct Relocation {
    offset: u64,
    kind: u32,
    target: Target,
    addend: i64,
}

pub(super) struct ElfWriter<'a> {
    names: Names<'a>,
    /// Undefined symbols that only module assembly mentions.
    imports: Vec<&'a [u8]>,
    sections: PrimaryMap<SectionId, SectionData<'a>>,
    section_ids: FxHashMap<Section<'a>, SectionId>,
    current: SectionId,
    symbols: SecondaryMap<GlobalId, SymbolData>,
    code: SecondaryMap<GlobalId, Option<(Position, &'a CompiledFunction)>>,
    functions: Vec<&'a CompiledFunction>,
    labels: FxHashMap<Place, Position>,
    /// Constants in sections that the linker merges, where only a symbol can say which one is
    /// meant.
    literals: Vec<Position>,
    literal_ids: FxHashMap<Place, u32>,
}

impl<'a> ElfWriter<'a> {
    pub fn new(names: Names<'a>, imports: Vec<&'a [u8]>) -> ElfWriter<'a> {
        let mut writer = ElfWriter {
            names,
            imports,
            sections: PrimaryMap::new(),
            section_ids: FxHashMap::default(),
            current: SectionId(0),
            symbols: SecondaryMap::with_capacity(names.cx.global_bound()),
            code: SecondaryMap::new(),
            functions: Vec::new(),
            labels: FxHashMap::default(),
            literals: Vec::new(),
            literal_ids: FxHashMap::default(),
        };
        writer.switch_to(Section::TEXT);
        writer
    }

    pub fn finish(mut self) -> Result<SparseBytes, Error> {
        unwind::write_frames(&std::mem::take(&mut self.functions), &mut self);
        for section in self.sections.keys() {
            for (offset, reference) in std::mem::take(&mut self.sections[section].references) {
                self.resolve(Position { section, offset }, reference)?;
            }
        }
        Ok(file::write(&self))
    }

    fn here(&self) -> Position {
        Position { section: self.current, offset: self.sections[self.current].size }
    }

    /// Where this module defines a place, if it does.
    fn position(&self, place: Place) -> Option<Position> {
        match place {
            Place::Global(id) | Place::Definition(id) => match self.symbols[id].definition {
                Definition::At(position, _) => Some(position),
                _ => None,
            },
            Place::Point(function, label) => {
                let (start, code) = self.code[function]?;
                Some(Position {
                    offset: start.offset + u64::from(code.body.points[label.index()]),
                    ..start
                })
            }
            _ => self.labels.get(&place).copied(),
        }
    }

    /// The position that a reference is bound to reach, so that it need not name a symbol.
    fn fixed_position(&self, reference: &Reference) -> Option<Position> {
        if let Place::Global(id) = reference.target {
            let is_indirect = matches!(
                self.symbols[id].definition,
                Definition::At(_, SymbolKind::IndirectFunction)
            );
            if is_indirect || !self.names.cx.global(id).linkage.is_local() {
                return None;
            }
        }
        let is_plain =
            matches!(reference.relation, Relation::Absolute | Relation::Relative | Relation::Plt);
        let is_debug = matches!(reference.target, Place::DebugSection(_));
        let may_move =
            |at: &Position| self.sections[at.section].header.entry_size != 0 && !is_debug;
        self.position(reference.target).filter(|at| is_plain && !may_move(at))
    }

    /// Fills in the reference at `at`, or leaves a relocation for it.
    fn resolve(&mut self, at: Position, mut reference: Reference) -> Result<(), Error> {
        if let Relation::Minus(origin) = reference.relation {
            match (self.position(reference.target), self.position(origin)) {
                (_, Some(origin)) if origin.section == at.section => {
                    reference.relation = Relation::Relative;
                    reference.addend =
                        reference.addend.wrapping_add(at.offset.wrapping_sub(origin.offset) as i64);
                }
                (Some(target), Some(origin)) if target.section == origin.section => {
                    self.patch(at, &reference, target, origin);
                    return Ok(());
                }
                _ => return Err(self.unrelated_places(at)),
            }
        }
        let mut addend = reference.addend;
        let target = match (self.fixed_position(&reference), reference.target) {
            (Some(target), _)
                if target.section == at.section && reference.relation != Relation::Absolute =>
            {
                self.patch(at, &reference, target, at);
                return Ok(());
            }
            (Some(target), place) if !self.is_listed(place) => {
                if reference.relation == Relation::Plt {
                    reference.relation = Relation::Relative;
                }
                addend = addend.wrapping_add(target.offset as i64);
                self.sections[target.section].is_relocation_target = true;
                Target::Section(target.section)
            }
            (_, Place::Global(id) | Place::Definition(id)) => {
                self.symbols[id].is_relocation_target = true;
                Target::Global(id)
            }
            (_, place) => Target::Literal(*self.literal_ids.entry(place).or_insert_with(|| {
                self.literals.push(self.labels[&place]);
                self.literals.len() as u32 - 1
            })),
        };
        let kind = relocation_kind(&reference);
        self.sections[at.section].relocations.push(Relocation {
            offset: at.offset,
            kind,
            target,
            addend,
        });
        Ok(())
    }

    /// Whether the place is in the symbol table in any case.
    fn is_listed(&self, place: Place) -> bool {
        matches!(place, Place::Global(id) if self.names.cx.global(id).linkage != Linkage::Private)
    }

    fn patch(&mut self, at: Position, reference: &Reference, target: Position, origin: Position) {
        let value = target.offset.wrapping_sub(origin.offset).wrapping_add_signed(reference.addend);
        let size = usize::from(reference.size);
        self.sections[at.section].bytes.patch(at.offset as usize, &value.to_le_bytes()[..size]);
    }

    fn unrelated_places(&self, at: Position) -> Error {
        let holds = |symbol: &SymbolData| match symbol.definition {
            Definition::At(start, _) => {
                start.section == at.section && at.offset.wrapping_sub(start.offset) < symbol.size
            }
            _ => false,
        };
        let owner = self.names.cx.globals().into_iter().find(|&id| holds(&self.symbols[id]));
        const CONSTRUCT: &str = "a difference of addresses in different sections";
        owner.map_or(Error::Module(Cause::unsupported(CONSTRUCT)), |id| {
            unsupported(self.names.cx, id, CONSTRUCT)
        })
    }
}

fn relocation_kind(reference: &Reference) -> u32 {
    let by_size = |kinds: [u32; 4]| kinds[reference.size.trailing_zeros() as usize];
    match reference.relation {
        Relation::Absolute => by_size([R_X86_64_8, R_X86_64_16, R_X86_64_32, R_X86_64_64]),
        Relation::Relative | Relation::Minus(_) => {
            by_size([R_X86_64_PC8, R_X86_64_PC16, R_X86_64_PC32, R_X86_64_PC64])
        }
        Relation::Plt => R_X86_64_PLT32,
        Relation::Got => R_X86_64_GOTPCREL,
        Relation::GotBranch => R_X86_64_GOTPCRELX,
        Relation::GotLoad => R_X86_64_REX_GOTPCRELX,
        Relation::TlsGd => R_X86_64_TLSGD,
        Relation::TlsLd => R_X86_64_TLSLD,
        Relation::GotTpOff => R_X86_64_GOTTPOFF,
        Relation::DtpOff if reference.size == 8 => R_X86_64_DTPOFF64,
        Relation::DtpOff => R_X86_64_DTPOFF32,
        Relation::TpOff => R_X86_64_TPOFF32,
    }
}

impl<'a> Writer<'a> for ElfWriter<'a> {
    fn switch_to(&mut self, header: Section<'a>) {
        if self.sections.get(self.current).is_some_and(|current| current.header == header) {
            return;
        }
        self.current = *self.section_ids.entry(header).or_insert_with(|| {
            self.sections.push(SectionData {
                header,
                align: Align::from_log2(header.entry_size.max(1).trailing_zeros()),
                bytes: SparseBytes::default(),
                size: 0,
                references: Vec::new(),
                relocations: Vec::new(),
                is_relocation_target: false,
            })
        });
    }

    fn align(&mut self, align: Align) {
        let section = &mut self.sections[self.current];
        let padding = align.round_up(section.size) - section.size;
        section.align = section.align.max(align);
        if section.header.flags & SHF_EXECINSTR == 0 || padding >= SparseBytes::HOLE as u64 {
            return self.zeros(padding);
        }
        pad_with_nops(section.bytes.end(), padding as usize);
        section.size += padding;
    }

    fn label(&mut self, place: Place) {
        self.labels.insert(place, self.here());
    }

    fn begin_symbol(&mut self, id: GlobalId, kind: SymbolKind) {
        self.symbols[id].definition = Definition::At(self.here(), kind);
    }

    fn end_symbol(&mut self, id: GlobalId) {
        self.symbols[id].size =
            self.position(Place::Global(id)).map_or(0, |start| self.here().offset - start.offset);
    }

    fn alias(
        &mut self,
        id: GlobalId,
        kind: SymbolKind,
        base: GlobalId,
        offset: i64,
        size: Option<u64>,
    ) {
        let start = self.position(Place::Global(base)).expect("the base of an alias is defined");
        let position = Position { offset: start.offset.wrapping_add_signed(offset), ..start };
        self.symbols[id].definition = Definition::At(position, kind);
        self.symbols[id].size = size.unwrap_or(self.symbols[base].size);
    }

    fn common(&mut self, id: GlobalId, size: u64, align: Align) {
        (self.symbols[id].definition, self.symbols[id].size) = (Definition::Common(align), size);
    }

    fn bytes(&mut self, bytes: &[u8]) {
        let section = &mut self.sections[self.current];
        section.bytes.end().extend_from_slice(bytes);
        section.size += bytes.len() as u64;
    }

    fn zeros(&mut self, count: u64) {
        let section = &mut self.sections[self.current];
        section.size += count;
        if section.header.kind != SHT_NOBITS {
            section.bytes.push_zeros(count as usize);
        }
    }

    fn reference(&mut self, reference: Reference) {
        let section = &mut self.sections[self.current];
        section.references.push((section.size, reference));
        self.zeros(reference.size.into());
    }

    fn source_files(&mut self, _: &[(u32, Vec<u8>)]) -> bool {
        false
    }

    fn code(&mut self, function: &'a CompiledFunction, _: &[LineRow]) {
        let start = self.here();
        let fixups = function.body.fixups.iter();
        let references = fixups
            .map(|fixup| (start.offset + u64::from(fixup.offset), fixup.to(self.names, function)));
        self.sections[self.current].references.extend(references);
        self.bytes(&function.body.bytes);
        self.code[function.symbol] = Some((start, function));
        self.functions.push(function);
    }

    fn call_sites(&mut self, function: &'a CompiledFunction, table: &ExceptionTable) {
        let offset = |label: Label| function.body.points[label.index()];
        let (mut sites, mut header, mut to_types_end) =
            (Vec::new(), vec![CALL_SITE_ENCODING], Vec::new());
        for site in &table.call_sites {
            let start = offset(site.start);
            for field in [start, offset(site.end) - start, site.pad.map_or(0, offset), site.action]
            {
                push_unsigned(&mut sites, field.into());
            }
        }
        push_unsigned(&mut header, sites.len() as u64);
        if let Some(rest) = table.bytes_to_types_end() {
            push_unsigned(&mut to_types_end, (header.len() + sites.len() + rest) as u64);
        }
        [to_types_end, header, sites].iter().for_each(|part| self.bytes(part));
    }
}
