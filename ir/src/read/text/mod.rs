//! The reader of LLVM's text: recursive descent over bytes, with no token stream and no syntax
//! tree.
//!
//! A first pass, in [`top_level`], reads everything outside function bodies and skips each body by
//! searching for its closing brace. It leaves a [`TextIndex`] of all that a body can mention. That
//! no longer changes, so bodies can be read in any order and on any thread, by [`body`]. Most of
//! their lines take the [`fast_path`].
//!
//! A rule is a method that starts at the first token of its construct and stops at the first token
//! after it. `eat` takes a token if it is there; `expect` fails if it is not.

mod attributes;
mod body;
mod calls;
mod constants;
mod fast_path;
mod globals;
mod instructions;
mod lexer;
mod line;
mod metadata;
mod table;
mod top_level;
mod types;

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

pub(super) use self::body::BodyParser;
use self::line::{Line, NoMatch, Scan};
use self::table::{Ident, Table};
pub(super) use self::top_level::read_top_level;
use super::error::Result;
use crate::metadata::Attachment;
use crate::{Attachments, AttrSet, Attribute, Constant, Context, GlobalId, Md, Name, Type};

/// A type, symbol or node of the top level. It gets its id when first mentioned, which may be
/// before its definition.
#[derive(Clone, Copy)]
struct Mention<T> {
    item: T,
    defined: bool,
    /// Where in the text it is defined, or else first mentioned.
    offset: u32,
}

/// A symbol, with the type of its address.
#[derive(Clone, Copy)]
struct SymbolRef {
    id: GlobalId,
    pointer: Type,
}

impl SymbolRef {
    #[inline]
    fn address(self) -> Constant {
        Constant::Global(self.pointer, self.id)
    }
}

/// Where a function's body is, and what its header calls its parameters.
#[derive(Clone, Default)]
struct BodySpan {
    /// From after the opening brace to after the closing one.
    text: Range<usize>,
    /// Its part of [`TextIndex::param_names`].
    params: Range<usize>,
}

/// A parameter in the header of a definition.
struct ParamName<'a> {
    /// `None` if it takes the next number.
    name: Option<Ident<'a>>,
    offset: usize,
}

/// A block that a `blockaddress` names.
struct BlockAddressUse<'a> {
    name: Ident<'a>,
    offset: usize,
}

/// What the top level defines.
pub(super) struct TextIndex<'a> {
    text: &'a [u8],
    discard_names: bool,
    /// `%name`
    types: Table<'a, Mention<Type>>,
    /// `@name`
    globals: Table<'a, Mention<SymbolRef>>,
    /// `!7`
    nodes: Table<'a, Mention<Md>>,
    /// `#7`
    groups: Table<'a, AttrSet>,
    bodies: SecondaryMap<GlobalId, BodySpan>,
    param_names: Vec<ParamName<'a>>,
    taken_blocks: FxHashMap<GlobalId, Vec<BlockAddressUse<'a>>>,
}

impl TextIndex<'_> {
    pub fn body_size(&self, function: GlobalId) -> usize {
        self.bodies[function].text.len()
    }
}

/// The top level adds to the index; bodies share it.
enum IndexAccess<'p, 'a> {
    TopLevel(&'p mut TextIndex<'a>),
    Body(&'p TextIndex<'a>),
}

/// A cursor in the text, and the grammar that the top level and bodies have in common.
struct Parser<'p, 'a> {
    text: &'a [u8],
    /// Always at the start of a token.
    pos: usize,
    /// How many recursive rules are running; see [`Self::nested`].
    depth: u32,
    cx: &'p Context,
    index: IndexAccess<'p, 'a>,
    caches: Caches<'a>,
}

/// What each run of text was parsed to.
type TextCache<'a, T> = FxHashMap<&'a [u8], T>;

/// What one thread has interned already, which keeps it away from the context's locks.
#[derive(Default)]
struct Caches<'a> {
    names: TextCache<'a, Name>,
    /// Arrays and literal structs.
    types: TextCache<'a, Type>,
    /// Nodes that are written in place.
    nodes: TextCache<'a, Md>,
    param_attrs: TextCache<'a, AttrSet>,
    call_prefixes: TextCache<'a, calls::CallPrefix>,
    attr_sets: FxHashMap<Box<[Attribute]>, AttrSet>,
    attachments: FxHashMap<Box<[Attachment]>, Attachments>,
    /// Buffers for the lists being read.
    attribute_list: Vec<Attribute>,
    attachment_list: Vec<Attachment>,
}

impl<'p, 'a> Parser<'p, 'a> {
    fn new(cx: &'p Context, text: &'a [u8], index: IndexAccess<'p, 'a>) -> Self {
        Self { text, pos: 0, depth: 0, cx, index, caches: Caches::default() }
    }

    #[inline]
    fn index(&self) -> &TextIndex<'a> {
        match &self.index {
            IndexAccess::TopLevel(index) => index,
            IndexAccess::Body(index) => index,
        }
    }

    /// The index for adding to; `None` in a body, where all must be defined already.
    fn index_mut(&mut self) -> Option<&mut TextIndex<'a>> {
        match &mut self.index {
            IndexAccess::TopLevel(index) => Some(index),
            IndexAccess::Body(_) => None,
        }
    }

    /// Runs `rule`, unless it has read the same text before.
    ///
    /// `skip` guesses where that text ends, for example at the first `]`. A result is cached only
    /// if the guess proves right, so a wrong one costs nothing but time.
    #[inline]
    fn cached<T: Copy>(
        &mut self,
        skip: impl FnOnce(&mut Line<'a>) -> Scan<()>,
        cache: impl for<'c> Fn(&'c mut Caches<'a>) -> &'c mut TextCache<'a, T>,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let Ok(text) = self.text_ahead(skip) else { return self.nested(rule) };
        let end = self.pos + text.len();
        if let Some(&known) = cache(&mut self.caches).get(text) {
            self.seek(end);
            return Ok(known);
        }
        let result = self.nested(rule)?;
        let guess_was_right = self.pos == self.token_from(end);
        // The guess may have stopped inside a comment.
        if guess_was_right && !text.contains(&b';') && !text.contains(&b'/') {
            cache(&mut self.caches).insert(text, result);
        }
        Ok(result)
    }

    /// The text from the cursor to where `skip` stops.
    #[inline]
    fn text_ahead(&self, skip: impl FnOnce(&mut Line<'a>) -> Scan<()>) -> Scan<&'a [u8]> {
        let mut line = Line::new(self.text, self.pos)?;
        skip(&mut line)?;
        self.text.get(self.pos..line.pos()).ok_or(NoMatch)
    }

    /// Interns a word that is likely to recur.
    fn recurring_name(&mut self, word: &'a [u8]) -> Name {
        *self.caches.names.entry(word).or_insert_with(|| self.cx.name(word))
    }
}
