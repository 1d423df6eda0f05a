//! Live range splitting: at which block boundaries a range is in its register, when it cannot have
//! that register everywhere.
//!
//! This answers the same question as LLVM's `SpillPlacement`. The exact answer is a minimum cut.
//! Here it is estimated from two probabilities at the entry of each block:
//!
//! - *available*: that the value arrives in the register. A forward sweep finds it.
//! - *anticipated*: that it is used before it next loses the register. A backward sweep finds it.
//!
//! Requiring the value in the register at the entry costs a reload on the edges that lack it, or
//! `1 - available`. Leaving it in memory costs a reload at the next use, or `anticipated`. The
//! cheaper wins.
//!
//! ```text
//!        b0: def v
//!      0.9 /    \ 0.1
//!        b1      b2: call        At b3, available = 0.9 and anticipated = 1.
//!          \    /                So v enters b3 in its register, and only the edge
//!        b3: use v               from b2 reloads it.
//! ```
//!
//! Neither sweep iterates. In place of the unknown probability on a back edge, both take the share
//! of uses among the loop's uses and conflicts. So a loop with a cold call keeps the value and
//! reloads it after the call, while a loop that has only conflicts spills it on entry.
//!
//! Nothing is split within a block: the local allocator evicts the value at the conflict itself.

use cranelift_entity::EntityRef;
use gepard_ir::refill;

use super::interference::{self, Capacity};
use super::ranges::IntervalRef;
use crate::flow::{CfgBlock, CfgEdge, MachineCfg};
use crate::mir::Reg;
use crate::regalloc::cost;
use crate::regalloc::intervals::LiveIntervals;

/// The price of a reload on an edge, where one at a use has the price 1. It is higher because the
/// edge may need a block of its own, and because the reload cannot become a memory operand.
const EDGE_RELOAD_PRICE: f32 = 1.2;

/// A value that is less likely than this to be used does not keep a register, even if it is
/// already there. Other ranges can make better use of it.
const MIN_ANTICIPATED: f32 = 1e-3;

/// The probability on a back edge if the loop has neither uses nor conflicts.
const NEUTRAL_PROBABILITY: f32 = 0.5;

/// For how many of the loops around a block its uses and conflicts count. The limit keeps deep
/// nests from taking quadratic time.
const MAX_LOOP_DEPTH: usize = 8;

/// Something that happens to the value within an interval.
#[derive(Clone, Copy, PartialEq, Eq)]
enum IntervalEvent {
    Nothing,
    /// It is used or defined, and so must be in a register.
    Access,
    /// It loses the register.
    Conflict,
}

/// What an interval looks like from its two ends.
#[derive(Clone, Copy)]
struct IntervalSummary {
    first: IntervalEvent,
    last: IntervalEvent,
    /// Whether the register is free at its start.
    is_free_at_start: bool,
}

/// Identifies the range being split. A table entry with another stamp is left over from an earlier
/// range, so the tables need no clearing in between.
type Stamp = u32;

/// The range at the two ends of a block.
#[derive(Clone, Copy, Default)]
struct BlockBoundary {
    /// The current stamp if the range is live in.
    live_in_stamp: Stamp,
    /// The current stamp if the range is live out.
    live_out_stamp: Stamp,
    anticipated_at_entry: f32,
    available_at_exit: f32,
    in_reg_at_entry: bool,
}

/// How often the range is used, and how often it loses the register, in one loop.
#[derive(Clone, Copy, Default)]
struct LoopProfile {
    stamp: Stamp,
    uses: f32,
    conflicts: f32,
}

impl LoopProfile {
    #[inline]
    fn add(&mut self, stamp: Stamp, uses: f32, conflicts: f32) {
        if self.stamp != stamp {
            *self = LoopProfile { stamp, uses: 0.0, conflicts: 0.0 };
        }
        self.uses += uses;
        self.conflicts += conflicts;
    }
}

#[derive(Default)]
pub(super) struct Splitter {
    stamp: Stamp,
    /// One for each interval of the range.
    summaries: Vec<IntervalSummary>,
    /// One for each block of the function.
    boundaries: Vec<BlockBoundary>,
    /// One for each loop of the function.
    loops: Vec<LoopProfile>,
    /// The sum over all loops, which stands in for a cycle that is no natural loop.
    all_loops: LoopProfile,
}

