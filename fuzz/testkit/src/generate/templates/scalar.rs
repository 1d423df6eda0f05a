//! What the scalar passes look for: tagged results, small conditionals and copied temporaries.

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
    let mut condition = g.condition();
    let mut payload = g.value(ty);
    for _ in 0..g.between(2, 4) {
        let merged = g.diamond(condition, &[I8, ty], |g, _| {
            if g.chance(30) {
                g.any_templates(1);
            }
            let tag = if g.chance(85) { Val::int(I8, g.between(0, 2)) } else { g.bounded(I8, 3) };
            let passed = if g.chance(50) { payload } else { g.value(ty) };
            vec![tag, passed]
        });
        let tag = merged[0];
        payload = g.any_binary(merged[1], payload);
        g.offer(tag);
        condition = g.any_icmp(tag, Val::int(I8, 1));
    }
    g.offer(payload);
}

/// A branch around one operation, on a value that may have been computed before it.
fn small_conditional(g: &mut Generator) {
    let ty = g.plain_type();
    let a = g.variable(ty);
    let b = g.value(ty);
    let early = g.any_binary(a, b);
    let condition = g.any_icmp(a, b);
    let results = g
        .triangle(condition, &[a], |g| vec![if g.chance(50) { b } else { g.any_binary(early, a) }]);
    g.offer(results[0]);
}

/// Two tests of one value that share a target.
fn range_test(g: &mut Generator) {
    let value = g.bounded(I32, 8);
    let outside = g.block(&[]);
    let join = g.block(&[I32]);
    for _ in 0..2 {
        let test = inst!(g, I1, "icmp {} {value:#}, {}", g.pick(INT_PREDICATES), g.between(0, 7));
        if g.chance(50) {
            g.leave_if(test, outside, &[]);
        } else {
            g.leave_unless(test, outside, &[]);
        }
    }
    g.jump(join, &[value]);
    g.enter(outside);
    g.jump(join, &[Val::int(I32, -1)]);
    let results = g.enter(join);
    g.offer(results[0]);
}

/// A switch that picks constants, which may be a linear function of the case.
fn lookup(g: &mut Generator) {
    let selector = g.bounded(I8, 8);
    let ty = g.plain_type();
    let first = g.between(-1, 2);
    let is_linear = g.chance(30);
    let join = g.block(&[ty]);
    let count = g.count_between(4, 8);
    let arms = g.draw_many(count, |g| g.block(&[]));
    let stride = g.between(1, 2);
    let mut cases = String::new();
    for (index, &arm) in (0..).zip(&arms[1..]) {
        cases += &format!(" i8 {}, {:#}", first + stride * index, g.edge(arm, &[]));
    }
    let default = g.edge(arms[0], &[]);
    emit!(g, "switch {selector:#}, {default:#} [{cases} ]");
    for (index, arm) in (0..).zip(arms) {
        g.enter(arm);
        let value = if is_linear { Val::int(ty, 3 * index - 5) } else { g.constant(ty) };
        g.jump(join, &[value]);
    }
    let results = g.enter(join);
    g.offer(results[0]);
}

/// Bytes that are moved from one temporary to the next, with other code between.
fn moved_temporary(g: &mut Generator) {
    let size = g.pick(&[16, 24, 40]);
    let mut from = g.readable_place(size);
    for step in 0..g.between(1, 3) {
        let temporary = g.uninitialized_region(size);
        g.lifetime_start(temporary.base);
        g.memcpy(temporary, from, Val::int(I64, size as i64));
        if step > 0 {
            g.lifetime_end(from.base);
        }
        if g.chance(50) {
            g.scoped(|g| {
                g.offer_region(temporary);
                g.any_templates(2);
            });
        }
        from = temporary;
    }
    g.offer_load(I64, from);
    g.lifetime_end(from.base);
}

/// A chain of one operation that starts with its slowest operand.
fn long_chain(g: &mut Generator) {
    let ty = g.plain_type();
    let op = g.pick(&["add", "add nsw", "xor", "mul", "or", "and"]);
    let a = g.variable(ty);
    let b = g.variable(ty);
    let mut chain = inst!(g, ty, "mul {a:#}, {b}");
    for _ in 0..g.between(2, 4) {
        chain = inst!(g, ty, "{op} {chain:#}, {}", g.variable(ty));
    }
    g.offer(chain);
}

