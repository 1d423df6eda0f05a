//! Comparisons into `k` registers, and `select` by them.

use gepard_ir::{BinOp, FloatPredicate, IntPredicate, Op, Value};

use super::emit::{MASKED_MOVE, WriteMask};
use super::masks::{SIGNS_TO_MASK, TEST};
use crate::x86::legalize::legalizer::{Legalizer, Values};
use crate::x86::legalize::vector::emit::for_floats;
use crate::x86::legalize::vector::strict::avx_compare_immediate;
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::value_registers::{BFLOAT, HALF};
use crate::x86::vector_layout::{VectorLayout, is_mask, mask_register_type, register_type};
use crate::x86::{Op as X86, Size};

// The variants of instructions for lanes of 8, 16, 32 and 64 bits.
pub(super) const EQUAL: [X86; 4] = [X86::Vpcmpeqb, X86::Vpcmpeqw, X86::Vpcmpeqd, X86::Vpcmpeqq];
pub(super) const GREATER: [X86; 4] = [X86::Vpcmpgtb, X86::Vpcmpgtw, X86::Vpcmpgtd, X86::Vpcmpgtq];
pub(super) const SIGNED: [X86; 4] = [X86::Vpcmpb, X86::Vpcmpw, X86::Vpcmpd, X86::Vpcmpq];
pub(super) const UNSIGNED: [X86; 4] = [X86::Vpcmpub, X86::Vpcmpuw, X86::Vpcmpud, X86::Vpcmpuq];
pub(super) const TEST_NOT: [X86; 4] =
    [X86::Vptestnmb, X86::Vptestnmw, X86::Vptestnmd, X86::Vptestnmq];
pub(super) const BLEND: [X86; 4] = [X86::Vpblendmb, X86::Vpblendmw, X86::Vpblendmd, X86::Vpblendmq];

// The immediates of `vpcmp`.
pub(super) const IF_EQUAL: u8 = 0;
const IF_LESS: u8 = 1;
pub(super) const IF_AT_MOST: u8 = 2;
/// This bit of the immediate of `vpcmp` or `vcmpps` inverts the result.
pub(super) const INVERT: u8 = 4;

fn integer_immediate(predicate: IntPredicate) -> u8 {
    use IntPredicate::*;
    match predicate {
        Eq => IF_EQUAL,
        Slt | Ult => IF_LESS,
        Sle | Ule => IF_AT_MOST,
        _ => INVERT | integer_immediate(predicate.inverse()),
    }
}

