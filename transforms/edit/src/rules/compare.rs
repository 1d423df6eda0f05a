//! Rules for `icmp`. All but the first drop `samesign`, which can only remove poison.

use std::cmp::Ordering::{Equal, Greater, Less};

use gepard_analysis::{Range, is_non_null, range_of, stated_range};
use gepard_ir::IntPredicate::{self, *};
use gepard_ir::{BinOp, CastOp, Flags, Intrinsic, Op, Value};

use super::{Compare, Rewriter, address, mask, select, sign_extend};

/// A comparison of a scalar integer of up to 64 bits with a constant.
#[derive(Clone, Copy)]
struct Test {
    predicate: IntPredicate,
    x: Value,
    c: u64,
    bits: u32,
}

pub(super) fn simplify(rw: &mut Rewriter<'_>, compare: Compare) -> Option<Value> {
    if let Some(test) = as_test(rw, compare) {
        return first_of!(rw, test; of_truth, of_extension, decided_by_range, strict_bound, tightest_bound).or_else(
            || match rw.func.op(test.x) {
                Op::Binary(_) => {
                    first_of!(rw, test; undo_operation, undo_addition, zero_result, sign_of_difference, single_bit)
                }
                Op::Cast(_) => first_of!(rw, test; null_address, of_truncation),
                Op::Intrinsic(..) => first_of!(rw, test; of_three_way, of_byte_swap, no_bits_set),
                Op::Select => select::fold_into_choices(rw).or_else(|| first_of!(rw, test; of_choices)),
                _ => None,
            },
        );
    }
    first_of!(rw, compare; constant_to_right, equal_operands).or_else(|| {
        match rw.func.ty(compare.x).is_pointer() {
            true => first_of!(rw, compare; with_null, of_offsets)
                .or_else(|| select::fold_into_choices(rw)),
            false => first_of!(rw, compare; of_conversions, of_byte_swaps, with_own_operand),
        }
    })
}

#[inline]
fn as_test(rw: &Rewriter<'_>, Compare { predicate, x, y }: Compare) -> Option<Test> {
    Some(Test { predicate, x, c: rw.func.as_int(y)?, bits: rw.func.ty(x).int_bits()? })
}

/// `c < x` becomes `x > c`.
fn constant_to_right(rw: &mut Rewriter<'_>, Compare { predicate, x, y }: Compare) -> Option<Value> {
    let is_backwards = rw.func.is_constant(x) && !rw.func.is_constant(y);
    is_backwards
        .then(|| rw.becomes(Op::ICmp(predicate.swapped()), rw.func.flags(rw.current), &[y, x]))?
}

/// `x <= x` is true.
fn equal_operands(rw: &mut Rewriter<'_>, Compare { predicate, x, y }: Compare) -> Option<Value> {
    (x == y).then(|| rw.truth(predicate.holds(Equal)))?
}

/// `b != 0` is `b`, and `b == 0` is `!b`.
fn of_truth(rw: &mut Rewriter<'_>, Test { predicate, x, c, bits }: Test) -> Option<Value> {
    match (predicate, c) {
        _ if bits != 1 => None,
        (Ne, 0) | (Eq, 1) => Some(x),
        (Eq, 0) | (Ne, 1) => rw.becomes_with_constant(BinOp::Xor, Flags::NONE, x, 1),
        _ => None,
    }
}

/// `ext x < c` becomes `x < c` if `c` is the extension of a narrow constant.
fn of_extension(rw: &mut Rewriter<'_>, Test { predicate, x, c, bits }: Test) -> Option<Value> {
    let (extension, narrow) = rw.as_extension(x)?;
    let narrow_bits = rw.func.ty(narrow).int_bits()?;
    match extension {
        CastOp::ZExt if c <= mask(narrow_bits) => {
            rw.becomes_compare_with(predicate.unsigned(), narrow, c)
        }
        CastOp::SExt if sign_extend(c, bits) == sign_extend(c, narrow_bits) => {
            rw.becomes_compare_with(predicate, narrow, c)
        }
        _ => None,
    }
}

/// A test that the range of its operand decides is a constant.
fn decided_by_range(rw: &mut Rewriter<'_>, Test { predicate, x, c, bits }: Test) -> Option<Value> {
    // A phi is costly to look through, and is left to jump threading and range propagation.
    let range = match rw.func.op(x) {
        Op::Load(_) => stated_range(rw.func, rw.cx, x).unwrap_or(Range::full(bits)),
        Op::Phi => Range::full(bits),
        _ => range_of(rw.func, rw.cx, x)?,
    };
    rw.truth(range.compare(predicate, Range::single(bits, c))?)
}

