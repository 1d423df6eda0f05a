//! What `clang -###` says that it would do.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::process::{Command, Stdio};

use super::job::Job;
use crate::temporary::Scratch;
use crate::{Failure, programs};

pub struct Plan {
    pub jobs: Vec<Job>,
    pub failed: bool,
    /// The lines that are not jobs: a banner, warnings and errors.
    lines: Vec<String>,
    /// Holds the files that one job leaves to the next.
    _folder: Scratch,
}

impl Plan {
    pub fn ask(clang: &mut Command) -> Result<Self, Failure> {
        let folder = Scratch::new()?;
        clang.env("TMPDIR", folder.path()).stdin(Stdio::null());
        let answer = clang.output().map_err(|error| programs::cannot_run(clang, error))?;
        let (jobs, lines) = parse(&answer.stderr);
        // Before version 17, the status of `-###` is always 0.
        let failed = !answer.status.success() || lines.iter().any(|line| line.contains("error: "));
        Ok(Self { jobs, failed, lines, _folder: folder })
    }

    /// What the driver would have printed on a real run.
    pub fn remarks(&self, verbose: bool) -> String {
        let is_diagnostic =
            |line: &str| ["error: ", "warning: ", "note: "].iter().any(|kind| line.contains(kind));
        // A few failures, such as a response file that includes itself, are not reported as
        // diagnostics.
        let shows_all =
            verbose || self.failed && !self.lines.iter().any(|line| is_diagnostic(line));
        self.lines
            .iter()
            .filter(|line| shows_all || is_diagnostic(line))
            .map(String::as_str)
            .collect()
    }
}

/// A job is a line of words, each after a space and in double quotes.
fn parse(mut text: &[u8]) -> (Vec<Job>, Vec<String>) {
    let (mut jobs, mut lines) = (Vec::new(), Vec::new());
    while !text.is_empty() {
        let program = word(&mut text);
        let args = std::iter::from_fn(|| word(&mut text)).collect();
        let line;
        (line, text) = text.split_at(
            text.iter().position(|&byte| byte == b'\n').map_or(text.len(), |end| end + 1),
        );
        match program {
            Some(program) => jobs.push(Job { program, args }),
            None => lines.push(String::from_utf8_lossy(line).into()),
        }
    }
    (jobs, lines)
}

fn word(text: &mut &[u8]) -> Option<OsString> {
    let (mut rest, mut word) = (text.strip_prefix(b" \"")?.iter(), Vec::new());
    loop {
        match rest.next()? {
            b'"' => break,
            b'\\' => word.push(*rest.next()?),
            &byte => word.push(byte),
        }
    }
    *text = rest.as_slice();
    Some(OsString::from_vec(word))
}
