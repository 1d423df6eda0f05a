//! Why a module could not be optimized or compiled.

use gepard_codegen::{Cause, FinishError};
use gepard_ir::{ReadError, VerifyError};

/// Why a module could not be optimized or compiled.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Text or bitcode is malformed or invalid.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// A module is invalid.
    #[error(transparent)]
    Invalid(#[from] VerifyError),
    /// A pass made invalid IR out of valid IR: a bug in that pass.
    #[error("the pass `{pass}` broke the IR: {error}")]
    BrokenBy {
        /// The name of the pass.
        pass: &'static str,
        /// What the verifier found.
        error: VerifyError,
    },
    /// A function that is marked `alwaysinline` cannot be inlined.
    #[error(
        "in function `{caller}`: cannot inline the always_inline function `{callee}`: {obstacle}"
    )]
    NotInlined {
        /// The name of the function that holds the call.
        caller: String,
        /// The name of the function that it calls.
        callee: String,
        /// What is in the way.
        obstacle: gepard_inline::Obstacle,
    },
    /// The back end refused the module.
    #[error(transparent)]
    Codegen(#[from] gepard_codegen::Error),
    /// No pass has this name.
    #[error("there is no pass `{0}`: `gepard passes` lists them")]
    UnknownPass(String),
    /// A name or pattern matches no function that has a body.
    #[error("the module defines no function that matches `{0}`")]
    NoSuchFunction(String),
    /// The system refused to start threads.
    #[error("cannot start threads: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
}

impl Error {
    /// Whether a check has found a bug in a pass or in the back end, and nothing wrong with the
    /// input.
    pub fn is_internal(&self) -> bool {
        matches!(
            self,
            Self::BrokenBy { .. }
                | Self::Codegen(gepard_codegen::Error::Function {
                    cause: Cause::Legalization(_) | Cause::Finish(FinishError::Unsound(_)),
                    ..
                })
        )
    }
}
