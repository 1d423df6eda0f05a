//! How the record of each kind of debug information lays out its fields, and the words for their
//! values. The first operand of every record holds flags.

use gimli::constants::{DwAte, DwCc, DwLang, DwOp, DwTag};

use self::Form::*;
use super::record::to_index;

/// How an operand is decoded. A field that has the value which text assumes is left out.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Form {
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
    /// A number, or a node if this bit of the flags is set.
    Size(u32),
    /// A node, where a constant is written as its number.
    Bound,
    Bool,
    /// True unless written.
    BoolOrTrue,
    /// This bit of the flags, so it takes no operand.
    Bit(u32),
    Tag,
    Encoding,
    Language,
    Convention,
    TypeFlags,
    SubprogramFlags,
    /// An index into these words. If the first is empty, 0 is the default.
    Choice(&'static [&'static str]),
    Unused,
}

/// The label and form of each field. An operand without a label is skipped.
pub(super) type FieldForms = &'static [(&'static str, Form)];

/// The codes of the records.
pub(super) mod code {
    pub const GENERIC: u64 = 12;
    pub const SUBRANGE: u64 = 13;
    pub const ENUMERATOR: u64 = 14;
    pub const BASIC_TYPE: u64 = 15;
    pub const FILE: u64 = 16;
    pub const DERIVED_TYPE: u64 = 17;
    pub const COMPOSITE_TYPE: u64 = 18;
    pub const SUBROUTINE_TYPE: u64 = 19;
    pub const COMPILE_UNIT: u64 = 20;
    pub const SUBPROGRAM: u64 = 21;
    pub const LEXICAL_BLOCK: u64 = 22;
    pub const LEXICAL_BLOCK_FILE: u64 = 23;
    pub const NAMESPACE: u64 = 24;
    pub const TEMPLATE_TYPE: u64 = 25;
    pub const TEMPLATE_VALUE: u64 = 26;
    pub const GLOBAL_VARIABLE: u64 = 27;
    pub const LOCAL_VARIABLE: u64 = 28;
    pub const EXPRESSION: u64 = 29;
    pub const OBJC_PROPERTY: u64 = 30;
    pub const IMPORTED_ENTITY: u64 = 31;
    pub const MODULE: u64 = 32;
    pub const MACRO: u64 = 33;
    pub const MACRO_FILE: u64 = 34;
    pub const GLOBAL_VARIABLE_EXPRESSION: u64 = 37;
    pub const LABEL: u64 = 40;
    pub const STRING_TYPE: u64 = 41;
    pub const COMMON_BLOCK: u64 = 44;
    pub const GENERIC_SUBRANGE: u64 = 45;
    pub const ASSIGN_ID: u64 = 47;
    pub const SUBRANGE_TYPE: u64 = 48;
    pub const FIXED_POINT_TYPE: u64 = 49;
}

const BOUNDS: FieldForms =
    &[("count", Bound), ("lowerBound", Bound), ("upperBound", Bound), ("stride", Bound)];
const EMISSION_KIND: Form =
    Choice(&["NoDebug", "FullDebug", "LineTablesOnly", "DebugDirectivesOnly"]);
const MACRO_KIND: Form = Choice(&[
    "",
    "DW_MACINFO_define",
    "DW_MACINFO_undef",
    "DW_MACINFO_start_file",
    "DW_MACINFO_end_file",
]);

pub(super) struct NodeLayout {
    code: u64,
    pub kind: &'static str,
    /// The operands after the flags.
    pub fields: FieldForms,
}

const fn node(code: u64, kind: &'static str, fields: FieldForms) -> NodeLayout {
    NodeLayout { code, kind, fields }
}

pub(super) fn layout(code: u64) -> Option<&'static NodeLayout> {
    LAYOUTS.iter().find(|layout| layout.code == code)
}

