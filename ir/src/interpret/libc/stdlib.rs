//! `<stdlib.h>`, `new` and `delete`, and what `assert` and `errno` expand to.

use std::collections::VecDeque;

use super::ctype::is_space;
use super::{Returned, Stream, is_word};
use crate::interpret::access::AccessStart;
use crate::interpret::address::advanced;
use crate::interpret::memory::ObjectKind;
use crate::interpret::process::ExitHandler;
use crate::interpret::{Byte, Datum, Interpreter, Scalar, Stop};
use crate::{Align, GlobalId, ModRef, Type};

/// That of `max_align_t`.
const HEAP_ALIGN: Align = Align::from_log2(4);
/// Ten digits and 26 letters.
const MAX_BASE: i64 = 36;

impl Interpreter<'_> {
    pub(super) fn call_allocator(
        &mut self,
        name: &str,
        ty: Type,
        args: &[Scalar],
    ) -> Result<Option<Datum>, Stop> {
        Ok(Some(match (name, args) {
            ("malloc" | "_Znwm" | "_Znam", [size]) if is_word(ty) => {
                self.malloc(ty, self.length(size)?)?.into()
            }
            ("calloc", [count, size]) if is_word(ty) => {
                let size = self.length(count)?.saturating_mul(self.length(size)?);
                self.calloc(ty, size)?.into()
            }
            ("free" | "_ZdlPv" | "_ZdaPv" | "_ZdlPvm" | "_ZdaPvm", [pointer, ..]) => {
                self.free(pointer)?;
                Datum::void()
            }
            _ => return Ok(None),
        }))
    }

    fn malloc(&mut self, ty: Type, size: u64) -> Result<Scalar, Stop> {
        let object = self.memory.allocate("", ObjectKind::Heap, size, HEAP_ALIGN)?;
        Ok(self.pointer_to(object, ty, 0))
    }

    pub(in crate::interpret) fn calloc(&mut self, ty: Type, size: u64) -> Result<Scalar, Stop> {
        let object = self.memory.allocate("", ObjectKind::Heap, size, HEAP_ALIGN)?;
        self.memory.bytes_mut(object).fill(Byte::new(0));
        Ok(self.pointer_to(object, ty, 0))
    }

    fn is_released_null(&self, pointer: &Scalar) -> Result<bool, Stop> {
        Ok(self.decide(pointer, "a release of poison or undef")?.is_zero())
    }

    fn free(&mut self, pointer: &Scalar) -> Result<(), Stop> {
        if self.is_released_null(pointer)? {
            return Ok(());
        }
        let AccessStart { object, offset } =
            self.check_access(pointer, 0, Align::ONE, ModRef::WRITE)?;
        if offset != 0 || self.memory.get(object).kind != ObjectKind::Heap {
            return Err(Stop::Undefined("a release of memory that was not allocated"));
        }
        self.memory.free(object);
        Ok(())
    }

    /// It always moves, so that any use of the old pointer shows.
    fn realloc(&mut self, old: &Scalar, size: u64) -> Result<Scalar, Stop> {
        let new = self.malloc(Type::PTR, size)?;
        if !self.is_released_null(old)? {
            let object = self.check_access(old, 0, Align::ONE, ModRef::READ)?.object;
            self.copy_bytes(&new, old, self.memory.get(object).size.min(size))?;
            self.free(old)?;
        }
        Ok(new)
    }

    pub(super) fn call_stdlib(
        &mut self,
        name: &str,
        args: &[Scalar],
    ) -> Result<Option<Returned>, Stop> {
        Ok(Some(match (name, args) {
            ("exit" | "_exit" | "_Exit", [status]) => {
                let status = self.integer(status)? as i32;
                if name == "exit" {
                    self.run_exit_handlers()?;
                }
                self.process().status = Some(status);
                return Err(Stop::Exited);
            }
            ("abort", []) => return Err(Stop::Exited),
            ("__assert_fail", [condition, ..]) => {
                let condition = self.read_string(condition)?;
                let message = [b"Assertion `", &condition[..], b"' failed.\n"].concat();
                self.write_stream(Stream::Stderr, &message, 0);
                return Err(Stop::Exited);
            }
            ("atexit", [handler]) | ("__cxa_atexit", [handler, _, _]) => {
                let function = self.callee(handler)?;
                let argument = args.get(1).cloned();
                self.process().exit_handlers.push(ExitHandler { function, argument });
                Returned::Number(0)
            }
            ("realloc", [old, size]) => Returned::Pointer(self.realloc(old, self.length(size)?)?),
            ("qsort", [items, count, size, compare]) => {
                self.qsort(items, self.length(count)?, self.length(size)?, compare)?;
                Returned::NOTHING
            }
            ("abs" | "labs" | "llabs", [value]) => {
                Returned::Number(self.integer(value)?.wrapping_abs())
            }
            ("atoi" | "atol" | "atoll", [text]) => {
                Returned::Number(parse_integer(&self.read_string(text)?, 10).value as i64)
            }
            ("strtol" | "strtoll", [text, end, base]) => {
                self.strtol(text, end, base, i64::MAX.into())?
            }
            ("strtoul" | "strtoull", [text, end, base]) => {
                self.strtol(text, end, base, u64::MAX.into())?
            }
            ("rand", []) => Returned::Number(self.process().random.next().into()),
            ("srand", [seed]) => {
                self.process().random = Random::new(self.integer(seed)? as u32);
                Returned::NOTHING
            }
            ("__errno_location", []) => {
                Returned::Pointer(self.static_data("errno", &0i32.to_le_bytes()))
            }
            _ => return Ok(None),
        }))
    }

    /// The result saturates at `max`.
    fn strtol(
        &mut self,
        text: &Scalar,
        end: &Scalar,
        base: &Scalar,
        max: i128,
    ) -> Result<Returned, Stop> {
        let bytes = self.read_string(text)?;
        let base = self.integer(base)?.clamp(0, MAX_BASE) as u32;
        let ParsedInteger { value, length } = parse_integer(&bytes, base);
        if self.integer(end)? != 0 {
            self.store_at(end, 0, Type::PTR, &advanced(text, length as u64).into())?;
        }
        Ok(Returned::Number(value.clamp(-max - 1, max) as i64))
    }

    /// A bottom-up merge sort of the items' offsets, which no inconsistent comparison can upset.
    /// The items then move once.
    fn qsort(
        &mut self,
        items: &Scalar,
        count: u64,
        size: u64,
        compare: &Scalar,
    ) -> Result<(), Stop> {
        if count == 0 || size == 0 {
            return Ok(());
        }
        let unsorted = self.read_bytes(items, count.saturating_mul(size), Align::ONE)?.to_vec();
        let compare = self.callee(compare)?;
        let mut offsets: Vec<u64> = (0..count).map(|index| index * size).collect();
        let mut run_length = 1;
        while run_length < offsets.len() {
            for pair in offsets.chunks_mut(2 * run_length) {
                let (left, right) = pair.split_at(run_length.min(pair.len()));
                let merged = self.merge_runs(items, left, right, compare)?;
                pair.copy_from_slice(&merged);
            }
            run_length *= 2;
        }
        let sorted = self.write_bytes(items, count * size, Align::ONE)?;
        for (item, offset) in sorted.chunks_mut(size as usize).zip(offsets) {
            item.copy_from_slice(&unsorted[offset as usize..][..size as usize]);
        }
        Ok(())
    }

    fn merge_runs(
        &mut self,
        items: &Scalar,
        mut left: &[u64],
        mut right: &[u64],
        compare: GlobalId,
    ) -> Result<Vec<u64>, Stop> {
        let mut merged = Vec::with_capacity(left.len() + right.len());
        while let (&[a, ..], &[b, ..]) = (left, right) {
            let order = match self.call_back(compare, &[advanced(items, a), advanced(items, b)])? {
                Datum::Scalar(order) => self.integer(&order)?,
                Datum::Members(_) => 0,
            };
            if order <= 0 {
                merged.push(a);
                left = &left[1..];
            } else {
                merged.push(b);
                right = &right[1..];
            }
        }
        merged.extend(left);
        merged.extend(right);
        Ok(merged)
    }
}

