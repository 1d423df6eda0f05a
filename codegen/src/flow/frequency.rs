//! How often each block and edge runs (Wu and Larus, 1994).
//!
//! Edges come with weights from profiles or from their conditions. Two things overrule a mere
//! guess: edges towards a trap, a cold call or a landing pad are rare, and so are the exits of
//! loops. Then, innermost first, each loop's chance of going round again gives its trip count, and
//! one pass over the function gives the frequencies.
//!
//! Cost: each block is visited once for each loop around it, up to [`EXACT_DEPTH`].

use std::ops::Range;

use cranelift_entity::EntityRef;
use gepard_ir::refill;

use super::{Flow, Node};
use crate::mir::{MachineFunction, Weight};
use crate::x86::Op;

/// The weight of a loop's exit, where staying has 1.
const EXIT_WEIGHT: f32 = 1.0 / 15.0;
const COLD_WEIGHT: f32 = 1.0 / 64.0;
/// The weight of an edge after which the function throws, traps or never returns.
const DOOMED_WEIGHT: f32 = 1.0 / 4096.0;

/// Loops nested deeper are taken to go round twice.
const EXACT_DEPTH: u32 = 12;
const MOST_TRIPS: f32 = 4096.0;
const FREQUENCIES: Range<f32> = 1e-7..1e15;

#[derive(Default)]
pub(super) struct Scratch {
    /// The weight of edges into each node.
    appeal: Vec<f32>,
    /// The probability of each edge.
    odds: Vec<f32>,
    /// For each node, how often it runs for each time it is reached from before.
    trips: Vec<f32>,
}

pub(super) fn estimate(func: &MachineFunction, flow: &mut Flow) {
    let mut scratch = std::mem::take(&mut flow.estimate);
    find_odds(func, flow, &mut scratch);
    refill(&mut scratch.trips, flow.nodes.len(), 1.0);
    for id in flow.loops.keys().rev() {
        let data = flow.loops[id];
        let mut again = 0.5;
        if data.depth <= EXACT_DEPTH {
            propagate(flow, data.nodes(), &scratch);
            let back = flow
                .predecessors(data.header)
                .filter(|edge| data.nodes().contains(&edge.from.index()));
            again = back.map(|edge| edge.frequency).sum();
        }
        scratch.trips[data.header.index()] = 1.0 / (1.0 - again).max(1.0 / MOST_TRIPS);
    }
    propagate(flow, 0..flow.nodes.len(), &scratch);
    for data in flow.loops.values_mut() {
        data.entry_frequency =
            flow.nodes[data.header].frequency / scratch.trips[data.header.index()];
    }
    flow.estimate = scratch;
}

fn find_odds(func: &MachineFunction, flow: &Flow, scratch: &mut Scratch) {
    refill(&mut scratch.appeal, flow.nodes.len(), 1.0);
    refill(&mut scratch.odds, flow.edges.len(), 1.0);
    for (node, data) in flow.nodes.iter().rev() {
        let edges = flow.successors(node);
        let traps = func
            .block_insts(data.label)
            .last()
            .is_some_and(|last| matches!(last.op, Op::Ud2 | Op::CheckFailed));
        let onward = edges
            .iter()
            .map(|edge| scratch.appeal[edge.to.index()])
            .reduce(f32::max)
            .unwrap_or(1.0);
        scratch.appeal[node.index()] = match () {
            () if traps || data.is_landing_pad => DOOMED_WEIGHT,
            () if func.blocks[data.label].cold => onward.min(COLD_WEIGHT),
            () => onward,
        };
        if edges.len() < 2 {
            continue;
        }
        let odds = &mut scratch.odds[data.successors.range()];
        let inside = data.innermost.map(|id| flow.loops[id].nodes()).unwrap_or(0..flow.nodes.len());
        let leaves = |to: Node| !inside.contains(&to.index());
        let exits = edges.iter().any(|edge| leaves(edge.to));
        for (edge, odds) in edges.iter().zip(odds.iter_mut()) {
            let appeal = scratch.appeal[edge.to.index()];
            *odds = match edge.weight {
                Weight::Known(weight) => weight,
                Weight::Guessed(_) if leaves(edge.to) => appeal.min(EXIT_WEIGHT),
                Weight::Guessed(_) if exits && edges.len() == 2 => appeal,
                Weight::Guessed(weight) => weight * appeal,
            }
            .max(FREQUENCIES.start);
        }
        let total: f32 = odds.iter().sum();
        odds.iter_mut().for_each(|odds| *odds /= total);
    }
}

/// Sets the frequencies in a range of nodes, relative to its first.
fn propagate(flow: &mut Flow, nodes: Range<usize>, scratch: &Scratch) {
    for node in nodes.clone().map(Node::new) {
        let before = nodes.start..node.index();
        let forward: f32 = flow
            .predecessors(node)
            .filter(|edge| before.contains(&edge.from.index()))
            .map(|edge| edge.frequency)
            .sum();
        let arrivals = if before.is_empty() { 1.0 } else { forward };
        let frequency =
            (arrivals * scratch.trips[node.index()]).clamp(FREQUENCIES.start, FREQUENCIES.end);
        flow.nodes[node].frequency = frequency;
        for index in flow.nodes[node].successors.range() {
            flow.edges[index].frequency = frequency * scratch.odds[index];
        }
    }
}
