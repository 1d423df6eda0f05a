//! What the scalar passes look for: tagged results, small conditionals and copied temporaries.

use super::arithmetic::TOTAL;
use super::{Template, template};
use crate::generate::memory::Region;
use crate::generate::operands::INT_PREDICATES;
use crate::generate::syntax::{I1, I8, I32, I64, PTR, Val};
use crate::generate::writer::Generator;

pub const TEMPLATES: &[Template] = &[
    template(tagged_results, 3, &["jump-threading"]),
    template(small_conditional, 3, &["if-convert", "sink"]),
    template(range_test, 2, &["if-convert"]),
    template(lookup, 2, &["switch-to-table"]),
    template(moved_temporary, 3, &["memcpy", "sroa"]),
    template(long_chain, 2, &["reassociate"]),
    template(merged_conditions, 2, &["jump-threading"]),
    template(chained_bounds, 3, &["simplify", "jump-threading"]),
    template(twin_stores, 2, &["if-convert"]),
    template(chosen_reference, 3, &["simplify", "early-simplify"]),
    template(three_way_switch, 1, &["simplify"]),
];

/// A tag and a payload that pass through several joins, each of which tests the tag.
fn tagged_results(g: &mut Generator) {
    let ty = g.plain_type();
    let (mut condition, mut payload) = (g.condition(), g.value(ty));
    for _ in 0..g.between(2, 4) {
        let merged = g.diamond(condition, &[I8, ty], &mut |g, _| {
            if g.chance(30) {
                g.any_templates(1);
            }
            let tag = if g.chance(85) { Val::int(I8, g.between(0, 2)) } else { g.bounded(I8, 3) };
            vec![tag, if g.chance(50) { payload } else { g.value(ty) }]
        });
        payload = inst!(g, ty, "{} {:#}, {payload}", g.pick(TOTAL), merged[1]);
        g.offer(merged[0]);
        condition = inst!(g, I1, "icmp {} {:#}, 1", g.pick(INT_PREDICATES), merged[0]);
    }
    g.offer(payload);
}

/// A branch around one operation, on a value that may have been computed before it.
fn small_conditional(g: &mut Generator) {
    let ty = g.plain_type();
    let (a, b) = (g.variable(ty), g.value(ty));
    let early = inst!(g, ty, "{} {a:#}, {b}", g.pick(TOTAL));
    let condition = inst!(g, I1, "icmp {} {a:#}, {b}", g.pick(INT_PREDICATES));
    let results = g.triangle(condition, &[a], &mut |g| {
        vec![if g.chance(50) { b } else { inst!(g, ty, "{} {early:#}, {a}", g.pick(TOTAL)) }]
    });
    g.offer(results[0]);
}

/// Two tests of one value that share a target.
fn range_test(g: &mut Generator) {
    let (value, outside, join) = (g.bounded(I32, 8), g.block(&[]), g.block(&[I32]));
    for _ in 0..2 {
        let test = inst!(g, I1, "icmp {} {value:#}, {}", g.pick(INT_PREDICATES), g.between(0, 7));
        let when = g.chance(50);
        g.leave_if(test, when, (outside, &[]));
    }
    g.jump(join, &[value]);
    g.enter(outside);
    g.jump(join, &[Val::int(I32, -1)]);
    let results = g.enter(join);
    g.offer(results[0]);
}

/// A switch that picks constants, which may lie on a line.
fn lookup(g: &mut Generator) {
    let (selector, ty, first, is_line) =
        (g.bounded(I8, 8), g.plain_type(), g.between(-1, 2), g.chance(30));
    let (join, arms): (_, Vec<_>) =
        (g.block(&[ty]), (0..g.between(4, 8)).map(|_| g.block(&[])).collect());
    let stride = g.between(1, 2);
    let case = |(index, &arm)| format!(" i8 {}, {:#}", first + stride * index, g.edge(arm, &[]));
    let cases: String = (0..).zip(&arms[1..]).map(case).collect();
    emit!(g, "switch {selector:#}, {:#} [{cases} ]", g.edge(arms[0], &[]));
    for (index, arm) in (0..).zip(arms) {
        g.enter(arm);
        let value = if is_line { Val::int(ty, 3 * index - 5) } else { g.constant(ty) };
        g.jump(join, &[value]);
    }
    let results = g.enter(join);
    g.offer(results[0]);
}

/// Bytes that are moved from one temporary to the next, with other code between.
fn moved_temporary(g: &mut Generator) {
    let size = g.pick(&[16, 24, 40]);
    let (mut from, length) = (g.place(size, false), Val::int(I64, size as i64));
    let mut previous = None;
    for _ in 0..g.between(1, 3) {
        let region =
            Region { base: g.alloca(&format!("[{size} x i8]"), 8), size, align: 8, writable: true };
        g.lifetime("start", region.base);
        g.transfer("memcpy", region, from, length);
        if let Some(previous) = previous.replace(region.base) {
            g.lifetime("end", previous);
        }
        if g.chance(50) {
            g.scoped(|g| {
                g.body.scope.regions.push(region);
                g.any_templates(2);
            });
        }
        from = region;
    }
    let value = g.load(I64, from);
    g.offer(value);
    g.lifetime("end", from.base);
}

