//! `.eh_frame`, which tells the unwinder where each function keeps its caller's registers.

use cranelift_entity::EntityRef;
use gimli::write::{Address, CallFrameInstruction, CommonInformationEntry, EhFrame, FrameDescriptionEntry, FrameTable};
use gimli::{DW_EH_PE_pcrel, DW_EH_PE_sdata4, DwEhPe, Register, X86_64};

use super::CompiledFunction;
use super::except::INDIRECT_POINTER;
use super::recording::{Places, Recording};
use super::writer::{Place, Writer};
use crate::x86::{Cfi, Reg};

/// The encoding of a pointer into this module.
pub(super) const LOCAL_POINTER: u8 = DW_EH_PE_pcrel.0 | DW_EH_PE_sdata4.0;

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
