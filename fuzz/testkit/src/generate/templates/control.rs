//! Branches, switches and control flow without structure.

use super::{Template, template};
use crate::generate::flow::prepend;
use crate::generate::operands::{INT_PREDICATES, TOTAL_OPS};
use crate::generate::syntax::{Form, I1, I8, I32, Label, PTR, Ty, Val, list};
use crate::generate::writer::Generator;

pub const TEMPLATES: &[Template] = &[
    template(conditional, 20, &["simplify", "sink", "sink-addresses"]),
    template(short_circuit, 4, &["simplify", "jump-threading"]),
    template(correlated, 4, &["jump-threading", "sccp"]),
    template(guarded_trap, 3, &["simplify", "licm"]),
    template(switch, 6, &["simplify", "sccp"]),
    template(state_machine, 5, &["jump-threading"]),
    template(early_return, 2, &[]),
    template(dead_code, 1, &["simplify"]),
    template(twin_arms, 4, &["simplify", "if-convert", "gvn", "sink"]),
    template(used_on_one_side, 2, &["sink"]),
    template(equality_chain, 2, &["simplify", "if-convert"]),
    template(observation, 4, &[]),
];

/// Up to `most` types of any kind.
pub fn some_types(g: &mut Generator, most: usize) -> Vec<Ty> {
    let count = g.count_between(0, most);
    g.draw_many(count, Generator::any_type)
}

/// A value of each type.
pub fn values(g: &mut Generator, types: &[Ty]) -> Vec<Val> {
    g.draw_each(types, Generator::value)
}

/// Other templates, then a value of each type.
pub fn any_code(g: &mut Generator, types: &[Ty]) -> Vec<Val> {
    g.any_templates(3);
    values(g, types)
}

/// One of `values` that has this type.
pub fn pick_of_type(g: &mut Generator, values: &[Val], ty: Ty) -> Val {
    let alike: Vec<Val> = values.iter().copied().filter(|value| value.ty == ty).collect();
    g.pick(&alike)
}

/// An `if`, with or without an `else`, around any code.
fn conditional(g: &mut Generator) {
    let condition = g.condition();
    let types = some_types(g, 3);
    let results = if g.chance(50) {
        g.diamond(condition, &types, |g, _| any_code(g, &types))
    } else {
        let otherwise = values(g, &types);
        g.triangle(condition, &otherwise, |g| any_code(g, &types))
    };
    g.offer_all(&results);
}

/// `a && b` or `a || b`, as a phi that decides the next branch.
fn short_circuit(g: &mut Generator) {
    let first = g.condition();
    let early = Val::int(I1, g.between(0, 1));
    let both = g.triangle(first, &[early], |g| {
        g.any_templates(1);
        vec![g.condition()]
    })[0];
    g.any_templates(1);
    let types = [g.int_type()];
    let results = g.diamond(both, &types, |g, _| any_code(g, &types));
    g.offer_all(&results);
}

/// A test that an earlier test of the same value may decide.
fn correlated(g: &mut Generator) {
    let ty = g.plain_type();
    let value = g.variable(ty);
    let near = g.pick(&[0, 1, 2, 5, 7, -1, -100]);
    let test = |g: &mut Generator, value: Val| {
        inst!(g, I1, "icmp {} {value:#}, {}", g.pick(INT_PREDICATES), near + g.between(-1, 1))
    };
    let first = test(g, value);
    let merged = g.diamond(first, &[ty], |g, _| {
        g.offer_as_used(value);
        let inner = test(g, value);
        g.offer(inner);
        g.any_templates(2);
        vec![if g.chance(50) { value } else { Val::int(ty, near + g.between(-1, 1)) }]
    })[0];
    let tested = g.pick(&[value, merged]);
    let second = test(g, tested);
    let results = g.triangle(second, &[merged], |g| any_code(g, &[ty]));
    g.offer_all(&results);
}

/// A division or a load that must not run before its test.
fn guarded_trap(g: &mut Generator) {
    let ty = g.plain_type();
    let divisor = g.bounded(ty, 4);
    let start = g.value(ty);
    let is_safe = inst!(g, I1, "icmp ne {divisor:#}, 0");
    let may_trap = if g.chance(50) {
        format!("{} {:#}, {divisor}", g.pick(&["udiv", "sdiv", "urem", "srem"]), g.value(ty))
    } else {
        let place = g.readable_place(8);
        let pointer = inst!(g, PTR, "select {is_safe:#}, {:#}, ptr null", place.base);
        format!("load {ty}, {:#}, align 1", g.opaque(pointer))
    };
    let add_if_safe = |g: &mut Generator, total: Val| {
        g.triangle(is_safe, &[total], |g| {
            let term = g.inst(ty, &may_trap);
            vec![inst!(g, ty, "add {term:#}, {total}")]
        })
    };
    let results = if g.chance(40) {
        let count = g.trip_count(3);
        g.for_loop(count, &[start], |g, _, carried| add_if_safe(g, carried[0]))
    } else {
        add_if_safe(g, start)
    };
    g.offer_all(&results);
}

