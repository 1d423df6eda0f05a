//! Tests of the library and of the command line.

mod repository;
