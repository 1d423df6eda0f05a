//! Cases that once failed. The first line of each names its check.

use gepard_fuzz::{Bench, Case};

#[test]
fn cases_that_once_failed_pass() {
    let bench = Bench::new().unwrap();
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/regressions");
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let text = std::fs::read_to_string(&path).unwrap();
        let (_, arguments) = text.split_once("replay ").unwrap();
        let check = arguments.split_whitespace().next().unwrap().parse().unwrap();
        if let Err(failure) = bench.check(&Case { check, text: text.into() }) {
            panic!("{}: {failure}", path.display());
        }
    }
}
