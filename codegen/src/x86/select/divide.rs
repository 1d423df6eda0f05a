//! Division. A constant divisor becomes a multiplication by its reciprocal (Granlund and
//! Montgomery, 1994).

use gepard_ir::{BinOp, Flags, Value};

use super::Selection;
use crate::x86::value_registers::{width, working_size};
use crate::x86::{Cond, Inst, Op as X86, Reg, Size};

/// `x / divisor` is `x * factor >> shift`.
struct Reciprocal {
    factor: u128,
    shift: u32,
}

impl Reciprocal {
    /// The smallest that is exact for magnitudes up to `2^bits`, with a shift of at least
    /// `least_shift`.
    ///
    /// The divisor is below `2^63` and no power of two.
    fn new(divisor: u64, bits: u32, least_shift: u32) -> Self {
        let divisor = u128::from(divisor);
        let candidates =
            (least_shift..128).map(|shift| Self { factor: (1 << shift) / divisor + 1, shift });
        let mut exact = candidates.filter(|found| {
            (found.factor * divisor - (1 << found.shift)) << bits < 1 << found.shift
        });
        exact.next().expect("a shift of `bits` plus the divisor's length is enough")
    }
}

/// The number whose product with the odd `number` is 1, modulo `2^64`.
fn inverse(number: u64) -> u64 {
    // Each step of Newton's method doubles the correct bits, from three.
    (0..5)
        .fold(number, |guess, _| guess.wrapping_mul(2u64.wrapping_sub(number.wrapping_mul(guess))))
}

