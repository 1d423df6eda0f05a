//! Tests of the test kit itself.

mod check;
mod generator;
mod geps;
mod planted;
mod refine;
