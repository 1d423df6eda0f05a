//! `gepard cc` and `gepard c++`: clang's command line, with Gepard in place of LLVM.
//!
//! No flag is parsed here. clang's driver says which jobs it would run, and they are run as they
//! are, except that a front-end job stops at unoptimized bitcode, which Gepard takes the rest of
//! the way.

mod assembly;
mod job;
mod plan;
mod refusals;
mod warnings;

use std::env;
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::process::Command;

use self::job::Echo;
use self::plan::DriverPlan;
use crate::failure::{Failure, write_to_stderr};
use crate::system::{programs, response, words};

/// The versions of clang whose bitcode Gepard reads.
const VERSIONS: RangeInclusive<u32> = 14..=22;

#[derive(Clone, Copy)]
pub enum Language {
    C,
    Cxx,
}

pub fn run(language: Language, mut args: Vec<OsString>) -> Result<(), Failure> {
    let program = find_clang()?;
    let clang = || {
        let mut command = Command::new(&program);
        if let Language::Cxx = language {
            command.arg("--driver-mode=g++");
        }
        command
    };
    let flags = response::expand(&args);
    let has = |flag| words::contains(&flags, flag);

    // Objects are always native, so that the linker has nothing to give to LLVM. A response file
    // that could not be expanded, such as a pipe, may hide the flag.
    if flags.iter().any(|flag| words::starts_with(flag, "-flto") || words::starts_with(flag, "@")) {
        let end_of_flags = args.iter().position(|arg| arg == "--").unwrap_or(args.len());
        args.insert(end_of_flags, "-fno-lto".into());
    }
    if has("-###") {
        return programs::hand_over(clang().args(&args));
    }

    let plan = DriverPlan::ask(clang().arg("-###").args(&args))?;
    if plan.jobs.is_empty() && !plan.failed {
        // A question such as `-print-search-dirs`. `exec` would leave the plan's folder behind.
        drop(plan);
        if has("--version") {
            return programs::print_version_and_build_id(clang().args(&args), "Gepard");
        }
        return programs::hand_over(clang().args(&args));
    }
    let echo = if has("-v") || has("--verbose") { Echo::Commands } else { Echo::Nothing };
    match echo {
        Echo::Commands => write_to_stderr(&plan.all_messages()),
        Echo::Nothing => write_to_stderr(&plan.diagnostics()),
    }
    if plan.failed {
        return Err(Failure::REPORTED);
    }
    refusals::check_driver(&flags)?;
    job::run_all(&plan.jobs, echo)
}

/// The clang that `GEPARD_CLANG` names, or else the plain one on the path, or else the newest.
fn find_clang() -> Result<OsString, Failure> {
    if let Some(program) = env::var_os("GEPARD_CLANG") {
        return Ok(program);
    }
    let folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let versioned_names = VERSIONS.rev().map(|version| format!("clang-{version}"));
    for name in std::iter::once("clang".to_owned()).chain(versioned_names) {
        if folders.iter().any(|folder| folder.join(&name).is_file()) {
            return Ok(name.into());
        }
    }
    Err(Failure::new(format_args!(
        "clang was not found, and Gepard needs it to read C and C++: install clang {} to {} (`apt \
         install clang` on Debian and Ubuntu, `dnf install clang` on Fedora), or set GEPARD_CLANG \
         to its path",
        VERSIONS.start(),
        VERSIONS.end()
    )))
}
