//! Integers of over 64 bits, which are held as lists of words from the least significant. This is
//! what LLVM calls expanding an integer.
//!
//! Sums, differences, ordered comparisons and products of two words stay whole, because their code
//! passes a carry between the words, which only selection can express.

use gepard_analysis::Sign::{self, Signed, Unsigned};
use gepard_ir::{BinOp, CastOp, IntPredicate, Intrinsic, Type, Value};

use super::legalizer::Outcome::{Kept, Replaced};
use super::legalizer::{Legalizer, Outcome, Values};
use super::operations::{sign_of_binary, sign_of_cast};
use crate::Cause;
use crate::x86::value_registers::is_wide;

/// The widest product, in bits. Its code grows with the square of the width.
const MAX_PRODUCT_BITS: u32 = 16_384;
/// The widest division that the runtime library has a routine for, in bits.
const MAX_LIBCALL_BITS: u32 = 128;

struct Division {
    quotient: Value,
    remainder: Value,
}

/// Words and casts.
impl Legalizer<'_> {
    /// The words of an integer of any width. The bits above its width are unspecified.
    pub(super) fn words(&mut self, value: Value) -> Values {
        if !is_wide(self.ty(value)) {
            return self.extended_words(value, Unsigned);
        }
        self.members(value, self.bits(value).div_ceil(64))
    }

    /// The words of an integer of any width, extended to fill the last.
    fn extended_words(&mut self, value: Value, sign: Sign) -> Values {
        if !is_wide(self.ty(value)) {
            return Values::from_slice(&[self.resize(value, Type::I64, sign)]);
        }
        let mut words = self.words(value);
        let bits_in_last = self.bits(value) % 64;
        if bits_in_last != 0 {
            let last = words.len() - 1;
            let narrow = self.zext_or_trunc(words[last], Type::int(bits_in_last));
            words[last] = self.resize(narrow, Type::I64, sign);
        }
        words
    }

    /// The word that extends `words` upwards.
    fn extension_word(&mut self, words: &[Value], sign: Sign) -> Value {
        match sign {
            Signed => self.binary_imm(BinOp::AShr, words[words.len() - 1], 63),
            Unsigned => self.int(Type::I64, 0),
        }
    }

    /// A cast between integers or pointers, one of which is wide.
    pub(super) fn wide_cast(&mut self, inst: Value, op: CastOp) -> Value {
        let source = self.func().operand(inst, 0);
        let to = self.ty(inst);
        if to.is_pointer() {
            let low = self.member(source, 0);
            return self.bitcast_from_integer(low, to);
        }
        if self.ty(source).is_pointer() {
            let address = self.bitcast_to_integer(source);
            return self.zext_or_trunc(address, to);
        }
        if !is_wide(to) {
            let low = self.member(source, 0);
            return self.zext_or_trunc(low, to);
        }
        let count = self.member_count(to);
        if matches!(op, CastOp::Trunc | CastOp::BitCast) {
            let words = self.members(source, count);
            return self.join(to, &words);
        }
        let sign = sign_of_cast(op);
        let mut words = self.extended_words(source, sign);
        let extension = self.extension_word(&words, sign);
        words.resize(count as usize, extension);
        self.join(to, &words)
    }
}