/// `x <= c` becomes `x < c + 1`. Bounds that would wrap have been decided by their range.
fn strict_bound(rw: &mut Rewriter<'_>, Test { predicate, x, c, .. }: Test) -> Option<Value> {
    match predicate {
        Ule => rw.becomes_compare_with(Ult, x, c.wrapping_add(1)),
        Sle => rw.becomes_compare_with(Slt, x, c.wrapping_add(1)),
        Uge => rw.becomes_compare_with(Ugt, x, c.wrapping_sub(1)),
        Sge => rw.becomes_compare_with(Sgt, x, c.wrapping_sub(1)),
        _ => None,
    }
}

/// A bound that admits or excludes one value becomes an equality, and one at the sign bit a test of
/// the sign.
fn tightest_bound(rw: &mut Rewriter<'_>, test: Test) -> Option<Value> {
    let range = satisfying(test).filter(|_| !test.predicate.is_equality())?;
    let (predicate, c) = as_bound(range).filter(|&bound| bound != (test.predicate, test.c))?;
    rw.becomes_compare_with(predicate, test.x, c)
}

fn satisfying(test: Test) -> Option<Range> {
    Range::satisfying(test.predicate, Range::single(test.bits, test.c))
}

/// The one comparison with a constant that holds exactly in `range`.
fn as_bound(range: Range) -> Option<(IntPredicate, u64)> {
    let (outside, sign) = (range.complement()?, 1 << (range.bits() - 1));
    match () {
        _ if range.span() == 0 => Some((Eq, range.first())),
        _ if outside.span() == 0 => Some((Ne, outside.first())),
        _ if range.first() == sign => Some((Slt, outside.first())),
        _ if outside.first() == sign => Some((Sgt, outside.last())),
        _ if range.first() == 0 => Some((Ult, outside.first())),
        _ => (outside.first() == 0).then_some((Ugt, outside.last())),
    }
}

/// `(x ^ a) == b` becomes `x == a ^ b`, and `a - x == b` becomes `x == a - b`.
fn undo_operation(rw: &mut Rewriter<'_>, Test { predicate, x, c, .. }: Test) -> Option<Value> {
    if !predicate.is_equality() {
        return None;
    }
    if let Some(xor) = rw.as_with_constant(x, BinOp::Xor) {
        return rw.becomes_compare_with(predicate, xor.x, xor.c ^ c);
    }
    let difference = rw.as_binary(x, BinOp::Sub)?;
    rw.becomes_compare_with(predicate, difference.y, rw.func.as_int(difference.x)?.wrapping_sub(c))
}

/// `x + a < b` becomes `x < b - a` for equalities and where the sum does not wrap.
///
/// The step of a loop counter stays: testing the old value would keep it alive beside the new one.
fn undo_addition(rw: &mut Rewriter<'_>, Test { predicate, x, c, bits }: Test) -> Option<Value> {
    let sum = rw.as_with_constant(x, BinOp::Add).filter(|sum| rw.func.op(sum.x) != Op::Phi)?;
    let bound = c.wrapping_sub(sum.c);
    let is_exact = match predicate.is_signed() {
        true => {
            sum.flags.contains(Flags::NSW)
                && sign_extend(c, bits).checked_sub(sign_extend(sum.c, bits))
                    == Some(sign_extend(bound, bits))
        }
        false => predicate.is_equality() || sum.flags.contains(Flags::NUW) && c >= sum.c,
    };
    is_exact.then(|| rw.becomes_compare_with(predicate, sum.x, bound))?
}

/// `x - y == 0` becomes `x == y`; a shift, product or quotient that loses nothing is 0 only if its
/// operand is.
fn zero_result(rw: &mut Rewriter<'_>, Test { predicate, x, c, .. }: Test) -> Option<Value> {
    use BinOp::*;
    let Op::Binary(op) = rw.func.op(x) else { return None };
    let inner = rw.as_binary(x, op).filter(|_| predicate.is_equality() && c == 0)?;
    let is_lossless = inner.flags.intersects(Flags::NUW | Flags::NSW | Flags::EXACT);
    match op {
        Sub | Xor => rw.becomes_compare(predicate, inner.x, inner.y),
        Shl | LShr | AShr | UDiv | SDiv if is_lossless => {
            rw.becomes_compare_with(predicate, inner.x, 0)
        }
        Mul if is_lossless && rw.func.as_int(inner.y)? != 0 => {
            rw.becomes_compare_with(predicate, inner.x, 0)
        }
        _ => None,
    }
}

