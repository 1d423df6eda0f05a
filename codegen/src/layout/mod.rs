//! The order of the blocks, and the jumps between them.
//!
//! Equal endings are [merged](merge), jumps to jumps are shortened, computed jumps are
//! [copied](duplicate) into their predecessors, blocks are strung into [chains](chains) along their
//! hottest edges, branches are turned so that they fall through, and hot loops are aligned.
//!
//! Needs: allocated code, with the frequency of each edge as its weight. Cost: a sort of the edges.

mod chains;
mod duplicate;
mod merge;

use cranelift_entity::EntityRef;
use gepard_ir::refill;

use crate::flow::Flow;
use crate::mir::{MachineFunction, Span};
use crate::x86::{Inst, JumpTable, Label, Op, Props, Size};

/// How many jumps in a row are followed. The cap ends cycles of empty blocks.
const JUMP_CHAIN: usize = 16;

/// A loop is aligned if it runs this often for each call, and this many times as often as the
/// padding does.
const ALIGNED_FREQUENCY: f32 = 0.25;
const ALIGNED_TRIPS: f32 = 4.0;
const LOOP_ALIGN_LOG2: u8 = 4;

#[derive(Default)]
pub(crate) struct Scratch {
    /// For each block, where a jump to it should go.
    destinations: Vec<Label>,
    /// For each block, how many edges lead to it.
    arrivals: Vec<u32>,
    stack: Vec<Label>,
    merge: merge::Scratch,
    chains: chains::Scratch,
    positions: Vec<u32>,
}

/// The quickest layout: the entry, and then the order in which the blocks were filled.
pub(crate) fn keep_order(func: &mut MachineFunction) {
    let entry = func.entry();
    func.layout.push(entry);
    func.layout.extend(func.filled.iter().filter(|&&block| block != entry));
    finish(func);
}

/// Sets [`MachineFunction::layout`] so that the hot paths fall through.
pub(crate) fn arrange(func: &mut MachineFunction, flow: &Flow, scratch: &mut Scratch) {
    if func.blocks.len() == 1 {
        return func.layout.push(func.entry());
    }
    merge::run(func, &mut scratch.merge);
    skip_empty_blocks(func, scratch);
    list_reachable(func, flow, scratch);
    if !func.optimize_size {
        duplicate::run(func, &mut scratch.arrivals);
    }
    chains::order(func, &mut scratch.chains);
    if !func.optimize_size && !flow.loops.is_empty() {
        align_loops(func, &mut scratch.positions);
    }
    finish(func);
}

fn skip_empty_blocks(func: &mut MachineFunction, scratch: &mut Scratch) {
    let onward = |block: Label| {
        let (last, rest) = func.block_insts(block).split_last()?;
        let is_empty = rest.iter().all(|inst| inst.has(Props::NOTE))
            && func.blocks[block].address_of.is_none()
            && block != func.frame.prologue;
        last.jump_target().filter(|_| is_empty)
    };
    scratch.destinations.clear();
    let follow =
        |block| std::iter::successors(Some(block), |&block| onward(block)).take(JUMP_CHAIN).last();
    scratch.destinations.extend(func.blocks.keys().filter_map(follow));
    for block in func.blocks.keys() {
        let mut changed = false;
        for edge in &mut func.edges[func.blocks[block].edges.range()] {
            let to = scratch.destinations[edge.to.index()];
            changed |= std::mem::replace(&mut edge.to, to) != to;
        }
        if changed {
            func.retarget(block, |label| scratch.destinations[label.index()]);
        }
    }
}

