//! The command line of the fuzzer and of the reducer.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use clap::{Args, Parser};
use gepard_fuzz::{Bench, Case, Check, Failure, Property, Tally, shrink};
use gepard_testkit::{Feature, Reducer, instruction_count};

/// A case that takes this long counts as one that never ends.
const HANG: Duration = Duration::from_secs(20);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// Finds miscompiles in Gepard, and shrinks LLVM IR.
#[derive(Parser)]
#[command(version)]
enum Cli {
    /// Check generated cases, and save a shrunk copy of each that fails
    Run(Run),
    /// Check one saved case again
    Replay {
        /// What must hold, such as `native`, `refine:O2` or `refine:sroa,sccp:narrow`
        check: Check,
        file: PathBuf,
    },
    /// Shrink a module for as long as a command finds it interesting
    Reduce(Reduce),
}

#[derive(Args)]
struct Run {
    /// How long to look for failures
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    /// Decides every case
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Check only these properties or passes
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    only: Vec<String>,
    /// Leave these parts of the IR out of programs, such as `vectors` or `exceptions`
    #[arg(long, value_delimiter = ',', value_name = "FEATURES", value_parser = parse_feature)]
    without: Vec<Feature>,
    /// Go on with the other properties after one has failed
    #[arg(long)]
    keep_going: bool,
    /// Where to save failures
    #[arg(long, default_value = "fuzz-failures", value_name = "FOLDER")]
    out: PathBuf,
}

#[derive(Args)]
struct Reduce {
    /// Text or bitcode
    file: PathBuf,
    /// A shell command that exits with 0 if the module is interesting; `{}` stands for its path, or
    /// else it is appended
    #[arg(long, value_name = "COMMAND")]
    test: String,
    /// Where to keep the smallest module so far [default: FILE with the extension reduced.ll]
    #[arg(short, long)]
    output: Option<PathBuf>,
}

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    let passed = match Cli::parse() {
        Cli::Run(run) => fuzz(&run),
        Cli::Replay { check, file } => replay(check, &file),
        Cli::Reduce(options) => reduce(&options).map(|()| true),
    };
    match passed.inspect_err(|error| eprintln!("error: {error}")) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) | Err(_) => ExitCode::FAILURE,
    }
}

fn read(file: &Path) -> Result<Vec<u8>> {
    Ok(std::fs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?)
}

fn parse_feature(name: &str) -> std::result::Result<Feature, String> {
    let names = || Feature::ALL.iter().map(|feature| feature.name()).collect::<Vec<_>>().join(", ");
    Feature::ALL
        .iter()
        .copied()
        .find(|feature| feature.name() == name)
        .ok_or_else(|| format!("choose from {}", names()))
}

fn chosen_properties(Run { only, without, .. }: &Run) -> Result<Vec<Property>> {
    let mut properties = Property::all();
    if let Some(name) =
        only.iter().find(|name| properties.iter().all(|property| property.name != *name))
    {
        let known: Vec<_> = properties.iter().map(|property| property.name).collect();
        return Err(
            format!("there is no property `{name}`; choose from {}", known.join(", ")).into()
        );
    }
    properties.retain(|property| only.is_empty() || only.iter().any(|name| name == property.name));
    let report = |tool: &&str| eprintln!("skipping what needs {tool}, which is not installed");
    properties.retain(|property| property.missing_tool().inspect(report).is_none());
    properties
        .iter_mut()
        .for_each(|property| property.features.retain(|feature| !without.contains(feature)));
    Ok(properties)
}

/// One property in a run.
struct Lane {
    property: Property,
    tally: Tally,
    has_failed: bool,
}

fn fuzz(run: &Run) -> Result<bool> {
    let new_lane = |property| Lane { property, tally: Tally::default(), has_failed: false };
    let mut lanes: Vec<_> = chosen_properties(run)?.into_iter().map(new_lane).collect();
    let bench = Bench::new()?;
    let (watchdog, hang_file) = (bench.watchdog(), run.out.join(format!("hang-{}.ll", run.seed)));
    std::thread::spawn(move || {
        let failure = Failure { class: "hang".into(), detail: format!("no answer after {HANG:?}") };
        save(&hang_file, &watchdog.wait(HANG), &failure)
            .unwrap_or_else(|error| eprintln!("error: {error}"));
        std::process::exit(1);
    });
    let (mut next_progress, mut passed) = (PROGRESS_INTERVAL, true);
    while totals(&lanes).1 < Duration::from_secs(run.seconds) && (passed || run.keep_going) {
        let waiting = lanes.iter_mut().filter(|lane| !lane.has_failed);
        let Some(lane) = waiting.min_by_key(|lane| lane.tally.time / lane.property.weight) else {
            break;
        };
        if let Err(found) = lane.property.advance(&bench, run.seed, &mut lane.tally) {
            (lane.has_failed, passed) = (true, false);
            let (name, (case, failure)) = (lane.property.name, *found);
            eprintln!("{name} fails after {:.1?}; shrinking", totals(&lanes).1);
            let (case, failure) = shrink(&bench, case, failure);
            let extension = if case.check.kind.takes_ir() { "ll" } else { "txt" };
            save(&run.out.join(format!("{name}-{}.{extension}", run.seed)), &case, &failure)?;
        }
        let (cases, time) = totals(&lanes);
        if time >= next_progress {
            eprintln!(
                "{:>5} s {cases:>9} cases {:>7.0} per second",
                time.as_secs(),
                cases as f64 / time.as_secs_f64()
            );
            next_progress = time + PROGRESS_INTERVAL;
        }
    }
    print_table(&lanes);
    Ok(passed)
}

