//! What symbols and places are called.

use std::borrow::Cow;
use std::hash::BuildHasher;

use cranelift_entity::EntityRef;
use gepard_ir::{Context, GlobalId, GlobalKind, Linkage, Name, Visibility};
use rustc_hash::FxBuildHasher;

use super::writer::Place;
use crate::x86::code_model::may_be_shared;
use crate::x86::print::Text;
use crate::x86::{Access, RelocTarget};

/// Names things in a way that does not depend on timing.
///
/// In assembly, the labels that we invent are `.L`, a capital letter and more; a private symbol is
/// `.L` and its name, with an underscore between them unless that begins with a dot. So the two
/// cannot collide.
#[derive(Clone, Copy)]
pub(super) struct Names<'a> {
    pub cx: &'a Context,
    /// Whether the code may end up in a shared library.
    may_be_shared: bool,
}

impl<'a> Names<'a> {
    pub fn new(cx: &'a Context) -> Names<'a> {
        Names { cx, may_be_shared: may_be_shared(cx) }
    }

    /// The name that the linker sees.
    pub fn symbol(&self, id: GlobalId) -> Cow<'a, [u8]> {
        match self.cx.global(id).name() {
            Name::EMPTY => format!("__unnamed_{}", self.number(id)).into_bytes().into(),
            name => self.unescaped(name).into(),
        }
    }

    /// A name without the leading byte 1 that asks for no mangling.
    pub fn unescaped(&self, name: Name) -> &'a [u8] {
        let bytes = self.cx.bytes(name);
        bytes.strip_prefix(&[1]).unwrap_or(bytes)
    }

    /// Whether code refers to this symbol as a [`Place::Definition`].
    ///
    /// The linker rejects a direct reference to an exported symbol of a shared library, whatever
    /// `dso_local` promised.
    #[inline]
    pub fn binds_to_definition(&self, id: GlobalId) -> bool {
        let global = self.cx.global(id);
        self.may_be_shared
            && global.dso_local
            && (global.linkage, global.visibility) == (Linkage::External, Visibility::Default)
            && global.comdat.is_none()
            && global.is_defined()
            && !matches!(global.kind, GlobalKind::IFunc(_))
    }

    /// What an anchor in the code of `function` refers to.
    #[inline]
    pub fn place_of(&self, function: GlobalId, anchor: RelocTarget) -> Place {
        match anchor {
            RelocTarget::Symbol(symbol, Access::Direct)
                if self.binds_to_definition(symbol.into()) =>
            {
                Place::Definition(symbol.into())
            }
            _ => Place::of_anchor(function, anchor),
        }
    }

    /// Whether a call must leave it to the linker which definition it reaches.
    #[inline]
    pub fn needs_plt(&self, target: Place) -> bool {
        let Place::Global(id) = target else { return false };
        let global = self.cx.global(id);
        !global.linkage.is_local() || matches!(global.kind, GlobalKind::IFunc(_))
    }

    /// A number that tells a symbol from all others, whatever the timing.
    #[inline]
    pub fn number(&self, id: GlobalId) -> u64 {
        let global = self.cx.global(id);
        global
            .serial_number()
            .map_or_else(|| FxBuildHasher.hash_one(self.cx.bytes(global.name())) >> 1, u64::from)
    }

    /// Spells a place in an expression.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>, place: Place) {
        let (prefix, owner, number) = match place {
            Place::Global(id) => match self.spelling(id) {
                Spelling::Quoted => (".LW", id, None),
                spelling => return self.write_spelling(out, id, spelling),
            },
            // The linker maps offsets into merged strings only if they are relative to the
            // section's own symbol.
            Place::DebugSection(id) => return out.extend_from_slice(id.name().as_bytes()),
            Place::Point(function, label) => (".LB", function, Some(label.index())),
            Place::Constant(function, constant) => (".LC", function, Some(constant.index())),
            Place::JumpTable(function, table) => (".LJ", function, Some(table.index())),
            Place::Definition(id) => (".LD", id, None),
            Place::ExceptionTable(function) => (".LE", function, None),
            Place::Personality(routine) => (".LP", routine, None),
        };
        out.str(prefix).number(self.number(owner));
        if let Some(number) = number {
            out.str("_").number(number);
        }
    }

    /// Spells a symbol where it is defined or declared.
    pub fn write_symbol(&self, out: &mut Vec<u8>, id: GlobalId) {
        self.write_spelling(out, id, self.spelling(id));
    }

    /// Whether expressions use a stand-in for this symbol, because GNU as misreads some quoted
    /// names in them.
    pub fn has_stand_in(&self, id: GlobalId) -> bool {
        matches!(self.spelling(id), Spelling::Quoted)
    }

    #[inline]
    fn spelling(&self, id: GlobalId) -> Spelling<'a> {
        let global = self.cx.global(id);
        let name = self.unescaped(global.name());
        match global.linkage {
            Linkage::Private if name.is_empty() || !is_word(name) => Spelling::Numbered,
            Linkage::Private => {
                Spelling::Plain(if name.starts_with(b".") { ".L" } else { ".L_" }, name)
            }
            // Nothing outside can tell, so these need not keep a name that could be one of ours, or
            // be no name at all.
            Linkage::Internal if name.starts_with(b".L") => Spelling::Numbered,
            _ if is_identifier(name) => Spelling::Plain("", name),
            Linkage::Internal if name.contains(&b'\n') => Spelling::Numbered,
            _ => Spelling::Quoted,
        }
    }

    #[inline]
    fn write_spelling(&self, out: &mut Vec<u8>, id: GlobalId, spelling: Spelling<'_>) {
        match spelling {
            Spelling::Plain(prefix, name) => out.str(prefix).extend_from_slice(name),
            Spelling::Numbered => _ = out.str(".LS").number(self.number(id)),
            Spelling::Quoted => write_name(out, &self.symbol(id)),
        }
    }
}

/// How assembly names a symbol.
enum Spelling<'a> {
    /// By a prefix and its name.
    Plain(&'static str, &'a [u8]),
    Numbered,
    Quoted,
}

fn is_identifier(name: &[u8]) -> bool {
    is_word(name) && !matches!(name, [] | [b'.'] | [b'0'..=b'9' | b'$', ..])
}

fn is_word(name: &[u8]) -> bool {
    // A fold, unlike `all`, has no early exit, so long names are checked many bytes at a time.
    name.iter()
        .fold(true, |all, &c| all & (c.is_ascii_alphanumeric() | matches!(c, b'_' | b'.' | b'$')))
}

/// Writes a name, in quotes if the assembler would otherwise take it for something else.
pub(super) fn write_name(out: &mut Vec<u8>, name: &[u8]) {
    if is_identifier(name) {
        return out.extend_from_slice(name);
    }
    out.push(b'"');
    for &byte in name {
        if matches!(byte, b'"' | b'\\') {
            out.push(b'\\');
        }
        out.push(byte);
    }
    out.push(b'"');
}
