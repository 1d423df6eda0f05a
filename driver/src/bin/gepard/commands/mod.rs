//! The subcommands that take IR.

mod analyze;
mod common;
mod compile;
mod opt;
mod report;
mod run;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod run_linked;

pub use analyze::Analyze;
pub use compile::Compile;
pub use opt::Opt;
pub use run::Run;
