//! Atomic accesses and fences, and data that they hand to another thread and back.

use super::{Template, template};
use crate::generate::Feature::{Atomics, Floats};
use crate::generate::memory::Region;
use crate::generate::syntax::{F32, F64, I1, I32, I64, PTR, Ty, Val};
use crate::generate::writer::Generator;
use crate::program::OTHER_THREAD;

const MEMORY_PASSES: &[&str] = &["simplify", "gvn", "dse", "licm", "sink", "infer-attributes"];

pub const TEMPLATES: &[Template] = &[
    template(integer_accesses, 10, &["dse", "sroa"]).needing(Atomics),
    template(float_update, 2, &[]).needing(Atomics),
    template(pointer_exchange, 2, &[]).needing(Atomics),
    template(fence, 3, &[]).needing(Atomics),
    template(hand_over, 20, MEMORY_PASSES).needing(Atomics),
];

const LOAD_ORDERINGS: &[&str] = &["unordered", "monotonic", "acquire", "seq_cst"];
const STORE_ORDERINGS: &[&str] = &["unordered", "monotonic", "release", "seq_cst"];
const UPDATE_ORDERINGS: &[&str] = &["monotonic", "acquire", "release", "acq_rel", "seq_cst"];
const FAILURE_ORDERINGS: &[&str] = &["monotonic", "acquire", "seq_cst"];
const INTEGER_UPDATES: &[&str] = &[
    "xchg",
    "add",
    "sub",
    "and",
    "nand",
    "or",
    "xor",
    "max",
    "min",
    "umax",
    "umin",
    "uinc_wrap",
    "udec_wrap",
    "usub_cond",
    "usub_sat",
];

