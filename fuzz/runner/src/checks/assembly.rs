//! What GNU as makes of Gepard's assembly decodes to the same instructions as Gepard's own object.
//!
//! Padding and the lengths of branches may differ, so places in the code are compared by
//! instruction number.

use gepard::Format;
use iced_x86::{Decoder, DecoderOptions, Formatter, GasFormatter, Instruction, Mnemonic, OpKind};
use object::{
    Object, ObjectSection, ObjectSymbol, Relocation, RelocationFlags, RelocationTarget,
    SectionKind, elf,
};

use crate::tools::Folder;
use crate::{Case, Failure, Outcome, Passed};

pub fn check(folder: &Folder, case: &Case) -> Outcome {
    let compile = |format| {
        let mut options = case.check.options()?;
        options.codegen.format = format;
        gepard::compile(&case.text[..], &options)
            .map(|(bytes, _)| bytes)
            .map_err(|error| Failure::new("error", error))
    };
    folder
        .run("as -o assembled.o", &[folder.write("case.s".into(), compile(Format::Assembly)?)?])?;
    let list =
        |bytes: &[u8]| listing(bytes).map_err(|error| Failure::new("unreadable object", error));
    let (assembled, encoded) =
        (list(&std::fs::read(folder.path("assembled.o"))?)?, list(&compile(Format::Object)?)?);
    match (0..assembled.len().max(encoded.len()))
        .find(|&index| assembled.get(index) != encoded.get(index))
    {
        Some(index) => {
            let detail = format!(
                "{:?} from assembly, {:?} in the object",
                assembled.get(index),
                encoded.get(index)
            );
            Err(Failure::new("instructions differ", detail))
        }
        None => Ok(Passed::judged(!encoded.is_empty())),
    }
}

/// One line per instruction, over all sections of code in the order of their names.
pub fn listing(bytes: &[u8]) -> object::Result<Vec<String>> {
    let file = object::File::parse(bytes)?;
    let mut sections: Vec<_> =
        file.sections().filter(|section| section.kind() == SectionKind::Text).collect();
    sections.sort_by_key(|section| section.name().ok().map(String::from));
    let mut lines = Vec::new();
    for section in sections {
        let decoder = Decoder::new(64, section.data()?, DecoderOptions::NONE);
        let code: Vec<_> = decoder
            .into_iter()
            .filter(|inst| !matches!(inst.mnemonic(), Mnemonic::Nop | Mnemonic::Int3))
            .collect();
        let number =
            |address: u64| format!("#{}", code.partition_point(|inst| inst.ip() < address));
        let relocations: Vec<_> = section.relocations().collect();
        for inst in &code {
            let relocation =
                relocations.iter().find(|(offset, _)| (inst.ip()..inst.next_ip()).contains(offset));
            let target = match relocation
                .map(|(offset, relocation)| (offset, relocation, relocation.target()))
            {
                Some((offset, relocation, RelocationTarget::Symbol(index))) => {
                    let symbol = file.symbol_by_index(index)?;
                    let distance = relocation.addend() + (inst.next_ip() - offset) as i64;
                    match symbol.section_index() {
                        _ if !symbol.is_local() => {
                            format!("{}{distance:+} {}", symbol.name()?, kind(relocation))
                        }
                        Some(home) if home == section.index() => {
                            number(symbol.address().wrapping_add_signed(distance))
                        }
                        _ => format!("local {}", kind(relocation)),
                    }
                }
                _ if inst.is_ip_rel_memory_operand() => number(inst.ip_rel_memory_address()),
                _ if inst.near_branch_target() != 0 || inst.is_call_near() => {
                    number(inst.near_branch_target())
                }
                _ => String::new(),
            };
            lines.push(format!("{} {target}", canonical_text(*inst)));
        }
    }
    Ok(lines)
}

/// A relocation's type, apart from whether the linker may relax it.
fn kind(relocation: &Relocation) -> u32 {
    match relocation.flags() {
        RelocationFlags::Elf { r_type: elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX } => {
            elf::R_X86_64_GOTPCREL
        }
        RelocationFlags::Elf { r_type } => r_type,
        _ => elf::R_X86_64_NONE,
    }
}

fn canonical_text(mut inst: Instruction) -> String {
    if inst.is_ip_rel_memory_operand() {
        inst.set_memory_displacement64(0);
    } else if inst.near_branch_target() != 0 {
        inst.set_near_branch64(0);
    }
    // An exchange of two registers has two encodings.
    let registers = [inst.op0_register(), inst.op1_register()];
    if inst.mnemonic() == Mnemonic::Xchg
        && inst.op0_kind() == OpKind::Register
        && registers[0] > registers[1]
    {
        inst.set_op0_register(registers[1]);
        inst.set_op1_register(registers[0]);
    }
    let mut text = String::new();
    GasFormatter::new().format(&inst, &mut text);
    text
}
