//! Gepard around rustc and rustdoc. It only adds flags at the end, where they overrule cargo's and
//! the user's.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{RUSTDOC, Role, Tools, WRAPPER, linker, values};
use crate::archive::{self, Uncompiled};
use crate::{Failure, files, llvm_options, programs};

/// With these, rustc writes bitcode where it would write objects, and runs none of LLVM's
/// optimizations on it.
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

/// The same among the options of nightly compilers, as far as they leave no mark in the IR.
const REFUSED_UNSTABLE: &[&str] =
    &["autodiff", "emit-stack-sizes", "llvm-plugins", "profile-sample-use", "use-ctors-section"];

/// The spellings of the flag for code generation options.
const CODEGEN: &[&str] = &["-C", "--codegen"];

/// `args` begins with the compiler.
pub(super) fn wrap_rustc(tools: &Tools, args: &[OsString]) -> Result<(), Failure> {
    let displaced = tools.displaced()?;
    let mut words = displaced
        .for_build_scripts
        .get(WRAPPER)
        .into_iter()
        .chain(args.iter().map(OsString::as_os_str));
    let mut rustc = Command::new(
        words.next().ok_or_else(|| Failure::new("this program is for `gepard cargo` to run"))?,
    );
    displaced.for_compilers.apply_to(rustc.args(words));
    let flags = Flags::read(args)?;
    if flags.has("-vV") {
        // cargo rebuilds when this answer changes, so it never takes LLVM's or another Gepard's
        // output for fresh.
        return programs::add_identity(&mut rustc, "gepard:");
    }
    if let Some(kind) =
        flags.listed("--emit").find(|kind| kind.starts_with("obj") || kind.starts_with("asm"))
    {
        return Err(Failure::refusing(&format!("--emit={kind}")));
    }
    if flags.listed("--emit").next().is_some()
        && !flags.listed("--emit").any(|kind| kind.starts_with("link"))
    {
        return programs::hand_over(&mut rustc);
    }
    flags.redirect(tools, &mut rustc)?;
    programs::run(&mut rustc)?;
    flags.libraries().try_for_each(|library| compile_library(tools, &library, flags.level()))
}

pub(super) fn wrap_rustdoc(tools: &Tools, args: &[OsString]) -> Result<(), Failure> {
    let (flags, displaced) = (Flags::read(args)?, tools.displaced()?);
    let mut rustdoc =
        Command::new(displaced.for_build_scripts.get(RUSTDOC).unwrap_or("rustdoc".as_ref()));
    displaced.for_compilers.apply_to(rustdoc.args(args));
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

fn is_yes(value: &OsStr) -> bool {
    !matches!(value.as_bytes(), b"n" | b"no" | b"off" | b"false")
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
            flags.extend(
                String::from_utf8_lossy(&files::read(file.as_ref())?).lines().map(OsString::from),
            );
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

    /// Each value of the option `name` that follows one of `flags`. An option without a value has
    /// an empty one.
    fn options(&self, flags: &[&str], name: &str) -> impl Iterator<Item = &OsStr> {
        let mut found = Vec::new();
        let mut words = self.0.iter();
        while let Some(word) = words.next() {
            let option = match flags
                .iter()
                .find_map(|flag| programs::after(flag, word))
                .map(OsStr::as_bytes)
            {
                None => continue,
                Some([]) => words.next().map_or(&[][..], |next| next.as_bytes()),
                Some([b'=', joined @ ..] | joined) => joined,
            };
            let mut parts = option.splitn(2, |&byte| byte == b'=');
            let key = parts
                .next()
                .unwrap_or_default()
                .iter()
                .map(|&byte| if byte == b'_' { b'-' } else { byte });
            if key.eq(name.bytes()) {
                found.push(OsStr::from_bytes(parts.next().unwrap_or_default()));
            }
        }
        found.into_iter()
    }

    /// The last value of `-C name`.
    fn codegen(&self, name: &str) -> Option<&OsStr> {
        self.options(CODEGEN, name).last()
    }

    fn is_on(&self, name: &str) -> bool {
        self.codegen(name).is_some_and(is_yes)
    }

    fn level(&self) -> &OsStr {
        self.codegen("opt-level").unwrap_or(if self.has("-O") { "3" } else { "0" }.as_ref())
    }

    fn redirect(&self, tools: &Tools, compiler: &mut Command) -> Result<(), Failure> {
        self.refuse_what_needs_llvm()?;
        compiler
            .args(FRONT_END_ONLY)
            .arg(programs::prefixed("-Clinker=", &tools.path(Role::Linker)));
        // Units exist to spread LLVM over threads, and each has its own copy of every inline
        // function that it calls.
        if self.codegen("incremental").or(self.codegen("codegen-units")).is_none() {
            compiler.arg("-Ccodegen-units=1");
        }
        let mut tell_linker = |setting: &str, value: &OsStr| {
            compiler.arg(programs::prefixed(&format!("-Clink-arg={setting}"), value.as_ref()));
        };
        tell_linker(linker::LEVEL, self.level());
        if let Some(program) = self.codegen("linker") {
            tell_linker(linker::PROGRAM, program);
        }
        if self.listed("--crate-name").any(|name| name.starts_with("build_script_")) {
            tell_linker(linker::BUILD_SCRIPT, "".as_ref());
        }
        Ok(())
    }

    fn refuse_what_needs_llvm(&self) -> Result<(), Failure> {
        if let Some(name) = REFUSED.iter().find(|name| self.is_on(name)) {
            return Err(Failure::refusing(&format!("-C{name}")));
        }
        if let Some(name) = REFUSED_UNSTABLE
            .iter()
            .find(|name| self.options(&["-Z"], name).last().is_some_and(is_yes))
        {
            return Err(Failure::refusing(&format!("-Z{name}")));
        }
        for list in self.options(CODEGEN, "llvm-args") {
            for option in list.to_string_lossy().split_whitespace() {
                llvm_options::check("-Cllvm-args=", option)?;
            }
        }
        Ok(())
    }

    /// The archives to compile now. Under LTO, cargo asks for an rlib as bitcode, and that waits
    /// for the final link.
    fn libraries(&self) -> impl Iterator<Item = PathBuf> {
        self.listed("--crate-type").filter_map(|kind| {
            let extension = match kind {
                "lib" | "rlib" if !self.is_on("linker-plugin-lto") => "rlib",
                "staticlib" => "a",
                _ => return None,
            };
            let name = values(&self.0, "--crate-name").last()?.display();
            let suffix = self.codegen("extra-filename").unwrap_or_default().display();
            Some(
                Path::new(values(&self.0, "--out-dir").last()?)
                    .join(format!("lib{name}{suffix}.{extension}")),
            )
        })
    }
}
