//! Folding of vectors and aggregates.

use smallvec::SmallVec;

use super::{fold_scalar, undef};
use crate::{ApInt, BinOp, Constant, Context, Flags, Intrinsic, Op, Type};

/// The most members of a constant that folding builds one by one. It bounds the time of one fold.
const MAX_MEMBERS: u64 = 1024;

/// Folds one lane, given that lane of each argument.
type LaneOperation<'a> = dyn Fn(&[Constant]) -> Option<Constant> + 'a;

/// The struct, array or fixed vector whose members `member` gives.
pub(super) fn build(
    cx: &Context,
    ty: Type,
    member: &dyn Fn(u64) -> Option<Constant>,
) -> Option<Constant> {
    let count = cx.member_count(ty).filter(|&count| count <= MAX_MEMBERS)?;
    let members: SmallVec<[Constant; 16]> = (0..count).map(member).collect::<Option<_>>()?;
    Some(cx.aggregate(ty, &members))
}

/// Applies `operation` to each lane, or once for a scalar type. A scalar argument serves every
/// lane.
pub(super) fn map_lanes(
    cx: &Context,
    ty: Type,
    args: &[Constant],
    operation: &LaneOperation<'_>,
) -> Option<Constant> {
    if !ty.is_vector() {
        return operation(args);
    }
    if ty.is_scalable() {
        // Only splats are known in every lane.
        let lanes: Option<SmallVec<[_; 4]>> = args.iter().map(|&arg| cx.as_splat(arg)).collect();
        return Some(cx.splat(ty, operation(&lanes?)?));
    }
    build(cx, ty, &|lane| {
        let mut lanes = SmallVec::<[Constant; 4]>::new();
        for &arg in args {
            lanes.push(if arg.ty().is_vector() { cx.member_of(arg, lane)? } else { arg });
        }
        operation(&lanes)
    })
}

/// `whole` with `member` at the end of a path of indices.
pub(super) fn insert_value(
    cx: &Context,
    whole: Constant,
    member: Constant,
    path: &[Constant],
) -> Option<Constant> {
    let [first, rest @ ..] = path else { return Some(member) };
    build(cx, whole.ty(), &|index| {
        let old = cx.member_of(whole, index)?;
        if first.as_int()? == index { insert_value(cx, old, member, rest) } else { Some(old) }
    })
}

/// Whether `index` may name a lane beyond the end, which gives poison. `None` if the vector is
/// scalable or the index is an expression.
fn is_out_of_range(cx: &Context, vector: Type, index: Constant) -> Option<bool> {
    let lanes = u64::from(vector.lanes()?);
    Some(index.is_undefined() || cx.as_apint(index)?.to_u64().is_none_or(|index| index >= lanes))
}

pub(super) fn extract_element(cx: &Context, vector: Constant, index: Constant) -> Option<Constant> {
    match is_out_of_range(cx, vector.ty(), index) {
        Some(true) => Some(Constant::Poison(vector.ty().scalar())),
        Some(false) => cx.member_of(vector, cx.as_apint(index)?.low_u64()),
        None => cx.as_splat(vector),
    }
}

pub(super) fn insert_element(
    cx: &Context,
    vector: Constant,
    lane: Constant,
    index: Constant,
) -> Option<Constant> {
    if is_out_of_range(cx, vector.ty(), index)? {
        return Some(Constant::Poison(vector.ty()));
    }
    insert_value(cx, vector, lane, &[Constant::int(Type::I64, cx.as_apint(index)?.low_u64())])
}

pub(super) fn shuffle(
    cx: &Context,
    ty: Type,
    a: Constant,
    b: Constant,
    mask: Constant,
) -> Option<Constant> {
    let lanes = u64::from(a.ty().lanes()?);
    build(cx, ty, &|lane| match cx.member_of(mask, lane)?.as_int() {
        Some(index) if index < lanes => cx.member_of(a, index),
        Some(index) => cx.member_of(b, index - lanes),
        None => Some(Constant::Poison(ty.scalar())),
    })
}

