//! `.eh_frame`, and the way from gimli's output to a [`Writer`].

use cranelift_entity::EntityRef;
use gimli::write::{
    Address, CallFrameInstruction, CommonInformationEntry, EhFrame, EndianVec, FrameDescriptionEntry, FrameTable,
    RelocateWriter, Relocation, RelocationTarget,
};
use gimli::{DW_EH_PE_pcrel, DW_EH_PE_sdata4, DwEhPe, LittleEndian, Register, X86_64};

use super::CompiledFunction;
use super::except::INDIRECT_POINTER;
use super::writer::{Place, Reference, Relation, Writer};
use crate::x86::{Cfi, Reg};

/// The encoding of a pointer into this module.
pub(super) const LOCAL_POINTER: u8 = DW_EH_PE_pcrel.0 | DW_EH_PE_sdata4.0;

/// The places that gimli knows by number.
#[derive(Default)]
pub(super) struct Places(Vec<Place>);

impl Places {
    pub fn address(&mut self, place: Place) -> Address {
        self.0.push(place);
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
    pub fn replay(&mut self, places: &Places, out: &mut dyn Writer<'_>) {
        let mut written = 0;
        self.relocations.sort_by_key(|relocation| relocation.offset);
        for &Relocation { offset, size, target, addend, eh_pe } in &self.relocations {
            let RelocationTarget::Symbol(index) = target else { unreachable!("no table refers to a section") };
            let relation = if eh_pe.is_some() { Relation::Relative } else { Relation::Absolute };
            out.bytes(&self.bytes.slice()[written..offset]);
            out.reference(Reference { target: places.0[index], relation, addend, size });
            written = offset + usize::from(size);
        }
        out.bytes(&self.bytes.slice()[written..]);
    }
}

/// Writes the unwind tables of encoded functions into the current section.
pub(super) fn write_frames(functions: &[&CompiledFunction], out: &mut dyn Writer<'_>) {
    let (mut table, mut places) = (FrameTable::default(), Places::default());
    let mut commons = Vec::new();
    for function in functions {
        let personality = function.exceptions.as_ref().map(|table| table.personality);
        let common = commons.iter().find(|&&(known, _)| known == personality).map(|&(_, common)| common);
        let common = common.unwrap_or_else(|| {
            let address = personality.map(|routine| places.address(Place::Personality(routine)));
            commons.push((personality, table.add_cie(common_entry(address))));
            commons[commons.len() - 1].1
        });
        let start = places.address(Place::Point(function.symbol, function.start));
        let mut entry = FrameDescriptionEntry::new(start, function.body.points[function.end.index()]);
        entry.lsda = personality.map(|_| places.address(Place::ExceptionTable(function.symbol)));
        for &(offset, note) in &function.body.unwind_notes {
            entry.add_instruction(offset, instruction(note));
        }
        table.add_fde(common, entry);
    }
    let mut section = EhFrame(Recording::default());
    table.write_eh_frame(&mut section).expect("registers are saved at multiples of eight bytes");
    section.0.replay(&places, out);
}

/// The state on entry to a function: the return address is on top of the stack.
fn common_entry(personality: Option<Address>) -> CommonInformationEntry {
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 1 };
    let mut entry = CommonInformationEntry::new(encoding, 1, -8, X86_64::RA);
    entry.fde_address_encoding = DwEhPe(LOCAL_POINTER);
    entry.personality = personality.map(|address| (DwEhPe(INDIRECT_POINTER), address));
    entry.lsda_encoding = personality.map(|_| DwEhPe(LOCAL_POINTER));
    entry.add_instruction(CallFrameInstruction::Cfa(X86_64::RSP, 8));
    entry.add_instruction(CallFrameInstruction::Offset(X86_64::RA, -8));
    entry
}

fn instruction(note: Cfi) -> CallFrameInstruction {
    let register = |reg: Reg| Register(reg.dwarf_number());
    match note {
        Cfi::DefCfa(reg, offset) => CallFrameInstruction::Cfa(register(reg), offset),
        Cfi::DefCfaOffset(offset) => CallFrameInstruction::CfaOffset(offset),
        Cfi::DefCfaRegister(reg) => CallFrameInstruction::CfaRegister(register(reg)),
        Cfi::Offset(reg, offset) => CallFrameInstruction::Offset(register(reg), offset),
        Cfi::Restore(reg) => CallFrameInstruction::Restore(register(reg)),
        Cfi::RememberState => CallFrameInstruction::RememberState,
        Cfi::RestoreState => CallFrameInstruction::RestoreState,
    }
}
