//! The global plan: priority colouring that puts a price on conflicts instead of forbidding them.
//!
//! Webs choose in order of density: accesses saved for each instruction that they occupy a register. Each takes the
//! register that costs it least, counting the blocks where that register is clobbered or already claimed, the copies
//! that its affinities would save, and the saving of a callee-saved register that nothing uses yet. A web with
//! conflicts is then [split](residency): it claims the register only where staying in it pays.
//!
//! Local values get no register here. They only count towards the pressure, so that the walk finds one for them.
//!
//! A web that is hot in one loop may idle through another, where its density says nothing. So its claim on such a loop
//! is tentative, and stands only if the register is still free there at the end. Before that, a web that lost its
//! register in a loop that reads it gets a second chance at any other, for that loop alone.

mod demand;
mod residency;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, SecondaryMap};

use self::demand::Capacity;
use super::ranges::{Fuel, MOVE_COST, Ranges, SIZE_COST, Scope, SegmentId};
use super::webs::Webs;
use crate::flow::{Flow, Loop};
use crate::mir::Span;
use crate::x86::{Reg, RegClass, RegSet};

const POINTS_PER_POINT: usize = 400;

/// How many levels of idle loops count as one.
const IDLE_DEPTH: usize = 6;

/// The price of the first use of a callee-saved register. It is below that of a push and a pop because estimated
/// frequencies fall too fast with the depth of branches.
const CALLEE_SAVED_COST: f32 = 0.07;

/// What computing an integer constant or address again costs, where a load costs 1.
const REMAT_COST: f32 = 0.4;

/// Segments that want one register: a web, or the part of one in a loop or on one side of the prologue.
#[derive(Clone, Copy)]
struct Piece {
    leader: Reg,
    /// Its part of [`Planner::parts`].
    parts: Span,
    /// What its loads would cost if it lived in memory.
    loads: f32,
    /// What its stores would cost.
    stores: f32,
    /// The price of one load.
    load_cost: f32,
    density: f32,
}

/// A segment of a piece.
#[derive(Clone, Copy)]
struct Part {
    id: SegmentId,
    /// The outermost loop around it in which the piece is neither read nor defined.
    idle_in: PackedOption<Loop>,
    /// The registers that it cannot have throughout, as of the piece's turn.
    conflicts: RegSet,
}

impl Part {
    fn new(id: SegmentId) -> Part {
        Part { id, idle_in: None.into(), conflicts: RegSet::EMPTY }
    }
}

/// The planner's buffers.
#[derive(Default)]
pub(super) struct Planner {
    pieces: Vec<Piece>,
    parts: Vec<Part>,
    /// For each loop, one more than the index of the last piece that it reads or defines.
    active: SecondaryMap<Loop, u32>,
    /// Runs of parts that idle through one loop and would like to keep their register.
    tentative: Vec<Span>,
    /// The pieces that were split.
    contested: Vec<Piece>,
    residency: residency::Scratch,
    capacity: Capacity,
    callee_saved: RegSet,
}

impl Planner {
    pub(super) fn run(&mut self, flow: &Flow, allocatable: RegSet, webs: &Webs, ranges: &mut Ranges) {
        (self.capacity, self.callee_saved) = (Capacity::new(allocatable), ranges.untouched);
        self.pieces.clear();
        self.parts.clear();
        self.active.clear();
        self.tentative.clear();
        self.contested.clear();
        demand::count_locals(ranges);
        demand::note_arguments(ranges);
        for &leader in &webs.leaders {
            let start = self.parts.len();
            for value in ranges.members(leader) {
                self.parts.extend(ranges.segments_of(value).map(Part::new));
            }
            let mut framed = start;
            for index in (start..self.parts.len()).filter(|_| flow.nodes[flow.entry()].frameless) {
                if flow.nodes[ranges.segments[self.parts[index].id].node].frameless {
                    self.parts.swap(framed, index);
                    framed += 1;
                }
            }
            for parts in [Span::new(start, framed), Span::new(framed, self.parts.len())] {
                if !parts.is_empty() {
                    self.add_piece(flow, ranges, leader, parts);
                }
            }
        }
        for &value in ranges.remats.iter().filter(|_| !flow.loops.is_empty()) {
            self.add_hoisted(flow, ranges, value);
        }
        let mut fuel = Fuel::per_point(ranges, POINTS_PER_POINT);
        self.place_all(flow, ranges, 0, &mut fuel);
        if !flow.loops.is_empty() {
            let first = self.pieces.len();
            for index in 0..self.contested.len() {
                self.add_second_chances(flow, ranges, self.contested[index]);
            }
            self.place_all(flow, ranges, first, &mut fuel);
            self.settle_tentative(ranges, &mut fuel);
        }
    }

