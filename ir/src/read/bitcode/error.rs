//! The ways in which bitcode is refused.

use std::fmt::Display;

use crate::VerifyError;
use crate::read::error::{ReadError, ReadErrorKind};

#[cold]
pub(super) fn corrupt(cause: impl Display) -> ReadError {
    ReadError::new(ReadErrorKind::Malformed, 0, format_args!("the bitcode is corrupt: {cause}"))
}

#[cold]
pub(super) fn no_such(what: &str) -> ReadError {
    corrupt(format_args!("no such {what}"))
}

#[cold]
pub(super) fn truncated() -> ReadError {
    ReadError::new(ReadErrorKind::Malformed, 0, "the bitcode is truncated")
}

#[cold]
pub(super) fn unsupported(cause: impl Display) -> ReadError {
    ReadError::new(ReadErrorKind::Unsupported, 0, cause)
}

pub(super) fn invalid(error: VerifyError) -> ReadError {
    ReadError::new(ReadErrorKind::Invalid, 0, error)
}
