//! Integer arithmetic, on scalars and on vectors.

use super::{Template, template};
use crate::generate::Feature::Vectors;
use crate::generate::operands::INT_PREDICATES;
use crate::generate::syntax::{I1, I8, I16, I32, I64, Ty, Val};
use crate::generate::writer::Generator;

pub const TEMPLATES: &[Template] = &[
    template(binary, 20, &["simplify"]),
    template(tangle, 16, &["simplify"]),
    template(constant_chain, 10, &["simplify", "early-simplify"]),
    template(shift, 6, &["simplify"]),
    template(division, 6, &["simplify", "sccp"]),
    template(comparison, 6, &["simplify"]),
    template(logic, 5, &["simplify"]),
    template(cast, 8, &["simplify"]),
    template(select, 6, &["simplify"]),
    template(intrinsic, 6, &[]),
    template(overflow, 4, &["sccp"]),
    template(rotation, 2, &["simplify"]),
    template(bit_trick, 5, &["simplify"]),
    template(chosen_by_sign_or_carry, 4, &["simplify"]),
    template(widened, 4, &["simplify", "sccp"]),
    template(repetition, 5, &["simplify", "gvn"]),
    template(guarded_poison, 4, &["simplify"]),
    template(frozen, 2, &["simplify", "sccp"]),
    template(reassociation, 3, &["nary-reassociate"]),
    template(pressure, 3, &[]),
];

/// The operations that are defined for all operands.
pub const TOTAL: &[&str] = &["add", "add", "sub", "mul", "and", "or", "xor"];
const SHIFTS: &[&str] = &["shl", "lshr", "ashr"];
const EXTREMA: &[&str] = &["smax", "smin", "umax", "umin"];

fn binary(g: &mut Generator) {
    let ty = g.ints_type();
    let (a, b) = (g.variable(ty), g.value(ty));
    let (a, b) = if g.chance(15) { (b, a) } else { (a, b) };
    let text = format!("{} {a:#}, {b}", g.pick(TOTAL));
    let result = g.inst(ty, &text);
    g.body.scope.expressions.push((ty, text));
    g.offer(result);
}

fn constant_amount(g: &mut Generator, ty: Ty) -> Val {
    let bits = i64::from(ty.bits());
    let any = g.between(0, bits - 1);
    Val::int(ty, g.pick(&[1, 2, 3, 8, bits - 1, bits / 2, any, any]) % bits)
}

/// A few operations on the same two variables and two constants, which is where algebraic rules
/// apply.
fn tangle(g: &mut Generator) {
    let ty = g.ints_type();
    let mut terms = vec![g.variable(ty), g.variable(ty)];
    let amounts = [constant_amount(g, ty), constant_amount(g, ty)];
    let constants =
        [g.constant(ty), g.constant(ty), amounts[0], Val::int(ty, g.pick(&[-1, -1, 0, 1]))];
    for _ in 0..g.between(2, 5) {
        let a = if g.chance(75) { terms[terms.len() - 1] } else { g.pick(&terms) };
        let [b, c] = [0; 2].map(|_| if g.chance(50) { g.pick(&constants) } else { g.pick(&terms) });
        terms.push(match g.below(16) {
            0..7 => inst!(g, ty, "{} {a:#}, {b}", g.pick(TOTAL)),
            7 => inst!(g, ty, "sub {b:#}, {a}"),
            8..11 => inst!(g, ty, "{} {a:#}, {}", g.pick(SHIFTS), g.pick(&amounts)),
            11 => {
                let name = g.pick(EXTREMA);
                g.intrinsic(ty, name, &[ty], &[a, b])
            }
            12 => {
                let (other, first, second) = (
                    ty.ints(g.plain_type().bits()),
                    g.pick(&["zext", "sext"]),
                    g.pick(&["zext", "sext"]),
                );
                let resized = g.resize(first, a, other);
                g.resize(second, resized, ty)
            }
            _ => {
                let test = inst!(g, ty.ints(1), "icmp {} {a:#}, {b}", g.pick(INT_PREDICATES));
                let mut arms = [a, g.pick(&[b, c])];
                g.shuffle(&mut arms);
                match g.pick(&["select", "select", "zext", "sext"]) {
                    "select" => inst!(g, ty, "select {test:#}, {:#}, {:#}", arms[0], arms[1]),
                    extension => g.resize(extension, test, ty),
                }
            }
        });
    }
    g.offer(terms[terms.len() - 1]);
}

