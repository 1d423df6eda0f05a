//! Variable arguments, laid out as the x86-64 psABI says, since clang's code for `va_arg` looks
//! inside the `va_list`.
//!
//! One object holds all that belongs to a call:
//!
//! ```text
//! 0                   48                 176       200  208
//! | general registers | vector registers | va_list |    | arguments on the stack ...
//! ```

use crate::interpret::address::advanced;
use crate::interpret::memory::ObjectKind;
use crate::interpret::{Datum, Interpreter, Scalar, Stop};
use crate::{Align, Context, FloatKind, Signature, Type, TypeAttr};

const SLOT: Align = Align::from_log2(3);
const VECTOR_REGISTER_SIZE: u64 = 16;
/// The most that an argument on the stack may need: that of a 512-bit vector.
const STACK_ALIGN: Align = Align::from_log2(6);

// Offsets in the object.
const GENERAL_REGISTERS_END: u64 = 48;
const VECTOR_REGISTERS_END: u64 = 176;
const VA_LIST: u64 = VECTOR_REGISTERS_END;
const STACK_ARGUMENTS: u64 = 208;

// The fields of a `va_list`, by the psABI's names.
const GP_OFFSET: u64 = 0;
const FP_OFFSET: u64 = 4;
const OVERFLOW_ARG_AREA: u64 = 8;
const REG_SAVE_AREA: u64 = 16;
const VA_LIST_SIZE: u64 = 24;

/// The offsets of the next free register of each class.
#[derive(Clone, Copy)]
struct FreeRegisters {
    general: u64,
    vector: u64,
}

impl FreeRegisters {
    const ALL: Self = Self { general: 0, vector: GENERAL_REGISTERS_END };

    /// The offset of the register for an argument; `None` if it goes on the stack.
    fn take(&mut self, cx: &Context, ty: Type) -> Option<u64> {
        let size = cx.size_of(ty);
        let (next, taken, end) = if ty.is_int() || ty.is_pointer() {
            (&mut self.general, SLOT.round_up(size), GENERAL_REGISTERS_END)
        } else if ty != Type::float(FloatKind::X86Fp80) && size <= VECTOR_REGISTER_SIZE {
            (&mut self.vector, VECTOR_REGISTER_SIZE, VECTOR_REGISTERS_END)
        } else {
            return None;
        };
        let offset = *next;
        if offset + taken > end {
            return None;
        }
        *next += taken;
        Some(offset)
    }
}

struct PlacedArgument<'a> {
    arg: &'a Datum,
    offset: u64,
    ty: Type,
    /// Whether `arg` only points to the value.
    is_byval: bool,
}

impl Interpreter<'_> {
    /// A `va_list` in a new object, for the arguments of the running call that `signature` does not
    /// name.
    pub(in crate::interpret) fn build_va_list(
        &mut self,
        signature: &Signature,
        args: &[Datum],
    ) -> Result<Scalar, Stop> {
        let cx = self.cx;
        let fixed = &signature.types(cx).params;
        let mut free = FreeRegisters::ALL;
        for (index, &ty) in fixed.iter().enumerate() {
            if cx.attrs(signature.param(index)).type_of(TypeAttr::ByVal).is_none() {
                free.take(cx, ty);
            }
        }
        let free_after_fixed = free;

        let mut placed = Vec::new();
        let mut stack_size = 0;
        for (index, arg) in args.iter().enumerate().skip(fixed.len()) {
            let call = self.call_site();
            let byval = call.arg_type_of(index, TypeAttr::ByVal);
            let is_byval = byval.is_some();
            let ty = byval.unwrap_or(self.frame().func.ty(call.arg(index)));
            let register = if is_byval { None } else { free.take(cx, ty) };
            if let Some(offset) = register {
                placed.push(PlacedArgument { arg, offset, ty, is_byval });
                continue;
            }
            let [at_call, _] = call.arg_attrs(index);
            let stated_align = if is_byval { at_call.align() } else { None };
            let start = stated_align.unwrap_or(cx.align_of(ty)).max(SLOT).round_up(stack_size);
            stack_size = SLOT.round_up(start.saturating_add(cx.size_of(ty)));
            placed.push(PlacedArgument { arg, offset: STACK_ARGUMENTS + start, ty, is_byval });
        }

        // Padding at the front aligns the arguments on the stack.
        let padding = STACK_ALIGN.round_up(STACK_ARGUMENTS) - STACK_ARGUMENTS;
        let size = stack_size.saturating_add(padding + STACK_ARGUMENTS);
        let object = self.memory.allocate("", ObjectKind::Stack, size, STACK_ALIGN)?;
        let start = self.pointer_to(object, Type::PTR, padding);
        for PlacedArgument { arg, offset, ty, is_byval } in placed {
            if is_byval {
                self.copy_bytes(&advanced(&start, offset), arg.scalar(), cx.size_of(ty))?;
            } else {
                self.store_at(&start, offset, ty, arg)?;
            }
        }
        let list = advanced(&start, VA_LIST);
        let stack = advanced(&start, STACK_ARGUMENTS);
        self.store_free_registers(&list, free_after_fixed)?;
        self.store_at(&list, OVERFLOW_ARG_AREA, Type::PTR, &stack.into())?;
        self.store_at(&list, REG_SAVE_AREA, Type::PTR, &start.into())?;
        Ok(list)
    }

    pub(in crate::interpret) fn va_start(&mut self, list: &Scalar) -> Result<(), Stop> {
        match self.frame().variable_arguments.clone() {
            Some(initial) => self.va_copy(list, &initial),
            None => Err(Stop::Undefined("`va_start` in a function that is not variadic")),
        }
    }

    pub(in crate::interpret) fn va_copy(&mut self, to: &Scalar, from: &Scalar) -> Result<(), Stop> {
        self.copy_bytes(to, from, VA_LIST_SIZE)
    }

    /// The next argument, which has a scalar type.
    pub(super) fn va_arg(&mut self, list: &Scalar, ty: Type) -> Result<Scalar, Stop> {
        let mut free = FreeRegisters {
            general: self.length(&self.load_at(list, GP_OFFSET, Type::I32)?)?,
            vector: self.length(&self.load_at(list, FP_OFFSET, Type::I32)?)?,
        };
        if let Some(offset) = free.take(self.cx, ty) {
            self.store_free_registers(list, free)?;
            let registers = self.load_at(list, REG_SAVE_AREA, Type::PTR)?;
            return self.load_at(&registers, offset, ty);
        }
        let stack = self.load_at(list, OVERFLOW_ARG_AREA, Type::PTR)?;
        let address = stack.bits.low_u64();
        let padding = self.cx.align_of(ty).round_up(address).wrapping_sub(address);
        let next = advanced(&stack, padding + SLOT.round_up(self.cx.size_of(ty)));
        self.store_at(list, OVERFLOW_ARG_AREA, Type::PTR, &next.into())?;
        self.load_at(&stack, padding, ty)
    }

    fn store_free_registers(&mut self, list: &Scalar, free: FreeRegisters) -> Result<(), Stop> {
        for (field, offset) in [(GP_OFFSET, free.general), (FP_OFFSET, free.vector)] {
            let offset = self.number(Type::I32, offset as i64);
            self.store_at(list, field, Type::I32, &offset.into())?;
        }
        Ok(())
    }
}