/// Lists the reachable blocks in flow order, each added one behind its last predecessor, and counts
/// the edges into them.
fn list_reachable(func: &mut MachineFunction, flow: &Flow, scratch: &mut Scratch) {
    let arrivals = refill(&mut scratch.arrivals, func.blocks.len(), 0);
    arrivals[0] = 1;
    scratch.stack.push(func.entry());
    while let Some(block) = scratch.stack.pop() {
        for edge in func.block_edges(block) {
            arrivals[edge.to.index()] += 1;
            if arrivals[edge.to.index()] == 1 {
                scratch.stack.push(edge.to);
            }
        }
    }
    let (mut layout, waiting) = (std::mem::take(&mut func.layout), &mut scratch.positions);
    waiting.clear();
    waiting.extend_from_slice(arrivals);
    for node in flow.nodes.values().filter(|node| arrivals[node.label.index()] > 0) {
        scratch.stack.push(node.label);
        while let Some(block) = scratch.stack.pop() {
            layout.push(block);
            for edge in func.block_edges(block).iter().filter(|edge| flow.node(edge.to).is_none()) {
                waiting[edge.to.index()] -= 1;
                scratch.stack.extend((waiting[edge.to.index()] == 0).then_some(edge.to));
            }
        }
    }
    // What is left is an endless loop of added blocks, and the blocks that wait for it.
    layout.extend(
        func.blocks
            .keys()
            .filter(|&block| waiting[block.index()] > 0 && flow.node(block).is_none()),
    );
    func.layout = layout;
}

/// Aligns each block to which hot jumps come back.
fn align_loops(func: &mut MachineFunction, positions: &mut Vec<u32>) {
    refill(positions, func.blocks.len(), 0);
    func.layout.iter().zip(0..).for_each(|(block, position)| positions[block.index()] = position);
    for &block in &func.layout {
        for edge in &func.edges[func.blocks[block].edges.range()] {
            let (position, frequency) = (positions[edge.to.index()], edge.weight.value());
            if position == 0 || position > positions[block.index()] || frequency < ALIGNED_FREQUENCY
            {
                continue;
            }
            let before = func.blocks[func.layout[position as usize - 1]].edges;
            let falling = func.edges[before.range()].iter().filter(|other| other.to == edge.to);
            let padding: f32 = falling.map(|other| other.weight.value()).sum();
            if frequency >= padding * ALIGNED_TRIPS
                && frequency * ALIGNED_TRIPS >= func.blocks[edge.to].frequency
            {
                func.blocks[edge.to].align_log2 = LOOP_ALIGN_LOG2;
            }
        }
    }
}

/// Turns the branches, and tidies up after the blocks that were left out.
fn finish(func: &mut MachineFunction) {
    for position in 0..func.layout.len() {
        turn_branch(func, func.layout[position], func.layout.get(position + 1).copied());
    }
    if !func.jump_tables.is_empty() {
        let mut used = vec![false; func.jump_tables.len()];
        let last_insts = func.layout.iter().filter_map(|&block| func.block_insts(block).last());
        last_insts
            .filter(|last| last.op == Op::JmpTable)
            .for_each(|last| used[last.imm as usize] = true);
        for index in (0..used.len()).filter(|&index| !used[index]) {
            func.jump_tables[JumpTable::new(index)] = Span::default();
        }
    }
    for block in func.blocks.keys() {
        if func.blocks[block].address_of.is_some() && func.blocks[block].insts.is_empty() {
            func.blocks[block].insts =
                Span::append(&mut func.insts, [Inst::new(Op::Ud2, Size::S64)]);
            func.layout.push(block);
        }
    }
}

/// Makes the final `jmp` the one to the next block, which emission drops, or else the rarer of the
/// two.
fn turn_branch(func: &mut MachineFunction, block: Label, next: Option<Label>) {
    let data = func.blocks[block];
    let [rest @ .., jump] = &mut func.insts[data.insts.range()] else { return };
    let Some(branch) =
        rest.iter_mut().rfind(|inst| !inst.has(Props::NOTE)).filter(|inst| inst.op == Op::Jcc)
    else {
        return;
    };
    let (Some(taken), Some(otherwise)) = (branch.jump_target(), jump.jump_target()) else { return };
    let edges = &func.edges[data.edges.range()];
    let frequency =
        |to| edges.iter().filter(|edge| edge.to == to).map(|edge| edge.weight.value()).sum::<f32>();
    if taken == otherwise {
        *branch = Inst::new(Op::Undef, Size::S32);
    } else if Some(taken) == next
        || (Some(otherwise) != next && frequency(otherwise) > frequency(taken))
    {
        (*branch, *jump) = (Inst::branch(branch.cond().inverted(), otherwise), Inst::jump(taken));
    }
}
