//! Constants, intervals of integers, and pointers that are not null.

use gepard_analysis::{Range, Sign, is_stated_non_null, stated_range};
use gepard_ir::fold::is_non_null_constant;
use gepard_ir::{BinOp, CastOp, Constant, Context, Flags, Function, IntPredicate, Op, Type, Value};

use super::{Lattice, Operation, meet_constants};

/// The lattice of the `sccp` and `ipsccp` passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ranges {
    /// One constant that is no plain integer of up to 64 bits.
    Constant(Constant),
    /// Some integers of up to 64 bits, but not all of their width.
    Range(Range),
    /// The vectors whose lanes all lie in a range, which is neither full nor one integer.
    Lanes(Range),
    /// Any pointer but null.
    NonNull,
    /// Anything.
    Any,
}

impl From<Range> for Ranges {
    #[inline]
    fn from(range: Range) -> Self {
        if range.is_full() { Self::Any } else { Self::Range(range) }
    }
}

impl Ranges {
    /// The set as a range; `None` unless `ty`, the type of its values, is an integer of up to 64
    /// bits.
    #[inline]
    pub fn range(self, ty: Type) -> Option<Range> {
        if let Self::Range(range) = self {
            Some(range)
        } else {
            Range::width_of(ty).map(Range::full)
        }
    }

    /// The range of a scalar integer, or of the lanes of a vector of them.
    #[inline]
    fn lane_range(self, cx: &Context, ty: Type) -> Option<Range> {
        match self {
            Self::Range(range) | Self::Lanes(range) => Some(range),
            Self::Constant(vector) if ty.is_vector() => cx
                .as_splat(vector)
                .and_then(Range::of_constant)
                .or(Range::width_of(ty.scalar()).map(Range::full)),
            _ => Range::width_of(ty.scalar()).map(Range::full),
        }
    }

    /// The values of type `ty` that lie in a range, lane by lane.
    #[inline]
    fn of_lanes(cx: &Context, ty: Type, range: Range) -> Self {
        if !ty.is_vector() || range.is_full() {
            return range.into();
        }
        range.as_constant().map_or(Self::Lanes(range), |lane| Self::Constant(cx.splat(ty, lane)))
    }

    fn is_null(self) -> bool {
        matches!(self, Self::Constant(Constant::Zero(ty)) if ty.is_pointer())
    }

    fn is_non_null(self, cx: &Context) -> bool {
        self == Self::NonNull
            || matches!(self, Self::Constant(pointer) if is_non_null_constant(cx, pointer))
    }

    /// What can be said of an operation whose operands are not all constants.
    #[inline]
    fn approximate(
        cx: &Context,
        Operation { op, flags, ty, operand_ty, .. }: Operation,
        operands: &[Self],
    ) -> Option<Self> {
        let range = |index: usize| operands.get(index)?.lane_range(cx, operand_ty);
        let truth = |holds: bool| Range::single(1, holds.into());
        let result = match op {
            Op::Binary(op) if Range::width_of(ty.scalar()).is_none() => {
                let decides = |constant| match op {
                    BinOp::And | BinOp::Mul => cx.is_zero(constant),
                    _ => op == BinOp::Or && constant == cx.int(ty, -1),
                };
                return operands
                    .iter()
                    .copied()
                    .find(|operand| operand.as_constant().is_some_and(decides));
            }
            Op::Binary(op) => range(0)?.binary(op, flags, range(1)?),
            Op::Cast(CastOp::BitCast) => return None,
            Op::Cast(op) => range(0)?.cast(op, flags, Range::width_of(ty.scalar())?),
            Op::ICmp(predicate) if operand_ty.is_pointer() => {
                let differ = |a: Self, b: Self| a.is_null() && b.is_non_null(cx);
                let is_decided = predicate.is_equality()
                    && (differ(operands[0], operands[1]) || differ(operands[1], operands[0]));
                is_decided.then(|| truth(predicate == IntPredicate::Ne))?
            }
            Op::ICmp(predicate) => truth(range(0)?.compare(predicate, range(1)?)?),
            Op::Intrinsic(intrinsic, ..) => Range::intrinsic(
                intrinsic,
                Range::width_of(ty.scalar())?,
                &[range(0)?, range(1).or(range(0))?],
            )?,
            Op::Gep(_) => {
                let cannot_reach_null = flags.contains(Flags::INBOUNDS) && ty == Type::PTR
                    || flags.contains(Flags::NUW) && ty.is_pointer();
                return (cannot_reach_null && operands[0].is_non_null(cx)).then_some(Self::NonNull);
            }
            _ => return None,
        };
        Some(Self::of_lanes(cx, ty, result))
    }
}

