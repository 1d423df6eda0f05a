#![doc = include_str!("../README.md")]
//!
//! ## Levels of the call graph
//!
//! [`bottom_up`] sorts the functions into *levels*, so that callees are in lower levels than their
//! callers, and hands out one level at a time. While a level is being optimized, on any number of
//! threads, the lower ones no longer change and may be [inlined](inline_calls). What a caller sees
//! therefore never depends on timing. [`run`] puts the pieces together for a single thread.

mod attributes;
mod callees;
mod compatibility;
mod copy;
mod cost;
pub mod dead_globals;
mod debug;
mod inliner;
pub mod library_attributes;
mod live_blocks;
mod obstacle;
mod schedule;
mod summary;
mod unwind;

use gepard_analysis::Analyses;
use gepard_edit::{Changed, Eagerness};
use gepard_ir::Module;

pub use attributes::infer_attributes;
pub use callees::Callees;
pub use inliner::{Scratch, inline_calls, inline_mandatory_calls, inline_small_calls};
pub use obstacle::{Obstacle, Refusal};
pub use schedule::{Progress, Visit, bottom_up};

/// Inlines throughout a module, with no other pass in between.
pub fn run(module: &mut Module, eagerness: Eagerness) -> Changed {
    let mut analyses = Analyses::default();
    let mut scratch = Scratch::default();
    let mut changed = Changed::NO;
    bottom_up(module, |level, callees| {
        for Visit { func, progress } in level {
            analyses.invalidate();
            changed +=
                inline_calls(func, callees, progress, &mut analyses, &mut scratch, eagerness);
        }
    });
    changed
}
