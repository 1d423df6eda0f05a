//! Tests of the public interface.

mod caches;
mod conditions;
mod dependence;
mod flow;
mod library;
mod memory_ssa;
mod scev;
