//! Block layout: the order of the blocks, and the jumps between them.
//!
//! [`merge_tails`] and [`optimize`] do the work of LLVM's `BranchFolding` and `MachineBlockPlacement`:
//!
//! 1. [`tail_merge`] lets blocks that end alike share that ending.
//! 2. Jumps to empty blocks go straight to where those lead.
//! 3. [`tail_duplicate`] copies computed jumps into their predecessors.
//! 4. [`placement`] orders the blocks so that the hottest edges fall through.
//! 5. Hot loops are aligned.
//! 6. Branches are inverted to suit the order.
//!
//! Every block keeps its final jump. Emission leaves it out if it leads to the next block.
//!
//! Needs: allocated code, with the frequency of each edge as its weight. Cost: a sort of the edges.

mod placement;
mod tail_duplicate;
mod tail_merge;

use cranelift_entity::EntityRef;
use gepard_ir::refill;

use crate::flow::MachineCfg;
use crate::mir::{Edge, Label, MachineFunction, Span};
use crate::x86::target;

/// How many empty blocks in a row a jump is threaded through. The limit also ends cycles of them.
const MAX_EMPTY_BLOCKS_SKIPPED: usize = 15;

/// How often, for each call of the function, a backward jump must be taken for its target to be
/// aligned. A rarer loop is not worth the bytes.
const MIN_ALIGNED_FREQUENCY: f32 = 0.25;

/// How many times as often as the padding a backward jump must run. The block before falls through
/// the padding, and has to execute it.
const MIN_JUMPS_PER_PADDING: f32 = 4.0;

/// The most runs of its target for each time that a backward jump is taken. A target that is nearly
/// always reached in other ways is not the top of a loop.
const MAX_RUNS_PER_JUMP: f32 = 4.0;

#[derive(Default)]
pub(crate) struct Scratch {
    /// For each block, where a jump to it should go instead.
    destinations: Vec<Label>,
    /// For each block, the number of edges into it from reachable blocks. The entry has one extra.
    predecessor_counts: Vec<u32>,
    /// For each block, how many of those edges come from blocks that are not listed yet.
    unlisted_predecessors: Vec<u32>,
    /// For each block, its position in the layout.
    positions: Vec<u32>,
    stack: Vec<Label>,
    tail_merge: tail_merge::Scratch,
    placement: placement::Scratch,
}

/// The layout for -O0: the entry, and then the order in which selection filled the blocks.
pub(crate) fn keep_order(func: &mut MachineFunction) {
    let entry = func.entry();
    func.layout.push(entry);
    func.layout.extend(func.filled.iter().filter(|&&block| block != entry));
    finish(func);
}

/// The step before [`optimize`], and the last that changes what a block computes.
pub(crate) fn merge_tails(func: &mut MachineFunction, scratch: &mut Scratch) {
    if func.blocks.len() > 1 {
        tail_merge::run(func, &mut scratch.tail_merge);
    }
}

/// Sets [`MachineFunction::layout`] so that the hot paths fall through.
pub(crate) fn optimize(func: &mut MachineFunction, cfg: &MachineCfg, scratch: &mut Scratch) {
    if func.blocks.len() == 1 {
        func.layout.push(func.entry());
        return;
    }
    skip_empty_blocks(func, &mut scratch.destinations);
    count_predecessors(func, scratch);
    list_reachable_blocks(func, cfg, scratch);
    if !func.optimize_size {
        tail_duplicate::run(func, &mut scratch.predecessor_counts);
    }
    placement::run(func, &mut scratch.placement);
    if !func.optimize_size && !cfg.loops.is_empty() {
        align_loops(func, &mut scratch.positions);
    }
    finish(func);
}

/// Redirects each jump to an empty block to where that block leads.
fn skip_empty_blocks(func: &mut MachineFunction, destinations: &mut Vec<Label>) {
    destinations.clear();
    destinations.extend(func.blocks.keys().map(|block| final_destination(func, block)));
    for block in func.blocks.keys() {
        let mut changed = false;
        for edge in &mut func.edges[func.blocks[block].edges.range()] {
            let destination = destinations[edge.to.index()];
            changed |= edge.to != destination;
            edge.to = destination;
        }
        if changed {
            func.retarget(block, |label| destinations[label.index()]);
        }
    }
}

/// The first block from `block` on that does more than jump, or that must be kept.
fn final_destination(func: &MachineFunction, mut block: Label) -> Label {
    for _ in 0..MAX_EMPTY_BLOCKS_SKIPPED {
        let Some((last, rest)) = func.block_insts(block).split_last() else { break };
        let can_skip = rest.iter().all(target::is_meta)
            && func.blocks[block].address_of.is_none()
            && block != func.frame.prologue;
        match last.jump_target() {
            Some(next) if can_skip => block = next,
            _ => break,
        }
    }
    block
}

