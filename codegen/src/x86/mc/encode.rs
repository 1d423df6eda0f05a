//! Encodes one instruction from its row of the table.
//!
//! The parts are written in the order of the Intel manual's volume 2, chapter 2:
//!
//! ```text
//! segment   prefixes, REX and escape bytes; or VEX; or EVEX   opcode   ModRM   SIB   disp   immediate
//! ```
//!
//! Among equivalent encodings this picks the one that GNU as does, so that objects and assembly
//! text hold the same code.

use super::described::{Described, with_description};
use super::evex_prefix;
use super::memory::{MemoryOperand, is_rip_relative};
use crate::mir::Reg;
use crate::x86::table::{Immediate, LOAD, OpcodeMap, Prefix, RegField, RmSize};
use crate::x86::{Form, Inst, Op, Props, Segment, Size, SseEncoding};

/// The size of the buffer for one instruction, in bytes. An instruction has at most 15; the rest
/// lets [`ByteWriter`] store eight bytes at any masked position.
pub(in crate::x86) const BUFFER_BYTES: usize = POSITION_MASK + 1 + size_of::<i64>();
/// Changes no valid position, but proves to the compiler that no bounds check is needed.
const POSITION_MASK: usize = 31;

// Prefixes.
pub(in crate::x86) const LOCK: u8 = 0xf0;
pub(in crate::x86) const REPNE: u8 = 0xf2;
pub(in crate::x86) const REP: u8 = 0xf3;
pub(in crate::x86) const OPERAND_SIZE: u8 = 0x66;
pub(in crate::x86) const ADDRESS_SIZE: u8 = 0x67;
/// Exempts an indirect branch from branch tracking.
pub(in crate::x86) const NO_TRACK: u8 = 0x3e;
const FS: u8 = 0x64;
const GS: u8 = 0x65;
const VEX_2_BYTES: u8 = 0xc5;
const VEX_3_BYTES: u8 = 0xc4;
/// AMD's counterpart of [`VEX_3_BYTES`], for opcode maps of its own.
const XOP: u8 = 0x8f;

// The REX prefix and its bits: a 64-bit operand size, and the high bits of the register numbers
// in ModRM's register field, SIB's index, and the r/m field or base.
pub(in crate::x86) const REX: u8 = 0x40;
pub(in crate::x86) const REX_W: u8 = 8;
const REX_R: u8 = 4;
pub(super) const REX_X: u8 = 2;
const REX_B: u8 = 1;

// The two high bits of ModRM.
const MOD_NO_DISP: u8 = 0x00;
const MOD_DISP_8: u8 = 0x40;
const MOD_DISP_32: u8 = 0x80;
const MOD_REGISTER: u8 = 0xc0;

/// In ModRM's r/m field: a SIB byte follows. So `rsp` and `r12` as a base need one.
const HAS_SIB: u8 = 4;
/// In SIB's index field: there is no index.
const NO_INDEX: u8 = 4;
/// With [`MOD_NO_DISP`], a 32-bit displacement replaces the base: from `rip` if this is in the r/m
/// field, from zero if in SIB. So `rbp` and `r13` as a base need a displacement.
const NO_BASE: u8 = 5;

/// What [`encode`] wrote.
#[derive(Clone, Copy)]
pub(in crate::x86) struct Encoded {
    pub length: usize,
    /// If the instruction has a relocation target, the offset of the four zero bytes left for it.
    pub fixup_at: usize,
}

/// Writes the instruction at the start of `buffer`. Its registers are physical, and it is no
/// pseudo-instruction.
#[inline]
pub(in crate::x86) fn encode(
    inst: &Inst,
    sse: SseEncoding,
    buffer: &mut [u8; BUFFER_BYTES],
) -> Encoded {
    with_description!(inst, |described| encode_described(described, sse, buffer))
}

