//! Attributes and calling conventions.
//!
//! Unknown attributes are kept, so any word counts as an attribute unless it starts what follows
//! the list. Each kind of list therefore comes with a test for the words that end it.

use smallvec::SmallVec;

use super::Parser;
use super::constants::starts_constant;
use super::instructions::starts_instruction;
use super::line::Line;
use super::types::starts_type;
use crate::attribute_table::usage;
use crate::read::error::Result;
use crate::read::upgrade;
use crate::spelling::{ACCESSES, CAPTURES};
use crate::{
    Attr, AttrSet, Attribute, CallConv, Captures, MemoryEffects, MemoryKind, ModRef, Name, TypeAttr,
};

/// The attributes of a function or call, whose groups may not be defined yet.
#[derive(Default)]
pub(super) struct FunctionAttrs {
    pub written: Vec<Attribute>,
    pub groups: SmallVec<[u32; 2]>,
}

/// LLVM keeps the number of a calling convention in ten bits.
const CONVENTION_LIMIT: u32 = 1 << 10;
/// `riscv_vls_cc` is one convention for each vector length that is a power of two in this range.
const RISCV_VECTOR_BITS: std::ops::RangeInclusive<u32> = 32..=65536;
/// The number of the convention for the shortest of them.
const FIRST_RISCV_VLS_CONVENTION: u32 = 112;
const DEFAULT_RISCV_VECTOR_BITS: u32 = 128;

/// Whether a word starts something that may follow the attributes of a function or call.
#[rustfmt::skip]
fn ends_function_attrs(word: &[u8]) -> bool {
    let is_keyword = matches!(
        word,
        b"section" | b"partition" | b"comdat" | b"gc" | b"prefix" | b"prologue" | b"personality"
        | b"to"
        | b"declare" | b"define" | b"attributes" | b"target" | b"module" | b"source_filename"
    );
    is_keyword || word.starts_with(b"uselistorder") || starts_instruction(word)
}

