#![doc = include_str!("../README.md")]

mod activity;
mod error;
#[cfg(feature = "inspect")]
pub mod inspect;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
pub mod jit;
mod levels;
mod observer;
mod options;
mod pass;
mod passes;
mod pipeline;
mod report;
mod stages;
mod threads;
mod worker;

pub use activity::Activity;
pub use error::Error;
pub use gepard_codegen::{self as codegen, Format, Warning};
pub use gepard_edit::{Changed, Eagerness};
pub use gepard_inline::Obstacle;
pub use gepard_ir::{self as ir, frontend};
pub use levels::Level;
pub use observer::Observer;
pub use options::Options;
pub use pass::{Pass, Run, Workspace};
pub use passes::PASSES;
pub use pipeline::Pipeline;
pub use report::{Report, Tally};

use gepard_ir::Module;

/// What [`optimize`] and [`compile`] start from.
pub enum Input<'a> {
    /// Text or bitcode. Each body is read and verified just before the first passes, while it is in
    /// cache.
    Bytes(&'a [u8]),
    /// A module, which is verified first.
    Module(Box<Module>),
}

impl<'a> From<&'a [u8]> for Input<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes)
    }
}

impl<'a> From<&'a str> for Input<'a> {
    fn from(text: &'a str) -> Self {
        Self::Bytes(text.as_bytes())
    }
}

impl From<Module> for Input<'_> {
    fn from(module: Module) -> Self {
        Self::Module(Box::new(module))
    }
}

/// Runs the pipeline of `options` on a module for any target.
pub fn optimize<'a>(
    input: impl Into<Input<'a>>,
    options: &Options,
) -> Result<(Module, Report), Error> {
    stages::optimize(input.into(), options)
}

/// Like [`optimize`], but on the calling thread and without logs, and shows `observer` the result
/// of every pass.
pub fn observe<'a>(
    input: impl Into<Input<'a>>,
    options: &Options,
    observer: &mut dyn Observer,
) -> Result<Module, Error> {
    stages::observe(input.into(), options, observer)
}

/// Runs the pipeline of `options` and generates an x86-64 object or assembly file.
pub fn compile<'a>(
    input: impl Into<Input<'a>>,
    options: &Options,
) -> Result<(Vec<u8>, Report), Error> {
    let (bytes, report) = compile_sparsely(input, options)?;
    Ok((bytes.into_vec(), report))
}

/// Like [`compile`], but the long runs of zeros that initialized data may hold take no memory.
pub fn compile_sparsely<'a>(
    input: impl Into<Input<'a>>,
    options: &Options,
) -> Result<(codegen::SparseBytes, Report), Error> {
    stages::compile(input.into(), options, |_| {}, &mut stages::Buffers::default())
}
