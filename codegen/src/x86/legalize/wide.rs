//! Integers of over 64 bits, as lists of words from the least significant.
//!
//! Sums, differences, orderings and the product of two words stay whole, since selection needs the
//! flags for them.

use gepard_ir::{BinOp, CastOp, IntPredicate, Intrinsic, Type, Value};

use super::build::Values;
use super::{Kept, Legalizer, Outcome, Replaced};
use crate::x86::value_registers::is_wide;

impl Legalizer<'_> {
    /// The words of an integer of any width, with unspecified bits above it.
    pub(super) fn words(&mut self, value: Value) -> Values {
        if !is_wide(self.ty(value)) {
            return self.extended_words(value, false);
        }
        (0..self.bits(value).div_ceil(64)).map(|index| self.member(value, index)).collect()
    }

    /// The words of an integer of any width, extended to fill the last.
    pub(super) fn extended_words(&mut self, value: Value, signed: bool) -> Values {
        if !is_wide(self.ty(value)) {
            return [self.resize(value, Type::I64, signed)].into_iter().collect();
        }
        let (mut words, spare) = (self.words(value), self.bits(value) % 64);
        if let Some(last) = words.last_mut().filter(|_| spare != 0) {
            let narrow = self.resize(*last, Type::int(spare), false);
            *last = self.resize(narrow, Type::I64, signed);
        }
        words
    }

    /// The word that continues `words` upwards.
    fn filler(&mut self, words: &[Value], signed: bool) -> Value {
        if signed {
            self.op_imm(BinOp::AShr, words[words.len() - 1], 63)
        } else {
            self.int(Type::I64, 0)
        }
    }

    pub(super) fn wide_cast(&mut self, inst: Value, op: CastOp) -> Value {
        let (source, to) = (self.b.func.operand(inst, 0), self.ty(inst));
        if to.is_pointer() || self.ty(source).is_pointer() {
            let word = if to.is_pointer() { self.member(source, 0) } else { self.bits_of(source) };
            return if to.is_pointer() {
                self.of_bits(word, to)
            } else {
                self.resize(word, to, false)
            };
        }
        if !is_wide(to) {
            let low = self.member(source, 0);
            return self.resize(low, to, false);
        }
        if matches!(op, CastOp::Trunc | CastOp::BitCast) {
            return self.assemble(to, |this, index| this.member(source, index));
        }
        let words = self.extended_words(source, op == CastOp::SExt);
        let filler = self.filler(&words, op == CastOp::SExt);
        self.assemble(to, |_, index| words.get(index as usize).copied().unwrap_or(filler))
    }

    pub(super) fn wide_binary(&mut self, inst: Value, op: BinOp) -> Outcome {
        let (ty, [a, b]) = (self.ty(inst), self.b.func.unpack(inst));
        let words = match op {
            BinOp::Add | BinOp::Sub => return Kept,
            BinOp::Mul if self.bits(a) <= 128 => return Kept,
            BinOp::Mul => self.long_product(a, b),
            _ if op.is_division() => return Replaced(self.wide_division(inst, op)),
            _ if op.is_shift() => self.wide_shift(op, a, b),
            _ => self
                .words(a)
                .into_iter()
                .zip(self.words(b))
                .map(|(a, b)| self.op(op, a, b))
                .collect(),
        };
        Replaced(self.join(ty, &words))
    }

    /// Schoolbook multiplication; a product of words plus two more words cannot overflow two words.
    fn long_product(&mut self, a: Value, b: Value) -> Values {
        let (a, b, zero) = (self.words(a), self.words(b), self.int(Type::I64, 0));
        let mut sum = Values::from_elem(zero, a.len());
        for (row, &a) in a.iter().enumerate() {
            let mut carry = zero;
            for (column, &b) in b[..b.len() - row].iter().enumerate().filter(|_| a != zero) {
                let [a, b, partial, carried] = [a, b, sum[row + column], carry]
                    .map(|word| self.join(Type::I128, &[word, zero]));
                let product = self.op(BinOp::Mul, a, b);
                let total = [partial, carried]
                    .into_iter()
                    .fold(product, |total, term| self.op(BinOp::Add, total, term));
                (sum[row + column], carry) = (self.member(total, 0), self.member(total, 1));
            }
        }
        sum
    }

    /// Shifts by the count's low six bits across words, and by each higher bit in whole words.
    fn wide_shift(&mut self, op: BinOp, value: Value, count: Value) -> Values {
        let mut words = if op == BinOp::Shl {
            self.words(value)
        } else {
            self.extended_words(value, op == BinOp::AShr)
        };
        let (filler, count) = (self.filler(&words, op == BinOp::AShr), self.member(count, 0));
        // From here on, bits move towards the first word.
        if op == BinOp::Shl {
            words.reverse();
        }
        let (length, constant, zero) =
            (words.len(), self.b.func.as_int(count), self.int(Type::I64, 0));
        if let Some(count) = constant {
            words.drain(..length.min((count / 64) as usize));
        }
        let bits = match constant {
            Some(count) => self.int(Type::I64, count as i64 & 63),
            None => self.op_imm(BinOp::And, count, 63),
        };
        for index in (0..words.len()).filter(|_| constant.is_none_or(|count| count % 64 != 0)) {
            words[index] = match words.get(index + 1) {
                Some(&next) if next != zero && op == BinOp::Shl => {
                    self.apply(Intrinsic::FShl, Type::I64, &[words[index], next, bits])
                }
                Some(&next) if next != zero => {
                    self.apply(Intrinsic::FShr, Type::I64, &[next, words[index], bits])
                }
                Some(_) if op == BinOp::AShr => self.op(BinOp::LShr, words[index], bits),
                _ => self.op(op, words[index], bits),
            };
        }
        words.resize(length, filler);
        for step in
            (0..).map(|power| 1 << power).take_while(|&step| constant.is_none() && step < length)
        {
            let bit = self.op_imm(BinOp::And, count, 64 * step as i64);
            let moves = self.compare_imm(IntPredicate::Ne, bit, 0);
            for index in 0..length {
                words[index] = self.b.select(
                    moves,
                    words.get(index + step).copied().unwrap_or(filler),
                    words[index],
                );
            }
        }
        if op == BinOp::Shl {
            words.reverse();
        }
        words
    }

    fn wide_division(&mut self, inst: Value, op: BinOp) -> Value {
        let (ty, [a, b]) = (self.ty(inst), self.b.func.unpack(inst));
        let (signed, wants_remainder) =
            (matches!(op, BinOp::SDiv | BinOp::SRem), matches!(op, BinOp::URem | BinOp::SRem));
        if self.bits(a) <= 128 {
            let name = [["__udivti3", "__umodti3"], ["__divti3", "__modti3"]][usize::from(signed)]
                [usize::from(wants_remainder)];
            let operands = [a, b].map(|operand| self.resize(operand, Type::I128, signed));
            let result = self.call(name, Type::I128, &operands);
            return self.resize(result, ty, false);
        }
        if !signed {
            let (quotient, remainder) = self.long_division(inst, a, b);
            return if wants_remainder { remainder } else { quotient };
        }
        let no = self.int(Type::I1, 0);
        let [dividend, divisor] =
            [a, b].map(|operand| self.apply(Intrinsic::Abs, ty, &[operand, no]));
        let magnitude =
            self.op(if wants_remainder { BinOp::URem } else { BinOp::UDiv }, dividend, divisor);
        let signs = if wants_remainder { a } else { self.op(BinOp::Xor, a, b) };
        let (is_negative, zero) = (self.compare_imm(IntPredicate::Slt, signs, 0), self.int(ty, 0));
        let negated = self.op(BinOp::Sub, zero, magnitude);
        self.b.select(is_negative, negated, magnitude)
    }

    /// Restoring division, one bit a round. The quotient's bits enter the dividend as its own
    /// leave.
    fn long_division(&mut self, inst: Value, a: Value, b: Value) -> (Value, Value) {
        let (ty, rounds) = (self.ty(a), self.int(Type::I32, self.bits(a).into()));
        let (zero, blocks) = (self.int(ty, 0), self.open_loop(inst));
        let [left, dividend, remainder] =
            [rounds, a, zero].map(|start| self.b.phi(self.ty(start), &[(start, blocks[0])]));
        let incoming = self.op_imm(BinOp::LShr, dividend, i64::from(self.bits(a)) - 1);
        let doubled = self.op_imm(BinOp::Shl, remainder, 1);
        let partial = self.op(BinOp::Or, doubled, incoming);
        let (fits, reduced) =
            (self.b.icmp(IntPredicate::Uge, partial, b), self.op(BinOp::Sub, partial, b));
        let next_remainder = self.b.select(fits, reduced, partial);
        let (shifted, bit) = (self.op_imm(BinOp::Shl, dividend, 1), self.resize(fits, ty, false));
        let (quotient, next_left) =
            (self.op(BinOp::Or, shifted, bit), self.op_imm(BinOp::Add, left, -1));
        for (phi, next) in [(left, next_left), (dividend, quotient), (remainder, next_remainder)] {
            self.b.func.add_incoming(phi, next, blocks[1]);
        }
        let done = self.compare_imm(IntPredicate::Eq, next_left, 0);
        self.close_loop(inst, done, blocks);
        (quotient, next_remainder)
    }

    pub(super) fn wide_compare(&mut self, inst: Value, predicate: IntPredicate) -> Outcome {
        let [a, b] = self.b.func.unpack(inst);
        let bits = self.bits(a);
        if predicate.is_equality() {
            let pairs =
                self.extended_words(a, false).into_iter().zip(self.extended_words(b, false));
            let any = pairs.fold(self.int(Type::I64, 0), |any, (a, b)| {
                let difference = self.op(BinOp::Xor, a, b);
                self.op(BinOp::Or, any, difference)
            });
            return Replaced(self.compare_imm(predicate, any, 0));
        }
        let sign_test = match predicate {
            IntPredicate::Slt | IntPredicate::Sge => Some(0),
            IntPredicate::Sgt | IntPredicate::Sle => Some(-1),
            _ => None,
        };
        if let Some(bound) = sign_test.filter(|&bound| b == self.int(self.ty(b), bound)) {
            let words = self.extended_words(a, true);
            return Replaced(self.compare_imm(predicate, words[words.len() - 1], bound));
        }
        if bits.is_multiple_of(64) {
            return Kept;
        }
        let [a, b] = [a, b].map(|operand| {
            self.resize(operand, Type::int(bits.next_multiple_of(64)), predicate.is_signed())
        });
        Replaced(self.b.icmp(predicate, a, b))
    }

    /// Switches on the position of the matching case.
    pub(super) fn wide_switch(&mut self, inst: Value) -> Outcome {
        let (value, mut position) = (self.b.func.operand(inst, 0), self.int(Type::I32, 0));
        for index in 1..self.b.func.operand_count(inst) {
            let (case, number) =
                (self.b.func.operand(inst, index), self.int(Type::I32, index as i64));
            let matches = self.b.icmp(IntPredicate::Eq, value, case);
            position = self.b.select(matches, number, position);
            self.b.func.set_operand(inst, index, number);
        }
        self.b.func.set_operand(inst, 0, position);
        Kept
    }

    /// `ctpop`, `ctlz`, `cttz`, `bswap` and `bitreverse` of whole words.
    pub(super) fn wide_bit_operation(&mut self, which: Intrinsic, value: Value) -> Value {
        let (ty, mut words, no) = (self.ty(value), self.words(value), self.int(Type::I1, 0));
        let counts_zeros = matches!(which, Intrinsic::Ctlz | Intrinsic::Cttz);
        if which != Intrinsic::Ctlz {
            words.reverse();
        }
        let each: Values = words
            .iter()
            .map(|&word| self.apply(which, Type::I64, &[word, no][..1 + usize::from(counts_zeros)]))
            .collect();
        if matches!(which, Intrinsic::BSwap | Intrinsic::BitReverse) {
            return self.join(ty, &each);
        }
        // Zeros are counted from the last word here, so each word overrules those before it unless
        // it is zero.
        let total = words.iter().zip(&each).skip(1).fold(each[0], |total, (&word, &own)| {
            if !counts_zeros {
                return self.op(BinOp::Add, total, own);
            }
            let (is_zero, beyond) =
                (self.compare_imm(IntPredicate::Eq, word, 0), self.op_imm(BinOp::Add, total, 64));
            self.b.select(is_zero, beyond, own)
        });
        self.resize(total, ty, false)
    }
}
