//! What the opcode table says about an opcode, and the vocabulary in which its rows are written.
//!
//! Encodings are written as in the processor manuals, and parsed during compilation:
//!
//! | Token | Meaning |
//! |---|---|
//! | `F0`, `66`, `F2`, `F3` | a prefix |
//! | `0F`, `0F38`, `0F3A` | the opcode map |
//! | other hex bytes | the opcode, then a fixed ModRM byte |
//! | `/0` to `/7` | the digit in ModRM's register field |
//! | `W` | REX.W or VEX.W is always set |
//! | `b` | clearing the opcode's low bit gives the 8-bit instruction |
//! | `+cc` | the condition is added to the opcode |
//! | `ib`, `iz`, `io` | an immediate of 8 bits, of the operand size up to 32 bits, of 64 bits |
//! | `is` | like `iz`, but setting bit 1 of the opcode takes a sign-extended byte |

use bitflags::bitflags;

use super::{Form, Reg, RegClass, RegSet, Size, Slot};

bitflags! {
    /// Facts about an opcode.
    #[derive(Clone, Copy, PartialEq, Eq, Debug)]
    pub struct Props: u32 {
        /// The result overwrites `a`, unless this is the VEX form of an SSE instruction.
        const TIED = 1;
        /// `a` and `rm` may change places.
        const COMMUTES = 1 << 1;
        /// Slot `b` is a result.
        const SECOND_RESULT = 1 << 2;
        /// Depends on the flags.
        const READS_FLAGS = 1 << 3;
        /// Changes some of the flags.
        const WRITES_FLAGS = 1 << 4;
        /// Does more than compute results or access its memory operand.
        const EFFECT = 1 << 5;
        /// `imm` is the id of a list of further operands, kept by the function.
        const OPERAND_LIST = 1 << 6;
        /// Control does not reach the next instruction.
        const NO_FALL_THROUGH = 1 << 7;
        /// A note that yields no code and must not influence any.
        const NOTE = 1 << 8;
        /// Some slot has a fixed register, or some register is clobbered.
        const CONSTRAINED = 1 << 9;
        /// The `MemReg` and `MemImm` forms do to memory what the `Reg` and `Imm` forms do to the
        /// result.
        const RESULT_IN_MEMORY = 1 << 10;
        /// Has a legacy form and a VEX form.
        const SSE = 1 << 11;
        /// Has only a VEX form.
        const VEX = 1 << 12;
        /// Works on vector registers.
        const VECTOR = 1 << 13;
        /// The memory operand must be aligned in the VEX form too.
        const ALIGNED = 1 << 14;
        /// The memory operand need not be aligned in the legacy form either.
        const UNALIGNED = 1 << 15;
        /// The size selects the `66` prefix and the W bit.
        const SIZED = 1 << 16;
        /// In AT&T syntax the mnemonic takes a size suffix.
        const SUFFIX = 1 << 17;
        /// The result is an `xmm` register even when the source is a `ymm` register.
        const NARROWS = 1 << 18;
        /// Exists only at 256 bits.
        const ONLY_256 = 1 << 19;
        /// Does not exist at 256 bits.
        const ONLY_128 = 1 << 20;
        /// A vector instruction with a general register in ModRM's register field.
        const GENERAL_REG = 1 << 21;
        /// A vector instruction with a general register in ModRM's r/m field.
        const GENERAL_RM = 1 << 22;
    }
}

/// The size of the `rm` operand.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Width {
    /// The operand size, divided by two to this power.
    Fraction(u8),
    Bytes(u8),
}

/// Where an operand's register goes in the encoding.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Field {
    Reg,
    /// ModRM's r/m field, which is the address in the forms that have one.
    Rm,
    /// VEX.vvvv. The legacy form lacks this operand.
    Vvvv,
    /// The low bits of the opcode.
    Opcode,
    /// The high bits of a trailing byte.
    Is4,
    /// Nowhere: `cl` or `xmm0`.
    Implied,
}

