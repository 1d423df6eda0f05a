//! Links one relocatable ELF object in memory.
//!
//! Code reaches 2 GiB, and what it imports may be anywhere. So every import gets a *gate* beside
//! the code: a word with its address, which serves as its entry in the global offset table, and an
//! indirect jump.
//!
//! The mapping is filled while it is writable, and only then made executable.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use memmap2::{MmapOptions, MmapRaw};
use object::LittleEndian as LE;
use object::elf::*;
use object::read::elf::{Rela, SectionHeader, Sym};

use super::bind::{Binding, Bindings, Object, reads_gate};
use super::imports::Imports;
use super::layout::Layout;
use super::runtime::{self, Image};
use super::thread_locals::Descriptor;
use super::{Code, Error, Export, debugger};

pub(super) const GATE_SIZE: usize = 32;
/// Where in a gate the word lies that its code jumps through. The word before it is the address
/// that the program sees.
const GATE_TARGET: usize = 8;
/// Where in a gate its code starts.
const GATE_CODE: usize = 16;

/// # Safety
/// As for [`Jit::load`](super::Jit::load).
pub(super) unsafe fn load(bytes: &[u8], imports: &Imports) -> Result<Code, Error> {
    let mut object = Object::parse(bytes)?;
    let Bindings { of_symbol: bindings, gates, mut template } = object.bind(imports)?;
    let layout = Layout::new(&object.items);
    let memory =
        MmapRaw::from(MmapOptions::new().len(layout.padded_size()).no_reserve_swap().map_anon()?);
    let base = (memory.as_mut_ptr() as usize).next_multiple_of(layout.align);
    template.place(
        base + layout.thread_template.start,
        layout.thread_template.len(),
        layout.thread_align,
    );
    let is_finalized =
        bindings.iter().any(|binding| matches!(binding, Binding::Service(_) | Binding::Handle));
    let destructors = object.function_table(&[SHT_FINI_ARRAY]);
    let image = Arc::new(Image::new(memory, template, is_finalized || !destructors.is_empty()));
    let linker = Linker { object: &object, bindings, gates, layout, base, image: &image };

    // SAFETY: this is the aligned part of the new mapping, which nothing else refers to yet.
    linker.fill(unsafe { std::slice::from_raw_parts_mut(base as *mut u8, linker.layout.size) })?;
    linker.protect()?;
    let code = Code { image: image.clone(), exports: linker.exports()? };
    if let Some(frames) = object.items_named(b".eh_frame").next() {
        // SAFETY: the section is relocated, ends in a terminator, and lives as long as the image.
        unsafe { image.register_frames(linker.start_of(frames)) };
    }
    if object.sections.section_by_name(LE, b".debug_line").is_some() {
        image.show_to_debugger(debugger::Entry::new(bytes, |section| linker.start_of(section))?);
    }
    // SAFETY: the module is ready to run, and the caller agrees that these parts of it do.
    unsafe {
        linker.resolve_indirect_functions()?;
        linker.functions_in(&destructors).for_each(|destructor| image.at_exit(destructor));
        linker
            .functions_in(&object.function_table(&[SHT_PREINIT_ARRAY, SHT_INIT_ARRAY]))
            .for_each(|f| runtime::construct(f));
    }
    Ok(code)
}

/// An object whose place in memory is known.
struct Linker<'a> {
    object: &'a Object<'a>,
    bindings: Vec<Binding>,
    gates: Vec<Option<u32>>,
    layout: Layout,
    base: usize,
    image: &'a Arc<Image>,
}

