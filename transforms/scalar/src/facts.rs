//! What the branches and assumptions above a point of the walk say about values.

use gepard_analysis::{Range, stated_range};
use gepard_edit::Rewriter;
use gepard_edit::branch::implies;
use gepard_ir::IntPredicate::{self, Eq, Ne};
use gepard_ir::{BinOp, Block, FloatPredicate, Function, Op, Type, Value};

use crate::scoped::ScopedMap;

/// How many of the newest facts about a value a query reads.
const MAX_FACTS: usize = 8;
/// How deeply `&&` and `||` are taken apart.
const MAX_DEPTH: u32 = 3;
/// The most cases that the default of a switch is known to differ from.
const MAX_EXCLUDED_CASES: usize = 4;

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
            Op::Switch if index > 0 => self.add(func, func.operand(terminator, 0), Eq, func.operand(terminator, index)),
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
                let ([x, y], predicate) = (func.unpack(condition), if truth { predicate } else { predicate.inverse() });
                self.add(func, x, predicate, y);
                return self.add(func, y, predicate.swapped(), x);
            }
            Op::FCmp(predicate) => {
                let ([x, y], predicate) = (func.unpack(condition), if truth { predicate } else { predicate.inverse() });
                self.relate(func, x, Relation::Float(predicate), y);
                self.relate(func, y, Relation::Float(predicate.swapped()), x);
                None
            }
            Op::Binary(op @ (BinOp::And | BinOp::Or)) => (truth == (op == BinOp::And)).then(|| func.unpack(condition)),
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
            !about_both.any(|fact| matches!(fact.relation, Relation::Float(known) if !known.holds(order)))
        })
    }

    /// Whether `x asked y` holds, if that is known.
    #[inline]
    pub fn compare(&self, rw: &Rewriter<'_>, asked: IntPredicate, x: Value, y: Value) -> Option<bool> {
        let mut about_both = self.0.all(x).take(MAX_FACTS).filter(|fact| fact.other == y);
        about_both.find_map(|fact| implies(fact.predicate()?, asked)).or_else(|| {
            let constant = Range::of_constant(rw.func.as_constant(y)?)?;
            self.range(rw, x)?.compare(asked, constant)
        })
    }

    /// The range of an integer that there are facts about.
    #[inline]
    pub fn range(&self, rw: &Rewriter<'_>, value: Value) -> Option<Range> {
        self.0.newest(value)?;
        let bits = Range::width_of(rw.func.ty(value))?;
        let bounds = self.0.all(value).take(MAX_FACTS).filter_map(|fact| {
            let other = rw.func.as_int(fact.other).map_or(Range::full(bits), |c| Range::single(bits, c));
            Range::satisfying(fact.predicate()?, other)
        });
        Some(bounds.fold(stated_range(rw.func, rw.cx, value).unwrap_or(Range::full(bits)), Range::refined))
    }
}
