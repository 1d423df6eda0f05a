//! Ways to time something on a noisy machine: repeat it, and keep the fastest run.

use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use gepard_bench::{Finished, Result, run};

/// How long to keep repeating something, if its fewest runs are over sooner.
const MIN_DURATION: Duration = Duration::from_millis(150);

/// The result of `measure` with the least `seconds`, of at least `rounds` runs.
pub fn fastest<T>(
    rounds: u32,
    mut measure: impl FnMut() -> Result<T>,
    seconds: impl Fn(&T) -> f64,
) -> Result<T> {
    let start = Instant::now();
    let mut best = measure()?;
    let mut done = 1;
    while done < rounds || start.elapsed() < MIN_DURATION {
        let next = measure()?;
        if seconds(&next) < seconds(&best) {
            best = next;
        }
        done += 1;
    }
    Ok(best)
}

/// The run of a command that took the least CPU time.
pub fn of_command(rounds: u32, command: &mut Command) -> Result<Finished> {
    fastest(rounds, || run(command), |finished| finished.cpu)
}

/// The seconds that a call takes, without freeing its result.
pub fn of_call<T>(mut call: impl FnMut() -> Result<T>) -> Result<f64> {
    let measure = || {
        let start = Instant::now();
        let _result = black_box(call()?);
        Ok(start.elapsed().as_secs_f64())
    };
    fastest(3, measure, |&seconds| seconds)
}

/// The titles of two reports of `opt -time-passes`. The passes include the analyses that they ask
/// for.
pub const PARSING: &str = "LLVM IR Parsing";
pub const PASSES: &str = "Pass execution timing report";

/// The seconds in some reports of LLVM's own timers, when `opt` runs `passes` and nothing else.
pub fn of_llvm(input: &Path, passes: &str, reports: &[&str]) -> Result<f64> {
    let mut opt = Command::new("opt-22");
    opt.args(["-disable-output", "-disable-verify", "-time-passes", &format!("-passes={passes}")])
        .arg(input);
    let measure = || {
        let log = run(&mut opt)?.log;
        reports
            .iter()
            .map(|title| total(&log, title).ok_or_else(|| format!("opt printed no {title}").into()))
            .sum()
    };
    fastest(1, measure, |&seconds| seconds)
}

/// The lesser of CPU and wall time: the timers inflate the one, and a busy machine the other.
fn total(log: &str, title: &str) -> Option<f64> {
    let times = log.split_once(title)?.1.split_once("Total Execution Time:")?.1.lines().next()?;
    times.split([' ', '(']).filter_map(|word| word.parse().ok()).reduce(f64::min)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_total_comes_from_its_own_report() {
        let log = "Passes\n Total Execution Time: 0.5 seconds (0.6 wall clock)\nParsing\n\
                   Total Execution Time: 0.1 seconds (0.05 wall clock)";
        assert_eq!(
            ["Passes", "Parsing", "Other"].map(|title| super::total(log, title)),
            [Some(0.5), Some(0.05), None]
        );
    }
}
