//! One or more modules that are compiled as one.

use std::path::Path;

use gepard::ir::{self, ReadOptions};
use gepard::{Error, Input, Options};

use crate::crash;
use crate::failure::Failure;
use crate::system::files;

/// Text or bitcode, and the name that errors give it.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub name: &'a Path,
    pub bytes: &'a [u8],
}

/// Gives `work` the only source as it is, or several linked into one module.
pub fn process<'a, T>(
    sources: &[Source<'a>],
    options: &Options,
    work: impl FnOnce(Input<'a>, &Options) -> Result<T, Error>,
) -> Result<T, Failure> {
    if let [source] = sources {
        return work(source.bytes.into(), options).map_err(|error| failure_in(source.name, error));
    }
    let read_options = ReadOptions { layout: options.layout.clone(), ..ReadOptions::default() };
    let mut modules = Vec::new();
    for source in sources {
        let module = ir::read(source.bytes, &read_options);
        modules.push(module.map_err(|error| failure_in(source.name, error.into()))?);
    }
    let name = format!("{} and {} more", sources[0].name.display(), sources.len() - 1);
    let linked = ir::link(modules).map_err(|error| Failure::about(name.as_ref(), error))?;
    work(linked.into(), options).map_err(|error| failure_in(name.as_ref(), error))
}

/// What to tell the user about an error in the source at `path`.
pub fn failure_in(path: &Path, error: Error) -> Failure {
    let path = if files::is_standard_stream(path) { Path::new("<stdin>") } else { path };
    match error {
        Error::Read(error) => Failure::verbatim(error.render(&path.to_string_lossy())),
        error if error.is_internal() => {
            Failure { message: crash::explain(error), status: crash::STATUS }
        }
        error => Failure::about(path, error),
    }
}
