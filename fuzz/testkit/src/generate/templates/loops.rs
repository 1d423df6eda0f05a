//! Loops: induction variables of every width and direction, pointers that walk, and bodies that
//! read and write arrays.

use gepard_ir::{ApInt, IntPredicate};

use super::control::{any_code, some_types, values};
use super::{Template, template};
use crate::generate::Feature::Floats;
use crate::generate::flow::{BlockCall, TripCount};
use crate::generate::memory::Region;
use crate::generate::operands::TOTAL_OPS;
use crate::generate::syntax::{F32, F64, I1, I8, I32, I64, PTR, Ty, Val};
use crate::generate::writer::Generator;

// The passes that work on a loop's induction variables, on its body, and on its arrays.
const INDUCTION: &[&str] =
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
    template(induction_variables, 8, INDUCTION),
    template(array, 7, ARRAYS),
    template(recurrence, 2, &["loop-forward"]),
    template(pointer_walk, 4, ARRAYS),
    template(unsuitable_for_exit_test, 4, INDUCTION),
    template(loop_nest, 3, INDUCTION),
    template(bit_loop, 2, INDUCTION),
];

/// A counted loop around any code, which carries values of any type.
fn plain(g: &mut Generator) {
    let count = g.trip_count(5);
    let types = some_types(g, 3);
    let initial = values(g, &types);
    let results = g.for_loop(count, &initial, |g, index, carried| {
        g.offer_all_as_used(carried);
        g.offer_as_used(index);
        any_code(g, &types)
    });
    g.offer_all(&results);
}

/// A computation, a test and a place in memory that are the same in every iteration.
fn invariant(g: &mut Generator) {
    let ty = g.plain_type();
    let count = g.trip_count(4);
    let condition = g.condition();
    let a = g.value(ty);
    let b = g.value(ty);
    let place = g.writable_place(8);
    let other = g.writable_place(8);
    let results = g.for_loop(count, &[a], |g, _, carried| {
        let body = |g: &mut Generator| {
            let same = g.any_binary(a, b);
            let total = inst!(g, ty, "add {:#}, {same}", g.load(ty, place));
            g.any_templates(1);
            if let Some(target) = g.pick(&[None, Some(place), Some(place), Some(other)]) {
                g.store(total, target);
            }
            vec![inst!(g, ty, "add {total:#}, {}", carried[0])]
        };
        if g.chance(40) { g.triangle(condition, carried, body) } else { body(g) }
    });
    g.offer_all(&results);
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
    /// Whether the test reads the induction variable after its step.
    tests_next: bool,
}

/// How many consecutive numbers the start and the limit may each be: 1, or [`SPREAD`].
#[derive(Clone, Copy)]
struct Spreads {
    start: i64,
    limit: i64,
}

/// How many values the unknown part of a start or a limit has.
const SPREAD: i64 = 4;
/// So many random progressions are tried for one that ends in time, before the template gives up.
const ATTEMPTS: usize = 12;
/// How many elements an array has beyond one for each trip, so that accesses can be shifted.
pub const SPARE_ELEMENTS: u64 = 3;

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
        let limit = number(self.limit);
        let mut tested =
            if self.tests_next { self.start.wrapping_add(self.step) } else { self.start };
        for trip in 0..most {
            if !number(tested).compare(self.predicate, &limit) {
                return Some(trip);
            }
            tested = tested.wrapping_add(self.step);
        }
        None
    }

    /// The most trips over all unknown parts, if the loop always ends in time.
    fn most_trips(self, spreads: Spreads, most: u64) -> Option<u64> {
        let mut longest = 0;
        for start_shift in 0..spreads.start {
            for limit_shift in 0..spreads.limit {
                let start = self.start.wrapping_add(start_shift);
                let limit = self.limit.wrapping_add(limit_shift);
                longest = longest.max(Self { start, limit, ..self }.trips(most)?);
            }
        }
        Some(longest)
    }

    /// A random one that may pass its test more than once, and always less than `most` times. Also
    /// gives its most trips.
    fn find(g: &mut Generator, spreads: Spreads, most: u64) -> Option<(Self, u64)> {
        for _ in 0..ATTEMPTS {
            let candidate = Self::random(g);
            if let Some(trips @ 2..) = candidate.most_trips(spreads, most) {
                return Some((candidate, trips));
            }
        }
        None
    }
}

