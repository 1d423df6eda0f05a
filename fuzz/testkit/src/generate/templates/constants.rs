//! Values that are constant, or lie in a range, for reasons that take propagation to see.

use super::arithmetic::TOTAL;
use super::calls::define;
use super::control::{arm, offer_all};
use super::{Template, template};
use crate::generate::operands::INT_PREDICATES;
use crate::generate::syntax::{I1, I32, I64, PTR, Ty, Val};
use crate::generate::writer::Generator;

pub const TEMPLATES: &[Template] = &[
    template(optimistic_loop, 3, &["sccp", "ipsccp"]),
    template(ranges, 6, &["sccp", "ipsccp"]),
    template(assumption, 1, &["sccp"]),
    template(guarded, 5, &["sccp"]),
    template(operation_on_ranges, 4, &["sccp"]),
    template(sometimes_undefined, 2, &["sccp"]),
    template(unused_arguments, 2, &["dead-arguments"]),
    template(constant_table, 3, &["sccp", "simplify"]),
    template(constant_arguments, 4, &["dead-arguments", "ipsccp", "function-specialization"]),
    template(constant_field, 2, &["ipsccp", "function-specialization"]),
    template(callback, 2, &["function-specialization", "inline"]),
    template(settled_global, 2, &["ipsccp", "constant-globals"]),
];

/// A value that stays constant only because the branch that would change it depends on it.
fn optimistic_loop(g: &mut Generator) {
    let ty = g.int_type();
    let (count, start) = (g.trip_count(4), g.constant(ty));
    let results = g.for_loop(count, &[start], &mut |g, _, carried| {
        let changes = inst!(
            g,
            I1,
            "icmp {} {:#}, {start}",
            g.pick(&["ne", "ne", "ult", "sgt", "eq"]),
            carried[0]
        );
        g.triangle(changes, carried, &mut |g| arm(g, &[ty]))
    });
    offer_all(g, results);
}

/// Arithmetic on small ranges, and a test near the edge of the result's.
fn ranges(g: &mut Generator) {
    let ty = g.plain_type();
    let bound = g.pick(&[2, 3, 4, 8, 100, 128]);
    let (mut value, mut edge) = (g.bounded(ty, bound), g.pick(&[0, bound as i64 - 1]));
    for _ in 0..g.between(0, 3) {
        let step: i64 = g.pick(&[1, 2, 3, 5, -1, -2, -7, 127, 0x7fff_fffd]);
        let (ty, amount) = (value.ty, step.rem_euclid(8));
        (value, edge) = match g.below(8) {
            0 | 1 => {
                (inst!(g, ty, "add {value:#}, {}", Val::int(ty, step)), edge.wrapping_add(step))
            }
            2 => (inst!(g, ty, "sub {:#}, {value}", Val::int(ty, step)), step.wrapping_sub(edge)),
            3 => (inst!(g, ty, "mul {value:#}, {}", Val::int(ty, step)), edge.wrapping_mul(step)),
            4 => {
                (inst!(g, ty, "{} {value:#}, {amount}", g.pick(&["lshr", "ashr"])), edge >> amount)
            }
            5 => (
                inst!(
                    g,
                    ty,
                    "{} {value:#}, {}",
                    g.pick(&["sdiv", "udiv", "srem", "urem"]),
                    amount + 1
                ),
                edge / (amount + 1),
            ),
            6 => (inst!(g, ty, "{} {value:#}, {}", g.pick(TOTAL), g.bounded(ty, 4)), edge),
            _ => {
                let other = g.plain_type();
                (g.convert(value, other), edge)
            }
        };
    }
    let limit = Val::int(value.ty, edge.wrapping_add(g.between(-1, 1)));
    let test = inst!(g, I1, "icmp {} {value:#}, {limit}", g.pick(INT_PREDICATES));
    offer_all(g, vec![value, test]);
}

