//! Encodes one instruction from its row of the table.
//!
//! Among equivalent encodings this picks the one that GNU as does, so that both kinds of output
//! have the same code.

use super::described::{Described, with_description};
use super::table::{Encoding, Immediate, LOAD, OpcodeMap, Prefix, RegField, RmSize, SseEncoding};
use super::{Access, Address, Form, Inst, Op, Props, Reg, RelocTarget, Segment, Size, Slot};

/// Room for any instruction, and for the bytes that fixed-size stores write beyond its end.
pub(crate) const ROOM: usize = 40;

/// What [`encode`] wrote.
#[derive(Clone, Copy)]
pub(crate) struct Encoded {
    pub length: usize,
    /// Where the four zero bytes are that await the instruction's anchor, if it has one.
    pub anchor_at: usize,
}

struct Cursor<'a> {
    bytes: &'a mut [u8; ROOM],
    at: usize,
}

impl Cursor<'_> {
    // No instruction is longer than 15 bytes: the masks only spare the bounds checks.
    #[inline]
    fn byte(&mut self, byte: u8) {
        self.byte_if(true, byte);
    }

    #[inline]
    fn byte_if(&mut self, wanted: bool, byte: u8) {
        self.bytes[self.at & 31] = byte;
        self.at += usize::from(wanted);
    }

    #[inline]
    fn number(&mut self, value: i64, length: usize) {
        let at = self.at & 31;
        self.bytes[at..at + 8].copy_from_slice(&value.to_le_bytes());
        self.at += length;
    }
}

/// The values of an instruction's fields.
struct Fields {
    opcode: u8,
    reg: u8,
    /// The register in r/m or in the opcode, or the address's base.
    rm: u8,
    has_modrm: bool,
    immediate_bytes: usize,
}

/// Writes the instruction at the start of `bytes`. Its registers are physical, and it is no
/// pseudo-instruction.
#[inline]
pub(crate) fn encode(inst: &Inst, allow_vex: bool, bytes: &mut [u8; ROOM]) -> Encoded {
    with_description!(inst, |described| encode_described(described, allow_vex, bytes))
}

#[inline(always)]
fn encode_described(described: Described<'_>, allow_vex: bool, bytes: &mut [u8; ROOM]) -> Encoded {
    let Described { inst, form, row, encoding, .. } = described;
    let mut out = Cursor { bytes, at: 0 };
    let mut fields = fields(described);
    let address = form.has_address().then(|| as_encoded(inst.address()));
    let mut index = 0;
    if let Some(address) = &address {
        fields.rm = if address.base.is_physical() { address.base.number() } else { 0 };
        index = address.index.number();
        out.byte_if(address.segment != Segment::None, 0x63 + address.segment as u8);
    }
    let wide = encoding.wide || (inst.size == Size::S64 && row.props.contains(Props::SIZED));
    if row.is_vex(if allow_vex { SseEncoding::Vex } else { SseEncoding::Legacy }) {
        vex_prefix(&mut out, described, &mut fields, index, wide);
    } else {
        let rex = u8::from(wide) << 3 | (fields.reg & 8) >> 1 | (index & 8) >> 2 | fields.rm >> 3;
        legacy_prefixes(&mut out, described, rex, names_low_byte(described, &fields));
    }
    out.byte(fields.opcode);
    let mut anchor_at = out.at;
    match &address {
        Some(address) => anchor_at = memory_operand(&mut out, fields.reg, address),
        None if fields.has_modrm => out.byte(0xc0 | (fields.reg & 7) << 3 | fields.rm & 7),
        None if inst.reloc_target().is_some() => out.number(0, 4),
        None => out.byte_if(encoding.fixed_modrm.is_some(), encoding.fixed_modrm.unwrap_or(0)),
    }
    out.number(inst.imm64(), fields.immediate_bytes);
    if let Some(slot) = encoding.slot_in(RegField::Is4) {
        out.byte(inst.reg(slot).number() << 4);
    }
    Encoded { length: out.at, anchor_at }
}

#[inline(always)]
fn fields(described: Described<'_>) -> Fields {
    let Described { inst, encoding, .. } = described;
    let number = |field: RegField| encoding.slot_in(field).map(|slot| inst.reg(slot).number());
    let is_byte = inst.size == Size::S8 && encoding.has_byte_form;
    let condition = if encoding.adds_condition { inst.cond() as u8 } else { 0 };
    let rm = number(RegField::Rm);
    let mut fields = Fields {
        opcode: encoding.opcode - u8::from(is_byte) + condition,
        reg: number(RegField::Reg).unwrap_or(encoding.opcode_extension),
        rm: rm.unwrap_or(0),
        has_modrm: rm.is_some(),
        immediate_bytes: 0,
    };
    if let Some(number) = number(RegField::Opcode) {
        fields.rm = number;
        fields.opcode += number & 7;
    }
    if encoding.immediate != Immediate::None {
        choose_immediate(described, &mut fields);
    }
    fields
}

