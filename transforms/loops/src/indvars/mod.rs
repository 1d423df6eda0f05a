//! Induction variable simplification, like LLVM's `IndVarSimplify`. In this order:
//!
//! 1. A value that is used after its loop is computed from the backedge-taken count. That may leave
//!    the loop dead.
//! 2. A comparison that has the same result in every iteration, such as a bounds check, becomes a
//!    constant.
//! 3. A signed division of something that is never negative becomes unsigned.
//! 4. An induction variable that is extended in the loop is widened, and its comparisons with it.
//! 5. An induction variable that stays a constant distance from another is computed from that one.
//!
//! Each rewrite replaces a value by an expansion of its expression. That can only remove poison, so
//! no flag needs a proof.
//!
//! Needs: loops and scalar evolution. Changes no edge. Cost: a bounded amount per instruction.

mod widen;

use std::cmp::Reverse;

use gepard_analysis::{Analyses, Loop};
use gepard_edit::expand::{Expander, InductionVariable};
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{BinOp, CastOp, Context, Function, Op, Target, Type, Value};
use smallvec::SmallVec;

use crate::Scratch;
use crate::canonicalize::prepare_loops;
use crate::lcssa::Regions;
use crate::queries::loop_insts;

/// The most instructions that an exit value may take, if replacing it can make its loop dead. It
/// trades a longer preheader for the chance to delete the loop.
const MAX_EXIT_VALUE_COST: u32 = 16;
/// How many values are visited in the search for the phi that an instruction is computed from. It
/// keeps the work per instruction constant.
const MAX_PHI_SEARCH_VISITS: usize = 12;

/// Simplifies the induction variables of every loop.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    target: &dyn Target,
    eagerness: Eagerness,
) -> Changed {
    prepare_loops(func, cx, analyses);
    let flow = analyses.loops(func);
    let mut expander = Expander::new(func, cx, flow, &mut scratch.scev);
    let mut loops_with_ivs = Vec::new();
    for id in flow.loops.iter() {
        if expander.preheader_and_latch(id).is_some()
            && !expander.induction_variables(id).is_empty()
        {
            loops_with_ivs.push(id);
        }
    }
    let users = IvUsers::find(&expander, &loops_with_ivs);

    let mut changed = replace_exit_values(&mut expander, &loops_with_ivs, eagerness);
    for &comparison in &users.comparisons {
        if let Some(result) = constant_result(&mut expander, comparison) {
            let result = expander.func.int(Type::I1, result.into());
            expander.func.replace(comparison, result);
            changed.bump();
        }
    }
    for &division in &users.signed_divisions {
        changed += make_unsigned(&mut expander, division);
    }
    changed += widen::widen_induction_variables(&mut expander, &users, target);
    for &id in &loops_with_ivs {
        changed += merge_congruent_ivs(&mut expander, id);
    }
    scratch.clean_up_if_forced(func, cx, eagerness, changed)
}

/// The instructions that may use an induction variable in a way that can be simplified.
#[derive(Default)]
struct IvUsers {
    comparisons: Vec<Value>,
    extensions: Vec<Value>,
    /// `sdiv` and `srem` by a positive constant.
    signed_divisions: Vec<Value>,
}

impl IvUsers {
    /// Searches the given loops, which are in ascending order, and the loops directly inside them.
    fn find(expander: &Expander<'_>, loops_with_ivs: &[Loop]) -> Self {
        let func = &*expander.func;
        let loops = expander.flow.loops;
        let has_ivs = |id: Loop| loops_with_ivs.binary_search(&id).is_ok();
        let mut users = Self::default();
        for &block in loops.order() {
            let Some(id) = loops.loop_of(block) else { continue };
            if !has_ivs(id) && !loops.parent(id).is_some_and(has_ivs) {
                continue;
            }
            for inst in func.insts(block) {
                match func.op(inst) {
                    Op::ICmp(_) if header_phi_behind(expander, inst).is_some() => {
                        users.comparisons.push(inst);
                    }
                    Op::Cast(CastOp::SExt | CastOp::ZExt) if func.ty(inst).is_int() => {
                        users.extensions.push(inst);
                    }
                    Op::Binary(BinOp::SDiv | BinOp::SRem)
                        if func.as_signed(func.operand(inst, 1)).is_some_and(|by| by > 0) =>
                    {
                        users.signed_divisions.push(inst);
                    }
                    _ => {}
                }
            }
        }
        users
    }
}

/// An integer phi of a loop header that `inst` is computed from by a few steps of arithmetic, and
/// its loop. Of several, the one in the deepest loop. This filter is much cheaper than scalar
/// evolution.
fn header_phi_behind(expander: &Expander<'_>, inst: Value) -> Option<(Loop, Value)> {
    let func = &*expander.func;
    // Breadth first, so that a long invariant term does not use up the visits.
    let mut pending: SmallVec<[Value; 16]> = func.operands(inst).collect();
    let mut deepest = None;
    for visit in 0..MAX_PHI_SEARCH_VISITS {
        let Some(&value) = pending.get(visit) else { break };
        match func.op(value) {
            Op::Binary(_) | Op::Cast(_) => pending.extend(func.operands(value)),
            Op::Phi if func.ty(value).is_int() => {
                // A loop's number is higher than those of the loops around it.
                if let Some(block) = func.block_of(value)
                    && let Some(id) = expander.flow.loops.headed_by(block)
                {
                    deepest = deepest.max(Some((id, value)));
                }
            }
            _ => {}
        }
    }
    deepest
}

