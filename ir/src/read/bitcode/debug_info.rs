//! The records of debug information, as the labelled fields that text has.
//!
//! Most fields are decoded by the [`layout`] of their record. The few that no layout can describe
//! come at the end of a record.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use num_bigint::{BigInt, BigUint};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::debug_layouts::{Form, NodeLayout, code, layout, operation_name, spell};
use super::error::no_such;
use super::metadata::{MetadataEntry, MetadataTable};
use super::record::{Operands, bit_field, decode_signed, has_bit};
use crate::read::error::Result;
use crate::verify::debug_info::{operand_count, required_fields};
use crate::{Context, Field, Name, SpecialNode};

/// The labelled fields of one node.
type Fields = SmallVec<[(Name, Field); 16]>;

/// The words that one thread has interned.
#[derive(Default)]
pub(super) struct Vocabulary {
    /// By record code.
    layouts: FxHashMap<u64, Arc<InternedLayout>>,
    words: FxHashMap<(Form, u64), Field>,
}

struct InternedLayout {
    kind: Name,
    fields: Box<[FieldLayout]>,
}

struct FieldLayout {
    label: Name,
    form: Form,
    /// Whether the field is written even if it has its default value.
    is_required: bool,
}

impl InternedLayout {
    fn new(cx: &Context, &NodeLayout { kind, fields, .. }: &NodeLayout) -> Self {
        let required = required_fields(kind.as_bytes());
        let field = |&(label, form): &(&str, Form)| FieldLayout {
            label: cx.name(label),
            form,
            is_required: required.contains(&label),
        };
        Self { kind: cx.name(kind), fields: fields.iter().map(field).collect() }
    }
}

