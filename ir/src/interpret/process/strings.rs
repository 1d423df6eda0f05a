//! `<string.h>`, `<ctype.h>`, and numbers in text.

use super::super::Byte;
use super::library::Returned;
use super::{Datum, Interpreter, Stop, advanced};
use crate::{Align, Type};

type Class = (&'static str, fn(&u8) -> bool);

/// In the order of their bits in glibc's table, before its bytes are swapped.
const CLASSES: [Class; 12] = [
    ("isupper", u8::is_ascii_uppercase),
    ("islower", u8::is_ascii_lowercase),
    ("isalpha", u8::is_ascii_alphabetic),
    ("isdigit", u8::is_ascii_digit),
    ("isxdigit", u8::is_ascii_hexdigit),
    ("isspace", is_space),
    ("isprint", |byte| matches!(byte, b' '..=b'~')),
    ("isgraph", u8::is_ascii_graphic),
    ("isblank", |byte| matches!(byte, b' ' | b'\t')),
    ("iscntrl", u8::is_ascii_control),
    ("ispunct", u8::is_ascii_punctuation),
    ("isalnum", u8::is_ascii_alphanumeric),
];

fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

fn change_case(character: i64, change: fn(&u8) -> u8) -> i64 {
    u8::try_from(character).map_or(character, |byte| change(&byte).into())
}

impl Interpreter<'_> {
    /// The bytes up to a null byte, or the first `limit` of them.
    pub(super) fn string(&self, text: &Datum, limit: u64) -> Result<Vec<u8>, Stop> {
        let bytes = (0..limit).map(|index| self.byte_at(text.scalar(), index));
        bytes.take_while(|byte| *byte != Ok(0)).collect()
    }

    pub(super) fn write(&mut self, to: &Datum, bytes: &[u8]) -> Result<(), Stop> {
        if !bytes.is_empty() {
            let room = self.write_bytes(to.scalar(), bytes.len() as u64, Align::ONE)?;
            room.iter_mut().zip(bytes).for_each(|(byte, &value)| *byte = Byte::new(value));
        }
        Ok(())
    }

    pub(super) fn write_string(&mut self, to: &Datum, text: &[u8]) -> Result<(), Stop> {
        self.write(to, &[text, &[0]].concat())
    }

    pub(super) fn new_string(&mut self, text: &[u8]) -> Result<Datum, Stop> {
        let copy = self.allocate_heap(Type::PTR, text.len() as u64 + 1, Some(0))?;
        self.write(&copy, text).map(|()| copy)
    }

    pub(super) fn call_string_function(
        &mut self,
        name: &str,
        args: &[Datum],
    ) -> Result<Returned, Stop> {
        let whole = |text| self.string(text, u64::MAX);
        let limit = |index: usize| args.get(index).map_or(Ok(u64::MAX), |limit| self.length(limit));
        let found = |text, at: Option<usize>| {
            at.map_or(Returned::Number(0), |at| advanced(text, at as u64).into())
        };
        Ok(match (name, args) {
            ("strcmp", [a, b]) | ("strncmp", [a, b, _]) => {
                Returned::Number(self.string(a, limit(2)?)?.cmp(&self.string(b, limit(2)?)?) as i64)
            }
            ("strnlen", [text, _]) => Returned::Number(self.string(text, limit(1)?)?.len() as i64),
            ("strcpy", [to, from]) => {
                self.write_string(to, &whole(from)?).map(|()| to.clone())?.into()
            }
            ("strncpy", [to, from, size]) => {
                let text = self.string(from, limit(2)?)?;
                self.fill((to, Align::ONE), &self.number(Type::I32, 0), size)?;
                self.write(to, &text).map(|()| to.clone())?.into()
            }
            ("strcat", [to, from]) | ("strncat", [to, from, _]) => {
                let (end, text) =
                    (advanced(to, whole(to)?.len() as u64), self.string(from, limit(2)?)?);
                self.write_string(&end, &text).map(|()| to.clone())?.into()
            }
            ("strdup", [text]) | ("strndup", [text, _]) => {
                self.new_string(&self.string(text, limit(1)?)?)?.into()
            }
            ("strchr" | "strrchr", [text, wanted]) => {
                let bytes = [whole(text)?, vec![0]].concat();
                let search = if name == "strchr" { memchr::memchr } else { memchr::memrchr };
                found(text, search(self.integer(wanted)? as u8, &bytes))
            }
            ("memchr", [text, wanted, _]) => {
                let wanted = self.integer(wanted)? as u8;
                let mut bytes =
                    (0..limit(2)?).map(|at| self.byte_at(text.scalar(), at).map(|byte| (at, byte)));
                let first = bytes
                    .find(|read| !matches!(read, Ok((_, byte)) if *byte != wanted))
                    .transpose()?;
                found(text, first.map(|(at, _)| at as usize))
            }
            ("strstr", [text, wanted]) => {
                found(text, memchr::memmem::find(&whole(text)?, &whole(wanted)?))
            }
            ("strspn" | "strcspn", [text, set]) => {
                let set = whole(set)?;
                let is_counted = |byte: &&u8| set.contains(byte) == (name == "strspn");
                Returned::Number(whole(text)?.iter().take_while(is_counted).count() as i64)
            }
            ("atoi" | "atol" | "atoll", [text]) => {
                Returned::Number(parse_integer(&whole(text)?, 10).0 as i64)
            }
            ("strtol" | "strtoll" | "strtoul" | "strtoull", [text, end, base]) => {
                let (value, length) =
                    parse_integer(&whole(text)?, self.integer(base)?.clamp(0, 36) as u32);
                if self.integer(end)? != 0 {
                    self.store_at(end, 0, Type::PTR, &advanced(text, length as u64))?;
                }
                let most = i128::from(if name.contains('u') { u64::MAX } else { i64::MAX as u64 });
                Returned::Number(value.clamp(-most - 1, most) as i64)
            }
            _ => return self.call_character_function(name, args),
        })
    }

    fn call_character_function(&mut self, name: &str, args: &[Datum]) -> Result<Returned, Stop> {
        let is = |character: i64, class: &Class| {
            u8::try_from(character).is_ok_and(|byte| class.1(&byte))
        };
        let classes = |character| {
            (0..12).map(|bit| u16::from(is(character, &CLASSES[bit])) << bit).sum::<u16>()
        };
        Ok(match (name, args, CLASSES.iter().find(|class| class.0 == name)) {
            (_, [character], Some(class)) => {
                Returned::Number(is(self.integer(character)?, class).into())
            }
            ("toupper", [c], _) => {
                Returned::Number(change_case(self.integer(c)?, u8::to_ascii_uppercase))
            }
            ("tolower", [c], _) => {
                Returned::Number(change_case(self.integer(c)?, u8::to_ascii_lowercase))
            }
            ("__ctype_b_loc", [], _) => {
                self.character_table(name, 2, &|c| classes(c).swap_bytes().into())?
            }
            ("__ctype_toupper_loc", [], _) => {
                self.character_table(name, 4, &|c| change_case(c, u8::to_ascii_uppercase))?
            }
            ("__ctype_tolower_loc", [], _) => {
                self.character_table(name, 4, &|c| change_case(c, u8::to_ascii_lowercase))?
            }
            _ => Returned::Unknown,
        })
    }

    /// What the macros of glibc's `<ctype.h>` read: a pointer to a pointer into a table from -128
    /// to 255.
    fn character_table(
        &mut self,
        name: &str,
        size: usize,
        entry: &dyn Fn(i64) -> i64,
    ) -> Result<Returned, Stop> {
        let content: Vec<_> =
            (-128..256).flat_map(|c| entry(c).to_le_bytes().into_iter().take(size)).collect();
        let table = self.buffer(&format!("{name} table"), &content, Type::PTR, 128 * size as u64);
        let pointer = self.buffer(name, &[0; 8], Type::PTR, 0);
        let object = pointer.scalar().origin.expect("a buffer is an object");
        // These functions promise to touch no memory, so this is no store by the program.
        super::super::transfer::encode(self.cx, Type::PTR, &table, self.memory.bytes_mut(object));
        Ok(pointer.into())
    }
}

/// The number at the start of a text as `strtol` reads it, and how many bytes that takes.
fn parse_integer(text: &[u8], base: u32) -> (i128, usize) {
    let rest = &text[text.iter().take_while(|byte| is_space(byte)).count()..];
    let (sign, rest) = match rest {
        [b'-', rest @ ..] => (-1, rest),
        [b'+', rest @ ..] | rest => (1, rest),
    };
    let (base, rest) = match (base, rest) {
        (0 | 16, [b'0', b'x' | b'X', digit, ..]) if digit.is_ascii_hexdigit() => (16, &rest[2..]),
        (0, [b'0', ..]) => (8, rest),
        (0, _) => (10, rest),
        _ => (base.max(2), rest),
    };
    let digits = rest.iter().map_while(|&byte| char::from(byte).to_digit(base));
    let value = digits
        .clone()
        .fold(0i128, |sum, digit| sum.saturating_mul(base.into()).saturating_add(digit.into()));
    match digits.count() {
        0 => (0, 0),
        count => (sign * value, text.len() - rest.len() + count),
    }
}
