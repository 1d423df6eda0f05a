//! Branches, switches and control flow without structure.

use super::arithmetic::TOTAL;
use super::{Template, template};
use crate::generate::operands::INT_PREDICATES;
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

pub fn some_types(g: &mut Generator, most: u64) -> Vec<Ty> {
    (0..g.below(most + 1)).map(|_| g.any_type()).collect()
}

pub fn values(g: &mut Generator, types: &[Ty]) -> Vec<Val> {
    types.iter().map(|&ty| g.value(ty)).collect()
}

/// Other templates, then a value of each type.
pub fn arm(g: &mut Generator, types: &[Ty]) -> Vec<Val> {
    g.any_templates(3);
    values(g, types)
}

pub fn offer_all(g: &mut Generator, values: Vec<Val>) {
    values.into_iter().for_each(|value| g.offer(value));
}

fn conditional(g: &mut Generator) {
    let (condition, types) = (g.condition(), some_types(g, 3));
    let results = if g.chance(50) {
        g.diamond(condition, &types, &mut |g, _| arm(g, &types))
    } else {
        let otherwise = values(g, &types);
        g.triangle(condition, &otherwise, &mut |g| arm(g, &types))
    };
    offer_all(g, results);
}

/// `a && b` or `a || b`, as a phi that decides the next branch.
fn short_circuit(g: &mut Generator) {
    let (first, early) = (g.condition(), Val::int(I1, g.between(0, 1)));
    let both = g.triangle(first, &[early], &mut |g| {
        g.any_templates(1);
        vec![g.condition()]
    })[0];
    g.any_templates(1);
    let types = [g.int_type()];
    let results = g.diamond(both, &types, &mut |g, _| arm(g, &types));
    offer_all(g, results);
}

/// A test that an earlier test of the same value may decide.
fn correlated(g: &mut Generator) {
    let ty = g.plain_type();
    let (value, near) = (g.variable(ty), g.pick(&[0, 1, 2, 5, 7, -1, -100]));
    let test = |g: &mut Generator, value: Val| {
        inst!(g, I1, "icmp {} {value:#}, {}", g.pick(INT_PREDICATES), near + g.between(-1, 1))
    };
    let first = test(g, value);
    let merged = g.diamond(first, &[ty], &mut |g, _| {
        g.body.scope.values.push((value, true));
        let inner = test(g, value);
        g.offer(inner);
        g.any_templates(2);
        vec![if g.chance(50) { value } else { Val::int(ty, near + g.between(-1, 1)) }]
    })[0];
    let tested = g.pick(&[value, merged]);
    let second = test(g, tested);
    let results = g.triangle(second, &[merged], &mut |g| arm(g, &[ty]));
    offer_all(g, results);
}

/// A division or a load that must not run before its test.
fn guarded_trap(g: &mut Generator) {
    let ty = g.plain_type();
    let (divisor, otherwise) = (g.bounded(ty, 4), g.value(ty));
    let is_safe = inst!(g, I1, "icmp ne {divisor:#}, 0");
    let text = if g.chance(50) {
        format!("{} {:#}, {divisor}", g.pick(&["udiv", "sdiv", "urem", "srem"]), g.value(ty))
    } else {
        let place = g.place(8, false);
        let pointer = inst!(g, PTR, "select {is_safe:#}, {:#}, ptr null", place.base);
        format!("load {ty}, {:#}, align 1", g.opaque(pointer))
    };
    let mut guarded = |g: &mut Generator, _, carried: &[Val]| {
        g.triangle(is_safe, carried, &mut |g| {
            vec![inst!(g, ty, "add {:#}, {}", g.inst(ty, &text), carried[0])]
        })
    };
    let results = match g.chance(40).then(|| g.trip_count(3)) {
        Some(count) => g.for_loop(count, &[otherwise], &mut guarded),
        None => guarded(g, divisor, &[otherwise]),
    };
    offer_all(g, results);
}