/// A fact that only an assumption or an unreachable block states.
fn assumption(g: &mut Generator) {
    let hidden = g.bounded(I32, 8);
    let value = g.opaque(hidden);
    let fact = inst!(g, I1, "icmp {} {value:#}, 8", g.pick(&["ult", "slt", "ne"]));
    if g.chance(50) {
        emit!(g, "{}", g.intrinsic_call("void", "assume", &[], &[fact]));
    } else {
        let never = g.block(&[]);
        g.leave_if(fact, false, (never, &[]));
        g.aside(never, |g| g.line("unreachable"));
    }
    let test = inst!(g, I1, "icmp {} {value:#}, {}", g.pick(INT_PREDICATES), g.between(6, 8));
    offer_all(g, vec![value, test]);
}

fn constant_table(g: &mut Generator) {
    let ty = g.memory_type();
    let table = g.global_region(g.size_of(ty) + 16, false);
    let offset = g.below(17);
    let place = table.at(g.offset("inbounds", table.base, offset as i64), offset);
    let value = g.load(ty, place);
    g.offer(value);
}

fn linkage(g: &mut Generator) -> &'static str {
    g.pick(&["internal", "internal", "internal", "internal", "", "weak"])
}

/// Calls that agree on some arguments and not on others.
fn constant_arguments(g: &mut Generator) {
    let types = [g.int_type(), g.any_type(), I32];
    let (callee, linkage) = (g.signature(I64, &types), linkage(g));
    let callee = define(g, callee, linkage, &mut |g, params| {
        let test = inst!(
            g,
            I1,
            "icmp {} {:#}, {}",
            g.pick(INT_PREDICATES),
            params[0],
            g.constant(types[0])
        );
        let results = g.diamond(test, &[I32], &mut |g, _| arm(g, &[I32]));
        offer_all(g, results);
    });
    let usual = types.map(|ty| g.constant(ty));
    for _ in 0..g.between(1, 3) {
        let args = usual.map(|constant| if g.chance(65) { constant } else { g.value(constant.ty) });
        let result = g.call(&callee, &args);
        g.offer(result);
    }
}

/// A struct that goes into a function and comes out, with one field constant.
fn constant_field(g: &mut Generator) {
    const PAIR: Ty = Ty::Struct(&[I32, I32]);
    let (callee, linkage) = (g.signature(PAIR, &[PAIR]), linkage(g));
    let pair = |g: &mut Generator, mut fields: [Val; 2]| {
        if g.chance(20) {
            fields.reverse();
        }
        let half = inst!(
            g,
            PAIR,
            "insertvalue {PAIR} {}, {:#}, 0",
            g.pick(&["poison", "undef"]),
            fields[0]
        );
        inst!(g, PAIR, "insertvalue {half:#}, {:#}, 1", fields[1])
    };
    let callee = g.define(callee, linkage, "", &mut |g, params| {
        let [a, b] = [0, 1].map(|index| inst!(g, I32, "extractvalue {:#}, {index}", params[0]));
        let fields = [inst!(g, I32, "add {a:#}, 1"), inst!(g, I32, "{} {a:#}, {b}", g.pick(TOTAL))];
        pair(g, fields)
    });
    for _ in 0..g.between(1, 2) {
        let fields = [Val::int(I32, g.pick(&[4, 4, 9])), g.value(I32)];
        let argument = if g.chance(30) { g.constant(PAIR) } else { pair(g, fields) };
        let result = g.call(&callee, &[argument]);
        g.check(result);
    }
}

/// A function that calls its argument in a loop.
fn callback(g: &mut Generator) {
    let steps = [0; 2].map(|_| {
        let step = g.signature(I32, &[I32]);
        define(g, step, "internal", &mut |_, _| {})
    });
    let (driver, linkage) = (g.signature(I32, &[PTR, I32]), linkage(g));
    let driver = g.define(driver, linkage, "", &mut |g, params| {
        g.body.scope.values.push((params[1], true));
        let count = g.trip_count(3);
        g.for_loop(count, &params[1..], &mut |g, _, carried| {
            vec![inst!(g, I32, "call {}", g.call_text(&steps[0], params[0], carried))]
        })[0]
    });
    for step in &steps {
        let args = [step.symbol.address(), g.value(I32)];
        let result = g.call(&driver, &args);
        g.offer(result);
    }
}

