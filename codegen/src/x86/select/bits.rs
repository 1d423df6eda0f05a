//! Shifts, rotations and the intrinsics that count or reorder bits.

use gepard_ir::{BinOp, CastOp, Intrinsic, Op, Value};

use super::Selection;
use super::condition::Test;
use super::values::Source;
use crate::x86::features::Features;
use crate::x86::value_registers::{exact_size, width, working_size};
use crate::x86::{Cond, Inst, Op as X86, Reg, Size};

impl Selection<'_> {
    pub(super) fn shift(&mut self, op: BinOp, value: Value, count: Value) -> Reg {
        let size = working_size(self.func.ty(value));
        if op == BinOp::AShr
            && let Some(extended) = self.extension_idiom(value, count)
        {
            return extended;
        }
        let (legacy, bmi, value) = match op {
            BinOp::Shl => (X86::Shl, X86::Shlx, self.reg(value)),
            BinOp::LShr => (X86::Shr, X86::Shrx, self.extended(value, false)),
            _ => (X86::Sar, X86::Sarx, self.extended(value, true)),
        };
        match self.func.as_int(count) {
            Some(1) if op == BinOp::Shl => self.op_regs(X86::Add, size, value, value),
            Some(count) => {
                self.op_imm(legacy, size, value, count as i32 & (size.bytes() as i32 * 8 - 1))
            }
            None => {
                let count = self.count_reg(count, size.bytes() * 8);
                let has_bmi = self.has(Features::BMI2);
                self.op(if has_bmi {
                    Inst::new(bmi, size).a(count).rm(value)
                } else {
                    Inst::new(legacy, size).a(value).b(count)
                })
            }
        }
    }

    /// `(x << count) >> count`, where that extends the sign of 8, 16 or 32 bits.
    fn extension_idiom(&mut self, shifted: Value, count: Value) -> Option<Reg> {
        let [value, _] =
            self.private_binary(shifted, BinOp::Shl).filter(|&[_, same]| same == count)?;
        let ty = self.func.ty(value);
        let op = match (width(ty), self.func.as_int(count)?) {
            (32, 24) | (64, 56) => X86::Movsx8,
            (32, 16) | (64, 48) => X86::Movsx16,
            (64, 32) => X86::Movsx32,
            _ => return None,
        };
        let value = self.reg(value);
        Some(self.op(Inst::new(op, working_size(ty)).rm(value)))
    }

    /// `count` without the operations that do not change it modulo `modulus`, a power of two.
    fn bare_count(&self, mut count: Value, modulus: u32) -> Value {
        let needed = u64::from(modulus) - 1;
        for _ in 0..3 {
            let inner = match self.func.op(count) {
                Op::Cast(CastOp::ZExt | CastOp::Trunc) => self.func.operand(count, 0),
                Op::Binary(BinOp::And) => match self.func.unpack(count) {
                    [inner, mask]
                        if self.func.as_int(mask).is_some_and(|mask| mask & needed == needed) =>
                    {
                        inner
                    }
                    _ => break,
                },
                _ => break,
            };
            if width(self.func.ty(inner)) < 8
                || self.survey[count].uses > 1 && self.survey[count].is_demanded()
            {
                break;
            }
            count = inner;
        }
        count
    }

    /// A register for an instruction that takes its count modulo `modulus`.
    pub(super) fn count_reg(&mut self, count: Value, modulus: u32) -> Reg {
        if width(self.func.ty(count)) < 8 {
            return self.zero_extended(count);
        }
        let count = self.bare_count(count, modulus);
        match self.private_binary(count, BinOp::Sub) {
            Some([whole, part])
                if self.func.as_int(whole).is_some_and(|whole| whole % u64::from(modulus) == 0) =>
            {
                let part = self.reg(part);
                self.op(Inst::new(X86::Neg, Size::S32).a(part))
            }
            _ => self.reg(count),
        }
    }

    /// `(x << n) | (x >> (width - n))`, in either order.
    pub(super) fn rotate_idiom(&mut self, a: Value, b: Value) -> Option<Reg> {
        let shifts =
            |a, b| self.private_binary(a, BinOp::Shl).zip(self.private_binary(b, BinOp::LShr));
        let ([value, left], [same, right]) = shifts(a, b).or_else(|| shifts(b, a))?;
        let bits = Some(width(self.func.ty(value)))
            .filter(|&bits| matches!(bits, 32 | 64) && value == same)?;
        let is_opposite =
            |count, other| match self.as_binary(self.bare_count(other, bits), BinOp::Sub) {
                Some([whole, part]) => {
                    self.func.as_int(whole).is_some_and(|whole| whole % u64::from(bits) == 0)
                        && self.bare_count(part, bits) == self.bare_count(count, bits)
                }
                None => self
                    .func
                    .as_int(count)
                    .zip(self.func.as_int(other))
                    .is_some_and(|(a, b)| a.wrapping_add(b) == bits.into()),
            };
        let (which, count) = match (is_opposite(left, right), is_opposite(right, left)) {
            (true, _) => (Intrinsic::FShl, left),
            (_, true) => (Intrinsic::FShr, right),
            _ => return None,
        };
        Some(self.funnel_shift(which, value, value, count))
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
        let (bits, is_left, rotates) = (size.bytes() * 8, which == Intrinsic::FShl, high == low);
        let constant = self.func.as_int(count).map(|count| (count % u64::from(bits)) as i32);
        let count = if constant.is_none() { self.count_reg(count, bits) } else { Reg::NONE };
        let (high, low) = (self.reg(high), self.reg(low));
        if let Some(count) =
            constant.filter(|_| rotates && size >= Size::S32 && self.has(Features::BMI2))
        {
            let right = if is_left { -count & (bits as i32 - 1) } else { count };
            return self.op(Inst::new(X86::Rorx, size).rm(high).with_imm(right));
        }
        let inst = match (rotates, is_left) {
            (true, true) => Inst::new(X86::Rol, size).a(high),
            (true, false) => Inst::new(X86::Ror, size).a(high),
            (false, true) => Inst::new(X86::Shld, size).a(high).rm(low),
            (false, false) => Inst::new(X86::Shrd, size).a(low).rm(high),
        };
        self.op(constant.map_or(inst.b(count), |count| inst.imm(count)))
    }

    /// `bswap` of 16, 32 or 64 bits.
    pub(super) fn swap_bytes(&mut self, value: Value) -> Reg {
        let size = exact_size(self.func.ty(value)).expect("legalization expands other widths");
        if let Some(pointer) =
            self.foldable_load(value).filter(|_| size >= Size::S32 && self.has(Features::MOVBE))
        {
            let address = self.address(pointer);
            return self.op(Inst::new(X86::Movbe, size).mem(address));
        }
        let value = self.reg(value);
        if size == Size::S16 {
            self.op_imm(X86::Rol, size, value, 8)
        } else {
            self.op(Inst::new(X86::Bswap, size).a(value))
        }
    }

    /// `ctpop`, `ctlz` and `cttz` of 32 or 64 bits.
    pub(super) fn count_bits(&mut self, inst: Value, which: Intrinsic) -> Reg {
        let value = self.func.operand(inst, 1);
        let (size, bits) =
            (working_size(self.func.ty(value)), i64::from(width(self.func.ty(value))));
        let may_be_zero =
            which != Intrinsic::CtPop && self.func.as_int(self.func.operand(inst, 2)) == Some(0);
        let op = match which {
            Intrinsic::CtPop => X86::Popcnt,
            Intrinsic::Ctlz if self.has(Features::LZCNT) => X86::Lzcnt,
            Intrinsic::Ctlz => X86::Bsr,
            // Older processors run `tzcnt` as `bsf`, which differs only for zero.
            _ if self.has(Features::BMI) || !may_be_zero => X86::Tzcnt,
            _ => X86::Bsf,
        };
        let source = Source::Reg(self.reg(value));
        let mut result = self.op(Inst::new(op, size).source(source));
        if may_be_zero && matches!(op, X86::Bsr | X86::Bsf) {
            let for_zero = self.number_reg(if op == X86::Bsr { 2 * bits - 1 } else { bits });
            result = self.move_if(Test::Is(Cond::E), size, for_zero, result);
        }
        if op == X86::Bsr { self.op_imm(X86::Xor, size, result, bits as i32 - 1) } else { result }
    }
}
