//! One or more modules that are compiled as one.

use std::path::Path;

use gepard::ir::{self, ReadOptions};
use gepard::{Error, Input, Options};

use crate::Failure;

/// Text or bitcode, and what errors call it.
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
        return work(source.bytes.into(), options)
            .map_err(|error| Failure::in_input(source.name, error));
    }
    let how = ReadOptions { layout: options.layout.clone(), ..ReadOptions::default() };
    let read = |source: &Source<'_>| {
        ir::read(source.bytes, &how).map_err(|error| Failure::in_input(source.name, error.into()))
    };
    let modules = sources.iter().map(read).collect::<Result<_, _>>()?;
    let whole = format!("{} and {} more", sources[0].name.display(), sources.len() - 1);
    let linked = ir::link(modules).map_err(|error| Failure::about(whole.as_ref(), error))?;
    work(linked.into(), options).map_err(|error| Failure::in_input(whole.as_ref(), error))
}
