//! The records of debug information, as the labelled fields that text has.

use gimli::constants::{DwAte, DwCc, DwLang, DwOp, DwTag};
use num_bigint::{BigInt, BigUint};
use rustc_hash::FxHashMap;

use self::Form::*;
use super::metadata::{Nodes, Slot};
use super::stream::{Operands, no_such, unrotate};
use crate::read::error::Result;
use crate::verify::debug_info::{operand_count, required_fields};
use crate::{Field, Name, SpecialNode};

/// How an operand is decoded. A field that has the value which text assumes is left out.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Form {
    /// A node, string or constant.
    Node,
    /// A string.
    Text,
    Number,
    /// Stored as one more than it is.
    OptionalNumber,
    /// All ones if absent.
    NumberOrOnes,
    Signed,
    /// A number, or a node if this bit of the first operand is set.
    Size(u8),
    /// A node, where a constant is written as its number.
    Bound,
    Bool,
    /// True unless written.
    BoolOrTrue,
    /// This bit of the first operand, so it takes no operand.
    Bit(u8),
    Tag,
    Encoding,
    Language,
    Convention,
    TypeFlags,
    SubprogramFlags,
    /// An index into these words.
    Choice(&'static [&'static str]),
    Unused,
}

type Layout = &'static [(&'static str, Form)];

const GENERIC: u64 = 12;
const ENUMERATOR: u64 = 14;
const FILE: u64 = 16;
const DERIVED_TYPE: u64 = 17;
const COMPILE_UNIT: u64 = 20;
const EXPRESSION: u64 = 29;
const FIXED_POINT_TYPE: u64 = 49;

const BOUNDS: Layout =
    &[("count", Bound), ("lowerBound", Bound), ("upperBound", Bound), ("stride", Bound)];
const MACRO_KIND: Form = Choice(&[
    "",
    "DW_MACINFO_define",
    "DW_MACINFO_undef",
    "DW_MACINFO_start_file",
    "DW_MACINFO_end_file",
]);

