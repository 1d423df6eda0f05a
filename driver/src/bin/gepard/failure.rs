//! Errors and warnings, as the user sees them.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

/// The exit status for bad or unsupported input.
const BAD_INPUT: u8 = 1;

/// Why the command ends without success.
pub struct Failure {
    /// All that the user is to be told.
    pub message: String,
    /// The exit status.
    pub status: u8,
}

impl Failure {
    /// A failure whose cause is on standard error already.
    pub const REPORTED: Self = Self::verbatim(String::new());

    /// A failure whose message is complete, prefix and all.
    pub const fn verbatim(message: String) -> Self {
        Self { message, status: BAD_INPUT }
    }

    pub fn new(cause: impl Display) -> Self {
        Self::verbatim(format!("error: {cause}"))
    }

    pub fn about(path: &Path, cause: impl Display) -> Self {
        Self::new(format_args!("{}: {cause}", path.display()))
    }

    pub fn unreadable(path: &Path, error: io::Error) -> Self {
        Self::about(path, format_args!("cannot read: {error}"))
    }

    pub fn unwritable(path: &Path, error: io::Error) -> Self {
        Self::about(path, format_args!("cannot write: {error}"))
    }

    /// Refuses a flag of the front end that only LLVM could obey.
    pub fn needs_llvm(flag: &str) -> Self {
        Self::new(format_args!(
            "{flag} is not supported: it needs LLVM's passes or code generator, which Gepard \
             replaces"
        ))
    }

    pub fn report(&self) {
        if !self.message.is_empty() {
            write_to_stderr(&format!("{}\n", self.message));
        }
    }
}

pub fn warn(path: &Path, warning: &gepard::Warning) {
    write_to_stderr(&format!("warning: {}: {warning}\n", path.display()));
}

/// Unlike `eprint!`, it does not panic if the write fails: there is nowhere left to say so.
pub fn write_to_stderr(text: &(impl AsRef<[u8]> + ?Sized)) {
    let _ = io::stderr().write_all(text.as_ref());
}
