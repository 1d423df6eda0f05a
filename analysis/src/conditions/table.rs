//! The facts that hold at the current point of a dominator-tree walk, and queries on them.
//!
//! A fact is filed under each variable that it mentions, so a query reads only the few newest facts
//! about its own operands. Nothing is derived until a query asks for it.

use gepard_ir::{
    ALL_FLOAT_CLASSES, BinOp, Block, CastOp, ConstKind, Context, Flags, FloatPredicate, Function,
    IntPredicate, Intrinsic, Op, Value,
};

use super::facts::{BoolFact, Fact, Invertible, assume_facts, edge_facts, implies};
use super::unsigned_order;
use crate::{Range, ScopedMap, range_given, stated_range};

/// How many of the newest facts about a value a query reads. This keeps a query constant in time
/// below a long chain of tests of one value.
const MAX_FACTS_PER_VALUE: usize = 8;

/// A fact, as it is filed under one value: its subject.
#[derive(Clone, Copy)]
pub(super) enum FiledFact {
    /// `icmp predicate subject, other` is true.
    ICmp(IntPredicate, Value),
    /// `icmp predicate subject, number` is true.
    ICmpNumber(IntPredicate, u32),
    /// `fcmp predicate subject, other` is true.
    FCmp(FloatPredicate, Value),
    /// The subject is in one of these classes of `llvm.is.fpclass`. This sums up the earlier facts of
    /// its kind.
    FloatClasses(u16),
    /// This other value is an [`Invertible`] function of the subject, and has a bound.
    SourceOf(Value),
}

/// The conditions that hold at the current point of a walk in dominator-tree preorder.
///
/// The walk may edit the function as it goes, provided that the values behind it keep their
/// meaning. To ask about a single place, use [`ConditionsAt`](super::ConditionsAt).
///
/// ```
/// use gepard_analysis::conditions::{Conditions, dominating_edge};
/// # let module = gepard_ir::parse(
/// #     "define i1 @f(i8 %x) {
/// #        %small = icmp ult i8 %x, 10
/// #        br i1 %small, label %then, label %else
/// #      then:
/// #        %again = icmp ult i8 %x, 20
/// #        ret i1 %again
/// #      else:
/// #        ret i1 false
/// #      }",
/// # )
/// # .unwrap();
/// # let (func, cx) = (module.functions().next().unwrap(), &module.cx);
/// # let mut analyses = gepard_analysis::Analyses::default();
///
/// let (cfg, dom) = analyses.dominators(func);
/// let mut conditions = Conditions::default();
/// let mut redundant = Vec::new();
/// for &block in dom.preorder() {
///     conditions.enter(dom.depth(block));
///     if let Some((source, successor)) = dominating_edge(cfg, dom, block) {
///         conditions.learn_edge(func, source, successor);
///     }
///     for inst in func.insts(block) {
///         conditions.learn_assume(func, cx, inst);
///         if conditions.decide_comparison(func, cx, inst).is_some() {
///             redundant.push(inst);
///         }
///     }
/// }
/// assert_eq!(redundant.len(), 1);
/// ```
#[derive(Default)]
pub struct Conditions {
    facts: ScopedMap<Value, FiledFact>,
}

/// Recording facts.
impl Conditions {
    /// Forgets everything, before a new walk.
    pub fn clear(&mut self) {
        self.facts.clear();
    }

    /// Moves on to a block at `depth` in the dominator tree, and forgets what was learned in blocks
    /// that do not dominate it.
    #[inline]
    pub fn enter(&mut self, depth: u32) {
        self.facts.enter(depth);
    }

    /// Records that control left `source` for its successor with index `successor`.
    pub fn learn_edge(&mut self, func: &Function, source: Block, successor: usize) {
        for &fact in &edge_facts(func, source, successor) {
            self.learn(func, fact);
        }
    }

    /// Records what `inst` states, if it is a call of `llvm.assume`.
    pub fn learn_assume(&mut self, func: &Function, cx: &Context, inst: Value) {
        for &fact in &assume_facts(func, cx, inst) {
            self.learn(func, fact);
        }
    }