impl<'a> Parser<'_, 'a> {
    /// The calling convention at the cursor, or else C's.
    pub fn convention(&mut self) -> Result<CallConv> {
        let start = self.pos;
        let number = match self.word() {
            b"cc" | [b'c', b'c', b'0'..=b'9', ..] => {
                self.skip(b"cc");
                Some(self.number()?)
            }
            word @ b"riscv_vls_cc" => {
                self.skip(word);
                self.riscv_vls_convention()?
            }
            word if starts_type(word) => return Ok(CallConv::C),
            _ => return Ok(self.keyword(CallConv::from_keyword).unwrap_or(CallConv::C)),
        };
        match number {
            Some(number) if number < CONVENTION_LIMIT => Ok(CallConv(number as u16)),
            _ => Err(self.invalid(start, "no such calling convention")),
        }
    }

    /// The number of the convention for the vector length after `riscv_vls_cc`, if there is one.
    fn riscv_vls_convention(&mut self) -> Result<Option<u32>> {
        let mut bits = DEFAULT_RISCV_VECTOR_BITS;
        if self.peek() == b'(' {
            bits = self.parenthesized(Self::number)?;
        }
        if !bits.is_power_of_two() || !RISCV_VECTOR_BITS.contains(&bits) {
            return Ok(None);
        }
        Ok(Some(FIRST_RISCV_VLS_CONVENTION + (bits / RISCV_VECTOR_BITS.start()).ilog2()))
    }

    /// The attributes before a result type.
    #[inline]
    pub fn result_attrs(&mut self) -> Result<AttrSet> {
        self.attr_set(|word| starts_type(word) || word == b"addrspace")
    }

    /// The attributes after the type of a parameter or argument.
    #[inline]
    pub fn param_attrs(&mut self) -> Result<AttrSet> {
        if !self.peek().is_ascii_lowercase() && self.peek() != b'"' {
            return Ok(AttrSet::EMPTY);
        }
        let ends = |word: &[u8]| starts_constant(word) || word == b"addrspace";
        self.cached(Line::skip_to_sigil, |caches| &mut caches.param_attrs, |p| p.attr_set(ends))
    }

    fn attr_set(&mut self, ends: fn(&[u8]) -> bool) -> Result<AttrSet> {
        let mut list = std::mem::take(&mut self.caches.attribute_list);
        list.clear();
        while let Some(attribute) = self.attribute(ends)? {
            list.push(attribute);
        }
        let set = self.intern_attrs(&list);
        self.caches.attribute_list = list;
        Ok(set)
    }

    fn intern_attrs(&mut self, list: &[Attribute]) -> AttrSet {
        if list.is_empty() {
            return AttrSet::EMPTY;
        }
        if let Some(&set) = self.caches.attr_sets.get(list) {
            return set;
        }
        let set = self.cx.attr_set(list);
        self.caches.attr_sets.insert(list.into(), set);
        set
    }

    /// The attributes after a list of parameters or arguments, or in a group.
    pub fn function_attrs(&mut self) -> Result<FunctionAttrs> {
        let mut attrs = FunctionAttrs::default();
        loop {
            if self.peek() == b'#' && self.byte(self.pos + 1).is_ascii_digit() {
                self.pos += 1;
                attrs.groups.push(self.number()?);
            } else if !self.at_stray_word()
                && let Some(attribute) = self.attribute(ends_function_attrs)?
            {
                attrs.written.push(attribute);
            } else {
                return Ok(attrs);
            }
        }
    }

    /// Whether a line starts here with a word that is no known attribute: more likely a misspelled
    /// instruction.
    fn at_stray_word(&self) -> bool {
        let before = self.text[..self.pos].iter().rfind(|byte| !matches!(byte, b' ' | b'\t'));
        let is_word = self.peek().is_ascii_lowercase();
        is_word
            && before == Some(&b'\n')
            && (ends_function_attrs(self.word()) || usage(self.word()).is_none())
    }

    /// Joins written attributes with their groups. As in LLVM, a group that is never defined is
    /// empty.
    pub fn resolve_attrs(
        &mut self,
        FunctionAttrs { mut written, groups }: FunctionAttrs,
    ) -> AttrSet {
        let group = |number: &u32| self.index().groups.numbered(*number).unwrap_or_default();
        if written.is_empty() && groups.len() <= 1 {
            return groups.first().map_or(AttrSet::EMPTY, group);
        }
        written.extend(groups.iter().flat_map(|number| self.cx.attrs(group(number)).list()));
        upgrade::function_attributes(self.cx, &mut written);
        keep_last_of_each_key(&mut written);
        self.intern_attrs(&written)
    }

    /// One attribute; `None` at a label, at punctuation, or at a word that `ends` the list.
    fn attribute(&mut self, ends: fn(&[u8]) -> bool) -> Result<Option<Attribute>> {
        let start = self.pos;
        if self.peek() == b'"' {
            let key = self.interned_string()?;
            if self.peek() == b':' {
                self.pos = start;
                return Ok(None);
            }
            let value = if self.eat(b'=') { self.interned_string()? } else { Name::EMPTY };
            return Ok(Some(Attribute::String(key, value)));
        }
        if !self.peek().is_ascii_lowercase() {
            return Ok(None);
        }
        let word = self.name_at(start);
        let flag = Attr::from_keyword(word);
        let after = self.byte(start + word.len());
        if after == b':' || flag.is_none() && ends(word) {
            return Ok(None);
        }
        self.skip(word);
        Ok(Some(match (word, flag) {
            (_, Some(flag)) if self.peek() != b'(' => Attribute::Flag(flag),
            (b"align", _) => Attribute::Align(self.attribute_alignment()?),
            (b"alignstack", _) => Attribute::StackAlign(self.attribute_alignment()?),
            (b"dereferenceable", _) => {
                Attribute::Dereferenceable(self.parenthesized(Self::number)?)
            }
            (b"dereferenceable_or_null", _) => {
                Attribute::DereferenceableOrNull(self.parenthesized(Self::number)?)
            }
            (b"memory", _) => Attribute::Memory(self.memory_effects()?),
            (b"captures", _) => self.captures()?,
            (b"nocapture", _) => upgrade::NO_CAPTURE,
            (b"range", _) => self.parenthesized(Self::range)?,
            _ => match TypeAttr::from_keyword(word) {
                Some(kind) => Attribute::Typed(kind, self.parenthesized(Self::ty)?),
                None => self.unknown_attribute(word)?,
            },
        }))
    }

    /// An attribute that no pass reads. Its arguments are kept as text.
    fn unknown_attribute(&mut self, word: &'a [u8]) -> Result<Attribute> {
        let name = self.recurring_name(word);
        if self.peek() != b'(' {
            return Ok(Attribute::Other(name, None));
        }
        let arguments = self.raw_arguments()?;
        Ok(Attribute::Other(name, Some(self.recurring_name(arguments))))
    }

    /// `8`, `=8` or `(8)`
    fn attribute_alignment(&mut self) -> Result<crate::Align> {
        self.eat(b'=');
        if self.peek() == b'(' { self.parenthesized(Self::alignment) } else { self.alignment() }
    }

    fn range(&mut self) -> Result<Attribute> {
        let low = self.typed_constant()?;
        self.expect(b',')?;
        Ok(Attribute::Range(low, self.constant(low.ty())?))
    }

    /// `name:`, if it is there.
    fn qualifier(&mut self) -> Option<&[u8]> {
        let start = self.pos;
        let word = self.word();
        self.skip(word);
        if self.eat(b':') {
            return Some(word);
        }
        self.pos = start;
        None
    }

    /// `(read, argmem: readwrite)`
    fn memory_effects(&mut self) -> Result<MemoryEffects> {
        let mut effects = None;
        self.expect(b'(')?;
        self.list(b')', |p| {
            let start = p.pos;
            let kind = p.qualifier().map(MemoryKind::from_keyword);
            let access = p.expect_keyword(access_named, "a kind of access")?;
            if let Some(kind) = kind {
                let kind = kind.ok_or_else(|| p.malformed(start, "no such kind of memory"))?;
                effects = Some(effects.unwrap_or(MemoryEffects::NONE).with(kind, access));
            } else if effects.is_none() {
                effects = Some(MemoryEffects::everywhere(access));
            } else {
                return Err(p.malformed(start, "the default access comes first"));
            }
            Ok(())
        })?;
        effects.ok_or_else(|| self.malformed(self.pos, "`memory` needs a kind of access"))
    }

    /// `(address, ret: address, provenance)`
    fn captures(&mut self) -> Result<Attribute> {
        let mut other = Captures::empty();
        let mut result = None;
        self.expect(b'(')?;
        self.list(b')', |p| {
            if p.at("ret") && p.qualifier().is_some() {
                result = Some(Captures::empty());
            }
            if !p.eat_word("none") {
                let part = p.expect_keyword(captured_part_named, "what is captured")?;
                match &mut result {
                    Some(result) => *result |= part,
                    None => other |= part,
                }
            }
            Ok(())
        })?;
        Ok(Attribute::Captures { other, result: result.unwrap_or(other) })
    }
}

/// Drops repeated attributes. Of two with one key the last counts, but a look-up finds the first.
fn keep_last_of_each_key(list: &mut Vec<Attribute>) {
    let mut seen = rustc_hash::FxHashSet::default();
    for attribute in std::mem::take(list).into_iter().rev() {
        let key = match attribute {
            Attribute::String(key, _) => Attribute::String(key, Name::EMPTY),
            Attribute::Memory(_) => Attribute::Memory(MemoryEffects::ANY),
            _ => attribute,
        };
        let is_new = seen.insert(key);
        if is_new {
            list.push(attribute);
        }
    }
    list.reverse();
}

fn access_named(word: &[u8]) -> Option<ModRef> {
    let bits = ACCESSES.iter().position(|name| name.as_bytes() == word)?;
    Some(ModRef::from_bits_truncate(bits as u8))
}

fn captured_part_named(word: &[u8]) -> Option<Captures> {
    CAPTURES.iter().find(|(_, name)| name.as_bytes() == word).map(|&(part, _)| part)
}