/// The kind of a record's node, and its operands after the first.
#[rustfmt::skip]
fn layout(code: u64) -> Option<(&'static str, Layout)> {
    Some(match code {
        GENERIC => ("GenericDINode", &[("tag", Tag), ("", Unused), ("header", Text)]),
        13 => ("DISubrange", BOUNDS),
        ENUMERATOR => ("DIEnumerator", &[("", Unused), ("name", Text), ("isUnsigned", Bit(1))]),
        15 => ("DIBasicType", &[
            ("tag", Tag), ("name", Text), ("size", Size(1)), ("align", Number), ("encoding", Encoding),
            ("flags", TypeFlags), ("num_extra_inhabitants", Number), ("dataSize", Number),
        ]),
        FILE => ("DIFile", &[
            ("filename", Text), ("directory", Text),
            ("checksumkind", Choice(&["", "CSK_MD5", "CSK_SHA1", "CSK_SHA256"])), ("checksum", Text),
        ]),
        DERIVED_TYPE => ("DIDerivedType", &[
            ("tag", Tag), ("name", Text), ("file", Node), ("line", Number), ("scope", Node), ("baseType", Node),
            ("size", Size(1)), ("align", Number), ("offset", Size(1)), ("flags", TypeFlags), ("extraData", Node),
            ("dwarfAddressSpace", OptionalNumber), ("annotations", Node),
        ]),
        18 => ("DICompositeType", &[
            ("tag", Tag), ("name", Text), ("file", Node), ("line", Number), ("scope", Node), ("baseType", Node),
            ("size", Size(2)), ("align", Number), ("offset", Size(2)), ("flags", TypeFlags), ("elements", Node),
            ("runtimeLang", Language), ("vtableHolder", Node), ("templateParams", Node), ("identifier", Text),
            ("discriminator", Node), ("dataLocation", Node), ("associated", Node), ("allocated", Node),
            ("rank", Bound), ("annotations", Node), ("num_extra_inhabitants", Number), ("specification", Node),
            ("enumKind", NumberOrOnes), ("bitStride", Node),
        ]),
        19 => ("DISubroutineType", &[("flags", TypeFlags), ("types", Node), ("cc", Convention)]),
        COMPILE_UNIT => ("DICompileUnit", &[
            ("language", Language), ("file", Node), ("producer", Text), ("isOptimized", Bool), ("flags", Text),
            ("runtimeVersion", Number), ("splitDebugFilename", Text),
            ("emissionKind", Choice(&["NoDebug", "FullDebug", "LineTablesOnly", "DebugDirectivesOnly"])),
            ("enums", Node), ("retainedTypes", Node), ("", Unused), ("globals", Node), ("imports", Node),
            ("dwoId", Number), ("macros", Node), ("splitDebugInlining", BoolOrTrue), ("debugInfoForProfiling", Bool),
            ("nameTableKind", Choice(&["", "GNU", "None", "Apple"])), ("rangesBaseAddress", Bool), ("sysroot", Text),
            ("sdk", Text), ("sourceLanguageVersion", Number),
        ]),
        21 => ("DISubprogram", &[
            ("scope", Node), ("name", Text), ("linkageName", Text), ("file", Node), ("line", Number), ("type", Node),
            ("scopeLine", Number), ("containingType", Node), ("spFlags", SubprogramFlags), ("virtualIndex", Number),
            ("flags", TypeFlags), ("unit", Node), ("templateParams", Node), ("declaration", Node),
            ("retainedNodes", Node), ("thisAdjustment", Signed), ("thrownTypes", Node), ("annotations", Node),
            ("targetFuncName", Text), ("keyInstructions", Bool),
        ]),
        22 => ("DILexicalBlock", &[("scope", Node), ("file", Node), ("line", Number), ("column", Number)]),
        23 => ("DILexicalBlockFile", &[("scope", Node), ("file", Node), ("discriminator", Number)]),
        24 => ("DINamespace", &[("scope", Node), ("name", Text), ("exportSymbols", Bit(1))]),
        25 => ("DITemplateTypeParameter", &[("name", Text), ("type", Node), ("defaulted", Bool)]),
        26 => ("DITemplateValueParameter", &[
            ("tag", Tag), ("name", Text), ("type", Node), ("defaulted", Bool), ("value", Node),
        ]),
        27 => ("DIGlobalVariable", &[
            ("scope", Node), ("name", Text), ("linkageName", Text), ("file", Node), ("line", Number), ("type", Node),
            ("isLocal", Bool), ("isDefinition", BoolOrTrue), ("declaration", Node), ("templateParams", Node),
            ("align", Number), ("annotations", Node),
        ]),
        28 => ("DILocalVariable", &[
            ("scope", Node), ("name", Text), ("file", Node), ("line", Number), ("type", Node), ("arg", Number),
            ("flags", TypeFlags), ("align", Number), ("annotations", Node),
        ]),
        EXPRESSION => ("DIExpression", &[]),
        30 => ("DIObjCProperty", &[
            ("name", Text), ("file", Node), ("line", Number), ("getter", Text), ("setter", Text),
            ("attributes", Number), ("type", Node),
        ]),
        31 => ("DIImportedEntity", &[
            ("tag", Tag), ("scope", Node), ("entity", Node), ("line", Number), ("name", Text), ("file", Node),
            ("elements", Node),
        ]),
        32 => ("DIModule", &[
            ("file", Node), ("scope", Node), ("name", Text), ("configMacros", Text), ("includePath", Text),
            ("apinotes", Text), ("line", Number), ("isDecl", Bool),
        ]),
        33 => ("DIMacro", &[("type", MACRO_KIND), ("line", Number), ("name", Text), ("value", Text)]),
        34 => ("DIMacroFile", &[("type", MACRO_KIND), ("line", Number), ("file", Node), ("nodes", Node)]),
        37 => ("DIGlobalVariableExpression", &[("var", Node), ("expr", Node)]),
        40 => ("DILabel", &[
            ("scope", Node), ("name", Text), ("file", Node), ("line", Number), ("column", Number),
            ("coroSuspendIdx", NumberOrOnes), ("isArtificial", Bit(1)),
        ]),
        41 => ("DIStringType", &[
            ("tag", Tag), ("name", Text), ("stringLength", Node), ("stringLengthExpression", Node),
            ("stringLocationExpression", Node), ("size", Size(1)), ("align", Number), ("encoding", Encoding),
        ]),
        44 => ("DICommonBlock", &[
            ("scope", Node), ("declaration", Node), ("name", Text), ("file", Node), ("line", Number),
        ]),
        45 => ("DIGenericSubrange", BOUNDS),
        47 => ("DIAssignID", &[]),
        48 => ("DISubrangeType", &[
            ("name", Text), ("file", Node), ("line", Number), ("scope", Node), ("size", Size(1)), ("align", Number),
            ("flags", TypeFlags), ("baseType", Node), ("lowerBound", Node), ("upperBound", Node), ("stride", Node),
            ("bias", Node),
        ]),
        FIXED_POINT_TYPE => ("DIFixedPointType", &[
            ("tag", Tag), ("name", Text), ("size", Size(1)), ("align", Number), ("encoding", Encoding),
            ("flags", TypeFlags), ("kind", Choice(&["Binary", "Decimal", "Rational"])), ("factor", Signed),
        ]),
        _ => return None,
    })
}

