//! Prints one instruction in AT&T syntax from its row of the table.

use super::described::{Described, with_description};
use super::memory::{MemoryOperand, is_rip_relative};
use crate::emit::text::{PaddedText, Text};
use crate::mir::{Access, Reg, RelocTarget};
use crate::x86::reg::NAMES;
use crate::x86::table::{Immediate, RegField};
use crate::x86::{Address, Form, Inst, Props, Segment, Size, SseEncoding};

/// Spells what a relocation target refers to.
pub(in crate::x86) trait TargetNames {
    /// Writes the bare name of a label, constant, table or symbol.
    fn write(&self, out: &mut Vec<u8>, target: RelocTarget);

    /// Whether a call or jump must leave it to the linker which definition it reaches.
    fn needs_plt(&self, target: RelocTarget) -> bool;
}

/// Appends the instruction as one line. Its registers are physical, and it is no
/// pseudo-instruction.
#[inline]
pub(in crate::x86) fn print(
    inst: &Inst,
    sse: SseEncoding,
    names: &impl TargetNames,
    out: &mut Vec<u8>,
) {
    with_description!(inst, |described| print_described(described, sse, names, out));
}

#[inline(always)]
fn print_described(
    described: Described<'_>,
    sse: SseEncoding,
    names: &impl TargetNames,
    out: &mut Vec<u8>,
) {
    let Described { inst, form, row, encoding } = described;
    out.push(b'\t');
    print_mnemonic(described, sse, out);

    // AT&T's order is the reverse of the table's, so the immediate comes first.
    let mut separator = b' ';
    if encoding.immediate != Immediate::None {
        out.str(" $").number(described.immediate());
        separator = b',';
    }
    for &(field, slot) in encoding.operands.iter().rev() {
        if field == RegField::Vvvv && !row.is_vex(sse) {
            continue;
        }
        out.push(separator);
        separator = b',';
        if described.has(Props::BRANCH) {
            out.push(b'*');
        }
        if field == RegField::Rm && form.has_address() {
            print_address(inst.address(), names, out);
        } else {
            let reg = inst.reg(slot);
            print_register(reg, described.register_size(field, reg.class()), out);
        }
    }

    if form == Form::Imm
        && let Some(target) = inst.reloc_target()
    {
        out.push(b' ');
        names.write(out, target);
        if names.needs_plt(target) {
            out.str("@PLT");
        }
    }
    out.push(b'\n');
}

#[inline(always)]
fn print_mnemonic(described: Described<'_>, sse: SseEncoding, out: &mut Vec<u8>) {
    let Described { inst, form, row, encoding } = described;
    if encoding.lock {
        out.str("lock ");
    }
    if row.is_vex(sse) && row.vex_form_adds_v() {
        out.push(b'v');
    }
    out.str(row.mnemonic);
    if encoding.adds_condition {
        out.str(inst.cond().name());
    }
    if described.has(Props::SUFFIX) {
        out.push(size_suffix(inst.size));
    } else if row.is_vex(sse) && described.has(Props::NARROWS) && form.has_address() {
        // The result is an `xmm` register at both sizes, so no operand shows the size.
        out.push(size_suffix(if described.is_256_bits() { Size::S256 } else { Size::S128 }));
    }
}

/// The letter that states an operand size at the end of a mnemonic.
#[inline(always)]
pub(in crate::x86) fn size_suffix(size: Size) -> u8 {
    match size {
        Size::S8 => b'b',
        Size::S16 => b'w',
        Size::S32 => b'l',
        Size::S64 => b'q',
        Size::S128 => b'x',
        Size::S256 => b'y',
    }
}

/// Each register's name with its `%`, by size and number.
static REGISTER_NAMES: [[PaddedText<7>; NAMES[0].len()]; NAMES.len()] = {
    let mut names = [[PaddedText::new(b"%"); _]; _];
    let mut size = 0;
    while size < names.len() {
        let mut number = 0;
        while number < names[size].len() {
            names[size][number].push(NAMES[size][number].as_bytes());
            number += 1;
        }
        size += 1;
    }
    names
};

#[inline]
fn print_register(reg: Reg, size: Size, out: &mut Vec<u8>) {
    out.padded(&REGISTER_NAMES[size as usize][usize::from(reg.number())]);
}

/// Appends `segment:target+disp(base,index,scale)`.
#[inline]
fn print_address(address: Address, names: &impl TargetNames, out: &mut Vec<u8>) {
    let MemoryOperand { segment, target, base, index, shift, disp } = MemoryOperand::new(address);
    if segment != Segment::None {
        out.str(if segment == Segment::Fs { "%fs:" } else { "%gs:" });
    }
    if let Some(target) = target {
        names.write(out, target);
        if let RelocTarget::Symbol(_, access) = target {
            out.str(access_suffix(access));
        }
        out.addend(disp.into());
        if is_rip_relative(target) {
            out.str("(%rip)");
        }
    } else if disp != 0 || base == Reg::NONE {
        out.number(disp);
    }

    if base == Reg::NONE && index == Reg::NONE {
        return;
    }
    out.push(b'(');
    if base != Reg::NONE {
        print_register(base, Size::S64, out);
    }
    if index != Reg::NONE {
        out.push(b',');
        print_register(index, Size::S64, out);
        let scale_digit = b'0' + (1 << shift);
        out.extend_from_slice(&[b',', scale_digit]);
    }
    out.push(b')');
}

/// What follows a symbol's name to ask for this kind of relocation.
pub(in crate::x86) fn access_suffix(access: Access) -> &'static str {
    match access {
        Access::Direct => "",
        Access::Got => "@GOTPCREL",
        Access::TlsGd => "@tlsgd",
        Access::TlsLd => "@tlsld",
        Access::GotTpOff => "@gottpoff",
        Access::DtpOff => "@dtpoff",
        Access::TpOff => "@tpoff",
    }
}
