//! Spells one instruction in AT&T syntax from its row of the table.

use super::described::{Described, with_description};
use super::encode::{as_encoded, immediate, is_256, is_absolute};
use super::reg::NAMES;
use super::table::{Encoding, Immediate, RegField, RmSize, SseEncoding};
use super::{Access, Address, Form, Inst, Op, Props, Reg, RegClass, RelocTarget, Size};

/// Assembly text under construction. Symbol names need not be UTF-8.
pub(crate) trait Text {
    fn str(&mut self, text: &str) -> &mut Self;
    fn number(&mut self, number: impl itoa::Integer) -> &mut Self;
    /// `+number` or `-number`, or nothing for zero.
    fn addend(&mut self, number: i64) -> &mut Self;
    /// The first `length` of `bytes`. Copying them all is quicker than a call of `memcpy`.
    fn padded<const N: usize>(&mut self, bytes: &[u8; N], length: usize) -> &mut Self;
    fn register(&mut self, reg: Reg, size: Size) -> &mut Self;
}

/// Each register's name after a `%`, with its length in the last byte, so that one fixed-size store
/// writes it.
static PADDED_NAMES: [[[u8; 8]; 16]; 6] = {
    let mut padded = [[[b'%'; 8]; 16]; 6];
    let mut index = 0;
    while index < 6 * 16 {
        let (name, slot) =
            (NAMES[index / 16][index % 16].as_bytes(), &mut padded[index / 16][index % 16]);
        slot.split_at_mut(1).1.split_at_mut(name.len()).0.copy_from_slice(name);
        slot[7] = name.len() as u8 + 1;
        index += 1;
    }
    padded
};

impl Text for Vec<u8> {
    #[inline]
    fn str(&mut self, text: &str) -> &mut Self {
        self.extend_from_slice(text.as_bytes());
        self
    }

    #[inline]
    fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.extend(itoa::Buffer::new().format(number).bytes());
        self
    }

    fn addend(&mut self, number: i64) -> &mut Self {
        match number {
            0 => self,
            1.. => self.str("+").number(number),
            _ => self.number(number),
        }
    }

    #[inline]
    fn register(&mut self, reg: Reg, size: Size) -> &mut Self {
        let name = &PADDED_NAMES[size as usize][reg.number() as usize];
        self.padded(name, name[7].into())
    }

    #[inline]
    fn padded<const N: usize>(&mut self, bytes: &[u8; N], length: usize) -> &mut Self {
        let end = self.len() + length;
        self.extend_from_slice(bytes);
        self.truncate(end);
        self
    }
}

/// Spells what an anchor refers to.
pub(crate) trait AnchorNames {
    /// Writes the bare name of a label, constant, table or symbol.
    fn write(&self, out: &mut Vec<u8>, anchor: RelocTarget);

    /// Whether a call or jump must leave it to the linker which definition it reaches.
    fn needs_plt(&self, anchor: RelocTarget) -> bool;
}

/// Appends the instruction as one line. Its registers are physical, and it is no
/// pseudo-instruction.
#[inline]
pub(crate) fn print(inst: &Inst, allow_vex: bool, names: &impl AnchorNames, out: &mut Vec<u8>) {
    with_description!(inst, |described| print_described(described, allow_vex, names, out))
}

#[inline(always)]
fn print_described(
    described: Described<'_>,
    allow_vex: bool,
    names: &impl AnchorNames,
    out: &mut Vec<u8>,
) {
    let Described { inst, form, row, encoding, .. } = described;
    let vex = row.is_vex(if allow_vex { SseEncoding::Vex } else { SseEncoding::Legacy });
    out.push(b'\t');
    mnemonic(described, vex, out);
    let mut separator = b' ';
    if encoding.immediate != Immediate::None {
        out.str(" $").number(immediate(inst, encoding));
        separator = b',';
    }
    for &(field, slot) in
        encoding.operands.iter().rev().filter(|&&(field, _)| vex || field != RegField::Vvvv)
    {
        out.push(std::mem::replace(&mut separator, b','));
        if row.has(Props::BRANCH) {
            out.push(b'*');
        }
        if field == RegField::Rm && form.has_address() {
            print_address(inst.address(), names, out);
        } else {
            let reg = inst.reg(slot);
            out.register(reg, register_size(described, field, reg.class()));
        }
    }
    if let (Form::Imm, Some(target)) = (form, inst.reloc_target()) {
        names.write(out.str(" "), target);
        if names.needs_plt(target) {
            out.str("@PLT");
        }
    }
    out.push(b'\n');
}

#[inline(always)]
fn mnemonic(described: Described<'_>, vex: bool, out: &mut Vec<u8>) {
    let Described { inst, row, encoding, .. } = described;
    if encoding.lock {
        out.str("lock ");
    }
    if vex && row.vex_form_adds_v() {
        out.push(b'v');
    }
    out.str(row.mnemonic);
    if encoding.adds_condition {
        out.str(inst.cond().name());
    }
    if described.has(Props::SUFFIX) {
        out.push(b"bwlq"[inst.size as usize & 3]);
    } else if vex && described.has(Props::NARROWS) && inst.form().has_address() {
        out.push(if is_256(inst) { b'y' } else { b'x' });
    }
}

/// The size under which a register operand is named.
#[inline(always)]
pub(super) fn register_size(described: Described<'_>, field: RegField, class: RegClass) -> Size {
    let Described { inst, form, row, encoding, .. } = described;
    let sized = row.props.contains(Props::SIZED);
    if class == RegClass::Vector {
        let narrow = match field {
            RegField::Rm => form != Form::Imm && row.rm_bytes(inst.size) < 32,
            _ => row.props.contains(Props::NARROWS),
        };
        return if is_256(inst) && !narrow { Size::S256 } else { Size::S128 };
    }
    match (field, row.rm_size) {
        (RegField::Implied, _) => Size::S8,
        _ if encoding.wide => Size::S64,
        (RegField::Rm | RegField::Opcode, RmSize::Bytes(bytes))
            if !described.has(Props::VECTOR) =>
        {
            Size::holding(bytes.into())
        }
        _ if sized => inst.size,
        _ => Size::S32,
    }
}

/// Appends `segment:anchor+disp(base,index,scale)`.
#[inline]
pub(crate) fn print_address(address: Address, names: &impl AnchorNames, out: &mut Vec<u8>) {
    let address = as_encoded(address);
    let has_registers = address.base != Reg::NONE || address.index != Reg::NONE;
    if address.segment as usize != 0 {
        out.str(["", "%fs:", "%gs:"][address.segment as usize]);
    }
    if let Some(anchor) = address.anchor {
        names.write(out, anchor);
        if let RelocTarget::Symbol(_, access) = anchor {
            out.str(access_suffix(access));
        }
        out.addend(address.disp.into());
        if !is_absolute(anchor) {
            out.str("(%rip)");
        }
    } else if address.disp != 0 || address.base == Reg::NONE {
        out.number(address.disp);
    }
    if has_registers {
        out.push(b'(');
        if address.base != Reg::NONE {
            out.register(address.base, Size::S64);
        }
        if address.index != Reg::NONE {
            out.str(",")
                .register(address.index, Size::S64)
                .extend_from_slice(&[b',', b'0' + (1 << address.shift)]);
        }
        out.push(b')');
    }
}

pub(crate) fn access_suffix(access: Access) -> &'static str {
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
