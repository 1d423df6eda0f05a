//! Operations on scalar numbers. Folding supplies the bits; this file works out which of them
//! depend on a choice.

use rustc_apfloat::Float;
use smallvec::SmallVec;

use super::fast_math::INEXACT;
use super::{Scalar, State, Stop};
use crate::fold::float::widen;
use crate::fold::scalar::{self, NoValue};
use crate::{ApInt, BinOp, CastOp, Flags, Intrinsic, Op, Type};

/// One scalar operation, with the types of its result and of its first argument.
#[derive(Clone, Copy)]
pub(super) struct Operation {
    pub op: Op,
    pub ty: Type,
    pub operand_ty: Type,
    pub flags: Flags,
}

impl Operation {
    /// The result, of `width` bits. No argument has an origin.
    pub fn apply(self, width: u32, args: &[Scalar]) -> Result<Scalar, Stop> {
        if args.iter().any(Scalar::is_poison) {
            return Ok(Scalar::poison(width));
        }
        let numbers: SmallVec<[ApInt; 3]> = args.iter().map(|arg| arg.bits.clone()).collect();
        let bits = match self.compute(&numbers) {
            Ok(bits) => bits,
            Err(NoValue::Poison) => return Ok(Scalar::poison(width)),
            Err(NoValue::Undefined) => {
                return Err(Stop::Undefined("a division by zero or with overflow"));
            }
            Err(NoValue::Unknown) => {
                return Err(Stop::Unsupported("an inexact or unspecified operation"));
            }
        };
        if args.iter().any(|arg| arg.state == State::MaybePoison) {
            Ok(Scalar::uncertain(bits, State::MaybePoison))
        } else if self.ty.is_float() || self.operand_ty.is_float() {
            Ok(self.float_result(bits, args, &numbers))
        } else {
            Ok(self.integer_result(bits, width, args))
        }
    }

    fn integer_result(self, bits: ApInt, width: u32, args: &[Scalar]) -> Scalar {
        if args.iter().all(Scalar::is_exact) {
            return Scalar::new(bits);
        }
        if self.may_make_poison(args) {
            return Scalar::uncertain(bits, State::MaybePoison);
        }
        if self.keeps_undef() && args.iter().any(|arg| arg.state == State::Undef) {
            return Scalar::uncertain(bits, State::Undef);
        }
        let chosen = self.chosen_bits(width, args).unwrap_or_else(|| ApInt::all_ones(width));
        let is_partly_undef = !chosen.is_zero() && self.keeps_undef_bits(args);
        Scalar { chosen, is_partly_undef, ..Scalar::new(bits) }
    }

    fn compute(self, numbers: &[ApInt]) -> Result<ApInt, NoValue> {
        scalar::compute(self.op, self.ty, self.operand_ty, self.flags, numbers)
    }

    /// Whether another choice of the arguments could give poison.
    fn may_make_poison(self, args: &[Scalar]) -> bool {
        use Intrinsic::{Abs, Ctlz, Cttz, SShlSat, UShlSat};
        match self.op {
            Op::Binary(BinOp::Or) if self.flags == Flags::DISJOINT => {
                !maybe_ones(&args[0]).and(&maybe_ones(&args[1])).is_zero()
            }
            _ if !self.flags.is_empty() => true,
            Op::Binary(BinOp::Shl | BinOp::LShr | BinOp::AShr)
            | Op::Intrinsic(SShlSat | UShlSat, ..) => !args[1].is_exact(),
            Op::Intrinsic(Abs | Ctlz | Cttz, ..) => args[1].bits.is_one(),
            _ => false,
        }
    }

    /// Whether an `undef` argument can make the result anything.
    fn keeps_undef(self) -> bool {
        match self.op {
            Op::ICmp(predicate) => predicate.is_equality(),
            op => matches!(
                op,
                Op::Binary(BinOp::Add | BinOp::Sub | BinOp::Xor) | Op::Cast(CastOp::Trunc)
            ),
        }
    }

    /// Whether each chosen bit of the result comes from `undef` bits that no other bit depends on.
    fn keeps_undef_bits(self, args: &[Scalar]) -> bool {
        let is_bitwise = match self.op {
            Op::Binary(BinOp::Shl | BinOp::LShr) => args[1].is_exact(),
            op => {
                matches!(
                    op,
                    Op::Binary(BinOp::And | BinOp::Or | BinOp::Xor)
                        | Op::Cast(CastOp::Trunc | CastOp::ZExt)
                )
            }
        };
        is_bitwise && args.iter().all(|arg| arg.is_exact() || arg.has_undef_bits())
    }