/// The operands that assembly text names, in Intel's order and without the immediate.
pub(crate) type Operands = &'static [(Field, Slot)];

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Immediate {
    None,
    Byte,
    Sized,
    SizedOrByte,
    Quad,
}

/// How one form of an opcode is encoded and spelled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Encoding {
    pub operands: Operands,
    /// The slot behind each of the first five [`Field`]s.
    pub fields: [Option<Slot>; 5],
    pub lock: bool,
    /// A `66` that comes with another prefix.
    pub word: bool,
    /// None, `66`, `F3` or `F2`, numbered as in VEX.pp.
    pub prefix: u8,
    /// None, `0F`, `0F38` or `0F3A`, numbered as in VEX.mmmmm.
    pub map: u8,
    pub opcode: u8,
    pub fixed_modrm: Option<u8>,
    pub digit: u8,
    pub wide: bool,
    pub has_byte_form: bool,
    pub adds_condition: bool,
    pub immediate: Immediate,
}

impl Encoding {
    const fn parse(text: &str, operands: Operands) -> Encoding {
        let mut encoding = Encoding {
            operands,
            fields: [None; 5],
            lock: false,
            word: false,
            prefix: 0,
            map: 0,
            opcode: 0,
            fixed_modrm: None,
            digit: 0,
            wide: false,
            has_byte_form: false,
            adds_condition: false,
            immediate: Immediate::None,
        };
        let mut rest = operands;
        while let [(field, slot), tail @ ..] = rest {
            if !matches!(field, Field::Implied) {
                encoding.fields[*field as usize] = Some(*slot);
            }
            rest = tail;
        }
        let (mut rest, mut has_opcode) = (text.as_bytes(), false);
        while !rest.is_empty() {
            let mut length = 0;
            while length < rest.len() && rest[length] != b' ' {
                length += 1;
            }
            let (token, tail) = rest.split_at(length);
            has_opcode |= encoding.add_token(token, has_opcode);
            rest = if let [_, tail @ ..] = tail { tail } else { tail };
        }
        encoding
    }

    /// Returns whether the token was the opcode.
    const fn add_token(&mut self, token: &[u8], has_opcode: bool) -> bool {
        let at_start = self.map == 0 && !has_opcode;
        match token {
            b"F0" if at_start => self.lock = true,
            b"66" if at_start => self.prefix = 1,
            b"F3" if at_start => self.prefix = 2,
            b"F2" if at_start => (self.word, self.prefix) = (self.prefix == 1, 3),
            b"0F" if at_start => self.map = 1,
            b"0F38" => self.map = 2,
            b"0F3A" => self.map = 3,
            b"W" => self.wide = true,
            b"b" => self.has_byte_form = true,
            b"+cc" => self.adds_condition = true,
            b"ib" => self.immediate = Immediate::Byte,
            b"iz" => self.immediate = Immediate::Sized,
            b"is" => self.immediate = Immediate::SizedOrByte,
            b"io" => self.immediate = Immediate::Quad,
            [b'/', digit] => self.digit = *digit - b'0',
            _ => match u8::from_str_radix(
                if let Ok(text) = str::from_utf8(token) { text } else { "" },
                16,
            ) {
                Ok(byte) if has_opcode => self.fixed_modrm = Some(byte),
                Ok(byte) => {
                    self.opcode = byte;
                    return true;
                }
                Err(_) => panic!("unknown token in an encoding"),
            },
        }
        false
    }
}

/// Everything known about one opcode.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// The AT&T mnemonic, without `v`, condition or size suffix.
    pub mnemonic: &'static str,
    /// Its properties.
    pub props: Props,
    pub(super) fixed: [Reg; 5],
    pub(super) clobbers: RegSet,
    pub(super) early_clobbers: RegSet,
    pub(crate) width: Width,
    pub(crate) encodings: [Option<Encoding>; 5],
}

