//! Integer intrinsics at the widths, or without the features, for which x86-64 has no instruction.
//!
//! Most expansions are those of Warren's *Hacker's Delight*. They use only plain arithmetic, so
//! they serve at any width, and some serve for vectors too.

use gepard_analysis::Sign;
use gepard_ir::{BinOp, IntPredicate, Intrinsic, Type, Value};

use super::legalizer::Outcome::{Kept, Replaced};
use super::legalizer::{Legalizer, Outcome, Values};
use super::operations::{is_overflow, right_shift};
use crate::x86::Op as X86;

/// The wrapped result of an operation, and the `i1` that tells whether it overflowed.
struct WithOverflow {
    result: Value,
    overflowed: Value,
}

/// A word that has `byte` in every byte.
const fn in_each_byte(byte: u8) -> i64 {
    i64::from_le_bytes([byte; 8])
}

// The low half of each field of 2, 4 and 8 bits.
const EVEN_BITS: i64 = in_each_byte(0x55);
const EVEN_PAIRS: i64 = in_each_byte(0x33);
const EVEN_NIBBLES: i64 = in_each_byte(0x0f);

impl Legalizer<'_> {
    pub(super) fn integer_intrinsic(&mut self, inst: Value, which: Intrinsic) -> Outcome {
        use Intrinsic::*;
        let args = self.args(inst);
        let bits = self.bits(args[0]);
        let is_legal = match which {
            Abs | SMax | SMin | UMax | UMin => bits <= 64,
            CtPop => matches!(bits, 32 | 64) && self.supports(X86::Popcnt),
            Ctlz | Cttz | SMulOverflow | UMulOverflow => matches!(bits, 32 | 64),
            SAddOverflow | UAddOverflow | SSubOverflow | USubOverflow => {
                matches!(bits, 8 | 16 | 32 | 64)
            }
            BSwap => matches!(bits, 16 | 32 | 64),
            FShl | FShr => {
                let is_rotation = args[0] == args[1];
                matches!(bits, 32 | 64) || (matches!(bits, 8 | 16) && is_rotation)
            }
            _ => false,
        };
        if is_legal {
            return Kept;
        }
        Replaced(self.expand_integer_intrinsic(which, self.ty(inst), &args))
    }

    /// Computes an integer intrinsic, whose result has type `ty`, by simpler operations.
    pub(super) fn expand_integer_intrinsic(
        &mut self,
        which: Intrinsic,
        ty: Type,
        args: &[Value],
    ) -> Value {
        use Intrinsic::*;
        match which {
            SMax => self.first_if(IntPredicate::Sgt, args[0], args[1]),
            SMin => self.first_if(IntPredicate::Slt, args[0], args[1]),
            UMax => self.first_if(IntPredicate::Ugt, args[0], args[1]),
            UMin => self.first_if(IntPredicate::Ult, args[0], args[1]),
            Abs => {
                let sign = self.spread_sign(args[0]);
                let flipped = self.binary(BinOp::Xor, args[0], sign);
                self.binary(BinOp::Sub, flipped, sign)
            }
            SCmp => self.three_way_compare(IntPredicate::Sgt, ty, args[0], args[1]),
            UCmp => self.three_way_compare(IntPredicate::Ugt, ty, args[0], args[1]),
            BitReverse | BSwap | CtPop | Ctlz | Cttz => self.bit_operation(which, args),
            FShl | FShr => self.funnel_shift(which, args[0], args[1], args[2]),
            _ if is_overflow(which) => {
                let checked = self.with_overflow(which, args[0], args[1]);
                self.join(ty, &[checked.result, checked.overflowed])
            }
            _ => self.saturating(which, args[0], args[1]),
        }
    }

    /// `a` if the comparison holds, else `b`.
    fn first_if(&mut self, predicate: IntPredicate, a: Value, b: Value) -> Value {
        let holds = self.b.icmp(predicate, a, b);
        self.b.select(holds, a, b)
    }

    /// All ones if `value` is negative, else zero.
    fn spread_sign(&mut self, value: Value) -> Value {
        self.binary_imm(BinOp::AShr, value, i64::from(self.bits(value)) - 1)
    }

    /// `(a > b) - (a < b)`.
    fn three_way_compare(&mut self, greater: IntPredicate, ty: Type, a: Value, b: Value) -> Value {
        let is_above = self.b.icmp(greater, a, b);
        let above = self.zext_or_trunc(is_above, ty);
        let is_below = self.b.icmp(greater.swapped(), a, b);
        let below = self.zext_or_trunc(is_below, ty);
        self.binary(BinOp::Sub, above, below)
    }

    /// `bitreverse`, `bswap`, `ctpop`, `ctlz` or `cttz`.
    fn bit_operation(&mut self, which: Intrinsic, args: &[Value]) -> Value {
        let value = args[0];
        let bits = self.bits(value);
        let promoted_bits = if bits <= 32 { 32 } else { bits.next_multiple_of(64) };
        if bits == promoted_bits {
            return match which {
                _ if bits > 64 => self.wide_bit_operation(which, value),
                Intrinsic::CtPop => self.population_count(value),
                _ => self.reverse_bits(value),
            };
        }

        // Do it at the next width that fills registers, and correct for the added zeros.
        let promoted = Type::int(promoted_bits);
        let added_bits = i64::from(promoted_bits - bits);
        let mut args = Values::from_slice(args);
        args[0] = self.zext_or_trunc(value, promoted);
        if which == Intrinsic::Cttz {
            // A one just above the value stops the count, and means that it is never zero.
            let stop = self.power_of_two(promoted, bits);
            args[0] = self.binary(BinOp::Or, args[0], stop);
            args[1] = self.bool(true);
        }
        let result = self.intrinsic(which, promoted, &args);
        let result = match which {
            Intrinsic::Ctlz => self.binary_imm(BinOp::Sub, result, added_bits),
            Intrinsic::BSwap | Intrinsic::BitReverse => {
                self.binary_imm(BinOp::LShr, result, added_bits)
            }
            _ => result,
        };
        self.zext_or_trunc(result, self.ty(value))
    }

    /// `(value >> shift) & mask`.
    fn shift_and_mask(&mut self, value: Value, shift: i64, mask: i64) -> Value {
        let shifted = self.binary_imm(BinOp::LShr, value, shift);
        self.binary_imm(BinOp::And, shifted, mask)
    }

    /// Counts the ones in each pair of bits, each nibble and each byte. One multiplication then
    /// adds all the bytes into the highest.
    fn population_count(&mut self, value: Value) -> Value {
        let odd_bits = self.shift_and_mask(value, 1, EVEN_BITS);
        let per_pair = self.binary(BinOp::Sub, value, odd_bits);

        let odd_pairs = self.shift_and_mask(per_pair, 2, EVEN_PAIRS);
        let even_pairs = self.binary_imm(BinOp::And, per_pair, EVEN_PAIRS);
        let per_nibble = self.binary(BinOp::Add, odd_pairs, even_pairs);

        let odd_nibbles = self.binary_imm(BinOp::LShr, per_nibble, 4);
        let sums = self.binary(BinOp::Add, odd_nibbles, per_nibble);
        let per_byte = self.binary_imm(BinOp::And, sums, EVEN_NIBBLES);

        let total = self.binary_imm(BinOp::Mul, per_byte, in_each_byte(1));
        self.binary_imm(BinOp::LShr, total, i64::from(self.bits(value)) - 8)
    }

    /// Reverses the bytes, and then swaps neighbouring nibbles, pairs and bits.
    fn reverse_bits(&mut self, value: Value) -> Value {
        let mut value = self.intrinsic(Intrinsic::BSwap, self.ty(value), &[value]);
        for (shift, mask) in [(4, EVEN_NIBBLES), (2, EVEN_PAIRS), (1, EVEN_BITS)] {
            let lowered = self.shift_and_mask(value, shift, mask);
            let low = self.binary_imm(BinOp::And, value, mask);
            let raised = self.binary_imm(BinOp::Shl, low, shift);
            value = self.binary(BinOp::Or, lowered, raised);
        }
        value
    }

    /// `fshl` is `high << count | low >> (bits - count)`, and `fshr` is its mirror image.
    fn funnel_shift(&mut self, which: Intrinsic, high: Value, low: Value, count: Value) -> Value {
        let is_left = which == Intrinsic::FShl;
        let (main, filler) = if is_left { (high, low) } else { (low, high) };
        let (forward, backward) =
            if is_left { (BinOp::Shl, BinOp::LShr) } else { (BinOp::LShr, BinOp::Shl) };
        let bits = self.bits(high);
        if bits == 1 {
            return main;
        }
        let last_bit = i64::from(bits) - 1;
        let count = if bits.is_power_of_two() {
            self.binary_imm(BinOp::And, count, last_bit)
        } else {
            self.binary_imm(BinOp::URem, count, bits.into())
        };
        // The filler moves in two steps, since one shift by the whole width would be poison.
        let filler = self.binary_imm(backward, filler, 1);
        let last_bit = self.int(self.ty(high), last_bit);
        let second_step = self.binary(BinOp::Sub, last_bit, count);
        let main = self.binary(forward, main, count);
        let filler = self.binary(backward, filler, second_step);
        self.binary(BinOp::Or, main, filler)
    }

    fn with_overflow(&mut self, which: Intrinsic, a: Value, b: Value) -> WithOverflow {
        match which {
            Intrinsic::SMulOverflow => self.checked_product(a, b, Sign::Signed),
            Intrinsic::UMulOverflow => self.checked_product(a, b, Sign::Unsigned),
            Intrinsic::UAddOverflow => {
                let result = self.binary(BinOp::Add, a, b);
                WithOverflow { result, overflowed: self.b.icmp(IntPredicate::Ult, result, a) }
            }
            Intrinsic::USubOverflow => {
                let result = self.binary(BinOp::Sub, a, b);
                WithOverflow { result, overflowed: self.b.icmp(IntPredicate::Ult, a, b) }
            }
            Intrinsic::SAddOverflow => {
                let result = self.binary(BinOp::Add, a, b);
                WithOverflow { result, overflowed: self.signed_sum_overflowed(result, a, b) }
            }
            _ => {
                // `a - b` overflows exactly if `result + b`, which is `a`, does.
                let result = self.binary(BinOp::Sub, a, b);
                WithOverflow { result, overflowed: self.signed_sum_overflowed(a, result, b) }
            }
        }
    }

    /// A signed sum has overflowed if its sign differs from that of both terms.
    fn signed_sum_overflowed(&mut self, sum: Value, a: Value, b: Value) -> Value {
        let differs_from_a = self.binary(BinOp::Xor, sum, a);
        let differs_from_b = self.binary(BinOp::Xor, sum, b);
        let differs_from_both = self.binary(BinOp::And, differs_from_a, differs_from_b);
        self.icmp_imm(IntPredicate::Slt, differs_from_both, 0)
    }

    /// Multiplies at twice the width, and checks whether truncation loses anything.
    fn checked_product(&mut self, a: Value, b: Value, sign: Sign) -> WithOverflow {
        let double = Type::int((2 * self.bits(a)).max(32));
        let wide_a = self.resize(a, double, sign);
        let wide_b = self.resize(b, double, sign);
        let exact = self.binary(BinOp::Mul, wide_a, wide_b);
        let result = self.zext_or_trunc(exact, self.ty(a));
        let extended = self.resize(result, double, sign);
        WithOverflow { result, overflowed: self.b.icmp(IntPredicate::Ne, exact, extended) }
    }

    /// Saturating addition, subtraction or left shift: the limit if the operation overflows.
    fn saturating(&mut self, which: Intrinsic, a: Value, b: Value) -> Value {
        use Intrinsic::*;
        let ty = self.ty(a);
        // The limit is computed first, so that nothing changes the flags between the arithmetic
        // and the `cmov`.
        let limit = match which {
            UAddSat | UShlSat => self.int(ty, -1),
            USubSat => self.int(ty, 0),
            _ => {
                // A signed operation can overflow only in the direction of the sign of `a`.
                let sign = self.spread_sign(a);
                let largest = self.low_bits_set(ty, self.bits(a) - 1);
                self.binary(BinOp::Xor, sign, largest)
            }
        };
        let checked = match which {
            SAddSat => self.call_checked(SAddOverflow, a, b),
            UAddSat => self.call_checked(UAddOverflow, a, b),
            SSubSat => self.call_checked(SSubOverflow, a, b),
            USubSat => self.call_checked(USubOverflow, a, b),
            SShlSat => self.checked_shift(a, b, Sign::Signed),
            _ => self.checked_shift(a, b, Sign::Unsigned),
        };
        self.b.select(checked.overflowed, limit, checked.result)
    }

    fn call_checked(&mut self, which: Intrinsic, a: Value, b: Value) -> WithOverflow {
        let ty = self.ty(a);
        let pair = self.intrinsic(which, self.cx().struct_type(&[ty, ty.comparison()]), &[a, b]);
        WithOverflow { result: self.member(pair, 0), overflowed: self.member(pair, 1) }
    }

    /// A left shift has overflowed if shifting back does not restore the value.
    fn checked_shift(&mut self, value: Value, count: Value, sign: Sign) -> WithOverflow {
        let result = self.binary(BinOp::Shl, value, count);
        let restored = self.binary(right_shift(sign), result, count);
        WithOverflow { result, overflowed: self.b.icmp(IntPredicate::Ne, restored, value) }
    }
}
