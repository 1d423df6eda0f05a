//! Address arithmetic: what the passes on `getelementptr` and the selection of address modes look
//! for.

use super::control::computed_jump;
use super::{Template, template};
use crate::generate::Feature::Statepoints;
use crate::generate::flow::Arm;
use crate::generate::memory::Region;
use crate::generate::syntax::{I8, I16, I32, I64, PTR, Ty, Val, list};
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

/// The most bytes that [`access`] touches.
pub const ACCESS_BYTES: u64 = 4;

/// A load or a store.
pub fn access(g: &mut Generator, address: Val) {
    let ty = g.pick(&[I8, I16, I32, I32]);
    let place = Region::unaligned(address, ACCESS_BYTES);
    if g.chance(30) {
        g.store_any(ty, place);
    } else {
        g.offer_load(ty, place);
    }
}

/// An unknown pointer to at least `size` writable bytes.
pub fn unknown_base(g: &mut Generator, size: u64) -> Val {
    let region = g.writable_region(size);
    g.maybe_opaque(70, region.base)
}

/// An index from 0 to 3, as the sum of two parts. They may be negative, and a narrow sum may wrap.
struct SplitIndex {
    variable: Val,
    constant: i64,
}

impl SplitIndex {
    fn random(g: &mut Generator, ty: Ty) -> Self {
        let constant = g.pick(&[0, 1, 2, -1, -2, -5, 1 << (ty.bits() - 1), -0x7fff_ffff]);
        let index = g.bounded(ty, 4);
        let variable = inst!(g, ty, "sub {index:#}, {}", Val::int(ty, constant));
        Self { variable: g.opaque(variable), constant }
    }

    /// The index plus `step`, by a single addition.
    fn plus(&self, g: &mut Generator, step: i64) -> Val {
        let ty = self.variable.ty;
        inst!(g, ty, "add {:#}, {}", self.variable, Val::int(ty, self.constant.wrapping_add(step)))
    }
}

/// `base + stride * index + offset` for an index from 0 to 3, spelled in many ways.
fn scaled(g: &mut Generator, base: Val, stride: u64, offset: i64) -> Val {
    let ty = g.pick(&[I8, I32, I32, I64]);
    let index = SplitIndex::random(g, ty).plus(g, 0);
    let flags = g.forward_flags();
    let wide = g.convert(index, I64);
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
    let base = unknown_base(g, 64);
    let stride = g.pick(&[1, 2, 3, 4, 4, 8, 9, 12]);
    let offset = g.pick(&[0, 1, 4, 20]);
    let address = if g.chance(30) {
        g.offset("inbounds", base, offset + 4)
    } else {
        scaled(g, base, stride, offset)
    };
    for _ in 0..g.between(1, 2) {
        let condition = g.condition();
        g.if_then(condition, |g| {
            g.any_templates(1);
            access(g, address);
        });
    }
}

/// A phi or select of addresses that differ in one part or in several.
fn merged_addresses(g: &mut Generator) {
    let else_base = unknown_base(g, 64);
    let mut then_base = unknown_base(g, 64);
    let else_offset = g.between(1, 20);
    let mut then_offset = g.between(1, 20);
    let condition = g.condition();
    if g.chance(50) {
        then_base = else_base;
    }
    if g.chance(60) {
        then_offset = else_offset;
    }
    let address = |g: &mut Generator, arm| {
        let flags = g.forward_flags();
        match arm {
            Arm::Then => g.offset(flags, then_base, then_offset),
            Arm::Else => g.offset(flags, else_base, else_offset),
        }
    };
    let merged = if g.chance(60) {
        g.diamond(condition, &[PTR], |g, arm| vec![address(g, arm)])[0]
    } else {
        let yes = address(g, Arm::Then);
        let no = address(g, Arm::Else);
        inst!(g, PTR, "select {condition:#}, {yes:#}, {no:#}")
    };
    access(g, merged);
}

