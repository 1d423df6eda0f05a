//! Gepard around rustc and rustdoc. It only adds flags at the end, where they overrule cargo's and
//! the user's.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::archive::{self, Uncompiled};
use super::linker;
use super::role::{RUSTDOC, Role, WRAPPER};
use super::tools::Tools;
use crate::failure::Failure;
use crate::llvm_options;
use crate::system::{files, programs, words};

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
    let users_wrapper = displaced.for_build_scripts.get(WRAPPER);
    let mut command = users_wrapper.into_iter().chain(args.iter().map(OsString::as_os_str));
    let Some(program) = command.next() else {
        return Err(Failure::new("this program is for `gepard cargo` to run"));
    };
    let mut rustc = Command::new(program);
    rustc.args(command);
    displaced.for_compilers.apply_to(&mut rustc);
    let flags = RustcFlags::read(args)?;
    if flags.has("-vV") {
        // cargo rebuilds when this answer changes, so it never takes LLVM's or another Gepard's
        // output for fresh.
        return programs::print_version_and_build_id(&mut rustc, "gepard:");
    }
    let outputs = flags.listed("--emit");
    for kind in &outputs {
        if kind.starts_with("obj") || kind.starts_with("asm") {
            return Err(Failure::needs_llvm(&format!("--emit={kind}")));
        }
    }
    let generates_code = outputs.is_empty() || outputs.iter().any(|kind| kind.starts_with("link"));
    if !generates_code {
        return programs::hand_over(&mut rustc);
    }
    flags.redirect(tools, &mut rustc)?;
    programs::run(&mut rustc)?;
    for library in flags.libraries() {
        compile_library(tools, &library, flags.level())?;
    }
    Ok(())
}

pub(super) fn wrap_rustdoc(tools: &Tools, args: &[OsString]) -> Result<(), Failure> {
    let flags = RustcFlags::read(args)?;
    let displaced = tools.displaced()?;
    let mut rustdoc =
        Command::new(displaced.for_build_scripts.get(RUSTDOC).unwrap_or("rustdoc".as_ref()));
    rustdoc.args(args);
    displaced.for_compilers.apply_to(&mut rustdoc);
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
struct RustcFlags(Vec<OsString>);

impl RustcFlags {
    fn read(args: &[OsString]) -> Result<Self, Failure> {
        let mut flags = Vec::new();
        for arg in args {
            let Some(file) = words::strip_prefix(arg, "@") else {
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
        words::contains(&self.0, flag)
    }

    /// The items of a flag that takes comma-separated lists.
    fn listed(&self, flag: &str) -> Vec<&str> {
        let lists = words::values_of(&self.0, flag).into_iter().filter_map(OsStr::to_str);
        lists.flat_map(|list| list.split(',')).collect()
    }

    /// Each value of the option `name` that follows one of `flags`. An option without a value has
    /// an empty one.
    fn options(&self, flags: &[&str], name: &str) -> Vec<&OsStr> {
        let mut values = Vec::new();
        let mut args = self.0.iter();
        while let Some(arg) = args.next() {
            let Some(rest) = flags.iter().find_map(|flag| words::strip_prefix(arg, flag)) else {
                continue;
            };
            // `-C lto`, `-Clto` and `--codegen=lto` are all the same.
            let option = if rest.is_empty() {
                args.next().map(OsString::as_os_str).unwrap_or_default()
            } else {
                words::strip_prefix(rest, "=").unwrap_or(rest)
            };
            let (key, value) = words::split_at_equals(option).unwrap_or((option, OsStr::new("")));
            if key.to_string_lossy().replace('_', "-") == name {
                values.push(value);
            }
        }
        values
    }

    /// The last value of `-C name`.
    fn codegen(&self, name: &str) -> Option<&OsStr> {
        self.options(CODEGEN, name).pop()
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
            .arg(words::with_prefix("-Clinker=", tools.path(Role::Linker)));
        // Units exist to spread LLVM over threads, and each has its own copy of every inline
        // function that it calls.
        if self.codegen("incremental").or(self.codegen("codegen-units")).is_none() {
            compiler.arg("-Ccodegen-units=1");
        }
        let mut tell_linker = |setting: &str, value: &OsStr| {
            compiler.arg(words::with_prefix(&format!("-Clink-arg={setting}"), value));
        };
        tell_linker(linker::LEVEL, self.level());
        if let Some(program) = self.codegen("linker") {
            tell_linker(linker::PROGRAM, program);
        }
        if self.listed("--crate-name").iter().any(|name| name.starts_with("build_script_")) {
            tell_linker(linker::BUILD_SCRIPT, "".as_ref());
        }
        Ok(())
    }

    fn refuse_what_needs_llvm(&self) -> Result<(), Failure> {
        for name in REFUSED {
            if self.is_on(name) {
                return Err(Failure::needs_llvm(&format!("-C{name}")));
            }
        }
        for name in REFUSED_UNSTABLE {
            if self.options(&["-Z"], name).pop().is_some_and(is_yes) {
                return Err(Failure::needs_llvm(&format!("-Z{name}")));
            }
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
    fn libraries(&self) -> Vec<PathBuf> {
        let Some(name) = words::last_value_of(&self.0, "--crate-name") else { return Vec::new() };
        let Some(folder) = words::last_value_of(&self.0, "--out-dir") else { return Vec::new() };
        let suffix = self.codegen("extra-filename").unwrap_or_default();
        let mut libraries = Vec::new();
        for kind in self.listed("--crate-type") {
            let extension = match kind {
                "lib" | "rlib" if !self.is_on("linker-plugin-lto") => "rlib",
                "staticlib" => "a",
                _ => continue,
            };
            let file = format!("lib{}{}.{extension}", name.display(), suffix.display());
            libraries.push(Path::new(folder).join(file));
        }
        libraries
    }
}
