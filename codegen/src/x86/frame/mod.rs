//! The stack frame: where the slots go, and the prologues and epilogues that make and unmake it.
//!
//! ```text
//! stack arguments       <- the call frame address
//! return address
//! gap, for tail calls with more arguments
//! saved rbp             <- rbp, if there is a frame pointer
//! saved registers
//! padding
//! canary
//! slots, by falling hazard
//! outgoing arguments    <- rsp
//! ```
//!
//! `rsp` is constant in the body unless the function allocates dynamically. A frame that is also
//! realigned has no fixed distance from either `rsp` or `rbp`, and gets a third register.

mod prologue;

use cranelift_entity::EntityRef;

pub(crate) use self::prologue::on_stack_pointer;
use crate::FinishError;
use crate::frame::RegisterUsage;
use crate::mir::{Frame, MachineFunction, StackSlotData};
use crate::x86::{Inst, Label, Reg, RegSet, RelocTarget, Size, Slot, StackSlot};

const STACK_ALIGN: u32 = 16;
const RED_ZONE: u64 = 128;

#[derive(Default)]
pub(crate) struct Scratch {
    order: Vec<StackSlot>,
    layout: Vec<Label>,
}

/// The registers that address the frame, which must be known before the others are allocated.
#[derive(Clone, Copy)]
pub(crate) struct Pointers {
    pub has_frame_pointer: bool,
    /// Whether `rbp` is kept from the allocator: as the frame pointer, or in a leaf as that of its
    /// caller.
    reserves_rbp: bool,
    /// The alignment that `rsp` is rounded down to.
    realign: Option<u32>,
    /// The copy of `rsp` in a realigned frame with dynamic allocation.
    base: Option<Reg>,
}

impl Pointers {
    pub fn choose(func: &MachineFunction) -> Result<Pointers, FinishError> {
        let frame = &func.frame;
        let align =
            frame.slots.values().map(|slot| slot.align).fold(frame.outgoing_align, u32::max);
        let realign = (align > STACK_ALIGN || frame.force_realign).then_some(align);
        let asked = frame.frame_pointer
            || (frame.frame_pointer_unless_leaf && func.insts.iter().any(Inst::may_call));
        let mut base = None;
        if realign.is_some() && frame.moves_stack_pointer {
            let fixed = func
                .operands
                .iter()
                .map(|operand| operand.allowed)
                .filter(|allowed| allowed.len() == 1);
            let named = fixed
                .chain(func.operand_lists.values().map(|site| site.clobbers))
                .fold(RegSet::EMPTY, |a, b| a | b);
            base = Some(
                (RegSet::C_CALLEE_SAVED.without(Reg::RBP) - named)
                    .first()
                    .ok_or(FinishError::NoBasePointer)?,
            );
        }
        let has_frame_pointer =
            !frame.naked && (asked || realign.is_some() || frame.moves_stack_pointer);
        let reserves_rbp = has_frame_pointer || frame.frame_pointer_unless_leaf;
        Ok(Pointers { has_frame_pointer, reserves_rbp, realign, base })
    }

    pub fn allocatable(self) -> RegSet {
        let reserved = [Some(Reg::RSP), self.reserves_rbp.then_some(Reg::RBP), self.base];
        reserved.into_iter().flatten().fold(RegSet::GENERAL | RegSet::VECTOR, RegSet::without)
    }
}

/// A laid-out frame.
struct Shape {
    pointers: Pointers,
    /// See [`Frame::gap`].
    gap: i32,
    /// The registers pushed after the frame pointer.
    pushed: RegSet,
    /// The vector registers that the convention preserves, with their slots and size.
    stored: Vec<(Reg, StackSlot, Size)>,
    /// How far `rsp` is lowered after the pushes.
    lowered: i32,
}

impl Shape {
    /// The distance from the call frame address down to the last register pushed.
    fn pushed_bytes(&self) -> i32 {
        self.gap + 8 * (1 + i32::from(self.pointers.has_frame_pointer) + self.pushed.len() as i32)
    }

    /// The distance from the call frame address down to the first register pushed, which is `rbp`
    /// if that is a pointer.
    fn first_pushed(&self) -> i32 {
        self.gap + 16
    }
}

