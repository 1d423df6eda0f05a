//! Takes the condition of a branch, a switch or an assumption apart into simple facts.
//!
//! ```text
//! %low  = icmp slt i32 %x, 0
//! %high = icmp sgt i32 %x, %n           on the edge to %inside:
//! %out  = or i1 %low, %high                %out, %low and %high are false
//! br i1 %out, label %exit, label %inside   %x sge 0,  %x sle %n
//! ```

use std::cmp::Ordering;

use gepard_ir::{
    BinOp, Block, CastOp, Cfg, Context, DomTree, Flags, FloatPredicate, Function, IntPredicate,
    Intrinsic, Op, Value,
};
use smallvec::SmallVec;

/// A condition is taken apart until it has given this many facts. That covers a chain of eight
/// comparisons, and keeps the cost of an edge constant.
const MAX_FACTS_PER_CONDITION: usize = 24;
/// How many cases the selector is known to differ from on the default edge of a switch. Each is a
/// fact that later queries must read, and in a large switch they seldom decide anything.
const MAX_EXCLUDED_CASES: usize = 4;
/// How many successors [`dominating_edge`] searches. Without a cap, asking about every target of a
/// switch would take quadratic time.
const MAX_SEARCHED_SUCCESSORS: usize = 1024;

/// Something that is known about one or two scalar values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant's comment names its fields")]
pub enum Fact {
    /// An `i1` is true, or it is false.
    Bool(BoolFact),
    /// `icmp predicate left, right` is true.
    ICmp { predicate: IntPredicate, left: Value, right: Value },
    /// `icmp predicate value, number` is true, where the number need not occur in the function.
    /// For a pointer, 0 stands for null.
    ICmpNumber { predicate: IntPredicate, value: Value, number: u32 },
    /// `fcmp predicate left, right` is true.
    FCmp { predicate: FloatPredicate, left: Value, right: Value },
}

/// The facts of one edge or assumption. Each comes after the one that it follows from.
pub type FactList = SmallVec<[Fact; 8]>;

/// The fact that an `i1` has a certain value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BoolFact {
    /// The `i1`.
    pub condition: Value,
    /// Its value.
    pub truth: bool,
}

/// A [`BoolFact`] restated in terms of the operands of its condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decomposition {
    /// It holds exactly when this one does.
    Equivalent(BoolFact),
    /// It holds exactly when both of these do. Where the first fails, the condition of the second
    /// may be poison, as in `select %first, %second, false`.
    Conjunction([BoolFact; 2]),
}

impl BoolFact {
    /// Looks through one logical operation: `and`, `or`, their `select` forms, `xor` with `true`,
    /// or `llvm.expect`. `None` for anything else, and for a disjunction such as a false `and`.
    #[inline]
    pub fn decompose(self, func: &Function) -> Option<Decomposition> {
        use Decomposition::{Conjunction, Equivalent};
        let Self { condition, truth } = self;
        let operand = |index| func.operand(condition, index);
        let operand_is = |index, truth| Self { condition: operand(index), truth };
        let is_opposite = |value| func.as_int(value) == Some(u64::from(!truth));
        match func.op(condition) {
            Op::Binary(BinOp::And) if truth => {
                Some(Conjunction([operand_is(0, true), operand_is(1, true)]))
            }
            Op::Binary(BinOp::Or) if !truth => {
                Some(Conjunction([operand_is(0, false), operand_is(1, false)]))
            }
            // If one arm is the wrong constant, the `select` has chosen the other.
            Op::Select if is_opposite(operand(2)) => {
                Some(Conjunction([operand_is(0, true), operand_is(1, truth)]))
            }
            Op::Select if is_opposite(operand(1)) => {
                Some(Conjunction([operand_is(0, false), operand_is(2, truth)]))
            }
            Op::Binary(BinOp::Xor) if func.as_int(operand(1)) == Some(1) => {
                Some(Equivalent(operand_is(0, !truth)))
            }
            // Operand 0 is the callee.
            Op::Intrinsic(Intrinsic::Expect | Intrinsic::ExpectWithProbability, ..) => {
                Some(Equivalent(operand_is(1, truth)))
            }
            _ => None,
        }
    }

    /// What this says about the operands of an `icmp`, an `fcmp` or a `trunc`.
    #[inline]
    pub fn as_comparison(self, func: &Function) -> Option<Fact> {
        let Self { condition, truth } = self;
        match func.op(condition) {
            Op::ICmp(predicate) => {
                let [left, right] = func.unpack(condition);
                let predicate = if truth { predicate } else { predicate.inverse() };
                Some(Fact::ICmp { predicate, left, right })
            }
            Op::FCmp(predicate) => {
                let [left, right] = func.unpack(condition);
                let predicate = if truth { predicate } else { predicate.inverse() };
                Some(Fact::FCmp { predicate, left, right })
            }
            // A `trunc nuw` drops only zeros, so its operand is 0 or 1.
            Op::Cast(CastOp::Trunc) if func.flags(condition).contains(Flags::NUW) => {
                let value = func.operand(condition, 0);
                Some(Fact::ICmpNumber { predicate: IntPredicate::Eq, value, number: truth.into() })
            }
            // An odd number is not zero.
            Op::Cast(CastOp::Trunc) if truth => Some(non_zero(func.operand(condition, 0))),
            _ => None,
        }
    }

