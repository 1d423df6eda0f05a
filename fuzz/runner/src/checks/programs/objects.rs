//! What Gepard's output must have in common with clang's, although no run of the program would show
//! it.
//!
//! Two optimizers keep different code. So each fact is about what a flag promises, or about symbols
//! that both objects have, and is asked of Gepard's object only where it holds of clang's.

use std::collections::{BTreeMap, BTreeSet};

use gepard::codegen::Warning;
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, elf};

use super::project::Unit;
use crate::Failure;

/// Begins the text of each `.warning` in a generated file.
pub const NOTICE: &str = "notice";
const THROUGH_GOT: [u32; 3] =
    [elf::R_X86_64_GOTPCREL, elf::R_X86_64_GOTPCRELX, elf::R_X86_64_REX_GOTPCRELX];

/// What a linker sees of an object.
#[derive(Default)]
struct Summary {
    /// The names of the sections that hold anything.
    sections: Vec<String>,
    globals: BTreeMap<String, Global>,
}

/// A symbol that is not local.
struct Global {
    entry: SymbolEntry,
    /// The types of the relocations that name it.
    relocations: BTreeSet<u32>,
}

/// The part of a symbol table's entry that the source decides.
#[derive(Debug, PartialEq, Eq)]
struct SymbolEntry {
    is_defined: bool,
    is_weak: bool,
    visibility: u8,
    /// The `STT_` type of a definition.
    kind: Option<u8>,
    /// The size of a variable's definition.
    size: Option<u64>,
}

/// Each warning that the source asks of the assembler, and that clang printed, must reach Gepard's
/// caller too.
pub fn compare_warnings(
    unit: &Unit<'_>,
    by_clang: &str,
    by_gepard: &[Warning],
) -> Result<(), Failure> {
    for line in by_clang.lines() {
        let Some((_, message)) = line.split_once("warning: ") else { continue };
        let word = message.split(' ').next().unwrap_or_default();
        if word.starts_with(NOTICE)
            && !by_gepard.iter().any(|warning| warning.to_string().contains(word))
        {
            return Err(Failure::new("lost warning", format!("{}: {word}", unit.name)));
        }
    }
    Ok(())
}

pub fn compare_objects(unit: &Unit<'_>, by_clang: &[u8], by_gepard: &[u8]) -> Result<(), Failure> {
    let expected = Summary::read(by_clang).map_err(Failure::unreadable_object)?;
    let actual = Summary::read(by_gepard).map_err(Failure::unreadable_object)?;
    let fail = |class: &str, what: &str| Err(Failure::new(class, format!("{}: {what}", unit.name)));

    let is_kernel = unit.has("-mcmodel=kernel");
    let adds_section = |prefix| actual.has_section(prefix) && !expected.has_section(prefix);
    if unit.has("-fno-asynchronous-unwind-tables") && adds_section(".eh_frame") {
        return fail("unwanted section", ".eh_frame");
    }
    if is_kernel && adds_section(".data.rel.ro") {
        return fail("unwanted section", ".data.rel.ro");
    }

    for (name, theirs) in &expected.globals {
        let Some(ours) = actual.globals.get(name) else {
            if theirs.entry.is_defined && !theirs.entry.is_weak {
                return fail("missing symbol", name);
            }
            continue;
        };
        if ours.entry != theirs.entry {
            let detail = format!("`{name}` is {:?}, not {:?}", ours.entry, theirs.entry);
            return fail("symbols differ", &detail);
        }
        if theirs.relocations.is_empty() {
            continue;
        }

        let adds_relocation =
            |types: &[u32]| ours.has_relocation(types) && !theirs.has_relocation(types);
        let is_imported = !ours.entry.is_defined && ours.entry.visibility == elf::STV_DEFAULT;
        let may_be_null = !ours.entry.is_defined && ours.entry.is_weak;
        if is_kernel && !may_be_null && adds_relocation(&THROUGH_GOT) {
            return fail("the kernel has no GOT", name);
        }
        if unit.has("-fno-plt") && is_imported && adds_relocation(&[elf::R_X86_64_PLT32]) {
            return fail("call through the PLT", name);
        }
        // `objcopy --weaken` and `-z muldefs` redirect only such references. Optimizing could
        // rightly remove them.
        if unit.has("-fno-pic")
            && unit.has("-O0")
            && ours.entry.is_defined
            && ours.relocations.is_empty()
        {
            return fail("a reference does not name its symbol", name);
        }
    }
    Ok(())
}

impl Summary {
    fn read(bytes: &[u8]) -> object::Result<Self> {
        let file: ElfFile64<'_> = ElfFile64::parse(bytes)?;
        let mut summary = Self::default();
        for symbol in file.symbols().filter(|symbol| !symbol.is_local()) {
            let is_defined = !symbol.is_undefined();
            let kind = symbol.elf_symbol().st_type();
            let is_variable = matches!(kind, elf::STT_OBJECT | elf::STT_TLS);
            let entry = SymbolEntry {
                is_defined,
                is_weak: symbol.is_weak(),
                visibility: symbol.elf_symbol().st_visibility(),
                kind: is_defined.then_some(kind),
                size: (is_defined && is_variable).then_some(symbol.size()),
            };
            let global = Global { entry, relocations: BTreeSet::new() };
            summary.globals.insert(symbol.name()?.into(), global);
        }
        for section in file.sections().filter(|section| section.size() > 0) {
            let name = section.name()?;
            summary.sections.push(name.into());
            if name.starts_with(".debug") {
                continue;
            }
            for (_, relocation) in section.relocations() {
                if let RelocationTarget::Symbol(index) = relocation.target()
                    && let RelocationFlags::Elf { r_type } = relocation.flags()
                    && let Some(global) =
                        summary.globals.get_mut(file.symbol_by_index(index)?.name()?)
                {
                    global.relocations.insert(r_type);
                }
            }
        }
        Ok(summary)
    }

    fn has_section(&self, prefix: &str) -> bool {
        self.sections.iter().any(|name| name.starts_with(prefix))
    }
}

impl Global {
    fn has_relocation(&self, types: &[u32]) -> bool {
        types.iter().any(|r_type| self.relocations.contains(r_type))
    }
}
