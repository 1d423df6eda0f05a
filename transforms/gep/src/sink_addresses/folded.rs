//! An address with some of the instructions behind it folded in: LLVM's `ExtAddrMode`.

use gepard_analysis::{Address, Base, Index};
use gepard_ir::{
    AddressMode, BinOp, Builder, CastOp, Context, Flags, Function, Op, Target, Type, Value,
};
use smallvec::SmallVec;

use crate::access::AccessInst;
use crate::emit::{add_indices, scale_index};

/// The widest address arithmetic that is folded, in bits. Offsets and scales are kept in an `i64`.
const MAX_INDEX_BITS: u32 = 64;

/// `base + indices + offset`. Every method that folds returns a new copy, so an attempt that fails
/// needs no undoing.
#[derive(Clone, Copy)]
pub(super) struct FoldedAddress {
    pub address: Address,
    /// The pointer type, if an `inttoptr` has been folded. Then `address.base` is to be ignored:
    /// the address is the sum of the indices and the offset alone.
    pub from_integer: Option<Type>,
}

impl FoldedAddress {
    /// `pointer`, with nothing folded yet.
    pub fn new(func: &Function, cx: &Context, pointer: Value) -> Self {
        Self { address: Address::at(func, cx, pointer), from_integer: None }
    }

    /// The base, if there is one and it is not a symbol.
    pub fn base(&self) -> Option<Value> {
        match self.address.base {
            Base::Value(base) if self.from_integer.is_none() => Some(base),
            _ => None,
        }
    }

    /// The values that the access would read.
    pub fn registers(&self) -> impl Iterator<Item = Value> + '_ {
        self.base().into_iter().chain(self.address.indices().iter().map(|index| index.value))
    }

    /// Whether the target has an address mode of this shape for `access`.
    pub fn is_legal(
        &self,
        func: &Function,
        cx: &Context,
        target: &dyn Target,
        access: AccessInst,
    ) -> bool {
        let has_pointer_base = self.from_integer.is_none();
        let (has_base, scale) = match *self.address.indices() {
            [] => (has_pointer_base, 0),
            [index] => (has_pointer_base, index.scale),
            // Without a pointer, an unscaled index can take the place of the base register.
            [base, index] | [index, base] if !has_pointer_base && base.scale == 1 => {
                (true, index.scale)
            }
            _ => return false,
        };
        let displacement = self.address.offset;
        let in_registers = AddressMode { has_symbol: false, has_base, scale, displacement };
        if access.supports(func, target, in_registers) {
            return true;
        }
        // A symbol need not take a register, if it can be part of the displacement.
        let Base::Global(symbol) = self.address.base else { return false };
        let with_symbol = AddressMode { has_symbol: true, has_base: false, scale, displacement };
        cx.global(symbol).thread_local.is_none() && access.supports(func, target, with_symbol)
    }

    /// Folds the instruction that gives the base: a `getelementptr`, or an `inttoptr` that neither
    /// extends nor truncates.
    pub fn fold_base(&self, func: &Function, cx: &Context) -> Option<Self> {
        let base = self.base()?;
        if func.op(base) != Op::Cast(CastOp::IntToPtr) {
            return Some(Self { address: self.address.step(func, cx)?, ..*self });
        }
        let integer = func.operand(base, 0);
        let pointer_type = func.ty(base);
        let bits = self.address.index_bits;
        let is_plain_integer = !cx.layout().is_non_integral(pointer_type)
            && cx.layout().pointer_bits(pointer_type) == bits
            && func.ty(integer).int_bits() == Some(bits);
        if !is_plain_integer || bits > MAX_INDEX_BITS {
            return None;
        }
        Self { from_integer: Some(pointer_type), ..*self }.plus(&[Index::signed(integer, 1)], 0)
    }

    /// Folds the instruction that gives the index at `position`. What replaces it comes last.
    pub fn fold_index(mut self, func: &Function, position: usize) -> Option<Self> {
        let bits = self.address.index_bits;
        let index = self.address.remove_index(position);
        match index.peel(func, bits) {
            Some((simpler, offset)) => self.plus(&[simpler], offset),
            None => self.plus(&index.summands(func, bits)?, 0),
        }
    }

    /// Adds terms, if there is room. They come from integer arithmetic, so the address is no longer
    /// known to be in bounds.
    pub fn plus(mut self, indices: &[Index], offset: i64) -> Option<Self> {
        self.address.add_offset(offset);
        self.address.flags = Flags::NONE;
        for &index in indices {
            let had_room = self.address.add_index(index);
            if !had_room {
                return None;
            }
        }
        Some(self)
    }

    /// The same address, with `increment - step` in place of the base or index `register`.
    pub fn in_terms_of_increment(
        mut self,
        func: &Function,
        register: Value,
        increment: Value,
        step: i64,
    ) -> Option<Self> {
        if self.base() == Some(register) {
            self.address.base = Base::Value(increment);
            return self.plus(&[], step.wrapping_neg());
        }
        let position = self.address.indices().iter().position(|index| index.value == register)?;
        let index = self.address.remove_index(position);
        // A narrow increment may wrap where the address would not.
        if index.is_narrow(func, self.address.index_bits) {
            return None;
        }
        let correction = step.wrapping_mul(index.scale).wrapping_neg();
        self.plus(&[Index { value: increment, ..index }], correction)
    }

    /// Emits the address as instructions.
    pub fn emit(&self, builder: &mut Builder<'_>) -> Value {
        if let Some(pointer_type) = self.from_integer {
            return self.emit_as_integer(builder, pointer_type);
        }
        // If there are two GEPs, the pointer between them may lie outside the object, even if all
        // the original pointers were inside it.
        let address = &self.address;
        let is_one_gep = address.indices().is_empty() || address.offset == 0;
        let is_in_bounds =
            is_one_gep && address.flags.contains(Flags::INBOUNDS) && self.base().is_some();
        let flags = if is_in_bounds { Flags::INBOUNDS } else { Flags::NONE };
        let base = address.base.to_value(builder.func, builder.cx);
        let indexed = add_indices(builder, flags, base, address.indices());
        builder.offset(flags, indexed, address.offset)
    }

    /// The whole sum is formed before the `inttoptr`. A pointer made from only a part of it might
    /// have the provenance of another object.
    fn emit_as_integer(&self, builder: &mut Builder<'_>, pointer_type: Type) -> Value {
        let ty = Type::int(self.address.index_bits);
        let mut terms: SmallVec<[Value; 4]> = SmallVec::new();
        for &index in self.address.indices() {
            terms.push(scale_index(builder, index, ty));
        }
        if self.address.offset != 0 || terms.is_empty() {
            terms.push(builder.int(ty, self.address.offset));
        }
        let mut sum = terms[0];
        for &term in &terms[1..] {
            sum = builder.binary(BinOp::Add, Flags::NONE, sum, term);
        }
        builder.cast(CastOp::IntToPtr, sum, pointer_type)
    }
}
