//! The global plan: priority colouring that puts a price on conflicts instead of forbidding them.
//!
//! Webs choose in order of density: accesses saved for each instruction that they occupy a register. Each takes the
//! register that costs it least, counting the blocks where that register is clobbered or already claimed, the copies
//! that its affinities would save, and the saving of a callee-saved register that nothing uses yet. A web with
//! conflicts is then [split](residency): it claims the register only where staying in it pays.
//!
//! Local values get no register here. They only count towards the pressure, so that the walk finds one for them.
//!
//! A web that is hot in one loop may idle through another. So afterwards each loop in which some value lost out is
//! planned again, by what matters inside it.

mod demand;
mod residency;

use self::demand::Capacity;
use super::ranges::{Fuel, MOVE_COST, Ranges, SIZE_COST, Scope, SegmentId};
use super::webs::Webs;
use crate::flow::Flow;
use crate::mir::Span;
use crate::x86::{Reg, RegClass, RegSet};

const POINTS_PER_POINT: usize = 400;

/// The price of the first use of a callee-saved register. It is below that of a push and a pop because estimated
/// frequencies fall too fast with the depth of branches.
const CALLEE_SAVED_COST: f32 = 0.3;

/// What computing an integer constant or address again costs, where a load costs 1.
const REMAT_COST: f32 = 0.4;

/// Segments that want one register: a web, or the part of one in a loop.
#[derive(Clone, Copy)]
struct Piece {
    leader: Reg,
    /// Its part of [`Planner::segments`].
    segments: Span,
    /// What its loads would cost if it lived in memory.
    loads: f32,
    /// What its stores would cost.
    stores: f32,
    /// The price of one load.
    load_cost: f32,
    density: f32,
}

/// The planner's buffers.
#[derive(Default)]
pub(super) struct Planner {
    pieces: Vec<Piece>,
    segments: Vec<SegmentId>,
    /// The registers that each segment of the piece being placed cannot have throughout.
    conflicts: Vec<RegSet>,
    residency: residency::Scratch,
    capacity: Capacity,
}

impl Planner {
    pub(super) fn run(&mut self, flow: &Flow, allocatable: RegSet, webs: &Webs, ranges: &mut Ranges) {
        self.capacity = Capacity::new(allocatable);
        self.pieces.clear();
        self.segments.clear();
        demand::count_locals(ranges);
        for &leader in &webs.leaders {
            let segments = ranges.members(leader).flat_map(|value| ranges.segments_of(value));
            let segments = Span::append(&mut self.segments, segments);
            self.add_piece(flow, ranges, leader, segments);
        }
        for &value in ranges.remats.iter().filter(|_| !flow.loops.is_empty()) {
            self.add_hoisted(flow, ranges, value);
        }
        self.pieces.sort_unstable_by_key(|piece| (!piece.density.to_bits(), piece.segments.start));
        let mut fuel = Fuel::per_point(ranges, POINTS_PER_POINT);
        for index in 0..self.pieces.len() {
            if !fuel.is_spent() {
                self.place(flow, ranges, self.pieces[index], &mut fuel);
            }
        }
    }

    /// Adds a piece for each run of blocks that a rematerialized value is live through.
    fn add_hoisted(&mut self, flow: &Flow, ranges: &Ranges, value: Reg) {
        let all = Span::append(&mut self.segments, ranges.segments_of(value).filter(|&id| ranges.segments[id].live_in));
        self.segments[all.range()].sort_unstable_by_key(|&id| ranges.segments[id].node);
        let mut start = all.start as usize;
        while start < all.end as usize {
            let header = &flow.nodes[ranges.segments[self.segments[start]].node];
            let end = start + flow.loops[header.innermost.unwrap()].nodes().len();
            self.add_piece(flow, ranges, value, Span::new(start, end));
            start = end;
        }
    }

    fn add_piece(&mut self, flow: &Flow, ranges: &Ranges, leader: Reg, segments: Span) {
        let is_remat = ranges.values[leader].scope == Scope::Remat;
        let load_cost = if is_remat && leader.class() == RegClass::General { REMAT_COST } else { 1.0 };
        let (mut loads, mut stores, mut size) = (0.0, 0.0, f32::MIN_POSITIVE);
        for &id in &self.segments[segments.range()] {
            let segment = &ranges.segments[id];
            let frequency = flow.nodes[segment.node].frequency;
            if segment.is_read() {
                let reads = if segment.first_use == segment.last_use { 1.0 } else { 1.5 };
                loads += (frequency + SIZE_COST) * reads * load_cost;
            }
            if !segment.live_in {
                stores += frequency + SIZE_COST;
            }
            size += frequency * (segment.to - segment.from + 1) as f32;
        }
        if !is_remat {
            stores += copies_across_edges(ranges, leader);
        }
        self.pieces.push(Piece { leader, segments, loads, stores, load_cost, density: (loads + stores) / size });
    }

