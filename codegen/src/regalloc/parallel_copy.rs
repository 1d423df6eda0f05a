//! Parallel copies: copies between registers that must appear to happen all at once.
//!
//! A copy can be written as soon as no other still has to read its destination. When none can, the
//! rest form cycles. A cycle is rotated by exchanges. If its register class has no such
//! instruction, one value waits in a free register, or failing that in a stack slot.
//!
//! ```text
//! (c, a, b) = (a, b, a)      becomes      c = a
//!                                         exchange a, b
//! ```

use super::output::{Output, SpillSlot};
use crate::mir::{Frame, PerReg, Reg, RegSet};
use crate::x86::target::{self, Size};

/// A set of copies with distinct destinations.
pub(super) struct ParallelCopy {
    /// The destinations of the copies that are still to be written.
    pending: RegSet,
    /// The source of each destination.
    sources: PerReg<Reg>,
    sizes: PerReg<Size>,
}

/// How the first register of a cycle keeps its value until the last one can take it.
enum Detour {
    Exchanges,
    Register(Reg),
    Slot(SpillSlot),
}

impl Default for ParallelCopy {
    fn default() -> ParallelCopy {
        ParallelCopy {
            pending: RegSet::EMPTY,
            sources: PerReg::filled(Reg::NONE),
            sizes: PerReg::filled(target::MIN_MOVE_SIZE),
        }
    }
}

impl ParallelCopy {
    #[inline]
    pub fn add(&mut self, size: Size, to: Reg, from: Reg) {
        if to != from {
            self.pending.insert(to);
            self.sources[to] = from;
            self.sizes[to] = size;
        }
    }

    /// Writes the copies out, and leaves the set empty. `in_use` are the registers that hold
    /// anything, the sources among them.
    #[inline]
    pub fn emit(&mut self, in_use: RegSet, frame: &mut Frame, output: &mut Output) {
        let in_use = in_use | self.pending;
        while let Some(first) = self.pending.first() {
            let mut ready = self.pending;
            for to in self.pending {
                ready.remove(self.sources[to]);
            }
            if ready.is_empty() {
                self.emit_cycle(first, in_use, frame, output);
            }
            for to in ready {
                output.emit_copy(self.sizes[to], to, self.sources[to]);
            }
            self.pending -= ready;
        }
    }

    /// Writes the cycle of copies that `first` is on.
    fn emit_cycle(&mut self, first: Reg, in_use: RegSet, frame: &mut Frame, output: &mut Output) {
        // `last` is the register that reads `first`. All moves get the largest size in the cycle.
        let mut last = first;
        let mut size = self.sizes[first];
        while self.sources[last] != first {
            last = self.sources[last];
            size = size.max(self.sizes[last]);
        }

        let free = output.allocatable - in_use - frame.callee_saved;
        let detour = if target::can_exchange(first.class()) {
            Detour::Exchanges
        } else if let Some(reg) = (free & RegSet::of_class(first.class())).first() {
            output.emit_copy(size, reg, first);
            Detour::Register(reg)
        } else {
            let slot = output.acquire_scratch_slot(frame, size);
            output.emit(slot.store(first));
            Detour::Slot(slot)
        };
        let mut to = first;
        while to != last {
            let from = self.sources[to];
            // An exchange also carries the old contents of `first` one step towards `last`.
            output.emit(match detour {
                Detour::Exchanges => target::exchange(size, to, from),
                Detour::Register(_) | Detour::Slot(_) => target::copy(size, to, from),
            });
            self.pending.remove(to);
            to = from;
        }
        match detour {
            Detour::Exchanges => {}
            Detour::Register(reg) => output.emit_copy(size, last, reg),
            Detour::Slot(slot) => {
                output.emit(slot.load(last));
                output.release_scratch_slot(slot);
            }
        }
        self.pending.remove(last);
    }
}