/// `x - y < 0` becomes `x < y`, and so for the other tests of the sign, if the difference does not
/// overflow.
fn sign_of_difference(
    rw: &mut Rewriter<'_>,
    Test { predicate, x, c, bits }: Test,
) -> Option<Value> {
    let difference = rw.as_binary(x, BinOp::Sub).filter(|sub| sub.flags.contains(Flags::NSW))?;
    let predicate = match (predicate, sign_extend(c, bits)) {
        (Slt | Sgt, 0) => predicate,
        (Slt, 1) => Sle,
        (Sgt, -1) => Sge,
        _ => return None,
    };
    rw.becomes_compare(predicate, difference.x, difference.y)
}

/// `trunc x == c` becomes `x == c` if only zeros are cut off.
fn of_truncation(rw: &mut Rewriter<'_>, Test { predicate, x, c, bits }: Test) -> Option<Value> {
    let wide = rw.as_cast(x, CastOp::Trunc).filter(|_| predicate.is_equality())?;
    (rw.known_bits(wide)?.possible_ones() <= mask(bits))
        .then(|| rw.becomes_compare_with(predicate, wide, c))?
}

/// `ctpop x == 0` becomes `x == 0`.
fn no_bits_set(rw: &mut Rewriter<'_>, Test { predicate, x, c, .. }: Test) -> Option<Value> {
    let is_count = matches!(rw.func.op(x), Op::Intrinsic(Intrinsic::CtPop, ..))
        && predicate.is_equality()
        && c == 0;
    is_count.then(|| rw.becomes_compare_with(predicate, rw.func.operand(x, 1), 0))?
}

/// A test of a `select` becomes a choice between its results, if it is decided for one side and the
/// other is decided too or is another `select`. Three-way comparisons and the niches of
/// enumerations are decoded so.
fn of_choices(rw: &mut Rewriter<'_>, Test { predicate, x, c, bits }: Test) -> Option<Value> {
    let [condition, yes, no] = rw.func.unpack(x);
    let decide =
        |choice| range_of(rw.func, rw.cx, choice)?.compare(predicate, Range::single(bits, c));
    let outcomes = [yes, no].map(|choice| (choice, decide(choice)));
    let is_simple = |&(choice, outcome): &(Value, Option<bool>)| {
        outcome.is_some() || rw.func.op(choice) == Op::Select
    };
    if !outcomes.iter().all(is_simple) || outcomes.iter().all(|(_, outcome)| outcome.is_none()) {
        return None;
    }
    let bound = rw.func.operand(rw.current, 1);
    let [yes, no] = outcomes.map(|(choice, outcome)| match outcome {
        Some(truth) => rw.int(rw.ty(), truth.into()),
        None => rw.icmp(predicate, choice, bound),
    });
    rw.becomes(Op::Select, Flags::NONE, &[condition, yes, no])
}

/// `x & 4 == 4` becomes `x & 4 != 0`.
fn single_bit(rw: &mut Rewriter<'_>, Test { predicate, x, c, .. }: Test) -> Option<Value> {
    rw.as_with_constant(x, BinOp::And)
        .filter(|and| predicate.is_equality() && and.c == c && c.is_power_of_two())?;
    rw.becomes_compare_with(predicate.inverse(), x, 0)
}

/// The pointer that `value` is the whole address of.
fn as_address(rw: &Rewriter<'_>, value: Value) -> Option<Value> {
    let layout = rw.cx.layout();
    rw.as_cast(value, CastOp::PtrToInt)
        .filter(|&p| layout.bits(rw.func.ty(p)) == layout.bits(rw.func.ty(value)))
}

/// `ptrtoint p == 0` becomes `p == null`.
fn null_address(rw: &mut Rewriter<'_>, Test { predicate, x, c, .. }: Test) -> Option<Value> {
    let pointer = as_address(rw, x).filter(|_| predicate.is_equality() && c == 0)?;
    let null = rw.func.constant(rw.cx.zero(rw.func.ty(pointer)));
    rw.becomes_compare(predicate, pointer, null)
}

