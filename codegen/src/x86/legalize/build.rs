//! Shorthand for the rewrites. It folds only what splitting values into words leaves behind, such
//! as `x | 0`.

use gepard_ir::{
    ApInt, BinOp, CastOp, Compound, Constant, Flags, IntPredicate, Intrinsic, Op, Signature, Tail,
    Type, Value,
};
use smallvec::SmallVec;

use super::Legalizer;

pub(super) type Values = SmallVec<[Value; 4]>;

/// How many `insertvalue`s are searched for a member.
const SHORT_CHAIN: usize = 16;

impl Legalizer<'_> {
    pub(super) fn ty(&self, value: Value) -> Type {
        self.b.func.ty(value)
    }

    /// The width of a scalar, or of the lanes of a vector.
    pub(super) fn bits(&self, value: Value) -> u32 {
        self.shapes.cx.layout().bits(self.ty(value).scalar()) as u32
    }

    /// The arguments of a call.
    pub(super) fn args(&self, call: Value) -> Values {
        self.b.func.operands(call).skip(1).collect()
    }

    pub(super) fn int(&mut self, ty: Type, number: i64) -> Value {
        self.b.int(ty, number)
    }

    /// The integer with only this bit set, plus `offset`.
    pub(super) fn power_of_two(&mut self, ty: Type, bit: u32, offset: i64) -> Value {
        let bits = self.shapes.cx.layout().bits(ty.scalar()) as u32;
        let number = ApInt::new(bits, 1).shl(bit).add(&ApInt::from_signed(bits, offset.into()));
        self.b.constant(self.shapes.cx.apint(ty, &number))
    }

    pub(super) fn op(&mut self, op: BinOp, a: Value, b: Value) -> Value {
        use BinOp::*;
        let is_zero = |value| self.b.func.as_int(value) == Some(0);
        match op {
            Add | Or | Xor | Sub | Shl | LShr | AShr if is_zero(b) => a,
            Add | Or | Xor if is_zero(a) => b,
            And | Mul | Shl | LShr | AShr if is_zero(a) => a,
            And | Mul if is_zero(b) => b,
            And if self.b.func.as_signed(b) == Some(-1) => a,
            _ => self.b.binary(op, Flags::NONE, a, b),
        }
    }

    pub(super) fn op_imm(&mut self, op: BinOp, a: Value, number: i64) -> Value {
        let b = self.int(self.ty(a), number);
        self.op(op, a, b)
    }

    pub(super) fn compare_imm(&mut self, predicate: IntPredicate, a: Value, number: i64) -> Value {
        let b = self.int(self.ty(a), number);
        self.b.icmp(predicate, a, b)
    }

    /// Truncates an integer to `to`, or extends it.
    pub(super) fn resize(&mut self, value: Value, to: Type, signed: bool) -> Value {
        match if signed {
            self.b.func.as_signed(value)
        } else {
            self.b.func.as_int(value).and_then(|n| n.try_into().ok())
        } {
            Some(number) => self.int(to, number),
            None => self.b.resize(if signed { CastOp::SExt } else { CastOp::ZExt }, value, to),
        }
    }

    /// `pointer` plus a signed number of bytes.
    pub(super) fn advance(&mut self, pointer: Value, bytes: Value) -> Value {
        self.b.gep(Type::I8, Flags::NONE, pointer, &[bytes])
    }

    /// An intrinsic that needs no declaration, since only selection will see it.
    pub(super) fn apply(&mut self, which: Intrinsic, result: Type, args: &[Value]) -> Value {
        let (sig, callee) =
            (self.shapes.cx.function(self.b.func.symbol()).sig, self.b.func.poison(Type::PTR));
        let operands: Values = [callee].into_iter().chain(args.iter().copied()).collect();
        self.b.inst(Op::Intrinsic(which, sig, Tail::Unmarked), result, Flags::NONE, &operands)
    }

    /// A call of a function of the C library or of the compiler's runtime.
    pub(super) fn call(&mut self, name: &str, result: Type, args: &[Value]) -> Value {
        let (cx, params) =
            (self.shapes.cx, args.iter().map(|&arg| self.ty(arg)).collect::<SmallVec<[Type; 4]>>());
        let sig = cx.sig(Signature::new(cx.function_type(result, &params, false)));
        let callee = self.b.constant(cx.address_of(cx.declare_function(name, sig)));
        self.b.call_value(sig, callee, args)
    }

    /// A new object in the frame.
    pub(super) fn temporary(&mut self, ty: Type) -> Value {
        let (count, entry) = (self.int(Type::I32, 1), self.b.func.entry());
        let slot = self.b.func.create(
            Op::alloca(ty, self.shapes.cx.align_of(ty)),
            Type::PTR,
            Flags::NONE,
            &[count],
        );
        self.b.func.prepend(entry, slot);
        slot
    }

    /// How many members an aggregate has, or how many parts a leaf has. Members without parts do
    /// not count.
    pub(super) fn member_count(&self, ty: Type) -> u32 {
        match self.shapes.count(ty) {
            count if count == 0 || !ty.is_aggregate() => count as u32,
            _ => self.shapes.cx.member_count(ty).unwrap_or(0) as u32,
        }
    }

    /// A member of an aggregate, or a part of a leaf that has several.
    pub(super) fn member(&mut self, mut whole: Value, index: u32) -> Value {
        let (cx, ty) = (self.shapes.cx, self.ty(whole));
        if let Some(members) = self.assembled.get(&whole) {
            return self.b.func.resolve(members[index as usize]);
        }
        for _ in 0..SHORT_CHAIN {
            let func = &*self.b.func;
            if !matches!(func.op(whole), Op::InsertValue) || func.operand_count(whole) != 3 {
                break;
            }
            let [rest, member, position] = func.unpack(whole);
            if func.as_int(position) == Some(index.into()) {
                return member;
            }
            whole = rest;
        }
        if let Some(Compound::Wide(words)) =
            self.b.func.as_constant(whole).and_then(|whole| cx.as_compound(whole))
        {
            return self.b.constant(Constant::Int(
                Type::I64,
                words.get(index as usize).copied().unwrap_or(0),
            ));
        }
        let (member, index) = (self.shapes.member(ty, index).0, self.int(Type::I32, index.into()));
        self.b.inst(Op::ExtractValue, member, Flags::NONE, &[whole, index])
    }

    /// The aggregate, or leaf of several parts, whose members `make` supplies in order.
    pub(super) fn assemble(
        &mut self,
        ty: Type,
        mut make: impl FnMut(&mut Self, u32) -> Value,
    ) -> Value {
        let (mut whole, mut members) = (self.b.func.poison(ty), Values::new());
        for index in 0..self.member_count(ty) {
            let member = make(self, index);
            whole = self.b.insert_value(whole, member, index);
            members.push(member);
        }
        if members.len() > SHORT_CHAIN {
            self.assembled.insert(whole, members);
        }
        whole
    }

    /// The value of type `ty` with these members or parts.
    pub(super) fn join(&mut self, ty: Type, members: &[Value]) -> Value {
        self.assemble(ty, |_, index| members[index as usize])
    }
}
