//! The `va_arg` instruction, as section 3.5.7 of the psABI describes it, with selects in place of
//! its branches.
//!
//! Gives up on: aggregates, and values of over 16 bytes. Front ends expand those themselves.

use gepard_ir::{Access, Align, BinOp, CallConv, Flags, IntPredicate, Type, Value};

use super::legalizer::Legalizer;
use crate::Cause;
use crate::x86::stack_layout::{SAVE_AREA_BYTES, SAVED_GENERAL_BYTES, WORD_BYTES};
use crate::x86::value_registers::FP80;

// The offsets of the fields of a `va_list`.
const GP_OFFSET: u64 = 0;
const FP_OFFSET: u64 = 4;
const OVERFLOW_ARG_AREA: u64 = 8;
const REG_SAVE_AREA: u64 = 16;

/// The bytes that each vector register takes in the register save area.
const SAVED_VECTOR_BYTES: i64 = 16;

/// The part of the register save area that holds one class of registers.
struct SavedRegisters {
    /// The field of the `va_list` that holds the offset of the next register.
    cursor_field: u64,
    /// The bytes that the argument takes there.
    step: i64,
    /// The offset at which this part ends.
    end: i64,
}

impl SavedRegisters {
    /// Where an argument of `size` bytes may be. `None` if it is always passed on the stack.
    fn holding(ty: Type, size: i64) -> Option<Self> {
        if ty == FP80 {
            None
        } else if ty.is_int() || ty.is_pointer() {
            Some(Self { cursor_field: GP_OFFSET, step: size, end: SAVED_GENERAL_BYTES.into() })
        } else {
            let end = SAVE_AREA_BYTES.into();
            Some(Self { cursor_field: FP_OFFSET, step: SAVED_VECTOR_BYTES, end })
        }
    }
}

impl Legalizer<'_> {
    pub(super) fn va_arg(&mut self, inst: Value) -> Result<Value, Cause> {
        let ty = self.ty(inst);
        let size = self.cx().size_of(ty).next_multiple_of(8) as i64;
        if ty.is_aggregate() || size > SAVED_VECTOR_BYTES {
            return Err(Cause::unsupported(format!("`va_arg` of type `{}`", self.cx().show(ty))));
        }
        let list = self.func().operand(inst, 0);
        let access = Access::plain(Align::ONE);
        if self.cx().signature_of(self.func().symbol()).convention == CallConv::WIN64 {
            return Ok(self.win64_va_arg(ty, list));
        }

        // On the stack, the argument is aligned to its size, which is 8 or 16.
        let stack = self.load_at(Type::I64, list, OVERFLOW_ARG_AREA, access);
        let padded = self.binary_imm(BinOp::Add, stack, size - 1);
        let mut address = self.binary_imm(BinOp::And, padded, -size);
        let mut next_stack = self.binary_imm(BinOp::Add, address, size);

        // If enough registers are left, it is in those instead, and the stack does not advance.
        if let Some(saved) = SavedRegisters::holding(ty, size) {
            let cursor = self.load_at(Type::I32, list, saved.cursor_field, access);
            let area = self.load_at(Type::I64, list, REG_SAVE_AREA, access);
            let fits = self.icmp_imm(IntPredicate::Ule, cursor, saved.end - saved.step);
            let offset = self.zext_or_trunc(cursor, Type::I64);
            let advanced = self.binary_imm(BinOp::Add, cursor, saved.step);
            let in_area = self.binary(BinOp::Add, area, offset);
            let next_cursor = self.b.select(fits, advanced, cursor);
            self.store_at(next_cursor, list, saved.cursor_field, access);
            address = self.b.select(fits, in_area, address);
            next_stack = self.b.select(fits, stack, next_stack);
        }
        self.store_at(next_stack, list, OVERFLOW_ARG_AREA, access);
        let address = self.bitcast_from_integer(address, Type::PTR);
        Ok(self.load_at(ty, address, 0, access))
    }

    /// Under `win64cc`, a `va_list` points to the next word. That is the argument, or the address
    /// of a vector or of a float that does not fit.
    fn win64_va_arg(&mut self, ty: Type, list: Value) -> Value {
        let access = Access::plain(Align::ONE);
        let size = self.cx().size_of(ty).next_multiple_of(WORD_BYTES.into());
        let is_by_reference = ty.lanes().is_some_and(|lanes| lanes > 1)
            || (ty.is_float() && size > WORD_BYTES.into());
        let mut address = self.load_at(Type::PTR, list, 0, access);
        let step = if is_by_reference { WORD_BYTES.into() } else { size };
        let next = self.b.offset(Flags::NONE, address, step as i64);
        self.store_at(next, list, 0, access);
        if is_by_reference {
            address = self.load_at(Type::PTR, address, 0, access);
        }
        self.load_at(ty, address, 0, access)
    }
}
