//! Cases that once failed. The first line of each names its check.

use gepard_fuzz::{Bench, Case};
use gepard_testkit::has_tool;

#[test]
fn cases_that_once_failed_pass() {
    let bench = Bench::new().unwrap();
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/regressions");
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let text = std::fs::read_to_string(&path).unwrap();
        let (_, arguments) = text.split_once("replay ").unwrap();
        let check = arguments.split_whitespace().next().unwrap().parse().unwrap();
        let is_c = path.extension().is_some_and(|extension| extension == "c");
        if is_c && !(has_tool("clang-22") && has_tool("gdb")) {
            continue;
        }
        if let Err(failure) = bench.check(&Case::from_saved(check, text.as_bytes())) {
            panic!("{}: {failure}", path.display());
        }
    }
}