/// The lowest bit of a lane in the integer that a bit cast makes of a vector, or of a scalar.
pub(crate) fn lane_position(cx: &Context, ty: Type, lane: u32) -> u32 {
    let position =
        if cx.layout().is_big_endian() { ty.lanes().unwrap_or(1) - 1 - lane } else { lane };
    position * cx.layout().bits(ty.scalar()) as u32
}

/// The bits of a number or of a fixed vector of numbers, with zero for what is undefined.
pub(super) fn pack(cx: &Context, value: Constant) -> Option<ApInt> {
    let ty = value.ty();
    let Some(lanes) = ty.lanes() else { return cx.as_bits(undef::or_zero(cx, value)) };
    if u64::from(lanes) > MAX_MEMBERS {
        return None;
    }
    let bits = cx.layout().bits(ty) as u32;
    let mut whole = ApInt::zero(bits);
    for lane in 0..lanes {
        let part = pack(cx, cx.member_of(value, lane.into())?)?;
        whole = whole.or(&part.zext_or_trunc(bits).shl(lane_position(cx, ty, lane)));
    }
    Some(whole)
}

/// The inverse of [`pack`].
pub(super) fn unpack(cx: &Context, ty: Type, bits: &ApInt) -> Option<Constant> {
    let width = cx.layout().bits(ty.scalar()) as u32;
    let lane = |lane: u64| {
        let part = bits.lshr(lane_position(cx, ty, lane as u32)).zext_or_trunc(width);
        (!ty.scalar().is_pointer()).then(|| cx.apint(ty.scalar(), &part))
    };
    if ty.is_vector() { build(cx, ty, &lane) } else { lane(0) }
}

pub(super) fn bitcast(cx: &Context, value: Constant, ty: Type) -> Option<Constant> {
    match value {
        _ if value.ty() == ty => Some(value),
        _ if ty == Type::X86_AMX => None,
        Constant::Undef(_) => Some(Constant::Undef(ty)),
        Constant::Poison(_) => Some(Constant::Poison(ty)),
        Constant::Zero(_) => Some(cx.zero(ty)),
        _ => unpack(cx, ty, &pack(cx, value)?),
    }
}

/// The operation with which a `vector.reduce` intrinsic joins two lanes.
pub(crate) fn reduction_step(op: Op) -> Option<Op> {
    use Intrinsic::*;
    let Op::Intrinsic(intrinsic, sig, tail) = op else { return None };
    let call = |intrinsic| Op::Intrinsic(intrinsic, sig, tail);
    Some(match intrinsic {
        ReduceAdd => Op::Binary(BinOp::Add),
        ReduceMul => Op::Binary(BinOp::Mul),
        ReduceAnd => Op::Binary(BinOp::And),
        ReduceOr => Op::Binary(BinOp::Or),
        ReduceXor => Op::Binary(BinOp::Xor),
        ReduceFAdd => Op::Binary(BinOp::FAdd),
        ReduceFMul => Op::Binary(BinOp::FMul),
        ReduceSMax => call(SMax),
        ReduceSMin => call(SMin),
        ReduceUMax => call(UMax),
        ReduceUMin => call(UMin),
        ReduceFMax => call(MaxNum),
        ReduceFMin => call(MinNum),
        ReduceFMaximum => call(Maximum),
        ReduceFMinimum => call(Minimum),
        _ => return None,
    })
}

/// `args` is the vector, after the start value if the reduction has one.
pub(super) fn reduce(
    cx: &Context,
    step: Op,
    ty: Type,
    flags: Flags,
    args: &[Constant],
) -> Option<Constant> {
    let (&vector, start) = args.split_last()?;
    let mut total = start.first().copied();
    for index in 0..vector.ty().lanes()? {
        let lane = cx.member_of(vector, index.into())?;
        total = Some(match total {
            Some(total) => fold_scalar(cx, step, ty, flags, &[total, lane])?,
            None => lane,
        });
    }
    total
}
