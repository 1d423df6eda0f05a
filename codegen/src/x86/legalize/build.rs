//! Shorthand for the instructions that rewrites add.
//!
//! It folds only the trivial operations that splitting a value into words leaves behind, such as
//! `x | 0`.

use gepard_analysis::Sign;
use gepard_ir::{
    Access, ApInt, BinOp, CastOp, Compound, Constant, Flags, IntPredicate, Intrinsic, Op, Sig,
    Signature, Tail, Type, Value,
};
use smallvec::SmallVec;

use super::legalizer::{Legalizer, Values};
use crate::x86::value_registers::is_wide;

/// How many `insertvalue`s are searched for a member. The members of a longer chain are kept in a
/// table instead, so that reading all of them stays linear.
const MAX_CHAIN_SEARCH: usize = 16;

/// Questions about values.
impl Legalizer<'_> {
    pub(super) fn ty(&self, value: Value) -> Type {
        self.func().ty(value)
    }

    /// The width of a scalar, or of the elements of a vector.
    pub(super) fn bits(&self, value: Value) -> u32 {
        self.cx().layout().bits(self.ty(value).scalar()) as u32
    }

    /// The integer type with as many bits as `ty`.
    pub(super) fn integer_like(&self, ty: Type) -> Type {
        Type::int(self.cx().layout().bits(ty) as u32)
    }

    /// The arguments of a call.
    pub(super) fn args(&self, call: Value) -> Values {
        self.func().operands(call).skip(1).collect()
    }
}

/// Constants. For a vector type, each gives a splat.
impl Legalizer<'_> {
    pub(super) fn int(&mut self, ty: Type, number: i64) -> Value {
        self.b.int(ty, number)
    }

    #[expect(clippy::fn_params_excessive_bools, reason = "it is the constant's value")]
    pub(super) fn bool(&mut self, value: bool) -> Value {
        self.b.constant(Constant::bool(value))
    }

    pub(super) fn zero(&mut self, ty: Type) -> Value {
        self.b.constant(self.cx().zero(ty))
    }

    /// `2^exponent`, in an integer of any width.
    pub(super) fn power_of_two(&mut self, ty: Type, exponent: u32) -> Value {
        let bits = self.cx().layout().bits(ty.scalar()) as u32;
        self.b.constant(self.cx().apint(ty, &ApInt::new(bits, 1).shl(exponent)))
    }

    /// `2^count - 1`, in an integer of any width.
    pub(super) fn low_bits_set(&mut self, ty: Type, count: u32) -> Value {
        let bits = self.cx().layout().bits(ty.scalar()) as u32;
        let number = ApInt::new(bits, 1).shl(count).add(&ApInt::from_signed(bits, -1));
        self.b.constant(self.cx().apint(ty, &number))
    }
}

/// Arithmetic and casts.
impl Legalizer<'_> {
    pub(super) fn binary(&mut self, op: BinOp, a: Value, b: Value) -> Value {
        use BinOp::*;
        let is_zero = |value| self.func().as_int(value) == Some(0);
        match op {
            Add | Or | Xor | Sub | Shl | LShr | AShr if is_zero(b) => a,
            Add | Or | Xor if is_zero(a) => b,
            And | Mul | Shl | LShr | AShr if is_zero(a) => a,
            And | Mul if is_zero(b) => b,
            And if self.func().as_signed(b) == Some(-1) => a,
            _ => self.b.binary(op, Flags::NONE, a, b),
        }
    }

    pub(super) fn binary_imm(&mut self, op: BinOp, a: Value, number: i64) -> Value {
        let b = self.int(self.ty(a), number);
        self.binary(op, a, b)
    }

    pub(super) fn icmp_imm(&mut self, predicate: IntPredicate, a: Value, number: i64) -> Value {
        let b = self.int(self.ty(a), number);
        self.b.icmp(predicate, a, b)
    }

    /// Truncates or extends an integer to `to`.
    pub(super) fn resize(&mut self, value: Value, to: Type, sign: Sign) -> Value {
        match sign {
            Sign::Signed => self.sext_or_trunc(value, to),
            Sign::Unsigned => self.zext_or_trunc(value, to),
        }
    }

    pub(super) fn sext_or_trunc(&mut self, value: Value, to: Type) -> Value {
        match self.func().as_signed(value) {
            Some(number) => self.int(to, number),
            None => self.b.resize(CastOp::SExt, value, to),
        }
    }

    pub(super) fn zext_or_trunc(&mut self, value: Value, to: Type) -> Value {
        match self.func().as_int(value).map(i64::try_from) {
            Some(Ok(number)) => self.int(to, number),
            _ => self.b.resize(CastOp::ZExt, value, to),
        }
    }

    /// The bits of `value`, which may be a pointer, as an integer.
    pub(super) fn bitcast_to_integer(&mut self, value: Value) -> Value {
        let ty = self.ty(value);
        let op = if ty.is_pointer() { CastOp::PtrToInt } else { CastOp::BitCast };
        self.b.cast(op, value, self.integer_like(ty))
    }

    /// The reverse of [`Self::bitcast_to_integer`].
    pub(super) fn bitcast_from_integer(&mut self, bits: Value, ty: Type) -> Value {
        let op = if ty.is_pointer() { CastOp::IntToPtr } else { CastOp::BitCast };
        self.b.cast(op, bits, ty)
    }
}

