//! Prints LLVM 22's text, in one pass and straight into bytes.
//!
//! Metadata nodes and attribute groups are numbered as they are first printed, and listed at the
//! end.

mod attributes;
mod constants;
mod excerpts;
mod globals;
mod instructions;
mod metadata;
mod names;
mod types;

use std::{fmt, io};

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

pub use self::excerpts::{Locals, Numbers, Speller};
use self::names::LocalNames;
use crate::{AttrSet, Constant, Context, Function, GlobalId, Label, Md, Module, Type, Value};

/// How much text gathers before it is written out.
const CHUNK: usize = 1 << 16;

/// Numbers things from 0 in the order they are first asked for.
struct Numbering<K: cranelift_entity::EntityRef> {
    /// One more than the number.
    numbers: SecondaryMap<K, u32>,
    order: Vec<K>,
}

impl<K: cranelift_entity::EntityRef> Numbering<K> {
    fn new() -> Self {
        Self { numbers: SecondaryMap::new(), order: Vec::new() }
    }

    #[inline]
    fn number(&mut self, key: K) -> u32 {
        if self.numbers[key] == 0 {
            self.order.push(key);
            self.numbers[key] = self.order.len() as u32;
        }
        self.numbers[key] - 1
    }
}

/// Where some text lies in [`Printer::spellings`].
type Span = (u32, u32);

struct Printer<'a> {
    cx: &'a Context,
    out: Vec<u8>,
    /// Text that is printed again and again.
    spellings: Vec<u8>,
    type_spellings: FxHashMap<Type, Span>,
    attr_spellings: SecondaryMap<AttrSet, Span>,
    symbol_spellings: SecondaryMap<GlobalId, Span>,
    unnamed_types: FxHashMap<Type, u32>,
    unnamed_symbols: Numbering<GlobalId>,
    nodes: Numbering<Md>,
    groups: Numbering<AttrSet>,
    /// The name of each block whose address is taken.
    labels: FxHashMap<(GlobalId, Label), Vec<u8>>,
    /// The symbols of the module, when the whole of it is printed.
    present: Option<SecondaryMap<GlobalId, bool>>,
    locals: LocalNames,
}

impl<'a> Printer<'a> {
    fn new(cx: &'a Context) -> Self {
        Self {
            cx,
            out: Vec::new(),
            spellings: Vec::new(),
            type_spellings: FxHashMap::default(),
            attr_spellings: SecondaryMap::new(),
            symbol_spellings: SecondaryMap::new(),
            unnamed_types: FxHashMap::default(),
            unnamed_symbols: Numbering::new(),
            nodes: Numbering::new(),
            groups: Numbering::new(),
            labels: FxHashMap::default(),
            present: None,
            locals: LocalNames::default(),
        }
    }

    #[inline(always)]
    fn put(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    /// Prints `text` if `condition` holds.
    #[inline(always)]
    fn put_if(&mut self, condition: bool, text: &str) {
        if condition {
            self.put(text);
        }
    }

    /// Prints a keyword and a space after it.
    fn word(&mut self, word: &str) {
        self.put(word);
        self.put(" ");
    }

    #[inline]
    fn number(&mut self, number: impl itoa::Integer) {
        self.put(itoa::Buffer::new().format(number));
    }

    /// Prints each item, with commas between.
    #[inline]
    fn list<T>(&mut self, items: impl IntoIterator<Item = T>, mut print: impl FnMut(&mut Self, T)) {
        for (index, item) in items.into_iter().enumerate() {
            self.put_if(index > 0, ", ");
            print(self, item);
        }
    }

    /// Prints something and keeps its text for [`Self::repeat`].
    fn remember(&mut self, print: impl FnOnce(&mut Self)) -> Span {
        let from = self.out.len();
        print(self);
        let start = self.spellings.len() as u32;
        self.spellings.extend_from_slice(&self.out[from..]);
        (start, self.spellings.len() as u32)
    }

    #[inline]
    fn repeat(&mut self, (start, end): Span) {
        self.out.extend_from_slice(&self.spellings[start as usize..end as usize]);
    }

    /// Hands over the text so far, once there is enough of it.
    fn drain(&mut self, sink: &mut dyn io::Write) -> io::Result<()> {
        if self.out.len() >= CHUNK {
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
        printer.note_labels(self);
        printer.function(self.symbol(), Some(self));
        printer.into_string()
    }

    /// One instruction as text, or a parameter or constant with its type. It takes time to name the
    /// whole function.
    pub fn show(&self, cx: &Context, value: Value) -> String {
        let mut printer = Printer::new(cx);
        printer.note_labels(self);
        printer.locals.assign(self);
        if self.op(value).is_instruction() {
            printer.instruction(self, value)
        } else {
            printer.typed(self, value)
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