/// A test of `ucmp(x, y)` or `scmp(x, y)` becomes a comparison of `x` and `y`.
fn of_three_way(rw: &mut Rewriter<'_>, test: Test) -> Option<Value> {
    let Op::Intrinsic(intrinsic @ (Intrinsic::UCmp | Intrinsic::SCmp), ..) = rw.func.op(test.x)
    else {
        return None;
    };
    let (range, [_, x, y]) = (satisfying(test)?, rw.func.unpack(test.x));
    becomes_order(
        rw,
        [mask(test.bits), 0, 1].map(|order| range.contains(order)),
        intrinsic == Intrinsic::SCmp,
        x,
        y,
    )
}

/// The comparison that `holds` as given where `x` is less than, equal to and greater than `y`.
fn becomes_order(
    rw: &mut Rewriter<'_>,
    holds: [bool; 3],
    is_signed: bool,
    x: Value,
    y: Value,
) -> Option<Value> {
    let predicate = match holds {
        [true, false, false] => Ult,
        [true, true, false] => Ule,
        [false, true, false] => Eq,
        [true, false, true] => Ne,
        [false, true, true] => Uge,
        [false, false, true] => Ugt,
        [all, ..] => return rw.truth(all),
    };
    rw.becomes_compare(if is_signed { predicate.signed() } else { predicate }, x, y)
}

fn as_byte_swap(rw: &Rewriter<'_>, value: Value) -> Option<Value> {
    matches!(rw.func.op(value), Op::Intrinsic(Intrinsic::BSwap, ..))
        .then(|| rw.func.operand(value, 1))
}

/// `bswap x == c` becomes `x == bswap c`.
fn of_byte_swap(rw: &mut Rewriter<'_>, Test { predicate, x, c, bits }: Test) -> Option<Value> {
    let plain = as_byte_swap(rw, x).filter(|_| predicate.is_equality())?;
    rw.becomes_compare_with(predicate, plain, c.swap_bytes() >> (64 - bits))
}

/// `bswap x == bswap y` becomes `x == y`.
fn of_byte_swaps(rw: &mut Rewriter<'_>, Compare { predicate, x, y }: Compare) -> Option<Value> {
    predicate
        .is_equality()
        .then(|| rw.becomes_compare(predicate, as_byte_swap(rw, x)?, as_byte_swap(rw, y)?))?
}

/// Like extensions and addresses compare as what they were made from.
fn of_conversions(rw: &mut Rewriter<'_>, Compare { predicate, x, y }: Compare) -> Option<Value> {
    let op = Some(rw.func.op(x)).filter(|&op| matches!(op, Op::Cast(_)) && op == rw.func.op(y))?;
    let (a, b) = (rw.func.operand(x, 0), rw.func.operand(y, 0));
    match op {
        _ if rw.func.ty(a) != rw.func.ty(b) => None,
        Op::Cast(CastOp::ZExt) => rw.becomes_compare(predicate.unsigned(), a, b),
        Op::Cast(CastOp::SExt) => rw.becomes_compare(predicate, a, b),
        _ => as_address(rw, x).and_then(|_| rw.becomes_compare(predicate, a, b)),
    }
}

/// `x + y == x` becomes `y == 0`; `x & y <= x`, `x % y < y`, `umin(x, y) <= x` and the like are
/// true.
fn with_own_operand(rw: &mut Rewriter<'_>, Compare { predicate, x, y }: Compare) -> Option<Value> {
    [(predicate, x, y), (predicate.swapped(), y, x)].into_iter().find_map(
        |(predicate, result, operand)| {
            if predicate.is_equality()
                && let Some(rest) =
                    rw.as_binary(result, BinOp::Add).and_then(|sum| sum.other(operand))
            {
                return rw.becomes_compare_with(predicate, rest, 0);
            }
            rw.truth(gepard_analysis::conditions::implies(
                order_to_operand(rw, result, operand)?,
                predicate,
            )?)
        },
    )
}

/// How an instruction always compares with one of its operands.
fn order_to_operand(rw: &Rewriter<'_>, result: Value, operand: Value) -> Option<IntPredicate> {
    use BinOp::*;
    let position = rw.func.operands(result).take(3).position(|candidate| candidate == operand)?;
    let has_nuw = rw.func.flags(result).contains(Flags::NUW);
    match (rw.func.op(result), position) {
        (Op::Binary(And) | Op::Intrinsic(Intrinsic::UMin, ..), _)
        | (Op::Binary(LShr | UDiv | URem), 0) => Some(Ule),
        (Op::Binary(Or) | Op::Intrinsic(Intrinsic::UMax, ..), _) => Some(Uge),
        (Op::Binary(Add), _) if has_nuw => Some(Uge),
        (Op::Binary(Sub), 0) if has_nuw => Some(Ule),
        (Op::Binary(URem), 1) => Some(Ult),
        (Op::Intrinsic(Intrinsic::SMin, ..), _) => Some(Sle),
        (Op::Intrinsic(Intrinsic::SMax, ..), _) => Some(Sge),
        _ => None,
    }
}

