//! Integers that are narrower than their register.
//!
//! Such an integer leaves the upper bits unspecified, so truncation is free and most arithmetic
//! runs at 32 bits. A user to which those bits matter asks for an extension here.

use gepard_ir::{BinOp, CastOp, ConstKind, Flags, Intrinsic, Op, Type, Value};

use super::Selection;
use crate::mir::Reg;
use crate::x86::value_registers::{exact_size, width, working_size};
use crate::x86::{Inst, Op as X86, Size};

/// How many instructions a question about one value looks through.
const MAX_DEPTH: u32 = 3;

/// What to fill the upper bits of an integer with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extension {
    Zero,
    Sign,
}

/// Whether an integer or pointer is as wide as the size at which it is computed.
#[inline]
pub(super) fn fills_register(ty: Type) -> bool {
    matches!(width(ty), 32 | 64)
}

/// A mask of the low `bits`, which are fewer than 64.
pub(super) fn low_mask(bits: u32) -> u64 {
    (1 << bits) - 1
}

impl Selection<'_> {
    /// Whether the register of an integer is sure to be zero above its width, all the way to 64
    /// bits.
    #[inline]
    pub(super) fn is_zero_extended(&self, value: Value) -> bool {
        self.is_zero_extended_within(value, if self.optimize { MAX_DEPTH } else { 0 })
    }

    fn is_zero_extended_within(&self, value: Value, depth: u32) -> bool {
        let (func, bits) = (self.func, width(self.func.ty(value)));
        let is_clean = |operand| depth > 0 && self.is_zero_extended_within(operand, depth - 1);
        match func.op(value) {
            _ if bits == 64 => true,
            Op::Const(kind) => kind == ConstKind::Int,
            Op::Load(_) => bits.is_multiple_of(8),
            Op::ICmp(_) | Op::FCmp(_) | Op::Cast(CastOp::ZExt) => true,
            Op::Binary(BinOp::LShr | BinOp::UDiv | BinOp::URem) => true,
            Op::Binary(_) | Op::Select | Op::Cast(CastOp::SExt) if bits == 32 => true,
            Op::Binary(BinOp::And) => func.operands(value).any(is_clean),
            Op::Binary(BinOp::Or | BinOp::Xor) => func.operands(value).all(is_clean),
            Op::Select => func.operands(value).skip(1).all(is_clean),
            Op::Cast(CastOp::Trunc) => {
                func.flags(value).contains(Flags::NUW) && is_clean(func.operand(value, 0))
            }
            Op::Phi => func.operand_count(value) <= 3 && func.operands(value).all(is_clean),
            Op::Intrinsic(which, ..) => {
                use Intrinsic::*;
                bits == 32
                    && matches!(
                        which,
                        SMax | SMin | UMax | UMin | Abs | BSwap | CtPop | Ctlz | Cttz | FShl | FShr
                    )
            }
            _ => false,
        }
    }

    /// An integer with zeros above its width, up to 64 bits.
    pub(super) fn zero_extended(&mut self, value: Value) -> Reg {
        let reg = self.reg(value);
        if self.is_zero_extended(value) {
            return reg;
        }
        self.keep_low_bits(reg, width(self.func.ty(value)))
    }

    /// The low `bits` of a register, fewer than 64, with zeros above.
    pub(super) fn keep_low_bits(&mut self, reg: Reg, bits: u32) -> Reg {
        match bits {
            8 => self.emit_gpr(Inst::new(X86::Movzx8, Size::S32).rm(reg)),
            16 => self.emit_gpr(Inst::new(X86::Movzx16, Size::S32).rm(reg)),
            32 => self.emit_gpr(Inst::new(X86::Mov, Size::S32).rm(reg)),
            ..32 => self.emit_ri(X86::And, Size::S32, reg, low_mask(bits) as i32),
            _ => {
                let mask = self.int_reg(low_mask(bits) as i64);
                self.emit_rr(X86::And, Size::S64, reg, mask)
            }
        }
    }

    /// An integer with copies of its sign above its width, up to `size`.
    pub(super) fn sign_extended(&mut self, value: Value, size: Size) -> Reg {
        let ty = self.func.ty(value);
        let upper_bits = size.bytes() * 8 - width(ty);
        if upper_bits == 0 {
            return self.reg(value);
        }
        if let Some(number) = self.int_constant(value) {
            let number = if size == Size::S32 { i64::from(number as u32) } else { number };
            return self.int_reg(number);
        }
        if let Some(from) = exact_size(ty) {
            let op = match from {
                Size::S8 => X86::Movsx8,
                Size::S16 => X86::Movsx16,
                _ => X86::Movsx32,
            };
            let source = self.reg_or_memory(value);
            return self.emit_gpr(Inst::new(op, size).source(source));
        }
        if ty == Type::I1 {
            let bit = self.zero_extended(value);
            return self.emit_unary(X86::Neg, size, bit);
        }
        let reg = self.reg(value);
        let at_top = self.emit_ri(X86::Shl, size, reg, upper_bits as i32);
        self.emit_ri(X86::Sar, size, at_top, upper_bits as i32)
    }

    /// An integer extended to its working size.
    pub(super) fn extended(&mut self, value: Value, extension: Extension) -> Reg {
        match (self.func.ty(value), extension) {
            (Type::I32, _) => self.reg(value),
            (ty, Extension::Sign) => self.sign_extended(value, working_size(ty)),
            (_, Extension::Zero) => self.zero_extended(value),
        }
    }
}
