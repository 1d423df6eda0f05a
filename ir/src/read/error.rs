//! Why input was refused, and where.

use std::fmt;

/// The class of a [`ReadError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReadErrorKind {
    /// The input is not well-formed text or bitcode.
    Malformed,
    /// It is well-formed, but breaks a rule of the IR.
    Invalid,
    /// It may be valid, but is past one of the [limits](crate::limits) or uses something that
    /// cannot be read.
    Unsupported,
}

/// A place in text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourcePosition {
    /// Counted from 1.
    pub line: usize,
    /// In characters, counted from 1.
    pub column: usize,
    /// The whole line, without its end.
    pub source_line: String,
}

/// Input that could not be read, or that the verifier refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReadError(
    // Boxed, so that the `Result` of every rule stays small.
    Box<ReadErrorData>,
);

#[derive(Clone, Debug, PartialEq, Eq)]
struct ReadErrorData {
    kind: ReadErrorKind,
    cause: String,
    offset: usize,
    position: Option<SourcePosition>,
}

pub(super) type Result<T> = std::result::Result<T, ReadError>;

impl ReadError {
    #[cold]
    pub(super) fn new(kind: ReadErrorKind, offset: usize, cause: impl fmt::Display) -> Self {
        Self(Box::new(ReadErrorData { kind, cause: cause.to_string(), offset, position: None }))
    }

    /// Turns the offset into a line and column of `text`.
    #[cold]
    pub(super) fn locate(mut self, text: &[u8]) -> Self {
        let (before, after) = text.split_at(self.0.offset.min(text.trim_ascii_end().len()));
        let start = memchr::memrchr2(b'\n', b'\r', before).map_or(0, |newline| newline + 1);
        let end = before.len() + memchr::memchr2(b'\n', b'\r', after).unwrap_or(after.len());
        // A line ends in `\n`, `\r` or both; the pair counts at its `\n`.
        let breaks = memchr::memchr2_iter(b'\n', b'\r', before);
        let earlier_lines = breaks.filter(|&at| !text[at..].starts_with(b"\r\n")).count();
        self.0.position = Some(SourcePosition {
            line: earlier_lines + 1,
            column: String::from_utf8_lossy(&before[start..]).chars().count() + 1,
            source_line: String::from_utf8_lossy(&text[start..end]).into_owned(),
        });
        self
    }

    /// Names the function that the error is in, for input without lines.
    #[cold]
    pub(super) fn within(mut self, function: &str) -> Self {
        self.0.cause = format!("in `@{function}`: {}", self.0.cause);
        self
    }

    /// The class of the error.
    pub fn kind(&self) -> ReadErrorKind {
        self.0.kind
    }

    /// What is wrong.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// Where it is wrong, if the input was text.
    pub fn position(&self) -> Option<&SourcePosition> {
        self.0.position.as_ref()
    }

    /// A whole message that starts with `error:`, with `file:line:column` and the source line for
    /// text.
    #[cfg(feature = "excerpts")]
    pub fn render(&self, file: &str) -> String {
        use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

        let Some(SourcePosition { line, column, source_line }) = self.position() else {
            return format!("error: {file}: {}", self.cause());
        };
        let start = source_line
            .char_indices()
            .nth(column - 1)
            .map_or(source_line.len(), |(index, _)| index);
        let token = source_line[start..]
            .bytes()
            .take_while(|b| b.is_ascii_alphanumeric() || b"%@!#$._-".contains(b));
        let marked = AnnotationKind::Primary.span(start..start + token.count());
        let snippet = Snippet::source(source_line).line_start(*line).path(file).annotation(marked);
        Renderer::plain().render(&[Level::ERROR.primary_title(self.cause()).element(snippet)])
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(SourcePosition { line, column, .. }) = self.position() {
            write!(f, "{line}:{column}: ")?;
        }
        f.write_str(self.cause())
    }
}

impl std::error::Error for ReadError {}
