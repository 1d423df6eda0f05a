//! Sums and differences of several words, in each spelling from which the back end makes a carry
//! chain.

use super::{Template, template};
use crate::generate::syntax::{I1, I8, I16, I32, I64, Ty, Val};
use crate::generate::writer::Generator;

pub const TEMPLATES: &[Template] = &[template(carry_chain, 5, &[])];

/// What the overflow intrinsics return, for each size of word.
const PAIRS: &[&[Ty]] = &[&[I64, I1], &[I64, I1], &[I64, I1], &[I32, I1], &[I16, I1], &[I8, I1]];

/// One word's step.
#[derive(Clone, Copy)]
struct Step {
    /// `add` or `sub`.
    op: &'static str,
    pair: &'static [Ty],
    terms: [Val; 2],
    /// An `i1`.
    carry: Val,
}

/// The result of a step, and its carry as an `i1`.
struct Sum {
    word: Val,
    carry: Val,
}

fn carry_chain(g: &mut Generator) {
    let pair = g.pick(PAIRS);
    let ty = pair[0];
    let mut op = g.pick(&["add", "sub"]);
    let mut carry = if g.chance(30) { g.constant(I1) } else { g.condition() };
    for _ in 0..g.count_between(1, 3) {
        let terms = [g.variable(ty), g.value(ty)];
        let spelling = g.pick(&[by_intrinsics, by_comparisons, in_double_width]);
        let sum = spelling(g, Step { op, pair, terms, carry });
        g.offer_as_used(sum.word);
        carry = sum.carry;
        // Other code may destroy the flags, or want the carry as a value too.
        match g.below(8) {
            0 => g.any_templates(1),
            1 | 2 => g.add_to_checksum(carry),
            3 => g.if_then(carry, |g| g.add_to_checksum(sum.word)),
            4 => op = g.pick(&["add", "sub"]),
            _ => {}
        }
    }

    // The last word has no carry of its own.
    let first = inst!(g, ty, "{op} {:#}, {}", g.variable(ty), g.value(ty));
    let extended = g.resize("zext", carry, ty);
    let last = inst!(g, ty, "{op} {first:#}, {extended}");
    g.offer_as_used(last);
}

/// Two operations, of which either may overflow.
fn by_intrinsics(g: &mut Generator, Step { op, pair, terms, carry }: Step) -> Sum {
    let ty = pair[0];
    let name = format!("u{op}.with.overflow");
    let mut word = terms[0];
    let mut overflows = Vec::new();
    for term in [terms[1], g.resize("zext", carry, ty)] {
        let both = g.intrinsic(Ty::Struct(pair), &name, &[ty], &[word, term]);
        word = inst!(g, ty, "extractvalue {both:#}, 0");
        overflows.push(inst!(g, I1, "extractvalue {both:#}, 1"));
    }
    Sum { word, carry: either(g, overflows[0], overflows[1]) }
}

/// The same, where comparisons tell of the overflows.
fn by_comparisons(g: &mut Generator, Step { op, pair, terms, carry }: Step) -> Sum {
    let ty = pair[0];
    let extended = g.resize("zext", carry, ty);
    let mut word = terms[0];
    let mut overflows = Vec::new();
    for term in g.either_order(terms[1], extended) {
        let next = inst!(g, ty, "{op} {word:#}, {term}");
        let [lesser, greater] = match op {
            "add" => [next, g.pick(&[word, term])],
            _ => [word, g.pick(&[term, next])],
        };
        // `ule` is a near miss.
        let predicate = if g.chance(10) { "ule" } else { "ult" };
        overflows.push(inst!(g, I1, "icmp {predicate} {lesser:#}, {greater}"));
        word = next;
    }
    Sum { word, carry: either(g, overflows[0], overflows[1]) }
}

fn either(g: &mut Generator, first: Val, second: Val) -> Val {
    inst!(g, I1, "{} {first:#}, {second}", g.pick(&["or", "or", "xor"]))
}

/// One sum of twice the width, whose upper word has the carry.
fn in_double_width(g: &mut Generator, Step { op, pair, terms, carry }: Step) -> Sum {
    let ty = pair[0];
    let wide = Ty::Int(2 * ty.bits());
    if !g.has_type(wide) {
        return by_intrinsics(g, Step { op, pair, terms, carry });
    }
    let mut sum = g.resize("zext", terms[0], wide);
    for term in g.either_order(terms[1], carry) {
        sum = inst!(g, wide, "{op} {sum:#}, {}", g.resize("zext", term, wide));
    }
    let bit = g.pick(&[ty.bits(), ty.bits(), wide.bits() - 1, ty.bits() - 1]);
    let upper = inst!(g, wide, "lshr {sum:#}, {bit}");
    let carry = if g.chance(50) {
        inst!(g, I1, "icmp ne {upper:#}, 0")
    } else {
        inst!(g, I1, "trunc {upper:#} to i1")
    };
    Sum { word: inst!(g, ty, "trunc {sum:#} to {ty}"), carry }
}
