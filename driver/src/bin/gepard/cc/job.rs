//! One command of clang's plan: the front end, the assembler or the linker.

use std::ffi::{OsStr, OsString};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gepard::{Format, Level, Options, Pipeline};

use super::{assembly, refusals, warnings};
use crate::crash::{self, Case, Origin};
use crate::files::{self, Contents};
use crate::jobs::Jobs;
use crate::{Failure, native, programs, response, tell};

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

/// Runs every job that does not need the output of one that failed. An internal error ends them
/// all, as a panic does.
pub fn run_all(jobs: &[Job], verbose: bool) -> Result<(), Failure> {
    jobs.iter()
        .filter(|job| job.product().is_some())
        .try_for_each(|job| refusals::check_front_end(&job.args))?;
    let mut missing: Vec<Option<&OsStr>> = Vec::new();
    for job in jobs {
        if missing.iter().flatten().any(|&file| job.args.iter().any(|arg| arg == file)) {
            missing.push(job.value("-o"));
            continue;
        }
        if verbose {
            tell(&job.to_line());
        }
        match job.run() {
            Ok(()) => {}
            Err(failure) if failure.status == crash::STATUS => return Err(failure),
            Err(failure) => {
                failure.report();
                missing.push(job.value("-o"));
            }
        }
    }
    if missing.is_empty() { Ok(()) } else { Err(Failure::REPORTED) }
}

impl Job {
    fn has(&self, flag: &str) -> bool {
        self.args.iter().any(|arg| arg == flag)
    }

    fn value(&self, flag: &str) -> Option<&OsStr> {
        self.args.windows(2).rfind(|pair| pair[0] == flag).map(|pair| &*pair[1])
    }

    /// The product, and where the flag stands that asks for it.
    fn product(&self) -> Option<(usize, Product)> {
        self.args.first().filter(|&first| first == "-cc1")?;
        self.args.iter().enumerate().rev().find_map(|(position, arg)| match arg.as_bytes() {
            b"-emit-obj" => Some((position, Product::Code(Format::Object))),
            b"-S" => Some((position, Product::Code(Format::Assembly))),
            b"-emit-llvm" => Some((position, Product::Text)),
            b"-emit-llvm-bc" => Some((position, Product::Bitcode)),
            _ => None,
        })
    }

    fn run(&self) -> Result<(), Failure> {
        match self.product() {
            Some((position, product)) => self.compile(position, product),
            None if self.has("-cc1") || self.has("-cc1as") => {
                programs::run_with(&self.program, &self.args)
            }
            // The system's assembler and `objcopy` come here too: they take arguments as a linker
            // does.
            None => native::link(&self.program, &self.args),
        }
    }

    fn compile(&self, action: usize, product: Product) -> Result<(), Failure> {
        let ir = self.front_end(action, product)?;
        let output = &self.output();
        let source = Path::new(self.value("-main-file-name").unwrap_or_default());
        let in_source = |error| Failure::in_input(source, error);
        let jobs = Jobs::available();
        let mut options = Options { threads: jobs.threads, ..self.options() };
        // `-Xclang -ast-print` and the like overrule the product.
        let is_ir = gepard::ir::is_bitcode(&ir) || ir.starts_with(b"; ModuleID");
        match if is_ir { product } else { Product::Bitcode } {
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
    fn front_end(&self, action: usize, product: Product) -> Result<Contents, Failure> {
        let file = tempfile::tempfile()
            .map_err(|error| Failure::unwritable(&tempfile::env::temp_dir(), error))?;
        let own = Path::new("/proc/self");
        let own = own.canonicalize().map_err(|error| Failure::unreadable(own, error))?;
        let path = own.join(format!("fd/{}", file.as_raw_fd()));
        let run = |new_action: &str| {
            let mut args = self.args.clone();
            args[action] = new_action.into();
            args.extend([
                "-disable-llvm-passes".into(),
                "-fno-temp-file".into(),
                "-o".into(),
                path.clone().into(),
            ]);
            programs::run_keeping_errors(&self.program, &args)
        };
        let may_be_text = !matches!(product, Product::Bitcode);
        let needs_text = may_be_text && assembly::is_intel(&self.args);
        let mut outcome = run(if needs_text { "-emit-llvm" } else { "-emit-llvm-bc" })?;
        if may_be_text
            && !outcome.status.success()
            && assembly::misses_file(&outcome.stderr)
            && self.can_repeat()
        {
            outcome = run("-emit-llvm")?;
        }
        tell(&outcome.stderr);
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

    fn options(&self) -> Options {
        let level = match self
            .args
            .iter()
            .rev()
            .find_map(|arg| programs::after("-O", arg))
            .map(OsStr::as_bytes)
        {
            None | Some(b"0") => Level::O0,
            Some(b"" | b"1" | b"g") => Level::O1,
            Some(_) => Level::O2,
        };
        Case::compiling(Origin::Clang, level).begin();
        let mut options = Options::new(level);
        options.codegen.function_sections = self.has("-ffunction-sections");
        options.codegen.data_sections = self.has("-fdata-sections");
        options.codegen.zeros_in_data = self.has("-fno-zero-initialized-in-bss");
        options.codegen.ctors_sections = self.has("-fno-use-init-array");
        options.include_folders = assembly::include_folders(&self.args);
        options
    }

    /// As `clang -v` prints it, since CMake and libtool find the system's libraries there.
    fn to_line(&self) -> String {
        let is_plain = |arg: &OsStr| !arg.as_bytes().iter().any(|byte| b" \"\\$".contains(byte));
        let args = self
            .args
            .iter()
            .map(|arg| if is_plain(arg) { arg.as_bytes().into() } else { response::quote(arg) });
        let words: Vec<_> = [response::quote(&self.program)].into_iter().chain(args).collect();
        format!(" {}\n", String::from_utf8_lossy(&words.join(&b' ')))
    }
}
