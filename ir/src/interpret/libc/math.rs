//! `<math.h>`, computed in the host's `f64`.

use rustc_apfloat::Float;

use crate::fold::float::widen;
use crate::interpret::fast_math::is_small;
use crate::interpret::{Datum, Interpreter, Scalar, State, Stop};
use crate::{ApInt, Type};

impl Interpreter<'_> {
    /// The result of `sqrt`, `fmod` or `pow`, as far as every C library gives the same; `None` for
    /// any other function.
    pub(super) fn call_portable_math(
        &self,
        name: &str,
        ty: Type,
        args: &[Datum],
    ) -> Result<Option<Datum>, Stop> {
        let stem = without_float_suffix(name);
        if !matches!(stem, "sqrt" | "fmod" | "pow") {
            return Ok(None);
        }
        let Some(Datum::Scalar(result)) = self.call_math(name, ty, args)? else { return Ok(None) };
        let Some(value) = widen(ty, &result.bits) else { return Ok(None) };
        if value.is_nan() {
            return Ok(Some(Scalar::uncertain(result.bits, State::AnyNan).into()));
        }
        // Only a power that needs no rounding is the same everywhere.
        let is_whole_power = args.iter().all(|arg| is_small(ty, &arg.scalar().bits))
            && value.is_finite_non_zero()
            && (0..f32::MANTISSA_DIGITS as i32).contains(&value.ilogb());
        let is_portable = stem != "pow" || is_whole_power || args[0].scalar().bits.is_zero();
        Ok(Some(if is_portable { result.into() } else { result.with_all_bits_chosen().into() }))
    }

    /// The result of a function or intrinsic on `float` or `double`; `None` for any other.
    pub(in crate::interpret) fn call_math(
        &self,
        name: &str,
        ty: Type,
        args: &[Datum],
    ) -> Result<Option<Datum>, Stop> {
        let width = self.width_of(ty);
        let has_type = |arg: &Datum| arg.as_scalar().is_some_and(|arg| arg.width() == width);
        if ty != Type::F32 && ty != Type::F64 || !args.iter().all(has_type) {
            return Ok(None);
        }
        let mut operands = Vec::new();
        for arg in args {
            let bits = self.integer(arg.scalar())?;
            operands.push(if ty == Type::F32 {
                f32::from_bits(bits as u32).into()
            } else {
                f64::from_bits(bits as u64)
            });
        }
        let Some(result) = compute(without_float_suffix(name), &operands) else { return Ok(None) };
        let bits =
            if ty == Type::F32 { (result as f32).to_bits().into() } else { result.to_bits() };
        Ok(Some(Scalar::new(ApInt::new(width, bits.into())).into()))
    }
}

fn without_float_suffix(name: &str) -> &str {
    name.strip_suffix('f').unwrap_or(name)
}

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
