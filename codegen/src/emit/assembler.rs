//! Runs GNU as, for an object whose assembly Gepard cannot encode itself.

use std::io::{self, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Cause, Error, Warning};

/// The object that GNU as makes of `text`.
pub(super) fn run(
    text: &[u8],
    include_folders: &[PathBuf],
    warnings: &mut Vec<Warning>,
) -> Result<Vec<u8>, Error> {
    assemble(text, include_folders, warnings)
        .map_err(|error| Error::Module(Cause::Assembly(format!("GNU as failed: {error}"))))
}

fn assemble(
    text: &[u8],
    include_folders: &[PathBuf],
    warnings: &mut Vec<Warning>,
) -> io::Result<Vec<u8>> {
    // Files without names are not left behind, however the process ends.
    let (mut source, mut object) = (tempfile::tempfile()?, tempfile::tempfile()?);
    source.write_all(text)?;
    source.rewind()?;
    let object_path =
        Path::new("/proc/self").canonicalize()?.join(format!("fd/{}", object.as_raw_fd()));
    let mut command = Command::new("as");
    // The messages are taken apart, so they must not be translated.
    command.env("LC_ALL", "C").args(["--64", "-o"]).arg(object_path);
    for folder in include_folders {
        command.arg("-I").arg(folder);
    }
    let output = command.stdin(source).output()?;
    let messages = explain(&String::from_utf8_lossy(&output.stderr), text);
    if !output.status.success() {
        return Err(io::Error::other(format!("\n  {}", messages.join("\n  "))));
    }
    // It objects to the flags of sections with names like `.noinit`, but obeys. No user could act
    // on that.
    for message in
        messages.into_iter().filter(|message| !message.contains("setting incorrect section"))
    {
        warnings
            .push(Warning::Assembler(message.strip_prefix("Warning: ").unwrap_or(&message).into()));
    }
    let mut bytes = Vec::new();
    object.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Each message, with the line in place of its number, which refers to a file that the user never
/// sees.
fn explain(messages: &str, text: &[u8]) -> Vec<String> {
    if messages.is_empty() {
        return Vec::new();
    }
    let lines: Vec<_> = text.split(|&byte| byte == b'\n').collect();
    let with_line = |message: &str| {
        let (number, cause) = message.strip_prefix("{standard input}:")?.split_once(": ")?;
        let line = lines.get(number.parse::<usize>().ok()?.checked_sub(1)?)?;
        Some(format!("{cause}\n    {}", String::from_utf8_lossy(line).trim()))
    };
    let messages = messages.lines().filter(|message| !message.ends_with("Assembler messages:"));
    messages.map(|message| with_line(message).unwrap_or_else(|| message.into())).collect()
}
