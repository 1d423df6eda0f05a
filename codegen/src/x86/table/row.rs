//! The columns of the opcode table.

use bitflags::bitflags;
use gepard_ir::Features;

use super::encoding::{Encoding, Immediate, RegField};
use super::evex_forms::{EvexForm, EvexOptions};
use crate::mir::{Reg, RegSet};
use crate::x86::{Form, Op, RegClass, Size, Slot};

bitflags! {
    /// The yes-or-no facts about an opcode.
    #[derive(Clone, Copy, PartialEq, Eq, Debug)]
    pub struct Props: u64 {
        // Operands.
        /// The result overwrites `a`, unless this is the VEX form of an SSE instruction.
        const TIED = 1;
        /// `a` and `rm` may change places.
        const COMMUTES = 1 << 1;
        /// Slot `b` is a result.
        const SECOND_RESULT = 1 << 2;
        /// `imm` is the id of a list of further operands, kept by the function.
        const OPERAND_LIST = 1 << 3;
        /// Some slot has a fixed register, or some register is clobbered.
        const CONSTRAINED = 1 << 4;

        // Behaviour.
        /// A CFI or debug pseudo-instruction, which yields no code and must not influence any.
        const NOTE = 1 << 5;
        /// Has a side effect: does more than compute results or access its memory operand.
        const EFFECT = 1 << 6;
        /// Control does not reach the next instruction.
        const NO_FALL_THROUGH = 1 << 7;
        /// Depends on the flags.
        const READS_FLAGS = 1 << 8;
        /// Changes some of the flags.
        const WRITES_FLAGS = 1 << 9;
        /// Overwrites all of the flags, whatever its operands, so the earlier ones are dead before
        /// it. Leaving this out is always safe.
        const KILLS_FLAGS = 1 << 10;
        /// A jump or call. Its `Imm` form has a target in place of an immediate.
        const BRANCH = 1 << 11;
        /// May push a return address.
        const MAY_CALL = 1 << 12;
        /// Loads or stores a register's low bytes unchanged, and does nothing else.
        const PLAIN_MOVE = 1 << 13;

        // Memory operands.
        /// The `MemReg` and `MemImm` forms do to memory what the `Reg` and `Imm` forms do to the
        /// result.
        const RESULT_IN_MEMORY = 1 << 14;
        /// A comparison whose `MemReg` form is its `Reg` form with `a` in memory.
        const A_IN_MEMORY = 1 << 15;
        /// The top two bits of the immediate choose a lane of `rm`, but not in the `Mem` form.
        const MEM_FORM_DIFFERS = 1 << 16;
        /// Computes its address, and does not access it.
        const ADDRESS_ONLY = 1 << 17;
        /// The memory operand must be aligned in the VEX form too.
        const ALIGNED = 1 << 18;
        /// The memory operand need not be aligned in the legacy form either.
        const UNALIGNED = 1 << 19;

        // Vector instructions.
        /// Works on vector registers.
        const VECTOR = 1 << 20;
        /// Has a legacy form and a VEX form.
        const SSE = 1 << 21;
        /// Has no legacy form.
        const VEX = 1 << 22;
        /// Does not exist at 256 bits or more.
        const ONLY_128 = 1 << 23;
        /// Does not exist at 128 bits.
        const FROM_256 = 1 << 24;
        /// The result is half as large as the source, or a quarter with `NARROWS_TWICE`.
        const NARROWS = 1 << 25;
        /// Has a general register in ModRM's register field.
        const GENERAL_REG = 1 << 26;
        /// Has a general register in ModRM's r/m field.
        const GENERAL_RM = 1 << 27;

        // Encoding and syntax.
        /// The operand size selects the `66` prefix and the W bit.
        const SIZED = 1 << 28;
        /// In AT&T syntax the mnemonic takes a size suffix.
        const SUFFIX = 1 << 29;
        /// A shift or rotation whose count of 1 needs no immediate, in text or in bytes.
        const IMPLICIT_ONE = 1 << 30;
        /// Its general registers have 64 bits, although W is clear.
        const DEFAULT_64 = 1 << 36;

        // AVX-512 and its VEX twins.
        /// Has only an EVEX form.
        const EVEX = 1 << 40;
        /// Exists only at 512 bits.
        const ONLY_512 = 1 << 41;
        /// See `NARROWS`.
        const NARROWS_TWICE = 1 << 42;
        /// Has a mask register in ModRM's register field.
        const MASK_REG = 1 << 43;
        /// Has a mask register in ModRM's r/m field.
        const MASK_RM = 1 << 44;
        /// Computes with mask registers: its mnemonic starts with `k`.
        const MASK_OP = 1 << 45;
        /// The index of its address is a vector, which gives an address for each lane.
        const VECTOR_INDEX = 1 << 46;
        /// That index is half as large as the operand size.
        const HALF_INDEX = 1 << 47;
        /// The write mask chooses between the two sources, so there is no pass-through.
        const BLENDS = 1 << 48;
        /// The result must not be in the register of a source, other than a tied one.
        const DISTINCT_RESULT = 1 << 49;
        /// Its text starts with `{vex}`, since the mnemonic alone means an EVEX instruction.
        const EXPLICIT_VEX = 1 << 50;
        /// Its text starts with `{evex}`, since the mnemonic alone may mean a VEX instruction.
        const EXPLICIT_EVEX = 1 << 51;
    }
}

