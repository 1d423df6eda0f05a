//! `.eh_frame` and `.debug_frame`, which tell where each function keeps its caller's registers.

use cranelift_entity::EntityRef;
use gepard_ir::{Align, Attr, Attribute, Context, GlobalId};
use gimli::write::{
    Address, CallFrameInstruction, CommonInformationEntry, DebugFrame, EhFrame,
    FrameDescriptionEntry, FrameTable,
};
use gimli::{DW_EH_PE_pcrel, DW_EH_PE_sdata4, DwEhPe, Register, X86_64};

use super::CompiledFunction;
use super::except::INDIRECT_POINTER;
use super::recording::{Places, Recording};
use super::section::Section;
use super::writer::{Place, Writer};
use crate::x86::{Cfi, Reg};

/// The encoding of a pointer into this module.
pub(super) const LOCAL_POINTER: u8 = DW_EH_PE_pcrel.0 | DW_EH_PE_sdata4.0;

/// Who needs to unwind a function, from the least demanding to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum UnwoundBy {
    Nobody,
    /// `.debug_frame` will do, which is not loaded.
    Debugger,
    /// Exceptions and backtraces need `.eh_frame`.
    Program,
}

impl UnwoundBy {
    pub fn of_function(cx: &Context, function: GlobalId) -> UnwoundBy {
        let attrs = cx.function_attrs(function);
        let is_sync_table = |attribute: &Attribute| matches!(*attribute, Attribute::Other(key, _) if cx.bytes(key) == b"uwtable");
        let may_throw = !attrs.has(Attr::NoUnwind) || cx.function(function).personality.is_some();
        if attrs.has(Attr::UwTable) || may_throw || attrs.list().iter().any(is_sync_table) {
            UnwoundBy::Program
        } else if cx.named_nodes("llvm.dbg.cu").is_empty() {
            UnwoundBy::Nobody
        } else {
            UnwoundBy::Debugger
        }
    }

    /// A module has one table, since GNU as can write no more: that which its most demanding
    /// function needs.
    pub fn of_module<'f>(functions: impl IntoIterator<Item = &'f CompiledFunction>) -> UnwoundBy {
        functions.into_iter().map(|function| function.unwound_by).max().unwrap_or(UnwoundBy::Nobody)
    }
}

/// Writes the unwind table of encoded functions, if one of them needs it.
pub(super) fn write_frames(functions: &[&CompiledFunction], out: &mut dyn Writer<'_>) {
    const ALIGNED: &str = "registers are saved at multiples of eight bytes";
    let reader = UnwoundBy::of_module(functions.iter().copied());
    let (table, places) = frame_table(functions, reader);
    let mut recording = match reader {
        UnwoundBy::Nobody => return,
        UnwoundBy::Debugger => {
            let mut section = DebugFrame(Recording::default());
            table.write_debug_frame(&mut section).expect(ALIGNED);
            out.switch_to(Section::DEBUG_UNWIND);
            out.label(Place::DebugSection(gimli::SectionId::DebugFrame));
            section.0
        }
        UnwoundBy::Program => {
            let mut section = EhFrame(Recording::default());
            table.write_eh_frame(&mut section).expect(ALIGNED);
            out.switch_to(Section::UNWIND);
            section.0
        }
    };
    out.align(Align::from_log2(3));
    recording.replay(&places, out);
}

fn frame_table(functions: &[&CompiledFunction], reader: UnwoundBy) -> (FrameTable, Places) {
    let (mut table, mut places) = (FrameTable::default(), Places::default());
    let mut commons = Vec::new();
    for function in functions.iter().filter(|function| function.unwound_by != UnwoundBy::Nobody) {
        let personality = function.exceptions.as_ref().map(|table| table.personality);
        let common =
            commons.iter().find(|&&(known, _)| known == personality).map(|&(_, common)| common);
        let common = common.unwrap_or_else(|| {
            let address = personality.map(|routine| places.address(Place::Personality(routine)));
            commons.push((personality, table.add_cie(common_entry(address, reader))));
            commons[commons.len() - 1].1
        });
        let start = places.address(Place::Point(function.symbol, function.start));
        let mut entry =
            FrameDescriptionEntry::new(start, function.body.points[function.end.index()]);
        entry.lsda = personality.map(|_| places.address(Place::ExceptionTable(function.symbol)));
        for &(offset, note) in &function.body.unwind_notes {
            entry.add_instruction(offset, instruction(note));
        }
        table.add_fde(common, entry);
    }
    (table, places)
}

/// The state on entry to a function: the return address is on top of the stack.
fn common_entry(personality: Option<Address>, reader: UnwoundBy) -> CommonInformationEntry {
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 1 };
    let mut entry = CommonInformationEntry::new(encoding, 1, -8, X86_64::RA);
    if reader == UnwoundBy::Program {
        entry.fde_address_encoding = DwEhPe(LOCAL_POINTER);
    }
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
