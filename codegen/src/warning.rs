//! Warnings about a module that did compile.

use std::fmt;

/// Something doubtful about a module that did compile.
#[derive(Clone, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum Warning {
    /// What GNU as said about the module's assembly, with the line that it refers to.
    Assembler(String),
    /// A call of a function with C's `warning` attribute survived optimization.
    DiscouragedCall {
        /// The function with the call.
        caller: String,
        /// The function with the attribute.
        callee: String,
        /// The attribute's text.
        message: String,
    },
    /// A stack frame is larger than `-Wframe-larger-than` allows.
    LargeFrame {
        /// The function's symbol.
        function: String,
        /// In bytes, without the return address and what is allocated dynamically.
        size: u64,
        /// In bytes.
        limit: u64,
    },
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Assembler(message) => write!(f, "in assembly: {message}"),
            Self::DiscouragedCall { caller, callee, message } => write!(
                f,
                "in function `{caller}`: \
                 call to `{callee}` declared with the `warning` attribute: {message}"
            ),
            Self::LargeFrame { function, size, limit } => write!(
                f,
                "in function `{function}`: \
                 the stack frame size ({size}) exceeds the limit ({limit})"
            ),
        }
    }
}
