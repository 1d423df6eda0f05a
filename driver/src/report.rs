//! What each pass cost and how often it fired.

use std::time::Duration;

use gepard_codegen::Warning;
use gepard_edit::Changed;

/// The totals of one pass, or of a phase such as reading.
#[derive(Clone, Copy, Debug)]
pub struct Tally {
    /// The pass or phase.
    pub name: &'static str,
    /// The time spent in it, over all threads; zero unless [`Options::time_passes`](crate::Options)
    /// is set.
    pub time: Duration,
    /// How many times it ran on a function or module.
    pub runs: u64,
    /// How many of those runs changed something.
    pub fired: u64,
    /// How many rewrites it made.
    pub rewrites: u64,
}

/// The totals of a run of Gepard.
#[derive(Clone, Debug, Default)]
pub struct Report {
    tallies: Vec<Tally>,
    pub(crate) ran_assembler: bool,
    pub(crate) warnings: Vec<Warning>,
}

impl Report {
    /// The totals of everything that ran.
    pub fn tallies(&self) -> &[Tally] {
        &self.tallies
    }

    /// How many runs of a pass changed something.
    pub fn fired(&self, name: &str) -> u64 {
        self.tallies.iter().find(|tally| tally.name == name).map_or(0, |tally| tally.fired)
    }

    /// Whether GNU as made the object. It may then hold files that the input only names, as
    /// `.incbin` does.
    pub fn ran_assembler(&self) -> bool {
        self.ran_assembler
    }

    /// What the user should hear of the generated code. The order depends only on the input.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    pub(crate) fn record(&mut self, name: &'static str, time: Duration, changed: Changed) {
        self.add(Tally {
            name,
            time,
            runs: 1,
            fired: changed.any().into(),
            rewrites: changed.0.into(),
        });
    }

    pub(crate) fn record_time(&mut self, name: &'static str, time: Duration) {
        self.add(Tally { name, time, runs: 0, fired: 0, rewrites: 0 });
    }

    fn add(&mut self, more: Tally) {
        let Some(tally) = self.tallies.iter_mut().find(|tally| tally.name == more.name) else {
            self.tallies.reserve(crate::PASSES.len().saturating_sub(self.tallies.len()));
            self.tallies.push(more);
            return;
        };
        tally.time += more.time;
        tally.runs += more.runs;
        tally.fired += more.fired;
        tally.rewrites += more.rewrites;
    }

    /// Adds the totals of another run.
    pub fn merge(&mut self, other: &Self) {
        for &tally in &other.tallies {
            self.add(tally);
        }
        self.ran_assembler |= other.ran_assembler;
        self.warnings.extend_from_slice(&other.warnings);
    }

    /// The table of `--time-passes`, slowest first.
    pub fn time_table(&self) -> String {
        let mut tallies = self.tallies.clone();
        tallies.sort_by_key(|tally| std::cmp::Reverse(tally.time));
        let total: Duration = tallies.iter().map(|tally| tally.time).sum();
        let mut table = format!("{:<24}{:>10}{:>8}\n", "pass", "ms", "share");
        let mut add_row = |name: &str, time: Duration| {
            let milliseconds = 1000.0 * time.as_secs_f64();
            let percent = 100.0 * time.div_duration_f64(total);
            table += &format!("{name:<24}{milliseconds:>10.2}{percent:>7.1}%\n");
        };
        for tally in &tallies {
            add_row(tally.name, tally.time);
        }
        add_row("total", total);
        table
    }

    /// The table of `--stats`, by name.
    pub fn stats_table(&self) -> String {
        let mut tallies: Vec<_> =
            self.tallies.iter().filter(|tally| crate::Pass::named(tally.name).is_some()).collect();
        tallies.sort_by_key(|tally| tally.name);
        let mut table = format!("{:<24}{:>10}{:>10}{:>10}\n", "pass", "runs", "fired", "rewrites");
        for Tally { name, runs, fired, rewrites, .. } in tallies {
            table += &format!("{name:<24}{runs:>10}{fired:>10}{rewrites:>10}\n");
        }
        table
    }
}
