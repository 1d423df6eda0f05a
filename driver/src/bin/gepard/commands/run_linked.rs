//! `gepard run` for a program that brings its own allocator.
//!
//! The C and C++ libraries must use that allocator from their first allocation on, and in this
//! process they have long been using another. So the program is linked by `cc`, and takes the place
//! of this process.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use gepard::jit::replaces_allocator;

use crate::failure::Failure;
use crate::system::temporary::TempFolder;
use crate::system::{files, programs, words};

pub fn is_needed(object: &[u8], libraries: &[OsString]) -> bool {
    if replaces_allocator(object) {
        return true;
    }
    libraries.iter().filter(|name| is_path(name)).any(|path| {
        files::map_lazily(path.as_ref()).is_ok_and(|library| replaces_allocator(&library))
    })
}

/// Returns only to fail.
pub fn run(object: &[u8], libraries: &[OsString], args: &[&[u8]]) -> Result<(), Failure> {
    let program = link(object, libraries)?;
    let mut command = Command::new(format!("/proc/self/fd/{}", program.as_raw_fd()));
    command
        .arg0(OsStr::from_bytes(args[0]))
        .args(args[1..].iter().map(|arg| OsStr::from_bytes(arg)));
    programs::hand_over(&mut command)
}

/// An executable that no longer has a name.
fn link(object: &[u8], libraries: &[OsString]) -> Result<File, Failure> {
    let folder = TempFolder::new()?;
    let input = folder.path().join("program.o");
    let output = folder.path().join("program");
    files::write(&input, |sink| sink.write_all(object))?;
    let mut cc = Command::new("cc");
    cc.arg(&input).arg("-o").arg(&output).arg("-Wl,--no-as-needed");
    let search_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    for search_folder in std::env::split_paths(&search_path) {
        cc.arg("-L").arg(Path::new(".").join(search_folder));
    }
    for library in libraries {
        if is_path(library) {
            let path = std::path::absolute(library)
                .map_err(|error| Failure::unreadable(library.as_ref(), error))?;
            cc.arg(&path)
                .args(["-Xlinker", "-rpath", "-Xlinker"])
                .arg(path.parent().unwrap_or(&path));
        } else {
            cc.arg(words::with_prefix("-l:", library));
        }
    }
    cc.args(["-Wl,--as-needed", "-l:libstdc++.so.6", "-lm"]);
    // Not every system has libatomic, so it is linked only if the object names its functions.
    let prefix = b"__atomic_";
    if object.windows(prefix.len()).any(|bytes| bytes == prefix) {
        cc.arg("-l:libatomic.so.1");
    }
    programs::run(&mut cc)?;
    File::open(&output).map_err(|error| Failure::unreadable(&output, error))
}

/// The dynamic loader searches for any other name.
fn is_path(library: &OsStr) -> bool {
    library.as_bytes().contains(&b'/')
}
