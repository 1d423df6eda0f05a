//! What pointers promise and give away: `noalias`, `captures`, and the identity of an address.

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

/// A function of several pointers into one array. Those that are `noalias` share their part only if
/// nobody writes it.
fn restricted(g: &mut Generator) {
    let count = g.between(2, 4) as usize;
    let windows: Vec<u64> = (0..count).map(|_| g.below(count as u64)).collect();
    let writes: Vec<bool> = (0..count).map(|_| g.chance(60)).collect();
    let mut callee = g.signature(I64, &vec![PTR; count]);
    for (index, param) in callee.params.iter_mut().enumerate() {
        let sharers: Vec<_> =
            (0..count).filter(|&other| windows[other] == windows[index]).collect();
        let is_exclusive = sharers.len() == 1 || sharers.iter().all(|&sharer| !writes[sharer]);
        let noalias = g.maybe(if is_exclusive { 80 } else { 0 }, "noalias");
        let readonly = g.maybe(if writes[index] { 0 } else { 50 }, "readonly");
        param.1 = format!("{noalias} {readonly}");
    }
    let linkage = g.pick(&["internal", "", "weak"]);
    let callee = g.define(callee, linkage, "", &mut |g, params| {
        let window = |(&base, &writable)| Region { base, size: 4 * WINDOW, align: 1, writable };
        let mut regions: Vec<_> = params.iter().zip(&writes).map(window).collect();
        // A copy that has been through a call or through memory is still based on the parameter.
        let original = g.pick(&regions);
        let copy =
            if g.chance(50) { g.opaque(original.base) } else { through_memory(g, original.base) };
        regions.push(Region { base: copy, ..original });
        g.scoped(|g| use_windows(g, &regions));
        g.body.sum
    });
    let array = g.local_region(4 * WINDOW * count as u64);
    let base = if g.chance(50) { g.opaque(array.base) } else { array.base };
    let mut starts: Vec<_> = (0..count as u64)
        .map(|window| g.offset("inbounds", base, (4 * WINDOW * window) as i64))
        .collect();
    // The promise holds for one call, so the next may deal the parts out differently.
    for _ in 0..g.between(1, 2) {
        let args: Vec<_> = windows.iter().map(|&window| starts[window as usize]).collect();
        let result = g.call(&callee, &args);
        let first = g.load(I32, Region { base: args[0], align: 1, ..array });
        g.check(result);
        g.check(first);
        starts.rotate_left(1);
    }
}

fn through_memory(g: &mut Generator, pointer: Val) -> Val {
    let slot = g.local(pointer).address;
    inst!(g, PTR, "load ptr, {:#}", g.opaque(slot))
}

/// Copies between the regions, in a loop or not, and any other code.
fn use_windows(g: &mut Generator, regions: &[Region]) {
    let transfer = |g: &mut Generator, index: Val| {
        let [from, to] = [g.pick(regions), g.pick(regions)];
        let [from, to] = [from, to].map(|region| match g.chance(70) {
            true => Region { base: g.element("inbounds", region.base, 4, index), ..region },
            false => region,
        });
        let value = g.load(I32, from);
        if to.writable {
            let changed = if g.chance(30) {
                value
            } else {
                inst!(g, I32, "add {value:#}, {}", g.constant(I32))
            };
            g.store(changed, to);
        }
        value
    };
    g.body.scope.regions.extend(regions);
    for _ in 0..g.between(2, 4) {
        let value = if g.chance(30) {
            let count = g.trip_count(WINDOW);
            g.for_loop(count, &[Val::int(I32, 0)], &mut |g, index, carried| {
                vec![inst!(g, I32, "add {:#}, {}", carried[0], transfer(g, index))]
            })[0]
        } else {
            let index = Val::int(I64, g.between(0, 1));
            transfer(g, index)
        };
        g.check(value);
        g.any_templates(1);
    }
}

/// What a callee keeps of a pointer.
#[derive(Clone, Copy, PartialEq)]
enum Kept {
    Nothing,
    Address,
    ReadAccess,
    FullAccess,
}

