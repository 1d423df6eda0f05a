//! Live ranges, which compete for registers, and their spill weights.
//!
//! A range's *spill weight* is what it would cost in memory, divided by how long it would occupy a
//! register. Both are weighted by frequency. The cost alone would be the wrong priority: it would
//! let a long-lived variable of an interpreter take a register from a hundred handlers that each
//! need one briefly.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, SecondaryMap};

use crate::flow::{CfgBlock, Loop, MachineCfg};
use crate::mir::{Reg, RegSet, Span};
use crate::regalloc::cost;
use crate::regalloc::intervals::{IntervalId, LiveIntervals, ValueKind};
use crate::x86::target;

/// The price of computing an integer constant or an address again. It touches no memory, and so is
/// priced like a copy. Vector constants come from the constant pool, at the full price of a load.
const INTEGER_REMAT_PRICE: f32 = 0.4;

/// How many reloads a block with several uses is taken to need. One may serve them all, but only if
/// a register is free in between.
const RELOADS_FOR_SEVERAL_USES: f32 = 1.5;

/// How many levels of loops are searched for the outermost that does not use a range. The limit
/// keeps deep nests from taking quadratic time.
const MAX_UNUSED_LOOP_DEPTH: usize = 6;

/// Intervals that are to get one register.
///
/// Most ranges are a whole bundle. A shrink-wrapped function has separate ranges before and after
/// the prologue. A rematerialized value has a range for each loop, and so has a second chance.
#[derive(Clone, Copy)]
pub(super) struct LiveRange {
    /// The leader of its bundle.
    pub leader: Reg,
    /// Its part of [`LiveRanges::intervals`], which is in block order.
    pub intervals: Span,
    /// What its reloads would cost if it lived in memory.
    pub reload_cost: f32,
    /// What its stores would cost.
    pub store_cost: f32,
    /// The price of one reload, which is lower if it is rematerialized.
    pub reload_price: f32,
    pub spill_weight: f32,
}

/// An interval of a range. It repeats the fields that the inner loops read, so that they can run
/// over consecutive memory, and skip the [`Interval`](crate::regalloc::intervals::Interval) itself
/// when it is live through.
#[derive(Clone, Copy)]
pub(super) struct IntervalRef {
    pub id: IntervalId,
    pub block: CfgBlock,
    pub live_in: bool,
    pub live_out: bool,
    /// Whether it spans its block without a use or a definition, as most intervals do.
    pub is_live_through: bool,
    /// The outermost loop around it that neither uses nor defines the range.
    pub unused_in_loop: PackedOption<Loop>,
    /// The registers that were not free for all of it when the range chose.
    pub conflicts: RegSet,
}

#[derive(Default)]
pub(super) struct LiveRanges {
    pub list: Vec<LiveRange>,
    /// The intervals of all ranges. Entries beyond theirs are left over from earlier functions.
    pub intervals: Vec<IntervalRef>,
    /// For each leader, where the intervals of its bundle that are placed so far end.
    bundle_ends: Vec<u32>,
    /// For each loop, the stamp of the latest range that it uses or defines. A range's stamp is its
    /// index plus one.
    loop_stamps: SecondaryMap<Loop, u32>,
}

impl LiveRanges {
    /// Makes the ranges of the bundles that `leaders` represent, and of the rematerialized values
    /// that are live through loops.
    pub fn build(&mut self, cfg: &MachineCfg, live: &LiveIntervals, leaders: &[Reg]) {
        self.list.clear();
        self.loop_stamps.clear();
        self.sort_intervals_by_bundle(cfg, live, leaders);

        let mut start = 0;
        for &leader in leaders {
            let end = self.bundle_ends[leader.virtual_index()] as usize;
            let mut prologue = start;
            while prologue < end && cfg.blocks[self.intervals[prologue].block].frameless {
                prologue += 1;
            }
            for intervals in [Span::new(start, prologue), Span::new(prologue, end)] {
                if !intervals.is_empty() {
                    self.add_range(cfg, live, leader, intervals);
                }
            }
            start = end;
        }
        // The intervals of a rematerialized value cover whole loops, one after another.
        for &value in &live.remats {
            while start < self.bundle_ends[value.virtual_index()] as usize {
                let header = &cfg.blocks[self.intervals[start].block];
                let end = start + cfg.loops[header.innermost_loop.unwrap()].blocks().len();
                self.add_range(cfg, live, value, Span::new(start, end));
                start = end;
            }
        }
    }

