//! Frame layout: where each slot goes, and the prologue and epilogues that build and remove the
//! frame.
//!
//! ```text
//! stack arguments       <- the CFA (canonical frame address)
//! return address
//! gap, for tail calls with more arguments
//! saved rbp             <- rbp, if there is a frame pointer
//! pushed registers
//! saved vector registers
//! padding
//! canary
//! slots, by falling hazard
//! outgoing arguments    <- rsp
//! ```
//!
//! `rsp` is constant in the body unless the function allocates dynamically. If such a frame is also
//! realigned, its slots are at no fixed distance from either `rsp` or `rbp`. They are then
//! addressed from a third register, the base pointer.

mod prologue;
mod zero_registers;

use cranelift_entity::EntityRef;

pub(crate) use self::prologue::on_stack_pointer;
use crate::FinishError;
use crate::frame::RegisterUsage;
use crate::mir::{Frame, Label, MachineFunction, Reg, RegClass, RegSet, RelocTarget};
use crate::mir::{StackSlot, StackSlotData};
use crate::x86::target::{STACK_ALIGN, Subtarget};
use crate::x86::{Inst, Op, Size, Slot, avx512_moves};

/// The bytes that a `push` or a return address takes.
const WORD: i32 = 8;

/// Where `llvm.eh.return` has the stack pointer and the address that it leaves with. The epilogue
/// restores neither register.
pub(crate) const EH_RETURN_STACK: Reg = Reg::RCX;
pub(crate) const EH_RETURN_HANDLER: Reg = Reg::R11;

/// The bytes below `rsp` that the psABI protects from signal handlers.
const RED_ZONE: u64 = 128;

/// A bound on the bytes of saved registers, which lie between `rbp` and the slots. It is the
/// margin by which offsets must fit in 32 bits.
const OFFSET_MARGIN: u64 = 4096;

#[derive(Default)]
pub(crate) struct Scratch {
    /// The slots that own memory, from the bottom of the frame up.
    slot_order: Vec<StackSlot>,
    old_layout: Vec<Label>,
}

/// The registers that address the frame. They are chosen before the others are allocated.
#[derive(Clone, Copy)]
pub(crate) struct FrameRegisters {
    pub has_frame_pointer: bool,
    /// Whether the allocator must leave `rbp` alone, because it is the frame pointer of this
    /// function or, in a leaf, still that of its caller.
    reserves_rbp: bool,
    /// The alignment that `rsp` is rounded down to, if the caller's is not enough.
    realignment: Option<u32>,
    /// The copy of `rsp` in a realigned frame with dynamic allocation.
    base_pointer: Option<Reg>,
}

impl FrameRegisters {
    pub fn choose(func: &MachineFunction) -> Result<FrameRegisters, FinishError> {
        let frame = &func.frame;
        let align =
            frame.slots.values().map(|slot| slot.align).fold(frame.outgoing_align, u32::max);
        let realigns = align > STACK_ALIGN || frame.force_realign;
        let is_requested = frame.frame_pointer
            || (frame.frame_pointer_unless_leaf && func.insts.iter().any(Inst::may_call));
        let has_frame_pointer =
            !frame.naked && (is_requested || realigns || frame.moves_stack_pointer);
        let clobbers_rbp = |inst: &Inst| {
            inst.op == Op::Call && func.operand_list_or_empty(inst).clobbers.contains(Reg::RBP)
        };
        if has_frame_pointer
            && func.operand_lists.values().any(|list| list.clobbers.contains(Reg::RBP))
            && func.insts.iter().any(clobbers_rbp)
        {
            return Err(FinishError::FramePointerClobbered);
        }
        let mut base_pointer = None;
        if realigns && frame.moves_stack_pointer {
            base_pointer = Some(choose_base_pointer(func)?);
        }
        Ok(FrameRegisters {
            has_frame_pointer,
            reserves_rbp: has_frame_pointer || frame.frame_pointer_unless_leaf,
            realignment: realigns.then_some(align),
            base_pointer,
        })
    }

    /// The registers that are left for the allocator.
    pub fn allocatable(self) -> RegSet {
        let mut allocatable = RegSet::ALL.without(Reg::RSP);
        if self.reserves_rbp {
            allocatable.remove(Reg::RBP);
        }
        if let Some(base_pointer) = self.base_pointer {
            allocatable.remove(base_pointer);
        }
        allocatable
    }

