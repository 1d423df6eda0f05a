//! What each register would cost a piece.

use super::super::ranges::{Fuel, MOVE_COST, Ranges, SIZE_COST};
use super::demand::{self, Capacity};
use super::pieces::{Part, Piece};
use crate::flow::Flow;
use crate::x86::{Reg, RegSet};

/// The price of the first use of a callee-saved register. It is below that of a push and a pop
/// because later pieces share it, and because estimated frequencies fall too fast with the depth of
/// branches.
const CALLEE_SAVED_COST: f32 = 0.07;

/// The best register for a piece.
pub(super) struct Choice {
    pub reg: Reg,
    /// Whether any part has a conflict with it.
    pub is_contested: bool,
    /// How often the piece would lose it.
    pub conflicts: f32,
}

/// Chooses among `candidates`, and leaves each part's conflicts in it.
pub(super) fn choose(
    flow: &Flow,
    ranges: &Ranges,
    piece: &Piece,
    parts: &mut [Part],
    candidates: RegSet,
    capacity: Capacity,
    fuel: &mut Fuel,
) -> Choice {
    let class = piece.leader.class();
    let (mut conflicts, mut other) = (Tally::default(), Tally::default());
    let (mut contested, mut arriving, mut hottest) = (RegSet::EMPTY, RegSet::EMPTY, 0.0f32);
    for part in parts {
        let (node, block) = (&flow.nodes[part.node], &ranges.blocks[part.node]);
        if part.is_passive {
            part.conflicts = capacity.conflicts(block, &block.peak, class);
            // Giving way to another value is paid for where that one starts, not in each block that
            // it lasts, and giving way in an idle loop is paid for on the way in.
            let lasting =
                (block.through | block.peak.claimed) - block.starting - block.peak.clobbered;
            let frequency =
                part.idle_in.map(|id| flow.loops[id].entry_frequency.min(node.frequency));
            conflicts
                .add(part.conflicts - lasting, frequency.unwrap_or(node.frequency) + SIZE_COST);
        } else {
            let peak = demand::peak(ranges, &ranges.segments[part.id], fuel);
            part.conflicts = capacity.conflicts(block, &peak, class);
            conflicts.add(part.conflicts, node.frequency + SIZE_COST);
            other.add(
                (peak.hinted & candidates) - part.conflicts,
                (node.frequency + SIZE_COST) * MOVE_COST * 0.5,
            );
            if let Some(innermost) = node.innermost.expand() {
                other.add(
                    block.tentative & candidates,
                    flow.loops[innermost].entry_frequency.min(node.frequency) * 0.25,
                );
            }
            hottest = hottest.max(node.frequency);
        }
        contested |= part.conflicts;
        arriving |= block.arriving;
    }
    other.add(ranges.untouched & candidates, CALLEE_SAVED_COST);
    other.add(arriving & candidates, (hottest.min(1.0) + SIZE_COST) * MOVE_COST * 0.25);
    let (conflicts, mut costs) = (conflicts.finish(), other.finish());
    credit_affinities(ranges, piece.leader, hottest, &mut costs);
    for (cost, conflicts) in costs.iter_mut().zip(conflicts) {
        // Conflicts never cost more than living in memory does, but fewer are better even then.
        *cost += lesser(conflicts * piece.load_cost, piece.loads)
            + lesser(conflicts, piece.stores)
            + lesser(conflicts, 1e3) * 1e-3;
    }
    let cost = |reg: Reg| costs[reg.number() as usize];
    let cheaper = |best: Reg, reg: Reg| if cost(reg) < cost(best) { reg } else { best };
    let reg = candidates.iter().reduce(cheaper).unwrap_or(Reg::NONE);
    Choice {
        reg,
        is_contested: contested.contains(reg),
        conflicts: conflicts[reg.number() as usize],
    }
}

/// `min` without its care for NaN, which costs several instructions.
#[inline]
fn lesser(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

/// Credits each register with the copies that it would save, none of which runs more often than the
/// `hottest` block.
fn credit_affinities(ranges: &Ranges, leader: Reg, hottest: f32, costs: &mut [f32; 16]) {
    for value in ranges.members(leader) {
        for affinity in ranges.affinities_of(value) {
            let reg = match affinity.other {
                other if other.is_virtual() => {
                    ranges.segments[ranges.values[other].segments.unwrap()].planned
                }
                other => other,
            };
            if reg.is_physical() {
                costs[reg.number() as usize] -=
                    (lesser(affinity.frequency, hottest) + SIZE_COST) * MOVE_COST;
            }
        }
    }
}

/// A sum for each register of one class. Amounts for the same registers in a row are added up
/// first.
#[derive(Default)]
struct Tally {
    sums: [[f32; 4]; 4],
    regs: RegSet,
    amount: f32,
}

/// The bits of each nibble, as factors.
static LANES: [[f32; 4]; 16] = {
    let (mut lanes, mut index) = ([[0.0; 4]; 16], 0);
    while index < 64 {
        lanes[index / 4][index % 4] = ((index / 4) >> (index % 4) & 1) as f32;
        index += 1;
    }
    lanes
};

impl Tally {
    #[inline]
    fn add(&mut self, regs: RegSet, amount: f32) {
        if regs == self.regs {
            self.amount += amount;
        } else if !regs.is_empty() {
            self.flush();
            (self.regs, self.amount) = (regs, amount);
        }
    }

    #[inline]
    fn flush(&mut self) {
        let numbers = self.regs.0 | self.regs.0 >> 16;
        for (nibble, sums) in self.sums.iter_mut().enumerate() {
            let lanes = LANES[(numbers >> (4 * nibble) & 15) as usize];
            *sums = std::array::from_fn(|lane| sums[lane] + lanes[lane] * self.amount);
        }
    }

    fn finish(mut self) -> [f32; 16] {
        self.flush();
        std::array::from_fn(|number| self.sums[number / 4][number % 4])
    }
}
