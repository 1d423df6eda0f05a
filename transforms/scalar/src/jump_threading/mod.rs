//! Jump threading: an edge that decides the branches after it gets its own copy of the way past
//! them.
//!
//! One walk of the dominator tree follows each edge into a join for as long as the blocks are small
//! and their branches are decided, by the phis on the way or by the conditions above. Edges with
//! the same route share one new block, which holds the route's instructions in a row. Values that
//! now have several definitions get their phis together at the end. An edge that brings the
//! comparison which its target branches on gets a copy of that branch.
//!
//! Needs: dominators. Changes edges. Cost: linear, with a cap on each route and on growth.
//! Gives up on: routes through loop headers, which would make loops irreducible, very wide joins,
//! and clamps.

mod copy;
mod route;

use gepard_analysis::Analyses;
use gepard_edit::{Changed, Eagerness, cfg};
use gepard_ir::{Context, Function};

use self::copy::Copies;
use self::route::{Planner, Thread};

/// The size that one route may copy.
const MAX_ROUTE_SIZE: u32 = 6;
const MAX_ROUTE_SIZE_IF_EAGER: u32 = 24;

/// The memory that [`run`] reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    planner: Planner,
    copies: Copies,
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
    let crate::Scratch { jump_threading: Scratch { planner, copies }, facts, variables, .. } =
        scratch;
    let (cfg, dom) = analyses.dominators(func);
    let budget =
        if eagerness == Eagerness::Force { MAX_ROUTE_SIZE_IF_EAGER } else { MAX_ROUTE_SIZE };
    let threads = planner.plan(func, cx, cfg, dom, facts, budget);
    if threads.is_empty() {
        return Changed::NO;
    }
    // A route only goes forwards, so in this order it is copied before any edge on it is moved.
    threads.sort_by(|a, b| {
        (cfg.rpo_index(a.route[0]), &a.route, a.target).cmp(&(
            cfg.rpo_index(b.route[0]),
            &b.route,
            b.target,
        ))
    });
    copies.reset(func);
    let shares_copy =
        |a: &Thread, b: &Thread| a.route == b.route && a.target == b.target && a.target.is_some();
    threads.chunk_by(shares_copy).for_each(|group| copies.copy_route(func, cx, group));

    analyses.invalidate();
    if cfg::remove_unreachable_blocks(func, analyses.cfg(func)).any() {
        analyses.invalidate();
    }
    let (cfg, dom) = analyses.dominators(func);
    copies.repair(func, cfg, dom, variables);
    Changed(threads.len() as u32)
}
