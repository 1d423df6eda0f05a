//! `gepard analyze`: prints what the analyses know about a module.

use std::path::PathBuf;

use clap::builder::Resettable;
use clap::{Args, ValueEnum};
use gepard::Level;
use gepard::inspect::{Analysis, Findings};

use super::common::CommonArgs;
use crate::failure::Failure;
use crate::system::files;

const DEFAULT_ANALYSES: &[Analysis] = &[
    Analysis::Dominators,
    Analysis::Loops,
    Analysis::Scev,
    Analysis::Ranges,
    Analysis::Lattice,
    Analysis::CallGraph,
];

#[derive(Args)]
// Here `--function` selects what is printed, so it needs no `--report`.
#[command(mut_arg("functions", |arg| arg.requires(Resettable::Reset).help_heading(None)))]
pub struct Analyze {
    #[command(flatten)]
    common: CommonArgs,
    /// The analyses to print [default: all but cfg and post-dominators]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    show: Vec<Analysis>,
    /// The kind of output [default: by the extension of OUT, otherwise text]
    #[arg(long, value_name = "KIND")]
    format: Option<FindingsFormat>,
    /// The output, or - for standard output
    #[arg(short, value_name = "OUT", default_value = "-")]
    output: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum FindingsFormat {
    Text,
    Json,
    /// One graph for Graphviz
    #[value(aliases = ["graphviz", "gv"])]
    Dot,
}

impl Analyze {
    pub fn run(&self) -> Result<(), Failure> {
        self.common.reproducer("analyze", Level::O0).register();
        let analyses = if self.show.is_empty() { DEFAULT_ANALYSES } else { &self.show };
        let selection = self.common.report.selection();
        let findings = self.common.process(&self.common.options(Level::O0), |input, options| {
            let (module, report) = gepard::optimize(input, options)?;
            Ok((Findings::new(&module, analyses, &selection)?, report))
        })?;
        let text = match self.format.or_else(|| self.format_of_extension()) {
            Some(FindingsFormat::Text) | None => findings.to_string(),
            Some(FindingsFormat::Json) => findings.to_json(),
            Some(FindingsFormat::Dot) => findings.to_graphviz(),
        };
        files::write(&self.output, |sink| sink.write_all(text.as_bytes()))
    }

    fn format_of_extension(&self) -> Option<FindingsFormat> {
        let extension = self.output.extension()?.to_str()?;
        let ignore_case = true;
        FindingsFormat::from_str(extension, ignore_case).ok()
    }
}
