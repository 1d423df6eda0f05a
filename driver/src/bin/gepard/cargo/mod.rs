//! `gepard cargo`: cargo, with Gepard in place of LLVM.
//!
//! cargo runs Gepard under three other names: around rustc, around rustdoc, and as the linker. The first two make rustc
//! stop at unoptimized bitcode. Gepard compiles that as soon as a library is written, or just before a link.

mod cache;
mod linker;
mod rustc;

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use self::cache::Cache;
use crate::{Failure, programs};

/// A part that Gepard plays in a build.
#[derive(Clone, Copy)]
pub enum Role {
    Rustc,
    Rustdoc,
    Linker,
}

impl Role {
    const ALL: [Self; 3] = [Self::Rustc, Self::Rustdoc, Self::Linker];

    fn name(self) -> &'static str {
        match self {
            Self::Rustc => "gepard-rustc",
            Self::Rustdoc => "gepard-rustdoc",
            Self::Linker => "gepard-linker",
        }
    }

    /// The variable that names the program which this role stands in for.
    fn variable(self) -> &'static str {
        match self {
            Self::Rustc => "GEPARD_RUSTC_WRAPPER",
            Self::Rustdoc => "GEPARD_RUSTDOC",
            Self::Linker => "GEPARD_LINKER",
        }
    }

    /// The role of a link that `gepard cargo` has made.
    pub fn of(program: &Path) -> Option<Self> {
        Self::ALL.into_iter().find(|role| program.ends_with(role.name()))
    }

    pub fn play(self, program: &Path, args: &[OsString]) -> Result<(), Failure> {
        let tools = Tools(program.parent().unwrap_or(program).into());
        let displaced = env::var_os(self.variable());
        match self {
            Self::Rustc => rustc::wrap_rustc(&tools, displaced, args),
            Self::Rustdoc => rustc::wrap_rustdoc(&tools, &displaced.unwrap_or("rustdoc".into()), args),
            Self::Linker => linker::link(&tools, &displaced.unwrap_or("cc".into()), args),
        }
    }
}

/// A folder with a link to one build of Gepard for each role. The cache is beside it.
struct Tools(PathBuf);

impl Tools {
    fn install(target: &Path) -> Result<Self, Failure> {
        let tools = Self(target.join(".gepard").join(programs::identity()?));
        let install = || {
            let is_new = !target.exists();
            fs::create_dir_all(&tools.0)?;
            // Backups skip a folder with this mark. Like cargo, put it only on a folder that held nothing before.
            if is_new {
                fs::write(target.join("CACHEDIR.TAG"), "Signature: 8a477f597d28d172789f06886806bc55\n")?;
            }
            let (own, drafts) = (env::current_exe()?, tempfile::tempdir_in(&tools.0)?);
            Role::ALL.into_iter().try_for_each(|role| {
                let draft = drafts.path().join(role.name());
                symlink(&own, &draft).and_then(|()| fs::rename(draft, tools.path(role)))
            })
        };
        install().map_err(|error: io::Error| Failure::unwritable(&tools.0, error))?;
        Ok(tools)
    }

    fn path(&self, role: Role) -> PathBuf {
        self.0.join(role.name())
    }

    fn cache(&self) -> Cache {
        Cache(self.0.with_file_name("objects"))
    }
}

pub fn run(args: &[OsString]) -> Result<(), Failure> {
    let target = target_folder(args)?;
    let tools = Tools::install(&target)?;
    tools.cache().trim(cache::CAPACITY);
    let mut cargo = Command::new("cargo");
    for (variable, role) in [("RUSTC_WRAPPER", Role::Rustc), ("RUSTDOC", Role::Rustdoc)] {
        // Inside another `gepard cargo`, the user's choice has been put aside already.
        let chosen =
            env::var_os(variable).filter(|program| !program.is_empty() && Role::of(program.as_ref()).is_none());
        cargo.envs(chosen.map(|program| (role.variable(), program))).env(variable, tools.path(role));
    }
    programs::hand_over(cargo.env("CARGO_TARGET_DIR", target).args(args))
}

/// The folder of `--target-dir`, or else `gepard` inside cargo's own.
fn target_folder(args: &[OsString]) -> Result<PathBuf, Failure> {
    let args = args.split(|arg| arg == "--").next().unwrap_or_default();
    if let Some(folder) = values(args, "--target-dir").last() {
        return std::path::absolute(folder).map_err(|error| Failure::unwritable(folder.as_ref(), error));
    }
    let mut cargo = Command::new("cargo");
    cargo.args(args.first().filter(|first| programs::after("+", first).is_some()));
    cargo.args(["metadata", "--no-deps", "--format-version=1"]).stderr(Stdio::null());
    for flag in ["--manifest-path", "--config"] {
        cargo.args(values(args, flag).flat_map(|value| [flag.as_ref(), value]));
    }
    let answer = cargo.output().map_err(|error| programs::cannot_run(&cargo, error))?;
    let metadata: serde_json::Value = serde_json::from_slice(&answer.stdout).unwrap_or_default();
    // `install` needs no workspace. A command that does will say what is wrong with it.
    let elsewhere = || env::home_dir().unwrap_or_else(env::temp_dir).join(".cache");
    Ok(metadata["target_directory"].as_str().map_or_else(elsewhere, PathBuf::from).join("gepard"))
}

/// Each `value` of `flag value` and `flag=value`.
fn values<'a>(args: &'a [OsString], flag: &'a str) -> impl Iterator<Item = &'a OsStr> {
    args.iter().enumerate().filter_map(move |(position, arg)| match programs::after(flag, arg)? {
        rest if rest.is_empty() => args.get(position + 1).map(OsString::as_os_str),
        rest => programs::after("=", rest),
    })
}
