//! Starts the `gepard` that is installed beside this program, so that the compiler is linked only
//! once.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

/// Returns only to fail.
pub fn launch(subcommand: &str) -> ExitCode {
    let gepard = std::env::current_exe().unwrap_or_default().with_file_name("gepard");
    let error = Command::new(&gepard).arg(subcommand).args(std::env::args_os().skip(1)).exec();
    eprintln!("error: {}: cannot run: {error}", gepard.display());
    ExitCode::FAILURE
}
