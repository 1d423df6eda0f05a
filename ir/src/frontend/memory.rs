//! Addresses, loads and stores, and aggregates as values.
//!
//! An aggregate value is the address of a stack slot that only its own instruction writes, aligned
//! to at least eight bytes. Every operation copies, and the optimizer removes the copies. So a
//! large array costs no more IR than a small one, and a union keeps all its bytes.

use super::abi::EIGHTBYTE;
use super::types::Layout;
use super::{FunctionBuilder, Result, Symbol, Type, Value};
use crate::{self as ir, Align, CastOp, Constant, Flags, Intrinsic};

/// An address and its alignment.
pub(super) type Place = (ir::Value, Align);

impl FunctionBuilder<'_> {
    /// The address of a function, global variable or string; of a thread-local variable, this
    /// thread's.
    pub fn address_of(&mut self, symbol: Symbol) -> Result<Value> {
        let id = self.here(self.module.id(symbol))?;
        let address = self.constant(self.module.module.cx.address_of(id), Type::Ptr);
        if self.module.module.cx.global(id).thread_local.is_none() {
            return Ok(address);
        }
        self.admit(&[])?;
        let own =
            self.raw().intrinsic(Intrinsic::ThreadLocalAddress, ir::Type::PTR, &[address.raw]);
        Ok(self.value(own, Type::Ptr))
    }

    /// The address of a constant that holds `text` and a null byte.
    pub fn string(&mut self, text: impl AsRef<[u8]>) -> Value {
        let symbol = self.module.string(text);
        self.address_of(symbol).expect("a string has one address")
    }

    /// The address of room for one `ty`, which lasts until the function returns. It holds nothing
    /// until it is stored to.
    pub fn stack_slot(&mut self, ty: Type) -> Result<Value> {
        self.layout(ty)?;
        let (address, _) = self.slot(ty);
        Ok(self.lasting_value(address, Type::Ptr))
    }

    /// The value at an address that is aligned for its type.
    pub fn load(&mut self, ty: Type, address: Value) -> Result<Value> {
        self.load_aligned(ty, address, self.layout(ty)?.align)
    }

    /// The value at any address, such as that of a field of a packed struct.
    pub fn load_unaligned(&mut self, ty: Type, address: Value) -> Result<Value> {
        self.layout(ty)?;
        self.load_aligned(ty, address, Align::ONE)
    }

    /// Writes `value` at an address that is aligned for its type.
    pub fn store(&mut self, value: Value, address: Value) -> Result {
        self.store_aligned(value, address, self.layout(value.ty())?.align)
    }

    /// Writes `value` at any address.
    pub fn store_unaligned(&mut self, value: Value, address: Value) -> Result {
        self.layout(value.ty())?;
        self.store_aligned(value, address, Align::ONE)
    }

    /// The address of a member of the struct, union or array of type `ty` at `address`.
    pub fn member_address(&mut self, ty: Type, address: Value, index: u64) -> Result<Value> {
        let (_, offset) = self.here(self.module.find_member(ty, index))?;
        self.expect("the address", address, Type::Ptr)?;
        self.admit(&[address])?;
        let (member, _) = self.within((address.raw, Align::ONE), offset);
        Ok(self.value(member, Type::Ptr))
    }

    /// `address + index` for a pointer to `element` in C. As there, it must stay within its object
    /// or just past it.
    pub fn element_address(
        &mut self,
        element: Type,
        address: Value,
        index: Value,
    ) -> Result<Value> {
        self.layout(element)?;
        self.expect("the address", address, Type::Ptr)?;
        self.require("the index", index, "an integer", index.ty().is_integer())?;
        self.admit(&[address, index])?;
        let (index, element) =
            (self.convert_raw(index.raw, index.ty(), Type::I64), self.module.stored_type(element));
        let result = self.raw().gep(element, Flags::INBOUNDS, address.raw, &[index]);
        Ok(self.value(result, Type::Ptr))
    }

    /// The value of any type whose bits are all zero.
    pub fn zero(&mut self, ty: Type) -> Result<Value> {
        self.layout(ty)?;
        if ty.is_scalar() {
            return Ok(self.constant(self.module.module.cx.zero(ty.raw()), ty));
        }
        self.admit(&[])?;
        let slot = self.slot(ty);
        self.clear(slot, ty);
        Ok(self.value(slot.0, ty))
    }

    /// The struct or array with these members. A union is made with [`Self::zero`] and
    /// [`Self::insert`].
    pub fn aggregate(&mut self, ty: Type, members: &[Value]) -> Result<Value> {
        self.here(self.module.check_member_count(ty, members.len()))?;
        let offsets =
            members.iter().zip(0..).map(|(&member, index)| self.offset_for(member, ty, index));
        let offsets = offsets.collect::<Result<Vec<_>>>()?;
        self.admit(members)?;
        let slot = self.slot(ty);
        for (member, offset) in members.iter().zip(offsets) {
            let place = self.within(slot, offset);
            self.write(member.raw, member.ty(), place);
        }
        Ok(self.value(slot.0, ty))
    }

    /// A member of a struct, union or array.
    pub fn extract(&mut self, aggregate: Value, index: u64) -> Result<Value> {
        let (member, offset) = self.here(self.module.find_member(aggregate.ty(), index))?;
        self.admit(&[aggregate])?;
        let place = self.within(self.place_of(aggregate.raw, aggregate.ty()), offset);
        let result = self.read(member, place);
        Ok(self.value(result, member))
    }

    /// A copy of a struct, union or array with one member replaced.
    pub fn insert(&mut self, aggregate: Value, index: u64, member: Value) -> Result<Value> {
        let ty = aggregate.ty();
        let offset = self.offset_for(member, ty, index)?;
        self.admit(&[aggregate, member])?;
        let copy = self.read(ty, self.place_of(aggregate.raw, ty));
        let place = self.within(self.place_of(copy, ty), offset);
        self.write(member.raw, member.ty(), place);
        Ok(self.value(copy, ty))
    }

    pub(super) fn layout(&self, ty: Type) -> Result<Layout> {
        self.here(self.module.checked_layout(ty, "the type"))
    }

    /// The offset of a member of `ty`, if `value` can go there.
    fn offset_for(&self, value: Value, ty: Type, index: u64) -> Result<u64> {
        let (member, offset) = self.here(self.module.find_member(ty, index))?;
        self.expect(format_args!("member {index}"), value, member).map(|()| offset)
    }

    fn load_aligned(&mut self, ty: Type, address: Value, align: Align) -> Result<Value> {
        self.expect("the address", address, Type::Ptr)?;
        self.admit(&[address])?;
        let result = self.read(ty, (address.raw, align));
        Ok(self.value(result, ty))
    }

    fn store_aligned(&mut self, value: Value, address: Value, align: Align) -> Result {
        self.expect("the address", address, Type::Ptr)?;
        self.admit(&[value, address])?;
        self.write(value.raw, value.ty(), (address.raw, align));
        Ok(())
    }

    /// A new slot in the frame.
    pub(super) fn slot(&mut self, ty: Type) -> Place {
        let (stored, align) = (self.module.stored_type(ty), self.slot_align(ty));
        (self.on_entry(|this| this.raw().alloca(stored, align)), align)
    }

    /// The slot behind an aggregate value.
    pub(super) fn place_of(&self, aggregate: ir::Value, ty: Type) -> Place {
        (aggregate, self.slot_align(ty))
    }

    fn slot_align(&self, ty: Type) -> Align {
        self.module.layout(ty).align.max(if ty.is_scalar() { Align::ONE } else { EIGHTBYTE })
    }

    pub(super) fn within(&mut self, (address, align): Place, offset: u64) -> Place {
        (self.raw().offset(Flags::INBOUNDS, address, offset as i64), align.at_offset(offset))
    }

    pub(super) fn read(&mut self, ty: Type, from: Place) -> ir::Value {
        if ty.is_scalar() {
            let stored = self.module.stored_type(ty);
            let loaded = self.raw().load(stored, from.0, from.1);
            return self.raw().cast(CastOp::Trunc, loaded, ty.raw());
        }
        let (copy, size) = (self.slot(ty), self.module.layout(ty).size);
        self.raw().memcpy(copy, from, size);
        copy.0
    }

    pub(super) fn write(&mut self, value: ir::Value, ty: Type, to: Place) {
        if ty.is_scalar() {
            let stored = self.module.stored_type(ty);
            let widened = self.raw().cast(CastOp::ZExt, value, stored);
            self.raw().store(widened, to.0, to.1);
        } else {
            let (from, size) = (self.place_of(value, ty), self.module.layout(ty).size);
            self.raw().memcpy(to, from, size);
        }
    }

    pub(super) fn clear(&mut self, place: Place, ty: Type) {
        let (zero, size) =
            (self.func.constant(Constant::int(ir::Type::I8, 0)), self.module.layout(ty).size);
        self.raw().memset(place, zero, size);
    }
}
