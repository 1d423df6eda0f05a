//! The entry points: from IR to output bytes, one function at a time or for a whole module.
//!
//! [`Compiler::compile`] takes a function through the phases that `docs/backend.md` illustrates.
//! [`join`] then writes the file from the compiled functions and the module's data.

#[cfg(test)]
mod tests;

use std::path::PathBuf;

use gepard_ir::{Attr, Context, Function, GlobalId, Linkage, Module};

use crate::debug::Subject;
use crate::diagnose::Diagnostics;
use crate::emit::{self, CompiledFunction, SparseBytes};
use crate::mir::MachineFunction;
use crate::x86::emit::Emitter;
use crate::x86::legalize::{self, LegalizeOptions};
use crate::x86::select::{SelectOptions, SelectionPlan, Selector};
use crate::x86::value_registers::ValueRegisters;
use crate::{Cause, Error, FinishOptions, Finisher, Warning};

/// What kind of file to write.
#[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
pub enum Format {
    /// A relocatable ELF object.
    #[default]
    Object,
    /// Text for GNU as.
    Assembly,
}

/// How to generate code.
#[derive(Clone, Copy, Default, Debug)]
pub struct Options {
    /// Whether to search for good instructions, registers and layout. Functions marked `optnone`
    /// never do.
    pub optimize: bool,
    /// What kind of file to write.
    pub format: Format,
    /// Whether to verify the legalized IR, and to prove each register allocation right with the
    /// symbolic checker.
    pub check: bool,
    /// Whether each function gets a section of its own.
    pub function_sections: bool,
    /// Whether each variable gets a section of its own.
    pub data_sections: bool,
    /// Whether variables that start as zeros go into `.data` and `.tdata`, for a system that does
    /// not clear `.bss`.
    pub zeros_in_data: bool,
    /// Whether constructors and destructors are listed in `.ctors` and `.dtors`, as before there
    /// was `.init_array`.
    pub ctors_sections: bool,
}

/// Compiles functions one after another, and keeps its buffers between them. Use one for each
/// thread and module.
pub struct Compiler {
    options: Options,
    diagnostics: Diagnostics,
    selector: Selector,
    machine: MachineFunction,
    finisher: Finisher,
    emitter: Emitter,
}

impl Compiler {
    /// A compiler with empty buffers.
    pub fn new(options: Options) -> Self {
        Self {
            options,
            diagnostics: Diagnostics::default(),
            selector: Selector::default(),
            machine: MachineFunction::default(),
            finisher: Finisher::default(),
            emitter: Emitter::default(),
        }
    }

    /// Compiles a verified function of a module that passed [`check_target`].
    ///
    /// Legalization rewrites `func` into a form that only selection understands, so drop it
    /// afterwards.
    pub fn compile(
        &mut self,
        func: &mut Function,
        cx: &Context,
    ) -> Result<CompiledFunction, Error> {
        self.run_phases(func, cx)
            .map_err(|cause| Error::Function { name: cx.display_name(func.symbol()).into(), cause })
    }

    fn run_phases(&mut self, func: &mut Function, cx: &Context) -> Result<CompiledFunction, Cause> {
        let attrs = cx.function_attrs(func.symbol());
        let regs = ValueRegisters { cx, processor: attrs.processor(cx) };
        let optimize = self.options.optimize && !attrs.has(Attr::OptNone);
        let options = FinishOptions { optimize, check: self.options.check };
        self.diagnostics.begin_function(cx);
        self.legalize_and_select(func, regs, options)?;

        // Allocate registers, order the blocks and build the frame.
        let subject = Subject::of(cx, func.symbol());
        let debug = self.finisher.finish(&mut self.machine, options, subject)?;
        self.diagnostics.check_frame(cx, func.symbol(), self.machine.frame.size);

        // Encode the instructions, or print them.
        let mut compiled = self.emitter.emit(&self.machine, func, cx, &self.options)?;
        compiled.debug = debug;
        compiled.warnings = std::mem::take(&mut self.diagnostics.warnings);
        Ok(compiled)
    }