/// Dense or sparse cases, which share blocks, fall through or only pick constants.
fn switch(g: &mut Generator) {
    let ty = Some(g.int_type()).filter(|ty| ty.bits() >= 8).unwrap_or(I32);
    let (start, stride) = (
        g.pick(&[0, 0, 0, 1, -3, 120, 0x7fff_fffa, i64::MAX - 5]),
        g.pick(&[1, 1, 1, 2, 3, 8, 1001]),
    );
    let span = g.pick(&[4, 8, 16]);
    let selector = match g.below(4) {
        0 => g.variable(ty),
        _ => inst!(
            g,
            ty,
            "add {:#}, {}",
            inst!(g, ty, "mul {:#}, {}", g.bounded(ty, 2 * span), Val::int(ty, stride)),
            Val::int(ty, start.wrapping_sub(stride))
        ),
    };
    let (types, is_table) = (some_types(g, 2), g.chance(40));
    let (join, direct) = (g.block(&types), values(g, &types));
    let arms: Vec<_> = (0..g.between(1, 6)).map(|_| g.block(&[])).collect();
    let mut reached = Vec::new();
    let mut target = |g: &mut Generator| {
        let chosen = if g.chance(15) { g.edge(join, &direct) } else { g.pick(&arms) };
        reached.push(chosen);
        if chosen == join { join } else { g.edge(chosen, &[]) }
    };
    let cases: Vec<_> = (0..span as i64)
        .filter(|_| g.chance(80))
        .map(|step| Val::int(ty, start.wrapping_add(step * stride)))
        .collect();
    let cases: String =
        cases.into_iter().map(|case| format!(" {case:#}, {:#}", target(g))).collect();
    emit!(g, "switch {selector:#}, {:#} [{cases} ]", target(g));
    let arms: Vec<_> = arms.into_iter().filter(|arm| reached.contains(arm)).collect();
    for (index, &block) in arms.iter().enumerate() {
        g.enter(block);
        let results = if is_table {
            types.iter().map(|&ty| g.constant(ty)).collect()
        } else {
            g.scoped(|g| arm(g, &types))
        };
        match arms.get(index + 1).filter(|_| !is_table && g.chance(20)) {
            Some(&next) => g.jump(next, &[]),
            None => g.jump(join, &results),
        }
    }
    let results = g.enter(join);
    offer_all(g, results);
}

/// Blocks that jump to each other at random until a counter runs out, passing values around. Often
/// irreducible.
fn state_machine(g: &mut Generator) {
    let kinds = [g.any_type(), g.plain_type()];
    let types: Vec<_> = (0..g.pick(&[1, 2, 3, 4, 12])).map(|_| g.pick(&kinds)).collect();
    let with_counter = [&[I8], &types[..]].concat();
    let states: Vec<_> = (0..g.between(2, 4)).map(|_| g.block(&with_counter)).collect();
    let (exit, trips) = (g.block(&types), g.affordable(6));
    let initial = [vec![Val::int(I8, trips as i64)], values(g, &types)].concat();
    let is_computed = g.chance(25);
    let other = g.pick(&states);
    dispatch(g, [states[0], other], &initial, is_computed);
    for (index, &state) in states.iter().enumerate() {
        let params = g.enter_open(state);
        let mut next = g.repeated(trips, |g| {
            g.body.scope.values.extend(params[1..].iter().map(|&param| (param, true)));
            g.any_templates(2);
            types.iter().map(|&ty| g.variable(ty)).collect::<Vec<_>>()
        });
        // Parameters that trade places need a parallel copy.
        for (slot, value) in
            next.iter_mut().enumerate().filter(|_| g.chance(60)).collect::<Vec<_>>()
        {
            *value = g.pick(
                &params[1..]
                    .iter()
                    .copied()
                    .filter(|param| param.ty == types[slot])
                    .collect::<Vec<_>>(),
            );
        }
        let left = inst!(g, I8, "add {:#}, -1", params[0]);
        let is_done = inst!(g, I1, "icmp eq {left:#}, 0");
        let shown = if g.chance(50) { &params[1..] } else { &next[..] };
        g.leave_if(is_done, true, (exit, shown));
        let targets = [states[(index + 1) % states.len()], g.pick(&states)];
        dispatch(g, targets, &[&[left], &next[..]].concat(), is_computed);
    }
    let results = g.enter(exit);
    offer_all(g, results);
}

