//! The contents of the registers that hold a constant vector of numbers.

use gepard_ir::{Constant, Context, Type};

use crate::x86::value_registers::{FP128, ValueRegisters, word_of};
use crate::x86::vector_layout::{self, VectorLayout, is_mask, lane_count};

/// One register part of `vector`.
pub(crate) fn constant_part(regs: ValueRegisters<'_>, vector: Constant, index: u32) -> Constant {
    let cx = regs.cx;
    let (part, part_count) = vector_layout::parts(vector.ty(), regs.processor);
    if is_mask(part) {
        let lanes = lane_count(part);
        let is_set = |lane| word_of(cx, lane_of(cx, vector, index * lanes + lane), 0) != 0;
        let bits: Vec<_> = (0..lanes).map(|lane| Constant::bool(is_set(lane))).collect();
        return cx.aggregate(part, &bits);
    }
    if part.is_vector() {
        let image = register_image(regs, vector, index);
        let bytes = image.map(|byte| Constant::Int(Type::I8, byte.into()));
        return cx.aggregate(part, &bytes[..lane_count(part) as usize]);
    }
    // The lanes have over 64 bits, and each is held as a scalar would be.
    let parts_per_lane = part_count / lane_count(vector.ty());
    let lane = lane_of(cx, vector, index / parts_per_lane);
    if part == FP128 {
        lane
    } else {
        Constant::Int(part, word_of(cx, lane, index % parts_per_lane))
    }
}

/// The bytes of one vector register of `vector`. Those after the last lane are zero.
pub(crate) fn register_image(regs: ValueRegisters<'_>, vector: Constant, index: u32) -> [u8; 64] {
    let cx = regs.cx;
    let mut image = [0; 64];
    let Some(layout) = VectorLayout::of(vector.ty(), regs.processor) else {
        // Each register holds one `fp128`.
        let lane = lane_of(cx, vector, index);
        image[..8].copy_from_slice(&word_of(cx, lane, 0).to_le_bytes());
        image[8..16].copy_from_slice(&word_of(cx, lane, 1).to_le_bytes());
        return image;
    };
    let lane_bytes = layout.lane_bytes() as usize;
    let first_lane = index * layout.lanes_per_register();
    let register = &mut image[..layout.size.bytes() as usize];
    for (lane, bytes) in (first_lane..layout.lanes).zip(register.chunks_mut(lane_bytes)) {
        let mut bits = word_of(cx, lane_of(cx, vector, lane), 0);
        if is_mask(vector.ty()) {
            bits = bits.wrapping_neg();
        }
        bytes.copy_from_slice(&bits.to_le_bytes()[..lane_bytes]);
    }
    image
}

/// The lanes of a constant mask of up to 64 lanes, as bits.
pub(crate) fn mask_bits(cx: &Context, mask: Constant) -> u64 {
    let mut bits = 0;
    for lane in 0..lane_count(mask.ty()) {
        bits |= word_of(cx, lane_of(cx, mask, lane), 0) << lane;
    }
    bits
}

fn lane_of(cx: &Context, vector: Constant, lane: u32) -> Constant {
    cx.member_of(vector, lane.into()).unwrap_or(Constant::Poison(vector.ty().scalar()))
}
