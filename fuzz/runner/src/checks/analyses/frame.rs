//! What has happened so far in one call, and the value that a closed form has there.

use std::collections::HashMap;
use std::ops::Range;

use gepard_analysis::Loop;
use gepard_analysis::scev::{Expr, ExprKind, Sign};
use gepard_ir::{ApInt, Block, Value};

use super::claims::Claims;

/// One running call.
pub struct Frame<'a> {
    pub claims: &'a Claims,
    /// The last value of each instruction that gave a well-defined scalar.
    pub values: HashMap<Value, ApInt>,
    /// The blocks that have run, in order.
    pub path: Vec<Block>,
    /// Where in the path the last `longjmp` landed.
    pub landing: Option<usize>,
    /// How many back edges each loop has taken since it was last entered.
    pub iterations: HashMap<Loop, u64>,
    /// The values whose closed form is yet to be checked. Phis wait until all of their block have
    /// changed.
    pub unchecked: Vec<Value>,
    /// The accesses since the last edge that went backwards. Alias analysis says nothing about two
    /// in different iterations.
    pub accesses: Vec<Access>,
}

/// One execution of a load or store.
#[derive(Clone)]
pub struct Access {
    pub inst: Value,
    pub addresses: Range<u64>,
}

/// An iteration of one loop, to stand in for its present one.
#[derive(Clone, Copy)]
struct Iteration {
    of_loop: Loop,
    number: u64,
}

impl<'a> Frame<'a> {
    pub fn new(claims: &'a Claims) -> Self {
        Self {
            claims,
            values: HashMap::new(),
            path: Vec::new(),
            landing: None,
            iterations: HashMap::new(),
            unchecked: Vec::new(),
            accesses: Vec::new(),
        }
    }

    /// The present value of an expression; `None` if a part of it has no well-defined value.
    pub fn evaluate(&self, expr: Expr) -> Option<ApInt> {
        self.evaluate_in(expr, None)
    }

    fn evaluate_in(&self, expr: Expr, earlier: Option<Iteration>) -> Option<ApInt> {
        let exprs = self.claims.scev.exprs();
        let bits = exprs.bits(expr);
        let value_of = |operand| self.evaluate_in(operand, earlier);
        let number = |value: i64| ApInt::from_signed(bits, value.into());
        match *exprs.kind(expr) {
            ExprKind::Constant(value) => Some(number(value)),
            ExprKind::Opaque(value) | ExprKind::Address(value) => {
                Some(self.values.get(&value)?.zext_or_trunc(bits))
            }
            ExprKind::Truncate(operand)
            | ExprKind::Extend(Sign::Unsigned, operand)
            | ExprKind::Frozen(operand) => Some(value_of(operand)?.zext_or_trunc(bits)),
            ExprKind::Extend(Sign::Signed, operand) => Some(value_of(operand)?.sext_or_trunc(bits)),
            ExprKind::Sum(constant, ref terms) => {
                let mut sum = number(constant);
                for term in terms {
                    sum = sum.add(&value_of(term.expr)?.mul(&number(term.factor)));
                }
                Some(sum)
            }
            ExprKind::Product(ref factors) => {
                let mut product = number(1);
                for &factor in factors {
                    product = product.mul(&value_of(factor)?);
                }
                Some(product)
            }
            ExprKind::Quotient(dividend, divisor) => {
                // A divisor of 0 counts as 1.
                let dividend = value_of(dividend)?;
                Some(dividend.udiv(&value_of(divisor)?).unwrap_or(dividend))
            }
            ExprKind::MinMax(kind, ref operands) => {
                let mut best = value_of(operands[0])?;
                for &operand in &operands[1..] {
                    let other = value_of(operand)?;
                    if !best.compare(kind.predicate(), &other) {
                        best = other;
                    }
                }
                Some(best)
            }
            ExprKind::Recurrence { in_loop, start, step } => {
                let steps = match earlier {
                    Some(iteration) if iteration.of_loop == in_loop => iteration.number,
                    _ => *self.iterations.get(&in_loop)?,
                };
                // The step may be a recurrence too, so each iteration's is added by itself.
                let mut sum = value_of(start)?;
                for number in 0..steps {
                    let iteration = Iteration { of_loop: in_loop, number };
                    sum = sum.add(&self.evaluate_in(step, Some(iteration))?);
                }
                Some(sum)
            }
        }
    }
}
