//! Why a module could not be loaded.

/// Why a module could not be loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It could not be compiled.
    #[error(transparent)]
    Compile(#[from] crate::Error),
    /// Nothing defines these symbols, which it uses.
    #[error("nothing defines `{}`", .0.join("`, `"))]
    Unresolved(Vec<String>),
    /// It holds something that only a linker can deal with.
    #[error("{0} is not supported in memory")]
    Unsupported(String),
    /// A shared library could not be loaded, for the reason that the dynamic loader gives.
    #[error("cannot load a library: {0}")]
    Library(String),
    /// The system refused memory for it.
    #[error("cannot map memory: {0}")]
    Memory(#[from] std::io::Error),
    /// It exports no function of this name.
    #[error("the module exports no function `{0}`")]
    NoSuchFunction(String),
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::Unsupported(format!("this output of the assembler ({error})"))
    }
}