/// Step 1. Only innermost loops are considered, since an outer one is rarely left dead.
fn replace_exit_values(
    expander: &mut Expander<'_>,
    loops_with_ivs: &[Loop],
    eagerness: Eagerness,
) -> Changed {
    let flow = expander.flow;
    let mut counted = Vec::new();
    for &id in loops_with_ivs {
        if flow.loops.is_innermost(id) && expander.scev().count(id).exact.is_some() {
            counted.push(id);
        }
    }
    let regions = Regions::new(expander.func, counted.iter().map(|&id| flow.loops.blocks(id)));
    let budgets: Vec<u32> =
        counted.iter().map(|&id| exit_value_budget(expander, id, eagerness)).collect();

    let mut changed = Changed::NO;
    for outside_use in regions.outside_uses(expander.func, flow) {
        let value = outside_use.value(expander.func);
        let region = regions.region_of_value(expander.func, value).expect("it is in a region");
        let id = counted[region];
        if let Some(exit_value) = expander.scev().exit_value(value, id)
            && expander.is_affordable(exit_value, budgets[region])
            && let Some((preheader, _)) = expander.preheader_and_latch(id)
        {
            let exit_value = expander.expand(exit_value, expander.func.terminator(preheader));
            expander.func.set_operand(outside_use.user, outside_use.index, exit_value);
            changed.bump();
        }
    }
    changed
}

/// How many instructions an exit value of a loop may take. A loop that writes memory stays in any
/// case, so its exit values must be free.
fn exit_value_budget(expander: &Expander<'_>, id: Loop, eagerness: Eagerness) -> u32 {
    if eagerness == Eagerness::Force {
        return u32::MAX;
    }
    let func = &*expander.func;
    let writes = loop_insts(func, expander.flow, id).any(|inst| func.may_write(expander.cx, inst));
    if writes { 0 } else { MAX_EXIT_VALUE_COST }
}

/// Step 2: the result of a comparison with a recurrence, if it is the same in every iteration.
fn constant_result(expander: &mut Expander<'_>, comparison: Value) -> Option<bool> {
    let Op::ICmp(predicate) = expander.func.op(comparison) else { return None };
    let [left, right] = expander.func.unpack(comparison);
    let block = expander.func.block_of(comparison)?;
    let mut scev = expander.scev();
    let left = scev.seen_from(left, block)?;
    let right = scev.seen_from(right, block)?;
    let id = scev.as_affine(left).or(scev.as_affine(right))?.in_loop;

    // Constant ranges are the cheaper test; the symbolic one also handles `i < n`.
    let left_range = scev.range_on_entry(left, id);
    let right_range = scev.range_on_entry(right, id);
    if let Some(result) = left_range.compare(predicate, right_range) {
        Some(result)
    } else if scev.holds_throughout(predicate, left, right, id) {
        Some(true)
    } else if scev.holds_throughout(predicate.inverse(), left, right, id) {
        Some(false)
    } else {
        None
    }
}

/// Step 3. An unsigned division by a constant takes fewer instructions.
fn make_unsigned(expander: &mut Expander<'_>, division: Value) -> Changed {
    if expander.func.block_of(division).is_none() {
        return Changed::NO;
    }
    let dividend = expander.func.operand(division, 0);
    let range = expander.scev().range_of_value(dividend);
    if !range.is_some_and(|range| range.is_non_negative()) {
        return Changed::NO;
    }
    let is_quotient = expander.func.op(division) == Op::Binary(BinOp::SDiv);
    let unsigned = if is_quotient { BinOp::UDiv } else { BinOp::URem };
    expander.func.set_op(division, Op::Binary(unsigned));
    Changed(1)
}

/// Step 5, like LLVM's `replaceCongruentIVs`. Of the induction variables that stay a constant
/// distance apart, the widest that is never poison is kept.
fn merge_congruent_ivs(expander: &mut Expander<'_>, id: Loop) -> Changed {
    let all = expander.induction_variables(id);
    if all.len() < 2 {
        return Changed::NO;
    }
    let mut leaders = expander.reusable_induction_variables(id);
    leaders.sort_by_key(|leader| Reverse(expander.exprs().bits(leader.expr)));
    let mut redundant: SmallVec<[InductionVariable; 4]> = SmallVec::new();
    for iv in all {
        let leader = leaders.iter().find(|&&leader| is_congruent(expander, leader, iv));
        if leader.is_some_and(|leader| leader.phi != iv.phi) {
            redundant.push(iv);
        }
    }

    let at = expander.func.first_non_phi(expander.flow.loops.header(id));
    // They are removed first, so that the expander has only the leaders to choose from.
    for iv in &redundant {
        expander.func.remove(iv.phi);
    }
    for iv in &redundant {
        let value = expander.expand(iv.expr, at);
        expander.func.replace_uses(iv.phi, value);
    }
    Changed(redundant.len() as u32)
}

/// Whether `iv` is a constant distance from `leader`, or from its low bits.
fn is_congruent(
    expander: &mut Expander<'_>,
    leader: InductionVariable,
    iv: InductionVariable,
) -> bool {
    let mut scev = expander.scev();
    let bits = scev.bits(iv.expr);
    let is_wider = scev.ty(leader.expr).is_int() && scev.bits(leader.expr) > bits;
    let leader = if is_wider { scev.truncate(leader.expr, bits) } else { leader.expr };
    scev.offset_between(iv.expr, leader).is_some()
}