/// The size of the `rm` operand.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum RmSize {
    /// The operand size, shifted right by this many bits.
    Fraction(u8),
    /// This many bytes at every operand size.
    Bytes(u8),
}

/// What an opcode leaves in bits 32 to 63 of its results in general registers.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum UpperHalf {
    /// Possibly something other than zeros, or there is no such result.
    Unknown,
    /// Zeros if the operand size is 32 bits.
    ZeroAt32Bits,
    /// Zeros: the result is a 32-bit register whatever the operand size.
    Zero,
}

/// Which encoding the SSE instructions of a function get.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum SseEncoding {
    /// Two-address, as in `addps`.
    Legacy,
    /// Three-address, as in `vaddps`. Needs AVX.
    Vex,
}

/// Everything known about one opcode.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// The AT&T mnemonic, without `v` or `k`, condition or size suffix.
    pub mnemonic: &'static str,
    /// Its properties.
    pub props: Props,
    /// What the processor must have to run it at up to 128 bits.
    pub(super) features: Features,
    /// What the processor must have to run it at 256 bits.
    pub(super) features_at_256: Features,
    /// The register that each [`Slot`] must be given, or [`Reg::NONE`].
    pub(in crate::x86) fixed: [Reg; Slot::ALL.len()],
    pub(in crate::x86) clobbers: RegSet,
    pub(in crate::x86) early_clobbers: RegSet,
    pub(in crate::x86) upper_half: UpperHalf,
    /// The operand sizes that it exists at, unless its size is that of a vector.
    pub(super) general_sizes: &'static [Size],
    pub(crate) rm_size: RmSize,
    /// The encoding of each [`Form`] that exists.
    pub(super) encodings: [Option<Encoding>; Form::ALL.len()],
    /// What an EVEX prefix can add to those encodings.
    pub(crate) evex: EvexForm,
    /// The opcode that stands in where this one would need an EVEX prefix, and has none.
    pub(crate) evex_twin: Option<Op>,
}

impl Row {
    /// Whether the opcode has any of `props`.
    #[inline(always)]
    pub(crate) const fn has(&self, props: Props) -> bool {
        self.props.intersects(props)
    }

    /// How `form` is encoded, if it exists.
    #[inline(always)]
    pub(crate) const fn encoding(&self, form: Form) -> Option<&Encoding> {
        self.encodings[form as usize].as_ref()
    }

    /// Whether the `Reg` form has an `a` beside its `rm`.
    pub(crate) fn has_source_a(&self) -> bool {
        let operands = self.encoding(Form::Reg).map_or(&[][..], |encoding| encoding.operands);
        self.has(Props::TIED) || operands.iter().any(|&(_, slot)| slot == Slot::A)
    }

    /// Whether even the `Reg` form has an immediate.
    pub(crate) fn always_has_immediate(&self) -> bool {
        self.encoding(Form::Reg).is_some_and(|encoding| encoding.immediate != Immediate::None)
    }

