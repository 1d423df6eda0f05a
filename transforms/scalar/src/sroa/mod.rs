//! Scalar replacement of aggregates (SROA): turns stack memory into SSA values. It does the work of
//! LLVM's `sroa` and `mem2reg`.
//!
//! ```text
//! %pair = alloca { i32, i32 }
//! store i32 %a, %pair
//! store i32 %b, %pair + 4          =>    ret i32 %b
//! %x = load i32, %pair + 4
//! ret i32 %x
//! ```
//!
//! A round has these steps:
//!
//! 1. Find every use of every alloca, and which allocas escape (`uses.rs`).
//! 2. Speculate the loads through a phi or `select` of addresses (`speculate.rs`).
//! 3. Collect the slices, the byte ranges that are accessed (`slices.rs`). They propagate along
//!    copies between allocas, so a chain of temporaries needs only one round.
//! 4. Cut each alloca into disjoint partitions, most of which become variables (`partition.rs`).
//! 5. Rewrite every access straight to SSA form, in one walk of the dominator tree (`rewrite.rs`).
//!    Debug records follow the variables of the source into their SSA values (`debug.rs`).
//!
//! Another round follows only if this one may have freed an alloca: one whose address was stored in
//! a promoted alloca, or went through a phi or `select`.
//!
//! Needs: dominators. Removes unreachable blocks and keeps every other edge.
//! Cost: linear, plus the dominance frontiers within the scope of each variable.
//! Gives up on: variable indices, volatile accesses, and allocas outside the entry block. Long runs
//! of bytes that are only ever copied stay in memory, as does a copy of whatever a call may read.
//! So do variables whose phis would make the function quadratic in size.

mod debug;
mod partition;
mod rewrite;
mod slices;
mod speculate;
mod uses;

use gepard_analysis::Analyses;
use gepard_edit::{Changed, cfg};
use gepard_ir::{Context, Function, Op};

use self::debug::Bindings;
use self::partition::Partitioning;
use self::uses::{AllocaUses, Escape};

/// The most rounds. Each sweeps the whole function and resolves one more level of pointers to
/// allocas, so the cap keeps the pass linear.
const MAX_ROUNDS: usize = 6;
/// How many operands the new phis may have in any function, and how many more for each of its values.
/// Beyond that, the variables with the most phi operands for their accesses stay in memory.
const PHI_OPERANDS_PER_FUNCTION: usize = 4096;
const PHI_OPERANDS_PER_VALUE: usize = 2;

/// The memory that [`run`] reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    uses: AllocaUses,
    partitioning: Partitioning,
    bindings: Bindings,
}

/// Splits allocas and promotes their partitions to SSA values.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut crate::Scratch,
) -> Changed {
    if !func.insts(func.entry()).any(|inst| matches!(func.op(inst), Op::Alloca { .. })) {
        return Changed::NO;
    }
    // `__builtin_setjmp` keeps the latest value of every variable, and the CFG has no edge for the
    // jump back on which a phi could carry it.
    if func.calls_builtin_setjmp(cx) {
        return Changed::NO;
    }
    let mut changed = cfg::remove_unreachable_blocks(func, analyses.cfg(func));
    debug::lower_assignments(func, cx);
    let (cfg, dom) = analyses.dominators(func);
    let crate::Scratch { sroa: Scratch { uses, partitioning, bindings }, variables, .. } = scratch;
    for _ in 0..MAX_ROUNDS {
        uses.compute(func, cx, dom);
        let speculated = speculate::speculate_loads(func, cx, uses);
        changed += speculated;
        if speculated.any() {
            uses.compute(func, cx, dom);
        }

        variables.clear();
        partitioning.compute(func, cx, uses, variables);
        let budget = PHI_OPERANDS_PER_FUNCTION + PHI_OPERANDS_PER_VALUE * func.value_bound();
        if variables.place_phis_within(cfg, dom, budget).is_err() {
            for (alloca, info) in &mut uses.allocas {
                if partitioning.variables_of(alloca).any(|variable| variables.is_costly(variable)) {
                    info.escape = Escape::Yes;
                }
            }
            variables.clear();
            partitioning.compute(func, cx, uses, variables);
            variables.place_phis(cfg, dom);
        }
        let split_count = uses.allocas.values().filter(|data| data.escape == Escape::No).count();
        if split_count > 0 {
            bindings.collect(func, cx, uses, partitioning);
            rewrite::apply(func, cx, dom, uses, partitioning, bindings, variables);
            changed += Changed(split_count as u32);
        }

        let may_find_more =
            uses.frees_a_stored_address() || (speculated.any() && uses.has_merged_address());
        if !may_find_more {
            break;
        }
    }
    changed
}
