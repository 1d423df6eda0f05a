//! Evaluates a branch condition as it is at the end of one path through the CFG.
//!
//! A path here starts with the source of the threaded edge, where the dominating conditions hold.
//! A phi further on stands for its operand from the previous block of the path.

use gepard_analysis::conditions::Conditions;
use gepard_analysis::{Range, is_non_null, range_of};
use gepard_edit::branch::edge_taken;
use gepard_ir::{BinOp, Block, Constant, Context, Function, IntPredicate, Op, Value, fold};

/// The most operations that are evaluated between a phi and a branch. It keeps the cost of each
/// branch constant.
const MAX_DEPTH: u32 = 6;

pub struct PathEvaluator<'a> {
    pub func: &'a Function,
    pub cx: &'a Context,
    pub conditions: &'a Conditions,
}

impl PathEvaluator<'_> {
    /// The successor that `terminator`, which ends `path`, is sure to choose.
    pub fn edge_taken(&self, path: &[Block], terminator: Value) -> Option<usize> {
        let condition = self.evaluate(path, self.func.operand(terminator, 0), 0)?;
        edge_taken(self.func, terminator, condition)
    }

    /// Phi translation: looks through the phis of `path`. Returns the value behind them, and the
    /// path up to its definition. That is just the first block if it is defined there or earlier.
    fn translate<'p>(&self, mut path: &'p [Block], mut value: Value) -> (Value, &'p [Block]) {
        let func = self.func;
        loop {
            let position = match func.block_of(value) {
                Some(home) => path.iter().rposition(|&block| block == home).unwrap_or(0),
                None => 0,
            };
            if position > 0
                && func.op(value) == Op::Phi
                && let Some(incoming) = func.incoming_from(value, path[position - 1])
            {
                value = incoming;
                path = &path[..position];
            } else {
                return (value, &path[..=position]);
            }
        }
    }

    /// The constant that `value` is at the end of `path`.
    fn evaluate(&self, path: &[Block], value: Value, depth: u32) -> Option<Constant> {
        let func = self.func;
        let (value, path) = self.translate(path, value);
        if let Some(constant) = func.as_constant(value) {
            return Some(constant);
        }
        if path.len() == 1 {
            return self.evaluate_from_conditions(value);
        }
        let op = func.op(value);
        if depth == MAX_DEPTH || !op.is_computation() {
            return None;
        }
        let operand = |index| self.evaluate(path, func.operand(value, index), depth + 1);
        match op {
            Op::Select => operand(if operand(0)?.as_int()? == 1 { 1 } else { 2 }),
            // Each use of a frozen `undef` must see the same value, and the copy may pick another.
            Op::Freeze => operand(0).filter(|constant| constant.as_int().is_some()),
            Op::Cast(_) => self.fold(value, &[operand(0)?]),
            Op::ICmp(predicate) => match (operand(0), operand(1)) {
                (Some(left), Some(right)) => self.fold(value, &[left, right]),
                _ => self.compare(path, predicate, func.unpack(value)).map(Constant::bool),
            },
            Op::Binary(binary) => match (operand(0), operand(1)) {
                (Some(left), Some(right)) => self.fold(value, &[left, right]),
                // `false & x` and `true | x`.
                (left, right) if matches!(binary, BinOp::And | BinOp::Or) => {
                    let absorbing = Constant::bool(binary == BinOp::Or);
                    (left.or(right) == Some(absorbing)).then_some(absorbing)
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// The constant that the dominating conditions show a value from before the path to be.
    fn evaluate_from_conditions(&self, value: Value) -> Option<Constant> {
        if matches!(self.func.op(value), Op::ICmp(_))
            && let Some(truth) = self.conditions.decide(self.func, self.cx, value)
        {
            return Some(Constant::bool(truth));
        }
        self.conditions.tested_range(self.func, self.cx, value)?.as_constant()
    }

    /// The result of `inst` on these operands.
    fn fold(&self, inst: Value, operands: &[Constant]) -> Option<Constant> {
        // At run time the processor may take a denormal for zero.
        if operands[0].ty().scalar().is_float() {
            return None;
        }
        // The flags count: poison must show as such, since the copy of a `freeze` need not pick the
        // wrapped value.
        let func = self.func;
        fold::fold(self.cx, func.op(inst), func.ty(inst), func.flags(inst), operands)
    }

    /// Decides a comparison whose operands are not both constants.
    fn compare(
        &self,
        path: &[Block],
        predicate: IntPredicate,
        operands: [Value; 2],
    ) -> Option<bool> {
        let (func, cx) = (self.func, self.cx);
        let translated = operands.map(|operand| self.translate(path, operand).0);
        let (predicate, left, right) = match translated {
            [left, right] if func.is_constant(left) => (predicate.swapped(), right, left),
            [left, right] => (predicate, left, right),
        };
        if let Some(truth) = self.conditions.compare(func, cx, predicate, left, right) {
            return Some(truth);
        }
        // The simplifier has already tried what follows on the untranslated operands.
        if translated == operands {
            return None;
        }
        let constant = func.as_constant(right)?;
        let is_null_test = predicate.is_equality()
            && func.ty(left).is_pointer()
            && constant == Constant::Zero(func.ty(left));
        if is_null_test {
            return is_non_null(func, cx, left).then_some(predicate == IntPredicate::Ne);
        }
        range_of(func, cx, left)?.compare(predicate, Range::of_constant(constant)?)
    }
}
