//! Branches, switches and invokes.

use gepard_analysis::{Range, range_of};
use gepard_edit::branch::{
    branch_weights, edge_taken, known_successor, set_branch_weights, swap_targets,
};
use gepard_edit::cfg;
use gepard_ir::{BinOp, Block, CastOp, Function, IntPredicate, Op, Value};
use smallvec::{SmallVec, smallvec};

use super::Simplifier;

/// The most cases of a switch that are pruned. Pruning is quadratic in them, and a longer switch is
/// likely to become a jump table anyway.
const MAX_PRUNED_CASES: usize = 8;
/// The most cases of an exhaustive switch of which one becomes the default, to save its comparison.
/// A larger switch keeps its unreachable default, which gives a jump table without a bounds check.
const MAX_CASES_FOR_NEW_DEFAULT: usize = 3;

/// The position of a switch's default among its successors. Case `i` has successor and operand `i`.
const DEFAULT_EDGE: usize = 0;

/// Positions among a terminator's successors.
type Edges = SmallVec<[usize; 8]>;

impl Simplifier<'_> {
    fn fold_to_jump(&mut self, block: Block, target: Block) {
        cfg::fold_to_jump(self.rw.func, block, target);
        self.rw.changed.bump();
    }

    pub(super) fn visit_branch(&mut self, block: Block, branch: Value) {
        if let Some(negated) = self.rw.as_not(self.rw.func.operand(branch, 0)) {
            self.rw.func.set_operand(branch, 0, negated);
            swap_targets(self.rw.func, self.rw.cx, block);
            self.rw.changed.bump();
        }
        if let Some(target) = self.only_target(block, branch) {
            self.fold_to_jump(block, target);
        }
    }

    /// The one successor that a conditional branch can go to.
    fn only_target(&self, block: Block, branch: Value) -> Option<Block> {
        let func = &*self.rw.func;
        let &[if_true, if_false] = func.successors(block) else { return None };
        if let Some(target) = known_successor(func, block) {
            return Some(target);
        }
        match self.conditions.decide(func, self.rw.cx, func.operand(branch, 0)) {
            Some(true) => Some(if_true),
            Some(false) => Some(if_false),
            None if if_true == if_false || is_unreachable(func, if_false) => Some(if_true),
            None if is_unreachable(func, if_true) => Some(if_false),
            None => None,
        }
    }

    pub(super) fn visit_switch(&mut self, block: Block, switch: Value) {
        if let Some(target) = known_successor(self.rw.func, block) {
            self.fold_to_jump(block, target);
            return;
        }
        while let Some(inner) = InnerSelector::of(self.rw.func, switch) {
            inner.install(self.rw.func, switch);
            self.rw.changed.bump();
        }

        let (func, cx) = (&*self.rw.func, self.rw.cx);
        let selector = func.operand(switch, 0);
        let tested = self.conditions.tested_range(func, cx, selector);
        let range = match (tested, range_of(func, cx, selector)) {
            (Some(tested), Some(computed)) => Some(tested.refined(computed)),
            (tested, computed) => tested.or(computed),
        };
        if let Some(constant) = range.and_then(Range::as_constant)
            && let Some(edge) = edge_taken(func, switch, constant)
        {
            self.fold_to_jump(block, func.successors(block)[edge]);
        } else if func.operand_count(switch) - 1 <= MAX_PRUNED_CASES {
            let edges = needed_edges(func, block, switch, range);
            let is_as_before = edges.len() == func.successors(block).len() && edges.len() > 2;
            if !is_as_before {
                self.rebuild_switch(block, switch, edges);
            }
        }
    }

    /// Keeps only some edges of a switch, of which the first is the new default. With one case left
    /// it becomes a branch, and with none a jump.
    fn rebuild_switch(&mut self, block: Block, switch: Value, mut edges: Edges) {
        let cx = self.rw.cx;
        let old_targets: SmallVec<[Block; 8]> = self.rw.func.successors(block).into();
        for (edge, &target) in old_targets.iter().enumerate() {
            if !edges.contains(&edge) {
                cfg::forget_edge(self.rw.func, block, target);
            }
        }
        let selector = self.rw.func.operand(switch, 0);
        let old_weights = branch_weights(self.rw.func, cx, switch);
        let mut operands: SmallVec<[Value; 8]> = SmallVec::new();
        let op = match edges[1..] {
            [] => Op::Jump,
            [case] => {
                self.rw.move_to(switch);
                let case_value = self.rw.func.operand(switch, case);
                operands.push(self.rw.icmp(IntPredicate::Eq, selector, case_value));
                // A branch has the edge for true first.
                edges.swap(0, 1);
                Op::Branch
            }
            _ => {
                operands.push(selector);
                operands.extend(edges[1..].iter().map(|&case| self.rw.func.operand(switch, case)));
                Op::Switch
            }
        };

        // `set_terminator` rewrites the instruction in place, so `switch` goes on naming it.
        let targets: SmallVec<[Block; 8]> = edges.iter().map(|&edge| old_targets[edge]).collect();
        let metadata = self.rw.func.attachments(switch);
        self.rw.func.set_terminator(block, op, &operands, &targets);
        if op != Op::Jump {
            let weights: Option<SmallVec<[u32; 8]>> =
                old_weights.map(|old| edges.iter().map(|&edge| old[edge]).collect());
            self.rw.func.set_attachments(switch, metadata);
            set_branch_weights(self.rw.func, cx, switch, weights.as_deref());
        }
        self.rw.changed.bump();
        if op == Op::Branch {
            self.visit_branch(block, switch);
        }
    }

    pub(super) fn visit_invoke(&mut self, block: Block, invoke: Value) {
        if self.rw.func.call_site(self.rw.cx, invoke).is_some_and(|call| call.may_unwind()) {
            self.memory.visit_other(&self.rw, invoke);
            return;
        }
        cfg::invoke_to_call(self.rw.func, self.rw.cx, block);
        self.rw.changed.bump();
        self.visit(block, invoke);
    }
}