    fn place_all(&mut self, flow: &Flow, ranges: &mut Ranges, first: usize, fuel: &mut Fuel) {
        self.pieces[first..]
            .sort_unstable_by_key(|piece| u64::from(!piece.density.to_bits()) << 32 | u64::from(piece.parts.start));
        for index in first..self.pieces.len() {
            if !fuel.is_spent() {
                self.place(flow, ranges, self.pieces[index], fuel);
            }
        }
    }

    /// Adds a piece for each loop that a rematerialized value is live through.
    fn add_hoisted(&mut self, flow: &Flow, ranges: &Ranges, value: Reg) {
        let through = ranges.segments_of(value).filter(|&id| ranges.segments[id].live_in);
        let all = Span::append(&mut self.parts, through.map(Part::new));
        self.parts[all.range()].sort_unstable_by_key(|part| ranges.segments[part.id].node);
        let mut start = all.start as usize;
        while start < all.end as usize {
            let header = &flow.nodes[ranges.segments[self.parts[start].id].node];
            let end = start + flow.loops[header.innermost.unwrap()].nodes().len();
            self.add_piece(flow, ranges, value, Span::new(start, end));
            start = end;
        }
    }

    /// Adds a piece for each outermost loop in which a split piece, whose parts are in order, has no register at all.
    fn add_second_chances(&mut self, flow: &Flow, ranges: &Ranges, piece: Piece) {
        let mut start = piece.parts.start as usize;
        while start < piece.parts.end as usize {
            let rest = &self.parts[start..piece.parts.end as usize];
            let segment = |part: &Part| &ranges.segments[part.id];
            let first = segment(&rest[0]);
            let mut length = 1;
            if let Some(data) = flow.loop_headed_by(first.node).filter(|_| first.live_in && rest[0].idle_in.is_none()) {
                let inside = &rest[..rest.partition_point(|part| segment(part).node.index() < data.nodes().end)];
                if inside.iter().all(|part| segment(part).planned == Reg::NONE) {
                    length = inside.len();
                    self.add_piece(flow, ranges, piece.leader, Span::new(start, start + length));
                }
            }
            start += length;
        }
    }

