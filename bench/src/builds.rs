//! Builds each program with Gepard and with LLVM, checks that both print the same, and compares
//! them.

use std::path::{Path, PathBuf};
use std::process::Command;

use gepard_bench::{Program, Result, run};

use crate::table::{self, figure};
use crate::{Args, chart, timing};

/// One compiler's build of a program. Times are CPU seconds.
struct Build {
    executable: PathBuf,
    compile_time: f64,
    link_time: f64,
    run_time: f64,
    memory: f64,
    text_bytes: f64,
}

struct Comparison {
    name: &'static str,
    front_end_time: f64,
    ours: Build,
    theirs: Build,
}

/// Gepard beside LLVM: how much faster it compiles, then its memory, run time and code size as
/// fractions of LLVM's.
pub type Ratios = [f64; 4];

pub fn compare(args: &Args) -> Result<()> {
    println!("\n## -O{} beside LLVM's {}", args.level, args.llvm_level());
    println!(
        "\n![The ratios of the table below]({})",
        args.chart.file_name().unwrap_or_default().display()
    );
    let titles = [
        "Program",
        "Gepard, s",
        "LLVM, s",
        "Compiles faster",
        "Gepard, MiB",
        "LLVM, MiB",
        "Memory",
        "Run time",
        "Code size",
    ];
    table::start(1, &titles);
    let mut comparisons = Vec::new();
    for program in &args.programs {
        let comparison = Comparison::of(args, program)?;
        let Comparison { name, ours, theirs, .. } = &comparison;
        let amounts = [ours.compile_time, theirs.compile_time, ours.memory, theirs.memory];
        print_row(name, amounts.map(figure), comparison.ratios());
        comparisons.push(comparison);
    }
    let mut rows: Vec<_> =
        comparisons.iter().map(|comparison| (comparison.name, comparison.ratios())).collect();
    let means =
        std::array::from_fn(|column| geometric_mean(rows.iter().map(|(_, ratios)| ratios[column])));
    print_row("geometric mean", Default::default(), means);
    rows.push(("geometric mean", means));
    std::fs::write(&args.chart, chart::draw(&rows))
        .map_err(|error| format!("{}: {error}", args.chart.display()))?;
    print_whole_builds(&comparisons);
    Ok(())
}

fn print_row(
    name: &str,
    [our_time, their_time, our_memory, their_memory]: [String; 4],
    ratios: Ratios,
) {
    let [speed, memory, run_time, size] = labels(ratios);
    table::row([
        name.into(),
        our_time,
        their_time,
        speed,
        our_memory,
        their_memory,
        memory,
        run_time,
        size,
    ]);
}

pub fn labels([speed, memory, run_time, size]: Ratios) -> [String; 4] {
    [format!("{speed:.1}x"), format!("{memory:.2}"), format!("{run_time:.2}"), format!("{size:.2}")]
}

fn print_whole_builds(comparisons: &[Comparison]) {
    println!(
        "\n## The front end's share\n\nA whole build is the CPU time of the front end, \
         which writes text here, plus that of the compiler and the linker."
    );
    let titles =
        ["Program", "Front end, s", "Share with LLVM", "Share with Gepard", "Whole build faster"];
    table::start(1, &titles);
    let cells = |[with_llvm, with_gepard]: [f64; 2]| {
        let percent = |share: f64| format!("{:.0}%", 100.0 * share);
        [percent(with_llvm), percent(with_gepard), format!("{:.1}x", with_gepard / with_llvm)]
    };
    for comparison in comparisons {
        let lead = [comparison.name.into(), figure(comparison.front_end_time)];
        table::row(lead.into_iter().chain(cells(comparison.front_end_shares())));
    }
    let means = [0, 1]
        .map(|side| geometric_mean(comparisons.iter().map(|each| each.front_end_shares()[side])));
    table::row(["geometric mean".into(), String::new()].into_iter().chain(cells(means)));
}

fn geometric_mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    (values.map(f64::ln).sum::<f64>() / count).exp()
}

impl Comparison {
    fn of(args: &Args, program: &Program) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let modules = program.emit_ir(args.front_end(), folder.path())?;
        let path = |name| folder.path().join(name);
        let mut ours = Build::of(program, &modules.paths, path("gepard"), 3, |ir, out| {
            args.with_gepard(ir, out)
        })?;
        let mut theirs =
            Build::of(program, &modules.paths, path("llvm"), 1, |ir, out| args.with_llvm(ir, out))?;
        std::fs::write(path("empty.ll"), "")?;
        let start_up =
            timing::of_command(5, &mut args.with_llvm(&path("empty.ll"), &path("empty.o")))?.cpu;
        theirs.compile_time -= start_up * modules.paths.len() as f64;
        for _ in 0..args.rounds {
            if ours.run(program)? != theirs.run(program)? {
                return Err(format!(
                    "{} prints something else when Gepard builds it",
                    program.name
                )
                .into());
            }
        }
        Ok(Self { name: program.name, front_end_time: modules.cpu, ours, theirs })
    }

    fn ratios(&self) -> Ratios {
        let Self { ours, theirs, .. } = self;
        let speed = theirs.compile_time / ours.compile_time;
        [
            speed,
            ours.memory / theirs.memory,
            ours.run_time / theirs.run_time,
            ours.text_bytes / theirs.text_bytes,
        ]
    }

    /// With LLVM, and with Gepard.
    fn front_end_shares(&self) -> [f64; 2] {
        let whole = |build: &Build| self.front_end_time + build.compile_time + build.link_time;
        [&self.theirs, &self.ours].map(|build| self.front_end_time / whole(build))
    }
}

impl Build {
    /// Compiles each module at least `rounds` times, and counts its fastest.
    fn of(
        program: &Program,
        modules: &[PathBuf],
        executable: PathBuf,
        rounds: u32,
        compiler: impl Fn(&Path, &Path) -> Command,
    ) -> Result<Self> {
        let objects: Vec<_> = modules.iter().map(|module| module.with_extension("o")).collect();
        let (mut compile_time, mut memory) = (0.0, 0.0f64);
        for (module, object) in modules.iter().zip(&objects) {
            let best = timing::of_command(rounds, &mut compiler(module, object))?;
            compile_time += best.cpu;
            memory = memory.max(best.memory);
        }
        let link_time = program.link(&objects, &executable)?.cpu;
        let sections = run(Command::new("size").arg("-A").arg(&executable))?.output;
        let text = sections
            .split_whitespace()
            .skip_while(|&word| word != ".text")
            .nth(1)
            .ok_or("no .text section")?;
        Ok(Self {
            executable,
            compile_time,
            link_time,
            run_time: f64::INFINITY,
            memory,
            text_bytes: text.parse()?,
        })
    }

    /// Runs the workload once more, and returns what it prints.
    fn run(&mut self, program: &Program) -> Result<String> {
        let finished = run(&mut program.workload(&self.executable))?;
        self.run_time = self.run_time.min(finished.cpu);
        Ok(finished.output)
    }
}
