//! `<string.h>`, and the reading and writing of strings for the other headers.

use super::{Returned, is_word};
use crate::interpret::access::AlignedPointer;
use crate::interpret::address::advanced;
use crate::interpret::{Byte, Datum, Interpreter, Scalar, Stop};
use crate::{Align, Type};

impl Interpreter<'_> {
    /// The functions that compilers call of their own accord.
    pub(super) fn call_memory_function(
        &mut self,
        name: &str,
        ty: Type,
        args: &[Scalar],
    ) -> Result<Option<Datum>, Stop> {
        let unaligned = AlignedPointer::unaligned;
        Ok(Some(Datum::from(match (name, args) {
            ("memcpy", [to, from, size]) => {
                self.copy_bytes(to, from, self.length(size)?)?;
                to.clone()
            }
            ("memmove", [to, from, size]) => {
                self.memmove(unaligned(to), unaligned(from), self.length(size)?)?;
                to.clone()
            }
            ("memset", [to, value, size]) => {
                self.memset(unaligned(to), value, self.length(size)?)?;
                to.clone()
            }
            ("__memcpy_chk" | "__memmove_chk" | "__memset_chk", [_, _, size, limit]) => {
                if self.length(size)? > self.length(limit)? {
                    return Err(Stop::Exited);
                }
                let unchecked = name.trim_start_matches('_').trim_end_matches("_chk");
                return self.call_memory_function(unchecked, ty, &args[..3]);
            }
            ("strlen", [text]) if is_word(ty) => {
                self.number(ty, self.read_string(text)?.len() as i64)
            }
            ("memcmp" | "bcmp", [a, b, size]) if is_word(ty) => {
                let size = self.length(size)?;
                let order = self.read_array(a, size)?.cmp(&self.read_array(b, size)?);
                self.with_any_magnitude(self.number(ty, order as i64))
            }
            _ => return Ok(None),
        })))
    }

    pub(super) fn call_string(
        &mut self,
        name: &str,
        args: &[Scalar],
    ) -> Result<Option<Returned>, Stop> {
        // The `n` of `strncmp` and its like.
        let limit = |index: usize| match args.get(index) {
            Some(limit) => self.length(limit),
            None => Ok(u64::MAX),
        };
        Ok(Some(match (name, args) {
            ("strcmp", [a, b]) | ("strncmp", [a, b, _]) => {
                let limit = limit(2)?;
                let order = self.read_prefix(a, limit)?.cmp(&self.read_prefix(b, limit)?);
                Returned::Number(order as i64)
            }
            ("strnlen", [text, _]) => {
                Returned::Number(self.read_prefix(text, limit(1)?)?.len() as i64)
            }
            ("strcpy", [to, from]) => {
                self.write_string(to, &self.read_string(from)?)?;
                Returned::Pointer(to.clone())
            }
            ("strncpy", [to, from, size]) => {
                let size = self.length(size)?;
                let text = self.read_prefix(from, size)?;
                self.memset(AlignedPointer::unaligned(to), &self.number(Type::I32, 0), size)?;
                self.write_array(to, &text)?;
                Returned::Pointer(to.clone())
            }
            ("strcat", [to, from]) | ("strncat", [to, from, _]) => {
                let end = advanced(to, self.read_string(to)?.len() as u64);
                let text = self.read_prefix(from, limit(2)?)?;
                self.write_string(&end, &text)?;
                Returned::Pointer(to.clone())
            }
            ("strdup", [text]) | ("strndup", [text, _]) => {
                let text = self.read_prefix(text, limit(1)?)?;
                Returned::Pointer(self.new_string(&text)?)
            }
            ("strchr" | "strrchr", [text, wanted]) => {
                // The terminator can be found too.
                let mut bytes = self.read_string(text)?;
                bytes.push(0);
                let search = if name == "strchr" { memchr::memchr } else { memchr::memrchr };
                pointer_or_null(text, search(self.integer(wanted)? as u8, &bytes))
            }
            ("memchr", [text, wanted, size]) => {
                self.memchr(text, self.integer(wanted)? as u8, self.length(size)?)?
            }
            ("strstr", [text, wanted]) => {
                let haystack = self.read_string(text)?;
                pointer_or_null(text, memchr::memmem::find(&haystack, &self.read_string(wanted)?))
            }
            ("strspn" | "strcspn", [text, set]) => {
                let set = self.read_string(set)?;
                let counts_members = name == "strspn";
                let bytes = self.read_string(text)?;
                let span = bytes.iter().take_while(|byte| set.contains(byte) == counts_members);
                Returned::Number(span.count() as i64)
            }
            _ => return Ok(None),
        }))
    }

    /// It reads nothing beyond the first match.
    fn memchr(&self, text: &Scalar, wanted: u8, size: u64) -> Result<Returned, Stop> {
        for index in 0..size {
            if self.byte_at(text, index)? == wanted {
                return Ok(Returned::Pointer(advanced(text, index)));
            }
        }
        Ok(Returned::NULL)
    }

    /// A byte that decides what the library does.
    fn byte_at(&self, text: &Scalar, index: u64) -> Result<u8, Stop> {
        let byte = self.read_bytes(text, index + 1, Align::ONE)?[index as usize];
        if byte.certain() != u8::MAX && !self.options.follow_choices {
            return Err(Stop::Choice);
        }
        Ok(byte.value)
    }

    pub(super) fn read_array(&self, start: &Scalar, size: u64) -> Result<Vec<u8>, Stop> {
        (0..size).map(|index| self.byte_at(start, index)).collect()
    }

    /// The bytes before the terminator.
    pub(super) fn read_string(&self, text: &Scalar) -> Result<Vec<u8>, Stop> {
        self.read_prefix(text, u64::MAX)
    }

    /// The bytes before the terminator, or the first `limit` of them.
    pub(super) fn read_prefix(&self, text: &Scalar, limit: u64) -> Result<Vec<u8>, Stop> {
        let mut bytes = Vec::new();
        for index in 0..limit {
            match self.byte_at(text, index)? {
                0 => break,
                byte => bytes.push(byte),
            }
        }
        Ok(bytes)
    }

    fn write_array(&mut self, to: &Scalar, values: &[u8]) -> Result<(), Stop> {
        if values.is_empty() {
            return Ok(());
        }
        let bytes = self.write_bytes(to, values.len() as u64, Align::ONE)?;
        for (byte, &value) in bytes.iter_mut().zip(values) {
            *byte = Byte::new(value);
        }
        Ok(())
    }

    /// Writes `text` and a terminator.
    pub(super) fn write_string(&mut self, to: &Scalar, text: &[u8]) -> Result<(), Stop> {
        self.write_array(to, &[text, &[0]].concat())
    }

    /// A terminated copy on the heap.
    pub(in crate::interpret) fn new_string(&mut self, text: &[u8]) -> Result<Scalar, Stop> {
        let copy = self.calloc(Type::PTR, text.len() as u64 + 1)?;
        self.write_array(&copy, text)?;
        Ok(copy)
    }

    pub(super) fn copy_bytes(&mut self, to: &Scalar, from: &Scalar, size: u64) -> Result<(), Stop> {
        self.memcpy(AlignedPointer::unaligned(to), AlignedPointer::unaligned(from), size)
    }
}

fn pointer_or_null(text: &Scalar, index: Option<usize>) -> Returned {
    match index {
        Some(index) => Returned::Pointer(advanced(text, index as u64)),
        None => Returned::NULL,
    }
}
