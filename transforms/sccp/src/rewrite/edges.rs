//! Removes the edges that cannot be taken.
//!
//! The terminators are edited first and the phis afterwards, so that a phi with many operands is
//! searched once and not once for each edge.

use cranelift_entity::SecondaryMap;
use gepard_analysis::Analyses;
use gepard_edit::branch::{branch_weights, set_branch_weights};
use gepard_edit::{Changed, cfg};
use gepard_ir::{Block, Context, Function, Op};

use crate::{Facts, Lattice};

/// An edge that is gone from its terminator, but not yet from the phis of its target. These sort by
/// target.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RemovedEdge {
    target: Block,
    source: Block,
}

/// Removes the infeasible edges, and the blocks that nothing reaches any more.
pub(super) fn remove_infeasible<L: Lattice>(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    facts: &Facts<'_, L>,
) -> Changed {
    let blocks: Vec<Block> =
        func.blocks().filter(|&block| has_edge_to_remove(func, facts, block)).collect();
    if blocks.is_empty() {
        return Changed::NO;
    }
    let mut removed = Vec::new();
    for &source in &blocks {
        let targets = func.successors(source);
        let feasible: Vec<bool> =
            (0..targets.len()).map(|index| facts.is_feasible(source, index)).collect();
        for (&target, &is_feasible) in targets.iter().zip(&feasible) {
            if !is_feasible {
                removed.push(RemovedEdge { target, source });
            }
        }
        retain_edges(func, cx, source, feasible);
    }
    remove_phi_operands(func, &mut removed);
    analyses.invalidate();
    Changed(blocks.len() as u32) + remove_unreachable_blocks(func, analyses)
}

/// Leaves a function that is never called with nothing but `unreachable`.
pub(super) fn make_unreachable(func: &mut Function, analyses: &mut Analyses) -> Changed {
    let first = func.first_non_phi(func.entry());
    if func.op(first) == Op::Unreachable {
        return Changed::NO;
    }
    cfg::end_with_unreachable(func, first);
    analyses.invalidate();
    Changed(1) + remove_unreachable_blocks(func, analyses)
}

#[inline]
fn has_edge_to_remove<L: Lattice>(func: &Function, facts: &Facts<'_, L>, block: Block) -> bool {
    let edge_count = func.successors(block).len();
    let should_go = |successor| {
        !facts.is_feasible(block, successor) && !is_unreachable_default(func, block, successor)
    };
    edge_count > 1 && facts.is_reachable(block) && (0..edge_count).any(should_go)
}

fn remove_unreachable_blocks(func: &mut Function, analyses: &mut Analyses) -> Changed {
    let removed = cfg::remove_unreachable_blocks(func, analyses.cfg(func));
    if removed.any() {
        analyses.invalidate();
    }
    removed
}

/// Whether an edge is the default of a `switch` and already leads straight to `unreachable`.
fn is_unreachable_default(func: &Function, block: Block, successor: usize) -> bool {
    if successor != 0 || func.op(func.terminator(block)) != Op::Switch {
        return false;
    }
    let first_inst = func.first_inst(func.successors(block)[0]);
    first_inst.is_some_and(|inst| func.op(inst) == Op::Unreachable)
}

/// Leaves a branch, `switch` or `indirectbr` only the edges marked in `kept`. Phis stay as they
/// are.
fn retain_edges(func: &mut Function, cx: &Context, block: Block, mut kept: Vec<bool>) {
    let mut targets = marked(func.successors(block).iter().copied(), &kept);
    if targets.len() <= 1 {
        let op = if targets.is_empty() { Op::Unreachable } else { Op::Jump };
        func.set_terminator(block, op, &[], &targets);
        return;
    }

    let terminator = func.terminator(block);
    let weights = branch_weights(func, cx, terminator);
    if func.op(terminator) == Op::Switch {
        // A switch always has a default, so an infeasible one goes to `unreachable`.
        if !kept[0] {
            let default = func.add_block_after(block);
            func.set_terminator(default, Op::Unreachable, &[], &[]);
            targets.insert(0, default);
            kept[0] = true;
        }
        // The operands line up with the edges, with the selector in the place of the default.
        func.set_operands(terminator, &marked(func.operands(terminator), &kept));
    }
    func.set_successors(block, &targets);
    let weights = weights.map(|weights| marked(weights.into_iter(), &kept));
    set_branch_weights(func, cx, terminator, weights.as_deref());
}

/// The items whose mark is true.
fn marked<T>(items: impl Iterator<Item = T>, marks: &[bool]) -> Vec<T> {
    items.zip(marks).filter_map(|(item, &mark)| mark.then_some(item)).collect()
}

/// Takes one operand out of each phi for each removed edge into its block. A source may have
/// several edges to one target, and keep some of them.
fn remove_phi_operands(func: &mut Function, removed: &mut [RemovedEdge]) {
    removed.sort_unstable();
    let mut left_to_remove = SecondaryMap::<Block, u32>::new();
    for edges in removed.chunk_by(|a, b| a.target == b.target) {
        func.edit_phis(edges[0].target, |func, phi| {
            for edge in edges {
                left_to_remove[edge.source] += 1;
            }
            func.retain_incoming(phi, |_, source| {
                let is_kept = left_to_remove[source] == 0;
                if !is_kept {
                    left_to_remove[source] -= 1;
                }
                is_kept
            });
        });
    }
}
