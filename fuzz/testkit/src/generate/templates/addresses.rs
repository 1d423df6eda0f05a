//! Address arithmetic: what the passes on `getelementptr` and the selection of address modes look
//! for.

use super::control::dispatch;
use super::{Template, template};
use crate::generate::Feature::Statepoints;
use crate::generate::memory::Region;
use crate::generate::syntax::{Form, I8, I16, I32, I64, PTR, Ty, Val, list};
use crate::generate::writer::Generator;

pub const TEMPLATES: &[Template] = &[
    template(distant_address, 5, &["sink-addresses"]),
    template(merged_addresses, 3, &["sink-addresses"]),
    template(merged_indices, 1, &["sink-addresses"]),
    template(integer_address, 3, &["sink-addresses"]),
    template(access_after_increment, 1, &["sink-addresses", "strength-reduce"]),
    template(nested_gep, 4, &["sink-addresses", "separate-offsets", "simplify"]),
    template(neighbours, 5, &["separate-offsets", "nary-reassociate"]),
    template(neighbours_behind, 2, &["separate-offsets", "nary-reassociate"]),
    template(index_sum, 3, &["nary-reassociate"]),
    template(large_offsets, 2, &["split-large-offsets"]),
    template(adjacent_loads, 4, &["load-combine"]),
    template(across_computed_jump, 2, &["unmerge-geps"]),
    template(relocation, 2, &["simplify-relocates"]).needing(Statepoints),
];

/// A load or a store of at most four bytes.
pub fn access(g: &mut Generator, base: Val) {
    let (ty, place) =
        (g.pick(&[I8, I16, I32, I32]), Region { base, size: 4, align: 1, writable: true });
    if g.chance(30) {
        let value = g.value(ty);
        return g.store(value, place);
    }
    let value = g.load(ty, place);
    g.offer(value);
}

/// An unknown pointer to at least `size` writable bytes.
pub fn base(g: &mut Generator, size: u64) -> Val {
    let region = g.region(size, true);
    if g.chance(70) { g.opaque(region.base) } else { region.base }
}

/// An index from 0 to 3 that is the sum of two parts. They may be negative, and a narrow sum may
/// wrap.
fn split_index(g: &mut Generator, ty: Ty) -> (Val, Val) {
    let shift = g.pick(&[0, 1, 2, -1, -2, -5, 1 << (ty.bits() - 1), -0x7fff_ffff]);
    let shifted = inst!(g, ty, "sub {:#}, {}", g.bounded(ty, 4), Val::int(ty, shift));
    (g.opaque(shifted), Val::int(ty, shift))
}

/// `base + stride * index + offset` for an index from 0 to 3, spelled in many ways.
fn scaled(g: &mut Generator, base: Val, stride: u64, offset: i64) -> Val {
    let ty = g.pick(&[I8, I32, I32, I64]);
    let (variable, constant) = split_index(g, ty);
    let index = inst!(g, ty, "add {variable:#}, {constant}");
    let (flags, wide) = (g.forward_flags(), g.convert(index, I64));
    let element = match g.below(5) {
        0 => {
            let bytes = inst!(g, I64, "mul {wide:#}, {stride}");
            g.element(flags, base, 1, bytes)
        }
        1 if stride.is_power_of_two() => {
            let bytes = inst!(g, I64, "shl {wide:#}, {}", stride.ilog2());
            g.element(flags, base, 1, bytes)
        }
        2 => g.element(flags, base, stride, wide),
        _ => g.element(flags, base, stride, index),
    };
    if offset == 0 { element } else { g.offset(flags, element, offset) }
}

/// An address that is computed in one block and used in others.
fn distant_address(g: &mut Generator) {
    let (base, stride, offset) =
        (base(g, 64), g.pick(&[1, 2, 3, 4, 4, 8, 9, 12]), g.pick(&[0, 1, 4, 20]));
    let address = if g.chance(30) {
        g.offset("inbounds", base, offset + 4)
    } else {
        scaled(g, base, stride, offset)
    };
    for _ in 0..g.between(1, 2) {
        let condition = g.condition();
        g.triangle(condition, &[], &mut |g| {
            g.any_templates(1);
            access(g, address);
            Vec::new()
        });
    }
}

