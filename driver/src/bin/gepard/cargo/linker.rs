//! Gepard as rustc's linker: it compiles all the bitcode among its inputs, and passes the rest to
//! the real one.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use gepard::Level;

use super::{Tools, environment};
use crate::archive::{self, Uncompiled};
use crate::temporary::Scratch;
use crate::{Failure, files, programs, response};

// rustc passes these on to its linker. Unlike variables, they are not seen by procedural macros.
/// Followed by rustc's `opt-level`.
pub(super) const LEVEL: &str = "--gepard-opt-level=";
/// Followed by the real linker.
pub(super) const PROGRAM: &str = "--gepard-linker=";
pub(super) const BUILD_SCRIPT: &str = "--gepard-build-script";

pub(super) fn level(opt_level: &OsStr) -> Level {
    match opt_level.as_bytes() {
        b"0" => Level::O0,
        b"1" => Level::O1,
        _ => Level::O2,
    }
}

pub(super) fn link(tools: &Tools, args: &[OsString]) -> Result<(), Failure> {
    let args = response::expand(args);
    let setting = |prefix| args.iter().rev().find_map(|arg| programs::after(prefix, arg));
    let inputs: Vec<_> = args.iter().map(|arg| Uncompiled::at(arg)).collect();
    let units: Vec<_> = inputs.iter().flatten().flat_map(Uncompiled::units).collect();
    let mut objects = tools.cache().compile(&units, level(setting(LEVEL).unwrap_or_default()))?;
    if setting(BUILD_SCRIPT).is_some() {
        objects.push(environment::restorer());
    }

    // rustc's own files stay as they are, since they may be hard links into its incremental cache.
    let folder = Scratch::inside(&tools.0)?;
    let mut native = Vec::<OsString>::new();
    for (arg, input) in args.iter().zip(&inputs) {
        let Some(input) = input else {
            if ["-Wl,-plugin-opt", LEVEL, PROGRAM, BUILD_SCRIPT]
                .iter()
                .all(|own| programs::after(own, arg).is_none())
            {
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
    crate::native::link(setting(PROGRAM).unwrap_or("cc".as_ref()), &native)
}
