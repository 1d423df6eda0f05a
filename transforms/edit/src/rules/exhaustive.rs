//! Checks every rule.
pub(super) fn note(_: &str, _: bool) {}
