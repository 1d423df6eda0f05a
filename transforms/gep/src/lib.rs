#![doc = include_str!("../README.md")]
//!
//! ## Poison
//!
//! One rule recurs. A value may be poison harmlessly while nothing uses it, so a pass that gives it
//! a new use drops its flags, and a new address claims to be in bounds only where that is proven.

mod emit;
pub mod load_combine;
pub mod nary_reassociate;
pub mod separate_offsets;
pub mod simplify_relocates;
pub mod sink_addresses;
pub mod split_large_offsets;
pub mod unmerge_geps;
