//! `gepard run`: runs a program's `main`, compiled in memory or in the reference interpreter.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Arg, Args};
use gepard::Level;
use gepard::ir::interpret::{Stop, Streams, run_main};
use gepard::ir::{KnownMd, MdKind, Module};

use super::common::CommonArgs;
use crate::failure::Failure;

/// What a shell reports for a process that `abort` ended.
const ABORTED: i32 = 128 + libc::SIGABRT;

#[derive(Args)]
#[command(mut_arg("inputs", file_and_arguments))]
pub struct Run {
    /// Use the reference interpreter, which reports undefined behaviour; it runs no passes unless
    /// they are asked for
    #[arg(long)]
    interpret: bool,
    /// Link this module with FILE
    #[arg(long, value_name = "IN")]
    link: Vec<PathBuf>,
    /// Look for symbols in this shared library, given by its path or by a name such as libz.so.1
    #[arg(long, value_name = "LIBRARY", conflicts_with = "interpret")]
    load: Vec<OsString>,
    #[command(flatten)]
    common: CommonArgs,
}

/// Here the positional words are one input, and then the program's own arguments.
fn file_and_arguments(inputs: Arg) -> Arg {
    inputs
        .value_names(["FILE", "ARGS"])
        .num_args(1..)
        .trailing_var_arg(true)
        // Unlike a path, an argument may be empty.
        .value_parser(OsStringValueParser::new().map(PathBuf::from))
        .help("LLVM IR, or - for standard input; all that follows goes to the program")
}

impl Run {
    /// Returns only if the program cannot be started, or does what the interpreter refuses.
    pub fn run(mut self) -> Result<(), Failure> {
        // Gepard's own options have been respelled, which the program's must not be.
        let words: Vec<_> = std::env::args_os().collect();
        let first_arg = words.len() - self.common.inputs.len();
        let args: Vec<_> = words[first_arg..].iter().map(|word| word.as_bytes()).collect();
        self.common.inputs.truncate(1);
        self.common.inputs.append(&mut self.link);
        let status = if self.interpret { self.interpret(&args)? } else { self.execute(&args)? };
        // This is C's `exit`, which runs the program's destructors and flushes its streams.
        std::process::exit(status)
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Failure {
        Failure::about(&self.common.inputs[0], cause)
    }

    fn interpret(&self, args: &[&[u8]]) -> Result<i32, Failure> {
        self.common.reproducer("opt", Level::O0).register();
        let options = self.common.options(Level::O0);
        let mut module =
            self.common.process(&options, |input, options| gepard::optimize(input, options))?;
        if options.pipeline.passes().next().is_some() {
            drop_tbaa_tags(&mut module);
        }
        restore_signals();
        let streams = Streams {
            input: &mut io::stdin(),
            output: &mut io::stdout(),
            errors: &mut io::stderr(),
        };
        let ending = run_main(&module, args, streams);
        io::stdout().flush().map_err(|error| Failure::unwritable("-".as_ref(), error))?;
        match ending {
            Ok(status) => Ok(status),
            Err(fault) if fault.stop == Stop::Exited => {
                self.failure(fault).report();
                Ok(ABORTED)
            }
            Err(fault) => Err(self.failure(fault)),
        }
    }

    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    #[allow(unsafe_code)]
    fn execute(&self, args: &[&[u8]]) -> Result<i32, Failure> {
        use std::ffi::{CString, c_char, c_int};

        type Main = extern "C-unwind" fn(c_int, *mut *mut c_char, *mut *mut c_char) -> c_int;
        unsafe extern "C" {
            static environ: *mut *mut c_char;
        }

        self.common.reproducer("compile", Level::O2).register();
        let options = self.common.options(Level::O2);
        let compiled =
            self.common.process(&options, |input, options| gepard::jit::compile(input, options))?;
        if super::run_linked::is_needed(compiled.object(), &self.load) {
            super::run_linked::run(compiled.object(), &self.load, args)?;
        }
        let mut jit = gepard::jit::Jit::new(options);
        let mut argv = Vec::new();
        for &arg in args {
            argv.push(CString::new(arg).expect("an argument holds no null byte").into_raw());
        }
        argv.push(std::ptr::null_mut());
        let argv = argv.leak();
        restore_signals();
        // SAFETY: the user asks for this program to be run, with these libraries. The code is never
        // freed, since exit handlers and other threads may run until the process ends.
        unsafe {
            for library in &self.load {
                jit.add_library(library).map_err(Failure::new)?;
            }
            let code = std::mem::ManuallyDrop::new(
                jit.link(&compiled).map_err(|error| self.failure(error))?,
            );
            let main = code.function::<Main>("main").map_err(|error| self.failure(error))?;
            drop(compiled);
            *libc::__errno_location() = 0;
            Ok(main(args.len() as c_int, argv.as_mut_ptr(), environ))
        }
    }

    #[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
    fn execute(&self, _: &[&[u8]]) -> Result<i32, Failure> {
        Err(self.failure("only x86-64 Linux can run compiled code: try --interpret"))
    }
}

/// Rust's runtime ignores a closed pipe and catches faults, and a program expects neither.
#[allow(unsafe_code)]
fn restore_signals() {
    for signal in [libc::SIGPIPE, libc::SIGSEGV, libc::SIGBUS] {
        // SAFETY: the default action needs no handler.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// Passes leave the TBAA tag on a load that they speculate, where it may be untrue through no fault
/// of the program.
fn drop_tbaa_tags(module: &mut Module) {
    let (functions, cx) = module.functions_mut();
    for func in functions {
        for inst in func.all_insts().collect::<Vec<_>>() {
            let is_kept = |kind, _| kind != MdKind::Known(KnownMd::Tbaa);
            func.set_attachments(inst, cx.filter_attachments(func.attachments(inst), is_kept));
        }
    }
}
