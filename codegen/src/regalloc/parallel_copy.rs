//! Parallel copies: copies between registers that must appear to happen all at once.
//!
//! A copy can be written as soon as no other still has to read its destination. When none can, the
//! rest form cycles. A cycle is rotated by exchanges, or through a stack slot if its register class
//! has no exchange instruction. So no free register is ever needed.
//!
//! ```text
//! (c, a, b) = (a, b, a)      becomes      c = a
//!                                         exchange a, b
//! ```

use super::output::Output;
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

    /// Writes the copies out, and leaves the set empty.
    #[inline]
    pub fn emit(&mut self, frame: &mut Frame, output: &mut Output) {
        while let Some(first) = self.pending.first() {
            let mut ready = self.pending;
            for to in self.pending {
                ready.remove(self.sources[to]);
            }
            if ready.is_empty() {
                self.emit_cycle(first, frame, output);
            }
            for to in ready {
                output.emit_copy(self.sizes[to], to, self.sources[to]);
            }
            self.pending -= ready;
        }
    }

    /// Writes the cycle of copies that `first` is on.
    fn emit_cycle(&mut self, first: Reg, frame: &mut Frame, output: &mut Output) {
        // `last` is the register that reads `first`. All moves get the largest size in the cycle.
        let mut last = first;
        let mut size = self.sizes[first];
        while self.sources[last] != first {
            last = self.sources[last];
            size = size.max(self.sizes[last]);
        }

        let mut scratch_slot = None;
        if !target::can_exchange(first.class()) {
            let slot = output.acquire_scratch_slot(frame, size);
            output.emit(slot.store(first));
            scratch_slot = Some(slot);
        }
        let mut to = first;
        while to != last {
            let from = self.sources[to];
            // An exchange also carries the old contents of `first` one step towards `last`.
            output.emit(match scratch_slot {
                Some(_) => target::copy(size, to, from),
                None => target::exchange(size, to, from),
            });
            self.pending.remove(to);
            to = from;
        }
        if let Some(slot) = scratch_slot {
            output.emit(slot.load(last));
            output.release_scratch_slot(slot);
        }
        self.pending.remove(last);
    }
}
