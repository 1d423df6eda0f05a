//! Narrows values by the conditions that dominate their uses.
//!
//! [`gepard_analysis::conditions`] says what each edge and assumption implies. Here each such fact
//! gives the value a new node for the code that it dominates, like a pi node of extended SSA form
//! (Bodik, Gupta and Sarkar, 2000), but without changing the function:
//!
//! ```text
//! %c = icmp ult i8 %x, 10
//! br i1 %c, label %then, label %else     in %then, %x reads as  x' = Narrow(ult, x, 10)
//!                                        in %else, %x reads as  x" = Narrow(uge, x, 10)
//! ```
//!
//! Most tested values are not read again, so the new nodes are made only when something reads them.

use cranelift_entity::{PrimaryMap, entity_impl};
use gepard_analysis::ScopedMap;
use gepard_analysis::conditions::{BoolFact, Fact, Invertible, assume_facts, edge_facts};
use gepard_ir::{BinOp, Block, CastOp, Constant, FloatPredicate, IntPredicate, Op, Type, Value};

use super::graph::Node;
use super::rules::Rule;
use super::translate::EquationBuilder;
use crate::{Lattice, Operation};

/// A node that may not have been made yet.
#[derive(Clone, Copy)]
pub(super) enum LazyNode {
    Made(Node),
    Deferred(Thunk),
}

/// An entry of [`Narrowings::thunks`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Thunk(u32);
entity_impl!(Thunk);

#[derive(Clone, Copy)]
enum ThunkState {
    Pending { rule: Rule, first: LazyNode, second: Option<Node> },
    Forced(Node),
}

/// The values that a dominating condition has narrowed.
#[derive(Default)]
pub(super) struct Narrowings {
    /// What stands for each such value at the place being translated.
    pub current: ScopedMap<Value, LazyNode>,
    thunks: PrimaryMap<Thunk, ThunkState>,
}

impl Narrowings {
    pub fn clear(&mut self) {
        self.current.clear();
        self.thunks.clear();
    }

    #[inline]
    fn defer(&mut self, rule: Rule, first: LazyNode, second: Option<Node>) -> LazyNode {
        LazyNode::Deferred(self.thunks.push(ThunkState::Pending { rule, first, second }))
    }
}

impl<L: Lattice> EquationBuilder<'_, L> {
    /// Makes a node if it was deferred. Thunks nest at most three deep, which bounds the recursion.
    pub fn force(&mut self, lazy: LazyNode) -> Node {
        let thunk = match lazy {
            LazyNode::Made(node) => return node,
            LazyNode::Deferred(thunk) => thunk,
        };
        let node = match self.narrowings.thunks[thunk] {
            ThunkState::Forced(node) => return node,
            ThunkState::Pending { rule, first, second } => {
                let first = self.force(first);
                match second {
                    Some(second) => self.graph.apply(self.cx, rule, &[first, second]),
                    None => self.graph.apply(self.cx, rule, &[first]),
                }
            }
        };
        self.narrowings.thunks[thunk] = ThunkState::Forced(node);
        node
    }

    /// Narrows by what is true when `block` is left for its successor with this index.
    #[inline]
    pub fn assume_edge(&mut self, block: Block, successor: usize) {
        for &fact in &edge_facts(self.func, block, successor) {
            self.assume(fact);
        }
    }

    /// Narrows by what a call of `llvm.assume` states.
    pub fn assume_call(&mut self, inst: Value) {
        for &fact in &assume_facts(self.func, self.cx, inst) {
            self.assume(fact);
        }
    }

    fn assume(&mut self, fact: Fact) {
        match fact {
            Fact::Bool(BoolFact { condition, truth }) => {
                if !self.func.is_constant(condition) {
                    let constant = if truth { self.true_node() } else { self.false_node() };
                    self.narrowings.current.insert(condition, LazyNode::Made(constant));
                }
            }
            Fact::ICmp { predicate, left, right } => {
                let left_node = self.read(left);
                let right_node = self.read(right);
                self.narrow(left, predicate, right_node);
                self.narrow(right, predicate.swapped(), left_node);
            }
            Fact::ICmpNumber { predicate, value, number } => {
                let ty = self.func.ty(value);
                let constant =
                    if number == 0 { self.cx.zero(ty) } else { self.cx.int(ty, number.into()) };
                let constant = self.graph.constant(self.cx, constant);
                self.narrow(value, predicate, constant);
            }
            Fact::FCmp { predicate: FloatPredicate::Oeq, left, right } => {
                self.assume_equal_float(left, right);
            }
            Fact::FCmp { .. } => {}
        }
    }

    /// A float that equals a normal constant has that constant's bits. That is not so for the two
    /// zeros, nor for denormals, which the processor may read as zero.
    fn assume_equal_float(&mut self, value: Value, other: Value) {
        let is_normal = match self.func.as_constant(other) {
            Some(Constant::Float(Type::F32, bits)) => f32::from_bits(bits as u32).is_normal(),
            Some(Constant::Float(Type::F64, bits)) => f64::from_bits(bits).is_normal(),
            _ => false,
        };
        if is_normal && !self.func.is_constant(value) {
            let constant = self.read(other);
            self.narrowings.current.insert(value, LazyNode::Made(constant));
        }
    }

    /// From here on, `value` stands for those of its values that satisfy `value predicate other`.
    #[inline]
    fn narrow(&mut self, value: Value, predicate: IntPredicate, other: Node) {
        let ty = self.func.ty(value);
        // Against an arbitrary value only an order of integers tells anything: `x < y` rules out
        // the greatest `x`.
        let is_uninformative = other == Node::BOTTOM && (predicate.is_equality() || !ty.is_int());
        if self.func.is_constant(value) || is_uninformative {
            return;
        }
        let before = LazyNode::Made(self.read(value));
        let narrowed = self.narrowings.defer(Rule::Narrow(predicate, ty), before, Some(other));
        self.narrowings.current.insert(value, narrowed);
        if let Some(operation) = Invertible::of(self.func, value) {
            self.narrow_source(operation, ty, narrowed);
        }
    }

    /// Carries what is known of `x + constant`, or of an extension of `x`, back to `x`.
    #[inline]
    fn narrow_source(&mut self, operation: Invertible, result_ty: Type, result: LazyNode) {
        let source = operation.source();
        if self.func.is_constant(source) {
            return;
        }
        let (inverse_op, second_operand) = match operation {
            Invertible::Offset { addend, .. } => (Op::Binary(BinOp::Sub), Some(self.read(addend))),
            Invertible::Extension { .. } => (Op::Cast(CastOp::Trunc), None),
        };
        let inverse = Operation::new(inverse_op, self.func.ty(source), result_ty);
        let mut narrowed = self.narrowings.defer(Rule::Compute(inverse), result, second_operand);

        // Keep what was known of the source before.
        let before = self.read(source);
        if before != Node::BOTTOM {
            narrowed = self.narrowings.defer(Rule::Meet, narrowed, Some(before));
        }
        self.narrowings.current.insert(source, narrowed);
    }
}
