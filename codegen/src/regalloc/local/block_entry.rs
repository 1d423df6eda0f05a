//! What the registers hold when a block begins.
//!
//! A block with one predecessor and no parameters simply continues from that block's exit, so its
//! edge needs no code. Any other block is a *join*, and so is a successor of `asm goto`. A join
//! starts with the values that the global assignment wants in registers there, and expects the rest
//! in their spill slots. Edge resolution makes that true.

use super::{BlockStates, Cleanliness, IN_LATER_BLOCK, LocalAllocator, SavedState};
use crate::flow::{CfgBlock, CfgEdge, MachineCfg};
use crate::mir::RegSet;
use crate::regalloc::intervals::{Interval, IntervalId};

impl LocalAllocator<'_> {
    /// Sets up the registers, which are all free, for the current block.
    pub(super) fn enter_block(&mut self, cfg: &MachineCfg, states: &mut BlockStates) {
        match self.predecessor_to_continue(cfg) {
            Some(predecessor) => self.continue_from(cfg, states.exit(predecessor)),
            None => {
                self.enter_join(cfg, states);
                states.push_join(self.block, &self.regs);
            }
        }
    }

    /// The block's only predecessor, unless the edge from it may need code: to pass arguments, or
    /// to store the results of assembly that jumps.
    #[inline]
    fn predecessor_to_continue(&self, cfg: &MachineCfg) -> Option<CfgBlock> {
        if cfg.predecessor_count(self.block) != 1 {
            return None;
        }
        let predecessor = cfg.predecessors(self.block).next()?.from;
        let has_params = !self.func.blocks[cfg.blocks[self.block].label].params.is_empty();
        if has_params || self.func.ends_in_asm_goto(cfg.blocks[predecessor].label) {
            return None;
        }
        Some(predecessor)
    }

    /// Makes an interval that is live into this block the current one of its value.
    #[inline]
    fn activate(&mut self, id: IntervalId) -> &Interval {
        let interval = &self.live.intervals[id];
        let info = &mut self.live.values[interval.value];
        info.current_interval = id.into();
        info.next_use = interval.first_use;
        if interval.live_out {
            info.next_use = info.next_use.min(IN_LATER_BLOCK);
        }
        interval
    }

    /// Takes over the values that are still live from the predecessor's registers.
    fn continue_from(&mut self, cfg: &MachineCfg, exit: SavedState<'_>) {
        let mut next = self.live.blocks[self.block].first_live_in;
        while let Some(id) = next.expand() {
            next = self.activate(id).next_live_in;
        }
        let mut misplaced = RegSet::EMPTY;
        for reg in exit.occupied {
            let value = exit.value_in(reg);
            if let Some(interval) = self.interval(value)
                && interval.live_in
            {
                if interval.in_reg_at_entry && interval.assigned != reg {
                    misplaced.insert(reg);
                }
                self.occupy(reg, value, exit.cleanliness(reg));
            }
        }
        // In a landing pad the unwinder's registers look free until the first instruction has
        // received them. A move now could overwrite them.
        if !cfg.blocks[self.block].is_landing_pad {
            self.move_to_assigned(misplaced);
        }
    }

    /// Fills the registers as the global assignment says.
    fn enter_join(&mut self, cfg: &MachineCfg, states: &mut BlockStates) {
        let block = self.block;
        let reserved = cfg.blocks[block].reserved_at_entry();
        let mut leaves_some_in_memory = false;
        let mut next = self.live.blocks[block].first_live_in;
        while let Some(id) = next.expand() {
            let Interval { value, assigned, in_reg_at_entry, next_live_in, .. } =
                *self.activate(id);
            // The assignment is only advice, and may have promised one register twice.
            if in_reg_at_entry && !(self.regs.occupied | reserved).contains(assigned) {
                self.occupy(assigned, value, Cleanliness::Clean);
            } else {
                leaves_some_in_memory = true;
            }
            next = next_live_in;
        }
        if leaves_some_in_memory && cfg.predecessors(block).all(CfgEdge::is_forward) {
            self.keep_values_common_to_predecessors(cfg, states);
        }

        if !self.func.debug.values.is_empty() {
            self.note_params(cfg);
        }

        // So far every register counts as clean. A parameter is a new value, so it is dirty.
        for index in self.func.blocks[cfg.blocks[block].label].params.range() {
            let param = self.func.reg_lists[index];
            if let Some(reg) = self.location(param) {
                self.mark_definition(param, reg);
                self.regs.clean.remove(reg);
            }
        }
        // Any other value is dirty if some forward edge brings it dirty. The back edges are not
        // known yet. They are made to agree, which is nearly always free: a value never changes, so
        // once stored it stays stored.
        for index in cfg.incoming_edges(block).filter(|&index| cfg.edges[index].is_forward()) {
            let exit = states.exit(cfg.edges[index].from);
            let dirty = exit.dirty_into(self.live, block);
            for reg in dirty {
                if let Some(location) = self.location(exit.value_in(reg)) {
                    self.regs.clean.remove(location);
                }
            }
            states.dirty_on_edge[index] = dirty;
        }
    }

    /// Tells the debug information where the edges put the parameters that are used.
    fn note_params(&mut self, cfg: &MachineCfg) {
        for &param in self.func.params(cfg.blocks[self.block].label) {
            if self.is_live_in(param) {
                self.output.note_definition(self.func, param, self.location(param));
            }
        }
    }

    /// Keeps the values that the global assignment leaves in memory, but that all predecessors
    /// happen to have in the same register. That costs nothing, and may save a reload.
    fn keep_values_common_to_predecessors(&mut self, cfg: &MachineCfg, states: &BlockStates) {
        let mut exits = cfg.predecessors(self.block).map(|edge| states.exit(edge.from));
        let Some(first) = exits.next() else { return };
        let reserved = cfg.blocks[self.block].reserved_at_entry();
        let mut common = first.occupied - self.regs.occupied - reserved;
        for exit in exits {
            common &= exit.occupied;
            for reg in common {
                if exit.value_in(reg) != first.value_in(reg) {
                    common.remove(reg);
                }
            }
        }
        for reg in common {
            let value = first.value_in(reg);
            if self.is_live_in(value) && self.location(value).is_none() {
                self.occupy(reg, value, Cleanliness::Clean);
            }
        }
    }
}
