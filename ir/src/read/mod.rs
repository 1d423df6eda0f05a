//! Reading a module from text or bitcode.
//!
//! The top level is read first, then each body on its own, and everything read is verified.

mod bitcode;
mod construct;
mod error;
mod text;
mod type_depth;
mod upgrade;

pub use self::bitcode::is_bitcode;
use self::error::Result;
pub use self::error::{ReadError, ReadErrorKind, SourcePosition};
use crate::{BodyTable, Context, DataLayout, Function, GlobalId, Module, limits};

/// How to read a module.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Drops the names of parameters, instructions and blocks, which only the printer needs.
    pub discard_names: bool,
    /// Replaces the module's own data layout.
    pub layout: Option<DataLayout>,
}

/// Reads and verifies a module. Bitcode is told from text by its magic number.
pub fn parse(input: impl AsRef<[u8]>) -> Result<Module> {
    read(input.as_ref(), &ReadOptions::default())
}

/// Like [`parse`], with options. To read bodies on several threads, use [`read_lazily`].
pub fn read(input: &[u8], options: &ReadOptions) -> Result<Module> {
    let (cx, bodies) = read_lazily(input, options)?;
    let mut table = BodyTable::default();
    let mut reader = bodies.reader(&cx);
    for &id in bodies.functions() {
        table[id] = Some(Box::new(reader.read(id)?));
    }
    drop(reader);
    Ok(Module { cx, bodies: table })
}

/// Reads and verifies everything but the bodies of functions, which can then be read in any order,
/// on any thread.
pub fn read_lazily<'a>(input: &'a [u8], options: &ReadOptions) -> Result<(Context, Bodies<'a>)> {
    if input.len() > limits::INPUT_SIZE {
        return Err(ReadError::new(
            ReadErrorKind::Unsupported,
            0,
            "the input is larger than 4 GiB",
        ));
    }
    let (cx, index) = if is_bitcode(input) {
        let (cx, index) = bitcode::read_top_level(input, options)?;
        (cx, AnyIndex::Bitcode(index.into()))
    } else {
        let (cx, index) = text::read_top_level(input, options)?;
        (cx, AnyIndex::Text(index.into()))
    };
    let is_defined =
        |&id: &GlobalId| cx.global(id).as_function().is_some_and(|function| function.defined);
    let functions = cx.globals().into_iter().filter(is_defined).collect();
    Ok((cx, Bodies { index, functions }))
}

/// The bodies that [`read_lazily`] has found but not read.
///
/// Bitcode keeps the attachments of a function in its body, so the symbol has none until that is
/// read.
pub struct Bodies<'a> {
    index: AnyIndex<'a>,
    functions: Vec<GlobalId>,
}

enum AnyIndex<'a> {
    Text(Box<text::TextIndex<'a>>),
    Bitcode(Box<bitcode::ModuleIndex<'a>>),
}

impl Bodies<'_> {
    /// The functions that have a body, in the order of the module.
    pub fn functions(&self) -> &[GlobalId] {
        &self.functions
    }

    /// How many bytes of the input a function's body takes.
    pub fn size(&self, function: GlobalId) -> usize {
        match &self.index {
            AnyIndex::Text(index) => index.body_size(function),
            AnyIndex::Bitcode(index) => index.body_size(function),
        }
    }

    /// A reader for one thread. It keeps caches and buffers, so use it for many bodies.
    pub fn reader<'a>(&'a self, cx: &'a Context) -> BodyReader<'a> {
        BodyReader(match &self.index {
            AnyIndex::Text(index) => AnyReader::Text(text::BodyParser::new(cx, index).into()),
            AnyIndex::Bitcode(index) => {
                AnyReader::Bitcode(bitcode::BodyDecoder::new(cx, index).into())
            }
        })
    }
}

/// Reads bodies on one thread.
pub struct BodyReader<'a>(AnyReader<'a>);

enum AnyReader<'a> {
    Text(Box<text::BodyParser<'a>>),
    Bitcode(Box<bitcode::BodyDecoder<'a>>),
}

impl BodyReader<'_> {
    /// Reads and verifies the body of one of [`Bodies::functions`].
    pub fn read(&mut self, function: GlobalId) -> Result<Function> {
        match &mut self.0 {
            AnyReader::Text(parser) => parser.read(function),
            AnyReader::Bitcode(decoder) => decoder.read(function),
        }
    }
}