fn totals(lanes: &[Lane]) -> (u64, Duration) {
    (
        lanes.iter().map(|lane| lane.tally.cases).sum(),
        lanes.iter().map(|lane| lane.tally.time).sum(),
    )
}

fn print_table(lanes: &[Lane]) {
    println!("{:<26}{:>9}{:>12}{:>8}{:>8}", "property", "cases", "per second", "judged", "fired");
    for Lane { property, tally, has_failed } in lanes.iter().filter(|lane| lane.tally.cases > 0) {
        let share = |count: u64| format!("{}%", 100 * count / tally.cases);
        let (rate, fired) = (
            tally.cases as f64 / tally.time.as_secs_f64(),
            property.pass().map(|_| share(tally.fired)),
        );
        let (judged, fired, mark) = (
            share(tally.judged),
            fired.unwrap_or_default(),
            if *has_failed { "  FAILED" } else { "" },
        );
        println!("{:<26}{:>9}{rate:>12.0}{judged:>8}{fired:>8}{mark}", property.name, tally.cases);
    }
}

/// Writes a case below comments that say how it fails and how to replay it.
fn save(file: &Path, case: &Case, failure: &Failure) -> Result<()> {
    let size = gepard_ir::parse(&case.text)
        .map(|module| format!(" ({} instructions)", instruction_count(&module)));
    let replay = format!("gepard-fuzz replay {} {}", case.check, file.display());
    let comments: String =
        format!("{replay}\n{failure}").lines().map(|line| format!("; {line}\n")).collect();
    file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    std::fs::write(file, [comments.as_bytes(), &case.text].concat())?;
    let summary = failure.to_string();
    eprintln!(
        "{}\nsaved{}; replay with: {replay}",
        summary.lines().next().unwrap_or_default(),
        size.unwrap_or_default()
    );
    Ok(())
}

fn replay(check: Check, file: &Path) -> Result<bool> {
    let outcome = Bench::new()?.check(&Case { check, text: read(file)? });
    match &outcome {
        Ok(passed) if passed.is_judged => println!("passes"),
        Ok(_) => println!("passes, but has no run that can be judged"),
        Err(failure) => println!("{failure}"),
    }
    Ok(outcome.is_ok())
}

fn reduce(Reduce { file, test, output }: &Reduce) -> Result<()> {
    let module = gepard_ir::read(&read(file)?, &gepard_ir::ReadOptions::default())
        .map_err(|error| error.render(&file.display().to_string()))?;
    let (output, folder) =
        (output.clone().unwrap_or_else(|| file.with_extension("reduced.ll")), tempfile::tempdir()?);
    let candidate = folder.path().join("candidate.ll");
    let script =
        if test.contains("{}") { test.replace("{}", "\"$1\"") } else { format!("{test} \"$1\"") };
    let is_interesting = |text: &str| -> Result<bool> {
        std::fs::write(&candidate, text)?;
        let mut command = Command::new("sh");
        command
            .args(["-c", &script, "sh"])
            .arg(&candidate)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let found = command.status()?.success();
        if found {
            std::fs::write(&output, text)
                .map_err(|error| format!("cannot write {}: {error}", output.display()))?;
        }
        Ok(found)
    };
    if !is_interesting(&module.to_string())? {
        return Err(format!("the test does not exit with 0 on {} itself", file.display()).into());
    }
    let (before, mut reducer, mut shown) =
        (instruction_count(&module), Reducer::new(module), Instant::now());
    while let Some(smaller) = reducer.propose() {
        if is_interesting(&smaller.to_string())? {
            reducer.accept(smaller);
        }
        if shown.elapsed() >= PROGRESS_INTERVAL {
            eprintln!("{} instructions", instruction_count(reducer.best()));
            shown = Instant::now();
        }
    }
    println!(
        "{before} instructions became {}: {}",
        instruction_count(reducer.best()),
        output.display()
    );
    Ok(())
}
