//! One module per kind of check.

pub mod abi;
pub mod analyses;
pub mod assembly;
pub mod native;
pub mod refine;
pub mod text;