#[rustfmt::skip]
const LAYOUTS: &[NodeLayout] = &[
    node(code::GENERIC, "GenericDINode", &[("tag", Tag), ("", Unused), ("header", Text)]),
    node(code::SUBRANGE, "DISubrange", BOUNDS),
    node(code::ENUMERATOR, "DIEnumerator", &[
        ("", Unused), ("name", Text), ("isUnsigned", Bit(1)),
    ]),
    node(code::BASIC_TYPE, "DIBasicType", &[
        ("tag", Tag), ("name", Text), ("size", Size(1)), ("align", Number),
        ("encoding", Encoding), ("flags", TypeFlags), ("num_extra_inhabitants", Number),
        ("dataSize", Number),
    ]),
    node(code::FILE, "DIFile", &[
        ("filename", Text), ("directory", Text),
        ("checksumkind", Choice(&["", "CSK_MD5", "CSK_SHA1", "CSK_SHA256"])),
        ("checksum", Text),
    ]),
    node(code::DERIVED_TYPE, "DIDerivedType", &[
        ("tag", Tag), ("name", Text), ("file", Node), ("line", Number), ("scope", Node),
        ("baseType", Node), ("size", Size(1)), ("align", Number), ("offset", Size(1)),
        ("flags", TypeFlags), ("extraData", Node), ("dwarfAddressSpace", OptionalNumber),
        ("annotations", Node),
    ]),
    node(code::COMPOSITE_TYPE, "DICompositeType", &[
        ("tag", Tag), ("name", Text), ("file", Node), ("line", Number), ("scope", Node),
        ("baseType", Node), ("size", Size(2)), ("align", Number), ("offset", Size(2)),
        ("flags", TypeFlags), ("elements", Node), ("runtimeLang", Language),
        ("vtableHolder", Node), ("templateParams", Node), ("identifier", Text),
        ("discriminator", Node), ("dataLocation", Node), ("associated", Node),
        ("allocated", Node), ("rank", Bound), ("annotations", Node),
        ("num_extra_inhabitants", Number), ("specification", Node), ("enumKind", NumberOrOnes),
        ("bitStride", Node),
    ]),
    node(code::SUBROUTINE_TYPE, "DISubroutineType", &[
        ("flags", TypeFlags), ("types", Node), ("cc", Convention),
    ]),
    node(code::COMPILE_UNIT, "DICompileUnit", &[
        ("language", Language), ("file", Node), ("producer", Text), ("isOptimized", Bool),
        ("flags", Text), ("runtimeVersion", Number), ("splitDebugFilename", Text),
        ("emissionKind", EMISSION_KIND), ("enums", Node), ("retainedTypes", Node), ("", Unused),
        ("globals", Node), ("imports", Node), ("dwoId", Number), ("macros", Node),
        ("splitDebugInlining", BoolOrTrue), ("debugInfoForProfiling", Bool),
        ("nameTableKind", Choice(&["", "GNU", "None", "Apple"])), ("rangesBaseAddress", Bool),
        ("sysroot", Text), ("sdk", Text), ("sourceLanguageVersion", Number),
    ]),
    node(code::SUBPROGRAM, "DISubprogram", &[
        ("scope", Node), ("name", Text), ("linkageName", Text), ("file", Node),
        ("line", Number), ("type", Node), ("scopeLine", Number), ("containingType", Node),
        ("spFlags", SubprogramFlags), ("virtualIndex", Number), ("flags", TypeFlags),
        ("unit", Node), ("templateParams", Node), ("declaration", Node),
        ("retainedNodes", Node), ("thisAdjustment", Signed), ("thrownTypes", Node),
        ("annotations", Node), ("targetFuncName", Text), ("keyInstructions", Bool),
    ]),
    node(code::LEXICAL_BLOCK, "DILexicalBlock", &[
        ("scope", Node), ("file", Node), ("line", Number), ("column", Number),
    ]),
    node(code::LEXICAL_BLOCK_FILE, "DILexicalBlockFile", &[
        ("scope", Node), ("file", Node), ("discriminator", Number),
    ]),
    node(code::NAMESPACE, "DINamespace", &[
        ("scope", Node), ("name", Text), ("exportSymbols", Bit(1)),
    ]),
    node(code::TEMPLATE_TYPE, "DITemplateTypeParameter", &[
        ("name", Text), ("type", Node), ("defaulted", Bool),
    ]),
    node(code::TEMPLATE_VALUE, "DITemplateValueParameter", &[
        ("tag", Tag), ("name", Text), ("type", Node), ("defaulted", Bool), ("value", Node),
    ]),
    node(code::GLOBAL_VARIABLE, "DIGlobalVariable", &[
        ("scope", Node), ("name", Text), ("linkageName", Text), ("file", Node),
        ("line", Number), ("type", Node), ("isLocal", Bool), ("isDefinition", BoolOrTrue),
        ("declaration", Node), ("templateParams", Node), ("align", Number),
        ("annotations", Node),
    ]),
    node(code::LOCAL_VARIABLE, "DILocalVariable", &[
        ("scope", Node), ("name", Text), ("file", Node), ("line", Number), ("type", Node),
        ("arg", Number), ("flags", TypeFlags), ("align", Number), ("annotations", Node),
    ]),
    node(code::EXPRESSION, "DIExpression", &[]),
    node(code::OBJC_PROPERTY, "DIObjCProperty", &[
        ("name", Text), ("file", Node), ("line", Number), ("getter", Text), ("setter", Text),
        ("attributes", Number), ("type", Node),
    ]),
    node(code::IMPORTED_ENTITY, "DIImportedEntity", &[
        ("tag", Tag), ("scope", Node), ("entity", Node), ("line", Number), ("name", Text),
        ("file", Node), ("elements", Node),
    ]),
    node(code::MODULE, "DIModule", &[
        ("file", Node), ("scope", Node), ("name", Text), ("configMacros", Text),
        ("includePath", Text), ("apinotes", Text), ("line", Number), ("isDecl", Bool),
    ]),
    node(code::MACRO, "DIMacro", &[
        ("type", MACRO_KIND), ("line", Number), ("name", Text), ("value", Text),
    ]),
    node(code::MACRO_FILE, "DIMacroFile", &[
        ("type", MACRO_KIND), ("line", Number), ("file", Node), ("nodes", Node),
    ]),
    node(code::GLOBAL_VARIABLE_EXPRESSION, "DIGlobalVariableExpression", &[
        ("var", Node), ("expr", Node),
    ]),
    node(code::LABEL, "DILabel", &[
        ("scope", Node), ("name", Text), ("file", Node), ("line", Number), ("column", Number),
        ("coroSuspendIdx", NumberOrOnes), ("isArtificial", Bit(1)),
    ]),
    node(code::STRING_TYPE, "DIStringType", &[
        ("tag", Tag), ("name", Text), ("stringLength", Node), ("stringLengthExpression", Node),
        ("stringLocationExpression", Node), ("size", Size(1)), ("align", Number),
        ("encoding", Encoding),
    ]),
    node(code::COMMON_BLOCK, "DICommonBlock", &[
        ("scope", Node), ("declaration", Node), ("name", Text), ("file", Node),
        ("line", Number),
    ]),
    node(code::GENERIC_SUBRANGE, "DIGenericSubrange", BOUNDS),
    node(code::ASSIGN_ID, "DIAssignID", &[]),
    node(code::SUBRANGE_TYPE, "DISubrangeType", &[
        ("name", Text), ("file", Node), ("line", Number), ("scope", Node), ("size", Size(1)),
        ("align", Number), ("flags", TypeFlags), ("baseType", Node), ("lowerBound", Node),
        ("upperBound", Node), ("stride", Node), ("bias", Node),
    ]),
    node(code::FIXED_POINT_TYPE, "DIFixedPointType", &[
        ("tag", Tag), ("name", Text), ("size", Size(1)), ("align", Number),
        ("encoding", Encoding), ("flags", TypeFlags),
        ("kind", Choice(&["Binary", "Decimal", "Rational"])), ("factor", Signed),
    ]),
];

