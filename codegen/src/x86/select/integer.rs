//! Integer arithmetic of up to 64 bits.
//!
//! Each operation at 32 bits ends with an instruction that clears the upper half, even where it
//! changes nothing else: [`Selection::is_zero_extended`] relies on that.

use gepard_ir::{BinOp, CastOp, Flags, Intrinsic, Op, Value};

use super::Selection;
use super::condition::Test;
use super::values::Source;
use crate::x86::features::Features;
use crate::x86::value_registers::{exact_size, width, working_size};
use crate::x86::{Address, Cond, Inst, Op as X86, Reg, Size};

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

impl Selection<'_> {
    pub(super) fn integer_binary(&mut self, inst: Value, op: BinOp) -> Reg {
        let (ty, [a, b]) = (self.func.ty(inst), self.func.unpack(inst));
        let size = working_size(ty);
        let [a, b] = if op.is_commutative() { self.ordered(a, b) } else { [a, b] };
        match op {
            BinOp::Add => self.add(size, a, b),
            BinOp::Sub => self.subtract(size, a, b),
            BinOp::Mul => self.multiply(size, a, b),
            BinOp::And => self.and(size, a, b),
            BinOp::Or if let Some(rotated) = self.rotate_idiom(a, b) => rotated,
            // At other widths a sum leaves bits above the result, which an `or` must not.
            BinOp::Or
                if matches!(width(ty), 32 | 64)
                    && self.func.flags(inst).contains(Flags::DISJOINT) =>
            {
                self.add(size, a, b)
            }
            BinOp::Xor if self.number(b) == Some(-1) => self.complement(inst, a),
            BinOp::Or => self.logic(X86::Or, size, a, b),
            BinOp::Xor => self.logic(X86::Xor, size, a, b),
            BinOp::Shl | BinOp::LShr | BinOp::AShr => self.shift(op, a, b),
            _ => self.divide(inst, op),
        }
    }

    #[inline]
    fn plain(&mut self, op: X86, size: Size, a: Value, b: Value) -> Reg {
        let (a, b) = (self.reg(a), self.operand(b));
        self.op(Inst::new(op, size).a(a).source(b))
    }

    fn add(&mut self, size: Size, a: Value, b: Value) -> Reg {
        if self.optimize {
            if let Some(address) = self.sum_as_address(a, b) {
                return self.op(Inst::new(X86::Lea, size).mem(address));
            }
            if let Some(sum) =
                self.with_carry(size, a, b, false).or_else(|| self.with_carry(size, b, a, false))
            {
                return sum;
            }
        }
        self.plain(X86::Add, size, a, b)
    }

    /// `a + b` as an address, if that takes in a shift or another addition.
    fn sum_as_address(&mut self, a: Value, b: Value) -> Option<Address> {
        let disp = self.immediate(b);
        let [a, b] = match disp {
            Some(disp) if let Some((index, shift)) = self.as_scaled(a) => {
                let index = self.reg(index);
                let (base, shift) = if shift == 1 { (index, 0) } else { (Reg::NONE, shift) };
                return Some(Address::new(base, disp).indexed(index, shift));
            }
            Some(_) => self.private_binary(a, BinOp::Add)?,
            None => [a, b],
        };
        let (base, (index, shift)) = match (self.as_scaled(a), self.as_scaled(b)) {
            (_, Some(scaled)) => (a, scaled),
            (Some(scaled), _) => (b, scaled),
            _ => return self.three_terms(a, b, disp),
        };
        Some(Address::new(self.reg(base), disp.unwrap_or(0)).indexed(self.reg(index), shift))
    }

    /// `(a + b) + disp`, or `(x + constant) + y` in either order.
    fn three_terms(&mut self, a: Value, b: Value, disp: Option<i32>) -> Option<Address> {
        let split = |sum, other| {
            let [term, constant] = self.private_binary(sum, BinOp::Add)?;
            Some((term, other, self.immediate(constant)?))
        };
        let (a, b, disp) =
            disp.map(|disp| (a, b, disp)).or_else(|| split(a, b)).or_else(|| split(b, a))?;
        let folds_anyway = |term| self.func.is_constant(term) || self.foldable_load(term).is_some();
        (!folds_anyway(a) && !folds_anyway(b))
            .then(|| Address::new(self.reg(a), disp).indexed(self.reg(b), 0))
    }

    fn as_scaled(&self, value: Value) -> Option<(Value, u8)> {
        let [index, shift] = self.private_binary(value, BinOp::Shl)?;
        self.func
            .as_int(shift)
            .filter(|shift| (1..=3).contains(shift))
            .map(|shift| (index, shift as u8))
    }

    /// `a` plus or minus `bit`, if that is the extension of an unsigned comparison: `adc` or `sbb`.
    fn with_carry(&mut self, size: Size, a: Value, bit: Value, subtracts: bool) -> Option<Reg> {
        let Op::Cast(cast @ (CastOp::ZExt | CastOp::SExt)) = self.func.op(bit) else { return None };
        let condition = self.func.operand(bit, 0);
        if !self.is_private(bit) || !self.is_private(condition) || self.func.is_constant(a) {
            return None;
        }
        let holds_on_carry = self.compare_into_carry(condition)?;
        let adds = subtracts == (cast == CastOp::SExt);
        // Without carry, `a + 1 - carry` is `sbb $-1`, and `a - 1 + carry` is `adc $-1`.
        let op = if adds == holds_on_carry { X86::Adc } else { X86::Sbb };
        let a = self.reg(a);
        Some(self.op_imm(op, size, a, if holds_on_carry { 0 } else { -1 }))
    }

    fn subtract(&mut self, size: Size, a: Value, b: Value) -> Reg {
        if self.number(a) == Some(0) {
            let b = self.reg(b);
            return self.op(Inst::new(X86::Neg, size).a(b));
        }
        if let Some(negated) = self.immediate(b).and_then(i32::checked_neg) {
            let a = self.reg(a);
            return self.op_imm(X86::Add, size, a, negated);
        }
        let borrowed = if self.optimize { self.with_carry(size, a, b, true) } else { None };
        borrowed.unwrap_or_else(|| self.plain(X86::Sub, size, a, b))
    }

    fn multiply(&mut self, size: Size, a: Value, b: Value) -> Reg {
        match self.number(b) {
            Some(factor) => {
                let a = self.reg(a);
                self.multiply_by(size, a, factor)
            }
            None => self.plain(X86::Imul, size, a, b),
        }
    }

    /// `reg * factor`, by shifts and additions if two of them will do.
    pub(super) fn multiply_by(&mut self, size: Size, reg: Reg, factor: i64) -> Reg {
        let is_lea = |factor: i64| matches!(factor, 2 | 3 | 5 | 9);
        let lea = |this: &mut Self, base, index, scale: i64| {
            this.op(Inst::new(X86::Lea, size)
                .mem(Address::new(base, 0).indexed(index, scale.trailing_zeros() as u8)))
        };
        let is_power = |number: i64| number > 1 && number.count_ones() == 1;
        let shifted = |this: &mut Self, reg, power: i64| {
            this.op_imm(X86::Shl, size, reg, power.trailing_zeros() as i32)
        };
        if factor == -1 {
            return self.op(Inst::new(X86::Neg, size).a(reg));
        } else if is_lea(factor) {
            return lea(self, reg, reg, factor - 1);
        } else if is_power(factor) {
            return shifted(self, reg, factor);
        } else if self.optimize && !self.machine.optimize_size && (2..1 << 31).contains(&factor) {
            for first in [3, 5, 9] {
                let (rest, inner) =
                    (factor / first, |this: &mut Self| lea(this, reg, reg, first - 1));
                if factor % first == 0 && (is_lea(rest) || is_power(rest)) {
                    let inner = inner(self);
                    return self.multiply_by(size, inner, rest);
                } else if factor % first == 1 && matches!(rest, 2 | 4 | 8) {
                    let inner = inner(self);
                    return lea(self, reg, inner, rest);
                }
            }
            for (power, op) in [(factor - 1, X86::Add), (factor + 1, X86::Sub)] {
                if is_power(power) {
                    let near = shifted(self, reg, power);
                    return self.op_regs(op, size, near, reg);
                }
            }
        }
        match i32::try_from(factor) {
            Ok(factor) => self.op(Inst::new(X86::ImulImm, size).rm(reg).with_imm(factor)),
            Err(_) => {
                let factor = self.number_reg(factor);
                self.op_regs(X86::Imul, size, reg, factor)
            }
        }
    }

    /// `and`, `or` or `xor`. A narrow constant is zero-extended, so that clean operands give a
    /// clean result.
    fn logic(&mut self, op: X86, size: Size, a: Value, b: Value) -> Reg {
        let Some(constant) = self.func.as_int(b) else { return self.plain(op, size, a, b) };
        let a = self.reg(a);
        if size == Size::S32 || i32::try_from(constant as i64).is_ok() {
            return self.op_imm(op, size, a, constant as i32);
        }
        let constant = self.number_reg(constant as i64);
        self.op_regs(op, size, a, constant)
    }

    fn and(&mut self, size: Size, a: Value, b: Value) -> Reg {
        match self.func.as_int(b) {
            Some(mask @ (0xff | 0xffff | 0xffff_ffff)) => match self.foldable_load(a) {
                Some(pointer) => self.load(gepard_ir::Type::int(mask.count_ones()), pointer),
                None => {
                    let a = self.reg(a);
                    self.keep_low_bits(a, mask.count_ones())
                }
            },
            Some(..=0xffff_ffff) => self.logic(X86::And, Size::S32, a, b),
            None if self.has(Features::BMI)
                && let Some(result) = self.bmi_and(a, b).or_else(|| self.bmi_and(b, a)) =>
            {
                result
            }
            _ => self.logic(X86::And, size, a, b),
        }
    }

    /// The ways of masking `a` that BMI has an instruction for.
    fn bmi_and(&mut self, a: Value, mask: Value) -> Option<Reg> {
        let size = exact_size(self.func.ty(a)).filter(|&size| size >= Size::S32)?;
        let with_all_ones =
            |op| self.private_binary(mask, op).filter(|&[_, ones]| self.number(ones) == Some(-1));
        let bit_count = |shift, start| {
            let [shifted, count] = self.private_binary(shift, BinOp::Shl)?;
            (self.number(shifted) == Some(start) && self.has(Features::BMI2)).then_some(count)
        };
        let (op, first) = match (with_all_ones(BinOp::Xor), with_all_ones(BinOp::Add)) {
            (Some([shift, _]), _) if let Some(count) = bit_count(shift, -1) => {
                (X86::Bzhi, Some(count))
            }
            (_, Some([shift, _])) if let Some(count) = bit_count(shift, 1) => {
                (X86::Bzhi, Some(count))
            }
            (Some([inverted, _]), _) => (X86::Andn, Some(inverted)),
            (_, Some([same, _])) if same == a => (X86::Blsr, None),
            _ => return None,
        };
        let (first, last) =
            (first.map_or(Reg::NONE, |first| self.reg(first)), self.reg_or_memory(a));
        Some(self.op(Inst::new(op, size).a(first).source(last)))
    }

    fn complement(&mut self, inst: Value, a: Value) -> Reg {
        let ty = self.func.ty(inst);
        if matches!(self.func.op(a), Op::ICmp(_) | Op::FCmp(_)) && self.is_private(a) {
            let opposite = self.test(a).inverted();
            return self.test_as_value(opposite);
        }
        let (size, bits, a) = (working_size(ty), width(ty), self.reg(a));
        match bits {
            32 | 64 => self.op(Inst::new(X86::Not, size).a(a)),
            ..32 => self.op_imm(X86::Xor, size, a, ((1u32 << bits) - 1) as i32),
            _ => {
                let ones = self.number_reg(((1u64 << bits) - 1) as i64);
                self.op_regs(X86::Xor, size, a, ones)
            }
        }
    }

    /// `smax`, `smin`, `umax` and `umin`.
    pub(super) fn extremum(&mut self, which: Intrinsic, a: Value, b: Value) -> Reg {
        let (size, signed) =
            (working_size(self.func.ty(a)), matches!(which, Intrinsic::SMax | Intrinsic::SMin));
        let is_full = matches!(width(self.func.ty(a)), 32 | 64);
        let constant = self.immediate(b).filter(|&imm| is_full || signed || imm >= 0);
        let (a, b) = (self.extended(a, signed), self.extended(b, signed));
        self.push(match constant {
            Some(0) => Inst::new(X86::Test, size).a(a).rm(a),
            _ => {
                Inst::new(X86::Cmp, size).a(a).source(constant.map_or(Source::Reg(b), Source::Imm))
            }
        });
        // The conditions that read one flag are the cheaper ones, and either operand will do when
        // they are equal.
        let below = if signed { Cond::L } else { Cond::B };
        let keeps_a = if matches!(which, Intrinsic::SMin | Intrinsic::UMin) {
            below
        } else {
            below.inverted()
        };
        self.move_if(Test::Is(keeps_a), size, a, b)
    }

    pub(super) fn absolute(&mut self, value: Value) -> Reg {
        let (size, value) = (working_size(self.func.ty(value)), self.extended(value, true));
        let negated = self.op(Inst::new(X86::Neg, size).a(value));
        self.move_if(Test::Is(Cond::S), size, value, negated)
    }

    /// The arithmetic of an overflow intrinsic: its result, and the condition that says it
    /// overflowed.
    ///
    /// No operand is folded from memory, so that a branch on the overflow repeats this instruction
    /// exactly.
    pub(super) fn overflowing(&mut self, inst: Value, which: Intrinsic) -> (Reg, Cond) {
        let [_, a, b] = self.func.unpack(inst);
        let size = exact_size(self.func.ty(a)).expect("legalization expands other widths");
        let (op, cond) = match which {
            Intrinsic::SAddOverflow => (X86::Add, Cond::O),
            Intrinsic::UAddOverflow => (X86::Add, Cond::B),
            Intrinsic::SSubOverflow => (X86::Sub, Cond::O),
            Intrinsic::USubOverflow => (X86::Sub, Cond::B),
            Intrinsic::SMulOverflow => (X86::Imul, Cond::O),
            _ => (X86::MulWide, Cond::O),
        };
        let imm = self.immediate(b).filter(|_| matches!(op, X86::Add | X86::Sub));
        let (a, b) = (self.reg(a), imm.map_or_else(|| Source::Reg(self.reg(b)), Source::Imm));
        (self.op(Inst::new(op, size).a(a).source(b)), cond)
    }
}
