//! Linear function test replacement: an exit becomes an equality test of one counter against an
//! invariant limit.
//!
//! That often leaves another counter without a use. The test is a new use of the counter, so it
//! must not be poison: either poison in it is already undefined behaviour by then, or it is an
//! integer whose increment loses its flags.
//!
//! Needs: loops, their counts, and uses. Changes no edge. Cost: a bounded amount per exit.
//! Gives up on: counters without a constant step, and those that could meet the limit early by
//! wrapping.

use gepard_analysis::scev::{Exit, Expr, Sign};
use gepard_analysis::{Analyses, Loop, Uses, is_defined_at};
use gepard_edit::expand::{Counter, Expander};
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{Builder, Context, Flags, Function, IntPredicate, Op, Target, Value};
use smallvec::SmallVec;

use crate::Scratch;
use crate::canonicalize::prepare;
use crate::region::is_inside;

/// The most that a limit may cost.
const MAX_LIMIT_COST: u32 = 6;

/// A new exit test: the loop goes on while `tested` is not `limit`.
struct Test {
    id: Loop,
    branch: Value,
    tested: Value,
    limit: Value,
    /// The increment whose flags could make `tested` poison.
    doubtful: Option<Value>,
}

/// Rewrites the exits that have an exact count.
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
    let editor = Expander::new(func, cx, flow, &mut scratch.scev);
    let mut planner =
        Planner { editor, uses: &mut scratch.uses, has_uses: false, target, eagerness };
    // All tests are planned first, because dropping a flag changes what expressions mean.
    let tests: Vec<Test> = flow.loops.iter().flat_map(|id| planner.plan_loop(id)).collect();
    for &Test { id, branch, tested, limit, doubtful } in &tests {
        let block = func.block_of(branch).expect("a branch is in a block");
        let stays_if_true = flow.loops.contains(id, func.successors(block)[0]);
        let predicate = if stays_if_true { IntPredicate::Ne } else { IntPredicate::Eq };
        let condition = Builder::before(func, cx, branch).icmp(predicate, tested, limit);
        func.set_operand(branch, 0, condition);
        doubtful.into_iter().for_each(|increment| func.set_flags(increment, Flags::NONE));
    }
    scratch.tidy(func, cx, eagerness, Changed(tests.len() as u32))
}

struct Planner<'a> {
    editor: Expander<'a>,
    uses: &'a mut Uses,
    has_uses: bool,
    target: &'a dyn Target,
    eagerness: Eagerness,
}

impl Planner<'_> {
    fn plan_loop(&mut self, id: Loop) -> SmallVec<[Test; 1]> {
        let least_counters = if self.eagerness == Eagerness::Force { 1 } else { 2 };
        let has_phis = self
            .editor
            .func
            .phis(self.editor.flow.loops.header(id))
            .nth(least_counters - 1)
            .is_some();
        let counters = self
            .editor
            .ends_of(id)
            .filter(|_| has_phis)
            .map(|_| self.editor.all_counters(id))
            .unwrap_or_default();
        if counters.len() < least_counters {
            return SmallVec::new();
        }
        let exits: SmallVec<[Exit; 4]> = SmallVec::from_slice(self.editor.scev().exits(id));
        exits.into_iter().filter_map(|exit| self.plan_exit(id, exit, &counters)).collect()
    }

    fn plan_exit(&mut self, id: Loop, exit: Exit, counters: &[Counter]) -> Option<Test> {
        let (func, flow, count) = (&*self.editor.func, self.editor.flow, exit.count.exact?);
        let branch =
            Some(func.terminator(exit.block)).filter(|&branch| func.op(branch) == Op::Branch)?;
        let old = func.operand(branch, 0);
        if flow.loops.loop_of(exit.block) != Some(id) || !is_inside(func, flow, id, old) {
            return None;
        }
        if !std::mem::replace(&mut self.has_uses, true) {
            self.uses.compute(func);
        }
        let mut ranked: SmallVec<[Counter; 4]> =
            counters.iter().copied().filter(|&c| self.can_count(c, exit)).collect();
        ranked.sort_by_key(|&counter| {
            let exprs = self.editor.exprs();
            let starts_at_zero = exprs.as_signed(counter.affine.start) == Some(0);
            std::cmp::Reverse((
                self.is_needed_anyway(counter, old),
                starts_at_zero,
                exprs.bits(counter.expr),
            ))
        });
        let is_read = |counter: &Counter| {
            func.operands(old).any(|side| side == counter.phi || side == counter.next)
        };
        let frees_a_counter = counters.iter().any(|&counter| !self.is_needed_anyway(counter, old));
        let is_equality = matches!(func.op(old), Op::ICmp(predicate) if predicate.is_equality());
        let is_in_form = is_equality && counters.iter().any(is_read);
        if is_in_form || self.eagerness == Eagerness::Profitable {
            ranked.retain(|&mut counter| frees_a_counter && self.is_needed_anyway(counter, old));
        }
        ranked.into_iter().find_map(|counter| self.plan_test(counter, count, branch))
    }

    /// Whether a counter takes another value in each iteration up to the exit's.
    fn can_count(&self, counter: Counter, exit: Exit) -> bool {
        let exprs = self.editor.exprs();
        let bits = exprs.bits(counter.expr);
        let is_native = exprs.ty(counter.expr).is_pointer() || self.target.is_native_width(bits);
        let period = exprs
            .as_signed(counter.affine.step)
            .map(|step| 1u128 << (bits - step.trailing_zeros()));
        is_native
            && exit.count.max.zip(period).is_some_and(|(max, period)| u128::from(max) < period)
    }

    /// Whether something other than its own cycle and the old test uses a counter.
    fn is_needed_anyway(&self, Counter { phi, next, .. }: Counter, old_test: Value) -> bool {
        let mut users = self.uses.users(phi).iter().chain(self.uses.users(next));
        users.any(|user| ![phi, next, old_test].contains(user))
    }

    fn plan_test(&mut self, counter: Counter, count: Expr, branch: Value) -> Option<Test> {
        let (editor, id) = (&mut self.editor, counter.affine.in_loop);
        let ((preheader, latch), func) = (editor.ends_of(id)?, &*editor.func);
        let (entry, is_after_step) =
            (func.terminator(preheader), func.block_of(branch) == Some(latch));
        let tested = if is_after_step { counter.next } else { counter.phi };
        let doubtful =
            (!is_defined_at(func, editor.cx, editor.flow, tested, branch)).then_some(counter.next);
        if doubtful.is_some() {
            editor.is_defined_but_for_flags(counter).then_some(())?;
        }
        let mut scev = editor.scev();
        let bits = scev.bits(counter.expr);
        let steps = scev.extend_on_entry(Sign::Unsigned, count, bits, id);
        let steps = scev.offset(steps, is_after_step.into());
        let distance = scev.mul(steps, counter.affine.step);
        let limit = scev.add(counter.affine.start, distance);
        editor
            .cost(limit)
            .filter(|&cost| cost <= MAX_LIMIT_COST || self.eagerness == Eagerness::Force)?;
        Some(Test { id, branch, tested, limit: editor.expand(limit, entry), doubtful })
    }
}
