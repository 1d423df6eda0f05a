//! Coalescing: values joined by a block parameter or a tie form a web, if no two of them are live
//! at once.
//!
//! A web gets one register from the plan, and one spill slot, so the copies between its values
//! vanish wherever it lives. Webs are grown one at a time, the hottest first, each along its
//! hottest affinity next. Each block records where the web being grown is live, so that testing a
//! candidate costs the candidate's size however large the web is.

use std::collections::BinaryHeap;

use cranelift_entity::EntityRef;

use super::ranges::{Fuel, NEVER, Point, Ranges, Scope, Values};
use crate::flow::Flow;
use crate::mir::MachineFunction;
use crate::x86::Reg;

const TESTS_PER_POINT: usize = 64;

/// How many ties through local values still relate the global values at both ends.
pub(super) const TIE_CHAIN: usize = 6;

/// Where a web is live in one block: up to one point, from another on, and at most between two
/// more.
#[derive(Clone, Copy)]
struct Occupancy {
    leader: Reg,
    head_to: Point,
    tail_from: Point,
    middle: (Point, Point),
}

impl Occupancy {
    const NOWHERE: Occupancy =
        Occupancy { leader: Reg::NONE, head_to: 0, tail_from: NEVER, middle: (NEVER, 0) };
}

/// The webs of a function.
#[derive(Default)]
pub(super) struct Webs {
    /// The first value of each.
    pub leaders: Vec<Reg>,
    /// Values with an affinity, under the bits of its frequency, which sort as the frequencies do.
    seeds: Vec<(u32, Reg)>,
    /// Those bits for each seed while they are gathered, and otherwise zero.
    hottest: Vec<u32>,
    frontier: BinaryHeap<(u32, Reg)>,
    taken: Vec<bool>,
    occupied: Vec<Occupancy>,
    ties: Vec<(Reg, Reg, f32)>,
}

impl Webs {
    pub(super) fn build(&mut self, func: &MachineFunction, flow: &Flow, ranges: &mut Ranges) {
        self.relate(func, flow, ranges);
        self.seeds
            .iter_mut()
            .for_each(|(key, seed)| *key = std::mem::take(&mut self.hottest[seed.virtual_index()]));
        self.leaders.clear();
        self.taken.clear();
        self.taken.resize(ranges.values.0.len(), false);
        // After a second return the slots must hold what they held at the first, so no other value
        // may share one.
        if !self.seeds.is_empty() && !func.frame.calls_returns_twice {
            gepard_ir::refill(&mut self.occupied, flow.nodes.len(), Occupancy::NOWHERE);
            self.seeds.sort_unstable();
            let mut fuel = Fuel::per_point(ranges, TESTS_PER_POINT);
            while let Some((_, seed)) = self.seeds.pop() {
                if !self.taken[seed.virtual_index()] && !fuel.is_spent() {
                    self.grow(ranges, seed, &mut fuel);
                }
            }
        }
        self.leaders
            .extend(ranges.globals.iter().filter(|value| !self.taken[value.virtual_index()]));
    }

