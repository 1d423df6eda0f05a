//! Calls of intrinsics. Those without effects go on to `compute`.

use super::access::AlignedPointer;
use super::machine::Frame;
use super::memory::{Liveness, ObjectKind, mix};
use super::{Byte, Datum, Interpreter, Object, Scalar, State, Stop};
use crate::{Align, Intrinsic};

impl Interpreter<'_> {
    pub(super) fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        args: &[Datum],
    ) -> Result<Datum, Stop> {
        use Intrinsic::*;
        let Frame { func, inst, .. } = *self.frame();
        if func.op(inst).is_computation() {
            return self.pure_intrinsic(intrinsic, args);
        }
        let ty = func.ty(inst);
        let call = self.call_site();
        if call.is_volatile() {
            self.cycles.note_progress();
        }
        let pointer_arg = |index: usize| {
            let [at_call, _] = call.arg_attrs(index);
            let align = at_call.align().unwrap_or(Align::ONE);
            AlignedPointer { pointer: args[index].scalar(), align }
        };
        match (intrinsic, args) {
            (MemCpy | MemCpyInline, [_, _, size, ..]) => {
                self.memcpy(pointer_arg(0), pointer_arg(1), self.length(size.scalar())?)?;
            }
            (MemMove, [_, _, size, ..]) => {
                self.memmove(pointer_arg(0), pointer_arg(1), self.length(size.scalar())?)?;
            }
            (MemSet | MemSetInline, [_, value, size, ..]) => {
                self.memset(pointer_arg(0), value.scalar(), self.length(size.scalar())?)?;
            }
            (MaskedLoad | MaskedGather, [pointers, mask, pass_through]) => {
                return self.masked_load(ty, pointers, mask, pass_through);
            }
            (MaskedStore | MaskedScatter, [value, pointers, mask]) => {
                self.masked_store(func.ty(call.arg(0)), value, pointers, mask)?;
            }
            (LifetimeStart, [.., pointer]) => {
                if let Some(object) = self.stack_object(pointer.scalar()) {
                    self.memory.start_lifetime(object);
                    self.discard_content(object, State::Undef);
                }
            }
            (LifetimeEnd, [.., pointer]) => {
                if let Some(object) = self.stack_object(pointer.scalar()) {
                    self.memory.end_lifetime(object, Liveness::Dead);
                    self.discard_content(object, State::Poison);
                }
            }
            (Assume, [condition]) => {
                let fault = "an assumption is poison or undef";
                if self.decide_number(condition.scalar(), fault)?.is_zero() {
                    return Err(Stop::Undefined("an assumption is false"));
                }
            }
            (NoAliasScopeDecl | DoNothing | InvariantEnd | Prefetch, _) => {}
            (SideEffect, _) => self.cycles.note_progress(),
            (FrameAddress | ReturnAddress, _) => return self.choose(ty, State::Defined),
            (LaunderInvariantGroup | StripInvariantGroup | InvariantStart, [.., pointer]) => {
                return Ok(pointer.clone());
            }
            // The "stack pointer" is the number of allocas, plus one so that it is not null.
            (StackSave, _) => {
                return Ok(self.number(ty, self.frame().allocas.len() as i64 + 1).into());
            }
            (StackRestore, [saved]) => {
                let fault = "a stack pointer that is poison or undef";
                let saved = self.decide_number(saved.scalar(), fault)?.low_u64();
                self.free_allocas(saved.saturating_sub(1) as usize);
            }
            (GcRelocate, [token, _, derived]) => {
                let pointer = token.members().get(derived.as_index()).cloned();
                return pointer.ok_or(Stop::Unsupported("a relocation without a `gc-live` bundle"));
            }
            (GcResult, [token]) => {
                return token.members().last().cloned().ok_or(Stop::Undefined("a poison token"));
            }
            (VaStart, [list]) if self.process.is_some() => self.va_start(list.scalar())?,
            (VaCopy, [to, from]) if self.process.is_some() => {
                self.va_copy(to.scalar(), from.scalar())?;
            }
            (VaEnd, _) if self.process.is_some() => {}
            (Trap | UbsanTrap, _) => return Err(Stop::Exited),
            _ => return Err(Stop::Unsupported("this intrinsic")),
        }
        Ok(Datum::void())
    }

    /// A whole program falls back on the host for those that are inexact, such as `llvm.sin`.
    fn pure_intrinsic(&mut self, intrinsic: Intrinsic, args: &[Datum]) -> Result<Datum, Stop> {
        let Frame { func, inst, .. } = *self.frame();
        let ty = func.ty(inst);
        let operand_ty = func.ty(self.call_site().arg(0));
        match self.compute(func.op(inst), ty, operand_ty, func.flags(inst), args) {
            Err(stop @ Stop::Unsupported(_)) if self.process.is_some() => {
                self.call_math(intrinsic.keyword(), ty, args)?.ok_or(stop)
            }
            computed => computed,
        }
    }

    fn stack_object(&self, pointer: &Scalar) -> Option<Object> {
        pointer.origin.filter(|&object| {
            let allocation = self.memory.get(object);
            allocation.kind == ObjectKind::Stack && allocation.liveness != Liveness::Freed
        })
    }

    fn discard_content(&mut self, object: Object, state: State) {
        let junk = mix(self.steps) as u8;
        self.memory.bytes_mut(object).fill(Byte::uncertain(junk, state));
    }
}
