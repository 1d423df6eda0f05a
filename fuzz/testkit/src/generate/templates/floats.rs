//! Floating-point arithmetic, on scalars and on vectors.

use gepard_ir::FloatPredicate;

use super::{Template, template};
use crate::generate::Feature::Floats;
use crate::generate::syntax::{Ty, Val};
use crate::generate::writer::Generator;

pub const TEMPLATES: &[Template] = &[
    template(arithmetic, 14, &["simplify"]).needing(Floats),
    template(comparison, 8, &["simplify"]).needing(Floats),
    template(conversion, 8, &[]).needing(Floats),
    template(intrinsic, 6, &[]).needing(Floats),
];

fn arithmetic(g: &mut Generator) {
    let ty = g.floats_type();
    let mut args = [g.variable(ty), g.value(ty)];
    g.shuffle(&mut args);
    let result =
        match g.pick(&["fadd", "fadd", "fsub", "fsub", "fmul", "fmul", "fdiv", "fneg", "frem"]) {
            "fneg" => inst!(g, ty, "fneg {:#}", args[0]),
            op => inst!(g, ty, "{op} {:#}, {}", args[0], args[1]),
        };
    g.offer(result);
}

fn comparison(g: &mut Generator) {
    let ty = g.floats_type();
    let (mut a, b) = (g.variable(ty), g.value(ty));
    if g.chance(40) {
        // 0 / 0 on some inputs, and 1 on the others.
        let bit = inst!(g, ty, "uitofp {:#} to {ty}", g.bounded(ty.ints(32), 2));
        a = inst!(g, ty, "fdiv {bit:#}, {bit}");
    }
    // Machines need two conditions for these two.
    let predicate =
        if g.chance(30) { g.pick(&["oeq", "une"]) } else { g.pick(FloatPredicate::ALL).keyword() };
    let test = inst!(g, ty.ints(1), "fcmp {predicate} {a:#}, {b}");
    let ints = ty.ints(g.plain_type().bits());
    let result = match g.below(6) {
        0 => inst!(g, ty, "select {test:#}, {a:#}, {b:#}"),
        1 => inst!(g, ty, "select {test:#}, {b:#}, {a:#}"),
        2 | 3 => inst!(g, ints, "select {test:#}, {:#}, {:#}", g.value(ints), g.value(ints)),
        _ => test,
    };
    g.offer(result);
}

fn conversion(g: &mut Generator) {
    let ty = g.floats_type();
    let ints = if ty.lanes().is_some() { ty.ints(g.plain_type().bits()) } else { g.int_type() };
    let (value, sign) = (g.variable(ty), g.pick(&["s", "u"]));
    let result = match g.below(4) {
        0 => inst!(g, ty, "{sign}itofp {:#} to {ty}", g.variable(ints)),
        1 => g.intrinsic(ints, &format!("fpto{sign}i.sat"), &[ints, ty], &[value]),
        2 if ints.bits() > 1 => {
            // Out of range, the result is poison.
            let limit = inst!(g, ty, "uitofp {:#} to {ty}", highest_bit(g, ints, sign == "s"));
            let magnitude = g.intrinsic(ty, "fabs", &[ty], &[value]);
            let fits = inst!(g, ty.ints(1), "fcmp olt {magnitude:#}, {limit}");
            let number = inst!(
                g,
                ints,
                "fpto{sign}i {:#} to {ints}",
                if sign == "s" { value } else { magnitude }
            );
            inst!(g, ints, "select {fits:#}, {number:#}, {:#}", g.value(ints))
        }
        _ => {
            let other = ty.floats(if ty.lanes().is_some() {
                g.pick(&[32, 64])
            } else {
                g.float_type().bits()
            });
            match other.bits().cmp(&ty.bits()) {
                std::cmp::Ordering::Less => inst!(g, other, "fptrunc {value:#} to {other}"),
                std::cmp::Ordering::Equal => value,
                std::cmp::Ordering::Greater => inst!(g, other, "fpext {value:#} to {other}"),
            }
        }
    };
    g.offer(result);
}

/// A power of two, or one and a half times one, that every smaller magnitude fits the type below.
fn highest_bit(g: &mut Generator, ty: Ty, signed: bool) -> Val {
    let int = |value| Val::int(ty, value);
    let (digits, shift) = if signed { (1, ty.bits() - 1) } else { (3, ty.bits() - 2) };
    inst!(g, ty, "shl {:#}, {}", int(digits), int(shift.into()))
}

fn intrinsic(g: &mut Generator) {
    let ty = g.floats_type();
    let (a, b) = (g.variable(ty), g.value(ty));
    let (names, args): (&[&str], _) = match g.below(6) {
        0 if ty.bits() <= 64 => (&["sqrt"], vec![a]),
        1 => (&["minimum", "maximum", "minimumnum", "maximumnum"], vec![a, b]),
        2 => (&["copysign"], vec![g.constant(ty), g.without_nan(a)]),
        3 if matches!(ty.bits(), 32 | 64) => (&["fma"], vec![a, b, g.value(ty)]),
        _ => (&["fabs", "fabs", "floor", "ceil", "trunc", "round", "rint", "roundeven"], vec![a]),
    };
    let name = g.pick(names);
    let result = g.intrinsic(ty, name, &[ty], &args);
    g.offer(result);
}
