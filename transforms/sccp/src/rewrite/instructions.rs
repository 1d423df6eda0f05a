//! What ranges allow for an instruction that is no constant: a cheaper form, or more flags.
//!
//! Only ranges that hold whatever `undef` turns out to be count here. They may still stand for
//! poison, which is harmless since each of these instructions passes poison on.

use gepard_analysis::{KnownBits, Range, Sign, checked_operation};
use gepard_ir::{
    BinOp, Builder, CastOp, Constant, Context, Flags, Function, IntPredicate, Intrinsic, Op, Type,
    Value,
};

use crate::{Facts, Ranges};

/// The width to which wider divisions shrink. Narrower ones are no faster.
const NARROW_DIVISION: Type = Type::I32;

/// An instruction with the ranges of its first two operands, or arguments.
struct Site<'a> {
    func: &'a mut Function,
    cx: &'a Context,
    inst: Value,
    left: Range,
    right: Range,
}

/// Improves one instruction. Returns whether it changed.
#[inline]
pub(super) fn improve(
    func: &mut Function,
    cx: &Context,
    facts: &Facts<'_, Ranges>,
    inst: Value,
) -> bool {
    let op = func.op(inst);
    let first = match op {
        Op::Binary(_) | Op::Cast(_) | Op::Select => 0,
        Op::Intrinsic(intrinsic, ..)
            if intrinsic.is_computation() && func.operand_count(inst) > 2 =>
        {
            1
        }
        _ => return false,
    };
    let (ty, [left, right]) = (
        func.ty(func.operand(inst, first)),
        facts.operand_states(inst).map(|state| state.certain()),
    );
    let (Some(left), Some(right)) = (left.range(ty), right.range(ty)) else { return false };
    let mut site = Site { func, cx, inst, left, right };
    match op {
        Op::Binary(op) => site.binary(op),
        Op::Cast(op) => site.cast(op),
        Op::Intrinsic(intrinsic, ..) => site.intrinsic(intrinsic),
        _ => left.as_single().is_some_and(|truth| site.replace_by_operand(2 - truth as usize)),
    }
}

