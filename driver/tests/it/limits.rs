//! Input at and beyond the documented limits, and output that cannot be written, under caps on time
//! and memory.

use gepard_testkit::has_tool;

use crate::folder::Folder;

/// Ten seconds of CPU, 1 GiB of address space and a stack of 2 MiB.
const CAPS: &str = "ulimit -t 10; ulimit -v 1048576; ulimit -s 2048";

fn nest(open: &str, core: &str, close: &str, depth: usize) -> String {
    open.repeat(depth) + core + &close.repeat(depth)
}

/// Named structs, of which each has `width` members of the one before.
fn tower(width: usize, height: usize) -> String {
    let level = |index: usize| {
        format!("%t{} = type {{ {} }}\n", index + 1, vec![format!("%t{index}"); width].join(", "))
    };
    format!("%t0 = type {{ i8 }}\n{}", (0..height).map(level).collect::<String>())
}

fn function(body: &str) -> String {
    format!("define void @f(ptr %p) {{ {body} ret void }}")
}

/// The message of a run that must exit with 1 and write nothing.
fn refusal(folder: &Folder, input: &str) -> String {
    folder.shell(&format!(
        "{CAPS}; gepard compile -j1 {input} -o out.o 2>&1 || test $? = 1; test ! -e out.o"
    ))
}

#[test]
fn text_past_a_limit_is_refused_by_name() {
    let cases = [
        (
            format!("@a = external global {}", nest("[1 x ", "i8", "]", 50_000)),
            "more than 100 deep",
        ),
        (
            format!(
                "@a = global {}",
                nest("ptr getelementptr (i8, ", "ptr @a", ", i64 1)", 50_000)
            ),
            "more than 100 deep",
        ),
        (format!("!n = !{{!0}} !0 = {}", nest("!{", "", "}", 50_000)), "more than 100 deep"),
        ("@a = global i8388609 0".into(), "1 to 8388608 bits"),
        (format!("@a = global i8388608 {}", "9".repeat(100_001)), "100000 digits"),
    ];
    for (text, cause) in cases {
        assert!(refusal(&Folder::with(text), "in.ll").contains(cause), "{cause}");
    }
}

#[test]
fn what_llvm_accepts_past_a_limit_is_refused_as_text_and_as_bitcode() {
    let cases = [
        (tower(1, 600) + "@a = external global %t600", "more than 500 deep"),
        (
            format!("@a = global {}", nest("ptr getelementptr (i8, ", "ptr @a", ", i64 1)", 300)),
            "more than 100 deep",
        ),
        ("@a = external global <65536 x i8>".into(), "65535 lanes"),
        ("@a = global [4611686018427387904 x i8] zeroinitializer".into(), "too large"),
        (
            "@a = global { i8, [9999999999 x i8] } { i8 1, [9999999999 x i8] undef }".into(),
            "more than 2 GiB",
        ),
        (
            function("%a = alloca [9999999999 x i8] store volatile i8 1, ptr %a"),
            "larger than 2 GiB",
        ),
        (
            function("store volatile [9999999999 x i8] zeroinitializer, ptr %p"),
            "over 4096 registers",
        ),
        (
            function("%a = load i99999, ptr %p %b = mul i99999 %a, %a store i99999 %b, ptr %p"),
            "over 16384 bits",
        ),
    ];
    for (text, cause) in cases {
        let folder = Folder::with(text);
        assert!(refusal(&folder, "in.ll").contains(cause), "{cause}");
        if has_tool("llvm-as-22") {
            folder.shell("llvm-as-22 in.ll");
            assert!(refusal(&folder, "in.bc").contains(cause), "{cause} in bitcode");
        }
    }
}

#[test]
fn what_is_huge_but_within_the_limits_costs_little() {
    let cases = [
        tower(2, 40) + "@a = global %t40 zeroinitializer",
        tower(1, 499) + "@a = global %t499 zeroinitializer",
        "@a = constant [999999999999 x i8] zeroinitializer".into(),
        "@a = global [1500000000 x i8] zeroinitializer, section \"own\"".into(),
        "@a = global i8 1 @b = global i8 1, align 1073741824".into(),
        "!n = !{!4000000000} !4000000000 = !{} @4000000000 = global i8 0".into(),
        function(
            "%a = load [999999999999 x {}], ptr %p store volatile [999999999999 x {}] %a, ptr %p",
        ),
    ];
    for text in cases {
        Folder::with(text).shell(&format!(
            "{CAPS}; for out in out.o out.s; do gepard compile -j1 in.ll -o $out; done"
        ));
    }
}

#[test]
fn zeros_between_other_data_become_a_hole_in_the_file() {
    let data = |zeros: u32| {
        let (gap, members) = (
            format!("[{zeros} x i8]"),
            "i32 trunc (i64 sub (i64 ptrtoint (ptr @b to i64), \
             i64 ptrtoint (ptr @a to i64)) to i32)",
        );
        format!(
            "@a = internal global {{ i32, {gap}, i32, ptr }}
             {{ i32 1, {gap} zeroinitializer, {members}, ptr @b }}
                 @b = internal global i32 2
                 @start = global ptr @a"
        )
    };
    let kibibytes = Folder::with(data(1_500_000_000))
        .shell(&format!("{CAPS}; gepard compile -j1 in.ll -o out.o; du -k out.o | cut -f1"));
    assert!(kibibytes.trim().parse::<u32>().unwrap() < 1024, "{kibibytes}");

    let folder = Folder::with(data(200_000));
    folder.add(
        "main.c",
        "struct { int first; char gap[200000]; int distance; int *next; } extern *start;
        int main(void) {
          int sum = start->first + *start->next + start->gap[199999];
          return sum != 3 || start->distance != 200016;
        }",
    );
    folder.shell(
        "gepard compile in.ll -o out.o; gepard compile in.ll -o - --emit obj | cmp - out.o
         cc main.c out.o; ./a.out",
    );
}

#[test]
fn output_that_cannot_be_finished_is_an_error_and_leaves_no_file() {
    let folder = Folder::with(format!("@a = global [300000 x i8] c\"{}\"", "x".repeat(300_000)));
    for command in ["compile in.ll -o old.o", "compile in.ll -o new.s", "opt in.ll -o new.ll"] {
        let script = format!(
            "echo old > old.o; trap '' XFSZ; ulimit -f 8; gepard {command} 2>&1 || echo $?
             ls -A; cat old.o"
        );
        let printed = folder.shell(&script);
        assert!(
            printed.contains("cannot write") && printed.ends_with("\n1\nin.ll\nold.o\nold\n"),
            "{printed}"
        );
    }
    let printed = folder.shell("{ { gepard opt in.ll 2>&3 || echo $? >&3; } | true; } 3>&1");
    assert!(
        printed.contains("cannot write: Broken pipe") && printed.ends_with("\n1\n"),
        "{printed}"
    );
}
