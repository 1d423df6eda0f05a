//! The formats of `printf`, apart from `%a`, `%n`, wide characters and numbered arguments.

use crate::interpret::{Interpreter, Scalar, Stop};
use crate::{CastOp, Flags, FloatKind, Op, Type};

/// The widest field, and the most digits. Rust's formatting takes at most `u16::MAX`, and `%g` adds
/// a few.
const MAX_WIDTH: usize = u16::MAX as usize - 8;
/// The digits of a float for which the format gives no precision.
const DEFAULT_PRECISION: usize = 6;
/// Below ten to this power, `%g` writes an exponent.
const MIN_FIXED_EXPONENT: i64 = -4;

/// `%[flags][width][.precision][length]letter`
#[derive(Default)]
struct ConversionSpec {
    flags: Vec<u8>,
    width: usize,
    precision: Option<usize>,
    length: Vec<u8>,
    letter: u8,
}

/// Whether the `0` flag applies.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ZeroPadding {
    Allowed,
    Ignored,
}

impl Interpreter<'_> {
    /// What `printf` makes of a format and the arguments in a `va_list`.
    pub(super) fn format(&mut self, format: &Scalar, list: &Scalar) -> Result<Vec<u8>, Stop> {
        let format = self.read_string(format)?;
        let mut rest = &format[..];
        let mut out = Vec::new();
        while let Some(&byte) = rest.split_off_first() {
            if byte == b'%' {
                let spec = self.parse_spec(&mut rest, list)?;
                out.extend(self.convert(&spec, list)?);
            } else {
                out.push(byte);
            }
        }
        Ok(out)
    }

    fn parse_spec(&mut self, rest: &mut &[u8], list: &Scalar) -> Result<ConversionSpec, Stop> {
        let mut spec =
            ConversionSpec { flags: take_all(rest, b"-+ #0'").into(), ..Default::default() };
        let width = self.parse_count(rest, list)?;
        spec.width = width.unsigned_abs() as usize;
        if width < 0 {
            spec.flags.push(b'-');
        }
        let dots = take_all(rest, b".");
        if !dots.is_empty() {
            // A negative precision counts as none.
            spec.precision = self.parse_count(rest, list)?.try_into().ok();
        }
        spec.length = take_all(rest, b"hlLzjtq").into();
        spec.letter = rest.split_off_first().copied().unwrap_or(0);
        let digits = if spec.letter == b's' { 0 } else { spec.precision.unwrap_or(0) };
        if spec.width.max(digits) > MAX_WIDTH {
            return Err(Stop::Unsupported("a field this wide in a format"));
        }
        Ok(spec)
    }

    /// A width or precision: digits, or `*` for the next argument.
    fn parse_count(&mut self, rest: &mut &[u8], list: &Scalar) -> Result<i64, Stop> {
        let stars = take_all(rest, b"*");
        if !stars.is_empty() {
            let count = self.va_arg(list, Type::I32)?;
            return self.integer(&count);
        }
        let mut count = 0i64;
        for digit in take_all(rest, b"0123456789") {
            count = count.saturating_mul(10).saturating_add((digit - b'0').into());
        }
        Ok(count)
    }

    fn convert(&mut self, spec: &ConversionSpec, list: &Scalar) -> Result<Vec<u8>, Stop> {
        let ty = match (spec.letter, &spec.length[..]) {
            (b'%', []) => return Ok(b"%".into()),
            (b's' | b'p', []) => Type::PTR,
            (b'c', []) | (b'd' | b'i' | b'u' | b'o' | b'x' | b'X', [] | [b'h', ..]) => Type::I32,
            (b'd' | b'i' | b'u' | b'o' | b'x' | b'X', _) => Type::I64,
            (b'f' | b'F' | b'e' | b'E' | b'g' | b'G', b"L") => Type::float(FloatKind::X86Fp80),
            (b'f' | b'F' | b'e' | b'E' | b'g' | b'G', _) => Type::F64,
            _ => return Err(Stop::Unsupported("this conversion in a format")),
        };
        let mut arg = self.va_arg(list, ty)?;
        if ty.is_float() && ty != Type::F64 {
            let op = Op::Cast(CastOp::FpTrunc);
            arg = self.compute(op, Type::F64, ty, Flags::NONE, &[arg.into()])?.scalar().clone();
        }
        if spec.letter == b's' {
            let limit = spec.precision.map_or(u64::MAX, |most| most as u64);
            return Ok(spec.pad("", &self.read_prefix(&arg, limit)?, ZeroPadding::Ignored));
        }
        let bits = self.integer(&arg)?;
        Ok(match spec.letter {
            b'c' => spec.pad("", &[bits as u8], ZeroPadding::Ignored),
            b'p' if bits == 0 => spec.pad("", b"(nil)", ZeroPadding::Ignored),
            b'p' => spec.pad("0x", format!("{bits:x}").as_bytes(), ZeroPadding::Ignored),
            _ if ty.is_float() => spec.float(f64::from_bits(bits as u64)),
            _ => spec.integer(bits),
        })
    }
}

