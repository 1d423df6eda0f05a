//! Values that are constant, or lie in a range, for reasons that take propagation to see.

use gepard_ir::ALL_FLOAT_CLASSES;

use super::arithmetic::OVERFLOW_OPS;
use super::calls::define_function;
use super::control::any_code;
use super::{Template, template};
use crate::generate::Feature::Floats;
use crate::generate::memory::Permission;
use crate::generate::operands::{INT_PREDICATES, TOTAL_OPS};
use crate::generate::syntax::{F32, I1, I32, I64, PTR, Ty, Val};
use crate::generate::writer::Generator;

pub const TEMPLATES: &[Template] = &[
    template(optimistic_loop, 3, &["sccp", "ipsccp"]),
    template(ranges, 6, &["sccp", "ipsccp"]),
    template(assumption, 1, &["sccp"]),
    template(guarded, 5, &["sccp"]),
    template(float_classes, 2, &["simplify"]).needing(Floats),
    template(operation_on_ranges, 4, &["sccp"]),
    template(sometimes_undefined, 2, &["sccp"]),
    template(unused_arguments, 2, &["dead-arguments"]),
    template(constant_results, 3, &["infer-attributes", "ipsccp"]),
    template(constant_table, 3, &["sccp", "simplify"]),
    template(constant_arguments, 4, &["dead-arguments", "ipsccp", "function-specialization"]),
    template(constant_field, 2, &["ipsccp", "function-specialization"]),
    template(callback, 2, &["function-specialization", "inline"]),
    template(nearly_constant_global, 2, &["ipsccp", "constant-globals"]),
];

/// A value that stays constant only because the branch that would change it depends on it.
fn optimistic_loop(g: &mut Generator) {
    let ty = g.int_type();
    let count = g.trip_count(4);
    let start = g.constant(ty);
    let results = g.for_loop(count, &[start], |g, _, carried| {
        let predicate = g.pick(&["ne", "ne", "ult", "sgt", "eq"]);
        let changes = inst!(g, I1, "icmp {predicate} {:#}, {start}", carried[0]);
        g.triangle(changes, carried, |g| any_code(g, &[ty]))
    });
    g.offer_all(&results);
}

/// Arithmetic on small ranges, and a test near the edge of the result's.
fn ranges(g: &mut Generator) {
    let ty = g.plain_type();
    let bound = g.pick(&[2, 3, 4, 8, 100, 128]);
    let mut value = g.bounded(ty, bound);
    // About what becomes of one end of the range. It only guides the test, so it may be off.
    let mut edge = g.pick(&[0, bound as i64 - 1]);
    for _ in 0..g.between(0, 3) {
        let ty = value.ty;
        let step: i64 = g.pick(&[1, 2, 3, 5, -1, -2, -7, 127, 0x7fff_fffd]);
        let constant = Val::int(ty, step);
        let amount = step.rem_euclid(8);
        match g.below(8) {
            0 | 1 => {
                value = inst!(g, ty, "add {value:#}, {constant}");
                edge = edge.wrapping_add(step);
            }
            2 => {
                value = inst!(g, ty, "sub {constant:#}, {value}");
                edge = step.wrapping_sub(edge);
            }
            3 => {
                value = inst!(g, ty, "mul {value:#}, {constant}");
                edge = edge.wrapping_mul(step);
            }
            4 => {
                value = inst!(g, ty, "{} {value:#}, {amount}", g.pick(&["lshr", "ashr"]));
                edge >>= amount;
            }
            5 => {
                let op = g.pick(&["sdiv", "udiv", "srem", "urem"]);
                let divisor = amount + 1;
                value = inst!(g, ty, "{op} {value:#}, {divisor}");
                edge /= divisor;
            }
            6 => value = inst!(g, ty, "{} {value:#}, {}", g.pick(TOTAL_OPS), g.bounded(ty, 4)),
            _ => {
                let other = g.plain_type();
                value = g.convert(value, other);
            }
        }
    }
    let limit = Val::int(value.ty, edge.wrapping_add(g.between(-1, 1)));
    let test = g.any_icmp(value, limit);
    g.offer_all(&[value, test]);
}

