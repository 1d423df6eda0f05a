//! Cuts each slot into pieces, and decides which become variables.
//!
//! A slot is cut wherever an access starts or ends, except inside a scalar. An integer that covers
//! the start of another scalar is only a way to move several at once, and is cut like a copy.

use std::ops::Range;

use cranelift_entity::{EntitySet, SecondaryMap};
use gepard_ir::{Block, Context, Function, Op, Type};
use rustc_hash::FxHashSet;

use super::survey::{Action, Escape, Event, Place, Slot, Survey, Usage};
use crate::bytes::{self, has_plain_bytes, integer_of};
use crate::variables::{Variable, Variables};

/// Bytes that are only copied become variables of this size, so that copies move whole registers.
const WORD: u32 = 8;
/// The most such bytes between the scalars of a slot that become variables; without any scalar, one
/// word does.
const MAX_GAP: u32 = 2 * WORD;
/// The most members of an aggregate that is loaded or stored whole.
const MAX_MEMBERS: usize = 256;
/// The most pieces that one copy or fill may turn into.
const MAX_PIECES_PER_EVENT: usize = 128;
/// How many shapes may travel along copies, for each that the code has itself.
const TRAVEL_FACTOR: usize = 24;

/// Some bytes of a slot that are accessed together.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Shape {
    slot: Slot,
    start: u32,
    end: u32,
    /// `None` for a copy or fill.
    ty: Option<Type>,
}

/// A copy between slots, in either direction.
#[derive(Clone, Copy)]
struct Link {
    near: Place,
    far: Place,
    size: u32,
}

#[derive(Clone, Copy)]
pub enum Home {
    Variable(Variable, Type),
    Memory { is_read: bool, is_written: bool },
}

#[derive(Clone, Copy)]
pub struct Piece {
    pub start: u32,
    pub end: u32,
    pub home: Home,
}

impl Piece {
    /// Whether it stays in memory, and something that is written there may be read.
    pub fn needs_memory(&self) -> bool {
        matches!(self.home, Home::Memory { is_read: true, is_written: true })
    }
}

#[derive(Default)]
pub struct Partition {
    /// The pieces of each slot, in order and without holes.
    pieces: Vec<Piece>,
    of_slot: SecondaryMap<Slot, Range<u32>>,
    /// The slots of which some piece stays in memory.
    in_memory: EntitySet<Slot>,
    shapes: Vec<Shape>,
    known: FxHashSet<Shape>,
    links: Vec<Link>,
    cuts: Vec<u32>,
}

impl Partition {
    /// Cuts the slots that do not escape, and tells `variables` of every access. Slots that cannot
    /// be cut escape.
    pub fn compute(
        &mut self,
        func: &Function,
        cx: &Context,
        survey: &mut Survey,
        variables: &mut Variables,
    ) {
        self.pieces.clear();
        self.of_slot.clear();
        self.in_memory.clear();
        self.of_slot.resize(survey.slots.len());
        let mut has_mixed = false;
        for (slot, data) in survey.slots.iter().filter(|(_, data)| data.escape == Escape::No) {
            has_mixed |= data.usage == Usage::Mixed;
            if let Usage::Uniform(ty) = data.usage {
                self.of_slot[slot] = self.pieces.len() as u32..self.pieces.len() as u32 + 1;
                self.add_variable(variables, 0..cx.store_size(ty) as u32, ty);
            }
        }
        if has_mixed {
            self.cut_mixed_slots(func, cx, survey, variables);
        }
        for event in &survey.events {
            if let Some(block) = func.block_of(event.inst) {
                self.note(cx, survey, variables, event, block);
            }
        }
        for (slot, data) in survey.slots.iter_mut().filter(|(_, data)| data.usage == Usage::Mixed) {
            let has_variable =
                self.pieces_of(slot).iter().any(|piece| matches!(piece.home, Home::Variable(..)));
            if self.pieces_of(slot).iter().any(Piece::needs_memory) {
                self.in_memory.insert(slot);
                if !has_variable {
                    data.escape = Escape::Yes;
                }
            }
        }
    }

    #[inline]
    pub fn pieces_of(&self, slot: Slot) -> &[Piece] {
        &self.pieces[self.of_slot[slot].start as usize..self.of_slot[slot].end as usize]
    }

    /// The pieces that `size` bytes at `place` touch.
    #[inline]
    pub fn pieces_at(&self, place: Place, size: u32) -> &[Piece] {
        &self.pieces[self.indices_at(place, size)]
    }

