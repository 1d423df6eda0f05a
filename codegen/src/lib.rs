//! An x86-64 back end for LLVM IR that writes GNU assembly and ELF objects.

mod finish;
pub mod mir;
pub mod x86;

pub use finish::{FinishError, FinishOptions, Finisher};