/// Takes the bytes that are in `set` off the front.
fn take_all<'a>(rest: &mut &'a [u8], set: &[u8]) -> &'a [u8] {
    let count = rest.iter().take_while(|byte| set.contains(byte)).count();
    rest.split_off(..count).unwrap_or_default()
}

impl ConversionSpec {
    fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    /// What stands before a number that is not negative.
    fn plus_sign(&self) -> &'static str {
        if self.has(b'+') {
            "+"
        } else if self.has(b' ') {
            " "
        } else {
            ""
        }
    }

    /// Fills the field. Zeros go after the prefix.
    fn pad(&self, prefix: &str, body: &[u8], zeros: ZeroPadding) -> Vec<u8> {
        let prefix = prefix.as_bytes();
        let fill = |byte| vec![byte; self.width.saturating_sub(prefix.len() + body.len())];
        if self.has(b'-') {
            [prefix, body, &fill(b' ')].concat()
        } else if self.has(b'0') && zeros == ZeroPadding::Allowed {
            [prefix, &fill(b'0'), body].concat()
        } else {
            [&fill(b' '), prefix, body].concat()
        }
    }

    fn integer(&self, bits: i64) -> Vec<u8> {
        let width = match &self.length[..] {
            b"hh" => i8::BITS,
            b"h" => i16::BITS,
            b"" => i32::BITS,
            _ => i64::BITS,
        };
        let unused = i64::BITS - width;
        let signed = (bits << unused) >> unused;
        let unsigned = ((bits as u64) << unused) >> unused;
        let base_prefix = |prefix| if self.has(b'#') && unsigned != 0 { prefix } else { "" };
        let (prefix, mut digits) = match self.letter {
            b'u' => ("", unsigned.to_string()),
            b'o' => ("", format!("{}{unsigned:o}", base_prefix("0"))),
            b'x' => (base_prefix("0x"), format!("{unsigned:x}")),
            b'X' => (base_prefix("0X"), format!("{unsigned:X}")),
            _ if signed < 0 => ("-", signed.unsigned_abs().to_string()),
            _ => (self.plus_sign(), signed.to_string()),
        };
        // Zero has no digits of its own, only those that the precision asks for.
        if unsigned == 0 && !(self.letter == b'o' && self.has(b'#')) {
            digits.clear();
        }
        let (min_digits, zeros) = match self.precision {
            Some(precision) => (precision, ZeroPadding::Ignored),
            None => (1, ZeroPadding::Allowed),
        };
        self.pad(prefix, format!("{digits:0>min_digits$}").as_bytes(), zeros)
    }

    fn float(&self, value: f64) -> Vec<u8> {
        let (mut text, zeros) = if value.is_finite() {
            (self.finite_magnitude(value.abs()), ZeroPadding::Allowed)
        } else if value.is_nan() {
            ("nan".into(), ZeroPadding::Ignored)
        } else {
            ("inf".into(), ZeroPadding::Ignored)
        };
        if self.letter.is_ascii_uppercase() {
            text.make_ascii_uppercase();
        }
        let sign = if value.is_sign_negative() { "-" } else { self.plus_sign() };
        self.pad(sign, text.as_bytes(), zeros)
    }

    fn finite_magnitude(&self, magnitude: f64) -> String {
        let precision = self.precision.unwrap_or(DEFAULT_PRECISION);
        let letter = self.letter.to_ascii_lowercase();
        let Decimal { mut digits, exponent } = match letter {
            b'f' => Decimal::fixed(magnitude, precision),
            b'e' => Decimal::scientific(magnitude, precision),
            _ => Decimal::general(magnitude, precision.max(1)),
        };
        let has_point = digits.contains('.');
        if self.has(b'#') && !has_point {
            digits.push('.');
        } else if letter == b'g' && !self.has(b'#') && has_point {
            digits = digits.trim_end_matches('0').trim_end_matches('.').into();
        }
        match exponent {
            Some(exponent) => format!("{digits}e{exponent:+03}"),
            None => digits,
        }
    }
}

/// A finite number without its sign.
struct Decimal {
    digits: String,
    exponent: Option<i64>,
}

impl Decimal {
    /// `%f`
    fn fixed(magnitude: f64, decimals: usize) -> Self {
        Self { digits: format!("{magnitude:.decimals$}"), exponent: None }
    }

    /// `%e`
    fn scientific(magnitude: f64, decimals: usize) -> Self {
        let text = format!("{magnitude:.decimals$e}");
        let (digits, exponent) = text.split_once('e').expect("a finite number has an exponent");
        Self { digits: digits.into(), exponent: exponent.parse().ok() }
    }

    /// `%g`, before its trailing zeros go.
    fn general(magnitude: f64, significant_digits: usize) -> Self {
        let scientific = Self::scientific(magnitude, significant_digits - 1);
        let significant_digits = significant_digits as i64;
        match scientific.exponent {
            Some(exponent) if (MIN_FIXED_EXPONENT..significant_digits).contains(&exponent) => {
                Self::fixed(magnitude, (significant_digits - 1 - exponent) as usize)
            }
            _ => scientific,
        }
    }
}