    /// Fills `self.machine` with instructions on virtual registers.
    fn legalize_and_select(
        &mut self,
        func: &mut Function,
        regs: ValueRegisters<'_>,
        FinishOptions { optimize, check }: FinishOptions,
    ) -> Result<(), Cause> {
        let plan = SelectionPlan::new(func, regs.cx, &mut self.machine)?;
        let probe_size = self.machine.frame.probe_size;
        legalize::run(func, regs, LegalizeOptions { optimize, probe_size })?;
        self.diagnostics.check_calls(func, regs.cx)?;
        if check {
            legalize::verify(func, regs)?;
        }
        self.selector.select(func, regs, SelectOptions { optimize }, plan, &mut self.machine)
    }
}

/// Refuses a module that is meant for another target, or still waits for an instrumenting pass.
///
/// One whose triple is missing, empty or `unknown` is taken to be for x86-64 Linux.
pub fn check_target(cx: &Context) -> Result<(), Error> {
    if let Some(triple) = cx.triple.as_deref()
        && !is_x86_64_elf(triple)
    {
        return Err(Error::Target(triple.into()));
    }
    let layout = cx.layout();
    if !layout.suits_x86_64() {
        return Err(Error::DataLayout(layout.text().unwrap_or_default().into()));
    }
    if cx.named_metadata.iter().any(|(name, _)| cx.bytes(*name) == b"llvm.gcov") {
        return Err(Error::Module(Cause::unsupported("coverage instrumentation (`llvm.gcov`)")));
    }
    if !matches!(cx.module_flag("override-stack-alignment"), 0 | 16) {
        return Err(Error::Module(Cause::unsupported(
            "a stack alignment other than 16 (`-mstack-alignment`)",
        )));
    }
    Ok(())
}

/// Whether a triple means 64-bit x86 with ELF files: Linux, or no operating system.
fn is_x86_64_elf(triple: &str) -> bool {
    let (architecture, rest) = triple.split_once('-').unwrap_or((triple, ""));
    let is_x86_64 = matches!(architecture, "x86_64" | "amd64" | "unknown" | "");
    let is_linux = rest.split('-').any(|part| part == "linux");
    let is_bare =
        rest.split('-').all(|part| matches!(part, "" | "unknown" | "pc" | "none" | "elf"));
    let has_32_bit_pointers = triple.ends_with("x32");
    is_x86_64 && (is_linux || is_bare) && !has_32_bit_pointers
}

/// Whether the body of this function belongs in the output, rather than being there for the inliner
/// alone.
pub fn needs_code(cx: &Context, function: GlobalId) -> bool {
    cx.global(function).linkage != Linkage::AvailableExternally
}

/// Writes the output file from the module's data and its compiled functions, which come in the
/// module's order.
pub fn join(
    cx: &Context,
    functions: &[CompiledFunction],
    options: &Options,
) -> Result<SparseBytes, Error> {
    join_with_warnings(cx, functions, options, &[]).map(|(output, _)| output)
}

/// Like [`join`], and also gives the warnings: those of each function in turn, then the
/// assembler's.
///
/// `.include` and `.incbin` in the module's assembly search the current folder, and then
/// `include_folders`.
pub fn join_with_warnings(
    cx: &Context,
    functions: &[CompiledFunction],
    options: &Options,
    include_folders: &[PathBuf],
) -> Result<(SparseBytes, Vec<Warning>), Error> {
    let mut warnings = functions.iter().flat_map(|function| &function.warnings).cloned().collect();
    let output = emit::write_module(cx, functions, options, include_folders, &mut warnings)?;
    Ok((output, warnings))
}

/// Whether [`join`] runs GNU as. The output may then hold files that the module's assembly
/// includes.
pub fn needs_assembler(cx: &Context, functions: &[CompiledFunction], options: &Options) -> bool {
    options.format == Format::Object && emit::direct_imports(cx, functions).is_none()
}

/// Compiles a verified module on this thread.
pub fn compile_module(mut module: Module, options: &Options) -> Result<Vec<u8>, Error> {
    check_target(&module.cx)?;
    let (functions, cx) = module.functions_mut();
    let mut compiler = Compiler::new(*options);
    let mut compiled = Vec::new();
    for func in functions {
        if needs_code(cx, func.symbol()) {
            compiled.push(compiler.compile(func, cx)?);
        }
    }
    Ok(join(cx, &compiled, options)?.into_vec())
}
