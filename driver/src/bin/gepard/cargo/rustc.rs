//! Gepard around rustc and rustdoc. It only adds flags at the end, where they overrule cargo's and the user's.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Role, Tools, linker, values};
use crate::archive::{self, Uncompiled};
use crate::{Failure, files, programs};

/// With these, rustc writes bitcode where it would write objects, and runs none of LLVM's optimizations on it.
const FRONT_END_ONLY: &[&str] = &[
    "-Clinker-plugin-lto",
    "-Cno-prepopulate-passes",
    "-Cpasses=name-anon-globals",
    "-Clto=off",
    "-Csplit-debuginfo=off",
    "-Clinker-flavor=gcc",
];

/// Code generation options that only LLVM's passes can obey.
const REFUSED: &[&str] = &["instrument-coverage", "profile-generate", "profile-use", "passes"];

/// `args` begins with the compiler.
pub(super) fn wrap_rustc(tools: &Tools, wrapper: Option<OsString>, args: &[OsString]) -> Result<(), Failure> {
    let mut words = wrapper.iter().chain(args);
    let mut rustc =
        Command::new(words.next().ok_or_else(|| Failure::new("this program is for `gepard cargo` to run"))?);
    rustc.args(words);
    let flags = Flags::read(args)?;
    if flags.has("-vV") {
        // cargo rebuilds when this answer changes, so it never takes LLVM's or another Gepard's output for fresh.
        return programs::add_identity(&mut rustc, "gepard:");
    }
    if let Some(kind) = flags.listed("--emit").find(|kind| kind.starts_with("obj") || kind.starts_with("asm")) {
        return Err(Failure::refusing(&format!("--emit={kind}")));
    }
    if flags.listed("--emit").next().is_some() && !flags.listed("--emit").any(|kind| kind.starts_with("link")) {
        return programs::hand_over(&mut rustc);
    }
    flags.redirect(tools, &mut rustc)?;
    programs::run(&mut rustc)?;
    flags.libraries().try_for_each(|library| compile_library(tools, &library, flags.level()))
}

pub(super) fn wrap_rustdoc(tools: &Tools, program: &OsStr, args: &[OsString]) -> Result<(), Failure> {
    let (flags, mut rustdoc) = (Flags::read(args)?, Command::new(program));
    rustdoc.args(args);
    if flags.has("--test") {
        flags.redirect(tools, &mut rustdoc)?;
    }
    programs::hand_over(&mut rustdoc)
}

/// Replaces the bitcode in an rlib or a static library by objects.
fn compile_library(tools: &Tools, path: &Path, level: &OsStr) -> Result<(), Failure> {
    let Some(library) = Uncompiled::at(path.as_os_str()) else { return Ok(()) };
    let objects = tools.cache().compile(&library.units(), linker::level(level))?;
    archive::write(path, &library.with_objects(&objects))
}

/// A command line of rustc or rustdoc.
struct Flags(Vec<OsString>);

impl Flags {
    fn read(args: &[OsString]) -> Result<Self, Failure> {
        let mut flags = Vec::new();
        for arg in args {
            let Some(file) = programs::after("@", arg) else {
                flags.push(arg.clone());
                continue;
            };
            // rustc takes each line as it is.
            flags.extend(String::from_utf8_lossy(&files::read(file.as_ref())?).lines().map(OsString::from));
        }
        Ok(Self(flags))
    }

    fn has(&self, flag: &str) -> bool {
        self.0.iter().any(|arg| arg == flag)
    }

    /// The items of a flag that takes comma-separated lists.
    fn listed<'a>(&'a self, flag: &'a str) -> impl Iterator<Item = &'a str> {
        values(&self.0, flag).filter_map(OsStr::to_str).flat_map(|list| list.split(','))
    }

    /// The last value of `-C name`, which is empty if it has none.
    fn codegen(&self, name: &str) -> Option<&OsStr> {
        let joined = self.0.iter().map(|arg| programs::after("-C", arg).or(programs::after("--codegen=", arg)));
        let previous = [None].into_iter().chain(self.0.iter().map(Some));
        let options = self.0.iter().zip(joined).zip(previous).filter_map(|((arg, joined), previous)| {
            previous.filter(|&flag| flag == "-C" || flag == "--codegen").map_or(joined, |_| Some(arg))
        });
        let value = options.filter_map(|option| {
            let mut parts = option.as_bytes().splitn(2, |&byte| byte == b'=');
            let key = parts.next()?.iter().map(|&byte| if byte == b'_' { b'-' } else { byte });
            key.eq(name.bytes()).then(|| OsStr::from_bytes(parts.next().unwrap_or_default()))
        });
        value.last()
    }

    fn is_on(&self, name: &str) -> bool {
        self.codegen(name).is_some_and(|value| !matches!(value.as_bytes(), b"n" | b"no" | b"off" | b"false"))
    }

    fn level(&self) -> &OsStr {
        self.codegen("opt-level").unwrap_or(if self.has("-O") { "3" } else { "0" }.as_ref())
    }

    fn redirect(&self, tools: &Tools, compiler: &mut Command) -> Result<(), Failure> {
        if let Some(name) = REFUSED.iter().find(|name| self.is_on(name)) {
            return Err(Failure::refusing(&format!("-C{name}")));
        }
        compiler.args(FRONT_END_ONLY).arg(programs::prefixed("-Clinker=", &tools.path(Role::Linker)));
        // Units exist to spread LLVM over threads, and each has its own copy of every inline function that it calls.
        if self.codegen("incremental").or(self.codegen("codegen-units")).is_none() {
            compiler.arg("-Ccodegen-units=1");
        }
        compiler.env(linker::LEVEL, self.level());
        compiler.env(Role::Linker.variable(), self.codegen("linker").unwrap_or("cc".as_ref()));
        Ok(())
    }

    /// The archives to compile now. Under LTO, cargo asks for an rlib as bitcode, and that waits for the final link.
    fn libraries(&self) -> impl Iterator<Item = PathBuf> {
        self.listed("--crate-type").filter_map(|kind| {
            let extension = match kind {
                "lib" | "rlib" if !self.is_on("linker-plugin-lto") => "rlib",
                "staticlib" => "a",
                _ => return None,
            };
            let name = values(&self.0, "--crate-name").last()?.display();
            let suffix = self.codegen("extra-filename").unwrap_or_default().display();
            Some(Path::new(values(&self.0, "--out-dir").last()?).join(format!("lib{name}{suffix}.{extension}")))
        })
    }
}
