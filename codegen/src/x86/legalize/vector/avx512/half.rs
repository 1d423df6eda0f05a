//! Arithmetic on vectors of `half`, with AVX512-FP16.

use gepard_ir::{BinOp, Intrinsic, Op, Value};

use crate::x86::Op as X86;
use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::legalize::operations::rounding_mode;

impl Legalizer<'_> {
    pub(super) fn half_arithmetic(&mut self, inst: Value) -> Option<Value> {
        use X86::*;
        let ty = self.ty(inst);
        if !self.supports_evex(Vaddph, self.layout(ty).size) {
            return None;
        }
        Some(match self.func().op(inst) {
            Op::Binary(op) => {
                let [a, b] = self.func().unpack(inst);
                let instruction = match op {
                    BinOp::FAdd => Vaddph,
                    BinOp::FSub => Vsubph,
                    BinOp::FMul => Vmulph,
                    BinOp::FDiv => Vdivph,
                    _ => return None,
                };
                self.map_binary(instruction, a, b)
            }
            Op::Intrinsic(Intrinsic::Sqrt, ..) => self.map_unary(Vsqrtph, ty, self.args(inst)[0]),
            Op::Intrinsic(Intrinsic::Fma | Intrinsic::FMulAdd, ..) => {
                let [_, a, b, addend] = self.func().unpack(inst);
                self.map_registers(ty, [a, b, addend], |this, [a, b, addend]| {
                    this.emit_ternary(Vfmadd213ph, a, addend, b)
                })
            }
            Op::Intrinsic(which, ..) => {
                let mode = rounding_mode(which)? as u8;
                self.map_registers(ty, [self.args(inst)[0]], |this, [source]| {
                    this.emit_unary_imm(Vrndscaleph, source, mode)
                })
            }
            _ => return None,
        })
    }
}
