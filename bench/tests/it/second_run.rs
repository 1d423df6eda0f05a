//! The pipeline does not iterate, so a poor order of its passes would show as work for a second run.

use gepard::{Level, Options, Report};
use gepard_bench::{FrontEnd, Program};
use gepard_testkit::has_tool;

/// The passes that should leave nothing for themselves. The inliner is not among them, since a second
/// run doubles its budget, and neither are those that clean up after it.
const PASSES: [&str; 7] = [
    "sroa",
    "licm",
    "loop-rotate",
    "loop-vectorize",
    "loop-unroll-partial",
    "if-convert",
    "infer-attributes",
];
/// The most rewrites of the second run, for a hundred of the first.
const MAX_PERCENT: u64 = 10;

#[test]
fn a_second_run_finds_almost_nothing() {
    if !has_tool("clang-22") {
        return;
    }
    let options = Options::new(Level::O2);
    let [mut first, mut second] = [Report::default(), Report::default()];
    for name in ["kernels", "zlib", "bzip2", "lua"] {
        let folder = tempfile::tempdir().unwrap();
        let program = Program::named(name).unwrap();
        for path in program.emit_ir(FrontEnd::ForOptimizer, folder.path()).unwrap().paths {
            let raw = std::fs::read(path).unwrap();
            let (module, report) = gepard::optimize(&raw[..], &options).unwrap();
            first.merge(&report);
            second.merge(&gepard::optimize(module, &options).unwrap().1);
        }
    }
    for pass in PASSES {
        let rewrites = |report: &Report| {
            report.tallies().iter().find(|tally| tally.name == pass).map_or(0, |it| it.rewrites)
        };
        let (first, second) = (rewrites(&first), rewrites(&second));
        println!("{pass}: {first} rewrites, and then {second}");
        assert!(first > 0 && 100 * second <= MAX_PERCENT * first, "{pass}: {first}, then {second}");
    }
}
