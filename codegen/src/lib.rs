#![doc = include_str!("../README.md")]

mod code_model;
mod compile;
mod diagnose;
mod emit;
mod error;
mod features;
mod finish;
mod flow;
mod frame;
mod layout;
mod legalize;
mod mir;
mod parts;
mod peephole;
mod regalloc;
mod select;
mod upper;
mod warning;
mod x86;
mod zmm;

pub use compile::{
    Compiler, Format, Options, check_target, compile_module, join, join_with_warnings, needs_assembler, needs_code,
};
pub use emit::{CompiledFunction, SparseBytes};
pub use error::{Cause, Error};
pub use finish::FinishError;
use finish::{FinishOptions, Finisher};
pub use warning::Warning;
