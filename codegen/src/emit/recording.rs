//! The way from gimli's output to a [`Writer`].

use gepard_ir::GlobalId;
use gimli::LittleEndian;
use gimli::write::{Address, EndianVec, RelocateWriter, Relocation, RelocationTarget};

use super::writer::{Place, Reference, Relation, Writer};

/// The places that gimli knows by number.
#[derive(Default)]
pub(super) struct Places(Vec<(Place, Relation)>);

impl Places {
    pub fn address(&mut self, place: Place) -> Address {
        self.add(place, Relation::Absolute)
    }

    /// The offset of a thread-local variable in its module's block.
    pub fn thread_offset(&mut self, variable: GlobalId) -> Address {
        self.add(Place::Global(variable), Relation::DtpOff)
    }

    fn add(&mut self, place: Place, relation: Relation) -> Address {
        self.0.push((place, relation));
        Address::Symbol { symbol: self.0.len() - 1, addend: 0 }
    }
}

/// A section as gimli writes it.
#[derive(Clone)]
pub(super) struct Recording {
    bytes: EndianVec<LittleEndian>,
    relocations: Vec<Relocation>,
}

impl Default for Recording {
    fn default() -> Recording {
        Recording { bytes: EndianVec::new(LittleEndian), relocations: Vec::new() }
    }
}

impl RelocateWriter for Recording {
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

impl Recording {
    pub fn is_empty(&self) -> bool {
        self.bytes.slice().is_empty()
    }

    pub fn replay(&mut self, places: &Places, out: &mut dyn Writer<'_>) {
        let mut written = 0;
        self.relocations.sort_by_key(|relocation| relocation.offset);
        for &Relocation { offset, size, target, addend, eh_pe } in &self.relocations {
            let (target, relation) = match target {
                RelocationTarget::Symbol(index) if eh_pe.is_some() => {
                    (places.0[index].0, Relation::Relative)
                }
                RelocationTarget::Symbol(index) => places.0[index],
                RelocationTarget::Section(id) => (Place::DebugSection(id), Relation::Absolute),
            };
            out.bytes(&self.bytes.slice()[written..offset]);
            out.reference(Reference { target, relation, addend, size });
            written = offset + usize::from(size);
        }
        out.bytes(&self.bytes.slice()[written..]);
    }
}