/// One of the `spread` numbers from `least` on.
fn number_from(g: &mut Generator, ty: Ty, least: i64, spread: i64) -> Val {
    let least = Val::int(ty, least);
    if spread == 1 {
        return least;
    }
    let unknown = g.bounded(ty, spread as u64);
    inst!(g, ty, "add {unknown:#}, {least}")
}

/// An induction variable with any exit test, and a second one. Either may be used after the loop.
fn induction_variables(g: &mut Generator) {
    // The long loops let an `i8` wrap.
    let wanted = g.pick(&[12, 12, 12, 270]);
    let spreads = Spreads {
        start: if g.chance(30) { SPREAD } else { 1 },
        limit: if g.chance(60) { SPREAD } else { 1 },
    };
    let most = g.affordable(wanted);
    let Some((progression, trips)) = Progression::find(g, spreads, most) else { return };
    let ty = Ty::Int(progression.bits);
    let second_type = g.plain_type();
    let start = number_from(g, ty, progression.start, spreads.start);
    let limit = number_from(g, ty, progression.limit, spreads.limit);
    let (second_start, second_step) = if g.chance(50) {
        (Val::int(second_type, 0), Val::int(second_type, 1))
    } else {
        (g.value(second_type), g.value(second_type))
    };
    let header = g.block(&[ty, second_type]);
    let exit = g.block(&[ty, second_type]);
    g.jump(header, &[start, second_start]);

    let params = g.enter_unsealed(header);
    let index = params[0];
    let second = params[1];
    let next = inst!(g, ty, "add {index:#}, {}", progression.step);
    let second_next = inst!(g, second_type, "add {second:#}, {second_step}");
    let next_values = [next, second_next];
    let exit_values = [g.pick(&[index, next]), g.pick(&[second, second_next])];
    let again = header.with(&next_values);
    let leave = exit.with(&exit_values);
    let is_rotated = g.chance(65);
    if is_rotated {
        g.repeated(trips, |g| use_induction_variable(g, index, leave));
    }

    let mut predicate = progression.predicate;
    let mut left = if progression.tests_next { next } else { index };
    let mut right = limit;
    if g.chance(25) {
        predicate = predicate.swapped();
        std::mem::swap(&mut left, &mut right);
    }
    let exits_on_true = g.chance(30);
    if exits_on_true {
        predicate = predicate.inverse();
    }
    let test = inst!(g, I1, "icmp {} {left:#}, {right}", predicate.keyword());
    match (is_rotated, exits_on_true) {
        (true, true) => g.branch(test, leave, again),
        (true, false) => g.branch(test, again, leave),
        (false, true) => g.leave_if(test, exit, &exit_values),
        (false, false) => g.leave_unless(test, exit, &exit_values),
    }
    if !is_rotated {
        g.repeated(trips, |g| use_induction_variable(g, index, leave));
        g.jump(header, &next_values);
    }

    for result in g.enter(exit) {
        if g.chance(70) {
            g.offer(result);
        }
    }
}

/// The body of such a loop: perhaps an early exit, a derived value and other code.
fn use_induction_variable(g: &mut Generator, index: Val, exit: BlockCall<'_>) {
    g.offer_as_used(index);
    if g.chance(25) {
        let is_done = if g.chance(50) { g.comparison(index.ty) } else { g.condition() };
        g.leave_if(is_done, exit.block, exit.args);
    }
    if g.chance(60) {
        let derived = match g.pick(&[None, None, Some("add"), Some("mul"), Some("sub")]) {
            None => index,
            Some(op) => inst!(g, index.ty, "{op} {index:#}, {}", g.between(-3, 5)),
        };
        let wide = g.convert(derived, I64);
        if g.chance(50) { g.observe(wide) } else { g.add_to_checksum(wide) }
    }
    if g.chance(40) {
        g.any_templates(2);
    }
}

