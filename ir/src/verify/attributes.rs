//! Which attributes may stand where, and together.

use super::typing::{Rule, holds_floats, require};
use super::{Check, Verifier};
use crate::attribute_table::{Usage, usage};
use crate::{Attr, AttrSet, Attribute, Attributes, Context, Signature, Type, TypeAttr, limits};

/// `None` for a string attribute.
fn name(cx: &Context, attribute: Attribute) -> Option<&[u8]> {
    let keyword = match attribute {
        Attribute::Flag(flag) => flag.keyword(),
        Attribute::Typed(kind, _) => kind.keyword(),
        Attribute::Align(_) => "align",
        Attribute::StackAlign(_) => "alignstack",
        Attribute::Dereferenceable(_) => "dereferenceable",
        Attribute::DereferenceableOrNull(_) => "dereferenceable_or_null",
        Attribute::Memory(_) => "memory",
        Attribute::Captures { .. } => "captures",
        Attribute::Range(..) => "range",
        Attribute::Other(name, _) => return Some(cx.bytes(name)),
        Attribute::String(..) => return None,
    };
    Some(keyword.as_bytes())
}

fn exclusive(attrs: &Attributes, flags: &[Attr]) -> Check {
    let mut present = flags.iter().filter(|&&flag| attrs.has(flag));
    match (present.next(), present.next()) {
        (Some(a), Some(b)) => {
            Err(format!("`{}` and `{}` exclude each other", a.keyword(), b.keyword()).into())
        }
        _ => Ok(()),
    }
}

impl Verifier<'_> {
    /// The attributes of a function or call, apart from those of variable arguments.
    pub(super) fn signature(&mut self, signature: &Signature) -> Check {
        let (cx, types) = (self.cx, signature.types(self.cx));
        self.function_attrs(signature.function)?;
        self.value_attrs(signature.result, types.result, true)?;
        for (index, (&set, &ty)) in signature.params.iter().zip(&types.params).enumerate() {
            self.value_attrs(set, ty, false)?;
            let attrs = cx.attrs(set);
            if attrs.type_of(TypeAttr::StructRet).is_some() {
                require(index < 2, "only the first or second parameter can be `sret`")?;
            }
            let is_last = index + 1 == types.params.len();
            require(
                is_last || attrs.type_of(TypeAttr::InAlloca).is_none(),
                "only the last parameter can be `inalloca`",
            )?;
            let same_bits = ty == types.result
                || ty.is_vector() && cx.layout().bits(ty) == cx.layout().bits(types.result);
            require(
                same_bits || !attrs.has(Attr::Returned),
                "a `returned` parameter must have the result's type",
            )?;
        }
        for flag in
            [Attr::Nest, Attr::Returned, Attr::SwiftSelf, Attr::SwiftAsync, Attr::SwiftError]
        {
            if signature.params.iter().filter(|&&set| cx.attrs(set).has(flag)).count() > 1 {
                return Err(format!("only one parameter can be `{}`", flag.keyword()).into());
            }
        }
        Ok(())
    }

    pub(super) fn value_attrs(&mut self, set: AttrSet, ty: Type, is_result: bool) -> Check {
        if set == AttrSet::EMPTY || self.valid_value_attrs.contains(&(set, ty, is_result)) {
            return Ok(());
        }
        let (cx, attrs) = (self.cx, self.cx.attrs(set));
        let (place, noun) =
            if is_result { (Usage::RESULT, "result") } else { (Usage::PARAMETER, "parameter") };
        for (attribute, name) in attrs.list().iter().filter_map(|&a| Some((a, name(cx, a)?))) {
            let Some(usage) = usage(name) else { continue };
            let fits = match attribute {
                Attribute::Typed(TypeAttr::ElementType, _) => ty.scalar().is_pointer(),
                Attribute::Typed(_, pointee) => {
                    ty.is_pointer()
                        && cx.is_sized(pointee)
                        && cx.size_of(pointee) < limits::OBJECT_SIZE
                }
                Attribute::Range(low, high) => {
                    let is_bound = |bound: crate::Constant| {
                        bound.ty() == ty.scalar() && bound.ty().is_int() && cx.is_number(bound)
                    };
                    is_bound(low) && is_bound(high) && (low != high || cx.is_zero(low))
                }
                _ if name == b"nofpclass" => holds_floats(cx, ty),
                _ if usage.contains(Usage::POINTER) => ty.scalar().is_pointer(),
                _ if usage.contains(Usage::INTEGER) => ty.scalar().is_int(),
                _ => ty != Type::VOID || name != b"noundef",
            };
            if !fits || !usage.contains(place) {
                return Err(format!(
                    "`{}` does not suit a {noun} of type `{}`",
                    name.escape_ascii(),
                    cx.show(ty)
                )
                .into());
            }
        }
        exclusive(attrs, &[Attr::ReadNone, Attr::ReadOnly, Attr::WriteOnly])?;
        exclusive(attrs, &[Attr::ReadNone, Attr::ReadOnly, Attr::Writable])?;
        exclusive(attrs, &[Attr::SignExt, Attr::ZeroExt])?;
        let passes = |a: &&Attribute| matches!(a, Attribute::Typed(kind, _) if *kind != TypeAttr::ElementType);
        let in_register = attrs.has(Attr::InReg) && attrs.type_of(TypeAttr::StructRet).is_none();
        let ways = attrs.list().iter().filter(passes).count()
            + usize::from(attrs.has(Attr::Nest))
            + usize::from(in_register);
        require(ways <= 1, "a parameter is passed in one way only")?;
        self.valid_value_attrs.insert((set, ty, is_result));
        Ok(())
    }

    fn function_attrs(&mut self, set: AttrSet) -> Check {
        if self.valid_function_attrs[set] {
            return Ok(());
        }
        let (cx, attrs) = (self.cx, self.cx.attrs(set));
        for &attribute in attrs.list() {
            match (attribute, name(cx, attribute)) {
                (Attribute::String(key, value), _) => {
                    string_attribute(cx.bytes(key), cx.bytes(value))?
                }
                (Attribute::Other(key, Some(text)), _) => {
                    attribute_arguments(cx.bytes(key), cx.bytes(text))?
                }
                (_, Some(name))
                    if usage(name).is_some_and(|usage| !usage.contains(Usage::FUNCTION)) =>
                {
                    return Err(
                        format!("`{}` does not suit a function", name.escape_ascii()).into()
                    );
                }
                _ => {}
            }
        }
        exclusive(attrs, &[Attr::NoInline, Attr::AlwaysInline])?;
        exclusive(attrs, &[Attr::OptNone, Attr::OptSize])?;
        exclusive(attrs, &[Attr::OptNone, Attr::MinSize])?;
        self.valid_function_attrs[set] = true;
        Ok(())
    }
}

