//! Tests of the library and of the command line.

mod cargo;
mod cc;
mod command_line;
mod diagnostics;
mod documentation;
mod files;
mod folder;
mod imports;
mod inspection;
mod intrinsics;
mod jit;
mod limits;
mod optimizer;
mod repository;
mod run;
mod tutorial;
mod variables;
mod wrong_code;
