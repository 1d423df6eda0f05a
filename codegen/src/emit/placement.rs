//! Chooses the section for each symbol, like LLVM's `TargetLoweringObjectFileELF`.
//!
//! A symbol's contents give it a *default* section, such as `.bss` for zeros. [`Placement`] then
//! applies what the input and the options ask for: an explicit section, a section of its own, a
//! comdat group, `@llvm.used`, and the code model.

use gepard_ir::{
    Align, AttrSet, ComdatKind, Compound, Constant, Context, Global, GlobalId, Name, Type,
    UnnamedAddr,
};
use object::elf::{SHF_EXECINSTR, SHF_MERGE, SHF_STRINGS, SHF_TLS, SHF_WRITE};
use rustc_hash::{FxHashMap, FxHashSet};

use super::initializer::Initializer;
use super::section::{SHF_RETAIN, Section, SectionSuffix};
use crate::Options;
use crate::x86::code_model::{is_far, is_static_kernel};

/// A constant of more zero bytes than this goes into `.bss`. It loses its write protection there,
/// but takes no room in the file.
const MAX_STORED_ZEROS: u64 = 1 << 16;

/// Whether a symbol's section is its alone, so that the linker can drop or keep just that symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SectionSharing {
    Shared,
    Own,
}

/// Places the symbols of a module in sections.
pub(super) struct Placement<'a> {
    cx: &'a Context,
    options: Options,
    /// The members of `@llvm.used`.
    retained: FxHashSet<GlobalId>,
    /// The sections that the input names, with the flags that all their members need.
    explicit: FxHashMap<Name, Section<'a>>,
}

