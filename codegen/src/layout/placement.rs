//! Bottom-up block placement (Pettis and Hansen, 1990).
//!
//! Each block starts as a *chain* of its own. The edges are taken hottest first, and each joins two
//! chains if it leads from the end of one to the start of the other. The chains then keep their
//! original order, which keeps loops together, except that the cold ones go last.
//!
//! The edge of an unconditional jump counts nearly double, because falling through removes that
//! instruction altogether. This keeps the side of an `if` in line unless it is rare, and it rotates
//! a loop that tests at the top:
//!
//! ```text
//! test: branch done                    jump test
//! body: ...                  =>  body: ...
//!       jump test                test: branch body (inverted)
//! done:                          done:
//! ```

use std::iter::successors;

use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;

use crate::mir::{Label, MachineFunction};

/// The factor on the frequency of an unconditional jump. It is just under 2, so that the side of an
/// `if` stays in line as long as it is taken about a third of the time or more.
const JUMP_FACTOR: f32 = 1.9;

/// The factor on a conditional branch back to the top of a loop. Left as it is, that branch closes
/// the loop without an extra jump, so it should be the last edge of the loop to be considered.
const BACKWARD_BRANCH_FACTOR: f32 = 0.4;

/// The same in a loop of at most [`MAX_TIGHT_LOOP_INSTS`], whose speed is that of its taken
/// branches. If its body is an `if`, the latch then falls into the header, and either side of the
/// `if` takes a single branch.
const TIGHT_BACKWARD_BRANCH_FACTOR: f32 = 0.9;
const MAX_TIGHT_LOOP_INSTS: usize = 12;

/// An edge is rare if it is taken less than this fraction as often as the hottest edge out of its
/// block. This lies between the weights of a loop's exit and of a cold call.
const RARE_EDGE_RATIO: f32 = 1.0 / 40.0;

/// A block's place in the chains.
#[derive(Clone, Copy)]
struct ChainLink {
    next: PackedOption<Label>,
    has_previous: bool,
    /// For the first or last block of a chain, the block at the other end.
    other_end: Label,
    /// Its position in the original order.
    position: u32,
    /// Whether it can be reached without taking a rare edge. Otherwise it is cold.
    is_warm: bool,
}

/// An edge that could become a fall-through.
#[derive(Clone, Copy)]
struct FallThrough {
    /// See [`sort_key`].
    key: u64,
    from: Label,
    to: Label,
}

/// A finished chain. The order of the fields is the order of the layout.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Chain {
    is_cold: bool,
    earliest_position: u32,
    head: Label,
}

#[derive(Default)]
pub(super) struct Scratch {
    /// One for each block.
    links: Vec<ChainLink>,
    fall_throughs: Vec<FallThrough>,
    chains: Vec<Chain>,
}

/// Reorders `func.layout`. Its first block stays first.
pub(super) fn run(func: &mut MachineFunction, scratch: &mut Scratch) {
    let Scratch { links, fall_throughs, chains } = scratch;
    links.clear();
    links.extend(func.blocks.keys().map(|block| ChainLink {
        next: None.into(),
        has_previous: false,
        other_end: block,
        position: 0,
        is_warm: false,
    }));
    for (position, &block) in func.layout.iter().enumerate() {
        let link = &mut links[block.index()];
        link.position = position as u32;
        link.is_warm = position == 0 || func.blocks[block].address_of.is_some();
    }

    fall_throughs.clear();
    for &block in &func.layout {
        visit_edges(func, block, links, fall_throughs);
    }
    fall_throughs.sort_unstable_by_key(|edge| edge.key);
    for edge in fall_throughs.iter() {
        try_to_join(links, edge.from, edge.to);
    }

    let members = |head| successors(Some(head), |block: &Label| links[block.index()].next.expand());
    chains.clear();
    for &head in func.layout.iter().filter(|block| !links[block.index()].has_previous) {
        let positions = members(head).map(|block| links[block.index()].position);
        let earliest_position = positions.min().unwrap_or(0);
        chains.push(Chain { is_cold: !links[head.index()].is_warm, earliest_position, head });
    }
    chains.sort_unstable();
    func.layout.clear();
    for chain in chains {
        func.layout.extend(members(chain.head));
    }
}

