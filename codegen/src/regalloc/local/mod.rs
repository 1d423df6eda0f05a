//! Local allocation: one forward pass over the instructions, which gives every operand a register
//! and inserts the spills, reloads and copies.
//!
//! The pass tracks which value each register holds. A value goes to its assigned register if the
//! global step gave it one, and otherwise to one that nothing else wants while it lives. When no
//! register is free, the value whose next use is farthest away is evicted (Belady, 1966). A value
//! is reloaded only when an instruction needs it, and then stays until it dies or is evicted again.
//!
//! A register is *clean* if its value is also in the spill slot, or can be rematerialized. It is
//! *dirty* otherwise. Only evicting a dirty register takes a store. With two registers:
//!
//! ```text
//! before               after                r0           r1
//! a = ...              r0 = ...             a dirty
//! b = ...              r1 = ...             a dirty      b dirty
//!                      [slot a] = r0                                  a is needed last: evict it
//! c = ...              r0 = ...             c dirty      b dirty
//! use b, c             use r1, r0
//!                      r0 = [slot a]        a clean                   evicting it again is free
//! use a                use r0
//! ```
//!
//! The pass keeps one invariant: **a live value that is not in a dirty register is in its spill
//! slot**, unless it can be rematerialized.
//!
//! Blocks are visited in block order, so that each definition is seen before its uses. What the
//! registers hold at the start of a block is decided in [`block_entry`], and
//! [`resolve`](super::resolve) later makes the edges agree with it.

mod block_entry;
mod choose;
mod constrained;
mod fold;
mod state;
mod unconstrained;

pub(super) use self::state::{BlockStates, SavedState};
use self::state::{Cleanliness, RegisterState};
use super::cost;
use super::intervals::{Interval, LiveIntervals, NEVER, Point, ValueKind};
use super::output::{BlockOutput, InstOrigin, Output};
use super::parallel_copy::ParallelCopy;
use crate::FinishError;
use crate::flow::{CfgBlock, MachineCfg};
use crate::mir::{MachineFunction, Reg, Span};
use crate::x86::target::{self, Subtarget};

/// The next use of a value that is live out, but has no more uses in the current block.
const IN_LATER_BLOCK: Point = NEVER - 1;

/// The next use of a value that has no more uses at all.
const DEAD: Point = NEVER;

#[derive(Default)]
pub(super) struct Scratch {
    operands: Vec<constrained::PendingOperand>,
    copies: ParallelCopy,
}

struct LocalAllocator<'a> {
    func: &'a mut MachineFunction,
    live: &'a mut LiveIntervals,
    output: &'a mut Output,
    scratch: &'a mut Scratch,
    subtarget: Subtarget,
    /// Its inverse is the `location` of each value.
    regs: RegisterState,
    block: CfgBlock,
    /// How often `block` runs.
    frequency: f32,
    /// The point of the instruction being allocated.
    point: Point,
}

pub(super) fn run(
    func: &mut MachineFunction,
    cfg: &MachineCfg,
    live: &mut LiveIntervals,
    states: &mut BlockStates,
    output: &mut Output,
    scratch: &mut Scratch,
) -> Result<(), FinishError> {
    states.reset(cfg);
    let mut allocator = LocalAllocator {
        subtarget: Subtarget::of(func),
        func,
        live,
        output,
        scratch,
        regs: RegisterState::EMPTY,
        block: cfg.entry(),
        frequency: 0.0,
        point: 0,
    };
    for block in cfg.blocks.keys() {
        allocator.allocate_block(cfg, block, states)?;
    }
    Ok(())
}

