//! What LLVM IR passes share: rewrite rules, cloning, SSA repair and control-flow surgery.

pub mod cfg;
pub mod clone;
pub mod expand;
mod pass;
pub mod size;
pub mod ssa;

pub use pass::{Changed, Eagerness};
