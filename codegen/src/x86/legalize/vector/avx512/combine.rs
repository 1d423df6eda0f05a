//! Joins machine operations that AVX-512 can do as one, once the whole function is legal.
//!
//! | An operation that only feeds | becomes |
//! |---|---|
//! | a blend, or a move that zeroes | the same under that write mask |
//! | `kand`, if it is a comparison | the same under the other mask |
//! | `knot`, if it is a comparison | the opposite comparison |
//! | more [logic](super::logic), if it is logic | `vpternlog`, `kandn` or `kxnor` |
//!
//! Needs: no dead code, since it counts uses. Cost: two sweeps. Gives up on: operations in
//! different blocks, and write masks in strict functions, where they would hide exceptions.

use gepard_ir::{EntityRef, Function, Op, Type, Value};

use super::compare::{
    BLEND, EQUAL, GREATER, IF_AT_MOST, IF_EQUAL, INVERT, SIGNED, TEST_NOT, UNSIGNED,
};
use super::emit::{MASKED_MOVE, WriteMask};
use super::masks::{FROM_MASK, KAND, KANDN, KNOT, KXNOR, KXOR, MaskOps, SIGNS_TO_MASK, TEST};
use super::names::{evex_instruction, masked_lane_bytes};
use crate::x86::legalize::legalizer::{Legalizer, Values};
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::{Evex, Masking, Op as X86, Props, Size};

/// Instructions that do the same without a write mask, and the two of them whose mask governs lanes
/// of 32 and of 64 bits.
type SameUnmasked = (&'static [X86], [X86; 2]);

#[rustfmt::skip]
const SAME_UNMASKED: &[SameUnmasked] = {
    use X86::*;
    &[
        (&[Pand, Andps, Andpd], [Vpandd, Vpandq]),
        (&[Pandn, Andnps, Andnpd], [Vpandnd, Vpandnq]),
        (&[Por, Orps, Orpd], [Vpord, Vporq]),
        (&[Pxor, Xorps, Xorpd], [Vpxord, Vpxorq]),
        (&[], [Vpternlogd, Vpternlogq]),
        (&[Roundps], [Vrndscaleps; 2]),
        (&[Roundpd], [Vrndscalepd; 2]),
        (&[], [Vshufi32x4, Vshufi64x2]),
        (&[], [Vshuff32x4, Vshuff64x2]),
        (&[Vinsertf128, Vinserti128, Vinsertf32x4, Vinsertf64x2], [Vinserti32x4, Vinserti64x2]),
        (&[Vinsertf32x8, Vinsertf64x4], [Vinserti32x8, Vinserti64x4]),
        (&[Vextractf128, Vextracti128, Vextractf32x4, Vextractf64x2], [Vextracti32x4, Vextracti64x2]),
        (&[Vextractf32x8, Vextractf64x4], [Vextracti32x8, Vextracti64x4]),
    ]
};

/// The state of one run.
pub(super) struct Combiner<'a, 'b> {
    pub legalizer: &'a mut Legalizer<'b>,
    /// How often each value is an operand, or more.
    use_counts: Vec<u32>,
    /// The operations whose work the one being made has taken over.
    pub absorbed: Values,
}

impl Legalizer<'_> {
    pub(in crate::x86::legalize) fn combine_for_avx512(&mut self) {
        let func = self.func();
        let mut use_counts = vec![0; func.value_bound()];
        let mut operations = Vec::new();
        for inst in func.all_insts() {
            for operand in func.operands(inst) {
                use_counts[operand.index()] += 1;
            }
            if let Op::Machine(_) = func.op(inst) {
                operations.push(inst);
            }
        }
        let mut combiner = Combiner { legalizer: self, use_counts, absorbed: Values::new() };
        for inst in operations {
            combiner.visit(inst);
        }
    }
}

impl Combiner<'_, '_> {
    pub(super) fn func(&self) -> &Function {
        self.legalizer.func()
    }

    pub(super) fn uses(&self, value: Value) -> u32 {
        self.use_counts.get(value.index()).copied().unwrap_or(u32::MAX)
    }

    /// Rewrites `inst` as long as that takes in an operation before it.
    fn visit(&mut self, mut inst: Value) {
        self.legalizer.insert_before(inst);
        while let Some(combined) = self.combine(inst) {
            let uses = self.uses(inst);
            let func = &mut *self.legalizer.b.func;
            self.use_counts.resize(func.value_bound(), u32::MAX);
            self.use_counts[combined.index()] = uses;
            func.replace(inst, combined);
            for absorbed in self.absorbed.drain(..) {
                func.remove(absorbed);
            }
            inst = combined;
            self.legalizer.insert_before(inst);
        }
    }