    fn add_piece(&mut self, flow: &Flow, ranges: &Ranges, leader: Reg, parts: Span) {
        if !flow.loops.is_empty() {
            self.find_idle_loops(flow, ranges, parts);
        }
        let is_remat = ranges.values[leader].scope == Scope::Remat;
        let load_cost = if is_remat && leader.class() == RegClass::General { REMAT_COST } else { 1.0 };
        let (mut loads, mut stores, mut size) = (0.0, 0.0, f32::MIN_POSITIVE);
        for part in self.parts[parts.range()].iter().filter(|part| part.idle_in.is_none()) {
            let segment = &ranges.segments[part.id];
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
        self.pieces.push(Piece { leader, parts, loads, stores, load_cost, density: (loads + stores) / size });
    }

    fn find_idle_loops(&mut self, flow: &Flow, ranges: &Ranges, parts: Span) {
        let stamp = self.pieces.len() as u32 + 1;
        let around = |part: &Part| flow.loops_around(ranges.segments[part.id].node);
        for part in &self.parts[parts.range()] {
            let segment = &ranges.segments[part.id];
            if segment.is_read() || ranges.values[segment.value].segments == part.id.into() {
                around(part).take_while(|&id| std::mem::replace(&mut self.active[id], stamp) != stamp).for_each(drop);
            }
        }
        for part in &mut self.parts[parts.range()] {
            part.idle_in = around(part).take_while(|&id| self.active[id] != stamp).take(IDLE_DEPTH).last().into();
        }
    }

    fn place(&mut self, flow: &Flow, ranges: &mut Ranges, piece: Piece, fuel: &mut Fuel) {
        let (reg, conflicted) = self.choose(flow, ranges, &piece, fuel);
        let parts = &mut self.parts[piece.parts.range()];
        if conflicted || parts.iter().any(|part| part.idle_in.is_some()) {
            parts.sort_unstable_by_key(|part| ranges.segments[part.id].from);
        }
        if conflicted {
            residency::decide(flow, ranges, parts, reg, self.capacity, &mut self.residency);
            self.contested.push(piece);
        } else {
            for part in parts.iter() {
                let segment = &mut ranges.segments[part.id];
                (segment.planned, segment.resident_in, segment.resident_out) = (reg, segment.live_in, segment.live_out);
            }
        }
        let mut start = piece.parts.start as usize;
        for run in parts.chunk_by(|a, b| a.idle_in == b.idle_in) {
            for part in run {
                let segment = &ranges.segments[part.id];
                if segment.planned == reg {
                    ranges.untouched.remove(reg);
                    match part.idle_in.is_some() {
                        true => ranges.blocks[segment.node].tentative.insert(reg),
                        false => demand::claim(ranges, part.id),
                    }
                }
            }
            if run[0].idle_in.is_some() && ranges.segments[run[0].id].planned == reg {
                self.tentative.push(Span::new(start, start + run.len()));
            }
            start += run.len();
        }
    }

    /// The cheapest register for a piece, and whether it has conflicts with it.
    fn choose(&mut self, flow: &Flow, ranges: &Ranges, piece: &Piece, fuel: &mut Fuel) -> (Reg, bool) {
        let frameless = flow.nodes[ranges.segments[self.parts[piece.parts.start as usize].id].node].frameless;
        let candidates =
            self.capacity.registers(piece.leader.class()) - if frameless { self.callee_saved } else { RegSet::EMPTY };
        let mut costs = Costs::default();
        let (mut conflicted, mut arriving, mut hottest) = (RegSet::EMPTY, RegSet::EMPTY, 0.0f32);
        for part in &mut self.parts[piece.parts.range()] {
            let segment = &ranges.segments[part.id];
            let node = &flow.nodes[segment.node];
            let (conflicts, hinted) = demand::conflicts(ranges, segment, self.capacity, fuel);
            // Leaving the register for a whole idle loop is paid for once on the way in.
            let frequency = part
                .idle_in
                .map(|id| flow.loops[id].entry_frequency)
                .map_or(node.frequency, |entry| entry.min(node.frequency));
            let block = &ranges.blocks[segment.node];
            if segment.is_read() || !segment.live_in {
                costs.add_conflict(conflicts, frequency + SIZE_COST);
                costs.add((hinted & candidates) - conflicts, (frequency + SIZE_COST) * MOVE_COST * 0.5);
            } else {
                // Giving way to another value is paid for where that one starts, not in each block that it lasts.
                let lasting = (block.through | block.peak.claimed) - block.starting - block.peak.clobbered;
                costs.add_conflict(conflicts - lasting, frequency + SIZE_COST);
            }
            if let Some(innermost) = node.innermost.expand() {
                let data = &flow.loops[innermost];
                let tentative = block.tentative & candidates;
                costs.add(tentative, data.entry_frequency / data.nodes().len() as f32);
            }
            conflicted |= conflicts;
            arriving |= block.arriving;
            hottest = hottest.max(frequency);
            part.conflicts = conflicts;
        }
        costs.add(ranges.untouched & candidates, CALLEE_SAVED_COST);
        costs.add(arriving & candidates, (hottest.min(1.0) + SIZE_COST) * MOVE_COST * 0.25);
        add_affinities(ranges, piece.leader, hottest, &mut costs);
        let reg = costs.cheapest(candidates, piece);
        (reg, conflicted.contains(reg))
    }

    /// Confirms each claim on an idle loop that nothing has come to contest, and withdraws the others.
    fn settle_tentative(&self, ranges: &mut Ranges, fuel: &mut Fuel) {
        for run in &self.tentative {
            let parts = &self.parts[run.range()];
            let reg = ranges.segments[parts[0].id].planned;
            let is_free = |part: &Part| {
                !demand::conflicts(ranges, &ranges.segments[part.id], self.capacity, fuel).0.contains(reg)
            };
            let stands = parts.iter().all(is_free);
            for part in parts {
                let segment = &mut ranges.segments[part.id];
                (segment.planned, segment.resident_in, segment.resident_out) =
                    (if stands { reg } else { Reg::NONE }, stands, stands);
                if stands {
                    demand::claim(ranges, part.id);
                }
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

/// Credits each register with the copies that it would save, none of which runs more often than the `hottest` block.
fn add_affinities(ranges: &Ranges, leader: Reg, hottest: f32, costs: &mut Costs) {
    for affinity in ranges.members(leader).flat_map(|value| ranges.affinities_of(value)) {
        let reg = match affinity.other {
            other if other.is_virtual() => ranges.segments[ranges.values[other].segments.unwrap()].planned,
            other => other,
        };
        if reg.is_physical() {
            costs.other[reg.number() as usize] -= (affinity.frequency.min(hottest) + SIZE_COST) * MOVE_COST;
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
