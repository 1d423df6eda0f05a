//! `<stdio.h>`, on the three standard streams and on strings.

use super::Returned;
use crate::Signature;
use crate::interpret::{Datum, Interpreter, Scalar, Stop};

const EOF: i64 = -1;
/// What `puts` and `fputs` return on success. C asks only that it is not negative.
const PUT_SUCCEEDED: i64 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::interpret) enum Stream {
    Stdin,
    Stdout,
    Stderr,
}

impl Stream {
    pub const ALL: [Self; 3] = [Self::Stdin, Self::Stdout, Self::Stderr];

    pub fn name(self) -> &'static str {
        match self {
            Self::Stdin => "stdin",
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
        }
    }
}

/// Where a function of the `printf` family puts its text.
enum Destination<'a> {
    Stdout,
    File(&'a Scalar),
    String(&'a Scalar),
    BoundedString { to: &'a Scalar, size: &'a Scalar },
}

impl Interpreter<'_> {
    /// `fixed` are those of `args` that `signature` names.
    pub(super) fn call_printf(
        &mut self,
        name: &str,
        signature: &Signature,
        fixed: &[Scalar],
        args: &[Datum],
    ) -> Result<Option<Returned>, Stop> {
        let (destination, rest) = match (name, fixed) {
            ("printf" | "vprintf", rest) => (Destination::Stdout, rest),
            ("fprintf" | "vfprintf", [file, rest @ ..]) => (Destination::File(file), rest),
            ("sprintf" | "vsprintf", [to, rest @ ..]) => (Destination::String(to), rest),
            ("snprintf" | "vsnprintf", [to, size, rest @ ..]) => {
                (Destination::BoundedString { to, size }, rest)
            }
            _ => return Ok(None),
        };
        let takes_va_list = name.starts_with('v');
        let text = match rest {
            [format, list] if takes_va_list => self.format(format, list)?,
            [format] if !takes_va_list => {
                let list = self.build_va_list(signature, args)?;
                let text = self.format(format, &list)?;
                self.memory.free(list.origin.expect("a `va_list` is in an object"));
                text
            }
            _ => return Ok(None),
        };
        let length = text.len() as i64;
        Ok(Some(Returned::Number(match destination {
            Destination::Stdout => self.write_stream(Stream::Stdout, &text, length),
            Destination::File(file) => self.write_file(file, &text, length)?,
            Destination::String(to) => {
                self.write_string(to, &text)?;
                length
            }
            Destination::BoundedString { to, size } => {
                if let Some(room) = self.length(size)?.checked_sub(1) {
                    self.write_string(to, &text[..text.len().min(room as usize)])?;
                }
                length
            }
        })))
    }

    pub(super) fn call_stdio(
        &mut self,
        name: &str,
        args: &[Scalar],
    ) -> Result<Option<Returned>, Stop> {
        Ok(Some(Returned::Number(match (name, args) {
            ("puts", [text]) => {
                let mut line = self.read_string(text)?;
                line.push(b'\n');
                self.write_stream(Stream::Stdout, &line, PUT_SUCCEEDED)
            }
            ("fputs", [text, file]) => {
                self.write_file(file, &self.read_string(text)?, PUT_SUCCEEDED)?
            }
            ("putchar", [character]) => {
                let byte = self.integer(character)? as u8;
                self.write_stream(Stream::Stdout, &[byte], byte.into())
            }
            ("putc" | "fputc", [character, file]) => {
                let byte = self.integer(character)? as u8;
                self.write_file(file, &[byte], byte.into())?
            }
            ("fwrite", [data, size, count, file]) => {
                let size = self.length(size)?;
                let count = self.length(count)?;
                let bytes = self.read_array(data, size.saturating_mul(count))?;
                self.write_file(file, &bytes, count as i64)?
            }
            ("fflush", [_]) => match self.process().streams.output.flush() {
                Ok(()) => 0,
                Err(_) => EOF,
            },
            ("getchar", []) => self.read_stream(Stream::Stdin).map_or(EOF, i64::from),
            ("getc" | "fgetc", [file]) => self.read_file(file)?.map_or(EOF, i64::from),
            ("fgets", [to, size, file]) => return self.fgets(to, size, file).map(Some),
            _ => return Ok(None),
        })))
    }

    fn fgets(&mut self, to: &Scalar, size: &Scalar, file: &Scalar) -> Result<Returned, Stop> {
        let mut line = Vec::new();
        // One byte is left for the terminator.
        for _ in 1..self.integer(size)? {
            let Some(byte) = self.read_file(file)? else { break };
            line.push(byte);
            if byte == b'\n' {
                break;
            }
        }
        if line.is_empty() {
            return Ok(Returned::NULL);
        }
        self.write_string(to, &line)?;
        Ok(Returned::Pointer(to.clone()))
    }

    /// The `FILE` of a stream. Only its address matters.
    pub(in crate::interpret) fn file_of(&mut self, stream: Stream) -> Scalar {
        self.static_data(stream.name(), &[0])
    }

    fn stream_of(&mut self, file: &Scalar) -> Result<Stream, Stop> {
        for stream in Stream::ALL {
            if self.file_of(stream).origin == file.origin {
                return Ok(stream);
            }
        }
        Err(Stop::Undefined("the C library is given something that is no stream"))
    }

    fn write_file(&mut self, file: &Scalar, bytes: &[u8], on_success: i64) -> Result<i64, Stop> {
        let stream = self.stream_of(file)?;
        Ok(self.write_stream(stream, bytes, on_success))
    }

    /// Gives `on_success` or `EOF`.
    pub(super) fn write_stream(&mut self, stream: Stream, bytes: &[u8], on_success: i64) -> i64 {
        let streams = &mut self.process().streams;
        let outcome = match stream {
            Stream::Stdin => return EOF,
            Stream::Stdout => streams.output.write_all(bytes),
            Stream::Stderr => streams.errors.write_all(bytes),
        };
        if outcome.is_ok() { on_success } else { EOF }
    }

    fn read_file(&mut self, file: &Scalar) -> Result<Option<u8>, Stop> {
        let stream = self.stream_of(file)?;
        Ok(self.read_stream(stream))
    }

    fn read_stream(&mut self, stream: Stream) -> Option<u8> {
        if stream != Stream::Stdin {
            return None;
        }
        let streams = &mut self.process().streams;
        // A prompt must show before the program waits.
        streams.output.flush().ok()?;
        let mut byte = [0];
        streams.input.read_exact(&mut byte).ok()?;
        Some(byte[0])
    }
}
