#![doc = include_str!("../README.md")]
//!
//! ## The library
//!
//! A [`Property`] makes [`Case`]s from a seed. A case is a text and the [`Check`] that it must
//! pass, so it can be saved, shrunk and replayed. A [`Bench`] runs cases, several at once where
//! that saves starting the linker.

mod bench;
mod case;
mod checks;
mod property;
mod shrink;
mod tools;

pub use bench::{Bench, Watchdog};
pub use case::{Case, Check, Failure, Kind, Outcome, Passed};
pub use property::{Property, Tally};
pub use shrink::shrink;
