//! Runs the front ends and linkers that Gepard stands between.

use std::ffi::{OsStr, OsString};
use std::io;

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Output, Stdio};

use super::temporary::TempFolder;
use super::{files, response, words};
use crate::failure::Failure;

/// Arguments of more bytes than this go to a program in a file. Linux allows at least twice as
/// many.
const LONGEST_COMMAND: usize = 64 << 10;

pub fn cannot_run(command: &Command, error: io::Error) -> Failure {
    Failure::about(command.get_program().as_ref(), format_args!("cannot run: {error}"))
}

/// Runs a program that reports its own errors.
pub fn run(command: &mut Command) -> Result<(), Failure> {
    let status = command.status().map_err(|error| cannot_run(command, error))?;
    check_status(command.get_program(), status)
}

pub fn check_status(program: &OsStr, status: ExitStatus) -> Result<(), Failure> {
    match status.code() {
        Some(0) => Ok(()),
        Some(_) => Err(Failure::REPORTED),
        None => Err(Failure::about(program.as_ref(), status)),
    }
}

/// Replaces this process, so it returns only to fail.
pub fn hand_over(command: &mut Command) -> Result<(), Failure> {
    let error = command.exec();
    Err(cannot_run(command, error))
}

/// Runs clang or a linker, with a response file if the arguments are many.
pub fn run_with(program: &OsStr, args: &[OsString]) -> Result<(), Failure> {
    with_command(program, args, run)
}

/// Like [`run_with`], but keeps what the program writes to standard error, and leaves its status
/// unchecked.
pub fn run_keeping_errors(program: &OsStr, args: &[OsString]) -> Result<Output, Failure> {
    with_command(program, args, |command| {
        command.stdin(Stdio::inherit()).stdout(Stdio::inherit());
        command.output().map_err(|error| cannot_run(command, error))
    })
}

fn with_command<T>(
    program: &OsStr,
    args: &[OsString],
    run: impl FnOnce(&mut Command) -> Result<T, Failure>,
) -> Result<T, Failure> {
    if args.iter().map(|arg| arg.len()).sum::<usize>() <= LONGEST_COMMAND {
        return run(Command::new(program).args(args));
    }
    let folder = TempFolder::new()?;
    let list = folder.path().join("arguments");
    let quoted: Vec<_> = args.iter().map(|arg| response::quote(arg)).collect();
    files::write(&list, |sink| sink.write_all(&quoted.join(&b'\n')))?;
    run(Command::new(program).arg(words::with_prefix("@", &list)))
}

/// Prints a program's version, and then Gepard's. One write lets `| head -1` end quietly.
pub fn print_version_and_build_id(command: &mut Command, label: &str) -> Result<(), Failure> {
    let answer =
        command.stderr(Stdio::inherit()).output().map_err(|error| cannot_run(command, error))?;
    if !answer.status.success() {
        return Err(Failure::REPORTED);
    }
    let mut text = answer.stdout;
    text.extend(format!("{label} {}\n", build_id()?).bytes());
    files::write(Path::new("-"), |sink| sink.write_all(&text))
}

/// Tells this build of Gepard from every other, for the caches that must not outlive it.
pub fn build_id() -> Result<String, Failure> {
    let path = Path::new("/proc/self/exe");
    let file = path.metadata().map_err(|error| Failure::unreadable(path, error))?;
    let modified_nanoseconds = file.mtime() * 1_000_000_000 + file.mtime_nsec();
    Ok(format!("{}-{:x}-{modified_nanoseconds:x}", env!("CARGO_PKG_VERSION"), file.len()))
}
