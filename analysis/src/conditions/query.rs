//! Questions about one place in a function, for callers that do not walk it.

use gepard_ir::{Block, Context, FloatPredicate, Function, IntPredicate, Op, Value};

use super::{Conditions, dominating_edge};
use crate::{Analyses, Range};

/// What is known at one place in a function. The [module](super) has an example.
///
/// Making one reads every dominator of the place. To ask about all blocks, a single walk with
/// [`Conditions`] is cheaper.
pub struct ConditionsAt<'a> {
    func: &'a Function,
    cx: &'a Context,
    conditions: Conditions,
}

impl<'a> ConditionsAt<'a> {
    /// What holds at the start of `block`, and hence throughout it. In an unreachable block, no
    /// condition is known.
    pub fn block(
        func: &'a Function,
        cx: &'a Context,
        analyses: &mut Analyses,
        block: Block,
    ) -> Self {
        let mut conditions = Conditions::default();
        let (cfg, dom) = analyses.dominators(func);
        if !cfg.is_reachable(block) {
            return Self { func, cx, conditions };
        }
        // Go down from the entry, so that the nearest conditions are the newest facts.
        let dominators: Vec<Block> =
            std::iter::successors(Some(block), |&block| dom.idom(block)).collect();
        for &dominator in dominators.iter().rev() {
            if let Some((source, successor)) = dominating_edge(cfg, dom, dominator) {
                conditions.learn_edge(func, source, successor);
            }
            if dominator != block {
                for inst in func.insts(dominator) {
                    conditions.learn_assume(func, cx, inst);
                }
            }
        }
        Self { func, cx, conditions }
    }

    /// What holds just before `inst`. This adds the assumptions that precede it in its block.
    ///
    /// # Panics
    /// If `inst` is not an instruction in a block.
    pub fn before(
        func: &'a Function,
        cx: &'a Context,
        analyses: &mut Analyses,
        inst: Value,
    ) -> Self {
        let block = func.block_of(inst).expect("the place is an instruction in a block");
        let mut here = Self::block(func, cx, analyses, block);
        for earlier in func.insts(block).take_while(|&earlier| earlier != inst) {
            here.conditions.learn_assume(func, cx, earlier);
        }
        here
    }

    /// The range of an integer of up to 64 bits; `None` for other types.
    pub fn range(&self, value: Value) -> Option<Range> {
        self.conditions.range(self.func, self.cx, value)
    }

    /// The value of an `i1`, if it is known.
    pub fn decide(&self, condition: Value) -> Option<bool> {
        let by_operands = match self.func.op(condition) {
            Op::ICmp(predicate) => {
                let [left, right] = self.func.unpack(condition);
                self.compare(predicate, left, right)
            }
            _ => self.conditions.decide_comparison(self.func, self.cx, condition),
        };
        by_operands.or_else(|| Some(self.range(condition)?.as_single()? == 1))
    }

    /// The result of `icmp predicate left, right`, if it is known.
    pub fn compare(&self, predicate: IntPredicate, left: Value, right: Value) -> Option<bool> {
        if self.func.is_constant(left) && !self.func.is_constant(right) {
            return self.compare(predicate.swapped(), right, left);
        }
        let by_facts = self.conditions.compare(self.func, self.cx, predicate, left, right);
        by_facts.or_else(|| self.range(left)?.compare(predicate, self.range(right)?))
    }

    /// The result of `fcmp predicate left, right`, if it is known.
    pub fn compare_floats(
        &self,
        predicate: FloatPredicate,
        left: Value,
        right: Value,
    ) -> Option<bool> {
        if self.func.is_constant(left) {
            return self.conditions.compare_floats(predicate.swapped(), right, left);
        }
        self.conditions.compare_floats(predicate, left, right)
    }
}
