//! Calls, parameters, returns and variable arguments: the code that moves values where
//! [`abi`](super::abi) says.

use smallvec::SmallVec;

use super::abi::{
    EIGHTBYTE, GENERAL_REGISTERS, Lowered, Passing, Piece, VECTOR_REGISTERS, registers_for,
};
use super::memory::Place;
use super::{ErrorKind, FunctionBuilder, Result, Signature, Symbol, Type, Value};
use crate::{self as ir, BinOp, CastOp, Flags, IntPredicate, Intrinsic};

type RawValues = SmallVec<[ir::Value; 8]>;

/// The offsets of the fields of a `va_list`, and its size.
mod list {
    pub const GENERAL_OFFSET: u64 = 0;
    pub const VECTOR_OFFSET: u64 = 4;
    pub const STACK: u64 = 8;
    pub const SAVED_REGISTERS: u64 = 16;
    pub const SIZE: u64 = 24;
}

/// What C makes of a variable argument.
fn promoted(ty: Type) -> Type {
    match ty {
        Type::Bool | Type::I8 | Type::I16 | Type::U8 | Type::U16 => Type::I32,
        Type::F32 => Type::F64,
        _ => ty,
    }
}

impl FunctionBuilder<'_> {
    /// Calls a declared function. Variable arguments are promoted as in C.
    ///
    /// If the function returns nothing, the result has type `Void`.
    pub fn call(&mut self, function: Symbol, args: &[Value]) -> Result<Value> {
        let (id, callable) = self.here(self.module.callable(function))?;
        let callee = self.constant(self.module.module.cx.address_of(id), Type::Ptr);
        self.checked_call(&callable.signature, Some(&callable.lowered), callee, args)
    }

    /// Calls the function at an address, which must have this signature.
    pub fn call_indirect(
        &mut self,
        signature: &Signature,
        callee: Value,
        args: &[Value],
    ) -> Result<Value> {
        self.expect("the callee", callee, Type::Ptr)?;
        self.checked_call(signature, None, callee, args)
    }

    /// Ends the block by returning `value`.
    pub fn ret(&mut self, value: Value) -> Result {
        let (callable, ty) = (self.callable.clone(), value.ty());
        self.expect("the result", value, callable.signature.result)?;
        self.admit(&[value])?;
        let returned = match &callable.lowered.result {
            Passing::Scalar => Some(value.raw).filter(|_| ty != Type::Void),
            Passing::Memory => {
                self.write(value.raw, ty, (self.func.param(0), self.module.layout(ty).align));
                None
            }
            Passing::Pieces(pieces) => match self.split(value.raw, ty, pieces)[..] {
                [low, high] => {
                    let mut b = self.raw();
                    let empty =
                        b.func.poison(b.cx.signature(callable.lowered.sig).types(b.cx).result);
                    let half = b.insert_value(empty, low, 0);
                    Some(b.insert_value(half, high, 1))
                }
                ref parts => parts.first().copied(),
            },
        };
        self.raw().ret(returned);
        Ok(())
    }

    /// Ends the block by returning from a function without a result.
    pub fn ret_void(&mut self) -> Result {
        let never_read = self.null().raw;
        self.ret(self.lasting_value(never_read, Type::Void))
    }

    /// In a variadic function, a new `va_list` at the first variable argument. It can be passed on,
    /// as to `vprintf`.
    pub fn va_start(&mut self) -> Result<Value> {
        if !self.callable.signature.variadic {
            return Err(self.error(ErrorKind::NotVariadic));
        }
        self.admit(&[])?;
        let ty = self.module.array_type(Type::U8, list::SIZE)?;
        let (list, _) = self.slot(ty);
        self.raw().intrinsic(Intrinsic::VaStart, ir::Type::VOID, &[list]);
        Ok(self.value(list, Type::Ptr))
    }

    /// The next argument in a `va_list`. The caller's promotion of a narrow type is undone.
    pub fn va_arg(&mut self, list: Value, ty: Type) -> Result<Value> {
        self.layout(ty)?;
        self.expect("the list", list, Type::Ptr)?;
        self.admit(&[list])?;
        let passed = self.take_argument((list.raw, EIGHTBYTE), promoted(ty));
        let result = self.convert_raw(passed, promoted(ty), ty);
        Ok(self.value(result, ty))
    }

    /// Puts the function's parameters together from the IR's.
    pub(super) fn receive_params(&mut self) {
        let callable = self.callable.clone();
        let mut raw =
            self.func.params().skip(matches!(callable.lowered.result, Passing::Memory).into());
        for (&ty, passing) in callable.signature.params.iter().zip(&callable.lowered.args) {
            let param = match passing {
                Passing::Pieces(pieces) => self.join(ty, pieces, &mut raw),
                Passing::Scalar | Passing::Memory => {
                    raw.next().expect("the signature was lowered so")
                }
            };
            self.params.push(self.lasting_value(param, ty));
        }
    }

    fn checked_call(
        &mut self,
        signature: &Signature,
        declared: Option<&Lowered>,
        callee: Value,
        args: &[Value],
    ) -> Result<Value> {
        let (expected, found) = (signature.params.len(), args.len());
        if found < expected || found > expected && !signature.variadic {
            return Err(self.error(ErrorKind::ArgumentCount { expected, found }));
        }
        let more: SmallVec<[Type; 4]> =
            args[expected..].iter().map(|arg| promoted(arg.ty())).collect();
        let lowered = match declared.filter(|_| more.is_empty()) {
            Some(lowered) => lowered,
            None => &self.here(self.module.lower(signature, &more))?,
        };
        for (index, (&arg, &ty)) in args.iter().zip(&signature.params).enumerate() {
            self.expect(format_args!("argument {index}"), arg, ty)?;
        }
        self.admit(&args.iter().copied().chain([callee]).collect::<SmallVec<[_; 8]>>())?;

        let room = matches!(lowered.result, Passing::Memory).then(|| self.slot(signature.result).0);
        let mut operands: RawValues = room.into_iter().collect();
        for ((arg, &ty), passing) in
            args.iter().zip(signature.params.iter().chain(&more)).zip(&lowered.args)
        {
            match passing {
                Passing::Pieces(pieces) => operands.extend(self.split(arg.raw, ty, pieces)),
                Passing::Scalar | Passing::Memory => {
                    operands.push(self.convert_raw(arg.raw, arg.ty(), ty))
                }
            }
        }
        let call = self.raw().call_value(lowered.sig, callee.raw, &operands);
        let result = match &lowered.result {
            Passing::Pieces(pieces) if pieces.len() == 2 => {
                let halves = [0, 1].map(|index| self.raw().extract_value(call, index));
                self.join(signature.result, pieces, &mut halves.into_iter())
            }
            Passing::Pieces(pieces) => {
                self.join(signature.result, pieces, &mut std::iter::once(call))
            }
            Passing::Scalar | Passing::Memory => room.unwrap_or(call),
        };
        Ok(self.value(result, signature.result))
    }

    /// The content of each register that carries an aggregate.
    fn split(&mut self, aggregate: ir::Value, ty: Type, pieces: &[Piece]) -> RawValues {
        let whole = self.place_of(aggregate, ty);
        pieces.iter().map(|piece| self.load_at(piece.ty, whole, piece.offset)).collect()
    }

    /// A new slot that holds the next `parts`, one for each piece.
    fn join(
        &mut self,
        ty: Type,
        pieces: &[Piece],
        parts: &mut dyn Iterator<Item = ir::Value>,
    ) -> ir::Value {
        let whole = self.slot(ty);
        pieces.iter().zip(parts).for_each(|(piece, part)| self.store_at(part, whole, piece.offset));
        whole.0
    }

    fn load_at(&mut self, ty: ir::Type, whole: Place, offset: u64) -> ir::Value {
        let (address, align) = self.within(whole, offset);
        self.raw().load(ty, address, align)
    }

    fn store_at(&mut self, value: ir::Value, whole: Place, offset: u64) {
        let (address, align) = self.within(whole, offset);
        self.raw().store(value, address, align);
    }

    /// The psABI's algorithm for `va_arg`, with `select` where it branches.
    fn take_argument(&mut self, list: Place, ty: Type) -> ir::Value {
        let (stack, align) =
            (self.load_at(ir::Type::PTR, list, list::STACK), self.place_of(list.0, ty).1);
        let size = EIGHTBYTE.round_up(self.module.layout(ty).size);
        let mut b = self.raw();
        let mut on_stack = stack;
        if align > EIGHTBYTE {
            let (address, excess) =
                (b.cast(CastOp::PtrToInt, stack, ir::Type::I64), b.int(ir::Type::I64, 8));
            let padding = b.binary(BinOp::And, Flags::NONE, address, excess);
            on_stack = b.gep(ir::Type::I8, Flags::NONE, stack, &[padding]);
        }
        let next = b.offset(Flags::NONE, on_stack, size as i64);
        let Some(pieces) = self.module.argument_pieces(ty) else {
            self.store_at(next, list, list::STACK);
            return self.read(ty, (on_stack, EIGHTBYTE));
        };
        let (fits, saved) = self.take_registers(list, &pieces);
        let mut b = self.raw();
        let next = b.select(fits, stack, next);
        let load = |(piece, saved): (&Piece, ir::Value)| {
            let passed = b.offset(Flags::NONE, on_stack, piece.offset as i64);
            let address = b.select(fits, saved, passed);
            b.load(if ty == Type::Ptr { ir::Type::PTR } else { piece.ty }, address, EIGHTBYTE)
        };
        let parts: RawValues = pieces.iter().zip(saved).map(load).collect();
        self.store_at(next, list, list::STACK);
        if let ([only], true) = (&parts[..], ty.is_scalar()) {
            return *only;
        }
        let whole = self.join(ty, &pieces, &mut parts.into_iter());
        if ty.is_scalar() { self.read(ty, (whole, align)) } else { whole }
    }

    /// Whether `list` has registers left for all `pieces`, and where each is saved. If so, it moves
    /// past them.
    fn take_registers(&mut self, list: Place, pieces: &[Piece]) -> (ir::Value, RawValues) {
        const GENERAL_END: usize = 8 * GENERAL_REGISTERS;
        let (general, vector) = registers_for(pieces);
        let kinds = [
            (list::GENERAL_OFFSET, 8 * general, GENERAL_END),
            (list::VECTOR_OFFSET, 16 * vector, GENERAL_END + 16 * VECTOR_REGISTERS),
        ];
        let area = self.load_at(ir::Type::PTR, list, list::SAVED_REGISTERS);
        let offsets = kinds.map(|(field, ..)| self.load_at(ir::Type::I32, list, field));
        let needed = || kinds.into_iter().zip(offsets).filter(|&((_, bytes, _), _)| bytes > 0);
        let mut fits = self.bool(true).raw;
        for ((_, bytes, end), offset) in needed() {
            let mut b = self.raw();
            let last = b.int(ir::Type::I32, (end - bytes) as i64);
            let has_room = b.icmp(IntPredicate::Ule, offset, last);
            fits = b.binary(BinOp::And, Flags::NONE, fits, has_room);
        }
        for ((field, bytes, _), offset) in needed() {
            let mut b = self.raw();
            let bytes = b.int(ir::Type::I32, bytes as i64);
            let after = b.binary(BinOp::Add, Flags::NONE, offset, bytes);
            let next = b.select(fits, after, offset);
            self.store_at(next, list, field);
        }
        let mut b = self.raw();
        let mut cursors = offsets.map(|offset| b.gep(ir::Type::I8, Flags::NONE, area, &[offset]));
        let take = |piece: &Piece| {
            let (cursor, stride) =
                if piece.ty.is_int() { (&mut cursors[0], 8) } else { (&mut cursors[1], 16) };
            std::mem::replace(cursor, b.offset(Flags::NONE, *cursor, stride))
        };
        (fits, pieces.iter().map(take).collect())
    }
}
