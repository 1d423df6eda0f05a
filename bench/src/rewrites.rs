//! Counts what each pass does to each program.

use std::collections::BTreeMap;
use std::process::Command;

use gepard::{Level, PASSES, Pipeline};
use gepard_bench::{Result, run};

use crate::{Args, table};

/// What the passes that no level runs are given to work on.
const PREPARATION: [&str; 2] = ["sroa", "simplify"];

/// The rewrites of each pass, with a column for each program.
#[derive(Default)]
struct Counts(BTreeMap<String, Vec<u64>>);

pub fn count(args: &Args) -> Result<()> {
    let in_level: Vec<_> = Pipeline::for_level(Level::O2).passes().map(|pass| pass.name).collect();
    let optional: Vec<_> =
        PASSES.iter().map(|pass| pass.name).filter(|name| !in_level.contains(name)).collect();
    let optional_pipeline =
        format!("--passes={}", [&PREPARATION, &optional[..]].concat().join(","));
    let (mut usual, mut named) = (Counts::default(), Counts::default());
    for (column, program) in args.programs.iter().enumerate() {
        let folder = tempfile::tempdir()?;
        for module in program.emit_ir(args.front_end(), folder.path())?.paths {
            let compile = || args.with_gepard(&module, &module.with_extension("o"));
            usual.add(&mut compile(), column, args)?;
            named.add(compile().arg(&optional_pipeline), column, args)?;
        }
    }
    println!(
        "\n## How often each pass fires\n\nThese are the rewrites that `--stats` counts. \
         Each pass has its own unit, so compare along a row only."
    );
    usual.print(args);
    println!(
        "\nThese passes run only when named, and then ignore their profit thresholds. \
         They ran in the order of `gepard passes`,\nafter `{}`.",
        PREPARATION.join(",")
    );
    named.0.retain(|pass, _| optional.contains(&pass.as_str()));
    named.print(args);
    Ok(())
}

impl Counts {
    fn add(&mut self, compile: &mut Command, column: usize, args: &Args) -> Result<()> {
        for line in run(compile.arg("--stats"))?.log.lines().skip(1) {
            let [pass, .., rewrites] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                continue;
            };
            let row = self.0.entry(pass.into()).or_insert_with(|| vec![0; args.programs.len()]);
            row[column] += rewrites.parse::<u64>()?;
        }
        Ok(())
    }

    fn print(&self, args: &Args) {
        let programs = args.programs.iter().map(|program| program.name);
        table::start(1, &["Pass"].into_iter().chain(programs).collect::<Vec<_>>());
        for (pass, counts) in &self.0 {
            table::row([format!("`{pass}`")].into_iter().chain(counts.iter().map(u64::to_string)));
        }
    }
}
