//! One real module, in each of the forms that the interfaces are timed on.

use std::fmt::{self, Display, Formatter};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use gepard::{Level, Options, Pipeline};
use gepard_bench::{FrontEnd, Program, Result, run};
use tempfile::TempDir;

/// The largest module of a program. Each form is made when it is first asked for.
pub struct Sample {
    program: &'static Program,
    folder: TempDir,
    /// Its place among the modules of the program.
    position: usize,
    bytes: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Form {
    /// A module with nothing in it.
    Empty,
    /// Text, straight from the front end.
    Emitted(FrontEnd),
    /// [`Form::TEXT`] as bitcode.
    Bitcode,
    /// [`Form::TEXT`] after LLVM's `-O2`.
    Optimized,
    /// [`Form::TEXT`] after Gepard's `sroa`.
    Promoted,
    /// [`Form::Promoted`] after Gepard's `early-simplify`.
    Cleaned,
}

impl Form {
    pub const TEXT: Self = Self::Emitted(FrontEnd::ForOptimizer);
}

impl Sample {
    pub fn of(program: &'static Program) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let modules = program
            .emit_ir(FrontEnd::ForOptimizer, tempfile::tempdir_in(&folder)?.keep().as_ref())?
            .paths;
        let sizes = modules
            .iter()
            .map(|module| Ok(module.metadata()?.len()))
            .collect::<Result<Vec<_>>>()?;
        let (bytes, position) =
            sizes.into_iter().zip(0..).max().ok_or("the program has no module")?;
        let sample = Self { program, folder, position, bytes };
        fs::rename(&modules[position], sample.place_of(Form::TEXT))?;
        Ok(sample)
    }

    /// A folder for outputs.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn read(&self, form: Form) -> Result<Vec<u8>> {
        Ok(fs::read(self.path(form)?)?)
    }

    fn place_of(&self, form: Form) -> PathBuf {
        self.folder()
            .join(format!("{form:?}.{}", if matches!(form, Form::Bitcode) { "bc" } else { "ll" }))
    }

    pub fn path(&self, form: Form) -> Result<PathBuf> {
        let path = self.place_of(form);
        if path.exists() {
            return Ok(path);
        }
        let through_opt = |args| {
            run(Command::new("opt-22").args(args).arg(self.path(Form::TEXT)?).arg("-o").arg(&path))
        };
        match form {
            Form::Empty => fs::write(&path, "")?,
            Form::Emitted(kind) => {
                let scratch = tempfile::tempdir_in(self.folder())?;
                fs::rename(
                    &self.program.emit_ir(kind, scratch.path())?.paths[self.position],
                    &path,
                )?;
            }
            Form::Bitcode => _ = through_opt(&["-passes=verify"][..])?,
            Form::Optimized => _ = through_opt(&["-O2", "-S"])?,
            Form::Promoted => fs::write(&path, self.after("sroa", Form::TEXT)?)?,
            Form::Cleaned => fs::write(&path, self.after("early-simplify", Form::Promoted)?)?,
        }
        Ok(path)
    }

    fn after(&self, pass: &str, form: Form) -> Result<String> {
        let options = Options { pipeline: Pipeline::parse(pass)?, ..Options::new(Level::O2) };
        Ok(gepard::optimize(&self.read(form)?[..], &options)?.0.to_string())
    }
}

impl Display for Sample {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let megabytes = crate::table::figure(self.bytes as f64 / 1e6);
        write!(f, "the largest module of `{}`, {megabytes} MB of text", self.program.name)
    }
}

/// What `measure` gives for the small and the large input.
pub fn on_both<S, T>([small, large]: &[S; 2], measure: impl Fn(&S) -> Result<T>) -> Result<[T; 2]> {
    Ok([measure(small)?, measure(large)?])
}