/// A phi or select of addresses that differ in one part or in several.
fn merged_addresses(g: &mut Generator) {
    let (bases, offsets, condition) =
        ([0; 2].map(|_| base(g, 64)), [0; 2].map(|_| g.between(1, 20)), g.condition());
    let (same_base, same_offset) = (g.chance(50), g.chance(60));
    let mut address = |g: &mut Generator, side: bool| {
        let flags = g.forward_flags();
        vec![g.offset(
            flags,
            bases[usize::from(side && !same_base)],
            offsets[usize::from(side && !same_offset)],
        )]
    };
    let merged = if g.chance(60) {
        g.diamond(condition, &[PTR], &mut address)[0]
    } else {
        inst!(g, PTR, "select {condition:#}, {:#}, {:#}", address(g, true)[0], address(g, false)[0])
    };
    access(g, merged);
}

/// Steps through arrays of structs of arrays, in one instruction or in several, and out of the
/// object and back.
fn nested_gep(g: &mut Generator) {
    const RECORD: Ty = Ty::Struct(&[I8, Ty::Array(4, &I32), I16]);
    let base = base(g, 4 * g.size_of(RECORD));
    let types = [0; 2].map(|_| g.plain_type());
    let [outer, inner] =
        types.map(|ty| if g.chance(70) { g.bounded(ty, 4) } else { Val::int(ty, g.between(0, 3)) });
    let flags = g.forward_flags();
    let address = match g.below(3) {
        0 => inst!(
            g,
            PTR,
            "getelementptr {flags} [4 x {RECORD}], {base:#}, i64 0, {outer:#}, i32 1, {inner:#}"
        ),
        1 => {
            let field = inst!(g, PTR, "getelementptr {flags} {RECORD}, {base:#}, {outer:#}, i32 1");
            inst!(g, PTR, "getelementptr {} i32, {field:#}, {inner:#}", g.forward_flags())
        }
        _ => {
            let (distance, flags) =
                g.pick(&[(8, "inbounds"), (12, "nusw"), (-3, ""), (1000, ""), (-0x8000_0000, "")]);
            let away = g.offset(flags, base, distance);
            let element = g.element(flags, away, 4, inner);
            g.offset(flags, element, -distance)
        }
    };
    access(g, address);
}

/// `p[i + 1]`, `p[i + 2]` and so on.
fn neighbours(g: &mut Generator) {
    let (base, ty, stride) =
        (base(g, 128), g.pick(&[I8, I32, I32, I64]), g.pick(&[1, 4, 4, 8, 12]));
    let (variable, shift) = split_index(g, ty);
    let (start, extension) =
        (inst!(g, ty, "add {variable:#}, {shift}"), g.pick(&["sext", "sext", "zext"]));
    let is_direct = g.chance(50);
    for _ in 0..g.between(2, 4) {
        let step = g.between(0, 4);
        let index = match shift.form {
            Form::Int(shift) if is_direct => {
                inst!(g, ty, "add {variable:#}, {}", Val::int(ty, shift.wrapping_add(step)))
            }
            _ => inst!(g, ty, "{} {start:#}, {step}", g.pick(&["add", "add", "add nsw", "or"])),
        };
        let (index, flags) = (g.resize(extension, index, I64), g.forward_flags());
        let address = g.element(flags, base, stride, index);
        access(g, address);
    }
}

/// `p[i - 1]`, `p[i + 1]` and so on, where `p` is in the middle of an array and `i` may be
/// negative.
fn neighbours_behind(g: &mut Generator) {
    let (array, ty, stride) = (base(g, 128), g.pick(&[I8, I16, I32, I32]), g.pick(&[1, 4, 4, 8]));
    let middle = g.offset("inbounds", array, 64);
    let centre = inst!(g, ty, "sub {:#}, 3", g.bounded(ty, 4));
    let centre = g.opaque(centre);
    for _ in 0..g.between(2, 4) {
        let index = inst!(g, ty, "add {} {centre:#}, {}", g.maybe(70, "nsw"), g.between(-3, 3));
        let flags = g.backward_flags();
        let address = g.element(flags, middle, stride, index);
        access(g, address);
    }
}