    /// Fills [`Self::intervals`] by a counting sort. Within a bundle the frameless blocks come
    /// first, and otherwise the block order holds.
    fn sort_intervals_by_bundle(
        &mut self,
        cfg: &MachineCfg,
        live: &LiveIntervals,
        leaders: &[Reg],
    ) {
        self.bundle_ends.resize(live.values.len().max(self.bundle_ends.len()), 0);
        let mut total = 0;
        for &leader in leaders.iter().chain(&live.remats) {
            self.bundle_ends[leader.virtual_index()] = total;
            for member in live.bundle(leader) {
                total += live.values[member].global_intervals;
            }
        }
        let filler = IntervalRef {
            id: IntervalId::new(0),
            block: cfg.entry(),
            live_in: false,
            live_out: false,
            is_live_through: false,
            unused_in_loop: None.into(),
            conflicts: RegSet::EMPTY,
        };
        self.intervals.resize((total as usize).max(self.intervals.len()), filler);

        let is_shrink_wrapped = cfg.blocks[cfg.entry()].frameless;
        if is_shrink_wrapped {
            for (block, _) in cfg.blocks.iter().filter(|(_, data)| data.frameless) {
                self.place_intervals_of_block(live, block);
            }
        }
        for (block, _) in cfg.blocks.iter().filter(|(_, data)| !data.frameless) {
            self.place_intervals_of_block(live, block);
        }
    }

    #[inline(always)]
    fn place_intervals_of_block(&mut self, live: &LiveIntervals, block: CfgBlock) {
        let mut next = live.blocks[block].first_live_in;
        while let Some(id) = next.expand() {
            self.place_interval(live, id);
            next = live.intervals[id].next_live_in;
        }
        for &value in &live.definitions[live.blocks[block].definitions.range()] {
            let info = &live.values[value];
            // Parameters were on the live-in list.
            if info.kind == ValueKind::Global && !info.is_param {
                self.place_interval(live, info.first_interval.unwrap());
            }
        }
    }

    /// Appends an interval to those of its bundle.
    #[inline(always)]
    fn place_interval(&mut self, live: &LiveIntervals, id: IntervalId) {
        let interval = &live.intervals[id];
        let info = &live.values[interval.value];
        let is_definition = info.first_interval == id.into();
        let spans_block = interval.live_in && interval.live_out;
        let end = &mut self.bundle_ends[info.leader.virtual_index()];
        self.intervals[*end as usize] = IntervalRef {
            id,
            block: interval.block,
            live_in: interval.live_in,
            live_out: interval.live_out,
            is_live_through: spans_block && !interval.has_uses() && !is_definition,
            unused_in_loop: None.into(),
            conflicts: RegSet::EMPTY,
        };
        *end += 1;
    }

    /// Adds a range for each outermost loop that uses `range` but in which it got no register.
    pub fn add_second_chances(
        &mut self,
        cfg: &MachineCfg,
        live: &LiveIntervals,
        range: &LiveRange,
    ) {
        let mut start = range.intervals.start as usize;
        while start < range.intervals.end as usize {
            let rest = &self.intervals[start..range.intervals.end as usize];
            match unassigned_loop_length(cfg, live, rest) {
                Some(length) => {
                    self.add_range(cfg, live, range.leader, Span::new(start, start + length));
                    start += length;
                }
                None => start += 1,
            }
        }
    }

