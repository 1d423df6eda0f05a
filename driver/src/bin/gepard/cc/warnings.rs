//! The code generator's warnings, as clang's flags would have them.

use std::ffi::OsString;
use std::path::Path;

use gepard::Warning;

use crate::failure::{Failure, warn};
use crate::system::words;

enum Severity {
    Ignored,
    Warning,
    Error,
}

/// Prints the warnings that the flags of a front-end job leave on, and fails if they make one an
/// error.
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

fn severity(warning: &Warning, args: &[OsString]) -> Severity {
    let has = |flag: &str| words::contains(args, flag);
    match warning {
        _ if has("-w") => Severity::Ignored,
        Warning::DiscouragedCall { .. } => severity_of_group("attribute-warning", args),
        Warning::LargeFrame { .. } => severity_of_group("frame-larger-than", args),
        // GNU as warns of things that clang accepts, so `-Werror` leaves its warnings alone, as it
        // does under GCC.
        _ if has("-massembler-no-warn") || has("-Wno-inline-asm") => Severity::Ignored,
        _ if has("-massembler-fatal-warnings") => Severity::Error,
        _ => Severity::Warning,
    }
}

/// Later flags overrule earlier ones, and those that name the group overrule `-Werror`.
fn severity_of_group(group: &str, args: &[OsString]) -> Severity {
    let mut is_enabled = true;
    let mut all_are_errors = false;
    let mut group_is_error = None;
    for flag in args.iter().filter_map(|arg| arg.to_str()?.strip_prefix("-W")) {
        match flag.strip_suffix(group) {
            Some("") => is_enabled = true,
            Some("no-") => is_enabled = false,
            Some("error=") => {
                is_enabled = true;
                group_is_error = Some(true);
            }
            Some("no-error=") => group_is_error = Some(false),
            _ if flag == "error" => all_are_errors = true,
            _ if flag == "no-error" => all_are_errors = false,
            _ if flag == "no-everything" => is_enabled = false,
            _ => {}
        }
    }
    if !is_enabled {
        Severity::Ignored
    } else if group_is_error.unwrap_or(all_are_errors) {
        Severity::Error
    } else {
        Severity::Warning
    }
}
