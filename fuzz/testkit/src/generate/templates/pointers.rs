//! What is known of pointers and what they give away: `noalias`, `captures`, and the identity of an
//! address.

use super::{Template, template};
use crate::generate::memory::Region;
use crate::generate::syntax::{I1, I8, I32, I64, PTR, Val};
use crate::generate::writer::Generator;

pub const TEMPLATES: &[Template] = &[
    template(restricted, 2, &["inline", "gvn", "dse", "licm", "loop-vectorize", "loop-idiom"]),
    template(captured, 2, &["infer-attributes", "gvn", "dse", "sroa", "memcpy"]),
    template(identity, 2, &["memcpy", "sroa", "simplify"]),
];

/// How many `i32`s each parameter of a [`restricted`] function may touch.
const WINDOW: u64 = 8;
const ELEMENT_BYTES: u64 = 4;
const WINDOW_BYTES: u64 = WINDOW * ELEMENT_BYTES;

/// A function of several pointers into one array. Those that are `noalias` share their part only if
/// nobody writes it.
fn restricted(g: &mut Generator) {
    let count = g.count_between(2, 4);
    // For each parameter, which part of the array it gets and whether it writes there.
    let windows = g.draw_many(count, |g| g.index_below(count));
    let writes = g.draw_many(count, |g| g.chance(60));
    let mut callee = g.signature(I64, &vec![PTR; count]);
    for (index, param) in callee.params.iter_mut().enumerate() {
        let sharers: Vec<_> =
            (0..count).filter(|&other| windows[other] == windows[index]).collect();
        let may_be_noalias = sharers.len() == 1 || sharers.iter().all(|&sharer| !writes[sharer]);
        let noalias = g.maybe(if may_be_noalias { 80 } else { 0 }, "noalias");
        let readonly = g.maybe(if writes[index] { 0 } else { 50 }, "readonly");
        param.attrs = format!("{noalias} {readonly}");
    }
    let linkage = g.pick(&["internal", "", "weak"]);
    let callee = g.define(callee, linkage, "", |g, params| {
        let mut regions = Vec::new();
        for (&base, &writable) in params.iter().zip(&writes) {
            regions.push(Region { base, size: WINDOW_BYTES, align: 1, writable });
        }
        // A copy that has been through a call or through memory is still based on the parameter.
        let original = g.pick(&regions);
        let copy =
            if g.chance(50) { g.opaque(original.base) } else { through_memory(g, original.base) };
        regions.push(Region { base: copy, ..original });
        g.scoped(|g| use_windows(g, &regions));
        g.body.checksum
    });
    let array = g.local_region(WINDOW_BYTES * count as u64);
    let base = g.maybe_opaque(50, array.base);
    let mut starts = Vec::new();
    for window in 0..count as u64 {
        starts.push(g.offset("inbounds", base, (WINDOW_BYTES * window) as i64));
    }
    // `noalias` holds for one call, so the next may deal the parts out differently.
    for _ in 0..g.between(1, 2) {
        let args: Vec<_> = windows.iter().map(|&window| starts[window]).collect();
        let result = g.call(&callee, &args);
        let first = g.load(I32, Region::unaligned(args[0], WINDOW_BYTES));
        g.add_to_checksum(result);
        g.add_to_checksum(first);
        starts.rotate_left(1);
    }
}

/// A copy of a pointer that no pass can trace, since it is loaded from an unknown address.
fn through_memory(g: &mut Generator, pointer: Val) -> Val {
    let slot = g.local(pointer).address;
    inst!(g, PTR, "load ptr, {:#}", g.opaque(slot))
}

/// Copies between the regions, in a loop or not, and any other code.
fn use_windows(g: &mut Generator, regions: &[Region]) {
    g.body.scope.regions.extend(regions);
    for _ in 0..g.between(2, 4) {
        let value = if g.chance(30) {
            let count = g.trip_count(WINDOW);
            g.for_loop(count, &[Val::int(I32, 0)], |g, index, carried| {
                let value = copy_element(g, regions, index);
                vec![inst!(g, I32, "add {:#}, {value}", carried[0])]
            })[0]
        } else {
            let index = Val::int(I64, g.between(0, 1));
            copy_element(g, regions, index)
        };
        g.add_to_checksum(value);
        g.any_templates(1);
    }
}

/// Loads an element of one region and, if it may, stores it in another. Returns what it loaded.
fn copy_element(g: &mut Generator, regions: &[Region], index: Val) -> Val {
    let mut from = g.pick(regions);
    let mut to = g.pick(regions);
    for region in [&mut from, &mut to] {
        if g.chance(70) {
            region.base = g.element("inbounds", region.base, ELEMENT_BYTES, index);
        }
    }
    let value = g.load(I32, from);
    if to.writable {
        let stored =
            if g.chance(30) { value } else { inst!(g, I32, "add {value:#}, {}", g.constant(I32)) };
        g.store(stored, to);
    }
    value
}

/// What a callee keeps of a pointer.
#[derive(Clone, Copy, PartialEq)]
enum Capture {
    Nothing,
    Address,
    ReadAccess,
    FullAccess,
}

/// Where a callee leaves the pointer that it captures.
#[derive(Clone, Copy, PartialEq)]
enum Escape {
    Result,
    Global,
}

