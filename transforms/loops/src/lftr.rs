//! Linear function test replacement, as in LLVM's `IndVarSimplify`: an exit condition becomes an
//! equality test of one induction variable against an invariant limit.
//!
//! ```text
//! do { *p++ = 7; } while (++i < 100);     =>     end = p + 100; do { *p++ = 7; } while (p != end);
//! ```
//!
//! That often leaves another induction variable, here `i`, dead. The new test is a new use of the
//! variable that it reads, which therefore must not be poison. Either poison in it is already
//! undefined behaviour by then, or only the wrap flags of its increment could make it so, and they are
//! dropped.
//!
//! Needs: loops, scalar evolution and uses. Changes no edge. Cost: a bounded amount per exit.
//! Gives up on: variables without a constant step, and those that could wrap around to the limit
//! too early.

use std::cmp::Reverse;

use gepard_analysis::scev::{Exit, Expr, Sign};
use gepard_analysis::{Analyses, Loop, Uses, is_defined_at};
use gepard_edit::expand::{Expander, InductionVariable};
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{BinOp, Builder, Context, Flags, Function, IntPredicate, Op, Target, Value};
use smallvec::SmallVec;

use crate::Scratch;
use crate::canonicalize::prepare_loops;
use crate::debug::Formulas;
use crate::queries::is_inside;

/// The most instructions that computing the limit may add to the preheader. What it buys is one
/// increment per iteration, which a short loop would not repay.
const MAX_LIMIT_COST: u32 = 6;

/// A new exit condition: the loop continues while `tested != limit`.
struct ExitTest {
    id: Loop,
    branch: Value,
    tested: Value,
    limit: Value,
    /// The increment whose wrap flags could make `tested` poison, and must be dropped.
    flagged_increment: Option<Value>,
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
    prepare_loops(func, cx, analyses);
    let flow = analyses.loops(func);
    let mut planner = ExitPlanner {
        expander: Expander::new(func, cx, flow, &mut scratch.scev),
        uses: &mut scratch.uses,
        are_uses_computed: false,
        target,
        eagerness,
        tests: Vec::new(),
        formulas: Formulas::default(),
    };
    // All tests are planned first, because dropping a flag changes what expressions mean.
    for id in flow.loops.iter() {
        planner.plan_loop(id);
    }
    let ExitPlanner { tests, formulas, .. } = planner;
    formulas.apply(func);
    for test in &tests {
        let block = func.block_of(test.branch).expect("a branch is in a block");
        let continues_if_true = flow.loops.contains(test.id, func.successors(block)[0]);
        let predicate = if continues_if_true { IntPredicate::Ne } else { IntPredicate::Eq };
        let mut builder = Builder::before(func, cx, test.branch);
        let condition = builder.icmp(predicate, test.tested, test.limit);
        func.set_operand(test.branch, 0, condition);
        if let Some(increment) = test.flagged_increment {
            func.set_flags(increment, Flags::NONE);
        }
    }
    scratch.clean_up_if_forced(func, cx, eagerness, Changed(tests.len() as u32))
}

struct ExitPlanner<'a> {
    expander: Expander<'a>,
    /// Computed when first needed, which in most functions is never.
    uses: &'a mut Uses,
    are_uses_computed: bool,
    target: &'a dyn Target,
    eagerness: Eagerness,
    tests: Vec<ExitTest>,
    formulas: Formulas,
}

