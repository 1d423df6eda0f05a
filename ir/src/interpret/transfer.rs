//! Loads and stores: the checks on an access, and the encoding of values as bytes.

use super::memory::{Fragment, Life, Role};
use super::{Byte, Datum, Event, Interpreter, Object, Scalar, State, Stop, effective_type};
use crate::fold::vector::lane_position;
use crate::{Access, Align, ApInt, Context, KnownMd, Md, ModRef, Type};

impl Interpreter<'_> {
    /// The object and offset of an access, if it is allowed.
    pub(super) fn locate(
        &self,
        pointer: &Scalar,
        size: u64,
        align: Align,
        kind: ModRef,
    ) -> Result<(Object, usize), Stop> {
        let address =
            self.decide(pointer, "an access through a poison or undef pointer")?.low_u64();
        let object =
            self.provenance(pointer).ok_or(Stop::Undefined("an access outside every object"))?;
        let (allocation, offset) =
            (self.memory.get(object), address.wrapping_sub(object.address()));
        let writes = kind.contains(ModRef::WRITE);
        let floor = self
            .frames
            .last()
            .map_or(0, |frame| if writes { frame.write_floor } else { frame.read_floor });
        let fault = match (allocation.life, allocation.role) {
            (Life::Freed, _) => "an access to freed memory",
            (Life::Dormant, _) if writes => "a store outside the object's lifetime",
            (_, Role::Constant) if writes => "a store to a constant",
            _ if offset.checked_add(size).is_none_or(|end| end > allocation.size) => {
                "an access out of bounds"
            }
            _ if address % align.bytes() != 0 || pointer.is_exact() && align > allocation.align => {
                "a misaligned access"
            }
            (_, role) if role != Role::Constant && address < floor => {
                "an access that a memory attribute rules out"
            }
            _ => {
                self.loans.access(pointer, address..address + size, kind)?;
                return Ok((object, offset as usize));
            }
        };
        Err(Stop::Undefined(fault))
    }

    pub(super) fn read_bytes(
        &self,
        pointer: &Scalar,
        size: u64,
        align: Align,
    ) -> Result<&[Byte], Stop> {
        let (object, offset) = self.locate(pointer, size, align, ModRef::READ)?;
        Ok(&self.memory.get(object).content[offset..][..size as usize])
    }

    pub(super) fn write_bytes(
        &mut self,
        pointer: &Scalar,
        size: u64,
        align: Align,
    ) -> Result<&mut [Byte], Stop> {
        let (object, offset) = self.locate(pointer, size, align, ModRef::WRITE)?;
        Ok(self.memory.write(object, offset..offset + size as usize, self.steps))
    }

    pub(super) fn load(
        &mut self,
        ty: Type,
        pointer: &Scalar,
        access: Access,
    ) -> Result<Datum, Stop> {
        let size = self.fixed_size(ty)?;
        let bytes = self.read_bytes(pointer, size, access.align)?;
        let mut datum = decode(self.cx, ty, bytes);
        if self.type_tag().is_some_and(|tag| !effective_type::may_read(self.cx, tag, bytes)) {
            if !self.options.speculative_loads {
                return Err(Stop::Undefined(
                    "a load whose type tag does not fit the effective type",
                ));
            }
            datum = datum.poisoned();
        }
        self.note_access(pointer, size, access, "volatile load", &datum);
        Ok(datum)
    }

    pub(super) fn store(
        &mut self,
        ty: Type,
        datum: &Datum,
        pointer: &Scalar,
        access: Access,
    ) -> Result<(), Stop> {
        let (cx, size) = (self.cx, self.fixed_size(ty)?);
        let (object, offset) = self.locate(pointer, size, access.align, ModRef::WRITE)?;
        // What a volatile store writes survives any `longjmp`, like what was there from the start.
        let (time, tag) = (if access.volatile { 0 } else { self.steps }, self.type_tag());
        let bytes = self.memory.write(object, offset..offset + size as usize, time);
        encode(cx, ty, datum, bytes);
        for byte in bytes {
            byte.effective_type = tag;
        }
        self.note_access(pointer, size, access, "volatile store", datum);
        Ok(())
    }

    /// The `!tbaa` of the running instruction.
    fn type_tag(&self) -> Option<Md> {
        self.cx.attached(self.frame().func.attachments(self.frame().inst), KnownMd::Tbaa)
    }

    pub(super) fn fixed_size(&self, ty: Type) -> Result<u64, Stop> {
        self.cx
            .has_fixed_size(ty)
            .then(|| self.cx.store_size(ty))
            .ok_or(Stop::Unsupported("a type without fixed size"))
    }

    fn note_access(
        &mut self,
        pointer: &Scalar,
        size: u64,
        access: Access,
        name: &str,
        datum: &Datum,
    ) {
        let (func, inst, address) = (self.frame().func, self.frame().inst, pointer.bits.low_u64());
        self.observer.access(func, inst, address..address + size);
        if !access.is_plain() {
            self.repetition.note_progress();
        }
        if access.volatile
            && self.process.is_none()
            && self.provenance(pointer).is_some_and(Object::is_named)
        {
            self.events.push(Event {
                name: name.into(),
                args: vec![pointer.clone().into(), datum.clone()],
                memory: vec![],
            });
        }
    }
}

