//! Reads a relocatable ELF object, and decides what each of its symbols stands for.

use std::ffi::CString;

use object::elf::*;
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as LE, SymbolIndex};

use super::error::Error;
use super::imports::Imports;
use super::layout::{Chunk, ImageSegment};

use super::runtime::{self, Service};
use super::thread_locals::Template;

pub(super) type Elf = FileHeader64<LE>;

/// The bytes of a stub, which is a symbol's GOT entry and its PLT entry in one.
pub(super) const STUB_SIZE: usize = 32;

/// The priority of a constructor or destructor whose section's name gives none.
const DEFAULT_PRIORITY: u32 = 65535;

/// What a symbol stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Binding {
    /// An undefined symbol that nothing refers to.
    Unused,
    /// A place in a chunk of the layout.
    Inside { chunk: usize, offset: usize },
    /// An `ifunc`: what the resolver at this place returns.
    Indirect { chunk: usize, offset: usize },
    /// An address outside the module.
    Outside(usize),
    /// A function that also needs to be told which module calls it.
    Service(usize),
    /// `__dso_handle`
    Handle,
    /// The thread-local import with this number.
    ThreadImport(usize),
}

/// The parsed object.
pub(super) struct ElfObject<'a> {
    pub bytes: &'a [u8],
    pub sections: SectionTable<'a, Elf>,
    pub symbols: SymbolTable<'a, Elf>,
    pub relocations: Vec<SectionRelocations<'a>>,
    /// The sections, then common symbols, then the stubs.
    pub chunks: Vec<Option<Chunk<'a>>>,
}

/// The relocations of one loaded section.
pub(super) struct SectionRelocations<'a> {
    pub section: usize,
    pub list: &'a [Rela64<LE>],
}

/// A section such as `.init_array`, which lists the addresses of functions.
pub(super) struct FunctionTable {
    pub section: usize,
    pub size: usize,
}

/// Numbers the symbols that need a stub.
pub(super) struct Stubs {
    of_symbol: Vec<Option<u32>>,
    count: u32,
}

impl Stubs {
    fn add(&mut self, symbol: usize) {
        if self.of_symbol[symbol].is_none() {
            self.of_symbol[symbol] = Some(self.count);
            self.count += 1;
        }
    }

    /// Where a symbol's stub lies among the others, in bytes.
    pub fn offset_of(&self, symbol: usize) -> Option<usize> {
        Some(STUB_SIZE * self.of_symbol[symbol]? as usize)
    }
}

/// What each symbol stands for, and which have stubs.
pub(super) struct Bindings {
    pub of_symbol: Vec<Binding>,
    pub stubs: Stubs,
    pub template: Template,
}