/// A callee keeps as much of a pointer as its `captures` allows, and its caller then makes use of
/// that.
fn captured(g: &mut Generator) {
    let kept = g.pick(&[
        Kept::Nothing,
        Kept::Address,
        Kept::ReadAccess,
        Kept::FullAccess,
        Kept::FullAccess,
    ]);
    let is_returned = g.chance(30);
    let components = match kept {
        Kept::Nothing => "none",
        Kept::Address => "address",
        Kept::ReadAccess => g.pick(&["read_provenance", "address, read_provenance"]),
        Kept::FullAccess => g.pick(&["provenance", "address, provenance"]),
    };
    let mut callee = g.signature(PTR, &[PTR]);
    if g.chance(60) {
        callee.params[0].1 =
            format!("captures({}{components})", if is_returned { "ret: " } else { "" });
    }
    let (stash, linkage) = (g.fresh_symbol(), g.pick(&["internal", "", "weak"]));
    g.declare(format!("{stash} = internal global ptr null"));
    let word = |base| Region { base, size: 8, align: 1, writable: true };
    let attrs = g.maybe(50, "noinline");
    let callee = g.define(callee, linkage, attrs, &mut |g, params| {
        let pointer = match g.below(4) {
            0 => g.offset("inbounds", params[0], 0),
            1 => through_memory(g, params[0]),
            2 => inst!(
                g,
                PTR,
                "select {:#}, {:#}, {:#}",
                g.condition(),
                params[0],
                g.opaque(params[0])
            ),
            _ => params[0],
        };
        if g.chance(50) {
            let changed = inst!(g, I32, "add {:#}, 1", g.load(I32, word(pointer)));
            g.store(changed, word(pointer));
        }
        if kept == Kept::Nothing {
            return Val::word(PTR, "null");
        }
        if is_returned {
            return pointer;
        }
        emit!(g, "store {pointer:#}, ptr {stash}");
        Val::word(PTR, "null")
    });
    let local = g.local_region(8);
    let result = g.call(&callee, &[local.base]);
    let copy = if is_returned { result } else { inst!(g, PTR, "load ptr, ptr {stash}") };
    for _ in 0..g.between(2, 4) {
        let (value, own) = (g.value(I32), g.value(I32));
        g.store(own, local);
        match kept {
            Kept::Nothing => g.any_templates(1),
            Kept::Address => {
                let is_same = inst!(g, I1, "icmp eq {copy:#}, {}", local.base);
                g.check(is_same);
            }
            Kept::FullAccess if g.chance(60) => g.store(value, word(copy)),
            Kept::ReadAccess | Kept::FullAccess => {
                let seen = g.load(I32, word(copy));
                g.check(seen);
            }
        }
        if g.chance(60) {
            let now = g.load(I32, local);
            g.check(now);
        }
    }
}

/// A value moves from one local to the next. Their lifetimes overlap, if only for the copy, so
/// their addresses differ.
fn identity(g: &mut Generator) {
    let size = g.pick(&[8, 16, 40]);
    let [first, second] = [0; 2].map(|_| Region {
        base: g.alloca(&format!("[{size} x i8]"), 8),
        size,
        align: 8,
        writable: true,
    });
    let [is_first_scoped, is_second_scoped] = [g.chance(85), g.chance(70)];
    if is_first_scoped {
        g.lifetime("start", first.base);
    }
    g.initialize(first);
    let offset = g.pick(&[0, 0, 0, 4]);
    let earlier = reveal(g, first, offset);
    if is_second_scoped {
        g.lifetime("start", second.base);
    }
    if g.chance(80) {
        g.transfer("memcpy", second, first, Val::int(I64, size as i64));
    } else {
        g.initialize(second);
    }
    if is_first_scoped {
        g.lifetime("end", first.base);
    }
    g.scoped(|g| {
        g.body.scope.regions.push(second);
        g.any_templates(1);
    });
    let later = reveal(g, second, offset);
    let ty = g.address_type();
    let [a, b] = if g.chance(25) {
        [earlier, later].map(|pointer| inst!(g, ty, "ptrtoint {pointer:#} to {ty}"))
    } else {
        [earlier, later]
    };
    let comparison = inst!(g, I1, "icmp {} {a:#}, {b}", g.pick(&["eq", "ne"]));
    let content = g.load(I8, second);
    g.check(comparison);
    g.check(content);
    if is_second_scoped {
        g.lifetime("end", second.base);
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