    /// Gives related global values an affinity for each other.
    fn relate(&mut self, func: &MachineFunction, flow: &Flow, ranges: &mut Ranges) {
        self.seeds.clear();
        self.hottest.resize(ranges.values.0.len().max(self.hottest.len()), 0);
        self.ties.clear();
        for &value in &ranges.globals {
            for affinity in
                ranges.affinities_of(value).filter(|affinity| affinity.other.is_virtual())
            {
                self.ties.push((
                    value,
                    end_of_ties(&ranges.values, affinity.other),
                    affinity.frequency * 0.9,
                ));
            }
            // The scan's ties are one-sided, and the list below replaces them.
            let mut next = ranges.values[value].affinities;
            while let Some(id) = next.expand() {
                let affinity = &mut ranges.affinities[id];
                if affinity.other.is_virtual() {
                    affinity.other = Reg::NONE;
                }
                next = affinity.next;
            }
        }
        for edge in flow.edges.iter().filter(|edge| !edge.args.is_empty()) {
            let params = func.params(flow.nodes[edge.to].label);
            self.ties.extend(
                func.reg_lists[edge.args.range()]
                    .iter()
                    .zip(params)
                    .map(|(&a, &p)| (a, p, edge.frequency)),
            );
        }
        let is_global = |ranges: &Ranges, reg: Reg| {
            reg.is_virtual() && ranges.values[reg].scope == Scope::Global
        };
        for &(source, result, frequency) in &self.ties {
            if result.is_physical() {
                ranges.add_affinity(source, result, frequency * 0.5);
            } else if source != result && is_global(ranges, source) && is_global(ranges, result) {
                ranges.add_affinity(source, result, frequency);
                ranges.add_affinity(result, source, frequency);
                let best = &mut self.hottest[result.virtual_index()];
                if *best == 0 {
                    self.seeds.push((0, result));
                }
                *best = frequency.to_bits().max(*best).max(1);
            }
        }
    }

    fn grow(&mut self, ranges: &mut Ranges, leader: Reg, fuel: &mut Fuel) {
        self.leaders.push(leader);
        self.frontier.push((0, leader));
        let mut last = leader;
        while let Some((_, value)) = self.frontier.pop() {
            if self.taken[value.virtual_index()]
                || fuel.is_spent()
                || (value != leader && self.overlaps(ranges, leader, value, fuel))
            {
                continue;
            }
            self.taken[value.virtual_index()] = true;

            if value != leader {
                ranges.values[last].next_member = value;
                ranges.values[value].leader = leader;
                ranges.values[leader].slot_size =
                    ranges.values[leader].slot_size.max(ranges.values[value].size);
                last = value;
            }
            let related =
                ranges.affinities_of(value).filter(|affinity| affinity.other.is_virtual());
            let candidates = related.filter(|affinity| !self.taken[affinity.other.virtual_index()]);
            self.frontier
                .extend(candidates.map(|affinity| (affinity.frequency.to_bits(), affinity.other)));
            if !self.frontier.is_empty() {
                self.mark(ranges, leader, value);
            }
        }
    }

    fn overlaps(&self, ranges: &Ranges, leader: Reg, value: Reg, fuel: &mut Fuel) -> bool {
        ranges.segments_of(value).map(|id| &ranges.segments[id]).any(|segment| {
            fuel.burn(1);
            let Occupancy { leader: owner, head_to, tail_from, middle } =
                self.occupied[segment.node.index()];
            let in_middle = segment.from < middle.1 && segment.to > middle.0;
            owner == leader && (segment.from < head_to || segment.to > tail_from || in_middle)
        })
    }

    fn mark(&mut self, ranges: &Ranges, leader: Reg, value: Reg) {
        for segment in ranges.segments_of(value).map(|id| &ranges.segments[id]) {
            let occupied = &mut self.occupied[segment.node.index()];
            if occupied.leader != leader {
                *occupied = Occupancy { leader, ..Occupancy::NOWHERE };
            }
            match (segment.live_in, segment.live_out) {
                (true, _) => occupied.head_to = segment.to,
                (false, true) => occupied.tail_from = segment.from,
                (false, false) => {
                    occupied.middle =
                        (occupied.middle.0.min(segment.from), occupied.middle.1.max(segment.to))
                }
            }
        }
    }
}

/// Follows the hints of local values to a global value or a physical register; [`Reg::NONE`] if
/// they lead to neither.
#[inline]
pub(super) fn end_of_ties(values: &Values, mut value: Reg) -> Reg {
    for _ in 0..TIE_CHAIN {
        if !value.is_virtual() || values[value].scope != Scope::Local {
            return value;
        }
        value = values[value].hint;
    }
    Reg::NONE
}
