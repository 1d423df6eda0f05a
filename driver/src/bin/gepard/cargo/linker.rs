//! Gepard as rustc's linker: it compiles all the bitcode among its inputs, and passes the rest to
//! the real one.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use gepard::Level;

use super::archive::{self, Uncompiled};
use super::environment;
use super::tools::Tools;
use crate::failure::Failure;
use crate::native_link;
use crate::system::temporary::TempFolder;
use crate::system::{files, response, words};

// rustc passes these on to its linker. Unlike variables, they are not seen by procedural macros.
/// Followed by rustc's `opt-level`.
pub(super) const LEVEL: &str = "--gepard-opt-level=";
/// Followed by the real linker.
pub(super) const PROGRAM: &str = "--gepard-linker=";
pub(super) const BUILD_SCRIPT: &str = "--gepard-build-script";

/// How the arguments begin that are meant for Gepard or for LLVM's linker plug-in.
const NOT_FOR_THE_REAL_LINKER: [&str; 4] = ["-Wl,-plugin-opt", LEVEL, PROGRAM, BUILD_SCRIPT];

pub(super) fn level(opt_level: &OsStr) -> Level {
    match opt_level.as_bytes() {
        b"0" => Level::O0,
        b"1" => Level::O1,
        _ => Level::O2,
    }
}

pub(super) fn link(tools: &Tools, args: &[OsString]) -> Result<(), Failure> {
    let args = response::expand(args);
    let setting = |prefix| args.iter().rev().find_map(|arg| words::strip_prefix(arg, prefix));
    let inputs: Vec<_> = args.iter().map(|arg| Uncompiled::at(arg)).collect();
    let units: Vec<_> = inputs.iter().flatten().flat_map(Uncompiled::units).collect();
    let mut objects = tools.cache().compile(&units, level(setting(LEVEL).unwrap_or_default()))?;
    if setting(BUILD_SCRIPT).is_some() {
        objects.push(environment::restorer());
    }

    // rustc's own files stay as they are, since they may be hard links into its incremental cache.
    let folder = TempFolder::inside(&tools.0)?;
    let mut native = Vec::<OsString>::new();
    for (arg, input) in args.iter().zip(&inputs) {
        let Some(input) = input else {
            if !NOT_FOR_THE_REAL_LINKER.iter().any(|prefix| words::starts_with(arg, prefix)) {
                native.push(arg.clone());
            }
            continue;
        };
        // All the objects stand where the first bitcode stood, before any library that they need.
        for object in objects.drain(..) {
            let path = folder.path().join(format!("{}.o", native.len()));
            files::write(&path, |sink| sink.write_all(&object))?;
            native.push(path.into());
        }
        let others = input.with_objects(&[]);
        if !others.is_empty() {
            let path = folder.path().join(format!("{}.a", native.len()));
            archive::write(&path, &others)?;
            native.push(path.into());
        }
    }
    native_link::link(setting(PROGRAM).unwrap_or("cc".as_ref()), &native)
}
