//! Outside programs that tests use as oracles.

use std::process::Command;

/// Whether a tool is installed. Without it a test is skipped, except in CI.
pub fn has_tool(name: &str) -> bool {
    let found = Command::new(name).arg("--version").output().is_ok();
    assert!(found || std::env::var_os("CI").is_none(), "{name} is required in CI");
    if !found {
        eprintln!("skipped: {name} is not installed");
    }
    found
}