/// Sizes the immediate, and switches to a shorter opcode where there is one.
#[inline(always)]
fn choose_immediate(Described { inst, form, encoding, .. }: Described<'_>, fields: &mut Fields) {
    let is_byte = inst.size == Size::S8;
    fields.immediate_bytes = match encoding.immediate {
        Immediate::Quad => 8,
        Immediate::Sized | Immediate::SizedOrByte => inst.size.bytes().min(4) as usize,
        _ => 1,
    };
    let in_register = form == Form::Imm;
    let in_accumulator = in_register && fields.rm == 0;
    let fits_byte = i8::try_from(immediate(inst, encoding)).is_ok();
    let short_opcode = match encoding.opcode {
        _ if encoding.immediate == Immediate::SizedOrByte && fits_byte && !is_byte => {
            (fields.opcode, fields.immediate_bytes) = (fields.opcode | 2, 1);
            return;
        }
        _ if encoding.map != OpcodeMap::OneByte => return,
        0xc1 if inst.imm == 1 => {
            (fields.opcode, fields.immediate_bytes) = (fields.opcode | 0x10, 0);
            return;
        }
        0xc7 if in_register && inst.size != Size::S64 => {
            (if is_byte { 0xb0 } else { 0xb8 }) + (fields.rm & 7)
        }
        0x81 if in_accumulator => encoding.opcode_extension * 8 + 5 - u8::from(is_byte),
        0xf7 if in_accumulator => 0xa9 - u8::from(is_byte),
        _ => return,
    };
    (fields.opcode, fields.has_modrm) = (short_opcode, false);
}

/// The value of the immediate, without the bits that its encoding drops.
#[inline]
pub(super) fn immediate(inst: &Inst, encoding: &Encoding) -> i64 {
    match (encoding.immediate, inst.size) {
        (Immediate::Quad, _) => inst.imm64(),
        (Immediate::Byte, _) => (inst.imm as u8).into(),
        (_, Size::S8) => (inst.imm as i8).into(),
        (_, Size::S16) => (inst.imm as i16).into(),
        _ => inst.imm.into(),
    }
}

/// Whether an operand is `spl`, `bpl`, `sil` or `dil`, whose numbers mean `ah` to `bh` without a
/// REX prefix.
#[inline(always)]
fn names_low_byte(
    Described { inst, form, row, encoding, .. }: Described<'_>,
    fields: &Fields,
) -> bool {
    let all_bytes = inst.size == Size::S8 && encoding.has_byte_form;
    let rm_is_byte =
        all_bytes || (row.rm_size == RmSize::Bytes(1) && !row.props.contains(Props::VECTOR));
    let in_rm = rm_is_byte && !form.has_address() && fields.rm >= 4;
    in_rm || (all_bytes && encoding.slot_in(RegField::Reg).is_some() && fields.reg >= 4)
}

#[inline(always)]
fn legacy_prefixes(out: &mut Cursor<'_>, described: Described<'_>, rex: u8, force_rex: bool) {
    let encoding = described.encoding;
    let is_word = described.inst.size == Size::S16 && described.has(Props::SIZED);
    if is_word || encoding.lock || encoding.prefix != Prefix::None {
        out.byte_if(is_word || encoding.has_size_prefix, 0x66);
        out.byte_if(encoding.lock, 0xf0);
        out.byte_if(
            encoding.prefix != Prefix::None,
            [0, 0x66, 0xf3, 0xf2][encoding.prefix as usize & 3],
        );
    }
    out.byte_if(rex != 0 || force_rex, 0x40 | rex);
    out.byte_if(encoding.map != OpcodeMap::OneByte, 0x0f);
    out.byte_if(encoding.map as u8 > 1, if encoding.map == OpcodeMap::X0F38 { 0x38 } else { 0x3a });
}

