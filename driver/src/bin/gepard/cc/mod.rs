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

use std::ffi::OsString;
use std::process::Command;

use self::plan::Plan;
use crate::{Failure, programs, response, tell};

/// The newest and the oldest clang whose bitcode Gepard reads.
const VERSIONS: std::ops::RangeInclusive<u32> = 14..=22;

#[derive(Clone, Copy)]
pub enum Language {
    C,
    Cxx,
}

pub fn run(language: Language, mut args: Vec<OsString>) -> Result<(), Failure> {
    let program = find_clang()?;
    let words = response::expand(&args);
    // Objects are always native, so that the linker has nothing to give to LLVM. A pipe may hide
    // the flag.
    if words.iter().any(|arg| programs::after("-flto", arg).or(programs::after("@", arg)).is_some())
    {
        args.insert(
            args.iter().position(|arg| arg == "--").unwrap_or(args.len()),
            "-fno-lto".into(),
        );
    }
    let clang = |first: Option<&str>| {
        let mut command = Command::new(&program);
        command
            .args(matches!(language, Language::Cxx).then_some("--driver-mode=g++"))
            .args(first)
            .args(&args);
        command
    };
    let has = |flag: &str| words.iter().any(|arg| arg == flag);
    if has("-###") {
        return programs::hand_over(&mut clang(None));
    }
    let plan = Plan::ask(&mut clang(Some("-###")))?;
    if plan.jobs.is_empty() && !plan.failed {
        // A question such as `-print-search-dirs`.
        drop(plan);
        if !has("--version") {
            return programs::hand_over(&mut clang(None));
        }
        return programs::add_identity(&mut clang(None), "Gepard");
    }
    let verbose = has("-v") || has("--verbose");
    tell(&plan.remarks(verbose));
    if plan.failed {
        return Err(Failure::REPORTED);
    }
    refusals::check_driver(&words)?;
    job::run_all(&plan.jobs, verbose)
}

/// The clang that `GEPARD_CLANG` names, or else the plain one on the path, or else the newest.
fn find_clang() -> Result<OsString, Failure> {
    let folders: Vec<_> =
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let mut names = ["clang".into()]
        .into_iter()
        .chain(VERSIONS.rev().map(|version| format!("clang-{version}")));
    let on_path = || {
        names
            .find(|name| folders.iter().any(|folder| folder.join(name).is_file()))
            .map(OsString::from)
    };
    std::env::var_os("GEPARD_CLANG").or_else(on_path).ok_or_else(|| {
        Failure::new(format_args!(
            "clang was not found, and Gepard needs it to read C and C++: install clang {} to {} (`apt install clang` on \
             Debian and Ubuntu, `dnf install clang` on Fedora), or set GEPARD_CLANG to its path",
            VERSIONS.start(),
            VERSIONS.end()
        ))
    })
}