impl Linker<'_> {
    fn start_of(&self, item: usize) -> usize {
        self.base + self.layout.offsets[item]
    }

    fn gate(&self, symbol: usize) -> Option<usize> {
        Some(self.start_of(self.object.items.len() - 1) + GATE_SIZE * self.gates[symbol]? as usize)
    }

    fn gate_code(&self, symbol: usize) -> usize {
        self.gate(symbol).expect("every import and indirect function has a gate") + GATE_CODE
    }

    /// The address that the program sees.
    fn address(&self, symbol: usize) -> usize {
        match self.bindings[symbol] {
            Binding::Inside(item, offset) => self.start_of(item).wrapping_add(offset),
            Binding::Outside(address) => address,
            Binding::Indirect(..) | Binding::Service(_) => self.gate_code(symbol),
            Binding::Handle => Arc::as_ptr(self.image) as usize,
            Binding::Unused | Binding::ThreadImport(_) => 0,
        }
    }

    fn fill(&self, memory: &mut [u8]) -> Result<(), Error> {
        let Object { bytes, sections, relocations, items, .. } = self.object;
        let mut write = |address: usize, content: &[u8]| {
            memory[address - self.base..][..content.len()].copy_from_slice(content);
        };
        for (index, header) in
            sections.iter().enumerate().filter(|&(index, _)| items[index].is_some())
        {
            write(self.start_of(index), header.data(LE, *bytes)?);
        }
        for (symbol, gate) in
            (0..self.gates.len()).filter_map(|symbol| Some((symbol, self.gate(symbol)?)))
        {
            write(gate, &self.gate_content(symbol));
        }
        for &(section, list) in relocations {
            for relocation in list {
                let place = self.start_of(section) + relocation.r_offset(LE) as usize;
                let (value, size) = self.relocate(relocation, place)?;
                write(place, &value.to_le_bytes()[..size]);
            }
        }
        Ok(())
    }

    /// Where one of the object's own thread-local variables lies in each thread's block.
    fn thread_offset(&self, symbol: usize) -> usize {
        self.address(symbol) - self.base - self.layout.thread_template.start
    }

    /// For a thread-local variable, the two words are its [`Descriptor`]. That of its block follows
    /// if it is the object's.
    fn gate_content(&self, symbol: usize) -> [u8; GATE_SIZE] {
        const MOVE_TO_RCX: [u8; 2] = [0x48, 0xb9];
        const JUMP_THROUGH: [u8; 2] = [0xff, 0x25];
        const TRAP: u8 = 0xcc;
        let (own, mut gate) = (self.address(symbol), [TRAP; GATE_SIZE]);
        let words = match self.bindings[symbol] {
            Binding::ThreadImport(number) => Descriptor::import(number).words(),
            _ if self.object.symbols.symbols()[symbol].st_type() == STT_TLS => {
                let descriptors =
                    [self.thread_offset(symbol), 0].map(|offset| Descriptor::own(offset).words());
                let bytes: Vec<u8> =
                    descriptors.as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect();
                gate[..bytes.len()].copy_from_slice(&bytes);
                return gate;
            }
            Binding::Service(target) => [own, target],
            _ => [own, own],
        };
        let mut end = 0;
        let mut push = |bytes: &[u8]| {
            gate[end..][..bytes.len()].copy_from_slice(bytes);
            end += bytes.len();
            end as i32
        };
        push(words.map(usize::to_le_bytes).as_flattened());
        if let Binding::Service(_) = self.bindings[symbol] {
            push(&MOVE_TO_RCX);
            push(&(Arc::as_ptr(self.image) as usize).to_le_bytes());
        }
        let after_jump = push(&JUMP_THROUGH) + 4;
        push(&(GATE_TARGET as i32 - after_jump).to_le_bytes());
        gate
    }

    /// The number that a relocation at `place` stands for, and its size in bytes.
    fn relocate(&self, relocation: &Rela64<LE>, place: usize) -> Result<(i64, usize), Error> {
        let (symbol, kind) = (relocation.r_sym(LE, false) as usize, relocation.r_type(LE, false));
        let absolute = |target: usize| (target as i64).wrapping_add(relocation.r_addend(LE));
        let relative = |target: usize| absolute(target).wrapping_sub(place as i64);
        let near = |distance: i64| i32::try_from(distance).ok().map(|_| (distance, 4));
        let address = self.address(symbol);
        let relocated = match kind {
            R_X86_64_64 => Some((absolute(address), 8)),
            R_X86_64_PC64 => Some((relative(address), 8)),
            R_X86_64_PC32 => near(relative(address)),
            R_X86_64_PLT32 => {
                near(relative(address)).or_else(|| near(relative(self.gate(symbol)? + GATE_CODE)))
            }
            R_X86_64_TLSLD | R_X86_64_DTPOFF32
                if !matches!(self.bindings[symbol], Binding::Inside(..)) =>
            {
                None
            }
            R_X86_64_TLSLD => {
                self.gate(symbol).and_then(|gate| near(relative(gate + size_of::<Descriptor>())))
            }
            R_X86_64_DTPOFF32 => near(absolute(self.thread_offset(symbol))),
            _ if reads_gate(kind) => self.gate(symbol).and_then(|gate| near(relative(gate))),
            _ => None,
        };
        relocated.ok_or_else(|| self.refusal(symbol, kind).unwrap_or_else(|error| error))
    }

    #[cold]
    fn refusal(&self, symbol: usize, kind: u32) -> Result<Error, Error> {
        let name = match (self.object.name(symbol)?, self.bindings[symbol]) {
            ([], Binding::Inside(section, _)) => {
                self.object.items[section].as_ref().map_or(&[][..], |item| item.name)
            }
            (name, _) => name,
        };
        let what = match kind {
            R_X86_64_PC32 | R_X86_64_PLT32 => "a 32-bit distance of more than 2 GiB to".into(),
            R_X86_64_32 | R_X86_64_32S => "a 32-bit address of".into(),
            R_X86_64_TPOFF32 | R_X86_64_GOTTPOFF => "an offset from the thread pointer to".into(),
            _ => format!("a relocation of type {kind} against"),
        };
        Ok(Error::Unsupported(format!("{what} `{}`", name.escape_ascii())))
    }

    fn protect(&self) -> io::Result<()> {
        let Layout { code_end, constants_end, .. } = self.layout;
        self.allow(0..code_end, libc::PROT_READ | libc::PROT_EXEC)?;
        self.allow(code_end..constants_end, libc::PROT_READ)
    }

    fn allow(&self, pages: std::ops::Range<usize>, access: libc::c_int) -> io::Result<()> {
        // SAFETY: the pages are in the image's mapping, and no code in them is running.
        match pages.is_empty()
            || unsafe { libc::mprotect((self.base + pages.start) as _, pages.len(), access) } == 0
        {
            true => Ok(()),
            false => Err(io::Error::last_os_error()),
        }
    }

    /// Asks each resolver for its function, and makes the gate jump there.
    ///
    /// # Safety
    /// This runs the module's code.
    unsafe fn resolve_indirect_functions(&self) -> io::Result<()> {
        for (symbol, &binding) in self.bindings.iter().enumerate() {
            let (Binding::Indirect(section, offset), Some(gate)) = (binding, self.gate(symbol))
            else {
                continue;
            };
            // SAFETY: a resolver has this type.
            let resolver: extern "C" fn() -> usize =
                unsafe { std::mem::transmute(self.start_of(section) + offset) };
            let target = resolver();
            self.allow(0..self.layout.code_end, libc::PROT_READ | libc::PROT_WRITE)?;
            // SAFETY: the word is aligned, and writable for the moment.
            unsafe { ((gate + GATE_TARGET) as *mut usize).write(target) };
            self.protect()?;
        }
        Ok(())
    }

    /// The addresses that are listed in these sections.
    fn functions_in(&self, sections: &[(usize, usize)]) -> impl Iterator<Item = usize> {
        let entries = sections
            .iter()
            .flat_map(|&(section, size)| (0..size / 8).map(move |at| (section, 8 * at)));
        // SAFETY: the word lies within a loaded section.
        entries.map(|(section, offset)| unsafe {
            ((self.start_of(section) + offset) as *const usize).read_unaligned()
        })
    }

    fn exports(&self) -> Result<BTreeMap<Box<str>, Export>, Error> {
        let is_exported = |symbol: &Sym64<LE>| {
            !symbol.is_local() && !symbol.is_undefined(LE) && symbol.st_type() != STT_TLS
        };
        let export = |(index, symbol): (usize, &Sym64<LE>)| {
            let is_code = symbol.st_type() != STT_OBJECT;
            Ok((
                String::from_utf8_lossy(self.object.name(index)?).into(),
                Export { address: self.address(index), is_code },
            ))
        };
        self.object
            .symbols
            .iter()
            .enumerate()
            .filter(|(_, symbol)| is_exported(symbol))
            .map(export)
            .collect()
    }
}
