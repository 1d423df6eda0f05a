//! The reader of LLVM's text: recursive descent over bytes, with no tokens and no syntax tree.
//!
//! One pass reads the top level and steps over each body by searching for its closing brace. That
//! leaves an [`Index`] of everything that a body can mention, which no longer changes, so bodies
//! are read independently.

mod attributes;
mod body;
mod calls;
mod constants;
mod globals;
mod instructions;
mod lexer;
mod line;
mod metadata;
mod table;
mod top_level;
mod types;
mod usual;

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

pub(super) use self::body::BodyParser;
use self::line::Line;
use self::table::{Ident, Table};
pub(super) use self::top_level::read_top_level;
use super::error::Result;
use crate::{Attachments, AttrSet, Attribute, Context, GlobalId, Md, MdKind, Name, Type};

/// Something that may be mentioned before its definition.
#[derive(Clone, Copy)]
struct Entry<T> {
    item: T,
    defined: bool,
    /// Where it is defined, or else first mentioned.
    offset: u32,
}

/// Where a function's body is, and what its header calls its parameters.
#[derive(Clone, Default)]
struct BodySpan {
    /// From after the opening brace to after the closing one.
    text: Range<usize>,
    params: Range<usize>,
}

/// What the top level defines.
pub(super) struct Index<'a> {
    text: &'a [u8],
    discard_names: bool,
    types: Table<'a, Entry<Type>>,
    /// Each symbol with the type of its address.
    globals: Table<'a, Entry<(GlobalId, Type)>>,
    nodes: Table<'a, Entry<Md>>,
    groups: Table<'a, AttrSet>,
    bodies: SecondaryMap<GlobalId, BodySpan>,
    param_names: Vec<(Option<Ident<'a>>, usize)>,
    /// The blocks of each function that a `blockaddress` mentions, and where.
    taken_blocks: FxHashMap<GlobalId, Vec<(Ident<'a>, usize)>>,
}

impl Index<'_> {
    pub fn body_size(&self, function: GlobalId) -> usize {
        self.bodies[function].text.len()
    }
}

/// The top level adds to the index; bodies share it.
enum Scope<'p, 'a> {
    TopLevel(&'p mut Index<'a>),
    Body(&'p Index<'a>),
}

/// A cursor in the text, and the grammar that the top level and bodies have in common.
struct Parser<'p, 'a> {
    text: &'a [u8],
    /// Always at the start of a token.
    pos: usize,
    depth: u32,
    cx: &'p Context,
    scope: Scope<'p, 'a>,
    caches: Caches<'a>,
}

/// What one thread has interned already, which keeps it away from the context's locks.
#[derive(Default)]
struct Caches<'a> {
    names: FxHashMap<&'a [u8], Name>,
    /// Arrays and literal structs, by their text.
    types: FxHashMap<&'a [u8], Type>,
    /// Nodes written in place, by their text.
    nodes: FxHashMap<&'a [u8], Md>,
    /// Runs of attributes, by their text.
    attr_runs: FxHashMap<&'a [u8], AttrSet>,
    call_prefixes: FxHashMap<&'a [u8], calls::CallPrefix>,
    attr_sets: FxHashMap<Box<[Attribute]>, AttrSet>,
    attachments: FxHashMap<Box<[(MdKind, Md)]>, Attachments>,
    attribute_list: Vec<Attribute>,
    attachment_list: Vec<(MdKind, Md)>,
}

impl<'p, 'a> Parser<'p, 'a> {
    fn new(cx: &'p Context, text: &'a [u8], scope: Scope<'p, 'a>) -> Self {
        Self { text, pos: 0, depth: 0, cx, scope, caches: Caches::default() }
    }

    #[inline]
    fn index(&self) -> &Index<'a> {
        match &self.scope {
            Scope::TopLevel(index) => index,
            Scope::Body(index) => index,
        }
    }

    /// The index, while things may still be mentioned before their definition.
    fn growing_index(&mut self) -> Option<&mut Index<'a>> {
        if let Scope::TopLevel(index) = &mut self.scope { Some(index) } else { None }
    }

    /// Runs a rule, unless it has read the same text before. `extent` guesses where that text ends.
    #[inline]
    fn cached<T: Copy>(
        &mut self,
        extent: impl FnOnce(&mut Line<'a>) -> Option<()>,
        cache: impl for<'c> Fn(&'c mut Caches<'a>) -> &'c mut FxHashMap<&'a [u8], T>,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let end = Line::new(self.text, self.pos)
            .and_then(|mut line| extent(&mut line).map(|()| line.pos()));
        let Some((text, end)) = end.and_then(|end| Some((self.text.get(self.pos..end)?, end)))
        else {
            return self.nested(rule);
        };
        if let Some(&known) = cache(&mut self.caches).get(text) {
            self.seek(end);
            return Ok(known);
        }
        let result = self.nested(rule)?;
        let after = self.pos;
        self.seek(end);
        if std::mem::replace(&mut self.pos, after) == after
            && !text.contains(&b';')
            && !text.contains(&b'/')
        {
            cache(&mut self.caches).insert(text, result);
        }
        Ok(result)
    }

    /// Interns a word that is likely to recur.
    fn recurring_name(&mut self, word: &'a [u8]) -> Name {
        *self.caches.names.entry(word).or_insert_with(|| self.cx.name(word))
    }
}