#[inline(always)]
fn vex_prefix(
    out: &mut Cursor<'_>,
    described: Described<'_>,
    fields: &mut Fields,
    index: u8,
    wide: bool,
) {
    let Described { inst, form, row, mut encoding, .. } = described;
    // A move out of a high register fits the short prefix if it is written as a store.
    if let Some(store) = row.encoding(Form::MemReg)
        && form == Form::Reg
        && encoding.operands == LOAD
        && fields.rm > 7
        && fields.reg < 8
    {
        (encoding, fields.opcode, fields.reg, fields.rm) =
            (store, store.opcode, fields.rm, fields.reg);
    }
    let vvvv = encoding.slot_in(RegField::Vvvv).map_or(0, |slot| inst.reg(slot).number());
    let tail = (!vvvv & 15) << 3 | u8::from(is_256(inst)) << 2 | encoding.prefix as u8;
    let inverted_rxb = !((fields.reg & 8) << 4 | (index & 8) << 3 | (fields.rm & 8) << 2) & 0xe0;
    if encoding.map == OpcodeMap::X0F && !wide && inverted_rxb & 0x60 == 0x60 {
        out.byte(0xc5);
        out.byte(inverted_rxb & 0x80 | tail);
    } else {
        out.byte(0xc4);
        out.byte(inverted_rxb | encoding.map as u8);
        out.byte(u8::from(wide) << 7 | tail);
    }
}

/// Whether the instruction works on `ymm` registers.
#[inline]
pub(super) fn is_256(inst: &Inst) -> bool {
    inst.size == Size::S256 && !inst.has(Props::ONLY_128)
}

/// Whether the anchor is a displacement from registers, rather than from `rip`.
#[inline]
pub(crate) fn is_absolute(anchor: RelocTarget) -> bool {
    matches!(anchor, RelocTarget::Symbol(_, Access::DtpOff | Access::TpOff))
}

/// An address as ModRM and SIB see it.
pub(super) struct Operand {
    pub base: Reg,
    pub index: Reg,
    pub shift: u8,
    pub segment: Segment,
    pub disp: i32,
    pub anchor: Option<RelocTarget>,
}

/// Takes the anchor out of the base, and moves an unscaled index into a base left free.
#[inline]
pub(super) fn as_encoded(address: Address) -> Operand {
    let Address { mut base, mut index, shift, segment, disp } = address;
    let mut anchor = None;
    if !base.is_physical() {
        anchor = base.reloc_target();
        base = if shift == 0 { std::mem::replace(&mut index, Reg::NONE) } else { Reg::NONE };
    }
    Operand { base, index, shift, segment, disp, anchor }
}

/// Writes ModRM, SIB and the displacement, and returns where the displacement is.
#[inline(always)]
fn memory_operand(out: &mut Cursor<'_>, reg: u8, address: &Operand) -> usize {
    const NEEDS_SIB: u8 = 4;
    const NO_BASE: u8 = 5;
    let (base, has_index) = (address.base.number() & 7, address.index != Reg::NONE);
    let disp = if address.anchor.is_some() { 0 } else { address.disp };
    let scaled_index = if has_index {
        address.shift << 6 | (address.index.number() & 7) << 3
    } else {
        NEEDS_SIB << 3
    };
    let reg = (reg & 7) << 3;
    let mut length = 4;
    if address.base != Reg::NONE {
        let mut mode = 0x80;
        if address.anchor.is_none() && i8::try_from(disp).is_ok() {
            (mode, length) = if disp == 0 && base != NO_BASE { (0, 0) } else { (0x40, 1) };
        }
        let has_sib = has_index || base == NEEDS_SIB;
        out.byte(mode | reg | if has_sib { NEEDS_SIB } else { base });
        out.byte_if(has_sib, scaled_index | base);
    } else if address.anchor.is_some_and(|anchor| !is_absolute(anchor)) {
        out.byte(reg | NO_BASE);
    } else {
        out.byte(reg | NEEDS_SIB);
        out.byte(scaled_index | NO_BASE);
    }
    let at = out.at;
    out.number(disp.into(), length);
    at
}

/// Whether the linker may rewrite this use of a GOT entry into a direct reference.
pub(crate) fn is_relaxable(inst: &Inst) -> bool {
    let is_load = inst.op == Op::Mov && inst.size == Size::S64 && inst.reg(Slot::Dst) != Reg::NONE;
    inst.disp == 0 && (is_load || matches!(inst.op, Op::Call | Op::TailCall))
}

/// Appends `length` bytes of the longest no-ops that every processor decodes at full speed.
pub(crate) fn pad_with_nops(code: &mut Vec<u8>, mut length: usize) {
    const NOPS: [&[u8]; 11] = [
        &[0x90],
        &[0x66, 0x90],
        &[0x0f, 0x1f, 0x00],
        &[0x0f, 0x1f, 0x40, 0x00],
        &[0x0f, 0x1f, 0x44, 0x00, 0x00],
        &[0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00],
        &[0x0f, 0x1f, 0x80, 0x00, 0x00, 0x00, 0x00],
        &[0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
        &[0x66, 0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
        &[0x66, 0x2e, 0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
        &[0x66, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
    ];
    while length > 0 {
        let nop = NOPS[length.min(NOPS.len()) - 1];
        code.extend_from_slice(nop);
        length -= nop.len();
    }
}
