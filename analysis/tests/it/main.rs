//! Tests of the public interface.

mod caches;
mod flow;
mod scev;
