//! Turns the accesses of split slots into reads and writes of variables.

use gepard_analysis::DomTree;
use gepard_edit::Rewriter;
use gepard_ir::{Align, BinOp, Constant, Context, Flags, Function, Op, Type, Value};

use super::partition::{Home, Partition, Piece, variables_of};
use super::survey::{Action, Event, Place, Survey};
use crate::bytes::{self, integer_of};
use crate::transfer::Transfer;
use crate::variables::Variables;

pub fn apply(
    func: &mut Function,
    cx: &Context,
    dom: &DomTree,
    survey: &Survey,
    partition: &Partition,
    variables: &mut Variables,
) {
    func.drop_debug_records_of(|value| {
        survey
            .slot_of(value)
            .is_some_and(|slot| survey.is_split(slot) && !survey.slots[slot].is_shown)
    });
    let mut promoter = Promoter { rw: Rewriter::new(func, cx), survey, partition, variables };
    let mut events = survey.events.iter().peekable();
    for &block in dom.preorder() {
        promoter.variables.enter(dom, block);
        while let Some(event) =
            events.next_if(|event| promoter.rw.func.block_of(event.inst) == Some(block))
        {
            promoter.rewrite(event);
        }
        promoter.variables.leave(promoter.rw.func, block);
    }
    variables.fill_phis(func);
    for (slot, data) in &survey.slots {
        if survey.is_split(slot) && !data.is_shown && !partition.needs_memory(slot) {
            func.remove(data.alloca);
        }
    }
}

struct Promoter<'a> {
    rw: Rewriter<'a>,
    survey: &'a Survey,
    partition: &'a Partition,
    variables: &'a mut Variables,
}

/// One end of a copy.
#[derive(Clone, Copy)]
struct End {
    pointer: Value,
    align: Align,
    /// Where it is, if that is in a split slot.
    place: Option<Place>,
}

/// What one end of a copy has at some offset.
#[derive(Clone, Copy, PartialEq)]
enum Stretch {
    /// A variable, with its type if the stretch is all of it.
    Variable(Place, Option<Type>),
    Memory,
    /// Bytes that are never read, or never written.
    Idle,
}

