//! Calls of functions that the module only declares.
//!
//! Those that `libc` knows do their job. Any other does, at random, whatever its attributes allow:
//! it reads and overwrites memory, throws, exits or returns anything. The seed and the number of
//! earlier events decide, so two runs that make the same calls see the same world.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::machine::Next;
use super::memory::{Liveness, ObjectKind, mix};
use super::{Datum, Event, Interpreter, OTHER_THREAD, Object, Scalar, State, Stop};
use crate::{ApInt, Attr, CallSite, GlobalId, MemoryEffects, MemoryKind, ModRef, Type, TypeAttr};

/// How many bytes an external function reads behind a pointer: enough for a small struct.
const BYTES_READ: u64 = 64;
/// How many it overwrites: few, so that most of what the program stored can still be compared.
const BYTES_WRITTEN: u64 = 4;
/// The size of what the pointer that an external function returns points to.
const RESULT_BYTES: u64 = 256;
/// One call in so many throws if it may, and as many exit.
const MISHAP_ODDS: u64 = 12;
const THROWS: u64 = 0;
const EXITS: u64 = 1;
/// How many small integers, from -1 up, make up three quarters of the results. They are the
/// likeliest to take both sides of a branch.
const SMALL_RESULTS: u64 = 8;

/// Bytes that an external function can reach.
struct ReachableBytes {
    object: Object,
    offset: u64,
    size: u64,
    allowed: ModRef,
}

