//! The `--report` option of every command that runs passes.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PathBufValueParser, TypedValueParser};
use gepard::Options;
use gepard::inspect::{History, Selection};

use crate::failure::Failure;
use crate::sources::{self, Source};
use crate::system::files;

#[derive(Args)]
pub struct ReportArgs {
    /// Write a page that shows each function after each pass, and its assembly
    #[arg(
        long,
        value_name = "FILE.html",
        value_parser = PathBufValueParser::new().try_map(refuse_ir_name),
        help_heading = "Diagnostics"
    )]
    report: Option<PathBuf>,
    /// Show only this function; * and ? are wildcards, and it can be repeated
    #[arg(
        long = "function",
        value_name = "NAME",
        requires = "report",
        help_heading = "Diagnostics"
    )]
    functions: Vec<String>,
}

/// Whoever forgets the name of the page must not lose the input that follows.
fn refuse_ir_name(path: PathBuf) -> Result<PathBuf, &'static str> {
    if files::has_extension(&path, "ll") || files::has_extension(&path, "bc") {
        return Err("that names IR, which the page would replace");
    }
    Ok(path)
}

impl ReportArgs {
    pub fn selection(&self) -> Selection {
        Selection::new(&self.functions)
    }

    /// Writes the page, if one is wanted. It comes from a run of its own, so it cannot change the
    /// real output, and it is there even if the real run fails.
    pub fn write(&self, sources: &[Source<'_>], options: &Options) -> Result<(), Failure> {
        let Some(path) = &self.report else { return Ok(()) };
        let history = sources::process(sources, options, |input, options| {
            History::record(input, options, &self.selection())
        })?;
        let title = sources[0].name.file_name().unwrap_or_default().to_string_lossy();
        files::write(path, |sink| history.write_html(&title, sink))
    }
}
