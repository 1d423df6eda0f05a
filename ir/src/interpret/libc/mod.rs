//! The common functions of the C library, one file for each header.
//!
//! They access memory under the same checks as instructions. A whole program gets all of them, with
//! glibc's behaviour where C leaves a choice. A single function gets only those that need no
//! process, and whatever another C library could answer differently is marked as chosen.

mod ctype;
mod format;
mod math;
mod stdio;
mod stdlib;
mod string;
mod variadic;

pub(super) use self::stdio::Stream;
pub(super) use self::stdlib::Random;
use super::address::advanced;
use super::{Datum, Interpreter, Scalar, Stop, encoding};
use crate::{Align, Op, Signature, Type};

/// What a function gives, before it is fitted to the result type that the program declared.
enum Returned {
    Number(i64),
    Pointer(Scalar),
}

impl Returned {
    const NULL: Self = Self::Number(0);
    /// Of a `void` function.
    const NOTHING: Self = Self::Number(0);
}

impl Interpreter<'_> {
    /// The result of a function of the C or C++ library; `None` for any other, which only a single
    /// function may call.
    pub(super) fn call_libc(
        &mut self,
        name: &str,
        signature: &Signature,
        args: &[Datum],
    ) -> Result<Option<Datum>, Stop> {
        let ty = signature.types(self.cx).result;
        if let Some(scalars) = all_scalars(args)
            && (is_word(ty) || ty == Type::VOID)
        {
            if let Some(result) = self.call_allocator(name, ty, &scalars)? {
                return Ok(Some(result));
            }
            if let Some(result) = self.call_memory_function(name, ty, &scalars)? {
                return Ok(Some(result));
            }
        }
        if self.process.is_some() {
            return self.call_required(name, signature, args).map(Some);
        }
        match name {
            "strcpy" | "strncpy" | "strcat" | "strncat" | "strnlen" | "strchr" | "strrchr"
            | "memchr" | "strstr" | "strspn" | "strcspn" | "sprintf" | "snprintf" | "realloc" => {
                self.call_required(name, signature, args).map(Some)
            }
            "strcmp" | "strncmp" => {
                let order = self.call_required(name, signature, args)?;
                Ok(Some(order.map(&|sign| self.with_any_magnitude(sign.clone()))))
            }
            _ => self.call_portable_math(name, ty, args),
        }
    }

    /// Runs a function without which the run cannot go on.
    fn call_required(
        &mut self,
        name: &str,
        signature: &Signature,
        args: &[Datum],
    ) -> Result<Datum, Stop> {
        let name = name.strip_prefix("__isoc23_").unwrap_or(name);
        let types = signature.types(self.cx);
        let ty = types.result;
        let returned = match all_scalars(&args[..types.params.len()]) {
            Some(fixed) if name.ends_with("printf") => {
                self.call_printf(name, signature, &fixed, args)?
            }
            Some(fixed) => self.call_with_fixed_args(name, &fixed)?,
            None => None,
        };
        match returned {
            None => self.call_math(name, ty, args)?.ok_or_else(|| Stop::Missing(name.into())),
            Some(_) if ty == Type::VOID => Ok(Datum::void()),
            Some(Returned::Number(number)) if is_word(ty) => Ok(self.number(ty, number).into()),
            Some(Returned::Pointer(pointer)) if ty == Type::PTR => Ok(pointer.into()),
            Some(_) => Err(Stop::Undefined(
                "a function of the C library is declared with the wrong result",
            )),
        }
    }

    fn call_with_fixed_args(
        &mut self,
        name: &str,
        args: &[Scalar],
    ) -> Result<Option<Returned>, Stop> {
        for header in [Self::call_stdio, Self::call_stdlib, Self::call_string, Self::call_ctype] {
            if let Some(returned) = header(self, name, args)? {
                return Ok(Some(returned));
            }
        }
        Ok(None)
    }

    /// The result of `memcmp` or `strcmp`, of which C specifies only the sign.
    fn with_any_magnitude(&self, sign: Scalar) -> Scalar {
        if sign.bits.is_zero() || self.process.is_some() || self.is_only_compared_with_zero() {
            sign
        } else {
            sign.with_all_bits_chosen()
        }
    }

    /// Whether that is all that happens to the running instruction's result.
    fn is_only_compared_with_zero(&self) -> bool {
        let func = self.frame().func;
        let result = self.frame().inst;
        let mut users =
            func.all_insts().filter(|&inst| func.operands(inst).any(|operand| operand == result));
        users.all(|user| {
            matches!(func.op(user), Op::ICmp(_)) && func.as_int(func.operand(user, 1)) == Some(0)
        })
    }

    /// An argument as a signed number.
    pub(super) fn integer(&self, arg: &Scalar) -> Result<i64, Stop> {
        let bits = self.decide_number(arg, "the C library is given poison or undef")?;
        Ok(bits.sext_or_trunc(i64::BITS).low_u64() as i64)
    }

    fn load_at(&self, pointer: &Scalar, offset: u64, ty: Type) -> Result<Scalar, Stop> {
        let size = self.cx.store_size(ty);
        let bytes = self.read_bytes(&advanced(pointer, offset), size, Align::ONE)?;
        Ok(encoding::decode(self.cx, ty, bytes).scalar().clone())
    }

    pub(super) fn store_at(
        &mut self,
        pointer: &Scalar,
        offset: u64,
        ty: Type,
        datum: &Datum,
    ) -> Result<(), Stop> {
        let cx = self.cx;
        let size = self.fixed_size(ty)?;
        let bytes = self.write_bytes(&advanced(pointer, offset), size, Align::ONE)?;
        encoding::encode(cx, ty, datum, bytes);
        Ok(())
    }

    /// A pointer to one of the library's own variables, which holds `content` if it is new.
    fn static_data(&mut self, name: &str, content: &[u8]) -> Scalar {
        let object = self.memory.buffer(name, content);
        self.pointer_to(object, Type::PTR, 0)
    }
}

fn is_word(ty: Type) -> bool {
    ty.is_int() || ty.is_pointer()
}

fn all_scalars(args: &[Datum]) -> Option<Vec<Scalar>> {
    args.iter().map(|arg| arg.as_scalar().cloned()).collect()
}