/// Ends the block with a branch, or a computed jump, to one of two blocks.
pub fn dispatch(g: &mut Generator, targets: [Label; 2], args: &[Val], is_computed: bool) {
    let condition = g.scoped(Generator::condition);
    if !is_computed {
        return g.branch(condition, (targets[0], args), (targets[1], args));
    }
    let [yes, no] = targets.map(|label| Val { ty: PTR, form: Form::Block(g.body.symbol, label) });
    let mut address = inst!(g, PTR, "select {condition:#}, {yes:#}, {no:#}");
    if g.chance(50) {
        address = g.opaque(address);
    }
    emit!(g, "indirectbr {address:#}, [{}]", list(targets.map(|label| g.edge(label, args))));
}

fn early_return(g: &mut Generator) {
    let (exit, rarely) = (g.block(&[]), inst!(g, I1, "icmp eq {:#}, 1", g.bounded(I32, 4)));
    g.leave_if(rarely, true, (exit, &[]));
    g.aside(exit, |g| {
        g.scoped(|g| g.any_templates(1));
        emit!(g, "ret {:#}", g.convert(g.body.sum, g.body.result));
    });
}

/// A block that nothing reaches, where a value may even use itself.
fn dead_code(g: &mut Generator) {
    let ty = g.int_type();
    let (dead, join, value) = (g.block(&[]), g.block(&[ty]), g.value(ty));
    g.jump(join, &[value]);
    let (cyclic, sum) = (g.fresh(ty), g.body.sum);
    g.enter_unreachable(dead);
    emit!(g, "{cyclic} = add {cyclic:#}, {}", g.constant(ty));
    g.scoped(|g| g.any_templates(2));
    g.body.sum = sum;
    g.jump(join, &[cyclic]);
    let results = g.enter(join);
    offer_all(g, results);
}

fn observation(g: &mut Generator) {
    g.observe(g.body.sum);
}

/// Arms that compute or store nearly the same, and a join that computes it again.
fn twin_arms(g: &mut Generator) {
    let ty = g.plain_type();
    let (condition, place, op, [a, b]) =
        (g.condition(), g.place(8, true), g.pick(TOTAL), [0; 2].map(|_| g.variable(ty)));
    let (stores, loads) = (g.chance(40), g.chance(30));
    let compute = |g: &mut Generator| {
        let left = if loads { g.load(ty, place) } else { a };
        inst!(g, ty, "{op} {left:#}, {}", if g.chance(75) { b } else { g.value(ty) })
    };
    let merged = g.diamond(condition, &[ty], &mut |g, _| {
        let result = compute(g);
        if stores && g.chance(85) {
            g.store(result, place);
        }
        vec![result]
    })[0];
    let again = compute(g);
    offer_all(g, vec![merged, again]);
}

/// A load and a computation that only one branch needs, after whatever comes between.
fn used_on_one_side(g: &mut Generator) {
    let (ty, place) = (g.plain_type(), g.place(8, true));
    let result = inst!(g, ty, "{} {:#}, {}", g.pick(TOTAL), g.load(ty, place), g.value(ty));
    if g.chance(40) {
        let value = g.value(ty);
        g.store(value, place);
    }
    let condition = g.condition();
    g.triangle(condition, &[], &mut |g| {
        g.any_templates(1);
        g.check(result);
        Vec::new()
    });
}

/// `if (x == a || x == b) ... else if (x == c) ...`, which is a switch in disguise.
fn equality_chain(g: &mut Generator) {
    let ty = g.plain_type();
    let (value, join, mut result) = (g.bounded(ty, 8), g.block(&[I32]), g.constant(I32));
    for _ in 0..g.between(2, 5) {
        let test = inst!(
            g,
            I1,
            "icmp {} {value:#}, {}",
            g.pick(&["eq", "eq", "eq", "ult"]),
            g.between(0, 8)
        );
        g.leave_if(test, true, (join, &[result]));
        if g.chance(50) {
            result = g.constant(I32);
        }
    }
    g.jump(join, &[Val::int(I32, 3)]);
    let results = g.enter(join);
    offer_all(g, results);
}
