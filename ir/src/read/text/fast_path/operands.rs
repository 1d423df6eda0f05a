//! The parts of an instruction on the fast path: types, operands, attributes and attachments.
//!
//! The same few spellings recur throughout a module, so most parts are looked up in a cache.

use rustc_hash::FxHashMap;

use crate::read::text::body::Local;
use crate::read::text::line::{Line, NoMatch, Scan, below, first_mark};
use crate::read::text::table::dense_limit;
use crate::read::text::{BodyParser, Parser};
use crate::{Attachments, AttrSet, Constant, Md, Type, Value};

/// The cache of short types has 2 to this power entries; a module uses about a dozen such types.
const SHORT_TYPE_BITS: u32 = 6;
/// `i32` constants below this are cached. They are mostly field numbers, which few structs exceed.
const SMALL_I32_LIMIT: u32 = 32;

/// What runs of text have meant before.
pub(in crate::read::text) struct FastCaches<'a> {
    /// A direct-mapped cache of types such as `i32` and `ptr`.
    short_types: [(ShortWord, Type); 1 << SHORT_TYPE_BITS],
    /// The small `i32` constants of the current function, by their value.
    small_i32s: [Option<Value>; SMALL_I32_LIMIT as usize],
    /// The attachments `!tbaa !N`, by `N`.
    tbaa: Vec<Attachments>,
    /// All other lists of attachments, by their text.
    attachments: FxHashMap<&'a [u8], Attachments>,
    /// The set that holds only `noundef`, once it has been seen.
    noundef: Option<AttrSet>,
}

impl Default for FastCaches<'_> {
    fn default() -> Self {
        Self {
            short_types: [(ShortWord::NONE, Type::VOID); 1 << SHORT_TYPE_BITS],
            small_i32s: Default::default(),
            tbaa: Vec::new(),
            attachments: FxHashMap::default(),
            noundef: None,
        }
    }
}

impl FastCaches<'_> {
    /// Forgets what belongs to the previous function.
    pub fn begin_function(&mut self) {
        self.small_i32s = Default::default();
    }
}

/// A keyword of up to seven bytes, padded with zeros, so that comparing two takes one instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
struct ShortWord(u64);

impl ShortWord {
    /// Equals no keyword, whose last byte is always zero.
    const NONE: Self = Self(u64::MAX);

    /// The bytes at the cursor up to a space or punctuation below `0`, and how many they are. If
    /// they are more than seven, the result is the empty word.
    #[inline(always)]
    fn at(line: &Line<'_>) -> (Self, usize) {
        let word = line.word();
        let length = first_mark(below(word, b'0')) % 8;
        (Self(word & !(u64::MAX << (8 * length))), length)
    }

    /// Its place in [`FastCaches::short_types`], by Fibonacci hashing.
    #[inline(always)]
    fn slot(self) -> usize {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        (self.0.wrapping_mul(GOLDEN_RATIO) >> (u64::BITS - SHORT_TYPE_BITS)) as usize
    }
}

impl<'a> BodyParser<'a> {
    /// A type. If it goes on after a space, as `ptr addrspace(1)` does, this may take only the
    /// first word; the caller then gives up at the rest.
    #[inline(always)]
    pub(super) fn fast_type(&mut self, line: &mut Line<'a>) -> Scan<Type> {
        let (word, length) = ShortWord::at(line);
        let (cached_word, ty) = self.fast.short_types[word.slot()];
        if cached_word == word {
            line.advance(length);
            return Ok(ty);
        }
        let (ty, length) = self.uncached_type_at(line.pos())?;
        line.advance(length as usize);
        Ok(ty)
    }

    /// The type at `start`, and the length of its text.
    #[inline(never)]
    fn uncached_type_at(&mut self, start: usize) -> Scan<(Type, u32)> {
        let mut line = Line::new(self.p.text, start)?;
        let mut ahead = line;
        if ahead.eat("%")
            && let Ok(name) = ahead.name()
            && let Some(entry) = self.p.index().types.named(name)
        {
            return Ok((entry.item, (ahead.pos() - start) as u32));
        }
        let (word, word_length) = ShortWord::at(&line);
        let ty = self.p.delegate(&mut line, Parser::base_type)?;
        let text = self.p.text_since(start)?;
        if text.len() == word_length && text.iter().all(u8::is_ascii_alphanumeric) {
            self.fast.short_types[word.slot()] = (word, ty);
        }
        Ok((ty, text.len() as u32))
    }

    /// `, ptr %p`
    #[inline(always)]
    pub(super) fn fast_address(&mut self, line: &mut Line<'a>) -> Scan<Value> {
        line.expect(", ptr ")?;
        self.fast_operand(line, Type::PTR)
    }

    /// `i32 %a`
    #[inline(always)]
    pub(super) fn fast_typed_operand(&mut self, line: &mut Line<'a>) -> Scan<(Type, Value)> {
        let ty = self.fast_type(line)?;
        line.expect(" ")?;
        Ok((ty, self.fast_operand(line, ty)?))
    }

    /// `i32 %a, %b`
    #[inline(always)]
    pub(super) fn fast_operand_pair(&mut self, line: &mut Line<'a>) -> Scan<(Type, [Value; 2])> {
        let (ty, left) = self.fast_typed_operand(line)?;
        line.expect(", ")?;
        let right = self.fast_operand(line, ty)?;
        Ok((ty, [left, right]))
    }

