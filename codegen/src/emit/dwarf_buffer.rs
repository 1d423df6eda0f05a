//! Passes the sections that gimli writes on to a [`Streamer`].
//!
//! gimli knows a symbol only as an index, and writes bytes with a list of relocations.

use gimli::LittleEndian;
use gimli::write::{Address, EndianVec, RelocateWriter, Relocation, RelocationTarget};

use super::reference::{OutputSymbol, Reference, RelocKind};
use super::streamer::Streamer;

/// What gimli's symbol indices stand for.
#[derive(Default)]
pub(super) struct DwarfSymbols(Vec<(OutputSymbol, RelocKind)>);

impl DwarfSymbols {
    pub fn address(&mut self, symbol: OutputSymbol) -> Address {
        self.add(symbol, RelocKind::Absolute)
    }

    fn add(&mut self, symbol: OutputSymbol, kind: RelocKind) -> Address {
        self.0.push((symbol, kind));
        Address::Symbol { symbol: self.0.len() - 1, addend: 0 }
    }

    fn reference(&self, relocation: &Relocation) -> Reference {
        let (target, mut kind) = match relocation.target {
            RelocationTarget::Symbol(index) => self.0[index],
            RelocationTarget::Section(id) => (OutputSymbol::DebugSection(id), RelocKind::Absolute),
        };
        // Every pointer encoding that we choose for `.eh_frame` is relative.
        if relocation.eh_pe.is_some() {
            kind = RelocKind::Relative;
        }
        Reference { target, kind, addend: relocation.addend, size: relocation.size }
    }
}

/// A section as gimli writes it.
#[derive(Clone)]
pub(super) struct DwarfBuffer {
    bytes: EndianVec<LittleEndian>,
    relocations: Vec<Relocation>,
}

impl Default for DwarfBuffer {
    fn default() -> DwarfBuffer {
        DwarfBuffer { bytes: EndianVec::new(LittleEndian), relocations: Vec::new() }
    }
}

impl RelocateWriter for DwarfBuffer {
    type Writer = EndianVec<LittleEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.relocations.push(relocation);
    }
}

impl DwarfBuffer {
    pub fn write_to(&mut self, out: &mut dyn Streamer<'_>, symbols: &DwarfSymbols) {
        // gimli goes back to fill in references to later entries.
        self.relocations.sort_by_key(|relocation| relocation.offset);
        let bytes = self.bytes.slice();
        let mut written = 0;
        for relocation in &self.relocations {
            out.bytes(&bytes[written..relocation.offset]);
            out.reference(symbols.reference(relocation));
            written = relocation.offset + usize::from(relocation.size);
        }
        out.bytes(&bytes[written..]);
    }
}