/// Each flag with the bits that it takes and their value.
#[rustfmt::skip]
const TYPE_FLAGS: &[(&str, u64, u64)] = &[
    ("Private", 3, 1), ("Protected", 3, 2), ("Public", 3, 3), ("SingleInheritance", 3 << 16, 1 << 16),
    ("MultipleInheritance", 3 << 16, 2 << 16), ("VirtualInheritance", 3 << 16, 3 << 16),
    bit("FwdDecl", 2), bit("AppleBlock", 3), bit("Virtual", 5), bit("Artificial", 6), bit("Explicit", 7),
    bit("Prototyped", 8), bit("ObjcClassComplete", 9), bit("ObjectPointer", 10), bit("Vector", 11),
    bit("StaticMember", 12), bit("LValueReference", 13), bit("RValueReference", 14), bit("ExportSymbols", 15),
    bit("IntroducedVirtual", 18), bit("BitField", 19), bit("NoReturn", 20), bit("TypePassByValue", 22),
    bit("TypePassByReference", 23), bit("EnumClass", 24), bit("Thunk", 25), bit("NonTrivial", 26),
    bit("BigEndian", 27), bit("LittleEndian", 28), bit("AllCallsDescribed", 29),
];

#[rustfmt::skip]
const SUBPROGRAM_FLAGS: &[(&str, u64, u64)] = &[
    bit("Virtual", 0), bit("PureVirtual", 1), bit("LocalToUnit", 2), bit("Definition", 3), bit("Optimized", 4),
    bit("Pure", 5), bit("Elemental", 6), bit("Recursive", 7), bit("MainSubprogram", 8), bit("Deleted", 9),
    bit("ObjCDirect", 11),
];

const fn bit(name: &'static str, position: u32) -> (&'static str, u64, u64) {
    (name, 1 << position, 1 << position)
}

fn flag_words(prefix: &str, table: &[(&str, u64, u64)], value: u64) -> String {
    let present = table.iter().filter(|&&(_, mask, bits)| value & mask == bits);
    let unknown = present.clone().fold(value, |rest, &(_, mask, _)| rest & !mask);
    let words = present
        .map(|(name, ..)| format!("{prefix}{name}"))
        .chain((unknown != 0).then(|| unknown.to_string()));
    words.collect::<Vec<_>>().join(" | ")
}

/// LLVM's own operations, from 0x1000 on.
#[rustfmt::skip]
const LLVM_OPERATIONS: [&str; 8] = [
    "DW_OP_LLVM_fragment", "DW_OP_LLVM_convert", "DW_OP_LLVM_tag_offset", "DW_OP_LLVM_entry_value",
    "DW_OP_LLVM_implicit_pointer", "DW_OP_LLVM_arg", "DW_OP_LLVM_extract_bits_sext", "DW_OP_LLVM_extract_bits_zext",
];

