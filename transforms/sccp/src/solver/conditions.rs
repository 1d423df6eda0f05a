//! Conditions as facts: below a branch, a `switch` or an `assume`, a tested value goes by the name
//! of a narrower node.
//!
//! To branch on `undef` or poison is undefined, so a condition that was branched on holds for every
//! use of its operands.

use cranelift_entity::EntityRef;

use gepard_ir::{
    BinOp, Block, CastOp, Constant, Flags, FloatPredicate, IntPredicate, Intrinsic, Op, Type, Value,
};
use smallvec::SmallVec;

use super::graph::Node;
use super::rules::Rule;
use super::translate::Translator;
use crate::{Lattice, Operation};

/// How many parts of one condition are looked at.
const MAX_CONDITION_PARTS: usize = 8;
/// How many cases the default of a `switch` is known to differ from.
const MAX_EXCLUDED_CASES: usize = 4;

/// What stands for a value at some place.
#[derive(Clone, Copy)]
pub(super) enum Name {
    /// Nothing yet: the value is a constant that has not been read.
    Unseen,
    Node(Node),
    /// An entry of [`Scopes::deferred`]. Most tested values are not read again, so their nodes are
    /// made on demand.
    Deferred(u32),
}

#[derive(Clone, Copy)]
enum Deferred {
    /// A rule with its first input and perhaps a second.
    Pending(Rule, Name, Option<Node>),
    Made(Node),
}

/// The renamings in force, so that they can be undone on leaving a subtree of the dominator tree.
#[derive(Default)]
pub(super) struct Scopes {
    shadowed: Vec<(Value, Name)>,
    deferred: Vec<Deferred>,
    /// For each dominator of the current block, the [`Self::mark`] from before it was entered.
    marks: Vec<usize>,
    /// The nodes of `false` and `true`, once they are needed.
    pub truths: [Option<Node>; 2],
}

impl Scopes {
    pub fn clear(&mut self) {
        self.shadowed.clear();
        self.deferred.clear();
        self.marks.clear();
        self.truths = [None; 2];
    }

    #[inline]
    pub fn mark(&self) -> usize {
        self.shadowed.len()
    }
}

