//! Tests of the test kit itself.

mod check;
mod generator;