impl Promoter<'_> {
    #[inline]
    fn rewrite(&mut self, &Event { inst, place, action }: &Event) {
        let split = |place: Place| Some(place).filter(|place| self.survey.is_split(place.slot));
        self.rw.move_to(inst);
        match (action, split(place)) {
            (Action::CopyIn(size, from), to) if to.is_some() || from.and_then(split).is_some() => {
                self.copy(inst, to, from.and_then(split), size);
            }
            (_, None) | (Action::CopyIn(..), _) => return,
            (Action::Load(ty), _) => {
                let value = self.load(place, ty);
                self.rw.func.replace_uses(inst, value);
            }
            (Action::Store(_), _) => self.store(place, self.rw.func.operand(inst, 0)),
            (Action::CopyOut(size), from) => self.copy(inst, None, from, size),
            (Action::Fill(size), _) => self.fill(inst, place, size),
            (Action::LifetimeStart | Action::Mention, _) => {
                if matches!(action, Action::LifetimeStart) {
                    variables_of(self.partition.pieces_of(place.slot))
                        .for_each(|v| self.variables.forget(v));
                }
                if self.partition.needs_memory(place.slot) {
                    return;
                }
            }
        }
        if matches!(action, Action::Load(_))
            || !self.survey.slots[place.slot].is_shown
            || split(place).is_none()
        {
            self.rw.func.remove(inst);
        }
    }

    #[inline]
    fn load(&mut self, place: Place, ty: Type) -> Value {
        match *self.partition.pieces_of(place.slot) {
            [Piece { home: Home::Variable(only, own), .. }] if own == ty => {
                self.variables.read(self.rw.func, only)
            }
            _ if ty.is_aggregate() => self.load_members(place, ty),
            _ => self.load_scalar(place, ty),
        }
    }

    fn load_members(&mut self, place: Place, ty: Type) -> Value {
        let (cx, mut whole) = (self.rw.cx, self.rw.func.poison(ty));
        for (index, (member, offset)) in
            (0..).map_while(|index| Some((index, cx.member(ty, index)?)))
        {
            let value = self.load(place.after(offset as u32), member);
            let index = self.rw.int(Type::I32, index);
            whole = self.rw.emit(Op::InsertValue, ty, Flags::NONE, &[whole, value, index]);
        }
        whole
    }

    fn load_scalar(&mut self, place: Place, ty: Type) -> Value {
        let size = self.rw.cx.store_size(ty) as u32;
        let mut sum = None;
        for piece in self.partition.pieces_at(place, size) {
            let Home::Variable(variable, _) = piece.home else { continue };
            let (start, end) = (piece.start.max(place.offset), piece.end.min(place.offset + size));
            let whole = self.variables.read(self.rw.func, variable);
            if end - start == size {
                return bytes::extract(&mut self.rw, whole, (start - piece.start).into(), ty);
            }
            if !bytes::is_undef(&self.rw, whole) {
                let part = bytes::extract(
                    &mut self.rw,
                    whole,
                    (start - piece.start).into(),
                    integer_of((end - start).into()),
                );
                let placed = bytes::place(
                    &mut self.rw,
                    part,
                    (start - place.offset).into(),
                    integer_of(size.into()),
                );
                sum =
                    Some(sum.map_or(placed, |sum| {
                        self.rw.binary(BinOp::Or, Flags::DISJOINT, sum, placed)
                    }));
            }
        }
        let bits = sum.unwrap_or_else(|| self.rw.func.constant(Constant::Undef(ty)));
        bytes::reinterpret(&mut self.rw, bits, ty)
    }

    #[inline]
    fn store(&mut self, place: Place, value: Value) {
        let ty = self.rw.func.ty(value);
        match *self.partition.pieces_of(place.slot) {
            [Piece { home: Home::Variable(only, own), .. }] if own == ty => {
                self.variables.write(only, value)
            }
            _ if ty.is_aggregate() => self.store_members(place, value),
            _ => self.store_scalar(place, value),
        }
    }

    fn store_members(&mut self, place: Place, whole: Value) {
        let (cx, ty) = (self.rw.cx, self.rw.func.ty(whole));
        for (index, (member, offset)) in
            (0..).map_while(|index| Some((index, cx.member(ty, index)?)))
        {
            let index = self.rw.int(Type::I32, index);
            let value = self.rw.emit(Op::ExtractValue, member, Flags::NONE, &[whole, index]);
            self.store(place.after(offset as u32), value);
        }
    }

    fn store_scalar(&mut self, place: Place, value: Value) {
        let size = self.rw.cx.store_size(self.rw.func.ty(value)) as u32;
        for piece in self.partition.pieces_at(place, size) {
            let Home::Variable(variable, ty) = piece.home else { continue };
            let (start, end) = (piece.start.max(place.offset), piece.end.min(place.offset + size));
            let skipped = (start - place.offset).into();
            let new = if (start, end) == (piece.start, piece.end) {
                bytes::extract(&mut self.rw, value, skipped, ty)
            } else {
                let part_type = if end - start == size {
                    self.rw.func.ty(value)
                } else {
                    integer_of((end - start).into())
                };
                let part = bytes::extract(&mut self.rw, value, skipped, part_type);
                let old = self.variables.read(self.rw.func, variable);
                bytes::insert(&mut self.rw, old, (start - piece.start).into(), part)
            };
            self.variables.write(variable, new);
        }
    }

    fn ends(&self, inst: Value, to: Option<Place>, from: Option<Place>) -> [End; 2] {
        let transfer = Transfer::of(self.rw.func, inst).expect("the survey saw a transfer here");
        let [to_align, from_align] = transfer.alignments(self.rw.func, self.rw.cx);
        [
            End { pointer: transfer.to, align: to_align, place: to },
            End { pointer: transfer.from, align: from_align, place: from },
        ]
    }

    /// What an end has `done` bytes into a transfer of `size` bytes, and at which offset that
    /// stops.
    fn stretch(&self, end: End, done: u32, size: u32) -> (Stretch, u32) {
        let Some(base) = end.place else { return (Stretch::Memory, size) };
        let place = base.after(done);
        let piece = self.partition.pieces_at(place, 1)[0];
        let stop = piece.end - base.offset;
        let stretch = match piece.home {
            Home::Variable(_, ty) => Stretch::Variable(
                place,
                (piece.start == place.offset && stop <= size).then_some(ty),
            ),
            Home::Memory { .. } if piece.needs_memory() => Stretch::Memory,
            Home::Memory { .. } => Stretch::Idle,
        };
        (stretch, stop.min(size))
    }

    fn address(&mut self, end: End, offset: u32) -> (Value, Align) {
        (
            self.rw.builder().offset(Flags::INBOUNDS, end.pointer, offset.into()),
            end.align.at_offset(offset.into()),
        )
    }

    fn copy(&mut self, inst: Value, to: Option<Place>, from: Option<Place>, size: u32) {
        let ([to, from], mut done) = (self.ends(inst, to, from), 0);
        while done < size && to.place != from.place {
            let ((target, target_stop), (source, source_stop)) =
                (self.stretch(to, done, size), self.stretch(from, done, size));
            let stop = target_stop.min(source_stop);
            let fitting = |stretch, own_stop| match stretch {
                Stretch::Variable(_, ty) => ty.filter(|&ty| {
                    own_stop == stop && self.rw.cx.layout().bits(ty).is_multiple_of(8)
                }),
                _ => None,
            };
            let ty = fitting(target, target_stop).or(fitting(source, source_stop));
            self.copy_stretch([(to, target), (from, source)], done, stop - done, ty);
            done = stop;
        }
    }

    fn copy_stretch(
        &mut self,
        [(to, target), (from, source)]: [(End, Stretch); 2],
        offset: u32,
        size: u32,
        ty: Option<Type>,
    ) {
        let ty = || ty.unwrap_or_else(|| integer_of(size.into()));
        let value = match (target, source) {
            (Stretch::Idle, _) | (Stretch::Memory, Stretch::Idle) => return,
            (Stretch::Memory, Stretch::Memory) => {
                let (to, from) = (self.address(to, offset), self.address(from, offset));
                self.rw.builder().memcpy(to, from, size.into());
                return;
            }
            (_, Stretch::Idle) => self.rw.func.constant(Constant::Undef(ty())),
            (_, Stretch::Variable(place, _)) => self.load_scalar(place, ty()),
            (_, Stretch::Memory) => {
                let (address, align) = self.address(from, offset);
                self.rw.builder().load(ty(), address, align)
            }
        };
        if let Stretch::Variable(place, _) = target {
            self.store_scalar(place, value);
        } else if !bytes::is_undef(&self.rw, value) {
            let (address, align) = self.address(to, offset);
            self.rw.builder().store(value, address, align);
        }
    }

    fn fill(&mut self, inst: Value, place: Place, size: u32) {
        let ([to, byte], mut done) = (self.ends(inst, Some(place), None), 0);
        while done < size {
            let (stretch, stop) = self.stretch(to, done, size);
            match stretch {
                Stretch::Idle => {}
                Stretch::Variable(place, ty) => {
                    let value = bytes::repeat(
                        &mut self.rw,
                        byte.pointer,
                        ty.unwrap_or_else(|| integer_of((stop - done).into())),
                    );
                    self.store_scalar(place, value);
                }
                Stretch::Memory => {
                    let address = self.address(to, done);
                    self.rw.builder().memset(address, byte.pointer, (stop - done).into());
                }
            }
            done = stop;
        }
    }
}