/// Calls.
impl Legalizer<'_> {
    /// A call of an intrinsic. Only selection will see it, so the intrinsic is not declared in the
    /// module, and the callee is poison.
    pub(super) fn intrinsic(&mut self, which: Intrinsic, result: Type, args: &[Value]) -> Value {
        let op = Op::Intrinsic(which, self.plain_signature(result, args), Tail::Unmarked);
        let mut operands = Values::from_slice(&[self.b.func.poison(Type::PTR)]);
        operands.extend_from_slice(args);
        self.b.inst(op, result, Flags::NONE, &operands)
    }

    /// An operation of the input again, on operands of other types. An intrinsic's declaration is
    /// only for the old types, so its callee, the first operand, is dropped.
    pub(super) fn repeat_with(
        &mut self,
        op: Op,
        ty: Type,
        flags: Flags,
        operands: &[Value],
    ) -> Value {
        let Op::Intrinsic(which, ..) = op else { return self.b.inst(op, ty, flags, operands) };
        let call = self.intrinsic(which, ty, &operands[1..]);
        self.b.func.set_flags(call, flags);
        call
    }

    /// A call of a function of the C library or of the compiler's runtime library.
    pub(super) fn libcall(&mut self, name: &str, result: Type, args: &[Value]) -> Value {
        let cx = self.cx();
        let sig = self.plain_signature(result, args);
        let callee = self.b.constant(cx.address_of(cx.declare_function(name, sig)));
        let call = self.b.call_value(sig, callee, args);
        // These functions reach no memory in the frame but through their arguments.
        if !args.iter().any(|&arg| self.ty(arg).is_pointer()) {
            self.b.func.set_op(call, Op::Call(sig, Tail::Allowed));
        }
        call
    }

    /// The type of a function that takes `args`.
    pub(super) fn function_type(&self, result: Type, args: &[Value]) -> Type {
        let params: SmallVec<[Type; 4]> = args.iter().map(|&arg| self.ty(arg)).collect();
        self.cx().function_type(result, &params, false)
    }

    fn plain_signature(&self, result: Type, args: &[Value]) -> Sig {
        self.cx().sig(Signature::new(self.function_type(result, args)))
    }
}

