//! What is inferred about a function.

use gepard_analysis::Analyses;
use insta::assert_snapshot;

/// The first line of each definition in `ir`, with the attributes that are inferred.
fn inferred(ir: &str) -> String {
    let mut module = gepard_ir::parse(ir).unwrap();
    gepard_inline::bottom_up(&mut module, |level, callees| {
        for visit in level {
            gepard_inline::infer_attributes(
                &visit.func,
                callees.cx(),
                &mut visit.progress,
                &mut Analyses::default(),
            );
        }
    });
    gepard_ir::verify(&module).unwrap();
    let text = module.to_string();
    let is_header = |line: &&str| line.starts_with("define") || line.starts_with("attributes");
    text.lines().filter(is_header).collect::<Vec<_>>().join("\n")
}

#[test]
fn effects_pass_from_callee_to_caller() {
    let headers = inferred(
        "
        define i32 @get(ptr %p) {
          %field = getelementptr i8, ptr %p, i64 4
          %x = load i32, ptr %field
          ret i32 %x
        }
        define i32 @f(ptr %p) {
          %local = alloca i32
          store i32 0, ptr %local
          %x = call i32 @get(ptr %p)
          ret i32 %x
        }",
    );
    assert_snapshot!(headers, @r"
    define i32 @get(ptr captures(none) readonly %p) #0 {
    define i32 @f(ptr captures(none) readonly %p) #0 {
    attributes #0 = { nounwind willreturn memory(argmem: read) }
    ");
}

#[test]
fn a_pointer_that_goes_round_a_loop_may_be_written_through() {
    let headers = inferred(
        "
        define void @f(ptr %first, ptr %later) {
        entry:
          br label %loop
        loop:
          %p = phi ptr [ %first, %entry ], [ %next, %loop ]
          store i8 0, ptr %p
          %next = getelementptr i8, ptr %later, i64 1
          br label %loop
        }",
    );
    let (without_memory_effects, _) = headers.split_once(" memory(").unwrap();
    assert_snapshot!(without_memory_effects, @r"
    define void @f(ptr %first, ptr %later) #0 {
    attributes #0 = { nounwind noreturn
    ");
}

#[test]
fn nothing_is_claimed_of_a_body_that_the_linker_may_replace() {
    let headers = inferred("define linkonce_odr void @f() { ret void }");
    assert_snapshot!(headers, @"define linkonce_odr void @f() {");
}

#[test]
fn mustprogress_ends_only_the_functions_own_loops() {
    let headers = inferred(
        "declare void @hang() memory(none)
         define void @calls() mustprogress {
           call void @hang()
           ret void
         }
         define void @loops(i1 %again) mustprogress {
           br label %loop
         loop:
           br i1 %again, label %loop, label %done
         done:
           ret void
         }",
    );
    assert_snapshot!(headers, @r"
    define void @calls() #1 {
    define void @loops(i1 %again) #2 {
    attributes #0 = { memory(none) }
    attributes #1 = { mustprogress memory(none) }
    attributes #2 = { mustprogress nounwind willreturn memory(none) }
    ");
}

#[test]
fn only_the_standard_library_functions_are_described() {
    let is_described = |ir: &str| {
        let mut module = gepard_ir::parse(ir).unwrap();
        gepard_inline::library_attributes::run(&mut module.cx);
        gepard_ir::verify(&module).unwrap();
        module.to_string().contains("memory(")
    };
    assert!(
        is_described("declare i64 @strlen(ptr)")
            && is_described("declare float @powf(float, float)")
    );
    assert!(!is_described("declare i32 @strlen(ptr)"));
    assert!(!is_described(r#"declare i64 @strlen(ptr) "no-builtin-strlen""#));
    assert!(!is_described("define i64 @strlen(ptr %p) { ret i64 0 }"));
}

#[test]
fn a_recursive_call_adds_only_the_accesses_through_its_arguments() {
    assert_snapshot!(inferred(
        "define i32 @length(ptr %node) {
           %is.end = icmp eq ptr %node, null
           br i1 %is.end, label %end, label %more
         end:
           ret i32 0
         more:
           %next = load ptr, ptr %node
           %rest = call i32 @length(ptr %next)
           %length = add i32 %rest, 1
           ret i32 %length
         }"
    ), @r"
    define i32 @length(ptr %node) #0 {
    attributes #0 = { nounwind memory(read, inaccessiblemem: none, target_mem0: none, target_mem1: none) }
    ");
}

#[test]
fn the_range_of_a_flag_is_written_in_digits() {
    let text = inferred("define i1 @never() { ret i1 false }");
    assert!(text.starts_with("define range(i1 0, -1) i1 @never()"), "{text}");
}

#[test]
fn constant_results_give_a_range() {
    assert_snapshot!(inferred(
        "define i8 @sign(i1 %is.negative) {
           br i1 %is.negative, label %negative, label %positive
         negative:
           ret i8 -1
         positive:
           ret i8 1
         }"
    ), @r"
    define range(i8 -1, 2) i8 @sign(i1 %is.negative) #0 {
    attributes #0 = { nounwind willreturn memory(none) }
    ");
}
