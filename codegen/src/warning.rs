//! What the user should hear of code that was generated all the same.

use std::fmt;

/// Something doubtful about a module that did compile.
#[derive(Clone, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum Warning {
    /// What GNU as said about the module's assembly, with the line that it means.
    Assembler(String),
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Assembler(message) => write!(f, "in assembly: {message}"),
        }
    }
}
