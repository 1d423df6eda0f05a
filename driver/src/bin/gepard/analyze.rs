//! `gepard analyze`, and the `--report` option of every command that runs passes.

use std::path::PathBuf;

use clap::builder::{PathBufValueParser, Resettable, TypedValueParser};
use clap::{Args, ValueEnum};
use gepard::inspect::{Analysis, Findings, History, Selection};
use gepard::{Level, Options};

use crate::args::Common;
use crate::sources::{self, Source};
use crate::{Failure, files, process};

#[derive(Args)]
#[command(mut_arg("functions", |arg| arg.requires(Resettable::Reset).help_heading(None)))]
pub struct Analyze {
    #[command(flatten)]
    common: Common,
    /// The analyses to print [default: all but cfg and post-dominators]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    show: Vec<Analysis>,
    /// The kind of output [default: by the extension of OUT, otherwise text]
    #[arg(long, value_name = "KIND")]
    format: Option<Format>,
    /// The output, or - for standard output
    #[arg(short, value_name = "OUT", default_value = "-")]
    output: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    /// One graph for Graphviz
    #[value(aliases = ["graphviz", "gv"])]
    Dot,
}

impl Analyze {
    pub fn run(&self) -> Result<(), Failure> {
        use Analysis::{CallGraph, Dominators, Lattice, Loops, Ranges, Scev};
        let analyses = if self.show.is_empty() {
            &[Dominators, Loops, Scev, Ranges, Lattice, CallGraph]
        } else {
            &self.show[..]
        };
        self.common.case("analyze", Level::O0).begin();
        let findings = process(&self.common, &self.common.options(Level::O0), |input, options| {
            let (module, report) = gepard::optimize(input, options)?;
            Ok((Findings::new(&module, analyses, &self.common.inspection.selection())?, report))
        })?;
        let by_extension = || Format::from_str(self.output.extension()?.to_str()?, true).ok();
        let text = match self.format.or_else(by_extension).unwrap_or(Format::Text) {
            Format::Text => findings.to_string(),
            Format::Json => findings.to_json(),
            Format::Dot => findings.to_graphviz(),
        };
        files::write(&self.output, |sink| sink.write_all(text.as_bytes()))
    }
}

#[derive(Args)]
pub struct Inspection {
    /// Write a page that shows each function after each pass, and its assembly
    #[arg(long, value_name = "FILE.html", value_parser = PathBufValueParser::new().try_map(unless_ir), help_heading = "Diagnostics")]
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
fn unless_ir(path: PathBuf) -> Result<PathBuf, &'static str> {
    let is_ir = path.extension().is_some_and(|extension| extension == "ll" || extension == "bc");
    if is_ir { Err("that names IR, which the page would replace") } else { Ok(path) }
}

impl Inspection {
    fn selection(&self) -> Selection {
        Selection::new(&self.functions)
    }

    /// Writes the page, if one is wanted. It comes from a run of its own, so it cannot change the
    /// real output, and it is there even if the real run fails.
    pub fn write_report(&self, sources: &[Source<'_>], options: &Options) -> Result<(), Failure> {
        let Some(path) = &self.report else { return Ok(()) };
        let history = sources::process(sources, options, |input, options| {
            History::record(input, options, &self.selection())
        })?;
        let title = sources[0].name.file_name().unwrap_or_default().to_string_lossy();
        files::write(path, |sink| history.write_html(&title, sink))
    }
}
