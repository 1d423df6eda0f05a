//! A function's stack slots, and what else it requires of its frame.

use cranelift_entity::{EntityRef, PrimaryMap};

use super::{Label, Reg, RegSet, StackSlot};
use crate::x86::target::{self, Address, Size};

/// How likely a slot is to be overrun, for the stack protector. Slots with a greater hazard are
/// placed nearer to the canary, so that an overrun reaches it without passing anything safer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default, Debug)]
pub enum Hazard {
    /// Every access is within its bounds, or the frame is not protected.
    #[default]
    None,
    /// A variable whose address is taken.
    AddressTaken,
    /// It holds an array of less than `"stack-protector-buffer-size"` bytes.
    SmallArray,
    /// It holds a larger array.
    LargeArray,
    /// It holds a larger array of characters.
    LargeCharacterArray,
    /// The canary itself.
    Canary,
}

/// The description of a [`StackSlot`].
#[derive(Clone, Copy, Default, Debug)]
pub struct StackSlotData {
    /// In bytes.
    pub size: u64,
    /// In bytes; a power of two.
    pub align: u32,
    /// Whether it is a spill slot, whose address never escapes.
    pub is_spill: bool,
    /// How near to the canary it goes.
    pub hazard: Hazard,
    /// Another slot whose memory it uses, because the two are never live at the same time.
    pub shares: Option<StackSlot>,
    /// Its distance from its base register, once the frame is laid out.
    pub(crate) offset: i32,
}

/// One end of the time in which a slot's contents matter.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Lifetime {
    /// `llvm.lifetime.start`.
    Start,
    /// `llvm.lifetime.end`.
    End,
}

/// A place where a slot's lifetime starts or ends. A slot without markers is live throughout.
#[derive(Clone, Copy, Debug)]
pub struct LifetimeMarker {
    /// The slot.
    pub slot: StackSlot,
    /// The block that holds the marker. The markers of one block are listed in order.
    pub block: Label,
    /// Which end this is.
    pub kind: Lifetime,
}

/// The registers that a function clears before it returns: `-fzero-call-used-regs`.
#[derive(Clone, Copy, Debug)]
pub struct Zeroing {
    /// They are cleared unless they carry results, or the arguments of a tail call.
    pub registers: RegSet,
    /// How many registers of the floating-point stack are cleared.
    pub free_x87_registers: usize,
    /// Whether those that the function does not use are left.
    pub only_if_used: bool,
}

/// The stack frame of a function. Selection states the requirements, and frame layout meets them.
#[derive(Clone, Debug)]
pub struct Frame {
    /// Every slot. The first two are [`incoming`](Self::incoming) and
    /// [`above_outgoing`](Self::above_outgoing).
    pub slots: PrimaryMap<StackSlot, StackSlotData>,
    /// See [`MachineFunction::mark_lifetime`](super::MachineFunction::mark_lifetime).
    pub lifetimes: Vec<LifetimeMarker>,
    /// The most bytes of stack arguments that any call takes. They go at the bottom of the frame.
    pub outgoing_size: u32,
    /// The alignment that the stack pointer needs at calls.
    pub outgoing_align: u32,
    /// The registers that the function's own convention preserves, less any that carry its results.
    pub callee_saved: RegSet,
    /// How much of each vector register among those it preserves.
    pub saved_vector_size: Size,
    /// The registers that the prologue saves even if nothing writes them, for an unwinder or a
    /// garbage collector to find.
    pub always_saved: RegSet,
    /// What the function clears on its way out.
    pub zeroing: Option<Zeroing>,
    /// Whether the function must have a frame pointer; once the frame is laid out, whether it has.
    /// Dynamic allocation and overaligned slots also bring one about.
    pub frame_pointer: bool,
    /// Whether it must have one only if it calls another. A leaf then leaves its caller's in place.
    pub frame_pointer_unless_leaf: bool,
    /// Whether the body writes the stack pointer, always by a multiple of `outgoing_align`.
    pub moves_stack_pointer: bool,
    /// Whether the stack pointer may be misaligned on entry.
    pub force_realign: bool,
    /// Whether a leaf may keep its slots below the stack pointer.
    pub red_zone: bool,
    /// If the stack must be touched page by page as it grows, the bytes between two probes: a
    /// multiple of the stack alignment.
    pub probe_size: Option<u32>,
    /// Whether the function calls one that returns twice, such as `setjmp`.
    pub calls_returns_twice: bool,
    /// Whether the function is bare assembly that gets no prologue.
    pub naked: bool,
    /// The slot of the stack protector's canary, which goes above all others.
    pub canary: Option<StackSlot>,
    /// The bytes left free below the return address, for tail calls that move it. It is nonzero if
    /// any does.
    pub(crate) gap: i32,
    /// The bytes below the return address, once the frame is laid out.
    pub(crate) size: u64,
    /// The block that the prologue precedes: the entry, unless the function is shrink-wrapped.
    pub(crate) prologue: Label,
    /// The base register of the incoming arguments, once the frame is laid out.
    pub(crate) arguments_base: Reg,
    /// The base register of local variables and spill slots, once the frame is laid out.
    pub(crate) locals_base: Reg,
}

