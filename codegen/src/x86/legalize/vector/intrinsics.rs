//! The target-independent intrinsics on vectors, where an instruction or a short sequence does
//! them.

use gepard_ir::{BinOp, CastOp, Flags, FloatPredicate, Intrinsic, Type, Value};

use super::emit::for_floats;
use crate::x86::Op as X86;
use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::legalize::operations::{SignOp, rounding_mode};
use crate::x86::value_registers::is_sse_float;
use crate::x86::vector_layout::VectorLayout;

/// The instruction for an integer intrinsic, whether or not this processor has it.
fn integer_instruction(which: Intrinsic, layout: VectorLayout) -> Option<X86> {
    use X86::*;
    layout.pick(match which {
        Intrinsic::SMax => [Some(Pmaxsb), Some(Pmaxsw), Some(Pmaxsd), None],
        Intrinsic::SMin => [Some(Pminsb), Some(Pminsw), Some(Pminsd), None],
        Intrinsic::UMax => [Some(Pmaxub), Some(Pmaxuw), Some(Pmaxud), None],
        Intrinsic::UMin => [Some(Pminub), Some(Pminuw), Some(Pminud), None],
        Intrinsic::Abs => [Some(Pabsb), Some(Pabsw), Some(Pabsd), None],
        Intrinsic::SAddSat => [Some(Paddsb), Some(Paddsw), None, None],
        Intrinsic::UAddSat => [Some(Paddusb), Some(Paddusw), None, None],
        Intrinsic::SSubSat => [Some(Psubsb), Some(Psubsw), None, None],
        Intrinsic::USubSat => [Some(Psubusb), Some(Psubusw), None, None],
        _ => return None,
    })
}

impl Legalizer<'_> {
    pub(super) fn vector_intrinsic(&mut self, inst: Value, which: Intrinsic) -> Option<Value> {
        use Intrinsic::*;
        let ty = self.ty(inst);
        let args = self.args(inst);
        if self.ty(args[0]) != ty {
            return None;
        }
        let layout = self.packed_layout(ty)?;
        if let Some(op) = integer_instruction(which, layout)
            && self.supports(op)
        {
            return Some(match which {
                Abs => self.map_unary(op, ty, args[0]),
                _ => self.map_binary(op, args[0], args[1]),
            });
        }
        let result = match which {
            SMax | SMin | UMax | UMin | Abs => self.expand_integer_intrinsic(which, ty, &args),
            FShl | FShr => self.vector_funnel_shift(which, args[0], args[1], args[2])?,
            BSwap => self.swap_bytes(layout, args[0])?,
            CtPop => self.count_ones(layout, args[0]),
            Ctlz => self.count_leading_zeros(layout, args[0]),
            Cttz => self.count_zeros_at_end(args[0]),
            BitReverse => self.reverse_bits_of_lanes(layout, args[0]),
            FAbs => self.vector_sign(inst, SignOp::Abs),
            CopySign => self.vector_sign(inst, SignOp::CopySign),
            Sqrt => self.map_unary(for_floats(ty, X86::Sqrtps, X86::Sqrtpd)?, ty, args[0]),
            Fma | FMulAdd if self.supports(X86::Vfmadd231ps) && is_sse_float(ty.scalar()) => {
                self.fused_multiply_add([args[0], args[1], args[2]])
            }
            FMulAdd => {
                let product = self.binary(BinOp::FMul, args[0], args[1]);
                self.binary(BinOp::FAdd, product, args[2])
            }
            MinNum => self.vector_min_max(inst, for_floats(ty, X86::Minps, X86::Minpd)?),
            MaxNum => self.vector_min_max(inst, for_floats(ty, X86::Maxps, X86::Maxpd)?),
            _ => self.vector_round(rounding_mode(which)? as u8, args[0])?,
        };
        Some(result)
    }

    /// `minnum` or `maxnum`, by `op`.
    fn vector_min_max(&mut self, inst: Value, op: X86) -> Value {
        let [_, a, b] = self.func().unpack(inst);
        // The instruction gives its second operand, `a`, if either is NaN. That is right unless `a`
        // is the NaN.
        let chosen = self.map_binary(op, b, a);
        let a_is_nan = self.b.fcmp(FloatPredicate::Uno, a, a);
        if self.func().flags(inst).contains(Flags::NNAN) {
            return chosen;
        }
        self.b.select(a_is_nan, b, chosen)
    }

    fn vector_round(&mut self, mode: u8, vector: Value) -> Option<Value> {
        let ty = self.ty(vector);
        let op = for_floats(ty, X86::Roundps, X86::Roundpd)?;
        if !self.supports(op) {
            return None;
        }
        Some(
            self.map_registers(ty, [vector], |this, [source]| {
                this.emit_unary_imm(op, source, mode)
            }),
        )
    }

    /// A funnel shift by one constant, as two shifts.
    fn vector_funnel_shift(
        &mut self,
        which: Intrinsic,
        high: Value,
        low: Value,
        counts: Value,
    ) -> Option<Value> {
        let is_left = which == Intrinsic::FShl;
        let bits = i64::from(self.bits(high));
        let count = (self.splat_constant(counts)?.as_int()? % bits as u64) as i64;
        if count == 0 {
            return Some(if is_left { high } else { low });
        }
        let left_count = if is_left { count } else { bits - count };
        let high = self.binary_imm(BinOp::Shl, high, left_count);
        let low = self.binary_imm(BinOp::LShr, low, bits - left_count);
        Some(self.binary(BinOp::Or, high, low))
    }

    /// `bswap`, as a shuffle of bytes.
    fn swap_bytes(&mut self, layout: VectorLayout, vector: Value) -> Option<Value> {
        let bytes = self.b.cast(CastOp::BitCast, vector, Type::vector(Type::I8, layout.bytes())?);
        let last_in_lane = layout.lane_bytes() - 1;
        let order: Vec<_> = (0..layout.bytes()).map(|byte| Some(byte ^ last_in_lane)).collect();
        let swapped = self.b.shuffle(bytes, bytes, &order);
        Some(self.b.cast(CastOp::BitCast, swapped, self.ty(vector)))
    }
}