/// Related operations with constants, on a value from a hidden part of its range, so that many
/// flags hold.
fn constant_chain(g: &mut Generator) {
    let ty = g.plain_type();
    let (amount, top) = (constant_amount(g, ty), ty.bits() - 1);
    let confined = match g.pick(&["lshr", "lshr", "ashr", "shl", "or", "or"]) {
        "or" => inst!(
            g,
            ty,
            "or {:#}, {}",
            g.bounded(ty, 16),
            Val::int(ty, g.pick(&[1, 2, 3]) << (top - 1))
        ),
        op => inst!(g, ty, "{op} {:#}, {amount}", g.variable(ty)),
    };
    let mut value = g.opaque(confined);
    let family: &[&str] = g.pick(&[
        &["add"][..],
        &["add", "sub"],
        &["add", "mul"],
        SHIFTS,
        SHIFTS,
        &["shl", "mul", "add"],
        TOTAL,
    ]);
    for step in 0..g.between(2, 3) {
        // A shift back to the top loses no bits, so it gets flags.
        let op = if step == 0 && family == SHIFTS && g.chance(60) { "shl" } else { g.pick(family) };
        let constant = match (SHIFTS.contains(&op), g.chance(60)) {
            (true, true) => amount,
            (true, false) => constant_amount(g, ty),
            (false, true) => Val::int(
                ty,
                g.pick(&[1i64, 1, -1]) * ((g.between(2, 3) << (top - 2)) + g.between(-1, 1)),
            ),
            (false, false) => g.constant(ty),
        };
        value = inst!(g, ty, "{op} {value:#}, {constant}");
    }
    if g.chance(30) {
        value = inst!(g, I1, "icmp {} {value:#}, {}", g.pick(INT_PREDICATES), g.constant(ty));
    }
    g.offer(value);
}

fn shift(g: &mut Generator) {
    let ty = g.ints_type();
    let amount = if g.chance(50) || ty.bits() < 4 {
        constant_amount(g, ty)
    } else {
        g.bounded(ty, ty.bits().into())
    };
    let result = inst!(g, ty, "{} {:#}, {amount}", g.pick(SHIFTS), g.value(ty));
    g.offer(result);
}

fn division(g: &mut Generator) {
    let ty = g.ints_type();
    if ty.bits() < 4 {
        return;
    }
    let (dividend, any) = (g.variable(ty), g.integer(64).low_u64() as i64);
    let divisor =
        match Val::int(ty, g.pick(&[2, 3, 4, 5, 7, 8, 10, 64, 1000, -3, -4, any, any, any])) {
            constant
                if g.chance(60) && ![0, -1].map(|bad| Val::int(ty, bad)).contains(&constant) =>
            {
                constant
            }
            // Setting one bit and clearing another rules out both 0 and -1.
            _ => {
                inst!(
                    g,
                    ty,
                    "and {:#}, {}",
                    inst!(g, ty, "or {:#}, {}", g.variable(ty), Val::int(ty, 1)),
                    Val::int(ty, -3)
                )
            }
        };
    let (quotient, remainder) = g.pick(&[("udiv", "urem"), ("sdiv", "srem")]);
    for op in g.pick(&[&[quotient][..], &[remainder], &[quotient, remainder]]) {
        let result = inst!(g, ty, "{op} {dividend:#}, {divisor}");
        g.offer(result);
    }
}

fn comparison(g: &mut Generator) {
    let ty = g.ints_type();
    let result = g.comparison(ty);
    g.offer(result);
}

/// Two tests of one value, joined with or without a short circuit.
fn logic(g: &mut Generator) {
    let ty = g.int_type();
    let (value, near) = (g.variable(ty), g.pick(&[0, 0, 2, 5, 7, -1, -100, 127, 0x7fff_ffff]));
    let [a, b] = [0; 2].map(|_| {
        let bound = if g.chance(75) { Val::int(ty, near + g.between(-2, 2)) } else { g.value(ty) };
        let tested = if g.chance(25) {
            inst!(g, ty, "{} {value:#}, {}", g.pick(TOTAL), g.value(ty))
        } else {
            value
        };
        inst!(g, I1, "icmp {} {tested:#}, {bound}", g.pick(INT_PREDICATES))
    });
    let result = match g.below(4) {
        0 => inst!(g, I1, "select {a:#}, {b:#}, i1 false"),
        1 => inst!(g, I1, "select {a:#}, i1 true, {b:#}"),
        _ => inst!(g, I1, "{} {a:#}, {b}", g.pick(&["and", "or", "and", "or", "xor"])),
    };
    g.offer(result);
}

