//! What the passes of `-O2` achieve together.

use gepard::{Level, Options};

/// The text of `@f` after `-O2`.
fn optimized(ir: &str) -> String {
    let (module, _) = gepard::optimize(ir, &Options::new(Level::O2)).unwrap();
    let func = module.functions().find(|func| module.cx.display_name(func.symbol()) == "f");
    func.unwrap().to_text(&module.cx)
}

#[test]
fn a_call_through_a_closure_on_the_stack_is_inlined() {
    let text = optimized(
        "@vtable = private constant { i64, ptr } { i64 0, ptr @is_seven }
         define internal i1 @equal(i64 %a, i64 %b) {
           %equal = icmp eq i64 %a, %b
           ret i1 %equal
         }
         define internal i1 @is_seven(i64 %x) {
           %equal = call i1 @equal(i64 %x, i64 7)
           ret i1 %equal
         }
         define internal i1 @apply(ptr %closure, i64 %x) {
           %vtable = load ptr, ptr %closure
           %slot = getelementptr i8, ptr %vtable, i64 8
           %method = load ptr, ptr %slot
           %result = call i1 %method(i64 %x)
           ret i1 %result
         }
         define i1 @f(i64 %x) {
           %closure = alloca ptr
           store ptr @vtable, ptr %closure
           %result = call i1 @apply(ptr %closure, i64 %x)
           ret i1 %result
         }",
    );
    assert!(!text.contains("call") && text.contains("icmp eq i64 %x, 7"), "{text}");
}

#[test]
fn constants_come_from_variables_results_and_loops() {
    let text = optimized(
        "@limit = internal global i32 8
         declare i1 @more()
         define internal i32 @succeeds() noinline {
           %ignored = call i1 @more()
           ret i32 0
         }
         define i1 @f() {
         entry:
           br label %loop
         loop:
           %x = phi i32 [ 1, %entry ], [ %x.next, %loop ]
           %is.one = icmp eq i32 %x, 1
           %x.next = select i1 %is.one, i32 %x, i32 2
           %more = call i1 @more()
           br i1 %more, label %loop, label %exit
         exit:
           %status = call i32 @succeeds()
           %limit = load i32, ptr @limit
           %sum = add i32 %x.next, %status
           %is.below = icmp ult i32 %sum, %limit
           ret i1 %is.below
         }",
    );
    assert!(text.contains("ret i1 true"), "{text}");
}

#[test]
fn a_loop_is_cleaned_before_the_vectorizer_looks() {
    let text = optimized(
        "define i32 @f(ptr %p, i32 %n) {
         entry:
           br label %test
         test:
           %i = phi i32 [ 0, %entry ], [ %next, %body ]
           %best = phi i32 [ 0, %entry ], [ %larger, %body ]
           %more = icmp slt i32 %i, %n
           br i1 %more, label %body, label %exit
         body:
           %step = call { i32, i1 } @llvm.sadd.with.overflow.i32(i32 %i, i32 1)
           %next = extractvalue { i32, i1 } %step, 0
           %at = getelementptr i32, ptr %p, i32 %i
           %x = load i32, ptr %at
           %is.larger = icmp sgt i32 %x, %best
           %larger = select i1 %is.larger, i32 %x, i32 %best
           br label %test
         exit:
           ret i32 %best
         }",
    );
    assert!(text.contains("llvm.smax.v4i32"), "{text}");
}

#[test]
fn a_square_calls_the_library_only_to_report_its_range() {
    let text = optimized(
        "declare double @pow(double, double)
         define double @f(double %x) {
           %square = call double @pow(double %x, double 2.0)
           ret double %square
         }",
    );
    let fast_path = text.split("\n\n").next().unwrap();
    assert!(fast_path.contains("fmul") && !fast_path.contains("call"), "{text}");
    assert!(text.contains("call double @pow"), "{text}");
}
