//! Disassembles an object into lines that are equal if the instructions are.
//!
//! Padding and the lengths of branches may differ between two such objects. So padding is left out,
//! and a place in the code is written as the number of its instruction, such as `#12`.

use iced_x86::{Decoder, DecoderOptions, Formatter, GasFormatter, Instruction, Mnemonic, OpKind};
use object::{
    Object, ObjectSection, ObjectSymbol, Relocation, RelocationFlags, RelocationTarget, Section,
    SectionKind, elf,
};

use crate::Failure;

/// One line per instruction, over all sections of code in the order of their names.
pub struct Listing(Vec<String>);

impl Listing {
    pub fn of_object(bytes: &[u8]) -> Result<Self, Failure> {
        list_object(bytes).map(Self).map_err(Failure::unreadable_object)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first line in which the two differ, from each.
    pub fn first_difference<'a>(&'a self, other: &'a Self) -> Option<(&'a str, &'a str)> {
        let longest = self.0.len().max(other.0.len());
        (0..longest).map(|index| (self.line(index), other.line(index))).find(|(a, b)| a != b)
    }

    fn line(&self, index: usize) -> &str {
        self.0.get(index).map_or("the end", String::as_str)
    }
}

fn list_object(bytes: &[u8]) -> object::Result<Vec<String>> {
    let file = object::File::parse(bytes)?;
    let mut sections: Vec<_> =
        file.sections().filter(|section| section.kind() == SectionKind::Text).collect();
    sections.sort_by_key(|section| section.name().ok().map(String::from));

    let mut lines = Vec::new();
    for section in sections {
        let code = DecodedSection::new(&file, section)?;
        for inst in &code.instructions {
            lines.push(format!("{} {}", canonical_text(*inst), code.target_of(inst)?));
        }
    }
    Ok(lines)
}

struct DecodedSection<'a> {
    file: &'a object::File<'a>,
    section: Section<'a, 'a>,
    /// Without padding.
    instructions: Vec<Instruction>,
    /// Each with its offset in the section.
    relocations: Vec<(u64, Relocation)>,
}

impl<'a> DecodedSection<'a> {
    fn new(file: &'a object::File<'a>, section: Section<'a, 'a>) -> object::Result<Self> {
        let instructions = Decoder::new(64, section.data()?, DecoderOptions::NONE)
            .into_iter()
            .filter(|inst| !matches!(inst.mnemonic(), Mnemonic::Nop | Mnemonic::Int3))
            .collect();
        let relocations = section.relocations().collect();
        Ok(Self { file, section, instructions, relocations })
    }

    /// The symbol or the place that an instruction refers to, if any.
    fn target_of(&self, inst: &Instruction) -> object::Result<String> {
        let extent = inst.ip()..inst.next_ip();
        let relocation = self.relocations.iter().find(|(offset, _)| extent.contains(offset));
        if let Some((offset, relocation)) = relocation
            && let RelocationTarget::Symbol(index) = relocation.target()
        {
            let symbol = self.file.symbol_by_index(index)?;
            // An addend counts from the relocated field, and the processor from the next
            // instruction.
            let distance = relocation.addend() + (inst.next_ip() - offset) as i64;
            let r_type = unrelaxed_type(relocation);
            return Ok(if !symbol.is_local() {
                format!("{}{distance:+} {r_type}", symbol.name()?)
            } else if symbol.section_index() == Some(self.section.index()) {
                self.place(symbol.address().wrapping_add_signed(distance))
            } else {
                format!("local {r_type}")
            });
        }
        Ok(if inst.is_ip_rel_memory_operand() {
            self.place(inst.ip_rel_memory_address())
        } else if inst.near_branch_target() != 0 || inst.is_call_near() {
            self.place(inst.near_branch_target())
        } else {
            String::new()
        })
    }

    fn place(&self, address: u64) -> String {
        format!("#{}", self.instructions.partition_point(|inst| inst.ip() < address))
    }
}

/// A relocation's type, apart from whether the linker may relax it.
fn unrelaxed_type(relocation: &Relocation) -> u32 {
    let RelocationFlags::Elf { r_type } = relocation.flags() else { return elf::R_X86_64_NONE };
    match r_type {
        elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX => elf::R_X86_64_GOTPCREL,
        _ => r_type,
    }
}

/// The instruction without its relative address, and alike for all its encodings.
fn canonical_text(mut inst: Instruction) -> String {
    if inst.is_ip_rel_memory_operand() {
        inst.set_memory_displacement64(0);
    } else if inst.near_branch_target() != 0 {
        inst.set_near_branch64(0);
    }
    // An exchange of two registers has two encodings.
    let first = inst.op0_register();
    let second = inst.op1_register();
    if inst.mnemonic() == Mnemonic::Xchg && inst.op0_kind() == OpKind::Register && first > second {
        inst.set_op0_register(second);
        inst.set_op1_register(first);
    }
    let mut text = String::new();
    GasFormatter::new().format(&inst, &mut text);
    text
}