impl Frame {
    /// The number of slots that stand for places outside the locals.
    pub(crate) const FIXED_SLOTS: usize = 2;

    /// The stack arguments of this function, just above the return address.
    pub fn incoming() -> StackSlot {
        StackSlot::new(0)
    }

    /// The first byte above the outgoing arguments. After a dynamic allocation has lowered the
    /// stack pointer, this is the start of the new memory.
    pub fn above_outgoing() -> StackSlot {
        StackSlot::new(1)
    }

    /// A new slot for a local variable.
    pub fn add_slot(&mut self, size: u64, align: u32) -> StackSlot {
        self.slots.push(StackSlotData { size, align, ..StackSlotData::default() })
    }

    /// Where a slot is, between the prologue and the epilogues of a finished function.
    #[inline]
    pub fn address(&self, slot: StackSlot) -> Address {
        let base = if slot == Frame::incoming() {
            self.arguments_base
        } else if slot == Frame::above_outgoing() {
            target::STACK_POINTER
        } else {
            self.locals_base
        };
        Address::new(base, self.slots[self.owner(slot)].offset)
    }

    /// The slot that owns the memory of `slot`.
    pub(crate) fn owner(&self, slot: StackSlot) -> StackSlot {
        self.slots[slot].shares.unwrap_or(slot)
    }

    /// Makes room for the stack arguments of a call.
    pub fn reserve_outgoing(&mut self, size: u32, align: u32) {
        self.outgoing_size = self.outgoing_size.max(size);
        self.outgoing_align = self.outgoing_align.max(align);
    }

    /// Prepares for a tail call that moves the return address down by `bytes`, which is a multiple
    /// of the stack alignment and may be negative.
    pub fn reserve_gap(&mut self, bytes: i32) {
        self.gap = self.gap.max(bytes).max(target::STACK_ALIGN as i32);
    }

    /// The empty frame of a C function, in the buffers given.
    fn reusing(
        mut slots: PrimaryMap<StackSlot, StackSlotData>,
        mut lifetimes: Vec<LifetimeMarker>,
    ) -> Frame {
        slots.clear();
        lifetimes.clear();
        for _ in 0..Self::FIXED_SLOTS {
            slots.push(StackSlotData::default());
        }
        Frame {
            slots,
            lifetimes,
            outgoing_size: 0,
            outgoing_align: target::STACK_ALIGN,
            callee_saved: target::CALLEE_SAVED,
            saved_vector_size: target::MIN_MOVE_SIZE,
            always_saved: RegSet::EMPTY,
            zeroing: None,
            frame_pointer: false,
            frame_pointer_unless_leaf: false,
            moves_stack_pointer: false,
            force_realign: false,
            red_zone: true,
            probe_size: None,
            calls_returns_twice: false,
            naked: false,
            canary: None,
            gap: 0,
            size: 0,
            prologue: Label::new(0),
            arguments_base: target::STACK_POINTER,
            locals_base: target::STACK_POINTER,
        }
    }

    pub(super) fn clear(&mut self) {
        let slots = std::mem::take(&mut self.slots);
        let lifetimes = std::mem::take(&mut self.lifetimes);
        *self = Frame::reusing(slots, lifetimes);
    }
}

impl Default for Frame {
    fn default() -> Frame {
        Frame::reusing(PrimaryMap::new(), Vec::new())
    }
}
