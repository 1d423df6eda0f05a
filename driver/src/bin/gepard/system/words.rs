//! The words of a command line, which need not be UTF-8.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

pub fn strip_prefix<'a>(word: &'a OsStr, prefix: &str) -> Option<&'a OsStr> {
    word.as_bytes().strip_prefix(prefix.as_bytes()).map(OsStr::from_bytes)
}

pub fn starts_with(word: &OsStr, prefix: &str) -> bool {
    word.as_bytes().starts_with(prefix.as_bytes())
}

pub fn with_prefix(prefix: &str, rest: impl AsRef<OsStr>) -> OsString {
    let mut word = OsString::from(prefix);
    word.push(rest);
    word
}

/// The parts of `word` before and after its first `=`.
pub fn split_at_equals(word: &OsStr) -> Option<(&OsStr, &OsStr)> {
    let bytes = word.as_bytes();
    let equals = bytes.iter().position(|&byte| byte == b'=')?;
    Some((OsStr::from_bytes(&bytes[..equals]), OsStr::from_bytes(&bytes[equals + 1..])))
}

pub fn contains(args: &[OsString], flag: &str) -> bool {
    args.iter().any(|arg| arg == flag)
}

/// Each `value` of `flag value` and `flag=value`, in order.
pub fn values_of<'a>(args: &'a [OsString], flag: &str) -> Vec<&'a OsStr> {
    let mut values = Vec::new();
    for (position, arg) in args.iter().enumerate() {
        let Some(rest) = strip_prefix(arg, flag) else { continue };
        if rest.is_empty() {
            values.extend(args.get(position + 1).map(OsString::as_os_str));
        } else {
            values.extend(strip_prefix(rest, "="));
        }
    }
    values
}

/// The value of `flag` that wins, which is the last.
pub fn last_value_of<'a>(args: &'a [OsString], flag: &str) -> Option<&'a OsStr> {
    values_of(args, flag).pop()
}