    /// Appends this fact and its consequences, breadth first: the list is also the queue.
    #[inline]
    fn expand_into(self, func: &Function, facts: &mut FactList) {
        let mut next = facts.len();
        facts.push(Fact::Bool(self));
        while next < facts.len() && facts.len() < MAX_FACTS_PER_CONDITION {
            if let Fact::Bool(fact) = facts[next] {
                if let Some(comparison) = fact.as_comparison(func) {
                    facts.push(comparison);
                } else if let Some(decomposition) = fact.decompose(func) {
                    match decomposition {
                        Decomposition::Equivalent(part) => facts.push(Fact::Bool(part)),
                        Decomposition::Conjunction(parts) => facts.extend(parts.map(Fact::Bool)),
                    }
                }
            }
            next += 1;
        }
    }
}

fn non_zero(value: Value) -> Fact {
    Fact::ICmpNumber { predicate: IntPredicate::Ne, value, number: 0 }
}

/// What is true when control leaves `source` for its successor with index `successor`.
///
/// The facts hold in the target only if no other edge enters it; see [`dominating_edge`].
#[inline]
pub fn edge_facts(func: &Function, source: Block, successor: usize) -> FactList {
    let mut facts = FactList::new();
    let terminator = func.terminator(source);
    match func.op(terminator) {
        Op::Branch => {
            let taken = BoolFact { condition: func.operand(terminator, 0), truth: successor == 0 };
            taken.expand_into(func, &mut facts);
        }
        // Successor 0 is the default. Any other has the same index as its case among the operands.
        Op::Switch if successor == 0 => {
            let left = func.operand(terminator, 0);
            for right in func.operands(terminator).skip(1).take(MAX_EXCLUDED_CASES) {
                facts.push(Fact::ICmp { predicate: IntPredicate::Ne, left, right });
            }
        }
        Op::Switch => {
            let left = func.operand(terminator, 0);
            let right = func.operand(terminator, successor);
            facts.push(Fact::ICmp { predicate: IntPredicate::Eq, left, right });
        }
        _ => {}
    }
    facts
}

/// What is true after `inst` if it is a call of `llvm.assume`: its condition, and what its
/// `nonnull` operand bundles state.
pub fn assume_facts(func: &Function, cx: &Context, inst: Value) -> FactList {
    let mut facts = FactList::new();
    if let Op::Intrinsic(Intrinsic::Assume, ..) = func.op(inst)
        && let Some(call) = func.call_site(cx, inst)
    {
        BoolFact { condition: call.arg(0), truth: true }.expand_into(func, &mut facts);

        // The operands of the bundles follow the callee and the arguments.
        let mut position = 1 + call.args().len();
        for bundle in &call.signature.bundles {
            if cx.bytes(bundle.tag) == b"nonnull" && bundle.operand_count == 1 {
                facts.push(non_zero(func.operand(inst, position)));
            }
            position += bundle.operand_count as usize;
        }
    }
    facts
}

/// The conditional edge that every path to `block` takes, if one leads straight to it: its source,
/// which is the immediate dominator, and its index among the successors of that.
#[inline]
pub fn dominating_edge(cfg: &Cfg, dom: &DomTree, block: Block) -> Option<(Block, usize)> {
    let source = dom.idom(block)?;
    let successors = cfg.successors(source);
    if successors.len() < 2 {
        return None;
    }
    let index = successors.iter().take(MAX_SEARCHED_SUCCESSORS).position(|&to| to == block)?;
    dom.edge_dominates(cfg, (source, block), block).then_some((source, index))
}

/// The result of comparing two operands by `asked`, given that `known` holds for them.
///
/// `ult` implies that `ule` is true and `eq` false, and says nothing about `slt`.
#[inline]
pub fn implies(known: IntPredicate, asked: IntPredicate) -> Option<bool> {
    let is_same_order =
        known.is_equality() || asked.is_equality() || known.is_signed() == asked.is_signed();
    if !is_same_order {
        return None;
    }
    let mut may_hold = false;
    let mut may_fail = false;
    for order in [Ordering::Less, Ordering::Equal, Ordering::Greater] {
        if known.holds(order) {
            may_hold |= asked.holds(order);
            may_fail |= !asked.holds(order);
        }
    }
    (may_hold != may_fail).then_some(may_hold)
}

/// An operation that loses no information, so that a bound on its result is also a bound on its
/// operand. From `x - 48 <u 10` it follows that `x` is between 48 and 57.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant's comment names its fields")]
pub enum Invertible {
    /// `add source, addend`, where the addend is a constant.
    Offset { source: Value, addend: Value },
    /// `op source`, where the operation is `zext` or `sext`.
    Extension { source: Value, op: CastOp },
}

impl Invertible {
    /// The operation that defines `value`, if it is one of these.
    #[inline]
    pub fn of(func: &Function, value: Value) -> Option<Self> {
        match func.op(value) {
            Op::Binary(BinOp::Add) => {
                let [source, addend] = func.unpack(value);
                func.is_constant(addend).then_some(Self::Offset { source, addend })
            }
            Op::Cast(op @ (CastOp::ZExt | CastOp::SExt)) => {
                Some(Self::Extension { source: func.operand(value, 0), op })
            }
            _ => None,
        }
    }

    /// The operand that can be recovered from the result.
    #[inline]
    pub fn source(self) -> Value {
        let (Self::Offset { source, .. } | Self::Extension { source, .. }) = self;
        source
    }
}
