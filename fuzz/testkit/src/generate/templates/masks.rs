//! Vectors of `i1`: their logic and shuffles, and the operations and accesses that they govern.

use gepard_ir::FloatPredicate;

use super::{Template, template};
use crate::generate::Feature::{Floats, Vectors};
use crate::generate::memory::Region;
use crate::generate::syntax::{I1, I32, I64, Ty, Val, list};
use crate::generate::writer::Generator;
use crate::{Random, shuffle_mask};

pub const TEMPLATES: &[Template] = &[
    template(masked_operation, 10, &[]).needing(Vectors),
    template(mask_as_number, 5, &[]).needing(Vectors),
    template(bitwise_tree, 3, &[]).needing(Vectors),
    template(masked_access, 4, &[]).needing(Vectors),
    template(indexed_access, 2, &[]).needing(Vectors),
];

const LOGIC: &[&str] = &["and", "and", "or", "xor"];
/// How many operations may lie between a mask and the comparisons or integers that it comes from.
const MAX_DEPTH: u32 = 2;
/// The elements among which a gather or a scatter chooses.
const TABLE_LENGTH: u64 = 8;

/// A vector whose lanes are whole bytes.
fn data_type(g: &mut Generator) -> Ty {
    let ty = g.vector_type();
    match ty.bits() {
        32 | 64 if g.has(Floats) && g.chance(40) => ty.floats(ty.bits()),
        8 | 16 | 32 | 64 => ty,
        _ => ty.ints(32),
    }
}

fn lane_count(vector: Ty) -> u32 {
    vector.lanes().expect("it is a vector")
}

/// A mask with as many lanes as `data`.
fn mask(g: &mut Generator, data: Ty, depth: u32) -> Val {
    let ty = data.ints(1);
    match g.below(if depth == 0 { 7 } else { 15 }) {
        0 => g.constant(ty),
        1 | 2 => inst!(g, ty, "bitcast {:#} to {ty}", g.variable(Ty::Int(lane_count(ty)))),
        3 => {
            let other = data.ints(g.plain_type().bits());
            g.comparison(other)
        }
        4..7 => comparison(g, data),
        7 | 8 => inst!(g, ty, "xor {:#}, {}", mask(g, data, depth - 1), Val::int(ty, -1)),
        9..12 => {
            let [a, b] = [(); 2].map(|()| mask(g, data, depth - 1));
            inst!(g, ty, "{} {a:#}, {b}", g.pick(LOGIC))
        }
        12 => signs_of_extension(g, data, depth - 1),
        _ => moved_lanes(g, data, depth - 1),
    }
}

fn comparison(g: &mut Generator, data: Ty) -> Val {
    let a = g.variable(data);
    let b = if g.chance(30) { Val::literal(data, "zeroinitializer") } else { g.value(data) };
    if !data.is_float() {
        return g.any_icmp(a, b);
    }
    inst!(g, data.ints(1), "fcmp {} {a:#}, {b}", g.pick(FloatPredicate::ALL).keyword())
}

/// A mask that goes through wide lanes, as in Rust's intrinsics.
fn signs_of_extension(g: &mut Generator, data: Ty, depth: u32) -> Val {
    let wide = data.ints(data.bits());
    let [a, b] = [(); 2].map(|()| mask(g, data, depth));
    let a = inst!(g, wide, "select {a:#}, {:#}, {:#}", Val::int(wide, -1), Val::int(wide, 0));
    let b = inst!(g, wide, "sext {b:#} to {wide}");
    let both = inst!(g, wide, "{} {a:#}, {b}", g.pick(LOGIC));
    let signs = inst!(g, wide, "lshr {both:#}, {}", Val::int(wide, i64::from(wide.bits()) - 1));
    inst!(g, data.ints(1), "trunc {signs:#} to {}", data.ints(1))
}

