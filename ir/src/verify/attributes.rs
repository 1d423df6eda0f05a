//! Which attributes may stand where, and together.

use super::typing::{Rule, holds_floats, require};
use super::{Check, Verifier};
use crate::attribute_table::{Usage, usage};
use crate::{Attr, AttrSet, Attribute, Attributes, Constant, Context, Sig, Type, TypeAttr, limits};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum ValuePosition {
    Parameter,
    Result,
}

/// The flags that at most one parameter may have.
const UNIQUE_FLAGS: [Attr; 5] =
    [Attr::Nest, Attr::Returned, Attr::SwiftSelf, Attr::SwiftAsync, Attr::SwiftError];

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

/// At most one of `flags` is present.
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
    #[inline]
    pub(super) fn signature(&mut self, sig: Sig) -> Check {
        if !self.valid_signatures[sig] {
            self.new_signature(sig)?;
            self.valid_signatures[sig] = true;
        }
        Ok(())
    }

    fn new_signature(&mut self, sig: Sig) -> Check {
        let cx = self.cx;
        let signature = cx.signature(sig);
        let types = signature.types(cx);
        self.function_attrs(signature.function)?;
        self.value_attrs(signature.result, types.result, ValuePosition::Result)?;
        for (index, (&set, &ty)) in signature.params.iter().zip(&types.params).enumerate() {
            self.value_attrs(set, ty, ValuePosition::Parameter)?;
            let attrs = cx.attrs(set);
            if attrs.type_of(TypeAttr::StructRet).is_some() {
                require!(index < 2, "only the first or second parameter can be `sret`");
            }
            let is_last = index + 1 == types.params.len();
            require!(
                is_last || attrs.type_of(TypeAttr::InAlloca).is_none(),
                "only the last parameter can be `inalloca`"
            );
            let same_bits = ty == types.result
                || (ty.is_vector() && cx.layout().bits(ty) == cx.layout().bits(types.result));
            require!(
                same_bits || !attrs.has(Attr::Returned),
                "a `returned` parameter must have the result's type"
            );
        }
        for flag in UNIQUE_FLAGS {
            if signature.params.iter().filter(|&&set| cx.attrs(set).has(flag)).count() > 1 {
                return Err(format!("only one parameter can be `{}`", flag.keyword()).into());
            }
        }
        Ok(())
    }

    pub(super) fn value_attrs(&mut self, set: AttrSet, ty: Type, position: ValuePosition) -> Check {
        if set == AttrSet::EMPTY || self.valid_value_attrs.contains(&(set, ty, position)) {
            return Ok(());
        }
        let (cx, attrs) = (self.cx, self.cx.attrs(set));
        let (place, noun) = match position {
            ValuePosition::Parameter => (Usage::PARAMETER, "parameter"),
            ValuePosition::Result => (Usage::RESULT, "result"),
        };
        for &attribute in attrs.list() {
            let Some(name) = name(cx, attribute) else { continue };
            let Some(usage) = usage(name) else { continue };
            if !suits_type(cx, attribute, usage, ty) || !usage.contains(place) {
                let (name, ty) = (name.escape_ascii(), cx.show(ty));
                return Err(format!("`{name}` does not suit a {noun} of type `{ty}`").into());
            }
        }
        exclusive(attrs, &[Attr::ReadNone, Attr::ReadOnly, Attr::WriteOnly])?;
        exclusive(attrs, &[Attr::ReadNone, Attr::ReadOnly, Attr::Writable])?;
        exclusive(attrs, &[Attr::SignExt, Attr::ZeroExt])?;
        require!(ways_of_passing(attrs) <= 1, "a parameter is passed in one way only");
        self.valid_value_attrs.insert((set, ty, position));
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
                    string_attribute(cx.bytes(key), cx.bytes(value))?;
                }
                (Attribute::Other(key, Some(text)), _) => {
                    attribute_arguments(cx.bytes(key), cx.bytes(text))?;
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

fn suits_type(cx: &Context, attribute: Attribute, usage: Usage, ty: Type) -> bool {
    match (attribute, name(cx, attribute)) {
        (Attribute::Typed(TypeAttr::ElementType, _), _) => ty.scalar().is_pointer(),
        (Attribute::Typed(_, pointee), _) => {
            ty.is_pointer() && cx.is_sized(pointee) && cx.size_of(pointee) < limits::OBJECT_SIZE
        }
        (Attribute::Range(low, high), _) => {
            let is_bound = |bound: Constant| {
                bound.ty() == ty.scalar() && bound.ty().is_int() && cx.is_number(bound)
            };
            is_bound(low) && is_bound(high) && (low != high || cx.is_zero(low))
        }
        (_, Some(b"nofpclass")) => holds_floats(cx, ty),
        (_, Some(b"noundef")) => ty != Type::VOID,
        _ if usage.contains(Usage::POINTER) => ty.scalar().is_pointer(),
        _ if usage.contains(Usage::INTEGER) => ty.scalar().is_int(),
        _ => true,
    }
}

/// How many of the attributes say how the parameter is passed.
fn ways_of_passing(attrs: &Attributes) -> usize {
    let says_how = |attribute: &&Attribute| match **attribute {
        Attribute::Typed(kind, _) => kind != TypeAttr::ElementType,
        Attribute::Flag(Attr::Nest) => true,
        // `sret` may be in a register.
        Attribute::Flag(Attr::InReg) => attrs.type_of(TypeAttr::StructRet).is_none(),
        _ => false,
    };
    attrs.list().iter().filter(says_how).count()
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
            let kinds = text.trim_matches('"').split(',');
            kinds.filter(|kind| matches!(*kind, "alloc" | "realloc" | "free")).count() == 1
        }
        _ => usage(name).is_none_or(|usage| usage.contains(Usage::FUNCTION)),
    };
    require!(fits, "an attribute of the function has wrong arguments");
    Ok(())
}