/// Steps through arrays of structs of arrays, in one instruction or in several, and out of the
/// object and back.
fn nested_gep(g: &mut Generator) {
    const RECORD: Ty = Ty::Struct(&[I8, Ty::Array(4, &I32), I16]);
    /// How many bytes to step away and back, and the flags that then hold.
    const DETOURS: &[(i64, &str)] =
        &[(8, "inbounds"), (12, "nusw"), (-3, ""), (1000, ""), (-0x8000_0000, "")];
    let index = |g: &mut Generator, ty| {
        if g.chance(70) { g.bounded(ty, 4) } else { Val::int(ty, g.between(0, 3)) }
    };
    let base = unknown_base(g, 4 * g.size_of(RECORD));
    let outer_type = g.plain_type();
    let inner_type = g.plain_type();
    let outer = index(g, outer_type);
    let inner = index(g, inner_type);
    let flags = g.forward_flags();
    let address = match g.below(3) {
        0 => {
            let indices = format!("i64 0, {outer:#}, i32 1, {inner:#}");
            inst!(g, PTR, "getelementptr {flags} [4 x {RECORD}], {base:#}, {indices}")
        }
        1 => {
            let field = inst!(g, PTR, "getelementptr {flags} {RECORD}, {base:#}, {outer:#}, i32 1");
            inst!(g, PTR, "getelementptr {} i32, {field:#}, {inner:#}", g.forward_flags())
        }
        _ => {
            let (distance, flags) = g.pick(DETOURS);
            let away = g.offset(flags, base, distance);
            let element = g.element(flags, away, 4, inner);
            g.offset(flags, element, -distance)
        }
    };
    access(g, address);
}

/// `p[i + 1]`, `p[i + 2]` and so on.
fn neighbours(g: &mut Generator) {
    let base = unknown_base(g, 128);
    let ty = g.pick(&[I8, I32, I32, I64]);
    let stride = g.pick(&[1, 4, 4, 8, 12]);
    let split = SplitIndex::random(g, ty);
    let start = split.plus(g, 0);
    let extension = g.pick(&["sext", "sext", "zext"]);
    let is_direct = g.chance(50);
    for _ in 0..g.between(2, 4) {
        let step = g.between(0, 4);
        let index = if is_direct {
            split.plus(g, step)
        } else {
            inst!(g, ty, "{} {start:#}, {step}", g.pick(&["add", "add", "add nsw", "or"]))
        };
        let index = g.resize(extension, index, I64);
        let flags = g.forward_flags();
        let address = g.element(flags, base, stride, index);
        access(g, address);
    }
}

