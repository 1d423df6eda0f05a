//! Variable arguments, by the psABI's algorithm for `va_arg`.
//!
//! A variadic function saves its argument registers in one area. A `va_list` holds the offset in
//! that area of the next register of each class, and the address of the next argument on the stack.
//! Where the psABI branches on whether registers are left, this code uses `select`, so that reading
//! an argument adds no block.

use super::abi::{EIGHTBYTE, RegisterCounts, RegisterPart};
use super::calls::RawValues;
use super::memory::Place;
use super::{ErrorKind, FunctionBuilder, Result, Type, Value};
use crate::{self as ir, BinOp, CastOp, Flags, IntPredicate, Intrinsic};

// The fields of a `va_list`, by the psABI's names.
const GP_OFFSET: u64 = 0;
const FP_OFFSET: u64 = 4;
const OVERFLOW_ARG_AREA: u64 = 8;
const REG_SAVE_AREA: u64 = 16;
const VA_LIST_SIZE: u64 = 24;

// The register save area, in bytes.
const GENERAL_REGISTER_SIZE: usize = 8;
const VECTOR_REGISTER_SIZE: usize = 16;
const GENERAL_END: usize = GENERAL_REGISTER_SIZE * RegisterCounts::ARGUMENTS.general;
const VECTOR_END: usize = GENERAL_END + VECTOR_REGISTER_SIZE * RegisterCounts::ARGUMENTS.vector;

/// What one argument asks of one class of saved registers.
struct RegisterRequest {
    /// The field of the `va_list` that holds `offset`.
    field: u64,
    /// That of the next register in the save area.
    offset: ir::Value,
    bytes: usize,
    /// Where the class ends in the save area.
    end: usize,
}

/// Where an argument is, if it came in registers.
struct SavedArgument {
    /// Whether it did.
    is_in_registers: ir::Value,
    /// One for each part.
    addresses: RawValues,
}

/// C's default argument promotions.
pub(super) fn promoted(ty: Type) -> Type {
    match ty {
        Type::Bool | Type::I8 | Type::I16 | Type::U8 | Type::U16 => Type::I32,
        Type::F32 => Type::F64,
        _ => ty,
    }
}

