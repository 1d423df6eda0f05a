//! Builds assembly text without `std::fmt`, which is too slow for every instruction of a module.
//!
//! The text is bytes rather than a `String`, because the names of symbols need not be UTF-8.

/// Appends to text. Calls can be chained: `out.str("\t.zero ").number(8)`.
pub(crate) trait Text {
    fn str(&mut self, text: &str) -> &mut Self;

    /// Appends a number in decimal.
    fn number(&mut self, number: impl itoa::Integer) -> &mut Self;

    /// Appends `+number` or `-number`, or nothing for zero.
    fn addend(&mut self, number: i64) -> &mut Self;

    fn padded<const N: usize>(&mut self, text: &PaddedText<N>) -> &mut Self;

    /// Appends `bytes` as a string literal.
    fn quoted(&mut self, bytes: &[u8]) -> &mut Self;
}

/// Text of at most `N` bytes that is appended very often, such as the name of a register.
///
/// Copying all `N` bytes and cutting off the excess takes a few stores, where copying exactly the
/// text would call `memcpy`.
#[derive(Clone, Copy)]
pub(crate) struct PaddedText<const N: usize> {
    bytes: [u8; N],
    length: u8,
}

impl<const N: usize> PaddedText<N> {
    #[inline]
    pub const fn new(text: &[u8]) -> Self {
        let mut padded = PaddedText { bytes: [0; N], length: 0 };
        padded.push(text);
        padded
    }

    #[inline]
    pub const fn push(&mut self, text: &[u8]) {
        // Constants cannot index by a range.
        let (_, free) = self.bytes.split_at_mut(self.length as usize);
        let (destination, _) = free.split_at_mut(text.len());
        destination.copy_from_slice(text);
        self.length += text.len() as u8;
    }
}

impl Text for Vec<u8> {
    #[inline]
    fn str(&mut self, text: &str) -> &mut Self {
        self.extend_from_slice(text.as_bytes());
        self
    }

    #[inline]
    fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.extend(itoa::Buffer::new().format(number).bytes());
        self
    }

    fn addend(&mut self, number: i64) -> &mut Self {
        match number {
            0 => self,
            1.. => self.str("+").number(number),
            _ => self.number(number),
        }
    }

    #[inline]
    fn padded<const N: usize>(&mut self, text: &PaddedText<N>) -> &mut Self {
        let end = self.len() + usize::from(text.length);
        self.extend_from_slice(&text.bytes);
        self.truncate(end);
        self
    }

    fn quoted(&mut self, bytes: &[u8]) -> &mut Self {
        self.push(b'"');
        for &byte in bytes {
            match byte {
                b'"' | b'\\' => self.extend_from_slice(&[b'\\', byte]),
                b' '..=b'~' => self.push(byte),
                _ => {
                    let octal_digit = |shift: u8| b'0' + (byte >> shift & 7);
                    self.extend_from_slice(&[
                        b'\\',
                        octal_digit(6),
                        octal_digit(3),
                        octal_digit(0),
                    ]);
                }
            }
        }
        self.str("\"")
    }
}
