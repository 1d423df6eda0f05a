//! Rules for members of structs and arrays, and for lanes of vectors.

use gepard_analysis::checked_operation;
use gepard_ir::{BinOp, Flags, Function, Op, Type, Value};
use smallvec::SmallVec;

use super::Rewriter;

/// The longest chain of `insertvalue`s that a rule looks through, which keeps a long chain from
/// taking quadratic time. A set of so many members must fit in a `u64`.
const MAX_INSERTIONS: u64 = 32;
/// The most lanes of a vector that is recognized as a splat: as many as 512 bits have bytes.
const MAX_LANES: u32 = 64;

pub(super) fn simplify(rw: &mut Rewriter<'_>, op: Op) -> Option<Value> {
    let inst = rw.current;
    match op {
        Op::ExtractValue => try_rules!(rw, inst, [inserted_member, cannot_overflow]),
        Op::InsertValue => try_rules!(rw, inst, [rebuilt_aggregate]),
        Op::ExtractElement => try_rules!(rw, inst, [inserted_lane]),
        Op::InsertElement => try_rules!(rw, inst, [splat]),
        _ => {}
    }
    None
}

/// `extractvalue` looks past insertions elsewhere, and into an insertion that holds the member.
fn inserted_member(rw: &mut Rewriter<'_>, inst: Value) -> Option<Value> {
    let func = &*rw.func;
    let aggregate = func.operand(inst, 0);
    let path = func.operands(inst).skip(1);
    let mut source = aggregate;
    // How many indices of `path` it takes to reach `source`.
    let mut depth = 0;
    for _ in 0..MAX_INSERTIONS {
        if func.op(source) != Op::InsertValue {
            break;
        }
        let inserted_path = func.operands(source).skip(2);
        let is_elsewhere = inserted_path.clone().zip(path.clone()).any(|(a, b)| a != b);
        if is_elsewhere {
            source = func.operand(source, 0);
            continue;
        }
        // With a longer path, the insertion changes only a part of the member.
        if inserted_path.len() <= path.len() {
            depth = inserted_path.len();
            source = func.operand(source, 1);
        }
        break;
    }
    if source == aggregate {
        return None;
    }
    if depth == path.len() {
        return Some(source);
    }
    let operands: SmallVec<[Value; 4]> = std::iter::once(source).chain(path.skip(depth)).collect();
    Some(rw.becomes(Op::ExtractValue, Flags::NONE, &operands))
}

/// `x + 0`, `x - 0`, `x * 0` and `x * 1` cannot overflow, so the two members of their
/// `with.overflow` form are plain arithmetic and `false`.
fn cannot_overflow(rw: &mut Rewriter<'_>, inst: Value) -> Option<Value> {
    let [pair, member] = rw.func.unpack(inst);
    let Op::Intrinsic(intrinsic, ..) = rw.func.op(pair) else { return None };
    let (op, _) = checked_operation(intrinsic)?;
    let [_, x, y] = rw.func.unpack(pair);
    let is_trivial = |operand| match rw.func.as_signed(operand) {
        Some(0) => true,
        Some(1) => op == BinOp::Mul,
        _ => false,
    };
    let is_safe = is_trivial(y) || (op.is_commutative() && is_trivial(x));
    if !is_safe {
        return None;
    }
    match rw.func.as_int(member)? {
        0 => Some(rw.becomes_binary(op, Flags::NONE, x, y)),
        _ => Some(rw.int(rw.ty(), 0)),
    }
}

/// `insertvalue _, (extractvalue source, index), index`, between aggregates of one type.
struct CopiedMember {
    source: Value,
    index: u64,
}

fn as_copied_member(func: &Function, insertion: Value) -> Option<CopiedMember> {
    if func.op(insertion) != Op::InsertValue || func.operand_count(insertion) != 3 {
        return None;
    }
    let [_, member, index] = func.unpack(insertion);
    if func.op(member) != Op::ExtractValue || func.operand_count(member) != 2 {
        return None;
    }
    let [source, source_index] = func.unpack(member);
    if source_index != index || func.ty(source) != func.ty(insertion) {
        return None;
    }
    Some(CopiedMember { source, index: func.as_int(index)? })
}

/// Inserting every member of an aggregate where it came from gives that aggregate.
fn rebuilt_aggregate(rw: &mut Rewriter<'_>, inst: Value) -> Option<Value> {
    let func = &*rw.func;
    let source = as_copied_member(func, inst)?.source;
    let count = rw.cx.member_count(func.ty(inst))?;
    if count > MAX_INSERTIONS {
        return None;
    }
    // One bit for each member that has not been seen to be copied.
    let mut missing = (1u64 << count) - 1;
    let mut aggregate = inst;
    for _ in 0..count {
        let copied = as_copied_member(func, aggregate)?;
        if copied.source != source {
            return None;
        }
        missing &= !(1 << copied.index);
        aggregate = func.operand(aggregate, 0);
        if missing == 0 || aggregate == source {
            return Some(source);
        }
    }
    None
}

/// `extractelement` of a constant lane looks through insertions and shuffles with constant lanes.
fn inserted_lane(rw: &mut Rewriter<'_>, inst: Value) -> Option<Value> {
    let [vector, lane] = rw.func.unpack(inst);
    let wanted = rw.func.as_int(lane)?;
    if wanted >= u64::from(rw.func.ty(vector).lanes()?) {
        return None;
    }
    match rw.func.op(vector) {
        Op::InsertElement => {
            let [rest, element, written] = rw.func.unpack(vector);
            if rw.func.as_int(written)? == wanted {
                return Some(element);
            }
            Some(rw.becomes(Op::ExtractElement, Flags::NONE, &[rest, lane]))
        }
        Op::ShuffleVector => {
            let [first, second, mask] = rw.func.unpack(vector);
            let picked = rw.cx.member_of(rw.func.as_constant(mask)?, wanted)?.as_int()?;
            let lanes = u64::from(rw.func.ty(first).lanes()?);
            let source = if picked < lanes { first } else { second };
            let lane = rw.int(Type::I64, picked % lanes);
            Some(rw.becomes(Op::ExtractElement, Flags::NONE, &[source, lane]))
        }
        _ => None,
    }
}

/// Inserting one value into each lane in turn becomes one insertion and a shuffle.
fn splat(rw: &mut Rewriter<'_>, inst: Value) -> Option<Value> {
    let ty = rw.ty();
    let lanes = ty.lanes().filter(|lanes| (2..=MAX_LANES).contains(lanes))?;
    let element = rw.func.operand(inst, 1);
    let mut vector = inst;
    for lane in (0..lanes).rev() {
        if rw.func.op(vector) != Op::InsertElement {
            return None;
        }
        let [rest, inserted, written] = rw.func.unpack(vector);
        if inserted != element || rw.func.as_int(written) != Some(lane.into()) {
            return None;
        }
        vector = rest;
    }
    let poison = rw.func.poison(ty);
    let first = rw.builder().insert_lane(poison, element, 0);
    Some(rw.builder().shuffle(first, poison, &vec![Some(0); lanes as usize]))
}