fn string_attribute(key: &[u8], value: &[u8]) -> Check {
    let is_mode = |mode: &[u8]| {
        matches!(mode, b"" | b"ieee" | b"preserve-sign" | b"positive-zero" | b"dynamic")
    };
    let fits = match key {
        b"frame-pointer" => {
            matches!(value, b"none" | b"non-leaf" | b"non-leaf-no-reserve" | b"all" | b"reserved")
        }
        b"denormal-fp-math" | b"denormal-fp-math-f32" => {
            value.splitn(2, |&byte| byte == b',').all(is_mode)
        }
        b"patchable-function-entry" | b"patchable-function-prefix" | b"warn-stack-size" => {
            str::from_utf8(value).is_ok_and(|digits| digits.parse::<u32>().is_ok())
        }
        _ => true,
    };
    if fits {
        Ok(())
    } else {
        Err(format!("\"{}\" cannot be \"{}\"", key.escape_ascii(), value.escape_ascii()).into())
    }
}

/// The attributes of functions whose arguments are carried as text.
fn attribute_arguments(name: &[u8], text: &[u8]) -> Rule {
    let text = str::from_utf8(text).unwrap_or_default().trim();
    let numbers: Option<Vec<u32>> =
        text.split(',').map(|number| number.trim().parse().ok()).collect();
    let fits = match (name, numbers.as_deref()) {
        (b"uwtable", _) => matches!(text, "sync" | "async"),
        (b"allocsize", Some(&[_])) => true,
        (b"allocsize", Some(&[size, count])) => size != count,
        (b"vscale_range", Some(&([least] | [least, 0]))) => least.is_power_of_two(),
        (b"vscale_range", Some(&[least, most])) => {
            least.is_power_of_two() && most.is_power_of_two() && least <= most
        }
        (b"allocsize" | b"vscale_range", _) => false,
        (b"allockind", _) => {
            text.trim_matches('"')
                .split(',')
                .filter(|kind| matches!(*kind, "alloc" | "realloc" | "free"))
                .count()
                == 1
        }
        _ => usage(name).is_none_or(|usage| usage.contains(Usage::FUNCTION)),
    };
    require(fits, "an attribute of the function has wrong arguments")
}