    fn combine(&mut self, inst: Value) -> Option<Value> {
        let (machine, evex) = MachineOp::unpack(self.func().op(inst))?;
        let op = machine.op;
        match evex.masking {
            Masking::Merge if BLEND.contains(&op) => {
                let [pass_through, chosen, mask] = self.func().unpack(inst);
                self.fold_write_mask(inst, chosen, WriteMask::Merge { mask, pass_through })
            }
            Masking::Zero if MASKED_MOVE.contains(&op) => {
                let [chosen, mask] = self.func().unpack(inst);
                self.fold_write_mask(inst, chosen, WriteMask::Zero(mask))
            }
            Masking::None if KAND.contains(&op) => {
                let [a, b] = self.func().unpack(inst);
                self.fold_into_and(inst, op, b, a).or_else(|| self.fold_into_and(inst, op, a, b))
            }
            Masking::None if KNOT.contains(&op) => self.fold_into_not(inst, op),
            Masking::None if FROM_MASK.contains(&op) => self.move_signs_directly(inst),
            Masking::None => self.fuse_logic(inst, machine),
            _ => None,
        }
    }

    /// The machine operation that `value` is, if it has no write mask, and `user` is in its block
    /// and is all that uses it.
    fn unmasked_if_only_for(&self, user: Value, value: Value) -> Option<(MachineOp, Evex)> {
        let func = self.func();
        let op @ Op::Machine(_) = func.op(value) else { return None };
        if self.uses(value) != 1 || func.block_of(value) != func.block_of(user) {
            return None;
        }
        MachineOp::unpack(op).filter(|(_, evex)| evex.masking == Masking::None)
    }

    /// Likewise, if it has no embedded rounding either.
    pub(super) fn plain_if_only_for(&self, user: Value, value: Value) -> Option<MachineOp> {
        let (machine, evex) = self.unmasked_if_only_for(user, value)?;
        (evex == Evex::NONE).then_some(machine)
    }

    /// Puts `write_mask` on the operation `chosen`, whose lanes `select` takes under that mask.
    fn fold_write_mask(
        &mut self,
        select: Value,
        operand: Value,
        mut write_mask: WriteMask,
    ) -> Option<Value> {
        let ty = self.func().ty(select);
        // Without VL, a `select` of smaller vectors works on copies in `zmm` registers.
        let is_copy = self.plain_if_only_for(select, operand).is_some_and(|it| it.op == X86::Copy);
        let chosen = if is_copy { self.func().operand(operand, 0) } else { operand };
        let used = if is_copy {
            self.legalizer.packed_layout(self.func().ty(chosen))?
        } else {
            self.legalizer.layout(ty)
        };
        let (mut machine, evex) = self.unmasked_if_only_for(select, chosen)?;
        let (selecting, _) = MachineOp::unpack(self.func().op(select))?;
        let variant = |variants: [X86; 4]| variants.iter().position(|&op| op == selecting.op);
        let lane_bytes = 1 << variant(BLEND).or(variant(MASKED_MOVE))?;
        machine.op = with_masked_lanes(machine.op, lane_bytes)?;

        // Above its result, an instruction that narrows clears the register whatever the mask.
        let fits = used.bytes() <= result_bytes(machine)
            && used.size <= selecting.size
            && machine.size >= selecting.size;
        if !fits || self.legalizer.is_strict() {
            return None;
        }
        let mut sources: Values = self.func().operands(chosen).collect();
        if let WriteMask::Merge { mask, pass_through } = write_mask
            && machine.op.row().accumulates()
        {
            machine.op = with_first_source(machine.op, &mut sources, pass_through)?;
            write_mask = WriteMask::Implied(mask);
        }
        if !self.legalizer.can_emit_evex(machine, write_mask, evex.rounding) {
            return None;
        }
        self.absorbed.extend(is_copy.then_some(operand));
        self.absorbed.push(chosen);
        Some(self.legalizer.emit_evex(machine, ty, &sources, write_mask, evex.rounding))
    }

    /// Takes `inner` into `inst`, which is the `kand` of that and `other`.
    fn fold_into_and(
        &mut self,
        inst: Value,
        and: X86,
        inner: Value,
        other: Value,
    ) -> Option<Value> {
        let (machine, evex) = self.unmasked_if_only_for(inst, inner)?;
        let ty = self.func().ty(inst);
        let sources: Values = self.func().operands(inner).collect();
        let combined = if machine.op == counterpart(and, KAND, KNOT)? {
            let and_not = MachineOp {
                op: counterpart(and, KAND, KANDN)?,
                sources: SourceSlots::ARm,
                ..machine
            };
            self.legalizer.emit(and_not, ty, &[sources[0], other])
        } else {
            let write_mask = WriteMask::Implied(other);
            let is_as_wide = self.legalizer.mask_width(inner) == self.legalizer.mask_width(inst);
            let can_mask = self.legalizer.can_emit_evex(machine, write_mask, evex.rounding);
            if !is_as_wide || !can_mask || self.legalizer.is_strict() {
                return None;
            }
            self.legalizer.emit_evex(machine, ty, &sources, write_mask, evex.rounding)
        };
        self.absorbed.push(inner);
        Some(combined)
    }

