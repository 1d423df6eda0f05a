//! The command line.

use std::env::ArgsOs;
use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum};
use gepard::ir::{DataLayout, NarrowTarget, X86_64};
use gepard::{Error, Format, Level, Options, Pass, Pipeline};

use crate::Failure;
use crate::cargo::Role;
use crate::crash::{Case, Origin};

/// An optimizer and x86-64 back end for LLVM IR.
#[derive(Parser)]
#[command(name = "gepard", version, propagate_version = true, args_override_self = true)]
pub enum Command {
    /// Optimize a module and generate an object or assembly file
    Compile(Compile),
    /// Optimize a module and print it as text
    Opt(Opt),
    /// Compile a program in memory and run it, or interpret it
    Run(crate::run::Run),
    /// Print dominators, loops, recurrences, ranges, lattice values or the call graph
    Analyze(crate::analyze::Analyze),
    /// Compile and link C, with clang's flags and clang as the front end
    Cc { args: Vec<OsString> },
    /// The same for C++
    #[command(name = "c++")]
    Cxx { args: Vec<OsString> },
    /// Run cargo, with Gepard in place of LLVM
    Cargo { args: Vec<OsString> },
    #[command(skip)]
    Role { role: Role, program: PathBuf, args: Vec<OsString> },
    /// List the passes that -passes= can name
    Passes,
}

/// Reads the command line; on bad usage, exits with 2.
pub fn parse() -> Command {
    stand_in().unwrap_or_else(parse_own)
}

/// A command line that is another program's, and is passed on word for word.
fn stand_in() -> Option<Command> {
    let mut words = std::env::args_os();
    let program = PathBuf::from(words.next()?);
    if let Some(role) = Role::of(&program) {
        return Some(Command::Role { role, program, args: words.collect() });
    }
    let named = |name: &OsStr, args: ArgsOs| match name.to_str()? {
        "cc" => Some(Command::Cc { args: args.collect() }),
        "c++" => Some(Command::Cxx { args: args.collect() }),
        "cargo" => Some(Command::Cargo { args: args.collect() }),
        _ => None,
    };
    // A link called `gepard-c++` means `gepard c++`.
    match crate::programs::after("gepard-", program.file_name()?) {
        Some(name) if name == "cc" || name == "c++" => named(name, words),
        _ => named(&words.next()?, words),
    }
}

fn parse_own() -> Command {
    // LLVM's tools spell long options with one dash, and their users' scripts do too.
    let is_long = |word: &str| {
        let name = word.strip_prefix('-').and_then(|word| word.split('=').next());
        matches!(
            name,
            Some(
                "passes" | "data-layout" | "print-after" | "time-passes" | "verify-each" | "stats"
            )
        )
    };
    let respell = |word: OsString| {
        word.to_str()
            .filter(|text| is_long(text))
            .map(|text| format!("-{text}").into())
            .unwrap_or(word)
    };
    Command::parse_from(std::env::args_os().map(respell))
}

#[derive(Args)]
pub struct Compile {
    #[command(flatten)]
    pub common: Common,
    /// The output: assembly if its name ends in .s or is -, otherwise an ELF object
    #[arg(short, value_name = "OUT")]
    pub output: PathBuf,
    /// The kind of output, whatever its name
    #[arg(long, value_name = "KIND")]
    emit: Option<Emit>,
    /// Give each function a section of its own
    #[arg(long)]
    function_sections: bool,
    /// Give each variable a section of its own
    #[arg(long)]
    data_sections: bool,
}

impl Compile {
    pub fn configure(&self, codegen: &mut gepard::codegen::Options) {
        let is_text = crate::files::is_standard_stream(&self.output)
            || self.output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("s"));
        codegen.format = match self.emit {
            Some(Emit::Asm) => Format::Assembly,
            None if is_text => Format::Assembly,
            Some(Emit::Obj) | None => Format::Object,
        };
        codegen.function_sections = self.function_sections;
        codegen.data_sections = self.data_sections;
    }
}

