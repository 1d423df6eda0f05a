//! One command of clang's plan: the front end, the assembler or the linker.

use std::ffi::{OsStr, OsString};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gepard::{Format, Level, Options, Pipeline};

use super::{assembly, refusals, warnings};
use crate::crash::{self, IrOrigin, Reproducer};
use crate::failure::{Failure, write_to_stderr};
use crate::system::files::{self, Contents};
use crate::system::jobs::JobTokens;
use crate::system::{programs, response, words};
use crate::{native_link, sources};

pub struct Job {
    pub program: OsString,
    pub args: Vec<OsString>,
}

/// What a front-end job would need LLVM for.
#[derive(Clone, Copy)]
enum Product {
    Code(Format),
    Text,
    Bitcode,
}

/// The flag of a front-end job that says what it is to make.
#[derive(Clone, Copy)]
struct Action {
    /// Its index among the job's arguments.
    position: usize,
    product: Product,
}

/// What is printed before each job runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Echo {
    Nothing,
    Commands,
}

/// Runs every job that does not need the output of one that failed. An internal error ends them
/// all, as a panic does.
pub fn run_all(jobs: &[Job], echo: Echo) -> Result<(), Failure> {
    for job in jobs {
        if job.action().is_some() {
            refusals::check_front_end(&job.args)?;
        }
    }
    let mut outcome = Ok(());
    let mut missing_outputs: Vec<&OsStr> = Vec::new();
    for job in jobs {
        if job.args.iter().any(|arg| missing_outputs.contains(&arg.as_os_str())) {
            missing_outputs.extend(job.value("-o"));
            continue;
        }
        if echo == Echo::Commands {
            write_to_stderr(&job.to_line());
        }
        match job.run() {
            Ok(()) => {}
            Err(failure) if failure.status == crash::STATUS => return Err(failure),
            Err(failure) => {
                failure.report();
                missing_outputs.extend(job.value("-o"));
                outcome = Err(Failure::REPORTED);
            }
        }
    }
    outcome
}

impl Job {
    fn has(&self, flag: &str) -> bool {
        words::contains(&self.args, flag)
    }

    fn value(&self, flag: &str) -> Option<&OsStr> {
        self.args.windows(2).rfind(|pair| pair[0] == flag).map(|pair| &*pair[1])
    }

    /// `None` unless this is a front-end job that would need LLVM.
    fn action(&self) -> Option<Action> {
        if self.args.first()? != "-cc1" {
            return None;
        }
        for (position, arg) in self.args.iter().enumerate().rev() {
            let product = match arg.as_bytes() {
                b"-emit-obj" => Product::Code(Format::Object),
                b"-S" => Product::Code(Format::Assembly),
                b"-emit-llvm" => Product::Text,
                b"-emit-llvm-bc" => Product::Bitcode,
                _ => continue,
            };
            return Some(Action { position, product });
        }
        None
    }

    fn run(&self) -> Result<(), Failure> {
        match self.action() {
            Some(action) => self.compile(action),
            None if self.has("-cc1") || self.has("-cc1as") => {
                programs::run_with(&self.program, &self.args)
            }
            // The system's assembler and `objcopy` come here too: they take arguments as a linker
            // does.
            None => native_link::link(&self.program, &self.args),
        }
    }

    fn compile(&self, action: Action) -> Result<(), Failure> {
        let ir = self.run_front_end(action)?;
        let output = &self.output();
        let source = Path::new(self.value("-main-file-name").unwrap_or_default());
        let in_source = |error| sources::failure_in(source, error);
        Reproducer::compiling(IrOrigin::Clang, self.level()).register();
        let tokens = JobTokens::available();
        let mut options = Options { threads: tokens.threads, ..self.options() };
        // After `-Xclang -ast-print` and the like, the output is no IR, and is passed on as it is.
        let is_ir = gepard::ir::is_bitcode(&ir) || ir.starts_with(b"; ModuleID");
        let product = if is_ir { action.product } else { Product::Bitcode };
        match product {
            Product::Code(format) => {
                options.codegen.format = format;
                let input = assembly::with_syntax(&ir, &self.args, format).map_err(in_source)?;
                let (code, report) =
                    gepard::compile_sparsely(input, &options).map_err(in_source)?;
                warnings::report(report.warnings(), source, &self.args)?;
                files::write(output, |sink| code.write_to(sink))
            }
            Product::Text => {
                if self.has("-disable-llvm-passes") {
                    options.pipeline = Pipeline::for_level(Level::O0);
                }
                let (module, _) = gepard::optimize(&*ir, &options).map_err(in_source)?;
                files::write(output, |sink| module.write_text(sink))
            }
            Product::Bitcode => files::write(output, |sink| sink.write_all(&ir)),
        }
    }

