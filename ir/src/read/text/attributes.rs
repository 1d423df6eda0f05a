//! Attributes and calling conventions.
//!
//! An attribute that this reader does not know is any word that can be nothing else, so each
//! position names the words that end its list.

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

fn ends_function_attrs(word: &[u8]) -> bool {
    matches!(
        word,
        b"section"
            | b"partition"
            | b"comdat"
            | b"gc"
            | b"prefix"
            | b"prologue"
            | b"personality"
            | b"to"
    ) || matches!(
        word,
        b"declare" | b"define" | b"attributes" | b"target" | b"module" | b"source_filename"
    ) || word.starts_with(b"uselistorder")
        || starts_instruction(word)
}

impl Parser<'_, '_> {
    pub fn convention(&mut self) -> Result<CallConv> {
        let start = self.pos;
        let number = match self.word() {
            b"cc" | [b'c', b'c', b'0'..=b'9', ..] => {
                self.skip(b"cc");
                self.number()?
            }
            // One convention for each vector length from 32 to 65536.
            word @ b"riscv_vls_cc" => {
                self.skip(word);
                let length: u32 =
                    if self.peek() == b'(' { self.parenthesized(Self::number)? } else { 128 };
                if length.is_power_of_two() && (32..=65536).contains(&length) {
                    107 + length.ilog2()
                } else {
                    u32::MAX
                }
            }
            word if starts_type(word) => 0,
            _ => self.keyword(CallConv::from_keyword).map_or(0, |convention| convention.0.into()),
        };
        if number < 1024 {
            Ok(CallConv(number as u16))
        } else {
            Err(self.invalid(start, "no such calling convention"))
        }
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
        self.cached(Line::seek_sigil, |caches| &mut caches.attr_runs, |p| p.attr_set(ends))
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
        self.caches.attr_sets.get(list).copied().unwrap_or_else(|| {
            let set = self.cx.attr_set(list);
            self.caches.attr_sets.insert(list.into(), set);
            set
        })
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
        // The last value of a key counts, and look-ups take the first.
        let mut seen = rustc_hash::FxHashSet::default();
        written.reverse();
        written.retain(|&attribute| match attribute {
            Attribute::String(key, _) => seen.insert(Attribute::String(key, Name::EMPTY)),
            Attribute::Memory(_) => seen.insert(Attribute::Memory(MemoryEffects::ANY)),
            _ => seen.insert(attribute),
        });
        written.reverse();
        self.intern_attrs(&written)
    }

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
        let (flag, after) = (Attr::from_keyword(word), self.byte(start + word.len()));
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
                None => {
                    let arguments =
                        (self.peek() == b'(').then(|| self.raw_arguments()).transpose()?;
                    Attribute::Other(
                        self.recurring_name(word),
                        arguments.map(|text| self.recurring_name(text)),
                    )
                }
            },
        }))
    }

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
        let (start, word) = (self.pos, self.word());
        self.skip(word);
        if self.eat(b':') {
            return Some(word);
        }
        self.pos = start;
        None
    }

    fn memory_effects(&mut self) -> Result<MemoryEffects> {
        let mut effects = None;
        self.expect(b'(')?;
        self.list(b')', |p| {
            let start = p.pos;
            let kind = p.qualifier().map(MemoryKind::from_keyword);
            let access = |word: &[u8]| ACCESSES.iter().position(|access| access.as_bytes() == word);
            let access =
                ModRef::from_bits_truncate(p.expect_keyword(access, "a kind of access")? as u8);
            effects = Some(match (kind, effects) {
                (None, None) => MemoryEffects::everywhere(access),
                (Some(Some(kind)), _) => effects.unwrap_or(MemoryEffects::NONE).with(kind, access),
                (None, Some(_)) => return Err(p.malformed(start, "the default access comes first")),
                (Some(None), _) => return Err(p.malformed(start, "no such kind of memory")),
            });
            Ok(())
        })?;
        effects.ok_or_else(|| self.malformed(self.pos, "`memory` needs a kind of access"))
    }

    fn captures(&mut self) -> Result<Attribute> {
        let (mut other, mut result) = (Captures::empty(), None);
        self.expect(b'(')?;
        self.list(b')', |p| {
            if p.at("ret") && p.qualifier().is_some() {
                result = Some(Captures::empty());
            }
            if !p.eat_word("none") {
                let part = |word: &[u8]| CAPTURES.iter().find(|entry| entry.1.as_bytes() == word);
                *result.as_mut().unwrap_or(&mut other) |=
                    p.expect_keyword(part, "what is captured")?.0;
            }
            Ok(())
        })?;
        Ok(Attribute::Captures { other, result: result.unwrap_or(other) })
    }
}
