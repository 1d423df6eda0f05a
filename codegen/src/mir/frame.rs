//! What a function asks of its stack frame.

use cranelift_entity::{EntityRef, PrimaryMap};
use gepard_ir::Md;

use crate::x86::{Address, Label, Reg, RegSet, StackSlot};

/// How likely a slot is to be overrun. In a protected frame the greater lies higher, so that an
/// overrun reaches the canary without passing anything safer.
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

/// The size and alignment of a stack slot, in bytes.
#[derive(Clone, Copy, Default, Debug)]
pub struct SlotData {
    /// Its size.
    pub size: u64,
    /// A power of two.
    pub align: u32,
    /// Whether the allocator made it, so that its address never escapes.
    pub is_spill: bool,
    /// How near to the canary it goes.
    pub hazard: Hazard,
    /// Another slot whose memory it uses, being never in use at the same time.
    pub shares: Option<StackSlot>,
    /// Its distance from its base register, once the frame is laid out.
    pub(crate) offset: i32,
}

/// A point where a slot's contents begin or cease to matter. A slot without any matters throughout.
#[derive(Clone, Copy, Debug)]
pub struct Lifetime {
    /// The slot.
    pub slot: StackSlot,
    /// The block of the point. Points of one block are listed in order.
    pub block: Label,
    /// Whether this is a beginning.
    pub starts: bool,
}

/// A function's demands on its frame.
#[derive(Clone, Debug)]
pub struct Frame {
    /// Every slot; the first two are [`incoming`](Self::incoming) and
    /// [`above_outgoing`](Self::above_outgoing).
    pub slots: PrimaryMap<StackSlot, SlotData>,
    /// See [`MachineFunction::mark_lifetime`](super::MachineFunction::mark_lifetime).
    pub lifetimes: Vec<Lifetime>,
    /// The most bytes of stack arguments that a call takes. They are stored at `0(%rsp)` and up.
    pub outgoing_size: u32,
    /// The alignment that `rsp` needs at calls.
    pub outgoing_align: u32,
    /// The registers that the function's own convention preserves, less any that carry its results.
    pub callee_saved: RegSet,
    /// Whether `rbp` must be the frame pointer. Implied by `moves_stack_pointer` and by slots
    /// aligned above 16. Once the frame is built, whether it is.
    pub frame_pointer: bool,
    /// Whether it must be so only if the function calls another. A leaf then leaves `rbp` alone.
    pub frame_pointer_unless_leaf: bool,
    /// Whether the body writes `rsp`, always by a multiple of `outgoing_align`.
    pub moves_stack_pointer: bool,
    /// Whether `rsp` may be misaligned on entry.
    pub force_realign: bool,
    /// Whether a leaf may keep its slots below `rsp`.
    pub red_zone: bool,
    /// The distance between probes, a multiple of 16, if the stack must be touched page by page as
    /// it grows.
    pub probe_size: Option<u32>,
    /// Whether the function calls one that returns twice.
    pub calls_returns_twice: bool,
    /// Whether the function is bare assembly that gets no prologue.
    pub naked: bool,
    /// The slot of the stack protector's canary, which goes above all others.
    pub canary: Option<StackSlot>,
    /// The bytes left free below the return address, for tail calls that move it. Nonzero if any
    /// does.
    pub(crate) gap: i32,
    /// The bytes below the return address, once the frame is laid out.
    pub(crate) size: u64,
    /// The block that the prologue precedes.
    pub(crate) prologue: Label,
    /// The registers that the incoming arguments and the locals are addressed from, once the frame
    /// is laid out.
    pub(crate) bases: [Reg; 2],
}

impl Frame {
    /// The registers that the System V C convention preserves.
    pub const C_CALLEE_SAVED: RegSet =
        RegSet::of(&[Reg::RBX, Reg::RBP, Reg::R12, Reg::R13, Reg::R14, Reg::R15]);
    /// The slots that stand for places outside the locals.
    pub(crate) const FIXED_SLOTS: usize = 2;

    /// The stack arguments of this function, just above the return address.
    pub fn incoming() -> StackSlot {
        StackSlot::new(0)
    }

    /// The first byte above the outgoing arguments: after `rsp` is lowered, the start of the new
    /// allocation.
    pub fn above_outgoing() -> StackSlot {
        StackSlot::new(1)
    }

    /// A new local slot.
    pub fn add_slot(&mut self, size: u64, align: u32) -> StackSlot {
        self.slots.push(SlotData { size, align, ..SlotData::default() })
    }

    /// Where a slot is, between the prologue and the epilogues of a finished function.
    #[inline]
    pub fn address(&self, slot: StackSlot) -> Address {
        let base = *[self.bases[0], Reg::RSP].get(slot.index()).unwrap_or(&self.bases[1]);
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

    /// Prepares for a tail call that moves the return address down by `bytes`, a multiple of 16 of
    /// either sign.
    pub fn reserve_gap(&mut self, bytes: i32) {
        self.gap = self.gap.max(bytes).max(16);
    }

    /// The empty frame of a C function, in the buffers given.
    fn reusing(mut slots: PrimaryMap<StackSlot, SlotData>, mut lifetimes: Vec<Lifetime>) -> Frame {
        slots.clear();
        lifetimes.clear();
        for _ in 0..Self::FIXED_SLOTS {
            slots.push(SlotData::default());
        }
        Frame {
            slots,
            lifetimes,
            outgoing_size: 0,
            outgoing_align: 16,
            callee_saved: Self::C_CALLEE_SAVED,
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
            bases: [Reg::RSP; 2],
        }
    }

    pub(super) fn clear(&mut self) {
        *self =
            Frame::reusing(std::mem::take(&mut self.slots), std::mem::take(&mut self.lifetimes));
    }
}

impl Default for Frame {
    fn default() -> Frame {
        Frame::reusing(PrimaryMap::new(), Vec::new())
    }
}

/// A variable of the source that stays at one address, for debuggers. It must not influence the
/// code.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    /// Relative to a slot at first. Frame layout makes it relative to `rsp` or `rbp`, unless the
    /// slot is gone. It has no base if the variable is not in the frame.
    pub address: Address,
    /// Whether `address` holds the variable's address, rather than the variable.
    pub is_indirect: bool,
    /// The `!DILocalVariable`.
    pub description: Md,
    /// The `!DIExpression` that leads from the address to the variable.
    pub expression: Md,
    /// The `!DILocation` of its declaration.
    pub location: Md,
}