/// A fact that only an assumption or an unreachable block states.
fn assumption(g: &mut Generator) {
    let hidden = g.bounded(I32, 8);
    let value = g.opaque(hidden);
    let fact = inst!(g, I1, "icmp {} {value:#}, 8", g.pick(&["ult", "slt", "ne"]));
    if g.chance(50) {
        g.void_intrinsic("assume", &[], &[fact]);
    } else {
        let never = g.block(&[]);
        g.leave_unless(fact, never, &[]);
        g.aside(never, |g| g.line("unreachable"));
    }
    let test = inst!(g, I1, "icmp {} {value:#}, {}", g.pick(INT_PREDICATES), g.between(6, 8));
    g.offer_all(&[value, test]);
}

/// A load at a constant offset from a constant, which need not match its elements.
fn constant_table(g: &mut Generator) {
    let ty = g.memory_type();
    let table = g.global_region(g.size_of(ty) + 16, Permission::Read);
    let offset = g.below(17);
    let place = g.subregion(table, offset);
    g.offer_load(ty, place);
}

/// Mostly one that lets a pass know every caller.
fn any_linkage(g: &mut Generator) -> &'static str {
    g.pick(&["internal", "internal", "internal", "internal", "", "weak"])
}

/// Calls that agree on some arguments and not on others.
fn constant_arguments(g: &mut Generator) {
    let types = [g.int_type(), g.any_type(), I32];
    let callee = g.signature(I64, &types);
    let linkage = any_linkage(g);
    let callee = define_function(g, callee, linkage, |g, params| {
        let predicate = g.pick(INT_PREDICATES);
        let test = inst!(g, I1, "icmp {predicate} {:#}, {}", params[0], g.constant(types[0]));
        let results = g.diamond(test, &[I32], |g, _| any_code(g, &[I32]));
        g.offer_all(&results);
    });
    let usual = g.draw_each(&types, Generator::constant);
    for _ in 0..g.between(1, 3) {
        let args = g.draw_each(&usual, |g, arg| if g.chance(65) { arg } else { g.value(arg.ty) });
        let result = g.call(&callee, &args);
        g.offer(result);
    }
}

/// A struct that goes into a function and comes out, with one field constant.
fn constant_field(g: &mut Generator) {
    const PAIR: Ty = Ty::Struct(&[I32, I32]);
    let callee = g.signature(PAIR, &[PAIR]);
    let linkage = any_linkage(g);
    let pair = |g: &mut Generator, mut fields: [Val; 2]| {
        if g.chance(20) {
            fields.reverse();
        }
        let empty = g.pick(&["poison", "undef"]);
        let half = inst!(g, PAIR, "insertvalue {PAIR} {empty}, {:#}, 0", fields[0]);
        inst!(g, PAIR, "insertvalue {half:#}, {:#}, 1", fields[1])
    };
    let callee = g.define(callee, linkage, "", |g, params| {
        let a = inst!(g, I32, "extractvalue {:#}, 0", params[0]);
        let b = inst!(g, I32, "extractvalue {:#}, 1", params[0]);
        let from_a = inst!(g, I32, "add {a:#}, 1");
        let from_both = g.any_binary(a, b);
        pair(g, [from_a, from_both])
    });
    for _ in 0..g.between(1, 2) {
        let fields = [Val::int(I32, g.pick(&[4, 4, 9])), g.value(I32)];
        let argument = if g.chance(30) { g.constant(PAIR) } else { pair(g, fields) };
        let result = g.call(&callee, &[argument]);
        g.add_to_checksum(result);
    }
}

