//! Live-range splitting: where a piece stays in a register that it cannot have everywhere.
//!
//! At the start of a block, let *available* be the probability that the value arrives in the
//! register, and *useful* the probability that it is read before it next loses the register.
//! Insisting on the register there costs a load on the edges that lack it, `1 - available`; leaving
//! the value in memory costs a load later, `useful`. So the value is resident where `available +
//! useful > 1`. One backward and one forward sweep give both numbers.
//!
//! A back edge stands for the rest of its loop, and takes the share of reads among the loop's reads
//! and conflicts. So a loop with a cold call keeps the value and reloads it after the call, and a
//! loop that has only conflicts drops it on entry.

use cranelift_entity::EntityRef;
use gepard_ir::refill;

use super::super::ranges::{Ranges, SIZE_COST};
use super::demand::{self, Capacity};
use super::pieces::Part;
use crate::flow::{Flow, FlowEdge, Node};
use crate::x86::Reg;

/// A load on an edge may need a block of its own, and cannot be folded into its use.
const EDGE_LOAD_COST: f32 = 1.2;

/// How many of the loops around a block its reads and conflicts count for.
const LOOP_DEPTH: usize = 8;

/// What happens to the value between one end of a segment and the other.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Event {
    Nothing,
    /// It is read or defined, so it is wanted in the register.
    Access,
    /// It loses the register.
    Conflict,
}

/// The first and the last event of a part, and whether it can start in the register at all.
#[derive(Clone, Copy)]
struct Events {
    first: Event,
    last: Event,
    can_start: bool,
}

/// The piece at the two ends of a block. It is live at an end if that has the current turn.
#[derive(Clone, Copy, Default)]
struct Ends {
    entry_turn: u32,
    exit_turn: u32,
    useful: f32,
    available: f32,
    is_resident: bool,
}

/// The frequencies of the piece's reads and conflicts in a loop, if it has the current turn.
#[derive(Clone, Copy, Default)]
struct Balance {
    turn: u32,
    reads: f32,
    conflicts: f32,
}

#[derive(Default)]
pub(super) struct Scratch {
    turn: u32,
    events: Vec<Events>,
    ends: Vec<Ends>,
    loops: Vec<Balance>,
    overall: Balance,
}

/// Sets `planned` and the residency of `parts`, which are in flow order.
pub(super) fn decide(
    flow: &Flow,
    ranges: &mut Ranges,
    parts: &[Part],
    reg: Reg,
    capacity: Capacity,
    scratch: &mut Scratch,
) {
    scratch.survey(flow, ranges, parts, reg, capacity);
    scratch.sweep_backward(flow, parts);
    scratch.sweep_forward(flow, parts);
    scratch.prune(flow, ranges, parts, reg);
}

#[inline]
fn events(ranges: &Ranges, part: &Part, reg: Reg, capacity: Capacity) -> Events {
    let segment = &ranges.segments[part.id];
    if !part.conflicts.contains(reg) {
        let event = if !part.is_passive && (segment.is_read() || !part.live_in) {
            Event::Access
        } else {
            Event::Nothing
        };
        return Events { first: event, last: event, can_start: true };
    }
    if part.is_passive {
        return Events { first: Event::Conflict, last: Event::Conflict, can_start: false };
    }
    let (first_conflict, last_conflict, can_start) =
        demand::locate_conflicts(ranges, segment, reg, capacity);
    let event = |is_access| if is_access { Event::Access } else { Event::Conflict };
    let first = event(can_start && segment.first_use <= first_conflict);
    Events { first, last: event(segment.is_read() && segment.last_use > last_conflict), can_start }
}

impl Scratch {
    pub(super) fn reset(&mut self, flow: &Flow) {
        self.turn = 0;
        refill(&mut self.ends, flow.nodes.len(), Ends::default());
        refill(&mut self.loops, flow.loops.len(), Balance::default());
    }

    /// Finds the events, and where the piece is live.
    fn survey(
        &mut self,
        flow: &Flow,
        ranges: &Ranges,
        parts: &[Part],
        reg: Reg,
        capacity: Capacity,
    ) {
        self.turn += 1;
        self.overall = Balance::default();
        self.events.clear();
        self.events.extend(parts.iter().map(|part| events(ranges, part, reg, capacity)));
        for (part, events) in parts.iter().zip(&self.events) {
            let (ends, node) = (&mut self.ends[part.node.index()], &flow.nodes[part.node]);
            ends.entry_turn = if part.live_in { self.turn } else { ends.entry_turn };
            ends.exit_turn = if part.live_out { self.turn } else { ends.exit_turn };
            if events.first == Event::Nothing || node.innermost.is_none() {
                continue;
            }
            let reads = if !part.is_passive && ranges.segments[part.id].is_read() {
                node.frequency
            } else {
                0.0
            };
            let conflicts = if part.conflicts.contains(reg) { node.frequency } else { 0.0 };
            self.overall.add(self.turn, reads, conflicts);
            for id in flow.loops_around(part.node).take(LOOP_DEPTH) {
                self.loops[id.index()].add(self.turn, reads, conflicts);
            }
        }
    }

