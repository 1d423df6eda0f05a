//! Conditions: comparisons that set the flags, and the `setcc` and `cmov` that read them.
//!
//! An `i1` is not kept in a register for a branch or a `select`. Its comparison is made again at
//! each such user, directly before the instruction that reads the flags. [`super::flags`] then
//! drops the repeats. Only a comparison of floats in a strict function stays where it is.

use gepard_analysis::conditions::{BoolFact, Decomposition};
use gepard_ir::{BinOp, FloatPredicate, IntPredicate, Intrinsic, Op, Type, Value};

use super::Selection;
use super::address::MAX_INDEX_SHIFT;
use super::carry::is_link;
use super::extend::{Extension, fills_register};
use super::parts::PartSource;
use super::values::Source;
use crate::mir::{Reg, RegClass};
use crate::x86::legalize::is_overflow;
use crate::x86::value_registers::{RegType, exact_size, is_wide, working_size};
use crate::x86::{Address, Cond, Inst, Op as X86, Size};

/// How many negations and `freeze`s around a condition are looked through. The optimizer leaves at
/// most one of each, and the limit keeps selection linear.
const MAX_WRAPPERS: usize = 4;

/// What to ask of the flags.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FlagTest {
    Is(Cond),
    /// Zero and not parity, after a comparison of floats.
    OrderedEqual,
    /// Not zero, or parity.
    UnorderedOrUnequal,
}

impl FlagTest {
    pub fn inverted(self) -> FlagTest {
        match self {
            FlagTest::Is(cond) => FlagTest::Is(cond.inverted()),
            FlagTest::OrderedEqual => FlagTest::UnorderedOrUnequal,
            FlagTest::UnorderedOrUnequal => FlagTest::OrderedEqual,
        }
    }

    /// The test for a predicate after `ucomisd`. `None` if there is one only for the operands in
    /// the other order, since an unordered result sets the carry flag as "below" does.
    pub fn of_floats(predicate: FloatPredicate) -> Option<FlagTest> {
        use FloatPredicate::*;
        Some(match predicate {
            Oeq => FlagTest::OrderedEqual,
            Une => FlagTest::UnorderedOrUnequal,
            Ogt => FlagTest::Is(Cond::A),
            Oge => FlagTest::Is(Cond::Ae),
            Ult => FlagTest::Is(Cond::B),
            Ule => FlagTest::Is(Cond::Be),
            One => FlagTest::Is(Cond::Ne),
            Ueq => FlagTest::Is(Cond::E),
            Ord => FlagTest::Is(Cond::Np),
            Uno => FlagTest::Is(Cond::P),
            Olt | Ole | Ugt | Uge => return None,
            True | False => unreachable!("legalization folds these"),
        })
    }
}

/// The condition under which `predicate` holds after `cmp`.
pub(super) fn cond_of(predicate: IntPredicate) -> Cond {
    match predicate {
        IntPredicate::Eq => Cond::E,
        IntPredicate::Ne => Cond::Ne,
        IntPredicate::Ugt => Cond::A,
        IntPredicate::Uge => Cond::Ae,
        IntPredicate::Ult => Cond::B,
        IntPredicate::Ule => Cond::Be,
        IntPredicate::Sgt => Cond::G,
        IntPredicate::Sge => Cond::Ge,
        IntPredicate::Slt => Cond::L,
        IntPredicate::Sle => Cond::Le,
    }
}

