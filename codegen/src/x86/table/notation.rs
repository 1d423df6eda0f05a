//! The vocabulary in which the rows of the opcode table are written.
//!
//! A row starts from the function for its family of instructions, and modifiers state where it
//! differs from that family:
//!
//! ```text
//! commutative("addss", "F3 0F 58").scalar(4)
//! ```

use gepard_ir::Features;

use super::encoding::RegField::{Implied, Is4, Opcode, Reg as InReg, Rm as InRm, Vvvv};
use super::encoding::{Encoding, OperandLayout};
use super::evex_forms::EvexForm;
use super::row::{Props, RmSize, Row, UpperHalf};
use crate::mir::{Reg, RegSet};
use crate::x86::Slot::{self, A, B, Dst, Rm};
use crate::x86::{Form, Size};

// Sets of operand sizes.
const FROM_8: &[Size] = &[Size::S8, Size::S16, Size::S32, Size::S64];
pub(super) const FROM_16: &[Size] = &[Size::S16, Size::S32, Size::S64];
pub(super) const FROM_32: &[Size] = &[Size::S32, Size::S64];
pub(super) const ONLY_16: &[Size] = &[Size::S16];
pub(super) const ONLY_64: &[Size] = &[Size::S64];

// Operand layouts.
pub(in crate::x86) const LOAD: OperandLayout = &[(InReg, Dst), (InRm, Rm)];
pub(super) const STORE: OperandLayout = &[(InRm, Dst), (InReg, A)];
pub(super) const BINARY: OperandLayout = &[(InReg, Dst), (Vvvv, A), (InRm, Rm)];
pub(super) const COMPARE: OperandLayout = &[(InReg, A), (InRm, Rm)];
/// `a` is in ModRM's r/m field, as GNU as prefers for two registers.
pub(super) const UPDATE: OperandLayout = &[(InRm, A), (InReg, Rm)];
pub(super) const MOVE: OperandLayout = &[(InRm, Dst), (InReg, Rm)];
pub(super) const ONLY_A: OperandLayout = &[(InRm, A)];
pub(super) const ONLY_RM: OperandLayout = &[(InRm, Rm)];
pub(super) const ONLY_DST: OperandLayout = &[(InRm, Dst)];
pub(super) const DST_IN_OPCODE: OperandLayout = &[(Opcode, Dst)];
pub(super) const RM_IN_OPCODE: OperandLayout = &[(Opcode, Rm)];
pub(super) const A_TO_DST: OperandLayout = &[(InReg, Dst), (InRm, A)];
pub(super) const STORE_B: OperandLayout = &[(InRm, Rm), (InReg, B)];
pub(super) const COUNT_LAST: OperandLayout = &[(InReg, Dst), (InRm, Rm), (Vvvv, A)];
pub(super) const RESULT_IN_VVVV: OperandLayout = &[(Vvvv, Dst), (InRm, Rm)];
pub(super) const WITH_B: OperandLayout = &[(InReg, Dst), (Vvvv, B), (InRm, Rm)];
pub(super) const MASKED_STORE: OperandLayout = &[(InRm, Rm), (Vvvv, B), (InReg, A)];
/// The result is both operands, as in `xor eax, eax`.
pub(super) const CLEAR: OperandLayout = &[(InRm, Dst), (InReg, Dst)];
/// The result is all three operands, as in `vpcmpeqd xmm0, xmm0, xmm0`.
pub(super) const FILL: OperandLayout = &[(InReg, Dst), (Vvvv, Dst), (InRm, Dst)];

/// Modifiers.
impl Row {
    /// Fills the feature column.
    pub(super) const fn needs(mut self, features: Features, at_256: Option<Features>) -> Row {
        self.features = features;
        self.features_at_256 = match at_256 {
            Some(at_256) => at_256,
            None => features,
        };
        self
    }

    pub(super) const fn is(mut self, props: Props) -> Row {
        self.props = self.props.union(props);
        self
    }

    pub(super) const fn not(mut self, props: Props) -> Row {
        self.props = self.props.difference(props);
        self
    }

    /// Adds a form.
    pub(super) const fn form(mut self, form: Form, encoding: &str, operands: OperandLayout) -> Row {
        let encoding = Encoding::parse(encoding, operands);
        if encoding.has_byte_form {
            self.general_sizes = FROM_8;
        }
        self.encodings[form as usize] = Some(encoding);
        self
    }

