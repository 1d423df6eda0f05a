//! Division. A constant divisor becomes a multiplication by its [`Reciprocal`]:
//!
//! ```text
//! udiv i32 %x, 10        (zext(x) * 0xcccccccd) >> 35
//! urem i32 %x, 10        x - quotient * 10
//! udiv exact %x, 10      (x >> 1) * 0xcccccccd, which is the inverse of 5 modulo 2^32
//! ```

use gepard_ir::{BinOp, Flags, Value};

use super::Selection;
use super::block_code::ResultPair;
use super::condition::FlagTest;
use super::extend::{Extension, fills_register};
use crate::mir::Reg;
use crate::x86::reciprocal::Reciprocal;
use crate::x86::value_registers::{width, working_size};
use crate::x86::{Address, Cond, Inst, Op as X86, Size};

/// The number whose product with the odd `number` is 1, modulo `2^64`.
fn modular_inverse(number: u64) -> u64 {
    // An odd number is its own inverse modulo 8. Each step of Newton's method doubles those three
    // correct bits, so five steps give 96.
    let mut inverse = number;
    for _ in 0..5 {
        inverse = inverse.wrapping_mul(2u64.wrapping_sub(number.wrapping_mul(inverse)));
    }
    inverse
}

/// The low `size` bits of `factor`, sign-extended, so that a 32-bit one fits an immediate.
fn truncated(factor: i64, size: Size) -> i64 {
    if size == Size::S32 { i64::from(factor as i32) } else { factor }
}

