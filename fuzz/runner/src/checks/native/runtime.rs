//! Builds `runtime.c`, which calls generated programs, and reads what it prints.

use std::collections::HashMap;

use gepard_testkit::program::{INPUTS, SHARED_BYTES};

use crate::{Bench, Failure};

/// Builds the program `runtime` and the library `runtime.so`, once for each bench.
pub fn build(bench: &Bench) -> Result<(), Failure> {
    let build = || {
        let folder = &bench.folder;
        folder.write("runtime.c", include_str!("runtime.c"))?;
        let inputs = INPUTS.map(|[a, b, c]| format!("{{{a:#x}u, {b:#x}u, {c:#x}u}}")).join(", ");
        let macros = [format!("-DINPUTS={{{inputs}}}"), format!("-DSHARED_BYTES={SHARED_BYTES}")];
        folder.run("cc -c -fPIC -fno-omit-frame-pointer runtime.c", &macros)?;

        let linked = ["runtime.o", "-Wl,--no-as-needed", "-ldl", "-lm", "-lgcc_s"];
        folder.run("cc -rdynamic -o runtime", &linked)?;
        folder.run("cc -shared -o runtime.so", &linked)?;
        Ok(())
    };
    bench.runtime.get_or_init(build).clone()
}

/// What one run did. The runtime prints it as `OBSERVED... ; ENDING ; SHARED`.
pub struct Transcript {
    /// The arguments of the calls of `observe`.
    pub observed: Vec<i64>,
    /// `returns 5`, `throws`, or what went wrong.
    pub ending: String,
    /// The first bytes of the shared variable, after the run.
    pub shared: Vec<u8>,
}

impl Transcript {
    /// `None` if the line was cut off or garbled.
    fn parse(line: &str) -> Option<Self> {
        let [observed, ending, digits] = line.split(';').map(str::trim).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let mut run = Self { observed: Vec::new(), ending: ending.into(), shared: Vec::new() };
        for number in observed.split_whitespace() {
            run.observed.push(number.parse().ok()?);
        }
        for start in (0..digits.len()).step_by(2) {
            run.shared.push(u8::from_str_radix(digits.get(start..start + 2)?, 16).ok()?);
        }
        Some(run)
    }

    pub fn returned(&self) -> Option<i64> {
        self.ending.strip_prefix("returns ")?.parse().ok()
    }
}

/// The finished runs, by the name of the program and the number of the input.
pub struct Transcripts<'a>(HashMap<(&'a str, usize), Transcript>);

impl<'a> Transcripts<'a> {
    pub fn parse(output: &'a str) -> Self {
        let mut runs = HashMap::new();
        for line in output.lines() {
            if let Some((name, rest)) = line.split_once(' ')
                && let Some((input, rest)) = rest.split_once(' ')
                && let Ok(input) = input.parse()
                && let Some(run) = Transcript::parse(rest)
            {
                runs.insert((name, input), run);
            }
        }
        Self(runs)
    }

    pub fn get(&self, name: &'a str, input: usize) -> Option<&Transcript> {
        self.0.get(&(name, input))
    }
}
