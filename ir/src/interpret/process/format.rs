//! The formats of `printf`, apart from `%a`, `%n`, wide characters and numbered arguments.

use super::{Datum, Interpreter, Stop};
use crate::{CastOp, Flags, FloatKind, Op, Type};

/// The widest field, and the most digits.
const MAX_WIDTH: u64 = u16::MAX as u64 - 8;

/// One `%` and what follows it.
#[derive(Default)]
struct Conversion {
    flags: Vec<u8>,
    width: usize,
    precision: Option<usize>,
    length: Vec<u8>,
    letter: u8,
}

impl Interpreter<'_> {
    /// What `printf` makes of a format and the arguments in a `va_list`.
    pub(super) fn format(&mut self, format: &Datum, list: &Datum) -> Result<Vec<u8>, Stop> {
        let (format, mut out) = (self.string(format, u64::MAX)?, Vec::new());
        let mut rest = &format[..];
        while let Some(&byte) = rest.split_off_first() {
            if byte == b'%' {
                let conversion = self.parse_conversion(&mut rest, list)?;
                out.extend(self.convert(&conversion, list)?);
            } else {
                out.push(byte);
            }
        }
        Ok(out)
    }

    fn parse_conversion(&mut self, rest: &mut &[u8], list: &Datum) -> Result<Conversion, Stop> {
        let mut conversion =
            Conversion { flags: take_all(rest, b"-+ #0'").into(), ..Conversion::default() };
        let width = self.parse_count(rest, list)?;
        conversion.width = width.unsigned_abs() as usize;
        conversion.flags.extend((width < 0).then_some(b'-'));
        if !take_all(rest, b".").is_empty() {
            conversion.precision = self.parse_count(rest, list)?.try_into().ok();
        }
        conversion.length = take_all(rest, b"hlLzjtq").into();
        conversion.letter = rest.split_off_first().copied().unwrap_or(0);
        let digits = conversion.precision.filter(|_| conversion.letter != b's').unwrap_or(0);
        let is_modest = conversion.width.max(digits) as u64 <= MAX_WIDTH;
        is_modest.then_some(conversion).ok_or(Stop::Unsupported("a field this wide in a format"))
    }

    /// A width or precision: digits, or `*` for the next argument.
    fn parse_count(&mut self, rest: &mut &[u8], list: &Datum) -> Result<i64, Stop> {
        if !take_all(rest, b"*").is_empty() {
            let count = self.next_argument(list, Type::I32)?;
            return self.integer(&count);
        }
        let add =
            |sum: i64, digit: &u8| sum.saturating_mul(10).saturating_add((digit - b'0').into());
        Ok(take_all(rest, b"0123456789").iter().fold(0, add))
    }

    fn convert(&mut self, conversion: &Conversion, list: &Datum) -> Result<Vec<u8>, Stop> {
        let ty = match (conversion.letter, &conversion.length[..]) {
            (b'%', []) => return Ok(b"%".into()),
            (b's' | b'p', []) => Type::PTR,
            (b'c', []) | (b'd' | b'i' | b'u' | b'o' | b'x' | b'X', [] | [b'h', ..]) => Type::I32,
            (b'd' | b'i' | b'u' | b'o' | b'x' | b'X', _) => Type::I64,
            (b'f' | b'F' | b'e' | b'E' | b'g' | b'G', b"L") => Type::float(FloatKind::X86Fp80),
            (b'f' | b'F' | b'e' | b'E' | b'g' | b'G', _) => Type::F64,
            _ => return Err(Stop::Unsupported("this conversion in a format")),
        };
        let mut arg = self.next_argument(list, ty)?;
        if ty.is_float() && ty != Type::F64 {
            arg = self.compute(Op::Cast(CastOp::FpTrunc), Type::F64, ty, Flags::NONE, &[arg])?;
        }
        if conversion.letter == b's' {
            let limit = conversion.precision.map_or(u64::MAX, |most| most as u64);
            return Ok(conversion.pad("", &self.string(&arg, limit)?, false));
        }
        let bits = self.integer(&arg)?;
        Ok(match conversion.letter {
            b'c' => conversion.pad("", &[bits as u8], false),
            b'p' if bits == 0 => conversion.pad("", b"(nil)", false),
            b'p' => conversion.pad("0x", format!("{bits:x}").as_bytes(), false),
            _ if ty.is_float() => conversion.float(f64::from_bits(bits as u64)),
            _ => conversion.integer(bits),
        })
    }
}

