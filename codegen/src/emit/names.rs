//! What symbols and labels are called, in a way that does not depend on the timing of threads.
//!
//! In assembly, the labels that we invent are `.L`, a capital letter and the
//! [number](SymbolNames::number) of a global:
//!
//! | Label | Names |
//! |---|---|
//! | `.LB7_2`, `.LC7_2`, `.LJ7_2` | label, constant and jump table 2 of function 7 |
//! | `.LD7` | this module's definition of global 7 |
//! | `.LE7`, `.LP7` | the exception table of function 7; the pointer to personality routine 7 |
//! | `.LS7` | the local symbol 7, whose own name assembly cannot or need not hold |
//! | `.LW7` | a proxy for global 7, whose own name needs quotes |
//!
//! A private symbol is `.L` and its name, with an underscore between them unless the name begins
//! with a dot. So the two kinds cannot collide.

use std::borrow::Cow;
use std::hash::BuildHasher;

use cranelift_entity::EntityRef;
use gepard_ir::{Context, GlobalId, GlobalKind, Linkage, Name, Visibility};
use rustc_hash::FxBuildHasher;

use super::reference::OutputSymbol;
use super::text::Text;
use crate::mir::{Access, RelocTarget};
use crate::x86::code_model::may_be_shared;

/// In IR, a name that starts with this byte asks for no mangling.
const NO_MANGLING: u8 = 1;

/// Names the symbols of a module.
#[derive(Clone, Copy)]
pub(crate) struct SymbolNames<'a> {
    pub cx: &'a Context,
    /// Whether the code may end up in a shared library.
    may_be_shared: bool,
}

/// How assembly names a global.
enum Spelling<'a> {
    Plain { prefix: &'static str, name: &'a [u8] },
    Numbered,
    Quoted,
}

impl<'a> SymbolNames<'a> {
    pub fn new(cx: &'a Context) -> SymbolNames<'a> {
        SymbolNames { cx, may_be_shared: may_be_shared(cx) }
    }

    /// The name that the linker sees.
    pub fn linker_name(&self, id: GlobalId) -> Cow<'a, [u8]> {
        match self.cx.global(id).name() {
            Name::EMPTY => format!("__unnamed_{}", self.number(id)).into_bytes().into(),
            name => self.unescaped(name).into(),
        }
    }

