//! What an EVEX prefix adds to an instruction: a write mask, a broadcast and embedded rounding.
//!
//! A write mask and its *pass-through*, the vector that fills the lanes which the mask leaves out,
//! are ordinary sources to the register allocator. The pass-through takes slot `a`, so that the
//! result is tied to it, and the mask takes the first free slot of `b` and `index`:
//!
//! | Instruction | `a` | `b` | `rm` | `index` |
//! |---|---|---|---|---|
//! | `vaddps` that zeroes | first source | mask | second source | of the address |
//! | `vaddps` that merges | pass-through | first source | second source | mask |
//! | `vmovups` that merges | pass-through | mask | source | of the address |
//! | `vfmadd231ps` | accumulator | first factor | second factor | mask |
//!
//! So an instruction with three vector sources and a mask has no index in its address.
//!
//! [`Inst::lowered_to_evex`] turns an allocated instruction into what the encoder and the printer
//! take: its sources are back in the slots that its row names, and its mask is a number.

use std::fmt;

use super::{AddressingMode, Form, Inst, Size, Slot};
use crate::mir::Reg;
use crate::x86::{Address, Op, Props, RegClass};

/// What happens to the lanes whose bit in the write mask is clear.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Masking {
    /// There is no write mask.
    None,
    /// They come from the pass-through. In memory they stay as they are, and in a result that is a
    /// mask they are cleared.
    Merge,
    /// They are cleared.
    Zero,
}

impl Masking {
    /// Every kind, in the order of declaration.
    pub const ALL: [Masking; 3] = [Masking::None, Masking::Merge, Masking::Zero];
}

/// How a floating-point instruction rounds. All but `Current` also suppress its exceptions.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Rounding {
    /// As MXCSR says.
    Current,
    Nearest,
    Down,
    Up,
    TowardZero,
    /// For an instruction that has no use for a direction.
    NoExceptions,
}

impl Rounding {
    /// Every kind, in the order of declaration.
    pub const ALL: [Rounding; 6] = {
        use Rounding::*;
        [Current, Nearest, Down, Up, TowardZero, NoExceptions]
    };

    /// What assembly text has between braces.
    pub const fn name(self) -> &'static str {
        ["", "rn-sae", "rd-sae", "ru-sae", "rz-sae", "sae"][self as usize]
    }
}

/// What a machine operation asks of an EVEX prefix.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Evex {
    pub masking: Masking,
    pub rounding: Rounding,
}

impl Evex {
    /// Nothing.
    pub const NONE: Evex = Evex { masking: Masking::None, rounding: Rounding::Current };
}

/// The contents of an EVEX prefix that are not operands.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct EvexFields {
    /// The number of the write mask in a lowered instruction. Zero means none.
    pub mask_number: u8,
    pub zeroes: bool,
    /// Whether the memory operand is one element, which fills every lane.
    pub broadcasts: bool,
    pub rounding: Rounding,
    /// Whether slot `a` is a pass-through.
    has_pass_through: bool,
}

impl EvexFields {
    pub const NONE: EvexFields = EvexFields {
        mask_number: 0,
        zeroes: false,
        broadcasts: false,
        rounding: Rounding::Current,
        has_pass_through: false,
    };

    // Where they are in `Inst::imm`. The mask's number and the rounding take three bits each.
    const MASK_NUMBER_AT: u32 = 8;
    const ROUNDING_AT: u32 = 11;
    const ZEROES: i32 = 1 << 14;
    const BROADCASTS: i32 = 1 << 15;
    const HAS_PASS_THROUGH: i32 = 1 << 16;
}

/// Construction. These come after the instruction has its operands and its immediate.
impl Inst {
    /// Adds a write mask. `pass_through` is [`Reg::NONE`] unless the mask merges and the opcode has
    /// no other place to take the lanes from.
    pub fn with_write_mask(self, masking: Masking, mask: Reg, pass_through: Reg) -> Inst {
        if masking == Masking::None {
            return self;
        }
        let inst =
            if pass_through == Reg::NONE { self } else { self.with_pass_through(pass_through) };
        let slot = if inst.reg(Slot::B) == Reg::NONE { Slot::B } else { Slot::Index };
        assert_eq!(inst.reg(slot), Reg::NONE, "{self:?} has no room for a mask");
        let fields = EvexFields { zeroes: masking == Masking::Zero, ..inst.evex_fields() };
        inst.with(slot, mask).with_evex_fields(fields)
    }

    /// Ties the result to `pass_through`.
    pub fn with_pass_through(self, pass_through: Reg) -> Inst {
        debug_assert_eq!(self.reg(Slot::B), Reg::NONE);
        let fields = EvexFields { has_pass_through: true, ..self.evex_fields() };
        self.b(self.reg(Slot::A)).a(pass_through).with_evex_fields(fields)
    }

    /// Overrides MXCSR. The instruction has no memory operand, and is scalar or of 512 bits.
    pub fn with_rounding(self, rounding: Rounding) -> Inst {
        if rounding == Rounding::Current {
            return self;
        }
        self.with_evex_fields(EvexFields { rounding, ..self.evex_fields() })
    }

    /// Makes the memory operand a single element.
    pub fn broadcast(self) -> Inst {
        self.with_evex_fields(EvexFields { broadcasts: true, ..self.evex_fields() })
    }

