#![doc = include_str!("../README.md")]
//!
//! ## Poison
//!
//! A value may be poison harmlessly as long as nothing uses it. An `inbounds` address that is out
//! of bounds, on a path that never loads from it, is an example. All these passes therefore follow
//! one rule: a value that gets a new use loses its poison flags, and a new address is `inbounds`
//! only where that is proven.

mod access;
mod emit;
pub mod load_combine;
pub mod nary_reassociate;
pub mod separate_offsets;
pub mod simplify_relocates;
pub mod sink_addresses;
pub mod split_large_offsets;
pub mod unmerge_geps;
