//! Which calls may reuse or outlive their caller's frame.

use gepard_scalar::{mark_tail_calls, tail_recursion};
use insta::assert_snapshot;

use crate::{UNCHANGED, check, verify_only};

const DECLARATIONS: &str = "
    declare void @next(ptr)
    declare void @keep(ptr)
    declare void @fill(ptr captures(none))
    declare void @copy(ptr byval(i64))
    declare i32 @setjmp(ptr)";

/// Whether a call is marked in a function that has the local `%x` and then this body.
fn is_marked(body: &str) -> bool {
    let ir = format!(
        "{DECLARATIONS}
         define void @f(ptr %p, i1 %flag, ptr byval(i64) %own) {{
         entry:
           %x = alloca [4 x i64]
           {}
           ret void
         }}",
        body.replace("; ", "\n")
            .replace("START", "call void @llvm.lifetime.start.p0(ptr %x)")
            .replace("END", "call void @llvm.lifetime.end.p0(ptr %x)")
            .replace("NEXT", "call void @next(ptr %p)")
    );
    verify_only(|func, cx, analyses, _| mark_tail_calls::run(func, cx, analyses), &ir)
        .contains("tail call")
}

#[test]
fn a_call_that_cannot_reach_a_local_is_marked() {
    for body in [
        "call void @fill(ptr %x); NEXT",
        "START; call void @fill(ptr %x); NEXT; END",
        "START; call void @keep(ptr %x); END; NEXT",
        "call void @copy(ptr byval(i64) %x)",
        "call void @copy(ptr byval(i64) %own)",
        "call void @llvm.memset.p0.i64(ptr %p, i8 0, i64 999, i1 false)",
        // It escapes on another path.
        "br i1 %flag, label %a, label %b; a:; NEXT; br label %exit
         b:; store ptr %x, ptr %p; br label %exit; exit:",
        // It is dead on the path where it escapes.
        "br i1 %flag, label %a, label %b; a:; START; store ptr %x, ptr %p; END; br label %b
         b:; NEXT",
        // A loop only walks over it.
        "br label %loop; loop:; %at = phi ptr [%x, %entry], [%on, %loop]; store i8 0, ptr %at
         %on = getelementptr i8, ptr %at, i64 1; br i1 %flag, label %loop, label %exit
         exit:; NEXT",
    ] {
        assert!(is_marked(body), "{body}");
    }
}

#[test]
fn a_call_that_may_reach_a_local_is_not() {
    for body in [
        "call void @fill(ptr %x)",
        "call void @fill(ptr %own)",
        "call void @keep(ptr %x); NEXT",
        "call void @keep(ptr %own); NEXT",
        "START; store ptr %x, ptr %p; NEXT; END",
        "START; store ptr %x, ptr %p; END; START; NEXT",
        "START; store ptr %x, ptr %p; END; br label %a; a:; START; NEXT",
        "%bits = ptrtoint ptr %x to i64; NEXT",
        "%either = select i1 %flag, ptr %x, ptr %p; call void @next(ptr %either)",
        "%frame = call ptr @llvm.frameaddress.p0(i32 0); call void @next(ptr %frame)",
        "call i32 @setjmp(ptr %p); NEXT",
        // It only arrives by the back edge.
        "br label %loop; loop:; %at = phi ptr [%p, %entry], [%inside, %loop]
         %inside = getelementptr i8, ptr %x, i64 1; br i1 %flag, label %loop, label %exit
         exit:; call void @next(ptr %at)",
    ] {
        assert!(!is_marked(body), "{body}");
    }
}

#[test]
fn recursion_becomes_a_loop_unless_it_is_passed_a_local() {
    let passing = |pointer: &str| {
        check(
            |func, cx, analyses, _| tail_recursion::run(func, cx, analyses),
            &format!(
                "define i4 @f(i4 %n, ptr %p) {{
                   %x = alloca i4
                   store i4 %n, ptr %x
                   %is_zero = icmp eq i4 %n, 0
                   br i1 %is_zero, label %exit, label %go
                 go:
                   %less = add i4 %n, -1
                   %rest = call i4 @f(i4 %less, ptr {pointer})
                   %sum = add i4 %n, %rest
                   br label %exit
                 exit:
                   %r = phi i4 [ 0, %0 ], [ %sum, %go ]
                   call void @llvm.lifetime.end.p0(ptr %x)
                   ret i4 %r
                 }}"
            ),
        )
    };
    assert_snapshot!(passing("%p"), @"
    define i4 @f(i4 %n, ptr %p) {
      %x = alloca i4, align 1
      br label %1

    1:
      %2 = phi i4 [ %n, %0 ], [ %less, %go ]
      %3 = phi ptr [ %p, %0 ], [ %3, %go ]
      %4 = phi i4 [ 0, %0 ], [ %5, %go ]
      store i4 %2, ptr %x, align 1
      %is_zero = icmp eq i4 %2, 0
      br i1 %is_zero, label %exit, label %go

    go:
      %less = add i4 %2, -1
      %sum = add i4 %2, poison
      %5 = add i4 %4, %2
      br label %1

    exit:
      %r = phi i4 [ 0, %1 ]
      call void @llvm.lifetime.end.p0(ptr %x)
      %6 = add i4 %4, %r
      ret i4 %6
    }
    ");
    assert_eq!(passing("%x"), UNCHANGED);
}