impl Splitter {
    pub(super) fn reset(&mut self, cfg: &MachineCfg) {
        self.stamp = 0;
        refill(&mut self.boundaries, cfg.blocks.len(), BlockBoundary::default());
        refill(&mut self.loops, cfg.loops.len(), LoopProfile::default());
    }

    /// Assigns `reg` to those `intervals` of a range in which it pays, and decides at which of
    /// their ends the value is in it.
    pub(super) fn split(
        &mut self,
        cfg: &MachineCfg,
        live: &mut LiveIntervals,
        intervals: &[IntervalRef],
        reg: Reg,
        capacity: Capacity,
    ) {
        self.stamp += 1;
        self.summaries.clear();
        self.summaries.extend(intervals.iter().map(|entry| summarize(live, entry, reg, capacity)));
        self.profile(cfg, live, intervals, reg);
        self.compute_anticipation(cfg, intervals);
        self.decide_entries(cfg, intervals);
        self.trim_and_assign(cfg, live, intervals, reg);
    }

    /// Marks where the range is live, and adds up its uses and conflicts in each loop.
    fn profile(
        &mut self,
        cfg: &MachineCfg,
        live: &LiveIntervals,
        intervals: &[IntervalRef],
        reg: Reg,
    ) {
        self.all_loops = LoopProfile::default();
        for (entry, summary) in intervals.iter().zip(&self.summaries) {
            let boundary = &mut self.boundaries[entry.block.index()];
            if entry.live_in {
                boundary.live_in_stamp = self.stamp;
            }
            if entry.live_out {
                boundary.live_out_stamp = self.stamp;
            }
            let block = &cfg.blocks[entry.block];
            if summary.first == IntervalEvent::Nothing || block.innermost_loop.is_none() {
                continue;
            }
            let is_used = !entry.is_live_through && live.intervals[entry.id].has_uses();
            let uses = if is_used { block.frequency } else { 0.0 };
            let conflicts = if entry.conflicts.contains(reg) { block.frequency } else { 0.0 };
            self.all_loops.add(self.stamp, uses, conflicts);
            for id in cfg.loops_around(entry.block).take(MAX_LOOP_DEPTH) {
                self.loops[id.index()].add(self.stamp, uses, conflicts);
            }
        }
    }

    /// What both sweeps assume for a back edge to `header`.
    fn back_edge_probability(&self, cfg: &MachineCfg, header: CfgBlock) -> f32 {
        let profile = match cfg.loop_headed_by(header) {
            Some(id) => self.loops[id.index()],
            None => self.all_loops,
        };
        let events = profile.uses + profile.conflicts;
        if profile.stamp == self.stamp && events > 0.0 {
            profile.uses / events
        } else {
            NEUTRAL_PROBABILITY
        }
    }

    /// The backward sweep.
    fn compute_anticipation(&mut self, cfg: &MachineCfg, intervals: &[IntervalRef]) {
        for (entry, summary) in intervals.iter().zip(&self.summaries).rev() {
            if !entry.live_in {
                continue;
            }
            let anticipated = match summary.first {
                IntervalEvent::Access => 1.0,
                IntervalEvent::Conflict => 0.0,
                IntervalEvent::Nothing => self.anticipated_at_exit(cfg, entry.block),
            };
            self.boundaries[entry.block.index()].anticipated_at_entry = anticipated;
        }
    }

    /// The average over the successors in which the range is live. In the others it does not
    /// matter where the value was.
    #[inline]
    fn anticipated_at_exit(&self, cfg: &MachineCfg, block: CfgBlock) -> f32 {
        let mut anticipated = 0.0;
        let mut total = f32::MIN_POSITIVE;
        for edge in cfg.successors(block) {
            let successor = &self.boundaries[edge.to.index()];
            if successor.live_in_stamp != self.stamp {
                continue;
            }
            let probability = if edge.is_forward() {
                successor.anticipated_at_entry
            } else {
                self.back_edge_probability(cfg, edge.to)
            };
            anticipated += edge.frequency * probability;
            total += edge.frequency;
        }
        anticipated / total
    }