fn cast(g: &mut Generator) {
    let from = g.ints_type();
    let to = if from.lanes().is_some() { g.plain_type() } else { g.int_type() };
    let (value, extension) = (g.variable(from), g.pick(&["zext", "sext"]));
    let result = g.resize(extension, value, from.ints(to.bits()));
    g.offer(result);
}

fn select(g: &mut Generator) {
    let ty = g.any_type();
    let condition = if ty.lanes().is_some() && g.chance(70) {
        g.comparison(ty.ints(ty.bits()))
    } else {
        g.condition()
    };
    let result = inst!(g, ty, "select {condition:#}, {:#}, {:#}", g.value(ty), g.value(ty));
    g.offer(result);
}

fn intrinsic(g: &mut Generator) {
    let ty = g.ints_type();
    let (a, b) = (g.variable(ty), g.value(ty));
    let (names, args): (&[&str], _) = match g.below(8) {
        0 => (&["ctpop", "bitreverse"], vec![a]),
        1 if ty.bits().is_multiple_of(16) => (&["bswap"], vec![a]),
        2 => (&["abs", "ctlz", "cttz"], vec![a, Val::int(I1, 0)]),
        3 => (&["fshl", "fshr"], vec![a, g.pick(&[a, b]), g.value(ty)]),
        4 => (&["sadd.sat", "uadd.sat", "ssub.sat", "usub.sat"], vec![a, b]),
        5 if g.chance(50) => {
            let (name, order) = (g.pick(&["scmp", "ucmp"]), ty.ints(g.pick(&[8, 32])));
            let result = g.intrinsic(order, name, &[order, ty], &[a, b]);
            return g.offer(result);
        }
        _ => (EXTREMA, vec![a, b]),
    };
    let name = g.pick(names);
    let result = g.intrinsic(ty, name, &[ty], &args);
    g.offer(result);
}

fn overflow(g: &mut Generator) {
    const PAIRS: &[&[Ty]] =
        &[&[I8, I1], &[I16, I1], &[I32, I1], &[I64, I1], &[Ty::Int(128), I1], &[Ty::Int(33), I1]];
    let wanted = g.int_type();
    let pair = PAIRS.iter().find(|pair| pair[0] == wanted).unwrap_or(&PAIRS[2]);
    let (ty, name) = (pair[0], g.pick(&["sadd", "uadd", "ssub", "usub", "smul", "umul"]));
    let args = [if g.chance(30) { g.bounded(ty, 16) } else { g.variable(ty) }, g.value(ty)];
    let both = g.intrinsic(Ty::Struct(pair), &format!("{name}.with.overflow"), &[ty], &args);
    g.any_templates(1);
    let (result, wrapped) =
        (inst!(g, ty, "extractvalue {both:#}, 0"), inst!(g, I1, "extractvalue {both:#}, 1"));
    g.offer(result);
    if g.chance(50) {
        return g.offer(wrapped);
    }
    g.triangle(wrapped, &[], &mut |g| {
        g.check(args[0]);
        Vec::new()
    });
}

fn rotation(g: &mut Generator) {
    let ty = g.plain_type();
    let (value, bits) = (g.variable(ty), i64::from(ty.bits()));
    let (left, right) = if g.chance(50) {
        let amount = g.between(2, bits - 2);
        (Val::int(ty, amount), Val::int(ty, bits - amount + g.pick(&[0, 0, 0, 1, -1])))
    } else {
        let amount = g.bounded(ty, bits as u64);
        (amount, inst!(g, ty, "and {:#}, {}", inst!(g, ty, "sub {ty} 0, {amount}"), bits - 1))
    };
    let other = if g.chance(75) { value } else { g.variable(ty) };
    let high = inst!(g, ty, "shl {value:#}, {left}");
    let low = inst!(g, ty, "{} {other:#}, {right}", g.pick(&["lshr", "lshr", "lshr", "ashr"]));
    let result = inst!(g, ty, "{} {high:#}, {low}", g.pick(&["or", "or", "xor", "add"]));
    g.offer(result);
}

fn repetition(g: &mut Generator) {
    if g.body.scope.expressions.is_empty() {
        binary(g);
    }
    let known = g.body.scope.expressions.clone();
    let (ty, text) = g.pick(&known);
    let result = g.inst(ty, &text);
    g.offer(result);
}