impl Selection<'_> {
    /// What it means for `condition` to be true, without its negations and `freeze`s. A register
    /// holds some value or other, so poison needs no freezing.
    #[inline]
    pub(super) fn bare_condition(&self, condition: Value) -> BoolFact {
        let mut fact = BoolFact { condition, truth: true };
        for _ in 0..MAX_WRAPPERS {
            if matches!(self.func.op(fact.condition), Op::Freeze) {
                fact.condition = self.func.operand(fact.condition, 0);
            } else if let Some(Decomposition::Equivalent(inner)) = fact.decompose(self.func) {
                fact = inner;
            } else {
                break;
            }
        }
        fact
    }

    /// Sets the flags from an `i1`, and returns the test under which that is true.
    pub(super) fn set_flags(&mut self, condition: Value) -> FlagTest {
        let BoolFact { condition, truth } = self.bare_condition(condition);
        let test = match self.func.op(condition) {
            Op::ICmp(predicate) => {
                let [a, b] = self.func.unpack(condition);
                FlagTest::Is(self.compare(predicate, a, b))
            }
            Op::FCmp(predicate) if self.can_compare_floats_here(condition) => {
                self.compare_floats(condition, predicate)
            }
            Op::ExtractValue if let Some((inst, which)) = self.overflow_intrinsic(condition) => {
                if is_link(self.func, inst) {
                    self.read_carry(inst);
                    FlagTest::Is(Cond::B)
                } else {
                    FlagTest::Is(self.checked_arithmetic(inst, which).overflows)
                }
            }
            _ => {
                // Testing the source of a `trunc` lets its load fold.
                let tested = match self.noop_source(condition) {
                    Some(source) if self.info[condition].use_count == 1 => source,
                    _ => condition,
                };
                FlagTest::Is(self.test_mask(tested, 1))
            }
        };
        if truth { test } else { test.inverted() }
    }

    /// The intrinsic in this block whose overflow bit `condition` is.
    pub(super) fn overflow_intrinsic(&self, condition: Value) -> Option<(Value, Intrinsic)> {
        let PartSource::Result(inst, 1) = self.trace_part(condition, 0) else { return None };
        let Op::Intrinsic(which, ..) = self.func.op(inst) else { return None };
        let is_local = self.func.block_of(inst) == Some(self.block);
        (is_overflow(which) && is_local).then_some((inst, which))
    }

    /// Compares two integers or pointers, and returns the condition under which `predicate` holds.
    fn compare(&mut self, mut predicate: IntPredicate, mut a: Value, mut b: Value) -> Cond {
        if self.func.is_constant(a) {
            predicate = predicate.swapped();
            std::mem::swap(&mut a, &mut b);
        }
        let ty = self.func.ty(a);
        if is_wide(ty) {
            return self.compare_wide(predicate, a, b);
        }
        let cond = cond_of(predicate);
        let imm = self.immediate(b);
        if imm == Some(0)
            && predicate.is_equality()
            && let Some(if_nonzero) = self.try_test_bits(a)
        {
            return if predicate == IntPredicate::Ne { if_nonzero } else { if_nonzero.inverted() };
        }
        if predicate.is_equality()
            && let Some(imm) = imm
            && let Some(if_equal) =
                self.try_test_vectors(a, imm).or_else(|| self.try_test_mask_register(a, imm))
        {
            return if predicate == IntPredicate::Eq { if_equal } else { if_equal.inverted() };
        }
        let Some(size) = exact_size(ty) else {
            let extension = if predicate.is_signed() { Extension::Sign } else { Extension::Zero };
            let a = self.extended(a, extension);
            let b = self.extended(b, extension);
            self.emit(Inst::new(X86::Cmp, working_size(ty)).a(a).rm(b));
            return cond;
        };
        let compare = Inst::new(X86::Cmp, size);
        let inst = match (self.foldable_load(a), imm) {
            (Some(pointer), Some(imm)) => compare.imm_to_mem(imm, self.address(pointer)),
            (Some(pointer), None) => compare.a(self.reg(b)).to_mem(self.address(pointer)),
            (None, Some(imm)) => return self.compare_with_immediate(cond, size, a, imm),
            (None, None) => compare.a(self.reg(a)).source(self.reg_or_memory(b)),
        };
        self.emit(inst);
        cond
    }

    fn compare_with_immediate(&mut self, cond: Cond, size: Size, value: Value, imm: i32) -> Cond {
        let reg = self.reg(value);
        let against_zero = match (cond, imm) {
            (Cond::L, 0) | (Cond::Le, -1) => Some(Cond::S),
            (Cond::Ge, 0) | (Cond::G, -1) => Some(Cond::Ns),
            (Cond::L, 1) => Some(Cond::Le),
            (_, 0) => Some(cond),
            _ => None,
        };
        if let Some(cond) = against_zero {
            self.emit(Inst::new(X86::Test, size).a(reg).rm(reg));
            return cond;
        }
        // An immediate of 16 bits stalls some decoders.
        let is_signed = matches!(cond, Cond::L | Cond::Le | Cond::G | Cond::Ge);
        if size == Size::S16 && !is_signed && self.is_zero_extended(value) {
            self.emit(Inst::new(X86::Cmp, Size::S32).a(reg).imm(i32::from(imm as u16)));
        } else {
            self.emit(Inst::new(X86::Cmp, size).a(reg).imm(imm));
        }
        cond
    }

    /// If `value` is an `and` that is only compared, emits `test` or `bt` for it, and returns the
    /// condition under which it is not zero.
    fn try_test_bits(&mut self, value: Value) -> Option<Cond> {
        let [a, b] = self.as_binary(value, BinOp::And)?;
        if self.info[value].use_count != 1 {
            return None;
        }
        let size = exact_size(self.func.ty(value))?;
        let [a, b] = self.commuted_for_folding(a, b);
        if let Some([bits, index]) = self.as_single_bit(a, b) {
            if let Some(index) = self.func.as_int(index) {
                return Some(self.test_mask(bits, 1 << (index % u64::from(size.bytes() * 8))));
            }
            let size = size.max(Size::S32);
            let index = self.shift_count(index, size.bytes() * 8);
            let bits = self.reg(bits);
            self.emit(Inst::new(X86::Bt, size).a(bits).rm(index));
            return Some(Cond::B);
        }
        if let Some(mask) = self.func.as_int(b) {
            return Some(self.test_mask(a, mask));
        }
        let a = self.reg(a);
        let b = self.reg_or_memory(b);
        self.emit(Inst::new(X86::Test, size).a(a).source(b));
        Some(Cond::Ne)
    }

    /// `[x, n]` if `a & b` is `(x >> n) & 1`, `x & (1 << n)` or `(1 << n) & x`.
    fn as_single_bit(&self, a: Value, b: Value) -> Option<[Value; 2]> {
        if self.func.as_int(b) == Some(1)
            && let Some(operands) = self.single_use_binary(a, BinOp::LShr)
        {
            return Some(operands);
        }
        for [bits, mask] in [[a, b], [b, a]] {
            if let Some([one, index]) = self.single_use_binary(mask, BinOp::Shl)
                && self.int_constant(one) == Some(1)
            {
                return Some([bits, index]);
            }
        }
        None
    }

    /// Returns the condition under which `value` has any of the bits of `mask`, which lie within
    /// its width.
    fn test_mask(&mut self, value: Value, mask: u64) -> Cond {
        // A mask within one byte of a load needs only that byte.
        let byte_index = if mask == 0 { 0 } else { mask.trailing_zeros() / 8 };
        if let Some(pointer) = self.foldable_load(value)
            && let Ok(byte_mask) = u8::try_from(mask >> (8 * byte_index))
        {
            let address = self.address(pointer).offset(byte_index as i32);
            self.emit(Inst::new(X86::Test, Size::S8).imm_to_mem((byte_mask as i8).into(), address));
            return Cond::Ne;
        }
        let reg = self.reg(value);
        let test = match mask {
            ..=0xff => Inst::new(X86::Test, Size::S8).imm((mask as i8).into()),
            0x100..=0xffff_ffff => Inst::new(X86::Test, Size::S32).imm(mask as i32),
            _ if mask.is_power_of_two() => {
                self.emit(Inst::new(X86::Bt, Size::S64).a(reg).imm(mask.trailing_zeros() as i32));
                return Cond::B;
            }
            _ => match i32::try_from(mask as i64) {
                Ok(imm) => Inst::new(X86::Test, Size::S64).imm(imm),
                Err(_) => Inst::new(X86::Test, Size::S64).rm(self.int_reg(mask as i64)),
            },
        };
        self.emit(test.a(reg));
        Cond::Ne
    }

    /// If the carry flag alone can decide `condition`, sets it, and returns the condition under
    /// which the comparison holds: [`Cond::B`] or [`Cond::Ae`].
    pub(super) fn try_compare_into_carry(&mut self, condition: Value) -> Option<Cond> {
        use IntPredicate::{Eq, Ne, Uge, Ugt, Ule, Ult};
        let Op::ICmp(predicate) = self.func.op(condition) else { return None };
        let [a, b] = self.func.unpack(condition);
        let size = exact_size(self.func.ty(a))?;
        // Carry is set if `left < right`.
        let (left, right, holds_on_carry) = match (predicate, self.immediate(b)) {
            (Eq | Ne, Some(0)) => (a, Source::Imm(1), predicate == Eq),
            (Ult | Uge, Some(imm)) => (a, Source::Imm(imm), predicate == Ult),
            // In this range, one more is still a positive immediate at every size.
            (Ugt | Ule, Some(imm @ 0..127)) => (a, Source::Imm(imm + 1), predicate == Ule),
            (Ult | Uge, None) => (a, self.reg_or_memory(b), predicate == Ult),
            (Ugt | Ule, _) => (b, self.reg_or_memory(a), predicate == Ugt),
            _ => return None,
        };
        let left = self.reg(left);
        self.emit(Inst::new(X86::Cmp, size).a(left).source(right));
        Some(if holds_on_carry { Cond::B } else { Cond::Ae })
    }

    /// An `i1` as 0 or 1 in a whole register.
    pub(super) fn condition_as_value(&mut self, condition: Value) -> Reg {
        let test = self.set_flags(condition);
        self.flags_as_value(test)
    }

    /// 1 if the flags pass `test` and 0 otherwise, in a whole register.
    pub(super) fn flags_as_value(&mut self, test: FlagTest) -> Reg {
        let (combine, zero_test, parity_test) = match test {
            FlagTest::Is(cond) => return self.emit_setcc(cond),
            FlagTest::OrderedEqual => (X86::And, Cond::E, Cond::Np),
            FlagTest::UnorderedOrUnequal => (X86::Or, Cond::Ne, Cond::P),
        };
        let first = self.emit_setcc(zero_test);
        let second = self.emit_setcc(parity_test);
        self.emit_rr(combine, Size::S32, first, second)
    }

    /// `setcc` writes one byte, so it gets a zero to supply the others.
    pub(super) fn emit_setcc(&mut self, cond: Cond) -> Reg {
        let zero = self.int_reg(0);
        self.emit_gpr(Inst::new(X86::Setcc, Size::S8).a(zero).with_cond(cond))
    }

    /// `cmov`, twice where the test reads two flags.
    pub(super) fn emit_cmov(
        &mut self,
        test: FlagTest,
        size: Size,
        if_true: Reg,
        if_false: Reg,
    ) -> Reg {
        match test {
            FlagTest::Is(cond) => {
                self.emit_gpr(Inst::new(X86::Cmov, size).a(if_false).rm(if_true).with_cond(cond))
            }
            FlagTest::OrderedEqual => self.emit_cmov(test.inverted(), size, if_false, if_true),
            FlagTest::UnorderedOrUnequal => {
                let if_ordered = self.emit_cmov(FlagTest::Is(Cond::Ne), size, if_true, if_false);
                self.emit_cmov(FlagTest::Is(Cond::P), size, if_true, if_ordered)
            }
        }
    }

    /// `select` of a value of one part.
    pub(super) fn select(&mut self, inst: Value) -> Reg {
        let ty = self.func.ty(inst);
        let [condition, if_true, if_false] = self.func.unpack(inst);
        let RegType { class, size } = self.value_regs.register(ty);
        if class != RegClass::General {
            return self.select_in_vector_register(ty, condition, if_true, if_false);
        }
        match (self.int_constant(if_true), self.int_constant(if_false)) {
            // An `i1` that is true sign-extends to -1.
            (Some(-1), None) if ty == Type::I1 => {
                return self.logical(X86::Or, condition, if_false);
            }
            (None, Some(0)) if ty == Type::I1 => return self.logical(X86::And, condition, if_true),
            (Some(a), Some(b)) if fills_register(ty) => {
                if let Some(result) = self.try_select_by_arithmetic(size, condition, a, b) {
                    return result;
                }
            }
            _ => {}
        }
        // `cmov` overwrites one operand. A constant is the better one, since it dies here.
        let overwrites_true = self.func.is_constant(if_true) && !self.func.is_constant(if_false);
        let if_true = self.reg(if_true);
        let if_false = self.reg(if_false);
        let test = self.set_flags(condition);
        if overwrites_true {
            self.emit_cmov(test.inverted(), size, if_false, if_true)
        } else {
            self.emit_cmov(test, size, if_true, if_false)
        }
    }

    /// The `select` form of `and` or `or`.
    fn logical(&mut self, op: X86, condition: Value, other: Value) -> Reg {
        let condition = self.zero_extended(condition);
        let other = self.reg(other);
        self.emit_rr(op, Size::S32, condition, other)
    }

    /// A choice between two constants that differ by a power of two is `low + (bit << shift)`.
    /// `None` if that takes more than one instruction after the `setcc`.
    fn try_select_by_arithmetic(
        &mut self,
        size: Size,
        condition: Value,
        if_true: i64,
        if_false: i64,
    ) -> Option<Reg> {
        let low = i32::try_from(if_true.min(if_false)).ok()?;
        let difference = if_true.abs_diff(if_false);
        let shift = difference.trailing_zeros();
        if !difference.is_power_of_two() || (shift > MAX_INDEX_SHIFT && low != 0) {
            return None;
        }
        let test = self.set_flags(condition);
        let bit = self.flags_as_value(if if_true > if_false { test } else { test.inverted() });
        Some(match (shift, low) {
            (0, 0) => bit,
            (0, _) => self.emit_ri(X86::Add, size, bit, low),
            (_, 0) => self.emit_ri(X86::Shl, size, bit, shift as i32),
            _ => self.emit_lea(size, Address::new(Reg::NONE, low).indexed(bit, shift as u8)),
        })
    }
}
