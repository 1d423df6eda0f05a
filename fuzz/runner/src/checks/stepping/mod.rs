//! gdb steps through a C program that Gepard has optimized, and every value that it shows is one
//! that clang's unoptimized build shows at that point.
//!
//! The two builds do not stop equally often, so a point is a line and the number of calls of `tick`
//! so far. A line may be stopped at before or after its assignment has happened.

mod session;
mod writer;

use std::collections::{HashMap, HashSet};

pub use writer::generate;

use self::session::{Stop, step_through};
use crate::case::compile;
use crate::host::{CLANG, GDB};
use crate::scratch::NO_ARGS;
use crate::{Bench, Case, Failure, Outcome, Passed};

pub const TOOLS: [&str; 2] = [CLANG, GDB];

/// The least share of the values in scope that must be shown, in percent. Many variables of a
/// generated program are dead, so this is far below the usual share.
const MIN_SHOWN_PERCENT: usize = 25;
/// With fewer values in scope than this, chance decides that share.
const MIN_VALUES: usize = 200;

pub fn check(bench: &Bench, case: &Case) -> Outcome {
    let folder = &bench.folder;
    let clang = format!("{CLANG} -g -w -ffp-contract=off -Werror=return-type program.c");
    folder.write("program.c", &case.text)?;
    if !folder.output(&clang, &["-o", "reference"])?.status.success() {
        return Ok(Passed::not_judged());
    }
    folder.run(&format!("{clang} -O2 -c -emit-llvm -Xclang -disable-llvm-passes"), NO_ARGS)?;
    let bitcode = folder.read("program.bc")?;
    let object = bench.guard(case, || compile(&bitcode[..], &case.check.options()?))?;
    folder.write("optimized.o", object)?;
    folder.run("cc optimized.o -o optimized", NO_ARGS)?;

    let source = String::from_utf8_lossy(&case.text);
    let truth = Truth::new(&step_through(folder, "reference")?);
    let tally = compare(&source, &truth, &step_through(folder, "optimized")?)?;
    if tally.in_scope >= MIN_VALUES && 100 * tally.shown < MIN_SHOWN_PERCENT * tally.in_scope {
        let detail = format!("{} of {}", tally.shown, tally.in_scope);
        return Err(Failure::new("too few values are shown", detail));
    }
    Ok(Passed { is_judged: tally.in_scope >= MIN_VALUES, ..Passed::default() })
}

/// A scalar of a variable, at some point of the run.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    ticks: u64,
    /// `None` stands for every line.
    line: Option<usize>,
    variable: String,
    member: usize,
}

/// What the unoptimized build shows.
struct Truth {
    values: HashMap<Key, HashSet<String>>,
    /// How many scalars each variable has.
    sizes: HashMap<String, usize>,
}

impl Truth {
    fn new(stops: &[Stop]) -> Self {
        let mut truth = Self { values: HashMap::new(), sizes: HashMap::new() };
        // The line at which each variable was last in scope.
        let mut last_lines = HashMap::new();
        for stop in stops {
            for shown in &stop.variables {
                truth.sizes.insert(shown.name.clone(), shown.members.len());
                let last_line = last_lines.insert(&shown.name, shown.line);
                for (member, value) in shown.members.iter().enumerate() {
                    for line in [Some(shown.line), last_line, None] {
                        let key =
                            Key { ticks: stop.ticks, line, variable: shown.name.clone(), member };
                        truth.values.entry(key).or_default().extend(value.clone());
                    }
                }
            }
        }
        truth
    }

    /// The values that may be shown. Code that has moved past a `tick` belongs to a line that does
    /// not run there, and may show any value that the variable has between those ticks.
    fn allowed(&self, key: Key) -> Option<&HashSet<String>> {
        self.values.get(&key).or_else(|| self.values.get(&Key { line: None, ..key }))
    }
}

/// How many scalars there were at all stops together.
#[derive(Default)]
struct Tally {
    in_scope: usize,
    shown: usize,
}

fn compare(source: &str, truth: &Truth, stops: &[Stop]) -> Result<Tally, Failure> {
    let mut declarations = HashMap::new();
    for (line, text) in (1..).zip(source.lines()) {
        for word in text.split(|letter: char| !letter.is_ascii_alphanumeric()) {
            declarations.entry(word).or_insert(line);
        }
    }
    let mut tally = Tally::default();
    for stop in stops {
        for shown in &stop.variables {
            // Up to the end of its declaration, a variable holds nothing.
            if declarations.get(&shown.name[..]).is_none_or(|&line| shown.line <= line) {
                continue;
            }
            tally.in_scope += truth.sizes.get(&shown.name).copied().unwrap_or(0);
            for (member, value) in shown.members.iter().enumerate() {
                let key = Key {
                    ticks: stop.ticks,
                    line: Some(shown.line),
                    variable: shown.name.clone(),
                    member,
                };
                let (Some(value), Some(allowed)) = (value, truth.allowed(key)) else { continue };
                tally.shown += 1;
                if !allowed.contains(value) {
                    let mut allowed: Vec<_> = allowed.iter().collect();
                    allowed.sort();
                    let detail = format!(
                        "after {} ticks, at {} in line {}: scalar {member} of `{}` is {value}, \
                         not one of {allowed:?}",
                        stop.ticks, stop.place, shown.line, shown.name
                    );
                    return Err(Failure::new("a wrong value is shown", detail));
                }
            }
        }
    }
    Ok(tally)
}
