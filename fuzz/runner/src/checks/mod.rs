//! One module per kind of check.

pub mod abi;
pub mod analyses;
pub mod assembly;
pub mod debug_info;
pub mod expectations;
pub mod front_end;
pub mod in_memory;
pub mod native;
pub mod programs;
pub mod refine;
pub mod text;
pub mod with_c;
