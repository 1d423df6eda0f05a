//! Generated LLVM IR and a refinement check, for testing compiler passes.
//!
//! [`check`] and [`check_module`] run a pass on IR written by hand, and compare the behaviour before and after.

mod arguments;
mod check;
mod random;
mod refine;

pub use check::{check, check_module};
pub use random::Random;
pub use refine::{Mismatch, Verdict, compare, refines};