/// Lays out the frame of an allocated function whose blocks are in their final order, and replaces
/// its slots by addresses.
pub(crate) fn build(
    func: &mut MachineFunction,
    pointers: Pointers,
    usage: RegisterUsage,
    scratch: &mut Scratch,
) -> Result<(), FinishError> {
    func.frame.frame_pointer = pointers.has_frame_pointer;
    let written = pointers.base.into_iter().fold(usage.written, RegSet::with);
    let saved = if func.frame.naked { RegSet::EMPTY } else { written & func.frame.callee_saved };
    let size = if func.vex { Size::S256 } else { Size::S128 };
    let store = |reg| (reg, func.frame.add_slot(size.bytes().into(), STACK_ALIGN), size);
    let stored = (saved & RegSet::VECTOR).iter().map(store).collect();
    let mut shape = Shape {
        pointers,
        gap: func.frame.gap,
        pushed: saved & RegSet::GENERAL,
        stored,
        lowered: 0,
    };
    place_slots(&mut func.frame, &mut shape, usage.calls, &mut scratch.order)?;
    prologue::insert(func, &shape, &mut scratch.layout);
    for inst in &mut func.insts {
        if let Some(RelocTarget::Slot(slot)) = inst.reloc_target() {
            let address = func.frame.address(slot);
            *inst = inst.with(Slot::Rm, address.base);
            inst.disp = inst.disp.wrapping_add(address.disp);
        }
    }
    for variable in &mut func.variables {
        if let Some(RelocTarget::Slot(slot)) = variable.address.base.reloc_target() {
            variable.address = func.frame.address(slot).offset(variable.address.disp);
        }
    }
    Ok(())
}

fn place_slots(
    frame: &mut Frame,
    shape: &mut Shape,
    calls: bool,
    order: &mut Vec<StackSlot>,
) -> Result<(), FinishError> {
    let Pointers { has_frame_pointer, realign, base, .. } = shape.pointers;
    let from_frame_pointer = has_frame_pointer && realign.is_none();
    order.clear();
    order.extend(
        frame
            .slots
            .keys()
            .skip(Frame::FIXED_SLOTS)
            .filter(|&slot| frame.slots[slot].shares.is_none()),
    );
    // Small slots go nearest to their base register, where displacements take one byte. But an
    // array that overflows should reach the canary before anything safer than itself.
    let small_on_top = from_frame_pointer && frame.canary.is_none();
    order.sort_unstable_by_key(|&slot| {
        let StackSlotData { hazard, size, .. } = frame.slots[slot];
        (hazard, if small_on_top { !size } else { size }, slot.index())
    });
    let outgoing = u64::from(frame.outgoing_size.next_multiple_of(frame.outgoing_align));
    let (mut top, mut align) =
        (outgoing, if calls || frame.moves_stack_pointer { STACK_ALIGN } else { 8 });
    for &slot in order.iter() {
        let data = &mut frame.slots[slot];
        let offset = top.next_multiple_of(data.align.max(1).into());
        (top, align) = (offset.saturating_add(data.size), align.max(data.align));
        data.offset = i32::try_from(top.saturating_add(u64::from(align) + 2 * RED_ZONE))
            .map(|_| offset as i32)
            .or(Err(FinishError::FrameTooLarge))?;
    }
    let pushed = shape.pushed_bytes() as u64;
    let size = match realign {
        Some(align) => top.next_multiple_of(align.into()),
        None if frame.naked || (top == 0 && !calls && !frame.moves_stack_pointer) => 0,
        None => (pushed + top).next_multiple_of(align.into()) - pushed,
    } as i32;
    let red_zone = RED_ZONE.min(frame.probe_size.map_or(RED_ZONE, u64::from));
    let in_red_zone = frame.red_zone
        && !calls
        && !frame.moves_stack_pointer
        && realign.is_none()
        && size as u64 <= red_zone;
    frame.size = pushed - 8 + size as u64;
    shape.lowered = if in_red_zone { 0 } else { size };
    // How far the base register of the locals is above the bottom of the frame.
    let (locals, height) = match from_frame_pointer {
        true => (Reg::RBP, size + shape.pushed_bytes() - shape.first_pushed()),
        false => (base.unwrap_or(Reg::RSP), size - shape.lowered),
    };
    order.iter().for_each(|&slot| frame.slots[slot].offset -= height);
    let (arguments, below) = if has_frame_pointer {
        (Reg::RBP, shape.first_pushed())
    } else {
        (Reg::RSP, shape.pushed_bytes() + shape.lowered)
    };
    frame.arguments_base = arguments;
    frame.locals_base = locals;
    frame.slots[Frame::incoming()].offset = below;
    frame.slots[Frame::above_outgoing()].offset = outgoing as i32;
    Ok(())
}
