//! If-conversion: a branch around a little speculatable work becomes selects, and two tests of one
//! value become one. In LLVM these are parts of `simplifycfg`.
//!
//! ```text
//!  triangle        diamond
//!    head            head               head: the arms' instructions
//!    |  \            /  \                     %x = select %c, %a, %b
//!    |  arm        arm  arm       =>          br join
//!    |  /            \  /
//!    join            join
//! ```
//!
//! Blocks are visited in postorder, so nested conditionals collapse from the inside. The peephole
//! rules turn the selects into minima, maxima, absolute values and logic where they can.
//!
//! Needs: the CFG. Changes edges. Cost: linear.
//! Gives up on: branches with weights, which are predictable, stores that only one side makes, and
//! very wide joins.

use gepard_analysis::{Analyses, is_dereferenceable};
use gepard_edit::size::inst_size;
use gepard_edit::{Changed, Eagerness, Rewriter, cfg, speculate};
use gepard_ir::{
    Attachments, BinOp, Block, Context, EntityRef, Function, Intrinsic, KnownMd, MdKind, Op, Type,
    Value,
};

/// The most that a conversion may cost, in the units of [`inst_size`]: both arms, and each select
/// but the first, which replaces the branch. It trades wasted work against a misprediction.
const MAX_COST: u32 = 4;
/// The same when the pass is forced.
const MAX_COST_IF_FORCED: u32 = 16;
/// The cost of a speculated load, in the same units. It is slower than arithmetic.
const LOAD_COST: u32 = 2;
/// The cost of a select of vectors, which first has to spread its condition over a register.
const VECTOR_SELECT_COST: u32 = 4;
/// The cost of a select of floats that no comparison of such floats decides. Its operands go to the
/// general registers and back, and all that uses it has to wait for that.
const FLOAT_SELECT_COST: u32 = 6;
/// The most that the second of two merged tests may cost: an `add` and an `icmp`.
const MAX_SECOND_TEST_COST: u32 = 2;
/// The most predecessors of a block whose phis are edited. Each edit scans their operands, so this
/// keeps the pass linear.
const MAX_PREDECESSORS: u32 = 32;
/// The most instructions in an arm, or in a join that is merged into the head. Nested conversions
/// move the same instructions again, so this too keeps the pass linear.
const MAX_BLOCK_LENGTH: usize = 32;

/// The memory that [`run`] reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    predecessor_counts: Vec<u32>,
}

/// Turns small conditionals into straight-line code.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    eagerness: Eagerness,
    scratch: &mut crate::Scratch,
) -> Changed {
    let cfg = analyses.cfg(func);
    let predecessor_counts = &mut scratch.if_convert.predecessor_counts;
    predecessor_counts.clear();
    predecessor_counts.extend(
        (0..cfg.block_bound()).map(|index| cfg.predecessors(Block::new(index)).len() as u32),
    );
    let budget = if eagerness == Eagerness::Force { MAX_COST_IF_FORCED } else { MAX_COST };
    let mut converter = Converter { rw: Rewriter::new(func, cx), predecessor_counts, budget };
    let mut changed = Changed::NO;
    for &block in cfg.rpo().iter().rev() {
        while let Some(branch) = converter.as_branch(block) {
            let mut progress = converter.try_merge_tests(block, branch);
            if !progress.any() {
                progress = converter.try_convert(block, branch);
            }
            if !progress.any() {
                break;
            }
            changed += progress;
        }
    }
    changed
}

struct Converter<'a> {
    rw: Rewriter<'a>,
    /// The number of edges into each block, kept current as edges change.
    predecessor_counts: &'a mut [u32],
    budget: u32,
}

/// A conditional branch without weights, to two different blocks other than its own.
#[derive(Clone, Copy)]
struct CondBranch {
    inst: Value,
    if_true: Block,
    if_false: Block,
}

impl CondBranch {
    /// The target other than `target`, if that is one of the two.
    fn other_target(self, target: Block) -> Option<Block> {
        if target == self.if_true {
            Some(self.if_false)
        } else if target == self.if_false {
            Some(self.if_true)
        } else {
            None
        }
    }
}

/// A triangle or diamond.
#[derive(Clone, Copy)]
struct Hammock {
    head: Block,
    join: Block,
    /// The predecessors of the join on the true and on the false side: an arm, or the head itself.
    true_side: Block,
    false_side: Block,
}

