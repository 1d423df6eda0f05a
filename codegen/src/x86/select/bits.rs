//! Shifts, rotations and the intrinsics that count or reorder bits.
//!
//! The hardware takes a shift count modulo the operand size, so the masks with which source code
//! avoids undefined behaviour need no instruction: `x << (n & 31)` is just `shl`.

use gepard_ir::{BinOp, CastOp, Intrinsic, Op, Value};

use super::Selection;
use super::condition::FlagTest;
use super::extend::{Extension, fills_register};
use crate::mir::Reg;
use crate::x86::value_registers::{exact_size, width, working_size};
use crate::x86::{Cond, Inst, Op as X86, Size};

/// How many masks and casts of a shift count are looked through: enough for a mask between two
/// casts.
const MAX_COUNT_WRAPPERS: usize = 3;

/// The hardware reads a count from one byte, so a narrower one must be extended.
const COUNT_BITS: u32 = 8;

impl Selection<'_> {
    pub(super) fn shift(&mut self, op: BinOp, value: Value, count: Value) -> Reg {
        if op == BinOp::AShr
            && let Some(extended) = self.try_sign_extension_by_shifts(value, count)
        {
            return extended;
        }
        let size = working_size(self.func.ty(value));
        let bits = size.bytes() * 8;
        let (legacy, bmi, value) = match op {
            BinOp::Shl => (X86::Shl, X86::Shlx, self.reg(value)),
            BinOp::LShr => (X86::Shr, X86::Shrx, self.extended(value, Extension::Zero)),
            _ => (X86::Sar, X86::Sarx, self.extended(value, Extension::Sign)),
        };
        match self.func.as_int(count) {
            Some(1) if op == BinOp::Shl => self.emit_rr(X86::Add, size, value, value),
            Some(count) => self.emit_ri(legacy, size, value, (count % u64::from(bits)) as i32),
            None => {
                let count = self.shift_count(count, bits);
                if self.supports(bmi) {
                    self.emit_gpr(Inst::new(bmi, size).a(count).rm(value))
                } else {
                    self.emit_gpr(Inst::new(legacy, size).a(value).b(count))
                }
            }
        }
    }

    /// `(x << count) >> count`, where that extends the sign of 8, 16 or 32 bits.
    fn try_sign_extension_by_shifts(&mut self, shifted: Value, count: Value) -> Option<Reg> {
        let [value, left_count] = self.single_use_binary(shifted, BinOp::Shl)?;
        if left_count != count {
            return None;
        }
        let ty = self.func.ty(value);
        let op = match (width(ty), self.func.as_int(count)?) {
            (32, 24) | (64, 56) => X86::Movsx8,
            (32, 16) | (64, 48) => X86::Movsx16,
            (64, 32) => X86::Movsx32,
            _ => return None,
        };
        let value = self.reg(value);
        Some(self.emit_gpr(Inst::new(op, working_size(ty)).rm(value)))
    }

    /// `count` without the operations that do not change it modulo `modulus`, a power of two.
    fn bare_count(&self, mut count: Value, modulus: u32) -> Value {
        let func = self.func;
        let needed_bits = u64::from(modulus) - 1;
        for _ in 0..MAX_COUNT_WRAPPERS {
            let changes_nothing = match func.op(count) {
                Op::Cast(CastOp::ZExt | CastOp::Trunc) => true,
                Op::Binary(BinOp::And) => func
                    .as_int(func.operand(count, 1))
                    .is_some_and(|mask| mask & needed_bits == needed_bits),
                _ => false,
            };
            let is_computed_anyway = self.info[count].use_count > 1 && self.info[count].is_used();
            if !changes_nothing || is_computed_anyway {
                break;
            }
            let inner = func.operand(count, 0);
            if width(func.ty(inner)) < COUNT_BITS {
                break;
            }
            count = inner;
        }
        count
    }

    fn is_constant_multiple(&self, value: Value, modulus: u32) -> bool {
        self.func.as_int(value).is_some_and(|number| number.is_multiple_of(modulus.into()))
    }

    /// A register for an instruction that takes its count modulo `modulus`.
    pub(super) fn shift_count(&mut self, count: Value, modulus: u32) -> Reg {
        if width(self.func.ty(count)) < COUNT_BITS {
            return self.zero_extended(count);
        }
        let count = self.bare_count(count, modulus);
        // `32 - n` is as good as `-n`.
        if let Some([minuend, n]) = self.single_use_binary(count, BinOp::Sub)
            && self.is_constant_multiple(minuend, modulus)
        {
            let n = self.reg(n);
            return self.emit_unary(X86::Neg, Size::S32, n);
        }
        self.reg(count)
    }

    /// `a | b` as a rotation, if it is `(x << n) | (x >> (width - n))` in either order.
    pub(super) fn try_rotate(&mut self, a: Value, b: Value) -> Option<Reg> {
        let [left, right] = if self.as_binary(a, BinOp::Shl).is_some() { [a, b] } else { [b, a] };
        let [value, left_count] = self.single_use_binary(left, BinOp::Shl)?;
        let [right_value, right_count] = self.single_use_binary(right, BinOp::LShr)?;
        let ty = self.func.ty(value);
        if value != right_value || !fills_register(ty) {
            return None;
        }
        if self.is_opposite_count(left_count, right_count, width(ty)) {
            Some(self.funnel_shift(Intrinsic::FShl, value, value, left_count))
        } else if self.is_opposite_count(right_count, left_count, width(ty)) {
            Some(self.funnel_shift(Intrinsic::FShr, value, value, right_count))
        } else {
            None
        }
    }

    /// Whether `other` is `bits - count`, modulo `bits`.
    fn is_opposite_count(&self, count: Value, other: Value, bits: u32) -> bool {
        if let Some([minuend, n]) = self.as_binary(self.bare_count(other, bits), BinOp::Sub) {
            return self.is_constant_multiple(minuend, bits)
                && self.bare_count(n, bits) == self.bare_count(count, bits);
        }
        match (self.func.as_int(count), self.func.as_int(other)) {
            (Some(count), Some(other)) => count.wrapping_add(other) == bits.into(),
            _ => false,
        }
    }

    /// `fshl` and `fshr`: of 32 or 64 bits, or rotations of 8 or 16.
    pub(super) fn funnel_shift(
        &mut self,
        which: Intrinsic,
        high: Value,
        low: Value,
        count: Value,
    ) -> Reg {
        let size = exact_size(self.func.ty(high)).expect("legalization expands other widths");
        let bits = size.bytes() * 8;
        let is_left = which == Intrinsic::FShl;
        let is_rotation = high == low;
        let constant = self.func.as_int(count).map(|count| (count % u64::from(bits)) as i32);
        let count = if constant.is_none() { self.shift_count(count, bits) } else { Reg::NONE };
        let high = self.reg(high);
        let low = self.reg(low);
        if let Some(count) = constant
            && is_rotation
            && size >= Size::S32
            && self.supports(X86::Rorx)
        {
            let rightwards = if is_left { (-count).rem_euclid(bits as i32) } else { count };
            return self.emit_gpr(Inst::new(X86::Rorx, size).rm(high).with_imm(rightwards));
        }
        let inst = match (is_rotation, is_left) {
            (true, true) => Inst::new(X86::Rol, size).a(high),
            (true, false) => Inst::new(X86::Ror, size).a(high),
            (false, true) => Inst::new(X86::Shld, size).a(high).rm(low),
            (false, false) => Inst::new(X86::Shrd, size).a(low).rm(high),
        };
        self.emit_gpr(match constant {
            Some(count) => inst.imm(count),
            None => inst.b(count),
        })
    }

    /// `bswap` of 16, 32 or 64 bits.
    pub(super) fn swap_bytes(&mut self, value: Value) -> Reg {
        let size = exact_size(self.func.ty(value)).expect("legalization expands other widths");
        if size == Size::S16 {
            let value = self.reg(value);
            return self.emit_ri(X86::Rol, size, value, 8);
        }
        if self.supports(X86::Movbe)
            && let Some(pointer) = self.foldable_load(value)
        {
            let address = self.address(pointer);
            return self.emit_gpr(Inst::new(X86::Movbe, size).mem(address));
        }
        let value = self.reg(value);
        self.emit_unary(X86::Bswap, size, value)
    }

    /// `ctpop`, `ctlz` and `cttz` of 32 or 64 bits.
    pub(super) fn count_bits(&mut self, inst: Value, which: Intrinsic) -> Reg {
        let value = self.func.operand(inst, 1);
        let size = working_size(self.func.ty(value));
        let bits = i64::from(width(self.func.ty(value)));
        let is_defined_for_zero =
            which != Intrinsic::CtPop && self.func.as_int(self.func.operand(inst, 2)) == Some(0);
        let op = match which {
            Intrinsic::CtPop => X86::Popcnt,
            Intrinsic::Ctlz if self.supports(X86::Lzcnt) => X86::Lzcnt,
            Intrinsic::Ctlz => X86::Bsr,
            // Older processors run `tzcnt` as `bsf`, and on the newer ones from AMD it is much the
            // faster of the two. They differ only for zero, where `bsf` leaves the whole register
            // as it was. The result is then poison, and so is any extension of it.
            _ if self.supports(X86::Tzcnt) || !is_defined_for_zero => X86::Tzcnt,
            _ => X86::Bsf,
        };
        let source = self.reg(value);
        let mut result = self.emit_gpr(Inst::new(op, size).rm(source));
        if is_defined_for_zero && matches!(op, X86::Bsr | X86::Bsf) {
            // The `xor` below turns `2 * bits - 1` into `bits`.
            let for_zero = self.int_reg(if op == X86::Bsr { 2 * bits - 1 } else { bits });
            result = self.emit_cmov(FlagTest::Is(Cond::E), size, for_zero, result);
        }
        if op == X86::Bsr {
            // `bsr` gives the index of the highest bit, so the count is `bits - 1 - index`.
            result = self.emit_ri(X86::Xor, size, result, bits as i32 - 1);
        }
        result
    }
}
