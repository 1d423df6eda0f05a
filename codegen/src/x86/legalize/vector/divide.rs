//! Division of integer vectors by one constant, as a multiplication by its [`Reciprocal`].
//!
//! Gives up on: other divisors, and lanes of 64 bits unless the divisor is a power of two.

use gepard_ir::{BinOp, Value};

use crate::x86::Op as X86;
use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::reciprocal::Reciprocal;

impl Legalizer<'_> {
    /// `udiv`, `sdiv`, `urem` or `srem`.
    pub(super) fn divide_by_splat(
        &mut self,
        op: BinOp,
        dividend: Value,
        divisors: Value,
    ) -> Option<Value> {
        let divisor = self.splat_constant(divisors)?;
        let is_signed = matches!(op, BinOp::SDiv | BinOp::SRem);
        let is_negative = is_signed && divisor.as_signed()? < 0;
        let magnitude =
            if is_signed { divisor.as_signed()?.unsigned_abs() } else { divisor.as_int()? };
        if magnitude < 2 || (self.bits(dividend) == 64 && !magnitude.is_power_of_two()) {
            return None;
        }
        let quotient = if is_signed {
            self.signed_quotients(dividend, magnitude)
        } else {
            self.unsigned_quotients(dividend, magnitude)
        };
        Some(if matches!(op, BinOp::URem | BinOp::SRem) {
            let multiple = self.binary_imm(BinOp::Mul, quotient, magnitude as i64);
            self.binary(BinOp::Sub, dividend, multiple)
        } else if is_negative {
            let zero = self.zero(self.ty(quotient));
            self.binary(BinOp::Sub, zero, quotient)
        } else {
            quotient
        })
    }

    fn unsigned_quotients(&mut self, dividend: Value, divisor: u64) -> Value {
        if divisor.is_power_of_two() {
            return self.binary_imm(BinOp::LShr, dividend, divisor.ilog2().into());
        }
        let bits = self.bits(dividend);
        let Reciprocal { factor, shift } = Reciprocal::new(divisor, bits, bits);
        let high = self.high_products(dividend, factor as u64 % (1 << bits));
        if factor >> bits == 0 {
            return self.binary_imm(BinOp::LShr, high, (shift - bits).into());
        }
        // The factor has one bit more than a lane, which adds the dividend. So that this cannot
        // overflow, half of the sum is computed as `(dividend - high) / 2 + high`.
        let difference = self.binary(BinOp::Sub, dividend, high);
        let half = self.binary_imm(BinOp::LShr, difference, 1);
        let average = self.binary(BinOp::Add, half, high);
        self.binary_imm(BinOp::LShr, average, (shift - bits - 1).into())
    }

    fn signed_quotients(&mut self, dividend: Value, divisor: u64) -> Value {
        let bits = self.bits(dividend);
        let signs = self.binary_imm(BinOp::AShr, dividend, (bits - 1).into());
        if divisor.is_power_of_two() {
            // A shift rounds down, so a negative dividend is first raised to round towards zero.
            let bias = self.binary_imm(BinOp::And, signs, (divisor - 1) as i64);
            let biased = self.binary(BinOp::Add, dividend, bias);
            return self.binary_imm(BinOp::AShr, biased, divisor.ilog2().into());
        }
        let Reciprocal { factor, shift } = Reciprocal::new(divisor, bits - 1, bits);
        // Read as unsigned, a negative dividend adds the factor to the upper half of the product.
        let unsigned = self.high_products(dividend, factor as u64);
        let excess = self.binary_imm(BinOp::And, signs, factor as i64);
        let high = self.binary(BinOp::Sub, unsigned, excess);
        let rounded_down = self.binary_imm(BinOp::AShr, high, (shift - bits).into());
        self.binary(BinOp::Sub, rounded_down, signs)
    }

    /// The upper half of the unsigned product of each lane with `factor`.
    fn high_products(&mut self, vector: Value, factor: u64) -> Value {
        use X86::*;
        let bits = self.bits(vector);
        self.map_registers(self.ty(vector), [vector], |this, [register]| {
            if bits == 16 {
                return this.emit_with_splat(Pmulhuw, register, 16, factor);
            }
            // The even and the odd lanes are multiplied apart, in lanes twice as wide.
            let (multiply, lower) = if bits == 8 { (Pmullw, Psrlw) } else { (Pmuludq, Psrlq) };
            let even =
                if bits == 8 { this.emit_with_splat(Pand, register, 16, 0xff) } else { register };
            let odd = this.emit_shift(lower, register, bits);
            let [even, odd] =
                [even, odd].map(|lanes| this.emit_with_splat(multiply, lanes, 2 * bits, factor));
            let even = this.emit_shift(lower, even, bits);
            this.alternate_lanes(even, odd, bits)
        })
    }
}