#[inline(always)]
fn encode_described(
    described: Described<'_>,
    sse: SseEncoding,
    buffer: &mut [u8; BUFFER_BYTES],
) -> Encoded {
    let Described { inst, form, row, encoding } = described;
    let mut out = ByteWriter { buffer, position: 0 };
    let mut fields = Fields::of(described);
    let memory = form.has_address().then(|| MemoryOperand::new(inst.address()));
    if let Some(memory) = &memory {
        fields.rm = memory.base.number();
        fields.index = memory.index.number();
        let prefix = if memory.segment == Segment::Fs { FS } else { GS };
        out.byte_if(memory.segment != Segment::None, prefix);
    }

    let mut disp8_shift = 0;
    if !row.is_vex(sse) {
        write_legacy_prefixes(&mut out, described, &fields);
    } else if inst.has_evex_fields() {
        let prefix = evex_prefix::bytes(described, fields.rex_bits());
        out.number(i32::from_le_bytes(prefix).into(), prefix.len());
        disp8_shift = evex_prefix::disp8_shift(described);
    } else {
        write_vex_prefix(&mut out, described, &mut fields);
    }
    out.byte(fields.opcode);

    let mut fixup_at = out.position;
    if let Some(memory) = &memory {
        fixup_at = write_memory_operand(&mut out, fields.reg, memory, disp8_shift);
    } else if fields.has_modrm {
        out.byte(modrm(MOD_REGISTER, fields.reg, fields.rm));
    } else if inst.reloc_target().is_some() {
        // The displacement of a direct call or jump.
        out.number(0, size_of::<i32>());
    } else if let Some(byte) = encoding.fixed_modrm {
        out.byte(byte);
    }

    out.number(inst.imm64(), fields.immediate_bytes);
    if let Some(slot) = encoding.slot_in(RegField::Is4) {
        out.byte(inst.reg(slot).number() << 4);
    }
    Encoded { length: out.position, fixup_at }
}

/// Appends to the buffer without branches: every write stores its full width, and then advances
/// by as many bytes as are wanted.
struct ByteWriter<'a> {
    buffer: &'a mut [u8; BUFFER_BYTES],
    position: usize,
}

impl ByteWriter<'_> {
    #[inline]
    fn byte(&mut self, byte: u8) {
        self.buffer[self.position & POSITION_MASK] = byte;
        self.position += 1;
    }

    #[inline]
    #[expect(clippy::fn_params_excessive_bools, reason = "it is the condition of an `if`")]
    fn byte_if(&mut self, wanted: bool, byte: u8) {
        self.buffer[self.position & POSITION_MASK] = byte;
        self.position += if wanted { 1 } else { 0 };
    }

    /// Appends the low `length` bytes of `value`.
    #[inline]
    fn number(&mut self, value: i64, length: usize) {
        let start = self.position & POSITION_MASK;
        self.buffer[start..start + size_of::<i64>()].copy_from_slice(&value.to_le_bytes());
        self.position += length;
    }
}

/// The values of an instruction's fields. Register numbers have all four bits.
struct Fields {
    opcode: u8,
    /// The register or opcode extension in ModRM's register field.
    reg: u8,
    /// The register in the r/m field or in the opcode, or the base of the address.
    rm: u8,
    /// The index of the address.
    index: u8,
    has_modrm: bool,
    immediate_bytes: usize,
}

impl Fields {
    /// All but the registers of the address.
    #[inline(always)]
    fn of(described: Described<'_>) -> Fields {
        let Described { inst, encoding, .. } = described;
        let number_in = |field| encoding.slot_in(field).map(|slot| inst.reg(slot).number());
        let rm = number_in(RegField::Rm);
        let mut fields = Fields {
            opcode: sized_opcode(described, encoding.opcode),
            reg: number_in(RegField::Reg).unwrap_or(encoding.opcode_extension),
            rm: rm.unwrap_or(0),
            index: 0,
            has_modrm: rm.is_some(),
            immediate_bytes: 0,
        };
        if encoding.adds_condition {
            fields.opcode += inst.cond() as u8;
        }
        if let Some(number) = number_in(RegField::Opcode) {
            fields.rm = number;
            fields.opcode += low_bits(number);
        }
        if encoding.immediate != Immediate::None {
            fields.size_immediate(described);
        }
        fields
    }

    /// Chooses the size of the immediate, and a shorter opcode where there is one.
    #[inline(always)]
    fn size_immediate(&mut self, described: Described<'_>) {
        /// The opcode bit that makes the immediate a sign-extended byte.
        const SIGN_EXTENDED: u8 = 0x02;
        /// The opcode bit that makes a shift count 1.
        const BY_ONE: u8 = 0x10;

        let Described { inst, form, encoding, .. } = described;
        self.immediate_bytes = match encoding.immediate {
            Immediate::None => 0,
            Immediate::Byte => 1,
            Immediate::TwoBytes => 2,
            Immediate::Sized | Immediate::SizedOrByte => inst.size.min(Size::S32).bytes() as usize,
            Immediate::Quad => 8,
        };
        let fits_in_byte = i8::try_from(described.immediate()).is_ok();
        if encoding.immediate == Immediate::SizedOrByte && fits_in_byte && inst.size != Size::S8 {
            self.opcode |= SIGN_EXTENDED;
            self.immediate_bytes = 1;
        } else if described.has(Props::IMPLICIT_ONE) && inst.imm == 1 {
            self.opcode |= BY_ONE;
            self.immediate_bytes = 0;
        } else if form == Form::Imm
            && let Some(opcode) = opcode_without_modrm(described, self.rm)
        {
            self.opcode = opcode;
            self.has_modrm = false;
        }
    }