impl<'a> ElfObject<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let sections = Elf::parse(bytes)?.sections(LE, bytes)?;
        let chunk = |header| Chunk::of_section(header, sections.section_name(LE, header)?);
        let chunks = sections.iter().map(chunk).collect::<Result<Vec<_>, _>>()?;
        let mut relocations = Vec::new();
        for header in sections.iter() {
            let section = header.sh_info(LE) as usize;
            if let Some((list, _)) = header.rela(LE, bytes)?
                && chunks[section].is_some()
            {
                relocations.push(SectionRelocations { section, list });
            }
        }
        Ok(Self {
            bytes,
            sections,
            symbols: sections.symbols(LE, bytes, SHT_SYMTAB)?,
            relocations,
            chunks,
        })
    }

    pub fn name(&self, symbol: usize) -> Result<&'a [u8], Error> {
        Ok(self.symbols.symbol_name(LE, self.symbols.symbol(SymbolIndex(symbol))?)?)
    }

    pub fn chunks_named(&self, name: &[u8]) -> impl Iterator<Item = usize> {
        (0..self.chunks.len()).filter(move |&index| {
            self.chunks[index].as_ref().is_some_and(|chunk| chunk.name == name)
        })
    }

    /// Finds every symbol that is used, and adds chunks for common symbols and stubs.
    pub fn bind(&mut self, imports: &Imports) -> Result<Bindings, Error> {
        let mut of_symbol = Vec::with_capacity(self.symbols.len());
        let mut stubs = Stubs { of_symbol: vec![None; self.symbols.len()], count: 0 };
        for symbol in 0..self.symbols.len() {
            let binding = self.definition(symbol)?;
            if let Binding::Indirect { .. } = binding {
                stubs.add(symbol);
            }
            of_symbol.push(binding);
        }

        // An undefined symbol is looked up only if a relocation names it.
        let mut template = Template::default();
        let mut missing = Vec::new();
        for relocation in self.relocations.iter().flat_map(|section| section.list) {
            let symbol = relocation.r_sym(LE, false) as usize;
            if of_symbol[symbol] == Binding::Unused {
                let found = self.import(symbol, imports, &mut template)?;
                if found.is_none() {
                    missing.push(String::from_utf8_lossy(self.name(symbol)?).into_owned());
                }
                of_symbol[symbol] = found.unwrap_or(Binding::Outside(0));
                stubs.add(symbol);
            } else if reads_stub(relocation.r_type(LE, false)) {
                stubs.add(symbol);
            }
        }
        if !missing.is_empty() {
            missing.sort();
            return Err(Error::Unresolved(missing));
        }
        let size = STUB_SIZE * stubs.count as usize;
        self.chunks.push(Some(Chunk {
            segment: ImageSegment::Code,
            name: b"",
            size,
            align: STUB_SIZE,
        }));
        Ok(Bindings { of_symbol, stubs, template })
    }

    fn definition(&mut self, index: usize) -> Result<Binding, Error> {
        let symbol = &self.symbols.symbols()[index];
        let value = symbol.st_value(LE) as usize;
        Ok(match self.symbols.symbol_section(LE, symbol, SymbolIndex(index))? {
            Some(section) if symbol.st_type() == STT_GNU_IFUNC => {
                Binding::Indirect { chunk: section.0, offset: value }
            }
            Some(section) => Binding::Inside { chunk: section.0, offset: value },
            None if symbol.is_common(LE) => {
                let size = symbol.st_size(LE) as usize;
                self.chunks.push(Some(Chunk {
                    segment: ImageSegment::Zeros,
                    name: b"",
                    size,
                    align: value,
                }));
                Binding::Inside { chunk: self.chunks.len() - 1, offset: 0 }
            }
            None if symbol.is_undefined(LE) && index > 0 => Binding::Unused,
            None => Binding::Outside(value),
        })
    }

    /// `None` if nothing defines a symbol that must exist.
    fn import(
        &self,
        index: usize,
        imports: &Imports,
        template: &mut Template,
    ) -> Result<Option<Binding>, Error> {
        let symbol = &self.symbols.symbols()[index];
        let name = self.name(index)?;
        let c_name = || CString::new(name).expect("the name ends at the first null byte");
        if symbol.st_type() == STT_TLS {
            let Some(found) = imports.search(&c_name()) else { return Ok(None) };
            return Ok(Some(Binding::ThreadImport(template.import(found.library, c_name()))));
        }
        let binding = if let Some(address) = imports.defined(name) {
            Binding::Outside(address)
        } else if let Some(service) = runtime::service(name) {
            match service {
                Service::Function(address) => Binding::Service(address),
                Service::Handle => Binding::Handle,
            }
        } else if let Some(bound) = self.section_bound(name) {
            bound
        } else if let Some(found) = imports.search(&c_name()) {
            Binding::Outside(found.address)
        } else if symbol.is_weak() {
            Binding::Outside(0)
        } else {
            return Ok(None);
        };
        Ok(Some(binding))
    }

    /// `__start_NAME` and `__stop_NAME`, which a linker defines around the sections called `NAME`.
    fn section_bound(&self, name: &[u8]) -> Option<Binding> {
        if let Some(section) = name.strip_prefix(b"__start_") {
            let first = self.chunks_named(section).next()?;
            return Some(Binding::Inside { chunk: first, offset: 0 });
        }
        let last = self.chunks_named(name.strip_prefix(b"__stop_")?).last()?;
        Some(Binding::Inside { chunk: last, offset: self.chunks[last].as_ref()?.size })
    }

    /// The sections of one type, in the order of the priorities that end their names.
    pub fn function_tables(&self, section_type: u32) -> Vec<FunctionTable> {
        let mut tables = Vec::new();
        for (section, header) in self.sections.iter().enumerate() {
            if header.sh_type(LE) == section_type
                && let Some(chunk) = &self.chunks[section]
            {
                tables.push((priority_in(chunk.name), FunctionTable { section, size: chunk.size }));
            }
        }
        tables.sort_by_key(|&(priority, _)| priority);
        tables.into_iter().map(|(_, table)| table).collect()
    }
}

/// The 101 of `.init_array.101`.
fn priority_in(section_name: &[u8]) -> u32 {
    let suffix = section_name.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
    String::from_utf8_lossy(suffix).parse().unwrap_or(DEFAULT_PRIORITY)
}

/// Whether a relocation of this type refers to its symbol's GOT entry.
pub(super) fn reads_stub(relocation: u32) -> bool {
    matches!(
        relocation,
        R_X86_64_GOTPCREL
            | R_X86_64_GOTPCRELX
            | R_X86_64_REX_GOTPCRELX
            | R_X86_64_TLSGD
            | R_X86_64_TLSLD
    )
}
