//! Coalescing: global values that are related by copies are merged into *bundles*, as in regalloc2.
//!
//! Two values are related if one is passed to the other as a block argument, or is overwritten by
//! it in a two-address instruction. They may join one bundle if they are never live at once. A
//! bundle gets one register and one spill slot, so the copies between its members disappear whether
//! it is spilled or not.
//!
//! ```text
//! b0:       v0 = load [p]
//!           jump b1(v0)               v0, v1 and v2 form one bundle,
//! b1(v1):   v2 = add v1, 1            and the loop needs no copy.
//!           branch b1(v2), b2         If b2 used v1, it would overlap v2 and stay apart.
//! ```
//!
//! Bundles are grown one at a time, starting from the hottest copy and always following the hottest
//! copy next. A table says where in each block the growing bundle is live, so that testing a
//! candidate takes time in proportion to the candidate alone. Merging sorted lists of intervals
//! instead would be quadratic on a long chain of block parameters.
//!
//! Gives up when its fuel is spent, and in functions that call `setjmp`. The remaining values are
//! bundles of one.

use std::collections::BinaryHeap;

use cranelift_entity::EntityRef;
use gepard_ir::refill;

use super::fuel::Fuel;
use super::intervals::{Interval, LiveIntervals, NEVER, Point, ValueKind};
use crate::flow::MachineCfg;
use crate::mir::{MachineFunction, Reg};

/// How many intervals may be tested for overlap for each instruction. It is a few times what
/// liveness can make, because several bundles may test the same value.
const FUEL_PER_INSTRUCTION: usize = 64;

/// What a two-address copy counts for, relative to an edge's copy that runs as often. The edge goes
/// first because its copy may also need a block and a jump.
const TIED_COPY_FACTOR: f32 = 0.9;

/// What a copy counts for if it leads only through local values to a fixed register. The local
/// allocator may well avoid it anyway.
const INDIRECT_FIXED_FACTOR: f32 = 0.5;

/// A copy that is needed unless both ends get the same register.
#[derive(Clone, Copy)]
struct PotentialCopy {
    from: Reg,
    to: Reg,
    frequency: f32,
}

/// A value that is waiting to join a bundle. The greatest goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    /// The bits of the frequency of its copy. Positive floats order as their bits do.
    priority: u32,
    value: Reg,
}

/// Where a bundle is live in one block.
///
/// ```text
/// |======.......=====.......======|
///  head         middle      tail
/// ```
///
/// The middle is the hull of the intervals that touch neither end, which errs on the safe side.
#[derive(Clone, Copy)]
struct Occupancy {
    /// The bundle that this describes. For any other, the block is empty.
    leader: Reg,
    head_end: Point,
    middle_start: Point,
    middle_end: Point,
    tail_start: Point,
}

impl Occupancy {
    const EMPTY: Occupancy = Occupancy {
        leader: Reg::NONE,
        head_end: 0,
        middle_start: NEVER,
        middle_end: 0,
        tail_start: NEVER,
    };

    #[inline]
    fn overlaps(&self, interval: &Interval) -> bool {
        interval.start < self.head_end
            || interval.end > self.tail_start
            || (interval.start < self.middle_end && interval.end > self.middle_start)
    }

    #[inline]
    fn add(&mut self, interval: &Interval) {
        if interval.live_in {
            self.head_end = interval.end;
        } else if interval.live_out {
            self.tail_start = interval.start;
        } else {
            self.middle_start = self.middle_start.min(interval.start);
            self.middle_end = self.middle_end.max(interval.end);
        }
    }
}

#[derive(Default)]
pub(super) struct Coalescer {
    /// The leader of each bundle.
    leaders: Vec<Reg>,
    copies: Vec<PotentialCopy>,
    /// The values from which a bundle may be grown: the destinations of copies.
    seeds: Vec<Candidate>,
    /// For each value, its priority as a seed while the seeds are collected. Otherwise zero.
    seed_priorities: Vec<u32>,
    /// The values that are related to the growing bundle.
    frontier: BinaryHeap<Candidate>,
    /// For each value, whether it is in a bundle yet.
    is_bundled: Vec<bool>,
    /// For each block, where the growing bundle is live.
    occupancy: Vec<Occupancy>,
}

impl Coalescer {
    /// Puts every global value in a bundle, and returns the leaders.
    pub(super) fn run(
        &mut self,
        func: &MachineFunction,
        cfg: &MachineCfg,
        live: &mut LiveIntervals,
    ) -> &[Reg] {
        self.collect_copies(func, cfg, live);
        self.add_affinities_and_seeds(live);
        self.leaders.clear();
        refill(&mut self.is_bundled, live.values.len(), false);

        // When `setjmp` returns a second time, each slot must still hold what it held at the first.
        // So no two values may share one.
        if !self.seeds.is_empty() && !func.frame.calls_returns_twice {
            refill(&mut self.occupancy, cfg.blocks.len(), Occupancy::EMPTY);
            let mut fuel = Fuel::per_instruction(FUEL_PER_INSTRUCTION, live);
            self.seeds.sort_unstable();
            while let Some(seed) = self.seeds.pop() {
                if !self.is_bundled[seed.value.virtual_index()] && !fuel.is_spent() {
                    self.grow_bundle(live, seed.value, &mut fuel);
                }
            }
        }
        for &value in &live.globals {
            if !self.is_bundled[value.virtual_index()] {
                self.leaders.push(value);
            }
        }
        &self.leaders
    }

