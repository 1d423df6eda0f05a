//! The command line of the fuzzer and of the reducer.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use clap::{Args, Parser};
use gepard_fuzz::{Bench, Case, Check, Failure, Property, Tally, Watchdog, shrink};
use gepard_testkit::{Feature, Reducer, instruction_count};

/// A case that takes this long counts as one that never ends.
const HANG: Duration = Duration::from_secs(20);
/// The time between two lines of progress.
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
    let status = match Cli::parse() {
        Cli::Run(run) => fuzz(&run),
        Cli::Replay { check, file } => replay(check, &file),
        Cli::Reduce(options) => reduce(&options),
    };
    match status {
        Ok(status) => status,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn read(file: &Path) -> Result<Vec<u8>> {
    std::fs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()).into())
}

fn parse_feature(name: &str) -> std::result::Result<Feature, String> {
    if let Some(&feature) = Feature::ALL.iter().find(|feature| feature.name() == name) {
        return Ok(feature);
    }
    let names: Vec<_> = Feature::ALL.iter().map(|feature| feature.name()).collect();
    Err(format!("choose from {}", names.join(", ")))
}

/// The properties that the options ask for and that can run on this machine.
fn chosen_properties(run: &Run) -> Result<Vec<Property>> {
    let all = Property::all();
    let known: Vec<&str> = all.iter().map(|property| property.name).collect();
    if let Some(name) = run.only.iter().find(|name| !known.contains(&name.as_str())) {
        let known = known.join(", ");
        return Err(format!("there is no property `{name}`; choose from {known}").into());
    }

    let mut chosen = Vec::new();
    for mut property in all {
        if !run.only.is_empty() && !run.only.iter().any(|name| name == property.name) {
            continue;
        }
        if let Some(tool) = property.missing_tool() {
            eprintln!("skipping what needs {tool}, which is not installed");
            continue;
        }
        property.features.retain(|feature| !run.without.contains(feature));
        chosen.push(property);
    }
    Ok(chosen)
}

/// One property, and how it has fared in this run.
struct Campaign {
    property: Property,
    tally: Tally,
    has_failed: bool,
}

/// Shares the time among the properties by their weights: the next batch always goes to the one
/// that is furthest behind.
fn fuzz(run: &Run) -> Result<ExitCode> {
    let mut campaigns = Vec::new();
    for property in chosen_properties(run)? {
        campaigns.push(Campaign { property, tally: Tally::default(), has_failed: false });
    }
    let bench = Bench::new()?;
    exit_on_hang(bench.watchdog(), run.out.join(format!("hang-{}.ll", run.seed)));

    let mut status = ExitCode::SUCCESS;
    let mut next_progress = PROGRESS_INTERVAL;
    while total_time(&campaigns) < Duration::from_secs(run.seconds) {
        let furthest_behind = campaigns
            .iter_mut()
            .filter(|campaign| !campaign.has_failed)
            .min_by_key(|campaign| campaign.tally.time / campaign.property.weight);
        let Some(campaign) = furthest_behind else { break };

        let outcome = campaign.property.advance(&bench, run.seed, &mut campaign.tally);
        if let Err(found) = outcome {
            campaign.has_failed = true;
            status = ExitCode::FAILURE;
            let name = campaign.property.name;
            eprintln!("{name} fails after {:.1?}; shrinking", total_time(&campaigns));
            let (case, failure) = *found;
            let (case, failure) = shrink(&bench, case, failure);
            let extension = if case.check.kind.takes_ir() { "ll" } else { "txt" };
            save(&run.out.join(format!("{name}-{}.{extension}", run.seed)), &case, &failure)?;
            if !run.keep_going {
                break;
            }
        }

        let time = total_time(&campaigns);
        if time >= next_progress {
            let cases: u64 = campaigns.iter().map(|campaign| campaign.tally.cases).sum();
            let rate = cases as f64 / time.as_secs_f64();
            eprintln!("{:>5} s {cases:>9} cases {rate:>7.0} per second", time.as_secs());
            next_progress = time + PROGRESS_INTERVAL;
        }
    }
    print_table(&campaigns);
    Ok(status)
}

/// Starts a thread that saves a case which hangs, and then ends the process. A stuck thread cannot
/// be stopped, so such a case is not shrunk.
fn exit_on_hang(watchdog: Watchdog, file: PathBuf) {
    std::thread::spawn(move || {
        let case = watchdog.wait(HANG);
        let failure = Failure { class: "hang".into(), detail: format!("no answer after {HANG:?}") };
        if let Err(error) = save(&file, &case, &failure) {
            eprintln!("error: {error}");
        }
        std::process::exit(1);
    });
}