    /// Whether the slots are at a fixed distance from `rbp`.
    fn addresses_slots_from_rbp(self) -> bool {
        self.has_frame_pointer && self.realignment.is_none()
    }
}

/// A callee-saved register that no call or assembly in the function touches.
fn choose_base_pointer(func: &MachineFunction) -> Result<Reg, FinishError> {
    let mut candidates = RegSet::C_CALLEE_SAVED.without(Reg::RBP);
    for reg in func.operands.iter().filter_map(|operand| operand.fixed()) {
        candidates.remove(reg);
    }
    for list in func.operand_lists.values() {
        candidates -= list.clobbers;
    }
    candidates.first().ok_or(FinishError::NoBasePointer)
}

/// A callee-saved vector or mask register. It cannot be pushed, so it is stored below those that
/// are.
struct SavedVector {
    reg: Reg,
    size: Size,
    /// The distance from the CFA down to it.
    depth: i32,
}

/// What the prologue does.
struct FrameLayout {
    registers: FrameRegisters,
    /// See [`Frame::gap`].
    gap: i32,
    /// The registers that are pushed after the frame pointer.
    pushed: RegSet,
    /// By rising depth.
    saved_vectors: Vec<SavedVector>,
    /// The bytes by which `rsp` is lowered after the registers are saved.
    allocated: i32,
}

impl FrameLayout {
    /// The distance from the CFA down to the first register pushed, which is `rbp` if there is a
    /// frame pointer.
    fn depth_of_first_push(&self) -> i32 {
        WORD + self.gap + WORD
    }

    /// The distance from the CFA down to `rsp` before the first of [`Self::pushed`] is pushed.
    fn depth_before_saved_registers(&self) -> i32 {
        if self.registers.has_frame_pointer { self.depth_of_first_push() } else { WORD + self.gap }
    }

    /// The distance from the CFA down to `rsp` after all pushes.
    fn depth_after_pushes(&self) -> i32 {
        self.depth_before_saved_registers() + WORD * self.pushed.len() as i32
    }

    /// The distance from the CFA down to `rsp` after all registers are saved.
    fn depth_after_saves(&self) -> i32 {
        self.saved_vectors.last().map_or(self.depth_after_pushes(), |saved| saved.depth)
    }

    /// The distance from the CFA down to `rsp` in the body, if that is fixed.
    fn depth_of_body(&self) -> i32 {
        self.depth_after_saves() + self.allocated
    }
}

/// Lays out the frame of an allocated function whose blocks are in their final order. Adds the
/// prologue and epilogues.
pub(crate) fn build(
    func: &mut MachineFunction,
    registers: FrameRegisters,
    usage: RegisterUsage,
    scratch: &mut Scratch,
) -> Result<(), FinishError> {
    func.frame.frame_pointer = registers.has_frame_pointer;
    let saved = registers_to_save(func, registers, usage);
    let mut layout = FrameLayout {
        registers,
        gap: func.frame.gap,
        pushed: saved & RegSet::GENERAL,
        saved_vectors: Vec::new(),
        allocated: 0,
    };
    for reg in saved - RegSet::GENERAL {
        let size = match reg.class() {
            RegClass::Vector => func.frame.saved_vector_size,
            class => Subtarget::of(func).register_size(class),
        };
        let bytes = size.bytes().max(WORD as u32);
        let depth =
            (layout.depth_after_saves() as u32 + bytes).next_multiple_of(bytes.min(STACK_ALIGN));
        layout.saved_vectors.push(SavedVector { reg, size, depth: depth as i32 });
    }
    let zeroing = func.frame.zeroing.map(|zeroing| zero_registers::narrow_to_used(func, zeroing));

    order_slots(&func.frame, registers, &mut scratch.slot_order);
    place_slots(&mut func.frame, &mut layout, usage, &scratch.slot_order)?;
    prologue::insert(func, &layout, &mut scratch.old_layout);
    if let Some(zeroing) = zeroing {
        zero_registers::insert(func, zeroing);
    }
    if zeroing.is_some() || !layout.saved_vectors.is_empty() {
        avx512_moves::adapt_to_processor(func);
    }
    Ok(())
}

