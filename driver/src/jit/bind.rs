//! Reads a relocatable ELF object, and decides what each of its symbols stands for.

use std::ffi::CString;

use object::elf::*;
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as LE, SymbolIndex};

use super::Error;
use super::imports::Imports;
use super::layout::{Item, Segment};
use super::link::GATE_SIZE;
use super::runtime::{self, Service};
use super::thread_locals::Template;

pub(super) type Elf = FileHeader64<LE>;

const DEFAULT_PRIORITY: u32 = 65535;

/// What a symbol stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Binding {
    /// An undefined symbol that nothing refers to.
    Unused,
    /// This many bytes into an item of the layout.
    Inside(usize, usize),
    /// What the resolver at such a place returns.
    Indirect(usize, usize),
    Outside(usize),
    /// A function that also needs to be told which module calls it.
    Service(usize),
    /// `__dso_handle`
    Handle,
    /// The thread-local import with this number.
    ThreadImport(usize),
}

/// The parsed object.
pub(super) struct Object<'a> {
    pub bytes: &'a [u8],
    pub sections: SectionTable<'a, Elf>,
    pub symbols: SymbolTable<'a, Elf>,
    /// The relocations of each loaded section.
    pub relocations: Vec<(usize, &'a [Rela64<LE>])>,
    /// The sections, then common symbols, then the gates.
    pub items: Vec<Option<Item<'a>>>,
}

/// What each symbol stands for, and which have gates.
pub(super) struct Bindings {
    pub of_symbol: Vec<Binding>,
    pub gates: Vec<Option<u32>>,
    pub template: Template,
}