struct ParsedInteger {
    value: i128,
    /// In bytes, with the leading space; zero if there is no number.
    length: usize,
}

/// The number at the start of a text, as `strtol` reads it.
fn parse_integer(text: &[u8], base: u32) -> ParsedInteger {
    let leading_space = text.iter().take_while(|byte| is_space(byte)).count();
    let (sign, rest) = match &text[leading_space..] {
        [b'-', rest @ ..] => (-1, rest),
        [b'+', rest @ ..] | rest => (1, rest),
    };
    let (base, digits) = match (base, rest) {
        (0 | 16, [b'0', b'x' | b'X', digit, ..]) if digit.is_ascii_hexdigit() => (16, &rest[2..]),
        (0, [b'0', ..]) => (8, rest),
        (0, _) => (10, rest),
        _ => (base.max(2), rest),
    };
    let mut magnitude = 0i128;
    let mut digit_count = 0;
    for digit in digits.iter().map_while(|&byte| char::from(byte).to_digit(base)) {
        magnitude = magnitude.saturating_mul(base.into()).saturating_add(digit.into());
        digit_count += 1;
    }
    let length = if digit_count == 0 { 0 } else { text.len() - digits.len() + digit_count };
    ParsedInteger { value: sign * magnitude, length }
}

/// The sequence of glibc's `rand`, so that a program prints the same here as natively. It is an
/// additive lagged Fibonacci generator, which a Lehmer generator seeds.
pub(in crate::interpret) struct Random {
    /// The last [`Self::LONG_LAG`] words, oldest first.
    words: VecDeque<u32>,
}

impl Random {
    /// Each word is the sum of those so many places before it.
    const LONG_LAG: usize = 31;
    const SHORT_LAG: usize = 3;
    const LEHMER_MULTIPLIER: i64 = 16807;
    /// How many words are thrown away after seeding.
    const WARM_UP: usize = 10 * Self::LONG_LAG;

    fn new(seed: u32) -> Self {
        let mut words = VecDeque::new();
        let mut word = i64::from(seed.max(1) as i32);
        for _ in 0..Self::LONG_LAG {
            words.push_back(word as u32);
            word = (Self::LEHMER_MULTIPLIER * word).rem_euclid(i32::MAX.into());
        }
        words.rotate_left(Self::SHORT_LAG);
        let mut random = Self { words };
        for _ in 0..Self::WARM_UP {
            random.next();
        }
        random
    }

    fn next(&mut self) -> u32 {
        let word = self.words[0].wrapping_add(self.words[Self::LONG_LAG - Self::SHORT_LAG]);
        self.words.pop_front();
        self.words.push_back(word);
        word >> 1
    }
}

impl Default for Random {
    /// A program starts as if it had called `srand(1)`.
    fn default() -> Self {
        Self::new(1)
    }
}