impl Interpreter<'_> {
    pub(super) fn call_external(
        &mut self,
        function: GlobalId,
        args: Vec<Datum>,
    ) -> Result<Next, Stop> {
        let name = self.cx.display_name(function);
        let signature = self.cx.signature_of(function);
        let ty = signature.types(self.cx).result;
        if let Some(next) = self.call_jump_function(&name, ty, &args)? {
            return Ok(next);
        }
        if name == OTHER_THREAD
            && self.process.is_none()
            && let [Datum::Scalar(_flag), Datum::Scalar(data)] = &args[..]
        {
            self.run_other_thread(data)?;
            return Ok(Next::Result(Datum::void()));
        }
        match self.call_libc(&name, signature, &args)? {
            Some(result) => Ok(Next::Result(result)),
            None => self.call_unknown(function, args),
        }
    }

    fn call_unknown(&mut self, function: GlobalId, args: Vec<Datum>) -> Result<Next, Stop> {
        let name = self.cx.display_name(function);
        let ty = self.cx.signature_of(function).types(self.cx).result;
        let call = self.call_site();
        let attrs = self.cx.function_attrs(function);
        let effects = call.memory().intersection(attrs.memory());
        let has = |attr| call.has(attr) || attrs.has(attr);
        if !effects.overall().contains(ModRef::WRITE) && !has(Attr::NoReturn) {
            return self.pure_result(&name, ty, effects, &args).map(Next::Result);
        }

        // A call that can tell the program nothing does the same in each round of a cycle.
        let touches_program_memory =
            effects.with(MemoryKind::Inaccessible, ModRef::empty()) != MemoryEffects::NONE;
        let always_returns = has(Attr::NoUnwind) && has(Attr::WillReturn);
        if !touches_program_memory && ty == Type::VOID && always_returns {
            self.cycles.note_progress();
        } else {
            self.cycles.forget();
        }

        let seed = mix(self.options.seed ^ mix(self.events.len() as u64));
        self.touch_memory(name.into(), effects, args, seed);
        let mishap = seed % MISHAP_ODDS;
        if !has(Attr::NoUnwind) && (mishap == THROWS || has(Attr::NoReturn)) {
            return Ok(Next::Unwind);
        }
        if has(Attr::NoReturn) || mishap == EXITS && !has(Attr::WillReturn) {
            return Err(Stop::Exited);
        }
        if ty.is_pointer() {
            let name = format!("result {}", self.events.len());
            let content: Vec<_> = (0..RESULT_BYTES).map(|at| mix(seed ^ at) as u8).collect();
            return Ok(Next::Result(self.buffer(&name, &content, ty, 0)));
        }
        self.random_result(ty, seed).map(Next::Result)
    }

    /// The result of a call that writes nothing. It may be repeated, moved or dropped, so it is no
    /// event.
    fn pure_result(
        &mut self,
        name: &str,
        ty: Type,
        effects: MemoryEffects,
        args: &[Datum],
    ) -> Result<Datum, Stop> {
        let scalars: Vec<_> = args.iter().flat_map(Datum::scalars).collect();
        let are_certain = scalars.iter().all(|arg| arg.certain().is_all_ones());
        if effects != MemoryEffects::NONE || !are_certain {
            return self.choose(ty, State::MaybePoison);
        }
        let bits: Vec<_> = scalars.iter().map(|arg| &arg.bits).collect();
        self.random_result(ty, FxBuildHasher.hash_one((name, bits, self.options.seed)))
    }

    fn random_result(&self, ty: Type, mut seed: u64) -> Result<Datum, Stop> {
        self.build(ty, &mut |ty, width| {
            seed = mix(seed);
            let is_small = ty.is_int() && seed > u64::MAX / 4;
            let value = if is_small { i128::from(seed % SMALL_RESULTS) - 1 } else { seed.into() };
            Scalar::new(ApInt::from_signed(width, value))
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
        let reachable = self.reachable_bytes(effects, &mut args);
        let mut memory = Vec::new();
        for &ReachableBytes { object, offset, size, allowed } in &reachable {
            if allowed.contains(ModRef::READ) {
                memory.push(self.memory.partial_snapshot(object, offset, size));
            }
        }
        self.events.push(Event { name, args, memory });
        for ReachableBytes { object, offset, allowed, .. } in reachable {
            let is_writable = matches!(
                self.memory.get(object).kind,
                ObjectKind::Shared | ObjectKind::Private | ObjectKind::Stack | ObjectKind::Heap
            );
            if allowed.contains(ModRef::WRITE) && is_writable {
                self.memory.randomize(object, offset, BYTES_WRITTEN, seed);
            }
        }
    }

    /// The visible variables, and what the arguments point to. A `byval` argument is cleared, for
    /// the callee gets a copy and never learns the address.
    fn reachable_bytes(&self, effects: MemoryEffects, args: &mut [Datum]) -> Vec<ReachableBytes> {
        let mut reachable = Vec::new();
        for object in self.memory.visible() {
            let is_variable = self.memory.get(object).name.starts_with('@');
            if is_variable {
                let allowed = effects.on(MemoryKind::Other);
                reachable.push(ReachableBytes { object, offset: 0, size: u64::MAX, allowed });
            }
        }
        let call = self.call_site();
        for (index, arg) in args.iter_mut().enumerate() {
            let Datum::Scalar(pointer @ Scalar { origin: Some(object), .. }) = &*arg else {
                continue;
            };
            let object = *object;
            if !pointer.is_exact() || self.memory.get(object).liveness != Liveness::Live {
                continue;
            }
            let offset = pointer.bits.low_u64().wrapping_sub(object.address());
            if let Some(ty) = call.arg_type_of(index, TypeAttr::ByVal) {
                let size = self.cx.size_of(ty);
                reachable.push(ReachableBytes { object, offset, size, allowed: ModRef::READ });
                *arg = Datum::void();
            } else {
                let allowed = effects.on(MemoryKind::Argument) & allowed_through_arg(&call, index);
                reachable.push(ReachableBytes { object, offset, size: BYTES_READ, allowed });
            }
        }
        reachable
    }
}

fn allowed_through_arg(call: &CallSite<'_>, index: usize) -> ModRef {
    if call.arg_has(index, Attr::ReadNone) {
        return ModRef::empty();
    }
    let mut allowed = ModRef::all();
    if call.arg_has(index, Attr::ReadOnly) {
        allowed -= ModRef::WRITE;
    }
    if call.arg_has(index, Attr::WriteOnly) {
        allowed -= ModRef::READ;
    }
    allowed
}
