//! ELF sections, and which one each symbol goes into.

use gepard_ir::{AttrSet, ComdatKind, Constant, Context, Global, GlobalId, Name};
use object::elf::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::x86::code_model::{is_far, is_static_kernel};

/// Tells `--gc-sections` to keep a section.
pub(super) const SHF_RETAIN: u32 = 1 << 21;
/// Marks a section that may lie over 2 GiB away from the code.
pub(super) const SHF_LARGE: u32 = 1 << 28;

/// A section. Equal descriptions are the same section.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(super) struct Section<'a> {
    pub prefix: &'a [u8],
    /// What follows the prefix and a dot in the name.
    pub suffix: Suffix<'a>,
    pub kind: u32,
    pub flags: u32,
    /// The size of the items that the linker may merge; zero if it may not.
    pub entry_size: u8,
    pub group: Option<Name>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(super) enum Suffix<'a> {
    None,
    Name(&'a [u8]),
    Number(u64),
}

impl<'a> Section<'a> {
    pub const TEXT: Self = Self::new(".text", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR);
    /// The linker gathers these, which keeps the rest dense.
    pub const COLD_TEXT: Self =
        Self::new(".text.unlikely", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR);
    pub const DATA: Self = Self::new(".data", SHT_PROGBITS, SHF_ALLOC | SHF_WRITE);
    pub const BSS: Self = Self::new(".bss", SHT_NOBITS, SHF_ALLOC | SHF_WRITE);
    pub const READ_ONLY: Self = Self::new(".rodata", SHT_PROGBITS, SHF_ALLOC);
    /// Constants that the dynamic linker writes before it protects them.
    pub const RELOCATED: Self = Self::new(".data.rel.ro", SHT_PROGBITS, SHF_ALLOC | SHF_WRITE);
    /// The addresses of personality routines. gold does not follow references from `.eh_frame` when
    /// it collects sections, but keeps data whose section has `personality` in its name.
    pub const PERSONALITIES: Self =
        Self::new(".data.rel.ro.personality", SHT_PROGBITS, SHF_ALLOC | SHF_WRITE);
    /// The same in a kernel, which has no `.data.rel.ro`.
    pub const KERNEL_PERSONALITIES: Self =
        Self::new(".data.personality", SHT_PROGBITS, SHF_ALLOC | SHF_WRITE);
    pub const THREAD_DATA: Self =
        Self::new(".tdata", SHT_PROGBITS, SHF_ALLOC | SHF_WRITE | SHF_TLS);
    pub const THREAD_BSS: Self = Self::new(".tbss", SHT_NOBITS, SHF_ALLOC | SHF_WRITE | SHF_TLS);
    pub const STRINGS: Self = Self::merged(".rodata.str1.1", SHF_ALLOC | SHF_STRINGS, 1);
    pub const CONSTRUCTORS: Self = Self::new(".init_array", SHT_INIT_ARRAY, SHF_ALLOC | SHF_WRITE);
    pub const DESTRUCTORS: Self = Self::new(".fini_array", SHT_FINI_ARRAY, SHF_ALLOC | SHF_WRITE);
    pub const OLD_CONSTRUCTORS: Self = Self::new(".ctors", SHT_PROGBITS, SHF_ALLOC | SHF_WRITE);
    pub const OLD_DESTRUCTORS: Self = Self::new(".dtors", SHT_PROGBITS, SHF_ALLOC | SHF_WRITE);
    pub const EXCEPTIONS: Self = Self::new(".gcc_except_table", SHT_PROGBITS, SHF_ALLOC);
    pub const UNWIND: Self = Self::new(".eh_frame", SHT_X86_64_UNWIND, SHF_ALLOC);
    pub const DEBUG_UNWIND: Self = Self::new(".debug_frame", SHT_PROGBITS, 0);
    pub const PROPERTIES: Self = Self::new(".note.gnu.property", SHT_NOTE, SHF_ALLOC);
    /// The libraries of `#pragma comment(lib)`, which lld adds to the link.
    pub const DEPENDENT_LIBRARIES: Self =
        Self { kind: SHT_LLVM_DEPENDENT_LIBRARIES, ..Self::merged(".deplibs", SHF_STRINGS, 1) };
    pub const COMMAND_LINES: Self = Self::merged(".GCC.command.line", SHF_STRINGS, 1);
    /// Its presence says that the stack need not be executable.
    pub const PLAIN_STACK: Self = Self::new(".note.GNU-stack", SHT_PROGBITS, 0);

