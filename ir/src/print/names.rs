//! Quoting, and the names of a function's values and blocks.

use std::hash::BuildHasher;

use cranelift_entity::EntityRef;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use rustc_hash::FxBuildHasher;

use super::{Printer, Span};
use crate::{Block, Function, GlobalId, Name, Type, Value};

pub(super) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'$' | b'.' | b'_')
}

pub(super) fn escape(out: &mut Vec<u8>, byte: u8) {
    let digit = |value: u8| b"0123456789ABCDEF"[value as usize];
    out.extend_from_slice(&[b'\\', digit(byte >> 4), digit(byte & 15)]);
}

pub(super) fn quote(out: &mut Vec<u8>, bytes: &[u8]) {
    out.push(b'"');
    for &byte in bytes {
        if matches!(byte, b' '..=b'~') && byte != b'"' && byte != b'\\' {
            out.push(byte)
        } else {
            escape(out, byte)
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
    values: Vec<Span>,
    blocks: Vec<Span>,
    taken: HashTable<Span>,
    next_number: u32,
    next_suffix: u32,
}

/// Short names are copied as this many bytes, which needs no call.
const SHORT: usize = 16;

impl LocalNames {
    pub fn assign(&mut self, func: &Function) {
        // What was removed keeps the first span. Only unreachable code can still use it.
        const MISSING: &[u8] = b"poison";
        self.text.clear();
        self.text.extend_from_slice(MISSING);
        for (spans, bound) in
            [(&mut self.values, func.value_bound()), (&mut self.blocks, func.block_bound())]
        {
            spans.clear();
            spans.resize(bound, (0, MISSING.len() as u32));
        }
        if self.taken.capacity() > 8 * func.value_bound() + 256 {
            self.taken = HashTable::new()
        } else {
            self.taken.clear()
        }
        (self.next_number, self.next_suffix) = (0, 0);
        func.params()
            .for_each(|param| self.values[param.index()] = self.add(func.value_name(param)));
        for block in func.blocks() {
            self.blocks[block.index()] = self.add(func.block_name(block));
            for inst in func.insts(block).filter(|&inst| func.ty(inst) != Type::VOID) {
                self.values[inst.index()] = self.add(func.value_name(inst));
            }
        }
        self.text.extend_from_slice(&[0; SHORT]);
    }

    #[inline]
    fn add(&mut self, name: Option<&[u8]>) -> Span {
        let start = self.text.len() as u32;
        self.text.push(b'%');
        match name {
            Some(name) => self.add_named(name),
            None => {
                self.text
                    .extend_from_slice(itoa::Buffer::new().format(self.next_number).as_bytes());
                self.next_number += 1;
            }
        }
        (start, self.text.len() as u32)
    }

    fn add_named(&mut self, name: &[u8]) {
        let start = self.text.len();
        identifier(&mut self.text, name);
        loop {
            let (text, span) = (&self.text, (start as u32, self.text.len() as u32));
            let bytes = |&(start, end): &Span| &text[start as usize..end as usize];
            let hash = |span: &Span| FxBuildHasher.hash_one(bytes(span));
            if let Entry::Vacant(entry) =
                self.taken.entry(hash(&span), |other| bytes(other) == bytes(&span), hash)
            {
                entry.insert(span);
                return;
            }
            self.next_suffix += 1;
            self.text.truncate(start);
            identifier(
                &mut self.text,
                &[name, b".", itoa::Buffer::new().format(self.next_suffix).as_bytes()].concat(),
            );
        }
    }

    #[inline(always)]
    fn copy(&self, (start, end): Span, out: &mut Vec<u8>) {
        let (start, length) = (start as usize, (end - start) as usize);
        if length <= SHORT {
            out.extend_from_slice(&self.text[start..start + SHORT]);
            out.truncate(out.len() - SHORT + length);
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
        let (start, end) = self.locals.blocks[block.index()];
        self.locals.copy((start + 1, end), &mut self.out);
        self.put(":\n");
    }

    /// Works out what a `blockaddress` anywhere in the module calls the blocks of `func`.
    pub fn note_labels(&mut self, func: &Function) {
        if func.has_labels() {
            self.locals.assign(func);
            for (label, block) in func.labelled_blocks() {
                let name = self.labels.entry((func.symbol(), label)).or_default();
                self.locals.copy(self.locals.blocks[block.index()], name);
            }
        }
    }

    pub fn string(&mut self, text: Name) {
        quote(&mut self.out, self.cx.bytes(text));
    }

    pub fn raw(&mut self, text: Name) {
        self.out.extend_from_slice(self.cx.bytes(text));
    }

    pub fn name(&mut self, sigil: &str, name: Name) {
        self.put(sigil);
        identifier(&mut self.out, self.cx.bytes(name));
    }

    pub fn symbol(&mut self, id: GlobalId) {
        if self.symbol_spellings[id].1 > 0 {
            return self.repeat(self.symbol_spellings[id]);
        }
        self.symbol_spellings[id] = self.remember(|p| match p.cx.global(id).name() {
            Name::EMPTY => {
                let number = p.unnamed_symbols.number(id);
                p.put("@");
                p.number(number);
            }
            name => p.name("@", name),
        });
    }
}
