//! What the branches on the way to a loop say, and comparisons proved from that.

use gepard_ir::{BinOp, Block, Flags, IntPredicate, Value};
use smallvec::SmallVec;

use super::{Evolution, Expr, ExprKind, Sign};
use crate::conditions::{Fact, dominating_edge, edge_facts};
use crate::{Flow, Loop, Range};

/// How many dominators of a header are searched for guards.
const MAX_DOMINATORS: usize = 32;
/// The most guards of one loop.
const MAX_GUARDS: usize = 12;

/// A comparison that held when it was last made. A branch on poison is undefined, so both sides
/// equal their expressions.
#[derive(Clone, Copy)]
pub(super) struct Guard {
    test: Comparison,
    /// The values behind the two sides, and the block that compared them.
    source: ([Value; 2], Block),
}

/// `left predicate right`
#[derive(Clone, Copy)]
struct Comparison {
    predicate: IntPredicate,
    left: Expr,
    right: Expr,
}

impl Comparison {
    fn swapped(self) -> Self {
        Self { predicate: self.predicate.swapped(), left: self.right, right: self.left }
    }

    /// The same comparison with the smaller side on the left.
    fn ascending(self) -> Self {
        if self.predicate.holds(std::cmp::Ordering::Less) { self } else { self.swapped() }
    }

    /// The least that `right - left` can be in an ascending comparison.
    fn gap(self) -> i128 {
        (!self.predicate.holds(std::cmp::Ordering::Equal)).into()
    }
}

