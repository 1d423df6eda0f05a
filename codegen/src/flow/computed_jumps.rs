//! Makes the edges of computed jumps (`indirectbr`) splittable.
//!
//! Such an edge cannot be split by changing the jump, whose target is data. But if it is the only
//! such edge into its block, the block's *address* can be given to a new block instead. So this
//! pass leaves each block with at most one computed jump that leads to it.
//!
//! Jumps with the same targets, as in an interpreter, are merged into one dispatcher block. Tail
//! duplication undoes that after allocation.
//!
//! ```text
//! h1: jump *p  -> h1, h2              h1: jump d(p)
//! h2: jump *q  -> h1, h2      =>      h2: jump d(q)
//!                                     d(address): jump *address  -> h1, h2
//! ```
//!
//! Merging jumps whose targets only overlap would add paths on which values are undefined. There,
//! the jump with fewer targets compares the address with each shared one, and branches directly.

use std::cmp::Reverse;

use cranelift_entity::SecondaryMap;

use crate::mir::{Edge, Label, MachineFunction, Reg, Span, Weight};
use crate::x86::target::{self, INTEGER_CLASS, POINTER_SIZE};

/// A block that ends in a computed jump.
struct ComputedJump {
    block: Label,
    /// One for each target, sorted by target.
    edges: Vec<Edge>,
}

impl ComputedJump {
    fn new(func: &MachineFunction, block: Label) -> ComputedJump {
        let mut edges = func.block_edges(block).to_vec();
        edges.sort_by_key(|edge| edge.to);
        edges.dedup_by_key(|edge| edge.to);
        ComputedJump { block, edges }
    }

    fn targets(&self) -> impl Iterator<Item = Label> {
        self.edges.iter().map(|edge| edge.to)
    }
}

pub(super) fn make_edges_splittable(func: &mut MachineFunction) {
    let blocks: Vec<Label> =
        func.blocks.keys().filter(|&block| func.ends_in_computed_jump(block)).collect();
    if blocks.len() < 2 {
        return;
    }
    let mut jumps: Vec<_> =
        blocks.into_iter().map(|block| ComputedJump::new(func, block)).collect();
    jumps.sort_by_cached_key(|jump| (Reverse(jump.edges.len()), Vec::from_iter(jump.targets())));

    let mut has_computed_jump: SecondaryMap<Label, bool> = SecondaryMap::new();
    let mut compared_targets = Vec::new();
    for group in jumps.chunk_by(|a, b| a.targets().eq(b.targets())) {
        let block =
            if let [only] = group { only.block } else { merge_into_dispatcher(func, group) };
        let mut shared = Vec::new();
        let mut own = Vec::new();
        for edge in ComputedJump::new(func, block).edges {
            if has_computed_jump[edge.to] {
                compared_targets.push(edge.to);
                shared.push(edge);
            } else {
                has_computed_jump[edge.to] = true;
                own.push(edge);
            }
        }
        if !shared.is_empty() {
            branch_directly(func, block, &shared, &own);
        }
    }
    func.end_block();

    // An empty block could have the same address as the next, and a comparison could not tell the
    // two apart.
    compared_targets.sort_unstable();
    compared_targets.dedup();
    for block in compared_targets {
        let start = func.insts.len();
        func.insts.push(target::nop());
        func.insts.extend_from_within(func.blocks[block].insts.range());
        func.blocks[block].insts = Span::new(start, func.insts.len());
    }
}

/// Starts filling `block` again, without its computed jump. Returns the address that it jumped to.
fn reopen_without_jump(func: &mut MachineFunction, block: Label) -> Reg {
    func.end_block();
    let insts = func.blocks[block].insts.range();
    let jump = func.insts[insts.end - 1];
    let address = func.new_reg(INTEGER_CLASS, POINTER_SIZE);
    func.start_block(block);
    func.insts.extend_from_within(insts.start..insts.end - 1);
    func.push(target::fetch_jump_address(&jump, address));
    address
}

/// Sends jumps with equal targets to a new block. Its parameters are the arguments for every
/// target, and then the address.
fn merge_into_dispatcher(func: &mut MachineFunction, jumps: &[ComputedJump]) -> Label {
    let dispatcher = func.new_block();
    for jump in jumps {
        let address = reopen_without_jump(func, jump.block);
        let mut args = Vec::new();
        for edge in &jump.edges {
            args.extend_from_slice(func.args(edge));
        }
        args.push(address);
        func.jump(dispatcher, Weight::EVEN, args);
    }

    func.start_block(dispatcher);
    let mut params = Vec::new();
    for successor in jumps[0].targets() {
        let forwarded = func.copy_params(successor);
        params.extend_from_slice(&forwarded);
        func.add_edge(successor, Weight::EVEN, forwarded);
    }
    let address = func.new_reg(INTEGER_CLASS, POINTER_SIZE);
    params.push(address);
    func.set_params(dispatcher, params);
    func.push(target::computed_jump(address));
    func.end_block();
    dispatcher
}

/// Takes the `shared` edges of `block` by comparisons, and leaves its `own` to the computed jump.
fn branch_directly(func: &mut MachineFunction, block: Label, shared: &[Edge], own: &[Edge]) {
    let address = reopen_without_jump(func, block);
    for edge in shared {
        let candidate = func.remat(INTEGER_CLASS, POINTER_SIZE, target::block_address(edge.to));
        for inst in target::branch_if_equal(address, candidate, edge.to) {
            func.push(inst);
        }
        func.edges.push(*edge);
        let next = func.new_block();
        func.jump(next, Weight::EVEN, []);
        func.start_block(next);
    }
    func.push(if own.is_empty() { target::trap() } else { target::computed_jump(address) });
    func.edges.extend_from_slice(own);
}
