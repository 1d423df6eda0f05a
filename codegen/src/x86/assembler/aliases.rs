//! Other ways to write the instructions of the table: Intel's names, synonyms and short forms.
//!
//! An instruction that is written as the printer writes it needs nothing here.

use super::operands::ParsedOperand::{self, Immediate, Memory, Register};
use crate::mir::Reg;
use crate::x86::{Cond, Size};

/// The names of conditions, apart from those that [`Cond::name`] gives.
pub(super) const CONDITION_ALIASES: [(&str, Cond); 14] = [
    ("z", Cond::E),
    ("nz", Cond::Ne),
    ("c", Cond::B),
    ("nc", Cond::Ae),
    ("nae", Cond::B),
    ("nb", Cond::Ae),
    ("na", Cond::Be),
    ("nbe", Cond::A),
    ("pe", Cond::P),
    ("po", Cond::Np),
    ("nge", Cond::L),
    ("nl", Cond::Ge),
    ("ng", Cond::Le),
    ("nle", Cond::G),
];

/// Rewrites `operands` into the table's form, and returns the table's mnemonic.
///
/// `None` if the table would match the instruction, but not as an assembler does.
pub(super) fn canonicalize<'a>(
    mnemonic: &'a str,
    operands: &mut Vec<ParsedOperand>,
) -> Option<&'a str> {
    let is_xchg = mnemonic.starts_with("xchg");
    match operands[..] {
        // Nothing states the size of the source.
        [_, Memory(_, None)] if mnemonic == "crc32" => return None,
        // This is written as padding, for the length of its short form.
        [Register(Reg::RAX, _), Register(Reg::RAX, _)] if is_xchg => return None,
        // The table has the memory operand first.
        [Register(..), Memory(..)] if is_xchg => operands.reverse(),
        // `imul eax, 3` is `imul eax, eax, 3`.
        [product @ Register(..), Immediate(_)] if mnemonic.starts_with("imul") => {
            operands.insert(0, product);
        }
        [Immediate(3)] if mnemonic == "int" => {
            operands.clear();
            return Some("int3");
        }
        [Register(_, Size::S64), Immediate(value)]
            if matches!(mnemonic, "mov" | "movq") && i32::try_from(value).is_err() =>
        {
            return Some("movabs");
        }
        _ => {}
    }
    let source_size = match operands.last() {
        Some(&Register(_, size)) => Some(size),
        Some(&Memory(_, size)) => size,
        _ => None,
    };
    Some(table_mnemonic(mnemonic, source_size))
}

fn table_mnemonic(mnemonic: &str, source_size: Option<Size>) -> &str {
    match (mnemonic, source_size) {
        // AT&T syntax has the size of the source in the name.
        ("movzx", Some(Size::S8)) => "movzb",
        ("movzx", Some(Size::S16)) => "movzw",
        ("movsx", Some(Size::S8)) => "movsb",
        ("movsx", Some(Size::S16)) => "movsw",
        ("movsxd", _) => "movsl",
        ("crc32", Some(Size::S8)) => "crc32b",
        ("crc32", Some(Size::S16)) => "crc32w",
        // Intel's names.
        ("cdq", _) => "cltd",
        ("cqo", _) => "cqto",
        ("cdqe", _) => "cltq",
        // A synonym.
        ("sal", _) => "shl",
        ("sall", _) => "shll",
        ("salq", _) => "shlq",
        // These have one size, so the suffix is optional.
        ("push", _) => "pushq",
        ("pop", _) => "popq",
        ("pushf", _) => "pushfq",
        ("popf", _) => "popfq",
        ("retq", _) => "ret",
        ("callq", _) => "call",
        ("jmpq", _) => "jmp",
        _ => mnemonic,
    }
}
