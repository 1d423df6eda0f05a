//! The instructions whose result depends only on their operands. This file takes vectors and
//! aggregates apart; `address` and `arithmetic` work on the scalars.

use smallvec::SmallVec;

use super::arithmetic::Operation;
use super::fast_math::with_fast_math;
use super::{Datum, Interpreter, Scalar, State, Stop, encoding};
use crate::fold::integer::with_overflow;
use crate::fold::vector::reduction_step;
use crate::{ApInt, BinOp, CastOp, Flags, Intrinsic, Op, Type};

/// A member of the result of `llvm.sadd.with.overflow` and its like.
#[derive(Clone, Copy)]
enum OverflowMember {
    Value = 0,
    Flag = 1,
}

impl Interpreter<'_> {
    /// The result of a computation. `operand_ty` is the type of the first of `args`, which include
    /// no callee.
    pub(super) fn compute(
        &mut self,
        op: Op,
        ty: Type,
        operand_ty: Type,
        flags: Flags,
        args: &[Datum],
    ) -> Result<Datum, Stop> {
        let operation = Operation { op, ty, operand_ty, flags };
        Ok(match (op, args) {
            (Op::Freeze, [value]) => self.freeze(value),
            (Op::Select, [Datum::Scalar(condition), a, b]) => {
                with_fast_math(ty, flags, &select(condition, a, b))
            }
            (Op::Select, [condition, a, b]) => {
                let lane =
                    |index| select(condition.lane(index), &a.members()[index], &b.members()[index]);
                with_fast_math(ty, flags, &(0..a.members().len()).map(lane).collect())
            }
            (Op::ExtractValue, [whole, indices @ ..]) => {
                let mut member = whole;
                for index in indices {
                    member = &member.members()[index.as_index()];
                }
                member.clone()
            }
            (Op::InsertValue, [whole, member, indices @ ..]) => {
                let path: Vec<_> = indices.iter().map(Datum::as_index).collect();
                with_member(whole, member, &path)
            }
            (Op::ExtractElement, [vector, index]) => {
                self.at_lane(vector, index, &|lane| vector.members()[lane].clone())
            }
            (Op::InsertElement, [vector, element, index]) => {
                self.at_lane(vector, index, &|lane| with_member(vector, element, &[lane]))
            }
            (Op::ShuffleVector, [a, b, mask]) => shuffle(a, b, mask),
            (Op::Cast(CastOp::BitCast), [value]) => {
                encoding::bitcast(self.cx, operand_ty, value, ty)
            }
            (Op::Intrinsic(intrinsic, ..), _) => {
                self.compute_intrinsic(intrinsic, operation, args)?
            }
            _ => self.lanewise(operation, args)?,
        })
    }

    fn compute_intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        operation: Operation,
        args: &[Datum],
    ) -> Result<Datum, Stop> {
        use Intrinsic::*;
        let ty = operation.ty;
        match intrinsic {
            Expect | ExpectWithProbability | ThreadLocalAddress => return Ok(args[0].clone()),
            IsConstant | ObjectSize | EhTypeIdFor => return self.choose(ty, State::Defined),
            _ => {}
        }
        if let Some(op) = reduction_step(operation.op) {
            return self.reduce(Operation { op, operand_ty: ty, ..operation }, args);
        }
        if ty.is_struct() {
            let members = [OverflowMember::Value, OverflowMember::Flag].into_iter();
            return members.map(|which| self.overflow_member(intrinsic, ty, which, args)).collect();
        }
        self.lanewise(operation, args)
    }

    /// Combines the start value, if there is one, and all lanes in order.
    fn reduce(&self, step: Operation, args: &[Datum]) -> Result<Datum, Stop> {
        let mut lanes = args.iter().flat_map(Datum::scalars).cloned();
        let mut total = lanes.next().expect("a vector has lanes");
        for lane in lanes {
            total = self.apply(step, &[total, lane])?;
        }
        Ok(total.into())
    }

    fn overflow_member(
        &self,
        intrinsic: Intrinsic,
        pair: Type,
        which: OverflowMember,
        args: &[Datum],
    ) -> Result<Datum, Stop> {
        const UNKNOWN: Stop = Stop::Unsupported("this intrinsic");
        let ty = self.cx.member_type(pair, which as u64).ok_or(UNKNOWN)?;
        map_lanes(ty, args, &|lanes| {
            let [a, b] = lanes else { return Err(UNKNOWN) };
            let (value, overflows) = with_overflow(intrinsic, &a.bits, &b.bits).ok_or(UNKNOWN)?;
            let member = Scalar::new(match which {
                OverflowMember::Value => value,
                OverflowMember::Flag => ApInt::from_bool(overflows),
            });
            Ok(member.depending_on(&self.as_number(a)).depending_on(&self.as_number(b)))
        })
    }

    fn lanewise(&self, whole: Operation, args: &[Datum]) -> Result<Datum, Stop> {
        let operation =
            Operation { ty: whole.ty.scalar(), operand_ty: whole.operand_ty.scalar(), ..whole };
        map_lanes(whole.ty, args, &|lanes| match operation.op {
            Op::Gep(element) => self.gep(operation.ty, element, operation.flags, lanes),
            Op::Binary(op) if op.is_division() => {
                self.check_division(op, &lanes[0], &lanes[1])?;
                self.apply(operation, lanes)
            }
            _ => self.apply(operation, lanes),
        })
    }

    /// Whether a division traps must not depend on poison or on a choice.
    fn check_division(&self, op: BinOp, dividend: &Scalar, divisor: &Scalar) -> Result<(), Stop> {
        let divisor = self.decide_number(divisor, "a division by poison or undef")?;
        if divisor.is_zero() {
            return Err(Stop::Undefined("a division by zero"));
        }
        if divisor.is_all_ones() && matches!(op, BinOp::SDiv | BinOp::SRem) {
            self.decide_number(dividend, "a division of poison or undef by -1")?;
        }
        Ok(())
    }

    /// What `result` gives for the lane that `index` names; poison beyond the last.
    fn at_lane(&self, vector: &Datum, index: &Datum, result: &dyn Fn(usize) -> Datum) -> Datum {
        let index = self.as_number(index.scalar());
        match index.bits.to_u64() {
            Some(lane) if lane < vector.members().len() as u64 => {
                result(lane as usize).map(&|scalar| scalar.clone().maybe_poisoned_by(&index))
            }
            _ => result(0).poisoned(),
        }
    }
}