/// A variable that only ever holds its first value, or nearly so.
fn settled_global(g: &mut Generator) {
    let ty = g.any_type();
    let (symbol, first) = (g.fresh_symbol(), g.constant(ty));
    g.declare(format!("{symbol} = internal global {first:#}"));
    for _ in 0..g.between(0, 2) {
        let (condition, value) = (g.condition(), if g.chance(65) { first } else { g.value(ty) });
        let address = if g.chance(15) { g.opaque(symbol.address()) } else { symbol.address() };
        g.triangle(condition, &[], &mut |g| {
            emit!(g, "store {value:#}, {address:#}");
            Vec::new()
        });
    }
    let value = inst!(g, ty, "load {ty}, ptr {symbol}");
    g.offer(value);
}

/// A test of a value, or of a sum or extension of it, and on both sides another test near the same
/// limit.
fn guarded(g: &mut Generator) {
    let (ty, limit) = (g.plain_type(), g.between(-2, 9));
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
        inst!(g, I1, "icmp {} {tested:#}, {other}", g.pick(INT_PREDICATES))
    };
    let (first, second) = (test(g), test(g));
    let condition = match g.below(6) {
        0 => inst!(g, I1, "{} {first:#}, {second}", g.pick(&["and", "or", "xor"])),
        1 => inst!(g, I1, "select {first:#}, {second:#}, i1 {}", g.chance(50)),
        2 => inst!(g, I1, "trunc {value:#} to i1"),
        _ => first,
    };
    let results = g.diamond(condition, &[I1, ty], &mut |g, _| vec![test(g), value]);
    let test = inst!(g, I1, "icmp {} {:#}, {limit}", g.pick(INT_PREDICATES), results[1]);
    offer_all(g, vec![results[0], test]);
}

/// An operation that has a cheaper form if its operands keep to a range, with operands at the edge
/// of that.
fn operation_on_ranges(g: &mut Generator) {
    let ty = g.plain_type();
    let top = (u64::MAX >> (65 - ty.bits())) as i64;
    let near = |g: &mut Generator, starts: &[i64]| {
        let start = g.pick(starts);
        inst!(g, ty, "add {:#}, {}", g.bounded(ty, 4), Val::int(ty, start))
    };
    let left = near(g, &[0, -1, -3, 12, top - 6, top - 3, !top + 1, 0x7fff_fffd, 0xffff_fffd]);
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
            let name = format!(
                "{}.with.overflow",
                g.pick(&["sadd", "uadd", "ssub", "usub", "smul", "umul"])
            );
            let pair_type = format!("{{ {ty}, i1 }}");
            let pair =
                inst!(g, ty, "{}", g.intrinsic_call(&pair_type, &name, &[ty], &[left, right]));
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
    let (condition, bound) = (g.condition(), g.pick(&[1, 16]));
    let merged =
        g.triangle(condition, &[Val::word(I32, "undef")], &mut |g| vec![g.bounded(I32, bound)])[0];
    let computed =
        inst!(g, I32, "{} {merged:#}, {}", g.pick(&["add", "mul", "shl", "and"]), g.between(1, 15));
    let mask = inst!(g, I32, "sext {condition:#} to i32");
    let result = inst!(g, I32, "and {computed:#}, {mask}");
    g.offer(result);
}

/// Arguments that are only passed on, and a result that may be dropped.
fn unused_arguments(g: &mut Generator) {
    let (inner, outer, used) =
        (g.signature(I32, &[I32, I32]), g.signature(I32, &[I32, I32]), g.below(2) as usize);
    let linkages = [linkage(g), linkage(g)];
    let inner = g.define(inner, linkages[0], "", &mut |g, params| {
        let wide = g.convert(params[used], I64);
        g.observe(wide);
        params[g.below(2) as usize]
    });
    let outer =
        g.define(outer, linkages[1], "", &mut |g, params| g.call(&inner, &[params[1], params[0]]));
    let args = [g.value(I32), g.value(I32)];
    let result = g.call(&outer, &args);
    if g.chance(40) {
        g.offer(result);
    }
}
