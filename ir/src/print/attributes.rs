//! Attributes and calling conventions.

use super::Printer;
use crate::spelling::{ACCESSES, CAPTURES};
use crate::{AttrSet, Attribute, CallConv, Captures, MemoryEffects, MemoryKind, Name, Signature};

/// Alignments are written differently in the two places.
#[derive(Clone, Copy, PartialEq, Eq)]
enum AttrSyntax {
    /// `align 8`, on a parameter or result.
    Inline,
    /// `align=8`, in `attributes #0 = { .. }`.
    Group,
}

impl Printer<'_> {
    /// The convention and the attributes of the result, each with a space after it.
    pub fn convention_and_result_attrs(&mut self, signature: &Signature) {
        if signature.convention != CallConv::C {
            match signature.convention.keyword() {
                Some(keyword) => self.word(keyword),
                None => self.word(&format!("cc{}", signature.convention.0)),
            }
        }
        self.attrs(signature.result);
    }

    /// Each attribute with a space after it.
    #[inline]
    pub fn attrs(&mut self, set: AttrSet) {
        if set == AttrSet::EMPTY {
            return;
        }
        let cached = self.cached_attrs[set];
        if cached.is_empty() {
            self.cached_attrs[set] =
                self.print_and_cache(|p| p.attribute_list(set, AttrSyntax::Inline));
        } else {
            self.print_cached(cached);
        }
    }

    /// ` #N`, unless the set is empty.
    #[inline]
    pub fn group(&mut self, set: AttrSet) {
        if set != AttrSet::EMPTY {
            let number = self.groups.number(set);
            self.put(" #");
            self.number(number);
        }
    }

    pub fn group_definitions(&mut self) {
        for (number, set) in std::mem::take(&mut self.groups.order).into_iter().enumerate() {
            self.put("attributes #");
            self.number(number);
            self.put(" = { ");
            self.attribute_list(set, AttrSyntax::Group);
            self.put("}\n");
        }
    }

    fn attribute_list(&mut self, set: AttrSet, syntax: AttrSyntax) {
        for &attribute in self.cx.attrs(set).list() {
            self.attribute(attribute, syntax);
            self.put(" ");
        }
    }

    fn attribute(&mut self, attribute: Attribute, syntax: AttrSyntax) {
        match attribute {
            Attribute::Flag(flag) => self.put(flag.keyword()),
            Attribute::Typed(kind, ty) => self.with_arguments(kind.keyword(), |p| p.ty(ty)),
            Attribute::Align(align) => {
                self.put(if syntax == AttrSyntax::Group { "align=" } else { "align " });
                self.number(align.bytes());
            }
            Attribute::StackAlign(align) if syntax == AttrSyntax::Group => {
                self.put("alignstack=");
                self.number(align.bytes());
            }
            Attribute::StackAlign(align) => {
                self.with_arguments("alignstack", |p| p.number(align.bytes()));
            }
            Attribute::Dereferenceable(bytes) => {
                self.with_arguments("dereferenceable", |p| p.number(bytes));
            }
            Attribute::DereferenceableOrNull(bytes) => {
                self.with_arguments("dereferenceable_or_null", |p| p.number(bytes));
            }
            Attribute::Memory(effects) => {
                self.with_arguments("memory", |p| p.memory_effects(effects));
            }
            Attribute::Captures { other, result } => {
                self.with_arguments("captures", |p| p.captures(other, result));
            }
            Attribute::Range(low, high) => self.with_arguments("range", |p| {
                p.ty(low.ty());
                p.put(" ");
                p.integer(low);
                p.put(", ");
                p.integer(high);
            }),
            Attribute::Other(name, arguments) => {
                self.raw(name);
                if let Some(arguments) = arguments {
                    self.with_arguments("", |p| p.raw(arguments));
                }
            }
            Attribute::String(key, value) => {
                self.string(key);
                if value != Name::EMPTY {
                    self.put("=");
                    self.string(value);
                }
            }
        }
    }

    /// `name(arguments)`
    pub fn with_arguments(&mut self, name: &str, arguments: impl FnOnce(&mut Self)) {
        self.put(name);
        self.put("(");
        arguments(self);
        self.put(")");
    }

    /// The access to most memory, then the kinds that differ: `read, argmem: readwrite`.
    fn memory_effects(&mut self, effects: MemoryEffects) {
        let default = effects.on(MemoryKind::Other);
        let mut separator = "";
        if !default.is_empty() || effects == MemoryEffects::NONE {
            self.put(ACCESSES[default.bits() as usize]);
            separator = ", ";
        }
        for &kind in MemoryKind::ALL {
            let access = effects.on(kind);
            if access != default {
                self.put(separator);
                self.put(kind.keyword());
                self.put(": ");
                self.put(ACCESSES[access.bits() as usize]);
                separator = ", ";
            }
        }
    }

    fn captures(&mut self, other: Captures, result: Captures) {
        let states_other = !other.is_empty() || result == other;
        if states_other {
            self.captured_parts(other);
        }
        if result != other {
            self.put(if states_other { ", ret: " } else { "ret: " });
            self.captured_parts(result);
        }
    }

    fn captured_parts(&mut self, mut parts: Captures) {
        if parts.is_empty() {
            self.put("none");
        }
        let mut separator = "";
        for (part, word) in CAPTURES {
            if parts.contains(part) {
                parts -= part;
                self.put(separator);
                self.put(word);
                separator = ", ";
            }
        }
    }
}
