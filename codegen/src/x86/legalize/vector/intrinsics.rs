//! The target-independent intrinsics on vectors, where an instruction or a short sequence does
//! them.

use gepard_ir::{BinOp, Flags, FloatPredicate, Intrinsic, Value};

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
        let layout = self.packed_layout(self.ty(args[0]))?;
        if matches!(which, SAddOverflow | UAddOverflow | SSubOverflow | USubOverflow | SCmp | UCmp)
        {
            return Some(self.expand_integer_intrinsic(which, ty, &args));
        }
        if self.ty(args[0]) != ty {
            return None;
        }
        if let Some(op) = integer_instruction(which, layout)
            && self.supports(op)
        {
            return Some(match which {
                Abs => self.map_unary(op, ty, args[0]),
                _ => self.map_binary(op, args[0], args[1]),
            });
        }
        let result = match which {
            UMax | UMin if layout.lane_bits == 16 => {
                let excess = self.intrinsic(USubSat, ty, &args);
                if which == UMax {
                    self.binary(BinOp::Add, args[1], excess)
                } else {
                    self.binary(BinOp::Sub, args[0], excess)
                }
            }
            Abs if layout.lane_bits <= 16 => {
                let zero = self.zero(ty);
                let negated = self.binary(BinOp::Sub, zero, args[0]);
                self.intrinsic(
                    if layout.lane_bits == 8 { UMin } else { SMax },
                    ty,
                    &[args[0], negated],
                )
            }
            UAddSat if layout.lane_bits == 32 && self.supports(X86::Pminud) => {
                let room = self.binary_imm(BinOp::Xor, args[1], -1);
                let limited = self.intrinsic(UMin, ty, &[args[0], room]);
                self.binary(BinOp::Add, limited, args[1])
            }
            USubSat if layout.lane_bits == 32 && self.supports(X86::Pmaxud) => {
                let limited = self.intrinsic(UMax, ty, &args);
                self.binary(BinOp::Sub, limited, args[1])
            }
            SMax | SMin | UMax | UMin | Abs | SAddSat | UAddSat | SSubSat | USubSat => {
                self.expand_integer_intrinsic(which, ty, &args)
            }
            FShl | FShr => self.vector_funnel_shift(which, [args[0], args[1], args[2]]),
            BSwap => self.permute_bytes_of_lanes(args[0], |to| layout.lane_bytes() - 1 - to),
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
            MinNum => self.vector_min_max(inst, [X86::Vminph, X86::Minps, X86::Minpd])?,
            MaxNum => self.vector_min_max(inst, [X86::Vmaxph, X86::Maxps, X86::Maxpd])?,
            _ => self.vector_round(rounding_mode(which)? as u8, args[0])?,
        };
        Some(result)
    }

    /// `minnum` or `maxnum`, by the one of `ops` that fits the lanes.
    fn vector_min_max(&mut self, inst: Value, ops: [X86; 3]) -> Option<Value> {
        let op = self.for_any_floats(self.ty(inst), ops)?;
        let [_, a, b] = self.func().unpack(inst);
        // The instruction gives its second operand, `a`, if either is NaN. That is right unless `a`
        // is the NaN.
        let chosen = self.map_binary(op, b, a);
        if self.func().flags(inst).contains(Flags::NNAN) {
            return Some(chosen);
        }
        let a_is_nan = self.b.fcmp(FloatPredicate::Uno, a, a);
        Some(self.b.select(a_is_nan, b, chosen))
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
}
