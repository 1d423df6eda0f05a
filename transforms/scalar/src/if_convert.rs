//! If-conversion: a branch around a little harmless work becomes selects, and two tests of one
//! value become one.
//!
//! Blocks are visited in postorder, so nested conditionals collapse from the inside. The peephole
//! rules turn the selects into minima, maxima, absolute values and logic where they can.
//!
//! Needs: the graph. Changes edges. Cost: linear.
//! Gives up on: branches with weights, which are predictable, stores that only one side makes, and
//! very wide joins.

use gepard_analysis::{Analyses, is_dereferenceable};
use gepard_edit::size::inst_size;
use gepard_edit::{Changed, Eagerness, Rewriter, cfg};
use gepard_ir::{
    Attachments, BinOp, Block, Context, EntityRef, Function, KnownMd, MdKind, Op, Type, Value,
};

/// The most that a conversion adds to the shorter way through: both arms, and each select but the
/// first.
const MAX_COST: u32 = 4;
const MAX_COST_IF_EAGER: u32 = 16;
/// The most predecessors of a join, and the most instructions in an arm or in a join that is
/// merged.
const MAX_WIDTH: usize = 32;

/// The memory that [`run`] reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    /// How many edges lead to each block.
    entries: Vec<u32>,
}

/// Turns small conditionals into straight code.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    eagerness: Eagerness,
    scratch: &mut crate::Scratch,
) -> Changed {
    let (cfg, entries) = (analyses.cfg(func), &mut scratch.if_convert.entries);
    entries.clear();
    entries.extend(
        (0..cfg.block_bound()).map(|index| cfg.predecessors(Block::new(index)).len() as u32),
    );
    let budget = if eagerness == Eagerness::Force { MAX_COST_IF_EAGER } else { MAX_COST };
    let (mut converter, mut changed) =
        (Converter { rw: Rewriter::new(func, cx), entries, budget }, Changed::NO);
    for &block in cfg.rpo().iter().rev() {
        while converter.merge_tests(block).or_else(|| converter.convert(block)).is_some() {
            changed.bump();
        }
    }
    if changed.any() {
        analyses.invalidate();
    }
    changed
}

struct Converter<'a> {
    rw: Rewriter<'a>,
    entries: &'a mut [u32],
    budget: u32,
}

