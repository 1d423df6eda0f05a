#![doc = include_str!("../README.md")]
//!
//! ## Waves
//!
//! [`bottom_up`] hands out functions in waves, callees first. While a wave is being optimized, on
//! any number of threads, earlier waves are frozen and may be [inlined](inline_calls). What a
//! caller sees therefore never depends on timing. [`run`] puts the pieces together for a single
//! thread.

mod attributes;
mod compatibility;
mod copy;
mod cost;
pub mod dead_globals;
mod debug;
mod inliner;
pub mod library_attributes;
mod live_code;
mod obstacle;
mod schedule;
mod summary;
mod unwind;

use gepard_analysis::Analyses;
use gepard_edit::{Changed, Eagerness};
use gepard_ir::Module;

pub use attributes::infer_attributes;
pub use inliner::{Scratch, inline_calls, inline_demanded_calls};
pub use obstacle::{Obstacle, Refusal};
pub use schedule::{Callees, Progress, Visit, bottom_up};

/// Inlines throughout a module, with no other pass in between.
pub fn run(module: &mut Module, eagerness: Eagerness) -> Changed {
    let (mut analyses, mut scratch, mut changed) =
        (Analyses::default(), Scratch::default(), Changed::NO);
    bottom_up(module, |wave, callees| {
        for Visit { func, progress } in wave {
            analyses.invalidate();
            changed +=
                inline_calls(func, callees, progress, &mut analyses, &mut scratch, eagerness);
        }
    });
    changed
}
