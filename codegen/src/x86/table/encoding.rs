//! How one form of an opcode is encoded.
//!
//! The table writes encodings as the processor manuals do, for example `"66 0F38 40"` or
//! `"81 b /0 is"`. They are parsed when Gepard is compiled.
//!
//! | Token | Meaning |
//! |---|---|
//! | `66`, `F2`, `F3` | a mandatory prefix |
//! | `0F`, `0F38`, `0F3A`, `MAP5`, `MAP6`, `XOP9`, `XOPA` | the opcode map |
//! | other hex bytes | the opcode, then a fixed ModRM byte |
//! | `/0` to `/7` | the opcode extension in ModRM's register field |
//! | `W` | REX.W, VEX.W or EVEX.W is always set |
//! | `VW` | VEX.W and EVEX.W are set, but not REX.W |
//! | `L1` | VEX.L is always set |
//! | `b` | clearing the opcode's low bit gives the 8-bit instruction |
//! | `+cc` | the condition is added to the opcode |
//! | `ib`, `iz`, `io` | an immediate of 8 bits, of the operand size up to 32 bits, of 64 bits |
//! | `ib,ib` | two immediates of 8 bits |
//! | `is` | like `iz`, but setting bit 1 of the opcode takes a sign-extended byte |

use crate::x86::Slot;

/// The part of an encoding that holds an operand's register number.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum RegField {
    /// ModRM's register field.
    Reg,
    /// ModRM's r/m field, which is the address in the forms that have one.
    Rm,
    /// VEX.vvvv. The legacy form lacks this operand.
    Vvvv,
    /// The low three bits of the opcode.
    Opcode,
    /// The high four bits of a trailing byte.
    Is4,
    /// None: the operand is always `cl` or `xmm0`.
    Implied,
}

/// How many fields hold a number: all but [`RegField::Implied`].
const ENCODED_FIELDS: usize = RegField::Implied as usize;

/// The operands that assembly text names, in Intel's order and without the immediate. Each is a
/// field of the encoding, and the slot of the instruction that supplies its register.
pub(crate) type OperandLayout = &'static [(RegField, Slot)];

/// A mandatory prefix, numbered as in VEX.pp.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Prefix {
    None,
    X66,
    XF3,
    XF2,
}

/// An opcode map, numbered as in VEX.mmmmm.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum OpcodeMap {
    OneByte,
    X0F,
    X0F38,
    X0F3A,
    Map5 = 5,
    Map6 = 6,
    Xop9 = 9,
    XopA = 10,
}

/// The kind of immediate that ends an instruction.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Immediate {
    None,
    /// `ib`.
    Byte,
    /// `ib,ib`. The first is the low byte of `imm`.
    TwoBytes,
    /// `iz`.
    Sized,
    /// `is`.
    SizedOrByte,
    /// `io`.
    Quad,
}

/// The bytes and operands of one form of an opcode.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Encoding {
    pub operands: OperandLayout,
    /// `operands` indexed by field, so that the encoder need not search.
    slots: [Option<Slot>; ENCODED_FIELDS],
    pub lock: bool,
    /// Whether an operand-size prefix (`66`) comes before another mandatory prefix.
    pub has_size_prefix: bool,
    pub prefix: Prefix,
    pub map: OpcodeMap,
    pub opcode: u8,
    pub fixed_modrm: Option<u8>,
    /// What ModRM's register field holds when no operand is there.
    pub opcode_extension: u8,
    /// Whether REX.W or VEX.W is set at every size.
    pub wide: bool,
    /// Whether W is set in a VEX or EVEX prefix, though not in the legacy form.
    pub vex_wide: bool,
    /// Whether VEX.L is set at every size.
    pub vex_long: bool,
    pub has_byte_form: bool,
    pub adds_condition: bool,
    pub immediate: Immediate,
}

impl Encoding {
    /// The slot whose register goes in `field`, which is not [`RegField::Implied`].
    #[inline(always)]
    pub fn slot_in(&self, field: RegField) -> Option<Slot> {
        self.slots[field as usize]
    }

