//! Register allocation in two tiers: a global plan, and a local walk that carries it out.
//!
//! 1. [`scan`] reads each block backwards for next uses, clobbers and preferences.
//! 2. [`liveness`] extends the values that leave their block into segments, one for each block they are live in.
//! 3. [`webs`] joins values that a block parameter or a tie relates, where they do not overlap.
//! 4. [`plan`] gives each web a register, densest first, and decides in which of its blocks it stays there.
//! 5. [`assign`] walks the instructions, follows the plan where it can, and handles everything local.
//! 6. [`edges`] reconciles the two ends of each edge, and [`spills`] places the stores and shares the slots.
//!
//! The plan is only advice: the walk and the edges are right whatever it says. Without optimization steps 2 to 4 are
//! skipped, and values that leave their block live in memory. docs/register-allocation.md gives the reasons.
//!
//! Cost: linear in the instructions and the segments, and the segments are capped in proportion to the instructions.

mod assign;
mod checker;
mod code;
mod edges;
mod liveness;
mod moves;
mod plan;
mod ranges;
mod scan;
mod spills;
#[cfg(test)]
mod tests;
mod webs;

use crate::flow::Flow;
use crate::frame::Usage;
use crate::mir::MachineFunction;
use crate::x86::RegSet;
use crate::{FinishError, FinishOptions};

/// The allocator's buffers.
#[derive(Default)]
pub(crate) struct Allocator {
    ranges: ranges::Ranges,
    liveness: liveness::Scratch,
    webs: webs::Webs,
    planner: plan::Planner,
    boundaries: assign::Boundaries,
    walk: assign::Scratch,
    code: code::Code,
    edges: edges::Scratch,
    spills: spills::Scratch,
}

impl Allocator {
    /// Replaces the virtual registers of `func` by members of `allocatable`.
    pub(crate) fn run(
        &mut self,
        func: &mut MachineFunction,
        flow: &Flow,
        allocatable: RegSet,
        options: FinishOptions,
    ) -> Result<Usage, FinishError> {
        let Allocator { ranges, webs, boundaries, code, .. } = self;
        let selected = options.check.then(|| func.clone());
        scan::run(func, flow, ranges);
        if options.optimize {
            liveness::run(func, flow, ranges, &mut self.liveness);
            webs.build(func, flow, ranges);
            self.planner.run(flow, allocatable, webs, ranges);
        } else {
            liveness::pin_all(ranges);
        }
        code.reset(flow, allocatable);
        assign::run(func, flow, ranges, boundaries, code, &mut self.walk, options.optimize)?;
        edges::resolve(func, flow, ranges, boundaries, code, &mut self.edges);
        spills::share_slots(func, flow, ranges, code, &mut self.spills);
        let mut inserted = Vec::new();
        spills::write_back(func, flow, ranges, code, &mut self.spills, options.check.then_some(&mut inserted));
        if let Some(selected) = selected {
            checker::check(&selected, func, &inserted)
                .map_err(|fault| FinishError::Unsound(format!("{fault}\n{selected:?}\nwas allocated as\n{func:?}")))?;
        }
        Ok(Usage { written: code.written, calls: code.calls })
    }
}