/// Takes the bytes that are in `set` off the front.
fn take_all<'a>(rest: &mut &'a [u8], set: &[u8]) -> &'a [u8] {
    let count = rest.iter().take_while(|byte| set.contains(byte)).count();
    rest.split_off(..count).unwrap_or_default()
}

impl Conversion {
    fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        let signs = [(is_negative, "-"), (self.has(b'+'), "+"), (self.has(b' '), " ")];
        signs.into_iter().find(|sign| sign.0).map_or("", |sign| sign.1)
    }

    /// Fills the field. If zeros are asked for and `allows_zeros`, they go after the prefix.
    fn pad(&self, prefix: &str, body: &[u8], allows_zeros: bool) -> Vec<u8> {
        let fill = |byte| vec![byte; self.width.saturating_sub(prefix.len() + body.len())];
        let prefix = prefix.as_bytes();
        match () {
            () if self.has(b'-') => [prefix, body, &fill(b' ')].concat(),
            () if self.has(b'0') && allows_zeros => [prefix, &fill(b'0'), body].concat(),
            () => [&fill(b' '), prefix, body].concat(),
        }
    }

    fn integer(&self, bits: i64) -> Vec<u8> {
        let unused = match &self.length[..] {
            b"hh" => 56,
            b"h" => 48,
            b"" => 32,
            _ => 0,
        };
        let (signed, unsigned) = (bits << unused >> unused, (bits as u64) << unused >> unused);
        let marked = |prefix| if self.has(b'#') && unsigned != 0 { prefix } else { "" };
        let (prefix, digits) = match self.letter {
            b'u' => ("", unsigned.to_string()),
            b'o' => ("", format!("{}{unsigned:o}", marked("0"))),
            b'x' => (marked("0x"), format!("{unsigned:x}")),
            b'X' => (marked("0X"), format!("{unsigned:X}")),
            _ => (self.sign(signed < 0), signed.unsigned_abs().to_string()),
        };
        let least = self.precision.unwrap_or(1);
        let digits =
            if unsigned == 0 && !(self.letter == b'o' && self.has(b'#')) { "" } else { &digits };
        self.pad(prefix, format!("{digits:0>least$}").as_bytes(), self.precision.is_none())
    }

    fn float(&self, value: f64) -> Vec<u8> {
        let (magnitude, precision) = (value.abs(), self.precision.unwrap_or(6));
        let fixed = |decimals: usize| (format!("{magnitude:.decimals$}"), None);
        let scientific = |decimals: usize| {
            let text = format!("{magnitude:.decimals$e}");
            text.split_once('e')
                .map_or((text.clone(), None), |(digits, power)| (digits.into(), power.parse().ok()))
        };
        let letter = self.letter.to_ascii_lowercase();
        let (mut text, exponent): (String, Option<i64>) = match letter {
            b'f' => fixed(precision),
            b'e' => scientific(precision),
            _ => match (scientific(precision.max(1) - 1), precision.max(1) as i64) {
                ((_, Some(power)), digits) if (-4..digits).contains(&power) => {
                    fixed((digits - 1 - power) as usize)
                }
                (written, _) => written,
            },
        };
        if letter == b'g' && !self.has(b'#') && text.contains('.') {
            text = text.trim_end_matches('0').trim_end_matches('.').into();
        } else if self.has(b'#') && value.is_finite() && !text.contains('.') {
            text.push('.');
        }
        text.extend(exponent.map(|power| format!("e{power:+03}")));
        let text = if letter == self.letter { text.to_lowercase() } else { text.to_uppercase() };
        self.pad(self.sign(value.is_sign_negative()), text.as_bytes(), value.is_finite())
    }
}
