//! Integer arithmetic, on scalars and on vectors.

use super::{Template, template};
use crate::generate::Feature::Vectors;
use crate::generate::operands::{INT_PREDICATES, TOTAL_OPS};
use crate::generate::syntax::{I1, I8, I16, I32, I64, Ty, Val};
use crate::generate::writer::{Expression, Generator};

pub const TEMPLATES: &[Template] = &[
    template(binary, 20, &["simplify"]),
    template(related_operations, 16, &["simplify"]),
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
    template(common_subexpression, 5, &["simplify", "gvn"]),
    template(guarded_poison, 4, &["simplify"]),
    template(frozen, 2, &["simplify", "sccp"]),
    template(reassociation, 3, &["nary-reassociate"]),
    template(register_pressure, 3, &[]),
];

/// The operations of `llvm.*.with.overflow`.
pub const OVERFLOW_OPS: &[&str] = &["sadd", "uadd", "ssub", "usub", "smul", "umul"];
const EXTENSIONS: &[&str] = &["zext", "sext"];
const SHIFTS: &[&str] = &["shl", "lshr", "ashr"];
const EXTREMA: &[&str] = &["smax", "smin", "umax", "umin"];

/// One operation, which a later template may write again.
fn binary(g: &mut Generator) {
    let ty = g.ints_type();
    let mut a = g.variable(ty);
    let mut b = g.value(ty);
    if g.chance(15) {
        std::mem::swap(&mut a, &mut b);
    }
    let text = format!("{} {a:#}, {b}", g.pick(TOTAL_OPS));
    let result = g.inst(ty, &text);
    g.body.scope.expressions.push(Expression { ty, text });
    g.offer(result);
}

/// A shift amount that is less than the width.
fn constant_amount(g: &mut Generator, ty: Ty) -> Val {
    let bits = i64::from(ty.bits());
    let any = g.between(0, bits - 1);
    Val::int(ty, g.pick(&[1, 2, 3, 8, bits - 1, bits / 2, any, any]) % bits)
}

/// A few operations on the same two variables and two constants, which is where algebraic rules
/// apply.
fn related_operations(g: &mut Generator) {
    let ty = g.ints_type();
    let mut terms = vec![g.variable(ty), g.variable(ty)];
    let amounts = [constant_amount(g, ty), constant_amount(g, ty)];
    let constants =
        [g.constant(ty), g.constant(ty), amounts[0], Val::int(ty, g.pick(&[-1, -1, 0, 1]))];
    let mut last = terms[1];
    for _ in 0..g.between(2, 5) {
        let a = if g.chance(75) { last } else { g.pick(&terms) };
        let b = if g.chance(50) { g.pick(&constants) } else { g.pick(&terms) };
        let c = if g.chance(50) { g.pick(&constants) } else { g.pick(&terms) };
        last = match g.below(16) {
            0..7 => g.any_binary(a, b),
            7 => inst!(g, ty, "sub {b:#}, {a}"),
            8..11 => inst!(g, ty, "{} {a:#}, {}", g.pick(SHIFTS), g.pick(&amounts)),
            11 => {
                let name = g.pick(EXTREMA);
                g.intrinsic(ty, name, &[ty], &[a, b])
            }
            12 => {
                let other = ty.ints(g.plain_type().bits());
                let there = g.pick(EXTENSIONS);
                let back = g.pick(EXTENSIONS);
                let resized = g.resize(there, a, other);
                g.resize(back, resized, ty)
            }
            _ => {
                let test = g.any_icmp(a, b);
                let other = g.pick(&[b, c]);
                let [yes, no] = g.either_order(a, other);
                match g.pick(&["select", "select", "zext", "sext"]) {
                    "select" => inst!(g, ty, "select {test:#}, {yes:#}, {no:#}"),
                    extension => g.resize(extension, test, ty),
                }
            }
        };
        terms.push(last);
    }
    g.offer(last);
}

