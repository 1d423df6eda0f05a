//! `gepard cargo`: cargo, with Gepard in place of LLVM.
//!
//! cargo runs Gepard under three other names: around rustc, around rustdoc, and as the linker. The
//! first two make rustc stop at unoptimized bitcode. Gepard compiles that as soon as a library is
//! written, or just before a link.

mod cache;
mod config;
mod environment;
mod launch;
mod linker;
mod rustc;
mod tools;

use std::ffi::{OsStr, OsString};
use std::path::Path;

pub use self::launch::run;
use self::tools::Tools;
use crate::{Failure, programs};

const WRAPPER: &str = "RUSTC_WRAPPER";
const RUSTDOC: &str = "RUSTDOC";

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

    /// The role of a link that `gepard cargo` has made.
    pub fn of(program: &Path) -> Option<Self> {
        Self::ALL.into_iter().find(|role| program.ends_with(role.name()))
    }

    pub fn play(self, program: &Path, args: &[OsString]) -> Result<(), Failure> {
        let tools = Tools::of(program);
        match self {
            Self::Rustc => rustc::wrap_rustc(&tools, args),
            Self::Rustdoc => rustc::wrap_rustdoc(&tools, args),
            Self::Linker => linker::link(&tools, args),
        }
    }
}

/// Each `value` of `flag value` and `flag=value`.
fn values<'a>(args: &'a [OsString], flag: &'a str) -> impl Iterator<Item = &'a OsStr> {
    args.iter().enumerate().filter_map(move |(position, arg)| match programs::after(flag, arg)? {
        rest if rest.is_empty() => args.get(position + 1).map(OsString::as_os_str),
        rest => programs::after("=", rest),
    })
}
