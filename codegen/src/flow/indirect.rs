//! Leaves each block with at most one computed jump that leads to it.
//!
//! An edge of a computed jump cannot be split by changing the jump. But if it is the only such edge
//! into its target, the target's *address* can move to a new block instead, and so every edge can
//! take code.
//!
//! Jumps with the same targets, as in an interpreter, are funnelled through one, which layout later
//! copies back. Funnelling others would add paths on which values are undefined, so where their
//! targets overlap, the jump with fewer compares the address and branches directly.

use std::cmp::Reverse;

use cranelift_entity::SecondaryMap;

use crate::mir::{Edge, MachineFunction, Span, Weight};
use crate::x86::{Address, Cond, Form, Inst, Label, Op, Reg, RegClass, RelocTarget, Size};

/// A block that ends in a computed jump, and its edges by rising target.
struct Jump {
    block: Label,
    edges: Vec<Edge>,
}

impl Jump {
    fn new(func: &MachineFunction, block: Label) -> Jump {
        let mut edges = func.block_edges(block).to_vec();
        edges.sort_by_key(|edge| edge.to);
        edges.dedup_by_key(|edge| edge.to);
        Jump { block, edges }
    }

    fn targets(&self) -> impl Iterator<Item = Label> {
        self.edges.iter().map(|edge| edge.to)
    }
}

pub(super) fn separate_jumps(func: &mut MachineFunction) {
    let is_computed =
        |&block: &Label| func.block_insts(block).last().is_some_and(Inst::is_computed_jump);
    let blocks: Vec<Label> = func.blocks.keys().filter(is_computed).collect();
    if blocks.len() < 2 {
        return;
    }
    let mut jumps: Vec<Jump> = blocks.into_iter().map(|block| Jump::new(func, block)).collect();
    jumps
        .sort_by_cached_key(|jump| (Reverse(jump.edges.len()), jump.targets().collect::<Vec<_>>()));
    let mut taken: SecondaryMap<Label, bool> = SecondaryMap::new();
    let mut compared = Vec::new();
    for group in jumps.chunk_by(|a, b| a.targets().eq(b.targets())) {
        let block = if let [only] = group { only.block } else { funnel(func, group) };
        let (shared, own): (Vec<Edge>, _) =
            Jump::new(func, block).edges.into_iter().partition(|edge| taken[edge.to]);
        own.iter().for_each(|edge| taken[edge.to] = true);
        if !shared.is_empty() {
            branch_directly(func, block, &shared, &own);
            compared.extend(shared.iter().map(|edge| edge.to));
        }
    }
    func.end_block();
    compared.sort_unstable();
    compared.dedup();
    // An empty block could share its address with the next, and then the comparison could not tell
    // them apart.
    for block in compared {
        let (insts, start) = (func.blocks[block].insts.range(), func.insts.len());
        func.insts.push(Inst::new(Op::Nop, Size::S32));
        func.insts.extend_from_within(insts);
        func.blocks[block].insts = Span::new(start, func.insts.len());
    }
}

/// Starts `block` again without its computed jump, and returns the address that it jumped to.
fn reopen(func: &mut MachineFunction, block: Label) -> Reg {
    func.end_block();
    let insts = func.blocks[block].insts.range();
    let address = func.new_reg(RegClass::General, Size::S64);
    let mut fetch = func.insts[insts.end - 1].dst(address);
    fetch.op = if fetch.form() == Form::Reg { Op::Copy } else { Op::Mov };
    func.start_block(block);
    func.insts.extend_from_within(insts.start..insts.end - 1);
    func.push(fetch);
    address
}

/// Sends the jumps to a new block that takes the address and the arguments for every target.
fn funnel(func: &mut MachineFunction, jumps: &[Jump]) -> Label {
    let dispatcher = func.new_block();
    for jump in jumps {
        let address = reopen(func, jump.block);
        let args: Vec<Reg> = jump.edges.iter().flat_map(|edge| func.args(edge)).copied().collect();
        func.jump(dispatcher, Weight::EVEN, args.into_iter().chain([address]));
    }
    func.start_block(dispatcher);
    let mut params = Vec::new();
    for target in jumps[0].targets() {
        let copies = Span::append(&mut params, func.copy_params(target));
        func.add_edge(target, Weight::EVEN, params[copies.range()].iter().copied());
    }
    let address = func.new_reg(RegClass::General, Size::S64);
    func.set_params(dispatcher, params.into_iter().chain([address]));
    func.push(Inst::new(Op::Jmp, Size::S64).rm(address));
    func.end_block();
    dispatcher
}

/// Takes the `shared` edges by comparisons, and leaves only its `own` to the computed jump.
fn branch_directly(func: &mut MachineFunction, block: Label, shared: &[Edge], own: &[Edge]) {
    let address = reopen(func, block);
    for edge in shared {
        let lea = Inst::new(Op::Lea, Size::S64).mem(Address::new(RelocTarget::Label(edge.to), 0));
        let (target, next) = (func.remat(RegClass::General, Size::S64, lea), func.new_block());
        func.push(Inst::new(Op::Cmp, Size::S64).a(address).rm(target));
        func.push(Inst::branch(Cond::E, edge.to));
        func.edges.push(*edge);
        func.jump(next, Weight::EVEN, []);
        func.start_block(next);
    }
    func.push(if own.is_empty() {
        Inst::new(Op::Ud2, Size::S64)
    } else {
        Inst::new(Op::Jmp, Size::S64).rm(address)
    });
    func.edges.extend_from_slice(own);
}
