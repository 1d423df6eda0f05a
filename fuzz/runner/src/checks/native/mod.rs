//! Native code does what the interpreter does, whether Gepard or `lli-22` made it.
//!
//! Starting the linker costs more than many cases, so a batch becomes one library. Each program at
//! each level is a copy under its own prefix:
//!
//! ```text
//! case 0 --O0--> p0_0.o --+
//! case 0 --O2--> p0_3.o --+--> programs.so --runtime--> one line for each copy and input
//! case 1 --O0--> p1_0.o --+
//! ```

mod jit;
pub mod lli;
mod reference;
mod runtime;

use self::reference::Reference;
use self::runtime::Transcripts;
use crate::case::options_for;
use crate::{Bench, Case, Failure, Outcome, Passed};

/// The levels, and as `verify` the optimizing back end on IR that no pass has touched.
const LEVELS: [&str; 4] = ["O0", "verify", "O1", "O2"];

/// What goes into the library of one batch.
#[derive(Default)]
struct Library {
    objects: Vec<String>,
    /// The runtime's arguments: the name of each copy, and then the digits of its inputs.
    runs: Vec<String>,
}

pub fn check(bench: &Bench, cases: &[Case]) -> Result<Vec<Outcome>, Failure> {
    runtime::build(bench)?;
    let mut library = Library::default();
    let mut references = Vec::new();
    for (number, case) in cases.iter().enumerate() {
        references.push(bench.guard(case, || library.add(bench, number, case)));
    }

    let mut output = String::new();
    if !library.objects.is_empty() {
        bench.folder.run("cc -shared -nostdlib -o programs.so", &library.objects)?;
        output = bench.folder.run("./runtime ./programs.so", &library.runs)?;
    }
    let transcripts = Transcripts::parse(&output);

    let mut outcomes = Vec::new();
    for (number, reference) in references.into_iter().enumerate() {
        outcomes.push(match reference {
            Ok(reference) => judge(bench, number, &cases[number], &reference, &transcripts),
            Err(failure) => Err(failure),
        });
    }
    Ok(outcomes)
}

impl Library {
    /// Compiles a case at each of its levels, even if it has no input on which it could be run.
    fn add(&mut self, bench: &Bench, number: usize, case: &Case) -> Result<Reference, Failure> {
        let reference = Reference::new(case)?;
        let inputs: String = reference.inputs().iter().map(usize::to_string).collect();
        for (index, level) in levels(case).into_iter().enumerate() {
            let name = copy_name(number, index);
            let text = reference.text_with_prefix(&name);
            let (object, _) = gepard::compile(text.as_str(), &options_for(level)?)
                .map_err(|error| Failure::new(format!("error at {level}"), error))?;
            if !inputs.is_empty() {
                let file = format!("{name}.o");
                bench.folder.write(&file, object)?;
                self.objects.push(file);
                self.runs.extend([name, inputs.clone()]);
            }
        }
        Ok(reference)
    }
}

fn judge(
    bench: &Bench,
    number: usize,
    case: &Case,
    reference: &Reference,
    transcripts: &Transcripts<'_>,
) -> Outcome {
    let inputs = reference.inputs();
    let levels = levels(case);
    for (index, level) in levels.iter().enumerate() {
        let name = copy_name(number, index);
        for &input in &inputs {
            reference
                .compare(input, transcripts.get(&name, input))
                .map_err(|cause| Failure::new(format!("wrong result at {level}"), cause))?;
        }
    }
    // The JIT runs code in this very process, so it comes only after the linked code has behaved.
    if levels.contains(&"O2") {
        bench.guard(case, || jit::check(reference))?;
    }
    Ok(Passed { is_judged: !inputs.is_empty(), ..Passed::default() })
}

/// The passes that a case names, or else every level.
fn levels(case: &Case) -> Vec<&str> {
    if case.check.passes.is_empty() { LEVELS.into() } else { vec![&case.check.passes] }
}

/// The prefix of one copy of the case with this number in its batch.
fn copy_name(number: usize, copy: usize) -> String {
    format!("p{number}_{copy}")
}