    #[inline]
    fn indices_at(&self, Place { slot, offset }: Place, size: u32) -> Range<usize> {
        let (pieces, base) = (self.pieces_of(slot), self.of_slot[slot].start as usize);
        let first = pieces.partition_point(|piece| piece.end <= offset);
        let count =
            pieces[first..].partition_point(|piece| size > 0 && piece.start < offset + size);
        base + first..base + first + count
    }

    /// Whether the alloca is still needed after the slot is split.
    #[inline]
    pub fn needs_memory(&self, slot: Slot) -> bool {
        self.in_memory.contains(slot)
    }

    fn add_variable(
        &mut self,
        variables: &mut Variables,
        Range { start, end }: Range<u32>,
        ty: Type,
    ) {
        self.pieces.push(Piece { start, end, home: Home::Variable(variables.declare(ty), ty) });
    }

    fn cut_mixed_slots(
        &mut self,
        func: &Function,
        cx: &Context,
        survey: &mut Survey,
        variables: &mut Variables,
    ) {
        self.collect_shapes(cx, survey);
        self.add_declared_types(func, cx, survey);
        self.spread_shapes();
        let mut shapes = std::mem::take(&mut self.shapes);
        shapes.sort_by_key(|shape| (shape.slot, shape.start));
        for shapes in shapes.chunk_by(|a, b| a.slot == b.slot) {
            let (slot, first) = (shapes[0].slot, self.pieces.len());
            if survey.is_split(slot) && self.cut(cx, shapes, variables).is_some() {
                self.of_slot[slot] = first as u32..self.pieces.len() as u32;
            }
            let is_shredded = |shape: &Shape| {
                self.indices_at(Place { slot, offset: shape.start }, shape.end - shape.start).len()
                    > MAX_PIECES_PER_EVENT
            };
            if self.of_slot[slot].is_empty() || shapes.iter().any(is_shredded) {
                survey.slots[slot].escape = Escape::Yes;
            }
        }
        self.shapes = shapes;
    }

    fn collect_shapes(&mut self, cx: &Context, survey: &mut Survey) {
        self.shapes.clear();
        self.links.clear();
        self.known.clear();
        for &Event { place, action, .. } in &survey.events {
            let is_open = |place: &Place| {
                survey.is_split(place.slot) && survey.slots[place.slot].usage == Usage::Mixed
            };
            match action {
                Action::Load(ty) | Action::Store(ty) if is_open(&place) => {
                    let mut budget = MAX_MEMBERS;
                    if self.add_members(cx, place, ty, &mut budget).is_none() {
                        survey.slots[place.slot].escape = Escape::Yes;
                    }
                }
                Action::Fill(size) | Action::CopyOut(size) if is_open(&place) => {
                    self.add_shape(place, size, None)
                }
                Action::CopyIn(size, from) => {
                    let (to, from) = (Some(place).filter(is_open), from.filter(is_open));
                    [to, from]
                        .into_iter()
                        .flatten()
                        .for_each(|place| self.add_shape(place, size, None));
                    if let Some((near, far)) = to.zip(from) {
                        self.links.extend([
                            Link { near, far, size },
                            Link { near: far, far: near, size },
                        ]);
                    }
                }
                _ => {}
            }
        }
    }

    /// A slot that is declared as a vector, and only ever copied, is taken to be one.
    fn add_declared_types(&mut self, func: &Function, cx: &Context, survey: &Survey) {
        for (slot, data) in
            survey.slots.iter().filter(|(_, data)| data.escape == Escape::No && !data.is_loaded)
        {
            if let (Op::Alloca { element, .. }, Usage::Mixed) = (func.op(data.alloca), data.usage)
                && element.is_vector()
            {
                self.add_shape(
                    Place { slot, offset: 0 },
                    cx.store_size(element) as u32,
                    Some(element),
                );
            }
        }
    }

    fn add_members(
        &mut self,
        cx: &Context,
        place: Place,
        ty: Type,
        budget: &mut usize,
    ) -> Option<()> {
        *budget = budget.checked_sub(1)?;
        if !ty.is_aggregate() {
            self.add_shape(place, cx.store_size(ty) as u32, Some(ty));
            return Some(());
        }
        (0..cx.member_count(ty)?).try_for_each(|index| {
            let (member, offset) = cx.member(ty, index)?;
            self.add_members(cx, place.after(offset as u32), member, budget)
        })
    }