/// One of `orderings`, now and then only towards signal handlers.
fn ordering(g: &mut Generator, orderings: &[&str]) -> String {
    format!("{} {}", g.maybe(10, r#"syncscope("singlethread")"#), g.pick(orderings))
}

/// Atomic accesses to one place, among plain ones.
fn integer_accesses(g: &mut Generator) {
    let ty = g.plain_type();
    let size = g.size_of(ty);
    let place = g.aligned_place(size, size);
    for _ in 0..g.between(1, 3) {
        let value = g.value(ty);
        match g.below(8) {
            0 => g.store(value, place),
            1 => atomic_store(g, value, place.base),
            _ => {
                let old = read_atomically(g, place, value);
                if g.chance(70) {
                    g.offer(old);
                }
            }
        }
    }
    g.offer_load(ty, place);
}

/// A load, a `cmpxchg` or an `atomicrmw` with this operand. Returns what was there.
fn read_atomically(g: &mut Generator, place: Region, value: Val) -> Val {
    let ty = value.ty;
    let address = place.base;
    let size = g.size_of(ty);
    match g.below(5) {
        0 => atomic_load(g, ty, address),
        1 => {
            let expected = if g.chance(50) { g.load(ty, place) } else { g.value(ty) };
            let operands = format!("{address:#}, {expected:#}, {value:#}");
            let on_success = ordering(g, UPDATE_ORDERINGS);
            let on_failure = g.pick(FAILURE_ORDERINGS);
            let both = inst!(g, ty, "cmpxchg {operands} {on_success} {on_failure}, align {size}");
            let success = inst!(g, I1, "extractvalue {{ {ty}, i1 }} {both}, 1");
            g.offer(success);
            inst!(g, ty, "extractvalue {{ {ty}, i1 }} {both}, 0")
        }
        _ => atomic_update(g, INTEGER_UPDATES, address, value),
    }
}

fn atomic_load(g: &mut Generator, ty: Ty, address: Val) -> Val {
    let ordering = ordering(g, LOAD_ORDERINGS);
    inst!(g, ty, "load atomic {ty}, {address:#} {ordering}, align {}", g.size_of(ty))
}

fn atomic_store(g: &mut Generator, value: Val, address: Val) {
    let ordering = ordering(g, STORE_ORDERINGS);
    emit!(g, "store atomic {value:#}, {address:#} {ordering}, align {}", g.size_of(value.ty));
}

/// An `atomicrmw` with one of `ops`. Returns what was there.
fn atomic_update(g: &mut Generator, ops: &[&str], address: Val, value: Val) -> Val {
    let op = g.pick(ops);
    let ordering = ordering(g, UPDATE_ORDERINGS);
    let size = g.size_of(value.ty);
    inst!(g, value.ty, "atomicrmw {op} {address:#}, {value:#} {ordering}, align {size}")
}

/// An update of a float. The variable is a new one, since the bits of a NaN in it are not
/// specified.
fn float_update(g: &mut Generator) {
    if !g.has(Floats) {
        return;
    }
    let ty = g.pick(&[F32, F64]);
    let first = g.value(ty);
    let operand = g.value(ty);
    let address = g.alloca(&ty, g.size_of(ty));
    atomic_store(g, first, address);
    let old = atomic_update(g, &["xchg", "fadd", "fsub"], address, operand);
    let new = atomic_load(g, ty, address);
    g.offer_all(&[old, new]);
}

/// A pointer that escapes through an atomic exchange, and a store through the copy that comes back.
fn pointer_exchange(g: &mut Generator) {
    let size = g.size_of(PTR);
    let place = g.writable_place(g.size_of(I32));
    let pointer = place.base;
    let slot = g.local(Val::literal(PTR, "null")).address;
    let order = ordering(g, UPDATE_ORDERINGS);
    if g.chance(50) {
        inst!(g, PTR, "atomicrmw xchg {slot:#}, {pointer:#} {order}, align {size}");
    } else {
        inst!(g, PTR, "cmpxchg {slot:#}, ptr null, {pointer:#} {order} monotonic, align {size}");
    }
    let copy = atomic_load(g, PTR, slot);
    g.store_any(I32, place);
    g.store_any(I32, Region { base: copy, ..place });
    g.offer_load(I32, place);
}

fn fence(g: &mut Generator) {
    emit!(g, "fence {}", ordering(g, &["acquire", "release", "acq_rel", "seq_cst"]));
}

/// Accesses to a variable, a release, a turn of [`OTHER_THREAD`], an acquire, and more accesses.
///
/// The call itself touches only the flag, so only the release and the acquire keep the accesses on
/// their sides.
fn hand_over(g: &mut Generator) {
    const ATTRIBUTES: &str =
        "nounwind willreturn memory(argmem: readwrite, inaccessiblemem: readwrite)";
    g.declare(format!("declare void @{OTHER_THREAD}(ptr, ptr readnone) {ATTRIBUTES}"));
    let flag = g.fresh_symbol();
    let guarded = g.fresh_symbol();
    let content = g.constant(I64);
    g.declare(format!("{flag} = global i32 0, align 4"));
    g.declare(format!("{guarded} = global {content:#}, align 8"));
    let data = Region { base: guarded.address(), size: 8, align: 8, writable: true };
    let ty = g.plain_type();
    let round = |g: &mut Generator| {
        use_data(g, ty, data);
        for _ in 0..g.between(1, 2) {
            // Either side alone keeps most passes away, so a fault in one means shows best when
            // both use it.
            let release = g.pick(MEANS);
            let acquire = if g.chance(70) { release } else { g.pick(MEANS) };
            synchronize(g, flag.address(), Side::Release, release);
            emit!(g, "call void @{OTHER_THREAD}(ptr {flag}, ptr {guarded})");
            synchronize(g, flag.address(), Side::Acquire, acquire);
            use_data(g, ty, data);
        }
    };
    if g.chance(70) {
        round(g);
        return;
    }
    let count = g.trip_count(3);
    g.for_loop(count, &[], |g, _, _| {
        round(g);
        Vec::new()
    });
}

/// A load, a store or both.
fn use_data(g: &mut Generator, ty: Ty, data: Region) {
    let loads = g.chance(70);
    if loads {
        g.offer_load(ty, data);
    }
    if !loads || g.chance(50) {
        g.store_any(ty, data);
    }
}

#[derive(Clone, Copy)]
enum Side {
    Release,
    Acquire,
}

/// What releases or acquires.
#[derive(Clone, Copy)]
enum Means {
    Fence,
    Update,
    CompareExchange,
    StoreOrLoad,
    /// A function that uses any means, as a lock does.
    Call,
}

const MEANS: &[Means] =
    &[Means::Fence, Means::Update, Means::CompareExchange, Means::StoreOrLoad, Means::Call];

/// The flag is always zero, so only its ordering gives an access to it a reason to stay.
fn synchronize(g: &mut Generator, flag: Val, side: Side, means: Means) {
    let weakest = match side {
        Side::Release => "release",
        Side::Acquire => "acquire",
    };
    let one_way = g.pick(&[weakest, weakest, "seq_cst"]);
    let any = g.pick(&[one_way, one_way, "acq_rel"]);
    match (means, side) {
        (Means::Fence, _) => emit!(g, "fence {any}"),
        (Means::Update, _) => {
            let op = g.pick(&["xchg", "add", "or", "and"]);
            inst!(g, I32, "atomicrmw {op} {flag:#}, i32 0 {any}, align 4");
        }
        (Means::CompareExchange, _) => {
            inst!(g, I32, "cmpxchg {flag:#}, i32 0, i32 0 {any} monotonic, align 4");
        }
        (Means::StoreOrLoad, Side::Release) => {
            emit!(g, "store atomic i32 0, {flag:#} {one_way}, align 4");
        }
        (Means::StoreOrLoad, Side::Acquire) => {
            inst!(g, I32, "load atomic i32, {flag:#} {one_way}, align 4");
        }
        (Means::Call, _) => {
            let callee = g.signature(I32, &[PTR]);
            let attrs = g.maybe(70, "noinline");
            let callee = g.define(callee, "internal", attrs, |g, params| {
                let inner = g.pick(MEANS);
                synchronize(g, params[0], side, inner);
                Val::int(I32, 0)
            });
            g.call(&callee, &[flag]);
        }
    }
}
