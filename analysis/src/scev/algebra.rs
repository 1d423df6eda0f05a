//! Builds expressions in canonical form. Every rule here is an identity modulo the width, and needs
//! no fact about the program.
//!
//! The canonical form is a polynomial with sorted terms. Whatever is invariant in the innermost
//! loop of a sum or product moves inside the recurrence of that loop:
//!
//! ```text
//! 2 * (%a + 3) - %a        is   %a + 6
//! %p + 4 * {0,+,1}<%loop>  is   {%p,+,4}<%loop>
//! ```

use smallvec::SmallVec;

use super::expr::{ExprType, Rank};
use super::{Expr, ExprKind, Exprs, MinMax, Sign, Term};
use crate::range::sign_extend;
use crate::{Loop, Range};

/// The most terms that multiplying out two sums may give. It allows `(a + b) * (c + d)`, and keeps
/// a chain of products from growing exponentially.
const MAX_DISTRIBUTED_TERMS: usize = 4;

type Terms = SmallVec<[Term; 8]>;

impl Exprs {
    /// `a + b`, of which one may be a pointer.
    pub fn add(&mut self, a: Expr, b: Expr) -> Expr {
        self.sum(self.bits(a), 0, &[Term { factor: 1, expr: a }, Term { factor: 1, expr: b }])
    }

    /// `a - b`. The difference of two pointers is an integer.
    pub fn sub(&mut self, mut a: Expr, mut b: Expr) -> Expr {
        if self.ty(b).is_pointer() {
            a = self.address(a);
            b = self.address(b);
        }
        self.sum(self.bits(a), 0, &[Term { factor: 1, expr: a }, Term { factor: -1, expr: b }])
    }

    /// `expr + constant`
    pub fn offset(&mut self, expr: Expr, constant: i64) -> Expr {
        self.sum(self.bits(expr), constant, &[Term { factor: 1, expr }])
    }

    /// `expr * factor`
    pub fn scale(&mut self, expr: Expr, factor: i64) -> Expr {
        self.sum(self.bits(expr), 0, &[Term { factor, expr }])
    }

    /// `constant + terms...`. A pointer may appear once, with a factor of 1.
    pub fn sum(&mut self, bits: u32, mut constant: i64, terms: &[Term]) -> Expr {
        if let (0, &[Term { factor: 1, expr }]) = (constant, terms) {
            return expr;
        }
        // Distribute each factor over its term, so that no sum is nested in another.
        let mut flat = Terms::new();
        for &Term { factor, expr } in terms {
            debug_assert_eq!(self.bits(expr), bits);
            let (addend, inner) = self.as_sum(expr);
            constant = constant.wrapping_add(factor.wrapping_mul(addend));
            for &term in &inner {
                flat.push(Term { factor: factor.wrapping_mul(term.factor), ..term });
            }
        }
        merge_like_terms(&mut flat, bits);
        let constant = sign_extend(constant as u64, bits);
        match self.absorb_into_recurrence(bits, constant, &flat) {
            Some(absorbed) => absorbed,
            None => self.plain_sum(bits, constant, &flat),
        }
    }

    /// Any expression as a constant plus terms.
    pub fn as_sum(&self, expr: Expr) -> (i64, SmallVec<[Term; 2]>) {
        match self.kind(expr) {
            ExprKind::Constant(constant) => (*constant, SmallVec::new()),
            ExprKind::Sum(constant, terms) => (*constant, SmallVec::from_slice(terms)),
            _ => (0, SmallVec::from_slice(&[Term { factor: 1, expr }])),
        }
    }

    /// Interns a sum whose terms are already in canonical form.
    fn plain_sum(&mut self, bits: u32, constant: i64, terms: &[Term]) -> Expr {
        match *terms {
            [] => self.constant(bits, constant),
            [Term { factor: 1, expr }] if constant == 0 => expr,
            _ => {
                let pointer = terms
                    .iter()
                    .map(|term| self.expr_type(term.expr))
                    .find(|expr_type| expr_type.ty.is_pointer());
                let sum = ExprKind::Sum(constant, SmallVec::from_slice(terms));
                self.intern(sum, pointer.unwrap_or(ExprType::int(bits)), Rank::ALWAYS)
            }
        }
    }

