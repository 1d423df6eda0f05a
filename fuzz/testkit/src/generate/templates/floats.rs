//! Floating-point arithmetic, on scalars and on vectors.

use gepard_ir::FloatPredicate;

use super::{Template, template};
use crate::generate::Feature::Floats;
use crate::generate::syntax::{Ty, Val};
use crate::generate::writer::Generator;

pub const TEMPLATES: &[Template] = &[
    template(arithmetic, 14, &["simplify"]).needing(Floats),
    template(with_excess_precision, 2, &["simplify"]).needing(Floats),
    template(comparison, 8, &["simplify"]).needing(Floats),
    template(conversion, 8, &[]).needing(Floats),
    template(intrinsic, 6, &[]).needing(Floats),
];

fn arithmetic(g: &mut Generator) {
    const OPS: &[&str] = &["fadd", "fadd", "fsub", "fsub", "fmul", "fmul", "fdiv", "fneg", "frem"];
    let ty = g.floats_type();
    let variable = g.variable(ty);
    let other = g.value(ty);
    let [a, b] = g.either_order(variable, other);
    let result = match g.pick(OPS) {
        "fneg" => inst!(g, ty, "fneg {a:#}"),
        op => inst!(g, ty, "{op} {a:#}, {b}"),
    };
    g.offer(result);
}

/// An operation that is done in a format of twice the size, as C's promotions ask.
fn with_excess_precision(g: &mut Generator) {
    let ty = g.floats_type();
    if ty.bits() > 32 {
        return;
    }
    let wide = ty.floats(2 * ty.bits());
    let [a, b] = [(); 2].map(|()| inst!(g, wide, "fpext {:#} to {wide}", g.variable(ty)));
    let exact = match g.pick(&["fadd", "fsub", "fmul", "fdiv", "fneg"]) {
        "fneg" => inst!(g, wide, "fneg {a:#}"),
        op => inst!(g, wide, "{op} {a:#}, {b}"),
    };
    let result = inst!(g, ty, "fptrunc {exact:#} to {ty}");
    g.offer(result);
}

fn comparison(g: &mut Generator) {
    let ty = g.floats_type();
    let mut a = g.variable(ty);
    let b = g.value(ty);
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

/// Between floats and integers, or between floats of two widths.
fn conversion(g: &mut Generator) {
    let ty = g.floats_type();
    let ints = if ty.is_vector() { ty.ints(g.plain_type().bits()) } else { g.int_type() };
    let value = g.variable(ty);
    let sign = g.pick(&[Signedness::Signed, Signedness::Unsigned]);
    let result = match g.below(4) {
        0 => inst!(g, ty, "{}itofp {:#} to {ty}", sign.letter(), g.variable(ints)),
        1 => g.intrinsic(ints, &format!("fpto{}i.sat", sign.letter()), &[ints, ty], &[value]),
        2 if ints.bits() > 1 => to_integer_if_in_range(g, value, ints, sign),
        _ => {
            let bits = if ty.is_vector() { g.pick(&[32, 64]) } else { g.float_type().bits() };
            let other = ty.floats(bits);
            match bits.cmp(&ty.bits()) {
                std::cmp::Ordering::Less => inst!(g, other, "fptrunc {value:#} to {other}"),
                std::cmp::Ordering::Equal => value,
                std::cmp::Ordering::Greater => inst!(g, other, "fpext {value:#} to {other}"),
            }
        }
    };
    g.offer(result);
}

#[derive(Clone, Copy)]
enum Signedness {
    Signed,
    Unsigned,
}

impl Signedness {
    /// As in `fptosi` and `fptoui`.
    fn letter(self) -> char {
        match self {
            Self::Signed => 's',
            Self::Unsigned => 'u',
        }
    }
}

/// `fptosi` or `fptoui`, and another value where that is out of range and so poison.
fn to_integer_if_in_range(g: &mut Generator, value: Val, ints: Ty, sign: Signedness) -> Val {
    let ty = value.ty;
    // The limit is half or three quarters of 2^bits, which are exact as floats.
    let (digits, shift) = match sign {
        Signedness::Signed => (0b1, ints.bits() - 1),
        Signedness::Unsigned => (0b11, ints.bits() - 2),
    };
    let limit =
        inst!(g, ints, "shl {:#}, {}", Val::int(ints, digits), Val::int(ints, shift.into()));
    let limit = inst!(g, ty, "uitofp {limit:#} to {ty}");
    let magnitude = g.intrinsic(ty, "fabs", &[ty], &[value]);
    let fits = inst!(g, ty.ints(1), "fcmp olt {magnitude:#}, {limit}");
    let number = match sign {
        Signedness::Signed => inst!(g, ints, "fptosi {value:#} to {ints}"),
        Signedness::Unsigned => inst!(g, ints, "fptoui {magnitude:#} to {ints}"),
    };
    inst!(g, ints, "select {fits:#}, {number:#}, {:#}", g.value(ints))
}

fn intrinsic(g: &mut Generator) {
    let ty = g.floats_type();
    let a = g.variable(ty);
    let b = g.value(ty);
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