/// Passes a block's warmth on to its successors, and lists its edges that could fall through.
fn visit_edges(
    func: &MachineFunction,
    block: Label,
    links: &mut [ChainLink],
    fall_throughs: &mut Vec<FallThrough>,
) {
    let edges = func.block_edges(block);
    let from = links[block.index()];
    let hottest = edges.iter().map(|edge| edge.weight.value()).fold(0.0, f32::max);

    // Only the final jump can fall through, or the branch before it once that is inverted.
    let mut code = func.block_code(block);
    let jump_target = code.next_back().and_then(|inst| inst.jump_target());
    let mut branch_target = None;
    if jump_target.is_some() && edges.len() > 1 {
        branch_target = code.next_back().and_then(|inst| inst.jump_target());
    }

    for edge in edges {
        let to = &mut links[edge.to.index()];
        let frequency = edge.weight.value();
        to.is_warm |= from.is_warm && frequency >= hottest * RARE_EDGE_RATIO;
        let can_fall_through = jump_target == Some(edge.to) || branch_target == Some(edge.to);
        if !can_fall_through || edge.to == block {
            continue;
        }
        let factor = match branch_target {
            None => JUMP_FACTOR,
            Some(_) if to.position > from.position => 1.0,
            Some(_) if is_tight_loop(func, to.position, from.position) => {
                TIGHT_BACKWARD_BRANCH_FACTOR
            }
            Some(_) => BACKWARD_BRANCH_FACTOR,
        };
        let key = sort_key(frequency * factor, from.position, to.position);
        fall_throughs.push(FallThrough { key, from: block, to: edge.to });
    }
}

/// Whether the blocks between two positions of the original order hold few instructions.
fn is_tight_loop(func: &MachineFunction, header: u32, latch: u32) -> bool {
    let blocks = &func.layout[header as usize..=latch as usize];
    let mut insts = blocks.iter().flat_map(|&block| func.block_code(block));
    insts.nth(MAX_TIGHT_LOOP_INSTS).is_none()
}

/// Sorts the hottest edge first, then the one to the earlier block, then the one from the later.
/// One integer sorts much faster than three fields.
fn sort_key(frequency: f32, from_position: u32, to_position: u32) -> u64 {
    /// The low bits of a frequency are rounded away, so that those which differ only by rounding
    /// errors count as equal.
    const DROPPED_BITS: u32 = 12;
    const POSITION_BITS: u32 = 22;
    const MAX_POSITION: u32 = (1 << POSITION_BITS) - 1;

    // Positive floats order as their bits do, and `!` reverses an order.
    let rounded = frequency.to_bits().saturating_add(1 << (DROPPED_BITS - 1)) >> DROPPED_BITS;
    u64::from(!rounded) << (2 * POSITION_BITS)
        | u64::from(to_position) << POSITION_BITS
        | u64::from(!from_position & MAX_POSITION)
}

/// Appends the chain that `to` starts to the chain that `from` ends, if they do and are distinct.
#[inline]
fn try_to_join(links: &mut [ChainLink], from: Label, to: Label) {
    let tail = links[from.index()];
    let head = links[to.index()];
    let is_same_chain = tail.other_end == to;
    // A cold block must not be dragged into the middle of the warm code that it rejoins.
    if tail.next.is_some() || head.has_previous || is_same_chain || tail.is_warm != head.is_warm {
        return;
    }
    links[from.index()].next = to.into();
    links[to.index()].has_previous = true;
    links[tail.other_end.index()].other_end = head.other_end;
    links[head.other_end.index()].other_end = tail.other_end;
}