impl ExitPlanner<'_> {
    fn plan_loop(&mut self, id: Loop) {
        // There is a gain only if one induction variable can take over from another. Counting the
        // phis first spares most loops the analysis.
        let min_ivs = if self.eagerness == Eagerness::Force { 1 } else { 2 };
        let header = self.expander.flow.loops.header(id);
        if self.expander.func.phis(header).take(min_ivs).count() < min_ivs
            || self.expander.preheader_and_latch(id).is_none()
        {
            return;
        }
        let ivs = self.expander.induction_variables(id);
        if ivs.len() < min_ivs {
            return;
        }
        let exits: SmallVec<[Exit; 4]> = SmallVec::from_slice(self.expander.scev().exits(id));
        for exit in exits {
            if let Some(test) = self.plan_exit(id, exit, &ivs) {
                self.tests.push(test);
            }
        }
    }

    fn plan_exit(&mut self, id: Loop, exit: Exit, ivs: &[InductionVariable]) -> Option<ExitTest> {
        let func = &*self.expander.func;
        let flow = self.expander.flow;
        let exit_count = exit.count.exact?;
        let branch = func.terminator(exit.block);
        if func.op(branch) != Op::Branch {
            return None;
        }
        let old_test = func.operand(branch, 0);
        if flow.loops.loop_of(exit.block) != Some(id) || !is_inside(func, flow, id, old_test) {
            return None;
        }
        if !self.are_uses_computed {
            self.uses.compute(func);
            self.are_uses_computed = true;
        }
        for iv in self.candidates(exit, old_test, ivs) {
            if let Some(test) = self.plan_test(iv, exit_count, branch) {
                self.describe_dying(iv, old_test, ivs);
                return Some(test);
            }
        }
        None
    }

    /// Keeps the variables that only the old test has needed visible to debuggers.
    fn describe_dying(
        &mut self,
        tested: InductionVariable,
        old_test: Value,
        ivs: &[InductionVariable],
    ) {
        let blocks = self.expander.preheader_and_latch(tested.affine.in_loop);
        let Some((preheader, _)) = blocks.filter(|_| self.expander.func.has_debug_records()) else {
            return;
        };
        for &iv in ivs {
            if iv.phi != tested.phi && !self.has_other_users(iv, old_test) {
                self.formulas.add(&mut self.expander, preheader, iv, tested);
            }
        }
    }

    /// The induction variables that could decide an exit, the best first.
    fn candidates(
        &mut self,
        exit: Exit,
        old_test: Value,
        ivs: &[InductionVariable],
    ) -> SmallVec<[InductionVariable; 4]> {
        let mut candidates: SmallVec<[InductionVariable; 4]> =
            ivs.iter().copied().filter(|&iv| self.can_decide_exit(iv, exit)).collect();
        let func = &*self.expander.func;
        let exprs = self.expander.exprs();
        candidates.sort_by_key(|&iv| {
            let starts_at_zero = exprs.as_signed(iv.affine.start) == Some(0);
            Reverse((self.has_other_users(iv, old_test), starts_at_zero, exprs.bits(iv.expr)))
        });

        let is_tested = |iv: &InductionVariable| {
            func.operands(old_test).any(|operand| operand == iv.phi || operand == iv.next)
        };
        let is_equality =
            matches!(func.op(old_test), Op::ICmp(predicate) if predicate.is_equality());
        let is_already_in_form = is_equality && ivs.iter().any(is_tested);
        // In these cases the only reason for a new test is that it makes another variable dead.
        if is_already_in_form || self.eagerness == Eagerness::Profitable {
            let one_would_die = ivs.iter().any(|&iv| !self.has_other_users(iv, old_test));
            candidates.retain(|&mut iv| one_would_die && self.has_other_users(iv, old_test));
        }
        candidates
    }

    /// Whether `iv` fits a register, and takes no value twice before `exit` is taken.
    fn can_decide_exit(&mut self, iv: InductionVariable, exit: Exit) -> bool {
        let exprs = self.expander.exprs();
        let bits = exprs.bits(iv.expr);
        if !exprs.ty(iv.expr).is_pointer() && !self.target.is_native_width(bits) {
            return false;
        }
        let Some(step) = exprs.as_signed(iv.affine.step) else { return false };
        // Each factor of two in the step halves the number of values that the variable takes.
        let period = 1u128 << (bits - step.trailing_zeros());
        if exit.count.max.is_some_and(|max| u128::from(max) < period) {
            return true;
        }
        // Flags rule out wrapping if poison would be undefined behaviour, as in an address. But they
        // speak only of the iterations that really run, so nothing else may end the loop.
        let Expander { ref func, cx, flow, .. } = self.expander;
        let is_defined = is_defined_at(func, cx, flow, iv.phi, func.terminator(exit.block));
        let id = iv.affine.in_loop;
        let mut scev = self.expander.scev();
        is_defined
            && scev.exits(id).len() == 1
            && scev.always_continues(id)
            && !scev.promised_no_wrap(iv.phi, id).is_empty()
    }

    /// Whether `iv` is used by anything but its own increment and the old test.
    fn has_other_users(&self, iv: InductionVariable, old_test: Value) -> bool {
        let mut users = self.uses.users(iv.phi).iter().chain(self.uses.users(iv.next));
        users.any(|&user| user != iv.phi && user != iv.next && user != old_test)
    }

    /// Expands the value that `iv` has when `branch` exits, after `exit_count` back edges.
    fn plan_test(
        &mut self,
        iv: InductionVariable,
        exit_count: Expr,
        branch: Value,
    ) -> Option<ExitTest> {
        let expander = &mut self.expander;
        let id = iv.affine.in_loop;
        let (preheader, latch) = expander.preheader_and_latch(id)?;
        let func = &*expander.func;
        // At the latch the incremented value is tested, so that the old one need not stay live.
        let is_post_increment = func.block_of(branch) == Some(latch);
        let tested = if is_post_increment { iv.next } else { iv.phi };
        let may_be_poison = !is_defined_at(func, expander.cx, expander.flow, tested, branch);
        let steps_from_defined_phi = || {
            matches!(func.op(iv.next), Op::Gep(_) | Op::Binary(BinOp::Add))
                && func
                    .operands(iv.next)
                    .all(|operand| operand == iv.phi || func.as_int(operand).is_some())
                && is_defined_at(func, expander.cx, expander.flow, iv.phi, branch)
        };
        if may_be_poison && !expander.is_poison_only_by_flags(iv) && !steps_from_defined_phi() {
            return None;
        }

        // limit = start + increments * step
        let mut scev = expander.scev();
        let bits = scev.bits(iv.expr);
        let backedges = scev.extend_on_entry(Sign::Unsigned, exit_count, bits, id);
        let increments = scev.offset(backedges, if is_post_increment { 1 } else { 0 });
        let distance = scev.mul(increments, iv.affine.step);
        let limit = scev.add(iv.affine.start, distance);
        let budget = if self.eagerness == Eagerness::Force { u32::MAX } else { MAX_LIMIT_COST };
        if !expander.is_affordable(limit, budget) {
            return None;
        }
        let limit = expander.expand(limit, expander.func.terminator(preheader));
        let flagged_increment = may_be_poison.then_some(iv.next);
        Some(ExitTest { id, branch, tested, limit, flagged_increment })
    }
}