/// A callee keeps as much of a pointer as its `captures` allows, and its caller then makes use of
/// that.
fn captured(g: &mut Generator) {
    use Capture::{Address, FullAccess, Nothing, ReadAccess};
    let capture = g.pick(&[Nothing, Address, ReadAccess, FullAccess, FullAccess]);
    let escape = if g.chance(30) { Escape::Result } else { Escape::Global };
    let components = match capture {
        Nothing => "none",
        Address => "address",
        ReadAccess => g.pick(&["read_provenance", "address, read_provenance"]),
        FullAccess => g.pick(&["provenance", "address, provenance"]),
    };
    let mut callee = g.signature(PTR, &[PTR]);
    if g.chance(60) {
        callee.params[0].attrs = match escape {
            Escape::Result => format!("captures(ret: {components})"),
            Escape::Global => format!("captures({components})"),
        };
    }
    let global = g.fresh_symbol();
    g.declare(format!("{global} = internal global ptr null"));
    let linkage = g.pick(&["internal", "", "weak"]);
    let attrs = g.maybe(50, "noinline");
    let callee = g.define(callee, linkage, attrs, |g, params| {
        let pointer = copy_of(g, params[0]);
        if g.chance(50) {
            let place = Region::unaligned(pointer, ELEMENT_BYTES);
            let changed = inst!(g, I32, "add {:#}, 1", g.load(I32, place));
            g.store(changed, place);
        }
        match (capture, escape) {
            (Nothing, _) => {}
            (_, Escape::Result) => return pointer,
            (_, Escape::Global) => emit!(g, "store {pointer:#}, ptr {global}"),
        }
        Val::literal(PTR, "null")
    });
    let local = g.local_region(ELEMENT_BYTES);
    let result = g.call(&callee, &[local.base]);
    let copy = match escape {
        Escape::Result => result,
        Escape::Global => inst!(g, PTR, "load ptr, ptr {global}"),
    };
    for _ in 0..g.between(2, 4) {
        use_captured(g, capture, local, copy);
    }
}

/// The same pointer, by a way that capture tracking must follow.
fn copy_of(g: &mut Generator, pointer: Val) -> Val {
    match g.below(4) {
        0 => g.offset("inbounds", pointer, 0),
        1 => through_memory(g, pointer),
        2 => {
            let condition = g.condition();
            let hidden = g.opaque(pointer);
            inst!(g, PTR, "select {condition:#}, {pointer:#}, {hidden:#}")
        }
        _ => pointer,
    }
}

/// Writes `local`, does with the `copy` of its address what was captured, and may read it again.
fn use_captured(g: &mut Generator, capture: Capture, local: Region, copy: Val) {
    let through_copy = Region::unaligned(copy, ELEMENT_BYTES);
    let value = g.value(I32);
    g.store_any(I32, local);
    match capture {
        Capture::Nothing => g.any_templates(1),
        Capture::Address => {
            let is_same = inst!(g, I1, "icmp eq {copy:#}, {}", local.base);
            g.add_to_checksum(is_same);
        }
        Capture::FullAccess if g.chance(60) => g.store(value, through_copy),
        Capture::ReadAccess | Capture::FullAccess => {
            let seen = g.load(I32, through_copy);
            g.add_to_checksum(seen);
        }
    }
    if g.chance(60) {
        let now = g.load(I32, local);
        g.add_to_checksum(now);
    }
}

/// A value moves from one local to the next. Their lifetimes overlap, if only for the copy, so
/// their addresses differ.
fn identity(g: &mut Generator) {
    let size = g.pick(&[8, 16, 40]);
    let first = g.uninitialized_region(size);
    let second = g.uninitialized_region(size);
    let is_first_scoped = g.chance(85);
    let is_second_scoped = g.chance(70);
    if is_first_scoped {
        g.lifetime_start(first.base);
    }
    g.initialize(first);
    let offset = g.pick(&[0, 0, 0, 4]);
    let earlier = reveal(g, first, offset);
    if is_second_scoped {
        g.lifetime_start(second.base);
    }
    if g.chance(80) {
        g.memcpy(second, first, Val::int(I64, size as i64));
    } else {
        g.initialize(second);
    }
    if is_first_scoped {
        g.lifetime_end(first.base);
    }
    g.scoped(|g| {
        g.offer_region(second);
        g.any_templates(1);
    });
    let later = reveal(g, second, offset);
    let [a, b] =
        if g.chance(25) { [g.address_of(earlier), g.address_of(later)] } else { [earlier, later] };
    let comparison = inst!(g, I1, "icmp {} {a:#}, {b}", g.pick(&["eq", "ne"]));
    let content = g.load(I8, second);
    g.add_to_checksum(comparison);
    g.add_to_checksum(content);
    if is_second_scoped {
        g.lifetime_end(second.base);
    }
}

/// An address in a local, as it is or by a way that hides where it comes from.
fn reveal(g: &mut Generator, local: Region, offset: i64) -> Val {
    let address = if offset == 0 { local.base } else { g.offset("inbounds", local.base, offset) };
    match g.below(5) {
        0 | 1 => address,
        2 => through_memory(g, address),
        _ => g.opaque(address),
    }
}