    #[inline]
    fn learn(&mut self, func: &Function, fact: Fact) {
        match fact {
            // An `icmp` is decided from the facts about its operands, so it needs none of its own.
            Fact::Bool(BoolFact { condition, .. }) if matches!(func.op(condition), Op::ICmp(_)) => {
            }
            Fact::Bool(BoolFact { condition, truth }) => {
                self.file(func, condition, FiledFact::ICmpNumber(IntPredicate::Eq, truth.into()));
                if let Some((subject, tested)) = as_class_test(func, condition) {
                    let classes =
                        self.float_classes(subject) & if truth { tested } else { !tested };
                    self.file(func, subject, FiledFact::FloatClasses(classes));
                }
            }
            Fact::ICmp { predicate, left, right } => {
                self.file(func, left, FiledFact::ICmp(predicate, right));
                if func.is_constant(right) {
                    self.link_source(func, left);
                } else {
                    self.facts.insert(right, FiledFact::ICmp(predicate.swapped(), left));
                    if func.is_constant(left) {
                        self.link_source(func, right);
                    } else if predicate == IntPredicate::Ult {
                        self.link_source(func, left);
                    }
                }
            }
            Fact::ICmpNumber { predicate, value, number } => {
                self.file(func, value, FiledFact::ICmpNumber(predicate, number));
                self.link_source(func, value);
            }
            Fact::FCmp { predicate, left, right } => {
                self.file(func, left, FiledFact::FCmp(predicate, right));
                self.file(func, right, FiledFact::FCmp(predicate.swapped(), left));
            }
        }
    }

    /// Lets a query about `x` find the bounds of `bounded`, if that is `x + c` or an extension.
    #[inline]
    fn link_source(&mut self, func: &Function, bounded: Value) {
        if let Some(operation) = Invertible::of(func, bounded) {
            self.file(func, operation.source(), FiledFact::SourceOf(bounded));
        }
    }

    #[inline]
    fn file(&mut self, func: &Function, subject: Value, fact: FiledFact) {
        if !func.is_constant(subject) {
            self.facts.insert(subject, fact);
        }
    }
}

/// Queries. They answer from the facts, and do not repeat what constant folding would find.
impl Conditions {
    /// The newest facts about `subject`.
    #[inline]
    pub(super) fn facts_about(&self, subject: Value) -> impl Iterator<Item = FiledFact> {
        self.facts.all(subject).take(MAX_FACTS_PER_VALUE)
    }

    /// The value of an `i1`, if it is known.
    #[inline]
    pub fn decide(&self, func: &Function, cx: &Context, condition: Value) -> Option<bool> {
        if let Op::ICmp(_) = func.op(condition) {
            return self.decide_comparison(func, cx, condition);
        }
        let truth = self.tested_range(func, cx, condition)?.as_single()?;
        Some(truth == 1)
    }

    /// The result of `inst`, if it is an `icmp`, an `fcmp` or an `llvm.is.fpclass` whose result is
    /// known.
    #[inline]
    pub fn decide_comparison(&self, func: &Function, cx: &Context, inst: Value) -> Option<bool> {
        match func.op(inst) {
            Op::ICmp(predicate) => {
                let [left, right] = func.unpack(inst);
                self.compare(func, cx, predicate, left, right)
            }
            Op::FCmp(predicate) => {
                let [left, right] = func.unpack(inst);
                self.compare_floats(predicate, left, right)
            }
            _ => {
                let (subject, tested) = as_class_test(func, inst)?;
                let possible = self.float_classes(subject);
                let (may_pass, may_fail) = (possible & tested != 0, possible & !tested != 0);
                (may_pass != may_fail).then_some(may_pass)
            }
        }
    }

    /// The classes that a float may be in.
    fn float_classes(&self, subject: Value) -> u16 {
        let classes = self.facts_about(subject).find_map(|fact| match fact {
            FiledFact::FloatClasses(classes) => Some(classes),
            _ => None,
        });
        classes.unwrap_or(ALL_FLOAT_CLASSES)
    }

    /// The result of `icmp asked left, right`, if it is known. A constant goes on the right.
    #[inline]
    pub fn compare(
        &self,
        func: &Function,
        cx: &Context,
        asked: IntPredicate,
        left: Value,
        right: Value,
    ) -> Option<bool> {
        // First look for an earlier comparison of the same two operands.
        for fact in self.facts_about(left) {
            let known = match fact {
                FiledFact::ICmp(known, other) if other == right => known,
                FiledFact::ICmpNumber(known, 0) if func.op(right) == Op::Const(ConstKind::Zero) => {
                    known
                }
                _ => continue,
            };
            if let Some(answer) = implies(known, asked) {
                return Some(answer);
            }
        }

        let Some(constant) = func.as_constant(right) else {
            return unsigned_order::decide(self, func, cx, asked, left, right);
        };
        // Only arithmetic and casts repay the cost of looking at the facts about their operands.
        let range = match func.op(left) {
            Op::Binary(_) | Op::Cast(_) => self.range(func, cx, left)?,
            _ => self.tested_range(func, cx, left)?,
        };
        range.compare(asked, Range::of_constant(constant)?)
    }

