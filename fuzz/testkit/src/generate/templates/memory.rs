//! Loads, stores and the memory that they may or may not share.

use super::arithmetic::TOTAL;
use super::{Template, template};
use crate::generate::memory::{Region, Variable};
use crate::generate::operands::AGGREGATES;
use crate::generate::syntax::{I1, I8, I32, I64, PTR, Ty, Val};
use crate::generate::writer::Generator;

const FORWARDING: &[&str] = &["simplify", "gvn", "dse", "licm"];

pub const TEMPLATES: &[Template] = &[
    template(load, 10, &["sroa"]),
    template(store, 10, &["sroa", "dse"]),
    template(update, 5, FORWARDING),
    template(revisit, 8, FORWARDING),
    template(new_region, 6, &["sroa"]),
    template(alias, 6, FORWARDING),
    template(variable, 10, &["sroa"]),
    template(struct_copy, 4, &["sroa", "memcpy"]),
    template(partly_initialized, 2, &["sroa"]),
    template(block_operation, 4, &["sroa", "memcpy", "dse"]),
    template(temporary, 4, &["sroa", "memcpy", "dse"]),
    template(dynamic_memory, 2, &[]),
    template(typed_accesses, 3, FORWARDING),
    template(pointer_comparison, 2, &["simplify"]),
    template(adjacent_stores, 3, &["memcpy", "dse"]),
    template(large_frame, 1, &[]),
];

fn load(g: &mut Generator) {
    let ty = g.memory_type();
    let place = g.place(g.size_of(ty), false);
    let value = g.load(ty, place);
    g.offer(value);
}

fn store(g: &mut Generator) {
    let ty = g.memory_type();
    let (place, value) = (g.place(g.size_of(ty), true), g.value(ty));
    g.store(value, place);
}

/// A store that may overlap `place`, or other code.
fn interfere(g: &mut Generator, place: Region) {
    if g.chance(40) {
        return g.any_templates(2);
    }
    let (ty, base) = (g.plain_type(), if g.chance(40) { g.opaque(place.base) } else { place.base });
    if let Some(slack) = place.size.checked_sub(g.size_of(ty)) {
        let offset = g.pick(&[0, 0, 1, 2, 4, 8]).min(slack);
        let (address, value) = (g.offset("inbounds", base, offset as i64), g.value(ty));
        g.store(value, place.at(address, offset));
    }
}

/// Load, operate and store back, which machines do in one instruction if nothing comes between.
fn update(g: &mut Generator) {
    let ty = g.plain_type();
    let (place, operand) = (g.place(g.size_of(ty), true), g.value(ty));
    let old = g.load(ty, place);
    if g.chance(40) {
        interfere(g, place);
    }
    let new = inst!(g, ty, "{} {old:#}, {operand}", g.pick(TOTAL));
    if g.chance(20) {
        interfere(g, place);
    }
    match g.below(5) {
        0 | 1 => return g.offer(new),
        2 => g.offer(old),
        _ => {}
    }
    g.store(new, place);
}

/// Several accesses to one place, some of them conditional.
fn revisit(g: &mut Generator) {
    let mut ty = g.memory_type();
    let place = g.place(g.size_of(ty).max(8), true);
    for _ in 0..g.between(2, 4) {
        let mut access = |g: &mut Generator| {
            if g.chance(50) {
                let value = g.value(ty);
                g.store(value, place);
            } else {
                let value = g.load(ty, place);
                g.offer(value);
            }
            Vec::new()
        };
        match g.chance(25).then(|| g.condition()) {
            Some(condition) => g.triangle(condition, &[], &mut access),
            None => access(g),
        };
        match g.below(5) {
            0 | 1 => interfere(g, place),
            2 => ty = g.plain_type(),
            _ => {}
        }
    }
    let last = g.load(ty, place);
    g.offer(last);
}

fn new_region(g: &mut Generator) {
    let size = g.pick(&[8, 16, 16, 24, 32, 64]);
    let region = if g.chance(75) { g.local_region(size) } else { g.global_region(size, true) };
    g.body.scope.regions.push(region);
    store(g);
    load(g);
}

