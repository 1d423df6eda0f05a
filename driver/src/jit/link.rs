//! Links one relocatable ELF object in memory.
//!
//! Code reaches 2 GiB, and what it imports may be anywhere. So every import gets a stub beside the
//! code, which serves both as its GOT entry and as its PLT entry:
//!
//! ```text
//!  0  .quad address         what the program sees, through `@GOTPCREL`
//!  8  .quad target          where calls go; an `ifunc`'s resolver fills it in
//! 16  movabs $image, %rcx   only for a service, which must know the calling module
//!     jmp *target(%rip)
//! ```
//!
//! The mapping is filled while it is writable, and only then made executable.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use memmap2::{MmapOptions, MmapRaw};
use object::LittleEndian as LE;
use object::elf::*;
use object::read::elf::{Rela, SectionHeader, Sym};

use super::bind::{
    Binding, Bindings, ElfObject, FunctionTable, STUB_SIZE, SectionRelocations, Stubs, reads_stub,
};
use super::code::{Code, Export};
use super::debugger;
use super::error::Error;
use super::imports::Imports;
use super::layout::ImageLayout;
use super::runtime::{self, Image, Teardown};
use super::thread_locals::Descriptor;

/// Where in a stub the word lies that its code jumps through.
const STUB_TARGET: usize = 8;
/// Where in a stub its code starts.
const STUB_CODE: usize = 16;

/// # Safety
/// As for [`Jit::load`](super::Jit::load).
pub(super) unsafe fn load(bytes: &[u8], imports: &Imports) -> Result<Code, Error> {
    let mut object = ElfObject::parse(bytes)?;
    let Bindings { of_symbol: bindings, stubs, mut template } = object.bind(imports)?;
    let layout = ImageLayout::new(&object.chunks);
    let memory =
        MmapRaw::from(MmapOptions::new().len(layout.padded_size()).no_reserve_swap().map_anon()?);
    let base = (memory.as_mut_ptr() as usize).next_multiple_of(layout.align);
    template.place(
        base + layout.thread_template.start,
        layout.thread_template.len(),
        layout.thread_align,
    );
    let uses_services =
        bindings.iter().any(|binding| matches!(binding, Binding::Service(_) | Binding::Handle));
    let destructors = object.function_tables(SHT_FINI_ARRAY);
    let teardown = if uses_services || !destructors.is_empty() {
        Teardown::RunHandlers
    } else {
        Teardown::Nothing
    };
    let image = Arc::new(Image::new(memory, template, teardown));
    let linker = Linker { object: &object, bindings, stubs, layout, base, image: &image };

    // SAFETY: this is the aligned part of the new mapping, which nothing else refers to yet.
    linker.fill(unsafe { std::slice::from_raw_parts_mut(base as *mut u8, linker.layout.size) })?;
    linker.protect()?;
    let code = Code { image: image.clone(), exports: linker.exports()? };
    if let Some(frames) = object.chunks_named(b".eh_frame").next() {
        // SAFETY: the section is relocated, ends in a terminator, and lives as long as the image.
        unsafe { image.register_frames(linker.start_of(frames)) };
    }
    if object.sections.section_by_name(LE, b".debug_line").is_some() {
        image.show_to_debugger(debugger::Registration::new(bytes, |section| {
            linker.start_of(section)
        })?);
    }
    // SAFETY: the module is ready to run, and the caller agrees that these parts of it do.
    unsafe {
        linker.resolve_indirect_functions()?;
        for destructor in linker.functions_in(&destructors) {
            image.at_exit(destructor);
        }
        for section_type in [SHT_PREINIT_ARRAY, SHT_INIT_ARRAY] {
            for constructor in linker.functions_in(&object.function_tables(section_type)) {
                runtime::construct(constructor);
            }
        }
    }
    Ok(code)
}

/// What a relocation writes.
enum Patch {
    Word(i64),
    Near(i32),
}

/// An object whose place in memory is known.
struct Linker<'a> {
    object: &'a ElfObject<'a>,
    bindings: Vec<Binding>,
    stubs: Stubs,
    layout: ImageLayout,
    base: usize,
    image: &'a Arc<Image>,
}