/// Memory.
impl Legalizer<'_> {
    /// `pointer` plus a signed number of bytes.
    pub(super) fn pointer_add(&mut self, pointer: Value, bytes: Value) -> Value {
        self.b.gep(Type::I8, Flags::NONE, pointer, &[bytes])
    }

    /// Loads from `offset` bytes past `base`. The alignment in `access` is that of `base`.
    pub(super) fn load_at(&mut self, ty: Type, base: Value, offset: u64, access: Access) -> Value {
        let pointer = self.b.offset(Flags::NONE, base, offset as i64);
        let access = Access { align: access.align.at_offset(offset), ..access };
        self.b.inst(Op::Load(access), ty, Flags::NONE, &[pointer])
    }

    /// Stores to `offset` bytes past `base`. The alignment in `access` is that of `base`.
    pub(super) fn store_at(&mut self, value: Value, base: Value, offset: u64, access: Access) {
        let pointer = self.b.offset(Flags::NONE, base, offset as i64);
        let access = Access { align: access.align.at_offset(offset), ..access };
        self.b.inst(Op::Store(access), Type::VOID, Flags::NONE, &[value, pointer]);
    }

    /// The address of a new stack slot for a `ty`.
    pub(super) fn stack_temporary(&mut self, ty: Type) -> Value {
        let op = Op::alloca(ty, self.cx().align_of(ty));
        let count = self.int(Type::I32, 1);
        let slot = self.b.func.create(op, Type::PTR, Flags::NONE, &[count]);
        self.b.func.prepend(self.func().entry(), slot);
        slot
    }
}

/// Members: the fields or elements of an aggregate, or the register parts of any other value.
impl Legalizer<'_> {
    /// How many members a value of type `ty` has. An aggregate that needs no register has none.
    pub(super) fn member_count(&self, ty: Type) -> u32 {
        let parts = self.regs.count(ty);
        if parts > 0 && ty.is_aggregate() {
            self.cx().member_count(ty).unwrap_or(0) as u32
        } else {
            parts as u32
        }
    }

    /// One member of `whole`. It looks through `insertvalue`s, so that later rewrites see which
    /// words are constants.
    pub(super) fn member(&mut self, mut whole: Value, index: u32) -> Value {
        let func = self.func();
        if let Some(members) = self.joined.get(&whole) {
            return func.resolve(members[index as usize]);
        }
        for _ in 0..MAX_CHAIN_SEARCH {
            if func.op(whole) != Op::InsertValue || func.operand_count(whole) != 3 {
                break;
            }
            let [rest, inserted, position] = func.unpack(whole);
            if func.as_int(position) == Some(index.into()) {
                return inserted;
            }
            whole = rest;
        }
        if let Some(constant) = func.as_constant(whole)
            && let Some(Compound::Wide(words)) = self.cx().as_compound(constant)
        {
            let word = words.get(index as usize).copied().unwrap_or(0);
            return self.b.constant(Constant::Int(Type::I64, word));
        }
        let ty = self.regs.member(self.ty(whole), index).ty;
        let index = self.int(Type::I32, index.into());
        self.b.inst(Op::ExtractValue, ty, Flags::NONE, &[whole, index])
    }

    /// The first `count` members of `whole`.
    pub(super) fn members(&mut self, whole: Value, count: u32) -> Values {
        let mut members = Values::new();
        for index in 0..count {
            members.push(self.member(whole, index));
        }
        members
    }

    /// The value of type `ty` that has these members. Any beyond its last are ignored.
    pub(super) fn join(&mut self, ty: Type, members: &[Value]) -> Value {
        let members = &members[..self.member_count(ty) as usize];
        let mut whole = self.b.func.poison(ty);
        for (index, &member) in members.iter().enumerate() {
            whole = self.b.insert_value(whole, member, index as u32);
        }
        if members.len() > MAX_CHAIN_SEARCH {
            self.joined.insert(whole, members.into());
        }
        whole
    }

    /// Replaces an index or size of over 64 bits by its low word, since addresses wrap at 64 bits.
    pub(super) fn narrow_operand(&mut self, inst: Value, index: usize) {
        let operand = self.func().operand(inst, index);
        if is_wide(self.ty(operand)) {
            let word = self.member(operand, 0);
            self.b.func.set_operand(inst, index, word);
        }
    }

    /// Does a `select` with a scalar condition member by member.
    pub(super) fn select_members(&mut self, select: Value) -> Value {
        let ty = self.ty(select);
        let [condition, if_true, if_false] = self.func().unpack(select);
        let mut members = Values::new();
        for index in 0..self.member_count(ty) {
            let if_true = self.member(if_true, index);
            let if_false = self.member(if_false, index);
            members.push(self.b.select(condition, if_true, if_false));
        }
        self.join(ty, &members)
    }
}
