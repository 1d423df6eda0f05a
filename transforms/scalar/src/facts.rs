//! What the branches and assumptions above a point of the walk say about values.

use gepard_analysis::{Range, range_given, stated_range};
use gepard_edit::Rewriter;
use gepard_edit::branch::implies;
use gepard_ir::IntPredicate::{self, Eq, Ne, Uge, Ugt, Ule, Ult};
use gepard_ir::{BinOp, Block, Flags, FloatPredicate, Function, Intrinsic, Op, Type, Value};

use crate::scoped::ScopedMap;

/// How many of the newest facts about a value a query reads.
const MAX_FACTS: usize = 8;
/// How deeply `&&` and `||` are taken apart.
const MAX_DEPTH: u32 = 3;
/// The most cases that the default of a switch is known to differ from.
const MAX_EXCLUDED_CASES: usize = 4;
/// How many values a proof of an order passes.
const MAX_PROOF_STEPS: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    Below,
    AtMost,
}

/// How a value compares with `other`.
#[derive(Clone, Copy)]
struct Fact {
    relation: Relation,
    other: Value,
}

#[derive(Clone, Copy)]
enum Relation {
    Int(IntPredicate),
    Float(FloatPredicate),
    /// It is the variable term of `other`, a sum with a constant that there are facts about.
    Term,
}

impl Fact {
    fn predicate(&self) -> Option<IntPredicate> {
        if let Relation::Int(predicate) = self.relation { Some(predicate) } else { None }
    }
}

#[derive(Default)]
pub struct Facts(ScopedMap<Fact>);

impl Facts {
    pub fn reset(&mut self, func: &Function) {
        self.0.reset(func);
    }

    /// Starts a block at this depth of the dominator tree.
    #[inline]
    pub fn enter(&mut self, depth: u32) {
        self.0.enter(depth);
    }

    /// Learns that the edge with this index out of `source` was taken.
    pub fn learn_edge(&mut self, rw: &mut Rewriter<'_>, source: Block, index: usize) {
        let (func, terminator) = (&*rw.func, rw.func.terminator(source));
        match func.op(terminator) {
            Op::Branch => self.learn(rw, func.operand(terminator, 0), index == 0),
            Op::Switch if index > 0 => {
                self.add(func, func.operand(terminator, 0), Eq, func.operand(terminator, index))
            }
            Op::Switch => {
                let cases = func.operands(terminator).skip(1).take(MAX_EXCLUDED_CASES);
                cases.for_each(|case| self.add(func, func.operand(terminator, 0), Ne, case));
            }
            _ => {}
        }
    }

    /// Learns the value of a condition.
    pub fn learn(&mut self, rw: &mut Rewriter<'_>, condition: Value, truth: bool) {
        let constant = rw.int(Type::I1, truth.into());
        self.learn_parts(rw.func, condition, constant, 0);
    }

    fn learn_parts(&mut self, func: &Function, condition: Value, constant: Value, depth: u32) {
        let truth = func.as_int(constant) == Some(1);
        let parts = match func.op(condition) {
            Op::ICmp(predicate) => {
                let ([x, y], predicate) =
                    (func.unpack(condition), if truth { predicate } else { predicate.inverse() });
                self.add(func, x, predicate, y);
                if func.op(x) == Op::Binary(BinOp::Add) && func.is_constant(y) {
                    self.relate(func, func.operand(x, 0), Relation::Term, x);
                }
                return self.add(func, y, predicate.swapped(), x);
            }
            Op::FCmp(predicate) => {
                let ([x, y], predicate) =
                    (func.unpack(condition), if truth { predicate } else { predicate.inverse() });
                self.relate(func, x, Relation::Float(predicate), y);
                self.relate(func, y, Relation::Float(predicate.swapped()), x);
                None
            }
            Op::Binary(op @ (BinOp::And | BinOp::Or)) => {
                (truth == (op == BinOp::And)).then(|| func.unpack(condition))
            }
            Op::Select => {
                let [first, yes, no] = func.unpack(condition);
                let (second, otherwise) = if truth { (yes, no) } else { (no, yes) };
                (func.as_int(otherwise) == Some((!truth).into())).then_some([first, second])
            }
            _ => None,
        };
        self.add(func, condition, Eq, constant);
        for part in parts.filter(|_| depth < MAX_DEPTH).into_iter().flatten() {
            self.learn_parts(func, part, constant, depth + 1);
        }
    }

    #[inline]
    fn add(&mut self, func: &Function, subject: Value, predicate: IntPredicate, other: Value) {
        self.relate(func, subject, Relation::Int(predicate), other);
    }

    #[inline]
    fn relate(&mut self, func: &Function, subject: Value, relation: Relation, other: Value) {
        if !func.is_constant(subject) {
            self.0.push(subject, Fact { relation, other });
        }
    }

    /// The value of a condition, if it is known.
    #[inline]
    pub fn decide(&self, rw: &Rewriter<'_>, condition: Value) -> Option<bool> {
        match rw.func.op(condition) {
            Op::ICmp(_) => self.decide_comparison(rw, condition),
            _ => self.range(rw, condition)?.as_single().map(|truth| truth == 1),
        }
    }