impl Converter<'_> {
    /// The branch that ends `block`, and its two different targets.
    fn as_branch(&self, block: Block) -> Option<(Value, [Block; 2])> {
        let func = &*self.rw.func;
        let (&[yes, no], Some(branch)) = (func.successors(block), func.last_inst(block)) else {
            return None;
        };
        let is_open = func.op(branch) == Op::Branch && yes != no && yes != block && no != block;
        (is_open && self.rw.cx.attached(func.attachments(branch), KnownMd::Prof).is_none())
            .then_some((branch, [yes, no]))
    }

    fn is_private(&self, block: Block) -> bool {
        self.entries[block.index()] == 1 && self.rw.func.label(block).is_none()
    }

    /// Where a block leads that only `head` enters and that ends with a jump.
    fn arm_exit(&self, arm: Block) -> Option<Block> {
        let func = &*self.rw.func;
        (self.is_private(arm) && func.op(func.terminator(arm)) == Op::Jump)
            .then(|| func.successors(arm)[0])
    }

    /// The attachments of a store that mean something to passes. Debug information gives each store
    /// one of its own.
    fn promises(&self, store: Value) -> Attachments {
        self.rw.cx.filter_attachments(self.rw.func.attachments(store), |kind, _| {
            matches!(kind, MdKind::Known(_))
        })
    }

    /// The stores that end two arms, if they differ only in their value.
    fn twin_stores(&self, arms: [Block; 2]) -> Option<[Value; 2]> {
        let func = &*self.rw.func;
        let [a, b] = arms.map(|arm| func.prev_inst(func.terminator(arm)));
        let (a, b) = a
            .zip(b)
            .filter(|&(a, _)| matches!(func.op(a), Op::Store(access) if access.is_plain()))?;
        let target =
            |store| (self.promises(store), func.operand(store, 1), func.ty(func.operand(store, 0)));
        (func.op(a) == func.op(b) && target(a) == target(b) && !target(a).2.is_aggregate())
            .then_some([a, b])
    }

    /// The cost of always running a block up to `end`.
    fn speculation_cost(&self, block: Block, end: Value) -> Option<u32> {
        let (func, cx) = (&*self.rw.func, self.rw.cx);
        let mut insts = func.insts(block).take_while(|&inst| inst != end).enumerate();
        insts.try_fold(0, |sum, (count, inst)| {
            let cost = match func.op(inst) {
                Op::Load(access) if access.is_plain() && cx.has_fixed_size(func.ty(inst)) => {
                    let size = cx.store_size(func.ty(inst));
                    is_dereferenceable(func, cx, func.operand(inst, 0), size, access.align)
                        .then_some(2)?
                }
                Op::Binary(op) if op.is_division() || matches!(op, BinOp::FDiv | BinOp::FRem) => {
                    return None;
                }
                Op::Intrinsic(..) if !func.ty(inst).is_int() => return None,
                op if op.is_computation() => inst_size(func, inst),
                _ => return None,
            };
            Some(sum + cost).filter(|&sum| sum <= self.budget && count < MAX_WIDTH)
        })
    }

    fn hoist(&mut self, block: Block, before: Value) {
        let func = &mut *self.rw.func;
        while let Some(inst) = func.first_inst(block).filter(|&inst| inst != func.terminator(block))
        {
            gepard_edit::speculate(func, self.rw.cx, inst, before);
        }
    }

    /// Converts the triangle or diamond that starts at `head`.
    fn convert(&mut self, head: Block) -> Option<()> {
        let (branch, [yes, no]) = self.as_branch(head)?;
        let (join, sources) = match (self.arm_exit(yes), self.arm_exit(no)) {
            (Some(exit), _) if exit == no => (no, [yes, head]),
            (_, Some(exit)) if exit == yes => (yes, [head, no]),
            (Some(a), Some(b)) if a == b => (a, [yes, no]),
            _ => return None,
        };
        let arms = || sources.into_iter().filter(|&source| source != head);
        let stores = self.twin_stores(sources).filter(|_| !sources.contains(&head));
        let end = |arm| {
            stores.map_or(self.rw.func.terminator(arm), |stores| {
                stores[usize::from(arm != sources[0])]
            })
        };
        let work: u32 =
            arms().map(|arm| self.speculation_cost(arm, end(arm))).sum::<Option<_>>()?;
        let selects = self.select_count(join, sources)? + u32::from(stores.is_some());
        if join == head || work + selects.saturating_sub(1) > self.budget {
            return None;
        }
        let (cx, condition) = (self.rw.cx, self.rw.func.operand(branch, 0));
        // One store waits here, and the arms go in front of it.
        stores.inspect(|&[kept, _]| self.rw.func.move_before(branch, kept));
        let stored = stores.map(|stores| stores.map(|store| self.rw.func.operand(store, 0)));
        stores.inspect(|&[_, twin]| self.rw.func.remove(twin));
        arms().for_each(|arm| self.hoist(arm, stores.map_or(branch, |[kept, _]| kept)));
        if let (Some([kept, _]), Some([yes, no])) = (stores, stored) {
            let chosen = Rewriter::before(self.rw.func, cx, kept).select(condition, yes, no);
            self.rw.func.set_operand(kept, 0, chosen);
            self.rw.func.set_attachments(kept, self.promises(kept));
        }
        self.rw.func.edit_phis(join, |func, phi| {
            let [yes, no] = sources.map(|source| func.incoming_from(phi, source).unwrap_or(phi));
            let chosen = Rewriter::before(func, cx, branch).select(condition, yes, no);
            func.retain_incoming(phi, |_, source| !sources.contains(&source));
            func.add_incoming(phi, chosen, head);
        });
        arms().for_each(|arm| self.rw.func.remove_block(arm));
        self.rw.func.set_terminator(head, Op::Jump, &[], &[join]);
        self.entries[join.index()] -= 1;
        let is_narrow = |&next: &Block| self.entries[next.index()] as usize <= MAX_WIDTH;
        if self.is_private(join)
            && self.rw.func.insts(join).nth(MAX_WIDTH).is_none()
            && self.rw.func.successors(join).iter().all(is_narrow)
        {
            cfg::merge_blocks(self.rw.func, head, join);
        }
        Some(())
    }

    /// How many phis of `join` tell two of its sources apart; `None` if one of them makes a poor
    /// select.
    fn select_count(&self, join: Block, [a, b]: [Block; 2]) -> Option<u32> {
        let func = &*self.rw.func;
        let is_narrow = self.entries[join.index()] as usize <= MAX_WIDTH;
        let mut differing =
            func.phis(join).filter(|&phi| func.incoming_from(phi, a) != func.incoming_from(phi, b));
        is_narrow.then(|| {
            differing.try_fold(0, |sum, phi| (!func.ty(phi).is_aggregate()).then_some(sum + 1))
        })?
    }

    /// `if x >= a && x <= b` and the like become one branch on a range.
    fn merge_tests(&mut self, head: Block) -> Option<()> {
        let (first, targets) = self.as_branch(head)?;
        let (side, second, inner) = [0, 1].into_iter().find_map(|side| {
            let (second, inner) =
                self.as_branch(targets[side]).filter(|_| self.is_private(targets[side]))?;
            inner.contains(&targets[1 - side]).then_some((side, second, inner))
        })?;
        let (next, shared, func) = (targets[side], targets[1 - side], &*self.rw.func);
        let [a, b] = [first, second].map(|branch| func.operand(branch, 0));
        let own = inner[usize::from(inner[0] == shared)];
        if tested_value(func, a)? != tested_value(func, b)?
            || own == head
            || self.entries[own.index()] as usize > MAX_WIDTH
            || self.select_count(shared, [head, next])? > 0
            || self.speculation_cost(next, second)? > 2
        {
            return None;
        }
        // Each condition is turned so that it holds on the way to `own`.
        self.rw.move_to(second);
        let [a, b] = [(a, side == 0), (b, inner[0] == own)]
            .map(|(test, holds)| if holds { test } else { self.rw.not(test) });
        let never = self.rw.int(Type::I1, 0);
        let both = Some(self.rw.select(a, b, never))
            .filter(|&both| matches!(self.rw.func.op(both), Op::ICmp(_)))?;
        self.hoist(next, first);
        let func = &mut *self.rw.func;
        cfg::forget_edge(func, next, shared);
        cfg::rename_predecessor(func, own, next, head);
        func.remove_block(next);
        func.set_terminator(head, Op::Branch, &[both], &[own, shared]);
        self.entries[shared.index()] -= 1;
        Some(())
    }
}

/// The integer that a condition compares with a constant, perhaps after adding one.
fn tested_value(func: &Function, condition: Value) -> Option<Value> {
    let with_constant = |inst| func.as_int(func.operand(inst, 1)).map(|_| func.operand(inst, 0));
    let left = matches!(func.op(condition), Op::ICmp(_)).then(|| with_constant(condition))??;
    if func.op(left) == Op::Binary(BinOp::Add) {
        with_constant(left).or(Some(left))
    } else {
        Some(left)
    }
}
