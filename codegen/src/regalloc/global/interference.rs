//! Interference, without an interference graph or a tree of intervals for each register.
//!
//! Each program point has a [`Pressure`]: bit sets of the registers that are clobbered or assigned
//! there, and a count of the registers in use. So one pass over an interval's points finds its
//! conflicts with all registers at once. Each block also has the maximum over its points, which
//! answers for an interval that spans the block in constant time.
//!
//! An interval *conflicts* with a register if that register is clobbered or assigned within it. It
//! conflicts with every register if all are needed at some point, because the local values must go
//! somewhere too.

use super::ranges::IntervalRef;
use crate::mir::{PerClass, Reg, RegClass, RegSet};
use crate::regalloc::fuel::Fuel;
use crate::regalloc::intervals::{BlockInfo, Interval, LiveIntervals, Point, Pressure, ValueKind};

/// For how many instructions a local value counts towards the pressure. The limit keeps counting
/// linear. It loses little, because the local allocator evicts the longest-lived values first.
const MAX_LOCAL_LENGTH: usize = 256;

/// The registers that may be assigned.
#[derive(Clone, Copy, Default)]
pub(super) struct Capacity {
    allocatable: RegSet,
    count: PerClass<u8>,
}

impl Capacity {
    pub fn new(allocatable: RegSet) -> Capacity {
        let mut capacity = Capacity { allocatable, count: PerClass::default() };
        for class in RegClass::ALL {
            capacity.count[class] = capacity.registers(class).len() as u8;
        }
        capacity
    }

    #[inline]
    pub fn registers(self, class: RegClass) -> RegSet {
        self.allocatable & RegSet::of_class(class)
    }

    /// The registers that cannot hold one more value through a part of `block` whose maximum
    /// pressure is `pressure`.
    #[inline]
    pub fn conflicts(self, block: &BlockInfo, pressure: &Pressure, class: RegClass) -> RegSet {
        let in_use = pressure.count[class].saturating_add(block.count_throughout[class]);
        let all = self.registers(class);
        if in_use >= self.count[class] {
            all
        } else {
            (pressure.clobbered | pressure.assigned | block.assigned_throughout) & all
        }
    }
}

/// Starts the pressure at what the values outside the global assignment need.
pub(super) fn count_local_pressure(live: &mut LiveIntervals) {
    for interval in live.intervals.values().take(live.scanned_intervals) {
        let info = &live.values[interval.value];
        if info.kind == ValueKind::Global || interval.live_in {
            continue;
        }
        let class = interval.value.class();
        let hinted = match live.values.follow_hint(info.hint).as_physical() {
            Some(reg) => RegSet::EMPTY.with(reg),
            None => RegSet::EMPTY,
        };
        // A value that can be reloaded or rematerialized needs a register only for a moment.
        let length = if info.kind == ValueKind::Local { MAX_LOCAL_LENGTH } else { 1 };
        let block_max = &mut live.blocks[interval.block].max_pressure;
        for pressure in live.pressure[interval.points()].iter_mut().take(length) {
            pressure.count[class] = pressure.count[class].saturating_add(1);
            pressure.hinted |= hinted;
            block_max.count[class] = block_max.count[class].max(pressure.count[class]);
        }
        block_max.hinted |= hinted;
    }
}

/// Fills in [`BlockInfo::argument_regs`], so that other ranges can leave an argument where it is.
pub(super) fn mark_argument_registers(live: &mut LiveIntervals) {
    let Some(entry) = live.blocks.values().next() else { return };
    for index in entry.definitions.range() {
        let value = live.definitions[index];
        // The arguments are the results of the first instruction.
        if live.defining_interval(value).start != live.first_point + 1 {
            continue;
        }
        let fixed = live.affinities_of(value).find_map(|affinity| affinity.other.as_physical());
        let Some(reg) = fixed else { continue };
        let mut next = live.values[value].first_interval;
        while let Some(id) = next.expand() {
            let interval = &live.intervals[id];
            live.blocks[interval.block].argument_regs.insert(reg);
            next = interval.next_of_value;
        }
    }
}