#[derive(Args)]
pub struct Opt {
    #[command(flatten)]
    pub common: Common,
    /// The output, or - for standard output
    #[arg(short, value_name = "OUT", default_value = "-")]
    pub output: PathBuf,
    /// Write text even if OUT ends in .bc
    #[arg(short = 'S')]
    text: bool,
}

impl Opt {
    /// Whoever names a `.bc` file expects bitcode, as from LLVM's `opt`.
    pub fn refuse_bitcode(&self) -> Result<(), Failure> {
        if !self.text
            && self.output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("bc"))
        {
            let cause = "Gepard cannot write bitcode: name a .ll file, which llvm-as can convert, or add -S for text";
            return Err(Failure::about(&self.output, cause));
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct Common {
    /// LLVM IR, or - for standard input; several inputs are linked into one module
    #[arg(value_name = "IN", required = true)]
    pub inputs: Vec<PathBuf>,
    /// The optimization level [default: 2 for compile and run, 0 for opt and analyze]
    #[arg(short = 'O', value_name = "LEVEL")]
    level: Option<LevelName>,
    /// Run these passes in place of the level's, whatever their size and profit thresholds say
    #[arg(long, value_name = "A,B", value_parser = Passes::parse)]
    passes: Option<Passes>,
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
    pub time_passes: bool,
    /// Report how often each pass fired
    #[arg(long, help_heading = "Diagnostics")]
    pub stats: bool,
    /// Print each function after these passes
    #[arg(long, value_name = "PASS", value_delimiter = ',', value_parser = pass_named, help_heading = "Diagnostics")]
    print_after: Vec<&'static Pass>,
    /// Verify after every pass, and check every register allocation
    #[arg(long, help_heading = "Diagnostics")]
    verify_each: bool,
    /// Skip all but the first N runs of passes, and list them all
    #[arg(long, value_name = "N", help_heading = "Diagnostics")]
    opt_bisect: Option<usize>,
    #[command(flatten)]
    pub inspection: crate::analyze::Inspection,
}

impl Common {
    /// How `subcommand` would do the same work on another input.
    pub fn case(&self, subcommand: &str, default: Level) -> Case {
        let mut command =
            format!("{subcommand} -{:?}", self.level.map_or(default, LevelName::level));
        if let Some(passes) = &self.passes {
            command += &format!(" -passes={}", passes.list);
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
            [input] if !crate::files::is_standard_stream(input) => Origin::File(input.clone()),
            _ => Origin::Other,
        };
        Case { origin, command }
    }

    pub fn options(&self, default: Level) -> Options {
        let defaults = Options::new(self.level.map_or(default, LevelName::level));
        Options {
            pipeline: self
                .passes
                .as_ref()
                .map_or(defaults.pipeline, |passes| passes.pipeline.clone()),
            target: match self.tune {
                Some(Tune::X86_64) => Some(&X86_64),
                Some(Tune::Narrow) => Some(&NarrowTarget),
                None => None,
            },
            codegen: defaults.codegen,
            include_folders: Vec::new(),
            layout: self.data_layout.clone(),
            threads: self.jobs.unwrap_or_else(crate::jobs::cores),
            verify_each: self.verify_each,
            time_passes: self.time_passes,
            print_after: self.print_after.clone(),
            bisect: self.opt_bisect,
        }
    }
}

/// A pipeline, and the list that it was made of.
#[derive(Clone)]
struct Passes {
    list: String,
    pipeline: Pipeline,
}

impl Passes {
    fn parse(list: &str) -> Result<Self, Error> {
        Ok(Self { list: list.into(), pipeline: Pipeline::parse(list)? })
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

impl LevelName {
    fn level(self) -> Level {
        match self {
            Self::Zero => Level::O0,
            Self::One => Level::O1,
            Self::Two => Level::O2,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Emit {
    /// GNU assembly
    Asm,
    /// An ELF object
    Obj,
}

#[derive(Clone, Copy, ValueEnum)]
enum Tune {
    #[value(name = "x86-64")]
    X86_64,
    /// A cautious target with 12-bit displacements and no scaled index
    Narrow,
}
