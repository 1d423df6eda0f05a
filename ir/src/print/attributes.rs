//! Attributes and calling conventions.

use super::Printer;
use crate::spelling::{ACCESSES, CAPTURES};
use crate::{AttrSet, Attribute, CallConv, Captures, MemoryEffects, MemoryKind, Name, Signature};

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
        } else if self.attr_spellings[set].1 > 0 {
            self.repeat(self.attr_spellings[set]);
        } else {
            self.attr_spellings[set] = self.remember(|p| p.attribute_list(set, false));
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
            self.attribute_list(set, true);
            self.put("}\n");
        }
    }

    fn attribute_list(&mut self, set: AttrSet, in_group: bool) {
        for &attribute in self.cx.attrs(set).list() {
            self.attribute(attribute, in_group);
            self.put(" ");
        }
    }

    fn attribute(&mut self, attribute: Attribute, in_group: bool) {
        match attribute {
            Attribute::Flag(flag) => self.put(flag.keyword()),
            Attribute::Typed(kind, ty) => self.applied(kind.keyword(), |p| p.ty(ty)),
            Attribute::Align(align) => {
                self.put(if in_group { "align=" } else { "align " });
                self.number(align.bytes());
            }
            Attribute::StackAlign(align) if in_group => {
                self.put("alignstack=");
                self.number(align.bytes());
            }
            Attribute::StackAlign(align) => self.applied("alignstack", |p| p.number(align.bytes())),
            Attribute::Dereferenceable(bytes) => {
                self.applied("dereferenceable", |p| p.number(bytes))
            }
            Attribute::DereferenceableOrNull(bytes) => {
                self.applied("dereferenceable_or_null", |p| p.number(bytes))
            }
            Attribute::Memory(effects) => self.applied("memory", |p| p.memory_effects(effects)),
            Attribute::Captures { other, result } => {
                self.applied("captures", |p| p.captures(other, result))
            }
            Attribute::Range(low, high) => self.applied("range", |p| {
                p.typed_constant(low);
                p.put(", ");
                p.constant(high);
            }),
            Attribute::Other(name, arguments) => {
                self.raw(name);
                arguments.into_iter().for_each(|arguments| self.applied("", |p| p.raw(arguments)));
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
    pub fn applied(&mut self, name: &str, arguments: impl FnOnce(&mut Self)) {
        self.put(name);
        self.put("(");
        arguments(self);
        self.put(")");
    }

    fn memory_effects(&mut self, effects: MemoryEffects) {
        let default = effects.on(MemoryKind::Other);
        let exceptions = MemoryKind::ALL.iter().filter(|&&kind| effects.on(kind) != default);
        let states_default = !default.is_empty() || effects == MemoryEffects::NONE;
        let entries = states_default.then_some(None).into_iter().chain(exceptions.map(Some));
        self.list(entries, |p, kind| {
            if let Some(kind) = kind {
                p.put(kind.keyword());
                p.put(": ");
            }
            p.put(ACCESSES[kind.map_or(default, |&kind| effects.on(kind)).bits() as usize]);
        });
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
        self.put_if(parts.is_empty(), "none");
        let present = CAPTURES.into_iter().filter(|&(part, _)| {
            let found = parts.contains(part);
            if found {
                parts -= part;
            }
            found
        });
        self.list(present, |p, (_, word)| p.put(word));
    }
}
