//! Loads, stores and the memory that they may or may not share.

use super::{Template, template};
use crate::generate::Feature::Aggregates;
use crate::generate::memory::{Permission, Region, Variable};
use crate::generate::operands::AGGREGATES;
use crate::generate::syntax::{I1, I8, I32, I64, PTR, Ty, Val};
use crate::generate::writer::Generator;

/// The passes that forward a stored value to a load, or move or drop an access.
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
    template(memory_intrinsic, 4, &["sroa", "memcpy", "dse"]),
    template(temporary, 4, &["sroa", "memcpy", "dse"]),
    template(dynamic_memory, 2, &[]),
    template(typed_accesses, 3, FORWARDING),
    template(pointer_comparison, 2, &["simplify"]),
    template(adjacent_stores, 3, &["memcpy", "dse"]),
    template(large_frame, 1, &[]),
];

fn load(g: &mut Generator) {
    let ty = g.memory_type();
    let place = g.readable_place(g.size_of(ty));
    g.offer_load(ty, place);
}

fn store(g: &mut Generator) {
    let ty = g.memory_type();
    let place = g.writable_place(g.size_of(ty));
    g.store_any(ty, place);
}

/// A store that may overlap `place`, or other code.
fn interfere(g: &mut Generator, place: Region) {
    if g.chance(40) {
        g.any_templates(2);
        return;
    }
    let ty = g.plain_type();
    let base = g.maybe_opaque(40, place.base);
    if let Some(slack) = place.size.checked_sub(g.size_of(ty)) {
        let offset = g.pick(&[0, 0, 1, 2, 4, 8]).min(slack);
        let part = g.subregion(Region { base, ..place }, offset);
        g.store_any(ty, part);
    }
}

/// Load, operate and store back, which machines do in one instruction if nothing comes between.
fn update(g: &mut Generator) {
    let ty = g.plain_type();
    let place = g.writable_place(g.size_of(ty));
    let operand = g.value(ty);
    let old = g.load(ty, place);
    if g.chance(40) {
        interfere(g, place);
    }
    let new = g.any_binary(old, operand);
    if g.chance(20) {
        interfere(g, place);
    }
    match g.below(5) {
        0 | 1 => g.offer(new),
        2 => {
            g.offer(old);
            g.store(new, place);
        }
        _ => g.store(new, place),
    }
}

/// Several accesses to one place, some of them conditional.
fn revisit(g: &mut Generator) {
    let mut ty = g.memory_type();
    let place = g.writable_place(g.size_of(ty).max(g.size_of(I64)));
    for _ in 0..g.between(2, 4) {
        g.maybe_conditional(25, |g| {
            if g.chance(50) {
                g.store_any(ty, place);
            } else {
                g.offer_load(ty, place);
            }
        });
        match g.below(5) {
            0 | 1 => interfere(g, place),
            2 => ty = g.plain_type(),
            _ => {}
        }
    }
    g.offer_load(ty, place);
}

/// New memory for later templates, and a store and a load that are likely to use it.
fn new_region(g: &mut Generator) {
    let size = g.pick(&[8, 16, 16, 24, 32, 64]);
    let region =
        if g.chance(75) { g.local_region(size) } else { g.global_region(size, Permission::Write) };
    g.offer_region(region);
    store(g);
    load(g);
}

/// Another pointer to memory that is in scope already.
fn alias(g: &mut Generator) {
    const MIN_BYTES: u64 = 8;
    let a = g.writable_place(MIN_BYTES);
    let b = g.writable_place(MIN_BYTES);
    let either = |base| Region { base, size: a.size.min(b.size), align: a.align.min(b.align), ..a };
    let region = match g.below(6) {
        0 => either(inst!(g, PTR, "select {:#}, {:#}, {:#}", g.condition(), a.base, b.base)),
        1 => {
            let condition = g.condition();
            either(g.phi_of(condition, b.base, a.base))
        }
        2 => {
            let slot = g.local(a.base).address;
            Region { base: inst!(g, PTR, "load ptr, {slot:#}"), ..a }
        }
        3 => {
            let start = g.address_of(a.base);
            let offset = g.below(a.size - MIN_BYTES + 1);
            let address = inst!(g, start.ty, "add {start:#}, {offset}");
            a.at(inst!(g, PTR, "inttoptr {address:#} to ptr"), offset)
        }
        _ => Region { base: g.opaque(a.base), ..a },
    };
    g.offer_region(region);
    store(g);
    load(g);
}

/// One member of a struct or an array.
fn member_of(g: &mut Generator, whole: Variable, index: usize) -> Variable {
    let Variable { address, ty } = whole;
    let address = inst!(g, PTR, "getelementptr inbounds {ty}, {address:#}, i32 0, i32 {index}");
    Variable { address, ty: ty.members()[index] }
}

