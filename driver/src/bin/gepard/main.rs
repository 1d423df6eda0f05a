//! The `gepard` command.

mod analyze;
mod archive;
mod args;
mod cargo;
mod cc;
mod crash;
mod files;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod heap;
mod jobs;
mod llvm_options;
mod native;
mod programs;
mod response;
mod run;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod run_linked;
mod sources;
mod temporary;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use gepard::{Error, Input, Level, Options, PASSES, Report};

use crate::args::{Command, Common};
use crate::cc::Language;
use crate::jobs::Jobs;
use crate::sources::Source;

fn main() -> ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    heap::use_huge_pages();
    crash::catch_panics();
    temporary::choose_folder();
    match run(args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            failure.report();
            ExitCode::from(failure.status)
        }
    }
}

/// Why the command ends without success.
struct Failure {
    /// All that the user is to be told.
    message: String,
    status: u8,
}

impl Failure {
    /// Its cause is on standard error already.
    const REPORTED: Self = Self { message: String::new(), status: 1 };

    fn new(cause: impl Display) -> Self {
        Self { message: format!("error: {cause}"), status: 1 }
    }

    fn about(path: &Path, cause: impl Display) -> Self {
        Self::new(format_args!("{}: {cause}", path.display()))
    }

    fn unreadable(path: &Path, error: io::Error) -> Self {
        Self::about(path, format_args!("cannot read: {error}"))
    }

    fn unwritable(path: &Path, error: io::Error) -> Self {
        Self::about(path, format_args!("cannot write: {error}"))
    }

    fn refusing(flag: &str) -> Self {
        Self::new(format_args!(
            "{flag} is not supported: it needs LLVM's passes or code generator, which Gepard replaces"
        ))
    }

    fn in_input(path: &Path, error: Error) -> Self {
        let path = if files::is_standard_stream(path) { Path::new("<stdin>") } else { path };
        match error {
            Error::Read(error) => {
                Self { message: error.render(&path.to_string_lossy()), status: 1 }
            }
            error if error.is_internal() => {
                Self { message: crash::explain(error), status: crash::STATUS }
            }
            error => Self::about(path, error),
        }
    }

    fn report(&self) {
        if !self.message.is_empty() {
            tell(&format!("{}\n", self.message));
        }
    }
}

fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Compile(compile) => {
            let mut options = compile.common.options(Level::O2);
            compile.common.case("compile", Level::O2).begin();
            compile.configure(&mut options.codegen);
            let object = process(&compile.common, &options, |input, options| {
                gepard::compile_sparsely(input, options)
            })?;
            files::write(&compile.output, |sink| object.write_to(sink))
        }
        Command::Opt(opt) => {
            opt.refuse_bitcode()?;
            opt.common.case("opt", Level::O0).begin();
            let options = opt.common.options(Level::O0);
            let module =
                process(&opt.common, &options, |input, options| gepard::optimize(input, options))?;
            // The process ends sooner than the module could be freed.
            let module = std::mem::ManuallyDrop::new(module);
            files::write(&opt.output, |sink| module.write_text(sink))
        }
        Command::Run(run) => run.run(),
        Command::Analyze(analyze) => analyze.run(),
        Command::Cc { args } => cc::run(Language::C, args),
        Command::Cxx { args } => cc::run(Language::Cxx, args),
        Command::Cargo { args } => cargo::run(&args),
        Command::Role { role, program, args } => role.play(&program, &args),
        Command::Passes => files::write(Path::new("-"), |sink| {
            PASSES.iter().try_for_each(|pass| writeln!(sink, "{:<25}{}", pass.name, pass.summary))
        }),
    }
}

fn process<T>(
    common: &Common,
    options: &Options,
    work: impl FnOnce(Input<'_>, &Options) -> Result<(T, Report), Error>,
) -> Result<T, Failure> {
    let contents =
        common.inputs.iter().map(|path| files::read(path)).collect::<Result<Vec<_>, _>>()?;
    let sources: Vec<_> =
        common.inputs.iter().zip(&contents).map(|(name, bytes)| Source { name, bytes }).collect();
    common.inspection.write_report(&sources, options)?;
    let jobs = Jobs::up_to(options.threads);
    let (result, report) =
        sources::process(&sources, &Options { threads: jobs.threads, ..options.clone() }, work)?;
    for warning in report.warnings() {
        warn(sources[0].name, warning);
    }
    if common.time_passes {
        tell(&report.time_table());
    }
    if common.stats {
        tell(&report.stats_table());
    }
    Ok(result)
}

fn warn(path: &Path, warning: &gepard::Warning) {
    tell(&format!("warning: {}: {warning}\n", path.display()));
}

/// Writes to standard error. If that fails, there is nowhere left to say so.
fn tell(text: &(impl AsRef<[u8]> + ?Sized)) {
    let _ = io::stderr().write_all(text.as_ref());
}