    /// The result of `fcmp asked left, right`, if it is known.
    pub fn compare_floats(&self, asked: FloatPredicate, left: Value, right: Value) -> Option<bool> {
        // Two floats are less, equal, greater or unordered. Each fact rules some of these out.
        let is_possible = |order| {
            self.facts_about(left).all(|fact| match fact {
                FiledFact::FCmp(known, other) if other == right => known.holds(order),
                _ => true,
            })
        };
        asked.decide(is_possible)
    }

    /// The range of an integer of up to 64 bits, from its definition and from the facts about it
    /// and about the values that it is computed from. `None` for other types.
    #[inline]
    pub fn range(&self, func: &Function, cx: &Context, value: Value) -> Option<Range> {
        range_given(func, cx, value, |part| self.tested_range(func, cx, part))
    }

    /// A cheaper [`Self::range`] that does not look at the operands of `value`. It is `None` at
    /// once if no condition mentions the value.
    #[inline]
    pub fn tested_range(&self, func: &Function, cx: &Context, value: Value) -> Option<Range> {
        self.facts.get(value)?;
        self.intersect_bounds(func, cx, value)
    }

    fn intersect_bounds(&self, func: &Function, cx: &Context, value: Value) -> Option<Range> {
        let bits = Range::width_of(func.ty(value))?;
        let mut range = stated_range(func, cx, value).unwrap_or(Range::full(bits));
        for fact in self.facts_about(value) {
            let bound = match fact {
                FiledFact::SourceOf(result) => self.bound_on_source(func, result, bits),
                _ => direct_bound(func, fact, bits),
            };
            if let Some(bound) = bound {
                range = range.refined(bound);
            }
        }
        Some(range)
    }

    /// What the bounds of `result`, an [`Invertible`] operation, say about its source.
    fn bound_on_source(&self, func: &Function, result: Value, source_bits: u32) -> Option<Range> {
        let bits = Range::width_of(func.ty(result))?;
        let operation = Invertible::of(func, result)?;
        let mut range = match operation {
            Invertible::Offset { .. } => Range::full(bits),
            Invertible::Extension { op, .. } => {
                Range::full(source_bits).cast(op, Flags::NONE, bits)
            }
        };
        for fact in self.facts_about(result) {
            if let Some(bound) = direct_bound(func, fact, bits) {
                range = range.refined(bound);
            }
        }
        Some(match operation {
            Invertible::Offset { addend, .. } => {
                range.binary(BinOp::Sub, Flags::NONE, Range::single(bits, func.as_int(addend)?))
            }
            Invertible::Extension { .. } => range.cast(CastOp::Trunc, Flags::NONE, source_bits),
        })
    }
}

/// The float that a call of `llvm.is.fpclass` tests, and the classes that pass.
#[inline]
fn as_class_test(func: &Function, inst: Value) -> Option<(Value, u16)> {
    let Op::Intrinsic(Intrinsic::IsFpClass, ..) = func.op(inst) else { return None };
    // Operand 0 is the callee.
    Some((func.operand(inst, 1), func.as_int(func.operand(inst, 2))? as u16))
}

/// The integers of width `bits` that can be the subject of a comparison.
#[inline]
fn direct_bound(func: &Function, fact: FiledFact, bits: u32) -> Option<Range> {
    match fact {
        FiledFact::ICmp(predicate, other) => {
            // Even a variable gives a bound: `x < y` rules out the greatest `x`.
            let other = func.as_int(other).map_or(Range::full(bits), |c| Range::single(bits, c));
            Range::satisfying(predicate, other)
        }
        FiledFact::ICmpNumber(predicate, number) => {
            Range::satisfying(predicate, Range::single(bits, number.into()))
        }
        FiledFact::FCmp(..) | FiledFact::FloatClasses(_) | FiledFact::SourceOf(_) => None,
    }
}
