//! Tests of the public interface.

mod flow;