    fn output(&self) -> PathBuf {
        let output = Path::new(self.value("-o").unwrap_or("-".as_ref()));
        match self.value("-working-directory") {
            Some(folder) if !files::is_standard_stream(output) => Path::new(folder).join(output),
            _ => output.into(),
        }
    }

    /// The IR comes as bitcode where it can. To write that, clang parses the module's assembly,
    /// always as AT&T's and without the include folders; text takes longer, but is written as it
    /// is.
    ///
    /// It goes through a file without a name: no interruption leaves it behind, and standard output
    /// stays free for the likes of `-MF -`.
    fn run_front_end(&self, action: Action) -> Result<Contents, Failure> {
        let file = tempfile::tempfile()
            .map_err(|error| Failure::unwritable(&tempfile::env::temp_dir(), error))?;
        let own = Path::new("/proc/self");
        let own = own.canonicalize().map_err(|error| Failure::unreadable(own, error))?;
        let path = own.join(format!("fd/{}", file.as_raw_fd()));
        let run = |new_action: &str| {
            let mut args = self.args.clone();
            args[action.position] = new_action.into();
            args.extend([
                "-disable-llvm-passes".into(),
                "-fno-temp-file".into(),
                "-o".into(),
                path.clone().into(),
            ]);
            programs::run_keeping_errors(&self.program, &args)
        };
        let may_be_text = !matches!(action.product, Product::Bitcode);
        let needs_text = may_be_text && assembly::is_intel(&self.args);
        let mut outcome = run(if needs_text { "-emit-llvm" } else { "-emit-llvm-bc" })?;
        if may_be_text
            && !outcome.status.success()
            && assembly::misses_file(&outcome.stderr)
            && self.can_repeat()
        {
            outcome = run("-emit-llvm")?;
        }
        write_to_stderr(&outcome.stderr);
        programs::check_status(&self.program, outcome.status)?;
        files::read(&path)
    }

    /// Whether the source, which is the last word, can be read a second time.
    fn can_repeat(&self) -> bool {
        self.args
            .last()
            .map(Path::new)
            .is_some_and(|source| !files::is_standard_stream(source) && source.is_file())
    }

    fn level(&self) -> Level {
        let last = self.args.iter().rev().find_map(|arg| words::strip_prefix(arg, "-O"));
        match last.map(OsStr::as_bytes) {
            None | Some(b"0") => Level::O0,
            Some(b"" | b"1" | b"g") => Level::O1,
            Some(_) => Level::O2,
        }
    }

    fn options(&self) -> Options {
        let mut options = Options::new(self.level());
        options.codegen.function_sections = self.has("-ffunction-sections");
        options.codegen.data_sections = self.has("-fdata-sections");
        options.codegen.zeros_in_data = self.has("-fno-zero-initialized-in-bss");
        options.codegen.ctors_sections = self.has("-fno-use-init-array");
        options.include_folders = assembly::include_folders(&self.args);
        options
    }

    /// As `clang -v` prints it, since CMake and libtool find the system's libraries there.
    fn to_line(&self) -> String {
        let mut line = vec![b' '];
        line.extend(response::quote(&self.program));
        for arg in &self.args {
            line.push(b' ');
            if arg.as_bytes().iter().any(|byte| b" \"\\$".contains(byte)) {
                line.extend(response::quote(arg));
            } else {
                line.extend(arg.as_bytes());
            }
        }
        line.push(b'\n');
        String::from_utf8_lossy(&line).into()
    }
}