    fn add_shape(&mut self, Place { slot, offset }: Place, size: u32, ty: Option<Type>) {
        let shape = Shape { slot, start: offset, end: offset + size, ty };
        if size > 0 && self.known.insert(shape) {
            self.shapes.push(shape);
        }
    }

    /// Gives both ends of each copy the same shapes, so that it becomes assignments between like
    /// variables.
    fn spread_shapes(&mut self) {
        let key = |link: &Link| {
            (link.near.slot, link.near.offset, link.far.slot, link.far.offset, link.size)
        };
        self.links.sort_unstable_by_key(key);
        self.links.dedup_by_key(|link| key(link));
        let (mut next, mut budget) = (0, TRAVEL_FACTOR * (self.shapes.len() + self.links.len()));
        while let Some(&shape) = self.shapes.get(next).filter(|_| budget > 0) {
            next += 1;
            let mut index = self.links.partition_point(|link| link.near.slot < shape.slot);
            while let Some(&Link { near, far, size }) =
                self.links.get(index).filter(|l| l.near.slot == shape.slot)
            {
                (index, budget) = (index + 1, budget.saturating_sub(1));
                let (start, end) =
                    (shape.start.max(near.offset), shape.end.min(near.offset + size));
                if start < end {
                    let ty = shape.ty.filter(|_| (start, end) == (shape.start, shape.end));
                    self.add_shape(far.after(start - near.offset), end - start, ty);
                }
            }
        }
    }

    /// Adds the pieces of the slot that has these shapes, which are sorted by their starts.
    fn cut(&mut self, cx: &Context, shapes: &[Shape], variables: &mut Variables) -> Option<()> {
        self.find_cuts(cx, shapes);
        let max_gap = if shapes.iter().any(|shape| shape.ty.is_some()) { MAX_GAP } else { WORD };
        let mut scalars = shapes.iter().filter_map(|shape| Some((shape, shape.ty?))).peekable();
        let (mut covered, first) = (0, self.pieces.len());
        for index in 1..self.cuts.len() {
            let (start, end) = (self.cuts[index - 1], self.cuts[index]);
            let (mut best, mut is_plain, mut is_alike): (Option<Type>, _, _) =
                (None, true, covered <= start);
            while let Some((shape, ty)) = scalars.next_if(|(shape, _)| shape.start < end) {
                let fits = (shape.start, shape.end) == (start, end);
                is_alike &= fits && best.is_none_or(|best| best == ty);
                is_plain &= has_plain_bytes(cx, ty);
                best =
                    best.into_iter().chain(fits.then_some(ty)).max_by_key(|&ty| preference(cx, ty));
                covered = covered.max(shape.end);
            }
            if covered <= start {
                self.add_gap(variables, start..end, max_gap, first);
                continue;
            }
            let is_moved_as_bytes =
                || shapes.iter().any(|s| s.ty.is_none() && s.start < end && start < s.end);
            if !is_plain && (!is_alike || is_moved_as_bytes())
                || is_plain && u64::from(end - start) > bytes::MAX_BYTES
            {
                return None;
            }
            // A copy moves the bits that an `i1` or the like leaves over too.
            let fills_piece = |ty| cx.layout().bits(ty) == 8 * u64::from(end - start);
            let whole_bytes =
                best.filter(|&ty| fills_piece(ty) || is_alike && !is_moved_as_bytes());
            self.add_variable(
                variables,
                start..end,
                whole_bytes.unwrap_or_else(|| integer_of((end - start).into())),
            );
        }
        Some(())
    }

    fn find_cuts(&mut self, cx: &Context, shapes: &[Shape]) {
        self.cuts.clear();
        self.cuts.extend(shapes.iter().flat_map(|shape| [shape.start, shape.end]));
        self.cuts.sort_unstable();
        self.cuts.dedup();
        let is_container = |index: usize, shape: &Shape, ty: Type| {
            let mut inside = shapes[index..].iter().take_while(|other| other.start < shape.end);
            let has_whole_bytes = ty.is_int() && cx.layout().bits(ty).is_multiple_of(8);
            has_whole_bytes && inside.any(|other| other.ty.is_some() && other.start > shape.start)
        };
        let is_solid = |&(index, shape): &(usize, &Shape)| {
            shape.ty.is_some_and(|ty| !is_container(index, shape, ty))
        };
        let (mut solids, mut covered) = (shapes.iter().enumerate().filter(is_solid).peekable(), 0);
        self.cuts.retain(|&cut| {
            while let Some((_, solid)) = solids.next_if(|(_, solid)| solid.start < cut) {
                covered = covered.max(solid.end);
            }
            covered <= cut
        });
    }

