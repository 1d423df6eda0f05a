//! Register allocation in two tiers: a global plan, and a local walk that carries it out.
//!
//! 1. [`scan`] reads each block backwards for next uses, clobbers and preferences.
//! 2. [`liveness`] extends the values that leave their block into segments, one for each block they
//!    are live in.
//! 3. [`webs`] joins values that a block parameter or a tie relates, where they do not overlap.
//! 4. [`plan`] gives each web a register, densest first, and decides in which of its blocks it
//!    stays there.
//! 5. [`assign`] walks the instructions, follows the plan where it can, and handles everything
//!    local.
//! 6. [`edges`] reconciles the two ends of each edge, and [`spills`] places the stores and shares
//!    the slots.
//!
//! The plan is only advice: the walk and the edges are right whatever it says. -O0 has a [`quick`]
//! pass of its own, and the [`checker`] serves both. docs/register-allocation.md gives the reasons.
//!
//! Cost: linear in the instructions and the segments, and the segments are capped in proportion to
//! the instructions.

mod assign;
mod checker;
mod code;
mod edges;
mod liveness;
mod moves;
mod plan;
mod quick;
mod ranges;
mod scan;
mod spills;
#[cfg(test)]
mod tests;
mod webs;

use crate::FinishError;
use crate::flow::Flow;
use crate::frame::RegisterUsage;
use crate::mir::MachineFunction;
use crate::x86::RegSet;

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
    quick: quick::Scratch,
}

impl Allocator {
    /// Whether [`run_quickly`](Self::run_quickly) can take the function.
    pub(crate) fn can_hurry(func: &MachineFunction) -> bool {
        quick::suits(func)
    }

    /// Allocates in the shortest time. Blocks and edges stay as they are.
    pub(crate) fn run_quickly(
        &mut self,
        func: &mut MachineFunction,
        check: bool,
    ) -> Result<RegisterUsage, FinishError> {
        checked(func, check, |func, inserted| Ok(quick::run(func, &mut self.quick, inserted)))
    }

    /// Replaces the virtual registers of `func` by members of `allocatable`.
    pub(crate) fn run(
        &mut self,
        func: &mut MachineFunction,
        flow: &Flow,
        allocatable: RegSet,
        check: bool,
    ) -> Result<RegisterUsage, FinishError> {
        checked(func, check, |func, inserted| {
            let Allocator { ranges, webs, boundaries, code, .. } = self;
            scan::run(func, flow, ranges);
            liveness::run(func, flow, ranges, &mut self.liveness);
            webs.build(func, flow, ranges);
            self.planner.run(flow, allocatable, webs, ranges);
            code.reset(flow, allocatable);
            assign::run(func, flow, ranges, boundaries, code, &mut self.walk)?;
            edges::resolve(func, flow, ranges, boundaries, code, &mut self.edges);
            spills::share_slots(func, flow, ranges, code, &mut self.spills);
            spills::write_back(func, flow, ranges, code, &mut self.spills, inserted);
            Ok(RegisterUsage { written: code.written, calls: code.calls })
        })
    }
}

/// Runs `allocate`, and if `check` is set has it mark the instructions it inserts and gives the
/// result to the checker.
fn checked(
    func: &mut MachineFunction,
    check: bool,
    allocate: impl FnOnce(
        &mut MachineFunction,
        Option<&mut Vec<bool>>,
    ) -> Result<RegisterUsage, FinishError>,
) -> Result<RegisterUsage, FinishError> {
    let (selected, mut inserted) = (check.then(|| func.clone()), Vec::new());
    let usage = allocate(func, check.then_some(&mut inserted))?;
    if let Some(selected) = selected {
        checker::check(&selected, func, &inserted).map_err(|fault| {
            FinishError::Unsound(format!("{fault}\n{selected:?}\nwas allocated as\n{func:?}"))
        })?;
    }
    Ok(usage)
}
