//! Scalar optimizations for LLVM IR: SROA and the simplifier.

mod bytes;
pub mod dce;
mod scoped;
pub mod simplify;
pub mod simplify_cfg;
pub mod sroa;
mod transfer;

/// The memory that the passes of this crate reuse from one function to the next. Keep one per thread.
#[derive(Default)]
pub struct Scratch {
    dead: gepard_edit::dead::Scratch,
    simplify: simplify::Scratch,
    simplify_cfg: simplify_cfg::Scratch,
    sroa: sroa::Scratch,
}
