//! Live-range splitting: where a piece stays in a register that it cannot have everywhere.
//!
//! At the start of a block, let *available* be the probability that the value arrives in the register, and *useful* the
//! probability that it is read before it next loses the register. Insisting on the register there costs a load on the
//! edges that lack it, `1 - available`; leaving the value in memory costs a load later, `useful`. So the value is
//! resident where `available + useful > 1`. One backward and one forward sweep give both numbers.
//!
//! A back edge stands for the rest of its loop, and takes the share of reads among the loop's reads and conflicts. So a
//! loop with a cold call keeps the value and reloads it after the call, and a loop that has only conflicts drops it on
//! entry.

use cranelift_entity::{EntityRef, SecondaryMap};

use super::super::ranges::{Ranges, SIZE_COST, SegmentId};
use super::Part;
use super::demand::{self, Capacity};
use crate::flow::{Flow, FlowEdge, Node};
use crate::x86::Reg;

/// A load on an edge may need a block of its own, and cannot be folded into its use.
const EDGE_LOAD_COST: f32 = 1.2;

/// What happens to the value between one end of a segment and the other.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Event {
    Nothing,
    /// It is read or defined, so it is wanted in the register.
    Access,
    /// It loses the register.
    Conflict,
}

#[derive(Clone, Copy)]
struct Step {
    id: SegmentId,
    node: Node,
    first: Event,
    last: Event,
    contested: bool,
    can_start: bool,
    /// The frequencies of the reads and of the conflicts in all earlier steps.
    before: (f64, f64),
    /// What edges that come back to this block are taken to bring.
    prior: f32,
    useful_in: f32,

    available_out: f32,
}

#[derive(Default)]
pub(super) struct Scratch {
    steps: Vec<Step>,
    /// The steps that are live into and out of each block; valid if they point back at it.
    ends: SecondaryMap<Node, [u32; 2]>,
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
    scratch.steps.clear();
    let steps = parts.iter().map(|part| step(ranges, part.id, part.conflicts.contains(reg), reg, capacity));
    scratch.steps.extend(steps);

    scratch.index(flow, ranges);
    scratch.sweep_backward(flow, ranges);
    scratch.sweep_forward(flow, ranges);
    scratch.prune(flow, ranges, reg);
}

fn step(ranges: &Ranges, id: SegmentId, conflicted: bool, reg: Reg, capacity: Capacity) -> Step {
    let segment = &ranges.segments[id];
    let quiet = if segment.is_read() || !segment.live_in { Event::Access } else { Event::Nothing };
    let (mut first, mut last, mut can_start) = (quiet, quiet, true);
    if conflicted {
        let (first_conflict, last_conflict);
        (first_conflict, last_conflict, can_start) = demand::locate_conflicts(ranges, segment, reg, capacity);
        if !can_start || segment.first_use > first_conflict {
            first = Event::Conflict;
        }
        if !segment.is_read() || segment.last_use <= last_conflict {
            last = Event::Conflict;
        }
    }
    let (node, before) = (segment.node, (0.0, 0.0));
    Step {
        id,
        node,
        first,
        last,
        contested: conflicted,
        can_start,
        before,
        prior: 0.0,
        useful_in: 0.0,

        available_out: 0.0,
    }
}

impl Scratch {
    /// Finds the steps of each block, and the priors.
    fn index(&mut self, flow: &Flow, ranges: &Ranges) {
        let mut total = (0.0, 0.0);
        for (index, step) in self.steps.iter_mut().enumerate() {
            let segment = &ranges.segments[step.id];
            let ends = &mut self.ends[step.node];
            if segment.live_in {
                ends[0] = index as u32;
            }
            if segment.live_out {
                ends[1] = index as u32;
            }
            step.before = total;
            let frequency = f64::from(flow.nodes[step.node].frequency);
            total.0 += if segment.is_read() { frequency } else { 0.0 };
            total.1 += if step.first == Event::Conflict || step.last == Event::Conflict { frequency } else { 0.0 };
        }
        let share =
            |reads: f64, conflicts: f64| if reads + conflicts > 0.0 { reads / (reads + conflicts) } else { 0.5 };
        let overall = share(total.0, total.1) as f32;
        for index in 0..self.steps.len() {
            let Step { node, before, .. } = self.steps[index];
            self.steps[index].prior = flow.loop_headed_by(node).map_or(overall, |data| {
                let end = self.steps.partition_point(|step| step.node.index() < data.nodes().end);
                let after = self.steps.get(end).map_or(total, |step| step.before);
                share(after.0 - before.0, after.1 - before.1) as f32
            });
        }
    }

