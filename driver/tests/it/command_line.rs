//! The `gepard` command, as a user runs it.

use std::fs;
use std::io::{Read, Write};
use std::process::Stdio;

use crate::folder::Folder;

const QUEENS: &str = include_str!("../../examples/queens.ll");
const TWICE: &str = "define i32 @twice(i32 %x) {\n  %y = add i32 %x, %x\n  ret i32 %y\n}\n";

#[test]
fn the_example_runs_at_every_level_and_in_both_formats() {
    let folder = Folder::with(QUEENS);
    for level in ["-O0", "-O1", "-O2", "-O3", "-Os", "-Oz", "-O2 -passes=verify"] {
        for output in ["out.o", "out.s"] {
            folder.expect(0, &format!("compile {level} --verify-each in.ll -o {output}"));
            assert!(
                folder.command("cc", &format!("{output} -o queens")).status().unwrap().success()
            );
            let printed =
                folder.command(folder.0.path().join("queens"), "6").output().unwrap().stdout;
            assert!(
                String::from_utf8(printed).unwrap().ends_with(" . . . . Q .\n4 solutions\n"),
                "{level} {output}"
            );
        }
    }
}

#[test]
fn output_is_the_same_on_any_number_of_threads() {
    let folder = Folder::with(QUEENS);
    for (command, output) in
        [("compile -O0", "o"), ("compile -O2", "o"), ("compile -O2", "s"), ("opt -O2", "ll")]
    {
        let results = [1, 2, 5].map(|threads| {
            folder.expect(0, &format!("{command} -j{threads} in.ll -o out.{output}"));
            folder.read(&format!("out.{output}"))
        });
        assert!(results.iter().all(|result| *result == results[0]), "{command}");
    }
}

#[test]
fn bad_input_is_located_and_leaves_the_output_alone() {
    let folder = Folder::with(TWICE.replace("ret i32", "ret i64"));
    fs::write(folder.0.path().join("out.o"), "earlier").unwrap();
    let message = folder.expect(1, "compile in.ll -o out.o");
    assert!(message.contains("in.ll:3:") && message.contains("ret i64 %y"), "{message}");
    assert_eq!(folder.read("out.o"), b"earlier");
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 2);
}

#[test]
fn a_function_that_nothing_uses_is_still_verified() {
    let folder =
        Folder::with("define internal i32 @unused() {\n  %x = add i32 %x, 1\n  ret i32 %x\n}");
    assert!(folder.expect(1, "compile in.ll -o out.o").contains("in.ll:2:"));
}

#[test]
fn another_target_is_refused_by_compile_alone() {
    let folder = Folder::with(format!("target triple = \"aarch64-unknown-linux-gnu\"\n{TWICE}"));
    assert!(folder.expect(1, "compile in.ll -o out.o").contains("aarch64-unknown-linux-gnu"));
    folder.expect(0, "opt -O2 in.ll -o out.ll");
}

#[test]
fn the_triple_chooses_the_costs() {
    // Only a target with fast unaligned loads gains by joining the two.
    let two_bytes = "define i16 @f(ptr %p) {
        %q = getelementptr i8, ptr %p, i64 1
        %a = load i8, ptr %p
        %b = load i8, ptr %q
        %low = zext i8 %a to i16
        %wide = zext i8 %b to i16
        %high = shl i16 %wide, 8
        %both = or i16 %low, %high
        ret i16 %both
    }";
    for (triple, tune, joins) in [
        ("", "", true),
        ("x86_64-pc-linux-gnu", "", true),
        ("riscv64-unknown-linux-gnu", "", false),
        ("riscv64-unknown-linux-gnu", "--tune=x86-64", true),
        ("x86_64-pc-linux-gnu", "--tune=narrow", false),
    ] {
        let folder = Folder::with(format!("target triple = \"{triple}\"\n{two_bytes}"));
        folder.expect(0, format!("opt -O2 in.ll -o out.ll {tune}").trim_end());
        let output = String::from_utf8(folder.read("out.ll")).unwrap();
        assert_eq!(output.contains("load i16"), joins, "{triple} {tune}");
    }
}

