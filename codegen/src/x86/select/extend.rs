//! Integers that are narrower than their register.
//!
//! Such an integer leaves the upper bits unspecified, so truncation is free and most arithmetic
//! runs at 32 bits. A user to which those bits matter asks for an extension here.
//!
//! A zero extension is free if the bits are clear already. But a user is selected before the
//! definition, and cannot see what instruction that will become. So the common `i32` operations
//! *promise* a clear upper half. When one is selected, the opcode table says whether its
//! instruction keeps the promise, and if not, a `mov` is added that does:
//!
//! ```text
//! %sum  = add i32 %a, %b            v2 = Add.32 v0 v1     clears the upper half
//! %wide = zext i32 %sum to i64      none
//! ```
//!
//! The table knows nothing of other widths. There, only the operations that cannot set a bit above
//! those of their zero-extended operands count as extended.

use gepard_ir::{BinOp, CastOp, ConstKind, Flags, Intrinsic, Op, Type, Value};

use super::Selection;
use super::parts::PartSource;
use crate::mir::Reg;
use crate::x86::legalize::is_overflow;
use crate::x86::value_registers::{exact_size, width, working_size};
use crate::x86::{Inst, Op as X86, Size, Slot};

/// How many instructions a question about one value looks through.
const MAX_DEPTH: u32 = 3;

/// The most operands of a phi that such a question looks through, which bounds its cost.
const MAX_PHI_OPERANDS: usize = 3;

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
    /// Whether `value` is an `i32` whose users may rely on zeros in the upper half of its register.
    ///
    /// [`Self::keep_upper_half_promise`] makes that true, so the list is only a matter of cost: an
    /// operation belongs here if its instruction clears those bits anyway.
    #[inline]
    fn promises_clear_upper_half(&self, value: Value) -> bool {
        use Intrinsic::*;
        self.func.ty(value) == Type::I32
            && match self.func.op(value) {
                // A multiplication by the reciprocal ends in a shift of 64 bits.
                Op::Binary(BinOp::UDiv) => false,
                Op::Load(_) | Op::Binary(_) | Op::Select | Op::Cast(CastOp::SExt) => true,
                Op::Intrinsic(which, ..) => matches!(
                    which,
                    SMax | SMin | UMax | UMin | Abs | BSwap | CtPop | Ctlz | Cttz | FShl | FShr
                ),
                _ => false,
            }
    }

    /// The `result` that has just been selected for `inst`, zero-extended if `inst` promises that
    /// and its instruction does not see to it.
    #[inline]
    pub(super) fn keep_upper_half_promise(&mut self, inst: Value, result: Reg) -> Reg {
        if self.promises_clear_upper_half(inst) && !self.has_clear_upper_half(result) {
            return self.keep_low_bits(result, 32);
        }
        result
    }

    /// Whether the opcode table vouches for the upper half of `reg`. It can only if that is a
    /// constant or a result of the current group.
    fn has_clear_upper_half(&self, reg: Reg) -> bool {
        match self.code.definition_in_group(reg).or_else(|| self.machine.remat_inst(reg)) {
            // It replaces only the low byte of its source.
            Some(inst) if inst.op == X86::Setcc => self.has_clear_upper_half(inst.reg(Slot::A)),
            Some(inst) => inst.clears_upper_half(),
            None => false,
        }
    }

    /// Whether the register of an integer is sure to be zero above its width, all the way to 64
    /// bits.
    #[inline]
    pub(super) fn is_zero_extended(&self, value: Value) -> bool {
        self.is_known_zero_extended(value, if self.optimize { MAX_DEPTH } else { 0 })
    }

    fn is_known_zero_extended(&self, value: Value, depth_left: u32) -> bool {
        let func = self.func;
        let bits = width(func.ty(value));
        if bits == 64 || self.promises_clear_upper_half(value) {
            return true;
        }
        let is_extended =
            |operand| depth_left > 0 && self.is_known_zero_extended(operand, depth_left - 1);
        match func.op(value) {
            // These are zero-extended where they are made.
            Op::Const(kind) => kind == ConstKind::Int,
            Op::Load(_) => bits.is_multiple_of(8),
            Op::ICmp(_) | Op::FCmp(_) | Op::Cast(CastOp::ZExt) => true,
            Op::ExtractValue => match self.trace_part(value, 0) {
                PartSource::Result(call, 1) => {
                    matches!(func.op(call), Op::Intrinsic(which, ..) if is_overflow(which))
                }
                _ => false,
            },
            // These extend their first operand, and give a result that is no larger.
            Op::Binary(BinOp::LShr | BinOp::UDiv | BinOp::URem) => true,
            // These set no bit that their operands lack.
            Op::Binary(BinOp::And) => func.operands(value).any(is_extended),
            Op::Binary(BinOp::Or | BinOp::Xor) => func.operands(value).all(is_extended),
            Op::Select => func.operands(value).skip(1).all(is_extended),
            Op::Machine(_) => self.significant_bits(value).is_some(),
            Op::Cast(CastOp::Trunc)
                if let Some(significant) = self.significant_bits(func.operand(value, 0)) =>
            {
                significant <= bits
            }
            Op::Cast(CastOp::Trunc) => {
                func.flags(value).contains(Flags::NUW) && is_extended(func.operand(value, 0))
            }
            Op::Phi => {
                func.operand_count(value) <= MAX_PHI_OPERANDS
                    && func.operands(value).all(is_extended)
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