/// A chain of one operation that starts with its slowest operand.
fn long_chain(g: &mut Generator) {
    let (ty, op) = (g.plain_type(), g.pick(&["add", "add nsw", "xor", "mul", "or", "and"]));
    let (a, b) = (g.variable(ty), g.variable(ty));
    let mut chain = inst!(g, ty, "mul {a:#}, {b}");
    for _ in 0..g.between(2, 4) {
        chain = inst!(g, ty, "{op} {chain:#}, {}", g.variable(ty));
    }
    g.offer(chain);
}

/// A branch on whichever of two comparisons was made.
fn merged_conditions(g: &mut Generator) {
    let (ty, condition) = (g.plain_type(), g.condition());
    let compare = &mut |g: &mut Generator, _| {
        let (a, b) = (g.variable(ty), g.value(ty));
        vec![inst!(g, I1, "icmp {} {a:#}, {b}", g.pick(INT_PREDICATES))]
    };
    let merged = g.diamond(condition, &[I1], compare);
    let results = g.diamond(merged[0], &[ty], &mut |g, _| vec![g.value(ty)]);
    g.offer(results[0]);
}

/// Nested tests of the order of a few small numbers, and of what is computed from them.
fn chained_bounds(g: &mut Generator) {
    let mut numbers: Vec<Val> = (0..3).map(|_| g.bounded(I8, 6)).collect();
    for _ in 0..2 {
        let (op, a) =
            (g.pick(&["add", "add nuw", "sub", "sub nuw", "and", "lshr"]), g.pick(&numbers));
        let b = if g.chance(50) { Val::int(I8, g.between(-1, 2)) } else { g.pick(&numbers) };
        numbers.push(inst!(g, I8, "{op} {a:#}, {b}"));
    }
    let done = g.block(&[I8]);
    for depth in 0..g.between(3, 5) {
        let (a, b) = (
            g.pick(&numbers),
            if g.chance(20) { Val::int(I8, g.between(0, 6)) } else { g.pick(&numbers) },
        );
        let test = inst!(g, I1, "icmp {} {a:#}, {b}", g.pick(&["ult", "ule", "ugt", "uge"]));
        let when = g.chance(30);
        g.leave_if(test, when, (done, &[Val::int(I8, depth)]));
    }
    g.jump(done, &[Val::int(I8, -1)]);
    let results = g.enter(done);
    g.offer(results[0]);
}

/// A switch on the order of two numbers.
fn three_way_switch(g: &mut Generator) {
    let (a, b, join) = (g.variable(I32), g.value(I32), g.block(&[I8]));
    let order = inst!(g, I8, "call i8 @llvm.{}.i8.i32({a:#}, {b:#})", g.pick(&["scmp", "ucmp"]));
    let (arms, first) = ([(); 3].map(|()| g.block(&[])), g.between(-1, 0));
    let [default, low, high] = arms.map(|arm| g.edge(arm, &[]));
    emit!(
        g,
        "switch {order:#}, {default:#} [ i8 {first}, {low:#} i8 {}, {high:#} ]",
        g.between(first + 1, 1)
    );
    for (index, arm) in (0..).zip(arms) {
        g.enter(arm);
        g.jump(join, &[Val::int(I8, index)]);
    }
    let results = g.enter(join);
    g.offer(results[0]);
}

/// Both sides of a branch store, mostly to the same place.
fn twin_stores(g: &mut Generator) {
    let (ty, condition) = (g.plain_type(), g.condition());
    let places = [(); 2].map(|()| Region { size: g.size_of(ty), ..g.place(g.size_of(ty), true) });
    g.diamond(condition, &[], &mut |g, _| {
        let (a, b, place) = (g.variable(ty), g.value(ty), places[usize::from(g.chance(10))]);
        let value = inst!(g, ty, "{} {a:#}, {b}", g.pick(TOTAL));
        g.store(value, place);
        Vec::new()
    });
    let stored = g.load(ty, places[0]);
    g.offer(stored);
}

/// A load through whichever of two addresses holds the greater number, with other code before it.
fn chosen_reference(g: &mut Generator) {
    let ty = g.plain_type();
    let [p, q] = [(); 2].map(|()| Region { size: g.size_of(ty), ..g.place(g.size_of(ty), true) });
    let (a, b) = (g.load(ty, p), g.load(ty, q));
    let condition = inst!(g, I1, "icmp {} {a:#}, {b}", g.pick(INT_PREDICATES));
    let (mut base, mut condition) = (p.base, condition);
    for other in [q.base, p.base].into_iter().take(g.between(1, 2) as usize) {
        base = match g.chance(50) {
            true => inst!(g, PTR, "select {condition:#}, {base:#}, {other:#}"),
            false => g.triangle(condition, &[base], &mut |_| vec![other])[0],
        };
        condition = g.condition();
    }
    match g.below(4) {
        0 => g.store(a, q),
        1 => g.any_templates(1),
        _ => {}
    }
    let chosen = g.load(ty, Region { base, align: p.align.min(q.align), ..p });
    g.offer(chosen);
}