impl Lattice for Ranges {
    const ANY: Self = Self::Any;

    #[inline]
    fn of_constant(_cx: &Context, constant: Constant) -> Self {
        Range::of_constant(constant).map_or(Self::Constant(constant), Self::Range)
    }

    #[inline]
    fn as_constant(self) -> Option<Constant> {
        match self {
            Self::Constant(constant) => Some(constant),
            Self::Range(range) => range.as_constant(),
            Self::Lanes(_) | Self::NonNull | Self::Any => None,
        }
    }

    #[inline]
    fn join(self, cx: &Context, other: Self) -> Self {
        match (self, other) {
            (Self::Range(one), Self::Range(another)) => one.union(another).into(),
            _ if self == other => self,
            _ if self.is_non_null(cx) && other.is_non_null(cx) => Self::NonNull,
            _ => Self::Any,
        }
    }

    #[inline]
    fn evaluate(cx: &Context, operation: Operation, operands: &[Self]) -> Self {
        match operation.fold(cx, operands) {
            Self::Any => Self::approximate(cx, operation, operands).unwrap_or(Self::Any),
            folded => folded,
        }
    }

    fn overflows(cx: &Context, operation: Operation, operands: &[Self]) -> Self {
        match (operation.op, operands[0].range(operation.ty), operands[1].range(operation.ty)) {
            (Op::Binary(op), Some(left), Some(right)) => {
                let sign =
                    if operation.flags == Flags::NSW { Sign::Signed } else { Sign::Unsigned };
                let overflows = left.overflows(op, sign, right);
                overflows.map_or(Self::Any, |overflows| Range::single(1, overflows.into()).into())
            }
            _ => operation.fold_overflow(cx, operands),
        }
    }

    #[inline]
    fn stated(func: &Function, cx: &Context, value: Value) -> Self {
        match func.ty(value) {
            ty if ty.is_int() => stated_range(func, cx, value).map_or(Self::Any, Self::from),
            ty if ty.is_pointer() && is_stated_non_null(func, cx, value) => Self::NonNull,
            _ => Self::Any,
        }
    }

    #[inline]
    fn meet(self, cx: &Context, other: Self) -> Option<Self> {
        match (self, other) {
            (Self::Range(one), Self::Range(another)) => one.intersection(another).map(Self::from),
            (Self::Any, only) | (only, Self::Any) => Some(only),
            (Self::NonNull, pointer) | (pointer, Self::NonNull) => {
                (!pointer.is_null()).then_some(pointer)
            }
            _ => meet_constants(cx, self, other),
        }
    }

    #[inline]
    fn satisfying(self, _cx: &Context, predicate: IntPredicate, ty: Type) -> Option<Self> {
        match (self.range(ty), predicate) {
            (Some(range), _) => Range::satisfying(predicate, range).map(Self::from),
            (None, IntPredicate::Eq) if ty.is_int() || self.is_null() => Some(self),
            (None, IntPredicate::Ne | IntPredicate::Ugt) if self.is_null() => Some(Self::NonNull),
            _ => Some(Self::Any),
        }
    }

    fn may_miss(self, _cx: &Context, cases: &[Self]) -> bool {
        let Self::Range(range) = self else { return !cases.contains(&self) };
        let is_inside = |case: &&Self| matches!(case, Self::Range(case) if range.covers(*case));
        cases.iter().filter(is_inside).count() as u64 <= range.span()
    }

    /// Each end that has moved goes on to the next place where signed or unsigned numbers wrap.
    fn widen(self, grown: Self) -> Self {
        let (Self::Range(old), Self::Range(new)) = (self, grown) else { return grown };
        let half = Range::full(new.bits()).span() >> 1;
        let below = if new.first() == old.first() { 0 } else { new.first() & half };
        let above = if new.last() == old.last() { 0 } else { !new.last() & half };
        let first = i128::from(new.first());
        Range::wrapping(
            new.bits(),
            first - i128::from(below),
            first + i128::from(new.span()) + i128::from(above),
        )
        .into()
    }
}