    /// A name without the mark that asks for no mangling.
    pub fn unescaped(&self, name: Name) -> &'a [u8] {
        let bytes = self.cx.bytes(name);
        bytes.strip_prefix(&[NO_MANGLING]).unwrap_or(bytes)
    }

    /// Whether code refers to this global as an [`OutputSymbol::Definition`].
    ///
    /// The linker rejects a direct reference to an exported symbol of a shared library, whatever
    /// `dso_local` promised.
    #[inline]
    pub fn binds_to_definition(&self, id: GlobalId) -> bool {
        let global = self.cx.global(id);
        self.may_be_shared
            && global.dso_local
            && global.linkage == Linkage::External
            && global.visibility == Visibility::Default
            && global.comdat.is_none()
            && global.is_defined()
            && !matches!(global.kind, GlobalKind::IFunc(_))
    }

    /// What a relocation target in the code of `function` refers to.
    #[inline]
    pub fn target_of(&self, function: GlobalId, target: RelocTarget) -> OutputSymbol {
        match target {
            RelocTarget::Symbol(symbol, Access::Direct)
                if self.binds_to_definition(symbol.into()) =>
            {
                OutputSymbol::Definition(symbol.into())
            }
            RelocTarget::Symbol(symbol, _) => OutputSymbol::Global(symbol.into()),
            RelocTarget::Label(label) => OutputSymbol::Label(function, label),
            RelocTarget::Constant(constant) => OutputSymbol::Constant(function, constant),
            RelocTarget::JumpTable(table) => OutputSymbol::JumpTable(function, table),
            RelocTarget::Slot(slot) => unreachable!("{slot} has no place in the frame"),
        }
    }

    /// Whether a reference must leave it to the linker which definition it reaches.
    #[inline]
    pub fn needs_plt(&self, target: OutputSymbol) -> bool {
        let OutputSymbol::Global(id) = target else { return false };
        let global = self.cx.global(id);
        !global.linkage.is_local() || matches!(global.kind, GlobalKind::IFunc(_))
    }

    /// A number below 2 to the 63 that tells a global from all others.
    ///
    /// The id of a global that a pass added depends on timing, so its name is hashed instead.
    #[inline]
    pub fn number(&self, id: GlobalId) -> u64 {
        let global = self.cx.global(id);
        match global.serial_number() {
            Some(number) => number.into(),
            None => FxBuildHasher.hash_one(self.cx.bytes(global.name())) >> 1,
        }
    }

    /// Spells a symbol in an expression.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>, symbol: OutputSymbol) {
        let (prefix, owner, index) = match symbol {
            OutputSymbol::Global(id) => match self.spelling(id) {
                Spelling::Quoted => (".LW", id, None),
                spelling => return self.write_spelling(out, id, spelling),
            },
            // The linker maps offsets into merged strings only if they are relative to the
            // section's own symbol.
            OutputSymbol::DebugSection(id) => return out.extend_from_slice(id.name().as_bytes()),
            OutputSymbol::Label(function, label) => (".LB", function, Some(label.index())),
            OutputSymbol::Constant(function, constant) => (".LC", function, Some(constant.index())),
            OutputSymbol::JumpTable(function, table) => (".LJ", function, Some(table.index())),
            OutputSymbol::Definition(id) => (".LD", id, None),
            OutputSymbol::ExceptionTable(function) => (".LE", function, None),
            OutputSymbol::PatchablePrefix(function) => (".LN", function, None),
            OutputSymbol::Personality(routine) => (".LP", routine, None),
        };
        out.str(prefix).number(self.number(owner));
        if let Some(index) = index {
            out.str("_").number(index);
        }
    }

    /// Spells a global where it is defined or declared.
    pub fn write_declared(&self, out: &mut Vec<u8>, id: GlobalId) {
        self.write_spelling(out, id, self.spelling(id));
    }

    /// Whether expressions use a proxy for this global, because GNU as misreads some quoted names
    /// in them.
    pub fn has_proxy(&self, id: GlobalId) -> bool {
        matches!(self.spelling(id), Spelling::Quoted)
    }

    #[inline]
    fn spelling(&self, id: GlobalId) -> Spelling<'a> {
        let global = self.cx.global(id);
        let name = self.unescaped(global.name());
        match global.linkage {
            Linkage::Private if name.is_empty() || !is_word(name) => Spelling::Numbered,
            Linkage::Private if name.starts_with(b".") => Spelling::Plain { prefix: ".L", name },
            Linkage::Private => Spelling::Plain { prefix: ".L_", name },
            // No other module sees an internal symbol. So it can lose a name that could collide
            // with one of our labels, or that has a line break, which assembly cannot express.
            Linkage::Internal if name.starts_with(b".L") => Spelling::Numbered,
            _ if is_identifier(name) => Spelling::Plain { prefix: "", name },
            Linkage::Internal if name.contains(&b'\n') => Spelling::Numbered,
            _ => Spelling::Quoted,
        }
    }

    #[inline]
    fn write_spelling(&self, out: &mut Vec<u8>, id: GlobalId, spelling: Spelling<'_>) {
        match spelling {
            Spelling::Plain { prefix, name } => out.str(prefix).extend_from_slice(name),
            Spelling::Numbered => {
                out.str(".LS").number(self.number(id));
            }
            Spelling::Quoted => write_name(out, &self.linker_name(id)),
        }
    }
}

/// Whether GNU as reads this as a symbol without quotes.
fn is_identifier(name: &[u8]) -> bool {
    is_word(name) && !matches!(name, [] | [b'.'] | [b'0'..=b'9' | b'$', ..])
}

fn is_word(name: &[u8]) -> bool {
    // Without an early exit the loop is vectorized, which pays for long mangled names.
    let mut is_word = true;
    for &byte in name {
        is_word &= byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$');
    }
    is_word
}

/// Writes a name, in quotes if the assembler would otherwise take it for something else.
pub(super) fn write_name(out: &mut Vec<u8>, name: &[u8]) {
    if is_identifier(name) {
        out.extend_from_slice(name);
        return;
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