/// Arithmetic.
impl Legalizer<'_> {
    pub(super) fn wide_binary(&mut self, inst: Value, op: BinOp) -> Result<Outcome, Cause> {
        let [a, b] = self.func().unpack(inst);
        let words = match op {
            BinOp::Add | BinOp::Sub => return Ok(Kept),
            BinOp::Mul if self.bits(a) <= 128 => return Ok(Kept),
            BinOp::Mul if self.bits(a) > MAX_PRODUCT_BITS => {
                return Err(Cause::unsupported(format!(
                    "multiplication at over {MAX_PRODUCT_BITS} bits"
                )));
            }
            BinOp::Mul => self.long_multiplication(a, b),
            _ if op.is_division() => return Ok(Replaced(self.wide_division(inst, op))),
            _ if op.is_shift() => self.wide_shift(op, a, b),
            _ => self.word_by_word(op, a, b),
        };
        Ok(Replaced(self.join(self.ty(inst), &words)))
    }

    fn word_by_word(&mut self, op: BinOp, a: Value, b: Value) -> Values {
        let mut words = self.words(a);
        let other_words = self.words(b);
        for (word, other) in words.iter_mut().zip(other_words) {
            *word = self.binary(op, *word, other);
        }
        words
    }

    /// Schoolbook multiplication, without the columns that lie beyond the result.
    fn long_multiplication(&mut self, a: Value, b: Value) -> Values {
        let a = self.words(a);
        let b = self.words(b);
        let zero = self.int(Type::I64, 0);
        let mut sum = Values::from_elem(zero, a.len());
        for row in 0..a.len() {
            if a[row] == zero {
                continue;
            }
            let mut carry = zero;
            for column in 0..b.len() - row {
                // The product of two words, plus two more words, cannot overflow 128 bits.
                let left = self.join(Type::I128, &[a[row], zero]);
                let right = self.join(Type::I128, &[b[column], zero]);
                let mut total = self.binary(BinOp::Mul, left, right);
                for word in [sum[row + column], carry] {
                    let term = self.join(Type::I128, &[word, zero]);
                    total = self.binary(BinOp::Add, total, term);
                }
                sum[row + column] = self.member(total, 0);
                carry = self.member(total, 1);
            }
        }
        sum
    }

    /// A shift has two steps: by `count % 64` bits across the words, and by `count / 64` whole
    /// words.
    fn wide_shift(&mut self, op: BinOp, value: Value, count: Value) -> Values {
        let sign = sign_of_binary(op);
        let mut words = match op {
            BinOp::Shl => self.words(value),
            _ => self.extended_words(value, sign),
        };
        let filler = self.extension_word(&words, sign);
        let count = self.member(count, 0);
        let length = words.len();

        // With the words of a left shift reversed, bits always move towards the first word.
        if op == BinOp::Shl {
            words.reverse();
        }
        if let Some(count) = self.func().as_int(count) {
            words.drain(..length.min((count / 64) as usize));
            if count % 64 != 0 {
                let bits = self.int(Type::I64, (count % 64) as i64);
                self.shift_across_words(op, &mut words, bits);
            }
            words.resize(length, filler);
        } else {
            let bits = self.binary_imm(BinOp::And, count, 63);
            self.shift_across_words(op, &mut words, bits);
            self.shift_whole_words(&mut words, count, filler);
        }
        if op == BinOp::Shl {
            words.reverse();
        }
        words
    }

    /// Shifts each word by `bits`, which is below 64, filling it from the next word.
    fn shift_across_words(&mut self, op: BinOp, words: &mut [Value], bits: Value) {
        let zero = self.int(Type::I64, 0);
        for index in 0..words.len() {
            let word = words[index];
            words[index] = match words.get(index + 1) {
                None => self.binary(op, word, bits),
                Some(&next) if next == zero && op == BinOp::Shl => self.binary(op, word, bits),
                Some(&next) if next == zero => self.binary(BinOp::LShr, word, bits),
                Some(&next) if op == BinOp::Shl => {
                    self.intrinsic(Intrinsic::FShl, Type::I64, &[word, next, bits])
                }
                Some(&next) => self.intrinsic(Intrinsic::FShr, Type::I64, &[next, word, bits]),
            };
        }
    }

    /// A barrel shifter: each bit of `count / 64` moves the words by its own power of two.
    fn shift_whole_words(&mut self, words: &mut [Value], count: Value, filler: Value) {
        let mut distance = 1;
        while distance < words.len() {
            let bit = self.binary_imm(BinOp::And, count, 64 * distance as i64);
            let is_set = self.icmp_imm(IntPredicate::Ne, bit, 0);
            for index in 0..words.len() {
                let moved = words.get(index + distance).copied().unwrap_or(filler);
                words[index] = self.b.select(is_set, moved, words[index]);
            }
            distance *= 2;
        }
    }

    fn wide_division(&mut self, inst: Value, op: BinOp) -> Value {
        let [a, b] = self.func().unpack(inst);
        if self.bits(a) <= MAX_LIBCALL_BITS {
            return self.division_by_libcall(op, a, b);
        }
        match op {
            BinOp::UDiv => self.long_division(inst, a, b).quotient,
            BinOp::URem => self.long_division(inst, a, b).remainder,
            _ => self.signed_division(op, a, b),
        }
    }

    fn division_by_libcall(&mut self, op: BinOp, a: Value, b: Value) -> Value {
        let name = match op {
            BinOp::UDiv => "__udivti3",
            BinOp::URem => "__umodti3",
            BinOp::SDiv => "__divti3",
            _ => "__modti3",
        };
        let sign = sign_of_binary(op);
        let dividend = self.resize(a, Type::I128, sign);
        let divisor = self.resize(b, Type::I128, sign);
        let result = self.libcall(name, Type::I128, &[dividend, divisor]);
        self.zext_or_trunc(result, self.ty(a))
    }

    /// Divides the magnitudes, and then gives the result its sign.
    fn signed_division(&mut self, op: BinOp, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        let minimum_is_poison = self.bool(false);
        let dividend = self.intrinsic(Intrinsic::Abs, ty, &[a, minimum_is_poison]);
        let divisor = self.intrinsic(Intrinsic::Abs, ty, &[b, minimum_is_poison]);
        let unsigned_op = if op == BinOp::SRem { BinOp::URem } else { BinOp::UDiv };
        let magnitude = self.binary(unsigned_op, dividend, divisor);

        // A remainder has the sign of the dividend.
        let sign_source = if op == BinOp::SRem { a } else { self.binary(BinOp::Xor, a, b) };
        let is_negative = self.icmp_imm(IntPredicate::Slt, sign_source, 0);
        let zero = self.int(ty, 0);
        let negated = self.binary(BinOp::Sub, zero, magnitude);
        self.b.select(is_negative, negated, magnitude)
    }

    /// Unsigned restoring division, in a loop that finds one bit in each iteration. The quotient's
    /// bits enter the dividend from the right as its own bits leave on the left.
    fn long_division(&mut self, inst: Value, a: Value, divisor: Value) -> Division {
        let ty = self.ty(a);
        let bits = i64::from(self.bits(a));
        let iterations = self.int(Type::I32, bits);
        let zero = self.int(ty, 0);

        let steps = self.open_loop(inst);
        let remaining = self.loop_variable(steps, iterations);
        let dividend = self.loop_variable(steps, a);
        let remainder = self.loop_variable(steps, zero);

        // Bring down the next bit, and subtract the divisor if it fits.
        let next_bit = self.binary_imm(BinOp::LShr, dividend, bits - 1);
        let doubled = self.binary_imm(BinOp::Shl, remainder, 1);
        let partial = self.binary(BinOp::Or, doubled, next_bit);
        let fits = self.b.icmp(IntPredicate::Uge, partial, divisor);
        let reduced = self.binary(BinOp::Sub, partial, divisor);
        let next_remainder = self.b.select(fits, reduced, partial);

        let shifted = self.binary_imm(BinOp::Shl, dividend, 1);
        let quotient_bit = self.zext_or_trunc(fits, ty);
        let quotient = self.binary(BinOp::Or, shifted, quotient_bit);

        let next_remaining = self.binary_imm(BinOp::Add, remaining, -1);
        self.set_next(steps, remaining, next_remaining);
        self.set_next(steps, dividend, quotient);
        self.set_next(steps, remainder, next_remainder);
        let done = self.icmp_imm(IntPredicate::Eq, next_remaining, 0);
        self.close_loop(steps, done);
        Division { quotient, remainder: next_remainder }
    }

    /// `ctpop`, `ctlz`, `cttz`, `bswap` or `bitreverse` of an integer that fills its words.
    pub(super) fn wide_bit_operation(&mut self, which: Intrinsic, value: Value) -> Value {
        let ty = self.ty(value);
        let counts_zeros = matches!(which, Intrinsic::Ctlz | Intrinsic::Cttz);
        // In this order, `bswap` and `bitreverse` give the words of the result, and a count of
        // zeros starts in the last word.
        let mut words = self.words(value);
        if which != Intrinsic::Ctlz {
            words.reverse();
        }
        let zero_is_poison = self.bool(false);
        let mut results = Values::new();
        for &word in &words {
            let args: &[Value] = if counts_zeros { &[word, zero_is_poison] } else { &[word] };
            results.push(self.intrinsic(which, Type::I64, args));
        }
        if matches!(which, Intrinsic::BSwap | Intrinsic::BitReverse) {
            return self.join(ty, &results);
        }

        let mut total = results[0];
        for index in 1..words.len() {
            if counts_zeros {
                // The count goes on into the earlier words only if this one is zero.
                let is_zero = self.icmp_imm(IntPredicate::Eq, words[index], 0);
                let continued = self.binary_imm(BinOp::Add, total, 64);
                total = self.b.select(is_zero, continued, results[index]);
            } else {
                total = self.binary(BinOp::Add, total, results[index]);
            }
        }
        self.zext_or_trunc(total, ty)
    }
}