impl<'a> Placement<'a> {
    /// `defined` are the symbols that the output defines.
    pub fn new(cx: &'a Context, options: &Options, defined: &[GlobalId]) -> Placement<'a> {
        let mut retained = FxHashSet::default();
        for &member in array_members(cx, "llvm.used") {
            if let Constant::Global(_, id) = member {
                retained.insert(id);
            }
        }
        let mut explicit = FxHashMap::default();
        for &id in defined {
            let global = cx.global(id);
            let Some(name) = global.section else { continue };
            let section = explicit.entry(name).or_insert_with(|| Section::named(cx.bytes(name)));
            section.flags |= needed_flags(cx, global);
        }
        Placement { cx, options: *options, retained, explicit }
    }

    /// The section of a symbol whose contents call for `default`.
    pub fn of_symbol(&self, id: GlobalId, default: Section<'a>) -> Section<'a> {
        let global = self.cx.global(id);
        let mut section = match global.section {
            Some(name) => Section { group: self.group(id), ..self.explicit[&name] },
            None if is_far(self.cx, id) => self.implicit_section(id, default).large(),
            None => self.implicit_section(id, default),
        };
        if self.retained.contains(&id) {
            section.flags |= SHF_RETAIN;
        }
        section
    }

    /// The section of a symbol that has no `section` of its own.
    fn implicit_section(&self, id: GlobalId, default: Section<'a>) -> Section<'a> {
        let global = self.cx.global(id);
        if let Some(prefix) = pragma_section(self.cx, global, default) {
            let flags = default.flags & !(SHF_MERGE | SHF_STRINGS);
            return Section { prefix, flags, entry_size: 0, group: self.group(id), ..default };
        }
        let is_retained = self.retained.contains(&id);
        let sharing = if is_retained { SectionSharing::Own } else { self.sharing(id) };
        if !default.is_mergeable() {
            self.tied_to(id, default, sharing)
        } else if is_retained || global.comdat.is_some() {
            // The linker must keep or drop this one symbol, so it cannot be merged with others.
            self.tied_to(id, Section::READ_ONLY, sharing)
        } else {
            default
        }
    }

    /// The section for a table of `function`, which the linker keeps or drops with it.
    pub fn of_table(&self, function: GlobalId, default: Section<'a>) -> Section<'a> {
        self.tied_to(function, default, self.sharing(function))
    }

    /// What `--function-sections` or `--data-sections` asks for.
    fn sharing(&self, id: GlobalId) -> SectionSharing {
        let has_own = match self.cx.global(id).as_function() {
            Some(_) => self.options.function_sections,
            None => self.options.data_sections,
        };
        if has_own { SectionSharing::Own } else { SectionSharing::Shared }
    }

    /// A section like `default` in the symbol's group, named after the symbol if it is its own.
    fn tied_to(&self, id: GlobalId, default: Section<'a>, sharing: SectionSharing) -> Section<'a> {
        let name = self.cx.bytes(self.cx.global(id).name());
        let suffix = if sharing == SectionSharing::Own && !name.is_empty() {
            SectionSuffix::Symbol(name)
        } else {
            SectionSuffix::None
        };
        Section { suffix, group: self.group(id), ..default }
    }

    /// The comdat group of a symbol's sections.
    pub fn group(&self, id: GlobalId) -> Option<Name> {
        let comdat = self.cx.global(id).comdat?;
        if comdat.kind == ComdatKind::NoDeduplicate { None } else { Some(comdat.name) }
    }

    /// The section that the contents of a variable call for.
    pub fn default_for_variable(
        &self,
        global: &Global,
        value: Constant,
        initializer: &Initializer<'_>,
        align: Align,
    ) -> Section<'static> {
        let is_zero = initializer.is_zero();
        let omits_zeros = is_zero && !self.options.zeros_in_data;
        if global.thread_local.is_some() {
            return if omits_zeros { Section::THREAD_BSS } else { Section::THREAD_DATA };
        }
        let is_constant = global
            .as_variable()
            .is_some_and(|variable| variable.constant && !variable.externally_initialized);
        if !is_constant || (is_zero && initializer.size() > MAX_STORED_ZEROS) {
            return if omits_zeros { Section::BSS } else { Section::DATA };
        }
        if initializer.needs_load_time_relocation() && !is_static_kernel(self.cx) {
            return Section::RELRO;
        }
        let may_merge =
            global.unnamed_addr == Some(UnnamedAddr::Global) && global.linkage.is_local();
        if !may_merge || initializer.has_references() {
            Section::READ_ONLY
        } else if align == Align::ONE && is_c_string(self.cx, value) {
            Section::STRINGS
        } else {
            Section::for_literal(initializer.size(), align.bytes())
        }
    }
}

/// Whether this is an array of bytes whose only zero is the last.
fn is_c_string(cx: &Context, value: Constant) -> bool {
    let Some(Compound::Data(bytes)) = cx.as_compound(value) else { return false };
    cx.member_type(value.ty(), 0) == Some(Type::I8)
        && bytes.iter().position(|&byte| byte == 0) == Some(bytes.len() - 1)
}

/// The name that `#pragma clang section` gives a symbol's kind of section.
fn pragma_section<'a>(cx: &'a Context, global: &Global, default: Section<'_>) -> Option<&'a [u8]> {
    if let Some(function) = global.as_function() {
        // Since version 19 clang writes a plain `section` instead.
        return cx.attrs(cx.signature(function.sig).function).string(cx, "implicit-section-name");
    }
    let attributes = global.as_variable()?.attrs;
    if attributes == AttrSet::EMPTY {
        return None;
    }
    let key = match default {
        Section::BSS => "bss-section",
        Section::DATA => "data-section",
        Section::RELRO => "relro-section",
        Section::THREAD_DATA | Section::THREAD_BSS => return None,
        _ => "rodata-section",
    };
    cx.attrs(attributes).string(cx, key)
}

/// The flags that a section must have to hold `global`.
fn needed_flags(cx: &Context, global: &Global) -> u32 {
    let Some(variable) = global.as_variable() else { return SHF_EXECINSTR };
    if global.thread_local.is_some() {
        return SHF_WRITE | SHF_TLS;
    }
    let is_written = !variable.constant
        || variable.initializer.is_some_and(|value| is_written_at_load_time(cx, value));
    if is_written { SHF_WRITE } else { 0 }
}

fn is_written_at_load_time(cx: &Context, value: Constant) -> bool {
    // An initializer that cannot be written is reported when its turn comes.
    !is_static_kernel(cx)
        && Initializer::of(cx, value, &|_, _| None)
            .is_ok_and(|initializer| initializer.needs_load_time_relocation())
}

/// The members of an array such as `@llvm.used`; none if the module lacks it.
pub(super) fn array_members<'a>(cx: &'a Context, name: &str) -> &'a [Constant] {
    let array = cx.lookup(name).and_then(|id| cx.global(id).as_variable()?.initializer);
    match array.and_then(|array| cx.as_compound(array)) {
        Some(Compound::Aggregate(members)) => members,
        _ => &[],
    }
}
