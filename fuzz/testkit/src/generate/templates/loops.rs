//! Loops: counters of every width and direction, pointers that walk, and bodies that read and write
//! arrays.

use gepard_ir::{ApInt, IntPredicate};

use super::arithmetic::TOTAL;
use super::control::{arm, offer_all, some_types, values};
use super::{Template, template};
use crate::generate::memory::Region;
use crate::generate::syntax::{I1, I8, I32, I64, Label, PTR, Ty, Val};
use crate::generate::writer::Generator;

const COUNTERS: &[&str] =
    &["indvars", "lftr", "loop-simplify", "loop-rotate", "loop-unroll", "loop-deletion"];
const BODIES: &[&str] = &["licm", "loop-simplify", "loop-rotate", "loop-unroll", "loop-unswitch"];
const ARRAYS: &[&str] = &[
    "indvars",
    "lftr",
    "licm",
    "loop-idiom",
    "loop-reduce",
    "loop-vectorize",
    "loop-unroll",
    "loop-unroll-partial",
];

pub const TEMPLATES: &[Template] = &[
    template(plain, 10, BODIES),
    template(invariant, 4, BODIES),
    template(counter, 8, COUNTERS),
    template(array, 7, ARRAYS),
    template(recurrence, 2, &["loop-forward"]),
    template(pointer_walk, 4, ARRAYS),
    template(treacherous_counters, 4, COUNTERS),
    template(nest, 3, COUNTERS),
    template(bit_loop, 2, COUNTERS),
];

fn plain(g: &mut Generator) {
    let (count, types) = (g.trip_count(5), some_types(g, 3));
    let initial = values(g, &types);
    let results = g.for_loop(count, &initial, &mut |g, index, carried| {
        g.body.scope.values.extend(carried.iter().chain([&index]).map(|&value| (value, true)));
        arm(g, &types)
    });
    offer_all(g, results);
}

/// A computation, a test and a place in memory that are the same in every iteration.
fn invariant(g: &mut Generator) {
    let ty = g.plain_type();
    let (count, condition, [a, b]) = (g.trip_count(4), g.condition(), [0; 2].map(|_| g.value(ty)));
    let [place, other] = [0; 2].map(|_| g.place(8, true));
    let results = g.for_loop(count, &[a], &mut |g, _, carried| {
        let mut body = |g: &mut Generator| {
            let same = inst!(g, ty, "{} {a:#}, {b}", g.pick(TOTAL));
            let total = inst!(g, ty, "add {:#}, {same}", g.load(ty, place));
            g.any_templates(1);
            if let Some(target) = g.pick(&[None, Some(place), Some(place), Some(other)]) {
                g.store(total, target);
            }
            vec![inst!(g, ty, "add {total:#}, {}", carried[0])]
        };
        if g.chance(40) { g.triangle(condition, carried, &mut body) } else { body(g) }
    });
    offer_all(g, results);
}

/// `for (i = start; i predicate limit; i += step)`, where the start or the limit may have a small
/// unknown part.
#[derive(Clone, Copy)]
struct Progression {
    bits: u32,
    start: i64,
    step: i64,
    limit: i64,
    predicate: IntPredicate,
    /// Whether the test reads the counter after its step.
    tests_next: bool,
}

/// How far the unknown part moves the start or the limit, in steps of one.
const SPREAD: i64 = 4;

impl Progression {
    fn random(g: &mut Generator) -> Self {
        let bits = g.pick(&[8, 8, 16, 32, 32, 32, 64]);
        let half = 1i64 << (bits - 1);
        // Near zero, or near where signed or unsigned numbers wrap.
        let start = g.pick(&[0, 0, 0, 0, 1, -6, 9, half.wrapping_sub(6), half.wrapping_add(3)]);
        let step = g.pick(&[1, 1, 1, 1, 1, -1, -1, 2, 3, 4, -2, -3, 37]);
        let limit = start.wrapping_add(step * g.between(0, 8) + g.pick(&[0, 0, 1, -1]));
        Self {
            bits,
            start,
            step,
            limit,
            predicate: g.pick(IntPredicate::ALL),
            tests_next: g.chance(60),
        }
    }

    /// How often the test passes, if less than `most` times.
    fn trips(self, most: u64) -> Option<u64> {
        let number = |value: i64| ApInt::from_signed(self.bits, value.into());
        let tested = |trip: u64| {
            self.start.wrapping_add(self.step * (trip as i64 + i64::from(self.tests_next)))
        };
        (0..most).find(|&trip| !number(tested(trip)).compare(self.predicate, &number(self.limit)))
    }

