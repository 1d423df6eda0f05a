//! Runs the system's linker, but keeps bitcode from it: it would hand that to LLVM's code generator
//! without a word.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gepard::ir::is_bitcode;
use object::read::archive::ArchiveFile;

use crate::failure::Failure;
use crate::system::files::{self, Contents};
use crate::system::{programs, response, words};

/// Runs a linker, if all that it is to read is machine code.
pub fn link(linker: &OsStr, args: &[OsString]) -> Result<(), Failure> {
    for file in input_files(&words_for_linker(args)) {
        if holds_bitcode(&file) {
            let cause = "holds bitcode, which the linker would give to LLVM: rebuild it with \
                         Gepard, without -emit-llvm or -flto";
            return Err(Failure::about(&file, cause));
        }
    }
    programs::run_with(linker, args)
}

/// The arguments with their response files read, and with what `cc` passes on from `-Wl,` as words
/// of their own.
fn words_for_linker(args: &[OsString]) -> Vec<OsString> {
    let mut words = Vec::new();
    for arg in response::expand(args) {
        let Some(list) = arg.as_bytes().strip_prefix(b"-Wl,") else {
            words.push(arg);
            continue;
        };
        for word in list.split(|&byte| byte == b',') {
            words.push(OsStr::from_bytes(word).into());
        }
    }
    response::expand(&words)
}

/// A `-l` option.
struct Library<'a> {
    name: &'a OsStr,
    /// Whether `-static` or `-Bstatic` was in force.
    is_static: bool,
}

/// The words that may name files, and the libraries that `-l` finds through `-L`.
fn input_files(args: &[OsString]) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut folders = Vec::new();
    let mut libraries = Vec::new();
    let mut is_static = false;
    let mut words = args.iter().map(OsString::as_os_str);
    while let Some(word) = words.next() {
        match word.as_bytes() {
            b"-o" => _ = words.next(),
            b"-static" | b"-Bstatic" => is_static = true,
            b"-Bdynamic" => is_static = false,
            b"-L" => folders.extend(words.next().map(Path::new)),
            b"-l" => libraries.extend(words.next().map(|name| Library { name, is_static })),
            [b'-', b'L', folder @ ..] => folders.push(Path::new(OsStr::from_bytes(folder))),
            [b'-', b'l', name @ ..] => {
                libraries.push(Library { name: OsStr::from_bytes(name), is_static });
            }
            [b'-', ..] => {}
            _ => files.push(word.into()),
        }
    }
    // Every `-L` applies to every `-l`, whatever their order.
    files.extend(libraries.iter().filter_map(|library| library.find(&folders)));
    files
}

impl Library<'_> {
    fn find(&self, folders: &[&Path]) -> Option<PathBuf> {
        let extensions: &[&str] = if self.is_static { &[".a"] } else { &[".so", ".a"] };
        for folder in folders {
            for extension in extensions {
                let path = folder.join(self.file_name(extension));
                if path.is_file() {
                    return Some(path);
                }
            }
        }
        None
    }

    fn file_name(&self, extension: &str) -> OsString {
        if let Some(exact_name) = words::strip_prefix(self.name, ":") {
            return exact_name.to_owned();
        }
        let mut name = words::with_prefix("lib", self.name);
        name.push(extension);
        name
    }
}

/// Whatever else is wrong with a file is the linker's to report.
fn holds_bitcode(path: &Path) -> bool {
    let Some(contents) = open_regular_file(path) else { return false };
    let Ok(archive) = ArchiveFile::parse(&*contents) else { return is_bitcode(&contents) };
    archive.members().map_while(Result::ok).any(|member| {
        if member.is_thin() {
            let member_path = path.with_file_name(OsStr::from_bytes(member.name()));
            open_regular_file(&member_path).is_some_and(|bytes| is_bitcode(&bytes))
        } else {
            member.data(&*contents).is_ok_and(is_bitcode)
        }
    })
}

/// To open a pipe would take its contents from the linker.
fn open_regular_file(path: &Path) -> Option<Contents> {
    if path.is_file() { files::map_lazily(path).ok() } else { None }
}
