//! Stack coloring: slots that are never live at the same time share their memory.
//!
//! A slot's lifetime is approximated by one interval of the block order. That makes sharing a
//! coloring of intervals, which takes one sweep, as in linear scan:
//!
//! ```text
//! a  |=======|
//! b      |==========|            c starts after a has ended, and so takes its memory
//! c            |========|
//! ```
//!
//! [`SlotColoring`] is the sweep, which serves for spill slots too. [`share_locals`] finds the
//! intervals of local variables: each covers whatever can be reached from a `lifetime.start`
//! without passing a `lifetime.end`. It gives up on the remaining variables when its fuel is spent.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cranelift_entity::EntityRef;
use gepard_ir::refill;

use crate::flow::{CfgBlock, MachineCfg};
use crate::mir::{Frame, Lifetime, MachineFunction, Span, StackSlot};

/// How many blocks and edges the search for lifetimes may visit, for each block and marker of the
/// function. It keeps many long-lived variables from taking quadratic time.
const FUEL_PER_ITEM: usize = 32;

/// How many of the most recently freed slots are searched for the best fit. It trades the size of
/// the frame against quadratic time.
const MAX_FIT_CANDIDATES: usize = 16;

/// A slot, and the interval in which it is live.
#[derive(Clone, Copy)]
struct LiveSlot {
    slot: StackSlot,
    lifetime: Span,
}

/// Memory that is in use, ordered by when it becomes free.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct BusySlot {
    until: u32,
    owner: StackSlot,
}

/// Decides which slots share memory. The first slot to use some memory is its *owner*.
#[derive(Default)]
pub(crate) struct SlotColoring {
    slots: Vec<LiveSlot>,
    busy: BinaryHeap<Reverse<BusySlot>>,
    /// The owners whose memory is free at the current point of the sweep.
    free: Vec<StackSlot>,
}

impl SlotColoring {
    pub fn add(&mut self, slot: StackSlot, lifetime: Span) {
        self.slots.push(LiveSlot { slot, lifetime });
    }

    /// Shares the memory of the slots that were added, and forgets them.
    pub fn apply(&mut self, frame: &mut Frame) {
        self.slots.sort_unstable_by_key(|it| (it.lifetime.start, it.slot));
        for LiveSlot { slot, lifetime } in self.slots.drain(..) {
            while let Some(&Reverse(earliest)) = self.busy.peek()
                && earliest.until <= lifetime.start
            {
                self.free.push(earliest.owner);
                self.busy.pop();
            }
            let mut owner = slot;
            if let Some(index) = best_fit(frame, &self.free, slot) {
                owner = self.free.swap_remove(index);
                frame.slots[slot].shares = Some(owner);
                let needed = frame.slots[slot];
                let memory = &mut frame.slots[owner];
                memory.size = memory.size.max(needed.size);
                memory.align = memory.align.max(needed.align);
            }
            self.busy.push(Reverse(BusySlot { until: lifetime.end, owner }));
        }
        self.busy.clear();
        self.free.clear();
    }
}

/// The position in `free` of the owner whose size is closest to that of `slot`.
fn best_fit(frame: &Frame, free: &[StackSlot], slot: StackSlot) -> Option<usize> {
    let needed = &frame.slots[slot];
    let recent = (0..free.len()).rev().take(MAX_FIT_CANDIDATES);
    // A slot with another hazard is in the wrong part of a protected frame.
    let suitable = recent.filter(|&index| frame.slots[free[index]].hazard == needed.hazard);
    suitable.min_by_key(|&index| frame.slots[free[index]].size.abs_diff(needed.size))
}

/// A lifetime marker in a reachable block.
#[derive(Clone, Copy)]
struct TimedMarker {
    slot: StackSlot,
    block: CfgBlock,
    kind: Lifetime,
    /// Its position in the sequence of all markers and block starts, in block order.
    time: u32,
}

#[derive(Default)]
pub(crate) struct Scratch {
    coloring: SlotColoring,
    markers: Vec<TimedMarker>,
    search: LifetimeSearch,
}