/// A function that calls its argument in a loop.
fn callback(g: &mut Generator) {
    let steps = g.draw_many(2, |g| {
        let step = g.signature(I32, &[I32]);
        define_function(g, step, "internal", |_, _| {})
    });
    let driver = g.signature(I32, &[PTR, I32]);
    let linkage = any_linkage(g);
    let driver = g.define(driver, linkage, "", |g, params| {
        g.offer_as_used(params[1]);
        let count = g.trip_count(3);
        g.for_loop(count, &params[1..], |g, _, carried| {
            vec![g.call_indirect(&steps[0], params[0], carried)]
        })[0]
    });
    for step in &steps {
        let args = [step.symbol.address(), g.value(I32)];
        let result = g.call(&driver, &args);
        g.offer(result);
    }
}

/// A variable that only ever holds its first value, or nearly so.
fn nearly_constant_global(g: &mut Generator) {
    let ty = g.any_type();
    let symbol = g.fresh_symbol();
    let first = g.constant(ty);
    g.declare(format!("{symbol} = internal global {first:#}"));
    for _ in 0..g.between(0, 2) {
        let condition = g.condition();
        let value = if g.chance(65) { first } else { g.value(ty) };
        let address = g.maybe_opaque(15, symbol.address());
        g.if_then(condition, |g| emit!(g, "store {value:#}, {address:#}"));
    }
    let value = inst!(g, ty, "load {ty}, ptr {symbol}");
    g.offer(value);
}

/// Nested tests of the class of one float.
fn float_classes(g: &mut Generator) {
    // Of a zero, a denormal, a normal number, an infinity and a NaN.
    const BITS: &[i64] = &[0, 1, 0x3f80_0000, 0x7f80_0000, 0x7fc0_0000];
    let [bits, other_bits] =
        [(); 2].map(|()| Val::int(I32, g.pick(BITS) | g.pick(&[0, i64::from(i32::MIN)])));
    let chosen = inst!(g, I32, "select {:#}, {bits:#}, {other_bits:#}", g.variable(I1));
    let value = inst!(g, F32, "bitcast {chosen:#} to float");
    let test = |g: &mut Generator| {
        let any = g.between(0, ALL_FLOAT_CLASSES.into());
        let classes = Val::int(I32, g.pick(&[3, 516, 504, 264, 96, 60, any]));
        g.intrinsic(I1, "is.fpclass", &[F32], &[value, classes])
    };
    let outer = test(g);
    let results = g.diamond(outer, &[I1], |g, _| {
        let inner = test(g);
        g.diamond(inner, &[I1], |g, _| vec![test(g)])
    });
    g.offer_all(&results);
}

/// A test of a value, or of a sum or extension of it, and on both sides another test near the same
/// limit.
fn guarded(g: &mut Generator) {
    let ty = g.plain_type();
    let limit = g.between(-2, 9);
    let hidden = if g.chance(70) { g.bounded(ty, 8) } else { g.variable(ty) };
    let value = g.opaque(hidden);
    let test = |g: &mut Generator| {
        let tested = match g.below(5) {
            0 => inst!(g, ty, "add {value:#}, {}", g.between(-3, 3)),
            1 => g.convert(value, I64),
            _ => value,
        };
        let other = if g.chance(75) {
            Val::int(tested.ty, limit + g.between(-1, 1))
        } else {
            g.bounded(tested.ty, 8)
        };
        g.any_icmp(tested, other)
    };
    let first = test(g);
    let second = test(g);
    let condition = match g.below(6) {
        0 => inst!(g, I1, "{} {first:#}, {second}", g.pick(&["and", "or", "xor"])),
        1 => inst!(g, I1, "select {first:#}, {second:#}, i1 {}", g.chance(50)),
        2 => inst!(g, I1, "trunc {value:#} to i1"),
        _ => first,
    };
    let results = g.diamond(condition, &[I1, ty], |g, _| vec![test(g), value]);
    let test = inst!(g, I1, "icmp {} {:#}, {limit}", g.pick(INT_PREDICATES), results[1]);
    g.offer_all(&[results[0], test]);
}

