//! A program of several C and C++ files behaves as clang's build of it does, with every linker.
//!
//! clang is the front end of both builds. Starting it costs more than anything in a file does, so a
//! case is dense, and its objects are linked in several ways. A case is not judged if clang's own
//! build of it fails.

pub mod c_loops;
mod cxx;
pub mod inline_assembly;
pub mod linking;
mod objects;
mod project;
pub mod strict_floats;
mod symbols;
mod writer;

use gepard::Report;
use project::{Link, Project, Unit};

use crate::case::options_for;
use crate::host::CLANG;
use crate::scratch::{NO_ARGS, ScratchFolder};
use crate::{Bench, Case, Failure, Outcome, Passed};

/// The objects of one build.
#[derive(Default)]
struct Objects {
    program: Vec<String>,
    library: Vec<String>,
}

impl Objects {
    fn add(&mut self, unit: &Unit<'_>, object: String) {
        if unit.is_in_library() {
            self.library.push(object);
        } else {
            self.program.push(object);
        }
    }
}

pub fn check(bench: &Bench, case: &Case) -> Outcome {
    let text = String::from_utf8_lossy(&case.text);
    let project = Project::parse(&text);
    let folder = &bench.folder;

    let mut by_clang = Objects::default();
    let mut clang_warnings = Vec::new();
    for unit in &project.units {
        folder.write(unit.name, project.source(unit))?;
        let object = unit.file("clang.o");
        let output =
            folder.output(&format!("{CLANG} -c {} -o {object}", unit.name), &unit.flags)?;
        if !output.status.success() {
            return Ok(Passed::not_judged());
        }
        by_clang.add(unit, object);
        clang_warnings.push(String::from_utf8_lossy(&output.stderr).into_owned());
    }

    let mut by_gepard = Objects::default();
    for (unit, warnings) in project.units.iter().zip(&clang_warnings) {
        if unit.is_foreign {
            by_gepard.add(unit, unit.file("clang.o"));
            continue;
        }
        let (object, report) = compile(bench, case, unit)?;
        objects::compare_objects(unit, &folder.read(&unit.file("clang.o"))?, &object)?;
        objects::compare_warnings(unit, warnings, report.warnings())?;
        folder.write(&unit.file("gepard.o"), object)?;
        by_gepard.add(unit, unit.file("gepard.o"));
    }
    compare_programs(folder, &project.links, &by_clang, &by_gepard)
}

/// Links and runs both builds. All linkers should give one behaviour, so clang's objects are linked
/// again only to settle a difference.
fn compare_programs(
    folder: &ScratchFolder,
    links: &[Link<'_>],
    by_clang: &Objects,
    by_gepard: &Objects,
) -> Outcome {
    let mut expected = None;
    let mut is_judged = !links.is_empty();
    for link in links {
        let actual = link_and_run(folder, by_gepard, link);
        if let (Ok(actual), Some(expected)) = (&actual, &expected)
            && actual == expected
        {
            continue;
        }
        let Ok(reference) = link_and_run(folder, by_clang, link) else {
            is_judged = false;
            continue;
        };
        let compared = actual.and_then(|actual| compare_outputs(&reference, &actual));
        if let Err(Failure { class, detail }) = compared {
            return Err(Failure::new(class, format!("with {}: {detail}", link.flags.join(" "))));
        }
        expected = Some(reference);
    }
    Ok(Passed { is_judged, ..Passed::default() })
}

/// Gepard's object for a unit.
fn compile(bench: &Bench, case: &Case, unit: &Unit<'_>) -> Result<(Vec<u8>, Report), Failure> {
    let folder = &bench.folder;
    let front_end = format!("{CLANG} -c -emit-llvm -Xclang -disable-llvm-passes");
    folder.run(&format!("{front_end} {} -o unit.bc", unit.name), &unit.flags)?;
    let bitcode = folder.read("unit.bc")?;

    let mut options = options_for(unit.level())?;
    options.codegen.function_sections = unit.has("-ffunction-sections");
    options.codegen.data_sections = unit.has("-fdata-sections");
    let in_unit = |error| Failure::from_gepard(format!("{}: {error}", unit.name));
    bench.guard(case, || gepard::compile(&bitcode[..], &options).map_err(in_unit))
}

/// What the program prints.
fn link_and_run(
    folder: &ScratchFolder,
    objects: &Objects,
    link: &Link<'_>,
) -> Result<String, Failure> {
    let run_linker = |options: &str, inputs: &[String]| {
        let mut args: Vec<&str> = inputs.iter().map(String::as_str).collect();
        args.extend(["-Wl,--as-needed", "-lstdc++", "-lm"]);
        folder.run(&format!("cc {} {options}", link.flags.join(" ")), &args)
    };
    let mut inputs = objects.program.clone();
    if !objects.library.is_empty() {
        // Coming last, `-shared` overrules `-pie` and `-no-pie`.
        run_linker("-shared -o library.so", &objects.library)?;
        inputs.extend(["-Wl,--no-as-needed".into(), "./library.so".into()]);
    }
    run_linker("-o program", &inputs)?;

    let output = folder.output("timeout 10 ./program", NO_ARGS)?;
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    if !output.status.success() {
        let last_line = printed.lines().last().unwrap_or_default();
        let complaint = String::from_utf8_lossy(&output.stderr);
        let detail = format!("{} after `{last_line}`\n{complaint}", output.status);
        return Err(Failure::new("the program fails", detail));
    }
    Ok(printed)
}

fn compare_outputs(expected: &str, actual: &str) -> Result<(), Failure> {
    let lines = |text| str::lines(text).chain(["the end"]);
    match lines(expected).zip(lines(actual)).find(|(expected, actual)| expected != actual) {
        Some((expected, actual)) => {
            Err(Failure::new("wrong output", format!("`{actual}`, not `{expected}`")))
        }
        None => Ok(()),
    }
}
