//! Changes the width of a vector's lanes, for casts and for masks.
//!
//! Integer lanes are extended by `pmovzx` or `pmovsx` where the processor has them. Otherwise their
//! width is doubled step by step. A truncation is a shuffle, or halves the width by packing.

use gepard_ir::{Type, Value};

use super::byte_picks::{BytePicks, Domain};
use super::emit::{UNPACK_HIGH, UNPACK_LOW, shuffle_imm};
use crate::x86::legalize::legalizer::{Legalizer, Values};
use crate::x86::vector_layout::{CHUNK_BYTES, VectorLayout, integers_like, register_type};
use crate::x86::{Op as X86, Size};

/// What the lanes hold whose width is being changed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LaneKind {
    Unsigned,
    Signed,
    /// All ones or all zeros, which makes both extension and truncation cheaper.
    Mask,
}

/// The `pmovzx` or `pmovsx` from lanes of one width to another.
pub(super) fn extension_instruction(from_bits: u32, to_bits: u32, kind: LaneKind) -> X86 {
    use X86::*;
    let (zero_extend, sign_extend) = match (from_bits, to_bits) {
        (8, 16) => (Pmovzxbw, Pmovsxbw),
        (8, 32) => (Pmovzxbd, Pmovsxbd),
        (8, _) => (Pmovzxbq, Pmovsxbq),
        (16, 32) => (Pmovzxwd, Pmovsxwd),
        (16, _) => (Pmovzxwq, Pmovsxwq),
        _ => (Pmovzxdq, Pmovsxdq),
    };
    if kind == LaneKind::Unsigned { zero_extend } else { sign_extend }
}