impl Row {
    /// Whether the `Reg` form has an `a` beside its `rm`.
    pub(crate) fn has_source_a(&self) -> bool {
        let names_a = |encoding: Encoding| encoding.fields.contains(&Some(Slot::A));
        self.props.contains(Props::TIED) || self.encodings[Form::Reg as usize].is_some_and(names_a)
    }

    /// Whether even the `Reg` form has an immediate.
    pub(crate) fn always_has_immediate(&self) -> bool {
        self.encodings[Form::Reg as usize]
            .is_some_and(|encoding| encoding.immediate != Immediate::None)
    }

    /// Whether the VEX form is used in a function that does or does not allow it.
    #[inline]
    pub(crate) fn is_vex(&self, allowed: bool) -> bool {
        self.props.intersects(if allowed { Props::VEX.union(Props::SSE) } else { Props::VEX })
    }

    /// The class of an operand's register.
    pub(crate) fn class_of(&self, field: Field, slot: Slot) -> RegClass {
        let general = match field {
            Field::Reg => self.props.contains(Props::GENERAL_REG) && slot == Slot::Dst,
            Field::Rm => self.props.contains(Props::GENERAL_RM),
            _ => false,
        };
        if general || !self.props.contains(Props::VECTOR) {
            RegClass::General
        } else {
            RegClass::Vector
        }
    }

    /// The bytes of the `rm` operand at this operand size.
    #[inline]
    pub(crate) fn rm_bytes(&self, size: Size) -> u32 {
        let whole_vector = self.props.contains(Props::VECTOR) && !self.props.contains(Props::SIZED);
        match self.width {
            Width::Bytes(bytes) => bytes.into(),
            Width::Fraction(shift) if whole_vector && self.props.contains(Props::ONLY_128) => {
                16 >> shift
            }
            Width::Fraction(shift) if whole_vector => size.max(Size::S128).bytes() >> shift,
            Width::Fraction(shift) => size.bytes() >> shift,
        }
    }
}

/// Modifiers.
impl Row {
    pub(super) const fn is(mut self, props: Props) -> Row {
        self.props = self.props.union(props);
        self
    }

    pub(super) const fn not(mut self, props: Props) -> Row {
        self.props = self.props.difference(props);
        self
    }

    /// Adds a form.
    pub(super) const fn form(mut self, form: Form, encoding: &str, operands: Operands) -> Row {
        self.encodings[form as usize] = Some(Encoding::parse(encoding, operands));
        self
    }

    /// Adds the `Reg` and `Mem` forms.
    pub(super) const fn forms(self, encoding: &str, operands: Operands) -> Row {
        self.form(Form::Reg, encoding, operands).form(Form::Mem, encoding, operands)
    }

    pub(super) const fn without(mut self, form: Form) -> Row {
        self.encodings[form as usize] = None;
        self
    }

    /// Adds the form that stores `a`.
    pub(super) const fn stores(self, encoding: &str) -> Row {
        self.form(Form::MemReg, encoding, STORE)
    }

    /// `rm` has this many bytes whatever the operand size.
    pub(super) const fn bytes(mut self, bytes: u8) -> Row {
        self.width = Width::Bytes(bytes);
        self
    }

    /// A vector instruction on one element of this many bytes.
    pub(super) const fn scalar(self, bytes: u8) -> Row {
        self.bytes(bytes).is(Props::ONLY_128)
    }

    /// The result is this many times as large as `rm`.
    pub(super) const fn widens(mut self, factor: u8) -> Row {
        self.width = Width::Fraction(factor.trailing_zeros() as u8);
        self
    }

    pub(super) const fn fix(mut self, slot: Slot, reg: Reg) -> Row {
        self.fixed[slot as usize] = reg;
        self.is(Props::CONSTRAINED)
    }

    pub(super) const fn clobber(mut self, regs: &[Reg]) -> Row {
        self.clobbers = RegSet::of(regs);
        self.is(Props::CONSTRAINED)
    }

