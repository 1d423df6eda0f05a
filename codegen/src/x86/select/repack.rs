//! Vectors that cross a call in another form than the one in which they are
//! [held](crate::x86::vector_layout).
//!
//! The psABI knows only vectors that fill a register. LLVM pads or widens another where one step
//! makes it fill one, and otherwise passes each lane as a scalar. So `<3 x float>` takes one `xmm`,
//! while `<3 x double>` takes three without AVX. Such vectors are rare, and simply change their
//! form through a slot of the frame.
//!
//! So do the vectors of `i1` that are held in mask registers. They are passed as if there were no
//! such registers, with the value of each lane in its lowest bit.

use std::ops::Range;

use gepard_ir::{Features, Type, Value};
use smallvec::SmallVec;

use super::Selection;
use crate::mir::{Reg, RegClass};
use crate::x86::value_registers::{BFLOAT, HALF, LeafParts, MemoryField, ValueRegisters};
use crate::x86::vector_layout::{VectorLayout, is_mask, lane_count, register_type};
use crate::x86::{Address, Inst, Op as X86, Size};

/// A register for each part of a value, or for each piece in which it is passed.
pub(super) type Regs = SmallVec<[Reg; 4]>;

const XMM_BYTES: u32 = 16;

/// The bytes of the widest register that LLVM passes a vector in.
pub(super) fn widest_register(value_regs: ValueRegisters<'_>) -> u32 {
    if value_regs.processor.uses_zmm() {
        4 * XMM_BYTES
    } else if value_regs.processor.has(Features::AVX) {
        2 * XMM_BYTES
    } else {
        XMM_BYTES
    }
}

/// How the lanes of a vector are spread over registers of one type.
#[derive(Clone, Copy)]
pub(super) struct Packing {
    /// The type of each register, and how many there are.
    pub piece: Type,
    pub count: u32,
    /// The distance between lanes when the registers are stored side by side.
    lane_bytes: u32,
}

impl Packing {
    /// Which of a vector's `lanes` the mask register with this `index` holds.
    fn lanes_of(self, index: u32, lanes: u32) -> Range<u32> {
        let each = lane_count(self.piece);
        index * each..lanes.min((index + 1) * each)
    }

    /// How LLVM passes a vector of `i1` where there are mask registers.
    fn of_mask(value_regs: ValueRegisters<'_>, layout: VectorLayout) -> Packing {
        let most_lanes = if value_regs.processor.has(Features::AVX512BW) { 64 } else { 32 };
        if layout.lanes.is_power_of_two() && (2..=most_lanes).contains(&layout.lanes) {
            let piece = register_type(layout.size);
            Packing { piece, count: layout.part_count(), lane_bytes: layout.lane_bytes() }
        } else {
            Packing { piece: Type::I8, count: layout.lanes, lane_bytes: 1 }
        }
    }
}

/// The two forms of a vector that has two.
#[derive(Clone, Copy)]
pub(super) struct Repacking {
    lanes: u32,
    held: Packing,
    pub passed: Packing,
}

impl Repacking {
    /// `None` for a leaf that is passed as it is held.
    pub fn of(value_regs: ValueRegisters<'_>, leaf: Type) -> Option<Self> {
        if !leaf.is_vector() {
            return None;
        }
        let layout = VectorLayout::of(leaf, value_regs.processor)?;
        let lanes = layout.lanes;
        let lane_bytes = layout.lane_bytes();
        let LeafParts { ty: part, count } = value_regs.leaf_parts(leaf);
        if is_mask(part) {
            let passed = Packing::of_mask(value_regs, layout);
            return Some(Self { lanes, held: Packing { piece: part, count, ..passed }, passed });
        }
        let padded_bytes = layout.bytes().next_power_of_two();
        let fills_a_register = (XMM_BYTES..=widest_register(value_regs)).contains(&padded_bytes);
        let is_kept = if matches!(leaf.scalar(), HALF | BFLOAT) && padded_bytes < XMM_BYTES {
            true
        } else if layout.is_packed {
            lanes > 1 && (lanes.is_power_of_two() || fills_a_register)
        } else {
            lanes > 1 && lanes.is_power_of_two() && fills_a_register
        };
        if is_kept {
            return None;
        }
        let passed = if lanes > 1 && lanes.is_power_of_two() && padded_bytes < XMM_BYTES {
            // A few integers of odd width are widened until they fill an `xmm`.
            Packing { piece: part, count: 1, lane_bytes: XMM_BYTES / lanes }
        } else {
            let piece =
                if leaf.scalar().is_float() { leaf.scalar() } else { Type::int(layout.lane_bits) };
            Packing { piece, count: lanes, lane_bytes }
        };
        Some(Self { lanes, held: Packing { piece: part, count, lane_bytes }, passed })
    }
}

