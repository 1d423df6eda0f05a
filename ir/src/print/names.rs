//! Quoting, and the names of a function's values and blocks.

use std::hash::BuildHasher;

use cranelift_entity::EntityRef;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use rustc_hash::FxBuildHasher;

use super::{Printer, TextSpan};
use crate::{Block, Function, GlobalId, Name, Type, Value, refill};

pub(super) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'$' | b'.' | b'_')
}

/// A byte as `\XX`.
pub(super) fn escape(out: &mut Vec<u8>, byte: u8) {
    let digit = |value: u8| b"0123456789ABCDEF"[value as usize];
    out.extend_from_slice(&[b'\\', digit(byte >> 4), digit(byte & 0xf)]);
}

pub(super) fn quote(out: &mut Vec<u8>, bytes: &[u8]) {
    out.push(b'"');
    for &byte in bytes {
        if matches!(byte, b' '..=b'~') && byte != b'"' && byte != b'\\' {
            out.push(byte);
        } else {
            escape(out, byte);
        }
    }
    out.push(b'"');
}

/// A name, in quotes if it needs them.
pub(super) fn identifier(out: &mut Vec<u8>, name: &[u8]) {
    if name.first().is_some_and(|first| !first.is_ascii_digit())
        && name.iter().all(|&byte| is_name_byte(byte))
    {
        out.extend_from_slice(name);
    } else {
        quote(out, name);
    }
}

/// A distinct name for each value and block of one function, with its `%`.
#[derive(Default)]
pub(super) struct LocalNames {
    text: Vec<u8>,
    values: Vec<TextSpan>,
    blocks: Vec<TextSpan>,
    /// The names so far, without their `%`. Numbers are not among them.
    taken: HashTable<TextSpan>,
    next_number: u32,
    next_suffix: u32,
}

/// Short names are copied as this many bytes, which needs no call.
const SHORT_NAME_BYTES: usize = 16;

// Clearing the table of names takes time by its capacity. So one with more room than this is
// dropped instead, lest one huge function slow down all that follow.
const MAX_CAPACITY_PER_VALUE: usize = 8;
const MAX_SPARE_CAPACITY: usize = 256;

impl LocalNames {
    pub fn assign(&mut self, func: &Function) {
        // What was removed keeps the first span. Only unreachable code can still use it.
        const MISSING: &[u8] = b"poison";
        self.text.clear();
        self.text.extend_from_slice(MISSING);
        let missing = TextSpan::since(0, &self.text);
        refill(&mut self.values, func.value_bound(), missing);
        refill(&mut self.blocks, func.block_bound(), missing);
        if self.taken.capacity() > MAX_CAPACITY_PER_VALUE * func.value_bound() + MAX_SPARE_CAPACITY
        {
            self.taken = HashTable::new();
        } else {
            self.taken.clear();
        }
        self.next_number = 0;
        self.next_suffix = 0;
        for param in func.params() {
            self.values[param.index()] = self.add(func.value_name(param));
        }
        for block in func.blocks() {
            self.blocks[block.index()] = self.add(func.block_name(block));
            for inst in func.insts(block).filter(|&inst| func.ty(inst) != Type::VOID) {
                self.values[inst.index()] = self.add(func.value_name(inst));
            }
        }
        // So that `copy` may read past the last name.
        self.text.extend_from_slice(&[0; SHORT_NAME_BYTES]);
    }

    #[inline]
    fn add(&mut self, name: Option<&[u8]>) -> TextSpan {
        let start = self.text.len();
        self.text.push(b'%');
        match name {
            Some(name) => self.add_named(name),
            None => {
                self.text
                    .extend_from_slice(itoa::Buffer::new().format(self.next_number).as_bytes());
                self.next_number += 1;
            }
        }
        TextSpan::since(start, &self.text)
    }

    /// Appends a name, with a suffix if it is taken.
    fn add_named(&mut self, name: &[u8]) {
        let start = self.text.len();
        identifier(&mut self.text, name);
        loop {
            let text = &self.text;
            let span = TextSpan::since(start, text);
            let hash = |span: &TextSpan| FxBuildHasher.hash_one(span.of(text));
            let is_same = |other: &TextSpan| other.of(text) == span.of(text);
            if let Entry::Vacant(entry) = self.taken.entry(hash(&span), is_same, hash) {
                entry.insert(span);
                return;
            }
            self.next_suffix += 1;
            let suffixed =
                [name, b".", itoa::Buffer::new().format(self.next_suffix).as_bytes()].concat();
            self.text.truncate(start);
            identifier(&mut self.text, &suffixed);
        }
    }

    #[inline(always)]
    fn copy(&self, span: TextSpan, out: &mut Vec<u8>) {
        let start = span.start as usize;
        let length = (span.end - span.start) as usize;
        if length <= SHORT_NAME_BYTES {
            out.extend_from_slice(&self.text[start..start + SHORT_NAME_BYTES]);
            out.truncate(out.len() - SHORT_NAME_BYTES + length);
        } else {
            out.extend_from_slice(&self.text[start..start + length]);
        }
    }
}

impl Printer<'_> {
    #[inline(always)]
    pub fn local(&mut self, value: Value) {
        self.locals.copy(self.locals.values[value.index()], &mut self.out);
    }

    #[inline]
    pub fn block_name(&mut self, block: Block) {
        self.locals.copy(self.locals.blocks[block.index()], &mut self.out);
    }

    /// The name of a block where it is defined.
    pub fn block_label(&mut self, block: Block) {
        let name = self.locals.blocks[block.index()];
        let without_sigil = TextSpan { start: name.start + 1, ..name };
        self.locals.copy(without_sigil, &mut self.out);
        self.put(":\n");
    }

    /// Works out what a `blockaddress` anywhere in the module calls the blocks of `func`.
    pub fn name_labels(&mut self, func: &Function) {
        if func.has_labels() {
            self.locals.assign(func);
            for (label, block) in func.labelled_blocks() {
                let name = self.labels.entry((func.symbol(), label)).or_default();
                self.locals.copy(self.locals.blocks[block.index()], name);
            }
        }
    }

    /// Text in quotes.
    pub fn string(&mut self, text: Name) {
        quote(&mut self.out, self.cx.bytes(text));
    }

    /// Text as it is.
    pub fn raw(&mut self, text: Name) {
        self.out.extend_from_slice(self.cx.bytes(text));
    }

    pub fn name(&mut self, sigil: &str, name: Name) {
        self.put(sigil);
        identifier(&mut self.out, self.cx.bytes(name));
    }

    pub fn symbol(&mut self, id: GlobalId) {
        if !self.cached_symbols[id].is_empty() {
            return self.print_cached(self.cached_symbols[id]);
        }
        self.cached_symbols[id] = self.print_and_cache(|p| match p.cx.global(id).name() {
            Name::EMPTY => {
                let number = p.unnamed_symbols.number(id);
                p.put("@");
                p.number(number);
            }
            name => p.name("@", name),
        });
    }
}
