//! Scalar evolution beside LLVM's, on real programs.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use gepard_analysis::Analyses;
use gepard_analysis::scev::Scev;
use gepard_bench::{FrontEnd, Program, run};
use gepard_testkit::has_tool;

/// Loops as the front end wrote them, and loops that test at the bottom.
const FORMS: [&str; 2] = ["sroa", "sroa,early-cse,simplifycfg,loop(loop-rotate),instsimplify"];

/// The loops with an exact count, by function and header, and the count if it is a constant.
type Counts = BTreeMap<(String, String), Option<u64>>;

#[test]
fn nine_in_ten_of_llvms_counts_are_found() {
    if !has_tool("clang-22") || !has_tool("opt-22") {
        return;
    }
    for name in ["sqlite", "zlib", "bzip2"] {
        let (folder, mut tallies) = (tempfile::tempdir().unwrap(), [(0, 0, 0); FORMS.len()]);
        let canonical = folder.path().join("canonical.ll");
        for raw in Program::named(name)
            .unwrap()
            .emit_ir(FrontEnd::ForOptimizer, folder.path())
            .unwrap()
            .paths
        {
            for (form, (found, known, extra)) in FORMS.iter().zip(&mut tallies) {
                let theirs = llvm_counts(&raw, form, &canonical);
                let mut ours = own_counts(&canonical);
                for (place, count) in &theirs {
                    match ours.remove(place) {
                        Some(own) => {
                            assert!(
                                own.zip(*count).is_none_or(|(a, b)| a == b),
                                "{place:?}: {own:?}, not {count:?}"
                            );
                            *found += 1;
                        }
                        None => println!("missed after {form}: {place:?}"),
                    }
                }
                (*known, *extra) = (*known + theirs.len(), *extra + ours.len());
            }
        }
        for (form, (found, known, extra)) in FORMS.iter().zip(tallies) {
            println!("{name} after {form}: {found} of LLVM's {known} counts, and {extra} others");
            assert!(known > 0 && 10 * found >= 9 * known);
        }
    }
}

/// Writes the module in canonical form, and reads what LLVM says of that.
fn llvm_counts(input: &Path, form: &str, output: &Path) -> Counts {
    let passes =
        format!("-passes=function({form},loop-simplify,instnamer,print<scalar-evolution>)");
    let mut opt = Command::new("opt-22");
    opt.args([&passes, "-scalar-evolution-classify-expressions=0", "-S"])
        .arg(input)
        .arg("-o")
        .arg(output);
    let (report, mut function) = (run(&mut opt).unwrap().log, "");
    let counts = report.lines().filter_map(|line| {
        function =
            line.strip_prefix("Determining loop execution counts for: @").unwrap_or(function);
        let (header, claim) = line.strip_prefix("Loop %")?.split_once(": ")?;
        let count = claim
            .trim_start_matches("<multiple exits> ")
            .strip_prefix("backedge-taken count is ")?;
        let constant =
            count.strip_prefix('i').and_then(|typed| typed.split_once(' ')?.1.parse().ok());
        Some(((function.to_owned(), header.to_owned()), constant))
    });
    counts.collect()
}

fn own_counts(file: &Path) -> Counts {
    let (module, mut counts) =
        (gepard_ir::parse(std::fs::read(file).unwrap()).unwrap(), Counts::new());
    for func in module.functions() {
        let (mut analyses, mut known) = (Analyses::default(), Scev::default());
        let flow = analyses.loops(func);
        let mut scev = known.on(func, &module.cx, flow);
        for id in flow.loops.iter() {
            if let Some(exact) = scev.count(id).exact {
                let header =
                    func.block_name(flow.loops.header(id)).unwrap().escape_ascii().to_string();
                counts.insert(
                    (module.cx.display_name(func.symbol()).into_owned(), header),
                    scev.as_unsigned(exact),
                );
            }
        }
    }
    counts
}
