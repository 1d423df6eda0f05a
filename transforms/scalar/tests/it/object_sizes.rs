//! The answers to `llvm.objectsize`.

use gepard_scalar::simplify::{Stage, run};

const UPPER: &str = "i1 false, i1 true, i1 false";
const LOWER: &str = "i1 true, i1 true, i1 false";
const AT_RUN_TIME: &str = "i1 false, i1 true, i1 true";

/// What `@f` returns when it asks about the `%p` that `code` defines.
fn answer(stage: Stage, code: &str, question: &str) -> String {
    answered(stage, code, question)
        .split("ret i64 ")
        .nth(1)
        .unwrap()
        .lines()
        .next()
        .unwrap()
        .to_owned()
}

/// The whole module in which it has done so.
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
    let mut module = gepard_ir::parse(ir).unwrap();
    let (mut functions, cx) = module.functions_mut();
    run(functions[0], cx, &mut Default::default(), stage, &mut Default::default());
    gepard_ir::verify(&module).unwrap();
    module.to_string()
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
    assert_eq!(answer(Stage::Early, "%p = getelementptr i8, ptr @shared, i64 %n", UPPER), "%size");
}

#[test]
fn a_size_follows_its_pointer_through_several_stores() {
    let code = "br i1 %c, label %small, label %large
        small: %a = call ptr @malloc(i64 8)  store ptr %a, ptr %unknown  br label %join
        large: %b = call ptr @malloc(i64 %n)  store ptr %b, ptr %unknown  br label %join
        join: %p = load ptr, ptr %unknown";
    let text = answered(Stage::Final, code, AT_RUN_TIME);
    assert!(
        text.contains("[ 8, %small ]")
            && text.contains("[ %n, %large ]")
            && !text.contains("ret i64 -1"),
        "{text}"
    );
}