/// The words for a number; `None` if it has to stay a number.
fn spell(form: Form, value: u64) -> Option<String> {
    let word = match form {
        TypeFlags | SubprogramFlags if value == 0 => None,
        TypeFlags => return Some(flag_words("DIFlag", TYPE_FLAGS, value)),
        SubprogramFlags => return Some(flag_words("DISPFlag", SUBPROGRAM_FLAGS, value)),
        Tag => DwTag(value.try_into().ok()?).static_string(),
        Encoding => DwAte(value.try_into().ok()?).static_string(),
        Language => DwLang(value.try_into().ok()?).static_string(),
        Convention => DwCc(value.try_into().ok()?).static_string(),
        Choice(words) => words.get(usize::try_from(value).ok()?).copied(),
        _ => Some(if value == 0 { "false" } else { "true" }),
    };
    word.map(String::from)
}

/// The kind of a node, and each of its labels with whether it must be written.
type Labels = (Name, Box<[(Name, bool)]>);

/// The words that one thread has interned.
#[derive(Default)]
pub(super) struct Vocabulary {
    labels: FxHashMap<u64, std::sync::Arc<Labels>>,
    words: FxHashMap<(Form, u64), Field>,
}

impl Nodes<'_> {
    pub fn special_node(
        &mut self,
        code: u64,
        mut operands: Operands<'_, '_>,
    ) -> Result<SpecialNode> {
        let (cx, (kind, layout)) =
            (self.cx, layout(code).ok_or_else(|| no_such("kind of metadata"))?);
        let labels = self.vocabulary.labels.entry(code).or_insert_with(|| {
            let label = |(label, _): &(&str, Form)| {
                (cx.name(label), required_fields(kind.as_bytes()).contains(label))
            };
            (cx.name(kind), layout.iter().map(label).collect()).into()
        });
        let (labels, all, first) = (labels.clone(), operands.rest, operands.next()?);
        let mut fields = smallvec::SmallVec::<[(Name, Field); 16]>::new();
        for (&(_, form), &(label, required)) in layout.iter().zip(&labels.1) {
            let value = match form {
                Bit(bit) => first >> bit & 1,
                _ if operands.is_empty() => continue,
                _ => operands.next()?,
            };
            match self.field(form, first, value)? {
                Some(field) => fields.push((label, field)),
                None if required && form == Text => {
                    fields.push((label, Field::String(Name::EMPTY)))
                }
                None if required => {
                    fields.push((label, if form == Node { Field::Null } else { Field::Int(0) }))
                }
                None => {}
            }
        }
        if matches!(
            code,
            GENERIC
                | ENUMERATOR
                | FILE
                | DERIVED_TYPE
                | COMPILE_UNIT
                | EXPRESSION
                | FIXED_POINT_TYPE
        ) {
            self.irregular_fields(code, all, operands, &mut fields)?;
        }
        Ok(SpecialNode { kind: labels.0, fields: fields.into_iter().collect() })
    }

    fn field(&mut self, form: Form, first: u64, value: u64) -> Result<Option<Field>> {
        let number = |value: u64| Some(Field::Int(value.into()));
        Ok(match form {
            NumberOrOnes => number(value).filter(|_| value as u32 != u32::MAX),
            BoolOrTrue | SubprogramFlags => Some(self.word(form, value)),
            Choice(words) if !words[0].is_empty() => Some(self.word(form, value)),
            _ if value == 0 || form == Unused => None,
            Number => number(value),
            OptionalNumber => number(value - 1),
            Signed => Some(Field::Int((value as i32).into())),
            Size(bit) if first >> bit & 1 == 0 => number(value),
            Node | Text | Size(_) | Bound => {
                let constant = |value| self.constant(value);
                let written = match (self.slot(value - 1), form) {
                    (Some(Slot::String(text)), Text) => Some(Field::String(text)),
                    (_, Text) => return Err(no_such("string")),
                    (Some(Slot::Value(_, value)), Size(_)) => {
                        constant(value).and_then(|size| number(size.as_int()?))
                    }
                    (Some(Slot::Value(_, value)), Bound) => constant(value)
                        .and_then(|bound| Some(Field::Int(bound.as_signed()?.into()))),
                    _ => None,
                };
                Some(written.map_or_else(|| self.metadata(value - 1).map(Field::Node), Ok)?)
            }
            _ => Some(self.word(form, value)),
        })
    }

    fn word(&mut self, form: Form, value: u64) -> Field {
        let spelled = || {
            spell(form, value)
                .map_or(Field::Int(value.into()), |words| Field::Words(self.cx.name(words)))
        };
        self.vocabulary.words.entry((form, value)).or_insert_with(spelled).clone()
    }

    /// Decodes what a layout cannot describe: mostly `rest`, the end of `all` operands.
    fn irregular_fields(
        &mut self,
        code: u64,
        all: &[u64],
        mut rest: Operands<'_, '_>,
        fields: &mut smallvec::SmallVec<[(Name, Field); 16]>,
    ) -> Result<()> {
        let cx = self.cx;
        let mut add = |label: &str, field: Field| fields.push((cx.name(label), field));
        match (code, rest.rest, all) {
            (GENERIC, operands, _) => add("operands", Field::List(self.list(operands)?)),
            (ENUMERATOR, words, &[bits, width, ..]) => {
                add("value", self.wide_number(words, width, bits & 2 == 0))
            }
            (FILE, &[source], _) => {
                add("source", self.field(Text, 0, source)?.unwrap_or(Field::String(Name::EMPTY)))
            }
            (DERIVED_TYPE, &[signing @ 1..=u64::MAX], _) => {
                add("ptrAuthKey", Field::Int((signing & 15).into()));
                add("ptrAuthIsAddressDiscriminated", self.word(Bool, signing >> 4 & 1));
                add("ptrAuthExtraDiscriminator", Field::Int((signing >> 5 & 0xffff).into()));
                add("ptrAuthIsaPointer", self.word(Bool, signing >> 21 & 1));
                add("ptrAuthAuthenticatesNullValues", self.word(Bool, signing >> 22 & 1));
            }
            (COMPILE_UNIT, _, &[_, language, ..]) if language >> 63 == 1 => {
                fields[0] = (cx.name("sourceLanguageName"), Field::Int((language as u16).into()));
            }
            (FIXED_POINT_TYPE, ..) => {
                for label in ["numerator", "denominator"] {
                    let shape = rest.next()?;
                    add(
                        label,
                        self.wide_number(
                            rest.take(shape >> 32)?,
                            shape & u64::from(u32::MAX),
                            true,
                        ),
                    );
                }
            }
            (EXPRESSION, ..) => self.expression(rest, fields)?,
            _ => {}
        }
        Ok(())
    }

    fn wide_number(&self, words: &[u64], width: u64, signed: bool) -> Field {
        let bytes: Vec<u8> = words.iter().flat_map(|&word| unrotate(word).to_le_bytes()).collect();
        let mut value = BigInt::from(BigUint::from_bytes_le(&bytes));
        if signed && width > 0 && value.bits() == width {
            value -= BigInt::from(1) << width;
        }
        i128::try_from(&value)
            .map_or_else(|_| Field::Words(self.cx.name(value.to_string())), Field::Int)
    }

    fn expression(
        &mut self,
        mut elements: Operands<'_, '_>,
        fields: &mut impl Extend<(Name, Field)>,
    ) -> Result<()> {
        let mut add = |field| fields.extend([(Name::EMPTY, field)]);
        while let Some(&code) = elements.rest.split_off_first() {
            let own = code
                .checked_sub(0x1000)
                .and_then(|index| LLVM_OPERATIONS.get(usize::try_from(index).ok()?).copied());
            let Some(name) = own.or_else(|| DwOp(code.try_into().ok()?).static_string()) else {
                add(Field::Int(code.into()));
                continue;
            };
            add(Field::Words(self.cx.name(name)));
            for (position, &operand) in
                elements.take(operand_count(name.as_bytes()) as u64)?.iter().enumerate()
            {
                add(if (name, position) == ("DW_OP_LLVM_convert", 1) {
                    self.word(Encoding, operand)
                } else {
                    Field::Int(operand.into())
                });
            }
        }
        Ok(())
    }
}