/// Another pointer to memory that is in scope already.
fn alias(g: &mut Generator) {
    let [a, b] = [0; 2].map(|_| g.place(8, true));
    let either = |base| Region {
        base,
        size: a.size.min(b.size),
        align: a.align.min(b.align),
        writable: true,
    };
    let region = match g.below(6) {
        0 => either(inst!(g, PTR, "select {:#}, {:#}, {:#}", g.condition(), a.base, b.base)),
        1 => {
            let condition = g.condition();
            either(g.triangle(condition, &[a.base], &mut |_| vec![b.base])[0])
        }
        2 => Region { base: inst!(g, PTR, "load ptr, {:#}", g.local(a.base).address), ..a },
        3 => {
            let ty = g.address_type();
            let (number, offset) =
                (inst!(g, ty, "ptrtoint {:#} to {ty}", a.base), g.below(a.size - 7));
            a.at(
                inst!(g, PTR, "inttoptr {:#} to ptr", inst!(g, ty, "add {number:#}, {offset}")),
                offset,
            )
        }
        _ => Region { base: g.opaque(a.base), ..a },
    };
    g.body.scope.regions.push(region);
    store(g);
    load(g);
}

/// A variable or, of an aggregate, some member.
fn part_of(g: &mut Generator, mut part: Variable) -> Variable {
    while !part.ty.members().is_empty() && (g.chance(75) || !g.has(crate::Feature::Aggregates)) {
        let index = g.below(part.ty.members().len() as u64) as usize;
        let address = inst!(
            g,
            PTR,
            "getelementptr inbounds {}, {:#}, i32 0, i32 {index}",
            part.ty,
            part.address
        );
        part = Variable { address, ty: part.ty.members()[index] };
    }
    part
}

fn use_variable(g: &mut Generator, whole: Variable) {
    let Variable { address, ty } = part_of(g, whole);
    let volatile = g.maybe(3, "volatile");
    if g.chance(50) {
        return emit!(g, "store {volatile} {:#}, {address:#}, align 1", g.value(ty));
    }
    let value = inst!(g, ty, "load {volatile} {ty}, {address:#}, align 1");
    g.offer(value);
}

/// A local variable, as front ends write it.
fn variable(g: &mut Generator) {
    if g.body.scope.variables.is_empty() || g.chance(25) {
        let ty = g.any_type();
        let value = g.value(ty);
        let new = g.local(value);
        g.body.scope.variables.push(new);
        g.any_templates(2);
    }
    for _ in 0..2 {
        let known = g.body.scope.variables.clone();
        let chosen = g.pick(&known);
        use_variable(g, chosen);
    }
}

/// A struct with padding, filled member by member and then assigned to another.
fn struct_copy(g: &mut Generator) {
    let ty = g.pick(AGGREGATES);
    let size = g.size_of(ty);
    let [from, to] =
        [0; 2].map(|_| Region { base: g.alloca(&ty, 8), size, align: 8, writable: true });
    let mut pending = vec![Variable { address: from.base, ty }];
    while let Some(Variable { address, ty }) = pending.pop() {
        if ty.members().is_empty() {
            emit!(g, "store {:#}, {address:#}", g.value(ty));
        }
        for (index, member) in ty.members().into_iter().enumerate() {
            let address =
                inst!(g, PTR, "getelementptr inbounds {ty}, {address:#}, i32 0, i32 {index}");
            pending.push(Variable { address, ty: member });
        }
    }
    g.transfer("memcpy", to, from, Val::int(I64, size as i64));
    for base in [from.base, to.base, to.base] {
        use_variable(g, Variable { address: base, ty });
        g.body.scope.variables.push(Variable { address: base, ty });
    }
}

