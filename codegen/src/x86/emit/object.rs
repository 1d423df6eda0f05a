//! What the x86-64 psABI says about object files: relocations, unwind tables and notes.

use gepard_ir::Context;
use gimli::X86_64;
use gimli::write::{CallFrameInstruction, CommonInformationEntry};
use object::elf::*;

use crate::emit::reference::RelocKind;
pub(crate) use crate::x86::mc::encode::pad_with_nops;

/// The machine in the ELF header.
pub(crate) const MACHINE: u16 = EM_X86_64;
/// The type of the section `.eh_frame`.
pub(crate) const UNWIND_SECTION_TYPE: u32 = SHT_X86_64_UNWIND;
/// Marks a section that may lie over 2 GiB away from the code.
pub(crate) const SHF_LARGE: u32 = 1 << 28;

pub(crate) const ONE_BYTE_NOP: u8 = 0x90;

/// The ELF relocation type for a reference of `size` bytes.
pub(crate) fn relocation_type(kind: RelocKind, size: u8) -> u32 {
    match (kind, size) {
        (RelocKind::Absolute, 1) => R_X86_64_8,
        (RelocKind::Absolute, 2) => R_X86_64_16,
        (RelocKind::Absolute, 4) => R_X86_64_32,
        (RelocKind::Absolute, _) => R_X86_64_64,
        (RelocKind::Relative | RelocKind::Minus(_), 1) => R_X86_64_PC8,
        (RelocKind::Relative | RelocKind::Minus(_), 2) => R_X86_64_PC16,
        (RelocKind::Relative | RelocKind::Minus(_), 4) => R_X86_64_PC32,
        (RelocKind::Relative | RelocKind::Minus(_), _) => R_X86_64_PC64,
        (RelocKind::Plt, _) => R_X86_64_PLT32,
        (RelocKind::Got, _) => R_X86_64_GOTPCREL,
        (RelocKind::GotBranch, _) => R_X86_64_GOTPCRELX,
        (RelocKind::GotLoad, _) => R_X86_64_REX_GOTPCRELX,
        (RelocKind::TlsGd, _) => R_X86_64_TLSGD,
        (RelocKind::TlsLd, _) => R_X86_64_TLSLD,
        (RelocKind::GotTpOff, _) => R_X86_64_GOTTPOFF,
        (RelocKind::DtpOff, 8) => R_X86_64_DTPOFF64,
        (RelocKind::DtpOff, _) => R_X86_64_DTPOFF32,
        (RelocKind::TpOff, _) => R_X86_64_TPOFF32,
    }
}

/// What follows the target in a data directive of GNU as, to ask for this relocation.
pub(crate) fn relocation_suffix(kind: RelocKind) -> &'static str {
    match kind {
        RelocKind::Absolute => "",
        RelocKind::Relative => "-.",
        RelocKind::Minus(_) => "-",
        RelocKind::Plt => "@PLT",
        RelocKind::Got | RelocKind::GotBranch | RelocKind::GotLoad => "@GOTPCREL",
        RelocKind::TlsGd => "@tlsgd",
        RelocKind::TlsLd => "@tlsld",
        RelocKind::GotTpOff => "@gottpoff",
        RelocKind::DtpOff => "@dtpoff",
        RelocKind::TpOff => "@tpoff",
    }
}

/// How to write a relocation in machine code that goes through GNU as as data.
pub(crate) enum CodeRelocation {
    /// As `.long symbol@suffix`.
    Data,
    /// As `.reloc` with this type, which the assembler passes on unchanged.
    Explicit(&'static str),
    /// As the instruction `{before}symbol{after}`, which includes the `opcode_bytes` before the
    /// relocation and has the same length.
    Instruction { opcode_bytes: usize, before: &'static str, after: &'static str },
}

impl CodeRelocation {
    /// The spelling for a relocation that follows `code`, where the linker decides what the symbol
    /// is bound to.
    ///
    /// GNU as handles symbols in data less carefully than in instructions, so `.long` is not
    /// always right.
    pub fn of_preemptible(kind: RelocKind, code: &[u8]) -> CodeRelocation {
        match kind {
            // It would compute `symbol-.` within a section itself, even for a weak symbol or an
            // indirect function.
            RelocKind::Relative => CodeRelocation::Explicit("R_X86_64_PC32"),
            // It would take `symbol@PLT` for an absolute address if assembly defines the symbol as
            // a local one.
            RelocKind::Plt => CodeRelocation::of_branch(code),
            _ => CodeRelocation::of_local(kind, code),
        }
    }

    /// The same for a target that is certain to be in this module.
    pub fn of_local(kind: RelocKind, code: &[u8]) -> CodeRelocation {
        match kind {
            // It would mark the reference as one that the linker must not rewrite, which a TLS
            // sequence cannot have.
            RelocKind::GotBranch => CodeRelocation::of_branch(code),
            _ => CodeRelocation::Data,
        }
    }

    /// For a call or jump whose opcode is at the end of `code`.
    fn of_branch(code: &[u8]) -> CodeRelocation {
        let instruction = |opcode_bytes, before, after| CodeRelocation::Instruction {
            opcode_bytes,
            before,
            after,
        };
        match code {
            [.., 0xe8] => instruction(1, "call ", "@PLT"),
            [.., 0xe9] => instruction(1, "{disp32} jmp ", "@PLT"),
            [.., 0xff, 0x15] => instruction(2, "call *", "@GOTPCREL(%rip)"),
            [.., 0xff, 0x25] => instruction(2, "jmp *", "@GOTPCREL(%rip)"),
            // A conditional jump.
            _ => CodeRelocation::Explicit("R_X86_64_PLT32"),
        }
    }
}

/// The CIE with the state on entry to a function: the return address is on top of the stack.
pub(crate) fn entry_frame_state(encoding: gimli::Encoding) -> CommonInformationEntry {
    const CODE_ALIGNMENT: u8 = 1;
    const SLOT_BYTES: i8 = 8;
    let mut cie = CommonInformationEntry::new(encoding, CODE_ALIGNMENT, -SLOT_BYTES, X86_64::RA);
    cie.add_instruction(CallFrameInstruction::Cfa(X86_64::RSP, SLOT_BYTES.into()));
    cie.add_instruction(CallFrameInstruction::Offset(X86_64::RA, (-SLOT_BYTES).into()));
    cie
}

/// The contents of `.note.gnu.property`, if the module is built with `-fcf-protection`.
pub(crate) fn property_note(cx: &Context) -> Option<Vec<u8>> {
    let mut features = 0;
    if cx.module_flag("cf-protection-branch") != 0 {
        features |= GNU_PROPERTY_X86_FEATURE_1_IBT;
    }
    if cx.module_flag("cf-protection-return") != 0 {
        features |= GNU_PROPERTY_X86_FEATURE_1_SHSTK;
    }
    if features == 0 {
        return None;
    }
    let owner = *b"GNU\0";
    // The type, the size of the value, the value, and padding to eight bytes.
    let property = [GNU_PROPERTY_X86_FEATURE_1_AND, size_of_val(&features) as u32, features, 0];
    let header = [
        owner.len() as u32,
        size_of_val(&property) as u32,
        NT_GNU_PROPERTY_TYPE_0,
        u32::from_le_bytes(owner),
    ];
    Some(header.into_iter().chain(property).flat_map(u32::to_le_bytes).collect())
}