    /// The results are `rax` and `rdx`.
    pub(super) const fn yields_pair(self) -> Row {
        let row = self.fix(Slot::Dst, Reg::RAX).fix(Slot::B, Reg::RDX);
        row.clobber(&[Reg::RAX, Reg::RDX]).is(Props::SECOND_RESULT)
    }

    /// Sets `rdx` from `rax` before it reads `rm`.
    pub(super) const fn extends_first(mut self) -> Row {
        self.early_clobbers = RegSet::of(&[Reg::RDX]);
        self
    }

    /// A string comparison that takes lengths in `eax` and `edx`, which leaves no slot for an
    /// address.
    pub(super) const fn with_lengths(self) -> Row {
        self.without(Form::Mem).fix(Slot::B, Reg::RAX).fix(Slot::Index, Reg::RDX)
    }

    /// Only the VEX form exists, so the result is not tied.
    pub(super) const fn avx(self) -> Row {
        self.not(Props::SSE.union(Props::TIED)).is(Props::VEX)
    }

    /// The atomic version of a read-modify-write instruction.
    pub(super) const fn locked(self) -> Row {
        let mut row = self.without(Form::Reg).without(Form::Mem).without(Form::Imm);
        let mut form = 0;
        while form < row.encodings.len() {
            if let Some(encoding) = &mut row.encodings[form] {
                encoding.lock = true;
            }
            form += 1;
        }
        row.is(Props::EFFECT)
    }
}

use Field::{Implied, Is4, Opcode, Reg as InReg, Rm as InRm, Vvvv};
use Slot::{A, B, Dst, Rm};

pub(super) const LOAD: Operands = &[(InReg, Dst), (InRm, Rm)];
pub(super) const STORE: Operands = &[(InRm, Dst), (InReg, A)];
pub(super) const BINARY: Operands = &[(InReg, Dst), (Vvvv, A), (InRm, Rm)];
pub(super) const COMPARE: Operands = &[(InReg, A), (InRm, Rm)];
/// `a` is in ModRM's r/m field, as GNU as prefers for two registers.
pub(super) const UPDATE: Operands = &[(InRm, A), (InReg, Rm)];
pub(super) const MOVE: Operands = &[(InRm, Dst), (InReg, Rm)];
pub(super) const ONLY_A: Operands = &[(InRm, A)];
pub(super) const ONLY_RM: Operands = &[(InRm, Rm)];
pub(super) const ONLY_DST: Operands = &[(InRm, Dst)];
pub(super) const DST_IN_OPCODE: Operands = &[(Opcode, Dst)];
pub(super) const RM_IN_OPCODE: Operands = &[(Opcode, Rm)];
pub(super) const STORE_B: Operands = &[(InRm, Rm), (InReg, B)];
pub(super) const COUNT_LAST: Operands = &[(InReg, Dst), (InRm, Rm), (Vvvv, A)];
pub(super) const RESULT_IN_VVVV: Operands = &[(Vvvv, Dst), (InRm, Rm)];
pub(super) const WITH_B: Operands = &[(InReg, Dst), (Vvvv, B), (InRm, Rm)];
pub(super) const MASKED_STORE: Operands = &[(InRm, Rm), (Vvvv, B), (InReg, A)];
pub(super) const CLEAR: Operands = &[(InRm, Dst), (InReg, Dst)];
pub(super) const FILL: Operands = &[(InReg, Dst), (Vvvv, Dst), (InRm, Dst)];

/// An opcode without an encoding of its own.
pub(super) const fn pseudo(mnemonic: &'static str) -> Row {
    Row {
        mnemonic,
        props: Props::empty(),
        fixed: [Reg::NONE; 5],
        clobbers: RegSet::EMPTY,
        early_clobbers: RegSet::EMPTY,
        width: Width::Fraction(0),
        encodings: [None; 5],
    }
}

