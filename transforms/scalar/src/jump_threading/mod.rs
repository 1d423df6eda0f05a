//! Jump threading: an edge that decides the branches after it gets its own copy of the path past
//! them.
//!
//! ```text
//! a: br join    b: br join                    a: br yes    b: br join
//! join: %c = phi [true, a], [%x, b]     =>    join: br %x, yes, no
//!       br %c, yes, no
//! ```
//!
//! 1. One walk of the dominator tree follows each edge into a join for as long as the blocks are
//!    small and their branches are decided (`paths.rs`), by the phis on the way or by dominating
//!    conditions (`evaluate.rs`). The blocks that it passes are the edge's threading path.
//! 2. Edges with the same path share one new block, which holds the path's instructions in a row
//!    (`copy.rs`).
//! 3. Values that now have several definitions get their phis, all at once (`repair.rs`).
//!
//! An edge also gets a copy of an undecided branch if it brings the comparison that is branched on,
//! so that the two can be selected together.
//!
//! Needs: dominators. Changes edges. Cost: linear, with a cap on each path's length and size.
//! Gives up on: paths through loop headers, which would make loops irreducible, very wide joins,
//! and branches that if-conversion turns into a minimum or maximum.

mod copy;
mod evaluate;
mod paths;
mod repair;

use gepard_analysis::{Analyses, Cfg};
use gepard_edit::debug::repeat_records;
use gepard_edit::{Changed, Eagerness, cfg};
use gepard_ir::{Context, Function};

use self::copy::PathCopier;
use self::paths::{PathFinder, ThreadedEdge};

/// The most code that one path may copy, in the units of `inst_size`. It trades growth against
/// saved branches, and equals LLVM's default `jump-threading-threshold`.
const MAX_PATH_SIZE: u32 = 6;
/// The same when the pass is forced.
const MAX_PATH_SIZE_IF_FORCED: u32 = 24;

/// The memory that [`run`] reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    finder: PathFinder,
    copier: PathCopier,
}

/// Threads edges past the branches that they decide. It leaves empty blocks and dead code for the
/// simplifier.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    eagerness: Eagerness,
    scratch: &mut crate::Scratch,
) -> Changed {
    if func.next_block(func.entry()).is_none() {
        return Changed::NO;
    }
    let crate::Scratch { jump_threading, conditions, variables, .. } = scratch;
    let Scratch { finder, copier } = jump_threading;
    let (cfg, dom) = analyses.dominators(func);
    let budget =
        if eagerness == Eagerness::Force { MAX_PATH_SIZE_IF_FORCED } else { MAX_PATH_SIZE };
    let edges = finder.find(func, cx, cfg, dom, conditions, budget);
    if edges.is_empty() {
        return Changed::NO;
    }

    // A path only goes forwards, so in reverse postorder it is copied before any edge on it is
    // moved. The other keys bring equal paths together.
    edges.sort_by(|a, b| {
        let by_start = cfg.rpo_index(a.path[0]).cmp(&cfg.rpo_index(b.path[0]));
        by_start.then_with(|| a.path.cmp(&b.path)).then(a.target.cmp(&b.target))
    });
    if func.has_debug_records() {
        repeat_records_after_paths(func, cfg, edges);
    }
    copier.definitions.reset(func);
    let can_share_copy = |a: &ThreadedEdge, b: &ThreadedEdge| {
        a.path == b.path && a.target == b.target && a.target.is_some()
    };
    for group in edges.chunk_by(can_share_copy) {
        copier.copy_path(func, cx, group);
    }

    cfg::remove_unreachable_blocks(func, analyses.cfg(func));
    let (cfg, dom) = analyses.dominators(func);
    copier.definitions.repair_ssa(func, cfg, dom, variables);
    Changed(edges.len() as u32)
}

/// Lets the variables that a path assigns follow their values into the phis at its end.
fn repeat_records_after_paths(func: &mut Function, cfg: &Cfg, edges: &[ThreadedEdge]) {
    let mut blocks: Vec<_> = edges.iter().flat_map(|edge| edge.path.iter().copied()).collect();
    blocks.sort_unstable_by_key(|&block| cfg.rpo_index(block));
    blocks.dedup();
    for block in blocks {
        for &successor in cfg.successors(block) {
            if cfg.predecessors(successor).len() == 1 {
                repeat_records(func, block, successor);
            }
        }
    }
}