/// The type and offset of each member, if the members of `ty` start on byte boundaries.
fn placed_members(cx: &Context, ty: Type) -> Option<Vec<(Type, usize)>> {
    (0..cx.member_count(ty)?)
        .map(|index| cx.member(ty, index).map(|(ty, offset)| (ty, offset as usize)))
        .collect()
}

/// Writes a value at the start of `out`.
pub(super) fn encode(cx: &Context, ty: Type, datum: &Datum, out: &mut [Byte]) {
    let out = &mut out[..cx.store_size(ty) as usize];
    if let Some(members) = placed_members(cx, ty) {
        out.fill(Byte::uncertain(0, State::Undef));
        for ((ty, offset), member) in members.into_iter().zip(datum.members()) {
            encode(cx, ty, member, &mut out[offset..]);
        }
        return;
    }
    let scalar = pack(cx, ty, datum);
    let (values, chosen) = (scalar.bits.to_le_bytes(), scalar.chosen.to_le_bytes());
    for (index, byte) in out.iter_mut().enumerate() {
        let fragment =
            scalar.origin.map(|origin| Fragment { origin, loan: scalar.loan, index: index as u8 });
        let Scalar { state, is_partly_undef, .. } = scalar;
        *byte = Byte {
            state,
            chosen: chosen[index],
            is_partly_undef,
            fragment,
            ..Byte::new(values[index])
        };
    }
    if let (odd @ 1.., Some(top)) = (scalar.bits.bits() % 8, out.last_mut()) {
        top.chosen |= u8::MAX << odd;
        top.odd_width = scalar.bits.bits() as u8;
    }
    if cx.layout().is_big_endian() {
        out.reverse();
    }
}