/// A flag is present if the bits of `mask` have this `value`.
struct DebugFlag {
    name: &'static str,
    mask: u64,
    value: u64,
}

#[rustfmt::skip]
const TYPE_FLAGS: &[DebugFlag] = &[
    two_bits("Private", 0, 1), two_bits("Protected", 0, 2), two_bits("Public", 0, 3),
    two_bits("SingleInheritance", 16, 1), two_bits("MultipleInheritance", 16, 2),
    two_bits("VirtualInheritance", 16, 3),
    bit("FwdDecl", 2), bit("AppleBlock", 3), bit("Virtual", 5), bit("Artificial", 6),
    bit("Explicit", 7), bit("Prototyped", 8), bit("ObjcClassComplete", 9), bit("ObjectPointer", 10),
    bit("Vector", 11), bit("StaticMember", 12), bit("LValueReference", 13),
    bit("RValueReference", 14), bit("ExportSymbols", 15), bit("IntroducedVirtual", 18),
    bit("BitField", 19), bit("NoReturn", 20), bit("TypePassByValue", 22),
    bit("TypePassByReference", 23), bit("EnumClass", 24), bit("Thunk", 25), bit("NonTrivial", 26),
    bit("BigEndian", 27), bit("LittleEndian", 28), bit("AllCallsDescribed", 29),
];