    /// The most trips over all unknown parts, if the loop always ends in time.
    fn most_trips(self, (start_varies, limit_varies): (bool, bool), most: u64) -> Option<u64> {
        let shifts = |varies: bool| 0..if varies { SPREAD } else { 1 };
        let variants = shifts(start_varies).flat_map(|a| shifts(limit_varies).map(move |b| (a, b)));
        let shifted = |(a, b)| Self {
            start: self.start.wrapping_add(a),
            limit: self.limit.wrapping_add(b),
            ..self
        };
        variants
            .map(shifted)
            .try_fold(0, |longest, variant| Some(variant.trips(most)?.max(longest)))
    }
}

/// A counter with any test that ends it, and others that follow it or are used after the loop.
fn counter(g: &mut Generator) {
    let (wanted, varies) = (g.pick(&[12, 12, 12, 270]), (g.chance(30), g.chance(60)));
    let most = g.affordable(wanted);
    let candidates = (0..12).map(|_| Progression::random(g));
    let mut ending = candidates
        .filter_map(|it| Some((it, it.most_trips(varies, most).filter(|&trips| trips > 1)?)));
    let Some((progression, trips)) = ending.next() else { return };
    let (ty, other) = (Ty::Int(progression.bits), g.plain_type());
    let mut vary = |known, varies| match Val::int(ty, known) {
        known if varies => inst!(g, ty, "add {:#}, {known}", g.bounded(ty, SPREAD as u64)),
        known => known,
    };
    let (start, limit) = (vary(progression.start, varies.0), vary(progression.limit, varies.1));
    let (second_start, second_step) = if g.chance(50) {
        (Val::int(other, 0), Val::int(other, 1))
    } else {
        (g.value(other), g.value(other))
    };
    let (header, exit) = (g.block(&[ty, other]), g.block(&[ty, other]));
    g.jump(header, &[start, second_start]);
    let [index, second] = g.enter_open(header)[..] else {
        unreachable!("the header has two parameters")
    };
    let next = inst!(g, ty, "add {index:#}, {}", progression.step);
    let second_next = inst!(g, other, "add {second:#}, {second_step}");
    let shown = [g.pick(&[index, next]), g.pick(&[second, second_next])];
    let is_rotated = g.chance(65);
    if is_rotated {
        g.repeated(trips, |g| counter_body(g, index, (exit, &shown)));
    }
    let (mut predicate, mut operands) =
        (progression.predicate, [if progression.tests_next { next } else { index }, limit]);
    if g.chance(25) {
        predicate = predicate.swapped();
        operands.reverse();
    }
    let is_inverted = g.chance(30);
    let keyword = if is_inverted { predicate.inverse() } else { predicate }.keyword();
    let test = inst!(g, I1, "icmp {keyword} {:#}, {}", operands[0], operands[1]);
    let again = (header, &[next, second_next][..]);
    if is_rotated {
        let [yes, no] =
            if is_inverted { [(exit, &shown[..]), again] } else { [again, (exit, &shown[..])] };
        g.branch(test, yes, no);
    } else {
        g.leave_if(test, is_inverted, (exit, &shown));
        g.repeated(trips, |g| counter_body(g, index, (exit, &shown)));
        g.jump(again.0, again.1);
    }
    let mut results = g.enter(exit);
    results.retain(|_| g.chance(70));
    offer_all(g, results);
}

fn counter_body(g: &mut Generator, index: Val, exit: (Label, &[Val])) {
    g.body.scope.values.push((index, true));
    if g.chance(25) {
        let is_done = if g.chance(50) { g.comparison(index.ty) } else { g.condition() };
        g.leave_if(is_done, true, exit);
    }
    if g.chance(60) {
        let derived = match g.pick(&["", "", "add", "mul", "sub"]) {
            "" => index,
            op => inst!(g, index.ty, "{op} {index:#}, {}", g.between(-3, 5)),
        };
        let wide = g.convert(derived, I64);
        if g.chance(50) { g.observe(wide) } else { g.check(wide) }
    }
    if g.chance(40) {
        g.any_templates(2);
    }
}

/// Element `index` of an array that has room for `trips` of them, in either direction and a little
/// way in.
fn element_of(g: &mut Generator, region: Region, ty: Ty, index: Val, trips: u64) -> Region {
    let stride = g.size_of(ty);
    let shift = g.below((region.size / stride - trips).min(3) + 1);
    let position = match g.below(8) {
        0 => inst!(g, index.ty, "sub nsw {} {}, {index}", index.ty, trips - 1 + shift),
        1..4 => inst!(g, index.ty, "add nsw {index:#}, {shift}"),
        _ => index,
    };
    Region {
        base: g.element("inbounds", region.base, stride, position),
        size: stride,
        align: region.align_at(stride),
        ..region
    }
}

