//! The passes that change a loop's blocks.

use insta::assert_snapshot;

use crate::Pass::*;
use crate::{block, counted};

#[test]
fn a_loop_gets_a_preheader_one_latch_and_its_own_exit() {
    assert_snapshot!(Canonicalize.fires("
        define i8 @f(i1 %skip, i8 %n) {
        entry:
          br i1 %skip, label %exit, label %loop
        loop:
          %i = phi i8 [ 0, %entry ], [ %one, %loop ], [ %two, %second ]
          %one = add i8 %i, 1
          %low = icmp ult i8 %one, 5
          br i1 %low, label %loop, label %second
        second:
          %two = add i8 %i, 2
          %more = icmp ult i8 %two, 40
          br i1 %more, label %loop, label %exit
        exit:
          %r = phi i8 [ %n, %entry ], [ %two, %second ]
          ret i8 %r
        }"), @r"
    define i8 @f(i1 %skip, i8 %n) {
    entry:
      br i1 %skip, label %exit, label %0

    0:
      br label %loop

    loop:
      %i = phi i8 [ 0, %0 ], [ %3, %2 ]
      %one = add i8 %i, 1
      %low = icmp ult i8 %one, 5
      br i1 %low, label %2, label %second

    second:
      %two = add i8 %i, 2
      %more = icmp ult i8 %two, 40
      br i1 %more, label %2, label %1

    1:
      br label %exit

    2:
      %3 = phi i8 [ %one, %loop ], [ %two, %second ]
      br label %loop

    exit:
      %r = phi i8 [ %n, %entry ], [ %two, %1 ]
      ret i8 %r
    }
    ");
}

#[test]
fn rotation_repairs_a_use_that_two_exits_reach() {
    assert_snapshot!(Rotate.fires("
        define i8 @f(i8 %n, i8 %stop) {
        entry:
          br label %head
        head:
          %i = phi i8 [ 0, %entry ], [ %next, %step ]
          %more = icmp ult i8 %i, %n
          br i1 %more, label %body, label %exit
        body:
          %found = icmp eq i8 %i, %stop
          br i1 %found, label %exit, label %step
        step:
          %next = add i8 %i, 1
          br label %head
        exit:
          ret i8 %i
        }"), @r"
    define i8 @f(i8 %n, i8 %stop) {
    entry:
      %0 = icmp ne i8 %n, 0
      br i1 %0, label %1, label %exit

    1:
      br label %body

    body:
      %2 = phi i8 [ %next, %step ], [ 0, %1 ]
      %found = icmp eq i8 %2, %stop
      br i1 %found, label %exit, label %step

    step:
      %next = add i8 %2, 1
      %more = icmp ult i8 %next, %n
      br i1 %more, label %body, label %exit

    exit:
      %3 = phi i8 [ %next, %step ], [ %2, %body ], [ 0, %entry ]
      ret i8 %3
    }
    ");
}

#[test]
fn a_loop_that_tests_at_the_bottom_is_not_rotated() {
    Rotate.holds_back(&counted(""));
}

#[test]
fn each_outcome_of_an_invariant_branch_gets_a_loop() {
    let text = Unswitch.fires(&counted(
        "br i1 %c, label %put, label %latch\nput:\nstore i32 %s, ptr %p\nbr label %latch\nlatch:",
    ));
    assert!(block(&text, "entry").contains("freeze i1 %c"), "{text}");
    assert_eq!((text.matches("store").count(), text.matches("icmp ult").count()), (1, 2), "{text}");
}

fn spin(attributes: &str, step: i32, result: &str) -> String {
    format!(
        "define i8 @f(i8 %n) {attributes} {{
         entry:
           br label %loop
         loop:
           %i = phi i8 [ 0, %entry ], [ %next, %loop ]
           %next = add i8 %i, {step}
           %more = icmp ne i8 %next, %n
           br i1 %more, label %loop, label %exit
         exit:
           ret i8 {result}
         }}"
    )
}

#[test]
fn only_a_loop_that_ends_and_is_not_used_is_deleted() {
    assert!(!Delete.fires(&spin("", 1, "0")).contains("phi"));
    Delete.holds_back(&spin("", 1, "%i"));
    Delete.holds_back(&spin("", 6, "0"));
    Delete.fires(&spin("mustprogress", 6, "0"));
    Delete.holds_back(&counted("store i32 0, ptr %p").replace("ret i32 %s.next", "ret i32 0"));
}

#[test]
fn a_constant_count_is_unrolled_and_other_exits_stay() {
    let search = "%at = getelementptr i8, ptr %p, i64 %i
                  %v = load i8, ptr %at
                  %zero = icmp eq i8 %v, 0
                  br i1 %zero, label %early, label %latch
                  early:
                  %t = trunc i64 %i to i32
                  ret i32 %t
                  latch:";
    let ir = counted(search).replace("ult i64 %i, %n", "ult i64 %i, 3");
    assert!(Unroll.pays(&ir));
    let text = Unroll.fires(&ir);
    assert_eq!((text.matches("load").count(), text.matches("br i1").count()), (4, 4), "{text}");
}

#[test]
fn a_maximum_is_unrolled_only_on_request() {
    let ir = counted("store volatile i64 %i, ptr %p");
    assert!(!Unroll.pays(&ir));
    assert_eq!(Unroll.fires(&ir).matches("store").count(), 16);
}

#[test]
fn unrolling_obeys_metadata() {
    let ir = counted("store i64 %i, ptr %p")
        .replace("label %exit\n", "label %exit, !llvm.loop !0\n")
        + "\n!0 = distinct !{!0, !1}\n!1 = !{!\"llvm.loop.unroll.disable\"}";
    Unroll.holds_back(&ir);
    UnrollPartly.holds_back(&ir);
}

#[test]
fn partial_unrolling_keeps_the_original_loop_for_the_remainder() {
    let body =
        "%at = getelementptr i8, ptr %p, i64 %i\n%v = load i8, ptr %at\n%w = zext i8 %v to i32
                %t = mul i32 %s, 31\n%s.next = add i32 %t, %w";
    assert_eq!(UnrollPartly.fires(&counted(body)).matches("load").count(), 5);
    UnrollPartly.holds_back(&counted("call void @opaque()"));
}

#[test]
fn an_unreachable_edge_into_a_loop_is_not_copied() {
    let ir = counted(
        "br i1 %c, label %put, label %latch
         put:
         store i32 %s, ptr %p
         br label %latch
         never:
         br label %latch
         latch:
         %s.next = phi i32 [ 1, %loop ], [ 2, %put ], [ %s, %never ]",
    );
    Unswitch.fires(&ir);
    Unroll.fires(&ir);
}

#[test]
fn rotation_makes_no_phi_of_an_invariant_address() {
    let text = Rotate.fires(
        "define void @f(ptr %p) {
         entry:
           br label %test
         test:
           %field = getelementptr i8, ptr %p, i64 8
           %left = load i8, ptr %field
           %done = icmp eq i8 %left, 0
           br i1 %done, label %exit, label %body
         body:
           %fewer = lshr i8 %left, 1
           store i8 %fewer, ptr %field
           br label %test
         exit:
           ret void
         }",
    );
    assert!(!text.contains("phi ptr"), "{text}");
}

#[test]
fn an_outer_loop_does_not_inherit_the_promise_to_end() {
    let nest = |inner_target| {
        format!(
            "define void @f(i1 noundef %stop, i1 noundef %spin) {{
             entry:
               br label %outer
             outer:
               br i1 %stop, label %exit, label %inner
             inner:
               br i1 %spin, label %{inner_target}, label %outer, !llvm.loop !0
             exit:
               ret void
             }}
             !0 = distinct !{{!0, !1}}
             !1 = !{{!\"llvm.loop.mustprogress\"}}"
        )
    };
    for inner_target in ["inner", "outer"] {
        let text = Delete.check(gepard_edit::Eagerness::Force, &nest(inner_target)).text;
        assert!(text.contains("br i1 %stop"), "{text}");
    }
}

#[test]
fn several_invariant_exits_leave_one_loop() {
    let text = Unswitch.fires(&counted(
        "br i1 %c, label %second, label %fail
         second:
         %fits = icmp ult i32 %x, 100
         br i1 %fits, label %latch, label %fail
         fail:
         ret i32 -1
         latch:",
    ));
    for label in ["loop", "second"] {
        assert!(!crate::block(&text, label).contains("br i1"), "{text}");
    }
}