/// Element `index` of an array that has room for `trips` of them, in either direction and a little
/// way in.
fn element_of(g: &mut Generator, region: Region, ty: Ty, index: Val, trips: u64) -> Region {
    let stride = g.size_of(ty);
    let max_shift = (region.size / stride - trips).min(SPARE_ELEMENTS);
    let shift = g.below(max_shift + 1);
    let position = match g.below(8) {
        0 => inst!(g, index.ty, "sub nsw {} {}, {index}", index.ty, trips - 1 + shift),
        1..4 => inst!(g, index.ty, "add nsw {index:#}, {shift}"),
        _ => index,
    };
    element_at(g, region, stride, position)
}

/// Element `index` of an array whose elements have `stride` bytes.
pub fn element_at(g: &mut Generator, array: Region, stride: u64, index: Val) -> Region {
    let base = g.element("inbounds", array.base, stride, index);
    Region { base, size: stride, align: array.align_at(stride), ..array }
}

/// What a loop over arrays does in each iteration.
#[derive(Clone, Copy, PartialEq)]
enum Kernel {
    /// `to[i] = invariant`
    Fill,
    /// `to[i] = from[i]`
    Copy,
    /// `to[i] = from[i] op i`
    MapWithIndex,
    /// `to[i] = from[i] op other[i]`, or with the invariant
    Map,
    /// The same, and `total = total op to[i]`.
    MapAndReduce,
    /// The same, without the store.
    Reduce,
}

/// Maps, reductions, fills and copies over arrays that may overlap.
fn array(g: &mut Generator) {
    use Kernel::{Copy, Fill, Map, MapAndReduce, MapWithIndex, Reduce};
    let ty = if g.has(Floats) && g.chance(30) { g.pick(&[F32, F64]) } else { g.plain_type() };
    let stride = g.size_of(ty);
    // From less than one vector to several and a remainder.
    let wanted = g.pick(&[6, 11, 19, 37]);
    let count = g.trip_count(wanted);
    let size = (count.max + SPARE_ELEMENTS) * stride;
    let mut to = g.writable_place(size);
    to.base = g.maybe_opaque(40, to.base);
    let mut from = g.readable_place(size);
    from.base = g.maybe_opaque(40, from.base);
    let mut other = g.readable_place(size);
    other.base = g.maybe_opaque(40, other.base);
    let kernel = g.pick(&[Fill, Copy, MapWithIndex, Map, MapAndReduce, Reduce]);
    let invariant = g.value(ty);
    let ops = if ty.is_float() { &["fadd", "fsub", "fmul"] } else { TOTAL_OPS };
    let results = g.for_loop(count, &[invariant], |g, index, carried| {
        let read = |g: &mut Generator, region| {
            let element = element_of(g, region, ty, index, count.max);
            g.load(ty, element)
        };
        let value = match kernel {
            Fill => invariant,
            Copy | MapWithIndex if !ty.is_float() && g.chance(30) => {
                let dividend = if g.chance(70) { read(g, from) } else { g.convert(index, ty) };
                divide_by_constant(g, dividend)
            }
            Copy => read(g, from),
            MapWithIndex | Map | MapAndReduce | Reduce => {
                let op = g.pick(ops);
                let left = read(g, from);
                let right = if kernel == MapWithIndex {
                    g.convert(index, ty)
                } else if g.chance(50) {
                    read(g, other)
                } else {
                    invariant
                };
                inst!(g, ty, "{op} {left:#}, {right}")
            }
        };
        if kernel != Reduce {
            let target = element_of(g, to, ty, index, count.max);
            g.store(value, target);
        }
        let mut total = carried[0];
        if matches!(kernel, MapAndReduce | Reduce) {
            total = inst!(g, ty, "{} {total:#}, {value}", g.pick(ops));
        }
        vec![total]
    });
    g.offer_all(&results);
    let offset = g.below(count.max) * stride;
    let sample = g.subregion(to, offset);
    g.offer_load(ty, sample);
}

