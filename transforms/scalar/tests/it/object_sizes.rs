//! The answers to `llvm.objectsize`.

use gepard_scalar::simplify::{Stage, run};
use insta::assert_snapshot;

use crate::{first_return, verify_only};

const UPPER: &str = "i1 false, i1 true, i1 false";
const LOWER: &str = "i1 true, i1 true, i1 false";
const AT_RUN_TIME: &str = "i1 false, i1 true, i1 true";

/// What `@f` returns when it asks about the `%p` that `code` defines.
fn answer(stage: Stage, code: &str, question: &str) -> String {
    first_return(&answered(stage, code, question)).replace("ret i64 ", "")
}

/// The whole function in which it has done so.
fn answered(stage: Stage, code: &str, question: &str) -> String {
    let ir = format!(
        r#"@shared = linkonce_odr global [24 x i8] zeroinitializer
           @replaceable = weak global [24 x i8] zeroinitializer
           @text = constant [4 x i8] c"abc\00"
           declare ptr @malloc(i64)
           declare ptr @strdup(ptr)
           declare ptr @stpcpy(ptr, ptr)
           declare ptr @pool(ptr, i32, i32) allocsize(1, 2)
           define i64 @f(ptr %unknown, ptr sret([12 x i8]) %result, i64 %n, i1 %c) {{
             {code}
             %size = call i64 @llvm.objectsize.i64.p0(ptr %p, {question})
             ret i64 %size
           }}"#
    );
    verify_only(|func, cx, analyses, scratch| run(func, cx, analyses, stage, scratch), &ir)
}

#[test]
fn sizes_are_bounded_through_allocations_offsets_and_choices() {
    let choice = "%a = alloca [8 x i8]\n%b = alloca [40 x i8]\n%p = select i1 %c, ptr %a, ptr %b";
    for (code, lower, upper) in [
        ("%p = call ptr @malloc(i64 16)", "16", "16"),
        ("%p = call ptr @malloc(i64 16) nobuiltin", "0", "-1"),
        ("%p = call ptr @malloc(i64 %n)", "0", "-1"),
        ("%p = call ptr @pool(ptr null, i32 3, i32 5)", "15", "15"),
        ("%p = call ptr @strdup(ptr @text)", "4", "4"),
        ("%p = getelementptr i8, ptr @shared, i64 4", "20", "20"),
        ("%p = getelementptr i8, ptr @shared, i64 -1", "0", "0"),
        ("%p = getelementptr i8, ptr @shared, i64 30", "0", "0"),
        ("%p = getelementptr i8, ptr @shared, i64 %n", "0", "24"),
        (
            "%i = select i1 %c, i64 1, i64 3\n%p = getelementptr i32, ptr @shared, i64 %i",
            "12",
            "20",
        ),
        ("%p = getelementptr i8, ptr @replaceable, i64 4", "0", "-1"),
        ("%p = select i1 %c, ptr @shared, ptr %unknown", "0", "-1"),
        ("%p = getelementptr i8, ptr %result, i64 2", "10", "10"),
        ("%p = call ptr @stpcpy(ptr @shared, ptr @text)", "21", "21"),
        (choice, "8", "40"),
    ] {
        assert_eq!(
            [LOWER, UPPER].map(|question| answer(Stage::Final, code, question)),
            [lower, upper],
            "{code}"
        );
    }
}

#[test]
fn a_size_that_is_known_at_run_time_is_given_at_once() {
    assert_eq!(answer(Stage::Early, "%p = call ptr @malloc(i64 %n)", AT_RUN_TIME), "%n");
}

#[test]
fn a_bound_waits_for_what_inlining_may_show() {
    let code = "%p = getelementptr i8, ptr @shared, i64 %n";
    assert_snapshot!(answered(Stage::Early, code, UPPER), @r"
    define i64 @f(ptr %unknown, ptr sret([12 x i8]) %result, i64 %n, i1 %c) {
      %p = getelementptr i8, ptr @shared, i64 %n
      %size = call i64 @llvm.objectsize.i64.p0(ptr %p, i1 false, i1 true, i1 false)
      ret i64 %size
    }
    ");
}

#[test]
fn a_size_follows_its_pointer_through_several_stores() {
    let code = "br i1 %c, label %small, label %large
        small: %a = call ptr @malloc(i64 8)  store ptr %a, ptr %unknown  br label %join
        large: %b = call ptr @malloc(i64 %n)  store ptr %b, ptr %unknown  br label %join
        join: %p = load ptr, ptr %unknown";
    assert_snapshot!(answered(Stage::Final, code, AT_RUN_TIME), @r"
    define i64 @f(ptr %unknown, ptr sret([12 x i8]) %result, i64 %n, i1 %c) {
      br i1 %c, label %small, label %large

    small:
      %a = call ptr @malloc(i64 8)
      store ptr %a, ptr %unknown, align 8
      br label %join

    large:
      %b = call ptr @malloc(i64 %n)
      store ptr %b, ptr %unknown, align 8
      br label %join

    join:
      %1 = phi i64 [ 8, %small ], [ %n, %large ]
      %2 = freeze i64 %1
      %3 = freeze i64 0
      %4 = icmp ult i64 %2, %3
      %5 = sub i64 %2, %3
      %6 = select i1 %4, i64 0, i64 %5
      ret i64 %6
    }
    ");
}

#[test]
fn a_size_gets_no_operand_for_an_edge_that_has_been_folded() {
    let code = "switch i64 %n, label %large [i64 0, label %small  i64 1, label %leaves]
        small: %a = call ptr @malloc(i64 8)  store ptr %a, ptr %unknown
            switch i8 0, label %join [i8 0, label %join  i8 1, label %out]
        leaves: %b = call ptr @malloc(i64 16)  store ptr %b, ptr %unknown
            br i1 false, label %join, label %out
        out: ret i64 0
        large: %d = call ptr @malloc(i64 %n)  store ptr %d, ptr %unknown  br label %join
        join: %p = load ptr, ptr %unknown";
    let text = answered(Stage::Final, code, AT_RUN_TIME);
    let phis: Vec<_> = text.lines().filter_map(|line| line.split_once(" = phi ")).collect();
    assert_eq!(phis, [("  %1", "i64 [ %n, %large ], [ 8, %small ]")], "{text}");
}
