//! The flags that concern a module's assembly but leave no mark in the IR: its syntax, and where it
//! finds files.

use std::ffi::OsString;
use std::path::PathBuf;

use gepard::ir::{self, ReadOptions};
use gepard::{Error, Format, Input};

use crate::system::words;

/// The folders that clang's own assembler would search. Those of `-Wa,-I` reach the front end as
/// `-I` too.
pub fn include_folders(args: &[OsString]) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    let mut rest = args.iter();
    while let Some(word) = rest.next() {
        if word == "-I" || word == "-iquote" || word == "-isystem" {
            folders.extend(rest.next().map(PathBuf::from));
        } else if let Some(folder) = words::strip_prefix(word, "-I") {
            folders.push(folder.into());
        }
    }
    folders
}

/// Whether the front end's messages say that it did not find the file of an `.include` or
/// `.incbin`.
pub fn misses_file(messages: &[u8]) -> bool {
    let messages = String::from_utf8_lossy(messages);
    messages.contains("Could not find include file")
        || messages.contains("Could not find incbin file")
}

pub fn is_intel(args: &[OsString]) -> bool {
    let syntax = args
        .iter()
        .rev()
        .find_map(|arg| arg.to_str()?.trim_start_matches('-').strip_prefix("x86-asm-syntax="));
    syntax == Some("intel")
}

/// The front end's IR, with a directive for the syntax that the flags of its job choose.
pub fn with_syntax<'a>(
    ir: &'a [u8],
    args: &[OsString],
    format: Format,
) -> Result<Input<'a>, Error> {
    if !is_intel(args) {
        return Ok(ir.into());
    }
    let mut module = ir::read(ir, &ReadOptions::default())?;
    // Text returns to AT&T syntax after the module's assembly, and so can be assembled under the
    // same flag.
    if !module.cx.assembly.is_empty() || format == Format::Assembly {
        let directive = module.cx.name(".intel_syntax noprefix");
        module.cx.assembly.insert(0, directive);
    }
    Ok(module.into())
}
