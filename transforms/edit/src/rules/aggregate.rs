//! Rules for members of structs, arrays and vectors.

use gepard_analysis::checked_operation;
use gepard_ir::{BinOp, Flags, Op, Value};
use smallvec::SmallVec;

use super::Rewriter;

/// The longest chain of insertions that a rule looks through.
const MAX_INSERTIONS: usize = 32;
/// The most lanes of a vector that is recognized as a broadcast.
const MAX_LANES: u32 = 64;

pub(super) fn simplify_extract_value(rw: &mut Rewriter<'_>) -> Option<Value> {
    first_of!(rw, rw.current; inserted_member, cannot_overflow)
}

pub(super) fn simplify_insert_value(rw: &mut Rewriter<'_>) -> Option<Value> {
    first_of!(rw, rw.current; rebuilt_aggregate)
}

pub(super) fn simplify_extract_lane(rw: &mut Rewriter<'_>) -> Option<Value> {
    first_of!(rw, rw.current; inserted_lane)
}

pub(super) fn simplify_insert_lane(rw: &mut Rewriter<'_>) -> Option<Value> {
    first_of!(rw, rw.current; same_in_every_lane)
}

/// Extraction looks past insertions elsewhere, and into an insertion that holds the member.
fn inserted_member(rw: &mut Rewriter<'_>, inst: Value) -> Option<Value> {
    let func = &*rw.func;
    let first = func.operand(inst, 0);
    let (mut source, path) = (first, func.operands(inst).skip(1));
    let mut skipped = 0;
    for _ in 0..MAX_INSERTIONS {
        if func.op(source) != Op::InsertValue {
            break;
        }
        let inserted = func.operands(source).skip(2);
        if inserted.clone().zip(path.clone()).any(|(a, b)| a != b) {
            source = func.operand(source, 0);
            continue;
        }
        if inserted.len() <= path.len() {
            (skipped, source) = (inserted.len(), func.operand(source, 1));
        }
        break;
    }
    let operands: SmallVec<[Value; 4]> = [source].into_iter().chain(path.skip(skipped)).collect();
    match operands.len() {
        _ if source == first => None,
        1 => Some(source),
        _ => rw.becomes(Op::ExtractValue, Flags::NONE, &operands),
    }
}

/// Checked arithmetic with a neutral or absorbing constant is plain arithmetic that does not
/// overflow.
fn cannot_overflow(rw: &mut Rewriter<'_>, inst: Value) -> Option<Value> {
    let [pair, field] = rw.func.unpack(inst);
    let Op::Intrinsic(intrinsic, ..) = rw.func.op(pair) else { return None };
    let ((op, _), [_, x, y]) = (checked_operation(intrinsic)?, rw.func.unpack(pair));
    let is_harmless =
        |operand| rw.func.as_signed(operand).is_some_and(|c| c == 0 || c == 1 && op == BinOp::Mul);
    match rw.func.as_int(field)? {
        _ if !is_harmless(y) && (op == BinOp::Sub || !is_harmless(x)) => None,
        0 => rw.becomes(Op::Binary(op), Flags::NONE, &[x, y]),
        _ => rw.truth(false),
    }
}

/// Inserting every member of an aggregate where it came from gives that aggregate.
fn rebuilt_aggregate(rw: &mut Rewriter<'_>, inst: Value) -> Option<Value> {
    let func = &*rw.func;
    let origin = |insertion| {
        let is_direct = func.op(insertion) == Op::InsertValue && func.operand_count(insertion) == 3;
        let [_, member, index] = is_direct.then(|| func.unpack(insertion))?;
        let is_direct = func.op(member) == Op::ExtractValue && func.operand_count(member) == 2;
        let [whole, from] = is_direct.then(|| func.unpack(member))?;
        Some((whole, func.as_int(index)?))
            .filter(|_| from == index && func.ty(whole) == func.ty(inst))
    };
    let (whole, _) = origin(inst)?;
    let count =
        rw.cx.member_count(func.ty(inst)).filter(|&count| count <= MAX_INSERTIONS as u64)?;
    let (mut link, mut missing) = (inst, (1u64 << count) - 1);
    for _ in 0..count {
        missing &= !(1 << origin(link).filter(|found| found.0 == whole)?.1);
        link = func.operand(link, 0);
        if missing == 0 || link == whole {
            return Some(whole);
        }
    }
    None
}

/// Extraction of a constant lane looks through insertions and shuffles with constant lanes.
fn inserted_lane(rw: &mut Rewriter<'_>, inst: Value) -> Option<Value> {
    let [vector, lane] = rw.func.unpack(inst);
    let wanted = rw
        .func
        .as_int(lane)
        .filter(|&lane| Some(lane) < rw.func.ty(vector).lanes().map(u64::from))?;
    match rw.func.op(vector) {
        Op::InsertElement => {
            let [rest, element, written] = rw.func.unpack(vector);
            if rw.func.as_int(written)? == wanted {
                return Some(element);
            }
            rw.becomes(Op::ExtractElement, Flags::NONE, &[rest, lane])
        }
        Op::ShuffleVector => {
            let [first, second, mask] = rw.func.unpack(vector);
            let source = rw.cx.member_of(rw.func.as_constant(mask)?, wanted)?.as_int()?;
            let count = u64::from(rw.func.ty(first).lanes()?);
            let lane = rw.int(gepard_ir::Type::I64, source % count);
            rw.becomes(
                Op::ExtractElement,
                Flags::NONE,
                &[if source < count { first } else { second }, lane],
            )
        }
        _ => None,
    }
}

/// Inserting one value into each lane in turn becomes one insertion and a broadcast.
fn same_in_every_lane(rw: &mut Rewriter<'_>, inst: Value) -> Option<Value> {
    let (ty, element) = (rw.ty(), rw.func.operand(inst, 1));
    let lanes = ty.lanes().filter(|lanes| (2..=MAX_LANES).contains(lanes))?;
    (0..lanes).rev().try_fold(inst, |link, lane| {
        let [rest, value, position] =
            (rw.func.op(link) == Op::InsertElement).then(|| rw.func.unpack(link))?;
        (value == element && rw.func.as_int(position) == Some(lane.into())).then_some(rest)
    })?;
    let empty = rw.func.poison(ty);
    let first = rw.builder().insert_lane(empty, element, 0);
    Some(rw.builder().shuffle(first, empty, &vec![Some(0); lanes as usize]))
}
