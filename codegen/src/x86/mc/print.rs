//! Prints one instruction in AT&T syntax from its row of the table.

use super::described::{Described, with_description};
use super::memory::{MemoryOperand, is_rip_relative};
use crate::emit::text::{PaddedText, Text};
use crate::mir::{Access, Reg, RelocTarget};
use crate::x86::table::{Immediate, RegField};
use crate::x86::{Address, Form, Inst, Props, RegClass, Rounding, Segment, Size, SseEncoding};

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
    if encoding.immediate == Immediate::TwoBytes {
        let [first, second, ..] = inst.imm.to_le_bytes();
        out.str(" $").number(second).str(",$").number(first);
        separator = b',';
    } else if encoding.immediate != Immediate::None {
        out.str(" $").number(described.immediate());
        separator = b',';
    }
    let is_evex = row.is_vex(sse) && inst.has_evex_fields();
    let mut rounding = if is_evex { inst.evex_fields().rounding } else { Rounding::Current };
    for &(field, slot) in encoding.operands.iter().rev() {
        if field == RegField::Vvvv && !row.is_vex(sse) {
            continue;
        }
        out.push(separator);
        separator = b',';
        // The rounding stands before the first vector register.
        if rounding != Rounding::Current && inst.reg(slot).class() == RegClass::Vector {
            out.str("{").str(rounding.name()).str("},");
            rounding = Rounding::Current;
        }
        if described.has(Props::BRANCH) {
            out.push(b'*');
        }
        if field == RegField::Rm && form.has_address() {
            print_address(inst.address(), described.index_size(), names, out);
            if is_evex && inst.is_broadcast() {
                out.str("{1to").number(described.broadcast_lanes()).str("}");
            }
        } else {
            let reg = inst.reg(slot);
            print_register(reg, described.register_size(field, reg.class()), out);
        }
    }

    if is_evex {
        print_write_mask(inst, out);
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
    let Described { inst, row, encoding, .. } = described;
    if encoding.lock {
        out.str("lock ");
    }
    if row.is_vex(sse) {
        if described.has(Props::EXPLICIT_VEX) {
            out.str("{vex} ");
        } else if described.has(Props::EXPLICIT_EVEX) {
            out.str("{evex} ");
        }
        out.extend(row.vex_letter());
    }
    out.str(row.mnemonic);
    if encoding.adds_condition {
        out.str(inst.cond().name());
    }
    if described.has(Props::SUFFIX) {
        out.push(size_suffix(inst.size));
    } else if row.is_vex(sse) && described.hides_vector_size() {
        out.push(size_suffix(described.vector_size()));
    }
}

/// Appends `{%k1}{z}`, as far as they apply.
fn print_write_mask(inst: &Inst, out: &mut Vec<u8>) {
    let fields = inst.evex_fields();
    if fields.mask_number != 0 {
        out.str("{%k").number(fields.mask_number).str("}");
    }
    if fields.zeroes {
        out.str("{z}");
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
        Size::S512 => b'z',
    }
}

/// Each register's name with its `%`, by size and physical index.
static REGISTER_NAMES: [[PaddedText<7>; Reg::PHYSICAL_COUNT]; Size::ALL.len()] = {
    let mut names = [[PaddedText::new(b"%"); _]; _];
    let mut size = 0;
    while size < names.len() {
        let mut index = 0;
        while index < names[size].len() {
            names[size][index].push(Reg::physical(index).name(Size::ALL[size]).as_bytes());
            index += 1;
        }
        size += 1;
    }
    names
};

#[inline]
fn print_register(reg: Reg, size: Size, out: &mut Vec<u8>) {
    out.padded(&REGISTER_NAMES[size as usize][reg.physical_index()]);
}

/// Appends `segment:target+disp(base,index,scale)`.
#[inline]
fn print_address(address: Address, index_size: Size, names: &impl TargetNames, out: &mut Vec<u8>) {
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
        print_register(index, index_size, out);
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
