//! Constant expressions: sums of products of literals, such as `4*8-1`.

/// One term of a sum.
pub(super) struct SignedTerm<'a> {
    pub is_negative: bool,
    pub text: &'a str,
}

/// Splits a sum at its signs. Two signs in a row give an empty term, which no caller accepts.
pub(super) fn terms(sum: &str) -> Vec<SignedTerm<'_>> {
    let sum = sum.trim();
    let mut is_negative = sum.starts_with('-');
    let mut rest = sum.strip_prefix(['+', '-']).unwrap_or(sum);
    let mut terms = Vec::new();
    while let Some(sign_at) = rest.find(['+', '-']) {
        terms.push(SignedTerm { is_negative, text: rest[..sign_at].trim() });
        is_negative = rest[sign_at..].starts_with('-');
        rest = &rest[sign_at + 1..];
    }
    terms.push(SignedTerm { is_negative, text: rest.trim() });
    terms
}

/// The value of a sum of products, modulo 2 to the 64.
pub(super) fn evaluate(sum: &str) -> Option<i64> {
    let mut total = 0i64;
    for term in terms(sum) {
        let value = product(term.text)?;
        total = total.wrapping_add(if term.is_negative { value.wrapping_neg() } else { value });
    }
    Some(total)
}

/// The value of a product of literals, modulo 2 to the 64.
pub(super) fn product(text: &str) -> Option<i64> {
    let mut product = 1i64;
    for factor in text.split('*') {
        product = product.wrapping_mul(literal(factor.trim())?);
    }
    Some(product)
}

/// A number in C's notation, or in binary after `0b`.
fn literal(text: &str) -> Option<i64> {
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', b'b' | b'B', ..] => (&text[2..], 2),
        [b'0', ..] => (text, 8),
        _ => (text, 10),
    };
    u64::from_str_radix(digits, radix).ok().map(u64::cast_signed)
}
