//! Every property, on a fixed set of cases.

use gepard_fuzz::{Bench, Case, Check, Kind, Property, Tally, shrink};

const SEED: u64 = 1;
/// The least share of a property's cases that could have failed, in percent.
const MIN_JUDGED_PERCENT: u64 = 70;
/// A pass that fires on fewer cases than this, in percent, counts as one that seldom fires.
const SELDOM_PERCENT: u64 = 25;
/// Such a pass gets this many times the cases, so that chance does not decide its rate.
const SELDOM_FACTOR: u64 = 5;

/// Checks `cases` cases of each property that `is_chosen` accepts.
fn check(cases: u64, is_chosen: impl Fn(&Property) -> bool) -> Vec<(Property, Tally)> {
    let bench = Bench::new().unwrap();
    let mut tallies = Vec::new();
    for property in Property::all().into_iter().filter(is_chosen) {
        if let Some(tool) = property.missing_tool() {
            assert!(std::env::var_os("CI").is_none(), "{tool} is required in CI");
            eprintln!("skipped: {tool} is not installed");
            continue;
        }
        let tally = check_property(&bench, &property, cases);
        tallies.push((property, tally));
    }
    tallies
}

fn check_property(bench: &Bench, property: &Property, cases: u64) -> Tally {
    let mut tally = Tally::default();
    let mut wanted = cases;
    while tally.cases < wanted {
        if let Err(found) = property.advance(bench, SEED, &mut tally) {
            let (case, failure) = *found;
            let (case, failure) = shrink(bench, case, failure);
            panic!("`{}` fails: {failure}\n{}", case.check, String::from_utf8_lossy(&case.text));
        }
        let seldom_fires =
            property.pass().is_some() && tally.fired * 100 < tally.cases * SELDOM_PERCENT;
        wanted = if seldom_fires { SELDOM_FACTOR * cases } else { cases };
    }
    let judges_enough = tally.judged * 100 >= tally.cases * MIN_JUDGED_PERCENT;
    assert!(judges_enough, "{} judges too little: {tally:?}", property.name);
    tally
}

#[test]
fn each_pass_refines_its_input_and_fires_on_at_least_one_module_in_twenty() {
    let mut idle = Vec::new();
    for (property, tally) in check(16, |property| property.pass().is_some()) {
        if tally.fired * 20 < tally.cases {
            idle.push(property.name);
        }
    }
    assert!(idle.is_empty(), "{idle:?} need templates in the generator");
}

#[test]
fn the_check_of_every_property_reads_back_as_it_is_printed() {
    for property in Property::all() {
        let check = property.case(SEED, 0).check;
        let read: Check = check.to_string().parse().unwrap();
        assert_eq!(read.kind, check.kind);
        assert_eq!(read.passes, check.passes);
        assert_eq!(read.is_narrow, check.is_narrow);
    }
    let error = "refined:O2".parse::<Check>().unwrap_err();
    assert!(error.contains("no check `refined`") && error.contains("refine,"), "{error}");
}

#[test]
fn shrinking_keeps_only_the_line_that_fails() {
    let bench = Bench::new().unwrap();
    let text = "@a = global i8 0\n@b = global i8 0\nnonsense\n@c = global i8 0\n";
    let case = Case { check: "refine:sroa,sccp".parse().unwrap(), text: text.into() };
    let failure = bench.check(&case).unwrap_err();
    let (small, failure) = shrink(&bench, case, failure);
    assert_eq!(failure.class, "unreadable");
    assert_eq!(small.text, b"nonsense\n");
    assert_eq!(small.check.to_string(), "refine");
}

#[test]
fn pipelines_and_any_order_of_passes_refine_their_input() {
    check(48, |property| property.kind == Kind::Refine && property.pass().is_none());
}

#[test]
fn text_reads_back_and_damaged_text_is_refused_or_read() {
    check(32, |property| property.kind == Kind::RoundTrip);
    check(256, |property| property.kind == Kind::Reader);
}

#[test]
fn the_analyses_tell_the_truth() {
    check(60, |property| property.kind == Kind::Analyses);
}

#[test]
fn native_code_agrees_with_the_interpreter_with_c_and_with_its_assembly() {
    check(48, |property| matches!(property.kind, Kind::Native | Kind::Abi | Kind::Assembly));
}

#[test]
fn the_builder_passes_structs_as_c_does() {
    check(48, |property| property.kind == Kind::Structs);
}

#[test]
fn programs_of_several_files_behave_as_clangs_builds_with_every_linker() {
    check(4, |property| property.kind == Kind::Linking);
}

#[test]
fn inline_assembly_behaves_as_under_clang() {
    check(4, |property| property.kind == Kind::InlineAssembly);
}

#[test]
fn strict_floating_point_rounds_and_raises_as_under_clang() {
    check(3, |property| property.kind == Kind::StrictFloats);
}

#[test]
fn loops_over_arrays_compute_what_they_do_under_clang() {
    check(3, |property| property.kind == Kind::CLoops);
}

#[test]
fn the_interpreter_agrees_with_lli() {
    check(48, |property| property.kind == Kind::Lli);
}

#[test]
fn debug_information_changes_no_code_and_stays_valid() {
    check(24, |property| property.kind == Kind::DebugInfo);
    check(12, |property| property.kind == Kind::LlvmVerifier);
}

#[test]
fn variables_are_shown_right_or_not_at_all() {
    check(48, |property| property.kind == Kind::Variables);
}

#[test]
fn gdb_shows_in_optimized_code_what_it_does_without_optimization() {
    check(2, |property| property.kind == Kind::Stepping);
}

#[test]
fn programs_that_check_themselves_find_what_they_count_on() {
    check(10, |property| property.kind == Kind::Expectations);
}