/// A value that is poison exactly when nothing looks at it, and the same value without flags.
fn guarded_poison(g: &mut Generator) {
    let ty = g.plain_type();
    let (a, b) = (g.variable(ty), g.variable(ty));
    let (risky, is_safe, plain) = if g.chance(30) {
        let shifted = inst!(g, ty, "{} {a:#}, {b}", g.pick(SHIFTS));
        (shifted, inst!(g, I1, "icmp ult {b:#}, {}", ty.bits()), a)
    } else {
        let (op, (flag, extension)) =
            (g.pick(&["add", "sub", "mul"]), g.pick(&[("nsw", "sext"), ("nuw", "zext")]));
        let (risky, plain) =
            (inst!(g, ty, "{op} {flag} {a:#}, {b}"), inst!(g, ty, "{op} {a:#}, {b}"));
        let wide = Ty::Int(2 * ty.bits());
        let [a, b, result] = [a, b, plain].map(|value| g.resize(extension, value, wide));
        (risky, inst!(g, I1, "icmp eq {result:#}, {}", inst!(g, wide, "{op} {a:#}, {b}")), plain)
    };
    let result = match g.below(4) {
        0 => inst!(g, ty, "select {is_safe:#}, {risky:#}, {:#}", g.value(ty)),
        1 => {
            let test = inst!(g, I1, "icmp {} {risky:#}, {}", g.pick(INT_PREDICATES), g.value(ty));
            inst!(g, I1, "select {is_safe:#}, {test:#}, i1 false")
        }
        2 => {
            let test = inst!(g, I1, "icmp {} {risky:#}, {}", g.pick(INT_PREDICATES), g.value(ty));
            let join = g.block(&[ty]);
            g.leave_if(is_safe, false, (join, &[a]));
            g.leave_if(test, false, (join, &[a]));
            g.jump(join, &[b]);
            g.enter(join)[0]
        }
        _ => g.triangle(is_safe, &[b], &mut |_| vec![risky])[0],
    };
    g.offer(result);
    g.offer(plain);
}

/// `freeze` and `undef`, of which no choice matters.
fn frozen(g: &mut Generator) {
    let ty = g.int_type();
    let (value, condition, missing) =
        (g.value(ty), g.condition(), Val::word(ty, g.pick(&["undef", "poison"])));
    let partial = g.triangle(condition, &[missing], &mut |_| vec![value])[0];
    let result = match g.below(3) {
        0 => inst!(g, ty, "freeze {value:#}"),
        1 => inst!(
            g,
            ty,
            "and {:#}, {}",
            inst!(g, ty, "freeze {partial:#}"),
            g.resize("sext", condition, ty)
        ),
        _ => inst!(g, ty, "select {condition:#}, {partial:#}, {:#}", g.value(ty)),
    };
    g.offer(result);
}

/// `a op c`, and later `(a op b) op c`.
fn reassociation(g: &mut Generator) {
    let ty = g.int_type();
    let (op, [a, b, c]) = (
        g.pick(&["add", "add", "add", "mul", "smax", "smin", "umax", "umin"]),
        [0; 3].map(|_| g.variable(ty)),
    );
    let join = |g: &mut Generator, mut args: [Val; 2]| {
        g.shuffle(&mut args);
        if EXTREMA.contains(&op) {
            g.intrinsic(ty, op, &[ty], &args)
        } else {
            inst!(g, ty, "{op} {:#}, {}", args[0], args[1])
        }
    };
    if op == "add" && g.chance(30) {
        // Poison on overflow, which is harmless until something reuses it.
        let risky = inst!(g, ty, "add nsw {a:#}, {c}");
        let never = g.opaque(Val::int(I1, 0));
        let hidden = inst!(g, ty, "select {never:#}, {risky:#}, {b:#}");
        g.offer(hidden);
    } else {
        let earlier = join(g, [a, c]);
        g.offer(earlier);
    }
    g.any_templates(1);
    let inner = join(g, [a, b]);
    let outer = join(g, [inner, c]);
    g.offer(outer);
}

/// More values alive at once than there are registers.
fn pressure(g: &mut Generator) {
    let types = [g.any_type(), g.plain_type(), I64];
    let make = |g: &mut Generator| match g.pick(&types) {
        ty @ (Ty::Int(_) | Ty::Ints(..)) => {
            inst!(g, ty, "{} {:#}, {}", g.pick(TOTAL), g.variable(ty), g.constant(ty))
        }
        ty if ty.is_float() => inst!(g, ty, "fadd {:#}, {}", g.variable(ty), g.constant(ty)),
        ty => g.variable(ty),
    };
    let mut alive: Vec<_> = (0..g.between(5, 20)).map(|_| make(g)).collect();
    g.scoped(|g| {
        g.body.scope.values.extend(alive.iter().map(|&value| (value, true)));
        g.any_templates(3);
    });
    if g.chance(40) {
        g.observe(g.body.sum);
    }
    g.shuffle(&mut alive);
    alive.into_iter().for_each(|value| g.check(value));
}

