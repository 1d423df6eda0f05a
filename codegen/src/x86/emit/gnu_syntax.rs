//! Adapts inline and module assembly, which was written for LLVM's assembler, to GNU as.
//!
//! | LLVM accepts | GNU as gets |
//! |---|---|
//! | comments after `//` | no comments |
//! | `.intel_syntax` | `.intel_syntax noprefix` |
//! | `0Fh` and `101b` in Intel syntax | `15` and `5` |
//! | a change of syntax that is never undone | `.att_syntax` afterwards |

use gepard_ir::Context;
use rustc_hash::FxHashSet;

use crate::emit::text::Text;
use crate::x86::assembler::{Dialect, Snippet};

/// Appends inline assembly, and returns to AT&T syntax after it.
pub(super) fn print_snippet(snippet: &Snippet, out: &mut Vec<u8>) {
    let is_intel = snippet.dialect == Dialect::Intel;
    if is_intel {
        out.str("\t.intel_syntax noprefix\n");
    }
    out.push(b'\t');
    for line in snippet.text.split(|&byte| byte == b'\n') {
        print_line(out, line);
    }
    if is_intel || contains(&snippet.text, b"_syntax") {
        out.str("\t.att_syntax\n");
    }
}

/// Appends the module's own assembly.
pub(crate) fn print_module_assembly(cx: &Context, out: &mut Vec<u8>) {
    for line in module_lines(cx) {
        print_line(out, line);
    }
    if !cx.assembly.is_empty() {
        out.str("\t.att_syntax\n");
    }
}

/// If the module's assembly only declares symbols of other modules with `.globl`, those symbols.
/// An object can then be written without GNU as.
pub(crate) fn module_imports(cx: &Context) -> Option<Vec<&[u8]>> {
    let mut imports = Vec::new();
    for line in module_lines(cx) {
        let statement = without_comment(line).trim_ascii();
        if statement.is_empty() {
            continue;
        }
        let name = statement.strip_prefix(b".globl ")?;
        let is_one_name = name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_one_name || cx.lookup(name).is_some() {
            return None;
        }
        imports.push(name);
    }
    Some(imports)
}

fn module_lines(cx: &Context) -> impl Iterator<Item = &[u8]> {
    cx.assembly.iter().flat_map(|&text| cx.bytes(text).split(|&byte| byte == b'\n'))
}

fn print_line(out: &mut Vec<u8>, line: &[u8]) {
    let line = without_comment(line);
    out.extend_from_slice(line);
    if line.trim_ascii() == b".intel_syntax" {
        out.str(" noprefix");
    }
    out.push(b'\n');
}

fn contains(text: &[u8], part: &[u8]) -> bool {
    text.windows(part.len()).any(|window| window == part)
}

/// The line up to any `#` or `//` that is outside strings and block comments.
fn without_comment(line: &[u8]) -> &[u8] {
    #[derive(Clone, Copy)]
    enum Within {
        Code,
        String,
        BlockComment,
    }

    let mut within = Within::Code;
    let mut at = 0;
    while at < line.len() {
        let rest = &line[at..];
        let (next, length) = match (within, rest) {
            // A block comment that began on an earlier line must keep its end.
            (Within::Code, [b'#', ..] | [b'/', b'/', ..]) if !contains(rest, b"*/") => {
                return &line[..at];
            }
            // A character constant, such as `'#`.
            (Within::Code, [b'\'', ..]) => (Within::Code, 2),
            (Within::Code, [b'"', ..]) => (Within::String, 1),
            (Within::String, [b'\\', ..]) => (Within::String, 2),
            (Within::String, [b'"', ..]) => (Within::Code, 1),
            (Within::Code, [b'/', b'*', ..]) => (Within::BlockComment, 2),
            (Within::BlockComment, [b'*', b'/', ..]) => (Within::Code, 2),
            _ => (within, 1),
        };
        within = next;
        at += length;
    }
    line
}

/// `text` with every number whose radix is a suffix, such as `0Fh`, in decimal.
pub(super) fn without_radix_suffixes(text: &[u8]) -> Vec<u8> {
    // A token is a word, or any other single byte.
    let is_in_word = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$');
    let tokens: Vec<&[u8]> = text.chunk_by(|&a, &b| is_in_word(a) && is_in_word(b)).collect();
    let labels: FxHashSet<&[u8]> =
        tokens.windows(2).filter(|pair| pair[1] == b":").map(|pair| pair[0]).collect();

    let mut out = Vec::with_capacity(text.len());
    let mut in_string = false;
    let mut is_escaped = false;
    let mut last_word: &[u8] = b"";
    for token in tokens {
        // `1b` is a binary number, but also the nearest label `1` before this point.
        let is_label = token
            .strip_suffix(b"b")
            .is_some_and(|name| precedes_branch_target(last_word) || labels.contains(name));
        if !in_string
            && !is_label
            && let Some(value) = suffixed_number(token)
        {
            out.number(value);
        } else {
            out.extend_from_slice(token);
        }

        if is_in_word(token[0]) {
            last_word = token;
        }
        match token {
            b"\n" => in_string = false,
            b"\"" if !is_escaped => in_string = !in_string,
            _ => {}
        }
        is_escaped = token == b"\\" && !is_escaped;
    }
    out
}

/// This text is going to GNU as, so the branch need not be in the opcode table.
fn precedes_branch_target(word: &[u8]) -> bool {
    ["j", "call", "loop", "short"].iter().any(|start| word.starts_with(start.as_bytes()))
}

fn suffixed_number(word: &[u8]) -> Option<u64> {
    let (suffix, digits) = word.split_last()?;
    if !digits.first()?.is_ascii_digit() {
        return None;
    }
    let radix = match suffix.to_ascii_lowercase() {
        b'h' => 16,
        b'd' | b't' => 10,
        b'o' | b'q' => 8,
        b'b' | b'y' => 2,
        _ => return None,
    };
    u64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}