    pub(crate) fn with_evex_fields(self, fields: EvexFields) -> Inst {
        let mut imm = i32::from(self.imm as u8)
            | i32::from(fields.mask_number) << EvexFields::MASK_NUMBER_AT
            | (fields.rounding as i32) << EvexFields::ROUNDING_AT;
        for (is_set, bit) in [
            (fields.zeroes, EvexFields::ZEROES),
            (fields.broadcasts, EvexFields::BROADCASTS),
            (fields.has_pass_through, EvexFields::HAS_PASS_THROUGH),
        ] {
            if is_set {
                imm |= bit;
            }
        }
        Inst { imm, mode: AddressingMode(self.mode.0 | AddressingMode::HAS_EVEX_FIELDS), ..self }
    }
}

/// Inspection.
impl Inst {
    /// Whether `imm` holds [`EvexFields`]. A lowered instruction has them exactly if it has an EVEX
    /// prefix.
    #[inline(always)]
    pub(crate) fn has_evex_fields(&self) -> bool {
        self.mode.0 & AddressingMode::HAS_EVEX_FIELDS != 0
    }

    pub(crate) fn evex_fields(&self) -> EvexFields {
        if !self.has_evex_fields() {
            return EvexFields::NONE;
        }
        EvexFields {
            mask_number: (self.imm >> EvexFields::MASK_NUMBER_AT & 7) as u8,
            zeroes: self.imm & EvexFields::ZEROES != 0,
            broadcasts: self.is_broadcast(),
            rounding: Rounding::ALL[(self.imm >> EvexFields::ROUNDING_AT & 7) as usize],
            has_pass_through: self.has_pass_through(),
        }
    }

    #[inline]
    pub(crate) fn is_broadcast(&self) -> bool {
        self.has_evex_fields() && self.imm & EvexFields::BROADCASTS != 0
    }

    #[inline]
    pub(super) fn has_pass_through(&self) -> bool {
        self.has_evex_fields() && self.imm & EvexFields::HAS_PASS_THROUGH != 0
    }

    /// The slot that holds the write mask, until the instruction is lowered.
    pub(crate) fn write_mask_slot(&self) -> Option<Slot> {
        let holds_mask =
            |&slot: &Slot| self.reg(slot).class() == RegClass::Mask && !self.is_def(slot);
        [Slot::B, Slot::Index].into_iter().find(holds_mask)
    }

    /// [`Inst::with_source_in_memory`] for an instruction with EVEX fields.
    pub(super) fn with_evex_source_in_memory(&self, slot: Slot, address: Address) -> Option<Inst> {
        // Embedded rounding uses the same bit of the prefix as a broadcast does.
        if self.evex_fields().rounding != Rounding::Current || address.index != Reg::NONE {
            return None;
        }
        let inst = match slot {
            Slot::Rm => *self,
            Slot::A if self.commutes() => self.a(self.reg(Slot::Rm)),
            _ => return None,
        };
        let folded = inst.mem(Address { index: self.reg(Slot::Index), ..address });
        (self.form() == Form::Reg && folded.encoding().is_some()).then_some(folded)
    }

    /// Whether only an EVEX prefix can express this allocated vector instruction.
    #[inline]
    pub(crate) fn needs_evex(&self) -> bool {
        self.has_evex_fields()
            || self.has(Props::EVEX)
            || (self.size == Size::S512 && !self.has(Props::ONLY_128))
            || self.regs.iter().any(|reg| reg.is_high_vector())
    }

    /// An allocated instruction that [needs an EVEX prefix](Self::needs_evex), as the hardware has
    /// it.
    pub(crate) fn lowered_to_evex(&self) -> Inst {
        let mut inst = *self;
        let mut fields = self.evex_fields();
        if let Some(slot) = self.write_mask_slot() {
            fields.mask_number = self.reg(slot).number();
            inst = inst.with(slot, Reg::NONE);
        }
        if fields.has_pass_through {
            fields.has_pass_through = false;
            inst = inst.a(inst.reg(Slot::B)).b(Reg::NONE);
        }
        inst.op = self.row().evex_twin.unwrap_or(self.op);
        inst.size = self.row().effective_size(self.size);
        if matches!(self.op, Op::VectorZero | Op::VectorOnes) {
            // All ones is the truth table that is true for any inputs.
            let result = self.reg(Slot::Dst);
            inst = inst.a(result).b(result).rm(result).with_imm(0xff);
        }
        debug_assert!(inst.row().has_evex_form(), "{self:?} has no EVEX form");
        inst.with_evex_fields(fields)
    }

    /// The end of an instruction in a dump: `$3 {m1} {z} {broadcast}`.
    pub(super) fn fmt_evex_fields(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = self.evex_fields();
        if self.imm as u8 != 0 || self.form() == Form::Imm {
            write!(f, " ${}", self.imm as u8)?;
        }
        if let Some(slot) = self.write_mask_slot() {
            write!(f, " {{{:?}}}", self.reg(slot))?;
        } else if fields.mask_number != 0 {
            write!(f, " {{k{}}}", fields.mask_number)?;
        }
        for (is_set, name) in [
            (fields.zeroes, "z"),
            (fields.broadcasts, "broadcast"),
            (fields.rounding != Rounding::Current, fields.rounding.name()),
        ] {
            if is_set {
                write!(f, " {{{name}}}")?;
            }
        }
        Ok(())
    }
}