/// A branch on whichever of two comparisons was made.
fn merged_conditions(g: &mut Generator) {
    let ty = g.plain_type();
    let condition = g.condition();
    let merged = g.diamond(condition, &[I1], |g, _| vec![g.comparison(ty)]);
    let results = g.diamond(merged[0], &[ty], |g, _| vec![g.value(ty)]);
    g.offer(results[0]);
}

/// Nested tests of the order of a few small numbers, and of what is computed from them.
fn chained_bounds(g: &mut Generator) {
    let mut numbers = g.draw_many(3, |g| g.bounded(I8, 6));
    for _ in 0..2 {
        let op = g.pick(&["add", "add nuw", "sub", "sub nuw", "and", "lshr"]);
        let a = g.pick(&numbers);
        let b = if g.chance(50) { Val::int(I8, g.between(-1, 2)) } else { g.pick(&numbers) };
        numbers.push(inst!(g, I8, "{op} {a:#}, {b}"));
    }
    let done = g.block(&[I8]);
    for depth in 0..g.between(3, 5) {
        let a = g.pick(&numbers);
        let b = if g.chance(20) { Val::int(I8, g.between(0, 6)) } else { g.pick(&numbers) };
        let test = inst!(g, I1, "icmp {} {a:#}, {b}", g.pick(&["ult", "ule", "ugt", "uge"]));
        let result = [Val::int(I8, depth)];
        if g.chance(30) {
            g.leave_if(test, done, &result);
        } else {
            g.leave_unless(test, done, &result);
        }
    }
    g.jump(done, &[Val::int(I8, -1)]);
    let results = g.enter(done);
    g.offer(results[0]);
}

/// A switch on the order of two numbers.
fn three_way_switch(g: &mut Generator) {
    let a = g.variable(I32);
    let b = g.value(I32);
    let join = g.block(&[I8]);
    let order = inst!(g, I8, "call i8 @llvm.{}.i8.i32({a:#}, {b:#})", g.pick(&["scmp", "ucmp"]));
    let arms = [g.block(&[]), g.block(&[]), g.block(&[])];
    let low_case = g.between(-1, 0);
    let high_case = g.between(low_case + 1, 1);
    for arm in arms {
        g.edge(arm, &[]);
    }
    let [default, low, high] = arms;
    emit!(g, "switch {order:#}, {default:#} [ i8 {low_case}, {low:#} i8 {high_case}, {high:#} ]");
    for (index, arm) in (0..).zip(arms) {
        g.enter(arm);
        g.jump(join, &[Val::int(I8, index)]);
    }
    let results = g.enter(join);
    g.offer(results[0]);
}

/// Both sides of a branch store, mostly to the same place.
fn twin_stores(g: &mut Generator) {
    let ty = g.plain_type();
    let condition = g.condition();
    let usual = g.writable_place(g.size_of(ty));
    let other = g.writable_place(g.size_of(ty));
    g.diamond(condition, &[], |g, _| {
        let a = g.variable(ty);
        let b = g.value(ty);
        let place = if g.chance(10) { other } else { usual };
        let value = g.any_binary(a, b);
        g.store(value, place);
        Vec::new()
    });
    g.offer_load(ty, usual);
}

/// A load through whichever of two addresses holds the greater number, with other code before it.
fn chosen_reference(g: &mut Generator) {
    let ty = g.plain_type();
    let p = g.writable_place(g.size_of(ty));
    let q = g.writable_place(g.size_of(ty));
    let a = g.load(ty, p);
    let b = g.load(ty, q);
    let mut condition = g.any_icmp(a, b);
    let mut base = p.base;
    let choices = g.count_between(1, 2);
    for other in [q.base, p.base].into_iter().take(choices) {
        base = if g.chance(50) {
            inst!(g, PTR, "select {condition:#}, {base:#}, {other:#}")
        } else {
            g.phi_of(condition, other, base)
        };
        condition = g.condition();
    }
    match g.below(4) {
        0 => g.store(a, q),
        1 => g.any_templates(1),
        _ => {}
    }
    let chosen = Region { base, size: g.size_of(ty), align: p.align.min(q.align), writable: true };
    g.offer_load(ty, chosen);
}
