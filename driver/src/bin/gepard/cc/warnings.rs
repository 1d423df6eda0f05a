//! The code generator's warnings, as clang's flags would have them.

use std::ffi::OsString;
use std::path::Path;

use gepard::Warning;

use crate::{Failure, warn};

enum Severity {
    Ignored,
    Warning,
    Error,
}

/// Prints the warnings that the flags of a front-end job leave on, and fails if they make one an error.
pub fn report(warnings: &[Warning], source: &Path, args: &[OsString]) -> Result<(), Failure> {
    let mut outcome = Ok(());
    for warning in warnings {
        match severity(warning, args) {
            Severity::Ignored => {}
            Severity::Warning => warn(source, warning),
            Severity::Error => {
                Failure::about(source, warning).report();
                outcome = Err(Failure::REPORTED);
            }
        }
    }
    outcome
}

fn severity(_: &Warning, args: &[OsString]) -> Severity {
    let has = |flag: &str| args.iter().any(|arg| arg == flag);
    if has("-w") || has("-massembler-no-warn") || has("-Wno-inline-asm") {
        Severity::Ignored
    } else if has("-massembler-fatal-warnings") {
        Severity::Error
    } else {
        Severity::Warning
    }
}
