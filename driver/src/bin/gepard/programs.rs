//! Runs the front ends and linkers that Gepard stands between.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Output, Stdio};

use crate::temporary::Scratch;
use crate::{Failure, files, response};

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
    let folder = Scratch::new()?;
    let list = folder.path().join("arguments");
    let words: Vec<_> = args.iter().map(|arg| response::quote(arg)).collect();
    files::write(&list, |sink| sink.write_all(&words.join(&b'\n')))?;
    run(Command::new(program).arg(prefixed("@", &list)))
}

pub fn prefixed(prefix: &str, path: &Path) -> OsString {
    [prefix.as_ref(), path.as_os_str()].into_iter().collect()
}

/// What follows `prefix` in `word`, which need not be UTF-8.
pub fn after<'a>(prefix: &str, word: &'a OsStr) -> Option<&'a OsStr> {
    word.as_bytes().strip_prefix(prefix.as_bytes()).map(OsStr::from_bytes)
}

/// Prints a program's version, and then Gepard's. One write lets `| head -1` end quietly.
pub fn add_identity(command: &mut Command, label: &str) -> Result<(), Failure> {
    let answer =
        command.stderr(Stdio::inherit()).output().map_err(|error| cannot_run(command, error))?;
    let text = [answer.stdout, format!("{label} {}\n", identity()?).into()].concat();
    if answer.status.success() {
        files::write(Path::new("-"), |sink| sink.write_all(&text))
    } else {
        Err(Failure::REPORTED)
    }
}

/// Tells this build of Gepard from every other, for the caches that must not outlive it.
pub fn identity() -> Result<String, Failure> {
    let path = Path::new("/proc/self/exe");
    let file = path.metadata().map_err(|error| Failure::unreadable(path, error))?;
    Ok(format!(
        "{}-{:x}-{:x}",
        env!("CARGO_PKG_VERSION"),
        file.len(),
        file.mtime() * 1_000_000_000 + file.mtime_nsec()
    ))
}
