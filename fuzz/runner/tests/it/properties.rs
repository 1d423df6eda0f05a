//! Every property, on a fixed set of cases.

use gepard_fuzz::{Bench, Kind, Property, Tally, shrink};

const SEED: u64 = 1;

/// Checks `cases` cases of each property that `is_chosen` accepts.
fn check(cases: u64, is_chosen: impl Fn(&Property) -> bool) -> Vec<(Property, Tally)> {
    let bench = Bench::new().unwrap();
    let run = |property: Property| {
        if let Some(tool) = property.missing_tool() {
            assert!(std::env::var_os("CI").is_none(), "{tool} is required in CI");
            eprintln!("skipped: {tool} is not installed");
            return None;
        }
        let mut tally = Tally::default();
        // A pass that seldom fires gets more cases, so that chance does not decide its rate.
        let is_rare = |tally: &Tally| property.pass().is_some() && tally.fired * 4 < tally.cases;
        while tally.cases < if is_rare(&tally) { 5 * cases } else { cases } {
            if let Err(found) = property.advance(&bench, SEED, &mut tally) {
                let (case, failure) = shrink(&bench, found.0, found.1);
                panic!(
                    "`{}` fails: {failure}\n{}",
                    case.check,
                    String::from_utf8_lossy(&case.text)
                );
            }
        }
        assert!(
            tally.judged * 100 >= tally.cases * 70,
            "{} judges too little: {tally:?}",
            property.name
        );
        Some((property, tally))
    };
    Property::all().into_iter().filter(is_chosen).filter_map(run).collect()
}

#[test]
fn each_pass_refines_its_input_and_fires_on_at_least_one_module_in_twenty() {
    let tallies = check(16, |property| property.pass().is_some());
    let idle: Vec<_> = tallies
        .iter()
        .filter(|(_, tally)| tally.fired * 20 < tally.cases)
        .map(|(it, _)| it.name)
        .collect();
    assert!(idle.is_empty(), "{idle:?} need shapes in the generator");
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
fn the_interpreter_agrees_with_lli() {
    check(48, |property| property.kind == Kind::Lli);
}

#[test]
fn debug_information_changes_no_code_and_stays_valid() {
    check(24, |property| property.kind == Kind::DebugInfo);
    check(12, |property| property.kind == Kind::LlvmVerifier);
}

#[test]
fn programs_that_check_themselves_find_what_they_count_on() {
    check(10, |property| property.kind == Kind::Expectations);
}
