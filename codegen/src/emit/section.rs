//! ELF sections: their names, types and flags.

use gepard_ir::{GlobalId, Name};
use object::elf::*;

use crate::x86::emit::object::{SHF_LARGE, UNWIND_SECTION_TYPE};

/// Tells `--gc-sections` to keep a section.
pub(super) const SHF_RETAIN: u32 = 1 << 21;

const CODE: u32 = SHF_ALLOC | SHF_EXECINSTR;
const WRITABLE: u32 = SHF_ALLOC | SHF_WRITE;

/// A section. Equal descriptions are the same section.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(super) struct Section<'a> {
    /// The name, up to any suffix.
    pub prefix: &'a [u8],
    pub suffix: SectionSuffix<'a>,
    /// An `SHT_` constant.
    pub kind: u32,
    /// `SHF_` constants.
    pub flags: u32,
    /// The size of the items that the linker may merge; zero if it may not.
    pub entry_size: u8,
    /// The comdat group that it belongs to.
    pub group: Option<Name>,
    /// The symbol with whose section the linker keeps or drops it.
    pub linked_to: Option<GlobalId>,
}

/// What follows the prefix and a dot in the name of a section.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(super) enum SectionSuffix<'a> {
    None,
    /// The name of the one symbol in it, as in `.text.main`.
    Symbol(&'a [u8]),
    /// The priority of its constructors, as in `.init_array.00101`.
    Priority(u64),
}

impl<'a> Section<'a> {
    pub const TEXT: Self = Self::new(".text", SHT_PROGBITS, CODE);
    /// The linker gathers these, which keeps the rest of the code dense.
    pub const COLD_TEXT: Self = Self::new(".text.unlikely", SHT_PROGBITS, CODE);
    pub const DATA: Self = Self::new(".data", SHT_PROGBITS, WRITABLE);
    pub const BSS: Self = Self::new(".bss", SHT_NOBITS, WRITABLE);
    pub const THREAD_DATA: Self = Self::new(".tdata", SHT_PROGBITS, WRITABLE | SHF_TLS);
    pub const THREAD_BSS: Self = Self::new(".tbss", SHT_NOBITS, WRITABLE | SHF_TLS);
    pub const READ_ONLY: Self = Self::new(".rodata", SHT_PROGBITS, SHF_ALLOC);
    /// Constants that the dynamic linker writes before it protects them.
    pub const RELRO: Self = Self::new(".data.rel.ro", SHT_PROGBITS, WRITABLE);
    pub const STRINGS: Self = Self::mergeable(".rodata.str1.1", SHF_ALLOC | SHF_STRINGS, 1);

    pub const INIT_ARRAY: Self = Self::new(".init_array", SHT_INIT_ARRAY, WRITABLE);
    pub const FINI_ARRAY: Self = Self::new(".fini_array", SHT_FINI_ARRAY, WRITABLE);
    pub const CTORS: Self = Self::new(".ctors", SHT_PROGBITS, WRITABLE);
    pub const DTORS: Self = Self::new(".dtors", SHT_PROGBITS, WRITABLE);

    pub const EH_FRAME: Self = Self::new(".eh_frame", UNWIND_SECTION_TYPE, SHF_ALLOC);
    pub const DEBUG_FRAME: Self = Self::new(".debug_frame", SHT_PROGBITS, 0);
    pub const EXCEPTION_TABLES: Self = Self::new(".gcc_except_table", SHT_PROGBITS, SHF_ALLOC);
    /// The addresses of personality routines. gold does not follow references from `.eh_frame` when
    /// it collects sections, but keeps data whose section has `personality` in its name.
    pub const PERSONALITIES: Self = Self::new(".data.rel.ro.personality", SHT_PROGBITS, WRITABLE);
    /// The same in a kernel, which has no `.data.rel.ro`.
    pub const KERNEL_PERSONALITIES: Self = Self::new(".data.personality", SHT_PROGBITS, WRITABLE);

    /// The addresses of the no-ops that tracers may overwrite.
    pub const PATCH_SITES: Self = Self::new("__patchable_function_entries", SHT_PROGBITS, WRITABLE);
    pub const PROPERTIES: Self = Self::new(".note.gnu.property", SHT_NOTE, SHF_ALLOC);
    /// Its presence says that the stack need not be executable.
    pub const GNU_STACK: Self = Self::new(".note.GNU-stack", SHT_PROGBITS, 0);
    /// The libraries of `#pragma comment(lib)`, which lld adds to the link.
    pub const DEPENDENT_LIBRARIES: Self =
        Self { kind: SHT_LLVM_DEPENDENT_LIBRARIES, ..Self::mergeable(".deplibs", SHF_STRINGS, 1) };
    pub const COMMAND_LINES: Self = Self::mergeable(".GCC.command.line", SHF_STRINGS, 1);

    pub const fn new(name: &'a str, kind: u32, flags: u32) -> Self {
        let prefix = name.as_bytes();
        Section {
            prefix,
            suffix: SectionSuffix::None,
            kind,
            flags,
            entry_size: 0,
            group: None,
            linked_to: None,
        }
    }

    /// A section in which the linker may merge equal items of `entry_size` bytes, or equal strings.
    pub const fn mergeable(name: &'a str, flags: u32, entry_size: u8) -> Self {
        Section { entry_size, ..Self::new(name, SHT_PROGBITS, flags | SHF_MERGE) }
    }

    pub fn is_mergeable(&self) -> bool {
        self.entry_size != 0
    }

    /// Where a constant goes that may share its address with equal ones. Both numbers are bytes.
    pub fn for_literal(size: u64, align: u64) -> Self {
        let name = match size {
            _ if align > size => return Self::READ_ONLY,
            4 => ".rodata.cst4",
            8 => ".rodata.cst8",
            16 => ".rodata.cst16",
            32 => ".rodata.cst32",
            _ => return Self::READ_ONLY,
        };
        Self::mergeable(name, SHF_ALLOC, size as u8)
    }

    /// The section with a name that the input chose. The assembler and the linker infer a type and
    /// flags from some names, so we must too.
    pub fn named(name: &'a [u8]) -> Self {
        const KNOWN: [Section<'_>; 9] = [
            Section::TEXT,
            Section::DATA,
            Section::BSS,
            Section::THREAD_DATA,
            Section::THREAD_BSS,
            Section::INIT_ARRAY,
            Section::FINI_ARRAY,
            Section::new(".preinit_array", SHT_PREINIT_ARRAY, WRITABLE),
            Section::new(".note", SHT_NOTE, SHF_ALLOC),
        ];
        for known in KNOWN {
            if let Some([] | [b'.', ..]) = name.strip_prefix(known.prefix) {
                return Section { prefix: name, ..known };
            }
        }
        Section { prefix: name, ..Section::READ_ONLY }
    }

    /// The counterpart for large data, which the linker puts after all ordinary sections.
    pub fn large(self) -> Self {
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
            SectionSuffix::None => self.prefix.to_vec(),
            SectionSuffix::Symbol(name) => [self.prefix, b".", name].concat(),
            SectionSuffix::Priority(priority) => {
                [self.prefix, format!(".{priority:05}").as_bytes()].concat()
            }
        }
    }
}