impl FunctionBuilder<'_> {
    /// In a variadic function, a new `va_list` at the first variable argument. It can be passed on,
    /// as to `vprintf`.
    pub fn va_start(&mut self) -> Result<Value> {
        if !self.callable.signature.variadic {
            return Err(self.error(ErrorKind::NotVariadic));
        }
        self.begin_inst(&[])?;
        let ty = self.module.array_type(Type::U8, VA_LIST_SIZE)?;
        let list = self.slot(ty).address;
        self.unchecked().intrinsic(Intrinsic::VaStart, ir::Type::VOID, &[list]);
        Ok(self.value(list, Type::Ptr))
    }

    /// The next argument in a `va_list`. The caller's promotion of a narrow type is undone.
    pub fn va_arg(&mut self, list: Value, ty: Type) -> Result<Value> {
        self.checked_layout(ty)?;
        self.check_type("the list", list, Type::Ptr)?;
        self.begin_inst(&[list])?;
        let list = Place { address: list.raw, align: EIGHTBYTE };
        let passed = self.take_argument(list, promoted(ty));
        let result = self.convert_unchecked(passed, promoted(ty), ty);
        Ok(self.value(result, ty))
    }

    fn take_argument(&mut self, list: Place, ty: Type) -> ir::Value {
        let layout = self.module.layout(ty);
        let stack = self.load_at(ir::Type::PTR, list, OVERFLOW_ARG_AREA);
        let on_stack = if layout.align > EIGHTBYTE { self.align_to_16(stack) } else { stack };
        let size = EIGHTBYTE.round_up(layout.size);
        let past_argument = self.unchecked().offset(Flags::NONE, on_stack, size as i64);
        let Some(parts) = self.module.argument_parts(ty) else {
            self.store_at(past_argument, list, OVERFLOW_ARG_AREA);
            return self.read(ty, Place { address: on_stack, align: EIGHTBYTE });
        };

        let SavedArgument { is_in_registers, addresses } = self.take_registers(list, &parts);
        let mut b = self.unchecked();
        let next_stack = b.select(is_in_registers, stack, past_argument);
        let mut values = RawValues::new();
        for (part, saved) in parts.iter().zip(addresses) {
            let passed = b.offset(Flags::NONE, on_stack, part.offset as i64);
            let address = b.select(is_in_registers, saved, passed);
            let part_type = if ty == Type::Ptr { ir::Type::PTR } else { part.ty };
            values.push(b.load(part_type, address, EIGHTBYTE));
        }
        self.store_at(next_stack, list, OVERFLOW_ARG_AREA);
        if !ty.is_scalar() {
            return self.join(ty, &parts, &values);
        }
        if let [only] = values[..] {
            return only;
        }
        // A 128-bit integer comes in two halves.
        let address = self.join(ty, &parts, &values);
        self.read(ty, Place { address, align: layout.align })
    }

    /// Rounds up an address that is a multiple of eight. No type needs more than 16.
    fn align_to_16(&mut self, pointer: ir::Value) -> ir::Value {
        let mut b = self.unchecked();
        let address = b.cast(CastOp::PtrToInt, pointer, ir::Type::I64);
        let odd_eightbyte = b.int(ir::Type::I64, EIGHTBYTE.bytes() as i64);
        let padding = b.binary(BinOp::And, Flags::NONE, address, odd_eightbyte);
        b.gep(ir::Type::I8, Flags::NONE, pointer, &[padding])
    }

    /// Moves `list` past the registers for all `parts`, if it has that many left.
    fn take_registers(&mut self, list: Place, parts: &[RegisterPart]) -> SavedArgument {
        let needed = RegisterCounts::needed_for(parts);
        let area = self.load_at(ir::Type::PTR, list, REG_SAVE_AREA);
        let general = RegisterRequest {
            field: GP_OFFSET,
            offset: self.load_at(ir::Type::I32, list, GP_OFFSET),
            bytes: GENERAL_REGISTER_SIZE * needed.general,
            end: GENERAL_END,
        };
        let vector = RegisterRequest {
            field: FP_OFFSET,
            offset: self.load_at(ir::Type::I32, list, FP_OFFSET),
            bytes: VECTOR_REGISTER_SIZE * needed.vector,
            end: VECTOR_END,
        };
        let requests = [&general, &vector].into_iter().filter(|request| request.bytes > 0);

        let mut is_in_registers = self.bool(true).raw;
        for request in requests.clone() {
            let mut b = self.unchecked();
            let last_start = b.int(ir::Type::I32, (request.end - request.bytes) as i64);
            let has_room = b.icmp(IntPredicate::Ule, request.offset, last_start);
            is_in_registers = b.binary(BinOp::And, Flags::NONE, is_in_registers, has_room);
        }
        for request in requests {
            let mut b = self.unchecked();
            let bytes = b.int(ir::Type::I32, request.bytes as i64);
            let advanced = b.binary(BinOp::Add, Flags::NONE, request.offset, bytes);
            let next = b.select(is_in_registers, advanced, request.offset);
            self.store_at(next, list, request.field);
        }

        let mut b = self.unchecked();
        let mut next_general = b.gep(ir::Type::I8, Flags::NONE, area, &[general.offset]);
        let mut next_vector = b.gep(ir::Type::I8, Flags::NONE, area, &[vector.offset]);
        let mut addresses = RawValues::new();
        for part in parts {
            if part.ty.is_int() {
                addresses.push(next_general);
                next_general = b.offset(Flags::NONE, next_general, GENERAL_REGISTER_SIZE as i64);
            } else {
                addresses.push(next_vector);
                next_vector = b.offset(Flags::NONE, next_vector, VECTOR_REGISTER_SIZE as i64);
            }
        }
        SavedArgument { is_in_registers, addresses }
    }
}
