//! `<ctype.h>` in the "C" locale, both as functions and as the tables that glibc's macros read.

use std::ops::Range;

use super::Returned;
use crate::Type;
use crate::interpret::address::advanced;
use crate::interpret::{Interpreter, Scalar, Stop, encoding};

/// What a table can be indexed with: any `char`, signed or not, and `EOF`.
const TABLE_INDICES: Range<i64> = -128..256;

struct CharacterClass {
    function: &'static str,
    contains: fn(&u8) -> bool,
}

/// In the order of their bits in glibc's table, before its bytes are swapped.
const CLASSES: [CharacterClass; 12] = [
    CharacterClass { function: "isupper", contains: u8::is_ascii_uppercase },
    CharacterClass { function: "islower", contains: u8::is_ascii_lowercase },
    CharacterClass { function: "isalpha", contains: u8::is_ascii_alphabetic },
    CharacterClass { function: "isdigit", contains: u8::is_ascii_digit },
    CharacterClass { function: "isxdigit", contains: u8::is_ascii_hexdigit },
    CharacterClass { function: "isspace", contains: is_space },
    CharacterClass { function: "isprint", contains: |byte| matches!(byte, b' '..=b'~') },
    CharacterClass { function: "isgraph", contains: u8::is_ascii_graphic },
    CharacterClass { function: "isblank", contains: |byte| matches!(byte, b' ' | b'\t') },
    CharacterClass { function: "iscntrl", contains: u8::is_ascii_control },
    CharacterClass { function: "ispunct", contains: u8::is_ascii_punctuation },
    CharacterClass { function: "isalnum", contains: u8::is_ascii_alphanumeric },
];

impl CharacterClass {
    fn has(&self, character: i64) -> bool {
        u8::try_from(character).is_ok_and(|byte| (self.contains)(&byte))
    }
}

/// Unlike [`u8::is_ascii_whitespace`], it includes the vertical tab.
pub(super) fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

fn class_bits(character: i64) -> i64 {
    let mut bits = 0u16;
    for (bit, class) in CLASSES.iter().enumerate() {
        if class.has(character) {
            bits |= 1 << bit;
        }
    }
    bits.swap_bytes().into()
}

fn to_upper(character: i64) -> i64 {
    u8::try_from(character).map_or(character, |byte| byte.to_ascii_uppercase().into())
}

fn to_lower(character: i64) -> i64 {
    u8::try_from(character).map_or(character, |byte| byte.to_ascii_lowercase().into())
}

impl Interpreter<'_> {
    pub(super) fn call_ctype(
        &mut self,
        name: &str,
        args: &[Scalar],
    ) -> Result<Option<Returned>, Stop> {
        if let [character] = args
            && let Some(class) = CLASSES.iter().find(|class| class.function == name)
        {
            return Ok(Some(Returned::Number(class.has(self.integer(character)?).into())));
        }
        Ok(Some(match (name, args) {
            ("toupper", [character]) => Returned::Number(to_upper(self.integer(character)?)),
            ("tolower", [character]) => Returned::Number(to_lower(self.integer(character)?)),
            ("__ctype_b_loc", []) => self.character_table(name, size_of::<u16>(), class_bits),
            ("__ctype_toupper_loc", []) => self.character_table(name, size_of::<i32>(), to_upper),
            ("__ctype_tolower_loc", []) => self.character_table(name, size_of::<i32>(), to_lower),
            _ => return Ok(None),
        }))
    }

    /// A pointer to a pointer to the table's entry for zero.
    fn character_table(
        &mut self,
        name: &str,
        entry_size: usize,
        entry: fn(i64) -> i64,
    ) -> Returned {
        let mut content = Vec::new();
        for character in TABLE_INDICES {
            content.extend(&entry(character).to_le_bytes()[..entry_size]);
        }
        let table = self.static_data(&format!("{name} table"), &content);
        let zero_entry = advanced(&table, TABLE_INDICES.start.unsigned_abs() * entry_size as u64);
        let pointer = self.static_data(name, &0u64.to_le_bytes());
        // These functions are declared to touch no memory, so this must not count as a store.
        let bytes = self.memory.bytes_mut(pointer.origin.expect("a buffer is an object"));
        encoding::encode(self.cx, Type::PTR, &zero_entry.into(), bytes);
        Returned::Pointer(pointer)
    }
}
