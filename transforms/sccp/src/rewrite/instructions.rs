//! Uses the ranges of an instruction's operands to give it a cheaper form or more flags, like
//! LLVM's `CorrelatedValuePropagation`.
//!
//! ```text
//! with %x in 0..=99:    sext i32 %x to i64    =>   zext nneg i32 %x to i64
//!                       add i32 %x, 1         =>   add nuw nsw i32 %x, 1
//!                       and i32 %x, 255       =>   %x
//! ```
//!
//! Only ranges that hold for every choice of `undef` count here. An operand may still be poison,
//! which is harmless since each of these instructions propagates poison.

use gepard_analysis::{KnownBits, Range, Sign, checked_operation};
use gepard_ir::{
    BinOp, Builder, CastOp, Constant, Context, Flags, Function, IntPredicate, Intrinsic, Op, Type,
    Value,
};

use crate::{Facts, Ranges};

/// The width to which wider divisions shrink. Narrower ones are no faster.
const NARROW_DIVISION_BITS: u32 = 32;

/// An instruction with the ranges of its first two operands, or of its first two arguments if it is
/// a call. Its methods return whether they changed the function.
struct RangedInst<'a> {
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
    let first_operand = match op {
        Op::Binary(_) | Op::Cast(_) | Op::Select => func.operand(inst, 0),
        // Operand 0 is the callee.
        Op::Intrinsic(intrinsic, ..)
            if intrinsic.is_computation() && func.operand_count(inst) > 2 =>
        {
            func.operand(inst, 1)
        }
        _ => return false,
    };
    let ty = func.ty(first_operand);
    let ranges = facts.operand_states(inst).map(|state| state.strict_set().range(ty));
    let [Some(left), Some(right)] = ranges else { return false };
    let mut ranged = RangedInst { func, cx, inst, left, right };
    match op {
        Op::Binary(op) => ranged.binary(op),
        Op::Cast(op) => ranged.cast(op),
        Op::Intrinsic(intrinsic, ..) => ranged.intrinsic(intrinsic),
        _ => ranged.select(),
    }
}

impl RangedInst<'_> {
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

    /// Which of `nsw` and `nuw` hold for `op` on these operands.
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
        let Self { left, right, .. } = *self;
        let flags = self.func.flags(self.inst);
        let are_non_negative = left.is_non_negative() && right.is_non_negative();
        match op {
            BinOp::Add | BinOp::Sub | BinOp::Mul | BinOp::Shl => {
                self.add_flags(self.wrap_flags(op))
            }
            BinOp::AShr if left.is_non_negative() => self.turn_into(Op::Binary(BinOp::LShr), flags),
            BinOp::SDiv | BinOp::SRem if are_non_negative => {
                let unsigned = if op == BinOp::SDiv { BinOp::UDiv } else { BinOp::URem };
                self.turn_into(Op::Binary(unsigned), flags);
                // The unsigned form may improve further.
                self.binary(unsigned);
                true
            }
            BinOp::URem if left.compare(IntPredicate::Ult, right) == Some(true) => {
                self.replace_by_operand(0)
            }
            BinOp::UDiv | BinOp::URem => self.narrow_division(op, Sign::Unsigned),
            BinOp::SDiv | BinOp::SRem => self.narrow_division(op, Sign::Signed),
            BinOp::And => {
                let may_be_cleared =
                    KnownBits::of_range(left).possible_ones() & !KnownBits::of_range(right).ones();
                if may_be_cleared == 0 { self.replace_by_operand(0) } else { false }
            }
            _ => false,
        }
    }

    /// Does a wide division in a narrow type, if its operands fit that.
    fn narrow_division(&mut self, op: BinOp, sign: Sign) -> bool {
        let bits = self.left.bits();
        // Division by a constant becomes a multiplication, and gains nothing.
        if bits <= NARROW_DIVISION_BITS || self.right.as_single().is_some() {
            return false;
        }
        let fitting = extensions_of(NARROW_DIVISION_BITS, sign, bits);
        // The least narrow integer divided by -1 overflows only in the narrow type.
        let may_overflow = sign == Sign::Signed
            && self.left.contains(fitting.first())
            && self.right.contains(u64::MAX);
        if !fitting.covers(self.left) || !fitting.covers(self.right) || may_overflow {
            return false;
        }
        let [left, right] = self.func.unpack(self.inst);
        let flags = self.func.flags(self.inst);
        let wide_ty = self.func.ty(self.inst);
        let narrow_ty = Type::int(NARROW_DIVISION_BITS);
        let mut builder = Builder::before(self.func, self.cx, self.inst);
        let left = builder.cast(CastOp::Trunc, left, narrow_ty);
        let right = builder.cast(CastOp::Trunc, right, narrow_ty);
        let result = builder.binary(op, flags, left, right);
        let result = builder.cast(sign.extension(), result, wide_ty);
        self.replace(result)
    }

    fn cast(&mut self, op: CastOp) -> bool {
        let source = self.left;
        match op {
            CastOp::SExt if source.is_non_negative() => {
                self.turn_into(Op::Cast(CastOp::ZExt), Flags::NNEG)
            }
            CastOp::ZExt | CastOp::UiToFp if source.is_non_negative() => {
                self.add_flags(Flags::NNEG)
            }
            CastOp::Trunc => {
                let Some(bits) = Range::width_of(self.func.ty(self.inst)) else { return false };
                let mut flags = Flags::NONE;
                for sign in [Sign::Unsigned, Sign::Signed] {
                    if extensions_of(bits, sign, source.bits()).covers(source) {
                        flags |= sign.flag();
                    }
                }
                self.add_flags(flags)
            }
            _ => false,
        }
    }

    fn select(&mut self) -> bool {
        match self.left.as_single() {
            Some(1) => self.replace_by_operand(1),
            Some(_) => self.replace_by_operand(2),
            None => false,
        }
    }

    fn intrinsic(&mut self, intrinsic: Intrinsic) -> bool {
        use Intrinsic::*;
        match intrinsic {
            UMin => self.min_or_max(IntPredicate::Ule),
            UMax => self.min_or_max(IntPredicate::Uge),
            SMin => self.min_or_max(IntPredicate::Sle),
            SMax => self.min_or_max(IntPredicate::Sge),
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

    /// Replaces a minimum or maximum by the argument that always wins.
    fn min_or_max(&mut self, left_wins: IntPredicate) -> bool {
        if self.left.compare(left_wins, self.right) == Some(true) {
            self.replace_by_operand(1)
        } else if self.right.compare(left_wins, self.left) == Some(true) {
            self.replace_by_operand(2)
        } else {
            false
        }
    }

    /// Inserts the plain form of a saturating or checked operation, if it cannot overflow.
    fn unchecked(&mut self, op: BinOp, sign: Sign) -> Option<Value> {
        let flags = self.wrap_flags(op);
        if !flags.contains(sign.flag()) {
            return None;
        }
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

/// The integers of `wide_bits` bits that are extensions of one of `narrow_bits` bits.
fn extensions_of(narrow_bits: u32, sign: Sign, wide_bits: u32) -> Range {
    Range::full(narrow_bits).cast(sign.extension(), Flags::NONE, wide_bits)
}
