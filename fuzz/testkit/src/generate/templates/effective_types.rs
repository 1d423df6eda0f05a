//! Storage that is used again at another type, as C allows of allocated memory.
//!
//! Type tags promise only that a load does not read what a store of another type wrote. They leave
//! every store in its place. The accesses here are drawn at random and tried out, and each load
//! gets a tag that fits what it will find.

use super::{Template, template};
use crate::generate::memory::Region;
use crate::generate::syntax::{I8, I16, I32, I64, Ty, Val};
use crate::generate::writer::Generator;

pub const TEMPLATES: &[Template] = &[
    template(reuse_in_loop, 4, &["loop-idiom", "loop-vectorize", "licm", "loop-forward", "gvn"]),
    template(
        reuse_in_line,
        2,
        &["simplify", "gvn", "dse", "sink", "if-convert", "load-combine", "memcpy"],
    ),
];

/// How many elements an access may lie past the counter's.
const MAX_SHIFT: u64 = 3;

/// A type of the source language. All but `Char` are as wide as an element, and exclude each other.
#[derive(Clone, Copy, PartialEq)]
enum SourceType {
    Char,
    Scalar(&'static str),
    /// The only member of a struct, which has the first scalar type.
    Member(&'static str),
}

const FIRST_SCALAR: SourceType = SourceType::Scalar("first");

impl SourceType {
    fn random(g: &mut Generator) -> Self {
        match g.below(12) {
            0 => Self::Char,
            1 | 2 => Self::Member(g.pick(&["one", "another"])),
            _ => Self::Scalar(g.pick(&["first", "second", "third"])),
        }
    }

    fn node(self) -> String {
        match self {
            Self::Char => r#"!{!"char", !{!"root"}, i64 0}"#.into(),
            Self::Scalar(name) => format!(r#"!{{!"{name}", {}, i64 0}}"#, Self::Char.node()),
            Self::Member(name) => format!(r#"!{{!"{name}", {}, i64 0}}"#, FIRST_SCALAR.node()),
        }
    }

    fn scalar(self) -> Self {
        if let Self::Member(_) = self { FIRST_SCALAR } else { self }
    }

    fn tag(self) -> String {
        format!("!tbaa !{{{}, {}, i64 0}}", self.node(), self.scalar().node())
    }

    /// Whether a load of this type may read what a store of the other wrote.
    fn reads(self, written: Self) -> bool {
        [self, written].contains(&Self::Char)
            || self == written
            || self == written.scalar()
            || self.scalar() == written
    }
}

#[derive(Clone, Copy)]
struct Access {
    is_store: bool,
    source_type: SourceType,
    /// Which of the pointers to the storage it goes through.
    view: usize,
    /// It touches this element, plus the loop's counter if it moves.
    shift: u64,
    moves: bool,
    /// What must hold for it to run.
    guard: Option<Val>,
}

/// Accesses to an array, through pointers that no pass can tell to be equal.
struct Plan {
    element: Ty,
    storage: Region,
    views: [Val; 3],
    accesses: Vec<Access>,
}

impl Plan {
    fn new(g: &mut Generator, trips: u64) -> Self {
        let element = g.pick(&[I8, I16, I32, I32, I64, I64]);
        let storage = g.local_region((trips + MAX_SHIFT) * g.size_of(element));
        let mut views = [storage.base; 3];
        let mut last = storage.base;
        for view in &mut views {
            last = g.opaque(last);
            *view = last;
        }
        Self { element, storage, views, accesses: Vec::new() }
    }

    /// Adds an access. Most have a view of their own.
    fn add(&mut self, g: &mut Generator, is_store: bool, moves: bool, most_shift: u64) {
        let view = if g.chance(75) { self.accesses.len() % self.views.len() } else { 0 };
        let shift = if g.chance(50) { 0 } else { g.below(most_shift + 1) };
        let guard = g.chance(8).then(|| g.condition());
        self.accesses.push(Access {
            is_store,
            source_type: SourceType::random(g),
            view,
            shift,
            moves,
            guard,
        });
    }

    /// Adds a store that takes the place of the last one, by another pointer.
    fn overwrite(&mut self, g: &mut Generator) {
        let Some(&last) = self.accesses.iter().rfind(|access| access.is_store) else { return };
        // A store that may not run stays in its loop while others leave it. Two that take turns can
        // both leave.
        let take_turns = !last.moves && g.chance(40);
        let guard = (!last.moves && !take_turns).then(|| g.condition());
        let view = (last.view + 1) % self.views.len();
        self.accesses.push(Access { source_type: SourceType::random(g), view, guard, ..last });
        if take_turns {
            self.accesses.push(last);
        }
    }

    /// Gives another type to each load that could find bytes that it may not read.
    fn fit_loads(&mut self, trips: u64) {
        // The types that each element may have, and that each access may find.
        let mut types = vec![Vec::new(); (trips + MAX_SHIFT) as usize];
        let mut found = vec![Vec::new(); self.accesses.len()];
        for trip in 0..trips {
            for (access, found) in self.accesses.iter().zip(&mut found) {
                let possible =
                    &mut types[(access.shift + if access.moves { trip } else { 0 }) as usize];
                if !access.is_store {
                    found.extend_from_slice(possible);
                    continue;
                }
                possible.retain(|&old| access.guard.is_some() && old != access.source_type);
                possible.push(access.source_type);
            }
        }
        for (access, found) in self.accesses.iter_mut().zip(found) {
            let fits =
                |candidate: &SourceType| found.iter().all(|&written| candidate.reads(written));
            let fitting = [access.source_type].into_iter().chain(found.iter().copied()).find(fits);
            access.source_type = fitting.unwrap_or(SourceType::Char);
        }
    }

    /// Writes the accesses, and returns `total` with all that they load added.
    fn write(&self, g: &mut Generator, counter: Option<Val>, filler: Val, mut total: Val) -> Val {
        let (ty, stride) = (self.element, g.size_of(self.element));
        let mut loaded = filler;
        for access in &self.accesses {
            let mut address = self.views[access.view];
            if let Some(counter) = counter.filter(|_| access.moves) {
                address = g.element("inbounds", address, stride, counter);
            }
            if access.shift > 0 {
                address = g.offset("inbounds", address, (access.shift * stride) as i64);
            }
            let place = format!(
                "{address:#}, align {}, {}",
                self.storage.align_at(stride),
                access.source_type.tag()
            );
            let value = match g.below(7) {
                0..3 => Val::int(ty, g.pick(&[0, -1])),
                3 => filler,
                4 => loaded,
                _ => counter.map_or(total, |counter| g.convert(counter, ty)),
            };
            let mut run = |g: &mut Generator| {
                if access.is_store {
                    emit!(g, "store {value:#}, {place}");
                    return vec![filler];
                }
                vec![inst!(g, ty, "load {ty}, {place}")]
            };
            let result = match access.guard {
                Some(guard) => g.triangle(guard, &[filler], &mut run)[0],
                None => run(g)[0],
            };
            if !access.is_store {
                loaded = result;
                total = inst!(g, ty, "add {total:#}, {loaded}");
            }
        }
        total
    }

    /// Adds the first elements to the checksum, by loads without a tag.
    fn check_storage(&self, g: &mut Generator) {
        let stride = g.size_of(self.element);
        for offset in (0..=MAX_SHIFT).map(|index| index * stride) {
            let place =
                self.storage.at(g.offset("inbounds", self.storage.base, offset as i64), offset);
            let value = g.load(self.element, place);
            g.check(value);
        }
    }
}

/// Streams that follow each other through the storage, and cells that stay in place.
fn reuse_in_loop(g: &mut Generator) {
    let wanted = g.pick(&[5, 19, 37]);
    let (count, trips) = g.trip_count(wanted);
    let mut plan = Plan::new(g, trips);
    let moving_percent = g.pick(&[100, 100, 100, 50, 0, 0]);
    let is_overwritten = g.chance(50);
    for index in 0..g.between(2, 3) - i64::from(is_overwritten) {
        let (is_store, moves) = (index == 0 || g.chance(50), g.chance(moving_percent));
        plan.add(g, is_store, moves, MAX_SHIFT);
    }
    g.shuffle(&mut plan.accesses);
    if is_overwritten {
        plan.overwrite(g);
    }
    plan.fit_loads(trips);
    let (filler, zero) = (g.value(plan.element), Val::int(plan.element, 0));
    let total = g.for_loop((count, trips), &[zero], &mut |g, index, carried| {
        vec![plan.write(g, Some(index), filler, carried[0])]
    });
    g.offer(total[0]);
    plan.check_storage(g);
}

fn reuse_in_line(g: &mut Generator) {
    let mut plan = Plan::new(g, 1);
    for _ in 0..g.between(3, 7) {
        let is_store = g.chance(60);
        plan.add(g, is_store, false, 1);
    }
    plan.fit_loads(1);
    let (filler, start) = (g.value(plan.element), g.value(plan.element));
    let total = plan.write(g, None, filler, start);
    g.offer(total);
    plan.check_storage(g);
}
