//! Runs GNU as, for an object with assembly that Gepard cannot encode itself.

use std::io::{self, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Cause, Error, Warning};

/// The object that GNU as makes of `text`.
pub(super) fn assemble(
    text: &[u8],
    include_folders: &[PathBuf],
    warnings: &mut Vec<Warning>,
) -> Result<Vec<u8>, Error> {
    run(text, include_folders, warnings)
        .map_err(|error| Error::Module(Cause::Assembly(format!("GNU as failed: {error}"))))
}

fn run(
    text: &[u8],
    include_folders: &[PathBuf],
    warnings: &mut Vec<Warning>,
) -> io::Result<Vec<u8>> {
    // Files without names are not left behind, however the process ends. The assembler reaches the
    // output through our descriptor in `/proc`.
    let mut source = tempfile::tempfile()?;
    source.write_all(text)?;
    source.rewind()?;
    let mut object = tempfile::tempfile()?;
    let this_process = Path::new("/proc/self").canonicalize()?;
    let object_path = this_process.join(format!("fd/{}", object.as_raw_fd()));

    let mut command = Command::new("as");
    // We parse its messages, so they must not be translated.
    command.env("LC_ALL", "C").args(["--64", "-o"]).arg(object_path);
    for folder in include_folders {
        command.arg("-I").arg(folder);
    }
    let output = command.stdin(source).output()?;

    let messages = messages_with_source(&String::from_utf8_lossy(&output.stderr), text);
    if !output.status.success() {
        return Err(io::Error::other(format!("\n  {}", messages.join("\n  "))));
    }
    for message in messages {
        // It objects to our flags for sections with names like `.noinit`, but obeys them. No user
        // could act on that.
        if !message.contains("setting incorrect section") {
            let message = message.strip_prefix("Warning: ").unwrap_or(&message);
            warnings.push(Warning::Assembler(message.into()));
        }
    }
    let mut bytes = Vec::new();
    object.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The assembler's messages, each with the offending line of `text` in place of its number. The
/// user never sees the file that the numbers refer to.
fn messages_with_source(stderr: &str, text: &[u8]) -> Vec<String> {
    if stderr.is_empty() {
        return Vec::new();
    }
    let lines: Vec<_> = text.split(|&byte| byte == b'\n').collect();
    let mut messages = Vec::new();
    for message in stderr.lines() {
        if !message.ends_with("Assembler messages:") {
            messages.push(with_source(message, &lines).unwrap_or_else(|| message.into()));
        }
    }
    messages
}

/// Rewrites a message of the form `{standard input}:12: cause`.
fn with_source(message: &str, lines: &[&[u8]]) -> Option<String> {
    let (number, cause) = message.strip_prefix("{standard input}:")?.split_once(": ")?;
    let number: usize = number.parse().ok()?;
    let line = lines.get(number.checked_sub(1)?)?;
    Some(format!("{cause}\n    {}", String::from_utf8_lossy(line).trim()))
}
