//! Integer arithmetic of up to 64 bits.
//!
//! Narrow integers are computed at 32 bits, with unspecified [upper bits](super::extend). With
//! optimization, these patterns cover several IR instructions:
//!
//! ```text
//! a + (b << 2) + 12          lea 12(a,b,4)
//! a + zext(x <u y)           cmp y, x; adc $0, a
//! a * 45                     lea (a,a,4), t; lea (t,t,8)
//! a & ~b                     andn, and likewise blsr and bzhi
//! ```

use gepard_ir::{BinOp, CastOp, Flags, Intrinsic, Op, Type, Value};

use super::Selection;
use super::address::MAX_INDEX_SHIFT;
use super::condition::FlagTest;
use super::extend::{Extension, fills_register, low_mask};
use super::values::Source;
use crate::mir::Reg;
use crate::x86::value_registers::{exact_size, width, working_size};
use crate::x86::{Address, Cond, Inst, Op as X86, Size};

/// The instruction for an operation that can also update memory in place.
pub(super) fn alu_op(op: BinOp) -> Option<X86> {
    match op {
        BinOp::Add => Some(X86::Add),
        BinOp::Sub => Some(X86::Sub),
        BinOp::And => Some(X86::And),
        BinOp::Or => Some(X86::Or),
        BinOp::Xor => Some(X86::Xor),
        _ => None,
    }
}

/// Whether one `lea (x,x,n)` multiplies by `factor`.
fn is_lea_factor(factor: i64) -> bool {
    matches!(factor, 2 | 3 | 5 | 9)
}

/// Whether one shift multiplies by `factor`.
fn is_shift_factor(factor: i64) -> bool {
    factor > 1 && factor.count_ones() == 1
}

/// `value << shift`, as the index of an address.
#[derive(Clone, Copy)]
struct ScaledIndex {
    value: Value,
    shift: u8,
}

/// The outcome of arithmetic that may overflow.
pub(super) struct CheckedResult {
    pub result: Reg,
    /// The condition on the flags under which it overflowed.
    pub overflows: Cond,
}

