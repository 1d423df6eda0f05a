//! Register allocation: priority-based coloring for the values that live long, followed by a
//! greedy linear pass that allocates everything else and inserts the spill code.
//!
//! The first half resembles LLVM's greedy allocator and regalloc2, except that it never evicts or
//! retries. The second half resembles Go's allocator and second-chance binpacking (Traub, Holloway
//! and Smith, 1998). `docs/register-allocation.md` follows an example through both.
//!
//! | Step | What it does |
//! |---|---|
//! | [`block_scan`] | finds next uses, clobbers, hints, and live intervals within each block |
//! | [`liveness`] | extends the intervals of the values that cross blocks |
//! | [`coalesce`] | merges values that are related by copies into *bundles* |
//! | [`global`] | assigns each bundle a register, and splits it where that register is taken |
//! | [`local`] | gives every operand a register, and inserts spills, reloads and copies |
//! | [`resolve`] | inserts code on the edges whose two ends disagree about where a value is |
//! | [`spill_slots`] | lets bundles that are never live together share a spill slot |
//! | [`rewrite`] | chooses where each spilled value is stored, and writes the function back |
//!
//! The steps communicate through [`LiveIntervals`] and [`Output`].
//!
//! **The global assignment is only advice.** The local allocator follows it where it can, and is
//! correct whatever it says. So the global steps may be heuristic, and may stop early on a huge
//! function, without risking wrong code.
//!
//! -O0 uses the one-pass [`fast`] allocator instead. The [`checker`] verifies the output of either.
//!
//! Needs: SSA form, as [`crate::mir`] describes it. Cost: linear in the instructions and the
//! intervals, apart from sorting. [`fuel`] keeps the intervals in proportion to the instructions.

mod block_scan;
mod checker;
mod coalesce;
mod cost;
mod debug_notes;
mod fast;
mod fuel;
mod global;
mod intervals;
mod liveness;
mod local;
mod output;
mod parallel_copy;
mod resolve;
mod rewrite;
mod spill_slots;
#[cfg(test)]
mod tests;

pub(crate) use self::checker::Checker;
pub(crate) use self::fast::supports as fast_allocator_supports;
use self::intervals::LiveIntervals;
use self::output::Output;
use crate::FinishError;
use crate::flow::MachineCfg;
use crate::frame::RegisterUsage;
use crate::frame::coloring::SlotColoring;
use crate::mir::{MachineFunction, RegSet};

/// The buffers of both allocators, which are kept from one function to the next.
#[derive(Default)]
pub(crate) struct Allocator {
    live: LiveIntervals,
    output: Output,
    block_states: local::BlockStates,
    liveness: liveness::Scratch,
    coalescer: coalesce::Coalescer,
    global: global::GlobalAllocator,
    local: local::Scratch,
    resolve: resolve::Scratch,
    slot_coloring: SlotColoring,
    rewrite: rewrite::Scratch,
    fast: fast::Scratch,
}

impl Allocator {
    /// Replaces the virtual registers of `func` by members of `allocatable`, and tells `checker`
    /// which instructions are new.
    pub(crate) fn run(
        &mut self,
        func: &mut MachineFunction,
        cfg: &MachineCfg,
        allocatable: RegSet,
        checker: Option<&mut Checker>,
    ) -> Result<RegisterUsage, FinishError> {
        let Allocator { live, output, block_states, .. } = self;

        // Decide where values should be. No instruction is added yet.
        block_scan::run(func, cfg, live);
        liveness::run(func, cfg, live, &mut self.liveness);
        let bundles = self.coalescer.run(func, cfg, live);
        self.global.run(cfg, allocatable, bundles, live);

        // Put them there.
        output.reset(cfg, allocatable);
        local::run(func, cfg, live, block_states, output, &mut self.local)?;
        resolve::run(func, cfg, live, block_states, output, &mut self.resolve);
        spill_slots::share(func, cfg, live, output, &mut self.slot_coloring);
        rewrite::run(func, cfg, live, output, &mut self.rewrite, checker);
        debug_notes::record_spill_slots(func, live);
        Ok(output.usage)
    }

    /// Allocates a function that the [fast allocator supports](fast_allocator_supports), in the
    /// shortest time. Its blocks and edges stay as they are.
    pub(crate) fn run_fast(
        &mut self,
        func: &mut MachineFunction,
        checker: Option<&mut Checker>,
    ) -> RegisterUsage {
        fast::run(func, &mut self.fast, checker)
    }
}
