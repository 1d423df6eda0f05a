//! Warnings and errors that only the code generator can give.

use std::num::NonZeroUsize;

use gepard::{Level, Options, Warning};
use gepard_testkit::has_tool;

use crate::folder::Folder;

#[test]
fn warnings_come_in_the_order_of_the_module() {
    let mut ir = String::from(
        "module asm \".byte 256\"\ndeclare void @old() \"dontcall-warn\"=\"use new\"\n",
    );
    ir += "@kept = global i32 0, section \".noinit\"\n";
    let mut expected = Vec::new();
    for number in 0..40 {
        ir += &format!(
            "define void @f{number}() {{\ncall void @old()\ncall void @old()\nret void\n}}\n"
        );
        let (caller, callee, message) = (format!("f{number}"), "old".into(), "use new".into());
        expected.push(Warning::DiscouragedCall { caller, callee, message });
    }
    let options = Options { threads: NonZeroUsize::new(4).unwrap(), ..Options::new(Level::O0) };
    let (_, report) = gepard::compile(&*ir, &options).unwrap();
    let (last, calls) = report.warnings().split_last().unwrap();
    assert_eq!(calls, expected);
    let Warning::Assembler(message) = last else { panic!("{last}") };
    assert!(message.contains("truncated") && message.contains(".byte 256"), "{message}");

    let printed = Folder::with(ir).expect(0, "compile in.ll -o out.o");
    assert!(
        printed.starts_with("warning: in.ll: in function `f0`: call to `old`")
            && printed.contains(".byte 256"),
        "{printed}"
    );
}

const FORTIFIED: &str = r#"
    void overflow(void) __attribute__((error("too long")));
    int main(int count, char **args) {
      if (__builtin_constant_p(count) && count > 4) overflow();
      int is_short = __builtin_object_size(args[0], 0) != -1ul
      && __builtin_object_size(args[0], 0) < count;
      if (__builtin_expect(__builtin_object_size(args[0], 0) < 4 && count, 0)) overflow();
      switch (__builtin_object_size(args[0], 2)) { case 1: overflow(); }
      if (SURVIVES) overflow();
      return is_short;
    }"#;

#[test]
fn only_a_surviving_call_of_a_forbidden_function_is_an_error() {
    if !has_tool("clang-22") {
        return;
    }
    let folder = Folder::new();
    folder.add("a.c", FORTIFIED);
    for level in ["-O0", "-O1", "-O2"] {
        folder.shell(&format!("gepard cc {level} -DSURVIVES=0 a.c && ./a.out"));
        let message = folder.expect(1, &format!("cc {level} -w -DSURVIVES=count -c a.c"));
        assert!(
            message.contains(
                "`main`: call to `overflow` declared with the `error` attribute: too long"
            ),
            "{message}"
        );
    }
}

#[test]
fn clangs_flags_control_the_warnings() {
    if !has_tool("clang-22") {
        return;
    }
    let folder = Folder::new();
    folder.add(
        "call.c",
        r#"void old(void) __attribute__((warning("use new"))); void f(void) { old(); }"#,
    );
    folder.add("frame.c", "void use(char *); void f(void) { char buffer[2000]; use(buffer); }");
    folder.add("byte.c", r#"void f(void) { __asm__(".byte 256"); }"#);
    let cases = [
        ("call.c", "warning: call.c: "),
        ("call.c -w -Werror", ""),
        ("call.c -Werror -Wno-attribute-warning", ""),
        ("call.c -Werror", "error: call.c: "),
        ("call.c -Werror=attribute-warning", "error: call.c: "),
        ("call.c -Wno-error=attribute-warning -Werror", "warning: call.c: "),
        (
            "frame.c -Wframe-larger-than=1024",
            "warning: frame.c: in function `f`: the stack frame size (20",
        ),
        ("frame.c -Wframe-larger-than=4096", ""),
        ("byte.c -Werror", "warning: byte.c: in assembly: "),
        ("byte.c -Wa,--fatal-warnings", "error: byte.c: in assembly: "),
    ];
    for (args, start) in cases {
        let printed = folder.expect(start.starts_with("error").into(), &format!("cc -c {args}"));
        assert!(
            printed.starts_with(start) && printed.is_empty() == start.is_empty(),
            "{args}: {printed}"
        );
    }
}
