//! The choice of a register for one live range.
//!
//! One pass over the range's intervals prices all registers of its class at once. The cost of a
//! register is:
//!
//! - a reload and a store for each conflict, but at most what living in memory would cost;
//! - plus a little for taking a register that another value would like;
//! - plus a little for being the first to use a callee-saved register;
//! - minus the copies that it saves.
//!
//! Calls need no rule of their own. A value that crosses hot calls finds the callee-saved registers
//! cheapest. One that crosses only cold calls takes a caller-saved register, and is spilled around
//! them.

use super::interference::{self, Capacity};
use super::ranges::{IntervalRef, LiveRange};
use crate::flow::MachineCfg;
use crate::mir::{Reg, RegClass, RegSet};
use crate::regalloc::cost;
use crate::regalloc::fuel::Fuel;
use crate::regalloc::intervals::LiveIntervals;

/// The cost of being the first to use a callee-saved register. A push and a pop really cost 2. But
/// later ranges share them, and estimated frequencies fall too fast with the depth of branches, so
/// the conflicts that this is weighed against look cheaper than they are.
const FIRST_CALLEE_SAVED_COST: f32 = 0.07;

/// The assumed chance that taking a hinted register costs some local value a copy.
const HINT_COPY_CHANCE: f32 = 0.5;

/// The assumed chance that taking the register of a live argument costs a copy. It is lower,
/// because the argument may have to move anyway.
const ARGUMENT_COPY_CHANCE: f32 = 0.25;

/// The price, for each entry of a loop, of taking a register that a tentative assignment hopes to
/// keep there. It is a fraction of a spill, because that assignment may well fail anyway.
const TENTATIVE_PRICE: f32 = 0.25;

/// Among registers that are all no better than memory, fewer conflicts are still better. This is
/// the price of a conflict for that purpose, small enough to do no more than break ties.
const TIE_BREAK_PRICE: f32 = 1e-3;

/// The highest conflict frequency that counts for breaking ties, so that they add at most 1.
const TIE_BREAK_MAX_FREQUENCY: f32 = 1e3;

pub(super) struct RegisterChoice {
    pub reg: Reg,
    /// Whether any interval conflicts with it.
    pub has_conflict: bool,
    /// How often the range would lose it.
    pub conflict_frequency: f32,
}

/// Chooses among `candidates`, which must not be empty. Also fills in the
/// [conflicts](IntervalRef::conflicts) of the range's `intervals`.
pub(super) fn cheapest_register(
    cfg: &MachineCfg,
    live: &LiveIntervals,
    range: &LiveRange,
    intervals: &mut [IntervalRef],
    candidates: RegSet,
    capacity: Capacity,
    fuel: &mut Fuel,
) -> RegisterChoice {
    // Few functions can use the upper half of the largest class, and the others do not pay for it.
    const ALL_GROUPS: usize = RegClass::MAX_SIZE.div_ceil(LANES);
    const HALF: usize = ALL_GROUPS / 2;
    let last = candidates.last().expect("there is a candidate");
    if last.physical_index() - range.leader.class().first_index() < HALF * LANES {
        cheapest_among::<HALF>(cfg, live, range, intervals, candidates, capacity, fuel)
    } else {
        cheapest_among::<ALL_GROUPS>(cfg, live, range, intervals, candidates, capacity, fuel)
    }
}