impl<L: Lattice> Translator<'_, L> {
    /// Keeps only what holds in the dominators of a block at this depth of the tree.
    #[inline]
    pub fn open_scope(&mut self, depth: u32) {
        if let Some(&mark) = self.scopes.marks.get(depth as usize) {
            self.forget_since(mark);
            self.scopes.marks.truncate(depth as usize);
        }
        self.scopes.marks.push(self.scopes.mark());
    }

    #[inline]
    pub fn forget_since(&mut self, mark: usize) {
        while self.scopes.mark() > mark
            && let Some((value, name)) = self.scopes.shadowed.pop()
        {
            self.names[value.index()] = name;
        }
    }

    #[inline]
    fn rename(&mut self, value: Value, name: Name) {
        self.scopes.shadowed.push((value, std::mem::replace(&mut self.names[value.index()], name)));
    }

    #[inline]
    fn defer(&mut self, rule: Rule, first: Name, second: Option<Node>) -> Name {
        self.scopes.deferred.push(Deferred::Pending(rule, first, second));
        Name::Deferred(self.scopes.deferred.len() as u32 - 1)
    }

    /// The node for a name. Deferred rules nest at most three deep.
    pub fn force(&mut self, name: Name) -> Node {
        let index = match name {
            Name::Unseen => return Node::ANY,
            Name::Node(node) => return node,
            Name::Deferred(index) => index as usize,
        };
        let node = match self.scopes.deferred[index] {
            Deferred::Made(node) => node,
            Deferred::Pending(rule, first, second) => {
                let inputs = [self.force(first), second.unwrap_or(Node::ANY)];
                self.graph.apply(self.cx, rule, &inputs[..1 + usize::from(second.is_some())])
            }
        };
        self.scopes.deferred[index] = Deferred::Made(node);
        node
    }

    /// Takes on what is true when `block` is left for one of its successors.
    #[inline]
    pub fn assume_edge(&mut self, block: Block, successor: usize) {
        let (func, terminator) = (self.func, self.func.terminator(block));
        match func.op(terminator) {
            Op::Branch => self.assume(func.operand(terminator, 0), successor == 0),
            Op::Switch => {
                let (predicate, cases) = match successor {
                    0 => (
                        IntPredicate::Ne,
                        1..func.operand_count(terminator).min(1 + MAX_EXCLUDED_CASES),
                    ),
                    _ => (IntPredicate::Eq, successor..successor + 1),
                };
                for case in cases {
                    let case = self.read(func.operand(terminator, case));
                    self.guard(func.operand(terminator, 0), predicate, case);
                }
            }
            _ => {}
        }
    }

    /// Takes on that an `i1` is true, or that it is false, and what follows for the values that it
    /// was made of.
    fn assume(&mut self, condition: Value, holds: bool) {
        let (func, mut pending) = (self.func, SmallVec::<[(Value, bool); 4]>::new());
        pending.push((condition, holds));
        for _ in 0..MAX_CONDITION_PARTS {
            let Some((condition, holds)) = pending.pop() else { return };
            if func.is_constant(condition) {
                continue;
            }
            let truth = self.truth(holds);
            self.rename(condition, Name::Node(truth));
            let (operand, is) = (
                |index| func.operand(condition, index),
                |value, truth: bool| func.as_int(value) == Some(truth.into()),
            );
            match (func.op(condition), holds) {
                (Op::ICmp(predicate), _) => self.assume_comparison(
                    if holds { predicate } else { predicate.inverse() },
                    func.unpack(condition),
                ),
                (Op::Binary(BinOp::And), true) | (Op::Binary(BinOp::Or), false) => {
                    pending.extend([(operand(1), holds), (operand(0), holds)])
                }
                (Op::Binary(BinOp::Xor), _) if is(operand(1), true) => {
                    pending.push((operand(0), !holds))
                }
                (Op::Select, _) if is(operand(2), !holds) => {
                    pending.extend([(operand(1), holds), (operand(0), true)])
                }
                (Op::Select, _) if is(operand(1), !holds) => {
                    pending.extend([(operand(2), holds), (operand(0), false)])
                }
                (Op::Cast(CastOp::Trunc), _) => self.assume_low_bit(condition, holds),
                (Op::FCmp(FloatPredicate::Oeq), true) | (Op::FCmp(FloatPredicate::Une), false) => {
                    self.assume_equal_float(func.unpack(condition));
                }
                (Op::Intrinsic(Intrinsic::Expect, ..), _) => pending.push((operand(1), holds)),
                _ => {}
            }
        }
    }

    #[inline]
    fn assume_comparison(&mut self, predicate: IntPredicate, [left, right]: [Value; 2]) {
        let (left_node, right_node) = (self.read(left), self.read(right));
        self.guard(left, predicate, right_node);
        self.guard(right, predicate.swapped(), left_node);
    }

    /// An odd number is not zero, and a `trunc nuw` has lost nothing.
    fn assume_low_bit(&mut self, trunc: Value, holds: bool) {
        let (source, is_exact) =
            (self.func.operand(trunc, 0), self.func.flags(trunc).contains(Flags::NUW));
        if is_exact || holds {
            let number = self
                .graph
                .constant(self.cx, self.cx.int(self.func.ty(source), (is_exact && holds).into()));
            self.guard(source, if is_exact { IntPredicate::Eq } else { IntPredicate::Ne }, number);
        }
    }

    /// A normal number equals only itself, unlike the two zeros.
    fn assume_equal_float(&mut self, [value, other]: [Value; 2]) {
        let is_normal = match self.func.as_constant(other) {
            Some(Constant::Float(Type::F32, bits)) => f32::from_bits(bits as u32).is_normal(),
            Some(Constant::Float(Type::F64, bits)) => f64::from_bits(bits).is_normal(),
            _ => false,
        };
        if is_normal && !self.func.is_constant(value) {
            let constant = self.read(other);
            self.rename(value, Name::Node(constant));
        }
    }

    /// Takes on the condition of an `llvm.assume`, and what its `nonnull` bundles say.
    pub fn assume_call(&mut self, inst: Value) {
        let Some(call) = self.func.call_site(self.cx, inst) else { return };
        self.assume(call.arg(0), true);
        let mut position = 1 + call.args().len();
        for bundle in &call.signature.bundles {
            if self.cx.bytes(bundle.tag) == b"nonnull" && bundle.operand_count == 1 {
                let pointer = self.func.operand(inst, position);
                let null = self.graph.constant(self.cx, self.cx.zero(self.func.ty(pointer)));
                self.guard(pointer, IntPredicate::Ne, null);
            }
            position += bundle.operand_count as usize;
        }
    }

    #[inline]
    fn guard(&mut self, value: Value, predicate: IntPredicate, other: Node) {
        let ty = self.func.ty(value);
        if self.func.is_constant(value)
            || other == Node::ANY && (predicate.is_equality() || !ty.is_int())
        {
            return;
        }
        let unguarded = self.read(value);
        let guarded = self.defer(Rule::Guard(predicate, ty), Name::Node(unguarded), Some(other));
        self.rename(value, guarded);
        self.narrow_source(value, guarded);
    }

    /// Carries a fact about `x + constant`, or about an extension of `x`, back to `x`.
    #[inline]
    fn narrow_source(&mut self, value: Value, narrowed: Name) {
        let func = self.func;
        let (op, constant) = match func.op(value) {
            Op::Binary(BinOp::Add) if func.is_constant(func.operand(value, 1)) => {
                (Op::Binary(BinOp::Sub), Some(self.read(func.operand(value, 1))))
            }
            Op::Cast(CastOp::ZExt | CastOp::SExt) => (Op::Cast(CastOp::Trunc), None),
            _ => return,
        };
        let source = func.operand(value, 0);
        if func.is_constant(source) {
            return;
        }
        let inverse = Operation::new(op, func.ty(source), func.ty(value));
        let (implied, known) =
            (self.defer(Rule::Compute(inverse), narrowed, constant), self.read(source));
        let both =
            if known == Node::ANY { implied } else { self.defer(Rule::Meet, implied, Some(known)) };
        self.rename(source, both);
    }
}