/// A run of lanes from two masks laid end to end, of which one may be zeros: a part, a shift, a
/// concatenation or a padded mask.
fn moved_lanes(g: &mut Generator, data: Ty, depth: u32) -> Val {
    let lanes = lane_count(data);
    let each = g.pick(&[lanes, lanes.div_ceil(2), lanes.div_ceil(4), (2 * lanes).min(64)]);
    let source = Ty::IntVector(each, data.bits());
    let first = mask(g, source, depth);
    let second = if g.chance(50) { Val::int(first.ty, 0) } else { mask(g, source, depth) };
    let [low, high] = g.either_order(first, second);
    let start = if g.chance(50) { 0 } else { g.below(each.into()) as u32 };
    let from = |lane: u32| Val::int(I32, (start + lane).min(2 * each - 1).into());
    let indices = list((0..lanes).map(from));
    inst!(g, data.ints(1), "shufflevector {low:#}, {high:#}, <{lanes} x i32> <{indices}>")
}

/// An operation of which a `select` takes some lanes, and the others from an operand, from zeros or
/// from elsewhere.
fn masked_operation(g: &mut Generator) {
    let ty = data_type(g);
    let mask = mask(g, ty, MAX_DEPTH);
    let [a, b, c] = [g.variable(ty), g.value(ty), g.variable(ty)];
    let computed = match (g.below(8), ty.is_float()) {
        (0, _) => {
            let lanes = lane_count(ty);
            let indices = shuffle_mask(&mut Random::new(g.word()), lanes, lanes);
            let indices = list(indices.into_iter().map(|lane| Val::int(I32, lane.into())));
            inst!(g, ty, "shufflevector {a:#}, {b:#}, <{lanes} x i32> <{indices}>")
        }
        (1 | 2, _) => converted(g, ty),
        (3 | 4, true) => g.intrinsic(ty, "fma", &[ty], &[a, b, c]),
        (_, true) => inst!(g, ty, "{} {a:#}, {b}", g.pick(&["fadd", "fsub", "fmul", "fdiv"])),
        (3, false) => {
            let name = g.pick(&["fshl", "fshr"]);
            g.intrinsic(ty, name, &[ty], &[a, c, b])
        }
        (4, false) => {
            let name = g.pick(&["smax", "umin", "sadd.sat", "usub.sat"]);
            g.intrinsic(ty, name, &[ty], &[a, b])
        }
        (_, false) => g.any_binary(a, b),
    };
    let others = [a, b, c, g.value(ty), Val::literal(ty, "zeroinitializer")];
    let other = g.pick(&others);
    let [if_true, if_false] = if g.chance(80) { [computed, other] } else { [other, computed] };
    let result = inst!(g, ty, "select {mask:#}, {if_true:#}, {if_false:#}");
    g.offer(result);
}

/// A vector of type `ty` that is cast from integers of any width, or read from other lanes.
fn converted(g: &mut Generator, ty: Ty) -> Val {
    let bits = g.plain_type().bits();
    let total = lane_count(ty) * ty.bits();
    if !ty.is_float() && total.is_multiple_of(bits) && g.chance(40) {
        let other = Ty::IntVector(total / bits, bits);
        let [a, b] = [g.variable(other), g.value(other)];
        return inst!(g, ty, "bitcast {:#} to {ty}", g.any_binary(a, b));
    }
    let source = g.variable(ty.ints(bits));
    if ty.is_float() {
        return inst!(g, ty, "{} {source:#} to {ty}", g.pick(&["sitofp", "uitofp"]));
    }
    let extension = g.pick(&["zext", "sext"]);
    g.resize(extension, source, ty)
}

