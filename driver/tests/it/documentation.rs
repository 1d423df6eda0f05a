//! Keeps the manual true: its commands, its links, and the examples in `docs/passes`.

use std::fs;
use std::path::{Path, PathBuf};

use gepard::ir::{Module, NarrowTarget};
use gepard::{Level, Options, PASSES, Pipeline};
use gepard_testkit::has_tool;

use crate::folder::{Folder, commands_of};

/// The manual says `clang`, which Debian installs under its version.
const CLANG: &str = r#"clang() { clang-22 "$@"; }"#;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn pages_in(folder: &str) -> impl Iterator<Item = PathBuf> {
    let files = fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|extension| extension == "md"))
}

/// A folder with the example as `queens.ll` and `main.c`, and where the README expects it.
fn with_queens() -> Folder {
    let folder = Folder::new();
    for name in ["queens.ll", "driver/examples/queens.ll"] {
        folder.add(name, include_str!("../../examples/queens.ll"));
    }
    folder.add("main.c", include_str!("../../examples/queens.c"));
    folder
}

/// Cargo is what runs this test, so its `run` stands for the command that it has built, and `test`
/// for nothing.
#[test]
fn the_commands_of_the_readme_work() {
    if has_tool("clang-22") {
        let cargo = r#"cargo() {
            case $1 in run) while [ "$1" != -- ]; do shift; done; shift; gepard "$@";; esac
        }"#;
        let script = format!("mkdir target\n{cargo}\n{CLANG}\n{}", commands_of("../README.md"));
        assert!(with_queens().shell(&script).contains("92 solutions"));
    }
}

#[test]
fn the_commands_of_the_reference_pages_work() {
    if has_tool("clang-22") {
        with_queens().shell(&format!("{CLANG}\n{}\n./main", commands_of("command-line.md")));
    }
    let folder = with_queens();
    assert!(folder.follow("inspection.md").contains("scev of @main"));
    assert!(
        folder.read("main.dot").starts_with(b"digraph")
            && folder.read("queens.html").starts_with(b"<!doctype")
    );
}

#[test]
fn every_link_leads_to_a_file() {
    for page in ["", "docs", "docs/passes"].into_iter().flat_map(pages_in) {
        let text = fs::read_to_string(&page).unwrap();
        let prose = text.split("```").step_by(2).flat_map(|outside| outside.split('`').step_by(2));
        for target in prose
            .flat_map(|text| text.split("](").skip(1))
            .filter_map(|rest| rest.split([')', '#']).next())
        {
            let is_there =
                target.is_empty() || target.contains("://") || page.with_file_name(target).exists();
            assert!(is_there, "{} links to {target}", page.display());
        }
    }
}

/// A heading that names a pass, and the first two IR blocks under it.
struct Example {
    pass: String,
    before: String,
    after: String,
    /// Whether the section says that it shows `--tune=narrow`.
    narrow: bool,
}

fn examples() -> Vec<Example> {
    let pages = pages_in("docs/passes").map(|page| fs::read_to_string(page).unwrap());
    let example = |section: &str| {
        let mut blocks =
            section.split("```llvm\n").skip(1).filter_map(|block| block.split("```").next());
        let (pass, narrow) = (section.split('`').next()?.into(), section.contains("--tune=narrow"));
        Some(Example { pass, before: blocks.next()?.into(), after: blocks.next()?.into(), narrow })
    };
    pages
        .flat_map(|page| page.split("\n## `").skip(1).filter_map(example).collect::<Vec<_>>())
        .collect()
}

/// The functions without local names, which a page may choose for its reader.
fn shape(module: &Module) -> String {
    let options = gepard::ir::ReadOptions { discard_names: true, ..Default::default() };
    let unnamed = gepard::ir::read(module.to_string().as_bytes(), &options).unwrap();
    unnamed.functions().map(|func| func.to_text(&unnamed.cx)).collect()
}

#[test]
fn each_pass_turns_its_before_into_its_after() {
    for Example { pass, before, after, narrow } in examples() {
        let mut options =
            Options { pipeline: Pipeline::parse(&pass).unwrap(), ..Options::new(Level::O2) };
        if narrow {
            options.target = Some(&NarrowTarget);
        }
        let (result, report) = gepard::optimize(before.as_str(), &options)
            .unwrap_or_else(|error| panic!("{pass}: {error}"));
        let documented =
            gepard::ir::parse(&after).unwrap_or_else(|error| panic!("{pass}, after: {error}"));
        assert!(report.fired(&pass) > 0, "{pass} does not fire");
        assert!(shape(&result) == shape(&documented), "{pass} gives:\n{result}");
    }
}

#[test]
fn every_pass_that_changes_the_text_has_an_example() {
    let examples = examples();
    let is_missing =
        |name: &&str| *name != "compact" && examples.iter().all(|example| example.pass != *name);
    assert_eq!(PASSES.iter().map(|pass| pass.name).filter(is_missing).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn each_pass_is_in_a_level_or_says_whom_it_serves() {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let section = page.split("### Passes outside the levels").nth(1).unwrap();
    let rows = section.lines().take_while(|line| !line.starts_with('#'));
    let first_cells = rows.filter_map(|row| row.split('|').nth(1));
    let mut listed: Vec<&str> =
        first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();

    let levels = [Level::O1, Level::O2].map(Pipeline::for_level);
    let is_outside =
        |&name: &&str| levels.iter().flat_map(Pipeline::passes).all(|pass| pass.name != name);
    let mut outside: Vec<&str> = PASSES.iter().map(|pass| pass.name).filter(is_outside).collect();
    listed.sort_unstable();
    outside.sort_unstable();
    assert_eq!(listed, outside);
}