    /// The R, X and B bits of a REX prefix.
    #[inline(always)]
    fn rex_bits(&self) -> u8 {
        let high_bit = |number: u8| number >> 3;
        (high_bit(self.reg) * REX_R) | (high_bit(self.index) * REX_X) | (high_bit(self.rm) * REX_B)
    }
}

/// `opcode`, or its 8-bit variant if the instruction has that size.
#[inline(always)]
fn sized_opcode(described: Described<'_>, opcode: u8) -> u8 {
    if described.is_byte_form() { opcode - 1 } else { opcode }
}

/// The opcode of the short form of `op register, immediate`, which implies the register or holds
/// it in its low bits.
#[inline(always)]
fn opcode_without_modrm(described: Described<'_>, register: u8) -> Option<u8> {
    const MOV: u8 = 0xc7;
    const MOV_TO_REGISTER: u8 = 0xb8;
    const MOV_TO_BYTE_REGISTER: u8 = 0xb0;
    const ALU: u8 = 0x81;
    /// That of `add`. The other operations follow at steps of 8, by opcode extension.
    const ALU_ON_RAX: u8 = 0x05;
    const TEST: u8 = 0xf7;
    const TEST_RAX: u8 = 0xa9;

    let Described { inst, encoding, .. } = described;
    if encoding.map != OpcodeMap::OneByte {
        return None;
    }
    let is_rax = register == Reg::RAX.number();
    match encoding.opcode {
        MOV if inst.size == Size::S8 => Some(MOV_TO_BYTE_REGISTER + low_bits(register)),
        // At 64 bits the short form is `movabs`, which is longer.
        MOV if inst.size != Size::S64 => Some(MOV_TO_REGISTER + low_bits(register)),
        ALU if is_rax => Some(sized_opcode(described, ALU_ON_RAX + 8 * encoding.opcode_extension)),
        TEST if is_rax => Some(sized_opcode(described, TEST_RAX)),
        _ => None,
    }
}

/// The three bits of a register number that go in ModRM, SIB or the opcode.
#[inline(always)]
fn low_bits(number: u8) -> u8 {
    number & 7
}

#[inline(always)]
fn modrm(mode: u8, reg: u8, rm: u8) -> u8 {
    mode | low_bits(reg) << 3 | low_bits(rm)
}

#[inline(always)]
fn sib(shift: u8, index: u8, base: u8) -> u8 {
    shift << 6 | low_bits(index) << 3 | low_bits(base)
}

/// Whether an operand is `spl`, `bpl`, `sil` or `dil`, or a later byte register. Without a REX
/// prefix, the numbers of those four mean `ah` to `bh`.
#[inline(always)]
fn byte_register_needs_rex(described: Described<'_>, fields: &Fields) -> bool {
    const SPL: u8 = Reg::RSP.number();
    let Described { form, row, encoding, .. } = described;
    let rm_is_byte =
        described.is_byte_form() || (row.rm_size == RmSize::Bytes(1) && !row.has(Props::VECTOR));
    let reg_is_byte = described.is_byte_form() && encoding.slot_in(RegField::Reg).is_some();
    (rm_is_byte && !form.has_address() && fields.rm >= SPL) || (reg_is_byte && fields.reg >= SPL)
}

/// Writes everything between the segment prefix and the opcode, for an instruction without VEX.
#[inline(always)]
fn write_legacy_prefixes(out: &mut ByteWriter<'_>, described: Described<'_>, fields: &Fields) {
    let encoding = described.encoding;
    let is_16_bits = described.inst.size == Size::S16 && described.has(Props::SIZED);
    // Most instructions have none of these three.
    if is_16_bits || encoding.lock || encoding.prefix != Prefix::None {
        out.byte_if(is_16_bits || encoding.has_size_prefix, OPERAND_SIZE);
        out.byte_if(encoding.lock, LOCK);
        let mandatory = match encoding.prefix {
            Prefix::None => 0,
            Prefix::X66 => OPERAND_SIZE,
            Prefix::XF3 => REP,
            Prefix::XF2 => REPNE,
        };
        out.byte_if(encoding.prefix != Prefix::None, mandatory);
    }

    let rex = fields.rex_bits() | if described.is_wide() { REX_W } else { 0 };
    out.byte_if(rex != 0 || byte_register_needs_rex(described, fields), REX | rex);

    out.byte_if(encoding.map != OpcodeMap::OneByte, 0x0f);
    match encoding.map {
        OpcodeMap::OneByte | OpcodeMap::X0F => {}
        OpcodeMap::X0F38 => out.byte(0x38),
        OpcodeMap::X0F3A => out.byte(0x3a),
        _ => unreachable!("only an EVEX or XOP prefix names the other maps"),
    }
}

