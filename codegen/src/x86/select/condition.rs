//! Conditions: comparisons into the flags, and `select` and `setcc` out of them.
//!
//! A comparison is made again at each of its users, directly before the instruction that reads the
//! flags.

use gepard_ir::{BinOp, FloatPredicate, IntPredicate, Intrinsic, Op, Type, Value};

use super::Selection;
use super::values::{Part, Source};
use crate::x86::value_registers::{exact_size, is_wide, width, working_size};
use crate::x86::{Cond, Inst, Op as X86, Reg, RegClass, Size};

/// What to ask of the flags.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Test {
    Is(Cond),
    /// Zero and not parity, after a comparison of floats.
    OrderedEqual,
    /// Not zero, or parity.
    UnorderedOrUnequal,
}

impl Test {
    pub fn inverted(self) -> Test {
        match self {
            Test::Is(cond) => Test::Is(cond.inverted()),
            Test::OrderedEqual => Test::UnorderedOrUnequal,
            Test::UnorderedOrUnequal => Test::OrderedEqual,
        }
    }

    /// The test for a predicate after `ucomisd`, and whether the operands must change places first.
    pub fn of_floats(predicate: FloatPredicate) -> (Test, bool) {
        use FloatPredicate::*;
        let swaps = matches!(predicate, Olt | Ole | Ugt | Uge);
        let test = match predicate {
            Oeq => Test::OrderedEqual,
            Une => Test::UnorderedOrUnequal,
            Ogt | Olt => Test::Is(Cond::A),
            Oge | Ole => Test::Is(Cond::Ae),
            Ult | Ugt => Test::Is(Cond::B),
            Ule | Uge => Test::Is(Cond::Be),
            One => Test::Is(Cond::Ne),
            Ueq => Test::Is(Cond::E),
            Ord => Test::Is(Cond::Np),
            Uno => Test::Is(Cond::P),
            True | False => unreachable!("legalization folds these"),
        };
        (test, swaps)
    }
}

pub(super) fn cond_of(predicate: IntPredicate) -> Cond {
    use Cond::*;
    [E, Ne, A, Ae, B, Be, G, Ge, L, Le][predicate as usize]
}

