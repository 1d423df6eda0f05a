//! Where the rules for integer binary operations start, and the identities that several share.

use gepard_ir::BinOp::*;
use gepard_ir::Value;

use super::matchers::Binary;
use super::{Rewriter, arithmetic, bitwise, select, shift};

pub(super) fn simplify(rw: &mut Rewriter<'_>, binary: Binary) -> Option<Value> {
    if rw.func.is_constant(binary.y) {
        try_rules!(rw, binary, [poison_operand, identity_or_absorbing]);
        if let Some(binary) = rw.binary_with_constant(binary) {
            match binary.op {
                And | Or | Xor => try_rules!(rw, binary, [bitwise::simplify_with_constant]),
                Shl | LShr | AShr => try_rules!(rw, binary, [shift::simplify]),
                _ => try_rules!(rw, binary, [arithmetic::simplify_with_constant]),
            }
        }
        return select::fold_into_arms(rw);
    }
    if rw.func.is_constant(binary.x) {
        try_rules!(
            rw,
            binary,
            [poison_operand, constant_to_right, zero_on_left, arithmetic::constant_minus_sum]
        );
        return select::fold_into_arms(rw);
    }
    try_rules!(rw, binary, [equal_operands]);
    match binary.op {
        And | Or | Xor => bitwise::simplify(rw, binary),
        _ => arithmetic::simplify(rw, binary),
    }
}

/// Poison in, poison out. Division by poison is undefined, which poison refines.
fn poison_operand(rw: &mut Rewriter<'_>, Binary { x, y, .. }: Binary) -> Option<Value> {
    [x, y].into_iter().find(|&operand| rw.is_poison(operand))
}

/// `c + x` becomes `x + c`.
fn constant_to_right(rw: &mut Rewriter<'_>, binary: Binary) -> Option<Value> {
    if !binary.op.is_commutative() {
        return None;
    }
    Some(rw.becomes_binary(binary.op, binary.flags, binary.y, binary.x))
}

/// `x + 0`, `x * 1`, `x & 0`, `x | -1` and the like, at any width and on vectors.
fn identity_or_absorbing(rw: &mut Rewriter<'_>, binary: Binary) -> Option<Value> {
    let Binary { op, ty, x, y, .. } = binary;
    if rw.is_zero(y) {
        return match op {
            Mul | And => Some(y),
            UDiv | SDiv | URem | SRem => None,
            _ => Some(x),
        };
    }
    let lane = rw.cx.as_splat(rw.func.as_constant(y)?)?;
    match op {
        And if lane == rw.cx.int(ty.scalar(), -1) => Some(x),
        Or if lane == rw.cx.int(ty.scalar(), -1) => Some(y),
        Mul | UDiv | SDiv if lane == rw.cx.int(ty.scalar(), 1) => Some(x),
        URem | SRem if lane == rw.cx.int(ty.scalar(), 1) => Some(rw.int(ty, 0)),
        _ => None,
    }
}

/// `0 << x` and `0 / x` are 0.
fn zero_on_left(rw: &mut Rewriter<'_>, Binary { op, x, .. }: Binary) -> Option<Value> {
    let keeps_zero = op.is_shift() || op.is_division();
    (keeps_zero && rw.is_zero(x)).then_some(x)
}

/// `x - x`, `x ^ x`, `x & x`, `x / x` and the like.
fn equal_operands(rw: &mut Rewriter<'_>, Binary { op, ty, x, y, .. }: Binary) -> Option<Value> {
    if x != y {
        return None;
    }
    match op {
        Sub | Xor | URem | SRem => Some(rw.int(ty, 0)),
        UDiv | SDiv => Some(rw.int(ty, 1)),
        And | Or => Some(x),
        _ => None,
    }
}
