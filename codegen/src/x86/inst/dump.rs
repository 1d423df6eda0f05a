//! An instruction as a line of a dump.

use std::fmt;

use super::{Form, Inst, Slot};
use crate::mir::Reg;
use crate::x86::debug::as_debug_note;
use crate::x86::{Address, Op, RegClass, Segment};

/// The notation of dumps: `v2 = Add.32 v0 [v1+8]`. An arrow marks memory that is the destination.
impl fmt::Debug for Inst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.op == Op::Cfi {
            return self.cfi_note().fmt(f);
        }
        if let Some(note) = as_debug_note(self) {
            return note.fmt(f);
        }
        for (_, reg) in self.defs() {
            write!(f, "{reg:?} = ")?;
        }
        write!(f, "{:?}.{}", self.op, self.size.bytes() * 8)?;
        let form = self.form();
        for (slot, reg) in self.uses() {
            let is_in_address = form.has_address() && matches!(slot, Slot::Rm | Slot::Index);
            if !is_in_address && self.write_mask_slot() != Some(slot) {
                write!(f, " {reg:?}")?;
            }
        }
        if form.has_address() {
            let Address { base, index, shift, segment, disp } = self.address();
            let arrow = if form == Form::Mem { "" } else { "-> " };
            let segment = match segment {
                Segment::None => "",
                Segment::Fs => "fs:",
                Segment::Gs => "gs:",
            };
            write!(f, " {arrow}{segment}[{base:?}")?;
            if index != Reg::NONE && index.class() != RegClass::Mask {
                write!(f, "+{index:?}*{}", 1 << shift)?;
            }
            write!(f, "{disp:+}]")?;
        } else if let Some(target) = self.reloc_target() {
            write!(f, " {target:?}")?;
        }
        let has_condition = self.encoding().is_some_and(|encoding| encoding.adds_condition);
        match self.op {
            _ if self.has_evex_fields() => self.fmt_evex_fields(f),
            _ if has_condition => write!(f, " if {}", self.cond().name()),
            Op::Movabs => write!(f, " ${}", self.imm64()),
            Op::Jmp => Ok(()),
            _ if self.imm != 0 || matches!(form, Form::Imm | Form::MemImm) => {
                write!(f, " ${}", self.imm)
            }
            _ => Ok(()),
        }
    }
}
