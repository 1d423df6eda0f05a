//! What attributes and metadata say of one argument, result or loaded value.
//!
//! A value that violates `nonnull`, `align` or `range` becomes poison. To violate `noundef` or
//! `dereferenceable` is undefined.

use super::{Datum, Interpreter, Scalar, State, Stop};
use crate::{
    Align, ApInt, Attr, Attributes, Constant, Context, Function, KnownMd, TypeAttr, Value,
};

pub(super) struct ValueAttrs {
    no_undef: bool,
    non_null: bool,
    align: Option<Align>,
    dereferenceable: u64,
    /// Half-open, wrapping ranges, of which the value is in one.
    ranges: Vec<(Constant, Constant)>,
}

impl ValueAttrs {
    pub fn new(attrs: &Attributes) -> Self {
        // With `byval`, `align` describes the copy.
        let is_copied = attrs.type_of(TypeAttr::ByVal).is_some();
        Self {
            no_undef: attrs.has(Attr::NoUndef),
            non_null: attrs.has(Attr::NonNull),
            align: if is_copied { None } else { attrs.align() },
            dereferenceable: attrs.dereferenceable(),
            ranges: attrs.range().into_iter().collect(),
        }
    }

    pub fn from_metadata(cx: &Context, func: &Function, inst: Value) -> Self {
        let attached = |kind| cx.attached(func.attachments(inst), kind);
        let number = |kind| cx.tuple_constant(attached(kind)?, 0)?.as_int();
        let range = |index: usize| {
            let bounds = attached(KnownMd::Range)?;
            Some((cx.tuple_constant(bounds, 2 * index)?, cx.tuple_constant(bounds, 2 * index + 1)?))
        };
        Self {
            no_undef: attached(KnownMd::NoUndef).is_some(),
            non_null: attached(KnownMd::NonNull).is_some(),
            align: number(KnownMd::Align).and_then(Align::from_bytes),
            dereferenceable: number(KnownMd::Dereferenceable).unwrap_or(0),
            ranges: (0..).map_while(range).collect(),
        }
    }

    fn can_poison(&self) -> bool {
        self.non_null || self.align.is_some() || !self.ranges.is_empty()
    }
}

impl Interpreter<'_> {
    /// `datum`, or poison where it violates an attribute.
    pub(super) fn apply_attrs(&self, attrs: &ValueAttrs, datum: &Datum) -> Result<Datum, Stop> {
        let datum = if attrs.can_poison() {
            datum.map(&|scalar| self.poison_if_violated(attrs, scalar))
        } else {
            datum.clone()
        };
        if attrs.no_undef || attrs.dereferenceable > 0 {
            for scalar in datum.scalars() {
                if scalar.state != State::AnyNan {
                    self.decide(scalar, "a `noundef` value is poison or undef")?;
                }
            }
        }
        if attrs.dereferenceable > 0
            && let Datum::Scalar(pointer) = &datum
        {
            let address = pointer.bits.low_u64();
            let has_bytes = |object| self.memory.contains(object, address, attrs.dereferenceable);
            if !self.provenance(pointer).is_some_and(has_bytes) {
                return Err(Stop::Undefined("a `dereferenceable` pointer is not"));
            }
        }
        Ok(datum)
    }

    fn poison_if_violated(&self, attrs: &ValueAttrs, scalar: &Scalar) -> Scalar {
        let bound =
            |constant| self.cx.as_apint(constant).unwrap_or_else(|| ApInt::zero(scalar.width()));
        let is_in_range = |&(low, high): &(Constant, Constant)| {
            let low = bound(low);
            scalar.bits.sub(&low).ucmp(&bound(high).sub(&low)).is_lt()
        };
        // An object that happens to be more aligned in this execution need not be in the next.
        let object_align = match scalar.origin {
            Some(object) if scalar.is_exact() => self.memory.get(object).align,
            _ => Align::MAX,
        };
        let is_violated = attrs.non_null && scalar.bits.is_zero()
            || attrs
                .align
                .is_some_and(|align| object_align.at_offset(scalar.bits.low_u64()) < align)
            || !attrs.ranges.is_empty() && !attrs.ranges.iter().any(is_in_range);
        if is_violated {
            Scalar::poison(scalar.width())
        } else if scalar.is_exact() {
            scalar.clone()
        } else {
            scalar.clone().maybe_poison()
        }
    }
}