/// Maps, reductions, fills and copies over arrays that may overlap.
fn array(g: &mut Generator) {
    let ty = if g.has(crate::Feature::Floats) && g.chance(30) {
        Ty::Float(g.pick(&[32, 64]))
    } else {
        g.plain_type()
    };
    let wanted = g.pick(&[6, 11, 19, 37]);
    let (count, trips) = g.trip_count(wanted);
    let [to, from, other] = [true, false, false].map(|writes| {
        let place = g.place((trips + 3) * g.size_of(ty), writes);
        Region { base: if g.chance(40) { g.opaque(place.base) } else { place.base }, ..place }
    });
    let (kind, fixed) = (g.below(6), g.value(ty));
    let ops = if ty.is_float() { &["fadd", "fsub", "fmul"] } else { TOTAL };
    let results = g.for_loop((count, trips), &[fixed], &mut |g, index, carried| {
        let read = |g: &mut Generator, region| {
            let element = element_of(g, region, ty, index, trips);
            g.load(ty, element)
        };
        let value = match kind {
            0 => fixed,
            1 | 2 if !ty.is_float() && g.chance(30) => {
                let any = if g.chance(70) { read(g, from) } else { g.convert(index, ty) };
                let dividend =
                    inst!(g, ty, "and {any:#}, {}", Val::int(ty, g.pick(&[-1, -1, 15, 127, 2047])));
                let (op, divisor) =
                    (g.pick(&["sdiv", "udiv", "srem"]), Val::int(ty, g.pick(&[3, 4, 7, 9, 16])));
                inst!(g, ty, "{op} {dividend:#}, {divisor}")
            }
            1 => read(g, from),
            2 => inst!(g, ty, "{} {:#}, {}", g.pick(ops), read(g, from), g.convert(index, ty)),
            _ => inst!(
                g,
                ty,
                "{} {:#}, {}",
                g.pick(ops),
                read(g, from),
                if g.chance(50) { read(g, other) } else { fixed }
            ),
        };
        if kind != 5 {
            let target = element_of(g, to, ty, index, trips);
            g.store(value, target);
        }
        vec![if kind >= 4 {
            inst!(g, ty, "{} {:#}, {value}", g.pick(ops), carried[0])
        } else {
            carried[0]
        }]
    });
    offer_all(g, results);
    let stride = g.size_of(ty);
    let offset = g.below(trips) * stride;
    let sample = to.at(g.offset("inbounds", to.base, offset as i64), offset);
    let sample = g.load(ty, sample);
    g.offer(sample);
}

/// Each element of an array is made from one a little before it, and something else may be stored
/// there too.
fn recurrence(g: &mut Generator) {
    let (ty, (count, trips)) = (g.plain_type(), g.trip_count(6));
    let stride = g.size_of(ty);
    let (region, distance) = (g.place((trips + 3) * stride, true), g.pick(&[1, 1, 1, 2, 0]));
    let (term, is_disturbed) = (g.value(ty), g.chance(20));
    let results = g.for_loop((count, trips), &[term], &mut |g, index, _| {
        let from = Region {
            base: g.element("inbounds", region.base, stride, index),
            size: stride,
            align: region.align_at(stride),
            ..region
        };
        let earlier = g.load(ty, from);
        let value = inst!(g, ty, "{} {earlier:#}, {term}", g.pick(TOTAL));
        let to =
            Region { base: g.offset("inbounds", from.base, (distance * stride) as i64), ..from };
        g.store(value, to);
        if is_disturbed {
            let other = element_of(g, region, ty, index, trips);
            g.store(term, other);
        }
        vec![value]
    });
    offer_all(g, results);
}

/// A pointer that steps through a region, until it meets another or until a counter says so.
fn pointer_walk(g: &mut Generator) {
    let (stride, trips) = (g.pick(&[1, 1, 1, 2, 4, 12]), g.affordable(8));
    let region = g.place(stride * trips, true);
    let ty = g.pick(&[I32, I32, I64, I8]);
    let count = g.bounded(ty, trips + 1);
    let (end, flags) = (g.element("inbounds", region.base, stride, count), g.forward_flags());
    let (header, exit) = (g.block(&[PTR, ty]), g.block(&[PTR]));
    let (by_pointer, less) = (g.chance(60), g.pick(&["ult", "ult", "ne"]));
    let test = |g: &mut Generator, pointer: Val, index: Val| match by_pointer {
        true => inst!(g, I1, "icmp {less} {pointer:#}, {end}"),
        false => inst!(g, I1, "icmp {less} {index:#}, {count}"),
    };
    let first = [region.base, Val::int(ty, 0)];
    let runs = test(g, first[0], first[1]);
    g.leave_if(runs, false, (exit, &first[..1]));
    g.jump(header, &first);
    let [pointer, index] = g.enter_open(header)[..] else {
        unreachable!("the header has two parameters")
    };
    g.repeated(trips, |g| {
        let here =
            Region { base: pointer, size: stride, align: region.align_at(stride), writable: true };
        let value = if g.chance(50) { g.load(I8, here) } else { g.convert(index, I8) };
        g.offer(value);
        g.any_templates(1);
        if g.chance(50) {
            let value = g.value(I8);
            g.store(value, here);
        }
    });
    let next = [g.offset(flags, pointer, stride as i64), inst!(g, ty, "add {index:#}, 1")];
    let more = test(g, next[0], next[1]);
    g.branch(more, (header, &next), (exit, &next[..1]));
    let last = g.enter(exit)[0];
    let is_at_end = inst!(g, I1, "icmp eq {last:#}, {end}");
    g.offer(is_at_end);
}

