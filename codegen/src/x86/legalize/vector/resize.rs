//! Changes the width of a vector's lanes, for casts and for masks.
//!
//! Integer lanes are extended by `pmovzx` or `pmovsx` where the processor has them. Otherwise their
//! width is doubled or halved step by step, one chunk at a time.

use gepard_ir::{Type, Value};

use super::emit::{UNPACK_HIGH, UNPACK_LOW, shuffle_imm};
use crate::x86::legalize::legalizer::{Legalizer, Values};
use crate::x86::vector_layout::{VectorLayout, register_type};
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
        if layout.lane_bits < target.lane_bits {
            let op = extension_instruction(layout.lane_bits, target.lane_bits, kind);
            if self.supports_at(op, target.size) {
                return self.widening_conversion(op, source, to);
            }
        } else if let Some(truncated) = self.avx512_truncate(source, to) {
            return truncated;
        }

        let mut chunks = self.chunks(source);
        while layout.lane_bits < target.lane_bits {
            let mut doubled = Values::new();
            for chunk in chunks {
                doubled.extend(self.double_lanes(layout, chunk, kind));
            }
            layout.lane_bits *= 2;
            doubled.truncate(layout.chunk_count() as usize);
            chunks = doubled;
        }
        while layout.lane_bits > target.lane_bits {
            let mut halved = Values::new();
            for pair in chunks.chunks(2) {
                halved.push(self.halve_lanes(layout, pair, kind));
            }
            layout.lane_bits /= 2;
            chunks = halved;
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

    /// Packs the low halves of the lanes of one or two chunks into one chunk.
    fn halve_lanes(&mut self, layout: VectorLayout, chunks: &[Value], kind: LaneKind) -> Value {
        let mut chunks = Values::from_slice(chunks);
        if kind != LaneKind::Mask {
            for chunk in &mut chunks {
                *chunk = self.avoid_saturation(layout, *chunk);
            }
        }
        let low = chunks[0];
        let high = chunks[chunks.len() - 1];
        match layout.lane_bits {
            64 => self.emit_binary_imm(X86::Shufps, low, high, shuffle_imm([0, 2, 0, 2])),
            32 => self.emit_binary(X86::Packssdw, low, high),
            _ if kind == LaneKind::Mask => self.emit_binary(X86::Packsswb, low, high),
            _ => self.emit_binary(X86::Packuswb, low, high),
        }
    }

    /// The packing instructions saturate, so this extends the low half of each lane over the whole:
    /// with its sign for `packssdw`, and with zeros for `packuswb`.
    fn avoid_saturation(&mut self, layout: VectorLayout, chunk: Value) -> Value {
        match layout.lane_bits {
            16 => self.emit_with_splat(X86::Pand, chunk, 16, 0xff),
            32 => {
                let raised = self.emit_shift(X86::Pslld, chunk, 16);
                self.emit_shift(X86::Psrad, raised, 16)
            }
            _ => chunk,
        }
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