    /// A value of type `ty`. Only a numbered local such as `%7` is read inline.
    #[inline(always)]
    pub(super) fn fast_operand(&mut self, line: &mut Line<'a>, ty: Type) -> Scan<Value> {
        let mut ahead = *line;
        if ahead.eat("%")
            && let Ok(number) = ahead.number()
        {
            *line = ahead;
            return self.value_of_type(self.locals.numbered(number), ty);
        }
        let (value, length) = self.other_operand_at(line.pos(), ty)?;
        line.advance(length as usize);
        Ok(value)
    }

    #[inline(always)]
    fn value_of_type(&self, local: Option<Local>, ty: Type) -> Scan<Value> {
        match local {
            Some(Local::Value(value)) if self.func.ty(value) == ty => Ok(value),
            _ => Err(NoMatch),
        }
    }

    /// The named local or the constant at `start`, and the length of its text.
    #[inline(never)]
    fn other_operand_at(&mut self, start: usize, ty: Type) -> Scan<(Value, u32)> {
        let mut line = Line::new(self.p.text, start)?;
        let length = |end: Line<'_>| (end.pos() - start) as u32;
        let mut ahead = line;
        if ahead.eat("%") {
            let local = self.locals.named(ahead.name()?);
            return Ok((self.value_of_type(local, ty)?, length(ahead)));
        }
        if ahead.eat("@") {
            if let Ok(name) = ahead.name()
                && let Some(entry) = self.p.index().globals.named(name)
            {
                if entry.item.pointer != ty {
                    return Err(NoMatch);
                }
                return Ok((self.func.constant(entry.item.address()), length(ahead)));
            }
        } else if let Ok(number) = ahead.number() {
            // A blank, a comma or a parenthesis ends the number; `.` or a letter would not.
            let is_whole = ahead.peek() <= b',';
            if is_whole && ty == Type::I32 && number < SMALL_I32_LIMIT {
                return Ok((self.small_i32(number), length(ahead)));
            }
            if is_whole && ty.int_bits().is_some_and(|bits| bits <= 64) {
                return Ok((self.func.int(ty, number.into()), length(ahead)));
            }
        }
        let constant: Constant = self.p.delegate(&mut line, |p| p.constant(ty))?;
        let value = self.func.constant(constant);
        Ok((value, self.p.text_since(start)?.len() as u32))
    }

    /// The `i32` constant `number`, which is below [`SMALL_I32_LIMIT`].
    #[inline(always)]
    pub(super) fn small_i32(&mut self, number: u32) -> Value {
        let cached = &mut self.fast.small_i32s[number as usize];
        *cached.get_or_insert_with(|| self.func.int(Type::I32, number.into()))
    }

    /// The attributes of an argument, and the space after them. clang gives most only `noundef`.
    #[inline(always)]
    pub(super) fn fast_param_attrs(&mut self, line: &mut Line<'a>) -> Scan<AttrSet> {
        if !line.peek().is_ascii_lowercase() {
            return Ok(AttrSet::EMPTY);
        }
        let mut ahead = *line;
        let is_only_noundef =
            ahead.eat("noundef ") && matches!(ahead.peek(), b'%' | b'@' | b'-' | b'0'..=b'9');
        if is_only_noundef && let Some(set) = self.fast.noundef {
            *line = ahead;
            return Ok(set);
        }
        let set = self.p.delegate(line, Parser::param_attrs)?;
        if is_only_noundef {
            self.fast.noundef = Some(set);
        }
        Ok(set)
    }

    /// `, !dbg !7, !tbaa !5`: the attachments other than `!dbg`, and that location.
    #[inline(always)]
    pub(super) fn fast_attachments(
        &mut self,
        line: &mut Line<'a>,
    ) -> Scan<(Attachments, Option<Md>)> {
        let mut location = None;
        if line.eat(", !dbg !") {
            let node = self.p.index().nodes.numbered(line.number()?).ok_or(NoMatch)?;
            location = Some(node.item);
        }
        if line.peek() != b',' {
            return Ok((Attachments::NONE, location));
        }

        // A lone `!tbaa` is so common that it is found by its number, without hashing.
        let mut lone_tbaa = None;
        let mut ahead = *line;
        if ahead.eat(", !tbaa !")
            && let Ok(number) = ahead.number()
            && ahead.peek() == b'\n'
        {
            if let Some(&set) = self.fast.tbaa.get(number as usize)
                && set != Attachments::NONE
            {
                *line = ahead;
                return Ok((set, location));
            }
            lone_tbaa = Some(number as usize);
        }
        let start = line.pos();
        let text = line.take_rest()?;
        Ok((self.attachments_at(start, text, lone_tbaa)?, location))
    }

    /// The attachments that `text` spells. It runs from a comma at `start` to the end of the line.
    #[inline(never)]
    fn attachments_at(
        &mut self,
        start: usize,
        text: &'a [u8],
        lone_tbaa: Option<usize>,
    ) -> Scan<Attachments> {
        if let Some(&set) = self.fast.attachments.get(text) {
            return Ok(set);
        }
        let end = start + text.len();
        self.p.seek(end);
        let next_token = self.p.pos;
        self.p.seek(start + ",".len());
        if self.p.peek() != b'!' {
            return Err(NoMatch);
        }
        let (set, location) = self.p.instruction_attachments()?;
        // Only if they are exactly this line's, with no location, will the text always mean `set`.
        if self.p.pos != next_token || location.is_some() || self.p.byte(end) == b'\t' {
            return Err(NoMatch);
        }
        match lone_tbaa {
            Some(number) if number < dense_limit(self.p.text.len()) => {
                if self.fast.tbaa.len() <= number {
                    self.fast.tbaa.resize(number + 1, Attachments::NONE);
                }
                self.fast.tbaa[number] = set;
            }
            _ => {
                self.fast.attachments.insert(text, set);
            }
        }
        Ok(set)
    }
}
