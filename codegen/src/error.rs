//! Why code could not be generated.

use std::borrow::Cow;

use crate::FinishError;

/// Why a module could not be compiled.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The module's triple names another target.
    #[error("the target `{0}` is not supported: Gepard generates code for x86-64 Linux")]
    Target(String),
    /// The module's data layout contradicts x86-64.
    #[error(
        "the data layout `{0}` is not that of x86-64; \
         an empty one, or none, stands for the right one"
    )]
    DataLayout(String),
    /// A function could not be compiled.
    #[error("in function `{name}`: {cause}")]
    Function {
        /// The function's symbol.
        name: String,
        /// What went wrong.
        cause: Cause,
    },
    /// A variable, alias or other symbol could not be written.
    #[error("in symbol `{name}`: {cause}")]
    Symbol {
        /// The symbol.
        name: String,
        /// What went wrong.
        cause: Cause,
    },
    /// Something outside any one symbol could not be written.
    #[error("{0}")]
    Module(Cause),
}

/// What went wrong, apart from where.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// Valid IR that Gepard has no code generation for.
    #[error("{0} is not supported")]
    Unsupported(Cow<'static, str>),
    /// Inline or module assembly, or one of its constraints, is wrong.
    #[error("bad assembly: {0}")]
    Assembly(String),
    /// A call of a function with C's `error` attribute survived optimization.
    #[error("call to `{callee}` declared with the `error` attribute: {message}")]
    ForbiddenCall {
        /// The function with the attribute.
        callee: String,
        /// The attribute's text.
        message: String,
    },
    /// The checker found fault with the legalized IR, which is a bug in Gepard.
    #[error("legalization is wrong: {0}")]
    Legalization(String),
    /// Registers or the frame could not be allocated.
    #[error(transparent)]
    Finish(#[from] FinishError),
}

impl Cause {
    /// The message is `construct`, followed by "is not supported".
    pub(crate) fn unsupported(construct: impl Into<Cow<'static, str>>) -> Self {
        Self::Unsupported(construct.into())
    }
}