    /// What edges that come back to a block are taken to bring.
    fn prior(&self, flow: &Flow, node: Node) -> f32 {
        let headed =
            flow.nodes[node].innermost.expand().filter(|&id| flow.loops[id].header == node);
        let Balance { turn, reads, conflicts } =
            headed.map_or(self.overall, |id| self.loops[id.index()]);
        if turn == self.turn && reads + conflicts > 0.0 { reads / (reads + conflicts) } else { 0.5 }
    }

    fn sweep_backward(&mut self, flow: &Flow, parts: &[Part]) {
        for (part, events) in parts.iter().zip(&self.events).rev().filter(|(part, _)| part.live_in)
        {
            let (mut useful, mut total) = (0.0, f32::MIN_POSITIVE);
            for edge in
                flow.successors(part.node).iter().take_while(|_| events.first == Event::Nothing)
            {
                // Where the value is dead it matters not where it was.
                let next = &self.ends[edge.to.index()];
                if next.entry_turn == self.turn {
                    useful += edge.frequency
                        * if edge.to > part.node { next.useful } else { self.prior(flow, edge.to) };
                    total += edge.frequency;
                }
            }
            self.ends[part.node.index()].useful = events.first.or(useful / total);
        }
    }

    fn sweep_forward(&mut self, flow: &Flow, parts: &[Part]) {
        for (part, events) in parts.iter().zip(&self.events) {
            let useful = self.ends[part.node.index()].useful;
            let is_resident = part.live_in
                && events.can_start
                && useful > 1e-3
                && useful > (1.0 - self.available(flow, part.node)) * EDGE_LOAD_COST;
            let ends = &mut self.ends[part.node.index()];
            ends.is_resident = if part.live_in { is_resident } else { ends.is_resident };
            if part.live_out {
                ends.available = events.last.or(f32::from(u8::from(is_resident)));
            }
        }
    }

    #[inline]
    fn available(&self, flow: &Flow, node: Node) -> f32 {
        let (mut available, mut total) = (0.0, f32::MIN_POSITIVE);
        for edge in flow.predecessors(node) {
            let brought = match &self.ends[edge.from.index()] {
                // The edge copies a value from outside the piece, and may as well copy it to the
                // register.
                previous if previous.exit_turn != self.turn => 1.0,
                _ if edge.from >= node => self.prior(flow, node),
                previous => previous.available,
            };
            available += (edge.frequency + SIZE_COST) * brought;
            total += edge.frequency + SIZE_COST;
        }
        available / total
    }

    /// Ends each stay that leads to no read, only to blocks where the value is not resident, and
    /// records the rest.
    fn prune(&mut self, flow: &Flow, ranges: &mut Ranges, parts: &[Part], reg: Reg) {
        for (part, events) in parts.iter().zip(&self.events).rev() {
            let ends = self.ends[part.node.index()];
            let is_expected = |edge: &FlowEdge| {
                let next = &self.ends[edge.to.index()];
                next.entry_turn == self.turn && next.is_resident
            };
            let resident_out = part.live_out
                && ends.available > 0.0
                && flow.successors(part.node).iter().any(is_expected);
            let resident_in =
                part.live_in && ends.is_resident && (resident_out || events.first == Event::Access);
            if part.live_in {
                self.ends[part.node.index()].is_resident = resident_in;
            }
            let contested = part.conflicts.contains(reg);
            if resident_in || resident_out || !(contested || part.live_in) {
                let segment = &mut ranges.segments[part.id];
                (segment.planned, segment.contested) = (reg, contested);
                (segment.resident_in, segment.resident_out) = (resident_in, resident_out);
            }
        }
    }
}

impl Balance {
    #[inline]
    fn add(&mut self, turn: u32, reads: f32, conflicts: f32) {
        let before = if self.turn == turn { *self } else { Balance::default() };
        *self =
            Balance { turn, reads: before.reads + reads, conflicts: before.conflicts + conflicts };
    }
}

impl Event {
    /// The probability of the value being wanted in the register, if it is `otherwise` when nothing
    /// happens.
    #[inline]
    fn or(self, otherwise: f32) -> f32 {
        match self {
            Event::Nothing => otherwise,
            Event::Access => 1.0,
            Event::Conflict => 0.0,
        }
    }
}