impl Selection<'_> {
    pub(super) fn integer_binary(&mut self, inst: Value, op: BinOp) -> Reg {
        let ty = self.func.ty(inst);
        let size = working_size(ty);
        let [a, b] = self.func.unpack(inst);
        let [a, b] = if op.is_commutative() { self.commuted_for_folding(a, b) } else { [a, b] };
        match op {
            BinOp::Add => self.add(size, a, b),
            BinOp::Sub => self.subtract(size, a, b),
            BinOp::Mul => self.multiply(size, a, b),
            BinOp::And => self.and(size, a, b),
            BinOp::Or => self.or(inst, a, b),
            BinOp::Xor if self.int_constant(b) == Some(-1) => self.complement(a),
            BinOp::Xor => self.bitwise(X86::Xor, size, a, b),
            BinOp::Shl | BinOp::LShr | BinOp::AShr => self.shift(op, a, b),
            _ => self.divide(inst, op),
        }
    }

    /// `a op b` as one instruction, with `b` as an immediate or in memory if it can be.
    #[inline]
    fn two_operand(&mut self, op: X86, size: Size, a: Value, b: Value) -> Reg {
        let a = self.reg(a);
        let b = self.integer_source(b);
        self.emit_gpr(Inst::new(op, size).a(a).source(b))
    }

    fn add(&mut self, size: Size, a: Value, b: Value) -> Reg {
        if self.optimize {
            if let Some(address) = self.sum_as_address(a, b) {
                return self.emit_lea(size, address);
            }
            for [term, bit] in [[a, b], [b, a]] {
                if let Some(sum) = self.try_with_carry(BinOp::Add, size, term, bit) {
                    return sum;
                }
            }
        }
        self.two_operand(X86::Add, size, a, b)
    }

    /// `a + b` as an address, if that covers a shift or another addition too.
    fn sum_as_address(&mut self, a: Value, b: Value) -> Option<Address> {
        if let Some(disp) = self.immediate(b) {
            if let Some(ScaledIndex { value, shift }) = self.as_scaled_index(a) {
                let index = self.reg(value);
                // An address without a base always has four bytes of displacement.
                return Some(match shift {
                    1 => Address::new(index, disp).indexed(index, 0),
                    _ => Address::new(Reg::NONE, disp).indexed(index, shift),
                });
            }
            let [x, y] = self.single_use_binary(a, BinOp::Add)?;
            return self.scaled_sum(x, y, disp).or_else(|| self.unscaled_sum(x, y, disp));
        }
        if let Some(address) = self.scaled_sum(a, b, 0) {
            return Some(address);
        }
        for [sum, other] in [[a, b], [b, a]] {
            if let Some([term, constant]) = self.single_use_binary(sum, BinOp::Add)
                && let Some(disp) = self.immediate(constant)
            {
                return self.unscaled_sum(term, other, disp);
            }
        }
        None
    }

    /// `a + b + disp`, if `a` or `b` is a shift that an index can do.
    fn scaled_sum(&mut self, a: Value, b: Value, disp: i32) -> Option<Address> {
        let (base, index) = match self.as_scaled_index(b) {
            Some(index) => (a, index),
            None => (b, self.as_scaled_index(a)?),
        };
        Some(Address::new(self.reg(base), disp).indexed(self.reg(index.value), index.shift))
    }

    /// `a + b + disp`, unless an `add` could fold `a` or `b`.
    fn unscaled_sum(&mut self, a: Value, b: Value, disp: i32) -> Option<Address> {
        let folds = |term| self.func.is_constant(term) || self.foldable_load(term).is_some();
        if folds(a) || folds(b) {
            return None;
        }
        Some(Address::new(self.reg(a), disp).indexed(self.reg(b), 0))
    }

    fn as_scaled_index(&self, shifted: Value) -> Option<ScaledIndex> {
        let [value, count] = self.single_use_binary(shifted, BinOp::Shl)?;
        let shift = self.func.as_int(count)?;
        let fits = (1..=MAX_INDEX_SHIFT.into()).contains(&shift);
        fits.then_some(ScaledIndex { value, shift: shift as u8 })
    }

    /// `a + bit` or `a - bit` as `adc` or `sbb`, if `bit` extends an unsigned comparison.
    fn try_with_carry(&mut self, op: BinOp, size: Size, a: Value, bit: Value) -> Option<Reg> {
        let Op::Cast(cast @ (CastOp::ZExt | CastOp::SExt)) = self.func.op(bit) else { return None };
        let condition = self.func.operand(bit, 0);
        if !self.is_single_use(bit) || !self.is_single_use(condition) || self.func.is_constant(a) {
            return None;
        }
        let holds_on_carry = self.try_compare_into_carry(condition)? == Cond::B;
        // A sign-extended bit is -1.
        let adds_one = (op == BinOp::Add) == (cast == CastOp::ZExt);
        let (op, imm) = match (adds_one, holds_on_carry) {
            (true, true) => (X86::Adc, 0),    // a + carry
            (true, false) => (X86::Sbb, -1),  // a + 1 - carry
            (false, true) => (X86::Sbb, 0),   // a - carry
            (false, false) => (X86::Adc, -1), // a - 1 + carry
        };
        let a = self.reg(a);
        Some(self.emit_ri(op, size, a, imm))
    }

    fn subtract(&mut self, size: Size, a: Value, b: Value) -> Reg {
        if self.int_constant(a) == Some(0) {
            let b = self.reg(b);
            return self.emit_unary(X86::Neg, size, b);
        }
        // An addition can become a `lea` later.
        if let Some(negated) = self.immediate(b).and_then(i32::checked_neg) {
            let a = self.reg(a);
            return self.emit_ri(X86::Add, size, a, negated);
        }
        if self.optimize
            && let Some(difference) = self.try_with_carry(BinOp::Sub, size, a, b)
        {
            return difference;
        }
        self.two_operand(X86::Sub, size, a, b)
    }

    fn multiply(&mut self, size: Size, a: Value, b: Value) -> Reg {
        match self.int_constant(b) {
            Some(factor) => {
                let a = self.reg(a);
                self.multiply_by(size, a, factor)
            }
            None => self.two_operand(X86::Imul, size, a, b),
        }
    }

    /// `reg * factor`. `imul` takes three cycles, so two shifts or additions are better.
    pub(super) fn multiply_by(&mut self, size: Size, reg: Reg, factor: i64) -> Reg {
        if factor == -1 {
            return self.emit_unary(X86::Neg, size, reg);
        }
        if is_lea_factor(factor) {
            return self.add_scaled(size, reg, reg, factor - 1);
        }
        if is_shift_factor(factor) {
            return self.emit_ri(X86::Shl, size, reg, factor.trailing_zeros() as i32);
        }
        let Ok(imm) = i32::try_from(factor) else {
            let factor = self.int_reg(factor);
            return self.emit_rr(X86::Imul, size, reg, factor);
        };
        if self.optimize
            && !self.machine.optimize_size
            && factor > 1
            && let Some(product) = self.try_multiply_in_two_steps(size, reg, factor)
        {
            return product;
        }
        self.emit_gpr(Inst::new(X86::ImulImm, size).rm(reg).with_imm(imm))
    }

    fn try_multiply_in_two_steps(&mut self, size: Size, reg: Reg, factor: i64) -> Option<Reg> {
        for first in [3, 5, 9] {
            let rest = factor / first;
            // x * 45 = (x * 5) * 9
            if factor % first == 0 && (is_lea_factor(rest) || is_shift_factor(rest)) {
                let partial = self.multiply_by(size, reg, first);
                return Some(self.multiply_by(size, partial, rest));
            }
            // x * 21 = x + (x * 5) * 4
            if factor % first == 1 && matches!(rest, 2 | 4 | 8) {
                let partial = self.multiply_by(size, reg, first);
                return Some(self.add_scaled(size, reg, partial, rest));
            }
        }
        // x * 31 = (x << 5) - x
        for (power, op) in [(factor - 1, X86::Add), (factor + 1, X86::Sub)] {
            if is_shift_factor(power) {
                let shifted = self.emit_ri(X86::Shl, size, reg, power.trailing_zeros() as i32);
                return Some(self.emit_rr(op, size, shifted, reg));
            }
        }
        None
    }

    /// `base + index * scale`, for a scale of 1, 2, 4 or 8.
    fn add_scaled(&mut self, size: Size, base: Reg, index: Reg, scale: i64) -> Reg {
        self.emit_lea(size, Address::new(base, 0).indexed(index, scale.trailing_zeros() as u8))
    }

    /// `and`, `or` or `xor`. A narrow constant is zero-extended, so that it sets no upper bits.
    fn bitwise(&mut self, op: X86, size: Size, a: Value, b: Value) -> Reg {
        let Some(constant) = self.func.as_int(b) else { return self.two_operand(op, size, a, b) };
        let a = self.reg(a);
        self.bitwise_with_constant(op, size, a, constant)
    }

    fn bitwise_with_constant(&mut self, op: X86, size: Size, a: Reg, constant: u64) -> Reg {
        if size == Size::S32 || i32::try_from(constant as i64).is_ok() {
            return self.emit_ri(op, size, a, constant as i32);
        }
        let constant = self.int_reg(constant as i64);
        self.emit_rr(op, size, a, constant)
    }

    fn or(&mut self, inst: Value, a: Value, b: Value) -> Reg {
        if let Some(rotated) = self.try_rotate(a, b) {
            return rotated;
        }
        let ty = self.func.ty(inst);
        // A sum has more patterns. But a narrow one could carry into the upper bits.
        if fills_register(ty) && self.func.flags(inst).contains(Flags::DISJOINT) {
            return self.add(working_size(ty), a, b);
        }
        self.bitwise(X86::Or, working_size(ty), a, b)
    }

    fn and(&mut self, size: Size, a: Value, b: Value) -> Reg {
        match self.func.as_int(b) {
            Some(mask @ (0xff | 0xffff | 0xffff_ffff)) => {
                let bits = mask.count_ones();
                if let Some(pointer) = self.foldable_load(a) {
                    return self.load(Type::int(bits), pointer);
                }
                let a = self.reg(a);
                self.keep_low_bits(a, bits)
            }
            // The 32-bit instruction clears the upper half too, and is shorter.
            Some(..=0xffff_ffff) => self.bitwise(X86::And, Size::S32, a, b),
            Some(_) => self.bitwise(X86::And, size, a, b),
            None => {
                if self.supports(X86::Andn) {
                    for [value, mask] in [[a, b], [b, a]] {
                        if let Some(result) = self.try_bmi_and(value, mask) {
                            return result;
                        }
                    }
                }
                self.two_operand(X86::And, size, a, b)
            }
        }
    }

    /// The ways of masking `a` that BMI has an instruction for.
    fn try_bmi_and(&mut self, a: Value, mask: Value) -> Option<Reg> {
        let ty = self.func.ty(a);
        if !fills_register(ty) {
            return None;
        }
        // `x`, if the mask is `x op -1`.
        let with_minus_one = |op| {
            let [x, constant] = self.single_use_binary(mask, op)?;
            (self.int_constant(constant) == Some(-1)).then_some(x)
        };
        // `n`, if `shift` is `constant << n` and there is `bzhi`.
        let bit_count = |shift, constant| {
            let [shifted, n] = self.single_use_binary(shift, BinOp::Shl)?;
            (self.int_constant(shifted) == Some(constant) && self.supports(X86::Bzhi)).then_some(n)
        };
        let (op, first) = if let Some(inverted) = with_minus_one(BinOp::Xor) {
            match bit_count(inverted, -1) {
                Some(count) => (X86::Bzhi, self.reg(count)), // a & ~(-1 << count)
                None => (X86::Andn, self.reg(inverted)),     // a & ~inverted
            }
        } else {
            let decremented = with_minus_one(BinOp::Add)?;
            match bit_count(decremented, 1) {
                Some(count) => (X86::Bzhi, self.reg(count)), // a & ((1 << count) - 1)
                None if decremented == a => (X86::Blsr, Reg::NONE), // a & (a - 1)
                None => return None,
            }
        };
        let last = self.reg_or_memory(a);
        Some(self.emit_gpr(Inst::new(op, working_size(ty)).a(first).source(last)))
    }

    fn complement(&mut self, value: Value) -> Reg {
        if matches!(self.func.op(value), Op::ICmp(_) | Op::FCmp(_)) && self.is_single_use(value) {
            let opposite = self.set_flags(value).inverted();
            return self.flags_as_value(opposite);
        }
        let ty = self.func.ty(value);
        let size = working_size(ty);
        let reg = self.reg(value);
        if fills_register(ty) {
            self.emit_unary(X86::Not, size, reg)
        } else {
            // `not` would set the upper bits.
            self.bitwise_with_constant(X86::Xor, size, reg, low_mask(width(ty)))
        }
    }

    /// `smax`, `smin`, `umax` and `umin`.
    pub(super) fn min_or_max(&mut self, which: Intrinsic, a: Value, b: Value) -> Reg {
        // Either operand will do when they are equal, so these avoid the conditions that also read
        // the zero flag, which make `cmov` slower.
        let (extension, picks_a) = match which {
            Intrinsic::SMin => (Extension::Sign, Cond::L),
            Intrinsic::SMax => (Extension::Sign, Cond::Ge),
            Intrinsic::UMin => (Extension::Zero, Cond::B),
            _ => (Extension::Zero, Cond::Ae),
        };
        let ty = self.func.ty(a);
        let size = working_size(ty);
        // An immediate is sign-extended, which must agree with how `a` is.
        let imm = self
            .immediate(b)
            .filter(|&imm| fills_register(ty) || extension == Extension::Sign || imm >= 0);
        let a = self.extended(a, extension);
        let b = self.extended(b, extension);
        self.emit(match imm {
            Some(0) => Inst::new(X86::Test, size).a(a).rm(a),
            Some(imm) => Inst::new(X86::Cmp, size).a(a).imm(imm),
            None => Inst::new(X86::Cmp, size).a(a).rm(b),
        });
        self.emit_cmov(FlagTest::Is(picks_a), size, a, b)
    }

    pub(super) fn absolute(&mut self, value: Value) -> Reg {
        let size = working_size(self.func.ty(value));
        let value = self.extended(value, Extension::Sign);
        let negated = self.emit_unary(X86::Neg, size, value);
        self.emit_cmov(FlagTest::Is(Cond::S), size, value, negated)
    }

    /// The arithmetic of an intrinsic such as `sadd.with.overflow`.
    ///
    /// A branch on the overflow bit emits it again. No load is folded, so that the two are the same
    /// instruction and [`super::flags`] drops the second.
    pub(super) fn checked_arithmetic(&mut self, inst: Value, which: Intrinsic) -> CheckedResult {
        let [_, a, b] = self.func.unpack(inst);
        let size = exact_size(self.func.ty(a)).expect("legalization expands other widths");
        let (op, overflows) = match which {
            Intrinsic::SAddOverflow => (X86::Add, Cond::O),
            Intrinsic::UAddOverflow => (X86::Add, Cond::B),
            Intrinsic::SSubOverflow => (X86::Sub, Cond::O),
            Intrinsic::USubOverflow => (X86::Sub, Cond::B),
            Intrinsic::SMulOverflow => (X86::Imul, Cond::O),
            _ => (X86::MulWide, Cond::O),
        };
        let a = self.reg(a);
        let b = match self.immediate(b) {
            Some(imm) if matches!(op, X86::Add | X86::Sub) => Source::Imm(imm),
            _ => Source::Reg(self.reg(b)),
        };
        CheckedResult { result: self.emit_gpr(Inst::new(op, size).a(a).source(b)), overflows }
    }
}