/// Tests and changes of single bits and of fields, for which machines have instructions.
fn bit_trick(g: &mut Generator) {
    let ty = g.plain_type();
    let (value, index) = (g.variable(ty), g.bounded(ty, ty.bits().into()));
    let mask = match g.below(7) {
        0 | 1 => inst!(g, ty, "shl {ty} 1, {index}"),
        2 => inst!(g, ty, "add {:#}, -1", inst!(g, ty, "shl {ty} 1, {index}")),
        3 => inst!(g, ty, "lshr {ty} -1, {index}"),
        4 => inst!(g, ty, "add {value:#}, {}", g.pick(&[-1, -1, 1])),
        5 => inst!(g, ty, "sub {ty} 0, {value}"),
        _ => inst!(g, ty, "ashr {:#}, {}", g.variable(ty), ty.bits() - 1),
    };
    let mask = if g.chance(30) { inst!(g, ty, "xor {mask:#}, -1") } else { mask };
    let mut result =
        inst!(g, ty, "{} {value:#}, {mask}", g.pick(&["and", "and", "and", "or", "xor"]));
    if g.chance(50) {
        result = inst!(
            g,
            I1,
            "icmp {} {result:#}, {}",
            g.pick(INT_PREDICATES),
            g.pick(&[Val::int(ty, 0), Val::int(ty, 0), mask])
        );
    }
    g.offer(result);
}

/// A sum or difference, and a choice that its sign or carry decides: absolute values, saturation,
/// long addition.
fn chosen_by_sign_or_carry(g: &mut Generator) {
    let ty = g.ints_type();
    let (a, b) = (g.variable(ty), g.value(ty));
    let (zero, ones) = (Val::int(ty, 0), Val::int(ty, -1));
    let result = inst!(
        g,
        ty,
        "{} {:#}, {b}",
        g.pick(&["add", "sub", "sub", "and"]),
        g.pick(&[a, a, a, zero])
    );
    let (left, right) = g.pick(&[(result, a), (result, zero), (result, ones), (a, b), (b, zero)]);
    let test = inst!(g, ty.ints(1), "icmp {} {left:#}, {right}", g.pick(INT_PREDICATES));
    let mut arms = [result, g.pick(&[a, b, zero, ones])];
    g.shuffle(&mut arms);
    let chosen = match g.pick(&["select", "select", "zext", "sext"]) {
        "select" => inst!(g, ty, "select {test:#}, {:#}, {:#}", arms[0], arms[1]),
        extension => {
            inst!(g, ty, "{} {:#}, {}", g.pick(TOTAL), arms[0], g.resize(extension, test, ty))
        }
    };
    g.offer(chosen);
}

/// Arithmetic in a wider type, as C's promotions make it, of which a part is kept.
fn widened(g: &mut Generator) {
    let narrow = if g.has(Vectors) && g.chance(40) { g.vector_type() } else { g.plain_type() };
    let (bits, usual) = (narrow.bits(), g.pick(&["zext", "sext"]));
    let wide = narrow.ints(if g.chance(60) { 2 * bits } else { bits.max(32) });
    let [a, b] = [0; 2].map(|_| {
        let (value, extension) =
            (g.variable(narrow), g.pick(&[usual, usual, usual, "zext", "sext"]));
        g.resize(extension, value, wide)
    });
    let b = if g.chance(30) { Val::int(wide, g.between(-130, 260)) } else { b };
    if g.chance(25) {
        let test = inst!(g, wide.ints(1), "icmp {} {a:#}, {b}", g.pick(INT_PREDICATES));
        return g.offer(test);
    }
    let mut result = inst!(g, wide, "{} {a:#}, {b}", g.pick(TOTAL));
    if g.chance(50) {
        let amount = g.pick(&[1, bits - 1, bits, bits]) % wide.bits();
        result = inst!(g, wide, "{} {result:#}, {}", g.pick(SHIFTS), Val::int(wide, amount.into()));
    }
    let kept = g.resize("zext", result, narrow);
    g.offer(kept);
}