/// An instruction whose text and bytes never vary.
pub(super) const fn bare(text: &'static str, encoding: &str) -> Row {
    pseudo(text).form(Form::Reg, encoding, &[]).is(Props::EFFECT)
}

/// An instruction whose only operand is an address, in `Mem` or `MemReg` form.
pub(super) const fn memory(mnemonic: &'static str, encoding: &str, bytes: u8) -> Row {
    let row =
        pseudo(mnemonic).form(Form::Mem, encoding, ONLY_RM).form(Form::MemReg, encoding, ONLY_RM);
    row.bytes(bytes).is(Props::EFFECT)
}

/// An integer instruction that comes in several sizes.
pub(super) const fn integer(mnemonic: &'static str) -> Row {
    pseudo(mnemonic).is(Props::SIZED.union(Props::SUFFIX))
}

/// An integer instruction that changes the flags.
pub(super) const fn arithmetic(mnemonic: &'static str) -> Row {
    integer(mnemonic).is(Props::WRITES_FLAGS)
}

/// One that also overwrites its first operand, in a register or in memory.
const fn updating(mnemonic: &'static str) -> Row {
    arithmetic(mnemonic).is(Props::TIED.union(Props::RESULT_IN_MEMORY))
}

/// One of the eight classic operations, which have all five forms.
pub(super) const fn alu(mnemonic: &'static str, store: &str, load: &str, immediate: &str) -> Row {
    let row = updating(mnemonic)
        .form(Form::Reg, store, UPDATE)
        .form(Form::Mem, load, COMPARE)
        .stores(store);
    row.form(Form::Imm, immediate, ONLY_A).form(Form::MemImm, immediate, ONLY_A)
}

/// `dst = op a`, or the same in memory.
pub(super) const fn in_place(mnemonic: &'static str, encoding: &str) -> Row {
    updating(mnemonic).form(Form::Reg, encoding, ONLY_A).form(Form::MemReg, encoding, ONLY_A)
}

/// `dst = a shifted by b` (in `cl`) or by an immediate.
pub(super) const fn shift(mnemonic: &'static str, by_cl: &str, immediate: &str) -> Row {
    const BY_CL: Operands = &[(InRm, A), (Implied, B)];
    let row = updating(mnemonic)
        .form(Form::Reg, by_cl, BY_CL)
        .form(Form::MemReg, by_cl, BY_CL)
        .fix(B, Reg::RCX);
    row.form(Form::Imm, immediate, ONLY_A).form(Form::MemImm, immediate, ONLY_A)
}

/// `dst = a shifted by b` (in `cl`) or by an immediate, filled from the register `rm`.
pub(super) const fn double_shift(mnemonic: &'static str, by_cl: &str, immediate: &str) -> Row {
    let row = arithmetic(mnemonic).form(Form::Reg, by_cl, &[(InRm, A), (InReg, Rm), (Implied, B)]);
    row.form(Form::Imm, immediate, UPDATE).fix(B, Reg::RCX).is(Props::TIED)
}

/// Tests, and may change, bit `rm` or `imm` of `a`.
///
/// A register index into memory is not taken modulo the size, so memory never stands in for `a` by
/// itself.
pub(super) const fn bit(mnemonic: &'static str, by_register: &str, immediate: &str) -> Row {
    let row = arithmetic(mnemonic)
        .form(Form::Reg, by_register, UPDATE)
        .stores(by_register)
        .is(Props::TIED);
    row.form(Form::Imm, immediate, ONLY_A).form(Form::MemImm, immediate, ONLY_A)
}

/// `dst, b = a op rm` in `rax` and `rdx`, at 16 bits or more.
pub(super) const fn widening(mnemonic: &'static str, encoding: &str) -> Row {
    arithmetic(mnemonic).forms(encoding, ONLY_RM).fix(A, Reg::RAX).yields_pair()
}

