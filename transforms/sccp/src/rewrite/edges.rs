//! Removes the edges that cannot be taken, all at once, so that a wide phi is searched once and not
//! once per edge.

use cranelift_entity::SecondaryMap;
use gepard_analysis::Analyses;
use gepard_edit::branch::{branch_weights, set_branch_weights};
use gepard_edit::{Changed, cfg};
use gepard_ir::{Block, Context, Function, Op};

use crate::{Facts, Lattice};

/// Removes the infeasible edges, and the blocks that nothing reaches any more.
pub(super) fn prune<L: Lattice>(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    facts: &Facts<'_, L>,
) -> Changed {
    let has_dead_edge = |&block: &Block| {
        let is_dead = |successor| {
            !facts.is_feasible(block, successor) && !is_dead_default(func, block, successor)
        };
        func.successors(block).len() > 1
            && facts.is_reachable(block)
            && (0..func.successors(block).len()).any(is_dead)
    };
    let forks: Vec<Block> = func.blocks().filter(has_dead_edge).collect();
    if forks.is_empty() {
        return Changed::NO;
    }
    let (changed, mut lost) = (Changed(forks.len() as u32), Vec::new());
    for block in forks {
        let feasible: Vec<bool> = (0..func.successors(block).len())
            .map(|index| facts.is_feasible(block, index))
            .collect();
        lost.extend(
            func.successors(block)
                .iter()
                .zip(&feasible)
                .filter(|(_, kept)| !**kept)
                .map(|(&target, _)| (target, block)),
        );
        keep_edges(func, cx, block, &feasible);
    }
    forget_in_phis(func, &mut lost);
    analyses.invalidate();
    changed + remove_unreachable_blocks(func, analyses)
}

/// Leaves a function that is never called with nothing but `unreachable`.
pub(super) fn clear(func: &mut Function, analyses: &mut Analyses) -> Changed {
    let first = func.first_non_phi(func.entry());
    if func.op(first) == Op::Unreachable {
        return Changed::NO;
    }
    cfg::end_with_unreachable(func, first);
    analyses.invalidate();
    Changed(1) + remove_unreachable_blocks(func, analyses)
}

fn remove_unreachable_blocks(func: &mut Function, analyses: &mut Analyses) -> Changed {
    let removed = cfg::remove_unreachable_blocks(func, analyses.cfg(func));
    if removed.any() {
        analyses.invalidate();
    }
    removed
}

/// Whether an edge is the default of a `switch` and already says that it is never taken.
fn is_dead_default(func: &Function, block: Block, successor: usize) -> bool {
    let first_inst = func.first_inst(func.successors(block)[0]);
    successor == 0
        && func.op(func.terminator(block)) == Op::Switch
        && first_inst.map(|inst| func.op(inst)) == Some(Op::Unreachable)
}

/// Gives a branch, `switch` or `indirectbr` only its feasible edges. Phis are left as they are.
fn keep_edges(func: &mut Function, cx: &Context, block: Block, feasible: &[bool]) {
    let terminator = func.terminator(block);
    let weights = branch_weights(func, cx, terminator);
    let keep_weights = |func: &mut Function, kept: &[bool]| {
        let weights = weights.map(|weights| keep(weights.into_iter(), kept));
        set_branch_weights(func, cx, terminator, weights.as_deref());
    };
    let mut targets = keep(func.successors(block).iter().copied(), feasible);
    match targets[..] {
        [] => _ = func.set_terminator(block, Op::Unreachable, &[], &[]),
        [only] => _ = func.set_terminator(block, Op::Jump, &[], &[only]),
        _ if func.op(terminator) == Op::IndirectBr => {
            func.set_successors(block, &targets);
            keep_weights(func, feasible);
        }
        _ => {
            if !feasible[0] {
                let nowhere = func.add_block_after(block);
                func.set_terminator(nowhere, Op::Unreachable, &[], &[]);
                targets.insert(0, nowhere);
            }
            let kept = [&[true], &feasible[1..]].concat();
            func.set_operands(terminator, &keep(func.operands(terminator), &kept));
            func.set_successors(block, &targets);
            keep_weights(func, &kept);
        }
    }
}

fn keep<T>(items: impl Iterator<Item = T>, kept: &[bool]) -> Vec<T> {
    items.zip(kept).filter_map(|(item, &kept)| kept.then_some(item)).collect()
}

/// Takes one operand out of each phi of a target for each `(target, source)` listed.
fn forget_in_phis(func: &mut Function, lost: &mut [(Block, Block)]) {
    lost.sort_unstable();
    let mut surplus = SecondaryMap::<Block, u32>::new();
    for edges in lost.chunk_by(|a, b| a.0 == b.0) {
        func.edit_phis(edges[0].0, |func, phi| {
            edges.iter().for_each(|&(_, source)| surplus[source] += 1);
            func.retain_incoming(phi, |_, source| {
                let count = surplus[source];
                surplus[source] = count.saturating_sub(1);
                count == 0
            });
        });
    }
}