/// [`cheapest_register`], for candidates among the first `GROUPS * LANES` of their class.
fn cheapest_among<const GROUPS: usize>(
    cfg: &MachineCfg,
    live: &LiveIntervals,
    range: &LiveRange,
    intervals: &mut [IntervalRef],
    candidates: RegSet,
    capacity: Capacity,
    fuel: &mut Fuel,
) -> RegisterChoice {
    let class = range.leader.class();
    let mut conflict_frequencies = RegisterSums::<GROUPS>::new(class);
    let mut penalties = RegisterSums::<GROUPS>::new(class);
    let mut conflicts = RegSet::EMPTY;
    let mut argument_regs = RegSet::EMPTY;
    // The frequency of the hottest block that uses or defines the range.
    let mut hottest: f32 = 0.0;

    for entry in intervals {
        let block = &live.blocks[entry.block];
        let frequency = cfg.blocks[entry.block].frequency;
        if entry.is_live_through {
            entry.conflicts = capacity.conflicts(block, &block.max_pressure, class);
            // Yielding to another range is paid for once, where that range takes the register, and
            // not again in every block through which it keeps it.
            let held = block.assigned_throughout | block.max_pressure.assigned;
            let paid_elsewhere = held - block.newly_assigned - block.max_pressure.clobbered;
            // A loop that does not use the range costs one spill on the way in.
            let spill_frequency = match entry.unused_in_loop.expand() {
                Some(id) => cfg.loops[id].entry_frequency.min(frequency),
                None => frequency,
            };
            conflict_frequencies
                .add(entry.conflicts - paid_elsewhere, cost::memory_access(spill_frequency));
        } else {
            let pressure = interference::max_pressure(live, &live.intervals[entry.id], fuel);
            entry.conflicts = capacity.conflicts(block, &pressure, class);
            conflict_frequencies.add(entry.conflicts, cost::memory_access(frequency));

            let hinted = (pressure.hinted & candidates) - entry.conflicts;
            penalties.add(hinted, cost::copy(frequency) * HINT_COPY_CHANCE);
            if let Some(innermost) = cfg.blocks[entry.block].innermost_loop.expand() {
                let entries = cfg.loops[innermost].entry_frequency.min(frequency);
                penalties.add(block.tentative & candidates, entries * TENTATIVE_PRICE);
            }
            hottest = hottest.max(frequency);
        }
        conflicts |= entry.conflicts;
        argument_regs |= block.argument_regs;
    }
    penalties.add(live.unused_callee_saved & candidates, FIRST_CALLEE_SAVED_COST);
    // An argument is moved out of the way at most once for each call of the function.
    penalties.add(argument_regs & candidates, cost::copy(hottest.min(1.0)) * ARGUMENT_COPY_CHANCE);

    let conflict_frequencies = conflict_frequencies.finish();
    let costs = penalties.finish();
    subtract_saved_copies(live, range.leader, hottest, costs);
    for (cost, &frequency) in costs.iter_mut().zip(conflict_frequencies.iter()) {
        let reloads = fast_min(frequency * range.reload_price, range.reload_cost);
        let stores = fast_min(frequency, range.store_cost);
        let tie_break = fast_min(frequency, TIE_BREAK_MAX_FREQUENCY) * TIE_BREAK_PRICE;
        *cost += reloads + stores + tie_break;
    }

    let position = |reg: Reg| reg.physical_index() - class.first_index();
    let mut best = candidates.first().expect("there is a candidate");
    let mut best_cost = costs[position(best)];
    for reg in candidates.without(best) {
        if costs[position(reg)] < best_cost {
            best = reg;
            best_cost = costs[position(reg)];
        }
    }
    RegisterChoice {
        reg: best,
        has_conflict: conflicts.contains(best),
        conflict_frequency: conflict_frequencies[position(best)],
    }
}

/// Credits each register with the copies that it would save. None of them is taken to run more
/// often than `hottest`, since the range may be only a cold part of its bundle.
fn subtract_saved_copies(live: &LiveIntervals, leader: Reg, hottest: f32, costs: &mut [f32]) {
    for member in live.bundle(leader) {
        for affinity in live.affinities_of(member) {
            let other = affinity.other;
            let reg =
                if other.is_virtual() { live.defining_interval(other).assigned } else { other };
            if reg.is_physical()
                && let Some(cost) = costs.get_mut(reg.physical_index() - reg.class().first_index())
            {
                *cost -= cost::copy(fast_min(affinity.frequency, hottest));
            }
        }
    }
}

/// `f32::min` without its handling of NaN, which costs several instructions.
#[inline]
fn fast_min(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

/// How many `f32`s one SIMD addition handles on any host.
const LANES: usize = 4;

/// For each pattern of [`LANES`] bits, the bits as `0.0` and `1.0`.
static BITS_AS_FLOATS: [[f32; LANES]; 1 << LANES] = {
    let mut table = [[0.0; LANES]; 1 << LANES];
    let mut bits = 0;
    while bits < table.len() {
        let mut lane = 0;
        while lane < LANES {
            table[bits][lane] = (bits >> lane & 1) as f32;
            lane += 1;
        }
        bits += 1;
    }
    table
};

/// A running sum for each register of one class, to which an amount is added for a whole set of
/// registers at a time.
///
/// This is the innermost loop of the global assignment, and it is sped up in two ways. Neighboring
/// blocks tend to have the same conflicts, so consecutive amounts for one set are first added up as
/// scalars. And a set is then applied without branches, [`LANES`] registers at a time.
struct RegisterSums<const GROUPS: usize> {
    /// The physical index of the first register of the class.
    first_index: usize,
    sums: [[f32; LANES]; GROUPS],
    /// The registers to which `pending_amount` has yet to be added.
    pending_regs: RegSet,
    pending_amount: f32,
}

impl<const GROUPS: usize> RegisterSums<GROUPS> {
    #[inline]
    fn new(class: RegClass) -> Self {
        RegisterSums {
            first_index: class.first_index(),
            sums: [[0.0; LANES]; GROUPS],
            pending_regs: RegSet::EMPTY,
            pending_amount: 0.0,
        }
    }

    #[inline]
    fn add(&mut self, regs: RegSet, amount: f32) {
        if regs == self.pending_regs {
            self.pending_amount += amount;
        } else if !regs.is_empty() {
            self.flush();
            self.pending_regs = regs;
            self.pending_amount = amount;
        }
    }

    #[inline]
    fn flush(&mut self) {
        let bits = (self.pending_regs.0 >> self.first_index) as usize;
        for (group, sums) in self.sums.iter_mut().enumerate() {
            let is_member = BITS_AS_FLOATS[(bits >> (group * LANES)) % BITS_AS_FLOATS.len()];
            *sums = std::array::from_fn(|lane| sums[lane] + is_member[lane] * self.pending_amount);
        }
    }

    /// The sum for each register, by its position in the class.
    fn finish(&mut self) -> &mut [f32] {
        self.flush();
        self.sums.as_flattened_mut()
    }
}