/// Writes the shorter VEX prefix that can hold the fields. R, X, B and vvvv are stored inverted.
///
/// ```text
/// C5   R vvvv L pp                    map 0F only, with W, X and B clear
/// C4   R X B mmmmm   W vvvv L pp
/// ```
#[inline(always)]
fn write_vex_prefix(out: &mut ByteWriter<'_>, described: Described<'_>, fields: &mut Fields) {
    const VEX_R: u8 = 0x80;
    const VEX_W: u8 = 0x80;
    const VEX_L: u8 = 0x04;

    let Described { inst, form, row, mut encoding } = described;
    // A move from a high register to a low one needs B. Written as a store it needs R instead,
    // which the short prefix has.
    let move_row = if inst.op == Op::MovupsZeroing { Op::Movups.row() } else { row };
    if let Some(store) = move_row.encoding(Form::MemReg)
        && form == Form::Reg
        && encoding.operands == LOAD
        && fields.rex_bits() == REX_B
    {
        encoding = store;
        fields.opcode = store.opcode;
        std::mem::swap(&mut fields.reg, &mut fields.rm);
    }

    let vvvv = encoding.slot_in(RegField::Vvvv).map_or(0, |slot| inst.reg(slot).number());
    let is_long = described.vector_size() == Size::S256 || encoding.vex_long;
    let is_wide = described.is_wide() || encoding.vex_wide;
    let length = if is_long { VEX_L } else { 0 };
    let vvvv_l_pp = (!vvvv & 0xf) << 3 | length | encoding.prefix as u8;
    let inverted_rxb = !fields.rex_bits() << 5;
    let needs_x_or_b = fields.rex_bits() & (REX_X | REX_B) != 0;
    if encoding.map == OpcodeMap::X0F && !is_wide && !needs_x_or_b {
        out.byte(VEX_2_BYTES);
        out.byte(inverted_rxb & VEX_R | vvvv_l_pp);
    } else {
        let is_xop = matches!(encoding.map, OpcodeMap::Xop9 | OpcodeMap::XopA);
        out.byte(if is_xop { XOP } else { VEX_3_BYTES });
        out.byte(inverted_rxb | encoding.map as u8);
        out.byte(if is_wide { VEX_W } else { 0 } | vvvv_l_pp);
    }
}

/// Writes ModRM, SIB and the displacement, and returns the offset of the displacement. The
/// processor will shift a displacement of one byte left by `disp8_shift`.
#[inline(always)]
fn write_memory_operand(
    out: &mut ByteWriter<'_>,
    reg: u8,
    memory: &MemoryOperand,
    disp8_shift: u32,
) -> usize {
    let has_index = memory.index != Reg::NONE;
    let sib_with = |base| {
        if has_index {
            sib(memory.shift, memory.index.number(), base)
        } else {
            sib(0, NO_INDEX, base)
        }
    };
    // With a relocation target, the displacement goes into the relocation's addend.
    let mut disp = if memory.target.is_some() { 0 } else { memory.disp };
    let mut disp_bytes = 4;
    if memory.base != Reg::NONE {
        let base = low_bits(memory.base.number());
        let mut mode = MOD_DISP_32;
        let disp8 = (disp >> disp8_shift) as i8;
        if memory.target.is_none() && i32::from(disp8) << disp8_shift == disp {
            disp = disp8.into();
            let can_omit = disp == 0 && base != NO_BASE;
            mode = if can_omit { MOD_NO_DISP } else { MOD_DISP_8 };
            disp_bytes = if can_omit { 0 } else { 1 };
        }
        let has_sib = has_index || base == HAS_SIB;
        out.byte(modrm(mode, reg, if has_sib { HAS_SIB } else { base }));
        out.byte_if(has_sib, sib_with(base));
    } else if memory.target.is_some_and(is_rip_relative) {
        out.byte(modrm(MOD_NO_DISP, reg, NO_BASE));
    } else {
        out.byte(modrm(MOD_NO_DISP, reg, HAS_SIB));
        out.byte(sib_with(NO_BASE));
    }
    let disp_at = out.position;
    out.number(disp.into(), disp_bytes);
    disp_at
}

/// Appends `length` bytes of no-ops, each as long as processors decode at full speed.
pub(crate) fn pad_with_nops(code: &mut Vec<u8>, mut length: usize) {
    /// By length, from 1.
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
