//! Sparse conditional constant propagation (Wegman and Zadeck, 1991) in one function, on ranges.
//!
//! Constants replace their instructions, and infeasible edges are removed. What remains gets the
//! flags and cheaper forms that its ranges allow, as in LLVM's correlated value propagation:
//!
//! ```text
//! %low  = and i32 %x, 15                    %low  = and i32 %x, 15
//! %next = add i32 %low, 1          =>       %next = add nuw nsw i32 %low, 1
//! %ok   = icmp ult i32 %next, 100           br label %body
//! br i1 %ok, label %body, label %fail
//! ```
//!
//! Needs: dominators. Invalidates: all analyses, when an edge is removed. Cost: linear.
//! Gives up on: memory that is not constant, relations between two values, and ranges of integers
//! above 64 bits. A vector has one range for all its lanes, which can decide comparisons but adds
//! no flags.

use gepard_analysis::Analyses;
use gepard_edit::Changed;
use gepard_ir::{Context, Function, Op};

use crate::{Ranges, Solver, apply_ranges};

/// Memory that one run leaves to the next.
pub type Scratch = Solver<Ranges>;

/// Replaces proven constants and removes edges that cannot run.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    solver: &mut Scratch,
) -> Changed {
    let facts = solver.solve_function(func, cx, analyses);
    apply_ranges(func, cx, analyses, &facts)
}

/// A cheap look for what only an optimistic analysis can find: a phi of a loop that starts with
/// a constant, and whose next value is chosen by comparing it with a constant.
pub fn may_find_loop_constants(func: &Function, analyses: &mut Analyses) -> bool {
    let loops = analyses.loops(func).loops;
    let may_be_constant = |phi| {
        let mut selects = func.operands(phi).filter(|&next| func.op(next) == Op::Select);
        selects.any(|select| {
            let condition = func.operand(select, 0);
            matches!(func.op(condition), Op::ICmp(_))
                && func.operand(condition, 0) == phi
                && func.is_constant(func.operand(condition, 1))
                && func.operands(phi).any(|start| func.is_constant(start))
        })
    };
    loops.iter().any(|id| func.phis(loops.header(id)).any(may_be_constant))
}
