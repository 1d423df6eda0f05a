//! Truncations, and conversions between integers and floats, in one instruction for each register
//! of the wider side.

use gepard_ir::{BinOp, CastOp, IntPredicate, Type, Value};

use super::names::{evex_instruction, float_suffix};
use crate::x86::legalize::legalizer::{Legalizer, Values};
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::value_registers::HALF;
use crate::x86::vector_layout::{CHUNK_BYTES, VectorLayout, element_bits, is_mask, register_type};
use crate::x86::{Op as X86, Size};

/// The three ways to narrow integer lanes from one width to another.
struct Truncations {
    wrapping: X86,
    signed: X86,
    unsigned: X86,
}

fn truncations(from_bits: u32, to_bits: u32) -> Truncations {
    use X86::*;
    let [wrapping, signed, unsigned] = match (from_bits, to_bits) {
        (16, _) => [Vpmovwb, Vpmovswb, Vpmovuswb],
        (32, 8) => [Vpmovdb, Vpmovsdb, Vpmovusdb],
        (32, _) => [Vpmovdw, Vpmovsdw, Vpmovusdw],
        (_, 8) => [Vpmovqb, Vpmovsqb, Vpmovusqb],
        (_, 16) => [Vpmovqw, Vpmovsqw, Vpmovusqw],
        _ => [Vpmovqd, Vpmovsqd, Vpmovusqd],
    };
    Truncations { wrapping, signed, unsigned }
}

/// The instruction for a cast between scalars of these types, one of which is a float.
pub(super) fn conversion(op: CastOp, from: Type, to: Type) -> Option<X86> {
    let integer_name = |integer: Type| match integer.int_bits()? {
        16 => Some("w"),
        32 => Some("dq"),
        64 => Some("qq"),
        _ => None,
    };
    let float_name = |float: Type| float_suffix(Type::vector(float, 1)?);
    let mnemonic = match op {
        CastOp::SiToFp => format!("cvt{}2{}", integer_name(from)?, float_name(to)?),
        CastOp::UiToFp => format!("cvtu{}2{}", integer_name(from)?, float_name(to)?),
        CastOp::FpToSi => format!("cvtt{}2{}", float_name(from)?, integer_name(to)?),
        CastOp::FpToUi => format!("cvtt{}2u{}", float_name(from)?, integer_name(to)?),
        CastOp::FpExt | CastOp::FpTrunc => match (from, to) {
            (HALF, Type::F32) => return Some(X86::Vcvtph2ps),
            // The instruction of F16C takes an immediate.
            (Type::F32, HALF) => return Some(X86::Vcvtps2phx),
            _ => format!("cvt{}2{}", float_name(from)?, float_name(to)?),
        },
        _ => return None,
    };
    evex_instruction(&mnemonic)
}

impl Legalizer<'_> {
    pub(super) fn avx512_cast(&mut self, op: CastOp, source: Value, to: Type) -> Option<Value> {
        let from = self.ty(source);
        if op == CastOp::Trunc && is_mask(to) {
            self.packed_layout(from)?;
            let low_bits = self.binary_imm(BinOp::And, source, 1);
            return Some(self.icmp_imm(IntPredicate::Ne, low_bits, 0));
        }
        let instruction = conversion(op, from.scalar(), to.scalar())?;
        if !self.supports_evex(instruction, self.layout(from).size.max(self.layout(to).size)) {
            return None;
        }
        Some(match element_bits(from).cmp(&element_bits(to)) {
            std::cmp::Ordering::Less => self.widening_conversion(instruction, source, to),
            std::cmp::Ordering::Equal => self.map_unary(instruction, to, source),
            std::cmp::Ordering::Greater => {
                let mut pieces = self.registers(source);
                for piece in &mut pieces {
                    *piece = self.emit_narrowing(instruction, SourceSlots::Rm, *piece, from, to);
                }
                self.join_narrowed(pieces, from, to)
            }
        })
    }

    /// Truncates integer lanes by `vpmov`, which can also do the clamping that comes before it.
    pub(in crate::x86::legalize) fn avx512_truncate(
        &mut self,
        source: Value,
        to: Type,
    ) -> Option<Value> {
        let from = self.ty(source);
        let layout = self.layout(from);
        let to_bits = self.layout(to).lane_bits;
        let ops = truncations(layout.lane_bits, to_bits);
        if !self.supports_evex(ops.wrapping, layout.size) {
            return None;
        }
        let mut pieces = self.registers(source);
        for piece in &mut pieces {
            let (op, register) = if let Some(value) = self.clamped_unsigned(*piece, layout, to_bits)
            {
                (ops.unsigned, value)
            } else if let Some(value) = self.clamped_signed(*piece, layout, to_bits) {
                (ops.signed, value)
            } else {
                (ops.wrapping, *piece)
            };
            *piece = self.emit_narrowing(op, SourceSlots::A, register, from, to);
        }
        Some(self.join_narrowed(pieces, from, to))
    }

    /// What `register` is computed from, if that is clamped to the unsigned numbers of `bits`.
    fn clamped_unsigned(&self, register: Value, layout: VectorLayout, bits: u32) -> Option<Value> {
        use X86::*;
        let minimum = layout.pick([Pminub, Pminuw, Pminud, Vpminuq]);
        self.operand_beside_splat(register, minimum, layout, (1 << bits) - 1)
    }

    /// Likewise for the signed numbers.
    fn clamped_signed(&self, register: Value, layout: VectorLayout, bits: u32) -> Option<Value> {
        use X86::*;
        let largest = (1 << (bits - 1)) - 1;
        let minimum = layout.pick([Pminsb, Pminsw, Pminsd, Vpminsq]);
        let maximum = layout.pick([Pmaxsb, Pmaxsw, Pmaxsd, Vpmaxsq]);
        let from_above = |value| self.operand_beside_splat(value, minimum, layout, largest);
        let from_below = |value| self.operand_beside_splat(value, maximum, layout, !largest);
        from_above(register).and_then(from_below).or(from_below(register).and_then(from_above))
    }

    /// The first operand of `register`, if that is `op` with `number` in each lane of the second.
    fn operand_beside_splat(
        &self,
        register: Value,
        op: X86,
        layout: VectorLayout,
        number: i64,
    ) -> Option<Value> {
        let func = self.func();
        if MachineOp::of(func, register)?.op != op {
            return None;
        }
        let [operand, constant] = func.unpack(register);
        let lane = &number.to_le_bytes()[..layout.lane_bytes() as usize];
        self.is_filled_with(constant, lane).then_some(operand)
    }

    /// How many bytes of a vector of type `to` come from one register of the wider type `from`.
    fn narrowed_bytes(&self, from: Type, to: Type) -> u32 {
        self.layout(from).lanes_per_register() * self.layout(to).lane_bytes()
    }

    fn emit_narrowing(
        &mut self,
        op: X86,
        slots: SourceSlots,
        register: Value,
        from: Type,
        to: Type,
    ) -> Value {
        let ty = register_type(Size::holding(self.narrowed_bytes(from, to).max(CHUNK_BYTES)));
        let machine = MachineOp { op, size: self.layout(from).size, sources: slots, imm: 0 };
        self.emit(machine, ty, &[register])
    }

    /// The vector of type `to` whose lanes are in `pieces`, one for each register of a `from`.
    pub(super) fn join_narrowed(&mut self, pieces: Values, from: Type, to: Type) -> Value {
        self.join_pieces(to, pieces, self.narrowed_bytes(from, to))
    }
}