impl Selection<'_> {
    /// `condition` without negations and other wrappers, and whether it now means the opposite.
    #[inline]
    pub(super) fn bare_condition(&self, mut condition: Value) -> (Value, bool) {
        let mut inverts = false;
        for _ in 0..4 {
            match self.func.op(condition) {
                Op::Binary(BinOp::Xor)
                    if self.func.as_int(self.func.operand(condition, 1)) == Some(1) =>
                {
                    inverts ^= true
                }
                Op::Freeze => {}
                _ => break,
            }
            condition = self.func.operand(condition, 0);
        }
        (condition, inverts)
    }

    /// Sets the flags from an `i1`.
    pub(super) fn test(&mut self, condition: Value) -> Test {
        let (condition, inverts) = self.bare_condition(condition);
        let test = match self.func.op(condition) {
            Op::ICmp(predicate) => {
                let [a, b] = self.func.unpack(condition);
                Test::Is(self.compare(predicate, a, b))
            }
            Op::FCmp(predicate) => self.compare_floats(condition, predicate),
            Op::ExtractValue if let Some((inst, which)) = self.overflow_behind(condition) => {
                Test::Is(self.overflowing(inst, which).1)
            }
            _ => {
                let holder = self
                    .renamed(condition)
                    .filter(|_| self.survey[condition].uses == 1)
                    .unwrap_or(condition);
                Test::Is(self.test_mask(holder, 1))
            }
        };
        if inverts { test.inverted() } else { test }
    }

    /// The intrinsic in this block whose overflow bit `condition` is.
    fn overflow_behind(&self, condition: Value) -> Option<(Value, Intrinsic)> {
        let Part::Result(inst, 1) = self.part(condition, 0) else { return None };
        let Op::Intrinsic(which, ..) = self.func.op(inst) else { return None };
        let is_overflow = crate::x86::legalize::is_overflow(which)
            && self.func.block_of(inst) == Some(self.block);
        is_overflow.then_some((inst, which))
    }

    /// Compares two integers or pointers, and returns the condition under which `predicate` holds.
    pub(super) fn compare(&mut self, predicate: IntPredicate, a: Value, b: Value) -> Cond {
        let (predicate, a, b) =
            if self.func.is_constant(a) { (predicate.swapped(), b, a) } else { (predicate, a, b) };
        let ty = self.func.ty(a);
        if is_wide(ty) {
            return self.compare_wide(predicate, a, b);
        }
        let (cond, imm) = (cond_of(predicate), self.immediate(b));
        if imm == Some(0)
            && predicate.is_equality()
            && let Some(if_set) = self.test_bits(a)
        {
            return if predicate == IntPredicate::Ne { if_set } else { if_set.inverted() };
        }
        let Some(size) = exact_size(ty) else {
            let (a, b) =
                (self.extended(a, predicate.is_signed()), self.extended(b, predicate.is_signed()));
            self.push(Inst::new(X86::Cmp, working_size(ty)).a(a).rm(b));
            return cond;
        };
        let compare = Inst::new(X86::Cmp, size);
        let inst = match (self.foldable_load(a), imm) {
            (Some(pointer), Some(imm)) => compare.imm_to_mem(imm, self.address(pointer)),
            (Some(pointer), None) => compare.a(self.reg(b)).to_mem(self.address(pointer)),
            (None, Some(imm)) => return self.compare_with_immediate(cond, size, a, imm),
            (None, None) => compare.a(self.reg(a)).source(self.reg_or_memory(b)),
        };
        self.push(inst);
        cond
    }

    fn compare_with_immediate(&mut self, cond: Cond, size: Size, value: Value, imm: i32) -> Cond {
        let reg = self.reg(value);
        let against_zero = match (cond, imm) {
            (Cond::L, 0) | (Cond::Le, -1) => Cond::S,
            (Cond::Ge, 0) | (Cond::G, -1) => Cond::Ns,
            (Cond::L, 1) => Cond::Le,
            (_, 0) => cond,
            _ => {
                // An immediate of 16 bits stalls some decoders.
                let is_signed = matches!(cond, Cond::L | Cond::Le | Cond::G | Cond::Ge);
                let widens = size == Size::S16 && !is_signed && self.is_zero_extended(value);
                let (size, imm) = if widens { (Size::S32, imm & 0xffff) } else { (size, imm) };
                self.push(Inst::new(X86::Cmp, size).a(reg).imm(imm));
                return cond;
            }
        };
        self.push(Inst::new(X86::Test, size).a(reg).rm(reg));
        against_zero
    }

    /// If `value` is an `and` that is only compared, tests it and returns the condition under which
    /// it is not zero.
    fn test_bits(&mut self, value: Value) -> Option<Cond> {
        let [a, b] = self.as_binary(value, BinOp::And).filter(|_| self.survey[value].uses == 1)?;
        let (size, [a, b]) = (exact_size(self.func.ty(value))?, self.ordered(a, b));
        let mask = self.func.as_int(b);
        let bit_at = |bit| {
            self.private_binary(bit, BinOp::Shl).filter(|&[one, _]| self.number(one) == Some(1))
        };
        let shifted_down = self.private_binary(a, BinOp::LShr).filter(|_| mask == Some(1));
        let bit = shifted_down
            .or(bit_at(b).map(|[_, index]| [a, index]))
            .or(bit_at(a).map(|[_, index]| [b, index]));
        if let Some([holder, index]) = bit {
            if let Some(index) = self.func.as_int(index) {
                return Some(self.test_mask(holder, 1 << (index % u64::from(size.bytes() * 8))));
            }
            let size = size.max(Size::S32);
            let (index, holder) = (self.count_reg(index, size.bytes() * 8), self.reg(holder));
            self.push(Inst::new(X86::Bt, size).a(holder).rm(index));
            return Some(Cond::B);
        }
        if let Some(mask) = mask {
            return Some(self.test_mask(a, mask));
        }
        let (a, b) = (self.reg(a), self.reg_or_memory(b));
        self.push(Inst::new(X86::Test, size).a(a).source(b));
        Some(Cond::Ne)
    }

    /// Returns the condition under which `value` has any of the bits of `mask`, which lie within
    /// its width.
    fn test_mask(&mut self, value: Value, mask: u64) -> Cond {
        let first_byte = mask.trailing_zeros() / 8 % 8;
        if let Some(pointer) =
            self.foldable_load(value).filter(|_| mask >> (8 * first_byte) <= 0xff)
        {
            let address = self.address(pointer).offset(first_byte as i32);
            self.push(
                Inst::new(X86::Test, Size::S8)
                    .imm_to_mem((mask >> (8 * first_byte)) as i8 as i32, address),
            );
            return Cond::Ne;
        }
        let reg = self.reg(value);
        let (inst, cond) = match mask {
            ..=0xff => (Inst::new(X86::Test, Size::S8).imm(mask as i8 as i32), Cond::Ne),
            0x100..=0xffff_ffff => (Inst::new(X86::Test, Size::S32).imm(mask as i32), Cond::Ne),
            _ if mask.is_power_of_two() => {
                (Inst::new(X86::Bt, Size::S64).imm(mask.trailing_zeros() as i32), Cond::B)
            }
            _ if i32::try_from(mask as i64).is_ok() => {
                (Inst::new(X86::Test, Size::S64).imm(mask as i32), Cond::Ne)
            }
            _ => (Inst::new(X86::Test, Size::S64).rm(self.number_reg(mask as i64)), Cond::Ne),
        };
        self.push(inst.a(reg));
        cond
    }

    /// Sets the carry flag from a comparison that can be decided so, and returns whether carry
    /// means that it holds.
    pub(super) fn compare_into_carry(&mut self, condition: Value) -> Option<bool> {
        use IntPredicate::*;
        let Op::ICmp(predicate) = self.func.op(condition) else { return None };
        let [a, b] = self.func.unpack(condition);
        let size = exact_size(self.func.ty(a))?;
        let (a, b, holds_on_carry) = match (predicate, self.immediate(b)) {
            (Eq | Ne, Some(0)) => (a, Source::Imm(1), predicate == Eq),
            (Ult | Uge, Some(imm)) => (a, Source::Imm(imm), predicate == Ult),
            (Ugt | Ule, Some(imm @ 0..127)) => (a, Source::Imm(imm + 1), predicate == Ule),
            (Ult | Uge, None) => (a, self.reg_or_memory(b), predicate == Ult),
            (Ugt | Ule, _) => (b, self.reg_or_memory(a), predicate == Ugt),
            _ => return None,
        };
        let a = self.reg(a);
        self.push(Inst::new(X86::Cmp, size).a(a).source(b));
        Some(holds_on_carry)
    }

    /// An `i1` as 0 or 1 in a whole register.
    pub(super) fn condition_as_value(&mut self, condition: Value) -> Reg {
        let test = self.test(condition);
        self.test_as_value(test)
    }

    pub(super) fn test_as_value(&mut self, test: Test) -> Reg {
        let (op, conds) = match test {
            Test::Is(cond) => {
                let zero = self.number_reg(0);
                return self.op(Inst::new(X86::Setcc, Size::S8).a(zero).with_cond(cond));
            }
            Test::OrderedEqual => (X86::And, [Cond::E, Cond::Np]),
            Test::UnorderedOrUnequal => (X86::Or, [Cond::Ne, Cond::P]),
        };
        let [first, second] = conds.map(|cond| self.test_as_value(Test::Is(cond)));
        self.op_regs(op, Size::S32, first, second)
    }

    /// `cmov`, twice where the test reads two flags.
    pub(super) fn move_if(&mut self, test: Test, size: Size, if_true: Reg, if_false: Reg) -> Reg {
        match test {
            Test::Is(cond) => {
                self.op(Inst::new(X86::Cmov, size).a(if_false).rm(if_true).with_cond(cond))
            }
            Test::OrderedEqual => self.move_if(test.inverted(), size, if_false, if_true),
            Test::UnorderedOrUnequal => {
                let if_ordered = self.move_if(Test::Is(Cond::Ne), size, if_true, if_false);
                self.move_if(Test::Is(Cond::P), size, if_true, if_ordered)
            }
        }
    }

    /// `select` of a value of one part.
    pub(super) fn choose(&mut self, inst: Value) -> Reg {
        let (ty, [condition, if_true, if_false]) = (self.func.ty(inst), self.func.unpack(inst));
        let (class, size) = self.shapes.register(ty);
        if class == RegClass::Vector {
            return self.choose_float(ty, condition, if_true, if_false);
        }
        match (self.number(if_true), self.number(if_false)) {
            (Some(-1), None) | (None, Some(0)) if ty == Type::I1 => {
                let is_or = self.func.is_constant(if_true) && self.number(if_false).is_none();
                let (op, other) = if is_or { (X86::Or, if_false) } else { (X86::And, if_true) };
                let (condition, other) = (self.zero_extended(condition), self.reg(other));
                return self.op_regs(op, size, condition, other);
            }
            (Some(a), Some(b)) if matches!(width(ty), 32 | 64) => {
                if let Some(result) = self.choose_number(size, condition, a, b) {
                    return result;
                }
            }
            _ => {}
        }
        // The operand that dies here should be the one that the result overwrites.
        let overwrites_true = self.func.is_constant(if_true) && !self.func.is_constant(if_false);
        let (if_true, if_false, test) =
            (self.reg(if_true), self.reg(if_false), self.test(condition));
        if overwrites_true {
            self.move_if(test.inverted(), size, if_false, if_true)
        } else {
            self.move_if(test, size, if_true, if_false)
        }
    }

    /// A choice between two numbers that differ by a power of two: arithmetic on the condition.
    fn choose_number(
        &mut self,
        size: Size,
        condition: Value,
        if_true: i64,
        if_false: i64,
    ) -> Option<Reg> {
        let (low, step) = (i32::try_from(if_true.min(if_false)).ok()?, if_true.abs_diff(if_false));
        if !step.is_power_of_two() || (step > 8 && low != 0) {
            return None;
        }
        let test = self.test(condition);
        let bit = self.test_as_value(if if_true > if_false { test } else { test.inverted() });
        Some(match (step.trailing_zeros(), low) {
            (0, 0) => bit,
            (0, _) => self.op_imm(X86::Add, size, bit, low),
            (shift, 0) => self.op_imm(X86::Shl, size, bit, shift as i32),
            (shift, _) => self.op(Inst::new(X86::Lea, size)
                .mem(crate::x86::Address::new(Reg::NONE, low).indexed(bit, shift as u8))),
        })
    }
}
