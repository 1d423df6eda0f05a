//! Identifiers, which are names or numbers, and the symbol tables that they key.

use std::borrow::Cow;
use std::fmt;

use rustc_hash::FxHashMap;

use crate::{Context, Label, Name};

/// About the fewest bytes of text that define something.
pub(super) const BYTES_PER_DEFINITION: usize = 8;
/// How many slots a dense table adds at once, so that it seldom takes the slow path to grow.
const DENSE_GROWTH: usize = 128;
/// A reused hash table keeps room for this many times the names that it last held, plus
/// [`SPARE_NAMES`]. Clearing costs its capacity, so one huge function must not slow all later ones.
const SPARE_FACTOR: usize = 8;
const SPARE_NAMES: usize = 256;

/// Numbers below this may index a vector, in a text of `text_size` bytes. Larger ones are hashed,
/// so that `%4000000000` costs no more memory than its text.
pub(super) fn dense_limit(text_size: usize) -> usize {
    text_size / BYTES_PER_DEFINITION
}

/// What follows a `%`, `@`, `!` or `$`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Ident<'a> {
    Number(u32),
    /// A name that needs quotes starts with one, so that text without quotes never matches it by
    /// accident.
    Name(Cow<'a, [u8]>),
}

impl Ident<'_> {
    /// The name without its quote; `None` for a number.
    #[inline]
    pub fn name(&self) -> Option<&[u8]> {
        if let Self::Name(name) = self {
            Some(name.strip_prefix(b"\"").unwrap_or(name))
        } else {
            None
        }
    }

    /// The name; empty for a number.
    pub fn intern(&self, cx: &Context) -> Name {
        self.name().map_or(Name::EMPTY, |name| cx.name(name))
    }

    /// The label of the block that this names. The prefix tells `%7` from `%"7"`.
    pub fn label(&self, cx: &Context) -> Label {
        match self.name() {
            Some(name) => Label(cx.name([b".", name].concat())),
            None => Label(cx.name(self.to_string())),
        }
    }
}

impl fmt::Display for Ident<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(_) => String::from_utf8_lossy(self.name().unwrap_or_default()).fmt(f),
        }
    }
}

/// A map from [`Ident`]s. Small numbers index a vector.
pub(super) struct Table<'a, T> {
    dense: Vec<Option<T>>,
    /// Numbers from here on are in `sparse`.
    dense_limit: usize,
    sparse: FxHashMap<u32, Option<T>>,
    named: FxHashMap<Cow<'a, [u8]>, Option<T>>,
}

impl<'a, T: Copy> Table<'a, T> {
    /// A table for the things defined in `text_size` bytes.
    pub fn new(text_size: usize) -> Self {
        Self {
            dense: Vec::new(),
            dense_limit: dense_limit(text_size),
            sparse: Default::default(),
            named: Default::default(),
        }
    }

    /// Empties the table, in time proportional to its latest use.
    pub fn reset(&mut self, text_size: usize) {
        let used = self.named.len();
        self.named.clear();
        self.named.shrink_to(SPARE_FACTOR * used + SPARE_NAMES);
        self.sparse = Default::default();
        self.dense.clear();
        self.dense_limit = dense_limit(text_size);
    }

    #[inline(always)]
    pub fn numbered(&self, number: u32) -> Option<T> {
        match self.dense.get(number as usize) {
            Some(&item) => item,
            None => self.sparse_item(number),
        }
    }

    #[cold]
    fn sparse_item(&self, number: u32) -> Option<T> {
        *self.sparse.get(&number)?
    }

    #[inline]
    pub fn named(&self, key: &[u8]) -> Option<T> {
        *self.named.get(key)?
    }

    #[inline]
    pub fn get(&self, ident: &Ident<'_>) -> Option<T> {
        match ident {
            Ident::Number(number) => self.numbered(*number),
            Ident::Name(name) => self.named(name),
        }
    }

    /// The place of an identifier's item, which is added empty if it is new.
    #[inline(always)]
    pub fn slot(&mut self, ident: &Ident<'a>) -> &mut Option<T> {
        match ident {
            Ident::Number(number) => self.numbered_slot(*number),
            Ident::Name(name) => self.named_slot(name.clone()),
        }
    }

    #[inline(always)]
    pub fn numbered_slot(&mut self, number: u32) -> &mut Option<T> {
        if (number as usize) < self.dense.len() {
            &mut self.dense[number as usize]
        } else {
            self.new_or_sparse_slot(number)
        }
    }

    #[inline(never)]
    pub fn named_slot(&mut self, key: Cow<'a, [u8]>) -> &mut Option<T> {
        self.named.entry(key).or_default()
    }

    #[cold]
    fn new_or_sparse_slot(&mut self, number: u32) -> &mut Option<T> {
        let index = number as usize;
        if index >= self.dense_limit {
            return self.sparse.entry(number).or_default();
        }
        self.dense.resize(self.dense_limit.min(index + DENSE_GROWTH), None);
        &mut self.dense[index]
    }

    /// Every item, in no particular order.
    pub fn items(&self) -> impl Iterator<Item = T> {
        self.dense.iter().chain(self.sparse.values()).chain(self.named.values()).flatten().copied()
    }

    pub fn items_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.dense
            .iter_mut()
            .chain(self.sparse.values_mut())
            .chain(self.named.values_mut())
            .flatten()
    }
}
