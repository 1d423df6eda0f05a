//! One sweep that finds every use of every alloca.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, entity_impl};
use gepard_analysis::{DomTree, visit_gep};
use gepard_ir::{
    Attr, Captures, CastOp, Context, EntityRef, Function, Intrinsic, Op, Type, TypeAttr, Value,
    refill,
};

use crate::transfer::Transfer;

/// An alloca of the entry block.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(u32);
entity_impl!(Slot);

/// What keeps a slot in memory, from the least to the most final.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Escape {
    No,
    /// Its address is stored in another slot.
    Stored,
    /// Its address meets others in a phi or select.
    Merged,
    Yes,
}

/// The types that a slot is accessed with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    Unused,
    /// Only loads and stores of this type at its start.
    Uniform(Type),
    Mixed,
}

pub struct SlotData {
    pub alloca: Value,
    pub size: u32,
    pub escape: Escape,
    pub usage: Usage,
    /// Whether a call may read it. Its loads can still be promoted, but the memory must be kept up
    /// to date.
    pub is_shown: bool,
    pub is_loaded: bool,
    is_transferred: bool,
}

/// A byte of a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub slot: Slot,
    pub offset: u32,
}

impl Place {
    pub fn after(self, bytes: u32) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

#[derive(Clone, Copy)]
pub enum Action {
    Load(Type),
    Store(Type),
    /// A `memset` of this many bytes.
    Fill(u32),
    /// A copy of this many bytes into the place, perhaps from another.
    CopyIn(u32, Option<Place>),
    /// A copy of this many bytes from the place to outside all slots.
    CopyOut(u32),
    LifetimeStart,
    /// The end of the lifetime, or the computation of an address.
    Mention,
}

/// An instruction that uses a slot.
#[derive(Clone, Copy)]
pub struct Event {
    pub inst: Value,
    pub place: Place,
    pub action: Action,
}

#[derive(Default)]
pub struct Survey {
    pub slots: PrimaryMap<Slot, SlotData>,
    /// In the dominator tree's preorder.
    pub events: Vec<Event>,
    /// The phis and selects that choose an address in a slot.
    pub merges: Vec<Value>,
    /// The slot and offset that each value points to. The offset may be out of bounds.
    pointers: Vec<(PackedOption<Slot>, i32)>,
    /// Slots whose address is stored, each with the slot that holds it.
    held: Vec<(Slot, Slot)>,
}

impl Survey {
    pub fn compute(&mut self, func: &Function, cx: &Context, dom: &DomTree) {
        self.slots.clear();
        self.events.clear();
        self.merges.clear();
        self.held.clear();
        refill(&mut self.pointers, func.value_bound(), (None.into(), 0));
        for &block in dom.preorder() {
            func.insts(block).for_each(|inst| self.visit(func, cx, inst));
        }
        // A phi's operands may come later in the walk than it does.
        let mut merges = std::mem::take(&mut self.merges);
        merges.retain(|&merge| {
            func.operands(merge).filter(|&choice| self.escape(choice, Escape::Merged)).count() > 0
        });
        self.merges = merges;
        for slot in self
            .slots
            .values_mut()
            .filter(|slot| slot.is_shown && (slot.is_transferred || !slot.is_loaded))
        {
            slot.escape = Escape::Yes;
        }
    }

    /// The slot that a value points into.
    #[inline]
    pub fn slot_of(&self, value: Value) -> Option<Slot> {
        self.pointers.get(value.index())?.0.expand()
    }

    /// The slot that a value points into, and how far.
    pub fn target_of(&self, value: Value) -> Option<(Slot, i32)> {
        Some((self.slot_of(value)?, self.pointers[value.index()].1))
    }

    /// Whether a slot is being split.
    #[inline]
    pub fn is_split(&self, slot: Slot) -> bool {
        self.slots[slot].escape == Escape::No
    }

    /// Whether a slot escapes only into others, of which one is being split.
    pub fn frees_an_address(&self) -> bool {
        self.held.iter().any(|&(slot, holder)| {
            self.slots[slot].escape < Escape::Yes
                && self.is_split(holder)
                && !self.slots[holder].is_shown
        })
    }

    pub fn is_blocked_by_merges(&self) -> bool {
        self.slots.values().any(|slot| slot.escape == Escape::Merged)
    }

    /// Returns whether `value` points into a slot.
    #[inline]
    fn escape(&mut self, value: Value, how: Escape) -> bool {
        let Some(slot) = self.slot_of(value) else { return false };
        self.slots[slot].escape = self.slots[slot].escape.max(how);
        true
    }

    #[inline]
    fn visit(&mut self, func: &Function, cx: &Context, inst: Value) {
        match func.op(inst) {
            Op::Load(access) if !access.volatile => {
                self.access(cx, inst, func.operand(inst, 0), func.ty(inst), Action::Load);
            }
            Op::Store(access) if !access.volatile => {
                let [value, address] = func.unpack(inst);
                self.access(cx, inst, address, func.ty(value), Action::Store);
                if let Some(slot) = self.slot_of(value) {
                    let holder = self.slot_of(address);
                    self.escape(value, if holder.is_some() { Escape::Stored } else { Escape::Yes });
                    self.held.extend(holder.map(|holder| (slot, holder)));
                }
            }
            Op::Binary(_)
            | Op::Jump
            | Op::Branch
            | Op::Cast(CastOp::ZExt | CastOp::SExt | CastOp::Trunc) => {}
            Op::Gep(_) | Op::Cast(CastOp::BitCast | CastOp::AddrSpaceCast) => {
                self.derive(func, cx, inst)
            }
            Op::Alloca { swift_error: false, .. } => self.add_slot(func, cx, inst),
            Op::Phi | Op::Select => self.merges.extend(func.ty(inst).is_pointer().then_some(inst)),
            Op::Intrinsic(which @ (Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd), ..) => {
                let place =
                    func.operands(inst).next_back().and_then(|pointer| self.place(pointer, 0));
                let starts = which == Intrinsic::LifetimeStart
                    && place.is_some_and(|place| place.offset == 0);
                let action = if starts { Action::LifetimeStart } else { Action::Mention };
                self.events.extend(place.map(|place| Event { inst, place, action }));
            }
            _ => match Transfer::of(func, inst)
                .and_then(|transfer| Some((transfer, transfer.size?)))
            {
                Some((transfer, size)) => self.transfer(transfer, size),
                None => self.hand_out(func, cx, inst),
            },
        }
    }

