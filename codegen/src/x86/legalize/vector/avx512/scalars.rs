//! What AVX-512 does for single floats: unsigned conversions, and write masks on the lowest lane.

use gepard_ir::{Flags, Op, Type, Value};

use super::emit::WriteMask;
use crate::x86::legalize::legalizer::{Legalizer, Values};
use crate::x86::legalize::vector::emit::for_floats;
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::vector_layout::{CHUNK_BYTES, is_mask, register_type};
use crate::x86::{Op as X86, Rounding, Size};

impl Legalizer<'_> {
    /// `fptoui` to `i64`.
    pub(in crate::x86::legalize) fn avx512_float_to_u64(&mut self, source: Value) -> Option<Value> {
        let op = for_floats(self.ty(source), X86::Vcvttss2usi, X86::Vcvttsd2usi)?;
        self.has_avx512().then(|| self.emit_conversion(op, Size::S64, Type::I64, source))
    }

    /// `uitofp` from `i64`.
    pub(in crate::x86::legalize) fn avx512_u64_to_float(
        &mut self,
        source: Value,
        to: Type,
    ) -> Option<Value> {
        let op = for_floats(to, X86::Vcvtusi2ss, X86::Vcvtusi2sd).filter(|_| self.has_avx512())?;
        // The other lanes of the result come from here, and zero is ready at once.
        let other_lanes = self.zero(register_type(Size::S128));
        let machine = MachineOp { op, size: Size::S64, sources: SourceSlots::ARm, imm: 0 };
        Some(self.emit(machine, to, &[other_lanes, source]))
    }

    /// The idiom that headers use for a masked scalar instruction, which ends in `inst`:
    ///
    /// ```text
    /// insertelement %vector, (select (extractelement %mask, 0), %new, (extractelement %old, 0)), 0
    /// ```
    pub(in crate::x86::legalize) fn masked_lowest_lane(&mut self, inst: Value) -> Option<Value> {
        let ty = self.ty(inst);
        let merge =
            self.for_any_floats(ty, [X86::VmovshMerge, X86::MovssMerge, X86::MovsdMerge])?;
        let [vector, choice] = self.as_lowest_lane_insertion(inst)?;
        let func = self.func();
        if !self.has_avx512()
            || self.layout(ty).bytes() != CHUNK_BYTES
            || func.op(choice) != Op::Select
        {
            return None;
        }
        let [condition, new, old] = func.unpack(choice);
        let mask = self.vector_of_lowest_lane(condition)?;
        if !is_mask(self.ty(mask)) || !self.regs.is_single(self.ty(mask)) {
            return None;
        }
        let write_mask = if self.may_be_zero(old) {
            WriteMask::Zero(mask)
        } else {
            let pass_through = self.vector_of_lowest_lane(old).filter(|&old| self.ty(old) == ty)?;
            WriteMask::Merge { mask, pass_through }
        };

        // The headers first compute the whole vector without a mask.
        let vector = self.as_lowest_lane_insertion(vector).map_or(vector, |[rest, _]| rest);
        let position = self.int(Type::I32, 0);
        let unmasked = self.b.inst(Op::InsertElement, ty, Flags::NONE, &[vector, new, position]);
        if let Some(operation) = self.lowest_lane_operation(unmasked)
            && let Some(masked) = self.repeat_under_mask(operation, write_mask)
        {
            return Some(masked);
        }
        let new = self.in_lowest_lane(new);
        let machine = MachineOp { op: merge, size: Size::S128, sources: SourceSlots::ARm, imm: 0 };
        Some(self.emit_masked(machine, ty, &[vector, new], write_mask))
    }

    /// The vector and the scalar of an `insertelement` at lane 0.
    fn as_lowest_lane_insertion(&self, value: Value) -> Option<[Value; 2]> {
        let func = self.func();
        if func.op(value) != Op::InsertElement {
            return None;
        }
        let [vector, scalar, index] = func.unpack(value);
        (func.as_int(index) == Some(0)).then_some([vector, scalar])
    }

    /// The vector of an `extractelement` at lane 0.
    fn vector_of_lowest_lane(&self, value: Value) -> Option<Value> {
        let func = self.func();
        if func.op(value) != Op::ExtractElement {
            return None;
        }
        let [vector, index] = func.unpack(value);
        (func.as_int(index) == Some(0)).then_some(vector)
    }

    fn repeat_under_mask(&mut self, operation: Value, mut write_mask: WriteMask) -> Option<Value> {
        let machine = MachineOp::of(self.func(), operation)?;
        let sources: Values = self.func().operands(operation).collect();
        if let WriteMask::Merge { mask, pass_through } = write_mask
            && machine.op.row().accumulates()
        {
            if sources[0] != pass_through {
                return None;
            }
            write_mask = WriteMask::Implied(mask);
        }
        let can_mask = self.can_emit_evex(machine, write_mask, Rounding::Current);
        can_mask.then(|| self.emit_masked(machine, self.ty(operation), &sources, write_mask))
    }
}
