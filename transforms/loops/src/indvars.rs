//! Simplification of induction variables.
//!
//! - A value used after its loop is computed from the count, which may leave the loop with nothing
//!   to do.
//! - A comparison that the counts decide becomes a constant.
//! - A signed division of what is never negative becomes unsigned.
//! - A counter that is extended in the loop is widened, and its tests with it.
//! - A counter that only shadows another is computed from that one.
//!
//! Each rewrite replaces a value by its expression, which can only remove poison, so no flag needs
//! a proof.
//!
//! Needs: loops and scalar evolution. Changes no edge. Cost: a bounded amount per instruction.

use std::collections::btree_map::{BTreeMap, Entry};

use gepard_analysis::scev::{Expr, Sign};
use gepard_analysis::{Analyses, Loop, Range};
use gepard_edit::expand::{Counter, Expander};
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{BinOp, CastOp, Context, Flags, Function, Op, Target, Type, Value};
use smallvec::SmallVec;

use crate::Scratch;
use crate::canonicalize::prepare;
use crate::region::{Regions, loop_insts};

/// The most that an exit value may cost when it can make its loop useless.
const MAX_EXIT_VALUE_COST: u32 = 16;
/// The most that the invariant parts of an extension may cost.
const MAX_WIDENING_COST: u32 = 12;
/// A loop with this many counters gets no wide ones.
const MAX_COUNTERS: usize = 64;

/// Simplifies the counters of every loop.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    target: &dyn Target,
    eagerness: Eagerness,
) -> Changed {
    prepare(func, cx, analyses);
    let flow = analyses.loops(func);
    let mut editor = Expander::new(func, cx, flow, &mut scratch.scev);
    let counted: Vec<Loop> = flow
        .loops
        .iter()
        .filter(|&id| editor.ends_of(id).is_some() && !editor.all_counters(id).is_empty())
        .collect();
    let Survey { tests, extensions, divisions } = survey(&editor, &counted);
    let mut changed = replace_exit_values(&mut editor, &counted, eagerness);
    changed += tests.iter().map(|&test| decide(&mut editor, test).is_some().into()).sum();
    changed +=
        divisions.iter().map(|&division| drop_sign(&mut editor, division).is_some().into()).sum();
    changed += widen(&mut editor, &extensions, &tests, target);
    changed += counted.iter().map(|&id| merge_counters(&mut editor, id)).sum();
    scratch.tidy(func, cx, eagerness, changed)
}

/// The instructions of interest in loops that have a counter.
#[derive(Default)]
struct Survey {
    tests: Vec<Value>,
    extensions: Vec<Value>,
    /// Signed ones, by a positive constant.
    divisions: Vec<Value>,
}

fn survey(editor: &Expander<'_>, counted: &[Loop]) -> Survey {
    let (func, loops) = (&*editor.func, editor.flow.loops);
    let mut found = Survey::default();
    let counted = |id: Loop| counted.binary_search(&id).is_ok();
    let is_near_counter = |id| counted(id) || loops.parent(id).is_some_and(counted);
    for &block in
        loops.order().iter().filter(|&&block| loops.loop_of(block).is_some_and(is_near_counter))
    {
        for inst in func.insts(block) {
            match func.op(inst) {
                Op::ICmp(_) if counter_behind(editor, inst).is_some() => found.tests.push(inst),
                Op::Cast(CastOp::SExt | CastOp::ZExt) if func.ty(inst).is_int() => {
                    found.extensions.push(inst)
                }
                Op::Binary(BinOp::SDiv | BinOp::SRem)
                    if func.as_signed(func.operand(inst, 1)) > Some(0) =>
                {
                    found.divisions.push(inst)
                }
                _ => {}
            }
        }
    }
    found
}

/// Makes a division unsigned, which is cheaper, if its dividend is never negative.
fn drop_sign(editor: &mut Expander<'_>, division: Value) -> Option<()> {
    let dividend = editor.func.block_of(division).map(|_| editor.func.operand(division, 0))?;
    editor.scev().range_of_value(dividend).filter(|range| range.is_non_negative())?;
    let is_quotient = editor.func.op(division) == Op::Binary(BinOp::SDiv);
    editor.func.set_op(division, Op::Binary(if is_quotient { BinOp::UDiv } else { BinOp::URem }));
    Some(())
}

/// The integer phi of the deepest loop header that an instruction is computed from by a few steps
/// of arithmetic.
fn counter_behind(editor: &Expander<'_>, inst: Value) -> Option<(Loop, Value)> {
    const MAX_VISITS: usize = 12;
    let func = &*editor.func;
    let (mut pending, mut found): (SmallVec<[Value; 8]>, _) = (func.operands(inst).collect(), None);
    for _ in 0..MAX_VISITS {
        let Some(value) = pending.pop() else { break };
        match func.op(value) {
            Op::Binary(_) | Op::Cast(_) => pending.extend(func.operands(value)),
            Op::Phi if func.ty(value).is_int() => {
                found = found.max(
                    func.block_of(value)
                        .and_then(|b| editor.flow.loops.headed_by(b))
                        .map(|id| (id, value)),
                );
            }
            _ => {}
        }
    }
    found
}