/// A VEX-encoded instruction on general registers of 32 or 64 bits.
pub(super) const fn bmi(mnemonic: &'static str, encoding: &str, operands: Operands) -> Row {
    arithmetic(mnemonic).forms(encoding, operands).is(Props::VEX)
}

/// A vector instruction with legacy and VEX forms.
pub(super) const fn sse(mnemonic: &'static str) -> Row {
    pseudo(mnemonic).is(Props::SSE.union(Props::VECTOR))
}

/// `dst = op rm`.
pub(super) const fn unary(mnemonic: &'static str, encoding: &str) -> Row {
    sse(mnemonic).forms(encoding, LOAD)
}

/// `dst = a op rm`.
pub(super) const fn binary(mnemonic: &'static str, encoding: &str) -> Row {
    sse(mnemonic).forms(encoding, BINARY).is(Props::TIED)
}

/// `dst = a op rm`, in either order.
pub(super) const fn commutative(mnemonic: &'static str, encoding: &str) -> Row {
    binary(mnemonic, encoding).is(Props::COMMUTES)
}

/// `dst = op rm` on the lowest element. The others come from `a` if there is one, and are
/// unspecified otherwise.
pub(super) const fn merging(mnemonic: &'static str, encoding: &str) -> Row {
    binary(mnemonic, encoding).is(Props::ONLY_128)
}

/// Sets the flags from `a` and `rm`.
pub(super) const fn compare(mnemonic: &'static str, encoding: &str) -> Row {
    sse(mnemonic).forms(encoding, COMPARE).is(Props::WRITES_FLAGS)
}

/// `dst = part of a`, or the same into memory.
pub(super) const fn extract(mnemonic: &'static str, encoding: &str) -> Row {
    sse(mnemonic).form(Form::Reg, encoding, STORE).stores(encoding)
}

/// `dst = a shifted by the low quadword of rm`, or by an immediate.
pub(super) const fn vector_shift(mnemonic: &'static str, by_vector: &str, immediate: &str) -> Row {
    byte_shift(mnemonic, immediate).forms(by_vector, BINARY).bytes(16)
}

/// `dst = a shifted by imm`.
pub(super) const fn byte_shift(mnemonic: &'static str, immediate: &str) -> Row {
    sse(mnemonic).form(Form::Imm, immediate, &[(Vvvv, Dst), (InRm, A)]).is(Props::TIED)
}

/// `dst = a op rm` with `b` in `xmm0`, in the legacy form only.
pub(super) const fn with_xmm0(mnemonic: &'static str, encoding: &str) -> Row {
    let row = pseudo(mnemonic)
        .forms(encoding, &[(InReg, Dst), (InRm, Rm), (Implied, B)])
        .fix(B, Reg::XMM0);
    row.is(Props::VECTOR.union(Props::TIED).union(Props::ALIGNED).union(Props::ONLY_128))
}

/// `dst = b ? rm : a`, in the VEX form only.
pub(super) const fn blend(mnemonic: &'static str, encoding: &str) -> Row {
    sse(mnemonic).forms(encoding, &[(InReg, Dst), (Vvvv, A), (InRm, Rm), (Is4, B)]).avx()
}

/// `dst = a op rm` for the SHA extensions, which have no VEX form.
pub(super) const fn sha(mnemonic: &'static str, encoding: &str) -> Row {
    binary(mnemonic, encoding).not(Props::SSE).is(Props::ALIGNED.union(Props::ONLY_128))
}

/// A fused multiply-add of operands 1, 2 and 3 in `a` (tied), `b` and `rm`.
pub(super) const fn fma(mnemonic: &'static str, encoding: &str) -> Row {
    sse(mnemonic).forms(encoding, WITH_B).avx().is(Props::TIED)
}

/// Loads or stores the elements that `b` selects.
pub(super) const fn masked(mnemonic: &'static str, load: &str, store: &str) -> Row {
    sse(mnemonic).form(Form::Mem, load, WITH_B).form(Form::MemReg, store, MASKED_STORE).avx()
}
