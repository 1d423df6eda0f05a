//! Writes the tables for unwinding: `.eh_frame` or `.debug_frame`, which tell where each function
//! keeps its caller's registers, and the exception tables that `.eh_frame` points to.
//!
//! A frame table has a frame description entry (FDE) for each function, and a common information
//! entry (CIE) for each personality routine. For text output, GNU as builds the frame table from
//! `.cfi_` directives instead.

use gepard_ir::{Align, Context, GlobalId};
use gimli::constants::{
    DW_EH_PE_indirect, DW_EH_PE_omit, DW_EH_PE_pcrel, DW_EH_PE_sdata4, DW_EH_PE_uleb128,
};
use gimli::write::{
    Address, CallFrameInstruction, CieId, CommonInformationEntry, DebugFrame, EhFrame,
    FrameDescriptionEntry, FrameTable,
};
use gimli::{DwEhPe, Encoding, Format, Register, SectionId};
use rustc_hash::FxHashMap;

use super::compiled::{CompiledFunction, UnwoundBy};
use super::dwarf_buffer::{DwarfBuffer, DwarfSymbols};
use super::exception_table::{ExceptionTable, TYPE_BYTES};
use super::reference::{OutputSymbol, Reference, RelocKind};
use super::section::Section;
use super::streamer::Streamer;
use crate::mir::{Cfi, Reg};
use crate::x86::code_model::is_static_kernel;
use crate::x86::emit::object::entry_frame_state;

/// The encoding of a pointer into this module.
pub(super) const LOCAL_POINTER: u8 = DW_EH_PE_pcrel.0 | DW_EH_PE_sdata4.0;
/// The encoding of a pointer that lies in a word elsewhere, so that read-only tables need no
/// relocation at load time.
pub(super) const INDIRECT_POINTER: u8 = DW_EH_PE_indirect.0 | LOCAL_POINTER;
/// The encoding of the fields of an exception table's call sites.
pub(super) const CALL_SITE_ENCODING: u8 = DW_EH_PE_uleb128.0;

/// Version 1 is the only one of `.eh_frame`, and the one that GNU as gives `.debug_frame`.
const FRAME_ENCODING: Encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 1 };
const FRAME_TABLE_ALIGN: Align = Align::from_log2(3);

/// Writes the exception table of `function`.
pub(super) fn write_exception_table<'a>(
    cx: &Context,
    function: &'a CompiledFunction,
    table: &ExceptionTable,
    out: &mut dyn Streamer<'a>,
) {
    // A kernel has no GOT.
    let (mut type_encoding, type_reloc) = if is_static_kernel(cx) {
        (LOCAL_POINTER, RelocKind::Relative)
    } else {
        (INDIRECT_POINTER, RelocKind::Got)
    };
    if table.bytes_to_types_end().is_none() {
        type_encoding = DW_EH_PE_omit.0;
    }
    // Without a base of their own, landing pads count from the start of the function.
    let landing_pad_base = DW_EH_PE_omit.0;

    out.label(OutputSymbol::ExceptionTable(function.symbol));
    out.bytes(&[landing_pad_base, type_encoding]);
    out.call_sites(function, table);
    out.bytes(&table.actions);
    for &caught in table.types.list().iter().rev() {
        match caught {
            Some(symbol) => {
                let type_info = OutputSymbol::Global(symbol.into());
                out.reference(Reference::new(type_info, type_reloc, TYPE_BYTES));
            }
            // A null type catches everything.
            None => out.zeros(TYPE_BYTES.into()),
        }
    }
    out.bytes(&table.filters);
}

/// Writes the frame table for functions in machine code, if one of them needs it.
pub(super) fn write_frame_table(functions: &[&CompiledFunction], out: &mut dyn Streamer<'_>) {
    const ENCODABLE: &str = "registers are saved at multiples of eight bytes";
    let unwound_by = UnwoundBy::of_module(functions.iter().copied());
    let mut symbols = DwarfSymbols::default();
    let table = frame_table(functions, unwound_by, &mut symbols);
    let mut buffer = match unwound_by {
        UnwoundBy::Nobody => return,
        UnwoundBy::Debugger => {
            let mut section = DebugFrame(DwarfBuffer::default());
            table.write_debug_frame(&mut section).expect(ENCODABLE);
            out.switch_to(Section::DEBUG_FRAME);
            out.label(OutputSymbol::DebugSection(SectionId::DebugFrame));
            section.0
        }
        UnwoundBy::Program => {
            let mut section = EhFrame(DwarfBuffer::default());
            table.write_eh_frame(&mut section).expect(ENCODABLE);
            out.switch_to(Section::EH_FRAME);
            section.0
        }
    };
    out.align(FRAME_TABLE_ALIGN);
    buffer.write_to(out, &symbols);
}

fn frame_table(
    functions: &[&CompiledFunction],
    unwound_by: UnwoundBy,
    symbols: &mut DwarfSymbols,
) -> FrameTable {
    let mut table = FrameTable::default();
    let mut cies = FxHashMap::<Option<GlobalId>, CieId>::default();
    for function in functions {
        if function.unwound_by == UnwoundBy::Nobody {
            continue;
        }
        let personality = function.exceptions.as_ref().map(|table| table.personality);
        let cie = *cies.entry(personality).or_insert_with(|| {
            let pointer = personality.map(|id| symbols.address(OutputSymbol::Personality(id)));
            table.add_cie(common_entry(pointer, unwound_by))
        });

        let start = symbols.address(OutputSymbol::Label(function.symbol, function.start));
        let mut fde = FrameDescriptionEntry::new(start, function.code.offset_of(function.end));
        if personality.is_some() {
            fde.lsda = Some(symbols.address(OutputSymbol::ExceptionTable(function.symbol)));
        }
        for cfi in &function.code.cfi {
            fde.add_instruction(cfi.offset, call_frame_instruction(cfi.directive));
        }
        table.add_fde(cie, fde);
    }
    table
}

fn common_entry(personality: Option<Address>, unwound_by: UnwoundBy) -> CommonInformationEntry {
    let mut cie = entry_frame_state(FRAME_ENCODING);
    if unwound_by == UnwoundBy::Program {
        cie.fde_address_encoding = DwEhPe(LOCAL_POINTER);
    }
    if let Some(pointer) = personality {
        cie.personality = Some((DwEhPe(INDIRECT_POINTER), pointer));
        cie.lsda_encoding = Some(DwEhPe(LOCAL_POINTER));
    }
    cie
}

fn call_frame_instruction(directive: Cfi) -> CallFrameInstruction {
    let register = |reg: Reg| Register(reg.dwarf_number());
    match directive {
        Cfi::DefCfa(reg, offset) => CallFrameInstruction::Cfa(register(reg), offset),
        Cfi::DefCfaOffset(offset) => CallFrameInstruction::CfaOffset(offset),
        Cfi::DefCfaRegister(reg) => CallFrameInstruction::CfaRegister(register(reg)),
        Cfi::Offset(reg, offset) => CallFrameInstruction::Offset(register(reg), offset),
        Cfi::Restore(reg) => CallFrameInstruction::Restore(register(reg)),
        Cfi::RememberState => CallFrameInstruction::RememberState,
        Cfi::RestoreState => CallFrameInstruction::RestoreState,
    }
}