/// Reads a value from the start of `bytes`.
pub(super) fn decode(cx: &Context, ty: Type, bytes: &[Byte]) -> Datum {
    if let Some(members) = placed_members(cx, ty) {
        return members.into_iter().map(|(ty, offset)| decode(cx, ty, &bytes[offset..])).collect();
    }
    let mut bytes: smallvec::SmallVec<[Byte; 16]> = bytes[..cx.store_size(ty) as usize].into();
    if cx.layout().is_big_endian() {
        bytes.reverse();
    }
    let width = cx.layout().bits(ty) as u32;
    let is_address = ty.is_pointer() || ty.is_int() && width == cx.layout().pointer_bits(Type::PTR);
    let address = bytes[0].fragment.filter(|&first| {
        is_address
            && bytes
                .iter()
                .zip(0..)
                .all(|(byte, index)| byte.fragment == Some(Fragment { index, ..first }))
    });
    let (origin, loan) = (address.map(|first| first.origin), address.and_then(|first| first.loan));
    let gather = |field: &dyn Fn(&Byte) -> u8| {
        ApInt::from_le_bytes(
            width,
            &bytes.iter().map(field).collect::<smallvec::SmallVec<[u8; 16]>>(),
        )
    };
    let bits = gather(&|byte| byte.value);
    let chosen = gather(&|byte| {
        if byte.fragment.is_some() && origin.is_none() { u8::MAX } else { byte.chosen }
    });
    // A type with padding bits can only be loaded from where the same type was stored.
    let is_foreign = !width.is_multiple_of(8) && bytes[bytes.len() - 1].odd_width != width as u8;
    let scalar = match join(bytes.iter().map(|byte| byte.state)) {
        State::Defined if !is_foreign => {
            let is_undef_or_exact = |byte: &Byte| {
                byte.fragment.is_none()
                    && (byte.chosen == 0 || byte.state == State::Undef || byte.is_partly_undef)
            };
            let is_partly_undef = !chosen.is_zero() && bytes.iter().all(is_undef_or_exact);
            Scalar { bits, chosen, state: State::Defined, origin, loan, is_partly_undef }
        }
        State::Defined => Scalar::uncertain(bits, State::MaybePoison),
        state => Scalar { origin, loan, ..Scalar::uncertain(bits, state) },
    };
    unpack(cx, ty, scalar)
}

/// The state of a value put together from parts.
fn join(parts: impl Iterator<Item = State> + Clone) -> State {
    match parts.clone().max() {
        Some(state @ (State::MaybePoison | State::Poison)) => state,
        _ if parts.into_iter().all(|state| state == State::Undef) => State::Undef,
        _ => State::Defined,
    }
}

/// A scalar, or the lanes of a vector as one integer.
fn pack(cx: &Context, ty: Type, datum: &Datum) -> Scalar {
    match datum {
        Datum::Scalar(scalar) => scalar.clone(),
        Datum::Members(_) => slice(cx, ty, datum, 0, cx.layout().bits(ty) as u32),
    }
}

fn unpack(cx: &Context, ty: Type, whole: Scalar) -> Datum {
    if ty.is_vector() {
        bitcast(cx, Type::int(whole.bits.bits()), &whole.into(), ty)
    } else {
        whole.into()
    }
}

/// `width` bits from `start` on, of a scalar or of a vector seen as one integer.
fn slice(cx: &Context, ty: Type, datum: &Datum, start: u32, width: u32) -> Scalar {
    let lanes = datum
        .members()
        .iter()
        .enumerate()
        .map(|(index, lane)| (lane_position(cx, ty, index as u32), lane.scalar()));
    let overlapping = lanes.filter(|(position, lane)| {
        *position < start + width && start < position + lane.bits.bits()
    });
    let mut part = Scalar::new(ApInt::zero(width));
    for (position, lane) in overlapping.clone() {
        let place = |bits: &ApInt| {
            bits.lshr(start.saturating_sub(position))
                .zext_or_trunc(width)
                .shl(position.saturating_sub(start))
        };
        let chosen = if lane.origin.is_some() {
            ApInt::all_ones(lane.bits.bits())
        } else {
            lane.chosen.clone()
        };
        (part.bits, part.chosen) =
            (part.bits.or(&place(&lane.bits)), part.chosen.or(&place(&chosen)));
    }
    match join(overlapping.map(|(_, lane)| lane.state)) {
        State::Defined => part,
        state => Scalar::uncertain(part.bits, state),
    }
}

pub(super) fn bitcast(cx: &Context, from: Type, datum: &Datum, to: Type) -> Datum {
    if from == to {
        return datum.clone();
    }
    let width = cx.layout().bits(to.scalar()) as u32;
    let lane = |index| slice(cx, from, datum, lane_position(cx, to, index), width).into();
    to.lanes().map_or_else(|| lane(0), |lanes| (0..lanes).map(lane).collect())
}
