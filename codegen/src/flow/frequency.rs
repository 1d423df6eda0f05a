//! Static estimates of how often each block and edge runs (Wu and Larus, 1994).
//!
//! Edges come with [weights](Weight) from profiles or from their conditions. Two heuristics
//! overrule a weight that is only guessed: edges towards a trap, a cold call or a landing pad are
//! rare, and so are the exits of loops. Then, innermost loop first, the probability of going round
//! again gives each loop's trip count. A last pass over the whole function gives the frequencies:
//!
//! ```text
//! entry   1
//! loop    16        back edge taken with probability 15/16, so 1 / (1 - 15/16) trips
//! exit    1
//! ```
//!
//! Cost: each block is visited once for each loop around it, up to [`MAX_EXACT_DEPTH`].

use std::ops::Range;

use cranelift_entity::EntityRef;
use gepard_ir::refill;

use super::{CfgBlock, Loop, MachineCfg};
use crate::mir::{MachineFunction, Weight};
use crate::x86::target;

/// The weight of an edge that leaves a loop, where one that stays has 1. A loop with one exit is
/// thus taken to run 16 times: enough for it to outweigh the code around it.
const LOOP_EXIT_WEIGHT: f32 = 1.0 / 15.0;

/// The weight of an edge that always leads to a call of a `cold` function. It is below that of a
/// loop's exit.
const COLD_CALL_WEIGHT: f32 = 1.0 / 64.0;

/// The weight of an edge that always leads to `unreachable`, a trap or a landing pad. It is low
/// enough for such a block to stay cold even inside two loops.
const UNREACHABLE_WEIGHT: f32 = 1.0 / 4096.0;

/// How many levels of loops get a computed trip count. The limit keeps deep nests from taking
/// quadratic time.
const MAX_EXACT_DEPTH: u32 = 12;

/// The probability that a deeper loop goes round again, which makes two trips.
const DEEP_LOOP_REPEAT_PROBABILITY: f32 = 0.5;

/// The trip count of a loop that never seems to exit.
const MAX_TRIPS: f32 = 4096.0;

/// The bounds of frequencies. They keep sums and ratios of them away from zero and infinity.
const MIN_FREQUENCY: f32 = 1e-7;
const MAX_FREQUENCY: f32 = 1e15;

#[derive(Default)]
pub(super) struct Scratch {
    /// For each block, the factor on the guessed weights of the edges into it: 1 unless it is cold.
    block_weights: Vec<f32>,
    /// For each edge, the probability that its source takes it.
    probabilities: Vec<f32>,
    /// For each block, the trip count of the loop that it heads, or 1.
    trips: Vec<f32>,
}

/// Sets the frequencies of the blocks, edges and loops of `cfg`.
pub(super) fn estimate(func: &MachineFunction, cfg: &mut MachineCfg) {
    let mut scratch = std::mem::take(&mut cfg.frequency);
    refill(&mut scratch.block_weights, cfg.blocks.len(), 1.0);
    refill(&mut scratch.probabilities, cfg.edges.len(), 1.0);
    refill(&mut scratch.trips, cfg.blocks.len(), 1.0);

    // Backwards, so that coldness spreads to the blocks that lead only to cold ones.
    for block in cfg.blocks.keys().rev() {
        scratch.block_weights[block.index()] = scratch.block_weight(func, cfg, block);
        if cfg.successors(block).len() > 1 {
            scratch.compute_probabilities(cfg, block);
        }
    }
    for id in cfg.loops.keys().rev() {
        let repeat = scratch.repeat_probability(cfg, id);
        scratch.trips[cfg.loops[id].header.index()] = 1.0 / (1.0 - repeat).max(1.0 / MAX_TRIPS);
    }
    scratch.propagate(cfg, 0..cfg.blocks.len());
    for data in cfg.loops.values_mut() {
        data.entry_frequency =
            cfg.blocks[data.header].frequency / scratch.trips[data.header.index()];
    }
    cfg.frequency = scratch;
}

impl Scratch {
    fn block_weight(&self, func: &MachineFunction, cfg: &MachineCfg, block: CfgBlock) -> f32 {
        let data = &cfg.blocks[block];
        if data.is_landing_pad || func.block_insts(data.label).last().is_some_and(target::is_trap) {
            return UNREACHABLE_WEIGHT;
        }
        let successors = cfg.successors(block).iter();
        let weights = successors.map(|edge| self.block_weights[edge.to.index()]);
        let warmest = weights.reduce(f32::max).unwrap_or(1.0);
        if func.blocks[data.label].cold { warmest.min(COLD_CALL_WEIGHT) } else { warmest }
    }

    /// Sets the probabilities of the edges out of a block.
    fn compute_probabilities(&mut self, cfg: &MachineCfg, block: CfgBlock) {
        let edges = cfg.successors(block);
        let loop_blocks = match cfg.blocks[block].innermost_loop.expand() {
            Some(id) => cfg.loops[id].blocks(),
            None => 0..cfg.blocks.len(),
        };
        let exits_loop = |to: CfgBlock| !loop_blocks.contains(&to.index());
        let is_exit_test = edges.len() == 2 && edges.iter().any(|edge| exits_loop(edge.to));

        let probabilities = &mut self.probabilities[cfg.blocks[block].successors.range()];
        let mut total = 0.0;
        for (edge, probability) in edges.iter().zip(probabilities.iter_mut()) {
            let block_weight = self.block_weights[edge.to.index()];
            let weight = match edge.weight {
                Weight::Known(weight) => weight,
                Weight::Guessed(_) if exits_loop(edge.to) => block_weight.min(LOOP_EXIT_WEIGHT),
                // That the branch is a loop's exit test says more than its condition does.
                Weight::Guessed(_) if is_exit_test => block_weight,
                Weight::Guessed(weight) => weight * block_weight,
            };
            *probability = weight.max(MIN_FREQUENCY);
            total += *probability;
        }
        for probability in probabilities {
            *probability /= total;
        }
    }

    /// The probability that an iteration of a loop is followed by another. The trip counts of the
    /// loops inside it must be known.
    fn repeat_probability(&self, cfg: &mut MachineCfg, id: Loop) -> f32 {
        let data = cfg.loops[id];
        if data.depth > MAX_EXACT_DEPTH {
            return DEEP_LOOP_REPEAT_PROBABILITY;
        }
        self.propagate(cfg, data.blocks());
        inflow(cfg, data.header, data.blocks())
    }

    /// Sets the frequencies in a range of blocks, relative to one arrival at its first.
    fn propagate(&self, cfg: &mut MachineCfg, blocks: Range<usize>) {
        let first = blocks.start;
        for index in blocks {
            let block = CfgBlock::new(index);
            let arrivals = if index == first { 1.0 } else { inflow(cfg, block, first..index) };
            let frequency = (arrivals * self.trips[index]).clamp(MIN_FREQUENCY, MAX_FREQUENCY);
            cfg.blocks[block].frequency = frequency;
            for edge in cfg.blocks[block].successors.range() {
                cfg.edges[edge].frequency = frequency * self.probabilities[edge];
            }
        }
    }
}

/// The total frequency of the edges into `block` from a range of blocks.
#[inline]
fn inflow(cfg: &MachineCfg, block: CfgBlock, sources: Range<usize>) -> f32 {
    let edges = cfg.predecessors(block).filter(|edge| sources.contains(&edge.from.index()));
    edges.map(|edge| edge.frequency).sum()
}