#[test]
fn files_as_editors_save_them_compile_like_clean_ones() {
    let compiled = |text: String| {
        let folder = Folder::with(text);
        folder.expect(0, "compile in.ll -o out.o");
        folder.read("out.o")
    };
    assert_eq!(
        compiled(format!("\u{feff}{}", QUEENS.replace('\n', "\r\n").replace("\n  ", "\n\t"))),
        compiled(QUEENS.into())
    );
}

#[test]
fn trouble_with_files_names_the_file() {
    let folder = Folder::with(TWICE);
    assert!(folder.expect(1, "compile missing.ll -o out.o").contains("missing.ll: cannot read"));
    assert!(
        folder.expect(1, "compile in.ll -o missing/out.o").contains("missing/out.o: cannot write")
    );
    assert!(folder.expect(1, "compile in.ll -o /dev/full").contains("/dev/full: cannot write"));
}

#[test]
fn bad_usage_exits_with_two() {
    let folder = Folder::with(TWICE);
    assert!(folder.expect(2, "opt -passes=sroa,nonsense in.ll").contains("no pass `nonsense`"));
    folder.expect(2, "compile in.ll");
    folder.expect(2, "compile -O7 in.ll -o out.o");
    folder.expect(2, "compile -j0 in.ll -o out.o");
}

#[test]
fn a_dash_is_a_standard_stream() {
    let folder = Folder::with("");
    let mut command = folder.command(env!("CARGO_BIN_EXE_gepard"), "opt - -o -");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(TWICE.as_bytes()).unwrap();
    assert!(String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap().contains(TWICE));
}

#[test]
fn diagnostics_go_to_standard_error() {
    let folder = Folder::with(QUEENS);
    assert!(
        folder
            .expect(0, "opt -passes=sroa --print-after=sroa in.ll")
            .contains("; after sroa\ndefine")
    );
    assert!(folder.expect(0, "opt -O2 --time-passes in.ll").contains("(read and verify)"));
    assert!(folder.expect(0, "opt -O2 --stats in.ll").contains("inline"));
    assert_eq!(
        folder.gepard("--version").stdout,
        format!("gepard {}\n", env!("CARGO_PKG_VERSION")).as_bytes()
    );
}

#[test]
fn bisecting_skips_the_later_runs() {
    let folder = Folder::with(QUEENS);
    let log = folder.expect(0, "opt -passes=sroa --opt-bisect=1 in.ll -o one.ll");
    assert!(
        log.starts_with("bisect: 1 sroa on @main: run\nbisect: 2 sroa on @atoi: skipped\n"),
        "{log}"
    );
    assert_eq!(
        folder.gepard("opt -O2 --opt-bisect=0 in.ll").stdout,
        folder.gepard("opt in.ll").stdout
    );
}

#[test]
fn removing_unneeded_functions_is_a_turn_like_any_other() {
    let folder =
        Folder::with(format!("{TWICE}define internal void @unused() {{\n  ret void\n}}\n"));
    let keeps_unused = |turns: u32| {
        let log = folder.expect(
            0,
            &format!("opt -passes=dce,dead-globals --opt-bisect={turns} in.ll -o out.ll"),
        );
        assert!(
            log.contains("bisect: 2 dead-globals on the module") && !log.contains("@unused"),
            "{log}"
        );
        String::from_utf8(folder.read("out.ll")).unwrap().contains("@unused")
    };
    assert_eq!([0, 1, 2].map(keeps_unused), [true, true, false]);
    let log = folder
        .expect(0, "opt -passes=dce,dead-globals --print-after=dead-globals --verify-each in.ll");
    assert!(
        log.starts_with("; after dead-globals\n")
            && log.contains("@twice")
            && !log.contains("@unused"),
        "{log}"
    );
}