impl Hammock {
    fn arms(self) -> impl Iterator<Item = Block> {
        [self.true_side, self.false_side].into_iter().filter(move |&side| side != self.head)
    }
}

/// The stores that end the two arms of a diamond, and differ only in their values.
#[derive(Clone, Copy)]
struct MatchingStores {
    if_true: Value,
    if_false: Value,
}

impl Converter<'_> {
    fn as_branch(&self, block: Block) -> Option<CondBranch> {
        let func = &*self.rw.func;
        let &[if_true, if_false] = func.successors(block) else { return None };
        let inst = func.last_inst(block)?;
        let is_candidate = func.op(inst) == Op::Branch
            && if_true != if_false
            && if_true != block
            && if_false != block
            && self.rw.cx.attached(func.attachments(inst), KnownMd::Prof).is_none();
        is_candidate.then_some(CondBranch { inst, if_true, if_false })
    }

    /// Whether one edge is the only way into a block: its address is not taken either.
    fn has_single_entry(&self, block: Block) -> bool {
        self.predecessor_counts[block.index()] == 1 && self.rw.func.label(block).is_none()
    }

    fn has_few_predecessors(&self, block: Block) -> bool {
        self.predecessor_counts[block.index()] <= MAX_PREDECESSORS
    }

    /// The cost of running `block` up to `end` unconditionally, if that is safe and within budget.
    fn speculation_cost(&self, block: Block, end: Value) -> Option<u32> {
        let (func, cx) = (&*self.rw.func, self.rw.cx);
        let mut total = 0;
        for (position, inst) in func.insts(block).take_while(|&inst| inst != end).enumerate() {
            total += match func.op(inst) {
                Op::Load(access) if access.is_plain() && cx.has_fixed_size(func.ty(inst)) => {
                    let size = cx.store_size(func.ty(inst));
                    if !is_dereferenceable(func, cx, func.operand(inst, 0), size, access.align) {
                        return None;
                    }
                    LOAD_COST
                }
                // These may trap, or are too slow.
                Op::Binary(op) if op.is_division() || matches!(op, BinOp::FDiv | BinOp::FRem) => {
                    return None;
                }
                Op::Intrinsic(Intrinsic::FAbs, ..) => 1,
                Op::Intrinsic(..) if !func.ty(inst).is_int() => return None,
                op if op.is_computation() => inst_size(func, inst),
                _ => return None,
            };
            if total > self.budget || position >= MAX_BLOCK_LENGTH {
                return None;
            }
        }
        Some(total)
    }

    /// The cost of a select for each phi of `join` that differs for two predecessors. `None` if the
    /// join is too wide, or if one of them is an aggregate, which makes a poor select.
    fn phi_select_cost(&self, condition: Value, join: Block, a: Block, b: Block) -> Option<u32> {
        let func = &*self.rw.func;
        if !self.has_few_predecessors(join) {
            return None;
        }
        let mut cost = 0;
        for phi in func.phis(join) {
            if func.incoming_from(phi, a) != func.incoming_from(phi, b) {
                if func.ty(phi).is_aggregate() {
                    return None;
                }
                cost += select_cost(func, condition, func.ty(phi));
            }
        }
        Some(cost)
    }

    /// Moves all of `block` but its terminator ahead of the instruction `before`.
    fn hoist(&mut self, block: Block, before: Value) {
        let func = &mut *self.rw.func;
        while let Some(inst) = func.first_inst(block)
            && inst != func.terminator(block)
        {
            speculate(func, self.rw.cx, inst, before);
        }
    }
}

