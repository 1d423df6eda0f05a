//! Generated LLVM IR and a refinement check, for testing compiler passes.
//!
//! - [`check`] and [`check_module`] run a pass on IR written by hand, and compare the behaviour before and after.
//! - [`programs`] is a proptest strategy for valid programs, and [`Program::survives`] makes the same comparison.
//! - [`generate`], [`program`] and [`reduce`] are the parts of that, for a fuzzer with a loop of its own.

mod arguments;
mod check;
mod generate;
pub mod program;
mod random;
mod reduce;
mod refine;
mod strategy;
mod tools;

pub use check::{check, check_module};
pub use generate::{Feature, Profile, generate};
pub use random::Random;
pub use reduce::{Reducer, instruction_count, reduce};
pub use refine::{Mismatch, Verdict, compare, refines};
pub use strategy::{Program, programs};
pub use tools::has_tool;
