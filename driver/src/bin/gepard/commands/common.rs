//! The arguments of every command that takes IR, and the steps that they all go through.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use gepard::ir::{DataLayout, NarrowTarget, X86_64};
use gepard::{Error, Input, Level, Options, Pass, Pipeline, Report};

use super::report::ReportArgs;
use crate::crash::{IrOrigin, Reproducer};
use crate::failure::{Failure, warn, write_to_stderr};
use crate::sources::{self, Source};
use crate::system::files;
use crate::system::jobs::{self, JobTokens};

#[derive(Args)]
pub struct CommonArgs {
    /// LLVM IR, or - for standard input; several inputs are linked into one module
    #[arg(value_name = "IN", required = true)]
    pub inputs: Vec<PathBuf>,
    /// The optimization level [default: 2 for compile and run, 0 for opt and analyze]
    #[arg(short = 'O', value_name = "LEVEL")]
    level: Option<LevelName>,
    /// Run these passes in place of the level's, whatever their size and profit thresholds say
    #[arg(long, value_name = "A,B", value_parser = PassList::parse)]
    passes: Option<PassList>,
    /// How many threads to use; the output is the same for any [default: all cores, as far as a
    /// jobserver allows]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Replace the module's data layout
    #[arg(long, value_name = "STRING", value_parser = DataLayout::parse)]
    data_layout: Option<DataLayout>,
    /// The address modes and costs that passes assume [default: by the module's triple]
    #[arg(long, value_name = "TARGET")]
    tune: Option<Tune>,
    /// Report the time spent in each pass
    #[arg(long, help_heading = "Diagnostics")]
    time_passes: bool,
    /// Report how often each pass fired
    #[arg(long, help_heading = "Diagnostics")]
    stats: bool,
    /// Print each function after these passes
    #[arg(
        long,
        value_name = "PASS",
        value_delimiter = ',',
        value_parser = pass_named,
        help_heading = "Diagnostics"
    )]
    print_after: Vec<&'static Pass>,
    /// Verify after every pass and after legalization, and check every register allocation
    #[arg(long, help_heading = "Diagnostics")]
    verify_each: bool,
    /// Skip all but the first N runs of passes, and list them all
    #[arg(long, value_name = "N", help_heading = "Diagnostics")]
    opt_bisect: Option<usize>,
    #[command(flatten)]
    pub report: ReportArgs,
}

impl CommonArgs {
    /// Reads the inputs, gives them to `work`, and prints the warnings and tables that it reports.
    pub fn process<T>(
        &self,
        options: &Options,
        work: impl FnOnce(Input<'_>, &Options) -> Result<(T, Report), Error>,
    ) -> Result<T, Failure> {
        let mut contents = Vec::new();
        for path in &self.inputs {
            contents.push(files::read(path)?);
        }
        let sources: Vec<_> =
            self.inputs.iter().zip(&contents).map(|(name, bytes)| Source { name, bytes }).collect();
        self.report.write(&sources, options)?;

        let tokens = JobTokens::up_to(options.threads);
        let options = Options { threads: tokens.threads, ..options.clone() };
        let (result, report) = sources::process(&sources, &options, work)?;
        for warning in report.warnings() {
            warn(sources[0].name, warning);
        }
        if self.time_passes {
            write_to_stderr(&report.time_table());
        }
        if self.stats {
            write_to_stderr(&report.stats_table());
        }
        Ok(result)
    }

    pub fn options(&self, default_level: Level) -> Options {
        let mut options = Options::new(self.level_or(default_level));
        if let Some(passes) = &self.passes {
            options.pipeline = passes.pipeline.clone();
        }
        options.target = match self.tune {
            Some(Tune::X86_64) => Some(&X86_64),
            Some(Tune::Narrow) => Some(&NarrowTarget),
            None => None,
        };
        options.layout = self.data_layout.clone();
        options.threads = self.jobs.unwrap_or_else(jobs::cores);
        options.verify_each = self.verify_each;
        options.time_passes = self.time_passes;
        options.print_after = self.print_after.clone();
        options.bisect = self.opt_bisect;
        options
    }

    /// How `subcommand` would do the same work on another input.
    pub fn reproducer(&self, subcommand: &str, default_level: Level) -> Reproducer {
        let mut command = format!("{subcommand} -{:?}", self.level_or(default_level));
        if let Some(passes) = &self.passes {
            command += &format!(" -passes={}", passes.text);
        }
        if let Some(layout) = self.data_layout.as_ref().and_then(DataLayout::text) {
            command += &format!(" -data-layout={layout}");
        }
        match self.tune {
            Some(Tune::X86_64) => command += " --tune=x86-64",
            Some(Tune::Narrow) => command += " --tune=narrow",
            None => {}
        }
        if self.verify_each {
            command += " --verify-each";
        }
        let origin = match &self.inputs[..] {
            [input] if !files::is_standard_stream(input) => IrOrigin::File(input.clone()),
            _ => IrOrigin::Other,
        };
        Reproducer { origin, command }
    }

    fn level_or(&self, default: Level) -> Level {
        match self.level {
            None => default,
            Some(LevelName::Zero) => Level::O0,
            Some(LevelName::One) => Level::O1,
            Some(LevelName::Two) => Level::O2,
        }
    }
}

/// The value of `-passes=`, and the pipeline that it describes.
#[derive(Clone)]
struct PassList {
    text: String,
    pipeline: Pipeline,
}

impl PassList {
    fn parse(text: &str) -> Result<Self, Error> {
        Ok(Self { text: text.into(), pipeline: Pipeline::parse(text)? })
    }
}

fn pass_named(name: &str) -> Result<&'static Pass, Error> {
    Pass::named(name).ok_or_else(|| Error::UnknownPass(name.into()))
}

#[derive(Clone, Copy, ValueEnum)]
enum LevelName {
    /// No passes, and the quickest code generation
    #[value(name = "0")]
    Zero,
    /// The cheapest passes that give most of the gain
    #[value(name = "1")]
    One,
    /// Every pass that earns its time; 3, s and z mean the same
    #[value(name = "2", aliases = ["3", "s", "z"])]
    Two,
}

#[derive(Clone, Copy, ValueEnum)]
enum Tune {
    #[value(name = "x86-64")]
    X86_64,
    /// A cautious target with 12-bit displacements and no scaled index
    Narrow,
}
