//! Reads debug metadata, which the IR keeps as labelled fields.

use gepard_ir::{Constant, Context, Field, Location, Md, Metadata, Name, SpecialNode};
use gimli::{DwAte, DwLang, DwOp, DwTag};
use rustc_hash::FxHashMap;

/// A node such as `!DISubprogram(...)`.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    pub md: Md,
    cx: &'a Context,
    node: &'a SpecialNode,
}

pub(super) fn location(cx: &Context, md: Md) -> Option<&Location> {
    if let Metadata::Location(location) = cx.metadata(md) { Some(location) } else { None }
}

impl<'a> Node<'a> {
    pub fn new(cx: &'a Context, md: Md) -> Option<Node<'a>> {
        if let Metadata::Special(node) = cx.metadata(md) {
            Some(Node { md, cx, node })
        } else {
            None
        }
    }

    pub fn kind(self) -> &'a [u8] {
        self.cx.bytes(self.node.kind)
    }

    pub fn fields(self) -> impl Iterator<Item = (&'a [u8], &'a Field)> {
        self.node.fields.iter().map(move |(label, field)| (self.cx.bytes(*label), field))
    }

    pub fn field(self, label: &str) -> Option<&'a Field> {
        self.node.field(self.cx, label)
    }

    pub fn md_of(self, label: &str) -> Option<Md> {
        if let Field::Node(md) = self.field(label)? { Some(*md) } else { None }
    }

    pub fn node(self, label: &str) -> Option<Node<'a>> {
        Node::new(self.cx, self.md_of(label)?)
    }

    pub fn string(self, label: &str) -> Option<&'a [u8]> {
        as_string(self.cx, self.field(label)?)
    }

    pub fn int(self, label: &str) -> Option<i128> {
        as_int(self.cx, self.field(label)?)
    }

    /// Whether a field is this keyword, or has this flag.
    pub fn has_word(self, label: &str, word: &str) -> bool {
        self.field(label)
            .is_some_and(|field| words(self.cx, field).any(|found| found == word.as_bytes()))
    }

    /// The members of a list, with its nulls.
    pub fn members(self, label: &str) -> &'a [Option<Md>] {
        match self.field(label) {
            Some(Field::Node(md)) => self.cx.tuple(*md),
            Some(Field::List(members)) => members,
            _ => &[],
        }
    }

    pub fn list(self, label: &str) -> impl Iterator<Item = Node<'a>> + use<'a> {
        self.members(label).iter().filter_map(move |&member| Node::new(self.cx, member?))
    }

    /// Whether this is the static member that clang invents for a class's virtual table, and gdb
    /// would print.
    pub fn is_virtual_table(self) -> bool {
        matches!(self.string("name"), Some(b"_vtable$" | b"__clang_vtable"))
    }

    /// Whether a member of one of a unit's lists needs an entry even if nothing refers to it.
    ///
    /// C++ headers import hundreds of C functions and types into `std`, which would dwarf the rest.
    pub fn is_worth_listing(&self) -> bool {
        self.kind() != b"DIImportedEntity"
            || self.node("entity").is_some_and(|entity| entity.kind() == b"DINamespace")
    }
}

/// A string that DWARF can hold, unless it is empty.
pub(super) fn as_string<'a>(cx: &'a Context, field: &Field) -> Option<&'a [u8]> {
    let Field::String(name) = field else { return None };
    cx.bytes(*name).split(|&byte| byte == 0).next().filter(|text| !text.is_empty())
}

/// A number, written as such or as a constant such as `i64 5`, which counts as unsigned.
pub(super) fn as_int(cx: &Context, field: &Field) -> Option<i128> {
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

pub(super) fn words<'a>(
    cx: &'a Context,
    field: &Field,
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let text = if let Field::Words(name) = field { cx.bytes(*name) } else { b"" };
    text.split(|&byte| byte == b'|').map(<[u8]>::trim_ascii)
}

/// The values of `DW_` keywords, found by searching gimli's names once for each.
#[derive(Default)]
pub(super) struct Keywords(FxHashMap<Name, Option<u64>>);

impl Keywords {
    /// The value of a keyword or number.
    pub fn value(&mut self, cx: &Context, field: &Field) -> Option<u64> {
        let Field::Words(name) = *field else { return as_int(cx, field).map(|value| value as u64) };
        *self.0.entry(name).or_insert_with(|| {
            const GNU_TAGS: std::ops::Range<u16> = 0x4100..0x4110;
            let found = (0..256).chain(GNU_TAGS).find(|&value| {
                let byte = value as u8;
                let names = [
                    DwTag(value).static_string(),
                    DwLang(value).static_string(),
                    DwAte(byte).static_string(),
                    DwOp(byte).static_string(),
                ];
                names.into_iter().flatten().any(|known| known.as_bytes() == cx.bytes(name))
            });
            found.map(u64::from)
        })
    }
}
