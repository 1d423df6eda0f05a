//! A scratch folder in which to run the C compiler and other programs.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Output};

use crate::Failure;

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> std::io::Result<Self> {
        tempfile::tempdir().map(Self)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Returns the name.
    pub fn write(&self, name: String, content: impl AsRef<[u8]>) -> std::io::Result<String> {
        std::fs::write(self.path(&name), content).map(|()| name)
    }

    /// Runs a program here. `command` holds its name and first arguments, between spaces.
    pub fn output(&self, command: &str, more: &[impl AsRef<OsStr>]) -> Result<Output, Failure> {
        let mut words = command.split(' ');
        let program = words.next().unwrap_or_default();
        let path =
            program.strip_prefix("./").map_or_else(|| program.into(), |name| self.path(name));
        let output = Command::new(path).args(words).args(more).current_dir(self.0.path()).output();
        output.map_err(|error| Failure::new("system", format!("cannot run `{program}`: {error}")))
    }

    /// As [`Self::output`], for a program that must succeed. Returns what it printed.
    pub fn run(&self, command: &str, more: &[impl AsRef<OsStr>]) -> Result<String, Failure> {
        let Output { status, stdout, stderr } = self.output(command, more)?;
        if !status.success() {
            let program = command.split(' ').next().unwrap_or_default();
            return Err(Failure::new(
                format!("`{program}` fails"),
                format!("{status}: {}", String::from_utf8_lossy(&stderr)),
            ));
        }
        Ok(String::from_utf8_lossy(&stdout).into_owned())
    }
}

/// Whether a program can be started.
pub fn is_installed(program: &str) -> bool {
    Command::new(program).arg("--version").output().is_ok()
}