/// The maximum pressure over an interval. Only the count of the interval's own class is filled in.
#[inline]
pub(super) fn max_pressure(live: &LiveIntervals, interval: &Interval, fuel: &mut Fuel) -> Pressure {
    if interval.live_in && interval.live_out {
        return live.blocks[interval.block].max_pressure;
    }
    fuel.burn(interval.points().len());
    let class = interval.value.class();
    let mut max = Pressure::default();
    let mut max_count = 0;
    // Clobbers are added one point late. That leaves out those of the last instruction, which reads
    // the value before it clobbers anything.
    let mut just_clobbered = RegSet::EMPTY;
    for pressure in &live.pressure[interval.points()] {
        max.clobbered |= just_clobbered;
        just_clobbered = pressure.clobbered;
        max.assigned |= pressure.assigned;
        max.hinted |= pressure.hinted;
        max_count = max_count.max(pressure.count[class]);
    }
    max.count[class] = max_count;
    max
}

/// Where in an interval its value cannot be in some register.
pub(super) struct ConflictExtent {
    /// Whether the register is free at the start of the interval.
    pub is_free_at_start: bool,
    /// The first instruction across which the value cannot stay in the register.
    pub first: Point,
    /// The last such instruction.
    pub last: Point,
}

/// Locates the conflicts of an interval that is known to have some with `reg`.
pub(super) fn locate_conflicts(
    live: &LiveIntervals,
    interval: &Interval,
    reg: Reg,
    capacity: Capacity,
) -> ConflictExtent {
    let block = &live.blocks[interval.block];
    let Interval { start, end, .. } = *interval;
    if block.assigned_throughout.contains(reg) {
        return ConflictExtent { is_free_at_start: false, first: start, last: end };
    }
    let class = reg.class();
    let available = capacity.count[class].saturating_sub(block.count_throughout[class]);
    let is_taken_at = |point: Point| {
        let pressure = &live.pressure[point as usize];
        pressure.assigned.contains(reg) || pressure.count[class] >= available
    };
    let is_free_at_start = !is_taken_at(start);
    if interval.live_in && !interval.has_uses() {
        // Without a use to compare them with, the exact places do not matter.
        return ConflictExtent { is_free_at_start, first: start, last: end };
    }

    let is_lost_across = |&point: &Point| {
        live.pressure[point as usize].clobbered.contains(reg) || is_taken_at(point + 1)
    };
    let crossed = || start..end - 1;
    let first = if is_free_at_start { crossed().find(is_lost_across) } else { None };
    let last = crossed().rfind(is_lost_across);
    ConflictExtent { is_free_at_start, first: first.unwrap_or(start), last: last.unwrap_or(start) }
}

/// Records that `reg` is assigned for the length of an interval, so that later ranges conflict
/// with it there.
#[inline]
pub(super) fn reserve(live: &mut LiveIntervals, entry: &IntervalRef, reg: Reg) {
    let block = &mut live.blocks[entry.block];
    let class = reg.class();
    if !entry.is_live_through {
        let interval = &live.intervals[entry.id];
        let is_definition = live.values[interval.value].first_interval == entry.id.into();
        if is_definition || !interval.in_reg_at_entry {
            block.newly_assigned.insert(reg);
        }
    }
    if block.assigned_throughout.contains(reg) {
        return;
    }
    if entry.live_in && entry.live_out && !block.max_pressure.assigned.contains(reg) {
        block.assigned_throughout.insert(reg);
        block.count_throughout[class] += 1;
        return;
    }
    let block_max = &mut block.max_pressure;
    block_max.assigned.insert(reg);
    for pressure in &mut live.pressure[live.intervals[entry.id].points()] {
        // Where a split range shares the register with an earlier one, it is counted once.
        if !pressure.assigned.contains(reg) {
            pressure.assigned.insert(reg);
            pressure.count[class] = pressure.count[class].saturating_add(1);
            block_max.count[class] = block_max.count[class].max(pressure.count[class]);
        }
    }
}