/// A mask as an integer, as a test of all its lanes, or as wider lanes.
fn mask_as_number(g: &mut Generator) {
    let data = data_type(g);
    let mask = mask(g, data, MAX_DEPTH);
    let bits = Ty::Int(lane_count(data));
    let result = if g.chance(25) {
        let lanes = data.ints(g.plain_type().bits());
        inst!(g, lanes, "{} {mask:#} to {lanes}", g.pick(&["zext", "sext"]))
    } else {
        let integer = inst!(g, bits, "bitcast {mask:#} to {bits}");
        let [predicate, all] = [g.pick(&["eq", "ne"]), g.pick(&["0", "-1"])];
        if g.chance(40) { inst!(g, I1, "icmp {predicate} {integer:#}, {all}") } else { integer }
    };
    g.offer(result);
}

/// Bitwise operations on three or four vectors, of which each result has one use.
fn bitwise_tree(g: &mut Generator) {
    fn tree(g: &mut Generator, leaves: &[Val], depth: u32) -> Val {
        if depth == 0 || g.chance(25) {
            return g.pick(leaves);
        }
        let [a, b] = [(); 2].map(|()| tree(g, leaves, depth - 1));
        inst!(g, a.ty, "{} {a:#}, {b}", g.pick(LOGIC))
    }
    let ty = g.vector_type();
    let leaves = [g.variable(ty), g.variable(ty), g.value(ty), g.value(ty), Val::int(ty, -1)];
    let result = tree(g, &leaves, 3);
    g.offer(result);
}

/// `llvm.masked.load` or `llvm.masked.store`.
fn masked_access(g: &mut Generator) {
    let ty = data_type(g);
    let size = u64::from(lane_count(ty) * ty.bits() / 8);
    let is_store = g.chance(50);
    let place = if is_store { g.writable_place(size) } else { g.readable_place(size) };
    let suffix = format!("{}.p0", ty.mangled());
    let pointer = format!("ptr align 1 {}", place.base);
    if is_store {
        store_lanes(g, ty, &format!("store.{suffix}"), "ptr", &pointer);
    } else {
        load_lanes(g, ty, &format!("load.{suffix}"), "ptr", &pointer);
    }
}

/// `llvm.masked.gather` or `llvm.masked.scatter`, on a short table, so that lanes meet.
fn indexed_access(g: &mut Generator) {
    let ty = data_type(g);
    let lanes = lane_count(ty);
    let Region { base, .. } = g.writable_place(TABLE_LENGTH * u64::from(ty.bits() / 8));
    let index_type = ty.ints(g.pick(&[I32, I64]).bits());
    let indices = g.bounded(index_type, TABLE_LENGTH);
    // No `Ty` is a vector of pointers, so only the name of this value is used.
    let pointers = inst!(g, index_type, "getelementptr {}, {base:#}, {indices:#}", ty.scalar());
    let pointer_type = format!("<{lanes} x ptr>");
    let pointers = format!("{pointer_type} align 1 {pointers}");
    let suffix = format!("{}.v{lanes}p0", ty.mangled());
    if g.chance(50) {
        store_lanes(g, ty, &format!("scatter.{suffix}"), &pointer_type, &pointers);
    } else {
        load_lanes(g, ty, &format!("gather.{suffix}"), &pointer_type, &pointers);
    }
}

fn load_lanes(g: &mut Generator, ty: Ty, name: &str, pointer_type: &str, pointer: &str) {
    let mask = mask(g, ty, 1);
    let others = if g.chance(40) { Val::literal(ty, "zeroinitializer") } else { g.value(ty) };
    g.declare(format!("declare {ty} @llvm.masked.{name}({pointer_type}, {}, {ty})", mask.ty));
    let result = inst!(g, ty, "call {ty} @llvm.masked.{name}({pointer}, {mask:#}, {others:#})");
    g.offer(result);
}

fn store_lanes(g: &mut Generator, ty: Ty, name: &str, pointer_type: &str, pointer: &str) {
    let mask = mask(g, ty, 1);
    let value = g.value(ty);
    let value = g.without_nan(value);
    g.declare(format!("declare void @llvm.masked.{name}({ty}, {pointer_type}, {})", mask.ty));
    emit!(g, "call void @llvm.masked.{name}({value:#}, {pointer}, {mask:#})");
}
