//! Tests of the public interface.

mod flow;
mod scev;