impl<'a> Object<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let sections = Elf::parse(bytes)?.sections(LE, bytes)?;
        let item = |header| Item::of_section(header, sections.section_name(LE, header)?);
        let items = sections.iter().map(item).collect::<Result<Vec<_>, _>>()?;
        let mut relocations = Vec::new();
        for header in sections.iter() {
            let target = header.sh_info(LE) as usize;
            let list = header.rela(LE, bytes)?.filter(|_| items[target].is_some());
            relocations.extend(list.map(|(list, _)| (target, list)));
        }
        Ok(Self {
            bytes,
            sections,
            symbols: sections.symbols(LE, bytes, SHT_SYMTAB)?,
            relocations,
            items,
        })
    }

    pub fn name(&self, symbol: usize) -> Result<&'a [u8], Error> {
        Ok(self.symbols.symbol_name(LE, self.symbols.symbol(SymbolIndex(symbol))?)?)
    }

    pub fn items_named(&self, name: &[u8]) -> impl Iterator<Item = usize> {
        (0..self.items.len())
            .filter(move |&index| self.items[index].as_ref().is_some_and(|item| item.name == name))
    }

    /// Finds every symbol that is used, and adds items for common symbols and gates.
    pub fn bind(&mut self, imports: &Imports) -> Result<Bindings, Error> {
        let mut of_symbol = (0..self.symbols.len())
            .map(|index| self.definition(index))
            .collect::<Result<Vec<_>, _>>()?;
        let (mut gates, mut gate_count) = (vec![None; of_symbol.len()], 0);
        let (mut template, mut missing) = (Template::default(), Vec::new());
        let mut add_gate = |symbol: usize| {
            gates[symbol].get_or_insert_with(|| {
                gate_count += 1;
                gate_count - 1
            });
        };
        (0..of_symbol.len())
            .filter(|&at| matches!(of_symbol[at], Binding::Indirect(..)))
            .for_each(&mut add_gate);
        for relocation in self.relocations.iter().flat_map(|(_, list)| *list) {
            let symbol = relocation.r_sym(LE, false) as usize;
            if of_symbol[symbol] == Binding::Unused {
                let found = self.import(symbol, imports, &mut template)?;
                missing.extend(
                    found
                        .is_none()
                        .then(|| self.name(symbol).map(String::from_utf8_lossy))
                        .transpose()?,
                );
                of_symbol[symbol] = found.unwrap_or(Binding::Outside(0));
                add_gate(symbol);
            } else if reads_gate(relocation.r_type(LE, false)) {
                add_gate(symbol);
            }
        }
        if !missing.is_empty() {
            missing.sort();
            return Err(Error::Unresolved(missing.into_iter().map(String::from).collect()));
        }
        let size = GATE_SIZE * gate_count as usize;
        self.items.push(Some(Item { segment: Segment::Code, name: b"", size, align: GATE_SIZE }));
        Ok(Bindings { of_symbol, gates, template })
    }

    fn definition(&mut self, index: usize) -> Result<Binding, Error> {
        let symbol = &self.symbols.symbols()[index];
        let value = symbol.st_value(LE) as usize;
        Ok(match self.symbols.symbol_section(LE, symbol, SymbolIndex(index))? {
            Some(section) if symbol.st_type() == STT_GNU_IFUNC => {
                Binding::Indirect(section.0, value)
            }
            Some(section) => Binding::Inside(section.0, value),
            None if symbol.is_common(LE) => {
                let size = symbol.st_size(LE) as usize;
                self.items.push(Some(Item {
                    segment: Segment::Zeros,
                    name: b"",
                    size,
                    align: value,
                }));
                Binding::Inside(self.items.len() - 1, 0)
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
        let (symbol, name) = (&self.symbols.symbols()[index], self.name(index)?);
        let c_name = || CString::new(name).expect("the name ends at the first null byte");
        if symbol.st_type() == STT_TLS {
            let import = |(library, _)| Binding::ThreadImport(template.import(library, c_name()));
            return Ok(imports.search(&c_name()).map(import));
        }
        let provided = || match runtime::service(name)? {
            Service::Function(address) => Some(Binding::Service(address)),
            Service::Handle => Some(Binding::Handle),
        };
        let found = (imports.defined(name).map(Binding::Outside))
            .or_else(provided)
            .or_else(|| self.section_bound(name))
            .or_else(|| imports.search(&c_name()).map(|(_, address)| Binding::Outside(address)));
        Ok(found.or(symbol.is_weak().then_some(Binding::Outside(0))))
    }

    /// `__start_NAME` and `__stop_NAME`, which a linker defines around the sections called `NAME`.
    fn section_bound(&self, name: &[u8]) -> Option<Binding> {
        match name.strip_prefix(b"__start_") {
            Some(section) => Some(Binding::Inside(self.items_named(section).next()?, 0)),
            None => {
                let last = self.items_named(name.strip_prefix(b"__stop_")?).last()?;
                Some(Binding::Inside(last, self.items[last].as_ref()?.size))
            }
        }
    }

    /// The sections of these kinds and their sizes, by kind and then by the priority that ends
    /// their names.
    pub fn function_table(&self, kinds: &[u32]) -> Vec<(usize, usize)> {
        let entry = |(index, header): (usize, &SectionHeader64<LE>)| {
            let rank = kinds.iter().position(|&kind| kind == header.sh_type(LE))?;
            let Item { name, size, .. } = self.items[index].as_ref()?;
            let digits =
                str::from_utf8(name.rsplit(|&byte| byte == b'.').next()?).unwrap_or_default();
            Some(((rank, digits.parse().unwrap_or(DEFAULT_PRIORITY)), (index, *size)))
        };
        let mut table: Vec<_> = self.sections.iter().enumerate().filter_map(entry).collect();
        table.sort();
        table.into_iter().map(|(_, section)| section).collect()
    }
}

pub(super) fn reads_gate(relocation: u32) -> bool {
    matches!(
        relocation,
        R_X86_64_GOTPCREL
            | R_X86_64_GOTPCRELX
            | R_X86_64_REX_GOTPCRELX
            | R_X86_64_TLSGD
            | R_X86_64_TLSLD
    )
}
