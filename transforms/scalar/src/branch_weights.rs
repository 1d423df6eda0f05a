//! The branch weights that passes give to edges which they know to be likely or unlikely. Only
//! their ratio matters. They are the ones that LLVM uses for `__builtin_expect`.

pub const LIKELY_WEIGHT: u32 = 2000;
pub const UNLIKELY_WEIGHT: u32 = 1;