    /// `x + {a,+,s} + {b,+,t}` is `{x + a + b,+,s + t}` for an invariant `x`. `None` if nothing can
    /// move.
    fn absorb_into_recurrence(&mut self, bits: u32, constant: i64, terms: &[Term]) -> Option<Expr> {
        let recurrences = terms.iter().filter_map(|term| match *self.kind(term.expr) {
            ExprKind::Recurrence { in_loop, .. } => Some((self.rank(term.expr), in_loop)),
            _ => None,
        });
        let (rank, innermost) = recurrences.max()?;

        let mut starts = Terms::new();
        let mut steps = Terms::new();
        // The terms that vary in the loop without being recurrences stay outside.
        let mut others = Terms::new();
        for &term in terms {
            match *self.kind(term.expr) {
                ExprKind::Recurrence { in_loop, start, step } if in_loop == innermost => {
                    starts.push(Term { expr: start, ..term });
                    steps.push(Term { expr: step, ..term });
                }
                _ if self.rank(term.expr) < rank => starts.push(term),
                _ => others.push(term),
            }
        }
        // A lone recurrence with nothing to absorb ends the recursion through `sum`.
        if constant == 0 && matches!(*starts, [Term { factor: 1, .. }]) {
            return None;
        }
        let start = self.sum(bits, constant, &starts);
        let step = self.sum(bits, 0, &steps);
        others.push(Term { factor: 1, expr: self.ranked_recurrence(innermost, rank, start, step) });
        Some(self.sum(bits, 0, &others))
    }

    /// `{start,+,step}<in_loop>`, where `rank` is that of the loop's header.
    pub(super) fn ranked_recurrence(
        &mut self,
        in_loop: Loop,
        rank: Rank,
        start: Expr,
        step: Expr,
    ) -> Expr {
        if self.as_signed(step) == Some(0) {
            return start;
        }
        self.intern(ExprKind::Recurrence { in_loop, start, step }, self.expr_type(start), rank)
    }

    /// Applies a linear function to a recurrence, by applying it to the start and the step. `None`
    /// if `expr` is not a recurrence.
    fn map_recurrence(
        &mut self,
        expr: Expr,
        mut map: impl FnMut(&mut Self, Expr) -> Expr,
    ) -> Option<Expr> {
        let ExprKind::Recurrence { in_loop, start, step } = *self.kind(expr) else { return None };
        let start = map(self, start);
        let step = map(self, step);
        Some(self.ranked_recurrence(in_loop, self.rank(expr), start, step))
    }

    /// `constant + terms...` at a width of `bits`, with each term passed through `map`.
    pub(super) fn map_sum(
        &mut self,
        sum: Expr,
        bits: u32,
        mut map: impl FnMut(&mut Self, Expr) -> Expr,
    ) -> Expr {
        let (constant, mut terms) = self.as_sum(sum);
        for term in &mut terms {
            term.expr = map(self, term.expr);
        }
        self.sum(bits, constant, &terms)
    }

    /// `a * b`
    pub fn mul(&mut self, a: Expr, b: Expr) -> Expr {
        for (a, b) in [(a, b), (b, a)] {
            if let Some(factor) = self.as_signed(b) {
                return self.scale(a, factor);
            }
            // An invariant factor moves inside a recurrence.
            if self.rank(b) < self.rank(a)
                && let Some(product) = self.map_recurrence(a, |exprs, part| exprs.mul(part, b))
            {
                return product;
            }
        }
        if let Some(sum) = self.multiply_out(a, b) {
            return sum;
        }
        let mut factors = SmallVec::new();
        for operand in [a, b] {
            match self.kind(operand) {
                ExprKind::Product(inner) => factors.extend_from_slice(inner),
                _ => factors.push(operand),
            }
        }
        factors.sort_unstable();
        self.compose(ExprKind::Product(factors), self.bits(a))
    }

    /// `(x + y) * b` is `x * b + y * b`. `None` if neither operand is a sum, or if there would be
    /// too many terms.
    fn multiply_out(&mut self, a: Expr, b: Expr) -> Option<Expr> {
        let addend_count = |expr| match self.kind(expr) {
            ExprKind::Sum(0, terms) => Some(terms.len()),
            ExprKind::Sum(_, terms) => Some(terms.len() + 1),
            _ => None,
        };
        let (sum, other) = if addend_count(a).is_some() { (a, b) } else { (b, a) };
        if addend_count(sum)? * addend_count(other).unwrap_or(1) > MAX_DISTRIBUTED_TERMS {
            return None;
        }
        let (constant, terms) = self.as_sum(sum);
        let mut products = Terms::new();
        for term in terms {
            products.push(Term { factor: term.factor, expr: self.mul(term.expr, other) });
        }
        products.push(Term { factor: constant, expr: other });
        Some(self.sum(self.bits(a), 0, &products))
    }

    /// `a / b` on unsigned numbers, rounded down.
    pub fn quotient(&mut self, a: Expr, b: Expr) -> Expr {
        match (self.as_unsigned(a), self.as_unsigned(b)) {
            (Some(0), _) | (_, Some(0 | 1)) => a,
            (Some(x), Some(y)) => self.constant(self.bits(a), (x / y) as i64),
            _ => self.compose(ExprKind::Quotient(a, b), self.bits(a)),
        }
    }