    /// Whether the opcode gets a VEX prefix where SSE instructions are encoded as `sse` says.
    #[inline]
    pub(crate) fn is_vex(&self, sse: SseEncoding) -> bool {
        self.has(match sse {
            SseEncoding::Legacy => Props::VEX,
            SseEncoding::Vex => Props::VEX.union(Props::SSE),
        })
    }

    /// What the mnemonic starts with when there is a VEX or EVEX prefix. Only the BMI instructions
    /// get no letter.
    #[inline]
    pub(crate) fn vex_letter(&self) -> Option<u8> {
        if self.has(Props::MASK_OP) {
            Some(b'k')
        } else if self.has(Props::VECTOR) || !self.has(Props::SIZED) {
            Some(b'v')
        } else {
            None
        }
    }

    /// Whether the opcode has an EVEX form of its own.
    #[inline]
    pub(crate) const fn has_evex_form(&self) -> bool {
        self.evex.options.contains(EvexOptions::EXISTS)
    }

    /// Whether `a` is both a source and the result's register, even with a VEX or EVEX prefix.
    #[inline]
    pub(crate) fn accumulates(&self) -> bool {
        self.has(Props::TIED) && !self.has(Props::SSE)
    }

    /// Whether a write mask that merges needs one more operand, for the lanes that it leaves out.
    pub(crate) fn merges_into_pass_through(&self, form: Form) -> bool {
        !self.accumulates() && !self.has(Props::MASK_REG | Props::BLENDS) && form != Form::MemReg
    }

    /// Whether the operand size is that of a vector, rather than of a general register.
    #[inline]
    fn is_sized_by_vector(&self) -> bool {
        self.has(Props::VECTOR) && !self.has(Props::SIZED)
    }

    /// The operand sizes at which the opcode exists without an EVEX prefix. One that ignores its
    /// size has just one.
    pub(crate) fn sizes(&self, sse: SseEncoding) -> &'static [Size] {
        if self.has(Props::EVEX) {
            &[]
        } else if !self.is_sized_by_vector() {
            self.general_sizes
        } else if self.has(Props::FROM_256) {
            &[Size::S256]
        } else if self.is_vex(sse) && !self.has(Props::ONLY_128) {
            &[Size::S128, Size::S256]
        } else {
            &[Size::S128]
        }
    }

    /// The operand sizes at which the opcode's own EVEX form exists.
    pub(crate) fn evex_sizes(&self) -> &'static [Size] {
        if !self.has_evex_form() {
            &[]
        } else if !self.is_sized_by_vector() {
            self.general_sizes
        } else if self.has(Props::ONLY_128) {
            &[Size::S128]
        } else if self.has(Props::ONLY_512) {
            &[Size::S512]
        } else if self.has(Props::FROM_256) {
            &[Size::S256, Size::S512]
        } else {
            &[Size::S128, Size::S256, Size::S512]
        }
    }

    /// The operand size that an instruction with `size` really has.
    #[inline]
    pub(crate) fn effective_size(&self, size: Size) -> Size {
        if !self.is_sized_by_vector() {
            size
        } else if self.has(Props::ONLY_128) {
            Size::S128
        } else {
            size.max(Size::S128)
        }
    }

    /// The class of an operand's register.
    pub(crate) fn class_of(&self, field: RegField, slot: Slot) -> RegClass {
        match field {
            _ if !self.has(Props::VECTOR) => RegClass::General,
            RegField::Reg if self.has(Props::GENERAL_REG) && slot == Slot::Dst => RegClass::General,
            RegField::Rm if self.has(Props::GENERAL_RM) => RegClass::General,
            RegField::Reg if self.has(Props::MASK_REG) => RegClass::Mask,
            RegField::Rm if self.has(Props::MASK_RM) => RegClass::Mask,
            _ if self.has(Props::MASK_OP) => RegClass::Mask,
            _ => RegClass::Vector,
        }
    }

    /// The bytes of the `rm` operand at this operand size.
    #[inline]
    pub(crate) fn rm_bytes(&self, size: Size) -> u32 {
        let shift = match self.rm_size {
            RmSize::Bytes(bytes) => return bytes.into(),
            RmSize::Fraction(shift) => shift,
        };
        self.effective_size(size).bytes() >> shift
    }
}
