//! A temporary folder in which to run the C compiler and other programs.

use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Output};

use crate::Failure;

/// For a command that takes no further arguments.
pub const NO_ARGS: &[&str] = &[];

pub struct ScratchFolder(tempfile::TempDir);

impl ScratchFolder {
    pub fn new() -> io::Result<Self> {
        tempfile::tempdir().map(Self)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        std::fs::read(self.path(name))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> io::Result<()> {
        std::fs::write(self.path(name), content)
    }

    /// Runs a program here. `command` holds its name and first arguments, between spaces.
    pub fn output(&self, command: &str, args: &[impl AsRef<OsStr>]) -> Result<Output, Failure> {
        let program = program_of(command);
        let path = match program.strip_prefix("./") {
            Some(name) => self.path(name),
            None => PathBuf::from(program),
        };
        Command::new(path)
            .args(command.split(' ').skip(1))
            .args(args)
            .current_dir(self.0.path())
            .output()
            .map_err(|error| Failure::new("system", format!("cannot run `{program}`: {error}")))
    }

    /// As [`Self::output`], for a program that must succeed. Returns what it printed.
    pub fn run(&self, command: &str, args: &[impl AsRef<OsStr>]) -> Result<String, Failure> {
        let Output { status, stdout, stderr } = self.output(command, args)?;
        if !status.success() {
            let class = format!("`{}` fails", program_of(command));
            let detail = format!("{status}: {}", String::from_utf8_lossy(&stderr));
            return Err(Failure::new(class, detail));
        }
        Ok(String::from_utf8_lossy(&stdout).into_owned())
    }
}

fn program_of(command: &str) -> &str {
    command.split(' ').next().unwrap_or_default()
}
