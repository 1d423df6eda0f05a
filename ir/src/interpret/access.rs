//! Loads, stores and copies, and the checks that every access must pass.

use super::encoding::{decode, encode};
use super::memory::{Liveness, ObjectKind, VOLATILE_WRITE_TIME};
use super::{Byte, Datum, Event, Interpreter, Object, Scalar, State, Stop, effective_type};
use crate::{Access, Align, CastOp, Flags, KnownMd, Md, ModRef, Op, Type};

/// The first byte of an access.
pub(super) struct AccessStart {
    pub object: Object,
    pub offset: usize,
}

/// An operand of `memcpy`, `memmove` or `memset`.
#[derive(Clone, Copy)]
pub(super) struct AlignedPointer<'a> {
    pub pointer: &'a Scalar,
    pub align: Align,
}

impl<'a> AlignedPointer<'a> {
    pub fn unaligned(pointer: &'a Scalar) -> Self {
        Self { pointer, align: Align::ONE }
    }
}

impl Interpreter<'_> {
    /// Checks an access, and records it for `noalias`.
    pub(super) fn check_access(
        &self,
        pointer: &Scalar,
        size: u64,
        align: Align,
        kind: ModRef,
    ) -> Result<AccessStart, Stop> {
        let undefined = |reason| Err(Stop::Undefined(reason));
        let address =
            self.decide(pointer, "an access through a poison or undef pointer")?.low_u64();
        let Some(object) = self.provenance(pointer) else {
            return undefined("an access outside every object");
        };
        let allocation = self.memory.get(object);
        let offset = address.wrapping_sub(object.address());
        let writes = kind.contains(ModRef::WRITE);
        let is_constant = allocation.kind == ObjectKind::Constant;
        if allocation.liveness == Liveness::Freed {
            return undefined("an access to freed memory");
        }
        if writes && allocation.liveness == Liveness::Dead {
            return undefined("a store outside the object's lifetime");
        }
        if writes && is_constant {
            return undefined("a store to a constant");
        }
        if offset.checked_add(size).is_none_or(|end| end > allocation.size) {
            return undefined("an access out of bounds");
        }
        if address % align.bytes() != 0 || pointer.is_exact() && align > allocation.align {
            return undefined("a misaligned access");
        }
        if !is_constant && address < self.access_floor(kind) {
            return undefined("an access that a memory attribute rules out");
        }
        self.param_tags.access(pointer, address..address + size, kind)?;
        Ok(AccessStart { object, offset: offset as usize })
    }

    /// The lowest address that the `memory` attributes of the running calls leave open.
    pub(super) fn access_floor(&self, kind: ModRef) -> u64 {
        match self.frames.last() {
            Some(frame) if kind.contains(ModRef::WRITE) => frame.write_floor,
            Some(frame) => frame.read_floor,
            None => 0,
        }
    }

    pub(super) fn read_bytes(
        &self,
        pointer: &Scalar,
        size: u64,
        align: Align,
    ) -> Result<&[Byte], Stop> {
        let AccessStart { object, offset } =
            self.check_access(pointer, size, align, ModRef::READ)?;
        Ok(&self.memory.get(object).content[offset..][..size as usize])
    }

    pub(super) fn write_bytes(
        &mut self,
        pointer: &Scalar,
        size: u64,
        align: Align,
    ) -> Result<&mut [Byte], Stop> {
        let AccessStart { object, offset } =
            self.check_access(pointer, size, align, ModRef::WRITE)?;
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
        if self.tbaa_tag().is_some_and(|tag| !effective_type::may_read(self.cx, tag, bytes)) {
            if !self.options.speculative_loads {
                let reason = "a load whose type tag does not fit the effective type";
                return Err(Stop::Undefined(reason));
            }
            datum = datum.poisoned();
        }
        self.report_access(pointer, size, access, "volatile load", &datum);
        Ok(datum)
    }

    pub(super) fn store(
        &mut self,
        ty: Type,
        datum: &Datum,
        pointer: &Scalar,
        access: Access,
    ) -> Result<(), Stop> {
        let size = self.fixed_size(ty)?;
        let AccessStart { object, offset } =
            self.check_access(pointer, size, access.align, ModRef::WRITE)?;
        let time = if access.volatile { VOLATILE_WRITE_TIME } else { self.steps };
        let tag = self.tbaa_tag();
        let bytes = self.memory.write(object, offset..offset + size as usize, time);
        encode(self.cx, ty, datum, bytes);
        for byte in bytes {
            byte.effective_type = tag;
        }
        self.report_access(pointer, size, access, "volatile store", datum);
        Ok(())
    }

    /// The `!tbaa` of the running instruction.
    fn tbaa_tag(&self) -> Option<Md> {
        self.cx.attached(self.frame().func.attachments(self.frame().inst), KnownMd::Tbaa)
    }

    /// The bytes that a store of this type writes.
    pub(super) fn fixed_size(&self, ty: Type) -> Result<u64, Stop> {
        if !self.cx.has_fixed_size(ty) {
            return Err(Stop::Unsupported("a type without fixed size"));
        }
        Ok(self.cx.store_size(ty))
    }

    /// Tells the observer. A volatile access to a named object is also an event.
    fn report_access(
        &mut self,
        pointer: &Scalar,
        size: u64,
        access: Access,
        event_name: &str,
        datum: &Datum,
    ) {
        let address = pointer.bits.low_u64();
        self.observer.access(self.frame().func, self.frame().inst, address..address + size);
        if !access.is_plain() {
            self.cycles.note_progress();
        }
        if access.volatile
            && self.process.is_none()
            && self.provenance(pointer).is_some_and(Object::is_named)
        {
            let args = vec![pointer.clone().into(), datum.clone()];
            self.events.push(Event { name: event_name.into(), args, memory: Vec::new() });
        }
    }

    /// The bytes that a copy reads, without their effective type.
    ///
    /// Compilers turn short copies into integer loads, which one poison byte spoils, so nothing is
    /// certain then.
    pub(super) fn read_for_copy(
        &self,
        from: &Scalar,
        size: u64,
        align: Align,
    ) -> Result<Vec<Byte>, Stop> {
        let mut bytes = self.read_bytes(from, size, align)?.to_vec();
        let has_poison = bytes.iter().any(|byte| byte.state >= State::MaybePoison);
        for byte in &mut bytes {
            byte.effective_type = None;
            if has_poison {
                byte.state = byte.state.max(State::MaybePoison);
                byte.chosen = u8::MAX;
            }
        }
        Ok(bytes)
    }

    pub(super) fn memmove(
        &mut self,
        to: AlignedPointer<'_>,
        from: AlignedPointer<'_>,
        size: u64,
    ) -> Result<(), Stop> {
        if size > 0 {
            let bytes = self.read_for_copy(from.pointer, size, from.align)?;
            self.write_bytes(to.pointer, size, to.align)?.copy_from_slice(&bytes);
        }
        Ok(())
    }

    /// The ranges must be equal or disjoint.
    pub(super) fn memcpy(
        &mut self,
        to: AlignedPointer<'_>,
        from: AlignedPointer<'_>,
        size: u64,
    ) -> Result<(), Stop> {
        self.memmove(to, from, size)?;
        let distance = to.pointer.bits.low_u64().abs_diff(from.pointer.bits.low_u64());
        if distance != 0 && distance < size {
            return Err(Stop::Undefined("a `memcpy` between ranges that overlap"));
        }
        Ok(())
    }

    pub(super) fn memset(
        &mut self,
        to: AlignedPointer<'_>,
        value: &Scalar,
        size: u64,
    ) -> Result<(), Stop> {
        // The C function takes an `int`.
        let args = &[value.clone().into()];
        let low = self.compute(Op::Cast(CastOp::Trunc), Type::I8, Type::I32, Flags::NONE, args)?;
        let mut byte = Byte::new(0);
        encode(self.cx, Type::I8, &low, std::slice::from_mut(&mut byte));
        if size > 0 {
            self.write_bytes(to.pointer, size, to.align)?.fill(byte);
        }
        Ok(())
    }
}
