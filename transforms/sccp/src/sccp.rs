//! Sparse conditional constant propagation in one function, on ranges.
//!
//! Values start unknown and blocks unreachable, so it finds constants that only hold because a
//! branch is never taken. Constants replace their instructions, infeasible edges go, and what
//! remains gets the flags and cheaper forms that its ranges allow.
//!
//! Needs: dominators. Invalidates: all analyses, when an edge goes. Cost: linear.
//! Gives up on: memory that is not constant, relations between two values, and ranges of vectors
//! and of wide integers.

use gepard_analysis::Analyses;
use gepard_edit::Changed;
use gepard_ir::{Context, Function};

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
