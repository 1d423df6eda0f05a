//! Tests of the whole compiler through the fuzzer, and of the fuzzer's command line.

mod command_line;
mod properties;
mod regressions;
