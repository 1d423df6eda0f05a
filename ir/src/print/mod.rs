//! Prints LLVM 22's text, in one pass and straight into bytes.
//!
//! Metadata nodes and attribute groups are numbered as they are first printed, and listed at the
//! end. Types, sets of attributes and symbols recur often, so the text of each is made once and
//! then copied from a cache.

mod attributes;
mod constants;
mod globals;
mod instructions;
mod metadata;
mod names;
mod slot_tracker;
mod types;

use std::{fmt, io};

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashMap;

use self::names::LocalNames;
pub use self::slot_tracker::{Locals, Numbers, SlotTracker, Speller};
use crate::{AttrSet, Constant, Context, Function, GlobalId, Label, Md, Module, Type, Value};

/// How much text gathers before it is written out: enough to make system calls rare.
const FLUSH_BYTES: usize = 1 << 16;

/// Numbers things from 0 in the order they are first asked for.
struct Numbering<K: EntityRef> {
    /// One more than the number; 0 if there is none yet.
    numbers: SecondaryMap<K, u32>,
    order: Vec<K>,
}

impl<K: EntityRef> Numbering<K> {
    fn new() -> Self {
        Self { numbers: SecondaryMap::new(), order: Vec::new() }
    }

    #[inline]
    fn contains(&self, key: K) -> bool {
        self.numbers[key] != 0
    }

    #[inline]
    fn number(&mut self, key: K) -> u32 {
        if !self.contains(key) {
            self.order.push(key);
            self.numbers[key] = self.order.len() as u32;
        }
        self.numbers[key] - 1
    }
}

/// Where some text lies in a buffer. The default, which is empty, stands for none.
#[derive(Clone, Copy, Default)]
struct TextSpan {
    start: u32,
    end: u32,
}

impl TextSpan {
    /// All that `buffer` has gained since its length was `start`.
    #[inline]
    fn since(start: usize, buffer: &[u8]) -> Self {
        Self { start: start as u32, end: buffer.len() as u32 }
    }

    #[inline]
    fn is_empty(self) -> bool {
        self.start == self.end
    }

    #[inline]
    fn of(self, buffer: &[u8]) -> &[u8] {
        &buffer[self.start as usize..self.end as usize]
    }
}

struct Printer<'a> {
    cx: &'a Context,
    out: Vec<u8>,
    /// Text that is printed again and again. The next three tables point into it.
    text_cache: Vec<u8>,
    cached_types: FxHashMap<Type, TextSpan>,
    cached_attrs: SecondaryMap<AttrSet, TextSpan>,
    cached_symbols: SecondaryMap<GlobalId, TextSpan>,
    unnamed_types: FxHashMap<Type, u32>,
    unnamed_symbols: Numbering<GlobalId>,
    nodes: Numbering<Md>,
    groups: Numbering<AttrSet>,
    /// The name of each block whose address is taken.
    labels: FxHashMap<(GlobalId, Label), Vec<u8>>,
    /// The symbols of the module, when the whole of it is printed.
    is_present: Option<SecondaryMap<GlobalId, bool>>,
    locals: LocalNames,
}

impl<'a> Printer<'a> {
    fn new(cx: &'a Context) -> Self {
        Self {
            cx,
            out: Vec::new(),
            text_cache: Vec::new(),
            cached_types: FxHashMap::default(),
            cached_attrs: SecondaryMap::new(),
            cached_symbols: SecondaryMap::new(),
            unnamed_types: FxHashMap::default(),
            unnamed_symbols: Numbering::new(),
            nodes: Numbering::new(),
            groups: Numbering::new(),
            labels: FxHashMap::default(),
            is_present: None,
            locals: LocalNames::default(),
        }
    }

    #[inline(always)]
    fn put(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    /// Prints a keyword and a space after it.
    fn word(&mut self, word: &str) {
        self.put(word);
        self.put(" ");
    }

    /// Takes back the space after a word that turned out to be the last.
    fn trim_space(&mut self) {
        if self.out.ends_with(b" ") {
            self.out.pop();
        }
    }

    #[inline]
    fn number(&mut self, number: impl itoa::Integer) {
        self.put(itoa::Buffer::new().format(number));
    }

    /// Prints each item, with commas between.
    #[inline]
    fn list<T>(&mut self, items: impl IntoIterator<Item = T>, mut print: impl FnMut(&mut Self, T)) {
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                self.put(", ");
            }
            print(self, item);
        }
    }

    /// Prints something and keeps its text for [`Self::print_cached`].
    fn print_and_cache(&mut self, print: impl FnOnce(&mut Self)) -> TextSpan {
        let from = self.out.len();
        print(self);
        let start = self.text_cache.len();
        self.text_cache.extend_from_slice(&self.out[from..]);
        TextSpan::since(start, &self.text_cache)
    }

    #[inline]
    fn print_cached(&mut self, span: TextSpan) {
        self.out.extend_from_slice(span.of(&self.text_cache));
    }

    /// Hands over the text so far, once there is enough of it.
    fn flush_if_full(&mut self, sink: &mut dyn io::Write) -> io::Result<()> {
        if self.out.len() >= FLUSH_BYTES {
            sink.write_all(&self.out)?;
            self.out.clear();
        }
        Ok(())
    }

    fn into_string(self) -> String {
        String::from_utf8_lossy(&self.out).into_owned()
    }
}

impl Module {
    /// Writes the module as text. `sink` needs no buffer of its own.
    pub fn write_text(&self, sink: &mut dyn io::Write) -> io::Result<()> {
        let mut printer = Printer::new(&self.cx);
        printer.module(self, sink)?;
        sink.write_all(&printer.out)
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write_text(&mut text).map_err(|_| fmt::Error)?;
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

impl Function {
    /// The definition as text, without the metadata nodes and attribute groups that it mentions.
    pub fn to_text(&self, cx: &Context) -> String {
        let mut printer = Printer::new(cx);
        printer.name_labels(self);
        printer.function(self.symbol(), Some(self));
        printer.into_string()
    }

    /// One instruction as text, or a parameter or constant with its type. It takes time to name the
    /// whole function.
    pub fn show(&self, cx: &Context, value: Value) -> String {
        let mut printer = Printer::new(cx);
        printer.name_labels(self);
        printer.locals.assign(self);
        if self.op(value).is_instruction() {
            printer.instruction(self, value);
        } else {
            printer.typed(self, value);
        }
        printer.into_string()
    }
}

impl Context {
    /// A type as text.
    pub fn show(&self, ty: Type) -> String {
        let mut printer = Printer::new(self);
        printer.ty(ty);
        printer.into_string()
    }

    /// A constant as text, with its type.
    pub fn show_constant(&self, constant: Constant) -> String {
        let mut printer = Printer::new(self);
        printer.typed_constant(constant);
        printer.into_string()
    }
}
