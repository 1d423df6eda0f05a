#![doc = include_str!("../README.md")]

mod arguments;
mod check;
pub mod debug_info;
mod debugger;
mod generate;
pub mod program;
mod random;
mod reduce;
mod refine;
mod shuffles;
mod strategy;
mod tools;

pub use check::{check, check_module};
pub use debugger::variables_agree;
pub use generate::{Feature, Profile, generate};
pub use random::Random;
pub use reduce::{Reducer, instruction_count, reduce};
pub use refine::{Mismatch, Verdict, compare, refines};
pub use shuffles::shuffle_mask;
pub use strategy::{Program, programs};
pub use tools::has_tool;
