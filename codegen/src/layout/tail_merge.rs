//! Tail merging: blocks that end alike and jump to the same place share that ending.
//!
//! ```text
//! b1: A; X; Y; Z; jump b3              b1: A; jump t
//! b2: B; X; Y; Z; jump b3      =>      b2: B; jump t
//!                                      t:  X; Y; Z; jump b3
//! ```
//!
//! Short blocks that are equal as a whole always merge. They are common: many edges to a join may
//! set the same constant. A mere ending costs its blocks a jump, so it must be long enough to save
//! space, and the blocks must not be hot.
//!
//! Blocks are grouped by a hash of their target and their last instructions. A group shares what
//! all its members have in common, and a later round may find more among some of them.
//!
//! Cost: a hash for each block and round. Gives up after [`ROUNDS`].

use std::hash::{Hash, Hasher};

use cranelift_entity::EntityRef;
use gepard_ir::refill;
use rustc_hash::{FxHashMap, FxHasher};

use super::tail_duplicate::MAX_DISPATCHES_PER_HANDLER_RUN;
use crate::mir::{
    DebugNote, Edge, Label, MachineBlock, MachineFunction, OperandList, Span, Weight,
};
use crate::x86::target::{self, Inst};

/// The fewest instructions of an ending that is worth a jump.
const MIN_TAIL_INSTS: usize = 3;

/// How often the search is repeated on the blocks that were merged. It trades time against size.
const ROUNDS: usize = 3;

/// A block that runs more often than this for each call keeps its ending. That is just below the
/// frequency of each side of an even `if` at the top of a function.
const MAX_FREQUENCY: f32 = 0.4;

/// A block with the same hash as an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Match {
    first: Label,
    block: Label,
}

#[derive(Default)]
pub(super) struct Scratch {
    /// For each block, how many blocks do nothing but jump to it at their end.
    jump_counts: Vec<u32>,
    candidates: Vec<Label>,
    first_by_hash: FxHashMap<u64, Label>,
    matches: Vec<Match>,
}

pub(super) fn run(func: &mut MachineFunction, scratch: &mut Scratch) {
    let Scratch { jump_counts, candidates, first_by_hash, matches } = scratch;
    refill(jump_counts, func.blocks.len(), 0);
    candidates.clear();
    for block in func.blocks.keys() {
        if let Some(to) = func.only_jump(block) {
            jump_counts[to.index()] += 1;
            candidates.push(block);
        }
    }
    candidates.retain(|&block| func.only_jump(block).is_some_and(|to| jump_counts[to.index()] > 1));

    for _ in 0..ROUNDS {
        first_by_hash.clear();
        matches.clear();
        for block in candidates.drain(..) {
            let Some(hash) = hash_if_worth_merging(func, block) else { continue };
            let first = *first_by_hash.entry(hash).or_insert(block);
            if first != block {
                matches.push(Match { first, block });
            }
        }
        matches.sort_unstable();
        // The members of this round's groups are the candidates of the next.
        for group in matches.chunk_by(|a, b| a.first == b.first) {
            let start = candidates.len();
            candidates.extend(group.iter().map(|member| member.block));
            candidates.push(group[0].first);
            merge_tails(func, &candidates[start..]);
        }
    }
}

/// The positions of the instructions before a block's jump that produce code, last first.
fn tail_positions(func: &MachineFunction, block: Label) -> impl Iterator<Item = usize> {
    let before_jump = func.blocks[block].insts.range().rev().skip(1);
    before_jump.filter(|&index| !target::is_meta(&func.insts[index]))
}

/// Those instructions, in a form in which equal means interchangeable.
fn tail(func: &MachineFunction, block: Label) -> impl Iterator<Item = Inst> {
    tail_positions(func, block).map(|index| comparable(func, func.insts[index]))
}

/// An operand list makes an instruction differ from all others. For an ordinary call, it no longer
/// matters after allocation, and is left out.
fn comparable(func: &MachineFunction, inst: Inst) -> Inst {
    let Some(list) = OperandList::of(&inst) else { return inst };
    let list = &func.operand_lists[list];
    if target::is_call(&inst) && list.marks.is_empty() {
        target::anonymous_call(&inst, list.stack_shift)
    } else {
        inst
    }
}

/// A hash of a block's target and last instructions, unless the block should keep its ending.
fn hash_if_worth_merging(func: &MachineFunction, block: Label) -> Option<u64> {
    let data = &func.blocks[block];
    let to = func.only_jump(block)?;
    let mut hasher = FxHasher::default();
    (to, data.frameless).hash(&mut hasher);
    let mut length = 0;
    for inst in tail(func, block).take(MIN_TAIL_INSTS) {
        inst.hash(&mut hasher);
        length += 1;
    }
    let is_worth_it = if func.optimize_size {
        true
    } else if func.ends_in_computed_jump(to) {
        // An interpreter's handler keeps its ending if tail duplication will give it a dispatch.
        data.frequency <= func.blocks[to].frequency / MAX_DISPATCHES_PER_HANDLER_RUN
    } else {
        // A shorter block matches only one that is equal as a whole, and then no jump is added.
        data.frequency <= MAX_FREQUENCY || length < MIN_TAIL_INSTS
    };
    (length > 0 && is_worth_it).then(|| hasher.finish())
}

/// How many instructions two blocks can share. Equal hashes do not promise any.
fn common_tail_length(func: &MachineFunction, a: Label, b: Label) -> usize {
    if func.only_jump(a) != func.only_jump(b)
        || func.blocks[a].frameless != func.blocks[b].frameless
    {
        return 0;
    }
    let pairs = tail(func, a).zip(tail(func, b));
    pairs.take_while(|(left, right)| left == right && !target::is_receive(left)).count()
}

/// Moves what all `blocks` end with into a new block.
fn merge_tails(func: &mut MachineFunction, blocks: &[Label]) {
    let lengths = blocks[1..].iter().map(|&other| common_tail_length(func, blocks[0], other));
    let length = lengths.min().unwrap_or(0);
    if length == 0 {
        return;
    }
    let tail_start = |func: &MachineFunction, block| {
        tail_positions(func, block).nth(length - 1).expect("every block has the common tail")
    };

    let model = func.blocks[blocks[0]];
    let frequency = blocks.iter().map(|&block| func.blocks[block].frequency).sum();
    let edge = Edge { weight: Weight::Known(frequency), ..func.block_edges(blocks[0])[0] };
    let start = func.insts.len();
    // The notes about variables are true of one block only.
    for index in tail_start(func, blocks[0])..model.insts.end as usize {
        if target::as_debug_note(&func.insts[index]).is_none() {
            func.insts.push(func.insts[index]);
        }
    }
    let shared = func.blocks.push(MachineBlock {
        insts: Span::new(start, func.insts.len()),
        edges: Span::append(&mut func.edges, [edge]),
        frequency,
        frameless: model.frameless,
        ..MachineBlock::default()
    });

    for &block in blocks {
        let tail = tail_start(func, block);
        let mut cut = tail;
        for index in tail..func.blocks[block].insts.end as usize {
            if let Some(DebugNote::Assign(assignment) | DebugNote::Forget(assignment)) =
                target::as_debug_note(&func.insts[index])
            {
                func.insts[cut] = target::debug_note(DebugNote::Forget(assignment));
                cut += 1;
            }
        }
        func.insts[cut] = target::jump(shared);
        func.blocks[block].insts.end = cut as u32 + 1;
        func.edges[func.blocks[block].edges.start as usize].to = shared;
    }
}
