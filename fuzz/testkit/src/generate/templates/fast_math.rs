//! Fast-math flags that leave a choice of result, on small whole numbers, for which every choice
//! gives the same.
//!
//! Only the sign of a zero stays open, and converting the result to an integer drops that. `nnan`
//! and `ninf` are also added to all other float arithmetic where they happen to hold, as `nsw` is.

use super::{Template, template};
use crate::generate::Feature::{Floats, Vectors};
use crate::generate::syntax::{F32, F64, I32, PTR, Ty, Val};
use crate::generate::writer::Generator;

pub const TEMPLATES: &[Template] = &[
    template(expression, 20, &["simplify", "reassociate"]).needing(Floats),
    template(sum_of_lanes, 3, &[]).needing(Floats),
    template(sum_of_array, 4, &["loop-vectorize", "loop-unroll-partial"]).needing(Floats),
];

fn any_flags(g: &mut Generator) -> String {
    const FLAGS: &[&str] = &["nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc"];
    if g.chance(40) {
        return "fast".into();
    }
    g.draw_each(FLAGS, |g, flag| g.maybe(50, flag)).join(" ")
}

/// A constant or a variable from -4 to 3.
fn small_number(g: &mut Generator, ty: Ty) -> Val {
    let ints = ty.ints(32);
    let number = if g.chance(30) {
        Val::int(ints, g.pick(&[0, 0, 1, 1, 2, -1, 3]))
    } else {
        // The top three bits, as a signed number.
        inst!(g, ints, "ashr {:#}, {}", g.variable(ints), Val::int(ints, 32 - 3))
    };
    inst!(g, ty, "sitofp {number:#} to {ty}")
}

fn offer_as_integer(g: &mut Generator, value: Val) {
    let ints = value.ty.ints(32);
    let number = inst!(g, ints, "fptosi {value:#} to {ints}");
    g.offer(number);
}

/// Calls `llvm.NAME` with flags.
fn intrinsic(g: &mut Generator, flags: &str, result: Ty, name: &str, args: &[Val]) -> Val {
    let overload = args[args.len() - 1].ty;
    let call = g.intrinsic_call(&result.to_string(), name, &[overload], args);
    g.inst(result, &call.replacen("call", &format!("call {flags}"), 1))
}

/// Up to three steps, none of which more than quadruples the magnitude and adds 16.
fn expression(g: &mut Generator) {
    let bits = g.pick(&[32, 64]);
    let is_vector = g.has(Vectors) && g.chance(40);
    let ty = if is_vector { Ty::FloatVector(g.pick(&[2, 4]), bits) } else { Ty::Float(bits) };
    let mut value = small_number(g, ty);
    for _ in 0..g.between(1, 3) {
        value = step(g, value);
    }
    offer_as_integer(g, value);
}

/// One operation on `value` and a small number, which does not round.
fn step(g: &mut Generator, value: Val) -> Val {
    const EXTREMA: &[&str] =
        &["minnum", "maxnum", "minimum", "maximum", "minimumnum", "maximumnum"];
    let ty = value.ty;
    let flags = any_flags(g);
    let other = small_number(g, ty);
    let [a, b] = g.either_order(value, other);
    match g.below(11) {
        0 => inst!(g, ty, "fneg {flags} {value:#}"),
        1 => {
            let name = g.pick(EXTREMA);
            intrinsic(g, &flags, ty, name, &[a, b])
        }
        2 => {
            let term = small_number(g, ty);
            intrinsic(g, &flags, ty, "fmuladd", &[a, b, term])
        }
        3 => {
            let predicate = g.pick(&["oeq", "une", "olt", "ogt", "ule", "uge", "one", "ueq"]);
            let test = inst!(g, ty.ints(1), "fcmp {flags} {predicate} {a:#}, {b}");
            inst!(g, ty, "select {flags} {test:#}, {value:#}, {other:#}")
        }
        4 => {
            let mut divisor = g.pick(&["0.5", "-0.25", "1.0", "-1.0"]).to_owned();
            if ty.is_vector() {
                divisor = format!("splat ({} {divisor})", ty.scalar());
            }
            inst!(g, ty, "fdiv {flags} {value:#}, {divisor}")
        }
        5..9 => {
            let product = inst!(g, ty, "fmul {flags} {a:#}, {b}");
            let term = small_number(g, ty);
            let [left, right] = g.either_order(product, term);
            inst!(g, ty, "{} {flags} {left:#}, {right}", g.pick(&["fadd", "fsub"]))
        }
        _ => inst!(g, ty, "{} {flags} {a:#}, {b}", g.pick(&["fadd", "fsub", "fmul"])),
    }
}

/// A reduction of a vector: in any order with flags, and otherwise in order, of numbers for which
/// that matters.
fn sum_of_lanes(g: &mut Generator) {
    if !g.has(Vectors) {
        return;
    }
    let ty = Ty::FloatVector(g.pick(&[2, 3, 4, 4]), g.pick(&[32, 64]));
    let name = g.pick(&["vector.reduce.fadd", "vector.reduce.fmul"]);
    if g.chance(40) {
        let args = [g.value(ty.scalar()), g.variable(ty)];
        let total = intrinsic(g, "", ty.scalar(), name, &args);
        g.offer(total);
        return;
    }
    let flags = any_flags(g);
    let args = [small_number(g, ty.scalar()), small_number(g, ty)];
    let total = intrinsic(g, &flags, ty.scalar(), name, &args);
    offer_as_integer(g, total);
}

/// A reduction in a loop, likewise.
fn sum_of_array(g: &mut Generator) {
    let ty = g.pick(&[F32, F64]);
    let count = g.trip_count(20);
    let array = g.readable_region(g.size_of(I32) * count.max);
    let is_ordered = g.chance(35);
    let op = g.pick(&["fadd", "fadd", "fsub"]);
    let flags = if is_ordered { String::new() } else { any_flags(g) };
    let start = small_number(g, ty);
    let total = g.for_loop(count, &[start], |g, index, carried| {
        let address = inst!(g, PTR, "getelementptr inbounds i32, {:#}, {index:#}", array.base);
        let mut number = inst!(g, I32, "load i32, {address:#}, align 1");
        if !is_ordered {
            number = inst!(g, I32, "and {number:#}, 15");
        }
        let term = inst!(g, ty, "sitofp {number:#} to {ty}");
        vec![inst!(g, ty, "{op} {flags} {:#}, {term}", carried[0])]
    })[0];
    if is_ordered { g.offer(total) } else { offer_as_integer(g, total) }
}
