//! Fills in the references that need no linker, and turns the others into relocations.
//!
//! | The target | The reference becomes |
//! |---|---|
//! | is certain, and at a known distance | a number |
//! | is certain, and not in the symbol table | a relocation against its section |
//! | is any other global | a relocation against its symbol |
//! | is a constant that the linker may merge | a relocation against a new local symbol |

use gepard_ir::Linkage;
use rustc_hash::FxHashMap;

use super::contents::{
    ElfRelocation, ObjectContents, RelocationSymbol, SectionOffset, SymbolDefinition,
};
use crate::emit::error::unsupported;
use crate::emit::reference::{OutputSymbol, Reference, RelocKind};
use crate::emit::streamer::SymbolKind;
use crate::x86::emit::object::relocation_type;
use crate::{Cause, Error};

pub(super) fn resolve_references(object: &mut ObjectContents<'_>) -> Result<(), Error> {
    let mut resolver = ReferenceResolver { object, literal_ids: FxHashMap::default() };
    for section in resolver.object.sections.keys() {
        let references = std::mem::take(&mut resolver.object.sections[section].references);
        for (offset, reference) in references {
            resolver.resolve(SectionOffset { section, offset }, reference)?;
        }
    }
    Ok(())
}

struct ReferenceResolver<'a, 'b> {
    object: &'b mut ObjectContents<'a>,
    /// Each literal's index in [`ObjectContents::literals`].
    literal_ids: FxHashMap<OutputSymbol, u32>,
}

impl ReferenceResolver<'_, '_> {
    /// Fills in the reference at `at`, or leaves a relocation for it.
    fn resolve(&mut self, at: SectionOffset, mut reference: Reference) -> Result<(), Error> {
        // ELF has no relocation for a difference. Either the origin is at a known distance from
        // the reference, or the target from the origin.
        if let RelocKind::Minus(origin) = reference.kind {
            match (self.object.position(reference.target), self.object.position(origin)) {
                (_, Some(origin)) if origin.section == at.section => {
                    let distance = at.offset.wrapping_sub(origin.offset) as i64;
                    reference.kind = RelocKind::Relative;
                    reference.addend = reference.addend.wrapping_add(distance);
                }
                (Some(target), Some(origin)) if target.section == origin.section => {
                    self.write_distance(at, &reference, origin, target);
                    return Ok(());
                }
                _ => return Err(self.difference_across_sections(at)),
            }
        }

        let symbol = match self.certain_position(&reference) {
            Some(target)
                if target.section == at.section && reference.kind != RelocKind::Absolute =>
            {
                self.write_distance(at, &reference, at, target);
                return Ok(());
            }
            Some(target) if !self.is_in_symbol_table(reference.target) => {
                // A section has no PLT entry.
                if reference.kind == RelocKind::Plt {
                    reference.kind = RelocKind::Relative;
                }
                reference.addend = reference.addend.wrapping_add(target.offset as i64);
                self.object.sections[target.section].is_relocation_target = true;
                RelocationSymbol::Section(target.section)
            }
            _ => self.own_symbol(reference.target),
        };
        self.object.sections[at.section].relocations.push(ElfRelocation {
            offset: at.offset,
            kind: relocation_type(reference.kind, reference.size),
            symbol,
            addend: reference.addend,
        });
        Ok(())
    }

    /// The position that a reference reaches whatever the linker does, if there is one.
    fn certain_position(&self, reference: &Reference) -> Option<SectionOffset> {
        let object = &*self.object;
        if let OutputSymbol::Global(id) = reference.target {
            let is_ifunc = matches!(
                object.symbols[id].definition,
                SymbolDefinition::At(_, SymbolKind::IndirectFunction)
            );
            if is_ifunc || !object.names.cx.global(id).linkage.is_local() {
                return None;
            }
        }
        // GOT entries and TLS offsets belong to a symbol, not to a position.
        if !matches!(reference.kind, RelocKind::Absolute | RelocKind::Relative | RelocKind::Plt) {
            return None;
        }
        let position = object.position(reference.target)?;
        // The linker moves the items of a mergeable section. It can follow a reference through the
        // section's symbol only if the addend points into the item, as those of DWARF do.
        let may_move = object.sections[position.section].header.is_mergeable()
            && !matches!(reference.target, OutputSymbol::DebugSection(_));
        if may_move { None } else { Some(position) }
    }

    /// Whether `symbol` is in the symbol table even if no relocation names it.
    fn is_in_symbol_table(&self, symbol: OutputSymbol) -> bool {
        let OutputSymbol::Global(id) = symbol else { return false };
        self.object.names.cx.global(id).linkage != Linkage::Private
    }

    /// Makes sure that `target` gets an entry in the symbol table, and returns that.
    fn own_symbol(&mut self, target: OutputSymbol) -> RelocationSymbol {
        let object = &mut *self.object;
        if let OutputSymbol::Global(id) | OutputSymbol::Definition(id) = target {
            object.symbols[id].is_relocation_target = true;
            return RelocationSymbol::Global(id);
        }
        let next = object.literals.len() as u32;
        let index = *self.literal_ids.entry(target).or_insert(next);
        if index == next {
            object.literals.push(object.labels[&target]);
        }
        RelocationSymbol::Literal(index)
    }

    /// Fills the reference at `at` with `to - from` and its addend.
    fn write_distance(
        &mut self,
        at: SectionOffset,
        reference: &Reference,
        from: SectionOffset,
        to: SectionOffset,
    ) {
        let value = to.offset.wrapping_sub(from.offset).wrapping_add_signed(reference.addend);
        let bytes = &value.to_le_bytes()[..usize::from(reference.size)];
        self.object.sections[at.section].bytes.patch(at.offset as usize, bytes);
    }

    /// The error for the reference at `at`, which names the symbol that holds it.
    fn difference_across_sections(&self, at: SectionOffset) -> Error {
        const CONSTRUCT: &str = "a difference of addresses in different sections";
        let cx = self.object.names.cx;
        for id in cx.globals() {
            let symbol = &self.object.symbols[id];
            if let SymbolDefinition::At(start, _) = symbol.definition
                && start.section == at.section
                && at.offset.wrapping_sub(start.offset) < symbol.size
            {
                return unsupported(cx, id, CONSTRUCT);
            }
        }
        Error::Module(Cause::unsupported(CONSTRUCT))
    }
}
