//! Variable arguments, laid out as on x86-64, since clang's code for `va_arg` looks inside the
//! `va_list`.
//!
//! One object holds the saved registers, then the `va_list` that `va_start` copies, then the
//! arguments on the stack.

use super::super::memory::Role;
use super::{Datum, Interpreter, Stop, advanced};
use crate::{Align, FloatKind, Intrinsic, Signature, Type, TypeAttr};

/// Where the general registers end in the object, and where the vector registers do.
const REGISTER_ENDS: [u64; 2] = [48, 176];
const LIST: u64 = REGISTER_ENDS[1];
const LIST_SIZE: u64 = 24;
const STACK: u64 = 208;
/// The fields of a `va_list` that hold the offset of the next register of each kind, and its two
/// pointers.
const OFFSET_FIELDS: [u64; 2] = [0, 4];
const STACK_FIELD: u64 = 8;
const REGISTERS_FIELD: u64 = 16;
const SLOT: Align = Align::from_log2(3);

impl Interpreter<'_> {
    /// The offset of the register for the next argument, if one of its kind is left after `next`.
    fn take_register(&self, next: &mut [u64; 2], ty: Type) -> Option<u64> {
        let (kind, bytes) = match ty {
            _ if ty.is_int() || ty.is_pointer() => (0, SLOT.round_up(self.cx.size_of(ty))),
            _ if ty == Type::float(FloatKind::X86Fp80) || self.cx.size_of(ty) > 16 => return None,
            _ => (1, 16),
        };
        let end = Some(next[kind] + bytes).filter(|&end| end <= REGISTER_ENDS[kind])?;
        Some(std::mem::replace(&mut next[kind], end))
    }

    /// A `va_list` in a new object, for the arguments of the running call that `signature` does not
    /// name.
    pub(in super::super) fn gather_arguments(
        &mut self,
        signature: &Signature,
        args: &[Datum],
    ) -> Result<Datum, Stop> {
        let (cx, fixed, mut next) =
            (self.cx, &signature.types(self.cx).params, [0, REGISTER_ENDS[0]]);
        for (index, &ty) in fixed.iter().enumerate() {
            if cx.attrs(signature.param(index)).type_of(TypeAttr::ByVal).is_none() {
                self.take_register(&mut next, ty);
            }
        }
        let (first_free, mut end, mut places) = (next, STACK, Vec::new());
        for index in fixed.len()..args.len() {
            let call = self.call_site();
            let copied = call.arg_type_of(index, TypeAttr::ByVal);
            let ty = copied.unwrap_or(self.frame().func.ty(call.arg(index)));
            let offset = copied
                .map_or_else(|| self.take_register(&mut next, ty), |_| None)
                .unwrap_or_else(|| {
                    let align =
                        copied.and(call.arg_attrs(index)[0].align()).unwrap_or(cx.align_of(ty));
                    let offset = align.max(SLOT).round_up(end - STACK) + STACK;
                    end = SLOT.round_up(offset.saturating_add(cx.size_of(ty)));
                    offset
                });
            places.push((offset, ty, copied.is_some()));
        }

        // The stack starts as aligned as any argument on it may need.
        let lead = Align::from_log2(6).round_up(STACK) - STACK;
        let object =
            self.memory.allocate("", Role::Stack, end.saturating_add(lead), Align::from_log2(6))?;
        let start = Datum::from(self.pointer_to(object, Type::PTR, lead));
        for ((offset, ty, is_copied), arg) in places.into_iter().zip(args.iter().skip(fixed.len()))
        {
            match is_copied {
                true => self.copy_bytes(&advanced(&start, offset), arg, cx.size_of(ty))?,
                false => self.store_at(&start, offset, ty, arg)?,
            }
        }
        let list = advanced(&start, LIST);
        self.store_offsets(&list, first_free)?;
        self.store_at(&list, STACK_FIELD, Type::PTR, &advanced(&start, STACK))?;
        self.store_at(&list, REGISTERS_FIELD, Type::PTR, &start).map(|()| list)
    }

    /// `va_arg`
    pub(super) fn next_argument(&mut self, list: &Datum, ty: Type) -> Result<Datum, Stop> {
        let mut next = [0; 2];
        for (offset, field) in next.iter_mut().zip(OFFSET_FIELDS) {
            *offset = self.load_at(list, field, Type::I32).and_then(|it| self.length(&it))?;
        }
        if let Some(offset) = self.take_register(&mut next, ty) {
            self.store_offsets(list, next)?;
            return self
                .load_at(list, REGISTERS_FIELD, Type::PTR)
                .and_then(|saved| self.load_at(&saved, offset, ty));
        }
        let stack = self.load_at(list, STACK_FIELD, Type::PTR)?;
        let address = stack.scalar().bits.low_u64();
        let padding = self.cx.align_of(ty).round_up(address).wrapping_sub(address);
        self.store_at(
            list,
            STACK_FIELD,
            Type::PTR,
            &advanced(&stack, padding + SLOT.round_up(self.cx.size_of(ty))),
        )?;
        self.load_at(&stack, padding, ty)
    }

    /// `llvm.va_start`, `llvm.va_copy` and `llvm.va_end`
    pub(in super::super) fn edit_list(
        &mut self,
        intrinsic: Intrinsic,
        args: &[Datum],
    ) -> Result<(), Stop> {
        match (intrinsic, args, self.frame().variable_arguments.clone()) {
            (Intrinsic::VaStart, [to], Some(from)) => self.copy_bytes(to, &from, LIST_SIZE),
            (Intrinsic::VaStart, _, _) => {
                Err(Stop::Undefined("`va_start` in a function that is not variadic"))
            }
            (Intrinsic::VaCopy, [to, from], _) => self.copy_bytes(to, from, LIST_SIZE),
            _ => Ok(()),
        }
    }

    fn store_offsets(&mut self, list: &Datum, offsets: [u64; 2]) -> Result<(), Stop> {
        let store = |(offset, field)| {
            self.store_at(list, field, Type::I32, &self.number(Type::I32, offset as i64))
        };
        offsets.into_iter().zip(OFFSET_FIELDS).try_for_each(store)
    }

    pub(super) fn copy_bytes(&mut self, to: &Datum, from: &Datum, size: u64) -> Result<(), Stop> {
        self.copy((to, Align::ONE), (from, Align::ONE), &self.number(Type::I64, size as i64), false)
    }
}