/// An inner loop whose count is the outer counter, and sums that have closed forms.
fn nest(g: &mut Generator) {
    let (count, trips) = g.trip_count(5);
    let (ty, op) = (count.ty, g.pick(&["add", "add", "mul", "sub"]));
    let start = g.value(ty);
    let results = g.for_loop((count, trips), &[start], &mut |g, outer, carried| {
        let inner_count = if g.chance(70) { outer } else { inst!(g, ty, "sub {count:#}, {outer}") };
        g.for_loop((inner_count, trips), carried, &mut |g, inner, carried| {
            let term = inst!(g, ty, "{op} {inner:#}, {}", g.pick(&[outer, inner, start]));
            if g.chance(30) {
                g.offer(term);
                g.any_templates(1);
            }
            vec![inst!(g, ty, "add {:#}, {}", carried[0], g.pick(&[term, inner, outer]))]
        })
    });
    offer_all(g, results);
}

/// A loop that counts the steps until it has shifted out, cleared or divided away every bit.
fn bit_loop(g: &mut Generator) {
    let ty = if g.affordable(32) == 32 { g.pick(&[I8, I32]) } else { I8 };
    let (start, header, exit) = (g.variable(ty), g.block(&[ty, I32]), g.block(&[I32]));
    if g.chance(60) {
        let is_zero = inst!(g, I1, "icmp eq {start:#}, 0");
        g.leave_if(is_zero, true, (exit, &[Val::int(I32, 0)]));
    }
    g.jump(header, &[start, Val::int(I32, 0)]);
    let [rest, steps] = g.enter_open(header)[..] else {
        unreachable!("the header has two parameters")
    };
    let next = match g.pick(&["and", "lshr", "shl", "udiv"]) {
        "and" => inst!(g, ty, "and {:#}, {rest}", inst!(g, ty, "add {rest:#}, -1")),
        op => inst!(g, ty, "{op} {rest:#}, {}", g.pick(&[1, 1, 3]) + i64::from(op == "udiv")),
    };
    let (counted, goes_on) =
        (inst!(g, I32, "add {steps:#}, 1"), inst!(g, I1, "icmp ne {next:#}, 0"));
    let shown = g.pick(&[counted, steps]);
    g.branch(goes_on, (header, &[next, counted]), (exit, &[shown]));
    let results = g.enter(exit);
    offer_all(g, results);
}

/// A counter that ends at the top of its range, where its last, unused step is poison, beside one
/// that soon repeats.
fn treacherous_counters(g: &mut Generator) {
    let (ty, other, trips) = (g.plain_type(), g.pick(&[I8, I8, I32]), g.affordable(8));
    let (flag, less, top) =
        g.pick(&[("nuw", "ult", -1), ("nsw", "slt", i64::MAX >> (64 - ty.bits()))]);
    let (top, stride) =
        (Val::int(ty, top), Val::int(other, g.pick(&[1, 2, 3]) << (other.bits() - 3)));
    let start = inst!(g, ty, "sub {top:#}, {}", g.bounded(ty, trips));
    let (header, exit) = (g.block(&[ty, other]), g.block(&[]));
    g.jump(header, &[start, Val::int(other, 0)]);
    let counters = g.enter_open(header);
    let shown = g.pick(&counters);
    let shown = g.convert(shown, I64);
    g.observe(shown);
    let next = [
        inst!(g, ty, "add {flag} {:#}, 1", counters[0]),
        inst!(g, other, "add {:#}, {stride}", counters[1]),
    ];
    let more = inst!(g, I1, "icmp {less} {:#}, {top}", counters[0]);
    g.branch(more, (header, &next), (exit, &[]));
    g.enter(exit);
}
