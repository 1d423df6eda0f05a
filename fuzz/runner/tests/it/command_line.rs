//! `gepard-fuzz` as users call it.

use std::path::Path;
use std::process::Command;

use gepard_testkit::{Profile, generate, instruction_count};

const FUZZER: &str = env!("CARGO_BIN_EXE_gepard-fuzz");

/// Runs the command in `folder`, checks its exit code, and returns both its outputs together.
#[track_caller]
fn fuzz(folder: &Path, args: &[&str], expected_code: i32) -> String {
    let output = Command::new(FUZZER).args(args).current_dir(folder).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(expected_code), "{printed}");
    printed
}

#[test]
fn run_reports_how_often_a_pass_fires() {
    let folder = tempfile::tempdir().unwrap();
    let args = ["run", "--seconds", "1", "--seed", "3", "--only", "sccp"];
    let output = fuzz(folder.path(), &args, 0);
    let row = output.lines().find(|line| line.starts_with("sccp")).unwrap_or_default();
    assert_eq!(row.matches('%').count(), 2, "{output}");
}

#[test]
fn an_unknown_property_is_named_beside_the_known_ones() {
    let output = fuzz(Path::new("."), &["run", "--only", "scpp"], 1);
    assert!(output.contains("no property `scpp`") && output.contains("sccp"), "{output}");
}

#[test]
fn replay_tells_a_pass_from_a_failure() {
    let folder = tempfile::tempdir().unwrap();
    let good = "define i64 @test(i64 %a, i64 %b, i64 %c) { ret i64 %b }";
    std::fs::write(folder.path().join("good.ll"), good).unwrap();
    std::fs::write(folder.path().join("bad.ll"), "define").unwrap();
    assert_eq!(fuzz(folder.path(), &["replay", "refine:O2", "good.ll"], 0), "passes\n");
    let output = fuzz(folder.path(), &["replay", "refine:O2", "bad.ll"], 1);
    assert!(output.starts_with("unreadable: "), "{output}");
}

#[test]
fn reduce_keeps_only_what_the_command_needs() {
    let folder = tempfile::tempdir().unwrap();
    let big = (0..)
        .map(|seed| generate(&Profile::default(), seed))
        .find(|module| instruction_count(module) > 100 && module.to_string().contains(" ashr "))
        .unwrap();
    std::fs::write(folder.path().join("big.ll"), big.to_string()).unwrap();

    fuzz(folder.path(), &["reduce", "big.ll", "--test", "grep -q ' ashr ' {}"], 0);
    let small = std::fs::read_to_string(folder.path().join("big.reduced.ll")).unwrap();
    assert!(small.contains(" ashr "), "{small}");
    assert!(instruction_count(&gepard_ir::parse(&small).unwrap()) <= 3, "{small}");

    let output = fuzz(folder.path(), &["reduce", "big.ll", "--test", "false"], 1);
    assert!(output.contains("does not exit with 0"), "{output}");
}

/// The arguments of each call of `gepard-fuzz` in the shell blocks of a page.
fn fuzzer_calls(page: &str) -> Vec<&str> {
    let mut calls = Vec::new();
    for rest in page.split("```sh\n").skip(1) {
        for line in rest.lines().take_while(|&line| line != "```") {
            if let Some((program, args)) = line.split_once(' ')
                && program.ends_with("gepard-fuzz")
            {
                calls.push(args);
            }
        }
    }
    calls
}

/// The commands run for minutes or need a bug, so `--help` ends each once its arguments have been
/// checked.
#[test]
fn the_commands_of_the_manual_are_understood() {
    for page in [include_str!("../../README.md"), include_str!("../../../../docs/fuzzing.md")] {
        let calls = fuzzer_calls(page);
        assert!(!calls.is_empty());
        for args in calls {
            let script = format!("\"$0\" {args} --help");
            let output = Command::new("sh").args(["-c", &script, FUZZER]).output().unwrap();
            assert!(output.status.success(), "{args}: {}", String::from_utf8_lossy(&output.stderr));
        }
    }
}
