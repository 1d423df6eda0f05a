//! `<stdio.h>` on the three standard streams, and `<stdlib.h>`.

use super::{Datum, Interpreter, STREAM_NAMES, Scalar, Stop, advanced, math};
use crate::{Align, ModRef, Signature, Type};

const END_OF_FILE: i64 = -1;

/// What a function of the library gives, before it is fitted to the type that the program declared.
pub(super) enum Returned {
    /// There is no such function.
    Unknown,
    Number(i64),
    Pointer(Datum),
}

impl From<Datum> for Returned {
    fn from(pointer: Datum) -> Self {
        Self::Pointer(pointer)
    }
}

impl Interpreter<'_> {
    /// Runs a function that needs no process, with what it leaves unspecified marked as chosen;
    /// `None` for any other.
    pub(in super::super) fn call_self_contained(
        &mut self,
        name: &str,
        signature: &Signature,
        args: &[Datum],
    ) -> Result<Option<Datum>, Stop> {
        match name {
            "strcpy" | "strncpy" | "strcat" | "strncat" | "strnlen" | "strchr" | "strrchr"
            | "memchr" | "strstr" | "strspn" | "strcspn" | "sprintf" | "snprintf" | "realloc" => {
                self.call_c_library(name, signature, args).map(Some)
            }
            "strcmp" | "strncmp" => {
                let order = self.call_c_library(name, signature, args)?;
                let has_only_sign =
                    |order: &Scalar| !order.bits.is_zero() && !self.is_only_compared_with_zero();
                Ok(Some(order.map(&mut |order| {
                    if has_only_sign(order) { order.clone().blurred(false) } else { order.clone() }
                })))
            }
            _ => self.call_portable_math(name, signature.types(self.cx).result, args),
        }
    }

    /// Runs a function that the module only declares.
    pub(in super::super) fn call_c_library(
        &mut self,
        name: &str,
        signature: &Signature,
        args: &[Datum],
    ) -> Result<Datum, Stop> {
        let name = name.strip_prefix("__isoc23_").unwrap_or(name);
        let (ty, fixed) = (signature.types(self.cx).result, signature.types(self.cx).params.len());
        let mut returned = Returned::Unknown;
        if args[..fixed].iter().all(|arg| arg.as_scalar().is_some()) {
            returned = match name.strip_suffix("printf") {
                Some(prefix) => self.print(prefix, signature, args)?,
                None => self.call_stream_function(name, &args[..fixed])?,
            };
        }
        match returned {
            Returned::Unknown => {
                self.call_math(name, ty, args)?.ok_or_else(|| Stop::Missing(name.into()))
            }
            _ if ty == Type::VOID => Ok(Datum::void()),
            Returned::Number(number) if ty.is_int() || ty.is_pointer() => {
                Ok(self.number(ty, number))
            }
            Returned::Pointer(pointer) if ty == Type::PTR => Ok(pointer),
            _ => Err(Stop::Undefined(
                "a function of the C library is declared with the wrong result",
            )),
        }
    }

    /// The function whose name is `prefix` and `printf`.
    fn print(
        &mut self,
        prefix: &str,
        signature: &Signature,
        args: &[Datum],
    ) -> Result<Returned, Stop> {
        let fixed = signature.types(self.cx).params.len();
        let (kind, before, text) = match (prefix.strip_prefix('v'), &args[..fixed]) {
            (Some(kind), [before @ .., format, list]) => (kind, before, self.format(format, list)?),
            (None, [before @ .., format]) if ["", "f", "s", "sn"].contains(&prefix) => {
                let list = self.gather_arguments(signature, args)?;
                let text = self.format(format, &list)?;
                list.scalar().origin.into_iter().for_each(|object| self.memory.free(object));
                (prefix, before, text)
            }
            _ => return Ok(Returned::Unknown),
        };
        match (kind, before) {
            ("", []) => return self.send(None, &text, text.len()),
            ("f", [stream]) => return self.send(Some(stream), &text, text.len()),
            ("s", [to]) => self.write_string(to, &text)?,
            ("sn", [to, size]) => {
                if let Some(room) = self.length(size)?.checked_sub(1) {
                    self.write_string(to, &text[..text.len().min(room as usize)])?;
                }
            }
            _ => return Ok(Returned::Unknown),
        }
        Ok(Returned::Number(text.len() as i64))
    }

    fn call_stream_function(&mut self, name: &str, args: &[Datum]) -> Result<Returned, Stop> {
        match (name, args) {
            ("puts", [text]) => {
                self.send(None, &[&self.string(text, u64::MAX)?, &b"\n"[..]].concat(), 1)
            }
            ("fputs", [text, stream]) => self.send(Some(stream), &self.string(text, u64::MAX)?, 1),
            ("putchar", [character]) | ("putc" | "fputc", [character, _]) => {
                let byte = self.integer(character)? as u8;
                self.send(args.get(1), &[byte], byte.into())
            }
            ("fwrite", [data, size, count, stream]) => {
                let (size, count) = (self.length(size)?, self.length(count)?);
                let bytes =
                    (0..size.saturating_mul(count)).map(|at| self.byte_at(data.scalar(), at));
                self.send(Some(stream), &bytes.collect::<Result<Vec<_>, _>>()?, count as usize)
            }
            ("fflush", [_]) => Ok(Returned::Number(
                self.process().streams.output.flush().map_or(END_OF_FILE, |()| 0),
            )),
            ("getchar", []) | ("getc" | "fgetc", [_]) => {
                Ok(Returned::Number(self.receive(args.first())?.map_or(END_OF_FILE, i64::from)))
            }
            ("fgets", [to, size, stream]) => {
                let (room, mut line) = (self.integer(size)? - 1, Vec::new());
                while (line.len() as i64) < room
                    && line.last() != Some(&b'\n')
                    && let Some(byte) = self.receive(Some(stream))?
                {
                    line.push(byte);
                }
                if line.is_empty() {
                    Ok(Returned::Number(0))
                } else {
                    self.write_string(to, &line).map(|()| to.clone().into())
                }
            }
            _ => self.call_utility(name, args),
        }
    }

    fn call_utility(&mut self, name: &str, args: &[Datum]) -> Result<Returned, Stop> {
        match (name, args) {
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
                let message =
                    [b"Assertion `", &self.string(condition, u64::MAX)?[..], b"' failed.\n"]
                        .concat();
                let errors = self.stream("stderr");
                return self.send(Some(&errors), &message, 0).and(Err(Stop::Exited));
            }
            ("atexit", [handler]) | ("__cxa_atexit", [handler, _, _]) => {
                let handler = (self.callee(handler)?, args.get(1).cloned());
                self.process().exit_handlers.push(handler);
            }
            ("realloc", [old, size]) => {
                return self.reallocate(old, self.length(size)?).map(Returned::from);
            }
            ("qsort", [items, count, size, order]) => {
                self.sort(items, self.length(count)?, self.length(size)?, order)?
            }
            ("abs" | "labs" | "llabs", [value]) => {
                return Ok(Returned::Number(self.integer(value)?.wrapping_abs()));
            }
            ("rand", []) => return Ok(Returned::Number(self.process().random.next())),
            ("srand", [seed]) => {
                self.process().random = math::Random::new(self.integer(seed)? as u32)
            }
            ("__errno_location", []) => {
                return Ok(self.buffer("errno", &[0; 4], Type::PTR, 0).into());
            }
            _ => return self.call_string_function(name, args),
        }
        Ok(Returned::Number(0))
    }

    /// The name of the standard stream that a `FILE` is.
    fn stream_name(&mut self, stream: &Datum) -> Result<&'static str, Stop> {
        let name = STREAM_NAMES
            .into_iter()
            .find(|name| self.stream(name).scalar().origin == stream.scalar().origin);
        name.ok_or(Stop::Undefined("the C library is given something that is no stream"))
    }

    /// Writes to a stream, or to `stdout`. The function then returns `success`, or `EOF`.
    fn send(
        &mut self,
        stream: Option<&Datum>,
        bytes: &[u8],
        success: usize,
    ) -> Result<Returned, Stop> {
        let name = stream.map_or(Ok("stdout"), |stream| self.stream_name(stream))?;
        let streams = &mut self.process().streams;
        let is_written = match name {
            "stdout" => streams.output.write_all(bytes).is_ok(),
            name => name == "stderr" && streams.errors.write_all(bytes).is_ok(),
        };
        Ok(Returned::Number(if is_written { success as i64 } else { END_OF_FILE }))
    }

    /// The next byte of a stream, or of `stdin`.
    fn receive(&mut self, stream: Option<&Datum>) -> Result<Option<u8>, Stop> {
        let (name, mut byte) =
            (stream.map_or(Ok("stdin"), |stream| self.stream_name(stream))?, [0]);
        let streams = &mut self.process().streams;
        let is_read = name == "stdin"
            && streams.output.flush().and(streams.input.read_exact(&mut byte)).is_ok();
        Ok(is_read.then_some(byte[0]))
    }

    fn reallocate(&mut self, old: &Datum, size: u64) -> Result<Datum, Stop> {
        let new = self.allocate_heap(Type::PTR, size, None)?;
        if !self.decide(old.scalar(), "a release of poison or undef")?.is_zero() {
            let (object, _) = self.locate(old.scalar(), 0, Align::ONE, ModRef::READ)?;
            self.copy_bytes(&new, old, self.memory.get(object).size.min(size))?;
            self.free_heap(old.scalar())?;
        }
        Ok(new)
    }

    /// A merge sort of the items' numbers, which no inconsistent comparison can upset. The items
    /// then move once.
    fn sort(&mut self, items: &Datum, count: u64, size: u64, order: &Datum) -> Result<(), Stop> {
        if count == 0 || size == 0 {
            return Ok(());
        }
        let before =
            self.read_bytes(items.scalar(), count.saturating_mul(size), Align::ONE)?.to_vec();
        let (order, mut sorted) = (self.callee(order)?, Vec::from_iter(0..count));
        for width in std::iter::successors(Some(1), |width| Some(2 * width))
            .take_while(|&width| width < count as usize)
        {
            for run in sorted.chunks_mut(2 * width).filter(|run| run.len() > width) {
                let halves = run.to_vec();
                let (mut left, mut right) = halves.split_at(width);
                for slot in run {
                    let takes_left = match (left, right) {
                        ([a, ..], [b, ..]) => {
                            let sign = self.call_back(
                                order,
                                [a, b].map(|at| advanced(items, at * size)).into(),
                            )?;
                            sign.as_scalar().is_none() || self.integer(&sign)? <= 0
                        }
                        _ => right.is_empty(),
                    };
                    *slot = *if takes_left { &mut left } else { &mut right }
                        .split_off_first()
                        .expect("one is left");
                }
            }
        }
        let after =
            self.write_bytes(items.scalar(), count * size, Align::ONE)?.chunks_mut(size as usize);
        after.zip(sorted).for_each(|(to, from)| {
            to.copy_from_slice(&before[(from * size) as usize..][..to.len()])
        });
        Ok(())
    }
}