/// A variable or, of an aggregate, some member.
fn part_of(g: &mut Generator, mut part: Variable) -> Variable {
    while part.ty.is_aggregate() && (g.chance(75) || !g.has(Aggregates)) {
        let index = g.index_below(part.ty.members().len());
        part = member_of(g, part, index);
    }
    part
}

/// A load or a store of a variable or of a part of it.
fn use_variable(g: &mut Generator, whole: Variable) {
    let Variable { address, ty } = part_of(g, whole);
    let volatile = g.maybe(3, "volatile");
    if g.chance(50) {
        emit!(g, "store {volatile} {:#}, {address:#}, align 1", g.value(ty));
    } else {
        let value = inst!(g, ty, "load {volatile} {ty}, {address:#}, align 1");
        g.offer(value);
    }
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
    let from = Variable { address: g.alloca(&ty, 8), ty };
    let to = Variable { address: g.alloca(&ty, 8), ty };
    let mut pending = vec![from];
    while let Some(part) = pending.pop() {
        if !part.ty.is_aggregate() {
            emit!(g, "store {:#}, {:#}", g.value(part.ty), part.address);
        }
        for index in 0..part.ty.members().len() {
            pending.push(member_of(g, part, index));
        }
    }
    let bytes =
        |variable: Variable| Region { base: variable.address, size, align: 8, writable: true };
    g.memcpy(bytes(to), bytes(from), Val::int(I64, size as i64));
    for variable in [from, to, to] {
        use_variable(g, variable);
        g.body.scope.variables.push(variable);
    }
}

/// A variable that is read only on the paths that wrote it, or only in the bits that were written.
fn partly_initialized(g: &mut Generator) {
    let address = g.alloca(&I32, 4);
    let condition = g.condition();
    let value = g.value(I32);
    let load = |g: &mut Generator| inst!(g, I32, "load i32, {address:#}");
    let result = if g.chance(50) {
        // As C assigns and reads a bit-field.
        let old = load(g);
        let other_bits = inst!(g, I32, "and {old:#}, -256");
        let field = inst!(g, I32, "and {value:#}, 255");
        let merged = inst!(g, I32, "or {other_bits:#}, {field}");
        emit!(g, "store {merged:#}, {address:#}");
        let new = load(g);
        inst!(g, I8, "trunc {new:#} to i8")
    } else {
        g.if_then(condition, |g| emit!(g, "store {value:#}, {address:#}"));
        g.any_templates(1);
        g.triangle(condition, &[Val::int(I32, 1)], |g| vec![load(g)])[0]
    };
    g.offer(result);
}

/// A `memset` or a `memmove`, of sizes around those that one or two accesses cover.
fn memory_intrinsic(g: &mut Generator) {
    let size = g.pick(&[1, 2, 3, 4, 7, 8, 8, 12, 15, 16, 16, 17, 24, 31, 32, 33, 48, 65, 100]);
    let length = if g.chance(80) { Val::int(I64, size as i64) } else { g.bounded(I64, size + 1) };
    let to = g.writable_place(size);
    let from = g.readable_place(size);
    let byte = g.value(I8);
    if g.chance(40) {
        g.memset(to, byte, length);
    } else {
        g.memmove(to, from, length);
    }
    g.offer_load(if size >= 4 { I32 } else { I8 }, to);
}

/// Memory with a short life, whose slot another may take, and whose content is copied out.
fn temporary(g: &mut Generator) {
    let size = g.pick(&[8, 16, 24, 40]);
    let region = g.uninitialized_region(size);
    let target = g.writable_place(size);
    let length = Val::int(I64, size as i64);
    g.lifetime_start(region.base);
    g.initialize(region);
    g.scoped(|g| {
        let base = g.maybe_opaque(40, region.base);
        g.offer_region(Region { base, ..region });
        g.any_templates(3);
    });
    g.memcpy(target, region, length);
    g.lifetime_end(region.base);
}

/// Memory from the heap, or from an `alloca` of variable size.
fn dynamic_memory(g: &mut Generator) {
    const USED_BYTES: u64 = 16;
    let size = inst!(g, I64, "add {:#}, {USED_BYTES}", g.bounded(I64, 64));
    let use_memory = |g: &mut Generator, base| {
        let region = Region { base, size: USED_BYTES, align: 8, writable: true };
        g.initialize(region);
        g.scoped(|g| {
            g.offer_region(region);
            g.any_templates(2);
            load(g);
        });
    };
    if g.chance(50) {
        g.declare("declare noalias ptr @malloc(i64) nounwind willreturn");
        let base = inst!(g, PTR, "call ptr @malloc({size:#})");
        use_memory(g, base);
        g.free(base);
    } else {
        let stack = g.intrinsic(PTR, "stacksave", &[PTR], &[]);
        let base = inst!(g, PTR, "alloca i8, {size:#}, align {}", g.pick(&[8, 16, 64]));
        use_memory(g, base);
        g.void_intrinsic("stackrestore", &[PTR], &[stack]);
    }
}