#[derive(Default)]
struct LifetimeSearch {
    /// The time at which each block starts, and then the time at which the last ends.
    block_times: Vec<u32>,
    /// For each block, the latest slot that was found live into it.
    live_in: Vec<Option<StackSlot>>,
    /// The blocks that the current slot is live out of, and whose successors are still to do.
    worklist: Vec<CfgBlock>,
    /// How many more blocks and edges may be visited.
    fuel: usize,
}

/// Shares the slots of local variables according to their lifetime markers.
pub(crate) fn share_locals(func: &mut MachineFunction, cfg: &MachineCfg, scratch: &mut Scratch) {
    let frame = &mut func.frame;
    // Two markers are a single variable. And after a second return from `setjmp`, a variable may be
    // live again although no path leads there.
    if frame.lifetimes.len() <= 2 || frame.calls_returns_twice {
        return;
    }
    let Scratch { coloring, markers, search } = scratch;
    markers.clear();
    for marker in &frame.lifetimes {
        if let Some(block) = cfg.block_of(marker.block) {
            markers.push(TimedMarker { slot: marker.slot, block, kind: marker.kind, time: 0 });
        }
    }
    // Both sorts are stable, so each slot's markers end up in the order of their times.
    markers.sort_by_key(|marker| marker.block);
    assign_times(cfg, markers, &mut search.block_times);
    markers.sort_by_key(|marker| marker.slot);

    refill(&mut search.live_in, cfg.blocks.len(), None);
    search.fuel = FUEL_PER_ITEM * (cfg.blocks.len() + markers.len());
    for markers_of_slot in markers.chunk_by(|a, b| a.slot == b.slot) {
        let slot = markers_of_slot[0].slot;
        let ever_starts = markers_of_slot.iter().any(|marker| marker.kind == Lifetime::Start);
        if slot.index() < Frame::FIXED_SLOTS || !ever_starts {
            continue;
        }
        let lifetime = search.lifetime(cfg, markers_of_slot);
        if let Some(lifetime) = lifetime {
            coloring.add(slot, lifetime);
        }
    }
    coloring.apply(frame);
}

/// Numbers the starts of the blocks and the `markers`, which are sorted by block.
fn assign_times(cfg: &MachineCfg, markers: &mut [TimedMarker], block_times: &mut Vec<u32>) {
    block_times.clear();
    let mut time = 0;
    let mut next = 0;
    for block in cfg.blocks.keys() {
        block_times.push(time);
        time += 1;
        while next < markers.len() && markers[next].block == block {
            markers[next].time = time;
            time += 1;
            next += 1;
        }
    }
    block_times.push(time);
}

impl LifetimeSearch {
    /// The interval in which the slot with these markers is live, unless the fuel runs out.
    fn lifetime(&mut self, cfg: &MachineCfg, markers: &[TimedMarker]) -> Option<Span> {
        let slot = markers[0].slot;
        let mut lifetime = Span { start: markers[0].time, end: markers[markers.len() - 1].time };
        self.worklist.clear();
        for markers_of_block in markers.chunk_by(|a, b| a.block == b.block) {
            let last = markers_of_block[markers_of_block.len() - 1];
            if last.kind == Lifetime::Start {
                self.worklist.push(last.block);
            }
        }
        while let Some(block) = self.worklist.pop() {
            self.fuel = self.fuel.checked_sub(1 + cfg.successors(block).len())?;
            lifetime.end = lifetime.end.max(self.block_times[block.index() + 1]);
            for edge in cfg.successors(block) {
                if self.live_in[edge.to.index()] == Some(slot) {
                    continue;
                }
                self.live_in[edge.to.index()] = Some(slot);
                lifetime.start = lifetime.start.min(self.block_times[edge.to.index()]);
                // In a block with markers, the last of them has decided whether it is live out.
                if markers.binary_search_by_key(&edge.to, |marker| marker.block).is_err() {
                    self.worklist.push(edge.to);
                }
            }
        }
        Some(lifetime)
    }
}