impl Linker<'_> {
    fn start_of(&self, chunk: usize) -> usize {
        self.base + self.layout.offsets[chunk]
    }

    fn stub(&self, symbol: usize) -> Option<usize> {
        let stubs_chunk = self.object.chunks.len() - 1;
        Some(self.start_of(stubs_chunk) + self.stubs.offset_of(symbol)?)
    }

    fn stub_code(&self, symbol: usize) -> usize {
        self.stub(symbol).expect("every import and indirect function has a stub") + STUB_CODE
    }

    /// The address that the program sees.
    fn address(&self, symbol: usize) -> usize {
        match self.bindings[symbol] {
            Binding::Inside { chunk, offset } => self.start_of(chunk).wrapping_add(offset),
            Binding::Outside(address) => address,
            Binding::Indirect { .. } | Binding::Service(_) => self.stub_code(symbol),
            Binding::Handle => Arc::as_ptr(self.image) as usize,
            Binding::Unused | Binding::ThreadImport(_) => 0,
        }
    }

    fn fill(&self, memory: &mut [u8]) -> Result<(), Error> {
        let ElfObject { bytes, sections, relocations, chunks, .. } = self.object;
        let mut write = |address: usize, content: &[u8]| {
            memory[address - self.base..][..content.len()].copy_from_slice(content);
        };
        for (index, header) in sections.iter().enumerate() {
            if chunks[index].is_some() {
                write(self.start_of(index), header.data(LE, *bytes)?);
            }
        }
        for symbol in 0..self.bindings.len() {
            if let Some(stub) = self.stub(symbol) {
                write(stub, &self.stub_content(symbol));
            }
        }
        for &SectionRelocations { section, list } in relocations {
            for relocation in list {
                let place = self.start_of(section) + relocation.r_offset(LE) as usize;
                match self.relocate(relocation, place)? {
                    Patch::Word(value) => write(place, &value.to_le_bytes()),
                    Patch::Near(value) => write(place, &value.to_le_bytes()),
                }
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
    fn stub_content(&self, symbol: usize) -> [u8; STUB_SIZE] {
        const MOVE_TO_RCX: [u8; 2] = [0x48, 0xb9];
        const JUMP_THROUGH: [u8; 2] = [0xff, 0x25];
        const TRAP: u8 = 0xcc;

        let address = self.address(symbol);
        let binding = self.bindings[symbol];
        let mut content = Vec::with_capacity(STUB_SIZE);
        let mut push_words =
            |words: [usize; 2]| content.extend(words.map(usize::to_le_bytes).as_flattened());
        if let Binding::ThreadImport(number) = binding {
            push_words(Descriptor::import(number).words());
        } else if self.object.symbols.symbols()[symbol].st_type() == STT_TLS {
            push_words(Descriptor::own(self.thread_offset(symbol)).words());
            push_words(Descriptor::own(0).words());
        } else {
            if let Binding::Service(target) = binding {
                push_words([address, target]);
                content.extend(MOVE_TO_RCX);
                content.extend((Arc::as_ptr(self.image) as usize).to_le_bytes());
            } else {
                push_words([address, address]);
            }
            content.extend(JUMP_THROUGH);
            let after_jump = content.len() + size_of::<i32>();
            content.extend((STUB_TARGET as i32 - after_jump as i32).to_le_bytes());
        }
        let mut stub = [TRAP; STUB_SIZE];
        stub[..content.len()].copy_from_slice(&content);
        stub
    }

    fn relocate(&self, relocation: &Rela64<LE>, place: usize) -> Result<Patch, Error> {
        let symbol = relocation.r_sym(LE, false) as usize;
        let kind = relocation.r_type(LE, false);
        let absolute = |target: usize| (target as i64).wrapping_add(relocation.r_addend(LE));
        let relative = |target: usize| absolute(target).wrapping_sub(place as i64);
        let near = |distance: i64| i32::try_from(distance).ok().map(Patch::Near);
        let address = self.address(symbol);
        let relocated = match kind {
            R_X86_64_64 => Some(Patch::Word(absolute(address))),
            R_X86_64_PC64 => Some(Patch::Word(relative(address))),
            R_X86_64_PC32 => near(relative(address)),
            R_X86_64_PLT32 => {
                near(relative(address)).or_else(|| near(relative(self.stub(symbol)? + STUB_CODE)))
            }
            R_X86_64_TLSLD | R_X86_64_DTPOFF32
                if !matches!(self.bindings[symbol], Binding::Inside { .. }) =>
            {
                None
            }
            R_X86_64_TLSLD => {
                self.stub(symbol).and_then(|stub| near(relative(stub + size_of::<Descriptor>())))
            }
            R_X86_64_DTPOFF32 => near(absolute(self.thread_offset(symbol))),
            _ if reads_stub(kind) => self.stub(symbol).and_then(|stub| near(relative(stub))),
            _ => None,
        };
        match relocated {
            Some(patch) => Ok(patch),
            None => Err(self.refusal(symbol, kind)?),
        }
    }

    #[cold]
    fn refusal(&self, symbol: usize, kind: u32) -> Result<Error, Error> {
        let name = match (self.object.name(symbol)?, self.bindings[symbol]) {
            // A section's own symbol has no name.
            ([], Binding::Inside { chunk: section, .. }) => {
                self.object.chunks[section].as_ref().map_or(&[][..], |chunk| chunk.name)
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
        let ImageLayout { code_end, constants_end, .. } = self.layout;
        self.allow(0..code_end, libc::PROT_READ | libc::PROT_EXEC)?;
        self.allow(code_end..constants_end, libc::PROT_READ)
    }

    fn allow(&self, pages: std::ops::Range<usize>, access: libc::c_int) -> io::Result<()> {
        if pages.is_empty() {
            return Ok(());
        }
        let start = (self.base + pages.start) as *mut libc::c_void;
        // SAFETY: the pages are in the image's mapping, and no code in them is running.
        let status = unsafe { libc::mprotect(start, pages.len(), access) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    /// Asks each resolver for its function, and makes the stub jump there.
    ///
    /// # Safety
    /// This runs the module's code.
    unsafe fn resolve_indirect_functions(&self) -> io::Result<()> {
        for (symbol, &binding) in self.bindings.iter().enumerate() {
            let Binding::Indirect { chunk, offset } = binding else { continue };
            let Some(stub) = self.stub(symbol) else { continue };
            // SAFETY: a resolver has this type.
            let resolver: extern "C" fn() -> usize =
                unsafe { std::mem::transmute(self.start_of(chunk) + offset) };
            let target = resolver();
            self.allow(0..self.layout.code_end, libc::PROT_READ | libc::PROT_WRITE)?;
            // SAFETY: the word is aligned, and writable for the moment.
            unsafe { ((stub + STUB_TARGET) as *mut usize).write(target) };
            self.protect()?;
        }
        Ok(())
    }

    /// The addresses that these tables list.
    fn functions_in(&self, tables: &[FunctionTable]) -> Vec<usize> {
        let mut functions = Vec::new();
        for table in tables {
            let start = self.start_of(table.section) as *const usize;
            for index in 0..table.size / size_of::<usize>() {
                // SAFETY: the word lies within a loaded section.
                functions.push(unsafe { start.add(index).read_unaligned() });
            }
        }
        functions
    }

    fn exports(&self) -> Result<BTreeMap<Box<str>, Export>, Error> {
        let mut exports = BTreeMap::new();
        for (index, symbol) in self.object.symbols.iter().enumerate() {
            if symbol.is_local() || symbol.is_undefined(LE) || symbol.st_type() == STT_TLS {
                continue;
            }
            let name = String::from_utf8_lossy(self.object.name(index)?);
            let is_code = symbol.st_type() != STT_OBJECT;
            exports.insert(name.into(), Export { address: self.address(index), is_code });
        }
        Ok(exports)
    }
}