    /// Adds the `Reg` and `Mem` forms.
    pub(super) const fn forms(self, encoding: &str, operands: OperandLayout) -> Row {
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

    /// Exists at these operand sizes only.
    pub(super) const fn at(mut self, sizes: &'static [Size]) -> Row {
        self.general_sizes = sizes;
        self
    }

    const fn upper_half(mut self, upper_half: UpperHalf) -> Row {
        self.upper_half = upper_half;
        self
    }

    /// The result is a 32-bit general register whatever the operand size.
    pub(super) const fn yields_32_bits(self) -> Row {
        self.upper_half(UpperHalf::Zero)
    }

    /// May leave `dst` unwritten, or has none, so the upper half is not known to be cleared.
    pub(super) const fn may_not_write(self) -> Row {
        self.upper_half(UpperHalf::Unknown)
    }

    /// Sets the flags, and has no other result.
    pub(super) const fn only_flags(self) -> Row {
        self.not(Props::TIED).not(Props::RESULT_IN_MEMORY).may_not_write()
    }

    /// Takes the carry flag as an input.
    pub(super) const fn with_carry(self) -> Row {
        self.is(Props::READS_FLAGS).not(Props::KILLS_FLAGS)
    }

    /// A conversion from a general register of the operand size.
    pub(super) const fn general_source(self) -> Row {
        self.is(Props::SIZED).is(Props::SUFFIX).is(Props::GENERAL_RM).at(FROM_32)
    }

    /// A conversion to a general register of the operand size.
    pub(super) const fn general_result(self) -> Row {
        self.is(Props::SIZED).is(Props::GENERAL_REG).at(FROM_32).upper_half(UpperHalf::ZeroAt32Bits)
    }

    /// `rm` has this many bytes whatever the operand size.
    pub(super) const fn bytes(mut self, bytes: u8) -> Row {
        self.rm_size = RmSize::Bytes(bytes);
        self
    }

    /// A vector instruction on one element of this many bytes.
    pub(super) const fn scalar(self, bytes: u8) -> Row {
        self.bytes(bytes).is(Props::ONLY_128)
    }

    /// The result is this many times as large as `rm`.
    pub(super) const fn widens(mut self, factor: u8) -> Row {
        self.rm_size = RmSize::Fraction(factor.trailing_zeros() as u8);
        self
    }

    /// The operand in `slot` must be in `reg`.
    pub(super) const fn fix(mut self, slot: Slot, reg: Reg) -> Row {
        self.fixed[slot as usize] = reg;
        self.is(Props::CONSTRAINED)
    }

    /// Overwrites `regs`, even if no result is wanted there.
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
        row.is(Props::EFFECT).not(Props::KILLS_FLAGS)
    }
}

/// An opcode with no encoding and no properties: a pseudo-instruction, or the start of any row.
pub(super) const fn opcode(mnemonic: &'static str) -> Row {
    Row {
        mnemonic,
        props: Props::empty(),
        features: Features::empty(),
        features_at_256: Features::empty(),
        fixed: [Reg::NONE; Slot::ALL.len()],
        clobbers: RegSet::EMPTY,
        early_clobbers: RegSet::EMPTY,
        upper_half: UpperHalf::Unknown,
        general_sizes: ONLY_64,
        rm_size: RmSize::Fraction(0),
        encodings: [None; Form::ALL.len()],
        evex: EvexForm::NONE,
        evex_twin: None,
    }
}

/// An instruction whose text and bytes never vary.
pub(super) const fn bare(text: &'static str, encoding: &str) -> Row {
    opcode(text).form(Form::Reg, encoding, &[]).is(Props::EFFECT)
}

/// An instruction whose only operand is an address, in `Mem` or `MemReg` form.
pub(super) const fn memory(mnemonic: &'static str, encoding: &str, bytes: u8) -> Row {
    let row =
        opcode(mnemonic).form(Form::Mem, encoding, ONLY_RM).form(Form::MemReg, encoding, ONLY_RM);
    row.bytes(bytes).is(Props::EFFECT)
}

/// An integer instruction of 16, 32 or 64 bits, or of 8 too if its encoding says `b`.
///
/// Writing a 32-bit register clears its upper half. That includes a `cmov` whose condition is
/// false and a shift by zero.
pub(super) const fn integer(mnemonic: &'static str) -> Row {
    let row = opcode(mnemonic).is(Props::SIZED).is(Props::SUFFIX);
    row.at(FROM_16).upper_half(UpperHalf::ZeroAt32Bits)
}

