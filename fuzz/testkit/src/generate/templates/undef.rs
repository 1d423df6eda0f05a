//! `undef` that reaches only some bits of a result. Each use of it may see another value, so a pass
//! must neither use it twice where the program used it once, nor count on it to cancel.

use super::{Template, template};
use crate::generate::syntax::{I32, I64, Ty, Val};
use crate::generate::writer::Generator;

pub const TEMPLATES: &[Template] = &[
    template(cancelling, 1, &["nary-reassociate", "reassociate", "simplify"]),
    template(
        bounded_by_operation,
        1,
        &["indvars", "loop-reduce", "lftr", "loop-vectorize", "simplify", "sccp"],
    ),
];

/// A value of which all or some bits are `undef`, mostly in a way that no pass sees.
fn undefined(g: &mut Generator, ty: Ty) -> Val {
    let undef = Val::literal(ty, "undef");
    let uninitialized = g.alloca(&ty, 8);
    match g.below(5) {
        0 => inst!(g, ty, "load {ty}, {:#}", g.opaque(uninitialized)),
        1 => {
            let condition = g.condition();
            let value = g.value(ty);
            g.phi_of(condition, value, undef)
        }
        2 => {
            let bits = inst!(g, ty, "and {:#}, {}", g.opaque(undef), g.constant(ty));
            inst!(g, ty, "xor {bits:#}, {}", g.value(ty))
        }
        _ => g.opaque(undef),
    }
}

/// Keeps a value alive without making anything depend on it.
fn discard(g: &mut Generator, value: Val) {
    g.declare("@discarded = global i64 0, align 8");
    emit!(g, "store {value:#}, ptr @discarded");
}

/// The sum of `terms`, from left to right, with the operands of each addition in any order.
fn sum(g: &mut Generator, terms: &[Val]) -> Val {
    let mut total = terms[0];
    for &term in &terms[1..] {
        let [left, right] = g.either_order(total, term);
        total = inst!(g, total.ty, "add {left:#}, {right}");
    }
    total
}

/// A sum from which `undef` is taken away again, and then a like sum in which it reaches only the
/// high bits.
fn cancelling(g: &mut Generator) {
    let ty = g.plain_type();
    let unknown = undefined(g, ty);
    let a = g.variable(ty);
    let c = g.variable(ty);
    let mut terms = [a, unknown, c];
    g.shuffle(&mut terms);
    let decoy = match g.below(4) {
        0 => {
            let total = sum(g, &[a, c]);
            let flipped = inst!(g, ty, "xor {total:#}, {unknown}");
            inst!(g, ty, "xor {flipped:#}, {unknown}")
        }
        1 => {
            let less = inst!(g, ty, "sub {a:#}, {unknown}");
            sum(g, &[less, c, unknown])
        }
        _ => inst!(g, ty, "sub {:#}, {unknown}", sum(g, &terms)),
    };
    discard(g, decoy);
    let certain_bits = g.between(1, i64::from(ty.bits()) - 1);
    let high = match g.below(3) {
        0 => inst!(g, ty, "shl {unknown:#}, {certain_bits}"),
        1 => inst!(g, ty, "mul {unknown:#}, {}", Val::int(ty, 3 << certain_bits)),
        _ => inst!(g, ty, "and {unknown:#}, {}", Val::int(ty, -1 << certain_bits)),
    };
    let total = sum(g, &[a, high, c]);
    let total = g.maybe_opaque(70, total);
    let low = inst!(g, ty, "and {total:#}, {}", Val::int(ty, !(-1 << certain_bits)));
    g.offer(low);
}

/// How many low bits of a [`small`] value are uncertain.
const SMALL_BITS: u32 = 4;

/// A value that is below 16, whatever `unknown` is.
fn small(g: &mut Generator, unknown: Val) -> Val {
    let ty = unknown.ty;
    match g.below(6) {
        0 => inst!(g, ty, "and {unknown:#}, {}", g.between(1, 15)),
        1 => inst!(g, ty, "lshr {unknown:#}, {}", ty.bits() - SMALL_BITS),
        _ => inst!(g, ty, "urem {unknown:#}, {}", g.between(2, 15)),
    }
}

/// An operation keeps `undef` within the low bits, and a loop counts in the bits above.
fn bounded_by_operation(g: &mut Generator) {
    let ty = g.pick(&[I32, I64]);
    let unknown = undefined(g, ty);
    let count = g.trip_count(9);
    let before_loop = if g.chance(50) { Some(small(g, unknown)) } else { None };
    let step = g.between(1, 5) << SMALL_BITS;
    let check_high_bits = |g: &mut Generator, value: Val| {
        let high = inst!(g, ty, "lshr {:#}, {SMALL_BITS}", g.opaque(value));
        g.add_to_checksum(high);
    };
    let last = g.for_loop(count, &[Val::int(ty, 0)], |g, index, _| {
        let low = match before_loop {
            Some(low) => low,
            None => small(g, unknown),
        };
        let high = inst!(g, ty, "mul {:#}, {step}", g.convert(index, ty));
        let both = sum(g, &[high, low]);
        if g.chance(30) {
            check_high_bits(g, both);
        }
        vec![both]
    });
    check_high_bits(g, last[0]);
}