impl Selection<'_> {
    /// `udiv`, `sdiv`, `urem` and `srem`.
    pub(super) fn divide(&mut self, inst: Value, op: BinOp) -> Reg {
        let ty = self.func.ty(inst);
        let size = working_size(ty);
        let [dividend, divisor] = self.func.unpack(inst);
        let is_signed = matches!(op, BinOp::SDiv | BinOp::SRem);
        let extension = if is_signed { Extension::Sign } else { Extension::Zero };
        let wants_remainder = matches!(op, BinOp::URem | BinOp::SRem);

        let Some(divisor) = self.constant_divisor(divisor, extension) else {
            let a = self.extended(dividend, extension);
            let b = self.extended(divisor, extension);
            let op = if is_signed { X86::Sdiv } else { X86::Udiv };
            let ResultPair { rax: quotient, rdx: remainder } =
                self.emit_pair(Inst::new(op, size).a(a).rm(b));
            return if wants_remainder { remainder } else { quotient };
        };
        if op == BinOp::URem && divisor.count_ones() == 1 {
            let dividend = self.reg(dividend);
            return self.keep_low_bits(dividend, divisor.trailing_zeros());
        }
        if self.func.flags(inst).contains(Flags::EXACT) && fills_register(ty) {
            return self.exact_quotient(dividend, divisor, extension);
        }
        let magnitude = divisor.unsigned_abs();
        let quotient = match extension {
            Extension::Zero => self.unsigned_quotient(dividend, magnitude),
            Extension::Sign if magnitude.is_power_of_two() => {
                self.signed_quotient_by_shift(dividend, magnitude)
            }
            Extension::Sign => self.signed_quotient(dividend, magnitude),
        };
        if wants_remainder {
            let multiple = self.multiply_by(size, quotient, truncated(magnitude as i64, size));
            let dividend = self.extended(dividend, extension);
            return self.emit_rr(X86::Sub, size, dividend, multiple);
        }
        if divisor < 0 { self.emit_unary(X86::Neg, size, quotient) } else { quotient }
    }

    /// A constant whose magnitude is at least 2 and below `2^63`. The others are left to `div`.
    fn constant_divisor(&self, divisor: Value, extension: Extension) -> Option<i64> {
        let number = match extension {
            Extension::Sign => self.func.as_signed(divisor)?,
            Extension::Zero => i64::try_from(self.func.as_int(divisor)?).ok()?,
        };
        (number.unsigned_abs() >= 2 && number != i64::MIN).then_some(number)
    }

    /// A division that leaves no remainder.
    fn exact_quotient(&mut self, dividend: Value, divisor: i64, extension: Extension) -> Reg {
        let size = working_size(self.func.ty(dividend));
        let twos = divisor.trailing_zeros();
        let op = if extension == Extension::Sign { X86::Sar } else { X86::Shr };
        let dividend = self.reg(dividend);
        let shifted = self.shift_right(op, size, dividend, twos);
        match modular_inverse((divisor >> twos) as u64) as i64 {
            1 => shifted,
            factor => self.multiply_by(size, shifted, truncated(factor, size)),
        }
    }

    fn shift_right(&mut self, op: X86, size: Size, reg: Reg, count: u32) -> Reg {
        if count == 0 { reg } else { self.emit_ri(op, size, reg, count as i32) }
    }

    /// The upper half of the product of `reg` and the low 64 bits of `factor`.
    fn multiply_high(&mut self, op: X86, reg: Reg, factor: u128) -> Reg {
        let factor = self.int_reg(factor as i64);
        self.emit_pair(Inst::new(op, Size::S64).a(factor).rm(reg)).rdx
    }

    fn unsigned_quotient(&mut self, dividend: Value, divisor: u64) -> Reg {
        let ty = self.func.ty(dividend);
        let twos = divisor.trailing_zeros();
        if divisor.is_power_of_two() {
            let dividend = self.extended(dividend, Extension::Zero);
            return self.shift_right(X86::Shr, working_size(ty), dividend, twos);
        }
        let bits = width(ty);
        let dividend = self.zero_extended(dividend);

        let Reciprocal { factor, shift } = Reciprocal::new(divisor, bits, bits);
        let product_fits_a_word = factor >> (64 - bits) == 0 && shift < 64;
        if product_fits_a_word {
            let product = self.multiply_by(Size::S64, dividend, factor as i64);
            return self.shift_right(X86::Shr, Size::S64, product, shift);
        }

        let Reciprocal { factor, shift } = Reciprocal::new(divisor, bits, 64);
        if u64::try_from(factor).is_ok() {
            let high = self.multiply_high(X86::MulWide, dividend, factor);
            return self.shift_right(X86::Shr, Size::S64, high, shift - 64);
        }
        if twos > 0 {
            // Dividing by the power of two first leaves a shorter dividend, which needs a shorter
            // factor.
            let Reciprocal { factor, shift } = Reciprocal::new(divisor >> twos, bits - twos, 64);
            let shorter = self.shift_right(X86::Shr, Size::S64, dividend, twos);
            let high = self.multiply_high(X86::MulWide, shorter, factor);
            return self.shift_right(X86::Shr, Size::S64, high, shift - 64);
        }
        // The factor's 65th bit adds the dividend once more. That sum could overflow, so its half
        // is computed as `(dividend - high) / 2 + high`.
        let high = self.multiply_high(X86::MulWide, dividend, factor);
        let difference = self.emit_rr(X86::Sub, Size::S64, dividend, high);
        let half_difference = self.shift_right(X86::Shr, Size::S64, difference, 1);
        let half_sum = self.emit_rr(X86::Add, Size::S64, half_difference, high);
        self.shift_right(X86::Shr, Size::S64, half_sum, shift - 65)
    }

    /// For a power of two. A negative dividend is raised by `divisor - 1` first, so that the shift
    /// rounds towards zero.
    fn signed_quotient_by_shift(&mut self, dividend: Value, divisor: u64) -> Reg {
        let size = working_size(self.func.ty(dividend));
        let bits = size.bytes() * 8;
        let twos = divisor.trailing_zeros();
        let dividend = self.extended(dividend, Extension::Sign);
        let raised = if let Ok(bias @ 2..) = i32::try_from(divisor - 1) {
            let biased = self.emit_lea(size, Address::new(dividend, bias));
            self.emit(Inst::new(X86::Test, size).a(dividend).rm(dividend));
            self.emit_cmov(FlagTest::Is(Cond::Ns), size, dividend, biased)
        } else {
            // The bias is `twos` copies of the sign bit, of which the dividend has one already.
            let signs = if twos == 1 {
                dividend
            } else {
                self.shift_right(X86::Sar, size, dividend, bits - 1)
            };
            let bias = self.shift_right(X86::Shr, size, signs, bits - twos);
            self.emit_rr(X86::Add, size, bias, dividend)
        };
        self.shift_right(X86::Sar, size, raised, twos)
    }

    fn signed_quotient(&mut self, dividend: Value, divisor: u64) -> Reg {
        let ty = self.func.ty(dividend);
        let size = working_size(ty);
        let magnitude_bits = width(ty) - 1;
        let dividend = self.sign_extended(dividend, Size::S64);
        let rounded_down = if size == Size::S32 {
            let Reciprocal { factor, shift } =
                Reciprocal::new(divisor, magnitude_bits, magnitude_bits);
            let product = self.multiply_by(Size::S64, dividend, factor as i64);
            self.shift_right(X86::Sar, Size::S64, product, shift)
        } else {
            let Reciprocal { factor, shift } = Reciprocal::new(divisor, magnitude_bits, 64);
            let mut high = self.multiply_high(X86::ImulWide, dividend, factor);
            // A factor with its top bit set was read as `2^64` less.
            if i64::try_from(factor).is_err() {
                high = self.emit_rr(X86::Add, size, high, dividend);
            }
            self.shift_right(X86::Sar, size, high, shift - 64)
        };
        // Add one to a negative quotient, to round it towards zero.
        let signs = self.shift_right(X86::Sar, size, dividend, size.bytes() * 8 - 1);
        self.emit_rr(X86::Sub, size, rounded_down, signs)
    }
}
