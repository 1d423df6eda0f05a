//! Misuse of the builder.

use std::fmt;

/// The outcome of a call of the builder.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// What was wrong, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<ErrorData>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct ErrorData {
    kind: ErrorKind,
    function: Option<String>,
    location: Option<SourceLocation>,
}

/// A place in the source of the language being compiled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLocation {
    /// The path that [`file`](super::ModuleBuilder::file) was given.
    pub file: String,
    /// Counted from 1.
    pub line: u32,
    /// Counted from 1.
    pub column: u16,
}

/// A way to misuse the builder. Types, blocks and symbols are given by name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ErrorKind {
    /// A value or type is not what its place needs.
    #[error("{role} must be {expected}, not `{found}`")]
    TypeMismatch { role: String, expected: String, found: String },
    #[error("the call has {found} arguments for {expected} parameters")]
    ArgumentCount { expected: usize, found: usize },
    #[error("`{ty}` has {expected} members, not {found}")]
    MemberCount { ty: String, expected: u64, found: u64 },
    #[error("`{ty}` has no member {index}")]
    NoSuchMember { ty: String, index: u64 },
    #[error("there is no parameter {0}")]
    NoSuchParameter(usize),
    #[error("{value} does not fit in `{ty}`")]
    OutOfRange { value: i128, ty: String },
    #[error("a `switch` has two cases for {0}")]
    DuplicateCase(i128),
    #[error("`llvm.{0}` does not work on these types")]
    BadIntrinsic(&'static str),
    #[error("only `Add`, `Sub` and `Mul` are checked for overflow, not `{0:?}`")]
    NoOverflowCheck(super::Operator),
    #[error("the function is not variadic")]
    NotVariadic,
    /// A value, block or variable comes from another function's builder.
    #[error("the {0} belongs to another function")]
    OtherFunction(&'static str),
    /// A type, symbol or file comes from another module's builder.
    #[error("the {0} belongs to another module")]
    OtherModule(&'static str),
    /// An instruction follows the jump, branch or return that ends this block.
    #[error("block `{0}` has already ended")]
    AfterTerminator(String),
    #[error("block `{0}` does not end in a jump, branch or return")]
    Unterminated(String),
    #[error(
        "a value from block `{defined}` is used in `{used}`, which can be reached without it: \
         use a variable"
    )]
    NotDominated { defined: String, used: String },
    #[error("{0:?} cannot name a symbol")]
    BadName(String),
    #[error("`{0}` is already declared as something else")]
    Redeclared(String),
    #[error("`{0}` is already defined")]
    Redefined(String),
    #[error("`{symbol}` is not {expected}")]
    WrongSymbol { symbol: String, expected: &'static str },
    /// A function's builder was dropped without `finish`, or a private symbol has no definition.
    #[error("the definition of `{0}` is missing or was not finished")]
    Unfinished(String),
    #[error("the type is larger than the address space")]
    TooLarge,
}

impl Error {
    /// What was wrong.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// The function that was being built.
    pub fn function(&self) -> Option<&str> {
        self.0.function.as_deref()
    }

    /// What [`set_location`](super::FunctionBuilder::set_location) had last been given.
    pub fn location(&self) -> Option<&SourceLocation> {
        self.0.location.as_ref()
    }

    pub(super) fn in_function(
        kind: ErrorKind,
        function: String,
        location: Option<SourceLocation>,
    ) -> Self {
        Self(Box::new(ErrorData { kind, function: Some(function), location }))
    }
}

impl From<ErrorKind> for Error {
    #[cold]
    fn from(kind: ErrorKind) -> Self {
        Self(Box::new(ErrorData { kind, function: None, location: None }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(SourceLocation { file, line, column }) = self.location() {
            write!(f, "{file}:{line}:{column}: ")?;
        }
        if let Some(function) = self.function() {
            write!(f, "in `{function}`: ")?;
        }
        self.kind().fmt(f)
    }
}

impl std::error::Error for Error {}