    /// The least or greatest of two integers.
    pub fn min_max(&mut self, op: MinMax, a: Expr, b: Expr) -> Expr {
        let bits = self.bits(a);
        let mut operands: SmallVec<[Expr; 4]> = SmallVec::new();
        for operand in [a, b] {
            match self.kind(operand) {
                ExprKind::MinMax(inner_op, inner) if *inner_op == op => {
                    operands.extend_from_slice(inner);
                }
                _ => operands.push(operand),
            }
        }
        operands.sort_unstable();
        operands.dedup();

        // Drop each operand that cannot win. That leaves at most one constant, and removes an
        // identity such as the 0 in `umax(x, 0)`.
        let range = |expr| {
            self.as_unsigned(expr).map_or(Range::full(bits), |value| Range::single(bits, value))
        };
        let beats = |winner, loser| {
            winner != loser && range(winner).compare(op.predicate(), range(loser)) == Some(true)
        };
        let all = operands.clone();
        operands.retain(|operand| !all.iter().any(|&rival| beats(rival, *operand)));
        if let [winner] = *operands {
            winner
        } else {
            self.compose(ExprKind::MinMax(op, operands), bits)
        }
    }

    /// `expr`, or any integer if that is poison.
    pub fn frozen(&mut self, expr: Expr) -> Expr {
        match self.kind(expr) {
            ExprKind::Constant(_) | ExprKind::Frozen(_) => expr,
            _ => self.compose(ExprKind::Frozen(expr), self.bits(expr)),
        }
    }

    /// A pointer as an integer; an integer as it is.
    pub fn address(&mut self, expr: Expr) -> Expr {
        let ExprType { ty, bits } = self.expr_type(expr);
        if !ty.is_pointer() {
            return expr;
        }
        match *self.kind(expr) {
            ExprKind::Opaque(pointer) => {
                self.intern(ExprKind::Address(pointer), ExprType::int(bits), self.rank(expr))
            }
            _ => self
                .map_recurrence(expr, Self::address)
                .unwrap_or_else(|| self.map_sum(expr, bits, Self::address)),
        }
    }

    /// The low `bits` bits of an integer that has at least that many.
    pub fn truncate(&mut self, expr: Expr, bits: u32) -> Expr {
        if self.bits(expr) == bits {
            return expr;
        }
        // Truncation distributes over addition and multiplication.
        let low_bits = |exprs: &mut Self, part| exprs.truncate(part, bits);
        match *self.kind(expr) {
            ExprKind::Constant(_) | ExprKind::Sum(..) => self.map_sum(expr, bits, low_bits),
            ExprKind::Extend(sign, inner) if self.bits(inner) < bits => {
                self.plain_extension(sign, inner, bits)
            }
            ExprKind::Extend(_, inner) | ExprKind::Truncate(inner) => self.truncate(inner, bits),
            ExprKind::Product(ref factors) => {
                let factors = factors.clone();
                let mut product = self.constant(bits, 1);
                for factor in factors {
                    let factor = self.truncate(factor, bits);
                    product = self.mul(product, factor);
                }
                product
            }
            _ => self
                .map_recurrence(expr, low_bits)
                .unwrap_or_else(|| self.compose(ExprKind::Truncate(expr), bits)),
        }
    }

    /// An extension that is folded only into constants and other extensions. Moving it inside
    /// arithmetic takes a proof, which is the job of `extend`.
    pub(super) fn plain_extension(&mut self, sign: Sign, expr: Expr, bits: u32) -> Expr {
        if self.bits(expr) == bits {
            return expr;
        }
        match *self.kind(expr) {
            ExprKind::Constant(value) => {
                let (number, _) = Range::single(self.bits(expr), value as u64).bounds(sign);
                self.constant(bits, number as i64)
            }
            ExprKind::Extend(first, inner) if first == sign || first == Sign::Unsigned => {
                self.plain_extension(first, inner, bits)
            }
            _ => self.compose(ExprKind::Extend(sign, expr), bits),
        }
    }
}

/// Sorts terms by expression, adds up the factors of equal ones, and drops those that come to 0.
fn merge_like_terms(terms: &mut Terms, bits: u32) {
    terms.sort_unstable_by_key(|term| term.expr);
    let mut merged = 0;
    let mut next = 0;
    while next < terms.len() {
        let expr = terms[next].expr;
        let mut factor = 0i64;
        while next < terms.len() && terms[next].expr == expr {
            factor = factor.wrapping_add(terms[next].factor);
            next += 1;
        }
        // In one bit, 1 is -1. A lone term must keep the factor 1 at every width.
        factor = if bits == 1 { factor & 1 } else { sign_extend(factor as u64, bits) };
        if factor != 0 {
            terms[merged] = Term { factor, expr };
            merged += 1;
        }
    }
    terms.truncate(merged);
}