    fn place(&mut self, flow: &Flow, ranges: &mut Ranges, piece: Piece, fuel: &mut Fuel) {
        let class = piece.leader.class();
        let candidates = self.capacity.registers(class);
        let mut costs = Costs::default();
        let mut conflicted = RegSet::EMPTY;
        self.conflicts.clear();
        for &id in &self.segments[piece.segments.range()] {
            let segment = &ranges.segments[id];
            let (conflicts, hinted) = demand::conflicts(ranges, segment, self.capacity, fuel);
            let frequency = flow.nodes[segment.node].frequency + SIZE_COST;
            costs.add_conflict(conflicts, frequency);
            if segment.is_read() || !segment.live_in {
                costs.add((hinted & candidates) - conflicts, frequency * MOVE_COST * 0.5);
            }
            conflicted |= conflicts;
            self.conflicts.push(conflicts);
        }
        costs.add(ranges.untouched & candidates, CALLEE_SAVED_COST);
        add_affinities(ranges, piece.leader, &mut costs);
        let reg = costs.cheapest(candidates, &piece);
        let segments = &mut self.segments[piece.segments.range()];
        if conflicted.contains(reg) {
            residency::decide(flow, ranges, segments, &self.conflicts, reg, self.capacity, &mut self.residency);
        } else {
            for &id in segments.iter() {
                let segment = &mut ranges.segments[id];
                (segment.planned, segment.resident_in, segment.resident_out) = (reg, segment.live_in, segment.live_out);
            }
        }
        for &id in segments.iter() {
            if ranges.segments[id].planned == reg {
                demand::claim(ranges, id);
                ranges.untouched.remove(reg);
            }
        }
    }
}

/// How often values pass between this web and others, each time through memory if the web lives there.
fn copies_across_edges(ranges: &Ranges, leader: Reg) -> f32 {
    let params = ranges.members(leader).filter(|&value| ranges.values[value].is_param);
    let related = params.flat_map(|value| ranges.affinities_of(value)).filter(|affinity| affinity.other.is_virtual());
    related.filter(|affinity| ranges.values[affinity.other].leader != leader).map(|affinity| affinity.frequency).sum()
}

/// Credits each register with the copies that it would save.
fn add_affinities(ranges: &Ranges, leader: Reg, costs: &mut Costs) {
    for affinity in ranges.members(leader).flat_map(|value| ranges.affinities_of(value)) {
        let reg = match affinity.other {
            other if other.is_virtual() => ranges.segments[ranges.values[other].segments.unwrap()].planned,
            other => other,
        };
        if reg.is_physical() {
            costs.other[reg.number() as usize] -= (affinity.frequency + SIZE_COST) * MOVE_COST;
        }
    }
}

/// What each register of one class would cost a piece.
#[derive(Default)]
struct Costs {
    /// How often the piece would meet a conflict.
    conflicts: [f32; 16],
    other: [f32; 16],
}

impl Costs {
    #[inline]
    fn add_conflict(&mut self, regs: RegSet, frequency: f32) {
        add_to_each(&mut self.conflicts, regs, frequency);
    }

    #[inline]
    fn add(&mut self, regs: RegSet, cost: f32) {
        add_to_each(&mut self.other, regs, cost);
    }

    fn cheapest(&self, candidates: RegSet, piece: &Piece) -> Reg {
        let mut best = (f32::INFINITY, Reg::NONE);
        for reg in candidates.iter() {
            let conflicts = self.conflicts[reg.number() as usize];
            // Conflicts never cost more than living in memory does, but fewer are better even then.
            let spilling = (conflicts * piece.load_cost).min(piece.loads) + conflicts.min(piece.stores);
            let cost = spilling + conflicts.min(1e3) * 1e-3 + self.other[reg.number() as usize];
            if cost < best.0 || best.1 == Reg::NONE {
                best = (cost, reg);
            }
        }
        best.1
    }
}

/// Adds `amount` to the entry of each of `regs`, which are of one class.
#[inline]
fn add_to_each(costs: &mut [f32; 16], regs: RegSet, amount: f32) {
    if regs.is_empty() {
        return;
    }
    let numbers = regs.0 | regs.0 >> 16;
    for (number, cost) in costs.iter_mut().enumerate() {
        *cost += if numbers & 1 << number != 0 { amount } else { 0.0 };
    }
}