    pub const fn new(name: &'a str, kind: u32, flags: u32) -> Self {
        Section {
            prefix: name.as_bytes(),
            suffix: Suffix::None,
            kind,
            flags,
            entry_size: 0,
            group: None,
        }
    }

    pub const fn merged(name: &'a str, flags: u32, entry_size: u8) -> Self {
        Section { entry_size, ..Self::new(name, SHT_PROGBITS, flags | SHF_MERGE) }
    }

    /// Where constants of this size go that may share an address with their equals.
    pub fn for_literal(size: u64, align: u64) -> Self {
        let name = match size {
            _ if align > size => return Self::READ_ONLY,
            4 => ".rodata.cst4",
            8 => ".rodata.cst8",
            16 => ".rodata.cst16",
            32 => ".rodata.cst32",
            _ => return Self::READ_ONLY,
        };
        Self::merged(name, SHF_ALLOC, size as u8)
    }

    /// The counterpart that the linker puts after all ordinary sections.
    fn far(self) -> Self {
        let prefix: &[u8] = match self.prefix {
            b".bss" => b".lbss",
            b".data" | b".data.rel.ro" => b".ldata",
            b".rodata" => b".lrodata",
            _ => return self,
        };
        Section { prefix, flags: self.flags | SHF_LARGE, ..self }
    }

    pub fn name(&self) -> Vec<u8> {
        match self.suffix {
            Suffix::None => self.prefix.to_vec(),
            Suffix::Name(name) => [self.prefix, b".", name].concat(),
            Suffix::Number(number) => [self.prefix, format!(".{number:05}").as_bytes()].concat(),
        }
    }

    /// The section with a name that the input chose. The assembler and the linker draw conclusions
    /// from some names.
    fn named(name: &'a [u8]) -> Self {
        const KNOWN: [Section<'_>; 9] = [
            Section::TEXT,
            Section::DATA,
            Section::BSS,
            Section::THREAD_DATA,
            Section::THREAD_BSS,
            Section::CONSTRUCTORS,
            Section::DESTRUCTORS,
            Section::new(".preinit_array", SHT_PREINIT_ARRAY, SHF_ALLOC | SHF_WRITE),
            Section::new(".note", SHT_NOTE, SHF_ALLOC),
        ];
        let is_family =
            |known: &Section<'_>| matches!(name.strip_prefix(known.prefix), Some([] | [b'.', ..]));
        Section { prefix: name, ..KNOWN.into_iter().find(is_family).unwrap_or(Section::READ_ONLY) }
    }
}

/// Places symbols in sections.
pub(super) struct Placement<'a> {
    cx: &'a Context,
    /// The members of `@llvm.used`.
    retained: FxHashSet<GlobalId>,
    /// The sections that the input names, with the flags that all their members need.
    named: FxHashMap<Name, Section<'a>>,
}