/// A quotient or a remainder of `value`, or of its low bits.
fn divide_by_constant(g: &mut Generator, value: Val) -> Val {
    let ty = value.ty;
    let mask = Val::int(ty, g.pick(&[-1, -1, 15, 127, 2047]));
    let dividend = inst!(g, ty, "and {value:#}, {mask}");
    let op = g.pick(&["sdiv", "udiv", "srem"]);
    inst!(g, ty, "{op} {dividend:#}, {}", g.pick(&[3, 4, 7, 9, 16]))
}

/// Each element of an array is made from one a little before it, and something else may be stored
/// there too.
fn recurrence(g: &mut Generator) {
    let ty = g.plain_type();
    let count = g.trip_count(6);
    let stride = g.size_of(ty);
    let array = g.writable_place((count.max + SPARE_ELEMENTS) * stride);
    let distance = g.pick(&[1, 1, 1, 2, 0]);
    let term = g.value(ty);
    let is_disturbed = g.chance(20);
    let results = g.for_loop(count, &[term], |g, index, _| {
        let from = element_at(g, array, stride, index);
        let earlier = g.load(ty, from);
        let value = g.any_binary(earlier, term);
        let to = g.offset("inbounds", from.base, (distance * stride) as i64);
        g.store(value, Region { base: to, ..from });
        if is_disturbed {
            let other = element_of(g, array, ty, index, count.max);
            g.store(term, other);
        }
        vec![value]
    });
    g.offer_all(&results);
}

/// A pointer that steps through a region, until it meets another or until an index says so.
fn pointer_walk(g: &mut Generator) {
    let stride = g.pick(&[1, 1, 1, 2, 4, 12]);
    let trips = g.affordable(8);
    let region = g.writable_place(stride * trips);
    let ty = g.pick(&[I32, I32, I64, I8]);
    let count = g.bounded(ty, trips + 1);
    let end = g.element("inbounds", region.base, stride, count);
    let flags = g.forward_flags();
    let header = g.block(&[PTR, ty]);
    let exit = g.block(&[PTR]);
    let tests_pointer = g.chance(60);
    let less = g.pick(&["ult", "ult", "ne"]);
    let is_in_range = |g: &mut Generator, pointer: Val, index: Val| {
        if tests_pointer {
            inst!(g, I1, "icmp {less} {pointer:#}, {end}")
        } else {
            inst!(g, I1, "icmp {less} {index:#}, {count}")
        }
    };
    let zero = Val::int(ty, 0);
    let runs = is_in_range(g, region.base, zero);
    g.leave_unless(runs, exit, &[region.base]);
    g.jump(header, &[region.base, zero]);

    let params = g.enter_unsealed(header);
    let pointer = params[0];
    let index = params[1];
    g.repeated(trips, |g| {
        let here = Region { base: pointer, size: stride, align: region.align_at(stride), ..region };
        let value = if g.chance(50) { g.load(I8, here) } else { g.convert(index, I8) };
        g.offer(value);
        g.any_templates(1);
        if g.chance(50) {
            g.store_any(I8, here);
        }
    });
    let next_pointer = g.offset(flags, pointer, stride as i64);
    let next_index = inst!(g, ty, "add {index:#}, 1");
    let goes_on = is_in_range(g, next_pointer, next_index);
    g.branch(goes_on, header.with(&[next_pointer, next_index]), exit.with(&[next_pointer]));

    let last = g.enter(exit)[0];
    let is_at_end = inst!(g, I1, "icmp eq {last:#}, {end}");
    g.offer(is_at_end);
}