/// Related operations with constants, on a value from a hidden part of its range, so that many
/// flags hold.
fn constant_chain(g: &mut Generator) {
    const FAMILIES: &[&[&str]] = &[
        &["add"],
        &["add", "sub"],
        &["add", "mul"],
        SHIFTS,
        SHIFTS,
        &["shl", "mul", "add"],
        TOTAL_OPS,
    ];
    let ty = g.plain_type();
    let amount = constant_amount(g, ty);
    let sign_bit = ty.bits() - 1;
    let confined = match g.pick(&["lshr", "lshr", "ashr", "shl", "or", "or"]) {
        "or" => {
            let low_bits = g.bounded(ty, 16);
            let high_bits = Val::int(ty, g.pick(&[1, 2, 3]) << (sign_bit - 1));
            inst!(g, ty, "or {low_bits:#}, {high_bits}")
        }
        op => inst!(g, ty, "{op} {:#}, {amount}", g.variable(ty)),
    };
    let mut value = g.opaque(confined);
    let family = g.pick(FAMILIES);
    for step in 0..g.between(2, 3) {
        // A shift back to the top loses no bits, so it gets flags.
        let op = if step == 0 && family == SHIFTS && g.chance(60) { "shl" } else { g.pick(family) };
        let constant = if SHIFTS.contains(&op) {
            if g.chance(60) { amount } else { constant_amount(g, ty) }
        } else if g.chance(60) {
            // So large that a few of them add up to an overflow.
            let sign: i64 = g.pick(&[1, 1, -1]);
            let magnitude = (g.between(2, 3) << (sign_bit - 2)) + g.between(-1, 1);
            Val::int(ty, sign * magnitude)
        } else {
            g.constant(ty)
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

/// A quotient, a remainder or both, by a divisor that is neither 0 nor -1.
fn division(g: &mut Generator) {
    let ty = g.ints_type();
    if ty.bits() < 4 {
        return;
    }
    let dividend = g.variable(ty);
    let any = g.integer(64).low_u64() as i64;
    let constant = Val::int(ty, g.pick(&[2, 3, 4, 5, 7, 8, 10, 64, 1000, -3, -4, any, any, any]));
    let may_trap = constant == Val::int(ty, 0) || constant == Val::int(ty, -1);
    let divisor = if g.chance(60) && !may_trap {
        constant
    } else {
        // Setting one bit and clearing another rules out both 0 and -1.
        let odd = inst!(g, ty, "or {:#}, {}", g.variable(ty), Val::int(ty, 0b01));
        inst!(g, ty, "and {odd:#}, {}", Val::int(ty, !0b10))
    };
    let [quotient, remainder] = g.pick(&[["udiv", "urem"], ["sdiv", "srem"]]);
    for op in g.pick(&[vec![quotient], vec![remainder], vec![quotient, remainder]]) {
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
    let value = g.variable(ty);
    let near = g.pick(&[0, 0, 2, 5, 7, -1, -100, 127, 0x7fff_ffff]);
    let test = |g: &mut Generator| {
        let bound = if g.chance(75) { Val::int(ty, near + g.between(-2, 2)) } else { g.value(ty) };
        let mut tested = value;
        if g.chance(25) {
            tested = inst!(g, ty, "{} {value:#}, {}", g.pick(TOTAL_OPS), g.value(ty));
        }
        g.any_icmp(tested, bound)
    };
    let a = test(g);
    let b = test(g);
    let result = match g.below(4) {
        0 => inst!(g, I1, "select {a:#}, {b:#}, i1 false"),
        1 => inst!(g, I1, "select {a:#}, i1 true, {b:#}"),
        _ => inst!(g, I1, "{} {a:#}, {b}", g.pick(&["and", "or", "and", "or", "xor"])),
    };
    g.offer(result);
}

fn cast(g: &mut Generator) {
    let from = g.ints_type();
    let to = if from.is_vector() { g.plain_type() } else { g.int_type() };
    let value = g.variable(from);
    let extension = g.pick(EXTENSIONS);
    let result = g.resize(extension, value, from.ints(to.bits()));
    g.offer(result);
}

fn select(g: &mut Generator) {
    let ty = g.any_type();
    let condition = if ty.is_vector() && g.chance(70) {
        g.comparison(ty.ints(ty.bits()))
    } else {
        g.condition()
    };
    let result = inst!(g, ty, "select {condition:#}, {:#}, {:#}", g.value(ty), g.value(ty));
    g.offer(result);
}

fn intrinsic(g: &mut Generator) {
    let ty = g.ints_type();
    let a = g.variable(ty);
    let b = g.value(ty);
    let (names, args): (&[&str], _) = match g.below(8) {
        0 => (&["ctpop", "bitreverse"], vec![a]),
        1 if ty.bits().is_multiple_of(16) => (&["bswap"], vec![a]),
        2 => (&["abs", "ctlz", "cttz"], vec![a, Val::int(I1, 0)]),
        3 => (&["fshl", "fshr"], vec![a, g.pick(&[a, b]), g.value(ty)]),
        4 => (&["sadd.sat", "uadd.sat", "ssub.sat", "usub.sat"], vec![a, b]),
        5 if g.chance(50) => {
            let name = g.pick(&["scmp", "ucmp"]);
            let order = ty.ints(g.pick(&[8, 32]));
            let result = g.intrinsic(order, name, &[order, ty], &[a, b]);
            g.offer(result);
            return;
        }
        _ => (EXTREMA, vec![a, b]),
    };
    let name = g.pick(names);
    let result = g.intrinsic(ty, name, &[ty], &args);
    g.offer(result);
}

/// Arithmetic with an overflow bit, which is used as a value or decides a branch.
fn overflow(g: &mut Generator) {
    const PAIRS: &[&[Ty]] =
        &[&[I8, I1], &[I16, I1], &[I32, I1], &[I64, I1], &[Ty::Int(128), I1], &[Ty::Int(33), I1]];
    let wanted = g.int_type();
    let pair = PAIRS.iter().copied().find(|pair| pair[0] == wanted).unwrap_or(&[I32, I1]);
    let ty = pair[0];
    let name = format!("{}.with.overflow", g.pick(OVERFLOW_OPS));
    let left = if g.chance(30) { g.bounded(ty, 16) } else { g.variable(ty) };
    let right = g.value(ty);
    let both = g.intrinsic(Ty::Struct(pair), &name, &[ty], &[left, right]);
    g.any_templates(1);
    let result = inst!(g, ty, "extractvalue {both:#}, 0");
    let overflows = inst!(g, I1, "extractvalue {both:#}, 1");
    g.offer(result);
    if g.chance(50) {
        g.offer(overflows);
    } else {
        g.if_then(overflows, |g| g.add_to_checksum(left));
    }
}

/// `x << n | x >> (width - n)`, or something close to it.
fn rotation(g: &mut Generator) {
    let ty = g.plain_type();
    let value = g.variable(ty);
    let bits = i64::from(ty.bits());
    let (left, right) = if g.chance(50) {
        let amount = g.between(2, bits - 2);
        let error = g.pick(&[0, 0, 0, 1, -1]);
        (Val::int(ty, amount), Val::int(ty, bits - amount + error))
    } else {
        let amount = g.bounded(ty, bits as u64);
        let negated = inst!(g, ty, "sub {ty} 0, {amount}");
        (amount, inst!(g, ty, "and {negated:#}, {}", bits - 1))
    };
    let other = if g.chance(75) { value } else { g.variable(ty) };
    let high = inst!(g, ty, "shl {value:#}, {left}");
    let low = inst!(g, ty, "{} {other:#}, {right}", g.pick(&["lshr", "lshr", "lshr", "ashr"]));
    let result = inst!(g, ty, "{} {high:#}, {low}", g.pick(&["or", "or", "xor", "add"]));
    g.offer(result);
}

/// An earlier computation, once more.
fn common_subexpression(g: &mut Generator) {
    if g.body.scope.expressions.is_empty() {
        binary(g);
    }
    let known = g.body.scope.expressions.clone();
    let Expression { ty, text } = g.pick(&known);
    let result = g.inst(ty, &text);
    g.offer(result);
}

/// A result that may be poison.
struct MaybePoison {
    value: Val,
    /// Whether it is not.
    is_defined: Val,
    /// A related value that is never poison.
    plain: Val,
}

impl MaybePoison {
    /// A shift by any amount.
    fn shift(g: &mut Generator, a: Val, b: Val) -> Self {
        let value = inst!(g, a.ty, "{} {a:#}, {b}", g.pick(SHIFTS));
        let is_defined = inst!(g, I1, "icmp ult {b:#}, {}", a.ty.bits());
        Self { value, is_defined, plain: a }
    }

    /// Arithmetic with `nsw` or `nuw`, which is defined if it agrees with that in a wider type.
    fn arithmetic(g: &mut Generator, a: Val, b: Val) -> Self {
        let op = g.pick(&["add", "sub", "mul"]);
        let (flag, extension) = g.pick(&[("nsw", "sext"), ("nuw", "zext")]);
        let value = inst!(g, a.ty, "{op} {flag} {a:#}, {b}");
        let plain = inst!(g, a.ty, "{op} {a:#}, {b}");
        let wide = Ty::Int(2 * a.ty.bits());
        let wide_a = g.resize(extension, a, wide);
        let wide_b = g.resize(extension, b, wide);
        let wrapped = g.resize(extension, plain, wide);
        let exact = inst!(g, wide, "{op} {wide_a:#}, {wide_b}");
        let is_defined = inst!(g, I1, "icmp eq {wrapped:#}, {exact}");
        Self { value, is_defined, plain }
    }
}

/// A value that is poison exactly when nothing looks at it, and the same value without flags.
fn guarded_poison(g: &mut Generator) {
    let ty = g.plain_type();
    let a = g.variable(ty);
    let b = g.variable(ty);
    let MaybePoison { value, is_defined, plain } =
        if g.chance(30) { MaybePoison::shift(g, a, b) } else { MaybePoison::arithmetic(g, a, b) };
    let result = match g.below(4) {
        0 => inst!(g, ty, "select {is_defined:#}, {value:#}, {:#}", g.value(ty)),
        1 => {
            let test = inst!(g, I1, "icmp {} {value:#}, {}", g.pick(INT_PREDICATES), g.value(ty));
            inst!(g, I1, "select {is_defined:#}, {test:#}, i1 false")
        }
        2 => {
            let test = inst!(g, I1, "icmp {} {value:#}, {}", g.pick(INT_PREDICATES), g.value(ty));
            let join = g.block(&[ty]);
            g.leave_unless(is_defined, join, &[a]);
            g.leave_unless(test, join, &[a]);
            g.jump(join, &[b]);
            g.enter(join)[0]
        }
        _ => g.phi_of(is_defined, value, b),
    };
    g.offer_all(&[result, plain]);
}

/// `freeze` and `undef`, of which no choice matters.
fn frozen(g: &mut Generator) {
    let ty = g.int_type();
    let value = g.value(ty);
    let condition = g.condition();
    let missing = Val::literal(ty, g.pick(&["undef", "poison"]));
    let partial = g.phi_of(condition, value, missing);
    let result = match g.below(3) {
        0 => inst!(g, ty, "freeze {value:#}"),
        1 => {
            let frozen = inst!(g, ty, "freeze {partial:#}");
            let mask = g.resize("sext", condition, ty);
            inst!(g, ty, "and {frozen:#}, {mask}")
        }
        _ => inst!(g, ty, "select {condition:#}, {partial:#}, {:#}", g.value(ty)),
    };
    g.offer(result);
}

/// `a op c`, and later `(a op b) op c`.
fn reassociation(g: &mut Generator) {
    let ty = g.int_type();
    let op = g.pick(&["add", "add", "add", "mul", "smax", "smin", "umax", "umin"]);
    let a = g.variable(ty);
    let b = g.variable(ty);
    let c = g.variable(ty);
    let combine = |g: &mut Generator, x: Val, y: Val| {
        let [x, y] = g.either_order(x, y);
        if EXTREMA.contains(&op) {
            g.intrinsic(ty, op, &[ty], &[x, y])
        } else {
            inst!(g, ty, "{op} {x:#}, {y}")
        }
    };
    let earlier = if op == "add" && g.chance(30) {
        // Poison on overflow, which is harmless until something reuses it.
        let maybe_poison = inst!(g, ty, "add nsw {a:#}, {c}");
        let never = g.opaque(Val::int(I1, 0));
        inst!(g, ty, "select {never:#}, {maybe_poison:#}, {b:#}")
    } else {
        combine(g, a, c)
    };
    g.offer(earlier);
    g.any_templates(1);
    let inner = combine(g, a, b);
    let outer = combine(g, inner, c);
    g.offer(outer);
}

/// More values alive at once than there are registers.
fn register_pressure(g: &mut Generator) {
    let types = [g.any_type(), g.plain_type(), I64];
    let count = g.count_between(5, 20);
    let mut live = g.draw_many(count, |g| match g.pick(&types) {
        ty @ (Ty::Int(_) | Ty::IntVector(..)) => {
            inst!(g, ty, "{} {:#}, {}", g.pick(TOTAL_OPS), g.variable(ty), g.constant(ty))
        }
        ty if ty.is_float() => inst!(g, ty, "fadd {:#}, {}", g.variable(ty), g.constant(ty)),
        ty => g.variable(ty),
    });
    g.scoped(|g| {
        g.offer_all_as_used(&live);
        g.any_templates(3);
    });
    if g.chance(40) {
        g.observe(g.body.checksum);
    }
    g.shuffle(&mut live);
    for value in live {
        g.add_to_checksum(value);
    }
}

/// Tests and changes of single bits and of fields, for which machines have instructions.
fn bit_trick(g: &mut Generator) {
    let ty = g.plain_type();
    let value = g.variable(ty);
    let index = g.bounded(ty, ty.bits().into());
    let mut mask = match g.below(7) {
        0 | 1 => inst!(g, ty, "shl {ty} 1, {index}"),
        2 => {
            let bit = inst!(g, ty, "shl {ty} 1, {index}");
            inst!(g, ty, "add {bit:#}, -1")
        }
        3 => inst!(g, ty, "lshr {ty} -1, {index}"),
        4 => inst!(g, ty, "add {value:#}, {}", g.pick(&[-1, -1, 1])),
        5 => inst!(g, ty, "sub {ty} 0, {value}"),
        _ => inst!(g, ty, "ashr {:#}, {}", g.variable(ty), ty.bits() - 1),
    };
    if g.chance(30) {
        mask = inst!(g, ty, "xor {mask:#}, -1");
    }
    let op = g.pick(&["and", "and", "and", "or", "xor"]);
    let mut result = inst!(g, ty, "{op} {value:#}, {mask}");
    if g.chance(50) {
        let zero = Val::int(ty, 0);
        let predicate = g.pick(INT_PREDICATES);
        result = inst!(g, I1, "icmp {predicate} {result:#}, {}", g.pick(&[zero, zero, mask]));
    }
    g.offer(result);
}

/// A sum or difference, and a choice that its sign or carry decides: absolute values, saturation,
/// long addition.
fn chosen_by_sign_or_carry(g: &mut Generator) {
    let ty = g.ints_type();
    let a = g.variable(ty);
    let b = g.value(ty);
    let zero = Val::int(ty, 0);
    let ones = Val::int(ty, -1);
    let op = g.pick(&["add", "sub", "sub", "and"]);
    let result = inst!(g, ty, "{op} {:#}, {b}", g.pick(&[a, a, a, zero]));
    let [left, right] = g.pick(&[[result, a], [result, zero], [result, ones], [a, b], [b, zero]]);
    let test = g.any_icmp(left, right);
    let other = g.pick(&[a, b, zero, ones]);
    let [first, second] = g.either_order(result, other);
    let chosen = match g.pick(&["select", "select", "zext", "sext"]) {
        "select" => inst!(g, ty, "select {test:#}, {first:#}, {second:#}"),
        extension => {
            let op = g.pick(TOTAL_OPS);
            let carry = g.resize(extension, test, ty);
            inst!(g, ty, "{op} {first:#}, {carry}")
        }
    };
    g.offer(chosen);
}

/// Arithmetic in a wider type, as C's promotions make it, of which a part is kept.
fn widened(g: &mut Generator) {
    let narrow = if g.has(Vectors) && g.chance(40) { g.vector_type() } else { g.plain_type() };
    let bits = narrow.bits();
    let usual = g.pick(EXTENSIONS);
    let wide = narrow.ints(if g.chance(60) { 2 * bits } else { bits.max(32) });
    let extended = |g: &mut Generator| {
        let value = g.variable(narrow);
        let extension = g.pick(&[usual, usual, usual, "zext", "sext"]);
        g.resize(extension, value, wide)
    };
    let a = extended(g);
    let mut b = extended(g);
    if g.chance(30) {
        // A little more than the signed and unsigned bytes.
        b = Val::int(wide, g.between(-130, 260));
    }
    if g.chance(25) {
        let test = g.any_icmp(a, b);
        g.offer(test);
        return;
    }
    let mut result = g.any_binary(a, b);
    if g.chance(50) {
        let amount = g.pick(&[1, bits - 1, bits, bits]) % wide.bits();
        result = inst!(g, wide, "{} {result:#}, {}", g.pick(SHIFTS), Val::int(wide, amount.into()));
    }
    let kept = g.resize("zext", result, narrow);
    g.offer(kept);
}
