//! Numbers whose radix is a suffix, such as `0Fh` and `101b`. LLVM reads them in Intel syntax, and
//! GNU as does not.

use rustc_hash::FxHashSet;

use crate::x86::print::Text;

/// `text` with every such number in decimal.
pub(super) fn without_radix_suffixes(text: &[u8]) -> Vec<u8> {
    let is_in_word = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$');
    let tokens: Vec<&[u8]> = text.chunk_by(|&a, &b| is_in_word(a) && is_in_word(b)).collect();
    let labels: FxHashSet<&[u8]> =
        tokens.windows(2).filter(|pair| pair[1] == b":").map(|pair| pair[0]).collect();
    let mut out = Vec::with_capacity(text.len());
    let (mut in_string, mut is_escaped) = (false, false);
    let mut last_word: &[u8] = b"";
    for token in tokens {
        // `1b` is also the nearest label `1` before this point.
        let is_target = [&b"j"[..], b"call", b"loop", b"short"]
            .iter()
            .any(|start| last_word.starts_with(start));
        let is_label =
            token.strip_suffix(b"b").is_some_and(|name| is_target || labels.contains(name));
        match value_of(token) {
            Some(value) if !in_string && !is_label => _ = out.number(value),
            _ => out.extend_from_slice(token),
        }
        if is_in_word(token[0]) {
            last_word = token;
        }
        in_string = token != b"\n" && in_string != (token == b"\"" && !is_escaped);
        is_escaped = token == b"\\" && !is_escaped;
    }
    out
}

fn value_of(word: &[u8]) -> Option<u64> {
    let [b'0'..=b'9', .., suffix] = word else { return None };
    let radix = match suffix.to_ascii_lowercase() {
        b'h' => 16,
        b'd' | b't' => 10,
        b'o' | b'q' => 8,
        b'b' | b'y' => 2,
        _ => return None,
    };
    u64::from_str_radix(str::from_utf8(&word[..word.len() - 1]).ok()?, radix).ok()
}
