//! Dead code elimination.

use gepard_edit::dead::{Scratch, remove_dead_code};
use gepard_testkit::check;
use insta::assert_snapshot;

#[test]
fn a_cycle_of_phis_and_an_unread_alloca_are_dead() {
    let ir = "define i8 @f(i8 %x) {
        entry:
          %unread = alloca i8
          %read = alloca i8
          br label %loop
        loop:
          %i = phi i8 [ 0, %entry ], [ %i.next, %loop ]
          %sum = phi i8 [ 0, %entry ], [ %sum.next, %loop ]
          %sum.next = add i8 %sum, %x
          store i8 %sum.next, ptr %unread
          store i8 %i, ptr %read
          %i.next = add i8 %i, 1
          %more = icmp ult i8 %i.next, 3
          br i1 %more, label %loop, label %exit
        exit:
          %v = load i8, ptr %read
          ret i8 %v
        }";
    let output = check(|func, cx| _ = remove_dead_code(func, cx, &mut Scratch::default()), ir);
    assert_snapshot!(output, @r"
    define i8 @f(i8 %x) {
    entry:
      %read = alloca i8, align 1
      br label %loop

    loop:
      %i = phi i8 [ 0, %entry ], [ %i.next, %loop ]
      store i8 %i, ptr %read, align 1
      %i.next = add i8 %i, 1
      %more = icmp ult i8 %i.next, 3
      br i1 %more, label %loop, label %exit

    exit:
      %v = load i8, ptr %read, align 1
      ret i8 %v
    }
    ");
}
