//! Arithmetic on 16-bit floats: `half` with AVX512-FP16, and vectors of `bfloat` with AVX10.2.

use gepard_ir::{BinOp, Features, Intrinsic, Op, Value};
use smallvec::smallvec;

use crate::x86::legalize::legalizer::{Legalizer, Values};
use crate::x86::legalize::operations::rounding_mode;
use crate::x86::legalize::vector::emit::scalar_arithmetic;
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::value_registers::HALF;
use crate::x86::{Op as X86, Size};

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
                self.fused_multiply_add([a, b, addend])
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

    /// These instructions flush subnormal numbers to zero and raise no exception. LLVM uses them
    /// all the same, and clang's intrinsics for them are plain IR.
    pub(super) fn bfloat_arithmetic(&mut self, inst: Value) -> Option<Value> {
        use X86::*;
        let ty = self.ty(inst);
        if !self.supports_evex(Vaddbf16, self.layout(ty).size) || self.is_strict() {
            return None;
        }
        let op = match self.func().op(inst) {
            Op::Binary(BinOp::FAdd) => Vaddbf16,
            Op::Binary(BinOp::FSub) => Vsubbf16,
            Op::Binary(BinOp::FMul) => Vmulbf16,
            Op::Binary(BinOp::FDiv) => Vdivbf16,
            Op::Intrinsic(Intrinsic::Sqrt, ..) => {
                return Some(self.map_unary(Vsqrtbf16, ty, self.args(inst)[0]));
            }
            Op::Intrinsic(Intrinsic::Fma | Intrinsic::FMulAdd, ..) => {
                let [_, a, b, addend] = self.func().unpack(inst);
                return Some(self.map_registers(ty, [a, b, addend], |this, [a, b, addend]| {
                    this.emit_ternary(Vfmadd213bf16, a, addend, b)
                }));
            }
            _ => return None,
        };
        let [a, b] = self.func().unpack(inst);
        Some(self.map_binary(op, a, b))
    }

    /// A basic operation, a square root or a fused multiply-add of one `half`.
    pub(in crate::x86::legalize) fn scalar_half_arithmetic(
        &mut self,
        inst: Value,
    ) -> Option<Value> {
        if self.ty(inst) != HALF || !self.has(Features::AVX512FP16) {
            return None;
        }
        let (op, sources, operands): (_, _, Values) = match self.func().op(inst) {
            Op::Binary(op) => {
                let [for_half, ..] = scalar_arithmetic(op)?;
                (for_half, SourceSlots::ARm, self.func().operands(inst).collect())
            }
            Op::Intrinsic(Intrinsic::Sqrt, ..) => {
                (X86::Vsqrtsh, SourceSlots::ARm, smallvec![self.args(inst)[0]; 2])
            }
            Op::Intrinsic(Intrinsic::Fma | Intrinsic::FMulAdd, ..) => {
                let [_, a, b, addend] = self.func().unpack(inst);
                (X86::Vfmadd213sh, SourceSlots::ARmB, smallvec![a, addend, b])
            }
            _ => return None,
        };
        Some(self.emit(MachineOp { op, size: Size::S128, sources, imm: 0 }, HALF, &operands))
    }
}