#[rustfmt::skip]
const SUBPROGRAM_FLAGS: &[DebugFlag] = &[
    bit("Virtual", 0), bit("PureVirtual", 1), bit("LocalToUnit", 2), bit("Definition", 3),
    bit("Optimized", 4), bit("Pure", 5), bit("Elemental", 6), bit("Recursive", 7),
    bit("MainSubprogram", 8), bit("Deleted", 9), bit("ObjCDirect", 11),
];

const fn bit(name: &'static str, position: u32) -> DebugFlag {
    DebugFlag { name, mask: 1 << position, value: 1 << position }
}

const fn two_bits(name: &'static str, position: u32, value: u64) -> DebugFlag {
    DebugFlag { name, mask: 0b11 << position, value: value << position }
}

/// The flags joined by `|`. Bits without a name come last, as a number.
fn flag_words(prefix: &str, table: &[DebugFlag], bits: u64) -> String {
    let mut words = Vec::new();
    let mut unknown = bits;
    for flag in table {
        if bits & flag.mask == flag.value {
            words.push(format!("{prefix}{}", flag.name));
            unknown &= !flag.mask;
        }
    }
    if unknown != 0 {
        words.push(unknown.to_string());
    }
    words.join(" | ")
}

/// The name of an operation in a `!DIExpression`.
pub(super) fn operation_name(code: u64) -> Option<&'static str> {
    const FIRST_LLVM_OPERATION: u64 = 0x1000;
    const LLVM_OPERATIONS: [&str; 8] = [
        "DW_OP_LLVM_fragment",
        "DW_OP_LLVM_convert",
        "DW_OP_LLVM_tag_offset",
        "DW_OP_LLVM_entry_value",
        "DW_OP_LLVM_implicit_pointer",
        "DW_OP_LLVM_arg",
        "DW_OP_LLVM_extract_bits_sext",
        "DW_OP_LLVM_extract_bits_zext",
    ];
    match code.checked_sub(FIRST_LLVM_OPERATION) {
        Some(index) => LLVM_OPERATIONS.get(to_index(index)).copied(),
        None => DwOp(code.try_into().ok()?).static_string(),
    }
}

/// The words for a number; `None` if it has to stay a number.
pub(super) fn spell(form: Form, value: u64) -> Option<String> {
    let word = match form {
        TypeFlags | SubprogramFlags if value == 0 => None,
        TypeFlags => return Some(flag_words("DIFlag", TYPE_FLAGS, value)),
        SubprogramFlags => return Some(flag_words("DISPFlag", SUBPROGRAM_FLAGS, value)),
        Tag => DwTag(value.try_into().ok()?).static_string(),
        Encoding => DwAte(value.try_into().ok()?).static_string(),
        Language => DwLang(value.try_into().ok()?).static_string(),
        Convention => DwCc(value.try_into().ok()?).static_string(),
        Choice(words) => words.get(to_index(value)).copied(),
        _ => Some(if value == 0 { "false" } else { "true" }),
    };
    word.map(String::from)
}