/// A variable that is read only on the paths that wrote it, or only in the bits that were written.
fn partly_initialized(g: &mut Generator) {
    let (address, condition, value) = (g.alloca(&I32, 4), g.condition(), g.value(I32));
    if g.chance(50) {
        let kept = inst!(g, I32, "and {:#}, -256", inst!(g, I32, "load i32, {address:#}"));
        let merged = inst!(g, I32, "or {kept:#}, {}", inst!(g, I32, "and {value:#}, 255"));
        emit!(g, "store {merged:#}, {address:#}");
        let field = inst!(g, I8, "trunc {:#} to i8", inst!(g, I32, "load i32, {address:#}"));
        return g.offer(field);
    }
    g.triangle(condition, &[], &mut |g| {
        emit!(g, "store {value:#}, {address:#}");
        Vec::new()
    });
    g.any_templates(1);
    let result = g.triangle(condition, &[Val::int(I32, 1)], &mut |g| {
        vec![inst!(g, I32, "load i32, {address:#}")]
    });
    g.offer(result[0]);
}

fn block_operation(g: &mut Generator) {
    let size = g.pick(&[1, 2, 3, 4, 7, 8, 8, 12, 15, 16, 16, 17, 24, 31, 32, 33, 48, 65, 100]);
    let length = if g.chance(80) { Val::int(I64, size as i64) } else { g.bounded(I64, size + 1) };
    let (to, from, byte) = (g.place(size, true), g.place(size, false), g.value(I8));
    if g.chance(40) {
        g.memset(to, byte, length)
    } else {
        g.transfer("memmove", to, from, length)
    }
    let value = g.load(if size >= 4 { I32 } else { I8 }, to);
    g.offer(value);
}

/// Memory with a short life, whose slot another may take, and whose content is copied out.
fn temporary(g: &mut Generator) {
    let size = g.pick(&[8, 16, 24, 40]);
    let region =
        Region { base: g.alloca(&format!("[{size} x i8]"), 8), size, align: 8, writable: true };
    let (target, length) = (g.place(size, true), Val::int(I64, size as i64));
    g.lifetime("start", region.base);
    g.initialize(region);
    g.scoped(|g| {
        let base = if g.chance(40) { g.opaque(region.base) } else { region.base };
        g.body.scope.regions.push(Region { base, ..region });
        g.any_templates(3);
    });
    g.transfer("memcpy", target, region, length);
    g.lifetime("end", region.base);
}

/// Memory from the heap, or from an `alloca` of variable size.
fn dynamic_memory(g: &mut Generator) {
    let size = inst!(g, I64, "add {:#}, 16", g.bounded(I64, 64));
    let is_heap = g.chance(50);
    let (handle, base) = if is_heap {
        g.declare("declare noalias ptr @malloc(i64) nounwind willreturn".into());
        g.declare("declare void @free(ptr) nounwind willreturn".into());
        let base = inst!(g, PTR, "call ptr @malloc({size:#})");
        (base, base)
    } else {
        (
            g.intrinsic(PTR, "stacksave", &[PTR], &[]),
            inst!(g, PTR, "alloca i8, {size:#}, align {}", g.pick(&[8, 16, 64])),
        )
    };
    let region = Region { base, size: 16, align: 8, writable: true };
    g.initialize(region);
    g.scoped(|g| {
        g.body.scope.regions.push(region);
        g.any_templates(2);
        load(g);
    });
    if is_heap {
        return emit!(g, "call void @free({handle:#})");
    }
    emit!(g, "{}", g.intrinsic_call("void", "stackrestore", &[PTR], &[handle]));
}

