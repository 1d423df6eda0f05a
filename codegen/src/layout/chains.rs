//! Bottom-up block placement (Pettis and Hansen, 1990).
//!
//! Edges are taken hottest first, and each joins two chains if it leads from the end of one to the
//! start of the other. The edge of a plain `jmp` counts nearly double, since falling through
//! removes the instruction altogether. That keeps the side of an `if` in line unless it is rare,
//! and turns a loop that tests at its top into one that tests at its bottom. Chains then go in flow
//! order, which keeps loops together, and the cold ones last.

use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;

use crate::mir::MachineFunction;
use crate::x86::{Label, Props};

const JUMP_BONUS: f32 = 1.9;

/// A branch back to the top of a loop saves a whole instruction too, so it is the last edge of the
/// loop to be joined.
const BACK_BRANCH_FACTOR: f32 = 0.4;

/// A chain is cold if it runs less often than this for each run of the blocks that lead to it.
const COLD_SHARE: f32 = 1.0 / 40.0;

#[derive(Clone, Copy)]
struct Link {
    next: PackedOption<Label>,
    has_previous: bool,
    /// For the first or last block of a chain, the other one.
    other_end: Label,
    /// Its place in the order so far.
    position: u32,
    /// Whether an edge that is not rare leads to it from a block that is not cold.
    is_warm: bool,
}

#[derive(Default)]
pub(super) struct Scratch {
    links: Vec<Link>,
    /// Edges that could fall through, under a key that sorts the best first.
    candidates: Vec<(u64, Label, Label)>,
    /// The first block of each chain, under whether the chain is cold and its earliest position.
    chains: Vec<(bool, u32, Label)>,
}

/// Reorders `func.layout`, whose first block stays first.
pub(super) fn order(func: &mut MachineFunction, scratch: &mut Scratch) {
    let Scratch { links, candidates, chains } = scratch;
    links.clear();
    let alone = |block| Link {
        next: None.into(),
        has_previous: false,
        other_end: block,
        position: 0,
        is_warm: false,
    };
    links.extend(func.blocks.keys().map(alone));
    for (&block, position) in func.layout.iter().zip(0..) {
        links[block.index()].position = position;
        links[block.index()].is_warm = position == 0 || func.blocks[block].address_of.is_some();
    }
    candidates.clear();
    for &block in &func.layout {
        survey(func, block, links, candidates);
    }
    candidates.sort_unstable_by_key(|candidate| candidate.0);
    for &(_, from, to) in candidates.iter() {
        let (tail, head) = (links[from.index()], links[to.index()]);
        // A cold block would drag itself into the middle of the warm code that it rejoins.
        if tail.next.is_none()
            && !head.has_previous
            && tail.other_end != to
            && tail.is_warm == head.is_warm
        {
            links[from.index()].next = to.into();
            links[to.index()].has_previous = true;
            links[tail.other_end.index()].other_end = head.other_end;
            links[head.other_end.index()].other_end = tail.other_end;
        }
    }
    let members = |head| {
        std::iter::successors(Some(head), |block: &Label| links[block.index()].next.expand())
    };
    chains.clear();
    for &head in func.layout.iter().filter(|block| !links[block.index()].has_previous) {
        let position = members(head).map(|block| links[block.index()].position).min();
        chains.push((!links[head.index()].is_warm, position.unwrap_or(0), head));
    }
    chains.sort_unstable();
    func.layout.clear();
    func.layout.extend(chains.iter().flat_map(|&(_, _, head)| members(head)));
}

/// Passes warmth on to a block's successors, and lists the edges that could fall through.
fn survey(
    func: &MachineFunction,
    block: Label,
    links: &mut [Link],
    candidates: &mut Vec<(u64, Label, Label)>,
) {
    let (edges, from) = (func.block_edges(block), links[block.index()]);
    let hottest = edges.iter().map(|edge| edge.weight.value()).fold(0.0, f32::max);
    let mut jumps = func.block_insts(block).iter().rev().filter(|inst| !inst.has(Props::NOTE));
    let last = jumps.next().and_then(|last| last.jump_target());
    let before_last = if last.is_some() && edges.len() > 1 {
        jumps.next().and_then(|inst| inst.jump_target())
    } else {
        None
    };
    for edge in edges {
        let (to, frequency) = (&mut links[edge.to.index()], edge.weight.value());
        to.is_warm |= from.is_warm && frequency >= hottest * COLD_SHARE;
        if ![last, before_last].contains(&Some(edge.to)) || edge.to == block {
            continue;
        }
        let factor = match before_last {
            None => JUMP_BONUS,
            Some(_) if to.position < from.position => BACK_BRANCH_FACTOR,
            Some(_) => 1.0,
        };
        // Frequencies that differ only by rounding count as equal, and then the earlier target
        // wins.
        let rank = !((frequency * factor).to_bits().saturating_add(1 << 11) >> 12);
        candidates.push((
            u64::from(rank) << 44
                | u64::from(to.position) << 22
                | u64::from(!from.position & 0x3f_ffff),
            block,
            edge.to,
        ));
    }
}