/// An integer instruction that changes the flags.
pub(super) const fn arithmetic(mnemonic: &'static str) -> Row {
    integer(mnemonic).is(Props::WRITES_FLAGS)
}

/// An integer instruction that changes the flags and its first operand, in a register or memory.
const fn updating(mnemonic: &'static str) -> Row {
    arithmetic(mnemonic).is(Props::TIED.union(Props::RESULT_IN_MEMORY))
}

/// `add`, `and`, `cmp` and the other ALU operations, which have all five forms.
pub(super) const fn alu(mnemonic: &'static str, store: &str, load: &str, immediate: &str) -> Row {
    let row = updating(mnemonic)
        .form(Form::Reg, store, UPDATE)
        .form(Form::Mem, load, COMPARE)
        .stores(store)
        .is(Props::KILLS_FLAGS);
    row.form(Form::Imm, immediate, ONLY_A).form(Form::MemImm, immediate, ONLY_A)
}

/// `dst = op a`, or the same in memory.
pub(super) const fn in_place(mnemonic: &'static str, encoding: &str) -> Row {
    updating(mnemonic).form(Form::Reg, encoding, ONLY_A).form(Form::MemReg, encoding, ONLY_A)
}

/// `dst = a shifted by b` (in `cl`) or by an immediate.
pub(super) const fn shift(mnemonic: &'static str, by_cl: &str, immediate: &str) -> Row {
    const BY_CL: OperandLayout = &[(InRm, A), (Implied, B)];
    let row = updating(mnemonic)
        .form(Form::Reg, by_cl, BY_CL)
        .form(Form::MemReg, by_cl, BY_CL)
        .fix(B, Reg::RCX)
        .is(Props::IMPLICIT_ONE);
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
pub(super) const fn bmi(mnemonic: &'static str, encoding: &str, operands: OperandLayout) -> Row {
    arithmetic(mnemonic).forms(encoding, operands).at(FROM_32).is(Props::VEX)
}

/// A jump or call, direct or through a register or memory.
pub(super) const fn branch(mnemonic: &'static str, indirect: &str, direct: &str) -> Row {
    let row = opcode(mnemonic).forms(indirect, ONLY_RM).form(Form::Imm, direct, &[]);
    row.bytes(8).is(Props::BRANCH)
}

/// A vector instruction with legacy and VEX forms.
pub(super) const fn sse(mnemonic: &'static str) -> Row {
    opcode(mnemonic).is(Props::SSE.union(Props::VECTOR))
}

/// `dst = op rm`.
pub(super) const fn unary(mnemonic: &'static str, encoding: &str) -> Row {
    sse(mnemonic).forms(encoding, LOAD)
}

/// A load, a store and a copy of a whole vector.
pub(super) const fn vector_move(mnemonic: &'static str, load: &str, store: &str) -> Row {
    unary(mnemonic, load).stores(store).is(Props::PLAIN_MOVE)
}

/// A load and a store of the lowest element.
pub(super) const fn scalar_move(mnemonic: &'static str, load: &str, store: &str) -> Row {
    vector_move(mnemonic, load, store).without(Form::Reg)
}

/// `dst = the sign bit of each element of rm`, in a general register.
pub(super) const fn sign_mask(mnemonic: &'static str, encoding: &str) -> Row {
    unary(mnemonic, encoding).without(Form::Mem).is(Props::GENERAL_REG).yields_32_bits()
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

/// Compares the strings in `a` and `rm`, and leaves an index or a mask in `result`.
pub(super) const fn string_compare(mnemonic: &'static str, encoding: &str, result: Reg) -> Row {
    let row = compare(mnemonic, encoding).fix(Dst, result).clobber(&[result]);
    row.is(Props::UNALIGNED).is(Props::ONLY_128)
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
    let row = opcode(mnemonic)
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

/// An instruction of SSE4a, which has no VEX form.
pub(super) const fn sse4a(mnemonic: &'static str) -> Row {
    opcode(mnemonic).is(Props::VECTOR).is(Props::ONLY_128)
}

/// Loads or stores the elements that `b` selects.
pub(super) const fn masked(mnemonic: &'static str, load: &str, store: &str) -> Row {
    sse(mnemonic).form(Form::Mem, load, WITH_B).form(Form::MemReg, store, MASKED_STORE).avx()
}