type ScalarOperation<'a> = dyn Fn(&[Scalar]) -> Result<Scalar, Stop> + 'a;

/// A result of type `ty`, each lane of which comes from the same lane of all `args`.
fn map_lanes(ty: Type, args: &[Datum], operation: &ScalarOperation<'_>) -> Result<Datum, Stop> {
    let lane = |index: usize| {
        let lanes: SmallVec<[Scalar; 3]> = args.iter().map(|arg| arg.lane(index).clone()).collect();
        operation(&lanes).map(Datum::from)
    };
    match ty.lanes() {
        Some(count) => (0..count as usize).map(lane).collect(),
        None => lane(0),
    }
}

pub(super) fn select(condition: &Scalar, if_true: &Datum, if_false: &Datum) -> Datum {
    let (taken, other) =
        if condition.bits.is_one() { (if_true, if_false) } else { (if_false, if_true) };
    if condition.is_exact() {
        taken.clone()
    } else if other.scalars().iter().any(|scalar| scalar.state >= State::MaybePoison) {
        taken.map(&|scalar| scalar.clone().maybe_poisoned_by(condition))
    } else {
        taken.map(&|scalar| scalar.clone().depending_on(condition))
    }
}

fn shuffle(a: &Datum, b: &Datum, mask: &Datum) -> Datum {
    let both = [a.members(), b.members()].concat();
    let pick = |index: &Datum| {
        if index.scalar().is_exact() { both[index.as_index()].clone() } else { both[0].poisoned() }
    };
    mask.members().iter().map(pick).collect()
}

/// `whole`, with `member` at the end of a path of indices.
fn with_member(whole: &Datum, member: &Datum, path: &[usize]) -> Datum {
    let [first, rest @ ..] = path else { return member.clone() };
    let replace = |(index, old): (usize, &Datum)| {
        if index == *first { with_member(old, member, rest) } else { old.clone() }
    };
    whole.members().iter().enumerate().map(replace).collect()
}