/// Accesses with TBAA tags to `struct { long; int; int; }`, through pointers that no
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
    #[derive(Clone)]
    struct Field {
        ty: Ty,
        offset: i64,
        /// The nodes that may tag an access: as `char`, as its own type, and as this member.
        tags: [u32; 3],
    }
    const FIELDS: &[Field] = &[
        Field { ty: I64, offset: 0, tags: [5, 6, 8] },
        Field { ty: I32, offset: 8, tags: [5, 7, 9] },
        Field { ty: I32, offset: 12, tags: [5, 7, 10] },
    ];
    for &node in NODES {
        g.declare(node);
    }
    let record = Val::literal(PTR, "@record");
    let first = g.opaque(record);
    // Two equal calls could be merged, so the second pointer goes through a further one.
    let second = g.opaque(record);
    let bases = [first, g.opaque(second)];
    for _ in 0..g.between(3, 6) {
        let Field { ty, offset, tags } = g.pick(FIELDS);
        let base = g.pick(&bases);
        let address = g.offset("inbounds", base, offset);
        let tag = g.pick(&tags);
        if g.chance(50) {
            emit!(g, "store {:#}, {address:#}, !tbaa !{tag}", g.value(ty));
        } else {
            let value = inst!(g, ty, "load {ty}, {address:#}, !tbaa !{tag}");
            g.offer(value);
        }
    }
}

/// Pointers into one object, which are compared, subtracted, or tested against another.
fn pointer_comparison(g: &mut Generator) {
    let object = g.readable_place(8).base;
    let other = g.readable_place(1).base;
    let variable_index = g.bounded(I32, 8);
    let constant_index = Val::int(I32, g.between(0, 8));
    let a = g.element("inbounds", object, 1, variable_index);
    let b = g.element("inbounds", object, 1, constant_index);
    let result = match g.below(4) {
        0 => {
            let predicate = g.pick(&["eq", "ne"]);
            let unrelated = g.pick(&[other, Val::literal(PTR, "null")]);
            inst!(g, I1, "icmp {predicate} {a:#}, {unrelated}")
        }
        1 => {
            let a = g.address_of(a);
            let b = g.address_of(b);
            inst!(g, a.ty, "sub {a:#}, {b}")
        }
        _ => {
            let predicate = g.pick(&["eq", "ne", "ult", "ule", "ugt", "uge"]);
            inst!(g, I1, "icmp {predicate} {a:#}, {b}")
        }
    };
    g.offer(result);
}

/// What a run of adjacent stores writes.
#[derive(Clone, Copy)]
enum Stored {
    OneConstant,
    Constants,
    AdjacentLoads,
    PiecesOfOneValue,
}

/// Stores side by side, which may become one wider store, a `memset` or a `memcpy`.
fn adjacent_stores(g: &mut Generator) {
    use Stored::{AdjacentLoads, Constants, OneConstant, PiecesOfOneValue};
    let ty = g.plain_type();
    let count = g.between(2, 4) as u64;
    let size = g.size_of(ty);
    let to = g.writable_place(size * count);
    let from = g.readable_place(size * count);
    let whole = g.variable(I64);
    let stored = g.pick(&[OneConstant, Constants, AdjacentLoads, PiecesOfOneValue]);
    let filler = Val::int(ty, g.pick(&[0, 0, -1, 0x0101_0101_0101_0101, 1]));
    let mut offsets: Vec<_> = (0..count).map(|index| index * size).collect();
    if g.chance(30) {
        g.shuffle(&mut offsets);
    }
    for offset in offsets {
        let to = g.subregion(to, offset);
        let from = g.subregion(from, offset);
        let value = match stored {
            OneConstant => filler,
            Constants => g.constant(ty),
            AdjacentLoads => g.load(ty, from),
            PiecesOfOneValue => {
                let piece = inst!(g, I64, "lshr {whole:#}, {}", 8 * offset % 64);
                g.resize("zext", piece, ty)
            }
        };
        g.store(value, to);
        if g.chance(10) {
            interfere(g, to);
        }
    }
    g.offer_load(ty, to);
}

/// A frame of several pages, of which only the far end is used.
fn large_frame(g: &mut Generator) {
    let size = g.pick(&[200, 4200, 9000]);
    let start = g.alloca(&format!("[{size} x i8]"), 16);
    let start = g.opaque(start);
    let region =
        Region { base: g.offset("inbounds", start, size - 16), size: 16, align: 8, writable: true };
    g.initialize(region);
    g.offer_region(region);
}
