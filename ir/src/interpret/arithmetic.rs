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
    pub source: Type,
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
        Ok(match args {
            _ if args.iter().any(|arg| arg.state == State::MaybePoison) => {
                Scalar::uncertain(bits, State::MaybePoison)
            }
            _ if self.ty.is_float() || self.source.is_float() => {
                self.float_result(bits, args, &numbers)
            }
            _ if args.iter().all(Scalar::is_exact) => Scalar::new(bits),
            _ if self.may_make_poison(args) => Scalar::uncertain(bits, State::MaybePoison),
            _ if self.keeps_undef() && args.iter().any(|arg| arg.state == State::Undef) => {
                Scalar::uncertain(bits, State::Undef)
            }
            _ => {
                let chosen = self.chosen_bits(width, args);
                let is_partly_undef = !chosen.is_zero() && self.keeps_undef_bits(args);
                Scalar { chosen, is_partly_undef, ..Scalar::new(bits) }
            }
        })
    }

    fn compute(self, numbers: &[ApInt]) -> Result<ApInt, NoValue> {
        scalar::compute(self.op, self.ty, self.source, self.flags, numbers)
    }

    /// Whether another choice of the arguments could give poison.
    fn may_make_poison(self, args: &[Scalar]) -> bool {
        use Intrinsic::{Abs, Ctlz, Cttz, SShlSat, UShlSat};
        match self.op {
            Op::Binary(BinOp::Or) if self.flags == Flags::DISJOINT => {
                !args[0].bits.or(&args[0].chosen).and(&args[1].bits.or(&args[1].chosen)).is_zero()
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

    fn chosen_bits(self, width: u32, args: &[Scalar]) -> ApInt {
        let everything = ApInt::all_ones(width);
        let moved =
            |rest: &[ApInt]| self.compute(&[std::slice::from_ref(&args[0].chosen), rest].concat());
        match (self.op, args) {
            (Op::Cast(_) | Op::Intrinsic(Intrinsic::BSwap | Intrinsic::BitReverse, ..), _) => {
                moved(&[]).unwrap_or(everything)
            }
            (Op::Binary(op), [_, amount]) if op.is_shift() => {
                moved(std::slice::from_ref(&amount.bits)).unwrap_or(everything)
            }
            (Op::Binary(op), [a, b]) => {
                let either = a.chosen.or(&b.chosen);
                match op {
                    BinOp::Xor => either,
                    BinOp::And => either.and(&a.bits.or(&a.chosen)).and(&b.bits.or(&b.chosen)),
                    BinOp::Or => {
                        either.and(&a.bits.not().or(&a.chosen)).and(&b.bits.not().or(&b.chosen))
                    }
                    BinOp::Add => {
                        // A carry is certain if it is the same in the least and in the greatest
                        // sum.
                        let least = a.bits.and(&a.chosen.not()).add(&b.bits.and(&b.chosen.not()));
                        either.or(&least.xor(&least.add(&a.chosen).add(&b.chosen)))
                    }
                    BinOp::Sub => everything.shl(either.trailing_zeros()),
                    BinOp::Mul => {
                        let reach = |x: &Scalar, y: &Scalar| {
                            x.chosen.trailing_zeros() + y.bits.or(&y.chosen).trailing_zeros()
                        };
                        ApInt::low_bits(width, reach(a, b).min(reach(b, a)).min(width)).not()
                    }
                    BinOp::URem if b.is_exact() => {
                        ApInt::low_bits(width, width - b.bits.leading_zeros())
                    }
                    _ => everything,
                }
            }
            _ => everything,
        }
    }

    fn float_result(self, bits: ApInt, args: &[Scalar], numbers: &[ApInt]) -> Scalar {
        use Intrinsic::{CopySign, FAbs, FMulAdd, Fma, IsFpClass, MaxNum, MinNum};
        let copies_bits = matches!(self.op, Op::FNeg | Op::Intrinsic(FAbs | CopySign, ..));
        let reads_nan = matches!(self.op, Op::Intrinsic(CopySign | IsFpClass, ..));
        let values = || numbers.iter().filter_map(|number| widen(self.source, number));
        let result = widen(self.ty, &bits);
        let has_latitude = match self.op {
            _ if self.flags.intersects(INEXACT) => true,
            _ if self.flags.contains(Flags::NSZ) && values().chain(result).any(Float::is_zero) => {
                true
            }
            Op::Intrinsic(MinNum | MaxNum, ..) => {
                values().all(Float::is_zero) || values().any(Float::is_signaling)
            }
            Op::Intrinsic(FMulAdd, sig, tail) => {
                Self { op: Op::Intrinsic(Fma, sig, tail), ..self }.compute(numbers).as_ref()
                    != Ok(&bits)
            }
            _ => false,
        };
        if has_latitude
            || !args.iter().all(|arg| arg.is_exact() || arg.state == State::AnyNan && !reads_nan)
        {
            if let Some(result) = self.small_result(&bits, args) {
                return result;
            }
            let may_be_poison = !self.flags.is_empty()
                || matches!(self.op, Op::Cast(CastOp::FpToSi | CastOp::FpToUi));
            return Scalar::new(bits).blurred(may_be_poison);
        }
        if result.is_some_and(Float::is_nan) && (!copies_bits || args[0].state == State::AnyNan) {
            return Scalar::uncertain(bits, State::AnyNan);
        }
        Scalar::new(bits)
    }
}