impl<'a> Placement<'a> {
    pub fn new(cx: &'a Context, globals: &[GlobalId]) -> Placement<'a> {
        let symbol = |member| if let Constant::Global(_, id) = member { Some(id) } else { None };
        let retained: FxHashSet<_> = special_array(cx, "llvm.used").filter_map(symbol).collect();
        let mut named = FxHashMap::default();
        for &id in globals {
            let global = cx.global(id);
            if let Some(name) = global.section.filter(|_| global.is_defined()) {
                let section = named.entry(name).or_insert_with(|| Section::named(cx.bytes(name)));
                section.flags |= needed_flags(cx, global);
            }
        }
        Placement { cx, retained, named }
    }

    /// The section of a symbol whose contents call for `usual`. With `own`, no other symbol shares
    /// it.
    pub fn of_symbol(&self, id: GlobalId, usual: Section<'a>, own: bool) -> Section<'a> {
        let global = self.cx.global(id);
        let retain = if self.retained.contains(&id) { SHF_RETAIN } else { 0 };
        let is_shared = usual.entry_size != 0 && retain == 0 && global.comdat.is_none();
        let section = match global.section {
            Some(name) => Section { group: self.group(id), ..self.named[&name] },
            None if let Some(prefix) = pragma_section(self.cx, global, usual) => Section {
                prefix,
                entry_size: 0,
                flags: usual.flags & !(SHF_MERGE | SHF_STRINGS),
                ..self.beside(id, usual, false)
            },
            None if is_shared => usual,
            None if usual.entry_size != 0 => {
                self.beside(id, Section::READ_ONLY, own || retain != 0)
            }
            None => self.beside(id, usual, own || retain != 0),
        };
        let section =
            if global.section.is_none() && is_far(self.cx, id) { section.far() } else { section };
        Section { flags: section.flags | retain, ..section }
    }

    /// A section like `usual` that the linker keeps or drops with the symbol.
    pub fn beside(&self, id: GlobalId, usual: Section<'a>, own: bool) -> Section<'a> {
        let name = self.cx.bytes(self.cx.global(id).name());
        let suffix = if own && !name.is_empty() { Suffix::Name(name) } else { Suffix::None };
        Section { suffix, group: self.group(id), ..usual }
    }

    pub fn group(&self, id: GlobalId) -> Option<Name> {
        self.cx
            .global(id)
            .comdat
            .filter(|comdat| comdat.kind != ComdatKind::NoDeduplicate)
            .map(|comdat| comdat.name)
    }
}

/// The name that `#pragma clang section` gives a symbol's kind of section.
fn pragma_section<'a>(cx: &'a Context, global: &Global, usual: Section<'_>) -> Option<&'a [u8]> {
    if let Some(function) = global.as_function() {
        // Since version 19 clang writes a plain `section` instead.
        return cx.attrs(cx.signature(function.sig).function).string(cx, "implicit-section-name");
    }
    let attributes =
        global.as_variable().filter(|variable| variable.attrs != AttrSet::EMPTY)?.attrs;
    let key = match usual {
        Section::BSS => "bss-section",
        Section::DATA => "data-section",
        Section::RELOCATED => "relro-section",
        Section::THREAD_DATA | Section::THREAD_BSS => return None,
        _ => "rodata-section",
    };
    cx.attrs(attributes).string(cx, key)
}

fn needed_flags(cx: &Context, global: &Global) -> u32 {
    match global.as_variable() {
        None => SHF_EXECINSTR,
        Some(_) if global.thread_local.is_some() => SHF_WRITE | SHF_TLS,
        Some(variable)
            if variable.constant
                && variable.initializer.is_none_or(|value| is_plain(cx, value)) =>
        {
            0
        }
        Some(_) => SHF_WRITE,
    }
}

fn is_plain(cx: &Context, value: Constant) -> bool {
    is_static_kernel(cx)
        || !super::data::Image::of(cx, value, &|_, _| None)
            .is_ok_and(|image| image.needs_load_time_relocation())
}

/// The members of an array such as `@llvm.used`; none if the module lacks it.
pub(super) fn special_array<'a>(
    cx: &'a Context,
    name: &str,
) -> impl Iterator<Item = Constant> + 'a {
    let array = cx.lookup(name).and_then(|id| cx.global(id).as_variable()?.initializer);
    let members = array.and_then(|array| match cx.as_compound(array)? {
        gepard_ir::Compound::Aggregate(members) => Some(members.iter().copied()),
        _ => None,
    });
    members.into_iter().flatten()
}