    /// The result of an `icmp` or `fcmp`, if it is known.
    #[inline]
    pub fn decide_comparison(&self, rw: &Rewriter<'_>, inst: Value) -> Option<bool> {
        match (rw.func.op(inst), rw.func.unpack(inst)) {
            (Op::ICmp(asked), [x, y]) => self.compare(rw, asked, x, y),
            (Op::FCmp(asked), [x, y]) => self.compare_floats(asked, x, y),
            _ => None,
        }
    }

    fn compare_floats(&self, asked: FloatPredicate, x: Value, y: Value) -> Option<bool> {
        asked.decide(|order| {
            let mut about_both = self.0.all(x).take(MAX_FACTS).filter(|fact| fact.other == y);
            !about_both
                .any(|fact| matches!(fact.relation, Relation::Float(known) if !known.holds(order)))
        })
    }

    /// Whether `x asked y` holds, if that is known.
    #[inline]
    pub fn compare(
        &self,
        rw: &Rewriter<'_>,
        asked: IntPredicate,
        x: Value,
        y: Value,
    ) -> Option<bool> {
        let mut about_both = self.0.all(x).take(MAX_FACTS).filter(|fact| fact.other == y);
        about_both.find_map(|fact| implies(fact.predicate()?, asked)).or_else(|| {
            match rw.func.as_constant(y) {
                Some(constant) => {
                    self.range_of_result(rw, x)?.compare(asked, Range::of_constant(constant)?)
                }
                None => self.compare_unsigned(rw.func, asked, x, y),
            }
        })
    }

    /// The range of an integer, with what is known of the values that it is computed from.
    fn range_of_result(&self, rw: &Rewriter<'_>, value: Value) -> Option<Range> {
        match rw.func.op(value) {
            Op::Binary(_) | Op::Cast(_) => {
                range_given(rw.func, rw.cx, value, |part| self.range(rw, part))
            }
            _ => self.range(rw, value),
        }
    }

    /// Decides the orders that bounds checks ask about, from chains of other orders.
    fn compare_unsigned(
        &self,
        func: &Function,
        asked: IntPredicate,
        x: Value,
        y: Value,
    ) -> Option<bool> {
        let (low, high, order) = match asked {
            // An answer is one `i1`, which cannot stand for a vector of them.
            _ if func.ty(x).is_vector() => return None,
            Ult => (x, y, Order::Below),
            Ule => (x, y, Order::AtMost),
            Ugt => (y, x, Order::Below),
            Uge => (y, x, Order::AtMost),
            _ => return None,
        };
        let opposite = if order == Order::Below { Order::AtMost } else { Order::Below };
        let proves =
            |low, order, high| self.proves(func, low, order, high, &mut { MAX_PROOF_STEPS });
        proves(low, order, high)
            .then_some(true)
            .or_else(|| proves(high, opposite, low).then_some(false))
    }

    /// Whether `low` stands in this unsigned order to `high`.
    fn proves(
        &self,
        func: &Function,
        low: Value,
        order: Order,
        high: Value,
        steps: &mut u32,
    ) -> bool {
        if low == high || *steps == 0 {
            return low == high && order == Order::AtMost;
        }
        *steps -= 1;
        let mut from = |bound, order| self.proves(func, bound, order, high, steps);
        let mut bounds =
            self.0.all(low).take(MAX_FACTS).filter(|fact| !func.is_constant(fact.other));
        let by_facts = bounds.any(|fact| match fact.predicate() {
            Some(Ult) => from(fact.other, Order::AtMost),
            Some(Ule) => from(fact.other, order),
            _ => false,
        });
        let (operand, has_nuw) =
            (|index| func.operand(low, index), |sum| func.flags(sum).contains(Flags::NUW));
        let by_low = by_facts
            || match func.op(low) {
                Op::Binary(BinOp::Add)
                    if order == Order::AtMost && func.as_int(operand(1)) == Some(1) =>
                {
                    from(operand(0), Order::Below)
                }
                Op::Binary(BinOp::Sub) if has_nuw(low) => from(operand(0), order),
                Op::Binary(BinOp::LShr | BinOp::UDiv) => from(operand(0), order),
                Op::Binary(BinOp::And) => from(operand(0), order) || from(operand(1), order),
                Op::Intrinsic(Intrinsic::UMin, ..) => {
                    from(operand(1), order) || from(operand(2), order)
                }
                _ => false,
            };
        let is_sum = func.op(high) == Op::Binary(BinOp::Add) && has_nuw(high);
        by_low
            || is_sum && func.operands(high).any(|term| self.proves(func, low, order, term, steps))
    }

    /// The range of an integer that there are facts about.
    #[inline]
    pub fn range(&self, rw: &Rewriter<'_>, value: Value) -> Option<Range> {
        self.0.newest(value)?;
        let (func, bits) = (&*rw.func, Range::width_of(rw.func.ty(value))?);
        let bound = |fact: Fact| {
            let other =
                func.as_int(fact.other).map_or(Range::full(bits), |c| Range::single(bits, c));
            Range::satisfying(fact.predicate()?, other)
        };
        let bounds = self.0.all(value).take(MAX_FACTS).filter_map(|fact| match fact.relation {
            Relation::Term => {
                let addend = Range::single(bits, func.as_int(func.operand(fact.other, 1))?);
                Some(bound(self.0.newest(fact.other)?)?.binary(BinOp::Sub, Flags::NONE, addend))
            }
            _ => bound(fact),
        });
        Some(
            bounds.fold(
                stated_range(func, rw.cx, value).unwrap_or(Range::full(bits)),
                Range::refined,
            ),
        )
    }
}
