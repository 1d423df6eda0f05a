//! Evaluates an expression at a given iteration of a loop, and so finds exit values.
//!
//! ```text
//! {a,+,s}        after n back edges is   a + s * n
//! {a,+,{s,+,t}}  after n back edges is   a + s * n + t * n * (n - 1) / 2
//! ```
//!
//! Gives up on: recurrences of higher degree.

use gepard_ir::Value;

use super::{Affine, Evolution, Expr, ExprKind, Sign, Term};
use crate::Loop;

impl Evolution<'_> {
    /// What a value of a loop holds in the last iteration, in terms of what is known before the
    /// loop.
    pub fn exit_value(&mut self, value: Value, id: Loop) -> Option<Expr> {
        let expr = self.of(value)?;
        let count = self.count(id).exact?;
        self.at_iteration(expr, id, count)
    }

    /// What `expr` is after the back edge of a loop has been taken `count` times; `None` without a
    /// closed form.
    pub fn at_iteration(&mut self, expr: Expr, id: Loop, count: Expr) -> Option<Expr> {
        if self.is_invariant(expr, id) {
            return Some(expr);
        }
        let kind = self.kind(expr).clone();
        if let ExprKind::Recurrence { in_loop, start, step } = kind {
            let growth = self.sum_of_steps(step, id, count)?;
            return if in_loop == id { Some(self.add(start, growth)) } else { None };
        }

        // Evaluate the operands, and build the same operation from them.
        let bits = self.bits(expr);
        let mut operands = kind.operands();
        for operand in &mut operands {
            *operand = self.at_iteration(*operand, id, count)?;
        }
        match kind {
            ExprKind::Truncate(_) => Some(self.truncate(operands[0], bits)),
            ExprKind::Extend(sign, _) => Some(self.extend_on_entry(sign, operands[0], bits, id)),
            ExprKind::Sum(constant, mut terms) => {
                for (term, operand) in terms.iter_mut().zip(operands) {
                    term.expr = operand;
                }
                Some(self.sum(bits, constant, &terms))
            }
            ExprKind::Product(_) => operands.into_iter().reduce(|a, b| self.mul(a, b)),
            ExprKind::Quotient(..) => Some(self.quotient(operands[0], operands[1])),
            ExprKind::MinMax(op, _) => operands.into_iter().reduce(|a, b| self.min_max(op, a, b)),
            _ => None,
        }
    }

    /// The total of the first `count` steps. The steps are frozen: one that is never taken may be
    /// poison, and `poison * 0` is not 0.
    fn sum_of_steps(&mut self, step: Expr, id: Loop, count: Expr) -> Option<Expr> {
        let bits = self.bits(step);
        let n = self.extend_on_entry(Sign::Unsigned, count, bits, id);
        if self.is_invariant(step, id) {
            let step = self.frozen(step);
            return Some(self.mul(step, n));
        }
        let Affine { start: first_step, step: growth, .. } = self.affine_in(step, id)?;

        // `n * (n - 1) / 2` would lose its top bit before the division. So halve first: with
        // `half = n / 2`, it is `half * (2 * n - 1 - 2 * half)`. The divisor 2 needs two bits.
        let wide_count = self.extend(Sign::Unsigned, count, self.bits(count).max(2));
        let wide_bits = self.bits(wide_count);
        let two = self.constant(wide_bits, 2);
        let half = self.quotient(wide_count, two);
        let half = self.resize(Sign::Unsigned, half, bits);
        let odd_factor =
            self.sum(bits, -1, &[Term { factor: 2, expr: n }, Term { factor: -2, expr: half }]);
        let n_choose_2 = self.mul(half, odd_factor);

        let growth = self.frozen(growth);
        let linear = self.sum_of_steps(first_step, id, count)?;
        let quadratic = self.mul(n_choose_2, growth);
        Some(self.add(linear, quadratic))
    }
}