/// Comparisons.
impl Legalizer<'_> {
    pub(super) fn wide_compare(&mut self, inst: Value, predicate: IntPredicate) -> Outcome {
        let [a, b] = self.func().unpack(inst);
        if predicate.is_equality() {
            let difference = self.differing_bits(a, b);
            return Replaced(self.icmp_imm(predicate, difference, 0));
        }

        // A test of the sign needs only the last word.
        let sign_test_bound = match predicate {
            IntPredicate::Slt | IntPredicate::Sge => Some(0),
            IntPredicate::Sgt | IntPredicate::Sle => Some(-1),
            _ => None,
        };
        if let Some(bound) = sign_test_bound
            && self.func().as_constant(b) == Some(self.cx().int(self.ty(b), bound))
        {
            let words = self.extended_words(a, Signed);
            return Replaced(self.icmp_imm(predicate, words[words.len() - 1], bound));
        }

        // Selection subtracts whole words, so their unspecified bits must be filled first.
        let bits = self.bits(a);
        if bits.is_multiple_of(64) {
            return Kept;
        }
        let whole = Type::int(bits.next_multiple_of(64));
        let sign = Sign::of(predicate);
        let a = self.resize(a, whole, sign);
        let b = self.resize(b, whole, sign);
        Replaced(self.b.icmp(predicate, a, b))
    }

    /// A word that is zero exactly if `a` equals `b`.
    fn differing_bits(&mut self, a: Value, b: Value) -> Value {
        let a_words = self.extended_words(a, Unsigned);
        let b_words = self.extended_words(b, Unsigned);
        let mut all = self.int(Type::I64, 0);
        for (a_word, b_word) in a_words.into_iter().zip(b_words) {
            let difference = self.binary(BinOp::Xor, a_word, b_word);
            all = self.binary(BinOp::Or, all, difference);
        }
        all
    }

    /// Compares the value with each case, and switches on the number of the case that matches.
    pub(super) fn wide_switch(&mut self, inst: Value) -> Outcome {
        let value = self.func().operand(inst, 0);
        let mut matching = self.int(Type::I32, 0);
        for index in 1..self.func().operand_count(inst) {
            let case = self.func().operand(inst, index);
            let number = self.int(Type::I32, index as i64);
            let is_equal = self.b.icmp(IntPredicate::Eq, value, case);
            matching = self.b.select(is_equal, number, matching);
            self.b.func.set_operand(inst, index, number);
        }
        self.b.func.set_operand(inst, 0, matching);
        Kept
    }
}
