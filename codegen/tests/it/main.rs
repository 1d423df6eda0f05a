//! Tests that compile modules, link them with `cc`, and run or inspect the result.

mod assembly;
mod debug;
mod native;
mod output;
mod vectors;