impl LocalAllocator<'_> {
    fn allocate_block(
        &mut self,
        cfg: &MachineCfg,
        block: CfgBlock,
        states: &mut BlockStates,
    ) -> Result<(), FinishError> {
        let data = &cfg.blocks[block];
        self.block = block;
        self.frequency = data.frequency;
        self.point = self.live.blocks[block].start;
        self.output.frameless = data.frameless;
        let start = self.output.insts.len();

        self.enter_block(cfg, states);
        if data.label == self.func.frame.prologue {
            // A spill before the prologue would undo the shrink-wrapping. So for the purpose of
            // storing them, the values from there are defined here.
            for reg in self.regs.dirty() {
                self.mark_definition(self.regs.value_in(reg), reg);
            }
        }

        for index in self.func.blocks[data.label].insts.range() {
            let inst = self.func.insts[index];
            if target::is_meta(&inst) {
                self.output.push(inst, InstOrigin::Selected);
                continue;
            }
            if self.subtarget.restricts_registers(&inst, self.output.allocatable) {
                self.allocate_constrained(inst)?;
            } else {
                self.allocate_unconstrained(inst);
            }
            self.point += 1;
        }

        let body = Span::new(start, self.output.insts.len());
        self.output.blocks.push(BlockOutput { body, edge_code: Span::default() });
        states.push_exit(&self.regs);
        for reg in self.regs.occupied {
            self.release(reg);
        }
        Ok(())
    }

    /// The value's interval in this block, if it is live in or has been defined here.
    #[inline]
    fn interval(&self, value: Reg) -> Option<&Interval> {
        let interval = &self.live.intervals[self.live.values[value].current_interval.expand()?];
        (interval.block == self.block).then_some(interval)
    }

    #[inline]
    fn is_live_in(&self, value: Reg) -> bool {
        self.interval(value).is_some_and(|interval| interval.live_in)
    }

    /// Whether the global assignment expects the value in a register at the end of this block.
    #[inline]
    fn is_wanted_at_exit(&self, value: Reg) -> bool {
        self.interval(value).is_some_and(|interval| interval.in_reg_at_exit)
    }

    /// Whether the value will be needed in a register again before this block is over.
    #[inline]
    fn is_wanted_again(&self, value: Reg) -> bool {
        self.live.values[value].next_use < IN_LATER_BLOCK || self.is_wanted_at_exit(value)
    }

    /// Whether nothing after the current instruction uses the value.
    #[inline]
    fn is_dead(&self, value: Reg) -> bool {
        self.live.values[value].next_use == DEAD
    }

    /// The register that holds the value now.
    #[inline]
    fn location(&self, value: Reg) -> Option<Reg> {
        self.live.values[value].location.as_physical()
    }

    /// Moves a value on to its next use after the current instruction, which the block scan found.
    #[inline]
    fn set_next_use(&mut self, value: Reg, next_use_in_block: Point) {
        let is_live_out = next_use_in_block == NEVER
            && self.live.values[value].kind != ValueKind::Local
            && self.interval(value).is_some_and(|interval| interval.live_out);
        self.live.values[value].next_use =
            if is_live_out { IN_LATER_BLOCK } else { next_use_in_block };
    }

    /// Records that the free register `reg` now holds `value`.
    #[inline]
    fn occupy(&mut self, reg: Reg, value: Reg, cleanliness: Cleanliness) {
        self.regs.occupy(reg, value, cleanliness);
        self.live.values[value].location = reg;
        self.output.usage.written.insert(reg);
    }

    /// Forgets what a register holds, without storing it.
    #[inline]
    fn release(&mut self, reg: Reg) {
        self.live.values[self.regs.value_in(reg)].location = Reg::NONE;
        self.regs.occupied.remove(reg);
    }

    /// Spills the value in a register: stores it if need be, and frees the register.
    fn evict(&mut self, reg: Reg) {
        let value = self.regs.value_in(reg);
        if !self.regs.clean.contains(reg) && !self.is_dead(value) {
            self.output.store_evicted(&mut self.func.frame, self.live, value, reg, self.frequency);
        }
        self.release(reg);
    }

    /// Copies the value in `from` to the free register `to`, and frees `from`.
    fn move_value(&mut self, from: Reg, to: Reg) {
        let value = self.regs.value_in(from);
        let cleanliness = self.regs.cleanliness(from);
        self.output.emit_copy(self.live.values[value].size, to, from);
        self.release(from);
        self.occupy(to, value, cleanliness);
    }

    /// Makes the interval and the first use of a result of the current instruction known, so that
    /// a register can be chosen for it.
    #[inline]
    fn begin_interval(&mut self, value: Reg, first_use: Point) {
        let info = &mut self.live.values[value];
        info.current_interval = info.first_interval;
        self.set_next_use(value, first_use);
    }

    /// Remembers the end of the output as the place where one store could replace the stores at
    /// all evictions of the value.
    #[inline]
    fn mark_definition(&mut self, value: Reg, reg: Reg) {
        let info = &mut self.live.values[value];
        info.defined_at = self.output.insts.len() as u32;
        info.defined_in = reg;
        info.saving_from_early_store = -cost::memory_access(self.frequency);
    }

    /// Records that the instruction just written has left `value` in `reg`.
    #[inline]
    fn define(&mut self, value: Reg, reg: Reg) {
        self.mark_definition(value, reg);
        let mut cleanliness = Cleanliness::Dirty;
        if self.live.values[value].kind == ValueKind::SpilledEverywhere {
            self.output.store(&mut self.func.frame, self.live, value, reg);
            cleanliness = Cleanliness::Clean;
        }
        self.output.usage.written.insert(reg);
        if !self.is_dead(value) {
            self.occupy(reg, value, cleanliness);
        }
    }

    /// Like [`Self::define`], for a result of assembly that may jump away. A store after that would
    /// be skipped, so the value can only be stored where it is evicted.
    fn define_by_asm_goto(&mut self, value: Reg, reg: Reg) {
        self.mark_definition(value, reg);
        self.live.values[value].saving_from_early_store = f32::NEG_INFINITY;
        self.output.usage.written.insert(reg);
        if !self.is_dead(value) {
            self.occupy(reg, value, Cleanliness::Dirty);
        }
    }
}
