//! Joins compiled functions and a module's data into an ELF object or text for GNU as.
//!
//! Each function has already become a self-contained [`CompiledFunction`], on any thread; that is
//! the job of `x86::emit`. [`write_module`] walks the module in order, and tells a streamer about
//! sections, symbols and data. Only the two streamers know the format.
//!
//! A file uses only files in the rows below it:
//!
//! | Files | Their job |
//! |---|---|
//! | `module.rs`, `elf/`, `gas.rs` | the walk over the module, and the two streamers |
//! | `debug/`, `unwind.rs`, `placement.rs`, `aliases.rs` | DWARF, unwind tables, symbols' places |
//! | `dwarf_buffer.rs`, `initializer.rs` | gimli's output and constants, as calls of a streamer |
//! | `streamer.rs` | the interface of an output format |
//! | `compiled.rs` | a compiled function |
//! | `exception_table.rs`, `names.rs`, `relocatable.rs` | the LSDA; spellings; constant addresses |
//! | `reference.rs`, `section.rs`, `sparse.rs`, `text.rs` | the basic types |
//! | `gnu_as.rs`, `error.rs` | running the external assembler; refusing a symbol |

mod aliases;
pub(crate) mod compiled;
mod debug;
mod dwarf_buffer;
mod elf;
mod error;
pub(crate) mod exception_table;
mod gas;
mod gnu_as;
mod initializer;
mod module;
pub(crate) mod names;
mod placement;
pub(crate) mod reference;
mod relocatable;
mod section;
mod sparse;
mod streamer;
pub(crate) mod text;
mod unwind;

use std::path::PathBuf;

use gepard_ir::Context;

use self::compiled::CodeFormat;
pub use self::compiled::CompiledFunction;
use self::elf::ElfStreamer;
use self::gas::GasStreamer;
use self::names::SymbolNames;
pub use self::sparse::SparseBytes;
use crate::x86::emit::gnu_syntax::module_imports;
use crate::{Error, Format, Options, Warning};

/// The whole file, given the code of every defined function that is not `available_externally`.
pub(crate) fn write_module(
    cx: &Context,
    functions: &[CompiledFunction],
    options: &Options,
    include_folders: &[PathBuf],
    warnings: &mut Vec<Warning>,
) -> Result<SparseBytes, Error> {
    if options.format == Format::Object
        && let Some(imports) = direct_imports(cx, functions)
    {
        let mut streamer = ElfStreamer::new(SymbolNames::new(cx), imports);
        module::write(cx, functions, options, &mut streamer)?;
        return streamer.finish();
    }
    let mut streamer = GasStreamer::new(SymbolNames::new(cx), functions);
    module::write(cx, functions, options, &mut streamer)?;
    let text = streamer.finish()?;
    let file = match options.format {
        Format::Assembly => text,
        Format::Object => gnu_as::assemble(&text, include_folders, warnings)?,
    };
    Ok(file.into())
}

/// If an object can be written without GNU as, the symbols that the module's assembly imports.
pub(crate) fn direct_imports<'c>(
    cx: &'c Context,
    functions: &[CompiledFunction],
) -> Option<Vec<&'c [u8]>> {
    if functions.iter().any(|function| function.code.format == CodeFormat::Text) {
        return None;
    }
    module_imports(cx)
}