/// A pointer that cannot be null is not null; `inttoptr x == null` tests `x`.
fn with_null(rw: &mut Rewriter<'_>, Compare { predicate, x, y }: Compare) -> Option<Value> {
    if !predicate.is_equality() || !rw.is_zero(y) {
        return None;
    }
    let (ty, layout) = (rw.func.ty(x), rw.cx.layout());
    if let Some(number) =
        rw.as_cast(x, CastOp::IntToPtr).filter(|&n| layout.bits(rw.func.ty(n)) == layout.bits(ty))
    {
        return rw.becomes_compare_with(predicate, number, 0);
    }
    is_non_null(rw.func, rw.cx, x).then(|| rw.truth(predicate == Ne))?
}

/// `p + a == p + b` becomes a test of the distance.
fn of_offsets(rw: &mut Rewriter<'_>, Compare { predicate, x, y }: Compare) -> Option<Value> {
    let ty = predicate.is_equality().then(|| rw.cx.layout().index_type(rw.func.ty(x)))?;
    let distance = address::distance(rw, x, y, ty)?;
    rw.becomes_compare_with(predicate, distance, 0)
}

/// The value that `condition` tests and the range in which it holds.
fn as_range_test(rw: &Rewriter<'_>, condition: Value) -> Option<(Value, Range)> {
    let test = as_test(rw, rw.as_compare(condition)?)?;
    let range = satisfying(test)?;
    let Some(sum) = rw.as_with_constant(test.x, BinOp::Add) else { return Some((test.x, range)) };
    Some((
        sum.x,
        Range::inclusive(
            test.bits,
            range.first().wrapping_sub(sum.c),
            range.last().wrapping_sub(sum.c),
        ),
    ))
}

/// One test for `a && b`, or for `a || b`. It is poison only if a value that `a` tests is, and then
/// so is `a`.
pub(super) fn merge_tests(rw: &mut Rewriter<'_>, a: Value, b: Value, both: bool) -> Option<Value> {
    merge_orders(rw, a, b, both).or_else(|| merge_range_tests(rw, a, b, both))
}

/// Both compare the same two values: `x != y && x <= y` becomes `x < y`.
fn merge_orders(rw: &mut Rewriter<'_>, a: Value, b: Value, both: bool) -> Option<Value> {
    let (a, b) = (rw.as_compare(a)?, rw.as_compare(b)?);
    let second = if (a.x, a.y) == (b.x, b.y) { b.predicate } else { b.predicate.swapped() };
    let ordering = [a.predicate, second].into_iter().filter(|predicate| !predicate.is_equality());
    let is_signed = ordering.clone().any(IntPredicate::is_signed);
    if ![(b.x, b.y), (b.y, b.x)].contains(&(a.x, a.y))
        || ordering.clone().any(|p| p.is_signed() != is_signed)
    {
        return None;
    }
    let holds = |order| {
        if both {
            a.predicate.holds(order) && second.holds(order)
        } else {
            a.predicate.holds(order) || second.holds(order)
        }
    };
    becomes_order(rw, [Less, Equal, Greater].map(holds), is_signed, a.x, a.y)
}

/// Both test one value, and the result is one range.
fn merge_range_tests(rw: &mut Rewriter<'_>, a: Value, b: Value, both: bool) -> Option<Value> {
    let ((x, a), (other, b)) = (as_range_test(rw, a)?, as_range_test(rw, b)?);
    // `a && b` is `!(!a || !b)`, so only unions are needed.
    let (a, b) = if both { (a.complement()?, b.complement()?) } else { (a, b) };
    let leads_into = |a: Range, b: Range| b.contains(a.last().wrapping_add(1));
    if x != other || !(a.overlaps(b) || leads_into(a, b) || leads_into(b, a)) {
        return None;
    }
    let union = a.union(b);
    let Some(rest) = union.complement() else { return rw.truth(!both) };
    let range = if both { rest } else { union };
    if let Some((predicate, c)) = as_bound(range) {
        return rw.becomes_compare_with(predicate, x, c);
    }
    let start = rw.int(rw.func.ty(x), range.first().wrapping_neg());
    let offset = rw.binary(BinOp::Add, Flags::NONE, x, start);
    rw.becomes_compare_with(Ult, offset, range.span() + 1)
}
