//! `<math.h>` on the host's `f64`, and `rand`.

use rustc_apfloat::Float;

use super::super::State;
use super::super::fast_math::is_small;
use super::{Datum, Interpreter, Scalar, Stop};
use crate::fold::float::widen;
use crate::{ApInt, Type};

fn compute(name: &str, args: &[f64]) -> Option<f64> {
    Some(match (name, args) {
        ("sqrt", [x]) => x.sqrt(),
        ("cbrt", [x]) => x.cbrt(),
        ("fabs", [x]) => x.abs(),
        ("floor", [x]) => x.floor(),
        ("ceil", [x]) => x.ceil(),
        ("round", [x]) => x.round(),
        ("trunc", [x]) => x.trunc(),
        ("sin", [x]) => x.sin(),
        ("cos", [x]) => x.cos(),
        ("tan", [x]) => x.tan(),
        ("asin", [x]) => x.asin(),
        ("acos", [x]) => x.acos(),
        ("atan", [x]) => x.atan(),
        ("sinh", [x]) => x.sinh(),
        ("cosh", [x]) => x.cosh(),
        ("tanh", [x]) => x.tanh(),
        ("exp", [x]) => x.exp(),
        ("exp2", [x]) => x.exp2(),
        ("log", [x]) => x.ln(),
        ("log2", [x]) => x.log2(),
        ("log10", [x]) => x.log10(),
        ("pow", &[x, y]) => x.powf(y),
        ("atan2", &[y, x]) => y.atan2(x),
        ("hypot", &[x, y]) => x.hypot(y),
        ("fmod", &[x, y]) => x % y,
        ("fmin", &[x, y]) => x.min(y),
        ("fmax", &[x, y]) => x.max(y),
        _ => return None,
    })
}

impl Interpreter<'_> {
    /// The result of `sqrt`, `fmod` or `pow`, as far as every C library gives the same; `None` for
    /// any other function.
    pub(super) fn call_portable_math(
        &self,
        name: &str,
        ty: Type,
        args: &[Datum],
    ) -> Result<Option<Datum>, Stop> {
        let stem = name.strip_suffix('f').unwrap_or(name);
        if !matches!(stem, "sqrt" | "fmod" | "pow") {
            return Ok(None);
        }
        let Some(Datum::Scalar(result)) = self.call_math(name, ty, args)? else { return Ok(None) };
        let Some(value) = widen(ty, &result.bits) else { return Ok(None) };
        // Only a power that needs no rounding is the same everywhere.
        let is_whole_power = args.iter().all(|arg| is_small(ty, &arg.scalar().bits))
            && value.is_finite_non_zero()
            && (0..f32::MANTISSA_DIGITS as i32).contains(&value.ilogb());
        Ok(Some(Datum::from(if value.is_nan() {
            Scalar::uncertain(result.bits, State::AnyNan)
        } else if stem != "pow" || is_whole_power || args[0].scalar().bits.is_zero() {
            result
        } else {
            result.blurred(false)
        })))
    }

    /// The result of a function or intrinsic on `float` or `double`; `None` for any other.
    pub(in super::super) fn call_math(
        &self,
        name: &str,
        ty: Type,
        args: &[Datum],
    ) -> Result<Option<Datum>, Stop> {
        let width = self.cx.layout().bits(ty) as u32;
        let has_type = |arg: &Datum| arg.as_scalar().is_some_and(|arg| arg.bits.bits() == width);
        if ty != Type::F32 && ty != Type::F64 || !args.iter().all(has_type) {
            return Ok(None);
        }
        let decode = |bits| {
            if ty == Type::F32 {
                f32::from_bits(bits as u32).into()
            } else {
                f64::from_bits(bits as u64)
            }
        };
        let encode = |value: f64| {
            if ty == Type::F32 { (value as f32).to_bits().into() } else { value.to_bits() }
        };
        let args =
            args.iter().map(|arg| self.integer(arg).map(decode)).collect::<Result<Vec<_>, _>>()?;
        let result = compute(name.strip_suffix('f').unwrap_or(name), &args);
        Ok(result.map(|result| Scalar::new(ApInt::new(width, encode(result).into())).into()))
    }
}

/// The sequence of glibc's `rand`, so that a program prints the same here as natively: each word is
/// the sum of those 31 and 3 before it.
pub(super) struct Random(std::collections::VecDeque<u32>);

impl Random {
    pub fn new(seed: u32) -> Self {
        let step = |&word: &i64| Some((16807 * word).rem_euclid(i32::MAX.into()));
        let words = std::iter::successors(Some((seed.max(1) as i32).into()), step);
        let mut random = Self(words.take(31).map(|word| word as u32).collect());
        random.0.rotate_left(3);
        (0..310).for_each(|_| _ = random.next());
        random
    }

    pub fn next(&mut self) -> i64 {
        self.0.rotate_left(1);
        self.0[30] = self.0[30].wrapping_add(self.0[27]);
        (self.0[30] >> 1).into()
    }
}
