#![doc = include_str!("../README.md")]

mod compile;
mod debug;
mod diagnose;
mod emit;
mod error;
mod finish;
mod flow;
mod frame;
mod layout;
mod mir;
mod regalloc;
mod warning;
mod x86;

pub use compile::{
    Compiler, Format, Options, check_target, compile_module, join, join_with_warnings,
    needs_assembler, needs_code,
};
pub use emit::{CompiledFunction, SparseBytes};
pub use error::{Cause, Error};
pub use finish::FinishError;
use finish::{FinishOptions, Finisher};
pub use warning::Warning;
