//! Ranges and known bits against constant folding: every set at a tiny width, and the corners at
//! the widest.

use gepard_ir::fold::fold;
use gepard_ir::{
    BinOp, CastOp, Constant, Context, Flags, IntPredicate, Intrinsic, Op, Signature, Tail, Type,
};

use super::{Range, mask};
use crate::KnownBits;

const CORNERS: [u64; 8] = [0, 1, 63, 1 << 32, u64::MAX >> 1, 1 << 63, u64::MAX - 1, u64::MAX];

/// Ranges of one width, each with some of its members.
fn samples(bits: u32) -> Vec<(Range, Vec<u64>)> {
    let points = if bits == 64 { CORNERS.to_vec() } else { (0..=mask(bits)).collect() };
    let ranges = points
        .iter()
        .flat_map(|&first| points.iter().map(move |&last| Range::inclusive(bits, first, last)));
    ranges
        .map(|range| {
            (range, points.iter().copied().filter(|&point| range.contains(point)).collect())
        })
        .collect()
}

/// Checks that `approximate` covers every defined result of `op`.
fn assert_covers(
    op: Op,
    flags: Flags,
    bits: u32,
    result: Type,
    approximate: impl Fn(Range, Range) -> Range,
) {
    let (cx, ty, samples) = (Context::default(), Type::int(bits), samples(bits));
    let mut exact = rustc_hash::FxHashMap::default();
    let mut exact = |x, y| {
        *exact.entry((x, y)).or_insert_with(|| {
            let operands = [Constant::Zero(Type::PTR), Constant::Int(ty, x), Constant::Int(ty, y)];
            let operands = match op {
                Op::Intrinsic(Intrinsic::CtPop, ..) => &operands[..2],
                Op::Intrinsic(..) => &operands[..],
                Op::Cast(_) => &operands[1..2],
                _ => &operands[1..],
            };
            fold(&cx, op, result, flags, operands).and_then(Constant::as_int)
        })
    };
    let mut checked = 0;
    for ((left, xs), (right, ys)) in
        samples.iter().flat_map(|left| samples.iter().map(move |right| (left, right)))
    {
        let range = approximate(*left, *right);
        for value in xs
            .iter()
            .flat_map(|&x| ys.iter().map(move |&y| (x, y)))
            .filter_map(|(x, y)| exact(x, y))
        {
            assert!(
                range.contains(value),
                "{op:?} {flags:?} of {left:?} and {right:?} is {range:?}, without {value}"
            );
            checked += 1;
        }
    }
    assert!(checked > 0, "{op:?} never folds");
}

fn integer_operations() -> impl Iterator<Item = (BinOp, Flags)> {
    let wrapping = [BinOp::Add, BinOp::Sub, BinOp::Mul, BinOp::Shl];
    let plain = BinOp::ALL.iter().filter(|op| !op.is_float()).map(|&op| (op, Flags::NONE));
    plain.chain(wrapping.into_iter().flat_map(|op| [(op, Flags::NSW), (op, Flags::NUW)]))
}

#[test]
fn operations_cover_their_results() {
    for bits in [1, 3, 64] {
        let ty = Type::int(bits);
        for (op, flags) in integer_operations().filter(|(op, _)| bits > 1 || !op.is_division()) {
            assert_covers(Op::Binary(op), flags, bits, ty, |left, right| {
                left.binary(op, flags, right)
            });
        }
        for &predicate in IntPredicate::ALL {
            let truth = |holds: bool| Range::single(1, holds.into());
            assert_covers(Op::ICmp(predicate), Flags::NONE, bits, Type::I1, |left, right| {
                left.compare(predicate, right).map_or(Range::full(1), truth)
            });
        }
    }
}

#[test]
fn casts_cover_their_results() {
    use CastOp::{SExt, Trunc, ZExt};
    let narrowing = [Flags::NONE, Flags::NUW, Flags::NSW].map(|flags| (Trunc, flags, 2));
    for (op, flags, to) in [(SExt, Flags::NONE, 64), (ZExt, Flags::NONE, 5), (ZExt, Flags::NNEG, 5)]
        .into_iter()
        .chain(narrowing)
    {
        assert_covers(Op::Cast(op), flags, 3, Type::int(to), |source, _| {
            source.cast(op, flags, to)
        });
    }
}

#[test]
fn intrinsics_cover_their_results() {
    use Intrinsic::*;
    let cx = Context::default();
    let sig = cx.sig(Signature::new(cx.function_type(Type::VOID, &[], false)));
    for which in [
        UMin, UMax, SMin, SMax, Abs, UAddSat, SAddSat, USubSat, SSubSat, UShlSat, SShlSat, UCmp,
        SCmp, CtPop, Ctlz, Cttz,
    ] {
        for bits in [3, 64] {
            assert_covers(
                Op::Intrinsic(which, sig, Tail::Unmarked),
                Flags::NONE,
                bits,
                Type::int(bits),
                |a, b| Range::intrinsic(which, bits, &[a, b]).unwrap(),
            );
        }
    }
}

#[test]
fn set_operations_keep_their_members() {
    let samples = samples(3);
    for ((one, xs), (other, ys)) in
        samples.iter().flat_map(|one| samples.iter().map(move |other| (one, other)))
    {
        let common: Vec<u64> = xs.iter().copied().filter(|x| ys.contains(x)).collect();
        assert!(xs.iter().chain(ys).all(|&x| one.union(*other).contains(x)));
        assert_eq!(one.covers(*other), common.len() == ys.len());
        assert_eq!(one.intersection(*other).is_some(), !common.is_empty());
        assert!(common.iter().all(|&x| one.refined(*other).contains(x)));
        for &predicate in IntPredicate::ALL {
            let holds = |x: u64| {
                ys.iter().any(|&y| {
                    Range::single(3, x).compare(predicate, Range::single(3, y)) == Some(true)
                })
            };
            let satisfying = Range::satisfying(predicate, *other);
            assert!(
                xs.iter().all(|&x| holds(x) == satisfying.is_some_and(|range| range.contains(x)))
            );
        }
    }
}

#[test]
fn known_bits_agree_with_every_result() {
    let (cx, ty) = (Context::default(), Type::int(3));
    let patterns: Vec<_> =
        (0..64).filter(|n| (n >> 3) & n == 0).map(|n| KnownBits::new(3, n >> 3, n)).collect();
    let fits = |known: KnownBits, x: u64| x & known.zeros() == 0 && !x & known.ones() == 0;
    for (op, flags) in integer_operations() {
        for (&left, &right) in
            patterns.iter().flat_map(|left| patterns.iter().map(move |right| (left, right)))
        {
            let known = left.binary(op, flags, right);
            for (x, y) in
                (0..64).map(|n| (n >> 3, n & 7)).filter(|&(x, y)| fits(left, x) && fits(right, y))
            {
                let result = fold(
                    &cx,
                    Op::Binary(op),
                    ty,
                    flags,
                    &[Constant::Int(ty, x), Constant::Int(ty, y)],
                );
                let agrees =
                    result.and_then(Constant::as_int).is_none_or(|result| fits(known, result));
                assert!(
                    agrees,
                    "{op:?} {flags:?} of {x} in {left:?} and {y} in {right:?} is not in {known:?}"
                );
            }
        }
    }
}