/// Only innermost loops are looked at: an outer one is rarely left without work.
fn replace_exit_values(
    editor: &mut Expander<'_>,
    counted: &[Loop],
    eagerness: Eagerness,
) -> Changed {
    let (flow, cx) = (editor.flow, editor.cx);
    let is_worth_a_look =
        |id: &Loop| flow.loops.is_innermost(*id) && editor.scev().count(*id).exact.is_some();
    let ids: Vec<Loop> = counted.iter().copied().filter(is_worth_a_look).collect();
    let regions = Regions::new(editor.func, ids.iter().map(|&id| flow.loops.blocks(id)));
    let only_computes =
        |id| loop_insts(editor.func, flow, id).all(|inst| !editor.func.may_write(cx, inst));
    let budget = |&id: &Loop| match eagerness {
        Eagerness::Force => u32::MAX,
        Eagerness::Profitable if only_computes(id) => MAX_EXIT_VALUE_COST,
        Eagerness::Profitable => 0,
    };
    let (budgets, mut changed): (Vec<u32>, _) = (ids.iter().map(budget).collect(), Changed::NO);
    for read in regions.outside_uses(editor.func, flow) {
        let value = read.value(editor.func);
        let region = regions.home(editor.func, value).expect("the value is in a region");
        if let Some(expr) = editor.scev().exit_value(value, ids[region])
            && editor.cost(expr).is_some_and(|cost| cost <= budgets[region])
            && let Some((preheader, _)) = editor.ends_of(ids[region])
        {
            let last = editor.expand(expr, editor.func.terminator(preheader));
            editor.func.set_operand(read.user, read.index, last);
            changed.bump();
        }
    }
    changed
}

/// Replaces a comparison of a counter by its result, if that is the same in every iteration.
fn decide(editor: &mut Expander<'_>, test: Value) -> Option<()> {
    let (Op::ICmp(predicate), [a, b]) = (editor.func.op(test), editor.func.unpack(test)) else {
        return None;
    };
    let block = editor.func.block_of(test)?;
    let mut scev = editor.scev();
    let (left, right) = (scev.seen_from(a, block)?, scev.seen_from(b, block)?);
    let id = scev.as_affine(left).or(scev.as_affine(right))?.in_loop;
    let by_ranges =
        scev.range_on_entry(left, id).compare(predicate, scev.range_on_entry(right, id));
    let outcome = by_ranges.or_else(|| {
        let outcomes = [(true, predicate), (false, predicate.inverse())];
        outcomes
            .into_iter()
            .find(|&(_, claim)| scev.holds_throughout(claim, left, right, id))
            .map(|found| found.0)
    })?;
    let constant = editor.func.int(Type::I1, outcome.into());
    editor.func.replace(test, constant);
    Some(())
}

/// A counter and the wider one that takes over from it.
struct Widened {
    narrow: Counter,
    wide: Counter,
}

fn widen(
    editor: &mut Expander<'_>,
    extensions: &[Value],
    tests: &[Value],
    target: &dyn Target,
) -> Changed {
    let mut widened: BTreeMap<Value, Widened> = BTreeMap::new();
    let mut changed = Changed::NO;
    for &extension in extensions {
        let Some((narrow, expr)) = widenable(editor, extension, target) else { continue };
        if let Entry::Vacant(slot) = widened.entry(narrow.phi) {
            let Some(wide) = add_wide_counter(editor, narrow, editor.exprs().bits(expr)) else {
                continue;
            };
            slot.insert(Widened { narrow, wide });
        }
        let value = editor.expand(expr, extension);
        editor.func.replace(extension, value);
        changed.bump();
    }
    for &test in tests {
        let behind = editor.func.block_of(test).and_then(|_| counter_behind(editor, test));
        if let Some(counter) = behind.and_then(|(_, phi)| widened.get(&phi)) {
            widen_test(editor, test, counter);
        }
    }
    widened.values().for_each(|counter| retire(editor, counter));
    changed
}

/// The counter behind an extension that is a recurrence, and that recurrence.
fn widenable(
    editor: &mut Expander<'_>,
    extension: Value,
    target: &dyn Target,
) -> Option<(Counter, Expr)> {
    let bits =
        Range::width_of(editor.func.ty(extension)).filter(|&bits| target.is_native_width(bits))?;
    let (id, phi) = counter_behind(editor, extension)?;
    let narrow =
        editor.as_counter(phi, id).filter(|narrow| editor.exprs().bits(narrow.expr) < bits)?;
    let expr = editor.scev().of(extension)?;
    editor.scev().affine_in(expr, id)?;
    (editor.cost(expr)? <= MAX_WIDENING_COST).then_some((narrow, expr))
}