/// An inner loop whose trip count depends on the outer index, and sums that have closed forms.
fn loop_nest(g: &mut Generator) {
    let count = g.trip_count(5);
    let ty = count.value.ty;
    let op = g.pick(&["add", "add", "mul", "sub"]);
    let start = g.value(ty);
    let results = g.for_loop(count, &[start], |g, outer, carried| {
        let value =
            if g.chance(70) { outer } else { inst!(g, ty, "sub {:#}, {outer}", count.value) };
        g.for_loop(TripCount { value, ..count }, carried, |g, inner, carried| {
            let term = inst!(g, ty, "{op} {inner:#}, {}", g.pick(&[outer, inner, start]));
            if g.chance(30) {
                g.offer(term);
                g.any_templates(1);
            }
            vec![inst!(g, ty, "add {:#}, {}", carried[0], g.pick(&[term, inner, outer]))]
        })
    });
    g.offer_all(&results);
}

/// A loop that counts the steps until it has shifted out, cleared or divided away every bit.
fn bit_loop(g: &mut Generator) {
    let ty = if g.affordable(32) == 32 { g.pick(&[I8, I32]) } else { I8 };
    let start = g.variable(ty);
    let header = g.block(&[ty, I32]);
    let exit = g.block(&[I32]);
    if g.chance(60) {
        let is_zero = inst!(g, I1, "icmp eq {start:#}, 0");
        g.leave_if(is_zero, exit, &[Val::int(I32, 0)]);
    }
    g.jump(header, &[start, Val::int(I32, 0)]);
    let params = g.enter_unsealed(header);
    let rest = params[0];
    let steps = params[1];
    let next = match g.pick(&["and", "lshr", "shl", "udiv"]) {
        "and" => {
            let less_one = inst!(g, ty, "add {rest:#}, -1");
            inst!(g, ty, "and {less_one:#}, {rest}")
        }
        "udiv" => inst!(g, ty, "udiv {rest:#}, {}", g.pick(&[2, 2, 4])),
        shift => inst!(g, ty, "{shift} {rest:#}, {}", g.pick(&[1, 1, 3])),
    };
    let counted = inst!(g, I32, "add {steps:#}, 1");
    let goes_on = inst!(g, I1, "icmp ne {next:#}, 0");
    let shown = g.pick(&[counted, steps]);
    g.branch(goes_on, header.with(&[next, counted]), exit.with(&[shown]));
    let results = g.enter(exit);
    g.offer_all(&results);
}

/// Two induction variables that a new exit test must not simply use: one ends at the top of its
/// range, where its last, unused step is poison, and the other soon repeats.
fn unsuitable_for_exit_test(g: &mut Generator) {
    let ty = g.plain_type();
    let second_type = g.pick(&[I8, I8, I32]);
    let trips = g.affordable(8);
    let signed_max = i64::MAX >> (64 - ty.bits());
    let (flag, less, top) = g.pick(&[("nuw", "ult", -1), ("nsw", "slt", signed_max)]);
    let top = Val::int(ty, top);
    // It comes back to zero after eight steps at most.
    let second_step = Val::int(second_type, g.pick(&[1, 2, 3]) << (second_type.bits() - 3));
    let start = inst!(g, ty, "sub {top:#}, {}", g.bounded(ty, trips));
    let header = g.block(&[ty, second_type]);
    let exit = g.block(&[]);
    g.jump(header, &[start, Val::int(second_type, 0)]);

    let params = g.enter_unsealed(header);
    let first = params[0];
    let second = params[1];
    let shown = g.pick(&params);
    g.observe_integer(shown);
    let first_next = inst!(g, ty, "add {flag} {first:#}, 1");
    let second_next = inst!(g, second_type, "add {second:#}, {second_step}");
    let goes_on = inst!(g, I1, "icmp {less} {first:#}, {top}");
    g.branch(goes_on, header.with(&[first_next, second_next]), exit.with(&[]));
    g.enter(exit);
}