    /// The same bytes with other operands.
    pub(super) const fn with_operands(self, operands: OperandLayout) -> Encoding {
        Encoding { operands, slots: slots_by_field(operands), ..self }
    }

    /// Parses the notation above. This runs in constants, which cannot use iterators.
    pub(super) const fn parse(text: &str, operands: OperandLayout) -> Encoding {
        let mut encoding = Encoding {
            operands,
            slots: slots_by_field(operands),
            lock: false,
            has_size_prefix: false,
            prefix: Prefix::None,
            map: OpcodeMap::OneByte,
            opcode: 0,
            fixed_modrm: None,
            opcode_extension: 0,
            wide: false,
            vex_wide: false,
            vex_long: false,
            has_byte_form: false,
            adds_condition: false,
            immediate: Immediate::None,
        };
        let mut has_opcode = false;
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            let (token, tail) = split_token(rest);
            rest = tail;
            // After the map or the opcode, `66`, `F2`, `F3` and `0F` are ordinary bytes.
            let in_prefixes = !has_opcode && matches!(encoding.map, OpcodeMap::OneByte);
            match token {
                b"66" if in_prefixes => encoding.prefix = Prefix::X66,
                b"F3" if in_prefixes => encoding.prefix = Prefix::XF3,
                b"F2" if in_prefixes => {
                    encoding.has_size_prefix = matches!(encoding.prefix, Prefix::X66);
                    encoding.prefix = Prefix::XF2;
                }
                b"0F" if in_prefixes => encoding.map = OpcodeMap::X0F,
                b"0F38" => encoding.map = OpcodeMap::X0F38,
                b"0F3A" => encoding.map = OpcodeMap::X0F3A,
                b"MAP5" => encoding.map = OpcodeMap::Map5,
                b"MAP6" => encoding.map = OpcodeMap::Map6,
                b"XOP9" => encoding.map = OpcodeMap::Xop9,
                b"XOPA" => encoding.map = OpcodeMap::XopA,
                b"W" => encoding.wide = true,
                b"VW" => encoding.vex_wide = true,
                b"L1" => encoding.vex_long = true,
                b"ib,ib" => encoding.immediate = Immediate::TwoBytes,
                b"b" => encoding.has_byte_form = true,
                b"+cc" => encoding.adds_condition = true,
                b"ib" => encoding.immediate = Immediate::Byte,
                b"iz" => encoding.immediate = Immediate::Sized,
                b"is" => encoding.immediate = Immediate::SizedOrByte,
                b"io" => encoding.immediate = Immediate::Quad,
                [b'/', digit] => encoding.opcode_extension = *digit - b'0',
                _ if has_opcode => encoding.fixed_modrm = Some(hex_byte(token)),
                _ => {
                    encoding.opcode = hex_byte(token);
                    has_opcode = true;
                }
            }
        }
        encoding
    }
}

const fn slots_by_field(mut operands: OperandLayout) -> [Option<Slot>; ENCODED_FIELDS] {
    let mut slots = [None; ENCODED_FIELDS];
    while let [(field, slot), rest @ ..] = operands {
        if !matches!(field, RegField::Implied) {
            slots[*field as usize] = Some(*slot);
        }
        operands = rest;
    }
    slots
}

/// The first word of `text`, and the words after it.
pub(super) const fn split_token(text: &[u8]) -> (&[u8], &[u8]) {
    let mut length = 0;
    while length < text.len() && text[length] != b' ' {
        length += 1;
    }
    let (token, rest) = text.split_at(length);
    (token, rest.trim_ascii_start())
}

const fn hex_byte(token: &[u8]) -> u8 {
    if let Ok(digits) = str::from_utf8(token)
        && let Ok(byte) = u8::from_str_radix(digits, 16)
    {
        return byte;
    }
    panic!("unknown token in an encoding")
}
