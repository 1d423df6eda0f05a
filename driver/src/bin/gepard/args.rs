//! Decides which command is meant, and parses its arguments.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Parser;

use crate::cargo::Role;
use crate::commands::{Analyze, Compile, Opt, Run};

/// The long options that LLVM's tools spell with one dash, as their users' scripts do too.
const ONE_DASH_OPTIONS: [&str; 6] =
    ["passes", "data-layout", "print-after", "time-passes", "verify-each", "stats"];

/// An optimizer and x86-64 back end for LLVM IR.
#[derive(Parser)]
#[command(name = "gepard", version, propagate_version = true, args_override_self = true)]
pub enum Command {
    /// Optimize a module and generate an object or assembly file
    Compile(Compile),
    /// Optimize a module and print it as text
    Opt(Opt),
    /// Compile a program in memory and run it, or interpret it
    Run(Run),
    /// Print dominators, loops, recurrences, ranges, lattice values or the call graph
    Analyze(Analyze),
    /// Compile and link C, with clang's flags and clang as the front end
    Cc { args: Vec<OsString> },
    /// The same for C++
    #[command(name = "c++")]
    Cxx { args: Vec<OsString> },
    /// Run cargo, with Gepard in place of LLVM
    Cargo { args: Vec<OsString> },
    #[command(skip)]
    Role { role: Role, program: PathBuf, args: Vec<OsString> },
    /// List the passes that -passes= can name
    Passes,
}

/// Reads the command line; on bad usage, exits with 2.
pub fn parse() -> Command {
    match foreign_command() {
        Some(command) => command,
        None => Command::parse_from(std::env::args_os().map(with_two_dashes)),
    }
}

/// Recognizes a command line that is another program's, and is to be passed on word for word.
fn foreign_command() -> Option<Command> {
    let mut words = std::env::args_os();
    let program = PathBuf::from(words.next()?);
    if let Some(role) = Role::of(&program) {
        return Some(Command::Role { role, program, args: words.collect() });
    }
    // A link called `gepard-c++` means `gepard c++`.
    let subcommand = match program.file_name()?.to_str() {
        Some("gepard-cc") => "cc".into(),
        Some("gepard-c++") => "c++".into(),
        _ => words.next()?,
    };
    match subcommand.to_str()? {
        "cc" => Some(Command::Cc { args: words.collect() }),
        "c++" => Some(Command::Cxx { args: words.collect() }),
        "cargo" => Some(Command::Cargo { args: words.collect() }),
        _ => None,
    }
}

/// Respells `-passes=a` as `--passes=a`, which is what clap reads.
fn with_two_dashes(word: OsString) -> OsString {
    let Some(option) = word.to_str().and_then(|text| text.strip_prefix('-')) else { return word };
    let name = option.split_once('=').map_or(option, |(name, _)| name);
    if ONE_DASH_OPTIONS.contains(&name) { format!("--{option}").into() } else { word }
}
