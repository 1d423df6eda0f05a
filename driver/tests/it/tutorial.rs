//! Keeps `docs/tutorial.md`, its language and `docs/builder.md` true.

use std::fs;
use std::path::Path;
use std::process::ExitCode;

use gepard_testkit::has_tool;

use crate::folder::{Folder, own_process_args};

#[path = "../../examples/sprout/main.rs"]
#[expect(dead_code, reason = "only the example itself starts at its `main`")]
mod sprout;

#[path = "../../examples/call_rust.rs"]
mod call_rust;

const ORBIT: &str = include_str!("../../examples/sprout/orbit.sprout");

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    let (page, fence) = (read(&format!("../docs/{page}.md")), format!("```{language}\n"));
    page.split(&fence)
        .skip(1)
        .filter_map(|block| block.split("```").next())
        .map(String::from)
        .collect()
}

/// A folder with `orbit.sprout`, in which the script `sprout` is the compiler. `None` inside that
/// script.
fn folder() -> Option<Folder> {
    if let Some(args) = own_process_args() {
        assert_eq!(sprout::drive(&args).unwrap(), ExitCode::SUCCESS);
        return None;
    }
    let folder = Folder::new();
    folder.add("orbit.sprout", ORBIT);
    folder.add_script_for_this_test("sprout");
    Some(folder)
}

#[test]
fn the_excerpts_are_from_the_example() {
    let unindented = |text: &str| text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    let sources = unindented(
        &[ORBIT.into(), read("examples/sprout/main.rs"), read("examples/sprout/compiler.rs")]
            .concat(),
    );
    for excerpt in [blocks("tutorial", "rust"), blocks("tutorial", "sprout")].concat() {
        assert!(sources.contains(&unindented(&excerpt)), "{excerpt}");
    }
}

#[test]
fn the_program_prints_the_same_in_memory_linked_and_as_text() {
    let Some(folder) = folder() else { return };
    let printed = &blocks("tutorial", "output")[0];
    assert!(folder.shell("sh sprout orbit.sprout").contains(printed));
    folder.shell(
        "sh sprout orbit.sprout orbit.o; cc orbit.o -lm -o orbit; sh sprout orbit.sprout orbit.ll",
    );
    assert_eq!(folder.shell("./orbit"), *printed);
    assert_eq!(folder.shell("gepard run -O0 orbit.ll"), *printed);
    if has_tool("opt-22") {
        assert_eq!(folder.shell("opt-22 -passes=verify -disable-output orbit.ll 2>&1"), "");
    }
}

#[test]
fn gdb_shows_the_lines_of_the_source_in_memory_and_linked() {
    let Some(folder) = folder().filter(|_| has_tool("gdb")) else { return };
    folder.add("commands", "set breakpoint pending on\nbreak orbit.sprout:38\nrun\nbacktrace 1\n");
    let gdb = "gdb -batch -nx -x commands --args";
    folder.shell("sh sprout orbit.sprout orbit.o; cc orbit.o -lm -o orbit");
    for script in [format!("{gdb} ./orbit"), format!("WRAPPER='{gdb}' sh sprout orbit.sprout")] {
        let session = folder.shell(&script);
        assert!(
            session.contains("main () at orbit.sprout:38") && session.contains("print(ldiv("),
            "{session}"
        );
    }
}

#[test]
fn the_program_on_the_builders_page_runs() {
    assert!(read("examples/call_rust.rs").ends_with(&blocks("builder", "rust")[0]));
    call_rust::main().unwrap();
}

#[test]
fn type_errors_come_from_the_builder_with_their_place() {
    let folder = Folder::new();
    folder.add("bad.sprout", "fn main() -> int {\n    return 1 + 2.0;\n}\n");
    let error =
        sprout::drive(&[folder.0.path().join("bad.sprout").display().to_string()]).unwrap_err();
    assert!(error.to_string().ends_with(blocks("tutorial", "output")[1].trim_end()), "{error}");
}