/// `&p[i]`, which may be out of bounds, and later `&p[i + j]`.
fn index_sum(g: &mut Generator) {
    let (base, ty, stride) = (base(g, 128), g.pick(&[I32, I64, I64]), g.pick(&[3, 4, 12, 12, 20]));
    let is_inside = g.chance(60);
    let (i, j) = if is_inside { (g.bounded(ty, 4), g.bounded(ty, 3)) } else { split_index(g, ty) };
    let j = g.opaque(j);
    let element = |g: &mut Generator, index| {
        let index = g.resize("sext", index, I64);
        inst!(
            g,
            PTR,
            "getelementptr {} [{stride} x i8], {base:#}, {index:#}",
            g.maybe(70, "inbounds")
        )
    };
    let first = element(g, i);
    if is_inside {
        access(g, first);
    } else {
        g.opaque(first);
    }
    let sum = inst!(g, ty, "add {i:#}, {j}");
    let second = element(g, sum);
    access(g, second);
}

/// Accesses far from their base, but near each other.
fn large_offsets(g: &mut Generator) {
    let far = g.pick(&[
        2040,
        4090,
        40_000,
        0x7fff_fff0,
        0x8000_0000,
        0x8000_0000,
        0x1_0000_0010,
        0x1_0000_0010,
    ]);
    let inside = base(g, 64);
    let before = g.offset("", inside, -far);
    let base = g.opaque(before);
    for _ in 0..g.between(2, 4) {
        let mut near = |g: &mut Generator| {
            let offset = far + g.between(0, 60);
            let address = g.offset("", base, offset);
            access(g, address);
            Vec::new()
        };
        match g.chance(50).then(|| g.condition()) {
            Some(condition) => g.triangle(condition, &[], &mut near),
            None => near(g),
        };
    }
}

/// Narrow loads side by side, which are used apart or put together in either byte order.
fn adjacent_loads(g: &mut Generator) {
    let (piece, count) =
        g.pick(&[(I8, 2), (I8, 4), (I8, 4), (I8, 8), (I8, 3), (I16, 2), (I16, 4), (I32, 2)]);
    let (size, whole) =
        (g.size_of(piece) as i64, Ty::Int((piece.bits() * count).next_power_of_two()));
    let (base, start, is_joined, is_reversed) =
        (base(g, 32), g.between(0, 9), g.chance(65), g.chance(50));
    let mut order: Vec<_> = (0..i64::from(count)).collect();
    if g.chance(40) {
        g.shuffle(&mut order);
    }
    g.declare("!20 = !{}".into());
    let mut total = None;
    for index in order {
        let gap = i64::from(g.chance(4));
        let address = g.offset("inbounds", base, start + index * size + gap);
        let value = inst!(
            g,
            piece,
            "load {piece}, {address:#}, align 1{}",
            g.maybe(if is_joined { 20 } else { 90 }, ", !noundef !20")
        );
        if g.chance(12) {
            let offset = start + g.between(0, i64::from(count) * size);
            let address = g.offset("inbounds", base, offset);
            emit!(g, "store {:#}, {address:#}", g.value(I8));
        }
        if !is_joined {
            g.offer(value);
            continue;
        }
        let position = if is_reversed { i64::from(count) - 1 - index } else { index };
        let extension = if g.chance(95) { "zext" } else { "sext" };
        let placed =
            inst!(g, whole, "shl {:#}, {}", g.resize(extension, value, whole), position * size * 8);
        total = Some(total.map_or(placed, |total: Val| inst!(g, whole, "or {total:#}, {placed}")));
    }
    total.into_iter().for_each(|total| g.offer(total));
}

/// A pointer and an offset from it, both alive across an `indirectbr`.
fn across_computed_jump(g: &mut Generator) {
    let (inside, ty) = (base(g, 128), g.pick(&[I8, I64, I64]));
    let slot = g.local(inside);
    let base = inst!(g, PTR, "load ptr, {:#}", slot.address);
    let (element, is_stray) = (g.pick(&[I8, I32]), g.chance(25));
    let step = |g: &mut Generator, index: i64| {
        inst!(g, PTR, "getelementptr {} {element}, {base:#}, {ty} {index}", g.forward_flags())
    };
    let index = if is_stray { -120 } else { g.between(1, 30) };
    let anchor = step(g, index);
    let (targets, join) = ([0; 2].map(|_| g.block(&[])), g.block(&[]));
    dispatch(g, targets, &[], true);
    for (target, uses_anchor) in targets.into_iter().zip([true, false]) {
        g.enter(target);
        g.scoped(|g| match g.between(0, 30) {
            _ if uses_anchor && is_stray => drop(g.opaque(anchor)),
            _ if uses_anchor => access(g, anchor),
            index => {
                let address = step(g, index);
                access(g, address);
            }
        });
        g.jump(join, &[]);
    }
    g.enter(join);
}

