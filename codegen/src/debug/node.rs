//! Reads debug metadata, which the IR keeps as labelled fields.
//!
//! A field that is missing or of another kind reads as `None` or as empty.

use std::ops::Range;

use gepard_ir::{Constant, Context, Field, Location, Md, Metadata, Name, SpecialNode};
use gimli::{DwAte, DwLang, DwOp, DwTag};
use rustc_hash::FxHashMap;

/// The deepest nesting of scopes. It also ends walks along `scope` fields, which bad metadata can
/// make cyclic.
pub(crate) const MAX_DEPTH: usize = 1024;

/// A node such as `!DISubprogram(...)`.
#[derive(Clone, Copy)]
pub(crate) struct DebugNode<'a> {
    pub md: Md,
    cx: &'a Context,
    node: &'a SpecialNode,
}

/// The `!DILocation` `md`.
pub(crate) fn location(cx: &Context, md: Md) -> Option<&Location> {
    let Metadata::Location(location) = cx.metadata(md) else { return None };
    Some(location)
}

impl<'a> DebugNode<'a> {
    pub fn new(cx: &'a Context, md: Md) -> Option<DebugNode<'a>> {
        let Metadata::Special(node) = cx.metadata(md) else { return None };
        Some(DebugNode { md, cx, node })
    }

    /// The name before the parenthesis, such as `DISubprogram`.
    pub fn kind(self) -> &'a [u8] {
        self.cx.bytes(self.node.kind)
    }

    /// Each label, and its field.
    pub fn fields(self) -> impl Iterator<Item = (&'a [u8], &'a Field)> {
        self.node.fields.iter().map(move |(label, field)| (self.cx.bytes(*label), field))
    }

    pub fn field(self, label: &str) -> Option<&'a Field> {
        self.node.field(self.cx, label)
    }

    pub fn md(self, label: &str) -> Option<Md> {
        as_md(self.field(label)?)
    }

    pub fn node(self, label: &str) -> Option<DebugNode<'a>> {
        DebugNode::new(self.cx, self.md(label)?)
    }

    pub fn string(self, label: &str) -> Option<&'a [u8]> {
        as_string(self.cx, self.field(label)?)
    }

    pub fn int(self, label: &str) -> Option<i128> {
        as_int(self.cx, self.field(label)?)
    }

    /// Whether a field is this keyword, or has this flag.
    pub fn has_word(self, label: &str, word: &str) -> bool {
        self.field(label).is_some_and(|field| has_word(self.cx, field, word))
    }

    /// The members of a list, with its nulls.
    pub fn members(self, label: &str) -> &'a [Option<Md>] {
        match self.field(label) {
            Some(Field::Node(md)) => self.cx.tuple(*md),
            Some(Field::List(members)) => members,
            _ => &[],
        }
    }

    /// The members of a list that are nodes.
    pub fn list(self, label: &str) -> impl Iterator<Item = DebugNode<'a>> + use<'a> {
        self.members(label).iter().filter_map(move |&member| DebugNode::new(self.cx, member?))
    }

    /// The node whose entry contains that of this one. A definition that completes a declaration,
    /// such as that of a method, stands outside the declaration's scope.
    pub fn enclosing(self) -> Option<DebugNode<'a>> {
        let scope = self.node("scope")?;
        if self.node("declaration").is_some() { None } else { Some(scope) }
    }

    /// The block or subprogram that declares this variable.
    pub fn declaring_scope(self) -> Option<DebugNode<'a>> {
        let mut scope = self;
        for _ in 0..MAX_DEPTH {
            scope = scope.node("scope")?;
            // This kind only changes the file, and is no scope of the language.
            if scope.kind() != b"DILexicalBlockFile" {
                return Some(scope);
            }
        }
        None
    }

    /// This variable's position among the parameters, counted from 1.
    pub fn parameter_position(self) -> Option<u32> {
        u32::try_from(self.int("arg")?).ok().filter(|&position| position != 0)
    }

    /// Whether this is the static member that clang invents for a class's virtual table. gdb would
    /// print it with every object.
    pub fn is_virtual_table(self) -> bool {
        matches!(self.string("name"), Some(b"_vtable$" | b"__clang_vtable"))
    }

    /// Whether a member of one of a unit's lists needs an entry even if nothing refers to it.
    ///
    /// C++ headers import hundreds of C functions and types into `std`, which would dwarf the rest.
    /// So only imports of whole namespaces are kept.
    pub fn is_worth_listing(self) -> bool {
        self.kind() != b"DIImportedEntity"
            || self.node("entity").is_some_and(|entity| entity.kind() == b"DINamespace")
    }
}

pub(crate) fn as_md(field: &Field) -> Option<Md> {
    let Field::Node(md) = *field else { return None };
    Some(md)
}

/// A string up to its first null byte, which DWARF cannot hold. `None` if that leaves nothing.
pub(crate) fn as_string<'a>(cx: &'a Context, field: &Field) -> Option<&'a [u8]> {
    let Field::String(name) = field else { return None };
    cx.bytes(*name).split(|&byte| byte == 0).next().filter(|text| !text.is_empty())
}

/// A number, written as such or as a constant such as `i64 5`, which counts as unsigned.
pub(crate) fn as_int(cx: &Context, field: &Field) -> Option<i128> {
    match field {
        Field::Int(value) => Some(*value),
        Field::Node(md) => match *cx.metadata(*md) {
            Metadata::Constant(Constant::Int(_, value)) => Some(value.into()),
            Metadata::Constant(wide) => cx.as_apint(wide)?.words().first().map(|&low| low.into()),
            _ => None,
        },
        _ => None,
    }
}

/// The words of a field such as `DIFlagPublic | DIFlagVirtual`.
pub(crate) fn words<'a>(
    cx: &'a Context,
    field: &Field,
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let text = if let Field::Words(name) = field { cx.bytes(*name) } else { b"" };
    text.split(|&byte| byte == b'|').map(<[u8]>::trim_ascii)
}

pub(crate) fn has_word(cx: &Context, field: &Field, word: &str) -> bool {
    words(cx, field).any(|found| found == word.as_bytes())
}

/// A cache of the values of `DW_` keywords.
#[derive(Default)]
pub(crate) struct Keywords(FxHashMap<Name, Option<u64>>);

impl Keywords {
    /// The value of a keyword or number.
    pub fn value(&mut self, cx: &Context, field: &Field) -> Option<u64> {
        match *field {
            Field::Words(name) => *self.0.entry(name).or_insert_with(|| look_up(cx.bytes(name))),
            _ => as_int(cx, field).map(|value| value as u64),
        }
    }
}

/// The value of a tag, language, base type encoding or operation. gimli only maps values to names,
/// so this searches the values.
fn look_up(keyword: &[u8]) -> Option<u64> {
    const STANDARD: Range<u16> = 0..0x100;
    const GNU_TAGS: Range<u16> = 0x4100..0x4110;
    for value in STANDARD.chain(GNU_TAGS) {
        let names = [
            DwTag(value).static_string(),
            DwLang(value).static_string(),
            DwAte(value as u8).static_string(),
            DwOp(value as u8).static_string(),
        ];
        if names.into_iter().flatten().any(|name| name.as_bytes() == keyword) {
            return Some(value.into());
        }
    }
    None
}
