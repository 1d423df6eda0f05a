//! Variables as they would be without Gepard, for the programs that cargo runs.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use gepard::{Level, Options};

use crate::failure::Failure;
use crate::system::{files, words};

/// The values of some variables, or their absence.
///
/// In a file, each is `NAME=VALUE` or `NAME` and ends in a null byte, which is what `putenv` takes.
#[derive(Default, Hash)]
pub(super) struct Environment(Vec<(OsString, Option<OsString>)>);

impl Environment {
    pub fn set(&mut self, name: &str, value: Option<OsString>) {
        self.0.push((name.into(), value));
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.iter().find(|(known, _)| known == name)?.1.as_deref()
    }

    pub fn apply_to(&self, command: &mut Command) {
        for (name, value) in &self.0 {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }

    pub fn write(&self, path: &Path) -> Result<(), Failure> {
        let mut entries = OsString::new();
        for (name, value) in &self.0 {
            entries.push(name);
            if let Some(value) = value {
                entries.push("=");
                entries.push(value);
            }
            entries.push("\0");
        }
        files::write(path, |sink| sink.write_all(entries.as_bytes()))
    }

    pub fn read(path: &Path) -> Result<Self, Failure> {
        let mut variables = Vec::new();
        for entry in files::read(path)?.split(|&byte| byte == 0).filter(|entry| !entry.is_empty()) {
            let entry = OsStr::from_bytes(entry);
            variables.push(match words::split_at_equals(entry) {
                Some((name, value)) => (name.into(), Some(value.into())),
                None => (entry.into(), None),
            });
        }
        Ok(Self(variables))
    }
}

/// The object that is linked into each build script, to put its environment right.
pub(super) fn restorer() -> Vec<u8> {
    let compiled =
        gepard::compile(include_str!("restore_environment.ll"), &Options::new(Level::O0));
    compiled.expect("this module is valid").0
}
