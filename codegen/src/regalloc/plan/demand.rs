//! Which registers are spoken for at each point: the planner's stand-in for an interference graph.
//!
//! One pass over a segment's points yields its conflicts with all registers at once, and a segment
//! that spans its whole block costs one look at the block's summary.

use super::super::ranges::{BlockRange, Demand, Fuel, Point, Ranges, Scope, Segment};
use super::super::webs::end_of_ties;
use super::pieces::Part;
use crate::x86::{Reg, RegClass, RegSet};

/// How much of a long local value's life counts. The walk spills the longest first anyway.
const LOCAL_REACH: usize = 256;

/// The registers that may be handed out.
#[derive(Clone, Copy, Default)]
pub(super) struct Capacity {
    allocatable: RegSet,
    counts: [u8; 2],
}

impl Capacity {
    pub fn new(allocatable: RegSet) -> Capacity {
        let counts =
            [RegSet::GENERAL, RegSet::VECTOR].map(|class| (allocatable & class).len() as u8);
        Capacity { allocatable, counts }
    }

    #[inline]
    pub fn registers(self, class: RegClass) -> RegSet {
        self.allocatable & RegSet::of_class(class)
    }

    /// The registers that cannot hold one more value through a stretch of `block` with this peak
    /// demand.
    #[inline]
    pub fn conflicts(self, block: &BlockRange, peak: &Demand, class: RegClass) -> RegSet {
        let pressure =
            peak.pressure[class as usize].saturating_add(block.through_count[class as usize]);
        let all = self.registers(class);
        if pressure >= self.counts[class as usize] {
            all
        } else {
            (peak.clobbered | peak.claimed | block.through) & all
        }
    }
}

/// Starts the pressure at what the values outside the plan need.
pub(super) fn count_locals(ranges: &mut Ranges) {
    for segment in ranges.segments.values().take(ranges.scanned_segments) {
        let value = &ranges.values[segment.value];
        if value.scope == Scope::Global || segment.live_in {
            continue;
        }
        let class = segment.value.class() as usize;
        let hint = end_of_ties(&ranges.values, value.hint);
        let hinted = if hint.is_physical() { RegSet::EMPTY.with(hint) } else { RegSet::EMPTY };
        let reach = if value.scope == Scope::Local { LOCAL_REACH } else { 1 };
        let peak = &mut ranges.blocks[segment.node].peak;
        for demand in ranges.demands[segment.points()].iter_mut().take(reach) {
            demand.pressure[class] = demand.pressure[class].saturating_add(1);
            demand.hinted |= hinted;
            peak.pressure[class] = peak.pressure[class].max(demand.pressure[class]);
        }
        peak.hinted |= hinted;
    }
}

/// Marks where each argument could still be in the register that it came in.
pub(super) fn note_arguments(ranges: &mut Ranges) {
    for index in
        ranges.blocks.values().next().map(|entry| entry.defined.range()).unwrap_or_default()
    {
        let value = ranges.defined[index];
        let mut next = ranges.values[value].segments;
        if ranges.segments[next.unwrap()].from != ranges.first_point + 1 {
            continue;
        }
        let Some(reg) = ranges
            .affinities_of(value)
            .map(|affinity| affinity.other)
            .find(|reg| reg.is_physical())
        else {
            continue;
        };
        while let Some(id) = next.expand() {
            ranges.blocks[ranges.segments[id].node].arriving.insert(reg);
            next = ranges.segments[id].sibling;
        }
    }
}

/// The union of the sets, and the greatest pressure, over a segment.
#[inline]
pub(super) fn peak(ranges: &Ranges, segment: &Segment, fuel: &mut Fuel) -> Demand {
    if segment.live_in && segment.live_out {
        return ranges.blocks[segment.node].peak;
    }
    fuel.burn(segment.points().len());
    let class = segment.value.class() as usize;
    let (mut peak, mut clobbered, mut pressure) = (Demand::default(), RegSet::EMPTY, 0);
    for demand in &ranges.demands[segment.points()] {
        // The instruction at the last point reads the value before it clobbers anything.
        peak.clobbered |= std::mem::replace(&mut clobbered, demand.clobbered);
        peak.claimed |= demand.claimed;
        peak.hinted |= demand.hinted;
        pressure = pressure.max(demand.pressure[class]);
    }
    Demand { pressure: [pressure; 2], ..peak }
}

/// The first and the last instruction of a segment across which its value cannot stay in `reg`, and
/// whether it can be there to begin with. The segment has a conflict with `reg`.
pub(super) fn locate_conflicts(
    ranges: &Ranges,
    segment: &Segment,
    reg: Reg,
    capacity: Capacity,
) -> (Point, Point, bool) {
    let block = &ranges.blocks[segment.node];
    if block.through.contains(reg) {
        return (segment.from, segment.to, false);
    }
    let class = reg.class() as usize;
    let room = capacity.counts[class].saturating_sub(block.through_count[class]);
    let is_taken = |point: Point| {
        let demand = &ranges.demands[point as usize];
        demand.claimed.contains(reg) || demand.pressure[class] >= room
    };
    let can_start = !is_taken(segment.from);
    if !segment.is_read() && segment.live_in {
        return (segment.from, segment.to, can_start);
    }
    let is_lost = |&point: &Point| {
        ranges.demands[point as usize].clobbered.contains(reg) || is_taken(point + 1)
    };
    let mut crossed = segment.from..segment.to - 1;
    let first = if can_start { crossed.clone().find(is_lost) } else { None };
    (first.unwrap_or(segment.from), crossed.rfind(is_lost).unwrap_or(segment.from), can_start)
}

/// Takes a part's register out of what later pieces may have, or if the part is idle merely marks
/// it as wanted.
#[inline]
pub(super) fn claim(ranges: &mut Ranges, part: &Part, reg: Reg) {
    let (block, class) = (&mut ranges.blocks[part.node], reg.class() as usize);
    if part.idle_in.is_some() {
        return block.tentative.insert(reg);
    }
    if !part.is_passive {
        let segment = &ranges.segments[part.id];
        if !segment.resident_in || ranges.values[segment.value].segments == part.id.into() {
            block.starting.insert(reg);
        }
    }
    if block.through.contains(reg) {
        return;
    }
    if part.live_in && part.live_out && !block.peak.claimed.contains(reg) {
        block.through.insert(reg);
        block.through_count[class] += 1;
        return;
    }
    block.peak.claimed.insert(reg);
    let points = ranges.segments[part.id].points();
    for demand in ranges.demands[points].iter_mut().filter(|demand| !demand.claimed.contains(reg)) {
        demand.claimed.insert(reg);
        demand.pressure[class] = demand.pressure[class].saturating_add(1);
        block.peak.pressure[class] = block.peak.pressure[class].max(demand.pressure[class]);
    }
}
