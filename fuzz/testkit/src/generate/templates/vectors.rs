//! What only vectors and aggregates have. Other families do the arithmetic on vectors.

use super::{Template, template};
use crate::generate::Feature::{Aggregates, Vectors};
use crate::generate::operands::AGGREGATES;
use crate::generate::syntax::{I32, Ty, Val, list};
use crate::generate::writer::Generator;
use crate::{Random, shuffle_mask};

pub const TEMPLATES: &[Template] = &[
    template(lanes, 8, &["simplify"]).needing(Vectors),
    template(shuffle, 10, &["simplify"]).needing(Vectors),
    template(reduction, 4, &[]).needing(Vectors),
    template(bitcast, 6, &["simplify"]).needing(Vectors),
    template(members, 12, &["simplify", "sccp"]).needing(Aggregates),
];

/// Reads or writes one lane, by a constant or a variable index.
fn lanes(g: &mut Generator) {
    let ty = g.vector_type();
    let vector = g.value(ty);
    let count = ty.lanes().unwrap_or(1).into();
    let index =
        if g.chance(75) { Val::int(I32, g.below(count) as i64) } else { g.bounded(I32, count) };
    let result = if g.chance(50) {
        inst!(g, ty.scalar(), "extractelement {vector:#}, {index:#}")
    } else {
        inst!(g, ty, "insertelement {vector:#}, {:#}, {index:#}", g.value(ty.scalar()))
    };
    g.offer(result);
}

fn shuffle(g: &mut Generator) {
    let from = match g.existing(Ty::is_vector) {
        Some(vector) => vector.ty,
        None => g.vector_type(),
    };
    let count = from.lanes().unwrap_or(1);
    let length = g.pick(&[count, count, count, count.div_ceil(2), (2 * count).min(64), 4]);
    let mask = shuffle_mask(&mut Random::new(g.word()), count, length);
    let mask = list(mask.into_iter().map(|lane| Val::int(I32, lane.into())));
    let ty = if from.is_float() {
        Ty::FloatVector(length, from.bits())
    } else {
        Ty::IntVector(length, from.bits())
    };
    let first = g.variable(from);
    let second = g.value(from);
    let result = inst!(g, ty, "shufflevector {first:#}, {second:#}, <{length} x i32> <{mask}>");
    g.offer(result);
}

fn reduction(g: &mut Generator) {
    let ty = g.vector_type();
    let vector = g.variable(ty);
    let op = g.pick(&["add", "mul", "and", "or", "xor", "smax", "smin", "umax", "umin"]);
    let result = g.intrinsic(ty.scalar(), &format!("vector.reduce.{op}"), &[ty], &[vector]);
    g.offer(result);
}

/// A vector or a mask as other lanes or as one integer, or the other way round.
fn bitcast(g: &mut Generator) {
    let ty = g.vector_type();
    let vector = if g.chance(30) { g.comparison(ty) } else { g.variable(ty) };
    let total = ty.lanes().unwrap_or(1) * vector.ty.bits();
    let bits = g.plain_type().bits();
    let other = if total.is_multiple_of(bits) && g.chance(70) {
        Ty::IntVector(total / bits, bits)
    } else {
        Ty::Int(total)
    };
    let (value, to) = if g.chance(70) { (vector, other) } else { (g.variable(other), vector.ty) };
    let result = inst!(g, to, "bitcast {value:#} to {to}");
    g.offer(result);
}

/// Reads or writes a member of an aggregate, or builds one from the members of another.
fn members(g: &mut Generator) {
    let ty = match g.existing(Ty::is_aggregate) {
        Some(whole) => whole.ty,
        None => g.pick(AGGREGATES),
    };
    let mut member = ty;
    let mut path = Vec::new();
    while member.is_aggregate() && (path.is_empty() || g.chance(70)) {
        let members = member.members();
        let index = g.index_below(members.len());
        path.push(index);
        member = members[index];
    }
    let path = list(path);
    let whole = g.value(ty);
    let result = match g.below(3) {
        0 => inst!(g, member, "extractvalue {whole:#}, {path}"),
        1 => inst!(g, ty, "insertvalue {whole:#}, {:#}, {path}", g.value(member)),
        _ => rebuild(g, whole),
    };
    g.offer(result);
}

/// A copy of an aggregate, member by member, in which some are replaced.
fn rebuild(g: &mut Generator, whole: Val) -> Val {
    let mut built = Val::literal(whole.ty, "poison");
    for (index, ty) in whole.ty.members().into_iter().enumerate() {
        let member = if g.chance(60) {
            inst!(g, ty, "extractvalue {whole:#}, {index}")
        } else {
            g.value(ty)
        };
        built = inst!(g, whole.ty, "insertvalue {built:#}, {member:#}, {index}");
    }
    built
}