/// `p[i - 1]`, `p[i + 1]` and so on, where `p` is in the middle of an array and `i` may be
/// negative.
fn neighbours_behind(g: &mut Generator) {
    let array = unknown_base(g, 128);
    let ty = g.pick(&[I8, I16, I32, I32]);
    let stride = g.pick(&[1, 4, 4, 8]);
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
    let base = unknown_base(g, 128);
    let ty = g.pick(&[I32, I64, I64]);
    let stride = g.pick(&[3, 4, 12, 12, 20]);
    let is_inside = g.chance(60);
    let (i, j) = if is_inside {
        (g.bounded(ty, 4), g.bounded(ty, 3))
    } else {
        let SplitIndex { variable, constant } = SplitIndex::random(g, ty);
        (variable, Val::int(ty, constant))
    };
    let j = g.opaque(j);
    let element = |g: &mut Generator, index| {
        let index = g.resize("sext", index, I64);
        let flags = g.maybe(70, "inbounds");
        inst!(g, PTR, "getelementptr {flags} [{stride} x i8], {base:#}, {index:#}")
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
    /// Around and beyond what displacements of 12, 13, 16 and 32 bits reach.
    const DISTANCES: &[i64] =
        &[2040, 4090, 40_000, 0x7fff_fff0, 0x8000_0000, 0x8000_0000, 0x1_0000_0010, 0x1_0000_0010];
    let far = g.pick(DISTANCES);
    let inside = unknown_base(g, 64);
    let before = g.offset("", inside, -far);
    let base = g.opaque(before);
    for _ in 0..g.between(2, 4) {
        g.maybe_conditional(50, |g| {
            let offset = far + g.between(0, 60);
            let address = g.offset("", base, offset);
            access(g, address);
        });
    }
}

/// Narrow loads side by side, which are used apart or put together in either byte order.
fn adjacent_loads(g: &mut Generator) {
    /// A type, and how many of it are loaded.
    const RUNS: &[(Ty, u32)] =
        &[(I8, 2), (I8, 4), (I8, 4), (I8, 8), (I8, 3), (I16, 2), (I16, 4), (I32, 2)];
    let (piece, count) = g.pick(RUNS);
    let whole = Ty::Int((piece.bits() * count).next_power_of_two());
    let count = i64::from(count);
    let size = g.size_of(piece) as i64;
    let base = unknown_base(g, 32);
    let start = g.between(0, 9);
    let is_joined = g.chance(65);
    let is_big_endian = g.chance(50);
    let mut order: Vec<_> = (0..count).collect();
    if g.chance(40) {
        g.shuffle(&mut order);
    }
    g.declare("!20 = !{}");
    let mut total: Option<Val> = None;
    for index in order {
        // The near misses are a gap, a store between the loads, and a sign extension.
        let gap = if g.chance(4) { 1 } else { 0 };
        let address = g.offset("inbounds", base, start + index * size + gap);
        let noundef = g.maybe(if is_joined { 20 } else { 90 }, ", !noundef !20");
        let value = inst!(g, piece, "load {piece}, {address:#}, align 1{noundef}");
        if g.chance(12) {
            let offset = start + g.between(0, count * size);
            let address = g.offset("inbounds", base, offset);
            emit!(g, "store {:#}, {address:#}", g.value(I8));
        }
        if !is_joined {
            g.offer(value);
            continue;
        }
        let position = if is_big_endian { count - 1 - index } else { index };
        let extension = if g.chance(95) { "zext" } else { "sext" };
        let extended = g.resize(extension, value, whole);
        let placed = inst!(g, whole, "shl {extended:#}, {}", position * size * 8);
        total = Some(match total {
            Some(total) => inst!(g, whole, "or {total:#}, {placed}"),
            None => placed,
        });
    }
    if let Some(total) = total {
        g.offer(total);
    }
}

/// A pointer and an offset from it, both alive across an `indirectbr`.
fn across_computed_jump(g: &mut Generator) {
    let inside = unknown_base(g, 128);
    let ty = g.pick(&[I8, I64, I64]);
    let slot = g.local(inside);
    let base = inst!(g, PTR, "load ptr, {:#}", slot.address);
    let element = g.pick(&[I8, I32]);
    let is_out_of_bounds = g.chance(25);
    let step = |g: &mut Generator, index: i64| {
        inst!(g, PTR, "getelementptr {} {element}, {base:#}, {ty} {index}", g.forward_flags())
    };
    let index = if is_out_of_bounds { -120 } else { g.between(1, 30) };
    let early = step(g, index);
    let uses_early = g.block(&[]);
    let uses_base = g.block(&[]);
    let join = g.block(&[]);
    computed_jump(g, [uses_early, uses_base], &[]);
    for target in [uses_early, uses_base] {
        g.enter(target);
        g.scoped(|g| {
            let index = g.between(0, 30);
            if target == uses_base {
                let address = step(g, index);
                access(g, address);
            } else if is_out_of_bounds {
                g.opaque(early);
            } else {
                access(g, early);
            }
        });
        g.jump(join, &[]);
    }
    g.enter(join);
}

/// A function in which an object and pointers into it survive a collection.
fn relocation(g: &mut Generator) {
    let callee = g.signature(I32, &[PTR]);
    let callee = g.define(callee, "", "noinline", |g, params| load_after_statepoint(g, params[0]));
    let object = unknown_base(g, 128);
    let result = g.call(&callee, &[object]);
    g.offer(result);
}

/// Derives pointers from `object`, keeps them live over a statepoint, and loads through each.
fn load_after_statepoint(g: &mut Generator, object: Val) -> Val {
    // `Ty` has no address spaces, so these values say `PTR` and their type is spelled out.
    const MANAGED: &str = "ptr addrspace(1)";
    const STATEPOINT: &str = "@llvm.experimental.gc.statepoint.p0";
    const STATEPOINT_PARAMS: &str = "(i64, i32, ptr, i32, i32, ...)";
    const POLL_ARGS: &str =
        "(i64 0, i32 0, ptr elementtype(void ()) @poll, i32 0, i32 0, i32 0, i32 0)";
    const RELOCATE: &str = "@llvm.experimental.gc.relocate.p1";
    g.declare(format!("declare token {STATEPOINT}{STATEPOINT_PARAMS}"));
    g.declare(format!("declare {MANAGED} {RELOCATE}(token, i32, i32)"));
    g.declare("define weak void @poll() {\n  ret void\n}");
    g.body.trailer = r#"gc "statepoint-example""#;

    let base = inst!(g, PTR, "addrspacecast {object:#} to {MANAGED}");
    let mut live = vec![base];
    for _ in 0..g.between(1, 3) {
        let from = if g.chance(80) { base } else { live[live.len() - 1] };
        let flags = g.forward_flags();
        let offset = g.between(0, 24);
        live.push(inst!(g, PTR, "getelementptr {flags} i8, {MANAGED} {from}, i64 {offset}"));
    }
    let pointers = list(live.iter().map(|pointer| format!("{MANAGED} {pointer}")));
    let bundle = format!(r#"[ "gc-live"({pointers}) ]"#);
    let token = inst!(g, PTR, "call token {STATEPOINT_PARAMS} {STATEPOINT}{POLL_ARGS} {bundle}");

    let mut order: Vec<_> = (0..live.len()).collect();
    g.shuffle(&mut order);
    let mut total = Val::int(I32, 1);
    for index in order {
        let moved = inst!(g, PTR, "call {MANAGED} {RELOCATE}(token {token}, i32 0, i32 {index})");
        let value = inst!(g, I32, "load i32, {MANAGED} {moved}, align 1");
        total = inst!(g, I32, "sub {value:#}, {total}");
    }
    total
}

/// A phi of addresses that differ only in their index.
fn merged_indices(g: &mut Generator) {
    let base = unknown_base(g, 64);
    let stride = g.pick(&[1, 4, 8]);
    let condition = g.condition();
    let merged = g.diamond(condition, &[PTR], |g, _| vec![scaled(g, base, stride, 4)])[0];
    access(g, merged);
}

/// An address that is computed among integers in one block and used in another.
fn integer_address(g: &mut Generator) {
    let array = unknown_base(g, 64);
    let ty = g.address_type();
    let middle = g.offset("inbounds", array, 16);
    let start = g.address_of(middle);
    let mut index = g.bounded(ty, 4);
    if g.chance(60) {
        let signed = inst!(g, ty, "sub {index:#}, 2");
        index = g.opaque(signed);
    }
    let bytes = inst!(g, ty, "shl {index:#}, {}", g.between(0, 3));
    let element = inst!(g, ty, "add {start:#}, {bytes}");
    let field = inst!(g, ty, "add {element:#}, {}", g.between(0, 20));
    let address = inst!(g, PTR, "inttoptr {field:#} to ptr");
    let condition = g.condition();
    g.if_then(condition, |g| access(g, address));
}

/// A loop that steps a pointer, perhaps out of its object, and then uses the old one.
fn access_after_increment(g: &mut Generator) {
    let base = unknown_base(g, 64);
    let count = g.trip_count(4);
    g.for_loop(count, &[base], |g, _, carried| {
        let step = g.between(1, 15);
        let next = g.offset("inbounds", carried[0], step);
        access(g, carried[0]);
        vec![next]
    });
}