/// Dense or sparse cases, which share blocks, fall through or only pick constants.
fn switch(g: &mut Generator) {
    let wanted = g.int_type();
    let ty = if wanted.bits() >= 8 { wanted } else { I32 };
    // The cases are most of the `span` numbers `start + n * stride`.
    let start = g.pick(&[0, 0, 0, 1, -3, 120, 0x7fff_fffa, i64::MAX - 5]);
    let stride = g.pick(&[1, 1, 1, 2, 3, 8, 1001]);
    let span = g.pick(&[4, 8, 16]);
    let selector = if g.below(4) == 0 {
        g.variable(ty)
    } else {
        // It runs from one step before the cases to well past them.
        let step = g.bounded(ty, 2 * span);
        let scaled = inst!(g, ty, "mul {step:#}, {}", Val::int(ty, stride));
        inst!(g, ty, "add {scaled:#}, {}", Val::int(ty, start.wrapping_sub(stride)))
    };
    let types = some_types(g, 2);
    let is_table = g.chance(40);
    let join = g.block(&types);
    let direct_results = values(g, &types);
    let count = g.count_between(1, 6);
    let mut arms = g.draw_many(count, |g| g.block(&[]));
    let mut cases = Vec::new();
    for step in 0..span as i64 {
        if g.chance(80) {
            cases.push(Val::int(ty, start.wrapping_add(step * stride)));
        }
    }
    // One for each case, and then the default.
    let targets = g.draw_many(cases.len() + 1, |g| {
        if g.chance(15) {
            return g.edge(join, &direct_results);
        }
        let arm = g.pick(&arms);
        g.edge(arm, &[])
    });
    let default = targets[cases.len()];
    let mut table = String::new();
    for (case, target) in cases.iter().zip(&targets) {
        table += &format!(" {case:#}, {target:#}");
    }
    emit!(g, "switch {selector:#}, {default:#} [{table} ]");

    arms.retain(|arm| targets.contains(arm));
    for (index, &arm) in arms.iter().enumerate() {
        g.enter(arm);
        let results = if is_table {
            g.draw_each(&types, Generator::constant)
        } else {
            g.scoped(|g| any_code(g, &types))
        };
        let falls_through = index + 1 < arms.len() && !is_table && g.chance(20);
        if falls_through {
            g.jump(arms[index + 1], &[]);
        } else {
            g.jump(join, &results);
        }
    }
    let results = g.enter(join);
    g.offer_all(&results);
}

/// Blocks that jump to each other at random until a counter runs out, passing values around. Often
/// irreducible.
fn state_machine(g: &mut Generator) {
    let kinds = [g.any_type(), g.plain_type()];
    let value_count = g.pick(&[1, 2, 3, 4, 12]);
    let types = g.draw_many(value_count, |g| g.pick(&kinds));
    let state_count = g.count_between(2, 4);
    let states = g.draw_many(state_count, |g| g.block(&prepend(I8, &types)));
    let exit = g.block(&types);
    let trips = g.affordable(6);
    let initial = prepend(Val::int(I8, trips as i64), &values(g, &types));
    let dispatch = if g.chance(25) { computed_jump } else { conditional_jump };
    let other = g.pick(&states);
    dispatch(g, [states[0], other], &initial);
    for (index, &state) in states.iter().enumerate() {
        let params = g.enter_unsealed(state);
        let counter = params[0];
        let current = &params[1..];
        let mut next = g.repeated(trips, |g| {
            g.offer_all_as_used(current);
            g.any_templates(2);
            g.draw_each(&types, Generator::variable)
        });
        // Parameters that trade places need a parallel copy.
        let is_traded = g.draw_many(value_count, |g| g.chance(60));
        for (value, is_traded) in next.iter_mut().zip(is_traded) {
            if is_traded {
                *value = pick_of_type(g, current, value.ty);
            }
        }
        let remaining = inst!(g, I8, "add {counter:#}, -1");
        let is_done = inst!(g, I1, "icmp eq {remaining:#}, 0");
        let results = if g.chance(50) { current } else { &next };
        g.leave_if(is_done, exit, results);
        let targets = [states[(index + 1) % states.len()], g.pick(&states)];
        dispatch(g, targets, &prepend(remaining, &next));
    }
    let results = g.enter(exit);
    g.offer_all(&results);
}

