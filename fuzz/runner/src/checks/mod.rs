//! One module per kind of check. Most have a function `check`, and a function `generate` if their
//! cases are not programs from the test kit.

pub mod abi;
pub mod analyses;
pub mod assembly;
pub mod debug_info;
pub mod expectations;
pub mod front_end;
mod listing;
pub mod native;
pub mod programs;
pub mod refine;
pub mod stepping;
pub mod text;
pub mod with_c;
