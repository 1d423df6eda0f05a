//! Tests of the crate through its public interface.

mod bitcode;
mod features;
mod fold;
mod frontend;
mod interpret;
mod link;
mod mutation;
mod processor;
mod text;
mod verify;