/// The time spent on cases, which leaves out shrinking.
fn total_time(campaigns: &[Campaign]) -> Duration {
    campaigns.iter().map(|campaign| campaign.tally.time).sum()
}

fn print_table(campaigns: &[Campaign]) {
    println!("{:<26}{:>9}{:>12}{:>8}{:>8}", "property", "cases", "per second", "judged", "fired");
    for Campaign { property, tally, has_failed } in campaigns {
        if tally.cases == 0 {
            continue;
        }
        let percentage = |count: u64| format!("{}%", 100 * count / tally.cases);
        let rate = tally.cases as f64 / tally.time.as_secs_f64();
        let judged = percentage(tally.judged);
        let fired = if property.pass().is_some() { percentage(tally.fired) } else { String::new() };
        let mark = if *has_failed { "  FAILED" } else { "" };
        println!("{:<26}{:>9}{rate:>12.0}{judged:>8}{fired:>8}{mark}", property.name, tally.cases);
    }
}

/// Writes a case below comments that say how it fails and how to replay it.
fn save(file: &Path, case: &Case, failure: &Failure) -> Result<()> {
    let replay = format!("gepard-fuzz replay {} {}", case.check, file.display());
    let description = failure.to_string();
    let mut comments = format!("; {replay}\n");
    for line in description.lines() {
        comments += &format!("; {line}\n");
    }
    if let Some(folder) = file.parent() {
        std::fs::create_dir_all(folder)?;
    }
    std::fs::write(file, [comments.as_bytes(), &case.text].concat())?;

    let size = match gepard_ir::parse(&case.text) {
        Ok(module) => format!(" ({} instructions)", instruction_count(&module)),
        Err(_) => String::new(),
    };
    eprintln!("{}", description.lines().next().unwrap_or_default());
    eprintln!("saved{size}; replay with: {replay}");
    Ok(())
}

fn replay(check: Check, file: &Path) -> Result<ExitCode> {
    let case = Case::from_saved(check, &read(file)?);
    match Bench::new()?.check(&case) {
        Ok(passed) if passed.is_judged => println!("passes"),
        Ok(_) => println!("passes, but has no run that can be judged"),
        Err(failure) => {
            println!("{failure}");
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn reduce(Reduce { file, test, output }: &Reduce) -> Result<ExitCode> {
    let module = gepard_ir::read(&read(file)?, &gepard_ir::ReadOptions::default())
        .map_err(|error| error.render(&file.display().to_string()))?;
    let output = output.clone().unwrap_or_else(|| file.with_extension("reduced.ll"));
    let keep = |text: &str| {
        std::fs::write(&output, text)
            .map_err(|error| format!("cannot write {}: {error}", output.display()))
    };
    let test = InterestingnessTest::new(test)?;

    let original = module.to_string();
    if !test.accepts(&original)? {
        return Err(format!("the test does not exit with 0 on {} itself", file.display()).into());
    }
    keep(&original)?;

    let size_before = instruction_count(&module);
    let mut reducer = Reducer::new(module);
    let mut last_progress = Instant::now();
    while let Some(smaller) = reducer.propose() {
        let text = smaller.to_string();
        if test.accepts(&text)? {
            keep(&text)?;
            reducer.accept(smaller);
        }
        if last_progress.elapsed() >= PROGRESS_INTERVAL {
            eprintln!("{} instructions", instruction_count(reducer.best()));
            last_progress = Instant::now();
        }
    }
    let size_after = instruction_count(reducer.best());
    println!("{size_before} instructions became {size_after}: {}", output.display());
    Ok(ExitCode::SUCCESS)
}

/// The user's shell command, which says whether a module still shows the fault.
struct InterestingnessTest {
    /// The command, with `"$1"` for the module's path.
    script: String,
    folder: tempfile::TempDir,
}

impl InterestingnessTest {
    fn new(command: &str) -> Result<Self> {
        let script = if command.contains("{}") {
            command.replace("{}", "\"$1\"")
        } else {
            format!("{command} \"$1\"")
        };
        Ok(Self { script, folder: tempfile::tempdir()? })
    }

    fn accepts(&self, module: &str) -> Result<bool> {
        let candidate = self.folder.path().join("candidate.ll");
        std::fs::write(&candidate, module)?;
        let status = Command::new("sh")
            .args(["-c", &self.script, "sh"])
            .arg(&candidate)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()?;
        Ok(status.success())
    }
}