/// A counter whose low bits are the narrow one: if possible, the one that is also its extension.
fn add_wide_counter(editor: &mut Expander<'_>, narrow: Counter, bits: u32) -> Option<Counter> {
    let (id, header) = (narrow.affine.in_loop, editor.func.block_of(narrow.phi)?);
    (editor.counters(id).len() < MAX_COUNTERS).then_some(())?;
    let mut scev = editor.scev();
    let expr = [Sign::Signed, Sign::Unsigned].into_iter().find_map(|sign| {
        scev.extended(narrow.phi, sign, bits, header)
            .filter(|&wide| scev.affine_in(wide, id).is_some())
    });
    let expr = expr.unwrap_or_else(|| {
        let [start, step] = [narrow.affine.start, narrow.affine.step]
            .map(|part| scev.resize(Sign::Signed, part, bits));
        scev.recurrence(id, start, step)
    });
    editor.cost(expr)?;
    let existing = editor.counters(id).into_iter().find(|counter| counter.expr == expr);
    let phi = existing.map_or_else(|| editor.add_counter(expr), |counter| counter.phi);
    editor.as_counter(phi, id)
}

/// Compares the wide counter with an extended limit, in place of the narrow one with the limit.
fn widen_test(
    editor: &mut Expander<'_>,
    test: Value,
    Widened { wide, .. }: &Widened,
) -> Option<()> {
    let (Op::ICmp(predicate), block) = (editor.func.op(test), editor.func.block_of(test)?) else {
        return None;
    };
    let (operands, bits) = (editor.func.unpack::<2>(test), editor.exprs().bits(wide.expr));
    editor.func.ty(operands[0]).int_bits().filter(|&narrow| narrow < bits)?;
    // Either extension keeps equality and unsigned order; only `sext` keeps signed order.
    let signs: &[Sign] =
        if predicate.is_signed() { &[Sign::Signed] } else { &[Sign::Unsigned, Sign::Signed] };
    let sides = signs.iter().find_map(|&sign| {
        let mut scev = editor.scev();
        let sides = [
            scev.extended(operands[0], sign, bits, block)?,
            scev.extended(operands[1], sign, bits, block)?,
        ];
        let follows = sides.map(|side| scev.offset_between(side, wide.expr).is_some());
        let is_fixed = sides.map(|side| scev.is_invariant(side, wide.affine.in_loop));
        (follows[0] && is_fixed[1] || follows[1] && is_fixed[0]).then_some(sides)
    })?;
    sides.iter().try_for_each(|&side| {
        editor.cost(side).filter(|&cost| cost <= MAX_WIDENING_COST).map(drop)
    })?;
    let operands = sides.map(|side| editor.expand(side, test));
    editor.func.rewrite(test, Op::ICmp(predicate), Flags::NONE, &operands);
    Some(())
}

/// Makes the remaining users of a narrow counter read the wide one.
fn retire(editor: &mut Expander<'_>, &Widened { narrow, wide }: &Widened) {
    let (ty, header) =
        (editor.func.ty(narrow.phi), editor.flow.loops.header(narrow.affine.in_loop));
    let low = editor.before(editor.func.insertion_point(header).expect("it has a preheader")).cast(
        CastOp::Trunc,
        wide.phi,
        ty,
    );
    editor.func.replace(narrow.phi, low);
}

/// Computes a counter from an earlier one that keeps a constant distance from it.
fn merge_counters(editor: &mut Expander<'_>, id: Loop) -> Changed {
    let mut counters = editor.all_counters(id);
    if counters.len() < 2 {
        return Changed::NO;
    }
    let mut leaders = editor.counters(id);
    leaders.sort_by_key(|leader| std::cmp::Reverse(editor.exprs().bits(leader.expr)));
    counters.retain(|counter| {
        let is_shadowed_by = |leader: &&Counter| shadows(editor, **leader, *counter);
        leaders.iter().find(is_shadowed_by).is_some_and(|leader| leader.phi != counter.phi)
    });
    let at = editor.func.first_non_phi(editor.flow.loops.header(id));
    // Once they are out of the way, the expander has only the leaders to choose from.
    counters.iter().for_each(|counter| editor.func.remove(counter.phi));
    for counter in &counters {
        let value = editor.expand(counter.expr, at);
        editor.func.replace_uses(counter.phi, value);
    }
    Changed(counters.len() as u32)
}

fn shadows(editor: &mut Expander<'_>, leader: Counter, counter: Counter) -> bool {
    let mut scev = editor.scev();
    let bits = scev.bits(counter.expr);
    let is_wider = scev.ty(leader.expr).is_int() && scev.bits(leader.expr) > bits;
    let expr = if is_wider { scev.truncate(leader.expr, bits) } else { leader.expr };
    scev.offset_between(counter.expr, expr).is_some()
}
