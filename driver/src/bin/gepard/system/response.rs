//! Response files, `@FILE`, as gcc, clang and the linkers read them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use super::words;

/// Deeper nesting is taken for a cycle.
const MAX_DEPTH: usize = 32;

/// Replaces each `@FILE` by the words in the file, which may name other such files.
///
/// If a file cannot be read or includes itself, the word stays, for the program that gets it to
/// judge. So does one that names a pipe, which can be read only once.
pub fn expand(args: &[OsString]) -> Vec<OsString> {
    let mut expanded = Vec::new();
    for arg in args {
        let start = expanded.len();
        if expand_word(arg, MAX_DEPTH, &mut expanded).is_err() {
            expanded.truncate(start);
            expanded.push(arg.clone());
        }
    }
    expanded
}

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

struct TooDeep;

fn expand_word(word: &OsStr, depth: usize, expanded: &mut Vec<OsString>) -> Result<(), TooDeep> {
    let file = words::strip_prefix(word, "@").map(Path::new).filter(|path| path.is_file());
    let Some(text) = file.and_then(|path| std::fs::read(path).ok()) else {
        expanded.push(word.into());
        return Ok(());
    };
    let depth = depth.checked_sub(1).ok_or(TooDeep)?;
    for inner in split(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text)) {
        expand_word(&inner, depth, expanded)?;
    }
    Ok(())
}

/// White space separates words, except within single or double quotes. A backslash protects the
/// next byte anywhere.
fn split(text: &[u8]) -> Vec<OsString> {
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut open_quote = None;
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        if open_quote.is_none() && byte.is_ascii_whitespace() {
            words.extend(word.take().map(OsString::from_vec));
            continue;
        }
        let word = word.get_or_insert_default();
        match byte {
            b'\\' => word.extend(bytes.next()),
            b'"' | b'\'' if open_quote.is_none() => open_quote = Some(byte),
            _ if open_quote == Some(byte) => open_quote = None,
            _ => word.push(byte),
        }
    }
    words.extend(word.map(OsString::from_vec));
    words
}

/// A word in double quotes, as a response file, a shell and `clang -v` all have it.
pub fn quote(word: &OsStr) -> Vec<u8> {
    let mut quoted = vec![b'"'];
    for &byte in word.as_bytes() {
        if b"\"\\$".contains(&byte) {
            quoted.push(b'\\');
        }
        quoted.push(byte);
    }
    quoted.push(b'"');
    quoted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_split_at_any_white_space_outside_quotes() {
        let words = split(b" a\tb\r\n'c d'e \"f'\\\"\" g\\ h '' i\\\\");
        assert_eq!(words, ["a", "b", "c de", "f'\"", "g h", "", "i\\"]);
        for word in words {
            assert_eq!(split(&quote(&word)), [word]);
        }
    }
}
