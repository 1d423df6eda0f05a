//! The global plan: priority colouring that puts a price on conflicts instead of forbidding them.
//!
//! Webs choose in order of density: accesses saved for each instruction that they occupy a
//! register. Each takes the register that costs it least, counting the blocks where that register
//! is clobbered or already claimed, the copies that its affinities would save, and the saving of a
//! callee-saved register that nothing uses yet. A web with conflicts is then [split](residency): it
//! claims the register only where staying in it pays.
//!
//! Local values get no register here. They only count towards the pressure, so that the walk finds
//! one for them.
//!
//! A web that is hot in one loop may idle through another, where its density says nothing. So its
//! claim on such a loop is tentative, and stands only if the register is still free there at the
//! end. Before that, a web that lost its register in a loop that reads it gets a second chance at
//! any other, for that loop alone.

mod costs;
mod demand;
mod pieces;
mod residency;

use self::demand::Capacity;
use self::pieces::{Part, Piece, Pieces};
use super::ranges::{Fuel, Ranges};
use super::webs::Webs;
use crate::flow::Flow;
use crate::mir::Span;
use crate::x86::{Reg, RegSet};

const POINTS_PER_POINT: usize = 400;

/// A value that would lose its best register this many times for each read is left to the walk.
const HOPELESS: f32 = 3.0;

/// The planner's buffers.
#[derive(Default)]
pub(super) struct Planner {
    pieces: Pieces,
    /// The indices of the pieces still to be placed, under the bits of their densities.
    queue: Vec<u64>,
    /// Runs of parts that idle through one loop and would like to keep their register.
    tentative: Vec<Span>,
    /// The pieces that were split.
    contested: Vec<Piece>,
    residency: residency::Scratch,
    capacity: Capacity,
    callee_saved: RegSet,
}

impl Planner {
    pub(super) fn run(
        &mut self,
        flow: &Flow,
        allocatable: RegSet,
        webs: &Webs,
        ranges: &mut Ranges,
    ) {
        (self.capacity, self.callee_saved) = (Capacity::new(allocatable), ranges.untouched);
        self.tentative.clear();
        self.contested.clear();
        self.pieces.collect(flow, ranges, &webs.leaders);
        if self.pieces.list.is_empty() {
            return;
        }
        self.residency.reset(flow);
        demand::count_locals(ranges);
        demand::note_arguments(ranges);
        let mut fuel = Fuel::per_point(ranges, POINTS_PER_POINT);
        self.place_all(flow, ranges, 0, &mut fuel);
        if !flow.loops.is_empty() {
            let first = self.pieces.list.len();
            self.contested
                .iter()
                .for_each(|&piece| self.pieces.add_second_chances(flow, ranges, piece));
            self.place_all(flow, ranges, first, &mut fuel);
            self.settle_tentative(ranges);
        }
    }

    /// Places the pieces from the `first` on, the densest first.
    fn place_all(&mut self, flow: &Flow, ranges: &mut Ranges, first: usize, fuel: &mut Fuel) {
        let pieces = self.pieces.list.iter().zip(0u32..).skip(first);
        self.queue.clear();
        self.queue
            .extend(pieces.map(|(piece, index)| {
                u64::from(piece.density.to_bits()) << 32 | u64::from(!index)
            }));
        self.queue.sort_unstable();
        while let Some(key) = self.queue.pop().filter(|_| !fuel.is_spent()) {
            self.place(flow, ranges, self.pieces.list[!key as u32 as usize], fuel);
        }
    }

    fn place(&mut self, flow: &Flow, ranges: &mut Ranges, piece: Piece, fuel: &mut Fuel) {
        let parts = &mut self.pieces.parts[piece.parts.range()];
        let barred =
            if flow.nodes[parts[0].node].frameless { self.callee_saved } else { RegSet::EMPTY };
        let candidates = self.capacity.registers(piece.leader.class()) - barred;
        if candidates.is_empty() {
            return;
        }
        let choice = costs::choose(flow, ranges, &piece, parts, candidates, self.capacity, fuel);
        if choice.is_contested {
            self.contested.push(piece);
            // A parameter without a register would be passed through memory even to a use right
            // behind it.
            let has_params =
                || ranges.members(piece.leader).any(|value| ranges.values[value].is_param);
            if choice.conflicts * piece.load_cost > piece.loads * HOPELESS && !has_params() {
                return;
            }
            residency::decide(flow, ranges, parts, choice.reg, self.capacity, &mut self.residency);
        }
        let mut idle_in = None.into();
        for (part, index) in parts.iter().zip(piece.parts.start..) {
            let segment = &mut ranges.segments[part.id];
            if !choice.is_contested {
                (segment.planned, segment.resident_in, segment.resident_out) =
                    (choice.reg, part.live_in, part.live_out);
            }
            let is_planned = segment.planned == choice.reg;
            if is_planned {
                ranges.untouched.remove(choice.reg);
                demand::claim(ranges, part, choice.reg);
            }
            if part.idle_in != std::mem::replace(&mut idle_in, part.idle_in) && idle_in.is_some() {
                self.tentative.push(Span { start: index, end: index });
            }
            if let Some(run) = self.tentative.last_mut().filter(|_| idle_in.is_some()) {
                run.end += 1;
            }
        }
    }

    /// Confirms each claim on an idle loop that nothing has come to contest, and withdraws the
    /// others.
    fn settle_tentative(&self, ranges: &mut Ranges) {
        for run in &self.tentative {
            let parts = &self.pieces.parts[run.range()];
            let reg = ranges.segments[parts[0].id].planned;
            let is_free = |part: &Part| {
                let block = &ranges.blocks[part.node];
                !self.capacity.conflicts(block, &block.peak, reg.class()).contains(reg)
            };
            let stands = reg != Reg::NONE && parts.iter().all(is_free);
            for part in parts {
                let segment = &mut ranges.segments[part.id];
                segment.planned = if stands { reg } else { Reg::NONE };
                (segment.resident_in, segment.resident_out) = (stands, stands);
                if stands {
                    demand::claim(ranges, &Part { idle_in: None.into(), ..*part }, reg);
                }
            }
        }
    }
}
