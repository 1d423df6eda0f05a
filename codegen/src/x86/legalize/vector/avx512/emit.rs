//! Adds machine operations that need an EVEX prefix.

use gepard_ir::{Flags, Type, Value};

use crate::x86::legalize::legalizer::{Legalizer, Values};
use crate::x86::machine_op::MachineOp;
use crate::x86::vector_layout::{VectorLayout, register_type};
use crate::x86::{Evex, Masking, Op as X86, Rounding, Size};

/// For lanes of 8, 16, 32 and 64 bits, the move that takes a write mask.
pub(super) const MASKED_MOVE: [X86; 4] =
    [X86::Vmovdqu8, X86::Vmovdqu16, X86::Vmovdqu32, X86::Vmovdqu64];

/// Which lanes of its result an instruction writes, and what the others hold.
#[derive(Clone, Copy)]
pub(super) enum WriteMask {
    None,
    /// The others are zero.
    Zero(Value),
    /// The others come from a vector register.
    Merge {
        mask: Value,
        pass_through: Value,
    },
    /// The instruction itself says what becomes of the others. A comparison clears them, a store
    /// skips them, and an instruction with three sources keeps those of the first.
    Implied(Value),
}

impl Legalizer<'_> {
    /// Whether the function may use `op` at this size with a write mask.
    pub(super) fn supports_evex(&self, op: X86, size: Size) -> bool {
        op.evex_features(size).is_some_and(|features| self.has(features))
    }

    /// The size at which to run `op` on registers of `size`: without VL, only that of a `zmm`.
    pub(in crate::x86::legalize) fn evex_size(&self, op: X86, size: Size) -> Option<Size> {
        [size, Size::S512].into_iter().find(|&size| self.supports_evex(op, size))
    }

    /// Runs an instruction that treats all lanes alike on `zmm` registers, for lack of VL.
    pub(in crate::x86::legalize) fn emit_on_zmm(
        &mut self,
        machine: MachineOp,
        sources: &[Value],
    ) -> Value {
        let mut sources = Values::from_slice(sources);
        for source in &mut sources {
            *source = self.resize_register(*source, Size::S512);
        }
        let size = Size::S512;
        let result = self.emit(MachineOp { size, ..machine }, register_type(size), &sources);
        self.resize_register(result, machine.size)
    }

    /// The variant of an instruction for the lanes of `layout`, if the function may use it.
    pub(super) fn pick_evex(&self, layout: VectorLayout, variants: [X86; 4]) -> Option<X86> {
        Some(layout.pick(variants)).filter(|&op| self.supports_evex(op, layout.size))
    }

    pub(super) fn emit_masked(
        &mut self,
        machine: MachineOp,
        ty: Type,
        sources: &[Value],
        write_mask: WriteMask,
    ) -> Value {
        self.emit_evex(machine, ty, sources, write_mask, Rounding::Current)
    }

    pub(super) fn emit_evex(
        &mut self,
        machine: MachineOp,
        ty: Type,
        sources: &[Value],
        write_mask: WriteMask,
        rounding: Rounding,
    ) -> Value {
        let mut operands = Values::from_slice(sources);
        let masking = match write_mask {
            WriteMask::None => Masking::None,
            WriteMask::Zero(mask) => {
                operands.push(mask);
                Masking::Zero
            }
            WriteMask::Merge { mask, pass_through } => {
                operands.extend([mask, pass_through]);
                Masking::Merge
            }
            WriteMask::Implied(mask) => {
                operands.push(mask);
                Masking::Merge
            }
        };
        self.b.inst(machine.pack_with(Evex { masking, rounding }), ty, Flags::NONE, &operands)
    }

    /// The write mask that takes the lanes which `mask` leaves out from `pass_through`.
    pub(super) fn merge_or_zero(&self, mask: Value, pass_through: Value) -> WriteMask {
        if self.may_be_zero(pass_through) {
            WriteMask::Zero(mask)
        } else {
            WriteMask::Merge { mask, pass_through }
        }
    }

    /// Whether `value` is a constant that is zero or undefined.
    pub(in crate::x86::legalize) fn may_be_zero(&self, value: Value) -> bool {
        let constant = self.func().as_constant(value);
        constant.is_some_and(|constant| constant.is_undefined() || self.cx().is_zero(constant))
    }
}