/// Triangles and diamonds.
impl Converter<'_> {
    fn try_convert(&mut self, head: Block, branch: CondBranch) -> Changed {
        let Some(hammock) = self.as_hammock(head, branch) else { return Changed::NO };
        let stores = self.matching_stores(hammock);
        let is_cheap =
            self.conversion_cost(hammock, stores).is_some_and(|cost| cost <= self.budget);
        if !is_cheap || hammock.join == head {
            return Changed::NO;
        }
        self.convert(branch.inst, hammock, stores);
        Changed(1)
    }

    fn as_hammock(&self, head: Block, branch: CondBranch) -> Option<Hammock> {
        let func = &*self.rw.func;
        // Where a target leads, if it can be an arm.
        let exit_of = |arm: Block| {
            let is_arm = self.has_single_entry(arm) && func.op(func.terminator(arm)) == Op::Jump;
            is_arm.then(|| func.successors(arm)[0])
        };
        let CondBranch { if_true, if_false, .. } = branch;
        match (exit_of(if_true), exit_of(if_false)) {
            (Some(join), _) if join == if_false => {
                Some(Hammock { head, join, true_side: if_true, false_side: head })
            }
            (_, Some(join)) if join == if_true => {
                Some(Hammock { head, join, true_side: head, false_side: if_false })
            }
            (Some(join), Some(other)) if join == other => {
                Some(Hammock { head, join, true_side: if_true, false_side: if_false })
            }
            _ => None,
        }
    }

    fn matching_stores(&self, hammock: Hammock) -> Option<MatchingStores> {
        let func = &*self.rw.func;
        if hammock.arms().count() < 2 {
            return None;
        }
        let if_true = func.prev_inst(func.terminator(hammock.true_side))?;
        let if_false = func.prev_inst(func.terminator(hammock.false_side))?;
        let is_plain_store = matches!(func.op(if_true), Op::Store(access) if access.is_plain());
        if !is_plain_store || func.op(if_true) != func.op(if_false) {
            return None;
        }
        let [true_value, true_address] = func.unpack(if_true);
        let [false_value, false_address] = func.unpack(if_false);
        let is_match = true_address == false_address
            && func.ty(true_value) == func.ty(false_value)
            && !func.ty(true_value).is_aggregate()
            && self.semantic_metadata(if_true) == self.semantic_metadata(if_false);
        is_match.then_some(MatchingStores { if_true, if_false })
    }

    /// The metadata of a store that passes interpret. Debug information gives each store a node of
    /// its own, which must not keep two from matching.
    fn semantic_metadata(&self, store: Value) -> Attachments {
        let all = self.rw.func.attachments(store);
        self.rw.cx.filter_attachments(all, |kind, _| matches!(kind, MdKind::Known(_)))
    }

    fn conversion_cost(&self, hammock: Hammock, stores: Option<MatchingStores>) -> Option<u32> {
        let mut work = 0;
        for arm in hammock.arms() {
            let end = match stores {
                Some(stores) if arm == hammock.true_side => stores.if_true,
                Some(stores) => stores.if_false,
                None => self.rw.func.terminator(arm),
            };
            work += self.speculation_cost(arm, end)?;
        }
        let func = &*self.rw.func;
        let Hammock { head, join, true_side, false_side } = hammock;
        let condition = func.operand(func.terminator(head), 0);
        let mut selects = self.phi_select_cost(condition, join, true_side, false_side)?;
        if let Some(stores) = stores {
            selects += select_cost(func, condition, func.ty(func.operand(stores.if_true, 0)));
        }
        Some(work + selects.saturating_sub(1))
    }

    fn convert(&mut self, branch: Value, hammock: Hammock, stores: Option<MatchingStores>) {
        let Hammock { head, join, true_side, false_side } = hammock;
        let cx = self.rw.cx;
        let condition = self.rw.func.operand(branch, 0);

        if let Some(MatchingStores { if_true: kept, if_false: removed }) = stores {
            // One store moves to the head, the arms go in front of it, and it stores a select.
            let true_value = self.rw.func.operand(kept, 0);
            let false_value = self.rw.func.operand(removed, 0);
            self.rw.func.move_before(branch, kept);
            self.rw.func.remove(removed);
            self.hoist(true_side, kept);
            self.hoist(false_side, kept);
            let select =
                Rewriter::before(self.rw.func, cx, kept).select(condition, true_value, false_value);
            self.rw.func.set_operand(kept, 0, select);
            self.rw.func.set_attachments(kept, self.semantic_metadata(kept));
        } else {
            for arm in hammock.arms() {
                self.hoist(arm, branch);
            }
        }

        // The two edges into the join become one, which carries a select for each phi.
        self.rw.func.edit_phis(join, |func, phi| {
            let true_value = func.incoming_from(phi, true_side).unwrap_or(phi);
            let false_value = func.incoming_from(phi, false_side).unwrap_or(phi);
            let select =
                Rewriter::before(func, cx, branch).select(condition, true_value, false_value);
            func.retain_incoming(phi, |_, source| source != true_side && source != false_side);
            func.add_incoming(phi, select, head);
        });
        for arm in hammock.arms() {
            self.rw.func.remove_block(arm);
        }
        self.rw.func.set_terminator(head, Op::Jump, &[], &[join]);
        self.predecessor_counts[join.index()] -= 1;

        // Merged with its join, the head can be an arm of an enclosing conditional.
        if self.has_single_entry(join)
            && self.rw.func.insts(join).nth(MAX_BLOCK_LENGTH).is_none()
            && self.rw.func.successors(join).iter().all(|&next| self.has_few_predecessors(next))
        {
            cfg::merge_blocks(self.rw.func, head, join);
        }
    }
}

