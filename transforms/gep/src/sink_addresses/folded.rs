//! An address in the making, and the instructions that spell it out.

use gepard_analysis::{Address, Base, Index};
use gepard_ir::{
    AddressMode, BinOp, Builder, CastOp, Context, Flags, Function, Op, Target, Type, Value,
};
use smallvec::SmallVec;

use crate::emit::{MemoryAccess, add_index, index_bytes};

/// An address with some of the instructions behind it absorbed. It is `Copy`, so a failed step is
/// undone by dropping it.
#[derive(Clone, Copy)]
pub(super) struct Mode {
    pub address: Address,
    /// The pointer type, if the address was made from an integer. Then the base does not count, and
    /// the indices are all.
    pub from_integer: Option<Type>,
}

impl Mode {
    pub fn at(func: &Function, cx: &Context, pointer: Value) -> Self {
        Self { address: Address::at(func, cx, pointer), from_integer: None }
    }

    /// The base, if it is a value.
    pub fn base(&self) -> Option<Value> {
        if let (Base::Value(base), None) = (self.address.base, self.from_integer) {
            Some(base)
        } else {
            None
        }
    }

    /// The values that the mode reads.
    pub fn registers(&self) -> impl Iterator<Item = Value> + '_ {
        self.base().into_iter().chain(self.address.indices().iter().map(|index| index.value))
    }

    /// Whether the access can compute this mode itself.
    pub fn is_legal(
        &self,
        func: &Function,
        cx: &Context,
        target: &dyn Target,
        access: MemoryAccess,
    ) -> bool {
        let (has_base, scale) = match (self.from_integer.is_some(), self.address.indices()) {
            (from_integer, []) => (!from_integer, 0),
            (from_integer, [index]) => (!from_integer, index.scale),
            (true, [one, other]) if one.scale == 1 => (true, other.scale),
            (true, [one, other]) if other.scale == 1 => (true, one.scale),
            _ => return false,
        };
        let in_registers =
            AddressMode { has_symbol: false, has_base, scale, displacement: self.address.offset };
        let is_symbol = matches!(self.address.base, Base::Global(symbol) if cx.global(symbol).thread_local.is_none());
        access.folds(func, target, in_registers)
            || is_symbol
                && access.folds(
                    func,
                    target,
                    AddressMode { has_symbol: true, has_base: false, ..in_registers },
                )
    }

    /// The mode with its base absorbed, which is a `getelementptr`, or an `inttoptr` that keeps the
    /// size.
    pub fn absorb_base(&self, func: &Function, cx: &Context) -> Option<Self> {
        let (base, layout) = (self.base()?, cx.layout());
        if func.op(base) != Op::Cast(CastOp::IntToPtr) {
            return Some(Self { address: self.address.step(func, cx)?, ..*self });
        }
        let (integer, ty, bits) = (func.operand(base, 0), func.ty(base), self.address.index_bits);
        let is_plain = !layout.is_non_integral(ty) && layout.pointer_bits(ty) == bits && bits <= 64;
        let mode =
            Self { from_integer: Some(ty), ..*self }.with_terms(&[Index::signed(integer, 1)], 0)?;
        (is_plain && func.ty(integer).int_bits() == Some(bits)).then_some(mode)
    }

    /// The mode with the instruction that gives one index absorbed.
    pub fn absorb_index(mut self, func: &Function, position: usize) -> Option<Self> {
        let (index, bits) = (self.address.remove_index(position), self.address.index_bits);
        match index.peel(func, bits) {
            Some((simpler, bytes)) => self.with_terms(&[simpler], bytes),
            None => self.with_terms(&index.summands(func, bits)?, 0),
        }
    }

    /// The mode with more terms, which come from integer arithmetic and so say nothing about
    /// bounds.
    pub fn with_terms(mut self, indices: &[Index], bytes: i64) -> Option<Self> {
        self.address.add_offset(bytes);
        self.address.flags = Flags::NONE;
        indices.iter().all(|&index| self.address.add_index(index)).then_some(self)
    }

    /// The same address with `stepped`, which is `register + step`, in place of `register`.
    pub fn with_stepped(
        mut self,
        func: &Function,
        register: Value,
        stepped: Value,
        step: i64,
    ) -> Option<Self> {
        if self.base() == Some(register) {
            self.address.base = Base::Value(stepped);
            return self.with_terms(&[], step.wrapping_neg());
        }
        let index = self
            .address
            .remove_index(self.address.indices().iter().position(|index| index.value == register)?);
        let mode = self.with_terms(
            &[Index { value: stepped, ..index }],
            step.wrapping_mul(index.scale).wrapping_neg(),
        );
        mode.filter(|_| !index.is_narrow(func, self.address.index_bits))
    }

    pub fn emit(&self, builder: &mut Builder<'_>) -> Value {
        let Address { base, offset, flags, .. } = self.address;
        if let Some(ty) = self.from_integer {
            return self.emit_integer(builder, ty);
        }
        // A pointer half-way through two steps may lie outside the object, even if all the original
        // ones were inside.
        let is_one_step = self.address.indices().is_empty() || offset == 0;
        let is_in_bounds = is_one_step && flags.contains(Flags::INBOUNDS) && self.base().is_some();
        let flags = if is_in_bounds { Flags::INBOUNDS } else { Flags::NONE };
        let base = base.to_value(builder.func, builder.cx);
        let indexed = self
            .address
            .indices()
            .iter()
            .fold(base, |base, &index| add_index(builder, flags, base, index));
        builder.offset(flags, indexed, offset)
    }

    /// The sum stays among integers, since a pointer made from only a part of it might belong to
    /// another object.
    fn emit_integer(&self, builder: &mut Builder<'_>, pointer: Type) -> Value {
        let ty = Type::int(self.address.index_bits);
        let mut terms: SmallVec<[Value; 4]> =
            self.address.indices().iter().map(|&index| index_bytes(builder, index, ty)).collect();
        if self.address.offset != 0 || terms.is_empty() {
            terms.push(builder.int(ty, self.address.offset));
        }
        let sum = terms[1..]
            .iter()
            .fold(terms[0], |sum, &term| builder.binary(BinOp::Add, Flags::NONE, sum, term));
        builder.cast(CastOp::IntToPtr, sum, pointer)
    }
}
