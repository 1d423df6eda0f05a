#![doc = include_str!("../README.md")]

pub mod branch;
pub mod cfg;
pub mod clone;
pub mod dead;
pub mod debug;
pub mod expand;
pub mod instrument;
pub mod lanes;
pub mod memcmp;
mod numbering;
pub mod object_size;
mod pass;
mod rules;
pub mod size;
mod speculate;
pub mod ssa;

pub use numbering::Numbering;
pub use pass::{Changed, Eagerness};
pub use rules::Rewriter;
pub use speculate::{only_tbaa, speculate};
