//! `gepard-fuzz` as users call it.

use std::path::Path;
use std::process::Command;

use gepard_testkit::{Profile, generate, instruction_count};

/// The exit code, and both outputs together.
fn fuzz(folder: &Path, args: &[&str]) -> (Option<i32>, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_gepard-fuzz"))
        .args(args)
        .current_dir(folder)
        .output()
        .unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn run_reports_how_often_a_pass_fires() {
    let folder = tempfile::tempdir().unwrap();
    let (code, output) =
        fuzz(folder.path(), &["run", "--seconds", "1", "--seed", "3", "--only", "sccp"]);
    assert_eq!(code, Some(0), "{output}");
    assert!(
        output.lines().any(|line| line.starts_with("sccp") && line.matches('%').count() == 2),
        "{output}"
    );
}

#[test]
fn an_unknown_property_is_named_beside_the_known_ones() {
    let (code, output) = fuzz(Path::new("."), &["run", "--only", "scpp"]);
    assert_eq!(code, Some(1));
    assert!(output.contains("no property `scpp`") && output.contains("sccp"), "{output}");
}

#[test]
fn replay_tells_a_pass_from_a_failure() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("good.ll"),
        "define i64 @test(i64 %a, i64 %b, i64 %c) { ret i64 %b }",
    )
    .unwrap();
    std::fs::write(folder.path().join("bad.ll"), "define").unwrap();
    assert_eq!(
        fuzz(folder.path(), &["replay", "refine:O2", "good.ll"]),
        (Some(0), "passes\n".into())
    );
    assert_eq!(fuzz(folder.path(), &["replay", "refine:O2", "bad.ll"]).0, Some(1));
}

#[test]
fn reduce_keeps_only_what_the_command_needs() {
    let folder = tempfile::tempdir().unwrap();
    let modules = (0..).map(|seed| generate(&Profile::default(), seed));
    let text = modules
        .filter(|module| instruction_count(module) > 100)
        .map(|module| module.to_string())
        .find(|text| text.contains(" ashr "));
    std::fs::write(folder.path().join("big.ll"), text.unwrap()).unwrap();
    let (code, output) =
        fuzz(folder.path(), &["reduce", "big.ll", "--test", "grep -q ' ashr ' {}"]);
    assert_eq!(code, Some(0), "{output}");
    let small = std::fs::read_to_string(folder.path().join("big.reduced.ll")).unwrap();
    assert!(
        small.contains(" ashr ") && instruction_count(&gepard_ir::parse(&small).unwrap()) <= 3,
        "{small}"
    );

    let (code, output) = fuzz(folder.path(), &["reduce", "big.ll", "--test", "false"]);
    assert!(code == Some(1) && output.contains("does not exit with 0"), "{output}");
}

/// The commands run for minutes or need a bug, so `--help` ends each once its arguments have been
/// checked.
#[test]
fn the_commands_of_the_manual_are_understood() {
    let pages = [include_str!("../../README.md"), include_str!("../../../../docs/fuzzing.md")];
    let blocks = pages
        .iter()
        .flat_map(|page| page.split("```sh\n").skip(1))
        .filter_map(|rest| rest.split("```").next());
    let commands = blocks.flat_map(str::lines).filter_map(|line| line.split_once(' '));
    let commands: Vec<_> =
        commands.filter(|(program, _)| program.ends_with("gepard-fuzz")).collect();
    assert!(!commands.is_empty());
    for (_, args) in commands {
        let script = format!("\"$0\" {args} --help");
        let output = Command::new("sh")
            .args(["-c", &script, env!("CARGO_BIN_EXE_gepard-fuzz")])
            .output()
            .unwrap();
        assert!(output.status.success(), "{args}: {}", String::from_utf8_lossy(&output.stderr));
    }
}
