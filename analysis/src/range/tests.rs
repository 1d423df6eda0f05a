//! Ranges and known bits against constant folding: every set at a tiny width, and the corners at
//! the widest.

use gepard_ir::fold::fold;
use gepard_ir::{
    BinOp, CastOp, Constant, Context, Flags, IntPredicate, Intrinsic, Op, Signature, Tail, Type,
};

use super::{Range, mask};
use crate::KnownBits;

const CORNERS: [u64; 8] = [0, 1, 63, 1 << 32, u64::MAX >> 1, 1 << 63, u64::MAX - 1, u64::MAX];

/// Every pair of an item from `left` and one from `right`.
fn pairs<'a, T>(left: &'a [T], right: &'a [T]) -> impl Iterator<Item = (&'a T, &'a T)> {
    left.iter().flat_map(move |a| right.iter().map(move |b| (a, b)))
}

/// A range with some of its members: all of them at a tiny width.
struct Sample {
    range: Range,
    members: Vec<u64>,
}

fn samples(bits: u32) -> Vec<Sample> {
    let points = if bits == 64 { CORNERS.to_vec() } else { (0..=mask(bits)).collect() };
    let mut samples = Vec::new();
    for (&first, &last) in pairs(&points, &points) {
        let range = Range::inclusive(bits, first, last);
        let members = points.iter().copied().filter(|&point| range.contains(point)).collect();
        samples.push(Sample { range, members });
    }
    samples
}

/// Checks that `transfer` covers every result of `op` that is not poison.
fn assert_covers(
    op: Op,
    flags: Flags,
    bits: u32,
    result_ty: Type,
    transfer: impl Fn(Range, Range) -> Range,
) {
    let cx = Context::default();
    let exact_result = |x, y| {
        let callee = Constant::Zero(Type::PTR);
        let x = Constant::Int(Type::int(bits), x);
        let y = Constant::Int(Type::int(bits), y);
        let operands: &[Constant] = match op {
            Op::Intrinsic(Intrinsic::CtPop, ..) => &[callee, x],
            Op::Intrinsic(..) => &[callee, x, y],
            Op::Cast(_) => &[x],
            _ => &[x, y],
        };
        fold(&cx, op, result_ty, flags, operands).and_then(Constant::as_int)
    };
    let mut exact_results = rustc_hash::FxHashMap::default();
    let mut checked = 0;
    let samples = samples(bits);
    for (left, right) in pairs(&samples, &samples) {
        let range = transfer(left.range, right.range);
        for (&x, &y) in pairs(&left.members, &right.members) {
            let result = *exact_results.entry((x, y)).or_insert_with(|| exact_result(x, y));
            let Some(result) = result else { continue };
            assert!(
                range.contains(result),
                "{op:?} {flags:?} of {:?} and {:?} is {range:?}, without {result}",
                left.range,
                right.range,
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
    let casts = [
        (SExt, Flags::NONE, 64),
        (ZExt, Flags::NONE, 5),
        (ZExt, Flags::NNEG, 5),
        (Trunc, Flags::NONE, 2),
        (Trunc, Flags::NUW, 2),
        (Trunc, Flags::NSW, 2),
    ];
    for (op, flags, to_bits) in casts {
        assert_covers(Op::Cast(op), flags, 3, Type::int(to_bits), |source, _| {
            source.cast(op, flags, to_bits)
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
    for (one, other) in pairs(&samples, &samples) {
        let mut either = one.members.iter().chain(&other.members);
        assert!(either.all(|&x| one.range.union(other.range).contains(x)));

        let common: Vec<u64> =
            one.members.iter().copied().filter(|x| other.members.contains(x)).collect();
        assert_eq!(one.range.covers(other.range), common.len() == other.members.len());
        assert_eq!(one.range.intersection(other.range).is_some(), !common.is_empty());
        assert!(common.iter().all(|&x| one.range.refined(other.range).contains(x)));
    }
}

#[test]
fn satisfying_gives_exactly_the_values_that_can_pass() {
    for right in samples(3) {
        for &predicate in IntPredicate::ALL {
            let satisfying = Range::satisfying(predicate, right.range);
            for x in 0..8 {
                let holds = |&y| Range::single(3, x).compare(predicate, Range::single(3, y));
                let can_pass = right.members.iter().any(|y| holds(y) == Some(true));
                assert_eq!(can_pass, satisfying.is_some_and(|range| range.contains(x)));
            }
        }
    }
}

#[test]
fn known_bits_agree_with_every_result() {
    let cx = Context::default();
    let ty = Type::int(3);
    let integers: Vec<u64> = (0..8).collect();
    let patterns: Vec<KnownBits> = pairs(&integers, &integers)
        .filter(|&(zeros, ones)| zeros & ones == 0)
        .map(|(&zeros, &ones)| KnownBits::new(3, zeros, ones))
        .collect();
    let fits = |known: KnownBits, x: u64| x & known.zeros() == 0 && !x & known.ones() == 0;
    for (op, flags) in integer_operations() {
        for (&left, &right) in pairs(&patterns, &patterns) {
            let known = left.binary(op, flags, right);
            for (&x, &y) in pairs(&integers, &integers) {
                if !fits(left, x) || !fits(right, y) {
                    continue;
                }
                let operands = [Constant::Int(ty, x), Constant::Int(ty, y)];
                let result = fold(&cx, Op::Binary(op), ty, flags, &operands);
                assert!(
                    result.and_then(Constant::as_int).is_none_or(|result| fits(known, result)),
                    "{op:?} {flags:?} of {x} in {left:?} and {y} in {right:?} is not in {known:?}"
                );
            }
        }
    }
}