impl Site<'_> {
    fn replace_by_operand(&mut self, index: usize) -> bool {
        self.replace(self.func.operand(self.inst, index))
    }

    fn replace(&mut self, new: Value) -> bool {
        self.func.replace(self.inst, new);
        true
    }

    fn turn_into(&mut self, op: Op, flags: Flags) -> bool {
        self.func.set_op(self.inst, op);
        self.func.set_flags(self.inst, flags);
        true
    }

    fn add_flags(&mut self, flags: Flags) -> bool {
        let old = self.func.flags(self.inst);
        self.func.set_flags(self.inst, old | flags);
        !old.contains(flags)
    }

    /// The wrap flags that `op` is sure to keep.
    fn wrap_flags(&self, op: BinOp) -> Flags {
        let mut flags = Flags::NONE;
        for sign in [Sign::Signed, Sign::Unsigned] {
            if self.left.overflows(op, sign, self.right) == Some(false) {
                flags |= sign.flag();
            }
        }
        flags
    }

    fn binary(&mut self, op: BinOp) -> bool {
        let (left, right, flags) = (self.left, self.right, self.func.flags(self.inst));
        let is_unsigned = left.is_non_negative() && right.is_non_negative();
        match op {
            BinOp::Add | BinOp::Sub | BinOp::Mul | BinOp::Shl => {
                self.add_flags(self.wrap_flags(op))
            }
            BinOp::AShr if left.is_non_negative() => self.turn_into(Op::Binary(BinOp::LShr), flags),
            BinOp::SDiv | BinOp::SRem if is_unsigned => {
                let unsigned = if op == BinOp::SDiv { BinOp::UDiv } else { BinOp::URem };
                self.turn_into(Op::Binary(unsigned), flags) | self.binary(unsigned)
            }
            BinOp::URem if left.compare(IntPredicate::Ult, right) == Some(true) => {
                self.replace_by_operand(0)
            }
            BinOp::UDiv | BinOp::URem => self.narrow_division(op, CastOp::ZExt),
            BinOp::SDiv | BinOp::SRem => self.narrow_division(op, CastOp::SExt),
            // A mask that keeps every bit that can be set.
            BinOp::And
                if KnownBits::of_range(left).possible_ones()
                    & !KnownBits::of_range(right).ones()
                    == 0 =>
            {
                self.replace_by_operand(0)
            }
            _ => false,
        }
    }

    /// A wide division of numbers that fit a narrow type is done in that type. A constant divisor
    /// gains nothing.
    fn narrow_division(&mut self, op: BinOp, extend: CastOp) -> bool {
        let (ty, bits) = (self.func.ty(self.inst), self.left.bits());
        let Some(narrow) =
            Range::width_of(NARROW_DIVISION).filter(|&narrow| narrow < bits).map(Range::full)
        else {
            return false;
        };
        let fitting = narrow.cast(extend, Flags::NONE, bits);
        let may_overflow = extend == CastOp::SExt
            && self.left.contains(fitting.first())
            && self.right.contains(u64::MAX);
        if !fitting.covers(self.left)
            || !fitting.covers(self.right)
            || may_overflow
            || self.right.span() == 0
        {
            return false;
        }
        let (operands, flags) = (self.func.unpack(self.inst), self.func.flags(self.inst));
        let mut builder = Builder::before(self.func, self.cx, self.inst);
        let [left, right] =
            operands.map(|operand| builder.cast(CastOp::Trunc, operand, NARROW_DIVISION));
        let result = builder.binary(op, flags, left, right);
        let result = builder.cast(extend, result, ty);
        self.replace(result)
    }

    fn cast(&mut self, op: CastOp) -> bool {
        let (source, to_bits) = (self.left, Range::width_of(self.func.ty(self.inst)));
        match (op, to_bits) {
            (CastOp::SExt, _) if source.is_non_negative() => {
                self.turn_into(Op::Cast(CastOp::ZExt), Flags::NNEG)
            }
            (CastOp::ZExt | CastOp::UiToFp, _) if source.is_non_negative() => {
                self.add_flags(Flags::NNEG)
            }
            (CastOp::Trunc, Some(bits)) => {
                let fits = |extend| {
                    Range::full(bits).cast(extend, Flags::NONE, source.bits()).covers(source)
                };
                let kept = [(CastOp::ZExt, Flags::NUW), (CastOp::SExt, Flags::NSW)]
                    .into_iter()
                    .filter(|&(extend, _)| fits(extend));
                self.add_flags(kept.map(|(_, flag)| flag).collect())
            }
            _ => false,
        }
    }

    fn intrinsic(&mut self, intrinsic: Intrinsic) -> bool {
        use Intrinsic::*;
        match intrinsic {
            UMin => self.pick(IntPredicate::Ule),
            UMax => self.pick(IntPredicate::Uge),
            SMin => self.pick(IntPredicate::Sle),
            SMax => self.pick(IntPredicate::Sge),
            Abs if self.left.is_non_negative() => self.replace_by_operand(1),
            Ctlz | Cttz if !self.left.contains(0) && self.right.as_single() == Some(0) => {
                let zero_is_poison = self.func.constant(Constant::bool(true));
                self.func.set_operand(self.inst, 2, zero_is_poison);
                true
            }
            UAddSat => self.drop_saturation(BinOp::Add, Sign::Unsigned),
            SAddSat => self.drop_saturation(BinOp::Add, Sign::Signed),
            USubSat => self.drop_saturation(BinOp::Sub, Sign::Unsigned),
            SSubSat => self.drop_saturation(BinOp::Sub, Sign::Signed),
            _ => {
                let Some((op, sign)) = checked_operation(intrinsic) else { return false };
                let Some(result) = self.unchecked(op, sign) else { return false };
                self.replace_by_pair(result)
            }
        }
    }

    fn drop_saturation(&mut self, op: BinOp, sign: Sign) -> bool {
        let Some(result) = self.unchecked(op, sign) else { return false };
        self.replace(result)
    }

    /// A minimum or maximum whose winner is known.
    fn pick(&mut self, left_wins: IntPredicate) -> bool {
        let winner = [left_wins, left_wins.swapped()]
            .iter()
            .position(|&wins| self.left.compare(wins, self.right) == Some(true));
        winner.is_some_and(|winner| self.replace_by_operand(1 + winner))
    }

    /// The plain form of a saturating or checked operation that cannot overflow.
    fn unchecked(&mut self, op: BinOp, sign: Sign) -> Option<Value> {
        let flags = Some(self.wrap_flags(op)).filter(|flags| flags.contains(sign.flag()))?;
        let [_, left, right] = self.func.unpack(self.inst);
        Some(Builder::before(self.func, self.cx, self.inst).binary(op, flags, left, right))
    }

    /// Replaces a checked operation by its result and a clear overflow bit.
    fn replace_by_pair(&mut self, result: Value) -> bool {
        let pair = self.cx.aggregate(
            self.func.ty(self.inst),
            &[Constant::Poison(self.func.ty(result)), Constant::bool(false)],
        );
        let pair = self.func.constant(pair);
        let pair = Builder::before(self.func, self.cx, self.inst).insert_value(pair, result, 0);
        self.replace(pair)
    }
}
