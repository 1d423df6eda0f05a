//! The benchmark behind the documented figures. It measures Gepard and LLVM in the same run, and
//! prints Markdown.

mod analyses;
mod builder;
mod builds;
mod chart;
mod commands;
mod jit;
mod library;
mod passes;
mod rewrites;
mod sample;
mod table;
mod timing;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use clap::{Parser, ValueEnum};
use gepard_bench::{CLANG, FrontEnd, PROGRAMS, Program, Result, run};

use crate::sample::Sample;

/// Measures Gepard beside LLVM 22, and prints the results as Markdown.
#[derive(Parser)]
struct Args {
    /// The programs to build and to count rewrites in [default: all]
    #[arg(value_parser = program)]
    programs: Vec<&'static Program>,
    /// The parts to run [default: all]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    only: Vec<Part>,
    /// Gepard's level for the programs: 0 is compared with LLVM's -O0, and 1 and 2 with its -O2
    #[arg(short = 'O', default_value_t = 2, value_parser = clap::value_parser!(u8).range(..=2))]
    level: u8,
    /// Build the programs with these passes in place of the level's
    #[arg(long, value_name = "A,B")]
    passes: Option<String>,
    /// How often each executable runs; the fastest run counts
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The program whose largest module is the small input of each interface
    #[arg(long, value_name = "PROGRAM", value_parser = program, default_value = "kernels")]
    small: &'static Program,
    /// The program whose largest module is the large input of each interface
    #[arg(long, value_name = "PROGRAM", value_parser = program, default_value = "sqlite")]
    large: &'static Program,
    /// Where to write the chart of the programs
    #[arg(long, value_name = "FILE.svg", default_value_os_t = beside_us("performance.svg"))]
    chart: PathBuf,
    /// The command to measure
    #[arg(long, default_value_os_t = beside_us("gepard"))]
    gepard: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// Compile time, memory, run time and size of whole programs, and the front end's share
    Programs,
    /// Each kind of input and output of the command, start-up and threads
    Commands,
    /// Reading, verifying, printing, the builder and the JIT
    Library,
    /// Each analysis
    Analyses,
    /// Each pass
    Passes,
    /// How many rewrites each pass makes in the programs
    Rewrites,
}

fn program(name: &str) -> std::result::Result<&'static Program, String> {
    let names = || PROGRAMS.iter().map(|program| program.name).collect::<Vec<_>>().join(", ");
    Program::named(name).ok_or_else(|| format!("the programs are {}", names()))
}

fn beside_us(name: &str) -> PathBuf {
    std::env::current_exe().unwrap_or_default().with_file_name(name)
}

fn main() -> ExitCode {
    let mut args = Args::parse();
    if args.programs.is_empty() {
        args.programs = PROGRAMS.iter().collect();
    }
    match measure(&args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// A child's peak memory is at least that of its parent, so whatever measures memory comes before
/// this process grows.
fn measure(args: &Args) -> Result<()> {
    let wants = |part| args.only.is_empty() || args.only.contains(&part);
    describe_machine(args)?;
    if wants(Part::Programs) {
        builds::compare(args)?;
    }
    if [Part::Commands, Part::Library, Part::Analyses, Part::Passes].into_iter().any(wants) {
        let samples = [Sample::of(args.small)?, Sample::of(args.large)?];
        println!(
            "\n## Interfaces\n\nThe small input is {}. The large one is {}.",
            samples[0], samples[1]
        );
        if wants(Part::Commands) {
            commands::compare(&std::path::absolute(&args.gepard)?, &samples)?;
        }
        if wants(Part::Library) {
            library::compare(&samples)?;
            builder::measure()?;
            jit::measure()?;
        }
        if wants(Part::Analyses) {
            analyses::compare(&samples)?;
        }
        if wants(Part::Passes) {
            passes::compare(&samples)?;
        }
    }
    if wants(Part::Rewrites) { rewrites::count(args) } else { Ok(()) }
}

fn describe_machine(args: &Args) -> Result<()> {
    let version = |tool: &Path| Result::Ok(run(Command::new(tool).arg("--version"))?.output);
    let (ours, theirs) = (version(&args.gepard)?, version(CLANG.as_ref())?);
    let processors = std::fs::read_to_string("/proc/cpuinfo")?;
    let model = processors
        .lines()
        .find_map(|line| Some(line.strip_prefix("model name")?.split_once(": ")?.1));
    println!(
        "Measured with {} and {}, on {} cores: {}.",
        ours.trim(),
        theirs.lines().next().unwrap_or(CLANG),
        std::thread::available_parallelism()?,
        model.unwrap_or("unknown model")
    );
    Ok(())
}

impl Args {
    fn front_end(&self) -> FrontEnd {
        if self.level == 0 { FrontEnd::Unoptimized } else { FrontEnd::ForOptimizer }
    }

    fn llvm_level(&self) -> &'static str {
        if self.level == 0 { "-O0" } else { "-O2" }
    }

    fn with_gepard(&self, module: &Path, object: &Path) -> Command {
        let mut command = Command::new(&self.gepard);
        command
            .args(["compile", "-j1", &format!("-O{}", self.level)])
            .arg(module)
            .arg("-o")
            .arg(object);
        command.args(self.passes.iter().map(|passes| format!("--passes={passes}")));
        command
    }

    fn with_llvm(&self, module: &Path, object: &Path) -> Command {
        let mut command = Command::new(CLANG);
        command.args(["-w", "-c", self.llvm_level()]).arg(module).arg("-o").arg(object);
        command
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commands_of_the_manual_are_understood() {
        let lines =
            include_str!("../../docs/performance.md").lines().map(|line| line.split_whitespace());
        let is_ours = |word: &str| word == "gepard-bench" || word.ends_with("/gepard-bench");
        let commands: Vec<_> =
            lines.filter(|words| words.clone().next().is_some_and(is_ours)).collect();
        assert!(!commands.is_empty());
        for words in commands {
            Args::try_parse_from(words).unwrap();
        }
    }
}