impl Legalizer<'_> {
    /// Changes the width of lanes that are all ones or all zeros.
    pub(super) fn resize_wide_mask(&mut self, wide: Value, to: Type) -> Value {
        self.resize_lanes(wide, to, LaneKind::Mask)
    }

    /// Extends or truncates integer lanes.
    pub(super) fn resize_lanes(&mut self, source: Value, to: Type, kind: LaneKind) -> Value {
        let mut layout = self.layout(self.ty(source));
        let target = self.layout(to);
        if layout.lane_bits == target.lane_bits {
            return self.reinterpret(source, to);
        }
        if layout.lane_bits > target.lane_bits {
            return self
                .avx512_truncate(source, to)
                .unwrap_or_else(|| self.truncate_lanes(source, to, kind));
        }
        let op = extension_instruction(layout.lane_bits, target.lane_bits, kind);
        if self.supports_at(op, target.size) {
            return self.widening_conversion(op, source, to);
        }
        let mut chunks = self.chunks(source);
        let source_bits = layout.lane_bits;
        while layout.lane_bits < target.lane_bits {
            // Up to 32 bits, a signed lane is repeated like a mask, and then shifted down once.
            let is_repeated = kind == LaneKind::Signed && layout.lane_bits < 32;
            let mut doubled = Values::new();
            for chunk in chunks {
                doubled.extend(self.double_lanes(
                    layout,
                    chunk,
                    if is_repeated { LaneKind::Mask } else { kind },
                ));
            }
            layout.lane_bits *= 2;
            doubled.truncate(layout.chunk_count() as usize);
            if is_repeated && layout.lane_bits == target.lane_bits.min(32) {
                let shift = if layout.lane_bits == 16 { X86::Psraw } else { X86::Psrad };
                for chunk in &mut doubled {
                    *chunk = self.emit_shift(shift, *chunk, layout.lane_bits - source_bits);
                }
            }
            chunks = doubled;
        }
        self.join_chunks(to, &chunks)
    }

    /// Interleaves the lanes of a chunk with their upper halves, which gives two chunks.
    fn double_lanes(&mut self, layout: VectorLayout, chunk: Value, kind: LaneKind) -> [Value; 2] {
        use X86::*;
        let zero = self.constant_register(Size::S128, &[0]);
        let upper_halves = match kind {
            LaneKind::Unsigned => zero,
            LaneKind::Signed => {
                self.emit_binary(layout.pick([Pcmpgtb, Pcmpgtw, Pcmpgtd, Pcmpgtq]), zero, chunk)
            }
            LaneKind::Mask => chunk,
        };
        let low = self.emit_binary(layout.pick(UNPACK_LOW), chunk, upper_halves);
        let high = self.emit_binary(layout.pick(UNPACK_HIGH), chunk, upper_halves);
        [low, high]
    }

    fn truncate_lanes(&mut self, source: Value, to: Type, kind: LaneKind) -> Value {
        use X86::*;
        let (layout, target) = (self.layout(self.ty(source)), self.layout(to));
        let is_one_shuffle = layout.part_count() == 1 && self.supports_at(Pshufb, layout.size);
        let is_one_pack = kind == LaneKind::Mask && layout.lane_bits == 2 * target.lane_bits;
        if target.lane_bits == 32 || (is_one_shuffle && !is_one_pack) {
            return self.pick_low_bytes(source, to);
        }
        let mut vector = source;
        if layout.lane_bits == 64 {
            vector = self.pick_low_bytes(source, integers_like(to, 32));
        }
        // Packing saturates, so each lane must first be in the range of its result.
        let bits = self.layout(self.ty(vector)).lane_bits;
        let is_signed =
            kind == LaneKind::Mask || (target.lane_bits == 16 && !self.supports(Packusdw));
        if kind != LaneKind::Mask {
            vector = self.map_registers(self.ty(vector), [vector], |this, [register]| {
                if this.significant_bits(register, bits) + u32::from(is_signed) <= target.lane_bits
                {
                    register
                } else if is_signed {
                    let raised = this.emit_shift(Pslld, register, 16);
                    this.emit_shift(Psrad, raised, 16)
                } else {
                    this.emit_with_splat(Pand, register, bits, (1 << target.lane_bits) - 1)
                }
            });
        }
        if bits == 32 {
            let fits_signed = is_signed || target.lane_bits == 8;
            vector = self.pack_halves(vector, if fits_signed { Packssdw } else { Packusdw });
        }
        if target.lane_bits == 8 {
            vector = self.pack_halves(vector, if is_signed { Packsswb } else { Packuswb });
        }
        self.reinterpret(vector, to)
    }

    /// A truncation as a shuffle.
    fn pick_low_bytes(&mut self, source: Value, to: Type) -> Value {
        let target = self.layout(to);
        let registers = self.registers(source);
        let mut results = Values::new();
        for first in (0..target.lanes).step_by(target.lanes_per_register() as usize) {
            let mut picks = BytePicks::new();
            for lane in first..target.lanes.min(first + target.lanes_per_register()) {
                let end = picks.len() + target.lane_bytes() as usize;
                self.pick_lane(&mut picks, source, &registers, lane);
                picks.truncate(end);
            }
            results.push(self.shuffle_bytes(picks, target.size, Domain::Integer));
        }
        self.join_registers(to, &results)
    }

    /// Halves the width of the lanes by `pack`, which saturates.
    pub(super) fn pack_halves(&mut self, vector: Value, pack: X86) -> Value {
        let layout = self.layout(self.ty(vector));
        let packs_ymm = layout.bytes() > Size::S256.bytes() && self.supports_at(pack, Size::S256);
        let bytes = if packs_ymm { Size::S256.bytes() } else { CHUNK_BYTES };
        let mut pieces = Values::new();
        for offset in (0..layout.bytes()).step_by(2 * bytes as usize) {
            let low = self.bytes_from(vector, offset, bytes);
            let has_high = offset + bytes < layout.bytes();
            let high = if has_high { self.bytes_from(vector, offset + bytes, bytes) } else { low };
            let mut packed = self.emit_binary(pack, low, high);
            if packs_ymm {
                // Each chunk has been packed on its own.
                packed = self.emit_unary_imm(X86::Vpermq, packed, shuffle_imm([0, 2, 1, 3]));
            }
            pieces.push(packed);
        }
        self.join_pieces(integers_like(self.ty(vector), layout.lane_bits / 2), pieces, bytes)
    }

    /// Applies an instruction that fills a whole register from the first bytes of a smaller one.
    pub(super) fn widening_conversion(&mut self, op: X86, source: Value, to: Type) -> Value {
        let target = self.layout(to);
        let growth = target.lane_bits / self.layout(self.ty(source)).lane_bits;
        let mut registers = Values::new();
        for index in 0..target.part_count() {
            let count = target.size.bytes() / growth;
            let lanes = self.bytes_from(source, index * count, count);
            registers.push(self.emit_conversion(
                op,
                target.size,
                register_type(target.size),
                lanes,
            ));
        }
        self.join_registers(to, &registers)
    }
}