    /// The bits of the result that may depend on a choice, by the usual rules for known bits;
    /// `None` if there is no rule.
    fn chosen_bits(self, width: u32, args: &[Scalar]) -> Option<ApInt> {
        match (self.op, args) {
            // These only move bits, so they move the marks alike.
            (Op::Cast(_) | Op::Intrinsic(Intrinsic::BSwap | Intrinsic::BitReverse, ..), _) => {
                self.compute(std::slice::from_ref(&args[0].chosen)).ok()
            }
            (Op::Binary(op), [value, amount]) if op.is_shift() => {
                self.compute(&[value.chosen.clone(), amount.bits.clone()]).ok()
            }
            (Op::Binary(op), [a, b]) => chosen_bits_of_binary(op, width, a, b),
            _ => None,
        }
    }

    fn float_result(self, bits: ApInt, args: &[Scalar], numbers: &[ApInt]) -> Scalar {
        use Intrinsic::{CopySign, FAbs, IsFpClass};
        let reads_nan_bits = matches!(self.op, Op::Intrinsic(CopySign | IsFpClass, ..));
        let is_known =
            |arg: &Scalar| arg.is_exact() || arg.state == State::AnyNan && !reads_nan_bits;
        if self.has_several_results(&bits, numbers) || !args.iter().all(is_known) {
            if let Some(result) = self.small_result(&bits, args) {
                return result;
            }
            let may_be_poison = !self.flags.is_empty()
                || matches!(self.op, Op::Cast(CastOp::FpToSi | CastOp::FpToUi));
            let state = if may_be_poison { State::MaybePoison } else { State::Defined };
            return Scalar::uncertain(bits, state);
        }
        let copies_bits = matches!(self.op, Op::FNeg | Op::Intrinsic(FAbs | CopySign, ..));
        let is_nan = widen(self.ty, &bits).is_some_and(Float::is_nan);
        if is_nan && (!copies_bits || args[0].state == State::AnyNan) {
            return Scalar::uncertain(bits, State::AnyNan);
        }
        Scalar::new(bits)
    }

    /// Whether LangRef allows a result other than `bits` for these very operands.
    fn has_several_results(self, bits: &ApInt, numbers: &[ApInt]) -> bool {
        use Intrinsic::{FMulAdd, Fma, MaxNum, MinNum};
        let operands = || numbers.iter().filter_map(|number| widen(self.operand_ty, number));
        let has_zero = || operands().chain(widen(self.ty, bits)).any(Float::is_zero);
        if self.flags.intersects(INEXACT) || self.flags.contains(Flags::NSZ) && has_zero() {
            return true;
        }
        match self.op {
            Op::Intrinsic(MinNum | MaxNum, ..) => {
                operands().all(Float::is_zero) || operands().any(Float::is_signaling)
            }
            Op::Intrinsic(FMulAdd, sig, tail) => {
                let fused = Self { op: Op::Intrinsic(Fma, sig, tail), ..self };
                fused.compute(numbers).as_ref() != Ok(bits)
            }
            _ => false,
        }
    }
}

/// The bits that are one in some execution.
fn maybe_ones(scalar: &Scalar) -> ApInt {
    scalar.bits.or(&scalar.chosen)
}

/// The bits that are zero in some execution.
fn maybe_zeros(scalar: &Scalar) -> ApInt {
    scalar.bits.not().or(&scalar.chosen)
}

fn chosen_bits_of_binary(op: BinOp, width: u32, a: &Scalar, b: &Scalar) -> Option<ApInt> {
    let either = a.chosen.or(&b.chosen);
    Some(match op {
        BinOp::Xor => either,
        BinOp::And => either.and(&maybe_ones(a)).and(&maybe_ones(b)),
        BinOp::Or => either.and(&maybe_zeros(a)).and(&maybe_zeros(b)),
        BinOp::Add => {
            // A carry is certain if it is the same in the least and in the greatest sum.
            let least = maybe_zeros(a).not().add(&maybe_zeros(b).not());
            let greatest = maybe_ones(a).add(&maybe_ones(b));
            either.or(&least.xor(&greatest))
        }
        BinOp::Sub => ApInt::all_ones(width).shl(either.trailing_zeros()),
        BinOp::Mul => {
            // The other factor's trailing zeros shift a chosen bit upwards.
            let from_a = a.chosen.trailing_zeros() + maybe_ones(b).trailing_zeros();
            let from_b = b.chosen.trailing_zeros() + maybe_ones(a).trailing_zeros();
            ApInt::low_bits(width, from_a.min(from_b).min(width)).not()
        }
        BinOp::URem if b.is_exact() => ApInt::low_bits(width, width - b.bits.leading_zeros()),
        _ => return None,
    })
}