    /// Adds a range, computes its spill weight, and finds the loops that do not use it.
    fn add_range(&mut self, cfg: &MachineCfg, live: &LiveIntervals, leader: Reg, intervals: Span) {
        let stamp = self.list.len() as u32 + 1;
        let is_remat = live.values[leader].kind == ValueKind::Remat;
        let is_cheap = is_remat && leader.class() == target::INTEGER_CLASS;
        let reload_price = if is_cheap { INTEGER_REMAT_PRICE } else { 1.0 };
        let mut reload_cost = 0.0;
        let mut store_cost = 0.0;
        // The number of instructions that run while it is live. Never zero, since it is a divisor.
        let mut duration = f32::MIN_POSITIVE;

        // First the blocks that use or define it.
        for entry in self.intervals[intervals.range()].iter().filter(|it| !it.is_live_through) {
            let interval = &live.intervals[entry.id];
            let frequency = cfg.blocks[entry.block].frequency;
            if interval.has_uses() {
                let is_used_once = interval.first_use == interval.last_use;
                let reloads = if is_used_once { 1.0 } else { RELOADS_FOR_SEVERAL_USES };
                reload_cost += cost::memory_access(frequency) * reloads * reload_price;
            }
            if !interval.live_in {
                store_cost += cost::memory_access(frequency);
            }
            duration += frequency * (interval.end - interval.start + 1) as f32;
            for id in cfg.loops_around(entry.block) {
                if self.loop_stamps[id] == stamp {
                    break;
                }
                self.loop_stamps[id] = stamp;
            }
        }

        // Then those that it is live through. A loop that does not use it does not count towards
        // the duration, because there it will only get a register that nothing else wants.
        let mut innermost_loop = None.into();
        let mut unused_in_loop = PackedOption::default();
        for entry in self.intervals[intervals.range()].iter_mut().filter(|it| it.is_live_through) {
            let block = &cfg.blocks[entry.block];
            if block.innermost_loop != innermost_loop {
                innermost_loop = block.innermost_loop;
                unused_in_loop = None.into();
                for id in cfg.loops_around(entry.block).take(MAX_UNUSED_LOOP_DEPTH) {
                    if self.loop_stamps[id] == stamp {
                        break;
                    }
                    unused_in_loop = id.into();
                }
            }
            entry.unused_in_loop = unused_in_loop;
            if unused_in_loop.is_none() {
                let points = &live.blocks[entry.block];
                duration += block.frequency * (points.end - points.start + 1) as f32;
            }
        }

        if !is_remat {
            store_cost += frequency_of_copies_with_other_bundles(live, leader);
        }
        let spill_weight = (reload_cost + store_cost) / duration;
        self.list.push(LiveRange {
            leader,
            intervals,
            reload_cost,
            store_cost,
            reload_price,
            spill_weight,
        });
    }
}

/// If `intervals` begin at the header of a loop that uses them and in which they have no register,
/// the number of them that are in that loop.
fn unassigned_loop_length(
    cfg: &MachineCfg,
    live: &LiveIntervals,
    intervals: &[IntervalRef],
) -> Option<usize> {
    let first = &intervals[0];
    if !first.live_in || first.unused_in_loop.is_some() {
        return None;
    }
    let loop_end = cfg.loops[cfg.loop_headed_by(first.block)?].blocks().end;
    let length = intervals.partition_point(|entry| entry.block.index() < loop_end);
    let is_unassigned = |entry: &IntervalRef| live.intervals[entry.id].assigned == Reg::NONE;
    intervals[..length].iter().all(is_unassigned).then_some(length)
}

/// How often a parameter in this bundle is copied to or from another bundle. Each such copy becomes
/// a memory access if the bundle is spilled.
fn frequency_of_copies_with_other_bundles(live: &LiveIntervals, leader: Reg) -> f32 {
    let mut total = 0.0;
    for param in live.bundle(leader).filter(|&member| live.values[member].is_param) {
        for affinity in live.affinities_of(param) {
            if affinity.other.is_virtual() && live.values[affinity.other].leader != leader {
                total += affinity.frequency;
            }
        }
    }
    total
}