    /// Lists the copies that two-address instructions and edges may need.
    fn collect_copies(
        &mut self,
        func: &MachineFunction,
        cfg: &MachineCfg,
        live: &mut LiveIntervals,
    ) {
        self.copies.clear();
        // The block scan gave each overwritten source an affinity for the result, which may be
        // local. Cancel those, and look for the global value or fixed register behind the result.
        for &value in &live.globals {
            let mut next = live.values[value].first_affinity;
            while let Some(id) = next.expand() {
                let affinity = &mut live.affinities[id];
                if affinity.other.is_virtual() {
                    self.copies.push(PotentialCopy {
                        from: value,
                        to: live.values.follow_hint(affinity.other),
                        frequency: affinity.frequency * TIED_COPY_FACTOR,
                    });
                    affinity.other = Reg::NONE;
                }
                next = affinity.next;
            }
        }
        for edge in cfg.edges.iter().filter(|edge| !edge.args.is_empty()) {
            let args = &func.reg_lists[edge.args.range()];
            let params = func.params(cfg.blocks[edge.to].label);
            for (&from, &to) in args.iter().zip(params) {
                self.copies.push(PotentialCopy { from, to, frequency: edge.frequency });
            }
        }
    }

    /// Turns the copies into affinities, both ways. Makes each destination a seed, with the
    /// priority of its hottest copy.
    fn add_affinities_and_seeds(&mut self, live: &mut LiveIntervals) {
        let is_global = |live: &LiveIntervals, reg: Reg| {
            reg.is_virtual() && live.values[reg].kind == ValueKind::Global
        };
        self.seeds.clear();
        self.seed_priorities.resize(live.values.len().max(self.seed_priorities.len()), 0);
        for &PotentialCopy { from, to, frequency } in &self.copies {
            if to.is_physical() {
                live.add_affinity(from, to, frequency * INDIRECT_FIXED_FACTOR);
            } else if from != to && is_global(live, from) && is_global(live, to) {
                live.add_affinity(from, to, frequency);
                live.add_affinity(to, from, frequency);
                let priority = &mut self.seed_priorities[to.virtual_index()];
                if *priority == 0 {
                    self.seeds.push(Candidate { priority: 0, value: to });
                }
                *priority = frequency.to_bits().max(*priority).max(1);
            }
        }
        for seed in &mut self.seeds {
            seed.priority = std::mem::take(&mut self.seed_priorities[seed.value.virtual_index()]);
        }
    }

    /// Makes a bundle of `leader` and as many related values as fit.
    fn grow_bundle(&mut self, live: &mut LiveIntervals, leader: Reg, fuel: &mut Fuel) {
        self.leaders.push(leader);
        self.admit(live, leader, leader);
        let mut last_member = leader;
        while let Some(Candidate { value, .. }) = self.frontier.pop() {
            if self.is_bundled[value.virtual_index()] || fuel.is_spent() {
                continue;
            }
            let overlaps = self.overlaps_bundle(live, leader, value, fuel);
            if overlaps {
                continue;
            }
            live.values[last_member].next_in_bundle = value;
            last_member = value;
            live.values[value].leader = leader;
            let size = live.values[value].size;
            live.values[leader].spill_size = live.values[leader].spill_size.max(size);
            self.admit(live, leader, value);
        }
    }

    /// Marks `value` as a member, queues the values related to it, and records where it is live.
    fn admit(&mut self, live: &LiveIntervals, leader: Reg, value: Reg) {
        self.is_bundled[value.virtual_index()] = true;
        for affinity in live.affinities_of(value) {
            let other = affinity.other;
            if other.is_virtual() && !self.is_bundled[other.virtual_index()] {
                let priority = affinity.frequency.to_bits();
                self.frontier.push(Candidate { priority, value: other });
            }
        }
        // If no candidate is left, nobody will ask where the bundle is live.
        if self.frontier.is_empty() {
            return;
        }
        for interval in live.intervals_of(value) {
            let occupancy = &mut self.occupancy[interval.block.index()];
            if occupancy.leader != leader {
                *occupancy = Occupancy { leader, ..Occupancy::EMPTY };
            }
            occupancy.add(interval);
        }
    }

    fn overlaps_bundle(
        &self,
        live: &LiveIntervals,
        leader: Reg,
        value: Reg,
        fuel: &mut Fuel,
    ) -> bool {
        for interval in live.intervals_of(value) {
            fuel.burn(1);
            let occupancy = &self.occupancy[interval.block.index()];
            if occupancy.leader == leader && occupancy.overlaps(interval) {
                return true;
            }
        }
        false
    }
}
