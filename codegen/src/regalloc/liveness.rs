//! Liveness across blocks, by path exploration (Brandner and others, 2011).
//!
//! In SSA form a value is live exactly on the paths from its definition to its uses. So for one
//! value at a time, this walks up the predecessors from each block that uses it, and stops at the
//! definition. No bit sets and no iteration to a fixed point are needed.
//!
//! ```text
//!        b0: v = ...             after the block scan     afterwards
//!          /      \              b0  defined              defined, live out
//!        b1        b2            b1                       live through
//!        |                       b2
//!        b3: use v               b3  used                 live in, used
//! ```
//!
//! A rematerialized value has no definition to walk to. It is made live throughout the loops that
//! use it often, so that the global assignment can keep it in a register there. That has the effect
//! of hoisting it out of the loop, but only if a register is to spare.
//!
//! Cost: the number of intervals made, which is quadratic when many values cross many blocks. Gives
//! up on [sparse](is_sparse) values, and on all that remain when its fuel is spent. Those are
//! [spilled everywhere](ValueKind::SpilledEverywhere).

use cranelift_entity::EntityRef;
use gepard_ir::refill;

use super::fuel::Fuel;
use super::intervals::{Interval, IntervalId, LiveIntervals, ValueKind};
use crate::flow::{CfgBlock, Loop, MachineCfg};
use crate::mir::{MachineFunction, Reg};
use crate::x86::target;

/// How many edges may be walked for each instruction. It bounds the number of intervals too, and
/// so trades time and memory on huge functions against the quality of their code.
const FUEL_PER_INSTRUCTION: usize = 24;

/// A value is sparse if it spans more blocks than this for each block that mentions it. Tracking it
/// through them takes an interval each, and saves at most one reload.
const SPARSE_BLOCKS_PER_USE: usize = 256;

/// The fraction of a loop's iterations that must use a rematerialized value for it to be worth a
/// register throughout the loop.
const HOIST_MIN_ITERATION_SHARE: f32 = 0.25;

/// How many times a block must use it for each entry of the loop. Hoisting computes it once for
/// each entry, so anything near 1 gains nothing.
const HOIST_MIN_USES_PER_ENTRY: f32 = 1.5;

/// A value's interval in some block.
#[derive(Clone, Copy)]
struct Visit {
    value: Reg,
    interval: IntervalId,
}

#[derive(Default)]
pub(super) struct Scratch {
    /// For each block, the latest value that was found live there. Comparing with the current
    /// value saves clearing the table between values.
    visits: Vec<Visit>,
    /// The blocks that the current value is live into, and whose predecessors are still to do.
    worklist: Vec<CfgBlock>,
    /// The loops that use the current rematerialized value often.
    hot_loops: Vec<Loop>,
}

pub(super) fn run(
    func: &MachineFunction,
    cfg: &MachineCfg,
    live: &mut LiveIntervals,
    scratch: &mut Scratch,
) {
    let unvisited = Visit { value: Reg::NONE, interval: IntervalId::new(0) };
    refill(&mut scratch.visits, cfg.blocks.len(), unvisited);
    let mut fuel = Fuel::per_instruction(FUEL_PER_INSTRUCTION, live);

    let mut globals = std::mem::take(&mut live.globals);
    globals.clone_from(&live.definitions);
    // If the fuel may run out, spend it on the short ranges. Spilling a long one hurts least.
    if !fuel.covers(globals.len() * cfg.blocks.len()) {
        for &value in &globals {
            if is_sparse(cfg, live, value) {
                spill_everywhere(live, value);
            }
        }
        globals.retain(|&value| live.values[value].kind == ValueKind::Global);
        globals.sort_by_cached_key(|&value| blocks_spanned(live, value));
    }
    let mut extended = 0;
    while extended < globals.len() && !fuel.is_spent() {
        scratch.extend_to_definition(cfg, live, globals[extended], &mut fuel);
        extended += 1;
    }
    for value in globals.drain(extended..) {
        spill_everywhere(live, value);
    }
    live.globals = globals;

    if cfg.loops.is_empty() {
        return;
    }
    for index in 0..live.remats.len() {
        let value = live.remats[index];
        let is_free = func.remat_inst(value).is_some_and(target::is_undefined);
        if !is_free && !fuel.is_spent() {
            scratch.extend_over_hot_loops(cfg, live, value, &mut fuel);
        }
    }
}

/// The distance from a value's definition to its last use, in blocks of the block order.
fn blocks_spanned(live: &LiveIntervals, value: Reg) -> usize {
    let first = live.defining_interval(value).block;
    let last = live.intervals_of(value).last().map_or(first, |interval| interval.block);
    last.index() - first.index()
}

/// Whether a value lives so long and is used so rarely that a register would be wasted on it, and
/// has no block parameter that it should share a slot with.
fn is_sparse(cfg: &MachineCfg, live: &LiveIntervals, value: Reg) -> bool {
    let is_outside_loops =
        |interval: &Interval| cfg.blocks[interval.block].innermost_loop.is_none();
    let is_param = |other: Reg| other.is_virtual() && live.values[other].is_param;
    blocks_spanned(live, value) > SPARSE_BLOCKS_PER_USE * live.intervals_of(value).count()
        && live.intervals_of(value).all(is_outside_loops)
        && !is_param(value)
        && !live.affinities_of(value).any(|affinity| is_param(affinity.other))
}