impl Selection<'_> {
    /// The pieces in which a value is passed.
    pub(super) fn pieces_to_pass(&mut self, value: Value) -> Regs {
        let mut pieces = Regs::new();
        let mut next_part = 0;
        for MemoryField { ty: leaf, .. } in self.value_regs.leaves(self.func.ty(value)) {
            let end = next_part + self.value_regs.leaf_parts(leaf).count;
            let parts: Regs = (next_part..end).map(|index| self.part_reg(value, index)).collect();
            next_part = end;
            let Some(Repacking { lanes, held, passed }) = Repacking::of(self.value_regs, leaf)
            else {
                pieces.extend(parts);
                continue;
            };
            let repacked = self.new_pieces(passed);
            self.repack(lanes, held, &parts, passed, &repacked);
            pieces.extend(repacked);
        }
        pieces
    }

    /// Registers for the pieces in which a value arrives; [`Reg::NONE`] for those that are not
    /// needed.
    ///
    /// Once they are defined, [`Self::unpack_pieces`] makes the value of them.
    pub(super) fn pieces_to_receive(&mut self, value: Value) -> Regs {
        let mut pieces = Regs::new();
        let mut next_part = 0;
        for MemoryField { ty: leaf, .. } in self.value_regs.leaves(self.func.ty(value)) {
            let parts = self.used_parts(value, next_part, leaf);
            next_part += parts.len() as u32;
            match Repacking::of(self.value_regs, leaf) {
                Some(repacking) => pieces.extend(self.new_pieces(repacking.passed)),
                None => pieces.extend(parts),
            }
        }
        pieces
    }

    /// Defines the used parts of `value` from the `pieces` in which it arrived.
    pub(super) fn unpack_pieces(&mut self, value: Value, mut pieces: &[Reg]) {
        let mut next_part = 0;
        for MemoryField { ty: leaf, .. } in self.value_regs.leaves(self.func.ty(value)) {
            let parts = self.used_parts(value, next_part, leaf);
            next_part += parts.len() as u32;
            let mut count = parts.len();
            if let Some(Repacking { lanes, held, passed }) = Repacking::of(self.value_regs, leaf) {
                count = passed.count as usize;
                self.repack(lanes, passed, &pieces[..count], held, &parts);
            }
            pieces = &pieces[count..];
        }
    }

    /// The registers of a leaf that starts at part `first` of `value`.
    fn used_parts(&self, value: Value, first: u32, leaf: Type) -> Regs {
        (first..first + self.value_regs.leaf_parts(leaf).count)
            .map(|index| self.used_part(value, index))
            .collect()
    }

    fn new_pieces(&mut self, packing: Packing) -> Regs {
        (0..packing.count).map(|_| self.new_reg(packing.piece)).collect()
    }

    /// Defines the `targets` that are needed with the lanes that `sources` hold.
    fn repack(&mut self, lanes: u32, from: Packing, sources: &[Reg], to: Packing, targets: &[Reg]) {
        if targets.iter().all(|&target| target == Reg::NONE) {
            return;
        }
        let [from_step, to_step] = [from, to].map(|packing| self.cx.size_of(packing.piece) as u32);
        let bytes = (from.count * from_step).max(to.count * to_step);
        let mut image = self.new_image(bytes);
        for (&source, index) in sources.iter().zip(0..) {
            if is_mask(from.piece) {
                self.store_mask_lanes(from, source, from.lanes_of(index, lanes), image);
            } else {
                self.store_part(from.piece, source, image.offset((index * from_step) as i32));
            }
        }
        if from.lane_bytes != to.lane_bytes {
            let respaced = self.new_image(bytes);
            let size = Size::holding(from.lane_bytes.min(to.lane_bytes));
            for lane in 0..lanes {
                let bits = self.load_bits(size, image.offset((lane * from.lane_bytes) as i32));
                self.store_part(
                    Type::int(8 * size.bytes()),
                    bits,
                    respaced.offset((lane * to.lane_bytes) as i32),
                );
            }
            image = respaced;
        }
        for (&target, index) in targets.iter().zip(0..) {
            if target == Reg::NONE {
                continue;
            }
            if is_mask(to.piece) {
                self.load_mask_lanes(to, target, to.lanes_of(index, lanes), image);
            } else {
                self.load_part(to.piece, target, image.offset((index * to_step) as i32));
            }
        }
    }

    /// Stores each bit of `mask` as the lowest of its lane in `image`.
    fn store_mask_lanes(&mut self, packing: Packing, mask: Reg, lanes: Range<u32>, image: Address) {
        let size = self.reg_size(packing.piece);
        let mut bits = self.move_to_class(mask, RegClass::General, size);
        for lane in lanes {
            self.emit(Inst::store(
                Size::S8,
                bits,
                image.offset((lane * packing.lane_bytes) as i32),
            ));
            bits = self.emit_ri(X86::Shr, size, bits, 1);
        }
    }

    /// Defines `mask` from the lowest bit of each of its lanes in `image`.
    fn load_mask_lanes(&mut self, packing: Packing, mask: Reg, lanes: Range<u32>, image: Address) {
        let size = self.reg_size(packing.piece);
        let mut bits = self.int_reg(0);
        for lane in lanes.rev() {
            let byte = self.load_bits(Size::S8, image.offset((lane * packing.lane_bytes) as i32));
            let bit = self.emit_ri(X86::And, size, byte, 1);
            bits = self.emit_lea(size, Address::new(bit, 0).indexed(bits, 1));
        }
        let moved = self.move_to_class(bits, RegClass::Mask, size);
        self.machine.alias(mask, moved);
    }

    fn new_image(&mut self, bytes: u32) -> Address {
        Address::slot(self.machine.frame.add_slot(bytes.into(), XMM_BYTES))
    }
}
