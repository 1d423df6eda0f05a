//! What `clang -###` says that it would do.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::process::{Command, Stdio};

use super::job::Job;
use crate::failure::Failure;
use crate::system::programs;
use crate::system::temporary::TempFolder;

pub struct DriverPlan {
    pub jobs: Vec<Job>,
    pub failed: bool,
    /// The lines that are not jobs: a banner, warnings and errors.
    lines: Vec<String>,
    /// Holds the files that one job leaves to the next.
    _folder: TempFolder,
}

impl DriverPlan {
    pub fn ask(clang: &mut Command) -> Result<Self, Failure> {
        let folder = TempFolder::new()?;
        clang.env("TMPDIR", folder.path()).stdin(Stdio::null());
        let answer = clang.output().map_err(|error| programs::cannot_run(clang, error))?;
        let (jobs, lines) = parse(&answer.stderr);
        // Before version 17, the status of `-###` is always 0.
        let failed = !answer.status.success() || lines.iter().any(|line| line.contains("error: "));
        Ok(Self { jobs, failed, lines, _folder: folder })
    }

    /// Everything but the jobs, as the driver prints it under `-v`.
    pub fn all_messages(&self) -> String {
        self.lines.concat()
    }

    /// The warnings and errors that the driver would have printed on a real run.
    pub fn diagnostics(&self) -> String {
        let mut diagnostics = String::new();
        for line in &self.lines {
            if ["error: ", "warning: ", "note: "].iter().any(|kind| line.contains(kind)) {
                diagnostics += line;
            }
        }
        // A few failures, such as a response file that includes itself, are not reported as
        // diagnostics.
        if self.failed && diagnostics.is_empty() { self.all_messages() } else { diagnostics }
    }
}

/// Splits the driver's answer into jobs and other lines. A job is a line of words, each after a
/// space and in double quotes.
fn parse(mut text: &[u8]) -> (Vec<Job>, Vec<String>) {
    let mut jobs = Vec::new();
    let mut lines = Vec::new();
    while !text.is_empty() {
        let mut words = Vec::new();
        while let Some((word, rest)) = split_quoted_word(text) {
            words.push(word);
            text = rest;
        }
        let newline = text.iter().position(|&byte| byte == b'\n');
        let (line, rest) = text.split_at(newline.map_or(text.len(), |position| position + 1));
        text = rest;
        if words.is_empty() {
            lines.push(String::from_utf8_lossy(line).into());
        } else {
            let program = words.remove(0);
            jobs.push(Job { program, args: words });
        }
    }
    (jobs, lines)
}

/// The quoted word at the start of `text`, and what follows it.
fn split_quoted_word(text: &[u8]) -> Option<(OsString, &[u8])> {
    let mut rest = text.strip_prefix(b" \"")?.iter();
    let mut word = Vec::new();
    loop {
        match rest.next()? {
            b'"' => return Some((OsString::from_vec(word), rest.as_slice())),
            b'\\' => word.push(*rest.next()?),
            &byte => word.push(byte),
        }
    }
}
