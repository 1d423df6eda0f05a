//! Sharing of spill slots between bundles that are never live at the same time.
//!
//! A bundle's lifetime is approximated by one range of program points, from its first to its last.
//! [`SlotColoring`] does the rest.

use super::intervals::{LiveIntervals, Point, ValueKind};
use super::output::Output;
use crate::flow::MachineCfg;
use crate::frame::coloring::SlotColoring;
use crate::mir::{MachineFunction, Reg, Span};

pub(super) fn share(
    func: &mut MachineFunction,
    cfg: &MachineCfg,
    live: &LiveIntervals,
    output: &Output,
    coloring: &mut SlotColoring,
) {
    // When `setjmp` returns a second time, each slot must still hold what it held at the first.
    if func.frame.calls_returns_twice {
        return;
    }
    for &leader in &output.spilled_bundles {
        let info = &live.values[leader];
        // A value that is spilled everywhere has no known lifetime.
        if info.kind != ValueKind::SpilledEverywhere {
            coloring.add(info.spill_slot.unwrap(), lifetime(cfg, live, leader));
        }
    }
    coloring.apply(&mut func.frame);
}

/// The range of points in which a bundle's slot may be in use.
fn lifetime(cfg: &MachineCfg, live: &LiveIntervals, leader: Reg) -> Span {
    let mut start = Point::MAX;
    let mut end = 0;
    for member in live.bundle(leader) {
        for interval in live.intervals_of(member) {
            start = start.min(interval.start);
            end = end.max(interval.end);
        }
        if !live.values[member].is_param {
            continue;
        }
        // A parameter's slot is written on the edges, while the values at the end of the
        // predecessor are still being read.
        for edge in cfg.predecessors(live.defining_interval(member).block) {
            let exit = live.blocks[edge.from].end;
            start = start.min(exit - 1);
            end = end.max(exit);
        }
    }
    Span { start, end }
}
