//! Tokens, read straight from the bytes, and the errors that point at them.
//!
//! Taking a token also skips the blanks and comments after it, so the cursor always rests on one.

use std::borrow::Cow;
use std::fmt::Display;

use memchr::{memchr, memchr2, memchr3, memmem, memrchr3};

use super::line::{first_mark, other_than};
use super::{Ident, Parser};
use crate::read::error::{ReadError, ReadErrorKind, Result};
use crate::{Align, Name, limits};

/// Part of a keyword.
const WORD: u8 = 1;
/// Part of a name or label without quotes.
const NAME: u8 = 2;
/// White space, or the start of a comment.
const BLANK: u8 = 4;

/// The most decimal digits that always fit in a `u64`.
pub(super) const U64_DIGITS: usize = 19;
/// The most decimal digits that always fit in a `u32`.
pub(super) const U32_DIGITS: usize = 9;
/// Names up to this many bytes are scanned one byte at a time. Longer ones are mostly mangled, and
/// long enough for chunks to pay.
const SHORT_NAME: usize = 16;
/// The most bytes of an unexpected name that a message quotes.
const MAX_QUOTED: usize = 40;

/// The classes that each byte belongs to.
static CLASSES: [u8; 256] = {
    let mut classes = [0; 256];
    let mut byte = 0u8;
    while byte.is_ascii() {
        classes[byte as usize] = match byte {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' => WORD | NAME,
            b'-' | b'$' | b'.' => NAME,
            b' ' | b'\t' | b'\r' | b'\n' | b';' | b'/' => BLANK,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

#[inline(always)]
fn is(byte: u8, class: u8) -> bool {
    CLASSES[byte as usize] & class != 0
}

/// How many bytes at the start of `text` are characters of a name.
#[inline]
fn name_length(text: &[u8]) -> usize {
    let mut length = text.iter().take(SHORT_NAME).take_while(|&&byte| is(byte, NAME)).count();
    if length < SHORT_NAME {
        return length;
    }
    // Intersecting the classes of eight bytes takes one branch instead of eight.
    let (chunks, _) = text[length..].as_chunks::<8>();
    for chunk in chunks {
        let shared = chunk.iter().fold(NAME, |shared, &byte| shared & CLASSES[byte as usize]);
        if shared == 0 {
            break;
        }
        length += chunk.len();
    }
    length + text[length..].iter().take_while(|&&byte| is(byte, NAME)).count()
}

/// Replaces `\\` and `\XX` by the bytes that they stand for. Any other backslash stays.
fn unescape(raw: &[u8]) -> Cow<'_, [u8]> {
    if memchr(b'\\', raw).is_none() {
        return raw.into();
    }
    let hex_digit = |byte: u8| char::from(byte).to_digit(16);
    let mut bytes = Vec::with_capacity(raw.len());
    let mut rest = raw;
    while let [first, tail @ ..] = rest {
        rest = tail;
        if *first != b'\\' {
            bytes.push(*first);
        } else if let [b'\\', after @ ..] = tail {
            bytes.push(b'\\');
            rest = after;
        } else if let [high, low, after @ ..] = tail
            && let (Some(high), Some(low)) = (hex_digit(*high), hex_digit(*low))
        {
            bytes.push((high * 16 + low) as u8);
            rest = after;
        } else {
            bytes.push(b'\\');
        }
    }
    bytes.into()
}

impl<'a> Parser<'_, 'a> {
    /// The byte at `pos`; zero past the end.
    #[inline(always)]
    pub fn byte(&self, pos: usize) -> u8 {
        self.text.get(pos).copied().unwrap_or(0)
    }

    #[inline(always)]
    pub fn peek(&self) -> u8 {
        self.byte(self.pos)
    }

    /// Moves to the first token at or after `pos`.
    #[inline(always)]
    pub fn seek(&mut self, pos: usize) {
        self.pos = self.token_from(pos);
    }

    /// The position of the first token at or after `pos`.
    #[inline(always)]
    pub fn token_from(&self, mut pos: usize) -> usize {
        if !is(self.byte(pos), BLANK) {
            return pos;
        }
        // Most tokens are one space apart, which needs no call.
        if self.byte(pos) == b' ' {
            pos += 1;
        }
        if is(self.byte(pos), BLANK) { self.after_blanks(pos) } else { pos }
    }

    /// The end of the white space and comments at `pos`.
    #[inline(never)]
    fn after_blanks(&self, mut pos: usize) -> usize {
        loop {
            let rest = &self.text[pos..];
            pos += match rest {
                // The indentation of the next instruction.
                [b'\n', b' ', b' ', next, ..] if !is(*next, BLANK) => return pos + 3,
                // LLVM pads a label to column 50, so spaces are skipped eight at a time.
                [b' ', ..] if rest.len() >= 8 => {
                    let word = u64::from_le_bytes(rest[..8].try_into().expect("eight bytes"));
                    first_mark(other_than(word, b' '))
                }
                [b' ' | b'\t' | b'\r' | b'\n', ..] => 1,
                [b';', ..] => memchr2(b'\n', b'\r', rest).unwrap_or(rest.len()),
                [b'/', b'*', comment @ ..] => match memmem::find(comment, b"*/") {
                    Some(length) => "/*".len() + length + "*/".len(),
                    None => return pos,
                },
                _ => return pos,
            };
        }
    }

    #[inline(always)]
    pub fn eat(&mut self, punctuation: u8) -> bool {
        let found = self.peek() == punctuation;
        if found {
            self.seek(self.pos + 1);
        }
        found
    }

    #[inline(always)]
    pub fn expect(&mut self, punctuation: u8) -> Result<()> {
        if self.eat(punctuation) { Ok(()) } else { Err(self.expected_punctuation(punctuation)) }
    }

    #[cold]
    fn expected_punctuation(&self, punctuation: u8) -> ReadError {
        self.expected(&format!("`{}`", punctuation as char))
    }

    /// Whether the text continues with exactly these bytes.
    #[inline(always)]
    pub fn at(&self, bytes: &str) -> bool {
        self.text.get(self.pos..self.pos + bytes.len()) == Some(bytes.as_bytes())
    }

    #[inline(always)]
    pub fn eat_bytes(&mut self, bytes: &str) -> bool {
        let found = self.at(bytes);
        if found {
            self.seek(self.pos + bytes.len());
        }
        found
    }

    /// Takes `word` if it is there, and is neither the start of a longer name nor a label.
    #[inline(always)]
    pub fn eat_word(&mut self, word: &str) -> bool {
        let end = self.pos + word.len();
        let found = self.at(word) && !is(self.byte(end), NAME) && self.byte(end) != b':';
        if found {
            self.seek(end);
        }
        found
    }

    #[inline(always)]
    pub fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.expected_word(word)) }
    }

    #[cold]
    fn expected_word(&self, word: &str) -> ReadError {
        self.expected(&format!("`{word}`"))
    }

    /// The keyword at the cursor, which stays there; empty if there is none.
    #[inline(always)]
    pub fn word(&self) -> &'a [u8] {
        let rest = self.text.get(self.pos..).unwrap_or_default();
        &rest[..rest.iter().take_while(|&&byte| is(byte, WORD)).count()]
    }

    /// The characters of a name from `start` on.
    #[inline(always)]
    pub fn name_at(&self, start: usize) -> &'a [u8] {
        let rest = self.text.get(start..).unwrap_or_default();
        &rest[..name_length(rest)]
    }

    /// Whether a keyword that ends before `pos` is whole.
    #[inline(always)]
    pub fn word_ends_at(&self, pos: usize) -> bool {
        !is(self.byte(pos), WORD)
    }

    /// Moves past `token`, which is at the cursor.
    #[inline(always)]
    pub fn skip(&mut self, token: &[u8]) {
        self.seek(self.pos + token.len());
    }

    /// Takes the keyword if `meaning` knows it.
    #[inline(always)]
    pub fn keyword<T>(&mut self, meaning: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        let word = self.word();
        let found = meaning(word)?;
        self.skip(word);
        Some(found)
    }

    #[inline(always)]
    pub fn expect_keyword<T>(
        &mut self,
        meaning: impl FnOnce(&[u8]) -> Option<T>,
        what: &str,
    ) -> Result<T> {
        self.keyword(meaning).ok_or_else(|| self.expected(what))
    }

    /// The value of the decimal digits from `start` on, and their end. The value wraps if there are
    /// more than [`U64_DIGITS`].
    #[inline(always)]
    pub fn digits(&self, start: usize) -> (u64, usize) {
        let mut value = 0u64;
        let mut end = start;
        while let digit @ 0..=9 = self.byte(end).wrapping_sub(b'0') {
            value = value.wrapping_mul(10).wrapping_add(digit.into());
            end += 1;
        }
        (value, end)
    }

    /// An unsigned number that fits in `T`.
    #[inline(always)]
    pub fn number<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let (mut value, mut end) = self.digits(self.pos);
        if !(1..=U64_DIGITS).contains(&(end - self.pos)) {
            (value, end) = self.checked_digits()?;
        }
        let value =
            T::try_from(value).map_err(|_| self.malformed(self.pos, "the number is too large"))?;
        self.seek(end);
        Ok(value)
    }

    /// Like [`Self::digits`] at the cursor, where there are none or so many that they may overflow.
    #[cold]
    fn checked_digits(&self) -> Result<(u64, usize)> {
        if !self.peek().is_ascii_digit() {
            return Err(self.expected("a number"));
        }
        let digits = str::from_utf8(self.word()).expect("a word is ASCII");
        let value =
            digits.parse().map_err(|_| self.malformed(self.pos, "the number is too large"))?;
        Ok((value, self.pos + digits.len()))
    }

    pub fn signed_number(&mut self) -> Result<i64> {
        let negative = self.eat(b'-');
        let magnitude = self.number::<u64>()? as i64;
        Ok(if negative { magnitude.wrapping_neg() } else { magnitude })
    }

    #[inline(always)]
    pub fn alignment(&mut self) -> Result<Align> {
        let start = self.pos;
        Align::from_bytes(self.number()?).ok_or_else(|| {
            self.invalid(start, "an alignment is a power of two, at most 4294967296")
        })
    }

    pub fn string(&mut self) -> Result<Cow<'a, [u8]>> {
        if self.peek() != b'"' {
            return Err(self.expected("a string"));
        }
        let rest = &self.text[self.pos + 1..];
        let length =
            memchr(b'"', rest).ok_or_else(|| self.malformed(self.pos, "the string never ends"))?;
        self.seek(self.pos + length + 2);
        Ok(unescape(&rest[..length]))
    }

    pub fn interned_string(&mut self) -> Result<Name> {
        self.string().map(|bytes| self.cx.name(bytes))
    }

    /// The name or number after the sigil at the cursor.
    #[inline(always)]
    pub fn ident(&mut self) -> Result<Ident<'a>> {
        let start = self.pos + 1;
        let (number, end) = self.digits(start);
        if (1..=U32_DIGITS).contains(&(end - start)) {
            self.seek(end);
            return Ok(Ident::Number(number as u32));
        }
        self.pos = start;
        self.bare_ident()
    }

    /// A name or number without a sigil.
    pub fn bare_ident(&mut self) -> Result<Ident<'a>> {
        if self.peek() == b'"' {
            return self.quoted_name().map(Ident::Name);
        }
        let name = self.name_at(self.pos);
        if name.is_empty() {
            return Err(self.expected("a name"));
        }
        if name.iter().all(u8::is_ascii_digit) {
            return self.number().map(Ident::Number);
        }
        self.skip(name);
        // The label `1a:` is `%"1a"` elsewhere, and both must have one key.
        if name[0].is_ascii_digit() {
            return Ok(Ident::Name([b"\"", name].concat().into()));
        }
        Ok(Ident::Name(name.into()))
    }

    /// The key of a name in quotes. It keeps the opening quote if the name needs quotes.
    fn quoted_name(&mut self) -> Result<Cow<'a, [u8]>> {
        let start = self.pos;
        let name = self.string()?;
        if name.is_empty() || memchr(0, &name).is_some() {
            return Err(self.malformed(start, "a name cannot be empty or hold a zero byte"));
        }
        let needs_quotes = name[0].is_ascii_digit() || name_length(&name) != name.len();
        Ok(match name {
            _ if !needs_quotes => name,
            Cow::Borrowed(name) => self.text[start..=start + name.len()].into(),
            Cow::Owned(name) => [b"\"", &name[..]].concat().into(),
        })
    }

    #[inline(always)]
    pub fn expect_ident(&mut self, sigil: u8, what: &str) -> Result<Ident<'a>> {
        if self.peek() == sigil { self.ident() } else { Err(self.expected(what)) }
    }

    /// The name after the `!` at the cursor, which may hold escapes.
    pub fn metadata_name(&mut self) -> Result<Cow<'a, [u8]>> {
        let rest = &self.text[self.pos + 1..];
        let length = rest.iter().take_while(|&&byte| is(byte, NAME) || byte == b'\\').count();
        let name = &rest[..length];
        if name.first().is_none_or(u8::is_ascii_digit) {
            return Err(self.expected("a metadata name"));
        }
        self.seek(self.pos + 1 + name.len());
        Ok(unescape(name))
    }

    /// Items separated by commas, and the bracket that closes them.
    #[inline]
    pub fn list(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.eat(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            if !self.eat(b',') {
                return self.expect(close);
            }
        }
    }

    /// `rule` after the keyword `word`, if that is there.
    #[inline]
    pub fn optional<T>(
        &mut self,
        word: &str,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        if self.eat_word(word) { rule(self).map(Some) } else { Ok(None) }
    }

    pub fn parenthesized<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect(b'(')?;
        let result = inner(self)?;
        self.expect(b')')?;
        Ok(result)
    }

    /// Runs a rule that may recurse, within a limit that keeps the stack from overflowing.
    #[inline]
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == limits::NESTING {
            return Err(self.unsupported(
                self.pos,
                format_args!("nesting is more than {} deep", limits::NESTING),
            ));
        }
        self.depth += 1;
        let result = rule(self);
        self.depth -= 1;
        result
    }

    /// Moves past one token of any kind.
    pub fn skip_token(&mut self) -> Result<()> {
        match self.peek() {
            b'"' => drop(self.string()?),
            _ if self.pos == self.text.len() => return Err(self.expected("more input")),
            b'%' | b'@' | b'!' => self.seek(self.pos + 1 + self.name_at(self.pos + 1).len()),
            _ => self.seek(self.pos + self.name_at(self.pos).len().max(1)),
        }
        Ok(())
    }

    /// The text between the parenthesis at the cursor and its match.
    pub fn raw_arguments(&mut self) -> Result<&'a [u8]> {
        let start = self.pos + 1;
        self.expect(b'(')?;
        let mut depth = 1;
        loop {
            let end = self.pos;
            match self.peek() {
                b'(' => depth += 1,
                b')' => depth -= 1,
                _ => {}
            }
            self.skip_token()?;
            if depth == 0 {
                return Ok(&self.text[start..end]);
            }
        }
    }

    /// The position after the brace that closes the one at the cursor.
    ///
    /// Only braces and quotes are searched for. Whether one lies in a comment is decided by looking
    /// back from it.
    pub fn end_of_braces(&self) -> Result<usize> {
        let mut pos = self.pos + 1;
        let mut depth = 1;
        let unclosed = || self.malformed(self.pos, "this `{` is never closed");
        while depth > 0 {
            let found = pos + memchr3(b'{', b'}', b'"', &self.text[pos..]).ok_or_else(unclosed)?;
            let skipped = &self.text[pos..found];
            let in_line_comment =
                memrchr3(b'\n', b'\r', b';', skipped).is_some_and(|at| skipped[at] == b';');
            if in_line_comment || memchr(b'/', skipped).is_some() {
                pos = self.skip_comments_until(pos, found);
                if pos > found {
                    continue;
                }
            }
            pos = found + 1;
            match self.text[found] {
                b'{' => depth += 1,
                b'}' => depth -= 1,
                _ => {
                    let Some(length) = memchr(b'"', &self.text[pos..]) else {
                        return Err(self.malformed(found, "the string never ends"));
                    };
                    pos += length + 1;
                }
            }
        }
        Ok(pos)
    }

    /// `end`, or the end of the comment that covers it. No string starts between `pos` and `end`.
    fn skip_comments_until(&self, mut pos: usize, end: usize) -> usize {
        while pos < end {
            let Some(offset) = memchr2(b';', b'/', &self.text[pos..end]) else { return end };
            pos = self.after_blanks(pos + offset).max(pos + offset + 1);
        }
        pos
    }

    /// The error that `what` should be at the cursor.
    #[cold]
    pub fn expected(&self, what: &str) -> ReadError {
        self.malformed(self.pos, format_args!("expected {what}, found {}", self.describe_token()))
    }

    /// What is at the cursor, for a message.
    fn describe_token(&self) -> String {
        let rest = self.text.get(self.pos..).unwrap_or_default();
        let Some(&first) = rest.first() else { return "the end of the input".into() };
        if first.is_ascii_graphic() {
            let length = match first {
                b'%' | b'@' | b'!' | b'#' => 1 + name_length(&rest[1..]).min(MAX_QUOTED),
                _ => name_length(rest).clamp(1, MAX_QUOTED),
            };
            return format!("`{}`", rest[..length].escape_ascii());
        }
        if matches!(self.text, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            return "UTF-16: save the file as UTF-8".into();
        }
        let longest_character = &rest[..rest.len().min(char::MAX.len_utf8())];
        let valid = longest_character.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        match valid.chars().next() {
            Some(character) => {
                format!("the character U+{:04X}, which only a string can hold", character as u32)
            }
            None => "bytes that are not UTF-8".into(),
        }
    }

    #[cold]
    pub fn malformed(&self, offset: usize, cause: impl Display) -> ReadError {
        ReadError::new(ReadErrorKind::Malformed, offset, cause)
    }

    #[cold]
    pub fn invalid(&self, offset: usize, cause: impl Display) -> ReadError {
        ReadError::new(ReadErrorKind::Invalid, offset, cause)
    }

    #[cold]
    pub fn unsupported(&self, offset: usize, cause: impl Display) -> ReadError {
        ReadError::new(ReadErrorKind::Unsupported, offset, cause)
    }
}
