//! The target-independent decisions about the stack frame.
//!
//! [`shrink_wrap`] decides where the prologue goes, and [`coloring`] decides which slots share
//! memory. Offsets, prologues and epilogues are the target's business, in `x86/frame/`.

pub(crate) mod coloring;
pub(crate) mod shrink_wrap;

use crate::mir::RegSet;

/// What allocated code does that the frame must provide for.
#[derive(Clone, Copy, Default)]
pub(crate) struct RegisterUsage {
    /// The registers that it writes. The prologue saves the callee-saved ones among them.
    pub written: RegSet,
    /// Whether it calls anything, or has assembly that might.
    pub calls: bool,
}
