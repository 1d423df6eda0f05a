//! Tail merging: blocks that end alike and jump to the same place share that ending.
//!
//! Whole blocks that are equal, as those that set one constant on many edges to a join are, always
//! merge. A mere ending costs its blocks a jump, so it must be long enough to pay in size, and they
//! must not be hot.
//!
//! Cost: a hash of each ending. Gives up on endings of which only some members of a group share
//! more, after a few rounds.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};

use crate::mir::{Edge, MachineBlock, MachineFunction, OperandList, Span, Weight};
use crate::x86::{Inst, Label, Op, Props};

const LEAST_SHARED: usize = 3;
const ROUNDS: usize = 3;

/// A block that runs more often than this for each call keeps its ending.
const HOT: f32 = 0.4;

#[derive(Default)]
pub(super) struct Scratch {
    /// How many plain jumps lead to each block.
    jumps: Vec<u32>,
    candidates: Vec<Label>,
    /// The first block with each hash of a target and an ending.
    firsts: FxHashMap<u64, Label>,
    /// Each block that ends like an earlier one, after the first such.
    followers: Vec<(Label, Label)>,
}

pub(super) fn run(func: &mut MachineFunction, scratch: &mut Scratch) {
    let Scratch { jumps, candidates, firsts, followers } = scratch;
    gepard_ir::refill(jumps, func.blocks.len(), 0);
    candidates.clear();
    for (block, to) in func.blocks.keys().filter_map(|block| Some((block, func.only_jump(block)?)))
    {
        jumps[to.as_u32() as usize] += 1;
        candidates.push(block);
    }
    candidates
        .retain(|&block| func.only_jump(block).is_some_and(|to| jumps[to.as_u32() as usize] > 1));
    for _ in 0..ROUNDS {
        firsts.clear();
        followers.clear();
        for block in candidates.drain(..) {
            let Some(first) =
                fingerprint(func, block).map(|key| *firsts.entry(key).or_insert(block))
            else {
                continue;
            };
            followers.extend((first != block).then_some((first, block)));
        }
        followers.sort_unstable();
        for group in followers.chunk_by(|a, b| a.0 == b.0) {
            let members =
                Span::append(candidates, group.iter().map(|pair| pair.1).chain([group[0].0]));
            share_ending(func, &candidates[members.range()]);
        }
    }
}

/// The instructions before a block's jump, last first, with their positions.
fn ending(func: &MachineFunction, block: Label) -> impl Iterator<Item = (usize, Inst)> {
    let insts =
        func.blocks[block].insts.range().rev().skip(1).map(|index| (index, func.insts[index]));
    let code = insts.filter(|(_, inst)| !inst.has(Props::NOTE));
    code.map(|(index, inst)| (index, comparable(func, inst)))
}

/// `inst` without the number of its site, which sets it apart from all others, if it is a call that
/// may be merged.
fn comparable(func: &MachineFunction, inst: Inst) -> Inst {
    match OperandList::of(&inst).map(|site| &func.operand_lists[site]) {
        // Such calls differ only in what they pop. No site has a negative number.
        Some(site) if inst.op == Op::Call && site.marks.is_empty() => {
            inst.with_imm(-1 - site.stack_shift)
        }
        _ => inst,
    }
}

fn fingerprint(func: &MachineFunction, block: Label) -> Option<u64> {
    let (data, to) = (&func.blocks[block], func.only_jump(block)?);
    let mut hasher = FxHasher::default();
    (to, data.frameless).hash(&mut hasher);
    let length =
        ending(func, block).take(LEAST_SHARED).inspect(|(_, inst)| inst.hash(&mut hasher)).count();
    // The handlers of an interpreter are each worth their own ending, however rare each seems.
    let dispatches = func.block_insts(to).last().is_some_and(Inst::is_computed_jump);
    let limit = if dispatches { func.blocks[to].frequency / super::duplicate::COLD } else { HOT };
    let pays =
        data.frequency <= limit || func.optimize_size || (length < LEAST_SHARED && !dispatches);
    (length > 0 && pays).then(|| hasher.finish())
}

/// Moves what all `blocks` end with into a new block.
fn share_ending(func: &mut MachineFunction, blocks: &[Label]) {
    let model = func.blocks[blocks[0]];
    let shared_with = |&other: &Label| {
        let is_alike = func.only_jump(other) == func.only_jump(blocks[0])
            && func.blocks[other].frameless == model.frameless;
        let pairs = ending(func, blocks[0]).zip(ending(func, other));
        pairs.take_while(|((_, a), (_, b))| is_alike && a == b && a.op != Op::Receive).count()
    };
    let Some(last) =
        blocks[1..].iter().map(shared_with).min().and_then(|length| length.checked_sub(1))
    else {
        return;
    };
    let cut = |func: &MachineFunction, block| {
        ending(func, block).nth(last).expect("the ending is shared").0
    };
    let frequency = blocks.iter().map(|&block| func.blocks[block].frequency).sum();
    let onward =
        Edge { weight: Weight::Known(frequency), ..func.edges[model.edges.start as usize] };
    let (start, shared) = (func.insts.len(), cut(func, blocks[0])..model.insts.end as usize);
    func.insts.extend_from_within(shared);
    let (insts, edges) =
        (Span::new(start, func.insts.len()), Span::append(&mut func.edges, [onward]));
    let tail = func.blocks.push(MachineBlock {
        insts,
        edges,
        frequency,
        frameless: model.frameless,
        ..MachineBlock::default()
    });
    for &block in blocks {
        let cut = cut(func, block);
        func.insts[cut] = Inst::jump(tail);
        func.blocks[block].insts.end = cut as u32 + 1;
        func.edges[func.blocks[block].edges.start as usize].to = tail;
    }
}
