//! Storage that is used again at another type, as C allows of allocated memory.
//!
//! TBAA tags say only that a load does not read what a store of another type wrote. They leave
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
/// How many pointers to the storage there are.
const VIEWS: usize = 3;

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

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Load,
    Store,
}

impl Direction {
    fn random(g: &mut Generator, store_percent: u64) -> Self {
        if g.chance(store_percent) { Self::Store } else { Self::Load }
    }
}

/// How the address changes from one iteration to the next.
#[derive(Clone, Copy, PartialEq)]
enum Stride {
    Invariant,
    Consecutive,
}

#[derive(Clone, Copy)]
struct Access {
    direction: Direction,
    source_type: SourceType,
    /// Which of the pointers to the storage it goes through.
    view: usize,
    /// It touches this element, plus the loop's counter if it is consecutive.
    shift: u64,
    stride: Stride,
    /// What must hold for it to run.
    guard: Option<Val>,
}

/// Accesses to an array, through pointers that no pass can tell to be equal.
struct AccessList {
    element: Ty,
    storage: Region,
    views: [Val; VIEWS],
    accesses: Vec<Access>,
}

impl AccessList {
    fn new(g: &mut Generator, trips: u64) -> Self {
        let element = g.pick(&[I8, I16, I32, I32, I64, I64]);
        let storage = g.local_region((trips + MAX_SHIFT) * g.size_of(element));
        let mut views = [storage.base; VIEWS];
        let mut last = storage.base;
        for view in &mut views {
            last = g.opaque(last);
            *view = last;
        }
        Self { element, storage, views, accesses: Vec::new() }
    }

    /// Adds an access. Most have a view of their own.
    fn add(&mut self, g: &mut Generator, direction: Direction, stride: Stride, max_shift: u64) {
        let view = if g.chance(75) { self.accesses.len() % VIEWS } else { 0 };
        let shift = if g.chance(50) { 0 } else { g.below(max_shift + 1) };
        let guard = if g.chance(8) { Some(g.condition()) } else { None };
        let source_type = SourceType::random(g);
        self.accesses.push(Access { direction, source_type, view, shift, stride, guard });
    }

    /// Adds a store that takes the place of the last one, by another pointer.
    fn overwrite(&mut self, g: &mut Generator) {
        let last_store = self.accesses.iter().rfind(|access| access.direction == Direction::Store);
        let Some(&last) = last_store else { return };
        // A store that may not run stays in its loop while others leave it. Two that take turns can
        // both leave.
        let is_invariant = last.stride == Stride::Invariant;
        let take_turns = is_invariant && g.chance(40);
        let guard = if is_invariant && !take_turns { Some(g.condition()) } else { None };
        let view = (last.view + 1) % VIEWS;
        self.accesses.push(Access { source_type: SourceType::random(g), view, guard, ..last });
        if take_turns {
            self.accesses.push(last);
        }
    }

    /// Gives another type to each load that could find bytes that it may not read.
    fn fit_loads(&mut self, trips: u64) {
        // The types that each element may have, and that each access may find.
        let mut element_types = vec![Vec::new(); (trips + MAX_SHIFT) as usize];
        let mut found = vec![Vec::new(); self.accesses.len()];
        for trip in 0..trips {
            for (access, found) in self.accesses.iter().zip(&mut found) {
                let element = match access.stride {
                    Stride::Invariant => access.shift,
                    Stride::Consecutive => access.shift + trip,
                };
                let possible = &mut element_types[element as usize];
                if access.direction == Direction::Load {
                    found.extend_from_slice(possible);
                    continue;
                }
                if access.guard.is_none() {
                    possible.clear();
                }
                possible.retain(|&old| old != access.source_type);
                possible.push(access.source_type);
            }
        }
        for (access, found) in self.accesses.iter_mut().zip(found) {
            let fits =
                |candidate: SourceType| found.iter().all(|&written| candidate.reads(written));
            if !fits(access.source_type) {
                let fitting = found.iter().copied().find(|&candidate| fits(candidate));
                access.source_type = fitting.unwrap_or(SourceType::Char);
            }
        }
    }

    /// Writes the accesses, and returns `total` with all that they load added.
    fn write(&self, g: &mut Generator, counter: Option<Val>, filler: Val, mut total: Val) -> Val {
        let ty = self.element;
        let size = g.size_of(ty);
        let align = self.storage.align_at(size);
        let mut loaded = filler;
        for access in &self.accesses {
            let mut address = self.views[access.view];
            if access.stride == Stride::Consecutive
                && let Some(counter) = counter
            {
                address = g.element("inbounds", address, size, counter);
            }
            if access.shift > 0 {
                address = g.offset("inbounds", address, (access.shift * size) as i64);
            }
            let place = format!("{address:#}, align {align}, {}", access.source_type.tag());
            let value = match (g.below(7), counter) {
                (0..3, _) => Val::int(ty, g.pick(&[0, -1])),
                (3, _) => filler,
                (4, _) => loaded,
                (_, Some(counter)) => g.convert(counter, ty),
                (_, None) => total,
            };
            let write_access = |g: &mut Generator| match access.direction {
                Direction::Load => inst!(g, ty, "load {ty}, {place}"),
                Direction::Store => {
                    emit!(g, "store {value:#}, {place}");
                    filler
                }
            };
            let result = match access.guard {
                Some(guard) => g.triangle(guard, &[filler], |g| vec![write_access(g)])[0],
                None => write_access(g),
            };
            if access.direction == Direction::Load {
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
            let place = g.subregion(self.storage, offset);
            let value = g.load(self.element, place);
            g.add_to_checksum(value);
        }
    }
}

/// Consecutive accesses that follow each other through the storage, and loop-invariant ones.
fn reuse_in_loop(g: &mut Generator) {
    let wanted = g.pick(&[5, 19, 37]);
    let count = g.trip_count(wanted);
    let mut list = AccessList::new(g, count.max);
    let consecutive_percent = g.pick(&[100, 100, 100, 50, 0, 0]);
    let is_overwritten = g.chance(50);
    let accesses = if is_overwritten { g.between(1, 2) } else { g.between(2, 3) };
    for index in 0..accesses {
        let direction = if index == 0 { Direction::Store } else { Direction::random(g, 50) };
        let stride =
            if g.chance(consecutive_percent) { Stride::Consecutive } else { Stride::Invariant };
        list.add(g, direction, stride, MAX_SHIFT);
    }
    g.shuffle(&mut list.accesses);
    if is_overwritten {
        list.overwrite(g);
    }
    list.fit_loads(count.max);
    let filler = g.value(list.element);
    let total = g.for_loop(count, &[Val::int(list.element, 0)], |g, index, carried| {
        vec![list.write(g, Some(index), filler, carried[0])]
    });
    g.offer(total[0]);
    list.check_storage(g);
}

/// Accesses to two elements, in straight-line code.
fn reuse_in_line(g: &mut Generator) {
    let mut list = AccessList::new(g, 1);
    for _ in 0..g.between(3, 7) {
        let direction = Direction::random(g, 60);
        list.add(g, direction, Stride::Invariant, 1);
    }
    list.fit_loads(1);
    let filler = g.value(list.element);
    let start = g.value(list.element);
    let total = list.write(g, None, filler, start);
    g.offer(total);
    list.check_storage(g);
}
