#![doc = include_str!("../README.md")]
//!
//! ## The library
//!
//! A [`Property`] makes [`Case`]s from a seed. A case is a text and the [`Check`] that it must
//! pass, so it can be saved, shrunk and replayed. A [`Bench`] is the harness that runs cases,
//! several at once where that saves starting the linker.
//!
//! ```text
//! seed --Property::case--> Case --Bench::check--> Passed, or a Failure --shrink--> a small Case
//! ```

mod bench;
mod case;
mod checks;
mod host;
mod property;
mod scratch;
mod shrink;

pub use bench::{Bench, Watchdog};
pub use case::{Case, Check, Counterexample, Failure, Kind, Outcome, Passed};
pub use property::{Property, Tally};
pub use shrink::shrink;
