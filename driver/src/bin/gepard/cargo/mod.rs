//! `gepard cargo`: cargo, with Gepard in place of LLVM.
//!
//! cargo runs Gepard under three other names: around rustc, around rustdoc, and as the linker. The
//! first two make rustc stop at unoptimized bitcode. Gepard compiles that as soon as a library is
//! written, or just before a link.

mod archive;
mod cache;
mod config;
mod environment;
mod launch;
mod linker;
mod role;
mod rustc;
mod tools;

use std::ffi::OsString;
use std::path::Path;

pub use self::launch::run;
pub use self::role::Role;
use self::tools::Tools;
use crate::failure::Failure;

/// Does the work of `program`, which is one of the links that [`run`] has made.
pub fn run_as(role: Role, program: &Path, args: &[OsString]) -> Result<(), Failure> {
    let tools = Tools::of(program);
    match role {
        Role::Rustc => rustc::wrap_rustc(&tools, args),
        Role::Rustdoc => rustc::wrap_rustdoc(&tools, args),
        Role::Linker => linker::link(&tools, args),
    }
}