fn count_predecessors(func: &MachineFunction, scratch: &mut Scratch) {
    let counts = refill(&mut scratch.predecessor_counts, func.blocks.len(), 0);
    counts[func.entry().index()] = 1;
    scratch.stack.push(func.entry());
    while let Some(block) = scratch.stack.pop() {
        for edge in func.block_edges(block) {
            counts[edge.to.index()] += 1;
            if counts[edge.to.index()] == 1 {
                scratch.stack.push(edge.to);
            }
        }
    }
}

/// Makes a first layout: the reachable blocks in the block order of `cfg`. A block that was added
/// since `cfg` was computed goes after its last predecessor.
fn list_reachable_blocks(func: &mut MachineFunction, cfg: &MachineCfg, scratch: &mut Scratch) {
    let is_added = |block: Label| cfg.block_of(block).is_none();
    let mut layout = std::mem::take(&mut func.layout);
    let unlisted = &mut scratch.unlisted_predecessors;
    unlisted.clone_from(&scratch.predecessor_counts);
    for data in cfg.blocks.values() {
        if scratch.predecessor_counts[data.label.index()] == 0 {
            continue;
        }
        scratch.stack.push(data.label);
        while let Some(block) = scratch.stack.pop() {
            layout.push(block);
            for edge in func.block_edges(block).iter().filter(|edge| is_added(edge.to)) {
                unlisted[edge.to.index()] -= 1;
                if unlisted[edge.to.index()] == 0 {
                    scratch.stack.push(edge.to);
                }
            }
        }
    }
    // Added blocks that form an endless loop wait for each other, and so are still missing.
    layout
        .extend(func.blocks.keys().filter(|&block| unlisted[block.index()] > 0 && is_added(block)));
    func.layout = layout;
}

/// Aligns each block that a hot jump comes back to.
fn align_loops(func: &mut MachineFunction, positions: &mut Vec<u32>) {
    refill(positions, func.blocks.len(), 0);
    for (position, block) in func.layout.iter().enumerate() {
        positions[block.index()] = position as u32;
    }
    for &block in &func.layout {
        for edge in &func.edges[func.blocks[block].edges.range()] {
            let top = positions[edge.to.index()];
            let jumps = edge.weight.value();
            let is_backward = top > 0 && top <= positions[block.index()];
            if !is_backward || jumps < MIN_ALIGNED_FREQUENCY {
                continue;
            }
            let block_before = func.layout[top as usize - 1];
            let padding_runs = frequency_towards(func.block_edges(block_before), edge.to);
            if jumps >= padding_runs * MIN_JUMPS_PER_PADDING
                && jumps * MAX_RUNS_PER_JUMP >= func.blocks[edge.to].frequency
            {
                func.blocks[edge.to].align_log2 = target::LOOP_ALIGN_LOG2;
            }
        }
    }
}

/// The total frequency of those `edges` that lead to `to`.
fn frequency_towards(edges: &[Edge], to: Label) -> f32 {
    edges.iter().filter(|edge| edge.to == to).map(|edge| edge.weight.value()).sum()
}

/// Adapts the branches to the layout, and tidies up after the blocks that it leaves out.
fn finish(func: &mut MachineFunction) {
    for position in 0..func.layout.len() {
        orient_branch(func, func.layout[position], func.layout.get(position + 1).copied());
    }
    if !func.jump_tables.is_empty() {
        clear_unused_jump_tables(func);
    }
    // A block whose address is taken needs an address even if it is unreachable.
    for block in func.blocks.keys() {
        if func.blocks[block].address_of.is_some() && func.blocks[block].insts.is_empty() {
            func.blocks[block].insts = Span::append(&mut func.insts, [target::trap()]);
            func.layout.push(block);
        }
    }
}

/// Empties the jump tables of unreachable blocks, whose entries may name blocks that are gone.
fn clear_unused_jump_tables(func: &mut MachineFunction) {
    let mut is_used = vec![false; func.jump_tables.len()];
    for &block in &func.layout {
        if let Some(table) = func.block_insts(block).last().and_then(target::jump_table) {
            is_used[table.index()] = true;
        }
    }
    for (table, targets) in &mut func.jump_tables {
        if !is_used[table.index()] {
            *targets = Span::default();
        }
    }
}

/// In a block that ends with a conditional branch and a jump, makes the jump the one that leads to
/// the `next` block. If neither does, makes it the rarer of the two.
fn orient_branch(func: &mut MachineFunction, block: Label, next: Option<Label>) {
    let data = func.blocks[block];
    let [rest @ .., jump] = &mut func.insts[data.insts.range()] else { return };
    let Some(branch) = rest.iter_mut().rfind(|inst| !target::is_meta(inst)) else { return };
    if !target::is_conditional_branch(branch) {
        return;
    }
    let (Some(taken), Some(not_taken)) = (branch.jump_target(), jump.jump_target()) else { return };
    if taken == not_taken {
        *branch = target::undefined();
        return;
    }
    if Some(not_taken) == next {
        return;
    }
    let edges = &func.edges[data.edges.range()];
    if Some(taken) == next || frequency_towards(edges, not_taken) > frequency_towards(edges, taken)
    {
        *branch = target::inverted_branch(branch, not_taken);
        *jump = target::jump(taken);
    }
}