impl Vocabulary {
    fn layout(&mut self, cx: &Context, code: u64) -> Result<Arc<InternedLayout>> {
        match self.layouts.entry(code) {
            Entry::Occupied(known) => Ok(known.get().clone()),
            Entry::Vacant(entry) => {
                let layout = layout(code).ok_or_else(|| no_such("kind of metadata"))?;
                Ok(entry.insert(InternedLayout::new(cx, layout).into()).clone())
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Signedness {
    Signed,
    Unsigned,
}

fn number(value: u64) -> Field {
    Field::Int(value.into())
}

fn default_value(form: Form) -> Field {
    match form {
        Form::Text => Field::String(Name::EMPTY),
        Form::Node => Field::Null,
        _ => Field::Int(0),
    }
}

impl MetadataTable<'_> {
    pub fn special_node(
        &mut self,
        code: u64,
        mut operands: Operands<'_, '_>,
    ) -> Result<SpecialNode> {
        let layout = self.vocabulary.layout(self.cx, code)?;
        let all = operands.rest;
        let flags = operands.next()?;
        let mut fields = Fields::new();
        for &FieldLayout { label, form, is_required } in &layout.fields {
            let value = match form {
                Form::Bit(position) => bit_field(flags, position, 1),
                // Older writers leave out the newer fields.
                _ if operands.is_empty() => continue,
                _ => operands.next()?,
            };
            match self.field(form, flags, value)? {
                Some(field) => fields.push((label, field)),
                None if is_required => fields.push((label, default_value(form))),
                None => {}
            }
        }
        self.irregular_fields(code, all, operands, &mut fields)?;
        Ok(SpecialNode { kind: layout.kind, fields: fields.into_iter().collect() })
    }

    /// `None` if the field has the value that text assumes.
    fn field(&mut self, form: Form, flags: u64, value: u64) -> Result<Option<Field>> {
        Ok(Some(match form {
            Form::Unused => return Ok(None),
            Form::NumberOrOnes if value as u32 == u32::MAX => return Ok(None),
            Form::NumberOrOnes => number(value),
            Form::BoolOrTrue | Form::SubprogramFlags => self.word(form, value),
            Form::Choice(words) if !words[0].is_empty() => self.word(form, value),
            // For all other forms, 0 is the default.
            _ if value == 0 => return Ok(None),
            Form::Number => number(value),
            Form::OptionalNumber => number(value - 1),
            Form::Signed => Field::Int((value as i32).into()),
            Form::Size(is_node_bit) if !has_bit(flags, is_node_bit) => number(value),
            Form::Node | Form::Text | Form::Size(_) | Form::Bound => {
                self.reference(form, value - 1)?
            }
            _ => self.word(form, value),
        }))
    }

    /// A field that names other metadata. Text writes strings and some numbers in place.
    fn reference(&mut self, form: Form, target: u64) -> Result<Field> {
        let in_place = match (form, self.entry(target)) {
            (Form::Text, Some(MetadataEntry::String(text))) => Some(Field::String(text)),
            (Form::Text, _) => return Err(no_such("string")),
            (Form::Size(_), Some(MetadataEntry::Value(_, value))) => {
                self.constant(value).and_then(|size| size.as_int()).map(number)
            }
            (Form::Bound, Some(MetadataEntry::Value(_, value))) => {
                let bound = self.constant(value).and_then(|bound| bound.as_signed());
                bound.map(|bound| Field::Int(bound.into()))
            }
            _ => None,
        };
        match in_place {
            Some(field) => Ok(field),
            None => self.metadata(target).map(Field::Node),
        }
    }

    /// A number as the words that text has for it, if there are any.
    fn word(&mut self, form: Form, value: u64) -> Field {
        let spelled = || match spell(form, value) {
            Some(words) => Field::Words(self.cx.name(words)),
            None => number(value),
        };
        self.vocabulary.words.entry((form, value)).or_insert_with(spelled).clone()
    }

    /// Decodes what a layout cannot describe: mostly `rest`, the end of `all` operands.
    fn irregular_fields(
        &mut self,
        code: u64,
        all: &[u64],
        mut rest: Operands<'_, '_>,
        fields: &mut Fields,
    ) -> Result<()> {
        /// In the flags of an enumerator.
        const IS_UNSIGNED_BIT: u32 = 1;
        /// In the language of a compile unit: the rest is a language's name in DWARF 6.
        const IS_LANGUAGE_NAME_BIT: u32 = 63;
        let cx = self.cx;
        match (code, rest.rest, all) {
            (code::GENERIC, operands, _) => {
                let list = self.list(operands)?;
                fields.push((cx.name("operands"), Field::List(list)));
            }
            (code::ENUMERATOR, words, &[flags, width, ..]) => {
                let signedness = if has_bit(flags, IS_UNSIGNED_BIT) {
                    Signedness::Unsigned
                } else {
                    Signedness::Signed
                };
                fields.push((cx.name("value"), wide_number(cx, words, width, signedness)));
            }
            (code::FILE, &[source], &[flags, ..]) => {
                let source = self.field(Form::Text, flags, source)?;
                fields.push((cx.name("source"), source.unwrap_or(default_value(Form::Text))));
            }
            (code::DERIVED_TYPE, &[packed], _) if packed != 0 => {
                self.pointer_authentication(packed, fields);
            }
            (code::COMPILE_UNIT, _, &[_flags, language, ..])
                if has_bit(language, IS_LANGUAGE_NAME_BIT) =>
            {
                // It replaces `language`, the first field.
                fields[0] = (cx.name("sourceLanguageName"), Field::Int((language as u16).into()));
            }
            (code::FIXED_POINT_TYPE, ..) => {
                for label in ["numerator", "denominator"] {
                    let header = rest.next()?;
                    let width = bit_field(header, 0, 32);
                    let words = rest.take(bit_field(header, 32, 32))?;
                    let value = wide_number(cx, words, width, Signedness::Signed);
                    fields.push((cx.name(label), value));
                }
            }
            (code::EXPRESSION, ..) => self.expression(rest, fields)?,
            _ => {}
        }
        Ok(())
    }

    /// Five fields of a pointer type, packed into one operand.
    fn pointer_authentication(&mut self, packed: u64, fields: &mut Fields) {
        let bits = |position, width| bit_field(packed, position, width);
        let unpacked = [
            ("ptrAuthKey", number(bits(0, 4))),
            ("ptrAuthIsAddressDiscriminated", self.word(Form::Bool, bits(4, 1))),
            ("ptrAuthExtraDiscriminator", number(bits(5, 16))),
            ("ptrAuthIsaPointer", self.word(Form::Bool, bits(21, 1))),
            ("ptrAuthAuthenticatesNullValues", self.word(Form::Bool, bits(22, 1))),
        ];
        for (label, field) in unpacked {
            fields.push((self.cx.name(label), field));
        }
    }

    /// DWARF operations, each followed by its arguments. None has a label.
    fn expression(&mut self, mut elements: Operands<'_, '_>, fields: &mut Fields) -> Result<()> {
        while !elements.is_empty() {
            let code = elements.next()?;
            let Some(name) = operation_name(code) else {
                fields.push((Name::EMPTY, number(code)));
                continue;
            };
            fields.push((Name::EMPTY, Field::Words(self.cx.name(name))));
            let arguments = elements.take(operand_count(name.as_bytes()) as u64)?;
            for (position, &argument) in arguments.iter().enumerate() {
                let is_encoding = name == "DW_OP_LLVM_convert" && position == 1;
                let field = if is_encoding {
                    self.word(Form::Encoding, argument)
                } else {
                    number(argument)
                };
                fields.push((Name::EMPTY, field));
            }
        }
        Ok(())
    }
}

/// An integer of `width` bits. One that does not fit a field is kept as its digits.
fn wide_number(cx: &Context, words: &[u64], width: u64, signedness: Signedness) -> Field {
    let bytes: Vec<u8> = words.iter().flat_map(|&word| decode_signed(word).to_le_bytes()).collect();
    let mut value = BigInt::from(BigUint::from_bytes_le(&bytes));
    if signedness == Signedness::Signed && width > 0 && value.bits() == width {
        value -= BigInt::from(1) << width;
    }
    match i128::try_from(&value) {
        Ok(value) => Field::Int(value),
        Err(_) => Field::Words(cx.name(value.to_string())),
    }
}