/// Two branches in a row that have a target in common.
///
/// ```text
/// head:   br %first,  middle, shared
/// middle: br %second, target, shared
/// ```
struct TestPair {
    middle: Block,
    second: CondBranch,
    shared: Block,
    target: Block,
}

/// Merging tests.
impl Converter<'_> {
    fn as_test_pair(&self, middle: Block, shared: Block) -> Option<TestPair> {
        let second = self.as_branch(middle)?;
        let target = second.other_target(shared)?;
        self.has_single_entry(middle).then_some(TestPair { middle, second, shared, target })
    }

    /// Turns `if x >= a && x <= b` and the like into one branch on a range.
    fn try_merge_tests(&mut self, head: Block, first: CondBranch) -> Changed {
        let pair = self
            .as_test_pair(first.if_true, first.if_false)
            .or_else(|| self.as_test_pair(first.if_false, first.if_true));
        let Some(TestPair { middle, second, shared, target }) = pair else { return Changed::NO };
        let func = &*self.rw.func;
        let tested = tested_value(func, func.operand(first.inst, 0));
        let can_merge = tested.is_some()
            && tested == tested_value(func, func.operand(second.inst, 0))
            && target != head
            && self.has_few_predecessors(target)
            && self.phi_select_cost(func.operand(first.inst, 0), shared, head, middle) == Some(0)
            && self
                .speculation_cost(middle, second.inst)
                .is_some_and(|c| c <= MAX_SECOND_TEST_COST);
        if !can_merge {
            return Changed::NO;
        }

        // The merge pays only if the peephole rules fold the conjunction to one comparison.
        self.rw.move_to(second.inst);
        let reaches_middle = self.condition_to_reach(first, middle);
        let reaches_target = self.condition_to_reach(second, target);
        let never = self.rw.int(Type::I1, 0);
        let both = self.rw.select(reaches_middle, reaches_target, never);
        if !matches!(self.rw.func.op(both), Op::ICmp(_)) {
            return Changed::NO;
        }

        self.hoist(middle, first.inst);
        let func = &mut *self.rw.func;
        cfg::forget_edge(func, middle, shared);
        cfg::rename_predecessor(func, target, middle, head);
        func.remove_block(middle);
        func.set_terminator(head, Op::Branch, &[both], &[target, shared]);
        self.predecessor_counts[shared.index()] -= 1;
        Changed(1)
    }

    /// Builds the condition under which `branch` goes to `target`.
    fn condition_to_reach(&mut self, branch: CondBranch, target: Block) -> Value {
        let condition = self.rw.func.operand(branch.inst, 0);
        if target == branch.if_true { condition } else { self.rw.not(condition) }
    }
}

/// The cost of choosing between two values of type `ty`.
fn select_cost(func: &Function, condition: Value, ty: Type) -> u32 {
    let compares_such_floats =
        matches!(func.op(condition), Op::FCmp(_)) && func.ty(func.operand(condition, 0)) == ty;
    if ty.is_vector() {
        VECTOR_SELECT_COST
    } else if ty.float_kind().is_some() && !compares_such_floats {
        FLOAT_SELECT_COST
    } else {
        1
    }
}

/// The `x` of a condition `icmp x, C` or `icmp (add x, C1), C2`.
fn tested_value(func: &Function, condition: Value) -> Option<Value> {
    let has_constant_operand = |inst| func.as_int(func.operand(inst, 1)).is_some();
    if !matches!(func.op(condition), Op::ICmp(_)) || !has_constant_operand(condition) {
        return None;
    }
    let left = func.operand(condition, 0);
    let is_offset = func.op(left) == Op::Binary(BinOp::Add) && has_constant_operand(left);
    Some(if is_offset { func.operand(left, 0) } else { left })
}
