//! Global assignment: priority-based coloring (Chow and Hennessy, 1990), in which a conflict has a
//! cost instead of being forbidden.
//!
//! Each bundle becomes a [`LiveRange`]. The ranges choose registers in order of falling spill
//! weight, and no choice is ever undone. A range takes the register that [costs](choose) it least,
//! even if that register is clobbered or taken in some of its blocks. In that case the range is
//! [split], so that it holds the register only where that pays:
//!
//! ```text
//!            hot                cold             hot
//!        | def v ... use v | ... call ... | use v ... use v |
//! rsi    |=================|====      ====|=================|
//! memory                        ======
//! ```
//!
//! Local values get no register here. They only count towards the [pressure](interference), which
//! leaves enough registers free for the local allocator. Assigned first, they would fragment the
//! registers; assigned last, they might find none left.
//!
//! Loops get two refinements:
//!
//! - A range that is hot in one loop may be merely live through another, where its high weight
//!   should not win it a register. Its assignment in such a loop is *tentative*, and stands only if
//!   the register is still free there at the end.
//! - A range that got nothing in a loop that uses it has a *second chance*: its part in that loop
//!   becomes a range of its own, which may take any register.
//!
//! The result is in the last four fields of each [`Interval`](super::intervals::Interval). Gives up
//! when its fuel is spent, and leaves the remaining ranges to the local allocator.

mod choose;
mod interference;
mod ranges;
mod split;

use self::choose::RegisterChoice;
use self::interference::Capacity;
use self::ranges::{IntervalRef, LiveRange, LiveRanges};
use super::fuel::Fuel;
use super::intervals::LiveIntervals;
use crate::flow::MachineCfg;
use crate::mir::{Reg, RegSet, Span};

/// How many program points may be examined for each instruction. This is about the number of ranges
/// that can start or end in one huge block before the rest are left to the local allocator.
const FUEL_PER_INSTRUCTION: usize = 400;

/// A range is given no register if the reloads after its conflicts would cost this many times as
/// much as reloading at every use. The margin above 1 is there because splitting avoids many of
/// those reloads.
const MAX_CONFLICT_COST_RATIO: f32 = 3.0;

/// Orders ranges by spill weight, and among equals puts the earlier range higher. Both are packed
/// into one integer, which sorts faster than a pair.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Priority(u64);

impl Priority {
    fn new(spill_weight: f32, range_index: usize) -> Priority {
        // Positive floats order as their bits do.
        let high = u64::from(spill_weight.to_bits());
        let low = u64::from(u32::MAX - range_index as u32);
        Priority(high << u32::BITS | low)
    }

    fn range_index(self) -> usize {
        (u32::MAX - self.0 as u32) as usize
    }
}

#[derive(Default)]
pub(super) struct GlobalAllocator {
    ranges: LiveRanges,
    /// The ranges that have yet to choose. The last is next.
    queue: Vec<Priority>,
    /// The ranges that had a conflict, and may deserve a second chance in some loop.
    conflicted: Vec<LiveRange>,
    /// The tentative assignments. Each is the part of [`LiveRanges::intervals`] that one range has
    /// in one loop.
    tentative: Vec<Span>,
    splitter: split::Splitter,
    capacity: Capacity,
    callee_saved: RegSet,
}

impl GlobalAllocator {
    /// Assigns registers to the bundles that `leaders` represent, and to the rematerialized values
    /// that are live through loops.
    pub(super) fn run(
        &mut self,
        cfg: &MachineCfg,
        allocatable: RegSet,
        leaders: &[Reg],
        live: &mut LiveIntervals,
    ) {
        self.ranges.build(cfg, live, leaders);
        if self.ranges.list.is_empty() {
            return;
        }
        self.capacity = Capacity::new(allocatable);
        self.callee_saved = live.unused_callee_saved;
        self.tentative.clear();
        self.conflicted.clear();
        self.splitter.reset(cfg);
        interference::count_local_pressure(live);
        interference::mark_argument_registers(live);

        let mut fuel = Fuel::per_instruction(FUEL_PER_INSTRUCTION, live);
        self.assign_by_priority(cfg, live, 0, &mut fuel);
        if cfg.loops.is_empty() {
            return;
        }
        let first_second_chance = self.ranges.list.len();
        for range in &self.conflicted {
            self.ranges.add_second_chances(cfg, live, range);
        }
        self.assign_by_priority(cfg, live, first_second_chance, &mut fuel);
        self.confirm_tentative(live);
    }