/// An operation that has a cheaper form if its operands keep to a range, with operands at the edge
/// of that.
fn operation_on_ranges(g: &mut Generator) {
    let ty = g.plain_type();
    let max = i64::MAX >> (64 - ty.bits());
    let min = -max - 1;
    let near = |g: &mut Generator, starts: &[i64]| {
        let start = g.pick(starts);
        inst!(g, ty, "add {:#}, {}", g.bounded(ty, 4), Val::int(ty, start))
    };
    let left = near(g, &[0, -1, -3, 12, max - 6, max - 3, min + 1, 0x7fff_fffd, 0xffff_fffd]);
    let right = near(g, &[1, 1, 3, 13, -6]);
    let result = match g.below(4) {
        0 => inst!(g, ty, "{} {left:#}, {right}", g.pick(&["sdiv", "srem", "udiv", "urem", "and"])),
        1 => {
            let name = g.pick(&[
                "umin", "umax", "smin", "smax", "uadd.sat", "sadd.sat", "usub.sat", "ssub.sat",
            ]);
            g.intrinsic(ty, name, &[ty], &[left, right])
        }
        2 => {
            let name = format!("{}.with.overflow", g.pick(OVERFLOW_OPS));
            let pair_type = format!("{{ {ty}, i1 }}");
            let call = g.intrinsic_call(&pair_type, &name, &[ty], &[left, right]);
            let pair = g.inst(ty, &call);
            let overflows = inst!(g, I1, "extractvalue {pair_type} {pair}, 1");
            g.offer(overflows);
            inst!(g, ty, "extractvalue {pair_type} {pair}, 0")
        }
        _ => g.convert(left, I64),
    };
    g.offer(result);
}

/// A range that meets `undef`. A mask hides the result on that path, but would not hide poison.
fn sometimes_undefined(g: &mut Generator) {
    let condition = g.condition();
    let bound = g.pick(&[1, 16]);
    let merged =
        g.triangle(condition, &[Val::literal(I32, "undef")], |g| vec![g.bounded(I32, bound)])[0];
    let computed =
        inst!(g, I32, "{} {merged:#}, {}", g.pick(&["add", "mul", "shl", "and"]), g.between(1, 15));
    let mask = inst!(g, I32, "sext {condition:#} to i32");
    let result = inst!(g, I32, "and {computed:#}, {mask}");
    g.offer(result);
}

/// A function that returns one of two constants, which may be the same, and a test of its result.
fn constant_results(g: &mut Generator) {
    let ty = if g.chance(30) { I1 } else { g.int_type() };
    let callee = g.signature(ty, &[I1]);
    let linkage = any_linkage(g);
    let results = [g.constant(ty), g.constant(ty)];
    let callee = g.define(callee, linkage, "noinline", |g, params| {
        let early = g.block(&[]);
        g.leave_if(params[0], early, &[]);
        g.aside(early, |g| emit!(g, "ret {:#}", results[0]));
        results[1]
    });
    let argument = g.value(I1);
    let result = g.call(&callee, &[argument]);
    let limit = g.pick(&results);
    let test = g.any_icmp(result, limit);
    g.offer(test);
}

/// Arguments that are only passed on, and a result that may be dropped.
fn unused_arguments(g: &mut Generator) {
    let inner = g.signature(I32, &[I32, I32]);
    let outer = g.signature(I32, &[I32, I32]);
    let used = g.index_below(2);
    let inner_linkage = any_linkage(g);
    let outer_linkage = any_linkage(g);
    let inner = g.define(inner, inner_linkage, "", |g, params| {
        g.observe_integer(params[used]);
        g.pick(params)
    });
    let outer =
        g.define(outer, outer_linkage, "", |g, params| g.call(&inner, &[params[1], params[0]]));
    let args = [g.value(I32), g.value(I32)];
    let result = g.call(&outer, &args);
    if g.chance(40) {
        g.offer(result);
    }
}
