//! The world outside the module.
//!
//! A few functions of the C library do their job. Any other external function does, at random,
//! whatever its attributes allow: it reads and overwrites memory, throws, exits or returns
//! anything. The seed and the number of earlier events decide, so two runs that make the same calls
//! see the same world.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::machine::Next;
use super::memory::{Life, Role, scramble};
use super::{Byte, Datum, Event, Interpreter, OTHER_THREAD, Object, Scalar, State, Stop};
use crate::{Align, ApInt, Attr, GlobalId, MemoryEffects, MemoryKind, ModRef, Op, Type, TypeAttr};

/// How many bytes an external function reads behind a pointer, and how many it overwrites.
const BYTES_READ: u64 = 64;
const BYTES_WRITTEN: u64 = 4;
/// The size of what the pointer that an external function returns points to.
const RESULT_BYTES: usize = 256;
/// One call in so many throws if it may, and as many exit.
const MISHAP_ODDS: u64 = 12;

impl Interpreter<'_> {
    pub(super) fn call_external(
        &mut self,
        function: GlobalId,
        args: Vec<Datum>,
    ) -> Result<Next, Stop> {
        let (name, ty) =
            (self.cx.display_name(function), self.cx.signature_of(function).types(self.cx).result);
        if let Some(next) = self.call_jump_function(&name, ty, &args)? {
            return Ok(next);
        }
        if let Some(result) = self.call_library(&name, ty, &args)? {
            return Ok(Next::Result(result));
        }
        if self.process.is_some() {
            return self
                .call_c_library(&name, self.cx.signature_of(function), &args)
                .map(Next::Result);
        }
        if let Some(result) =
            self.call_self_contained(&name, self.cx.signature_of(function), &args)?
        {
            return Ok(Next::Result(result));
        }
        let call = self.call_site();
        let attrs = self.cx.function_attrs(function);
        let (effects, has) =
            (call.memory().intersection(attrs.memory()), |flag| call.has(flag) || attrs.has(flag));
        if !effects.overall().contains(ModRef::WRITE) && !has(Attr::NoReturn) {
            return self.pure_result(&name, ty, effects, &args).map(Next::Result);
        }
        let only_listens =
            effects.with(MemoryKind::Inaccessible, ModRef::empty()) == MemoryEffects::NONE;
        if only_listens && ty == Type::VOID && has(Attr::NoUnwind) && has(Attr::WillReturn) {
            self.repetition.note_progress();
        } else {
            self.repetition.forget();
        }
        let seed = scramble(self.options.seed ^ scramble(self.events.len() as u64));
        self.touch_memory(name.into(), effects, args, seed);
        match seed % MISHAP_ODDS {
            mishap if !has(Attr::NoUnwind) && (mishap == 0 || has(Attr::NoReturn)) => {
                Ok(Next::Unwind)
            }
            mishap if mishap == 1 && !has(Attr::WillReturn) || has(Attr::NoReturn) => {
                Err(Stop::Exited)
            }
            _ if ty.is_pointer() => {
                let content: Vec<_> =
                    (0..RESULT_BYTES).map(|at| scramble(seed ^ at as u64) as u8).collect();
                Ok(Next::Result(self.buffer(
                    &format!("result {}", self.events.len()),
                    &content,
                    ty,
                    0,
                )))
            }
            _ => self.random_result(ty, seed).map(Next::Result),
        }
    }

    /// Such a call may be repeated, moved or dropped, so it is no event.
    fn pure_result(
        &mut self,
        name: &str,
        ty: Type,
        effects: MemoryEffects,
        args: &[Datum],
    ) -> Result<Datum, Stop> {
        let scalars: Vec<_> = args.iter().flat_map(Datum::scalars).collect();
        if effects != MemoryEffects::NONE || !scalars.iter().all(|arg| arg.certain().is_all_ones())
        {
            return self.choose(ty, State::MaybePoison);
        }
        let bits: Vec<_> = scalars.iter().map(|arg| &arg.bits).collect();
        self.random_result(ty, FxBuildHasher.hash_one((name, bits, self.options.seed)))
    }

    /// Small numbers are the likeliest to take both sides of a branch.
    fn random_result(&self, ty: Type, mut seed: u64) -> Result<Datum, Stop> {
        self.build(ty, &mut |ty, width| {
            seed = scramble(seed);
            let is_small = ty.is_int() && seed >> 62 != 0;
            Scalar::new(ApInt::from_signed(
                width,
                if is_small { (seed % 8) as i128 - 1 } else { seed.into() },
            ))
        })
    }

    /// Records the call with the memory that it may read, then overwrites some of what it may
    /// write.
    fn touch_memory(
        &mut self,
        name: String,
        effects: MemoryEffects,
        mut args: Vec<Datum>,
        seed: u64,
    ) {
        let call = self.call_site();
        let mut places: Vec<_> = self
            .memory
            .visible()
            .filter(|&object| self.memory.get(object).name.starts_with('@'))
            .map(|object| (object, 0, u64::MAX, effects.on(MemoryKind::Other)))
            .collect();
        for (index, arg) in args.iter_mut().enumerate() {
            let Some(pointer) = arg.as_scalar().filter(|pointer| pointer.is_exact()) else {
                continue;
            };
            let is_live = |&object: &Object| self.memory.get(object).life == Life::Live;
            let Some(object) = pointer.origin.filter(is_live) else { continue };
            let offset = pointer.bits.low_u64().wrapping_sub(object.address());
            let mut access = effects.on(MemoryKind::Argument);
            for (attr, denied) in [
                (Attr::ReadOnly, ModRef::WRITE),
                (Attr::WriteOnly, ModRef::READ),
                (Attr::ReadNone, ModRef::all()),
            ] {
                access.set(denied & access, !call.arg_has(index, attr));
            }
            match call.arg_type_of(index, TypeAttr::ByVal) {
                Some(ty) => {
                    places.push((object, offset, self.cx.size_of(ty), ModRef::READ));
                    *arg = Datum::void();
                }
                None => places.push((object, offset, BYTES_READ, access)),
            }
        }
        let readable = places.iter().filter(|place| place.3.contains(ModRef::READ));
        let memory = readable
            .map(|&(object, offset, size, _)| self.memory.snapshot(object, offset, size))
            .collect();
        self.events.push(Event { name, args, memory });
        for (object, offset, _, access) in places {
            if access.contains(ModRef::WRITE)
                && matches!(
                    self.memory.get(object).role,
                    Role::Shared | Role::Private | Role::Stack | Role::Heap
                )
            {
                self.overwrite(object, offset, BYTES_WRITTEN, seed);
            }
        }
    }

    /// Fills as many as there are of the `size` bytes at `offset` with numbers that `seed` decides.
    pub(super) fn overwrite(&mut self, object: Object, offset: u64, size: u64, seed: u64) {
        let bytes =
            self.memory.bytes_mut(object).iter_mut().skip(offset as usize).take(size as usize);
        bytes.zip(0..).for_each(|(byte, index)| *byte = Byte::new(scramble(seed ^ index) as u8));
    }

    /// The result of a function of the C or C++ library; `None` for any other.
    fn call_library(
        &mut self,
        name: &str,
        ty: Type,
        args: &[Datum],
    ) -> Result<Option<Datum>, Stop> {
        let is_word = ty.is_int() || ty.is_pointer();
        Ok(Some(match (name, args) {
            _ if args.iter().any(|arg| arg.as_scalar().is_none())
                || !is_word && ty != Type::VOID =>
            {
                return Ok(None);
            }
            ("malloc" | "_Znwm" | "_Znam", [size]) if is_word => {
                self.allocate_heap(ty, self.length(size)?, None)?
            }
            ("calloc", [count, size]) if is_word => self.allocate_heap(
                ty,
                self.length(count)?.saturating_mul(self.length(size)?),
                Some(0),
            )?,
            ("free" | "_ZdlPv" | "_ZdaPv" | "_ZdlPvm" | "_ZdaPvm", [pointer, ..]) => {
                self.free_heap(pointer.scalar())?;
                Datum::void()
            }
            ("memcpy" | "memmove", [to, from, size]) => {
                self.copy((to, Align::ONE), (from, Align::ONE), size, name == "memmove")?;
                to.clone()
            }
            ("__memcpy_chk" | "__memmove_chk" | "__memset_chk", [unchecked @ .., limit])
                if unchecked.len() == 3 =>
            {
                if self.length(&unchecked[2])? > self.length(limit)? {
                    return Err(Stop::Exited);
                }
                return self.call_library(
                    name.trim_start_matches('_').trim_end_matches("_chk"),
                    ty,
                    unchecked,
                );
            }
            (OTHER_THREAD, [_, data]) if self.process.is_none() => {
                self.run_other_thread(data)?;
                Datum::void()
            }
            ("memset", [to, value, size]) => {
                self.fill((to, Align::ONE), value, size)?;
                to.clone()
            }
            ("strlen", [text]) if is_word => {
                let mut length = 0;
                while self.byte_at(text.scalar(), length)? != 0 {
                    length += 1;
                }
                self.number(ty, length as i64)
            }
            ("memcmp" | "bcmp", [a, b, size]) if is_word => {
                let size = self.length(size)?;
                let [a, b] = [a, b].map(|text| {
                    (0..size)
                        .map(|at| self.byte_at(text.scalar(), at))
                        .collect::<Result<Vec<_>, _>>()
                });
                // The magnitude of a difference is not specified.
                let order = a?.cmp(&b?);
                let sign = self.number(ty, order as i64).scalar().clone();
                let is_certain =
                    order.is_eq() || self.process.is_some() || self.is_only_compared_with_zero();
                if is_certain { sign } else { sign.blurred(false) }.into()
            }
            _ => return Ok(None),
        }))
    }

    /// Whether that is all that happens to the running instruction's result.
    pub(super) fn is_only_compared_with_zero(&self) -> bool {
        let (func, result) = (self.frame().func, self.frame().inst);
        let mut users =
            func.all_insts().filter(|&inst| func.operands(inst).any(|operand| operand == result));
        users.all(|user| {
            matches!(func.op(user), Op::ICmp(_)) && func.as_int(func.operand(user, 1)) == Some(0)
        })
    }

    pub(super) fn byte_at(&self, text: &Scalar, index: u64) -> Result<u8, Stop> {
        let byte = self.read_bytes(text, index + 1, Align::ONE)?[index as usize];
        (byte.certain() == u8::MAX || self.options.follow_choices)
            .then_some(byte.value)
            .ok_or(Stop::Choice)
    }

    pub(super) fn allocate_heap(
        &mut self,
        ty: Type,
        size: u64,
        content: Option<u8>,
    ) -> Result<Datum, Stop> {
        let object = self.memory.allocate("", Role::Heap, size, Align::from_log2(4))?;
        if let Some(value) = content {
            self.memory.bytes_mut(object).fill(Byte::new(value));
        }
        Ok(self.pointer_to(object, ty, 0).into())
    }

    pub(super) fn free_heap(&mut self, pointer: &Scalar) -> Result<(), Stop> {
        if self.decide(pointer, "a release of poison or undef")?.is_zero() {
            return Ok(());
        }
        let (object, offset) = self.locate(pointer, 0, Align::ONE, ModRef::WRITE)?;
        if offset != 0 || self.memory.get(object).role != Role::Heap {
            return Err(Stop::Undefined("a release of memory that was not allocated"));
        }
        self.memory.free(object);
        Ok(())
    }
}
