//! What only vectors and aggregates have. Other families do the arithmetic on vectors.

use super::{Template, template};
use crate::generate::Feature::{Aggregates, Vectors};
use crate::generate::operands::AGGREGATES;
use crate::generate::syntax::{I32, Ty, Val, list};
use crate::generate::writer::Generator;

pub const TEMPLATES: &[Template] = &[
    template(lanes, 8, &["simplify"]).needing(Vectors),
    template(shuffle, 10, &["simplify"]).needing(Vectors),
    template(reduction, 4, &[]).needing(Vectors),
    template(bitcast, 6, &["simplify"]).needing(Vectors),
    template(members, 12, &["simplify", "sccp"]).needing(Aggregates),
];

fn lanes(g: &mut Generator) {
    let ty = g.vector_type();
    let (vector, count) = (g.value(ty), ty.lanes().unwrap_or(1).into());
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
    let from =
        g.existing(|ty| ty.lanes().is_some()).map_or_else(|| g.vector_type(), |vector| vector.ty);
    let count = from.lanes().unwrap_or(1);
    let length = g.pick(&[count, count, count, count.div_ceil(2), (2 * count).min(32), 4]);
    let (pattern, start) = (g.below(8), g.below(count.into()) as u32);
    let source = |lane: u32| match pattern {
        0 => start,
        1 => start + lane,
        2 => (length - 1 - lane) % count,
        3 => lane / 2 + lane % 2 * count + start % 2 * count / 2,
        4 => 2 * lane + start % 2,
        5 => lane + g.pick(&[0, count]),
        6 => g.below(count.into()) as u32,
        _ => g.word() as u32,
    };
    let mask =
        list((0..length).map(source).map(|index| Val::int(I32, (index % (2 * count)).into())));
    let ty = if from.is_float() {
        Ty::Floats(length, from.bits())
    } else {
        Ty::Ints(length, from.bits())
    };
    let result = inst!(
        g,
        ty,
        "shufflevector {:#}, {:#}, <{length} x i32> <{mask}>",
        g.variable(from),
        g.value(from)
    );
    g.offer(result);
}

fn reduction(g: &mut Generator) {
    let ty = g.vector_type();
    let (vector, op) = (
        g.variable(ty),
        g.pick(&["add", "mul", "and", "or", "xor", "smax", "smin", "umax", "umin"]),
    );
    let result = g.intrinsic(ty.scalar(), &format!("vector.reduce.{op}"), &[ty], &[vector]);
    g.offer(result);
}

fn bitcast(g: &mut Generator) {
    let ty = g.vector_type();
    let vector = if g.chance(30) { g.comparison(ty) } else { g.variable(ty) };
    let (total, bits) = (ty.lanes().unwrap_or(1) * vector.ty.bits(), g.plain_type().bits());
    let other = if total.is_multiple_of(bits) && g.chance(70) {
        Ty::Ints(total / bits, bits)
    } else {
        Ty::Int(total)
    };
    let (value, to) = if g.chance(70) { (vector, other) } else { (g.variable(other), vector.ty) };
    let result = inst!(g, to, "bitcast {value:#} to {to}");
    g.offer(result);
}

fn members(g: &mut Generator) {
    let ty = g
        .existing(|ty| !ty.members().is_empty())
        .map_or_else(|| g.pick(AGGREGATES), |whole| whole.ty);
    let (mut member, mut path) = (ty, Vec::new());
    while !member.members().is_empty() && (path.is_empty() || g.chance(70)) {
        path.push(g.below(member.members().len() as u64) as usize);
        member = member.members()[path[path.len() - 1]];
    }
    let (whole, path) = (g.value(ty), list(path));
    let result = match g.below(3) {
        0 => inst!(g, member, "extractvalue {whole:#}, {path}"),
        1 => inst!(g, ty, "insertvalue {whole:#}, {:#}, {path}", g.value(member)),
        _ => ty.members().into_iter().enumerate().fold(
            Val::word(ty, "poison"),
            |built, (index, member)| {
                let part = if g.chance(60) {
                    inst!(g, member, "extractvalue {whole:#}, {index}")
                } else {
                    g.value(member)
                };
                inst!(g, ty, "insertvalue {built:#}, {part:#}, {index}")
            },
        ),
    };
    g.offer(result);
}
