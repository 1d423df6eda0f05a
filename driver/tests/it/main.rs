//! Tests of the library and of the command line.

mod exit_counts;
mod repository;
mod sources;