/// A function in which an object and pointers into it survive a collection.
fn relocation(g: &mut Generator) {
    const MANAGED: &str = "ptr addrspace(1)";
    const STATEPOINT: &str = "@llvm.experimental.gc.statepoint.p0";
    const RELOCATE: &str = "@llvm.experimental.gc.relocate.p1";
    g.declare(format!("declare token {STATEPOINT}(i64, i32, ptr, i32, i32, ...)"));
    g.declare(format!("declare {MANAGED} {RELOCATE}(token, i32, i32)"));
    g.declare("define weak void @poll() {\n  ret void\n}".into());
    let callee = g.signature(I32, &[PTR]);
    let callee = g.define(callee, "", "noinline", &mut |g, params| {
        g.body.trailer = r#"gc "statepoint-example""#;
        let mut live = vec![inst!(g, PTR, "addrspacecast {:#} to {MANAGED}", params[0])];
        for _ in 0..g.between(1, 3) {
            let from = if g.chance(80) { live[0] } else { live[live.len() - 1] };
            live.push(inst!(
                g,
                PTR,
                "getelementptr {} i8, {MANAGED} {from}, i64 {}",
                g.forward_flags(),
                g.between(0, 24)
            ));
        }
        let bundle = list(live.iter().map(|pointer| format!("{MANAGED} {pointer}")));
        let call = "(i64 0, i32 0, ptr elementtype(void ()) @poll, i32 0, i32 0, i32 0, i32 0)";
        let token =
            inst!(g, PTR, r#"call token (i64, i32, ptr, i32, i32, ...) {STATEPOINT}{call} [ "gc-live"({bundle}) ]"#);
        let mut order: Vec<_> = (0..live.len()).collect();
        g.shuffle(&mut order);
        order.into_iter().fold(Val::int(I32, 1), |total, index| {
            let moved = inst!(g, PTR, "call {MANAGED} {RELOCATE}(token {token}, i32 0, i32 {index})");
            let value = inst!(g, I32, "load i32, {MANAGED} {moved}, align 1");
            inst!(g, I32, "sub {value:#}, {total}")
        })
    });
    let object = base(g, 128);
    let result = g.call(&callee, &[object]);
    g.offer(result);
}

/// A phi of addresses that differ only in their index.
fn merged_indices(g: &mut Generator) {
    let (base, stride, condition) = (base(g, 64), g.pick(&[1, 4, 8]), g.condition());
    let merged = g.diamond(condition, &[PTR], &mut |g, _| vec![scaled(g, base, stride, 4)])[0];
    access(g, merged);
}

/// An address that is computed among integers in one block and used in another.
fn integer_address(g: &mut Generator) {
    let (array, ty) = (base(g, 64), g.address_type());
    let middle = g.offset("inbounds", array, 16);
    let start = inst!(g, ty, "ptrtoint {middle:#} to {ty}");
    let mut index = g.bounded(ty, 4);
    if g.chance(60) {
        let signed = inst!(g, ty, "sub {index:#}, 2");
        index = g.opaque(signed);
    }
    let bytes = inst!(g, ty, "shl {index:#}, {}", g.between(0, 3));
    let element = inst!(g, ty, "add {start:#}, {bytes}");
    let field = inst!(g, ty, "add {element:#}, {}", g.between(0, 20));
    let (address, condition) = (inst!(g, PTR, "inttoptr {field:#} to ptr"), g.condition());
    g.triangle(condition, &[], &mut |g| {
        access(g, address);
        Vec::new()
    });
}

/// A loop that steps a pointer, perhaps out of its object, and then uses the old one.
fn access_after_increment(g: &mut Generator) {
    let (base, count) = (base(g, 64), g.trip_count(4));
    g.for_loop(count, &[base], &mut |g, _, carried| {
        let step = g.between(1, 15);
        let next = g.offset("inbounds", carried[0], step);
        access(g, carried[0]);
        vec![next]
    });
}