impl Legalizer<'_> {
    pub(super) fn compare_integers_into_mask(
        &mut self,
        inst: Value,
        predicate: IntPredicate,
    ) -> Option<Value> {
        let [a, b] = self.func().unpack(inst);
        let layout = self.packed_layout(self.ty(a))?;
        self.pick_evex(layout, SIGNED)?;
        let mut pieces = Values::new();
        for index in 0..layout.part_count() {
            let a = self.register(a, index);
            let b = self.register(b, index);
            pieces.push(if self.prefers_swapped(a, b) {
                self.compare_integer_registers(layout, predicate.swapped(), b, a)
            } else {
                self.compare_integer_registers(layout, predicate, a, b)
            });
        }
        Some(self.join_mask_pieces(self.ty(inst), pieces, layout.lanes_per_register()))
    }

    /// Whether only `a` could be a memory operand, which must come second.
    fn prefers_swapped(&self, a: Value, b: Value) -> bool {
        self.may_stay_in_memory(a) && !self.may_stay_in_memory(b)
    }

    pub(super) fn may_stay_in_memory(&self, register: Value) -> bool {
        matches!(self.func().op(register), Op::Load(_) | Op::Const(_))
    }

    fn compare_integer_registers(
        &mut self,
        layout: VectorLayout,
        predicate: IntPredicate,
        a: Value,
        b: Value,
    ) -> Value {
        use IntPredicate::*;
        let is_with_zero = self.may_be_zero(b);
        let (variants, imm) = match predicate {
            Eq | Ne if is_with_zero => {
                let op = layout.pick(if predicate == Eq { TEST_NOT } else { TEST });
                let tested = match MachineOp::of(self.func(), a) {
                    Some(machine) if machine.op == X86::Pand => self.func().unpack(a),
                    _ => [a, a],
                };
                return self.emit_comparison(op, layout, &tested, 0);
            }
            Slt if is_with_zero && let Some(op) = self.pick_evex(layout, SIGNS_TO_MASK) => {
                return self.emit_comparison(op, layout, &[a], 0);
            }
            Eq => (EQUAL, 0),
            Sgt => (GREATER, 0),
            Ult | Ule | Ugt | Uge => (UNSIGNED, integer_immediate(predicate)),
            _ => (SIGNED, integer_immediate(predicate)),
        };
        self.emit_comparison(layout.pick(variants), layout, &[a, b], imm)
    }

    pub(super) fn compare_floats_into_mask(
        &mut self,
        inst: Value,
        predicate: FloatPredicate,
    ) -> Option<Value> {
        let [a, b] = self.func().unpack(inst);
        let layout = self.layout(self.ty(a));
        let op = match self.ty(a).scalar() {
            HALF => X86::Vcmpph,
            BFLOAT => X86::Vcmpbf16,
            _ => for_floats(self.ty(a), X86::Vcmpps, X86::Vcmppd)?,
        };
        let flags = self.func().flags(inst);
        if !self.supports_evex(op, layout.size) {
            return None;
        }
        let mut pieces = Values::new();
        for index in 0..layout.part_count() {
            let a = self.register(a, index);
            let b = self.register(b, index);
            pieces.push(if self.prefers_swapped(a, b) {
                self.emit_comparison(
                    op,
                    layout,
                    &[b, a],
                    avx_compare_immediate(predicate.swapped(), flags),
                )
            } else {
                self.emit_comparison(op, layout, &[a, b], avx_compare_immediate(predicate, flags))
            });
        }
        Some(self.join_mask_pieces(self.ty(inst), pieces, layout.lanes_per_register()))
    }

    /// An instruction that yields one bit for each lane of its sources.
    fn emit_comparison(
        &mut self,
        op: X86,
        layout: VectorLayout,
        sources: &[Value],
        imm: u8,
    ) -> Value {
        let slots = if sources.len() == 1 { SourceSlots::Rm } else { SourceSlots::ARm };
        let lanes = layout.lanes_per_register();
        let machine = MachineOp { op, size: layout.size, sources: slots, imm };
        let mask = self.emit(machine, mask_register_type(lanes), sources);
        self.with_mask_length(mask, lanes)
    }

    /// One register of a wide mask of this layout, if `mask` comes from a comparison that AVX2 can
    /// make in one instruction.
    pub(super) fn compare_again_as_wide(
        &mut self,
        mask: Value,
        layout: VectorLayout,
    ) -> Option<Value> {
        use X86::*;
        let func = self.func();
        let MachineOp { op, size, imm, .. } = MachineOp::of(func, mask)?;
        if size != layout.size || size == Size::S512 {
            return None;
        }
        let greater = layout.pick([Pcmpgtb, Pcmpgtw, Pcmpgtd, Pcmpgtq]);
        let equal = layout.pick([Pcmpeqb, Pcmpeqw, Pcmpeqd, Pcmpeqq]);
        let a = func.operand(mask, 0);
        let b = func.operand(mask, func.operand_count(mask) - 1);
        let zero = self.zero(register_type(size));
        Some(match (op, layout.lane_bits) {
            (Vcmpps, 32) => self.emit_binary_imm(Cmpps, a, b, imm),
            (Vcmppd, 64) => self.emit_binary_imm(Cmppd, a, b, imm),
            _ if op == layout.pick(EQUAL) => self.emit_binary(equal, a, b),
            _ if op == layout.pick(GREATER) => self.emit_binary(greater, a, b),
            _ if op == layout.pick(SIGNED) && imm == IF_LESS => self.emit_binary(greater, b, a),
            _ if op == layout.pick(SIGNS_TO_MASK) => self.emit_binary(greater, zero, a),
            _ if op == layout.pick(TEST_NOT) && a == b => self.emit_binary(equal, a, zero),
            _ => return None,
        })
    }

    /// `select` with a mask as its condition.
    pub(super) fn select_by_mask_register(&mut self, inst: Value) -> Option<Value> {
        let ty = self.ty(inst);
        let [mask, if_true, if_false] = self.func().unpack(inst);
        if is_mask(ty) {
            return self.select_between_masks(mask, if_true, if_false);
        }
        let layout = self.layout(ty);
        if layout.size != Size::S512 && !self.is_in_mask_registers(mask) {
            return None;
        }
        let blend = layout.pick(BLEND);
        let size = self.evex_size(blend, layout.size)?;
        let mut registers = Values::new();
        for index in 0..layout.part_count() {
            let mask = self.mask_from_lane(mask, index * layout.lanes_per_register());
            let if_true = self.register(if_true, index);
            let if_false = self.register(if_false, index);
            let [if_true, if_false] = [if_true, if_false].map(|it| self.resize_register(it, size));
            let blended = if self.may_be_zero(if_false) {
                let op = layout.pick(MASKED_MOVE);
                let machine = MachineOp { op, size, sources: SourceSlots::Rm, imm: 0 };
                self.emit_masked(machine, register_type(size), &[if_true], WriteMask::Zero(mask))
            } else {
                let machine = MachineOp { op: blend, size, sources: SourceSlots::ARm, imm: 0 };
                let sources = [if_false, if_true];
                self.emit_masked(machine, register_type(size), &sources, WriteMask::Implied(mask))
            };
            registers.push(self.resize_register(blended, layout.size));
        }
        Some(self.join_registers(ty, &registers))
    }

    fn select_between_masks(
        &mut self,
        mask: Value,
        if_true: Value,
        if_false: Value,
    ) -> Option<Value> {
        if ![mask, if_true, if_false].iter().any(|&value| self.is_in_mask_registers(value)) {
            return None;
        }
        // These two are how `&&` and `||` are written.
        if self.may_be_zero(if_false) {
            return Some(self.binary(BinOp::And, mask, if_true));
        }
        if self.is_all_true(if_true) {
            return Some(self.binary(BinOp::Or, mask, if_false));
        }
        let differences = self.binary(BinOp::Xor, if_true, if_false);
        let changes = self.binary(BinOp::And, mask, differences);
        Some(self.binary(BinOp::Xor, if_false, changes))
    }
}