    /// Adds pieces for bytes that no scalar access touches. Pieces from `first` on belong to the
    /// same slot.
    fn add_gap(
        &mut self,
        variables: &mut Variables,
        Range { mut start, end }: Range<u32>,
        max_gap: u32,
        first: usize,
    ) {
        if end - start <= max_gap {
            while start < end {
                let stop =
                    if end - start <= WORD { end } else { (start + 1).next_multiple_of(WORD) };
                self.add_variable(variables, start..stop, integer_of((stop - start).into()));
                start = stop;
            }
        } else if let Some(last @ Piece { home: Home::Memory { .. }, .. }) =
            self.pieces[first..].last_mut()
        {
            last.end = end;
        } else {
            self.pieces.push(Piece {
                start,
                end,
                home: Home::Memory { is_read: false, is_written: false },
            });
        }
    }

    /// Records what an event reads and writes.
    #[inline]
    fn note(
        &mut self,
        cx: &Context,
        survey: &Survey,
        variables: &mut Variables,
        event: &Event,
        block: Block,
    ) {
        let Event { place, action, .. } = *event;
        if let Action::CopyIn(size, Some(from)) = action
            && survey.is_split(from.slot)
        {
            self.note_bytes(variables, block, from, size, false);
        }
        if !survey.is_split(place.slot) {
            return;
        }
        match (action, self.pieces_of(place.slot)) {
            (Action::Mention, _) => {}
            (Action::LifetimeStart, pieces) => {
                variables_of(pieces).for_each(|v| variables.note_write(v, block))
            }
            (Action::Load(_), &[Piece { home: Home::Variable(only, _), .. }]) => {
                variables.note_read(only, block)
            }
            (Action::Store(ty), &[Piece { home: Home::Variable(only, own), .. }]) if ty == own => {
                variables.note_write(only, block);
            }
            (Action::Load(ty) | Action::Store(ty), _) => {
                self.note_members(
                    cx,
                    variables,
                    block,
                    place,
                    ty,
                    matches!(action, Action::Store(_)),
                );
            }
            (Action::Fill(size) | Action::CopyIn(size, _), _) => {
                self.note_bytes(variables, block, place, size, true)
            }
            (Action::CopyOut(size), _) => self.note_bytes(variables, block, place, size, false),
        }
    }

    fn note_members(
        &mut self,
        cx: &Context,
        variables: &mut Variables,
        block: Block,
        at: Place,
        ty: Type,
        writes: bool,
    ) {
        if !ty.is_aggregate() {
            return self.note_bytes(variables, block, at, cx.store_size(ty) as u32, writes);
        }
        for (member, offset) in (0..).map_while(|index| cx.member(ty, index)) {
            self.note_members(cx, variables, block, at.after(offset as u32), member, writes);
        }
    }

    fn note_bytes(
        &mut self,
        variables: &mut Variables,
        block: Block,
        place: Place,
        size: u32,
        writes: bool,
    ) {
        let indices = self.indices_at(place, size);
        for piece in &mut self.pieces[indices] {
            match &mut piece.home {
                Home::Memory { is_read, is_written } => {
                    *(if writes { is_written } else { is_read }) = true
                }
                &mut Home::Variable(variable, _) => {
                    if !writes || piece.start < place.offset || piece.end > place.offset + size {
                        variables.note_read(variable, block);
                    }
                    if writes {
                        variables.note_write(variable, block);
                    }
                }
            }
        }
    }
}

/// The variables among some pieces.
#[inline]
pub fn variables_of(pieces: &[Piece]) -> impl Iterator<Item = Variable> {
    pieces.iter().filter_map(|piece| {
        if let Home::Variable(variable, _) = piece.home { Some(variable) } else { None }
    })
}

/// Of the types that a piece is accessed with, the one that says most about it wins.
fn preference(cx: &Context, ty: Type) -> (bool, u64, bool, bool) {
    (ty.is_vector(), cx.layout().bits(ty), ty.is_pointer(), ty.is_float())
}
