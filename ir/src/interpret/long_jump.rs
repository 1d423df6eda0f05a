//! `setjmp` and `longjmp`, in the forms of the C library and of `__builtin_setjmp`.
//!
//! As in C, a local of the function that called `setjmp` is indeterminate after the jump if it has
//! been written since, unless by a volatile store. That goes for the bytes of its allocas and for
//! its SSA values alike. After `__builtin_longjmp`, as in GCC, allocas hold what was last written.

use super::access::AccessStart;
use super::machine::Next;
use super::memory::{NEVER, mix};
use super::{Byte, Datum, Interpreter, Scalar, State, Stop};
use crate::{Align, ApInt, ModRef, Type, Value};

/// What one call of `setjmp` has saved.
pub(super) struct JumpPoint {
    /// What the `jmp_buf` holds in place of registers, and by which `longjmp` finds this point.
    key: u32,
    call: Value,
    buffer: u64,
    /// What is written to an alloca after this step is indeterminate after the jump.
    time: u64,
    values: Vec<Option<Datum>>,
    alloca_count: usize,
}

/// A `longjmp` that is under way.
pub(super) struct LongJump {
    /// The index of the frame that goes on, and of the point among those of the frame.
    pub frame: usize,
    point: usize,
    result: ApInt,
}

const KEY_BYTES: usize = size_of::<u32>();

impl Interpreter<'_> {
    /// Runs a function of the `setjmp` family; `None` for any other.
    pub(super) fn call_jump_function(
        &mut self,
        name: &str,
        ty: Type,
        args: &[Datum],
    ) -> Result<Option<Next>, Stop> {
        let one = ApInt::one(i32::BITS);
        let next = match (name, args) {
            ("setjmp" | "_setjmp" | "sigsetjmp" | "__sigsetjmp", [Datum::Scalar(buffer), ..])
                if ty == Type::I32 =>
            {
                self.set_jump(buffer, self.steps)?
            }
            ("llvm.eh.sjlj.setjmp", [Datum::Scalar(buffer), ..]) if ty == Type::I32 => {
                self.set_jump(buffer, NEVER)?
            }
            (
                "longjmp" | "_longjmp" | "siglongjmp" | "__longjmp_chk",
                [Datum::Scalar(buffer), Datum::Scalar(value)],
            ) => {
                let value = self.decide_number(value, "a `longjmp` with poison or undef")?;
                let value = value.zext_or_trunc(i32::BITS);
                self.find_jump(buffer, if value.is_zero() { one } else { value })?
            }
            ("llvm.eh.sjlj.longjmp", [Datum::Scalar(buffer)]) => self.find_jump(buffer, one)?,
            _ => return Ok(None),
        };
        self.cycles.forget();
        Ok(Some(next))
    }

    /// The key goes in the buffer's second word, which is the one that `__builtin_setjmp` leaves to
    /// the back end.
    fn key_offset(&self) -> usize {
        self.cx.size_of(Type::PTR) as usize
    }

    fn set_jump(&mut self, buffer: &Scalar, time: u64) -> Result<Next, Stop> {
        let size = (self.key_offset() + KEY_BYTES) as u64;
        let AccessStart { object, offset } =
            self.check_access(buffer, size, Align::ONE, ModRef::WRITE)?;
        let frame = self.frames.last_mut().expect("a function is running");
        let call = frame.inst;
        let address = buffer.bits.low_u64();
        // A call in a loop renews its point, so that points do not pile up.
        let is_same = |point: &JumpPoint| point.call == call && point.buffer == address;
        let key = match frame.jump_points.iter().position(is_same) {
            Some(index) => frame.jump_points.swap_remove(index).key,
            None => mix(self.steps) as u32,
        };
        frame.jump_points.push(JumpPoint {
            key,
            call,
            buffer: address,
            time,
            values: frame.values.clone(),
            alloca_count: frame.allocas.len(),
        });
        // From now on, writes to the locals are timed.
        for &local in &frame.allocas {
            let allocation = self.memory.get_mut(local);
            allocation.write_times.resize(allocation.size as usize, 0);
        }
        let start = offset + self.key_offset();
        let bytes = key.to_le_bytes().map(|value| Byte::uncertain(value, State::Defined));
        self.memory.bytes_mut(object)[start..][..KEY_BYTES].copy_from_slice(&bytes);
        Ok(Next::Result(self.number(Type::I32, 0).into()))
    }

    fn find_jump(&self, buffer: &Scalar, result: ApInt) -> Result<Next, Stop> {
        let size = (self.key_offset() + KEY_BYTES) as u64;
        let bytes = &self.read_bytes(buffer, size, Align::ONE)?[self.key_offset()..];
        let key = u32::from_le_bytes(std::array::from_fn(|index| bytes[index].value));
        if bytes.iter().all(|byte| byte.state == State::Defined) {
            for (index, frame) in self.frames.iter().enumerate().rev() {
                if let Some(point) = frame.jump_points.iter().position(|point| point.key == key) {
                    return Ok(Next::LongJump(LongJump { frame: index, point, result }));
                }
            }
        }
        Err(Stop::Undefined("a `longjmp` to no `setjmp` of a running call"))
    }

    /// Abandons the calls in between, and makes `setjmp` return again.
    pub(super) fn land(&mut self, jump: LongJump) -> Next {
        while self.frames.len() > jump.frame + 1 {
            self.pop_frame();
        }
        self.free_allocas(self.frame().jump_points[jump.point].alloca_count);
        let frame = &mut self.frames[jump.frame];
        let point = &frame.jump_points[jump.point];
        for &object in &frame.allocas {
            self.memory.forget_writes_after(object, point.time);
        }
        let indeterminate = |old: &Scalar| Scalar::uncertain(old.bits.clone(), State::Undef);
        for (value, saved) in frame.values.iter_mut().zip(&point.values) {
            if value != saved {
                *value = saved.as_ref().map(|saved| saved.map(&indeterminate));
            }
        }
        frame.inst = point.call;
        self.observer.return_again(frame.func, point.call);
        Next::Result(Scalar::new(jump.result).into())
    }
}