fn spill_everywhere(live: &mut LiveIntervals, value: Reg) {
    live.values[value].kind = ValueKind::SpilledEverywhere;
    // If it is a parameter, it arrives in its slot.
    let definition = live.values[value].first_interval.unwrap();
    live.intervals[definition].live_in = false;
}

impl Scratch {
    /// Makes a global value live on every path from its definition to a use.
    fn extend_to_definition(
        &mut self,
        cfg: &MachineCfg,
        live: &mut LiveIntervals,
        value: Reg,
        fuel: &mut Fuel,
    ) {
        let definition = live.values[value].first_interval.unwrap();
        if live.values[value].is_param {
            make_live_in(live, definition);
        }

        // It is live into every other block that uses it.
        let mut scanned = 0;
        let mut next = Some(definition);
        while let Some(id) = next {
            let Interval { block, next_of_value, .. } = live.intervals[id];
            self.visits[block.index()] = Visit { value, interval: id };
            if id != definition {
                make_live_in(live, id);
                self.worklist.push(block);
            }
            scanned += 1;
            next = next_of_value.expand();
        }

        // So it is live out of their predecessors, and through those that do not mention it.
        let intervals_before = live.intervals.len();
        while let Some(block) = self.worklist.pop() {
            fuel.burn(cfg.predecessor_count(block));
            for edge in cfg.predecessors(block) {
                if let Some(id) = self.interval_in(edge.from, value) {
                    make_live_out(live, id);
                } else {
                    self.add_live_through(live, value, edge.from);
                    self.worklist.push(edge.from);
                }
            }
        }
        let added = live.intervals.len() - intervals_before;
        live.values[value].global_intervals = scanned + added as u32;
    }

    /// Makes a rematerialized value live in all blocks of the loops that use it often.
    fn extend_over_hot_loops(
        &mut self,
        cfg: &MachineCfg,
        live: &mut LiveIntervals,
        value: Reg,
        fuel: &mut Fuel,
    ) {
        self.hot_loops.clear();
        let mut next = live.values[value].first_interval;
        while let Some(id) = next.expand() {
            let Interval { block, next_of_value, .. } = live.intervals[id];
            self.visits[block.index()] = Visit { value, interval: id };
            if let Some(innermost) = cfg.blocks[block].innermost_loop.expand()
                && cfg.blocks[block].frequency >= hoisting_threshold(cfg, innermost)
            {
                self.hot_loops.push(innermost);
            }
            next = next_of_value;
        }

        // Outer loops sort first, and cover those inside them.
        self.hot_loops.sort_unstable();
        let mut covered_until = 0;
        for index in 0..self.hot_loops.len() {
            let blocks = cfg.loops[self.hot_loops[index]].blocks();
            if blocks.start < covered_until {
                continue;
            }
            covered_until = blocks.end;
            fuel.burn(blocks.len());
            live.values[value].global_intervals += blocks.len() as u32;
            for block in blocks.map(CfgBlock::new) {
                if let Some(id) = self.interval_in(block, value) {
                    make_live_out(live, id);
                    make_live_in(live, id);
                } else {
                    self.add_live_through(live, value, block);
                }
            }
        }
    }

    /// The current value's interval in a block, if it has one yet.
    #[inline(always)]
    fn interval_in(&self, block: CfgBlock, value: Reg) -> Option<IntervalId> {
        let visit = self.visits[block.index()];
        (visit.value == value).then_some(visit.interval)
    }

    /// Gives `value` an interval that covers a whole block in which it had none.
    #[inline(always)]
    fn add_live_through(&mut self, live: &mut LiveIntervals, value: Reg, block: CfgBlock) {
        let info = &mut live.blocks[block];
        // It goes second in the value's list, because the defining interval must stay first.
        let first = live.values[value].first_interval.unwrap();
        let id = live.intervals.push(Interval {
            live_in: true,
            live_out: true,
            next_of_value: live.intervals[first].next_of_value,
            next_live_in: info.first_live_in,
            ..Interval::new(value, block, info.start..info.end)
        });
        live.intervals[first].next_of_value = id.into();
        info.first_live_in = id.into();
        self.visits[block.index()] = Visit { value, interval: id };
    }
}

/// How often a block of this loop must run for its rematerialized values to be hoisted.
fn hoisting_threshold(cfg: &MachineCfg, id: Loop) -> f32 {
    let iterations = cfg.blocks[cfg.loops[id].header].frequency;
    let entries = cfg.loops[id].entry_frequency;
    (iterations * HOIST_MIN_ITERATION_SHARE).max(entries * HOIST_MIN_USES_PER_ENTRY)
}

/// Extends an interval to the start of its block, and puts it on the block's live-in list.
#[inline]
fn make_live_in(live: &mut LiveIntervals, id: IntervalId) {
    let interval = &mut live.intervals[id];
    let block = &mut live.blocks[interval.block];
    interval.start = block.start;
    interval.live_in = true;
    interval.next_live_in = block.first_live_in;
    block.first_live_in = id.into();
}

/// Extends an interval to the end of its block.
#[inline]
fn make_live_out(live: &mut LiveIntervals, id: IntervalId) {
    let interval = &mut live.intervals[id];
    interval.end = live.blocks[interval.block].end;
    interval.live_out = true;
}