impl Selection<'_> {
    pub(super) fn divide(&mut self, inst: Value, op: BinOp) -> Reg {
        let (ty, [a, b]) = (self.func.ty(inst), self.func.unpack(inst));
        let (size, signed) = (working_size(ty), matches!(op, BinOp::SDiv | BinOp::SRem));
        let wants_remainder = matches!(op, BinOp::URem | BinOp::SRem);
        let constant = if signed {
            self.func.as_signed(b)
        } else {
            self.func.as_int(b).and_then(|b| b.try_into().ok())
        };
        let Some(divisor) =
            constant.filter(|divisor| (2..1 << 63).contains(&divisor.unsigned_abs()))
        else {
            let (a, b) = (self.extended(a, signed), self.extended(b, signed));
            let results = self
                .op_pair(Inst::new(if signed { X86::Sdiv } else { X86::Udiv }, size).a(a).rm(b));
            return if wants_remainder { results.1 } else { results.0 };
        };
        if op == BinOp::URem && divisor.count_ones() == 1 {
            let a = self.reg(a);
            return self.keep_low_bits(a, divisor.trailing_zeros());
        }
        if self.func.flags(inst).contains(Flags::EXACT) && matches!(width(ty), 32 | 64) {
            return self.exact_quotient(size, a, divisor, signed);
        }
        let magnitude = divisor.abs();
        let quotient = if signed {
            self.signed_quotient(a, magnitude as u64)
        } else {
            self.unsigned_quotient(a, divisor as u64)
        };
        if wants_remainder {
            let factor = if size == Size::S32 { i64::from(magnitude as i32) } else { magnitude };
            let (whole, a) = (self.multiply_by(size, quotient, factor), self.extended(a, signed));
            return self.op_regs(X86::Sub, size, a, whole);
        }
        if divisor < 0 { self.op(Inst::new(X86::Neg, size).a(quotient)) } else { quotient }
    }

    fn exact_quotient(&mut self, size: Size, value: Value, divisor: i64, signed: bool) -> Reg {
        let (twos, value) = (divisor.trailing_zeros(), self.reg(value));
        let halved = self.shift_right(if signed { X86::Sar } else { X86::Shr }, size, value, twos);
        match inverse((divisor >> twos) as u64) as i64 {
            1 => halved,
            factor => self.multiply_by(
                size,
                halved,
                if size == Size::S32 { i64::from(factor as i32) } else { factor },
            ),
        }
    }

    fn shift_right(&mut self, op: X86, size: Size, reg: Reg, count: u32) -> Reg {
        if count == 0 { reg } else { self.op_imm(op, size, reg, count as i32) }
    }

    /// The upper half of `reg * factor`.
    fn multiply_high(&mut self, op: X86, reg: Reg, factor: u128) -> Reg {
        let factor = self.number_reg(factor as i64);
        self.op_pair(Inst::new(op, Size::S64).a(factor).rm(reg)).1
    }

    fn unsigned_quotient(&mut self, value: Value, divisor: u64) -> Reg {
        let (ty, twos) = (self.func.ty(value), divisor.trailing_zeros());
        if divisor.is_power_of_two() {
            let value = self.extended(value, false);
            return self.shift_right(X86::Shr, working_size(ty), value, twos);
        }
        let (bits, value) = (width(ty), self.zero_extended(value));
        let Reciprocal { factor, shift } = Reciprocal::new(divisor, bits, bits);
        if factor >> (64 - bits) == 0 && shift < 64 {
            let product = self.multiply_by(Size::S64, value, factor as i64);
            return self.shift_right(X86::Shr, Size::S64, product, shift);
        }
        let Reciprocal { factor, shift } = Reciprocal::new(divisor, bits, 64);
        let (estimate, shift) = if factor >> 64 == 0 {
            (self.multiply_high(X86::MulWide, value, factor), shift - 64)
        } else if twos > 0 {
            // A shorter dividend needs a shorter factor.
            let Reciprocal { factor, shift } = Reciprocal::new(divisor >> twos, bits - twos, 64);
            let halved = self.shift_right(X86::Shr, Size::S64, value, twos);
            (self.multiply_high(X86::MulWide, halved, factor), shift - 64)
        } else {
            // The factor's 65th bit adds `value` once more; the sum is halved on the way, or it
            // would overflow.
            let high = self.multiply_high(X86::MulWide, value, factor);
            let rest = self.op_regs(X86::Sub, Size::S64, value, high);
            let half = self.shift_right(X86::Shr, Size::S64, rest, 1);
            (self.op_regs(X86::Add, Size::S64, half, high), shift - 65)
        };
        self.shift_right(X86::Shr, Size::S64, estimate, shift)
    }

    fn signed_quotient(&mut self, value: Value, divisor: u64) -> Reg {
        let ty = self.func.ty(value);
        let (size, bits) = (working_size(ty), width(ty));
        let sign_bit = size.bytes() * 8 - 1;
        if divisor.is_power_of_two() {
            // A negative dividend is raised by `divisor - 1` first, so that the shift rounds
            // towards zero.
            let (value, twos) = (self.extended(value, true), divisor.trailing_zeros());
            let raised = if let Ok(bias @ 2..) = i32::try_from(divisor - 1) {
                let biased =
                    self.op(Inst::new(X86::Lea, size).mem(crate::x86::Address::new(value, bias)));
                self.push(Inst::new(X86::Test, size).a(value).rm(value));
                self.move_if(super::condition::Test::Is(Cond::Ns), size, value, biased)
            } else {
                let signs = if twos == 1 {
                    value
                } else {
                    self.shift_right(X86::Sar, size, value, sign_bit)
                };
                let bias = self.shift_right(X86::Shr, size, signs, sign_bit + 1 - twos);
                self.op_regs(X86::Add, size, bias, value)
            };
            return self.shift_right(X86::Sar, size, raised, twos);
        }
        let value = self.sign_extended(value, Size::S64);
        let floor = if size == Size::S32 {
            let Reciprocal { factor, shift } = Reciprocal::new(divisor, bits - 1, bits - 1);
            let product = self.multiply_by(Size::S64, value, factor as i64);
            self.shift_right(X86::Sar, Size::S64, product, shift)
        } else {
            let Reciprocal { factor, shift } = Reciprocal::new(divisor, bits - 1, 64);
            let high = self.multiply_high(X86::ImulWide, value, factor);
            // A factor with its top bit set was read as `2^64` less.
            let high =
                if factor >> 63 == 0 { high } else { self.op_regs(X86::Add, size, high, value) };
            self.shift_right(X86::Sar, size, high, shift - 64)
        };
        let signs = self.shift_right(X86::Sar, size, value, sign_bit);
        self.op_regs(X86::Sub, size, floor, signs)
    }
}