/// The registers that the prologue saves, apart from the frame pointer.
fn registers_to_save(
    func: &MachineFunction,
    registers: FrameRegisters,
    usage: RegisterUsage,
) -> RegSet {
    let frame = &func.frame;
    if frame.naked {
        return RegSet::EMPTY;
    }
    let mut written = usage.written;
    if let Some(base_pointer) = registers.base_pointer {
        written.insert(base_pointer);
    }
    if frame.callee_saved != RegSet::C_CALLEE_SAVED {
        // The allocator has noted only the clobbers that concern it.
        for inst in &func.insts {
            written |= inst.clobbers() | func.operand_list_or_empty(inst).clobbers;
        }
        if frame.probe_size.is_some() {
            written.insert(Reg::R11);
        }
    }
    let saved = written & frame.callee_saved | frame.always_saved;
    if registers.has_frame_pointer { saved.without(Reg::RBP) } else { saved }
}

/// Lists the slots that own memory, from the bottom of the frame up.
fn order_slots(frame: &Frame, registers: FrameRegisters, order: &mut Vec<StackSlot>) {
    order.clear();
    let locals = frame.slots.keys().skip(Frame::FIXED_SLOTS);
    order.extend(locals.filter(|&slot| frame.slots[slot].shares.is_none()));
    // Small slots go nearest to their base register, where a displacement takes one byte. But an
    // array that overflows should reach the canary before anything safer than itself.
    let small_on_top = registers.addresses_slots_from_rbp() && frame.canary.is_none();
    order.sort_unstable_by_key(|&slot| {
        let StackSlotData { hazard, size, .. } = frame.slots[slot];
        (hazard, if small_on_top { u64::MAX - size } else { size }, slot.index())
    });
}

/// Decides the size of the frame, and each slot's base register and offset.
fn place_slots(
    frame: &mut Frame,
    layout: &mut FrameLayout,
    usage: RegisterUsage,
    order: &[StackSlot],
) -> Result<(), FinishError> {
    let registers = layout.registers;
    let is_simple_leaf = !usage.calls && !frame.moves_stack_pointer;

    // First give each slot its offset from the bottom of the frame.
    let outgoing = u64::from(frame.outgoing_size.next_multiple_of(frame.outgoing_align));
    let mut top = outgoing;
    let mut align = if is_simple_leaf { WORD as u32 } else { STACK_ALIGN };
    for &slot in order {
        let data = &mut frame.slots[slot];
        let offset = top.next_multiple_of(data.align.max(1).into());
        top = offset.saturating_add(data.size);
        align = align.max(data.align);
        if top.saturating_add(u64::from(align) + OFFSET_MARGIN) > i32::MAX as u64 {
            return Err(FinishError::FrameTooLarge);
        }
        data.offset = offset as i32;
    }

    // Pad the frame so that its bottom is aligned.
    let pushed = layout.depth_after_saves() as u64;
    let size = match registers.realignment {
        Some(realignment) => top.next_multiple_of(realignment.into()),
        None if frame.naked || (top == 0 && is_simple_leaf) => 0,
        None => (pushed + top).next_multiple_of(align.into()) - pushed,
    } as i32;
    let red_zone = RED_ZONE.min(frame.probe_size.map_or(RED_ZONE, u64::from));
    let fits_red_zone = frame.red_zone
        && is_simple_leaf
        && registers.realignment.is_none()
        && size as u64 <= red_zone;
    layout.allocated = if fits_red_zone { 0 } else { size };
    frame.size = pushed - WORD as u64 + size as u64;

    // Then make the offsets relative to the base registers.
    let base_above_bottom = if registers.addresses_slots_from_rbp() {
        frame.locals_base = Reg::RBP;
        size + layout.depth_after_saves() - layout.depth_of_first_push()
    } else {
        frame.locals_base = registers.base_pointer.unwrap_or(Reg::RSP);
        size - layout.allocated
    };
    for &slot in order {
        frame.slots[slot].offset -= base_above_bottom;
    }
    if registers.has_frame_pointer {
        frame.arguments_base = Reg::RBP;
        frame.slots[Frame::incoming()].offset = layout.depth_of_first_push();
    } else {
        frame.arguments_base = Reg::RSP;
        frame.slots[Frame::incoming()].offset = layout.depth_of_body();
    }
    frame.slots[Frame::above_outgoing()].offset = outgoing as i32;
    Ok(())
}

/// The last step, once the frame is [built](build).
pub(crate) fn replace_slots_by_addresses(func: &mut MachineFunction) {
    for inst in &mut func.insts {
        if let Some(RelocTarget::Slot(slot)) = inst.reloc_target() {
            let address = func.frame.address(slot);
            *inst = inst.with(Slot::Rm, address.base);
            inst.disp = inst.disp.wrapping_add(address.disp);
        }
    }
}