    /// Takes its operand into `inst`, which is a `knot`.
    fn fold_into_not(&mut self, inst: Value, not: X86) -> Option<Value> {
        let inner = self.func().operand(inst, 0);
        let machine = self.plain_if_only_for(inst, inner)?;
        let inverse = if machine.op == counterpart(not, KNOT, KXOR)? {
            MachineOp { op: counterpart(not, KNOT, KXNOR)?, ..machine }
        } else {
            // A comparison clears the bits above its lanes, so those must not be part of the mask.
            let lanes = self.func().ty(inst).lanes()?;
            if self.legalizer.mask_length(inner) < lanes {
                return None;
            }
            opposite_comparison(machine)?
        };
        let sources: Values = self.func().operands(inner).collect();
        self.absorbed.push(inner);
        Some(self.legalizer.emit(inverse, self.func().ty(inst), &sources))
    }

    /// `pmovmskb` and its kin move signs to a general register without a mask register between.
    fn move_signs_directly(&mut self, inst: Value) -> Option<Value> {
        let inner = self.func().operand(inst, 0);
        let machine = self.plain_if_only_for(inst, inner)?;
        let lanes = SIGNS_TO_MASK.iter().position(|&op| op == machine.op)?;
        let op = [Some(X86::Pmovmskb), None, Some(X86::Movmskps), Some(X86::Movmskpd)][lanes]?;
        if machine.size == Size::S512 {
            return None;
        }
        self.absorbed.push(inner);
        let vector = self.func().operand(inner, 0);
        Some(self.legalizer.emit_conversion(op, machine.size, Type::I32, vector))
    }
}

/// The variant in `to` that has the place of `op` in `from`.
fn counterpart(op: X86, from: MaskOps, to: MaskOps) -> Option<X86> {
    Some(to[from.iter().position(|&variant| variant == op)?])
}

fn opposite_comparison(machine: MachineOp) -> Option<MachineOp> {
    let MachineOp { op, imm, .. } = machine;
    let (op, imm) = if let Some(general) = counterpart(op, EQUAL, SIGNED) {
        (general, IF_EQUAL | INVERT)
    } else if let Some(general) = counterpart(op, GREATER, SIGNED) {
        (general, IF_AT_MOST)
    } else if [SIGNED, UNSIGNED].as_flattened().contains(&op)
        || matches!(op, X86::Vcmpps | X86::Vcmppd)
    {
        (op, imm ^ INVERT)
    } else {
        (counterpart(op, TEST, TEST_NOT).or(counterpart(op, TEST_NOT, TEST))?, imm)
    };
    Some(MachineOp { op, imm, ..machine })
}

/// An instruction that does the same as `op`, and whose write mask governs lanes of `lane_bytes`.
fn with_masked_lanes(op: X86, lane_bytes: u32) -> Option<X86> {
    let same =
        SAME_UNMASKED.iter().find(|(others, pair)| others.contains(&op) || pair.contains(&op));
    let candidates = same.map_or([op; 2], |&(_, pair)| pair);
    let fits =
        |&op: &X86| !op.row().has(Props::ONLY_128) && masked_lane_bytes(op) == Some(lane_bytes);
    candidates.into_iter().find(fits)
}

/// The bytes that a packed instruction computes.
fn result_bytes(machine: MachineOp) -> u32 {
    let row = machine.op.row();
    if machine.sources == SourceSlots::A {
        return row.rm_bytes(machine.size);
    }
    let halvings = u32::from(row.has(Props::NARROWS)) + u32::from(row.has(Props::NARROWS_TWICE));
    machine.size.bytes() >> halvings
}

/// The sibling of the three-source instruction `op` that overwrites `first`, for which this
/// reorders `sources`.
fn with_first_source(op: X86, sources: &mut Values, first: Value) -> Option<X86> {
    let [a, rm, b] = sources[..] else { return None };
    if a == first {
        return Some(op);
    }
    let mnemonic = op.row().mnemonic;
    if mnemonic.starts_with("permt2") && b == first {
        // The indices and the first table change places.
        sources.swap(0, 2);
        return evex_instruction(&mnemonic.replace("permt2", "permi2"));
    }
    if mnemonic.starts_with("permi2") && b == first {
        sources.swap(0, 2);
        return evex_instruction(&mnemonic.replace("permi2", "permt2"));
    }
    // The digits of a fused multiply-add name its two factors and its addend.
    let orders = [("132", [a, rm, b]), ("213", [b, a, rm]), ("231", [b, rm, a])];
    let (order, [x, y, addend]) = orders.into_iter().find(|(order, _)| mnemonic.contains(order))?;
    let (new_order, reordered) = if addend == first {
        ("231", [addend, y, x])
    } else if x == first {
        ("132", [x, y, addend])
    } else if y == first {
        ("213", [y, addend, x])
    } else {
        return None;
    };
    sources.copy_from_slice(&reordered);
    evex_instruction(&mnemonic.replace(order, new_order))
}
