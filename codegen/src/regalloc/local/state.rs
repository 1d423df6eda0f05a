//! What the registers hold: at the current instruction, and where blocks begin and end.

use cranelift_entity::PrimaryMap;

use crate::flow::{CfgBlock, MachineCfg};
use crate::mir::{Reg, RegSet, Span};
use crate::regalloc::intervals::{LiveIntervals, ValueKind};

/// Which value each register holds. A value is in at most one register.
#[derive(Clone, Copy)]
pub(in crate::regalloc) struct RegisterState<Values = [Reg; Reg::PHYSICAL_COUNT]> {
    /// By the register's index. The entries of free registers are stale.
    values: Values,
    pub occupied: RegSet,
    /// Among the occupied registers, those that can be evicted without a store.
    pub clean: RegSet,
}

/// The registers at the entry or the exit of a block.
pub(in crate::regalloc) type SavedState<'a> = RegisterState<&'a [Reg]>;

/// Whether a value that is put in a register is also in its spill slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cleanliness {
    Clean,
    Dirty,
}

impl RegisterState {
    pub(super) const EMPTY: RegisterState = RegisterState {
        values: [Reg::NONE; Reg::PHYSICAL_COUNT],
        occupied: RegSet::EMPTY,
        clean: RegSet::EMPTY,
    };

    /// Records that the free register `reg` now holds `value`.
    #[inline]
    pub(super) fn occupy(&mut self, reg: Reg, value: Reg, cleanliness: Cleanliness) {
        self.values[reg.physical_index()] = value;
        self.occupied.insert(reg);
        match cleanliness {
            Cleanliness::Clean => self.clean.insert(reg),
            Cleanliness::Dirty => self.clean.remove(reg),
        }
    }
}

impl<Values: AsRef<[Reg]>> RegisterState<Values> {
    /// The value in an occupied register.
    #[inline]
    pub fn value_in(&self, reg: Reg) -> Reg {
        self.values.as_ref()[reg.physical_index()]
    }

    #[inline]
    pub(super) fn cleanliness(&self, reg: Reg) -> Cleanliness {
        if self.clean.contains(reg) { Cleanliness::Clean } else { Cleanliness::Dirty }
    }

    #[inline]
    pub(super) fn dirty(&self) -> RegSet {
        self.occupied - self.clean
    }

    /// The dirty registers whose values are live into `successor`. The intervals that are live into
    /// that block must be the current ones.
    #[inline]
    pub fn dirty_into(&self, live: &LiveIntervals, successor: CfgBlock) -> RegSet {
        let mut dirty = RegSet::EMPTY;
        for reg in self.dirty() {
            let info = &live.values[self.value_in(reg)];
            let is_live_in = info.current_interval.expand().is_some_and(|id| {
                live.intervals[id].block == successor && live.intervals[id].live_in
            });
            // The successor's own parameter is live in too, but is about to get a new value.
            let is_redefined = info.current_interval == info.first_interval;
            if (is_live_in && !is_redefined) || info.kind == ValueKind::SpilledEverywhere {
                dirty.insert(reg);
            }
        }
        dirty
    }

    /// The register that holds a value. It looks in `likely` first, which may be [`Reg::NONE`].
    #[inline]
    pub fn find(&self, value: Reg, likely: Reg) -> Option<Reg> {
        if likely.is_physical() && self.occupied.contains(likely) && self.value_in(likely) == value
        {
            return Some(likely);
        }
        let candidates = self.occupied & RegSet::of_class(value.class());
        candidates.iter().find(|&reg| self.value_in(reg) == value)
    }
}

/// A [`SavedState`] whose values are in [`BlockStates::values`].
type PackedState = RegisterState<Span>;

/// What the registers hold at the ends of the blocks: the input of edge resolution.
#[derive(Default)]
pub(in crate::regalloc) struct BlockStates {
    exits: PrimaryMap<CfgBlock, PackedState>,
    /// The blocks whose entry state was chosen afresh, and not taken over from their only
    /// predecessor.
    joins: Vec<(CfgBlock, PackedState)>,
    /// Each state has entries only up to its last occupied register. Most code uses the general
    /// registers alone, which come first, so that saves three quarters of the memory.
    values: Vec<Reg>,
    /// For each forward edge into a join, the result of [`RegisterState::dirty_into`].
    pub dirty_on_edge: Vec<RegSet>,
}

impl BlockStates {
    pub(super) fn reset(&mut self, cfg: &MachineCfg) {
        self.exits.clear();
        self.exits.reserve(cfg.blocks.len());
        self.joins.clear();
        self.values.clear();
        self.dirty_on_edge.resize(cfg.edges.len(), RegSet::EMPTY);
    }

    /// Records the exit of the next block in block order.
    #[inline]
    pub(super) fn push_exit(&mut self, state: &RegisterState) {
        let packed = self.pack(state);
        self.exits.push(packed);
    }

    #[inline]
    pub(super) fn push_join(&mut self, block: CfgBlock, state: &RegisterState) {
        let packed = self.pack(state);
        self.joins.push((block, packed));
    }

    #[inline]
    pub fn exit(&self, block: CfgBlock) -> SavedState<'_> {
        self.unpack(self.exits[block])
    }

    /// Each join with its entry state, in block order.
    pub fn joins(&self) -> impl Iterator<Item = (CfgBlock, SavedState<'_>)> {
        self.joins.iter().map(|&(block, entry)| (block, self.unpack(entry)))
    }

    #[inline]
    fn pack(&mut self, state: &RegisterState) -> PackedState {
        let count = state.occupied.last().map_or(0, |last| last.physical_index() + 1);
        let start = self.values.len();
        self.values.extend_from_slice(&state.values[..count]);
        let values = Span::new(start, self.values.len());
        RegisterState { values, occupied: state.occupied, clean: state.clean }
    }

    #[inline]
    fn unpack(&self, state: PackedState) -> SavedState<'_> {
        let values = &self.values[state.values.range()];
        RegisterState { values, occupied: state.occupied, clean: state.clean }
    }
}