/// Ends the block with a `br` to one of two blocks.
fn conditional_jump(g: &mut Generator, [yes, no]: [Label; 2], args: &[Val]) {
    let condition = g.scoped(Generator::condition);
    g.branch(condition, yes.with(args), no.with(args));
}

/// Ends the block with an `indirectbr` to one of two blocks.
pub fn computed_jump(g: &mut Generator, targets: [Label; 2], args: &[Val]) {
    let condition = g.scoped(Generator::condition);
    let [yes, no] = targets.map(|label| Val { ty: PTR, form: Form::Block(g.body.symbol, label) });
    let address = inst!(g, PTR, "select {condition:#}, {yes:#}, {no:#}");
    let address = g.maybe_opaque(50, address);
    for target in targets {
        g.edge(target, args);
    }
    emit!(g, "indirectbr {address:#}, [{}]", list(targets));
}

fn early_return(g: &mut Generator) {
    let exit = g.block(&[]);
    let rarely = inst!(g, I1, "icmp eq {:#}, 1", g.bounded(I32, 4));
    g.leave_if(rarely, exit, &[]);
    g.aside(exit, |g| {
        g.scoped(|g| g.any_templates(1));
        emit!(g, "ret {:#}", g.convert(g.body.checksum, g.body.result));
    });
}

/// A block that nothing reaches, where a value may even use itself.
fn dead_code(g: &mut Generator) {
    let ty = g.int_type();
    let dead = g.block(&[]);
    let join = g.block(&[ty]);
    let value = g.value(ty);
    g.jump(join, &[value]);
    let cyclic = g.fresh(ty);
    let checksum = g.body.checksum;
    g.enter_unreachable(dead);
    emit!(g, "{cyclic} = add {cyclic:#}, {}", g.constant(ty));
    g.scoped(|g| g.any_templates(2));
    g.body.checksum = checksum;
    g.jump(join, &[cyclic]);
    let results = g.enter(join);
    g.offer_all(&results);
}

/// Shows the checksum so far to the world outside.
fn observation(g: &mut Generator) {
    g.observe(g.body.checksum);
}

/// Arms that compute or store nearly the same, and a join that computes it again.
fn twin_arms(g: &mut Generator) {
    let ty = g.plain_type();
    let condition = g.condition();
    let place = g.writable_place(8);
    let op = g.pick(TOTAL_OPS);
    let a = g.variable(ty);
    let b = g.variable(ty);
    let stores = g.chance(40);
    let loads = g.chance(30);
    let compute = |g: &mut Generator| {
        let left = if loads { g.load(ty, place) } else { a };
        let right = if g.chance(75) { b } else { g.value(ty) };
        inst!(g, ty, "{op} {left:#}, {right}")
    };
    let merged = g.diamond(condition, &[ty], |g, _| {
        let result = compute(g);
        if stores && g.chance(85) {
            g.store(result, place);
        }
        vec![result]
    })[0];
    let again = compute(g);
    g.offer_all(&[merged, again]);
}

/// A load and a computation that only one branch needs, after whatever comes between.
fn used_on_one_side(g: &mut Generator) {
    let ty = g.plain_type();
    let place = g.writable_place(8);
    let result = inst!(g, ty, "{} {:#}, {}", g.pick(TOTAL_OPS), g.load(ty, place), g.value(ty));
    if g.chance(40) {
        g.store_any(ty, place);
    }
    let condition = g.condition();
    g.if_then(condition, |g| {
        g.any_templates(1);
        g.add_to_checksum(result);
    });
}

/// `if (x == a || x == b) ... else if (x == c) ...`, which is a switch in disguise.
fn equality_chain(g: &mut Generator) {
    let ty = g.plain_type();
    let value = g.bounded(ty, 8);
    let join = g.block(&[I32]);
    let mut result = g.constant(I32);
    for _ in 0..g.between(2, 5) {
        let predicate = g.pick(&["eq", "eq", "eq", "ult"]);
        let test = inst!(g, I1, "icmp {predicate} {value:#}, {}", g.between(0, 8));
        g.leave_if(test, join, &[result]);
        if g.chance(50) {
            result = g.constant(I32);
        }
    }
    g.jump(join, &[Val::int(I32, 3)]);
    let results = g.enter(join);
    g.offer_all(&results);
}
