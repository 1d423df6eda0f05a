//! Times whole processes: each kind of input and output, start-up, and threads.

use std::path::Path;
use std::process::Command;

use gepard_bench::{FrontEnd, Result, run};

use crate::sample::{Form, Sample, on_both};
use crate::table::{self, Race, figure};
use crate::timing;

const UNOPTIMIZED: Form = Form::Emitted(FrontEnd::Unoptimized);
const WITH_DEBUG: Form = Form::Emitted(FrontEnd::WithDebugInformation);

struct Task {
    name: &'static str,
    input: Form,
    /// Gepard's arguments.
    arguments: &'static str,
    /// LLVM's tool with its arguments.
    rival: Option<&'static str>,
}

const fn task(
    name: &'static str,
    input: Form,
    arguments: &'static str,
    rival: Option<&'static str>,
) -> Task {
    Task { name, input, arguments, rival }
}

const TASKS: &[Task] = &[
    task("Start-up, on an empty module", Form::Empty, "compile -O2", Some("clang -O2 -c")),
    task("-O2, text to object", Form::TEXT, "compile -O2", Some("clang -O2 -c")),
    task("-O2, text to assembly", Form::TEXT, "compile -O2 --emit asm", Some("clang -O2 -S")),
    task("-O2, bitcode to object", Form::Bitcode, "compile -O2", Some("clang -O2 -c")),
    task("-O2, text with `-g` to object", WITH_DEBUG, "compile -O2", Some("clang -O2 -c")),
    task("-O2, optimizer alone", Form::TEXT, "opt -O2", Some("opt -O2 -S")),
    task(
        "-O2, back end alone",
        Form::Optimized,
        "compile -O2 -passes=verify",
        Some("llc -O2 -filetype=obj"),
    ),
    task("-O1, text to object", Form::TEXT, "compile -O1", Some("clang -O1 -c")),
    task("-O0, text to object", UNOPTIMIZED, "compile -O0", Some("clang -O0 -c")),
    task("-O0, text to assembly", UNOPTIMIZED, "compile -O0 --emit asm", Some("clang -O0 -S")),
    task("Text to text", Form::TEXT, "opt", Some("opt -S")),
    task("`analyze`, after `sroa`", Form::TEXT, "analyze -passes=sroa", None),
    task(
        "-O2 with `--report` on every function",
        Form::TEXT,
        "compile -O2 --report report.html",
        None,
    ),
];

pub fn compare(gepard: &Path, samples: &[Sample; 2]) -> Result<()> {
    println!(
        "\n### Commands\n\nCPU time of whole processes on one thread, start-up included, \
         and peak memory."
    );
    table::start_races("Task", &["Large, MiB", "LLVM"]);
    for &Task { name, input: form, arguments, rival } in TASKS {
        let [(small, _), (large, memory)] = on_both(samples, |sample| {
            let ours = timing::of_command(
                3,
                &mut command(gepard, &format!("{arguments} -j1"), sample, form)?,
            )?;
            let theirs = rival.and_then(|rival| rival.split_once(' ')).map(|(tool, arguments)| {
                timing::of_command(
                    1,
                    &mut command(format!("{tool}-22").as_ref(), arguments, sample, form)?,
                )
            });
            let theirs = theirs.transpose()?;
            let memory = [
                figure(ours.memory),
                theirs.as_ref().map(|theirs| figure(theirs.memory)).unwrap_or_default(),
            ];
            Ok((Race { ours: ours.cpu, theirs: theirs.map(|theirs| theirs.cpu) }, memory))
        })?;
        table::races(name, rival, [small, large], &memory);
    }
    compare_threads(gepard, samples)
}

fn compare_threads(gepard: &Path, samples: &[Sample; 2]) -> Result<()> {
    println!("\n### Threads\n\nWall time from text to object. LLVM has one thread for a module.");
    table::start(
        1,
        &["Level", "Small, `-j1`, ms", "`-j2`", "Large, `-j1`, ms", "`-j2`", "`-j2` / `-j1`"],
    );
    for (level, form) in [("-O2", Form::TEXT), ("-O0", UNOPTIMIZED)] {
        let times = on_both(samples, |sample| {
            on_both(&[1, 2], |threads| {
                let mut command =
                    command(gepard, &format!("compile {level} -j{threads}"), sample, form)?;
                Ok(timing::fastest(5, || run(&mut command), |finished| finished.wall)?.wall)
            })
        })?;
        let cells = times.as_flattened().iter().map(|seconds| figure(1000.0 * seconds));
        table::row(
            [level.into()]
                .into_iter()
                .chain(cells)
                .chain([format!("{:.2}", times[1][1] / times[1][0])]),
        );
    }
    Ok(())
}

fn command(program: &Path, arguments: &str, sample: &Sample, form: Form) -> Result<Command> {
    let mut command = Command::new(program);
    command
        .args(arguments.split(' '))
        .arg(sample.path(form)?)
        .args(["-o", "output"])
        .current_dir(sample.folder());
    Ok(command)
}
