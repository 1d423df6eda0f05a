//! Constants, intervals of integers, and pointers that are not null.

use gepard_analysis::{Range, Sign, is_stated_non_null, stated_range};
use gepard_ir::fold::is_non_null_constant;
use gepard_ir::{BinOp, CastOp, Constant, Context, Flags, Function, IntPredicate, Op, Type, Value};

use super::{Lattice, Operation, meet_constants};

/// The lattice of the `sccp` and `ipsccp` passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ranges {
    /// One constant, other than an integer of up to 64 bits.
    Constant(Constant),
    /// A range of integers of up to 64 bits. It may be one integer, but is never full.
    Range(Range),
    /// The vectors whose lanes all lie in a range, which is neither full nor one integer.
    Lanes(Range),
    /// Any pointer but null.
    NonNull,
    /// Any value: the bottom element.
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
            Self::Constant(vector)
                if ty.is_vector()
                    && let Some(lane) = cx.as_splat(vector).and_then(Range::of_constant) =>
            {
                Some(lane)
            }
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

    /// The result of an operation whose operands are not all constants; `None` if it is arbitrary.
    #[inline]
    fn approximate(cx: &Context, operation: Operation, operands: &[Self]) -> Option<Self> {
        let Operation { op, flags, ty, operand_ty, .. } = operation;
        let range = |index: usize| operands.get(index)?.lane_range(cx, operand_ty);
        let lane_bits = Range::width_of(ty.scalar());
        let result = match op {
            Op::Binary(op) if lane_bits.is_none() => {
                return absorbing_operand(cx, op, ty, operands);
            }
            Op::Binary(op) => range(0)?.binary(op, flags, range(1)?),
            // It may change the width of the lanes.
            Op::Cast(CastOp::BitCast) => return None,
            Op::Cast(op) => range(0)?.cast(op, flags, lane_bits?),
            Op::ICmp(predicate) => {
                let holds = if operand_ty.is_pointer() {
                    operands[0].compare_pointers(cx, predicate, operands[1])?
                } else {
                    range(0)?.compare(predicate, range(1)?)?
                };
                Range::single(1, holds.into())
            }
            Op::Intrinsic(intrinsic, ..) => {
                let first = range(0)?;
                Range::intrinsic(intrinsic, lane_bits?, &[first, range(1).unwrap_or(first)])?
            }
            Op::Gep(_) => {
                // No object lies at null in the default address space, and `nuw` only counts up.
                let cannot_reach_null = (flags.contains(Flags::INBOUNDS) && ty == Type::PTR)
                    || (flags.contains(Flags::NUW) && ty.is_pointer());
                return (cannot_reach_null && operands[0].is_non_null(cx)).then_some(Self::NonNull);
            }
            _ => return None,
        };
        Some(Self::of_lanes(cx, ty, result))
    }

    /// Decides `eq` and `ne` between null and a pointer that is not null.
    #[inline]
    fn compare_pointers(self, cx: &Context, predicate: IntPredicate, right: Self) -> Option<bool> {
        if !predicate.is_equality() {
            return None;
        }
        let differ =
            (self.is_null() && right.is_non_null(cx)) || (right.is_null() && self.is_non_null(cx));
        differ.then_some(predicate == IntPredicate::Ne)
    }
}

/// The operand that alone decides the result: 0 for `and` and `mul`, and all ones for `or`. This is
/// all that is known of integers too wide for a range.
fn absorbing_operand(cx: &Context, op: BinOp, ty: Type, operands: &[Ranges]) -> Option<Ranges> {
    let is_absorbing = |constant| match op {
        BinOp::And | BinOp::Mul => cx.is_zero(constant),
        BinOp::Or => constant == cx.int(ty, -1),
        _ => false,
    };
    operands.iter().copied().find(|operand| operand.as_constant().is_some_and(is_absorbing))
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
        let Op::Binary(op) = operation.op else { return Self::Any };
        let (Some(left), Some(right)) =
            (operands[0].range(operation.ty), operands[1].range(operation.ty))
        else {
            return operation.fold_overflow(cx, operands);
        };
        let sign = if operation.flags == Flags::NSW { Sign::Signed } else { Sign::Unsigned };
        match left.overflows(op, sign, right) {
            Some(overflows) => Range::single(1, overflows.into()).into(),
            None => Self::Any,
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
            // A pointer that equals another need not have its provenance, but null has none.
            (None, IntPredicate::Eq) if ty.is_int() || self.is_null() => Some(self),
            (None, IntPredicate::Ne | IntPredicate::Ugt) if self.is_null() => Some(Self::NonNull),
            _ => Some(Self::Any),
        }
    }

    fn may_miss(self, _cx: &Context, cases: &[Self]) -> bool {
        let Self::Range(range) = self else { return !cases.contains(&self) };
        let is_inside = |case: &&Self| matches!(case, Self::Range(case) if range.covers(*case));
        // The span is one less than the number of values.
        cases.iter().filter(is_inside).count() as u64 <= range.span()
    }

    /// Each end that has moved jumps to the next point where signed or unsigned numbers wrap. So a
    /// counter that rises from 0 becomes "not negative" first, and only then arbitrary.
    fn widen(self, grown: Self) -> Self {
        let (Self::Range(old), Self::Range(new)) = (self, grown) else { return grown };
        // Those points are where all the bits below the sign are clear, or are set.
        let below_sign = Range::full(new.bits()).span() >> 1;
        let mut low = i128::from(new.first());
        let mut high = low + i128::from(new.span());
        if new.first() != old.first() {
            low -= i128::from(new.first() & below_sign);
        }
        if new.last() != old.last() {
            high += i128::from(!new.last() & below_sign);
        }
        Range::wrapping(new.bits(), low, high).into()
    }
}
