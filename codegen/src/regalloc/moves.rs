//! Copies between registers that must seem to happen at once.

use super::code::{Code, spill_slot};
use crate::mir::Frame;
use crate::x86::{Address, Inst, Op, Reg, RegClass, RegSet, Size};

/// A set of copies with different destinations.
pub(super) struct ParallelCopy {
    destinations: RegSet,
    sources: [Reg; Reg::PHYSICAL_COUNT],
    sizes: [Size; Reg::PHYSICAL_COUNT],
}

impl Default for ParallelCopy {
    fn default() -> ParallelCopy {
        let (sources, sizes) = ([Reg::NONE; Reg::PHYSICAL_COUNT], [Size::S64; Reg::PHYSICAL_COUNT]);
        ParallelCopy { destinations: RegSet::EMPTY, sources, sizes }
    }
}

impl ParallelCopy {
    #[inline]
    pub fn add(&mut self, size: Size, to: Reg, from: Reg) {
        if to != from {
            self.destinations.insert(to);
            (self.sources[to.physical_index()], self.sizes[to.physical_index()]) = (from, size);
        }
    }

    /// Writes the copies out, and forgets them.
    #[inline]
    pub fn emit(&mut self, frame: &mut Frame, code: &mut Code) {
        while let Some(first) = self.destinations.first() {
            let read =
                self.destinations.iter().fold(RegSet::EMPTY, |read, to| read.with(self.source(to)));
            let ready = self.destinations - read;
            if ready.is_empty() {
                self.rotate(first, frame, code);
            }
            for to in ready.iter() {
                code.copy(self.sizes[to.physical_index()], to, self.source(to));
            }
            self.destinations -= ready;
        }
    }

    #[inline]
    fn source(&self, to: Reg) -> Reg {
        self.sources[to.physical_index()]
    }

    /// Carries out the cycle through `first`: by exchanges, or for vector registers by way of
    /// memory.
    fn rotate(&mut self, first: Reg, frame: &mut Frame, code: &mut Code) {
        let cycle = std::iter::successors(Some(first), |&to| {
            Some(self.source(to)).filter(|&from| from != first)
        });
        let (size, last) = cycle.fold((Size::S32, first), |(size, _), to| {
            (size.max(self.sizes[to.physical_index()]), to)
        });
        let parked =
            (first.class() == RegClass::Vector).then(|| Address::slot(spill_slot(frame, size)));
        if let Some(parked) = parked {
            code.insert(Inst::store(size, first, parked));
        }
        let mut to = first;
        while to != last {
            let from = self.source(to);
            code.insert(match parked {
                Some(_) => Inst::copy(size, to, from),
                None => Inst::new(Op::Xchg, size).a(to).rm(from),
            });
            self.destinations.remove(to);
            to = from;
        }
        if let Some(parked) = parked {
            code.insert(Inst::load(size, last, parked));
        }
        self.destinations.remove(last);
    }
}
