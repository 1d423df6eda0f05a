//! Integer intrinsics at the widths, or without the features, for which x86-64 has no instruction.

use gepard_ir::{BinOp, IntPredicate, Intrinsic, Type, Value};

use super::{Kept, Legalizer, Outcome, Replaced};
use crate::x86::features::Features;

/// Whether an intrinsic gives a result and a bit that says it overflowed.
pub(crate) fn is_overflow(which: Intrinsic) -> bool {
    (Intrinsic::SAddOverflow as u8..=Intrinsic::UMulOverflow as u8).contains(&(which as u8))
}

impl Legalizer<'_> {
    pub(super) fn integer_intrinsic(&mut self, inst: Value, which: Intrinsic) -> Outcome {
        use Intrinsic::*;
        let args = self.args(inst);
        let bits = self.bits(args[0]);
        let is_legal = match which {
            Abs | SMax | SMin | UMax | UMin => bits <= 64,
            CtPop => matches!(bits, 32 | 64) && self.shapes.processor.has(Features::POPCNT),
            Ctlz | Cttz | SMulOverflow | UMulOverflow => matches!(bits, 32 | 64),
            BSwap => matches!(bits, 16 | 32 | 64),
            FShl | FShr => {
                matches!(bits, 32 | 64) || (matches!(bits, 8 | 16) && args[0] == args[1])
            }
            _ => is_overflow(which) && matches!(bits, 8 | 16 | 32 | 64),
        };
        if is_legal {
            Kept
        } else {
            Replaced(self.expand_integer_intrinsic(which, self.ty(inst), &args))
        }
    }

    /// Simpler operations that compute an integer intrinsic.
    pub(super) fn expand_integer_intrinsic(
        &mut self,
        which: Intrinsic,
        ty: Type,
        args: &[Value],
    ) -> Value {
        use IntPredicate::*;
        use Intrinsic::*;
        let (a, b) = (args[0], args[args.len().min(2) - 1]);
        let mut pick = |predicate| {
            let is_first = self.b.icmp(predicate, a, b);
            self.b.select(is_first, a, b)
        };
        match which {
            SMax => pick(Sgt),
            SMin => pick(Slt),
            UMax => pick(Ugt),
            UMin => pick(Ult),
            Abs => {
                let signs = self.op_imm(BinOp::AShr, a, i64::from(self.bits(a)) - 1);
                let flipped = self.op(BinOp::Xor, a, signs);
                self.op(BinOp::Sub, flipped, signs)
            }
            SCmp | UCmp => {
                let [above, below] =
                    if which == SCmp { [Sgt, Slt] } else { [Ugt, Ult] }.map(|predicate| {
                        let holds = self.b.icmp(predicate, a, b);
                        self.resize(holds, ty, false)
                    });
                self.op(BinOp::Sub, above, below)
            }
            BitReverse | BSwap | CtPop | Ctlz | Cttz => self.bit_operation(which, args),
            FShl | FShr => self.funnel_shift(which == FShl, a, b, args[2]),
            _ if is_overflow(which) => {
                let pair = self.with_overflow(which, a, b);
                self.join(ty, &pair)
            }
            _ => self.saturating(which, a, b),
        }
    }

    fn bit_operation(&mut self, which: Intrinsic, args: &[Value]) -> Value {
        let (value, ty, bits) = (args[0], self.ty(args[0]), self.bits(args[0]));
        let whole = if bits <= 32 { 32 } else { bits.next_multiple_of(64) };
        if bits == whole {
            return match which {
                _ if bits > 64 => self.wide_bit_operation(which, value),
                Intrinsic::CtPop => self.population_count(value),
                _ => self.reverse_bits(value),
            };
        }
        let (wider, spare) = (Type::int(whole), i64::from(whole - bits));
        let mut args = super::build::Values::from_slice(args);
        args[0] = self.resize(value, wider, false);
        if which == Intrinsic::Cttz {
            let stop = self.power_of_two(wider, bits, 0);
            (args[0], args[1]) = (self.op(BinOp::Or, args[0], stop), self.int(Type::I1, 1));
        }
        let result = self.apply(which, wider, &args);
        let result = match which {
            Intrinsic::Ctlz => self.op_imm(BinOp::Sub, result, spare),
            Intrinsic::BSwap | Intrinsic::BitReverse => self.op_imm(BinOp::LShr, result, spare),
            _ => result,
        };
        self.resize(result, ty, false)
    }

    /// `value >> shift`, and `value`, each masked with `byte` repeated.
    fn masked_halves(&mut self, value: Value, shift: i64, byte: u8) -> [Value; 2] {
        let shifted = self.op_imm(BinOp::LShr, value, shift);
        [shifted, value].map(|half| self.op_imm(BinOp::And, half, i64::from_le_bytes([byte; 8])))
    }

    /// Adds neighbouring fields up to bytes, and the bytes by one multiplication.
    fn population_count(&mut self, value: Value) -> Value {
        let [odd, _] = self.masked_halves(value, 1, 0x55);
        let pairs = self.op(BinOp::Sub, value, odd);
        let [high, low] = self.masked_halves(pairs, 2, 0x33);
        let nibbles = self.op(BinOp::Add, high, low);
        let high = self.op_imm(BinOp::LShr, nibbles, 4);
        let sums = self.op(BinOp::Add, high, nibbles);
        let bytes = self.op_imm(BinOp::And, sums, i64::from_le_bytes([0x0f; 8]));
        let total = self.op_imm(BinOp::Mul, bytes, i64::from_le_bytes([1; 8]));
        self.op_imm(BinOp::LShr, total, i64::from(self.bits(value)) - 8)
    }

    fn reverse_bits(&mut self, value: Value) -> Value {
        let swapped = self.apply(Intrinsic::BSwap, self.ty(value), &[value]);
        [(4, 0x0f), (2, 0x33), (1, 0x55)].into_iter().fold(swapped, |value, (shift, byte)| {
            let [high, low] = self.masked_halves(value, shift, byte);
            let raised = self.op_imm(BinOp::Shl, low, shift);
            self.op(BinOp::Or, high, raised)
        })
    }

    fn funnel_shift(&mut self, is_left: bool, high: Value, low: Value, count: Value) -> Value {
        let (ty, bits) = (self.ty(high), i64::from(self.bits(high)));
        if bits == 1 {
            return if is_left { high } else { low };
        }
        let (kept, other) = if is_left { (high, low) } else { (low, high) };
        let (onward, back) =
            if is_left { (BinOp::Shl, BinOp::LShr) } else { (BinOp::LShr, BinOp::Shl) };
        let count = if bits.count_ones() == 1 {
            self.op_imm(BinOp::And, count, bits - 1)
        } else {
            self.op_imm(BinOp::URem, count, bits)
        };
        // Two shifts, since one by the whole width would be poison.
        let (top, other) = (self.int(ty, bits - 1), self.op_imm(back, other, 1));
        let rest = self.op(BinOp::Sub, top, count);
        let (kept, filling) = (self.op(onward, kept, count), self.op(back, other, rest));
        self.op(BinOp::Or, kept, filling)
    }

    fn with_overflow(&mut self, which: Intrinsic, a: Value, b: Value) -> [Value; 2] {
        use Intrinsic::*;
        let ty = self.ty(a);
        if matches!(which, SMulOverflow | UMulOverflow) {
            let (signed, double) = (which == SMulOverflow, Type::int((2 * self.bits(a)).max(32)));
            let [a, b] = [a, b].map(|factor| self.resize(factor, double, signed));
            let exact = self.op(BinOp::Mul, a, b);
            let product = self.resize(exact, ty, false);
            let again = self.resize(product, double, signed);
            return [product, self.b.icmp(IntPredicate::Ne, exact, again)];
        }
        let result = self.op(
            if matches!(which, SAddOverflow | UAddOverflow) { BinOp::Add } else { BinOp::Sub },
            a,
            b,
        );
        let overflowed = match which {
            UAddOverflow => self.b.icmp(IntPredicate::Ult, result, a),
            USubOverflow => self.b.icmp(IntPredicate::Ult, a, b),
            _ => {
                // A sum overflows if its sign differs from both terms', and a difference is a term
                // of its minuend.
                let (sum, terms) =
                    if which == SAddOverflow { (result, [a, b]) } else { (a, [result, b]) };
                let [first, second] = terms.map(|term| self.op(BinOp::Xor, sum, term));
                let both = self.op(BinOp::And, first, second);
                self.compare_imm(IntPredicate::Slt, both, 0)
            }
        };
        [result, overflowed]
    }

    fn saturating(&mut self, which: Intrinsic, a: Value, b: Value) -> Value {
        use Intrinsic::*;
        let (ty, bits) = (self.ty(a), self.bits(a));
        // The limit comes first, so that nothing changes the flags between the arithmetic and the
        // choice.
        let limit = match which {
            UAddSat | UShlSat => self.int(ty, -1),
            USubSat => self.int(ty, 0),
            _ => {
                let (signs, largest) = (
                    self.op_imm(BinOp::AShr, a, i64::from(bits) - 1),
                    self.power_of_two(ty, bits - 1, -1),
                );
                self.op(BinOp::Xor, signs, largest)
            }
        };
        let [result, overflowed] = if matches!(which, SShlSat | UShlSat) {
            let shifted = self.op(BinOp::Shl, a, b);
            let back =
                self.op(if which == SShlSat { BinOp::AShr } else { BinOp::LShr }, shifted, b);
            [shifted, self.b.icmp(IntPredicate::Ne, back, a)]
        } else {
            let checked = Intrinsic::ALL[which as usize - SAddSat as usize + SAddOverflow as usize];
            let pair =
                self.apply(checked, self.shapes.cx.struct_type(&[ty, ty.comparison()]), &[a, b]);
            [0, 1].map(|index| self.member(pair, index))
        };
        self.b.select(overflowed, limit, result)
    }
}
