//! Recognizes the operations that may be reassociated.

use gepard_analysis::scev::{Evolution, Expr, MinMax};
use gepard_ir::{BinOp, Builder, Flags, Function, Op, Value};
use smallvec::SmallVec;

/// The most nodes of a tree that is flattened. It keeps the work per instruction constant.
const MAX_TREE_NODES: usize = 24;

/// An associative and commutative operation on integers.
#[derive(Clone, Copy, PartialEq)]
pub enum AssociativeOp {
    Add,
    Mul,
    MinMax(MinMax),
}

impl AssociativeOp {
    /// The operation that `inst` performs, and its two operands. A minimum or maximum may be an
    /// intrinsic, or a `select` on a comparison of its own arms.
    pub fn of(func: &Function, inst: Value) -> Option<(Self, [Value; 2])> {
        match func.op(inst) {
            Op::Binary(BinOp::Add) => Some((Self::Add, func.unpack(inst))),
            Op::Binary(BinOp::Mul) => Some((Self::Mul, func.unpack(inst))),
            Op::Intrinsic(intrinsic, ..) => {
                let op = MinMax::of_intrinsic(intrinsic)?;
                Some((Self::MinMax(op), [func.operand(inst, 1), func.operand(inst, 2)]))
            }
            Op::Select => {
                let [condition, if_true, if_false] = func.unpack(inst);
                let Op::ICmp(predicate) = func.op(condition) else { return None };
                let compared = func.unpack(condition);
                let predicate = if compared == [if_true, if_false] {
                    predicate
                } else if compared == [if_false, if_true] {
                    predicate.swapped()
                } else {
                    return None;
                };
                Some((Self::MinMax(MinMax::picking(predicate)?), [if_true, if_false]))
            }
            _ => None,
        }
    }

    /// The operation on two expressions.
    pub fn evaluate(self, scev: &mut Evolution<'_>, a: Expr, b: Expr) -> Expr {
        match self {
            Self::Add => scev.add(a, b),
            Self::Mul => scev.mul(a, b),
            Self::MinMax(op) => scev.min_max(op, a, b),
        }
    }

    /// Emits the operation on two values, without flags.
    pub fn emit(self, builder: &mut Builder<'_>, a: Value, b: Value) -> Value {
        match self {
            Self::Add => builder.binary(BinOp::Add, Flags::NONE, a, b),
            Self::Mul => builder.binary(BinOp::Mul, Flags::NONE, a, b),
            Self::MinMax(op) => builder.intrinsic(op.intrinsic(), builder.func.ty(a), &[a, b]),
        }
    }

    /// The leaves of the trees of this operation at `roots`, sorted and with repeats; `None` if the
    /// trees are too large.
    pub fn leaves(self, func: &Function, roots: &[Value]) -> Option<SmallVec<[Value; 8]>> {
        let mut pending: SmallVec<[Value; 8]> = SmallVec::from_slice(roots);
        let mut leaves: SmallVec<[Value; 8]> = SmallVec::new();
        for _ in 0..MAX_TREE_NODES {
            let Some(value) = pending.pop() else {
                leaves.sort_unstable();
                return Some(leaves);
            };
            match Self::of(func, value) {
                Some((op, operands)) if op == self => pending.extend(operands),
                _ => leaves.push(value),
            }
        }
        None
    }
}
