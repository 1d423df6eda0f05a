//! Tests on real programs, with LLVM as their front end.

mod debug_information;
mod exit_counts;
mod second_run;