    /// The forward sweep, which also makes the decision at each entry.
    fn decide_entries(&mut self, cfg: &MachineCfg, intervals: &[IntervalRef]) {
        for (entry, summary) in intervals.iter().zip(&self.summaries) {
            let index = entry.block.index();
            let mut in_reg = false;
            if entry.live_in {
                in_reg = summary.is_free_at_start && self.pays_to_enter_in_reg(cfg, entry.block);
                self.boundaries[index].in_reg_at_entry = in_reg;
            }
            if entry.live_out {
                self.boundaries[index].available_at_exit = match summary.last {
                    IntervalEvent::Access => 1.0,
                    IntervalEvent::Nothing if in_reg => 1.0,
                    IntervalEvent::Nothing | IntervalEvent::Conflict => 0.0,
                };
            }
        }
    }

    #[inline]
    fn pays_to_enter_in_reg(&self, cfg: &MachineCfg, block: CfgBlock) -> bool {
        let anticipated = self.boundaries[block.index()].anticipated_at_entry;
        anticipated > MIN_ANTICIPATED
            && anticipated > (1.0 - self.available_at_entry(cfg, block)) * EDGE_RELOAD_PRICE
    }

    /// The average over the predecessors, weighted by what a reload on each edge would cost.
    #[inline]
    fn available_at_entry(&self, cfg: &MachineCfg, block: CfgBlock) -> f32 {
        let mut available = 0.0;
        let mut total = f32::MIN_POSITIVE;
        for edge in cfg.predecessors(block) {
            let predecessor = &self.boundaries[edge.from.index()];
            let probability = if predecessor.live_out_stamp != self.stamp {
                // The edge copies the value from outside the range. It may as well copy it to the
                // register.
                1.0
            } else if edge.is_forward() {
                predecessor.available_at_exit
            } else {
                self.back_edge_probability(cfg, block)
            };
            let weight = cost::memory_access(edge.frequency);
            available += weight * probability;
            total += weight;
        }
        available / total
    }

    /// Gives the register up early wherever keeping it would lead to no use, only to blocks that
    /// expect the value in memory. Writes what remains into the intervals.
    fn trim_and_assign(
        &mut self,
        cfg: &MachineCfg,
        live: &mut LiveIntervals,
        intervals: &[IntervalRef],
        reg: Reg,
    ) {
        for (entry, summary) in intervals.iter().zip(&self.summaries).rev() {
            let boundary = self.boundaries[entry.block.index()];
            let is_expected_in_reg = |edge: &CfgEdge| {
                let successor = &self.boundaries[edge.to.index()];
                successor.live_in_stamp == self.stamp && successor.in_reg_at_entry
            };
            let at_exit = entry.live_out
                && boundary.available_at_exit > 0.0
                && cfg.successors(entry.block).iter().any(is_expected_in_reg);
            let at_entry = entry.live_in
                && boundary.in_reg_at_entry
                && (at_exit || summary.first == IntervalEvent::Access);
            if entry.live_in {
                self.boundaries[entry.block.index()].in_reg_at_entry = at_entry;
            }

            // A definition needs some register in any case, so it keeps this one if that is free.
            let has_conflict = entry.conflicts.contains(reg);
            let is_unopposed_definition = !entry.live_in && !has_conflict;
            if at_entry || at_exit || is_unopposed_definition {
                let interval = &mut live.intervals[entry.id];
                interval.assigned = reg;
                interval.has_conflict = has_conflict;
                interval.in_reg_at_entry = at_entry;
                interval.in_reg_at_exit = at_exit;
            }
        }
    }
}

#[inline]
fn summarize(
    live: &LiveIntervals,
    entry: &IntervalRef,
    reg: Reg,
    capacity: Capacity,
) -> IntervalSummary {
    use IntervalEvent::{Access, Conflict, Nothing};
    let interval = &live.intervals[entry.id];
    if !entry.conflicts.contains(reg) {
        let is_accessed = !entry.is_live_through && (interval.has_uses() || !entry.live_in);
        let event = if is_accessed { Access } else { Nothing };
        return IntervalSummary { first: event, last: event, is_free_at_start: true };
    }
    if entry.is_live_through {
        return IntervalSummary { first: Conflict, last: Conflict, is_free_at_start: false };
    }
    let conflicts = interference::locate_conflicts(live, interval, reg, capacity);
    let is_used_before = conflicts.is_free_at_start && interval.first_use <= conflicts.first;
    let is_used_after = interval.has_uses() && interval.last_use > conflicts.last;
    IntervalSummary {
        first: if is_used_before { Access } else { Conflict },
        last: if is_used_after { Access } else { Conflict },
        is_free_at_start: conflicts.is_free_at_start,
    }
}