/// Accesses with type-based alias tags to `struct { long; int; int; }`, through pointers that no
/// pass can follow.
fn typed_accesses(g: &mut Generator) {
    const NODES: &[&str] = &[
        r#"!0 = !{!"root"}"#,
        r#"!1 = !{!"char", !0, i64 0}"#,
        r#"!2 = !{!"long", !1, i64 0}"#,
        r#"!3 = !{!"int", !1, i64 0}"#,
        r#"!4 = !{!"record", !2, i64 0, !3, i64 8, !3, i64 12}"#,
        "!5 = !{!1, !1, i64 0}",
        "!6 = !{!2, !2, i64 0}",
        "!7 = !{!3, !3, i64 0}",
        "!8 = !{!4, !2, i64 0}",
        "!9 = !{!4, !3, i64 8}",
        "!10 = !{!4, !3, i64 12}",
        "@record = internal global [2 x i64] [i64 3, i64 -5], align 8",
    ];
    const FIELDS: &[(Ty, i64, [u32; 3])] =
        &[(I64, 0, [5, 6, 8]), (I32, 8, [5, 7, 9]), (I32, 12, [5, 7, 10])];
    NODES.iter().for_each(|&node| g.declare(node.into()));
    let bases = [0; 2].map(|_| g.opaque(Val::word(PTR, "@record")));
    let bases = [bases[0], g.opaque(bases[1])];
    for _ in 0..g.between(3, 6) {
        let ((ty, offset, tags), base) = (g.pick(FIELDS), g.pick(&bases));
        let (address, tag) = (g.offset("inbounds", base, offset), g.pick(&tags));
        if g.chance(50) {
            emit!(g, "store {:#}, {address:#}, !tbaa !{tag}", g.value(ty));
        } else {
            let value = inst!(g, ty, "load {ty}, {address:#}, !tbaa !{tag}");
            g.offer(value);
        }
    }
}

fn pointer_comparison(g: &mut Generator) {
    let (a, b) = (g.place(8, false), g.place(1, false));
    let index = g.bounded(I32, 8);
    let [near, next] = [index, Val::int(I32, g.between(0, 8))]
        .map(|index| g.element("inbounds", a.base, 1, index));
    let result = match g.below(4) {
        0 => inst!(
            g,
            I1,
            "icmp {} {near:#}, {}",
            g.pick(&["eq", "ne"]),
            g.pick(&[b.base, Val::word(PTR, "null")])
        ),
        1 => {
            let ty = g.address_type();
            let [near, next] =
                [near, next].map(|pointer| inst!(g, ty, "ptrtoint {pointer:#} to {ty}"));
            inst!(g, ty, "sub {near:#}, {next}")
        }
        _ => inst!(
            g,
            I1,
            "icmp {} {near:#}, {next}",
            g.pick(&["eq", "ne", "ult", "ule", "ugt", "uge"])
        ),
    };
    g.offer(result);
}

/// Stores side by side: of one constant, of the pieces of one value, or of what is loaded side by
/// side.
fn adjacent_stores(g: &mut Generator) {
    let (ty, count) = (g.plain_type(), g.between(2, 4) as u64);
    let size = g.size_of(ty);
    let (to, from, whole) =
        (g.place(size * count, true), g.place(size * count, false), g.variable(I64));
    let (kind, filler) = (g.below(4), Val::int(ty, g.pick(&[0, 0, -1, 0x0101_0101_0101_0101, 1])));
    let mut order: Vec<_> = (0..count).map(|index| index * size).collect();
    if g.chance(30) {
        g.shuffle(&mut order);
    }
    for offset in order {
        let [to, from] = [to, from]
            .map(|region| region.at(g.offset("inbounds", region.base, offset as i64), offset));
        let value = match kind {
            0 => filler,
            1 => g.constant(ty),
            2 => g.load(ty, from),
            _ => {
                let piece = inst!(g, I64, "lshr {whole:#}, {}", 8 * offset % 64);
                g.resize("zext", piece, ty)
            }
        };
        g.store(value, to);
        if g.chance(10) {
            interfere(g, to);
        }
    }
    let first = g.load(ty, to);
    g.offer(first);
}

/// A frame of several pages, of which only the far end is used.
fn large_frame(g: &mut Generator) {
    let size = g.pick(&[200, 4200, 9000]);
    let start = g.alloca(&format!("[{size} x i8]"), 16);
    let start = g.opaque(start);
    let region =
        Region { base: g.offset("inbounds", start, size - 16), size: 16, align: 8, writable: true };
    g.initialize(region);
    g.body.scope.regions.push(region);
}