impl Evolution<'_> {
    /// Where the guards of a loop are in the table.
    fn guards(&mut self, id: Loop) -> std::ops::Range<usize> {
        if let Some(known) = self.known.loops[id].guards.clone() {
            return known;
        }
        self.known.loops[id].guards = Some(0..0);
        let found = self.find_guards(self.flow.loops.header(id));
        let start = self.known.guards.len();
        self.known.guards.extend(found);
        self.known.loops[id].guards.insert(start..self.known.guards.len()).clone()
    }

    /// The comparisons on the edges that dominate `header`, nearest first.
    fn find_guards(&mut self, header: Block) -> SmallVec<[Guard; MAX_GUARDS]> {
        let Flow { cfg, dom, .. } = self.flow;
        let mut found = SmallVec::new();
        let dominators = std::iter::successors(Some(header), |&block| dom.idom(block));
        for block in dominators.take(MAX_DOMINATORS) {
            let Some((source, successor)) = dominating_edge(cfg, dom, block) else { continue };
            for &fact in &edge_facts(self.func, source, successor) {
                // The other kinds of fact are about flags and floats, which bound no loop.
                let Fact::ICmp { predicate, left, right } = fact else { continue };
                let left_expr = self.integer(left, header);
                let right_expr = self.integer(right, header);
                let (Some(left_expr), Some(right_expr)) = (left_expr, right_expr) else { continue };
                let test = Comparison { predicate, left: left_expr, right: right_expr };
                found.push(Guard { test, source: ([left, right], header) });
                if found.len() == MAX_GUARDS {
                    return found;
                }
            }
        }
        found
    }

    /// What is left of the range of `expr` after each guard that compares it, give or take a
    /// constant.
    pub(super) fn narrow_by_guards(&mut self, expr: Expr, mut range: Range, id: Loop) -> Range {
        for index in self.guards(id) {
            let test = self.known.guards[index].test;
            for Comparison { predicate, left, right } in [test, test.swapped()] {
                if let Some(offset) = self.offset_between(expr, left)
                    && let Some(allowed) = Range::satisfying(predicate, self.range(right))
                {
                    let offset = Range::single(range.bits(), offset as u64);
                    range = range.refined(allowed.binary(BinOp::Add, Flags::NONE, offset));
                }
            }
        }
        range
    }

    /// Whether `left predicate right` is sure to hold once a loop has been entered.
    pub fn is_known_on_entry(
        &mut self,
        predicate: IntPredicate,
        left: Expr,
        right: Expr,
        id: Loop,
    ) -> bool {
        let goal = Comparison { predicate, left: self.address(left), right: self.address(right) };
        self.proves(goal.ascending(), id)
    }

    fn proves(&mut self, goal: Comparison, id: Loop) -> bool {
        let Comparison { predicate, left, right } = goal;
        if left == right {
            return goal.gap() == 0;
        }
        if let Some(answer) =
            self.range_on_entry(left, id).compare(predicate, self.range_on_entry(right, id))
        {
            return answer;
        }
        if predicate == IntPredicate::Ne && self.offset_between(left, right).is_some() {
            return true;
        }
        let reflexive = Comparison {
            predicate: Sign::of(predicate).order(IntPredicate::Ule),
            left,
            right: left,
        };
        self.implies(reflexive, goal, id)
            || self.guards(id).any(|index| {
                self.guard_at(index, self.bits(left)).is_some_and(|g| self.implies(g, goal, id))
            })
            || self.nested(|this| this.proves_by_parts(goal, id).then_some(())).is_some()
    }

    /// A guard as a comparison of `bits` bits. Extension in the guard's own reading keeps its
    /// truth.
    fn guard_at(&mut self, index: usize, bits: u32) -> Option<Comparison> {
        let Guard { test, source: ([left, right], block) } = self.known.guards[index];
        if self.bits(test.left) >= bits || self.func.ty(left).is_pointer() {
            return (self.bits(test.left) == bits).then_some(test.ascending());
        }
        let (sign, [left, right]) =
            (Sign::of(test.predicate), [left, right].map(|side| self.func.resolve(side)));
        let (left, right) =
            (self.extended(left, sign, bits, block)?, self.extended(right, sign, bits, block)?);
        Some(Comparison { left, right, ..test }.ascending())
    }

    /// Whether `x < y` implies `x + a < y + b`: it does if neither sum wraps and `a` is not too far
    /// above `b`.
    fn implies(&mut self, fact: Comparison, goal: Comparison, id: Loop) -> bool {
        if goal.predicate.is_equality() || fact.predicate.is_equality() {
            let is_same = |fact: Comparison| (fact.left, fact.right) == (goal.left, goal.right);
            let outcomes =
                [std::cmp::Ordering::Less, std::cmp::Ordering::Equal, std::cmp::Ordering::Greater];
            let is_stronger = outcomes
                .iter()
                .all(|&order| !fact.predicate.holds(order) || goal.predicate.holds(order));
            return is_stronger && (is_same(fact) || is_same(fact.swapped()));
        }
        let (Some(a), Some(b)) = (
            self.offset_between(goal.left, fact.left),
            self.offset_between(goal.right, fact.right),
        ) else {
            return false;
        };
        let (a, b, sign, bits) =
            (i128::from(a), i128::from(b), Sign::of(goal.predicate), self.bits(goal.left));
        let (x, y) = (self.range_on_entry(fact.left, id), self.range_on_entry(fact.right, id));
        let carries_over = match (Sign::of(fact.predicate), sign) {
            (Sign::Signed, Sign::Unsigned) => x.is_non_negative(),
            (Sign::Unsigned, Sign::Signed) => y.is_non_negative(),
            _ => true,
        };
        let ((x_low, x_high), (y_low, y_high)) = (x.bounds(sign), y.bounds(sign));
        carries_over
            && fact.gap() + b - a >= goal.gap()
            && sign.fits(bits, (x_low + a, x_high.min(y_high - fact.gap()) + a))
            && sign.fits(bits, (y_low.max(x_low + fact.gap()) + b, y_high + b))
    }

    /// A maximum is above whatever one of its operands is above, and extensions keep order.
    fn proves_by_parts(&mut self, goal: Comparison, id: Loop) -> bool {
        if let (&ExprKind::Extend(sign, left), &ExprKind::Extend(other, right)) =
            (self.kind(goal.left), self.kind(goal.right))
            && (sign, self.bits(left)) == (other, self.bits(right))
        {
            let predicate =
                if sign == Sign::Unsigned { goal.predicate.unsigned() } else { goal.predicate };
            return self.proves(Comparison { predicate, left, right }, id);
        }
        let with_either_side_left = [goal, goal.swapped()];
        let extreme =
            with_either_side_left.into_iter().find_map(|goal| match self.kind(goal.left) {
                ExprKind::MinMax(op, operands) => Some((goal, *op, operands.clone())),
                _ => None,
            });
        let Some((goal, op, operands)) = extreme else { return false };
        let mut for_each = operands
            .into_iter()
            .map(|left| self.proves(Comparison { left, ..goal }.ascending(), id));
        if super::MinMax::picking(goal.predicate) == Some(op) {
            for_each.any(|p| p)
        } else {
            for_each.all(|p| p)
        }
    }
}