/// Whether entering a block is undefined behaviour.
fn is_unreachable(func: &Function, block: Block) -> bool {
    func.first_inst(block).is_some_and(|first| func.op(first) == Op::Unreachable)
}

/// The edges that a switch needs, its default first. That leaves out the cases that cannot happen
/// when the selector is in `range`, and those that go where the default does.
fn needed_edges(func: &Function, block: Block, switch: Value, range: Option<Range>) -> Edges {
    let targets = func.successors(block);
    let can_happen = |&case: &usize| {
        let is_in_range = match (range, func.as_int(func.operand(switch, case))) {
            (Some(range), Some(value)) => range.contains(value),
            _ => true,
        };
        is_in_range && !is_unreachable(func, targets[case])
    };
    let cases: Edges = (1..targets.len()).filter(can_happen).collect();
    let is_exhaustive = is_unreachable(func, targets[DEFAULT_EDGE])
        || range.is_some_and(|range| range.span() < cases.len() as u64);
    let default = if is_exhaustive && (1..=MAX_CASES_FOR_NEW_DEFAULT).contains(&cases.len()) {
        cases[0]
    } else {
        DEFAULT_EDGE
    };
    let mut edges: Edges = smallvec![default];
    edges.extend(cases.into_iter().filter(|&case| targets[case] != targets[default]));
    edges
}

/// The `x` of a switch on `x + offset`, or on an extension of `x` that can produce every case.
struct InnerSelector {
    value: Value,
    offset: u64,
}

impl InnerSelector {
    fn of(func: &Function, switch: Value) -> Option<Self> {
        let selector = func.operand(switch, 0);
        // Cases must fit 64 bits.
        Range::width_of(func.ty(selector))?;
        let value = func.operands(selector).next()?;
        let unused_bits = u64::BITS.checked_sub(func.ty(value).int_bits()?)?;
        let cases = || func.operands(switch).skip(1);
        let fits_unsigned =
            |case| func.as_int(case).is_some_and(|n| n << unused_bits >> unused_bits == n);
        let fits_signed =
            |case| func.as_signed(case).is_some_and(|n| n << unused_bits >> unused_bits == n);
        let offset = match func.op(selector) {
            // Switching on a phi rather than on its increment would keep both alive.
            Op::Binary(BinOp::Add) if func.op(value) != Op::Phi => {
                func.as_int(func.operand(selector, 1))?
            }
            Op::Cast(CastOp::ZExt) if cases().all(fits_unsigned) => 0,
            Op::Cast(CastOp::SExt) if cases().all(fits_signed) => 0,
            _ => return None,
        };
        Some(Self { value, offset })
    }

    /// Makes it the selector, and adjusts the cases.
    fn install(self, func: &mut Function, switch: Value) {
        let ty = func.ty(self.value);
        for index in 1..func.operand_count(switch) {
            let old = func.as_int(func.operand(switch, index)).expect("a case is an integer");
            let new = func.int(ty, old.wrapping_sub(self.offset));
            func.set_operand(switch, index, new);
        }
        func.set_operand(switch, 0, self.value);
    }
}
