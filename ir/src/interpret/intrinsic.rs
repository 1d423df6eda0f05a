//! Intrinsics with effects.

use super::machine::Frame;
use super::memory::{Life, Role, scramble};
use super::{Byte, Datum, Interpreter, Scalar, State, Stop, transfer};
use crate::{Align, CastOp, Flags, Intrinsic, Op, Type};

impl Interpreter<'_> {
    pub(super) fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        args: &[Datum],
    ) -> Result<Datum, Stop> {
        use Intrinsic::*;
        let (Frame { func, inst, .. }, call) = (self.frame(), self.call_site());
        let (func, inst) = (*func, *inst);
        let ty = func.ty(inst);
        if call.is_volatile() {
            self.repetition.note_progress();
        }
        let align = |index| call.arg_attrs(index)[0].align().unwrap_or(Align::ONE);
        match (intrinsic, args) {
            _ if func.op(inst).is_computation() => {
                return match self.compute(
                    func.op(inst),
                    ty,
                    func.ty(call.arg(0)),
                    func.flags(inst),
                    args,
                ) {
                    Err(stop @ Stop::Unsupported(_)) if self.process.is_some() => {
                        self.call_math(intrinsic.keyword(), ty, args)?.ok_or(stop)
                    }
                    computed => computed,
                };
            }
            (MemCpy | MemCpyInline | MemMove, [to, from, size, ..]) => {
                self.copy((to, align(0)), (from, align(1)), size, intrinsic == MemMove)?;
            }
            (MemSet | MemSetInline, [to, value, size, ..]) => {
                self.fill((to, align(0)), value, size)?
            }
            (LifetimeStart | LifetimeEnd, [.., pointer]) => {
                self.mark_lifetime(pointer.scalar(), intrinsic == LifetimeStart)
            }
            (Assume, [condition])
                if self.decide_number(condition, "an assumption is poison or undef")?.is_zero() =>
            {
                return Err(Stop::Undefined("an assumption is false"));
            }
            (Assume | NoAliasScopeDecl | DoNothing | InvariantEnd | Prefetch, _) => {}
            (SideEffect, _) => self.repetition.note_progress(),
            (FrameAddress | ReturnAddress, _) => return self.choose(ty, State::Defined),
            (LaunderInvariantGroup | StripInvariantGroup | InvariantStart, [.., pointer]) => {
                return Ok(pointer.clone());
            }
            (StackSave, _) => return Ok(self.number(ty, self.frame().allocas.len() as i64 + 1)),
            (StackRestore, [mark]) => {
                let kept = self
                    .decide_number(mark, "a stack pointer that is poison or undef")?
                    .low_u64()
                    .saturating_sub(1);
                while self.frame().allocas.len() as u64 > kept {
                    let object = self.frame_mut().allocas.pop().expect("the list is not empty");
                    self.memory.free(object);
                }
            }
            (GcRelocate, [token, _, derived]) => {
                let pointer = token.members().get(derived.scalar().bits.low_u64() as usize);
                return pointer
                    .cloned()
                    .ok_or(Stop::Unsupported("a relocation without a `gc-live` bundle"));
            }
            (GcResult, [token]) => {
                return token.members().last().cloned().ok_or(Stop::Undefined("a poison token"));
            }
            (VaStart | VaCopy | VaEnd, _) if self.process.is_some() => {
                self.edit_list(intrinsic, args)?
            }
            (Trap | UbsanTrap, _) => return Err(Stop::Exited),
            _ => return Err(Stop::Unsupported("this intrinsic")),
        }
        Ok(Datum::void())
    }

    fn mark_lifetime(&mut self, pointer: &Scalar, starts: bool) {
        let is_local = |&object: &_| {
            self.memory.get(object).role == Role::Stack
                && self.memory.get(object).life != Life::Freed
        };
        let Some(object) = pointer.origin.filter(is_local) else { return };
        if starts {
            self.memory.start_lifetime(object);
        } else {
            self.memory.end_lifetime(object, Life::Dormant);
        }
        let (junk, state) =
            (scramble(self.steps) as u8, if starts { State::Undef } else { State::Poison });
        self.memory.bytes_mut(object).fill(Byte::uncertain(junk, state));
    }

    /// The bytes that a copy reads, without their effective type.
    ///
    /// Compilers turn short copies into integer loads, which one poison byte spoils, so nothing is
    /// certain then.
    pub(super) fn copy_out(
        &self,
        from: &Scalar,
        size: u64,
        align: Align,
    ) -> Result<Vec<Byte>, Stop> {
        let mut bytes = self.read_bytes(from, size, align)?.to_vec();
        for byte in &mut bytes {
            byte.effective_type = None;
        }
        if bytes.iter().any(|byte| byte.state >= State::MaybePoison) {
            for byte in &mut bytes {
                *byte =
                    Byte { state: byte.state.max(State::MaybePoison), chosen: u8::MAX, ..*byte };
            }
        }
        Ok(bytes)
    }

    pub(super) fn copy(
        &mut self,
        (to, to_align): (&Datum, Align),
        (from, from_align): (&Datum, Align),
        size: &Datum,
        may_overlap: bool,
    ) -> Result<(), Stop> {
        let (to, from, size) = (to.scalar(), from.scalar(), self.length(size)?);
        if size == 0 {
            return Ok(());
        }
        let bytes = self.copy_out(from, size, from_align)?;
        self.write_bytes(to, size, to_align)?.copy_from_slice(&bytes);
        if !may_overlap && (1..size).contains(&to.bits.low_u64().abs_diff(from.bits.low_u64())) {
            return Err(Stop::Undefined("a `memcpy` between ranges that overlap"));
        }
        Ok(())
    }

    pub(super) fn fill(
        &mut self,
        (to, align): (&Datum, Align),
        value: &Datum,
        size: &Datum,
    ) -> Result<(), Stop> {
        let (mut byte, size) = ([Byte::new(0)], self.length(size)?);
        let low = self.compute(
            Op::Cast(CastOp::Trunc),
            Type::I8,
            Type::I32,
            Flags::NONE,
            std::slice::from_ref(value),
        )?;
        transfer::encode(self.cx, Type::I8, &low, &mut byte);
        if size > 0 {
            self.write_bytes(to.scalar(), size, align)?.fill(byte[0]);
        }
        Ok(())
    }

    pub(super) fn length(&self, size: &Datum) -> Result<u64, Stop> {
        Ok(self
            .decide_number(size, "a length that is poison or undef")?
            .to_u64()
            .unwrap_or(u64::MAX))
    }
}
