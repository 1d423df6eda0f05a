//! Tokens, read straight from the bytes. Taking a token also skips the blanks and comments after
//! it.

use std::borrow::Cow;
use std::fmt::Display;

use memchr::{memchr, memchr2, memchr3, memmem, memrchr3};

use super::{Ident, Parser};
use crate::read::error::{ReadError, ReadErrorKind, Result};
use crate::{Align, Name, limits};

/// Part of a keyword.
const WORD: u8 = 1;
/// Part of a name or label without quotes.
const NAME: u8 = 2;
/// White space, or the start of a comment.
const BLANK: u8 = 4;

static CLASSES: [u8; 256] = {
    let (mut classes, mut byte) = ([0; 256], 0);
    while byte < 128 {
        classes[byte as usize] = match byte {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' => WORD | NAME,
            b'-' | b'$' | b'.' => NAME,
            b' ' | b'\t' | b'\r' | b'\n' | b';' | b'/' => BLANK,
            _ => 0u8,
        };
        byte += 1u8;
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
    // Mangled names are long, and a chunk takes one branch.
    let is_whole = |chunk: &&[u8; 8]| {
        chunk.iter().fold(NAME, |class, &byte| class & CLASSES[byte as usize]) != 0
    };
    let first = text.iter().take(16).take_while(|&&byte| is(byte, NAME)).count();
    if first < 16 {
        return first;
    }
    let whole = first + 8 * text[first..].as_chunks().0.iter().take_while(is_whole).count();
    whole + text[whole..].iter().take_while(|&&byte| is(byte, NAME)).count()
}

/// Replaces `\\` and `\XX` by the bytes that they stand for.
fn unescape(raw: &[u8]) -> Cow<'_, [u8]> {
    if memchr(b'\\', raw).is_none() {
        return raw.into();
    }
    let digit = |byte: u8| (byte as char).to_digit(16);
    let (mut bytes, mut rest) = (Vec::with_capacity(raw.len()), raw);
    while let [first, tail @ ..] = rest {
        let (byte, length) = match (first, tail) {
            (b'\\', [b'\\', ..]) => (b'\\', 2),
            (b'\\', &[high, low, ..]) => {
                digit(high).zip(digit(low)).map_or((b'\\', 1), |(h, l)| ((h * 16 + l) as u8, 3))
            }
            _ => (*first, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    bytes.into()
}

impl<'a> Parser<'_, 'a> {
    /// Zero past the end.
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
    pub fn seek(&mut self, mut pos: usize) {
        if is(self.byte(pos), BLANK) {
            pos += usize::from(self.byte(pos) == b' ');
            if is(self.byte(pos), BLANK) {
                pos = self.after_blanks(pos);
            }
        }
        self.pos = pos;
    }

    #[inline(never)]
    fn after_blanks(&self, mut pos: usize) -> usize {
        loop {
            let rest = &self.text[pos..];
            pos += match rest {
                [b'\n', b' ', b' ', next, ..] if !is(*next, BLANK) => return pos + 3,
                [b' ', ..] if rest.len() >= 8 => {
                    let word = u64::from_le_bytes(rest[..8].try_into().expect("eight bytes"));
                    (word ^ u64::from_le_bytes([b' '; 8])).trailing_zeros() as usize / 8
                }
                [b' ' | b'\t' | b'\r' | b'\n', ..] => 1,
                [b';', ..] => memchr2(b'\n', b'\r', rest).unwrap_or(rest.len()),
                [b'/', b'*', comment @ ..] => match memmem::find(comment, b"*/") {
                    Some(length) => length + 4,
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
        meaning(word).inspect(|_| self.skip(word))
    }

    #[inline(always)]
    pub fn expect_keyword<T>(
        &mut self,
        meaning: impl FnOnce(&[u8]) -> Option<T>,
        what: &str,
    ) -> Result<T> {
        self.keyword(meaning).ok_or_else(|| self.expected(what))
    }

    /// The value of the decimal digits from `start` on, and their end. The value wraps past 19
    /// digits.
    #[inline(always)]
    pub fn digits(&self, start: usize) -> (u64, usize) {
        let (mut value, mut end) = (0u64, start);
        while let digit @ 0..=9 = self.byte(end).wrapping_sub(b'0') {
            (value, end) = (value.wrapping_mul(10).wrapping_add(digit.into()), end + 1);
        }
        (value, end)
    }

    /// An unsigned number that fits in `T`.
    #[inline(always)]
    pub fn number<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let (mut value, mut end) = self.digits(self.pos);
        if !(1..20).contains(&(end - self.pos)) {
            (value, end) = self.unusual_number()?;
        }
        let value =
            T::try_from(value).map_err(|_| self.malformed(self.pos, "the number is too large"))?;
        self.seek(end);
        Ok(value)
    }

    #[cold]
    fn unusual_number(&self) -> Result<(u64, usize)> {
        let digits = std::str::from_utf8(self.word()).ok().filter(|_| self.peek().is_ascii_digit());
        let digits = digits.ok_or_else(|| self.expected("a number"))?;
        let value =
            digits.parse().map_err(|_| self.malformed(self.pos, "the number is too large"))?;
        Ok((value, self.pos + digits.len()))
    }

    pub fn signed_number(&mut self) -> Result<i64> {
        let negative = self.eat(b'-');
        self.number::<u64>().map(|value| if negative { value.wrapping_neg() } else { value } as i64)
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
        let (number, end) = self.digits(self.pos + 1);
        if (2..=10).contains(&(end - self.pos)) {
            self.seek(end);
            return Ok(Ident::Number(number as u32));
        }
        self.pos += 1;
        self.bare_ident()
    }

    /// A name or number without a sigil.
    pub fn bare_ident(&mut self) -> Result<Ident<'a>> {
        let (start, name) = (self.pos, self.name_at(self.pos));
        match self.peek() {
            b'"' => match self.string()? {
                name if name.is_empty() || memchr(0, &name).is_some() => {
                    Err(self.malformed(start, "a name cannot be empty or hold a zero byte"))
                }
                name if !name[0].is_ascii_digit() && name_length(&name) == name.len() => {
                    Ok(Ident::Name(name))
                }
                Cow::Borrowed(name) => {
                    Ok(Ident::Name(self.text[start..=start + name.len()].into()))
                }
                Cow::Owned(name) => Ok(Ident::Name([b"\"", &name[..]].concat().into())),
            },
            _ if name.is_empty() => Err(self.expected("a name")),
            _ if name.iter().all(u8::is_ascii_digit) => self.number().map(Ident::Number),
            b'0'..=b'9' => {
                self.skip(name);
                Ok(Ident::Name([b"\"", name].concat().into()))
            }
            _ => {
                self.skip(name);
                Ok(Ident::Name(name.into()))
            }
        }
    }

    #[inline(always)]
    pub fn expect_ident(&mut self, sigil: u8, what: &str) -> Result<Ident<'a>> {
        if self.peek() == sigil { self.ident() } else { Err(self.expected(what)) }
    }

    /// The name after the `!` at the cursor, which may hold escapes.
    pub fn metadata_name(&mut self) -> Result<Cow<'a, [u8]>> {
        let rest = &self.text[self.pos + 1..];
        let name = &rest[..rest
            .iter()
            .position(|&byte| !is(byte, NAME) && byte != b'\\')
            .unwrap_or(rest.len())];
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

    pub fn parenthesized<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect(b'(')?;
        let result = inner(self)?;
        self.expect(b')').map(|()| result)
    }

    /// Runs a rule that may recurse.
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
            first => {
                let sigil = usize::from(b"%@!".contains(&first));
                self.seek(self.pos + (sigil + self.name_at(self.pos + sigil).len()).max(1));
            }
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
            depth += i32::from(self.peek() == b'(') - i32::from(self.peek() == b')');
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
        let (mut pos, mut depth) = (self.pos + 1, 1);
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
                    pos += memchr(b'"', &self.text[pos..])
                        .ok_or_else(|| self.malformed(found, "the string never ends"))?
                        + 1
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

    #[cold]
    pub fn expected(&self, what: &str) -> ReadError {
        let rest = self.text.get(self.pos..).unwrap_or_default();
        if rest.first().is_some_and(|first| !first.is_ascii_graphic()) {
            let found = match rest[..rest.len().min(4)]
                .utf8_chunks()
                .next()
                .and_then(|chunk| chunk.valid().chars().next())
            {
                _ if matches!(self.text, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) => {
                    "UTF-16: save the file as UTF-8".into()
                }
                Some(character) => {
                    format!(
                        "the character U+{:04X}, which only a string can hold",
                        u32::from(character)
                    )
                }
                None => "bytes that are not UTF-8".into(),
            };
            return self.malformed(self.pos, format_args!("expected {what}, found {found}"));
        }
        let sigil = usize::from(!is(self.peek(), NAME));
        let name = if sigil == 0 || b"%@!#".contains(&self.peek()) {
            self.name_at(self.pos + sigil).len()
        } else {
            0
        };
        match self.text.get(self.pos..self.pos + sigil + name.min(40)) {
            Some(token) => self.malformed(
                self.pos,
                format_args!("expected {what}, found `{}`", token.escape_ascii()),
            ),
            None => self
                .malformed(self.pos, format_args!("expected {what}, found the end of the input")),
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
