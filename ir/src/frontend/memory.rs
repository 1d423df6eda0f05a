//! Addresses, loads and stores, and aggregates as values.
//!
//! An aggregate value is the address of a stack slot that only its own instruction writes, aligned
//! to at least eight bytes. Every operation copies, and the optimizer removes the copies. So a
//! large array costs no more IR than a small one, and a union keeps all its bytes.

use super::abi::EIGHTBYTE;
use super::checks::TypeClass;
use super::{FunctionBuilder, Result, Symbol, Type, Value};
use crate::{self as ir, Align, CastOp, Constant, Flags, Intrinsic};

/// An address, and the alignment that it is known to have.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub address: ir::Value,
    pub align: Align,
}

impl FunctionBuilder<'_> {
    /// The address of a function, global variable or string; of a thread-local variable, this
    /// thread's.
    pub fn address_of(&mut self, symbol: Symbol) -> Result<Value> {
        let id = self.with_context(self.module.id(symbol))?;
        let address = self.constant(self.module.module.cx.address_of(id), Type::Ptr);
        if self.module.module.cx.global(id).thread_local.is_none() {
            return Ok(address);
        }
        self.begin_inst(&[])?;
        let local = self.unchecked().intrinsic(
            Intrinsic::ThreadLocalAddress,
            ir::Type::PTR,
            &[address.raw],
        );
        Ok(self.value(local, Type::Ptr))
    }

    /// The address of a constant that holds `text` and a null byte.
    pub fn string(&mut self, text: impl AsRef<[u8]>) -> Value {
        let symbol = self.module.string(text);
        self.address_of(symbol).expect("a string has one address")
    }

    /// The address of room for one `ty`, which lasts until the function returns. It holds nothing
    /// until it is stored to.
    pub fn stack_slot(&mut self, ty: Type) -> Result<Value> {
        self.checked_layout(ty)?;
        let slot = self.slot(ty);
        Ok(self.entry_value(slot.address, Type::Ptr))
    }

    /// The value at an address that is aligned for its type.
    pub fn load(&mut self, ty: Type, address: Value) -> Result<Value> {
        self.load_aligned(ty, address, self.checked_layout(ty)?.align)
    }

    /// The value at any address, such as that of a field of a packed struct.
    pub fn load_unaligned(&mut self, ty: Type, address: Value) -> Result<Value> {
        self.checked_layout(ty)?;
        self.load_aligned(ty, address, Align::ONE)
    }

    /// Writes `value` at an address that is aligned for its type.
    pub fn store(&mut self, value: Value, address: Value) -> Result {
        self.store_aligned(value, address, self.checked_layout(value.ty())?.align)
    }

    /// Writes `value` at any address.
    pub fn store_unaligned(&mut self, value: Value, address: Value) -> Result {
        self.checked_layout(value.ty())?;
        self.store_aligned(value, address, Align::ONE)
    }

    /// The address of a member of the struct, union or array of type `ty` at `address`.
    pub fn member_address(&mut self, ty: Type, address: Value, index: u64) -> Result<Value> {
        let member = self.with_context(self.module.find_member(ty, index))?;
        self.check_type("the address", address, Type::Ptr)?;
        self.begin_inst(&[address])?;
        let result = self.unchecked().offset(Flags::INBOUNDS, address.raw, member.offset as i64);
        Ok(self.value(result, Type::Ptr))
    }

    /// `address + index` for a pointer to `element` in C. As there, it must stay within its object
    /// or just past it.
    pub fn element_address(
        &mut self,
        element: Type,
        address: Value,
        index: Value,
    ) -> Result<Value> {
        self.checked_layout(element)?;
        self.check_type("the address", address, Type::Ptr)?;
        self.check_class("the index", index, TypeClass::Integer)?;
        self.begin_inst(&[address, index])?;
        let index = self.convert_unchecked(index.raw, index.ty(), Type::I64);
        let element = self.module.stored_type(element);
        let result = self.unchecked().gep(element, Flags::INBOUNDS, address.raw, &[index]);
        Ok(self.value(result, Type::Ptr))
    }

    /// The value of any type whose bits are all zero.
    pub fn zero(&mut self, ty: Type) -> Result<Value> {
        self.checked_layout(ty)?;
        if ty.is_scalar() {
            return Ok(self.constant(self.module.module.cx.zero(ty.ir_type()), ty));
        }
        self.begin_inst(&[])?;
        let slot = self.slot(ty);
        self.clear(slot, ty);
        Ok(self.value(slot.address, ty))
    }

    /// The struct or array with these members. A union is made with [`Self::zero`] and
    /// [`Self::insert`].
    pub fn aggregate(&mut self, ty: Type, members: &[Value]) -> Result<Value> {
        self.with_context(self.module.check_member_count(ty, members.len()))?;
        let mut offsets = Vec::with_capacity(members.len());
        for (&member, index) in members.iter().zip(0..) {
            offsets.push(self.offset_for(member, ty, index)?);
        }
        self.begin_inst(members)?;
        let slot = self.slot(ty);
        for (member, offset) in members.iter().zip(offsets) {
            let place = self.within(slot, offset);
            self.write(member.raw, member.ty(), place);
        }
        Ok(self.value(slot.address, ty))
    }

    /// A member of a struct, union or array.
    pub fn extract(&mut self, aggregate: Value, index: u64) -> Result<Value> {
        let member = self.with_context(self.module.find_member(aggregate.ty(), index))?;
        self.begin_inst(&[aggregate])?;
        let place = self.within(self.place_of(aggregate.raw, aggregate.ty()), member.offset);
        let result = self.read(member.ty, place);
        Ok(self.value(result, member.ty))
    }

    /// A copy of a struct, union or array with one member replaced.
    pub fn insert(&mut self, aggregate: Value, index: u64, member: Value) -> Result<Value> {
        let ty = aggregate.ty();
        let offset = self.offset_for(member, ty, index)?;
        self.begin_inst(&[aggregate, member])?;
        let copy = self.read(ty, self.place_of(aggregate.raw, ty));
        let place = self.within(self.place_of(copy, ty), offset);
        self.write(member.raw, member.ty(), place);
        Ok(self.value(copy, ty))
    }

    /// The offset of a member of `ty`, if `value` can go there.
    fn offset_for(&self, value: Value, ty: Type, index: u64) -> Result<u64> {
        let member = self.with_context(self.module.find_member(ty, index))?;
        self.check_type(format_args!("member {index}"), value, member.ty)?;
        Ok(member.offset)
    }

    fn load_aligned(&mut self, ty: Type, address: Value, align: Align) -> Result<Value> {
        self.check_type("the address", address, Type::Ptr)?;
        self.begin_inst(&[address])?;
        let result = self.read(ty, Place { address: address.raw, align });
        Ok(self.value(result, ty))
    }

    fn store_aligned(&mut self, value: Value, address: Value, align: Align) -> Result {
        self.check_type("the address", address, Type::Ptr)?;
        self.begin_inst(&[value, address])?;
        self.write(value.raw, value.ty(), Place { address: address.raw, align });
        Ok(())
    }

    /// A new slot in the frame.
    pub(super) fn slot(&mut self, ty: Type) -> Place {
        let stored = self.module.stored_type(ty);
        let align = self.slot_align(ty);
        let address = self.on_entry(|this| this.unchecked().alloca(stored, align));
        Place { address, align }
    }

    /// The slot behind an aggregate value.
    pub(super) fn place_of(&self, aggregate: ir::Value, ty: Type) -> Place {
        Place { address: aggregate, align: self.slot_align(ty) }
    }

    fn slot_align(&self, ty: Type) -> Align {
        let align = self.module.layout(ty).align;
        if ty.is_scalar() { align } else { align.max(EIGHTBYTE) }
    }

    /// The place `offset` bytes into `whole`.
    pub(super) fn within(&mut self, whole: Place, offset: u64) -> Place {
        let address = self.unchecked().offset(Flags::INBOUNDS, whole.address, offset as i64);
        Place { address, align: whole.align.at_offset(offset) }
    }

    pub(super) fn load_at(&mut self, ty: ir::Type, whole: Place, offset: u64) -> ir::Value {
        let Place { address, align } = self.within(whole, offset);
        self.unchecked().load(ty, address, align)
    }

    pub(super) fn store_at(&mut self, value: ir::Value, whole: Place, offset: u64) {
        let Place { address, align } = self.within(whole, offset);
        self.unchecked().store(value, address, align);
    }

    /// Loads a scalar, or copies an aggregate to a new slot.
    pub(super) fn read(&mut self, ty: Type, from: Place) -> ir::Value {
        if ty.is_scalar() {
            // Only a `Bool` is stored as a wider type. For the rest, the cast builds nothing.
            let stored = self.module.stored_type(ty);
            let loaded = self.unchecked().load(stored, from.address, from.align);
            return self.unchecked().cast(CastOp::Trunc, loaded, ty.ir_type());
        }
        let slot = self.slot(ty);
        self.copy(slot, from, ty);
        slot.address
    }

    /// Stores a scalar, or copies an aggregate from its slot.
    pub(super) fn write(&mut self, value: ir::Value, ty: Type, to: Place) {
        if ty.is_scalar() {
            let stored = self.module.stored_type(ty);
            let widened = self.unchecked().cast(CastOp::ZExt, value, stored);
            self.unchecked().store(widened, to.address, to.align);
        } else {
            self.copy(to, self.place_of(value, ty), ty);
        }
    }

    fn copy(&mut self, to: Place, from: Place, ty: Type) {
        let size = self.module.layout(ty).size;
        self.unchecked().memcpy((to.address, to.align), (from.address, from.align), size);
    }

    pub(super) fn clear(&mut self, place: Place, ty: Type) {
        let zero = self.func.constant(Constant::int(ir::Type::I8, 0));
        let size = self.module.layout(ty).size;
        self.unchecked().memset((place.address, place.align), zero, size);
    }
}
