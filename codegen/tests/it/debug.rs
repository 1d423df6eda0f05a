//! Debug information, as gdb sees it.

use gepard_codegen::Options;
use object::{Object, ObjectSection};

use crate::native::{Folder, compile, configurations, has_tool};

const DEBUGGEE: &str = include_str!("programs/debuggee.cpp");

/// Runs gdb's commands on a program, and checks that its output has these pieces in this order.
fn check_session(
    name: &str,
    source: &str,
    options: &Options,
    commands: &[&str],
    expected: &[&str],
) {
    if !has_tool("clang-22") || !has_tool("gdb") {
        return;
    }
    let folder = Folder::new();
    let ir = folder.clang(name, source, if options.optimize { "-g -O2" } else { "-g" });
    folder.object("module", &ir, options).write("commands", commands.join("\n"));
    let session = folder.run("clang++-22 module.o && gdb -nx -batch -x commands ./a.out 2>&1");
    let mut rest = session.as_str();
    for piece in expected {
        let Some((_, after)) = rest.split_once(piece) else {
            panic!("{options:?}: no `{piece}` in\n{session}");
        };
        rest = after;
    }
}

#[test]
fn backtraces_pass_through_inlined_calls() {
    let frames = [
        "leaf",
        "debuggee.cpp:14",
        "inner",
        ":18",
        "outer",
        ":23",
        "measure",
        ":32",
        "main",
        ":40",
    ];
    for options in configurations() {
        check_session(
            "debuggee.cpp",
            DEBUGGEE,
            &options,
            &["break debuggee.cpp:14", "run", "backtrace"],
            &[&["sink = value;", "#0"], &frames[..]].concat(),
        );
    }
}

#[test]
fn a_trap_stops_on_its_own_line() {
    let source = "__attribute__((noinline)) void check(int n) {
          if (n == 1)
            __builtin_trap();
        }
        int main(int count, char **words) { check(count); return 0; }";
    for options in configurations() {
        check_session(
            "trap.c",
            source,
            &options,
            &["run", "backtrace"],
            &["#0", "check", "trap.c:3", "main", "trap.c:5"],
        );
    }
}

#[test]
fn variables_can_be_printed_without_optimization() {
    // Each command, and a piece of what it prints.
    let session = [
        ("break measure", "line 29"),
        ("run", "measure (box=..., scale=2.5)"),
        (
            "print box",
            "Color::green}, static made = 12, \
            corners = {{x = 1, y = 2}, {x = 4, y = 6}}, flags = 5, more = 9}",
        ),
        ("next", "for (int step"),
        ("print width", "= 3"),
        ("next 2", "outer(width);"),
        ("info locals", "width = 100\nstep = 0"),
        ("print calls", "= 40"),
        ("print greeting", "\"hello\""),
        ("print per_thread", "= 77"),
        ("break leaf", "line 14"),
        ("continue", "leaf (value=201)"),
        ("up", "inner (value=200)"),
        ("ptype shapes::Shape", "virtual int area(void) const;"),
    ];
    for options in configurations().iter().filter(|options| !options.optimize) {
        check_session(
            "debuggee.cpp",
            DEBUGGEE,
            options,
            &session.map(|(command, _)| command),
            &session.map(|(_, printed)| printed),
        );
    }
}

#[test]
fn variables_behind_pointers_can_be_printed() {
    let source = "struct Big { long a, b, c; };
        struct Big make(struct Big given, int count) {
          struct Big made = {given.c, 5, 6};
          int squares[count];
          for (int i = 0; i < count; i++) squares[i] = i * i;
          return made;
        }
        int main(void) { return make((struct Big){1, 2, 4}, 3).a; }";
    let commands = ["break big.c:6", "run", "print given", "print made", "print squares"];
    let expected = ["{a = 1, b = 2, c = 4}", "{a = 4, b = 5, c = 6}", "{0, 1, 4}"];
    check_session("big.c", source, &Options::default(), &commands, &expected);
}

#[test]
fn debug_information_does_not_change_the_code() {
    if !has_tool("clang-22") || !has_tool("opt-22") {
        return;
    }
    let code = |ir: &str, options: &Options| {
        let bytes = compile(ir, options).unwrap();
        let file = object::File::parse(&*bytes).unwrap();
        let sections =
            file.sections().filter(|section| section.name().unwrap().starts_with(".text"));
        sections.flat_map(|section| section.data().unwrap().to_vec()).collect::<Vec<_>>()
    };
    let folder = Folder::new();
    for source in [DEBUGGEE, include_str!("programs/exceptions.cpp")] {
        for (level, optimize) in [("-O0", false), ("-O2", true)] {
            let ir = folder.clang("program.cpp", source, &format!("-g -std=c++14 {level}"));
            let stripped = folder.write("program.ll", &ir).run("opt-22 -S -strip-debug program.ll");
            let options = Options { optimize, ..Options::default() };
            assert!(code(&ir, &options) == code(&stripped, &options), "{level}");
        }
    }
}