    /// Assigns the ranges from the index `first` on, the heaviest first.
    fn assign_by_priority(
        &mut self,
        cfg: &MachineCfg,
        live: &mut LiveIntervals,
        first: usize,
        fuel: &mut Fuel,
    ) {
        let ranges = self.ranges.list.iter().enumerate().skip(first);
        self.queue.clear();
        self.queue.extend(ranges.map(|(index, range)| Priority::new(range.spill_weight, index)));
        self.queue.sort_unstable();
        while let Some(next) = self.queue.pop() {
            if fuel.is_spent() {
                return;
            }
            self.assign(cfg, live, self.ranges.list[next.range_index()], fuel);
        }
    }

    /// Chooses a register for one range, and reserves it wherever the range is to be in it.
    fn assign(
        &mut self,
        cfg: &MachineCfg,
        live: &mut LiveIntervals,
        range: LiveRange,
        fuel: &mut Fuel,
    ) {
        let intervals = &mut self.ranges.intervals[range.intervals.range()];
        let mut candidates = self.capacity.registers(range.leader.class());
        if cfg.blocks[intervals[0].block].frameless {
            // Before the prologue, the callee-saved registers have not been saved.
            candidates -= self.callee_saved;
        }
        if candidates.is_empty() {
            return;
        }

        let choice = choose::cheapest_register(
            cfg,
            live,
            &range,
            intervals,
            candidates,
            self.capacity,
            fuel,
        );
        if choice.has_conflict {
            self.conflicted.push(range);
            if is_better_off_in_memory(live, &range, &choice) {
                return;
            }
            self.splitter.split(cfg, live, intervals, choice.reg, self.capacity);
        }

        let mut previous_loop = None.into();
        for (entry, index) in intervals.iter().zip(range.intervals.start..) {
            let interval = &mut live.intervals[entry.id];
            if !choice.has_conflict {
                interval.assigned = choice.reg;
                interval.in_reg_at_entry = entry.live_in;
                interval.in_reg_at_exit = entry.live_out;
            }
            if interval.assigned == choice.reg {
                live.unused_callee_saved.remove(choice.reg);
                if entry.unused_in_loop.is_some() {
                    live.blocks[entry.block].tentative.insert(choice.reg);
                } else {
                    interference::reserve(live, entry, choice.reg);
                }
            }

            // A loop's blocks are consecutive, so its intervals form one run.
            if entry.unused_in_loop.is_some() {
                match self.tentative.last_mut() {
                    Some(run) if entry.unused_in_loop == previous_loop => run.end += 1,
                    _ => self.tentative.push(Span { start: index, end: index + 1 }),
                }
            }
            previous_loop = entry.unused_in_loop;
        }
    }

    /// Confirms each tentative assignment whose register is still free in the whole loop. The other
    /// ranges stay in memory during their loops.
    fn confirm_tentative(&self, live: &mut LiveIntervals) {
        for run in &self.tentative {
            let intervals = &self.ranges.intervals[run.range()];
            let reg = live.intervals[intervals[0].id].assigned;
            let is_free_in = |entry: &IntervalRef| {
                let block = &live.blocks[entry.block];
                !self.capacity.conflicts(block, &block.max_pressure, reg.class()).contains(reg)
            };
            let is_confirmed = reg != Reg::NONE && intervals.iter().all(is_free_in);
            for entry in intervals {
                let interval = &mut live.intervals[entry.id];
                interval.assigned = if is_confirmed { reg } else { Reg::NONE };
                interval.in_reg_at_entry = is_confirmed;
                interval.in_reg_at_exit = is_confirmed;
                if is_confirmed {
                    interference::reserve(live, entry, reg);
                }
            }
        }
    }
}

/// Whether a range would lose even its best register so often that it is not worth splitting.
fn is_better_off_in_memory(
    live: &LiveIntervals,
    range: &LiveRange,
    choice: &RegisterChoice,
) -> bool {
    let reloads_after_conflicts = choice.conflict_frequency * range.reload_price;
    // A parameter without a register would be passed through memory even to a use right behind it.
    reloads_after_conflicts > range.reload_cost * MAX_CONFLICT_COST_RATIO
        && !live.bundle(range.leader).any(|member| live.values[member].is_param)
}
