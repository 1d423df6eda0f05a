//! Writes finished machine functions and a module's data as GNU assembly or as an ELF object.
//!
//! [`Emitter::emit`] turns one function into a self-contained [`CompiledFunction`], on any thread.
//! [`write_module`] then walks the module in order, and tells a `Writer` about sections, symbols
//! and data; only the writers know the format.

mod assembler;
mod assembly;
mod data;
mod debug;
mod elf;
mod encoder;
mod except;
mod function;
mod gas;
mod module;
mod names;
mod printer;
mod recording;
mod section;
mod sparse;
mod unwind;
mod writer;

use std::path::PathBuf;

use gepard_ir::{Context, Function, GlobalId};

use self::encoder::Encoder;
pub use self::function::CompiledFunction;
use self::names::Names;
use self::printer::{FunctionNames, Printer};
pub use self::sparse::SparseBytes;
use crate::mir::MachineFunction;
use crate::{Cause, Error, Format, Options, Warning};

/// Emits functions one after another, and keeps its buffers between them.
#[derive(Default)]
pub(crate) struct Emitter {
    encoder: encoder::Buffers,
    text: Vec<u8>,
}

impl Emitter {
    /// Encodes or prints `machine`, the finished code for `source`.
    pub fn emit(
        &mut self,
        machine: &MachineFunction,
        source: &Function,
        cx: &Context,
        options: &Options,
    ) -> Result<CompiledFunction, Cause> {
        let names = FunctionNames::new(Names::new(cx), source.symbol());
        if options.format == Format::Object {
            let encoder = Encoder::new(&mut self.encoder, machine.vex);
            let encoded = function::walk(names, source, machine, encoder)?;
            if encoded.body.is_complete {
                return Ok(encoded);
            }
        }
        function::walk(names, source, machine, Printer::new(&mut self.text, names, machine.vex))
    }
}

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
        let mut writer = elf::ElfWriter::new(Names::new(cx), imports);
        module::write(cx, functions, options, &mut writer)?;
        return writer.finish();
    }
    let mut writer = gas::GasWriter::new(Names::new(cx), functions);
    module::write(cx, functions, options, &mut writer)?;
    let text = writer.finish()?;
    Ok(if options.format == Format::Object {
        assembler::run(&text, include_folders, warnings)?
    } else {
        text
    }
    .into())
}

/// What the module's assembly imports, if an object can be written without GNU as.
pub(crate) fn direct_imports<'c>(
    cx: &'c Context,
    functions: &[CompiledFunction],
) -> Option<Vec<&'c [u8]>> {
    assembly::module_imports(cx).filter(|_| functions.iter().all(|function| !function.body.is_text))
}

/// `construct` is worded to be followed by "is not supported".
fn unsupported(
    cx: &Context,
    symbol: GlobalId,
    construct: impl Into<std::borrow::Cow<'static, str>>,
) -> Error {
    Error::Symbol { name: cx.display_name(symbol).into(), cause: Cause::unsupported(construct) }
}
