//! Keeps the examples in `docs/passes` true.

use std::fs;
use std::path::Path;

use gepard::ir::{Module, NarrowTarget};
use gepard::{Level, Options, PASSES, Pipeline};

/// A heading that names a pass, and the first two IR blocks under it.
struct Example {
    pass: String,
    before: String,
    after: String,
    /// Whether the section says that it shows `--tune=narrow`.
    narrow: bool,
}

fn examples() -> Vec<Example> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/passes");
    let pages = fs::read_dir(folder).unwrap().map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap());
    let example = |section: &str| {
        let mut blocks = section.split("```llvm\n").skip(1).filter_map(|block| block.split("```").next());
        let (pass, narrow) = (section.split('`').next()?.into(), section.contains("--tune=narrow"));
        Some(Example { pass, before: blocks.next()?.into(), after: blocks.next()?.into(), narrow })
    };
    pages.flat_map(|page| page.split("\n## `").skip(1).filter_map(example).collect::<Vec<_>>()).collect()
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
        let mut options = Options { pipeline: Pipeline::parse(&pass).unwrap(), ..Options::new(Level::O2) };
        if narrow {
            options.target = &NarrowTarget;
        }
        let (result, report) =
            gepard::optimize(before.as_str(), &options).unwrap_or_else(|error| panic!("{pass}: {error}"));
        let documented = gepard::ir::parse(&after).unwrap_or_else(|error| panic!("{pass}, after: {error}"));
        assert!(report.fired(&pass) > 0, "{pass} does not fire");
        assert!(shape(&result) == shape(&documented), "{pass} gives:\n{result}");
    }
}

#[test]
fn every_pass_that_changes_the_text_has_an_example() {
    let examples = examples();
    let is_missing = |name: &&str| *name != "compact" && examples.iter().all(|example| example.pass != *name);
    assert_eq!(PASSES.iter().map(|pass| pass.name).filter(is_missing).collect::<Vec<_>>(), [""; 0]);
}