#[test]
fn analyze_takes_its_format_from_the_name_of_the_output() {
    let folder = Folder::with(QUEENS);
    for (output, start) in
        [("txt", "loops of @main:"), ("json", "{\n  \"functions\""), ("dot", "digraph {")]
    {
        folder.expect(
            0,
            &format!("analyze -passes=sroa --show loops --function main in.ll -o out.{output}"),
        );
        assert!(folder.read(&format!("out.{output}")).starts_with(start.as_bytes()), "{output}");
    }
    assert!(
        folder
            .expect(1, "analyze --function mian in.ll")
            .contains("no function that matches `mian`")
    );
    folder.expect(2, "analyze --show nonsense in.ll");
}

#[test]
fn a_report_changes_no_output_and_survives_a_refusal() {
    let folder = Folder::with(QUEENS);
    for command in ["opt -O2 in.ll", "compile in.ll -o -"] {
        assert_eq!(
            folder.gepard(&format!("{command} --report out.html")).stdout,
            folder.gepard(command).stdout
        );
        assert!(folder.read("out.html").starts_with(b"<!doctype html>"));
    }
    assert!(folder.expect(2, "opt --report in.ll other.ll").contains("would replace"));
    assert!(folder.expect(2, "opt --function main in.ll").contains("--report"));
    let folder = Folder::with(format!("target triple = \"aarch64-unknown-linux-gnu\"\n{TWICE}"));
    folder.expect(1, "compile in.ll -o out.o --report out.html");
    assert!(
        String::from_utf8(folder.read("out.html")).unwrap().contains("aarch64-unknown-linux-gnu")
    );
}

#[test]
fn several_inputs_are_one_module() {
    let folder = Folder::with(TWICE);
    folder.add(
        "main.ll",
        "declare i32 @twice(i32) define i32 @main() { %r = call i32 @twice(i32 21) ret i32 %r }",
    );
    assert!(folder.shell("gepard opt -O2 main.ll in.ll").contains("ret i32 42"));
    assert_eq!(
        folder.shell("gepard compile -O0 main.ll in.ll -o out.o; cc out.o; ./a.out || echo $?"),
        "42\n"
    );
    assert!(
        folder.expect(1, "opt in.ll in.ll").contains("`@twice` is defined in more than one module")
    );
    folder.add("bad.ll", "\nnonsense");
    assert!(folder.expect(1, "opt in.ll bad.ll").contains("bad.ll:2:"));
}

#[test]
fn a_jobserver_gets_its_tokens_back_and_changes_no_byte() {
    let folder = Folder::with(QUEENS);
    let expected = folder.gepard("compile -j1 in.ll -o -").stdout;
    for tokens in [0, 2, 7] {
        let server = jobserver::Client::new(tokens).unwrap();
        let mut command = folder.command(env!("CARGO_BIN_EXE_gepard"), "compile -j4 in.ll -o -");
        server.configure_make(&mut command);
        assert_eq!(command.output().unwrap().stdout, expected);
        assert_eq!(server.available().unwrap(), tokens);
    }
}

#[test]
fn threads_are_limited_by_the_jobserver() {
    // The log of passes is more than a pipe holds, so Gepard is still at work when its first byte
    // has been read.
    let folder = Folder::with(
        (0..2000).map(|number| TWICE.replace("twice", &format!("f{number}"))).collect::<String>(),
    );
    for (free, taken) in [(0, 0), (2, 2), (7, 3)] {
        let server = jobserver::Client::new(free).unwrap();
        let mut command = folder
            .command(env!("CARGO_BIN_EXE_gepard"), "opt -j4 -passes=dce --print-after=dce in.ll");
        server.configure_make(&mut command);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        child.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        assert_eq!(server.available().unwrap(), free - taken);
        assert!(child.wait_with_output().unwrap().status.success());
    }
}
