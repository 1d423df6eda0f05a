//! Keeps bitcode from the system's linker, which would hand it to LLVM's code generator without a
//! word.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gepard::ir::is_bitcode;
use object::read::archive::ArchiveFile;

use crate::{Failure, files, programs, response};

/// Runs a linker, if all that it is to read is machine code.
pub fn link(linker: &OsStr, args: &[OsString]) -> Result<(), Failure> {
    if let Some(file) = inputs(&words_for_linker(args)).iter().find(|file| holds_bitcode(file)) {
        let cause = "holds bitcode, which the linker would give to LLVM: rebuild it with Gepard, without -emit-llvm or -flto";
        return Err(Failure::about(file, cause));
    }
    programs::run_with(linker, args)
}

/// The arguments with their response files read, and with what `cc` passes on from `-Wl,` as words
/// of their own.
fn words_for_linker(args: &[OsString]) -> Vec<OsString> {
    let mut words = Vec::new();
    for arg in response::expand(args) {
        match arg.as_bytes().strip_prefix(b"-Wl,") {
            Some(list) => words.extend(
                list.split(|&byte| byte == b',').map(|word| OsStr::from_bytes(word).into()),
            ),
            None => words.push(arg),
        }
    }
    response::expand(&words)
}

/// The words that may name files, and the libraries that `-l` finds through `-L`.
fn inputs(args: &[OsString]) -> Vec<PathBuf> {
    let (mut files, mut folders, mut libraries) = (Vec::new(), Vec::new(), Vec::new());
    let (mut words, mut is_static) = (args.iter().map(OsString::as_os_str), false);
    while let Some(word) = words.next() {
        let mut value = |joined| {
            if <[u8]>::is_empty(joined) { words.next() } else { Some(OsStr::from_bytes(joined)) }
        };
        match word.as_bytes() {
            b"-o" => _ = words.next(),
            b"-static" | b"-Bstatic" => is_static = true,
            b"-Bdynamic" => is_static = false,
            [b'-', b'L', joined @ ..] => folders.extend(value(joined).map(Path::new)),
            [b'-', b'l', joined @ ..] => {
                libraries.extend(value(joined).map(|name| (name, is_static)))
            }
            [b'-', ..] => {}
            _ => files.push(word.into()),
        }
    }
    files.extend(
        libraries
            .into_iter()
            .filter_map(|(name, is_static)| find_library(&folders, name, is_static)),
    );
    files
}

fn find_library(folders: &[&Path], name: &OsStr, is_static: bool) -> Option<PathBuf> {
    let file = |extension: &str| match programs::after(":", name) {
        Some(exact) => exact.to_owned(),
        None => ["lib".as_ref(), name, extension.as_ref()].into_iter().collect(),
    };
    let names = if is_static { vec![file(".a")] } else { vec![file(".so"), file(".a")] };
    folders
        .iter()
        .flat_map(|folder| names.iter().map(|name| folder.join(name)))
        .find(|path| path.is_file())
}

/// What else is wrong with a file is the linker's to report.
fn holds_bitcode(path: &Path) -> bool {
    // To open a pipe would take its contents from the linker.
    let open = |path: &Path| path.is_file().then(|| files::browse(path).ok()).flatten();
    let Some(contents) = open(path) else { return false };
    let Ok(archive) = ArchiveFile::parse(&*contents) else { return is_bitcode(&contents) };
    archive.members().map_while(Result::ok).any(|member| {
        if member.is_thin() {
            open(&path.with_file_name(OsStr::from_bytes(member.name())))
                .is_some_and(|bytes| is_bitcode(&bytes))
        } else {
            member.data(&*contents).is_ok_and(is_bitcode)
        }
    })
}