    /// The step that is live into (`end` 0) or out of (`end` 1) a block.
    #[inline]
    fn step_at(&self, ranges: &Ranges, node: Node, end: usize) -> Option<&Step> {
        self.steps.get(self.ends[node][end] as usize).filter(|step| {
            let segment = &ranges.segments[step.id];
            step.node == node && [segment.live_in, segment.live_out][end]
        })
    }

    fn sweep_backward(&mut self, flow: &Flow, ranges: &Ranges) {
        for index in (0..self.steps.len()).rev() {
            let Step { id, node, first, .. } = self.steps[index];
            let (mut useful, mut total) = (0.0, f32::MIN_POSITIVE);
            for edge in flow.successors(node).iter().filter(|_| ranges.segments[id].live_out) {
                // Where the value is dead it matters not where it was.
                if let Some(next) = self.step_at(ranges, edge.to, 0) {
                    useful += edge.frequency * if edge.to > node { next.useful_in } else { next.prior };
                    total += edge.frequency;
                }
            }
            self.steps[index].useful_in = first.or(useful / total);
        }
    }

    fn sweep_forward(&mut self, flow: &Flow, ranges: &mut Ranges) {
        for index in 0..self.steps.len() {
            let step = self.steps[index];
            let segment = &ranges.segments[step.id];
            let (live_in, live_out) = (segment.live_in, segment.live_out);
            let mut resident_in = false;
            if live_in && step.can_start {
                let available = self.available_in(flow, ranges, &step);

                resident_in = step.useful_in > ((1.0 - available) * EDGE_LOAD_COST).max(1e-3);
            }
            let available_out = step.last.or(f32::from(u8::from(resident_in)));
            self.steps[index].available_out = available_out;
            let segment = &mut ranges.segments[step.id];
            (segment.resident_in, segment.resident_out) = (resident_in, live_out && available_out > 0.0);
        }
    }

    /// Ends each stay that leads to no read, only to blocks where the value is not resident.
    fn prune(&self, flow: &Flow, ranges: &mut Ranges, reg: Reg) {
        for step in self.steps.iter().rev() {
            let is_expected = |edge: &FlowEdge| {
                self.step_at(ranges, edge.to, 0).is_some_and(|next| ranges.segments[next.id].resident_in)
            };
            let resident_out =
                ranges.segments[step.id].resident_out && flow.successors(step.node).iter().any(is_expected);
            let segment = &mut ranges.segments[step.id];
            segment.resident_out = resident_out;
            segment.resident_in &= resident_out || step.first == Event::Access;
            if segment.resident_in || resident_out || !(step.contested || segment.live_in) {
                (segment.planned, segment.contested) = (reg, step.contested);
            }
        }
    }

    fn available_in(&self, flow: &Flow, ranges: &Ranges, step: &Step) -> f32 {
        let (mut available, mut total) = (0.0, f32::MIN_POSITIVE);
        for edge in flow.predecessors(step.node) {
            let brought = match self.step_at(ranges, edge.from, 1) {
                Some(_) if edge.from >= step.node => step.prior,
                Some(previous) => previous.available_out,
                // The edge copies a value from outside the piece, and may as well copy it to the register.
                None => 1.0,
            };
            available += (edge.frequency + SIZE_COST) * brought;
            total += edge.frequency + SIZE_COST;
        }
        available / total
    }
}

impl Event {
    /// The probability of the value being wanted in the register, if it is `otherwise` when nothing happens.
    #[inline]
    fn or(self, otherwise: f32) -> f32 {
        match self {
            Event::Nothing => otherwise,
            Event::Access => 1.0,
            Event::Conflict => 0.0,
        }
    }
}
