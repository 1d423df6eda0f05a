//! The `gepard` command.
//!
//! | Module | Its job |
//! |---|---|
//! | `args` | decides which command is meant, and parses its arguments |
//! | `commands` | `compile`, `opt`, `run` and `analyze`, which take IR |
//! | `cc`, `cargo` | stand in for LLVM under clang and rustc |
//! | `sources`, `native_link`, `llvm_options` | what those three share |
//! | `crash` | the message about an internal error |
//! | `system` | files, child processes, the jobserver and the heap |
//! | `failure` | errors and warnings as the user sees them |
//!
//! A module uses only those in the rows below it.

mod args;
mod cargo;
mod cc;
mod commands;
mod crash;
mod failure;
mod llvm_options;
mod native_link;
mod sources;
mod system;

use std::path::Path;
use std::process::ExitCode;

use gepard::PASSES;

use crate::args::Command;
use crate::cc::Language;
use crate::failure::Failure;
use crate::system::{files, temporary};

fn main() -> ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    system::heap::use_huge_pages();
    crash::catch_panics();
    temporary::choose_folder();
    match run(args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            failure.report();
            ExitCode::from(failure.status)
        }
    }
}

fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Compile(compile) => compile.run(),
        Command::Opt(opt) => opt.run(),
        Command::Run(run) => run.run(),
        Command::Analyze(analyze) => analyze.run(),
        Command::Cc { args } => cc::run(Language::C, args),
        Command::Cxx { args } => cc::run(Language::Cxx, args),
        Command::Cargo { args } => cargo::run(&args),
        Command::Role { role, program, args } => cargo::run_as(role, &program, &args),
        Command::Passes => list_passes(),
    }
}

fn list_passes() -> Result<(), Failure> {
    files::write(Path::new("-"), |sink| {
        for pass in PASSES {
            writeln!(sink, "{:<25}{}", pass.name, pass.summary)?;
        }
        Ok(())
    })
}