    #[inline]
    fn hand_out(&mut self, func: &Function, cx: &Context, inst: Value) {
        for (index, operand) in func.operands(inst).enumerate() {
            let Some(slot) =
                self.slot_of(operand).filter(|&slot| self.slots[slot].escape < Escape::Yes)
            else {
                continue;
            };
            let call =
                func.call_site(cx, inst).filter(|call| (1..=call.args().len()).contains(&index));
            let is_only_read = call.is_some_and(|call| {
                let reads = call.arg_has(index - 1, Attr::ReadOnly)
                    || call.arg_type_of(index - 1, TypeAttr::ByVal).is_some();
                reads && !call.arg_captures(index - 1).contains(Captures::PROVENANCE)
            });
            self.slots[slot].is_shown = true;
            self.escape(operand, if is_only_read { Escape::No } else { Escape::Yes });
        }
    }

    fn add_slot(&mut self, func: &Function, cx: &Context, alloca: Value) {
        if let Some(size) =
            func.static_alloca_size(cx, alloca).and_then(|size| i32::try_from(size).ok())
        {
            let slot = self.slots.push(SlotData {
                alloca,
                size: size as u32,
                escape: Escape::No,
                usage: Usage::Unused,
                is_shown: false,
                is_loaded: false,
                is_transferred: false,
            });
            self.pointers[alloca.index()] = (slot.into(), 0);
        }
    }

    #[inline]
    fn derive(&mut self, func: &Function, cx: &Context, inst: Value) {
        let base = func.operand(inst, 0);
        let Some(slot) = self.slot_of(base) else { return };
        let mut is_constant = func.ty(inst).is_pointer();
        let step = match func.op(inst) {
            Op::Gep(_) => visit_gep(func, cx, inst, |_| is_constant = false),
            _ => Some(0),
        };
        let step = step.filter(|_| is_constant).and_then(|step| i32::try_from(step).ok());
        match step.and_then(|step| self.pointers[base.index()].1.checked_add(step)) {
            Some(offset) => {
                self.pointers[inst.index()] = (slot.into(), offset);
                self.events.push(Event {
                    inst,
                    place: Place { slot, offset: 0 },
                    action: Action::Mention,
                });
            }
            None => self.slots[slot].escape = Escape::Yes,
        }
    }

    /// Where `size` bytes at `pointer` lie. Bytes out of bounds make the slot escape.
    #[inline]
    fn place(&mut self, pointer: Value, size: u64) -> Option<Place> {
        let (slot, offset) = self.pointers[pointer.index()];
        let (slot, offset) = (slot.expand()?, offset as u32);
        if size.saturating_add(offset.into()) > self.slots[slot].size.into() {
            self.slots[slot].escape = Escape::Yes;
            return None;
        }
        Some(Place { slot, offset })
    }

    #[inline]
    fn access(
        &mut self,
        cx: &Context,
        inst: Value,
        address: Value,
        ty: Type,
        action: fn(Type) -> Action,
    ) {
        let Some(slot) = self.slot_of(address) else { return };
        let is_familiar =
            self.slots[slot].usage == Usage::Uniform(ty) && self.pointers[address.index()].1 == 0;
        let mut place = Place { slot, offset: 0 };
        if !is_familiar {
            let size = if cx.has_fixed_size(ty) { cx.store_size(ty) } else { u64::MAX };
            // Reaching past the end is undefined, so those bytes may as well be variables too.
            let offset = self.pointers[address.index()].1 as u32;
            if size.saturating_add(offset.into()) > i32::MAX as u64 {
                self.slots[slot].escape = Escape::Yes;
                return;
            }
            place.offset = offset;
            let is_first =
                self.slots[slot].usage == Usage::Unused && offset == 0 && !ty.is_aggregate();
            self.slots[slot].usage = if is_first { Usage::Uniform(ty) } else { Usage::Mixed };
        }
        self.slots[slot].is_loaded |= matches!(action(ty), Action::Load(_));
        self.events.push(Event { inst, place, action: action(ty) });
    }

    fn transfer(&mut self, transfer: Transfer, size: u64) {
        let (to, from) = (self.place(transfer.to, size), self.place(transfer.from, size));
        for place in [to, from].into_iter().flatten() {
            (self.slots[place.slot].usage, self.slots[place.slot].is_transferred) =
                (Usage::Mixed, true);
        }
        let size = size as u32;
        let (place, action) = match (to, from) {
            (Some(to), Some(from))
                if to.slot == from.slot && to != from && to.offset.abs_diff(from.offset) < size =>
            {
                self.slots[to.slot].escape = Escape::Yes;
                return;
            }
            (Some(to), _) => {
                (to, if transfer.is_copy { Action::CopyIn(size, from) } else { Action::Fill(size) })
            }
            (None, Some(from)) => (from, Action::CopyOut(size)),
            (None, None) => return,
        };
        self.events.push(Event { inst: transfer.inst, place, action });
    }
}
