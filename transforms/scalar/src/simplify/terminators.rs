//! Branches, switches and invokes.

use gepard_analysis::{Range, range_of};
use gepard_edit::branch::{
    branch_weights, edge_taken, known_successor, set_branch_weights, swap_targets,
};
use gepard_edit::cfg;
use gepard_ir::{BinOp, Block, CastOp, Function, IntPredicate, Op, Value};
use smallvec::SmallVec;

use super::Simplifier;

/// The most cases of a switch whose list is edited; longer ones are left to the back end's tables.
const MAX_EDITED_CASES: usize = 8;

/// Whether entering a block is undefined behaviour.
fn is_dead_end(func: &Function, block: Block) -> bool {
    func.first_inst(block).is_some_and(|first| func.op(first) == Op::Unreachable)
}

impl Simplifier<'_> {
    fn fold_to_jump(&mut self, block: Block, target: Block) {
        cfg::fold_to_jump(self.rw.func, block, target);
        self.note_changed_edges();
    }

    pub(super) fn visit_branch(&mut self, block: Block, branch: Value) {
        if let Some(plain) = self.rw.as_not(self.rw.func.operand(branch, 0)) {
            self.rw.func.set_operand(branch, 0, plain);
            swap_targets(self.rw.func, self.rw.cx, block);
            self.note_changed_edges();
        }
        let func = &*self.rw.func;
        let &[yes, no] = func.successors(block) else { return };
        let target = known_successor(func, block).or_else(|| {
            match self.facts.decide(func, self.rw.cx, func.operand(branch, 0)) {
                Some(truth) => Some(if truth { yes } else { no }),
                None if yes == no || is_dead_end(func, no) => Some(yes),
                None => is_dead_end(func, yes).then_some(no),
            }
        });
        if let Some(target) = target {
            self.fold_to_jump(block, target);
        }
    }

    pub(super) fn visit_switch(&mut self, block: Block, switch: Value) {
        if let Some(target) = known_successor(self.rw.func, block) {
            return self.fold_to_jump(block, target);
        }
        while self.undo_selector_operation(switch).is_some() {
            self.rw.changed.bump();
        }
        let (func, selector) = (&*self.rw.func, self.rw.func.operand(switch, 0));
        let range = self
            .facts
            .tested_range(func, self.rw.cx, selector)
            .into_iter()
            .chain(range_of(func, self.rw.cx, selector))
            .reduce(Range::refined);
        if let Some(edge) =
            range.and_then(Range::as_constant).and_then(|known| edge_taken(func, switch, known))
        {
            return self.fold_to_jump(block, func.successors(block)[edge]);
        }
        if func.operand_count(switch) <= MAX_EDITED_CASES + 1 {
            self.prune_cases(block, switch, range);
        }
    }

    /// A switch on `x + c`, or on an extension of `x` that fits all cases, becomes one on `x`.
    fn undo_selector_operation(&mut self, switch: Value) -> Option<()> {
        let func = &mut *self.rw.func;
        let selector = func.operand(switch, 0);
        let op =
            Some(func.op(selector)).filter(|_| Range::width_of(func.ty(selector)).is_some())?;
        let inner = func.operands(selector).next()?;
        let (ty, unused) = (func.ty(inner), 64u32.checked_sub(func.ty(inner).int_bits()?)?);
        let cases = || func.operands(switch).skip(1);
        let subtrahend = match op {
            Op::Binary(BinOp::Add) if func.op(inner) != Op::Phi => {
                func.as_int(func.operand(selector, 1))?
            }
            Op::Cast(CastOp::ZExt)
                if cases().all(|c| func.as_int(c).is_some_and(|c| c << unused >> unused == c)) =>
            {
                0
            }
            Op::Cast(CastOp::SExt)
                if cases()
                    .all(|c| func.as_signed(c).is_some_and(|c| c << unused >> unused == c)) =>
            {
                0
            }
            _ => return None,
        };
        for index in 1..func.operand_count(switch) {
            let case =
                func.int(ty, func.as_int(func.operand(switch, index))?.wrapping_sub(subtrahend));
            func.set_operand(switch, index, case);
        }
        func.set_operand(switch, 0, inner);
        Some(())
    }

    /// Drops cases that cannot happen or that go where the default does. With one case left, the
    /// switch is a branch.
    fn prune_cases(&mut self, block: Block, switch: Value, range: Option<Range>) {
        let (func, cx) = (&mut *self.rw.func, self.rw.cx);
        let targets: SmallVec<[Block; 8]> = func.successors(block).into();
        let can_happen = |&edge: &usize| {
            let is_in_range = range
                .zip(func.as_int(func.operand(switch, edge)))
                .is_none_or(|(r, c)| r.contains(c));
            is_in_range && !is_dead_end(func, targets[edge])
        };
        let mut edges: SmallVec<[usize; 8]> = (1..targets.len()).filter(can_happen).collect();
        let is_exhaustive =
            is_dead_end(func, targets[0]) || range.is_some_and(|r| r.span() < edges.len() as u64);
        // A larger switch without a default makes a table without a bounds check.
        let default = if is_exhaustive && edges.len() <= 3 && !edges.is_empty() {
            edges.remove(0)
        } else {
            0
        };
        edges.retain(|edge| targets[*edge] != targets[default]);
        edges.insert(0, default);
        if edges.len() == targets.len() && edges.len() > 2 {
            return;
        }
        (0..targets.len())
            .filter(|edge| !edges.contains(edge))
            .for_each(|e| cfg::forget_edge(func, block, targets[e]));
        let (selector, weights) = (func.operand(switch, 0), branch_weights(func, cx, switch));
        let mut operands: SmallVec<[Value; 8]> =
            edges.iter().map(|&edge| func.operand(switch, edge)).collect();
        operands[0] = selector;
        let (op, operands) = match *operands {
            [_] => (Op::Jump, &[][..]),
            [_, case] => {
                self.rw.move_to(switch);
                operands[0] = self.rw.icmp(IntPredicate::Eq, selector, case);
                edges.swap(0, 1);
                (Op::Branch, &operands[..1])
            }
            _ => (Op::Switch, &operands[..]),
        };
        let kept: SmallVec<[Block; 8]> = edges.iter().map(|&edge| targets[edge]).collect();
        let attachments = self.rw.func.attachments(switch);
        self.rw.func.set_terminator(block, op, operands, &kept);
        if op != Op::Jump {
            let weights = weights
                .map(|all| edges.iter().map(|&edge| all[edge]).collect::<SmallVec<[u32; 8]>>());
            self.rw.func.set_attachments(switch, attachments);
            set_branch_weights(self.rw.func, cx, switch, weights.as_deref());
        }
        self.note_changed_edges();
        if op == Op::Branch {
            self.visit_branch(block, switch);
        }
    }

    pub(super) fn visit_invoke(&mut self, block: Block, invoke: Value) {
        if self.rw.func.call_site(self.rw.cx, invoke).is_some_and(|call| call.may_unwind()) {
            return self.memory.note_effects(&self.rw, invoke);
        }
        cfg::invoke_to_call(self.rw.func, self.rw.cx, block);
        self.note_changed_edges();
        self.visit(block, invoke);
    }
}
