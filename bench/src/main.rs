//! Builds real programs with Gepard and with LLVM in the same run, checks their output, and prints a Markdown table.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use clap::Parser;
use gepard_bench::{CLANG, Finished, FrontEnd, PROGRAMS, Program, Result, run};

/// Builds real programs with Gepard and with LLVM 22, and compares the two.
#[derive(Parser)]
struct Args {
    /// The programs to build [default: all]
    #[arg(value_parser = |name: &str| Program::named(name).ok_or("no such program"))]
    programs: Vec<&'static Program>,
    /// Gepard's level: 0 is compared with LLVM's -O0, and 1 and 2 with its -O2
    #[arg(short = 'O', default_value_t = 2, value_parser = clap::value_parser!(u8).range(..=2))]
    level: u8,
    /// How often each executable runs; the fastest run counts
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The compiler to measure
    #[arg(long, default_value = "target/release/gepard")]
    gepard: PathBuf,
    /// Run these passes in place of the level's
    #[arg(long, value_name = "A,B")]
    passes: Option<String>,
    /// Count the rewrites of each pass instead of timing anything
    #[arg(long)]
    stats: bool,
}

fn main() -> ExitCode {
    let mut args = Args::parse();
    if args.programs.is_empty() {
        args.programs = PROGRAMS.iter().collect();
    }
    let outcome = if args.stats { count_rewrites(&args) } else { compare_all(&args) };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

impl Args {
    fn front_end(&self) -> FrontEnd {
        if self.level == 0 { FrontEnd::Unoptimized } else { FrontEnd::ForOptimizer }
    }

    fn with_gepard(&self, module: &Path, object: &Path) -> Command {
        let mut command = Command::new(&self.gepard);
        command.args(["compile", "-j1", &format!("-O{}", self.level)]).arg(module).arg("-o").arg(object);
        command.args(self.passes.iter().map(|passes| format!("--passes={passes}")));
        command
    }

    fn with_llvm(&self, module: &Path, object: &Path) -> Command {
        let mut command = Command::new(CLANG);
        command.args(["-w", "-c", if self.level == 0 { "-O0" } else { "-O2" }]).arg(module).arg("-o").arg(object);
        command
    }
}

/// One compiler's build of a program.
struct Build {
    executable: PathBuf,
    cpu: f64,
    memory: f64,
    text_bytes: f64,
}

/// Compiles each module `rounds` times, and counts its fastest.
fn build(
    program: &Program,
    modules: &[PathBuf],
    executable: PathBuf,
    rounds: u32,
    compiler: impl Fn(&Path, &Path) -> Command,
) -> Result<Build> {
    let objects: Vec<_> = modules.iter().map(|module| module.with_extension("o")).collect();
    let (mut cpu, mut memory) = (0.0, 0.0f64);
    for (module, object) in modules.iter().zip(&objects) {
        let best = fastest(rounds, || compiler(module, object))?;
        (cpu, memory) = (cpu + best.cpu, memory.max(best.memory));
    }
    program.link(&objects, &executable)?;
    let sections = run(Command::new("size").arg("-A").arg(&executable))?.output;
    let text = sections.split_whitespace().skip_while(|&word| word != ".text").nth(1).ok_or("no .text section")?;
    Ok(Build { executable, cpu, memory, text_bytes: text.parse()? })
}

fn fastest(rounds: u32, command: impl Fn() -> Command) -> Result<Finished> {
    let runs = (0..rounds).map(|_| run(&mut command())).collect::<Result<Vec<_>>>()?;
    Ok(runs.into_iter().min_by(|a, b| a.cpu.total_cmp(&b.cpu)).ok_or("no runs")?)
}

/// Prints a program's row, and returns its ratios of compile speed, run time, memory and size.
fn compare(args: &Args, program: &Program) -> Result<[f64; 4]> {
    let folder = tempfile::tempdir()?;
    let (modules, path) = (program.emit_ir(args.front_end(), folder.path())?, |name| folder.path().join(name));
    let ours = build(program, &modules, path("gepard"), 3, |module, object| args.with_gepard(module, object))?;
    let mut theirs = build(program, &modules, path("llvm"), 1, |module, object| args.with_llvm(module, object))?;
    std::fs::write(path("empty.ll"), "")?;
    theirs.cpu -= fastest(5, || args.with_llvm(&path("empty.ll"), &path("empty.o")))?.cpu * modules.len() as f64;

    let (mut our_run, mut their_run) = (f64::INFINITY, f64::INFINITY);
    for _ in 0..args.rounds {
        let (mine, expected) =
            (run(&mut program.workload(&ours.executable))?, run(&mut program.workload(&theirs.executable))?);
        if mine.output != expected.output {
            return Err(format!("{} prints something else when Gepard builds it", program.name).into());
        }
        (our_run, their_run) = (our_run.min(mine.cpu), their_run.min(expected.cpu));
    }
    let ratios =
        [theirs.cpu / ours.cpu, our_run / their_run, ours.memory / theirs.memory, ours.text_bytes / theirs.text_bytes];
    println!("| {} | {:.3} | {:.2} | {}", program.name, ours.cpu, theirs.cpu, cells(ratios));
    Ok(ratios)
}

fn cells([speed, time, memory, size]: [f64; 4]) -> String {
    format!("{speed:.1}x | {time:.2} | {memory:.2} | {size:.2} |")
}

fn compare_all(args: &Args) -> Result<()> {
    println!(
        "| Program | Gepard, s | LLVM, s | Compiles faster | Run time | Memory | Code size |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    let rows = args.programs.iter().map(|program| compare(args, program)).collect::<Result<Vec<_>>>()?;
    let mean = |column: usize| (rows.iter().map(|row| row[column].ln()).sum::<f64>() / rows.len() as f64).exp();
    println!("| geometric mean | | | {}", cells(std::array::from_fn(mean)));
    Ok(())
}

fn count_rewrites(args: &Args) -> Result<()> {
    let mut passes = BTreeMap::<String, Vec<u64>>::new();
    for (column, program) in args.programs.iter().enumerate() {
        let folder = tempfile::tempdir()?;
        for module in program.emit_ir(args.front_end(), folder.path())? {
            let log = run(args.with_gepard(&module, &module.with_extension("o")).arg("--stats"))?.log;
            for line in log.lines().skip(1) {
                let [pass, .., rewrites] = line.split_whitespace().collect::<Vec<_>>()[..] else { continue };
                passes.entry(pass.into()).or_insert_with(|| vec![0; args.programs.len()])[column] +=
                    rewrites.parse::<u64>()?;
            }
        }
    }
    let names: Vec<_> = args.programs.iter().map(|program| program.name).collect();
    println!("| Pass | {} |\n|---|{}", names.join(" | "), "--:|".repeat(names.len()));
    for (pass, counts) in passes {
        println!("| `{pass}` | {} |", counts.iter().map(u64::to_string).collect::<Vec<_>>().join(" | "));
    }
    Ok(())
}
