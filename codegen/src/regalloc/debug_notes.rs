//! Tells the debug information where the values that variables read are defined.
//!
//! That is all it needs from allocation, since it can follow copies, spills and reloads by itself.

use super::intervals::LiveIntervals;
use super::output::Output;
use crate::mir::{DebugNote, MachineFunction, Reg};
use crate::x86::target;

impl Output {
    /// Notes that `value` has just been defined in `reg`, or else in its spill slot.
    ///
    /// The notes for all results of an instruction must come before any is marked as defined, or
    /// they would change the order of the early stores.
    #[inline]
    pub fn note_definition(&mut self, func: &MachineFunction, value: Reg, reg: Option<Reg>) {
        let Some(tracked) = func.debug.tracked(value) else { return };
        self.emit(target::debug_note(match reg {
            Some(reg) => DebugNote::InRegister(tracked, reg),
            None => DebugNote::InSpillSlot(tracked),
        }));
    }
}

/// Records the slots that [`DebugNote::InSpillSlot`] means. They did not all exist at the time.
pub(super) fn record_spill_slots(func: &mut MachineFunction, live: &LiveIntervals) {
    for value in func.debug.values.values_mut() {
        if let Some(reg) = value.reg {
            value.spill_slot = live.values[live.values[reg].leader].spill_slot.expand();
        }
    }
}
